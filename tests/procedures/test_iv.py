"""2SLS and LIML, against published values, closed forms, pyfixest and their own regressions."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import linalg, sparse, stats
from support import panel, reference

import econreg as er

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

Z = "z1 + z2 + z3"
Z_ARE_0 = "z1 = 0, z2 = 0, z3 = 0"
KINDS = [
    *[(name, {}) for name in ("jackknife", "nonrobust", "HC0", "HC1", "HC2", "HC3", "HAC")],
    *[(name, {"cluster": "firm"}) for name in ("jackknife", "CR0", "CR1", "CR2", "CR3")],
    *[(name, {"cluster": ["firm", "job"]}) for name in ("jackknife", "CR1")],
    ("HAC", {"time": "job"}),
]


def sample(seed=0):
    data, rng = panel(seed=seed), np.random.default_rng(seed + 100)
    second = data.z2 - 0.5 * data.z3 + 0.3 * data.d + rng.standard_normal(len(data))
    return data.assign(d2=second, job=rng.integers(20, size=len(data)))


def iv(data, formula="y ~ x1 + x2", treatment="d", instruments=Z, **options):
    return er.iv(formula, data, treatment=treatment, instruments=instruments, **options)


def matrices(data, treatments=("d",), weights=None):
    """The outcome, treatments, controls and instruments, times the roots of the weights."""
    root = np.sqrt(data[[weights]].to_numpy()) if weights else 1.0
    parts = ["y"], list(treatments), ["one", "x1", "x2"], ["z1", "z2", "z3"]
    return [data.assign(one=1.0)[names].to_numpy() * root for names in parts]


def net(values, *given):
    given = np.hstack(given)
    return values - given @ np.linalg.lstsq(given, values, rcond=None)[0]


def meat(scores, groups=None):
    sums = scores if groups is None else pd.DataFrame(scores).groupby(groups.to_numpy()).sum()
    return np.asarray(sums.T @ sums)


@pytest.mark.parametrize("name", ["card_2sls", "mroz_2sls"])
def test_published(name):
    case = next(c for c in json.loads(reference("more_cases.json").read_text()) if c["id"] == name)
    model = er.iv(case["formula"], er.datasets.load(case["data"]), **case["arguments"])
    fits = {kind: model.fit(cov_type=kind) for kind in ("nonrobust", "HC1")}
    plain, wanted = fits["nonrobust"], case["expected"]
    found = {
        "nobs": plain.nobs,
        "effect": model.fit().params["educ"],
        "se": {kind: fit.bse["educ"] for kind, fit in fits.items()},
        "first_stage_f": {kind: fit.first_stage["fvalue"].item() for kind, fit in fits.items()},
        "partial_r2": plain.first_stage["partial_rsquared"].item(),
        "wu_hausman_f": plain.wu_hausman_test().statistic,
        "anderson_rubin_f_at_zero": {k: f.anderson_rubin_test().statistic for k, f in fits.items()},
        "anderson_rubin_set": list(*plain.anderson_rubin_set()),
    }
    if "sargan" in wanted:
        liml = model.fit(method="liml")
        found["sargan"], found["hansen_j"] = (f.overid_test().statistic for f in fits.values())
        found["liml"], found["liml_kappa"] = liml.params["educ"], liml.kappa
    assert set(wanted) - set(found) <= {"clr_statistic_at_zero"}
    for key, value in found.items():
        assert value == pytest.approx(wanted[key], rel=case["tolerance"]), key


@pytest.mark.parametrize("method", ["2sls", "liml"])
@pytest.mark.parametrize("treatments", [("d",), ("d", "d2")])
@pytest.mark.parametrize("weights", [None, "w"])
def test_k_class_formulas(method, treatments, weights):
    data, names = sample(), [*treatments, "Intercept", "x1", "x2"]
    y, d, x, z = matrices(data, treatments, weights)
    both, regressors = np.hstack([y, d]), np.hstack([d, x])
    kappa = linalg.eigvalsh(both.T @ net(both, x), both.T @ net(both, x, z))[0]
    kappa = kappa if method == "liml" else 1.0
    instrument = regressors - kappa * net(regressors, x, z)
    bread = np.linalg.inv(instrument.T @ regressors)
    b = bread @ instrument.T @ y
    e, (n, k) = y - regressors @ b, regressors.shape
    scores = (regressors - net(regressors, x, z)) * e
    covariances = {
        "nonrobust": bread * np.sum(e**2) / (n - k),
        "HC1": bread @ meat(scores) @ bread * n / (n - k),
        "CR0": bread @ meat(scores, data.firm) @ bread,
    }
    model = iv(data, treatment=list(treatments), weights=weights, cluster="firm")
    for kind, wanted in covariances.items():
        fit = model.fit(method=method, cov_type=kind)
        assert_allclose(fit.params[names], b[:, 0])
        assert_allclose(fit.cov_params().loc[names, names], wanted, atol=1e-12)
        assert fit.kappa == pytest.approx(kappa)
    structural = data.assign(Intercept=1.0)[names] @ b[:, 0]
    assert_allclose(fit.predict(data[[*treatments, "x1", "x2"]]), structural)
    assert_allclose(fit.resid, data.y - structural)


@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("kind", "vcov"), [("nonrobust", "iid"), ("HC1", "hetero"), ("CR1", {"CRV1": "state"})]
)
def test_effects_against_pyfixest(kind, vcov, weights):
    import pyfixest as pf

    data = sample()
    theirs = pf.feols(f"y ~ x1 + x2 | firm + year | d ~ {Z}", data, vcov=vcov, weights=weights)
    fit = iv(data, "y ~ x1 + x2 | firm + year", weights=weights, cluster="state").fit(cov_type=kind)
    assert_allclose(fit.params, theirs.coef()[fit.params.index], 1e-6)
    assert_allclose(fit.bse, theirs.se()[fit.params.index], 1e-6)


@pytest.mark.parametrize("method", ["2sls", "liml"])
def test_effects_equal_dummies_and_arrays(method):
    data, options = sample(), {"weights": "w", "cluster": "job"}
    arrays = er.IV(
        data.y, data[["x1"]], treatment=data.d, instruments=data[["z1", "z2", "z3"]],
        absorb=data[["firm", "year"]], weights=data.w, cluster=data.job,
    )  # fmt: skip
    formulas = "y ~ x1 | firm + year", "y ~ x1 + C(firm) + C(year)"
    figures = []
    for model in (arrays, *(iv(data, formula, **options) for formula in formulas)):
        fit = model.fit(method=method)
        tests = fit.overid_test(), fit.anderson_rubin_test(1), fit.wu_hausman_test()
        own = fit.params["d"], fit.bse["d"], *fit.conf_int().loc["d"], fit.effective_f
        figures.append([*own, *fit.anderson_rubin_set()[0], *(test.pvalue for test in tests)])
    assert_allclose(figures[1:], figures[:1] * 2, 1e-6)


@pytest.mark.parametrize("treatments", [("d",), ("d", "d2")])
def test_overidentification_and_effective_f(treatments):
    data = sample()
    y, d, x, z = matrices(data, treatments, "w")
    regressors, exogenous = np.hstack([d, x]), np.hstack([z, x])
    model = iv(data, treatment=list(treatments), weights="w", cluster="firm")
    e = y - regressors @ np.linalg.lstsq(regressors - net(regressors, x, z), y, rcond=None)[0]
    sargan = model.fit(cov_type="nonrobust").overid_test()
    assert sargan.statistic == pytest.approx(
        len(y) * (1 - np.sum(net(e, x, z) ** 2) / np.sum(e**2))
    )
    assert sargan.pvalue == pytest.approx(stats.chi2.sf(sargan.statistic, 3 - len(treatments)))
    for kind, groups in (("HC0", None), ("CR0", data.firm)):
        fit = model.fit(cov_type=kind)
        whiten = np.linalg.inv(np.linalg.cholesky(meat(exogenous * e, groups))) @ exogenous.T
        j = np.sum(net(whiten @ y, whiten @ regressors) ** 2)  # two-step GMM's least objective
        assert fit.overid_test().statistic == pytest.approx(j)
        basis, first = np.linalg.qr(net(z, x))[0], d[:, :1]
        noise = np.trace(meat(basis * net(first, x, z), groups))
        effective = np.sum((basis.T @ first) ** 2) / noise
        assert fit.first_stage["effective_f"]["d"] == pytest.approx(effective)


@pytest.mark.parametrize(("kind", "options"), KINDS)
@pytest.mark.parametrize("effects", ["", " | year"])
def test_stages_and_anderson_rubin_are_regressions(kind, options, effects):
    data, options = sample(), options | ({"weights": "w"} if effects else {})

    def ols(outcome):
        model = er.ols(f"t ~ x1 + x2 + {Z}{effects}", data.assign(t=outcome), **options)
        return model.fit(cov_type=kind)

    fit = iv(data, f"y ~ x1 + x2{effects}", **options).fit(cov_type=kind)
    for stage, wanted in (
        (fit.first_stage_fits["d"], ols(data.d)),
        (fit.reduced_form, ols(data.y)),
    ):
        names = wanted.params.index
        assert_allclose(stage.params[names], wanted.params)
        assert_allclose(stage.pvalues[names], wanted.pvalues, 1e-6)
    assert fit.first_stage["fvalue"].item() == pytest.approx(ols(data.d).f_test(Z_ARE_0).statistic)
    # The two-way jackknife's degrees of freedom depend on the residuals: those at the estimate.
    two_way = kind == "jackknife" and isinstance(options.get("cluster"), list)
    for value in [fit.params["d"]] if two_way else [0.0, 1.05]:
        test, wanted = fit.anderson_rubin_test(value), ols(data.y - value * data.d).f_test(Z_ARE_0)
        assert test.statistic == pytest.approx(wanted.statistic)
        assert test.pvalue == pytest.approx(wanted.pvalue)
    ((low, high),) = fit.anderson_rubin_set(0.1)
    assert_allclose([fit.anderson_rubin_test(end).pvalue for end in (low, high)], 0.1, 1e-6)


@pytest.mark.parametrize(("kind", "options"), KINDS)
def test_sets_of_every_shape_hold_what_the_test_accepts(kind, options):
    data, shapes = sample(), set()
    grid = np.concatenate([np.linspace(-3, 5, 17), [-1e6, -40, 40, 1e6]])
    for frame, instruments in [
        (data, "x3"),
        (data.assign(y=data.y + 2 * data.x3), "x3"),
        (data.assign(y=data.y + 2 * data.z2), "z1 + z2"),
    ]:
        for use_t in (True, False) if kind == "HC1" else (True,):
            fit = iv(frame, instruments=instruments, **options).fit(cov_type=kind, use_t=use_t)
            pieces = fit.anderson_rubin_set(0.02)
            inside = [any(low <= value <= high for low, high in pieces) for value in grid]
            assert inside == [fit.anderson_rubin_test(value).pvalue >= 0.02 for value in grid]
            shapes.add((len(pieces), int(np.isinf(np.array(pieces)).sum())))
    assert shapes == {(1, 2), (2, 2), (0, 0)}  # the whole line, two rays, and nothing


def test_default_interval_is_anderson_rubins_with_one_weak_instrument():
    data = sample()
    fit = iv(data.assign(z=data.z1 + 3 * data.z2), instruments="z", cluster="firm").fit()
    assert (
        fit.effective_f == pytest.approx(fit.first_stage["fvalue"].item()) and fit.effective_f < 30
    )
    assert_allclose(fit.conf_int().loc["d"], *fit.anderson_rubin_set(), 1e-6)
    assert fit.t_test("d = 1").pvalue == pytest.approx(fit.anderson_rubin_test(1).pvalue)
    useless = iv(data, instruments="x3").fit()
    assert useless.conf_int().loc["d"].tolist() == [-np.inf, np.inf]


def test_slopes_equal_their_dummies():
    data, formulas = sample(), ("y ~ x1 | year[x2]", "y ~ x1 + C(year) * x2")
    fits = [iv(data, formula, cluster="firm").fit() for formula in formulas]
    assert_allclose(*(fit.conf_int().loc["d"] for fit in fits), 1e-6)
    assert_allclose(*(fit.anderson_rubin_set() for fit in fits), 1e-6)
    assert_allclose(*(fit.predict(data[["d", "x1", "x2", "year"]]) for fit in fits))
    assert_allclose(*(er.evaluate([fit.reduced_form], test=data) for fit in fits))


@pytest.mark.parametrize("model", [er.iv, er.iv_lasso])
def test_a_control_that_multiplies_an_instrument_stays_a_control(model):
    starred, spelled = (
        model("y ~ x1 + x2", sample(), treatment="d", instruments=each).fit()
        for each in ("z1 * x1", "z1 + z1:x1")
    )
    pd.testing.assert_series_equal(starred.params, spelled.params)
    assert "not among the instruments: x1." in str(starred.summary())


def test_a_control_among_the_instruments_is_not_silently_excluded():
    data = sample()
    with pytest.raises(er.EconregError, match="regressors and the instruments have x1"):
        iv(data, instruments="z1 + x1")
    with pytest.raises(er.EconregError, match="regressors and the instruments have x1"):
        er.IV(data.y, data[["x1", "x2"]], treatment=data.d, instruments=data[["z1", "x1"]])
    assert_allclose(iv(data, f"y ~ x1 + x2 + {Z}").fit().params, iv(data).fit().params)


def test_judges_as_sparse_dummies_and_one_with_a_single_case():
    data = sample()
    data.loc[data.index[0], "job"] = 20
    judges = sparse.csr_array(pd.get_dummies(data.job).to_numpy(float)[:, 1:])
    fit = er.IV(data.y, data[["x1", "x2"]], treatment=data.d, instruments=judges).fit()
    assert fit.params["d"] == pytest.approx(iv(data, instruments="C(job)").fit().params["d"])
    others = iv(data[1:], instruments="C(job)").fit().first_stage
    assert fit.first_stage.df_num["d"] == 19
    assert fit.first_stage.fvalue["d"] == pytest.approx(others.fvalue["d"], rel=0.05)


def test_several_treatments():
    data = sample()
    fit = iv(data, treatment="d + d2", cluster="firm").fit()
    wanted = er.ols(f"I(y - d - 0.1 * d2) ~ x1 + x2 + {Z}", data, cluster="firm").fit()
    for value in ([1, 0.1], {"d2": 0.1, "d": 1}):
        assert fit.anderson_rubin_test(value).pvalue == pytest.approx(wanted.f_test(Z_ARE_0).pvalue)
    assert list(fit.first_stage_fits) == list(fit.first_stage.index) == ["d", "d2"]
    assert "Conditional F" in str(fit.summary())
    for refused in (fit.anderson_rubin_set, lambda: fit.effective_f):
        with pytest.raises(er.EconregError, match="one treatment"):
            refused()


def test_units_order_and_redundant_instruments():
    def figures(fit, unit=1.0):
        ends = np.append(fit.conf_int().loc["d"], fit.anderson_rubin_set()) / unit
        return [*ends, fit.effective_f, fit.overid_test().pvalue, fit.kappa]

    data = sample().assign(z1=lambda f: f.z1 + 2 * f.x3)
    wanted = figures(iv(data, cluster="firm").fit(method="liml"))
    other = data.sample(frac=1, random_state=0).assign(
        y=data.y * 1e8 + 1e9, d=data.d / 1e6 + 1, z1=1e7 * data.z1 + data.x1, z2=data.z2 / 1e7
    )
    fit = iv(other, instruments=f"{Z} + I(2 * z3)", cluster="firm").fit(method="liml")
    assert_allclose(figures(fit, 1e14), wanted, 1e-6)
    assert fit.dropped == ["I(2 * z3)"]


def test_table_of_stages_and_their_predictions():
    data = sample().assign(z3=lambda f: f.z3.mask(f.index < 9))
    fit = iv(data, "y ~ x1 + x2 | year", cluster="firm").fit()
    first, reduced = fit.first_stage_fits["d"], fit.reduced_form
    assert first.nobs == reduced.nobs == 231 and first.model.endog_names == "d"
    text = er.compare([first, reduced, fit]).as_text()
    assert all(words in text for words in ("z1", "2SLS", "Effective F", "Overidentification p"))
    for stage in (first, reduced):
        assert_allclose(stage.predict(data.drop(columns="d")).dropna(), stage.fittedvalues)
        assert er.evaluate([stage], test=data).mse.item() == pytest.approx(np.mean(stage.resid**2))
        assert stage.wild_bootstrap("z1").estimate == stage.params["z1"]


@pytest.mark.parametrize("method", ["2sls", "liml"])
@pytest.mark.parametrize("instruments", ["x3", "I(z1 + 3 * x3) + z2"])
def test_saving(tmp_path, method, instruments):
    model = iv(sample(), "y ~ x1 | year", instruments=instruments, weights="w", cluster="firm")
    fit, path = model.fit(method=method), tmp_path / "fit.json"
    fit.save(path)
    bare = er.load(path)
    fit.save(path, data=True)
    for again in (bare, er.load(path), pickle.loads(pickle.dumps(fit))):
        assert str(again.summary()) == str(fit.summary())
        assert again.cite() == fit.cite()
        assert_allclose(again.conf_int(0.2), fit.conf_int(0.2))
        assert_allclose(again.predict(sample()), fit.fittedvalues)
        if again is not bare:
            assert_allclose(again.anderson_rubin_set(0.2), fit.anderson_rubin_set(0.2))
            assert_allclose(again.t_test("d = x1").pvalue, fit.t_test("d = x1").pvalue)
            assert_allclose(again.reduced_form.bse, fit.reduced_form.bse)
    for refused in (lambda: bare.reduced_form, lambda: bare.anderson_rubin_test(1)):
        with pytest.raises(er.EconregError, match="needs the data"):
            refused()
    fit.first_stage_fits["d"].save(path, data=True)
    assert_allclose(er.load(path).predict(sample()), fit.first_stage_fits["d"].fittedvalues)


def test_refusals():
    data = sample()
    columns = data[["x1", "x2", "d"]].assign(one=1.0).to_numpy()
    data["idle"] = net(data.x3.to_numpy(), columns)
    for call, words in [
        (lambda: iv(data, treatment="d + d2", instruments="z1").fit(), "under-identified"),
        (lambda: iv(data, "y ~ x1 | firm", instruments="state").fit(), "absorbed"),
        (lambda: iv(data, instruments="idle").fit(), "^The instruments do not identify 'd'"),
        (lambda: iv(data, "y ~ x1 + d:x1").fit(), "built from a treatment"),
        (lambda: iv(data, instruments="z1").fit().overid_test(), "exactly identified"),
        (lambda: iv(data[:6]).fit(), "no residual degrees"),
        (lambda: iv(data).fit(method="gmm"), "method"),
        (lambda: iv(data).fit().anderson_rubin_set(5), "alpha"),
        (lambda: iv(data, cluster=data.firm % 2).fit().anderson_rubin_set(), "too few"),
        (lambda: iv(data, cluster="firm").fit().wild_bootstrap("d"), "reduced form"),
    ]:
        with pytest.raises(er.EconregError, match=words):
            call()
