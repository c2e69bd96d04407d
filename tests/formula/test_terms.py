"""The model fitted is the model written: in the fit, in prediction, and after saving."""

import pickle
import re

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from designs import N, refused, reloaded, small_panel, with_holes
from every_model import prose
from numpy.testing import assert_allclose
from scipy import stats  # noqa: F401 (a formula uses it)

import econreg as er

pytestmark = pytest.mark.filterwarnings("error")


def ols(formula, data, **options):
    return er.ols(formula, data, **options).fit(cov_type="nonrobust")


@pytest.fixture(autouse=True)
def _synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def data():
    return small_panel()


@pytest.fixture
def holes(data):
    return with_holes(data)


def demeaned(values):
    return values - values.mean()


def trimmed(values):
    return values.clip(upper=values.nlargest(2).iloc[-1])


def sixth(values):
    return values**6 / 1e19


def is_high(values):
    return 1.0 * (values > 0)


@pytest.mark.parametrize(
    "right",
    [
        "x.shift(1)",
        "y.shift(1) + x",
        "d.groupby(id).cumsum() + x",
        "x.groupby(id).diff()",
        "x.fillna(0) + x.isna()",
        "np.nan_to_num(x)",
        "np.nan_to_num(2 * x) + np.isnan(x + z)",
        "z + I(x != x)",
        "np.where(d == 1, x, 0)",
        "I(x - x.mean()) + I(z / np.std(x))",
        "year.astype(str)",
        "C(year // 4) + C(id % 3)",
    ],
)
def test_terms_are_patsys_in_the_fit_in_prediction_and_in_a_file(holes, right):
    theirs, fit = smf.ols(f"y ~ {right}", holes).fit(), ols(f"y ~ {right}", holes)
    pd.testing.assert_series_equal(fit.params, theirs.params, check_names=False)
    assert_allclose(fit.bse, theirs.bse)
    for result in (fit, reloaded(fit), pickle.loads(pickle.dumps(fit))):
        for table in (holes, pl.from_pandas(holes)):
            assert_allclose(result.predict(table)[theirs.fittedvalues.index], theirs.fittedvalues)


def test_every_model_takes_lags_before_it_drops_rows(each_model, firms):
    frame = firms.assign(y=firms.y.mask(firms.index % 5 == 0))
    made = frame.assign(lag=frame.x1.groupby(frame.firm).shift(1))
    got = each_model.fit(frame, ("d", "x1.groupby(firm).shift(1)", "x2"))
    expected = each_model.fit(made, ("d", "lag", "x2"))
    pd.testing.assert_series_equal(got.fittedvalues, expected.fittedvalues)
    pd.testing.assert_series_equal(got.predict(frame), expected.predict(made))


def test_the_outcome_and_the_effects_may_read_other_rows(holes):
    made = holes.assign(change=holes.y.diff(), before=holes.g.shift(1))
    got, expected = ols("y.diff() ~ y | g.shift(1)", holes), ols("change ~ y | before", made)
    assert_allclose(got.params, expected.params)
    with refused("also on the right"):
        er.ols("y.diff() ~ y.diff()", holes)


@pytest.mark.parametrize(
    ("term", "column"),
    [
        ("center(x.shift(1))", lambda x, used: x.shift(1) - x.shift(1)[used].mean()),
        ("center(x).shift(1)", lambda x, used: x.shift(1) - x[used].mean()),
        ("center(x.fillna(9))", lambda x, used: x.fillna(9) - x.fillna(9)[used].mean()),
        ("center(x - x.mean()).abs()", lambda x, used: (x - x[used].mean()).abs()),
        ("x.apply(lambda x: 2 if x > 0 else 0)", lambda x, _: 2 * (x > 0) + 0 * x),
        ("x.apply(int)", lambda x, _: np.trunc(x)),
        ("I(x.astype(int) * 1)", lambda x, _: np.trunc(x)),
    ],
)
def test_transforms_learn_from_the_rows_used(holes, term, column):
    fit = ols(f"y ~ {term}", holes)
    used = fit.fittedvalues.index
    made = holes.assign(made=column(holes.x, used)).dropna(subset=["y", "made"])
    assert used.equals(made.index)
    assert_allclose(fit.params, smf.ols("y ~ made", made).fit().params)
    assert_allclose(fit.predict(holes)[used], fit.fittedvalues)


def test_a_spline_of_a_lag_has_the_knots_of_the_rows_used(holes):
    holes.loc[2, "x"] = 50  # its lag falls on a row without an outcome
    made = holes.assign(lag=holes.x.shift(1)).dropna(subset=["y", "lag"])
    expected = smf.ols("y ~ bs(lag, df=4)", made).fit().params
    assert_allclose(ols("y ~ bs(x.shift(1), df=4)", holes).params, expected)


@pytest.mark.parametrize(
    "term",
    [
        "I(x > 0)",
        "np.where(x > 0, 1, 0)",
        "x.gt(0)",
        "I((x > 0) * z.fillna(0))",
        "I((x > 0) | (z.fillna(0) > 9))",
        "x.apply(lambda v: v > 0)",
        "I(x > x.median())",
        "np.digitize(x, [0])",
        "pd.cut(x, [-9, 0, 9])",
    ],
)
def test_a_condition_on_a_gap_is_a_gap(holes, term):
    fit = ols(f"y ~ {term}", holes)
    assert fit.fittedvalues.index.equals(holes.dropna().index)
    assert fit.predict(holes).isna().equals(holes.x.isna())


def test_the_callers_function_decides_what_a_gap_gives(holes):
    fit = ols("y ~ is_high(x)", holes)
    assert_allclose(fit.params, smf.ols("y ~ is_high(x)", holes).fit().params)
    assert f"Kept {(holes.y.notna() & holes.x.isna()).sum()} rows on which is_high(x)" in prose(fit)


@pytest.mark.parametrize(
    "term",
    [
        "I(x - x.mean())",
        "I((x - np.mean(x)) ** 2 / np.std(x))",
        "I(x > x.quantile(0.3))",
        "np.digitize(x, np.quantile(x, [0.3, 0.6]))",
        "bs(x, knots=np.percentile(x, [50]))",
        "I(year - year.min())",
        "I(x / x.iloc[0])",
    ],
)
def test_predict_holds_statistics_at_the_fits_values(data, term):
    fit = ols(f"y ~ {term}", data)
    assert_allclose(fit.params, smf.ols(f"y ~ {term}", data).fit().params)
    for result in (fit, reloaded(fit)):
        assert_allclose(result.predict(data[5:8]), fit.fittedvalues[5:8])
    assert_allclose(fit.predict(dd.from_pandas(data, npartitions=3)).compute(), fit.fittedvalues)


@pytest.mark.parametrize(
    "term",
    [
        "x.rank()",
        "d.groupby(id).cumsum()",
        "x.groupby(id).transform(lambda x: x - x.mean())",
        "pd.qcut(x, 3)",
        "pd.cut(x, 3)",
        "stats.zscore(x)",
        "demeaned(x)",
        "center(demeaned(x) ** 2)",
        "trimmed(x)",
        "I(x * np.arange(len(x)))",
        "g.astype('category').cat.codes",
    ],
)
def test_what_depends_on_all_rows_is_not_computed_among_others(data, term):
    fit = ols(f"y ~ {term}", data)
    assert_allclose(fit.predict(data.assign(z=0)), fit.fittedvalues)
    for result in (fit, pickle.loads(pickle.dumps(fit))):
        with refused(r"depends on the other rows.*center\(\)"):
            result.predict(data[5:40])
    with refused("depends on the other rows|a saved file may use only"):
        reloaded(fit).predict(data[5:40])
    with refused("looks across rows"):
        er.ols(f"y ~ {term}", dd.from_pandas(data, npartitions=2))


def test_a_term_must_keep_the_order_of_the_rows(data):
    with refused("in another order"):
        er.ols("y ~ x.sort_values()", data)


@pytest.mark.parametrize("dtype", ["int16", "int64", "uint64", "Int32", object])
def test_products_and_powers_of_integers_do_not_overflow(data, dtype):
    year = data.year.astype(float)
    for term, expected in [
        ("I(year // 1 * year ** 5 / 1e19)", year**6 / 1e19),
        ("year.pow(6)", year**6),
        ("sixth(year)", year**6 / 1e19),
        ("I(year.abs() ** -1)", 1 / year),
        ("I(year.abs() - 1990)", year - 1990),
        ("I(year ** 6 % 7)", data.year.map(lambda value: value**6 % 7)),
    ]:
        model = er.ols(f"y ~ {term}", data.astype({"year": dtype}))
        assert_allclose(model._sample.rows.block.x[:, 0], expected, rtol=1e-14, err_msg=term)


def test_integers_that_a_term_makes_do_not_overflow(data):
    frame = data.assign(day=pd.to_datetime(data.year.astype(str)))
    for term in (
        "I(day.dt.year ** 3)",
        "I(day.dt.year.fillna(0) ** 3)",
        "I(year.astype('i2') ** 3)",
    ):
        assert_allclose(er.ols(f"y ~ {term}", frame)._sample.rows.block.x[:, 0], data.year**3.0)


def test_a_statistic_that_gaps_spoil(holes):
    with refused("comes out as NaN"):
        er.ols("y ~ I(x > np.median(x))", holes)


def test_integers_with_gaps_stay_whole(data):
    frame = data.assign(year=data.year.astype("Int64").mask(data.index == 0))
    for table in (frame, pl.from_pandas(frame), pa.table(frame.to_dict("list"))):
        assert "year.astype(str)[T.1986]" in er.ols("y ~ year.astype(str)", table).exog_names
        assert "C(year.fillna(0))[T.1986]" in er.ols("y ~ C(year.fillna(0))", table).exog_names


def test_a_term_sees_new_numbers_in_the_type_that_it_was_fitted_on(data):
    floats = data.assign(year=data.year.mask(data.index == 0))
    for old, new in [(data, floats), (floats, data)]:
        fit = ols("y ~ year.astype(str)", old)
        for result in (fit, reloaded(fit)):
            assert_allclose(result.predict(new)[1:], fit.fittedvalues.loc[1:])


def reaches(values):
    return 1.0 * (values >= 2.3)


@pytest.mark.parametrize(
    "term", ["I(gpa >= 2.3)", "I(gpa == 2.1):z", "np.where(gpa - 2.3 >= 0, z, 0)", "reaches(gpa)",
             "gpa.between(2.1, 2.4)", "C(np.floor(gpa * 10))", "I(gpa > gpa.median())",
             "I(gpa >= cutoff)", "C(np.minimum(gpa, 2.3))"],
)  # fmt: skip
def test_float32_at_a_cutoff_falls_on_patsys_side(data, term):
    cutoff = np.float64(2.3)  # noqa: F841 (a formula uses it)
    exact = data.assign(gpa=(20 + np.arange(N) % 7) / 10)
    frame = exact.astype({"gpa": "float32"})
    expected = smf.ols(f"y ~ {term}", frame).fit().fittedvalues
    tables = [frame.astype({"gpa": "Float32"}), pl.from_pandas(frame)]
    tables += [] if "median" in term else [dd.from_pandas(frame, npartitions=2)]
    for table in tables:
        fit = er.ols(f"y ~ {term}", table).fit(cov_type="nonrobust")
        fit = fit if "reaches" in term else reloaded(fit)
        assert_allclose(fit.predict(frame), expected)
        assert_allclose(fit.predict(exact), expected)


@pytest.mark.parametrize(
    ("habit", "instead"),
    [
        ("poly(x, 3)", "polynomial(x, 3)"),
        ("poly(x, degree=2, raw=TRUE)", "polynomial(x, 2)"),
        ("factor(year)", "C(year)"),
        ("as.factor(year)", "C(year)"),
        ("relevel(factor(g), ref='q')", "C(g, Treatment('q'))"),
        ("i(year, d, ref=1987)", "C(year, Treatment(1987)):d"),
        ("ifelse(x > 0, 1, 0)", "np.where(x > 0, 1, 0)"),
        ("x^3", "I(x**3)"),
        ("i.year", "C(year)"),
        ("ib1987.year", "C(year, Treatment(1987))"),
        ("L2.x", "lag(x, 2)"),
        ("d##g", "C(d)*C(g)"),
        ("i.g#c.x", "C(g):x"),
        ("c.x#c.x", "I(x**2)"),
        ("c.x##c.x", "polynomial(x, 2)"),
        ("x z i.g", "x + z + C(g)"),
    ],
)
def test_habits_get_a_replacement_that_works(data, habit, instead):
    with pytest.raises(er.EconregError) as refusal:
        er.ols(f"y ~ {habit}", data)
    assert f" {instead}" in str(refusal.value)
    assert er.ols(f"y ~ {instead}", data, time=np.arange(N)).nobs > N - 3


@pytest.mark.parametrize("term", ["bs(x - x.mean(), df=4)", "bs(x / x.std(), df=4)"])
def test_a_refusal_quotes_the_term_as_it_was_written(data, term):
    fit = ols(f"y ~ {term}", data)
    for each in (fit, reloaded(fit), pickle.loads(pickle.dumps(fit))):
        with refused(re.escape(f"In the term {term}: bs() is defined from")):
            each.predict(data.assign(x=100.0))
