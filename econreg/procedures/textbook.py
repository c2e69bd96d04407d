"""The textbook F statistics of RESET and the link test, as every summary prints them.

By the Frisch-Waugh-Lovell theorem, each needs only the OLS residual and what the regressors leave
of the powers. That takes two passes for both tests, and no copy of the regressors.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from econreg.inference.hypotheses import TestResult
from econreg.inference.regression import Regression, intercept
from econreg.procedures.treatment.selection import fit_of
from econreg.sample.column_factor import independent
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.products import inner, square
from econreg.typing import Floats


def _f_test(name: str, null: str, products: Floats, df: int, n: int) -> TestResult | None:
    """From the cross-products of the added terms and, last, a residual with ``df`` degrees."""
    # A term is rounding if it adds under 1e-8 to a standardized column, or to those before it.
    added = products[:-1, :-1]
    used = np.flatnonzero(independent(added, 1e-16 * n + 1e-12 * added.diagonal()))
    q, scores = len(used), products[-1, used]
    explained = scores @ np.linalg.solve(added[np.ix_(used, used)], scores) if q else 0.0
    left = products[-1, -1] - explained
    if not q or df <= q or left <= 1e-12 * products[-1, -1]:
        return None
    statistic = float(explained / q / (left / (df - q)))
    pvalue = float(special.fdtrc(q, df - q, statistic))
    return TestResult(name, null, statistic, pvalue, q, "F", float(df - q), wald=q * statistic)


def textbook_tests(ols: Regression, null: str) -> tuple[TestResult | None, TestResult | None]:
    """RESET with the square and cube, and the link test; ``None`` where one is undefined."""
    sample, n, (cols, coefs) = ols.sample, ols.sample.nobs, ols.columns
    fit, basis = fit_of(ols.resid, sample.y), coefs[:, :-1]
    slopes = LinearCombination(fit.cols, fit.coefs * (fit.cols != sample.one)).on(cols)
    squares = slopes @ sample.cross(cols) @ slopes
    if not ols.rss or squares <= 1e-24 * sample.total_squares:
        return None, None
    slopes /= np.sqrt(squares / n)

    def powers(chunk: Chunk) -> Floats:
        index = chunk.centred(cols) @ slopes
        return np.array([index * index, index * index * index]).T

    tables = sample.absorb(powers, len(cols))

    def within(chunk: Chunk) -> Floats:
        return chunk.weigh(chunk.demean(powers(chunk), tables))

    crossed = sample.reduce(lambda chunk: inner(chunk.take(cols), within(chunk)), len(cols))
    # The link regression has only the constant and the fit: orthogonal, with mean squares of 1.
    link = np.column_stack([slopes, *(cols == one for one in intercept(sample))])
    fitted = np.column_stack([basis @ (basis.T @ crossed), link @ (link.T @ crossed[:, 0]) / n])
    combos = LinearCombination(cols, np.column_stack([-fitted, coefs[:, -1]]))

    def residuals(chunk: Chunk) -> Floats:
        values = chunk.combine(combos)
        values[:, :3] += within(chunk)[:, [0, 1, 0]]
        return values

    products = sample.reduce(lambda chunk: square(residuals(chunk)), len(cols))
    reset = products[np.ix_([0, 1, 3], [0, 1, 3])]
    return (
        _f_test("RESET", null, reset, ols.df_resid, n),
        _f_test("Quadratic test", null, products[2:, 2:], n - sample.df_absorbed - 1, n),
    )
