"""The jackknife for several outcomes whose regressions have the same ``Q``.

Leverage and degrees of freedom depend on ``Q`` alone, so those of the first regression serve all.
The meat and the size of common shocks depend on the residual, and one pass gives every outcome's.
"""

from __future__ import annotations

from dataclasses import replace
from typing import cast

import numpy as np

from econreg.inference.cov_types import CovType
from econreg.inference.jackknife.common_shocks import CommonShocks
from econreg.inference.jackknife.correction import LeverageSandwich
from econreg.inference.jackknife.leverage import LIGHT, Leverage
from econreg.inference.jackknife.rotation import inflation
from econreg.inference.jackknife.strategy import Strategy
from econreg.inference.regression import Regression
from econreg.lazy import Cache, lazy
from econreg.sample.outcomes import OutcomeSample
from econreg.sample.passes import Totals
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, stack
from econreg.solvers.products import inner, square
from econreg.typing import Floats

#: Columns of length 1 that differ by less than this are the same but for rounding.
SAME = 1e-10

#: The most sums by cluster that one pass holds.
MOST_SUMS = 16_000_000


class _Sharing(LeverageSandwich):
    """Keeps the latest degrees of freedom, which each outcome asks for in turn."""

    @lazy
    def latest_df(self) -> list[tuple[bytes, Floats]]:
        return [(b"", np.empty(0))]

    def df(self, contrasts: Floats) -> Floats:
        key, df = self.latest_df[0]
        if key != contrasts.tobytes():
            df = super().df(contrasts)
            self.latest_df[0] = contrasts.tobytes(), df
        return df


class _Following(LeverageSandwich):
    """The ``leader``'s correction, with another residual's meat and sums by cluster."""

    def __init__(
        self, leader: LeverageSandwich, regression: Regression, family: SameRegressors, own: int
    ) -> None:
        self.leverage, self.power, self.strategy = leader.leverage, leader.power, leader.strategy
        self.at_leverage_one = leader.at_leverage_one
        self._leader, self._regression, self._family, self._own = leader, regression, family, own

    @lazy
    def meat(self) -> Floats:
        return self._family.meat(self.leverage, self._own)[0]

    def _directly(self, contrasts: Floats) -> tuple[Floats, Floats] | None:
        """The meat of k estimates costs k squared for each row; their variances alone cost k."""
        if self.leverage.clusters is None and contrasts.shape[1] == len(contrasts) > 1:
            return self._family.variances(self.leverage, self._own, contrasts)
        return None

    def variances(self, contrasts: Floats) -> Floats:
        found = self._directly(contrasts)
        return super().variances(contrasts) if found is None else found[0]

    def diagonal(self, contrasts: Floats) -> Floats:
        found = self._directly(contrasts)
        return super().diagonal(contrasts) if found is None else found[1]

    def _moments(self, contrasts: Floats) -> Floats:
        return self._leader._moments(contrasts)

    def df(self, contrasts: Floats) -> Floats:
        return self._leader.df(contrasts)

    @lazy
    def expected(self) -> Floats:
        return self._leader.expected

    @lazy
    def shocks(self) -> CommonShocks | None:
        if (forms := self._leader.forms) is None:
            return None
        return forms.of(self._regression, self._family.meat(self.leverage, self._own)[1])


def _meats(
    leverage: Leverage, joint: Sample, q: LinearCombination, e: LinearCombination
) -> list[tuple[Floats, Floats]]:
    """For each residual in ``e``, its meat and its sums by cluster. The columns are ``joint``'s."""
    read, clusters = replace(leverage.read, columns=q), leverage.clusters
    m, power, count = len(leverage.regression.contrast), leverage.power, e.coefs.shape[1]
    if clusters is None:

        def squares(chunk: Chunk) -> Floats:
            units = read(chunk)
            rows = np.asfortranarray(units.q[:, :m])
            factors = chunk.combine(e) * inflation(units.h, power)[:, None]
            scores = np.empty_like(rows)
            each = (np.multiply(rows, factor[:, None], out=scores) for factor in factors.T)
            return np.array([np.dot(scores.T, scores) for scores in each])

        # Small chunks keep Q in the processor's cache from one outcome to the next.
        meats = joint.reduce(squares, 8 * leverage.width + count)
        return [(meat, np.empty(0)) for meat in meats]
    light, width = leverage.light, leverage.width - 1 if leverage.heavy else m

    def sums(chunk: Chunk) -> tuple[Totals, Totals]:
        codes = clusters.codes(chunk)
        units = read(chunk, codes)
        factor = np.where(light[codes], inflation(np.minimum(units.h, LIGHT), power), 1.0)
        rows, resid = units.q[:, :width] * factor[:, None], chunk.combine(e, by_row=True)
        return (
            Totals(codes, rows, clusters.size, resid),
            Totals(codes, resid, clusters.size, chunk.root[:, None]),
        )

    scores, by_cluster = joint.reduce(sums, leverage.width + count)
    scores = scores.reshape(clusters.size, count, width)
    # A heavy cluster's score s = Q_g'e_g becomes (I - Q_g'Q_g)^-power s. With its rotated rows q,
    # that is s + sum q (q's) ((1 - h)^-power - 1) / h, and the last factor is the power at h = 0.
    corrected = np.ascontiguousarray(scores[:, :, :m].swapaxes(0, 1))
    for part in leverage.heavy:
        assert part.group is not None
        h = np.maximum(part.h, 1e-8)
        gain = np.where(part.h > 1e-8, (inflation(h, power) - 1) / h, power)
        rows = np.ascontiguousarray(part.q[:, :m])
        for i, table in enumerate(corrected):
            along = np.einsum("ij,ij->i", part.q, scores[part.group, i]) * gain
            Totals(part.group, rows, clusters.size, along[:, None]).add_to(table)
    return list(zip(map(square, corrected), by_cluster.T, strict=True))


class SameRegressors:
    """The regressions that have the columns and contrasts of ``first``, by their outcome."""

    def __init__(self, first: Regression) -> None:
        self.first = first
        self._residuals: dict[int, LinearCombination] = Cache()
        self._corrected: dict[int | None, _Sharing] = Cache()
        self._meats: dict[tuple[int | None, int], tuple[Floats, Floats]] = Cache()
        self._variances: tuple[bytes, dict[int, tuple[Floats, Floats]]] = b"", {}

    def admit(self, regression: Regression, sample: OutcomeSample) -> bool:
        """Add a regression if it differs only in its outcome, and say whether it does."""
        first, (cols, coefs) = self.first, regression.columns
        ours, theirs = (
            c[:, :-1] * sample.lengths[cols, None] for c in (coefs, first.columns.coefs)
        )
        signs = np.sign(np.sum(ours * theirs, axis=0))  # those of Q's columns are arbitrary
        gaps, turned = np.abs(ours * signs - theirs).sum(axis=0), signs[: len(first.contrast), None]
        sizes = np.linalg.norm(first.contrast, axis=0)
        moved = np.linalg.norm(regression.contrast * turned - first.contrast, axis=0)
        outcome = cols == sample.y
        reads_y = coefs[outcome, :-1].any() or first.columns.coefs[outcome, :-1].any()
        if reads_y or (gaps > SAME).any() or (moved > SAME * sizes).any():
            return False
        resid = sample.in_joint(regression.resid)
        known = self._residuals.setdefault(sample.outcome, resid)
        return np.array_equal(known.coefs, resid.coefs)

    def aligned(self, regression: Regression) -> Regression:
        """An admitted regression with the very numbers of the first, but for its residual."""
        cols, coefs = self.first.columns
        coefs = np.column_stack([coefs[:, :-1], regression.resid.coefs])
        columns = LinearCombination(cols, coefs)
        return replace(regression, columns=columns, contrast=self.first.contrast)

    def corrected(
        self, regression: Regression, way: int | None, power: float, usual: Floats,
        strategy: Strategy,
    ) -> LeverageSandwich:  # fmt: skip
        """The correction of an admitted regression."""
        sample, first = regression.sample, self.first.sample
        assert isinstance(sample, OutcomeSample) and isinstance(first, OutcomeSample)
        if way not in self._corrected:
            self._corrected[way] = _Sharing(self.first, way, power, usual, strategy)
        leader, own = self._corrected[way], sample.outcome
        if own == first.outcome:
            return leader
        leverage = leader.leverage
        if leverage.cells:  # clusters that absorbed effects cross are rotated with their residuals
            alone = _Sharing(regression, way, power, usual, strategy)
            alone.latest_df = leader.latest_df
            return alone
        return _Following(leader, regression, self, own)

    def _in_joint(self) -> tuple[Sample, LinearCombination]:
        sample = cast(OutcomeSample, self.first.sample)
        return sample.joint, sample.in_joint(self.first.columns)

    def meat(self, leverage: Leverage, own: int) -> tuple[Floats, Floats]:
        """`_meats` for one outcome. Those of the others are worked out with it."""
        if ((way := leverage.way), own) not in self._meats:
            rest = [i for i in list(self._residuals) if i != own and (way, i) not in self._meats]
            batch = [own, *rest[: MOST_SUMS // ((leverage.size + leverage.width) * leverage.width)]]
            found = _meats(leverage, *self._in_joint(), stack([self._residuals[i] for i in batch]))
            self._meats.update(zip(((way, i) for i in batch), found, strict=True))
        return self._meats[way, own]

    def variances(self, leverage: Leverage, own: int, contrasts: Floats) -> tuple[Floats, Floats]:
        """Without clusters, one outcome's ``V`` for each contrast, and its meat's diagonal."""
        key, found = self._variances
        if key != contrasts.tobytes() or own not in found:
            (joint, q), residuals = self._in_joint(), dict(self._residuals)
            read, e = replace(leverage.read, columns=q), stack(list(residuals.values()))
            power = leverage.power

            def sums(chunk: Chunk) -> tuple[Floats, Floats]:
                units = read(chunk)
                rows = units.q[:, : len(contrasts)]
                squares = (chunk.combine(e) * inflation(units.h, power)[:, None]) ** 2
                return inner(squares, (rows @ contrasts) ** 2), inner(squares, rows**2)

            each = zip(*joint.reduce(sums, 4 * leverage.width + len(residuals)), strict=True)
            found = dict(zip(residuals, each, strict=True))
            self._variances = contrasts.tobytes(), found
        return found[own]


def join(regression: Regression, kind: CovType, strategy: Strategy) -> SameRegressors | None:
    """The regressions of other outcomes with which this one shares its leverage, if it can."""
    sample, (cols, coefs) = regression.sample, regression.columns
    if not isinstance(sample, OutcomeSample) or not regression.rss or not regression.contrast.size:
        return None
    if sample.stays_sparse(coefs.shape[1]):  # sharing would write Q out
        return None
    shapes = coefs.shape, regression.contrast.shape
    key = SameRegressors, kind, strategy, cols.tobytes(), shapes
    family = sample.once(key, lambda: SameRegressors(regression))
    return family if family.admit(regression, sample) else None
