"""Rows with their leverage, absorbed effects included, for the jackknife and its relatives.

Within a cluster the rows are rotated until the cluster's block of the hat matrix is diagonal.
Everything that follows is then the same for clusters as for rows, plus a sum by cluster.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from operator import sub
from typing import Any

import numpy as np

from econreg import parallel
from econreg.inference.jackknife.absorbed import (
    LEVERAGE_ONE,
    SLIGHT,
    Projection,
    RowLeverage,
    cluster_bounds,
    effects_matter,
)
from econreg.inference.jackknife.cluster_cells import Cells
from econreg.inference.jackknife.crossing import CrossedClusters, Part
from econreg.inference.jackknife.rotation import Units, equivalent_rows, rotate
from econreg.inference.jackknife.sparse_clusters import IteratedClusters, equivalent_sparse_rows
from econreg.inference.jackknife.strategy import Strategy
from econreg.inference.regression import Regression
from econreg.lazy import lazy
from econreg.limits import check_size
from econreg.sample.cluster_sums import (
    Grouping,
    by_cluster,
    by_whole_groups,
    cell_products,
    check_table,
    group_chunks,
)
from econreg.sample.combinations import RowSquares
from econreg.sample.passes import Totals, total
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import product, square
from econreg.typing import Bools, Floats, Ints

#: What to add up for some units.
Summand = Callable[[Units], tuple[Any, ...]]

#: A cluster whose leverages add up to less than this is *light*, and may be corrected row by row.
#: All of ``H_gg``'s eigenvalues are then below it, so a standard error moves by under half as much.
LIGHT = 0.005

#: A cluster's leverage is found, and not just bounded, if it may be over `DOMINANT`; or, where it
#: decides whether slight effects count, over `MARKED`, which leaves about 20 degrees of freedom.
DOMINANT, MARKED = 0.2, 0.05

#: Contrasts are far fewer than a cluster's rows, or than the columns, at this many times fewer.
#: Iteration takes some twenty steps for each, and is then quicker than eigenvectors.
FAR_FEWER = 100


@dataclass(frozen=True)
class _Reader:
    """Makes `Units` of a chunk.

    For rows beside absorbed effects, ``inverse_mass`` is that of the largest effect, ``main``.
    With several, ``effects`` gives their leverage. Where ``fitted`` gives the diagonal of ``QQ'``,
    the ``columns`` may be any.
    """

    columns: LinearCombination
    inverse_mass: Floats
    main: int | None = None
    effects: RowLeverage | None = None
    fitted: RowSquares | None = None

    def values(self, chunk: Chunk) -> Floats:
        """``[Q, e]``."""
        return chunk.combine(self.columns, by_row=True)

    def __call__(self, chunk: Chunk, group: Ints | None = None) -> Units:
        values = self.values(chunk)
        q = values[:, :-1]
        h = np.einsum("ij,ij->i", q, q) if self.fitted is None else self.fitted(chunk)
        if self.main is None:
            return Units(values, h, group)
        level = chunk.effect(self.main)
        own = chunk.weights * self.inverse_mass[level]
        if self.effects is None:
            return Units(values, h + own, group, np.sqrt(own), level)
        whole = h + self.effects(chunk, own, h)
        # `between_rows` takes a level's residuals to be as correlated as its effect makes them.
        own *= np.clip((1 - whole + h) / np.maximum(1 - own, 1 - LEVERAGE_ONE), 0.0, 1.0)
        return Units(values, whole, group, np.sqrt(own), level)


class Leverage:
    """The units of a regression, for rows (``way=None``) or for one of the clusters.

    ``power`` is that of the inverse of ``I - H`` which the caller will apply. The rotated rows of
    clusters that are not `LIGHT` are held in ``heavy``; light ones are read on each pass. While the
    clusters are ``unclassified``, the first `collect` finds out which are light, on its way.

    Effects nested in the clusters need no care: their part of ``H_gg`` is orthogonal to all else.
    Where others count, ``projection`` is theirs, and ``cells`` has the clusters that they touch.
    """

    def __init__(
        self, regression: Regression, way: int | None, power: float, strategy: Strategy
    ) -> None:
        self.regression, self.way, self.power, self.strategy = regression, way, power, strategy
        self.sample = sample = regression.sample
        self.clusters = None if way is None else by_cluster(sample, way)
        self.size = 0 if self.clusters is None else self.clusters.size
        self.width = regression.columns.coefs.shape[1]
        self.sparse = sample.stays_sparse(self.width)
        self.heavy, self.cells = list[Units](), list[Cells]()
        self.projection: Projection | None = None
        self.read, self.unclassified = _Reader(regression.columns, np.empty(0)), False
        counted = range(len(sample.layout.effects))
        if way is None:
            if counted:
                self._beside_effects()
            return
        nested = sample.groups.nested(way)
        crossing = [f for f in counted if f not in nested and self.width > 1]
        self.bounds = np.full(self.size, 1.0 if crossing else 0.0)
        if crossing and strategy.skip_slight_effects:
            self.bounds = cluster_bounds(sample, way, crossing, strategy.fewest_bounded_cells)
        # The leverages add up to the width, so only among this many clusters can most be light.
        many = self.size * LIGHT > self.width and self.bounds.min() <= SLIGHT
        self.unclassified = strategy.light_clusters_by_row and many
        if not self.unclassified:
            self._rotate(np.full(self.size, self.width == 1))  # without regressors, all are light

    def _beside_effects(self) -> None:
        effects = self.sample.absorber.equations
        inverse_mass = reciprocal(effects.mass[effects.largest])
        self.read = replace(self.read, inverse_mass=inverse_mass, main=effects.largest)
        if effects.others:
            several = RowLeverage(self.sample, self.strategy)
            self.projection, self.read = several.projection, replace(self.read, effects=several)

    @lazy
    def fitted(self) -> RowSquares:
        """For sparse columns, the diagonal of ``QQ'``."""
        cols, coefs = self.regression.columns
        return self.sample.row_squares(LinearCombination(cols, coefs[:, :-1]))

    def reading(self, coefs: Floats) -> _Reader:
        """For sparse columns: a reader of some combinations of them, in place of ``[Q, e]``."""
        columns = LinearCombination(self.regression.columns.cols, np.ascontiguousarray(coefs))
        return replace(self.read, columns=columns, fitted=self.fitted)

    def check_held(self, rows: int) -> None:
        """Refuse to write out so many rows of a design that fitted only because it is sparse."""
        if self.sparse:
            remedy = "Use cov_type='CR1', which needs no such table."
            check_size(rows, self.width, "The table for the clusters' leverage", remedy)

    def largest_leverage(self) -> float:
        """The largest leverage below 1 in the heavy clusters, or a bound on it."""
        each = (
            part.h.max(initial=part.h_bound, where=part.h < LEVERAGE_ONE) for part in self.heavy
        )
        return max(each, default=0.0)

    def _rotate(self, light: Bools) -> None:
        assert self.way is not None
        crossed = self.bounds > SLIGHT
        self.light, self.unclassified = light & ~crossed, False
        self.heavy = self._without_effects(~light & ~crossed)
        if self.bounds.any():
            # Slight effects can count in a cluster that the regressors give a high leverage.
            tops = np.zeros(self.size)
            for part in self.heavy:
                assert part.group is not None
                np.maximum.at(tops, part.group, part.h)
            dominant = np.flatnonzero(~crossed & effects_matter(self.bounds, tops, 1 - tops))
            if dominant.size:
                self.heavy = [part.without(dominant) for part in self.heavy]
                crossed[dominant] = True
        if crossed.any():
            crossing = CrossedClusters(self.regression, self.way, self.power, self.strategy)
            self.projection = projection = crossing.projection
            # Iteration holds some twenty numbers for each level and cluster.
            few_levels = projection.exact and projection.size <= 20 * self.width
            iterated = self._iterable(crossed & few_levels)
            self.check_held(int(np.minimum(self._counts, 2 * self.width) @ (crossed & ~iterated)))
            parts = crossing.parts(crossed & ~iterated) + self._iterated(iterated, projection)
            for units, cells in parts:
                self.heavy.append(units)
                self.cells.append(cells)

    @property
    def _counts(self) -> Ints:
        """The rows of each cluster."""
        assert self.way is not None
        return self.sample.groups.counts[len(self.sample.layout.effects) + self.way]

    def _iterable(self, wanted: Bools) -> Bools:
        """Those of some clusters for which `IteratedClusters` is the quicker way."""
        fewest = FAR_FEWER * (len(self.regression.contrast) or self.width)
        possible = self.sparse and self.sample.rows.in_memory
        return wanted & (np.minimum(self._counts, self.width) > fewest) & possible

    def _iterated(self, wanted: Bools, projection: Projection | None = None) -> list[Part]:
        assert self.clusters is not None
        if not wanted.any():
            return []
        iterated = IteratedClusters(self.regression, self.power, projection)
        return iterated.parts(self.clusters, wanted)

    def _without_effects(self, wanted: Bools) -> list[Units]:
        """The units of some clusters, for ``H_gg = Q_g Q_g'``."""
        assert self.clusters is not None and self.way is not None
        sample, read, clusters, width = self.sample, self.read, self.clusters, self.width
        counts, iterated = self._counts, self._iterable(wanted)
        wanted, parts = wanted & ~iterated, [[units for units, _ in self._iterated(iterated)]]
        # Only a bound is known of the leverage of rows that are corrected directly. It must be too
        # small to matter to the degrees of freedom, which are fewer than the clusters.
        most = min(clusters.size / 500, MARKED if self.bounds.any() else DOMINANT)
        turn = partial(rotate, most=most if self.power == 1 else 0.0)
        check_table(sample, int(np.minimum(counts, width) @ wanted), width)
        # A cluster with more rows than columns is replaced by its `equivalent_rows`.
        small = wanted & (counts < width * (1 if clusters.size < 200 else 3))
        big = np.flatnonzero(wanted & ~small)
        self.check_held(int(counts @ small + width * len(big)))
        if small.any():
            parts += by_whole_groups(sample, read.values, width, clusters, small, turn)
        if big.size and self.sparse and sample.rows.in_memory:

            def one(pair: tuple[int, Chunk]) -> list[Units]:
                rows = equivalent_sparse_rows(self.regression, pair[1])
                return turn(rows, np.full(len(rows), pair[0]))

            chunks = group_chunks(sample.whole(), clusters, big)
            parts += parallel.run(one, zip(big.tolist(), chunks, strict=True))
        elif big.size:
            number = np.full(clusters.size, -1)
            number[big] = np.arange(len(big))
            cells = Grouping(lambda chunk: number[clusters.codes(chunk)], len(big))
            products = cell_products(sample, read.values, width, cells)

            def some(span: Ints) -> list[Units]:
                return turn(equivalent_rows(products[span]), np.repeat(big[span], width - 1))

            spans = min(len(big), 1 + products.size // 200_000)
            parts += parallel.run(some, np.array_split(np.arange(len(big)), spans))
        return list(chain(*parts))

    def _pass_width(self, width: int) -> int:
        """The width of a pass that makes so many values of each row."""
        read = self.sample.width(self.regression.columns.cols) if self.sparse else self.width
        return read + max(width, read)

    def _as_light(
        self, read: _Reader, function: Summand, wanted: Bools | None, width: int
    ) -> tuple[Floats, Any]:
        """Each cluster's leverage, and ``function`` summed over the rows of those ``wanted``."""
        assert self.clusters is not None
        clusters = self.clusters

        def plain(chunk: Chunk) -> tuple[Totals, Any]:
            some = chunk if wanted is None else chunk.subset(wanted[clusters.codes(chunk)])
            units = read(some, clusters.codes(some))
            # The cap touches only heavy clusters, whose part can then be taken off without loss.
            capped = units._replace(h=np.minimum(units.h, LIGHT))
            return clusters.totals(some, units.h[:, None]), function(capped)

        return self.sample.reduce(plain, self._pass_width(width))

    def _of_light(self, read: _Reader, function: Summand, width: int) -> list[tuple[Any, ...]]:
        """``function`` summed over the light clusters, if there are any."""
        summed = partial(self._as_light, read, function, width=width)
        if self.unclassified:
            traces, sums = summed(None)
            self._rotate(traces[:, 0] < LIGHT)
            if self.light.all():
                return [sums]
            return [tuple(map(sub, sums, summed(~self.light)[1]))]
        return [summed(None if self.light.all() else self.light)[1]]

    def collect(
        self, function: Summand, finish: Callable[[Floats], Any], width: int,
        along: Floats | None = None,
    ) -> tuple[Any, ...]:  # fmt: skip
        """Reduce over all the units.

        ``function`` gives ``width`` values for each row, which are summed by unit and passed to
        ``finish``, and then any totals. For clusters the values may be a pair: the rows and factors
        of `Totals`. It may use the columns of ``Q`` that the estimates depend on, and ``e``; or, if
        ``along`` is given, it gets the units `Units.along` those contrasts.
        """
        read, clusters, count = self.read, self.clusters, len(self.regression.contrast)
        of_held = of_read = function if along is None else lambda u: function(u.along(along))
        has_rows = clusters is None or self.unclassified or self.light.any()
        if self.sparse and has_rows:
            coefs, of_read = self.regression.columns.coefs, function
            read = self.reading(
                coefs[:, [*range(count), -1]] if along is None else product(coefs[:, :count], along)
            )
        held = max(width, read.columns.coefs.shape[1])
        if clusters is None:

            def rows(chunk: Chunk) -> tuple[Any, ...]:
                values, *sums = of_read(read(chunk))
                return finish(values), *sums

            return self.sample.reduce(rows, self._pass_width(held))

        def grouped(summand: Summand, units: Units) -> tuple[Any, ...]:
            values, *sums = summand(units)
            values, factors = values if isinstance(values, tuple) else (values, None)
            assert units.group is not None
            return Totals(units.group, values, clusters.size, factors), *sums

        check_table(self.sample, clusters.size, width)
        light = self._of_light(read, partial(grouped, of_read), held) if has_rows else []
        heavy = partial(grouped, of_held)
        spans = parallel.spans(len(self.heavy), 2) if self.heavy else []
        parts = parallel.run(lambda span: total(map(heavy, self.heavy[span])), spans)
        table, *sums = total(parts + light)
        return finish(table), *sums

    def square(self, factors: Callable[[Units], Floats]) -> Floats:
        """The cross-products of the estimates' columns of ``Q``, with each row times its factor.

        ``factors`` may use the leverage and the residual.
        """
        (cols, coefs), count = self.regression.columns, len(self.regression.contrast)
        if self.clusters is None and self.sample.stays_sparse(count):
            read, q = self.reading(coefs[:, -1:]), LinearCombination(cols, coefs[:, :count])
            return self.sample.combined_products(q, lambda chunk: factors(read(chunk)))

        def sums(units: Units) -> tuple[Floats, Floats]:
            return units.values[:, :0], square(units.values[:, :count] * factors(units)[:, None])

        return self.collect(sums, len, 0)[1]
