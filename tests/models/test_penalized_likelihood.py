"""Penalized logit and Poisson, against cvxpy, glmnet, penppml and their definitions."""

import json

import cvxpy as cp
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import sparse, special
from sklearn.linear_model import LogisticRegression
from support import panel, reference, regression

import econreg as er
from econreg.sklearn import Classifier

COLUMNS = ["d", *(f"x{j}" for j in range(1, 9))]
TERMS = " + ".join(COLUMNS)
MEANS = {"logit": special.expit, "poisson": np.exp}
families = pytest.mark.parametrize("family", MEANS)


def outcomes(n=300, seed=0, **sizes):
    """A panel with an outcome named after each family, and an offset ``t``."""
    frame, rng = panel(n, seed=seed, **{"firms": 8} | sizes), np.random.default_rng(seed)
    t = rng.normal(0, 0.3, n)
    index = 0.3 * frame.d + 0.5 * frame.x1 - 0.6 * frame.x2 + np.sin(frame.firm) / 2 + t
    logit, poisson = rng.binomial(1, special.expit(index)), rng.poisson(np.exp(index / 2))
    return frame.assign(t=t, logit=logit, poisson=poisson, x3=1000 + 50 * frame.x3)


DATA = outcomes()


def unit_deviance(family, y, index):
    mean = MEANS[family](index)
    rest = special.rel_entr(1 - y, 1 - mean) if family == "logit" else mean - y
    return 2 * (special.rel_entr(y, mean) + rest)


def scales(x, free, w):
    root = np.sqrt(w / w.mean())[:, None]
    left = x * root - free * root @ np.linalg.lstsq(free * root, x * root, rcond=None)[0]
    return np.sqrt((left**2).mean(axis=0))


def breach(family, y, x, params, lam):
    """How far a lasso with an intercept is from its optimality conditions."""
    b = params[1:]
    scores = 2 * (y - MEANS[family](params[0] + x @ b)) @ x / x.std(axis=0) / len(y) / lam
    return np.where(b != 0, np.abs(scores - np.sign(b)), np.abs(scores) - 1).max()


def published(name):
    cases = json.loads(reference("more_cases.json").read_text())
    case = next(case for case in cases if case["id"] == name)
    source = case["data"]
    data = pd.read_csv(reference("data") / source) if "." in source else er.datasets.load(source)
    return case, getattr(er, case["model"])(case["formula"], data, **case["arguments"])


@pytest.mark.parametrize(
    "name", ["pension_logit_lasso", "mroz_logit_ridge", "wagepan_poisson_lasso_effects"]
)
def test_it_gives_glmnets_coefficients(name):
    case, model = published(name)
    fit, expected = model.fit(**case["fit"]), pd.Series(case["expected"]["params"])
    assert_allclose(fit.params[expected.index], expected, rtol=case["tolerance"], atol=1e-9)


def test_the_plug_in_rule_gives_penppmls_numbers():
    case, model = published("trade_americas_plugin")
    expected = case["expected"]
    fit = model.fit(lam=er.Plugin(gamma=0.1 / np.log(expected["nobs"]), max_fits=15))
    assert (fit.nobs, fit.selected) == (expected["nobs"], expected["selected"])
    assert fit.params.to_dict() == pytest.approx(expected["params"], abs=1e-5)
    assert fit.post_lasso().params.to_dict() == pytest.approx(expected["post_lasso"], rel=1e-4)


@pytest.mark.parametrize("method", [None, "double_selection"])
def test_double_lasso_is_close_to_hdms(method):
    case, model = published("pension_rlassologitEffect")
    fit, expected = model.fit(method=method), case["expected"]
    assert abs(fit.params["e401"] - expected["effect"]) < expected["se_hdm"]
    assert fit.bse["e401"] == pytest.approx(expected["se_hdm"], rel=0.1)


@families
@pytest.mark.parametrize(
    ("build", "levels"),
    [(er.lasso, (0.05, 0)), (er.ridge, (0, 0.05)), (er.elastic_net, (0.03, 0.1))],
)
def test_it_minimizes_its_objective(family, build, levels):
    formula = f"{family} ~ {TERMS} | firm + year"
    model = build(formula, DATA, family=family, offset="t", weights="w", keep="d")
    options = {"lam2": levels[1]} if all(levels) else {}
    fit = model.fit(lam=levels[0] or levels[1], **options)
    x, y, w = DATA[COLUMNS[1:]].to_numpy(), DATA[family].to_numpy(), DATA.w.to_numpy()
    dummies = pd.get_dummies(DATA.firm), pd.get_dummies(DATA.year).iloc[:, 1:]
    free = np.column_stack([DATA.d, *dummies]).astype(float)
    scale, a, b = scales(x, free, w), cp.Variable(free.shape[1]), cp.Variable(8)
    index = free @ a + (x - x.mean(axis=0)) / scale @ b + DATA.t.to_numpy()
    cumulant = cp.logistic(index) if family == "logit" else cp.exp(index)
    loss = 2 * w / w.sum() @ (cumulant - cp.multiply(y, index))
    cp.Problem(cp.Minimize(loss + levels[0] * cp.norm1(b) + levels[1] * cp.sum_squares(b))).solve()
    assert_allclose(fit.params[COLUMNS[1:]] * scale, b.value, atol=1e-4)
    assert_allclose(fit.predict(DATA, which="linear"), index.value, atol=1e-3)
    assert_allclose(fit.predict(), MEANS[family](fit.predict(DATA, which="linear")))
    assert fit.optimality < 1e-6
    path = model.fit_path([fit.lam / 9, fit.lam * 2, fit.lam], **options)
    assert_allclose(path.params.iloc[2], fit.params, atol=1e-9)


@families
@pytest.mark.parametrize(("n", "p"), [(150, 12), (60, 300)])
def test_every_point_of_a_path_is_optimal(family, n, p):
    y, x = regression(n, p)
    y = (y > 1) * 1.0 if family == "logit" else np.floor(np.exp(y / 2))
    path = er.Lasso(y, x, family=family).fit_path(n_lams=40)
    assert not path.params.iloc[0, 1:].any() and path.params.iloc[1, 1:].any()
    for lam, params in path.params.iterrows():
        assert breach(family, y, x, params.to_numpy(), lam) < 1e-6


@families
@pytest.mark.parametrize("build", [er.lasso, er.ridge])
def test_cross_validation_fits_each_training_set_alone(family, build):
    formula, lams = f"{family} ~ {TERMS} | year", [0.2, 0.05, 0.01]
    options = {"family": family, "weights": "w", "offset": "t", "keep": "d"}
    folds = [np.arange(len(DATA)) % 3 == k for k in range(3)]
    rule = er.CV(splits=[(np.flatnonzero(~f), np.flatnonzero(f)) for f in folds], lams=lams)
    losses = np.zeros(3)
    for fold in folds:
        model, held = build(formula, DATA[~fold], **options), DATA[fold]
        indexes = (model.fit(lam=lam).predict(held, which="linear") for lam in lams)
        losses += [held.w @ unit_deviance(family, held[family], index) for index in indexes]
    model = build(formula, DATA, **options)
    assert_allclose(model.fit(lam=rule).cv["deviance"], losses / DATA.w.sum(), rtol=1e-5)
    scored = er.evaluate([(model, {"lam": 0.05})], er.CV(splits=rule.splits))
    assert scored["deviance"].iloc[0] == pytest.approx(losses[1] / DATA.w.sum())


@families
@pytest.mark.parametrize(("absorbed", "dummies"), [("firm", ""), ("firm[z2]", "+ C(firm):z2")])
def test_units_that_are_held_out_whole_get_effects_of_their_own(family, absorbed, dummies):
    formula, held = f"{family} ~ {TERMS} | {absorbed}", (DATA.firm < 3).to_numpy()
    rule = er.CV(splits=[(np.flatnonzero(~held), np.flatnonzero(held))], lams=[0.04])
    slopes = er.lasso(formula, DATA[~held], family=family).fit(lam=0.04).params
    kind = sm.families.Binomial() if family == "logit" else sm.families.Poisson()
    offset = DATA[held][COLUMNS] @ slopes
    own = sm.GLM.from_formula(
        f"{family} ~ C(firm) {dummies}", DATA[held], family=kind, offset=offset
    )
    curve = er.lasso(formula, DATA, family=kind).fit(lam=rule).cv
    assert curve["deviance"][0] == pytest.approx(own.fit().deviance / held.sum(), rel=1e-5)


@families
@pytest.mark.parametrize("build", [er.lasso, er.ridge])
def test_a_criterion_is_that_of_the_fit(family, build):
    fit = build(f"{family} ~ {TERMS}", DATA, family=family).fit(lam="bic")
    index = fit.predict(which="linear")
    assert fit.deviance == pytest.approx(unit_deviance(family, DATA[family], index).sum())
    assert fit.cv["bic"].min() == pytest.approx(fit.bic)


def test_the_plug_in_rule_does_not_select_rare_dummies_without_events():
    rng = np.random.default_rng(0)
    x, y = np.eye(60)[rng.integers(60, size=1500)], rng.random(1500) < 0.05
    assert (y @ x == 0).sum() > 10
    assert er.Lasso(y, x, family="logit").fit().selected == []


def test_poisson_does_not_depend_on_the_outcomes_units():
    fits = [
        er.double_lasso(
            f"I({k} * poisson) ~ {TERMS[4:]}", DATA, treatment="d", family="poisson"
        ).fit()
        for k in (1, 1e6)
    ]
    assert fits[0].selected == fits[1].selected
    assert_allclose(*(fit.conf_int() for fit in fits), rtol=1e-6)


@families
def test_the_refits_are_maximum_likelihood(family):
    plain, options = getattr(er, family), {"cluster": "year", "offset": "t"}
    post = er.lasso(f"{family} ~ {TERMS} | firm", DATA, family=family, **options).fit(lam=0.1)
    model = er.double_lasso(
        f"{family} ~ {TERMS[4:]} | firm", DATA, family=family, treatment="d", **options
    )
    for fit in post.post_lasso(), model.fit(method="double_selection"):
        terms = " + ".join(dict.fromkeys([*fit.params.index, *fit.selected]))
        same = plain(f"{family} ~ {terms} | firm", DATA, **options).fit()
        assert_allclose(fit.conf_int(), same.conf_int().loc[fit.params.index], rtol=1e-6)


def test_with_ample_rows_every_control_is_fitted_freely():
    model = er.double_lasso("logit ~ x1 + x2 + x5", DATA, treatment="d", family="logit")
    full = er.logit("logit ~ d + x1 + x2 + x5", DATA).fit()
    assert_allclose(model.fit().conf_int(), full.conf_int().loc[["d"]], rtol=1e-6)
    rows = er.lasso("logit ~ d + x1 + x2 + x5", DATA, family="logit").fit().debiased(["x5", "d"])
    assert_allclose(rows["bse"], full.bse[["x5", "d"]], rtol=1e-6)


def test_short_units_get_the_conditional_logit():
    frame = outcomes(600, firms=150)
    fit = er.double_lasso(f"logit ~ {TERMS[4:]} | firm", frame, treatment="d", family="logit").fit()
    full = er.logit(f"logit ~ {TERMS} | firm", frame).fit()
    assert_allclose(fit.conf_int(), full.conf_int().loc[["d"]], rtol=1e-6)


def test_marginal_effects_are_those_of_the_last_regression():
    model = er.double_lasso(f"logit ~ {TERMS[4:]}", DATA, treatment="d", family="logit")
    fit = model.fit(method="double_selection")
    same = er.logit(f"logit ~ d + {' + '.join(fit.selected)}", DATA).fit()
    assert_allclose(fit.get_margeff().conf_int(), same.get_margeff("d").conf_int(), rtol=1e-6)


def test_a_control_that_multiplies_a_treatment_has_no_marginal_effect():
    model = er.double_lasso(f"logit ~ {TERMS[4:]}", DATA, treatment=["d", "d:x4"], family="logit")
    assert list(model.fit(method="double_selection").get_margeff().params.index) == ["d"]
    model = er.double_lasso(f"logit ~ {TERMS}", DATA, treatment="d:x4", family="logit")
    with pytest.raises(er.EconregError, match="product of controls"):
        model.fit().get_margeff()


@pytest.mark.parametrize("effects", ["", " | firm"])
def test_a_corrected_step_has_marginal_effects(effects, tmp_path):
    frame = outcomes(600).assign(b=lambda f: f.x8 > 0, w=lambda f: 1 + f.firm % 3)
    controls = f"{TERMS[4:-5]} + C(year){effects}"
    for family in MEANS:
        model = er.double_lasso(
            f"{family} ~ {controls}", frame, treatment=["d", "b"], family=family, weights="w"
        )
        fit, full = (
            model.fit(),
            getattr(er, family)(f"{family} ~ d + b + {controls}", frame, weights="w"),
        )
        ours, theirs = fit.get_margeff(), full.fit().get_margeff(["d", "b"])
        assert "one Newton step" in " ".join(str(fit.cite()).split())
        assert (np.abs(ours.params - theirs.params) < 0.1 * theirs.bse).all()
        assert_allclose(ours.bse, theirs.bse, rtol=0.05)
    # Poisson's mean is its own derivative, and the fitted means average to the outcome's.
    mean = np.average(frame.poisson, weights=frame.w)
    assert ours.params["d"] == pytest.approx(fit.params["d"] * mean)
    fit.save(tmp_path / "fit.json", data=True)
    assert_allclose(er.load(tmp_path / "fit.json").get_margeff().conf_int(), ours.conf_int())


@families
def test_double_selection_and_post_lasso_go_to_statsmodels(family):
    model = er.double_lasso(f"{family} ~ {TERMS[4:]}", DATA, treatment="d", family=family)
    lasso = er.lasso(f"{family} ~ {TERMS}", DATA, family=family).fit(lam=0.05)
    for fit in model.fit(method="double_selection", cov_type="HC0"), lasso.post_lasso("HC0"):
        assert_allclose(fit.to_statsmodels().conf_int().loc["d"], fit.conf_int().loc["d"])
    with pytest.raises(er.EconregError, match="double_selection"):
        model.fit().to_statsmodels()


def test_errors_match_the_spread_where_controls_use_up_the_rows():
    rng, ratios = np.random.default_rng(0), []
    for _ in range(40):
        x, d = rng.standard_normal((100, 80)), rng.standard_normal(100)
        y = rng.random(100) < special.expit(0.5 * d)
        fit = er.DoubleLasso(y, x, treatment=d, family="logit").fit()
        ratios.append((fit.params.iloc[0] - 0.5) / fit.bse.iloc[0])
    assert 0.7 < np.sqrt(np.mean(np.square(ratios))) < 1.25


@families
def test_a_debiased_row_is_a_double_lasso(family):
    row = er.lasso(f"{family} ~ {TERMS}", DATA, family=family).fit().debiased(["d"])
    fit = er.double_lasso(f"{family} ~ {TERMS[4:]}", DATA, treatment="d", family=family).fit()
    assert_allclose(row[["lower", "upper"]], fit.conf_int(), rtol=1e-6)


def test_many_controls_do_not_inflate_a_logits_coefficient():
    rng, errors = np.random.default_rng(0), []
    for _ in range(25):
        x = rng.normal(size=(400, 60))
        d = x.sum(axis=1) / 8 + rng.normal(size=400)
        y = rng.random(400) < special.expit(d + x.sum(axis=1) / 8)
        model = er.DoubleLasso(y, x, treatment=d, family="logit")
        errors.append(model.fit().params.iloc[0] - 1)
    assert abs(np.mean(errors)) < 0.12  # maximum likelihood is off by 0.35; the error is 0.04


def test_separation_is_checked_before_the_penalty_and_again_in_the_refit():
    frame = DATA.assign(sure=(DATA.logit == 1) & (DATA.index < 60))
    sure, formula = frame.index[frame.sure], "logit ~ x1 + x2 + sure"
    fit = er.lasso(formula, frame, family="logit").fit(lam=0.01)
    assert fit.nobs == len(frame) and np.isfinite(fit.params).all()
    for dropped in fit.post_lasso(), er.lasso(formula, frame, family="logit", keep="sure").fit():
        assert dropped.separated.equals(sure)
        assert dropped.params.isna().tolist() == ["sure" in name for name in dropped.params.index]
        assert dropped.predict(frame).isna().equals(frame.sure)
    with pytest.raises(er.EconregError, match="separation"):
        er.lasso(formula, frame, family="logit").fit(lam=0)
    with pytest.raises(er.EconregError, match="no finite estimate"):
        er.double_lasso("logit ~ x1 + x2", frame, treatment="sure", family="logit").fit()


def test_dask_and_sparse_columns_give_the_same_fit():
    family = "poisson"
    options = {"family": family, "cluster": "firm", "weights": "w"}
    rule, formula = er.CV(folds=2, lams=[0.1, 0.03]), f"{family} ~ x1 + x2 + x4 | year"
    fit, lazy = (
        er.lasso(formula, data, **options).fit(lam=rule) for data in (DATA, dd.from_pandas(DATA, 2))
    )
    assert_allclose(lazy.cv, fit.cv, rtol=1e-6)
    assert_allclose(lazy.params, fit.params, rtol=1e-6)
    x = DATA[COLUMNS[4:]].to_numpy() * (np.random.default_rng(0).random((len(DATA), 5)) < 0.1)
    dense, packed = (
        er.Lasso(DATA[family], each, family=family).fit(lam=rule)
        for each in (x, sparse.csr_array(x))
    )
    assert_allclose(packed.cv, dense.cv, rtol=1e-6)


def test_a_hold_out_is_scored_by_deviance():
    fit, held = er.lasso(f"logit ~ {TERMS}", DATA[:200], family="logit").fit(), DATA[200:]
    table = er.evaluate([fit, fit.post_lasso()], test=held)
    index = fit.post_lasso().predict(held, which="linear")
    assert table["deviance"].iloc[1] == pytest.approx(
        unit_deviance("logit", held.logit, index).mean()
    )


@pytest.mark.parametrize(
    "fit",
    [
        lambda m: er.ridge(**m).fit(lam=0.1),
        lambda m: er.lasso(**m).fit(),
        lambda m: er.lasso(**m).fit().post_lasso(),
        lambda m: er.double_lasso(**m, treatment="d").fit(),
    ],
)
def test_results_save_under_kinds_of_their_own(fit, tmp_path):
    frame = DATA.assign(poisson=DATA.poisson * (DATA.firm > 0))
    formula = f"poisson ~ {TERMS[4:]} | firm"
    fit = fit({"formula": formula, "data": frame, "family": "poisson", "offset": "t"})
    for data in False, True:
        fit.save(tmp_path / "fit.json", data=data)
        assert json.loads((tmp_path / "fit.json").read_text())["kind"].endswith("_likelihood")
        loaded = er.load(tmp_path / "fit.json")
        assert (str(loaded.summary()), loaded.cite()) == (str(fit.summary()), fit.cite())
        assert_allclose(loaded.predict(frame), fit.predict(frame))
    assert_allclose(loaded.resid, fit.resid)
    assert "Poisson regression" in str(fit.cite()) and "RSS" not in str(fit.cite())


def test_the_classifier_is_scikit_learns_ridge_logit():
    x, labels = DATA[COLUMNS[:3]], DATA.logit.map({0: "no", 1: "yes"})
    ours = Classifier("ridge", lam=0.05, standardize=False).fit(x, labels)
    theirs = LogisticRegression(C=1 / (0.05 * len(x)), tol=1e-10).fit(x, labels)
    assert_allclose(ours.predict_proba(x), theirs.predict_proba(x), atol=1e-6)


def logit_model(build=er.lasso, formula="logit ~ x1 + x2", **options):
    return build(formula, DATA, **{"family": "logit"} | options)


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: logit_model(formula="poisson ~ x1"), "from 0 to 1"),
        (lambda: logit_model(family="probit"), "family"),
        (lambda: logit_model(family=sm.families.Binomial(sm.families.links.Probit())), "Probit"),
        (lambda: logit_model(family="gaussian", offset="t"), "offset="),
        (lambda: logit_model().fit(lam="theory"), "theory"),
        (lambda: logit_model().fit(loadings="adaptive"), "adaptive"),
        (lambda: logit_model().bias_variance(), "bias_variance"),
        (lambda: logit_model(er.ridge).fit(lam="loo"), "loo"),
        (lambda: logit_model(er.ridge, M=np.eye(2)), "M="),
        (lambda: logit_model(er.double_lasso, treatment="d").fit(method="cross_fit"), "cross_fit"),
        (
            lambda: logit_model(er.double_lasso, treatment="d").fit(method="partialling_out"),
            "parti",
        ),
        (lambda: logit_model(er.double_lasso, treatment="d").fit().robustness(), "robustness"),
        (lambda: er.evaluate([logit_model(), logit_model(family="gaussian")]), "family"),
    ],
)
def test_what_does_not_apply_is_refused_by_name(call, words):
    with pytest.raises(er.EconregError, match=words):
        call()
