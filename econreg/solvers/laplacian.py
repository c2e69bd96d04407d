"""An approximate Cholesky factor for one absorbed effect, net of another.

Firms' dummies net of workers' have the cross-products of a graph's Laplacian. Eliminating a level
links each pair of its neighbours, and those links make an exact factor slow. Here a random tree
with the same expectation stands in for them (Gao, Kyng and Spielman 2023), so the links never
multiply. Conjugate gradients then need some dozens of steps, whatever the graph and its weights.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from econreg.solvers.jit import frozen, kernel
from econreg.solvers.links import csr_parts, pass_along
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats, Ints


@kernel
def _tree(
    weights: Floats, count: int, draw: float, order: Ints, partner: Ints, sums: Floats
) -> None:
    """Sort some neighbours by weight, and give each a heavier ``partner``, drawn by weight.

    ``sums[i]`` becomes the weight of the ``i``-th and all later ones.
    """
    if count > 24:
        order[:count] = np.argsort(weights[:count])
    for i in range(count if count <= 24 else 0):
        at = i
        while at and weights[order[at - 1]] > weights[i]:
            order[at] = order[at - 1]
            at -= 1
        order[at] = i
    sums[count] = 0.0
    for i in range(count - 1, -1, -1):
        sums[i] = sums[i + 1] + weights[order[i]]
    for i in range(count - 1):
        draw = (draw + 0.6180339887498949) % 1  # multiples of the golden ratio spread evenly
        low, high = i + 1, count - 1
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if sums[middle] > draw * sums[i + 1] else (low, middle - 1)
        partner[i] = order[low]


@kernel
def _factor(starts: Ints, cols: Ints, cells: Floats, size: int, draws: Floats) -> tuple[Any, ...]:
    # Link e has the ends 2e and 2e + 1. Each is in one level's list, and `target` is the other's.
    most = len(cols) - np.count_nonzero(np.diff(starts))
    target, following = np.empty(2 * most, np.int32), np.empty(2 * most, np.int32)
    weight, first, degree = np.empty(most), np.full(size, -1, np.int32), np.zeros(size, np.intp)
    order, partner, sums = np.empty(size, np.intp), np.empty(size, np.intp), np.empty(size + 1)
    links = 0
    for row in range(len(starts) - 1):
        top, count = starts[row], starts[row + 1] - starts[row]
        if count < 2:
            continue
        _tree(cells[top:], count, draws[row % len(draws)], order, partner, sums)
        for i in range(count - 1):
            if cells[top + order[i]] > 0:
                weight[links] = cells[top + order[i]] * sums[i + 1] / sums[0]
                a, b = cols[top + order[i]], cols[top + partner[i]]
                for end, here, there in (2 * links, a, b), (2 * links + 1, b, a):
                    target[end], following[end], first[here] = there, first[here], end
                    degree[here] += 1
                links += 1

    levels, pivots, tops = np.empty(size, np.intp), np.zeros(size), np.zeros(size + 1, np.intp)
    neighbours, shares = np.empty(size + 2 * links, np.int32), np.empty(size + 2 * links)
    place, ends, weights = np.full(size, -1), np.empty(size, np.intp), np.empty(size)
    left, done = np.arange(size), 0
    while len(left):  # each sweep takes the levels that have no more links than the average
        limit, waiting = degree[left].sum() // len(left) + 1, 0
        for level in left:
            if degree[level] > limit:
                left[waiting], waiting = level, waiting + 1
                continue
            count, end = 0, first[level]
            while end >= 0:
                other = target[end]
                if weight[end // 2] > 0 and place[other] < 0:
                    place[other], ends[count], weights[count] = count, end, weight[end // 2]
                    count += 1
                elif weight[end // 2] > 0:  # a second link to the same level joins the first
                    weights[place[other]] += weight[end // 2]
                    weight[end // 2] = 0.0
                    degree[other] -= 1
                end = following[end]
            _tree(weights, count, draws[level % len(draws)], order, partner, sums)
            top = tops[done]
            if top + count > len(shares):
                neighbours, shares = np.append(neighbours, neighbours), np.append(shares, shares)
            for i in range(count):
                other = target[ends[i]]
                neighbours[top + i], shares[top + i], place[other] = other, weights[i] / sums[0], -1
            for i in range(count):  # each link now leads from its neighbour to that one's partner
                end = ends[order[i]]
                weight[end // 2] = shares[top + order[i]] * sums[i + 1]
                if i == count - 1:
                    degree[target[end]] -= 1
                    continue
                other = neighbours[top + partner[i]]
                target[end ^ 1], following[end], first[other] = other, first[other], end
                degree[other] += 1
            levels[done], pivots[done], tops[done + 1] = level, sums[0], top + count
            done += 1
        left = left[:waiting]
    return levels, pivots, tops, neighbours, shares


class ApproximateFactor:
    """For a CSR table of the weight in each cell: of its columns' levels, net of its rows'."""

    def __init__(self, cells: Any) -> None:
        draws, size = np.random.default_rng(0).random(10_007), cells.shape[1]
        levels, pivots, tops, neighbours, shares = _factor(*csr_parts(cells), size, draws)
        own = levels.astype(np.int32).repeat(np.diff(tops))
        neighbours, shares = neighbours[: len(own)], shares[: len(own)]
        self.forward = own, neighbours, shares
        self.back = tuple(each[::-1].copy() for each in (neighbours, own, shares))
        self.inverse = np.empty((size, 1))
        self.inverse[levels, 0] = reciprocal(pivots)

    def __call__(self, right: Floats) -> Floats:
        """About the solution for each column. The last level of each connected set gets 0."""
        values = right.copy()
        pass_along(*map(frozen, self.forward), values, values)
        values *= self.inverse
        pass_along(*map(frozen, self.back), values, values)
        return values
