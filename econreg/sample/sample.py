"""The sample: the estimators' only way to the rows."""

from __future__ import annotations

import copy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from econreg import parallel
from econreg.errors import EconregError
from econreg.lazy import Cache, lazy
from econreg.sample.absorber import Effects, tabulate
from econreg.sample.census import Census
from econreg.sample.group_counts import Groups
from econreg.sample.layout import Layout
from econreg.sample.passes import Joined, Pass, Square, Totals, chunk_rows, filled, total
from econreg.sample.rows import Block, MemoryRows, Rows
from econreg.sample.transform import Chunk, LinearCombination, RowTransform, positions
from econreg.solvers.moments import Moments
from econreg.solvers.products import column_squares, inner, mirror
from econreg.typing import Bools, Floats, Ints

T = TypeVar("T")

#: Up to this many columns, all cross-products are formed at once and kept.
NARROW = 240

#: Values beyond this, or within its inverse, leave no room for sums of their squares.
EXTREME = 1e145


def _moments(block: Block, known: Moments | None = None) -> Moments:
    x = known or Moments.of(block.x, block.weights)
    return x.beside(Moments.of(np.ascontiguousarray(block.y)[:, None], block.weights))


def _partition_moments(block: Block) -> Moments:
    with parallel.alone():  # the scheduler has its own use for the other cores
        return _moments(block)


def _both(first: Callable[[Chunk], Bools], second: Callable[[Chunk], Bools], chunk: Chunk) -> Bools:
    return first(chunk) & second(chunk)


@dataclass(frozen=True)
class _Largest:
    """A number that a reduction takes the maximum of."""

    value: int

    def __add__(self, other: _Largest) -> _Largest:
        return _Largest(max(self.value, other.value))


class Sample:
    """Rows, centred and with their effects removed, to reduce functions over.

    Attributes
    ----------
    y, one
        The numbers of the outcome's column and of the column of ones.
    centred
        Whether means are removed, for an intercept or for absorbed effects.
    depth
        How many times the rows were restricted, so that folds within a fold are dealt afresh.
    """

    def __init__(self, rows: Rows, layout: Layout) -> None:
        self.rows, self.layout, self.nobs = rows, layout, layout.nobs
        self.y, self.one = len(layout.names), len(layout.names) + 1
        self.every = np.arange(self.one + 1)
        self.centred = layout.intercept is not None or bool(layout.effects)
        self.n_clusters = min(layout.clusters.values(), default=0)
        self.periods, self.depth = layout.periods, 0
        self.groups = (Groups if rows.in_memory else Census)(rows, layout)
        self._partials: dict[tuple[int, ...], Sample] = Cache()

    def check_unchanged(self) -> None:
        """Refuse to go on with data that the user has since written to."""
        if isinstance(self.rows, MemoryRows) and self.rows.watch is not None:
            self.rows.watch.check()

    def _pass(self, view: RowTransform, function: Callable[[Chunk], Any], rows: int) -> Any:
        self.check_unchanged()
        if self.rows.in_memory:
            return self.rows.reduce(Pass(view, function, rows, True))
        return filled(self.rows.reduce(Pass(view, function, rows, False)))

    def reduce(self, function: Callable[[Chunk], Any], width: int, rows: int = 0) -> Any:
        """Add up ``function`` over chunks, sized for it to work on ``width`` columns.

        The function must not hold the sample: with Dask it is sent to where the rows are.
        """
        return self._pass(self.view, function, max(rows, chunk_rows(width)))

    def mapping(self, function: Callable[[Chunk], Floats], width: int) -> Joined:
        """A function of blocks that gives ``function``'s values for every row."""
        return Joined(self.view, function, chunk_rows(width), self.rows.in_memory)

    def whole(self) -> Chunk:
        """All the rows as one chunk, for data in memory."""
        assert isinstance(self.rows, MemoryRows)
        self.check_unchanged()
        return Chunk(self.view, self.rows.block)

    def batches(self, cols: Ints) -> list[Ints]:
        """Columns in groups that are each worth a pass; with Dask, passes are what costs."""
        return np.array_split(cols, max(1, len(cols) // 1000 * self.rows.in_memory))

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
    def _moments(self) -> Moments:
        self.check_unchanged()
        if isinstance(self.rows, MemoryRows):
            block, watch = self.rows.block, self.rows.watch
            moments = _moments(block, watch.moments if watch and block.weights is None else None)
        elif isinstance(self.groups, Census) and self.groups.rows is self.rows:
            moments = self.groups.beside(_partition_moments)
        else:
            moments = self.rows.reduce(_partition_moments)
        usable = (np.abs(moments.mean) < EXTREME) & (moments.squares / moments.weight < EXTREME**2)
        self._refuse(self.every, ~usable, "large")
        return moments

    @lazy
    def means(self) -> Floats:
        return np.append(self._moments.mean, 0.0)

    @lazy
    def _plain(self) -> RowTransform:
        """The view that only weighs and centres."""
        return RowTransform(self.means * self.centred, self.layout.nobs / self._moments.weight)

    @lazy
    def effects(self) -> Effects:
        sizes, unit = list(self.layout.effects.values()), self._plain.unit
        if isinstance(self.groups, Census):
            return self.groups.effects(unit)
        return Effects(
            *self.rows.reduce(partial(tabulate, sizes=sizes, unit=unit)) if sizes else ((), ())
        )

    def absorb(self, values: Callable[[Chunk], Floats], width: int) -> tuple[Floats, ...]:
        """The effects on some columns, given unweighted, for `Chunk.demean`."""
        sizes = list(self.layout.effects.values())

        def sums(chunk: Chunk) -> tuple[Totals, ...]:
            weighted = values(chunk)
            if chunk.weighted:
                weighted = weighted * chunk.weights[:, None]
            return tuple(Totals(chunk.effect(f), weighted, size) for f, size in enumerate(sizes))

        if not sizes:
            return ()
        return self.effects.solve(self._pass(self._plain, sums, chunk_rows(width)))

    @lazy
    def view(self) -> RowTransform:
        every, mask = self.every, self.every != self.one
        tables = self.absorb(lambda chunk: chunk.centred(every), len(every))
        return replace(self._plain, tables=tuple(table * mask for table in tables))

    @lazy
    def floor(self) -> Floats:
        """For each column, the length of the rounding that its preparation may have left."""
        floor = 4e-15 * np.sqrt(self.nobs) * np.abs(self.view.centre)
        for mass, table in zip(self.effects.mass, self.view.tables, strict=True):
            floor += (1e-13 if len(self.view.tables) == 1 else 1e-10) * np.sqrt(mass @ table**2)
        if self.layout.rounding:  # float32 columns were rounded before they came here
            moments = self._moments
            lengths = np.sqrt(self.nobs * (moments.squares / moments.weight + moments.mean**2))
            floor[: self.y] += lengths[: self.y] * self.layout.rounding
        return floor

    @property
    def total_squares(self) -> float:
        """The outcome's weighted sum of squares about its mean."""
        return float(self._moments.squares[self.y] * self._plain.unit)

    @property
    def df_absorbed(self) -> int:
        """The coefficients that centring stands for."""
        if not self.layout.effects:
            return int(self.centred)
        return self.groups.rank(self.effects) if self.view.mask is None else self.effects.rank

    @property
    def df_unpenalized(self) -> int:
        """The coefficients that centring and projection stand for."""
        return self.df_absorbed + (0 if self.view.gamma is None else len(self.view.gamma))

    @property
    def has_gram(self) -> bool:
        """Whether all cross-products are at hand."""
        return "gram" in vars(self)

    @property
    def holds_gram(self) -> bool:
        """Whether all cross-products are at hand, or cheap enough to be the way to any."""
        return self.has_gram or self.y <= NARROW or not self.rows.in_memory

    def products(self, values: Callable[[Chunk], Floats], width: int) -> Floats:
        """The cross-products of some columns."""
        if self.rows.in_memory and self.nobs < 4 * parallel.workers() * width:
            # A total for each thread would rival the data, so they share each chunk's instead.
            whole, step = self.whole(), max(chunk_rows(width), min(self.nobs // 4, 1024))
            pieces = (whole.places[top : top + step] for top in range(0, len(whole), step))
            products = total(Square(values(whole.subset(rows))) for rows in pieces)
        else:
            products = self.reduce(lambda chunk: Square(values(chunk)), width)
        mirror(products := np.require(products, requirements=["C", "W"]))
        return products

    @lazy
    def gram(self) -> Floats:
        """The cross-products of all the columns."""
        return self._cross(self.every)

    def _cross(self, cols: Ints) -> Floats:
        products = self.products(lambda chunk: chunk.take(cols), len(cols))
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

    def scored_squares(self, residuals: LinearCombination, cols: Ints) -> Floats:
        """For each residual, each column's sum of squares when its rows are multiplied by it."""
        view = self.view
        if (
            self.rows.in_memory
            and not view.tables
            and view.gamma is None
            and residuals.coefs.shape[1] == 1
        ):
            # Columns that are only centred need not be made: these are moments of the raw ones.
            chunk = self.whole()
            e = self.mapping(lambda some: some.combine(residuals), len(residuals.cols))(chunk.block)
            moments = Moments.of(chunk.block.x, e[:, 0] ** 2 * chunk.weights)
            gaps = moments.mean[cols] - view.centre[cols]
            return (moments.squares[cols] + moments.weight * gaps**2)[None]

        def sums(chunk: Chunk, x: Floats) -> Floats:
            x *= x
            return inner(chunk.combine(residuals) ** 2, x)

        return self.sweep(sums, cols)

    @lazy
    def lengths(self) -> Floats:
        """The length of each column; exactly 0 for one that is only rounding."""
        view = self.view
        if self.centred and not view.tables and view.gamma is None and view.mask is None:
            squares = np.append(self._moments.squares * view.unit, self.nobs)
        elif self.holds_gram:
            squares = self.gram.diagonal()
        else:
            squares = self.sweep(lambda _, x: column_squares(x), self.every)
        self._check_squares(self.every, squares)
        return np.where(squares > self.floor**2, np.sqrt(squares), 0.0)

    def _through(self, view: RowTransform, floor: Floats) -> Sample:
        other = copy.copy(self)
        for name in ("gram", "lengths"):
            other.__dict__.pop(name, None)
        other.__dict__.update(view=view, floor=floor, _partials=Cache())
        return other

    def partial(self, keep: Sequence[int] | Ints) -> Sample:
        """The sample with the columns ``keep`` projected out of all."""
        from econreg.sample.column_factor import ColumnFactor

        key = tuple(int(col) for col in keep)
        if key and key not in self._partials:
            space = ColumnFactor(self, positions(key))
            kept = LinearCombination(space.cols, space.orthonormalize(space.unit(key))[1])
            if space.well_conditioned and self.holds_gram:
                gamma = kept.coefs.T @ self.gram[kept.cols]
            else:
                gamma = self.sweep(lambda chunk, x: inner(chunk.combine(kept), x), self.every)
            slopes = np.abs(kept.coefs @ gamma)
            floor = self.floor + space.floor @ slopes + 2e-11 * np.linalg.norm(gamma, axis=0)
            self._partials[key] = self._through(replace(self.view, kept=kept, gamma=gamma), floor)
        return self._partials[key] if key else self

    def less(self, kept: LinearCombination) -> Sample:
        """The sample with ``KK'`` times each column taken from it, for the columns ``K``."""
        gamma = self.sweep(lambda chunk, x: inner(chunk.combine(kept), x), self.every)
        floor = self.floor + 1e-9 * np.linalg.norm(gamma, axis=0)
        return self._through(replace(self.view, kept=kept, gamma=gamma), floor)

    def restrict(self, mask: Callable[[Chunk], Bools], products: Floats | None = None) -> Sample:
        """The rows that pass ``mask``, with their means or their effects removed anew.

        ``products`` may give those rows' part of `gram`, which saves reading them.
        """
        clusters, every = list(self.layout.clusters.values()), self.every
        mask = mask if self.view.mask is None else partial(_both, self.view.mask, mask)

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

        def summed(chunk: Chunk, x: Floats) -> Floats:
            return (chunk.root * mask(chunk)) @ x

        if products is not None:
            counted, sums = self.reduce(counts, 4), products[self.one]
        elif self.rows.in_memory:
            counted, sums = self.reduce(counts, 4), self.sweep(summed, every)
        else:
            counted, sums = self.reduce(lambda c: (counts(c), summed(c, c.take(every))), len(every))
        count, weight, last, *seen = counted
        shift = sums / weight * (self.layout.intercept is not None) * (self.every != self.one)
        centre = self.view.centre + shift
        view = replace(self.view, centre=centre, mask=mask, unit=self.view.unit * count / weight)
        other = self._through(view, self.floor + 1e-13 * np.abs(sums) / np.sqrt(weight))
        other.nobs, other.depth = int(count), self.depth + 1
        other.n_clusters = min((int(np.count_nonzero(table)) for table in seen), default=0)
        other.periods = min(self.periods, last.value + 1)
        taken = other._absorb_again() if self.layout.effects else []
        if products is not None:
            gram = (products - np.outer(shift, shift) * weight) * (count / weight)
            gram -= sum(inner(sums, table) for sums, table in taken)
            if self.centred:
                gram[self.one, : self.one] = gram[: self.one, self.one] = 0.0
            if (gram.diagonal() >= products.diagonal() * count / weight / 8).all():
                self._check_squares(every, gram.diagonal())  # or else digits were lost
                vars(other)["gram"] = gram
        return other

    def _absorb_again(self) -> list[tuple[Floats, Floats]]:
        """Fit the effects to the rows that the view's mask leaves. Give the sums and the change.

        What was removed from a level's rows came partly from those now left out, so a model that
        learned from them would have seen the held-out errors with their signs turned.
        """
        sizes, every, view = list(self.layout.effects.values()), self.every, self.view

        def level_sums(chunk: Chunk) -> tuple[Totals, ...]:
            values = chunk.within(every) * chunk.weights[:, None] * (every != every[-1])
            return tuple(Totals(chunk.effect(f), values, size) for f, size in enumerate(sizes))

        def cells(block: Block) -> tuple[Any, ...]:
            return tabulate(replace(block, weights=Chunk(view, block).weights), sizes, 1.0)

        effects, sums = Effects(*self.rows.reduce(cells)), self.reduce(level_sums, len(every))
        changes = effects.solve(sums)
        tables = tuple(old + change for old, change in zip(view.tables, changes, strict=True))
        noise = sum(np.sqrt(m @ change**2) for m, change in zip(effects.mass, changes, strict=True))
        vars(self).update(
            effects=effects, view=replace(view, tables=tables), floor=self.floor + 1e-10 * noise
        )
        return list(zip(sums, changes, strict=True))

    def over(self, mask: Callable[[Chunk], Bools], unit: float) -> Sample:
        """Some rows, as this sample's centring, effects and projection leave them."""
        return self._through(replace(self.view, mask=mask, unit=unit), self.floor)

    def lift(self, combo: LinearCombination) -> LinearCombination:
        """A combination of projected columns, in terms of the columns before projection."""
        kept, gamma = self.view.kept, self.view.gamma
        if kept is None or gamma is None:
            return combo
        return combo.minus(kept.cols, kept.coefs @ (gamma[:, combo.cols] @ combo.coefs))

    def derive(self, combos: Callable[[Chunk], Floats], names: Sequence[str], width: int) -> Sample:
        """A sample of new columns, the outcome last, with these rows' weights and groups."""
        values = self.mapping(combos, width)

        def block(old: Block) -> Block:
            new = values(old)
            return replace(old, x=np.asfortranarray(new[:, :-1]), y=new[:, -1].copy())

        layout = replace(self.layout, names=tuple(names), keep=(), treatment=(), instruments=())
        rows, layout = mapped(self.rows, block), replace(layout, rounding=())
        other = Sample(replace(rows, watch=None) if isinstance(rows, MemoryRows) else rows, layout)
        other.__dict__.update(effects=self.effects, groups=self.groups)
        return other


def mapped(rows: Rows, change: Callable[[Block], Block]) -> Rows:
    """The same rows, with each block changed."""
    if isinstance(rows, MemoryRows):
        return replace(rows, block=change(rows.block))
    return _Mapped(rows, change)


class _Mapped(Rows):
    """Blocks that are computed from others each time that they are needed."""

    in_memory = False

    def __init__(self, rows: Rows, change: Callable[[Block], Block]) -> None:
        self.rows, self.change = rows, change

    def reduce(self, function: Callable[[Block], T]) -> T:
        change = self.change
        return self.rows.reduce(lambda block: function(change(block)))

    def series(self, function: Callable[[Block], Floats], name: str) -> Any:
        change = self.change
        return self.rows.series(lambda block: function(change(block)), name)
