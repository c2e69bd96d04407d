"""The benchmarks' data: each design is a dict of arrays, made from a fixed seed."""

import os
from itertools import combinations
from pathlib import Path

import numpy as np

REFERENCE = Path(
    os.environ.get("ECONREG_REFERENCE", Path(__file__).parents[2] / "shared" / "reference")
)
CPS = REFERENCE / "data" / "cps2012.csv.gz"


def autoregressive(n, p, rho, signals):
    rng = np.random.default_rng(0)
    x = rng.standard_normal((p, n))
    for j in range(1, p):
        x[j] = rho * x[j - 1] + np.sqrt(1 - rho**2) * x[j]
    return with_outcome(np.ascontiguousarray(x.T), signals, rng)


def with_outcome(x, signals, rng):
    beta = np.zeros(x.shape[1])
    beta[rng.choice(len(beta), signals, replace=False)] = rng.standard_normal(signals)
    return {"x": x, "y": x @ (beta / x.std(axis=0)) + 2 * rng.standard_normal(len(x))}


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

    frame = pd.read_csv(CPS)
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
}


def make(name):
    """A design with its folds, and the lasso's default grid of 100 penalties."""
    design = DESIGNS[name]()
    x, y = design["x"], design["y"]
    top = 2 * np.abs((y - y.mean()) @ x / x.std(axis=0)).max() / len(y)
    grid = top * np.geomspace(1, 1e-2 if x.shape[1] > len(y) else 1e-4, 100)
    return {**design, "lams": grid, "fold": np.random.default_rng(1).permutation(len(y)) % 10}
