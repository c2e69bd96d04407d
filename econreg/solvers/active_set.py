"""The lasso by an exact active-set method on cross-products, with an updated Cholesky factor.

It minimizes ``b'Gb/2 - c'b + t sum(w|b|) + ridge b'b/2``. The ``k`` active columns, those whose
``b`` is not 0, satisfy ``(G + ridge I) b = c - t w sign``; an inactive one enters if it breaks
the Karush-Kuhn-Tucker condition ``|c - Gb| <= t w``. The active columns' block of
``G + ridge I`` is held as ``R'R``. Beside it, ``rhs`` holds ``R'^-1 c`` and ``R'^-1 (w sign)``,
so that the solution for any ``t`` is one back substitution. Every step lowers the objective.
``R`` is packed by rows, with room for as many columns as ``active`` has places.
"""

from __future__ import annotations

import math

import numpy as np

from econreg.solvers.jit import kernel, reordering_kernel
from econreg.typing import Floats, Ints

#: Gradients are trusted to this share of the terms that they sum: about 20 machine epsilons.
ROUNDING = 4e-15
#: Columns that may enter in one round, so that they share one pass over the factor.
BATCH = 48


@kernel
def _row(r: Floats, room: int, i: int) -> Floats:
    """A row of the packed factor. What stands before its diagonal belongs to other rows."""
    return r[i * room - i * (i + 1) // 2 :]


@kernel
def repack(old: Floats, before: int, new: Floats, room: int, k: int) -> None:
    """Copy a factor of ``k`` columns to one with more room."""
    for i in range(k):
        source, target = _row(old, before, i), _row(new, room, i)
        for j in range(i, k):
            target[j] = source[j]


@kernel
def pack(upper: Floats, r: Floats, room: int, k: int) -> None:
    """Copy a square factor of ``k`` columns into packed rows."""
    for i in range(k):
        source, target = upper[i], _row(r, room, i)
        for j in range(i, k):
            target[j] = source[j]


@reordering_kernel
def dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(len(a)):
        total += a[i] * b[i]
    return total


@reordering_kernel
def subtract(target: Floats, factor: float, source: Floats) -> None:
    for i in range(len(target)):
        target[i] -= factor * source[i]


@reordering_kernel
def _subtract_four(
    target: Floats, f: tuple[float, float, float, float], a: Floats, b: Floats, c: Floats, d: Floats
) -> None:
    for i in range(len(target)):
        target[i] -= f[0] * a[i] + f[1] * b[i] + f[2] * c[i] + f[3] * d[i]


@reordering_kernel
def forward(r: Floats, room: int, k: int, z: Floats, count: int) -> None:
    """Solve ``R'z = column`` in place for several rows of ``z``, reading ``R`` once.

    Taking four rows of ``R`` at a time, as of ``G`` in `_gradient`, saves a tenth of a path's time.
    """
    for top in range(0, k, 4):
        end = min(top + 4, k)
        for i in range(top, end):
            row = _row(r, room, i)
            for m in range(count):
                z[m, i] /= row[i]
                for j in range(i + 1, end):
                    z[m, j] -= z[m, i] * row[j]
        if end == k:
            break
        u, v = _row(r, room, top), _row(r, room, top + 1)
        x, y = _row(r, room, top + 2), _row(r, room, top + 3)
        for m in range(count):
            a, b, c, d = z[m, top], z[m, top + 1], z[m, top + 2], z[m, top + 3]
            for j in range(np.uintp(end), np.uintp(k)):
                z[m, j] -= a * u[j] + b * v[j] + c * x[j] + d * y[j]


@kernel
def _rotate(upper: Floats, lower: Floats, cos: float, sin: float, out: Floats) -> None:
    for i in range(len(out)):
        a, b = upper[i], lower[i]
        out[i] = cos * a + sin * b
        upper[i] = cos * b - sin * a


@kernel
def _remove(r: Floats, rhs: Floats, active: Ints, k: int, at: int, carry: Floats) -> None:
    """Take one column out of the factor, and make it triangular again by Givens rotations."""
    room = len(active)
    for i in range(at):
        row = _row(r, room, i)[at:k]
        for j in range(len(row) - 1):
            row[j] = row[j + 1]
    row = _row(r, room, at)
    for j in range(at, k - 1):
        carry[j] = row[j + 1]
    for i in range(at, k - 1):
        active[i] = active[i + 1]
        below = _row(r, room, i + 1)[i + 1 :]
        length = math.hypot(carry[i], below[0])
        cos, sin = carry[i] / length, below[0] / length
        _rotate(carry[i:], below, cos, sin, _row(r, room, i)[i : k - 1])
        for side in range(2):
            a, b = rhs[side, i], rhs[side, i + 1]
            rhs[side, i], rhs[side, i + 1] = cos * a + sin * b, cos * b - sin * a


@kernel
def _descend(
    r: Floats, rhs: Floats, active: Ints, k: int, b: Floats, sign: Floats, t: float, work: Floats
) -> int:
    """Move to the optimum on the active columns, dropping those that reach zero on the way."""
    goal = work[0]
    while True:
        for i in range(k - 1, -1, -1):
            row = _row(r, len(active), i)
            goal[i] = (rhs[0, i] - t * rhs[1, i] - dot(row[i + 1 : k], goal[i + 1 :])) / row[i]
        step, reach = 2.0, work[1]
        for i in range(k):
            j = active[i]
            reach[i] = 2.0
            if goal[i] * sign[j] <= 0.0:
                reach[i] = b[j] / (b[j] - goal[i]) if b[j] * sign[j] > 0.0 else 0.0
                step = min(step, reach[i])
        if step > 1.0:
            for i in range(k):
                b[active[i]] = goal[i]
            return k
        for i in range(k - 1, -1, -1):
            j = active[i]
            b[j] += step * (goal[i] - b[j])
            if reach[i] <= step:
                b[j] = sign[j] = 0.0
                _remove(r, rhs, active, k, i, work[2])
                k -= 1


@kernel
def _gradient(
    g: Floats, c: Floats, active: Ints, k: int, b: Floats, sign: Floats, out: Floats
) -> None:
    """``c - Gb`` on the inactive columns, by whichever set of rows of ``G`` is the smaller."""
    p = len(c)
    if 2 * k > p:
        for j in range(p):
            if sign[j] == 0.0:
                out[j] = c[j] - dot(b, g[j])
        return
    for j in range(p):
        out[j] = c[j]
    for i in range(0, k - 3, 4):
        u, v, x, y = active[i], active[i + 1], active[i + 2], active[i + 3]
        _subtract_four(out[:p], (b[u], b[v], b[x], b[y]), g[u], g[v], g[x], g[y])
    for i in range(k - k % 4, k):
        subtract(out[:p], b[active[i]], g[active[i]])


@kernel
def _admit(
    g: Floats, c: Floats, w: Floats, ridge: float, r: Floats, rhs: Floats, active: Ints, k: int,
    sign: Floats, gradient: Floats, entering: Ints, count: int, columns: Floats, faint: float,
) -> int:  # fmt: skip
    """Append columns to the factor.

    One that the active columns span gets a tiny pivot, and enters alone: the next descent then
    runs along the null direction until another column leaves. Only the penalty can tell which way
    that is, so where ``w / norm`` is below ``faint`` the column stays out.
    """
    for m in range(count):
        for i in range(k):
            columns[m, i] = g[entering[m], active[i]]
    first, room = k, len(active)
    forward(r, room, k, columns, count)
    for m in range(count):
        j, z = entering[m], columns[m]
        for i in range(first, k):
            z[i] = (g[j, active[i]] - dot(columns[i - first][:i], z)) / columns[i - first, i]
        size = g[j, j] + ridge
        pivot = size - dot(z[:k], z)
        spanned = pivot < 1e-9 * size
        if (spanned and k > first) or (pivot < 1e-12 * size and w[j] < faint * math.sqrt(size)):
            continue
        z[k] = math.sqrt(max(pivot, 1e-15 * size))
        sign[j] = 1.0 if gradient[j] > 0.0 else -1.0
        rhs[0, k] = (c[j] - dot(z[:k], rhs[0])) / z[k]
        rhs[1, k] = (w[j] * sign[j] - dot(z[:k], rhs[1])) / z[k]
        for i in range(k + 1):
            columns[k - first, i] = z[i]
        active[k] = j
        k += 1
        if spanned:
            break
    for i in range(k):
        row = _row(r, room, i)
        for j in range(max(i, first), k):
            row[j] = columns[j - first, i]
    return k


@kernel
def _violators(
    gradient: Floats, w: Floats, norms: Floats, sign: Floats, t: float, noise: float, most: int,
    entering: Ints, excess: Floats,
) -> int:  # fmt: skip
    """List the inactive columns that are furthest from optimal, worst first."""
    count = 0
    for j in range(len(w)):
        if sign[j] != 0.0:
            continue
        over = abs(gradient[j]) - t * w[j] * (1.0 + 1e-10) - noise * norms[j]
        if over > 0.0 and (count < most or over > excess[count - 1] * norms[j]):
            count = min(count + 1, most)
            at = count - 1
            while at > 0 and over > excess[at - 1] * norms[j]:
                entering[at], excess[at] = entering[at - 1], excess[at - 1]
                at -= 1
            entering[at], excess[at] = j, over / norms[j]
    return count


@kernel
def _root_level(
    lam: float, t: float, floor: float, rest: float, slope: float, bracket: Floats
) -> float:
    """The next lasso level to try for a root-lasso, or ``t`` itself if ``t = lam * sigma(t)``.

    On one active set ``sigma(t)^2 = rest + slope t^2``, so the root has a closed form there.
    """
    wanted = lam * math.sqrt(rest + slope * t * t)
    bracket[0 if wanted > t else 1] = t
    least = floor if rest == 0.0 else 0.0  # an exact fit is recognized just above a level of 0
    if abs(wanted - t) <= 1e-12 * t or bracket[1] <= max(least, bracket[0] * (1.0 + 1e-12)):
        return t
    room = 1.0 - lam * lam * slope
    guess = lam * math.sqrt(rest / room) if room > 0.0 else 3.0 * t
    guess = max(guess, 0.3 * t if t > floor else 0.0, least)
    if bracket[0] < guess < bracket[1] or guess == 0.0:
        return guess
    return math.sqrt(bracket[0] * bracket[1])


@kernel
def follow(
    g: Floats, c: Floats, yy: float, w: Floats, norms: Floats, ridge: float, root: bool,
    floor: float, lams: Floats, r: Floats, rhs: Floats, active: Ints, b: Floats, sign: Floats,
    state: Floats, work: Floats, entering: Ints, members: Ints, out: Floats, levels: Floats,
) -> int:  # fmt: skip
    """Solve for each of ``lams`` in turn, from the ``state`` (active count, level) last left.

    Row ``m`` of ``out`` is the lasso solution at ``levels[m]``. That is ``lams[m]``, or for a
    root-lasso ``lams[m] * sigma``; for an exact fit, ``floor``. Returns how many were solved
    before the factor ran out of room, or -1 if one could not be.
    """
    k, t, gradient, bracket = int(state[0]), state[1], work[3], work[4][:2]
    for m in range(len(lams)):
        bracket[0], bracket[1] = 0.0, np.inf
        t = max(t, floor) if root else max(lams[m], 0.3 * t) if t > floor else lams[m]
        for _ in range(2000 + 200 * len(c)):
            k = _descend(r, rhs, active, k, b, sign, t, work)
            state[0], state[1] = k, t
            _gradient(g, c, active, k, b, sign, gradient)
            size = math.sqrt(yy)
            for i in range(k):
                size += abs(b[active[i]]) * norms[active[i]]
            most = min(BATCH, 4 + k // 4)
            count = _violators(
                gradient, w, norms, sign, t, ROUNDING * size, most, entering, work[0]
            )
            if count:
                if k + count > len(active):
                    return m
                before, faint = k, 300 * ROUNDING * size / t
                k = _admit(
                    g, c, w, ridge, r, rhs, active, k, sign, gradient, entering, count, work[5:],
                    faint,
                )  # fmt: skip
                if k > before:
                    continue
            if root:
                rest = yy - dot(rhs[0][:k], rhs[0])
                rest = rest if rest > 0.25 * ROUNDING * size * size else 0.0
                goal = _root_level(lams[m], t, floor, rest, dot(rhs[1][:k], rhs[1]), bracket)
            else:
                goal = max(lams[m], 0.3 * t) if t > floor else lams[m]
            if goal == t:
                break
            t = goal
        else:
            return -1
        levels[m] = t
        for j in range(len(c)):
            out[m, members[j]] = b[j]
    return len(lams)


@kernel
def check(
    gradients: Floats, coefs: Floats, levels: Floats, yy: float, w: Floats, norms: Floats,
    ridge: float, tolerance: float, worst: Floats, pressure: Floats,
) -> None:  # fmt: skip
    """Each solution's largest breach of the KKT conditions, and each column's largest gradient.

    Both are shares of the penalty. Where that is so small that rounding in the gradient would
    exceed the tolerance, the rounding sets the yardstick instead.
    """
    for m in range(len(levels)):
        b, size, largest = coefs[m], math.sqrt(yy), 0.0
        for j in range(len(b)):
            size += abs(b[j]) * norms[j]
        noise, t = 25 * ROUNDING / tolerance * size, max(levels[m], 1e-200)
        for j in range(len(b)):
            pull, penalty = gradients[m, j] - ridge * b[j], t * w[j]
            if b[j] != 0.0 or abs(pull) > 0.8 * penalty:
                breach = abs(pull - math.copysign(penalty, b[j])) if b[j] else abs(pull) - penalty
                largest = max(largest, breach / max(penalty, noise * norms[j]))
                pressure[j] = max(pressure[j], abs(pull) / penalty)
        worst[m] = largest if size == size else np.inf
