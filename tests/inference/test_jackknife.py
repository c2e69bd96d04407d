"""The default standard errors and their relatives, against refits and dense matrices."""

import numpy as np
import pandas as pd
import pytest
from inference.dense import Dense
from inference.seams import estimates
from numpy.testing import assert_allclose
from scipy import stats
from support import panel

import econreg as er
from econreg.inference.jackknife.strategy import Strategy

NAMES = ["d", "x1", "x2"]
EFFECTS = [(), ("firm",), ("year",), ("firm", "year"), ("firm", "state", "year")]
EFFECTS += [("firm", "region:year"), ("firm", "year", "shift")]


@pytest.fixture(scope="module")
def frame():
    """Skewed regressors, clusters of one row to many, and two singletons."""
    frame = panel(110, firms=16, years=5)
    frame.loc[[40, 41], "firm"] = [16, 17]
    frame.loc[41, "state"] = 8
    shift = np.random.default_rng(1).integers(4, size=len(frame))
    return frame.assign(x2=np.exp(frame.x2), region=frame.state % 2, shift=shift)


def formula(effects, names=NAMES):
    return f"y ~ {' + '.join(names)}" + (f" | {' + '.join(effects)}" if effects else "")


@pytest.mark.parametrize("cluster", [None, "firm", "state"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", EFFECTS, ids="+".join)
def test_against_deleting_each_unit(frame, effects, weights, cluster):
    model = er.ols(formula(effects), frame, weights=weights, cluster=cluster)
    dense, kind = Dense(frame, NAMES, effects, weights), "CR" if cluster else "HC"
    moves, (_, scale, df) = dense.deletions(cluster), dense.moments(cluster)

    fit = model.fit()
    bse = np.sqrt(np.sum(moves**2, axis=0) * scale)
    assert_allclose(fit.params[NAMES], dense.params, rtol=1e-9)
    assert_allclose(fit.bse[NAMES], bse, rtol=1e-8)
    assert_allclose(fit.df_inference[NAMES], df, rtol=1e-8)
    assert_allclose(fit.conf_int().loc[NAMES, 1], dense.params + stats.t.isf(0.025, df) * bse)

    plain = model.fit(cov_type=f"{kind}3")
    assert_allclose(plain.cov_params().loc[NAMES, NAMES], moves.T @ moves, rtol=1e-7)

    half, (squares, _, df) = model.fit(cov_type=f"{kind}2"), dense.moments(cluster, 0.5)
    assert_allclose(half.bse[NAMES] ** 2, squares, rtol=1e-8)
    assert_allclose(half.df_inference[NAMES], df, rtol=1e-8)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_a_contrast_has_its_own_scale_and_degrees_of_freedom(frame, cluster):
    test = er.ols(formula(["year"]), frame, cluster=cluster).fit().t_test("d - 2*x2 = 1")
    squares, scale, df = Dense(frame, NAMES, ["year"]).moments(cluster, rows=[[1, 0, -2]])
    assert_allclose([test.sd[0] ** 2, test.df], [squares[0] * scale[0], df[0]], rtol=1e-8)


def test_the_mean_gets_the_textbook_t_test(frame):
    fit, classical = er.ols("y ~ 1", frame).fit(), stats.ttest_1samp(frame.y, 0)
    ours = [fit.tvalues.iloc[0], fit.df_inference.iloc[0], fit.pvalues.iloc[0]]
    assert_allclose(ours, [classical.statistic, classical.df, classical.pvalue], rtol=1e-8)


@pytest.mark.parametrize("clusters", [(None,), ("firm",), ("firm", "year"), ("state", "shift")])
@pytest.mark.parametrize("effects", [(), ("firm",), ("firm", "year")], ids="+".join)
def test_joint_and_two_way_tests(frame, effects, clusters):
    cluster = list(clusters) if clusters[0] else None
    fit = er.ols(formula(effects), frame, weights="w", cluster=cluster).fit()
    dense = Dense(frame, NAMES, effects, "w")
    for text, rows in {"d = 0": [[1, 0, 0]], "d = x1, x2 = 0": [[1, -1, 0], [0, 0, 1]]}.items():
        test = fit.f_test(text)
        assert_allclose(
            [test.fvalue, test.df_denom, test.pvalue], dense.joint(rows, clusters), 1e-6
        )
    for name, row in zip(NAMES, np.eye(3), strict=True):
        ours = [fit.tvalues[name] ** 2, fit.df_inference[name], fit.pvalues[name]]
        assert_allclose(ours, dense.joint([row], clusters), rtol=1e-6)
    assert_allclose(np.diag(fit.cov_params()), fit.bse**2)
    assert np.linalg.eigvalsh(fit.cov_params())[0] > -1e-12


def test_a_cluster_inside_the_other_adds_nothing(frame):
    frame = frame.assign(state=frame.firm // 2)
    both, one = (er.ols(formula([]), frame, cluster=c).fit() for c in (["firm", "state"], "state"))
    pd.testing.assert_frame_equal(both.conf_int(), one.conf_int())


@pytest.mark.parametrize("cov_type", ["jackknife", "CR0", "CR1", "CR2", "CR3"])
def test_more_restrictions_than_clusters_can_test(frame, cov_type):
    fit = er.ols('y ~ cols("x*")', frame, cluster="shift").fit(cov_type=cov_type)
    test = fit.f_test("x1 = 0, x2 = 0, x3 = 0, x4 = 0")
    assert np.isnan(test.pvalue)
    assert "too little variation" in test.reason


@pytest.mark.parametrize("cluster", [None, "firm"])
@pytest.mark.parametrize("effects", [(), ("firm", "year")], ids="+".join)
def test_a_dummy_for_one_row_is_a_harmless_control(frame, effects, cluster):
    frame = frame.assign(outlier=1.0 * (frame.index == 60))
    fit = er.ols(formula(effects, [*NAMES, "outlier"]), frame, cluster=cluster).fit()
    without = er.ols(formula(effects), frame.drop(index=60), cluster=cluster).fit()
    assert_allclose(fit.conf_int().loc[NAMES], without.conf_int().loc[NAMES], rtol=1e-7)
    assert np.isnan(fit.bse["outlier"])
    assert np.isnan(fit.f_test("d = 0, outlier = 0").pvalue)


@pytest.mark.parametrize("cov_type", ["jackknife", "CR2", "CR3"])
@pytest.mark.parametrize("effects", [(), ("state", "year")], ids="+".join)
def test_one_treated_cluster_has_no_standard_error(frame, effects, cov_type):
    frame = frame.assign(d=1.0 * ((frame.state == 3) & (frame.year > 2)))
    fit = er.ols(formula(effects), frame, cluster="state").fit(cov_type=cov_type)
    assert np.isnan([fit.bse["d"], fit.pvalues["d"], *fit.conf_int().loc["d"]]).all()
    assert np.isfinite(fit.pvalues[["x1", "x2"]]).all()
    assert "rests on one row or cluster" in " ".join(str(fit.summary()).split())


@pytest.mark.parametrize("cluster", [None, "firm"])
@pytest.mark.parametrize(("effects", "weights"), [((), None), (("firm", "year"), "w")])
def test_two_stage_least_squares(frame, effects, weights, cluster):
    model = er.iv_lasso(
        formula(effects, NAMES[1:]), frame, treatment="d", instruments="z1 + z2",
        keep="x1 + x2 + z1 + z2", weights=weights, cluster=cluster,
    )  # fmt: skip
    dense = Dense(frame, NAMES, effects, weights, instruments=["z1", "z2"])
    fit, (squares, scale, df) = model.fit(method="double_selection"), dense.moments(cluster)
    ours = [fit.params["d"], fit.bse["d"] ** 2, fit.df_inference["d"]]
    assert_allclose(ours, [dense.params[0], squares[0] * scale[0], df[0]], rtol=1e-8)
    sandwich = sum((dense.a[i, 0] @ dense.resid[i]) ** 2 for i in dense.units(cluster))
    assert_allclose(
        model.fit(method="double_selection", cov_type="CR0" if cluster else "HC0").bse["d"] ** 2,
        sandwich,
    )
    classical = dense.resid @ dense.resid / np.trace(dense.m) * np.sum(dense.a[:, 0] ** 2)
    assert_allclose(
        model.fit(method="double_selection", cov_type="nonrobust").bse["d"] ** 2, classical
    )


@pytest.mark.parametrize("effects", [(), ("firm", "year")], ids="+".join)
def test_many_clusters_of_every_size(effects, intercept):
    """Most are corrected directly, the large through their cross-products, and one is rotated."""
    rotated, frame = [], panel(900, firms=210)

    def record(rotate, *args, **kwargs):
        rotated.append(parts := rotate(*args, **kwargs))
        return parts

    intercept("rotate", record, within="jackknife")
    frame.loc[500:, "firm"] = np.arange(400) % 8
    frame.loc[frame.firm == 3, "x2"] *= 10
    fit = er.ols(formula(effects), frame, weights="w", cluster="firm").fit()
    dense = Dense(frame, NAMES, effects, "w")
    squares, scale, df = dense.moments("firm")
    assert_allclose(fit.bse[NAMES] ** 2, squares * scale, rtol=1e-8)
    assert_allclose(fit.df_inference[NAMES], df, rtol=1e-8)
    test = fit.f_test("d = 0, x1 = 0")
    assert_allclose([test.fvalue, test.df_denom], dense.joint(np.eye(3)[:2], ["firm"])[:2], 1e-7)
    assert effects or {part.h_bound > 0 for parts in rotated for part in parts} == {False, True}


@pytest.mark.parametrize("effects", [("day",), ("state", "day"), ("state", "day", "shift")])
@pytest.mark.parametrize("names", [NAMES, [*NAMES, "one"]])
def test_few_clusters_beside_many_levels(effects, names):
    """Some days lie within one state, and ``one`` has a leverage of 1."""
    frame, rng = panel(300, firms=16, years=5), np.random.default_rng(3)
    day = np.where(np.arange(300) < 20, 30 + frame.state, rng.integers(30, size=300))
    frame = frame.assign(day=day, shift=rng.integers(3, size=300), one=1.0 * (np.arange(300) == 99))
    fit = er.ols(formula(effects, names), frame, weights="w", cluster="state").fit()
    squares, scale, df = Dense(frame, names, effects, "w").moments("state")
    assert_allclose(fit.bse[NAMES] ** 2, (squares * scale)[:3], rtol=1e-8)
    assert_allclose(fit.df_inference[NAMES], df[:3], rtol=1e-8)


def trial(seed=0, n=240, villages=24):
    """Unequal villages, treated as wholes, whose errors have a large common part."""
    rng = np.random.default_rng(seed)
    village = np.sort(np.append(np.arange(villages), rng.integers(villages, size=n - villages)))
    frame = pd.DataFrame(rng.normal(size=(n, 20))).add_prefix("x")
    frame = frame.assign(village=village, d=village % 2, visit=rng.integers(30, size=n))
    y = rng.normal(size=n) + rng.normal(size=villages)[village]
    return frame.assign(y=y, w=rng.uniform(0.5, 2, n))


@pytest.mark.parametrize("effects", [(), ("visit",)])
def test_the_scale_allows_for_shocks_common_to_a_cluster(effects):
    frame, names = trial(), ["d", *(f"x{j}" for j in range(20))]
    formula = " | ".join(["y ~ " + " + ".join(names), *effects])
    fit = er.ols(formula, frame, cluster="village", weights="w").fit()
    dense = Dense(frame, names, effects, "w")
    squares, scale, _ = dense.moments("village")
    assert_allclose(fit.bse[names], np.sqrt(squares * scale), rtol=1e-8)
    assert 1.05 * dense.moments("village", shocks=False)[1][0] < scale[0] < 1
    assert fit.f_test("d = 0").pvalue == pytest.approx(fit.pvalues["d"])
    joint = dense.joint(np.eye(21)[:3], ["village"])
    assert fit.f_test("d = 0, x0 = 0, x1 = 0").pvalue == pytest.approx(joint[2])


def test_random_signs_for_many_clusters_and_levels_give_nearly_the_same_scale():
    model = er.ols('y ~ d + cols("x*") | visit', trial(n=600, villages=150), cluster="village")
    exact = estimates(model).bse
    sketched = estimates(model, strategy=Strategy(most_shock_entries=0)).bse
    assert 0 < np.abs(sketched / exact - 1).max() < 0.005
