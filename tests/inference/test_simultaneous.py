"""Simultaneous intervals and adjusted p-values, against closed forms."""

import numpy as np
import pandas as pd
from numpy.testing import assert_allclose
from scipy import stats
from support import panel

import econreg as er
from econreg.inference.multiplier import DRAWS, simultaneous, step_down


def within_noise(simulated, exact):
    """Whether shares of the draws are within four standard errors of the true chances."""
    return np.all(np.abs(simulated - exact) <= 4 * np.sqrt(exact * (1 - exact) / DRAWS))


def test_independent_estimates_get_sidak_intervals():
    df = np.array([3.0, 10, 30, 100, 1e4])
    for alpha in (0.05, 0.5):
        each = 2 * stats.t.sf(simultaneous(np.diag([1e-12, 1, 4, 9, 1e12]), df, alpha, 0), df)
        assert_allclose(each, each[0])
        assert within_noise(1 - (1 - each[0]) ** 5, alpha)


def test_independent_estimates_get_holm_sidak_pvalues():
    pvalues = np.array([0.3, 1e-9, 0.1, 0.11, 0.6])
    exact = 1 - (1 - np.array([0.3, 1e-9, 0.1, 0.1, 0.6])) ** np.array([2, 5, 4, 4, 1])
    assert within_noise(step_down(np.diag([1.0, 2, 3, 4, 5]), pvalues, 0), exact)


def test_copies_of_one_estimate_cost_nothing():
    df, pvalues = np.full(4, 20.0), np.full(4, 0.04)
    assert within_noise(2 * stats.t.sf(simultaneous(np.ones((4, 4)), df, 0.05, 0), df), 0.05)
    assert within_noise(step_down(np.ones((4, 4)), pvalues, 0), pvalues)


def test_estimates_without_a_standard_error_are_not_counted():
    cov = np.array([[np.nan, np.nan], [np.nan, 2]])
    critical = simultaneous(cov, np.array([np.nan, 9]), 0.05, 0)
    assert_allclose(critical, [np.nan, stats.t.isf(0.025, 9)])
    assert_allclose(step_down(cov, np.array([np.nan, 0.2]), 0), [np.nan, 0.2])
    assert np.isnan(step_down(cov[:1, :1], np.array([np.nan]), 0)).all()


def test_two_treatments_against_the_bivariate_normal():
    frame = panel()
    fit = er.double_lasso('y ~ cols("x*")', frame, treatment="d + z1").fit()
    critical = (fit.conf_int(joint=True)[1] - fit.params) / fit.bse
    z = stats.norm.isf(stats.t.sf(critical, fit.df_inference))
    normal = stats.multivariate_normal(cov=fit.cov_params() / np.outer(fit.bse, fit.bse))
    assert within_noise(1 - normal.cdf(z, lower_limit=-z), 0.05)
    assert (fit.adjusted_pvalues() >= fit.pvalues).all()


def test_joint_intervals_of_named_terms_in_ols():
    """Orthogonal regressors give independent estimates, for which Sidak's level is exact."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"g": np.arange(400) % 4, "y": rng.standard_normal(400)})
    fit = er.ols("y ~ 0 + C(g)", data).fit(cov_type="HC1")
    for terms, count in [("C(g)", 4), (["C(g)[3]", "C(g)[1]"], 2), ("C(g)[0]", 1)]:
        ends = fit.conf_int(joint=True, terms=terms)
        critical = (ends[1] - fit.params[ends.index]) / fit.bse[ends.index]
        assert len(ends) == count
        assert within_noise(2 * stats.t.sf(critical, 396), 1 - 0.95 ** (1 / count))
        least = fit.pvalues[ends.index].min()
        assert within_noise(fit.adjusted_pvalues(terms=terms).min(), 1 - (1 - least) ** count)
    assert fit.conf_int(terms=["C(g)[3]"]).equals(fit.conf_int().loc[["C(g)[3]"]])
