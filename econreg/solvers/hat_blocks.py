"""Blocks on the diagonal of ``F K F'``, for sparse rows ``F``: the absorbed effects' leverages."""

from __future__ import annotations

from typing import Any

import numpy as np

from econreg.solvers.conjugate import csr_parts
from econreg.solvers.jit import frozen, reordering_kernel
from econreg.typing import Floats


@reordering_kernel
def _diagonal_blocks(rows: Any, inverse: Floats, width: int, out: Floats) -> None:
    # The part of K among the columns `met` is copied out. One worker's rows can all use that copy.
    (starts, cols, values), core, size = rows, len(inverse), out.shape[1]
    met, place, count = np.empty(core, np.intp), np.full(core, -1), 0
    rest, image, part = np.zeros(width), np.empty(core), np.empty(0)
    for block in range(len(out)):
        top, found, missing = block * size, 0, False
        for at in range(starts[top], starts[top + size]):
            found += cols[at] < core
            missing |= cols[at] < core and place[cols[at]] < 0
        if found and (missing or 2 * found < count):
            for k in range(count):
                place[met[k]] = -1
            count = 0
            for col in cols[starts[top] : starts[top + size]]:
                if col < core and place[col] < 0:
                    met[count], place[col] = col, count
                    count += 1
            part = part if count**2 <= len(part) else np.empty(min(2 * count, core) ** 2)
            for k in range(np.uintp(count)):
                row, n = np.uintp(met[k]), np.uintp(count)
                for other in range(k, n):
                    part[k * n + other] = part[other * n + k] = inverse[row, np.uintp(met[other])]
        for i in range(size):
            for k in range(count if found else 0):
                image[k] = 0.0
            for at in range(starts[top + i], starts[top + i + 1]):
                if cols[at] >= core:
                    rest[cols[at]] = values[at]
                else:
                    first, value = np.uintp(place[cols[at]] * count), values[at]
                    for k in range(np.uintp(count)):
                        image[k] += value * part[first + k]
            for j in range(i + 1):
                total = 0.0
                for at in range(starts[top + j], starts[top + j + 1]):
                    col = cols[at]
                    total += values[at] * (rest[col] if col >= core else image[place[col]])
                out[block, i, j] = out[block, j, i] = total
            for at in range(starts[top + i], starts[top + i + 1]):
                rest[cols[at]] = 0.0


def diagonal_blocks(rows: Any, inverse: Floats, size: int) -> Floats:
    """``F K F'`` for each run of ``size`` sparse ``rows``; ``K`` is ``inverse``, and then I."""
    out = np.empty((rows.shape[0] // size, size, size))
    _diagonal_blocks(csr_parts(rows), np.ascontiguousarray(inverse), rows.shape[1], out)
    return out


@reordering_kernel
def _sketched_blocks(rows: Any, probes: Any, out: Floats) -> None:
    (starts, cols, values), size, half = rows, out.shape[1], np.uintp(probes.shape[1] // 2)
    sums = np.empty((size, probes.shape[1]), np.float32)
    for block in range(len(out)):
        if starts[block * size] == starts[block * size + size]:
            continue
        for i in range(size):
            for k in range(probes.shape[1]):
                sums[i, k] = 0.0
            for at in range(starts[block * size + i], starts[block * size + i + 1]):
                col, value = np.uintp(cols[at]), np.float32(values[at])
                for k in range(probes.shape[1]):
                    sums[i, k] += value * probes[col, k]
            for j in range(i + 1):
                total = np.float32(0.0)
                for k in range(half):
                    total += sums[i, k] * sums[j, half + k] + sums[j, k] * sums[i, half + k]
                out[block, i, j] = out[block, j, i] = total / 2


def sketched_blocks(rows: Any, probes: Any, size: int) -> Floats:
    """The same for ``K = (Z Y' + Y Z') / 2``, where ``probes`` is ``[Z, Y]`` in float32."""
    out = np.zeros((rows.shape[0] // size, size, size))
    _sketched_blocks(csr_parts(rows), frozen(probes), out)
    return out
