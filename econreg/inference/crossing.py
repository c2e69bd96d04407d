"""Clusters whose leverage includes absorbed effects that cross them.

A cluster's block of the hat matrix is ``H_gg = Q_g Q_g' + P_gg``. Rows that share the cluster and
all their levels form a *cell*, and ``P_gg`` acts only on the cells' means. So a large cluster is
first reduced to a row for each cell, and a few rows that stand in for the variation within cells.
There are then two ways to the same `Units`: the eigenvectors of ``H_gg`` if it is small, and
otherwise conjugate gradients, which give its inverse but not the root that CR2 needs.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from econreg import parallel
from econreg.design.chunks import CHUNK, Totals, check_sums
from econreg.design.rows import Block
from econreg.design.sample import Sample
from econreg.design.scores import Grouping, by_cluster, by_whole_groups, cell_products, check_table
from econreg.design.view import Chunk
from econreg.errors import EconregError
from econreg.inference.absorbed import LEANED_ON, WHOLE, Projection
from econreg.inference.regression import Regression
from econreg.inference.rotation import Units, inflation, stand_ins
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares
from econreg.typing import Bools, Floats, Ints

#: The eigenvectors of `FEW_CELLS` rows take a millisecond, as does setting up an iteration. Those
#: of `MOST_CELLS` take five seconds, and are found only where nothing else will do.
FEW_CELLS, MOST_CELLS = 100, 3000


class Cells(NamedTuple):
    """Rows sorted by cluster, with a level for each effect. Stand-ins have a ``root`` of 0."""

    values: Floats
    group: Ints
    levels: Ints
    root: Floats

    def at(self, rows: Any) -> Cells:
        return Cells(self.values[rows], self.group[rows], self.levels[rows], self.root[rows])


#: Some clusters' units, and their cells with ``(I - H_gg)^-power Q`` as the values.
Part = tuple[Units, Cells]


@dataclass(frozen=True)
class _Keys:
    """Sorted numbers of cells, which a reduction unites."""

    keys: Ints

    def __add__(self, other: _Keys) -> _Keys:
        check_sums(len(keys := np.union1d(self.keys, other.keys)), 2)
        return _Keys(keys)


def _keys(block: Block, way: int, shape: list[int], wanted: Bools) -> _Keys:
    keys = np.ravel_multi_index((block.clusters[way], *block.effects), shape)
    keys = np.sort(keys[wanted[block.clusters[way]]])
    return _Keys(keys[np.diff(keys, prepend=-1) > 0])


def _reduced(sample: Sample, values: Callable[[Chunk], Floats], width: int, way: int,
             wanted: Bools) -> Cells:  # fmt: skip
    """The ``wanted`` clusters as a row for each cell, and stand-ins for the rest."""
    shape = [len(wanted), *sample.layout.effects.values()]
    keys = sample.rows.reduce(partial(_keys, way=way, shape=shape, wanted=wanted)).keys
    check_table(sample, len(keys), width + 1)

    def sums(chunk: Chunk) -> Totals:
        chunk = chunk if wanted.all() else chunk.subset(wanted[chunk.cluster(way)])
        codes = (chunk.cluster(way), *map(chunk.effect, range(len(shape) - 1)))
        at = np.searchsorted(keys, np.ravel_multi_index(codes, shape))
        return Totals(at, chunk.weigh(np.column_stack([values(chunk), chunk.root])), len(keys))

    table = sample.reduce(sums, width + 1)
    root, (group, *levels) = np.sqrt(table[:, -1]), np.unravel_index(keys, shape)
    means, big = table[:, :-1] * reciprocal(root)[:, None], np.flatnonzero(wanted)
    number = np.where(wanted, np.cumsum(wanted) - 1, -1)
    clusters = Grouping(lambda chunk: number[chunk.cluster(way)], len(big))
    within = cell_products(sample, values, width, clusters)
    ends = np.searchsorted(group, big, side="right")
    diagonal = np.einsum("gii->gi", within)
    # The difference below must stay definite. The residual's square is never used.
    diagonal[:, :-1] += 1e-13 * diagonal[:, :-1].sum(axis=1, keepdims=True)
    diagonal[:, -1] *= 2
    for products, some in zip(within, np.split(means, ends[:-1]), strict=True):
        products -= some.T @ some
    at = ends.repeat(width - 1)
    return Cells(
        np.insert(means, at, stand_ins(within), axis=0),
        np.insert(group, at, big.repeat(width - 1)),
        np.insert(np.column_stack(levels), at, 0, axis=0),
        np.insert(root, at, 0.0),
    )


class Crossing:
    """Makes the `Units` of clusters beside effects that cross them."""

    def __init__(self, regression: Regression, way: int, power: float) -> None:
        self.sample, self.columns = regression.sample, regression.columns
        self.way, self.power, self.count = way, power, len(regression.contrast)
        self.width = self.columns.coefs.shape[1]
        self.projection = Projection(self.sample.effects)

    def parts(self, wanted: Bools) -> list[Part]:
        """The ``wanted`` clusters."""
        sample, columns, width, way = self.sample, self.columns, self.width, self.way
        effects = range(len(sample.layout.effects))
        counts = sample.groups.counts[len(effects) + way]
        numbered = math.prod([len(wanted), *sample.layout.effects.values()]) < 2**62
        big = wanted & (counts > max(2 * width, 32)) & numbered

        def values(chunk: Chunk) -> Floats:
            return chunk.combine(columns, by_row=True)

        def rows(chunk: Chunk) -> Floats:
            return np.column_stack([values(chunk), chunk.root, *map(chunk.effect, effects)])

        def from_rows(some: Floats, group: Ints) -> list[Part]:
            levels = some[:, width + 1 :].astype(np.intp)
            return self._correct(Cells(some[:, :width], group, levels, some[:, width]))

        parts: list[list[Part]] = []
        if (small := wanted & ~big).any():
            check_table(sample, int(counts @ small), width)
            clusters = by_cluster(sample, way)
            parts += by_whole_groups(sample, rows, width + 16, clusters, small, from_rows)
        if big.any():
            check_table(sample, int(big.sum()) * width, width)
            cells = _reduced(sample, values, width, way, big)
            cuts = np.searchsorted(cells.group, cells.group[:: CHUNK // (width + 16) + 1])
            spans = [slice(*ends) for ends in pairwise(np.unique([*cuts, len(cells.group)]))]
            parts += parallel.run(lambda span: self._correct(cells.at(span)), spans)
        return list(chain(*parts))

    def _correct(self, cells: Cells) -> list[Part]:
        # A cell that holds a whole level has a leverage of 1 and means of 0: it adds nothing.
        masses = zip(self.sample.effects.mass, cells.levels.T, strict=True)
        whole = np.any([cells.root**2 > (1 - 1e-13) * mass[at] for mass, at in masses], axis=0)
        cells = cells.at(~whole) if whole.any() else cells
        if not len(cells.group):
            return []
        loads = self.projection.loads(list(cells.levels.T), cells.root)
        starts = np.flatnonzero(np.diff(cells.group, prepend=-1))
        sizes, leaned_on = np.diff(starts, append=len(cells.group)), np.zeros(len(starts), bool)
        if not self.projection.exact:
            traces = np.add.reduceat(column_squares(cells.values[:, :-1].T), starts)
            for g in np.flatnonzero(traces > LEANED_ON):
                q = cells.values[starts[g] : starts[g] + sizes[g], :-1]
                leaned_on[g] = np.linalg.norm(q, 2) ** 2 > LEANED_ON
        few, parts = (sizes <= FEW_CELLS + self.width) & ~leaned_on, []
        for size in np.unique(sizes[few]):
            rows = (starts[few & (sizes == size), None] + np.arange(size)).ravel()
            parts.append(self._rotated(cells.at(rows), self.projection.blocks(loads[rows], size)))
        for g in np.flatnonzero(~few):
            span = slice(starts[g], starts[g] + sizes[g])
            parts.append(self._large(cells.at(span), loads[span], leaned_on[g]))
        return parts

    def _rotated(self, cells: Cells, blocks: Floats, frame: Floats | None = None) -> Part:
        """By the eigenvectors of each ``H_gg``, given the ``blocks`` of ``P``.

        One cluster may come in the coordinates of an orthonormal ``frame``.
        """
        values = cells.values if frame is None else frame.T @ cells.values
        values = values.reshape(*blocks.shape[:2], self.width)
        h, axes = np.linalg.eigh(blocks + values[..., :-1] @ values[..., :-1].swapaxes(1, 2))
        turned = axes.swapaxes(1, 2) @ values
        corrected = axes * inflation(h, self.power)[:, None] @ turned[..., : self.count]
        corrected = corrected.reshape(h.size, -1) if frame is None else frame @ corrected[0]
        units = Units(turned.reshape(h.size, -1), h.ravel(), cells.group[: h.size])
        return units, cells._replace(values=corrected)

    def _large(self, cells: Cells, loads: Any, leaned_on: bool) -> Part:
        """One cluster of many cells."""
        projection, size = self.projection, len(cells.root)
        narrow = len(np.unique(loads.indices)) + self.width
        feasible = min(size, narrow) <= MOST_CELLS and size * min(size, narrow) <= 10 * MOST_CELLS**2
        feasible &= projection.exact or size <= FEW_CELLS + self.width
        if self.power == 1:
            units, corrected = self._iterated(cells, loads, leaned_on)
            # At a leverage of 1 the iteration gives another generalized inverse than Moore and
            # Penrose's. That matters only to estimates which the cluster alone identifies.
            if not (feasible and units.q[units.h >= WHOLE, : self.count].any()):
                return units, corrected
        elif not feasible:
            raise EconregError(
                f"cov_type='CR2' needs a matrix root for each cluster, and one cluster meets the "
                f"absorbed effects in {size:,} cells, which is too many. Use the default, "
                "cov_type='jackknife', which also corrects for leverage and has no such limit."
            )
        if size <= narrow:
            return self._rotated(cells, projection.products(loads)[None])
        dummies = loads[:, np.unique(loads.indices)].toarray()
        frame = np.linalg.qr(np.hstack([dummies, cells.values[:, :-1]]))[0]
        return self._rotated(cells, projection.products(type(loads)(frame.T @ loads))[None], frame)

    def _iterated(self, cells: Cells, loads: Any, leaned_on: bool) -> Part:
        """With ``Y = (I - P_gg)^-1 Q_g``, Woodbury's identity gives ``u = Y (I - Q_g'Y)^-1 c``.

        So the cluster acts as one without effects whose cross-products are ``Y'[Q_g, e_g]``.
        """
        q = np.ascontiguousarray(cells.values[:, :-1])
        # A column that is only rounding in this cluster needs no digits of its own.
        enough = 1e-18 * (column_squares(q) + 1e-4)
        inflated = self.projection.inflated(loads, q, enough, leaned_on)
        products = inflated.T @ cells.values
        h, axes = np.linalg.eigh((products[:, :-1] + products[:, :-1].T) / 2)
        h *= h > 1e-15
        rows = axes.T @ products * reciprocal(np.sqrt(h))[:, None]
        corrected = inflated @ (axes * inflation(h, 1) @ axes[: self.count].T)
        # Nothing is known of the effects' own leverage, except that it is below 1.
        units = Units(rows, h, cells.group[:1].repeat(len(h)), hidden=WHOLE)
        return units, cells._replace(values=corrected)
