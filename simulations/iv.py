"""Print plain IV's table in docs/simulations.md: ``python -m simulations.iv``."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

import econreg as er
from simulations.designs import Data, Design
from simulations.measures import COVERAGE, SIZE, Measure, rejects
from simulations.rates import print_table


@dataclass(frozen=True)
class Judges:
    """Cases dealt at random to judges of unequal caseloads, who differ in how often they treat.

    The treatment is a dummy. ``spread`` is the standard deviation of the judges' thresholds.
    """

    n: int
    instruments: int
    spread: float
    clustered: bool = False
    effect: float = 0.5

    def draw(self, rng: np.random.Generator) -> Data:
        loads = np.geomspace(1, 10, self.instruments + 1)
        judge = np.searchsorted(np.cumsum(loads) / loads.sum(), (np.arange(self.n) + 0.5) / self.n)
        x, (u, v) = rng.standard_normal((self.n, 3)), rng.standard_normal((2, self.n))
        d = 1.0 * (self.spread * rng.standard_normal(len(loads))[judge] + 0.3 * x[:, 0] + v > 0.5)
        y = self.effect * d + x[:, 0] + 0.8 * v + 0.6 * u
        z = 1.0 * (judge[:, None] == np.arange(1, len(loads)))
        options = {"cluster": judge if self.clustered else None}
        return Data(y, d[:, None], x, z, np.array([1.0, 0.0, 0.0]), options)


@dataclass(frozen=True)
class ByCluster:
    """Instruments that are the same within clusters of unequal size; lognormal if ``skewed``."""

    n: int
    instruments: int
    clusters: int
    slope: float
    skewed: bool = False
    effect: float = 0.5

    def draw(self, rng: np.random.Generator) -> Data:
        base = Design(self.n, 3, instruments=1, clusters=self.clusters, unequal=True).draw(rng)
        z = rng.standard_normal((self.clusters, self.instruments))[base.options["cluster"][0]]
        z = np.exp(z) / 2 if self.skewed else z
        push = self.slope * z.sum(axis=1) / np.sqrt(self.instruments)
        return base._replace(y=base.y + self.effect * push, d=base.d + push[:, None], z=z)


@dataclass(frozen=True)
class TwoTreatments:
    """Each instrument moves the second treatment or the first, with one concentration for each."""

    n: int
    instruments: int
    strength: float
    effect: float = 0.5

    def draw(self, rng: np.random.Generator) -> Data:
        x, z, v = (rng.standard_normal((self.n, k)) for k in (3, self.instruments, 2))
        own = np.arange(self.instruments)[:, None] % 2 == [0, 1]
        d = z @ own * np.sqrt(2 * self.strength / self.n / self.instruments) + x[:, :1] + v
        u = v @ [0.6, 0.5] + 0.6 * rng.standard_normal(self.n)
        y = self.effect * d.sum(axis=1) + x[:, 0] + u
        return Data(y, d, x, z, np.array([1.0, 0.0, 0.0]), {})


def equal(n: int, instruments: int, strength: float, p: int = 5, **options: Any) -> Design:
    """Instruments that matter equally, with this concentration parameter in all."""
    settings = {"relevant": instruments, "strength": strength, "endogeneity": 0.8} | options
    return Design(n, p, instruments=instruments, **settings)


CELLS = {
    "Concentration 400": equal(200, 1, 400),
    "Concentration 10": equal(200, 1, 10),
    "Concentration 2": equal(200, 1, 2),
    "Concentration 30, skewed regressors, hard errors": equal(
        200, 1, 30, skewed=True, errors="hard"
    ),
    "Concentration 200, hard errors, weights": equal(250, 3, 200, errors="hard", weights=True),
    "Concentration 30, 40 controls": equal(100, 3, 30, p=40),
    "Concentration 100, hard errors": equal(300, 20, 100, errors="hard"),
    "10 unequal clusters": equal(200, 3, 200, clusters=10, unequal=True),
    "Instrument by cluster, 15 clusters": ByCluster(300, 1, 15, 0.8),
    "The same, skewed, 40 clusters": ByCluster(400, 1, 40, 0.6, skewed=True),
    "25 × 20 two-way clusters": equal(500, 3, 300, clusters=25, second=20),
    "Two effects, by unit": equal(300, 3, 100, periods=5, effects=2),
    "One series": equal(200, 2, 100, serial=True),
    "20 judges": Judges(800, 19, 0.4),
    "The same, clustered by judge": Judges(800, 19, 0.4, clustered=True),
    "Two treatments, concentration 60 each": TwoTreatments(300, 10, 60),
}


class Fits:
    """The default fit to one sample, and the customary one."""

    def __init__(self, design: Any, data: Data) -> None:
        model = er.IV(data.y, data.x, treatment=data.d, instruments=data.z, **data.options)
        self.default, self.effect, self.slope = model.fit(), design.effect, data.slopes[0]
        self.usual = model.fit(cov_type="HC1" if data.options.get("cluster") is None else "CR1")
        self.treatment, self.control = model.exog_names[-len(data.x.T) - 1 :][:2]

    def covers(self, fit: Any, name: str, truth: float) -> float:
        low, high = fit.conf_int(terms=name).iloc[0]
        return np.nan if np.isnan(low) else float(low <= truth <= high)


MEASURES = {
    "Default": Measure(lambda f: f.covers(f.default, f.treatment, f.effect), COVERAGE),
    "Its test": Measure(lambda f: rejects(f.default.t_test({f.treatment: f.effect})), SIZE),
    "A control": Measure(lambda f: f.covers(f.default, f.control, f.slope), COVERAGE),
    "Anderson–Rubin": Measure(lambda f: rejects(f.default.anderson_rubin_test(f.effect)), SIZE),
    "J": Measure(lambda f: rejects(f.default.overid_test()), SIZE),
    "Usual interval": Measure(lambda f: f.covers(f.usual, f.treatment, f.effect)),
}


if __name__ == "__main__":
    print_table(CELLS, Fits, MEASURES, {"n": "n", "Instruments": "instruments"})
