"""A new response, new weights and dropped rows, against fits on data that was changed by hand."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import panel

import econreg as er
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import coefficients
from econreg.inference.regression import least_squares

COLS = np.arange(2)
FRAME = panel(300).sort_values("x3", ignore_index=True).assign(t=np.arange(300) // 10)
EFFECTS = ["", " | firm", " | firm + year"]


@pytest.fixture(params=["pandas", "dask"])
def supplied(request):
    """Gives a frame as it is, or in five partitions."""
    if request.param == "pandas":
        yield lambda frame: frame
        return
    dd = pytest.importorskip("dask.dataframe")
    with pytest.importorskip("dask").config.set(scheduler="synchronous"):
        yield lambda frame: dd.from_pandas(frame, 5)


def assert_same_fit(sample, model, cov_types):
    for cov_type in cov_types:
        kind, fit = CovType.read(sample.layout, cov_type), model.fit(cov_type=cov_type)
        ours = coefficients(least_squares(sample, COLS), COLS, kind)
        expected = [fit.params, fit.bse, fit.df_inference]
        assert_allclose([ours.values, ours.bse, ours.df], expected, rtol=1e-8, err_msg=cov_type)


@pytest.mark.parametrize("effects", EFFECTS)
def test_a_new_response_and_weights(effects, supplied):
    formula, options = "y ~ d + x1" + effects, {"weights": "w", "cluster": "state"}
    sample = er.ols(formula, supplied(FRAME), **options)._sample
    new = sample.with_response(
        lambda c: np.sin(c.outcome), lambda c: c.weights * np.exp(c.raw(COLS)[:, 1])
    )
    changed = FRAME.assign(y=np.sin(FRAME.y), w=FRAME.w * np.exp(FRAME.x1))
    assert_same_fit(new, er.ols(formula, changed, **options), ["jackknife", "CR1"])
    assert new.groups is sample.groups


@pytest.mark.parametrize("effects", EFFECTS)
def test_a_training_set_stays_one(effects, supplied):
    formula = "y ~ d + x1" + effects
    training = er.ols(formula, supplied(FRAME))._sample.restrict(lambda c: c.position % 3 > 0)
    new = training.with_response(lambda c: c.outcome**2, lambda c: c.weights * (1 + c.position))
    changed = FRAME.assign(y=FRAME.y**2, w=1.0 + FRAME.index)[FRAME.index % 3 > 0]
    expected = er.ols(formula, changed, weights="w").fit().params
    assert_allclose(least_squares(new, COLS).params[-2:], expected[-2:], rtol=1e-8)


@pytest.mark.parametrize("effects", EFFECTS)
def test_dropped_rows(effects, supplied):
    """A whole partition goes, with its periods; then a cluster and three firms."""
    formula, options = "y ~ d + x1" + effects, {"weights": "w", "cluster": "state", "time": "t"}
    sample = er.ols(formula, supplied(FRAME), **options)._sample
    fewer, _ = sample.dropping(lambda c: (c.position >= 55) & (c.position < 125))
    fewer, levels = fewer.dropping(lambda c: (c.cluster(0) == 1) | (c.position % 7 == 0))
    left = FRAME.drop(index=range(55, 125))
    left = left[(left.state != 1) & (np.arange(len(left)) % 7 > 0)]
    model = er.ols(formula, left, **options)
    assert_same_fit(fewer, model, ["jackknife", "CR1", "HAC"])
    if effects:
        assert levels[0].tolist() == sorted(set(left.firm))
    outcome = fewer.rows.series(fewer.mapping(lambda c: c.outcome, 1), "y")
    outcome = outcome if fewer.layout.in_memory else outcome.compute()
    assert outcome.to_dict() == left.y.to_dict()


def test_dropping_every_row_is_refused(supplied):
    with pytest.raises(er.EconregError, match="leaves no rows"):
        er.ols("y ~ d", supplied(FRAME))._sample.dropping(lambda c: c.position >= 0)


@pytest.mark.parametrize("effects", ["", " | firm + year"])
def test_poisson_by_damped_newton_steps(effects, supplied):
    """The last column, ``x2``, serves as an offset."""
    frame = FRAME.assign(y=np.random.default_rng(0).poisson(np.exp(1 + FRAME.x1 / 2 + FRAME.x2)))
    sample, offset = er.ols("y ~ d + x1 + x2" + effects, supplied(frame))._sample, np.array([2])

    def fitted(working):
        return working.fitted_index(least_squares(working, COLS).resid)

    def newton(index):
        def mean(chunk):
            return np.exp(index(chunk) + chunk.raw(offset)[:, 0])

        return fitted(sample.with_response(lambda c: index(c) + c.outcome / mean(c) - 1, mean))

    index = fitted(
        sample.with_response(
            lambda c: np.log(c.outcome + 0.5) - c.raw(offset)[:, 0], lambda c: c.outcome + 0.5
        )
    )
    for step in (0.5, 1, 1, 1, 1):
        index = index.towards(newton(index), step)
    dummies = " + C(firm) + C(year)" if effects else ""
    glm = smf.glm("y ~ d + x1" + dummies, frame, offset=frame.x2, family=sm.families.Poisson())
    expected = glm.fit(tol=1e-12)
    assert_allclose(index.slopes.coefs[:2], expected.params[["d", "x1"]], rtol=1e-7)
    ours = np.concatenate(sample.reduce(lambda c: [index(c)], 4))
    assert_allclose(ours + frame.x2, np.log(expected.fittedvalues), atol=1e-7)
