"""The customary estimates of the covariance of ``Q'errors``, which ignore leverage."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from econreg.inference.cov_types import CovType
from econreg.inference.regression import Regression
from econreg.sample.cluster_sums import Grouping, clusterings, sum_column_scores, sum_scores
from econreg.sample.combinations import summed_square
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, indicators
from econreg.solvers.products import product, square
from econreg.typing import Floats

#: In groups of fewer rows than this, on average, the sums of sparse rows are sparse too.
SMALL_GROUP = 50


def score_sums(
    regression: Regression, groupings: Sequence[Grouping | None],
    finish: Callable[[Floats], Floats] = square,
) -> list[Floats]:  # fmt: skip
    """For each grouping, ``finish`` of the scores summed within its groups."""
    cols, coefs = regression.columns
    sample, count = regression.sample, len(regression.contrast)
    if finish is square and sample.stays_sparse(count):
        return [_sparse_meat(regression, groups) for groups in groupings]
    columns = LinearCombination(cols, coefs[:, [*range(count), -1]])

    def scores(chunk: Chunk) -> Floats:
        values = chunk.combine(columns)
        values[:, :-1] *= values[:, -1:]
        return values[:, :-1]

    return sum_scores(sample, scores, max(sample.width(cols), count), finish, groupings)


def _sparse_meat(regression: Regression, groups: Grouping | None) -> Floats:
    """The scores' cross-products, from sums of the columns and not of ``Q``."""
    sample, (cols, coefs), resid = regression.sample, regression.columns, regression.resid
    q = LinearCombination(cols, coefs[:, : len(regression.contrast)])
    if groups is None:
        return sample.combined_products(q, lambda chunk: chunk.combine(resid))
    if sample.rows.in_memory and groups.size * SMALL_GROUP > sample.nobs:
        whole = sample.whole()
        scores = indicators(groups.codes(whole), groups.size, whole.combine(resid))
        return summed_square(whole, q, scores)
    factors = LinearCombination(cols, coefs[:, -1:])
    return sum_column_scores(
        sample, cols, factors, lambda sums: square(product(sums, q.coefs)), [groups]
    )[0]


def plain_meats(regression: Regression, kind: CovType) -> list[Floats]:
    """One estimate; or, for two clusters, one for each and one for their cells."""
    sample, clustered = regression.sample, kind.clustered(regression.sample.layout)
    if kind.name == "nonrobust" or not regression.rss:
        return [regression.rss / regression.df_resid * np.eye(len(regression.contrast))]
    if kind.name == "HAC":
        return [_autocorrelated(regression, kind)]
    factor = stata_factor(regression, clustered) if kind.name in ("HC1", "CR1") else 1.0
    groupings = clusterings(sample) if clustered else [None]
    return [meat * factor for meat in score_sums(regression, groupings)]


def _autocorrelated(regression: Regression, kind: CovType) -> Floats:
    """Newey and West's estimate; where periods hold several rows, Driscoll and Kraay's.

    The scores of periods s and t are multiplied with the weight 1 - |t - s| / (lags + 1), or 0 if
    that is negative. A period without rows adds nothing, but counts in the distance.
    """
    sample, lags = regression.sample, kind.maxlags
    periods = Grouping(lambda chunk: chunk.period, sample.layout.periods or sample.nobs)
    (sums,) = score_sums(regression, [periods], lambda table: table)
    meat = square(sums)
    calendar = np.array(sample.layout.calendar)
    for back in range(1, lags + 1):  # times that are more places apart are more periods apart too
        if calendar.size:
            distance = calendar[back:] - calendar[:-back]
            both = (sums[back:].T * np.maximum(1 - distance / (lags + 1), 0)) @ sums[:-back]
        else:
            both = (1 - back / (lags + 1)) * (sums[back:].T @ sums[:-back])
        meat += both + both.T
    return meat * (sample.nobs / regression.df_resid if kind.use_correction else 1)


def count_clusters(sample: Sample) -> int:
    """The clusters that hold more than singletons; of two ways, the fewer."""
    groups = sample.groups
    return max(min(groups.singletons.clusters[way] for way in groups.ways), 2)


def stata_factor(regression: Regression, clustered: bool) -> float:
    """``n / (n - k)``, or with clusters ``G / (G - 1) * (n - 1) / (n - k)``.

    Singletons are not counted, nor are effects that are nested in the clusters.
    """
    sample, groups = regression.sample, regression.sample.groups
    n = sample.nobs - groups.singletons.rows
    if not clustered:
        return n / regression.df_resid
    spared = max(sample.absorber.rank_within_clusters() - 1, 0)
    size = count_clusters(sample)
    return size / (size - 1) * (n - 1) / (regression.df_resid + spared)
