"""Selection-robust estimates of a sparse fit's coefficients: each in turn as the treatment."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from econreg import parallel
from econreg.errors import EconregError
from econreg.estimators.family import BoundedFamily
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import Estimates, Row
from econreg.inference.inversion import Selected
from econreg.procedures.treatment.controls import (
    MOST_BIAS,
    Controls,
    RidgeBasis,
    distinct_controls,
    ridge_penalty,
    saturates,
)
from econreg.procedures.treatment.double_selection import refit_selected
from econreg.procedures.treatment.effect import effect_estimates, refused_row
from econreg.procedures.treatment.identification import collinear
from econreg.procedures.treatment.likelihood import (
    by_maximum_likelihood,
    has_ample_rows,
    likelihood_effect,
)
from econreg.procedures.treatment.selection import lassos, select, union
from econreg.procedures.treatment.selection_ridge import (
    at_half_penalty,
    least_squares_effects,
    selection_ridge,
    with_faint_predictors,
)
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, positions
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares, square
from econreg.tuning.rules import Plugin
from econreg.typing import Floats, Ints

#: Up to this many multiplications (a twentieth of a second), each column gets a ridge of its own.
MAX_SEPARATE_WORK = 2e8

#: A column's row, and ``a'a`` for its estimate ``a'y``.
ByColumn = dict[int, tuple[Row, float]]


def _as_treatment(roles: Roles, cols: Ints) -> Roles:
    keep, controls = (each[~np.isin(each, cols)] for each in (roles.keep, roles.controls))
    return replace(roles, treatment=cols, keep=keep, controls=controls)


def _rows_and_weights(cols: Ints, estimates: Estimates) -> ByColumn:
    """The rows of some estimates, with the squared length of each one's weights on y."""
    regression = estimates.covariance.regression  # type: ignore[attr-defined]
    (used, coefs), contrasts = regression.columns, regression.contrast @ estimates.weights.T
    weights = LinearCombination(used, coefs[:, : len(contrasts)] @ contrasts)

    def sums(chunk: Chunk) -> Floats:
        a = chunk.combine(weights)
        return np.array([column_squares(a), np.einsum("ij,ij->j", a, chunk.take(cols))])

    # A contrast may have been rescaled for its variance; the true weights have a'x = 1.
    squares, loads = regression.sample.reduce(sums, regression.sample.width(used) + 2 * len(cols))
    squares = squares / loads**2
    return dict(zip(cols, zip(estimates.rows(), squares, strict=True), strict=True))


def _together(estimate: Callable[[Ints], Estimates], cols: Ints) -> ByColumn:
    """The columns as treatments of one regression; if that is refused, each half in turn."""
    try:
        return _rows_and_weights(cols, estimate(cols))
    except EconregError as error:
        if len(cols) == 1:
            return {cols[0]: (refused_row(error), np.nan)}
    first, second = np.array_split(cols, 2)
    return _together(estimate, first) | _together(estimate, second)


def _selections(sample: Sample, roles: Roles, cols: Ints, rule: Plugin) -> dict[int, Ints]:
    """For each column as the treatment, the controls that double selection chooses."""
    y, penalized = LinearCombination.of(sample.y), np.setdiff1d(cols, roles.keep)
    targets = [target for col in penalized for target in (y, LinearCombination.of(col))]
    allowed = [roles.controls != col for col in np.repeat(penalized, 2)]
    found = select(sample, roles.keep, roles.controls, targets, rule, allowed=allowed)
    chosen = {col: union(*found[2 * i : 2 * i + 2]) for i, col in enumerate(penalized)}
    for col in np.intersect1d(cols, roles.keep):
        others = roles.keep[roles.keep != col]
        chosen[col] = union(
            *select(sample, others, roles.controls, [y, LinearCombination.of(col)], rule)
        )
    return chosen


def _by_double_selection(sample: Sample, cols: Ints, rule: Plugin, kind: CovType) -> ByColumn:
    """Columns whose regressions would have the same regressors share one."""
    roles, sharing = sample.layout.roles, dict[tuple[int, ...], list[int]]()
    for col, chosen in _selections(sample, roles, cols, rule).items():
        sharing.setdefault(tuple(union(roles.keep, chosen, positions([col]))), []).append(col)

    def estimate(used: Ints, some: Ints) -> Estimates:
        own, none = _as_treatment(roles, some), some[:0]
        controls = np.intersect1d(used, own.controls)
        return refit_selected(sample, own, controls, none, none, kind).estimates

    def group(used: tuple[int, ...]) -> ByColumn:
        return _together(partial(estimate, positions(used)), positions(sharing[used]))

    found = parallel.run(group, list(sharing), "Debiasing", threads=False)
    return dict(chain(*(each.items() for each in found)))


def _with_one_ridge(
    sample: Sample, roles: Roles, cols: Ints, every: Ints, rule: Plugin, kind: CovType
) -> ByColumn:
    """Many penalized columns, for the cost of one ridge and one jackknife.

    A column in the ridge is freed of its penalty by fitting it once more, so one ridge on all the
    controls gives every estimate exactly. Their variances all use the residuals and leverages of
    one regression, in which the columns that predict y are free.
    """
    targets, allowed = [*map(LinearCombination.of, cols)], [roles.controls != col for col in cols]
    faint = lassos(
        sample, roles.keep, roles.controls, targets, at_half_penalty(rule), allowed=allowed
    )
    chosen = _selections(sample, roles, cols, rule)
    (outcome,) = select(sample, roles.keep, roles.controls, [LinearCombination.of(sample.y)], rule)
    penalty = ridge_penalty(sample, roles.keep, len(every) - 1)
    ridge = RidgeBasis(sample, roles.keep, every, penalty)

    def estimate(col: int, lasso: LinearCombination) -> Floats:
        """For the weights ``M t``: the estimate, ``t'Mt``, and then ``R't``."""
        free = with_faint_predictors(sample, roles.keep, chosen[col], [lasso])
        own = Controls(sample, positions(roles.keep, free), ridge, positions([col]))
        space, left = own.space, own.net(own.space.selection([col]))
        # A column that is spanned, or needs a lighter ridge, is left for a fit of its own.
        if space.vanishes(left)[0] or own.bias_bound(positions([col]), []) > MOST_BIAS:
            return np.full(2 + len(space.loads), np.nan)
        t = left / space.inner(left, left)
        return np.append(
            space.inner(np.hstack([space.selection([sample.y]), t]), t), space.loads @ t
        )

    table = np.column_stack([*map(estimate, cols, faint)])
    cols, table = cols[~np.isnan(table[0])], table[:, ~np.isnan(table[0])]
    if not len(cols):
        return {}
    (params, variances), loads = table[:2], table[2:]
    # The squared weights on the real rows, t'MMt, are t'Mt less those on the pseudo-rows.
    shrunk, axes = np.linalg.eigh(square(ridge.pseudo))
    squares = variances - shrunk @ (axes.T @ loads) ** 2
    # That counts the prior variance of the column's own copy in the ridge, which it does not have.
    variances -= sample.nobs / sample.partial(roles.keep).lengths[cols] ** 2 / penalty
    # M times a control is R (R'R)^-1 (I - R'R) R' times it, and I - R'R comes from the pseudo-rows.
    odds = shrunk * reciprocal((1 - shrunk) * (shrunk < 1 - 1e-10))
    contrast = axes * odds @ (axes.T @ loads)
    controls = Controls(sample, positions(roles.keep, outcome), ridge, cols[:0])
    resid = controls.net(controls.space.selection([sample.y]))
    shared = controls.regression(params, none := resid[:, :0], contrast[:0], resid, kind)
    columns = controls.space.on_rows(np.hstack([controls.basis, resid]), 0)
    # The variance that the contrast's length lacks lies on the pseudo-rows, so a column of zeros
    # on the real rows carries it.
    lacking = np.sqrt(np.maximum(variances - column_squares(contrast), 0.0))
    contrast = np.vstack([lacking, contrast])
    columns = columns._replace(coefs=np.pad(columns.coefs, [(0, 0), (1, 0)]))
    shared = replace(shared, columns=columns, contrast=contrast)
    scale = controls.rescaling(squares / variances, none, resid, kind)
    if kind.adjusted or kind.name == "nonrobust":  # these take their scale from its length
        scale *= np.sqrt(variances / column_squares(contrast))
    estimates = effect_estimates(replace(shared, contrast=contrast * scale), cols, kind)
    return dict(zip(cols, zip(estimates.rows(), squares, strict=True), strict=True))


def _by_selection_ridge(sample: Sample, cols: Ints, rule: Plugin, kind: CovType) -> ByColumn:
    """By one regression if the rows are ample; else with a ridge for each column, or for all."""
    roles, found = sample.layout.roles, ByColumn()
    every = distinct_controls(sample, roles)

    def beside_all(some: Ints) -> Estimates:
        own = _as_treatment(roles, some)
        no_ridge = RidgeBasis(sample, own.keep, some[:0], 0.0)
        controls = Controls(sample, positions(own.keep, own.controls), no_ridge, some)
        return effect_estimates(least_squares_effects(controls, own, kind), some, kind)

    def alone(some: Ints) -> Estimates:
        return selection_ridge(sample, _as_treatment(roles, some), rule, True, kind).estimates

    if not ridge_penalty(sample, roles.keep, len(every)):
        return _together(beside_all, cols)
    cost = sample.nobs * len(every) * min(sample.nobs, len(every))
    if cost > MAX_SEPARATE_WORK and ridge_penalty(sample, roles.keep, len(every) - 1):
        shared = np.intersect1d(cols, every)
        if not saturates(sample, roles.keep, len(every) - 1):
            shared = np.setdiff1d(shared, collinear(sample, positions(roles.keep, roles.controls)))
        if len(shared):
            found = _with_one_ridge(sample, roles, shared, every, rule, kind)
    others = [positions([col]) for col in cols if col not in found]
    for each in parallel.run(partial(_together, alone), others, "Debiasing", threads=False):
        found |= each
    return found


def _by_likelihood(
    family: BoundedFamily, method: str, sample: Sample, cols: Ints, rule: Plugin, kind: CovType
) -> ByColumn:
    """For logit or Poisson: by one fit if the rows are ample, and else by a double lasso each."""
    roles, found = sample.layout.roles, ByColumn()

    def beside_all(some: Ints) -> Estimates:
        own = _as_treatment(roles, some)
        return by_maximum_likelihood(sample, family, own, own.controls, kind).effect.estimates

    def alone(some: Ints) -> Estimates:
        own = _as_treatment(roles, some)
        return likelihood_effect(sample, family, own, method, rule, True, kind).effect.estimates

    if method == "selection_ridge" and has_ample_rows(sample, family, roles):
        return _together(beside_all, cols)
    for each in parallel.run(partial(_together, alone), list(cols[:, None]), "Debiasing", False):
        found |= each
    return found


def margins(
    sample: Sample, keep: Ints, slopes: LinearCombination, resid: LinearCombination,
    price: float, adaptive: bool = False,
) -> Floats:  # fmt: skip
    """For each selected column, by how much its score passed the penalty, and that penalty.

    Both are in units of ``x'y``, for the column ``x`` net of the others in the fit. A search
    lowers the penalty to admit a column only if its fall in RSS, ``score^2 / x'x``, is the share
    ``price`` of the RSS. That bar can be well above the penalty at which the search then stops.
    """
    cols = slopes.cols
    scores = sample.inner(LinearCombination(resid.cols, resid.coefs[:, None]), cols)[0]
    squares = np.zeros(len(cols))
    if 0 < len(cols) < sample.nobs:
        space = ColumnFactor(sample, positions(keep, cols))
        kept, basis = space.orthonormalize(space.selection(positions(keep, cols)))
        squares = kept[len(keep) :] * reciprocal(column_squares(basis.T @ space.selection(cols)))
    margin, bar = slopes.coefs * squares, np.abs(scores)
    passed = np.abs(margin)
    # An adaptive penalty rises as the score, and so the pilot, falls. They meet at their geometric
    # mean.
    raised = np.sqrt((passed + bar) * bar) if adaptive else bar
    if price:
        rss = sample.reduce(lambda c: np.sum(c.combine(resid) ** 2), len(resid.cols))
        raised = np.clip(np.sqrt(price * rss * squares), raised, passed + bar)
    return np.column_stack([np.copysign(passed - (raised - bar), margin), raised])


def debias(
    sample: Sample, cols: Ints, method: str, rule: Plugin, kind: CovType,
    picked: dict[int, Floats] | None = None, family: BoundedFamily | None = None,
    adaptive: bool = False,
) -> list[Row]:  # fmt: skip
    """A row for each of ``cols``. Those that were ``picked``, with their `margins`, allow for it.

    Moving y so that the estimate ``a'y`` rises by ``a'a`` raises that column's score by 1. The
    lasso would have left the column out from where its margin is gone until the score has crossed
    to the other side of the penalty. The interval is conditional on the estimate's lying outside
    that stretch (Weinstein, Fithian and Benjamini 2013).
    """
    estimator: Callable[[Sample, Ints, Plugin, CovType], ByColumn]
    estimator = _by_double_selection if method == "double_selection" else _by_selection_ridge
    if family is not None:
        estimator = partial(_by_likelihood, family, method)
    found, rows = estimator(sample, np.unique(cols), rule, kind) if len(cols) else {}, []
    for col in cols:
        row, squares = found[col]
        if picked and col in picked and row.bse > 0:
            margin, penalty = picked[col]
            ends = row.params - squares * (margin + np.array([0, np.copysign(2 * penalty, margin)]))
            zero = ends.mean()  # the estimate at which the score is 0
            product = row.params * (row.params - zero)
            if adaptive and product > 0:
                # The column is out while its score times its pilot is small, and the pilot is about
                # the estimate itself. So the stretch lies between the roots of a quadratic.
                product *= (penalty / (abs(margin) + penalty)) ** 2
                ends = zero / 2 + np.array([-1, 1]) * np.sqrt(zero**2 / 4 + product)
            row = row._replace(inversion=Selected(*np.sort(ends).tolist()))
        rows.append(row)
    return rows
