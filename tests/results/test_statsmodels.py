"""`to_statsmodels`, against statsmodels' own formulas and against the fits it comes from."""

import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import panel

import econreg as er

pytestmark = pytest.mark.filterwarnings("error::UserWarning")


def messy():
    data = panel().set_axis([f"row {i}" for i in range(240)]).sample(frac=1, random_state=0)
    data.loc["row 7", "x1"] = np.nan
    data.loc["row 9", ["firm", "state"]] = 99  # a singleton
    return data.assign(twice=2 * data.d, period=np.random.default_rng(0).permutation(400)[:240])


def agree(fit, theirs):
    names = fit.bse.dropna().index
    for member in ("params", "bse", "pvalues"):
        np.testing.assert_allclose(
            getattr(theirs, member)[names], getattr(fit, member)[names], 1e-6
        )
    assert (theirs.df_resid, theirs.nobs) == (fit.df_resid, fit.nobs)
    assert theirs.rsquared == pytest.approx(fit.rsquared)
    pd.testing.assert_series_equal(theirs.resid, fit.resid, check_names=False)


@pytest.mark.parametrize("effects", ["", " | firm + year + state"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("cov_type", "options"),
    [
        *[(name, {}) for name in ("nonrobust", "HC0", "HC1", "HAC")],
        *[("HAC", {"time": name}) for name in ("period", "year")],
        *[(name, {"cluster": "state"}) for name in ("CR0", "CR1", "HC1")],
        ("CR1", {"cluster": ["firm", "year"]}),
    ],
)
def test_same_numbers(cov_type, options, weights, effects):
    model = er.ols(f"y ~ d + twice + x1{effects}", messy(), weights=weights, **options)
    fit = model.fit(cov_type=cov_type)
    theirs = fit.to_statsmodels()
    assert "twice" not in theirs.params and theirs.model.endog_names == "y"
    agree(fit, theirs)


def test_influence_with_weights_is_that_of_leaving_a_row_out():
    data = panel().assign(w=lambda frame: np.exp(frame.x2))
    theirs = er.ols("y ~ d + x1", data, weights="w").fit(cov_type="nonrobust").to_statsmodels()
    without = smf.wls("y ~ d + x1", data[1:], weights=data.w[1:]).fit()
    moved = theirs.params - without.params
    cooks = moved @ np.linalg.solve(theirs.cov_params(), moved) / 3
    assert theirs.get_influence().cooks_distance[0][0] == pytest.approx(cooks)


def test_influence_with_effects():
    data = panel()
    theirs = er.ols("y ~ d + x1 | firm + year", data).fit(cov_type="nonrobust").to_statsmodels()
    direct = smf.ols("y ~ d + x1 + C(firm) + C(year)", data).fit()
    pd.testing.assert_series_equal(theirs.params[direct.params.index], direct.params)
    cooks = [each.get_influence().cooks_distance[0] for each in (theirs, direct)]
    np.testing.assert_allclose(*cooks)
    assert theirs.fvalue == pytest.approx(direct.fvalue)


@pytest.mark.parametrize(
    ("cov_type", "cluster", "nearest"),
    [(None, None, "HC3"), (None, "state", "CR1"), ("CR3", "state", "CR1"), ("HC2", None, "HC2")],
)
def test_says_when_it_differs(cov_type, cluster, nearest):
    model = er.ols("y ~ d + x1", panel(), cluster=cluster)
    with pytest.warns(UserWarning, match="the fit's") as caught:
        theirs = model.fit(cov_type=cov_type).to_statsmodels()
    assert caught[0].filename == __file__
    assert "the fit's" in theirs.summary().as_text()
    np.testing.assert_allclose(theirs.bse, model.fit(cov_type=nearest).bse)


def test_after_selection_and_loading(tmp_path):
    data, formula = messy(), "y ~ x1 + x2 + x3 + x4"
    double = er.double_lasso(formula, data, treatment="d", keep="x5 + I(2 * x5)")
    fits = [
        er.lasso(formula, data).fit().post_lasso("HC1"),
        double.fit(method="double_selection", cov_type="HC1"),
        double.fit(method="double_selection", cov_type="HC1").refit,
        double.fit(cov_type="HC1"),  # so few controls need no ridge
    ]
    for fit in fits:
        fit.save(tmp_path / "fit.json", data=True)
        for each in (fit, er.load(tmp_path / "fit.json")):
            theirs = each.to_statsmodels()
            agree(each, theirs)
            assert "select" in theirs.summary().as_text()


def test_arrays_and_no_shared_memory():
    data = panel()
    x = np.column_stack([data.d, np.full(240, 2.0), data.x1])
    fit = er.OLS(data.y.to_numpy(), x, weights=data.w.to_numpy()).fit(cov_type="HC3")
    agree(fit, fit.to_statsmodels())
    fit = er.OLS(data.y, data[["d"]], absorb=data[["firm", "year"]]).fit(cov_type="HC1")
    agree(fit, theirs := fit.to_statsmodels())
    assert not np.shares_memory(theirs.model.endog, fit._sample.whole().block.y)


def test_refusals():
    data = panel(p=30).assign(stamp=lambda f: 1.7e18 + 1e12 * f.x3)
    double = er.double_lasso("y ~ cols('x*')", data, treatment="d")
    many = panel(4200, firms=2001)
    for fit, words in [
        (double.fit(), "ridge"),
        (double.fit(method="cross_fit"), "cross-fitting"),
        (er.iv_lasso("y ~ x1", data, treatment="d", instruments="z1").fit(), "instruments"),
        (er.ols("y ~ d | firm", many).fit(), "2,001 levels"),
        (er.ols("y ~ d + stamp", data).fit(cov_type="HC1"), "rescale"),
    ]:
        with pytest.raises(er.EconregError, match=words), warnings.catch_warnings(action="ignore"):
            fit.to_statsmodels()
