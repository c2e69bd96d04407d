"""Leaving rows out for good, as if they had never been supplied."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from econreg.errors import EconregError
from econreg.sample.layout import Layout
from econreg.sample.rows import Block, Rows, mapped, part_of
from econreg.typing import Bools, Ints


class Remainder(NamedTuple):
    """The rows that remain. ``levels`` has, for each effect, its remaining levels' old codes."""

    rows: Rows
    layout: Layout
    levels: tuple[Ints, ...]


def _codes(block: Block) -> tuple[Ints, ...]:
    return (*block.effects, *block.clusters, *(() if block.time is None else (block.time,)))


def remainder(rows: Rows, layout: Layout, kept: Callable[[Block], Bools]) -> Remainder:
    """The rows that are ``kept``, with levels, clusters and periods numbered without gaps."""
    sizes = [*layout.effects.values(), *layout.clusters.values(), layout.periods]
    first, last = len(layout.effects), len(sizes) - 1  # where the clusters begin and end

    def count(block: Block) -> tuple[Any, ...]:
        at = kept(block)
        seen = (np.bincount(code[at], minlength=sizes[i]) for i, code in enumerate(_codes(block)))
        return [(block.start, int(at.sum()))], *seen

    blocks, *counts = rows.reduce(count)
    old_starts, lengths = zip(*blocks, strict=True)
    starts = dict(zip(old_starts, accumulate(lengths, initial=0), strict=False))
    used = [np.flatnonzero(count) for count in counts]
    new_codes = [np.cumsum(count > 0) - 1 for count in counts]
    if not sum(lengths) or any(len(each) < 2 for each in used[first:last]):
        raise EconregError("Leaving those rows out leaves no rows, or only one cluster.")

    def change(block: Block) -> Block:
        at = kept(block)
        codes = tuple(new[old[at]] for new, old in zip(new_codes, _codes(block), strict=True))
        weights = None if block.weights is None else block.weights[at]
        time = None if block.time is None else codes[last]
        x, start = part_of(block.x, at), starts[block.start]
        offset = None if block.offset is None else block.offset[at]
        slopes = {f: values[at] for f, values in block.slopes.items()}
        clusters, effects = codes[first:last], codes[:first]
        return Block(block.y[at], x, weights, clusters, effects, time, start, offset, slopes)

    times = used[last] if layout.periods else np.empty(0, np.intp)
    calendar = np.array(layout.calendar)[times] if layout.calendar else times
    smaller = replace(
        layout,
        nobs=sum(lengths),
        effects=dict(zip(layout.effects, map(len, used[:first]), strict=True)),
        clusters=dict(zip(layout.clusters, map(len, used[first:last]), strict=True)),
        periods=len(times),
        calendar=tuple((calendar - calendar[0]).tolist()) if (np.diff(calendar) > 1).any() else (),
    )
    return Remainder(mapped(rows, change, kept), smaller, tuple(used[:first]))
