"""Other packages' results stand beside ours, and the rows that describe them agree."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

import econreg as er

pytestmark = pytest.mark.filterwarnings("ignore")


def make_panel(firms=20, years=6):
    rng = np.random.default_rng(1)
    n = firms * years
    data = pd.DataFrame(rng.normal(size=(n, 3)), columns=["x", "z", "y"])
    data["firm"], data["year"] = np.divmod(np.arange(n), years)
    data["region"], data["w"] = data.firm % 4, rng.uniform(0.5, 2, n)
    data["d"] = (data.z + rng.normal(size=n) > 0) * 1.0
    data["y"] += data.d + data.x + data.firm / 5 + data.year / 3
    data["k"] = rng.poisson(2, n) * (data.firm > 0)
    data.loc[::11, "x"] = np.nan
    return data.sample(frac=1, random_state=0)


DATA = make_panel()
USED = DATA.dropna()
PANEL = USED.set_index(["firm", "year"]).sort_index()
FIT = ["N", "r2", "r2_within", "ymean", "control_mean", "effects", "Outcome", "Estimator"]


@pytest.fixture(scope="module")
def pf():
    return pytest.importorskip("pyfixest")


@pytest.fixture(scope="module")
def lm():
    return pytest.importorskip("linearmodels")


def rows(results, **options):
    frame = er.compare(results, decimals=5, stars=False, **options).to_frame()
    return {label: list(cells) for label, cells in frame.iterrows() if label}


def assert_same_fit(results):
    found = rows(results, terms=["d", "x"], stats=FIT, treatment="d")
    assert {"R²", "Observations", "Control mean"} <= set(found)
    for label, cells in found.items():
        assert cells == cells[:1] * len(cells), label


def assert_beneath(result, bse, p, ends):
    table = er.compare([result], terms="d", show=["se", "p", "ci"], alpha=0.1, decimals=6)
    wanted = [f"({bse:.6f})", f"{{{p:.6f}}}", "[{:.6f}, {:.6f}]".format(*ends)]
    assert list(table.to_frame().iloc[1:4, 0]) == wanted


def test_pyfixest_agrees_with_ours(pf):
    for effects in ("", "| firm + year", "| region^year"):
        ours = er.ols(f"y ~ d + x {effects.replace('^', ':')}", DATA, weights="w").fit()
        assert_same_fit([ours, pf.feols(f"y ~ d + x {effects}", DATA, weights="w")])


def test_pyfixest_reports_its_own_errors(pf):
    two_ways = {"vcov": {"CRV1": "firm + year"}}
    fits = [
        pf.feols("y ~ d + x", DATA, **two_ways),
        pf.feols("y ~ d + x", DATA, **two_ways, lean=True),
        pf.feols("y ~ x | firm | d ~ z", DATA, vcov={"CRV1": "region"}),
        pf.fepois("k ~ d + x | firm", DATA, vcov="hetero"),
    ]
    found = rows(fits)
    assert found["Clusters"] == ["firm (20), year (6)", "firm, year", "region (4)", ""]
    assert found["Standard errors"] == ["CRV1", "CRV1", "CRV1", "HC1"]
    assert found["Estimator"] == ["OLS", "OLS", "2SLS", "Poisson"]
    assert found["R²"][2:] == ["", ""]
    for fit in fits:
        assert_beneath(fit, fit.se()["d"], fit.pvalue()["d"], fit.confint(0.1).loc["d"])
    assert "Column (1): Tests and intervals have 3 deg" in str(er.compare(fits[2]).notes)
    kept = USED[USED.firm > 0]  # the first firm's counts are all 0, so it is separated
    assert rows(fits[3], treatment="d")["Control mean"] == [f"{kept.k[kept.d == 0].mean():.5f}"]
    with pytest.raises(er.EconregError, match=r"column \(2\). The result does not hold"):
        rows(fits, treatment="d")


def test_multiple_estimations_are_columns(pf):
    several = pf.feols("y ~ d | csw0(firm, year)", DATA)
    assert rows(several)["year effects"] == ["No", "No", "Yes"]
    assert len(rows([several, several.to_list()[0]], names=list("abcd"))["d"]) == 4
    assert er.compare({"A": several, "B": several}).panels[3].title == "B"
    assert rows(pf.feols("y ~ d", DATA, split="region"))["Sample"][1] == "region: 1"
    assert len(er.plot.coefficients(several).get_legend().get_texts()) == 3


def test_linearmodels_agrees_with_ours(lm):
    ours = er.ols("y ~ d + x | firm + year", DATA, weights="w").fit()
    formula = "y ~ d + x + EntityEffects + TimeEffects"
    within = lm.PanelOLS.from_formula(formula, PANEL, weights=PANEL.w).fit()
    effects = USED[["firm", "year"]].astype("category")
    absorbing = lm.iv.AbsorbingLS(USED.y, USED[["d", "x"]], absorb=effects, weights=USED.w).fit()
    assert_same_fit([ours, within, absorbing])
    other = lm.PanelOLS(PANEL.y, PANEL[["d", "x"]], other_effects=PANEL.region).fit()
    assert_same_fit([er.ols("y ~ d + x | region", DATA).fit(), other])
    pooled = lm.PooledOLS.from_formula("y ~ 1 + d + x", PANEL).fit()
    plain = lm.IV2SLS.from_formula("y ~ 1 + d + x", DATA).fit()
    assert_same_fit([er.ols("y ~ d + x", DATA).fit(), pooled, plain])


def test_linearmodels_reports_its_own_errors(lm):
    within = lm.PanelOLS.from_formula("y ~ d + EntityEffects", PANEL)
    iv = "y ~ 1 + x + [d ~ z]"
    fits = [
        within.fit(cov_type="clustered", cluster_entity=True, cluster_time=True),
        lm.RandomEffects.from_formula("y ~ 1 + d", PANEL).fit(cov_type="kernel"),
        lm.FirstDifferenceOLS.from_formula("y ~ d", PANEL).fit(cov_type="robust"),
        lm.IV2SLS.from_formula(iv, USED).fit(cov_type="clustered", clusters=USED.region),
        lm.IVLIML.from_formula(iv, USED).fit(cov_type="unadjusted", debiased=True),
        lm.IVGMM.from_formula(iv, USED).fit(),
    ]
    found = rows(fits)
    assert found["Clusters"] == ["20, 6", "", "", "4", "", ""]
    errors = ["cluster", "Driscoll-Kraay", "robust", "cluster", "classical", "robust"]
    assert found["Standard errors"] == errors
    assert found["firm effects"] == ["Yes", "Random", "Differenced", "No", "No", "No"]
    assert found["Observations"] == [str(fit.nobs) for fit in fits]
    assert found["R²"][3:] == ["", "", ""]
    for fit in fits:
        assert_beneath(fit, fit.std_errors["d"], fit.pvalues["d"], fit.conf_int(0.9).loc["d"])
    assert er.plot.coefficients(fits, terms="d").get_xlabel() == "Estimate, with 95% interval"
    with pytest.raises(er.EconregError, match="differences"):
        rows(fits, stats="ymean")


def test_the_means_of_statsmodels_use_the_users_weights():
    weighted = [
        er.ols("k ~ d + x", DATA, weights="w").fit(),
        smf.wls("k ~ d + x", USED, weights=USED.w).fit(),
        smf.glm("k ~ d + x", USED, family=sm.families.Poisson(), var_weights=USED.w).fit(),
    ]
    plain = [smf.rlm("k ~ d + x", DATA).fit(), smf.poisson("k ~ d + x", DATA).fit(disp=0)]
    control = USED[USED.d == 0]
    means = [np.average(control.k, weights=control.w)] * 3 + [control.k.mean()] * 2
    found = rows(weighted + plain, treatment="d", stats=["bic", "ll", "F"])
    assert found["Control mean"] == [f"{mean:.5f}" for mean in means]


def test_maketables_writes_every_cell_to_word(tmp_path):
    maketables, docx = pytest.importorskip("maketables"), pytest.importorskip("docx")
    fits = [er.ols(formula, DATA).fit() for formula in ("y ~ d", "y ~ d + x | firm")]
    table = er.compare({"A": fits, "B": fits[::-1]}, labels={"d": "<d> & λ"})
    frame, notes = table.to_frame(), " ".join(table.notes)
    maketables.MTable(frame, notes=notes).make(type="docx").save(tmp_path / "table.docx")
    (written,) = docx.Document(tmp_path / "table.docx").tables
    lines = [[cell.text for cell in row.cells] for row in written.rows]
    wanted = [list(row) for panel in table.panels for row in panel.rows]
    assert [line for line in lines[1:-1] if any(line[1:])] == wanted
    assert ["B", "", ""] in lines and lines[-1][0].strip() == notes


def test_pyfixest_knows_its_treatments_and_factors(pf):
    men = er.datasets.load("jtrain2")
    fit = pf.feols("re78 ~ i(black) | train ~ mostrn", men)
    table = er.compare(fit, terms="black", stats="control_mean", show=None).to_frame()
    assert table.index[0].startswith("black::")
    assert table.loc["Control mean"].item() == f"{men.re78[men.train == 0].mean():.3f}"
