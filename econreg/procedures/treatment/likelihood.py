"""The effects of treatments in a logit or Poisson model with many controls.

Double selection is that of Belloni, Chernozhukov and Wei (2016): a lasso of the outcome, a linear
lasso of each treatment under that fit's working weights, and maximum likelihood on the union.

Selection with ridge, which is ours, takes one Newton step from a *pilot* that shrinks the controls
enough to be stable. That step is the linear model's selection with ridge, in the pilot's working
sample. Fitting many controls, however lightly, pushes a logit's coefficients away from 0, so the
step's second-order bias is taken off. The constants were chosen by simulation.
"""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from econreg.errors import EconregError, counted
from econreg.estimators.family import LOGIT, BoundedFamily
from econreg.estimators.identification import Identification
from econreg.estimators.l1 import LassoPenalty
from econreg.estimators.likelihood import SeparationError, Unseparated
from econreg.estimators.newton import newton, working_sample
from econreg.estimators.spectral import RidgePenalty
from econreg.inference.cov_types import CovType
from econreg.inference.regression import intercept, least_squares
from econreg.procedures.likelihood.conditional import is_binary
from econreg.procedures.likelihood.correction import FEW_ROWS, MOST_SHARE
from econreg.procedures.likelihood.fit import LikelihoodFit, fit_likelihood
from econreg.procedures.likelihood.incidental import GivenSlopes, expansion
from econreg.procedures.likelihood.stepped import SteppedFit, dispersion
from econreg.procedures.treatment.controls import (
    Controls,
    RidgeBasis,
    distinct_controls,
    ridge_penalty,
)
from econreg.procedures.treatment.effect import Effect, RidgeUse
from econreg.procedures.treatment.identification import check_identified
from econreg.procedures.treatment.methods import Method
from econreg.procedures.treatment.selection import Selection, lassos, select
from econreg.procedures.treatment.selection_ridge import (
    at_half_penalty,
    check_all_controls,
    least_squares_effects,
    ridge_effect,
    with_faint_predictors,
)
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, LinearIndex, positions
from econreg.tuning.choose import choose
from econreg.tuning.likelihood.design import IndexPath, LikelihoodDesign
from econreg.tuning.likelihood.plugin import pilot_index
from econreg.tuning.rules import Level
from econreg.typing import Floats, Ints

METHODS = ("selection_ridge", "double_selection")

# These three numbers are ours. simulations/penalized_likelihood.py measures their coverage.

#: The pilot's ridge is the prior that its controls together add this variance to the index.
PILOT_VARIANCE = 0.5

#: The step's ridge is the linear model's, or lighter if that allows the index less than this.
STEP_VARIANCE = 5.0

#: The conditional logit fits every control if each has this many rows with the rarer outcome.
ROWS_FOR_CONDITIONAL = 5


class LikelihoodEffect(NamedTuple):
    """The effects, the rows that gave them, the equation that predicts, and the last fit."""

    effect: Effect
    rows: Unseparated
    fitted: LinearIndex
    identification: Identification
    fit: LikelihoodFit | SteppedFit


def _rarer_rows(sample: Sample, family: BoundedFamily) -> int:
    """The rows above the outcome's lower bound, or those below its upper if they are fewer."""

    def counts(chunk: Chunk) -> Floats:
        return np.array([np.sum(chunk.outcome > 0), np.sum(chunk.outcome < family.largest)])

    return int(sample.reduce(counts, 4).min())


def has_ample_rows(sample: Sample, family: BoundedFamily, roles: Roles) -> bool:
    """Whether maximum likelihood on all q controls has a bias that is small beside its error.

    Their ratio grows as ``q / sqrt(m)``, for ``m`` rows with the rarer kind of outcome.
    """
    count = len(distinct_controls(sample, roles))
    enough = 4 * count**2 <= _rarer_rows(sample, family)
    return enough and not ridge_penalty(sample, roles.keep, count)


def _check_finite(rows: Unseparated, found: Identification, cols: Ints, treatment: Ints) -> None:
    """Refuse a treatment among ``cols`` that only separated rows would identify."""
    lost = cols[found.unidentified[len(found.unidentified) - len(cols) :]]
    for col in np.intersect1d(treatment, lost):
        layout = rows.whole.layout
        raise EconregError(
            f"The effect of {layout.names[col]!r} has no finite estimate. The model predicts "
            f"{layout.endog} perfectly in {counted(rows.count, 'row')} (separation), and the other "
            "rows do not identify it. Pool the treatment's rare values, or use a linear model."
        )


def _select(design: LikelihoodDesign, roles: Roles, level: Level) -> Selection:
    """The lasso of the outcome, with the treatments unpenalized, and those of the treatments."""
    if not design.live:
        return Selection(design.cols[:0], [design.cols[:0]] * len(roles.treatment))
    path = choose(design, LassoPenalty(), level).path
    assert isinstance(path, IndexPath)
    used, targets = np.flatnonzero(path.coefs[0]), [*map(LinearCombination.of, roles.treatment)]
    working = working_sample(design.base, design.family, pilot_index(design, used, path.fitted))
    treatments = select(working, roles.keep, design.cols, targets, level, design.standardize)
    return Selection(design.cols[used], treatments)


def by_maximum_likelihood(
    sample: Sample, family: BoundedFamily, roles: Roles, controls: Ints, kind: CovType
) -> LikelihoodEffect:
    """The fit on the treatments, the kept columns and these controls."""
    check_identified(sample, roles, controls)
    fit = fit_likelihood(sample, family, positions(roles.treatment, roles.keep, controls))
    _check_finite(fit.rows, fit.identification, fit.cols, roles.treatment)
    last, regression = fit.estimates(kind), fit.regression
    estimates = last.only([sample.layout.names[col] for col in roles.treatment])
    effect = Effect(estimates, last, regression.resid, regression.rank, controls, controls[:0])
    return LikelihoodEffect(effect, fit.rows, fit.index, fit.identification, fit)


def _pilot(
    design: LikelihoodDesign, outcome: Ints, every: Ints
) -> tuple[LikelihoodDesign, LinearIndex]:
    """The fit whose ridge spares the controls that predict the outcome, if it then exists."""
    whole, family, keep = design.rows.whole, design.family, design.keep
    try:
        own = LikelihoodDesign(
            whole, family, positions(keep, outcome), np.setdiff1d(every, outcome)
        )
    except SeparationError:
        own = LikelihoodDesign(whole, family, keep, every)
    if not own.live:
        return own, own.null.index
    noise = 1.0 if family is LOGIT else dispersion(own.base, family, own.null.index) or 1.0
    lam = noise * len(every) / own.base.nobs / PILOT_VARIANCE
    return own, own.solve(RidgePenalty(), lam).fitted


def _inflation(controls: Controls, kind: CovType) -> float:
    """The factor on the standard errors for the noise in the step's second-order terms.

    Their variance grows with the share of the rows that the controls use up. In simulations it was
    about that share squared, as a multiple of the linear term's. HC3 and CR3 already allow for it.
    """
    if kind.power == 1 and not kind.adjusted:
        return 1.0
    return float(np.hypot(1, 1 - controls.df_left / controls.rows))


def _with_faint(sample: Sample, roles: Roles, selected: Ints, level: Level) -> Ints:
    """These controls, and those of an unweighted lasso of each treatment at half the penalty."""
    targets = [*map(LinearCombination.of, roles.treatment)]
    faint = lassos(sample, roles.keep, roles.controls, targets, at_half_penalty(level))
    return with_faint_predictors(sample, roles.keep, selected, faint)


def _with_ridge(
    design: LikelihoodDesign, roles: Roles, found: Selection, level: Level, kind: CovType
) -> LikelihoodEffect:
    sample, selected = design.base, found.controls(roles)
    own, pilot = _pilot(design, found.outcome, distinct_controls(sample, roles))
    _check_finite(own.rows, own.identification, own.keep, roles.treatment)
    working = working_sample(own.base, own.family, pilot)
    free, every = _with_faint(sample, roles, selected, level), distinct_controls(working, roles)
    noise = dispersion(own.base, own.family, pilot) * working.transform.weight_scale
    penalty = min(
        ridge_penalty(working, roles.keep, len(every)), noise * len(every) / STEP_VARIANCE
    )
    free = free if penalty else every
    ridge = RidgeBasis(working, roles.keep, np.setdiff1d(every, free), penalty)
    controls = Controls(working, positions(roles.keep, free), ridge, roles.treatment)
    regression = least_squares_effects(controls, roles, kind)
    if controls.space.loads.size:
        check_all_controls(controls, roles, selected[:0])
    solved = working.fitted_index(controls.equation(regression, roles.treatment, kind)[0])
    stepped = replace(solved, effects=tuple(map(np.add, solved.effects, pilot.effects)))
    unknown = own.identification.unknown(positions(intercept(sample), own.keep))
    fit = SteppedFit(
        own.family, own.rows, pilot, stepped.plus(pilot, -1.0), regression, roles.treatment, unknown
    ).corrected(_inflation(controls, kind))
    regression = fit.regression
    effect = ridge_effect(controls, roles, regression, kind, selected, selected[:0])
    # The step's slopes of the controls are too noisy to predict with, so the pilot's are kept.
    moved = pilot.slopes.on(sample.every)[roles.treatment] - regression.params
    slopes = pilot.slopes.minus(roles.treatment, moved)
    start = replace(
        pilot,
        slopes=slopes,
        constant=pilot.constant + float(working.transform.centre[roles.treatment] @ moved),
    )
    index = newton(own.base, own.family, GivenSlopes(slopes), start).index
    return LikelihoodEffect(effect, own.rows, index, own.identification, fit)


def _has_short_units(design: LikelihoodDesign, roles: Roles) -> bool:
    """Whether units are too short to expand their bias: on average, or those that a treatment has.

    They need the conditional logit.
    """
    sample, null, cols = design.base, design.null, design.keep
    if design.family is not LOGIT or not sample.layout.effects or not is_binary(sample):
        return False
    if sample.nobs < FEW_ROWS * max(sample.layout.effects.values()):
        return True
    share = expansion(sample, null.index, least_squares(null.working, cols), cols).share
    return bool(share[np.isin(cols, roles.treatment)].max() > MOST_SHARE)


def likelihood_effect(
    sample: Sample, family: BoundedFamily, roles: Roles, method: Method, level: Level,
    standardize: bool, kind: CovType,
) -> LikelihoodEffect:  # fmt: skip
    """Estimate the treatments' effects, with ``level`` as the rule for every lasso."""
    check_identified(sample, roles)
    given = positions(roles.keep, roles.treatment)
    design = LikelihoodDesign(sample, family, given, roles.controls, standardize)
    _check_finite(design.rows, design.identification, given, roles.treatment)
    found = _select(design, roles, level)
    selected, changes = found.controls(roles), dict[str, Any]()
    short = _has_short_units(design, roles)
    if method == "double_selection":
        result = by_maximum_likelihood(sample, family, roles, selected, kind)
    elif not short and not has_ample_rows(design.base, family, roles):
        result = _with_ridge(design, roles, found, level, kind)
    elif short and ROWS_FOR_CONDITIONAL * design.live > _rarer_rows(design.base, family):
        controls = _with_faint(design.base, roles, selected, level)
        result = by_maximum_likelihood(sample, family, roles, controls, kind)
    else:
        every = distinct_controls(sample, roles)
        result = by_maximum_likelihood(sample, family, roles, every, kind)
        changes = {"controls": selected, "rest": RidgeUse(every, 0, 0.0)}
    steps = found.steps(roles, sample.layout)
    return result._replace(effect=replace(result.effect, steps=steps, **changes))
