"""Penalized logit or Poisson fits along a grid, a block of neighbouring penalties at a time.

A block starts where the last solutions point, and shares the Hessian at its middle. Where its steps
do not shrink, the damped Newton loop takes over for one penalty. With many columns a block works
on those that are likely to enter, and its solutions are then checked on all.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from econreg.errors import ConvergenceError
from econreg.estimators.l1 import LassoPenalty
from econreg.estimators.penalty import Path, Penalty
from econreg.sample.transform import positions
from econreg.solvers.l1 import ENTRY_PRESSURE, KKT_TOLERANCE, first_of_twins
from econreg.solvers.problem import Columns, Gram, reciprocal
from econreg.solvers.repeated import RepeatedL1, RepeatedRidge
from econreg.tuning.likelihood.design import LikelihoodDesign, parts
from econreg.tuning.likelihood.steps import Coordinates, Hessian
from econreg.typing import Bools, Floats, Ints

#: The error left in the index, as a root mean square: of a fit that is reported, and of one that is
#: only scored. A held-out deviance is off by far less than the second.
EXACT, SCORED = 1e-11, 1e-5

#: A block's Cholesky factors, and its effects, may take this many numbers.
MOST_NUMBERS = 10_000_000


class _Block:
    """Some columns of a design, with a Hessian on them and a solver that uses it."""

    def __init__(
        self, design: LikelihoodDesign, penalty: Penalty, weights: Floats, members: Ints,
        at: Floats, start: Floats,
    ) -> None:  # fmt: skip
        sample, p, k = design.base, len(members), len(design.keep)
        self.inverse, self.space = (
            design.inverse[members],
            Coordinates(sample, design.keep, design.cols),
        )
        self.places = np.append(members, np.arange(len(design.cols), len(at)))
        if p < len(design.cols):
            narrow = sample.narrowed(positions(design.cols[members], design.keep))
            self.space = Coordinates(narrow, p + np.arange(k), np.arange(p))
        self.hessian = Hessian(self.space, design.family, self.inverse, at[self.places])
        self.solver: RepeatedL1 | RepeatedRidge
        if isinstance(penalty, LassoPenalty):
            problem, ridge = self.hessian.problem, getattr(penalty, "lam2", 0.0)
            if not isinstance(problem, Gram):
                problem = Gram(problem.cross(np.arange(p)), problem.c, problem.yy)
            self.solver = RepeatedL1(
                problem, weights[members], ridge, start[members] * reciprocal(self.inverse)
            )
        else:
            self.solver = RepeatedRidge(self.hessian.problem)

    def _step(self, places: Ints, fits: Floats, lams: Floats) -> tuple[Floats, Floats]:
        """The fits after one step, and the root mean square of its change in each one's index."""
        hessian, every = self.hessian, np.arange(len(self.inverse))
        gradients, moves, squares = hessian.gradients(self.space, fits)
        if not (squares < 1e4).all() or not np.isfinite(gradients).all():
            raise ConvergenceError("The steps diverge.")
        b = fits[:, : len(every)] * reciprocal(self.inverse)
        solved = self.solver.solve(places, hessian.problem.times(every, b) + gradients, lams)
        change = solved - b
        squares += (hessian.problem.times(every, change) * change).sum(
            axis=1
        ) / hessian.quadratic.root**2
        fits = fits + hessian.complete(self.space, moves, change * self.inverse)
        fits[:, : len(every)] = solved * self.inverse
        return fits, np.sqrt(np.abs(squares))

    def solve(self, guesses: Floats, lams: Floats, tolerance: float) -> tuple[Floats, float]:
        """The leading fits that converge, and the usual ratio of a step to the one before."""
        fits, count = guesses[:, self.places], len(lams)
        live, before, ratios = np.arange(count), np.full(count, np.nan), [0.0]
        for _ in range(60):
            fits[live], sizes = self._step(live, fits[live], lams[live])
            ratio, before[live] = sizes / before[live], sizes
            # Steps that shrink by a steady ratio leave an error of ratio / (1 - ratio) of the last.
            done = (sizes <= tolerance) | (2 * sizes * ratio <= tolerance * (1 - ratio))
            done |= (ratio > 0.8) & (sizes < 1e-9)  # the rounding of the data
            ratios.append(np.fmax.reduce(ratio[sizes > 1e-9], initial=0.0))
            count = int(live[~done & (ratio > 0.8)].min(initial=count))
            if not len(live := live[~done & (live < count)]):
                break
        solved = np.zeros((live.min(initial=count), guesses.shape[1]))
        solved[:, self.places] = fits[: len(solved)]
        return solved, max(ratios)


def _all_gradients(design: LikelihoodDesign, block: _Block, fits: Floats) -> Floats:
    """The gradient of every penalized column, at fits whose unpenalized terms are solved."""
    problem, chunk = design.linear_problem, block.space.sample.whole()
    assert isinstance(problem, Columns)
    index = block.space.index(fits[:, block.places])(chunk) + chunk.offset[:, None]
    resid = design.family.residuals(chunk.outcome, index)
    return problem.back(resid.T * (chunk.root / np.sqrt(len(chunk))))


def _likely(gradients: Floats, lams: Floats, weights: Floats) -> Bools:
    return (np.abs(gradients) > ENTRY_PRESSURE * lams[:, None] / 2 * weights).any(axis=0)


def follow(
    design: LikelihoodDesign, penalty: Penalty, lams: Floats, tolerance: float = SCORED
) -> Iterator[Floats]:
    """The fits at falling ``lams``, a block at a time, in the design's `Coordinates`."""
    space, p = Coordinates(design.base, design.keep, design.cols), len(design.cols)
    _, weights, ridges = parts(design.problem, penalty, lams)
    sparse, every = isinstance(penalty, LassoPenalty), np.arange(p)
    if not ridges.any():
        weights = first_of_twins(design.problem, weights)
    top = 2 * np.max(np.abs(design.problem.c) / weights, initial=0.0) if sparse else np.inf
    screened = sparse and design.screened
    # The last two solutions, with their levels and gradients, foretell the next.
    known, levels = np.tile(space.of(design.null.index), (2, 1)), np.array([np.inf, top])
    gradients, forced = np.tile(design.problem.c, (2, 1)), np.zeros(p, bool)
    done, size = int(np.count_nonzero(lams >= top)) if design.live else len(lams), 8.0
    if done:
        yield np.tile(known[0], (done, 1))
    while done < len(lams):
        room = (np.count_nonzero(known[1, :p]) + 200 if screened else p * sparse) ** 2 + len(
            known[1]
        )
        some = lams[done : done + max(min(int(size), MOST_NUMBERS // room), 1)]
        some, solved, members, ratio = some[some > 0], known[:0], every, 1.0
        if len(some):
            ahead = (
                np.minimum(
                    (levels[1] - some) / (levels[0] - levels[1]), 2.0 * np.arange(1, len(some) + 1)
                )
                if np.isfinite(levels[0])
                else 0 * some
            )
            guesses = known[1] + np.outer(ahead, known[1] - known[0])
            if screened:
                expected = gradients[1] + ahead[-1:, None] * (gradients[1] - gradients[0])
                members = np.flatnonzero(
                    _likely(expected, some[-1:], weights) | forced | known[:, :p].any(axis=0)
                )
            with suppress(ConvergenceError):  # the damped loop below decides that
                block = _Block(design, penalty, weights, members, guesses[len(some) // 2], known[1])
                solved, ratio = block.solve(guesses, some, tolerance)
        found = gradients[:0]
        if screened and len(solved):
            found = _all_gradients(design, block, solved)
            outside = np.abs(found) > some[: len(solved), None] / 2 * weights
            outside[:, members] = False
            forced = _likely(found, some[: len(solved)], weights) & outside.any()
            count = int(np.append(outside.any(axis=1), True).argmax())
            if not count:
                continue
            solved, found = solved[:count], found[:count]
        if not len(solved):
            start = space.index(known[1])
            solved = space.of(design.solve(penalty, lams[done], start).fitted)[None]
        size = min(max(size * (2 if ratio < 0.15 else 1 if ratio < 0.35 else 0.6), 2), 64)
        known, gradients = (
            np.vstack([known, solved[-2:]])[-2:],
            np.vstack([gradients, found[-2:]])[-2:],
        )
        levels = np.append(levels, lams[done : done + len(solved)])[-2:]
        done += len(solved)
        yield solved


def exact_path(design: LikelihoodDesign, penalty: Penalty, lams: Floats) -> tuple[Path, Floats]:
    """The solutions in the order of ``lams``, each checked, and their `Coordinates`."""
    rising, place = np.unique(lams, return_inverse=True)
    space, falling, p = (
        Coordinates(design.base, design.keep, design.cols),
        rising[::-1],
        len(design.cols),
    )
    fits = np.vstack(list(follow(design, penalty, falling, EXACT)))
    coefs = fits[:, :p] * reciprocal(design.inverse)
    gradients = (
        Hessian.scores(space, design.family, fits)[0][:p].T * design.inverse / design.base.nobs
    )
    optimality = design.breach(penalty, falling, coefs, gradients)
    for m in np.flatnonzero(~(optimality <= KKT_TOLERANCE)):
        one = design.solve(penalty, falling[m], space.index(fits[m]))
        fits[m], coefs[m], optimality[m] = space.of(one.fitted), one.coefs[0], one.optimality[0]
    order = len(falling) - 1 - place
    return Path(lams, coefs[order], optimality[order]), fits[order]
