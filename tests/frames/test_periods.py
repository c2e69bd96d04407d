"""Times are put in order, and HAC counts its lags in periods."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import econreg as er

N, LAGS = 60, 3
T = np.arange(N)
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(N, 2)).cumsum(axis=0), columns=["y", "x"]).assign(period=T)
KEPT = (T % 7 != 3) & (T % 13 > 1)
MONTHS, QUARTERS = (pd.period_range("1990", periods=N, freq=freq) for freq in "MQ")
TIMES = {
    "integers": T - 20,
    "fifth years": 1700 + 5 * T,
    "quarters as floats": 1990 + T / 4,
    "months as float32": (1990 + T / 12).astype("float32"),
    "months to two decimals": (1990 + T / 12).round(2),
    "1990.1": 1990 + T // 4 + (T % 4 + 1) / 10,
    "199001": MONTHS.strftime("%Y%m").astype(int),
    "19901": QUARTERS.strftime("%Y%q").astype(int),
    "19900131": MONTHS.strftime("%Y%m%d").astype(int),
    "months in days": (MONTHS.to_timestamp() - pd.Timestamp("1960")).days,
    "durations": pd.to_timedelta(T, unit="h"),
    **{
        f"dates {freq}": pd.date_range("1990", periods=N, freq=freq)
        for freq in ("D", "B", "W", "2W", "28D", "MS", "ME", "BME", "QE", "YE", "h", "15min")
    },
    **{
        f"local {freq}": pd.date_range("1990-03-05", periods=N, freq=freq, tz="Europe/London")
        for freq in ("D", "B", "MS")
    },
    **{f"periods {freq}": pd.period_range("1990", periods=N, freq=freq) for freq in "YQMWDh"},
    **{form: QUARTERS.strftime(form) for form in ("Q%q%Y", "%Yq%q", "Q%q %Y", "%qQ%Y", "%Y-Q%q")},
    **{form: MONTHS.strftime(form) for form in ("%Y-%m", "%b %Y", "%m/%Y", "%Y%m", "%Y-%m-%d")},
    **{form: QUARTERS.strftime(form) for form in ("%q/%Y", "%q.%Y", "%Y.%q")},
    "01.1990": MONTHS.strftime("%m.%Y"),
    "text that counts": (T + 360).astype(str),
    "1990m1": [f"{month.year}m{month.month}" for month in MONTHS],
    "1990/91": [f"{1990 + t}/{(91 + t) % 100:02}" for t in T],
    "wave 10": [f"wave {t}" for t in T],
    "sorted categories": pd.Categorical(QUARTERS.strftime("Q%q%Y"), ordered=True),
    "declared categories": pd.Categorical.from_codes(T, ["z" * (N - t) for t in T]),
}


def newey_west(frame, periods):
    """The definition: every pair of rows, with Bartlett's weight for their distance."""
    fit = smf.ols("y ~ x", frame).fit()
    x, t = fit.model.exog, np.asarray(periods)
    scores = (x * fit.resid.to_numpy()[:, None]) @ np.linalg.inv(x.T @ x)
    weights = np.clip(1 - abs(t[:, None] - t) / (LAGS + 1), 0, None)
    return np.sqrt(np.diag(scores.T @ weights @ scores))


def hac(frame):
    return er.ols("y ~ x", frame, time="t").fit(cov_type="HAC", cov_kwds={"maxlags": LAGS})


@pytest.mark.parametrize("name", TIMES)
def test_lags_are_counted_in_periods(name):
    frame = DATA.assign(t=TIMES[name]).sample(frac=1, random_state=0)
    assert hac(frame)._layout.calendar == ()
    frame = frame[KEPT[frame.period]]
    assert_allclose(hac(frame).bse, newey_west(frame, frame.period))


def test_dropped_rows_leave_gaps_and_show_the_step():
    frame = DATA.assign(t=T, y=DATA.y.mask(T % 2 == 1))
    expected = newey_west(frame, T[::2])
    assert_allclose(hac(frame).bse, expected)
    assert_allclose(hac(dd.from_pandas(frame, npartitions=3)).bse, expected)
    assert "No row is in 29 of the 59 periods that t spans." in hac(frame)._layout.notes


def test_a_panel_with_gaps_and_its_file(tmp_path):
    frame = DATA.assign(t=T // 3)[T // 3 % 5 < 3]
    fit = hac(frame)
    assert_allclose(fit.bse, newey_west(frame, frame.t))
    fit.save(tmp_path / "fit.json", data=True)
    loaded = er.load(tmp_path / "fit.json")
    assert_allclose(loaded.t_test("x + Intercept = 0").sd, fit.t_test("x + Intercept = 0").sd)


def test_times_without_a_spacing_follow_one_another():
    fit = hac(DATA.assign(t=RNG.uniform(1, 2, N).cumsum()))
    assert_allclose(fit.bse, newey_west(DATA, T))
    assert "not evenly spaced" in fit._layout.notes[0]


def test_categories_against_the_order_of_their_numbers_must_be_ordered():
    labels = [f"week {(t + 30) % N}" for t in T]
    with pytest.raises(er.EconregError, match="ordered=True"):
        hac(DATA.assign(t=pd.Categorical(labels, labels)))
    fit = hac(DATA.assign(t=pd.Categorical(labels, labels, ordered=True)))
    assert_allclose(fit.bse, newey_west(DATA, T))


@pytest.mark.parametrize("form", ["Q%q%y", "%m%Y", "%d/%m/%Y", "%Y-%d-%m", "%b-%y"])
def test_text_whose_order_is_not_certain(form):
    with pytest.raises(er.EconregError, match="does not sort by date"):
        hac(DATA.assign(t=QUARTERS.strftime(form)))


@pytest.mark.parametrize("form", ["%m%y", "%y%m", "%m.%y", "%y.%m"])
def test_text_with_a_short_year_is_not_a_number(form):
    months = pd.period_range("1998", periods=N, freq="M")
    with pytest.raises(er.EconregError, match="does not sort by date"):
        hac(DATA.assign(t=months.strftime(form)))
