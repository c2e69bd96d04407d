"""Formulas mean what they do in patsy, and the shorthands and roles what the manual says."""

import designs
import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from econreg import EconregError

N = 80
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(N, 5)), columns=["y", "a", "b", "c", "d"]).assign(
    w=RNG.uniform(1, 2, N),
    g=RNG.choice(["u", "v", "New York"], N),
    k=RNG.integers(1, 4, N),
    female=RNG.integers(0, 2, N),
)
ENV = patsy.EvalEnvironment([{"np": np}])


def build(formula, data=DATA, **options):
    return designs.build(formula, data, **options)


def named(design, role):
    return [design.layout.names[j] for j in getattr(design.layout, role)]


def assert_like_patsy(formula):
    y, x = patsy.dmatrices(formula, DATA, ENV, return_type="dataframe")
    design = build(formula)
    assert (design.layout.intercept is not None) == ("Intercept" in x)
    x = x.drop(columns="Intercept", errors="ignore")
    assert list(design.layout.names) == list(x)
    assert design.layout.endog == y.columns[0]
    np.testing.assert_allclose(design.rows.block.x, x, rtol=1e-11, atol=1e-12)
    np.testing.assert_allclose(design.rows.block.y, y.iloc[:, 0])


@pytest.mark.parametrize(
    "right",
    [
        "1",
        "(a + b + c + g)**3",
        "(a:b + c + g)**2",
        "0 + g:C(k) + a",
        "-1 + a + 1",
        "a - 1 - 0",
        "(a + g)/b",
        "C(k, Sum)*a + C(g, Treatment('v')) + C(female, Poly)",
        "C(k, Helmert) + C(g, levels=['v', 'u', 'New York'])",
        "C(k, [[1, 0], [0, 1], [2, 2]]) + C(k // 2) + I(a>0)",
        "bs(a, df=5) + bs(k, df=3, degree=1):g + bs(b, knots=[0], include_intercept=True)",
        "cr(a, df=4) + cc(b, df=3) + cr(c, df=3, constraints='center')",
        "cr(a, knots=[0], lower_bound=-5, upper_bound=5, constraints='center')",
        "te(cr(a, df=3), cc(b, df=3), constraints='center')",
        "center(a):standardize(b, ddof=1) + scale(center(c)**2, center=False)",
        "Q('a') + np.log( w+1e-3 ) + I(b**2) + I((k == 1) | (k == 2))",
    ],
)
def test_matrix_equals_patsy(right):
    assert_like_patsy(f"np.exp(y) ~ {right}")


ATOMS = ["a", "b", "c", "g", "C(k)", "C(female, Sum)", "np.log(w)", "I(a**2)", "bs(d, df=3)"]
SIDES = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: st.one_of(
        st.tuples(inner, st.sampled_from("++*:/-"), inner).map(" ".join),
        st.tuples(inner, inner).map(lambda pair: "({} + {})**2".format(*pair)),
        inner.map("({})".format),
    ),
    max_leaves=6,
)


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(SIDES, st.sampled_from(["", " - 1", " + 0"]))
def test_random_formulas_equal_patsy(right, ending):
    try:
        assert_like_patsy(f"y ~ {right}{ending}")
    except EconregError as error:
        assert "removes nothing" in str(error) or "means just" in str(error)


PIECES = [
    *ATOMS,
    *"+-*/:^|~().,01 2[]'\"#=\\\n",
    "**",
    "y",
    "cols(",
    "'*'",
    "polynomial(",
    "C(",
    "é",
]


@settings(max_examples=400, derandomize=True, deadline=None, database=None)
@given(st.lists(st.sampled_from(PIECES), max_size=9).map("".join), st.booleans())
def test_any_text_gives_a_design_or_a_refusal(text, as_role):
    try:
        design = build("y ~ a", keep=text) if as_role else build(f"y ~ {text}")
    except EconregError as error:
        assert not str(error).startswith("The formula and its arguments cannot be read")
    else:
        assert design.rows.block.x.shape == (N, len(design.layout.names))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ femal", "Did you mean 'female'"),
        ("y ~ np.log(femal)", "Did you mean 'female'"),
        ("y ~ log(w)", "Did you mean np.log"),
        ("y ~ id", "no column 'id'"),
        ("y ~ . - femal", "Did you mean 'female'"),
        ("y ~ a + b - c", "'- c' removes nothing"),
        ("y ~ a^2", r"I\(x\*\*2\)"),
        ("y ~ I(a^2)", "not a power"),
        ("y ~ a**2", r"I\(a\*\*2\)"),
        ("y ~ cols('fem')", "matches no column.*'female'"),
        ("y ~ a + y", "also on the right"),
        ("np.exp(y) ~ a:y", "also on the right"),
        ("y * a ~ b", "one outcome"),
        ("g ~ a", "must hold numbers"),
        ("a + b", "needs an outcome"),
        ("y ~ (a + b", "never closed"),
        ("y ~ a + (1 | g)", "Absorbed effects come last"),
        ("y ~ 2*a", "cannot be a term"),
        ("y ~ polynomial(a + b)", "degree"),
        ("y ~ np.mean(a)", "a value for each"),
        ("y ~ C(g, Treatment('x'))", "base level 'x'"),
        ("y ~ C(k, levels=[1, 2])", "leave out 3"),
        ("y ~ bs(a, df=1)", r"bs\(a, df=1\)"),
        ("y ~ " + "(" * 500 + "a" + ")" * 500, "nests"),
    ],
)
def test_refusals_name_the_cause(formula, message):
    with pytest.raises(EconregError, match=message):
        build(formula)


def test_dot_leaves_out_every_other_role():
    design = build(
        "y ~ . - k | g", treatment="d", instruments="np.exp(c)", weights="w", cluster="k", keep="b"
    )
    assert design.layout.names == ("d", "np.exp(c)", "a", "b", "female")
    assert design.layout.notes == ("'.' stands for 3 columns: a, b, female.",)
    assert build("y ~ (.)**2", DATA[["y", "a", "b"]]).layout.names == ("a", "b", "a:b")
    assert build("y ~ (.)**2", DATA[["y", "a"]]).layout.names == ("a",)


def test_polynomial_has_no_powers_of_dummies():
    design = build("y ~ polynomial(a + female + np.log(w), 2)")
    assert design.layout.names == (
        *("a", "female", "np.log(w)", "I(a ** 2)", "a:female", "a:np.log(w)"),
        *("female:np.log(w)", "I(np.log(w) ** 2)"),
    )
    np.testing.assert_allclose(design.rows.block.x[:, -1], np.log(DATA.w) ** 2)
    same = build("y ~ a + g + I(a**2) + a:g + I(a**3) + I(a**2):g")
    ours = build("y ~ polynomial(a + g, 3)")
    assert ours.layout.names == same.layout.names
    np.testing.assert_array_equal(ours.rows.block.x, same.rows.block.x)


def test_awkward_names_stay_text():
    names = ["C", "I", "np", "two words", "é'\"", "x[0]", "1/0", "class", "exit()", 7]
    data = pd.DataFrame(
        np.random.default_rng(1).normal(size=(N, len(names))), columns=names
    ).assign(y=DATA.y)
    for formula in ("y ~ .", "y ~ cols('*')"):
        design = build(formula, data, keep=["1/0", "exit()"])
        assert design.layout.names == tuple(map(str, names))
        assert named(design, "keep") == ["1/0", "exit()"]
        np.testing.assert_array_equal(design.rows.block.x, data[names])
    assert build("y ~ cols('x[0]')", data).layout.names == ("x[0]",)
    assert "two words" not in build("y ~ . - Q('two words')", data).layout.names
    x = build("y ~ I(C * I) + np.exp(np) + polynomial(cols('1/*'), 2)", data).rows.block.x
    expected = [data.C * data.I, np.exp(data.np), data["1/0"], data["1/0"] ** 2]
    np.testing.assert_allclose(x, np.transpose(expected))


@pytest.mark.parametrize("effect", ["g:k", "g^k", "C(g):C(k)"])
def test_interacted_effects(effect):
    design = build(f"y ~ 0 + a + C(female) | {effect} + C(k)")
    assert design.layout.intercept is None
    assert design.layout.names == ("C(female)[T.1]", "a")
    assert design.layout.effects == {"g:k": 9, "k": 3}
    np.testing.assert_array_equal(design.rows.block.effects[0], DATA.groupby(["g", "k"]).ngroup())


def test_roles_share_one_design():
    design = build("y ~ a + b:c + g", keep=["c:b", "d"], treatment="d", instruments="cols('w') + c")
    assert design.layout.names == ("g[T.u]", "g[T.v]", "d", "w", "c", "a", "b:c")
    assert named(design, "keep") == ["b:c"]
    assert named(design, "treatment") == ["d"]
    assert named(design, "instruments") == ["w", "c"]
    assert design.layout.terms == {"g": (0, 1)}
    assert "Base level: g = New York." in design.layout.notes
    with pytest.raises(EconregError, match="both a treatment and an instrument"):
        build("y ~ a", treatment="d", instruments="d")


def test_a_role_may_name_one_column_of_a_term():
    design = build("y ~ C(k) * a", treatment="C(k)[T.2]", keep="a:C(k)[T.3] + g[T.u]")
    assert named(design, "treatment") == ["C(k)[T.2]"]
    assert named(design, "keep") == ["g[T.u]", "C(k)[T.3]:a"]
    assert named(design, "from_treatment") == ["C(k)[T.2]:a"]
    with pytest.raises(EconregError, match=r"columns are C\(k\)\[T.2\]"):
        build("y ~ C(k)", keep="C(k)[T.1]")


@pytest.mark.parametrize(
    ("right", "treatment", "flagged"),
    [
        ("female:a + a", "female", ["female:a"]),
        ("I(d**2)", "d", ["I(d ** 2)"]),
        ("female + female:a", "d + d:female", []),
        ("a", "female + female:a", []),
        ("a + female:a:b", "female:a", ["female:a:b"]),
    ],
)
def test_controls_built_from_a_treatment(right, treatment, flagged):
    assert named(build(f"y ~ {right}", treatment=treatment), "from_treatment") == flagged


def test_the_callers_names_are_taken_as_they_were():
    scope = {"cut": 0.5, "knots": [0.0], "extra": np.arange(N), "C": 1.0}
    design = build("y ~ I(a - cut) + bs(b, knots=knots) + extra", names=scope)
    scope["cut"], scope["knots"][0] = 9.0, 1.0
    again = design.coder.apply(DATA.assign(extra=np.arange(N)), lambda x, _: x.sum(axis=1))
    np.testing.assert_allclose(again, design.rows.block.x.sum(axis=1))
    np.testing.assert_allclose(design.rows.block.x[:, 0], DATA.a - 0.5)


@pytest.fixture(scope="module")
def wide():
    names = ["y", *(f"x{j}" for j in range(50_000))]
    return pd.DataFrame(np.random.default_rng(1).normal(size=(10, len(names))), columns=names)


def test_very_many_terms(wide):
    design = build("y ~ .", wide)
    np.testing.assert_array_equal(design.rows.block.x, wide.iloc[:, 1:])
    assert len(design.layout.notes[0]) < 100
    typed = build("y ~ " + " + ".join(wide.columns[5000:0:-1]), wide)
    np.testing.assert_array_equal(typed.rows.block.x, wide.iloc[:, 5000:0:-1])


@pytest.mark.parametrize(
    "right", ["(.)**3", ".:.", ".*.", "polynomial(., 2)", "polynomial(x1, 9999)"]
)
def test_too_many_terms_are_refused_before_the_expansion(wide, right):
    with pytest.raises(EconregError, match="the limit is 250,000"):
        build(f"y ~ {right}", wide.iloc[:, :5001])


def test_too_many_levels_are_refused_before_the_expansion():
    data = pd.DataFrame({"y": np.zeros(10**6), "id": np.arange(10**6)})
    with pytest.raises(EconregError, match=r"999,999 columns for C\(id\).*limit.*Absorb"):
        build("y ~ C(id)", data)


@pytest.mark.parametrize(
    "term",
    [
        "np.log({0} ** 2 + w)",
        "I( {0}*{1} - {0} )",
        "I({0}*{0} - {1})",
        "standardize(center({0}) * {1}, ddof=1)",
        "bs({0}, df=4)",
        "I({0} > 0)",
        "C({0} >= {1})",
        "I(-({0} > 0) * {1})",
        "I(({0} > 0) & ({1} > 0))",
        "I({0} - {0}.mean() + {1})",
        "I({0} * 1e1 + {{1: 2}}[1])",
        "np.maximum({0}, {1})",
        "np.exp(Q('{0}') - Q(\"{1}\"))",
        "I(Q('{0}') * {1})",
        "I({0} * a.abs())",
        "C({0} > a.median())",
        "I(a.mean() * {0} * {1})",
        "I(Q('{0}') * a)",
        "np.negative({0} > 0)",
        "I({0} * len('{0}{1}' * (1 + ('{0}' == 'a'))))",
    ],
)
def test_the_same_code_on_other_columns(term):
    pairs = ("a", "b"), ("b", "c"), ("c", "a"), ("d", "w")
    assert_like_patsy("y ~ " + " + ".join(term.format(*pair) for pair in pairs))


def test_a_column_named_like_a_constant_is_not_taken_for_one():
    data = DATA.assign(**{"True": DATA.b, "e1": DATA.c})
    x = build("y ~ I(a * b) + I(a * True) + I(b * 1e1) + I(b * e1)", data).rows.block.x
    np.testing.assert_allclose(x.T, [data.a * data.b, data.a, 10 * data.b, data.b * data.c])


def test_a_matrix_of_the_callers_is_not_spread_over_the_rows():
    with pytest.raises(EconregError, match="cannot be computed"):
        build("y ~ I(scaled * a)", names={"scaled": np.ones((N, 1))})


def test_code_cannot_write_to_the_data():
    data = DATA.copy()
    build("y ~ np.exp(a, a) + np.exp(b, out=b) + I(c)", data).rows.block.x[:] = 0
    pd.testing.assert_frame_equal(data, DATA)
