"""The default: a regression in each arm, weighted by the inverse propensity.

With such weights the mean difference of the two fits is itself the doubly robust estimate. The
controls are those of double lasso's selection with ridge, with a lasso of the outcome in each arm.
The arms' slopes are ``b0`` and ``b1``. The ridge acts on their mean, and harder on their
difference, so a small arm borrows from the other, as does one that lacks a level of a factor.

The estimate is ``sum a_i y_i``, with weights ``a`` that balance the unpenalized controls. The
estimator's form and its constants are ours, from simulations.
"""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import linalg

from econreg.procedures.average.leave_out import TwoArms, leave_out
from econreg.procedures.average.overlap import check_overlap, clipped, effective_size, reweighted
from econreg.procedures.average.propensity import logit_means, products_of
from econreg.procedures.average.scores import Split, arm_weights, inverse_propensity
from econreg.procedures.average.study import Settings, Study
from econreg.procedures.treatment.controls import (
    AMPLE_ROWS,
    RIDGE,
    Controls,
    distinct_controls,
    ridge_penalty,
)
from econreg.procedures.treatment.selection import lassos, select, union
from econreg.procedures.treatment.selection_ridge import at_half_penalty, with_faint_predictors
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.solvers.products import product
from econreg.typing import Floats, Ints

#: The ridge on the difference of the arms' slopes, as a multiple of that on their mean.
DIFFERENCE = 2.5

#: In the fit, the difference of any two standardized slopes is drawn to 0 as by this many rows.
BORROWED_ROWS = 1.0


def _controls(study: Study, settings: Settings) -> tuple[Controls, Ints, Ints]:
    """All the controls in the pooled rows, the candidates, and those that clearly matter."""
    sample, roles, z = study.sample, study.roles, study.z
    every, arms = distinct_controls(sample, roles), [LinearCombination.of(roles.treatment[0])]
    few = min(z.sum(), np.sum(~z)) < AMPLE_ROWS * len(every)
    penalty = RIDGE * len(every) if few else ridge_penalty(sample, roles.keep, len(every))
    clear = selected = every
    if penalty:
        (clear,) = select(sample, roles.keep, every, arms, settings.rule, settings.standardize)
        for arm in (~z, z):
            own = sample.restrict(lambda chunk, arm=arm: arm[chunk.rows])  # type: ignore[misc]
            targets = [LinearCombination.of(col) for col in study.outcomes]
            chosen = select(own, roles.keep, every, targets, settings.rule, settings.standardize)
            clear = union(clear, *chosen)
        faint = lassos(sample, roles.keep, every, arms, at_half_penalty(settings.rule))
        selected = with_faint_predictors(sample, roles.keep, clear, faint)
    controls = Controls.of(sample, roles, selected, roles.treatment, every, arms, penalty)
    return controls, every, clear


def _products(sample: Sample, combos: LinearCombination, weights: Floats, direct: bool) -> Floats:
    """`products_of` combinations of the sample's centred columns, under other weights."""
    other, (cols, coefs) = reweighted(sample, sample.whole().outcome, weights), combos
    shift = (other.means - sample.means)[cols] @ coefs
    cols, coefs = positions(cols, [sample.one]), np.vstack([coefs, shift])
    return products_of(other, LinearCombination(cols, coefs), direct) * weights.mean()


def _two_arms(study: Study, controls: Controls, precision: Floats, target: Floats) -> TwoArms:
    """Solve the two regressions. ``precision`` weighs their rows, and ``target`` the effects."""
    sample, space, ridge = study.sample, controls.space, controls.pseudo_products
    basis, size = space.on_rows(controls.basis, 0), len(ridge)
    cols = union(basis.cols, positions(study.outcomes))
    both = np.hstack([basis.on(cols), cols[:, None] == study.outcomes])
    direct = len(cols) > sample.nobs or not space.well_conditioned

    def by_arm(weights: Floats) -> list[Floats]:
        combos = LinearCombination(cols, both)
        return [_products(sample, combos, weights * arm, direct) for arm in (~study.z, study.z)]

    first, second = by_arm(precision), by_arm(precision**2)
    borrowed = np.full(size, BORROWED_ROWS / sample.nobs)  # the basis has lengths of 1
    borrowed[size - controls.basis.shape[1]] = 0.0  # the intercept
    signs = np.array([[1.0, -1.0], [-1.0, 1.0]])
    prior = np.kron(0.25 + DIFFERENCE * signs, ridge)
    normal = linalg.block_diag(*(each[:size, :size] for each in first))
    normal += prior + np.kron(signs, np.diag(borrowed))
    # In this basis the normal equations are the identity, and the estimates' covariance diagonal.
    squares = linalg.block_diag(*(each[:size, :size] for each in second))
    variances, root = linalg.eigh(squares, normal)
    slopes = root.T @ np.vstack([each[:size, size:] for each in first])
    means = (reweighted(sample, study.y, target).means - sample.means)[basis.cols]
    mean = (means + (basis.cols == sample.one)) @ basis.coefs
    contrast = mean @ (root[size:] - root[:size])
    spread = root @ contrast
    arms = [LinearCombination(basis.cols, product(basis.coefs, part)) for part in np.split(root, 2)]
    return TwoArms(arms, slopes, variances, contrast, float(spread @ prior @ spread))


def _plain_residuals(study: Study, controls: Controls) -> Floats:
    """Those without the propensity's weights, which would make a poorer fit of the outcome."""
    fit = _two_arms(study, controls, study.w, study.w)
    return leave_out(study, fit, study.w, study.w / len(study.w))[1]


def selection_ridge(study: Study, settings: Settings) -> Split:
    """Fit the propensity and the arms, and estimate the effect."""
    sample, z, w = study.sample, study.z, study.w
    controls, every, clear = _controls(study, settings)
    # Many of those selected at half the penalty are noise, which a free logit would fit too well.
    rest, free = np.setdiff1d(every, clear), positions(study.roles.keep, clear)
    # With as many controls as rows, the logit's ridge would leave next to nothing of their slopes.
    shrunk = rest if len(rest) < sample.nobs else rest[:0]
    propensity = logit_means(reweighted(sample, z.astype(float), w), free, shrunk)
    check_overlap(study, propensity)
    inverse = inverse_propensity(study, clipped(study, propensity, settings), False)
    precision = w * arm_weights(study, inverse, settings.on_treated)
    for arm in (~z, z):  # each arm counts as much as it knows
        precision[arm] *= effective_size(precision[arm]) / precision[arm].sum()
    target = w * z if settings.on_treated else w
    fit = _two_arms(study, controls, precision, target)
    ratio = leave_out(study, fit, precision, target / target.sum())[0]
    resid = partial(_plain_residuals, study, controls)
    selected = np.intersect1d(controls.unpenalized, every)
    return Split(ratio, propensity, inverse, resid, None, selected, len(every) - len(selected))
