"""How the effects and the clusters of a sample lie to each other."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from econreg.lazy import Cache, lazy
from econreg.sample.absorber import Effects, tabulate
from econreg.sample.layout import Layout
from econreg.sample.rows import Block, Rows
from econreg.typing import Bools, Floats, Ints


class Singletons(NamedTuple):
    """Rows that the effects fit exactly; the levels that hold no others; the clusters that do."""

    rows: int
    gone: list[Bools]
    clusters: tuple[int, ...]


def _codes(block: Block) -> tuple[Ints, ...]:
    return (*block.effects, *block.clusters)


def _left(block: Block, gone: list[Bools]) -> Bools:
    return ~np.any([lost[code] for lost, code in zip(gone, block.effects, strict=True)], axis=0)


def _tabulate_left(block: Block, which: tuple[int, ...], gone: list[Bools]) -> tuple[Any, ...]:
    left = _left(block, gone)
    rest = replace(block, effects=tuple(block.effects[f][left] for f in which), weights=None)
    return tabulate(rest, [len(gone[f]) for f in which], 1.0)


def _count(block: Block, sizes: list[int], gone: list[Bools]) -> tuple[Ints, ...]:
    codes = _codes(block)
    if gone:
        left = _left(block, gone)
        codes = tuple(code[left] for code in codes)
    return tuple(np.bincount(code, minlength=size) for code, size in zip(codes, sizes, strict=True))


def _outer_sums(block: Block, inner: int, outer: int, size: int) -> Any:
    return np.bincount(_codes(block)[inner], _codes(block)[outer], size)


def _strays(block: Block, inner: int, outer: int, means: Floats) -> int:
    return int(np.any(means[_codes(block)[inner]] != _codes(block)[outer]))


def _cells(block: Block, size: int) -> list[Ints]:
    return [np.unique(block.clusters[0] * size + block.clusters[1])]


class Groups:
    """Counts that depend on the codes alone. Effects are numbered first, then clusters."""

    def __init__(self, rows: Rows, layout: Layout) -> None:
        self.rows, self.n_effects = rows, len(layout.effects)
        self.names = [*layout.effects, *layout.clusters]
        self.sizes = [*layout.effects.values(), *layout.clusters.values()]
        self.weighted = layout.weights is not None
        self._inside: dict[tuple[int, int], bool] = Cache()

    @lazy
    def counts(self) -> tuple[Ints, ...]:
        """The rows in each level of each effect and each cluster."""
        return self.rows.reduce(partial(_count, sizes=self.sizes, gone=[]))

    def inside(self, inner: int, outer: int) -> bool:
        """Whether each level of one grouping lies within one level of another."""
        if inner == outer or self.sizes[inner] < self.sizes[outer]:
            return inner == outer
        if (inner, outer) not in self._inside:
            sums = self.rows.reduce(
                partial(_outer_sums, inner=inner, outer=outer, size=self.sizes[inner])
            )
            means = sums / self.counts[inner]
            whole = bool((means == np.round(means)).all())
            self._inside[inner, outer] = whole and not self.rows.reduce(
                partial(_strays, inner=inner, outer=outer, means=means)
            )
        return self._inside[inner, outer]

    def nested(self, cluster: int) -> list[int]:
        """The effects that are nested in a cluster."""
        return [f for f in range(self.n_effects) if self.inside(f, self.n_effects + cluster)]

    @lazy
    def ways(self) -> tuple[int, ...]:
        """The clusters that count: one that is nested in the other adds nothing to it."""
        first = self.n_effects
        if len(self.sizes) - first < 2:
            return tuple(range(len(self.sizes) - first))
        if self.inside(first + 1, first):
            return (0,)
        return (1,) if self.inside(first, first + 1) else (0, 1)

    @lazy
    def cells(self) -> Ints:
        """The pairs of clusters that hold rows, as sorted ``first * size + second``."""
        return np.unique(np.concatenate(self.rows.reduce(partial(_cells, size=self.sizes[-1]))))

    @lazy
    def singletons(self) -> Singletons:
        """Rows alone in a level, and then those that taking these away leaves alone."""
        if not self.n_effects:
            return Singletons(0, [], tuple(self.sizes))
        counts = self.counts
        while any((count == 1).any() for count in counts[: self.n_effects]):
            gone = [count <= 1 for count in counts[: self.n_effects]]
            counts = self.rows.reduce(partial(_count, sizes=self.sizes, gone=gone))
        clusters = tuple(int(np.count_nonzero(count)) for count in counts[self.n_effects :])
        rows = int(self.counts[0].sum() - counts[0].sum())
        return Singletons(rows, [count == 0 for count in counts[: self.n_effects]], clusters)

    def _rank(self, which: tuple[int, ...], gone: list[Bools]) -> int:
        """How many dummies of some effects are independent, on the rows in no level ``gone``."""
        return Effects(*self.rows.reduce(partial(_tabulate_left, which=which, gone=gone))).rank

    @lazy
    def _counted_rank(self) -> int:
        effects = tuple(range(self.n_effects))
        return self._rank(effects, [np.zeros(self.sizes[f], bool) for f in effects])

    def rank(self, effects: Effects) -> int:
        """How many of the dummies are independent.

        Weights do not change that, but very unequal ones would make a light link look like none.
        So three or more effects, whose rank is found numerically, are counted without them.
        """
        return self._counted_rank if self.weighted and self.n_effects > 2 else effects.rank

    def rank_without_singletons(self, effects: Effects, which: list[int]) -> int:
        """How many dummies of some of the effects are independent on the other rows."""
        rows, gone, _ = self.singletons
        if len(which) < 2:
            return sum(int(np.count_nonzero(~gone[f])) for f in which)
        if rows or (self.weighted and len(which) > 2):
            return self._rank(tuple(which), gone)
        return effects.only(which).rank
