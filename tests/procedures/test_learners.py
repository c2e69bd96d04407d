"""Cross-fitting with the user's folds and scikit-learn learners."""

import json

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, RepeatedKFold, ShuffleSplit
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import panel

import econreg as er

FORMULA, CONTROLS = "y ~ x1 + x2 + x3", ["x1", "x2", "x3"]
LINEAR = LinearRegression(), LogisticRegression()


@pytest.fixture
def frame():
    frame = panel()
    return frame.assign(took=(frame.d > 0).astype(int))


@pytest.mark.parametrize("treatment", ["d", "took"])
def test_the_partially_linear_model_is_doubleml_s(frame, treatment):
    doubleml = pytest.importorskip("doubleml")
    splits = list(KFold(4, shuffle=True, random_state=1).split(frame))
    forest = RandomForestRegressor(5, min_samples_leaf=5, random_state=3)
    data = doubleml.DoubleMLData(frame, "y", treatment, CONTROLS)
    theirs = doubleml.DoubleMLPLR(data, forest, forest if treatment == "d" else LINEAR[1])
    theirs.set_sample_splitting(splits).fit().sensitivity_analysis()
    ours = er.double_lasso(FORMULA, frame, treatment=treatment).fit(
        learners=(forest, LINEAR[1]), method=er.CrossFit(splits=splits), cov_type="HC0"
    )
    assert_allclose([ours.params, ours.bse], [theirs.coef, theirs.se], rtol=1e-9)
    assert_allclose(ours.robustness().rv, theirs.sensitivity_params["rv"], atol=2e-5)


def test_learners_are_cloned_and_seeded(frame):
    pair = make_pipeline(StandardScaler(), RandomForestRegressor(3)), RandomForestClassifier(3)
    model = er.double_lasso(FORMULA, frame, treatment="took")
    first, again, other = (
        model.fit(learners=pair, method=er.CrossFit(seed=seed, splits=KFold(2))).params.item()
        for seed in (0, 0, 1)
    )
    assert first == again != other
    assert pair[1].random_state is None and not hasattr(pair[1], "estimators_")


def test_weights_reach_the_last_step_and_act_as_copies(frame):
    frame = frame.assign(w=frame.year % 2 + 1)
    search = GridSearchCV(make_pipeline(StandardScaler(), Ridge()), {"ridge__alpha": [1e-9]}, cv=2)
    found = []
    for data, options in [(frame, {"weights": "w"}), (frame.loc[frame.index.repeat(frame.w)], {})]:
        rows = np.arange(len(data))
        splits = [(rows[data.firm % 2 != k], rows[data.firm % 2 == k]) for k in range(2)]
        model = er.double_lasso(FORMULA, data, treatment="d", **options)
        found.append(model.fit(learners=(search, LINEAR[1]), method=er.CrossFit(splits=splits)))
    assert_allclose(found[0].params, found[1].params, rtol=1e-8)


def test_repeats_report_their_spread_and_survive_a_file(frame, tmp_path):
    plan = er.CrossFit(splits=RepeatedKFold(n_splits=3, n_repeats=4, random_state=0))
    for learners in (LINEAR, None):
        fit = er.double_lasso(FORMULA, frame, treatment="d").fit(learners=learners, method=plan)
        assert (fit.method.folds, fit.method.repeats) == (3, 4)
        assert fit.params.d == fit.split_params.d.median()
        assert f"{fit.split_params.d.std() / fit.bse.d:.2f} std err" in str(fit.summary())
        assert ("LinearRegression" in str(fit.cite())) == bool(learners)
        fit.save(tmp_path / "fit.json", data=True)
        assert str(er.load(tmp_path / "fit.json").summary()) == str(fit.summary())
        saved = json.loads((tmp_path / "fit.json").read_text())
        assert saved["treatment"]["method"]["name"] == "own_cross_fit"


@pytest.mark.parametrize(
    ("model", "fit", "message"),
    [
        ({}, {"learners": LINEAR[0]}, "takes a pair"),
        ({}, {"learners": LINEAR[::-1]}, "has no predict_proba"),
        ({}, {"learners": (LINEAR[1], LINEAR[1])}, "is a classifier"),
        ({}, {"learners": LINEAR, "method": "double_selection"}, "must be cross-fitted"),
        ({"weights": "w"}, {"learners": (KNeighborsRegressor(), LINEAR[1])}, "no sample_weight"),
        ({}, {"method": er.CrossFit(splits=ShuffleSplit(3))}, "every row once"),
        ({"cluster": "firm"}, {"method": er.CrossFit(splits=KFold(3))}, "clusters whole"),
    ],
)
def test_refusals(frame, model, fit, message):
    with pytest.raises(er.EconregError, match=message):
        er.double_lasso(FORMULA, frame, treatment="d", **model).fit(**fit)


def test_clusters_stay_whole(frame):
    """A learner that recalls a firm's outcome would leave no residual, had it seen the firm."""
    frame = frame.assign(y=frame.groupby("firm").y.transform("mean"))
    model = er.double_lasso("y ~ firm", frame, treatment="d", cluster="firm")
    for plan in (er.CrossFit(3, 1), er.CrossFit(splits=GroupKFold(3))):
        assert model.fit(learners=(KNeighborsRegressor(1), LINEAR[1]), method=plan).bse.d > 0.01
