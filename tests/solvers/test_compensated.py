"""Ill-conditioned least squares keeps its digits with 64-bit floats alone."""

from fractions import Fraction

import numpy as np
import pytest

import econreg as er
from econreg.solvers.compensated import residual_products

exact = np.vectorize(Fraction, otypes=[object])


@pytest.mark.parametrize("unit", [1.0, 1e-100, 1e100])
def test_products_that_cancel_match_exact_arithmetic(unit):
    rng = np.random.default_rng(0)
    x = np.vander(rng.uniform(0, 20, 300), 5)[:, :-1]
    y, centre = rng.normal(size=300), np.append(x.mean(axis=0), 0.0) * unit
    values = np.column_stack([x, y]) * unit
    coefs = np.append(-np.linalg.lstsq(x - x.mean(axis=0), y, rcond=None)[0], 1.0)
    centred = exact(values) - exact(centre)
    resid = centred @ exact(coefs)
    found = residual_products(values, centre, coefs, np.ones(300))
    # Only the residuals are rounded, once each, which is as harmless as rounding the outcome.
    wanted, size = exact(resid.astype(float)) @ centred, np.abs(resid) @ np.abs(centred)
    assert np.abs((found - wanted) / size).max() < 1e-19


@pytest.mark.parametrize("copies", [1, 500])
def test_a_polynomial_with_huge_residuals(monkeypatch, copies):
    """As NIST's Wampler5. Sixth differences are orthogonal to every polynomial of degree 5."""
    monkeypatch.setattr(np, "longdouble", np.float64)
    x = np.vander(np.arange(21.0), 6)[:, :-1]
    noise = np.convolve(np.resize([3.0, -5.0, 4.0, -7.0], 15), [1, -6, 15, -20, 15, -6, 1])
    y = 1 + x.sum(axis=1) + 1e5 * noise
    fit = er.OLS(np.repeat(y, copies), np.repeat(x, copies, axis=0)).fit(cov_type="nonrobust")
    np.testing.assert_allclose(fit.params, 1.0, rtol=1e-7)
