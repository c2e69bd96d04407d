"""Kernels that follow the links between levels: products with a few columns, and connected sets.

A loop over the columns for each link pays only if they are many. Up to `FEW_COLUMNS`, the links
are instead read once for each two columns, which is three times as fast for one regressor.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from econreg.solvers.jit import frozen, kernel, reordering_kernel
from econreg.typing import Floats, Ints

FEW_COLUMNS = 8


def csr_parts(matrix: Any) -> tuple[Any, ...]:
    """A CSR matrix as kernels take it, with fixed types so that they are compiled once."""
    starts = matrix.indptr.astype(np.intp, copy=False)
    cols = matrix.indices.astype(np.int32, copy=False)
    return frozen(starts), frozen(cols), frozen(matrix.data)


@reordering_kernel
def pass_along(sources: Ints, targets: Ints, shares: Floats, values: Floats, out: Floats) -> None:
    """For each link in turn, ``out[target] += share * values[source]``. The two may be one."""
    width = values.shape[1]
    if width > FEW_COLUMNS:
        for at in range(len(shares)):
            source, target, share = np.uintp(sources[at]), np.uintp(targets[at]), shares[at]
            for j in range(width):
                out[target, j] += share * values[source, j]
        return
    for j in range(0, width, 2):
        a, b = np.uintp(j), np.uintp(min(j + 1, width - 1))
        for at in range(len(shares)):
            source, target, share = np.uintp(sources[at]), np.uintp(targets[at]), shares[at]
            first = out[target, a] + share * values[source, a]
            second = out[target, b] + share * values[source, b]
            out[target, a], out[target, b] = first, second


@reordering_kernel
def _less_means_by_pairs(across: Any, shares: Floats, values: Floats, out: Floats) -> None:
    (starts, cols, data), width = across, values.shape[1]
    for j in range(0, width, 2):
        a, b = np.uintp(j), np.uintp(min(j + 1, width - 1))
        for i in range(len(shares)):
            first = second = 0.0
            for at in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                first += data[at] * values[np.uintp(cols[at]), a]
                second += data[at] * values[np.uintp(cols[at]), b]
            first, second = first * shares[i], second * shares[i]
            for at in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
                col, entry = np.uintp(cols[at]), data[at]
                out[col, a], out[col, b] = out[col, a] - entry * first, out[col, b] - entry * second


@reordering_kernel
def _less_means(across: Any, shares: Floats, values: Floats, out: Floats) -> None:
    (starts, cols, data), width = across, values.shape[1]
    mean = np.empty(width)
    for i in range(len(shares)):
        for j in range(width):
            mean[j] = 0.0
        for at in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            col, entry = np.uintp(cols[at]), data[at] * shares[i]
            for j in range(width):
                mean[j] += entry * values[col, j]
        for at in range(np.uintp(starts[i]), np.uintp(starts[i + 1])):
            col, entry = np.uintp(cols[at]), data[at]
            for j in range(width):
                out[col, j] -= entry * mean[j]


def _sparse_product(gross: Any, across: Any, shares: Floats, values: Floats) -> Floats:
    values, out = np.require(values, requirements=["C", "W"]), np.zeros(values.shape)
    pass_along(*map(frozen, gross), values, out)
    less_means = _less_means if values.shape[1] > FEW_COLUMNS else _less_means_by_pairs
    less_means(across, shares, values, out)
    return out


def _dense_product(gross: Any, across: Floats, shares: Floats, values: Floats) -> Floats:
    return gross @ values - across.T @ (across @ values * shares)


def net_product(gross: Any, across: Any, shares: Floats) -> Callable[[Floats], Floats]:
    """Multiplication by ``gross - across' diag(shares) across``, for a symmetric ``gross``.

    Both matrices are CSR, or ``across`` is dense.
    """
    if isinstance(across, np.ndarray):
        return partial(_dense_product, gross, across, shares[:, None])
    starts, cols, data = csr_parts(gross)
    rows = np.arange(gross.shape[0], dtype=np.int32).repeat(np.diff(starts))
    return partial(_sparse_product, (rows, cols, data), csr_parts(across), frozen(shares))


@kernel
def _subtract_squares(links: Any, across: Any, out: Floats) -> None:
    (starts, cols, data), (tops, rows, entries) = links, across
    for i in range(len(out)):
        for at in range(starts[i], starts[i + 1]):
            for k in range(np.uintp(tops[cols[at]]), np.uintp(tops[cols[at] + 1])):
                out[i, np.uintp(rows[k])] -= data[at] * entries[k]


def subtract_squares(out: Floats, links: Any) -> Floats:
    """``out -= links links'``, for a dense ``out``, without the cost of a sparse product."""
    if isinstance(links, np.ndarray):
        out -= links @ links.T
    else:
        _subtract_squares(csr_parts(links), csr_parts(links.T.tocsr()), out)
    return out


@kernel
def _join(cells: Any, size: int) -> Ints:
    # Union-find. Each level leads to an earlier one of its set, and the earliest to itself.
    (starts, cols, weights), height = cells, len(cells[0]) - 1
    earlier = np.arange(size).astype(np.uint32)
    for row in range(height):
        mine = np.uint32(row)
        for at in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            if weights[at] != 0:
                other = np.uint32(height + cols[at])
                while earlier[other] != other:
                    earlier[other] = earlier[earlier[other]]
                    other = earlier[other]
                mine, other = min(mine, other), max(mine, other)
                earlier[other] = mine
    sets, count = np.empty(size, np.int32), 0
    for level in range(size):
        first = earlier[level] == level
        sets[level] = count if first else sets[earlier[level]]
        count += first
    return sets


def connected(cells: Any) -> Ints:
    """Number the sets that a CSR table's cells with weight connect: its rows, then its columns."""
    return _join(csr_parts(cells), sum(cells.shape))
