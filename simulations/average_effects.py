"""Coverage of intervals for average effects: ``python -m simulations.average_effects``.

Controls are normal, with correlations of 0.5 between neighbours. The arms follow a logit in one
index of the controls, and the outcome the same index. The effect is ``1 + x1 / 2`` unless stated.
The truth is the mean effect in a population of 400,000 rows.
"""

from __future__ import annotations

import argparse
import zlib
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import signal, special

import econreg as er


@dataclass(frozen=True)
class Study:
    """``to_arms`` and ``to_outcome`` are the standard deviations that the index gives them."""

    n: int = 500
    p: int = 50
    slopes: str = "sparse"
    to_arms: float = 0.8
    to_outcome: float = 1.0
    base: float = 0.0  # the logit's intercept
    curve: float = 0.0  # the outcome's coefficient on the index squared
    dense_effects: bool = False
    clusters: int = 0
    by_cluster: bool = False  # whether whole clusters are assigned
    strata: int = 0
    weighted: bool = False
    compliers: float = 0.0  # their share, if there is an instrument
    factor: bool = False  # whether the controls are one factor, whose base level is the odd one

    def _controls(self, rng: Any, n: int, cluster: Any) -> tuple[Any, Any]:
        if self.factor:
            level = np.maximum(rng.integers(-self.p // 4, self.p + 1, size=n), 0)
            return (level[:, None] == np.arange(1, self.p + 1)) * 1.0, 2.5 * ((level == 0) - 0.2)
        x = rng.standard_normal((n, self.p))
        if self.clusters:
            x = (x + rng.standard_normal((cluster.max() + 1, self.p))[cluster]) / np.sqrt(2)
        x[:, 1:] *= np.sqrt(0.75)
        x, j = signal.lfilter([1], [1, -0.5], x), np.arange(self.p)
        b = {"sparse": 1 / (j + 1) ** 2, "five": (j % 4 == 0) & (j < 20), "dense": j >= 0}
        slopes = b[self.slopes] * 1.0
        return x, x @ slopes / np.sqrt(slopes @ 0.5 ** abs(j - j[:, None]) @ slopes)

    def draw(self, rng: Any, n: int) -> tuple[pd.DataFrame, Any]:
        """The data, and each row's own effect."""
        cluster = np.arange(n) // (self.n // self.clusters if self.clusters else 1)
        shocks = rng.standard_normal((3, cluster.max() + 1))[:, cluster] * bool(self.clusters)
        x, index = self._controls(rng, n, cluster)
        stratum = np.arange(n) % max(self.strata, 1)
        index = index + np.sin(stratum) / 2
        if self.by_cluster:
            means = np.bincount(cluster, index) / np.bincount(cluster)
            z = (rng.random(len(means)) < special.expit(self.to_arms * means))[cluster]
        else:
            z = rng.random(n) < special.expit(self.base + self.to_arms * index)
        effect = 1 + (index if self.dense_effects or self.factor else x[:, 0]) / 2 + shocks[0] / 2
        error, d = rng.standard_normal(n), z
        if self.compliers:  # those with high errors always take the treatment
            rank = special.ndtr(0.8 * error + 0.6 * rng.standard_normal(n))
            d = np.where(abs(rank - 0.5) < self.compliers / 2, z, rank > 0.5)
        y = self.to_outcome * index + self.curve * index**2 + effect * d + error + shocks[1] / 2
        weights = np.exp(0.4 * x[:, 0] + 0.5 * rng.standard_normal(n)) if self.weighted else 1.0
        frame = pd.DataFrame(x).add_prefix("x")
        return frame.assign(y=y, d=d * 1, z=z * 1, w=weights, g=cluster, s=stratum), effect

    @cached_property
    def truths(self) -> tuple[float, float]:
        """The mean effect over all, and over arm 1. Compliance is unrelated to the effect."""
        rng, sums = np.random.default_rng(0), np.zeros((2, 2))
        for _ in range(20):
            frame, effect = self.draw(rng, 20_000)
            sums += [[w @ effect, w.sum()] for w in (frame.w, frame.w * frame.z)]
        return tuple(sums[:, 0] / sums[:, 1])

    def model(self, rng: Any) -> Any:
        frame = self.draw(rng, self.n)[0]
        return er.TreatmentEffect(
            frame.y, frame.iloc[:, : self.p], treatment=frame.d,
            instrument=frame.z if self.compliers else None,
            weights=frame.w if self.weighted else None, cluster=frame.g if self.clusters else None,
            absorb=frame.s if self.strata else None,
        )  # fmt: skip


_FAINT = Study(1000, 100, "five", 0.45, 0.25)
STUDIES = {
    "Sparse": Study(),
    "Sparse, few controls": Study(1000, 5),
    "Sparse, more controls than rows": Study(150, 200),
    "Five faint confounders": _FAINT,
    "Dense": Study(400, 100, "dense"),
    "Dense, and so are the effects": Study(400, 50, "dense", dense_effects=True),
    "A factor whose base level is the odd one": Study(400, 39, factor=True),
    "Weak overlap": Study(1000, 50, to_arms=2.0),
    "Rare treatment, 5%": Study(1000, 50, base=-3.2),
    "Curved outcome": Study(1000, 20, curve=0.5),
    "40 clusters": Study(800, 30, clusters=40),
    "40 clusters, assigned whole": Study(800, 30, clusters=40, by_cluster=True),
    "Weights": Study(weighted=True),
    "Weights, 40 clusters, faint": replace(_FAINT, p=30, clusters=40, weighted=True),
    "50 strata": Study(p=10, strata=50),
    "Instrument, half comply": Study(compliers=0.5),
    "Instrument, 5% comply": Study(compliers=0.05),
}


def coverage(study: Study, draws: int, seed: Any, methods: list[str | None]) -> list[str]:
    """For each method and estimand: the share covered, the median length, and any refusals."""
    rng, estimands = np.random.default_rng(seed), ["ATE", "ATT"]
    if study.compliers:
        estimands = ["LATE", "LATT"]
    found: dict[Any, list[Any]] = {(m, k): [] for m in methods for k in range(2)}
    for _ in range(draws):
        model = study.model(rng)
        for (method, k), ends in found.items():
            try:
                ends.append(model.fit(estimand=estimands[k], method=method).conf_int().iloc[0])
            except er.EconregError:
                continue
    cells = []
    for (_, k), ends in found.items():
        low, high = np.array(ends).T
        share = np.mean((low <= study.truths[k]) & (study.truths[k] <= high))
        answered = f" [{len(ends)}]" * (len(ends) < draws)
        cells.append(f"{100 * share:.1f} ({np.median(high - low):.2f}){answered}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--design", default="", help="only rows whose label holds this text")
    parser.add_argument("--method", action="append", default=[], help="a method to show as well")
    options = parser.parse_args()
    methods = [None, *options.method]
    heads = [f"{m or 'Default'}, {target}" for m in methods for target in ("all", "treated")]
    print(f"| Design | n | p | {' | '.join(heads)} |\n|---|{'--:|' * (2 + len(heads))}")
    for label, study in STUDIES.items():
        if options.design.lower() in label.lower():
            cells = coverage(
                study, options.draws, (options.seed, zlib.crc32(label.encode())), methods
            )
            print(f"| {label} | {study.n} | {study.p} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
