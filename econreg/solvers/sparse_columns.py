"""A problem held as sparse columns, for when their cross-products would be too many."""

from __future__ import annotations

from copy import copy
from typing import Self

import numpy as np
from scipy import sparse

from econreg.lazy import Cache, lazy
from econreg.limits import check_decomposition, check_size
from econreg.solvers.problem import Columns
from econreg.typing import Floats, Ints, Sparse

#: The most fitted values that are held at once.
MOST_FITTED = 2_000_000

_REMEDY = "Use fewer columns, or a lasso with a larger penalty."


class SparseColumns(Columns):
    """``Z = S - AB``. ``S`` is compressed by column; ``AB`` is what preparing it takes away.

    ``A`` holds the ones, the effects' dummies and the kept terms, and is sparse too. No column of
    ``Z`` may be much shorter than its column of ``S``, or the difference would lose digits.
    """

    def __init__(
        self, s: Sparse, a: Sparse, b: Floats, inverse: Floats, diag: Floats, height: int
    ) -> None:
        self.s, self.a, self.b, self.inverse, self.diag = s, a, b, inverse, diag
        self.y, self.rest, self.yy = np.zeros(s.shape[0]), 0.0, 0.0
        self.height, self.shared = height, Cache()

    def with_outcome(self, y: Floats, rest: float = 0.0) -> Self:
        other = copy(self)
        vars(other).pop("c", None)
        other.y, other.rest, other.yy = y, rest, float(y @ y) + rest
        return other

    def rescaled(self, unit: Floats) -> Columns:
        s, diag = sparse.csc_array(self.s @ sparse.diags_array(unit)), self.diag * unit**2
        other = SparseColumns(s, self.a, self.b * unit, self.inverse * unit, diag, self.height)
        return other.with_outcome(self.y)

    def take(self, cols: Ints, out: Floats | None = None) -> Floats:
        check_size(len(self.y), len(cols), "Written out, the sparse columns", _REMEDY)
        zt = self.s[:, cols].T.toarray(out=out)
        zt -= (self.a @ self.b[:, cols]).T
        return zt.T

    def back(self, vectors: Floats) -> Floats:
        return (self.s.T @ vectors.T).T - (self.a.T @ vectors.T).T @ self.b

    def fitted(self, coefs: Floats, unit: Floats | None = None) -> Floats:
        coefs = coefs if unit is None else coefs * unit
        used = np.flatnonzero(coefs.any(axis=0))
        values = (
            self.s[:, used] @ coefs.T[used] if 4 * len(used) < len(self.diag) else self.s @ coefs.T
        )
        values -= self.a @ (self.b @ coefs.T)
        return values

    def _batches(self, coefs: Floats) -> list[Floats]:
        return np.array_split(coefs, min(len(coefs), 1 + len(coefs) * len(self.y) // MOST_FITTED))

    def gradients(self, coefs: Floats) -> Floats:
        """``Z'(y - Zb)`` for each row ``b`` of ``coefs``.

        A few columns have values in few rows, and only those rows of ``S`` need be read.
        """
        used = np.flatnonzero(coefs.any(axis=0))
        part, each = self.s[:, used], []
        rows = np.flatnonzero(np.bincount(part.indices, minlength=len(self.y)))
        if 2 * len(rows) > len(self.y):
            each = [self.back(self.y - self.fitted(some).T) for some in self._batches(coefs)]
            return np.ascontiguousarray(np.vstack(each))
        part, across = part[rows], self.s[rows].T
        for some in self._batches(coefs[:, used]):
            taken = some @ self._half[:, used].T @ self.b + some @ self.b[:, used].T @ self._half
            each.append(self.c + taken - (across @ (part @ some.T)).T)
        return np.ascontiguousarray(np.vstack(each))

    def mse(self, coefs: Floats) -> Floats:
        return np.concatenate([Columns.mse(self, some) for some in self._batches(coefs)])

    def times(self, cols: Ints, coefs: Floats) -> Floats:
        spread = np.zeros((len(coefs), len(self.diag)))
        spread[:, cols] = coefs
        return np.vstack([self.back(self.fitted(some).T) for some in self._batches(spread)])

    @lazy
    def _half(self) -> Floats:
        """``H = A'S - A'AB / 2``, with which ``Z'Z = S'S - H'B - B'H``."""
        return (self.a.T @ self.s).toarray() - (self.a.T @ self.a) @ self.b / 2

    def block(self, rows: Ints, cols: Ints) -> Floats:
        """Some rows and columns of ``G``."""
        check_size(len(rows), len(cols), "The matrix of the columns' cross-products", _REMEDY)
        products = (self.s[:, cols].T @ self.s[:, rows]).toarray().T
        products -= self._half[:, rows].T @ self.b[:, cols]
        products -= self.b[:, rows].T @ self._half[:, cols]
        return products

    def cross(self, cols: Ints) -> Floats:
        return self.block(cols, cols)

    def eigenvalues(self, cols: Ints) -> Floats:
        check_decomposition(min(len(cols), len(self.y)))
        if len(cols) > len(self.y):
            return super().eigenvalues(cols)
        return np.maximum(np.linalg.eigvalsh(self.cross(cols)), 0.0)

    def _cosines(self, cols: Ints) -> Floats:
        products = self.cross(cols)
        return np.abs(products[0]) / np.sqrt(products[0, 0] * products.diagonal())
