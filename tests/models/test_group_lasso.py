"""The group lasso against cvxpy, its own optimality conditions, and recodings of its factors."""

import json

import cvxpy as cp
import numpy as np
import pandas as pd
import patsy
import pytest
from numpy.testing import assert_allclose
from scipy import sparse, stats
from support import reference, regression, standardized

import econreg as er
from econreg.tuning.group_plugin import squared_length_quantile

pytestmark = pytest.mark.filterwarnings("error")


def survey(n=300, seed=0):
    """Unbalanced factors, one with levels of a single row, and a panel's labels."""
    rng = np.random.default_rng(seed)
    a, b = rng.choice(list("pqrs"), n, p=[0.5, 0.3, 0.15, 0.05]), rng.choice(list("uvw"), n)
    rare = rng.choice(list("hijk"), n)
    rare[:2] = "g", "z"
    x, z, e = rng.standard_normal((3, n))
    y = x + 2 * (a == "q") + 2 * (a == "p") * (b == "v") + x * (b == "w") + (rare == "i") + e
    return pd.DataFrame({"y": y, "x": x + 3, "z": z, "a": a, "b": b, "rare": rare}).assign(
        firm=rng.integers(30, size=n), year=rng.integers(9, size=n), w=rng.uniform(0.5, 2, n)
    )


def by_cvxpy(y, blocks, lam):
    parts = [cp.Variable(block.shape[1]) for block in blocks]
    fit = sum(block @ part for block, part in zip(blocks, parts, strict=True))
    penalty = sum(np.sqrt(part.size) * cp.norm(part) for part in parts)
    problem = cp.Problem(cp.Minimize(cp.sum_squares(y - fit) / len(y) + lam * penalty))
    problem.solve(cp.CLARABEL)
    return fit.value, problem.value


def breach(y, z, b, groups, lam):
    score, worst = 2 * z.T @ (y - z @ b) / len(y), 0.0
    for cols in groups:
        level, length = lam * np.sqrt(len(cols)), np.linalg.norm(b[cols])
        gap = np.linalg.norm(score[cols] - level * b[cols] / (length or 1)) - level * (not length)
        worst = max(worst, gap / level)
    return worst


def collinear(n, p):
    y, x = regression(n, p, rho=0.9)
    x[:, 1], x[:, 4] = 2 * x[:, 0], x[:, 2] + x[:, 7]  # within a group, and between groups
    x[:, 9:12] = x[:, :3]
    x[:, 12:15] = x[:, 3:6] + 1e-4 * np.random.default_rng(1).standard_normal((n, 3))
    return y, x


@pytest.mark.parametrize("make", [regression, collinear])
@pytest.mark.parametrize("shape", [(120, 18), (30, 60), (40, 300)])
def test_paths_are_optimal_and_match_cvxpy(make, shape):
    y, x = make(*shape)
    groups = np.arange(shape[1]).reshape(-1, 3).tolist()
    path = er.GroupLasso(y, x, groups).fit_path()
    centred, z, scale = standardized(y, x)
    coefs = path.params.to_numpy()[:, 1:] * scale
    assert not coefs[0].any() and coefs[1].any() and path.optimality.max() < 1e-6
    for b, lam in zip(coefs, path.lams, strict=True):
        assert breach(centred, z, b, groups, lam) < 1e-6
    b, lam = coefs[50], path.lams[50]
    fit, value = by_cvxpy(centred, [z[:, cols] for cols in groups], lam)
    penalty = np.sqrt(3) * np.linalg.norm(b.reshape(-1, 3), axis=1).sum()
    assert np.mean((centred - z @ b) ** 2) + lam * penalty == pytest.approx(value, rel=1e-7)
    assert_allclose(z @ b, fit, atol=1e-3)


def test_a_copy_of_a_group_never_stalls_the_path():
    """The copy's score equals its level, up to rounding of either sign."""
    y, x = collinear(120, 18)
    groups = np.arange(18).reshape(-1, 3).tolist()
    for noise in np.random.default_rng(0).normal(0, 1e-3, (30, 120)):
        assert er.GroupLasso(y + noise, x, groups).fit_path().optimality.max() < 1e-6


def test_terms_are_orthonormal_and_net_of_their_margins():
    data = survey()
    x = patsy.dmatrix("a * b + bs(x, df=4)", data)
    one, a, b, both, spline = (np.asarray(x)[:, s] for s in x.design_info.term_name_slices.values())

    def net(block, *lower):
        q = np.linalg.qr(np.hstack([one, *lower, block]))[0]
        return q[:, -block.shape[1] :] * np.sqrt(len(data))

    blocks = [net(a), net(b), net(both, a, b), net(spline)]
    wanted, _ = by_cvxpy(data.y.to_numpy() - data.y.mean(), blocks, 0.2)
    fit = er.group_lasso("y ~ a * b + bs(x, df=4)", data).fit(lam=0.2)
    assert_allclose(fit.fittedvalues - data.y.mean(), wanted, atol=1e-3)


@pytest.mark.parametrize("lam", [0.1, "plugin", "cv", "bic", er.Bound(2)], ids=str)
@pytest.mark.parametrize(
    "terms",
    [
        "{a} * {b} + x * {b} + {rare} + z",
        "{a} * {rare} + x",
        "{a} * {b} + x | firm + year",
        "{a}:{b} + {a}:{rare} + x:{a} + x:{b}",
        "0 + {a} + {b} + x",
    ],
)
def test_the_coding_of_factors_does_not_matter(terms, lam):
    data = survey()
    codings = [
        {"a": "a", "b": "b", "rare": "rare"},
        {"a": "C(a, Treatment('s'))", "b": "C(b, Sum)", "rare": "C(rare, Treatment('i'))"},
        {"a": "C(a, Helmert)", "b": "C(b, Poly)", "rare": "C(rare, Sum)"},
    ]
    first, *others = (
        er.group_lasso(f"y ~ {terms.format(**each)}", data, weights="w").fit(lam=lam)
        for each in codings
    )
    assert first.selected
    for other in others:
        assert_allclose(other.fittedvalues, first.fittedvalues, atol=2e-5)
        assert_allclose([other.lam, other.df_model], [first.lam, first.df_model], rtol=1e-5)
        assert_allclose(other.post_lasso().resid, first.post_lasso().resid, atol=1e-8)
        if lam == "cv":
            assert_allclose(other.cv, first.cv, rtol=1e-5)


@pytest.mark.parametrize("lam", [0.1, "plugin", "cv"])
@pytest.mark.parametrize(
    "groups", [[["x", "z"]], [["{a}", "z"]], [["{a}", "{b}", "{a}:{b}"]], [["{a}:{b}", "z"]]]
)
def test_nor_does_it_beside_or_within_the_users_groups(groups, lam):
    first, second = (
        er.group_lasso(
            "y ~ {a} * {b} + x * {b} + z".format(**coding),
            survey(),
            [[name.format(**coding) for name in group] for group in groups],
        ).fit(lam=lam)
        for coding in ({"a": "a", "b": "b"}, {"a": "C(a, Sum)", "b": "C(b, Treatment('w'))"})
    )
    assert first.selected
    assert_allclose(second.fittedvalues, first.fittedvalues, atol=2e-5)


def test_groups_of_one_are_the_lasso_and_no_penalty_is_ols():
    y, x = regression(80, 10)
    x[:, 5] = -x[:, 0]
    for lam in (0.3, "cv", "bic"):
        fit, lasso = er.GroupLasso(y, x).fit(lam=lam), er.Lasso(y, x).fit(lam=lam)
        assert_allclose(fit.params, lasso.params, atol=1e-6)
        assert fit.selected == lasso.selected
    fit, ols = (model("y ~ a * b + x", survey()) for model in (er.group_lasso, er.ols))
    assert_allclose(fit.fit(lam=0).params, ols.fit().params, atol=1e-9)
    assert fit.fit(lam=0).df_model == 12


@pytest.mark.parametrize("shape", [(40, 12), (20, 90), (15, 270)])
def test_degrees_of_freedom_are_the_trace_of_the_derivative(shape):
    y, x = regression(*shape)
    groups = np.arange(shape[1]).reshape(-1, 3)

    def fit(y):
        return er.GroupLasso(y, x, groups).fit(lam=0.1)

    steps = 1e-3 * np.eye(len(y))
    slopes = [(fit(y + h).fittedvalues - fit(y - h).fittedvalues) @ h / 2e-6 for h in steps]
    assert fit(y).df_model + 1 == pytest.approx(sum(slopes), abs=0.01)


def test_cross_validation_refits_each_fold():
    data, lams = survey(), [0.3, 0.03]
    formula = "y ~ b * z + a + bs(x, df=3, lower_bound=-2, upper_bound=8)"
    folds = [(np.flatnonzero(data.index % 2 != k), np.arange(k, 300, 2)) for k in range(2)]
    curve = er.group_lasso(formula, data, keep="w").fit(lam=er.CV(splits=folds, lams=lams)).cv
    for lam, mse in zip(lams, curve.mse, strict=True):
        fits = (er.group_lasso(formula, data.iloc[i], keep="w").fit(lam=lam) for i, _ in folds)
        tests = (data.iloc[i] for _, i in folds)
        errors = [test.y - fit.predict(test) for fit, test in zip(fits, tests, strict=True)]
        assert np.mean(np.concatenate(errors) ** 2) == pytest.approx(mse, rel=1e-6)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_the_plug_in_level_by_its_formula(cluster):
    data = survey()
    data["y"] = data.y * (1 + 3 * (data.b == "u"))
    fit = er.group_lasso("y ~ a + b", data, cluster=cluster).fit(lam=er.Plugin(max_fits=1))
    e, n = (data.y - data.y.mean()).to_numpy(), len(data)
    tail = 0.1 / np.log(30 if cluster else n) / 2
    for term, columns in zip("ab", fit.groups, strict=True):
        z = np.linalg.qr(patsy.dmatrix(term, data))[0][:, 1:] * np.sqrt(n)
        scores = pd.DataFrame(z * e[:, None])
        v = scores.groupby(data.firm).sum().cov() * 30 if cluster else scores.T @ scores
        robust = squared_length_quantile(v.to_numpy()[None] / n, tail)[0]
        q = max(robust, e.var() * stats.chi2.isf(tail, len(columns)))
        level = fit.lam * fit.loadings[columns[0]] * np.sqrt(len(columns))
        assert level == pytest.approx(2 * 1.1 * np.sqrt(q / n))
    assert_allclose(fit.model.fit(lam=fit.lam, loadings=fit.loadings).params, fit.params)


def test_the_quantile_of_a_weighted_sum_of_squares():
    weights = np.array([5, 1, 1, 0.2, 0])
    draws = np.random.default_rng(0).chisquare(1, (400_000, 5)) @ weights
    got = squared_length_quantile(np.diag(weights)[None], 0.002)[0]
    assert got == pytest.approx(np.quantile(draws, 0.998), rel=0.04)


def test_a_factor_of_noise_at_the_level_of_the_clusters_stays_out():
    data = survey()
    data["y"] = data.x + data.z + np.random.default_rng(1).standard_normal(30)[data.firm]
    formula = "y ~ x + z + C(firm // 3) + a"
    assert len(er.group_lasso(formula, data).fit().selected_groups) == 3
    assert er.group_lasso(formula, data, cluster="firm").fit().selected == ["x", "z"]


def test_dummies_of_single_clusters_seldom_enter_by_chance():
    rng, firm = np.random.default_rng(0), np.arange(400) % 40
    outcomes = rng.standard_normal((20, 400)) + rng.standard_normal((20, 40))[:, firm]
    fits = (er.GroupLasso(y, np.eye(40)[firm, :20], cluster=firm).fit() for y in outcomes)
    assert sum(bool(fit.selected) for fit in fits) <= 2


def test_groups_by_name_term_and_position():
    data = survey()
    fit = er.group_lasso("y ~ x + a + z + b", data, {"one": ["z", "a"]}, keep="w").fit(lam=0.1)
    assert fit.groups == [["a[T.q]", "a[T.r]", "a[T.s]", "z"], ["b[T.v]", "b[T.w]"], ["x"]]
    exog = data[["x", "z", "w"]].assign(const=1.0)[["const", "x", "z", "w"]]
    assert er.GroupLasso(data.y, exog, [[0, 1, 3]]).fit().groups == [["x", "w"], ["z"]]
    for groups, message in [
        (["x", "z"], "list of lists"),
        ([0, 0, 1], "list of lists"),
        ([["x", "zz"]], "Did you mean 'z'"),
        ([["x", "z"], ["x"]], "must not overlap"),
    ]:
        with pytest.raises(er.EconregError, match=message):
            er.group_lasso("y ~ x + z", data, groups)
    with pytest.raises(er.EconregError, match="each other's interactions"):
        er.group_lasso("y ~ a * b * x", data, [["a", "a:b:x"]])
    with pytest.raises(er.EconregError, match="groups names True"):
        er.GroupLasso(data.y, exog, [[True, False]])
    assert (
        len(er.group_lasso("y ~ x + u", data.assign(u=data.z > 0), [["u", "x"]]).fit().groups) == 1
    )
    model = er.group_lasso("y ~ a", data)
    for options, message in [
        ({"lam": 1, "loadings": [1, 2, 2]}, "the same for all"),
        ({"lam": 1, "loadings": "adaptive"}, "er.lasso alone"),
        ({"lam": "theory"}, "cannot use"),
        ({"lam": er.Plugin(x_dependent=True)}, "x_dependent"),
    ]:
        with pytest.raises(er.EconregError, match=message):
            model.fit(**options)


@pytest.mark.parametrize("lam", [0.1, "bic", "aic"])
def test_the_margins_of_groups_of_one_are_the_lassos(lam):
    y, x = regression(200, 8)
    group, lasso = (model(y, x).fit(lam=lam).debiased() for model in (er.GroupLasso, er.Lasso))
    assert_allclose(group[["lower", "upper"]], lasso[["lower", "upper"]], atol=1e-5)


@pytest.mark.parametrize("lam", ["plugin", "cv"])
def test_dask_gives_the_same_fit(lam):
    dd, data = pytest.importorskip("dask.dataframe"), survey()
    memory, lazy = (
        er.group_lasso("y ~ a * b + x | year", each, cluster="firm", weights="w").fit(lam=lam)
        for each in (data, dd.from_pandas(data, 3))
    )
    assert_allclose(lazy.params, memory.params, atol=1e-6)


@pytest.mark.parametrize("p", [12, 240])
def test_a_sparse_matrix_gives_the_same_fit(p):
    y, x = regression(100, p)
    x[np.abs(x) < 1.2] = 0
    groups = np.arange(p).reshape(-1, 3)
    for lam in ("plugin", er.CV(3)):
        dense, other = (er.GroupLasso(y, z, groups).fit(lam=lam) for z in (x, sparse.csr_array(x)))
        assert_allclose(other.params, dense.params, atol=1e-5)
    dense, other = (er.Lasso(y, z).fit(loadings="adaptive") for z in (x, sparse.csr_array(x)))
    assert_allclose(other.params, dense.params, atol=1e-5)


@pytest.mark.parametrize("name", ["prostate_group", "prostate_adaptive"])
def test_reference_cases(name):
    cases = json.loads(reference("more_cases.json").read_text())
    case = next(case for case in cases if case["id"] == name)
    data, expected = pd.read_csv(reference("data") / case["data"]), case["expected"]
    fit = getattr(er, case["model"])(case["formula"], data, **case["arguments"]).fit(**case["fit"])
    assert fit.selected == expected["selected"]
    tolerance = case["tolerance"]
    assert_allclose(fit.params, pd.Series(expected["params"]), rtol=tolerance, atol=tolerance)


def test_groups_take_a_term_as_it_was_typed():
    fit = er.group_lasso("y ~ bs(x,df=4) + z + a", survey(), [["bs(x,df=4)", "z"]]).fit(lam=0.1)
    assert sorted(map(len, fit.groups))[-1] == 5
