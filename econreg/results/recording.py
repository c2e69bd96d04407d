"""What every fit records, and the rows that a result keeps beside its record."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from econreg.design.variables import Variables
from econreg.estimators.family import GAUSSIAN
from econreg.inference.cov_types import CovType
from econreg.inference.goodness_of_fit import (
    SumsOfSquares,
    log_weights,
    spans_constant,
    sums_of_squares,
)
from econreg.inference.outcome_means import outcome_means
from econreg.procedures.specification import SpecificationTests
from econreg.sample.layout import Coder
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.saving.equation import Equation, Islands
from econreg.saving.record import Later
from econreg.saving.sections import Fit
from econreg.tuning.data_units import Solved
from econreg.typing import Floats, Ints

DEFAULT_ERRORS = CovType("jackknife")


class LiveData(NamedTuple):
    """What a model hands to its results."""

    model: Any
    sample: Sample
    coder: Coder
    offset_coder: Coder | None = None
    variables: Variables | None = None


class Origin(NamedTuple):
    """How to make a fit again: a model, the options of its ``fit``, and whether to refit by OLS."""

    model: Any
    options: Mapping[str, Any]
    post_lasso: bool = False


class FittedRows(NamedTuple):
    """The sample, the fit's residual in it, its specification tests, and any penalized solution."""

    sample: Sample
    resid: LinearCombination
    tests: SpecificationTests
    solved: Solved | None = None


def fitted_rows(
    sample: Sample, resid: LinearCombination, tested: Ints, kind: CovType, subject: str
) -> FittedRows:
    """``tested`` are the regressors of the specification tests, and ``subject`` what they test."""
    keep = positions(sample.layout.keep, sample.layout.treatment)
    return FittedRows(sample, resid, SpecificationTests(sample, tested, keep, resid, subject, kind))


def record_fit(
    rows: FittedRows, title: str, names: tuple[str, ...], values: Floats,
    equation: Equation | None = None,
) -> Fit:  # fmt: skip
    """The section that every result has. What takes a pass over the rows waits until asked for."""
    sample, tested = rows.sample, rows.tests.cols
    implicit_constant = Later(spans_constant, sample, tested)
    sums = Later(sums_of_squares, sample, rows.resid, implicit_constant)
    return Fit(
        title=title,
        names=names,
        coefficients=values,
        equation=equation or Equation.of(sample, rows.resid),
        islands=Later(_islands, sample),
        sums_of_squares=sums,
        log_likelihood=Later(_log_likelihood, sample, sums),
        df_absorbed=Later(getattr, sample, "df_absorbed"),
        singletons=Later(_singletons, sample),
        implicit_constant=implicit_constant,
        tested_columns=tested,
        diagnostics=Later(rows.tests.diagnostics),
        means=Later(outcome_means, sample),
    )


def _islands(sample: Sample) -> Islands:
    return sample.absorber.connected_sets


def _singletons(sample: Sample) -> int:
    return sample.groups.singletons.rows


def _log_likelihood(sample: Sample, sums: Callable[[], SumsOfSquares]) -> float:
    return float(GAUSSIAN.log_likelihood(sums().residual, sample.nobs, log_weights(sample)))
