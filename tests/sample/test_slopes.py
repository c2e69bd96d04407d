"""Absorbed slopes, against the same model with its dummies written out."""

import json
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from support import panel, reference

import econreg as er

#: Each way to absorb, with its groupings and the variables of each.
ABSORBED = {
    "firm[year]": {"firm": ["year"]},
    "year + firm[year]": {"firm": ["year"], "year": []},
    "state[year, x3] + firm": {"state": ["year", "x3"], "firm": []},
    "firm[year] + year[x3]": {"firm": ["year"], "year": ["x3"]},
}


def awkward(**options):
    """A panel with firms of one row, of two years, of two rows in a year, and of a single year."""
    data = panel(**options)
    for firm, years in enumerate([[1], [0, 3], [2, 2], [4, 4, 4]], 1000):
        more = data.iloc[9 * (firm - 999) :][: len(years)]
        data = pd.concat([data, more.assign(firm=firm, year=years, state=firm // 2)])
    return data.assign(y=data.y + np.sin(data.firm) * data.year).reset_index(drop=True)


def written_out(data, terms):
    each = ((pd.get_dummies(data[g]).to_numpy(float), by) for g, by in terms.items())
    return np.hstack([d * v for d, by in each for v in [1, *(data[[z]].to_numpy() for z in by)]])


def as_columns(data, terms):
    """The data with a basis of the dummies, less the constant, as the columns ``D0``, ``D1``..."""
    dummies = written_out(data, terms)
    axes, lengths, _ = np.linalg.svd(dummies - dummies.mean(axis=0), full_matrices=False)
    return data.join(pd.DataFrame(axes[:, lengths > 1e-9]).add_prefix("D"))


def test_fixests_numbers():
    cases = json.loads(reference("more_cases.json").read_text())
    case = next(case for case in cases if case["id"] == "wagepan_slopes")
    model = er.ols(case["formula"], er.datasets.load("wagepan"), **case["arguments"])
    fit, want = model.fit(cov_type="CR0"), case["expected"]
    assert fit.params.to_dict() == pytest.approx(want["params"], rel=1e-9)
    assert fit.bse.to_dict() == pytest.approx(want["se"]["CR0"], rel=1e-9)
    assert (fit.ssr, fit.df_resid) == (pytest.approx(want["rss"]), want["df_resid_exact"])
    # fixest does not see that one year effect is redundant, so its n - k is 3,804 and not 3,805.
    theirs = pd.Series(want["se"]["fixest_default"]) * np.sqrt(3804 / 3805)
    assert_allclose(model.fit(cov_type="CR1").bse, theirs, rtol=1e-9)


@pytest.mark.parametrize("absorbed", ABSORBED)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    ("cluster", "cov_type"),
    [(None, "nonrobust"), (None, "HC2"), ("firm", "CR2"), ("state", "CR3"), ("year", "CR3")],
)
def test_least_squares(absorbed, weights, cluster, cov_type):
    data = as_columns(awkward(), ABSORBED[absorbed])
    options = {"weights": weights, "cluster": cluster}
    fit = er.ols(f"y ~ d + x1 | {absorbed}", data, **options).fit(cov_type=cov_type)
    full = er.ols("y ~ d + x1 + cols('D*')", data, **options).fit(cov_type=cov_type)
    assert fit.df_resid == full.df_resid
    assert_allclose(fit.params, full.params[["d", "x1"]], rtol=1e-9)
    assert_allclose(fit.bse, full.bse[["d", "x1"]], rtol=1e-7)
    assert_allclose(fit.predict(data), full.fittedvalues, atol=1e-8)


@pytest.mark.parametrize("cluster", [None, "firm", "half"])
def test_the_default_interval(cluster):
    data = as_columns(awkward(n=600), ABSORBED["year + firm[year]"])
    data["half"] = data.firm % 3
    fit = er.ols("y ~ d | year + firm[year]", data, weights="w", cluster=cluster).fit()
    full = er.ols("y ~ d + cols('D*')", data, weights="w", cluster=cluster).fit()
    assert_allclose(fit.conf_int(), full.conf_int().loc[["d"]], rtol=1e-3)


@pytest.mark.parametrize(("origin", "unit"), [(1980, 1), (2e9, 1), (-3, 2**-30), (1.7e18, 8.64e13)])
def test_the_origin_and_unit_do_not_matter(origin, unit):
    data = awkward()
    moved = data.assign(t=origin + unit * data.year)
    fit = er.ols("y ~ d + x1 | firm[year] + year", data, cluster="state").fit()
    other = er.ols("y ~ d + x1 | firm[t] + year", moved, cluster="state").fit()
    assert other.df_resid == fit.df_resid
    assert_allclose(other.conf_int(), fit.conf_int(), rtol=1e-8)
    assert_allclose(other.predict(moved), fit.predict(data), atol=1e-8)


@pytest.mark.parametrize(
    "absorbed",
    [
        "firm[polynomial(t, 3)]",
        "C(firm)[t + I(t**2), I(t**3), I(t / 10)]",
        "firm[t] + firm:state[year:t] + (firm)[I(t**3)]",
    ],
)
def test_cubic_trends_in_calendar_years(absorbed):
    data = awkward(n=400, years=8).eval("t = year + 1980").eval("a = year**2").eval("b = year**3")
    full = as_columns(data, {"firm": ["year", "a", "b"], "year": []})
    want = er.ols("y ~ d + cols('D*')", full).fit(cov_type="nonrobust")
    if "state" in absorbed:  # across terms, nothing is made orthogonal
        data["t"] = data.year
    fit = er.ols(f"y ~ d | {absorbed} + year", data).fit(cov_type="nonrobust")
    assert fit.df_resid == want.df_resid
    assert fit.params["d"] == pytest.approx(want.params["d"], rel=1e-8)


@pytest.mark.parametrize("cov_type", ["jackknife", "CR1", "HC1"])
def test_levels_that_are_fitted_exactly_change_nothing(cov_type):
    data, cluster = awkward(), None if cov_type == "HC1" else "firm"
    fits = [
        er.ols("y ~ d | firm[year] + year", rows, cluster=cluster).fit(cov_type=cov_type)
        for rows in (data, data[~data.firm.isin([1000, 1001])])
    ]
    assert_allclose(*(fit.conf_int() for fit in fits), rtol=1e-8)


def test_thousands_of_trends():
    rng, firm, year = np.random.default_rng(0), *np.divmod(np.arange(25_000), 5)
    data = pd.DataFrame({"firm": firm, "year": year + 2000, "x": rng.normal(size=25_000)})
    data["y"] = data.x + np.sin(firm) * year + rng.normal(size=25_000)
    axes = np.linalg.qr(np.vander(np.arange(5.0), 2), mode="complete")[0][:, 2:]
    x, y = (data[v].to_numpy().reshape(-1, 5) @ axes for v in "xy")
    x, y = x - x.mean(axis=0), y - y.mean(axis=0)
    slope = np.sum(x * y) / np.sum(x * x)
    se = np.linalg.norm((x * (y - slope * x)).sum(axis=1)) / np.sum(x * x)
    fit = er.ols("y ~ x | year + firm[year]", data, cluster="firm").fit()
    assert fit.df_resid == 25_000 - 10_003 - 1
    assert fit.params["x"] == pytest.approx(slope, rel=1e-10)
    assert fit.bse["x"] == pytest.approx(se, rel=1e-3)


@pytest.mark.parametrize("absorbed", list(ABSORBED)[:3])
def test_other_models(absorbed):
    data = as_columns(awkward(), ABSORBED[absorbed])
    right, kept = "y ~ x1 + x2 + x4 + x5", {"keep": "cols('D*')", "weights": "w"}
    fit = er.lasso(f"{right} | {absorbed}", data, weights="w").fit(lam=0.1)
    assert_allclose(fit.fittedvalues, er.lasso(right, data, **kept).fit(lam=0.1).fittedvalues)
    roles = {"treatment": "d", "instruments": "z1 + z2", "weights": "w"}
    fit = er.iv(f"y ~ x1 | {absorbed}", data, **roles).fit(cov_type="HC0")
    full = er.iv("y ~ x1 + cols('D*')", data, **roles).fit(cov_type="HC0")
    assert_allclose([fit.params["d"], fit.bse["d"]], [full.params["d"], full.bse["d"]])


def test_poisson():
    data = panel(n=400)
    data["count"] = np.random.default_rng(0).poisson(np.exp(0.3 * data.x1 + 0.2 * data.year))
    data.loc[data.firm == 3, "count"] = 0
    data.loc[data.firm == 5, "count"] = 2 * (data.year == data.year[data.firm == 5].max())
    fit = er.poisson("count ~ x1 | firm[year] + year", data).fit()
    left = data[(data.firm != 3) & ((data.firm != 5) | (data["count"] > 0))]
    assert fit.nobs == len(left)
    x = np.column_stack([left.x1, written_out(left, ABSORBED["year + firm[year]"])])
    assert_allclose(x.T @ (left["count"] - fit.predict(left)), 0, atol=1e-7)


def test_a_logit_with_trends_in_short_panels_is_refused():
    data = panel(n=400, firms=80).assign(up=lambda d: 1 * (d.z1 + d.x1 > 0))
    with pytest.raises(er.EconregError, match="levels of firm have too few rows"):
        er.logit("up ~ x1 | firm[year]", data).fit()
    model = er.logit("up ~ x1 | year[x2]", data)
    full = er.logit("up ~ x1 + C(year) * x2", data).fit().params["x1"]
    assert model.fit(bias_correction=False).params["x1"] == pytest.approx(full)
    assert 0.9 * full < model.fit().params["x1"] < full


def test_the_bootstrap_and_statsmodels():
    data = as_columns(awkward(), ABSORBED["firm[year] + year[x3]"])
    fit = er.ols("y ~ d + x4 | firm[year] + year[x3]", data, cluster="state").fit()
    full = er.ols("y ~ d + x4 + cols('D*')", data, cluster="state").fit()
    plain = er.ols("y ~ d + x4 | firm[year] + year[x3]", data).fit(cov_type="nonrobust")
    assert fit.wild_bootstrap("x4").pvalue == full.wild_bootstrap("x4").pvalue
    assert plain.to_statsmodels().bse["d"] == pytest.approx(plain.bse["d"])


def test_every_result_ignores_what_the_slopes_absorb():
    data, right = awkward(), "y ~ x1 + x2 + x4 + x5 | firm[year] + year"
    shifted = data.assign(**{v: data[v] + 9 * np.cos(data.firm) * data.year for v in ("y", "d")})

    def numbers(rows):
        searched = er.lasso(right, rows).fit(lam=er.CV(5))
        effect = er.double_lasso(right, rows, treatment="d").fit()
        both = er.iv_lasso(right, rows, treatment="d", instruments="z1 + z2 + z3").fit()
        others = searched.lam, er.ridge(right, rows).fit().lam, both.sup_score_test(1).pvalue
        return [*searched.params, *effect.conf_int().iloc[0], *both.params, *others]

    assert_allclose(numbers(shifted), numbers(data), rtol=1e-6)


def test_a_prediction_that_needs_an_unknown_slope_is_refused():
    data = awkward().assign(age=lambda d: d.year + d.firm % 7)
    fit = er.ols("y ~ d | firm[age] + year", data, weights="w").fit()
    new = data.iloc[[0, -1, -1, 0]].reset_index(drop=True)
    new.loc[2, ["year", "age"]] -= 1  # this firm was seen in one year
    new.loc[3, "age"] += 1  # ageing cannot be told from the passing of years
    assert fit.predict(new, unseen="nan").isna().tolist() == [False, False, True, True]
    with pytest.raises(er.EconregError, match="do not determine a slope"):
        fit.predict(new)


def test_saving_pickling_and_tables(tmp_path):
    data = awkward()
    fit = er.ols("y ~ d | firm[year, np.log(w)]", data, cluster="state").fit()
    new, path = data.assign(year=data.year + 3), tmp_path / "fit.json"
    fit.save(path, data=True)
    assert json.loads(path.read_text())["version"] > 1
    for copy in er.load(path), pickle.loads(pickle.dumps(fit)):
        assert_allclose(copy.predict(new, unseen="nan"), fit.predict(new, unseen="nan"))
        assert str(copy.summary()) == str(fit.summary())
    assert_allclose(er.load(path).resid, fit.resid, atol=1e-12)
    rows = er.compare([fit, er.ols("y ~ d | firm", data).fit()]).to_frame()
    assert rows.loc["firm[year] effects"].tolist() == ["Yes", "No"]


def test_dask_and_gaps():
    dd = pytest.importorskip("dask.dataframe")
    data = awkward().assign(t=lambda d: (d.year + 1980).where(d.index % 20 > 0))
    fit, other = (
        er.ols("y ~ d | firm[t, x3] + year", rows, cluster="state").fit()
        for rows in (data.dropna(), dd.from_pandas(data, npartitions=3))
    )
    assert_allclose(other.conf_int(), fit.conf_int(), rtol=1e-8)


@pytest.mark.parametrize(
    ("absorbed", "message"),
    [
        ("firm[[year]]", "single brackets"),
        ("firm[]", "needs variables"),
        ("firm[year]:state", "must end a term"),
        ("firm[C(year)]", "one column of numbers"),
        ("firm[bs(w, 4)]", "one column of numbers"),
        ("firm[y]", "also on the right"),
        ("firm[np.log(year)]", "finite|inf"),
    ],
)
def test_refusals(absorbed, message):
    with pytest.raises(er.EconregError, match=message):
        er.ols(f"y ~ d | {absorbed}", panel()).fit()
