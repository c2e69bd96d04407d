"""Rows that the regressors predict perfectly, so that the likelihood has no maximum.

A row at a bound of the outcome is *separated* if some combination ``z`` of the columns and effects
moves it towards that bound, moves no row away from its bound, and is 0 on every row in between
(Correia, Guimarães and Zylkin 2021). Along ``z`` the likelihood rises for ever. In the limit such
rows are fitted exactly and say nothing more, so they are dropped.

Both answers come with a proof, and from the Newton steps that a fit takes anyway.

* Rows are separated only if a ``z`` has been found. The steps end up pointing along one.
* None is separated if a step moves no row towards its bound by 1 or more. The step's weighted
  residual ``v`` is then orthogonal to every ``z`` and has the sign of each row's bound, so that
  ``v'z = 0`` forces ``z = 0``.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from econreg.estimators.family import BoundedFamily
from econreg.estimators.newton import Maxima, Unpenalized, solved_index, width_of
from econreg.sample.passes import Totals
from econreg.sample.rows import Block
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearIndex
from econreg.typing import Bools, Floats, Ints

RowTest = Callable[[Chunk], Bools]

#: Shares of the largest value of a ``z``. Below the first it is rounding, and counts as 0. A row is
#: dropped only above the second; one in between is left for the next search.
NOISE, CLEAR = 1e-9, 1e-6

#: The most times that a direction is corrected, before Newton's method is asked for a better one.
MOST_CORRECTIONS = 4


def in_levels(marked: Sequence[Bools], chunk: Chunk) -> Bools:
    """Whether each row is in a marked level of any effect."""
    return np.any([levels[chunk.effect(f)] for f, levels in enumerate(marked)], axis=0)


def _count_off_bounds(
    family: BoundedFamily, gone: Sequence[Bools], chunk: Chunk
) -> tuple[Totals, ...]:
    """By level, the remaining rows that are above the lower bound, and those below the upper."""
    y, left = chunk.outcome, ~in_levels(gone, chunk)
    counts = np.column_stack([left & (y > 0), left & (y < family.largest)]).astype(float)
    return tuple(Totals(chunk.effect(f), counts, len(levels)) for f, levels in enumerate(gone))


def constant_levels(sample: Sample, family: BoundedFamily) -> RowTest | None:
    """The rows of levels whose outcomes are all at one bound, once other such levels are gone.

    This is the commonest separation, and counting finds it.
    """
    gone = [np.zeros(size, bool) for size in sample.layout.effects.values()]
    while gone:
        counts = sample.reduce(partial(_count_off_bounds, family, gone), 8)
        before, gone = gone, [(table == 0).any(axis=1) for table in counts]
        if all(map(np.array_equal, before, gone)):
            break
    return partial(in_levels, gone) if any(map(np.any, gone)) else None


@dataclass(frozen=True)
class Pushed:
    """The rows that ``direction`` moves towards their bound by more than ``least``."""

    family: BoundedFamily
    direction: LinearIndex
    least: float

    def push(self, chunk: Chunk) -> Floats:
        return self.family.side(chunk.outcome) * self.direction(chunk)

    def __call__(self, chunk: Chunk) -> Bools:
        return self.push(chunk) > self.least

    def scaled(self) -> LinearIndex:
        """The direction, in units of ``least``."""
        return self.direction.plus(self.direction, 1 / self.least - 1)

    def others(self, chunk: Chunk) -> Bools:
        return ~self(chunk)

    def extremes(self, chunk: Chunk) -> Maxima:
        """The largest push, and the largest move that a ``z`` must not make."""
        side, moved = self.family.side(chunk.outcome), self.direction(chunk)
        push = side * moved
        return Maxima([push.max(), np.where(side == 0, np.abs(moved), -push).max()])


def unexplained(sample: Sample, cols: Ints, index: LinearIndex, rows: RowTest) -> LinearIndex:
    """``index`` less its least-squares fit on some ``rows``: the part that they cannot see."""
    inside = sample.mapping(rows, width_of(index))

    def mark(block: Block) -> Block:  # the test may read the outcome, which is about to change
        return replace(block, clusters=(*block.clusters, inside(block).astype(np.intp)))

    def seen(chunk: Chunk) -> tuple[Floats, Floats]:
        # 0 elsewhere, or effects that the rows leave undetermined would fit the other rows too.
        return index(chunk) * chunk.cluster(-1), np.ones(len(chunk))

    response = sample.with_codes(mark).with_response_and_weights(seen)
    some = response.restrict(lambda chunk: chunk.cluster(-1) == 1)
    return index.plus(solved_index(some, Unpenalized(cols)), -1.0)


def separated_along(
    sample: Sample, family: BoundedFamily, cols: Ints, direction: LinearIndex
) -> RowTest | None:
    """The rows that a ``z`` close to ``direction`` separates, if there is one.

    The direction is made exactly 0 on the rows that it hardly pushes. What is left is a ``z``,
    unless it now moves some row the wrong way; then that row joins the others.
    """
    width = width_of(direction)
    scale, wrong = sample.reduce(Pushed(family, direction, 0.0).extremes, width).values
    if wrong < 0:  # every row is pushed
        return Pushed(family, direction, 0.0)
    pushed = Pushed(family, direction, max(wrong, NOISE * scale))
    for _ in range(MOST_CORRECTIONS):
        if pushed.least >= scale:
            break
        z = unexplained(sample, cols, pushed.direction, pushed.others)
        pushed = Pushed(family, z, NOISE * scale)
        largest, wrong = sample.reduce(pushed.extremes, width).values
        if largest <= 1e-3 * scale:  # the other rows determine the direction
            break
        if wrong <= NOISE * scale:
            return replace(pushed, least=CLEAR * scale)
    return None
