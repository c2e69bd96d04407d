"""Arrays in place of a formula."""

import numpy as np
import pandas as pd
import pytest
from designs import build_arrays, coded
from scipy import sparse

from econreg import EconregError

pytestmark = pytest.mark.filterwarnings("error")
N = 30
RNG = np.random.default_rng(0)
X, Y, D = RNG.normal(size=(N, 5)), RNG.normal(size=N), RNG.integers(0, 2, N)
FRAME = pd.DataFrame(X, columns=list("abcde"), index=np.arange(N) * 2)


@pytest.mark.parametrize(
    "convert", [np.asarray, np.ndarray.tolist, sparse.csr_matrix, pd.DataFrame]
)
def test_kinds_of_matrix(convert):
    design = build_arrays(Y[:, None], convert(X))
    assert (design.layout.endog, design.layout.intercept) == ("y", "Intercept")
    assert design.layout.names == ("x1", "x2", "x3", "x4", "x5")
    np.testing.assert_array_equal(design.rows.block.x, X)
    np.testing.assert_array_equal(coded(design, convert(X[:2])), X[:2])
    np.testing.assert_array_equal(coded(design, X[0]), X[:1])


def test_one_regressor():
    design = build_arrays(list(Y), D.astype("int8"), intercept=False)
    assert (design.layout.names, design.layout.intercept) == (("x1",), None)
    np.testing.assert_array_equal(coded(design, [1, 2, 3]), [[1], [2], [3]])


def test_a_constant_column_is_the_intercept():
    exog = np.insert(X, 2, 3.0, axis=1)
    exog[:20, 0] = 1.0
    design = build_arrays(Y, exog, keep=[2, 3])
    layout = design.layout
    assert (layout.intercept, layout.intercept_at, layout.intercept_value) == ("Intercept", 2, 3)
    assert (layout.names, layout.keep) == (("x1", "x2", "x3", "x4", "x5"), (2,))
    np.testing.assert_array_equal(coded(design, exog), np.delete(exog, 2, axis=1))
    assert build_arrays(Y, FRAME.assign(const=1), intercept=False).layout.intercept == "const"


def test_frames_are_matched_by_name_and_index():
    y = pd.Series(Y, FRAME.index, name="wage")
    design = build_arrays(y[::-1], FRAME, treatment="b", instruments=[0, "c"], keep=-1)
    layout = design.layout
    assert (layout.endog, layout.treatment, layout.instruments, layout.keep) == (
        "wage",
        (1,),
        (0, 2),
        (4,),
    )
    np.testing.assert_array_equal(design.rows.block.y, Y)
    pd.testing.assert_frame_equal(coded(design, FRAME[list("edcba")]), FRAME)
    assert build_arrays(y, X).rows.index.equals(y.index)


def test_a_series_beside_plain_arrays_goes_by_position():
    weights = pd.Series(np.arange(1.0, N + 1), index=np.arange(N)[::-1])
    np.testing.assert_array_equal(build_arrays(Y, X, weights=weights).rows.block.weights, weights)


def test_roles_with_arrays_of_their_own():
    design = build_arrays(Y, np.c_[np.ones(N), X[:, :2]], treatment=D, instruments=X[:, 3:])
    layout = design.layout
    assert layout.names == ("d", "z1", "z2", "x1", "x2")
    assert (layout.treatment, layout.instruments, layout.intercept_at) == ((0,), (1, 2), 3)
    np.testing.assert_array_equal(design.rows.block.x, np.c_[D, X[:, 3:], X[:, :2]])
    assert build_arrays(Y, FRAME, treatment=FRAME.b).layout.treatment == (1,)


def test_absorbed_labels():
    firm = np.array(list("abc"))[np.arange(N) % 3]
    design = build_arrays(Y, X, absorb=[firm, D])
    assert (design.layout.effects, design.layout.intercept) == ({"absorb1": 3, "absorb2": 2}, None)
    codes = design.coder.apply((X[1:3], [firm[1:3], D[1:3]]), lambda _, effects: effects[0])
    assert codes.tolist() == [1, 2]
    with pytest.raises(EconregError, match=r"\(exog, absorb\)"):
        coded(design, X)


def test_missing_values():
    holes = X.copy()
    holes[3, 1] = np.nan
    for exog in (holes, np.ma.masked_invalid(holes), np.where(np.isnan(holes), None, holes)):
        np.testing.assert_array_equal(build_arrays(Y, exog).rows.block.x, np.delete(X, 3, 0))
    assert build_arrays(Y, holes, missing="indicator").layout.names[-1] == "missing(x2)"


@pytest.mark.parametrize(
    ("endog", "exog", "options", "message"),
    [
        (Y[1:], X, {}, "endog has 29 rows"),
        (X, Y, {}, "endog must be one column"),
        ("y ~ a", FRAME, {}, "formula"),
        (Y, None, {}, "must be a matrix"),
        (Y, [[1, 2], [3]], {}, "equally long"),
        (Y, X * 1j, {}, "complex"),
        (Y, np.where(X > 2, np.inf, X), {}, "is infinite"),
        (Y, FRAME.assign(g="u"), {}, "g: arrays must hold numbers"),
        (Y, FRAME[["a", "a"]], {}, "more than one column"),
        (pd.Series(Y), FRAME, {}, "index of endog"),
        (Y, X, {"keep": 5}, "position 5"),
        (Y, X, {"keep": Y}, "names or positions"),
        (Y, X, {"treatment": "x11"}, "Did you mean 'x1'"),
        (Y, np.c_[np.ones(N), X], {"treatment": 0}, "constant"),
        (Y, sparse.coo_matrix((N, 10**8)), {}, "100,000,000 columns, and the limit"),
    ],
)
def test_refusals(endog, exog, options, message):
    with pytest.raises(EconregError, match=message):
        build_arrays(endog, exog, **options)


def test_new_data_of_another_width():
    with pytest.raises(EconregError, match="4 columns, but the fit had 5"):
        coded(build_arrays(Y, X), X[:, :4])


@pytest.mark.parametrize(("order", "width"), [("C", 40), ("F", 40), ("C", 2)])
def test_only_large_matrices_are_shared(order, width):
    large = np.asarray(
        np.random.default_rng(1).normal(size=(1_200_000 // width, width)), order=order
    )
    assert np.shares_memory(build_arrays(large[:, 0], large).rows.block.x, large)
    assert large.flags.writeable
    block = build_arrays(Y, X).rows.block
    assert not np.shares_memory(block.x, X)
    assert not np.shares_memory(block.y, Y)
