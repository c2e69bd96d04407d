"""Double selection that keeps the other controls too, under a light ridge.

It minimizes ``|y - d a - X b - Z c|^2 + penalty |c|^2``. ``X`` holds the controls of double
selection (Belloni, Chernozhukov and Hansen 2014) and those that predict ``d`` at half the penalty;
``Z`` holds the rest. Dropping ``Z`` would add up the biases of many faint confounders (Wüthrich and
Zhu 2023). The estimator and its constants, the half among them, are ours, from simulations.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from econreg.errors import EconregError, listing
from econreg.inference.cov_types import CovType
from econreg.inference.regression import Regression, without_rounding
from econreg.procedures.treatment.controls import (
    Controls,
    distinct_controls,
    ridge_penalty,
    saturates,
)
from econreg.procedures.treatment.effect import Effect, RidgeUse, effect_estimates
from econreg.procedures.treatment.identification import (
    check_room,
    collinear,
    identified,
    refuse_spanned,
)
from econreg.procedures.treatment.selection import lassos, plugin_for, select_each, union
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.tuning.rules import Level, Plugin
from econreg.typing import Floats, Ints


def at_half_penalty(level: Level | None) -> Plugin:
    """The plug-in rule with half its penalty."""
    rule = plugin_for(level)
    return replace(rule, c=rule.c / 2, first_c=rule.first_c and rule.first_c / 2)


def with_faint_predictors(
    sample: Sample, keep: Ints, selected: Ints, faint: Sequence[LinearCombination]
) -> Ints:
    """The selected controls, and those of the lassos ``faint`` up to half of the free rows.

    Past that, as with many treatments, the largest standardized slopes go first.
    """
    left = sample.partial(keep)
    cols = positions([], *(fit.cols for fit in faint))
    sizes = [np.abs(fit.coefs) * left.lengths[fit.cols] for fit in faint]
    shares = np.concatenate([[], *(size / np.linalg.norm(size) for size in sizes if size.size)])
    ranked = dict.fromkeys([*selected, *cols[np.argsort(-shares, kind="stable")]])
    room = max((sample.nobs - left.df_unpenalized) // 2, len(selected))
    return union(positions(list(ranked)[:room]))


def all_controls(
    sample: Sample, roles: Roles, selected: Ints, targets: Sequence[LinearCombination],
    level: Level, others: Ints,
) -> Controls:  # fmt: skip
    """Every control. Those selected, or predicting a target at half the penalty, go unpenalized."""
    every = distinct_controls(sample, roles)
    if ridge_penalty(sample, roles.keep, len(every)):
        faint = lassos(sample, roles.keep, roles.controls, targets, at_half_penalty(level))
        selected = with_faint_predictors(sample, roles.keep, selected, faint)
    return Controls.of(sample, roles, selected, others, every, targets)


def check_all_controls(controls: Controls, roles: Roles, instruments: Ints) -> None:
    """Refuse effects that only the ridge would identify, unless any treatment would need it to."""
    sample, cols = controls.sample, union(controls.unpenalized, controls.space.ridge.basis.cols)
    count = len(np.setdiff1d(cols, roles.keep)) + len(roles.treatment) + len(instruments) - 1
    if controls.space.loads.size and saturates(sample, roles.keep, count):
        return
    space = ColumnFactor(sample, positions(cols, instruments, roles.treatment))
    identified(space, roles, cols, instruments[:0])
    try:
        if len(instruments):
            identified(space, roles, cols, instruments)
    except EconregError as error:
        spanning = collinear(sample, positions(cols, instruments))
        if not np.isin(instruments, spanning).any() or not np.isin(cols, spanning).any():
            raise
        names = listing([sample.layout.names[col] for col in np.intersect1d(spanning, cols)])
        raise EconregError(f"The instruments depend on the controls {names}. {error}") from None


def least_squares_effects(controls: Controls, roles: Roles, kind: CovType) -> Regression:
    """The regression of y on the treatments, given the controls."""
    sample, space = controls.sample, controls.space
    usable, first = controls.added(roles.treatment)
    check_room(sample, controls.basis.shape[1] + first.shape[1])
    refuse_spanned(sample, roles, controls.unpenalized, usable)
    d, resid = space.selection(roles.treatment), space.selection([sample.y])
    contrast = np.asarray(np.linalg.inv(space.inner(first, d)).T, float)
    params = np.zeros(len(usable))
    for _ in range(2):  # the second round removes the rounding of an ill-conditioned basis
        params = params + space.inner(first, resid)[:, 0] @ contrast
        resid = controls.net(space.selection([sample.y]) - d @ params[:, None])
    regression = controls.regression(params, first, contrast, resid, kind)
    return without_rounding(regression, space.floor @ np.abs(resid[:, 0]))


def ridge_effect(
    controls: Controls, roles: Roles, regression: Regression, kind: CovType, selected: Ints,
    instruments: Ints, pooled: Floats | None = None,
) -> Effect:  # fmt: skip
    """The effects of a regression, with its equation and what was selected for it."""
    estimates = effect_estimates(regression, roles.treatment, kind)
    resid, last = controls.equation(regression, roles.treatment, kind)
    ridge = controls.space.ridge
    rest = RidgeUse(
        controls.unpenalized[len(roles.keep) :], len(ridge.pseudo), ridge.penalty, pooled
    )
    left = max(round(controls.df_left) - len(roles.treatment), 1)
    rank = regression.rank + regression.df_resid - left  # the ridge counts by its effective rank
    return Effect(estimates, last, resid, rank, selected, instruments, rest=rest)


def selection_ridge(
    sample: Sample, roles: Roles, level: Level, standardize: bool, kind: CovType
) -> Effect:
    """The effects of exogenous treatments."""
    found = select_each(sample, roles, level, standardize)
    selected = found.controls(roles)
    targets = [LinearCombination.of(col) for col in roles.treatment]
    controls = all_controls(sample, roles, selected, targets, level, roles.treatment)
    regression = least_squares_effects(controls, roles, kind)
    if controls.space.loads.size:
        check_all_controls(controls, roles, selected[:0])
    effect = ridge_effect(controls, roles, regression, kind, selected, selected[:0])
    return replace(effect, steps=found.steps(roles, sample.layout))
