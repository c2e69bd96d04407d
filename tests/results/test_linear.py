"""Ridge, shrinkage and principal components against their closed forms."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import regression, standardized

import econreg as er

LAM = 0.3


class ByHand:
    """Ridge from the normal equations, on a design whose first column is the constant."""

    def __init__(self, n=50, p=6, keep=0, weighted=False, matrix=False, standardize=True):
        self.y, self.x = regression(n, p)
        weights = np.random.default_rng(1).uniform(0.5, 2, n) if weighted else np.ones(n)
        root = np.sqrt(weights / weights.mean())
        self.z, self.v = root[:, None] * np.insert(self.x, 0, 1, axis=1), root * self.y
        free, rest = np.hsplit(self.z, [1 + keep])
        left = rest - free @ np.linalg.lstsq(free, rest, rcond=None)[0]
        m = np.diag(np.sqrt((left**2).mean(axis=0)) if standardize else np.ones(p - keep))
        self.options = {"keep": list(range(keep)), "standardize": standardize}
        self.options["weights"] = weights if weighted else None
        if matrix:
            m = self.options["M"] = np.diff(np.eye(p - keep), axis=0)
        m = np.hstack([np.zeros((len(m), 1 + keep)), m])
        self.inverse = np.linalg.inv(self.z.T @ self.z + n * LAM * m.T @ m)
        self.map = self.inverse @ self.z.T
        if n > p + 1:
            self.variance = np.linalg.lstsq(self.z, self.v, rcond=None)[1][0] / (n - p - 1)
        else:
            maker = np.eye(n) - self.z @ self.map
            self.variance = np.sum((maker @ self.v) ** 2) / np.sum(maker**2)

    def fit(self, **more):
        return er.Ridge(self.y, self.x, **self.options, **more).fit(lam=LAM)


DESIGNS = pytest.mark.parametrize(
    "design",
    [
        {},
        {"standardize": False},
        {"keep": 2},
        {"weighted": True},
        {"matrix": True},
        {"matrix": True, "keep": 1, "weighted": True},
        {"n": 20, "p": 45},
        {"n": 20, "p": 45, "keep": 2, "weighted": True},
        {"n": 20, "p": 45, "matrix": True},
        {"n": 15, "p": 320, "keep": 1},
    ],
    ids=str,
)


@DESIGNS
def test_ridge_has_the_spread_bias_and_posterior_of_its_formulas(design):
    hand = ByHand(**design)
    fit, cov = hand.fit(), hand.variance * hand.map @ hand.map.T
    assert_allclose(fit.params, hand.map @ hand.v, atol=1e-9)
    assert_allclose(fit.df_model, np.trace(hand.z @ hand.map) - 1, 1e-9)
    assert_allclose(fit.sigma**2, hand.variance, 1e-9)
    assert_allclose(fit.cov_params(), cov, atol=1e-9)
    assert_allclose(fit.bse, np.sqrt(np.diag(cov)), 1e-8)
    beta = np.random.default_rng(2).standard_normal(len(cov))
    assert_allclose(fit.bias(beta), hand.map @ hand.z @ beta - beta, atol=1e-9)
    assert_allclose(fit.posterior(sigma=2).cov, 4 * hand.inverse, atol=1e-9)
    assert_allclose(fit.posterior().sd, np.sqrt(hand.variance * np.diag(hand.inverse)), 1e-8)


@pytest.mark.parametrize("design", [{}, {"keep": 2, "weighted": True}, {"matrix": True}], ids=str)
def test_with_clusters_ridge_carries_over_the_jackknife_of_ols(design):
    hand, cluster = ByHand(**design), np.arange(50) % 12
    ols = er.OLS(hand.y, hand.x, weights=hand.options["weights"], cluster=cluster).fit()
    fit, turn = hand.fit(cluster=cluster), hand.map @ hand.z
    assert_allclose(fit.bse, ols.t_test(turn).sd, 1e-8)
    assert_allclose(np.diag(fit.cov_params()), fit.bse**2)


def test_with_clusters_and_no_ols_residual_the_spread_is_unknown():
    fit = ByHand(n=20, p=45).fit(cluster=np.arange(20) % 5)
    assert fit.bse.isna().all()
    assert "std dev is unknown" in str(fit.summary())


def test_absorbed_effects_give_the_spread_of_kept_dummies():
    y, x = regression(60, 3)
    data = pd.DataFrame(x, columns=["a", "b", "c"]).assign(y=y, g=np.arange(60) % 5)
    absorbed = er.ridge("y ~ a + b + c | g", data, keep="c").fit(lam=LAM)
    dummies = er.ridge("y ~ a + b + c", data, keep="c + C(g)").fit(lam=LAM)
    names = absorbed.params.index
    assert_allclose(absorbed.cov_params(), dummies.cov_params().loc[names, names], 1e-8)


def test_a_constant_column_scales_the_intercepts_spread():
    y, x = regression(50, 3)
    plain, moved = (er.Ridge(y, each).fit(lam=LAM) for each in (x, np.insert(x, 2, 4.0, axis=1)))
    assert_allclose(moved.bse[plain.bse.index], plain.bse / [4, 1, 1, 1])


def test_bias_takes_coefficients_by_name_or_for_the_penalized_alone():
    fit = ByHand(p=3, keep=1).fit()
    wanted = fit.bias([9, 9, 1, 2])
    for beta in ({"x3": 2, "x2": 1}, [1, 2], [0, 1, 2]):
        assert_allclose(fit.bias(beta), wanted)
    for beta, message in (
        ({"x2": 1}, "no value for x3"),
        ([1], "each of the 2"),
        ({"x": 1}, "'x'"),
    ):
        with pytest.raises(er.EconregError, match=message):
            fit.bias(beta)


def test_an_improper_posterior_is_refused():
    with pytest.raises(er.EconregError, match="improper"):
        er.Ridge(*regression(10, 20)).fit(lam=0).posterior(sigma=1)


def test_shrinkage_scales_ols_and_its_spread():
    y, x = regression(50, 4)
    fit, ols = er.Shrinkage(y, x).fit(lam=LAM), er.OLS(y, x).fit(cov_type="nonrobust")
    assert_allclose(fit.params[1:], ols.params[1:] / (1 + LAM))
    assert_allclose(fit.cov_params().iloc[1:, 1:], ols.cov_params().iloc[1:, 1:] / (1 + LAM) ** 2)
    assert_allclose(fit.bias(ols.params), fit.params - ols.params)


@pytest.mark.parametrize(("n", "p"), [(50, 6), (20, 45), (15, 320)])
def test_principal_components_are_those_of_an_svd(n, p):
    (y, x), k = regression(n, p), 3
    centred, scaled, scale = standardized(y, x)
    u, s, vt = np.linalg.svd(scaled, full_matrices=False)
    signs = np.sign(vt[range(k), np.abs(vt[:k]).argmax(axis=1)])
    axes, rotated = vt[:k].T * signs, u[:, :k].T @ centred / s[:k] * signs
    fit = er.PCR(y, x).fit(n_components=k)
    assert_allclose(fit.components, axes, atol=1e-9)
    assert_allclose(fit.explained_variance, s[:k] ** 2 / n)
    assert_allclose(fit.explained_variance_ratio, s[:k] ** 2 / (n * p))
    assert_allclose(fit.scree, s[: min(n - 1, p)] ** 2 / (n * p))
    assert_allclose(fit.rotated_params, rotated)
    assert_allclose(fit.rotated_variances, fit.sigma**2 / s[:k] ** 2)
    assert_allclose(fit.params[1:], axes @ rotated / scale, atol=1e-9)
    assert_allclose(fit.bse[1:], fit.sigma * np.linalg.norm(axes / s[:k], axis=1) / scale)
    beta = np.arange(p) / p
    assert_allclose(fit.bias(beta)[1:], axes @ axes.T @ (beta * scale) / scale - beta, atol=1e-9)


@pytest.mark.parametrize("k", [2, 3, 5])
def test_components_of_equal_variance_do_not_depend_on_the_order_of_the_rows(k):
    wages = er.datasets.load("wagepan")
    first, second = (
        er.pcr("lwage ~ educ + C(year)", rows).fit(n_components=k)
        for rows in (wages, wages.sample(frac=1, random_state=0))
    )
    assert_allclose(first.params, second.params, atol=1e-9)
    z = pd.get_dummies(wages[["year", "educ"]], columns=["year"], drop_first=True).astype(float)
    corr, axes = np.corrcoef(z.to_numpy().T[[*range(1, 8), 0]]), first.components.to_numpy()
    assert_allclose(corr @ axes, axes * np.linalg.eigvalsh(corr)[::-1][:k], atol=1e-9)
