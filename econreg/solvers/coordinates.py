"""The lasso on sparse columns by coordinate descent, for when thousands of them are active.

It minimizes ``|y - Zb|^2/2 + t sum(w|b|) + ridge b'b/2``, as `active_set` does. A sweep reads the
stored values once. It treats the columns as ``S`` less its means, which overstates every step's
curvature and so is safe, and takes the rest of ``AB`` into account between sweeps. Anderson's
(1965) mixing of the last few sweeps speeds them up, as Bertrand and Massias (2021) found for the
lasso.
"""

from __future__ import annotations

import math

import numpy as np

from econreg import parallel
from econreg.solvers import active_set
from econreg.solvers.jit import reordering_kernel
from econreg.solvers.sparse_columns import SparseColumns
from econreg.typing import Floats, Ints

#: How many sweeps are mixed.
MIXED = 12

#: The bounds on the sweeps that one level is given.
FEWEST_SWEEPS, MOST_SWEEPS = 50, 20_000


@reordering_kernel
def _sweep(
    starts: Ints, rows: Ints, values: Floats, cols: Ints, squares: Floats, taken: Floats,
    means: Floats, penalties: Floats, yardsticks: Floats, ridge: float, b: Floats, resid: Floats,
) -> float:  # fmt: skip
    """Update the coefficients ``b`` of ``cols``. Returns the largest relative move.

    What centring adds to every residual is held as one number, ``shift``.
    """
    largest = shift = 0.0
    for k in range(len(cols)):
        first, last = np.uintp(starts[cols[k]]), np.uintp(starts[cols[k] + 1])
        pull = means[k] * shift - taken[k] - ridge * b[k]
        for at in range(first, last):
            pull += values[at] * resid[np.uintp(rows[at])]
        reach = 1 / (squares[k] + ridge)
        goal = b[k] + reach * pull
        step = math.copysign(max(abs(goal) - reach * penalties[k], 0.0), goal) - b[k]
        if step != 0.0:
            b[k] += step
            shift += step * means[k]
            largest = max(largest, abs(step) / (reach * yardsticks[k]))
            for at in range(first, last):
                resid[np.uintp(rows[at])] -= step * values[at]
    return largest


class Descent:
    """Solves for falling levels ``lams``; for a root-lasso, the level is that times sigma.

    It fails at ``floor`` and below, where any fit that interpolates would pass for optimal.
    """

    def __init__(
        self, problem: SparseColumns, weights: Floats, ridge: float, root: bool, floor: float,
        tolerance: float,
    ) -> None:  # fmt: skip
        self.floor = floor
        self.problem, self.weights, self.ridge, self.root = problem, weights, ridge, root
        self.tolerance, self.norms = tolerance, np.sqrt(problem.diag)
        # Each column's length along the ones, which are the first column of A.
        ones = problem.a[:, [0]].toarray()[:, 0]
        self.means = problem.s.T @ ones / np.linalg.norm(ones) * (problem.b[0] != 0)
        self.squares = problem.s.power(2).sum(axis=0) - self.means**2

    def _level(self, lam: float, resid: Floats) -> float:
        return lam * math.sqrt(resid @ resid + self.problem.rest) if self.root else lam

    def _settle(self, lam: float, b: Floats, cols: Ints, aim: float, most: int) -> int:
        """Sweep ``cols`` until the steps are under ``aim``. Returns what is left of ``most``."""
        problem, k, ridge = self.problem, len(cols), self.ridge
        s, a, loads = problem.s, problem.a, problem.b[:, cols]
        weights, squares, means = self.weights[cols], self.squares[cols], self.means[cols]
        size = math.sqrt(problem.yy) + np.abs(b) @ self.norms
        noise = 25 * active_set.ROUNDING / self.tolerance * size * self.norms[cols]
        # The residual is linear in the coefficients, so the two are mixed as one vector.
        point = np.append(b[cols], problem.y - problem.fitted(b[None])[:, 0])
        points, steps = np.zeros((MIXED, len(point))), np.zeros((MIXED, k))
        products, held = np.zeros((MIXED, MIXED)), 0

        def objective(point: Floats) -> float:
            own = point[:k]
            return float((point[k:] @ point[k:] + ridge * own @ own) / 2 + penalties @ np.abs(own))

        for left in range(most - 1, -1, -1):
            before, own, resid = point[:k].copy(), point[:k], point[k:]
            penalties = self._level(lam, resid) * weights
            largest = _sweep(
                s.indptr, s.indices, s.data, cols, squares, (a.T @ resid) @ loads, means,
                penalties, np.maximum(penalties, noise), ridge, own, resid,
            )  # fmt: skip
            if largest <= aim or not left:
                break
            at, held = held % MIXED, held + 1
            steps[at] = own - before
            resid += a @ (loads @ steps[at])
            points[at], count = point, min(held, MIXED)
            products[at] = products[:, at] = steps @ steps[at]
            shares = np.linalg.lstsq(products[:count, :count], np.ones(count), rcond=1e-12)[0]
            mixed = shares / shares.sum() @ points[:count]
            if objective(mixed) <= objective(point) * (1 + 1e-14):
                point = mixed
        b[cols] = point[:k]
        return left

    def _solve(self, lam: float, b: Floats, gradient: Floats, level: float) -> tuple[float, float]:
        """Improve ``b`` and its ``gradient`` in place. Returns the level and the breach there."""
        problem, worst, aim = self.problem, np.zeros(1), self.tolerance / 2
        near = (b != 0) | (np.abs(gradient) > 0.9 * level * self.weights)
        # Give up once the sweeps have cost about what the active set's factor would.
        work = np.diff(problem.s.indptr)[near].sum() + 5 * len(problem.y)
        sweeps = int(min(FEWEST_SWEEPS + float(near.sum()) ** 3 / (300 * work), MOST_SWEEPS))
        while True:
            sweeps = self._settle(lam, b, np.flatnonzero(near), aim, sweeps)
            resid, pressure = problem.y - problem.fitted(b[None])[:, 0], np.zeros(len(b))
            gradient[:], level = problem.back(resid[None])[0], self._level(lam, resid)
            active_set.check(
                gradient[None], b[None], np.array([level]), problem.yy, self.weights, self.norms,
                self.ridge, self.tolerance, worst, pressure,
            )  # fmt: skip
            if level <= self.floor and not self.ridge:
                return level, np.inf
            if worst[0] <= self.tolerance or not sweeps:
                return level, float(worst[0])
            aim /= 1 if (pressure[~near] > 1).any() else 2
            near |= pressure > 0.9

    def follow(
        self, lams: Floats, start: Floats, coefs: Floats, levels: Floats, optimality: Floats
    ) -> int:
        """Solve from the coefficients ``start``. Returns how many came before a failure."""
        problem = self.problem
        resid = problem.y - problem.fitted(start[None])[:, 0]
        first, optimality[:] = problem.back(resid[None])[0], np.inf

        def run(places: range) -> None:
            b, gradient, sigma = start.copy(), first.copy(), self._level(1.0, resid)
            known: list[tuple[float, Floats, Floats]] = []
            for m in places:
                level = lams[m] * sigma
                if len(known) == 2:  # both are linear in the level until a column enters or leaves
                    (t0, b0, g0), (t1, b1, g1) = known
                    ahead = min((level - t1) / (t1 - t0), 2.0) if t1 < t0 else 0.0
                    b, gradient = b1 + ahead * (b1 - b0), g1 + ahead * (g1 - g0)
                    b[b * b1 <= 0] = 0.0
                levels[m], optimality[m] = self._solve(lams[m], b, gradient, level)
                coefs[m], sigma = b, levels[m] / lams[m] if self.root and lams[m] else 1.0
                if not optimality[m] <= self.tolerance:
                    return
                known = [*known[-1:], (levels[m], coefs[m], gradient.copy())]

        stride = min(parallel.workers(), 4, len(lams))  # threads take the levels in turn
        parallel.run(run, [range(i, len(lams), stride) for i in range(stride)])
        return int(np.argmin(np.append(optimality <= self.tolerance, False)))
