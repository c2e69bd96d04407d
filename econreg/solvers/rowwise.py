"""Kernels that move rows without numpy's temporaries: select and centre, sum or subtract by group.

Indexes are cast to the unsigned ``np.uintp``, which spares numba its test for negative ones.
"""

from __future__ import annotations

import numpy as np
from scipy import sparse

from econreg.solvers.jit import frozen, kernel
from econreg.solvers.links import FEW_COLUMNS
from econreg.solvers.sparse_products import write_rows
from econreg.typing import Bools, Floats, Ints, Sparse


@kernel
def _gather_rows(x: Floats, y: Floats, rows: Ints, cols: Ints, centre: Floats, out: Floats) -> None:
    run, width = 0, x.shape[1]  # ``run`` counts the leading columns that are adjacent in x
    while run < len(cols) and cols[run] == cols[0] + run < width:
        run += 1
    for i in range(len(rows)):
        row = np.uintp(rows[i])
        if run > 7:  # a slice costs more than a few values, but lets vector instructions copy many
            leading, target = x[row][cols[0] :], out[i]
            for j in range(run):
                target[j] = leading[j] - centre[j]
        for k in range(run if run > 7 else 0, len(cols)):
            at, col = np.uintp(k), cols[np.uintp(k)]
            value = x[row, np.uintp(col)] if col < width else y[row] if col == width else 1.0
            out[i, at] = value - centre[at]


@kernel
def _gather_columns(
    xt: Floats, y: Floats, rows: Ints, cols: Ints, centre: Floats, out: Floats
) -> None:
    consecutive = True
    for i in range(len(rows)):
        consecutive &= rows[i] == rows[0] + i
    for j in range(len(cols)):
        source, target, shift = xt[cols[j]] if cols[j] < len(xt) else y, out[j], centre[j]
        if cols[j] > len(xt):
            for i in range(len(rows)):
                target[i] = 1.0 - shift
        elif consecutive:
            source = source[rows[0] :]
            for i in range(len(rows)):
                target[i] = source[i] - shift
        else:
            for i in range(len(rows)):
                target[i] = source[np.uintp(rows[i])] - shift


def _gather_sparse(x: Sparse, y: Floats, rows: Ints, cols: Ints, centre: Floats) -> Floats:
    if len(distinct := np.unique(cols)) < len(cols):
        values = _gather_sparse(x, y, rows, distinct, np.zeros(len(distinct)))
        return values.take(np.searchsorted(distinct, cols), axis=1) - centre
    out = write_rows(x, rows, cols, centre)
    for at in np.flatnonzero(cols >= x.shape[1]):
        out[:, at] = (y[rows] if cols[at] == x.shape[1] else 1.0) - centre[at]
    return out


def gather(x: Floats | Sparse, y: Floats, rows: Ints, cols: Ints, centre: Floats) -> Floats:
    """Return ``[x, y, 1][rows][:, cols] - centre``, in the memory order of ``x``."""
    if not isinstance(x, np.ndarray):
        return _gather_sparse(x, y, rows, cols, centre)
    out = np.empty((len(rows), len(cols)), order="F" if x.flags.f_contiguous else "C")
    function, matrix, target = _gather_rows, x, out
    if x.flags.f_contiguous:
        function, matrix, target = _gather_columns, x.T, out.T
    if out.size:
        function(frozen(matrix), frozen(y), frozen(rows), frozen(cols), frozen(centre), target)
    return out


@kernel
def _scale_columns(
    x: Floats, cols: Ints, root: Floats, unit: Floats, step: int, out: Floats
) -> None:
    for top in range(0, len(root), step):
        weights = root[top : top + step]
        for j in range(len(cols)):
            source, target, scale = x[top:, cols[j]], out[j][top:], unit[j]
            for i in range(len(weights)):
                target[i] = source[i] * weights[i] * scale


def scaled_columns(x: Floats, cols: Ints, root: Floats, unit: Floats, out: Floats) -> None:
    """``out[:] = (x[:, cols] * outer(root, unit)).T``. Few rows at a time stay in the cache."""
    step = len(x) if x.flags.f_contiguous else 32
    _scale_columns(frozen(x), frozen(cols), frozen(root), frozen(unit), step, out)


@kernel
def _subtract_groups(values: Floats, codes: Ints, table: Floats, cols: Ints) -> None:
    for i in range(len(codes)):
        code = np.uintp(codes[i])
        for j in range(len(cols)):
            values[i, j] -= table[code, np.uintp(cols[j])]


@kernel
def _subtract_by_column(values: Floats, codes: Ints, table: Floats, cols: Ints) -> None:
    for j in range(len(cols)):
        col = np.uintp(cols[j])
        for i in range(len(codes)):
            values[i, j] -= table[np.uintp(codes[i]), col]


def _by_column(values: Floats) -> bool:
    """Whether to run down each column, so that many rows' reads of a table overlap."""
    return values.flags.f_contiguous or values.shape[1] <= FEW_COLUMNS


def subtract_groups(values: Floats, codes: Ints, table: Floats, cols: Ints) -> None:
    """``values -= table[codes][:, cols]``, without the temporary."""
    subtract = _subtract_by_column if _by_column(values) else _subtract_groups
    subtract(values, frozen(codes), frozen(table), frozen(cols))


@kernel
def _subtract_outer(values: Floats, left: Floats, right: Floats) -> None:
    for i in range(len(left)):
        for j in range(len(right)):
            values[i, j] -= left[i] * right[j]


def subtract_outer(values: Floats, left: Floats, right: Floats) -> None:
    """``values -= outer(left, right)``, without the temporary."""
    _subtract_outer(values, frozen(left), frozen(right))


@kernel
def _add_groups(table: Floats, codes: Ints, values: Floats, factors: Floats) -> None:
    for i in range(len(codes)):
        code = np.uintp(codes[i])
        for k in range(table.shape[1]):
            factor = factors[i, k]
            for j in range(table.shape[2]):
                table[code, k, j] += factor * values[i, j]


@kernel
def _add_by_column(table: Floats, codes: Ints, values: Floats) -> None:
    for j in range(values.shape[1]):
        for i in range(len(codes)):
            table[np.uintp(codes[i]), j] += values[i, j]


def add_groups(table: Floats, codes: Ints, values: Floats, factors: Floats | None = None) -> Floats:
    """Add each row of ``values`` to the row of ``table`` that its code names.

    With ``factors``, add the row times its first factor, beside that times its second, and so on.
    """
    if factors is None and _by_column(values):
        _add_by_column(table, frozen(codes), frozen(values))
        return table
    factors = np.ones((len(codes), 1)) if factors is None else np.ascontiguousarray(factors)
    shaped = table.reshape(len(table), factors.shape[1], values.shape[1])
    _add_groups(shaped, frozen(codes), frozen(np.ascontiguousarray(values)), frozen(factors))
    return table


def sort_codes(codes: Ints, wanted: Bools) -> tuple[Ints, Ints]:
    """The rows of the ``wanted`` codes in order of code, and where each code's rows start.

    Rows with a code of -1 are left out. Compressing a sparse matrix is a stable counting sort,
    which is several times as fast as numpy's sorts.
    """
    rows = np.flatnonzero(np.append(wanted, False)[codes])
    entries = np.ones(len(rows), bool), (codes[rows], rows)
    table = sparse.csr_array(entries, shape=(len(wanted), len(codes)))
    return table.indices.astype(np.intp, copy=False), table.indptr.astype(np.intp, copy=False)


def hashed_order(position: Ints, orders: Ints, salt: np.uint64, direct: bool) -> Ints:
    """Cut positions into runs, and give each run one of 1,024 ``orders``: by a hash, or in turn."""
    run, place = np.divmod(position.astype(np.uint64), np.uint64(orders.shape[1]))
    if not direct:  # the multipliers are the SplitMix64 generator's; the top ten bits are kept
        mixed = (run + salt) * np.uint64(0x9E3779B97F4A7C15)
        run = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9) >> np.uint64(54)
    return orders[run, place].astype(np.intp, copy=False)


@kernel
def _scale_block(matrix: Floats, cols: Ints, unit: Floats, loads: Floats, out: Floats) -> None:
    for i in range(len(cols)):
        source, target = matrix[cols[i]], out[i]
        for j in range(len(cols)):
            target[j] = source[np.uintp(cols[j])]
        for load in loads:
            for j in range(len(cols)):
                target[j] -= load[i] * load[j]
        for j in range(len(cols)):
            target[j] *= unit[i] * unit[j]


def scaled_block(matrix: Floats, cols: Ints, unit: Floats, loads: Floats | None = None) -> Floats:
    """``(matrix[cols][:, cols] - loads'loads) * outer(unit, unit)``, without the temporaries."""
    out = np.empty((len(cols), len(cols)))
    loads = np.empty((0, len(cols))) if loads is None else np.ascontiguousarray(loads)
    _scale_block(frozen(matrix), frozen(cols), frozen(unit), frozen(loads), out)
    return out
