"""The bias that estimated effects give a logit's slopes (Fernández-Val and Weidner 2016).

A level's effect is estimated from its own few rows, with an error ``d`` that does not vanish as the
levels multiply. That shifts the expected score of the slopes by ``-sum(w h' x var(d)) / 2``, where
``h'`` is the derivative of the variance and ``x`` is net of the effects. In a Poisson model
``h' = h``, and the sum is 0.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from econreg.estimators.family import LOGIT, BoundedFamily
from econreg.estimators.newton import InnerSolver, width_of
from econreg.inference.regression import Regression, least_squares
from econreg.sample.passes import Totals
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, LinearIndex
from econreg.solvers.elimination import NULL
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats, Ints


@dataclass(frozen=True)
class GivenSlopes(InnerSolver):
    """Leaves only the constant and the effects to be fitted."""

    slopes: LinearCombination

    def solve(self, working: Sample, scale: float) -> LinearCombination:
        return LinearCombination.of(working.y).minus(*self.slopes)


def effect_variance(
    sample: Sample, family: BoundedFamily, index: LinearIndex, without: int | None = None
) -> Callable[[Chunk], Floats]:
    """For each row of a logit, the variance of the sum of its estimated effects, ``without`` one.

    A level's is ``sum(w^2 var(y)) / sum(w h)^2``, or with slopes the sandwich of the same sums of
    its dummies' products. An outcome from 0 to 1 has the variance ``h - E y (1 - y)``. An intercept
    whose levels are unions of another's adds nothing to it.
    """
    layout, groups = sample.layout, sample.groups
    sizes = list(layout.effects.values())
    used = {f: layout.slopes_of(f) for f in range(len(sizes)) if f not in layout.slopes}
    for f, slopes in list(used.items()):
        if not slopes and any(other != f and groups.inside(other, f) for other in used):
            del used[f]
    used.pop(without, None)  # type: ignore[arg-type]

    def products(chunk: Chunk, f: int) -> Floats:
        values = chunk.with_ones(used[f])
        return (values[:, :, None] * values[:, None]).reshape(len(chunk), -1)

    def sums(chunk: Chunk) -> tuple[Totals, ...]:
        w, y, h = chunk.weights, chunk.outcome, family.variance(index(chunk) + chunk.offset)
        both = np.column_stack([w * h, w**2 * (h - y * (1 - y))])
        return tuple(Totals(chunk.effect(f), products(chunk, f), sizes[f], both) for f in used)

    tables = {}
    for f, table in zip(used, sample.reduce(sums, width_of(index)), strict=True):
        hessian, meat = table.reshape(sizes[f], 2, 1 + len(used[f]), -1).swapaxes(0, 1)
        bread = np.linalg.pinv(hessian, NULL, hermitian=True) if used[f] else reciprocal(hessian)
        tables[f] = (bread @ meat @ bread).reshape(sizes[f], -1)

    def variance(chunk: Chunk) -> Floats:
        each = (np.sum(tables[f][chunk.effect(f)] * products(chunk, f), axis=1) for f in used)
        return np.sum([np.maximum(part, 0) for part in each], axis=0)

    return variance


class Expansion(NamedTuple):
    """For each slope: its bias, that in standard errors, and the share of it that is corrected.

    A share is the mean of ``h var(d)`` in the rows that identify the slope. For a binary outcome it
    is about ``1 / T``, for those rows' own ``T``. The expansion needs it to be small.
    """

    bias: Floats
    in_errors: Floats
    share: Floats

    def over(self, share: float) -> bool:
        """Whether a slope has more than this share, and a bias of over a standard error."""
        return bool(np.any((self.share > share) & (self.in_errors > 1)))


def expansion(
    sample: Sample, index: LinearIndex, working: Regression, cols: Ints, without: int | None = None
) -> Expansion:
    """The bias of the slopes of ``index``, from all the effects or ``without`` one."""
    variance = effect_variance(sample, LOGIT, index, without)
    inverse_hessian = working.contrast.T @ working.contrast

    def sums(chunk: Chunk) -> Floats:
        linear, spread = index(chunk) + chunk.offset, variance(chunk)
        loads = chunk.take(cols) @ inverse_hessian
        bias = -(chunk.root * LOGIT.skewness(linear) * spread) @ loads / 2
        return np.array([bias, (LOGIT.variance(linear) * spread) @ loads**2])

    bias, share = working.sample.reduce(sums, width_of(index) + len(cols))
    precision = reciprocal(inverse_hessian.diagonal())
    in_errors = np.abs(bias) * np.sqrt(precision / working.sample.transform.weight_scale)
    return Expansion(bias, in_errors, share * precision)


def corrected_errors(
    sample: Sample, family: BoundedFamily, index: LinearIndex, cols: Ints
) -> Regression:
    """A regression that varies as the corrected slopes do, from the ``index`` that has them.

    The correction shrinks the slopes by about one less the effects' leverage, and so their errors
    too. Dividing the working weights by that factor does the same to the sandwich.
    """
    variance = effect_variance(sample, family, index)

    def both(chunk: Chunk) -> tuple[Floats, Floats]:
        linear, spread = index(chunk) + chunk.offset, variance(chunk)
        residual, h = family.working_residual(chunk.outcome, linear)
        residual += family.skewness(linear) * spread / 2  # the score, less its bias
        shrinkage = 1 - np.minimum(h * spread, 0.5)
        return residual * shrinkage, chunk.weights * h / shrinkage

    return least_squares(sample.with_response_and_weights(both), cols)
