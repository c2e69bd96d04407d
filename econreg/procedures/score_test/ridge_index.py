"""The indexes whose powers the default specification test scores: one ridge fit in each fold.

Everything here works on cross-products of the columns ``ScoreDesign.cols``, whose last two are the
outcome and the ones. A vector over those columns stands for that combination of them. The first
axis of an array runs over all the folds of all the splits.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from econreg.sample.column_factor import independent
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, positions
from econreg.solvers.score_test_kernels import solve_each
from econreg.solvers.spectral import decompose
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Bools, Floats, Ints

#: Where the outcome and the ones stand among the columns.
Y, ONE = -2, -1

#: A regressor must add this share of its squares to those before it.
DISTINCT = 1e-11

#: Outside a fold, a rare dummy may be all zeros. Adding this share of each regressor's squares in
#: all the rows to the normal equations drops it, and is too little to move any other slope.
JITTER = DISTINCT / 10


class Undefined(Exception):
    """The test has no value here; the message completes "because"."""


class Cumulants(NamedTuple):
    """The third and fourth cumulants of the standardized columns, a row for each order.

    ``axes`` turns slopes on the columns' principal components into slopes on the columns.
    """

    values: Floats
    axes: Floats | None = None

    @classmethod
    def of(cls, sample: Sample, cols: Ints, scale: Floats) -> Cumulants:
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
        b = slopes if self.axes is None else slopes @ self.axes.T
        parts = self.values * np.stack([b * b, b * b * b], axis=1)
        return parts if self.axes is None else parts @ self.axes


@dataclass(frozen=True)
class ScoreDesign:
    """The columns of the test. The index is a ridge on the first of ``cols``, times ``scale``.

    The penalty ``ridge`` is the number of regressors: the prior that together they explain as much
    variance as the errors have. ``fixed`` marks the columns that are partialled out in full. If the
    data are ``wide``, only some are, and so are the index and the linear parts of its powers.
    """

    sample: Sample
    cols: Ints
    scale: Floats
    fixed: Bools
    ridge: int
    cumulants: Cumulants | None

    @property
    def wide(self) -> bool:
        return self.cumulants is not None


def _wide(sample: Sample, cols: Ints, room: float = 1.0) -> bool:
    """Whether the columns are over half the rows: too many for a regression on three folds."""
    return len(cols) > room * (sample.nobs - sample.df_absorbed) / 2


def regressors(sample: Sample, cols: Ints) -> Ints:
    """Those of ``cols`` that add to the regression. A redundant one would still sway the ridge."""
    cols = cols[sample.lengths[cols] > 0]
    if not len(cols) or not sample.lengths[sample.y]:
        raise Undefined("the fitted values are constant")
    if not _wide(sample, cols):
        products = sample.cross(cols)
        cols = cols[independent(products, DISTINCT * products.diagonal())]
    return cols


def _strong(design: StandardizedDesign) -> Ints:
    """The columns that plainly matter. Left to the index, one strong dummy would bend y in it.

    They are those whose n R^2 with y exceeds ln p, up to one for every ten rows.
    """
    problem, n = design.problem, design.sample.nobs
    strength = n * problem.c**2 / problem.yy
    top = np.argsort(-strength, kind="stable")[: design.df_left // 10]
    return top[strength[top] > np.log(len(strength))]


def _principal_components(
    design: StandardizedDesign, axes: Floats, scale: Floats, plain: Ints
) -> Sample:
    """The columns' principal components, which are all that ridge sees; then ``plain`` and y."""
    cols, others = design.cols, positions(plain, [design.sample.y])

    def columns(chunk: Chunk) -> Floats:
        return np.hstack([chunk.centred(cols) * scale @ axes, chunk.centred(others)])

    return design.sample.derive(columns, [""] * (axes.shape[1] + len(plain)), len(cols))


def score_design(sample: Sample, cols: Ints, keep: Ints, room: float) -> ScoreDesign:
    """For the regression on ``cols``. Those in ``keep`` stay regressors however many there are.

    Outside a fold, the effects leave the share ``room`` of the usual degrees of freedom.
    """
    n, p = sample.nobs, len(cols)
    scale = np.sqrt(n) / sample.lengths[cols]
    fixed, cumulants = np.ones(p, bool), None
    if _wide(sample, cols, room):
        design, fixed = StandardizedDesign(sample, [], cols), np.isin(cols, keep)
        fixed[_strong(design)] = True
        cumulants = Cumulants.of(sample, cols, scale)
        if p > n:
            spectrum = decompose(design.problem)
            axes = spectrum.directions / np.sqrt(spectrum.cost)
            cumulants = cumulants._replace(axes=axes)
            sample = _principal_components(design, axes, scale, cols[fixed])
            cols, scale = np.arange(sample.y), np.ones(sample.y - fixed.sum())
            fixed = cols >= len(scale)
    cols, fixed = positions(cols, [sample.y, sample.one]), np.append(fixed, [False, sample.centred])
    return ScoreDesign(sample, cols, scale, fixed, p, cumulants)


class ScoringRegression(NamedTuple):
    """For each fold, least squares in the rows outside it.

    The regressors are the columns ``fixed`` and then the fold's ``extra`` combinations, and
    ``factors`` are the Cholesky factors of their cross-products.
    """

    fixed: Ints
    extra: Floats
    factors: Floats

    @classmethod
    def of(
        cls, products: Floats, penalties: Floats, extra: Floats, total: Floats
    ) -> ScoringRegression:
        """From the cross-products outside each fold, and in all the rows.

        A column is a regressor if its ridge penalty is finite.
        """
        fixed = np.flatnonzero(np.isfinite(penalties))
        k, loads = len(fixed), extra @ products
        inner = np.zeros((len(products), k + extra.shape[1], k + extra.shape[1]))
        inner[:, :k, :k] = products[:, fixed[:, None], fixed]
        inner[:, k:] = np.concatenate([loads[..., fixed], loads @ extra.swapaxes(1, 2)], axis=2)
        diagonal = np.einsum("kii->ki", inner)
        diagonal[:, :k] += (penalties + JITTER * total.diagonal())[fixed]
        # The extras are on the scale of a standardized index, so one far below it is rounding.
        diagonal[:, k:] += JITTER * np.maximum(diagonal[:, k:], total[ONE, ONE]) * 100
        return cls(fixed, extra, np.linalg.cholesky(inner))

    def fit(self, products: Floats) -> Floats:
        """The fitted combinations for some outcomes, from their products with the columns."""
        right = [products[..., self.fixed], products @ self.extra.swapaxes(1, 2)]
        slopes = solve_each(self.factors, np.concatenate(right, axis=2))
        fitted = slopes[..., len(self.fixed) :] @ self.extra
        fitted[..., self.fixed] += slopes[..., : len(self.fixed)]
        return fitted

    def resid(self, products: Floats) -> Floats:
        """The outcome less its fit, from the cross-products outside each fold."""
        resid = -self.fit(products[:, None, Y])[:, 0]
        resid[:, Y] += 1.0
        return resid


class RidgeIndexes(NamedTuple):
    """What each fold learned, and the regression in the other rows that it is tested against.

    ``slopes`` give the index: the ridge fit over its ``spread``. ``mean`` holds the column means,
    and ``ridge`` the Cholesky factor of the ridge system. ``resid`` is y's residual ``outside``.
    With wide data that regression has a ridge part, which shrinks the errors. ``errors`` is the
    residual without that part. It gives the same score, and a variance that needs no correction.
    """

    slopes: Floats
    spread: Floats
    mean: Floats
    ridge: Floats
    outside: ScoringRegression
    resid: Floats
    errors: Floats


def learn(design: ScoreDesign, own: Floats, total: Floats, rest: Floats) -> RidgeIndexes:
    """Fit each fold's ridge, from its ``own`` cross-products, which are overwritten.

    ``total`` has those of all the rows, and ``rest - own`` those outside each fold.
    """
    scale, k = design.scale, len(design.scale)
    # A fold may be empty in a small sample, and its own effects leave only rounding of the ones.
    mass = own[:, ONE, ONE, None]
    mean = own[:, ONE] / np.where(mass > JITTER * total[ONE, ONE], mass, np.inf)
    mean *= design.sample.centred
    matrix = own[:, :k, :k] - mean[:, :k, None] * own[:, None, ONE, :k]
    matrix *= np.outer(scale, scale)
    np.einsum("kii->ki", matrix)[:] += design.ridge
    ridge, index = np.asarray(np.linalg.cholesky(matrix), float), np.zeros(mean.shape)
    right = (own[:, Y, :k] - mean[:, :k] * own[:, ONE, Y, None]) * scale
    index[:, :k] = solve_each(ridge, right[:, None])[:, 0] * scale
    squares = np.einsum("ki,ki->k", index @ total, index)
    # An infinite spread turns an index that is only rounding into zeros.
    spread = np.sqrt(np.where(squares > 1e-20 * total[Y, Y], squares / design.sample.nobs, np.inf))
    index /= spread[:, None]
    extra = np.zeros((len(own), 3 * design.wide, len(total)))
    if design.cumulants is not None:
        extra[:, 0] = index
        extra[:, 1:, :k] = design.cumulants.linear_parts(index[:, :k] / scale) * scale
    others = np.subtract(rest, own, out=own)
    penalties = np.where(design.fixed, 0.0, np.inf)
    outside = ScoringRegression.of(others, penalties, extra, total)
    resid = errors = outside.resid(others)
    if design.wide:
        # What the index misses of a linear mean would meet the linear part of its powers. Ridge on
        # all the columns takes most of both away. Its penalty is ours, from simulations: the
        # index's own leaves too much bias with skewed columns, and far under half costs power.
        penalties[:k] = np.minimum(penalties[:k], design.ridge / 2 / scale**2)
        outside = ScoringRegression.of(others, penalties, extra, total)
        resid = outside.resid(others)
    return RidgeIndexes(index, spread, mean, ridge, outside, resid, errors)
