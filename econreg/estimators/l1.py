"""Penalties with an L1 term: the lasso, the square-root lasso, the elastic net and lava."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass

import numpy as np

from econreg.estimators.penalty import Path, Penalty, falling_span
from econreg.estimators.spectral import RidgePenalty
from econreg.solvers.l1 import Solution
from econreg.solvers.l1 import solve as solve_l1
from econreg.solvers.problem import Problem, from_factor
from econreg.solvers.spectral import Spectrum, decompose
from econreg.typing import Floats


@dataclass(frozen=True, eq=False)
class LassoPenalty(Penalty):
    """``loadings`` weigh each column's penalty; an infinite one bars its column."""

    loadings: Floats | None = None
    key = "lasso"
    title = "Lasso"
    phrase = "the lasso"
    objective = "RSS/n + λ‖b‖₁"
    reference = "lasso"
    rules = ("plugin", "theory", *Penalty.rules)

    def weights(self, problem: Problem) -> Floats:
        return np.ones(len(problem.c)) if self.loadings is None else self.loadings

    def span(self, problem: Problem) -> tuple[float, float]:
        return falling_span(
            problem, 2 * np.max(np.abs(problem.c) / self.weights(problem), initial=0.0)
        )

    def solve(self, problem: Problem, lams: Floats) -> Solution:
        return solve_l1(problem, lams, self.weights(problem))

    def path(self, problem: Problem, lams: Floats) -> Path:
        if not lams.any() and self._is_least_squares(problem):
            path = RidgePenalty().path(
                problem, lams
            )  # which keeps its digits on ill-conditioned columns
            return path._replace(sparse=path.coefs)
        coefs, optimality = self.solve(problem, lams)
        return Path(lams, coefs, optimality, coefs)

    def _is_least_squares(self, problem: Problem) -> bool:
        """Whether the fit at a level of 0 is OLS, and has one solution only."""
        live = np.count_nonzero(problem.diag)
        plain = not getattr(self, "lam2", 0) and np.isfinite(self.weights(problem)).all()
        return bool(plain and live <= problem.height and len(decompose(problem).cost) == live)

    def df(self, problem: Problem, path: Path) -> Floats:
        return np.count_nonzero(path.coefs, axis=1) * 1.0

    def size(self, problem: Problem, path: Path) -> Floats:
        weights = self.weights(problem)
        return np.abs(path.sparse) @ np.where(np.isfinite(weights), weights, 0.0)  # type: ignore[arg-type]


class SqrtLassoPenalty(LassoPenalty):
    key = "sqrt_lasso"
    title = "Square-root lasso"
    short_title = "Root-lasso"
    phrase = "the square-root lasso"
    objective = "√(RSS/n) + λ‖b‖₁"
    reference = "sqrt_lasso"

    def span(self, problem: Problem) -> tuple[float, float]:
        high, low = np.array(super().span(problem)) / (2 * np.sqrt(problem.yy) or 1.0)
        return high, low

    def solve(self, problem: Problem, lams: Floats) -> Solution:
        return solve_l1(problem, lams, self.weights(problem), root=True)


@dataclass(frozen=True, eq=False)
class TwoLevelPenalty(LassoPenalty):
    """An L1 penalty beside a quadratic one, whose level is ``lam2``."""

    lam2: float = 0.0
    rules = Penalty.rules

    @abstractmethod
    def second_grid(self, problem: Problem) -> Floats:
        """Values of ``lam2``, from strong to weak."""

    @abstractmethod
    def second_size(self, path: Path) -> Floats:
        """The value of the quadratic penalty."""


class ElasticNetPenalty(TwoLevelPenalty):
    key = "elastic_net"
    title = "Elastic net"
    phrase = "the elastic net"
    objective = "RSS/n + λ‖b‖₁ + λ₂‖b‖²"
    reference = "elastic_net"

    def solve(self, problem: Problem, lams: Floats) -> Solution:
        return solve_l1(problem, lams, self.weights(problem), ridge=self.lam2)

    def df(self, problem: Problem, path: Path) -> Floats:
        def trace(b: Floats) -> float:
            values = problem.eigenvalues(np.flatnonzero(b))
            return float(np.sum(values / (values + self.lam2)))

        return np.array([trace(b) for b in path.coefs]) if self.lam2 else super().df(problem, path)

    def second_grid(self, problem: Problem) -> Floats:
        live = problem.diag[problem.diag > 0]
        return np.geomspace(1.0, 1e-4, 5) * (np.median(live) if live.size else 1.0)

    def second_size(self, path: Path) -> Floats:
        return (path.coefs**2).sum(axis=1)


class LavaPenalty(TwoLevelPenalty):
    key = "lava"
    title = "Lava"
    phrase = "lava"
    objective = "RSS/n + λ‖δ‖₁ + λ₂‖ρ‖² over b = δ + ρ"
    reference = "lava"

    def _left(self, problem: Problem) -> tuple[Spectrum, Floats, Floats]:
        """The spectrum, its factor, and the share of each component that ridge leaves unfitted."""
        spectrum = decompose(problem)
        return (
            spectrum,
            spectrum.factor,
            self.lam2 * spectrum.cost / (1 + self.lam2 * spectrum.cost),
        )

    def span(self, problem: Problem) -> tuple[float, float]:
        spectrum, f, left = self._left(problem)
        gradient = np.abs((left * spectrum.score) @ f)
        return falling_span(problem, 2 * np.max(gradient / self.weights(problem), initial=0.0))

    def path(self, problem: Problem, lams: Floats) -> Path:
        spectrum, f, left = self._left(problem)
        profiled = from_factor(f * np.sqrt(left)[:, None], spectrum.score * np.sqrt(left), 0.0)
        sparse, optimality = self.solve(profiled, lams)
        dense = spectrum.coefs((spectrum.score - sparse @ f.T) * (1 - left))
        return Path(lams, sparse + dense, optimality, sparse)

    def df(self, problem: Problem, path: Path) -> Floats:
        _, f, left = self._left(problem)

        def gained(delta: Floats) -> float:
            basis = np.linalg.qr(f[:, delta != 0] * np.sqrt(left)[:, None])[0]
            return float(left @ (basis**2).sum(axis=1))

        return np.sum(1 - left) + np.array([gained(delta) for delta in path.sparse])  # type: ignore[union-attr]

    def second_grid(self, problem: Problem) -> Floats:
        high, low = RidgePenalty().span(problem)
        return np.geomspace(high, max(low * 100, high * 1e-7), 7) if high else np.ones(1)

    def second_size(self, path: Path) -> Floats:
        return ((path.coefs - path.sparse) ** 2).sum(axis=1)  # type: ignore[operator]
