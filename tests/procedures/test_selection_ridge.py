"""Selection with ridge, against dense matrices and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import linalg, stats
from support import panel

import econreg as er

CONTROLS = 'cols("x*")'


def dense(data, treatments, free, penalty, keep=(), effects=(), weights=None, cluster=None):
    """The estimates, standard errors and degrees of freedom, from the hat matrix."""
    n, names = len(data), list(data.filter(regex="^x"))
    root = np.sqrt(data[weights] / data[weights].mean()).to_numpy() if weights else np.ones(n)

    def columns(frame):
        return np.asarray(frame, float) * root[:, None]

    def annihilator(*parts):
        basis = linalg.orth(np.hstack(parts))
        return np.eye(n) - basis @ basis.T

    fixed = [root[:, None], columns(data[list(keep)])]
    fixed += [columns(pd.get_dummies(data[name])) for name in effects]
    rest = columns(data[[name for name in names if name not in free and name not in keep]])
    rest /= np.sqrt(np.mean((annihilator(*fixed) @ rest) ** 2, axis=0))
    left = annihilator(*fixed, columns(data[free]))
    z, d, y = left @ rest, columns(data[treatments]), columns(data[["y"]])[:, 0]
    m = left - z @ np.linalg.solve(z.T @ z + penalty * np.eye(z.shape[1]), z.T)
    prior = np.linalg.inv(d.T @ m @ d)
    a = m @ d @ prior
    spread = np.trace(m) - np.trace(m @ m)
    m = m - a @ d.T @ m
    groups = data[cluster].to_numpy() if cluster else np.arange(n)
    bse, df = [], []
    for j in range(len(treatments)):
        u = np.zeros((n, len(np.unique(groups))))
        for g, label in enumerate(np.unique(groups)):
            i = groups == label
            u[i, g] = np.linalg.pinv(m[np.ix_(i, i)], 1e-9, hermitian=True) @ a[i, j]
        w = u.T @ m @ u
        scale = max(prior[j, j], a[:, j] @ a[:, j] / (1 - spread / np.trace(m)))
        bse.append(np.sqrt(scale / np.trace(w)) * np.linalg.norm(u.T @ m @ y))
        df.append(np.trace(w) ** 2 / np.sum(w**2))
    return a.T @ y, bse, df


@pytest.fixture
def penalties(intercept):
    """The ridge penalty of each fit, once it has been lightened."""
    found = []

    def record(call, *args):
        effect = call(*args)
        found.append(effect.rest.penalty)
        return effect

    intercept("ridge_effect", record)
    return found


SETTINGS = {
    "plain": {},
    "weights and a kept term": {"weights": "w", "keep": ["x3"]},
    "panel": {"effects": ["firm", "year"], "cluster": "firm", "weights": "w"},
    "effects alone": {"effects": ["firm"]},
}


@pytest.mark.parametrize("shape", [(150, 30), (90, 260)], ids=["tall", "wide"])
@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("treatments", [["d"], ["d", "z2"]], ids="+".join)
def test_against_dense_matrices(shape, setting, treatments, penalties):
    data, options = panel(*shape, firms=15), dict(setting)
    effects = " | " + " + ".join(options.pop("effects")) if "effects" in options else ""
    fit = er.double_lasso(f"y ~ {CONTROLS}{effects}", data, treatment=treatments, **options).fit()
    wanted = set(fit.selected)
    for name in treatments:
        model = er.lasso(f"{name} ~ {CONTROLS}{effects}", data, **options)
        wanted |= set(model.fit(lam=er.Plugin(c=0.55)).selected)
    free = [name for name in fit.refit.params.index if name in wanted]
    absorbed = 1 + sum(data[name].nunique() - 1 for name in setting.get("effects", []))
    assert len(free) == min(len(wanted), (shape[0] - absorbed - ("keep" in options)) // 2)
    assert 0 < penalties[0] <= (shape[1] - ("keep" in options)) / 10 + 1e-12
    expected = dense(data, treatments, free, penalties[0], **setting)
    assert_allclose([fit.params, fit.bse, fit.df_inference], expected, rtol=1e-7)
    assert_allclose(fit.refit.bse[treatments], fit.bse, rtol=1e-7)
    assert_allclose(fit.predict(data), data.y - fit.resid, atol=1e-9)


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1", "HC3"])
def test_with_plenty_of_rows_it_is_least_squares_on_every_control(cov_type):
    data = panel(600, 8)
    fit = er.double_lasso(f"y ~ {CONTROLS}", data, treatment="d", weights="w").fit(
        cov_type=cov_type
    )
    formula = "y ~ d + " + " + ".join(data.filter(regex="^x"))
    expected = smf.wls(formula, data, weights=data.w).fit(cov_type=cov_type)
    assert_allclose(fit.refit.params[expected.params.index], expected.params, rtol=1e-9)
    assert_allclose(fit.refit.bse[expected.params.index], expected.bse, rtol=1e-9)
    assert (fit.df_resid, fit.rsquared) == pytest.approx((expected.df_resid, expected.rsquared))


def test_a_trial_of_clusters_has_a_variance_that_is_unbiased_beside_common_shocks():
    rng, village = np.random.default_rng(0), np.arange(300) // 10

    def normal(width):
        return rng.normal(size=(300, width)) * 0.8 + rng.normal(size=(30, width))[village] * 0.6

    x, d, found = normal(60), 1.0 * (village % 2), []
    for y in normal(150).T:
        fit = er.DoubleLasso(y, x, treatment=d, cluster=village).fit(lam=1e3)
        plain = er.OLS(y, np.column_stack([d, x]), cluster=village).fit()
        found.append([fit.bse.iloc[0] ** 2, plain.bse.iloc[1] ** 2])
    a = np.linalg.pinv(np.column_stack([d, np.ones(300), x]))[0]
    truth = 0.64 * a @ a + 0.36 * np.sum(np.bincount(village, a) ** 2)
    assert np.mean(found, axis=0) / truth == pytest.approx([1, 1], abs=0.1)


@pytest.mark.parametrize("factor", [False, True])
def test_the_ridge_gives_way_to_strong_dense_confounding(factor, penalties):
    rng, gaps = np.random.default_rng(0), []
    for _ in range(10):
        x = np.eye(100)[np.arange(400) % 100, 1:] * 10 if factor else rng.normal(size=(400, 99))
        confounder = 0.3 * (x @ rng.normal(size=99) + factor * 10 * rng.normal() * x.any(axis=1))
        d, u = confounder + rng.normal(size=(2, 400))
        fit, plain = er.DoubleLasso(u, x, treatment=d).fit(), er.OLS(u, np.c_[d, x]).fit()
        gaps.append((fit.params.iloc[0] - plain.params.iloc[1]) / plain.bse.iloc[1])
    assert np.abs(gaps).max() < 0.3
    er.DoubleLasso(rng.normal(size=400), x, treatment=d).fit()
    assert penalties[-1] > 1


def test_leaving_out_the_ridge_moves_nothing():
    with_ridge, without = (panel(402, 8)[:rows] for rows in (400, 402))
    for data in (with_ridge, without):
        fit = er.double_lasso(f"y ~ {CONTROLS}", data, treatment="d").fit()
        assert ("Controls in ridge" in str(fit.summary())) == (data is with_ridge)
        expected = er.ols(f"y ~ d + {CONTROLS}", data).fit()
        assert_allclose(fit.conf_int().loc["d"], expected.conf_int().loc["d"], rtol=1e-3)


@pytest.mark.parametrize("p", [75, 500])
def test_no_covariance_is_fooled_by_the_small_residuals_of_a_ridge(p):
    kinds, variances = ["jackknife", "nonrobust", "HC0", "HC1", "HC2"], []
    for seed in range(8):
        model = er.double_lasso(f"y ~ {CONTROLS}", panel(150, p, seed), treatment="d")
        variances.append([model.fit(cov_type=kind).bse["d"] ** 2 for kind in kinds])
    typical = np.sqrt(np.mean(variances, axis=0))
    assert_allclose(typical, typical[0], rtol=0.15)


@pytest.mark.parametrize("shape", [(150, 30), (90, 260)], ids=["tall", "wide"])
def test_copies_constants_units_and_order_change_nothing(shape):
    data = panel(*shape)
    changed = data.assign(xa=3 * data.x9, xb=1.0, x7=1e6 * data.x7 + 1e7).iloc[::-1, ::-1]
    first, second = (
        er.double_lasso(f"y ~ {CONTROLS}", frame, treatment="d").fit(lam=0.5)
        for frame in (data, changed)
    )
    assert_allclose([first.params, first.bse], [second.params, second.bse], rtol=1e-6)


def test_a_treatment_that_only_the_ridge_would_identify_is_refused():
    data = panel(200, 40)
    data["d"] = data.filter(regex="^x").sum(axis=1)
    with pytest.raises(er.EconregError, match="'d' is spanned by"):
        er.double_lasso(f"y ~ {CONTROLS}", data, treatment="d").fit()


def test_the_summary_and_a_saved_file_hold_classical_double_selection(tmp_path):
    model = er.double_lasso(f"y ~ {CONTROLS}", panel(100, 40), treatment="d")
    fit, classical = model.fit(), model.fit(method="double_selection")
    beneath = str(fit.summary()).partition("Classical double selection")[2]
    assert f"{classical.params['d']:.4f}" in beneath and f"{classical.bse['d']:.4f}" in beneath
    assert fit.selected_by == classical.selected_by
    fit.save(tmp_path / "fit.json")
    assert str(er.load(tmp_path / "fit.json").summary()) == str(fit.summary())
    assert "constants are econreg's own" in fit.cite().methods


@pytest.mark.parametrize("shape", [(700, 120), (400, 600)], ids=["tall", "wide"])
@pytest.mark.parametrize("options", [{}, {"cluster": "firm", "keep": "x3"}], ids=["rows", "firms"])
@pytest.mark.parametrize("cov_type", [None, "HC1"])
def test_one_ridge_for_all_debiased_rows_agrees_with_one_each(shape, options, cov_type, thresholds):
    data, names = panel(*shape, firms=100), ["d", "x1", "x2", "x3", "x50"]
    fit, tables = er.lasso(f"y ~ d + {CONTROLS}", data, **options).fit(), []
    for limit in (0, np.inf):
        thresholds(MAX_SEPARATE_WORK=limit)
        tables.append(fit.debiased(names, cov_type=cov_type))
    shared, own = tables
    assert_allclose(shared.params, own.params, rtol=1e-8)
    assert_allclose(shared.upper - shared.lower, own.upper - own.lower, rtol=0.03)


def test_a_picked_row_allows_for_where_the_lasso_would_have_dropped_it():
    """Move y along the estimate's weights: the column leaves and returns at the stated ends."""
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((400, 5)), columns=["y", "x1", "x2", "x3", "x4"])
    data["y"] += 0.25 * data.x1 + data.x2
    fit = er.lasso(f"y ~ {CONTROLS}", data).fit(lam=0.3)
    table, named = fit.debiased(), fit.debiased(["x1", "x2"])
    assert_allclose(table.loc["x2", ["lower", "upper"]].astype(float), named.conf_int().loc["x2"])
    assert table.pvalues["x1"] > 100 * named.pvalues["x1"] and table.lower["x1"] < named.lower["x1"]
    estimate, bse, _, low, high = table.attrs["inversions"][0]
    left = smf.ols("x1 ~ x2 + x3 + x4", data).fit().resid

    def selected(value):
        moved = data.assign(y=data.y + (value - estimate) * left)
        return "x1" in er.lasso(f"y ~ {CONTROLS}", moved).fit(lam=0.3).selected

    values = [low - 1e-3, low + 1e-3, high - 1e-3, high + 1e-3]
    assert list(map(selected, values)) == [True, False, False, True]
    for end in table.conf_int(0.1).loc["x1"][:1]:
        draws = end + bse * stats.t.rvs(table.df["x1"], size=2_000_000, random_state=rng)
        draws = draws[(draws < low) | (draws > high)]
        assert np.mean(abs(draws - end) >= abs(estimate - end)) == pytest.approx(0.1, abs=0.01)


def test_picked_rows_keep_their_intervals_in_tables_and_files(tmp_path):
    data = panel(240, 12).eval("y = y + 0.45 * x9")
    fit = er.lasso(f"y ~ d + {CONTROLS} | firm", data).fit().post_lasso()
    table = fit.debiased()
    assert not np.allclose(table.pvalues, fit.debiased(list(table.index)).pvalues, atol=0)
    assert_allclose(table.iloc[::-1].rename(str.upper).conf_int(), table[["lower", "upper"]][::-1])
    fit.save(tmp_path / "fit.json")
    assert_allclose(er.load(tmp_path / "fit.json").debiased().conf_int(0.2), table.conf_int(0.2))
