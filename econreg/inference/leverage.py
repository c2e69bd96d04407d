"""Rows with their leverage, absorbed effects included, for the jackknife and its relatives.

Within a cluster the rows are rotated until the cluster's block of the hat matrix is diagonal.
Everything that follows is then the same for clusters as for rows, plus a sum by cluster.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import sub
from typing import Any

import numpy as np

from econreg import parallel
from econreg.design.chunks import Totals, total
from econreg.design.sample import Sample
from econreg.design.scores import Grouping, by_cluster, by_whole_groups, cell_products, check_table
from econreg.design.view import Chunk, Combo
from econreg.inference.absorbed import HIGHEST, WHOLE, Cells, Stretch, written_out
from econreg.inference.deletion import Deletions
from econreg.inference.regression import Regression
from econreg.inference.rotation import Units, rotate, stand_ins
from econreg.solvers.whiten import leverages
from econreg.typing import Bools, Floats, Ints

#: What to add up for some units, given the leverage that counts as 1.
Summand = Callable[..., tuple[Any, ...]]

#: In a sample this large, clusters whose leverages add up to less than `LIGHT` are not rotated.
#: That moves a standard error by less than half of `LIGHT`, and as a rule by far less.
LARGE, LIGHT = 50_000, 0.005

#: Outer effects are written out if that makes no more than `SMALL` numbers, if their cells hold
#: more than `CROWDED` of a level, or beside fewer than `FEW` clusters; but never if they have more
#: than `MOST_LEVELS` levels. Elsewhere the approximation moved intervals by at most 0.25%.
SMALL, CROWDED, FEW, MOST_LEVELS = 4_000_000, 0.09, 40, 1000

#: Up to this many clusters, the largest outer effect can be exact without being written out.
SWAPPED = 200

#: Outer effects are also written out beside a cluster of this leverage, which magnifies any error.
DOMINANT = 0.2

#: Effects too large to write out are then fitted again without each cluster of leverage `MARKED`:
#: at most `FEW` of them, and at most `REFITTED` divided by the regressors. Where two effects have
#: over `LINKED` levels each, no cluster's approximation is good, so fewer than `FEW` all count.
MARKED, REFITTED, LINKED = 0.1, 4000, 200


@dataclass(frozen=True)
class _Reader:
    """Makes `Units` of a chunk.

    Outer effects come as ``tables`` that extend ``Q``; or else as ``stretches`` for clusters, and
    as ``cells`` for rows. ``deletions`` replace some stretched clusters. ``inverse_mass`` is that
    of the effect ``main``, a residual below ``rounding`` is 0, and a leverage of ``ceiling`` is 1.
    """

    columns: Combo
    main: int | None
    inverse_mass: Floats
    rounding: float
    tables: tuple[Floats, ...] = ()
    stretches: tuple[Stretch, ...] = ()
    cells: tuple[Cells, ...] = ()
    deletions: Deletions | None = None
    ceiling: float = WHOLE

    @property
    def largest(self) -> Stretch | None:
        """The stretch, if it is exact because all the other effects are in ``tables``."""
        return next((each for each in self.stretches if each.reach is not None), None)

    @property
    def width(self) -> int:
        return self.columns.coefs.shape[1] + (self.tables[0].shape[1] if self.tables else 0)

    def values(self, chunk: Chunk) -> Floats:
        """``[Q, e]``."""
        values = chunk.combine(self.columns, by_row=True)
        if self.tables:
            extra = np.zeros((len(chunk), self.tables[0].shape[1]))
            chunk.weigh(chunk.demean(extra, self.tables))
            values = np.hstack([values[:, :-1], extra, values[:, -1:]])
        for stretch in self.stretches:
            stretch.apply(chunk, values)
        return values

    def __call__(self, chunk: Chunk, group: Ints | None = None) -> Units:
        values, h = self.values(chunk), np.empty(len(chunk))
        leverages(values, h)
        if self.main is None:
            return Units(values, h, group)
        level = chunk.effect(self.main)
        own = chunk.weights * self.inverse_mass[level]
        left = 1 - own
        for cells in self.cells:
            if not cells.slight:
                left *= 1 - cells.row_share(chunk)
        if self.cells:
            # An approximation cannot tell a leverage of 1, but the residual, which vanishes, can.
            exact = (h > left / 4) & (np.abs(values[:, -1]) <= self.rounding)
            h = np.where(exact, left, np.minimum(h, HIGHEST * left))
        return Units(values, h + (1 - left), group, np.sqrt(own), level)


def _crowded(cells: Iterable[Cells]) -> bool:
    return sum(each.crowding for each in cells) > CROWDED


def _affordable(sample: Sample, levels: int, clusters: Grouping | None) -> bool:
    """Whether so many dummies can be written out in seconds, and in a few hundred megabytes."""
    held = sum(sample.layout.effects.values())
    if clusters is not None:
        held = max(held, min(sample.nobs, clusters.size * levels))
    return levels <= MOST_LEVELS and levels * held <= 5e7 and sample.nobs * levels**2 <= 2e11


def _swappable(
    sample: Sample, levels: int, width: int, clusters: Grouping | None, needed: bool
) -> bool:
    """Whether `Stretch.exact`, with ``width`` numbers for each cell, is cheap.

    If it is ``needed``, because the other ways are worse, it may be dearer.
    """
    if clusters is None or clusters.size > SWAPPED:
        return False
    cells = clusters.size * levels
    held = max(cells, min(cells, sample.nobs) * width)
    if needed:
        return held <= 2e7 and _affordable(sample, width, clusters)
    return held <= 5e6 and width <= 250


def _reader(
    regression: Regression, way: int | None, power: float, exact: bool, swap: bool = True
) -> _Reader:
    """Choose how the absorbed effects enter; with ``exact``, exactly wherever they can.

    With ``swap``, all effects but the largest outer one are written out, if they are fewer columns.
    """
    sample, effects, columns = regression.sample, regression.sample.effects, regression.columns
    sizes, clusters = [len(mass) for mass in effects.mass], None
    read = _Reader(columns, None, np.empty(0), 1e-7 * np.sqrt(regression.rss / sample.nobs))
    if not sizes:
        return read
    if way is None:
        inner = [effects.largest]
        read = replace(read, main=inner[0], inverse_mass=1 / effects.mass[inner[0]])
    else:
        inner, clusters = sample.groups.nested(way), by_cluster(sample, way)
    outer = [f for f in range(len(sizes)) if f not in inner]
    if not outer:
        return read
    levels = sum(sizes[f] for f in outer)
    main = max(outer, key=sizes.__getitem__)
    rest = sum(sizes) - sizes[main]
    affordable = _affordable(sample, levels, clusters)
    swap &= power == 1 and rest < levels
    swap &= _swappable(sample, sizes[main], rest + read.width, clusters, exact or affordable)
    affordable |= swap
    exact |= sample.nobs * levels <= SMALL or (clusters is not None and clusters.size < FEW)
    wanted = affordable and exact
    own = next((f for f in inner if clusters is None or sizes[f] == clusters.size), None)
    cells = () if wanted else tuple(Cells.of(sample, f, own, way) for f in outer)
    if wanted or (affordable and _crowded(cells)):
        if not swap or way is None:
            return replace(read, tables=written_out(effects, inner, outer))
        others = [f for f in range(len(sizes)) if f != main]
        read = replace(read, tables=written_out(effects, [main], others) if others else ())
        return replace(read, stretches=(Stretch.exact(sample, read.values, read.width, main, way),))
    if clusters is None:
        return replace(read, cells=cells)
    stretches = (Stretch.of(sample, read.values, read.width, each, -power / 2) for each in cells)
    return replace(read, stretches=tuple(stretches), ceiling=0.95)  # they blur a leverage of 1


class Leverage:
    """The units of a regression, for rows (``way=None``) or for one of the clusters.

    ``power`` is that of the inverse of ``I - H`` which the caller will apply. Clusters that are
    ``unsorted`` are mostly light; the first `collect` finds out which, on its way.
    """

    def __init__(self, regression: Regression, way: int | None, power: float) -> None:
        self.regression, self.sample, self.way = regression, regression.sample, way
        self.power = power
        self.clusters = None if way is None else by_cluster(self.sample, way)
        self.size = 0 if self.clusters is None else self.clusters.size
        self._use(_reader(regression, way, power, exact=False))

    def _use(self, read: _Reader) -> None:
        self.read, self.heavy = read, list[Units]()
        self.unsorted = self.sample.nobs >= LARGE and self.size * LIGHT > self.width
        if self.size and not self.unsorted:
            self._rotate(np.full(self.size, self.width == 1))  # without regressors, all are light

    @property
    def width(self) -> int:
        return self.read.width

    def top(self, below: float = np.inf) -> float:
        """The largest leverage in the heavy clusters, or a bound on it."""
        each = (part.h.max(initial=part.hidden, where=part.h < below) for part in self.heavy)
        top, stretch = max(each, default=0.0), self.read.largest
        return top + (1 - top) * stretch.top if stretch else top

    def _rotate(self, light: Bools) -> None:
        assert self.clusters is not None and self.way is not None
        sample, read, clusters, width = self.sample, self.read, self.clusters, self.width
        self.light, self.unsorted = light, False
        counts = sample.groups.counts[len(sample.layout.effects) + self.way]
        # Only a bound is known of the leverage of rows that are corrected directly. It must be too
        # small to matter to the degrees of freedom, which are fewer than the clusters.
        crowded = _crowded(each.cells for each in read.stretches) and not read.largest
        most = min(clusters.size / 500, MARKED if crowded else DOMINANT)
        turn = partial(rotate, most=most * (self.power == 1))
        check_table(sample, int(np.minimum(counts, width) @ ~self.light), width)
        small = ~self.light & (counts < width * (1 if clusters.size < 200 else 3))
        big = np.flatnonzero(~self.light & ~small)
        parts: list[list[Units]] = []
        if small.any():
            parts += by_whole_groups(sample, read.values, width, clusters, small, turn)
        if big.size:
            number = np.full(clusters.size, -1)
            number[big] = np.arange(len(big))
            cells = Grouping(lambda chunk: number[clusters.codes(chunk)], len(big))
            products = cell_products(sample, read.values, width, cells)

            def some(span: Ints) -> list[Units]:
                return turn(stand_ins(products[span]), np.repeat(big[span], width - 1))

            spans = min(len(big), 1 + products.size // 200_000)
            parts += parallel.run(some, np.array_split(np.arange(len(big)), spans))
        self.heavy = list(chain(*parts))
        dominated = bool(read.stretches) and not read.largest and self.top() > DOMINANT
        if dominated or (read.largest and self._pins_a_regressor()):
            exact = _reader(self.regression, self.way, self.power, True, swap=not read.largest)
            if exact.tables or exact.largest:
                self._use(exact)
                return
        if (crowded or dominated) and self.power == 1:
            self._refit()

    def _refit(self) -> None:
        """Make the clusters of the highest leverage exact. A leverage of 1 is known already."""
        assert self.way is not None
        tops, ceiling = np.zeros(self.size), self.read.ceiling
        for part in self.heavy:
            assert part.group is not None
            np.maximum.at(tops, part.group, part.h * (part.h < ceiling))
        linked = sum(size > LINKED for size in self.sample.layout.effects.values()) > 1
        marked = np.flatnonzero((tops > MARKED) | (~self.light & linked & (self.size < FEW)))
        chosen = marked[np.argsort(-tops[marked])[: min(FEW, REFITTED // self.width)]]
        if chosen.size:
            plain = replace(self.read, stretches=())
            exact = Deletions.of(self.sample, plain.values, self.width, self.way, chosen)
            self.heavy = [part.without(chosen) for part in self.heavy]
            ceiling = WHOLE if self.top() < ceiling and len(chosen) == len(marked) else ceiling
            self.heavy.append(exact.units)
            self.read = replace(self.read, deletions=exact, ceiling=ceiling)

    def _pins_a_regressor(self) -> bool:
        """Whether a leverage of 1 needs the pseudo-inverse, which a stretch would distort."""
        m = len(self.regression.contrast)
        return any(np.sum(part.q[part.h >= WHOLE, :m] ** 2) > 1e-10 for part in self.heavy)

    def _as_light(self, function: Summand, wanted: Bools | None, width: int) -> tuple[Floats, Any]:
        """Each cluster's leverage, and ``function`` summed over the rows of those ``wanted``."""
        assert self.clusters is not None
        read, clusters = self.read, self.clusters

        def plain(chunk: Chunk) -> tuple[Totals, Any]:
            some = chunk if wanted is None else chunk.subset(wanted[clusters.codes(chunk)])
            units = read(some, clusters.codes(some))
            # The cap touches only heavy clusters, whose part can then be taken off without loss.
            capped = units._replace(h=np.minimum(units.h, LIGHT))
            return clusters.totals(some, units.h[:, None]), function(capped, read.ceiling)

        return self.sample.reduce(plain, self.width + max(width, self.width))

    def _of_light(self, function: Summand, width: int) -> list[tuple[Any, ...]]:
        """``function`` summed over the light clusters, if there are any."""
        while self.unsorted:
            read, (traces, sums) = self.read, self._as_light(function, None, width)
            self._rotate(traces[:, 0] < LIGHT)
            if self.read is read and self.light.all():
                return [sums]
            if self.read is read:
                return [tuple(map(sub, sums, self._as_light(function, ~self.light, width)[1]))]
        if not self.light.any():
            return []
        return [self._as_light(function, None if self.light.all() else self.light, width)[1]]

    def collect(
        self, function: Summand, finish: Callable[[Floats], Any], width: int
    ) -> tuple[Any, ...]:
        """``function`` gives values by unit, which go by cluster to ``finish``, and then sums.

        For clusters the values may be a pair: the rows and factors of `Totals`.
        """
        read, clusters = self.read, self.clusters
        if clusters is None:

            def rows(chunk: Chunk) -> tuple[Any, ...]:
                values, *sums = function(read(chunk), read.ceiling)
                return finish(values), *sums

            return self.sample.reduce(rows, self.width + max(width, self.width))

        def grouped(units: Units, ceiling: float) -> tuple[Any, ...]:
            values, *sums = function(units, ceiling)
            values, factors = values if isinstance(values, tuple) else (values, None)
            assert units.group is not None
            return Totals(units.group, values, clusters.size, factors), *sums

        check_table(self.sample, clusters.size, width)
        light = self._of_light(grouped, width)
        spans = parallel.spans(len(self.heavy), 2) if self.heavy else []
        each = partial(grouped, ceiling=self.read.ceiling)
        parts = parallel.run(lambda span: total(map(each, self.heavy[span])), spans)
        table, *sums = total(parts + light)
        return finish(table), *sums
