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
from econreg.design.scores import check_table
from econreg.design.view import Chunk
from econreg.inference.leverage import LARGE, Leverage
from econreg.inference.regression import Regression
from econreg.inference.rotation import Units
from econreg.lazy import lazy
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import inner, square, times
from econreg.solvers.whiten import scale_rows, sum_squares
from econreg.typing import Floats

#: Multiplications below which exact degrees of freedom are worth any gain, and above which those of
#: a joint test are never exact.
CHEAP, DEAR = 1e9, 2e10


def _inflation(h: Floats, power: float, ceiling: float) -> Floats:
    """``(1 - h)^-power``, by the pseudo-inverse where the leverage is 1."""
    factor = (h < ceiling) / (1 - np.minimum(h, ceiling))
    return factor if power == 1 else factor**power


def _spread(units: Units, count: int, power: float, ceiling: float) -> tuple[Floats, Floats]:
    """The first columns of ``Q``, scaled so that a contrast's squares add up to ``W``'s diagonal.

    Times the second result, they are the scores.
    """
    left, spread = np.sqrt(1 - np.minimum(units.h, ceiling)), np.empty((len(units.h), count))
    scale_rows(units.values, (units.h < ceiling) / left ** (2 * power - 1), spread)
    return spread, units.values[:, -1] / left


def _diagonal(units: Units, ceiling: float, spread: Floats, contrasts: Floats, size: int) -> Any:
    """What `_moments` needs of ``W``'s diagonal; by cluster, if there are ``size`` of them."""
    u = times(spread, contrasts, by_row=True)
    if units.group is not None:
        return Totals(units.group, np.square(u, out=u), size)
    # The rest of a row of W^2 is at most h / (1 - h) times its square, since (I - H)^2 = I - H.
    sums = np.zeros((3, u.shape[1]))
    sum_squares(u, units.h * _inflation(units.h, 1, ceiling), sums)
    return sums


def _squares(values: Floats) -> Floats:
    return np.einsum("ij,ij->j", values, values)


def _keys(contrasts: Floats) -> list[bytes]:
    return [each.tobytes() for each in contrasts.T + 0.0]


class Corrected:
    """``meat`` estimates the covariance of ``Q'errors``, and `expected` is its mean if that is I.

    ``pinned`` is the part of the identity that lies in units of leverage 1. What the contrasts
    ``usual`` need comes from the same pass; others take a further one.
    """

    def __init__(
        self, regression: Regression, way: int | None, power: float, usual: Floats
    ) -> None:
        self.leverage, self.power = Leverage(regression, way, power), power
        m, size = len(regression.contrast), self.leverage.size
        directions = usual * reciprocal(np.sqrt(_squares(usual)))

        def sums(units: Units, ceiling: float) -> tuple[Any, ...]:
            spread, e = _spread(units, m, power, ceiling)
            diagonal = _diagonal(units, ceiling, spread, directions, size)
            if not size:
                scale_rows(spread, e, scores := np.empty(spread.shape))
            pinned = square(units.q[units.h >= ceiling, :m])
            return (spread, e[:, None]) if size else scores, pinned, diagonal

        self.meat, self.pinned, diagonal = self.leverage.collect(sums, square, m)
        self._known = dict(zip(_keys(usual), self._moments(diagonal).T, strict=True))

    def _moments(self, diagonal: Floats) -> Floats:
        """The trace of ``W``, the sum of its diagonal's squares, and a bound on the others'."""
        if not self.leverage.size:
            return diagonal
        squares, top = _squares(diagonal), self.leverage.top(below=self.leverage.read.ceiling)
        return np.array([diagonal.sum(axis=0), squares, squares * top / (1 - top)])

    def _recalled(self, contrasts: Floats) -> Floats | None:
        if contrasts.shape[1] > len(self.meat) + len(self._known):
            return None
        found = [self._known[key] for key in _keys(contrasts) if key in self._known]
        return np.reshape(found, (-1, 3)).T if len(found) == contrasts.shape[1] else None

    @lazy
    def expected(self) -> Floats:
        m, power = len(self.meat), self.power

        def sums(units: Units, ceiling: float) -> tuple[Floats, Floats]:
            return units.values[:, :0], square(_spread(units, m, power, ceiling)[0])

        return self.leverage.collect(sums, len, 0)[1]

    def inflation(self, contrasts: Floats) -> Floats:
        """By what factor each contrast's estimated variance is too large on average."""
        if (known := self._recalled(contrasts)) is not None:
            return known[0]
        spread = np.einsum("ij,ij->j", contrasts, self.expected @ contrasts)
        return spread * reciprocal(_squares(contrasts))

    def df(self, contrasts: Floats) -> Floats:
        """``(tr W)^2 / tr W^2`` for each column of ``contrasts``."""
        leverage, power, size = self.leverage, self.power, self.leverage.size
        moments, directions = self._recalled(contrasts), contrasts / np.sqrt(_squares(contrasts))

        def sums(units: Units, ceiling: float) -> tuple[Floats, Any]:
            spread = _spread(units, len(directions), power, ceiling)[0]
            return spread[:, :0], _diagonal(units, ceiling, spread, directions, size)

        if moments is None:
            check_table(leverage.sample, size, contrasts.shape[1])
            moments = self._moments(leverage.collect(sums, len, 0)[1])
        (least, off), contrasts = moments[1:] / moments[0] ** 2, directions / np.sqrt(moments[0])
        cost = leverage.sample.nobs * leverage.width**2
        if size:  # sums by cluster are far slower than products
            cost = 100 * (1 + sum(len(part.h) for part in leverage.heavy)) * leverage.width
        wanted, dear = np.arange(len(least)), cost * len(least) > CHEAP
        if dear or leverage.sample.nobs >= LARGE:
            widths = special.stdtrit(np.maximum(1 / np.array([least + off, least]), 1.0), 0.975)
            wanted = np.flatnonzero(widths[0] > (1.005 if dear else 1.0001) * widths[1])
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
        leverage, power = self.leverage, self.power
        q, rows = contrasts.shape[1], leverage.clusters is None

        def diagonal(units: Units, ceiling: float) -> tuple[Any, Any]:
            u = _spread(units, len(contrasts), power, ceiling)[0] @ contrasts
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
        leverage, power, ceiling = self.leverage, self.power, self.leverage.read.ceiling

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
    parts = [(number[part.group], part.values, influence(part)) for part in leverage.heavy]

    def sums(j: int) -> Floats:
        each = (Totals(group, values, number[-1] + 1, u[:, [j]]) for group, values, u in parts)
        return total(each)[:, :-1]

    def between(s: int, t: int) -> float:
        a = sums(s)
        b = a if s == t else sums(t)
        own = _squares(a.T) @ _squares(b.T) + np.sum(np.einsum("ij,ij->i", a, b) ** 2)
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
        h = _squares(units.q.T) + (0.0 if units.own is None else units.own**2)
        for s, t in pairs:
            weight = u[:, s] * u[:, t]
            scale_rows(units.values, weight, weighted := np.empty(units.q.shape))
            by_level: Any = np.zeros((1, 1))
            if units.own is not None and units.level is not None:
                values = np.column_stack([np.sqrt(2) * weighted, units.own * weight])
                by_level = Totals(units.level, values * units.own[:, None], levels)
            parts.append((inner(weighted, units.q), by_level, np.sum((weight * h) ** 2)))
        return tuple(parts)

    parts = leverage.sample.reduce(sums, leverage.width)
    return 2 * np.array([np.sum(a**2) + np.sum(b**2) - own for a, b, own in parts])
