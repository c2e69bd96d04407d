"""The group lasso's solver, for groups whose columns are orthogonal within each group.

It runs `block_descent` down a path of penalties and checks every answer. Where descent crawls,
because groups are nearly collinear with each other, Newton steps take over. A group's *level* is
``lam / 2`` times its weight: it is left out just if its score ``|Z_g'e|`` is at most that.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from econreg.errors import ConvergenceError
from econreg.lazy import lazy
from econreg.solvers.block_descent import descend, remainder
from econreg.solvers.l1 import KKT_TOLERANCE, Solution
from econreg.solvers.spectral import eigen
from econreg.typing import Bools, Floats, Ints

#: A score is known to about 1e-14 of its largest possible value. So a level below this share of
#: that value cannot be met to `KKT_TOLERANCE`, and the breach is measured against the share.
LEAST_LEVEL = 1e-8

_STUCK = (
    "The group lasso could not reach its tolerance, which happens when groups are collinear almost "
    "to rounding and the penalty is tiny. Use a larger penalty, or drop such columns."
)


@dataclass(frozen=True)
class Blocks:
    """Least squares on groups of adjacent columns, as `block_descent` describes them.

    ``at_zero`` is that module's ``left`` when every coefficient is 0, and ``yy`` is ``y'y``.
    """

    rows: Floats
    by_gram: bool
    at_zero: Floats
    yy: float
    diag: Floats
    starts: Ints

    @lazy
    def sizes(self) -> Ints:
        return np.diff(self.starts)

    @lazy
    def longest(self) -> Floats:
        """The length of each group's longest column."""
        return np.sqrt(np.maximum.reduceat(self.diag, self.starts[:-1]))

    def lengths(self, values: Floats) -> Floats:
        """The length of each group's part of ``values``, along the last axis."""
        return np.sqrt(np.add.reduceat(values * values, self.starts[:-1], axis=-1))

    def spread(self, by_group: np.ndarray) -> np.ndarray:
        """Each group's value, for each of its columns."""
        return np.repeat(by_group, self.sizes)

    def score(self, b: Floats) -> Floats:
        """``Z'(y - Zb)``."""
        left = remainder(self.rows, self.at_zero, b)
        return left if self.by_gram else self.rows @ left

    def cross(self, used: Bools) -> Floats:
        """The cross-products of some of the columns."""
        rows = self.rows[used]
        return rows[:, used] if self.by_gram else rows @ rows.T

    def top(self, weights: Floats) -> float:
        """The least ``lam`` at which no group enters."""
        scores = self.lengths(self.score(np.zeros(len(self.diag))))
        return 2 * float(np.max(scores / weights, initial=0.0))


def _same_group(blocks: Blocks, used: Bools) -> Floats:
    """A matrix with a row for each column in use, and a 1 in the column of its group."""
    group = np.unique(blocks.spread(np.arange(len(blocks.sizes)))[used], return_inverse=True)[1]
    return np.eye(group.max(initial=-1) + 1)[group]


def _newton_step(blocks: Blocks, levels: Floats, b: Floats) -> bool:
    """Improve the groups that are not 0, in place, and say whether one of them has become 0.

    The penalty is smooth there, with the Hessian ``level (I - uu') / |b_g|`` for the direction
    ``u = b_g / |b_g|``. The step stops where a group would pass through 0.
    """
    lengths = blocks.lengths(b)
    used, active = blocks.spread(lengths > 0), lengths > 0
    if not active.any():
        return False
    lengths, levels, member = lengths[active], levels[active], _same_group(blocks, used)
    start, gram, score = b[used], blocks.cross(used), blocks.score(b)[used]
    directions, bend = member * start[:, None] / lengths, levels / lengths
    hessian = gram + np.diag(member @ bend) - directions * bend @ directions.T
    # Collinear groups make it singular. The step is then long, and ends where one of them leaves.
    unit = hessian.diagonal() ** -0.5
    scaled = hessian * np.outer(unit, unit) + 1e-14 * np.eye(len(unit))
    step = unit * linalg.lu_solve(linalg.lu_factor(scaled), unit * (score - directions @ levels))
    inward = -(step @ directions) / lengths
    share, leaves = 1 / max(inward.max(), 1.0), inward.max() > 1
    for _ in range(40):
        move = share * step
        if leaves:
            move = np.where(member[:, inward.argmax()] > 0, -start, move)
        growth = (move * (2 * start + move)) @ member
        growth /= lengths + np.sqrt((start + move) ** 2 @ member)
        if move @ (gram @ move - 2 * score) + 2 * levels @ growth <= 0:
            b[used] = start + move
            return bool(leaves)
        share, leaves = share if leaves else share / 2, False
    return False


def _solve_one(blocks: Blocks, levels: Floats, b: Floats, working: Bools) -> tuple[float, Floats]:
    """Move ``b`` to the minimum, starting with the ``working`` groups.

    Returns the largest breach of the optimality conditions, and the length of each group's score.
    """
    tolerance = KKT_TOLERANCE / 4
    for _ in range(200):
        largest = blocks.longest * np.sqrt(max(blocks.yy, float(blocks.diag @ b**2)))
        scales = np.maximum(levels, LEAST_LEVEL * largest)
        used = blocks.spread(working)
        count = int(used.sum())
        point = np.append(b[used], remainder(blocks.rows, blocks.at_zero, b))
        # So many sweeps cost about as much as a few Newton steps.
        settled = descend(
            blocks.rows, blocks.by_gram, blocks.diag, blocks.starts, np.flatnonzero(working),
            levels, scales, point, count, tolerance, 100 + count // 2,
        )  # fmt: skip
        b[used] = point[:count]
        while not settled and _newton_step(blocks, levels, b):
            pass
        score, lengths = blocks.score(b), blocks.lengths(b)
        scores, active = blocks.lengths(score), lengths > 0
        pull = np.divide(levels, lengths, out=np.zeros(len(levels)), where=active)
        gaps = np.where(active, blocks.lengths(score - b * blocks.spread(pull)), scores - levels)
        breach = float(np.max(gaps / scales, initial=0.0))
        if breach <= KKT_TOLERANCE / 2:
            return breach, scores
        entering = ~working & (scores > levels)
        if settled and not entering.any():
            tolerance /= 4
        working = working | entering
    raise ConvergenceError(_STUCK)


def _least_squares(blocks: Blocks) -> Floats | None:
    """The coefficients without a penalty, if they are unique."""
    if len(blocks.diag) > blocks.rows.shape[1]:
        return None
    unit = blocks.diag**-0.5
    values, vectors = eigen(blocks.cross(np.ones(len(unit), bool)) * np.outer(unit, unit))
    if len(values) < len(unit):
        return None
    return unit * (vectors @ (blocks.score(0 * unit) * unit @ vectors / values))


def solve(blocks: Blocks, lams: Floats, weights: Floats) -> Solution:
    """Minimize ``mse + lam sum(weights_g |b_g|)`` for each ``lam``.

    If least squares has many solutions, the answer at ``lam = 0`` is the end of the path.
    """
    coefs, optimality = np.zeros((len(lams), len(blocks.diag))), np.zeros(len(lams))
    top = blocks.top(weights)
    if top <= 1e-14 * np.sqrt(blocks.yy) * np.max(blocks.longest / weights, initial=0.0):
        return Solution(coefs, optimality)
    reach = blocks.longest / weights
    floor = LEAST_LEVEL * top * reach.min() / reach.max()
    last, b = top, np.zeros(len(blocks.diag))
    slope, scores = np.zeros(len(b)), blocks.lengths(blocks.score(b))
    drift = np.zeros(len(scores))
    for at in np.argsort(-lams, kind="stable"):
        if not lams[at] and (exact := _least_squares(blocks)) is not None:
            coefs[at] = exact
            continue
        goal, breach = max(lams[at], floor), 0.0
        while last > goal:
            lam = max(goal, last / 2)  # from far away, many groups would enter only to leave
            # Coefficients and scores are both carried on in a straight line. Only the groups whose
            # scores then come within 1% of their levels are swept, until the check finds others.
            near = scores + drift * (lam - last) > 0.99 * lam / 2 * weights
            working, earlier = (blocks.lengths(b) > 0) | near, scores
            before, b = b, b + slope * (lam - last) * (b != 0)
            breach, scores = _solve_one(blocks, lam / 2 * weights, b, working)
            if last - lam > 1e-3 * last:  # over a shorter step, the change may be only error
                slope, drift = (b - before) / (lam - last), (scores - earlier) / (lam - last)
            last, optimality[at] = lam, breach
        coefs[at] = b
    return Solution(coefs, optimality)


def degrees_of_freedom(blocks: Blocks, b: Floats, levels: Floats) -> float:
    """The trace of the fit's derivative in y (Vaiter, Deledalle, Peyré, Fadili and Dossal 2012).

    Near a solution, each group in the fit is free along its own direction ``b_g``, and is under a
    ridge penalty of ``level / |b_g|`` across it.
    """
    lengths = blocks.lengths(b)
    used = blocks.spread(lengths > 0)
    if not used.any():
        return 0.0
    along = _same_group(blocks, used) * b[used, None]
    along /= np.sqrt(blocks.diag[used] @ along**2)
    if blocks.by_gram or used.sum() <= blocks.rows.shape[1]:
        gram = blocks.cross(used)
        if not levels.any():
            return float(len(eigen(gram / np.sqrt(np.outer(*[blocks.diag[used]] * 2)))[0]))
        values, vectors = eigen(along.T @ gram @ along)
        loads = gram @ along @ (vectors / np.sqrt(values))
        unit = np.sqrt(blocks.spread(lengths / levels)[used])
        across = (gram - loads @ loads.T) * np.outer(unit, unit)
    else:  # the same eigenvalues, from the smaller matrix
        z = blocks.rows[used].T
        if not levels.any():
            return float(len(eigen(z @ z.T)[0]))
        free = z @ along
        values, vectors = eigen(free.T @ free)
        basis = free @ (vectors / np.sqrt(values))
        z = (z - basis @ (basis.T @ z)) * np.sqrt(blocks.spread(lengths / levels)[used])
        across = z @ z.T
    ratios = np.maximum(np.linalg.eigvalsh(across), 0.0)
    return len(values) + float(np.sum(ratios / (1 + ratios)))
