"""Least squares and two-stage least squares on given columns, with no selection."""

from __future__ import annotations

import numpy as np

from econreg.inference.regression import Regression, estimate, intercept, least_squares
from econreg.procedures.treatment.identification import (
    identified,
    refuse_spanned,
    refuse_unidentified,
    with_room,
)
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.typing import Floats, Ints


def two_stage(sample: Sample, roles: Roles, controls: Ints, instruments: Ints) -> Regression:
    """2SLS of y on the intercept, the controls and last the treatments."""
    exogenous = positions(intercept(sample), controls)
    space = ColumnFactor(sample, positions(exogenous, roles.treatment, instruments, [sample.y]))
    fitted = identified(space, roles, controls, instruments)
    kept, basis = space.orthonormalize(np.hstack([space.selection(exogenous), fitted]))
    x = space.selection(positions(exogenous, roles.treatment))
    return with_room(estimate(space, space.selection([sample.y])[:, 0], x, basis, kept))


def regress(sample: Sample, roles: Roles, controls: Ints, instruments: Ints) -> Regression:
    """`two_stage` if the model has instruments, and otherwise OLS on the same regressors."""
    if roles.instrumented:
        return two_stage(sample, roles, controls, instruments)
    regression = with_room(least_squares(sample, positions(controls, roles.treatment)))
    refuse_spanned(sample, roles, controls, regression.estimable[-len(roles.treatment) :])
    return regression


def regress_residuals(
    space: ColumnFactor, roles: Roles, residuals: Floats, partialled: Floats
) -> Regression:
    """Solve ``z'(y - d b) = 0``, the orthogonal score of the partially linear model.

    ``residuals`` are those of ``d``, of any instruments ``z`` (one for each treatment; else ``z``
    is ``d``), and of ``y``. Leverage also counts the columns that were ``partialled`` out of them.
    """
    count = len(roles.treatment)
    d, z = residuals[:, :count], residuals[:, -1 - count : -1]
    refuse_unidentified(space.sample, roles, space.orthonormalize(z)[0])
    basis = space.orthonormalize(np.hstack([z, partialled]))[1]
    return with_room(estimate(space, residuals[:, -1], d, basis, np.ones(count, bool)))
