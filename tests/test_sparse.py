"""A design that is held sparse gives the results of the same design written out."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from designs import build, build_arrays, refused, reloaded
from every_model import assert_same, coefficients
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from support import panel

import econreg as er
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, indicators
from econreg.tuning.rare_columns import RareColumns

RNG = np.random.default_rng(5)
DATA = panel(400, 3, firms=16).assign(
    g=RNG.integers(9, size=400),
    h=RNG.choice(list("abc"), 400),
    date=1990 + RNG.integers(9, size=400),
)
DATA["y"] += 2.0 * (DATA.g == 3) - 3.0 * (DATA.g == 5) * (DATA.h == "b")
TERMS = ("d", "x1", "x2", "date", "C(g)*h", "date:h")
SETTINGS = {
    "plain": {},
    "weights, clusters and kept terms": {"weights": "w", "cluster": "state", "keep": "h + x1"},
    "effects": {"absorb": ("firm", "year"), "weights": "w"},
}


@pytest.fixture
def both(thresholds):
    """Call a function with designs written out, and again with all of them sparse."""

    def run(function):
        thresholds(MIN_SPARSE_NUMBERS=np.inf)
        dense = function()
        thresholds(MIN_SPARSE_COLUMNS=0, MIN_SPARSE_NUMBERS=0, MAX_STORED_SHARE=2.0)
        return function(), dense

    return run


def assert_close(got, wanted, tolerance=1e-8):
    assert_allclose(got, wanted, rtol=tolerance, atol=tolerance * 1e-2 * np.nanmax(np.abs(wanted)))


@pytest.mark.parametrize(
    "terms",
    [
        "C(g)*h*x1",
        "0 + C(g):h + x1 + x2",
        "C(g, Treatment(4)):bs(x1, df=4) + bs(x2, df=3):h",
        "C(h, Sum)*C(g) + I(x1 > 0):x2",
        ".",
    ],
)
def test_the_matrix_is_the_same(both, terms):
    data = DATA.assign(y=DATA.y.mask(DATA.index % 7 == 0))
    got, wanted = both(lambda: build(f"y ~ {terms}", data).rows.block.x)
    assert got.has_canonical_format and got.data.all()
    assert_array_equal(got.toarray(), wanted)


def test_only_a_large_design_of_mostly_zeros_is_sparse():
    data = pd.DataFrame({"y": RNG.normal(size=12_000), "g": np.arange(12_000) % 100})
    dummies = pd.get_dummies(data.g, prefix="g")
    assert build("y ~ C(g)", data).rows.sparse
    assert build_arrays(data.y, dummies).rows.sparse
    assert build_arrays(data.y, dummies.to_numpy(float)).rows.sparse
    assert not build_arrays(data.y, 1.0 - dummies.to_numpy(float)).rows.sparse
    assert not build("y ~ C(g, Helmert)", data).rows.sparse
    assert not build("y ~ C(g)", data[:500]).rows.sparse


@pytest.mark.parametrize("effects", ["", "| firm", "| firm[x2] + year"])
@pytest.mark.parametrize("step", ["as given", "kept", "training", "held out"])
def test_products_are_those_of_the_columns_written_out(both, effects, step):
    """Among the columns are a year, dummies that effects absorb, and copies of kept ones."""
    formula = f"y ~ x1 + date + C(g)*h + date:h + C(state) + I(h != 'b') {effects}"
    design = both(lambda: build(formula, DATA, weights="w"))[0]
    sample = Sample(design.rows, design.layout)
    if step != "as given":
        sample = sample.restrict(lambda c: c.position % 5 > 0) if step == "training" else sample
        sample = sample.partial([design.layout.names.index(n) for n in ("date", "h[T.b]")])
        sample = (
            sample.held_out(lambda c: c.position % 3 > 0, 1.5) if step == "held out" else sample
        )
    chunk, cols = sample.whole().subset(np.arange(20, 380)), RNG.permutation(sample.every)
    z, v = chunk.take(cols), RNG.uniform(size=(360, 2))
    lengths, floor = np.linalg.norm(z, axis=0), sample.floor[cols] + 1e-14
    error = 1e-13 * lengths + floor
    assert (abs(chunk.square(cols, v[:, 0]) - z.T * v[:, 0] @ z) <= 2 * np.add.outer(
        error, error) * np.maximum.outer(lengths, lengths)).all()  # fmt: skip
    assert (abs(chunk.scored_squares(v, cols) - v.T @ z**2) <= error * (lengths + floor)).all()
    assert (abs(chunk.inner(v, cols) - v.T @ z) <= 20 * error).all()
    groups = indicators(np.arange(360) % 7, 7, v[:, 1])
    assert (abs(chunk.inner(groups, cols) - groups.T @ z) <= 20 * error).all()
    combos = LinearCombination(cols, RNG.normal(size=(len(cols), 3)))
    for _ in range(2):
        assert_close(chunk.combine(combos), z @ combos.coefs, 1e-10)
        assert_close(chunk.row_squares(combos), ((z @ combos.coefs) ** 2).sum(axis=1), 1e-10)


@pytest.mark.parametrize("setting", SETTINGS)
def test_every_model(both, each_model, setting):
    options = dict(SETTINGS[setting])
    if each_model.kind is er.OLS:
        options.pop("keep", None)

    def fit():
        model = each_model.model(DATA, TERMS, **options)
        return model._sample.rows.sparse, (result := each_model.solve(model)), result.predict(DATA)

    (held_sparse, got, predicted), (_, wanted, expected) = both(fit)
    assert held_sparse
    assert_same(got, wanted, tolerance=1e-8)
    assert_close(predicted, expected)
    assert_close(coefficients(got), coefficients(wanted), 1e-7)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize(("rows", "narrow"), [(400, 100), (400, 0), (60, 0)])
@pytest.mark.parametrize("lam", ["cv", "plugin"])
def test_rules(both, thresholds, setting, rows, narrow, lam):
    options = dict(SETTINGS[setting])
    effects = " | firm" if options.pop("absorb", ()) else ""
    formula = f"y ~ d + x1 + date + C(g)*h + C(g):x2 + C(g):x3 + C(g):z1 + C(g):z2:h{effects}"
    thresholds(NARROW=0, SPARSE_NARROW=narrow)
    got, wanted = both(lambda: er.lasso(formula, DATA[:rows], **options).fit(lam=lam))
    assert_close(got.lam, wanted.lam)
    assert_close(got.fittedvalues, wanted.fittedvalues)
    if lam == "cv":
        assert_close(got.cv.to_numpy(), wanted.cv.to_numpy())


@pytest.mark.parametrize("effects", ["", "| firm + year"])
@pytest.mark.parametrize(
    ("kind", "options"), [(er.lasso, {}), (er.sqrt_lasso, {}), (er.elastic_net, {"lam2": 0.05})]
)
def test_coordinate_descent(both, thresholds, intercept, kind, options, effects):
    formula, solved = f"y ~ d + x1 + date + C(g)*h + C(g):x2 + C(g):x3 + C(g):z1 {effects}", []
    thresholds(NARROW=0, SPARSE_NARROW=0, FEW_ACTIVE=3, FEWEST_SWEEPS=500)
    intercept("Descent.follow", lambda f, *args: solved.append(f(*args)) or solved[-1])
    model = lambda: kind(formula, DATA, weights="w", keep="x1")  # noqa: E731
    got, wanted = both(lambda: model().fit_path(**options))
    assert sum(solved) > 5 and got.optimality.max() <= 1e-6
    assert_allclose(got.params, wanted.params, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("family", ["logit", "poisson"])
@pytest.mark.parametrize(("narrow", "effects"), [(100, "| year"), (0, "")])
def test_likelihoods(both, thresholds, family, narrow, effects):
    data = DATA.assign(y=DATA.y + 4 * np.sin(DATA.index) > 1)
    formula = f"y ~ d + x1 + date + C(g)*h + C(g):x2 {effects}"
    thresholds(NARROW=0, SPARSE_NARROW=narrow)

    def results():
        model = er.lasso(formula, data, family=family, weights="w", keep="x1")
        path = model.fit_path(n_lams=8, min_ratio=0.05)
        return [*path.params.to_numpy().ravel(), *model.fit().predict(data)]

    assert_close(*both(results), 1e-7)


@pytest.mark.parametrize("cluster", [None, "firm", "pair"])
def test_rare_columns_are_measured_alike(both, thresholds, cluster):
    thresholds(WORTH_POOLING=0)
    data = DATA.assign(pair=np.arange(400) * 3 // 4)

    def floors():
        model = er.lasso("y ~ x1 + C(g)*h | year", data, weights="w", cluster=cluster)
        rare = RareColumns(design := model._project(model._sample), cluster is not None)
        return rare.floors(design.target, 1.0, 1.0, np.arange(len(design.cols)))

    got, wanted = both(floors)
    assert wanted.any()
    assert_close(got, wanted)


@pytest.mark.parametrize(("rows", "effects"), [(400, "| firm"), (40, "")])
def test_ridge_without_a_decomposition(both, thresholds, rows, effects):
    formula = f"y ~ d + x1 + date + C(g)*h + C(g):x2 + C(g):x3 + C(g):z1 {effects}"
    thresholds(NARROW=0, SPARSE_NARROW=0, MAX_DECOMPOSED=5)
    lams = [3.0, 1e5, 0.01, 0.3, 0.3]

    def results():
        model = er.ridge(formula, DATA[:rows], weights="w", keep="x1")
        fit = model.fit(lam=er.CV(lams=lams, folds=3))
        return model.fit_path(lams).params, fit.cv["mse"], fit.bse, model.fit().fittedvalues

    got, wanted = both(results)
    for ours, theirs in zip(got[:3], wanted, strict=False):
        assert_close(ours, theirs, 1e-7)
    assert np.corrcoef(got[3], wanted[3])[0, 1] > 0.999  # the default grids differ


@pytest.mark.parametrize("constant", [True, False])
def test_counts_take_few_sweeps(both, thresholds, intercept, constant):
    """Columns that are never negative share a direction, which the sweeps must allow for."""
    rng, sweeps = np.random.default_rng(8), []
    x = rng.poisson(0.15, (600, 300))
    y, w = x[:, :9].sum(axis=1) + rng.normal(size=600), rng.uniform(size=600)
    thresholds(NARROW=0, SPARSE_NARROW=0, FEW_ACTIVE=3, FEWEST_SWEEPS=500)
    intercept("_sweep", lambda f, *args: sweeps.append(1) or f(*args), "coordinates")
    model = lambda: er.Lasso(y, x, weights=w, intercept=constant)  # noqa: E731
    got, wanted = both(lambda: model().fit_path(n_lams=20).params)
    assert_allclose(got, wanted, rtol=0, atol=1e-6)
    assert sweeps and (len(sweeps) < 900 or not constant)


def test_gradients_from_the_few_rows_that_a_fit_touches(both, thresholds):
    rng = np.random.default_rng(9)
    x = rng.poisson(0.02, (400, 150))
    y = DATA.y + 30 * x[:, :4].sum(axis=1)
    thresholds(NARROW=0, SPARSE_NARROW=0)
    model = lambda: er.Lasso(y, x, weights=DATA.w, absorb=DATA.firm, keep=[5])  # noqa: E731
    assert_close(*both(lambda: model().fit_path(n_lams=10, min_ratio=0.2).params))


def test_what_needs_the_columns_written_out_is_refused():
    exog = sparse.eye_array(40_000, format="csr")
    y = np.sin(np.arange(40_000))
    assert er.Lasso(y, exog).fit(lam=0.1).selected == []
    with refused("cross-products would be 40,00"):
        er.OLS(y, exog).fit()
    with refused("Decomposing the cross-products of 40,000"):
        er.PCR(y, exog).fit()


@pytest.mark.parametrize(("kind", "lam"), [(er.Lasso, 0.0), (er.SqrtLasso, 0.01)])
def test_an_exact_fit_is_the_end_of_the_path(both, thresholds, kind, lam):
    rng = np.random.default_rng(3)
    x, y = rng.normal(size=(40, 400)) * (rng.random((40, 400)) < 0.3), rng.normal(size=40)
    thresholds(NARROW=0, FEW_ACTIVE=3, FEWEST_SWEEPS=200)
    assert_close(*both(lambda: kind(y, x).fit(lam=lam).params), 1e-5)


def test_tests_and_saved_rows(both):
    def results():
        fit = er.ols("y ~ d + C(g)*h", DATA, cluster="firm").fit()
        again = pickle.loads(pickle.dumps(reloaded(fit, data=True)))
        return [*fit.bse, fit.reset_test().pvalue, *again.resid, *fit.get_prediction(DATA).se_mean]

    assert_close(*both(results))


@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.coo_array])
def test_sparse_exog(both, kind):
    x = RNG.normal(size=(200, 30)) * (RNG.random((200, 30)) < 0.2)
    x[:, 4], x[7, 9] = 2.0, np.nan
    y, given = x[:, 0] - 3 * x[:, 5] + RNG.normal(size=200), kind(x)
    wanted = er.DoubleLasso(y, x, treatment=[0], keep=[2]).fit()
    for got in both(lambda: er.DoubleLasso(y, given, treatment=[0], keep=[2]).fit()):
        assert got.nobs == 199
        assert_close(got.bse, wanted.bse)
        assert_close(got.refit.params, wanted.refit.params)
        assert_close(got.predict(given), wanted.predict(x))
    assert_array_equal(given.toarray(), x)
    x[3, 3] = np.inf
    with refused("x4 is infinite"):
        er.Lasso(y, kind(x))


def test_odd_sparse_matrices_mean_what_they_print():
    flags = sparse.csr_array(RNG.random((60, 3)) < 0.4)
    twice = sparse.csr_array((flags.data.repeat(2), flags.indices.repeat(2), 2 * flags.indptr))
    wanted = er.OLS(DATA.y[:60], flags.toarray()).fit()
    for given in (twice, sparse.dok_array(flags)):
        assert_close(er.OLS(DATA.y[:60], given).fit().params, wanted.params)
        assert_close(wanted.predict(given), wanted.fittedvalues)


def test_sparse_columns_of_pandas(both):
    dense = pd.get_dummies(DATA[["y", "h", "x1", "g"]], columns=["h"], drop_first=True)
    dense = dense.assign(gaps=DATA.x2.clip(0).mask(DATA.index == 7), part=DATA.x3.clip(0))
    zeros = {"g": 0, "h_b": False, "h_c": False, "gaps": 0.0, "part": 0.0}
    held = dense.astype({name: pd.SparseDtype(type(zero), zero) for name, zero in zeros.items()})
    for fit in (
        lambda data: er.ols("y ~ .", data).fit(),
        lambda data: er.ols("y ~ C(g) + h_b*part | h_c", data).fit(),
        lambda data: er.OLS(data.y, data.drop(columns="y")).fit(),
    ):
        wanted = fit(dense)
        for got in both(lambda: fit(held)):  # noqa: B023
            assert list(got.params.index) == list(wanted.params.index)
            assert_close(got.bse, wanted.bse)
            assert_close(got.predict(held), wanted.predict(dense))


@pytest.mark.parametrize("intercept", [True, False])
def test_scikit_learn_takes_sparse_columns(both, intercept):
    adapter = pytest.importorskip("econreg.sklearn")
    x = np.column_stack([DATA.x1.clip(0), np.full(400, 2.0), DATA.g == 3])
    for kind, y in ((adapter.Regressor, DATA.y), (adapter.Classifier, DATA.y > 0)):
        make = lambda: kind(lam=0.01, keep=[2], fit_intercept=intercept)  # noqa: B023, E731
        wanted = make().fit(x, y)
        for got in both(lambda: make().fit(sparse.coo_matrix(x), y)):  # noqa: B023
            assert_close(got.coef_, wanted.coef_)
            assert_close(got.predict(sparse.csr_array(x)), wanted.predict(x))


def test_saved_rows_stay_sparse(tmp_path):
    x, path = sparse.eye_array(2_000, 600, format="csr"), tmp_path / "fit.json"
    fit = er.Lasso(np.sin(np.arange(2_000)), x).fit(lam=0.044)
    fit.save(path, data=True)
    assert_close(er.load(path).resid, fit.resid)
    saved = json.loads(path.read_text(encoding="utf-8"))
    assert saved["version"] == 2 and len(saved["data"]["sparse"]["values"]) == 600
    for key, value in (("columns", 600), ("starts", 9), ("values", "NaN")):
        damaged = json.loads(json.dumps(saved))
        damaged["data"]["sparse"][key][5] = value
        path.write_text(json.dumps(damaged), encoding="utf-8")
        with refused("data"):
            er.load(path)


def test_leave_one_out(both):
    model = lambda: er.ridge(f"y ~ {' + '.join(TERMS)} | firm", DATA, weights="w", keep="x1")  # noqa: E731
    assert_close(*both(lambda: model().fit(lam="loo").cv.to_numpy()))


def test_float32_copies_in_sparse_exog_are_collinear(both):
    x = (RNG.random((300, 2)) * (RNG.random((300, 2)) < 0.3)).astype(np.float32)
    exog = sparse.csr_array(np.column_stack([x, x[:, 0] + x[:, 1]]))
    for fit in both(lambda: er.OLS(DATA.y[:300], exog).fit()):
        assert fit.df_model == 2


def test_dask(both):
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=3)

    def fit():
        model = er.lasso("y ~ d + date + C(g)*h | firm", frame, weights="w", cluster="state")
        post = model.fit().post_lasso()
        values = [*post.params, *post.bse, model.fit(lam="cv").lam, *post.predict(frame).compute()]
        return model._sample.rows.sparse, values

    (held_sparse, got), (_, wanted) = both(fit)
    assert held_sparse
    assert_close(got, wanted)
