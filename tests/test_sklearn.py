"""The scikit-learn adapter."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from sklearn import linear_model
from sklearn.model_selection import GridSearchCV
from sklearn.utils.estimator_checks import check_estimator
from support import panel, regression

import econreg as er
from econreg.sklearn import Classifier, Regressor, WeightedClassifier, WeightedRegressor

Y, X = regression(80, 6)


@pytest.mark.parametrize(
    "estimator",
    [
        Regressor(),
        Regressor("ols"),
        WeightedRegressor("ridge", lam=0.1),
        Classifier(),
        WeightedClassifier("ridge", lam=0.1),
    ],
    ids=repr,
)
def test_it_passes_the_estimator_checks(estimator):
    if isinstance(estimator, WeightedClassifier):
        # Before, the checks of weights gave the two sets that they compare different outcomes.
        pytest.importorskip("sklearn", minversion="1.7")
    results = check_estimator(estimator, on_fail=None, on_skip=None)
    assert len(results) > 40
    assert {r["check_name"]: r["exception"] for r in results if r["status"] == "failed"} == {}


@pytest.mark.parametrize(
    ("options", "fit"),
    [
        ({}, lambda: er.Lasso(Y, X).fit()),
        ({"post": True, "keep": [5]}, lambda: er.Lasso(Y, X, keep=[5]).fit().post_lasso()),
        ({"model": "sqrt_lasso"}, lambda: er.SqrtLasso(Y, X).fit()),
        ({"model": "ridge", "M": np.eye(6)[:3]}, lambda: er.Ridge(Y, X, M=np.eye(6)[:3]).fit()),
        ({"model": "elastic_net", "lam2": 0.1}, lambda: er.ElasticNet(Y, X).fit(lam2=0.1)),
        (
            {"model": "lava", "lam": 0.5, "lam2": 1, "post": True},
            lambda: er.Lava(Y, X).fit(lam=0.5, lam2=1).post_lava(),
        ),
        ({"model": "lp", "p": 3, "lam": 0.1}, lambda: er.Lp(Y, X, p=3).fit(lam=0.1)),
        ({"model": "shrinkage", "lam": "gcv"}, lambda: er.Shrinkage(Y, X).fit(lam="gcv")),
        ({"model": "pcr", "n_components": 2}, lambda: er.PCR(Y, X).fit(n_components=2)),
        ({"model": "ols", "fit_intercept": False}, lambda: er.OLS(Y, X, intercept=False).fit()),
    ],
)
def test_it_is_the_model_that_it_names(options, fit):
    estimator, wanted = Regressor(**options).fit(X, Y), fit()
    assert_allclose(estimator.predict(X), wanted.predict(X), 1e-9)
    assert type(estimator.results_) is type(wanted)


def test_weights_and_the_penalty_convert_to_scikit_learns():
    weights = np.random.default_rng(0).uniform(0.5, 2, len(Y))
    ours = WeightedRegressor(lam=0.4, standardize=False).fit(X, Y, sample_weight=weights)
    theirs = linear_model.Lasso(alpha=0.2, tol=1e-14).fit(X, Y, sample_weight=weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-6)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-6)


@pytest.mark.parametrize("post", [False, True])
def test_a_constant_column_gets_no_coefficient(post):
    plain = Regressor(post=post, lam=0.5, keep=[5]).fit(X, Y)
    wider = Regressor(post=post, lam=0.5, keep=[1, 6]).fit(np.insert(X, 1, 3.0, axis=1), Y)
    assert_allclose(wider.coef_, np.insert(plain.coef_, 1, 0.0), atol=1e-9)
    assert_allclose(wider.intercept_, plain.intercept_)


def test_without_an_intercept_a_constant_column_takes_its_place():
    plain = Regressor(lam=0.5).fit(X, Y)
    wider = Regressor(lam=0.5, fit_intercept=False).fit(np.insert(X, 0, 2.0, axis=1), Y)
    assert wider.intercept_ == 0
    assert_allclose(wider.coef_, [plain.intercept_ / 2, *plain.coef_])


def test_a_frames_names_reach_the_results():
    frame = pd.DataFrame(X, columns=["Intercept", "y", "a b", "d", "e", "f"])
    estimator = Regressor(keep="f").fit(frame, Y)
    assert_allclose(estimator.results_.params[["Intercept_", *frame.columns[1:]]], estimator.coef_)
    assert_allclose(estimator.coef_, Regressor(keep=5).fit(X, Y).coef_)


def test_a_grid_search_can_set_the_penalty():
    search = GridSearchCV(Regressor(), {"lam": [100.0, 0.1]}, cv=3).fit(X, Y)
    assert search.best_params_ == {"lam": 0.1}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"model": "laso"}, "Did you mean 'lasso'"),
        ({"model": "ridge", "post": True}, "selects none"),
        ({"lam2": 1}, "no option 'lam2'"),
        ({"keep": [6]}, "position 6"),
    ],
)
def test_an_option_that_the_model_lacks_is_refused(options, message):
    with pytest.raises(er.EconregError, match=message):
        Regressor(**options).fit(X, Y)


def test_it_is_a_learner_for_doubleml():
    doubleml = pytest.importorskip("doubleml")
    data, controls = panel(), [f"x{j + 1}" for j in range(8)]
    halves = np.arange(120), np.arange(120, 240)
    splits, learner = [halves, halves[::-1]], Regressor(post=True)
    study = doubleml.DoubleMLData(data, "y", "d", controls)
    model = doubleml.DoubleMLPLR(study, learner, learner, draw_sample_splitting=False)
    model.set_sample_splitting(splits).fit()

    left = data[["y", "d"]].copy()
    for train, test in splits:
        for name in left:
            fit = er.Lasso(data[name][train], data[controls].iloc[train]).fit().post_lasso()
            left.loc[test, name] -= fit.predict(data.iloc[test])
    assert_allclose(model.coef, left.d @ left.y / (left.d @ left.d), 1e-9)
