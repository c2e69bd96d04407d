"""Real frames give the right rows or a refusal, in the fit and in prediction."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from designs import build, coded

from econreg import EconregError

pytestmark = pytest.mark.filterwarnings("error")
N = 40


@pytest.fixture
def data():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({name: rng.normal(size=N) for name in "yab"})
    rows = np.arange(N)
    return frame.assign(
        v=rows % 13, flag=rows % 3 == 0, g=np.array(list("pqrs"))[rows % 4], w=1.0 + rows
    )


def gap(series, row=2):
    return series.mask(np.arange(len(series)) == row)


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        *[("v", each) for each in ("Int64", "Int8", "UInt8", "float32", "int64[pyarrow]", object)],
        *[("a", each) for each in ("Float64", "double[pyarrow]", object, "Sparse[float]")],
        *[("flag", each) for each in ("boolean", "bool[pyarrow]", object)],
        *[("g", each) for each in ("string", "string[pyarrow]", "category", object)],
        ("g", pd.ArrowDtype(pa.string())),
    ],
)
def test_every_dtype_is_like_the_plain_one(data, name, dtype):
    formula = "y ~ a + I(v**2) + I(v * v) + flag + g"
    plain = build(formula, data.drop(index=2))
    column = gap(data[name]).astype(dtype) if name == "a" else gap(data[name].astype(dtype))
    other = data.assign(**{name: column})
    design = build(formula, other)
    assert design.layout.names == plain.layout.names
    np.testing.assert_array_equal(design.rows.block.x, plain.rows.block.x)
    pd.testing.assert_frame_equal(
        coded(plain, other), coded(plain, data.drop(index=2)).reindex(data.index)
    )


def test_small_types_are_computed_in_float64(data):
    small = data.assign(v=data.v.astype("int8"), a=data.a.astype("float32"))
    design = build("flag ~ I(v**2) + I(v * v) + v:a + I(a / 3) + C(v)", small)
    x, a = coded(design, small), small.a.astype(float)
    assert x.loc[12, "I(v ** 2)"] == x.loc[12, "I(v * v)"] == 144
    assert x.loc[12, "C(v)[T.12]"] == 1
    np.testing.assert_array_equal(x[["v:a", "I(a / 3)"]], np.c_[data.v * a, a / 3])
    np.testing.assert_array_equal(design.rows.block.y, data.flag.astype(float))


def test_decimals(data):
    exact = data.assign(a=[None, *map(Decimal, data.a[1:])])
    np.testing.assert_array_equal(build("y ~ a", exact).rows.block.x[:, 0], data.a[1:])


@pytest.mark.parametrize(
    "convert", [pl.from_pandas, pa.Table.from_pandas, lambda f: f.to_dict("list")]
)
def test_other_tables(data, convert):
    data = data.assign(a=gap(data.a), g=gap(data.g, 5))
    plain, design = build("y ~ .", data), build("y ~ .", convert(data))
    assert design.layout == plain.layout
    pd.testing.assert_frame_equal(coded(design, convert(data)), coded(plain, data))


@pytest.mark.parametrize(
    "thing", [None, "file.csv", np.ones((3, 2)), {"y": [1], "a": [1, 2]}, pl.LazyFrame()]
)
def test_what_is_not_a_table(thing):
    with pytest.raises(EconregError, match=r"^data"):
        build("y ~ a", thing)


def test_one_mask_comes_before_the_transforms(data):
    formula = "y ~ center(a) + standardize(b) + bs(a, df=4) + I(v > 1) | g"
    options = {"weights": "w", "cluster": "c", "time": "t"}
    holes = data.assign(c=data.v, t=np.arange(N))
    for row, name in enumerate(["y", "a", "b", "v", "g", "w", "c", "t"]):
        holes[name] = gap(holes[name], row)
    holes.index = [f"r{row // 2}" for row in range(N)]
    before = holes.copy()
    design, clean = build(formula, holes, **options), build(formula, holes[8:], **options)
    np.testing.assert_array_equal(design.rows.block.x, clean.rows.block.x)
    np.testing.assert_array_equal(design.rows.positions, np.arange(8, N))
    assert design.rows.index.equals(holes.index[8:])
    assert (design.layout.nobs, design.layout.n_given) == (N - 8, N)
    assert design.layout.notes[0].startswith("Dropped 8 rows with missing values in a (1), b (1)")
    pd.testing.assert_frame_equal(holes, before)
    with pytest.raises(EconregError, match=r"missing values in a \(1\)"):
        build(formula, holes, missing="raise")
    with pytest.raises(EconregError, match="Did you mean 'indicator'"):
        build(formula, holes, missing="indicators")


def test_indicator_fills_only_the_controls(data):
    holes = data.assign(a=gap(data.a, 0), g=gap(data.g, 1), b=gap(data.b, 2), v=gap(data.v, 3))
    design = build("y ~ a + g + C(v) + w", holes, treatment="b", keep="w", missing="indicator")
    x = coded(design, holes)
    assert design.layout.nobs == N - 1
    assert x.loc[0, "a"] == pytest.approx(holes.a.drop(2).mean())
    for name, row in (("missing(a)", 0), ("g[T.(missing)]", 1), ("C(v)[T.(missing)]", 3)):
        assert list(x.index[x[name] == 1]) == [row]
    assert [design.layout.names[j] for j in design.layout.keep] == ["w"]
    assert design.layout.filled == {"a": 1, "g": 1, "v": 1}
    np.testing.assert_array_equal(x.dropna(), design.rows.block.x)
    one = coded(design, {"a": None, "g": None, "v": None, "w": 1.0, "b": 1.0}).iloc[0]
    assert one["missing(a)"] == one["g[T.(missing)]"] == 1
    assert one["a"] == pytest.approx(holes.a.drop(2).mean())
    with pytest.raises(EconregError, match="'a' is missing on every row"):
        build("y ~ a", data.assign(a=np.nan), missing="indicator")


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ np.log(v)", r"np.log\(v\) is infinite or undefined .* on 4 rows"),
        ("y ~ np.sqrt(w - 3)", "on 2 rows"),
        ("y ~ center(np.log(v))", r"center\(np.log\(v\)\) is .* on 4 rows"),
        ("np.log(v) ~ a", r"np.log\(v\) is .* on 4 rows"),
        ("y ~ a + b + w + huge + bad", "bad is .* on 1 row"),
        ("y ~ huge:I(huge + 1)", "on 40 rows"),
        ("y ~ a | bad", "bad is .* on 1 row"),
    ],
)
def test_infinite_values(data, formula, message):
    with pytest.raises(EconregError, match=message):
        build(formula, data.assign(huge=1e307, bad=[np.inf, *range(N - 1)]))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["1,5", "2,5"], "numbers as text"),
        (["12%", "7%"], "numbers as text"),
        ([1.5, "."], r"numbers as text.*beside '\.'"),
        (["$1,200", "$900"], "numbers as text"),
        (["2020-01-31", "2021-03-01"], "dates as text"),
        (pd.to_datetime(["2020-01-31", "2021-03-01"]), "holds dates"),
        (pd.to_datetime(["2020-01-31", "2021-03-01"], utc=True), "holds dates"),
        (pd.to_datetime(["2020-01-31", "2021-03-01"]).date, "holds dates"),
        (pd.to_datetime(["2020-01-31", "2021-03-01"]).astype("timestamp[s][pyarrow]"), "dates"),
        (pd.period_range("2020Q1", periods=2, freq="Q"), "holds dates"),
    ],
)
def test_numbers_as_text_and_dates_need_c(data, values, message):
    data = data.assign(t=pd.Series(values).iloc[np.arange(N) % 2].array)
    with pytest.raises(EconregError, match=message):
        build("y ~ t", data)
    design = build("y ~ C(t)", data)
    assert coded(design, data[:2]).sum().tolist() == [1]


def test_unused_levels_have_no_column(data):
    levels = pd.Categorical(data.g, categories=["none", "s", "r", "q", "p"])
    design = build("y ~ g", data.assign(g=levels, y=data.y.mask(data.g == "s")))
    assert design.layout.names == ("g[T.q]", "g[T.p]")
    assert "Base level: g = r." in design.layout.notes


def test_two_columns_of_one_name(data):
    twice = pd.concat([data, data.a], axis=1)
    for formula in ("y ~ a", "y ~ .", "y ~ np.exp(a)"):
        with pytest.raises(EconregError, match="more than one column named 'a'"):
            build(formula, twice)
    assert build("y ~ b", twice).layout.names == ("b",)


def test_series_are_aligned_by_index(data):
    mixed = data.sample(frac=1, random_state=0)
    block = build(
        "y ~ a", data, weights=mixed.w, cluster=mixed[["g", "v"]], time=mixed.w
    ).rows.block
    np.testing.assert_array_equal(block.weights, data.w)
    np.testing.assert_array_equal(block.clusters, [np.arange(N) % 4, data.v])
    np.testing.assert_array_equal(block.time, np.arange(N))
    with pytest.raises(EconregError, match="ambiguous"):
        build("y ~ a", data.set_index("v"), weights=mixed.set_index("v").w)


def test_zero_weights_drop_rows(data):
    design = build("y ~ g", data, weights=(data.g != "p").to_numpy())
    assert design.layout.names == ("g[T.r]", "g[T.s]")
    assert "Dropped 10 rows with zero weight." in design.layout.notes


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": "a"}, "negative on"),
        ({"weights": "g"}, "must hold numbers"),
        ({"weights": "flags"}, "weights: .*Did you mean 'flag'"),
        ({"weights": np.ones(3)}, "weights has 3 rows"),
        ({"weights": pd.Series(np.ones(3))}, "lacks 37"),
        ({"weights": 2.0}, "a value for each row"),
        ({"weights": np.zeros(N)}, "No rows are left"),
        ({"cluster": ["g", "v", "w"]}, "one or two columns"),
        ({"cluster": pd.Series(["x"] * N, name="state")}, "'state' has a single value"),
        ({"time": [f"{k}/1/2020" for k in range(N)]}, "does not sort by date"),
        ({"keep": np.ones(N)}, "keep must be text"),
    ],
)
def test_bad_arguments(data, options, message):
    with pytest.raises(EconregError, match=message):
        build("y ~ a", data, **options)


def test_no_rows(data):
    with pytest.raises(EconregError, match="no rows"):
        build("y ~ a", data[:0])
    with pytest.raises(EconregError, match=r"No rows are left of 40.*a \(40\)"):
        build("y ~ a", data.assign(a=None))


@pytest.mark.parametrize(
    "labels", [[5, -3, 9], [10**15, -(10**15), 10**16], [0.5, 0.25, 2.0], list("bac")]
)
def test_codes_follow_the_sorted_labels(data, labels):
    rows = np.arange(N) % 3
    block = build("y ~ a | f", data.assign(f=np.array(labels)[rows]), cluster="f").rows.block
    np.testing.assert_array_equal(block.effects[0], np.array([1, 0, 2])[rows])
    assert block.effects[0].dtype == np.intp
    assert block.clusters[0] is block.effects[0]


def test_time_follows_dates_and_declared_orders(data):
    dates = pd.Timestamp("2020-01-01") + pd.to_timedelta(np.arange(N)[::-1] * 5, unit="h")
    np.testing.assert_array_equal(
        build("y ~ a", data, time=dates).rows.block.time, np.arange(N)[::-1]
    )
    seasons = pd.Categorical(data.g, categories=list("srqp"), ordered=True)
    np.testing.assert_array_equal(
        build("y ~ a", data, time=seasons).rows.block.time, 3 - np.arange(N) % 4
    )


def test_prediction_has_a_value_for_every_row(data):
    design = build("y ~ center(a) + g", data)
    new = data.loc[[5, 5, 6], ["g", "a"]].assign(a=[data.a[5], np.nan, data.a[6]])
    x = coded(design, new)
    assert list(x.index) == [5, 5, 6]
    np.testing.assert_array_equal(x.iloc[[0, 2]], design.rows.block.x[5:7])
    assert x.iloc[1].isna().all()
    assert coded(design, new[:0]).shape == (0, 4)


def test_prediction_refuses_what_it_cannot_code(data):
    design = build("y ~ bs(w, df=3) + a + g | v", data)
    for change, message in [
        ({"g": "z"}, "g has a level that the fit never saw: 'z'"),
        ({"v": 99}, "v has a level that the fit never saw: 99"),
        ({"a": "1.5"}, "'a' must hold numbers"),
        ({"a": np.inf}, "a is infinite"),
        ({"w": 99.0}, r"bs\(w, df=3\).*outside"),
    ]:
        with pytest.raises(EconregError, match=message):
            coded(design, data.assign(**change))
    with pytest.raises(EconregError, match="no column 'a'"):
        coded(design, data.drop(columns="a"))
    new = data[:3].assign(g=["z", "q", "r"], v=[0.0, 99.0, 2.0])
    effect = design.coder.apply(new, lambda _, codes: codes[0], unseen="nan")
    np.testing.assert_array_equal(effect, [np.nan, np.nan, 2])


@pytest.mark.parametrize("order", ["C", "F"])
def test_runs_of_columns_with_gaps(order):
    values = np.asarray(np.random.default_rng(2).normal(size=(300, 9)), order=order)
    values[7, 4] = np.nan
    frame = pd.DataFrame(values, columns=["y", *"abcdefgh"], copy=False)
    np.testing.assert_array_equal(
        build("y ~ .", frame).rows.block.x, np.delete(values, 7, 0)[:, 1:]
    )


def test_a_large_block_of_the_frame_is_not_copied():
    values = np.asfortranarray(np.random.default_rng(3).normal(size=(30_000, 40)))
    frame = pd.DataFrame(values, columns=[f"x{j}" for j in range(40)], copy=False)
    assert np.shares_memory(build("x0 ~ .", frame).rows.block.x, values)
    frame["y"] = 1.0
    x = build("y ~ .", frame).rows.block.x
    np.testing.assert_array_equal(x, values)
    # pandas 2 copies when it slices a frame of several blocks.
    assert np.shares_memory(x, values) or pd.__version__.startswith("2")


def test_ways_to_give_two_clusters(data):
    for cluster in ("g + v", ["g", "v"], ["g", data.v], [data.g, data.v], data[["g", "v"]]):
        assert build("y ~ a", data, cluster=cluster).layout.clusters == {"g": 4, "v": 13}
    with pytest.raises(EconregError, match="reset_index"):
        build("y ~ a", data.set_index("g"), cluster="g")
