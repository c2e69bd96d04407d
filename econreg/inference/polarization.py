"""Covariances between regressions that differ only in their outcome."""

from __future__ import annotations

from collections.abc import Callable
from itertools import combinations

import numpy as np

from econreg.inference.covariance import Sandwich
from econreg.sample.column_factor import ColumnFactor
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats


def polarize(
    space: ColumnFactor, residuals: Floats, sandwich: Callable[[Floats], Sandwich],
    variance: Callable[[Sandwich], Floats],
) -> tuple[Floats, Sandwich]:  # fmt: skip
    """The covariances for each pair of ``residuals``, on the first two axes.

    ``sandwich`` is that of one residual, and the ``variance`` read from it must be quadratic in
    the residual. Then ``2 Cov(a, b) = Var(a + b) - Var(a) - Var(b)``. The residuals are first given
    one length, so that neither is lost in the other's rounding. The first one's sandwich is
    returned too, for what depends on the regressors alone.
    """
    sizes = np.linalg.norm(space.factor @ residuals, axis=0)
    unit = residuals * reciprocal(sizes)
    own = [sandwich(resid) for resid in unit.T]
    squares = [variance(each) for each in own]
    table = np.zeros((len(own), len(own), *squares[0].shape))
    for a, square in enumerate(squares):
        table[a, a] = square * sizes[a] ** 2
    for a, b in combinations(range(len(own)), 2):
        both = variance(sandwich(unit[:, a] + unit[:, b]))
        table[a, b] = table[b, a] = (both - squares[a] - squares[b]) / 2 * sizes[a] * sizes[b]
    return table, own[0]
