"""Double lasso for logit and Poisson outcomes.

``python -m simulations.penalized_likelihood [draws] [text in a design's label] [--classical]``
"""

from __future__ import annotations

import sys
import zlib
from typing import Any

import numpy as np

import econreg as er
from simulations.likelihood import SLOPE, outcome


def draw(
    rng: np.random.Generator, kind: str, n: int = 500, p: int = 50, shape: str = "sparse",
    level: float = 0.0, clusters: int = 0, weights: bool = False, periods: int = 0,
) -> Any:  # fmt: skip
    """A model whose treatment has the coefficient `SLOPE`.

    The controls' coefficients fall as 1/j^2 (``sparse``), are twenty small ones (``faint``), or are
    all alike (``dense``). For ``base``, they are a factor whose base level alone differs.
    """
    j, g = np.arange(1, p + 1), np.arange(n) % (clusters or (n // periods if periods else n))
    x, own = rng.standard_normal((n, p)), rng.standard_normal(n)
    if clusters:
        x, own = (
            (x + rng.standard_normal((n, p))[g]) / 2**0.5,
            (own + rng.standard_normal(n)[g]) / 2**0.5,
        )
    slopes = {"sparse": 1 / j**2, "faint": 0.12 * (j <= 20)}.get(shape, np.full(p, p**-0.5))
    confounding = x @ slopes
    if shape == "base":
        levels = rng.integers(p + 1, size=n) * (rng.random(n) < 0.9)
        x, confounding = np.eye(p + 1)[levels][:, 1:], 2.0 * (levels == 0)
    effects = 0.7 * rng.standard_normal(n)[g] if periods else 0.0
    d = 0.7 * (confounding + effects) + own
    index = level + SLOPE * d + (1.0 if kind == "logit" else 0.4) * (confounding + effects)
    y = outcome(rng, kind, index, rng.standard_normal(n)[g] if clusters else None)[0]
    return er.DoubleLasso(
        y, x, treatment=d, family="logit" if kind == "logit" else "poisson",
        absorb=g if periods else None, cluster=g if clusters or periods else None,
        weights=rng.lognormal(0, 0.7, n) if weights else None,
    )  # fmt: skip


SHARED: dict[str, dict[str, Any]] = {
    "sparse, 500 x 50": {},
    "faint, 1,000 x 80": {"n": 1000, "p": 80, "shape": "faint"},
    "dense, 500 x 100": {"p": 100, "shape": "dense"},
    "odd base level, 600 x 39": {"n": 600, "p": 39, "shape": "base"},
    "wide, 200 x 300": {"n": 200, "p": 300},
    "rare, 2,000 x 50": {"n": 2000, "level": -4.5},
    "40 clusters, 800 x 30": {"n": 800, "p": 30, "shape": "dense", "clusters": 40},
    "weights, 800 x 50": {"n": 800, "shape": "faint", "weights": True},
    "effects, 100 units of 8 x 30": {"n": 800, "p": 30, "shape": "dense", "periods": 8},
    "effects, 400 units of 3 x 30": {"n": 1200, "p": 30, "shape": "dense", "periods": 3},
}
DESIGNS = {
    **{f"logit: {name}": {"kind": "logit", **each} for name, each in SHARED.items()},
    **{f"poisson: {name}": {"kind": "poisson", **each} for name, each in SHARED.items()},
    "poisson: overdispersed, 500 x 50": {"kind": "overdispersed", "shape": "faint"},
    "poisson: amounts, 1,000 x 50": {"kind": "amounts", "shape": "faint", "n": 1000},
}  # fmt: skip


def measure(label: str, draws: int, method: str) -> str:
    """The bias, spread and coverage of one method. A refusal counts as a miss."""
    rng, rows = np.random.default_rng(zlib.crc32(label.encode())), []
    for _ in range(draws):
        try:
            fit = draw(rng, **DESIGNS[label]).fit(method=method)
            rows.append([fit.params.iloc[0], fit.bse.iloc[0], *fit.conf_int().iloc[0]])
        except er.EconregError:
            rows.append([np.nan] * 4)
    estimates, errors, lower, upper = np.array(rows).T
    covered = np.mean((lower <= SLOPE) & (upper >= SLOPE))
    return (
        f"{label:40} bias {np.nanmean(estimates) - SLOPE:6.3f}  sd {np.nanstd(estimates):.3f}  "
        f"se {np.nanmean(errors):.3f}  covers {100 * covered:.1f}  refused {np.isnan(errors).sum()}"
    )


if __name__ == "__main__":
    given = [each for each in sys.argv[1:] if each != "--classical"]
    how = "double_selection" if "--classical" in sys.argv else "selection_ridge"
    for name in DESIGNS:
        if "".join(given[1:]) in name:
            print(measure(name, int(given[0]) if given else 400, how), flush=True)
