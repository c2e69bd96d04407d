"""Whether the instruments agree with each other, and whether they are needed."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Sandwich
from econreg.inference.hypotheses import TestResult, wald
from econreg.inference.regression import Regression
from econreg.procedures.iv.equation import InstrumentedEquation, complement, error_weights
from econreg.procedures.iv.reduced_form import ReducedForm

VALID = "every instrument is uncorrelated with the error"

#: The textbook J has no factor for degrees of freedom, so these give what their type 0 does.
_WITHOUT_FACTOR = {"HC1": "HC0", "CR1": "CR0"}


def overid_test(form: ReducedForm, fitted: Regression) -> TestResult:
    """Sargan's test or Hansen's J, as the covariance calls for, of an overidentified fit."""
    equation, kind = form.equation, form.kind
    name = "Sargan test" if kind.name == "nonrobust" else "Hansen's J test"
    if not fitted.rss:
        return TestResult(name, VALID, np.nan, np.nan, equation.surplus, reason="the fit is exact")
    if kind.power:
        return _corrected_j(form, name)
    resid = fitted.resid.coefs
    sums = equation.space.inner(equation.basis, resid[:, None])[:, 0]
    if kind.name == "nonrobust":  # n times the share of the residual that the instruments explain
        size = float(equation.sample.nobs * sums @ sums / fitted.rss)
        test = TestResult(name, VALID, np.nan, np.nan, equation.surplus, wald=size)
    else:
        # The least value of two-step GMM's objective is the score test of the directions that the
        # first stages do not take.
        others = complement(equation.sums[:, :-1])
        regression = equation.regression(equation.basis @ others, equation.fitted, resid)
        plain = kind._replace(name=_WITHOUT_FACTOR.get(kind.name, kind.name), use_correction=False)
        test = wald(
            Sandwich(regression, plain), np.eye(equation.surplus), sums @ others, name, VALID
        )
    return replace(test.as_chi2(), name=name)


def _corrected_j(form: ReducedForm, name: str) -> TestResult:
    """J from LIML's error, with the reduced form's residuals and a correction for leverage.

    Many instruments bias 2SLS, and its residual then seems correlated with them. LIML's does not.
    The directions tested are orthogonal to what ``s(d)`` has that the error does not predict, which
    makes them independent of the error. Hotelling's distribution allows for a covariance that is
    estimated from few clusters or for many instruments.
    """
    equation, testable = form.equation, form.testable
    error = error_weights(equation.liml_system()[0])
    sums, resid = testable.T @ equation.sums, equation.residuals @ error
    if len(sums) <= len(equation.treatment):
        reason = "too many of the instruments rest on one row or cluster"
        return TestResult(name, VALID, np.nan, np.nan, equation.surplus, "F", reason=reason)
    products = equation.space.inner(equation.residuals, resid[:, None])[:, 0]
    others = complement((sums - np.outer(sums @ error, products / (products @ error)))[:, :-1])
    return wald(form.sandwich(resid), (testable @ others).T, sums @ error @ others, name, VALID)


def wu_hausman_test(equation: InstrumentedEquation, kind: CovType) -> TestResult:
    """The F test of the first stages' residuals, when OLS has them beside the treatments."""
    space, count = equation.space, len(equation.treatment)
    name, null = "Wu-Hausman test", "every treatment is exogenous"
    treatments, resid = equation.columns[:, :-1], equation.columns[:, -1]
    basis = space.orthonormalize(np.hstack([treatments, equation.fitted]))[1]
    sums = space.inner(basis, resid[:, None])[:, 0]
    regression = equation.regression(basis[:, count:], basis[:, :count], resid - basis @ sums)
    if not regression.rss or regression.df_resid < 1:
        return TestResult(name, null, np.nan, np.nan, count, "F", reason="the fit is exact")
    return wald(Sandwich(regression, kind), np.eye(len(sums) - count), sums[count:], name, null)
