"""Linear estimators, in the form that every covariance needs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from econreg.sample.column_factor import ColumnFactor
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, positions
from econreg.solvers.compensated import residual_products
from econreg.solvers.products import product
from econreg.typing import Bools, Floats, Ints

#: Ill-conditioned least squares on up to this many numbers is refined in extended precision. That
#: is slow for each number, and changes only digits that rounding had spoiled.
MOST_REFINED = 200_000


@dataclass(frozen=True)
class Regression:
    """Estimates whose error is ``contrast' Q' errors``, for orthonormal columns ``Q``.

    ``columns`` gives ``Q`` and then the residual. ``Q`` spans all that was fitted, except absorbed
    effects, and its first ``len(contrast)`` columns are those that the estimates depend on. An
    estimate that was dropped as collinear is 0 and has a contrast of 0.
    """

    sample: Sample
    params: Floats
    columns: LinearCombination
    contrast: Floats
    rss: float
    rank: int
    #: A factor for each estimate that `contrast` holds only for its standard error's sake.
    rescaling: Floats | float = 1.0

    @property
    def df_resid(self) -> int:
        absorbed = self.sample.df_absorbed if self.sample.layout.effects else 0
        return self.sample.nobs - self.rank - absorbed

    @property
    def estimable(self) -> Bools:
        return np.count_nonzero(self.contrast, axis=0) > 0

    @property
    def resid(self) -> LinearCombination:
        return LinearCombination(self.columns.cols, self.columns.coefs[:, -1])


def intercept(sample: Sample) -> list[int]:
    """The column of ones, if there is an intercept."""
    return [sample.one] if sample.layout.intercept is not None else []


def estimate(space: ColumnFactor, y: Floats, x: Floats, basis: Floats, kept: Bools) -> Regression:
    """Regress the combination ``y`` on the ``kept`` combinations in ``x``.

    The orthonormal ``basis`` starts with as many instruments, which for OLS span ``x`` itself.
    """
    k, x = int(kept.sum()), x[:, kept]
    images = product(space.factor, basis[:, :k]).T
    loads = product(images, space.images(x))
    unit = 1 / np.linalg.norm(loads, axis=0)
    contrast, params = np.zeros((k, len(kept))), np.zeros(len(kept))
    inverse = np.linalg.inv(loads * unit).T * unit
    resid = y
    for _ in range(2):  # the second round removes the rounding of an ill-conditioned basis
        params[kept] += images @ (space.factor @ resid) @ inverse
        resid = y - x @ params[kept]
    contrast[:, kept] = inverse
    exact = space.vanishes(resid[:, None])[0]
    rss = 0.0 if exact else float(np.sum((space.factor @ resid) ** 2))
    columns = LinearCombination(space.cols, np.column_stack([basis, resid]))
    return Regression(space.sample, params, columns, contrast, rss, basis.shape[1])


def least_squares(sample: Sample, cols: Sequence[int] | Ints) -> Regression:
    """OLS of y on the intercept, if there is one, and these columns, in this order.

    Of collinear columns the later is dropped. The intercept is that of the centred columns.
    """
    regressors = positions(intercept(sample), cols)
    space = ColumnFactor(sample, positions(regressors, [sample.y]))
    x = space.selection(regressors)
    kept, basis = space.orthonormalize(x)
    regression = estimate(space, space.selection([sample.y])[:, 0], x, basis, kept)
    small = sample.nobs * len(space.cols) <= MOST_REFINED
    if small and not space.well_conditioned and not sample.layout.effects:
        regression = _refine(regression, x)
    return without_rounding(regression, space.floor @ np.abs(regression.resid.coefs))


def without_rounding(regression: Regression, rounding: Floats | float) -> Regression:
    """In a perfect fit, an estimate that is only rounding would be infinitely significant."""
    if regression.rss:
        return regression
    real = np.abs(regression.params) > rounding * np.linalg.norm(regression.contrast, axis=0)
    return replace(regression, params=np.where(real, regression.params, 0.0))


def to_the_end(cols: Ints, some: Ints) -> Ints:
    """The columns with some of them last, and so the first to be dropped as collinear."""
    return cols[np.argsort(np.isin(cols, some), kind="stable")] if len(some) else cols


def beside_constant(sample: Sample, cols: Ints) -> Floats:
    """For columns that span a constant: the constraints under which their fit is a constant."""
    space = ColumnFactor(sample, positions(cols, [sample.one]))
    x = space.selection(cols)
    kept, basis = space.orthonormalize(x)
    constant = estimate(space, space.selection([sample.one])[:, 0], x, basis, kept).params
    pivot = np.argmax(np.abs(constant) * np.linalg.norm(space.factor @ x, axis=0))
    rows = np.eye(len(cols))
    rows[:, pivot] -= constant / constant[pivot]
    return np.delete(rows, pivot, axis=0)


def _refine(regression: Regression, x: Floats) -> Regression:
    """Correct the estimates by the normal equations' residual, taken with extra digits.

    Rounding in any factorization costs digits in proportion to the residual times the square of
    the condition number. This step wins most of them back.
    """
    sample, (cols, coefs) = regression.sample, regression.columns

    def products(chunk: Chunk) -> np.ndarray:
        centre = chunk.transform.centre[cols]
        return residual_products(chunk.raw(cols), centre, coefs[:, -1], chunk.weights)

    change = sample.reduce(products, len(cols)).astype(float) @ coefs[:, :-1] @ regression.contrast
    columns = LinearCombination(cols, np.column_stack([coefs[:, :-1], coefs[:, -1] - x @ change]))
    return replace(regression, params=regression.params + change, columns=columns)
