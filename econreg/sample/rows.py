"""Blocks of rows, and the two things that can be done with them: reduce and map."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

import pandas as pd

from econreg.sample.mutation_guard import MutationGuard
from econreg.typing import Floats, Ints

T = TypeVar("T")


@dataclass(frozen=True)
class Block:
    """Consecutive usable rows: finite, float64, and never empty.

    ``x`` has no intercept column and is contiguous in either order. Weights are positive and
    on any scale. Codes are ``np.intp``, number the labels of the whole sample in sorted order,
    and leave no number unused. ``start`` is the first row's position among the rows used.
    """

    y: Floats
    x: Floats
    weights: Floats | None = None
    clusters: tuple[Ints, ...] = ()
    effects: tuple[Ints, ...] = ()
    time: Ints | None = None
    start: int = 0


def add(left: Any, right: Any) -> Any:
    """Combine two partial results: tuples item by item, and anything else with ``+``."""
    if isinstance(left, tuple):
        return tuple(add(a, b) for a, b in zip(left, right, strict=True))
    return left + right


class Rows(ABC):
    """Where the blocks come from."""

    in_memory: bool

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
    watch: MutationGuard | None = None
    in_memory = True

    def reduce(self, function: Callable[[Block], T]) -> T:
        return function(self.block)

    def series(self, function: Callable[[Block], Floats], name: str) -> pd.Series:
        return pd.Series(function(self.block), index=self.index.view(), name=name, copy=False)
