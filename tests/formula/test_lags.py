"""lag, lead and diff, against columns that are made by merging a frame with itself."""

import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import econreg as er

PANEL = ("id", "t")


@pytest.fixture
def data():
    """Shuffled rows with a repeated index, holes, gaps, and a period that no unit has."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.repeat(np.arange(30), 14), "t": np.tile(np.arange(14), 30)})
    n = len(frame)
    frame = frame.assign(
        y=rng.normal(size=n), x=rng.lognormal(size=n), z=rng.normal(size=n), on=rng.random(n) < 0.5,
        g=rng.choice(list("abc"), n), k=rng.integers(3, size=n),
    )  # fmt: skip
    frame.loc[rng.random(n) < 0.05, "x"] = np.nan
    frame.loc[rng.random(n) < 0.05, "y"] = np.nan
    frame = frame[frame.t != 6].sample(frac=0.9, random_state=0)
    return frame.set_axis(np.arange(len(frame)) // 2)


def back(data, values, k=1):
    then = data[["id"]].assign(t=data.t + k, value=values)
    return data[["id", "t"]].merge(then, how="left").value.set_axis(data.index)


def change(data, values, k=1):
    return values - back(data, values, k)


TERMS = {
    "lag(x)": lambda d: back(d, d.x),
    "lag(y, k=2)": lambda d: back(d, d.y, 2),
    "lead(x, 3)": lambda d: back(d, d.x, -3),
    "lag(x, -1)": lambda d: back(d, d.x, -1),
    "diff(x, 2)": lambda d: change(d, d.x, 2),
    "diff(diff(x))": lambda d: change(d, change(d, d.x)),
    "lag(diff(np.log(x)), 2)": lambda d: back(d, change(d, np.log(d.x)), 2),
    "np.log(lag(x))": lambda d: np.log(back(d, d.x)),
    "lag(x.fillna(0))": lambda d: back(d, d.x.fillna(0)),
    "lag(x).fillna(0)": lambda d: back(d, d.x).fillna(0),
    "lag(x > 1)": lambda d: back(d, (d.x > 1) * d.x**0 + 0 * d.x),
    "diff(np.where(x > 1, 2, 0))": lambda d: change(d, 2 * (d.x > 1) + 0 * d.x),
    "I(lag(k) > 1)": lambda d: (back(d, d.k) > 1) + 0 * back(d, d.k),
    "lag(on)": lambda d: back(d, d.on * 1.0),
    "diff(on)": lambda d: change(d, d.on * 1.0),
    "I(diff(k) ** 2)": lambda d: change(d, d.k) ** 2,
    "lag(x):z": lambda d: back(d, d.x) * d.z,
    "lag(x - x.mean())": lambda d: back(d, d.x - d.x.mean()),
    "lag(g)": lambda d: back(d, d.g),
    "C(lag(k))": lambda d: back(d, d.k).astype("category"),
    "lag(C(g, Treatment('a')), 2)": lambda d: back(d, d.g, 2),
}


@pytest.mark.parametrize("term", TERMS)
def test_a_term_is_the_merged_column(data, term, tmp_path):
    made = data.assign(made=TERMS[term](data)).reset_index(drop=True)
    want = smf.ols("y ~ made", made).fit()
    fit = er.ols(f"y ~ {term}", data, panel=PANEL).fit()
    assert fit.nobs == want.nobs
    assert_allclose(fit.params, want.params)
    fit.save(tmp_path / "fit.json")
    assert json.loads((tmp_path / "fit.json").read_text())["version"] == 2
    for each in (fit, er.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
        assert_allclose(each.predict(data[::-1])[::-1], want.predict(made))


def test_a_lag_reaches_outside_the_subset_and_other_terms_do_not(data):
    late = (data.t > 7) & (data.z > -1)
    formula = "y ~ {} + I(z - z.mean()) + x.rank()"
    fit = er.ols(formula.format("lag(x)"), data, panel=PANEL, subset=late).fit()
    want = smf.ols(formula.format("before"), data.assign(before=back(data, data.x))[late]).fit()
    assert_allclose(fit.params, want.params)


def test_transforms_learn_from_the_rows_used(data):
    made = data.assign(before=back(data, data.x))
    fit = er.ols("y ~ bs(lag(x), df=4) + diff(center(z))", data, panel=PANEL).fit()
    want = er.ols("y ~ bs(before, df=4) + dz", made.assign(dz=change(data, data.z))).fit()
    assert_allclose(fit.params, want.params)


def test_every_role_takes_them(data):
    data = data.assign(y=data.y.fillna(0))
    made = data.assign(dy=change(data, data.y), y2=back(data, data.y, 2), x1=back(data, data.x))
    made = made.assign(dy1=back(data, made.dy), z1=back(data, data.z), g1=back(data, data.g))
    got = er.iv_lasso(
        "diff(y) ~ lag(x) | lag(g)", data, treatment="lag(diff(y))", instruments="lag(y, 2)",
        keep="lag(z) + lag(y, 2)", panel=PANEL,
    ).fit()  # fmt: skip
    want = er.iv_lasso(
        "dy ~ x1 | g1", made, treatment="dy1", instruments="y2", keep="z1 + y2", cluster="id",
        time="t",
    ).fit()  # fmt: skip
    assert_allclose(got.conf_int(), want.conf_int())


def test_only_a_control_that_reads_the_treatments_own_period_is_built_from_it(data):
    assert er.double_lasso("y ~ lag(z) + x", data, treatment="z", panel=PANEL).nobs
    assert er.double_lasso("y ~ z + x", data, treatment="lag(z)", panel=PANEL).nobs
    for control, treatment in [("diff(z)", "z"), ("I(lag(z) ** 2)", "lag(z, 1)")]:
        with pytest.raises(er.EconregError, match="built from a treatment"):
            er.double_lasso(f"y ~ {control} + x", data, treatment=treatment, panel=PANEL)


QUARTERS = pd.period_range("1999Q3", periods=14, freq="Q")
CALENDARS = {
    "biennial": 1990 + 2 * np.arange(14),
    "floats": 1990 + np.arange(14) / 12,
    "coded months": pd.period_range("1999-07", periods=14, freq="M").strftime("%Y%m").astype(int),
    "month ends": pd.date_range("1999-07-31", periods=14, freq="ME"),
    "working days": pd.bdate_range("1999-07-01", periods=14),
    "periods": QUARTERS,
    "text": QUARTERS.strftime("Q%q %Y"),
    "categories": pd.Categorical(list("nmlkjihgfedcba"), list("nmlkjihgfedcba"), ordered=True),
}


@pytest.mark.parametrize("calendar", CALENDARS)
def test_any_calendar_gives_the_same_lags(data, calendar, tmp_path):
    dated = data.assign(t=CALENDARS[calendar][data.t.to_numpy()])
    early, new = (data.t < 11).to_numpy(), data.t.isin([9, 11, 13]).to_numpy()
    want = er.ols("y ~ lag(x, 2)", data[early], panel=PANEL).fit()
    er.ols("y ~ lag(x, 2)", dated[early], panel=PANEL).fit().save(tmp_path / "fit.json")
    fit = er.load(tmp_path / "fit.json")
    assert_allclose(fit.params, want.params)
    # The new rows are two periods apart, and must not be taken for neighbours.
    predicted = fit.params.iloc[0] + fit.params.iloc[1] * back(data, data.x, 2).where(data.t > 10)
    assert_allclose(fit.predict(dated[new]), predicted[new])


def test_one_series_goes_by_time(data):
    one = data[data.id == 3]
    fit = er.ols("y ~ lag(z)", one, time="t").fit()
    assert_allclose(fit.params, er.ols("y ~ z1", one.assign(z1=back(one, one.z))).fit().params)


def test_the_users_own_names_come_first(data):
    def lag(values):
        return values**2

    diff = 2
    fit = er.ols("y ~ lag(z) + diff(x, diff) + lead", data.assign(lead=data.k), panel=PANEL).fit()
    want = er.ols("y ~ I(z**2) + dx + k", data.assign(dx=change(data, data.x, diff))).fit()
    assert_allclose(fit.params, want.params)
    assert er.ols("y ~ lag(z)", data).nobs == data.y.count()


@pytest.mark.parametrize(
    ("term", "options", "message"),
    [
        ("lag(x)", {}, r"Give panel=\(unit, period\)"),
        ("lag(x)", {"time": "t"}, "one row for each period, but t = 0 has"),
        ("lag(x, [1, 2])", {"panel": PANEL}, "one whole number"),
        ("lag(x, 1, id)", {"panel": PANEL}, "a term and a number of periods"),
        ("lag(bs(x, df=4))", {"panel": PANEL}, "Put lag inside"),
        ("lag(x, 20)", {"panel": PANEL}, "No rows are left.*t 0 to 1 is one period"),
        ("lag(x)", {"panel": ("id", "z")}, "not evenly spaced"),
    ],
)
def test_refusals(data, term, options, message):
    with pytest.raises(er.EconregError, match=message):
        er.ols(f"y ~ {term}", data, **options)


def test_new_data_must_be_placed_as_the_fit_was(data):
    fit = er.ols("y ~ lag(x)", data.assign(t=2 * data.t), panel=PANEL).fit()
    for new, message in [
        (data, "does not fall on the fit's periods"),
        (data.drop(columns="id"), "no column 'id'"),
        (data.assign(t=0), "one row for each unit and period"),
        (dd.from_pandas(data, npartitions=2), r"lag\(x\) looks across rows"),
    ]:
        with pytest.raises(er.EconregError, match=message):
            fit.predict(new)


def test_dask_is_refused_by_name(data):
    frame = dd.from_pandas(data, npartitions=2)
    for formula, options, name in [
        ("y ~ lag(x)", {"time": "t"}, r"lag\(x\)"),
        ("y ~ x", {"panel": PANEL}, "panel="),
        ("y ~ x", {"subset": frame.x > 1}, "subset="),
    ]:
        with pytest.raises(er.EconregError, match=f"{name} needs the rows in memory"):
            er.ols(formula, frame, **options)
