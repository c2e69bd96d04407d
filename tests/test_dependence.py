"""Dependence that a model was told of, through ``time`` or its absorbed effects."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, signal, stats
from sklearn.model_selection import KFold
from support import panel

import econreg as er


def noise(n, p, seed=0, rho=0.0):
    values = signal.lfilter([1], [1, -rho], np.random.default_rng(seed).normal(size=(p + 1, n))).T
    frame = pd.DataFrame(values, columns=["y", *(f"x{j}" for j in range(p))])
    return frame.assign(t=np.arange(n), pair=np.arange(n) // 2)


@pytest.mark.parametrize(("periods", "blocks"), [(20, 4), (39, 7), (200, 8), (1000, 15)])
def test_a_series_is_clustered_by_blocks_of_time(periods, blocks):
    data = noise(periods, 2, rho=0.5).eval(f"block = t * {blocks} // {periods}")
    fit = er.ols("y ~ x0 + x1", data.sample(frac=1, random_state=0), time="t").fit()
    assert_allclose(fit.conf_int(), er.ols("y ~ x0 + x1", data, cluster="block").fit().conf_int())
    assert f"{blocks} blocks of t" in " ".join(fit.summary().notes)


@pytest.mark.parametrize(
    ("effects", "unit"),
    [("firm", "firm"), ("year + firm", "firm"), ("state:year + firm", "firm"), ("state", "state")],
)
def test_a_panel_is_clustered_by_its_units(effects, unit, tmp_path):
    data, formula = panel(), f"y ~ d + x1 | {effects}"
    fit = er.ols(formula, data, time="year").fit()
    assert_allclose(fit.conf_int(), er.ols(formula, data, cluster=unit).fit().conf_int())
    fit.save(tmp_path / "fit.json", data=True)
    assert er.load(tmp_path / "fit.json").t_test("d = x1").sd == pytest.approx(
        fit.t_test("d = x1").sd
    )


@pytest.mark.parametrize("effects", ["", " | year", " | sex"])
def test_a_short_panel_without_units_says_that_it_needs_them(effects):
    data = panel().eval("sex = firm % 2")
    fit = er.ols(f"y ~ d{effects}", data, time="year").fit()
    assert_allclose(fit.bse, er.ols(f"y ~ d{effects}", data).fit().bse)
    assert "name the unit in cluster=" in " ".join(fit.summary().notes)


def test_named_clusters_and_covariances_stand():
    data = panel()
    for options, cov_type in (({"cluster": "state"}, None), ({}, "HC1"), ({}, "nonrobust")):
        timed, plain = (
            er.ols("y ~ d | firm", data, **options, **time).fit(cov_type=cov_type)
            for time in ({"time": "year"}, {})
        )
        assert_allclose(timed.bse, plain.bse)


def test_the_plug_in_rule_allows_for_serial_correlation_and_still_finds_a_signal():
    spurious = np.zeros(2)
    for seed in range(20):
        data = noise(300, 40, seed, rho=0.8)
        for i, options in enumerate(({"time": "t"}, {})):
            spurious[i] += len(er.lasso('y ~ cols("x*")', data, **options).fit().selected)
    assert spurious[0] < spurious[1] / 3
    data["y"] += data.iloc[:, 1:9].sum(axis=1) * 2
    assert len(er.lasso('y ~ cols("x*")', data, time="t").fit(lam=er.Plugin.hdm()).selected) >= 8


def within(data, effects, columns, rows):
    """Weighted residuals from the effects, as fitted to some rows."""
    part = data.iloc[rows]
    dummies = pd.get_dummies(part[effects].astype(str)).to_numpy(float)
    root = np.sqrt(part[["w"]].to_numpy())
    slopes = linalg.lstsq(dummies * root, part[columns] * root, cond=1e-10)[0]
    return part[columns] - dummies @ slopes


@pytest.mark.parametrize("shape", [(150, 6), (80, 260)], ids=["tall", "wide"])
@pytest.mark.parametrize("effects", [["firm"], ["firm", "year"]], ids="+".join)
@pytest.mark.parametrize("budget", [10**9, 500])
def test_cross_validation_fits_effects_to_each_training_set(shape, effects, budget, thresholds):
    thresholds(MAX_FOLD_NUMBERS=budget)
    data, splits = (
        panel(*shape),
        list(KFold(4, shuffle=True, random_state=0).split(range(shape[0]))),
    )
    names, lams = list(data.filter(regex="^x")), [1.0, 0.3]
    formula = f'y ~ cols("x*") | {" + ".join(effects)}'
    model = er.lasso(formula, data, weights="w", keep="x2")
    whole, losses = within(data, effects, ["y", *names], slice(None)), np.zeros(2)
    for train, test in splits:
        own = er.lasso(formula, data.iloc[train], weights="w", keep="x2")
        for i, lam in enumerate(lams):
            errors = whole.y - whole[names] @ own.fit(lam=lam).params[names]
            losses[i] += data.w.iloc[test] @ errors.iloc[test] ** 2 / data.w.sum()
    assert_allclose(model.fit(lam=er.CV(splits=splits, lams=lams)).cv.mse, losses, rtol=1e-7)
    found = er.evaluate([(model, {"lam": lam}) for lam in lams], er.CV(splits=splits))
    assert_allclose(found.mse, losses, rtol=1e-7)


@pytest.mark.parametrize("effects", [["firm"], ["firm", "year"]], ids="+".join)
@pytest.mark.parametrize("p", [6, 90])
def test_leaving_one_out_leaves_it_out_of_the_effects(effects, p):
    data, r = panel(72, p, firms=18), 5.0
    names, everyone = list(data.filter(regex="^x")), np.arange(len(data))
    data["w"] /= data.w.mean()
    model = er.ridge(
        f'y ~ cols("x*") | {" + ".join(effects)}', data, weights="w", standardize=False
    )
    curve = model.fit(lam="loo").cv
    lam, found = curve.iloc[np.argmin(abs(curve.lam - r / len(data)))][["lam", "mse"]]
    whole, loss = within(data, effects, ["y", *names], everyone), 0.0
    for i in everyone:
        rest = np.delete(everyone, i)
        left = within(data, effects, ["y", *names], rest).mul(np.sqrt(data.w.iloc[rest]), axis=0)
        x = left[names].to_numpy()
        b = np.linalg.solve(x.T @ x + lam * len(data) * np.eye(p), x.T @ left.y)
        loss += data.w.iloc[i] * (whole.y.iloc[i] - whole[names].iloc[i] @ b) ** 2
    assert found == pytest.approx(loss / len(data), rel=1e-7)


@pytest.mark.parametrize("lam", ["cv", "aic", "bic", "plugin"])
@pytest.mark.parametrize("cluster", [None, "wave"])
def test_two_periods_select_no_more_noise_than_their_differences(lam, cluster):
    counts = np.zeros(2)
    for seed in range(8):
        data = noise(400, 60, seed).eval("wave = (t + pair * (t % 2)) % 40")
        changes = data.groupby("pair").diff().dropna()
        models = (
            er.lasso('y ~ cols("x*") | pair', data, cluster=cluster),
            er.lasso('y ~ cols("x*")', changes),
        )
        counts += [len(model.fit(lam=lam).selected) for model in models]
    assert counts[0] <= 2 * counts[1] + 16


@pytest.mark.parametrize("cluster", [None, "wave"])
def test_loadings_beside_pairs_are_those_of_clustering_by_pair(cluster):
    data = noise(4000, 5).eval("wave = t % 2 + 2 * (pair % 1000)")
    rule = er.Plugin(gamma=0.05)
    fits = [
        er.lasso('y ~ cols("x*") | pair', data, cluster=name).fit(lam=rule)
        for name in (cluster, "pair")
    ]
    assert fits[0].lam == pytest.approx(fits[1].lam, rel=0.03 if cluster else 1e-9)
    stata = er.Plugin(gamma=0.05, loadings="cluster" if cluster else "robust")
    named = er.lasso('y ~ cols("x*") | pair', data, cluster=cluster).fit(lam=stata)
    assert named.lam == pytest.approx(fits[0].lam / np.sqrt(2))


@pytest.mark.parametrize(
    ("effects", "cluster"),
    [(" | pair", None), (" | pair", "wave"), ("", "state"), ("", ["state", "side"]), ("", None)],
)
def test_the_sup_score_test_has_one_critical_value_by_any_route(effects, cluster, thresholds):
    data = noise(800, 60).rename(columns={f"x{j}": f"z{j}" for j in range(10)})
    data = data.eval("d = z0 + y").eval("wave = (t + pair * (t % 2)) % 100")
    data = data.assign(state=data.t // 40, side=data.t % 8)
    roles, critical = {"treatment": "d", "instruments": 'cols("z*")'}, []
    for limit in (0, np.inf):
        thresholds(ALWAYS_SIMULATED_ROWS=limit)
        model = er.iv_lasso(f'y ~ cols("x*"){effects}', data, **roles, cluster=cluster)
        critical.append(np.quantile(model._sup_score("plugin").null, 0.95))
    assert critical[0] == pytest.approx(critical[1], rel=0.03)


def test_intervals_of_a_series_cover():
    hits = sum(
        er.ols("y ~ x0", noise(200, 1, seed, 0.8), time="t").fit().pvalues["x0"] > 0.05
        for seed in range(100)
    )
    assert hits >= stats.binom.ppf(0.001, 100, 0.93)
