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
from econreg.solvers.l1 import KKT_TOLERANCE, first_of_twins
from econreg.solvers.problem import Columns, Gram, reciprocal
from econreg.solvers.repeated import RepeatedL1, RepeatedRidge
from econreg.tuning.likelihood.design import LikelihoodDesign, parts
from econreg.tuning.likelihood.steps import Coordinates, Hessian
from econreg.typing import Bools, Floats, Ints

#: The error left in the index, as a root mean square: of a fit that is reported, and of one that is
#: only scored. A held-out deviance is off by far less than the second.
EXACT, SCORED = 1e-11, 1e-4

#: A column joins a block if its gradient is expected to reach this share of its penalty.
LIKELY = 0.93

#: A block's Cholesky factors, and its effects, may take this many numbers.
MOST_NUMBERS = 10_000_000


class _Block:
    """Some columns of a design, with a Hessian on them and a solver that uses it."""

    def __init__(
        self, design: LikelihoodDesign, penalty: Penalty, weights: Floats, members: Ints,
        at: Floats, start: Floats,
    ) -> None:  # fmt: skip
        sample, p, k = design.base, len(members), len(design.keep)
        self.inverse = design.inverse[members]
        self.space = Coordinates(sample, design.keep, design.cols)
        self.places = np.append(members, np.arange(len(design.cols), len(at)))
        if p < len(design.cols):
            narrow = sample.narrowed(positions(design.cols[members], design.keep))
            self.space = Coordinates(narrow, p + np.arange(k), np.arange(p))
        sparse = isinstance(penalty, LassoPenalty)
        self.hessian = Hessian(self.space, design.family, self.inverse, at[self.places], sparse)
        self.solver: RepeatedL1 | RepeatedRidge
        if sparse:
            problem, ridge = self.hessian.problem, getattr(penalty, "lam2", 0.0)
            assert isinstance(problem, Gram)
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


class _Follower:
    """The last two solutions, whose levels and gradients foretell the next block."""

    def __init__(self, design: LikelihoodDesign, penalty: Penalty, lams: Floats) -> None:
        self.design, self.penalty, problem = design, penalty, design.problem
        self.space = Coordinates(design.base, design.keep, design.cols)
        _, weights, ridges = parts(problem, penalty, lams)
        self.weights = weights if ridges.any() else first_of_twins(problem, weights)
        self.sparse = isinstance(penalty, LassoPenalty)
        top = 2 * np.max(np.abs(problem.c) / self.weights, initial=0.0) if self.sparse else np.inf
        self.levels = np.array([np.inf, top])
        self.fits = np.tile(self.space.of(design.null.index), (2, 1))
        self.gradients = np.tile(problem.c, (2, 1)) if self.sparse and design.screened else None
        self.size = 8.0

    def _likely(self, gradients: Floats, lams: Floats, share: float = LIKELY) -> Bools:
        return np.abs(gradients) > share * np.outer(lams / 2, self.weights)

    def _all_gradients(self, block: _Block, fits: Floats) -> Floats:
        """The gradient of every penalized column, at fits whose unpenalized terms are solved."""
        problem, chunk = self.design.linear_problem, block.space.sample.unabsorbed.whole()
        assert isinstance(problem, Columns)
        index = block.space.index(fits[:, block.places])(chunk) + chunk.offset[:, None]
        resid = self.design.family.residuals(chunk.outcome, index)
        return problem.back(resid.T * (chunk.root / np.sqrt(len(chunk))))

    def _block(self, lams: Floats, tolerance: float) -> Floats:
        """The leading fits of a block: none, if its steps do not converge."""
        (before, last), p = self.levels, len(self.weights)
        ahead = (last - lams) / (before - last) if before < np.inf else 0 * lams
        ahead = np.minimum(ahead, 2.0 * np.arange(1, len(lams) + 1))[:, None]
        guesses, inside = self.fits[1] + ahead * (self.fits[1] - self.fits[0]), np.ones(p, bool)
        if (gradients := self.gradients) is not None:
            used = self.fits[:, :p].any(axis=0)
            likely = self._likely(gradients[1] + ahead * (gradients[1] - gradients[0]), lams) | used
            # Looking far ahead admits many columns that will not enter, at the square of the cost.
            count = max(int(np.sum(likely.sum(axis=1) <= 1.3 * used.sum() + 150)), 1)
            inside, lams, guesses = likely[count - 1], lams[:count], guesses[:count]
        while True:
            inside |= inside.mean() > 0.7  # so few are left out that checking them costs more
            members, middle = np.flatnonzero(inside), guesses[len(guesses) // 2]
            block = _Block(self.design, self.penalty, self.weights, members, middle, self.fits[1])
            solved, ratio = block.solve(guesses, lams, tolerance)
            if gradients is None or inside.all() or not len(solved):
                self.gradients = None if inside.all() else gradients
                break
            found = self._all_gradients(block, solved)
            missed = (self._likely(found, lams[: len(solved)], 1.0) & ~inside).any(axis=1)
            if count := int(np.append(missed, True).argmax()):
                solved, self.gradients = solved[:count], np.vstack([gradients, found[:count]])[-2:]
                break
            inside |= self._likely(found, lams[: len(solved)]).any(axis=0)
            guesses[: len(solved)] = solved
        self.size *= 2 if ratio < 0.15 else 1 if ratio < 0.35 else 0.6
        return solved

    def advance(self, lams: Floats, tolerance: float) -> Floats:
        """The fits at one or more of the first of ``lams``."""
        width = len(self.weights)
        if self.gradients is not None:
            width = int(np.count_nonzero(self.fits[1, :width])) + 200
        room = MOST_NUMBERS // (self.sparse * width**2 + self.fits.shape[1])
        self.size = min(max(self.size, 2.0), 64.0)
        some, solved = lams[: max(min(int(self.size), room), 1)], self.fits[:0]
        if some[0] > 0:
            with suppress(ConvergenceError):  # the damped loop decides that
                solved = self._block(some[some > 0], tolerance)
        if not len(solved):
            fit = self.design.solve(self.penalty, lams[0], self.space.index(self.fits[1]))
            solved, self.size = self.space.of(fit.fitted)[None], self.size / 2
        self.fits = np.vstack([self.fits, solved[-2:]])[-2:]
        self.levels = np.append(self.levels, lams[: len(solved)])[-2:]
        return solved


def follow(
    design: LikelihoodDesign, penalty: Penalty, lams: Floats, tolerance: float = SCORED
) -> Iterator[Floats]:
    """The fits at falling ``lams``, a block at a time, in the design's `Coordinates`."""
    follower = _Follower(design, penalty, lams)
    done = int(np.count_nonzero(lams >= follower.levels[1])) if design.live else len(lams)
    if done:
        yield np.tile(follower.fits[0], (done, 1))
    while done < len(lams):
        yield (solved := follower.advance(lams[done:], tolerance))
        done += len(solved)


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
