"""The leverage-corrected variance ``V`` and the moments of ``W``, in the folder's notation."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy import special

from econreg.inference.jackknife.absorbed import LEVERAGE_ONE
from econreg.inference.jackknife.common_shocks import CommonShocks, ShockForms, shock_forms
from econreg.inference.jackknife.cross_terms import between_clusters, between_rows, through_effects
from econreg.inference.jackknife.leverage import FAR_FEWER, Leverage
from econreg.inference.jackknife.rotation import Units, inflation
from econreg.inference.jackknife.strategy import Strategy
from econreg.inference.regression import Regression
from econreg.lazy import lazy
from econreg.sample.passes import Totals
from econreg.solvers.jackknife_kernels import score_rows
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares, quadratic, square
from econreg.typing import Floats

#: With this many degrees of freedom, a 95% interval is under 0.5% wider than with any more.
DF_NEAR_NORMAL = 250


def matrix_power(matrix: Floats, power: float) -> Floats:
    """A power of a positive definite matrix."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 1e-300) ** power @ vectors.T


def _root_scale(units: Units, power: float) -> Floats:
    """The factor on each row of ``Q`` that makes a contrast's squares ``W``'s diagonal."""
    return inflation(units.h, power) * np.sqrt(np.maximum(1 - units.h, 0.0))


def _diagonal_roots(units: Units, count: int, power: float) -> Floats:
    return units.values[:, :count] * _root_scale(units, power)[:, None]


def _scores_and_diagonal(
    units: Units, u: Floats, power: float, count: int, size: int
) -> tuple[Floats, Any]:
    """The first ``count`` scores, and sums of ``W``'s diagonal, for ``size`` clusters if any.

    ``u`` is ``Q`` times the contrasts, and may be overwritten.
    """
    scores, sums = np.empty((len(u), count)), np.zeros((3, 0 if size else u.shape[1]))
    score_rows(units.values, units.h, inflation(units.h, power), scores, u, sums)
    return scores, sums if units.group is None else Totals(units.group, u, size)


def _lost(units: Units) -> tuple[Floats]:
    """1 for the rows of leverage 1."""
    return ((units.h >= LEVERAGE_ONE).astype(float),)


def _directions(contrasts: Floats) -> Floats:
    return contrasts * reciprocal(np.sqrt(column_squares(contrasts)))


def _many(contrasts: Floats) -> bool:
    """Whether they far outnumber the estimates, as predictions do."""
    return contrasts.shape[1] > 2 * len(contrasts)


def _keys(contrasts: Floats) -> list[bytes]:
    return [each.tobytes() for each in contrasts.T + 0.0]


class LeverageSandwich:
    """The correction for rows (``way=None``) or for one way of clustering.

    ``meat`` estimates the covariance of ``Q'errors``, so that ``V = c' meat c``, and
    ``tr W = c' expected c``. ``at_leverage_one`` is the part of ``Q'Q = I`` that lies in units of
    leverage 1. The moments for the contrasts ``usual`` come from the same pass as the meat; other
    contrasts take a further one.
    """

    def __init__(
        self, regression: Regression, way: int | None, power: float, usual: Floats,
        strategy: Strategy,
    ) -> None:  # fmt: skip
        self.leverage = Leverage(regression, way, power, strategy)
        self.power, self.strategy = power, strategy
        m, size = len(regression.contrast), self.leverage.size
        directions = _directions(usual)

        def sums(units: Units) -> tuple[Any, ...]:
            u = units.along(directions).values
            scores, diagonal = _scores_and_diagonal(units, u, power, m, size)
            return scores, square(units.q[units.h >= LEVERAGE_ONE, :m]), diagonal

        if way is None and regression.sample.stays_sparse(m):
            self.meat = self.leverage.square(lambda u: u.values[:, -1] * inflation(u.h, power))
            self.at_leverage_one, self._known = np.zeros((m, m)), dict[bytes, Floats]()
            if self.leverage.collect(_lost, np.sum, 1, along=np.zeros((m, 1)))[0]:
                self.at_leverage_one = self.leverage.square(lambda u: _lost(u)[0])
            return
        self.meat, self.at_leverage_one, diagonal = self.leverage.collect(sums, square, m)
        self._known = dict(zip(_keys(usual), self._summarize(diagonal).T, strict=True))

    def variances(self, contrasts: Floats) -> Floats:
        """Each contrast's ``V``."""
        return quadratic(contrasts, self.meat)

    def diagonal(self, contrasts: Floats) -> Floats:
        """The meat's diagonal, for a caller that also wants the `variances` of these contrasts."""
        return self.meat.diagonal()

    def _summarize(self, sums: Floats) -> Floats:
        """The trace of ``W``, its diagonal's sum of squares, and a bound on the rest's."""
        if not self.leverage.size:
            return sums
        squares = column_squares(sums)
        return np.array(
            [
                sums.sum(axis=0),
                squares,
                squares * self._largest_leverage / (1 - self._largest_leverage),
            ]
        )

    @lazy
    def _largest_leverage(self) -> float:
        return self.leverage.largest_leverage()

    def _moments_by_pass(self, directions: Floats) -> Floats:
        size, power = self.leverage.size, self.power

        def sums(units: Units) -> tuple[Floats, Any]:
            return _scores_and_diagonal(units, units.values, power, 0, size)

        return self._summarize(self.leverage.collect(sums, len, directions.shape[1], directions)[1])

    def _moments(self, contrasts: Floats) -> Floats:
        """`_summarize` for any contrasts. The latest are remembered."""
        if _many(contrasts):
            step = max(len(contrasts), min(256, 4_000_000 // (self.leverage.size + 1)))
            batches = np.array_split(_directions(contrasts), -(-contrasts.shape[1] // step), axis=1)
            return np.hstack([self._moments_by_pass(some) for some in batches])
        keys, known = _keys(contrasts), self._known
        if not all(key in known for key in keys):
            known = dict(zip(keys, self._moments_by_pass(_directions(contrasts)).T, strict=True))
            self._known = dict(list((self._known | known).items())[-4 * len(contrasts) :])
        return np.reshape([known[key] for key in keys], (-1, 3)).T

    @lazy
    def expected(self) -> Floats:
        return self.leverage.square(partial(_root_scale, power=self.power))

    @lazy
    def _square_bound(self) -> Floats:
        """A quadratic form that bounds ``tr W^2``: no unit's part of ``W`` exceeds its trace."""
        m, power, shares = len(self.meat), self.power, np.empty(0)

        def traces(units: Units) -> tuple[Floats]:
            return (column_squares(_diagonal_roots(units, m, power).T)[:, None],)

        def sums(units: Units) -> tuple[Floats, Floats]:
            spread = _diagonal_roots(units, m, power)
            if units.group is None:
                bound = column_squares(spread.T) * inflation(units.h, 1)
                spread *= np.sqrt(bound)[:, None]
            else:
                spread *= np.sqrt(shares[units.group])
            return spread[:, :0], square(spread)

        if not self.leverage.size and self.leverage.sample.stays_sparse(m):  # |q|^2 is at most h
            return self.leverage.square(
                lambda u: _root_scale(u, power) ** 2 * np.sqrt(u.h * inflation(u.h, 1))
            )
        if self.leverage.size:
            shares = self.leverage.collect(traces, np.abs, 1)[0] / (1 - self._largest_leverage)
        return self.leverage.collect(sums, len, 0)[1]

    @lazy
    def forms(self) -> ShockForms | None:
        return shock_forms(self.leverage)

    @lazy
    def shocks(self) -> CommonShocks | None:
        forms = self.forms
        return None if forms is None else forms.of(self.leverage.regression, forms.resid)

    def scale(self, contrasts: Floats) -> Floats:
        """The default's factor on each ``V``: the larger of those with and without `shocks`."""
        mean = self.inflation(contrasts)
        if self.shocks is None:
            return reciprocal(mean)
        variance, added = (quadratic(_directions(contrasts), form) for form in self.shocks)
        return np.maximum(reciprocal(mean), (1 + variance) * reciprocal(mean + added))

    def joint_scale(self, frame: Floats) -> Floats:
        """`scale` for orthonormal contrasts together: ``S``, for the covariance ``S V S'``.

        Whitening leaves ``V`` with some mean ``A`` under the shocks, where the truth is ``T``. The
        symmetric ``B`` with ``BAB = T`` mends that, and is applied wherever it raises a variance.
        """
        expected = frame.T @ self.expected @ frame
        whiten = matrix_power(expected, -0.5)
        if self.shocks is None:
            return whiten
        variance, added = (frame.T @ form @ frame for form in self.shocks)
        root = matrix_power(np.eye(len(variance)) + variance, 0.5)
        mean = whiten @ (expected + added) @ whiten
        values, axes = np.linalg.eigh(root @ matrix_power(root @ mean @ root, -0.5) @ root)
        return axes * np.maximum(values, 1.0) @ axes.T @ whiten

    def inflation(self, contrasts: Floats) -> Floats:
        """By what factor each contrast's ``V`` is too large on average, for independent errors."""
        # Sparse rows give `expected` in the time that they give some hundred contrasts' moments.
        if _many(contrasts) or self.leverage.sample.stays_sparse(contrasts.shape[1] // 8):
            return quadratic(_directions(contrasts), self.expected)
        return self._moments(contrasts)[0]

    def df(self, contrasts: Floats) -> Floats:
        """``(tr W)^2 / tr W^2`` for each column of ``contrasts``."""
        leverage, strategy, count = self.leverage, self.strategy, contrasts.shape[1]
        cost = leverage.sample.nobs * leverage.width**2
        if leverage.size:  # sums by cluster are far slower than products
            cost = 100 * (1 + sum(len(part.h) for part in leverage.heavy)) * leverage.width
        rows = leverage.sample.nobs
        if leverage.projection is not None:  # `through_effects` takes about as long as this
            cost += 100 * min(leverage.size or rows, strategy.most_paired) ** 2
        costly = cost * count > strategy.cheap_flops
        quick_pass = count * rows * leverage.width <= strategy.cheap_flops
        if not _many(contrasts) or (quick_pass and not strategy.bound_cheap_df):
            return self._df(contrasts, costly)
        # With a prediction for every row, the work would grow as the square of the rows.
        df = self.inflation(contrasts) ** 2 / quadratic(_directions(contrasts), self._square_bound)
        if (few := ~(df >= DF_NEAR_NORMAL)).any():
            distinct, places = np.unique(contrasts[:, few], axis=1, return_inverse=True)
            df[few] = self._df(distinct, costly)[places.ravel()]
        return df

    def _df(self, contrasts: Floats, costly: bool) -> Floats:
        """With ``tr W = 1``, ``tr W^2`` is ``least`` from its diagonal plus ``off`` from the rest.

        ``off`` starts as a bound, and is worked out where the bound would widen an interval.
        """
        leverage, moments = self.leverage, self._moments(contrasts)
        least, off = moments[1:] / moments[0] ** 2
        contrasts, wanted = _directions(contrasts) / np.sqrt(moments[0]), np.arange(len(least))
        # Beside finding the leverage of large clusters, a few contrasts' links take no time.
        shorter = min(leverage.width, leverage.sample.nobs // max(leverage.size, 1))
        trivial = leverage.heavy and shorter > FAR_FEWER * len(contrasts)
        if (costly or self.strategy.bound_cheap_df) and not trivial:
            widths = special.stdtrit(np.maximum(1 / np.array([least + off, least]), 1.0), 0.975)
            wanted = np.flatnonzero(widths[0] > (1.005 if costly else 1.0001) * widths[1])
        # Each contrast holds a square matrix, and a row of it for each level of the main effect.
        held = leverage.width * (leverage.width + len(leverage.read.inverse_mass))
        step = max(1, min(20_000_000 // held, 256))
        for some in np.array_split(wanted, -(-len(wanted) // step)) if wanted.size else ():
            off[some] = self._between(contrasts[:, some], [(j, j) for j in range(len(some))]) / 2
            off[some] += through_effects(leverage, contrasts[:, some], jointly=False) / 2
        return np.maximum(1 / (least + np.maximum(off, 0.0)), 1.0)

    def joint_df(self, contrasts: Floats) -> float:
        """The degrees of freedom of a Wishart matrix with the same total variance.

        ``contrasts`` must make ``expected`` the identity. Matching variances alone (Pustejovsky
        and Tipton 2018) gives ``q (q + 1)`` over the sum of the variances of the estimate's
        entries. That is too cautious when each unit informs only one direction. The last term is
        econreg's: it adds up to ``q - 1`` in that case, and nothing when units inform all alike.
        """
        leverage, power = self.leverage, self.power
        q, rows = contrasts.shape[1], leverage.clusters is None

        def diagonal(units: Units) -> tuple[Any, Any]:
            u = _diagonal_roots(units, q, power)
            if not rows:
                return (u, u), 0.0
            size = np.einsum("ij,ij->i", u, u)
            return size[:, None], 2 / q * size**2 @ (units.h * inflation(units.h, 1))

        def moments(w: Floats) -> Floats:
            return np.array([np.sum(w**2), np.sum(w[:, :: q + 1].sum(axis=1) ** 2)])

        width = 1 if rows else q * q
        (squares, traces), off = leverage.collect(diagonal, moments, width, contrasts)
        heavy = sum(len(part.h) for part in leverage.heavy)
        units = leverage.sample.nobs if rows else heavy // leverage.width + 1
        cost = units * (leverage.width * q) ** 2 / 2
        matters = not rows or q * (q + 1) / (squares + traces + off) < 200 * q
        if cost <= self.strategy.cheap_flops or (matters and cost <= self.strategy.max_joint_flops):
            off = sum(
                self._between(contrasts, [(s, t) for t in range(s + 1)]) @ np.append([2] * s, 1)
                for s in range(q)
            )
            off += through_effects(leverage, contrasts, jointly=True)[0]
        return float(q * (q + 1) / (squares + traces + max(off, 0.0)) + q * squares / traces - 1)

    def _between(self, contrasts: Floats, pairs: list[tuple[int, int]]) -> Floats:
        """For each pair of contrasts, its part of the total variance that lies between units."""
        power = self.power

        def influence(units: Units, some: Floats) -> Floats:
            return units.q[:, : len(some)] @ some * inflation(units.h, power)[:, None]

        between = between_clusters if self.leverage.size else between_rows
        return between(self.leverage, influence, contrasts, np.array(pairs))
