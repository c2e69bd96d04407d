"""Bridge regression: a penalty on any power of the coefficients."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from econreg.errors import EconregError
from econreg.estimators.l1 import LassoPenalty
from econreg.estimators.penalty import Path, Penalty, falling_span
from econreg.estimators.spectral import RidgePenalty
from econreg.solvers.maximum import Maximum
from econreg.solvers.problem import Problem, reciprocal
from econreg.solvers.smooth import Separable
from econreg.typing import Floats


@dataclass(frozen=True)
class PowerPenalty(Penalty):
    """``sum |b|^p``, or ``max |b|`` for an infinite ``p``."""

    p: float
    key = "lp"
    title = "Lp regression"
    short_title = "Lp"
    phrase = "bridge regression"
    reference = "lp"

    @property
    def definition(self) -> str:
        if self.p == np.inf:
            return "minimizes RSS/n + λ max|b|"
        return f"minimizes RSS/n + λ Σ|b|^p with p = {self.p:g}"

    @property
    def caveats(self) -> list[str]:
        if self.p >= 1:
            return []
        return [
            "Below p = 1 the problem is not convex: no single coefficient can improve this fit, "
            "but it may not be the global minimum."
        ]

    @property
    def reaches_zero(self) -> bool:
        return self.p <= 1 or self.p == np.inf

    @property
    def _special(self) -> Penalty | None:
        return {1.0: LassoPenalty(), 2.0: RidgePenalty()}.get(self.p)

    def _solver(self, problem: Problem) -> Maximum | Separable:
        return (
            Maximum(problem)
            if self.p == np.inf
            else Separable(problem, self.p, np.ones(len(problem.c)))
        )

    def span(self, problem: Problem) -> tuple[float, float]:
        p, alone = self.p, np.abs(problem.c) * reciprocal(problem.diag)
        if self._special or not alone.any():
            return (self._special or LassoPenalty()).span(problem)
        if p == np.inf:
            return falling_span(problem, 2 * np.abs(problem.c).sum())
        if p < 1:  # the level past which no coefficient gains by leaving zero on its own
            top = problem.diag * (alone * (2 - 2 * p) / (2 - p)) ** (2 - p) / (1 - p)
            return falling_span(problem, top.max())
        pull, size = 2 * np.abs(problem.c).max() / p, alone.max()
        with np.errstate(over="ignore", divide="ignore"):
            ends = pull / (0.01 * size) ** (p - 1), 1e-4 * pull / size ** (p - 1)
        if not 1e-280 < ends[1] < ends[0] < 1e280:
            raise EconregError(
                f"With p={p:g} the penalties for this outcome are too large or small to hold. "
                "Rescale the outcome to a spread near 1, or use p=np.inf."
            )
        return ends

    def path(self, problem: Problem, lams: Floats) -> Path:
        if self._special:
            return self._special.path(problem, lams)
        coefs, optimality = np.zeros((len(lams), len(problem.c))), np.zeros(len(lams))
        solver, b = self._solver(problem), np.zeros(len(problem.c))
        # Near 1 the penalty bends sharply, and at a high power it is too flat to show the way.
        grid = self.grid(problem, 3 if 1.1 <= self.p <= 4 or self.p == np.inf else 25)
        marks = list(grid[grid > lams[lams > 0].min(initial=np.inf)])
        for m in np.argsort(-lams):
            # Without convexity the answer depends on the start. So each starts from the same
            # waypoints, whatever other penalties are asked for.
            while marks and marks[0] > lams[m] > 0:
                mark = marks.pop(0)
                if self.p < 1 or not b.any() or len(lams) < 10:
                    b = solver.solve(mark, b)[0]
            if lams[m] == 0:
                coefs[m] = (
                    (LassoPenalty() if self.p < 1 else RidgePenalty())
                    .path(problem, lams[[m]])
                    .coefs[0]
                )
                continue
            coefs[m], optimality[m] = solver.solve(lams[m], b)
            b = b if self.p < 1 else coefs[m]
        return Path(lams, coefs, optimality, coefs if self.p < 1 else None)

    def df(self, problem: Problem, path: Path) -> Floats:
        if self._special:
            return self._special.df(problem, path)
        solver = self._solver(problem)
        rank = np.minimum(np.count_nonzero(path.coefs, axis=1), solver.ft.shape[1])
        pairs = zip(path.lams, path.coefs, rank, strict=True)
        return np.array(
            [solver.degrees_of_freedom(lam, b) if lam else k for lam, b, k in pairs], float
        )

    def size(self, problem: Problem, path: Path) -> Floats:
        sizes = np.abs(path.coefs)
        return sizes.max(axis=1, initial=0.0) if self.p == np.inf else (sizes**self.p).sum(axis=1)
