"""Matrix products that use the cores well and let other threads run."""

from __future__ import annotations

from functools import reduce
from itertools import pairwise

import numpy as np

from econreg import parallel
from econreg.solvers import fortran
from econreg.solvers.jit import kernel
from econreg.solvers.sparse_products import add_unusual, usual_values
from econreg.typing import Floats, Ints

#: BLAS does up to `SMALL` multiplications without repacking their numbers, and so up to twice as
#: fast. Tall matrices are therefore taken in runs of `RUN` rows.
SMALL, RUN = 1_000_000, 256

#: Beyond this many columns, BLAS gains more from the symmetry of a square.
SLIM = 40

#: Multiplications that make a second thread worth waking.
GRAIN = 400_000


def product(left: Floats, right: Floats) -> Floats:
    """``left @ right`` for matrices, shared among the cores."""
    shape = len(left), right.shape[1]
    each = len(right) * (1 + min(shape) // 8)
    parts = parallel.spans(max(shape), GRAIN // max(each, 1) + 1)
    if max(shape) < len(right) and right.flags.c_contiguous and shape[0] < 8:
        # Each thread then reads whole rows, and np.dot lets it run although the result is small.
        parts = parallel.spans(len(right), GRAIN // max(*shape, 1) + 1)
        return reduce(np.add, parallel.run(lambda part: np.dot(left[:, part], right[part]), parts))
    if len(parts) == 1:
        return left @ right
    if right.flags.f_contiguous and shape[0] < 8 <= shape[1]:
        return np.hstack(parallel.run(lambda part: np.dot(left, right[:, part]), parts))
    out = np.empty(shape)
    if shape[0] >= shape[1]:
        parallel.run(lambda part: np.matmul(left[part], right, out=out[part]), parts)
    else:
        parallel.run(lambda part: np.matmul(left, right[:, part], out=out[:, part]), parts)
    return out


def column_squares(values: Floats) -> Floats:
    """Each column's sum of squares."""
    return np.einsum("ij,ij->j", values, values)


def quadratic(vectors: Floats, matrix: Floats) -> Floats:
    """The quadratic form of each column."""
    return np.einsum("ij,ij->j", vectors, product(matrix, vectors))


def _in_runs(rows: int, size: int) -> int:
    """How many of the rows to take in runs, where each row takes ``size`` multiplications."""
    return rows - rows % RUN if rows >= 8 * RUN and 0 < size * RUN <= SMALL else 0


def _runs(values: Floats, end: int) -> Floats:
    return values[:end].reshape(-1, RUN, values.shape[1])


def times(values: Floats, coefs: Floats, by_row: bool = False) -> Floats:
    """``values @ coefs`` for a tall matrix, laid out by column unless ``by_row``."""
    end = _in_runs(len(values), coefs.size) if coefs.ndim == 2 else 0
    if not end:
        return values @ coefs if by_row else (coefs.T @ values.T).T
    out, coefs = np.empty((len(values), coefs.shape[1]), order="C" if by_row else "F"), coefs.copy()
    np.matmul(_runs(values, end), coefs, out=_runs(out, end))
    out[end:] = values[end:] @ coefs
    return out


def inner(left: Floats, right: Floats) -> Floats:
    """``left'right`` for tall matrices."""
    end = _in_runs(len(left), left.shape[1] * right.shape[1])
    rest = np.dot(left[end:].T, right[end:])
    return rest + (_runs(left, end).swapaxes(1, 2) @ _runs(right, end)).sum(0) if end else rest


def square(values: Floats) -> Floats:
    """``values'values``."""
    width = values.shape[1]
    if 1 < width <= SLIM and _in_runs(len(values), width**2):
        # The blocks overlap because, given one array twice, numpy calls a routine that repacks.
        half, out = width // 2, np.empty((width, width))
        out[:half] = inner(values[:, :half], values)
        out[half:, half - 1 :] = inner(values[:, half:], values[:, half - 1 :])
        mirror(out)
        return out
    if (usual := usual_values(values)) is not None:
        add_unusual(out := np.zeros((width, width)), values, usual)
        mirror(out)
        return out
    # @ lets other threads run only if the result is large, and np.dot copies a slice of columns.
    return values.T @ values if width > 22 and not values.flags.forc else np.dot(values.T, values)


def add_square(total: Floats, values: Floats) -> Floats:
    """Add ``values'values`` to the upper triangle of ``total``, which `mirror` then completes."""
    if values.shape[1] <= SLIM or not len(values):
        total += square(values)
        return total
    if (usual := usual_values(values)) is not None:
        add_unusual(total, values, usual)
        return total
    by_row = not values.flags.f_contiguous
    values = np.asarray(values, float, order="C" if by_row else "F")
    assert total.flags.carray and total.dtype == float and total.shape == (values.shape[1],) * 2
    rows, width = values.shape
    turn, back, step = (b"N", b"T", width) if by_row else (b"T", b"N", rows)

    def band(ends: tuple[int, int]) -> None:
        top, end = ends
        own, rest, size = values[:, top:], values[:, end:], end - top
        fortran.call(
            "blas", "dsyrk", b"L", turn, size, rows, 1.0, own, step, 1.0, total[top:, top:], width
        )
        fortran.call(
            "blas", "dgemm", turn, back, width - end, size, rows, 1.0, rest, step, own, step, 1.0,
            total[top:, end:], width,
        )  # fmt: skip

    count = len(parallel.spans(rows * width**2, 40 * GRAIN))
    edges = [round(width * (1 - (1 - i / count) ** 0.5)) for i in range(count + 1)]
    parallel.run(band, pairwise(edges))
    return total


@kernel
def _add_runs(totals: Floats, values: Floats, starts: Ints, each: Floats) -> None:
    for cell in range(len(totals)):
        if starts[cell] < starts[cell + 1]:
            rows = values[starts[cell] : starts[cell + 1]]
            np.dot(rows.T, rows, each)
            for i in range(len(each)):
                for j in range(len(each)):
                    totals[cell, i, j] += each[i, j]


def add_squares(totals: Floats, values: Floats, starts: Ints) -> Floats:
    """Add to each of ``totals`` the square of its rows, which run from one start to the next."""
    starts = np.clip(starts, 0, len(values))
    cells = np.flatnonzero(np.diff(starts))
    if len(cells) > 30 and values.shape[1] <= SLIM:  # Python would take longer than the products
        _add_runs(totals, np.ascontiguousarray(values), starts, np.empty(totals.shape[1:]))
        return totals
    for cell in cells:
        totals[cell] += square(values[starts[cell] : starts[cell + 1]])
    return totals


@kernel
def mirror(matrix: Floats) -> None:
    """Copy the upper triangle onto the lower."""
    for left in range(0, len(matrix), 32):
        for i in range(left, len(matrix)):
            for j in range(left, min(left + 32, i)):
                matrix[i, j] = matrix[j, i]
