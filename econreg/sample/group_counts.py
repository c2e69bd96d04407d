"""What depends on the codes of effects and clusters alone: counts, nesting and singletons."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import permutations
from typing import Any, NamedTuple, TypeVar

import numpy as np

from econreg.errors import EconregError
from econreg.lazy import lazy
from econreg.sample.layout import Layout
from econreg.sample.normal_equations import NormalEquations
from econreg.sample.rows import Block, Rows
from econreg.sample.slopes import earlier
from econreg.solvers.elimination import NULL
from econreg.solvers.rowwise import add_groups
from econreg.typing import Bools, Floats, Ints

T = TypeVar("T")

#: With Dask, the most pairs of levels that a table of two effects, or two clusters, may hold.
MOST_CELLS = 50_000_000

#: The names and the remedy for a `CellTable` that a correction for leverage needs.
CLUSTERS_AND_EFFECTS = (
    "The clusters", "the absorbed effects", "Use cov_type='CR1', which needs no such table.",
)  # fmt: skip


@dataclass(frozen=True)
class CellTable:
    """The cells in which two groupings meet, as sorted codes or as a sparse table.

    How many there are is not known beforehand, so a pass stops as soon as they are too many.
    """

    cells: Any
    first: str
    second: str
    remedy: str

    def __add__(self, other: CellTable) -> CellTable:
        listed = isinstance(self.cells, np.ndarray)
        cells = np.union1d(self.cells, other.cells) if listed else self.cells + other.cells
        if cells.size > MOST_CELLS:
            raise EconregError(
                f"{self.first} and {self.second} meet in more than {MOST_CELLS:,} pairs of "
                f"levels, and a table of them would not fit in one process. {self.remedy}"
            )
        return CellTable(cells, self.first, self.second, self.remedy)


@dataclass(frozen=True)
class _Nesting:
    """For each level, the level of an outer grouping that holds its rows, or -1 if it has none.

    ``outer`` is ``None`` once a level has been seen in two.
    """

    outer: Ints | None

    @classmethod
    def of(cls, inner: Ints, outer: Ints, size: int) -> _Nesting:
        codes = np.full(size, -1, np.int32)
        for rows in slice(20_000), slice(None):  # the first rows usually show that it is not nested
            codes[inner[rows]] = outer[rows]
            if (codes[inner[rows]] != outer[rows]).any():
                return cls(None)
        return cls(codes)

    def __add__(self, other: _Nesting) -> _Nesting:
        left, right = self.outer, other.outer
        if left is None or right is None or ((left != right) & (left >= 0) & (right >= 0)).any():
            return _Nesting(None)
        return _Nesting(np.maximum(left, right))


class Singletons(NamedTuple):
    """The rows that the effects fit exactly.

    ``gone`` marks each effect's levels that hold no other rows, and ``clusters`` counts the
    clusters of each way that do.
    """

    rows: int
    gone: list[Bools]
    clusters: tuple[int, ...]


def _left(block: Block, gone: list[Bools]) -> Bools | slice:
    """The rows that are in no level that is ``gone``."""
    if not gone:
        return slice(None)
    return ~np.any([lost[code] for lost, code in zip(gone, block.effects, strict=True)], axis=0)


def _codes(block: Block, gone: list[Bools]) -> tuple[Ints, ...]:
    """The codes of effects and clusters in those rows."""
    left = _left(block, gone)
    return tuple(code[left] for code in (*block.effects, *block.clusters))


def _level_products(block: Block, f: int, few: Bools, gone: list[Bools]) -> Floats:
    """In a ``few`` levels, the cross-products of 1 and a term's slopes, of which ``f`` is last."""
    left, codes = _left(block, gone), block.effects[f]
    values = np.column_stack([np.ones(len(codes)), *earlier(block.slopes, f + 1)])[left]
    at, width = few[codes[left]], values.shape[1]
    table, number = np.zeros((few.sum(), width**2)), np.cumsum(few) - 1
    add_groups(table, number[codes[left][at]], values[at], values[at])
    return table.reshape(-1, width, width)


def _count(block: Block, sizes: list[int], gone: list[Bools]) -> tuple[Ints, ...]:
    pairs = zip(_codes(block, gone), sizes, strict=True)
    return tuple(np.bincount(code, minlength=size) for code, size in pairs)


class GroupCounts:
    """The groupings of some rows. Effects are numbered first, then clusters.

    Samples that differ only in their columns, outcome or weights share one of these.
    """

    def __init__(self, rows: Rows, layout: Layout) -> None:
        self.rows, self.n_effects, self.slopes = rows, len(layout.effects), layout.slopes
        self.names = [*layout.effects, *layout.clusters]
        self.sizes = [*layout.effects.values(), *layout.clusters.values()]
        self._counted: tuple[tuple[Ints, ...], set[tuple[int, int]]] | None = None

    def count_beside(self, rows: Rows, function: Callable[[Block], T]) -> T:
        """Reduce ``function`` over rows with these codes, and count on the way if need be."""
        if self._counted is not None:
            return rows.reduce(function)
        sizes = self.sizes
        pairs = [(a, b) for a, b in permutations(range(len(sizes)), 2) if sizes[a] >= sizes[b]]

        def each(block: Block) -> tuple[Any, ...]:
            codes = _codes(block, [])
            nestings = tuple(_Nesting.of(codes[a], codes[b], sizes[a]) for a, b in pairs)
            return function(block), _count(block, sizes, []), nestings

        result, counts, nestings = rows.reduce(each)
        nested = {pair for pair, n in zip(pairs, nestings, strict=True) if n.outer is not None}
        self._counted = counts, nested
        return result

    def _counts_and_nestings(self) -> tuple[tuple[Ints, ...], set[tuple[int, int]]]:
        if self._counted is None:
            self.count_beside(self.rows, lambda block: 0)
        assert self._counted is not None
        return self._counted

    @property
    def counts(self) -> tuple[Ints, ...]:
        """The rows in each level of each grouping."""
        return self._counts_and_nestings()[0]

    def inside(self, inner: int, outer: int) -> bool:
        """Whether each level of one grouping lies within one level of another."""
        return inner == outer or (inner, outer) in self._counts_and_nestings()[1]

    def nested(self, way: int) -> list[int]:
        """The effects that are nested in one way of clustering."""
        return [f for f in range(self.n_effects) if self.inside(f, self.n_effects + way)]

    @lazy
    def ways(self) -> tuple[int, ...]:
        """The ways of clustering that count: one that is nested in the other adds nothing to it."""
        first = self.n_effects
        if len(self.sizes) - first < 2:
            return tuple(range(len(self.sizes) - first))
        if self.inside(first + 1, first):
            return (0,)
        return (1,) if self.inside(first, first + 1) else (0, 1)

    @lazy
    def cells(self) -> Ints:
        """The pairs of clusters that hold rows, as sorted ``first * size + second``."""
        size, (first, second) = self.sizes[-1], map(repr, self.names[-2:])

        def seen(block: Block) -> CellTable:
            codes = np.unique(block.clusters[0] * size + block.clusters[1])
            return CellTable(codes, first, second, "Cluster on one of them.")

        return self.rows.reduce(seen).cells

    def _fitted_exactly(self, counts: tuple[Ints, ...], gone: list[Bools]) -> list[Bools]:
        """The levels that have no more rows than independent dummies."""
        found, width = [count <= 1 for count in counts[: self.n_effects]], 1
        for f in self.slopes:
            width = width + 1 if f - 1 in self.slopes else 2
            if f + 1 not in self.slopes and (few := ~found[f] & (counts[f] <= width)).any():
                products = self.rows.reduce(partial(_level_products, f=f, few=few, gone=gone))
                ranks = np.linalg.matrix_rank(products, NULL, hermitian=True)
                found[f][few] = counts[f][few] <= ranks
        return found

    @lazy
    def singletons(self) -> Singletons:
        """Rows alone in a level, and then those that taking these away leaves alone."""
        if not self.n_effects:
            return Singletons(0, [], tuple(self.sizes))
        counts, gone = self.counts, self._fitted_exactly(self.counts, [])
        while any(count[lost].any() for count, lost in zip(counts, gone, strict=False)):
            counts = self.rows.reduce(partial(_count, sizes=self.sizes, gone=gone))
            gone = self._fitted_exactly(counts, gone)
        clusters = tuple(int(np.count_nonzero(count)) for count in counts[self.n_effects :])
        rows = int(self.counts[0].sum() - counts[0].sum())
        return Singletons(rows, [count == 0 for count in counts[: self.n_effects]], clusters)

    def equations_of(self, which: list[int], gone: list[Bools]) -> NormalEquations:
        """The unweighted equations of some effects, on the rows in no level ``gone``."""
        sizes = [self.sizes[f] for f in which]

        def equations(block: Block) -> NormalEquations:
            left, given = _left(block, gone), block.slopes
            slopes = {at: given[f][left] for at, f in enumerate(which) if f in given}
            return NormalEquations.of([block.effects[f][left] for f in which], sizes, None, slopes)

        return self.rows.reduce(equations)

    @lazy
    def equations(self) -> NormalEquations:
        """The unweighted equations of all the effects."""
        return self.equations_of(list(range(self.n_effects)), [])
