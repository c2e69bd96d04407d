"""The shortcuts for large samples, forced on small ones: none may move an interval by 0.5%."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from inference.seams import EXACT, estimates, joint_test, table
from numpy.testing import assert_allclose
from scipy import stats

import econreg as er
from econreg.inference.jackknife.strategy import choose_strategy

LARGE = replace(choose_strategy(50_000), fewest_bounded_cells=0)
COSTLY = replace(EXACT, cheap_flops=0)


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


def reach(model, cov_type=None, joint=False, strategy=EXACT):
    """Half the width of each interval; with ``joint``, also the radius of two slopes' region."""
    found = estimates(model, cov_type, strategy)
    widths = list(table(found).upper - found.values)
    if joint:
        test = joint_test(found, ["d", "x"])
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
def test_slight_effects_are_left_out(frame, effects, cluster):
    model = er.ols(f"y ~ d + x | {effects}", frame, weights="w", cluster=cluster)
    kinds = ("jackknife", "CR2" if cluster else "HC2")
    exact = [reach(model, kind) for kind in kinds]
    assert_close_but_approximate([reach(model, kind, strategy=LARGE) for kind in kinds], exact)


@pytest.mark.parametrize(("units", "skew"), [(50, 0), (300, 1), (5000, 0)])
def test_one_treated_state_in_a_large_survey(units, skew):
    frame = survey(60_000, units, skew, treated=1)
    fit = er.ols("y ~ d + x | unit + level", frame, cluster="unit").fit()
    assert fit.bse.isna().tolist() == [True, False]


@pytest.mark.parametrize("effects", ["", " | unit", " | unit + level"])
@pytest.mark.parametrize("skew", [0, 0.8])
def test_light_clusters_are_not_rotated(skew, effects):
    model = er.ols("y ~ d + x" + effects, survey(12_000, 4000, skew), cluster="unit")
    exact = reach(model, joint=True)
    assert_close_but_approximate(reach(model, joint=True, strategy=LARGE), exact)


@pytest.mark.parametrize("effects", ["", " | unit", " | unit + level"])
@pytest.mark.parametrize("n", [300, 5000])
def test_degrees_of_freedom_from_their_bound(n, effects):
    frame = survey(n, n // 10, 0).assign(z=np.sin(np.arange(n)))
    model = er.ols("y ~ d + z + x" + effects, frame)
    exact = reach(model, joint=True)
    assert_close_but_approximate(reach(model, joint=True, strategy=COSTLY), exact)


@pytest.mark.parametrize("cov_type", ["jackknife", "CR2"])
def test_a_few_heavy_clusters_among_light_ones(cov_type):
    """A dummy for one row has a leverage of 1, and one for five clusters rests on those alone."""
    frame = survey(8000, 2500, 0)
    frame = frame.assign(one=1.0 * (frame.index == 7), rare=1.0 * (frame.unit < 5))
    model = er.ols("y ~ d + x + one + rare", frame, cluster="unit")
    exact = reach(model, cov_type)
    assert_close_but_approximate(reach(model, cov_type, strategy=LARGE), exact)
    assert np.isnan(exact[3]) and np.isfinite(np.delete(exact, 3)).all()


@pytest.mark.parametrize("cluster", [None, "unit"])
def test_coefficients_and_other_contrasts_get_the_same_inference(cluster):
    """The first pass serves the coefficients. Multiples of them must take the other way."""
    found = estimates(er.ols("y ~ d + x", survey(8000, 2500, 0.8), cluster=cluster), None, LARGE)
    tripled = replace(found, weights=3 * found.weights)
    assert_allclose([tripled.bse, tripled.df], [3 * found.bse, found.df], rtol=1e-10)


@pytest.mark.parametrize(("cluster", "units"), [(None, 50), ("unit", 12), ("unit", 3000)])
def test_predictions_for_every_row(cluster, units):
    """Those for the ten rare rows have too few degrees of freedom for a bound to serve."""
    frame = survey(6000, units, 0).assign(rare=1.0 * (np.arange(6000) < 10))
    model, rows = er.ols("y ~ d + x + rare", frame, cluster=cluster), [0, 1, 500, 501]
    x = frame.assign(one=1.0)[["one", "d", "x", "rare"]].to_numpy()[:600]
    fit = model.fit()
    exact = np.diff(fit.t_test(x[rows]).conf_int())[:, 0]
    assert_allclose(np.diff(fit.get_prediction(frame[:600]).conf_int())[rows, 0], exact, rtol=0.005)
    for cheap, tolerance in (1e12, 1e-9), (0, 0.005):
        found = estimates(model, strategy=replace(EXACT, cheap_flops=cheap))
        each = replace(found, weights=x @ found.weights)
        assert_allclose((2 * each.bse * stats.t.isf(0.025, each.df))[rows], exact, rtol=tolerance)


def test_cheap_degrees_of_freedom_from_their_bound():
    model = er.ols("y ~ d + x", survey(5000, 500, 0))
    exact, bounded = reach(model), reach(model, strategy=replace(EXACT, bound_cheap_df=True))
    assert_close_but_approximate(bounded, exact)
    assert_allclose(bounded, exact, rtol=1e-4)


def test_the_costliest_joint_tests_take_the_cautious_bound():
    model = er.ols("y ~ d + x", survey(300, 30, 0))
    exact, bounded = (
        joint_test(estimates(model, strategy=each), ["d", "x"]).df_denom
        for each in (COSTLY, replace(COSTLY, max_joint_flops=0))
    )
    assert_allclose(exact, model.fit().f_test("d = 0, x = 0").df_denom)
    assert bounded < exact
