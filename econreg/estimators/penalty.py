"""The estimators: for each, a grid of penalties, a path along it, and degrees of freedom."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, replace
from typing import ClassVar, NamedTuple

import numpy as np
from scipy import linalg

from econreg.errors import EconregError
from econreg.lazy import Cache
from econreg.sample.column_factor import independent
from econreg.solvers import l1
from econreg.solvers.maximum import Maximum
from econreg.solvers.problem import Problem, from_factor, reciprocal
from econreg.solvers.smooth import Separable
from econreg.solvers.spectral import Spectrum, decompose, generalize, untied
from econreg.typing import Floats

SEARCHES = ("cv", "aic", "aicc", "bic", "ebic")


class Path(NamedTuple):
    """A row of coefficients for each penalty. ``sparse`` is the part that an L1 penalty acts on."""

    lams: Floats
    coefs: Floats
    optimality: Floats
    sparse: Floats | None = None

    def at(self, index: int) -> Path:
        """The path of one of its points."""
        return Path(*(None if part is None else part[[index]] for part in self))  # type: ignore[arg-type]


class Penalty(ABC):
    """An estimator, with all but one penalty level fixed."""

    key: ClassVar[str]
    title: ClassVar[str]
    rules: ClassVar[tuple[str, ...]] = (*SEARCHES, "bound")

    @abstractmethod
    def span(self, problem: Problem) -> tuple[float, float]:
        """The strongest and the weakest penalty of the default grid."""

    @abstractmethod
    def path(self, problem: Problem, lams: Floats) -> Path:
        """The solutions, in the order of ``lams``."""

    @abstractmethod
    def df(self, problem: Problem, path: Path) -> Floats:
        """The degrees of freedom of each solution."""

    @abstractmethod
    def size(self, problem: Problem, path: Path) -> Floats:
        """The value of the penalty at each solution, without its level."""

    @property
    def reaches_zero(self) -> bool:
        """Whether nothing changes past the strong end of the grid."""
        return True

    def grid(
        self, problem: Problem, count: int | None = None, ratio: float | None = None
    ) -> Floats:
        """Penalties from strong to weak."""
        high, low = self.span(problem)
        if not high:  # there is nothing to fit, so any penalty will do
            high, low = 1.0, 1e-4
        return np.geomspace(high, high * ratio if ratio else low, count or 100)


def _falling(problem: Problem, top: float) -> tuple[float, float]:
    top *= 1 + 1e-12
    return top, top * (1e-2 if len(problem.c) > problem.height else 1e-4)


@dataclass(frozen=True, eq=False)
class Lasso(Penalty):
    """``loadings`` weigh each column's penalty; an infinite one bars its column."""

    loadings: Floats | None = None
    key = "lasso"
    title = "Lasso"
    rules = ("plugin", "theory", *Penalty.rules)

    def weights(self, problem: Problem) -> Floats:
        return np.ones(len(problem.c)) if self.loadings is None else self.loadings

    def span(self, problem: Problem) -> tuple[float, float]:
        return _falling(problem, 2 * np.max(np.abs(problem.c) / self.weights(problem), initial=0.0))

    def solve(self, problem: Problem, lams: Floats) -> l1.Solution:
        return l1.solve(problem, lams, self.weights(problem))

    def path(self, problem: Problem, lams: Floats) -> Path:
        if not lams.any() and self._is_least_squares(problem):
            path = Ridge().path(problem, lams)  # which keeps its digits on ill-conditioned columns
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


class SqrtLasso(Lasso):
    key = "sqrt_lasso"
    title = "Square-root lasso"

    def span(self, problem: Problem) -> tuple[float, float]:
        high, low = np.array(super().span(problem)) / (2 * np.sqrt(problem.yy) or 1.0)
        return high, low

    def solve(self, problem: Problem, lams: Floats) -> l1.Solution:
        return l1.solve(problem, lams, self.weights(problem), root=True)


@dataclass(frozen=True, eq=False)
class TwoLevelPenalty(Lasso):
    """An L1 penalty beside a quadratic one, whose level is ``lam2``."""

    lam2: float = 0.0
    rules = Penalty.rules

    @abstractmethod
    def second_grid(self, problem: Problem) -> Floats:
        """Values of ``lam2``, from strong to weak."""

    @abstractmethod
    def second_size(self, path: Path) -> Floats:
        """The value of the quadratic penalty."""


class ElasticNet(TwoLevelPenalty):
    key = "elastic_net"
    title = "Elastic net"

    def solve(self, problem: Problem, lams: Floats) -> l1.Solution:
        return l1.solve(problem, lams, self.weights(problem), ridge=self.lam2)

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


class Lava(TwoLevelPenalty):
    key = "lava"
    title = "Lava"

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
        return _falling(problem, 2 * np.max(gradient / self.weights(problem), initial=0.0))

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
        high, low = Ridge().span(problem)
        return np.geomspace(high, max(low * 100, high * 1e-7), 7) if high else np.ones(1)

    def second_size(self, path: Path) -> Floats:
        return ((path.coefs - path.sparse) ** 2).sum(axis=1)  # type: ignore[operator]


class Linear(Penalty):
    """An estimator that is linear in y: it keeps a share of each direction of a spectrum."""

    rules: ClassVar[tuple[str, ...]] = ("loo", "gcv", *Penalty.rules)

    @property
    def reaches_zero(self) -> bool:
        return False

    def spectrum(self, problem: Problem) -> Spectrum:
        return decompose(problem)

    def shares(self, spectrum: Spectrum, lams: Floats) -> Floats:
        return 1 / (1 + np.outer(lams, spectrum.cost))

    def span(self, problem: Problem) -> tuple[float, float]:
        cost = self.spectrum(problem).cost
        return 100 * reciprocal(cost).sum(), 1e-3 / (cost.max(initial=0.0) or 1.0)

    def path(self, problem: Problem, lams: Floats) -> Path:
        spectrum = self.spectrum(problem)
        coefs = spectrum.coefs(self.shares(spectrum, lams) * spectrum.score)
        return Path(lams, coefs, np.zeros(len(lams)))

    def df(self, problem: Problem, path: Path) -> Floats:
        return self.shares(self.spectrum(problem), path.lams).sum(axis=1)

    def size(self, problem: Problem, path: Path) -> Floats:
        spectrum = self.spectrum(problem)
        return (self.shares(spectrum, path.lams) * spectrum.score) ** 2 @ spectrum.cost


@dataclass(frozen=True, eq=False)
class Ridge(Linear):
    """``matrix`` acts on the coefficients in the data's units."""

    matrix: Floats | None = None
    _split: dict[bytes, tuple[Floats, Floats]] = field(default_factory=Cache, repr=False)
    key = "ridge"
    title = "Ridge"

    def spectrum(self, problem: Problem) -> Spectrum:
        if self.matrix is None:
            return decompose(problem)
        held, live = problem.shared.get("generalized"), problem.diag > 0
        if held is None or held[0] is not problem.c or held[1] is not self.matrix:
            if live.tobytes() not in self._split:
                self._split[live.tobytes()] = _inverse_and_null(self.matrix, live)
            scale = reciprocal(problem.inverse)[:, None]
            spectrum = generalize(problem, *(part * scale for part in self._split[live.tobytes()]))
            held = problem.shared["generalized"] = problem.c, self.matrix, spectrum
        return held[2]


def _inverse_and_null(matrix: Floats, live: np.ndarray) -> tuple[Floats, Floats]:
    """Directions that cost one unit of penalty each, and those that cost nothing."""
    columns = matrix[:, live]
    unit = reciprocal(np.linalg.norm(columns, axis=0))
    unit[unit == 0] = 1.0
    _, values, vt = np.linalg.svd(columns * unit, full_matrices=len(columns) < live.sum())
    rank = np.count_nonzero(values > 1e-13 * values.max(initial=0.0))
    axes = np.zeros((len(live), len(vt)))
    axes[live] = vt.T * unit[:, None]
    return axes[:, :rank] / values[:rank], axes[:, rank:]


class MinimumNorm(Linear):
    """The limit of ridge, at a level of 0."""

    key = "min_norm"
    title = "Minimum-norm least squares"


class Shrinkage(Linear):
    key = "shrinkage"
    title = "Uniform shrinkage"

    def spectrum(self, problem: Problem) -> Spectrum:
        plain = decompose(problem)
        basis = plain.directions
        if len(plain.cost) < np.count_nonzero(problem.diag):  # as in OLS, later copies are dropped
            f = plain.factor
            kept, basis = independent(f.T @ f, 1e-12 * problem.diag), np.zeros(basis.shape)
            lengths = np.sqrt(problem.diag[kept])
            basis[kept] = linalg.pinv(f[:, kept] / lengths) / lengths[:, None]
        return replace(plain, basis=basis, cost=np.ones(len(plain.cost)), wide=None)


class PCR(Linear):
    """The penalty is the number of components, so strong is small."""

    key = "pcr"
    title = "Principal component regression"
    rules = ("loo", "gcv", *SEARCHES)

    def spectrum(self, problem: Problem) -> Spectrum:
        return untied(decompose(problem))

    def shares(self, spectrum: Spectrum, lams: Floats) -> Floats:
        return (np.arange(len(spectrum.cost)) < lams[:, None]).astype(float)

    def grid(
        self, problem: Problem, count: int | None = None, ratio: float | None = None
    ) -> Floats:
        rank = len(self.spectrum(problem).cost)
        count = count or max(100, 4_000_000 // max(len(problem.c), 1))
        if rank <= count:
            return np.arange(min(rank, 1), rank + 1.0)
        extra = np.geomspace(1, rank - count + 1, count) - 1
        return np.arange(1, count + 1) + np.round(extra)


@dataclass(frozen=True)
class Power(Penalty):
    """``sum |b|^p``, or ``max |b|`` for an infinite ``p``."""

    p: float
    key = "lp"
    title = "Lp regression"

    @property
    def reaches_zero(self) -> bool:
        return self.p <= 1 or self.p == np.inf

    @property
    def _special(self) -> Penalty | None:
        return {1.0: Lasso(), 2.0: Ridge()}.get(self.p)

    def _solver(self, problem: Problem) -> Maximum | Separable:
        return (
            Maximum(problem)
            if self.p == np.inf
            else Separable(problem, self.p, np.ones(len(problem.c)))
        )

    def span(self, problem: Problem) -> tuple[float, float]:
        p, alone = self.p, np.abs(problem.c) * reciprocal(problem.diag)
        if self._special or not alone.any():
            return (self._special or Lasso()).span(problem)
        if p == np.inf:
            return _falling(problem, 2 * np.abs(problem.c).sum())
        if p < 1:  # the level past which no coefficient gains by leaving zero on its own
            top = problem.diag * (alone * (2 - 2 * p) / (2 - p)) ** (2 - p) / (1 - p)
            return _falling(problem, top.max())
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
                coefs[m] = (Lasso() if self.p < 1 else Ridge()).path(problem, lams[[m]]).coefs[0]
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
