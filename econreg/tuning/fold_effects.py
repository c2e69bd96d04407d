"""Absorbed effects, fitted again to each training set from sums that one pass gives for all."""

from __future__ import annotations

from collections.abc import Callable
from functools import reduce

import numpy as np

from econreg.sample.cluster_sums import Grouping
from econreg.sample.normal_equations import NormalEquations
from econreg.sample.passes import Totals
from econreg.sample.rows import add
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk
from econreg.solvers.products import inner
from econreg.typing import Bools, Floats


def split_effects(sample: Sample, cells: Grouping) -> list[int]:
    """The absorbed effects of which some level has rows in two cells."""
    sizes = list(sample.layout.effects.values())

    def sums(chunk: Chunk) -> tuple[Totals, ...]:
        powers = np.vander(cells.codes(chunk), 3) * (chunk.weights > 0)[:, None] * 1.0
        return tuple(Totals(chunk.effect(f), powers, size) for f, size in enumerate(sizes))

    tables = sample.reduce(sums, 4) if sizes else ()
    # The sums are of c^2, c and 1, for the rows' cell numbers c. In one cell, c has no variance.
    return [f for f, t in enumerate(tables) if (t[:, 0] * t[:, 2] != t[:, 1] ** 2).any()]


class CellEffects:
    """For each cell of rows, the effects' normal equations and the sums of some columns by level.

    Only the effects ``split`` need sums: the columns sum to 0 in a level that lies in one cell.
    """

    def __init__(
        self, sample: Sample, cells: Grouping, split: list[int],
        values: Callable[[Chunk], Floats], width: int,
    ) -> None:  # fmt: skip
        transform, sizes = sample.transform, list(sample.layout.effects.values())

        def equations(chunk: Chunk) -> tuple[NormalEquations, ...]:
            codes = cells.codes(chunk)
            each = (chunk.subset(codes == cell) for cell in range(cells.size))
            return tuple(NormalEquations.of(c.effects, sizes, c.weights, c.slopes) for c in each)

        def sums(chunk: Chunk) -> tuple[Totals, ...]:
            chunk = chunk.subset(cells.codes(chunk) >= 0)
            codes, weighted = cells.codes(chunk), chunk.weigh(values(chunk))
            return tuple(
                Totals(
                    codes * sizes[f] + chunk.effect(f),
                    chunk.times_dummy(f, weighted),
                    cells.size * sizes[f],
                )
                for f in split
            )

        self.equations = sample.rows.reduce(lambda block: equations(Chunk(transform, block)))
        self.width = width
        tables = (table.reshape(cells.size, -1, width) for table in sample.reduce(sums, width))
        self.sums = dict(zip(split, tables, strict=True))

    def explained(self, train: Bools) -> Floats:
        """What the training cells' own effects explain of the columns' cross-products there."""
        effects = reduce(add, (self.equations[cell] for cell in np.flatnonzero(train)))
        sums = [np.zeros((len(mass), self.width)) for mass in effects.mass]
        for f, table in self.sums.items():
            sums[f] = table[train].sum(axis=0)
        changes = effects.solve(sums)
        return np.sum([inner(sums[f], changes[f]) for f in self.sums], axis=0)
