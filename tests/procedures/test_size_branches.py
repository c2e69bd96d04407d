"""Both sides of the thresholds at which the size of the data changes a reported number."""

import numpy as np
import pytest
from support import panel

import econreg as er

FORMULA = "y ~ d + x1 + x2"


def curved(n=1200, firms=300):
    data = panel(n, 4, firms=firms)
    return data.assign(y=data.y + 0.01 * (data.d + 2 * data.x1) ** 2)


def test_many_blocks_take_their_rows_leverages(thresholds):
    def statistic():
        return er.ols(FORMULA, curved(), cluster="firm").fit().reset_test().statistic

    by_block = statistic()
    thresholds(MAX_LEVERAGE_BLOCKS=10)
    assert statistic() != by_block and statistic() == pytest.approx(by_block, rel=0.02)


def test_large_data_get_one_split_which_still_finds_curvature(thresholds):
    def tests():
        frames = curved(), curved().eval("y = y + 0.1 * (d + 2 * x1) ** 2")
        return [er.ols(FORMULA, data).fit().reset_test().pvalue for data in frames]

    many = tests()
    thresholds(MAX_SPLIT_WORK=0)
    one = tests()
    assert one[0] != many[0] and one[0] == pytest.approx(many[0], abs=0.1)
    assert max(one[1], many[1]) < 1e-6


def test_more_columns_than_rows_get_a_textbook_test_only_while_they_are_few(thresholds):
    rng = np.random.default_rng(0)
    x, y = rng.standard_normal((40, 3)), rng.standard_normal(40)
    model = er.Ridge(y, x @ rng.standard_normal((3, 50)))
    expected = er.OLS(y, x).fit().reset_test(cov_type="nonrobust").pvalue
    assert model.fit(lam=1.0).diagnostics().textbook_reset.pvalue == pytest.approx(expected)
    thresholds(MAX_OLS_COLUMNS=45)
    assert model.fit(lam=1.0).diagnostics().textbook_reset is None


def test_collinearity_is_left_out_for_too_many_columns(thresholds):
    for limit, computed in ((3, True), (2, False)):
        thresholds(MAX_COLLINEARITY_COLUMNS=limit)
        found = er.ols(FORMULA, panel()).fit().diagnostics()
        assert np.isfinite(found.condition_number) == computed == (len(found.vif) == 3)
        assert ("not computed" not in repr(found)) == computed


def sup_score_set(data, **options):
    model = er.iv_lasso("y ~ cols('x*')", data, treatment="d", instruments="z1 + z2", **options)
    return np.array(model.sup_score_set())


def test_many_instruments_leave_their_predictors_to_the_ridge(thresholds):
    data = panel(240, 30).eval("z1 = z1 + x9")
    each = sup_score_set(data)
    thresholds(MAX_INSTRUMENT_LASSOS=1)
    assert (sup_score_set(data) != each).all()
    np.testing.assert_allclose(sup_score_set(data), each, atol=0.03 * np.ptp(each))


@pytest.mark.parametrize("limit", [{"MANY_CLUSTERS": 0}, {"MAX_SIMULATED_ROWS": 0}], ids=str)
def test_the_normal_limit_is_near_the_simulated_sup_score_set(thresholds, limit):
    data = panel(1500, 2, firms=150)
    thresholds(ALWAYS_SIMULATED_ROWS=0)
    simulated = sup_score_set(data, cluster="firm")
    thresholds(**limit)
    normal = sup_score_set(data, cluster="firm")
    assert (normal != simulated).all()
    assert np.ptp(normal) == pytest.approx(np.ptp(simulated), rel=0.05)


def test_the_simulated_quantile_is_alike_by_rows_and_by_correlations(thresholds):
    def level():  # with the data's own seed, the multipliers would be the regressors themselves
        rule = er.Plugin(x_dependent=True, seed=1)
        return er.lasso("y ~ cols('x*')", panel(100, 300, seed=0)).fit(lam=rule).lam

    by_correlations = level()
    thresholds(MAX_CORRELATED=10)
    assert level() != by_correlations and level() == pytest.approx(by_correlations, rel=0.03)


def test_leave_one_out_approximates_the_leverage_of_several_large_effects(thresholds):
    def curve():
        return er.ridge(f"{FORMULA} | firm + year", panel(1200, firms=60)).fit(lam="loo").cv.mse

    exact = curve()
    thresholds(LARGE_SAMPLE=0)
    assert (curve() != exact).any()
    np.testing.assert_allclose(curve(), exact, rtol=1e-3)


@pytest.mark.parametrize(("rows", "defined"), [(19, False), (20, True)])
def test_the_default_tests_need_twenty_rows(rows, defined):
    test = er.ols(FORMULA, panel()[:rows]).fit().reset_test()
    assert np.isfinite(test.pvalue) == defined == (test.reason is None)


@pytest.mark.parametrize(("count", "pooled"), [(60, True), (160, False)])
def test_instruments_are_pooled_only_up_to_three_quarters_of_the_rows(count, pooled):
    rng = np.random.default_rng(0)
    z, x, (u, v) = (
        rng.normal(size=(200, count)),
        rng.normal(size=(200, 2)),
        rng.normal(size=(2, 200)),
    )
    d = 3 * z[:, 0] + 0.3 * z.sum(axis=1) + v
    fit = er.IVLasso(d + 0.5 * v + u, x, treatment=d, instruments=z).fit()
    assert ("instruments together add" in " ".join(str(fit.summary()).split())) == pooled
    assert abs(fit.params.iloc[0] - 1) < 3 * fit.bse.iloc[0]
