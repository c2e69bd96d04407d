"""The distribution of the outcome: its link, its loss and its likelihood.

Every objective is ``deviance / n`` plus a penalty. For the Gaussian family the deviance is the sum
of squared residuals, so one weighted least-squares problem is the whole fit. Another family repeats
that problem on its `Family.working` response and weights.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np
from scipy import special

from econreg.solvers.products import product
from econreg.typing import Floats


class Family(ABC):
    """How the mean of the outcome depends on the index ``x'b``, and how a fit is scored."""

    name: ClassVar[str]

    #: The methods of results whose theory holds for this family.
    diagnostics: ClassVar[tuple[str, ...]] = ()

    @abstractmethod
    def link(self, mean: Floats) -> Floats:
        """The index at which the outcome has this mean."""

    @abstractmethod
    def mean(self, index: Floats) -> Floats:
        """The inverse of the link."""

    @abstractmethod
    def working(self, y: Floats, index: Floats) -> tuple[Floats, Floats]:
        """The response and weights whose least-squares fit is a Newton step from ``index``."""

    @abstractmethod
    def deviance(self, y: Floats, index: Floats, weights: Floats) -> Floats:
        """The loss on some rows, for each column of ``index``. Cross-validation minimizes it."""

    @abstractmethod
    def log_likelihood(self, deviance: Floats | float, nobs: int, constant: float = 0.0) -> Floats:
        """The log-likelihood of fits. ``constant`` is the part that no coefficient changes."""

    @abstractmethod
    def dispersion(self, deviance: float, df_resid: float) -> float:
        """The factor on the inverse Hessian in the nonrobust covariance."""


class Gaussian(Family):
    """Least squares. With weights ``w``, the likelihood's constant is ``sum(ln w) / 2``."""

    name = "gaussian"
    diagnostics = ("reset_test", "quadratic_test")

    def link(self, mean: Floats) -> Floats:
        return mean

    def mean(self, index: Floats) -> Floats:
        return index

    def working(self, y: Floats, index: Floats) -> tuple[Floats, Floats]:
        return y, np.ones(len(y))

    def deviance(self, y: Floats, index: Floats, weights: Floats) -> Floats:
        return weights @ (y[:, None] - index) ** 2

    def deviance_from_products(self, residuals: Floats, products: Floats) -> Floats:
        """`deviance` without the rows: ``c'X'WXc``, for each row ``c`` of ``residuals``."""
        return np.maximum(np.einsum("ij,ij->i", product(residuals, products), residuals), 0.0)

    def log_likelihood(self, deviance: Floats | float, nobs: int, constant: float = 0.0) -> Floats:
        with np.errstate(divide="ignore"):  # a perfect fit has an infinite likelihood
            return constant - nobs * (np.log(2 * np.pi * np.asarray(deviance) / nobs) + 1) / 2

    def dispersion(self, deviance: float, df_resid: float) -> float:
        return deviance / df_resid


class BoundedFamily(Family):
    """A family whose mean has a bound, under its canonical link.

    The score of a row is then ``x (y - mean)`` and its Hessian ``x x' variance``. The fit needs
    only the mean to be right, so the outcome may be any number in its range.
    """

    #: Its name in a heading, the largest outcome (the least is 0), and what ``exp(b)`` is called.
    title: ClassVar[str]
    largest: ClassVar[float]
    ratio: ClassVar[str]

    @property
    def phrase(self) -> str:
        """Its name within a sentence."""
        return self.name if self.largest == 1 else self.title

    @abstractmethod
    def variance(self, index: Floats) -> Floats:
        """The nominal variance, which is also the derivative of the mean by the index."""

    @abstractmethod
    def skewness(self, index: Floats) -> Floats:
        """The derivative of ``ln(variance)`` by the index."""

    @abstractmethod
    def residual_and_variance(self, y: Floats, index: Floats) -> tuple[Floats, Floats]:
        """``y - mean``, with no digits lost near a bound, and `variance`."""

    @abstractmethod
    def residuals(self, y: Floats, indexes: Floats) -> Floats:
        """``y - mean`` for each column of ``indexes``, which it overwrites for speed."""

    @abstractmethod
    def unit_deviance(self, y: Floats, index: Floats) -> Floats:
        """Each row's part of the deviance."""

    @abstractmethod
    def saturated(self, y: Floats) -> Floats:
        """Each row's log-likelihood if its mean were its outcome."""

    def side(self, y: Floats) -> Floats:
        """-1 for an outcome at its lower bound, 1 for one at its upper bound, and otherwise 0."""
        return (y == self.largest) * 1.0 - (y == 0)

    def working_residual(self, y: Floats, index: Floats) -> tuple[Floats, Floats]:
        """``(y - mean) / variance`` and the variance: `working` without the index.

        A variance that all but vanishes is raised, so that the ratio can be squared. The product
        of the two is still the residual, so Newton's method stops at the same point.
        """
        residual, variance = self.residual_and_variance(y, index)
        variance = np.maximum(variance, 1e-12 * np.abs(residual) + 1e-250)
        with np.errstate(invalid="ignore"):  # a mean that overflows is refused by the caller
            return residual / variance, variance

    def working(self, y: Floats, index: Floats) -> tuple[Floats, Floats]:
        residual, variance = self.working_residual(y, index)
        return index + residual, variance

    def deviance(self, y: Floats, index: Floats, weights: Floats) -> Floats:
        return weights @ self.unit_deviance(y[:, None], index)

    def log_likelihood(self, deviance: Floats | float, nobs: int, constant: float = 0.0) -> Floats:
        return constant - np.asarray(deviance) / 2

    def dispersion(self, deviance: float, df_resid: float) -> float:
        return 1.0


class Binomial(BoundedFamily):
    """The logit: a mean of ``1 / (1 + exp(-index))``, for zeros and ones or for fractions."""

    name, title, largest, ratio = "logit", "Logit", 1.0, "odds ratio"

    def link(self, mean: Floats) -> Floats:
        return special.logit(mean)

    def mean(self, index: Floats) -> Floats:
        return special.expit(index)

    def variance(self, index: Floats) -> Floats:
        smaller = special.expit(-np.abs(index))
        return smaller * (1 - smaller)

    def skewness(self, index: Floats) -> Floats:
        return -np.tanh(index / 2)  # 1 - 2 mean

    def residual_and_variance(self, y: Floats, index: Floats) -> tuple[Floats, Floats]:
        smaller = special.expit(-np.abs(index))  # of the mean and one less the mean
        return np.where(index > 0, (y - 1) + smaller, y - smaller), smaller * (1 - smaller)

    def residuals(self, y: Floats, indexes: Floats) -> Floats:
        with np.errstate(over="ignore"):
            np.exp(indexes, out=indexes)
        indexes += 1
        return np.add(np.divide(1, indexes, out=indexes), (y - 1)[:, None], out=indexes)

    def unit_deviance(self, y: Floats, index: Floats) -> Floats:
        loss = np.log1p(np.exp(-np.abs(index))) + ((index > 0) - y) * index
        return 2 * (loss + self.saturated(y))

    def saturated(self, y: Floats) -> Floats:
        return -special.entr(y) - special.entr(1 - y)


class PoissonFamily(BoundedFamily):
    """A mean of ``exp(index)``, for counts or any other outcome of zero or more."""

    name, title, largest, ratio = "poisson", "Poisson", np.inf, "rate ratio"

    def link(self, mean: Floats) -> Floats:
        return np.log(mean)

    def mean(self, index: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(index)

    def variance(self, index: Floats) -> Floats:
        return self.mean(index)

    def skewness(self, index: Floats) -> Floats:
        return np.ones(index.shape)

    def residual_and_variance(self, y: Floats, index: Floats) -> tuple[Floats, Floats]:
        mean = self.mean(index)
        return y - mean, mean

    def residuals(self, y: Floats, indexes: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.subtract(y[:, None], np.exp(indexes, out=indexes), out=indexes)

    def unit_deviance(self, y: Floats, index: Floats) -> Floats:
        log_y = np.log(y + (y == 0))  # any number serves where it is multiplied by 0
        with np.errstate(over="ignore"):
            return 2 * (y * (log_y - index) + (self.mean(index) - y))

    def saturated(self, y: Floats) -> Floats:
        return -special.entr(y) - y - special.gammaln(y + 1)


GAUSSIAN, LOGIT, POISSON = Gaussian(), Binomial(), PoissonFamily()

#: The families that Newton's method fits, by their names in saved files.
FAMILIES: dict[str, BoundedFamily] = {family.name: family for family in (LOGIT, POISSON)}
