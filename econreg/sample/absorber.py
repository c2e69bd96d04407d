"""The absorbed terms of a sample, as the estimators use them.

An effect has a dummy for each level. That holds 1 in the level's rows or, if the effect is one of
the `slopes`, a variable. So code that sums by level must go through `level_sums`, and code that
spreads `Effects` over rows through `Chunk.demean` or `LinearIndex`.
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
from econreg.sample.slopes import OpenDirection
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
    codes, sizes = block.effects[: len(levels)], list(levels.values())
    found = NormalEquations.of(codes, sizes, block.weights, block.slopes)
    tables = []
    for table, (a, b) in zip(found.pairs, combinations(levels, 2), strict=True):
        smaller = a if levels[a] < levels[b] else b
        remedy = f"Absorb one, and keep dummies for the other: keep='C({smaller})'."
        tables.append(CellTable(table, repr(a), repr(b), remedy))
    return found.mass, tuple(tables)


def level_sums(chunk: Chunk, values: Floats, sizes: Sequence[int]) -> tuple[Totals, ...]:
    """A chunk's part of ``D'W values``, for terms with these numbers of levels."""
    weighted = values * chunk.weights[:, None] if chunk.weighted else values
    each = enumerate(sizes)
    return tuple(Totals(chunk.effect(f), chunk.times_dummy(f, weighted), size) for f, size in each)


@dataclass(frozen=True)
class Absorber:
    """The absorbed terms under one set of weights.

    Weights do not change a rank, but very unequal ones make a light link look like none. So the
    rank of three or more terms, or of slopes, which is found numerically, is taken from the
    unweighted ``groups`` if ``weighted``.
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
            groups.slopes,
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
    def connected_sets(self) -> tuple[ConnectedSets | OpenDirection, ...]:
        """What tells whether a new row's effects are identified."""
        if not self.groups.slopes:
            return self.equations.connected_sets
        equations = self.groups.equations if self.weighted else self.equations
        return *equations.connected_sets, OpenDirection(equations.null_vector())

    @property
    def rank(self) -> int:
        """How many of the dummies are independent."""
        numerical = len(self.sizes) > 2 or self.groups.slopes
        return (self.groups.equations if self.weighted and numerical else self.equations).rank

    def rank_within_clusters(self) -> int:
        """The rank of the terms that are nested in the clusters, not counting singletons.

        As in fixest, slopes are never counted among them.
        """
        groups = self.groups
        nested = sorted({f for way in groups.ways for f in groups.nested(way)} - {*groups.slopes})
        rows, gone, _ = groups.singletons
        if len(nested) < 2:
            return sum(int(np.count_nonzero(~gone[f])) for f in nested)
        if rows or (self.weighted and len(nested) > 2):
            return groups.equations_of(nested, gone).rank
        return self.equations.only(nested).rank
