"""The textbook F statistics of RESET (Ramsey 1969) and the link test (Pregibon 1980).

By the Frisch-Waugh-Lovell theorem, each needs only the OLS residual and what the regressors leave
of the powers. That takes two passes for both tests, and no copy of the regressors.
"""

from __future__ import annotations

import numpy as np
from scipy import special

from econreg.inference.hypotheses import TestResult
from econreg.inference.regression import Regression, intercept
from econreg.procedures.score_test.test import EXACT, NOTHING_ADDED
from econreg.sample.combinations import Columns
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.products import column_squares
from econreg.typing import Floats


def centred_fit(sample: Sample, resid: LinearCombination) -> LinearCombination:
    """The fitted values without their constant, from the residual."""
    regressors = resid.cols != sample.y
    slopes = -resid.coefs * (resid.cols != sample.one)
    return LinearCombination(resid.cols[regressors], slopes[regressors])


def spread_of(sample: Sample, squares: float) -> float:
    """A fit's root mean square. It is infinite for one that is only rounding, to make that 0."""
    return np.sqrt(squares / sample.nobs) if squares > 1e-24 * sample.total_squares else np.inf


def _triangle(columns: Floats) -> Floats:
    return np.asarray(np.linalg.qr(columns, mode="r"))


def _f_test(name: str, null: str, factor: Floats, rounding: Floats, df: int) -> TestResult:
    """``factor`` stands for the added terms and, last, a residual with ``df`` degrees of freedom.

    A term counts if it adds more than its ``rounding`` to the length of those before it.
    """
    used: list[int] = []
    for term, least in enumerate(rounding):
        if abs(_triangle(factor[:, [*used, term]])[-1, -1]) > least:
            used.append(term)
    q, parts = len(used), _triangle(factor[:, [*used, -1]])[:, -1] ** 2
    explained, unexplained = parts[:q].sum(), parts[q:].sum()
    if not q or df <= q or unexplained <= 1e-12 * explained:
        return TestResult(name, null, np.nan, np.nan, q, "F", reason=EXACT if q else NOTHING_ADDED)
    statistic = float(explained / q / (unexplained / (df - q)))
    pvalue = float(special.fdtrc(q, df - q, statistic))
    return TestResult(name, null, statistic, pvalue, q, "F", float(df - q), wald=q * statistic)


def textbook_tests(ols: Regression, null: str, power: int = 3) -> tuple[TestResult, TestResult]:
    """RESET with the powers from 2 to ``power``, and the link test."""
    sample, n, (cols, coefs) = ols.sample, ols.sample.nobs, ols.columns
    slopes, basis, q = centred_fit(sample, ols.resid).on(cols), coefs[:, :-1], power - 1
    slopes /= spread_of(sample, float(slopes @ sample.cross(cols) @ slopes))

    def powers(chunk: Chunk) -> Floats:
        fit = Columns.of(chunk, cols).times(slopes, centred=True)
        return np.vander(fit, power + 1, increasing=True)[:, 2:]

    effects = sample.absorb(powers, width := sample.width(cols))

    def within(chunk: Chunk) -> Floats:
        return chunk.weigh(chunk.demean(powers(chunk), effects))

    def sums(chunk: Chunk) -> tuple[Floats, Floats]:
        values = within(chunk)
        return chunk.inner(values, cols).T, column_squares(values)

    crossed, squares = sample.reduce(sums, width)
    # The link regression has only the constant and the fit: orthogonal, with mean squares of 1.
    link = np.column_stack([slopes, *(cols == one for one in intercept(sample))])
    fitted = np.column_stack([basis @ (basis.T @ crossed), link @ (link.T @ crossed[:, 0]) / n])
    combos = LinearCombination(cols, np.column_stack([-fitted, coefs[:, -1] * bool(ols.rss)]))

    def factors(chunk: Chunk) -> list[Floats]:
        """Of RESET's terms, the link test's and y, net of the regressors. QR keeps high powers."""
        values = chunk.combine(combos)
        values[:, :-1] += within(chunk)[:, [*range(q), 0]]
        return [_triangle(values)]

    factor = np.vstack(sample.reduce(factors, width))
    rounding = 1e-8 * np.sqrt(n) + 1e-10 * np.sqrt(squares)
    return (
        _f_test("RESET", null, factor, rounding, ols.df_resid),
        _f_test("Quadratic test", null, factor[:, q:], rounding[:1], n - sample.df_absorbed - 1),
    )
