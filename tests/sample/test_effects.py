"""Absorbed effects, against pyfixest and against the same dummies written out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import panel

import econreg as er
from econreg.sample.normal_equations import NormalEquations


def unbalanced():
    """Three singletons: a firm, a firm that is a state, and one that a year's singleton leaves."""
    frame = panel(400, firms=40, years=7)
    frame.loc[100:103, "firm"] = [40, 42, 41, 41]
    frame.loc[102, "year"] = 7
    shift = np.random.default_rng(1).integers(6, size=len(frame))
    frame = frame.assign(state=frame.firm // 3, region=frame.firm // 3 % 3, shift=shift)
    return frame.assign(period=frame.year % 2)


def chain(firms, link=0):
    """Each firm shares two workers with the next alone; every ``link``-th link is cut."""
    rng, worker = np.random.default_rng(2), np.repeat(np.arange(2 * firms), 3)
    firm = worker // 2 + np.tile([0, 0, 1], 2 * firms) + (worker // 2 // link if link else 0)
    frame = pd.DataFrame(rng.standard_normal((len(firm), 3)), columns=["d", "x1", "y"])
    frame = frame.assign(worker=worker, firm=firm, w=np.exp(rng.standard_normal(len(firm))))
    return frame.assign(y=frame.y + frame.d + 0.1 * firm, year=rng.integers(4, size=len(firm)))


@pytest.mark.filterwarnings("ignore:.*singleton", "ignore:The inplace keyword")
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "effects", ["firm", "firm + year", "firm + year + shift", "firm + period:shift"]
)
def test_against_pyfixest(effects, weights):
    pyfixest, frame = pytest.importorskip("pyfixest"), unbalanced()
    exact = {"weights": weights, "demeaner": pyfixest.MapDemeaner(fixef_tol=1e-13)}
    theirs = pyfixest.feols(f"y ~ d + x1 | {effects.replace(':', '^')}", frame, **exact)
    cases = [("nonrobust", None, "iid"), ("HC1", None, "hetero")]
    for cluster in ("firm", "state", "year", "firm+year", "state+shift"):
        cases.append(("CR1", cluster.split("+"), {"CRV1": cluster}))
    for kind, cluster, vcov in cases:
        model = er.ols(f"y ~ d + x1 | {effects}", frame, weights=weights, cluster=cluster)
        ours = model.fit(cov_type=kind)
        theirs.vcov(vcov)
        assert ours.nobs == len(ours.fittedvalues) == len(frame)
        assert_allclose(ours.params, theirs.coef(), rtol=1e-9)
        assert_allclose(ours.bse, theirs.se(), rtol=1e-9, err_msg=str(vcov))
        assert_allclose(ours.conf_int(), theirs.confint(), rtol=1e-9, err_msg=str(vcov))


@pytest.mark.parametrize("kind", ["jackknife", "nonrobust", "HC1", "CR1", "CR2"])
@pytest.mark.parametrize("cluster", ["state", ["firm", "year"]])
@pytest.mark.parametrize("effects", ["firm + year", "firm + state + year", "firm + region:year"])
def test_singletons_change_no_inference(effects, cluster, kind):
    frame = unbalanced()
    fit, without = (
        er.ols(f"y ~ d + x1 | {effects}", rows, weights="w", cluster=cluster).fit(cov_type=kind)
        for rows in (frame, frame.drop(index=range(100, 104)))
    )
    assert_allclose(fit.conf_int(), without.conf_int(), rtol=1e-9)
    assert_allclose(fit.resid.loc[100:103], 0, atol=1e-10)


@pytest.mark.parametrize("kind", ["jackknife", "nonrobust", "CR1"])
def test_an_effect_that_another_spans_changes_nothing(kind):
    more, fewer = (
        er.ols(f"y ~ d + x1 | {effects}", unbalanced(), cluster="state").fit(cov_type=kind)
        for effects in ("state + year + firm + period", "firm + year")
    )
    assert_allclose(more.conf_int(), fewer.conf_int(), rtol=1e-9)


@pytest.mark.parametrize(
    ("frame", "effects"),
    [
        (unbalanced(), "firm + state"),
        (unbalanced(), "firm + region:year + shift"),
        (unbalanced(), "state:year + state:shift + year:shift"),
        (chain(40), "worker + firm"),
        (chain(40, link=7), "firm + worker"),
        (chain(40, link=7), "worker + firm + year"),
    ],
    ids=["nested", "interacted", "pairs", "chain", "disconnected", "disconnected and a third"],
)
def test_absorbing_is_writing_the_dummies_out(frame, effects):
    codes = [frame.groupby(effect.split(":")).ngroup() for effect in effects.split(" + ")]
    frame = frame.assign(**{f"f{i}": code for i, code in enumerate(codes)})
    written = " + ".join(f"C(f{i})" for i in range(len(codes)))
    ours, theirs = (
        er.ols(formula, frame, weights="w").fit()
        for formula in (f"y ~ d + x1 | {effects}", f"y ~ d + x1 + {written}")
    )
    for name in ("df_resid", "rsquared", "rsquared_adj", "aic", "bic", "fittedvalues"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-8, err_msg=name)
    assert_allclose(ours.conf_int(), theirs.t_test("d = 0, x1 = 0").conf_int(), rtol=1e-8)
    assert_allclose(ours.predict(frame), theirs.fittedvalues, rtol=1e-8)


@pytest.mark.parametrize("unit", [1e-9, 1, 1e9])
@pytest.mark.parametrize("firms", [20, 200])
def test_regressors_that_the_effects_absorb(firms, unit):
    frame = chain(firms)
    frame = frame.assign(
        born=unit * (1e6 + np.sin(frame.worker)),
        age=unit * (np.sqrt(frame.firm) - 0.3 * frame.worker),
        mixed=unit * (frame.d + 100 * np.cos(frame.firm)),
        nearly=unit * (frame.firm + 1e-3 * frame.x1),
    )
    fit, plain = (
        er.ols(f"y ~ {terms} | worker + firm", frame, weights="w").fit(cov_type="HC1")
        for terms in ("born + age + d + mixed + nearly", "d + x1")
    )
    assert fit.dropped == ["born", "age", "mixed"]
    assert (fit.params[fit.dropped] == 0).all()
    assert_allclose(fit.tvalues[["d", "nearly"]], plain.tvalues, rtol=1e-6)


def test_a_long_chain_leaves_residuals_orthogonal_to_every_level():
    frame = chain(600)
    fit = er.ols("y ~ d + x1 | worker + firm", frame, weights="w").fit()
    for effect in ("worker", "firm"):
        assert_allclose((fit.resid * frame.w).groupby(frame[effect]).sum(), 0, atol=1e-8)
    assert fit.df_resid == len(frame) - 2 - (1200 + 601 - 1)


@pytest.mark.parametrize("order", ["worker + firm + group", "group + firm + worker"])
def test_the_rank_of_three_large_effects(order):
    frame = chain(1100, link=100)
    fit = er.ols(f"y ~ d | {order}", frame.assign(group=frame.firm // 4)).fit()
    assert fit.df_resid == len(frame) - 1 - (2200 + frame.firm.nunique() - 11)


def layouts():
    """Codes of effects, some with redundancies that no pair of them shows."""
    rng = np.random.default_rng(3)
    origin, to, year = np.indices((8, 8, 6)).reshape(3, -1)[:, rng.random(384) < 0.6]
    age, period, region = rng.integers([[7], [7], [9]], size=(3, 700))
    linked = chain(60, link=7)
    return {
        "one": [age],
        "two": [linked.worker, linked.firm],
        "chain": [linked.worker, linked.firm, linked.year],
        "trade": [origin * 6 + year, to * 6 + year, origin * 8 + to],
        "cohorts": [region * 20 + each for each in (age, period, period - age + 6)],
        "sparse": list(rng.integers(90, size=(3, 230))),
    }


@pytest.mark.parametrize(("small", "largest"), [(1000, 4000), (5, 4000), (5, 5)])
@pytest.mark.parametrize("empty", [False, True])
@pytest.mark.parametrize("name", layouts())
def test_the_rank_and_the_solution_by_every_route(name, empty, small, largest, thresholds):
    """With ``empty``, some levels have no weight, as in a training fold."""
    thresholds(SMALL_CORE=small, LARGEST_CORE=largest, PATIENCE=200 if small > 5 else 1)
    codes = tuple(np.unique(each, return_inverse=True)[1] for each in layouts()[name])
    rng, dummies = np.random.default_rng(4), [np.eye(each.max() + 1)[each] for each in codes]
    y, w = rng.standard_normal((len(codes[0]), 1)), rng.uniform(0.5, 2, len(codes[0]))
    if empty:
        w *= (codes[0] % 5 > 0) & (codes[-1] != 1)
    effects = NormalEquations.of(codes, [each.shape[1] for each in dummies], w, {})
    root = np.sqrt(w)[:, None]
    x = np.hstack(dummies) * root
    assert effects.rank == np.linalg.matrix_rank(x)
    ours = np.vstack(effects.solve([each.T @ (y * root**2) for each in dummies]))
    assert_allclose(x @ ours, x @ np.linalg.lstsq(x, y * root, rcond=1e-10)[0], atol=1e-9)


@pytest.mark.parametrize(("countries", "years"), [(26, 22), (48, 45)])
def test_the_rank_of_a_gravity_model(countries, years):
    origin, to, year = np.indices((countries, countries, years)).reshape(3, -1)
    x, y = np.random.default_rng(5).standard_normal((2, len(year)))
    frame = pd.DataFrame({"o": origin, "d": to, "t": year, "x": x, "y": y})
    fit = er.ols("y ~ x | o:t + d:t + o:d", frame).fit(cov_type="nonrobust")
    assert fit.df_resid == (countries - 1) ** 2 * (years - 1) - 1


def test_a_chain_with_weights_over_eight_decades():
    frame = chain(150)
    frame["w"] = 10 ** np.random.default_rng(6).uniform(0, 8, len(frame))
    fit = er.ols("y ~ d | worker + firm + year", frame, weights="w").fit(cov_type="HC1")
    dummies = [
        pd.get_dummies(frame[f], drop_first=f != "worker") for f in ("worker", "firm", "year")
    ]
    x, root = np.column_stack([frame.d, *dummies]).astype(float), np.sqrt(frame.w.to_numpy())
    expected = np.linalg.lstsq(x * root[:, None], frame.y * root, rcond=None)[0][0]
    assert_allclose(fit.params["d"], expected, rtol=1e-8)
    assert fit.df_resid == len(frame) - np.linalg.matrix_rank(x)


@pytest.mark.parametrize("decades", [0, 8])
@pytest.mark.parametrize("links", ["ring", "grid", "pieces"])
def test_poorly_linked_effects_need_no_exact_factor(links, decades):
    rng, worker = np.random.default_rng(7), np.arange(4000).repeat(4)
    year, firm = np.arange(16_000) % 4, worker % 2500
    moves = {"ring": 1, "grid": rng.choice([1, 50], 4000)[worker], "pieces": firm % 500 < 499}
    codes = worker, (firm + moves[links] * (year > rng.integers(3, size=4000)[worker])) % 2500, year
    y, w = rng.standard_normal(16_000) + firm / 100, 10 ** rng.uniform(0, decades, 16_000)
    effects = NormalEquations.of(codes, [4000, 2500, 4], w, {})
    tables = effects.solve([np.bincount(each, w * y)[:, None] for each in codes])
    resid = y - sum(table[each, 0] for table, each in zip(tables, codes, strict=True))
    assert "factor" not in vars(effects)
    for each, mass in zip(codes, effects.mass, strict=True):
        assert_allclose(np.bincount(each, w * resid) / np.sqrt(mass * (w @ y**2)), 0, atol=1e-11)
