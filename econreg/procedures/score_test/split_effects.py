"""An absorbed effect, fitted separately inside and outside each fold of the specification tests.

Removing the whole sample's effects mixes the errors of a level's rows. If the level spans folds, an
index then holds some of the errors that it is scored against. Demeaning again on each side of the
fold takes away all that came from the other side. Doing so on one side alone is enough only if the
errors have one variance, or if the level has two rows: a row that is alone outside the fold drops
out of the score, so the index may keep the other, and most of its data with it.

A term's slopes are fitted with its intercept, so a level's "means" are those of a regression on its
dummies. Tables of means have the axes: dummy, side (inside first), fold, level, column.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from econreg.sample.cluster_sums import Grouping
from econreg.sample.passes import Totals
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk
from econreg.solvers.elimination import NULL
from econreg.solvers.problem import reciprocal
from econreg.solvers.score_test_kernels import subtract_by_side
from econreg.typing import Bools, Floats, Ints


@dataclass(frozen=True)
class RefittedEffect:
    """For the ``levels`` of one effect, with ``counts`` rows. ``member`` marks a fold's cells.

    ``slopes`` are the numbers of the effects that are its slopes.
    """

    levels: Grouping
    counts: Ints
    cells: Grouping
    member: Bools
    slopes: tuple[int, ...]

    def _weights(self, chunk: Chunk) -> Floats:
        """Each row's weight on each side of each fold, times each of its dummies."""
        inside = self.member.T[self.cells.codes(chunk)]
        weights = chunk.with_ones(self.slopes) * chunk.weights[:, None]
        return (weights[:, :, None] * np.hstack([inside, ~inside])[:, None]).reshape(len(chunk), -1)

    def _regressed(self, sums: Floats, products: Floats) -> Floats:
        """Coefficients on the dummies, by Gaussian elimination of their ``products``."""
        sums, products, width = sums.copy(), products.copy(), len(sums)
        gross = [products[j, ..., j : j + 1].copy() for j in range(width)]
        for j in range(width):
            pivot = products[j, ..., j : j + 1]
            inverse = reciprocal(pivot * (pivot > NULL * gross[j]))
            sums[j] *= inverse
            products[j] *= inverse
            for i in {*range(width)} - {j}:
                sums[i] -= products[i, ..., j : j + 1] * sums[j]
                products[i] -= products[i, ..., j : j + 1] * products[j]
        return sums

    def of_columns(self, sample: Sample, cols: Ints) -> tuple[Floats, Floats]:
        """The means of prepared columns, and what they explain of each side's cross-products."""

        def sums(chunk: Chunk) -> tuple[Totals, ...]:
            weights, each = self._weights(chunk), (chunk.within(cols), chunk.with_ones(self.slopes))
            return tuple(self.levels.totals(chunk, values, weights) for values in each)

        found, products = map(self._arranged, sample.reduce(sums, len(cols) + 2 * len(self.member)))
        means = self._regressed(found, products)
        means[:, 0, :, self.counts <= 2 + len(self.slopes)] = 0.0
        return means, (found.swapaxes(3, 4) @ means).sum(axis=0)

    def of_each(self, sample: Sample, values: Callable[[Chunk], Floats], width: int) -> Floats:
        """The means of unweighted ``values``, which have as many columns for each fold."""
        folds = len(self.member)

        def sums(chunk: Chunk) -> tuple[Totals, Totals]:
            weights = self._weights(chunk)
            each = values(chunk).reshape(len(chunk), 1, folds, -1)
            weighted = (each * weights.reshape(len(chunk), -1, folds, 1)).reshape(len(chunk), -1)
            products = self.levels.totals(chunk, chunk.with_ones(self.slopes), weights)
            return self.levels.totals(chunk, weighted), products

        return self._regressed(*map(self._arranged, sample.reduce(sums, 2 * width)))

    def _arranged(self, table: Floats) -> Floats:
        shape = len(table), 1 + len(self.slopes), 2, len(self.member), -1
        return np.moveaxis(table.reshape(shape), 0, 3)

    def demean(self, chunk: Chunk, rows: Floats, means: Floats, outside: Bools) -> None:
        """Take ``means`` from weighted values, which have a row for each fold and column."""
        for table, values in zip(means, chunk.with_ones(self.slopes).T, strict=True):
            subtract_by_side(rows, table, self.levels.codes(chunk), outside, chunk.root * values)
