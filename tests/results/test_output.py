"""Tables say what was done, print anywhere, and answer the habits of other programs."""

import io
import re

import numpy as np
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from sklearn.linear_model import lasso_path
from support import panel, regression

import econreg as er

DATA = panel()
pytestmark = pytest.mark.filterwarnings("error")


def row(results, label, **options):
    rows = (row for part in er.compare(results, **options).panels for row in part.rows)
    (found,) = (cells for name, *cells in rows if name == label)
    return found


def reloaded(fit, tmp_path):
    fit.save(tmp_path / "fit.json")
    return er.load(tmp_path / "fit.json")


@pytest.mark.parametrize("term", ["C(firm)", "C(firm, Sum)", "C(Q('firm'), Treatment(3))"])
def test_a_row_of_effects_says_how_the_factor_entered(term, tmp_path):
    formula = f"y ~ d + x1 + {term}"
    lasso = er.lasso(formula, DATA).fit(lam=0.3)
    model = er.double_lasso(formula, DATA, treatment="d")
    double = model.fit(method="double_selection", lam=0.3)
    some, more = (
        f"{sum('firm' in name for name in fit.selected)} of 23 selected" for fit in (lasso, double)
    )
    expected = [
        (er.ols("y ~ d | firm", DATA).fit(), "Yes"),
        (er.ols(formula, DATA).fit(), "Dummies"),
        (er.lasso(formula, DATA, keep=term).fit(), "Dummies"),
        *((fit, some) for fit in (lasso, lasso.post_lasso(), reloaded(lasso, tmp_path))),
        *((fit, more) for fit in (double, double.refit, reloaded(double.refit, tmp_path))),
        (model.fit(lam=0.3), f"{more}, the rest shrunk"),
        (er.ridge(formula, DATA).fit(lam=1), "Shrunk"),
        (er.lava(formula, DATA).fit(lam=0.3, lam2=1), "Shrunk"),
        (lasso.debiased("d"), "Candidates"),
        (er.ols(f"y ~ d + {term}:x1", DATA).fit(), "No"),
    ]
    assert row([fit for fit, _ in expected], "firm effects") == [cell for _, cell in expected]


def test_effects_of_two_levels_and_of_two_factors():
    data = DATA.assign(g=np.where(DATA.firm % 2, "a:1", "b"))
    formulas = ["d | g", "d + g", "d | g:year", "d | year:g", "0 + d + C(year):g"]
    fits = [er.ols(f"y ~ {formula}", data).fit() for formula in formulas]
    assert row(fits[:2], "g effects") == ["Yes", "Dummies"]
    assert row(fits[2:], "g:year effects") == ["Yes", "Yes", "Dummies"]
    theirs = smf.ols("y ~ d + g", data).fit_regularized(alpha=100.0)
    assert row([fits[0], theirs], "g effects") == ["Yes", "0 of 1 selected"]


def test_clusters_are_named_only_where_the_errors_use_them(tmp_path):
    ols, lasso, ridge = (
        m("y ~ d + x1", DATA, cluster="firm") for m in (er.ols, er.lasso, er.ridge)
    )
    lasso, robust = lasso.fit(), reloaded(ols.fit(cov_type="HC1"), tmp_path)
    using = [ols.fit(), ols.fit(cov_type="CR1"), ridge.fit(lam=1), lasso.debiased()]
    others = [robust, ols.fit(cov_type="HAC"), lasso, lasso.debiased(cov_type="HC0")]
    assert row(using + others, "Clusters") == ["firm (24)"] * 4 + [""] * 4
    assert "Clusters" not in robust.summary().as_text()
    assert "Clusters" in using[0].summary().as_text()
    assert row(others[1], "Standard errors") == ["HAC, 4 lags"]


def test_the_clusters_of_statsmodels_results():
    model = smf.ols("y ~ d", DATA)
    plain, both = model.fit(), model.fit("pinv", "cluster", {"groups": DATA[["firm", "year"]]})
    later = plain.get_robustcov_results("cluster", groups=DATA.firm)  # it marks `plain` too
    glm = smf.glm("y ~ d", DATA).fit(cov_type="cluster", cov_kwds={"groups": DATA.state})
    assert row([plain, later, both, glm], "Clusters") == ["", "24", "24, 5", "12"]


TWINS = DATA.assign(copy=DATA.x1, weak=DATA.z2 + 0.3 * DATA.z1)
SPARSE = er.lasso("y ~ d + x1 + copy + C(firm)", TWINS, cluster="state")
WEAK = er.iv_lasso("y ~ x1", TWINS, treatment="d", instruments="weak", keep="weak")


@pytest.mark.parametrize(
    ("fit", "words"),
    [
        (er.ols("y ~ x1 + copy", TWINS).fit, "Dropped as constant"),
        (lambda: er.ols("y ~ x1", DATA, cluster="firm").fit(cov_type="HC1"), "ignore the clusters"),
        (lambda: SPARSE.fit(lam=0.3), "Duplicate columns"),
        (lambda: SPARSE.fit(lam="bic"), "treats rows as independent"),
        (lambda: SPARSE.fit(lam=0.3).post_lasso(), "Only some columns"),
        (lambda: er.lp("y ~ d + x1", DATA, p=0.5).fit(lam=0.1), "not convex"),
        (lambda: er.ridge("y ~ d + x1", DATA).fit(lam=0.1), "biased centre"),
        (WEAK.fit, "first-stage F is below"),
        (lambda: WEAK.fit().refit, "only the treatments'"),
    ],
)
def test_a_comparison_has_the_caveats_of_the_summary(fit, words, tmp_path):
    fitted = fit()
    for result in (fitted, reloaded(fitted, tmp_path)):
        (caveat,) = (note for note in result.summary().notes if words in note)
        assert f"Column (1): {caveat}" in er.compare(result).notes


def test_an_interaction_takes_one_row_in_either_order():
    formulas = ["x1 * x2 + x3 * C(year)", "x2 * x1 + C(year) * x3"]
    fits = [er.ols(f"y ~ {formula}", DATA).fit(cov_type="HC1") for formula in formulas]
    fits.append(smf.ols(f"y ~ {formulas[1]}", DATA).fit(cov_type="HC1", use_t=True))
    rows = er.compare(fits).panels[0].rows
    assert len(rows) == 2 * len(fits[0].params)
    assert all(len(set(cells)) == 1 for _, *cells in rows)
    assert len(er.compare(fits, terms="C(year):x3").panels[0].rows) == 2 * 4
    assert all(row(fits, "Both", labels={"x2:x1": "Both"}))


def test_columns_that_are_only_named_like_interactions_stay_apart():
    fit = er.OLS(DATA.y, DATA[["x1", "x2"]].set_axis(["a:b", "b:a"], axis=1)).fit()
    assert row(fit, "a:b") != row(fit, "b:a")


def test_text_prints_in_cp1252(each_model, firms):
    fit = each_model.fit(firms)
    texts = [fit, fit.model, fit.cite(), fit.diagnostics(), fit.reset_test()]
    for table in (fit.summary(stars=True), er.compare(fit)):
        texts += [table, table.as_text(), table.as_markdown(), table.as_csv()]
    for text in map(str, texts):
        assert text.encode("cp1252", "replace").decode("cp1252") == text


def test_symbols_and_names_survive_where_they_can(monkeypatch):
    data = DATA.rename(columns={"d": "λ", "y": "年"})
    fit = er.elastic_net("年 ~ λ + x1", data).fit(lam=0.1, lam2=0.1)
    table = er.compare(fit)
    assert {"λ", "年", "lambda", "lambda2"} <= set(table.as_text().split())
    assert "λ₂" in table.as_html() and r"$\lambda$\textsubscript{2}" in table.as_latex()
    assert "lambda ||b||_1 + lambda2 ||b||²" in " ".join(str(fit.cite()).split())
    for key in ("λ₂", "lambda2"):
        assert row(fit, "Ridge part", labels={key: "Ridge part"}) == ["0.1"]
    test = er.ols("年 ~ λ", data).fit().t_test([0, 1])
    monkeypatch.setattr("sys.stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    print(table, fit, fit.summary(), fit.cite(), test, flush=True)
    assert rb"\u5e74" in stream.buffer.getvalue()


WAGES = er.ols("lwage ~ educ + exper + meduc", er.datasets.load("wage2")).fit()


@pytest.mark.parametrize("make", [WAGES.summary, lambda **given: er.compare(WAGES, **given)])
@pytest.mark.parametrize("key", ["edcu", "Educ", "educ ", "eudc", "educc", "edu"])
def test_a_misspelt_label_draws_a_warning(make, key):
    with pytest.warns(UserWarning, match=f"{key!r}.*Did you mean 'educ'") as caught:
        make(labels={key: "Schooling", "exper": "Experience"})
    assert caught[0].filename == __file__


def test_labels_may_be_shared_between_tables():
    others = ("wage", "feduc", "expersq", "exper2", "tenure", "Within R²", "Clusters", "λ")
    labels = {"educ": "Schooling", "Observations": "N", **dict.fromkeys(others, "Other")}
    for table in (WAGES.summary(labels=labels), er.compare(WAGES, labels=labels)):
        assert "Schooling" in table.as_text() and "Other" not in table.as_text()
    assert row(WAGES, "N", terms="exper", labels=labels) == [f"{WAGES.nobs}"]
    with pytest.warns(UserWarning, match="Did you mean 'Observations'"):
        er.compare(WAGES, labels={"educ": "Schooling", "Observation": "N"})


OLS, LASSO = er.ols("y ~ d", DATA), er.lasso("y ~ d + x1", DATA)
CLUSTERED = er.ols("y ~ d", DATA, cluster="firm")
BY_FIRM = "cluster='firm', and fit with cov_type='CR1'"
HABITS = {
    "OLS.fit(cov_type='robust')": "Use cov_type='HC1'",
    "CLUSTERED.fit(cov_type='robust')": "Use cov_type='CR1'",
    "OLS.fit(cov_type='hetero')": "Use cov_type='HC1'",
    "OLS.fit(cov_type='iid')": "Use cov_type='nonrobust'",
    "OLS.fit(cov_type='hc3')": "Use cov_type='HC3'",
    "OLS.fit(cov_type='hac-groupsum')": "Use cov_type='HAC'",
    "OLS.fit(cov_type='HAC', cov_kwds={'lags': 2})": "'maxlags'",
    "OLS.fit(cov_type='cluster', cov_kwds={'groups': DATA.firm})": BY_FIRM,
    "CLUSTERED.fit(cov_type='clustered')": "has its clusters, so fit with cov_type='CR1'",
    "OLS.fit(vce='cluster firm')": BY_FIRM,
    "OLS.fit(vcov={'CRV1': 'firm'})": BY_FIRM,
    "OLS.fit(vcov='~firm')": BY_FIRM,
    "OLS.fit(cluster='firm')": BY_FIRM,
    "OLS.fit(robust=True)": "Use cov_type='HC1'",
    "OLS.fit(weights='w')": "when the model is built",
    "OLS.fit(method='pinv')": "method='min_norm'",
    "OLS.fit_regularized()": "er.lasso",
    "er.ols('y ~ d', DATA, vce='robust')": "Use cov_type='HC1'",
    "er.ols('y ~ d', DATA, absorb='firm')": "'y ~ x | firm + year'",
    "er.ols('y ~ d', DATA, aweight='w')": "Did you mean 'weights'",
    "LASSO.fit(alpha=1)": "lam=",
    "LASSO.fit(cov_type='HC1')": "post_lasso()",
    "LASSO.fit().post_lasso(vce='robust')": "Use cov_type='HC1'",
    "LASSO.fit().get_robustcov_results()": "post_lasso(cov_type='HC1')",
    "LASSO.fit().se": "debiased()",
    "LASSO.fit().coef_": "Use params",
    "WAGES.summary2()": "Use summary()",
    "WAGES.get_robustcov_results('HC1')": "model.fit(cov_type='HC1')",
    "WAGES.HC3_se": "model.fit(cov_type='HC3').bse",
    "WAGES.predict(newdata=DATA)": "Did you mean 'data'",
    "WAGES.conf_int(level=0.9)": "alpha=",
    "WAGES.reset_test(cov_type='robust')": "Use cov_type='HC1'",
    "WAGES.summary().tables": "tidy()",
    "er.compare([WAGES], model_names=['a'])": "Did you mean 'names'",
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_gets_its_replacement(habit):
    with pytest.raises(er.EconregError, match=re.escape(HABITS[habit])):
        eval(habit)


def test_what_is_only_a_habit_is_not_an_attribute():
    assert not any(hasattr(WAGES, name) for name in ("summary2", "HC1_se", "alpha_", "nothing"))


def test_the_manuals_translation_of_lasso_path():
    (y, x), alphas = regression(60, 5), np.array([1.0, 0.3, 0.05])
    ours = er.Lasso(y, x, intercept=False, standardize=False).fit_path(2 * alphas)
    assert_allclose(ours.params, lasso_path(x, y, alphas=alphas, tol=1e-12)[1].T, atol=1e-8)


def test_a_comparison_says_what_was_filled_or_kept_for_an_interaction(tmp_path):
    gappy = DATA.assign(x2=DATA.x2.mask(DATA.index < 3))
    filled = er.ols("y ~ d + x2", gappy, keep="d", missing="indicator").fit()
    interacted = er.double_lasso("y ~ x1 + x2", DATA, treatment="d + d:x1").fit()
    lasso = er.lasso("y ~ d + x2", gappy, missing="indicator").fit()
    for fit in (filled, reloaded(filled, tmp_path), lasso, lasso.debiased()):
        assert "Filled missing values in x2 (3)" in " ".join(er.compare(fit).notes)
    assert "Kept x1 unpenalized" in " ".join(er.compare(interacted).notes)
