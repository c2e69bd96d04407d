"""Frames as users have them give every model the right rows, or a refusal that names the cause."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from every_model import COLUMNS, MODELS, assert_same, coefficients, prose
from numpy.testing import assert_allclose
from pandas.testing import assert_series_equal

import econreg as er

pytestmark = pytest.mark.filterwarnings("error")


def refused(message):
    return pytest.raises(er.EconregError, match=message)


def by_formula(case, formula, frame, **options):
    return case.solve(case.kind.from_formula(formula, frame, **MODELS[case.kind][0] | options))


def with_gaps(frame, *columns):
    """Each column loses three rows of its own."""
    rows = np.arange(len(frame)) // 3
    return frame.assign(**{name: frame[name].mask(rows == k) for k, name in enumerate(columns)})


def with_region(frame):
    return frame.assign(region=np.array(["east", "north", "west"])[frame.year % 3])


def test_dtypes_and_tables(each_way, firms):
    plain = firms.assign(y=1.0 * (firms.y > 0), x2=firms.x2.round(), x3=1.0 * (firms.x3 > 0))
    plain = with_gaps(plain, "y", "x1", "x2", "x3")
    expected = each_way.fit(plain, cluster="firm")
    nullable = plain.astype(
        {"y": "boolean", "x1": "Float64", "x2": "Int64", "x3": "boolean", "firm": "string"}
    ).assign(firm=plain.firm.map("{:02}".format).astype("string"))
    objects = nullable.astype(object).assign(x4=plain.x4.map(Decimal))
    for frame in (nullable, objects, nullable.convert_dtypes(dtype_backend="pyarrow")):
        assert_same(each_way.fit(frame, cluster="firm"), expected)
        assert_allclose(expected.predict(frame), expected.predict(plain))
    for table in (pl.from_pandas(nullable), pa.table(nullable)):
        if not (each_way.arrays and isinstance(table, pa.Table)):
            assert_same(each_way.fit(table, cluster="firm"), expected)
        assert_allclose(expected.predict(table), expected.predict(plain))


def test_small_types_are_computed_in_float64(each_way, firms):
    small = firms.assign(x3=firms.firm * 10).astype({"x3": "int8", "x1": "f4", "y": "f4"})
    columns = COLUMNS if each_way.arrays else (*COLUMNS, "I(x3**2)", "x3:x1")
    got, expected = (each_way.fit(frame, columns) for frame in (small, small.astype(float)))
    assert_same(got, expected, tolerance=1e-10)
    assert_allclose(got.predict(small), expected.fittedvalues, rtol=1e-9)


def test_gaps_in_any_role_make_one_mask(each_way, firms):
    frame = with_gaps(firms, "y", "d", "x1", "w", "state", "year")
    transforms = ("center(x1)", "standardize(x2)", "bs(x3, 3)", "I(x1 > 1)")
    columns = COLUMNS if each_way.arrays else ("d", *transforms)
    options = {"absorb": ("year",), "weights": "w", "cluster": "state"}
    got = each_way.fit(frame, columns, **options)
    assert_same(got, each_way.fit(frame.dropna(), columns, **options))
    assert got.resid.index.equals(frame.dropna().index)
    assert "Dropped 18 rows with missing values in d (3), state (3), w (3), x1 (3)" in prose(got)
    with refused(r"missing values in d \(3\).*missing='raise'"):
        each_way.model(frame, columns, missing="raise", **options)


def test_indicators_are_the_mean_and_a_dummy(each_way, firms):
    frame = with_gaps(firms, "y", "x1", "x2")
    got, used = each_way.fit(frame, missing="indicator"), frame.dropna(subset="y")
    by_hand = frame.fillna(used[["x1", "x2"]].mean()).assign(m1=frame.x1.isna(), m2=frame.x2.isna())
    expected = each_way.fit(by_hand, (*COLUMNS, "m1", "m2"))
    assert got.nobs == len(firms) - 3
    assert_allclose(coefficients(got), coefficients(expected), atol=1e-9)
    assert_allclose(got.predict(frame), expected.predict(by_hand))
    assert "Filled missing values in x1 (3), x2 (3)" in prose(got)
    new = with_gaps(frame, "x4")
    assert_allclose(got.predict(new), got.predict(new.fillna({"x4": used.x4.mean()})))
    if each_way.treated:
        assert each_way.model(with_gaps(firms, "d"), missing="indicator").nobs == len(firms) - 3


def test_infinite_values(each_way, firms):
    for name in ("y", "x2", "w"):
        frame = firms.assign(**{name: firms[name].mask(firms.index < 2, np.inf)})
        with refused(f"{name} is infinite .* on 2 rows"):
            each_way.model(frame, weights="w")
    with refused("x2 is infinite .* on 120 rows"):
        each_way.fit(firms).predict(firms.assign(x2=-np.inf))
    if not each_way.arrays:
        with refused(rf"np.log\(year\) is infinite .* on {(firms.year == 0).sum()} rows"):
            each_way.model(firms, ("x1", "np.log(year)"))


def test_numbers_as_text_and_dates(each_way, firms):
    result, text = each_way.fit(firms), firms.x2.map("{:.2f}".format)
    for values, cause in [
        (text.str.replace(".", ","), "text"),
        (text + "%", "text"),
        (text.mask(firms.index < 2, "."), "text"),
        (pd.date_range("2020-01-01", periods=len(firms)), "dates"),
        ([f"worker {k}" for k in firms.index], "text|every row"),
        (pd.Categorical([*range(len(firms) - 1), "refused"]), "categories"),
    ]:
        with refused(f"x2.*({cause})"):
            each_way.model(firms.assign(x2=values))
        with refused("'x2' .*(text|dates|categories)"):
            result.predict(firms.assign(x2=values))


def test_levels(each_model, firms):
    frame, columns = with_region(firms), (*COLUMNS, "region", "C(text)")
    frame["text"] = (frame.firm % 2).astype(str)
    odd = frame.assign(region=frame.region.mask(frame.index < 3, "abroad"))
    odd = with_gaps(odd, "y").astype(
        {"region": pd.CategoricalDtype(["unused", "abroad", "east", "north", "west"])}
    )
    got = each_model.fit(odd, columns, keep="region")
    assert_same(got, each_model.fit(frame[3:], columns, keep="region"))
    dummies = [name for name in coefficients(got).index if "region" in name]
    assert dummies == ["region[T.north]", "region[T.west]"]
    assert "region = east" in prose(got)
    west = frame[3:].query("region == 'west'")
    assert_allclose(got.predict(west), got.fittedvalues[west.index])
    with refused("region has a level that the fit never saw: 'abroad'"):
        got.predict(odd)
    assert got.predict(odd, unseen="nan").isna().equals(odd.region == "abroad")
    with refused(r"C\(text\) had levels such as '0' in the fit, but now has 0"):
        got.predict(frame.astype({"text": int}))


def test_awkward_names_stay_text(each_way, firms):
    names = ["log wage (€)", 'it\'s "x[0]" <b>&_^,', "=1/0", "C", "I", "print('é')"]
    frame = firms.assign(e=firms.year, f=firms.w)
    columns = (*COLUMNS, "e", "f")
    expected = each_way.fit(frame, columns)
    renamed = each_way.exog(frame, columns).rename(
        columns=dict(zip(columns[1:], names, strict=True))
    )
    if each_way.arrays:
        got = each_way.solve(each_way.kind(frame.y, renamed, **MODELS[each_way.kind][0]))
    else:
        got = by_formula(each_way, "y ~ .", renamed.assign(y=frame.y))
    assert_allclose(coefficients(got), coefficients(expected), atol=1e-9)
    assert_allclose(got.predict(renamed), expected.fittedvalues)
    table = got.summary()
    assert names[1] in " ".join(str(table).split())
    assert "&lt;b&gt;&amp;_^," in table.as_html()
    assert r"\&\_" in table.as_latex()
    assert '""x[0]""' in table.as_csv()


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x1 + yeer", "Did you mean 'year'"),
        (". - yeer", "Did you mean 'year'"),
        ("cols('q*')", r"q\*"),
        ("x1^2", r"not a power: write I\(x\*\*2\)"),
        ("x1**2", r"I\(x1\s?\*\*\s?2\)"),
        ("x1 + x2 + x4", "more than one column named 'x4'"),
    ],
)
def test_slips_in_a_formula(each_model, firms, right, message):
    with refused(message):
        by_formula(each_model, f"y ~ {right}", firms.rename(columns={"x3": "x4"}))


def test_slips_in_arrays(each_model, firms):
    own, exog = MODELS[each_model.kind][0], each_model.exog(firms)
    with refused("more than one column named 'x4'"):
        each_model.kind(firms.y, exog.rename(columns={"x3": "x4"}), **own)
    with refused("The outcome y is also a column of exog"):
        each_model.kind(firms.y, firms, **own)
    result = each_model.solve(each_model.kind(firms.y, exog.assign(one=1.0), **own))
    assert_allclose(result.predict(exog), result.fittedvalues)
    with refused("'one', was the constant 1 in the fit"):
        result.predict(np.column_stack([np.ones(len(exog)), exog]))


def test_series_are_aligned_by_index(each_way, firms):
    got = each_way.fit(firms, weights=firms.w[::-1], cluster=firms.firm.sort_values())
    assert_same(got, each_way.fit(firms, weights="w", cluster="firm"))
    repeated = firms.set_axis(firms.index // 2)
    with refused("index of weights .* ambiguous"):
        each_way.model(repeated, weights=repeated.w[::-1])


def test_a_column_passed_as_values_is_not_in_the_dot(firms):
    frame = firms[["y", "x1", "w", "firm"]]
    assert er.ols("y ~ .", frame, weights=frame.w, cluster=frame.firm).exog_names[1:] == ["x1"]
    assert er.ols("y ~ . - firm", frame, weights=1 / frame.w).exog_names[1:] == ["x1", "w"]


def test_weights_and_clusters(each_way, firms):
    zeroed = firms.assign(w=firms.w.mask(firms.index < 5, 0) * 100)
    got = each_way.fit(zeroed, weights="w")
    assert_same(got, each_way.fit(firms[5:], weights="w"), tests=True)
    assert "Dropped 5 rows with zero weight" in prose(got)
    with refused("'w' are negative on 5 rows"):
        each_way.model(zeroed.assign(w=zeroed.w - 1), weights="w")
    with refused("'firm' has a single value"):
        each_way.model(firms.assign(firm=1), cluster="firm")


def test_predict_has_a_value_for_every_row(each_way, firms):
    result = each_way.fit(firms, absorb=("firm",))
    new = with_gaps(firms, "x1", "firm").drop(columns="y")[::-1]
    expected = result.fittedvalues.mask(firms.index < 6)[::-1]
    assert_series_equal(result.predict(new), expected, check_names=False)
    assert_allclose(result.predict(new.iloc[0]), expected.iloc[0])
    assert result.predict(new[:0]).empty
    with refused("firm has a level that the fit never saw: 99"):
        result.predict(firms.assign(firm=99))
    assert result.predict(firms.assign(firm=99), unseen="nan").isna().all()
    with refused("no column 'x1'"):
        result.predict(firms.drop(columns="x1"))


def test_durations_that_would_merge_as_labels_are_refused(firms):
    close = firms.assign(firm=pd.Timedelta(days=200) + pd.to_timedelta(firms.firm, unit="ns"))
    with pytest.raises(er.EconregError, match="too close to tell apart"):
        er.ols("y ~ x1 | firm", close)
