"""Scores that cancel whatever y is give no standard error, rather than one of 1e-16."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import econreg as er


def experiment(level=0.0, unit=1.0):
    """Half of twenty people are treated after the third of six years."""
    rng, (person, year) = np.random.default_rng(0), np.indices((20, 6)).reshape(2, -1)
    frame = pd.DataFrame({"person": person, "year": year, "arm": 1 * (person < 10)})
    y = unit * (level * (1 + person) + rng.standard_normal(len(frame)))
    w, x = rng.lognormal(size=20)[person], rng.standard_normal(len(frame))
    return frame.assign(y=y, w=w, x=x, d=frame.arm * (year > 2))


def assert_no_inference(fit, name):
    assert np.isnan([fit.bse[name], fit.pvalues[name], *fit.conf_int().loc[name]]).all()
    assert fit.cov_params()[name].isna().all()
    row = 1.0 * (fit.params.index == name)
    assert np.isnan(fit.t_test(row).pvalue)
    test = fit.f_test(row)
    assert np.isnan(test.pvalue) and test.reason


@pytest.mark.parametrize(("level", "unit"), [(0, 1), (1e6, 1), (0, 1e-12), (1e3, 1e12)])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("cov_type", ["jackknife", "CR0", "CR1", "CR2", "CR3"])
def test_one_cluster_in_each_arm(cov_type, weights, level, unit):
    model = er.ols("y ~ d | person + year", experiment(level, unit), cluster="arm", weights=weights)
    assert_no_inference(model.fit(cov_type=cov_type), "d")
    assert np.isfinite(model.fit(cov_type="HC1").bse["d"])


@pytest.mark.parametrize("cov_type", ["HAC", "CR1"])
def test_a_coefficient_for_each_period(cov_type, tmp_path):
    model = er.ols("y ~ arm:C(year) | person + year", experiment(), time="year", cluster="year")
    fit = model.fit(cov_type=cov_type)
    assert_no_inference(fit, fit.params.index[2])
    fit.save(tmp_path / "fit.json")
    for each in fit, er.load(tmp_path / "fit.json"):
        assert "scores cancel" in " ".join(str(each.summary()).split())


@pytest.mark.parametrize("cov_type", ["HC0", "HC1", "HAC"])
def test_a_group_of_one_row(cov_type):
    frame = experiment().assign(group=lambda f: np.minimum(f.index, 1 + f.arm))
    fit = er.ols("y ~ C(group)", frame).fit(cov_type=cov_type)
    assert_no_inference(fit, "Intercept")
    assert np.isfinite(fit.bse.iloc[1:]).all()


@pytest.mark.parametrize("cov_type", ["CR0", "CR1"])
def test_a_combination_whose_scores_cancel(cov_type):
    """The two lone clusters' coefficients share all their estimated variance: the base group's."""
    frame = experiment().assign(a=lambda f: 1 * (f.person == 0), b=lambda f: 1 * (f.person == 1))
    fit = er.ols("y ~ a + b", frame, cluster="person").fit(cov_type=cov_type)
    assert np.isfinite(fit.bse).all()
    assert np.isnan([fit.t_test("a = b").pvalue, fit.f_test("a = 0, b = 0").pvalue]).all()


def test_a_small_variance_is_not_zero():
    frame = experiment().assign(y=lambda f: f.y * np.where(f.arm, 1, 1e-5))
    fit, quiet = er.ols("y ~ arm", frame).fit(cov_type="HC0"), frame.y[frame.arm == 0]
    assert_allclose(fit.bse["Intercept"], quiet.std(ddof=0) / np.sqrt(len(quiet)), rtol=1e-4)


@pytest.mark.parametrize("cov_type", ["jackknife", "HC1", "CR1"])
def test_a_perfect_fit_has_standard_errors_of_zero(cov_type):
    frame = experiment().assign(y=lambda f: 1 + 2 * f.x)
    assert (er.ols("y ~ x", frame, cluster="person").fit(cov_type=cov_type).bse == 0).all()
