"""Robustness to an omitted confounder, against sensemakr and confounders that are put in."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import panel, reference, regression

import econreg as er

DATA = panel(300, 6)
DATA["u"] = 0.4 * DATA.d + 0.3 * DATA.y + np.random.default_rng(1).normal(size=300)


def partial_r2(outcome, added, given, weights=1.0):
    short, long = (
        smf.wls(f"{outcome} ~ {terms}", DATA, weights=weights).fit().ssr
        for terms in (given, f"{given} + {added}")
    )
    return 1 - long / short


def test_sensemakr():
    cases = json.loads(reference("more_cases.json").read_text())
    (case,) = (case for case in cases if case["id"] == "darfur_sensitivity")
    data, expected = pd.read_csv(reference("data") / case["data"]), case["expected"]
    found = (
        er.ols(case["formula"], data)
        .fit(cov_type="nonrobust")
        .robustness("directlyharmed", "female")
    )
    assert_allclose([found.rv, found.rv_alpha], [expected["rv"], expected["rv_alpha"]], 1e-7)
    for column, values in expected["bounds"].items():
        assert_allclose(found.bounds[column], values, 1e-7, err_msg=column)


@pytest.mark.parametrize("weights", [None, "w"])
def test_a_real_confounder_moves_the_estimate_as_its_strength_says(weights):
    given, w = "x1 + x2 + C(firm)", DATA.w if weights else 1.0
    a, b = partial_r2("d", "u", given, w), partial_r2("y", "u", f"d + {given}", w)
    short, long = (
        er.ols(f"y ~ d + x1 + x2 {more} | firm", DATA, weights=weights).fit(cov_type="nonrobust")
        for more in ("", "+ u")
    )
    adjusted = short.robustness("d")._confounding.adjusted(np.array([a]), np.array([b]), 0.05)
    assert_allclose([*adjusted.effect, *adjusted.se], [long.params["d"], long.bse["d"]], 1e-9)


def test_a_factor_is_one_benchmark_whatever_its_base():
    a, b = partial_r2("d", "C(year)", "x1"), partial_r2("y", "C(year)", "d + x1")
    for term in ("C(year)", "C(year, Treatment(3))"):
        bounds = er.ols(f"y ~ d + x1 + {term}", DATA).fit().robustness("d", term, 1).bounds
        assert_allclose(bounds.r2_treatment, a / (1 - a))
        assert_allclose(bounds.r2_outcome, b / (1 - b) / (1 - 2 * a))  # the bound at k = 1


@pytest.mark.parametrize("rows", [8, 300])
@pytest.mark.parametrize("options", [{"cov_type": "HC1", "use_t": False}, {}])
def test_the_robustness_values_are_the_least_strengths_that_overturn(rows, options):
    data = DATA.head(rows).assign(y=lambda f: f.y + 6 * f.d * (rows == 8))
    found = er.ols("y ~ d + x1", data).fit(**options).robustness("d")
    for value, end in ((found.rv, "effect"), (found.rv_alpha, "lower")):
        a, b = np.meshgrid(*[np.linspace(0, value, 2001)[[*range(0, 2000, 2), 2000]]] * 2)
        worst = getattr(found._confounding.adjusted(a, b, 0.05), end).min()
        assert value > 0 and abs(worst) < 1e-4 * found._confounding.estimate


def test_significance_is_that_of_the_fits_own_standard_errors():
    data = DATA.assign(t=DATA.firm % 4 == 0).astype({"t": float})
    model = er.ols("y ~ t + d + x1 + x2", data, cluster="firm")
    fits = [model.fit(), model.fit(cov_type="nonrobust")]
    assert_allclose(fits[0].robustness("t").rv, fits[1].robustness("t").rv)
    for fit in fits:
        p = fit.pvalues["t"]
        assert fit.robustness("t", alpha=0.9 * p).rv_alpha == 0
        assert fit.robustness("t", alpha=min(1.2 * p, 0.999)).rv_alpha > 0


@pytest.mark.parametrize(
    "method", ["selection_ridge", "double_selection", "partialling_out", "cross_fit"]
)
def test_double_lasso_is_near_least_squares_in_any_units(method, tmp_path):
    controls = "x1 + x2 + x3 + x4 + z2"
    ols = er.ols(f"y ~ d + {controls}", DATA, cluster="firm").fit().robustness("d", "x2")
    fit = er.double_lasso(f"y ~ {controls}", DATA, treatment="d", cluster="firm").fit(method=method)
    found = fit.robustness(benchmark=["x2", "x4"])
    assert_allclose([found.rv, found.rv_alpha], [ols.rv, ols.rv_alpha], atol=0.03)
    other = DATA.assign(y=-1e3 * DATA.y, d=DATA.d / 50)
    scaled = er.double_lasso(f"y ~ {controls}", other, treatment="d", cluster="firm").fit(
        method=method
    )
    assert_allclose(scaled.robustness(None, ["x2", "x4"]).bounds.upper, -5e4 * found.bounds.lower)
    fit.save(tmp_path / "fit.json", data=True)
    again = er.load(tmp_path / "fit.json").robustness(benchmark=["x2", "x4"])
    assert str(again) == str(pickle.loads(pickle.dumps(found)))


def test_refusals(tmp_path):
    fit = er.ols("y ~ d + x1 + I(2 * x1) + z1 + x2", DATA).fit()
    fit.save(tmp_path / "fit.json")
    iv = er.iv_lasso("y ~ x1", DATA, treatment="d", instruments="z1").fit()
    for call, message in [
        (fit.robustness, "Name one coefficient"),
        (lambda: fit.robustness("d", "d"), "is the treatment"),
        (lambda: fit.robustness("d", "x22"), "Did you mean 'x2'"),
        (lambda: fit.robustness("d", "z1"), "Use a k below"),
        (lambda: fit.robustness("d", "x2", k=-1), "Each k"),
        (lambda: fit.robustness("d", "I(2 * x1)"), "adds nothing"),
        (lambda: fit.robustness("I(2 * x1)"), "no standard error"),
        (lambda: er.load(tmp_path / "fit.json").robustness("d"), "needs the data"),
        (iv.robustness, "instrument"),
        (er.lasso("y ~ d + x1", DATA).fit().post_lasso().robustness, "double_lasso"),
    ]:
        with pytest.raises(er.EconregError, match=message):
            call()


def test_the_plot_crosses_zero_at_the_robustness_value():
    found = er.ols("y ~ d + x1 + x2 + x3", DATA).fit().robustness("d", "x3")
    a, b = found.plot().collections[1].allsegs[0][0].T
    assert_allclose(np.maximum(a, b).min(), found.rv, atol=0.01)


def test_under_a_ridge_the_robustness_value_ignores_the_kind_of_standard_error():
    y, x = regression(60, 100)
    model = er.DoubleLasso(y, x, treatment=[3])
    values = [
        model.fit(cov_type=kind).robustness().rv for kind in (None, "HC0", "HC3", "nonrobust")
    ]
    assert_allclose(values, values[0], rtol=1e-10)
