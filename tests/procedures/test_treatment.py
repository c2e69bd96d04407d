"""Double selection, partialling out, cross-fitting and IV, against slow versions by hand."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import panel

import econreg as er

X = [f"x{j}" for j in range(1, 9)]
Z = ["z1", "z2", "z3"]
FORMULA = "y ~ " + " + ".join(X)
METHODS = ["double_selection", "partialling_out", "cross_fit", "selection_ridge"]
SETTINGS = {
    "plain": {},
    "weights": {"weights": "w"},
    "clusters": {"cluster": "firm"},
    "panel": {"absorb": ["firm", "year"], "cluster": "firm", "weights": "w"},
}


@pytest.fixture(scope="module")
def data():
    """Two treatments, and instruments that depend on controls which no other lasso selects."""
    frame, rng = panel(), np.random.default_rng(1)
    frame["e"] = frame.x3 + 1.5 * frame.z2 + rng.standard_normal(len(frame))
    frame["y"] += 0.5 * frame.e
    return frame.assign(z1=frame.z1 + frame.x5, z3=frame.z3 + frame.x6)


def build(make, data, controls=X, absorb=(), **options):
    effects = f" | {' + '.join(absorb)}" if absorb else ""
    return make(f"y ~ {' + '.join(controls) or 1}{effects}", data, **options)


class ByHand:
    """Each step as one call to ``er.Lasso``, and least squares on explicit dummies."""

    def __init__(self, data, lam="plugin", keep=(), **setting):
        self.data, self.lam, self.keep = data, lam, list(keep)
        self.options = {name: data[value] for name, value in setting.items()}
        self.root = np.sqrt(data.w.to_numpy()) if "weights" in setting else np.ones(len(data))
        dummies = [pd.get_dummies(data[name]) for name in setting.get("absorb", ())]
        self.fixed = np.column_stack([np.ones(len(data)), *dummies, data[self.keep]]).astype(float)

    def select(self, target, candidates, sure=()):
        if not candidates:
            return []
        keep = [*self.keep, *sure]
        target = pd.Series(np.asarray(target), self.data.index, name="target")
        model = er.Lasso(target, self.data[keep + candidates], keep=keep or None, **self.options)
        return model.fit(lam=self.lam).selected

    def left(self, target, names):
        x, target = np.column_stack([self.fixed, self.data[names]]), np.asarray(target)
        slopes = np.linalg.lstsq(x * self.root[:, None], (target.T * self.root).T, rcond=None)[0]
        return target - x @ slopes

    def post_lasso(self, target, candidates):
        return self.left(target, self.select(target, candidates))

    def solve(self, y, d, z):
        """Just-identified IV: the estimates and their HC0 errors."""
        y, d, z = ((values.T * self.root).T for values in (y, d, z))
        weights = np.linalg.solve(z.T @ d, z.T)
        params = weights @ y
        return params, np.sqrt(weights**2 @ (y - d @ params) ** 2)

    def double_selection(self, treatments, controls=X, instruments=(), sure=()):
        data, instruments, sure = self.data, list(instruments), list(sure)
        targets = ["y", *treatments, *([] if instruments else sure)]
        chosen = [name for target in targets for name in self.select(data[target], controls)]
        if instruments or sure:
            for name in treatments:
                chosen += self.select(data[name], controls + instruments, sure)
        used = [name for name in controls if name in chosen]
        d = z = self.left(data[treatments], used)
        if instruments or sure:
            z = d - self.left(data[treatments], list({*chosen, *sure}))
        return self.solve(self.left(data.y, used), d, z)

    def partialling_out(self, treatments, controls=X, instruments=(), sure=()):
        data, d, z = self.data, [], []
        for name in treatments:
            if instruments or sure:
                first = self.select(data[name], [*controls, *instruments], sure)
                error = self.left(data[name], [*first, *sure])
                z.append(self.post_lasso(data[name] - error, controls))
                d.append(z[-1] + error)
            else:
                d.append(self.post_lasso(data[name], controls))
        return self.solve(self.post_lasso(data.y, controls), np.array(d).T, np.array(z or d).T)


def check(fit, expected):
    np.testing.assert_allclose([fit.params, fit.bse], expected, rtol=1e-8)


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize(("treatments", "keep"), [(["d"], []), (["d", "e"], ["z3"])])
def test_double_lasso_by_hand(data, method, setting, treatments, keep):
    model = build(er.double_lasso, data, treatment=treatments, keep=keep or None, **setting)
    expected = getattr(ByHand(data, keep=keep, **setting), method)(treatments)
    check(model.fit(method=method, cov_type="HC0"), expected)


IV_CASES = {
    "both": (["d"], X, Z, []),
    "instruments only": (["d"], [], Z, []),
    "controls only": (["d"], X, [], ["z1", "z3"]),
    "one unpenalized": (["d"], X, ["z1", "z2"], ["z3"]),
    "two treatments": (["d", "e"], X, Z, []),
}


@pytest.mark.parametrize("method", METHODS[:2])
@pytest.mark.parametrize("setting", ["plain", "panel"])
@pytest.mark.parametrize("case", IV_CASES.values(), ids=IV_CASES)
def test_iv_by_hand(data, method, setting, case):
    treatments, controls, instruments, sure = case
    roles = {"treatment": treatments, "instruments": instruments + sure, "keep": sure or None}
    model = build(er.iv_lasso, data, controls, **roles, **SETTINGS[setting])
    expected = getattr(ByHand(data, **SETTINGS[setting]), method)(*case)
    check(model.fit(method=method, cov_type="HC0"), expected)


def faintly_confounded(data, setting):
    """``x7`` is a small part of ``d``, but a large part of its instrument."""
    noise = np.random.default_rng(3).standard_normal((len(data), 2))
    z, v = ByHand(data, **setting).left(noise, X).T
    z = z + 0.35 * data.x7
    d = data.x1 + 2.5 * z + 5 * v
    return data.assign(z1=z, d=d, y=data.y - data.d + 0.1 * d + v)


@pytest.mark.parametrize("setting", ["plain", "panel"])
@pytest.mark.parametrize("treatments", [["d"], ["d", "e"]], ids="+".join)
def test_double_selection_iv_allows_for_overlooked_controls(data, setting, treatments):
    data = faintly_confounded(data, SETTINGS[setting])
    setting, by_hand = SETTINGS[setting], ByHand(data, **SETTINGS[setting])
    fit = build(er.iv_lasso, data, treatment=treatments, instruments=Z, **setting)
    fit = fit.fit(method=METHODS[0])
    used = fit.selected_instruments
    wanted = set(fit.selected).union(*(by_hand.select(data[name], X) for name in used))
    assert wanted > set(fit.selected)
    roles = {"treatment": treatments, "instruments": used, "keep": [*wanted, *used]}
    fuller = build(er.iv_lasso, data, sorted(wanted), **roles, **setting).fit(method=METHODS[0])
    bse = np.hypot(fuller.bse, fuller.params - fit.params)
    check(fit, [by_hand.double_selection(treatments, X, Z)[0], bse])
    np.testing.assert_allclose(fit.refit.bse[treatments], bse)
    np.testing.assert_allclose(fit.t_test("d = 0").sd, bse["d"])
    assert min(wanted - set(fit.selected)) in " ".join(fit.summary().notes)


@pytest.mark.parametrize("lam", ["cv", "bic", "theory", 0.3])
@pytest.mark.parametrize("method", METHODS[:2])
def test_other_rules_by_hand(data, lam, method):
    options, by_hand = {"lam": lam, "method": method, "cov_type": "HC0"}, ByHand(data, lam)
    fit = er.double_lasso(FORMULA, data, treatment="d").fit(**options)
    check(fit, getattr(by_hand, method)(["d"]))
    fit = er.iv_lasso(FORMULA, data, treatment="d", instruments=Z).fit(**options)
    check(fit, getattr(by_hand, method)(["d"], X, Z))


def held_out_fit(train, test, target, candidates, setting):
    """A post-lasso prediction for the test rows, and for the training rows."""
    options = {name: train[value] for name, value in setting.items()}
    post = er.Lasso(target, train[candidates], **options).fit().post_lasso()
    return post.predict(test[candidates]), post.fittedvalues


def one_split(data, codes, instruments, setting):
    y, d, z = (data[name].copy() for name in "ydd")
    for fold in np.unique(codes):
        train, test = data[codes != fold], data[codes == fold]
        y[test.index] -= held_out_fit(train, test, train.y, X, setting)[0]
        fitted = train.d
        if instruments:
            z[test.index], fitted = held_out_fit(train, test, train.d, X + instruments, setting)
        explained = held_out_fit(train, test, fitted, X, setting)[0]
        d[test.index] -= explained
        z[test.index] -= explained
    by_hand = ByHand(data, **setting)
    return by_hand.solve(by_hand.left(y, []), *(by_hand.left(v, [])[:, None] for v in (d, z)))


@pytest.fixture
def dealt(intercept):
    """Each row's fold, in each repeat of cross-fitting."""
    codes = []

    def record(deal, sample, *args):
        folds = deal(sample, *args)
        codes.append(folds.codes(sample.whole()))
        return folds

    intercept("deal_folds", record)
    return codes


@pytest.mark.parametrize("instruments", [[], Z], ids=["exogenous", "instrumented"])
@pytest.mark.parametrize("setting", ["plain", "weights", "clusters"])
def test_cross_fit_by_hand(data, instruments, setting, dealt):
    roles, setting = {"instruments": instruments} if instruments else {}, SETTINGS[setting]
    make = er.iv_lasso if instruments else er.double_lasso
    model = make(FORMULA, data, treatment="d", **roles, **setting)
    fit = model.fit(method=er.CrossFit(folds=2, repeats=3), cov_type="HC0")
    splits = [one_split(data, codes, instruments, setting) for codes in dealt]
    assert len({tuple(codes) for codes in dealt}) == 3
    params, bse = np.array(splits).transpose(1, 0, 2)
    centre = np.median(params, axis=0)
    check(fit, [centre, np.sqrt(np.median(bse**2 + (params - centre) ** 2, axis=0))])


def test_many_treatments_share_work_yet_each_lasso_is_its_own():
    rng = np.random.default_rng(2)
    x = rng.standard_normal((150, 400))
    d = x[:, :16] + rng.standard_normal((150, 16))
    treatments, controls = [f"d{j}" for j in range(16)], [f"x{j}" for j in range(400)]
    frame = pd.DataFrame(np.hstack([d, x]), columns=treatments + controls)
    frame["y"] = d[:, 0] + 2 * x[:, 20] + rng.standard_normal(150)
    model = er.double_lasso("y ~ .", frame, treatment=treatments)
    assert np.isfinite(model.fit().bse).all()
    fit = model.fit(method="double_selection", cov_type="HC0")
    by_hand = ByHand(frame)
    assert fit.selected_by == {n: by_hand.select(frame[n], controls) for n in ["y", *treatments]}
    check(fit, by_hand.double_selection(treatments, controls))


@pytest.mark.parametrize("setting", SETTINGS.values(), ids=SETTINGS)
@pytest.mark.parametrize("method", ["double_selection", "selection_ridge"])
@pytest.mark.parametrize("names", [["d", "e", *X], ["d", "e", "x1", "x8"]], ids=["many", "few"])
def test_debiased_is_a_double_lasso_of_each_column(data, setting, method, names):
    kept = ["e", "x8"]
    table = build(er.lasso, data, names, keep=kept, **setting).fit().debiased(names, method=method)
    for name in {"d", "e", "x1", "x7", "x8"} & set(names):
        keep = [other for other in kept if other != name]
        fit = build(er.double_lasso, data, names, treatment=name, keep=keep, **setting)
        fit = fit.fit(method=method)
        row = table.loc[name, ["params", "bse", "lower", "upper"]].astype(float)
        expected = [fit.params[name], fit.bse[name], *fit.conf_int().loc[name]]
        np.testing.assert_allclose(row, expected, rtol=1e-8)


def test_debiased_duplicates_have_a_reason_and_cost_no_other_row(data):
    fit = er.lasso(FORMULA + " + twin", data.assign(twin=2 * data.x1)).fit()
    table = fit.debiased(["x1", "twin", "x2"])
    assert table.loc[["x1", "twin"], ["params", "bse"]].isna().all(axis=None)
    assert "spanned" in table.reason["x1"] and "(twin)" in table.reason["x1"]
    assert np.isfinite(table.bse["x2"]) and not table.reason["x2"]


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("roles", [{}, {"instruments": Z}], ids=["exogenous", "instrumented"])
def test_units_of_a_control_change_nothing(data, method, roles):
    make, scaled = er.iv_lasso if roles else er.double_lasso, data.assign(x1=data.x1 * 1e6)
    first, second = (
        make(FORMULA, frame, treatment="d", **roles).fit(method=method) for frame in (data, scaled)
    )
    assert first.selected_by == second.selected_by
    check(second, [first.params, first.bse])


@pytest.mark.parametrize("method", METHODS)
def test_results_pickle(data, method):
    fit = er.iv_lasso(FORMULA + " | firm", data, treatment="d", instruments=Z).fit(method=method)
    text, test = fit.summary().as_text(), fit.sup_score_test(1.0)
    again = pickle.loads(pickle.dumps(fit))
    assert again.summary().as_text() == text
    assert again.sup_score_test(1.0) == test
    assert type(test.pvalue) is float
    assert again.quadratic_test().params.equals(fit.quadratic_test().params)


@pytest.mark.parametrize("method", METHODS)
def test_a_spanned_treatment_is_refused_with_only_what_spans_it(data, method):
    model = er.double_lasso(FORMULA + " | firm", data.assign(d=data.firm * 0.3), treatment="d")
    with pytest.raises(er.EconregError, match=r"'d' is spanned by .* the absorbed effects, so"):
        model.fit(method=method)
    model = er.double_lasso(FORMULA, data.assign(d=data.x3 - data.x4), treatment="d")
    with pytest.raises(er.EconregError, match=r"'d' is spanned by .* the controls \(x3, x4\), so"):
        model.fit(method=method)
    model = er.double_lasso(FORMULA, data.assign(e=2 * data.d), treatment="d + e")
    with pytest.raises(er.EconregError, match=r"'e' is spanned by .* other treatments \(d\), so"):
        model.fit(method=method)


@pytest.mark.parametrize("method", METHODS)
def test_one_instrument_for_two_treatments_is_refused(data, method):
    model = er.iv_lasso(FORMULA, data, treatment="d + e", instruments="z1", keep="z1")
    with pytest.raises(er.EconregError, match="do not identify 'e'"):
        model.fit(method=method)


def test_other_refusals_name_their_cause(data):
    with pytest.raises(er.EconregError, match=r"(d:x1|x1:d).*built from a treatment"):
        er.double_lasso(FORMULA + " + d:x1", data, treatment="d").fit()
    with pytest.raises(er.EconregError, match=r"(?i)(single|one) cluster"):
        er.double_lasso(FORMULA, data.assign(g=1), treatment="d", cluster="g").fit()
    with pytest.raises(er.EconregError, match="240 absorbed levels leave no residual"):
        er.double_lasso(FORMULA + " | row", data.assign(row=data.index), treatment="d").fit()
    with pytest.raises(er.EconregError, match="Did you mean 'cross_fit'"):
        er.double_lasso(FORMULA, data, treatment="d").fit(method="crossfit")


@pytest.mark.parametrize("roles", [{}, {"instruments": Z}], ids=["exogenous", "instrumented"])
def test_each_row_of_sensitivity_is_that_fit(data, roles):
    make = er.iv_lasso if roles else er.double_lasso
    model = make(FORMULA, data, treatment="d", **roles)
    old = {"method": "double_selection"}
    fits = {
        "no controls": make("y ~ 1", data, treatment="d", **roles).fit(**old),
        "selection with ridge, plug-in": model.fit(),
        "double selection, plug-in": model.fit(**old),
        "partialling out, plug-in": model.fit(method="partialling_out"),
        "cross-fit, plug-in": model.fit(method="cross_fit"),
        "double selection, plug-in as in hdm": model.fit(lam=er.Plugin.hdm(), **old),
        "double selection, BIC": model.fit(lam="bic", **old),
        "double selection, CV": model.fit(lam="cv", **old),
    }
    kept = {"all controls, instruments selected": X, "all controls": X + Z}
    for name, keep in (kept if roles else {"all controls": X}).items():
        fits[name] = make(FORMULA, data, treatment="d", keep=keep, **roles).fit(**old)
    whole = model.fit().sensitivity()
    table = whole.xs("d", level="treatment")
    assert list(table.index) == list(fits)
    check(table, np.array([(fit.params["d"], fit.bse["d"]) for fit in fits.values()]).T)
    assert list(table.controls.iloc[[0, 1, -1]]) == [0, len(model.fit().selected), len(X)]
    assert not roles or table.instruments.iloc[-1] == len(Z) > table.instruments.iloc[-2]
    assert all(name in str(whole) for name in whole.columns[:-1]) and "..." not in str(whole)


def test_sensitivity_tells_the_fitted_rule_from_the_default(data):
    model = er.double_lasso(FORMULA, data, treatment="d")
    labels = model.fit(lam=er.Plugin(loadings="homoskedastic")).sensitivity().index.levels[0]
    assert "double selection, plug-in, homoskedastic loadings" in labels
    assert "double selection, plug-in" in labels


def test_sensitivity_gives_a_reason_where_all_controls_are_too_many():
    table = er.double_lasso("y ~ cols('x*')", panel(60, 70), treatment="d").fit().sensitivity()
    row = table.loc["all controls", "d"]
    assert np.isnan(row.params) and "more candidates than rows" in row.reason


@pytest.mark.parametrize("cov_type", ["nonrobust", "HC1"])
def test_first_stage_is_statsmodels(data, cov_type):
    model = er.iv_lasso(FORMULA, data, treatment="d + e", instruments=Z, weights="w")
    fit = model.fit(cov_type=cov_type)
    for name, row in fit.first_stage.iterrows():
        short, full = (
            sm.WLS(data[name], sm.add_constant(data[names]), data.w).fit(cov_type=cov_type)
            for names in (fit.selected, fit.selected + fit.selected_instruments)
        )
        test = full.f_test(fit.selected_instruments)
        expected = [test.fvalue, test.df_num, test.df_denom, test.pvalue, 1 - full.ssr / short.ssr]
        np.testing.assert_allclose(row.iloc[:5], expected, rtol=1e-7)


def test_conditional_f_sees_instruments_that_move_two_treatments_alike(data):
    noise = np.random.default_rng(4).standard_normal(len(data))
    data = data.assign(d=data.d + 2 * data.z2, e=data.d + 2 * data.z2 + noise)
    model = er.iv_lasso("y ~ x1", data, treatment="d + e", instruments=Z, keep=["x1", *Z])
    fit = model.fit(cov_type="nonrobust")
    z, given = sm.add_constant(data[["x1", *Z]]), sm.add_constant(data.x1)
    for name, other in ("de", "ed"):
        fitted = given.assign(other=sm.OLS(data[other], z).fit().fittedvalues)
        left = data[name] - data[other] * sm.OLS(data[name], fitted).fit().params.other
        expected = sm.OLS(left, z).fit().f_test(Z).fvalue * 3 / 2
        assert fit.first_stage.conditional_fvalue[name] == pytest.approx(expected, rel=1e-8)
    assert fit.first_stage.fvalue.min() > 30 and "sup_score_test()" in fit.summary().notes[0]


@pytest.mark.parametrize("instruments", [{}, {"instruments": Z}], ids=["exogenous", "instrumented"])
def test_cross_fitting_keeps_a_cluster_dummy_as_it_would_absorb_it(data, instruments):
    level = 3 * np.sin(data.firm)
    data = data.assign(d=data.d + level, y=data.y + 3 * level, x1=data.x1 + level)
    make = er.iv_lasso if instruments else er.double_lasso
    options = {"treatment": "d", "cluster": "firm", **instruments}
    kept = make(FORMULA, data, keep="C(firm)", **options).fit(method="cross_fit")
    absorbed = make(FORMULA + " | firm", data, **options).fit(method="cross_fit")
    check(kept, [absorbed.params, absorbed.bse])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("instrumented", [False, True])
def test_one_treated_cluster_has_no_standard_error(method, instrumented):
    rng, state = np.random.default_rng(0), np.arange(600) // 20
    frame = pd.DataFrame(rng.normal(size=(600, 5)), columns=["y", "x1", "x2", "e", "v"])
    frame = frame.assign(state=state, z=1.0 * (state == 0), d=1.0 * (state == 0))
    roles = {"treatment": "d + e", "cluster": "state"}
    if instrumented:
        frame = frame.assign(d=frame.z + frame.v / 20, w=frame.e + frame.v)
        model = er.iv_lasso("y ~ x1 + x2", frame, instruments="z + w", keep="z + w", **roles)
    else:
        model = er.double_lasso("y ~ x1 + x2", frame, **roles)
    assert model.fit(method=method).bse.isna().tolist() == [True, False]
    assert model.fit(method=method, cov_type="CR1").bse.notna().all()


@pytest.mark.parametrize("method", METHODS)
def test_one_early_adopter_beside_selected_years_has_no_standard_error(method):
    state, year = np.divmod(np.arange(600), 20)
    frame = pd.DataFrame({"state": state, "d": 1.0 * (year >= np.where(state, 10, 5))})
    frame = frame.assign(late=1.0 * (year >= 10), y=np.random.default_rng(0).normal(size=600))
    model = er.double_lasso("y ~ late", frame.eval("y = y + late"), treatment="d", cluster="state")
    assert model.fit(method=method).bse.isna().all()


def test_an_instrument_that_is_relevant_only_given_a_control():
    rng, z, d = np.random.default_rng(0), np.tile([0.0, 1], 300), np.tile([0.0, 0, 1, 1], 150)
    x = d - z + 0.3 * rng.normal(size=600)
    frame = pd.DataFrame({"z": z, "d": d, "x": x, "y": d + x + rng.normal(size=600)})
    model = er.iv_lasso("y ~ x", frame, treatment="d", instruments="z", keep="z")
    crossed, whole = model.fit(method="cross_fit"), model.fit()
    assert crossed.bse["d"] == pytest.approx(whole.bse["d"], rel=0.05)


def test_an_instrument_that_unselected_controls_span_is_refused(data):
    z = data[X[3:]].sum(axis=1)
    data = data.assign(z1=z, d=0.2 * z + ByHand(data).left(data.z2, X), y=data.z3 - data.x6)
    model = er.iv_lasso(FORMULA, data, treatment="d", instruments="z1")
    with pytest.raises(er.EconregError, match=r"depend on the controls x4, .*do not identify"):
        model.fit()


def test_an_instrument_built_from_the_treatment_is_refused(data):
    with pytest.raises(er.EconregError, match=r"instruments I\(d \*\* 3\) are built from"):
        er.iv_lasso(FORMULA, data, treatment="d", instruments="z1 + I(d**3)")


def test_an_event_study_is_told_how_to_get_its_base_year(data):
    data = data.assign(treated=data.firm % 2)
    options = {"treatment": "treated:C(year, Treatment(1))", "absorb": ["firm", "year"]}
    with pytest.raises(er.EconregError, match="name that in keep="):
        build(er.double_lasso, data, **options).fit()
    assert len(build(er.double_lasso, data, keep="treated", **options).fit().params) == 4
