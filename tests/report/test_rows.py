"""The rows of a comparison that the user adds, chooses or has computed."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import econreg as er


def make_trial(n=300):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "y"])
    data["arm"] = rng.choice(["control", "small", "tutor"], n)
    data["school"], data["w"] = rng.integers(15, size=n), rng.uniform(0.2, 3, n)
    data["small"], data["tutor"] = (data.arm == "small") * 1, (data.arm == "tutor") * 1
    data["y"] += 5 + data.small + 2 * data.tutor + data.x + data.school / 5
    data.loc[::7, "x"] = np.nan
    return data


DATA = make_trial()
USED = DATA.dropna()
SHORT, LONG = (er.ols(formula, DATA).fit() for formula in ("y ~ small", "y ~ small + z"))


def foot(results, **options):
    return {label: cells for label, *cells in er.compare(results, **options).panels[-1].rows}


def mean(rows):
    return f"{np.average(rows.y, weights=rows.w):.8f}"


def test_the_users_rows_take_numbers_text_and_gaps():
    rows = {
        "Mean": [1.23456, None], "Towns": np.array([1200, 7]), "Controls": [False, True],
        "λ & co": ["a_b", pd.NA], "By name": {"b": 0.5}, "Series": pd.Series({"b": 2, "a": 1}),
        "Observations": ["all", np.nan],
    }  # fmt: skip
    found = foot({"a": SHORT, "b": LONG}, rows=rows)
    assert [found[label] for label in rows] == [
        ["1.235", ""], ["1,200", "7"], ["No", "Yes"], ["a_b", ""], ["", "0.500"], ["1", "2"],
        ["all", ""],
    ]  # fmt: skip
    assert "λ & co" in er.compare({"a": SHORT, "b": LONG}, rows=rows).as_text()


def test_stats_choose_and_order_rows_by_any_of_their_names():
    within = er.ols("y ~ small | school", DATA, cluster="school").fit()
    stats = ["r2", "Mine", "School effects", "N_clust", "Pupils", "lambda"]
    labels = {"school": "School", "Observations": "Pupils"}
    found = foot([SHORT, within], stats=stats, rows={"Mine": [1, 2], "Top": [3, 4]}, labels=labels)
    assert list(found) == ["Top", "R²", "Mine", "School effects", "Clusters", "Pupils"]
    for name in ("N", "nobs", "observations"):
        assert foot([SHORT], stats=name) == {"Observations": ["300"]}
    assert foot([SHORT, within], stats=["fe"]) == {"school effects": ["No", "Yes"]}
    assert foot([SHORT], stats=[]) == {}


def test_further_statistics_are_those_of_statsmodels():
    theirs = smf.ols("y ~ small + z", DATA).fit()
    ours = er.ols("y ~ small + z", DATA).fit(cov_type="nonrobust")
    found = foot([ours, theirs], stats=["r2_a", "F", "ll", "aic", "bic", "df_r"], decimals=5)
    values = (theirs.rsquared_adj, theirs.fvalue, theirs.llf, theirs.aic, theirs.bic)
    assert list(found.values()) == [*([f"{value:.5f}"] * 2 for value in values), ["297"] * 2]


def test_an_instrumented_fit_shows_no_measure_of_fit():
    iv = er.iv_lasso("y ~ z", DATA, treatment="small", instruments="tutor").fit()
    assert foot([iv], stats=["r2", "r2_a", "ll", "aic"]) == {}


def test_show_stacks_what_it_names_with_a_legend():
    table = er.compare([LONG], terms="z", show=["se", "p", "t"], decimals=4, stars=False)
    se, p, t = (f"{each['z']:.4f}" for each in (LONG.bse, LONG.pvalues, LONG.tvalues))
    assert [row[1] for row in table.panels[0].rows[1:]] == [f"({se})", f"[{p}]", f"{{{t}}}"]
    assert "errors in parentheses, then p-values in brackets, then t stat" in table.notes[0]
    assert "parentheses" not in table.as_csv()
    assert er.compare([LONG], show="p").notes[0].startswith("p-values are beneath")
    assert len(er.compare([LONG], show=None).panels[0].rows) == 3


def test_a_fit_without_tests_shows_none():
    table = er.compare([er.ridge("y ~ z", DATA).fit(lam=0.1)], terms="z", show=["t", "p", "se"])
    assert len(table.panels[0].rows) == 2
    assert table.notes[0].startswith("Standard errors are")


def test_decimals_are_uniform_on_request():
    fit = er.ols("y ~ I(1e4 * small) + I(tutor / 1e5)", DATA).fit()
    table = er.compare([fit], decimals=2, stars=False, stats=["r2", "ymean"], rows={"a": [1e-9]})
    cells = [row[1].strip("()") for panel in table.panels for row in panel.rows]
    assert {len(cell.partition(".")[2]) for cell in cells} == {2}


@pytest.mark.parametrize("effects", ["", " | school"])
@pytest.mark.parametrize("arms", ["small + tutor", "arm", "C(arm)"])
def test_the_control_mean_is_over_the_fits_own_weighted_rows(arms, effects):
    ols = er.ols(f"y ~ {arms} + x{effects}", DATA, weights="w").fit()
    lasso = er.lasso(f"y ~ {arms} + x{effects}", DATA, weights="w").fit()
    double = er.double_lasso(f"y ~ x + z{effects}", DATA, treatment=arms, weights="w").fit()
    control = mean(USED[USED.arm == "control"])
    fits = [ols, lasso, lasso.post_lasso(), double, double.refit]
    found = foot(fits, treatment=arms, stats=["ymean"], decimals=8)
    assert found == {"Control mean": [control] * 5, "Outcome mean": [mean(USED)] * 5}
    assert foot([ols, double], stats="control_mean", decimals=8) == {"Control mean": ["", control]}


def test_the_control_group_of_iv_may_be_that_of_the_instrument():
    iv = er.iv_lasso("y ~ x", DATA, treatment="small", instruments="tutor", weights="w").fit()
    for treatment, column in ((None, "small"), ("tutor", "tutor")):
        table = er.compare([iv], stats="Control mean", treatment=treatment, decimals=8)
        assert table.panels[-1].rows == [["Control mean", mean(USED[USED[column] == 0])]]
        assert any(f"where {column} is 0" in note for note in table.notes)


def test_the_control_mean_of_a_dask_frame():
    fit = er.ols("y ~ small + x", dd.from_pandas(DATA, npartitions=3), weights="w").fit()
    assert foot([fit], treatment="small", decimals=8)["Control mean"] == [
        mean(USED[USED.small == 0])
    ]


def test_a_file_holds_the_means_of_the_fits_own_treatments(tmp_path):
    double = er.double_lasso("y ~ x + z", DATA, treatment="small").fit()
    options = {"stats": ["ymean"], "treatment": "small"}
    for fit, data in ((double, False), (LONG, True)):
        fit.save(tmp_path / "fit", data=data)
        assert foot([er.load(tmp_path / "fit")], **options) == foot([fit], **options)
    LONG.save(tmp_path / "fit")
    assert foot([er.load(tmp_path / "fit")], stats="ymean") == foot([LONG], stats="ymean")
    with pytest.raises(er.EconregError, match=r"no control mean for column \(1\).*data=True"):
        foot([er.load(tmp_path / "fit")], **options)


def test_panels_keep_their_own_rows_and_share_the_rest():
    few = er.ols("y ~ small", DATA[:100]).fit()
    results = {"A: all": {"a": SHORT, "b": LONG}, "B: some": {"b": SHORT, "a": few}}
    rows = {"Both": [1, 2], "Each": {"B: some": [3, 4]}}
    table = er.compare(results, terms=["small", "z"], stats=["N"], rows=rows, stars=False)
    head, a, foot_a, b, foot_b, last = table.panels
    assert (head.header, a.title, b.title) == (["", "(1)\na", "(2)\nb"], *results)
    assert b.rows[0] == ["small", *(f"{fit.params['small']:.3f}" for fit in (few, SHORT))]
    assert (len(a.rows), len(b.rows)) == (4, 2)
    assert foot_a.rows[-1] == ["Observations", "300", "300"]
    assert foot_b.rows == [["Each", "3", "4"], ["Observations", "100", "300"]]
    assert last.rows == [["Both", "1", "2"]]
    column = table.to_frame()["(1) a"].to_dict()
    assert (column["B: some", "Observations"], column["", "Both"]) == ("100", "1")


def test_a_summary_gives_its_coefficients_as_a_frame():
    assert LONG.summary().to_frame().loc["z", "std err"] == f"{LONG.bse['z']:.4f}"
    double = er.double_lasso("y ~ x + z", DATA, treatment="small").fit()
    assert double.summary().to_frame()["coef"].iloc[0] == f"{double.params['small']:.4f}"


def test_a_caveat_names_its_panel():
    post = er.lasso("y ~ small + z", DATA).fit().post_lasso()
    notes = er.compare({"A": [SHORT, post], "B": [SHORT, LONG]}).notes
    assert any(note.startswith("A, column (2): ") and "as given" in note for note in notes)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rows": {"a": [1]}}, "1 value for 2 columns"),
        ({"rows": {"a": "no"}}, "1 value for 2 columns"),
        ({"rows": {"a": [[1, 2], 3]}}, "holds a list"),
        ({"rows": {"a": {"(3)": 1}}}, "not among the columns"),
        ({"rows": [1, 2]}, "must be a dict"),
        ({"stats": ["Observatons"]}, "Did you mean 'Observations'"),
        ({"stats": ["control_mean"]}, "treatment="),
        ({"treatment": "smal"}, "Did you mean 'small'"),
        ({"treatment": "z"}, r"column \(2\). None of its rows has 0 in z"),
        ({"show": ["se", "se"]}, "twice"),
        ({"decimals": 1.5}, "decimals"),
        ({"results": {"A": [SHORT], "B": [SHORT, LONG]}}, "'A' has 1, 'B' has 2"),
        ({"results": {"A": [SHORT], "B": SHORT}}, "under every title"),
        ({"results": {"A": {"a": SHORT}, "B": {"b": SHORT}}}, "same keys"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(er.EconregError, match=message):
        er.compare(**{"results": [SHORT, LONG], **options})
