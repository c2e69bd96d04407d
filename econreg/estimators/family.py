"""The distribution of the outcome: its link, its loss and its likelihood.

Every objective is ``deviance / n`` plus a penalty. For the Gaussian family the deviance is the sum
of squared residuals, so one weighted least-squares problem is the whole fit. Another family repeats
that problem on its `Family.working` response and weights.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import ClassVar

import numpy as np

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


GAUSSIAN = Gaussian()
