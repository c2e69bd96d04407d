"""All that depends on the codes alone, counted in one pass where passes are what costs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations, permutations
from typing import Any, NamedTuple, TypeVar

import numpy as np

from econreg.errors import EconregError, listing
from econreg.lazy import lazy
from econreg.sample import passes
from econreg.sample.absorber import Effects, tabulate
from econreg.sample.group_counts import Groups
from econreg.sample.layout import Layout
from econreg.sample.rows import Block, Rows
from econreg.typing import Ints

T = TypeVar("T")

#: The most pairs of levels that a table of two effects, or of two clusters, may hold.
MOST_CELLS = 50_000_000


@dataclass(frozen=True)
class _Owners:
    """For each level, the level of another grouping that holds its rows, or -1 if it has none.

    ``codes`` is ``None`` once a level has been seen in two.
    """

    codes: Ints | None

    @classmethod
    def of(cls, inner: Ints, outer: Ints, size: int) -> _Owners:
        codes = np.full(size, -1, np.int32)
        codes[inner] = outer
        return cls(codes if (codes[inner] == outer).all() else None)

    def __add__(self, other: _Owners) -> _Owners:
        left, right = self.codes, other.codes
        if left is None or right is None or ((left != right) & (left >= 0) & (right >= 0)).any():
            return _Owners(None)
        return _Owners(np.maximum(left, right))


@dataclass(frozen=True)
class _Cells:
    """The sorted codes of some cells, or a sparse table of them.

    How many there are is not known beforehand, so the pass stops as soon as they are too many.
    """

    held: Any
    refusal: str

    def __post_init__(self) -> None:
        if self.held.size > MOST_CELLS:
            raise EconregError(self.refusal)

    def __add__(self, other: _Cells) -> _Cells:
        listed = isinstance(self.held, np.ndarray)
        both = np.union1d(self.held, other.held) if listed else self.held + other.held
        return _Cells(both, self.refusal)


def _too_many(first: str, second: str, remedy: str) -> str:
    return (
        f"{first!r} and {second!r} meet in more than {MOST_CELLS:,} pairs of levels, and a table "
        f"of them would not fit in one process. {remedy}"
    )


def _tabulate(block: Block, effects: dict[str, int]) -> tuple[Any, ...]:
    mass, pairs = tabulate(block, list(effects.values()), 1.0)
    remedy = "Absorb one, and keep dummies for the other: keep='C({})'."
    refusals = (
        _too_many(a, b, remedy.format(a if effects[a] < effects[b] else b))
        for a, b in combinations(effects, 2)
    )
    return mass, tuple(map(_Cells, pairs, refusals))


def _count(
    block: Block, effects: dict[str, int], sizes: list[int], pairs: list[tuple[int, int]]
) -> tuple[Any, ...]:
    codes = (*block.effects, *block.clusters)
    return (
        tuple(np.bincount(code, minlength=size) for code, size in zip(codes, sizes, strict=True)),
        tuple(_Owners.of(codes[inner], codes[outer], sizes[inner]) for inner, outer in pairs),
        *_tabulate(block, effects),
    )


def _cells(block: Block, size: int, refusal: str) -> _Cells:
    return _Cells(np.unique(block.clusters[0] * size + block.clusters[1]), refusal)


class _Found(NamedTuple):
    counts: tuple[Ints, ...]
    nested: set[tuple[int, int]]
    effects: Effects


class Census(Groups):
    """`Groups` for rows that are not in memory. It adds no pass to those that a fit needs."""

    def __init__(self, rows: Rows, layout: Layout) -> None:
        super().__init__(rows, layout)
        self._effects = layout.effects
        self._found: _Found | None = None
        levels, width = sum(layout.effects.values()), len(layout.names) + 2
        if levels * width > passes.LARGEST_TABLE:
            raise EconregError(
                f"Absorbing {listing(list(layout.effects))} takes {width:,} means for each of "
                f"{levels:,} levels, which would not fit in one process (the limit is "
                f"{passes.LARGEST_TABLE:,} numbers). Use fewer columns or coarser effects, or "
                "subtract the means with Dask's groupby first."
            )

    def beside(self, function: Callable[[Block], T]) -> T:
        """Reduce ``function`` over the rows, and take the census on the way."""
        sizes = self.sizes
        pairs = [(a, b) for a, b in permutations(range(len(sizes)), 2) if sizes[a] >= sizes[b]]
        count = partial(_count, effects=self._effects, sizes=sizes, pairs=pairs)
        result, (counts, owners, mass, cells) = self.rows.reduce(
            lambda block: (function(block), count(block))
        )
        nested = {pair for pair, each in zip(pairs, owners, strict=True) if each.codes is not None}
        self._found = _Found(counts, nested, Effects(mass, tuple(each.held for each in cells)))
        return result

    @property
    def _taken(self) -> _Found:
        if self._found is None:
            self.beside(lambda block: 0)
        assert self._found is not None
        return self._found

    @lazy
    def counts(self) -> tuple[Ints, ...]:
        return self._taken.counts

    def inside(self, inner: int, outer: int) -> bool:
        return inner == outer or (inner, outer) in self._taken.nested

    def effects(self, unit: float) -> Effects:
        """The normal equations of the effects, with the weights multiplied by ``unit``."""
        raw = self._taken.effects
        return Effects(tuple(m * unit for m in raw.mass), tuple(p * unit for p in raw.pairs))

    @lazy
    def cells(self) -> Ints:
        refusal = _too_many(self.names[-2], self.names[-1], "Cluster on one of them.")
        return self.rows.reduce(partial(_cells, size=self.sizes[-1], refusal=refusal)).held
