"""The kernels for absorbed effects against dense algebra, on both sides of their widths."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import linalg, sparse
from scipy.sparse.csgraph import connected_components

from econreg.frames.labels import _sorted_codes
from econreg.solvers.elimination import Products
from econreg.solvers.hat_blocks import SHARING, diagonal_blocks
from econreg.solvers.links import FEW_COLUMNS, connected


def table(rng, shape, share):
    return sparse.csr_array(rng.random(shape) * (rng.random(shape) < share))


@pytest.mark.parametrize("width", [1, 2, 3, FEW_COLUMNS, FEW_COLUMNS + 1])
@pytest.mark.parametrize("count", [5, 30, 60])
def test_products_among_few_levels_or_most(width, count):
    rng = np.random.default_rng(0)
    half, links = table(rng, (60, 60), 0.05), table(rng, (60, 90), 0.05)
    products, dense = Products(half + half.T, links), (half + half.T - links @ links.T).toarray()
    assert_allclose(products.dense(), dense, atol=1e-13)
    levels, values = rng.permutation(60)[:count], rng.standard_normal((count, width))
    expected = dense[:, levels] @ values
    assert_allclose(products.image(levels, values), expected, atol=1e-13)
    assert_allclose(products.product_among(levels)(values), expected[levels], atol=1e-13)


@pytest.mark.parametrize("share", [0.005, 0.02, 0.3])
def test_only_cells_with_weight_connect(share):
    cells = table(np.random.default_rng(0), (80, 50), share)
    cells.data[::4] = 0.0
    graph = np.block([[np.zeros((80, 80)), cells.toarray()], [np.zeros((50, 130))]])
    assert_array_equal(connected(cells), connected_components(graph, directed=False)[1])


@pytest.mark.parametrize("size", [1, 3, 2 * SHARING])
@pytest.mark.parametrize("run", [1, 4, 3 * SHARING])
def test_blocks_of_rows_that_share_their_columns(size, run):
    rng, n = np.random.default_rng(0), 6 * SHARING
    rows = (rng.random((n // run, 40)) < 0.1).repeat(run, axis=0) * rng.standard_normal((n, 40))
    inverse = np.cov(rng.standard_normal((25, 50)))
    dense = rows @ linalg.block_diag(inverse, np.eye(15)) @ rows.T
    expected = [dense[top : top + size, top : top + size] for top in range(0, n, size)]
    assert_allclose(diagonal_blocks(sparse.csr_array(rows), inverse, size), expected, atol=1e-13)


@pytest.mark.parametrize(
    "values",
    [
        np.array([5, -2, 5, 0]),
        np.arange(-128, 128).astype(np.int8)[::-1],
        np.array([2**63 - 1, 2**63 - 3]),
        np.array([2**63 - 1, -(2**63)]),
        np.array([], int),
    ],
)
def test_whole_numbers_are_coded_as_pandas_codes_them(values):
    for found, expected in zip(_sorted_codes(values), pd.factorize(values, sort=True), strict=True):
        assert_array_equal(found, expected)
