"""`evaluate` on a hold-out, and of post-lassos and fitted results."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import panel, regression

import econreg as er

FORMULA = "y ~ d + x1 + x2 + x3 + x4 + x5 + x6"


def split():
    data = panel(400).sample(frac=1, random_state=0).assign(level=lambda f: np.exp(f.y / 5))
    return data[:250], data[250:].copy()


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"weights": "w", "cluster": "state"}])
def test_hold_out_on_common_rows(options):
    train, test = split()
    for row, column, value in [(0, "x1", np.nan), (1, "y", np.nan), (2, "firm", 99), (3, "w", 0)]:
        test.loc[test.index[row], column] = value
    lasso = er.lasso(FORMULA, train, **options)
    models = [er.ols("y ~ d | firm", train, **options), lasso.fit(), (lasso, {"post_lasso": True})]
    table = er.evaluate(models, test=test)
    assert list(table.index) == ["OLS", "Lasso", "Post-lasso"]
    rows = test[4 if options else 3 :]
    w = rows.w if options else np.ones(len(rows))
    fits = models[0].fit(), lasso.fit(), lasso.fit().post_lasso()
    losses = [(rows.y - fit.predict(rows)) ** 2 for fit in fits]
    errors = {"cov_type": "HC1"}
    if "cluster" in options:
        errors = {"cov_type": "cluster", "cov_kwds": {"groups": rows.state}}
    mean = np.average(train.y, weights=train.w if options else None)
    baseline, best = np.average((rows.y - mean) ** 2, weights=w), losses[table.mse.argmin()]
    for found, loss in zip(table.itertuples(), losses, strict=True):
        own, gap = (sm.WLS(v, np.ones(len(v)), w).fit(**errors) for v in (loss, loss - best))
        mse = own.params.iloc[0]
        wanted = [mse, own.bse.iloc[0], mse**0.5, 1 - mse / baseline, gap.bse.iloc[0], len(rows)]
        np.testing.assert_allclose(found[1:], wanted)


@pytest.mark.parametrize("outcome", ["np.log(level)", "standardize(y)", "I(y > 1)"])
def test_transformed_outcomes(outcome):
    train, test = split()
    values = {
        "np.log(level)": np.log(test.level),
        "standardize(y)": (test.y - train.y.mean()) / train.y.std(ddof=0),
        "I(y > 1)": (test.y > 1) * 1.0,
    }[outcome]
    fit = er.ols(f"{outcome} ~ d + x1", train).fit()
    for each in (fit, pickle.loads(pickle.dumps(fit))):
        found = er.evaluate([each], test=test).mse.item()
        assert found == pytest.approx(np.mean((values - fit.predict(test)) ** 2))


def test_arrays_and_loaded_results(tmp_path):
    (train, test), names = split(), ["d", "x1"]
    fit = er.ols("y ~ d + x1", train, weights="w").fit()
    wanted = er.evaluate([fit], test=test)
    named = er.OLS(train.y, train[names], weights=train.w)
    bare = er.OLS(train.y.to_numpy(), train[names].to_numpy(), weights=train.w.to_numpy())
    y, x = test.y.to_numpy(), test[names].to_numpy()
    fit.save(tmp_path / "fit.json", data=True)
    for model, rows in [
        (named, test),
        (named, (test.y[::-1], test[names])),
        (bare, (y, x)),
        (bare, (x, y)),
        (er.load(tmp_path / "fit.json"), test),
    ]:
        pd.testing.assert_frame_equal(
            er.evaluate([model], test=rows, weights=test.w.values), wanted
        )
    absorbed = er.OLS(train.y, train[names], absorb=train.firm)
    pd.testing.assert_frame_equal(
        er.evaluate([absorbed], test=(test.y, test[names], test.firm)),
        er.evaluate([er.ols("y ~ d + x1 | firm", train)], test=test),
    )


def test_errors_need_the_clusters():
    train, test = split()
    model, bare = er.ols(FORMULA, train, cluster="state"), test.drop(columns="state")
    assert er.evaluate([model], test=bare).se.isna().all()
    given = er.evaluate([model], test=bare, cluster=test.state)
    pd.testing.assert_frame_equal(given, er.evaluate([model], test=test))


@pytest.mark.parametrize("options", [{}, {"lam": 0.3, "loadings": np.linspace(0.5, 2, 30)}])
def test_post_lasso_selects_again_in_each_fold(options):
    y, x = regression(90, 30)
    folds = np.arange(90) % 3
    splits = [(np.flatnonzero(folds != k), np.flatnonzero(folds == k)) for k in range(3)]
    fits = [er.Lasso(y[train], x[train]).fit(**options).post_lasso() for train, _ in splits]
    assert len({tuple(fit.selected) for fit in fits}) > 1
    errors = [y[test] - fit.predict(x[test]) for fit, (_, test) in zip(fits, splits, strict=True)]
    model = er.Lasso(y, x)
    fit = model.fit(**options)
    entries = [fit.post_lasso(), (model, options | {"post": True}), fit, (model, options)]
    mse = er.evaluate(entries, er.CV(splits=splits)).mse.to_numpy()
    np.testing.assert_allclose(mse[:2], np.mean(np.square(errors)), rtol=1e-6)
    assert mse[2] == mse[3] != mse[0]


def test_refusals(tmp_path):
    train, test = split()
    model, ridge = er.ols(FORMULA, train), er.ridge(FORMULA, train)
    weighted = er.ols(FORMULA, train, weights="w")
    model.fit().save(tmp_path / "fit.json", data=True)
    for models, options, words in [
        ([model, er.ols("level ~ d", train)], {"test": test}, "cannot be compared"),
        ([model, weighted], {"test": test}, "differ in their weights"),
        ([weighted], {"test": test.drop(columns="w")}, "weights=1"),
        ([model], {"test": test.drop(columns="y")}, "'y'"),
        ([model], {"test": test.assign(y=np.nan)}, "No row"),
        ([er.ols("y ~ d | firm", train)], {"test": test.assign(firm=99)}, "99"),
        ([model], {"test": test, "cv": er.CV(folds=3)}, "not both"),
        ([model], {"weights": "w"}, "hold-out"),
        ([(ridge, {"post": True})], {}, "selects no columns"),
        ([(ridge, {"post": True})], {"test": test}, "selects no columns"),
        ([er.load(tmp_path / "fit.json")], {}, "cannot be fitted again"),
        ([er.double_lasso("y ~ x1", train, treatment="d").fit()], {"test": test}, "effects"),
    ]:
        with pytest.raises(er.EconregError, match=words):
            er.evaluate(models, **options)
