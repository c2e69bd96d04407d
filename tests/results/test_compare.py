"""A comparison prints each result's own numbers, and claims no inference that it lacks."""

import csv
import io
import re

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from statsmodels.iolib.summary2 import summary_col
from support import panel, regression

import econreg as er
from econreg.report.format import number

DATA = panel()
CONTROLS = "x1 + x2 + x3 + x4"


@pytest.fixture(scope="module")
def fits():
    lasso = er.lasso(f"y ~ d + {CONTROLS}", DATA, keep="d").fit()
    roles = {"treatment": "d", "cluster": "firm"}
    return {
        "ols": er.ols(f"y ~ d + {CONTROLS}", DATA).fit(),
        "lasso": lasso,
        "post": lasso.post_lasso(),
        "ridge": er.ridge(f"y ~ d + {CONTROLS}", DATA).fit(lam=0.1),
        "double": er.double_lasso(f"y ~ {CONTROLS} | firm + year", DATA, **roles).fit(),
        "iv": er.iv_lasso(f"y ~ {CONTROLS}", DATA, instruments="z1 + z2 + z3", **roles).fit(),
    }


def cells(table):
    """Rows by their label; the row beneath a coefficient is its label and a prime."""
    found, last = {}, ""
    for label, *values in (row for part in table.panels for row in part.rows):
        last = label or f"{last}'"
        found[last] = values
    return found


def test_columns_hold_each_results_numbers(fits):
    rows = cells(er.compare(fits))
    for column, (name, fit) in enumerate(fits.items()):
        tested = name not in ("lasso", "ridge")
        assert rows["d"][column] == number(fit.params["d"], 3) + "***" * tested
        assert rows["d'"][column] == ("" if name == "lasso" else f"({number(fit.bse['d'], 3)})")
    assert "x4" not in fits["lasso"].selected
    assert [bool(cell) for cell in rows["x4"]] == [True, False, False, True, False, False]


def test_rows_beneath_describe_sample_and_settings(fits):
    rows = cells(er.compare([fits[name] for name in ("ols", "lasso", "double", "iv")]))
    assert rows["Estimator"] == ["OLS", "Lasso", "Double lasso", "IV lasso"]
    assert rows["firm effects"] == rows["year effects"] == ["No", "No", "Yes", "No"]
    assert rows["Clusters"] == ["", "", "firm (24)", "firm (24)"]
    assert rows["Standard errors"] == ["jackknife", "", "jackknife", "jackknife"]
    assert rows["Penalty rule"] == ["", "plug-in", "plug-in", "plug-in"]
    assert rows["λ"] == ["", f"{fits['lasso'].lam:.3g}", "", ""]
    assert rows["Controls selected"][2] == f"{len(fits['double'].selected)} of 4"
    assert rows["Instruments"][3] == "1 of 3"
    assert rows["Within R²"] == ["", "", f"{fits['double'].rsquared_within:.3f}", ""]
    assert rows["Observations"] == ["240"] * 4


def test_intervals_and_stars_follow_the_options(fits):
    ols = fits["ols"]
    between = ols.pvalues["x3"] * 1.01
    table = er.compare([ols, fits["ridge"]], show="ci", alpha=0.1, digits=4, stars=[between, 1e-9])
    low, high = ols.conf_int(0.1).loc["d"]
    assert cells(table)["d'"] == [f"[{low:.4f}, {high:.4f}]", ""]
    assert [cells(table)[term][0].count("*") for term in ("d", "x3")] == [2, 1]
    assert table.notes[0].startswith("90% confidence")
    assert "*" not in er.compare([ols], stars=False).as_text()


def test_post_lasso_is_flagged_and_debiased_rows_stand_beside_it(fits):
    robust = fits["lasso"].debiased()
    table = er.compare([fits["post"], robust, fits["post"]], notes="Mine.")
    assert cells(table)["x1'"][1] == f"({number(robust.loc['x1', 'bse'], 3)})"
    assert cells(table)["Observations"] == ["240"] * 3
    assert any(re.match(r"Columns \(1\) and \(3\): .* as given", note) for note in table.notes)
    assert table.notes[-1] == "Mine."


def test_a_last_regression_is_flagged(fits):
    table = er.compare(fits["iv"].refit)
    assert any("only the treatments'" in note for note in table.notes)
    assert "R²" not in cells(table)


def test_statsmodels_results_share_rows_with_ours():
    exog = sm.add_constant(DATA[["x1"]])
    results = [
        er.ols("y ~ x1", DATA).fit(cov_type="HC1"),
        er.OLS(DATA.y, exog).fit(cov_type="HC1"),
        smf.ols("y ~ x1", DATA).fit(cov_type="HC1"),
        sm.OLS(DATA.y, exog).fit(cov_type="HC1"),
        sm.OLS(DATA.y.to_numpy(), exog.to_numpy()).fit(cov_type="HC1"),
    ]
    rows = cells(er.compare(results))
    assert "const" not in rows
    for label in ("Intercept", "Intercept'", "x1", "x1'", "R²", "Observations", "Standard errors"):
        assert len(set(rows[label])) == 1 and rows[label][0]
    assert next(iter(cells(er.compare(results, terms="const")))) == "Intercept"


def test_other_statsmodels_fits(fits):
    dummies = smf.ols("y ~ d + C(year)", DATA)
    logit = smf.logit("high ~ d", DATA.assign(high=(DATA.y > 1) * 1)).fit(disp=0)
    rows = cells(er.compare([dummies.fit(), dummies.fit_regularized(), logit, fits["double"]]))
    assert rows["year effects"] == ["Dummies", "Dummies", "No", "Yes"]
    assert rows["d'"][1:3] == ["", f"({number(logit.bse['d'], 3)})"]


def test_summary_col_takes_our_results(fits):
    chosen = [fits[name] for name in ("ols", "post", "double", "iv")]
    row = summary_col(chosen, stars=True).tables[0].loc["d"]
    assert list(row) == [f"{fit.params['d']:.4f}***" for fit in chosen]


def test_terms_and_labels():
    fit = er.ols("y ~ x1 * x2 + C(year)", DATA).fit()
    labels = {"x1:x2": "Both", "y": "Wage", "Observations": "N"}
    table = er.compare({"Mine": fit}, terms=["x2:x1", "C(year)"], labels=labels)
    rows = cells(table)
    assert list(rows)[:10:2] == ["Both", *(f"C(year)[T.{year}]" for year in range(1, 5))]
    assert (rows["Outcome"], rows["N"]) == (["Wage"], ["240"])
    assert table.panels[0].header == ["", "(1)\nMine"]


def test_a_wide_model_leaves_room_for_a_short_one():
    y, x = regression(40, 2000)
    wide, short = er.Ridge(y, x).fit(lam=1.0), er.Ridge(y, x, keep=[1999]).fit(lam=1.0)
    table = er.compare([wide, short])
    assert len(table.panels[0].rows) == 2 * 26
    assert "x2000" in cells(table)
    assert "1,975 more coefficients are not shown." in table.notes


def test_rows_without_inference_say_why():
    data = DATA.assign(copy=DATA.x1, alone=np.arange(len(DATA)) == 0)
    table = er.compare([er.ols("y ~ x1 + copy + alone", data).fit()], terms=["copy", "alone"])
    rows = cells(table)
    assert (rows["copy"], rows["alone'"]) == ([""], ["n/a"])
    assert "*" not in rows["alone"][0]
    assert any(note.startswith("Column (1): alone") for note in table.notes)


def test_loaded_results_give_the_same_table(fits, tmp_path):
    for name, fit in fits.items():
        fit.save(tmp_path / name)
    loaded = {name: er.load(tmp_path / name) for name in fits}
    assert er.compare(loaded, show="ci").as_text() == er.compare(fits, show="ci").as_text()


def test_csv_keeps_numbers_and_names(fits):
    ols = fits["ols"]
    table = er.compare([ols], terms="x2", labels={"x2": "=1+1"})
    assert list(csv.reader(io.StringIO(table.as_csv())))[1:3] == [
        ["'=1+1", f"{ols.params['x2']:.3f}", "***"],
        ["", f"[{ols.bse['x2']:.3f}]", ""],
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"results": []}, "nothing to compare"),
        ({"results": [er.ols("y ~ d", DATA)]}, r"fit\(\) first"),
        ({"results": DATA}, "not DataFrame"),
        ({"names": ["a", "b"]}, "2 entries for 1"),
        ({"terms": "xx1"}, "Did you mean 'x1'"),
        ({"labels": ["a"]}, "labels must be a dict"),
        ({"stars": [5]}, "threshold"),
        ({"show": "sd"}, "'se', 'ci'"),
        ({"alpha": 95}, "alpha"),
        ({"digits": -1}, "digits"),
    ],
)
def test_refusals(fits, options, message):
    with pytest.raises(er.EconregError, match=message):
        er.compare(**{"results": [fits["ols"]], **options})
