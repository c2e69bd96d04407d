"""The absorbed terms of a sample, as the estimators use them.

A term is a level for each row. Four places rely on that, and would have to change for a term to
carry slope columns as well: `level_sums`, `NormalEquations`, `Chunk.demean` with `LinearIndex`, and
the jackknife's `Projection`. Other code passes `Effects` from one of these to the next.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from econreg.errors import EconregError, listing
from econreg.sample import passes
from econreg.sample.group_counts import CellTable, GroupCounts
from econreg.sample.layout import Layout
from econreg.sample.normal_equations import ConnectedSets, NormalEquations
from econreg.sample.passes import Totals
from econreg.sample.rows import Block
from econreg.sample.transform import Chunk, Effects
from econreg.typing import Floats


def check_room(layout: Layout) -> None:
    """Refuse effects whose means would be as large as data that does not fit in memory."""
    levels, width = sum(layout.effects.values()), len(layout.names) + 2
    if not layout.in_memory and levels * width > passes.LARGEST_TABLE:
        raise EconregError(
            f"Absorbing {listing(list(layout.effects))} takes {width:,} means for each of "
            f"{levels:,} levels, which would not fit in one process (the limit is "
            f"{passes.LARGEST_TABLE:,} numbers). Use fewer columns or coarser effects, or "
            "subtract the means with Dask's groupby first."
        )


def level_weights(block: Block, levels: dict[str, int]) -> tuple[Any, ...]:
    """A block's part of the normal equations, in a form that refuses to grow too large."""
    found = NormalEquations.of(block.effects[: len(levels)], list(levels.values()), block.weights)
    tables = []
    for table, (a, b) in zip(found.pairs, combinations(levels, 2), strict=True):
        smaller = a if levels[a] < levels[b] else b
        remedy = f"Absorb one, and keep dummies for the other: keep='C({smaller})'."
        tables.append(CellTable(table, repr(a), repr(b), remedy))
    return found.mass, tuple(tables)


def level_sums(chunk: Chunk, values: Floats, sizes: Sequence[int]) -> tuple[Totals, ...]:
    """A chunk's part of ``D'W values``, for terms with these numbers of levels."""
    weighted = values * chunk.weights[:, None] if chunk.weighted else values
    return tuple(Totals(chunk.effect(f), weighted, size) for f, size in enumerate(sizes))


@dataclass(frozen=True)
class Absorber:
    """The absorbed terms under one set of weights.

    Weights do not change a rank, but very unequal ones make a light link look like none. So the
    rank of three or more terms, which is found numerically, is taken from the unweighted ``groups``
    if ``weighted``.
    """

    groups: GroupCounts
    equations: NormalEquations
    weighted: bool

    @classmethod
    def of(
        cls, groups: GroupCounts, totals: tuple[Any, ...], weight_scale: float, weighted: bool
    ) -> Absorber:
        """From the `level_weights` of all the rows."""
        mass, tables = totals
        equations = NormalEquations(
            tuple(each * weight_scale for each in mass),
            tuple(each.cells * weight_scale for each in tables),
        )
        return cls(groups, equations, weighted)

    @property
    def sizes(self) -> list[int]:
        """The number of levels of each term."""
        return [len(mass) for mass in self.equations.mass]

    def solve(self, sums: Sequence[Floats]) -> Effects:
        """The effects on some columns, from their `level_sums`."""
        return self.equations.solve(sums) if self.sizes else ()

    def lengths(self, effects: Effects) -> Floats | float:
        """For each column, the lengths of what the terms take from it, added up."""
        pairs = zip(self.equations.mass, effects, strict=True)
        return sum((np.sqrt(mass @ table**2) for mass, table in pairs), 0.0)

    @property
    def connected_sets(self) -> tuple[ConnectedSets, ...]:
        """The pairs of terms whose levels are not all connected by rows."""
        return self.equations.connected_sets

    @property
    def rank(self) -> int:
        """How many of the dummies are independent."""
        return self.groups.rank if self.weighted and len(self.sizes) > 2 else self.equations.rank

    def rank_within_clusters(self) -> int:
        """The rank of the terms that are nested in the clusters, not counting singletons."""
        groups = self.groups
        nested = sorted({f for way in groups.ways for f in groups.nested(way)})
        rows, gone, _ = groups.singletons
        if len(nested) < 2:
            return sum(int(np.count_nonzero(~gone[f])) for f in nested)
        if rows or (self.weighted and len(nested) > 2):
            return groups.rank_of(nested, gone)
        return self.equations.only(nested).rank
