"""Adjusted p-values, against closed forms, statsmodels and a stacked regression."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from statsmodels.stats.multitest import multipletests

import econreg as er
from econreg.inference.across_fits import correlations
from econreg.results.adjust import _with_rows


def trial(rows=1200):
    rng = np.random.default_rng(0)
    school = rng.integers(60, size=rows)
    data = pd.DataFrame({"school": school, "arm": school % 3, "x": rng.normal(size=rows)})
    data["d"], data["w"] = 1 * (data.arm > 0), rng.uniform(0.5, 2, rows)
    shared = rng.normal(size=rows) + rng.normal(size=60)[school] / 2
    for name in "abc":
        data[name] = shared + rng.normal(size=rows) + 0.2 * data.d + data.x
    data.loc[data.school < 5, "b"] = data.loc[::4, "c"] = np.nan
    return data.set_axis(rng.integers(100, size=rows))  # labels that repeat


DATA = trial()


def between(fits, term="d"):
    return correlations([_with_rows("", fit, fit._estimates.only([term])) for fit in fits])


@pytest.mark.parametrize(("method", "theirs"), [("holm", "holm"), ("fdr", "fdr_bh")])
def test_holm_and_fdr_cover_outcomes_and_arms(method, theirs):
    fits = er.ols("a + b + c ~ C(arm) + x", DATA).fit()
    table = er.adjust(fits, method=method)
    assert list(table) == ["outcome", "term", "estimate", "p_value", "adjusted"]
    own = [fit.pvalues[f"C(arm)[T.{arm}]"] for fit in fits.values() for arm in (1, 2)]
    assert_allclose(table.p_value, own)
    assert_allclose(table.adjusted, multipletests(own, method=theirs)[1])


@pytest.mark.parametrize("cluster", [None, "school"])
@pytest.mark.parametrize("weights", [None, "w"])
def test_correlations_are_those_of_a_stacked_regression(cluster, weights):
    fits = er.ols("a + b + c ~ d + x", DATA, cluster=cluster, weights=weights).fit()
    wide = DATA.assign(row=np.arange(len(DATA)))
    long = wide.melt(["d", "x", "w", "school", "row"], list("abc")).dropna()
    model = smf.wls("value ~ 0 + variable / (d + x)", long, weights=long.w if weights else 1.0)
    cov = model.fit(cov_type="cluster", cov_kwds={"groups": long[cluster or "row"]}).cov_params()
    cov = cov.filter(like=":d").filter(like=":d", axis=0).to_numpy()
    assert_allclose(between(fits.values()), cov / np.sqrt(np.outer(*[cov.diagonal()] * 2)))


def test_copies_count_once_and_independent_tests_as_in_sidak():
    fit = er.ols("a ~ x + d", DATA, cluster="school").fit()
    copies = er.adjust([fit] * 5, "d")
    assert_allclose(copies.adjusted, copies.p_value, atol=0.01)
    thirds = [np.arange(len(DATA)) % 3 == k for k in range(3)]
    apart = er.adjust([er.ols("a ~ d", DATA, subset=rows).fit() for rows in thirds])
    first = apart.loc[apart.p_value.idxmin()]
    assert first.adjusted == pytest.approx(1 - (1 - first.p_value) ** 3, abs=0.015)


@pytest.mark.parametrize(
    "fit",
    [
        lambda data: er.double_lasso("a ~ x + w", data, treatment="d").fit(),
        lambda data: er.double_lasso("a ~ x + w", data, treatment="d").fit(method="cross_fit"),
        lambda data: er.lasso("a ~ x + w", data, keep="d").fit().post_lasso(),
        lambda data: er.iv("a ~ x", data, treatment="d", instruments="C(arm)").fit(),
        lambda data: er.treatment_effect("a ~ x", data, treatment="d").fit(),
        lambda data: er.logit("I(a > 0) ~ d + x", data).fit(),
        # One school is separated, so its rows are dropped.
        lambda data: er.logit("I((a > 0) | (school == 1)) ~ d + x + I(school == 1)", data).fit(),
    ],
)
def test_other_estimates_of_one_effect_move_with_least_squares(fit):
    fits = [er.ols("a ~ d + x", DATA).fit(), fit(DATA)]
    assert between(fits)[0, 1] > 0.7
    table, holm = er.adjust(fits, "d"), er.adjust(fits, "d", "holm")
    assert table.adjusted.between(table.p_value, holm.adjusted).all()


@pytest.mark.parametrize("options", [{}, {"method": "cross_fit"}, {"estimand": "ATT"}])
def test_average_effects_of_a_trial_are_as_correlated_as_least_squares(options, tmp_path):
    data = DATA.assign(w=DATA.w**4).reset_index(drop=True)
    fits = er.treatment_effect("a + b + c ~ x", data, treatment="d", weights="w").fit(**options)
    plain = er.ols("a + b + c ~ d + x", data, weights="w").fit()
    assert_allclose(between(fits.values()), between(plain.values()), atol=0.02)
    fits["a"].save(tmp_path / "a.json", data=True)
    assert between([er.load(tmp_path / "a.json"), fits["a"]])[0, 1] == pytest.approx(1)


@pytest.mark.parametrize("right", ["d + g", ".", "cols('d*') + g", "d * g", "(d + x)**2 + g"])
def test_the_default_is_the_first_term_as_written(right):
    data = DATA[["a", "d", "x"]].assign(g=np.tile(list("pqr"), 400))
    assert er.adjust(er.ols(f"a ~ {right}", data).fit()).term.tolist() == ["d"]


def test_the_default_of_a_post_lasso_is_its_kept_terms():
    fits = [er.lasso(f"{y} ~ x + w", DATA, keep="d").fit().post_lasso() for y in "ab"]
    assert er.adjust(fits).term.tolist() == ["d", "d"]
    with pytest.raises(er.EconregError, match="no kept term"):
        er.adjust(er.lasso("a ~ x + d", DATA).fit().post_lasso())


def test_a_list_may_hold_the_fits_of_several_outcomes():
    two, one, three = (er.ols(f"{y} ~ d", DATA).fit() for y in ("a + b", "c", "a + b + c"))
    pd.testing.assert_frame_equal(er.adjust([two, one]), er.adjust(three))
    assert er.compare([two, one]).as_text() == er.compare(list(three.values())).as_text()


def test_units_and_the_order_of_rows_make_no_difference():
    other = DATA.assign(a=DATA.a * 1e9, c=DATA.c * -1e-9).iloc[::-1]
    fits = (er.ols("a + b + c ~ d + x", data, cluster="school").fit() for data in (DATA, other))
    assert_allclose(*(er.adjust(each).adjusted for each in fits), atol=0.015)


def test_saved_fits(tmp_path):
    fits = er.ols("a + b ~ d + x", DATA.reset_index(drop=True), cluster="school").fit()
    for data in True, False:
        for name, fit in fits.items():
            fit.save(tmp_path / f"{name}{data}.json", data=data)
    full, bare = ([er.load(tmp_path / f"{n}{data}.json") for n in fits] for data in (True, False))
    pd.testing.assert_frame_equal(er.adjust(full), er.adjust(fits))
    pd.testing.assert_frame_equal(er.adjust(bare, method="holm"), er.adjust(fits, method="holm"))
    with pytest.raises(er.EconregError, match="without its data"):
        er.adjust(bare)


def test_refusals():
    fit = er.ols("a ~ d + x", DATA).fit()
    with pytest.raises(er.EconregError, match="different frames"):
        er.adjust([fit, er.ols("b ~ d + x", DATA.assign(x=DATA.x + 1)).fit()])
    with pytest.raises(er.EconregError, match="have p-values"):
        er.adjust(er.lasso("a + b ~ d + x", DATA).fit())
    with pytest.raises(er.EconregError, match="dd"):
        er.adjust([fit], "dd")


def test_several_outcomes_on_a_dask_frame():
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA.reset_index(), npartitions=2)
    lazy, eager = (er.ols("a + b ~ d + x", data, cluster="school").fit() for data in (frame, DATA))
    pd.testing.assert_frame_equal(er.adjust(lazy, method="holm"), er.adjust(eager, method="holm"))
    with pytest.raises(er.EconregError, match="holm"):
        er.adjust(lazy)
