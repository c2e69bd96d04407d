"""Random frames and formulas: what should not matter to a fit does not."""

import numpy as np
import patsy
import pytest
from every_model import FORMULA_CASES, assert_same, coefficients
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from support import panel

import econreg as er

pytestmark = pytest.mark.filterwarnings("error")
seeded = settings(max_examples=25, derandomize=True, database=None, deadline=None)

PLAIN = ["x1", "x2", "x3", "count", "flag"]
TERMS = [*PLAIN, "g", "C(year)", "x1:x2", "x3:g", "I(x2**2)", "center(x3):flag", "I(x1 > 0)"]


@st.composite
def problems(draw, terms=TERMS):
    """A model, a frame with gaps, and the arguments of `Case.fit`."""
    n, seed = draw(st.integers(100, 160)), draw(st.integers(0, 10_000))
    frame, rng = panel(n, 3, seed, firms=12), np.random.default_rng(seed + 1)
    frame = frame.assign(
        x3=frame.x3.mask(rng.random(n) < draw(st.sampled_from([0, 0.1]))),
        count=rng.poisson(20, n),
        flag=rng.random(n) < 0.4,
        g=rng.choice(list("abc"), n),
    )
    case = draw(st.sampled_from(FORMULA_CASES))
    options = {
        "columns": ["d", *draw(st.lists(st.sampled_from(terms), max_size=6, unique=True))],
        "absorb": draw(st.sampled_from([(), ("firm",), ("firm", "year")])),
        "weights": draw(st.sampled_from([None, "w"])),
        "cluster": draw(st.sampled_from([None, "firm"])),
        "missing": draw(st.sampled_from(["drop", "indicator"])),
        "keep": "z1" if case.kind is er.IVLasso else None,
    }
    return case, frame, options


@seeded
@given(problems(), st.lists(st.integers(-9, 9), min_size=6, max_size=6), st.booleans())
def test_units(problem, powers, shifted):
    case, frame, options = problem
    scales = dict(zip(["y", "d", "x1", "x2", "x3", "w"], 10.0 ** np.array(powers), strict=True))
    shift = 1e6 * scales["y"] * shifted
    moved = frame.assign(**{name: frame[name] * scale for name, scale in scales.items()})
    got = case.fit(moved.assign(y=moved.y + shift), **options)
    assert_same(got, case.fit(frame, **options), scales["y"], shift, tests=True)


@seeded
@given(problems(), st.integers(0, 100))
def test_order_of_rows_columns_and_terms(problem, seed):
    case, frame, options = problem
    shuffled = frame.sample(frac=1, random_state=seed).sample(frac=1, axis=1, random_state=seed)
    # Reordering interactions may change how their factors are coded, and so the penalty.
    terms = options["columns"]
    terms = terms if any(":" in term for term in terms) else terms[::-1]
    got = case.fit(shuffled, **options | {"columns": terms})
    assert_same(got, case.fit(frame, **options))


@seeded
@given(
    problems(),
    st.fixed_dictionaries(
        {
            "x3": st.sampled_from(["Float64", "double[pyarrow]", object]),
            "count": st.sampled_from(["int8", "uint16", "Int64", "float32", object]),
            "flag": st.sampled_from(["boolean", "bool[pyarrow]", "int8", object]),
            "g": st.sampled_from(["category", "string", "string[pyarrow]", object]),
            "firm": st.sampled_from(["category", "Int8", "float32"]),
        }
    ),
)
def test_dtypes(problem, dtypes):
    case, frame, options = problem
    expected, other = case.fit(frame, **options), frame.astype(dtypes)
    assert_same(case.fit(other, **options), expected, tolerance=1e-9)
    assert_allclose(expected.predict(other), expected.predict(frame))


@seeded
@given(problems())
def test_a_formula_equals_patsys_matrix_as_arrays(problem):
    case, frame, options = problem
    frame, columns = frame.dropna().astype({"flag": float, "g": object}), options["columns"]
    assume(case.kind is not er.GroupLasso or "g" not in columns)  # arrays do not know the factor
    expected = case.fit(frame, **options)
    matrix = patsy.dmatrix("+".join(columns), frame)
    exog, roles = np.asarray(matrix), {}
    if case.treated:
        roles["treatment"] = matrix.design_info.column_names.index("d")
    if case.kind is er.IVLasso:
        roles |= {"instruments": frame[["z1", "z2"]].to_numpy(), "keep": "z1"}
    if case.kind is er.IV:
        roles["instruments"] = frame[["z1", "z2"]].to_numpy()
    if case.kind is er.Lp:
        roles["p"] = expected.model.p
    for name in ("absorb", "weights", "cluster"):
        if options[name]:
            roles[name] = frame[np.atleast_1d(options[name])].to_numpy()
    got = case.solve(case.kind(frame.y.to_numpy(), exog, **roles))
    assert_allclose(got.fittedvalues, expected.fittedvalues, atol=1e-6)
    assert_allclose(np.sort(coefficients(got)), np.sort(coefficients(expected)), atol=1e-6)
