"""Cross-validation and the criteria, against loops that refit from the raw rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GroupKFold, KFold, ShuffleSplit, TimeSeriesSplit
from support import regression, standardized

import econreg as er

MODELS = {
    "lasso": (er.Lasso, {}),
    "root": (er.SqrtLasso, {}),
    "ridge": (er.Ridge, {}),
    "lp": (er.Lp, {"p": 1.5}),
    "pcr": (er.PCR, {}),
    "net": (er.ElasticNet, {}),
    "lava": (er.Lava, {}),
}


def slow_curve(model, y, x, splits, points, weights=None, **options):
    weights = np.ones(len(y)) if weights is None else weights
    losses, held = np.zeros(len(points)), 0.0
    for train, test in splits:
        built = model(y[train], x[train], weights=weights[train], **options)
        for i, point in enumerate(points):
            losses[i] += weights[test] @ (y[test] - built.fit(**point).predict(x[test])) ** 2
        held += weights[test].sum()
    return losses / held


def some_points(curve, name="lam"):
    rows = curve.iloc[np.linspace(1, len(curve) * 0.7, 4).astype(int)]
    levels = rows.drop(columns=["mse", "se"]).rename(columns={"lam": name})
    return rows, levels.to_dict("records")


@pytest.mark.parametrize("shape", [(70, 9), (30, 310)])
@pytest.mark.parametrize("name", MODELS)
def test_curve_equals_refits(name, shape):
    model, options = MODELS[name]
    y, x = regression(*shape)
    weights, options = np.linspace(0.5, 2, len(y)), {**options, "keep": [1]}
    splits = list(KFold(3, shuffle=True, random_state=0).split(x))
    argument = "n_components" if name == "pcr" else "lam"
    result = model(y, x, weights=weights, **options).fit(**{argument: er.CV(splits=splits)})
    rows, points = some_points(result.cv.iloc[:15] if name == "pcr" else result.cv, argument)
    expected = slow_curve(model, y, x, splits, points, weights, **options)
    np.testing.assert_allclose(rows.mse, expected, rtol=1e-6)
    assert result.lam == result.cv.lam[result.cv.mse.round(9).idxmin()]


@pytest.mark.parametrize("shape", [(70, 9), (30, 310)])
@pytest.mark.parametrize(
    "options", [{"standardize": False}, {"intercept": False}, {"keep": [4]}], ids=str
)
def test_uneven_splits_far_means_and_columns_that_vanish_in_a_fold(options, shape):
    y, x = regression(*shape)
    splits = list(ShuffleSplit(3, test_size=8, train_size=20, random_state=0).split(x))
    x[:, 4], x[:, 5] = np.eye(len(y))[splits[0][1][:2]]
    x[:, 6] += 1e4 * options.get("intercept", 1)
    result = er.Ridge(y, x, **options).fit(lam=er.CV(splits=splits, lams=[1, 0.1]))
    expected = slow_curve(er.Ridge, y, x, splits, [{"lam": 1}, {"lam": 0.1}], **options)
    np.testing.assert_allclose(result.cv.mse, expected, rtol=1e-7)


def test_shrinkage_and_a_ridge_matrix_are_learned_in_each_fold():
    y, x = regression(70, 9)
    splits, points = list(KFold(4).split(x)), [{"lam": 1}, {"lam": 0.1}]
    for model, options in [(er.Shrinkage, {}), (er.Ridge, {"M": np.diff(np.eye(9), axis=0)})]:
        curve = model(y, x, **options).fit(lam=er.CV(splits=splits, lams=[1, 0.1])).cv
        np.testing.assert_allclose(curve.mse, slow_curve(model, y, x, splits, points, **options))


def test_time_folds_train_on_the_past_in_any_row_order():
    y, x = regression(70, 9)
    order = np.random.default_rng(0).permutation(70)
    timed = er.Lasso(y[order], x[order], time=order).fit(lam=er.CV(folds=4, gap=3))
    given = er.Lasso(y, x).fit(lam=er.CV(splits=TimeSeriesSplit(4, gap=3)))
    pd.testing.assert_frame_equal(timed.cv, given.cv)


def test_folds_keep_clusters_whole_in_any_row_order():
    y, x = regression(70, 9)
    state, order = np.arange(70) % 5, np.random.default_rng(0).permutation(70)
    given = er.Lasso(y, x, cluster=state).fit(lam=er.CV(splits=GroupKFold(5)))
    pd.testing.assert_frame_equal(er.Lasso(y, x, cluster=state).fit(lam="cv").cv, given.cv)
    three = er.Lasso(y, x, cluster=state).fit(lam=er.CV(3))
    shuffled = er.Lasso(y[order], x[order], cluster=state[order]).fit(lam=er.CV(3))
    pd.testing.assert_frame_equal(three.cv, shuffled.cv)


def test_splits_count_the_rows_that_were_dropped():
    y, x = regression(70, 9)
    splits, kept = list(KFold(3).split(x)), np.arange(70) % 9 > 0
    gaps = er.Lasso(np.where(kept, y, np.nan), x).fit(lam=er.CV(splits=splits, lams=[0.1]))
    shorter = [(train[kept[train]], test[kept[test]]) for train, test in splits]
    np.testing.assert_allclose(gaps.cv.mse, slow_curve(er.Lasso, y, x, shorter, [{"lam": 0.1}]))


def test_many_folds_are_taken_in_batches(thresholds):
    model = er.Lasso(*regression(40, 6))
    whole = model.fit(lam=er.CV(folds=40)).cv
    thresholds(MAX_FOLD_NUMBERS=1000)
    pd.testing.assert_frame_equal(model.fit(lam=er.CV(folds=40)).cv, whole)


def test_one_standard_error_rule():
    y, x = regression(80, 30)
    splits = list(KFold(4).split(x))
    result = er.Lasso(y, x).fit(lam=er.CV(splits=splits, rule="1se"))
    best = result.cv.loc[result.cv.mse.idxmin()]
    each = [slow_curve(er.Lasso, y, x, [split], [{"lam": best.lam}])[0] for split in splits]
    assert best.se == pytest.approx(np.std(each, ddof=1) / 2)
    assert result.lam == result.cv.lam[result.cv.mse <= best.mse + best.se].max() > best.lam


def test_a_choice_at_the_edge_extends_the_grid():
    y, x = regression(200, 6)
    y = x @ np.array([1e5, 1, 1, 1, 1, 1]) + 0.1 * y
    for model in (er.Lasso(y, x), er.Ridge(y, x)):
        result, grid = model.fit(lam="cv"), model.fit_path().lams
        np.testing.assert_allclose(result.cv.lam[:100], grid)
        assert result.lam < grid[-1] / 10


@pytest.mark.parametrize("shape", [(30, 6), (15, 40), (15, 310)])
def test_leave_one_out_equals_refits(shape):
    y, x = regression(*shape)
    n, weights = len(y), np.linspace(0.5, 1.5, len(y))
    curve = er.Ridge(y, x, standardize=False, weights=weights, keep=[0]).fit(lam="loo").cv
    for lam, mse in curve.iloc[[5, 40, 70]].to_numpy():
        errors = []
        for i, rest in enumerate(~np.eye(n, dtype=bool)):
            model = er.Ridge(y[rest], x[rest], standardize=False, weights=weights[rest], keep=[0])
            errors.append(y[i] - model.fit(lam=lam * n / weights[rest].sum()).predict(x[[i]])[0])
        assert mse == pytest.approx(weights @ np.square(errors) / n, rel=1e-7)


def test_leave_one_out_of_shrinkage_and_pcr():
    y, x = regression(30, 6)
    splits = list(KFold(30).split(x))
    curve = er.Shrinkage(y, x, keep=[2]).fit(lam="loo").cv.iloc[[20, 60]]
    points = [{"lam": lam} for lam in curve.lam]
    np.testing.assert_allclose(curve.mse, slow_curve(er.Shrinkage, y, x, splits, points, keep=[2]))
    scores = np.linalg.svd(standardized(y, x)[1], full_matrices=False)[0][:, :3]
    expected = slow_curve(er.OLS, y, scores, splits, [{}])[0]
    assert er.PCR(y, x).fit(n_components="loo").cv.mse[2] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("model", "options", "fit"),
    [
        (er.Lasso, {}, {"lam": 0.2}),
        (er.Ridge, {"M": np.diff(np.eye(9), axis=0)}, {"lam": 0.2}),
        (er.Shrinkage, {}, {"lam": 0.2}),
        (er.PCR, {}, {"n_components": 4}),
        (er.ElasticNet, {}, {"lam": 0.2, "lam2": 0.5}),
        (er.Lava, {}, {"lam": 0.3, "lam2": 0.5}),
        *[(er.Lp, {"p": p}, {"lam": 0.3}) for p in (0.7, 1.5, 3, np.inf)],
    ],
)
def test_degrees_of_freedom_are_the_divergence_of_the_fit(model, options, fit):
    y, x = regression(25, 9)
    result = model(y, x, **options).fit(**fit)
    moved = [model(y + 1e-4 * e, x, **options).fit(**fit).fittedvalues @ e for e in np.eye(25)]
    assert result.df_model + 1 == pytest.approx(
        np.sum(moved - result.fittedvalues) / 1e-4, abs=5e-3
    )


@pytest.mark.parametrize("rule", ["aic", "aicc", "bic", "ebic", "gcv"])
def test_criteria(rule):
    y, x = regression(60, 30)
    model = er.Ridge(y, x) if rule == "gcv" else er.Lasso(y, x)
    fits = [model.fit(lam=lam) for lam in model.fit_path().lams]
    k, ssr = np.array([(fit.df_model + 1, fit.ssr) for fit in fits]).T
    charge = {
        "aic": 2 * k,
        "aicc": 2 * k + 2 * k * (k + 1) / (60 - k - 1),
        "bic": k * np.log(60),
        "ebic": k * np.log(60) + (k - 1) * (2 * np.log(30) - np.log(60)),
        "gcv": -120 * np.log(1 - k / 60),
    }
    result = model.fit(lam=rule)
    assert result.lam == pytest.approx(fits[np.argmin(60 * np.log(ssr) + charge[rule])].lam)
    if rule in ("aic", "bic"):
        assert getattr(result, rule) == pytest.approx(result.cv[rule].min())


def test_bic_does_not_interpolate_wide_data():
    assert len(er.Lasso(*regression(60, 200)).fit(lam="bic").selected) < 30


def test_two_penalties_by_mixed_rules():
    model = er.ElasticNet(*regression(60, 10))
    for options in ({"lam": "bic"}, {"lam": er.Bound(2)}, {"lam": 0.1}, {"lam2": "bic"}):
        result = model.fit(**options)
        again = model.fit(lam=options.get("lam", "cv"), lam2=result.lam2)
        np.testing.assert_allclose(result.params, again.params, atol=1e-9)


@pytest.mark.parametrize("shape", [(60, 8), (30, 310)])
def test_evaluate_equals_refits(shape):
    y, x = regression(*shape)
    weights, splits = np.linspace(0.5, 2, len(y)), list(KFold(3).split(x))
    entries = [(er.Lasso, {}), (er.Ridge, {"lam": "gcv"}), (er.OLS, {"method": "min_norm"})]
    models = [(model(y, x, weights=weights, keep=[1]), fit) for model, fit in entries]
    table = er.evaluate(models, er.CV(splits=splits))
    expected = [
        slow_curve(model, y, x, splits, [fit], weights, keep=[1])[0] for model, fit in entries
    ]
    np.testing.assert_allclose(table.mse, expected, rtol=1e-7)
    mean = slow_curve(er.Lasso, y, x, splits, [{"lam": 1e9}], weights)[0]
    np.testing.assert_allclose(table.rsquared, 1 - table.mse / mean)


def test_evaluate_tunes_on_training_rows_alone():
    y, x = regression(60, 8)
    split, changed = [(np.arange(45), np.arange(45, 50))], y + 100 * (np.arange(60) >= 50)
    first, second = (
        er.evaluate([er.Ridge(v, x), er.PCR(v, x)], er.CV(splits=split)) for v in (y, changed)
    )
    pd.testing.assert_frame_equal(first, second)
    with pytest.raises(er.EconregError, match="differ in their rows"):
        er.evaluate([er.Ridge(y, x), er.Ridge(changed, x)])
