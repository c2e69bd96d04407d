"""A term is found however it is spelled, and each result's number stands in its own cell."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

import econreg as er

rng = np.random.default_rng(0)
DATA = pd.DataFrame(rng.normal(size=(120, 3)), columns=["y", "z", "x"]).assign(
    arm=rng.choice(["cash", "kind", "none"], 120), d=rng.random(120) < 0.5, t=range(120)
)
DATA["offer"] = DATA.d.map({True: "yes", False: "no"})
ARM = "C(arm, Treatment('none'))"


def cells(*results, stats=(), **options):
    table = er.compare(*results, show=None, stars=False, stats=stats, decimals=6, **options)
    return table.to_frame()


@pytest.mark.parametrize("terms", ["d", "d[T.True]"])
def test_a_boolean_shares_its_row_with_statsmodels(terms):
    fits = [er.ols("y ~ d", DATA).fit(), smf.ols("y ~ d", DATA).fit()]
    effect = f"{DATA.y[DATA.d].mean() - DATA.y[~DATA.d].mean():.6f}"
    for order in fits, fits[::-1]:
        assert cells(order, terms=terms).to_numpy().tolist() == [[effect] * 2]
        assert cells(order, labels={terms: "Offer"}).index[0] == "Offer"


@pytest.mark.parametrize("terms", ["arm", "C(arm)"])
def test_a_factor_is_shown_for_every_result_that_has_it(terms):
    fits = [er.ols(f"y ~ {arm}", DATA).fit() for arm in ("arm", "C(arm)", ARM)]
    found, means = cells(fits, terms=terms), DATA.groupby("arm").y.mean()
    from_cash = [f"{means[arm] - means.cash:.6f}" for arm in ("kind", "none")]
    from_none = [f"{means[arm] - means.none:.6f}" for arm in ("cash", "kind")]
    assert found.T.to_numpy().tolist() == [[*from_cash, "", ""]] * 2 + [["", "", *from_none]]


@pytest.mark.parametrize(
    ("term", "name", "control"),
    [(ARM, "arm", "none"), (ARM, 'C(arm,Treatment("none"))', "none"), ("offer", "offer", "no")],
)
def test_a_treatment_goes_by_its_name(term, name, control):
    fit = er.ols(f"y ~ x + {term}", DATA).fit()
    columns = [column for column in fit.params.index if "[T." in column]
    assert er.adjust(fit, name).term.tolist() == columns
    assert list(fit.conf_int(joint=True, terms=name).index) == columns
    mean = DATA.y[(DATA.arm == control) | (DATA.offer == control)].mean()
    assert cells([fit], treatment=name).loc["Control mean"].item() == f"{mean:.6f}"


def test_a_factor_is_not_the_slope_of_the_same_name():
    with pytest.raises(er.EconregError, match="not among"):
        cells([er.ols("y ~ x", DATA).fit()], terms="C(x)")


def test_a_hypothesis_may_be_spaced_as_the_formula_was():
    fit = er.ols("y ~ lag(x,1) + lag(x,2)", DATA, time="t").fit()
    assert fit.t_test("lag(x,1)+lag( x,2 )").effect == pytest.approx(fit.params.iloc[1:].sum())


def test_a_row_by_outcome_follows_the_columns_whatever_their_headings():
    fits, row = er.ols("y + z ~ d", DATA).fit(), pd.Series({"z": 2, "y": 1})
    for results, names in (fits, ["Y", "Z"]), (list(fits.values()), None):
        assert cells(results, names=names, rows={"p": row}).loc["p"].tolist() == ["1", "2"]
    twice = [fits["y"], fits["z"], fits["y"]]
    with pytest.raises(er.EconregError, match="two values under one key"):
        cells(twice, rows={"p": pd.Series([1, 2, 3], ["y", "y", "z"])})
