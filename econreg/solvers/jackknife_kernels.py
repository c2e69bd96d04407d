"""Correcting rows for their leverage, singly or a cluster at a time.

``rows`` is ``[Q, e]``: orthonormal regressors, whose hat matrix is ``H = QQ'``, and residuals.
"""

from __future__ import annotations

import math

from econreg.solvers.jit import reordering_kernel
from econreg.typing import Floats, Ints


@reordering_kernel
def score_rows(
    rows: Floats, h: Floats, factors: Floats, scores: Floats, u: Floats, sums: Floats
) -> None:
    """Fill ``scores`` with ``q_i e_i factor_i``, and sum the terms of Satterthwaite's formula.

    A contrast with row weights ``u`` has an estimated variance that is a quadratic form ``W`` in
    the errors, and ``W_ii = (u_i factor_i)^2 (1 - h_i)``. ``sums`` gains ``W_ii``, ``W_ii^2``, and
    ``W_ii^2 h_i / (1 - h_i)``, which bounds a row's other squares since ``(I - H)^2 = I - H``.
    If ``sums`` is empty, ``u`` is overwritten with ``W_ii`` instead.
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
        if not len(first):
            for k in range(u.shape[1]):
                u[i, k] *= u[i, k] * weight


@reordering_kernel
def whiten(rows: Floats, ends: Ints, most: float, out: Floats, bounds: Floats) -> None:
    """For each cluster, write ``L^-1 [Q, e]`` to ``out``, where ``LL' = I - QQ'`` by Cholesky.

    Below its diagonal ``L`` holds the products of a row of ``Q`` with those already written, so it
    is never stored. ``bounds`` gets a bound on each cluster's largest leverage, from the Frobenius
    norm of ``I - L``. A cluster whose bound passes ``most`` is given up.
    """
    width, start = rows.shape[1], 0
    for cluster in range(len(ends)):
        norm = 0.0
        for i in range(start, ends[cluster]):
            row, target, taken, own = rows[i], out[i], 0.0, 0.0
            for k in range(width):
                target[k] = row[k]
            for k in range(width - 1):
                own += row[k] * row[k]
            for j in range(start, i):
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
        bounds[cluster], start = 2.0 * math.sqrt(norm), ends[cluster]
