"""Absorbed effects, solved for in the space of their levels.

The rows are needed only for sums by level and for the table of each pair of effects. The largest
effect is eliminated exactly, and conjugate gradients solve for the others.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from econreg import parallel
from econreg.design.rows import Block
from econreg.errors import ConvergenceError
from econreg.lazy import lazy
from econreg.solvers.problem import reciprocal
from econreg.typing import Bools, Floats, Ints


def tabulate(block: Block, sizes: Sequence[int], unit: float) -> tuple[tuple[Any, ...], ...]:
    """A block's weight in each level, and in each cell of each pair of effects."""
    weights = None if block.weights is None else block.weights * unit

    def cells(a: int, b: int) -> Any:
        first, second, shape = block.effects[a], block.effects[b], (sizes[a], sizes[b])
        if shape[0] * shape[1] <= min(8 * len(first), 2**22):
            table = np.bincount(first * shape[1] + second, weights, shape[0] * shape[1])
            return sparse.csr_array(table.reshape(shape), dtype=float)
        values = np.ones(len(first)) if weights is None else weights
        found = sparse.csr_array((values, (first, second)), shape=shape)
        found.sum_duplicates()  # scipy 1.13.0 would do it later, in place, while threads share it
        return found

    mass = [
        np.bincount(c, weights, size) * 1.0 for c, size in zip(block.effects, sizes, strict=True)
    ]
    return tuple(mass), tuple(cells(a, b) for a, b in combinations(range(len(sizes)), 2))


class Islands(NamedTuple):
    """Two effects, and for each level of each the number of its connected set.

    The sum of two levels' effects is identified only if they are in the same set.
    """

    effects: tuple[int, int]
    sets: tuple[Ints, Ints]

    def apart(self, codes: Sequence[Ints]) -> Bools:
        (a, b), (first, second) = self
        return first[codes[a]] != second[codes[b]]


@dataclass(frozen=True)
class Effects:
    """The normal equations of a regression on dummies: ``D'WD``, block by block."""

    mass: tuple[Floats, ...]
    pairs: tuple[Any, ...]

    def block(self, a: int, b: int) -> Any:
        """The weight in each cell of two effects."""
        if a == b:
            return sparse.diags_array(self.mass[a], format="csr")
        at = list(combinations(range(len(self.mass)), 2)).index((min(a, b), max(a, b)))
        return self.pairs[at] if a < b else self.pairs[at].T

    def blocks(self, rows: Sequence[int], cols: Sequence[int]) -> Any:
        if len(rows) == len(cols) == 1:
            return self.block(rows[0], cols[0])
        return sparse.block_array([[self.block(a, b) for b in cols] for a in rows], format="csr")

    def only(self, which: Sequence[int]) -> Effects:
        """The equations for some of the effects."""
        if list(which) == list(range(len(self.mass))):
            return self
        pairs = tuple(self.block(a, b) for a, b in combinations(which, 2))
        return Effects(tuple(self.mass[a] for a in which), pairs)

    @property
    def largest(self) -> int:
        return int(np.argmax([len(mass) for mass in self.mass]))

    @lazy
    def _reduced(self) -> tuple[list[int], Any, Any, Floats]:
        """The other effects, their cells with the largest and each other, and a preconditioner."""
        others = [a for a in range(len(self.mass)) if a != self.largest]
        link, inner = self.blocks([self.largest], others), self.blocks(others, others)
        left = inner.diagonal() - link.power(2).T @ reciprocal(self.mass[self.largest])
        left[left <= 1e-13 * inner.diagonal()] = 0.0  # the largest effect spans these levels
        if link.nnz > 0.15 * link.shape[0] * link.shape[1]:
            link = link.toarray()
        return others, link, inner, reciprocal(left)[:, None]

    def solve(self, sums: Sequence[Floats]) -> tuple[Floats, ...]:
        """Each level's effect on each column, from the columns' weighted sums by level."""
        big, share = self.largest, reciprocal(self.mass[self.largest])[:, None]
        if len(self.mass) == 1:
            return (sums[0] * share,)
        others, link, _, _ = self._reduced
        given = np.concatenate([sums[a] for a in others])
        mass = reciprocal(np.concatenate([self.mass[a] for a in others]))[:, None]
        size = (given**2 * mass).sum(axis=0) + (sums[big] ** 2 * share).sum(axis=0)

        def some(cols: slice) -> tuple[Floats, Floats]:
            right = given[:, cols] - link.T @ (sums[big][:, cols] * share)
            rest = self._conjugate_gradients(right, size[cols], mass)
            return (sums[big][:, cols] - link @ rest) * share, rest

        parts = parallel.run(some, parallel.spans(len(size), 1 + 200_000 // max(link.size, 1)))
        main, rest = (np.hstack(part) for part in zip(*parts, strict=True))
        tables = np.split(rest, np.cumsum([len(self.mass[a]) for a in others])[:-1])
        return (*tables[:big], main, *tables[big:])

    def _conjugate_gradients(self, right: Floats, size: Floats, mass: Floats) -> Floats:
        _, link, inner, scale = self._reduced
        share = reciprocal(self.mass[self.largest])[:, None]
        solution, resid = np.zeros_like(right), right * (scale > 0)
        direction, before = np.zeros_like(right), np.zeros(len(size))
        for _ in range(1000 + 20 * len(right)):
            open_ = (resid**2 * mass).sum(axis=0) > 1e-27 * size
            if not open_.any():
                return solution
            now = (resid**2 * scale).sum(axis=0) * open_
            direction = resid * scale + direction * (now * reciprocal(before))
            image = inner @ direction - link.T @ (link @ direction * share)
            curve = (direction * image).sum(axis=0)
            # A direction that the equations do not see is only rounding: that column is done.
            seen = curve > 1e-13 * (direction**2 * reciprocal(mass)).sum(axis=0)
            step = now * reciprocal(curve * seen)
            solution += step * direction
            resid = (resid - step * image) * seen * (scale > 0)
            before = now
        raise ConvergenceError(
            "The absorbed effects could not be solved for: their levels are barely connected. "
            "Absorb fewer effects, or keep the largest connected set of levels."
        )

    @lazy
    def rank(self) -> int:
        """How many of the dummies are independent.

        Two effects lose one for each connected set of levels. For more, that is exact only up to
        a size, and past it the count may be a little high, which widens intervals.
        """
        sizes = [len(mass) for mass in self.mass]
        if len(sizes) < 2:
            return sum(sizes)
        _, link, inner, _ = self._reduced
        if len(sizes) > 2 and inner.shape[0] <= 1000:
            share = sparse.diags_array(reciprocal(self.mass[self.largest]))
            left = inner.toarray() - sparse.csr_array(link.T @ (share @ link)).toarray()
            unit = inner.diagonal() ** -0.5
            return max(sizes) + int((np.linalg.eigvalsh(left * np.outer(unit, unit)) > 1e-11).sum())
        sets = np.ones(len(sizes) - 1, int)
        for (_, b), (labels, _) in self.islands:
            sets[b - 1] = max(sets[b - 1], labels.max() + 1)
        return sum(sizes) - int(sets.sum())

    @lazy
    def islands(self) -> tuple[Islands, ...]:
        """The pairs of effects whose levels are not all connected by rows."""
        found = []
        for a, b in combinations(range(len(self.mass)), 2):
            cells = sparse.csr_array(self.block(a, b))
            height, width = cells.shape
            if np.diff(cells.indptr).max() == width:  # one level meets all of the other's
                continue
            from scipy.sparse.csgraph import connected_components

            starts = np.append(cells.indptr, np.full(width, cells.nnz)).astype(cells.indptr.dtype)
            graph = (cells.data, cells.indices + height, starts)
            count, sets = connected_components(sparse.csr_array(graph, (height + width,) * 2))
            found += [Islands((a, b), (sets[:height], sets[height:]))] * (count > 1)
        return tuple(found)
