"""Several penalties on the same columns, solved again and again as the outcome changes a little.

Each solution minimizes ``b'Gb - 2c'b`` plus its penalty, for a ``c`` of its own.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from econreg.errors import ConvergenceError
from econreg.solvers import active_set
from econreg.solvers.problem import Gram, Problem
from econreg.solvers.spectral import decompose
from econreg.typing import Floats, Ints


class RepeatedRidge:
    """``lam |b|^2``, from one decomposition."""

    def __init__(self, problem: Problem) -> None:
        spectrum = decompose(problem)
        self.cost, self.directions = spectrum.cost, spectrum.directions

    def solve(self, places: Ints, c: Floats, lams: Floats) -> Floats:
        return (c @ self.directions / (1 + np.outer(lams, self.cost))) @ self.directions.T


class RepeatedL1:
    """``lam sum(weights |b|) + ridge |b|^2``, by `active_set`.

    Each place keeps its own Cholesky factor, so that a new ``c`` costs two triangular solves. A new
    place starts from the last one used, and the first from the columns and signs of ``start``.
    """

    def __init__(self, problem: Gram, weights: Floats, ridge: float, start: Floats) -> None:
        self.problem, self.weights, self.ridge = problem, weights, float(ridge)
        p, self.norms = len(weights), np.sqrt(problem.diag)
        self.room, self.members = p + active_set.BATCH, np.arange(p)
        self.work = np.empty((5 + active_set.BATCH, self.room))
        self.entering, self.level = np.empty(active_set.BATCH, np.intp), np.empty(1)
        self.states: dict[int, tuple[np.ndarray, ...]] = {}
        self.latest = self._first_state(start)

    def _first_state(self, start: Floats) -> tuple[np.ndarray, ...]:
        room, used = self.room, np.flatnonzero(start * self.norms)
        block = self.problem.cross(used)
        block[np.diag_indices(len(used))] += self.ridge
        lower, failed = lapack.dpotrf(block, lower=True, clean=False)
        if failed or (lower.diagonal() < 1e-4 * self.norms[used]).any():
            used = used[:0]  # the solver must choose among collinear columns itself
        r, rhs, active = (
            np.empty(room * (room + 1) // 2),
            np.empty((2, room)),
            np.empty(room, np.intp),
        )
        b, k = np.zeros(len(start)), len(used)
        b[used], active[:k] = start[used], used
        rhs[1, :k] = self.weights[used] * np.sign(b[used])
        active_set.pack(np.ascontiguousarray(lower.T), r, room, k)
        active_set.forward(r, room, k, rhs[1:], 1)
        return r, rhs, active, b, np.sign(b), np.array([k, 0.0])

    def _copy(self) -> tuple[np.ndarray, ...]:
        old, *small = self.latest
        active_set.repack(old, self.room, r := np.empty(len(old)), self.room, int(small[-1][0]))
        return r, *(each.copy() for each in small)

    def solve(self, places: Ints, c: Floats, lams: Floats) -> Floats:
        out, levels, problem = np.zeros(c.shape), lams / 2, self.problem
        for i, place in enumerate(places.tolist()):
            if place not in self.states:
                self.states[place] = self._copy() if self.states else self.latest
            r, rhs, active, b, sign, state = self.latest = self.states[place]
            k, state[1] = int(state[0]), levels[i]
            rhs[0, :k] = c[i, active[:k]]
            active_set.forward(r, self.room, k, rhs, 1)
            solved = active_set.follow(
                problem.g, c[i], problem.yy, self.weights, self.norms, self.ridge, False, 0.0,
                levels[i : i + 1], r, rhs, active, b, sign, state, self.work, self.entering,
                self.members, out[i : i + 1], self.level,
            )  # fmt: skip
            if solved < 1:
                raise ConvergenceError("The L1 solver could not reach its tolerance.")
        return out
