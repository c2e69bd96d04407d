"""Matrix products that use the cores well and let other threads run."""

from __future__ import annotations

from functools import reduce

import numpy as np

from econreg import parallel
from econreg.solvers import fortran
from econreg.solvers.rowwise import kernel
from econreg.typing import Floats

#: Up to `SLIM` columns are squared `RUN` rows at a time, which BLAS does without repacking them.
SLIM, RUN = 28, 256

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


def square(values: Floats) -> Floats:
    """``values'values``."""
    rows, width = values.shape
    if 1 < width <= SLIM and rows >= 16 * RUN:
        runs, rest = (
            values[: rows - rows % RUN].reshape(-1, RUN, width),
            values[rows - rows % RUN :],
        )
        # Given the same array twice, numpy would call the routine that is slow on few columns.
        out, last = np.empty((width, width)), values[: len(runs) * RUN, -1]
        out[:-1] = (runs.transpose(0, 2, 1)[:, :-1] @ runs).sum(axis=0)
        out[-1] = np.append(out[:-1, -1], np.einsum("i,i", last, last))
        return (out + out.T) / 2 + np.dot(rest.T, rest)
    # @ lets other threads run only if the result is large, and np.dot copies a slice of columns.
    return values.T @ values if width > 22 and not values.flags.forc else np.dot(values.T, values)


def add_square(total: Floats, values: Floats) -> Floats:
    """Add ``values'values`` to the upper triangle of ``total``, which `mirror` then completes."""
    if values.shape[1] <= 2 * SLIM or not len(values):
        total += square(values)
        return total
    by_row = not values.flags.f_contiguous
    values = np.asarray(values, float, order="C" if by_row else "F")
    assert total.flags.carray and total.dtype == float and total.shape == (values.shape[1],) * 2
    rows, width = values.shape
    turn, step = (b"N", width) if by_row else (b"T", rows)
    fortran.call("blas", "dsyrk", b"L", turn, width, rows, 1.0, values, step, 1.0, total, width)
    return total


@kernel
def mirror(matrix: Floats) -> None:
    """Copy the upper triangle onto the lower."""
    for left in range(0, len(matrix), 32):
        for i in range(left, len(matrix)):
            for j in range(left, min(left + 32, i)):
                matrix[i, j] = matrix[j, i]
