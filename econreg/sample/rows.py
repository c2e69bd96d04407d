"""Blocks of rows, and the two things that can be done with them: reduce and map."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy import sparse

from econreg.sample.mutation_guard import MutationGuard
from econreg.typing import Bools, Floats, Ints, Sparse

T = TypeVar("T")


@dataclass(frozen=True)
class Block:
    """Consecutive usable rows: finite, float64, and never empty.

    ``x`` has no intercept column. It is contiguous in either order, or else sparse: compressed by
    row, with its columns in order and none twice. Weights are positive and on any scale.
    Codes are ``np.intp``, number the labels of the whole sample in sorted order,
    and leave no number unused. ``start`` is the first row's position among the rows used.
    ``slopes`` has, by the effect's number, the values that an absorbed slope's dummies hold.
    """

    y: Floats
    x: Floats | Sparse
    weights: Floats | None = None
    clusters: tuple[Ints, ...] = ()
    effects: tuple[Ints, ...] = ()
    time: Ints | None = None
    start: int = 0
    offset: Floats | None = None
    slopes: dict[int, Floats] = field(default_factory=dict)

    @property
    def sparse(self) -> bool:
        return not isinstance(self.x, np.ndarray)


def part_of(x: Floats | Sparse, rows: Any = None, cols: Ints | None = None) -> Floats | Sparse:
    """Some rows or some columns of a block's ``x``, in a form that a block can hold."""
    if isinstance(x, np.ndarray):
        return np.ascontiguousarray(x[rows]) if cols is None else np.asfortranarray(x[:, cols])
    return x[rows] if cols is None else x[:, cols].sorted_indices()


def joined(x: Floats | Sparse, cols: Ints, more: Floats) -> Floats | Sparse:
    """Some columns of a block's ``x`` and then ``more``, in a form that a block can hold."""
    if not len(cols):
        return np.asfortranarray(more)
    if isinstance(x, np.ndarray):
        return np.hstack([x[:, cols], more])
    return sparse.csr_array(sparse.hstack([part_of(x, cols=cols), sparse.csr_array(more)], "csr"))


def add(left: Any, right: Any) -> Any:
    """Combine two partial results: tuples item by item, and anything else with ``+``.

    ``None`` is the result of a block that has lost all its rows.
    """
    if left is None or right is None:
        return right if left is None else left
    if isinstance(left, tuple):
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    return left + right


class Rows(ABC):
    """Where the blocks come from."""

    in_memory: bool

    @property
    @abstractmethod
    def sparse(self) -> bool:
        """Whether the blocks are sparse. It affects only how work is divided."""

    @abstractmethod
    def reduce(self, function: Callable[[Block], T]) -> T:
        """Apply ``function`` to every block and `add` the results, in row order."""

    @abstractmethod
    def series(self, function: Callable[[Block], Floats], name: str) -> Any:
        """Return one value for each row used, under the frame's index; lazily if the frame is."""


@dataclass(frozen=True)
class MemoryRows(Rows):
    """One block, with the rows' labels and, if some were dropped, their places in the frame."""

    block: Block
    index: pd.Index
    positions: Ints | None = None
    #: Set where ``block.x`` is not a copy.
    guard: MutationGuard | None = None
    in_memory = True

    @property
    def sparse(self) -> bool:
        return self.block.sparse

    def reduce(self, function: Callable[[Block], T]) -> T:
        return function(self.block)

    def series(self, function: Callable[[Block], Floats], name: str) -> pd.Series:
        return pd.Series(function(self.block), index=self.index.view(), name=name, copy=False)


@dataclass(frozen=True)
class _MappedRows(Rows):
    """Blocks that are computed from others on each pass. ``kept`` says which rows remain."""

    rows: Rows
    change: Callable[[Block], Block]
    kept: Callable[[Block], Bools] | None = None
    in_memory = False

    @property
    def sparse(self) -> bool:
        return self.rows.sparse

    def reduce(self, function: Callable[[Block], T]) -> T:
        change = self.change

        def changed(block: Block) -> Any:
            return function(new) if len((new := change(block)).y) else None

        return self.rows.reduce(changed)

    def series(self, function: Callable[[Block], Floats], name: str) -> Any:
        change, kept = self.change, self.kept
        if kept is None:
            return self.rows.series(lambda block: function(change(block)), name)

        def padded(block: Block) -> Floats:
            values = np.full(len(block.y), np.nan)
            if (rows := kept(block)).any():
                values[rows] = function(change(block))
            return values

        return self.rows.series(padded, name).dropna()


def mapped(
    rows: Rows, change: Callable[[Block], Block], kept: Callable[[Block], Bools] | None = None
) -> Rows:
    """The rows with each block changed. A ``change`` that drops rows says which are ``kept``."""
    if not isinstance(rows, MemoryRows):
        return _MappedRows(rows, change, kept)
    block = change(rows.block)
    if kept is not None:
        at = np.flatnonzero(kept(rows.block))
        return MemoryRows(
            block, rows.index[at], at if rows.positions is None else rows.positions[at]
        )
    return replace(rows, block=block, guard=rows.guard if block.x is rows.block.x else None)
