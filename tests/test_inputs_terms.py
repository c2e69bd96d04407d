"""The model fitted is the model written: in the fit, in prediction, and after saving."""

import pickle
from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from every_model import coefficients, prose
from numpy.testing import assert_allclose
from scipy import stats  # noqa: F401 (a formula uses it)

import econreg as er

pytestmark = pytest.mark.filterwarnings("error")
N = 96


def refused(message):
    return pytest.raises(er.EconregError, match=message)


def ols(formula, data, **options):
    return er.ols(formula, data, **options).fit(cov_type="nonrobust")


@pytest.fixture(autouse=True)
def _synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture
def data():
    rng, rows = np.random.default_rng(0), np.arange(N)
    frame = pd.DataFrame(rng.normal(size=(N, 3)), columns=list("xzy")).assign(
        id=rows // 8, year=1985 + rows % 8, g=np.array(list("pqr"))[rng.integers(0, 3, N)]
    )
    return frame.assign(y=frame.y + frame.x + frame.id / 3, d=rng.integers(0, 2, N))


@pytest.fixture
def holes(data):
    rows = np.arange(N)
    return data.assign(y=data.y.mask(rows % 7 == 3), x=data.x.mask(rows % 11 == 5))


@pytest.fixture
def reloaded(tmp_path):
    def reload(fit, **options):
        fit.save(tmp_path / "fit.json", **options)
        return er.load(tmp_path / "fit.json")

    return reload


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
def test_terms_are_patsys_in_the_fit_in_prediction_and_in_a_file(holes, reloaded, right):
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
def test_predict_holds_statistics_at_the_fits_values(data, reloaded, term):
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
def test_what_depends_on_all_rows_is_not_computed_among_others(data, reloaded, term):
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


def test_a_term_sees_new_numbers_in_the_type_that_it_was_fitted_on(data, reloaded):
    floats = data.assign(year=data.year.mask(data.index == 0))
    for old, new in [(data, floats), (floats, data)]:
        fit = ols("y ~ year.astype(str)", old)
        for result in (fit, reloaded(fit)):
            assert_allclose(result.predict(new)[1:], fit.fittedvalues.loc[1:])


def long_ids(data, start):
    ids = [None if row == 5 else start + int(value) for row, value in enumerate(data.id)]
    columns = {"y": data.y.tolist(), "x": data.x.tolist(), "id": ids}
    yield columns
    yield columns | {"id": [np.nan if each is None else each for each in ids]}
    yield data.assign(id=pd.Series(ids, dtype=object))
    yield data.assign(id=[None if each is None else Decimal(each) for each in ids])
    yield data.assign(id=pd.Series(ids, dtype=object).astype("category"))
    yield pl.DataFrame(columns, schema_overrides={"id": pl.Int128})
    if start < 2**64:
        yield (table := pl.DataFrame(columns, schema_overrides={"id": pl.UInt64}))
        yield table.to_arrow()
        yield table.to_dict()


@pytest.mark.parametrize("start", [2**53, 2**63 - 6, 10**20])
def test_long_ids_are_exact_labels(data, reloaded, start):
    expected = ols("y ~ x | id", data.drop(5), cluster="id")
    for table in long_ids(data, start):
        fit = ols("y ~ x | id", table, cluster="id")
        assert fit._layout.effects == fit._layout.clusters == {"id": 12}
        assert_allclose(fit.predict(table).drop(5), expected.fittedvalues)
    assert_allclose(reloaded(fit).predict(table).drop(5), expected.fittedvalues)
    labels = next(long_ids(data, start))["id"]
    assert_allclose(er.OLS(data.y, data[["x"]], absorb=labels).fit().params, expected.params)
    for term, count in [("id % 2", 2), ("I(id * 1000 + 1)", 12), ("id.astype(str)", 12)]:
        assert list(er.ols(f"y ~ x | {term}", table)._layout.effects.values()) == [count]


def test_polars_categories_have_an_order_only_in_an_enum():
    frame = pl.DataFrame({"y": [1.0, 2.0, 4.0, 3.0], "g": ["west", "east"] * 2})
    for dtype, dummy in [(pl.Categorical, "g[T.west]"), (pl.Enum(["west", "east"]), "g[T.east]")]:
        assert er.ols("y ~ g", frame.cast({"g": dtype})).exog_names == ["Intercept", dummy]


def test_long_ids_in_partitions(data):
    frame = data.assign(id=(data.id + 2**60).astype("Int64").mask(data.index == 5))
    got = ols("y ~ x | id", dd.from_pandas(frame, npartitions=3))
    assert_allclose(got.params, ols("y ~ x | id", data.drop(5)).params)


@pytest.mark.parametrize(("start", "dtype"), [(1e17, float), (2e7, "float32"), (2e7, "Float32")])
def test_floats_too_large_to_be_ids(data, start, dtype):
    frame = data.assign(id=(start + 64.0 * data.id).astype(dtype))
    for formula, options in [("y ~ x | id", {}), ("y ~ C(id)", {}), ("y ~ x", {"cluster": "id"})]:
        with refused("different ids may have become one"):
            er.ols(formula, frame, **options)
    assert er.ols("y ~ x | id.map(str)", frame)._layout.effects == {"id.map(str)": 12}


@pytest.fixture
def ages(data):
    born = np.random.default_rng(1).uniform(1940, 1960, 12)[data.id]
    return data.assign(age=(data.year - born).astype("float32"))


@pytest.mark.parametrize("term", ["age", "I(age / 10)", "center(age)", "age.shift(0)"])
def test_float32_that_the_effects_span_is_dropped(ages, reloaded, term):
    expected = ols("y ~ x + I(age**2) | id + year", ages)
    tables = [ages, ages.astype({"age": "Float32"}), pl.from_pandas(ages)]
    for table in tables + [dd.from_pandas(ages, npartitions=2)] * ("shift" not in term):
        fit = ols(f"y ~ x + {term} + I(age**2) | id + year", table)
        assert fit.dropped == [term]
        assert_allclose(fit.params.drop(term), expected.params)
    fit = reloaded(ols(f"y ~ x + {term} + I(age**2) | id + year", ages), data=True)
    assert_allclose(fit.reset_test(2, "HC1").pvalue, expected.reset_test(2, "HC1").pvalue)


@pytest.mark.parametrize(
    "right",
    ["polynomial(t, 3)", "polynomial(t + lat, 3)", "t + I(t * t) + np.power(t, 3)", "t * lat"],
)
def test_powers_of_float32_far_from_zero_are_kept(data, right):
    frame = data.assign(t=1990 + data.index / 12, lat=40.7 + data.z / 20)
    frame = frame.astype({"t": "float32", "lat": "float32"})
    centred = frame.assign(t=frame.t - 1994, lat=frame.lat - 40)
    fit = ols(f"y ~ {right}", frame)
    assert not fit.dropped
    assert_allclose(fit.fittedvalues, ols(f"y ~ {right}", centred).fittedvalues, atol=1e-4)


def test_every_model_fits_float32_as_it_does_the_exact_values(each_way, firms):
    born = np.random.default_rng(1).uniform(1940, 1960, firms.firm.max() + 1)[firms.firm]
    exact = firms.assign(x1=firms.x1 + 30, x3=firms.x1 + firms.x2, x4=1990 + firms.year - born)
    stored = exact.astype(dict.fromkeys(["x1", "x2", "x3", "x4"], "float32"))
    got, expected = (each_way.fit(frame, absorb=("firm", "year")) for frame in (stored, exact))
    assert_allclose(coefficients(got), coefficients(expected), atol=1e-4)


def test_float32_that_other_columns_span_is_dropped(data):
    narrow = data[["x", "z"]].astype("float32").assign(both=(data.x + data.z).astype("float32"))
    assert er.OLS(data.y, narrow).fit().dropped == ["both"]
    assert er.OLS(data.y, narrow.to_numpy()).fit().dropped == ["x3"]
    frame = narrow.assign(y=data.y, g=data.g)
    assert len(ols("y ~ (x + z + both):g", frame).dropped) == 3
    assert len(ols("y ~ polynomial(x + z + both, 2)", frame).dropped) == 4
    with refused("'both' is spanned"):
        er.double_lasso("y ~ 1", frame, treatment="both", keep="x + z").fit()
    near = frame.assign(both=frame.both + np.float32(1e-5) * data.d.astype("float32"))
    assert not ols("y ~ x + z + both", near).dropped
    assert not ols("y ~ polynomial(year, 3)", data.astype({"year": "float32"})).dropped


@pytest.mark.parametrize("lam", [0, 1e-12, 1e-9])
@pytest.mark.parametrize("model", [er.lasso, er.sqrt_lasso, er.ridge])
@pytest.mark.parametrize("level", [0, 2000])
def test_a_tiny_penalty_does_not_fit_the_rounding_of_float32(data, model, lam, level):
    frame = data.assign(x=data.x / 4 + level, both=data.x / 4 + data.z / 4)
    frame = frame.astype(dict.fromkeys(["x", "z", "both"], "float32"))
    fit = model("y ~ x + z + both", frame).fit(lam=lam)
    assert_allclose(fit.fittedvalues, ols("y ~ x + z", frame).fittedvalues, atol=2e-3)
    assert fit.params.iloc[1:].abs().max() < 10


def reaches(values):
    return 1.0 * (values >= 2.3)


@pytest.mark.parametrize(
    "term", ["I(gpa >= 2.3)", "I(gpa == 2.1):z", "np.where(gpa - 2.3 >= 0, z, 0)", "reaches(gpa)",
             "gpa.between(2.1, 2.4)", "C(np.floor(gpa * 10))", "I(gpa > gpa.median())",
             "I(gpa >= cutoff)", "C(np.minimum(gpa, 2.3))"],
)  # fmt: skip
def test_float32_at_a_cutoff_falls_on_patsys_side(data, reloaded, term):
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


@pytest.mark.parametrize("labels", [{2: "two or more"}, {99: "refused"}])
def test_stata_numbers_with_a_label(data, tmp_path, labels):
    frame = data.assign(kids=(data.id % 3).astype("int8"))
    frame.to_stata(tmp_path / "a.dta", value_labels={"kids": labels})
    read = pd.read_stata(tmp_path / "a.dta")
    with refused(r"convert_categoricals=False.*C\(kids\)"):
        er.ols("y ~ kids", read)
    assert_allclose(ols("y ~ C(kids)", read).params, ols("y ~ C(kids)", frame).params)
    assert len(er.ols("y ~ kids", frame.astype({"kids": "category"})).exog_names) == 3
    with refused(r"'kids' .*convert_categoricals=False.*C\(kids.groupby\(id\).shift\(1\)\)"):
        er.ols("y ~ kids.groupby(id).shift(1)", read)
    with refused("'kids' holds categories.*convert_categoricals=False"):
        er.ols("y ~ np.log1p(kids)", read)


@pytest.mark.parametrize("labels", [[0, 1], [1, 2, 3, 4], [4, 3, 2, 1], range(1, 11)])
def test_ordered_ranks_are_dummies(data, labels):
    frame = data.assign(q=pd.qcut(data.x, len(labels), labels=labels))
    pd.testing.assert_series_equal(ols("y ~ q", frame).params, smf.ols("y ~ q", frame).fit().params)


def test_near_misses_get_a_way_out(data):
    with refused("Write 1990, without quotes"):
        er.ols("y ~ C(year, Treatment('1990'))", data)
    with refused("x for df.x"):
        er.ols("y ~ np.exp(data.x)", data)


@pytest.mark.parametrize(
    "term", ["C(k, Treatment(-1))", "C(k.astype(str), Treatment(-1))", "0 + C(k, Treatment(-1))",
             "C(k, Sum(-1))", "C(year, Treatment(0))"],
)  # fmt: skip
def test_an_absent_base_is_not_a_position(data, term):
    frame = data.assign(k=data.year - 1989).query("k != -1")
    with refused("base level -?[01] is not in the rows used"):
        er.ols(f"y ~ {term}", frame)


@pytest.mark.parametrize(
    ("convert", "base"),
    [
        (lambda days: days, "pd.Timestamp('1987-01-01')"),
        (lambda days: days, "'1987-01-01'"),
        (lambda days: days, "np.datetime64('1987-01-01')"),
        (lambda days: days.dt.date, "pd.Timestamp('1987-01-01').date()"),
        (lambda days: days.astype("category"), "pd.Timestamp('1987-01-01')"),
        (lambda days: days.dt.tz_localize("CET"), "pd.Timestamp('1987-01-01', tz='CET')"),
        (lambda days: days.dt.to_period("Q"), "pd.Period('1987Q1')"),
        (lambda days: days - days[0], "pd.Timedelta(days=730)"),
    ],
)
def test_a_date_as_the_base(data, reloaded, convert, base):
    frame = data.assign(day=convert(pd.to_datetime(data.year.astype(str))))
    fit = ols(f"y ~ C(day, Treatment({base}))", frame)
    assert_allclose(fit.params, smf.ols("y ~ C(year, Treatment(1987))", data).fit().params)
    assert_allclose(reloaded(fit).predict(frame), fit.fittedvalues)


def test_the_base_is_honoured_beside_other_dummies(data):
    frame, term = data.assign(treated=data.id % 2), "treated:C(year, Treatment(1987))"
    fit, absorbed = (
        ols(f"y ~ {term} + C(id) + C(year)", frame),
        ols(f"y ~ {term} | id + year", frame),
    )
    assert fit.dropped == absorbed.dropped == [f"{term}[1987]"]
    assert_allclose(fit.params[absorbed.params.index], absorbed.params)


@pytest.mark.parametrize(
    "right",
    [
        "g * C(d)",
        "x:g:C(d)",
        "g * d",
        "g * flag",
        "g * I(d > 0)",
        "flag * q",
        "g * np.where(d, 1, 0)",
    ],
)
def test_an_empty_cell_is_an_unseen_level(data, reloaded, right):
    data["flag"], data["q"] = data.d == 1, data.g == "q"
    empty = (data.g == "q") & data.flag
    fit = ols(f"y ~ {right}", data[~empty])
    lazy = ols(f"y ~ {right}", dd.from_pandas(data[~empty], npartitions=3))
    for result in (fit, reloaded(fit), lazy):
        with refused(r"never saw: \(('q'|1), (1|True)\)"):
            result.predict(data)
        predicted = result.predict(data, unseen="nan")
        assert predicted.isna().equals(empty)
        assert_allclose(predicted[~empty], fit.fittedvalues)


@pytest.mark.parametrize(
    ("formula", "treatment", "margins"),
    [
        ("y ~ x", "d + d:z", ["z"]),
        ("y ~ x + z", "d + d:z", ["z"]),
        ("y ~ x + z", "d:z", ["z"]),
        ("y ~ x + z", "d + I(d * z)", ["z"]),
        ("y ~ x", "d + d:g", ["g"]),
        ("y ~ x + g", "d:C(g)", ["g"]),
        ("y ~ 1", "d + d:x:z", ["x", "z", "x:z"]),
        ("y ~ x", "d * z", []),
        ("y ~ x | g", "d + d:g", []),
    ],
)
def test_the_margins_of_a_treatment_are_kept(data, reloaded, formula, treatment, margins):
    fit = er.double_lasso(formula, data, treatment=treatment).fit(cov_type="HC1")
    by_hand = er.double_lasso(formula, data, treatment=treatment, keep=margins).fit(cov_type="HC1")
    pd.testing.assert_series_equal(fit.params, by_hand.params)
    assert list(reloaded(fit)._layout.margins) == margins
    assert (f"Kept {', '.join(margins)} unpenalized" in prose(fit)) == bool(margins)
    assert not by_hand._layout.margins


@pytest.mark.parametrize(
    "margin", ["I(z > 0)", "np.exp(z)", "center(z)", "I(z - z.mean())", "z.shift(1)"]
)
def test_a_product_inside_I_has_margins_too(data, reloaded, margin):
    inner = margin.removeprefix("I")
    fit = er.double_lasso("y ~ x", data, treatment=f"d + I(d * {inner} / 2)").fit()
    kept = er.double_lasso("y ~ x", data, treatment=f"d + I(d * {inner} / 2)", keep=margin).fit()
    assert_allclose(fit.params, kept.params)
    assert_allclose(reloaded(fit).predict(data), kept.predict(data))


@pytest.mark.parametrize("treatment", ["I(z * (z > 0))", "I(d * z.mean())", "I(d / np.exp(z))"])
def test_a_hinge_a_rescaling_and_a_ratio_have_no_margins(data, treatment):
    assert not er.double_lasso("y ~ x", data, treatment=treatment).fit()._layout.keep


def test_an_endogenous_variable_is_not_kept_as_a_margin(data):
    layout = er.iv_lasso("y ~ 1", data, treatment="x:d", instruments="z:d")._layout
    assert layout.margins == ("d",)


def test_kept_terms_and_terms_that_see_gaps_are_not_filled(holes, reloaded):
    holes["z"] = holes.z.mask(holes.index < 3)
    fit = ols("y ~ x + z", holes, keep="x", missing="indicator")
    assert fit.fittedvalues.index.equals(holes.dropna(subset=["x", "y"]).index)
    assert reloaded(fit)._layout.filled == {"z": 3}
    for right in ("x.fillna(0)", "x.shift(1)"):
        got = ols(f"y ~ {right}", holes, missing="indicator")
        assert_allclose(got.params, smf.ols(f"y ~ {right}", holes).fit().params)


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_array_that_is_shuffled_or_edited(order):
    rng = np.random.default_rng(0)
    x, y = np.asarray(rng.normal(size=(30_000, 40)), order=order), rng.normal(size=30_000)
    fit = er.OLS(y, x).fit()
    x[[7, 9], 3] = x[[9, 7], 3]
    with refused("changed in place"):
        fit.bse  # noqa: B018
    model = er.Ridge(y, x)
    x[123, 0] += 1e-6
    with refused("changed in place"):
        model.fit()


def test_crossed_clusters(data):
    expected = er.ols("y ~ x", data, cluster=data.g + data.year.astype(str)).fit().bse
    for table in (data, dd.from_pandas(data, npartitions=2)):
        assert_allclose(er.ols("y ~ x", table, cluster="g:year").fit().bse, expected)
    assert list(er.ols("y ~ x", data, cluster="g#year + id")._layout.clusters) == ["g:year", "id"]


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
        ("L2.x", "x.shift(2)"),
        ("d##g", "C(d)*C(g)"),
        ("i.g#c.x", "C(g):x"),
        ("c.x#c.x", "I(x**2)"),
        ("c.x##c.x", "polynomial(x, 2)"),
        ("x z i.g", "x + z + C(g)"),
        ("z | id[x]", "C(id):x"),
        ("z | C(id)[x]", "C(id):x"),
        ("z | year + id[[x]]", "C(id):x"),
    ],
)
def test_habits_get_a_replacement_that_works(data, habit, instead):
    with pytest.raises(er.EconregError) as refusal:
        er.ols(f"y ~ {habit}", data)
    assert f" {instead}" in str(refusal.value)
    assert er.ols(f"y ~ {instead}", data).nobs > N - 3
