"""Estimates from influence functions, against regressions that estimate the same thing."""

import numpy as np
import pytest
import statsmodels.formula.api as smf
from inference.seams import joint_test
from numpy.testing import assert_allclose
from support import panel

import econreg as er
from econreg.inference.covariance import influence_covariance
from econreg.inference.estimates import Estimates

FRAME = panel(200)


def means(data, weights=None, cluster=None, units=(1.0, 1.0)):
    """The means of ``d`` and ``y``, whose influence functions are the centred columns."""
    sample, cols = er.ols("y ~ d", data, weights=weights, cluster=cluster)._sample, np.arange(2)
    values = sample.means[cols] * units
    covariance = influence_covariance(sample, lambda c: c.centred(cols) * units, 2)
    return Estimates(("d", "y"), values, np.eye(2), covariance)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cluster", [None, "firm"])
def test_a_mean_against_statsmodels(cluster, weights):
    ours = means(FRAME, weights, cluster)
    options = {"cov_type": "cluster", "cov_kwds": {"groups": FRAME.firm}}
    for i, name in enumerate(ours.names):
        model = smf.wls(f"{name} ~ 1", FRAME, weights=FRAME.w if weights else 1.0)
        theirs = model.fit(**options) if cluster else model.fit(cov_type="HC1")
        assert_allclose([ours.values[i], ours.bse[i]], [*theirs.params, *theirs.bse])
    assert list(ours.df) == [23 if cluster else 199] * 2


def test_a_joint_test_is_hotellings_statistic():
    values = FRAME[["d", "y"]]
    expected = len(values) * values.mean() @ np.linalg.solve(values.cov(), values.mean())
    assert_allclose(joint_test(means(FRAME), ["d", "y"]).wald, expected)


def test_two_ways_of_clustering():
    ours, centred = (
        means(FRAME, cluster=["firm", "year"]),
        FRAME[["d", "y"]] - FRAME[["d", "y"]].mean(),
    )
    firm, year, cells = (
        (centred.groupby([FRAME[name] for name in by]).sum() ** 2).sum()
        for by in (["firm"], ["year"], ["firm", "year"])
    )
    expected = np.max([firm + year - cells, firm, year], axis=0) * 5 / 4 / 200**2
    assert_allclose(ours.bse**2, expected)
    assert list(ours.df) == [4, 4]
    units = np.array([1e-6, 1e6])
    rescaled = means(FRAME, cluster=["firm", "year"], units=units)
    assert_allclose(rescaled.matrix, ours.matrix * np.outer(units, units))


def test_dask_gives_the_same():
    lazy = pytest.importorskip("dask.dataframe").from_pandas(FRAME, 3)
    assert_allclose(means(lazy, "w", "firm").matrix, means(FRAME, "w", "firm").matrix)
