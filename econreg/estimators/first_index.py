"""Where Newton's method starts. A start changes how many steps are taken, and never the answer."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from econreg.estimators.family import POISSON, BoundedFamily
from econreg.estimators.newton import InnerSolver, Maxima, deviance, solved_index
from econreg.sample.passes import Totals
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, LinearIndex
from econreg.typing import Floats


def _totals(family: BoundedFamily, index: LinearIndex, chunk: Chunk) -> Floats:
    """Each row's weight, and its weighted outcome and mean."""
    mean = family.mean(index(chunk) + chunk.offset)
    return np.column_stack([chunk.weights, chunk.weights * chunk.outcome, chunk.weights * mean])


def _shift(family: BoundedFamily, totals: Floats) -> Floats:
    """The shift of each group's index that matches its mean to its outcome's; exact for Poisson."""
    weight, outcome, mean = totals.T
    with np.errstate(divide="ignore", invalid="ignore"):
        shift = family.link(outcome / weight) - family.link(mean / weight)
    return np.where(np.isfinite(shift), shift, 0.0)


def _by_level(family: BoundedFamily, index: LinearIndex, f: int, chunk: Chunk) -> Totals:
    return Totals(chunk.effect(f), _totals(family, index, chunk), len(index.effects[f]))


def level_index(sample: Sample, family: BoundedFamily) -> LinearIndex:
    """An index without slopes, whose constant and effects roughly match the outcome's means."""
    effects = [np.zeros(size) for size in sample.layout.effects.values()]
    index = LinearIndex(LinearCombination(np.empty(0, np.intp), np.empty(0)), 0.0, tuple(effects))
    if not sample.centred:
        return index
    if sample.layout.offset:  # so that no mean overflows
        top = sample.reduce(lambda chunk: Maxima(chunk.offset.max()), 4).values
        index = replace(index, constant=-float(top))
    if not effects:
        totals = sample.reduce(lambda chunk: _totals(family, index, chunk).sum(axis=0), 8)
        return replace(index, constant=index.constant + float(_shift(family, totals)))
    for f in sorted({*range(len(effects))} - {*sample.layout.slopes}):
        effects[f] = _shift(family, sample.reduce(partial(_by_level, family, index, f), 8))
        index = replace(index, effects=tuple(effects))
    return index


def first_index(sample: Sample, family: BoundedFamily, solver: InnerSolver) -> LinearIndex:
    """`level_index`, or if it fits better the step from means halfway to the outcomes.

    That step is close to a regression of the outcome's link. It copes with an outcome that spans
    many orders of magnitude, and with regressors that cancel a large offset.
    """
    levels = level_index(sample, family)
    if family is not POISSON and not sample.layout.offset:
        return levels

    def halfway(chunk: Chunk) -> tuple[Floats, Floats]:
        mean = (chunk.outcome + family.mean(np.clip(levels(chunk) + chunk.offset, -300, 300))) / 2
        index = family.link(np.minimum(mean, family.largest - 1e-3))
        response, variance = family.working(chunk.outcome, index)
        return response - chunk.offset, chunk.weights * variance

    regressed = solved_index(sample.with_response_and_weights(halfway), solver)
    return min(regressed, levels, key=partial(deviance, sample, family))
