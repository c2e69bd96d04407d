"""subset= chooses rows as statsmodels' does, and panel= names the unit and the period."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import econreg as er


@pytest.fixture
def data():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"id": np.repeat(np.arange(12), 6), "t": np.tile(np.arange(6), 12)})
    frame = frame.assign(x=rng.normal(size=72), z=rng.normal(size=72), y=rng.normal(size=72))
    return frame.sample(frac=1, random_state=0).set_axis([f"r{k}" for k in range(72)])


FORMS = {
    "mask": lambda mask: mask,
    "array": lambda mask: mask.to_numpy(),
    "list": lambda mask: mask.tolist(),
    "reordered": lambda mask: mask[::-1],
    "nullable": lambda mask: mask.astype("boolean").where(mask),
    "objects": lambda mask: mask.astype(object).where(mask),
    "labels": lambda mask: mask.index[mask],
    "listed labels": lambda mask: list(mask.index[mask])[::-1],
}


@pytest.mark.parametrize("form", FORMS)
def test_a_subset_gives_statsmodels_fit(data, form):
    mask = data.z > -0.5
    data.loc[~mask, "x"] = np.nan
    want = smf.ols("y ~ center(x) + np.log(z + 0.5)", data, subset=mask).fit()
    subset = FORMS[form](mask)
    fit = er.ols("y ~ center(x) + np.log(z + 0.5)", data, subset=subset, missing="raise").fit()
    assert_allclose(fit.params, want.params)
    assert fit.resid.index.equals(want.resid.index)
    arrays = er.OLS(data.y, data[["x", "z"]], subset=subset).fit()
    assert_allclose(arrays.bse, er.ols("y ~ x + z", data[mask]).fit().bse)


def test_labels_of_other_indexes(data):
    keyed = data.set_index(["id", "t"]).sort_index()
    assert er.ols("y ~ x", keyed, subset=keyed.index[:20]).nobs == 20
    assert er.ols("y ~ x", keyed, subset=keyed.x > 0).nobs == (keyed.x > 0).sum()
    assert er.ols("y ~ x", keyed, subset=[1, 2]).nobs == 12
    assert er.ols("y ~ x", data.reset_index(), subset=slice(0, 9)).nobs == 10
    assert er.ols("y ~ x", data.reset_index(), subset=range(9)).nobs == 9


@pytest.mark.parametrize(
    ("subset", "message"),
    [
        (lambda d: "x > 0", r"data.eval\('x > 0'\)"),
        (lambda d: (d.x > 0).astype(int), "zeros and ones"),
        (lambda d: (d.x > 0)[:10], "index of subset lacks 62"),
        (lambda d: (d.x > 0).to_numpy()[:10], "subset has 10 rows"),
        (lambda d: ["r1", "s"], "does not have 's'"),
        (lambda d: ["r1", "r1", "r2"], "more than once"),
        (lambda d: d.x > 9, "none of the 72"),
    ],
)
def test_a_wrong_subset_is_refused(data, subset, message):
    with pytest.raises(er.EconregError, match=message):
        er.ols("y ~ x", data, subset=subset(data))


@pytest.mark.parametrize("cov_type", [None, "CR1", "HAC"])
def test_a_panel_clusters_by_unit_and_orders_by_period(data, cov_type):
    want = er.ols("y ~ x + z", data, cluster="id", time="t").fit(cov_type=cov_type)
    for model in [
        er.ols("y ~ .", data, panel=("id", "t")),
        er.OLS(data.y, data[["x", "z"]], panel=(data.id, data.t)),
        er.OLS(data.y, data[["x", "z"]], panel=data[["id", "t"]].to_numpy()),
    ]:
        assert_allclose(model.fit(cov_type=cov_type).conf_int(), want.conf_int())


def test_few_long_units_give_way_to_blocks_only_if_absorbed():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"id": np.repeat([1, 2, 3], 50), "t": np.tile(np.arange(50), 3)})
    data = data.assign(x=rng.normal(size=150), y=rng.normal(size=150))
    for formula, same in [("y ~ x | id", {"time": "t"}), ("y ~ x", {"cluster": "id"})]:
        fit = er.ols(formula, data, panel=("id", "t")).fit()
        assert_allclose(fit.conf_int(), er.ols(formula, data, **same).fit().conf_int())


def test_a_repeated_pair_is_named(data):
    twice = pd.concat([data, data.query("id == 3 and t == 4")])
    with pytest.raises(er.EconregError, match="id = 3 has 2 rows in t = 4"):
        er.lasso("y ~ x", twice, panel=("id", "t"))


@pytest.mark.parametrize(("periods", "in_time"), [(2, False), (19, False), (20, True)])
def test_a_short_panel_holds_out_whole_units(periods, in_time, tmp_path):
    rng = np.random.default_rng(0)
    data = pd.DataFrame(rng.normal(size=(20 * periods, 4)), columns=list("yabc"))
    data["id"], data["t"] = np.divmod(data.index, periods)
    data["y"] += data["a"]
    fit = er.lasso("y ~ a + b + c", data, panel=("id", "t")).fit(lam="cv")
    same = er.lasso("y ~ a + b + c", data, cluster="id", time="t" if in_time else None)
    assert fit.lam == pytest.approx(same.fit(lam="cv").lam)
    fit.save(tmp_path / "fit.json")
    assert ("earlier periods" in str(er.load(tmp_path / "fit.json").cite())) == in_time
