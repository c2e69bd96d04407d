"""The plain scores, from separate fits of the propensity and of each arm's means."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from econreg import parallel
from econreg.errors import EconregError
from econreg.estimators.family import LOGIT
from econreg.estimators.likelihood import SeparationError
from econreg.procedures.average.overlap import check_overlap, clipped, reweighted
from econreg.procedures.average.propensity import logit_means
from econreg.procedures.average.scores import (
    Split,
    arm_weights,
    doubly_robust,
    inverse_propensity,
    solve,
)
from econreg.procedures.average.study import Settings, Study
from econreg.procedures.treatment.cross_fit import CrossFit, OwnCrossFit, deal_folds
from econreg.procedures.treatment.selection import plugin_for, residual, select, union
from econreg.sample.transform import LinearCombination, positions
from econreg.tuning.likelihood.plugin import plug_in_selection
from econreg.typing import Bools, Floats, Ints


def _post_lasso(
    study: Study, settings: Settings, col: int, train: Bools, test: Bools
) -> tuple[Floats, Ints]:
    """Predict a column by least squares or, if it is not y, a logit on what a lasso selects."""
    sample, roles = study.sample, study.roles
    if col == sample.y:
        own, target = sample.restrict(lambda chunk: train[chunk.rows]), LinearCombination.of(col)
        rule = settings.rule, settings.standardize
        (chosen,) = select(own, roles.keep, roles.controls, [target], *rule)
        index = own.fitted_index(residual(own, target, positions(roles.keep, chosen)))
        return sample.mapping(index, len(chosen) + 8)(sample.whole().block)[test], chosen
    values = study.values(col)
    own = sample.with_response(lambda chunk: values[chunk.rows], lambda chunk: chunk.weights)
    rows, plugin = own.dropping(lambda chunk: ~train[chunk.rows])[0], plugin_for(settings.rule)
    try:
        chosen = plug_in_selection(rows, LOGIT, roles.keep, roles.controls, plugin)
    except SeparationError:  # the kept terms leave nothing to predict
        chosen = positions([])
    own = own.restrict(lambda chunk: train[chunk.rows])
    return logit_means(own, positions(roles.keep, chosen), chosen[:0])[test], chosen


def _split(
    study: Study, settings: Settings, folds: list[tuple[Bools, Bools]], step: Callable[[], object]
) -> Split:
    """The estimate from predictions for each pair of rows to train on and to predict."""
    sample, z, plan, used = study.sample, study.z, settings.method, [positions([])]

    def predict(col: int, train: Bools, test: Bools) -> Floats:
        values = study.values(col)
        if not train.any():
            raise EconregError(
                f"One fold holds a whole arm of {study.arm_name}, so the others cannot predict "
                "it. Use more folds or another seed."
            )
        if np.ptp(values[train]) == 0:  # as for the treatment, where an arm has no choice
            return np.full(test.sum(), values[train][0])
        if isinstance(plan, OwnCrossFit) and plan.learner_names:
            used.append(study.roles.controls)
            cols = union(study.roles.keep, study.roles.controls)
            return plan.predict(sample, cols, values, train, test, col != sample.y)
        found, chosen = _post_lasso(study, settings, col, train, test)
        used.append(chosen)
        return found

    propensity, fits = np.empty(len(z)), np.empty((len(study.outcomes), 2, len(z)))
    for train, test in folds:
        for each, col in zip(fits, study.outcomes, strict=True):
            each[:, test] = [predict(col, train & arm, test) for arm in (~z, z)]
        propensity[test] = predict(study.roles.treatment[0], train, test)
        step()
    check_overlap(study, propensity)
    inverse = inverse_propensity(study, clipped(study, propensity, settings), settings.normalize)
    k, on_treated = arm_weights(study, inverse, settings.on_treated), settings.on_treated
    bottom = target = z * 1.0 if on_treated else np.ones(len(z))
    if study.instrumented:
        bottom = doubly_robust(study, study.d, fits[1], k, on_treated)
    top = doubly_robust(study, study.y, fits[0], k, on_treated)
    scores = np.column_stack([top, bottom, target])
    resid = (study.y - np.where(z, fits[0, 1], fits[0, 0])).copy
    return Split(solve(study, scores), propensity, inverse, resid, scores, union(*used))


def _check_strata(study: Study, folds: Ints) -> None:
    """Refuse strata that lie within folds, since the other folds know nothing of them."""
    keep, whole, unseen = study.roles.keep, study.sample.whole(), 0
    for fold in np.unique(folds) if len(keep) else ():
        training = reweighted(study.sample, study.y, study.w * (folds != fold))
        cols = keep[(training.lengths[keep] == 0) & (study.sample.lengths[keep] > 0)]
        unseen += whole.subset(folds == fold).raw(cols).any(axis=1).sum()
    if unseen > len(folds) / 2:
        raise EconregError(
            "Most strata or kept terms lie within one fold, as those nested in clusters do, so "
            "cross-fitting cannot learn them. Use the default method, or coarser strata."
        )


def plain_scores(study: Study, settings: Settings) -> list[Split]:
    """One estimate from all the rows or, with cross-fitting, one for each repeat."""
    plan, every, found = settings.method, np.ones(len(study.z), bool), []
    if not isinstance(plan, CrossFit):
        return [_split(study, settings, [(every, every)], lambda: None)]
    with parallel.progress("Cross-fitting", plan.repeats * plan.folds) as step:
        for repeat in range(plan.repeats):
            codes = deal_folds(study.sample, plan, repeat).codes(study.sample.whole())
            _check_strata(study, codes)
            folds = [(codes != fold, codes == fold) for fold in np.unique(codes)]
            found.append(_split(study, settings, folds, step))
    return found
