"""Logit and Poisson: ``python -m simulations.likelihood [draws] [text in a design's label]``."""

from __future__ import annotations

import sys
import zlib
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit, ndtr

import econreg as er

SLOPE = 0.5


class Draw(NamedTuple):
    """A model whose coefficient on ``x`` is `SLOPE`, and the average marginal effect of ``x``."""

    model: Any
    marginal: float


def outcome(rng: np.random.Generator, kind: str, index: Any, common: Any = None) -> tuple[Any, Any]:
    """An outcome with the mean of that index, and the derivative of the mean.

    ``common`` is a standard normal shock that correlates the rows and leaves their means alone.
    """
    n, mean = len(index), expit(index) if kind in ("logit", "fraction") else np.exp(index)
    if kind == "fraction":
        return rng.binomial(8, mean) / 8, mean * (1 - mean)
    if kind == "logit":
        z = rng.standard_normal(n)
        z = z if common is None else 0.6 * common + 0.8 * z
        return 1.0 * (ndtr(z) < mean), mean * (1 - mean)
    shock = 1.0 if common is None else np.exp(0.5 * common - 0.125)
    if kind == "amounts":
        return mean * shock * rng.lognormal(-0.5, 1, n) * (rng.random(n) < 0.7) / 0.7, mean
    return rng.poisson(mean * shock * (rng.gamma(1, 1, n) if kind == "overdispersed" else 1)), mean


def model(kind: str, formula: str, data: pd.DataFrame, **options: Any) -> Any:
    return (er.logit if kind in ("logit", "fraction") else er.poisson)(formula, data, **options)


def cross_section(
    rng: np.random.Generator, kind: str, n: int, level: float = 0.0, clusters: int = 0,
    weights: bool = False,
) -> Draw:  # fmt: skip
    """A regressor and four controls. Half of the regressor's variance is a cluster's own."""
    g, z = np.arange(n) % (clusters or n), rng.standard_normal((n, 4))
    x = (rng.standard_normal(n)[g] + rng.standard_normal(n)) * 0.6 + 0.5 * z[:, 0]
    common = rng.standard_normal(n)[g] if clusters else None
    y, slope = outcome(rng, kind, level + SLOPE * x + z @ [0.3, -0.3, 0.1, 0], common)
    w = rng.lognormal(0, 0.7, n) if weights else np.ones(n)
    data = pd.DataFrame(z, columns=list("abcd")).assign(y=y, x=x, g=g, w=w)
    options = {"cluster": "g" if clusters else None, "weights": "w" if weights else None}
    fitted = model(kind, "y ~ x + a + b + c + d", data, **options)
    return Draw(fitted, SLOPE * np.average(slope, weights=w))


def panel(
    rng: np.random.Generator, kind: str, periods: int, effects: str = "unit", cluster: bool = True,
    weights: bool = False, long: int = 0, n: int = 2400,
) -> Draw:  # fmt: skip
    """A regressor that is correlated with the effects. The marginal effect is the population's.

    With ``long``, half of the rows are in units of that many, within which the regressor is fixed.
    """

    def rows(n: int) -> tuple[Any, ...]:
        unit, period = np.divmod(np.arange(n), periods)
        if long:
            unit[n // 2 :] = n // 2 + np.arange(n - n // 2) // long
        level = rng.standard_normal(n)[unit] * 0.8 + (effects != "unit") * np.sin(period) / 2
        x, a = rng.standard_normal(n) + 0.5 * level, rng.standard_normal(n)
        if long:
            x[n // 2 :] = level[n // 2 :]
        return unit, period, x, a, *outcome(rng, kind, level + SLOPE * x + 0.7 * a)

    if (key := (kind, periods, effects, long)) not in POPULATION:
        POPULATION[key] = SLOPE * rows(1_000_000)[-1].mean()
    data = pd.DataFrame(dict(zip(("unit", "period", "x", "a", "y"), rows(n), strict=False)))
    options = {"cluster": "unit" if cluster else None}
    options["weights"] = rng.lognormal(0, 0.5, n) if weights else None
    return Draw(model(kind, f"y ~ x + a | {effects}", data, **options), POPULATION[key])


POPULATION: dict[tuple[str, int, str, int], float] = {}


def gravity(rng: np.random.Generator, countries: int, periods: int) -> Draw:
    """Trade between pairs, with a persistent regressor and errors, and three sets of effects."""
    i, j, t = np.indices((countries, countries, periods))
    exporter, importer = rng.normal(0, 0.5, (2, countries, periods))
    level = exporter[i, t] + importer[j, t] + rng.normal(0, 0.5, (countries, countries))[i, j]
    x, shock = rng.standard_normal((2, *i.shape))
    for period in range(1, periods):
        x[..., period] = 0.5 * x[..., period - 1] + 0.866 * x[..., period]
        shock[..., period] = 0.3 * shock[..., period - 1] + 0.954 * shock[..., period]
    x = 0.5 * x + 0.3 * level
    y = np.exp(level + SLOPE * x + 0.83 * shock)
    columns = {"i": i, "j": j, "t": t, "x": x, "y": y}
    data = pd.DataFrame({name: values[i != j] for name, values in columns.items()})
    return Draw(er.poisson("y ~ x | i:t + j:t + i:j", data, cluster="i:j"), np.nan)


DESIGNS: dict[str, Callable[[np.random.Generator], Draw]] = {
    "Logit, 200 rows": partial(cross_section, kind="logit", n=200),
    "Logit, 2% ones in 2,000": partial(cross_section, kind="logit", n=2000, level=-4.2),
    "Logit, 30 clusters": partial(cross_section, kind="logit", n=900, clusters=30),
    "Logit, weights": partial(cross_section, kind="logit", n=500, weights=True),
    "Logit, fractions": partial(cross_section, kind="fraction", n=200),
    **{
        f"Logit, unit effects, {t} periods": partial(panel, kind="logit", periods=t)
        for t in (2, 4, 8, 20)
    },
    "Logit, unit effects, 8 periods, no clusters": partial(
        panel, kind="logit", periods=8, cluster=False
    ),
    "Logit, unit effects, 8 periods, weights": partial(
        panel, kind="logit", periods=8, weights=True
    ),
    "Logit, unit effects, 2 periods or 200": partial(panel, kind="logit", periods=2, long=200),
    "Logit, unit effects, 4 periods, fractions": partial(panel, kind="fraction", periods=4),
    "Logit, two effects, 12 periods": partial(
        panel, kind="logit", periods=12, effects="unit + period"
    ),
    "Poisson, 200 rows": partial(cross_section, kind="counts", n=200),
    "Poisson, mean 0.05 in 1,000": partial(cross_section, kind="counts", n=1000, level=-3.3),
    "Poisson, overdispersed": partial(cross_section, kind="overdispersed", n=500, level=1),
    "Poisson, amounts with zeros": partial(cross_section, kind="amounts", n=1000),
    "Poisson, 30 clusters": partial(cross_section, kind="overdispersed", n=900, clusters=30),
    "Poisson, weights": partial(cross_section, kind="overdispersed", n=500, weights=True),
    "Poisson, unit effects, 4 periods": partial(panel, kind="overdispersed", periods=4),
    "Poisson, two effects, 8 periods": partial(
        panel, kind="overdispersed", periods=8, effects="unit + period"
    ),
    "Poisson, three-way, 20 countries, 5 periods": partial(gravity, countries=20, periods=5),
}
COLUMNS = ("Bias / sd", "Default", "Customary", "Marginal effect", "RESET", "Link test")


def figures(label: str, draws: int) -> np.ndarray:
    """The bias, the coverage of three 95% intervals, and how often two 5% tests reject.

    The last four columns take the first half of the draws.
    """
    rng, found = np.random.default_rng(zlib.crc32(label.encode())), np.full((draws, 6), np.nan)

    def covers(result: Any, truth: float) -> float:
        low, high = result.conf_int().loc["x"]
        return np.nan if np.isnan(truth) else low <= truth <= high

    for row in found:
        built, marginal = DESIGNS[label](rng)
        fit, plain = built.fit(), {"bias_correction": False} if isinstance(built, er.Logit) else {}
        row[:2] = fit.params["x"] - SLOPE, covers(fit, SLOPE)
        if np.isnan(found[draws // 2 - 1, 2]):
            customary = built.fit(cov_type="CR1" if built._layout.clusters else "HC0", **plain)
            row[2:4] = covers(customary, SLOPE), covers(fit.get_margeff("x"), marginal)
            row[4:] = [test.pvalue < 0.05 for test in (fit.reset_test(), fit.quadratic_test())]
    errors, others = found[:, 0], found[: draws // 2, 2:]
    return np.array([errors.mean() / errors.std(), found[:, 1].mean(), *others.mean(axis=0)])


def main(draws: str = "1000", text: str = "") -> None:
    print(f"| Design | {' | '.join(COLUMNS)} |\n|---|{'--:|' * len(COLUMNS)}")
    for label in (label for label in DESIGNS if text in label):
        bias, *rates = figures(label, int(draws))
        cells = ["" if np.isnan(rate) else f"{100 * rate:.1f}" for rate in rates]
        print(f"| {label} | {bias:.2f} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
