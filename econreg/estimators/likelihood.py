"""Maximum likelihood for a logit or Poisson model, on the rows that are not separated."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd

from econreg.errors import ConvergenceError, EconregError, counted
from econreg.estimators.family import BoundedFamily
from econreg.estimators.first_index import first_index, level_index
from econreg.estimators.newton import Maxima, Step, Unpenalized, newton_steps
from econreg.estimators.rough_steps import rough_maximum
from econreg.estimators.separation import (
    Pushed,
    RowTest,
    constant_levels,
    in_levels,
    separated_along,
)
from econreg.sample.rows import Block, mapped
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearIndex
from econreg.typing import Floats, Ints

#: Without separation, steps have nearly always become short by this one. From then on, every third
#: that still pushes a row towards its bound is examined. This affects only the time taken.
FIRST_EXAMINED = 5

#: A step proves that nothing is separated if its largest push is below 1; this leaves a margin.
PROVING_PUSH = 0.5

#: The proof rests on the working weights, and rounding hides a row with under this share of their
#: mean. A fit that has such rows is checked again with equal weights and without its offset.
LEAST_VISIBLE = 1e-10

#: Offsets further apart than this would give Poisson means whose squares overflow.
WIDEST_OFFSET = 350


class SeparationError(EconregError):
    """Every row is separated, so that nothing can be estimated."""


@dataclass(frozen=True)
class Unseparated:
    """A ``whole`` sample, and the ``sample`` that is left without its separated rows.

    ``levels`` has, for each effect, the code in ``whole`` of each level that is left. Each of
    ``directions`` is an index of ``whole`` that lies within -1 and 1 on the rows that are left.
    """

    whole: Sample
    sample: Sample
    levels: tuple[Ints, ...]
    directions: tuple[LinearIndex, ...] = ()

    @classmethod
    def of(cls, sample: Sample) -> Unseparated:
        """Before any row is dropped."""
        return cls(sample, sample, tuple(map(np.arange, sample.layout.effects.values())))

    @property
    def count(self) -> int:
        """How many rows are separated."""
        return self.whole.nobs - self.sample.nobs

    def without(self, rows: RowTest) -> Unseparated:
        """After some more rows are dropped."""
        sample = self.sample.unabsorbed
        if sample.reduce(lambda chunk: rows(chunk).sum(), sample.y) == sample.nobs:
            layout = self.whole.layout
            raise SeparationError(
                f"Complete separation: the {'effects and ' if layout.effects else ''}regressors "
                f"predict {layout.endog} perfectly in every row, so no coefficient has a finite "
                "estimate. Remove the terms that give the outcome away, or use a penalty."
            )
        sample, levels = sample.dropping(rows)
        codes = tuple(old[new] for old, new in zip(self.levels, levels, strict=True))
        found = [self.on_whole(rows.scaled(), 0.0)] if isinstance(rows, Pushed) else []
        return Unseparated(self.whole, sample, codes, (*self.directions, *found))

    def in_lost_level(self) -> RowTest:
        """Tests rows of ``whole`` for a level that has no row left."""
        pairs = zip(self.whole.layout.effects.values(), self.levels, strict=True)
        gone = [~np.isin(np.arange(size), left) for size, left in pairs]
        return lambda chunk: np.zeros(len(chunk), bool) | in_levels(gone, chunk)

    def separated(self) -> RowTest:
        """Tests rows of ``whole`` for being separated."""
        lost, directions = self.in_lost_level(), self.directions
        return lambda chunk: np.any([lost(chunk), *(abs(z(chunk)) > 1 for z in directions)], axis=0)

    def labels(self) -> pd.Index:
        """The index labels of the separated rows."""
        whole, separated = self.whole.unabsorbed, self.separated()
        marks = whole.rows.series(whole.mapping(lambda c: separated(c) * 1.0, whole.y), "separated")
        found = marks[marks > 0].index
        return found if whole.rows.in_memory else found.compute()

    def on_whole(self, index: LinearIndex, lost: float) -> LinearIndex:
        """An index of ``sample`` as one of ``whole``, whose other levels get ``lost``."""
        sizes, effects = self.whole.layout.effects.values(), []
        for size, levels, values in zip(sizes, self.levels, index.effects, strict=True):
            effects.append(np.full((size, *values.shape[1:]), lost))
            effects[-1][levels] = values
        return replace(index, effects=tuple(effects))


def check_outcome(sample: Sample, family: BoundedFamily) -> None:
    """Refuse an outcome that leaves the family's range, or that never leaves one of its bounds."""

    def extremes(chunk: Chunk) -> tuple[int, Maxima]:
        y, offset = chunk.outcome, chunk.offset
        ends = Maxima([-y.min(), y.max(), -offset.min(), offset.max()])
        return int(((y < 0) | (y > family.largest)).sum()), ends

    name, (outside, ends) = sample.layout.endog, sample.unabsorbed.reduce(extremes, 4)
    low, high = 0.0 - ends.values[0], ends.values[1]
    if outside:
        if family.largest == 1:
            wanted = "from 0 to 1"
            remedy = "Recode it as 0 and 1, or as a fraction with the trials in weights="
        else:
            wanted, remedy = (
                "of 0 or more",
                "Set any codes for missing values to NaN, or use er.ols",
            )
        raise EconregError(
            f"{family.title} needs an outcome {wanted}, but {name} runs from {low:g} to {high:g}, "
            f"and is outside that range in {counted(outside, 'row')}. {remedy}."
        )
    if family.largest > 1 and (span := ends.values[2] + ends.values[3]) > WIDEST_OFFSET:
        raise EconregError(
            f"The offset must be a logarithm, but {sample.layout.offset} has a range of {span:g}. "
            "For an exposure, write offset='np.log(exposure)'."
        )
    if high == 0 or low == family.largest:
        raise SeparationError(
            f"The outcome {name} is {high:g} in every row used, which is complete separation: no "
            "coefficient has a finite estimate. Use rows in which it varies."
        )


def maximum_likelihood(
    sample: Sample, family: BoundedFamily, cols: Ints
) -> tuple[Unseparated, Step]:
    """Drop the rows that ``cols`` and the effects separate, and fit the rest without a penalty.

    The second value is the last Newton step. Its ``index`` is the fit, and its ``working`` sample
    is the regression from which standard errors come. Before a penalized fit, call this with the
    unpenalized columns: the others cannot diverge.
    """
    rows = Unseparated.of(sample)
    while True:
        if (constant := constant_levels(rows.sample.unabsorbed, family)) is not None:
            rows = rows.without(constant)
        found = _fit_or_separate(rows.sample.unabsorbed, family, cols)
        if isinstance(found, Step):
            return rows, found
        rows = rows.without(found)


def _fit_or_separate(sample: Sample, family: BoundedFamily, cols: Ints) -> Step | RowTest:
    """The fit if it exists, and otherwise some separated rows."""
    try:
        found = _follow_steps(sample, family, cols, to_the_end=True)
    except ConvergenceError:
        if (separated := _separated_in_pattern(sample, family, cols)) is None:
            raise
        return separated
    if isinstance(found, Step) and _has_invisible_rows(found.working):
        return _separated_in_pattern(sample, family, cols) or found
    return found


def _follow_steps(
    sample: Sample, family: BoundedFamily, cols: Ints, to_the_end: bool
) -> Step | RowTest:
    """Take steps until rows prove separated; or until none is and, if asked, the fit converges."""
    solver, proved = Unpenalized(cols), False
    start = rough_maximum(sample, family, cols, level_index(sample, family))
    steps = newton_steps(sample, family, solver, start or first_index(sample, family, solver))
    for number, step in enumerate(steps):
        proved = proved or step.push < PROVING_PUSH
        if step.converged or (proved and not to_the_end):
            break
        examined = not proved and number >= FIRST_EXAMINED and (number - FIRST_EXAMINED) % 3 == 0
        if examined and (separated := separated_along(sample, family, cols, step.change)):
            return separated
    return step


def _has_invisible_rows(working: Sample) -> bool:
    least = -working.reduce(lambda chunk: Maxima(-chunk.weights.min()), 4).values
    return bool(least < LEAST_VISIBLE)


def _pattern(family: BoundedFamily, block: Block) -> Block:
    outcome: Floats = np.where(family.side(block.y) == 0, 0.5, block.y)
    return replace(block, y=outcome, weights=None, offset=None)


def _separated_in_pattern(sample: Sample, family: BoundedFamily, cols: Ints) -> RowTest | None:
    """Only which outcomes are at a bound matters to separation, so make all else even."""
    layout = replace(sample.layout, weights=None, offset=None)
    even = Sample(mapped(sample.rows, partial(_pattern, family)), layout, sample.groups)
    found = _follow_steps(even, family, cols, to_the_end=False)
    return None if isinstance(found, Step) else found
