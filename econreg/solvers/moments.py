"""The weighted means and sums of squares of columns, in one pass and without cancellation.

Two sets of rows, with weights ``a`` and ``b`` and means ``gap`` apart, have a pooled sum of
squares that is the sum of their own plus ``gap^2 ab / (a + b)``.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import reduce
from operator import add

import numpy as np

from econreg import parallel
from econreg.solvers.jit import frozen, kernel, reordering_kernel
from econreg.solvers.sparse_products import mean_and_squares
from econreg.typing import Floats, Sparse

#: Rows are summed in runs of this many, each about its own first row, so a constant is exact.
MOMENT_RUN = 1024


@kernel
def _merge(
    before: float, weight: float, mean: Floats, squares: Floats, j: int, origin: float,
    first: float, second: float,
) -> None:  # fmt: skip
    """Add a run's sums about ``origin`` to a column's moments, which hold the weight ``before``."""
    offset = first / weight
    gap, share = origin - mean[j] + offset, weight / (before + weight)
    mean[j] += gap * share
    squares[j] += second - first * offset + gap * before * share * gap


@kernel
def _by_row(x: Floats, weights: Floats, start: int, stop: int, out: Floats) -> None:
    first, second, before = out[2], out[3], 0.0
    for top in range(start, stop, MOMENT_RUN):
        origin, total = x[top], 0.0
        for i in range(top, min(top + MOMENT_RUN, stop)):
            row, weight = x[i], weights[i]
            total += weight
            for j in range(len(first)):
                gap = row[j] - origin[j]
                first[j] += weight * gap
                second[j] += weight * gap * gap
        if not total:
            continue
        for j in range(len(first)):
            _merge(before, total, out[0], out[1], j, origin[j], first[j], second[j])
            first[j] = second[j] = 0.0
        before += total


@reordering_kernel
def _sums_about_first(values: Floats, weights: Floats) -> tuple[float, float, float]:
    origin, total, first, second = values[0], 0.0, 0.0, 0.0
    for i in range(len(weights)):
        gap = values[i] - origin
        total += weights[i]
        first += weights[i] * gap
        second += weights[i] * gap * gap
    return total, first, second


@kernel
def _by_column(xt: Floats, weights: Floats, start: int, stop: int, out: Floats) -> None:
    for j in range(len(xt)):
        before = 0.0
        for top in range(start, stop, MOMENT_RUN):
            end = min(top + MOMENT_RUN, stop)
            total, first, second = _sums_about_first(xt[j][top:], weights[top:end])
            if total:
                _merge(before, total, out[0], out[1], j, xt[j, top], first, second)
            before += total


@dataclass(frozen=True)
class Moments:
    """The total weight, and each column's mean and sum of squares about it."""

    weight: float
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, x: Floats | Sparse, weights: Floats | None = None) -> Moments:
        """The moments of a contiguous matrix. They are not finite for a column that is not."""
        given = frozen(np.ones(x.shape[0]) if weights is None else np.ascontiguousarray(weights))
        if not isinstance(x, np.ndarray):
            return cls(float(given.sum()), *mean_and_squares(x, given))
        function, matrix = (_by_column, x.T) if x.flags.f_contiguous else (_by_row, x)

        def some(rows: slice) -> Moments:
            out = np.zeros((4, x.shape[1]))
            function(frozen(matrix), given, rows.start, rows.stop, out)
            return cls(float(given[rows].sum()), out[0], out[1])

        return reduce(add, parallel.run(some, parallel.spans(len(x), 300_000 // (x.shape[1] + 1))))

    def __add__(self, other: Moments) -> Moments:
        weight = self.weight + other.weight
        share = other.weight / (weight or 1.0)
        with np.errstate(over="ignore", invalid="ignore"):
            gap = other.mean - self.mean
            squares = self.squares + other.squares + gap * (self.weight * share) * gap
            return Moments(weight, self.mean + gap * share, squares)

    def beside(self, other: Moments) -> Moments:
        """The moments of both sets of columns, on the same rows."""
        mean, squares = np.append(self.mean, other.mean), np.append(self.squares, other.squares)
        return Moments(self.weight, mean, squares)
