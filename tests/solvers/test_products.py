"""The ways to multiply must all agree with numpy's."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import econreg as er
from econreg.solvers import products
from econreg.solvers.spectral import eigen

LAYOUTS = {
    "by row": np.ascontiguousarray,
    "by column": np.asfortranarray,
    "sliced": lambda x: np.hstack([x, x])[:, 1 : x.shape[1] + 1],
}


def factors(rows, levels, rng):
    codes = rng.integers(levels, size=(rows, 3))
    return 1.0 * (codes[:, :, None] == np.arange(levels)).reshape(rows, -1)


def assert_squares(x):
    # In short runs: MKL adds thousands of rows one by one, and rounds more than is allowed here.
    expected = sum(run.T.copy() @ run for run in np.array_split(x, 30))
    total = np.ones((x.shape[1],) * 2)
    scale = np.sqrt(np.outer(expected.diagonal(), expected.diagonal()))
    products.mirror(products.add_square(total, x))
    assert (np.abs(products.square(x) - expected) <= 3e-14 * scale).all()
    assert (np.abs(total - 1 - expected) <= 3e-14 * (1 + scale)).all()


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("rows", [0, 1, 300, 2500])
@pytest.mark.parametrize("width", [1, 2, 21, 41, 333])
def test_dense_columns(layout, rows, width):
    rng = np.random.default_rng(0)
    x, coefs = LAYOUTS[layout](rng.normal(size=(rows, width))), rng.normal(size=(width, 3))
    assert_squares(x)
    for by_row in (False, True):
        fitted = products.times(x, coefs, by_row)
        assert fitted.flags["C" if by_row else "F"]
        assert_allclose(fitted, x @ coefs, atol=1e-12)
        assert_allclose(products.inner(fitted, x), fitted.T @ x, atol=1e-9)


def test_copies_of_dummies_are_still_found():
    rng = np.random.default_rng(2)
    x = np.column_stack([rng.random(30_000) < 0.4, factors(30_000, 40, rng)])
    x = np.column_stack([x, 0.1 * x[:, 0], 1 - x[:, 0], 7.3 * x[:, 1]])
    fit = er.Lasso(x[:, 0] + x[:, 1] + rng.normal(size=30_000), x).fit(lam=0.01)
    assert fit.params.iloc[1:3].all() and not fit.params.iloc[-3:].any()


@pytest.mark.parametrize("size", [0, 1, 7, 650])
def test_eigenvalues_fall_and_leave_out_rounding(size):
    x = np.random.default_rng(3).normal(size=(size // 2 + 1, size))
    values, vectors = eigen(x.T @ x)
    assert_allclose(values, np.linalg.svd(x, compute_uv=False) ** 2, rtol=1e-10)
    assert_allclose(vectors * values @ vectors.T, x.T @ x, atol=1e-9)
