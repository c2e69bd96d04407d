"""How the simulated data are made. Nothing here depends on econreg."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, signal, special

Floats = NDArray[np.float64]
Codes = NDArray[np.intp]

#: The correlation of neighbouring controls, and of a unit's errors in neighbouring periods.
RHO = 0.5
#: The share of a variable's variance that each set of clusters has in common.
COMMON = 0.3


class Data(NamedTuple):
    """One sample. ``options`` holds its weights, clusters and effects, as a model takes them."""

    y: Floats
    d: Floats
    x: Floats
    z: Floats
    slopes: Floats
    options: dict[str, Any]


@dataclass(frozen=True)
class Design:
    """``y = effect * d + x'b + u`` and ``d = x'g + z'h + v``, with ``n`` rows and ``p`` controls.

    Attributes
    ----------
    signal
        The shape of b and g. ``"decay"``: 1/j². ``"slow"``: 1/j. ``"five"``, ``"twenty"`` or
        ``"two dozen"``: so many equal entries, set apart. ``"random"``: fixed normal draws.
        ``"dense"``: all of b is equal, and g is 0. ``"none"``: both are 0.
    controls
        ``"chained"`` normals; noisy measures of five ``"latent"`` factors that drive d and y; or
        the dummies of a factor of which one level differs, which is the ``"odd base"`` or, with an
        ``"even base"``, has a dummy.
    explained
        The R-squared of x'b beside u, and of x'g beside v.
    treatment
        ``"normal"`` or ``"skewed"`` v; or d is a dummy that is 1 in half of the rows
        (``"dummy"``) or in a tenth (``"rare"``); or it is assigned at random to half of the rows
        (``"trial"``), to a tenth (``"rare trial"``) or to half of the clusters
        (``"cluster trial"``).
    skewed
        Whether the controls are lognormal.
    errors
        ``"normal"``, or ``"hard"``: t(5), with a variance that grows with the first v².
        ``"dummy"`` makes them three times as large where d is 1. ``"skewed"``: lognormal with a
        σ of 1.5.
    weights, tilt
        Whether there are lognormal weights. With a ``tilt``, sampling has shifted u by that much
        in the direction of v's sign, and the weights undo it.
    clusters, unequal, huge, second
        The number of clusters, whether the largest is 12 times the smallest or holds half of the
        rows, and the number of clusters of a second, crossed kind.
    periods, effects, clustered
        A panel's length, how many of unit and period effects it has, and whether it is
        clustered by unit. Errors are serially correlated if it is.
    by_period
        Whether the panel is also clustered by period.
    serial, persistence
        Whether the model is given the time: that of one series or of a panel. Every variable is
        then an AR(1) with this coefficient, as it is in a clustered panel.
    crossed
        The levels of an absorbed effect that cuts across the clusters.
    instruments, strength
        The candidates, of which the first three matter, and their concentration parameter: the
        variance they explain beyond the controls, times n, over that of v.
    relevant, kept
        If not 0, so many instruments matter, all equally. And whether none is penalized.
    judges
        Whether the instruments are dummies for equal groups of rows.
    dependence, confounded
        How much of a control each instrument holds, so that it is valid only given the controls.
        If ``confounded``, x'g moves the first instrument, and d only through it.
    endogeneity
        The correlation between the errors of an instrumented treatment and of the outcome.
    curvature
        The weight of the squared, standardized index that is added to y.
    """

    n: int
    p: int
    signal: str = "decay"
    explained: tuple[float, float] = (0.5, 0.5)
    effect: float = 0.5
    treatment: str = "normal"
    treatments: int = 1
    skewed: bool = False
    errors: str = "normal"
    weights: bool = False
    clusters: int = 0
    unequal: bool = False
    second: int = 0
    periods: int = 0
    effects: int = 0
    clustered: bool = True
    by_period: bool = False
    serial: bool = False
    crossed: int = 0
    instruments: int = 0
    strength: float = 0.0
    dependence: float = 0.75
    curvature: float = 0.0
    controls: str = "chained"
    tilt: float = 0.0
    huge: bool = False
    persistence: float = RHO
    relevant: int = 0
    kept: bool = False
    judges: bool = False
    confounded: bool = False
    endogeneity: float = 0.6

    def draw(self, rng: np.random.Generator) -> Data:
        clusters, effects = self._groups(rng)
        shared = [*effects, *(clusters if not self.periods else [])]

        def normal(width: int, groups: list[Codes] = shared) -> Floats:
            values = self._serial(rng.standard_normal((self.n, width)))
            return _with_common_parts(values, groups, rng)

        x, z, v = (
            self._controls(normal(self.p), rng),
            normal(self.instruments),
            normal(self.treatments),
        )
        b, g = self._slopes
        if self.judges:
            judge = np.arange(self.n) * (self.instruments + 1) // self.n
            z = np.sqrt(self.instruments) * (judge[:, None] == 1 + np.arange(self.instruments))
        if self.confounded:
            z[:, 0] += x @ g
        d = self._treatments(x @ g * (not self.confounded), z, v)
        if self.treatment.endswith("trial"):
            units = clusters[0] if self.treatment == "cluster trial" else np.arange(self.n)
            share = 0.1 if self.treatment == "rare trial" else 0.5
            d = 1.0 * (rng.permutation(units.max() + 1) < share * (units.max() + 1))[units, None]
        z[:, : self.p] += self.dependence * x[:, : self.instruments]
        index = self.effect * d.sum(axis=1) + x @ b
        # Once scaled row by row, an effect's part is no longer absorbed, and would link clusters.
        u = normal(1, shared if self.errors == "normal" else clusters)
        errors = self._errors(u[:, 0], v[:, 0], d[:, 0], rng) + self.tilt * np.sign(v[:, 0])
        y = index + errors
        y += sum(
            np.bincount(codes, d[:, 0])[codes] / np.bincount(codes)[codes] for codes in effects
        )
        if self.curvature:
            y += self.curvature * ((index - index.mean()) / index.std()) ** 2
        options: dict[str, Any] = {"cluster": clusters or None, "absorb": effects or None}
        options["weights"] = rng.lognormal(0, 0.8, self.n) if self.weights else None
        if self.tilt:
            options["weights"] = np.exp(-self.tilt * errors * np.sign(v[:, 0]))
        options["time"] = np.arange(self.n) % (self.periods or self.n) if self.serial else None
        return Data(y, d, x, z, b, options)

    def _controls(self, noise: Floats, rng: np.random.Generator) -> Floats:
        if self.controls == "latent":
            return rng.standard_normal((self.n, 5)) @ self._loadings + noise
        if self.controls.endswith(
            "base"
        ):  # the odd level is the first, and has a tenth of the rows
            levels = np.where(rng.random(self.n) < 0.1, 0, rng.integers(1, self.p + 1, self.n))
            dummies = 1.0 * (levels[:, None] == np.arange(self.p + 1))
            return dummies[:, 1:] if self.controls == "odd base" else dummies[:, :-1]
        return _lognormal(_chained(noise)) if self.skewed else _chained(noise)

    @cached_property
    def _loadings(self) -> Floats:
        return np.random.default_rng(0).normal(0, 5**-0.5, (5, self.p))

    def _groups(self, rng: np.random.Generator) -> tuple[list[Codes], list[Codes]]:
        """The codes of each set of clusters, and of each absorbed effect."""
        rows = np.arange(self.n)
        if self.periods:
            unit, period = np.divmod(rows, self.periods)
            ways = [unit] * self.clustered + [period] * self.by_period
            return ways, [unit, period][: self.effects]
        clusters = []
        if self.clusters:
            sizes = np.geomspace(1, 12 if self.unequal else 1, self.clusters)
            sizes[0] = sizes[1:].sum() if self.huge else sizes[0]
            clusters.append(np.searchsorted(np.cumsum(sizes) / sizes.sum(), (rows + 0.5) / self.n))
        if self.second:
            clusters.append(rng.permutation(rows) % self.second)
        return clusters, [rng.permutation(rows) % self.crossed] if self.crossed else []

    def _serial(self, values: Floats) -> Floats:
        if not values.size or not (self.serial or (self.periods and self.clustered)):
            return values
        by_unit = values.reshape(-1, self.periods or self.n, values.shape[1]).swapaxes(1, 2)
        return _chained(by_unit, self.persistence).swapaxes(1, 2).reshape(values.shape)

    @cached_property
    def _slopes(self) -> tuple[Floats, Floats]:
        j = np.arange(self.p)
        if self.controls == "latent":  # the best linear prediction of the factors' sum
            loadings = self._loadings
            b = 0.3 * np.linalg.solve(loadings.T @ loadings + np.eye(self.p), loadings.sum(axis=0))
            return b, b
        if self.controls.endswith("base"):
            b = np.full(self.p, -1.2) if self.controls == "odd base" else 1.2 * (j == 0)
            return b, b
        shapes = {
            "decay": 1 / (1 + j) ** 2,
            "slow": 1 / (1 + j),
            "five": (j % 10 == 0) & (j < 50),
            "twenty": (j % 4 == 0) & (j < 80),
            "two dozen": (j % 4 == 0) & (j < 96),
            "random": np.random.default_rng(0).standard_normal(self.p),
            "dense": j >= 0,
        }
        shape = 1.0 * shapes.get(self.signal, j < 0)
        shape /= np.sqrt(shape @ linalg.toeplitz(RHO**j) @ shape) or 1.0
        b, g = (shape * np.sqrt(share / (1 - share)) for share in self.explained)
        return b, g * (self.signal != "dense")

    def _treatments(self, confounder: Floats, z: Floats, v: Floats) -> Floats:
        d = confounder[:, None] + (_lognormal(v) if self.treatment == "skewed" else v)
        if self.instruments:
            h = np.array([1.0] * self.relevant or [1.0, 0.7, 0.49])[: self.instruments]
            d += (z[:, : len(h)] @ h)[:, None] * np.sqrt(self.strength / self.n / (h @ h))
        share = {"dummy": 0.5, "rare": 0.1}.get(self.treatment)
        return d if share is None else 1.0 * (d > -special.ndtri(share) * d.std())

    def _errors(self, u: Floats, v: Floats, d: Floats, rng: np.random.Generator) -> Floats:
        if self.instruments:
            u = self.endogeneity * v + np.sqrt(1 - self.endogeneity**2) * u
        if self.errors == "hard":
            return u * np.sqrt(3 / rng.chisquare(5, self.n) * (0.25 + 0.75 * v**2))
        if self.errors == "skewed":
            return np.exp(1.5 * u)
        return u * (0.5 + d) if self.errors == "dummy" else u


def _chained(values: Floats, rho: float = RHO) -> Floats:
    """Independent normals, made a stationary AR(1) along the last axis."""
    values = values.copy()
    values[..., 1:] *= np.sqrt(1 - rho**2)
    return signal.lfilter([1.0], [1.0, -rho], values)


def _with_common_parts(values: Floats, groups: list[Codes], rng: np.random.Generator) -> Floats:
    values = values * np.sqrt(1 - COMMON * len(groups))
    for codes in groups:
        values += np.sqrt(COMMON) * rng.standard_normal((codes.max() + 1, values.shape[1]))[codes]
    return values


def _lognormal(values: Floats) -> Floats:
    """With mean 0 and variance 1."""
    return (np.exp(values) - np.exp(0.5)) / np.sqrt(np.e * (np.e - 1))
