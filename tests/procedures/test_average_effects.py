"""ATE, ATT, LATE and LATT, against DoubleML, statsmodels and their definitions."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.tree import DecisionTreeClassifier
from support import REFERENCE, reference

import econreg as er

pytestmark = pytest.mark.filterwarnings("error:::econreg")

CONTROLS = ["x1", "x2", "x3"]
FORMULA = "y ~ x1 + x2 + x3"
LINEAR = LinearRegression(), LogisticRegression(C=1e12, solver="newton-cholesky", tol=1e-12)
IV = {"treatment": "d", "instrument": "z"}


def study(n=400, p=3, seed=0, compliers=0.6):
    """``z`` depends on the controls, and moves ``d``. Its effect on y rises with x1 and g."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((n, p)), columns=[f"x{j + 1}" for j in range(p)])
    z, kind = rng.logistic(size=n) < 0.8 * frame.x1 - 0.3, rng.random(n)
    d, g = np.where(kind < compliers, z, kind > 0.5 + compliers / 2), rng.integers(3, size=n)
    y = frame.x1 - frame.x2 + d * (1 + frame.x1 / 2 + g) + rng.standard_normal(n)
    w, firm = rng.uniform(0.5, 2, n), rng.integers(n // 8, size=n)
    return frame.assign(y=y, z=z * 1, d=d * 1, g=g, w=w, firm=firm)


def numbers(fit):
    return [fit.params.item(), fit.bse.item(), *fit.conf_int().iloc[0]]


def published():
    path = REFERENCE / "more_cases.json"
    cases = json.loads(path.read_text()) if path.exists() else []
    return [case for case in cases if case.get("model") == "treatment_effect"] or [{"id": "absent"}]


@pytest.mark.parametrize("case", published(), ids=lambda case: case["id"])
def test_the_401k_data(case):
    data, expected = pd.read_csv(reference("data/pension.csv.gz")), case["expected"]
    model = er.treatment_effect(case["formula"], data, **case["arguments"])
    if "effect_all_controls" in expected:
        fit = model.fit(**case["fit"])
        assert_allclose(fit.params, expected["effect_all_controls"], rtol=1e-4)
        assert_allclose(fit.bse, expected["se_hdm"], rtol=0.05)
        return
    rows = np.arange(len(data))
    plan = er.CrossFit(splits=[(rows[rows % 5 != k], rows[rows % 5 == k]) for k in range(5)])
    fit = model.fit(**case["fit"], learners=LINEAR, method=plan)
    assert_allclose(numbers(fit)[:2], [expected["effect"], expected["se"]], rtol=1e-6)
    if "weak_iv_set" in expected:
        assert_allclose(fit.anderson_rubin_set(), expected["weak_iv_set"], rtol=1e-6)
        return
    found, wanted = fit.robustness(alpha=0.1), expected["sensitivity"]
    bound = found.at(r2_treatment=0.03, r2_outcome=0.04).iloc[0]
    # DoubleML gives each bound the other's standard error; a test below shows which is right.
    assert_allclose([bound.effect, bound.se], [wanted["bounds"][0], wanted["bounds_se"][1]], 1e-6)
    assert_allclose([found.rv, found.rv_alpha], [wanted["rv"], 0], atol=1e-5)


@pytest.mark.parametrize("normalize", [False, True])
@pytest.mark.parametrize(("estimand", "score"), [("ATE", "ATE"), ("ATT", "ATTE")])
def test_doubleml_agrees(estimand, score, normalize):
    doubleml, frame = pytest.importorskip("doubleml", minversion="0.11"), study()
    from doubleml.utils import PSProcessorConfig

    splits, clip = list(KFold(3).split(frame)), PSProcessorConfig(clipping_threshold=0.2)
    theirs = doubleml.DoubleMLIRM(
        doubleml.DoubleMLData(frame, "y", "z", CONTROLS), *LINEAR, score=score,
        normalize_ipw=normalize, ps_processor_config=clip,
    )  # fmt: skip
    theirs.set_sample_splitting(splits).fit().sensitivity_analysis(0.04, 0.03)
    ours = er.treatment_effect(FORMULA, frame, treatment="z").fit(
        estimand=estimand, learners=LINEAR, method=er.CrossFit(splits=splits), clip=0.2,
        normalize=normalize,
    )  # fmt: skip
    assert_allclose(numbers(ours), [*theirs.coef, *theirs.se, *theirs.confint().iloc[0]], rtol=1e-7)
    assert_allclose(ours.propensity, theirs.predictions["ml_m"].ravel(), rtol=1e-7)
    assert ours.overlap()["clipped"].sum() == ours.propensity.isin([0.2, 0.8]).sum() > 0
    found, wanted = ours.robustness(benchmark="x1", k=1), theirs.sensitivity_params
    assert_allclose(found.rv, wanted["rv"], atol=2e-5)
    bound = found.at(0.03, 0.04)
    assert_allclose([bound.effect, bound.se], [wanted["theta"]["lower"], wanted["se"]["upper"]])
    assert_allclose(found.at(found.rv_alpha, found.rv_alpha)["lower"], 0, atol=1e-9)
    gains = theirs.sensitivity_benchmark(["x1"])
    assert_allclose(
        found.bounds[["r2_treatment", "r2_outcome"]], gains[["cf_d", "cf_y"]], rtol=1e-6
    )
    if estimand == "ATE":
        groups = theirs.gate(pd.get_dummies(frame.g)).summary
        assert_allclose(ours.by("g").table[["params", "bse"]], groups.iloc[:, :2], rtol=1e-7)


def test_a_bound_s_standard_error_is_that_of_the_jackknife():
    """Skewed errors among the treated tie the estimate to the bias, so the sign of that matters."""
    frame = study(60)
    frame["y"] = frame.z * (1 + np.random.default_rng(0).exponential(size=60))

    def bound(rows):
        fit = er.treatment_effect("y ~ 1", rows, treatment="z").fit(method="post_lasso")
        return fit.robustness().at(0.3, 0.3).iloc[0]

    each = [bound(frame.drop(row)).effect for row in frame.index]
    assert_allclose(bound(frame).se, np.std(each) * np.sqrt(59), rtol=0.1)


def test_doubleml_agrees_on_the_late():
    doubleml, frame = pytest.importorskip("doubleml"), study()
    splits = list(KFold(3).split(frame))
    data = doubleml.DoubleMLData(frame, "y", "d", CONTROLS, z_cols="z")
    theirs = doubleml.DoubleMLIIVM(data, *LINEAR, LINEAR[1]).set_sample_splitting(splits).fit()
    model = er.treatment_effect(FORMULA, frame, **IV)
    ours = model.fit(learners=LINEAR, method=er.CrossFit(splits=splits), normalize=False)
    wanted = [*theirs.coef, *theirs.se, *theirs.robust_confset()[0]]
    assert_allclose(numbers(ours), wanted, rtol=1e-7)


def by_statsmodels(frame, outcome, on_treated, reweigh):
    """The mean doubly robust score with every control, and each row's score."""
    x, z, w = sm.add_constant(frame[CONTROLS]), frame.z, frame.w
    e = sm.GLM(z, x, sm.families.Binomial(), var_weights=w).fit().predict(x).clip(0.01, 0.99)
    k = (z / e + (1 - z) / (1 - e)) * (e if on_treated else 1)
    g0, g1 = (
        sm.WLS(frame[outcome], x, w * (z == arm) * (k if reweigh else 1)).fit().predict(x)
        for arm in (0, 1)
    )
    left = frame[outcome] - np.where(z, g1, g0)
    return (z if on_treated else 1) * (g1 - g0) + (2 * z - 1) * k * left


@pytest.mark.parametrize("estimand", ["ATE", "ATT", "LATE", "LATT"])
@pytest.mark.parametrize("method", [None, "post_lasso"])
def test_with_every_control_it_is_the_textbook_formula(estimand, method):
    frame, local, treated = study(4000), estimand[0] == "L", estimand.endswith("TT")
    if method:  # the textbook's model of d is a logit, unless d is fixed within each arm
        frame["d"] = frame.z
    roles = IV if local else {"treatment": "z"}
    model = er.treatment_effect(FORMULA, frame, **roles, weights="w", cluster="firm", keep=CONTROLS)
    fit = model.fit(estimand=estimand, method=method, normalize=False)
    top, bottom = (by_statsmodels(frame, v, treated, not method) for v in ("y", roles["treatment"]))
    effect = frame.w @ top / (frame.w @ bottom)
    sums = (frame.w * (top - effect * bottom)).groupby(frame.firm).sum() / (frame.w @ bottom)
    assert_allclose(fit.params, effect, rtol=1e-4)
    # The default's residuals leave out their cluster, which matters by a few parts in a hundred.
    assert_allclose(fit.bse, sums.std() * len(sums) ** 0.5, rtol=1e-4 if method else 0.03)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_the_variance_is_unbiased_where_controls_crowd_the_rows(cluster):
    """With nothing to select, the estimate is linear in y, and its variance is known exactly."""
    frame = study(40, 6).assign(firm=np.arange(40) // 2)
    x, noise = frame.iloc[:, :6], np.random.default_rng(1).standard_normal((60, 40))
    options = {"treatment": frame.z, "keep": list(x), "cluster": cluster and frame[cluster]}
    fits = [er.TreatmentEffect(y, x, **options).fit() for y in np.vstack([np.eye(40), noise])]
    exact = sum(fit.params.item() ** 2 for fit in fits[:40])
    assert 0.9 < np.mean([fit.bse.item() ** 2 for fit in fits[40:]]) / exact < 1.3


@pytest.mark.parametrize("method", [None, "post_lasso"])
@pytest.mark.parametrize("roles", [{"treatment": "z"}, IV])
def test_units_order_and_arrays_make_no_difference(roles, method):
    frame, names = study(240, 30), [f"x{j + 1}" for j in range(30)]
    options = {"weights": "w", "cluster": "firm"}
    fit = er.treatment_effect(f"y ~ {'+'.join(names)}", frame, **roles, **options).fit(
        method=method
    )
    other = frame.assign(y=1e6 * frame.y + 1e9, x1=frame.x1 / 1e5 + 3, w=frame.w * 50)[::-1]
    given = {role: other[name] for role, name in (roles | options).items()}
    again = er.TreatmentEffect(other.y, other[names], **given).fit(method=method)
    assert_allclose(numbers(again), 1e6 * np.array(numbers(fit)), rtol=1e-6)
    assert_allclose(again.propensity[::-1], fit.propensity, rtol=1e-6)


def test_any_two_level_treatment_is_binary():
    frame = study()
    wanted = numbers(er.treatment_effect(FORMULA, frame, treatment="z").fit())
    words = frame.z.map({0: "no", 1: "yes"})
    for z in (frame.z == 1, words, words.astype("category"), frame.z.astype("Int64")):
        fit = er.treatment_effect(FORMULA, frame.assign(z=z), treatment="z").fit()
        assert_allclose(numbers(fit), wanted)


def test_effects_are_kept_dummies():
    frame = study()
    wanted = numbers(er.treatment_effect(FORMULA, frame, treatment="z", keep="C(g)").fit())
    assert_allclose(
        numbers(er.treatment_effect(FORMULA + "| g", frame, treatment="z").fit()), wanted
    )


def test_a_level_that_one_arm_lacks_takes_its_slope_from_the_other():
    frame = study(2000)
    frame = frame.assign(z=frame.z * (frame.g > 0))
    frame["y"] = frame.x1 + 50 * (frame.g == 0) + frame.z + frame.x3
    fit = er.treatment_effect("y ~ x1 + C(g)", frame, treatment="z").fit()
    assert abs(fit.params.z - 1) < 3 * fit.bse.z < 0.3
    assert "Overlap is poor" in str(fit.summary())


def test_noise_among_very_many_controls_does_not_pass_for_a_lack_of_overlap():
    frame = study(120, 1000)
    fit = er.TreatmentEffect(frame.y, frame.iloc[:, :1000], treatment=frame.z).fit()
    assert not fit.overlap()["clipped"].any()


def test_the_coding_of_free_controls_makes_no_difference():
    frame, formula = study(), "y ~ t + I(t**2) + I(t**3)"
    fits = [
        er.treatment_effect(formula, frame.assign(t=start + 5 * frame.x1), treatment="z").fit()
        for start in (0, 2000)
    ]
    assert_allclose(*map(numbers, fits), rtol=1e-5)


@pytest.mark.parametrize("method", [None, "post_lasso", er.CrossFit(2, 1)])
def test_a_few_strata_may_hold_one_arm(method):
    frame = study().assign(firm=lambda rows: rows.firm % 10)
    frame["z"] *= frame.firm > 0
    fit = er.treatment_effect(FORMULA + "| firm", frame, treatment="z").fit(method=method)
    assert fit.propensity[frame.firm == 0].median() == 0.01 and fit.bse.z < 1


def test_outcomes_that_are_nearly_one_count_as_one_test():
    frame = study().eval("first = x3 + 0.1 * z").eval("second = first + 0.001 * x2")
    table = er.adjust(er.treatment_effect("first + second ~ x1", frame, treatment="z").fit())
    assert_allclose(table["adjusted"], table["p_value"], atol=0.02)
    assert table["p_value"].between(0.05, 0.8).all()


def test_a_weak_instrument_gives_an_unbounded_interval():
    shapes = set()
    for seed in range(6):
        frame = study(300, seed=seed, compliers=0.03)
        fit = er.treatment_effect(FORMULA, frame.assign(y=frame.y + 3 * frame.z), **IV).fit()
        pieces = fit.anderson_rubin_set()
        shapes.add((len(pieces), np.isinf(fit.conf_int()).all(axis=None)))
        for end in np.ravel(pieces)[np.isfinite(np.ravel(pieces))]:
            assert_allclose(fit.t_test(([[1]], [end])).pvalue, 0.05)
    assert (2, True) in shapes


@pytest.mark.parametrize("options", [{}, {"method": "post_lasso"}, {"learners": LINEAR}])
def test_one_sided_noncompliance(options):
    frame = study().eval("d = d * z")
    fit = er.treatment_effect(FORMULA, frame, **IV).fit(estimand="LATT", **options)
    intention = er.treatment_effect(FORMULA, frame, treatment="z").fit(estimand="ATT", **options)
    assert_allclose(fit.params.d, intention.params.z * frame.z.sum() / frame.d.sum(), rtol=1e-3)
    assert "one-sided: d is 0 wherever z is 0" in str(fit.summary())


def test_overlap_and_balance_follow_their_definitions():
    frame = study()
    fit = er.treatment_effect(FORMULA, frame, treatment="z").fit(clip=0.15)
    k = pd.Series(1 / np.where(frame.z, fit.propensity, 1 - fit.propensity))
    arms, table = k.groupby(frame.z), fit.overlap()
    assert_allclose(table["largest_weight"], arms.max())
    assert_allclose(table["effective_size"], arms.sum() ** 2 / (k**2).groupby(frame.z).sum())
    x = frame[CONTROLS]
    spread = x.groupby(frame.z).var(ddof=0).mean() ** 0.5
    for column, w in (("before", k * 0 + 1), ("after", k)):
        means = x.mul(w, axis=0).groupby(frame.z).sum().div(w.groupby(frame.z).sum(), axis=0)
        assert_allclose(fit.balance()[column], (means.loc[1] - means.loc[0]) / spread)
    lines = er.plot.overlap(fit, Figure().subplots()).lines
    assert {line.get_xdata()[0] for line in lines} == {0.15, 0.85} & set(fit.propensity)


def test_effects_by_group():
    frame = study(900).set_axis([f"row {i % 7}" for i in range(900)])
    frame["size"] = pd.Categorical.from_codes(frame.g, ["small", "middle", "large"])
    frame.iloc[:5, 0], frame.iloc[5:9, -1] = np.nan, np.nan
    fit = er.treatment_effect(FORMULA, frame, **IV).fit()
    groups = fit.by("size")
    assert list(groups.params.index) == ["small", "middle", "large"]
    for label, row in groups.table.set_axis(groups.params.index).iterrows():
        alone = er.treatment_effect(FORMULA, frame[frame["size"] == label], **IV).fit()
        assert_allclose(list(row[["params", "bse", "lower", "upper"]]), numbers(alone))
    weights = groups.bse**-2
    spread = weights @ (groups.params - np.average(groups.params, weights=weights)) ** 2
    assert_allclose(groups.equality_test.statistic, spread / 2)
    assert (groups.conf_int(joint=True)[0] < groups.conf_int()[0]).all()
    assert "Equal effects" in str(groups) and "middle" in str(er.compare([groups.table]))
    assert_allclose(fit.by(frame["size"]).params, groups.params)
    for column, message in [("x2", "from 2 to 100"), ("z", "In the group z = 0"), ("sise", "size")]:
        with pytest.raises(er.EconregError, match=message):
            fit.by(column)


def test_a_series_of_groups_is_matched_by_its_labels(tmp_path):
    frame = study()
    wanted = er.treatment_effect(FORMULA, frame, treatment="z").fit().by("g").params
    mixed = frame.sample(frac=1, random_state=0)
    x = mixed[CONTROLS].to_numpy()
    fit = er.TreatmentEffect(mixed.y, x, treatment=mixed.z).fit()
    fit.save(tmp_path / "fit.json", data=True)
    for each in (fit, er.load(tmp_path / "fit.json")):
        for groups in (frame.g, mixed.g, mixed.g.to_numpy()):
            assert_allclose(each.by(groups).params, wanted)
    bare = er.TreatmentEffect(mixed.y.to_numpy(), x, treatment=mixed.z.to_numpy()).fit()
    assert_allclose(bare.by(mixed.g.rename(str)).params, wanted)
    with pytest.raises(er.EconregError, match="to_numpy"):
        bare.by(mixed.g)


def test_a_pickle_keeps_its_groups_but_no_unused_names():
    frame = study().assign(name=[f"Person {i}" for i in range(400)], tags=[[1]] * 400)
    fit = er.treatment_effect(FORMULA, frame, treatment="z").fit(estimand="ATT")
    pickled = pickle.dumps(fit)
    assert b"Person" not in pickled
    groups = pickle.loads(pickled).by("g")
    assert groups.table.equals(fit.by("g").table)
    assert er.compare([groups.table], stats=["Estimator"]).to_frame().iloc[-1].item() == "ATT"


def test_a_given_clip_holds_for_a_rare_arm_too():
    frame = study().assign(z=np.arange(400) < 4)
    model = er.treatment_effect(FORMULA, frame, treatment="z")
    for clip in (0.01, 0.05):
        assert model.fit(clip=clip).propensity.min() == clip
    assert "clipped to [0.00333, 0.99]" in " ".join(str(model.fit().cite()).split())


@pytest.mark.parametrize("estimand", ["ATE", "ATT"])
@pytest.mark.parametrize("options", [{}, {"learners": LINEAR, "method": er.CrossFit(2, 2)}])
def test_a_local_effect_is_as_robust_as_the_instrument_s(estimand, options):
    frame, shared = study(), {"weights": "w", "cluster": "firm"}
    local = er.treatment_effect(FORMULA, frame, **IV, **shared)
    found = local.fit(estimand=f"L{estimand}", **options).robustness(benchmark="x1", k=0.5)
    own = er.treatment_effect(FORMULA, frame, treatment="z", **shared)
    wanted = own.fit(estimand=estimand, **options).robustness(benchmark="x1", k=0.5)
    assert_allclose([found.rv, found.rv_alpha], [wanted.rv, wanted.rv_alpha])
    pd.testing.assert_frame_equal(found.bounds, wanted.bounds)
    assert found.term == "z" and str(found).startswith("The local effect of d is 0 just where")


def test_a_stratified_splitter_balances_the_arms():
    frame = study()
    model, splitter = er.treatment_effect(FORMULA, frame, **IV), StratifiedKFold(3)
    plans = (er.CrossFit(splits=each) for each in (splitter, splitter.split(frame, frame.z)))
    assert_allclose(*(numbers(model.fit(learners=LINEAR, method=plan)) for plan in plans))


@pytest.mark.parametrize("dtype", [object, "category"])
def test_two_labels_make_a_treatment_beside_arrays(dtype):
    frame = study()
    d, z = (frame[name].map({0: "no", 1: "yes"}).astype(dtype) for name in "dz")
    fit = er.TreatmentEffect(frame.y, frame[CONTROLS], treatment=d, instrument=z).fit()
    assert list(fit.params.index) == ["d[T.yes]"]
    assert_allclose(numbers(fit), numbers(er.treatment_effect(FORMULA, frame, **IV).fit()))
    assert_allclose(fit.predict(frame[CONTROLS].assign(d=d, z=z)), fit.fittedvalues)


def test_clusters_that_span_groups_make_their_effects_correlated():
    frame = study(1200)
    frame["firm"] %= 30
    frame["y"] += 4 * frame.z * np.sin(frame.firm)
    cov = (
        er.treatment_effect(FORMULA, frame, treatment="z", cluster="firm")
        .fit()
        .by("g")
        .cov_params()
    )
    assert cov.iloc[0, 1] > 0.5 * cov.iloc[0, 0]


@pytest.mark.parametrize(
    "options",
    [{}, {"method": er.CrossFit(2, 2)}, {"learners": LINEAR, "method": er.CrossFit(2, 2)}],
)
@pytest.mark.parametrize("roles", [{"treatment": "z"}, IV])
def test_results_print_compare_cite_pickle_and_load(roles, options, tmp_path):
    frame = study(p=12)
    model = er.treatment_effect("y ~ cols('x*') | g", frame, **roles, weights="w", cluster="firm")
    fit, path = model.fit(**options), tmp_path / "fit.json"
    text, copies = str(fit.summary()), [pickle.loads(pickle.dumps(fit))]
    assert max(map(len, text.splitlines())) <= 80 and "doubly robust" in str(fit.cite())
    for data in (False, True):
        fit.save(path, data=data)
        copies.append(er.load(path))
    assert json.loads(path.read_text())["kind"] == "treatment_effect"
    for copy in copies:
        assert (str(copy.summary()), str(copy.cite())) == (text, str(fit.cite()))
        assert str(er.compare([copy])) == str(er.compare([fit]))
        assert copy.balance().equals(fit.balance())
        assert_allclose(copy.t_test(([[1]], [2])).pvalue, fit.t_test(([[1]], [2])).pvalue)
        assert_allclose(copy.predict(frame), fit.fittedvalues)
        assert copy.robustness().rv_alpha == fit.robustness().rv_alpha
    with pytest.raises(er.EconregError, match="propensity"):
        copies[1].propensity  # noqa: B018
    if "learners" not in options:
        assert_allclose(copies[2].propensity, fit.propensity)


@pytest.mark.parametrize(
    ("formula", "model", "fit", "message"),
    [
        (FORMULA, {"treatment": "g"}, {}, "treatment g must be binary"),
        (FORMULA, {"treatment": "C(g)"}, {}, "one binary variable"),
        (FORMULA, {"treatment": "d", "instrument": "w"}, {}, "instrument w must be binary"),
        (FORMULA, {"treatment": "cut"}, {}, "determine cut, chiefly x2"),
        (FORMULA, {"treatment": "cut"}, {"method": "post_lasso"}, "determine cut, chiefly x2"),
        (FORMULA, {"treatment": "cut"}, {"learners": (LINEAR[0], DecisionTreeClassifier())}, "x2"),
        ("y ~ x1 + I(1 - z)", IV, {}, r"determine z, chiefly I\(1 - z\)"),
        ("y ~ x1 + z:x2", IV, {}, "determine z, chiefly z:x2"),
        ("y ~ x1 + z:x2", {"treatment": "z"}, {}, "built from a treatment"),
        ("y ~ x1 | firm", {"treatment": "I(firm % 2)"}, {}, "strata firm determine"),
        (FORMULA, {"treatment": "I(firm == 3)", "cluster": "firm"}, {}, "only 1 cluster"),
        (FORMULA, {"treatment": "z"}, {"estimand": "LATE"}, "with instrument="),
        (FORMULA, IV, {"estimand": "ATT"}, "without instrument="),
        (FORMULA, IV, {"clip": 0.5}, "clip"),
        (FORMULA, IV, {"cov_type": "HC1"}, "follow from method="),
        ("y ~ x1 | firm", IV | {"cluster": "firm"}, {"method": "cross_fit"}, "within one fold"),
        ("y ~ x1 | g[x2]", IV, {}, "slopes cannot be strata"),
    ],
)
def test_refusals(formula, model, fit, message):
    frame = study().eval("cut = x2 > 0.3")
    with pytest.raises(er.EconregError, match=message):
        er.treatment_effect(formula, frame, **model).fit(**fit)


def test_dask_is_refused():
    frame = pytest.importorskip("dask.dataframe").from_pandas(study(), npartitions=2)
    with pytest.raises(er.EconregError, match="needs the rows in memory"):
        er.treatment_effect(FORMULA, frame, treatment="z")
