"""Rows that depend on each other without a named cluster: in time, or through their effects."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from econreg.sample.cluster_sums import Grouping, by_effect, check_table
from econreg.sample.group_counts import GroupCounts
from econreg.sample.layout import Design
from econreg.sample.passes import group_sums
from econreg.sample.rows import Block, mapped
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, indicators
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats, Ints

#: A series is cut into this many blocks where it is long enough; simulations chose the number.
BLOCKS = 8

#: A block holds at least `SHORTEST` periods, and a series is cut only into `FEWEST` or more. Fewer
#: would triple the length of every interval.
SHORTEST, FEWEST = 5, 4

#: Up to this many cells of a cluster and an effect, a table of them all is no burden.
FEW_CELLS = 100_000


def count_blocks(periods: int) -> int:
    """How many blocks a series is cut into, or 0. In a long one they grow as its square root."""
    count = max(min(BLOCKS, periods // SHORTEST), int(np.sqrt(periods) / 2))
    return count if count >= FEWEST else 0


def _time_as_cluster(block: Block) -> Block:
    assert block.time is not None
    return replace(block, clusters=(block.time,))


def _effect_as_cluster(block: Block, which: int) -> Block:
    return replace(block, clusters=(block.effects[which],))


def _blocks_as_cluster(block: Block, count: int, periods: int) -> Block:
    assert block.time is not None
    return replace(block, clusters=(block.time * count // periods,))


def _unit(design: Design) -> int | None:
    """The effect with most levels among those that cross time, as a panel's units do."""
    layout = design.layout
    sizes = list(layout.effects.values())
    if not sizes or layout.periods == layout.nobs:
        return None
    timed = replace(layout, clusters={"": layout.periods})
    groups, time = GroupCounts(mapped(design.rows, _time_as_cluster), timed), len(sizes)
    crossing = [f for f in range(time) if not (groups.inside(f, time) or groups.inside(time, f))]
    # A few levels with many rows a period, such as the sexes, are groups and not units.
    units = [f for f in crossing if sizes[f] >= BLOCKS or sizes[f] * layout.periods >= layout.nobs]
    return max(units, key=sizes.__getitem__, default=None)


def with_serial_clusters(design: Design) -> Design:
    """Cluster a design that has ``time`` but no clusters: by its units, or else by blocks of time.

    Of the two, the one with more clusters is taken.
    """
    layout = design.layout
    if layout.clusters or layout.periods < 2:
        return design
    unit, count = _unit(design), count_blocks(layout.periods)
    name, size = ("", 0) if unit is None else list(layout.effects.items())[unit]
    if unit is not None and size >= max(count, 2):
        rows, in_blocks = mapped(design.rows, partial(_effect_as_cluster, which=unit)), False
    elif count:
        name, size, in_blocks = f"blocks of {layout.time}", count, True
        rows = mapped(design.rows, partial(_blocks_as_cluster, count=count, periods=layout.periods))
    else:
        return design
    groups = f"{size:,} {name}" if in_blocks else f"{size:,} levels of {name}"
    note = f"Given time= and no cluster=, errors may be correlated within each of the {groups}."
    changes: dict[str, Any] = {"clusters": {name: size}, "notes": (*layout.notes, note)}
    return replace(design, rows=rows, layout=replace(layout, time_blocks=in_blocks, **changes))


def _cells(sample: Sample, groups: Grouping, effect: int) -> tuple[Grouping, Ints]:
    """The cells in which some groups meet an effect's levels, and each cell's level."""
    levels = by_effect(sample, effect)

    def keys(chunk: Chunk) -> Ints:
        return groups.codes(chunk) * levels.size + levels.codes(chunk)

    if (size := groups.size * levels.size) <= FEW_CELLS:
        return Grouping(keys, size), np.arange(size) % levels.size
    seen = np.unique(np.concatenate(sample.reduce(lambda chunk: [np.unique(keys(chunk))], 4)))
    return Grouping(lambda chunk: np.searchsorted(seen, keys(chunk)), len(seen)), seen % levels.size


def _taken(sample: Sample, cols: Ints, groups: Grouping | None, effect: int) -> Floats:
    """``sum_g x_g' P_gg x_g`` for each column, where ``P`` projects on one effect's dummies."""
    inverse_mass = reciprocal(sample.absorber.equations.mass[effect])

    def by_row(chunk: Chunk, some: Ints) -> Floats:
        own = chunk.times_dummy(effect, chunk.root[:, None]) ** 2
        return chunk.scored_squares(own * inverse_mass[chunk.effect(effect), None], some)[0]

    def by_cell(some: Ints, chunk: Chunk) -> Any:
        if not chunk.block.sparse:
            return cells.totals(chunk, chunk.times_dummy(effect, chunk.weigh(chunk.take(some))))
        own = chunk.times_dummy(effect, chunk.root[:, None])[:, 0]
        return group_sums(chunk, indicators(cells.codes(chunk), cells.size, own), some)

    if groups is not None:
        if groups.way is not None and effect in sample.groups.nested(groups.way):
            return np.zeros(len(cols))  # a column sums to 0 within each level
        cells, level = _cells(sample, groups, effect)
    # Where all the cells are listed and they are as many as the rows, each row is one of them.
    if groups is None or cells.size == sample.layout.nobs > FEW_CELLS:
        return sample.by_column(by_row, cols, 1)

    def batch(some: Ints) -> Floats:
        check_table(sample, cells.size, len(some))
        sums = sample.reduce(partial(by_cell, some), sample.width(some))
        return inverse_mass[level] @ sums**2

    batches = min(len(cols), 1 + cells.size * len(cols) // 10_000_000)
    return np.concatenate([batch(some) for some in np.array_split(cols, batches)])


def variance_left(
    sample: Sample, cols: Ints, groups: Grouping | None, pools: Ints | None = None
) -> Floats:
    """The share of each column's score variance that its squared sums by group still show.

    Removing effects takes from a residual what it shares with other groups' rows. For independent
    errors, ``sum_g (x_g'e_g)^2`` then has the mean ``sum_g x_g'(I - P)_gg x_g`` and not ``x'x``: in
    a two-period panel, only half. This is exact for one effect and for balanced ones. Otherwise the
    shares of the smaller effects are scaled to the number of coefficients that they add. The floor
    of 0.1 for each effect is a safeguard, since callers divide by the result. Columns with the same
    number in ``pools`` share their mean.
    """
    effects, left = sample.absorber.equations, np.ones(len(cols))
    if not sample.layout.effects or not len(cols):
        return left
    levels = [int(np.count_nonzero(mass)) for mass in effects.mass]
    largest, inverse = levels[effects.largest], reciprocal(sample.lengths[cols] ** 2)
    added = (effects.rank - largest) / max(sum(levels) - largest, 1)
    added *= sample.nobs / max(sample.nobs - largest, 1)
    for effect in range(len(levels)):
        share = _taken(sample, cols, groups, effect) * inverse
        if pools is not None:
            counts = np.maximum(np.bincount(pools, inverse > 0), 1)
            share = (np.bincount(pools, share) / counts)[pools]
        left *= np.maximum(1 - share * (1 if effect == effects.largest else added), 0.1)
    return left
