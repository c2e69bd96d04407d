"""Damped Newton steps: the one loop that fits a logit or Poisson model, penalized or not.

Each step is a least-squares problem in the working response and weights of the present index. An
`InnerSolver` solves that problem, with or without a penalty; nothing else knows the difference.
An index here is ``constant + x'b + effects``. The sample's offset is added wherever it is used.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from econreg.errors import ConvergenceError
from econreg.estimators.family import BoundedFamily
from econreg.inference.regression import least_squares
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, LinearIndex
from econreg.typing import Floats, Ints

#: The fit has converged when a step changes no row's index by more than this, or by this share.
TOLERANCE = 1e-8

#: Steps below this size shrink quadratically. If they do not, they are the rounding of the data.
ROUNDING = 1e-5

#: A Poisson mean that is too large falls by a factor of e in each step, so this many steps span
#: far more than the range of any real outcome.
MOST_STEPS = 150

#: A step that moves no index by more than 1 lowers the objective, because no variance grows by more
#: than a factor of e along it. Such a step is taken without a pass over the rows to check.
SAFE_STEP = 1.0


class InnerSolver(ABC):
    """Minimizes ``RSS/n + scale * penalty(b)`` in a working sample.

    The constant and the effects are never penalized.
    """

    @abstractmethod
    def solve(self, working: Sample, scale: float) -> LinearCombination:
        """The residual of the solution, in the columns of ``working``.

        Its weights were multiplied by ``scale`` to give them a mean of 1, so the penalty must be.
        """

    def penalty(self, slopes: LinearCombination) -> float:
        """What these slopes, in the data's units, add to ``deviance / n``."""
        return 0.0


@dataclass(frozen=True)
class Unpenalized(InnerSolver):
    """Least squares on ``cols``. Of collinear columns the later has a slope of 0."""

    cols: Ints

    def solve(self, working: Sample, scale: float) -> LinearCombination:
        return least_squares(working, self.cols).resid


class Step(NamedTuple):
    """One full Newton step, before any damping.

    Attributes
    ----------
    working
        The least-squares problem at the index where the step began.
    index, change
        The index at its end, and the difference from its beginning.
    largest, size
        The largest change of a row's index: as it is, and as a share of an index beyond 1.
    push
        The largest change towards its bound in a row whose outcome is at a bound.
    """

    working: Sample
    index: LinearIndex  # type: ignore[assignment]
    change: LinearIndex
    largest: float
    size: float
    push: float
    converged: bool = False


@dataclass(frozen=True)
class Maxima:
    """Numbers of which a reduction takes the largest."""

    values: Any

    def __add__(self, other: Maxima) -> Maxima:
        return Maxima(np.maximum(self.values, other.values))


def width_of(index: LinearIndex) -> int:
    """How many columns a pass handles to evaluate an index, for the size of its chunks."""
    return min(len(index.slopes.cols), 100) + 8  # `Chunk.raw_times` divides up a wider one


def deviance(sample: Sample, family: BoundedFamily, index: LinearIndex) -> float:
    """The deviance of an index, under weights that have a mean of 1."""

    def part(chunk: Chunk) -> float:
        units = family.unit_deviance(chunk.outcome, index(chunk) + chunk.offset)
        return float(chunk.weights @ np.minimum(units, 1e290))  # a weight of 0 must leave 0

    return sample.reduce(part, width_of(index))


def working_sample(sample: Sample, family: BoundedFamily, index: LinearIndex) -> Sample:
    """The least-squares problem of a Newton step from ``index``.

    Its outcome is ``constant + x'b + (y - mean) / variance``. The effects are left out, so that
    those solved for are changes, whose errors shrink as the fit converges.
    """
    regressors = replace(index, effects=())
    effects = replace(
        index, slopes=LinearCombination(np.empty(0, np.intp), np.empty(0)), constant=0
    )

    def response_and_weights(chunk: Chunk) -> tuple[Floats, Floats]:
        fit = regressors(chunk)
        residual, variance = family.working_residual(
            chunk.outcome, fit + effects(chunk) + chunk.offset
        )
        return fit + residual, chunk.weights * variance

    return sample.with_response_and_weights(response_and_weights)


def solved_index(working: Sample, solver: InnerSolver) -> LinearIndex:
    """The fitted values of the solver's solution."""
    return working.fitted_index(solver.solve(working, working.transform.weight_scale))


def _full_step(
    sample: Sample, family: BoundedFamily, solver: InnerSolver, index: LinearIndex
) -> Step:
    working = working_sample(sample, family, index)
    solved = solved_index(working, solver)
    target = replace(solved, effects=tuple(map(np.add, solved.effects, index.effects)))
    change = target.plus(index, -1.0)

    def extremes(chunk: Chunk) -> Maxima:
        used = chunk.weights > 0
        moved, side = change(chunk) * used, family.side(chunk.outcome) * used
        distance = np.abs(moved)
        largest = size = distance.max()
        if largest < 1:  # a share is worth its cost only near the end
            size = (distance / np.maximum(np.abs(target(chunk)), 1)).max()
        return Maxima([largest, size, (side * moved).max()])

    return Step(working, target, change, *sample.reduce(extremes, width_of(change)).values)


def newton_steps(
    sample: Sample, family: BoundedFamily, solver: InnerSolver, start: LinearIndex,
    tolerance: float = TOLERANCE,
) -> Iterator[Step]:  # fmt: skip
    """The steps from ``start``, of which the last has converged; or a `ConvergenceError`."""

    def objective(index: LinearIndex) -> float:
        return deviance(sample, family, index) / sample.nobs + solver.penalty(index.slopes)

    index, previous_size, value = start, np.inf, None
    for _ in range(MOST_STEPS):
        step = _full_step(sample, family, solver, index)
        if step.size <= tolerance or previous_size / 2 < step.size <= ROUNDING:
            yield step._replace(converged=True)
            return
        if not np.isfinite(step.largest):
            break
        yield step
        # Halve the step until it lowers the objective, or is short enough to be sure to.
        share, trial, trial_value = 1.0, step.index, None
        while share * step.largest > SAFE_STEP:
            value = objective(index) if value is None else value
            if (trial_value := objective(trial)) <= value + 1e-13 * abs(value):
                break
            share, trial_value = share / 2, None
            trial = index.towards(step.index, share)
        index, previous_size, value = trial, step.size, trial_value
    raise ConvergenceError(
        f"The {family.title} fit has not converged after {MOST_STEPS} Newton steps. Look for "
        "extreme values in the regressors and the offset, which must be a logarithm, and for "
        "regressors that are nearly collinear."
    )


def newton(
    sample: Sample, family: BoundedFamily, solver: InnerSolver, start: LinearIndex,
    tolerance: float = TOLERANCE,
) -> Step:  # fmt: skip
    """The last step of a fit, whose ``index`` minimizes ``deviance / n`` plus the penalty.

    The sample may be a training set. No unpenalized term may separate its rows.
    """
    steps = newton_steps(sample, family, solver, start, tolerance)
    return next(step for step in steps if step.converged)
