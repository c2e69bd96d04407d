"""The partially linear model, with the user's learners in place of the lassos."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from econreg import parallel
from econreg.errors import EconregError
from econreg.frames.columns import is_binary
from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Sandwich
from econreg.inference.estimates import Estimates
from econreg.inference.regression import intercept
from econreg.procedures.treatment.cross_fit import (
    OwnCrossFit,
    combine_repeats,
    deal_folds,
    solve_scores,
)
from econreg.procedures.treatment.effect import Effect
from econreg.procedures.treatment.identification import check_identified
from econreg.procedures.treatment.selection import residual, union
from econreg.procedures.treatment.two_stage import regress
from econreg.sample.layout import Roles
from econreg.sample.rows import mapped
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.typing import Floats


def _as_sample(sample: Sample, residuals: Floats) -> Sample:
    """Residuals, the outcome's last, as a sample that is not centred again."""
    x, y = np.asfortranarray(residuals[:, :-1]), residuals[:, -1].copy()
    layout = replace(
        sample.layout, names=("",) * x.shape[1], intercept=None, keep=(), treatment=(), rounding=()
    )
    return Sample(mapped(sample.rows, lambda old: replace(old, x=x, y=y)), layout, sample.groups)


def learned_effect(sample: Sample, roles: Roles, kind: CovType, plan: OwnCrossFit) -> Effect:
    """The regression of what the learners leave of y on what they leave of the treatments."""
    if roles.instrumented:
        raise EconregError(
            "learners= is not for IV lasso. With a binary treatment and instrument, use "
            "er.treatment_effect(instrument=)."
        )
    if sample.layout.effects:
        raise EconregError(
            "Absorbing effects is right only for a linear learner. With learners=, write the "
            "effects as C() terms."
        )
    check_identified(sample, roles)
    # Residuals from other folds blur a leverage of 1, such as that of the only treated cluster.
    validity_check = Sandwich(regress(sample, roles, roles.keep, positions([])), kind)
    whole, given, repeats = sample.whole(), union(roles.keep, roles.controls), []
    targets = whole.raw(positions(roles.treatment, [sample.y]))
    classify = [*map(is_binary, targets.T[:-1]), False]
    with parallel.progress("Cross-fitting", plan.repeats * plan.folds) as step:
        for repeat in range(plan.repeats):
            folds, left = deal_folds(sample, plan, repeat).codes(whole), targets.copy()
            for fold in range(folds.max() + 1):
                test = folds == fold
                for j, target in enumerate(targets.T):
                    left[test, j] -= plan.predict(sample, given, target, ~test, test, classify[j])
                step()
            own = replace(roles, keep=positions([]))
            regression = solve_scores(_as_sample(sample, left), own)
            repeats.append(Sandwich(regression, kind, validity_check=validity_check))
    names = tuple(sample.layout.names[col] for col in roles.treatment)
    estimates = combine_repeats(names, repeats)
    untreated = LinearCombination.of(sample.y).minus(roles.treatment, estimates.values)
    return Effect(
        estimates=estimates,
        last=Estimates(names, regression.params, np.eye(len(names)), repeats[-1]),
        resid=residual(sample, untreated, given),
        rank=min(len(intercept(sample)) + len(given) + len(names), sample.nobs - 1),
        controls=roles.controls,
        instruments=positions([]),
        splits=np.array([each.regression.params for each in repeats]),
    )
