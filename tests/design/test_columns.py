"""Columns that the design adds or drops: float32 rounding, empty cells, margins and fills."""

import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
import statsmodels.formula.api as smf
from designs import refused, reloaded, small_panel, with_holes
from every_model import coefficients, prose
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


@pytest.fixture
def holes(data):
    return with_holes(data)


@pytest.fixture
def ages(data):
    born = np.random.default_rng(1).uniform(1940, 1960, 12)[data.id]
    return data.assign(age=(data.year - born).astype("float32"))


@pytest.mark.parametrize("term", ["age", "I(age / 10)", "center(age)", "age.shift(0)"])
def test_float32_that_the_effects_span_is_dropped(ages, term):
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
def test_an_empty_cell_is_an_unseen_level(data, right):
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
def test_the_margins_of_a_treatment_are_kept(data, formula, treatment, margins):
    fit = er.double_lasso(formula, data, treatment=treatment).fit(cov_type="HC1")
    by_hand = er.double_lasso(formula, data, treatment=treatment, keep=margins).fit(cov_type="HC1")
    pd.testing.assert_series_equal(fit.params, by_hand.params)
    assert list(reloaded(fit)._layout.margins) == margins
    assert (f"Kept {', '.join(margins)} unpenalized" in prose(fit)) == bool(margins)
    assert not by_hand._layout.margins


@pytest.mark.parametrize(
    "margin", ["I(z > 0)", "np.exp(z)", "center(z)", "I(z - z.mean())", "z.shift(1)"]
)
def test_a_product_inside_I_has_margins_too(data, margin):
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


def test_kept_terms_and_terms_that_see_gaps_are_not_filled(holes):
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
