"""Ids stay exact, and labels and base levels mean what the user meant."""

from decimal import Decimal

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from designs import refused, reloaded, small_panel
from numpy.testing import assert_allclose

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
def test_long_ids_are_exact_labels(data, start):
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
def test_a_date_as_the_base(data, convert, base):
    frame = data.assign(day=convert(pd.to_datetime(data.year.astype(str))))
    fit = ols(f"y ~ C(day, Treatment({base}))", frame)
    assert_allclose(fit.params, smf.ols("y ~ C(year, Treatment(1987))", data).fit().params)
    assert_allclose(reloaded(fit).predict(frame), fit.fittedvalues)


def test_crossed_clusters(data):
    expected = er.ols("y ~ x", data, cluster=data.g + data.year.astype(str)).fit().bse
    for table in (data, dd.from_pandas(data, npartitions=2)):
        assert_allclose(er.ols("y ~ x", table, cluster="g:year").fit().bse, expected)
    assert list(er.ols("y ~ x", data, cluster="g#year + id")._layout.clusters) == ["g:year", "id"]
