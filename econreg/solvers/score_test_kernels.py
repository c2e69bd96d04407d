"""Row-by-row arithmetic of the cross-fitted score test. In numpy, a summary takes 45% longer.

Arrays of rows have a column for each row of data. ``powers`` has a row for each fold and, within
that, for each power from the square up. ``outside`` is 1 where a row lies outside a fold.
"""

from __future__ import annotations

import numpy as np
from scipy.linalg import cho_solve

from econreg.solvers.jit import reordering_kernel
from econreg.typing import Bools, Floats, Ints


def solve_each(factors: Floats, right: Floats) -> Floats:
    """Solve ``L L' x = b`` for each lower triangle L, and each row b of its part of ``right``."""
    out = np.empty(right.shape)
    if out.size:
        for k, factor in enumerate(factors):
            out[k] = cho_solve((factor.T, False), right[k].T, check_finite=False).T
    return out


@reordering_kernel
def raise_to_powers(indexes: Floats, weights: Floats, powers: Floats, sizes: Floats) -> None:
    """Fill ``powers``, and ``sizes`` with their weighted sums of squares."""
    count = len(powers) // len(indexes)
    for at in range(len(powers)):
        index, power, size = indexes[at // count], powers[at], 0.0
        below = powers[at - 1] if at % count else index
        for i in range(len(index)):
            value = below[i] * index[i]
            power[i] = value
            size += weights[i] * value * value
        sizes[at] = size


@reordering_kernel
def subtract_by_side(
    values: Floats, means: Floats, levels: Ints, outside: Bools, root: Floats
) -> None:
    """Take from each row the weighted mean of its level, on its side of each fold."""
    _, folds, _, count = means.shape
    for at in range(folds * count):
        fold, col, row = at // count, at % count, values[at]
        for i in range(len(root)):
            row[i] -= means[1 if outside[fold, i] else 0, fold, levels[i], col] * root[i]


@reordering_kernel
def leave_own_fold_out(
    indexes: Floats, resids: Floats, root: Floats, outside: Bools, powers: Floats, lower: Floats,
    squares: Floats,
) -> None:  # fmt: skip
    """Set each fold's powers to 0 on its own rows, and take their cross-products.

    ``lower`` gets the next lower powers times the fold's residual, likewise.
    """
    count = len(powers) // len(indexes)
    for at in range(len(powers)):
        fold, order = at // count, at % count
        index, resid, power, low = indexes[fold], resids[fold], powers[at], lower[at]
        tested = outside[fold]
        if order:
            below = lower[at - 1]
            for i in range(len(root)):
                low[i] = below[i] * index[i]
        else:
            for i in range(len(root)):
                low[i] = index[i] * resid[i] * root[i] * tested[i]
        for i in range(len(root)):
            power[i] *= tested[i]
        for other in range(order + 1):
            second, total = powers[at - order + other], 0.0
            for i in range(len(root)):
                total += power[i] * second[i]
            squares[fold, order, other] = squares[fold, other, order] = total


@reordering_kernel
def add_scores(
    powers: Floats, fits: Floats, pulls: Floats, resids: Floats, outside: Bools, adds: Bools,
    out: Floats,
) -> None:  # fmt: skip
    """Add to ``out`` each row's scores in the folds that it is outside, then its ``pulls``.

    A score is a power less its ``fits`` on the regressors, times the residual (a row of ``resids``
    for each fold, or one for all). A pull is the effect of a row's outcome on its own fold's score.
    """
    count = len(powers) // len(adds)
    for at in range(len(powers)):
        fold, score, influence = at // count, out[at % count], out[count + at % count]
        power, fit, pull, resid = powers[at], fits[at], pulls[at], resids[fold % len(resids)]
        tested = outside[fold]
        if adds[fold]:
            for i in range(len(tested)):
                score[i] += (power[i] - fit[i]) * resid[i] * tested[i]
                influence[i] += pull[i] * (1 - tested[i])
