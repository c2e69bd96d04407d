"""Estimators that are linear in y: ridge, uniform shrinkage and principal components."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import ClassVar

import numpy as np
from scipy import linalg

from econreg.estimators.penalty import SEARCHES, Path, Penalty
from econreg.lazy import Cache
from econreg.sample.column_factor import independent
from econreg.solvers.problem import Problem, reciprocal
from econreg.solvers.shifted import ridge_path, too_large
from econreg.solvers.spectral import Spectrum, decompose, generalize, untied
from econreg.typing import Floats


class SpectralPenalty(Penalty):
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
class RidgePenalty(SpectralPenalty):
    """``matrix`` acts on the coefficients in the data's units."""

    matrix: Floats | None = None
    _split: dict[bytes, tuple[Floats, Floats]] = field(default_factory=Cache, repr=False)
    key = "ridge"
    title = "Ridge"
    phrase = "ridge regression"
    objective = "RSS/n + λ‖b‖²"
    reference = "ridge"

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

    def span(self, problem: Problem) -> tuple[float, float]:
        if self.matrix is not None or not too_large(problem):
            return super().span(problem)
        trace = problem.diag.sum()  # the mean eigenvalue stands in for the least
        return 100 * trace, 1e-3 * trace / max(np.count_nonzero(problem.diag), 1)

    def path(self, problem: Problem, lams: Floats) -> Path:
        if self.matrix is not None or not too_large(problem):
            return super().path(problem, lams)
        return Path(lams, ridge_path(problem, lams), np.zeros(len(lams)))

    def size(self, problem: Problem, path: Path) -> Floats:
        plain = self.matrix is None and too_large(problem)
        return (path.coefs**2).sum(axis=1) if plain else super().size(problem, path)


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


class MinimumNormPenalty(SpectralPenalty):
    """The limit of ridge, at a level of 0."""

    key = "min_norm"
    title = "Minimum-norm least squares"
    short_title = "Min-norm OLS"
    phrase = "minimum-norm"
    shrinks = False


class ShrinkagePenalty(SpectralPenalty):
    key = "shrinkage"
    title = "Uniform shrinkage"
    short_title = "Shrinkage"
    phrase = "uniform shrinkage"
    reference = "shrinkage"

    @property
    def definition(self) -> str:
        return "divides the least-squares coefficients by 1 + λ"

    def spectrum(self, problem: Problem) -> Spectrum:
        plain = decompose(problem)
        basis = plain.directions
        if len(plain.cost) < np.count_nonzero(problem.diag):  # as in OLS, later copies are dropped
            f = plain.factor
            kept, basis = independent(f.T @ f, 1e-12 * problem.diag), np.zeros(basis.shape)
            lengths = np.sqrt(problem.diag[kept])
            basis[kept] = linalg.pinv(f[:, kept] / lengths) / lengths[:, None]
        return replace(plain, basis=basis, cost=np.ones(len(plain.cost)), wide=None)


class PCRPenalty(SpectralPenalty):
    """The penalty is the number of components, so strong is small."""

    key = "pcr"
    title = "Principal component regression"
    short_title = "PCR"
    phrase = "principal component regression"
    reference = "pcr"
    rules = ("loo", "gcv", *SEARCHES)
    counts_components = True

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
