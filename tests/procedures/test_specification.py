"""RESET, the quadratic test and collinearity."""

from dataclasses import replace

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from statsmodels.stats.outliers_influence import variance_inflation_factor
from support import panel

import econreg as er

X = ["d", "x1", "x2", "x3"]
FORMULA = "y ~ " + " + ".join(X)
CASES = {
    "plain": ("nonrobust", "", {}),
    "weights": ("HC1", "", {"weights": "w"}),
    "clusters": ("CR1", "", {"cluster": "firm", "weights": "w"}),
    "effect": ("nonrobust", "firm", {"weights": "w"}),
    "crossed effect": ("CR1", "year", {"cluster": "firm"}),
}


@pytest.fixture(scope="module")
def data():
    return panel()


def both(data, cov_type, effect, options):
    """Our fit; a function that regresses y in statsmodels; and the index, with the mean of y."""
    weights = data.w if "weights" in options else np.ones(len(data))
    fixed = pd.get_dummies(data[effect], dtype=float) if effect else data[[]].assign(const=1.0)
    kind = {"cov_type": cov_type}
    if cov_type == "CR1":
        kind = {"cov_type": "cluster", "cov_kwds": {"groups": data.firm}}

    def regress(columns):
        return sm.WLS(data.y, fixed.join(columns), weights).fit(**kind, use_t=True)

    index = data[X] @ regress(data[X]).params[X]
    fit = er.ols(FORMULA + f" | {effect}" * bool(effect), data, **options).fit()
    return fit, regress, index + np.average(data.y - index, weights=weights)


def check(ours, theirs, rows):
    test = theirs.f_test(np.eye(len(theirs.params))[-rows:])
    np.testing.assert_allclose([ours.statistic, ours.pvalue], [test.fvalue, test.pvalue], rtol=1e-6)
    assert ours.df == rows


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
@pytest.mark.parametrize("power", [2, 4])
def test_textbook_reset(data, case, power):
    fit, regress, index = both(data, *case)
    powers = {f"power{k}": index**k for k in range(2, power + 1)}
    check(fit.reset_test(power, case[0]), regress(data[X].assign(**powers)), power - 1)


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_link_test(data, case):
    fit, regress, index = both(data, *case)
    ours, theirs = fit.quadratic_test(case[0]), regress(pd.DataFrame({"a": index, "b": index**2}))
    check(ours, theirs, 1)
    last = slice(-2 if case[1] else -3, None)  # absorbed effects leave no constant to compare
    np.testing.assert_allclose(ours.params.iloc[last], theirs.params.iloc[last], rtol=1e-7)
    np.testing.assert_allclose(ours.bse.iloc[last], theirs.bse.iloc[last], rtol=1e-7)


def pvalues(fit, cov_type=None):
    return [fit.reset_test(cov_type=cov_type).pvalue, fit.quadratic_test(cov_type).pvalue]


@pytest.mark.parametrize("cov_type", [None, "HC1"])
def test_a_sparse_fit_is_tested_as_its_refit(data, cov_type):
    fit = er.lasso("y ~ d + cols('x*')", data).fit()
    refit = er.ols("y ~ " + " + ".join(fit.selected), data).fit()
    np.testing.assert_allclose(pvalues(fit, cov_type), pvalues(refit, cov_type), rtol=1e-8)


@pytest.mark.parametrize("p", [8, 70, 150], ids=["narrow", "wide", "more columns than rows"])
@pytest.mark.parametrize(("factor", "shift"), [(1e100, 0), (1e-9, 0), (-1, 1e6)])
def test_default_tests_are_free_of_units(p, factor, shift):
    data = panel(100, p)
    other = data.assign(y=data.y * factor + shift, x1=data.x1 * 1e6, w=data.w * 100)
    first, second = (
        pvalues(er.ridge("y ~ cols('x*')", frame, weights="w").fit(lam=1.0))
        for frame in (data, other)
    )
    assert np.isfinite(first).all()
    np.testing.assert_allclose(first, second, rtol=1e-6)


def test_default_tests_ignore_a_duplicate_and_the_order_of_clustered_rows(data):
    expected = pvalues(er.ols(FORMULA, data, cluster="firm").fit())
    other = data.assign(twin=3 * data.x1).iloc[::-1]
    np.testing.assert_allclose(
        pvalues(er.ols(FORMULA + " + twin", other, cluster="firm").fit()), expected, rtol=1e-8
    )


@pytest.mark.parametrize("cov_type", [None, "nonrobust"])
@pytest.mark.parametrize(
    ("formula", "reason"),
    [
        ("y ~ 1", "constant|add nothing"),
        ("flat ~ x1 + x2", "constant|add nothing"),
        ("y ~ C(year)", "add nothing"),
        ("y ~ I(x1 > 0)", "add nothing"),
        ("exact ~ x1 + x2", "exact"),
    ],
)
def test_undefined_tests_say_why(data, cov_type, formula, reason):
    fit = er.ols(formula, data.assign(flat=2.5, exact=1 + data.x1 - 3 * data.x2)).fit()
    for test in (fit.reset_test(cov_type=cov_type), fit.quadratic_test(cov_type)):
        if formula == "y ~ C(year)" and cov_type and test.name != "RESET":
            assert test.statistic == pytest.approx(0, abs=1e-12)  # the square is new to the fit
            continue
        assert np.isnan(test.statistic) and np.isnan(test.pvalue)
        assert any(word in test.reason for word in reason.split("|"))


def test_a_series_is_tested_by_stretches_of_time(data):
    data = data.assign(t=np.arange(240), stretch=np.arange(240) // 30)
    expected = pvalues(er.ols(FORMULA, data, cluster="stretch").fit())
    for model in (er.ols(FORMULA, data), er.ols(FORMULA, data.iloc[::-1], time="t")):
        fit = model.fit(cov_type="HAC", cov_kwds={"maxlags": 29})
        np.testing.assert_allclose(pvalues(fit), expected, rtol=1e-8)


def survey(n=300, discrete=False):
    """Two periods of each unit. If ``discrete``, most rows and most units have exact copies."""
    rng = np.random.default_rng(0)
    x = rng.integers(3, size=(n, 3)) if discrete else rng.standard_normal((n, 3))
    y = x @ [0.6, 0.3, 0.0] + rng.standard_normal(n)
    return pd.DataFrame(x * 1.0, columns=X[1:]).assign(
        y=1.0 * (y > 1) if discrete else y,
        unit=np.arange(n) // 2,
        region=rng.integers(5, size=n),
        town=np.minimum(rng.integers(40, size=n), 20),  # the last holds half of the rows
        w=rng.integers(1, 3, size=n) * 1.0,
        plot=np.arange(n) // 3,
    )


SETTINGS = {
    "rows": ("", {}),
    "weights and a small effect": (" | region", {"weights": "w"}),
    "two periods": (" | unit", {}),
    "a huge cluster": ("", {"cluster": "town"}),
    "crossed": (" | unit", {"cluster": "town"}),
    "an effect that leaks": (" | plot + region", {"cluster": "town", "weights": "w"}),
}


@pytest.mark.parametrize("discrete", [False, True], ids=["continuous", "discrete"])
@pytest.mark.parametrize(("effects", "options"), SETTINGS.values(), ids=SETTINGS)
def test_default_tests_are_free_of_order_labels_units_and_partitions(
    effects, options, discrete, thresholds
):
    if "plot" in effects:  # three regressors would be too few for the leak to matter
        thresholds(MAX_CROSSING_BIAS=0.0)
    data = survey(discrete=discrete)
    expected = pvalues(er.ols("y ~ x1 + x2 + x3" + effects, data, **options).fit())
    assert np.isfinite(expected).all()
    other = data.sample(frac=1, random_state=1).reset_index(drop=True)
    other = other.assign(
        y=7 - 0.3 * other.y, x1=1990 - other.x1 / 7, unit=other.unit * 37 % 151, town=-other.town
    )
    for frame in (other, dd.from_pandas(other, npartitions=3)):
        found = pvalues(er.ols("y ~ x3 + x1 + x2" + effects, frame, **options).fit())
        np.testing.assert_allclose(found, expected, rtol=1e-7)


def test_wide_tests_are_free_of_order_and_arrays_agree_with_formulas():
    data = panel(60, 90)
    other = data.sample(frac=1, random_state=1)
    np.testing.assert_allclose(
        pvalues(er.Ridge(other.y.to_numpy(), other.filter(regex="^x").to_numpy()).fit(lam=1.0)),
        pvalues(er.ridge("y ~ cols('x*')", data).fit(lam=1.0)),
        rtol=1e-7,
    )


def test_too_many_rows_to_number_copies_matter_only_if_there_are_copies(thresholds):
    thresholds(MAX_DISTINCT_ROWS=10)

    def found(data, parts):
        return pvalues(er.ols("y ~ x1 + x2", dd.from_pandas(data, npartitions=parts)).fit())

    plain, copies = survey(), survey(discrete=True)
    np.testing.assert_allclose(found(plain[::-1].reset_index(), 3), found(plain, 2), rtol=1e-8)
    np.testing.assert_allclose(found(copies, 3), found(copies, 2), rtol=1e-8)


@pytest.mark.parametrize("options", [{}, {"cluster": "town"}])
def test_absorbed_effects_do_not_move_the_tests(options):
    data = survey()
    other = data.assign(y=data.y + 10 * np.sin(data.unit))
    first, second = (er.ols("y ~ x1 + x2 | unit", d, **options).fit() for d in (data, other))
    np.testing.assert_allclose(pvalues(first), pvalues(second), rtol=1e-7)


def test_the_seed_moves_the_pvalue_little():
    fit = er.ols("price ~ lotsize + sqrft + bdrms", er.datasets.load("hprice1")).fit()
    fit.diagnostics()  # its saved tests are for the seed 0 alone
    for test in (fit.reset_test, fit.quadratic_test):
        found = [test(seed=seed).pvalue for seed in range(10)]
        assert len(set(found)) == 10
        assert max(found) < 1.5 * min(found)


def huge_cluster(rng):
    g = np.append(np.zeros(150, int), 1 + np.arange(150) % 29)
    values = rng.standard_normal((300, 11)) + 0.65 * rng.standard_normal((30, 11))[g]
    return er.OLS(values[:, 0] + values[:, 1], values[:, 1:], cluster=g)


def copies(rng):
    x = rng.integers(2, size=(300, 2)) * 1.0
    return er.OLS(1.0 * (rng.random(300) < 0.1 + 0.2 * x[:, 0] + 0.4 * x[:, 1]), x)


def regressors_by_cluster(rng):
    g = np.arange(120) // 4
    x = rng.lognormal(size=(30, 6))[g]
    y = 0.3 * x[:, 0] + 2 * rng.standard_normal(30)[g] + rng.standard_normal(120)
    return er.OLS(y, x, cluster=g)


def crossed(rng, rows):
    """Short levels cut across the clusters, and the variance moves with the fit."""
    x, level = rng.standard_normal((240, 50)), rng.permutation(240) // rows
    y = x[:, 0] + rng.standard_normal(240) * np.exp(0.5 * x[:, 0])
    return er.OLS(y, x, cluster=np.arange(240) % 40, absorb=level)


def wide_skewed(rng):
    x = np.exp(0.7 * rng.standard_normal((100, 70)) + 0.3 * rng.standard_normal((100, 1)))
    return er.OLS(0.5 * x.sum(axis=1) + rng.standard_normal(100), x)


@pytest.mark.parametrize("rows", [2, 4])
def test_a_crossed_effect_does_not_bias_the_score(rows, intercept):
    """The statistic's signed root is about standard normal, so 0.3 is three standard errors."""
    rng, roots = np.random.default_rng(0), []

    def signed(result, test, count):
        found = result(test, count)
        roots.append(np.sqrt(found[0]) * np.sign(test.score[0]))
        return found

    intercept("ScoreTest.result", signed)
    for _ in range(100):
        crossed(rng, rows).fit().quadratic_test()
    assert len(roots) == 100
    assert abs(np.mean(roots)) < 0.3


def test_a_nested_effect_does_not_inflate_the_correction_for_a_crossed_one(intercept):
    rng, rows = np.random.default_rng(0), np.arange(200)
    levels = [rows // 2, rng.permutation(rows) // 4]
    dummies = np.hstack([np.eye(codes.max() + 1)[codes] for codes in levels])
    m = np.eye(200) - dummies @ np.linalg.pinv(dummies)
    exact = np.sum(m[levels[0][:, None] == levels[0]] ** 2) / np.trace(m)
    fit = er.OLS(rng.standard_normal(200), rng.standard_normal((200, 2)), absorb=levels).fit()
    seen = []
    intercept("crossing", lambda call, *args: seen.append(call(*args)) or seen[-1], "splits")
    fit.reset_test()
    ((kept, _),) = seen
    assert kept == pytest.approx(exact, rel=0.05)


@pytest.mark.parametrize(
    ("draw", "draws"),
    [(huge_cluster, 400), (copies, 200), (regressors_by_cluster, 400), (wide_skewed, 300)],
)
def test_size(draw, draws):
    rng = np.random.default_rng(0)
    rate = np.mean([draw(rng).fit().reset_test().pvalue < 0.05 for _ in range(draws)])
    assert 0.02 <= rate <= 0.08


def test_a_table_gives_the_pvalue(data):
    curved = data.assign(y=data.y + 0.1 * data.y**2)
    for options in ({}, {"cluster": "firm"}):
        fit = er.ols(FORMULA, curved, **options).fit()
        for test, df in ((fit.reset_test(4), 3), (fit.reset_test(), 2), (fit.quadratic_test(), 1)):
            assert (test.distribution, test.df, test.df_denom) == ("chi2", df, None)
            assert test.pvalue == pytest.approx(stats.chi2.sf(test.statistic, df), rel=1e-10)


def test_overwhelming_curvature_has_a_finite_statistic():
    x = np.random.default_rng(0).random((20_000, 1))
    test = er.OLS(np.exp(3 * x[:, 0]), x).fit().reset_test()
    assert test.pvalue < 1e-300 and 1400 < test.statistic < 20_000


@pytest.mark.parametrize("options", [{}, {"weights": "w", "cluster": "firm"}])
@pytest.mark.parametrize(
    "formula",
    [FORMULA, FORMULA + " - 1", FORMULA + " | firm + year", "y ~ np.sign(np.round(x1))"],
)
def test_diagnostics_hold_the_textbook_tests(data, formula, options):
    fit = er.ols(formula, data, **options).fit()
    found, text = fit.diagnostics(), str(fit.summary())
    for ours, theirs in (
        (found.textbook_reset, fit.reset_test(cov_type="nonrobust")),
        (found.textbook_quadratic, fit.quadratic_test("nonrobust")),
    ):
        assert (ours.df, ours.df_denom) == (theirs.df, theirs.df_denom)
        np.testing.assert_allclose(ours.statistic, theirs.statistic, rtol=1e-8)
        assert theirs.verdict in text


def test_a_disagreement_is_explained(tmp_path):
    homes = er.datasets.load("hprice1")
    fit = er.ols("price ~ lotsize + sqrft + bdrms", homes).fit()
    fit.save(tmp_path / "fit.json")
    for each in (fit, er.load(tmp_path / "fit.json")):
        assert "Only the textbook form of RESET" in str(each.summary())
        assert "F(2, 82) = 4.668" in repr(each.diagnostics())
    found = fit.diagnostics()
    swapped = replace(found, reset=found.textbook_reset, textbook_reset=found.reset)
    assert "Only the default form of RESET rejects" in swapped.notes()[-1]
    assert not replace(found, textbook_reset=found.reset, textbook_quadratic=None).notes()


def test_too_few_clusters_point_to_the_textbook_test(data):
    test = er.ols(FORMULA, data, cluster="year").fit().reset_test()
    assert np.isnan(test.pvalue) and "8 clusters" in test.reason


def test_refusals(data):
    with pytest.raises(er.EconregError, match="power"):
        er.ols(FORMULA, data).fit().reset_test(power=1)
    with pytest.raises(er.EconregError, match="seed"):
        er.ols(FORMULA, data).fit().quadratic_test(seed=-1)
    with pytest.raises(er.EconregError, match="needs residual degrees of freedom"):
        er.ridge("y ~ cols('x*')", panel(60, 70)).fit(lam=1.0).reset_test(cov_type="nonrobust")


@pytest.mark.filterwarnings("ignore:The design matrix is poorly conditioned")
@pytest.mark.parametrize("noise", [1.0, 1e-4])
def test_collinearity(data, noise):
    data = data.assign(x3=1e6 * (data.x1 - data.x2 + noise * data.x3))
    found = er.ols(FORMULA, data).fit().diagnostics()
    scaled = ((data[X] - data[X].mean()) / data[X].std()).to_numpy()
    vif = [variance_inflation_factor(sm.add_constant(scaled), j + 1) for j in range(len(X))]
    np.testing.assert_allclose(found.vif[X], vif, rtol=1e-6)
    assert found.vif.is_monotonic_decreasing
    assert found.condition_number == pytest.approx(np.linalg.cond(scaled), rel=1e-8)


def test_only_duplicates_have_infinite_inflation(data):
    found = er.ridge(FORMULA + " + twin", data.assign(twin=-data.x2)).fit(lam=1.0).diagnostics()
    assert found.condition_number == np.inf
    assert set(found.vif.index[np.isinf(found.vif)]) == {"x2", "twin"}
