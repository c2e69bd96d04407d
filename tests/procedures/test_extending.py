"""What a new estimator builds on: cross-fitting with its own learner, and 2SLS with no lasso."""

from dataclasses import replace

import numpy as np
import pytest
import statsmodels.api as sm
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.neighbors import KNeighborsRegressor
from statsmodels.sandbox.regression.gmm import IV2SLS
from support import panel

import econreg as er
from econreg.procedures.treatment import cross_fit
from econreg.procedures.treatment.two_stage import two_stage

X, Z = ["x1", "x2", "x3"], ["z1", "z2", "z3"]
DATA = panel()


@pytest.fixture
def sample(intercept):
    """The sample of an IV model, as a method receives it."""
    seen = []
    intercept("estimate_effect", lambda call, *args: seen.append(args[0]) or call(*args))
    er.iv_lasso("y ~ x1 + x2 + x3", DATA, treatment="d", instruments=Z).fit()
    return seen[0]


def test_two_stage_least_squares_needs_no_selection(sample):
    roles = sample.layout.roles
    found = two_stage(sample, roles, roles.controls, roles.instruments)
    expected = IV2SLS(DATA.y, sm.add_constant(DATA[[*X, "d"]]), sm.add_constant(DATA[X + Z])).fit()
    np.testing.assert_allclose(found.params[1:], expected.params[1:])


def test_cross_fitting_takes_a_scikit_learn_predictor(sample):
    roles, plan = sample.layout.roles, er.CrossFit(folds=3, repeats=1)
    x, outcomes = roles.controls, np.append(roles.treatment, sample.y)

    def neighbours(training):
        rows = sample.whole().subset(training.whole().weights > 0)
        learner = KNeighborsRegressor().fit(rows.within(x), rows.within(outcomes))
        return cross_fit.Nuisances(
            lambda chunk: chunk.within(outcomes) - learner.predict(chunk.within(x)), 2, len(x) + 2
        )

    exogenous = replace(roles, instruments=x[:0])
    (found,) = cross_fit.fit_repeats(sample, exogenous, plan, neighbours)
    folds = PredefinedSplit(cross_fit.deal_folds(sample, plan, 0).codes(sample.whole()))
    both = DATA[["d", "y"]]
    left = both - cross_val_predict(KNeighborsRegressor(), DATA[X], both, cv=folds)
    np.testing.assert_allclose(found.params, sm.OLS(left.y, sm.add_constant(left.d)).fit().params.d)
