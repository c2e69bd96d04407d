"""Every convex estimator, and its constraint form, against cvxpy and closed forms."""

import cvxpy as cp
import numpy as np
import pytest
from support import regression, standardized

import econreg as er

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")

# The last has enough columns to be held as columns rather than as cross-products.
SHAPES = [(80, 12), (25, 60), (20, 320)]


def minimize(objective, constraints=()):
    problem = cp.Problem(cp.Minimize(objective), list(constraints))
    problem.solve(solver="CLARABEL", tol_gap_abs=1e-12, tol_gap_rel=1e-12, tol_feas=1e-12)
    return problem.value


def size(b, p):
    return cp.norm(b, "inf") if p == np.inf else cp.sum(cp.abs(b) ** p)


def awkward(x):
    """With a duplicate, a multiple, a near copy and an exact sum."""
    x = x.copy()
    x[:, 5], x[:, 6], x[:, 8] = x[:, 0], -3 * x[:, 1] + 2, x[:, 2] + x[:, 3]
    x[:, 7] = x[:, 2] + 1e-5 * np.random.default_rng(1).standard_normal(len(x))
    return x


CASES = {
    "lasso": (er.Lasso, {}, {"lam": 0.1}, lambda mse, b: mse + 0.1 * cp.norm1(b)),
    "weak lasso": (er.Lasso, {}, {"lam": 1e-3}, lambda mse, b: mse + 1e-3 * cp.norm1(b)),
    "ridge": (er.Ridge, {}, {"lam": 0.3}, lambda mse, b: mse + 0.3 * cp.sum_squares(b)),
    "elastic net": (
        er.ElasticNet, {}, {"lam": 0.1, "lam2": 0.2},
        lambda mse, b: mse + 0.1 * cp.norm1(b) + 0.2 * cp.sum_squares(b),
    ),
    **{
        f"L{p}": (er.Lp, {"p": p}, {"lam": 0.2}, lambda mse, b, p=p: mse + 0.2 * size(b, p))
        for p in (1.125, 1.5, 3, np.inf)
    },
}  # fmt: skip


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("case", CASES)
def test_objective_is_minimal(case, shape, collinear):
    model, options, fit, objective = CASES[case]
    y, x = regression(*shape)
    x = awkward(x) if collinear else x
    result = model(y, x, **options).fit(**fit)
    centred, z, scale = standardized(y, x)
    b = cp.Variable(shape[1])
    expression = objective(cp.sum_squares(centred - z @ b) / len(y), b)
    least = minimize(expression)
    if not collinear and shape[0] > shape[1]:
        np.testing.assert_allclose(result.params[1:] * scale, b.value, atol=1e-4)
    b.value = result.params.to_numpy()[1:] * scale
    assert expression.value <= least * (1 + 1e-8)
    assert result.optimality <= 1e-6
    assert abs(result.resid.mean()) < 1e-10


@pytest.mark.parametrize("collinear", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("lam", [0.4, 0.15, 0.01])
def test_root_lasso_also_where_it_interpolates(lam, shape, collinear):
    y, x = regression(*shape)
    x = awkward(x) if collinear else x
    result = er.SqrtLasso(y, x).fit(lam=lam)
    centred, z, scale = standardized(y, x)
    b = cp.Variable(shape[1])
    expression = cp.norm(centred - z @ b) / np.sqrt(len(y)) + lam * cp.norm1(b)
    least = minimize(expression)
    b.value = result.params.to_numpy()[1:] * scale
    assert expression.value <= least * (1 + 1e-8)
    if lam == 0.01 and shape[1] > shape[0]:
        assert np.abs(result.resid).max() < 1e-9


@pytest.mark.parametrize("shape", SHAPES)
def test_lava(shape):
    y, x = regression(*shape)
    result = er.Lava(y, x).fit(lam=0.2, lam2=1.5)
    centred, z, scale = standardized(y, x)
    sparse, dense = cp.Variable(shape[1]), cp.Variable(shape[1])
    mse = cp.sum_squares(centred - z @ (sparse + dense)) / len(y)
    minimize(mse + 0.2 * cp.norm1(sparse) + 1.5 * cp.sum_squares(dense))
    assert result.selected
    np.testing.assert_allclose(result.sparse_params[1:] * scale, sparse.value, atol=1e-6)
    np.testing.assert_allclose(result.dense_params[1:] * scale, dense.value, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("order", [0, 1, 2])
def test_ridge_matrix_acts_in_the_units_of_the_data(order, standardize, shape):
    y, x = regression(*shape)
    matrix = np.diff(np.diag(np.linspace(1, 2, shape[1])), order, axis=0)
    result = er.Ridge(y, x, M=matrix, standardize=standardize).fit(lam=0.7)
    x, y = x - x.mean(axis=0), y - y.mean()
    expected = np.linalg.solve(x.T @ x + len(y) * 0.7 * matrix.T @ matrix, x.T @ y)
    np.testing.assert_allclose(result.params[1:], expected, atol=1e-8)


@pytest.mark.parametrize("shape", SHAPES[:2])
def test_unstandardized_ridge_on_columns_of_very_unequal_size(shape):
    y, x = regression(*shape)
    x = x * np.geomspace(1e-4, 1e6, shape[1])
    result = er.Ridge(y, x, standardize=False).fit(lam=0.01)
    centred, z, scale = standardized(y, x)
    stacked = np.vstack([z, np.diag(np.sqrt(len(y) * 0.01) / scale)])
    expected = np.linalg.lstsq(stacked, np.append(centred, np.zeros(shape[1])), rcond=1e-15)[0]
    np.testing.assert_allclose(result.params[1:] * scale, expected, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("standardize", [True, False])
def test_weights_kept_columns_and_loadings(shape, standardize):
    y, x = regression(*shape)
    rng = np.random.default_rng(2)
    weights, loadings = rng.uniform(0.2, 3, len(y)), rng.uniform(0.5, 2, shape[1] - 2)
    model = er.Lasso(y, x, weights=weights, keep=[0, 1], standardize=standardize)
    result = model.fit(lam=0.2, loadings=loadings)
    root = np.sqrt(weights / weights.mean())[:, None]
    free = root * np.column_stack([np.ones(len(y)), x[:, :2]])
    left = root * x[:, 2:] - free @ np.linalg.lstsq(free, root * x[:, 2:], rcond=None)[0]
    scale = np.sqrt((left**2).mean(axis=0)) if standardize else 1
    beta = cp.Variable(shape[1] + 1)
    mse = cp.sum_squares(cp.multiply(root[:, 0], y - beta[0] - x @ beta[1:])) / len(y)
    minimize(mse + 0.2 * cp.norm1(cp.multiply(loadings * scale, beta[3:])))
    np.testing.assert_allclose(result.params, beta.value, atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES[:2])
@pytest.mark.parametrize(
    ("model", "options", "p"),
    [(er.Lasso, {}, 1), (er.SqrtLasso, {}, 1), (er.Ridge, {}, 2)]
    + [(er.Lp, {"p": p}, p) for p in (1.5, 3, np.inf)],
)
def test_bound(model, options, p, shape):
    y, x = regression(*shape)
    t = 0.05 if p > 2 else 0.8
    result = model(y, x, **options).fit(lam=er.Bound(t))
    centred, z, scale = standardized(y, x)
    b = cp.Variable(shape[1])
    least = minimize(cp.sum_squares(centred - z @ b), [size(b, p) <= t])
    b.value = result.params.to_numpy()[1:] * scale
    assert size(b, p).value <= t * (1 + 1e-9)
    assert result.ssr == pytest.approx(least, rel=1e-6)


def test_bounds_on_two_penalties_and_on_shrinkage():
    y, x = regression(80, 12)
    centred, z, scale = standardized(y, x)
    b, dense = cp.Variable(12), cp.Variable(12)
    loss = cp.sum_squares(centred - z @ b)
    both = er.ElasticNet(y, x).fit(lam=er.Bound(2.0), lam2=er.Bound(1.0))
    least = minimize(loss, [cp.norm1(b) <= 2, cp.sum_squares(b) <= 1])
    assert both.ssr == pytest.approx(least, rel=1e-6)
    lava = er.Lava(y, x).fit(lam=er.Bound(1.0), lam2=0.5)
    minimize(
        cp.sum_squares(centred - z @ (b + dense)) / 80 + 0.5 * cp.sum_squares(dense),
        [cp.norm1(b) <= 1],
    )
    np.testing.assert_allclose(lava.params[1:] * scale, (b + dense).value, atol=1e-5)
    least = minimize(loss, [cp.sum_squares(z @ b) / 80 <= 0.5])
    assert er.Shrinkage(y, x).fit(lam=er.Bound(0.5)).ssr == pytest.approx(least, rel=1e-6)


def test_a_slack_bound_is_ols_and_a_zero_bound_is_nothing():
    y, x = regression(80, 12)
    for model in (er.Lasso(y, x), er.Ridge(y, x), er.Lp(y, x, p=0.5), er.Lp(y, x, p=np.inf)):
        result = model.fit(lam=er.Bound(1e4))
        assert result.lam == 0
        np.testing.assert_allclose(result.params, er.OLS(y, x).fit().params, atol=1e-9)
    assert er.Lasso(y, x).fit(lam=er.Bound(0)).selected == []
    with pytest.raises(er.EconregError, match="No finite penalty"):
        er.Ridge(y, x).fit(lam=er.Bound(0))


def test_lasso_soft_thresholds_an_orthonormal_design():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((60, 10))
    z = np.linalg.qr(x - x.mean(axis=0))[0] * np.sqrt(60)
    y = z @ np.linspace(-1, 1, 10) + rng.standard_normal(60)
    ols = z.T @ y / 60
    expected = np.sign(ols) * np.maximum(np.abs(ols) - 0.4, 0)
    np.testing.assert_allclose(er.Lasso(y, z).fit(lam=0.8).params[1:], expected, atol=1e-12)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("p", [0.3, 0.8])
def test_no_coordinate_improves_a_nonconvex_fit(p, shape):
    y, x = regression(*shape)
    model = er.Lp(y, x, p=p)
    centred, z, scale = standardized(y, x)
    b = model.fit(lam=0.1).params.to_numpy()[1:] * scale
    trials = np.append(np.linspace(-4, 4, 4001), 0)[:, None]
    alone = b + z.T @ (centred - z @ b) / len(y)
    best = ((trials - alone) ** 2 + 0.1 * np.abs(trials) ** p).min(axis=0)
    assert b.any()
    assert ((b - alone) ** 2 + 0.1 * np.abs(b) ** p <= best + 1e-10).all()
    np.testing.assert_allclose(
        model.fit_path([1, 0.3, 0.1]).params.iloc[2, 1:] * scale, b, atol=1e-9
    )


@pytest.mark.parametrize("shape", SHAPES)
def test_pcr_and_minimum_norm_match_an_svd(shape):
    y, x = regression(*shape)
    centred, z, scale = standardized(y, x)
    u, d, vt = np.linalg.svd(z, full_matrices=False)
    expected = vt[:4].T @ (u[:, :4].T @ centred / d[:4])
    np.testing.assert_allclose(
        er.PCR(y, x).fit(n_components=4).params[1:] * scale, expected, atol=1e-10
    )
    least = er.OLS(y, x).fit(method="min_norm")
    np.testing.assert_allclose(
        least.params[1:] * scale, np.linalg.pinv(z, 1e-10) @ centred, atol=1e-10
    )


def test_limits_agree():
    y, x = regression(80, 12)
    ols, lasso, ridge = er.OLS(y, x).fit(), er.Lasso(y, x).fit(lam=0.3), er.Ridge(y, x).fit(lam=0.3)
    weak = [
        m(y, x).fit(lam=lam)
        for m in (er.Lasso, er.SqrtLasso, er.Ridge, er.Shrinkage)
        for lam in (0, 1e-11)
    ]
    weak += [er.Lp(y, x, p=p).fit(lam=1e-11) for p in (0.5, 1.5, 4, np.inf)]
    pairs = [(fit, ols) for fit in [*weak, er.PCR(y, x).fit(n_components=12)]]
    pairs += [(er.Lp(y, x, p=p).fit(lam=0.3), lasso) for p in (1, 1 + 1e-9)]
    pairs += [(er.Lp(y, x, p=p).fit(lam=0.3), ridge) for p in (2, 2 + 1e-9)]
    pairs += [
        (er.Lava(y, x).fit(lam=0.3, lam2=1e10), lasso),
        (er.Lava(y, x).fit(lam=1e4, lam2=0.3), ridge),
    ]
    pairs += [
        (er.ElasticNet(y, x).fit(lam=0.3, lam2=0), lasso),
        (er.ElasticNet(y, x).fit(lam=0, lam2=0.3), ridge),
    ]
    for fit, limit in pairs:
        np.testing.assert_allclose(fit.params, limit.params, atol=1e-7)
    np.testing.assert_allclose(
        er.Shrinkage(y, x).fit(lam=3).params[1:], ols.params[1:] / 4, atol=1e-12
    )


def test_a_penalty_of_zero_keeps_its_digits_on_ill_conditioned_columns():
    u = np.linspace(0, 1, 200)
    x, y = u[:, None] ** np.arange(1, 11), np.sin(6 * u) + np.cos(90 * u)
    ols = er.OLS(y, x).fit()
    for fit in (
        er.Ridge(y, x).fit(lam=0),
        er.Lasso(y, x).fit(lam=0),
        er.SqrtLasso(y, x).fit(lam=0),
        er.PCR(y, x).fit(n_components=10),
        er.Shrinkage(y, x).fit(lam=0),
    ):
        np.testing.assert_allclose(fit.params, ols.params, rtol=1e-6)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda y, x: er.Ridge(y, x, M=np.eye(3)), "M must be.*5 columns"),
        (lambda y, x: er.Lp(y, x, p=0), "p must be.*above 0"),
        (lambda y, x: er.Lp(y, x), "needs p="),
        (lambda y, x: er.Ridge(y, x).fit(lam="plugin"), "can use a number, or 'loo', 'gcv', 'cv'"),
        (lambda y, x: er.Lasso(y, x).fit(lam="loo"), "cannot use lam='loo'"),
        (lambda y, x: er.Lasso(y, x).fit(lam="plugn"), "Did you mean 'plugin'"),
        (lambda y, x: er.Lasso(y, x).fit(lam=-1), "at least 0"),
        (lambda y, x: er.Lasso(y, x).fit(lamb=1), "Did you mean 'lam'"),
        (lambda y, x: er.Lasso(y, x).fit(lam=er.CV(folds=31)), "more than the 30 rows"),
        (lambda y, x: er.Lasso(y, x).fit(lam=1, loadings=[1, 2]), "each of the 5 penalized"),
        (lambda y, x: er.Lasso(y, x).fit(lam=er.Plugin(loadings="cluster")), "needs clusters"),
        (lambda y, x: er.PCR(y, x).fit(n_components=6), "from 1 to 5"),
        (lambda y, x: er.PCR(y, x).fit(n_components=er.Bound(1)), "cannot use"),
        (lambda y, x: er.Shrinkage(y[:5], x[:5]).fit(lam=1), "no residual degrees"),
        (lambda y, x: er.Lava(y, x).fit(lam=er.CV(3), lam2=er.CV(4)), "One er.CV"),
    ],
)
def test_refusals_say_what_can_be_used(call, words):
    with pytest.raises(er.EconregError, match=words):
        call(*regression(30, 5))


@pytest.mark.parametrize("p", [30, 50])
def test_a_high_power_on_wide_data_is_the_smallest_interpolant(p):
    y, x = regression(30, 60)
    yc, z, scale = standardized(y, x)
    b = er.Lp(y * 0.3, x, p=p).fit(lam=1.0).params.to_numpy()[1:] * scale
    best = cp.Variable(60)
    cp.Problem(cp.Minimize(cp.pnorm(best, p)), [z @ best == 0.3 * yc]).solve()
    np.testing.assert_allclose(np.linalg.norm(b, p), np.linalg.norm(best.value, p), rtol=1e-3)
