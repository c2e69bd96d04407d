"""A few columns, reduced to a square factor on which least squares is small."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np
from scipy import sparse
from scipy.linalg import lapack

from econreg.sample.transform import LinearCombination
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import product
from econreg.typing import Bools, Floats, Ints

#: Columns are well conditioned if no variance inflation factor is above this. Their cross-products
#: then lose under five of sixteen digits.
MAX_INFLATION = 3e4


def _inverse(triangle: Floats) -> Floats | None:
    inverse, failed = lapack.dtrtri(triangle) if triangle.size else (triangle, 0)
    return None if failed or not np.isfinite(inverse).all() else inverse


def _times(matrix: Floats, combos: Floats) -> Floats:
    """``matrix @ combos``. A wide `selection` is mostly zeros, which are skipped."""
    if combos.shape[1] < 200 or np.count_nonzero(combos) > combos.size / 50:
        return product(matrix, combos)
    return matrix @ sparse.csr_array(combos)


def _refactor_from_rows(
    cols: Ints, lengths: Floats, cosines: Floats, from_rows: Callable[[LinearCombination], Floats]
) -> Floats:
    axes = np.linalg.eigh(cosines)[1]
    products = from_rows(LinearCombination(cols, axes / lengths[:, None]))
    sizes = np.sqrt(products.diagonal())
    scale = reciprocal(sizes)
    # With pivots, Cholesky's method stops where only rounding is left.
    root, order, rank, _ = lapack.dpstrf(products * np.outer(scale, scale))
    root = np.triu(root) * (np.arange(len(root)) < rank)[:, None]
    return product(root[:, np.argsort(order)] * sizes, axes.T)


def _gram_schmidt(pairs: Floats, floor: Floats) -> tuple[Bools, Floats]:
    """Make the rows ``[image, combination]`` orthonormal in their images, but for collinear ones.

    Each projection is done twice over, for accuracy. A run of rows shares those on earlier runs.
    """
    size, rank, kept = pairs.shape[1] - len(floor), 0, np.zeros(len(pairs), bool)

    def project(some: Floats, done: Floats) -> None:
        for _ in range(2):
            some -= (some[..., :size] @ done[:, :size].T) @ done

    for top in range(0, len(pairs), 48):
        run, start = pairs[top : top + 48].copy(), rank
        project(run, pairs[:start])
        for j, pair in enumerate(run, top):
            before = np.linalg.norm(pair[:size])
            project(pair, pairs[start:rank])
            if np.linalg.norm(pair[:size]) < before / 100:  # the earlier runs' rounding now counts
                project(pair, pairs[:rank])
            length = np.linalg.norm(pair[:size])
            if length > floor @ np.abs(pair[size:]):
                kept[j], pairs[rank] = True, pair / length
                rank += 1
    return kept, pairs[:rank, size:].T.copy()


class SquareFactor:
    """``factor`` has the same cross-products as the sorted columns ``cols``, to rounding.

    Combinations of the columns are matrices with a row for each of ``cols``. ``floor`` is the
    length of each column's rounding, and ``from_rows`` gives the cross-products of combinations.

    Well-conditioned columns take the Cholesky factor of their cross-products. Others
    are turned onto their principal axes and multiplied out again from the rows, which is as
    accurate as a Householder QR and needs only matrix products.
    """

    def __init__(
        self, cols: Ints, products: Floats, floor: Floats,
        from_rows: Callable[[LinearCombination], Floats],
    ) -> None:  # fmt: skip
        lengths = np.sqrt(products.diagonal())
        self.cols, self.floor = cols, floor + 5e-14 * lengths
        live = np.flatnonzero(lengths > self.floor)
        lengths = lengths[live]
        cosines = products[live[:, None], live] / np.outer(lengths, lengths)
        root, failed = lapack.dpotrf(cosines) if live.size else (cosines, 0)
        inverse = None if failed else _inverse(root)
        self.well_conditioned = (
            inverse is not None and np.sum(inverse**2, axis=1).max(initial=0.0) < MAX_INFLATION
        )
        if not self.well_conditioned:
            root = _refactor_from_rows(cols[live], lengths, cosines, from_rows)
        self.factor = np.zeros((len(self.cols),) * 2)
        self.factor[: len(live), live] = root * lengths

    def selection(self, cols: Sequence[int] | Ints) -> Floats:
        """The selection matrix of some columns: the columns themselves, as combinations."""
        return (self.cols[:, None] == np.asarray(cols, np.intp)) * 1.0

    def images(self, combos: Floats) -> Floats:
        """``factor @ combos``."""
        return _times(self.factor, combos)

    def vanishes(self, combos: Floats) -> Bools:
        """Whether each combination is no longer than its rounding."""
        return np.linalg.norm(self.factor @ combos, axis=0) <= self.floor @ np.abs(combos)

    def orthonormalize(self, combos: Floats) -> tuple[Bools, Floats]:
        """Which combinations add to those before them, and an orthonormal basis built in order."""
        images = self.images(combos)
        if 0 < combos.shape[1] <= len(images):
            inverse = _inverse(np.asarray(np.linalg.qr(images, mode="r")))
            if inverse is not None and np.abs(inverse).max() < 1e150:
                basis = np.ascontiguousarray(_times(inverse.T, combos.T).T)
                if (self.floor @ np.abs(basis) < 1).all():
                    return np.ones(combos.shape[1], bool), basis
        return _gram_schmidt(np.ascontiguousarray(np.hstack([images.T, combos.T])), self.floor)

    def inner(self, left: Floats, right: Floats) -> Floats:
        """The cross-products of two sets of combinations."""
        return np.linalg.multi_dot([left.T, self.factor.T, self.factor @ right])

    def residual(self, combos: Floats, on: Floats) -> Floats:
        """What is left of ``combos`` after least squares on the combinations ``on``."""
        basis = self.orthonormalize(on)[1]
        return combos - basis @ self.inner(basis, combos)
