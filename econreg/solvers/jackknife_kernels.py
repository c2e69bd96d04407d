"""Correcting rows ``[Q, e]`` for their leverage, singly or a cluster at a time."""

from __future__ import annotations

import math

from econreg.solvers.jit import reordering_kernel
from econreg.typing import Floats, Ints


@reordering_kernel
def leverages(rows: Floats, out: Floats) -> None:
    """The squared length of each row of ``Q``."""
    for i in range(len(rows)):
        total = 0.0
        for k in range(rows.shape[1] - 1):
            total += rows[i, k] * rows[i, k]
        out[i] = total


@reordering_kernel
def scale_rows(rows: Floats, scale: Floats, out: Floats) -> None:
    """Fill ``out`` with the first columns of ``rows``, each row times its ``scale``."""
    for i in range(len(rows)):
        factor = scale[i]
        for k in range(out.shape[1]):
            out[i, k] = rows[i, k] * factor


@reordering_kernel
def score_rows(
    rows: Floats, h: Floats, factors: Floats, scores: Floats, u: Floats, sums: Floats
) -> None:
    """Fill ``scores``, and turn contrasts ``u`` of ``Q`` into the diagonal of ``W``.

    ``sums``, unless it is empty, gains that diagonal, its squares, and a bound on the rest of
    ``W^2``: a row's is at most ``h / (1 - h)`` times its square, since ``(I - H)^2 = I - H``.
    """
    first, second, rest, last = sums[0], sums[1], sums[2], rows.shape[1] - 1
    for i in range(len(rows)):
        left = max(1.0 - h[i], 1e-100)
        score, weight, odds = factors[i] * rows[i, last], factors[i] ** 2 * left, h[i] / left
        for k in range(scores.shape[1]):
            scores[i, k] = rows[i, k] * score
        for k in range(len(first)):
            w = u[i, k] * u[i, k] * weight
            first[k] += w
            second[k] += w * w
            rest[k] += w * w * odds
        for k in range(0 if len(first) else u.shape[1]):
            u[i, k] *= u[i, k] * weight


@reordering_kernel
def whiten(rows: Floats, ends: Ints, most: float, out: Floats, bounds: Floats) -> None:
    """For each run ``[Q, e]`` of rows, write ``L^-1 [Q, e]`` to ``out``, where ``LL' = I - QQ'``.

    Below its diagonal ``L`` holds the products of a row of ``Q`` with those already written, so it
    is never stored. ``bounds`` gets a bound on each run's largest leverage, from the Frobenius norm
    of ``I - L``. A run whose bound passes ``most`` is given up.
    """
    width, start = rows.shape[1], 0
    for run in range(len(ends)):
        norm = 0.0
        for i in range(start, ends[run]):
            row, target, taken, own = rows[i], out[i], 0.0, 0.0
            for k in range(width):
                target[k] = row[k]
            for k in range(width - 1):
                own += row[k] * row[k]
            rest = i - (i - start) % 4
            for j in range(start, rest, 4):  # four at a time read and write the row far less
                a, b, c, d = out[j], out[j + 1], out[j + 2], out[j + 3]
                s = t = u = v = 0.0
                for k in range(width - 1):
                    s += row[k] * a[k]
                    t += row[k] * b[k]
                    u += row[k] * c[k]
                    v += row[k] * d[k]
                for k in range(width):
                    target[k] += s * a[k] + t * b[k] + u * c[k] + v * d[k]
                taken += s * s + t * t + u * u + v * v
            for j in range(rest, i):
                earlier, link = out[j], 0.0
                for k in range(width - 1):
                    link += row[k] * earlier[k]
                for k in range(width):
                    target[k] += link * earlier[k]
                taken += link * link
            pivot = math.sqrt(max(1.0 - own - taken, 1e-9))
            norm += taken + (1.0 - pivot) ** 2
            if 4.0 * norm > most * most:
                break
            for k in range(width):
                target[k] *= 1.0 / pivot
        bounds[run], start = 2.0 * math.sqrt(norm), ends[run]
