"""Compiled loops of the group lasso: descent by blocks, with Anderson's extrapolation.

They minimize ``|y - Zb|^2 + 2 sum(levels_g |b_g|)``. Group ``g`` has the columns from ``starts[g]``
to ``starts[g + 1]``, which are orthogonal to each other and have the squared lengths ``diag``.

With ``by_gram``, ``rows`` is ``Z'Z`` and ``left`` is the score ``Z'(y - Zb)``. Otherwise ``rows``
is ``Z'`` and ``left`` is the residual. Either way, ``left`` falls by ``rows[j]`` for each unit of
``b[j]``.
"""

from __future__ import annotations

import numpy as np

from econreg.solvers.active_set import dot, subtract
from econreg.solvers.jit import reordering_kernel
from econreg.typing import Floats, Ints

#: How many past sweeps an extrapolation combines. It affects only the speed.
MEMORY = 12


@reordering_kernel
def _shrink(score: Floats, diag: Floats, level: float) -> None:
    """Turn a group's score at ``b_g = 0`` into its best coefficients, in place.

    They are ``score * s / (diag * s + level)``, where their length ``s`` is the root of
    ``sum(score^2 / (diag * s + level)^2) = 1``. That sum to the power -1/2 is concave in ``s``, so
    Newton's method rises to the root from 0, and in one step if ``diag`` is constant.
    """
    length = 0.0
    if dot(score, score) > level * level:
        for _ in range(100):
            total, slope = 0.0, 0.0
            for j in range(len(score)):
                inverse = 1 / (diag[j] * length + level)
                term = (score[j] * inverse) ** 2
                total += term
                slope += term * diag[j] * inverse
            step = total * (np.sqrt(total) - 1) / slope
            length = max(length + step, 0.0)  # at a tie, rounding may point below 0
            if step <= 1e-8 * length:  # the next would be its square, which is rounding
                break
    for j in range(len(score)):
        score[j] *= length / (diag[j] * length + level)


@reordering_kernel
def _sweep(
    rows: Floats, by_gram: bool, diag: Floats, starts: Ints, groups: Ints, levels: Floats,
    scales: Floats, b: Floats, left: Floats, work: Floats,
) -> float:  # fmt: skip
    """Minimize over each of ``groups`` in turn, whose coefficients lie side by side in ``b``.

    Returns the largest change in a group's own score, as a share of its entry of ``scales``.
    """
    at, largest = 0, 0.0
    for g in groups:
        first, size = starts[g], starts[g + 1] - starts[g]
        for j in range(size):
            score = left[first + j] if by_gram else dot(rows[first + j], left)
            work[j] = score + diag[first + j] * b[at + j]
        _shrink(work[:size], diag[first : first + size], levels[g])
        moved = 0.0
        for j in range(size):
            change = work[j] - b[at + j]
            if change != 0:
                subtract(left, change, rows[first + j])
                moved += (change * diag[first + j]) ** 2
                b[at + j] = work[j]
        largest = max(largest, np.sqrt(moved) / scales[g])
        at += size
    return largest


@reordering_kernel
def _is_no_worse(
    by_gram: bool, starts: Ints, groups: Ints, levels: Floats, old: Floats, new: Floats, count: int
) -> bool:
    """Compare the objective at two points, each ``count`` coefficients and then their ``left``.

    The change is summed from differences, since near the minimum it is below the objective's
    rounding.
    """
    at, change = 0, 0.0
    for g in groups:
        before, after, gain = 0.0, 0.0, 0.0
        for j in range(starts[g], starts[g + 1]):
            step = new[at] - old[at]
            before += old[at] ** 2
            after += new[at] ** 2
            gain += step * (new[at] + old[at])
            if by_gram:
                change -= step * (old[count + j] + new[count + j])
            at += 1
        if gain != 0:
            change += 2 * levels[g] * gain / (np.sqrt(before) + np.sqrt(after))
    if by_gram:
        return change <= 0
    for i in range(count, len(old)):
        change += (new[i] - old[i]) * (new[i] + old[i])
    return change <= 1e-15 * dot(old[count:], old[count:])


@reordering_kernel
def _mixture(products: Floats, count: int, shares: Floats) -> None:
    """The ``shares``, which sum to 1, of the shortest mix of some steps, from their products."""
    system = products[:count, :count].copy()
    for i in range(count):
        system[i, i] *= 1 + 1e-10  # successive steps are nearly collinear
        shares[i] = 1.0
    for i in range(count):  # Gauss-Jordan elimination
        for k in range(count):
            if k != i:
                ratio = system[k, i] / system[i, i]
                subtract(system[k], ratio, system[i])
                shares[k] -= ratio * shares[i]
    total = 0.0
    for i in range(count):
        shares[i] /= system[i, i]
        total += shares[i]
    for i in range(count):
        shares[i] /= total


@reordering_kernel
def descend(
    rows: Floats, by_gram: bool, diag: Floats, starts: Ints, groups: Ints, levels: Floats,
    scales: Floats, point: Floats, count: int, tolerance: float, most: int,
) -> bool:  # fmt: skip
    """Sweep ``groups`` at ``most`` so often, and say whether the changes fell below ``tolerance``.

    ``point`` holds their ``count`` coefficients and then ``left``, and is updated. After each
    sweep it moves to the mix of the last few results whose steps most nearly cancel, if that is no
    worse (Anderson acceleration).
    """
    results, steps = np.empty((MEMORY, len(point))), np.empty((MEMORY, count))
    products, shares = np.empty((MEMORY, MEMORY)), np.empty(MEMORY)
    mixed, work, stored = np.empty(len(point)), np.empty(count), 0
    b, left = point[:count], point[count:]
    for sweep in range(most):
        slot = stored % MEMORY
        for j in range(count):
            steps[slot, j] = b[j]
        if _sweep(rows, by_gram, diag, starts, groups, levels, scales, b, left, work) < tolerance:
            return True
        if sweep == most - 1:  # only a sweep leaves exact zeros
            break
        subtract(steps[slot], 1.0, b)
        for i in range(len(point)):
            results[slot, i] = mixed[i] = point[i]
        stored += 1
        held = min(stored, MEMORY)
        for other in range(held):
            products[slot, other] = products[other, slot] = dot(steps[slot], steps[other])
        _mixture(products, held, shares)
        for other in range(held):
            for i in range(len(point)):
                mixed[i] += shares[other] * (results[other, i] - point[i])
        if _is_no_worse(by_gram, starts, groups, levels, point, mixed, count):
            for i in range(len(point)):
                point[i] = mixed[i]
        elif held > 2:
            stored = 0
    return False


@reordering_kernel
def remainder(rows: Floats, start: Floats, b: Floats) -> Floats:
    """``left`` at ``b``, from its value ``start`` at 0, without the rounding of many updates."""
    left = start.copy()
    for j in range(len(b)):
        if b[j] != 0:
            subtract(left, b[j], rows[j])
    return left
