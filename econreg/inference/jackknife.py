"""Leverage-corrected sandwiches for rows or one cluster, and their degrees of freedom.

For an estimate ``a'y``, each unit's score is ``u'e`` with ``u = (I - H_gg)^-power a``. Under equal
and independent errors the estimated variance is a quadratic form whose matrix has the entries
``W_gh = u_g'(I - H)_gh u_h``; its first two moments give the scale and the degrees of freedom.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from econreg.design.chunks import Totals, total
from econreg.design.view import Chunk
from econreg.inference.leverage import LARGE, Leverage
from econreg.inference.regression import Regression
from econreg.inference.rotation import Units
from econreg.solvers.products import square
from econreg.typing import Floats

#: Multiplications below which degrees of freedom are always exact, and above which those of a joint
#: test never are.
CHEAP, DEAR = 1e9, 2e10

#: In a large sample, a bound that promises so many degrees of freedom is taken for them.
PLENTY = 2000


def _inflation(h: Floats, power: float, ceiling: float) -> Floats:
    """``(1 - h)^-power``, by the pseudo-inverse where the leverage is 1."""
    factor = np.divide(1.0, 1 - h, out=np.zeros(len(h)), where=h < ceiling)
    return factor if power == 1 else factor**power


class Corrected:
    """``meat`` estimates the covariance of ``Q'errors``, and ``expected`` is its mean if that is I.

    ``pinned`` is the part of the identity that lies in units of leverage 1.
    """

    def __init__(self, regression: Regression, way: int | None, power: float) -> None:
        self.leverage, self.power = Leverage(regression, way, power), power
        m, ceiling = len(regression.contrast), self.leverage.ceiling

        def sums(units: Units) -> tuple[Floats, tuple[Any, ...]]:
            q, factor = units.q[:, :m], _inflation(units.h, power, ceiling)
            spread = q * (factor * np.sqrt(np.maximum(1 - units.h, 0.0)))[:, None]
            expected, pinned = square(spread), square(q[factor == 0])
            scores = np.multiply(q, (factor * units.e)[:, None], out=spread)
            return scores, (expected, pinned, [units.h.max(initial=0.0)])

        self.meat, (self.expected, self.pinned, tops) = self.leverage.collect(sums, square, m)
        # No row holds more than h / (1 - h) of W's trace, nor 1 - h of what W^2 has in its row.
        top = min(max(tops), 1.0)
        self._least_df = (1 - top) ** 2 / (top or 1.0) if way is None else 0.0

    def df(self, contrasts: Floats) -> Floats:
        """``(tr W)^2 / tr W^2`` for each column of ``contrasts``."""
        leverage, power, ceiling = self.leverage, self.power, self.leverage.ceiling
        if leverage.sample.nobs >= LARGE and self._least_df >= PLENTY:
            return np.full(contrasts.shape[1], self._least_df)
        spread = np.einsum("ij,ij->j", contrasts, self.expected @ contrasts)
        contrasts = contrasts / np.sqrt(spread)
        rows = leverage.clusters is None

        def diagonal(units: Units) -> tuple[Floats, Any]:
            factor = _inflation(units.h, power, ceiling)
            u = (contrasts.T @ units.q[:, : len(contrasts)].T).T
            u *= u
            u *= (factor**2 * (1 - units.h))[:, None]
            # The rest of W^2 is at most h / (1 - h) times this squared, since (I - H)^2 = I - H.
            if not rows:
                return u, 0.0
            u *= u
            return u[:0], (u.sum(axis=0), np.dot(units.h * _inflation(units.h, 1, ceiling), u))

        least, sums = leverage.collect(
            diagonal, lambda w: np.einsum("ij,ij->j", w, w), contrasts.shape[1]
        )
        if rows:
            (least, off), cost = sums, leverage.sample.nobs * leverage.width**2
        else:
            h = np.concatenate([[0.0], *(np.maximum(p.h, p.hidden) for p in leverage.heavy)])
            off = least * np.max(h * _inflation(h, 1, ceiling))
            cost = 100 * len(h) * leverage.width  # sums by cluster are far slower than products
        wanted = np.arange(len(least))
        if cost * len(wanted) > CHEAP:
            widths = special.stdtrit(np.maximum(1 / np.array([least + off, least]), 1.0), 0.975)
            wanted = np.flatnonzero(widths[0] > 1.005 * widths[1])
        # Each contrast holds a square matrix, and a row of it for each level of the main effect.
        held = leverage.width * (leverage.width + len(leverage.read.inverse_mass))
        step = max(1, 20_000_000 // held)
        for some in np.array_split(wanted, -(-len(wanted) // step)) if wanted.size else ():
            off[some] = self._between(contrasts[:, some], [(j, j) for j in range(len(some))]) / 2
        return np.maximum(1 / (least + np.maximum(off, 0.0)), 1.0)

    def joint_df(self, contrasts: Floats) -> float:
        """The degrees of freedom of a Wishart matrix with the same total variance.

        ``contrasts`` must make ``expected`` the identity. Matching variances alone (Pustejovsky
        and Tipton) is too cautious when each unit informs only one direction; the last term
        adds up to ``q - 1`` in that case, and nothing when units inform all directions alike.
        """
        leverage, power, ceiling = self.leverage, self.power, self.leverage.ceiling
        q, rows = contrasts.shape[1], leverage.clusters is None

        def diagonal(units: Units) -> tuple[Any, Any]:
            factor = _inflation(units.h, power, ceiling) * np.sqrt(np.maximum(1 - units.h, 0.0))
            u = units.q[:, : len(contrasts)] @ contrasts * factor[:, None]
            if not rows:
                return (u, u), 0.0
            size = np.einsum("ij,ij->i", u, u)
            return size[:, None], 2 / q * size**2 @ (units.h * _inflation(units.h, 1, ceiling))

        def moments(w: Floats) -> Floats:
            return np.array([np.sum(w**2), np.sum(w[:, :: q + 1].sum(axis=1) ** 2)])

        (squares, traces), off = leverage.collect(diagonal, moments, 1 if rows else q * q)
        units = (
            leverage.sample.nobs
            if rows
            else sum(len(p.h) for p in leverage.heavy) // leverage.width + 1
        )
        cost = units * (leverage.width * q) ** 2 / 2
        matters = not rows or q * (q + 1) / (squares + traces + off) < 200 * q
        if cost <= CHEAP or (matters and cost <= DEAR):
            off = sum(
                self._between(contrasts, [(s, t) for t in range(s + 1)]) @ np.append([2] * s, 1)
                for s in range(q)
            )
        return float(q * (q + 1) / (squares + traces + max(off, 0.0)) + q * squares / traces - 1)

    def _between(self, contrasts: Floats, pairs: list[tuple[int, int]]) -> Floats:
        """For each pair of contrasts, its part of the total variance that lies between units."""
        leverage, power, ceiling = self.leverage, self.power, self.leverage.ceiling

        def influence(units: Units) -> Floats:
            factor = _inflation(units.h, power, ceiling)
            return units.q[:, : len(contrasts)] @ contrasts * factor[:, None]

        between = _between_rows if leverage.clusters is None else _between_clusters
        return between(leverage, influence, pairs)


def _between_clusters(
    leverage: Leverage, influence: Callable[[Units], Floats], pairs: list[tuple[int, int]]
) -> Floats:
    """Light clusters are left out: their part is at most their leverage."""
    if not leverage.heavy:
        return np.zeros(len(pairs))
    number = np.cumsum(~leverage.light) - 1
    parts = [(number[part.group], part.q, influence(part)) for part in leverage.heavy]

    def sums(j: int) -> Floats:
        return total(Totals(group, q, number[-1] + 1, u[:, [j]]) for group, q, u in parts)

    def between(s: int, t: int) -> float:
        a = sums(s)
        b = a if s == t else sums(t)
        own = np.sum(a * a, axis=1) @ np.sum(b * b, axis=1) + np.sum(np.sum(a * b, 1) ** 2)
        if len(a) < a.shape[1]:
            return np.sum((a @ a.T) * (b @ b.T)) + np.sum((a @ b.T) * (b @ a.T)) - own
        both = a.T @ b
        return np.sum(both * (both + both.T)) - own

    return np.array([between(s, t) for s, t in pairs])


def _between_rows(
    leverage: Leverage, influence: Callable[[Units], Floats], pairs: list[tuple[int, int]]
) -> Floats:
    """Sums over all pairs of rows come from cross-products; each row with itself is taken off."""
    read, levels = leverage.read, len(leverage.read.inverse_mass)

    def sums(chunk: Chunk) -> tuple[Any, ...]:
        units = read(chunk)
        u, parts = influence(units), []
        h = np.einsum("ij,ij->i", units.q, units.q) + (0.0 if units.own is None else units.own**2)
        for s, t in pairs:
            weight = u[:, s] * u[:, t]
            weighted = units.q * weight[:, None]
            by_level: Any = np.zeros((1, 1))
            if units.own is not None and units.level is not None:
                values = np.column_stack([np.sqrt(2) * weighted, units.own * weight])
                by_level = Totals(units.level, values * units.own[:, None], levels)
            parts.append((weighted.T @ units.q, by_level, np.sum((weight * h) ** 2)))
        return tuple(parts)

    parts = leverage.sample.reduce(sums, leverage.width)
    return 2 * np.array([np.sum(a**2) + np.sum(b**2) - own for a, b, own in parts])
