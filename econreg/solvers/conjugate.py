"""Conjugate gradients for singular, semidefinite equations, with several right-hand sides."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from econreg.errors import ConvergenceError
from econreg.solvers.jit import reordering_kernel
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats


@reordering_kernel
def _dots(left: Floats, right: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """For each column, the sums of ``left * right`` and of ``weights * left**2``."""
    products, squares = np.zeros(left.shape[1]), np.zeros(left.shape[1])
    for i in range(len(left)):
        for j in range(left.shape[1]):
            products[j] += left[i, j] * right[i, j]
            squares[j] += weights[i] * left[i, j] ** 2
    return products, squares


@reordering_kernel
def _mix(values: Floats, keep: Floats, other: Floats, add: Floats, live: Floats) -> None:
    """``values = live * (keep * values + add * other)``: ``live`` by row, the others by column."""
    for i in range(len(values)):
        for j in range(values.shape[1]):
            values[i, j] = live[i] * (keep[j] * values[i, j] + add[j] * other[i, j])


def conjugate_gradients(
    apply: Callable[[Floats], Floats], right: Floats, enough: Floats, steps: int,
    scale: Any = 1.0, mass: Any = 1.0, precondition: Callable[[Floats], Floats] | None = None,
    hasty: bool = False,
) -> Floats | None:  # fmt: skip
    """Solve ``apply(x) = right`` for each column, or give ``None`` after so many ``steps``.

    The equations may be singular. ``scale`` is the Jacobi preconditioner, unless there is a better
    way to ``precondition``; where it is 0, an equation is ignored. A column is solved when its
    squared residuals, divided by ``mass``, add up to less than ``enough``. If ``hasty``, the answer
    is ``None`` as soon as the rate of progress says that it will be.

    Rounding can leave singular equations without so exact a solution. The steps then diverge, so
    the best one is kept, and serves if it is within four digits of that.
    """
    scale, mass = (np.ravel(each) * np.ones(len(right)) for each in (scale, mass))
    live, unit, ones = (scale > 0) * 1.0, reciprocal(mass), np.ones(right.shape[1])
    resid = np.multiply(right, live[:, None], order="C")
    solution, direction, best, scaled = np.zeros((4, *right.shape))
    before, least, seen, gaps = 0 * ones, np.inf * ones, ones > 0, []
    for taken in range(steps):
        if precondition is None:
            _mix(scaled, 0 * ones, resid, ones, scale)
        else:
            scaled = np.ascontiguousarray(precondition(resid))
        now, squares = _dots(resid, scaled, unit)
        if precondition is not None:  # this estimates the squared error of the fitted values
            squares = np.minimum(squares, np.abs(now))
        better = seen & (squares < least)
        np.copyto(best, solution, where=True if better.all() else better)
        least = np.where(better, squares, least)
        unsolved = seen & (squares > enough)
        if not unsolved.any():
            return best if (least <= 1e8 * enough).all() else None
        if hasty:
            gaps.append(np.log(np.max(least * reciprocal(enough), where=unsolved, initial=1.0)))
            if taken >= 6 and gaps[-1] * 4 > (gaps[-5] - gaps[-1]) * (steps - taken):
                return None
        now *= unsolved
        _mix(direction, now * reciprocal(before), scaled, ones, live)
        image = np.ascontiguousarray(apply(direction))
        curvature, length = _dots(direction, image, mass)
        # A direction that the equations do not see is only rounding: that column is done.
        seen = unsolved & (curvature > 1e-13 * length)
        step = now * reciprocal(curvature * seen)
        _mix(solution, ones, direction, step, live)
        _mix(resid, ones, image, -step, live)
        before = now
    return None


def iterate(
    apply: Callable[[Floats], Floats], right: Floats, enough: Floats, scale: Any = 1.0
) -> Floats:
    """`conjugate_gradients` to the end, for equations whose diagonal is at most about 1."""
    solution = conjugate_gradients(apply, right, enough, 1000 + 20 * len(right), scale)
    if solution is None:
        raise ConvergenceError(
            "The absorbed effects could not be solved for: their levels are barely connected. "
            "Absorb fewer effects, or keep the largest connected set of levels."
        )
    return solution
