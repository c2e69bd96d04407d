"""Row-by-row arithmetic of the cross-fitted score test.

Every array has a column for each row of data. ``powers`` has a row for each fold and, within that,
for each power from the square up. ``codes`` gives each row's own fold.
"""

from __future__ import annotations

import math

import numpy as np

from econreg.solvers.kernels import reordering_kernel
from econreg.typing import Bools, Floats, Ints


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
def leave_own_fold_out(
    indexes: Floats, resids: Floats, root: Floats, codes: Ints, powers: Floats, lower: Floats,
    squares: Floats,
) -> None:  # fmt: skip
    """Set each fold's powers to 0 on its own rows, and take their cross-products.

    ``lower`` gets the next lower powers times the fold's residual, likewise.
    """
    count = len(powers) // len(indexes)
    for at in range(len(powers)):
        fold, order = at // count, at % count
        index, resid, power, low = indexes[fold], resids[fold], powers[at], lower[at]
        if order:
            below = lower[at - 1]
            for i in range(len(codes)):
                low[i] = below[i] * index[i]
        else:
            for i in range(len(codes)):
                low[i] = index[i] * resid[i] * root[i] * (codes[i] != fold)
        for i in range(len(codes)):
            power[i] *= codes[i] != fold
        for other in range(order + 1):
            second, total = powers[at - order + other], 0.0
            for i in range(len(codes)):
                total += power[i] * second[i]
            squares[fold, order, other] = squares[fold, other, order] = total


@reordering_kernel
def inflate(resids: Floats, loads: Floats, given: float, room: float, most: float) -> None:
    """Divide by the root of one less the leverage, ``(given + |loads|^2) / room``.

    The first row of ``loads`` is overwritten.
    """
    squares = loads[0]
    for i in range(len(squares)):
        squares[i] = given + squares[i] * squares[i]
    for j in range(1, len(loads)):
        load = loads[j]
        for i in range(len(squares)):
            squares[i] += load[i] * load[i]
    for k in range(len(resids)):
        resid = resids[k]
        for i in range(len(squares)):
            resid[i] /= math.sqrt(1.0 - min(squares[i] / room, most))


@reordering_kernel
def add_scores(
    powers: Floats, fits: Floats, pulls: Floats, resids: Floats, own: Floats, codes: Ints,
    adds: Bools, out: Floats,
) -> None:  # fmt: skip
    """Add to ``out`` each row's scores in the other folds, and then its pull on its own fold's.

    ``resids`` has a row for each fold, or one for all; ``own`` is the residual that pulls.
    """
    count = len(powers) // len(adds)
    for at in range(len(powers)):
        fold, score, influence = at // count, out[at % count], out[count + at % count]
        power, fit, pull, resid = powers[at], fits[at], pulls[at], resids[fold % len(resids)]
        for i in range(len(codes) if adds[fold] else 0):
            score[i] += (power[i] - fit[i]) * resid[i] * (codes[i] != fold)
        for i in range(len(codes)):
            influence[i] += pull[i] * own[i] * (codes[i] == fold)


@reordering_kernel
def sum_moments(
    values: Floats, most: float, second: Floats, fourth: Floats, plain: Floats
) -> float:
    """Sums over blocks, of which ``values`` holds scores, influences and last a share of weight.

    ``second`` is of scores by both and ``fourth`` of pairs of scores by pairs, with each value over
    the root of what the share leaves. ``plain`` is of scores as they are.
    Returns the sum of the squared shares.
    """
    count, share, squares = len(plain), values[-1], 0.0
    gain = np.empty(len(share))
    for i in range(len(share)):
        gain[i] = 1.0 / (1.0 - min(share[i], most))
        squares += share[i] * share[i]
    for a in range(count):
        for b in range(2 * count):
            u, v, bare, gained = values[a], values[b], 0.0, 0.0
            for i in range(len(share)):
                bare += u[i] * v[i]
                gained += u[i] * v[i] * gain[i]
            second[a, b] = gained
            if b < count:
                plain[a, b] = bare
    for pair in range(count * count):
        for other in range(pair + 1):
            u, v, total = values[pair // count], values[pair % count], 0.0
            x, y = values[other // count], values[other % count]
            for i in range(len(share)):
                total += u[i] * v[i] * gain[i] * x[i] * y[i] * gain[i]
            fourth[pair, other] = fourth[other, pair] = total
    return squares
