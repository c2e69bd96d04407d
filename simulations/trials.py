"""Print the tables of trials in docs/simulations.md: ``python -m simulations.trials``."""

from __future__ import annotations

import argparse
import zlib
from typing import NamedTuple

import numpy as np
import pandas as pd

import econreg as er


def stream(label: str, seed: int) -> np.random.Generator:
    return np.random.default_rng([seed, zlib.crc32(label.encode())])


class Placebo(NamedTuple):
    """A lasso on 10 normal columns and some dummies, each of ``ones`` rows or whole clusters."""

    ones: int
    outcome: str = "coin"
    dummies: int = 1
    clusters: int = 0
    shift: float = 0.0  # the effect of the first dummy, in standard deviations
    weighted: bool = False

    def model(self, rng: np.random.Generator) -> er.Lasso:
        rows = 400
        units = self.clusters or rows
        unit = np.arange(rows) % units
        rare = np.column_stack([rng.permutation(units) < self.ones for _ in range(self.dummies)])
        if self.outcome == "normal":
            y = rng.standard_normal(rows)
            if self.clusters:
                y = np.sqrt(0.8) * y + np.sqrt(0.2) * rng.standard_normal(units)[unit]
        else:
            y = 1.0 * (rng.random(units) < (0.5 if self.outcome == "coin" else 0.15))[unit]
        x = np.column_stack([rare[unit], rng.standard_normal((rows, 10))])
        cluster = unit if self.clusters else None
        weights = rng.lognormal(0, 1, rows) if self.weighted else None
        return er.Lasso(y + self.shift * x[:, 0], x, cluster=cluster, weights=weights)


PLACEBOS = {
    "Coin; a dummy of 3 rows": Placebo(3),
    "Coin; 10 dummies of 6 rows": Placebo(6, dummies=10),
    "Coin; 10 dummies of 20 rows": Placebo(20, dummies=10),
    "Coin, lognormal weights; 10 dummies of 6 rows": Placebo(6, dummies=10, weighted=True),
    "15% chance; 10 dummies of 3 rows": Placebo(3, "unlikely", 10),
    "15% chance; 10 dummies of 25 rows": Placebo(25, "unlikely", 10),
    "Normal; 10 dummies of 2 rows": Placebo(2, "normal", 10),
    "Coin by cluster; 5 dummies of 3 clusters in 40": Placebo(3, "coin", 5, 40),
    "Coin by cluster; 5 dummies of 4 clusters in 20": Placebo(4, "coin", 5, 20),
    "Normal; 5 dummies of 2 clusters in 40": Placebo(2, "normal", 5, 40),
    "Real: 3 rows are 4 s.d. higher": Placebo(3, "normal", shift=4),
    "Real: 3 rows are 2 s.d. higher": Placebo(3, "normal", shift=2),
    "Real: 20 rows are 1.2 s.d. higher": Placebo(20, "normal", shift=1.2),
    "Real: 3 clusters in 40 are 2 s.d. higher": Placebo(3, "normal", clusters=40, shift=2),
}


def placebos(draws: int, seed: int) -> None:
    """How often any column is selected or, where it has an effect, the first dummy."""
    print("| Outcome and dummies | Default | `rare_floor=False` |\n|---|--:|--:|")
    for label, design in PLACEBOS.items():
        rng, found = stream(label, seed), []
        for _ in range(draws):
            model = design.model(rng)
            chosen = [model.fit(lam=er.Plugin(rare_floor=on)).selected for on in (True, False)]
            found.append(["x1" in each if design.shift else bool(each) for each in chosen])
        default, without = 100 * np.mean(found, axis=0)
        print(f"| {label} | {default:.1f} | {without:.1f} |", flush=True)


class Trial(NamedTuple):
    """Five outcomes with the correlation ``rho``. ``arms`` counts the control arm."""

    rho: float
    arms: int = 2
    clusters: int = 0
    unequal: bool = False
    missing: float = 0.0
    lasso: bool = False
    rows: int = 600
    weighted: bool = False

    def data(self, rng: np.random.Generator) -> pd.DataFrame:
        rows, count = self.rows, 5

        def correlated(size: int) -> np.ndarray:
            own, shared = rng.standard_normal((size, count)), rng.standard_normal((size, 1))
            return np.sqrt(1 - self.rho) * own + np.sqrt(self.rho) * shared

        y, unit = correlated(rows), np.arange(rows)
        if self.clusters:
            # Unequal clusters grow geometrically, and the largest is ten times the smallest.
            sizes = np.geomspace(1, 10 if self.unequal else 1, self.clusters)
            unit = np.searchsorted(np.cumsum(sizes) / sizes.sum(), (unit + 0.5) / rows)
            y = np.sqrt(0.9) * y + np.sqrt(0.1) * correlated(self.clusters)[unit]
        arm = (rng.permutation(unit.max() + 1) % self.arms)[unit]
        x = rng.standard_normal((rows, 20 if self.lasso else 1))
        y += 0.5 * x[:, :1]
        y[rng.random(y.shape) < self.missing] = np.nan
        columns = {f"y{j}": each for j, each in enumerate(y.T)}
        columns |= {f"x{j}": each for j, each in enumerate(x.T)}
        return pd.DataFrame(columns | {"arm": arm, "unit": unit, "w": rng.lognormal(0, 0.5, rows)})

    def rejections(self, data: pd.DataFrame) -> list[bool]:
        """Whether anything is rejected at 5%: unadjusted, by Romano and Wolf, and by Holm."""
        options = {"cluster": "unit"} if self.clusters else {}
        options |= {"weights": "w"} if self.weighted else {}
        if self.lasso:
            model = er.double_lasso("cols('y*') ~ cols('x*')", data, treatment="C(arm)", **options)
        else:
            model = er.ols("cols('y*') ~ C(arm) + x0", data, **options)
        table = er.adjust(model.fit())
        least = table["p_value"].min()  # Holm's first step decides whether it rejects at all
        return [p < 0.05 for p in (least, table["adjusted"].min(), least * len(table))]


TRIALS = {
    "Correlation 0.8, 10 unequal clusters": Trial(0.8, clusters=10, unequal=True),
    "Correlation 0.8, 30 rows": Trial(0.8, rows=30),
    "Correlation 0.8, double lasso": Trial(0.8, lasso=True),
    "Correlation 0.8, two treated arms, weights, 30% of each outcome missing": Trial(
        0.8, arms=3, missing=0.3, weighted=True
    ),
    "Independent outcomes, 6 clusters": Trial(0.0, clusters=6),
    "Correlation 0.8, 40 unequal clusters": Trial(0.8, clusters=40, unequal=True),
}


def familywise(draws: int, seed: int) -> None:
    """How often any hypothesis is rejected, when all are true."""
    print("| Design | Unadjusted | Romano-Wolf | Holm |\n|---|--:|--:|--:|")
    for label, design in TRIALS.items():
        rng = stream(label, seed)
        error = np.mean([design.rejections(design.data(rng)) for _ in range(draws)], axis=0)
        print(f"| {label} | {' | '.join(f'{100 * each:.1f}' for each in error)} |", flush=True)


def main() -> None:
    tables = {"placebos": placebos, "familywise": familywise}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--table", choices=tables)
    options = parser.parse_args()
    for name, table in tables.items():
        if options.table in (None, name):
            table(options.draws, options.seed)
            print()


if __name__ == "__main__":
    main()
