"""The adaptive lasso against the lasso with loadings worked out by hand."""

import numpy as np
import pytest
from every_model import prose
from numpy.testing import assert_allclose
from scipy import stats
from support import regression, standardized

import econreg as er

pytestmark = pytest.mark.filterwarnings("error")


def pilot(y, x, ridge):
    y, z, _ = standardized(y, x)
    return np.linalg.solve(z.T @ z / len(y) + ridge * np.eye(z.shape[1]), z.T @ y / len(y))


@pytest.mark.parametrize(
    ("n", "p", "gap", "by_ridge"),
    [(41, 20, 1, False), (40, 20, 1, True), (30, 300, 1, True),
     (200, 6, 1e-2, False), (200, 6, 1e-5, True), (200, 6, 0, True)],
)  # fmt: skip
def test_the_pilot_on_both_sides_of_each_threshold(n, p, gap, by_ridge):
    y, x = regression(n, p)
    x[:, 5] = x[:, 4] + gap * x[:, 5]
    loadings = 1 / np.abs(pilot(y, x, p / (n - 1) if by_ridge else 0))
    fit = er.Lasso(y, x).fit(lam=0.05, loadings="adaptive")
    assert_allclose(fit.loadings, loadings, rtol=1e-6)
    plain = er.Lasso(y, x).fit(lam=0.05, loadings=loadings)
    assert_allclose(fit.fittedvalues, plain.fittedvalues, atol=1e-6)
    assert ("from a ridge" in prose(fit)) == by_ridge
    raw = er.Lasso(y, x, standardize=False).fit(lam=0.05, loadings="adaptive")
    assert_allclose(raw.fittedvalues, fit.fittedvalues, atol=1e-6)


@pytest.mark.parametrize(("p", "ridge"), [(8, 0), (300, 300 / 59)])
def test_each_fold_has_its_own_pilot(p, ridge):
    y, x = regression(60, p)
    rows = np.arange(60)
    folds = [(rows[rows % 3 != k], rows[k::3]) for k in range(3)]
    fit = er.Lasso(y, x).fit(lam=er.CV(splits=folds, lams=[0.02]), loadings="adaptive")
    errors = []
    for train, test in folds:
        loadings = 1 / np.abs(pilot(y[train], x[train], ridge))
        errors += [
            y[test] - er.Lasso(y[train], x[train]).fit(lam=0.02, loadings=loadings).predict(x[test])
        ]
    assert fit.cv.mse.item() == pytest.approx(np.mean(np.concatenate(errors) ** 2))


def test_the_default_is_cross_validation_and_the_words_say_so():
    y, x = regression(400, 12)
    model = er.Lasso(y, np.column_stack([x, np.zeros(400)]))
    fit = model.fit(loadings="adaptive")
    assert fit.rule == er.CV() and len(model.fit(lam="bic", loadings="adaptive").selected) == 4
    assert "Adaptive lasso results" in prose(fit) and "1/|b| from OLS" in prose(fit)
    for result in (fit, fit.post_lasso()):
        methods = result.cite().methods
        assert "adaptive lasso (Zou 2006)" in methods and "we supply" not in methods
    assert_allclose(model.fit_path([fit.lam], loadings="adaptive").params.iloc[0], fit.params)
    bound = model.fit(lam=er.Bound(2), loadings="adaptive")
    sizes = bound.params.iloc[1:-1].abs() * x.std(axis=0) * bound.loadings.iloc[:-1]
    assert sizes.sum() == pytest.approx(2)
    assert er.evaluate([(model, {"loadings": "adaptive"})], cv=er.CV(3)).mse.item() < 1.2
    for rule in ("plugin", "theory"):
        with pytest.raises(er.EconregError, match=r"adaptive lasso cannot use.*'cv'"):
            model.fit(lam=rule, loadings="adaptive")
    for other in (er.SqrtLasso, er.ElasticNet):
        with pytest.raises(er.EconregError, match="lasso alone"):
            other(y, x).fit(lam=0.1, loadings="adaptive")


@pytest.mark.parametrize("loadings", [None, "adaptive"])
def test_a_column_that_barely_earns_its_place_under_bic_is_not_significant(loadings):
    """With orthogonal columns, BIC asks for a t ratio of sqrt(ln n), whatever its penalty."""
    n, rng = 1000, np.random.default_rng(0)
    q = np.linalg.qr(np.column_stack([np.ones(n), rng.standard_normal((n, 6))]))[0][:, 1:]
    y = q[:, :5] @ [20, 2.8, 0.3, 0.2, 0.1] + q[:, 5] * np.sqrt(n - 6)
    fit = er.Lasso(y, q[:, :5]).fit(lam="bic", loadings=loadings)
    assert fit.selected == ["x1", "x2"]
    rows = fit.debiased(cov_type="nonrobust")
    wanted = stats.t.sf(2.8, n - 6) / stats.t.sf(np.sqrt(np.log(n)), n - 6)
    assert rows.pvalues["x2"] == pytest.approx(wanted, rel=0.05)
    assert rows.upper["x1"] - rows.lower["x1"] == pytest.approx(2 * 1.962, rel=0.001)
