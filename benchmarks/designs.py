"""The benchmarks' data: each design is a dict of arrays, made from a fixed seed."""

import os
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy import sparse

REFERENCE = Path(
    os.environ.get("ECONREG_REFERENCE", Path(__file__).parents[2] / "shared" / "reference")
)
CENSUS_LEVELS = {"occ": 480, "ind": 260, "state": 51, "educ": 16, "age": 47}


def autoregressive(n, p, rho, signals):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((p, n))
    for j in range(1, p):
        x[j] = rho * x[j - 1] + np.sqrt(1 - rho**2) * x[j]
    return with_outcome(np.ascontiguousarray(x.T), signals, rng)


def spread(x):
    """Each column's standard deviation."""
    if sparse.issparse(x):
        return np.sqrt(x.power(2).mean(axis=0) - x.mean(axis=0) ** 2)
    return x.std(axis=0)


def with_outcome(x, signals, rng):
    beta = np.zeros(x.shape[1])
    beta[rng.choice(len(beta), signals, replace=False)] = rng.standard_normal(signals)
    return {"x": x, "y": x @ (beta / spread(x)) + 2 * rng.standard_normal(x.shape[0])}


def dummies(n, factors, levels):
    """Factors with very unequal levels."""
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, levels + 1)
    codes = rng.choice(levels, (n, factors), p=shares / shares.sum())
    x = (codes[:, :, None] == np.arange(1, levels)).reshape(n, -1) * 1.0
    return with_outcome(x, 30, rng)


def one_factor(n, p):
    """Every pair of columns has a correlation of 0.9."""
    rng = np.random.default_rng(0)
    return with_outcome(3 * rng.standard_normal((n, 1)) + rng.standard_normal((n, p)), 15, rng)


def cps():
    """Log wages on sex, 15 covariates and their products. The terms with sex come first."""
    import pandas as pd

    frame = pd.read_csv(REFERENCE / "data" / "cps2012.csv.gz")
    covariates = (
        frame.loc[:, "widowed":"exp3"].drop(columns="exp4", errors="ignore").to_numpy(float).T
    )
    female = frame["female"].to_numpy(float)
    columns = [female, *(female * covariates), *covariates]
    columns += [a * b for a, b in combinations(covariates, 2)]
    return {"x": np.column_stack([c for c in columns if c.std() > 0]), "y": frame["lnw"].to_numpy()}


def panel(n=1_000_000, p=20):
    rng = np.random.default_rng(0)
    firm, year, region = (rng.integers(size, size=n) for size in (n // 100, 100, 20))
    x = rng.standard_normal((n, p)) + rng.standard_normal(n // 100)[firm, None]
    y = x.sum(axis=1) + np.sin(firm) + np.cos(year) + region / 20 + rng.standard_normal(n)
    return {"x": x, "y": y, "firm": firm, "year": year, "region": region}


def census(n=1_000_000):
    """Five factors with unequal levels, and their dummies in the order that a formula gives."""
    rng, codes = np.random.default_rng(0), {}
    for name, size in CENSUS_LEVELS.items():
        shares = 1 / np.arange(10, size + 10)
        codes[name] = rng.choice(size, n, p=shares / shares.sum())

    def indicators(code, size):
        rows = np.flatnonzero(code > 0)
        return sparse.csc_array((np.ones(len(rows)), (rows, code[rows] - 1)), (n, size - 1))

    terms = [indicators(codes[name], size) for name, size in CENSUS_LEVELS.items()]
    for name in ("state", "age"):
        size, both = CENSUS_LEVELS[name] - 1, (codes[name] > 0) & (codes["educ"] > 0)
        cells = both * ((codes["educ"] - 1) * size + codes[name])
        terms.append(indicators(cells, size * (CENSUS_LEVELS["educ"] - 1) + 1))
    x = sparse.hstack(terms, format="csc")
    slopes = rng.standard_normal(x.shape[1]) * (rng.random(x.shape[1]) < 0.1)
    treated = 1.0 * (np.sin(codes["occ"]) + rng.standard_normal(n) > 0)
    return {"x": x, "y": x @ slopes + 2 * rng.standard_normal(n), "d": treated, **codes}


def scattered(n, p, share):
    rng = np.random.default_rng(0)
    x = sparse.random_array((n, p), density=share, format="csc", random_state=rng)
    return with_outcome(x, 100, rng)


def workers(n, moving, nearby=False):
    """Five years of each worker, who moves in a share of them, to any firm or to one nearby."""
    rng, firms = np.random.default_rng(0), n // 10
    sizes = rng.lognormal(0, 1.5, firms)
    firm = np.tile(rng.choice(firms, n // 5, p=sizes / sizes.sum()), (5, 1))
    for t in range(1, 5):
        step = rng.integers(-20, 21, n // 5) if nearby else rng.integers(firms, size=n // 5)
        firm[t] = (firm[t - 1] + step * (rng.random(n // 5) < moving)) % firms
    x, y = rng.standard_normal((n, 1)), rng.standard_normal(n)
    return {"x": x, "y": y, "firm": np.repeat(np.arange(n // 5), 5), "year": firm.T.ravel()}


def cells(n=200_000):
    """A treatment, 50 states by 20 years, and 2,000 groups."""
    rng = np.random.default_rng(0)
    s, t, g = (rng.integers(size, size=n) for size in (50, 20, 2000))
    d = rng.standard_normal(n) + np.sin(s * t)
    return {
        "y": d + np.cos(s + t) + np.sin(g) + rng.standard_normal(n),
        "d": d,
        "s": s,
        "t": t,
        "g": g,
    }


def binary(n, p):
    design = autoregressive(n, p, 0.5, 10)
    return {**design, "y": 1.0 * (design["y"] > 1)}


def counts(n=1_000_000):
    design = panel(n, 5)
    index = design["x"].sum(axis=1) / 10 + np.sin(design["firm"]) / 2 + np.cos(design["year"]) / 2
    return {**design, "y": 1.0 * np.random.default_rng(1).poisson(np.exp(index))}


def pension():
    """Net assets on 401(k) eligibility, nine covariates, and their squares and products."""
    import pandas as pd

    frame = pd.read_csv(REFERENCE / "data" / "pension.csv.gz")
    names = ["age", "inc", "educ", "fsize", "marr", "twoearn", "db", "pira", "hown"]
    x = frame[names].to_numpy(float).T
    x = np.column_stack([*x, *x**2, *(a * b for a, b in combinations(x, 2))])
    return {"x": x, "y": frame["net_tfa"].to_numpy(float), "d": frame["e401"].to_numpy(float)}


def clustered(groups):
    design = autoregressive(100_000, 10, 0.5, 3)
    return {**design, "firm": np.random.default_rng(1).integers(groups, size=100_000)}


def outcomes(n=50_000):
    design, rng = autoregressive(n, 200, 0.5, 20), np.random.default_rng(1)
    return {**design, "ys": design["y"][:, None] + 2 * rng.standard_normal((n, 20))}


DESIGNS = {
    "cps": cps,
    "tall": lambda: autoregressive(200_000, 200, 0.5, 20),
    "mid": lambda: autoregressive(5_000, 1_000, 0.8, 30),
    "wide": lambda: autoregressive(1_000, 20_000, 0.5, 20),
    "small": lambda: autoregressive(500, 100, 0.5, 10),
    "dummies": lambda: dummies(50_000, 10, 41),
    "factor": lambda: one_factor(400, 4_000),
    "square": lambda: autoregressive(1_500, 1_500, 0.3, 700),
    "tiny": lambda: autoregressive(400, 20, 0.5, 4),
    "panel": panel,
    "census": census,
    "sparse": lambda: scattered(100_000, 50_000, 0.001),
    "nearby": lambda: workers(300_000, 0.2, nearby=True),
    "movers": lambda: workers(300_000, 0.2),
    "linked": lambda: workers(300_000, 1),
    "cells": cells,
    "binary": lambda: binary(30_000, 120),
    "binary-wide": lambda: binary(1_000, 5_000),
    "counts": counts,
    "pension": pension,
    "50-clusters": lambda: clustered(50),
    "500-clusters": lambda: clustered(500),
    "outcomes": outcomes,
}


def make(name):
    """A design with its folds, and the lasso's grid of 100 penalties."""
    design = DESIGNS[name]()
    y = design["y"]
    design["fold"] = np.random.default_rng(1).permutation(len(y)) % 10
    if (x := design.get("x")) is not None:
        top = 2 * np.abs((y - y.mean()) @ x / spread(x)).max() / len(y)
        is_wide = x.shape[1] > len(y) or name == "sparse"
        design["lams"] = top * np.geomspace(1, 1e-2 if is_wide else 1e-4, 100)
    return design


def save(design, folder):
    """Write a design for Python, and as flat doubles, column by column, for R."""
    for name, values in design.items():
        if sparse.issparse(values):
            sparse.save_npz(folder / f"{name}.npz", values, compressed=False)
            parts = {"values": values.data, "rows": values.indices, "starts": values.indptr}
        else:
            np.save(folder / f"{name}.npy", values)
            parts = {name: values}
        for part, numbers in parts.items():
            numbers.astype(float).T.tofile(folder / f"{part}.bin")
    os.sync()  # or the first contender shares the machine with the writing


def load(folder):
    design = {path.stem: np.load(path) for path in folder.glob("*.npy")}
    return design | {path.stem: sparse.load_npz(path) for path in folder.glob("*.npz")}
