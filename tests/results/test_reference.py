"""The distribution behind p-values can be chosen and seen, and intervals for rows use weights."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from every_model import prose
from numpy.testing import assert_allclose
from scipy import stats
from support import panel

import econreg as er

DATA = panel().assign(few=lambda frame: (frame.firm < 3) * 1.0)
FORMULA = "y ~ d + x1 + x2"


@pytest.fixture(params=["fitted", "loaded", "loaded with data"])
def through(request, tmp_path):
    def reload(fit):
        fit.save(tmp_path / "fit.json", data="data" in request.param)
        return er.load(tmp_path / "fit.json")

    return (lambda fit: fit) if request.param == "fitted" else reload


@pytest.mark.parametrize("use_t", [False, True])
@pytest.mark.parametrize("kind", ["nonrobust", "HC1", "CR1"])
def test_use_t_is_as_in_statsmodels(kind, use_t, through):
    options = {"cov_type": kind}
    if kind == "CR1":
        options = {"cov_type": "cluster", "cov_kwds": {"groups": DATA.firm}}
    theirs = smf.ols("y ~ x3 + x4 + few", DATA).fit(use_t=use_t, **options)
    ours = er.ols("y ~ x3 + x4 + few", DATA, cluster="firm").fit(cov_type=kind, use_t=use_t)
    assert_allclose(ours.f_test("x3, x4").pvalue, theirs.f_test("x3, x4").pvalue)
    ours = through(ours)
    assert ours.use_t is use_t
    assert_allclose(ours.pvalues, theirs.pvalues)
    assert_allclose(ours.conf_int(0.1), theirs.conf_int(0.1))
    assert_allclose(ours.f_pvalue, theirs.f_test("x3, x4, few").pvalue)
    assert_allclose(ours.wald_test("x3, x4").pvalue, theirs.wald_test("x3, x4", scalar=True).pvalue)
    frames = [fit.t_test("x3 = x4").summary_frame() for fit in (ours, theirs)]
    assert list(frames[0]) == list(frames[1])
    assert_allclose(*frames)
    assert ("P>|z|" in prose(ours)) != use_t
    assert ("normal distribution" in " ".join(er.compare(ours).notes)) != use_t


def test_a_file_of_z_statistics_refuses_an_f_test_without_its_rows(tmp_path):
    er.ols(FORMULA, DATA).fit(cov_type="HC1", use_t=False).save(tmp_path / "fit.json")
    with pytest.raises(er.EconregError, match=r"f_test.*data=True"):
        er.load(tmp_path / "fit.json").f_test("x1, x2")


TREATED = {"data": DATA, "treatment": "d", "cluster": "state"}
FITS = {
    "ols": er.ols(FORMULA, DATA, cluster="state").fit,
    "post": lambda **given: er.lasso(FORMULA, DATA).fit().post_lasso(**given),
    "double": er.double_lasso("y ~ x1 + x2", **TREATED).fit,
    "cross": lambda **given: FITS["double"](method=er.CrossFit(2, 2), **given),
    "iv": er.iv_lasso("y ~ x1 + x2", instruments="z1 + z2", **TREATED).fit,
}


@pytest.mark.parametrize("name", FITS)
def test_the_normal_changes_only_the_reference(name, through):
    usual, normal = FITS[name](), through(FITS[name](use_t=False))
    assert_allclose(normal.bse, usual.bse)
    assert_allclose(normal.pvalues, 2 * stats.norm.sf(np.abs(usual.tvalues)))
    assert_allclose(normal.conf_int()[1], usual.params + stats.norm.ppf(0.975) * usual.bse)
    assert_allclose(normal.wald_test("d = 1").pvalue, normal.t_test("d = 1").pvalue)
    assert "P>|t|" not in prose(normal) and "degrees of freedom" not in prose(normal)
    assert "normal distribution" in normal.cite().methods
    assert np.isinf(normal.tidy()["df"]).all()


def test_debiased_rows_take_use_t():
    lasso = er.lasso(FORMULA, DATA).fit()
    usual, post = lasso.debiased(), lasso.post_lasso(use_t=False)
    for rows in (lasso.debiased(lasso.selected, use_t=False), post.debiased(lasso.selected)):
        assert_allclose(rows["pvalues"], 2 * stats.norm.sf(np.abs(usual["tvalues"])))
    assert np.isinf(post.debiased(cov_type="HC1")["df"]).all()
    assert_allclose(post.debiased(use_t=True)["df"], usual["df"])
    with pytest.raises(er.EconregError, match="True or False"):
        lasso.debiased(use_t="no")


def test_degrees_of_freedom_are_shown_where_they_matter(through):
    fit = through(er.ols("y ~ d + few", DATA, cluster="firm").fit())
    tidy, df = fit.tidy(), f"{fit.df_inference['few']:.1f}"
    assert list(tidy)[-3:] == ["conf_low", "conf_high", "df"]
    assert_allclose(tidy.p_value, 2 * stats.t.sf(np.abs(tidy.statistic), tidy.df))
    panel = fit.summary().panels[1]
    assert (panel.header[-1], panel.rows[-1][-1]) == ("df", df)
    assert f"{df} for Few" in er.compare(fit, labels={"few": "Few"}).notes[-1]
    assert "freedom" not in er.compare(fit, stars=False).as_text()


def test_common_degrees_of_freedom_are_stated_unless_they_are_the_residuals():
    model = er.ols(FORMULA, DATA, cluster="firm")
    clustered, plain = model.fit(cov_type="CR1"), model.fit(cov_type="HC1")
    theirs = smf.ols(FORMULA, DATA).fit("pinv", "cluster", {"groups": DATA.firm}, use_t=True)
    assert "with 23 degrees of freedom" in prose(clustered)
    assert "freedom" not in prose(plain) and "df" not in plain.summary().panels[1].header
    notes = er.compare([clustered, plain, theirs]).notes
    assert "Columns (1) and (3): Tests and intervals have 23 degrees of freedom." in notes


@pytest.mark.parametrize(
    ("fit", "claim"),
    [
        (er.ols(FORMULA, DATA).fit, "cov_type='HC1' gives Stata's numbers for regress"),
        (FITS["ols"], "cov_type='CR1' gives Stata's numbers for regress"),
        (FITS["double"], "'double_selection', cov_type='CR0' and use_t=False follow Stata's pds"),
        (FITS["iv"], "'double_selection', cov_type='CR0' and use_t=False follow Stata's ivlasso"),
        (FITS["post"], ""),
        (er.ols(FORMULA + " | firm", DATA).fit, ""),
        (er.ols(FORMULA, DATA, cluster=["firm", "year"]).fit, ""),
    ],
)
def test_a_claim_about_stata_names_the_command(fit, claim):
    text = prose(fit())
    assert claim in text and text.count("Stata") == bool(claim)


def intervals(fit, *args, **options):
    return fit.get_prediction(*args, **options).summary_frame().to_numpy()


@pytest.mark.parametrize("unit", [1.0, 1e-6, 1e4])
def test_intervals_for_rows_use_their_weights(unit, tmp_path):
    data = DATA.assign(w=DATA.w * unit, x1=DATA.x1.mask(DATA.index == 3)).sample(frac=1)
    new = panel(60, seed=1).assign(w=lambda frame: frame.w * unit)
    theirs = smf.wls(FORMULA, data, weights=data.w).fit()
    fitted = er.ols(FORMULA, data, weights="w", time="year").fit(cov_type="nonrobust")
    fitted.save(tmp_path / "fit.json", data=True)
    wanted, bare = intervals(theirs, new, weights=new.w.to_numpy()), new.drop(columns="w")
    for ours in (fitted, er.load(tmp_path / "fit.json")):
        assert_allclose(intervals(ours), intervals(theirs))
        assert_allclose(intervals(ours, new), wanted)
        assert_allclose(intervals(ours, exog=bare, weights=new.w[::-1]), wanted)
        assert_allclose(intervals(ours, bare.assign(v=new.w), weights="v"), wanted)
        mean = data.w[data.x1.notna()].mean()
        assert_allclose(intervals(ours, bare), intervals(theirs, new, weights=mean))
        assert_allclose(intervals(ours, new, weights=mean), intervals(ours, bare))


def test_values_that_only_bear_a_columns_name_are_not_that_column():
    fit = er.ols(FORMULA, DATA, weights=1 / DATA.w).fit()
    assert_allclose(intervals(fit, DATA), intervals(fit, DATA.drop(columns="w")))
    assert_allclose(intervals(fit, DATA, weights=1 / DATA.w), intervals(fit))


def test_odd_weights_of_new_rows():
    fit, new = er.ols(FORMULA, DATA, weights="w").fit(), DATA[:3]
    ends = intervals(fit, new.assign(w=pd.array([1, 0, None], "Int64")))
    assert np.isfinite(ends[:, :4]).all()
    assert np.isfinite(ends[0, -1]) and ends[1, -1] == np.inf and np.isnan(ends[2, -1])
    for weights, cause in [(-1, "negative"), ([1, 2], "2 rows"), ("v", "not a column")]:
        with pytest.raises(er.EconregError, match=cause):
            fit.get_prediction(new, weights=weights)
