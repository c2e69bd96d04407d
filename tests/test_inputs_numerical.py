"""Units, order, redundant columns and degenerate samples, for every model."""

import re

import numpy as np
import pandas as pd
import pytest
from every_model import COLUMNS, MODELS, Case, assert_same, coefficients, prose
from numpy.testing import assert_allclose
from support import panel

import econreg as er

pytestmark = pytest.mark.filterwarnings("error")

PANEL = {"absorb": ("firm", "year"), "weights": "w", "cluster": "firm"}
FIRST_CARRIES = (er.OLS, er.Lasso, er.SqrtLasso, er.DoubleLasso, er.IVLasso)
# Wide data, and data past 300 columns, are solved from columns and not from cross-products.
LARGE = [
    pytest.param(Case(kind), shape, id=f"{kind.__name__}-{shape}")
    for shape, kinds in [
        ((60, 70), [kind for kind in MODELS if kind not in (er.OLS, er.IV, er.Shrinkage, er.Lp)]),
        ((360, 305), [er.Lasso, er.SqrtLasso, er.DoubleLasso]),
    ]
    for kind in kinds
]


def large(shape):
    return panel(*shape, firms=12), ("d", *(f"x{j + 1}" for j in range(shape[1])))


def check_units(case, frame, columns, **options):
    expected = case.fit(frame, columns, **options)
    for scale, shift in [(1e-9, 0), (1e9, 0), (1, 1e6)]:
        moved = frame.assign(
            y=frame.y * scale + shift, x1=frame.x1 / scale + shift, d=frame.d * scale - shift
        )
        got = case.fit(moved, columns, **options)
        assert_same(got, expected, scale, shift, tests=True)
        assert_allclose((got.predict(moved) - shift) / scale, expected.fittedvalues, atol=1e-5)


def test_units(each_way, firms):
    check_units(each_way, firms, COLUMNS, **({} if each_way.arrays else PANEL))


@pytest.mark.parametrize(("case", "shape"), LARGE)
def test_units_with_many_columns(case, shape):
    check_units(case, *large(shape))


def test_row_order(each_way, firms):
    shuffled = firms.sample(frac=1, random_state=0)
    assert_same(each_way.fit(shuffled), each_way.fit(firms))
    # Folds of whole clusters do not depend on the order, so nor do the cross-fitted tests.
    assert_same(each_way.fit(shuffled, **PANEL), each_way.fit(firms, **PANEL), tests=True)


def check_idle_columns(case, frame, columns):
    frame = frame.assign(one=1.0, flat=0.1, level=0.37 * frame.firm + frame.year / 7)
    # The plug-in penalty grows with the number of candidates, so the L1 fits are given theirs.
    levels = {} if case.kind in (er.OLS, er.IV) else MODELS[case.kind][1] or {"lam": 0.3}
    got, expected = (
        case.model(frame, each, absorb=("firm", "year")).fit(**levels)
        for each in (("one", *columns, "flat", "level"), columns)
    )
    assert_same(got, expected, tests=True)
    assert not coefficients(got).reindex(["flat", "level"], fill_value=0).any()
    assert "flat, level" in prose(got)


def check_duplicates(case, frame, columns):
    frame = frame.assign(twin=frame.x1, other=1000 - frame.x1 / 7)
    got = case.fit(frame, (*columns, "twin", "other"))
    assert_allclose(got.predict(frame), got.fittedvalues, atol=1e-8)
    if case.kind in FIRST_CARRIES:
        params = coefficients(got)
        assert params["x1"]
        assert not params.reindex(["twin", "other"], fill_value=0).any()
        assert re.search(r"twin\b.* other\b", prose(got))
    if case.kind is er.OLS:
        assert_same(got, case.fit(frame, columns), tests=True)


@pytest.mark.parametrize("check", [check_idle_columns, check_duplicates])
def test_redundant_columns(each_way, firms, check):
    check(each_way, firms, COLUMNS)


@pytest.mark.parametrize("check", [check_idle_columns, check_duplicates])
@pytest.mark.parametrize(("case", "shape"), LARGE)
def test_redundant_columns_among_many(case, shape, check):
    check(case, *large(shape))


def test_rounding_does_not_reach_the_tests_of_wide_data_with_effects():
    frame, columns = large((60, 70))
    first, second = (
        er.Ridge(frame.y, frame[list(each)], absorb=frame[["firm", "year"]]).fit(lam=0.3)
        for each in (columns, columns[::-1])
    )
    assert_allclose(first.reset_test().pvalue, second.reset_test().pvalue, rtol=1e-10)


def assert_valid(result, frame):
    assert np.isfinite(result.params).all()
    assert_allclose(result.predict(frame), result.fittedvalues, atol=1e-9)
    assert max(map(len, str(result.summary()).splitlines())) <= 80


@pytest.mark.parametrize("columns", [("d",), ()])
def test_one_regressor_or_none(each_way, firms, columns):
    result = each_way.fit(firms, columns)
    assert_valid(result, each_way.exog(firms, columns))
    assert_allclose(result.fittedvalues.mean(), firms.y.mean())


def test_nothing_selected(each_way, firms):
    x = np.column_stack([np.ones(len(firms)), each_way.exog(firms)])
    noise = firms.assign(y=5 + firms.y - x @ np.linalg.lstsq(x, firms.y, rcond=None)[0])
    result = each_way.fit(noise)
    assert_valid(result, noise)
    if hasattr(result, "selected_instruments"):  # its first stage is corrected for what it saw
        assert abs(result.tvalues.iloc[0]) < 0.05
        result = result.model.fit(method="double_selection")
    assert_allclose(result.fittedvalues, 5)
    if hasattr(result, "post_lasso"):
        assert result.selected == []
        assert_valid(result.post_lasso(), noise)


@pytest.mark.parametrize("value", [0.0, 3.3])
def test_a_constant_outcome(each_way, firms, value):
    result = each_way.fit(firms.assign(y=value))
    assert_valid(result, firms)
    assert_allclose(result.fittedvalues, value)
    assert not result.params.drop("Intercept", errors="ignore").any()


def test_a_perfect_fit(each_way, firms):
    exact = firms.assign(y=1 + firms.d + 2 * firms.x1)
    result = each_way.fit(exact)
    assert_valid(result, exact)
    assert result.rsquared > 0.95
    assert not result.reset_test().pvalue < 0.05  # rounding error is no evidence


@pytest.mark.parametrize("n", [1, 2, 3, 6, 8])
def test_a_tiny_sample_fits_or_is_refused(each_model, firms, n):
    try:
        result = each_model.fit(firms[:n])
    except er.EconregError as error:
        assert re.search("row|degrees of freedom|spanned|No instrument", str(error))
    else:
        assert_valid(result, firms[:n])


@pytest.mark.parametrize("arrays", [False, True])
@pytest.mark.parametrize("kind", [er.DoubleLasso, er.IVLasso])
def test_an_effect_that_is_not_identified(kind, arrays, firms):
    case = Case(kind, arrays)
    with pytest.raises(er.EconregError, match=r"'d' is spanned by .* absorbed effects"):
        case.fit(firms.assign(d=0.3 * firms.firm), absorb=("firm",))
    with pytest.raises(er.EconregError, match=r"'d' is spanned by .*x1, x2"):
        case.fit(firms.assign(d=firms.x1 - firms.x2), keep=["x1", "x2"])
    if kind is er.IVLasso:
        with pytest.raises(er.EconregError, match="No instrument was selected"):
            case.fit(firms.assign(z1=firms.z3))
    if not arrays:
        with pytest.raises(er.EconregError, match=r"d:x1 .*treatment=.*keep="):
            case.model(firms, ("x1", "d:x1"))


@pytest.fixture(scope="module")
def wide():
    frame = panel(60, 2, firms=12)[["y", "d", "z1", "z2", "x1", "x2"]]
    noise = np.random.default_rng(1).standard_normal((60, 50_000))
    return pd.concat([frame, pd.DataFrame(noise).add_prefix("v")], axis=1)


def test_fifty_thousand_columns(wide):
    result = er.lasso("y ~ .", wide).fit()
    assert len(result.params) == 50_006
    assert_allclose(result.predict(wide[:3]), result.fittedvalues[:3])
    assert len(str(result.summary()).splitlines()) < 100


def test_columns_by_the_thousand(each_model, wide):
    own, levels = MODELS[each_model.kind]
    own = own | ({"keep": "z1"} if each_model.kind is er.IVLasso else {})
    model = each_model.kind.from_formula("y ~ .", wide.iloc[:, :2001], **own)
    if each_model.kind in (er.OLS, er.IV, er.Shrinkage):
        with pytest.raises(er.EconregError, match=r"2,000 regressors|1,999 control"):
            each_model.solve(model)
    else:
        result = model.fit(**dict.fromkeys(levels, 2))
        assert_allclose(result.predict(wide[:3]), result.fittedvalues[:3])
        assert len(str(result.summary()).splitlines()) < 100


def test_five_thousand_typed_terms(wide):
    names = list(wide.columns[1:5001])
    typed = er.lasso(f"y ~ {' + '.join(names)}", wide).fit()
    assert_same(typed, er.Lasso(wide.y, wide[names]).fit())
