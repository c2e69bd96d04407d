"""Double lasso for logit and Poisson outcomes.

``python -m simulations.penalized_likelihood [draws] [text in a design's label] [--classical]``
"""

from __future__ import annotations

import sys
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

import numpy as np

import econreg as er
from simulations.likelihood import SLOPE, Draw, outcome


def draw(
    rng: np.random.Generator, kind: str, n: int = 500, p: int = 50, shape: str = "sparse",
    level: float = 0.0, clusters: int = 0, weights: bool = False, periods: int = 0,
) -> Draw:  # fmt: skip
    """A model whose treatment has the coefficient `SLOPE`, and its average marginal effect.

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
    y, derivative = outcome(rng, kind, index, rng.standard_normal(n)[g] if clusters else None)
    w = rng.lognormal(0, 0.7, n) if weights else None
    model = er.DoubleLasso(
        y, x, treatment=d, family="logit" if kind == "logit" else "poisson", weights=w,
        absorb=g if periods else None, cluster=g if clusters or periods else None,
    )  # fmt: skip
    return Draw(model, SLOPE * np.average(derivative, weights=w))


SHARED: dict[str, dict[str, Any]] = {
    "sparse, 500 x 50": {},
    "faint, 1,000 x 80": {"n": 1000, "p": 80, "shape": "faint"},
    "dense, 500 x 100": {"p": 100, "shape": "dense"},
    "odd base level, 600 x 39": {"n": 600, "p": 39, "shape": "base"},
    "nearly wide, 200 x 150": {"n": 200, "p": 150},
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


def trials(label: str, method: str) -> Iterator[Any]:
    """For each draw, the error, standard error and interval of the coefficient and the effect."""
    rng = np.random.default_rng(zlib.crc32(label.encode()))
    while True:
        (model, marginal), rows = draw(rng, **DESIGNS[label]), np.full((2, 4), np.nan)
        with suppress(er.EconregError):
            fit = model.fit(method=method)
            for row, each, truth in (rows[0], fit, SLOPE), (rows[1], fit.get_margeff(), marginal):
                lower, upper = each.conf_int().iloc[0] - truth
                row[:] = each.params.iloc[0] - truth, each.bse.iloc[0], lower, upper
        yield rows


def report(label: str, found: Any) -> str:
    """The bias, spread and coverage of each. A refusal counts as a miss."""
    figures = [
        f"bias {np.nanmean(errors):6.3f}  sd {np.nanstd(errors):.3f}  se {np.nanmean(se):.3f}  "
        f"covers {100 * np.mean((lower <= 0) & (upper >= 0)):5.1f}"
        for errors, se, lower, upper in found.transpose(1, 2, 0)
    ]
    return f"{label:40} {' | '.join(figures)}  refused {np.isnan(found[:, 0, 1]).sum()}"


if __name__ == "__main__":
    given = [each for each in sys.argv[1:] if each != "--classical"]
    how = "double_selection" if "--classical" in sys.argv else "selection_ridge"
    for name in DESIGNS:
        if "".join(given[1:]) in name:
            draws = islice(trials(name, how), int(given[0]) if given else 400)
            print(report(name, np.array(list(draws))), flush=True)
