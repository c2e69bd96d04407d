"""The shortcuts for large samples, forced on small ones: none may move an interval by 0.5%."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import econreg as er
from econreg.inference.jackknife import correction, leverage


def observe(unit, level, treated=None):
    """A staggered policy ``d``, a skewed ``x``, and errors that each cell has in common."""
    rng, n, shape = np.random.default_rng(0), len(unit), (unit.max() + 1, level.max() + 1)
    start = rng.integers(1, 2 * shape[1], shape[0])[unit]
    d = level >= start if treated is None else (unit < treated) & (level >= shape[1] // 2)
    x = np.exp(rng.standard_normal(n))
    y = rng.standard_normal(shape)[unit, level] * (1 + d) + rng.standard_normal(n) * np.sqrt(x)
    columns = {"unit": unit, "level": level, "d": 1.0 * d, "x": x, "y": y}
    return pd.DataFrame(columns).assign(w=rng.uniform(0.5, 2, n))


def survey(n, units, skew, treated=None):
    """People in places of unequal size, over eight years."""
    rng, size = np.random.default_rng(1), np.arange(1.0, units + 1) ** -skew
    return observe(rng.choice(units, n, p=size / size.sum()), rng.integers(8, size=n), treated)


def careers(workers, firms, years):
    """Workers who spend most years in one firm."""
    rng, worker = np.random.default_rng(2), np.repeat(np.arange(workers), years)
    home, away = rng.integers(firms, size=workers)[worker], rng.integers(firms, size=len(worker))
    frame = observe(worker, np.where(rng.random(len(worker)) < 0.3, away, home))
    return frame.assign(d=rng.standard_normal(len(worker)))


def reach(model, cov_type=None, joint=False):
    """Half the width of each interval; with ``joint``, also the radius of two slopes' region."""
    fit = model.fit(cov_type=cov_type)
    widths = list(fit.conf_int()[1] - fit.params)
    if joint:
        test = fit.f_test("d = 0, x = 0")
        widths.append(np.sqrt(stats.f.isf(0.05, 2, test.df_denom) / test.fvalue))
    return widths


def assert_close_but_approximate(approximate, exact):
    assert_allclose(approximate, exact, rtol=0.005)
    assert not np.allclose(approximate, exact, rtol=1e-11, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("frame", "effects", "cluster"),
    [
        (survey(5000, 250, 0), "unit + level", "unit"),
        (survey(5000, 250, 1), "unit + level", "unit"),
        (survey(5000, 250, 1), "level", "unit"),
        (survey(6000, 3000, 0), "unit + level", "unit"),
        (survey(6000, 1000, 0, treated=3), "unit + level", "unit"),
        (survey(6000, 600, 0), "unit + level", None),
        (careers(3000, 12, 2), "unit + level", None),
    ],
    ids=["equal", "one is a sixth", "none nested", "pairs", "few treated", "rows", "two periods"],
)
def test_slight_effects_are_left_out(frame, effects, cluster, monkeypatch):
    model = er.ols(f"y ~ d + x | {effects}", frame, weights="w", cluster=cluster)
    kinds = ("jackknife", "CR2" if cluster else "HC2")
    exact = [reach(model, kind) for kind in kinds]
    monkeypatch.setattr(leverage, "LARGE", 0)
    assert_close_but_approximate([reach(model, kind) for kind in kinds], exact)


@pytest.mark.parametrize(("units", "skew"), [(50, 0), (300, 1), (5000, 0)])
def test_one_treated_state_in_a_large_survey(units, skew):
    frame = survey(60_000, units, skew, treated=1)
    fit = er.ols("y ~ d + x | unit + level", frame, cluster="unit").fit()
    assert fit.bse.isna().tolist() == [True, False]


@pytest.mark.parametrize("effects", ["", " | unit", " | unit + level"])
@pytest.mark.parametrize("skew", [0, 0.8])
def test_light_clusters_are_not_rotated(skew, effects, monkeypatch):
    model = er.ols("y ~ d + x" + effects, survey(12_000, 4000, skew), cluster="unit")
    exact = reach(model, joint=True)
    monkeypatch.setattr(leverage, "LARGE", 0)
    assert_close_but_approximate(reach(model, joint=True), exact)


@pytest.mark.parametrize("effects", ["", " | unit", " | unit + level"])
@pytest.mark.parametrize("n", [300, 5000])
def test_degrees_of_freedom_from_their_bound(n, effects, monkeypatch):
    frame = survey(n, n // 10, 0).assign(z=np.sin(np.arange(n)))
    model = er.ols("y ~ d + z + x" + effects, frame)
    exact = reach(model, joint=True)
    monkeypatch.setattr(correction, "CHEAP", 0)
    assert_close_but_approximate(reach(model, joint=True), exact)


@pytest.mark.parametrize("cov_type", ["jackknife", "CR2"])
def test_a_few_heavy_clusters_among_light_ones(cov_type, monkeypatch):
    """A dummy for one row has a leverage of 1, and one for five clusters rests on those alone."""
    frame = survey(8000, 2500, 0)
    frame = frame.assign(one=1.0 * (frame.index == 7), rare=1.0 * (frame.unit < 5))
    model = er.ols("y ~ d + x + one + rare", frame, cluster="unit")
    exact = reach(model, cov_type)
    monkeypatch.setattr(leverage, "LARGE", 0)
    assert_close_but_approximate(reach(model, cov_type), exact)
    assert np.isnan(exact[3]) and np.isfinite(np.delete(exact, 3)).all()


@pytest.mark.parametrize("cluster", [None, "unit"])
def test_coefficients_and_other_contrasts_get_the_same_inference(cluster, monkeypatch):
    """The first pass serves the coefficients. Multiples of them must take the other way."""
    monkeypatch.setattr(leverage, "LARGE", 0)
    fit = er.ols("y ~ d + x", survey(8000, 2500, 0.8), cluster=cluster).fit()
    assert_allclose(fit.t_test(3 * np.eye(3)).conf_int(), 3 * fit.conf_int(), rtol=1e-10)


@pytest.mark.parametrize(("cluster", "units"), [(None, 50), ("unit", 12), ("unit", 3000)])
def test_predictions_for_every_row(cluster, units, monkeypatch):
    """Those for the ten rare rows have too few degrees of freedom for a bound to serve."""
    frame = survey(6000, units, 0).assign(rare=1.0 * (np.arange(6000) < 10))
    fit, rows = er.ols("y ~ d + x + rare", frame, cluster=cluster).fit(), [0, 1, 500, 501]
    exact = fit.t_test(frame.assign(one=1.0).loc[rows, ["one", "d", "x", "rare"]].to_numpy())
    for cheap, tolerance in (1e12, 1e-9), (0, 0.005):
        monkeypatch.setattr(correction, "CHEAP", cheap)
        widths = np.diff(fit.get_prediction(frame.iloc[:600]).conf_int()[rows])
        assert_allclose(widths, np.diff(exact.conf_int()), rtol=tolerance)
