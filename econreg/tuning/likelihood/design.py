"""A penalized logit or Poisson problem, and its solution at one penalty.

It minimizes ``deviance / n`` plus the linear model's penalty. The columns are scaled once, as for
least squares: under the sample's own weights, and net of the effects and kept terms.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from econreg.errors import ConvergenceError, EconregError
from econreg.estimators.family import BoundedFamily
from econreg.estimators.identification import Identification, identify
from econreg.estimators.l1 import LassoPenalty
from econreg.estimators.likelihood import Unseparated, maximum_likelihood
from econreg.estimators.newton import InnerSolver, Step, newton, working_sample
from econreg.estimators.penalty import Path, Penalty
from econreg.inference.regression import least_squares
from econreg.lazy import lazy
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, LinearIndex, positions
from econreg.solvers.l1 import KKT_TOLERANCE
from econreg.solvers.problem import Problem, reciprocal
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats, Ints


class IndexPath(Path):
    """The path of one solution, with the whole of its index: unpenalized terms and effects too."""

    fitted: LinearIndex


class Quadratic(StandardizedDesign):
    """A working sample, whose ``problem`` is the second-order expansion of ``deviance / n``.

    The coefficients are those of the scales ``inverse``. A working sample's weights have a mean of
    1, so ``root`` scales the columns and the outcome back to the weights of the expansion.
    """

    def __init__(
        self,
        working: Sample,
        keep: Ints,
        cols: Ints,
        inverse: Floats,
        dense: bool = False,
        by_gram: bool | None = None,
    ) -> None:
        self.root = float(working.transform.weight_scale**-0.5)
        target = LinearCombination(positions([working.y]), np.array([self.root]))
        super().__init__(working, keep, cols, dense=dense, target=target)
        self.by_gram = self.by_gram if by_gram is None else by_gram
        self.inverse = inverse * self.root * (self.rms > 0)


def parts(problem: Problem, penalty: Penalty, lams: Floats) -> tuple[Floats, Floats, Floats]:
    """Any of the three penalties as ``level * sum(weights |b|) + ridge * sum(b^2)``."""
    if isinstance(penalty, LassoPenalty):
        return lams, penalty.weights(problem), np.full(len(lams), getattr(penalty, "lam2", 0.0))
    return np.zeros(len(lams)), np.ones(len(problem.diag)), lams


@dataclass(frozen=True)
class _Penalized(InnerSolver):
    """A Newton step by the linear model's own solver."""

    design: LikelihoodDesign
    kind: Penalty
    lams: Floats

    def solve(self, working: Sample, scale: float) -> LinearCombination:
        quadratic = self.design.quadratic(working, not isinstance(self.kind, LassoPenalty))
        cols, coefs = quadratic.base_residual(self.kind.path(quadratic.problem, self.lams).coefs[0])
        return LinearCombination(cols, coefs / quadratic.root)

    def penalty(self, slopes: LinearCombination) -> float:
        b = self.design.coefs(slopes)
        level, weights, ridge = parts(self.design.problem, self.kind, self.lams)
        return float(level[0] * np.abs(b[b != 0]) @ weights[b != 0] + ridge[0] * b @ b)


class LikelihoodDesign(StandardizedDesign):
    """The penalized columns of a logit or Poisson model.

    ``rows`` are those that the effects and ``keep`` do not separate; penalized columns cannot
    diverge. ``null`` is the fit without any penalized column, and ``problem`` is the expansion
    about it, from which grids of penalties are read.
    """

    family: BoundedFamily  # type: ignore[assignment]

    def __init__(
        self,
        sample: Sample,
        family: BoundedFamily,
        keep: Ints,
        cols: Ints,
        standardize: bool = True,
    ) -> None:
        self.family = family
        self.rows, self.null = maximum_likelihood(sample, family, keep)
        self.keep: Ints
        super().__init__(self.rows.sample, keep, cols, standardize)
        # A path works on the columns that are likely to enter, if the others are cheap to check.
        plain = sample.rows.in_memory and not sample.rows.sparse and not sample.layout.effects
        self.by_gram, self.screened = (
            False,
            not self.sample.holds_gram or (plain and len(cols) > 50),
        )

    def quadratic(self, working: Sample, dense: bool = False) -> Quadratic:
        by_gram = False if self.screened and not dense else None
        return Quadratic(working, self.keep, self.cols, self.inverse, dense, by_gram)

    def expansion(self, index: LinearIndex) -> Quadratic:
        return self.quadratic(working_sample(self.base, self.family, index))

    @lazy
    def problem(self) -> Problem:
        return self.quadratic(self.null.working).problem

    @lazy
    def linear_problem(self) -> Problem:
        """The columns under the sample's own weights."""
        return self.problem_for(self.target)

    def coefs(self, slopes: LinearCombination) -> Floats:
        """The penalized coefficients on the penalty's scale; for several fits, a row each."""
        return slopes.on(self.base.every)[self.cols].T * reciprocal(self.inverse)

    @lazy
    def identification(self) -> Identification:
        """Which of the intercept and the kept columns the rows that are left identify."""
        return identify(self.rows, self.keep, least_squares(self.null.working, self.keep))

    def coefficients(self, index: LinearIndex) -> Floats:
        """All the coefficients of a fit, or a row for each of several. NaN is not identified."""
        sample, layout, lost = self.base, self.base.layout, self.identification.unidentified
        slopes = np.atleast_2d(index.slopes.on(sample.every).T)
        slopes[:, self.keep[lost[len(lost) - len(self.keep) :]]] = np.nan
        if layout.intercept is None:
            return slopes[:, : sample.y]
        constant = np.nan if lost[0] else index.constant + slopes[:, sample.one]
        at = min(layout.intercept_at, sample.y)
        return np.insert(slopes[:, : sample.y], at, constant / layout.intercept_value, axis=1)

    def refit(self, used: Ints) -> tuple[Unseparated, Step]:
        """Maximum likelihood on the kept columns and those at the places ``used``."""
        return maximum_likelihood(self.base, self.family, positions(self.keep, self.cols[used]))

    def breach(self, penalty: Penalty, lams: Floats, coefs: Floats, gradients: Floats) -> Floats:
        """Each solution's largest breach of the optimality conditions, as a share of its penalty.

        ``gradients`` are ``z'(y - mean) / n``. Where a penalty is so small that the gradient's
        rounding would rival it, that rounding sets the yardstick.
        """
        levels, weights, ridges = parts(self.problem, penalty, lams)
        barred = np.isinf(weights) | (self.inverse == 0)
        kink, pull = np.outer(levels / 2, np.where(barred, 0.0, weights)), ridges[:, None] * coefs
        excess = gradients - pull
        breach = np.where(coefs != 0, np.abs(excess - kink * np.sign(coefs)), np.abs(excess) - kink)
        noise = 1e-6 * np.sqrt(self.problem.diag / self.null.working.transform.weight_scale)
        noise = noise * (1 + np.abs(coefs) @ (self.rms * self.inverse))[:, None]
        yardstick = np.maximum(kink + np.abs(pull).max(axis=1, keepdims=True, initial=0.0), noise)
        return np.max(breach * reciprocal(yardstick) * ~barred, axis=1, initial=0.0)

    def solve(self, penalty: Penalty, lam: float, start: LinearIndex | None = None) -> IndexPath:
        """The fit at one level, by Newton's method from ``start`` or else from the null fit."""
        lams = np.array([lam], float)
        level, weights, ridge = parts(self.problem, penalty, lams)
        if not (level + ridge).any():
            self._check_unpenalized(np.flatnonzero(np.isfinite(weights)))
        solver = _Penalized(self, penalty, lams)
        index = newton(self.base, self.family, solver, start or self.null.index).index
        b, problem = self.coefs(index.slopes)[None], self.expansion(index).problem
        used = np.flatnonzero(b)
        optimality = self.breach(penalty, lams, b, problem.c - problem.times(used, b[:, used]))
        if not optimality[0] <= KKT_TOLERANCE:
            raise ConvergenceError(
                f"The penalized {self.family.title} fit has not converged: it misses its "
                f"optimality conditions by {optimality[0]:.1g}. Use a larger penalty, or drop "
                "columns that are nearly collinear."
            )
        path = IndexPath(lams, b, optimality, b if isinstance(penalty, LassoPenalty) else None)
        path.fitted = index
        return path

    def _check_unpenalized(self, used: Ints) -> None:
        if self.refit(used)[0].count:
            raise EconregError(
                "At a penalty of 0 the regressors predict some rows perfectly (separation), so the "
                f"fit does not exist. Use a penalty above 0, or er.{self.family.name}, which drops "
                "those rows."
            )
