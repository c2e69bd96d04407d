"""The bridge penalty ``sum |b|^power``, by coordinate descent with damped Newton steps between.

A sweep finds each coordinate's global minimum, so it converges from anywhere and, below a power
of 1, ends where no single coordinate can improve. The Newton step supplies the speed that sweeps
lack on correlated columns.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.linalg import lapack

from econreg.errors import ConvergenceError
from econreg.solvers.jit import kernel, reordering_kernel
from econreg.solvers.problem import Gram, Problem
from econreg.solvers.products import product
from econreg.solvers.spectral import square_root
from econreg.typing import Floats, Ints


@kernel
def _proximal(z: float, level: float, power: float, start: float) -> float:
    """The minimum over ``x`` of ``(x - z)^2 / 2 + level x^power``, for ``z >= 0``."""
    if power == 1.0 or level == 0.0 or z == 0.0:
        return max(z - level, 0.0)
    if power < 1.0:  # the minimum jumps from 0 to ``least`` as z passes a threshold
        least = (2.0 * level * (1.0 - power)) ** (1.0 / (2.0 - power))
        if z <= least * (2.0 - power) / (2.0 - 2.0 * power):
            return 0.0
        top = math.log(z)
    else:
        top = min(math.log(z), math.log(z / (level * power)) / (power - 1.0))
    # In u = log x the condition is convex, so Newton's method cannot overshoot from above.
    u = min(math.log(start), top) if start > 0.0 and power > 1.0 else top
    for _ in range(200):
        x, pull = math.exp(u), level * power * math.exp((power - 1.0) * u)
        step = (x + pull - z) / (x + (power - 1.0) * pull)
        u = min(u - step, top)
        if not abs(step) * max(power, 1.0) > 1e-8:
            break
    return math.exp(u) if u > -650.0 else 0.0


@reordering_kernel
def _sweep(
    ft: Floats, diag: Floats, ridge: float, levels: Floats, power: float, b: Floats, resid: Floats
) -> tuple[float, float]:
    """Update every coordinate. Returns the largest move and gradient, both as gradients."""
    moved = steepest = 0.0
    for j in range(len(b)):
        if diag[j] == 0.0 or levels[j] == np.inf:
            continue
        column, gradient, size = ft[j], 0.0, diag[j] + ridge
        for i in range(len(resid)):
            gradient += column[i] * resid[i]
        z = (gradient + diag[j] * b[j]) / size
        change = math.copysign(_proximal(abs(z), levels[j] / size, power, abs(b[j])), z) - b[j]
        if change != 0.0:
            b[j] += change
            for i in range(len(resid)):
                resid[i] -= change * column[i]
        moved = max(moved, abs(change) * size / math.sqrt(diag[j]))
        steepest = max(steepest, abs(gradient) / math.sqrt(diag[j]))
    return moved, steepest


class Factored:
    """A problem as ``|target - Fb|^2`` in units of y's spread, for solvers that need columns."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self.unit = problem, math.sqrt(problem.yy) or 1.0
        f, score = square_root(problem)
        self.ft, self.target = np.ascontiguousarray(f.T), score / self.unit

    def cross(self, cols: Ints) -> Floats:
        """The block of ``F'F`` for these columns."""
        if isinstance(self.problem, Gram):
            return self.problem.cross(cols)
        return product(self.ft[cols], self.ft[cols].T)

    def newton(self, cols: Ints, curvature: Floats, right: Floats) -> Floats | None:
        """Solve ``(F'F + diag(curvature)) x = right`` on these columns, if that is definite."""
        rank = self.ft.shape[1]
        if len(cols) <= 1.3 * rank or (curvature <= 0).any():
            matrix = self.cross(cols)
            matrix.flat[:: len(cols) + 1] += curvature
            _, solved, failed = lapack.dposv(matrix.T, right, overwrite_a=True)
            return None if failed else solved
        # With more columns than rows, the Woodbury identity gives a smaller system.
        scaled = self.ft[cols] / np.sqrt(curvature)[:, None]
        matrix = scaled.T @ scaled + np.eye(rank)
        right = (right.T / np.sqrt(curvature)).T
        _, solved, failed = lapack.dposv(matrix.T, scaled.T @ right, overwrite_a=True)
        return None if failed else ((right - scaled @ solved).T / np.sqrt(curvature)).T


class Separable(Factored):
    """Minimizes ``mse + lam sum(weights |b|^power) + ridge |b|^2``."""

    def __init__(self, problem: Problem, power: float, weights: Floats, ridge: float = 0.0) -> None:
        super().__init__(problem)
        self.power, self.weights, self.ridge = float(power), weights, float(ridge)

    def _levels(self, lam: float) -> Floats:
        return self.weights * math.exp(math.log(lam / 2) + (self.power - 2) * math.log(self.unit))

    def _objective(self, levels: Floats, b: Floats, resid: Floats) -> float:
        with np.errstate(over="ignore"):
            penalty = levels @ np.abs(b) ** self.power
        return float(resid @ resid + self.ridge * b @ b) / 2 + float(penalty)

    def _derivatives(self, levels: Floats, b: Floats) -> tuple[Floats, Floats]:
        slope = levels * self.power * np.abs(b) ** (self.power - 1)
        curvature = (self.power - 1) * slope / np.abs(b)
        return slope * np.sign(b) + self.ridge * b, curvature + self.ridge

    def _improve(self, levels: Floats, b: Floats, resid: Floats, damping: float) -> float:
        """Take a damped Newton step in place, and return the damping for the next."""
        cols = np.flatnonzero(np.abs(b) > 1e-100)
        start, levels, diag = b[cols], levels[cols], self.problem.diag[cols]
        slope, curvature = self._derivatives(levels, start)
        ft = self.ft if len(cols) == len(b) else self.ft[cols]
        damped = curvature + damping * diag
        step = self.newton(cols, damped, ft @ resid - slope) if cols.size else None
        if step is None:
            return min(max(damping * 30, 1e-6), 1.0)
        before = self._objective(levels, start, resid)
        for halvings in range(12):
            trial = start + step / 2**halvings
            if self.power < 1.5:  # the penalty bends so sharply at zero that a step stops there
                trial[trial * start < 0] = 0.0
            moved = resid - (trial - start) @ ft
            if self._objective(levels, trial, moved) <= before * (1 + 4e-16):
                b[cols], resid[:] = trial, moved
                break
        return max(damping / 30, 1e-13) if halvings < 2 else min(max(damping * 5, 1e-9), 1.0)

    def solve(self, lam: float, start: Floats) -> tuple[Floats, float]:
        """The solution from a starting point, and its distance from optimal."""
        levels, b, damping = self._levels(lam), start / self.unit, 1e-12
        norms = np.sqrt(self.problem.diag)
        for _ in range(3000):
            resid = self.target - b @ self.ft
            moved, steepest = _sweep(
                self.ft, self.problem.diag, self.ridge, levels, self.power, b, resid
            )
            distance = moved / max(steepest, 1e-6 * (1 + np.abs(b) @ norms))
            if distance <= 1e-8:
                return b * self.unit, distance
            damping = self._improve(levels, b, resid, damping)
        raise ConvergenceError(
            f"The solver for the power {self.power:g} did not converge at lam={lam:g}. "
            "Use a larger penalty, or a power nearer to 2."
        )

    def degrees_of_freedom(self, lam: float, b: Floats) -> float:
        """The trace of the derivative of the fitted values with respect to y."""
        cols = np.flatnonzero(np.abs(b) > 1e-100 * self.unit)
        if not cols.size:
            return 0.0
        curvature = self._derivatives(self._levels(lam)[cols], b[cols] / self.unit)[1]
        solved = self.newton(cols, curvature + 1e-12 * self.problem.diag[cols], self.ft[cols])
        return float(len(cols)) if solved is None else float(np.sum(solved * self.ft[cols]))
