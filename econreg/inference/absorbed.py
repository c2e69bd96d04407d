"""What absorbed effects add to the leverage of a row or a cluster.

Effects nested in the clusters add nothing that matters, and the largest effect adds a row's share
of its level. The other, "outer", effects are written out as columns where that is affordable and
makes a difference; or, if that is fewer columns, all the effects but the largest of them.
Otherwise their levels are taken to be orthogonal, which is exact in a balanced panel and close
wherever each level is linked to many others; `deletion` then mends the clusters that matter most.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import sparse

from econreg.design.chunks import Totals
from econreg.design.effects import Effects, tabulate
from econreg.design.rows import Block
from econreg.design.sample import Sample
from econreg.design.scores import Grouping, by_cluster, by_effect, check_table
from econreg.design.view import Chunk
from econreg.solvers.problem import reciprocal
from econreg.solvers.spectral import eigen
from econreg.solvers.whiten import scale_rows
from econreg.typing import Floats, Ints

#: An effect whose cells all hold less than this share of a level is ignored. That moves a
#: standard error by about half as much.
SLIGHT = 0.004

#: No approximate leverage exceeds this, since dividing by what it leaves would magnify its error.
HIGHEST = 0.8

#: An exact leverage above this is 1.
WHOLE = 1 - 1e-8


def written_out(effects: Effects, inner: list[int], outer: list[int]) -> tuple[Floats, ...]:
    """Tables whose rows add up to an orthonormal basis of ``outer``'s dummies, net of ``inner``."""
    products = effects.blocks(outer, outer).toarray()
    unit = products.diagonal() ** -0.5
    slopes: tuple[Floats, ...] = ()
    if inner:
        links = [sparse.csr_array(effects.blocks([f], outer)) for f in inner]
        slopes = effects.only(inner).solve([link.toarray() for link in links])
        products -= sum(link.T @ slope for link, slope in zip(links, slopes, strict=True))
    values, vectors = eigen(products * np.outer(unit, unit))
    basis = vectors[:, values > 1e-10] * unit[:, None] / np.sqrt(values[values > 1e-10])
    pieces = np.split(-basis, np.cumsum([len(effects.mass[f]) for f in outer])[:-1])
    tables = dict(zip([*outer, *inner], [*pieces, *(s @ basis for s in slopes)], strict=True))
    return tuple(np.ascontiguousarray(tables[f]) for f in range(len(tables)))


def _tabulate(block: Block, way: int, effect: int, sizes: list[int], unit: float) -> tuple:
    pair = (block.clusters[way], block.effects[effect])
    return tabulate(replace(block, effects=pair), sizes, unit)


@dataclass(frozen=True)
class Cells:
    """An outer effect, crossed with groups: the clusters, or the levels of an inner effect.

    Attributes
    ----------
    crowding
        The share of its level that the average row's cell holds.
    slight
        Whether the effect's leverage is too small to count.
    by_level, by_group, inverse_mass
        The inverse of what the groups' own effects leave of each level's weight; that averaged
        over each group by squared shares; and the inverse of each group's weight. Without effects
        of their own, the groups have 0 for the last two.
    keys, mass
        Each cell's sorted code and weight, or ``None`` where a row may stand for its cell.
    """

    effect: int
    groups: Grouping
    crowding: float
    slight: bool
    by_level: Floats
    by_group: Floats
    inverse_mass: Floats
    keys: Ints | None = None
    mass: Floats | None = None

    @classmethod
    def of(
        cls, sample: Sample, effect: int, inner: int | None, way: int | None, every: bool = False
    ) -> Cells:
        """Crossed with the effect ``inner`` or, if there is none, with the cluster ``way``.

        With ``every``, the cells are listed however slight or small they are.
        """
        level = sample.effects.mass[effect]
        if inner is not None:
            groups, table = by_effect(sample, inner), sample.effects.block(inner, effect)
            inverse_mass = reciprocal(sample.effects.mass[inner])
            rank = sample.effects.only(sorted([inner, effect])).rank - groups.size
        else:
            assert way is not None
            groups, rank = by_cluster(sample, way), len(level)
            sizes, inverse_mass = [groups.size, len(level)], np.zeros(groups.size)
            count = partial(_tabulate, way=way, effect=effect, sizes=sizes, unit=sample.view.unit)
            _, (table,) = sample.rows.reduce(count)
        squares = table.power(2)
        left = level - squares.T @ inverse_mass
        by_level = reciprocal(left * (left > 1e-10 * level))
        by_level *= rank / max(int(np.count_nonzero(by_level)), 1)  # leverages add up to the rank
        crowding = float(np.sum(squares @ reciprocal(level)) / level.sum())
        by_group = squares @ by_level * inverse_mass**2
        slight = bool(table.data.max() * by_level.max() < SLIGHT)
        cells = cls(effect, groups, crowding, slight, by_level, by_group, inverse_mass)
        if not every and (slight or table.nnz > 0.9 * sample.nobs):
            return cells
        table = sparse.csr_array(table).sorted_indices().tocoo()
        return replace(cells, keys=table.row * np.intp(len(level)) + table.col, mass=table.data)

    def codes(self, chunk: Chunk) -> Ints:
        assert self.keys is not None
        key = self.groups.codes(chunk) * len(self.by_level) + chunk.effect(self.effect)
        return np.searchsorted(self.keys, key)

    def _density(self, group: Ints, level: Ints, mass: Floats) -> Floats:
        """The leverage of a unit of weight in a cell of weight ``mass``."""
        part = mass * self.inverse_mass[group]
        return (1 - 2 * part) * self.by_level[level] + self.by_group[group]

    def row_share(self, chunk: Chunk) -> Floats:
        """Each row's leverage, as a share of what its group's own effect leaves."""
        group, weights = self.groups.codes(chunk), chunk.weights
        mass = weights if self.mass is None else self.mass[self.codes(chunk)]
        leverage = weights * self._density(group, chunk.effect(self.effect), mass)
        return _share(leverage, weights * self.inverse_mass[group])

    def cell_share(self) -> Floats:
        """The same for each cell's mean."""
        assert self.keys is not None and self.mass is not None
        group, level = np.divmod(self.keys, len(self.by_level))
        leverage = self.mass * self._density(group, level, self.mass)
        return _share(leverage, self.mass * self.inverse_mass[group])


def _share(leverage: Floats, own: Floats) -> Floats:
    return np.clip(leverage / np.maximum(1 - own, 1e-8), 0.0, HIGHEST)


@dataclass(frozen=True)
class Stretch:
    """Multiplies each cluster's rows by a power of what an outer effect leaves of the identity.

    Only a cell's mean has leverage from the effect; it gains ``gain`` times the cell's ``sums``.
    An exact stretch also has ``reach``, for `between`, and ``top``, the largest leverage below 1.
    """

    cells: Cells
    power: float
    sums: Floats | None = None
    gain: Floats | None = None
    reach: Floats | None = None
    top: float = 0.0

    @classmethod
    def of(
        cls, sample: Sample, values: Callable[[Chunk], Floats], width: int, cells: Cells,
        power: float,
    ) -> Stretch:  # fmt: skip
        if cells.mass is None:
            return cls(cells, power)
        check_table(sample, size := len(cells.mass), width)
        sums = sample.reduce(lambda c: Totals(cells.codes(c), c.weigh(values(c)), size), width)
        return cls(cells, power, sums, ((1 - cells.cell_share()) ** power - 1) / cells.mass)

    @classmethod
    def exact(
        cls, sample: Sample, values: Callable[[Chunk], Floats], width: int, effect: int, way: int
    ) -> Stretch:
        """For the inverse of ``I - H``, where ``values`` span all of ``H`` but for the effect."""
        cells = Cells.of(sample, effect, None, way, every=True)
        assert cells.keys is not None and cells.mass is not None
        level = sample.effects.mass[effect][cells.keys % len(cells.by_level)]
        left = 1 - cells.mass / level
        inverse = reciprocal(left * (left > 1 - WHOLE))
        return replace(
            cls.of(sample, values, width, cells, -0.5),
            gain=(np.sqrt(inverse) - 1) / cells.mass,
            reach=inverse / np.sqrt(level),
            top=float(1 - 1 / inverse.max(initial=1.0)),
        )

    def between(self, weights: Floats) -> Floats:
        """For each cluster, ``(I - H_gg)^-1 Q a`` on the effect's orthonormal dummies.

        ``weights`` has a row for each cluster: ``(I - Q'Q)^-1 a``, over its stretched rows.
        """
        keys, levels = self.cells.keys, len(self.cells.by_level)
        assert self.sums is not None and keys is not None
        table = np.zeros(len(weights) * levels)
        table[keys] = np.einsum("ij,ij->i", self.sums[:, :-1], weights[keys // levels]) * self.reach
        return table.reshape(-1, levels)

    def apply(self, chunk: Chunk, values: Floats) -> None:
        if self.sums is not None and self.gain is not None:
            codes = self.cells.codes(chunk)
            scale_rows(shifts := self.sums[codes], self.gain[codes] * chunk.root, shifts)
            values += shifts
        elif not self.cells.slight:
            values *= ((1 - self.cells.row_share(chunk)) ** self.power)[:, None]
