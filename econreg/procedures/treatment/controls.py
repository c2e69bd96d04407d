"""Partialling out every control: some by least squares, and the rest under a light ridge.

Ridge is least squares on data with a pseudo-row for each penalized control. With ``R`` for those
controls made orthonormal in such data, its residual maker on the real rows is ``M = I - RR'``. The
few other columns are then fitted by least squares in the inner product ``a'Mb``. The whole is one
least-squares regression, so the jackknife applies to it as it stands.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import linalg

from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Sandwich
from econreg.inference.estimates import Estimates, ordered
from econreg.inference.regression import Regression, intercept
from econreg.lazy import lazy
from econreg.procedures.treatment.selection import union
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares, product, square
from econreg.solvers.spectral import eigen
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Bools, Floats, Ints

#: The ridge penalty on the sum of squares is this times the number of controls. It is the prior
#: that together they may explain ten times the errors' variance. The ten is ours, chosen for the
#: coverage of intervals in simulations with sparse, faint and dense confounding.
RIDGE = 0.1

#: With this many rows for each control, that ridge shrinks by 0.1 / 50 = 0.2%, and is left out.
AMPLE_ROWS = 50

#: The ridge is lightened, in up to so many fits, until its bias is at most about so many standard
#: errors. A 95% normal interval that is off centre by 0.15 standard errors covers 94.7%.
MAX_RIDGE_FITS, MOST_BIAS = 3, 0.15


def distinct_controls(sample: Sample, roles: Roles) -> Ints:
    """The candidate controls, less the constant ones and the copies of earlier ones."""
    if not len(roles.controls):
        return roles.controls
    design = StandardizedDesign(sample, roles.keep, roles.controls)
    own = design.problem.twins == np.arange(len(roles.controls))
    return roles.controls[own & (design.rms > 0)]


def saturates(sample: Sample, keep: Ints, count: int) -> bool:
    """Whether so many controls could fit every row, or every cluster's mean."""
    rows = sample.nobs - sample.partial(keep).df_unpenalized
    if sample.n_clusters and not sample.layout.time_blocks:
        rows = min(rows, sample.n_clusters - 1)
    return count >= max(rows, 1)


def ridge_penalty(sample: Sample, keep: Ints, count: int) -> float:
    """The penalty for ``count`` candidate controls; 0 where least squares takes them all."""
    rows = sample.nobs - sample.partial(keep).df_unpenalized
    return RIDGE * count if rows < AMPLE_ROWS * count or saturates(sample, keep, count) else 0.0


class RidgeBasis:
    """``R = Z (Z'Z + penalty I)^(-1/2)`` up to a rotation, so ``RR'`` is the ridge's hat matrix.

    ``Z`` holds the controls, net of the kept terms and with mean squares of 1.

    Attributes
    ----------
    basis
        ``R``, as combinations of the sample's columns.
    pseudo
        Its pseudo-rows, so that ``R'R + pseudo'pseudo`` is the identity.
    """

    def __init__(self, sample: Sample, keep: Ints, cols: Ints, penalty: float) -> None:
        self.sample, left = sample, sample.partial(keep)
        self.penalty = penalty
        self._rows: Floats | None = None
        scale = np.sqrt(sample.nobs) / left.lengths[cols] if len(cols) else np.empty(0)
        if not len(cols):
            coefs = np.empty((0, 0))
        elif len(cols) > sample.nobs:
            # The rows' cross-products are then the smaller matrix, with the same eigenvalues.
            z = np.vstack(left.reduce(lambda chunk: [chunk.take(cols) * scale], len(cols)))
            values, vectors = eigen(square(z.T))
            coefs = product(z.T, vectors / np.sqrt(values * (values + penalty)))
            self._rows = vectors * np.sqrt(values / (values + penalty))
        else:
            products = left.cross(cols) * np.outer(scale, scale) + penalty * np.eye(len(cols))
            coefs = linalg.lapack.dtrtri(linalg.cholesky(products))[0]
        self.basis = left.unprojected(LinearCombination(cols, coefs * scale[:, None]))
        self.pseudo = np.sqrt(penalty) * coefs

    def loads(self, combos: LinearCombination, well_conditioned: bool) -> Floats:
        """``R'`` times some combinations of the sample's columns."""
        sample, (cols, coefs) = self.sample, self.basis
        if self._rows is not None:
            values = sample.reduce(lambda chunk: [chunk.combine(combos)], len(combos.cols))
            return product(self._rows.T, np.vstack(values))
        if well_conditioned and sample.has_gram:
            return product(coefs.T, sample.gram[np.ix_(cols, combos.cols)] @ combos.coefs)
        return product(coefs.T, sample.inner(combos, cols).T)


class RidgeFactor(ColumnFactor):
    """A `ColumnFactor` whose inner product is ``a'Mb``. ``loads`` is ``R'`` times each column."""

    def __init__(self, sample: Sample, cols: Ints, ridge: RidgeBasis) -> None:
        super().__init__(sample, cols)
        self.ridge, self.loads = ridge, np.empty((0, len(self.cols)))
        if not ridge.pseudo.size:
            return
        # On an orthonormal basis, subtracting RR' loses no digits to the columns' collinearity.
        plain = LinearCombination(self.cols, self.orthonormalize(self.selection(self.cols))[1])
        loads = ridge.loads(plain, self.well_conditioned)
        places = self.inner(plain.coefs, self.selection(self.cols))
        self.loads = loads @ places
        self.factor = linalg.cholesky(np.eye(len(places)) - loads.T @ loads) @ places

    def on_rows(self, combos: Floats, ridge_at: int | None = None) -> LinearCombination:
        """``M`` times some combinations, with ``R`` itself put in at the place ``ridge_at``."""
        (ridged, coefs), cols = self.ridge.basis, union(self.cols, self.ridge.basis.cols)
        basis = np.zeros((len(cols), coefs.shape[1]))
        basis[np.searchsorted(cols, ridged)] = coefs
        found = -basis @ (self.loads @ combos)
        found[np.searchsorted(cols, self.cols)] += combos
        if ridge_at is not None:
            found = np.hstack([found[:, :ridge_at], basis, found[:, ridge_at:]])
        return LinearCombination(cols, found)

    def real_share(self, combos: Floats) -> Floats:
        """``a'MMa / a'Ma`` for each combination: the share of its squares in the real rows."""
        pseudo = column_squares(self.ridge.pseudo @ (self.loads @ combos))
        return 1 - pseudo * reciprocal(column_squares(self.factor @ combos))


class Controls:
    """Regressions on the intercept, the ``unpenalized`` columns and the ridge.

    ``space`` also holds the outcome and the columns ``others``, which the regressions may use.
    """

    def __init__(self, sample: Sample, unpenalized: Ints, ridge: RidgeBasis, others: Ints) -> None:
        self.sample, self.unpenalized = sample, unpenalized
        given = positions(intercept(sample), unpenalized)
        self.space = RidgeFactor(sample, positions(given, others, [sample.y]), ridge)
        self.basis = self.space.orthonormalize(self.space.selection(given))[1]

    @classmethod
    def of(
        cls, sample: Sample, roles: Roles, selected: Ints, others: Ints, every: Ints,
        targets: Sequence[LinearCombination], penalty: float | None = None,
    ) -> Controls:  # fmt: skip
        """For the distinct controls ``every``, of which those ``selected`` are not penalized.

        ``targets`` are the treatments or instruments, whose confounding the ridge must not leave.
        ``penalty`` replaces `ridge_penalty` as the first that is tried.
        """
        penalty = ridge_penalty(sample, roles.keep, len(every)) if penalty is None else penalty
        selected = selected if penalty else every
        free, rest = positions(roles.keep, selected), np.setdiff1d(every, selected)
        others = union(others, roles.treatment, *(target.cols for target in targets))
        for _ in range(MAX_RIDGE_FITS):
            controls = cls(sample, free, RidgeBasis(sample, roles.keep, rest, penalty), others)
            if (bias := controls.bias_bound(roles.treatment, targets)) <= MOST_BIAS:
                break
            penalty /= min(2 * bias / MOST_BIAS, 30)  # the bias falls about as fast as the penalty
        return controls

    def bias_bound(self, treatment: Ints, targets: Sequence[LinearCombination]) -> float:
        """How many standard errors the ridge could move an estimate, if it left only confounding.

        The signals that the ridge leaves of y and of a treatment or target bias the estimate by at
        most ``sqrt(A_y A_d / tr M)`` standard errors, where ``A`` is ``signal' M signal`` over the
        errors' variance. ``M'M`` leaves less signal than ``M``, so it estimates that variance.
        """
        space, trace = self.space, self.df_left
        squares = trace - self._trace_gap  # tr M'M
        if not space.loads.size or squares <= 0:
            return 0.0
        d = np.column_stack(
            [*(target.on(space.cols) for target in targets), space.selection(treatment)]
        )
        y = self.net(space.selection([self.sample.y]), self.added(treatment)[1])
        left = np.hstack([y, self.net(d)])
        # t'Mt has the mean (A + tr M) sigma^2, and t'M'Mt about tr M'M sigma^2. Solve for A.
        signals = squares * reciprocal(space.real_share(left)) - trace
        # Noise alone gives that estimate the variance 2 tr (M - c M'M)^2. One deviation is let off.
        c, products = trace / squares, self.pseudo_products
        noise = np.sum((products - c * square(products)) ** 2)
        noise += (self.rows - len(products)) * (1 - c) ** 2
        signals = np.maximum(signals - np.sqrt(2 * max(noise, 0.0)), 0.0) * ~space.vanishes(left)
        return float(np.sqrt(signals[0] * signals[1:].max() / trace))

    def net(self, combos: Floats, beside: Floats | None = None) -> Floats:
        """What the controls, and any orthonormal columns ``beside`` them, leave."""
        basis = self.basis if beside is None else np.hstack([self.basis, beside])
        for _ in range(2):  # the second round removes the rounding of an ill-conditioned basis
            combos = combos - basis @ self.space.inner(basis, combos)
        return combos

    def added(self, cols: Ints) -> tuple[Bools, Floats]:
        """Which columns add to the controls and those before, and an orthonormal basis of that."""
        before = self.basis.shape[1]
        kept, basis = self.space.orthonormalize(np.hstack([self.basis, self.space.selection(cols)]))
        return kept[before:], basis[:, kept[:before].sum() :]

    def rescaling(self, shares: Floats, first: Floats, resid: Floats, kind: CovType) -> Floats:
        """The factor on each standard error, given the real rows' ``shares`` of its variance.

        There are two scales, of which the larger counts. One is right under the ridge's prior, and
        so includes the squared bias that the prior expects. The other is right if the ridge's
        slopes are 0; it is the larger when a lasso has taken much of a treatment.
        """
        space, gap = self.space, self._trace_gap
        if not gap or (kind.power == 1 and not kind.adjusted):  # HC3 and CR3 are never too small
            return np.ones(len(shares))
        # With slopes of 0, y'My has the mean tr M and the residual's squares the mean tr M'M.
        trace = max(self.df_left - space.real_share(first).sum(), 1e-12)
        squares = max(trace - gap, 1e-12)
        free = self.rows - self.basis.shape[1] - first.shape[1]
        scales: tuple[Any, Any]  # what each kind's variance must be multiplied by, in the two cases
        if kind.adjusted:
            scales = 1.0, shares * trace / squares
        elif kind.name == "nonrobust":
            scales = 1.0, shares * free / trace
        elif kind.power:  # HC2 and CR2 restore the residual's pseudo-rows, but not the weights'
            scales = 1 / shares, trace / squares
        else:
            scales = 1 / (shares * space.real_share(resid)), free / squares
        return np.sqrt(np.maximum(*scales))

    def regression(
        self, params: Floats, first: Floats, contrast: Floats, resid: Floats, kind: CovType
    ) -> Regression:
        """Estimates whose error is ``contrast' first' errors``, for columns that were `added`."""
        space, resid = self.space, resid.reshape(-1, 1)
        factors = self.rescaling(space.real_share(first @ contrast), first, resid, kind)
        rank = first.shape[1] + self.basis.shape[1]
        columns = space.on_rows(np.hstack([first, self.basis, resid]), rank)
        rss = 0.0 if space.vanishes(resid)[0] else float(np.sum((space.factor @ resid) ** 2))
        return Regression(self.sample, params, columns, contrast * factors, rss, rank, factors)

    @lazy
    def pseudo_products(self) -> Floats:
        """``P'P``, for the pseudo-rows ``P`` of all the controls' orthonormal columns."""
        pseudo = self.space.ridge.pseudo
        return square(np.hstack([pseudo, -product(pseudo, self.space.loads @ self.basis)]))

    @property
    def rows(self) -> int:
        """The rows, less the absorbed levels."""
        return self.sample.nobs - (self.sample.df_absorbed if self.sample.layout.effects else 0)

    @property
    def df_left(self) -> float:
        """``tr M``, for the residual maker of all the controls."""
        return self.rows - len(self.pseudo_products) + float(np.trace(self.pseudo_products))

    @property
    def _trace_gap(self) -> float:
        """``tr M - tr M'M``, which is 0 without a ridge."""
        return float(np.trace(self.pseudo_products) - np.sum(self.pseudo_products**2))

    def net_sample(self) -> Sample:
        """The sample with the controls taken out of every column."""
        if not self.space.loads.size:
            return self.sample.partial(self.unpenalized)
        basis = self.basis[:, len(intercept(self.sample)) :]  # the columns are centred already
        return self.sample.net_of(self.space.on_rows(basis, 0))

    def equation(
        self, effects: Regression, treatment: Ints, kind: CovType
    ) -> tuple[LinearCombination, Estimates]:
        """The residual at those effects, and the estimates of all that is not penalized."""
        sample, space, layout = self.sample, self.space, self.sample.layout
        cols, net = space.on_rows(self.net(space.selection(positions(treatment, [sample.y]))))
        resid = net[:, -1] - net[:, :-1] @ effects.params
        # The controls' slopes are those of y on the controls, less the effects times those of d.
        fitted = effects.columns.coefs[:, len(effects.contrast) : -1]
        contrast = np.vstack([effects.contrast @ net[:, :-1].T, fitted.T])
        shown = positions(self.unpenalized, treatment)
        rows = (cols == shown[:, None]) * 1.0
        if layout.intercept is not None:
            constant = (cols == sample.one) - sample.transform.centre[cols]
            rows = np.vstack([constant / layout.intercept_value, rows])
        names, order = ordered(layout, shown)
        values, rows = -rows[order] @ resid, rows[order]
        full = replace(effects, params=values, contrast=contrast @ rows.T, rescaling=1.0)
        same = np.eye(len(names))
        return LinearCombination(cols, resid), Estimates(names, values, same, Sandwich(full, kind))
