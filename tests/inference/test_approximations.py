"""The shortcuts for large samples, forced on small ones: none may move an interval by 0.5%."""

import numpy as np
import pandas as pd
import pytest
from inference.dense import Dense
from numpy.testing import assert_allclose
from scipy import stats

import econreg as er
from econreg.inference import jackknife, leverage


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


COUNTIES = survey(6000, 160, 0.3).assign(state_year=lambda f: f.unit % 8 * 8 + f.level)
DESIGNS = {
    "equal clusters": (survey(5000, 250, 0), "unit + level", "unit"),
    "one cluster is a sixth": (survey(5000, 250, 1), "unit + level", "unit"),
    "no nested effect": (survey(5000, 250, 1), "level", "unit"),
    "counties and state-years": (COUNTIES, "unit + state_year", "unit"),
    "slight effects": (survey(6000, 3000, 0), "unit + level", "unit"),
    "short panel": (survey(3000, 1000, 0), "unit + level", None),
    "slight effects, by row": (survey(6000, 600, 0), "unit + level", None),
    "workers and firms": (careers(800, 60, 4), "unit + level", None),
    "two periods": (careers(1500, 60, 2), "unit + level", None),
    "clustered workers": (careers(800, 60, 4), "unit + level", "unit"),
}


@pytest.mark.parametrize("design", DESIGNS)
def test_effects_that_are_not_written_out(design, monkeypatch):
    frame, effects, cluster = DESIGNS[design]
    model = er.ols(f"y ~ d + x | {effects}", frame, weights="w", cluster=cluster)
    kinds = ("jackknife", "CR2" if cluster else "HC2")
    exact = [reach(model, kind) for kind in kinds]
    monkeypatch.setattr(leverage, "MOST_LEVELS", 0)
    assert_close_but_approximate([reach(model, kind) for kind in kinds], exact)


def movers(years, places=1, workers=150, firms=40):
    """Careers in which a move lasts, with a place for each firm and a policy in the first three."""
    rng, firm = np.random.default_rng(3), np.empty((workers, years), int)
    firm[:, 0] = rng.integers(firms, size=workers)
    for year in range(1, years):
        moves = rng.random(workers) < 0.3
        firm[:, year] = np.where(moves, rng.integers(firms, size=workers), firm[:, year - 1])
    frame = observe(np.arange(workers).repeat(years), firm.ravel())
    frame = frame.assign(year=np.tile(np.arange(years), workers), place=frame.level % places)
    return frame.assign(d=1.0 * ((frame.place < 3) & (frame.year >= frame.unit % (years + 1))))


@pytest.fixture
def too_large(monkeypatch):
    """No effect can be written out."""
    monkeypatch.setattr(leverage, "MOST_LEVELS", 0)
    monkeypatch.setattr(leverage, "SWAPPED", 0)
    monkeypatch.setattr(leverage, "LINKED", 10)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(("years", "cluster"), [(3, "year"), (5, "year"), (4, "place")])
def test_few_clusters_beside_two_large_effects(years, cluster, weights, too_large):
    frame, effects = movers(years, 15), ("unit", "level", "year")
    model = er.ols("y ~ d + x | unit + level + year", frame, weights=weights, cluster=cluster)
    dense, fit = Dense(frame, ["d", "x"], effects, weights), model.fit()
    deleted = np.linalg.norm(dense.deletions(cluster), axis=0)
    assert_allclose(model.fit(cov_type="CR3").bse, deleted, rtol=1e-7)
    squares, scale, df = dense.moments(cluster)
    assert_allclose([fit.bse**2, fit.df_inference], [squares * scale, df], rtol=1e-7)
    test = fit.f_test("d = 0, x = 0")
    expected = dense.joint(np.eye(2), [cluster])
    assert_allclose([test.fvalue, test.df_denom, test.pvalue], expected, rtol=1e-7)


def test_no_regressor_is_left_beside_two_large_effects(too_large):
    fit = er.ols("y ~ year | unit + level + year", movers(3), cluster="year").fit()
    assert fit.bse.isna().all() and "year" in str(fit.summary())


@pytest.mark.parametrize("large", [0, 10**6])
def test_few_treated_among_many_clusters_beside_two_large_effects(large, request, monkeypatch):
    """Only the treated places are refitted, which mends most of the error."""
    frame = movers(4, 3, workers=1200, firms=500)
    frame = frame.assign(place=frame.place.where(frame.level < 30, frame.level))
    frame = frame.assign(d=frame.d * (frame.place < 3), x=np.log(frame.x))
    model = er.ols("y ~ d + x | unit + level + year", frame, cluster="place")
    exact = reach(model, joint=True)
    request.getfixturevalue("too_large")
    monkeypatch.setattr(leverage, "LARGE", large)
    assert_allclose(reach(model, joint=True), exact, rtol=0.03)
    monkeypatch.setattr(leverage, "REFITTED", 0)
    assert not np.allclose(reach(model, joint=True), exact, rtol=0.03)


def test_few_treated_clusters_get_the_exact_effects(monkeypatch):
    model = er.ols("y ~ d + x | unit + level", survey(5000, 250, 0, treated=3), cluster="unit")
    exact = reach(model)
    monkeypatch.setattr(leverage, "SMALL", 0)
    assert_allclose(reach(model), exact, rtol=1e-9)


@pytest.mark.parametrize("most_levels", [0, 1000])
@pytest.mark.parametrize(("units", "skew"), [(50, 0), (300, 1)])
def test_one_treated_state_in_a_large_survey(units, skew, most_levels, monkeypatch):
    monkeypatch.setattr(leverage, "SMALL", 0)
    monkeypatch.setattr(leverage, "MOST_LEVELS", most_levels)
    frame = survey(60_000, units, skew, treated=1)
    fit = er.ols("y ~ d + x | unit + level", frame, cluster="unit").fit()
    assert fit.bse.isna().tolist() == [True, False]


@pytest.mark.parametrize("cluster", [None, "unit"])
def test_a_dummy_for_one_row_is_noticed_without_exact_effects(cluster, monkeypatch):
    monkeypatch.setattr(leverage, "MOST_LEVELS", 0)
    frame = careers(800, 60, 4)
    mover = frame.groupby("unit")["level"].transform("nunique").idxmax()
    frame = frame.assign(one=1.0 * (frame.index == mover))
    fit = er.ols("y ~ x + one | unit + level", frame, cluster=cluster).fit()
    assert fit.bse.isna().tolist() == [False, True]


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
    monkeypatch.setattr(jackknife, "CHEAP", 0)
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
        monkeypatch.setattr(jackknife, "CHEAP", cheap)
        widths = np.diff(fit.get_prediction(frame.iloc[:600]).conf_int()[rows])
        assert_allclose(widths, np.diff(exact.conf_int()), rtol=tolerance)
