"""The sections of a `FitRecord`, each field with its type and the way that it is saved."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Any

import pandas as pd

from econreg.estimators.penalty import PENALTIES, Penalty
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import Estimates, Row
from econreg.inference.goodness_of_fit import SumsOfSquares
from econreg.inference.hypotheses import TestResult
from econreg.inference.outcome_means import OutcomeMeans
from econreg.procedures.specification import Diagnostics
from econreg.procedures.treatment.effect import OverlookedControls, RidgeUse
from econreg.procedures.treatment.methods import Method
from econreg.saving import values as saved
from econreg.saving.codecs import (
    COLUMNS,
    COUNT,
    FLAG,
    NUMBER,
    TEXT,
    choice,
    many,
    nullable,
    numbers,
    optional,
    pairs,
    rare,
    registered,
)
from econreg.saving.equation import Equation, Islands
from econreg.saving.record import Later, Section, later
from econreg.saving.values import per_coefficient, per_penalized
from econreg.tuning.rules import Level, Rule
from econreg.typing import Floats, Ints

#: The methods of ``debiased()``, the default first.
DEBIASING = ("selection_ridge", "double_selection")


@dataclass(frozen=True)
class Fit(Section):
    """What every fit has. ``implicit_constant`` is for formulas such as ``y ~ 0 + C(g)``."""

    key = "fit"
    title: Annotated[str, TEXT]
    names: Annotated[tuple[str, ...], saved.COEFFICIENT_NAMES]
    coefficients: Annotated[Floats, numbers(per_coefficient)]
    equation: Annotated[Equation, saved.EQUATION]
    islands: Annotated[Later[Islands], optional(later(many(saved.ISLANDS)), [])]
    sums_of_squares: Annotated[Later[SumsOfSquares], later(saved.SUMS_OF_SQUARES)]
    log_likelihood: Annotated[Later[float], later(NUMBER)]
    df_absorbed: Annotated[Later[int], later(COUNT)]
    singletons: Annotated[Later[int], later(COUNT)]
    implicit_constant: Annotated[Later[bool], later(FLAG)]
    tested_columns: Annotated[Ints, COLUMNS]
    diagnostics: Annotated[Later[Diagnostics], later(saved.DIAGNOSTICS)]
    means: Annotated[Later[OutcomeMeans | None], optional(later(nullable(saved.MEANS)), None)]


@dataclass(frozen=True)
class PenaltyChoice(Section):
    """The estimator, its levels, and the rules that chose them (``None`` for a given level)."""

    key = "penalty"
    estimator: Annotated[str, registered(PENALTIES)]
    standardize: Annotated[bool, FLAG]
    lam: Annotated[float, NUMBER]
    rule: Annotated[Rule | None, saved.RULE]
    lam2: Annotated[float | None, nullable(NUMBER)]
    rule2: Annotated[Rule | None, saved.RULE]
    power: Annotated[float | None, nullable(NUMBER)]
    settings: Annotated[dict[str, Any], rare(saved.SETTINGS, {})]

    def __post_init__(self) -> None:
        self.penalty()  # a file's settings must be those of its estimator

    def penalty(self, **arrays: Floats) -> Penalty:
        """The estimator, rebuilt from its settings."""
        given = {name: v for name, v in (("lam2", self.lam2), ("p", self.power)) if v is not None}
        return PENALTIES[self.estimator](**given, **self.settings, **arrays)


@dataclass(frozen=True)
class Solution(Section):
    """A penalized solution, the search's curve, and notes on columns that it could not use."""

    key = "solution"
    df_model: Annotated[Later[float], later(NUMBER)]
    optimality: Annotated[float, NUMBER]
    standardized_coefficients: Annotated[Floats, numbers(per_penalized)]
    curve: Annotated[pd.DataFrame | None, nullable(saved.CURVE)]
    notes: Annotated[Later[list[str]], later(many(TEXT, build=list))]


@dataclass(frozen=True)
class Selection(Section):
    """The selected columns. ``margins`` say how narrowly each passed the penalty."""

    key = "selection"
    selected: Annotated[Ints, COLUMNS]
    debiased: Annotated[Later[dict[str, Row]], later(saved.NAMED_ROWS)]
    debiased_by: Annotated[str, optional(choice(*DEBIASING), "double_selection")]
    margins: Annotated[Later[Floats | None], optional(later(saved.MARGINS), None)]
    loadings: Annotated[Floats, numbers(per_penalized)]


@dataclass(frozen=True)
class RidgeMatrix(Section):
    """Whether ridge had a matrix ``M``, which itself is saved only with the rows."""

    key = "ridge"
    has_matrix: Annotated[bool, FLAG]


@dataclass(frozen=True)
class SparsePart(Section):
    """The sparse part of lava's penalized coefficients."""

    key = "lava"
    sparse_coefficients: Annotated[Floats, numbers(per_penalized)]


@dataclass(frozen=True)
class Spread(Section):
    """The sampling spread of an estimator that is linear in y. A large matrix is left out."""

    key = "spread"
    sigma: Annotated[Later[float], later(NUMBER)]
    standard_deviations: Annotated[Later[Floats], later(numbers(per_coefficient))]
    covariance: Annotated[
        Later[Floats] | None, nullable(later(numbers(per_coefficient, per_coefficient)))
    ]


@dataclass(frozen=True)
class Components(Section):
    """Every principal component's variance and, unless large, the vectors and slopes in use."""

    key = "components"
    variances: Annotated[Floats, numbers(None)]
    axes: Annotated[Later[tuple[Floats, Floats]] | None, nullable(later(saved.AXES))]


@dataclass(frozen=True)
class Inference(Section):
    """The reported estimates with their covariance, and the rank of their regression."""

    key = "inference"
    cov_type: Annotated[CovType, saved.COV_TYPE]
    rank: Annotated[int, COUNT]
    estimates: Annotated[Estimates, saved.REPORTED_ESTIMATES]


@dataclass(frozen=True)
class LeastSquares(Section):
    """The columns dropped as collinear, and the test that every slope is 0."""

    key = "least_squares"
    dropped: Annotated[Ints, COLUMNS]
    f_test: Annotated[Later[TestResult], later(saved.TEST)]


@dataclass(frozen=True)
class Treatment(Section):
    """How controls and instruments were chosen. ``kept_by_fold`` is false in every new file."""

    key = "treatment"
    method: Annotated[Method, saved.METHOD]
    rule: Annotated[Level, saved.LEVEL]
    standardize: Annotated[bool, FLAG]
    kept_by_fold: Annotated[bool, optional(FLAG, True)]
    controls: Annotated[Ints, COLUMNS]
    instruments: Annotated[Ints, COLUMNS]
    selected_by: Annotated[dict[str, tuple[str, ...]], pairs("columns", many(TEXT))]
    rest: Annotated[RidgeUse | None, optional(nullable(saved.REST), None)]
    double_selection: Annotated[Later[list[Row]], optional(later(saved.CLASSICAL_ROWS), [])]
    notes: Annotated[Later[list[str]], later(many(TEXT, build=list))]
    last_regression: Annotated[Estimates, saved.ESTIMATES]
    split_estimates: Annotated[Floats | None, rare(saved.SPLITS, None)] = None


@dataclass(frozen=True)
class Instruments(Section):
    """The instruments' strength, and the controls that predict them but were not selected."""

    key = "instruments"
    first_stage: Annotated[Later[pd.DataFrame], later(saved.FIRST_STAGE)]
    overlooked: Annotated[OverlookedControls | None, optional(nullable(saved.OVERLOOKED), None)]
