"""Blocks on the diagonal of ``F K F'``, for sparse rows ``F``: the absorbed effects' leverages.

Each block is a run of ``size`` rows. The first columns of ``F`` are the core's; beyond them, ``K``
is the identity.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from econreg.solvers.jit import frozen, reordering_kernel
from econreg.solvers.links import csr_parts
from econreg.typing import Floats, Ints

#: The most rows that read the core's inverse together, unless one block has more.
SHARING = 32


@reordering_kernel
def _plain_blocks(rows: Any, core: int, width: int, inside: Floats, outside: Floats) -> None:
    (starts, cols, values), size, row = rows, inside.shape[1], np.zeros(width)
    for block in range(len(inside)):
        ends = starts[block * size :]
        for i in range(size):
            for at in range(np.uintp(ends[i]), np.uintp(ends[i + 1])):
                row[np.uintp(cols[at])] = values[at]
            for j in range(i + 1):
                first = second = 0.0
                for at in range(np.uintp(ends[j]), np.uintp(ends[j + 1])):
                    term = values[at] * row[np.uintp(cols[at])]
                    first += term * (cols[at] < core)
                    second += term * (cols[at] >= core)
                inside[block, i, j] = inside[block, j, i] = first
                outside[block, i, j] = outside[block, j, i] = second
            for at in range(np.uintp(ends[i]), np.uintp(ends[i + 1])):
                row[np.uintp(cols[at])] = 0.0


def plain_blocks(rows: Any, core: int, size: int) -> tuple[Floats, Floats]:
    """The blocks of ``F F'``: the part of the first ``core`` columns, and that of the others."""
    inside, outside = np.empty((2, rows.shape[0] // size, size, size))
    _plain_blocks(csr_parts(rows), core, rows.shape[1], inside, outside)
    return inside, outside


@reordering_kernel
def _times_triangle(loads: Floats, inverse: Floats, met: Ints, part: Floats) -> Floats:
    """``loads U``, for the upper triangle with ``U + U' = inverse[met][:, met]``."""
    image, count = np.zeros(loads.shape), np.uintp(loads.shape[1])
    for k in range(count):
        row = np.uintp(met[k])
        for other in range(k, count):
            part[other] = inverse[row, np.uintp(met[other])]
        part[k] /= 2
        for i in range(len(loads)):
            load = loads[i, k]
            if load != 0:
                for other in range(k, count):
                    image[i, other] += load * part[other]
    return image


@reordering_kernel
def _add_core_blocks(rows: Any, inverse: Floats, out: Floats) -> None:
    (starts, cols, values), core, size = rows, len(inverse), out.shape[1]
    met, place, part, first = np.empty(core, np.intp), np.full(core, -1), np.empty(core), 0
    while first < len(out):
        top, count, last = first * size, 0, first + 1
        for col in cols[starts[top] : starts[top + size]]:
            if col < core and place[col] < 0:
                met[count], place[col] = col, count
                count += 1
        # Reading the inverse is what costs. Blocks that meet the same columns share that work,
        # as one worker's rows do.
        while last < len(out) and (last - first) * size < SHARING:
            found, new = 0, False
            for col in cols[starts[last * size] : starts[last * size + size]]:
                found += col < core
                new |= col < core and place[col] < 0
            if new or 2 * found < count:
                break
            last += 1
        loads = np.zeros(((last - first) * size, count))
        for i in range(len(loads)):
            for at in range(starts[top + i], starts[top + i + 1]):
                if cols[at] < core:
                    loads[i, place[cols[at]]] = values[at]
        image = _times_triangle(loads, inverse, met, part)
        for row in range(len(loads)):
            block, i = divmod(row, size)
            for j in range(size):
                total = 0.0
                for k in range(count):
                    total += loads[row, k] * image[block * size + j, k]
                out[first + block, i, j] += total
                out[first + block, j, i] += total
        for k in range(count):
            place[met[k]] = -1
        first = last


def diagonal_blocks(rows: Any, inverse: Floats, size: int) -> Floats:
    """The blocks of ``F K F'``, if the core's part of ``K`` is ``inverse``."""
    out = plain_blocks(rows, len(inverse), size)[1]
    _add_core_blocks(csr_parts(rows), np.ascontiguousarray(inverse), out)
    return out


@reordering_kernel
def _sketched_blocks(rows: Any, probes: Any, out: Floats) -> None:
    (starts, cols, values), size, half = rows, out.shape[1], np.uintp(probes.shape[1] // 2)
    sums = np.empty((size, probes.shape[1]), np.float32)
    for block in range(len(out)):
        for i in range(size):
            for k in range(probes.shape[1]):
                sums[i, k] = 0.0
            for at in range(starts[block * size + i], starts[block * size + i + 1]):
                col, value = np.uintp(cols[at]), np.float32(values[at])
                if col < len(probes):
                    for k in range(probes.shape[1]):
                        sums[i, k] += value * probes[col, k]
            for j in range(i + 1):
                total = np.float32(0.0)
                for k in range(half):
                    total += sums[i, k] * sums[j, half + k] + sums[j, k] * sums[i, half + k]
                out[block, i, j] = out[block, j, i] = total / 2


def sketched_blocks(rows: Any, probes: Any, size: int) -> Floats:
    """The core's part, for ``K = (Z Y' + Y Z') / 2`` and ``probes = [Z, Y]`` in float32."""
    out = np.zeros((rows.shape[0] // size, size, size))
    _sketched_blocks(csr_parts(rows), frozen(probes), out)
    return out
