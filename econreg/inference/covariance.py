"""Covariances of a regression's estimates, each with its reference distribution."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from econreg.errors import EconregError, NoDataError
from econreg.inference.cov_types import CovType
from econreg.inference.jackknife.correction import LeverageSandwich, matrix_power
from econreg.inference.jackknife.outcomes import SameRegressors, join
from econreg.inference.jackknife.strategy import Strategy, choose_strategy
from econreg.inference.regression import Regression
from econreg.inference.sandwich import count_clusters, plain_meats, score_sums
from econreg.lazy import lazy
from econreg.sample.cluster_sums import by_cell, clusterings, sum_scores, two_way_sum
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares, product, quadratic, square
from econreg.typing import Bools, Floats

#: A unit of leverage 1 has a residual of 0, so the variance that it adds cannot be estimated. An
#: estimate has no standard error if such units hold this share of ``a'a``. The share is a choice:
#: below it, equal errors leave the standard error under 2.6% short.
MOST_AT_LEVERAGE_ONE = 0.05

RESTS = "it rests on one row or cluster, so no standard error is valid"
CANCELS = "its scores cancel within each row, cluster or period, so no standard error is valid"


class Joint(NamedTuple):
    """For a joint test: covariances to try, of which the most cautious counts, and the reference.

    The covariances are of ``turn @ estimates``. With ``wishart``, ``df`` is that of Hotelling's
    T-squared, so that the F test of q restrictions has ``df - q + 1``.
    """

    turn: Floats
    covs: list[Floats]
    df: float
    wishart: bool = False


class Covariance(ABC):
    """Weights are matrices with a row for each linear combination of the estimates."""

    #: The approximations that a correction for leverage may make; ``None`` if there is none.
    strategy: Strategy | None = None

    @abstractmethod
    def matrix(self, weights: Floats) -> Floats:
        """The covariance of the combinations; NaN for one that has none."""

    @abstractmethod
    def variances(self, weights: Floats) -> Floats:
        """The diagonal of `matrix`."""

    @abstractmethod
    def df(self, weights: Floats) -> Floats:
        """The degrees of freedom of each combination's t statistic."""

    @abstractmethod
    def joint(self, weights: Floats) -> Joint:
        """What a test of all the combinations at once needs."""

    def reason(self, weights: Floats) -> str:
        """Why one combination, given as a matrix of one row, has no standard error."""
        return RESTS

    def residual_ratios(self, weights: Floats) -> Floats:
        """For each combination, the length of the outcome's residual over that of its regressor's.

        It is the classical standard error, times the root of the residual degrees of freedom.
        """
        raise NoDataError

    def influence(self, weights: Floats) -> Floats | None:
        """Each row's part in the error of each combination, in memory; ``None`` if not known."""
        return None


def _semidefinite(matrix: Floats) -> Floats:
    """The matrix with its negative eigenvalues set to 0."""
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.maximum(values, 0.0) @ vectors.T


def with_variances(cov: Floats, variances: Floats) -> Floats:
    """The correlations of ``cov``, with other variances."""
    scale = np.sqrt(variances * reciprocal(np.maximum(cov.diagonal(), 0.0)))
    cov = cov * np.outer(scale, scale)
    np.fill_diagonal(cov, variances)
    return cov


class Sandwich(Covariance):
    """Every ``cov_type`` of one regression. Nothing is computed until it is asked for.

    ``usual`` are the weights that will most likely be asked for, if not the estimates themselves.
    A ``validity_check`` is a regression whose last estimates stand for these; where it has no
    standard error, nor has this. ``strategy`` replaces the one that the sample's size would choose.
    """

    #: What this has in common with the regressions of other outcomes.
    _shared: SameRegressors | None = None

    def __init__(
        self, regression: Regression, kind: CovType, usual: Floats | None = None,
        validity_check: Sandwich | None = None, strategy: Strategy | None = None,
    ) -> None:  # fmt: skip
        self._usual, self._validity_check = usual, validity_check
        self.regression, self.kind, self.sample = regression, kind, regression.sample
        self.clustered = kind.clustered(self.sample.layout)
        self.adjusted, self.own_df = kind.adjusted, kind.own_df
        if kind.power:
            self.strategy = strategy or choose_strategy(self.sample.nobs)
            # A caller with no use for the estimates reads the scores in its own ``Q``.
            if usual is None or len(usual):
                self._shared = join(regression, kind, self.strategy)
            if self._shared is not None:
                self.regression = self._shared.aligned(regression)

    @lazy
    def _corrected(self) -> list[LeverageSandwich]:
        """The correction for leverage, for the rows or for each way of clustering."""
        if self.strategy is None:
            return []
        ways: Sequence[int | None] = self.sample.groups.ways if self.clustered else [None]
        # Beside sparse columns, many contrasts would cost far more than the rest of the pass.
        count = len(self.regression.params if self._usual is None else self._usual)
        ahead = self.own_df and not self.sample.stays_sparse(count)
        usual = self.regression.contrast[:, : None if ahead else 0]
        if ahead and self._usual is not None:
            usual = product(usual, self._usual.T)
        regression, power = self.regression, self.kind.power
        correct = LeverageSandwich if self._shared is None else self._shared.corrected
        return [correct(regression, way, power, usual, self.strategy) for way in ways]

    @lazy
    def _meats(self) -> list[Floats]:
        """The covariance of ``Q'errors``: one estimate, or for two clusters and their cells."""
        if not self.kind.power or not self.regression.rss:
            return plain_meats(self.regression, self.kind)
        meats = [corrected.meat for corrected in self._corrected]
        if len(meats) == 2:
            meats += score_sums(self.regression, [by_cell(self.sample)])
        return meats

    @property
    def _only(self) -> LeverageSandwich | None:
        """The one correction, if `_meats` is its meat alone. It may have a cheaper way to parts."""
        return self._corrected[0] if self.regression.rss and len(self._corrected) == 1 else None

    def _quadratics(self, contrasts: Floats) -> list[Floats]:
        if self._only is not None:
            return [self._only.variances(contrasts)]
        return [quadratic(contrasts, meat) for meat in self._meats]

    @property
    def _common_df(self) -> float:
        layout = self.sample.layout
        if self.clustered:
            return count_clusters(self.sample) - 1
        if self.kind.name == "HAC" and 0 < layout.periods < layout.nobs:
            return layout.periods - 1
        return self.regression.df_resid

    def _rounding(self, contrasts: Floats) -> Floats:
        """The variance that rounding alone can give each contrast, if its scores are all 0.

        They are 0, whatever y is, where each unit's part of the estimate is itself a regressor: for
        one treated and one untreated cluster, or for a period's own coefficient under HAC.
        """
        regression, (cols, coefs) = self.regression, self.regression.resid
        # Scores keep at least eight digits, and the residual's floor has a margin of a hundred.
        floor = self.sample.floor[cols] @ np.abs(coefs) / 100
        scores = (1e-16 * regression.rss + floor**2) / self.sample.nobs * column_squares(contrasts)
        # A quadratic form loses the last digits of its largest terms.
        only = self._only
        diagonal = only.diagonal(contrasts) if only else sum(m.diagonal() for m in self._meats)
        return scores + 1e-14 * (np.sqrt(np.abs(diagonal)) @ np.abs(contrasts)) ** 2

    def _cancels(self, contrasts: Floats) -> Bools:
        """Whether each contrast's variance is 0 although the fit is not perfect."""
        if self.kind.name == "nonrobust" or not self.regression.rss:
            return np.zeros(contrasts.shape[1], bool)
        largest = np.max(self._quadratics(contrasts)[:2], axis=0)
        return largest <= self._rounding(contrasts)

    def reason(self, weights: Floats) -> str:
        return RESTS if self.kind.power and not self._identified(weights)[1].all() else CANCELS

    def residual_ratios(self, weights: Floats) -> Floats:
        contrast = self.regression.contrast / self.regression.rescaling
        lengths = np.linalg.norm(contrast @ weights.T, axis=0)
        return np.sqrt(self.regression.rss) * lengths

    def influence(self, weights: Floats) -> Floats:
        contrasts, (cols, coefs) = self.regression.contrast @ weights.T, self.regression.columns
        both = np.column_stack([coefs[:, : len(contrasts)] @ contrasts, coefs[:, -1]])
        columns = LinearCombination(cols, both)
        values = np.vstack(self.sample.reduce(lambda chunk: [chunk.combine(columns)], len(cols)))
        return values[:, :-1] * values[:, -1:]

    def _valid(self, weights: Floats) -> tuple[Floats, Bools]:
        """The contrasts of the combinations, and whether each has a standard error."""
        contrasts, valid = self._identified(weights)
        valid &= ~self._cancels(contrasts)
        if self._validity_check is not None:
            valid &= self._validity_check._valid(self._for_check(weights))[1]
        return contrasts, valid

    def _for_check(self, weights: Floats) -> Floats:
        assert self._validity_check is not None
        before = len(self._validity_check.regression.params) - weights.shape[1]
        return np.pad(weights, [(0, 0), (before, 0)])

    def _identified(self, weights: Floats) -> tuple[Floats, Bools]:
        """The contrasts, and whether each is estimable and rests on no unit of leverage 1."""
        contrasts = product(self.regression.contrast, weights.T)
        valid = ~(weights[:, ~self.regression.estimable] != 0).any(axis=1) & contrasts.any(axis=0)
        for corrected in self._corrected:
            lost = quadratic(contrasts, corrected.at_leverage_one)
            valid &= lost < MOST_AT_LEVERAGE_ONE * (contrasts**2).sum(axis=0)
        if self._validity_check is not None:
            valid &= self._validity_check._identified(self._for_check(weights))[1]
        return contrasts, valid

    def _parts(self, contrasts: Floats) -> list[Floats]:
        """The variances by each of the meats."""
        parts = [np.maximum(part, 0.0) for part in self._quadratics(contrasts)]
        for i, corrected in enumerate(self._corrected[: len(parts)] if self.adjusted else []):
            parts[i] *= corrected.scale(contrasts)
        return parts

    def variances(self, weights: Floats) -> Floats:
        contrasts, valid = self._valid(weights)
        parts = self._parts(contrasts)
        variances = parts[0]
        if len(parts) == 3:
            # The difference can be negative; by default it may not fall below either cluster's.
            variances = two_way_sum(*parts)
            larger = np.maximum(parts[0], parts[1])
            least = larger if self.adjusted else self._rounding(contrasts)
            variances = np.where(variances > least, variances, larger)
        return np.where(valid, variances, np.nan)

    def matrix(self, weights: Floats) -> Floats:
        contrasts, meats = self.regression.contrast @ weights.T, self._meats
        meat = meats[0]
        if len(meats) == 3:
            meat = two_way_sum(*meats)
            if self.adjusted or (quadratic(contrasts, meat) < 0).any():
                meat = _semidefinite(meat)
        return with_variances(contrasts.T @ meat @ contrasts, self.variances(weights))

    def score_covariances(self) -> Floats:
        """The covariance of ``Q'errors``, exactly quadratic in the residual and never NaN.

        The first axis holds one estimate or, with two clusters, the two-way one and each way's.
        """
        covs, regression = list(self._meats), self.regression
        for i, corrected in enumerate(self._corrected if self.adjusted and regression.rss else []):
            whiten = matrix_power(corrected.expected + corrected.at_leverage_one, -0.5)
            covs[i] = whiten @ covs[i] @ whiten
        if len(covs) == 3:
            unbiased = self.sample.nobs / regression.df_resid if self.adjusted else 1.0
            covs = [two_way_sum(covs[0], covs[1], covs[2] * unbiased), *covs[:2]]
        ways = len(self.sample.groups.ways) if self.clustered else 1
        return np.broadcast_to(covs, (2 * ways - 1, *covs[0].shape))

    def crowding(self) -> tuple[float, Floats]:
        """For the jackknife: its mean inflation, and the part of ``Q'Q`` in units of leverage 1."""
        lost = [each.at_leverage_one for each in self._corrected]
        worst = max(
            (each.expected + each.at_leverage_one for each in self._corrected), key=np.trace
        )
        return float(np.mean(worst.diagonal())), max(lost, key=np.trace)

    def df(self, weights: Floats) -> Floats:
        if not self.kind.use_t:
            return np.full(len(weights), np.inf)
        if not self.own_df or not self.regression.rss:
            return np.full(len(weights), float(self._common_df))
        contrasts, valid = self._valid(weights)
        contrasts, df = contrasts[:, valid], np.full(len(weights), np.nan)
        if valid.any():
            each = [corrected.df(contrasts) for corrected in self._corrected]
            df[valid] = each[0] if len(each) == 1 else _pooled(self._parts(contrasts), each)
        return df

    def joint(self, weights: Floats) -> Joint:
        contrasts, valid = self._valid(weights)
        lengths = np.linalg.norm(contrasts, axis=0)
        if not valid.all():
            return Joint(np.eye(len(weights)), [], np.nan)
        if self.clustered and len(weights) > self._common_df:
            # The clusters' scores add up to 0, whatever rank a correction lends their covariance.
            return Joint(np.eye(len(weights)), [np.zeros((len(weights),) * 2)], self._common_df)
        # Test orthonormal combinations, so that the estimates' units make no difference.
        frame, triangle = np.linalg.qr(contrasts / lengths)
        turn = np.linalg.inv(triangle).T / lengths
        covs, each = [frame.T @ meat @ frame for meat in self._meats], []
        # Some combination of the estimates may have no variance, although each of them has.
        weakest = frame @ np.linalg.eigh(sum(covs[:2]))[1][:, :1]
        if not self.kind.power and self._cancels(weakest)[0]:
            return Joint(turn, [np.zeros((len(weights),) * 2)], self._common_df)
        for i, corrected in enumerate(self._corrected[: len(covs)]):
            lost = np.linalg.eigvalsh(frame.T @ corrected.at_leverage_one @ frame)[-1]
            if lost >= MOST_AT_LEVERAGE_ONE:
                return Joint(turn, [], np.nan)
            if self.adjusted:
                scale = corrected.joint_scale(frame)
                covs[i] = scale @ covs[i] @ scale.T
            if self.own_df:
                whiten = matrix_power(frame.T @ corrected.expected @ frame, -0.5)
                each.append(corrected.joint_df(frame @ whiten))
        df = each[0] if each else self._common_df
        if len(covs) == 3:
            sizes, two_way = [np.trace(cov) for cov in covs], two_way_sum(*covs)
            rounding = self._rounding(frame).max()
            usable = [two_way] if np.linalg.eigvalsh(two_way)[0] > rounding else []
            covs = [*usable, *covs[:2]] if self.adjusted or not usable else usable
            if each:
                df = float(_pooled(sizes, each))
                if len(weights) > 1:  # taking the least of three statistics is already cautious
                    shares = np.array(sizes[:2]) / sum(sizes[:2])
                    df = np.sqrt(df / np.sum(shares**2 / each))
        return Joint(turn, covs, df, bool(each))


def _pooled(variances: Sequence[Any], df: Sequence[Any]) -> Floats:
    """Degrees of freedom for two clusters: the harmonic mean, weighted by their variances."""
    return (variances[0] + variances[1]) / (variances[0] / df[0] + variances[1] / df[1])


class Median(Covariance):
    """The median of some regressions' variances, each plus its estimate's squared distance from
    ``centre``: the rule for repeated cross-fitting of Chernozhukov et al. (2018).
    """

    def __init__(self, parts: Sequence[Sandwich], centre: Floats) -> None:
        self.parts, self.strategy = parts, parts[0].strategy
        self.gaps = np.array([part.regression.params for part in parts]) - centre

    def variances(self, weights: Floats) -> Floats:
        each = np.array([part.variances(weights) for part in self.parts])
        return np.median(each + (self.gaps @ weights.T) ** 2, axis=0)

    def matrix(self, weights: Floats) -> Floats:
        total = sum(part.matrix(weights) for part in self.parts) + square(self.gaps @ weights.T)
        return with_variances(total, self.variances(weights))

    def df(self, weights: Floats) -> Floats:
        return np.median([part.df(weights) for part in self.parts], axis=0)

    def residual_ratios(self, weights: Floats) -> Floats:
        return np.median([part.residual_ratios(weights) for part in self.parts], axis=0)

    def influence(self, weights: Floats) -> Floats:
        return np.mean([part.influence(weights) for part in self.parts], axis=0)

    def reason(self, weights: Floats) -> str:
        lost = (part for part in self.parts if np.isnan(part.variances(weights)).any())
        return next(lost, self.parts[0]).reason(weights)

    def joint(self, weights: Floats) -> Joint:
        each = [part.joint(weights) for part in self.parts]
        turn, df = each[0].turn, float(np.median([joint.df for joint in each]))
        covs = [turn @ self.matrix(weights) @ turn.T] if df == df else []
        return Joint(turn, covs, df, each[0].wishart)


class Stored(Covariance):
    """A covariance matrix and each estimate's degrees of freedom, without the rows."""

    def __init__(self, cov: Floats, each: Floats, own_df: bool) -> None:
        self.cov, self.each, self.own_df = cov, each, own_df

    def _check(self, weights: Floats, joint: bool = False) -> None:
        if self.own_df and ((np.count_nonzero(weights, axis=1) > 1).any() or joint):
            raise EconregError(
                "A hypothesis on several coefficients needs the data for its degrees of freedom, "
                "and this result was saved without it. Fit again, or save with data=True."
            )

    def _lost(self, weights: Floats) -> Bools:
        """Whether each combination involves an estimate without a standard error."""
        self._check(weights)
        return np.any(weights[:, np.isnan(self.cov.diagonal())] != 0, axis=1)

    def matrix(self, weights: Floats) -> Floats:
        lost, cov = self._lost(weights), weights @ np.nan_to_num(self.cov) @ weights.T
        return np.where(lost[:, None] | lost, np.nan, cov)

    def variances(self, weights: Floats) -> Floats:
        return np.where(self._lost(weights), np.nan, quadratic(weights.T, np.nan_to_num(self.cov)))

    def df(self, weights: Floats) -> Floats:
        self._check(weights)
        return self.each[np.argmax(weights != 0, axis=1)]

    def joint(self, weights: Floats) -> Joint:
        self._check(weights, len(weights) > 1)
        cov = self.matrix(weights)
        turn = np.diag(reciprocal(np.sqrt(cov.diagonal())))
        covs = [] if np.isnan(cov).any() else [turn @ cov @ turn]
        return Joint(turn, covs, float(self.df(weights)[0]))


def influence_covariance(sample: Sample, scores: Callable[[Chunk], Floats], count: int) -> Stored:
    """``G / (G - 1) * sum_g s_g s_g' / (sum w)^2``, where ``s_g`` sums ``w * scores`` in unit g.

    With two ways of clustering, G is the smaller, and no variance falls below either way's own.
    """
    groupings, n = clusterings(sample), sample.nobs  # the weights add up to n
    units = min(n if each is None else each.size for each in groupings[:2])
    sums = sum_scores(sample, lambda c: scores(c) * c.weights[:, None], count, square, groupings)
    cov = sums[0]
    if len(sums) == 3:
        cov, larger = two_way_sum(*sums), np.maximum(sums[0].diagonal(), sums[1].diagonal())
        scale = reciprocal(np.sqrt(larger))  # so that the estimates' units make no difference
        correlations = _semidefinite(cov * np.outer(scale, scale))
        cov = with_variances(correlations, np.maximum(cov.diagonal(), larger))
    return Stored(cov * units / (units - 1) / n**2, np.full(count, units - 1.0), own_df=False)
