"""A logit or Poisson regression on some columns of a sample, with its estimates.

At the maximum, the estimates vary as those of the last Newton step's weighted least squares. So
every covariance of the linear model serves, and its jackknife is the one-step jackknife.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from econreg.estimators.family import LOGIT, BoundedFamily
from econreg.estimators.identification import Identification, identify
from econreg.estimators.likelihood import Unseparated, maximum_likelihood
from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Sandwich
from econreg.inference.estimates import Estimates, coefficients, ordered
from econreg.inference.regression import Regression, least_squares, to_the_end
from econreg.inference.room import check_room
from econreg.procedures.likelihood.correction import corrected
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearIndex, positions
from econreg.typing import Floats, Ints


@dataclass(frozen=True)
class LikelihoodFit:
    """The maximum of a likelihood.

    Attributes
    ----------
    rows
        The whole sample, and ``rows.sample`` without its separated rows.
    index
        The fitted index, without the offset, as a function of the chunks of ``rows.sample``.
    regression, errors
        The working regression at ``index``, on the intercept and ``cols`` in that order; and that
        from which standard errors come, which is another only after a correction.
    identification
        Which columns are collinear, and which the separated rows alone would identify.
    correction
        How the slopes are freed of the bias that absorbed effects cause: ``"analytical"``,
        ``"conditional"``, or empty if they are not.
    """

    family: BoundedFamily
    rows: Unseparated
    cols: Ints
    index: LinearIndex
    regression: Regression
    errors: Regression
    identification: Identification
    correction: str

    @property
    def sample(self) -> Sample:
        """The rows that are not separated."""
        return self.rows.sample

    def _values(self) -> Floats:
        """The intercept, if there is one, and then the slopes of ``cols``."""
        sample, layout = self.sample, self.sample.layout
        slopes = self.index.slopes.on(sample.every)
        constant = (self.index.constant + slopes[sample.one]) / layout.intercept_value
        return np.append([constant] * (layout.intercept is not None), slopes[self.cols])

    def _regression(self, kind: CovType) -> Regression:
        """For the inverse Hessian the dispersion is 1, under the weights as they were given."""
        if kind.name != "nonrobust":
            return self.errors
        scale = self.errors.sample.transform.weight_scale
        scale *= self.sample.unabsorbed.transform.weight_scale
        return replace(self.errors, rss=scale * self.errors.df_resid)

    def covariance(self, kind: CovType) -> Sandwich:
        """That of the working regression's coefficients."""
        return Sandwich(self._regression(kind), kind)

    def estimates(self, kind: CovType) -> Estimates:
        """The coefficients in the design's order. One that is not identified is NaN."""
        regression = self._regression(kind)
        found = coefficients(regression, self.cols, kind)
        order = ordered(self.sample.layout, self.cols)[1]
        lost = self.identification.unidentified[order]
        # A weight on a column that the regression left out is what denies a standard error.
        weights = found.weights + np.outer(lost, ~regression.estimable)
        return replace(found, values=np.where(lost, np.nan, self._values()[order]), weights=weights)


def fit_likelihood(
    sample: Sample, family: BoundedFamily, cols: Ints, bias_correction: bool = True
) -> LikelihoodFit:
    """Fit the outcome on the intercept or the effects, the offset, and ``cols``.

    Separated rows are dropped. Of collinear columns the later is, and base levels first. The
    outcome must have passed `check_outcome`, and the sample must not be partialled or restricted.
    """
    cols = to_the_end(positions(cols), positions(sample.layout.bases))
    check_room(sample, cols)
    rows, step = maximum_likelihood(sample, family, cols)
    regression = least_squares(step.working, cols)
    check_room(rows.sample, cols, regression.df_resid)
    index, errors, correction = step.index, regression, ""
    if bias_correction and family is LOGIT and sample.layout.effects and regression.rank:
        correction, index, regression, errors = corrected(
            rows.sample.unabsorbed, index, regression, cols
        )
    identification = identify(rows, cols, regression)
    return LikelihoodFit(family, rows, cols, index, regression, errors, identification, correction)
