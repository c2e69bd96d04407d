"""Rows as the estimators see them: centred, weighted and projected, a piece at a time.

The prepared matrix is never stored. A `RowTransform` holds the small tables that define it, and a
`Chunk` produces any of its columns for a few rows, while those rows are in the processor's cache.
Columns are numbered as in ``Block.x``; the outcome and a column of ones come after them.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from econreg.lazy import lazy
from econreg.sample.rows import Block
from econreg.sample.slopes import add_effects, dummies
from econreg.solvers.products import inner, square, times
from econreg.solvers.rowwise import gather, subtract_groups
from econreg.solvers.sparse_products import add_times
from econreg.typing import Bools, Floats, Ints, Sparse

#: What `Absorber.solve` finds: for each absorbed term, each level's effect on each of some columns.
Effects = tuple[Floats, ...]

#: The most numbers in one of `Chunk.pieces`.
WRITTEN_OUT = 400_000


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


def indicators(codes: Ints, size: int, values: Floats) -> Sparse:
    """A sparse matrix of ``size`` columns, with each row's value in the column of its code."""
    return sparse.csr_array((values, codes, np.arange(len(codes) + 1)), (len(codes), size))


@dataclass(frozen=True)
class RowTransform:
    """Prepares a column as ``sqrt(w) (column - centre - effects) - Q gamma``.

    ``w`` is the weights times ``weight_scale``, which gives them a mean of 1; it is 0 for rows that
    fail ``mask``. ``Q`` is the orthonormal columns ``kept``, and ``gamma`` the slopes on them.
    ``far`` marks the columns of a sparse block whose means are so large that they are written out.
    """

    centre: Floats
    weight_scale: float = 1.0
    effects: Effects = ()
    kept: LinearCombination | None = None
    gamma: Floats | None = None
    mask: Callable[[Chunk], Bools] | None = None
    far: Bools | None = None

    def unprojected(self, combo: LinearCombination) -> LinearCombination:
        """A combination of prepared columns, in terms of those before ``Q`` is projected out."""
        if self.kept is None or self.gamma is None:
            return combo
        on_kept = self.kept.coefs @ (self.gamma[:, combo.cols] @ combo.coefs)
        return combo.minus(self.kept.cols, on_kept)


class Chunk:
    """Some rows of a block, as a `RowTransform` prepares them.

    `take` writes columns out. `combine`, `inner`, `square`, `scored_squares` and `row_squares` give
    products of them, which a `SparseChunk` finds without doing so.
    """

    def __init__(
        self, transform: RowTransform, block: Block, rows: slice | Ints = slice(None),
        memo: dict[Any, Any] | None = None,
    ) -> None:  # fmt: skip
        self.memo = {} if memo is None else memo
        self.transform, self.block, self.rows = transform, block, rows
        self.places: Ints = (
            np.arange(*rows.indices(len(block.y))) if isinstance(rows, slice) else rows
        )

    def __len__(self) -> int:
        return len(self.places)

    def subset(self, which: Ints | Bools | slice) -> Self:
        """Some of these rows, in the order given."""
        return type(self)(self.transform, self.block, self.places[which], self.memo)

    def pieces(self, width: int, fewest: int = 2048) -> Iterator[tuple[slice, Self]]:
        """Runs of the rows, in which so many columns may be written out beside the kept ones."""
        width += 0 if self.transform.gamma is None else len(self.transform.gamma)
        step = max(WRITTEN_OUT // (width + 1), fewest)
        for top in range(0, len(self) or 1, step):
            yield (rows := slice(top, top + step)), self if step >= len(self) else self.subset(rows)

    def cluster(self, which: int) -> Ints:
        return self.block.clusters[which][self.rows]

    def effect(self, which: int) -> Ints:
        return self.block.effects[which][self.rows]

    @property
    def effects(self) -> tuple[Ints, ...]:
        return tuple(codes[self.rows] for codes in self.block.effects)

    @property
    def slopes(self) -> dict[int, Floats]:
        """For the effects that are slopes, the values that their dummies hold in place of 1."""
        return {f: values[self.rows] for f, values in self.block.slopes.items()}

    def with_ones(self, slopes: Sequence[int]) -> Floats:
        """The values of a term's dummies, as columns: ones, and then those of its ``slopes``."""
        values = (self.block.slopes[f][self.rows] for f in slopes)
        return np.column_stack([np.ones(len(self)), *values])

    def times_dummy(self, which: int, values: Floats) -> Floats:
        """Columns times the values of an effect's dummies."""
        slope = self.block.slopes.get(which)
        return values if slope is None else values * slope[self.rows, None]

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
        return self.block.weights is not None or self.transform.mask is not None

    @lazy
    def weights(self) -> Floats:
        given, scale = self.block.weights, self.transform.weight_scale
        weights = np.full(len(self), scale) if given is None else scale * given[self.rows]
        return weights if self.transform.mask is None else weights * self.transform.mask(self)

    @lazy
    def root(self) -> Floats:
        """The square roots of the weights."""
        ones = self.transform.weight_scale == 1 and not self.weighted
        return self.weights if ones else np.sqrt(self.weights)

    @property
    def outcome(self) -> Floats:
        """The outcome as it was given."""
        return self.block.y[self.rows]

    @property
    def offset(self) -> Floats:
        """The offset, which is 0 in a model without one."""
        return np.zeros(len(self)) if self.block.offset is None else self.block.offset[self.rows]

    def raw(self, cols: Ints) -> Floats:
        """Columns as they were given, in a new array."""
        return gather(self.block.x, self.block.y, self.places, cols, np.zeros(len(cols)))

    def centred(self, cols: Ints) -> Floats:
        """Columns less their means: no weights, no projection."""
        return gather(self.block.x, self.block.y, self.places, cols, self.transform.centre[cols])

    def demean(self, values: Floats, effects: Sequence[Floats], cols: Ints | None = None) -> Floats:
        """Subtract each row's effects from ``values``, in place."""
        cols = np.arange(values.shape[1]) if cols is None else cols
        for which, table in enumerate(effects):
            if which in self.block.slopes:
                values -= self.times_dummy(which, table[np.ix_(self.effect(which), cols)])
            else:
                subtract_groups(values, self.effect(which), table, cols)
        return values

    def dummies(self, sizes: Sequence[int]) -> list[Sparse]:
        """For each absorbed term, the weighted columns on which its `Effects` are coefficients."""
        values = (self.times_dummy(f, self.root[:, None])[:, 0] for f in range(len(sizes)))
        return list(map(indicators, self.effects, sizes, values))

    def weigh(self, values: Floats) -> Floats:
        """Scale rows by the roots of their weights, in place."""
        if self.weighted:
            values *= self.root[:, None]
        return values

    def within(self, cols: Ints) -> Floats:
        """Columns less their means and effects, without weights."""
        return self.demean(self.centred(cols), self.transform.effects, cols)

    @lazy
    def kept(self) -> Floats:
        """Orthonormal columns that span what the transform projects out."""
        if self.transform.kept is None:
            return np.empty((len(self), 0))
        return self.weigh(
            times(self.within(self.transform.kept.cols), self.transform.kept.coefs, True)
        )

    def take(self, cols: Ints) -> Floats:
        """Prepared columns, in a new array."""
        return self.prepare(self.centred(cols), cols)

    def prepare(self, values: Floats, cols: Ints) -> Floats:
        """Turn centred columns into prepared ones, in place."""
        self.weigh(self.demean(values, self.transform.effects, cols))
        if self.transform.gamma is not None:
            values -= times(self.kept, self.transform.gamma[:, cols], values.flags.c_contiguous)
        return values

    def combine(self, combo: LinearCombination, by_row: bool = False) -> Floats:
        """Combinations of prepared columns.

        numpy works fastest on results that are laid out by column; sums by group, ``by_row``.
        """
        return times(self.take(combo.cols), combo.coefs, by_row)

    def raw_times(self, combo: LinearCombination) -> Floats:
        """A combination of the regressors as they were given."""
        if not self.block.sparse:
            pieces = self.pieces(len(combo.cols), fewest=512)
            return np.concatenate([piece.raw(combo.cols) @ combo.coefs for _, piece in pieces])
        cols, shape = np.unique(combo.cols), combo.coefs.shape[1:]
        coefs = combo.on(cols).reshape(len(cols), *shape or (1,))
        values = add_times(
            np.zeros((len(self), coefs.shape[1])), self.block.x, self.places, cols, coefs
        )
        return values.reshape(len(self), *shape)

    def inner(self, values: Floats | Sparse, cols: Ints) -> Floats:
        """``values'Z`` for the prepared columns ``Z``. Sparse `indicators` give sums by group."""
        z = self.take(cols)
        return inner(values, z) if isinstance(values, np.ndarray) else values.T @ z

    def square(self, cols: Ints, weights: Floats | None = None) -> Floats:
        """``Z'Z``, or with further ``weights`` that are not negative, ``Z' diag(weights) Z``."""
        z = self.take(cols)
        return square(z if weights is None else z * np.sqrt(weights)[:, None])

    def scored_squares(self, weights: Floats, cols: Ints) -> Floats:
        """The diagonal of `square` under each column of ``weights``."""
        z = self.take(cols)
        z *= z
        return inner(weights, z)

    def row_squares(self, combo: LinearCombination) -> Floats:
        """Each row's sum of squares of some combinations: its leverage, if they are orthonormal."""
        values = self.combine(combo)
        return np.einsum("ij,ij->i", values, values)


@dataclass(frozen=True)
class LinearIndex:
    """``constant + x'b + absorbed effects``, as a function of chunks.

    It holds no rows and ignores a chunk's transform, so it serves under any response and weights.
    """

    slopes: LinearCombination
    constant: float
    effects: Effects

    def __call__(self, chunk: Chunk) -> Floats:
        index = self.constant + chunk.raw_times(self.slopes)
        rows = dummies(chunk.effects, chunk.slopes) if self.effects else ()
        return add_effects(index, self.effects, rows)

    def plus(self, other: LinearIndex, times: float) -> LinearIndex:
        """``self + times * other``."""
        cols, both = stack([self.slopes, other.slopes])
        pairs = zip(self.effects, other.effects, strict=True)
        return LinearIndex(
            LinearCombination(cols, both @ [1.0, times]),
            self.constant + times * other.constant,
            tuple(ours + times * theirs for ours, theirs in pairs),
        )

    def towards(self, other: LinearIndex, step: float) -> LinearIndex:
        """``(1 - step) * self + step * other``, for a damped Newton step."""
        return self.plus(other.plus(self, -1.0), step)
