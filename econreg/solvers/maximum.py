"""The penalty ``max|b|``, by an active-set method.

It minimizes ``|target - Fb|^2 / 2 + level m`` subject to ``|b_j| <= m``; ``ft`` is ``F'``. Each
coefficient is either at the common size ``m``, with its sign in ``tied``, or free, with 0 there.
At the optimum ``F'(target - Fb)`` is 0 where b is free, and its signed sum elsewhere is ``level``.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from econreg.errors import ConvergenceError
from econreg.solvers.jit import kernel
from econreg.solvers.problem import Gram
from econreg.solvers.smooth import Factored
from econreg.typing import Floats, Ints


@kernel
def _optimality(
    ft: Floats, target: Floats, norms: Floats, level: float, b: Floats, tied: Floats,
    gradient: Floats, pulls: Floats,
) -> float:  # fmt: skip
    """The distance from optimal. ``pulls`` gets how hard each tied coefficient pulls inwards."""
    np.dot(ft, target - np.dot(b, ft), gradient)
    noise, distance, push, size = 1e-6, 0.0, 0.0, 0.0
    for j in range(len(b)):
        noise += 1e-6 * abs(b[j]) * norms[j]
    for j in range(len(b)):
        wrong = -tied[j] * gradient[j] if tied[j] else abs(gradient[j])
        distance = max(distance, wrong / max(level / len(b), noise * norms[j] + 1e-300))
        pulls[j] = wrong / norms[j] if tied[j] and wrong > 1e-9 * noise * norms[j] else 0.0
        push, size = push + tied[j] * gradient[j], size + norms[j]
    return max(distance, abs(push - level) / max(level, noise * size))


@kernel
def _equations(
    ft: Floats, g: Floats, at: Ints, diag: Floats, level: float, tied: Floats, free: Ints,
    gradient: Floats, ridge: float, matrix: Floats, right: Floats,
) -> None:  # fmt: skip
    """The lower half of Newton's equations for the free coefficients, and last the common size.

    ``at`` says where in ``g`` the free columns are.
    """
    common = np.dot(tied, ft)
    k, square, push = len(free), np.dot(common, common), 0.0
    for i in range(k):
        for j in range(i + 1):
            matrix[i, j] = g[at[i], at[j]]
        matrix[i, i] += ridge * diag[free[i]]
        matrix[k, i] = np.dot(ft[free[i]], common)
        right[i] = gradient[free[i]]
    for j in range(len(tied)):
        square, push = square + ridge * abs(tied[j]) * diag[j], push + tied[j] * gradient[j]
    matrix[k, k], right[k] = square, push - level


@kernel
def _try_step(
    ft: Floats, target: Floats, level: float, b: Floats, tied: Floats, free: Ints, step: Floats,
    size: float, length: float, point: Floats,
) -> float:  # fmt: skip
    """The objective at the ``point`` so far along a step, where it is clipped to the bound."""
    bound = max(size + length * step[-1], 0.0)
    for j in range(len(b)):
        point[j] = tied[j] * bound
    for i in range(len(free)):
        point[free[i]] = min(max(b[free[i]] + length * step[i], -bound), bound)
    resid = target - np.dot(point, ft)
    return np.dot(resid, resid) / 2 + level * bound


@kernel
def _move(
    ft: Floats, target: Floats, level: float, b: Floats, tied: Floats, free: Ints, step: Floats,
    reach: Floats, point: Floats,
) -> bool:  # fmt: skip
    """Step in place, tying what meets the bound. Returns whether the full step was taken.

    ``reach`` gets how far each free coefficient is from the bound above, and from that below.
    """
    size, growth = 0.0, step[-1]
    for value in b:
        size = max(size, abs(value))
    length = min(0.9 * size / -growth, 1.0) if growth < 0 else 1.0
    for i in range(len(free)):
        for side in range(2):
            sign = 1.0 - 2.0 * side
            closing, gap = sign * step[i] - growth, max(size - sign * b[free[i]], 0.0)
            reach[side, i] = gap / closing if closing > 0 else np.inf
            length = min(length, reach[side, i])
    best, longer = np.inf, length
    while size + longer * growth > 0:  # a longer step, clipped, may tie many coefficients at once
        value = _try_step(ft, target, level, b, tied, free, step, size, longer, point)
        if not value < best:
            break
        best, length, longer = value, longer, min(1.0, 3 * longer)
    _try_step(ft, target, level, b, tied, free, step, size, length, point)
    full = length == 1
    for i in range(len(free)):
        if min(reach[0, i], reach[1, i]) <= length:
            tied[free[i]], full = 1.0 if reach[0, i] <= reach[1, i] else -1.0, False
    for j in range(len(b)):
        b[j] = tied[j] * (size + length * growth) if tied[j] else point[j]
    return full


class Maximum(Factored):
    """Minimizes ``mse + lam max|b|``."""

    def _direction(self, level: float, tied: Floats, free: Ints, gradient: Floats) -> Floats:
        """The Newton step for the free coefficients, and last for the common size."""
        problem, diag, k = self.problem, self.problem.diag, len(free)
        g, at = (problem.g, free) if isinstance(problem, Gram) else (self.cross(free), np.arange(k))
        matrix, right = np.empty((k + 1, k + 1)), np.empty(k + 1)
        # A trace of ridge turns a singular system into a long step that ends at a bound.
        for ridge in (1e-12, 1e-8, 1e-4):
            _equations(self.ft, g, at, diag, level, tied, free, gradient, ridge, matrix, right)
            _, step, failed = lapack.dposv(matrix.T, right, overwrite_a=True)
            if not failed:
                break
        return step

    def solve(self, lam: float, start: Floats) -> tuple[Floats, float]:
        """The solution from a starting point, and its distance from optimal."""
        ft, target = self.ft, self.target
        level, b, c = lam / 2 / self.unit, start / self.unit, ft @ target
        if np.abs(c).sum() <= level * (1 + 1e-12):
            return np.zeros(len(b)), 0.0
        if not b.any():
            b = np.sign(c) * (np.abs(c).sum() - level) / np.sum((np.sign(c) @ ft) ** 2)
        tied = np.sign(b) * (np.abs(b) >= np.abs(b).max() * (1 - 1e-14))
        norms, live, settled = np.sqrt(self.problem.diag), self.problem.diag > 0, False
        (gradient, pulls, point), reach = np.empty((3, len(b))), np.empty((2, len(b)))
        for _ in range(1000 + 100 * len(b)):
            distance = _optimality(ft, target, norms, level, b, tied, gradient, pulls)
            if distance <= 1e-8:
                return b * self.unit, distance
            if settled:  # optimal for these ties, so release those that pull inwards hardest
                held = np.count_nonzero(tied)
                room = max(1, len(target) - (np.count_nonzero(live) - held) - 1)
                tied[np.argsort(-pulls)[: min(room, held - 1, np.count_nonzero(pulls))]] = 0.0
            (free,) = ((tied == 0) & live).nonzero()
            step = self._direction(level, tied, free, gradient)
            settled = _move(ft, target, level, b, tied, free, step, reach, point)
        raise ConvergenceError(
            f"The solver for p=inf did not converge at lam={lam:g}. Use a larger penalty."
        )

    def degrees_of_freedom(self, lam: float, b: Floats) -> float:
        """The free coefficients, and one for the common size."""
        free = (np.abs(b) < np.abs(b).max(initial=0.0) * (1 - 1e-12)) & (self.problem.diag > 0)
        return float(min(np.count_nonzero(free) + b.any(), self.ft.shape[1]))
