"""The bias that estimated effects give a logit's slopes (Fernández-Val and Weidner 2016).

A level's effect is estimated from its own few rows, with an error ``d`` that does not vanish as the
levels multiply. That shifts the expected score of the slopes by ``-sum(w h' x var(d)) / 2``, where
``h'`` is the derivative of the variance and ``x`` is net of the effects. In a Poisson model
``h' = h``, and the sum is 0.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from econreg.estimators.family import BoundedFamily
from econreg.estimators.newton import InnerSolver, Step, newton, width_of
from econreg.inference.regression import Regression
from econreg.sample.passes import Totals
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, LinearIndex
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats, Ints


@dataclass(frozen=True)
class GivenSlopes(InnerSolver):
    """Leaves only the constant and the effects to be fitted."""

    slopes: LinearCombination

    def solve(self, working: Sample, scale: float) -> LinearCombination:
        return LinearCombination.of(working.y).minus(*self.slopes)


def effect_variance(
    sample: Sample, family: BoundedFamily, index: LinearIndex
) -> Callable[[Chunk], Floats]:
    """For each row of a logit, the variance of the sum of its estimated effects.

    A level's is ``sum(w^2 var(y)) / sum(w h)^2``. An outcome from 0 to 1 has the variance
    ``h - E y (1 - y)``. An effect whose levels are unions of another's adds nothing to it.
    """
    sizes, groups = list(sample.layout.effects.values()), sample.groups
    used = list(range(len(sizes)))
    for f in range(len(sizes)):
        if any(other != f and groups.inside(other, f) for other in used):
            used.remove(f)

    def sums(chunk: Chunk) -> tuple[Totals, ...]:
        w, y, h = chunk.weights, chunk.outcome, family.variance(index(chunk) + chunk.offset)
        values = np.column_stack([w * h, w**2 * (h - y * (1 - y))])
        return tuple(Totals(chunk.effect(f), values, sizes[f]) for f in used)

    totals = zip(used, sample.reduce(sums, width_of(index)), strict=True)
    tables = {f: np.maximum(each[:, 1], 0) * reciprocal(each[:, 0]) ** 2 for f, each in totals}
    return lambda chunk: np.sum([table[chunk.effect(f)] for f, table in tables.items()], axis=0)


def corrected_step(
    sample: Sample, family: BoundedFamily, index: LinearIndex, working: Regression, cols: Ints
) -> Step:
    """The fit whose slopes are those of ``index`` less their bias, with its effects refitted."""
    variance = effect_variance(sample, family, index)

    def score(chunk: Chunk) -> Floats:
        skewness = family.skewness(index(chunk) + chunk.offset)
        return (chunk.root * skewness * variance(chunk)) @ chunk.take(cols)

    inverse_hessian = working.contrast.T @ working.contrast
    bias = -inverse_hessian @ working.sample.reduce(score, width_of(index)) / 2
    slopes = index.slopes.minus(cols, bias)
    return newton(sample, family, GivenSlopes(slopes), replace(index, slopes=slopes))
