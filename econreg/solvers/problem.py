"""The least-squares problem that every solver takes, held as cross-products or as columns.

Rows are scaled so that ``|y - Zb|^2`` is the mean squared residual. A column that carries no
information is exactly zero, so positions never shift.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Self

import numpy as np

from econreg import parallel
from econreg.lazy import Cache, lazy
from econreg.solvers.moments import Moments
from econreg.solvers.products import column_squares, product
from econreg.solvers.rowwise import scaled_columns
from econreg.typing import Floats, Ints


def reciprocal(values: Floats) -> Floats:
    """``1 / values``, and 0 where they are 0."""
    return np.divide(1.0, values, out=np.zeros(np.shape(values)), where=values != 0)


class Problem(ABC):
    """``diag`` is the diagonal of the Gram matrix ``G = Z'Z``, ``c`` is ``Z'y``, ``yy`` ``y'y``."""

    diag: Floats
    c: Floats
    yy: float
    #: The number of rows, if that is known, or else something no less than the rank.
    height: int
    #: What turns coefficients into the data's units.
    inverse: Floats
    #: What solvers have worked out about ``Z`` alone; problems that differ only in y share it.
    shared: dict[str, Any]
    #: The most rounding that a column was stored with, as a share of its length. If there is any,
    #: ``exact`` gives a factor of ``[Z, y]`` in which columns collinear up to it are exactly so.
    rounding = 0.0
    exact: Callable[[], Floats] | None = None

    @abstractmethod
    def cross(self, cols: Ints) -> Floats:
        """The block of ``G`` for these columns."""

    @abstractmethod
    def times(self, cols: Ints, coefs: Floats) -> Floats:
        """``coefs @ G[cols]``, for one solution on ``cols`` in each row of ``coefs``."""

    @abstractmethod
    def mse(self, coefs: Floats) -> Floats:
        """The mean squared residual of each row of ``coefs``."""

    def eigenvalues(self, cols: Ints) -> Floats:
        """The eigenvalues of a block of ``G``; zeros may be left out."""
        return np.maximum(np.linalg.eigvalsh(self.cross(cols)), 0.0)

    @property
    def twins(self) -> Ints:
        """For each column, the first that is a multiple of it (usually itself)."""
        if "twins" not in self.shared:
            self.shared["twins"] = self._find_twins()
        return self.shared["twins"]

    @abstractmethod
    def _probe(self, cols: Ints) -> Floats:
        """``Z'u`` on these columns, for some fixed, irregular ``u``."""

    def _ties(self, cols: Ints, products: Floats) -> tuple[Ints, Ints]:
        """The columns in order of their standardized products, and where the next is the same."""
        marks = np.abs(products) / np.sqrt(self.diag[cols])
        order = np.argsort(marks)
        return cols[order], np.flatnonzero(np.diff(marks[order]) <= 2e-9 * marks.max(initial=0.0))

    def _find_twins(self) -> Ints:
        """Twins tie in their standardized product with any vector, so sorting finds the suspects.

        The vector is first y and then an irregular one. Only columns that tie on both are compared.
        """
        first, live = np.arange(len(self.diag)), np.flatnonzero(self.diag)
        order, close = self._ties(live, self.c[live])
        if close.size:
            suspects = np.union1d(order[close], order[close + 1])
            order, close = self._ties(suspects, self._probe(suspects))
        if not close.size:
            return first
        for run in np.split(close, np.flatnonzero(np.diff(close) > 1) + 1):
            group = np.sort(order[run[0] : run[-1] + 2])
            while len(group) > 1:
                same = self._cosines(group) > 1 - 2e-14
                same[0] = True
                first[group[same]] = group[0]
                group = group[~same]
        return first

    @abstractmethod
    def _cosines(self, cols: Ints) -> Floats:
        """The absolute cosine between each of these columns and the first of them."""


def _irregular(size: int) -> Floats:
    """A fixed vector with no pattern that data would share. Any irrational multiplier would do."""
    return np.sin(np.arange(1.0, size + 1) ** 2 * 0.7390851332) / np.sqrt(size)


class Gram(Problem):
    """A problem held as cross-products.

    ``exact`` may return a factor of ``[Z, y]`` taken from the rows, for when squaring the
    condition number would cost too many digits.
    """

    def __init__(
        self, g: Floats, c: Floats, yy: float, inverse: Floats | None = None, height: int = 0
    ) -> None:
        self.g, self.diag = np.ascontiguousarray(g), g.diagonal().copy()
        self.c, self.yy = c, float(yy)
        self.inverse = np.ones(len(c)) if inverse is None else inverse
        self.height, self.shared = height or len(g), Cache()

    def with_outcome(self, c: Floats, yy: float) -> Gram:
        """The same columns, with another outcome."""
        other = Gram(self.g, c, yy, self.inverse, self.height)
        other.shared, other.rounding = self.shared, self.rounding
        return other

    def cross(self, cols: Ints) -> Floats:
        return self.g.take(cols, axis=0).take(cols, axis=1)

    def times(self, cols: Ints, coefs: Floats) -> Floats:
        return product(coefs, self.g if len(cols) == len(self.g) else self.g[cols])

    def mse(self, coefs: Floats) -> Floats:
        used = np.flatnonzero(coefs.any(axis=0))
        explained = (2 * self.c - self.times(used, coefs[:, used])) * coefs
        return np.maximum(self.yy - explained.sum(axis=1), 0.0)

    def _probe(self, cols: Ints) -> Floats:
        return self.g[cols] @ (_irregular(len(self.g)) * reciprocal(np.sqrt(self.diag)))

    def _cosines(self, cols: Ints) -> Floats:
        return np.abs(self.g[cols[0], cols]) / np.sqrt(self.diag[cols] * self.diag[cols[0]])


class Columns(Problem):
    """A problem held as columns: ``Z = (I - QQ') diag(root) x[:, cols] diag(inverse)``.

    ``Z`` is never stored. So ``x`` can be the user's own array, and a training fold is the same
    ``x`` with zeros in ``root``. ``y`` is already weighted and orthogonal to ``basis``, the
    orthonormal ``Q``. ``rest`` is any part of ``y'y`` that these rows leave out.
    """

    def __init__(
        self, x: Floats, cols: Ints, root: Floats, basis: Floats, inverse: Floats, diag: Floats,
        y: Floats, rest: float = 0.0,
    ) -> None:  # fmt: skip
        self.x, self.cols, self.root, self.basis, self.inverse = x, cols, root, basis, inverse
        self.diag, self.y, self.rest, self.yy = diag, y, rest, float(y @ y) + rest
        self.height, self.shared = int(np.count_nonzero(root)), Cache()

    @classmethod
    def plain(cls, z: Floats, y: Floats, rest: float = 0.0) -> Self:
        """The problem whose columns are ``z`` as it stands."""
        (n, p), diag = z.shape, column_squares(z)
        return cls(z, np.arange(p), np.ones(n), np.empty((n, 0)), np.ones(p), diag, y, rest)

    def with_outcome(self, y: Floats, rest: float = 0.0) -> Columns:
        """The same columns, with another outcome."""
        other = Columns(self.x, self.cols, self.root, self.basis, self.inverse, self.diag, y, rest)
        other.shared, other.rounding = self.shared, self.rounding
        return other

    def rescaled(self, unit: Floats) -> Columns:
        """The same problem, with each column times its ``unit``."""
        inverse, diag = self.inverse * unit, self.diag * unit**2
        return Columns(self.x, self.cols, self.root, self.basis, inverse, diag, self.y)

    @lazy
    def c(self) -> Floats:
        return self.back(self.y[None])[0]

    def project(self, values: Floats) -> Floats:
        """Remove the unpenalized directions from weighted columns, in place."""
        if self.basis.size:
            values -= np.dot(values.T @ self.basis, self.basis.T).T
        return values

    def take(self, cols: Ints, out: Floats | None = None) -> Floats:
        """These columns of ``Z``, which are written to the rows of ``out``."""
        zt = np.empty((len(cols), len(self.x))) if out is None else out

        def some(part: slice) -> None:
            wanted = cols[part]
            scaled_columns(self.x, self.cols[wanted], self.root, self.inverse[wanted], zt[part])
            self.project(zt[part].T)

        parallel.run(some, parallel.spans(len(cols), 1 + 60_000 // len(self.x)))
        return zt.T

    def squares(self) -> Floats:
        """The squared length of each column of ``Z``, before ``inverse`` scales it."""
        moments = Moments.of(self.x, self.root**2)
        left = self.project(self.root[:, None].copy())[:, 0]
        if self.basis.shape[1] == 1 and left @ left < 1e-24 * moments.weight:  # it only centres
            return moments.squares[self.cols]
        removed = product(self.basis.T * self.root, self.x)
        raw = moments.squares + moments.weight * moments.mean**2
        squares = raw - (removed**2).sum(axis=0)
        return np.where(squares > 1e-14 * raw, squares, 0.0)[self.cols]

    def back(self, vectors: Floats) -> Floats:
        """``vectors @ Z``."""
        products = product(self.project(vectors.copy().T).T * self.root, self.x)
        if len(self.cols) < self.x.shape[1]:
            products = products.take(self.cols, axis=1)
        products *= self.inverse
        return products

    def fitted(self, coefs: Floats, unit: Floats | None = None) -> Floats:
        """``Z @ (coefs * unit).T``."""
        used = np.flatnonzero(coefs.any(axis=0))
        unit = np.ones(len(self.cols)) if unit is None else unit
        if 4 * len(used) < len(self.cols):
            return self.take(used) @ (coefs[:, used] * unit[used]).T
        spread = np.zeros((self.x.shape[1], len(coefs)))
        spread[self.cols] = (coefs * (unit * self.inverse)).T
        return self.project(product(self.x, spread) * self.root[:, None])

    def cross(self, cols: Ints) -> Floats:
        z = self.take(cols)
        return z.T @ z

    def eigenvalues(self, cols: Ints) -> Floats:
        z = self.take(cols)
        return np.maximum(np.linalg.eigvalsh(z @ z.T if len(z) < len(cols) else z.T @ z), 0.0)

    def times(self, cols: Ints, coefs: Floats) -> Floats:
        return self.back(coefs @ self.take(cols).T)

    def mse(self, coefs: Floats) -> Floats:
        return ((self.y[:, None] - self.fitted(coefs)) ** 2).sum(axis=0) + self.rest

    def _probe(self, cols: Ints) -> Floats:
        return self.back(_irregular(len(self.y))[None])[0, cols]

    def _cosines(self, cols: Ints) -> Floats:
        z = self.take(cols)
        lengths = np.sqrt(column_squares(z))
        z /= lengths
        z *= np.sign(z[:, 0] @ z)
        return 1 - column_squares(z - z[:, :1]) / 2  # unlike a product, it is accurate near 1


def from_factor(f: Floats, target: Floats, rest: float) -> Problem:
    """The problem ``|target - Fb|^2 + rest``, held in whichever way is the smaller."""
    if 2 * len(f) < f.shape[1]:
        return Columns.plain(f, target, rest)
    return Gram(product(f.T, f), target @ f, float(target @ target) + rest)


def refit(problem: Problem, cols: Ints) -> Floats:
    """Least-squares coefficients on a few columns, which may be collinear."""
    unit = reciprocal(np.sqrt(problem.diag[cols]))
    g = problem.cross(cols) * np.outer(unit, unit)
    return np.linalg.lstsq(g, problem.c[cols] * unit, rcond=1e-14)[0] * unit
