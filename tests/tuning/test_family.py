"""The Gaussian family against statsmodels."""

import numpy as np
import statsmodels.api as sm
from numpy.testing import assert_allclose

from econreg.estimators.family import GAUSSIAN


def test_gaussian_family_matches_weighted_least_squares():
    rng = np.random.default_rng(0)
    x, y, w = rng.standard_normal((40, 3)), rng.standard_normal(40), rng.uniform(1, 3, 40)
    response, weights = GAUSSIAN.working(y, GAUSSIAN.link(np.full(40, y.mean())))
    fit = sm.WLS(response, x, w * weights).fit()
    (deviance,) = GAUSSIAN.deviance(y, GAUSSIAN.mean(x @ fit.params)[:, None], w)
    assert_allclose(deviance, fit.ssr)
    assert_allclose(GAUSSIAN.log_likelihood(deviance, 40, np.log(w).sum() / 2), fit.llf)
    assert_allclose(GAUSSIAN.dispersion(deviance, fit.df_resid), fit.scale)
    data, residual = np.column_stack([x, y]), np.append(-fit.params, 1.0)
    assert_allclose(GAUSSIAN.deviance_from_products(residual[None], data.T * w @ data), fit.ssr)


def test_a_perfect_fit_has_an_infinite_likelihood():
    assert GAUSSIAN.log_likelihood(0.0, 10) == np.inf
