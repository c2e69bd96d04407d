"""Clusters as few rows that keep all their cross-products, with each other and with the dummies.

Rows that share the cluster and all their levels form a *cell*, and the dummies see only its sum. So
a large cluster becomes a row for each cell, and a few that stand in for the variation within cells.
Absorbed slopes see the rows themselves, so beside those each row is a cell.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from econreg import parallel
from econreg.inference.jackknife.absorbed import Projection
from econreg.inference.jackknife.rotation import principal_rows
from econreg.sample.cluster_sums import (
    Grouping,
    by_cluster,
    by_whole_groups,
    cell_products,
    check_cells,
)
from econreg.sample.group_counts import CLUSTERS_AND_EFFECTS, CellTable
from econreg.sample.passes import Totals, chunk_rows
from econreg.sample.rows import Block
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.elimination import NULL, used_columns
from econreg.solvers.problem import reciprocal
from econreg.typing import Bools, Floats, Ints

T = TypeVar("T")


class Cells(NamedTuple):
    """Rows sorted by cluster, with their weighted `Projection.dummies`."""

    values: Floats
    group: Ints
    dummies: Any

    def at(self, rows: Any) -> Cells:
        return Cells(self.values[rows], self.group[rows], self.dummies[rows])

    @classmethod
    def join(cls, parts: list[Cells]) -> Cells:
        values, group, dummies = zip(*parts, strict=True)
        stacked = sparse.csr_array(sparse.vstack(dummies, format="csr"))
        return cls(np.concatenate(values), np.concatenate(group), stacked)


def _keys(block: Block, way: int, effects: list[int], shape: list[int], wanted: Bools) -> CellTable:
    """The sorted numbers of the cells of the ``wanted`` clusters."""
    keys = np.ravel_multi_index((block.clusters[way], *(block.effects[f] for f in effects)), shape)
    keys = np.sort(keys[wanted[block.clusters[way]]])
    return CellTable(keys[np.diff(keys, prepend=-1) > 0], *CLUSTERS_AND_EFFECTS)


class CellReader:
    """Reads the clusters of one ``way`` as `Cells` of the ``columns`` ``[Q, e]``."""

    def __init__(
        self, sample: Sample, columns: LinearCombination, way: int, projection: Projection
    ) -> None:
        self.sample, self.way, self.projection = sample, way, projection
        self.values = partial(Chunk.combine, combo=columns, by_row=True)
        self.width, self.sizes = columns.coefs.shape[1], list(sample.layout.effects.values())

    def each(self, wanted: Bools, function: Callable[[Cells], T]) -> list[T]:
        """``function`` of the ``wanted`` clusters, a few at a time."""
        sample, width, values = self.sample, self.width, self.values
        effects, slopes = range(len(self.sizes)), sample.layout.slopes
        counts = sample.groups.counts[len(effects) + self.way]
        numbered = math.prod([len(wanted), *self.sizes]) < 2**62 and not slopes
        big = wanted & (counts > max(2 * width, 32)) & numbered  # smaller ones would not shrink
        small, found = wanted & ~big, list[T]()
        check_cells(sample, int(counts @ small + width * big.sum()), width)

        def rows(chunk: Chunk) -> Floats:
            return np.column_stack(
                [values(chunk), chunk.root, *chunk.effects, *chunk.slopes.values()]
            )

        def from_rows(some: Floats, group: Ints) -> T:
            codes, held = np.split(some[:, width + 1 :].T, [len(effects)])
            levels, by = (
                dict(enumerate(codes.astype(np.intp))),
                dict(zip(slopes, held, strict=True)),
            )
            return function(self._cells(some[:, :width], group, levels, some[:, width], by))

        held = width + 16  # the numbers that a row takes, with its dummies
        if small.any():
            clusters = by_cluster(sample, self.way)
            found += by_whole_groups(sample, rows, held, clusters, small, from_rows)
        if big.any():
            cells = self._reduced(big)
            cuts = np.searchsorted(cells.group, cells.group[:: chunk_rows(held)])
            spans = [slice(*ends) for ends in pairwise(np.unique([*cuts, len(cells.group)]))]
            found += parallel.run(lambda span: function(cells.at(span)), spans)
        return found

    def _cells(
        self, values: Floats, group: Ints, levels: dict[int, Ints], root: Floats,
        slopes: dict[int, Floats],
    ) -> Cells:  # fmt: skip
        cells = Cells(values, group, self.projection.dummies(levels, root, slopes))
        if len(levels) < len(self.sizes):
            return cells
        # A cell that holds a whole level has a leverage of 1 and sums of 0: it adds nothing.
        mass = self.sample.absorber.equations.mass
        plain = [f for f in levels if f not in slopes]
        whole = np.any([root**2 > (1 - 1e-13) * mass[f][levels[f]] for f in plain], axis=0)
        return cells.at(np.flatnonzero(~whole)) if whole.any() else cells

    def _by_level(self, clusters: int) -> bool:
        """Whether many levels of the largest effect lie in each cluster, beside few of the others.

        That is so for people in states, beside years. Cells would be as many as the rows, so
        `_net_of_largest` serves instead, at a cost in the square of the other levels.
        """
        main, nested = self.projection.main, self.sample.groups.nested(self.way)
        met = sum(self.sizes[f] / (clusters if f in nested else 1) for f in self.projection.others)
        several = main in nested and self.sizes[main] > clusters
        return several and clusters * met**2 <= 10 * self.sample.nobs

    def _reduced(self, wanted: Bools) -> Cells:
        sample, width, values, way = self.sample, self.width, self.values, self.way
        by_level = self._by_level(len(wanted))
        effects = self.projection.others if by_level else list(range(len(self.sizes)))
        shape = [len(wanted), *(self.sizes[f] for f in effects)]
        find = partial(_keys, way=way, effects=effects, shape=shape, wanted=wanted)
        keys = sample.rows.reduce(find).cells
        check_cells(sample, len(keys), width + 1)

        def sums(chunk: Chunk) -> Totals:
            chunk = chunk if wanted.all() else chunk.subset(wanted[chunk.cluster(way)])
            codes = np.ravel_multi_index((chunk.cluster(way), *map(chunk.effect, effects)), shape)
            rows = chunk.weigh(np.column_stack([values(chunk), chunk.root]))
            return Totals(np.searchsorted(keys, codes), rows, len(keys))

        table, (group, *levels) = sample.reduce(sums, width + 1), np.unravel_index(keys, shape)
        root, big = np.sqrt(table[:, -1]), np.flatnonzero(wanted)
        means = table[:, :-1] * reciprocal(root)[:, None]
        cells = self._cells(means, group, dict(zip(effects, levels, strict=True)), root, {})
        if by_level:
            cells = self._net_of_largest(cells, big)

        number = np.where(wanted, np.cumsum(wanted) - 1, -1)
        clusters = Grouping(lambda chunk: number[chunk.cluster(way)], len(big))
        within = cell_products(sample, values, width, clusters)
        pieces = np.split(cells.values, np.searchsorted(cells.group, big[1:]))
        for products, some in zip(within, pieces, strict=True):
            products -= some.T @ some
        rows, squares, _ = principal_rows(within[:, :-1])
        owner = big[np.nonzero(squares)[0]]
        none = sparse.csr_array((len(owner), cells.dummies.shape[1]))
        cells = Cells.join([cells, Cells(rows[squares > 0], owner, none)])
        return cells.at(np.argsort(cells.group, kind="stable"))

    def _net_of_largest(self, cells: Cells, clusters: Ints) -> Cells:
        """From cells that ignore a nested largest effect, rows for the dummies net of it.

        In a cluster, those have the cross-products ``R'R``, which the effects' tables give, and
        the same products ``s`` with ``[Q, e]`` as before. So the rows are ``R`` and ``R^-T s``.
        """
        projection, way, main = self.projection, self.way, self.projection.main
        size, mass = self.sizes[main], self.sample.absorber.equations.mass[main]

        def owners(chunk: Chunk) -> Totals:
            codes = np.column_stack([chunk.cluster(way), np.ones(len(chunk))])
            return Totals(chunk.effect(main), codes, size)

        sums = self.sample.reduce(owners, 4)
        order = np.argsort(owner := sums[:, 0] / sums[:, 1], kind="stable")
        means = (sparse.diags_array(np.sqrt(mass), format="csr") @ projection.means)[order]

        def one(cluster: int) -> Cells:
            some = cells.at(slice(*np.searchsorted(cells.group, [cluster, cluster + 1])))
            dummies, levels = used_columns(some.dummies)
            own = means[slice(*np.searchsorted(owner, [cluster, cluster + 1]))][:, levels]
            products = (dummies.T @ dummies).toarray()
            length = np.sqrt(products.diagonal())
            cosines = (products - (own.T @ own).toarray()) / length / length[:, None]
            squares, axes = np.linalg.eigh(cosines)
            root, axes = np.sqrt(squares[squares > NULL])[:, None], axes[:, squares > NULL].T
            at = (np.tile(levels, len(root)), np.arange(len(root) + 1) * len(levels))
            shape = (len(root), cells.dummies.shape[1])
            rows = sparse.csr_array(((root * axes * length).ravel(), *at), shape=shape)
            values = axes / root / length @ (dummies.T @ some.values)
            return Cells(values, np.full(len(root), cluster), rows)

        owner = owner[order]
        return Cells.join(parallel.run(one, clusters))
