"""The works to cite for the package and for each of its methods."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib import metadata


@dataclass(frozen=True)
class Reference:
    """One work. Two methods may share one, so remove duplicates before printing a list.

    Attributes
    ----------
    key
        The BibTeX key, such as ``"tibshirani1996regression"``.
    short
        The citation in running text, such as ``"Tibshirani (1996)"``.
    bibtex
        The BibTeX entry.
    """

    key: str
    short: str
    bibtex: str


def _entry(kind: str, key: str, fields: Mapping[str, object]) -> str:
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    return f"@{kind}{{{key},\n{lines}}}".replace("&", r"\&")


def _article(authors: str, year: int, title: str, place: Sequence[str], doi: str = "") -> Reference:
    """Describe a paper whose ``place`` is its journal, volume, number and pages."""
    people = authors.split("; ")
    *others, last = surnames = [person.partition(",")[0] for person in people]
    names = f"{', '.join(others)} and {last}" if others else last
    if len(people) > 4:
        names = f"{surnames[0]} et al."
    key = f"{surnames[0]}{year}{re.findall(r'[A-Za-z]{3,}', title)[0]}".lower()
    key = key.replace("ü", "u")
    fields = {"author": " and ".join(people).replace("ü", r"{\"u}"), "title": title, "year": year}
    fields |= dict(zip(("journal", "volume", "number", "pages"), place, strict=True), doi=doi)
    return Reference(key, f"{names} ({year})", _entry("article", key, fields))


def _package() -> Reference:
    # The top-level module imports this one, so the version comes from the installation.
    installed = next(iter(metadata.distributions(name="econreg")), None)
    author, year = "The econreg developers", 2027
    fields = {
        "author": f"{{{author}}}",
        "title": "{econreg}: Regularized regression for applied economists",
        "year": year,
        "note": "Python package" + (f", version {installed.version}" if installed else ""),
    }
    return Reference("econreg", f"{author} ({year})", _entry("misc", "econreg", fields))


REFERENCES: dict[str, Reference] = {
    "econreg": _package(),
    # Estimators
    "lasso": _article(
        "Tibshirani, R.",
        1996,
        "Regression shrinkage and selection via the lasso",
        ("Journal of the Royal Statistical Society, Series B", "58", "1", "267--288"),
        "10.2307/2346178",
    ),
    "sqrt_lasso": _article(
        "Belloni, A.; Chernozhukov, V.; Wang, L.",
        2011,
        "Square-root lasso: Pivotal recovery of sparse signals via conic programming",
        ("Biometrika", "98", "4", "791--806"),
        "10.1093/biomet/asr043",
    ),
    "ridge": _article(
        "Hoerl, A. E.; Kennard, R. W.",
        1970,
        "Ridge regression: Biased estimation for nonorthogonal problems",
        ("Technometrics", "12", "1", "55--67"),
        "10.1080/00401706.1970.10488634",
    ),
    "elastic_net": _article(
        "Zou, H.; Hastie, T.",
        2005,
        "Regularization and variable selection via the elastic net",
        ("Journal of the Royal Statistical Society, Series B", "67", "2", "301--320"),
        "10.1111/j.1467-9868.2005.00503.x",
    ),
    "lava": _article(
        "Chernozhukov, V.; Hansen, C.; Liao, Y.",
        2017,
        "A lava attack on the recovery of sums of dense and sparse signals",
        ("The Annals of Statistics", "45", "1", "39--76"),
        "10.1214/16-AOS1434",
    ),
    "lp": _article(
        "Frank, I. E.; Friedman, J. H.",
        1993,
        "A statistical view of some chemometrics regression tools",
        ("Technometrics", "35", "2", "109--135"),
        "10.1080/00401706.1993.10485033",
    ),
    "shrinkage": _article(
        "Copas, J. B.",
        1983,
        "Regression, prediction and shrinkage",
        ("Journal of the Royal Statistical Society, Series B", "45", "3", "311--354"),
        "10.1111/j.2517-6161.1983.tb01258.x",
    ),
    "pcr": _article(
        "Massy, W. F.",
        1965,
        "Principal components regression in exploratory statistical research",
        ("Journal of the American Statistical Association", "60", "309", "234--256"),
        "10.1080/01621459.1965.10480787",
    ),
    # Penalty rules
    "plugin": _article(
        "Belloni, A.; Chen, D.; Chernozhukov, V.; Hansen, C.",
        2012,
        "Sparse models and methods for optimal instruments with an application to eminent domain",
        ("Econometrica", "80", "6", "2369--2429"),
        "10.3982/ECTA9626",
    ),
    "cluster_loadings": _article(
        "Belloni, A.; Chernozhukov, V.; Hansen, C.; Kozbur, D.",
        2016,
        "Inference in high-dimensional panel models with an application to gun control",
        ("Journal of Business & Economic Statistics", "34", "4", "590--605"),
        "10.1080/07350015.2015.1102733",
    ),
    "theory": _article(
        "Bickel, P. J.; Ritov, Y.; Tsybakov, A. B.",
        2009,
        "Simultaneous analysis of {Lasso} and {Dantzig} selector",
        ("The Annals of Statistics", "37", "4", "1705--1732"),
        "10.1214/08-AOS620",
    ),
    "cv": _article(
        "Stone, M.",
        1974,
        "Cross-validatory choice and assessment of statistical predictions",
        ("Journal of the Royal Statistical Society, Series B", "36", "2", "111--133"),
        "10.1111/j.2517-6161.1974.tb00994.x",
    ),
    "gcv": _article(
        "Golub, G. H.; Heath, M.; Wahba, G.",
        1979,
        "Generalized cross-validation as a method for choosing a good ridge parameter",
        ("Technometrics", "21", "2", "215--223"),
        "10.1080/00401706.1979.10489751",
    ),
    "aic": _article(
        "Akaike, H.",
        1974,
        "A new look at the statistical model identification",
        ("IEEE Transactions on Automatic Control", "19", "6", "716--723"),
        "10.1109/TAC.1974.1100705",
    ),
    "aicc": _article(
        "Hurvich, C. M.; Tsai, C.-L.",
        1989,
        "Regression and time series model selection in small samples",
        ("Biometrika", "76", "2", "297--307"),
        "10.1093/biomet/76.2.297",
    ),
    "bic": _article(
        "Schwarz, G.",
        1978,
        "Estimating the dimension of a model",
        ("The Annals of Statistics", "6", "2", "461--464"),
        "10.1214/aos/1176344136",
    ),
    "ebic": _article(
        "Chen, J.; Chen, Z.",
        2008,
        "Extended {Bayesian} information criteria for model selection with large model spaces",
        ("Biometrika", "95", "3", "759--771"),
        "10.1093/biomet/asn034",
    ),
    # Inference after selection
    "post_lasso": _article(
        "Belloni, A.; Chernozhukov, V.",
        2013,
        "Least squares after model selection in high-dimensional sparse models",
        ("Bernoulli", "19", "2", "521--547"),
        "10.3150/11-BEJ410",
    ),
    "double_selection": _article(
        "Belloni, A.; Chernozhukov, V.; Hansen, C.",
        2014,
        "Inference on treatment effects after selection among high-dimensional controls",
        ("The Review of Economic Studies", "81", "", "608--650"),
        "10.1093/restud/rdt044",
    ),
    "partialling_out": _article(
        "Chernozhukov, V.; Hansen, C.; Spindler, M.",
        2015,
        "Post-selection and post-regularization inference in linear models with many controls and "
        "instruments",
        ("American Economic Review", "105", "5", "486--490"),
        "10.1257/aer.p20151022",
    ),
    "cross_fit": _article(
        "Chernozhukov, V.; Chetverikov, D.; Demirer, M.; Duflo, E.; Hansen, C.; Newey, W.; "
        "Robins, J.",
        2018,
        "Double/debiased machine learning for treatment and structural parameters",
        ("The Econometrics Journal", "21", "1", "C1--C68"),
        "10.1111/ectj.12097",
    ),
    "multiplier_bootstrap": _article(
        "Chernozhukov, V.; Chetverikov, D.; Kato, K.",
        2013,
        "Gaussian approximations and multiplier bootstrap for maxima of sums of high-dimensional "
        "random vectors",
        ("The Annals of Statistics", "41", "6", "2786--2819"),
        "10.1214/13-AOS1161",
    ),
    "romano_wolf": _article(
        "Romano, J. P.; Wolf, M.",
        2005,
        "Exact and approximate stepdown methods for multiple hypothesis testing",
        ("Journal of the American Statistical Association", "100", "469", "94--108"),
        "10.1198/016214504000000539",
    ),
    # Standard errors
    "jackknife": _article(
        "Hansen, B. E.",
        2025,
        "Standard errors for difference-in-difference regression",
        ("Journal of Applied Econometrics", "40", "3", "291--309"),
        "10.1002/jae.3110",
    ),
    "bell_mccaffrey": _article(
        "Bell, R. M.; McCaffrey, D. F.",
        2002,
        "Bias reduction in standard errors for linear regression with multi-stage samples",
        ("Survey Methodology", "28", "2", "169--181"),
    ),
    "pustejovsky_tipton": _article(
        "Pustejovsky, J. E.; Tipton, E.",
        2018,
        "Small-sample methods for cluster-robust variance estimation and hypothesis testing in "
        "fixed effects models",
        ("Journal of Business & Economic Statistics", "36", "4", "672--683"),
        "10.1080/07350015.2016.1247004",
    ),
    "white": _article(
        "White, H.",
        1980,
        "A heteroskedasticity-consistent covariance matrix estimator and a direct test for "
        "heteroskedasticity",
        ("Econometrica", "48", "4", "817--838"),
        "10.2307/1912934",
    ),
    "mackinnon_white": _article(
        "MacKinnon, J. G.; White, H.",
        1985,
        "Some heteroskedasticity-consistent covariance matrix estimators with improved finite "
        "sample properties",
        ("Journal of Econometrics", "29", "3", "305--325"),
        "10.1016/0304-4076(85)90158-7",
    ),
    "liang_zeger": _article(
        "Liang, K.-Y.; Zeger, S. L.",
        1986,
        "Longitudinal data analysis using generalized linear models",
        ("Biometrika", "73", "1", "13--22"),
        "10.1093/biomet/73.1.13",
    ),
    "two_way_cluster": _article(
        "Cameron, A. C.; Gelbach, J. B.; Miller, D. L.",
        2011,
        "Robust inference with multiway clustering",
        ("Journal of Business & Economic Statistics", "29", "2", "238--249"),
        "10.1198/jbes.2010.07136",
    ),
    "newey_west": _article(
        "Newey, W. K.; West, K. D.",
        1987,
        "A simple, positive semi-definite, heteroskedasticity and autocorrelation consistent "
        "covariance matrix",
        ("Econometrica", "55", "3", "703--708"),
        "10.2307/1913610",
    ),
    "driscoll_kraay": _article(
        "Driscoll, J. C.; Kraay, A. C.",
        1998,
        "Consistent covariance matrix estimation with spatially dependent panel data",
        ("The Review of Economics and Statistics", "80", "4", "549--560"),
        "10.1162/003465398557825",
    ),
    # Tests
    "reset": _article(
        "Ramsey, J. B.",
        1969,
        "Tests for specification errors in classical linear least-squares regression analysis",
        ("Journal of the Royal Statistical Society, Series B", "31", "2", "350--371"),
        "10.1111/j.2517-6161.1969.tb00796.x",
    ),
    "link_test": _article(
        "Pregibon, D.",
        1980,
        "Goodness of link tests for generalized linear models",
        ("Journal of the Royal Statistical Society, Series C", "29", "1", ""),
        "10.2307/2346405",
    ),
    "faint": _article(
        "Wüthrich, K.; Zhu, Y.",
        2023,
        "Omitted variable bias of lasso-based inference methods: A finite sample analysis",
        ("The Review of Economics and Statistics", "105", "4", "982--997"),
        "10.1162/rest_a_01128",
    ),
    "picked": _article(
        "Weinstein, A.; Fithian, W.; Benjamini, Y.",
        2013,
        "Selection adjusted confidence intervals with more power to determine the sign",
        ("Journal of the American Statistical Association", "108", "501", "165--176"),
    ),
    "stein": _article(
        "Stein, C. M.",
        1981,
        "Estimation of the mean of a multivariate normal distribution",
        ("The Annals of Statistics", "9", "6", "1135--1151"),
    ),
    "anderson_rubin": _article(
        "Anderson, T. W.; Rubin, H.",
        1949,
        "Estimation of the parameters of a single equation in a complete system of stochastic "
        "equations",
        ("The Annals of Mathematical Statistics", "20", "1", "46--63"),
        "10.1214/aoms/1177730090",
    ),
}
REFERENCES["iv"] = REFERENCES["partialling_out"]
