"""Matrix products that share their work among our threads, while BLAS is held to one."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from econreg import parallel
from econreg.solvers.jit import kernel
from econreg.typing import Floats, Ints

#: OpenBLAS's AVX-512 kernels do a product of up to `SMALL_PRODUCT` multiplications without first
#: copying its operands. Tall, slim matrices are therefore multiplied in runs of `RUN_ROWS` rows.
#: Without the runs, fits take 20 to 27% longer there, though 10 to 16% less with AVX2 kernels.
SMALL_PRODUCT, RUN_ROWS = 1_000_000, 256

#: The multiplications that repay waking a second thread, found by timing.
THREAD_WORK = 400_000


def product(left: Floats, right: Floats) -> Floats:
    """``left @ right`` for matrices. Each thread takes a part of the result's longer side."""
    shape = len(left), right.shape[1]
    work_per_line = len(right) * (1 + min(shape) // 8)  # vector instructions do 8 at once
    parts = parallel.spans(max(shape), THREAD_WORK // max(work_per_line, 1) + 1)
    if len(parts) == 1:
        return left @ right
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
    """The quadratic form ``v' matrix v`` of each column ``v``."""
    return np.einsum("ij,ij->j", vectors, product(matrix, vectors))


def _rows_in_runs(rows: int, work_per_row: int) -> int:
    """How many of the rows to take in runs: none, unless the runs are many and small."""
    if rows >= 8 * RUN_ROWS and 0 < work_per_row * RUN_ROWS <= SMALL_PRODUCT:
        return rows - rows % RUN_ROWS
    return 0


def _runs(values: Floats, end: int) -> Floats:
    return values[:end].reshape(-1, RUN_ROWS, values.shape[1])


def times(values: Floats, coefs: Floats, by_row: bool = False) -> Floats:
    """``values @ coefs`` for a tall matrix, laid out by column unless ``by_row``."""
    end = _rows_in_runs(len(values), coefs.size) if coefs.ndim == 2 else 0
    if not end:
        return values @ coefs if by_row else (coefs.T @ values.T).T
    out = np.empty((len(values), coefs.shape[1]), order="C" if by_row else "F")
    np.matmul(_runs(values, end), np.ascontiguousarray(coefs), out=_runs(out, end))
    out[end:] = values[end:] @ coefs
    return out


def inner(left: Floats, right: Floats) -> Floats:
    """``left'right`` for tall matrices."""
    end = _rows_in_runs(len(left), left.shape[1] * right.shape[1])
    rest = np.dot(left[end:].T, right[end:])
    return rest + (_runs(left, end).swapaxes(1, 2) @ _runs(right, end)).sum(0) if end else rest


def square(values: Floats) -> Floats:
    """``values'values``."""
    return np.dot(values.T, values)  # unlike @, it releases the GIL for a small result too


def add_square(total: Floats, values: Floats) -> Floats:
    """Add ``values'values`` to the upper triangle of ``total``, which `mirror` then completes."""
    rows, width = values.shape
    threads = len(parallel.spans(rows * width**2, 40 * THREAD_WORK))
    if threads == 1:
        total += np.dot(values.T, values)
        return total

    def add_band(ends: tuple[int, int]) -> None:
        top, end = ends
        own = values[:, top:end]
        total[top:end, top:end] += own.T @ own
        total[top:end, end:] += own.T @ values[:, end:]

    # Each thread takes a band of the triangle's rows. These edges give the bands equal areas.
    edges = [round(width * (1 - (1 - i / threads) ** 0.5)) for i in range(threads + 1)]
    parallel.run(add_band, pairwise(edges))
    return total


def add_squares(totals: Floats, values: Floats, starts: Ints) -> Floats:
    """Add to each of ``totals`` the `square` of its rows, which run from one start to the next."""
    starts = np.clip(starts, 0, len(values))
    for cell in np.flatnonzero(np.diff(starts)):
        totals[cell] += square(values[starts[cell] : starts[cell + 1]])
    return totals


@kernel
def mirror(matrix: Floats) -> None:
    """Copy the upper triangle onto the lower, in strips narrow enough to stay in the cache."""
    for left in range(0, len(matrix), 32):
        for i in range(left, len(matrix)):
            for j in range(left, min(left + 32, i)):
                matrix[i, j] = matrix[j, i]
