"""The theoretical penalties, against their formulas."""

import numpy as np
import pytest
from scipy.stats import norm
from support import regression, standardized

import econreg as er


def slow_plugin(y, x, kind, root, groups):
    """The levels of two fits, with every step on the rows."""
    centred, z, _ = standardized(y, x)
    n, p = z.shape
    level = 1.1 * norm.isf(0.1 / np.log(groups.max() + 1) / (2 * p)) / np.sqrt(n)
    used = np.argsort(-np.abs(z.T @ centred))[:5]
    for _ in range(2):
        e = centred - z[:, used] @ np.linalg.lstsq(z[:, used], centred, rcond=None)[0]
        sums = np.array([e[groups == g] @ z[groups == g] for g in np.unique(groups)])
        spread = (
            np.full(p, e.std()) if kind == "homoskedastic" else np.sqrt((sums**2).sum(axis=0) / n)
        )
        levels = level * (np.maximum(1, spread / e.std()) if root else 2 * spread)
        fit = (er.SqrtLasso if root else er.Lasso)(y, x).fit(lam=1, loadings=levels)
        used = np.flatnonzero(fit.params[1:])
    return levels, fit


@pytest.mark.parametrize("shape", [(200, 20), (150, 400)])
@pytest.mark.parametrize("model", [er.Lasso, er.SqrtLasso])
@pytest.mark.parametrize("kind", ["homoskedastic", "robust", "cluster"])
def test_loadings(kind, model, shape):
    y, x = regression(*shape)
    groups = np.arange(len(y)) // (3 if kind == "cluster" else 1)
    levels, expected = slow_plugin(y, x, kind, model is er.SqrtLasso, groups)
    for standardize in (False, True):
        built = model(y, x, cluster=groups if kind == "cluster" else None, standardize=standardize)
        result = built.fit(lam=er.Plugin(loadings=kind))
        np.testing.assert_allclose(result.params, expected.params, atol=1e-9)
        again = built.fit(lam=result.lam, loadings=result.loadings)
        np.testing.assert_allclose(again.params, result.params, atol=1e-10)
        assert result.loadings.mean() == pytest.approx(1)
    np.testing.assert_allclose(result.lam * result.loadings, levels, rtol=1e-8)


def test_theory():
    y, x = regression(200, 20)
    base = np.sqrt(2 * np.log(20 * 200) / 200)
    root = er.SqrtLasso(y, x).fit(lam="theory")
    assert root.lam == pytest.approx(base)
    assert er.Lasso(y, x).fit(lam=er.Theory(sigma=3)).lam == pytest.approx(6 * base)
    sigma = np.sqrt(root.post_lasso().scale)
    assert er.Lasso(y, x).fit(lam="theory").lam == pytest.approx(2 * sigma * base)


@pytest.mark.parametrize("shape", [(2000, 30), (300, 600)])
def test_simulated_quantile_falls_with_the_correlation_of_the_columns(shape):
    ratios = []
    for rho in (0.0, 0.9999):
        model = er.Lasso(*regression(*shape, rho=rho))
        lams = [model.fit(lam=er.Plugin(x_dependent=x, max_fits=1)).lam for x in (True, False)]
        ratios.append(lams[0] / lams[1])
    assert ratios[0] == pytest.approx(1, abs=0.03)
    assert ratios[1] < 0.8


def test_pure_noise_is_seldom_selected():
    rng = np.random.default_rng(0)
    fits = [
        er.Lasso(rng.standard_normal(200), rng.standard_normal((200, 50))).fit() for _ in range(200)
    ]
    assert np.mean([bool(fit.selected) for fit in fits]) < 0.05


@pytest.mark.parametrize("clustered", [False, True])
@pytest.mark.parametrize("model", [er.Lasso, er.SqrtLasso])
def test_three_tosses_that_agree_do_not_predict_a_coin(model, clustered):
    rng = np.random.default_rng(0)
    unit = np.arange(400) % (40 if clustered else 400)
    coin, x = 1.0 * (unit % 2), np.column_stack([np.isin(unit, [0, 2, 4]), rng.normal(size=400)])
    built = model(coin, x, cluster=unit if clustered else None)
    assert built.fit(lam="plugin").selected == []
    if model is er.Lasso:
        assert built.fit(lam=er.Plugin(rare_floor=False)).selected == ["x1"]


def test_a_real_rare_predictor_has_the_homoskedastic_loading():
    rng = np.random.default_rng(0)
    dummy = 1.0 * (np.arange(400) < 3)
    y = np.where(dummy, 6.0, rng.standard_normal(400))
    fit = er.Lasso(y, dummy).fit()
    sigma = np.sqrt(er.OLS(y, dummy).fit().ssr / 399)
    assert fit.selected == ["x1"]
    assert fit.lam == pytest.approx(2.2 * norm.isf(0.1 / np.log(400) / 2) / 20 * sigma)
