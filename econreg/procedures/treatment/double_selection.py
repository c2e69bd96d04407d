"""The methods that drop every control that no lasso selects, and so rest on sparsity.

Double selection is from Belloni, Chernozhukov and Hansen (2014), and partialling out from
Chernozhukov, Hansen and Spindler (2015).
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from econreg.errors import EconregError, listing
from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Median, Sandwich
from econreg.inference.estimates import Estimates, coefficients
from econreg.inference.regression import intercept
from econreg.procedures.treatment import cross_fit
from econreg.procedures.treatment.effect import Effect, OverlookedControls, effect_estimates
from econreg.procedures.treatment.identification import check_identified
from econreg.procedures.treatment.selection import (
    Selection,
    plugin_for,
    residual,
    select,
    select_all,
    union,
)
from econreg.procedures.treatment.two_stage import regress, regress_residuals
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, positions, stack
from econreg.tuning.rules import Level
from econreg.typing import Floats, Ints


def refit_selected(
    sample: Sample, roles: Roles, controls: Ints, instruments: Ints, overlooked: Ints,
    kind: CovType,
) -> Effect:  # fmt: skip
    """The regression on what was selected.

    Leaving out the controls ``overlooked`` biases it. So its variance is that of the regression
    with them, plus the square of how far they move the estimates.
    """
    used, count = positions(roles.keep, controls), len(roles.treatment)
    regression = regress(sample, roles, used, instruments)
    last, missed = coefficients(regression, positions(used, roles.treatment), kind), None
    if len(overlooked):
        try:
            fuller = regress(sample, roles, positions(used, overlooked), instruments)
        except EconregError as error:
            names = listing([sample.layout.names[col] for col in overlooked])
            raise EconregError(f"The instruments depend on the controls {names}. {error}") from None
        full = coefficients(fuller, positions(used, overlooked, roles.treatment), kind)
        centre = np.insert(regression.params, -count, np.zeros(len(overlooked)))
        covariance = Median([Sandwich(fuller, kind)], centre)
        last = replace(full.only(last.names), values=last.values, covariance=covariance)
        missed = OverlookedControls(overlooked, fuller.params[-count:])
    estimates = last.only([sample.layout.names[col] for col in roles.treatment])
    return Effect(
        estimates, last, regression.resid, regression.rank, controls, instruments, overlooked=missed
    )


def double_selection(
    sample: Sample, roles: Roles, level: Level, standardize: bool, kind: CovType
) -> Effect:
    """OLS or 2SLS, with the controls that any lasso selects."""
    if roles.instrumented:
        check_identified(sample, roles)
    found = select_all(sample, roles, level, standardize, partialling=False)
    controls, instruments = found.controls(roles), found.instruments(roles)
    # The other covariances are there to give Stata's numbers, which overlook these controls.
    targets = [LinearCombination.of(col) for col in instruments] if kind.adjusted else []
    predictors = union(*select(sample, roles.keep, roles.controls, targets, plugin_for(level)))
    overlooked = np.setdiff1d(predictors, controls)
    effect = refit_selected(sample, roles, controls, instruments, overlooked, kind)
    return replace(effect, steps=found.steps(roles, sample.layout))


def _post_lasso_residuals(
    sample: Sample, roles: Roles, found: Selection
) -> tuple[ColumnFactor, Floats]:
    """The residuals of the treatments, of any instruments for them, and of y."""
    chosen = union(found.outcome, *found.treatments, *found.of_fits, *(f.cols for f in found.fits))
    space = ColumnFactor(
        sample, positions(intercept(sample), roles.keep, chosen, roles.treatment, [sample.y])
    )

    def net(targets: Floats, selections: list[Ints]) -> Floats:
        given = (space.selection(positions(roles.keep, cols)) for cols in selections)
        return np.hstack([space.residual(targets[:, [j]], on) for j, on in enumerate(given)])

    d, y = space.selection(roles.treatment), net(space.selection([sample.y]), [found.outcome])
    if not roles.instrumented:
        return space, np.hstack([net(d, found.treatments), y])
    # The instrument is the first stage's fit net of the controls, whose part also leaves d.
    fits = stack(found.fits).on(space.cols)
    z = net(fits, found.of_fits)
    return space, np.hstack([d - (fits - z), z, y])


def partialling_out(
    sample: Sample, roles: Roles, level: Level, standardize: bool, kind: CovType
) -> Effect:
    """The regression of post-lasso residual on post-lasso residual."""
    check_identified(sample, roles)
    found = select_all(sample, roles, level, standardize, partialling=True)
    controls, instruments = found.controls(roles), found.instruments(roles)
    check_identified(sample, roles, controls, instruments)
    space, residuals = _post_lasso_residuals(sample, roles, found)
    fitted = positions(intercept(sample), roles.keep, np.intersect1d(space.cols, roles.controls))
    regression = regress_residuals(space, roles, residuals, space.selection(fitted))
    last = effect_estimates(regression, roles.treatment, kind)
    steps = found.steps(roles, sample.layout)
    return Effect(last, last, regression.resid, regression.rank, controls, instruments, steps)


def _linear_residuals(chunk: Chunk, combos: LinearCombination, constants: Floats) -> Floats:
    return chunk.within(combos.cols) @ combos.coefs - constants


def cross_fitted(
    sample: Sample, roles: Roles, level: Level, standardize: bool, kind: CovType,
    plan: cross_fit.CrossFit,
) -> Effect:  # fmt: skip
    """`partialling_out`, with each row's residuals from post-lasso fits to the other folds."""
    check_identified(sample, roles)
    selections: list[Selection] = []

    def post_lasso(training: Sample) -> cross_fit.Nuisances:
        selections.append(select_all(training, roles, level, standardize, partialling=True))
        space, coefs = _post_lasso_residuals(training, roles, selections[-1])
        # Like the effects, kept terms are projected out over all the rows: the other folds know
        # nothing of a held-out cluster's dummy or trend.
        own = ~np.isin(space.cols, roles.keep)
        combos = sample.partial(roles.keep).unprojected(
            LinearCombination(space.cols[own], coefs[own])
        )
        constants = (training.transform.centre - sample.transform.centre)[
            combos.cols
        ] @ combos.coefs
        residuals = partial(_linear_residuals, combos=combos, constants=constants)
        return cross_fit.Nuisances(residuals, len(constants), len(combos.cols))

    regressions = cross_fit.fit_repeats(sample, roles, plan, post_lasso)
    steps = [found.steps(roles, sample.layout) for found in selections]
    # One equation has to stand for all the splits: it has the controls that most of them chose.
    cols, votes = np.unique(positions(*(s.controls(roles) for s in selections)), return_counts=True)
    controls = cols[2 * votes >= len(selections)]
    given = positions(roles.keep, controls)
    instruments = union(*(found.instruments(roles) for found in selections))
    # Residuals from other folds blur a leverage of 1, such as that of the only treated cluster.
    validity_check = Sandwich(regress(sample, roles, given, instruments), kind)
    repeats = [Sandwich(each, kind, validity_check=validity_check) for each in regressions]
    names = tuple(sample.layout.names[col] for col in roles.treatment)
    estimates = cross_fit.combine_repeats(names, repeats)
    untreated = LinearCombination.of(sample.y).minus(roles.treatment, estimates.values)
    return Effect(
        estimates=estimates,
        last=Estimates(names, regressions[-1].params, np.eye(len(names)), repeats[-1]),
        resid=residual(sample, untreated, given),
        rank=len(intercept(sample)) + len(given) + len(names),
        controls=controls,
        instruments=instruments,
        steps={name: union(*(each[name] for each in steps)) for name in steps[0]},
        splits=np.array([each.params for each in regressions]),
    )
