"""A fit cites just the methods that it used, and states its actual settings."""

import numpy as np
import pytest
from support import panel

import econreg as er
from econreg.report.plain import spelled
from econreg.report.references import REFERENCES

DATA, F = panel(), "y ~ x1 + x2 + x3 + x4"
HAC = {"cov_type": "HAC", "cov_kwds": {"maxlags": 2}}

#: A fit, the references that it adds to those of every fit, and words of its paragraph.
CASES = [
    (lambda: er.ols(F, DATA).fit(cov_type="nonrobust"), "", "4 regressors by ordinary"),
    (lambda: er.ols(F, DATA, weights="w").fit(), "jackknife", "weighted by w"),
    (lambda: er.ols(F, DATA).fit(cov_type="HC0"), "white", "HC0"),
    (lambda: er.ols(F, DATA).fit(cov_type="HC2"), "mackinnon_white bell_mccaffrey", "HC2"),
    (lambda: er.ols(F, DATA).fit(**HAC), "newey_west", "2 lags"),
    (lambda: er.ols(F, DATA, time="year").fit(**HAC), "driscoll_kraay", "2 lags"),
    (
        lambda: er.ols(f"{F} | year", DATA, cluster=["firm", "year"]).fit(cov_type="CR1"),
        "liang_zeger two_way_cluster",
        "firm (24 clusters) and year (5 clusters)",
    ),
    (lambda: er.ols(F, DATA[:4]).fit(method="min_norm"), "", "minimum-norm"),
    (lambda: er.lasso(F, DATA).fit(lam=0.5, loadings=[1, 2, 3, 4]), "lasso", "loading that we"),
    (
        lambda: er.lasso(F, DATA, cluster="firm").fit(lam=er.Plugin.hdm()),
        "lasso plugin cluster_loadings",
        "c = 1.1 (0.55 in the first fit), γ = 0.1/ln(G)",
    ),
    (lambda: er.lasso(F, DATA).fit(lam=er.Theory(2)), "lasso theory", "σ = 2"),
    (lambda: er.sqrt_lasso(F, DATA, keep="d").fit(lam="theory"), "sqrt_lasso", "not penalize d"),
    (lambda: er.ridge(F, DATA, M=np.eye(4)).fit(lam="gcv"), "ridge gcv", "‖Mb‖²"),
    (lambda: er.shrinkage(F, DATA).fit(lam=er.Bound(1)), "shrinkage", "t = 1"),
    (lambda: er.lp(F, DATA, p=np.inf).fit(lam=0.1), "lp", "max|b|"),
    (
        lambda: er.pcr(F, DATA).fit(n_components=er.CV(5, "1se", seed=3)),
        "pcr cv",
        "5-fold cross-validation (Stone 1974) with seed 3, under the one-standard-error rule",
    ),
    (lambda: er.lava(F, DATA).fit(lam=0.5, lam2=2).post_lava(), "lava", "post-lava"),
    (
        lambda: er.elastic_net(F, DATA, standardize=False).fit(lam="bic", lam2=0.25).post_lasso(),
        "elastic_net bic post_lasso double_selection ridge picked plugin jackknife",
        "λ₂ = 0.25, is fixed",
    ),
    (
        lambda: er.double_lasso(F, DATA, treatment="d").fit(method=er.CrossFit(3, 2), lam=0.2),
        "cross_fit lasso jackknife",
        "3 folds and the median over 2 splits",
    ),
    (
        lambda: er.iv_lasso(F, DATA, treatment="d", instruments="z1 + z2").fit(),
        "iv plugin faint stein lasso jackknife",
        "1 of 2 candidate instruments",
    ),
]


@pytest.mark.parametrize(("make", "methods", "words"), CASES, ids=[case[2] for case in CASES])
def test_references_and_settings(make, methods, words, tmp_path):
    fit = make()
    citation = fit.cite()
    expected = {REFERENCES[key] for key in f"econreg reset link_test {methods}".split()}
    assert set(citation.references) == expected
    assert citation.bibtex.count("@") == len(expected)
    assert words in citation.methods
    assert "econreg's cross-fitted score forms of RESET" in citation.methods
    assert citation.as_latex().isascii() and "U+" not in citation.as_latex()
    fit.save(tmp_path / "fit.json")
    assert er.load(tmp_path / "fit.json").cite() == citation


def test_printing_shows_paragraph_and_entries():
    fit = er.lasso(F, DATA).fit()
    citation = fit.cite()
    assert f"λ = {fit.lam:.4g}" in citation.methods
    assert str(citation).split() == (spelled(citation.methods) + " " + citation.bibtex).split()


def test_a_last_regression_cites_its_double_lasso():
    fit = er.double_lasso(F, DATA, treatment="d").fit()
    assert fit.refit.cite() == fit.cite()
