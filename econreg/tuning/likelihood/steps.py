"""Newton steps for many fits at once, with the exact gradient of each and one Hessian for all.

A Hessian costs as much as a hundred gradients that share a pass over the rows. One that is only
nearly right slows the steps a little, and cannot move the point at which they stop.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from econreg.estimators.family import BoundedFamily
from econreg.estimators.newton import working_sample
from econreg.sample.absorber import level_sums
from econreg.sample.sample import Sample
from econreg.sample.sparse_chunk import SparseChunk
from econreg.sample.transform import Chunk, Effects, LinearCombination, LinearIndex, positions
from econreg.solvers.problem import Problem
from econreg.solvers.products import inner
from econreg.tuning.likelihood.design import Quadratic
from econreg.typing import Floats, Ints


@dataclass(frozen=True)
class Coordinates:
    """Fits as rows of numbers: the slopes of ``cols`` and ``keep``, the constant, and the effects.

    Slopes are in the data's units. The constant is the index at the sample's means.
    """

    sample: Sample
    keep: Ints
    cols: Ints

    @property
    def regressors(self) -> Ints:
        return positions(self.cols, self.keep)

    def split(self, fits: Floats) -> tuple[Floats, Floats, Effects]:
        """Views of the slopes, the constant and the effects, with a column for each fit."""
        sizes = [len(self.cols) + len(self.keep), 1, *self.sample.absorber.sizes]
        slopes, constant, *effects = np.split(fits.T, np.cumsum(sizes)[:-1])
        return slopes, constant[0], tuple(effects)

    def of(self, index: LinearIndex) -> Floats:
        sample = self.sample
        slopes = index.slopes.on(sample.every)
        constant = index.constant + slopes[sample.one] + slopes @ sample.transform.centre
        return np.concatenate([slopes[self.regressors], [constant], *index.effects])

    def index(self, fits: Floats) -> LinearIndex:
        """The index of one fit, or of several side by side."""
        slopes, constant, effects = self.split(fits)
        used = np.flatnonzero(slopes if fits.ndim == 1 else slopes.any(axis=1))
        cols, coefs = self.regressors[used], slopes[used]
        constant = constant - self.sample.transform.centre[cols] @ coefs
        return LinearIndex(LinearCombination(cols, coefs), constant, effects)  # type: ignore[arg-type]


class Hessian:
    """The expansion of the deviance about the fit ``at``, whose ``problem`` the solvers take."""

    def __init__(
        self, space: Coordinates, family: BoundedFamily, inverse: Floats, at: Floats, by_gram: bool
    ) -> None:
        self.family, working = family, working_sample(space.sample, family, space.index(at))
        self.quadratic = Quadratic(working, space.keep, space.cols, inverse, True, by_gram or None)
        self.problem: Problem = self.quadratic.problem

    @staticmethod
    def scores(
        space: Coordinates, family: BoundedFamily, fits: Floats
    ) -> tuple[Floats, Floats, Effects]:
        """The sums of ``y - mean``: times each centred regressor, alone, and by level."""
        cols, sizes = space.regressors, space.sample.absorber.sizes
        slopes, constant, effects = space.split(fits)
        slopes, offset = np.ascontiguousarray(slopes), bool(space.sample.layout.offset)
        effects = tuple(np.ascontiguousarray(-table) for table in effects)
        combos, width = LinearCombination(cols, slopes), 2 * (len(cols) + 2 * len(fits))
        if space.sample.rows.sparse:  # each chunk costs a product for every column
            width = min(space.sample.width(cols) + len(fits), 100_000 // (len(cols) + 1))

        def sums(chunk: Chunk) -> tuple[Any, ...]:
            x = chunk.only_centred if isinstance(chunk, SparseChunk) else chunk.centred(cols)
            index = x.combine(combos) if isinstance(x, SparseChunk) else x @ slopes
            index += constant
            if offset:
                index += chunk.offset[:, None]
            resid = family.residuals(chunk.outcome, chunk.demean(index, effects))
            weighted = resid * chunk.weights[:, None] if chunk.weighted else resid
            products = x.inner(weighted, cols).T if isinstance(x, SparseChunk) else x.T @ weighted
            return products, chunk.weights @ resid, *level_sums(chunk, resid, sizes)

        with np.errstate(over="ignore", invalid="ignore"):
            products, totals, *by_level = space.sample.unabsorbed.reduce(sums, width)
        return products, totals, tuple(by_level)

    def gradients(self, space: Coordinates, fits: Floats) -> tuple[Floats, Floats, Floats]:
        """What a step needs of each fit.

        These are the gradient of the penalized columns net of all the other terms; the step that
        those terms would take alone; and the mean square of that step's change in the index.
        """
        sample, cols, p = self.quadratic.sample, space.regressors, len(space.cols)
        transform, n = sample.transform, sample.nobs
        scores, totals, by_level = self.scores(space, self.family, fits)
        scores -= np.outer((transform.centre - space.sample.transform.centre)[cols], totals)
        for table, sums in zip(transform.effects, by_level, strict=True):
            scores -= inner(table[:, cols], sums)
        scale, moves, squares = transform.weight_scale, np.zeros(fits.shape), np.zeros(len(fits))
        slopes, constant, effects = space.split(moves)
        if transform.kept is not None and transform.gamma is not None:
            basis = transform.kept.coefs[np.searchsorted(transform.kept.cols, space.keep)]
            loads = basis.T @ scores[p:]
            scores[:p] -= transform.gamma[:, space.cols].T @ loads
            slopes[p:] = scale * basis @ loads
            squares += ((scale * loads) ** 2).sum(axis=0) / n
        if effects and np.isfinite(totals).all():
            solved = sample.absorber.solve([scale * sums for sums in by_level])
            for move, table in zip(effects, solved, strict=True):
                move += table
                squares += np.abs(table).max(axis=0) ** 2  # so that a light level counts too
        elif sample.centred:
            constant += scale * totals / n
            squares += constant**2
        return scores[:p].T * (self.quadratic.inverse / self.quadratic.root / n), moves, squares

    def complete(self, space: Coordinates, moves: Floats, change: Floats) -> Floats:
        """Add the ``change`` of the penalized slopes to a step, and the other terms' response."""
        transform, p = self.quadratic.sample.transform, len(space.cols)
        cols, (slopes, constant, effects) = space.regressors, space.split(moves)
        slopes[:p] = change.T
        if transform.kept is not None and transform.gamma is not None:
            basis = transform.kept.coefs[np.searchsorted(transform.kept.cols, space.keep)]
            slopes[p:] -= basis @ (transform.gamma[:, space.cols] @ change.T)
        constant -= (transform.centre - space.sample.transform.centre)[cols] @ slopes
        for move, table in zip(effects, transform.effects, strict=True):
            move -= table[:, cols] @ slopes
        return moves
