"""Kernels that move rows: centre a selection, subtract group values, sum by group."""

from __future__ import annotations

import numpy as np

from econreg.solvers.jit import frozen, kernel
from econreg.typing import Bools, Floats, Ints


@kernel
def _gather_rows(x: Floats, y: Floats, rows: Ints, cols: Ints, centre: Floats, out: Floats) -> None:
    run, width = 0, x.shape[1]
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


def gather(x: Floats, y: Floats, rows: Ints, cols: Ints, centre: Floats) -> Floats:
    """Return ``[x, y, 1][rows][:, cols] - centre``, in the memory order of ``x``."""
    by_row = not x.flags.f_contiguous
    out = np.empty((len(rows), len(cols)), order="C" if by_row else "F")
    if out.size:
        function, matrix, target = (
            (_gather_rows, x, out) if by_row else (_gather_columns, x.T, out.T)
        )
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
    """``out[:] = (x[:, cols] * outer(root, unit)).T``. Rows are turned a few at a time."""
    step = len(x) if x.flags.f_contiguous else 32
    _scale_columns(frozen(x), frozen(cols), frozen(root), frozen(unit), step, out)


@kernel
def _subtract_groups(values: Floats, codes: Ints, table: Floats, cols: Ints) -> None:
    for i in range(len(codes)):
        code = np.uintp(codes[i])
        for j in range(len(cols)):
            values[i, j] -= table[code, np.uintp(cols[j])]


def subtract_groups(values: Floats, codes: Ints, table: Floats, cols: Ints) -> None:
    """``values -= table[codes][:, cols]``, without the temporary."""
    _subtract_groups(values, frozen(codes), frozen(table), frozen(cols))


@kernel
def _add_groups(table: Floats, codes: Ints, values: Floats) -> None:
    for i in range(len(codes)):
        code = np.uintp(codes[i])
        for j in range(table.shape[1]):
            table[code, j] += values[i, j]


@kernel
def _add_products(table: Floats, codes: Ints, values: Floats, factors: Floats) -> None:
    for i in range(len(codes)):
        code = np.uintp(codes[i])
        for k in range(table.shape[1]):
            factor = factors[i, k]
            for j in range(table.shape[2]):
                table[code, k, j] += factor * values[i, j]


def add_groups(table: Floats, codes: Ints, values: Floats, factors: Floats | None = None) -> Floats:
    """Add each row of ``values`` to the row of ``table`` that its code names.

    With ``factors``, add the row times its first factor, beside that times its second, and so on.
    """
    if factors is None:
        _add_groups(table, frozen(codes), frozen(values))
    else:
        shaped = table.reshape(len(table), factors.shape[1], values.shape[1])
        values, factors = (frozen(np.ascontiguousarray(each)) for each in (values, factors))
        _add_products(shaped, frozen(codes), values, factors)
    return table


@kernel
def _place(codes: Ints, wanted: Bools, places: Ints, order: Ints) -> None:
    for i in range(len(codes)):
        if codes[i] >= 0 and wanted[codes[i]]:
            order[places[codes[i]]] = i
            places[codes[i]] += 1


def sort_codes(codes: Ints, wanted: Bools) -> tuple[Ints, Ints]:
    """The rows of the ``wanted`` codes in order of code, and where each code's rows start.

    Rows with a code of -1 are left out. Counting is several times as fast as numpy's sorts.
    """
    counts = np.bincount(codes + 1, minlength=len(wanted) + 1) * np.append(False, wanted)
    starts = np.cumsum(counts)
    order = np.empty(starts[-1], np.intp)
    _place(frozen(codes.astype(np.intp, copy=False)), frozen(wanted), starts.copy(), order)
    return order, starts


@kernel
def _hashed_order(position: Ints, orders: Ints, salt: np.uint64, direct: bool, out: Ints) -> None:
    length = np.uint64(orders.shape[1])
    for i in range(len(position)):
        run, place = divmod(np.uint64(position[i]), length)
        if not direct:
            mixed = (run + salt) * np.uint64(0x9E3779B97F4A7C15)
            mixed = (mixed ^ mixed >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
            run = mixed >> np.uint64(54)
        out[i] = orders[run, place]


def hashed_order(position: Ints, orders: Ints, salt: np.uint64, direct: bool) -> Ints:
    """Cut positions into runs, and give each run one of 1,024 ``orders``: by a hash, or in turn."""
    out = np.empty(len(position), np.intp)
    _hashed_order(position, orders, salt, direct, out)
    return out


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


def scaled_block(
    matrix: Floats, cols: Ints, unit: Floats, loads: Floats | None = None, reuse: bool = False
) -> Floats:
    """``(matrix[cols][:, cols] - loads'loads) * outer(unit, unit)``, without the temporaries.

    With ``reuse`` and rising ``cols``, the result takes the memory of ``matrix``.
    """
    size = len(cols)
    out = matrix.ravel()[: size**2].reshape(size, size) if reuse else np.empty((size, size))
    loads = np.empty((0, len(cols))) if loads is None else np.ascontiguousarray(loads)
    _scale_block(frozen(matrix), frozen(cols), frozen(unit), frozen(loads), out)
    return out


@kernel
def _subtract_outer(rows: Floats, left: Floats, right: Floats) -> None:
    for i in range(len(left)):
        row, factor = rows[i], left[i]
        for j in range(len(right)):
            row[j] -= factor * right[j]


def subtract_outer(values: Floats, left: Floats, right: Floats) -> None:
    """``values -= outer(left, right)`` for a contiguous matrix, without the temporary."""
    if values.flags.f_contiguous:
        values, left, right = values.T, right, left
    _subtract_outer(values, frozen(np.ascontiguousarray(left)), frozen(np.ascontiguousarray(right)))
