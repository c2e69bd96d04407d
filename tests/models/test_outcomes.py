"""Several outcomes in one call give what each gives alone."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

import econreg as er


def trial(rows=400):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.standard_normal((rows, 6)), columns=["x1", "x2", "x3", "d", "z", "w"])
    data["d"] += data.z + data.x1
    data["w"] = np.exp(data.w / 2)
    data["school"] = rng.integers(15, size=rows)
    data["year"] = rng.integers(4, size=rows)
    # Many small clusters and a large one, so that some are light and some heavy.
    data["home"] = np.maximum(np.arange(rows) // 2, rows // 20)
    for k, name in enumerate(["a", "b", "c", "e"]):
        shock = k * rng.standard_normal(15)[data.school]
        data[name] = 10**k * (data.d / 2 + data[f"x{k % 3 + 1}"] + shock + rng.normal(size=rows))
    data.loc[::7, ["c", "e"]] = np.nan
    data.loc[3, "x2"] = np.nan
    return data


DATA, OUTCOMES = trial(), ["a", "c", "b", "e", "np.abs(a)"]


def assert_same(fit, alone):
    assert (fit.nobs, fit.model.formula) == (alone.nobs, alone.model.formula)
    assert fit._layout == alone._layout
    for name in ("params", "bse", "pvalues", "resid"):
        if hasattr(alone, name):
            pd.testing.assert_series_equal(
                getattr(fit, name), getattr(alone, name), rtol=1e-7, atol=1e-8
            )


def check(build, right, data=DATA, outcomes=OUTCOMES, options=None, **settings):
    fits = build(f"{' + '.join(outcomes)} ~ {right}", data, **settings).fit(**options or {})
    assert list(fits) == outcomes
    for name in reversed(outcomes):
        assert_same(fits[name], build(f"{name} ~ {right}", data, **settings).fit(**options or {}))
    return fits


@pytest.mark.parametrize("effects", ["", " | school", " | school + year"])
@pytest.mark.parametrize("cluster", [None, "school", "home", "school + year"])
def test_least_squares(effects, cluster):
    weights = "w" if bool(effects) == (cluster in (None, "home")) else None
    fits = check(er.ols, "d + x1 + x2" + effects, cluster=cluster, weights=weights)
    alone = er.ols("b ~ d + x1 + x2" + effects, DATA, cluster=cluster, weights=weights).fit()
    assert_allclose(fits["b"].f_pvalue, alone.f_pvalue, rtol=1e-6)


@pytest.mark.parametrize("cov_type", [None, "CR1", "CR2", "CR3", "HC2"])
def test_light_and_heavy_clusters(cov_type):
    data = trial(6000)
    check(er.ols, "d + x1", data, ["a", "b"], {"cov_type": cov_type}, cluster="home")


@pytest.mark.parametrize(
    ("build", "settings"),
    [
        (er.lasso, {}),
        (er.lasso, {"keep": "d", "cluster": "school", "missing": "indicator"}),
        (er.sqrt_lasso, {"weights": "w", "subset": DATA.year > 0}),
        (er.ridge, {"keep": "d"}),
        (er.group_lasso, {}),
        (er.double_lasso, {"treatment": "d"}),
        (er.double_lasso, {"treatment": "d", "keep": "x1", "cluster": "school"}),
        (er.iv, {"treatment": "d", "instruments": "z", "cluster": "school"}),
        (er.iv_lasso, {"treatment": "d", "instruments": "z"}),
    ],
)
@pytest.mark.parametrize("right", ["x1 + x2 + x3", "x1 + x2 + C(year) * x3 | school"])
def test_other_models(build, settings, right):
    check(build, right, outcomes=OUTCOMES[:4], **settings)


@pytest.mark.parametrize("build", [er.logit, er.poisson])
@pytest.mark.parametrize("right", ["d + x1", "d + x1 | school"])
def test_outcomes_of_zeros_and_ones(build, right):
    data = DATA.assign(a=DATA.a > 0, b=(DATA.b > 0) & (DATA.school > 0))
    check(build, right, data, ["a", "b"], cluster="school")
    with pytest.raises(er.EconregError, match="For the outcome c"):
        build(f"a + c ~ {right}", data).fit()


@pytest.mark.parametrize("model", [er.OLS, er.Lasso])
def test_arrays(model):
    x, y = DATA[["d", "x1", "x2"]].assign(const=1.0), DATA[["a", "b", "c"]]
    fits = model(y, x, cluster=DATA.school).fit()
    for name in y:
        assert_same(fits[name], model(y[name], x, cluster=DATA.school).fit())
    unnamed = model(y.to_numpy(), x.to_numpy(), cluster=DATA.school).fit()
    assert list(unnamed) == ["y1", "y2", "y3"]
    assert_allclose(unnamed.params, fits.params)


@pytest.mark.parametrize("build", [er.ols, er.lasso, er.double_lasso])
def test_sparse_columns_and_absorbed_slopes(build, thresholds):
    thresholds(MIN_SPARSE_COLUMNS=50, MIN_SPARSE_NUMBERS=0)
    rng = np.random.default_rng(0)
    x = sparse.random(1500, 60, 0.03, "csr", random_state=rng)
    y = x[:, :3].toarray() * 9 + rng.standard_normal((1500, 3)) + [1e6, 0, 5]
    role = {"treatment": 4} if build is er.double_lasso else {"keep": 4}
    role |= {"absorb": rng.integers(9, size=1500), "cluster": rng.integers(30, size=1500)}
    model = {er.ols: er.OLS, er.lasso: er.Lasso, er.double_lasso: er.DoubleLasso}[build]
    fits = model(y, x, **role).fit()
    assert fits["y1"]._sample.rows.sparse
    for k in range(3):
        assert_same(fits[f"y{k + 1}"], model(pd.Series(y[:, k], name=f"y{k + 1}"), x, **role).fit())
    role = {"treatment": "d"} if build is er.double_lasso else {}
    check(build, "d + x1 + x2 | school[x3]", outcomes=["a", "b"], **role)


def test_wide_data():
    rng = np.random.default_rng(0)
    x = rng.standard_normal((100, 300))
    y = 2 * x[:, :3] + rng.standard_normal((100, 3))
    for model, options in (er.Lasso, {}), (er.DoubleLasso, {"treatment": 5}):
        for fit, column in zip(model(y, x, **options).fit().values(), y.T, strict=True):
            assert_allclose(fit.params, model(column, x, **options).fit().params, atol=1e-8)


def test_no_outcome_is_a_regressor_of_another():
    data = DATA[["a", "b", "d"]].rename(columns={"b": "b 2"})
    fits = er.ols("a + Q('b 2') ~ .", data).fit()
    assert list(fits.params.index) == ["Intercept", "d"]
    assert er.ols("cols('[ab]*') ~ d", data).fit()["b 2"].model.formula == "Q('b 2') ~ d"
    with pytest.raises(er.EconregError, match="outcome b is also on the right"):
        er.ols("a + b ~ d + b", DATA)


def test_the_mapping_prints_compares_pickles_and_saves(tmp_path):
    model = er.ols("a + b ~ d", DATA)
    fits = pickle.loads(pickle.dumps(model.fit()))
    assert repr(fits) == er.compare(fits).as_text()
    fits["b"].save(tmp_path / "b.json", data=True)
    assert_allclose(er.load(tmp_path / "b.json").bse, model["b"].fit().bse)
    with pytest.raises(AttributeError, match=r"fits\['a'\].bse"):
        fits.bse  # noqa: B018
    with pytest.raises(er.EconregError, match=r"model\['a'\]"):
        er.evaluate([model])


def test_a_refusal_names_the_outcome():
    with pytest.raises(er.EconregError, match="For the outcome b: No rows"):
        er.ols("a + b ~ d", DATA.assign(b=np.nan))


def test_treatment_effects():
    data = DATA.assign(d=DATA.z > 0)
    fits = check(er.treatment_effect, "x1 + x2", data, ["a", "b", "c"], treatment="d")
    table, holm = er.adjust(fits), er.adjust(fits, method="holm")
    assert table.adjusted.between(table.p_value, holm.adjusted).all()
    assert repr(fits) == er.compare(fits).as_text()
