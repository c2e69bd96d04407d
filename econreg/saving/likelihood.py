"""The sections of a saved file for a logit or Poisson model."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import pandas as pd

from econreg.estimators.family import FAMILIES
from econreg.inference.hypotheses import TestResult
from econreg.sample.layout import Coder
from econreg.saving.codecs import (
    COLUMNS,
    COUNT,
    FLAG,
    NUMBER,
    checked,
    choice,
    many,
    nullable,
    pairs,
)
from econreg.saving.design import DESIGN
from econreg.saving.equation import Equation
from econreg.saving.record import Later, Section, later
from econreg.saving.rows import index_codec
from econreg.saving.values import EQUATION, TEST
from econreg.typing import Ints

_ROWS_LEFT = checked(COUNT, lambda rows, file: 0 < rows <= file.layout.nobs, "is not a part of all")


@dataclass(frozen=True)
class Likelihood(Section):
    """The family, and what is left of the file's sample without its ``separated`` rows.

    ``offset`` codes the offset of new rows. A row on which one of ``directions`` lies outside -1 to
    1 has no prediction. ``null_log_likelihood`` is that of a constant and the offset.
    """

    key = "likelihood"
    family: Annotated[str, choice(*FAMILIES)]
    offset: Annotated[Coder | None, nullable(DESIGN)]
    rows_used: Annotated[int, _ROWS_LEFT]
    effects: Annotated[dict[str, int], pairs("levels", COUNT)]
    clusters: Annotated[dict[str, int], pairs("levels", COUNT)]
    separated: Annotated[Later[pd.Index], later(index_codec(None))]
    directions: Annotated[tuple[Equation, ...], many(EQUATION)]
    null_log_likelihood: Annotated[Later[float], later(NUMBER)]


@dataclass(frozen=True)
class MaximumLikelihood(Section):
    """Any correction, the collinear columns, the test of all slopes, and whether y is a share."""

    key = "maximum_likelihood"
    correction: Annotated[str, choice("", "analytical", "conditional")]
    dropped: Annotated[Ints, COLUMNS]
    slopes_test: Annotated[Later[TestResult], later(TEST)]
    fractions: Annotated[Later[bool], later(FLAG)]


@dataclass(frozen=True)
class Stepped(Section):
    """Whether a double lasso's estimates are one corrected step, and not a likelihood's maximum."""

    key = "likelihood_effect"
    one_step: Annotated[bool, FLAG]
