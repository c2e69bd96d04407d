"""The event-study figure, and joint tests of a term by its name."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import econreg as er


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"id": np.repeat(np.arange(40), 6), "year": np.tile(range(2000, 2006), 40)})
    d = d.assign(treated=d.id % 2, x=rng.normal(size=240), z=rng.normal(size=240), g=d.id % 3)
    d["rel"] = np.where(d.treated, d.year - 2003, -1)
    d["far"] = np.where(d.treated, d.rel, -1000)
    d["binned"] = d.rel.map({-3: "<=-3", -2: "-2", -1: "-1", 0: "0", 1: "1", 2: "2+"})
    d["quarter"] = pd.period_range("1999Q3", periods=6, freq="Q").strftime("Q%q %Y")[d.year - 2000]
    d["y"] = (d.rel + 1).clip(0) + d.x + rng.normal(size=240)
    for k in range(-3, 3):
        d[f"e{k + 3}"] = (d.rel == k) * 1.0
    return d.sample(frac=1, random_state=0)


DUMMIES = {"e0": -3, "e1": -2, "e3": 0, "e4": 1, "e5": 2}
BY_YEAR = "treated:C(year, Treatment(2002))"


def drawn(ax):
    """The points by their marker, and the joint and pointwise intervals."""
    points = {(p.get_marker(), p.get_markerfacecolor() == "white"): p for p in ax.lines[1:]}
    ends = [np.array(each.get_segments())[:, :, 1] for each in ax.collections]
    return {key: line.get_xydata() for key, line in points.items()}, *ends


@pytest.mark.parametrize(
    ("right", "terms"),
    [
        ("C(rel, Treatment(-1)) | id + year", None),
        ("C(rel, Treatment(-1)) + C(year) + C(id)", None),
        ("C(far, Treatment(-1)) | id + year", None),
        ("C(binned, Treatment('-1')) | id + year", None),
        (f"{BY_YEAR} | id + year", None),
        ("treated:C(quarter, Treatment('Q1 2000')) | id + year", None),
        ("C(treated):C(year, Treatment(2002)) | id + year", None),
        (f"{BY_YEAR} + C(g) | id + year", "C(year):treated"),
        ("C(year, Treatment(2002)):C(treated) | id + year", None),
        (" + ".join(DUMMIES) + " | id + year", DUMMIES),
    ],
)
def test_each_way_of_writing_it_draws_the_same_figure(data, right, terms, tmp_path):
    formula = f"y ~ {' + '.join(DUMMIES)} + C(id) + C(year)"
    want = smf.ols(formula, data).fit().params[list(DUMMIES)]
    fit = er.ols(f"y ~ {right}", data, cluster="id").fit(cov_type="CR1")
    fit.save(tmp_path / "fit.json")
    for each in (fit, er.load(tmp_path / "fit.json")):
        points, joint, pointwise = drawn(er.plot.event_study(each, terms=terms))
        assert set(points) == {("o", False), ("o", True)}
        ((base, zero),) = points["o", True]
        assert_allclose(points["o", False], np.c_[base + np.array([-2, -1, 1, 2, 3]), want])
        assert zero == 0
        assert_allclose(pointwise.mean(axis=1), want)
        ratios = np.diff(joint) / np.diff(pointwise)
        assert ((ratios > 1.15) & (ratios < 1.35)).all()  # Bonferroni's would be 1.34


def test_treatments_and_post_lasso(data):
    double = er.double_lasso(
        "y ~ x + z:C(year) | id + year", data, treatment=BY_YEAR, keep="treated", cluster="id"
    ).fit()
    lasso = er.lasso("y ~ x + z | id + year", data, keep=BY_YEAR, cluster="id").fit()
    for fit in (double, lasso.post_lasso()):
        points, joint, pointwise = drawn(er.plot.event_study(fit, alpha=0.1))
        names = [name for name in fit.params.index if "year" in name and "2002]" not in name]
        assert points["o", True].tolist() == [[2002, 0]]
        assert_allclose(pointwise, fit.conf_int(0.1).loc[names])
        assert_allclose(joint, fit.conf_int(0.1, joint=True, terms=names))
    with pytest.raises(er.EconregError, match="a fit with standard errors"):
        er.plot.event_study(lasso)


def test_a_second_normalization_is_shown(data):
    treated = data.assign(rel=data.year - 2002 - data.id % 2)  # no unit is never treated
    fit = er.ols("y ~ C(rel, Treatment(-1)) | id + year", treated).fit()
    assert drawn(er.plot.event_study(fit))[0]["x", True].tolist() == [[3, 0]]


@pytest.mark.parametrize(
    ("right", "message"),
    [
        ("x", "no coefficients by period"),
        ("(treated + x):C(year) | id + year", r"terms=.*'treated:C\(year\)', 'x:C\(year\)'"),
        ("C(year):C(treated, Treatment(1)) | id + year", r"terms=.*\)\[0\]"),
    ],
)
def test_an_unclear_study_is_refused(data, right, message):
    with pytest.raises(er.EconregError, match=message):
        er.plot.event_study(er.ols(f"y ~ {right}", data).fit())


@pytest.mark.parametrize(
    ("full", "hypotheses", "restricted"),
    [
        ("x + C(year)", "C(year)", "x"),
        ("x + C(year, Treatment(2002))", "year = 0", "x"),
        ("x + C(year, Sum)", "C(year,Sum)", "x"),
        ("x + C(treated)", "C(treated)", "x"),
        ("x*C(g) + z", ["C(g)", "C(g):x"], "x + z"),
        ("x + C(g) + bs(z, df=4)", "bs(z, df=4), x = 0", "C(g)"),
        ("x + treated:C(year) | id + year", "treated:C(year)", "x + C(id) + C(year)"),
        ("x + C(far) | id + year", "C(far)", "x + C(id) + C(year)"),
    ],
)
def test_a_term_is_tested_as_by_leaving_it_out(data, full, hypotheses, restricted):
    fit = er.ols(f"y ~ {full}", data).fit(cov_type="nonrobust")
    small = smf.ols(f"y ~ {restricted}", data).fit()
    q = small.df_resid - fit.df_resid
    test = fit.f_test(hypotheses)
    assert test.df == q
    assert_allclose(test.statistic, (small.ssr - fit.ssr) / q / fit.scale)
    assert_allclose(fit.wald_test(hypotheses, use_f=False).statistic, q * test.statistic)


def test_a_term_with_no_coefficients_is_refused(data):
    fit = er.ols("y ~ x + C(g) | id + year", data).fit()
    for term, message in [("C(year)", "is absorbed"), ("C(g)", "dropped as collinear")]:
        with pytest.raises(er.EconregError, match=message):
            fit.f_test(term)


def test_an_interaction_is_drawn_and_not_its_main_effect(data):
    crossed = er.ols("y ~ treated * C(year, Treatment(2002))", data).fit()
    means = data.pivot_table("y", "year", "treated")
    gaps = means[1] - means[0]
    points = er.plot.event_study(crossed).lines[1]
    assert_allclose(points.get_ydata(), (gaps - gaps[2002]).drop(2002))
