"""Sums of scores by cluster, whether by a table or a few clusters at a time."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import econreg as er
from econreg.sample import cluster_sums
from econreg.sample.transform import LinearCombination
from econreg.solvers.products import square


@pytest.mark.parametrize("chunk", [500, 10**9])
@pytest.mark.parametrize("count", [1, 3])
def test_against_pandas(count, chunk, thresholds):
    thresholds(CHUNK=chunk)
    rng, cols = np.random.default_rng(0), np.arange(5)
    x, cluster = rng.normal(size=(4000, 5)), rng.zipf(1.1, 4000) % 3000
    sample = er.Lasso(rng.normal(size=4000), x, cluster=cluster)._sample
    factors, groupings = (
        LinearCombination(cols, rng.normal(size=(5, count))),
        cluster_sums.clusterings(sample),
    )
    assert cluster_sums.in_cluster_order(sample, groupings)
    (found,) = cluster_sums.sum_scores(
        sample, lambda c: c.take(cols), 5, square, groupings, factors
    )
    x = x - x.mean(axis=0)
    rows = np.hstack([x * each[:, None] for each in (x @ factors.coefs).T])
    sums = pd.DataFrame(rows).groupby(cluster).sum().to_numpy()
    assert_allclose(found, sums.T @ sums, rtol=1e-9)
