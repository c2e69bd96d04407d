"""One Newton step from a shrunken *pilot* fit, and what its linearization leaves out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from econreg.estimators.family import LOGIT, BoundedFamily
from econreg.estimators.likelihood import Unseparated
from econreg.estimators.newton import width_of
from econreg.inference.regression import Regression, intercept
from econreg.procedures.likelihood.incidental import effect_variance
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, LinearIndex, positions
from econreg.typing import Floats, Ints


def dispersion(
    sample: Sample, family: BoundedFamily, index: LinearIndex, nominal: bool = False
) -> float:
    """The variance of the weighted scores, as a multiple of the Hessian.

    It is that of the residuals, or a logit's ``nominal`` one.
    """

    def sums(chunk: Chunk) -> Floats:
        y = chunk.outcome
        resid, h = family.residual_and_variance(y, index(chunk) + chunk.offset)
        variance = h - y * (1 - y) if nominal else resid**2  # as in `effect_variance`
        return np.array([chunk.weights**2 @ variance, chunk.weights @ h])

    return max(float(np.divide(*sample.reduce(sums, width_of(index)))), 0.0)


@dataclass(frozen=True)
class SteppedFit:
    """The working ``regression`` at the pilot's ``index``, which changes that by ``step``.

    The regression's estimates are the coefficients of ``treatment``. ``unknown`` are the columns
    whose coefficients the pilot does not identify.
    """

    family: BoundedFamily
    rows: Unseparated
    index: LinearIndex
    step: LinearIndex
    regression: Regression
    treatment: Ints
    unknown: Ints

    @property
    def cols(self) -> Ints:
        cols = self.regression.columns.cols
        return cols[cols < self.rows.sample.y]

    @property
    def slopes(self) -> Floats:
        """Every column's slope after the step."""
        slopes = self.index.plus(self.step, 1.0).slopes.on(self.rows.sample.every)
        slopes[self.treatment] = self.regression.params
        return slopes

    def whole_regression(self) -> Regression:
        """The regression whose estimates are the intercept and the slopes of ``cols``."""
        regression, sample = self.regression, self.rows.sample
        cols, coefs = regression.columns
        places = np.searchsorted(cols, positions(intercept(sample), self.cols))
        contrast = coefs[places, :-1].T * np.max(regression.rescaling)
        return replace(regression, params=np.zeros(contrast.shape[1]), contrast=contrast)

    def curvature(self) -> Callable[[Chunk], Floats]:
        """``(step^2 - v) / 2`` for the working rows, where ``v`` is the new index's variance.

        Times its second derivative, it estimates what the expansion of a function about the pilot
        leaves out. At a maximum of the likelihood the step is 0, and it gives the bias of Cox and
        Snell (1968), or with effects that of `incidental`.
        """
        sample, family, pilot, working = (
            self.rows.sample, self.family, self.index, self.regression.sample,
        )  # fmt: skip
        cols, coefs = self.regression.columns
        basis = LinearCombination(cols, coefs[:, :-1])
        resid, absorbed = LinearCombination.of(working.y).minus(*pilot.slopes), None
        # A sandwich cancels each row's own square in ``step^2``, which for a rare event is erratic.
        # The pilot's residuals are too small, so they are scaled up to the outcome's dispersion.
        meat = working.products(lambda c: c.combine(basis) * c.combine(resid)[:, None], len(cols))
        if family is LOGIT:
            meat *= dispersion(sample, family, pilot, True) / (
                dispersion(sample, family, pilot) or 1
            )
            absorbed = effect_variance(sample, family, pilot) if sample.layout.effects else None

        def errors(chunk: Chunk) -> Floats:
            q = chunk.combine(basis)
            variance = (q @ meat * q).sum(axis=1) / chunk.weights
            return (self.step(chunk) ** 2 - variance - (absorbed(chunk) if absorbed else 0.0)) / 2

        return errors

    def corrected(self, inflation: float) -> SteppedFit:
        """With the estimates less their bias, and their errors multiplied by ``inflation``.

        For estimates ``a'z`` the bias is the sum of ``a`` times the skewness times `curvature`.
        """
        regression, curvature = self.regression, self.curvature()
        (cols, coefs), contrast = regression.columns, regression.contrast
        weights = LinearCombination(cols, coefs[:, : len(contrast)] @ contrast)

        def sums(chunk: Chunk) -> Floats:
            errors = self.family.skewness(self.index(chunk) + chunk.offset) * curvature(chunk)
            a = chunk.combine(weights)
            return np.array([chunk.root * errors @ a, (a * chunk.take(self.treatment)).sum(axis=0)])

        # A contrast may have been rescaled for its variance; the true weights have a'd = 1.
        bias = np.divide(*regression.sample.reduce(sums, 2 * len(cols)))
        regression = replace(
            regression, params=regression.params - bias, contrast=contrast * inflation,
            rescaling=regression.rescaling * inflation,
        )  # fmt: skip
        return replace(self, regression=regression)
