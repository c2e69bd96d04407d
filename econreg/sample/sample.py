"""The sample: the estimators' only way to the rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from econreg import parallel
from econreg.errors import EconregError
from econreg.lazy import Cache, lazy
from econreg.limits import check_size
from econreg.sample.absorber import Absorber, check_room, level_sums, level_weights
from econreg.sample.combinations import FEW_COMBINATIONS, RowSquares, combined_square
from econreg.sample.dropping import remainder
from econreg.sample.group_counts import GroupCounts
from econreg.sample.layout import Layout
from econreg.sample.normal_equations import NormalEquations
from econreg.sample.passes import (
    Joined,
    Pass,
    Square,
    Totals,
    chunk_rows,
    filled,
    group_sums,
    total,
)
from econreg.sample.rows import Block, MemoryRows, Rows, joined, mapped, part_of
from econreg.sample.sparse_chunk import chunk_of
from econreg.sample.square_factor import SquareFactor
from econreg.sample.transform import (
    Chunk,
    Effects,
    LinearCombination,
    LinearIndex,
    RowTransform,
    positions,
)
from econreg.solvers.moments import Moments
from econreg.solvers.products import column_squares, inner, mirror
from econreg.typing import Bools, Floats, Ints

#: Up to this many columns, all cross-products are formed at once and kept.
NARROW = 240

#: The same for sparse columns, whose cross-products cost little but their memory: 128 MB.
SPARSE_NARROW = 4000

#: What a sparse row counts as, in columns, when chunks are sized.
SPARSE_WIDTH = 8

#: Values beyond this, or within its inverse, leave no room for sums of their squares.
EXTREME = 1e145


def _moments(block: Block, known: Moments | None = None) -> Moments:
    x = known or Moments.of(block.x, block.weights)
    return x.beside(Moments.of(np.ascontiguousarray(block.y)[:, None], block.weights))


def _plain_squares(chunk: Chunk, cols: Ints) -> Floats:
    return chunk.scored_squares(np.ones((len(chunk), 1)), cols)[0]


def _partition_totals(block: Block, effects: dict[str, int]) -> tuple[Moments, Any]:
    with parallel.alone():  # the scheduler has its own use for the other cores
        return _moments(block), level_weights(block, effects)


def _check_square(width: int) -> None:
    remedy = "Use a lasso or an elastic net, which need none, or absorb factors with many levels."
    check_size(width, width, "The matrix of the columns' cross-products", remedy)


def _both(first: Callable[[Chunk], Bools], second: Callable[[Chunk], Bools], chunk: Chunk) -> Bools:
    return first(chunk) & second(chunk)


@dataclass(frozen=True)
class _Largest:
    """A number that a reduction takes the maximum of."""

    value: int

    def __add__(self, other: _Largest) -> _Largest:
        return _Largest(max(self.value, other.value))


class Prepared(NamedTuple):
    """What a sample is given, and does not work out, if it is a part or a projection of another."""

    moments: Moments
    transform: RowTransform
    floor: Floats
    nobs: int
    n_clusters: int
    periods: int
    depth: int
    gram: Floats | None = None


class Sample:
    """Rows, centred and with their effects removed, to reduce functions over.

    ``groups``, ``absorber`` and ``prepared`` are for a sample that is made from another, and shares
    its codes, its weights too, or all its rows.

    Attributes
    ----------
    y, one, every
        The numbers of the outcome's column, of the column of ones, and of all the columns.
    centred
        Whether means are removed, for an intercept or for absorbed effects.
    depth
        How many times the rows were restricted, so that folds within a fold are dealt afresh.
    """

    def __init__(
        self, rows: Rows, layout: Layout, groups: GroupCounts | None = None,
        absorber: Absorber | None = None, prepared: Prepared | None = None,
    ) -> None:  # fmt: skip
        if groups is None:
            check_room(layout)
        self.rows, self.layout, self.groups = rows, layout, groups or GroupCounts(rows, layout)
        self.y, self.one = len(layout.names), len(layout.names) + 1
        self.every = np.arange(self.one + 1)
        self.centred = layout.intercept is not None or bool(layout.effects)
        self.nobs, self.periods, self.depth = layout.nobs, layout.periods, 0
        self.n_clusters = min(layout.clusters.values(), default=0)
        self._absorber, self._prepared = absorber, prepared
        self._gram = None if prepared is None else prepared.gram
        self._partials: dict[tuple[int, ...], Sample] = Cache()
        if prepared is not None:
            self.nobs, self.n_clusters = prepared.nobs, prepared.n_clusters
            self.periods, self.depth = prepared.periods, prepared.depth

    def check_unchanged(self) -> None:
        """Refuse to go on with data that the user has since written to."""
        if isinstance(self.rows, MemoryRows) and self.rows.guard is not None:
            self.rows.guard.check()

    def _pass(
        self,
        transform: RowTransform,
        function: Callable[[Chunk], Any],
        rows: int,
        grain: int = 2000,
    ) -> Any:
        self.check_unchanged()
        if self.rows.in_memory:
            return self.rows.reduce(Pass(transform, function, rows, True, grain))
        return filled(self.rows.reduce(Pass(transform, function, rows, False)))

    def reduce(self, function: Callable[[Chunk], Any], width: int, rows: int = 0) -> Any:
        """Add up ``function`` over chunks, sized for it to work on ``width`` columns.

        The function must not hold the sample: with Dask it is sent to where the rows are.
        """
        return self._pass(self.transform, function, max(rows, chunk_rows(width)))

    def reduce_squares(self, function: Callable[[Chunk], Any], width: int) -> Any:
        """`reduce` for `SparseChunk.square`, in few chunks, since each costs a whole matrix."""
        return self._pass(self.transform, function, self.layout.nobs, max(width**2 // 16, 2000))

    def mapping(self, function: Callable[[Chunk], Any], width: int) -> Joined:
        """A function of blocks that gives ``function``'s values for every row."""
        return Joined(self.transform, function, chunk_rows(width), self.rows.in_memory)

    def whole(self) -> Chunk:
        """All the rows as one chunk, for data in memory."""
        assert isinstance(self.rows, MemoryRows)
        self.check_unchanged()
        return chunk_of(self.transform, self.rows.block)

    def width(self, cols: Ints) -> int:
        """The width to `reduce` with, if these columns are multiplied but never taken."""
        if not self.rows.sparse:
            return len(cols)
        gamma = self.transform.gamma
        return min(len(cols), SPARSE_WIDTH) + (0 if gamma is None else len(gamma))

    def batches(self, cols: Ints) -> list[Ints]:
        """Columns in groups that are each worth a pass; with Dask, passes are what costs."""
        return np.array_split(cols, max(1, len(cols) // 1000) if self.rows.in_memory else 1)

    def _refuse(self, cols: Ints, faulty: Bools, size: str) -> None:
        if faulty.any():
            name = (*self.layout.names, self.layout.endog)[cols[faulty.argmax()]]
            raise EconregError(
                f"{name!r} holds values too {size} to square. Rescale it, or set codes for "
                "missing values to NaN."
            )

    def _check_squares(self, cols: Ints, squares: Floats) -> None:
        """Refuse a column whose sum of squares overflows, or underflows to look like a constant."""
        self._refuse(cols, ~(squares < 1e300), "large")
        level = np.abs(self.means[cols])
        self._refuse(cols, (squares < EXTREME**-2) & (level > 0) & (level < 1 / EXTREME), "small")

    @lazy
    def _first_pass(self) -> tuple[Moments, Any]:
        """The columns' moments, and the `level_weights` unless an absorber was given."""
        self.check_unchanged()
        effects = self.layout.effects if self._absorber is None else {}
        if isinstance(self.rows, MemoryRows):
            block, guard = self.rows.block, self.rows.guard
            moments = _moments(block, guard.moments if guard and block.weights is None else None)
            weights = level_weights(block, effects)
        else:  # passes are what costs, so the groups are counted in this one
            totals = partial(_partition_totals, effects=effects)
            moments, weights = self.groups.count_beside(self.rows, totals)
        usable = (np.abs(moments.mean) < EXTREME) & (moments.squares / moments.weight < EXTREME**2)
        self._refuse(self.every, ~usable, "large")
        return moments, weights

    @property
    def _moments(self) -> Moments:
        return self._first_pass[0] if self._prepared is None else self._prepared.moments

    @lazy
    def means(self) -> Floats:
        return np.append(self._moments.mean, 0.0)

    @lazy
    def _centring(self) -> RowTransform:
        """The transform that only weighs and centres."""
        moments, centre, far = self._moments, self.means * self.centred, None
        if self.rows.sparse:
            far = centre**2 > 4 * np.append(moments.squares / moments.weight, 0.0)
        return RowTransform(centre, self.layout.nobs / moments.weight, far=far)

    @lazy
    def absorber(self) -> Absorber:
        if self._absorber is not None:
            return self._absorber
        weighted = self.layout.weights is not None
        return Absorber.of(self.groups, self._first_pass[1], self._centring.weight_scale, weighted)

    def absorb(self, values: Callable[[Chunk], Floats], width: int) -> Effects:
        """The effects on some columns, given unweighted, for `Chunk.demean`."""
        if not (sizes := list(self.layout.effects.values())):
            return ()
        sums = self._pass(
            self._centring, lambda c: level_sums(c, values(c), sizes), chunk_rows(width)
        )
        return self.absorber.solve(sums)

    def _sparse_level_sums(self, transform: RowTransform) -> Effects:
        """The `level_sums` of every sparse column, as ``transform`` prepares it."""
        every, sizes = self.every, list(self.layout.effects.values())
        remedy = "Use fewer columns, or coarser effects."
        check_size(sum(sizes), len(every), "The table of the columns' absorbed effects", remedy)

        def sums(chunk: Chunk) -> tuple[Totals, ...]:
            return tuple(group_sums(chunk, dummies, every) for dummies in chunk.dummies(sizes))

        return self._pass(transform, sums, chunk_rows(SPARSE_WIDTH) + 4 * sum(sizes))

    @lazy
    def transform(self) -> RowTransform:
        """How a chunk prepares the columns."""
        if self._prepared is not None:
            return self._prepared.transform
        every, not_ones = self.every, self.every != self.one
        if self.rows.sparse and self.layout.effects:
            effects = self.absorber.solve(self._sparse_level_sums(self._centring))
        else:
            effects = self.absorb(lambda chunk: chunk.centred(every), len(every))
        return replace(self._centring, effects=tuple(table * not_ones for table in effects))

    @lazy
    def floor(self) -> Floats:
        """For each column, the length of the rounding that its preparation may have left."""
        if self._prepared is not None:
            return self._prepared.floor
        effects = self.transform.effects
        floor = 4e-15 * np.sqrt(self.nobs) * np.abs(self.transform.centre)
        # One effect is a mean by level; several are solved for by iteration, to fewer digits.
        floor += (1e-13 if len(effects) == 1 else 1e-10) * self.absorber.lengths(effects)
        if self.layout.rounding:  # float32 columns were rounded before they came here
            moments = self._moments
            lengths = np.sqrt(self.nobs * (moments.squares / moments.weight + moments.mean**2))
            floor[: self.y] += lengths[: self.y] * self.layout.rounding
        return floor

    @property
    def total_squares(self) -> float:
        """The outcome's weighted sum of squares about its mean."""
        return float(self._moments.squares[self.y] * self._centring.weight_scale)

    @property
    def df_absorbed(self) -> int:
        """The coefficients that centring stands for."""
        return self.absorber.rank if self.layout.effects else int(self.centred)

    @property
    def df_unpenalized(self) -> int:
        """The coefficients that centring and projection stand for."""
        return self.df_absorbed + (0 if self.transform.gamma is None else len(self.transform.gamma))

    @property
    def has_gram(self) -> bool:
        """Whether all cross-products are at hand."""
        return self._gram is not None

    @property
    def holds_gram(self) -> bool:
        """Whether all cross-products are at hand, or cheap enough to be the way to any."""
        narrow = max(NARROW, min(SPARSE_NARROW, self.nobs) * self.rows.sparse)
        return self.has_gram or self.y <= narrow or not self.rows.in_memory

    def products(self, values: Callable[[Chunk], Floats], width: int) -> Floats:
        """The cross-products of some columns."""
        _check_square(width)
        if self.rows.in_memory and self.nobs < 4 * parallel.workers() * width:
            # A total for each thread would rival the data, so they share each chunk's instead.
            whole, step = self.whole(), max(chunk_rows(width), 4096)
            pieces = (whole.places[top : top + step] for top in range(0, len(whole), step))
            products = total(Square(values(whole.subset(rows))) for rows in pieces)
        else:
            products = self.reduce(lambda chunk: Square(values(chunk)), width)
        mirror(products := np.require(products, requirements=["C", "W"]))
        return products

    def stays_sparse(self, count: int) -> bool:
        """Whether so many combinations of the columns are better not written out."""
        return self.rows.sparse and count > FEW_COMBINATIONS

    def combined_products(
        self, combos: LinearCombination, scores: Callable[[Chunk], Floats] | None = None
    ) -> Floats:
        """The cross-products of some combinations of columns, with each row times its score."""

        def values(chunk: Chunk) -> Floats:
            found = chunk.combine(combos)
            return found if scores is None else found * scores(chunk)[:, None]

        def square(chunk: Chunk) -> Floats:
            return combined_square(chunk, combos, None if scores is None else scores(chunk) ** 2)

        if not self.stays_sparse(combos.coefs.shape[1]):
            return self.products(values, len(combos.cols))
        _check_square(len(combos.cols))
        if self.rows.in_memory:  # each chunk costs products of whole matrices
            return square(self.whole())
        return self.reduce(square, 0, rows=self.layout.nobs)

    def row_squares(self, combos: LinearCombination) -> RowSquares:
        """Each row's sum of squares of some combinations, for several passes over sparse rows."""
        return RowSquares(combos, self.whole().row_squares(combos) if self.rows.in_memory else None)

    @property
    def gram(self) -> Floats:
        """The cross-products of all the columns. A caller that has them already may set them."""
        if self._gram is None:
            self._gram = self._cross(self.every)
        return self._gram

    @gram.setter
    def gram(self, products: Floats) -> None:
        self._gram = products

    def _row_products(self, cols: Ints) -> Floats:
        """The cross-products of some columns, summed over the rows."""
        if not self.rows.sparse:
            return self.products(lambda chunk: chunk.take(cols), len(cols))
        _check_square(len(cols))
        return self.reduce_squares(lambda chunk: chunk.square(cols), len(cols))

    def _cross(self, cols: Ints) -> Floats:
        products = self._row_products(cols)
        self._check_squares(cols, products.diagonal())
        return products

    def cross(self, cols: Ints) -> Floats:
        """The cross-products of some of the columns."""
        return self.gram[cols[:, None], cols] if self.holds_gram else self._cross(cols)

    def sweep(self, function: Callable[[Chunk, Floats], Floats], cols: Ints) -> Floats:
        """Sum ``function(chunk, columns)``, whose last axis follows the columns."""

        def batch(some: Ints) -> Floats:
            return self.reduce(lambda chunk: function(chunk, chunk.take(some)), len(some))

        return np.concatenate([batch(some) for some in self.batches(cols)], axis=-1)

    def by_column(
        self, function: Callable[[Chunk, Ints], Floats], cols: Ints, count: int
    ) -> Floats:
        """Sum ``function(chunk, cols)``, which multiplies columns by ``count`` others.

        As in `sweep`, the last axis follows the columns; but sparse ones are not written out.
        """
        rows = 4 * sum(self.layout.effects.values()) * self.rows.sparse  # a chunk reads every level

        def batch(some: Ints) -> Floats:
            width = self.width(some) + count * self.rows.sparse
            return self.reduce(lambda chunk: function(chunk, some), width, rows)

        batches = [cols] if self.rows.sparse else self.batches(cols)
        return np.concatenate([batch(some) for some in batches], axis=-1)

    def inner(self, combos: LinearCombination, cols: Ints) -> Floats:
        """The product of each of some combinations with each of some columns."""
        count = combos.coefs.shape[1]
        return self.by_column(lambda c, some: c.inner(c.combine(combos), some), cols, count)

    def scored_squares(self, residuals: LinearCombination, cols: Ints) -> Floats:
        """For each residual, each column's sum of squares when its rows are multiplied by it."""

        def sums(chunk: Chunk, some: Ints) -> Floats:
            return chunk.scored_squares(chunk.combine(residuals) ** 2, some)

        return self.by_column(sums, cols, residuals.coefs.shape[1])

    @lazy
    def lengths(self) -> Floats:
        """The length of each column; exactly 0 for one that is only rounding."""
        transform = self.transform
        only_centred = not transform.effects and transform.gamma is None and transform.mask is None
        if self.centred and only_centred:
            squares = np.append(self._moments.squares * transform.weight_scale, self.nobs)
        elif self.holds_gram:
            squares = self.gram.diagonal()
        elif self.rows.sparse:
            squares = self.by_column(_plain_squares, self.every, 1)
        else:
            squares = self.sweep(lambda _, x: column_squares(x), self.every)
        self._check_squares(self.every, squares)
        return np.where(squares > self.floor**2, np.sqrt(squares), 0.0)

    def _as_prepared(self, transform: RowTransform, floor: Floats) -> Prepared:
        return Prepared(
            self._moments, transform, floor, self.nobs, self.n_clusters, self.periods, self.depth
        )

    def _through(self, transform: RowTransform, floor: Floats) -> Sample:
        prepared = self._as_prepared(transform, floor)
        return Sample(self.rows, self.layout, self.groups, self.absorber, prepared)

    @property
    def unabsorbed(self) -> Sample:
        """The sample with its effects left in, for passes that need not wait to solve for them."""
        if self._prepared is not None or not self.layout.effects:
            return self
        return self._through(self._centring, np.zeros(len(self.every)))

    def partial(self, keep: Sequence[int] | Ints) -> Sample:
        """The sample with the columns ``keep`` partialled out of all (Frisch, Waugh and Lovell)."""
        key = tuple(int(col) for col in keep)
        if key and key not in self._partials:
            cols = np.unique(positions(key))
            space = SquareFactor(cols, self.cross(cols), self.floor[cols], self.combined_products)
            kept = LinearCombination(cols, space.orthonormalize(space.selection(key))[1])
            if space.well_conditioned and self.holds_gram:
                gamma = kept.coefs.T @ self.gram[kept.cols]
            else:
                gamma = self.inner(kept, self.every)
            slopes = np.abs(kept.coefs @ gamma)
            floor = self.floor + space.floor @ slopes + 2e-11 * np.linalg.norm(gamma, axis=0)
            transform = replace(self.transform, kept=kept, gamma=gamma)
            self._partials[key] = self._through(transform, floor)
        return self._partials[key] if key else self

    def net_of(self, kept: LinearCombination) -> Sample:
        """Each column ``x`` becomes ``x - KK'x``. The columns ``K`` may be shrunk, as a ridge's."""
        gamma = self.inner(kept, self.every)
        floor = self.floor + 1e-9 * np.linalg.norm(gamma, axis=0)
        return self._through(replace(self.transform, kept=kept, gamma=gamma), floor)

    def unprojected(self, combo: LinearCombination) -> LinearCombination:
        """A combination of partialled columns, in terms of the columns before `partial`."""
        return self.transform.unprojected(combo)

    def restrict(self, mask: Callable[[Chunk], Bools], products: Floats | None = None) -> Sample:
        """A training set: the rows that pass ``mask``, with means or effects removed anew.

        The other rows stay, with a weight of 0, so codes and positions do not change; for inference
        use `dropping`. ``products`` may give the rows' part of `gram`, which saves reading them.
        """
        clusters, every = list(self.layout.clusters.values()), self.every
        mask = mask if self.transform.mask is None else partial(_both, self.transform.mask, mask)

        def counts(chunk: Chunk) -> tuple[Any, ...]:
            inside = mask(chunk)
            seen = (
                Totals(chunk.cluster(i), inside[:, None].astype(float), n)
                for i, n in enumerate(clusters)
            )
            return (
                inside.sum(),
                chunk.weights @ inside,
                _Largest(int(chunk.period[inside].max(initial=0))),
                *seen,
            )

        def summed(chunk: Chunk, cols: Ints) -> Floats:
            return chunk.inner((chunk.root * mask(chunk))[:, None], cols)[0]

        if products is not None:
            counted, sums = self.reduce(counts, 4), products[self.one]
        elif self.rows.in_memory:
            counted, sums = self.reduce(counts, 4), self.by_column(summed, every, 1)
        else:
            counted, sums = self.reduce(lambda c: (counts(c), summed(c, every)), self.width(every))
        count, weight, last, *seen = counted
        shift = np.zeros(len(every))
        if self.layout.intercept is not None:
            shift[: self.one] = sums[: self.one] / weight
        transform = replace(
            self.transform,
            centre=self.transform.centre + shift,
            mask=mask,
            weight_scale=self.transform.weight_scale * count / weight,
        )
        absorber, by_level, changes = self._absorb_again(transform)
        effects = tuple(map(np.add, transform.effects, changes))
        floor = self.floor + 1e-13 * np.abs(sums) / np.sqrt(weight)
        floor += 1e-10 * absorber.lengths(changes)
        gram = None
        if products is not None:
            gram = (products - np.outer(shift, shift) * weight) * (count / weight)
            gram -= sum(map(inner, by_level, changes))
            if self.centred:
                gram[self.one, : self.one] = gram[: self.one, self.one] = 0.0
            if not (gram.diagonal() >= products.diagonal() * count / weight / 8).all():
                gram = None  # the subtraction has lost digits, so the rows will be read
            else:
                self._check_squares(every, gram.diagonal())
        prepared = self._as_prepared(replace(transform, effects=effects), floor)._replace(
            nobs=int(count),
            n_clusters=min((int(np.count_nonzero(table)) for table in seen), default=0),
            periods=min(self.periods, last.value + 1),
            depth=self.depth + 1,
            gram=gram,
        )
        return Sample(self.rows, self.layout, self.groups, absorber, prepared)

    def _absorb_again(self, masked: RowTransform) -> tuple[Absorber, Effects, Effects]:
        """The absorber of some rows, their `level_sums`, and the change in the effects.

        What was removed from a level's rows came partly from those now left out, so a model that
        learned from them would have seen the held-out errors with their signs turned.
        """
        sizes, every = list(self.layout.effects.values()), self.every
        if not sizes:
            return self.absorber, (), ()

        def equations(block: Block) -> NormalEquations:
            return NormalEquations.of(
                block.effects, sizes, Chunk(masked, block).weights, block.slopes
            )

        def totals(chunk: Chunk) -> tuple[Totals, ...]:
            return level_sums(chunk, chunk.within(every) * (every != every[-1]), sizes)

        absorber = Absorber(self.groups, self.rows.reduce(equations), weighted=False)
        if self.rows.sparse:
            sums = tuple(each * (every != self.one) for each in self._sparse_level_sums(masked))
        else:
            sums = self._pass(masked, totals, chunk_rows(len(every)))
        return absorber, sums, absorber.solve(sums)

    def held_out(self, mask: Callable[[Chunk], Bools], weight_scale: float) -> Sample:
        """Some rows, as this sample's centring, effects and projection leave them."""
        transform = replace(self.transform, mask=mask, weight_scale=weight_scale)
        return self._through(transform, self.floor)

    def with_codes(self, change: Callable[[Block], Block]) -> Sample:
        """The same sample, with blocks to which ``change`` has added a grouping of its own."""
        prepared = self._as_prepared(self.transform, self.floor)._replace(gram=self._gram)
        return Sample(mapped(self.rows, change), self.layout, self.groups, self.absorber, prepared)

    def derive(
        self, combos: Callable[[Chunk], Floats], names: Sequence[str], width: int,
        beside: Sequence[int] | Ints = (),
    ) -> Sample:  # fmt: skip
        """A sample of new columns, the outcome last, with these rows' weights and groups.

        The regressors ``beside`` come first, as they were given. Sparse ones stay sparse.
        """
        values = self.mapping(combos, width)

        def change(old: Block) -> Block:
            new, cols = values(old), positions(beside)
            return replace(old, x=joined(old.x, cols, new[:, :-1]), y=new[:, -1].copy())

        return self._with_columns(change, names)

    def narrowed(self, cols: Ints) -> Sample:
        """A sample of some of the regressors as they were given, and the same outcome."""
        self.check_unchanged()
        names = [self.layout.names[col] for col in cols.tolist()]
        return self._with_columns(lambda old: replace(old, x=part_of(old.x, cols=cols)), names)

    def _with_columns(self, change: Callable[[Block], Block], names: Sequence[str]) -> Sample:
        layout = replace(
            self.layout, names=tuple(names), keep=(), treatment=(), instruments=(), rounding=()
        )
        return Sample(mapped(self.rows, change), layout, self.groups, self.absorber)

    def with_response(
        self, y: Callable[[Chunk], Floats], weights: Callable[[Chunk], Floats]
    ) -> Sample:
        """The same regressors and groups under a new outcome and new weights.

        Means and effects are solved for again; the groups are not counted again. Both functions
        give a value for each row of one of this sample's chunks. The weights must be positive, and
        replace the old ones, so multiply by `Chunk.weights` to keep those. They should not
        `Chunk.take` many sparse columns.

        With Dask the functions run on every pass. So an iteration should start each step from its
        first sample, and carry its progress in a `LinearIndex`. A training set stays restricted to
        its rows; `partial` comes afterwards.
        """
        return self.with_response_and_weights(lambda chunk: (y(chunk), weights(chunk)))

    def with_response_and_weights(self, both: Callable[[Chunk], tuple[Floats, Floats]]) -> Sample:
        """`with_response`, where one function gives the two."""
        assert self.transform.kept is None
        mask, unmasked = self.transform.mask, replace(self.transform, mask=None)
        rows = chunk_rows(self.width(self.every))
        pieces = Pass(unmasked, lambda chunk: [both(chunk)], rows, self.rows.in_memory)

        def change(block: Block) -> Block:
            outcome, new_weights = map(np.concatenate, zip(*pieces(block), strict=True))
            return replace(block, y=outcome, weights=new_weights)

        self.check_unchanged()
        layout = replace(self.layout, weights=self.layout.weights or "working weights")
        other = Sample(mapped(self.rows, change), layout, self.groups)
        return other if mask is None else other.restrict(mask)

    def fitted_index(self, resid: LinearCombination) -> LinearIndex:
        """The fitted values, effects included, of the fit whose residual is ``resid``."""
        cols, coefs = self.unprojected(resid)
        regressors = cols != self.y
        return LinearIndex(
            LinearCombination(cols[regressors], -coefs[regressors]),
            float(self.transform.centre[cols] @ coefs),
            tuple(table[:, cols] @ coefs for table in self.transform.effects),
        )

    def dropping(self, rows: Callable[[Chunk], Bools]) -> tuple[Sample, tuple[Ints, ...]]:
        """The sample without some rows, as if they had not been supplied; and its levels' codes.

        Levels and clusters that lose all their rows are gone, and the rest are numbered anew. The
        second value has, for each effect, the code that each remaining level has in this sample.
        """
        assert self.transform.kept is None and self.transform.mask is None
        self.check_unchanged()
        kept = self.mapping(lambda chunk: ~rows(chunk), self.width(self.every))
        rest = remainder(self.rows, self.layout, kept)
        return Sample(rest.rows, rest.layout), rest.levels
