"""Designs built on real data.

Only the wage data ship with the package. The others are read from the folder ``data`` under the one
that ``ECONREG_REFERENCE`` names, and their rows are left out of a table where it is absent.
"""

from __future__ import annotations

import os
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import combinations_with_replacement
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

import econreg as er
from simulations.designs import Codes, Data, Floats

FOLDER = Path(os.environ.get("ECONREG_REFERENCE", Path(__file__).parents[2] / "shared/reference"))

#: Each source's file, outcome, treatment, and the variables whose products are the controls.
SOURCES = {
    "401(k)": ("pension.csv.gz", "net_tfa / 1000", "e401",
               "age inc educ fsize marr twoearn db pira hown male"),
    "CPS": ("cps2012.csv.gz", "lnw", "female",
            "widowed divorced separated nevermarried hsd08 hsd911 hsg cg ad mw so we exp1 exp2"),
    "wages": ("wage2", "lwage", "educ", "IQ KWW exper tenure age married black south urban sibs"),
    "growth": ("growth.csv", "Outcome", "gdpsh465", ""),
    "abortion": ("levitt.csv", "D_lpc_viol", "D_efaviol", ""),
}  # fmt: skip


class Population(NamedTuple):
    frame: pd.DataFrame
    y: Floats
    d: Floats
    x: Floats


def _independent(x: Floats) -> Floats:
    """The columns, standardized, without those that earlier ones span."""
    x = x[:, x.std(axis=0) > 0]
    x = (x - x.mean(axis=0)) / x.std(axis=0)
    kept, basis = [], np.empty((len(x), 0))
    for column in x.T:
        left = column - basis @ (basis.T @ column)
        kept.append(np.linalg.norm(left) > 1e-6 * np.sqrt(len(x)))
        basis = np.column_stack([basis, left / np.linalg.norm(left)]) if kept[-1] else basis
    return x[:, kept]


@cache
def population(source: str) -> Population:
    file, outcome, treatment, variables = SOURCES[source]
    frame = pd.read_csv(FOLDER / "data" / file) if "." in file else er.datasets.load(file)
    if source == "growth":
        x = frame.drop(columns=[outcome, treatment]).to_numpy(float)
    elif source == "abortion":  # initial conditions and covariates, each with a quadratic trend
        base = frame.filter(regex="xx|^D?viol0$").to_numpy(float)
        x = np.hstack([base * frame[["trend"]].to_numpy() ** power for power in range(3)])
    else:
        base = frame[variables.split()].to_numpy(float).T
        base = base - base.mean(axis=1, keepdims=True)
        pairs = (a * b for a, b in combinations_with_replacement(base, 2))
        x = _independent(np.column_stack([*base, *pairs]))
    y, d = (frame.eval(name).to_numpy(float) for name in (outcome, treatment))
    return Population(frame, y, d, x[:, x.std(axis=0) > 0])


def _data(y: Floats, d: Floats, x: Floats, **options: object) -> Data:
    return Data(y, d[:, None], x, np.empty((len(y), 0)), np.full(x.shape[1], np.nan), options)


@dataclass(frozen=True)
class Real:
    """What the real designs share."""

    source: str
    kept = False

    @property
    def available(self) -> bool:
        return "." not in SOURCES[self.source][0] or FOLDER.is_dir()

    @property
    def p(self) -> int:
        return population(self.source).x.shape[1]


@dataclass(frozen=True)
class Resampled(Real):
    """Rows drawn with replacement. The truth is the whole data's OLS slope with every control.

    In a ``trial`` the treatment is assigned at random instead, and its effect is 0.1.
    """

    n: int
    weighted: bool = False
    trial: bool = False

    @cached_property
    def effect(self) -> float:
        frame, y, d, x = population(self.source)
        root = np.sqrt(frame.weight.to_numpy()) if self.weighted else np.ones(len(y))
        columns = np.column_stack([d, np.ones(len(y)), x]) * root[:, None]
        return 0.1 if self.trial else float(np.linalg.lstsq(columns, y * root, rcond=None)[0][0])

    def draw(self, rng: np.random.Generator) -> Data:
        frame, y, d, x = population(self.source)
        rows = rng.integers(len(y), size=self.n)
        if self.trial:
            assigned = 1.0 * (rng.permutation(self.n) < self.n / 2)
            return _data(y[rows] + self.effect * assigned, assigned, x[rows])
        weights = frame.weight.to_numpy()[rows] if self.weighted else None
        return _data(y[rows], d[rows], x[rows], weights=weights)


@dataclass(frozen=True)
class Calibrated(Real):
    """The real controls, with the cross-validated lasso fits of y and d on them as the truth.

    The errors are normal or, in the panel of states, the residuals with a random sign for each.
    """

    @property
    def n(self) -> int:
        return len(population(self.source).y)

    @cached_property
    def _groups(self) -> dict[str, Codes]:
        frame = population(self.source).frame
        names = {"cluster": "statenum", "absorb": "year"} if self.source == "abortion" else {}
        return {role: pd.factorize(frame[name])[0] for role, name in names.items()}

    @cached_property
    def _fits(self) -> tuple[Floats, Floats]:
        """The fits of y and d, and their residuals."""
        _, y, d, x = population(self.source)
        models = (er.Lasso(each, x, absorb=self._groups.get("absorb")) for each in (y, d))
        fits = np.array([model.fit(lam=er.CV(folds=5)).fittedvalues for model in models])
        return fits, np.array([y, d]) - fits

    @cached_property
    def effect(self) -> float:
        u, v = self._fits[1]
        return float(u @ v / (v @ v))

    def draw(self, rng: np.random.Generator) -> Data:
        (fit_y, fit_d), (u, v) = self._fits
        errors = np.array([u - self.effect * v, v])
        if self._groups:
            states = self._groups["cluster"]
            errors = errors * rng.choice([-1, 1], (2, states.max() + 1))[:, states]
        else:
            errors = errors.std(axis=1, keepdims=True) * rng.standard_normal(errors.shape)
        y = fit_y + self.effect * errors[1] + errors[0]
        return _data(y, fit_d + errors[1], population(self.source).x, **self._groups)
