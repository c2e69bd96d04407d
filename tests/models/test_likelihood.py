"""Logit and Poisson against statsmodels, published values and their definitions."""

import itertools
import json
import pickle

import dask.dataframe as dd
import numpy as np
import pandas as pd
import patsy
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import optimize, special
from support import reference

import econreg as er

FAMILIES = {er.logit: sm.families.Binomial(), er.poisson: sm.families.Poisson()}
both = pytest.mark.parametrize("model", FAMILIES, ids=lambda model: model.__name__)


def rows(model, n=600, seed=0, firms=20):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame({
        "x": rng.normal(size=n), "z": rng.lognormal(0, 0.5, n), "d": rng.integers(2, size=n),
        "g": rng.choice(list("abc"), n), "firm": np.arange(n) % firms,
        "year": rng.integers(5, size=n),
        "w": rng.uniform(0.5, 3, n), "e": rng.uniform(0.5, 2, n),
    })  # fmt: skip
    index = 0.6 * data.x - 0.3 * data.z + 0.4 * data.d + np.sin(data.firm) / 2 + np.log(data.e)
    y = rng.random(n) < special.expit(index) if model is er.logit else rng.poisson(np.exp(index))
    return data.assign(y=1.0 * y)


def published(name):
    case = next(c for c in json.loads(reference("more_cases.json").read_text()) if c["id"] == name)
    if "." in case["data"]:
        return case, pd.read_csv(reference("data") / case["data"])
    return case, er.datasets.load(case["data"])


@pytest.mark.parametrize(
    "name", ["mroz_logit", "wagepan_logit_effects", "trade_americas_three_way"]
)
def test_published_values(name):
    case, data = published(name)
    expected, close = case["expected"], {"rtol": case["tolerance"], "atol": case["tolerance"]}
    model = getattr(er, case["model"])(case["formula"], data, **case["arguments"])
    options = {"bias_correction": False} if case["model"] == "logit" else {}
    for kind, errors in expected["se"].items():
        fit = model.fit(cov_type=kind.replace("fixest_default", "CR1"), **options)
        assert_allclose(fit.params[list(errors)], list(expected["params"].values()), **close)
        assert_allclose(fit.bse[list(errors)], list(errors.values()), **close)
    assert fit.nobs == expected.get("nobs_keeping_singletons", expected["nobs"])
    if "loglike" in expected:
        assert_allclose(fit.llf, expected["loglike"], **close)


@both
@pytest.mark.parametrize("kind", ["nonrobust", "HC0", "CR0"])
@pytest.mark.parametrize("effects", ["", " | firm + year"])
@pytest.mark.filterwarnings("ignore:cov_type not fully supported")
def test_against_statsmodels(model, kind, effects):
    data, dummies = rows(model), " + C(firm) + C(year)" * bool(effects)
    options = {"bias_correction": False} if model is er.logit else {}
    built = model(f"y ~ x + z + g{effects}", data, weights="w", offset="np.log(e)", cluster="firm")
    fit = built.fit(cov_type=kind, **options)
    errors = {"cov_type": "cluster", "cov_kwds": {"groups": data.firm, "use_correction": False}}
    theirs = smf.glm(
        f"y ~ x + z + g{dummies}", data, family=FAMILIES[model], var_weights=data.w,
        offset=np.log(data.e),
    ).fit(tol=1e-13, **errors if kind == "CR0" else {"cov_type": kind})  # fmt: skip
    names, again = fit.params.index, fit.to_statsmodels()
    for name in ("params", "bse", "pvalues"):
        assert_allclose(getattr(fit, name), getattr(theirs, name)[names], 1e-6, 1e-15)
        assert_allclose(getattr(fit, name), getattr(again, name)[names], 1e-6, 1e-15)
    for name in ("llf", "llnull", "aic", "deviance", "null_deviance", "df_resid", "fittedvalues"):
        assert_allclose(getattr(fit, name), getattr(theirs, name), rtol=1e-6, err_msg=name)
    assert_allclose(fit.predict(data), theirs.fittedvalues)
    linear = fit.predict(data, which="linear", offset=0) + np.log(data.e)
    assert_allclose(linear, fit.predict(which="linear"), atol=1e-10)


@both
def test_the_one_step_jackknife(model):
    data = rows(model)
    fit = model("y ~ x + z", data, cluster="firm").fit(cov_type="CR3")
    x, mean = sm.add_constant(data[["x", "z"]]).to_numpy(), fit.fittedvalues.to_numpy()
    h, r = mean * (1 - mean * (model is er.logit)), fit.resid.to_numpy()
    others = [(data.firm != firm).to_numpy() for firm in range(20)]
    steps = np.array([np.linalg.solve(x[o].T * h[o] @ x[o], x[~o].T @ r[~o]) for o in others])
    ols = er.OLS(fit.predict(which="linear") + r / h, x[:, 1:], weights=h, cluster=data.firm)
    assert_allclose(fit.bse, ols.fit(cov_type="CR3").bse, rtol=1e-6)
    ratios = fit.bse**2 / (steps**2).sum(axis=0)
    assert np.allclose(ratios, 1) or np.allclose(ratios, 19 / 20)
    assert_allclose(model("y ~ x + z", data, cluster="firm").fit().bse, ols.fit().bse, rtol=1e-6)


@both
@pytest.mark.parametrize("firms", [20, 150])
def test_dask_arrays_units_and_row_order_agree(model, firms):
    data = rows(model, firms=firms)
    options = {"weights": "w", "offset": "e", "cluster": ["firm", "year"]}
    fit = model("y ~ x + d | firm + year", data, **options).fit()
    lazy = dd.from_pandas(data, npartitions=2)
    moved = data.assign(x=data.x * 1e6 + 1e8, w=data.w * 1e3).sample(frac=1, random_state=0)
    arrays = type(fit.model)(
        data.y, data[["x", "d"]], absorb=data[["firm", "year"]],
        **{name: data[columns] for name, columns in options.items()},
    ).fit()  # fmt: skip
    others = [model("y ~ x + d | firm + year", d, **options).fit() for d in (lazy, moved)]
    for other in (arrays, *others):
        assert_allclose(other.tvalues, fit.tvalues, rtol=1e-5)
        assert sorted(other.separated) == list(fit.separated)
        assert_allclose(other.get_margeff().tvalues, fit.get_margeff().tvalues, rtol=1e-5)
    assert_allclose(others[0].predict(lazy).compute(), fit.predict(data), rtol=1e-6)
    with pytest.raises(er.EconregError, match="needs offset="):
        arrays.predict(data[["x", "d", "firm", "year"]])


@pytest.mark.parametrize(
    ("model", "y", "message"),
    [
        (er.logit, [0, 1, 2], "from 0 to 1"),
        (er.poisson, [-9, 1, 2], "of 0 or more"),
        (er.poisson, [0, 0, 0], "0 in every row"),
        (er.logit, [0, 0, 1], "Complete separation"),
    ],
)
def test_refusals(model, y, message):
    with pytest.raises(er.EconregError, match=message):
        model("y ~ x", {"y": y * 4, "x": [1, 2, 3] * 4}).fit()


def test_a_fit_that_does_not_converge_is_an_error(monkeypatch):
    monkeypatch.setattr("econreg.estimators.newton.MOST_STEPS", 1)
    with pytest.raises(er.ConvergenceError):
        er.poisson("y ~ x | firm[z]", rows(er.poisson)).fit()


def test_published_separation():
    case, data = published("poisson_separation")
    for number, expected in case["expected"].items():
        some = data[data.set == int(number)]
        fit = er.poisson(expected["formula"], some).fit()
        assert list(fit.separated) == list(some.index[some.separated == 1]), number
        assert list(some.index[fit.predict(some).isna()]) == list(fit.separated), number


def separated_by_program(x, y, largest):
    """The rows that a linear program can push towards their bound."""
    side = (y == largest) * 1.0 - (y == 0)
    at, (n, k) = side != 0, x.shape
    found = optimize.linprog(
        np.append(np.zeros(k), -np.ones(at.sum())),
        np.hstack([-side[at, None] * x[at], np.eye(at.sum())]), np.zeros(at.sum()),
        np.hstack([x[~at], np.zeros((n - at.sum(), at.sum()))]), np.zeros(n - at.sum()),
        [(None, None)] * k + [(0, 1)] * at.sum(),
    )  # fmt: skip
    return np.flatnonzero(at)[found.x[k:] > 0.5]


@both
@pytest.mark.parametrize("effects", ["", " | f", " | f + t"])
def test_separation_against_a_linear_program(model, effects, draws=15):
    rng, some = np.random.default_rng(len(effects)), 0
    for _ in range(draws):
        n = rng.integers(25, 70)
        data = pd.DataFrame(
            rng.integers(-1, 2, (n, 3)) * (rng.random((n, 3)) < 0.4), columns=list("abc")
        )
        data = data.assign(
            f=rng.integers(5, size=n), t=rng.integers(4, size=n), u=rng.normal(size=n)
        )
        index = data[list("abcu")] @ rng.normal(0, [3, 3, 3, 0.5]) + rng.normal(size=5)[data.f] - 1
        data["y"] = 1.0 * (rng.random(n) < special.expit(index))
        dummies = [pd.get_dummies(data[f]) for f in "ft" if f in effects]
        x = np.column_stack([np.ones(n), data[list("abcu")], *dummies])
        wanted = separated_by_program(x, data.y.to_numpy(), 1 if model is er.logit else np.inf)
        try:
            fit = model(f"y ~ a + b + c + u{effects}", data).fit()
        except er.EconregError as error:
            left = np.delete(x, wanted, axis=0)
            assert not data.y.any() or not len(left) or np.linalg.matrix_rank(left) == len(left), (
                error
            )
            continue
        assert list(fit.separated) == list(wanted)
        left, some = np.delete(x, wanted, axis=0), some + bool(len(wanted))
        for j, name in enumerate("abcu", 1):  # a number only if the other columns do not span it
            alone = np.linalg.matrix_rank(left) > np.linalg.matrix_rank(np.delete(left, j, axis=1))
            assert alone == np.isfinite(fit.params[name]) or fit.dropped
    assert some


@pytest.mark.parametrize("gap", [1e-2, 1e-4, 1e-6])
def test_an_overlap_however_slight_is_not_separation(gap):
    x = np.append(np.linspace(-1, 1, 40), [gap, -gap])
    y = np.append(x[:40] > 0, [0, 1]) * 1.0
    fit = er.Logit(y, x[:, None]).fit()
    slope = optimize.brentq(lambda b: x @ (y - special.expit(b * x)), 1, 1e4, xtol=1e-10)
    assert fit.separated.empty
    assert_allclose(fit.params.iloc[1], slope, rtol=1e-6)


def test_a_huge_coefficient_is_not_separation():
    data = pd.DataFrame({"d": [0, 0, 0, 1, 1, 1], "y": [1e9, 2e9, 0, 0, 0, 3e-9]})
    fit = er.poisson("y ~ d", data).fit()
    assert fit.separated.empty
    assert_allclose(fit.params["d"], np.log(1e-18))


def test_a_separated_base_level_leaves_no_number_for_its_factor():
    data = rows(er.logit)
    data.loc[data.g == "a", "y"] = 0
    fit = er.logit("y ~ x + g", data).fit(cov_type="HC0")
    rest = er.logit("y ~ x + g", data[data.g != "a"]).fit(cov_type="HC0")
    assert list(fit.params.dropna().index) == list(fit.bse.dropna().index) == ["x"]
    assert_allclose(fit.t_test("x = 0").pvalue, rest.pvalues["x"])
    effects = fit.get_margeff()
    assert_allclose(effects.bse.dropna(), rest.get_margeff("x").bse)
    assert effects.params.isna().sum() == 2
    assert "no finite estimate" in " ".join(str(fit.summary()).split())
    with pytest.raises(er.EconregError, match="no finite estimate"):
        fit.to_statsmodels()


def test_the_analytical_correction():
    data = rows(er.logit).eval("y = (y + d) / 2")
    model = er.logit("y ~ x + z | firm + year", data)
    plain = model.fit(bias_correction=False)
    mean = plain.fittedvalues
    h = mean * (1 - mean)
    x = pd.DataFrame(
        {c: er.ols(f"{c} ~ 1 | firm + year", data, weights=h).fit().resid for c in "xz"}
    )
    moved, score = x.mul(h * (1 - 2 * mean), axis=0), 0
    for f in ("firm", "year"):
        variance, hessian = (
            v.groupby(data[f]).transform("sum") for v in (h - data.y * (1 - data.y), h)
        )
        score += moved.mul(variance / hessian**2, axis=0).sum()
    assert_allclose(model.fit().params, plain.params + np.linalg.solve(x.T * h @ x, score) / 2)
    text = " ".join(str(model.fit().cite()).split())
    assert "quasi-maximum" in text and "Weidner" in text and "Chamberlain" not in text


@pytest.mark.parametrize("units", [300, 200, 110, 66])
def test_units_get_the_conditional_logit(units):
    data = rows(er.logit, firms=units)
    fit = er.logit("y ~ x + z | firm", data, cluster="firm").fit(cov_type="CR0")

    def scores(b):
        for _, unit in groups:
            x, y = unit[:, :2], unit[:, 2]
            sums = np.array([sum(c) for c in itertools.combinations(x, int(y.sum()))])
            yield y @ x - special.softmax(sums @ b) @ sums

    left = data.drop(fit.separated)
    groups = [(firm, unit[["x", "z", "y"]].to_numpy()) for firm, unit in left.groupby("firm")]
    each = np.array(list(scores(fit.params.to_numpy())))
    assert_allclose(each.sum(axis=0), 0, atol=1e-6)
    hessian = optimize.approx_fprime(fit.params, lambda b: sum(scores(b)), 1e-6)
    exact = np.linalg.norm(each @ np.linalg.inv(hessian), axis=0)
    # The working Hessian is exact for pairs of rows, and an approximation for longer units.
    assert_allclose(fit.bse, exact, rtol=1e-4 if units == 300 else 0.02)


def units_of(lengths, level=0.0):
    """A panel with a slope of 1."""
    rng, unit = np.random.default_rng(0), np.repeat(np.arange(len(lengths)), lengths)
    effect, (x, z) = rng.normal(size=len(lengths))[unit], rng.normal(size=(2, len(unit)))
    y = 1.0 * (rng.random(len(unit)) < special.expit(level + effect + x))
    return pd.DataFrame({"unit": unit, "x": x, "z": z, "y": y, "u": rng.random(len(unit))})


@pytest.mark.parametrize("slope", [1, 8, 25])
def test_the_conditional_logit_of_long_units_and_near_separation(slope):
    data = units_of([40] * 6).assign(y=lambda d: 1.0 * (d.u < special.expit(slope * d.x)))

    def loss(b):
        total = -b * data.x @ data.y
        for _, unit in data.groupby("unit"):
            sums = np.append(0.0, np.full(int(unit.y.sum()), -np.inf))  # by the count of ones
            for x in unit.x.to_numpy():
                sums[1:] = np.logaddexp(sums[1:], sums[:-1] + b * x)
            total += sums[-1]
        return total

    wanted = optimize.minimize_scalar(loss, bounds=(0, 100)).x
    assert_allclose(er.logit("y ~ x | unit", data).fit().params, wanted, rtol=1e-3)


def test_long_units_do_not_hide_the_short_ones_that_identify_a_slope():
    data = units_of([2] * 600 + [1000] * 3).eval("x = x * (unit < 600)")
    pairs = er.logit("y ~ x | unit", data[data.unit < 600]).fit()
    fit = er.logit("y ~ x | unit", data).fit()
    assert_allclose([fit.params, fit.bse], [pairs.params, pairs.bse], rtol=1e-2)
    assert_allclose(fit.params, pairs.params, rtol=1e-6)
    controls = pd.DataFrame(np.random.default_rng(1).normal(size=(len(data), 30)))
    options = {"treatment": data.x, "absorb": data.unit, "family": "logit"}
    selected = er.DoubleLasso(data.y, controls, **options).fit()
    assert_allclose(selected.params["x"], pairs.params["x"], rtol=0.1)
    data.loc[len(data) - 1, "y"] = 0.5
    with pytest.raises(er.EconregError, match="needs y to be 0 or 1"):
        er.logit("y ~ x | unit", data).fit()


def test_a_second_effect_is_named_if_corrected_and_refused_if_too_short():
    data = units_of([5] * 400).assign(year=lambda d: d.index % 5, f=lambda d: d.u.rank() // 5)
    text = " ".join(str(er.logit("y ~ x | year + unit", data).fit().cite()).split())
    assert "each level of unit (Chamberlain" in text and "Weidner" in text and "quasi" not in text
    with pytest.raises(er.EconregError, match="another has few rows"):
        er.logit("y ~ x | unit + f", data).fit()


def test_weights_that_depend_on_the_outcome():
    def sampled(lengths):
        data = units_of(lengths, level=-2.5).query("y == 1 or u < 0.15")
        return er.logit("y ~ x | unit", data, weights=np.where(data.y, 0.15, 1))

    fit = sampled([400] * 40).fit()
    assert abs(fit.params["x"] - 1) < 3 * fit.bse["x"] < 0.25
    counts = units_of([200] * 100).eval("x = 1 * (x > 0)").value_counts(["unit", "x", "y"])
    for model in (
        sampled([12] * 800),
        er.logit("y ~ x | unit", counts.reset_index(), weights="count"),
    ):
        with pytest.raises(er.EconregError, match="weights depend on the outcome"):
            model.fit()
    fit = er.logit("y ~ x | unit", units_of([3] * 1000).eval("w = exp(x)"), weights="w").fit()
    assert abs(fit.params["x"] - 1) < 3 * fit.bse["x"] < 0.5


@pytest.mark.parametrize(
    ("terms", "lost"),
    [
        ("x + x:d | d", "d"),
        ("x + x:I(firm % 2) | firm + year", "I(firm % 2)"),
        ("x + x:g | g:year", "g["),
        ("x * z | year[np.log(z)]", "z"),
    ],
)
def test_a_variable_that_the_effects_take_in_has_no_marginal_effect(terms, lost):
    data = rows(er.poisson)
    fit = er.poisson(f"y ~ {terms}", data).fit(cov_type="HC0")
    effects = fit.get_margeff()
    others = effects.summary_frame().drop("x")
    assert others.index.str.startswith(lost).all() and len(others)
    assert others[["params", "bse", "pvalues"]].isna().all(axis=None)
    moved = fit.predict(data.eval("x = x + 1e-6")) - fit.predict(data)
    assert_allclose(effects.params["x"], moved.mean() * 1e6, rtol=1e-5)
    assert effects.bse["x"] > 0


@both
def test_marginal_effects_against_statsmodels(model):
    data = rows(model)
    fit = model("y ~ x + z + d", data).fit(cov_type="HC0")
    theirs = getattr(smf, model.__name__)("y ~ x + z + d", data).fit(cov_type="HC0", disp=0)
    for dummy in (True, False):
        ours, wanted = fit.get_margeff(dummy=dummy), theirs.get_margeff(dummy=dummy)
        assert_allclose(ours.params, wanted.margeff, rtol=1e-6)
        assert_allclose(ours.conf_int(), wanted.conf_int(), rtol=1e-6)


@both
def test_marginal_effects_through_interactions_and_transforms(model):
    data = rows(model)
    data.loc[::50, "x"] = np.nan
    formula = "y ~ x * d + I(x**2) + np.log(z) * g + bs(e, df=4) + center(w):I(year > 2)"
    ours = model(formula, data, weights="w").fit(cov_type="nonrobust").get_margeff()
    data = data.dropna()
    theirs = smf.glm(formula, data, family=FAMILIES[model], var_weights=data.w).fit(tol=1e-12)
    design = patsy.dmatrix(formula.partition("~")[2], data).design_info
    changes = {
        "x": ({"x": data.x - 1e-4}, {"x": data.x + 1e-4}, 2e-4),
        "z": ({"z": data.z - 1e-4}, {"z": data.z + 1e-4}, 2e-4),
        "d": ({"d": 0}, {"d": 1}, 1),
        "g[T.c]": ({"g": "a"}, {"g": "c"}, 1),
        "I(year > 2)[T.True]": ({"year": 0}, {"year": 4}, 1),
    }
    for name, (low, high, step) in changes.items():
        value = gradient = 0
        for sign, values in (-1, low), (1, high):
            (x,) = patsy.build_design_matrices([design], data.assign(**values))
            mean = FAMILIES[model].fitted(x @ theirs.params.to_numpy())
            weights = sign * data.w / data.w.sum() / step
            value += weights @ mean
            gradient += (weights * FAMILIES[model].variance(mean)) @ np.asarray(x)
        assert_allclose(ours.params[name], value, rtol=1e-5)
        assert_allclose(ours.bse[name] ** 2, gradient @ theirs.cov_params() @ gradient, rtol=1e-4)


def test_marginal_effects_with_absorbed_effects():
    data = rows(er.poisson, firms=150)
    fit = er.poisson("y ~ x | firm", data, cluster="firm").fit(cov_type="CR0")
    effect, slope, mean = fit.get_margeff(), fit.params["x"], data.y.mean()
    assert len(fit.separated) and effect.nobs == len(data)
    assert_allclose(effect.params, slope * mean)
    of_mean = data.y.groupby(data.firm).mean().sem()
    assert_allclose(effect.bse, np.hypot(mean * fit.bse["x"], slope * of_mean))


def test_marginal_effects_that_cannot_be_had():
    data = rows(er.logit)
    with pytest.raises(er.EconregError, match="no derivative"):
        er.logit("y ~ np.floor(year / 2)", data).fit().get_margeff()
    lazy = er.logit("y ~ x + I(x**2) + g", dd.from_pandas(data, npartitions=2)).fit()
    with pytest.raises(er.EconregError, match="Dask"):
        lazy.get_margeff()
    wanted = er.logit("y ~ x + I(x**2) + g", data).fit().get_margeff("g").params
    assert_allclose(lazy.get_margeff("g").params, wanted)


@both
def test_the_link_test_and_reset(model):
    data = rows(model)
    fit = model("y ~ x + z", data).fit(cov_type="nonrobust")
    data["hat"] = fit.predict(which="linear")
    link = smf.glm("y ~ hat + I(hat**2)", data, family=FAMILIES[model]).fit(tol=1e-12)
    test = fit.quadratic_test(cov_type="nonrobust")
    assert_allclose([*test.params, *test.bse], [*link.params, *link.bse], rtol=1e-5)
    assert_allclose(test.pvalue, link.pvalues.iloc[2], rtol=1e-5)
    wider = model("y ~ x + z + I(hat**2) + I(hat**3)", data).fit()
    test = fit.reset_test(cov_type="jackknife")
    assert_allclose(test.pvalue, wider.f_test(np.eye(5)[3:]).pvalue, rtol=1e-5)
    h = FAMILIES[model].variance(fit.fittedvalues)
    powers = [er.ols(f"I(hat**{k}) ~ x + z", data, weights=h).fit().resid for k in (2, 3)]
    powers, r = np.column_stack(powers), fit.resid.to_numpy()
    robust, nominal = powers.T * r**2 @ powers * 600, powers.T * h.values @ powers * sum(r**2 / h)
    covs = (robust / 595, (2 * robust + nominal) / 3 / 595)
    wanted = min(r @ powers @ np.linalg.solve(cov, r @ powers) for cov in covs)
    assert_allclose(fit.reset_test().statistic, wanted, rtol=1e-5)


def test_ratios_in_tables():
    data = rows(er.logit)
    fit, linear = er.logit("y ~ x", data).fit(), er.ols("y ~ x", data).fit()
    ratio, (low, high) = np.exp(fit.params["x"]), np.exp(fit.conf_int().loc["x"])
    assert f"{ratio:.4f}" in (text := str(fit.summary(eform=True))) and "odds ratio" in text
    text = str(er.compare([fit, linear, fit.get_margeff()], eform=True, show=["ci", "t"]))
    wanted = [
        f"{ratio:.3f}",
        f"[{low:.3f}, {high:.3f}]",
        f"({fit.tvalues['x']:.3f})",
        "odds ratios",
    ]
    wanted += [f"{each.params['x']:.3f}" for each in (linear, fit.get_margeff())]
    assert all(each in text for each in wanted)
    with pytest.raises(er.EconregError, match="odds or rate ratios"):
        linear.summary(eform=True)


@both
@pytest.mark.parametrize("with_rows", [False, True])
def test_saving(model, with_rows, tmp_path):
    data = rows(model, firms=100).assign(r=lambda d: 1.0 * ((d.y == 0) & (d.x > 1)))
    data.index = [f"row {k}" for k in data.index]
    fit = model("y ~ x * d + r | firm", data, offset="np.log(e)", cluster="firm").fit()
    fit.save(tmp_path / "fit.json", data=with_rows)
    assert json.loads((tmp_path / "fit.json").read_text())["kind"] == "likelihood"
    copy = pickle.loads(pickle.dumps(fit))
    assert_allclose(copy.get_margeff().bse, fit.get_margeff().bse)
    for other in copy, er.load(tmp_path / "fit.json"):
        assert str(other.summary()) == str(fit.summary()) and str(other.cite()) == str(fit.cite())
        assert other.separated.equals(fit.separated) and other.predict(data).equals(
            fit.predict(data)
        )
    if with_rows:
        assert_allclose(other.resid, fit.resid)
        assert_allclose(other.t_test("x = d").pvalue, fit.t_test("x = d").pvalue)
    else:
        with pytest.raises(er.EconregError, match="needs the data"):
            other.get_margeff()


def test_a_filled_gap_is_a_level_with_a_marginal_effect():
    data = rows(er.logit)
    gaps, words = (data.assign(g=data.g.where(data.e < 1.8, gap)) for gap in (None, "d"))
    filled = er.logit("y ~ x * g", gaps, missing="indicator").fit().get_margeff()
    assert_allclose(filled.params, er.logit("y ~ x * g", words).fit().get_margeff().params)


def test_an_exposure_in_place_of_its_logarithm_is_refused():
    with pytest.raises(er.EconregError, match="must be a logarithm"):
        er.poisson("y ~ x", rows(er.poisson).eval("e = 1e4 * e"), offset="e").fit()


@both
def test_what_every_model_promises(model):
    data = rows(model).set_axis([f"row {k % 50}" for k in range(600)])
    built = model("y ~ x * d | firm", data, weights="w", cluster="firm", subset=data.z.values < 2)
    fit, before = built.fit(), data.copy()
    text, effects = str(fit.summary()), fit.get_margeff().params
    assert fit.model is built and built.exog_names == list(fit.params.index)
    assert_allclose(fit.predict(data[data.z < 2].drop(columns="y")), fit.fittedvalues)
    assert data.equals(before) and max(map(len, text.splitlines())) <= 80
    data.iloc[:, :3] = 0
    assert str(built.fit().summary()) == text and built.fit().get_margeff().params.equals(effects)
    assert fit.cite().bibtex.isascii()
    with pytest.raises(er.EconregError, match="no option 'alpha'"):
        built.fit(alpha=0.1)
    for name in ("rsquared", "get_prediction", "robustness"):
        with pytest.raises(er.EconregError, match="results have no"):
            getattr(fit, name)
