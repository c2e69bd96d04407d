"""The indexes whose powers the default specification test scores: one ridge fit in each fold.

Everything here works on cross-products of the columns ``Setup.cols``, whose last two are the
outcome and the ones. A vector over those columns stands for that combination of them.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg

from econreg.design.projected import Projected
from econreg.design.sample import Sample
from econreg.design.space import independent
from econreg.design.view import Chunk, positions
from econreg.solvers.products import quadratic
from econreg.solvers.spectral import decompose
from econreg.typing import Bools, Floats, Ints

FOLDS = 4

#: Where the outcome and the ones stand among the columns.
Y, ONE = -2, -1

#: A regressor must add this share of its squares to those before it.
DISTINCT = 1e-11


class Undefined(Exception):
    """The test has no value here; the message completes "because"."""


class Shape(NamedTuple):
    """The third and fourth cumulants of the standardized columns, a row for each order.

    ``axes`` turns slopes on the columns' principal components into slopes on the columns.
    """

    cumulants: Floats
    axes: Floats | None = None

    @classmethod
    def of(cls, sample: Sample, cols: Ints, scale: Floats) -> Shape:
        def sums(chunk: Chunk) -> Floats:
            z = chunk.within(cols) * scale
            squares = z * z
            return np.array([chunk.weights @ (squares * z), chunk.weights @ (squares * squares)])

        return cls(sample.reduce(sums, 3 * len(cols)) / sample.nobs - [[0], [3]])

    def linear_parts(self, slopes: Floats) -> Floats:
        """The slopes of an index's square and cube on the columns, were those independent.

        The square of a skewed column, such as a rare dummy, is largely the column itself. Left in
        the powers, that would let whatever the index misses of a linear mean pass for curvature.
        """
        b = slopes if self.axes is None else self.axes @ slopes
        parts = self.cumulants * b ** [[2], [3]]
        return parts if self.axes is None else parts @ self.axes


@dataclass(frozen=True)
class Setup:
    """The index is learned from ``cols[learn] * scale``, with a penalty of ``ridge``.

    ``fixed`` marks the regressors. If ``wide``, they are too many to fit: only some are marked,
    and the index itself stands in for the rest, with the linear part of its powers that ``shape``
    gives.
    """

    sample: Sample
    cols: Ints
    learn: Ints
    scale: Floats
    fixed: Bools
    ridge: int
    shape: Shape | None

    @property
    def wide(self) -> bool:
        return self.shape is not None

    def distinct(self, total: Floats) -> Setup:
        """Without columns that add nothing to the regression, which would still sway the ridge."""
        if self.wide:
            return self
        kept = independent(total[:Y, :Y], DISTINCT * total.diagonal()[:Y])
        return replace(self, learn=self.learn[kept], scale=self.scale[kept], ridge=int(kept.sum()))


def _lengths(sample: Sample, cols: Ints) -> Floats:
    """`Sample.lengths`, which for a few of many columns is filled in only for those and y."""
    if sample.holds_gram or len(cols) > sample.nobs / 4:
        return sample.lengths
    lengths, some = np.zeros(len(sample.every)), positions(cols, [sample.y])
    lengths[some] = np.sqrt(sample.cross(some).diagonal())
    return np.where(lengths > sample.floor, lengths, 0.0)


def _strong(projected: Projected) -> Ints:
    """The columns that plainly matter. Left to the index, one strong dummy would bend y in it."""
    problem, n = projected.problem, projected.sample.nobs
    strength = n * problem.c**2 / problem.yy
    top = np.argsort(-strength, kind="stable")[: projected.df_left // 10]
    return top[strength[top] > np.log(len(strength))]


def _turned(projected: Projected, axes: Floats, scale: Floats, plain: Ints) -> Sample:
    """The columns' principal components, which are all that ridge sees; then ``plain`` and y."""
    cols, others = projected.cols, positions(plain, [projected.sample.y])

    def columns(chunk: Chunk) -> Floats:
        return np.hstack([chunk.centred(cols) * scale @ axes, chunk.centred(others)])

    return projected.sample.derive(columns, [""] * (axes.shape[1] + len(plain)), len(cols))


def set_up(sample: Sample, cols: Ints, keep: Ints) -> Setup:
    """For the regression on ``cols``. Those in ``keep`` stay regressors however many there are."""
    n, lengths = sample.nobs, _lengths(sample, cols)
    cols = cols[lengths[cols] > 0]
    p, scale = len(cols), np.sqrt(n) / lengths[cols]
    if not p or not lengths[sample.y]:
        raise Undefined("the fitted values are constant")
    fixed, shape = np.ones(p, bool), None
    if p > (n - sample.df_absorbed) / 2:
        projected, fixed = Projected(sample, [], cols), np.isin(cols, keep)
        fixed[_strong(projected)] = True
        shape = Shape.of(sample, cols, scale)
        if p > n:
            spectrum = decompose(projected.problem)
            axes = spectrum.directions / np.sqrt(spectrum.cost)
            sample, shape = _turned(projected, axes, scale, cols[fixed]), shape._replace(axes=axes)
            cols, scale = np.arange(sample.y), np.ones(sample.y - fixed.sum())
            fixed = cols >= len(scale)
    cols, fixed = positions(cols, [sample.y, sample.one]), np.append(fixed, [False, sample.centred])
    return Setup(sample, cols, np.arange(len(scale)), scale, fixed, p, shape)


def regress_outcome(products: Floats, regressors: Floats, total: Floats) -> tuple[Floats, Floats]:
    """An orthonormal basis of some combinations, and y's residual on it, under ``products``.

    A regressor counts by what it adds as a share of its squares in all the rows, ``total``.
    """
    inner = regressors.T @ products @ regressors
    kept = independent(inner, DISTINCT * quadratic(regressors, total))
    basis = regressors[:, kept]
    if kept.any():
        root = np.linalg.cholesky(inner[np.ix_(kept, kept)])
        basis = linalg.solve_triangular(root, basis.T, lower=True).T
    resid = -basis @ (products[Y] @ basis)
    resid[Y] += 1.0
    return basis, resid


class Fold(NamedTuple):
    """What one fold learned, and the regression in the other folds that it is tested against.

    ``slopes`` give the index: the ridge fit over its ``spread``. ``mean`` holds the column means,
    and ``ridge`` the factor of its ridge system.
    """

    slopes: Floats
    spread: float
    mean: Floats
    ridge: Any
    basis: Floats
    resid: Floats


def learn(setup: Setup, own: Floats, total: Floats) -> Fold:
    """From the cross-products in one fold and in all."""
    used, scale, n = setup.learn, setup.scale, setup.sample.nobs
    mean = own[ONE] / own[ONE, ONE] * setup.sample.centred
    centred = own - np.outer(mean, own[ONE])
    matrix = centred[np.ix_(used, used)] * np.outer(scale, scale)
    ridge = linalg.cho_factor(matrix + setup.ridge * np.eye(len(used)), check_finite=False)
    index = np.zeros(len(own))
    index[used] = scale * linalg.cho_solve(ridge, centred[used, Y] * scale, check_finite=False)
    squares = index @ total @ index
    # An infinite spread turns an index that is only rounding into zeros.
    spread = float(np.sqrt(squares / n)) if squares > 1e-20 * total[Y, Y] else np.inf
    regressors = np.eye(len(own))[:, setup.fixed]
    if setup.shape is not None:
        parts = np.zeros((len(own), 2))
        parts[used] = (setup.shape.linear_parts(index[used] / scale / spread) * scale).T
        regressors = np.column_stack([regressors, index, parts])
    return Fold(
        index / spread, spread, mean, ridge, *regress_outcome(total - own, regressors, total)
    )
