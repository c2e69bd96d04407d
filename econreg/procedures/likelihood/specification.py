"""RESET and the link test for a logit or Poisson model: whether powers of its index add to it.

The index is ``x'b`` alone. Estimated effects are correlated with their own rows' errors, so powers
that included them would reject a right model.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from econreg.errors import EconregError
from econreg.estimators.family import BoundedFamily
from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Sandwich
from econreg.inference.estimates import Estimates
from econreg.inference.hypotheses import TestResult, joint_test, wald
from econreg.inference.regression import Regression, least_squares
from econreg.procedures.likelihood.fit import LikelihoodFit, fit_likelihood
from econreg.procedures.score_test.test import EXACT, NOTHING_ADDED
from econreg.procedures.specification import Diagnostics, SpecificationTests
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, LinearIndex, positions
from econreg.typing import Floats, Ints

#: The share of the nominal variance in the score test's floor. Where events are rare, the scores'
#: own squares are often too small. With this share, sizes were 3% to 7% in simulations.
NOMINAL_SHARE = 1 / 3


class IndexTests(SpecificationTests):
    """Tests of adding powers of ``index`` to the fit on ``cols``. They draw no random numbers.

    The default is a score test, and a named covariance gives its Wald test. ``restricted`` is that
    fit's `LikelihoodFit.errors`, if they are at hand.
    """

    def __init__(
        self, sample: Sample, family: BoundedFamily, cols: Ints, index: LinearIndex, kind: CovType,
        bias_correction: bool = True, restricted: Regression | None = None,
    ) -> None:  # fmt: skip
        resid = LinearCombination.of(sample.y).minus(*index.slopes)
        super().__init__(sample, cols, positions(sample.layout.keep), resid, "the index", kind)
        self.family, self.index, self.bias_correction = family, index, bias_correction
        self._restricted = restricted

    def _standardized(self) -> tuple[LinearIndex, float, float]:
        """``x'b`` with a mean of 0 and a variance of 1; and the mean and spread that it had."""
        sample, (cols, slopes) = self.sample, self.index.slopes
        cols, slopes = cols[cols < sample.y], slopes[cols < sample.y]
        mean = float(sample.means[cols] @ slopes)
        centred = LinearIndex(LinearCombination(cols, slopes), -mean, ())
        squares = sample.reduce(lambda chunk: chunk.weights @ centred(chunk) ** 2, len(cols))
        spread = np.sqrt(squares / sample.nobs) if squares > 1e-20 * sample.nobs else np.inf
        return centred.plus(centred, 1 / spread - 1), mean, spread

    def _with_powers(self, power: int, beside: Ints) -> LikelihoodFit:
        """The fit on some columns, the standardized index and its powers."""
        sample, index = self.sample, self._standardized()[0]

        def columns(chunk: Chunk) -> Floats:
            powers = np.vander(index(chunk), power + 1, increasing=True)[:, 1:]
            return np.column_stack([powers, chunk.outcome])

        names = [str(k) for k in range(len(beside) + power)]
        derived = sample.derive(columns, names, sample.width(self.cols) + power, beside)
        layout = replace(derived.layout, bases=(), intercept_at=0, intercept_value=1.0)
        derived = Sample(derived.rows, layout, derived.groups, derived.absorber)
        return fit_likelihood(derived, self.family, np.arange(derived.y), self.bias_correction)

    def _wald(self, name: str, power: int, beside: Ints, kind: CovType) -> TestResult:
        try:
            estimates = self._with_powers(power, beside).estimates(kind)
        except EconregError:
            reason = "the likelihood has no maximum once the powers are added"
            return TestResult(name, self.null, np.nan, np.nan, power - 1, reason=reason)
        added = np.arange(1 - power, 0)[estimates.values[1 - power :] != 0]
        if not len(added):
            return TestResult(name, self.null, np.nan, np.nan, 0, reason=NOTHING_ADDED)
        weights, values = estimates.weights[added], estimates.values[added]
        test = wald(estimates.covariance, weights, values, name, self.null)
        return test if kind.use_t else replace(test.as_chi2(), name=name)

    def _covariance(self, name: str | None) -> CovType:
        if name is None and self.kind.lags is not None:
            return self.kind
        return likelihood_errors(super()._covariance(name))

    def _default(self, name: str, power: int, seed: int) -> TestResult:
        try:
            regression = self._scored(power)
        except EconregError:
            reason = "the likelihood has no maximum on these regressors"
            return TestResult(name, self.null, np.nan, np.nan, power - 1, reason=reason)
        weights = np.eye(len(regression.params))[1 - power :][regression.estimable[1 - power :]]
        if not len(weights) or regression.df_resid < 1 or not regression.rss:
            reason = EXACT if len(weights) else NOTHING_ADDED
            return TestResult(name, self.null, np.nan, np.nan, len(weights), reason=reason)
        kind = self.kind
        if kind.lags is None:
            kind = CovType("CR1" if self.sample.layout.clusters else "HC1")
        joint = Sandwich(regression, kind).joint(weights)
        nominal = regression.rss / regression.df_resid * np.eye(len(weights))
        floors = [cov + NOMINAL_SHARE * (nominal - cov) for cov in joint.covs if cov.any()]
        joint = joint._replace(covs=[*joint.covs, *floors], df=np.inf)
        test = joint_test(joint, weights @ regression.params, name, self.null)
        return replace(test.as_chi2(), name=name)

    def _scored(self, power: int) -> Regression:
        """One Newton step with the powers added, beside the residual from before that step."""
        if self._restricted is None:
            found = fit_likelihood(self.sample, self.family, self.cols, self.bias_correction)
            self._restricted = found.errors
        working, resid, cols = self._restricted.sample, self._restricted.resid, self.cols
        index = self._standardized()[0]

        def columns(chunk: Chunk) -> Floats:
            powers = np.vander(index(chunk), power + 1, increasing=True)[:, 2:]
            return np.c_[powers, chunk.combine(resid) / chunk.root]

        names = [""] * (len(cols) + power - 1)
        derived = working.derive(columns, names, working.width(cols) + power, cols)
        floor = np.append(working.floor[cols], np.full(power - 1, 1e-8 * np.sqrt(working.nobs)))
        derived.floor[: derived.y] += floor
        step = least_squares(derived, np.arange(derived.y))
        coefs = np.c_[step.columns.coefs[:, :-1], step.columns.cols == derived.y]
        restricted = LinearCombination(step.columns.cols, coefs)
        return replace(step, columns=restricted, rss=self._restricted.rss)

    def _textbook(self, name: str, power: int, link: bool, cov_type: str) -> TestResult:
        beside = self.cols[:0] if link else self.cols
        return self._wald(name, power, beside, self._covariance(cov_type))

    def _link(self, cov_type: str | None) -> Floats:
        """The estimates and standard errors of the fit on a constant, the index and its square."""
        try:
            found: Estimates = self._with_powers(2, self.cols[:0]).estimates(
                self._covariance(cov_type)
            )
        except EconregError:
            return np.full((2, 3), np.nan)
        _, mean, spread = self._standardized()
        mean += self.index.constant + self.index.slopes.on(self.sample.every)[self.sample.one]
        # From powers of the standardized index back to powers of the index itself.
        back = np.array([[1, -mean, mean**2], [0, 1, -2 * mean], [0, 0, 1]])
        used = slice(3 - len(found.values), 3)
        back, link = (back / [1, spread, spread**2])[used, used], np.full((2, 3), np.nan)
        link[:, used] = back @ found.values, found.covariance.variances(back @ found.weights) ** 0.5
        return link

    def diagnostics(self) -> Diagnostics:
        return Diagnostics(self.reset(), self.quadratic(), *self.collinearity(), None, None)


def likelihood_errors(kind: CovType, use_t: bool | None = None) -> CovType:
    """The customary covariances of a likelihood refer to the normal, unless ``use_t`` is given."""
    return kind.using_t(kind.own_df if use_t is None else use_t)
