"""The table of methods for treatment effects. A new method needs one entry in it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from econreg.errors import EconregError, check_choice
from econreg.inference.cov_types import CovType
from econreg.procedures.treatment import double_selection as sparse
from econreg.procedures.treatment.cross_fit import CrossFit, OwnCrossFit, learner_names, settled
from econreg.procedures.treatment.effect import Effect
from econreg.procedures.treatment.learned import learned_effect
from econreg.procedures.treatment.selection_ridge import selection_ridge
from econreg.procedures.treatment.selection_ridge_iv import selection_ridge_iv
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.tuning.rules import Level

Method: TypeAlias = str | CrossFit
Estimator: TypeAlias = Callable[[Sample, Roles, Level, bool, CovType], Effect]


class _Entry(NamedTuple):
    title: str
    estimator: Estimator
    instrumented: Estimator | None = None  # if it is not the same


#: The methods that fit every row at once; the first is the default. A `CrossFit` is the other kind.
WHOLE_SAMPLE = {
    "selection_ridge": _Entry("selection with ridge", selection_ridge, selection_ridge_iv),
    "double_selection": _Entry("double selection", sparse.double_selection),
    "partialling_out": _Entry("partialling out", sparse.partialling_out),
}


def read_method(
    sample: Sample, method: Any, learners: Any, names: Sequence[str] = tuple(WHOLE_SAMPLE)
) -> Method:
    """Read ``method`` and ``learners`` together. The first of ``names`` is the lasso's default."""
    if method is None:
        method = names[0] if learners is None else "cross_fit"
    if not isinstance(method, CrossFit):
        if check_choice("method", method, (*names, "cross_fit")) == "cross_fit":
            method = CrossFit()
        elif learners is not None:
            raise EconregError(
                f"Learners must be cross-fitted, which method={method!r} does not do. Leave "
                "method= out, or give an er.CrossFit."
            )
    return settled(method, sample, learners) if isinstance(method, CrossFit) else method


def describe_method(method: Method) -> str:
    if learner_names(method):
        return "cross-fit learners"
    return "cross-fit" if isinstance(method, CrossFit) else WHOLE_SAMPLE[method].title


def estimate_effect(
    sample: Sample, roles: Roles, method: Method, level: Level, standardize: bool, kind: CovType
) -> Effect:
    """Estimate the treatments' effects, with ``level`` as the rule for every lasso."""
    if isinstance(method, OwnCrossFit) and method.learner_names:
        return learned_effect(sample, roles, kind, method)
    if isinstance(method, CrossFit):
        return sparse.cross_fitted(sample, roles, level, standardize, kind, method)
    entry = WHOLE_SAMPLE[method]
    estimator = entry.instrumented if roles.instrumented and entry.instrumented else entry.estimator
    return estimator(sample, roles, level, standardize, kind)
