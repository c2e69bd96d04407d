"""What every model and every result promises."""

import pickle

import numpy as np
import pandas as pd
import pytest
from every_model import BINARY, OPTIONS, Case
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import econreg as er

pytestmark = pytest.mark.filterwarnings("error")

PENALIZED = "lam rule aic bic optimality cv "
SPARSE = PENALIZED + "selected loadings post_lasso debiased "
LINEAR = PENALIZED + "cov_params bse bias "
INFERENCE = "bse tvalues pvalues df_resid cov_type cov_params conf_int t_test f_test wald_test "
TREATMENT = INFERENCE + "refit selected selected_by sensitivity "
MEMBERS = {
    er.OLS: INFERENCE + "get_prediction",
    er.Lasso: SPARSE,
    er.SqrtLasso: SPARSE,
    er.GroupLasso: SPARSE,
    er.Ridge: LINEAR + "posterior",
    er.ElasticNet: SPARSE + "lam2",
    er.Lava: SPARSE + "lam2 sparse_params dense_params post_lava",
    er.Lp: PENALIZED,
    er.Shrinkage: LINEAR,
    er.PCR: LINEAR + "n_components components explained_variance",
    er.DoubleLasso: TREATMENT,
    er.TreatmentEffect: INFERENCE + "selected propensity overlap balance by robustness",
    er.IV: INFERENCE + "first_stage first_stage_fits reduced_form overid_test anderson_rubin_set",
    er.IVLasso: TREATMENT + "selected_instruments first_stage",
}
SAMPLES = {
    "plain": {},
    "panel": {"absorb": ("firm", "year"), "weights": "w", "cluster": "firm", "keep": "x3"},
}


def test_members(each_way, firms):
    model = each_way.model(firms)
    result = each_way.solve(model)
    members = f"df_model cite save diagnostics {MEMBERS[each_way.kind]}".split()
    assert [name for name in members if not hasattr(result, name)] == []
    assert hasattr(result, "pvalues") == ("pvalues" in members)
    assert result.model is model
    assert (model.endog_names, model.exog_names) == ("y", list(result.params.index))
    assert result.nobs == len(firms)
    assert_allclose(result.rsquared, 1 - (result.resid**2).mean() / firms.y.var(ddof=0))
    for test in (result.reset_test(), result.quadratic_test()):
        assert test.statistic >= 0 and 0 <= test.pvalue <= 1 and test.df
    assert len(result.quadratic_test().params) == len(result.quadratic_test().bse) == 3


@pytest.mark.parametrize("sample", SAMPLES)
def test_a_fit_changes_nothing_and_can_be_repeated(each_way, firms, sample):
    before = firms.copy(deep=True)
    model = each_way.model(firms, **SAMPLES[sample])
    first = each_way.solve(model)
    params, text = first.params.copy(), str(first.summary())
    for handed_out in (first.params, first.fittedvalues, first.resid):
        handed_out.iloc[:] = 0.0
    assert_frame_equal(firms, before)
    firms.iloc[:, :4] = 0.0
    second = each_way.solve(model)
    assert second is not first
    for result in (first, second, pickle.loads(pickle.dumps(first))):
        assert_series_equal(result.params, params, check_exact=True)
        assert str(result.summary()) == text
    assert max(map(len, text.splitlines())) <= 80


@pytest.mark.parametrize("sample", SAMPLES)
def test_predict_gives_the_fitted_values(each_way, firms, sample):
    firms.index = pd.Index([f"row {k % 50}" for k in range(len(firms))])
    result = each_way.fit(firms, **SAMPLES[sample])
    predicted = result.predict(firms.drop(columns=["y", "w"]))
    for values in (predicted, result.predict(), firms.y - result.resid):
        assert_series_equal(values, result.fittedvalues, check_names=False, rtol=1e-9)
    assert predicted.index.equals(firms.index)


def test_the_default_fit_is_the_same_both_ways(each_model, firms):
    by_formula, by_arrays = (
        each_model._replace(arrays=arrays).model(firms).fit() for arrays in (False, True)
    )
    assert_series_equal(by_formula.params, by_arrays.params, rtol=1e-9)
    table = by_formula.summary()
    assert all("x1" in getattr(table, f"as_{form}")() for form in ("text", "latex", "html", "csv"))


def test_bad_options_are_named(each_way, firms):
    model = each_way.model(firms)
    with pytest.raises(TypeError):
        model.fit(0.1)
    with pytest.raises(er.EconregError, match="no option 'alpha'"):
        model.fit(alpha=0.1)
    level = next(
        iter(OPTIONS[each_way.kind][1]), "cov_type" if each_way.kind in (er.OLS, er.IV) else "lam"
    )
    for bad in ("bicc", -1, np.nan, [1, 2]):
        with pytest.raises(er.EconregError, match=level):
            model.fit(**{level: bad})
    for options, message in [
        ({"clusters": "firm"}, "Did you mean 'cluster'"),
        ({"missing": "dorp"}, "Did you mean 'drop'"),
        ({"keep": "x11"}, "Did you mean 'x1'"),
        ({"standardize": "no"}, "standardize"),
    ]:
        with pytest.raises(er.EconregError, match=message):
            each_way.model(firms, **options)


@pytest.mark.parametrize("case", [Case(k, a) for k in BINARY for a in (False, True)], ids=str)
def test_models_of_a_binary_treatment_keep_the_contract(case, firms):
    firms = firms.assign(d=(firms.d > 0) * 1.0)
    test_members(case, firms)
    test_bad_options_are_named(case, firms)
    assert_series_equal(case.fit(firms).params, Case(case.kind).fit(firms).params, rtol=1e-9)
    for sample in SAMPLES:
        test_a_fit_changes_nothing_and_can_be_repeated(case, firms.copy(), sample)
        test_predict_gives_the_fitted_values(case, firms.copy(), sample)


@pytest.mark.parametrize("kind", [er.Lasso, er.Ridge, er.ElasticNet, er.DoubleLasso])
@pytest.mark.parametrize("family", ["logit", "poisson"])
def test_models_with_a_family_keep_the_contract(kind, family, firms, monkeypatch):
    firms = firms.assign(y=(firms.y > firms.y.median()) * 1.0)
    own, options = OPTIONS[kind]
    levels = {} if kind is er.DoubleLasso else {"lam": 0.05}
    monkeypatch.setitem(OPTIONS, kind, (own | {"family": family}, options | levels))
    case = Case(kind, arrays=True)
    assert_series_equal(case.fit(firms).params, Case(kind).fit(firms).params, rtol=1e-7)
    test_bad_options_are_named(case, firms)
    test_a_fit_changes_nothing_and_can_be_repeated(case, firms.copy(), next(iter(SAMPLES)))
    test_predict_gives_the_fitted_values(case, firms.copy(), next(iter(SAMPLES)))
