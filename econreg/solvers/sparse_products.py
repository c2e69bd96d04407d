"""Kernels for a matrix that is compressed by row, which read only the values that are not 0.

Each works on some ``rows`` and on distinct columns ``cols``. Sums over many rows carry their
rounding beside them (Knuth's two-sum), so that copies of a column still agree to the last digits.
"""

from __future__ import annotations

import numpy as np

from econreg.solvers.jit import frozen, kernel
from econreg.typing import Floats, Ints, Sparse

#: The starts of the rows, the column of each value, the values, and each column's place or -1.
Parts = tuple[Ints, Ints, Floats, Ints]


def _parts(x: Sparse, cols: Ints) -> Parts:
    place = np.full(x.shape[1] + 2, -1, np.intp)  # callers may list two columns of their own
    place[cols] = np.arange(len(cols))
    return frozen(x.indptr), frozen(x.indices), frozen(x.data), place


def _read(values: Floats) -> Floats:
    return frozen(np.ascontiguousarray(values, float))


@kernel
def _two_sum(total: float, error: float, term: float) -> tuple[float, float]:
    new = total + term
    added = new - total
    return new, error + ((total - (new - added)) + (term - added))


@kernel
def _write_rows(parts: Parts, rows: Ints, centre: Floats, out: Floats) -> None:
    starts, columns, values, place = parts
    for i in range(len(rows)):
        row = np.uintp(rows[i])
        for k in range(len(centre)):
            out[i, k] = 0.0 - centre[k]
        for at in range(np.uintp(starts[row]), np.uintp(starts[row + np.uintp(1)])):
            j = place[np.uintp(columns[at])]
            if j >= 0:
                out[i, np.uintp(j)] += values[at]


def write_rows(x: Sparse, rows: Ints, cols: Ints, centre: Floats) -> Floats:
    """``x[rows][:, cols] - centre``, written out. Columns past the last of ``x`` are not set."""
    out = np.empty((len(rows), len(cols)))
    if (cols < x.shape[1]).any():
        _write_rows(_parts(x, cols), frozen(rows), _read(centre), out)
    return out


@kernel
def _add_rows(parts: Parts, rows: Ints, codes: Ints, factors: Floats, table: Floats) -> None:
    starts, columns, values, place = parts
    for i in range(len(rows)):
        row, code = np.uintp(rows[i]), np.uintp(codes[i])
        for at in range(np.uintp(starts[row]), np.uintp(starts[row + np.uintp(1)])):
            j = place[np.uintp(columns[at])]
            if j >= 0:
                table[code, np.uintp(j)] += factors[i] * values[at]


def sum_rows(x: Sparse, rows: Ints, cols: Ints, codes: Ints, factors: Floats, size: int) -> Floats:
    """The rows, each times its factor, summed by code."""
    table, codes = np.zeros((size, len(cols))), codes.astype(np.intp)
    if table.size:
        _add_rows(_parts(x, cols), frozen(rows), frozen(codes), _read(factors), table)
    return table


@kernel
def _times(parts: Parts, rows: Ints, coefs: Floats, out: Floats) -> None:
    starts, columns, values, place = parts
    for i in range(len(rows)):
        row = np.uintp(rows[i])
        for at in range(np.uintp(starts[row]), np.uintp(starts[row + np.uintp(1)])):
            j = place[np.uintp(columns[at])]
            if j >= 0:
                value = values[at]
                for k in range(out.shape[1]):
                    out[i, k] += value * coefs[np.uintp(j), k]


def add_times(out: Floats, x: Sparse, rows: Ints, cols: Ints, coefs: Floats) -> Floats:
    """Add ``x[rows][:, cols] @ coefs`` to ``out``."""
    if len(cols):
        _times(_parts(x, cols), frozen(rows), _read(coefs), out)
    return out


@kernel
def _inner(
    parts: Parts, rows: Ints, left: Floats, squared: bool, total: Floats, error: Floats
) -> None:
    starts, columns, values, place = parts
    for i in range(len(rows)):
        row = np.uintp(rows[i])
        for at in range(np.uintp(starts[row]), np.uintp(starts[row + np.uintp(1)])):
            found = place[np.uintp(columns[at])]
            if found >= 0:
                j, value = np.uintp(found), values[at] ** 2 if squared else values[at]
                for k in range(left.shape[1]):
                    total[j, k], error[j, k] = _two_sum(
                        total[j, k], error[j, k], value * left[i, k]
                    )


def inner(left: Floats, x: Sparse, rows: Ints, cols: Ints, squared: bool = False) -> Floats:
    """``left' x[rows][:, cols]``, or the same with the values of ``x`` squared."""
    total, error = np.zeros((2, len(cols), left.shape[1]))
    _inner(_parts(x, cols), frozen(rows), _read(left), squared, total, error)
    return (total + error).T


@kernel
def _row(parts: Parts, row: int, found: Ints, kept: Floats) -> int:
    """List the places and values of one row."""
    starts, columns, values, place = parts
    count = 0
    for at in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
        j = place[np.uintp(columns[at])]
        if j >= 0:
            found[count], kept[count] = j, values[at]
            count += 1
    return count


@kernel
def _square(parts: Parts, rows: Ints, weights: Floats, centre: Floats, out: Floats) -> None:
    """The sums gather in a packed triangle, each beside its error."""
    p = len(centre)
    packed, sums = np.zeros((p * (p + 1) // 2, 2)), np.zeros((p + 1, 2))
    found, kept = np.empty(p, np.intp), np.empty(p)
    for i in range(len(rows)):
        count = _row(parts, rows[i], found, kept) if weights[i] else 0
        sums[p, 0], sums[p, 1] = _two_sum(sums[p, 0], sums[p, 1], weights[i])
        for a in range(count):
            j, scaled = found[a], weights[i] * kept[a]
            sums[j, 0], sums[j, 1] = _two_sum(sums[j, 0], sums[j, 1], scaled)
            first = j * p - j * (j + 1) // 2
            for b in range(a, count):
                at = np.uintp(first + found[b])
                packed[at, 0], packed[at, 1] = _two_sum(
                    packed[at, 0], packed[at, 1], scaled * kept[b]
                )
    half = sums[:p, 0] + sums[:p, 1] - (sums[p, 0] + sums[p, 1]) / 2 * centre
    for j in range(p):
        first = j * p - j * (j + 1) // 2
        for k in range(j, p):
            raw = packed[first + k, 0] + packed[first + k, 1]
            out[j, k] = raw - (half[j] * centre[k] + centre[j] * half[k])


def centred_square(
    x: Sparse, rows: Ints, cols: Ints, weights: Floats, centre: Floats, out: Floats
) -> None:
    """Write ``(x - centre)' W (x - centre)``, for sorted ``cols``, to the top corner of ``out``.

    Only the upper triangle is written.
    """
    _square(_parts(x, cols), frozen(rows), _read(weights), _read(centre), out)


@kernel
def _forms(
    parts: Parts, rows: Ints, matrix: Floats, dense: Floats, roots: Floats, out: Floats
) -> None:
    p = len(matrix) - dense.shape[1]
    found, kept = np.empty(len(matrix), np.intp), np.empty(len(matrix))
    for i in range(len(rows)):
        count = _row(parts, rows[i], found, kept)
        for k in range(dense.shape[1]):
            found[count], kept[count] = p + k, dense[i, k]
            count += 1
        total = size = 0.0
        for a in range(count):
            j = np.uintp(found[a])
            across = kept[a] * matrix[j, j] / 2
            for b in range(a + 1, count):
                across += kept[b] * matrix[j, np.uintp(found[b])]
            total += 2 * kept[a] * across
            size += abs(kept[a]) * roots[j]
        out[0, i], out[1, i] = total, size * size


def row_forms(x: Sparse, rows: Ints, cols: Ints, dense: Floats, matrix: Floats) -> Floats:
    """``v' matrix v`` for each row ``v`` of ``[x, dense]``, and a bound on the terms of each."""
    out, roots = np.empty((2, len(rows))), np.sqrt(matrix.diagonal())
    _forms(_parts(x, cols), frozen(rows), _read(matrix), _read(dense), roots, out)
    return out


@kernel
def _stored_moments(parts: Parts, weights: Floats, origin: Floats, out: Floats) -> None:
    starts, columns, values, _ = parts
    for i in range(len(weights)):
        weight = weights[i]
        for at in range(np.uintp(starts[i]), np.uintp(starts[i + 1]) if weight else np.uintp(0)):
            j = np.uintp(columns[at])
            gap = values[at] - origin[j]
            out[j, 0] += 1.0
            out[j, 1], out[j, 2] = _two_sum(out[j, 1], out[j, 2], weight)
            out[j, 3], out[j, 4] = _two_sum(out[j, 3], out[j, 4], weight * gap)
            out[j, 5] += weight * gap * gap


def mean_and_squares(x: Sparse, weights: Floats) -> tuple[Floats, Floats]:
    """Each column's weighted mean, and its sum of squares about that."""
    mean, total, parts = np.zeros(x.shape[1]), weights.sum(), _parts(x, np.empty(0, np.intp))
    with np.errstate(over="ignore", invalid="ignore"):
        for _ in range(2):  # the second round is about the mean, so nothing cancels
            _stored_moments(parts, _read(weights), mean, out := np.zeros((len(mean), 6)))
            count, stored, first = out[:, 0], out[:, 1] + out[:, 2], out[:, 3] + out[:, 4]
            zeros = np.maximum(total - stored, 0.0) * (count < np.count_nonzero(weights))
            step = (first - zeros * mean) / total
            squares = np.maximum(out[:, 5] + zeros * mean**2 - total * step**2, 0.0)
            mean = mean + step
    return mean, squares
