"""The adaptive lasso's penalty, whose loadings come from a first fit: the *pilot*."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from econreg.estimators.l1 import LassoPenalty
from econreg.estimators.penalty import Penalty
from econreg.estimators.spectral import RidgePenalty
from econreg.solvers.problem import Columns, Gram, Problem, reciprocal
from econreg.solvers.spectral import decompose
from econreg.typing import Floats

#: OLS is the pilot with at least this many rows for each column. Its variance is then at most
#: twice what it would be if the columns were uncorrelated in the sample, as it grows by n/(n - p).
ROWS_PER_COLUMN = 2

#: It also needs standardized columns whose condition number is at most this, so that their
#: cross-products keep half of their digits.
LARGEST_CONDITION = 1e4


def _standardized(problem: Problem) -> tuple[Problem, Floats]:
    """The problem with columns of length 1, and what turns its coefficients into the original's."""
    unit = reciprocal(np.sqrt(problem.diag))
    if np.allclose(unit, np.sign(unit), rtol=1e-10, atol=0):
        return problem, np.sign(unit)
    if isinstance(problem, Gram):
        return Gram(problem.g * np.outer(unit, unit), problem.c * unit, problem.yy), unit
    assert isinstance(problem, Columns)
    return problem.rescaled(unit), unit


@dataclass(frozen=True, eq=False)
class AdaptiveLassoPenalty(LassoPenalty):
    """The lasso with loadings ``1 / |b|``, which each problem, and so each fold, finds for itself.

    ``pilot_ridge`` is the level of the ridge that gives ``b``, or ``None`` for OLS.
    """

    pilot_ridge: float | None = None
    key = "adaptive_lasso"
    title = "Adaptive lasso"
    phrase = "the adaptive lasso"
    reference = "adaptive_lasso"
    rules = Penalty.rules

    @classmethod
    def suited_to(cls, problem: Problem, rows: int) -> Self:
        """With OLS as the pilot if it is well determined by the ``rows`` left, and else a ridge.

        The ridge's level is ``p / n``. That gives the posterior mean if the standardized
        coefficients are alike and together explain as much as the error. It does not depend on y,
        so it carries nothing from held-out rows into a fold.
        """
        p = int(np.count_nonzero(problem.diag))
        if rows >= ROWS_PER_COLUMN * p:
            cost = decompose(_standardized(problem)[0]).cost
            if len(cost) == p and (not p or cost.max() <= LARGEST_CONDITION**2 * cost.min()):
                return cls()
        return cls(pilot_ridge=p / max(rows, 1))

    @property
    def _pilot(self) -> str:
        return f"a ridge at λ = {self.pilot_ridge:.3g}" if self.pilot_ridge else "OLS"

    @property
    def definition(self) -> str:
        return f"minimizes RSS/n + λ Σ |b|/|a|, where a holds the coefficients of {self._pilot}"

    @property
    def caveats(self) -> list[str]:
        why = ", as OLS is not well determined" if self.pilot_ridge else ""
        return [f"The loadings are 1/|b| from {self._pilot} on standardized columns{why}."]

    def weights(self, problem: Problem) -> Floats:
        standardized, unit = _standardized(problem)
        pilot = RidgePenalty().path(standardized, np.array([self.pilot_ridge or 0.0])).coefs[0]
        sizes = np.abs(pilot)
        sizes[sizes < 1e-12 * np.sqrt(problem.yy)] = 0.0  # rounding, which bars its column
        with np.errstate(divide="ignore"):
            return 1 / (sizes * unit)

    def span(self, problem: Problem) -> tuple[float, float]:
        """A column enters at about its coefficient squared, so the lasso's range is squared."""
        high, low = super().span(problem)
        return high, low * (low / high) if high else 0.0
