"""Print the table "After a search" of docs/simulations.md: ``python -m simulations.searches``."""

from __future__ import annotations

import argparse

import numpy as np

import econreg as er
from simulations.designs import Design

DESIGN = Design(1100, 20, signal="none")
SLOPES = np.pad([0.3, 0.2, 0.08], (0, DESIGN.p - 3))
PAIRS = np.arange(DESIGN.p).reshape(-1, 2).tolist()

FITS = {
    "Lasso": lambda y, x, rule: er.Lasso(y, x).fit(lam=rule),
    "Adaptive lasso": lambda y, x, rule: er.Lasso(y, x).fit(lam=rule, loadings="adaptive"),
    "Group lasso": lambda y, x, rule: er.GroupLasso(y, x, PAIRS).fit(lam=rule),
}


def picked_rows(name: str, rule: str, draws: int) -> np.ndarray:
    """For every selected column of every sample: whether it is noise, and whether it is covered."""
    rng, found = np.random.default_rng(0), []
    for _ in range(draws):
        x = DESIGN.draw(rng).x
        rows = FITS[name](x @ SLOPES + rng.standard_normal(len(x)), x, rule).debiased()
        truth = SLOPES[[int(column[1:]) - 1 for column in rows.index]]
        found += zip(truth == 0, (rows.lower <= truth) & (truth <= rows.upper), strict=True)
    return np.array(found)


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--draws", type=int, default=300)
    draws = parser.parse_args().draws
    print("| Fit | Rule | Picked rows | Picked noise |\n|---|---|--:|--:|")
    for rule in ("bic", "cv"):
        for name in FITS:
            noise, covered = picked_rows(name, rule, draws).T
            shares = (f"{100 * v.mean():.1f} [{len(v)}]" for v in (covered, covered[noise]))
            print(f"| {name} | {rule.upper()} | {' | '.join(shares)} |", flush=True)
