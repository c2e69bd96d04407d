"""Giving a loaded result back what a fit has and a file does not: the way to its rows."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from econreg.errors import EconregError
from econreg.estimators.l1 import ElasticNetPenalty, LassoPenalty, LavaPenalty, SqrtLassoPenalty
from econreg.estimators.penalty import Path
from econreg.estimators.power import PowerPenalty
from econreg.estimators.spectral import (
    MinimumNormPenalty,
    PCRPenalty,
    RidgePenalty,
    ShrinkagePenalty,
)
from econreg.inference.covariance import CANCELS, RESTS, Covariance, Joint, Stored
from econreg.inference.estimates import Estimates, coefficients
from econreg.inference.regression import least_squares, to_the_end
from econreg.lazy import lazy
from econreg.procedures.treatment.methods import CrossFit, double_selection, treatment_effect
from econreg.procedures.treatment.selection import Roles
from econreg.results.base import NoDataError
from econreg.results.penalized import PenalizedResults
from econreg.results.regression import OLSResults
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.solvers.problem import reciprocal
from econreg.tuning.choose import Choice
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats

#: Each estimator's name in a file, and its penalty from a result and ridge's matrix.
PENALTIES: dict[str, Any] = {
    "lasso": lambda fit, _: LassoPenalty(fit._loadings),
    "sqrt_lasso": lambda fit, _: SqrtLassoPenalty(fit._loadings),
    "elastic_net": lambda fit, _: ElasticNetPenalty(fit._loadings, fit.lam2),
    "lava": lambda fit, _: LavaPenalty(fit._loadings, fit.lam2),
    "lp": lambda fit, _: PowerPenalty(fit.p),
    "ridge": lambda _, matrix: RidgePenalty(matrix),
    "min_norm": lambda *_: MinimumNormPenalty(),
    "shrinkage": lambda *_: ShrinkagePenalty(),
    "pcr": lambda *_: PCRPenalty(),
}

#: The covariances whose matrix, with one number of degrees of freedom, settles every hypothesis.
_PLAIN = ("nonrobust", "HC0", "HC1", "HAC", "CR0", "CR1")


class Saved(Covariance):
    """A loaded result's covariance: from its rows if it has them, or else from its matrix."""

    def __init__(self, result: Any, saved: Any, last: bool) -> None:
        self.result, self.saved, self.last = result, saved, last

    @lazy
    def _stored(self) -> Stored:
        result, saved = self.result, self.saved
        plain = (
            result._kind.name in _PLAIN
            and len(result._layout.clusters) < 2
            and not isinstance(getattr(result, "method", None), CrossFit)
            and len(set(saved.df)) == 1
        )
        return Stored(saved.matrix, saved.df, not plain)

    @lazy
    def _refitted(self) -> Estimates | None:
        """The fit made again from the saved rows, if that still gives the saved estimates."""
        result, saved = self.result, self.saved
        sample, roles, kind = result._sample, Roles.of(result._layout), result._kind
        if isinstance(result, OLSResults):
            cols = positions(roles.keep, np.setdiff1d(result._tested, roles.keep))
            cols = to_the_end(cols, result._dropped)
            again = coefficients(least_squares(sample, cols), cols, kind)
        else:
            if result.method == "double_selection":
                overlooked = positions(result._overlooked.cols if result._overlooked else [])
                chosen = result._controls, result._instruments, overlooked
                effect = double_selection(sample, roles, *chosen, kind)
            else:
                settings = result.method, result.rule, result._standardize, kind
                effect = treatment_effect(
                    sample, replace(roles, by_fold=result._by_fold), *settings
                )
            again = effect.last if self.last else effect.estimates
        slack = 1e-6 * (np.abs(saved.values) + saved.bse)
        moved = again.names != saved.names or (np.abs(again.values - saved.values) > slack).any()
        return None if moved else again

    def _ask(self, question: str, weights: Floats) -> Any:
        if self.result._rows is not None and (again := self._refitted) is not None:
            return getattr(again.covariance, question)(weights @ again.weights)
        try:
            return getattr(self._stored, question)(weights)
        except EconregError:
            if self.result._rows is None:
                raise NoDataError from None
            raise EconregError(
                "The saved rows and settings no longer give the saved estimates, so a new test "
                "would not be a test of them. Fit the model again."
            ) from None

    def matrix(self, weights: Floats) -> Floats:
        return self._ask("matrix", weights)

    def variances(self, weights: Floats) -> Floats:
        return self._ask("variances", weights)

    def df(self, weights: Floats) -> Floats:
        return self._ask("df", weights)

    def joint(self, weights: Floats) -> Joint:
        return self._ask("joint", weights)

    def reason(self, weights: Floats) -> str:
        return RESTS if self.result._kind.power else CANCELS


def saved_estimates(result: Any, saved: Any, last: bool) -> Estimates:
    """Estimates whose standard errors are the saved ones, and are never computed again."""
    same = np.eye(len(saved.names))
    estimates = Estimates(
        saved.names, saved.values, same, Saved(result, saved, last), saved.inversions
    )
    vars(estimates).update(bse=saved.bse, df=saved.df, matrix=saved.matrix)
    return estimates


def attach(result: Any, sample: Sample, matrix: Floats | None) -> None:
    """Give a loaded result its rows, and ridge its penalty's matrix."""
    equation = result._equation
    result._rows = sample
    result._resid = LinearCombination.of(sample.y).minus(equation.cols, equation.slopes)
    if not isinstance(result, PenalizedResults):
        return
    projected = StandardizedDesign(
        sample, positions(sample.layout.keep), result._cols, result._standardize
    )
    slopes, scale = equation.spread(sample.y)[result._cols], reciprocal(projected.inverse)
    sparse = getattr(result, "_sparse", slopes)
    path = Path(
        np.array([result.lam]), slopes[None] * scale, np.array([result.optimality]),
        sparse[None] * scale,
    )  # fmt: skip
    penalty, rule2 = PENALTIES[result._estimator](result, matrix), getattr(result, "rule2", None)
    result._held = projected, Choice(penalty, path, result.rule, rule2, result._curve)
