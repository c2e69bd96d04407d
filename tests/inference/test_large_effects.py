"""Every route to the leverage of absorbed effects, on small samples, against dense algebra."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from inference.dense import Dense
from inference.seams import EXACT, estimates, joint_test, table
from numpy.testing import assert_allclose
from scipy import stats

import econreg as er
from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Sandwich
from econreg.inference.regression import least_squares
from econreg.sample.transform import LinearCombination

NAMES = ["d", "x"]


def observe(frame, seed):
    """A policy in three places, a skewed regressor, and weights that differ a hundredfold."""
    rng, n = np.random.default_rng(seed), len(frame)
    d = 1.0 * ((frame.place < 3) & (frame.year >= frame.year.max() / 2))
    y, w = rng.standard_normal(n) * (1 + d), rng.lognormal(0, 1.2, n)
    return frame.assign(d=d, x=rng.lognormal(size=n), y=y, w=w)


def careers(workers, firms, years, moving, reach=None, seed=0):
    """Workers who move to any firm, or to one within ``reach``. Firms lie in eight places."""
    rng, firm = np.random.default_rng(seed), np.empty((workers, years), int)
    firm[:, 0], reach = rng.integers(firms, size=workers), reach or firms
    for year in range(1, years):
        step = rng.integers(-reach, reach + 1, workers) * (rng.random(workers) < moving)
        firm[:, year] = (firm[:, year - 1] + step) % firms
    unit, year = np.indices(firm.shape).reshape(2, -1)
    columns = {"unit": unit, "year": year, "firm": firm.ravel(), "place": firm.ravel() * 8 // firms}
    return observe(pd.DataFrame(columns), seed)


def residents():
    """People who stay in one place, each in one of three industries."""
    frame = careers(100, 24, 5, 0.0).sample(frac=0.9, random_state=0)
    return frame.assign(market=frame.unit % 3 * 5 + frame.year)


def trade():
    origin, to, year = np.indices((9, 9, 6)).reshape(3, -1)
    columns = {"unit": origin * 9 + to, "place": origin, "to": to, "year": year}
    return observe(pd.DataFrame(columns), 1)


DESIGNS = {
    "sparse": (careers(130, 70, 3, 0.3), ("unit", "firm", "year")),
    "local": (careers(200, 60, 2, 0.8, reach=3), ("unit", "firm")),
    "linked": (careers(100, 40, 4, 0.9), ("unit", "firm")),
    "residents": (residents(), ("unit", "market")),
    "repeated cells": (careers(150, 24, 3, 0.5), ("firm", "year")),
    "trade": (trade(), ("unit", "place:year", "to:year")),
}
DESIGNS["trade"][0]["d"] *= DESIGNS["trade"][0].to < 4
CLUSTERS = [None, "unit", "place", "year"]


def model(design, cluster, frame=None):
    given, effects = DESIGNS[design]
    formula = f"y ~ d + x | {' + '.join(effects)}"
    return er.ols(formula, given if frame is None else frame, weights="w", cluster=cluster)


@cache
def dense(design):
    frame, effects = DESIGNS[design]
    return Dense(frame, NAMES, effects, "w")


@cache
def exact(design, cluster, power):
    """The variances and the degrees of freedom; NaN where a unit of leverage 1 holds 5%."""
    reference = dense(design)
    squares, scale, df = reference.moments(cluster, power)
    lost = np.zeros(len(NAMES))
    for unit in reference.units(cluster):
        values, vectors = np.linalg.eigh(reference.m[np.ix_(unit, unit)])
        lost += np.sum((vectors[:, values < 1e-9].T @ reference.a[unit]) ** 2, axis=0)
    found = np.array([squares * scale if power == 1 else squares, df])
    return np.where(lost < 0.05 * np.sum(reference.a**2, axis=0), found, np.nan)


def half_width(variance, df):
    return np.sqrt(variance) * stats.t.isf(0.025, df)


@pytest.fixture
def eliminated(thresholds):
    """Levels are eliminated one by one. In the strategy given, all but tiny clusters are large."""
    thresholds(SMALL_CORE=5)
    return replace(EXACT, few_cells=10)


@pytest.fixture
def not_inverted(thresholds):
    thresholds(SMALL_CORE=30, LARGEST_CORE=5)
    return EXACT


@pytest.mark.parametrize("forced", [False, True])
@pytest.mark.parametrize("cluster", CLUSTERS)
@pytest.mark.parametrize("design", DESIGNS)
def test_the_exact_routes(design, cluster, forced, request):
    strategy = request.getfixturevalue("eliminated") if forced else EXACT
    built = model(design, cluster)
    for kind, power in ("jackknife", 1), ("CR2" if cluster else "HC2", 0.5):
        fit = estimates(built, kind, strategy)
        assert_allclose([fit.bse**2, fit.df], exact(design, cluster, power), rtol=1e-7)


@pytest.mark.parametrize("cluster", ["unit", "place"])
@pytest.mark.parametrize("design", ["sparse", "residents"])
def test_joint_tests(design, cluster, eliminated):
    test = joint_test(estimates(model(design, cluster), None, eliminated), NAMES)
    expected = dense(design).joint(np.eye(2), [cluster])
    assert_allclose([test.fvalue, test.df_denom, test.pvalue], expected, rtol=1e-7)


@pytest.mark.parametrize("cluster", CLUSTERS)
@pytest.mark.parametrize("design", ["linked", "trade"])
def test_a_core_that_is_not_inverted(design, cluster, not_inverted):
    built = model(design, cluster)
    fit = built.fit()
    assert not built._sample.absorber.equations.factor.invertible
    ours = half_width(fit.bse**2, fit.df_inference)
    assert_allclose(ours, half_width(*exact(design, cluster, 1)), rtol=0.03)


@pytest.mark.parametrize("cluster", [None, "unit"])
@pytest.mark.parametrize("design", ["sparse", "local", "trade"])
def test_light_units_are_not_paired(design, cluster):
    """Even with a twentieth of the units that are paired in earnest."""
    fit = estimates(model(design, cluster), None, replace(EXACT, most_paired=50))
    variances, df = exact(design, cluster, 1)
    assert_allclose(fit.bse**2, variances, rtol=1e-7)
    assert_allclose(half_width(variances, fit.df), half_width(variances, df), rtol=0.03)
    assert not np.allclose(fit.df, df, rtol=1e-7, equal_nan=True)


@pytest.mark.parametrize("cluster", [None, "unit", "place"])
def test_the_order_of_the_rows_does_not_matter(cluster, not_inverted):
    strategy = replace(EXACT, most_paired=100)
    shuffled = DESIGNS["linked"][0].sample(frac=1, random_state=1)
    ours, again = (
        table(estimates(model("linked", cluster, frame), None, strategy)).conf_int()
        for frame in (None, shuffled)
    )
    assert_allclose(ours, again, rtol=1e-6)


@pytest.mark.parametrize("route", ["eliminated", "not_inverted"])
@pytest.mark.parametrize("cluster", [None, "unit", "place"])
def test_a_dummy_for_one_row_is_noticed(cluster, route, request):
    strategy = request.getfixturevalue(route)
    frame = DESIGNS["linked"][0].assign(d=lambda f: 1.0 * (f.index == 5))
    found = estimates(model("linked", cluster, frame), None, strategy)
    assert np.isnan(found.bse).tolist() == [True, False]


def test_an_estimate_that_one_cluster_partly_identifies(eliminated):
    """A little of it is lost with that cluster, so the choice of generalized inverse matters."""
    frame = DESIGNS["linked"][0].assign(d=lambda f: f.x * (f.place == 2))
    found = estimates(model("linked", "place", frame), None, eliminated)
    test = replace(found, weights=np.array([[0.02, 1]]))
    reference = Dense(frame, NAMES, ["unit", "firm"], "w")
    squares, scale, df = reference.moments("place", rows=[[0.02, 1]])
    assert_allclose([test.bse[0] ** 2, test.df[0]], [squares[0] * scale[0], df[0]], rtol=1e-7)


def test_a_control_that_rests_on_one_large_cluster(not_inverted):
    frame = DESIGNS["linked"][0].assign(d=lambda f: f.x * (f.place == 2))
    fit = model("linked", "place", frame).fit()
    squares, scale, df = Dense(frame, NAMES, ["unit", "firm"], "w").moments("place")
    assert np.isnan(fit.bse["d"])
    assert_allclose(
        [fit.bse["x"] ** 2, fit.df_inference["x"]], [squares[1] * scale[1], df[1]], 1e-3
    )


def test_large_clusters_free_the_levels_that_matter(not_inverted):
    """No cluster counts as influential, as if there were hundreds."""
    fit = estimates(model("trade", "place"), None, replace(EXACT, influential=2.0, few_cells=0))
    ours = half_width(fit.bse**2, fit.df)
    assert_allclose(ours, half_width(*exact("trade", "place", 1)), rtol=0.03)


def test_cr2_is_refused_where_its_root_is_too_large():
    strategy = replace(EXACT, few_cells=10, most_root_cells=20)
    built = model("linked", "place")
    with pytest.raises(er.EconregError, match="cov_type='jackknife'"):
        table(estimates(built, "CR2", strategy))
    assert_allclose(
        estimates(built, None, strategy).bse ** 2, exact("linked", "place", 1)[0], rtol=1e-7
    )


def test_no_regressor_is_left():
    fit = er.ols("y ~ year | unit + firm + year", DESIGNS["sparse"][0], cluster="year").fit()
    assert fit.bse.isna().all() and "year" in str(fit.summary())


@pytest.mark.parametrize("cluster", [None, "unit", "place"])
def test_columns_that_are_shorter_than_orthonormal(cluster, eliminated):
    """As for a ridge. Its ``I - H`` is no projection, and the formulas must hold all the same."""
    sample = model("sparse", cluster)._sample
    regression = least_squares(sample, [0, 1])
    cols, coefs = regression.columns
    columns = LinearCombination(cols, coefs * [0.9, 0.5, 1])
    # So large a sum of squares leaves no sign of shocks that are common to a cluster.
    shrunk = replace(regression, columns=columns, rss=100 * regression.rss)
    q = sample.whole().combine(regression.columns)[:, :2]
    reference = Dense(DESIGNS["sparse"][0], NAMES, DESIGNS["sparse"][1], "w")
    reference.m += q * [1 - 0.9**2, 1 - 0.5**2] @ q.T
    reference.a = q * [0.9, 0.5] @ regression.contrast
    squares, scale, df = reference.moments(cluster, shocks=False)
    scale *= np.sum(regression.contrast**2, axis=0) / np.sum(reference.a**2, axis=0)
    ours = Sandwich(shrunk, CovType("jackknife"), strategy=eliminated)
    found = [ours.variances(np.eye(2)) * reference.frame.w.mean(), ours.df(np.eye(2))]
    assert_allclose(found, [squares * scale, df], rtol=1e-7)
