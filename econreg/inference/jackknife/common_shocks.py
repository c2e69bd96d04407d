"""The cluster jackknife's scale, where part of the errors is common to a cluster.

The jackknife is rescaled to be unbiased for independent errors. With many controls and a treatment
that is the same within a cluster, that takes off too much: the controls' leverage lies mostly
within the clusters, while the estimate's error lies between them. So the scale is worked out again
for errors with the covariance ``I + r CC'``, where ``C`` holds the clusters' dummies.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from econreg.inference.jackknife.leverage import Leverage
from econreg.inference.jackknife.rotation import Units, inflation
from econreg.inference.jackknife.strategy import choose_strategy
from econreg.inference.regression import Regression
from econreg.sample.cluster_sums import by_cluster
from econreg.sample.transform import Chunk
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares, square
from econreg.typing import Floats

#: With more clusters than this for each column, the two scales differ by under 1%.
MANY = 10

#: A cap on ``r``, which keeps it finite where the errors' own variance is estimated at 0 or less.
MOST_COMMON = 100


def _common_ratio(regression: Regression, sums: Floats, resid: Floats, mass: Floats) -> float:
    """``r``, from the residuals' squares and those of their sums by cluster.

    ``sums`` is ``C'Q`` and ``mass`` the diagonal of ``C'C``, so ``C'MC = mass - sums sums'``.
    """
    fitted = column_squares(sums.T)
    trace = np.sum(mass - fitted)
    squares = mass @ mass - 2 * mass @ fitted + np.sum(square(sums) ** 2)
    between = resid @ resid
    # Both sums of squares are linear in the two variances; these are those, up to one factor.
    own = squares * regression.rss - trace * between
    common = regression.df_resid * between - trace * regression.rss
    return float(common / max(own, common / MOST_COMMON)) if common > 0 else 0.0


def _factors(regression: Regression, way: int, variances: Floats) -> Floats:
    sample, contrast, columns = regression.sample, regression.contrast, regression.columns
    clusters, width = by_cluster(sample, way), columns.coefs.shape[1]

    def totals(chunk: Chunk) -> Any:
        values = np.column_stack([chunk.combine(columns), chunk.root])
        return clusters.totals(chunk, chunk.weigh(values))

    table = sample.reduce(totals, len(columns.cols))
    sums, resid, mass = table[:, :-2], table[:, -2], table[:, -1]
    # Of absorbed effects only the constant is counted; the rest weighs on both scales alike.
    constant = mass / np.sqrt(sample.nobs) if sample.layout.effects else np.zeros(len(mass))
    fitted = np.column_stack([sums, constant])
    if not (ratio := _common_ratio(regression, fitted, resid, mass)):
        return np.ones(contrast.shape[1])

    def influence(units: Units) -> tuple[Any, Floats]:
        u = units.q[:, : len(contrast)] @ contrast * inflation(units.h, 1)[:, None]
        return (units.values, u), (1 - units.h) @ u**2

    leverage = Leverage(regression, way, 1.0, choose_strategy(sample.nobs), effects=False)
    loads, trace = leverage.collect(influence, np.asarray, width * contrast.shape[1])
    loads = loads.reshape(clusters.size, -1, width)  # Q_g'u_g, and in the last place the score
    plain = sums[:, : len(contrast)] @ contrast  # C'a
    own = plain + np.einsum("gi,gji->gj", sums, loads[..., :-1])  # each cluster's sum of u
    loads[..., -1] = own / np.sqrt(sample.nobs)
    # The squares of C'Mu_g, whose entry for cluster h is own (if h is g) less fitted_h'loads_g.
    common = column_squares(own) - 2 * np.einsum("gj,gi,gji->j", own, fitted, loads)
    common += np.einsum("gji,gji->j", loads @ square(fitted), loads)
    wanted = 1 + ratio * column_squares(plain) * reciprocal(variances)
    return wanted / (1 + ratio * common * reciprocal(trace))


def common_shock_factors(regression: Regression, variances: Floats) -> Floats:
    """By how much to raise each estimate's jackknife variance. It is never lowered.

    ``variances`` are those under independent errors of variance 1.
    """
    sample, factors = regression.sample, np.ones(regression.contrast.shape[1])
    for way in sample.groups.ways if regression.rss else ():
        few = by_cluster(sample, way).size <= MANY * regression.columns.coefs.shape[1]
        if few and not sample.groups.nested(way):  # a nested effect absorbs what is common
            factors = np.maximum(factors, _factors(regression, way, variances))
    return factors
