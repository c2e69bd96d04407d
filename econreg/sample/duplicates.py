"""Numbering the exact copies of each row, wherever the rows lie."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from econreg.sample.rows import Block, Rows
from econreg.solvers.row_hashes import count_off
from econreg.typing import Ints

#: The most distinct rows that Dask's partitions report, at 16 bytes each. Past that, data with
#: copies are numbered by position.
MAX_DISTINCT_ROWS = 1_000_000


@dataclass(frozen=True)
class _Tally:
    """Each partition's start, its distinct rows and their counts; ``None`` if they are too many.

    ``repeats`` says whether any partition holds a row twice.
    """

    parts: list[tuple[int, Any, Ints]] | None
    repeats: bool

    @classmethod
    def of(cls, block: Block, prints: Callable[[Block], Any]) -> _Tally:
        kinds, counts = np.unique(prints(block), return_counts=True)
        return cls([(block.start, kinds, counts)], len(kinds) < len(block.y)) + cls([], False)

    def __add__(self, other: _Tally) -> _Tally:
        repeats = self.repeats or other.repeats
        if self.parts is None or other.parts is None:
            return _Tally(None, repeats)
        parts = self.parts + other.parts
        distinct = sum(len(kinds) for _, kinds, _ in parts)
        return _Tally(parts if distinct <= MAX_DISTINCT_ROWS else None, repeats)

    def earlier(self) -> dict[int, pd.Series]:
        """By a partition's start, how many copies of its rows come before it, where any do."""
        if not self.parts:
            return {}
        starts, kinds, counts = zip(*self.parts, strict=True)
        every = pd.Series(np.concatenate(counts), np.concatenate(kinds))
        before = every.groupby(level=0).cumsum() - every.to_numpy()
        ends = np.cumsum([0, *map(len, kinds)])
        each = (before.iloc[a:b] for a, b in pairwise(ends))
        return {start: part[part.to_numpy() > 0] for start, part in zip(starts, each, strict=True)}


def copy_numbers(rows: Rows, prints: Callable[[Block], Any]) -> Callable[[Block], Ints]:
    """A function that gives each row's number among those with the same fingerprint."""
    earlier = {}
    if not rows.in_memory:
        tally = rows.reduce(partial(_Tally.of, prints=prints))
        if tally.parts is None and tally.repeats:
            return lambda block: block.start + np.arange(len(block.y))
        earlier = tally.earlier()

    def numbers(block: Block) -> Ints:
        codes, kinds = pd.factorize(prints(block))
        seen = np.zeros(len(kinds), np.intp)
        if block.start in earlier:
            seen += earlier[block.start].reindex(kinds, fill_value=0).to_numpy()
        return count_off(codes, seen)

    return numbers
