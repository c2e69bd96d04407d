"""Standard errors and tests of a sparse design are those of the same design written out."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import econreg as er
from econreg.sample.transform import Chunk


def survey(n=1500, seed=3):
    """Rare jobs, one of a single row; and a polynomial in the year, which is ill-conditioned."""
    rng = np.random.default_rng(seed)
    shares = 1 / np.arange(1, 41) ** 1.3
    data = pd.DataFrame(
        {
            "job": np.append(rng.choice(40, n - 1, p=shares / shares.sum()), 40),
            "state": rng.integers(10, size=n),
            "educ": rng.integers(3, size=n),
            "year": 1990.0 + rng.integers(20, size=n),
            "firm": rng.integers(30, size=n),
            "home": np.arange(n) // 3,
            "w": rng.uniform(0.5, 2, n),
        }
    )
    data["d"] = np.sin(data.job) + rng.normal(size=n) + 0.5 * np.cos(data.state)
    noise = rng.normal(size=n) * (1 + data.educ) + rng.normal(size=11)[data.home % 11]
    return data.assign(y=data.d + np.cos(data.job) + np.sin(data.state) + noise)


DATA = survey()
TERMS = "d + year + I(year**2) + C(job) + C(state):C(educ)"
SETTINGS = {
    "rows": ("", {}),
    "weights": ("", {"weights": "w"}),
    "states": ("", {"cluster": "state", "weights": "w"}),
    "homes": ("", {"cluster": "home"}),
    "two ways": ("", {"cluster": ["state", "firm"]}),
    "an effect": ("| firm", {"weights": "w"}),
    "two effects": ("| firm + educ", {}),
    "a nested effect": ("| state", {"cluster": "state"}),
    "a crossing effect": ("| firm", {"cluster": "state"}),
    "crossing effects": ("| firm + state + educ", {"cluster": "state", "weights": "w"}),
}


@pytest.fixture
def compare(thresholds):
    """Check that a function gives the same numbers for sparse designs as for dense ones."""

    def run(numbers):
        thresholds(MIN_SPARSE_NUMBERS=np.inf, FAR_FEWER=10)
        dense = numbers()
        thresholds(MIN_SPARSE_COLUMNS=0, MIN_SPARSE_NUMBERS=0, MAX_STORED_SHARE=2.0)
        for got, wanted in zip(numbers(), dense, strict=True):
            assert_allclose(got, wanted, rtol=1e-8, atol=1e-10)

    return run


def specification(fit):
    found = fit.diagnostics()
    tests = found.reset, found.quadratic, found.textbook_reset, found.textbook_quadratic
    return [test.statistic for test in tests]


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("plain", [False, True], ids=["jackknife", "plain"])
def test_least_squares(compare, setting, plain):
    effects, options = SETTINGS[setting]
    kind = ("CR1" if "cluster" in options else "HC1") if plain else None

    def numbers():
        fit = er.ols(f"y ~ {TERMS} {effects}", DATA, **options).fit(cov_type=kind)
        joint, one = fit.f_test("d = 1, C(job)[T.9] = 0"), fit.t_test("C(job)[T.20] = d")
        tests = [joint.statistic, joint.df_denom, one.statistic, one.df]
        # The constant of a polynomial in the year has fewer digits on any route.
        table = fit.tidy().select_dtypes("number")[fit.params.index != "Intercept"]
        return table[["std_error", "df"]], tests, [] if plain else specification(fit)

    compare(numbers)


@pytest.mark.parametrize("setting", SETTINGS)
@pytest.mark.parametrize("ample", [1, 50], ids=["all fitted", "ridge"])
def test_double_lasso(compare, thresholds, setting, ample):
    effects, options = SETTINGS[setting]
    thresholds(AMPLE_ROWS=ample)

    def numbers():
        formula = f"y ~ {TERMS} {effects}"
        fit = er.double_lasso(formula, DATA, treatment="d", keep="year", **options).fit()
        return fit.params, fit.bse, fit.df_inference

    compare(numbers)


@pytest.mark.parametrize("kind", ["jackknife", "CR2"])
@pytest.mark.parametrize("share, effects", [(0, ""), (0.03, ""), (0.0, "| firm"), (1, "| firm")])
def test_a_treatment_that_rests_partly_on_one_cluster(compare, kind, share, effects):
    """A control makes up the treatment outside one state, all but a ``share`` of its variation."""
    data = DATA.assign(x=DATA.d * (DATA.state > 0) + np.sin(DATA.index) * share)

    def numbers():
        formula = f"y ~ x + {TERMS} {effects}"
        model = er.double_lasso(formula, data, treatment="d", keep="x", cluster="state")
        fit = model.fit(cov_type=kind)
        return fit.bse, fit.df_inference

    compare(numbers)


@pytest.mark.parametrize("effects", ["", "| state", "| firm"])
@pytest.mark.parametrize("kind", ["WCR31", "WCR11"])
def test_wild_bootstrap(compare, effects, kind):
    def numbers():
        fit = er.ols(f"y ~ {TERMS} {effects}", DATA, cluster="state", weights="w").fit()
        test = fit.wild_bootstrap("d", value=1.0, kind=kind)
        return test.statistic, test.pvalue, np.round(test.conf_int(), 5)

    compare(numbers)


@pytest.mark.parametrize("effects", ["", "| firm"])
def test_very_small_clusters(compare, effects):
    def numbers():
        formula = f"y ~ d + year + I(year**2) + C(job) + C(state):C(educ):C(year > 1999) {effects}"
        return [er.ols(formula, DATA, cluster=DATA.index // 2).fit(cov_type="CR1").bse[1:]]

    compare(numbers)


def test_predictions_and_robust_reset(compare):
    def numbers():
        fit = er.ols("y ~ d + C(job) + C(state)*C(educ)", DATA[:-1]).fit()
        return fit.get_prediction().summary_frame(), fit.reset_test(cov_type="HC1").statistic

    compare(numbers)


@pytest.mark.parametrize("family", ["logit", "poisson"])
def test_logit_and_poisson(compare, family):
    data = DATA.assign(y=1.0 * (DATA.y > 0), job=DATA.job % 15)
    formula = "y ~ d + C(job) + C(state)*C(educ)"

    def numbers():
        fit = getattr(er, family)(formula, data).fit()
        effect = er.double_lasso(formula, data, treatment="d", family=family).fit()
        return fit.bse, fit.reset_test().statistic, effect.params, effect.bse

    compare(numbers)


def test_light_clusters(compare, thresholds):
    thresholds(LARGE_SAMPLE=0, LIGHT=0.15)

    def numbers():
        fit = er.ols("y ~ d + C(job) + C(state)", DATA, cluster="home").fit()
        return fit.bse, fit.df_inference

    compare(numbers)


@pytest.mark.parametrize("options", [{}, {"weights": "w"}, {"cluster": "state"}])
def test_a_summary_writes_out_few_columns(thresholds, monkeypatch, options):
    thresholds(MIN_SPARSE_COLUMNS=0, MIN_SPARSE_NUMBERS=0, MAX_STORED_SHARE=2.0)
    widths, centred = [], Chunk.centred

    def counted(chunk, cols):
        widths.append(len(cols) * (len(chunk) > 200))
        return centred(chunk, cols)

    monkeypatch.setattr(Chunk, "centred", counted)
    formula = "y ~ d + C(job) + C(state)*C(educ)"
    str(er.ols(formula, DATA, **options).fit().summary())
    str(er.double_lasso(formula, DATA, treatment="d", **options).fit().summary())
    assert max(widths) < 30  # of 70


@pytest.mark.parametrize("options", [{}, {"cluster": "state"}])
def test_dask(compare, options):
    frame = pytest.importorskip("dask.dataframe").from_pandas(DATA, npartitions=2)

    def numbers():
        fit = er.ols("y ~ d + C(job) + C(state)*C(educ)", frame, **options).fit()
        return fit.bse, fit.t_test("C(job)[T.30] = 0").df, specification(fit)

    compare(numbers)
