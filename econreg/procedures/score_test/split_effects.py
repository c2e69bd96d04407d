"""An absorbed effect, fitted separately inside and outside each fold of the specification tests.

Removing the whole sample's effects mixes the errors of a level's rows. If the level spans folds, an
index then holds some of the errors that it is scored against. Demeaning again on each side of the
fold takes away all that came from the other side. Doing so on one side alone is enough only if the
errors have one variance, or if the level has two rows: a row that is alone outside the fold drops
out of the score, so the index may keep the other, and most of its data with it.

Tables of means have the axes: side (inside first), fold, level, column.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from econreg.sample.cluster_sums import Grouping
from econreg.sample.passes import Totals
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk
from econreg.solvers.problem import reciprocal
from econreg.solvers.score_test_kernels import subtract_by_side
from econreg.typing import Bools, Floats, Ints


@dataclass(frozen=True)
class RefittedEffect:
    """For the ``levels`` of one effect, with ``counts`` rows. ``member`` marks a fold's cells."""

    levels: Grouping
    counts: Ints
    cells: Grouping
    member: Bools

    def _weights(self, chunk: Chunk) -> Floats:
        """Each row's weight on each side of each fold."""
        inside = self.member.T[self.cells.codes(chunk)]
        return np.hstack([inside, ~inside]) * chunk.weights[:, None]

    def of_columns(self, sample: Sample, cols: Ints) -> tuple[Floats, Floats]:
        """The means of prepared columns, and what they explain of each side's cross-products.

        The last column must be the ones, whose sums are the levels' weights.
        """

        def sums(chunk: Chunk) -> Totals:
            return self.levels.totals(chunk, chunk.within(cols), self._weights(chunk))

        found = self._arranged(sample.reduce(sums, len(cols) + 2 * len(self.member)))
        means = found * reciprocal(found[..., -1:])
        means[0, :, self.counts <= 2] = 0.0
        return means, found.swapaxes(2, 3) @ means

    def of_each(self, sample: Sample, values: Callable[[Chunk], Floats], width: int) -> Floats:
        """The means of unweighted ``values``, which have as many columns for each fold."""
        folds = len(self.member)

        def sums(chunk: Chunk) -> tuple[Totals, Totals]:
            weights = self._weights(chunk)
            each = values(chunk).reshape(len(chunk), 1, folds, -1)
            weighted = (each * weights.reshape(-1, 2, folds, 1)).reshape(len(chunk), -1)
            return self.levels.totals(chunk, weighted), self.levels.totals(chunk, weights)

        found, mass = map(self._arranged, sample.reduce(sums, 2 * width))
        return found * reciprocal(mass)

    def _arranged(self, table: Floats) -> Floats:
        return table.reshape(len(table), 2, len(self.member), -1).transpose(1, 2, 0, 3)

    def demean(self, chunk: Chunk, rows: Floats, means: Floats, outside: Bools) -> None:
        """Take ``means`` from weighted values, which have a row for each fold and column."""
        subtract_by_side(rows, means, self.levels.codes(chunk), outside, chunk.root)
