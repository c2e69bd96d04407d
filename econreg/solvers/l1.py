"""The L1 solver behind the lasso, the root-lasso, the elastic net and lava.

It runs `active_set` down a path of penalties, each from the last solution, and checks the answers.
A *level* is that module's ``t``: ``lam / 2``, or for the root-lasso ``lam`` times the residuals'
root mean square. All coefficients are 0 from the level ``top`` up.
"""

from __future__ import annotations

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from econreg.errors import ConvergenceError
from econreg.solvers import active_set
from econreg.solvers.coordinates import Descent
from econreg.solvers.problem import Columns, Gram, Problem, from_factor, refit
from econreg.solvers.products import product
from econreg.solvers.smooth import Separable
from econreg.solvers.sparse_columns import SparseColumns
from econreg.typing import Floats, Ints

#: Every solution must meet the Karush-Kuhn-Tucker conditions to this share of each penalty.
KKT_TOLERANCE = 1e-6

#: A column joins the working set if its ``pressure``, its gradient as a share of its penalty, is
#: expected to reach this. It enters the fit at 1, so the margin affects only the speed.
ENTRY_PRESSURE = 0.9

#: Sparse columns go to coordinate descent once so many are active. Where that is too slow, the
#: active set takes over again, up to the second number; its matrices then take several GB.
FEW_ACTIVE, MOST_ACTIVE = 1000, 12_000

_NONE = np.empty(0, np.intp)
_STUCK = (
    "The L1 solver could not reach its tolerance, which happens when columns are collinear almost "
    "to rounding and the penalty is tiny. Use a larger penalty, or drop such columns."
)


class Solution(NamedTuple):
    """One row of coefficients for each penalty, and how far each is from optimal."""

    coefs: Floats
    optimality: Floats


class _Solver:
    """The kernel's state, and the check of its answers. Here it works on every column."""

    def __init__(self, problem: Problem, weights: Floats, ridge: float, root: bool) -> None:
        self.problem, self.weights, self.ridge, self.root = problem, weights, ridge, root
        self.norms = np.sqrt(problem.diag)
        self.top = float(np.max(np.abs(problem.c) / weights, initial=0.0))
        # At the level ``floor`` even the most penalized column is nearly free, so the path ends.
        reach = self.norms / weights
        self.longest = float(reach.max(initial=0.0))
        spread = reach.min(where=reach > 0, initial=self.longest) / (self.longest or 1.0)
        self.floor = 1e-8 * self.top * float(spread)
        self.members: Ints = np.arange(len(weights) if isinstance(problem, Gram) else 0)
        self.g: Floats = problem.g if isinstance(problem, Gram) else np.empty((0, 0))
        self.restart()

    def restart(self) -> None:
        """Forget the factor, and with it any rounding that its updates have gathered."""
        self.b, self.sign = np.zeros((2, len(self.members)))
        self.r, self.rhs, self.active = np.empty(0), np.empty((2, 0)), np.empty(0, np.intp)
        self.state = np.array([0.0, self.top])
        self._enlarge()

    def _enlarge(self) -> None:
        """Move the Cholesky factor to arrays with room for more active columns."""
        k, p = int(self.state[0]), len(self.weights)
        bound = p if self.ridge else min(p, self.problem.height)
        room = max(min(bound, max(5 * k, 200)), k + 1) + active_set.BATCH
        r, rhs = np.empty(room * (room + 1) // 2), np.empty((2, room))
        active = np.empty(room, np.intp)
        active_set.repack(self.r, len(self.active), r, room, k)
        rhs[:, :k], active[:k] = self.rhs[:, :k], self.active[:k]
        self.r, self.rhs, self.active = r, rhs, active

    def _follow(self, lams: Floats, coefs: Floats, levels: Floats) -> None:
        at, done = self.members, 0
        c, w, norms = self.problem.c[at], self.weights[at], self.norms[at]
        while done < len(lams):
            work = np.empty((5 + active_set.BATCH, max(len(at), len(self.active))))
            solved = active_set.follow(
                self.g, c, self.problem.yy, w, norms, self.ridge, self.root, self.floor,
                lams[done:], self.r, self.rhs, self.active, self.b, self.sign, self.state, work,
                np.empty(active_set.BATCH, np.intp), at, coefs[done:], levels[done:],
            )  # fmt: skip
            if solved < 0:
                raise ConvergenceError(_STUCK)
            if (done := done + solved) < len(lams):
                self._enlarge()

    def gradients(self, coefs: Floats) -> Floats:
        used = np.flatnonzero(coefs.any(axis=0))
        if 2 * len(used) >= len(self.weights):  # copying those rows of G would cost more
            return self.problem.c - self.problem.times(np.arange(len(self.weights)), coefs)
        return self.problem.c - self.problem.times(used, coefs[:, used])

    def widen(self, pressure: Floats) -> bool:
        """Widen the working set, if there are columns outside it."""
        return False

    def solve_checked(
        self, lams: Floats, coefs: Floats, levels: Floats, optimality: Floats
    ) -> None:
        """Solve for falling penalties until every solution passes the check on every column."""
        done, restarted = 0, False
        while done < len(lams):
            self._follow(lams[done:], coefs[done:], levels[done:])
            pressure = np.zeros(len(self.weights))
            active_set.check(
                self.gradients(coefs[done:]), coefs[done:], levels[done:], self.problem.yy,
                self.weights, self.norms, self.ridge, KKT_TOLERANCE, optimality[done:], pressure,
            )  # fmt: skip
            failed = np.flatnonzero(~(optimality[done:] <= 0.01 * KKT_TOLERANCE))
            if failed.size and not self.widen(pressure):
                failed = np.flatnonzero(~(optimality[done:] <= KKT_TOLERANCE))
                if failed.size and restarted and not failed[0]:
                    raise ConvergenceError(_STUCK)
                if restarted := bool(failed.size):
                    self.restart()
            done = done + int(failed[0]) if failed.size else len(lams)

    def solve_path(self, lams: Floats, coefs: Floats, levels: Floats, optimality: Floats) -> None:
        self.solve_checked(lams, coefs, levels, optimality)


class _Screened(_Solver):
    """The same on a working set of ``members``, for a problem that is held as columns.

    A pass over the columns costs more than many solutions, so several are found on the working
    set and then checked on all columns in one product.
    """

    problem: Columns
    #: Whether the members are written out, as the rows of ``zt``.
    holds_columns = True

    def __init__(self, problem: Columns, weights: Floats, ridge: float, root: bool) -> None:
        super().__init__(problem, weights, ridge, root)
        self.zt = np.empty((0, len(problem.y) * self.holds_columns))
        self.latest = problem.c[None]
        if left := problem.shared.pop("working set", None):
            self.members, self.g, self.zt, outcome, latest = left
            self.restart()
            # On the same outcome, the last solution's gradient foretells more than that at zero.
            self.latest = latest if outcome is problem.y else self.latest

    def gradients(self, coefs: Floats) -> Floats:
        fitted = product(coefs[:, self.members], self.zt[: len(self.members)])
        self.latest = self.problem.back(self.problem.y - fitted)
        return self.latest

    def widen(self, pressure: Floats, stale: Ints = _NONE) -> bool:
        """Admit the columns under most pressure, first into the places of ``stale`` members."""
        pressure[self.members] = 0.0
        cols, most = np.flatnonzero(pressure > ENTRY_PRESSURE), max(64, int(self.state[0]))
        if not len(cols):
            return False
        if len(cols) > most:
            cols = np.sort(cols[np.argpartition(pressure[cols], -most)[-most:]])
        stale, old = stale[: len(cols)], len(self.members)
        new, end = old + len(cols) - len(stale), old + len(cols)
        if end > len(self.g):
            room = min(end + max(end // 3, 200), len(self.weights))
            g, zt = np.empty((room, room)), np.empty((room, self.zt.shape[1]))
            g[:old, :old], zt[:old] = self.g[:old, :old], self.zt[:old]
            self.g, self.zt = g, zt
        self.b, self.sign, self.members = (
            np.append(a, np.zeros(new - old, a.dtype)) for a in (self.b, self.sign, self.members)
        )
        places = np.append(np.arange(old, new), stale)
        self.members[places] = cols
        block = self._products(cols, old, stale)
        self.g[places, :new], self.g[:new, places] = block, block.T
        return True

    def _products(self, cols: Ints, old: int, stale: Ints) -> Floats:
        """The newcomers' products with the members, of whom there were ``old``."""
        new, end = len(self.members), old + len(cols)
        # The newcomers are written after the members, and the last of them copied to stale places.
        self.problem.take(cols, self.zt[old:end])
        self.zt[stale] = self.zt[new:end]
        return product(self.zt[old:end], self.zt[:new].T)

    def solve_path(self, lams: Floats, coefs: Floats, levels: Floats, optimality: Floats) -> None:
        start, level, slope = 0, self.top, np.zeros(len(self.weights))
        while start < len(lams):
            if (
                self.ridge
                and self.holds_columns
                and len(self.members) > 1000 + 3 * self.problem.height
            ):
                return  # `solve` finishes the path by Newton steps
            sigma = level / (lams[start - 1] or 1.0) if start else np.sqrt(self.problem.yy)
            goals = np.maximum(lams[start:] * (sigma if self.root else 1.0), self.floor)
            # The gradient is linear in the level until the next column enters, so it foretells
            # which will. Go as far as few enough of them do.
            for count in (48, 24, 16, 10):  # these sizes, from timing, affect only the speed
                goal = goals[:count][-1]
                pressure = np.abs(self.latest[-1] + slope * (goal - level)) / (goal * self.weights)
                if np.count_nonzero(pressure > ENTRY_PRESSURE) < 150 + 2 * self.state[0]:
                    break
            idle = (self.sign == 0) & (pressure[self.members] < ENTRY_PRESSURE)
            self.widen(pressure, np.flatnonzero(idle))
            part = slice(start, min(start + count, len(lams)))
            start = part.stop
            self.solve_checked(lams[part], coefs[part], levels[part], optimality[part])
            level, back = levels[start - 1], min(len(self.latest), 3)
            fall = level - levels[start - back]
            slope = (self.latest[-1] - self.latest[-back]) / (fall or np.inf)
        # The next outcome or set of loadings on these columns starts from this working set.
        left = self.members, self.g, self.zt, self.problem.y, self.latest[-1:]
        self.problem.shared["working set"] = left


class _Crowded(Exception):
    """More columns are active than the limit."""


class _Sparse(_Screened):
    """The same for sparse columns, while few are active. Beyond that, coordinate descent."""

    problem: SparseColumns
    holds_columns = False

    def gradients(self, coefs: Floats) -> Floats:
        self.latest = self.problem.gradients(coefs)
        return self.latest

    def _products(self, cols: Ints, old: int, stale: Ints) -> Floats:
        return self.problem.block(cols, self.members)

    def widen(self, pressure: Floats, stale: Ints = _NONE) -> bool:
        if self.state[0] > self.limit:
            raise _Crowded
        return super().widen(pressure, stale)

    def solve_path(self, lams: Floats, coefs: Floats, levels: Floats, optimality: Floats) -> None:
        done, self.limit = 0, FEW_ACTIVE
        while done < len(lams):
            coefs[done:], optimality[done:] = 0.0, np.inf
            with suppress(_Crowded):
                return super().solve_path(*(a[done:] for a in (lams, coefs, levels, optimality)))
            done += int(np.argmin(optimality[done:] <= KKT_TOLERANCE))
            start = (coefs[done] if coefs[done].any() or not done else coefs[done - 1]).copy()
            descent = Descent(
                self.problem, self.weights, self.ridge, self.root, self.floor, KKT_TOLERANCE
            )
            done += descent.follow(
                lams[done:], start, coefs[done:], levels[done:], optimality[done:]
            )
            if done < len(lams):
                active = min(int(np.count_nonzero(coefs[done])), self.problem.height)
                if max(active, self.limit) >= MOST_ACTIVE:
                    raise ConvergenceError(_STUCK)
                self.limit = min(2 * max(active, self.limit), MOST_ACTIVE)


def first_of_twins(problem: Problem, weights: Floats) -> Floats:
    """Bar each duplicate column that costs no less than an earlier copy."""
    twins = problem.twins
    if (twins == np.arange(len(twins))).all():
        return weights
    cost = weights / np.sqrt(np.where(problem.diag > 0, problem.diag, 1.0))
    cheapest = np.full(len(twins), np.inf)
    np.minimum.at(cheapest, twins, cost)
    able = np.flatnonzero(cost <= cheapest[twins] * (1 + 1e-7))
    chosen = able[np.unique(twins[able], return_index=True)[1]]
    barred = np.full(len(twins), np.inf)
    barred[chosen] = weights[chosen]
    return barred


def _interpolant(problem: Problem, near: Floats) -> Floats:
    """The end of a lasso path, from a solution just short of it."""
    used, b = np.flatnonzero(near), np.zeros(len(near))
    b[used] = refit(problem, used)
    b[np.abs(b) < 1e-3 * np.abs(near)] = 0.0  # these vanish with the penalty
    return b


def _without_rounding(problem: Problem, level: float, weights: Floats) -> Problem:
    """A penalty this small would let the solver fit the rounding of collinear float32 columns."""
    if problem.exact is None or not problem.rounding or len(weights) > problem.height:
        return problem
    if level > problem.rounding * np.max(np.sqrt(problem.diag * problem.yy) / weights):
        return problem
    f = problem.exact()
    return from_factor(f[:, :-1], f[:, -1], 0.0)


def solve(
    problem: Problem, lams: Floats, weights: Floats, ridge: float = 0.0, root: bool = False
) -> Solution:
    """Minimize ``mse + lam sum(weights |b|) + ridge |b|^2`` for each ``lam``.

    With ``root`` the loss is ``sqrt(mse)``. An infinite weight bars its column. At ``lam = 0``
    the answer is the limit of the path.
    """
    least = float(lams.min()) * (np.sqrt(problem.yy) if root else 0.5)
    problem = _without_rounding(problem, least, weights)
    weights = np.array(weights if ridge else first_of_twins(problem, weights))
    kind = _Screened if isinstance(problem, Columns) else _Solver
    kind = _Sparse if isinstance(problem, SparseColumns) else kind
    solver = kind(problem, weights, float(ridge), root)  # type: ignore[arg-type]
    if solver.top <= active_set.ROUNDING * np.sqrt(problem.yy) * solver.longest:
        return Solution(np.zeros((len(lams), len(weights))), np.zeros(len(lams)))
    wanted = lams / (1.0 if root else 2.0)
    # At zero every interpolating fit passes the check, so the path is checked above it too.
    guard = [] if root or wanted.min() >= solver.floor else [solver.floor]
    rising, place = np.unique(-np.append(wanted, guard), return_inverse=True)
    falling, place = -rising, place[: len(wanted)]
    coefs, optimality = np.zeros((len(falling), len(weights))), np.zeros(len(falling))
    levels = np.full(len(falling), np.nan)
    solver.solve_path(falling, coefs, levels, optimality)
    if np.isnan(levels[-1]):
        # An elastic net can hold far more columns than there are rows; it is then smooth enough
        # for Newton steps in the space of the rows.
        smooth = Separable(problem, 1.0, weights, ridge)
        for m in np.flatnonzero(np.isnan(levels)):
            coefs[m], optimality[m] = smooth.solve(2 * falling[m], coefs[m - 1])
    if root and (exact := levels == solver.floor).any():
        coefs[exact] = _interpolant(problem, coefs[exact][0])
    return Solution(coefs[place], optimality[place])
