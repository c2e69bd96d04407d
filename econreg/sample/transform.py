"""Rows as the estimators see them: centred, weighted and projected, a piece at a time.

The prepared matrix is never stored. A `RowTransform` holds the small tables that define it, and a
`Chunk` produces any of its columns for a few rows, while those rows are in the processor's cache.
Columns are numbered as in ``Block.x``; the outcome and a column of ones come after them.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from econreg.lazy import lazy
from econreg.sample.rows import Block
from econreg.solvers.products import times
from econreg.solvers.rowwise import gather, subtract_groups
from econreg.typing import Bools, Floats, Ints


def positions(*parts: Sequence[int] | Ints) -> Ints:
    """Join lists of column numbers into one array."""
    return np.concatenate([np.asarray(part, np.intp) for part in parts])


class LinearCombination(NamedTuple):
    """Linear combinations of columns: ``coefs`` has a row for each of ``cols``."""

    cols: Ints
    coefs: Floats

    @classmethod
    def of(cls, col: int) -> LinearCombination:
        """One column as it is."""
        return cls(positions([col]), np.ones(1))

    def minus(self, cols: Ints, coefs: Floats) -> LinearCombination:
        """This combination less another."""
        return LinearCombination(positions(self.cols, cols), np.concatenate([self.coefs, -coefs]))

    def on(self, cols: Ints) -> Floats:
        """The coefficients, spread over the sorted columns ``cols``."""
        spread = np.zeros((len(cols), *self.coefs.shape[1:]))
        np.add.at(spread, np.searchsorted(cols, self.cols), self.coefs)
        return spread


def stack(combos: Sequence[LinearCombination]) -> LinearCombination:
    """Single combinations, side by side."""
    cols = np.unique(positions(*(combo.cols for combo in combos)))
    return LinearCombination(cols, np.column_stack([combo.on(cols) for combo in combos]))


@dataclass(frozen=True)
class RowTransform:
    """``root * (column - centre - effects) - Q gamma``, where ``Q`` is ``kept``, orthonormal.

    ``unit`` gives the weights a mean of 1. Rows that fail ``mask`` have a weight of 0.
    """

    centre: Floats
    unit: float = 1.0
    tables: tuple[Floats, ...] = ()
    kept: LinearCombination | None = None
    gamma: Floats | None = None
    mask: Callable[[Chunk], Bools] | None = None


class Chunk:
    """Some rows of a block, through a view."""

    def __init__(self, view: RowTransform, block: Block, rows: slice | Ints = slice(None)) -> None:
        self.view, self.block, self.rows = view, block, rows
        self.places: Ints = (
            np.arange(*rows.indices(len(block.y))) if isinstance(rows, slice) else rows
        )

    def __len__(self) -> int:
        return len(self.places)

    def subset(self, which: Ints | Bools) -> Chunk:
        """Some of these rows, in the order given."""
        return Chunk(self.view, self.block, self.places[which])

    def cluster(self, which: int) -> Ints:
        return self.block.clusters[which][self.rows]

    def effect(self, which: int) -> Ints:
        return self.block.effects[which][self.rows]

    @property
    def position(self) -> Ints:
        """Each row's place among all the rows used."""
        return self.places + self.block.start

    @property
    def period(self) -> Ints:
        """Each row's place in time; without a time column, its position."""
        return self.position if self.block.time is None else self.block.time[self.rows]

    @property
    def weighted(self) -> bool:
        return self.block.weights is not None or self.view.mask is not None

    @lazy
    def weights(self) -> Floats:
        given, unit = self.block.weights, self.view.unit
        weights = np.full(len(self), unit) if given is None else unit * given[self.rows]
        return weights if self.view.mask is None else weights * self.view.mask(self)

    @lazy
    def root(self) -> Floats:
        return self.weights if self.view.unit == 1 and not self.weighted else np.sqrt(self.weights)

    def centred(self, cols: Ints) -> Floats:
        """Columns less their means: no weights, no projection."""
        return gather(self.block.x, self.block.y, self.places, cols, self.view.centre[cols])

    def demean(self, values: Floats, tables: Sequence[Floats], cols: Ints | None = None) -> Floats:
        """Subtract each row's effects from ``values``, in place."""
        cols = np.arange(values.shape[1]) if cols is None else cols
        for which, table in enumerate(tables):
            subtract_groups(values, self.effect(which), table, cols)
        return values

    def weigh(self, values: Floats) -> Floats:
        """Scale rows by the roots of their weights, in place."""
        if self.weighted:
            values *= self.root[:, None]
        return values

    def within(self, cols: Ints) -> Floats:
        """Columns less their means and effects, without weights."""
        return self.demean(self.centred(cols), self.view.tables, cols)

    @lazy
    def kept(self) -> Floats:
        """Orthonormal columns that span what the view projects out."""
        if self.view.kept is None:
            return np.empty((len(self), 0))
        return self.weigh(times(self.within(self.view.kept.cols), self.view.kept.coefs, True))

    def take(self, cols: Ints) -> Floats:
        """Prepared columns, in a new array."""
        return self.prepare(self.centred(cols), cols)

    def prepare(self, values: Floats, cols: Ints) -> Floats:
        """Turn centred columns into prepared ones, in place."""
        self.weigh(self.demean(values, self.view.tables, cols))
        if self.view.gamma is not None:
            values -= times(self.kept, self.view.gamma[:, cols], values.flags.c_contiguous)
        return values

    def combine(self, combo: LinearCombination, by_row: bool = False) -> Floats:
        """Combinations of prepared columns.

        numpy works fastest on results that are laid out by column; sums by group, ``by_row``.
        """
        return times(self.take(combo.cols), combo.coefs, by_row)
