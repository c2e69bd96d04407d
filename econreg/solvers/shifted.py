"""Ridge on sparse columns that are too many to decompose, by conjugate gradients.

The systems ``(G + lam I) b = c`` share their Krylov space, and their residuals are multiples of one
another (Jegerlehner 1996). So a whole path costs the products that its weakest penalty needs.
"""

from __future__ import annotations

import numpy as np

from econreg.errors import ConvergenceError
from econreg.solvers.problem import Problem
from econreg.solvers.sparse_columns import SparseColumns
from econreg.typing import Floats

#: Sparse columns are decomposed up to this many of them, or of their rows: some minutes' work.
MAX_DECOMPOSED = 10_000

#: The residual of the normal equations that is left, as a share of ``c``; and the most steps.
RESIDUAL_LEFT, MOST_GRADIENTS = 1e-11, 20_000


def too_large(problem: Problem) -> bool:
    """Whether ridge is to do without the spectrum."""
    size = min(len(problem.diag), problem.height)
    return isinstance(problem, SparseColumns) and size > MAX_DECOMPOSED


def ridge_path(problem: Problem, lams: Floats) -> Floats:
    """A row of coefficients for each of ``lams``."""
    rising, place = np.unique(lams, return_inverse=True)
    shifts, every, resid = rising - rising[0], np.arange(len(problem.c)), problem.c.copy()
    coefs, directions = np.zeros((len(rising), len(resid))), np.tile(resid, (len(rising), 1))
    # Each system's residual is ``multiple`` times the first's; ``ratio`` is its last change.
    multiple, ratio = np.ones((2, len(rising)))
    squares, last_step, turn = resid @ resid, 1.0, 0.0
    goal = RESIDUAL_LEFT**2 * squares
    for _ in range(MOST_GRADIENTS):
        if not (k := np.count_nonzero(multiple**2 * squares > goal)):
            return coefs[place]
        image = problem.times(every, directions[:1])[0] + rising[0] * directions[0]
        step = squares / (directions[0] @ image)
        resid -= step * image
        ratio[:k] = 1 / (1 + shifts[:k] * step + step * turn / last_step * (1 - ratio[:k]))
        multiple[:k] *= ratio[:k]
        last_step, turn, squares = step, float(resid @ resid / squares), resid @ resid
        for m in range(k):
            coefs[m] += step * ratio[m] * directions[m]
            directions[m] *= turn * ratio[m] ** 2
            directions[m] += multiple[m] * resid
        multiple[k:] = 0.0
    raise ConvergenceError(
        f"Ridge did not converge at lam={rising[0]:g} on these sparse columns. Use a larger "
        "penalty, or standardize=True."
    )
