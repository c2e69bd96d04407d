"""The default IV estimate and its interval, against closed forms and by simulation."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats

import econreg as er

Z = 'cols("z*")'


def draw(concentrations, count, n=400, seed=0):
    """The first instruments have these concentration parameters, and the effect is 0.5."""
    rng = np.random.default_rng(seed)
    z, (x, v, e) = rng.standard_normal((n, count)), rng.standard_normal((3, n))
    d = z[:, : len(concentrations)] @ np.sqrt(np.array(concentrations) / n) + x + v
    frame = pd.DataFrame(z).add_prefix("z").assign(x=x, d=d, y=0.5 * d + x + 0.8 * v + 0.6 * e)
    return frame.assign(g=np.arange(n) // 10, w=rng.uniform(0.5, 2, n))


def model(data, **options):
    return er.iv_lasso("y ~ x", data, treatment="d", instruments=Z, **options)


@pytest.mark.parametrize("concentration", [3, 12, 2000])
def test_one_instrument_is_kept_and_gives_the_ratio(concentration):
    data = draw([concentration], 1)
    reduced, first = (smf.wls(f"{name} ~ z0 + x", data, weights=data.w).fit() for name in "yd")
    fit = model(data, weights="w").fit()
    assert fit.params["d"] == pytest.approx(reduced.params.z0 / first.params.z0, rel=1e-9)
    assert fit.selected_instruments == ["z0"]


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_with_one_weak_instrument_the_test_is_anderson_and_rubins(cov_type):
    data = draw([15], 1)
    fit = model(data).fit(cov_type=cov_type)

    def expected(value):
        test = smf.ols(f"I(y - {value} * d) ~ z0 + x", data).fit(cov_type=cov_type, use_t=True)
        return test.pvalues.z0

    assert_allclose([expected(end) for end in fit.conf_int(0.1).loc["d"]], 0.1, rtol=1e-6)
    tests = fit.t_test("d = 1"), fit.t_test("2 * d = 2"), fit.f_test("-3 * d = -3")
    assert_allclose([test.pvalue for test in tests], expected(1), rtol=1e-6)
    assert fit.pvalues["d"] == pytest.approx(expected(0), rel=1e-6)


def test_with_strong_instruments_the_interval_is_the_usual_one():
    fit = model(draw([2000, 500], 10)).fit()
    reach = stats.t.ppf(0.975, fit.df_inference["d"]) * fit.bse["d"]
    assert_allclose(fit.conf_int().loc["d"], fit.params["d"] + np.array([-reach, reach]))


def test_the_estimate_does_not_depend_on_the_covariance_or_the_units():
    data = draw([10] * 20, 30)
    expected = model(data).fit()
    assert model(data).fit(cov_type="HC0").params["d"] == pytest.approx(expected.params["d"])
    changed = data.assign(d=data.d * 1e4, y=data.y * 1e-3, z3=data.z3 * 1e6).iloc[::-1, ::-1]
    assert_allclose(model(changed).fit().conf_int() * 1e7, expected.conf_int(), rtol=1e-7)


def test_an_unbounded_interval_prints_compares_plots_and_loads(tmp_path):
    fit = model(draw([0.1], 1)).fit()
    assert fit.conf_int().loc["d"].tolist() == [-np.inf, np.inf]
    assert "-inf" in str(fit.summary()) and "[-inf, inf]" in str(er.compare(fit, show="ci"))
    assert er.plot.coefficients(fit).lines[1].get_linestyle() == ":"
    fit.save(tmp_path / "fit.json")
    loaded = er.load(tmp_path / "fit.json")
    assert str(loaded.summary()) == str(fit.summary())
    assert loaded.t_test("d = 3").pvalue == fit.t_test("d = 3").pvalue


@pytest.mark.parametrize(
    ("concentrations", "options"),
    [([10] * 20, {}), ([20] * 20, {"cluster": "g"}), ([15], {})],
    ids=["many modest", "clustered", "one of many"],
)
def test_coverage_among_the_samples_that_give_an_estimate(concentrations, options):
    hits = []
    for seed in range(70):
        try:
            fit = model(draw(concentrations, 50, seed=seed), **options).fit()
        except er.EconregError:
            continue
        low, high = fit.conf_int().loc["d"]
        hits.append(low <= 0.5 <= high)
    assert len(hits) > 20 and sum(hits) >= stats.binom.ppf(0.001, len(hits), 0.93)


def test_judges_with_one_case_each_add_nothing():
    """Their dummies would repeat those rows' own treatment, errors and all."""
    rng = np.random.default_rng(0)
    judge = np.append(np.arange(1500) % 30, np.arange(30, 50))
    v, leniency = rng.standard_normal(len(judge)), rng.normal(0, 0.35, 50)
    data = pd.DataFrame({"judge": judge, "d": leniency[judge] + v, "y": v + rng.normal(size=1520)})
    wild = data.assign(y=data.y + 100 * (judge >= 30) * v)
    first, second = (
        er.iv_lasso("y ~ 1", frame, treatment="d", instruments="C(judge)").fit()
        for frame in (data, wild)
    )
    assert abs(first.params["d"] - second.params["d"]) < first.bse["d"] / 2


def test_an_empty_sup_score_set_says_what_it_means():
    data = draw([2000, 2000], 2).eval("y = y + 3 * z0")
    found = model(data).sup_score_set()
    assert found == [] and "contradict" in str(found)
    assert "unbounded" in str(model(draw([0], 2)).sup_score_set())


def judges(seed, spread=0.7, count=30, cases=30):
    rng, judge = np.random.default_rng(seed), np.arange(count * cases) % count
    v, e = rng.normal(size=(2, len(judge)))
    d = rng.normal(0, spread, count)[judge] + v
    return pd.DataFrame({"judge": judge, "d": d, "y": 0.5 * d + 0.6 * v + 0.8 * e})


def test_judges_dummies_may_be_clustered_by_judge():
    fits = [
        er.iv_lasso(
            "y ~ 1", judges(seed), treatment="d", instruments="C(judge)", cluster=name
        ).fit()
        for seed in range(12)
        for name in ("judge", None)
    ]
    params, bse = np.reshape([(fit.params["d"], fit.bse["d"]) for fit in fits], (-1, 2, 2)).T
    assert (abs(params[0] - params[1]) < bse[1]).all()
    assert np.mean(bse[0] / bse[1]) == pytest.approx(1, abs=0.2)


def test_the_sup_score_test_holds_with_dummies_and_skewed_errors():
    rejections = 0
    for seed in range(30):
        data = judges(seed)
        data["y"] = 1.0 * (data.y - 0.5 * data.d > 0.84)
        test = er.iv_lasso("y ~ 1", data, treatment="d", instruments="C(judge)").sup_score_test(0)
        rejections += test.pvalue < 0.05
    assert rejections <= stats.binom.isf(0.01, 30, 0.05)


def test_instruments_may_be_more_than_half_of_the_rows():
    assert np.diff(model(draw([30] * 60, 120, n=200)).fit().conf_int()) < 0.2
