"""Reducing a function over the chunks of a block, on all cores."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np

from econreg import parallel
from econreg.errors import EconregError
from econreg.sample.rows import Block
from econreg.sample.sparse_chunk import chunk_of, in_use
from econreg.sample.transform import Chunk, RowTransform
from econreg.solvers.products import add_square
from econreg.solvers.rowwise import add_groups
from econreg.typing import Floats, Ints, Sparse

#: The numbers in one chunk: few enough for the cache, and so many that threads seldom need Python.
CHUNK = 400_000

#: The most numbers that one table of sums by group may hold, where the rows are not in memory.
LARGEST_TABLE = 100_000_000


@dataclass(frozen=True)
class Totals:
    """Rows to be summed by code. A reduction returns the table of sums in their place.

    With ``factors``, the rows are summed times each of them, side by side.
    """

    codes: Ints
    values: Floats
    size: int
    factors: Floats | None = None

    @property
    def width(self) -> int:
        return self.values.shape[1] * (1 if self.factors is None else self.factors.shape[1])

    def add_to(self, table: Floats) -> Floats:
        return add_groups(table, self.codes, self.values, self.factors)

    def table(self) -> Floats:
        return self.add_to(np.zeros((self.size, self.width)))


def group_sums(chunk: Chunk, dummies: Sparse, cols: Ints) -> Totals:
    """A chunk's part of ``dummies'Z``, for sparse `indicators` and the prepared columns ``Z``."""
    present, groups = in_use(dummies)
    return Totals(groups, chunk.inner(present, cols), dummies.shape[1])


@dataclass(frozen=True)
class Square:
    """Rows whose cross-products are wanted. A reduction returns the upper triangle of those."""

    values: Floats


def check_sums(size: int, width: int) -> None:
    """Refuse a table of sums that would be as large as data that does not fit in memory."""
    if size * width > LARGEST_TABLE:
        raise EconregError(
            f"Sums of {width:,} columns for each of {size:,} groups would not fit in one process "
            f"(the limit is {LARGEST_TABLE:,} numbers). Use coarser clusters, effects or periods, "
            "or fewer columns."
        )


@dataclass(frozen=True)
class _Sums(Totals):
    """The rows of a table that some blocks have added to. Only these travel between workers."""

    def __add__(self, other: _Sums) -> _Sums:
        codes = np.union1d(self.codes, other.codes)
        values = np.zeros((len(codes), self.values.shape[1]))
        for part in (self, other):
            add_groups(values, np.searchsorted(codes, part.codes), part.values)
        return _Sums(codes, values, self.size)


class _Running:
    """A block's table of sums, with a note of the rows in use."""

    def __init__(self, size: int, width: int) -> None:
        check_sums(size, width)
        self.table, self.used = np.zeros((size, width)), np.zeros(size, bool)

    def add(self, part: Totals) -> _Running:
        part.add_to(self.table)
        self.used[part.codes] = True
        return self

    def sums(self) -> _Sums:
        return _Sums(np.flatnonzero(self.used), self.table[self.used], len(self.used))


def _each(result: Any, kind: type, change: Callable[[Any], Any]) -> Any:
    if isinstance(result, tuple):
        return tuple(_each(part, kind, change) for part in result)
    return change(result) if isinstance(result, kind) else result


def filled(result: Any) -> Any:
    """The result of a `Pass` over all the blocks, with its tables of sums written out in full."""
    return _each(result, _Sums, _Sums.table)


def _accumulate(total: Any, part: Any, whole: bool) -> Any:
    """Add a chunk's result to a running total, which this thread owns."""
    if isinstance(part, tuple):
        totals = total or (None,) * len(part)
        return tuple(_accumulate(a, b, whole) for a, b in zip(totals, part, strict=True))
    if isinstance(part, Totals):
        if not whole:
            return (total or _Running(part.size, part.width)).add(part)
        return part.table() if total is None else part.add_to(total)
    if isinstance(part, Square):
        total = np.zeros((part.values.shape[1],) * 2) if total is None else total
        with np.errstate(over="ignore", invalid="ignore"):
            return add_square(total, part.values)
    if total is None:
        return part
    total += part
    return total


def total(parts: Iterable[Any]) -> Any:
    """Add up results, which may hold `Totals`, into the first of them."""
    return reduce(lambda sums, part: _accumulate(sums, part, True), parts, None)


def chunk_rows(width: int) -> int:
    """How many rows of this width to handle at once."""
    return max(CHUNK // max(width, 4), min(width, 512))


@dataclass(frozen=True)
class Pass:
    """A function of chunks, as a function of blocks. It holds no rows, so it can travel.

    A block that is the ``whole`` sample takes all cores. One of many leaves them to the scheduler.
    """

    transform: RowTransform
    function: Callable[[Chunk], Any]
    rows: int
    whole: bool
    #: The fewest rows that are worth a thread.
    grain: int = 2000

    def __call__(self, block: Block) -> Any:
        def run(span: slice) -> Any:
            sums, length = None, span.stop - span.start
            pieces, memo = -(-length // self.rows), dict[Any, Any]()
            for i in range(pieces):
                rows = slice(*(span.start + length * j // pieces for j in (i, i + 1)))
                chunk = chunk_of(self.transform, block, rows, memo)
                sums = _accumulate(sums, self.function(chunk), self.whole)
            return sums

        if not self.whole:
            with parallel.alone():
                return _each(run(slice(0, len(block.y))), _Running, _Running.sums)
        return total(parallel.run(run, parallel.spans(len(block.y), min(self.rows, self.grain))))


@dataclass(frozen=True)
class Joined:
    """A function that gives values for each row of a chunk, applied to a whole block."""

    transform: RowTransform
    function: Callable[[Chunk], Any]
    rows: int
    whole: bool

    def __call__(self, block: Block) -> Any:
        pieces = Pass(self.transform, lambda chunk: [self.function(chunk)], self.rows, self.whole)
        return np.concatenate(pieces(block))
