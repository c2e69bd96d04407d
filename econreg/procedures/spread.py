"""The spread and bias of estimators that are linear in y, which have closed forms.

Each keeps a share ``s_k`` of the least-squares coefficient on direction ``k`` of the regressors'
spectrum. So its variance there is ``s_k^2`` times that of least squares, and its bias is
``s_k - 1`` times the true coefficient.
"""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.estimators.spectral import SpectralPenalty
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import coefficients
from econreg.inference.goodness_of_fit import SumsOfSquares
from econreg.inference.regression import least_squares
from econreg.lazy import lazy
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares
from econreg.solvers.spectral import Spectrum
from econreg.tuning.data_units import Solved, coefficient_names, in_data_units, with_intercept
from econreg.typing import Floats

#: Least squares gives the errors' variance if it has this many residual degrees of freedom.
FEWEST_DF = 5


class LinearEstimator:
    """One fit of a `SpectralPenalty`, with the sums of squares that it leaves.

    ``whole`` is the sample before the kept columns were projected out of it.
    """

    def __init__(self, whole: Sample, solved: Solved, sums: Callable[[], SumsOfSquares]) -> None:
        self.design, self.choice = solved
        self.whole, self.sample, self.sums = whole, self.design.sample, sums
        self.names = coefficient_names(self.sample.layout)

    @lazy
    def _filter(self) -> tuple[Spectrum, Floats]:
        penalty = self.choice.penalty
        assert isinstance(penalty, SpectralPenalty)
        spectrum = penalty.spectrum(self.design.problem)
        return spectrum, penalty.shares(spectrum, self.choice.path.lams)[0]

    def sigma(self) -> float:
        """The errors' standard deviation, from the residual of least squares or else the fit's."""
        spectrum, shares = self._filter
        df, ssr = float(self.design.df_left - len(shares)), self.sums().residual
        if df >= FEWEST_DF:
            ssr = max(ssr - self.sample.nobs * np.sum(((1 - shares) * spectrum.score) ** 2), 0.0)
        else:
            df += float(np.sum((1 - shares) ** 2))  # tr (I - H)^2, for the hat matrix H
        return float(np.sqrt(ssr / df)) if df > 1e-6 else np.nan

    def _root(self, penalized: Floats) -> Floats:
        """``R`` with ``R'R`` the coefficients' covariance at sigma = 1, given the penalized part.

        The mean and the orthonormalized kept columns are uncorrelated with the penalized ones.
        """
        sample, kept = self.sample, self.sample.transform.kept
        cols = positions([]) if kept is None else kept.cols
        slopes = (
            np.zeros((1, 0)) if kept is None else np.vstack([np.zeros(len(cols)), kept.coefs.T])
        )
        level = np.eye(len(slopes))[0] / np.sqrt(sample.nobs)
        unpenalized = with_intercept(sample, cols, slopes, level)
        return np.vstack([in_data_units(self.design, penalized, 0.0), unpenalized])

    def _sampling_root(self) -> Floats:
        spectrum, shares = self._filter
        used = shares > 0
        rows = (spectrum.directions[:, used] * shares[used]).T / np.sqrt(self.sample.nobs)
        return self.sigma() * self._root(rows)

    def bias(self, b: Floats) -> Floats:
        """Every coefficient's bias, for rows of true penalized ones on the penalty's scale."""
        spectrum, shares = self._filter
        loads = self.design.problem.times(np.arange(b.shape[1]), b) @ spectrum.directions
        return in_data_units(self.design, spectrum.coefs(loads * shares) - b, 0.0)

    @lazy
    def _clustered(self) -> Floats:
        """The estimates are a fixed linear function of OLS's, so its jackknife carries over."""
        design, layout = self.design, self.sample.layout
        if len(self._filter[1]) >= design.df_left:
            return np.full((len(self.names), len(self.names)), np.nan)
        cols = positions(design.keep, design.cols)
        regression = least_squares(self.whole, cols)
        ols = coefficients(regression, cols, CovType("jackknife"))
        change = self.bias(np.diag(reciprocal(design.inverse)))
        at = pd.Index(self.names).get_indexer([layout.names[col] for col in design.cols])
        weights = ols.weights + change.T @ ols.weights[at]
        return ols.covariance.matrix(weights * regression.estimable)

    def standard_deviations(self) -> Floats:
        if not self.sample.layout.clusters:
            return np.sqrt(column_squares(self._sampling_root()))
        if len(self.names) > self.sample.nobs:
            return np.full(len(self.names), np.nan)
        return np.sqrt(self._clustered.diagonal())

    def covariance(self) -> Floats:
        if self.sample.layout.clusters:
            return self._clustered
        root = self._sampling_root()
        return root.T @ root

    def posterior_covariance(self, matrix: Floats | None) -> Floats:
        """Ridge's ``(X'X + n lam M'M)^-1``, which is the posterior's covariance at sigma = 1."""
        design, live = self.design, np.flatnonzero(self.design.rms)
        prior = np.eye(len(live)) if matrix is None else matrix[:, live] * design.inverse[live]
        mean_precision = design.problem.cross(live) + self.choice.lam * prior.T @ prior
        precision = self.sample.nobs * mean_precision
        unit = precision.diagonal() ** -0.5
        values, vectors = np.linalg.eigh(precision * np.outer(unit, unit))
        if values.min(initial=1.0) < 1e-13:
            raise EconregError(
                "The posterior is improper: neither the data nor the prior bounds some "
                "combination of coefficients. Use a larger penalty, or an M of full rank."
            )
        rows = np.zeros((len(live), len(design.cols)))
        rows[:, live] = (vectors / np.sqrt(values)).T * unit
        root = self._root(rows)
        return root.T @ root

    def principal_axes(self, variances: Floats) -> tuple[Floats, Floats]:
        """The components in use, each signed to make its largest loading positive, and slopes."""
        spectrum, k = self._filter[0], int(self.choice.lam)
        spread = np.sqrt(variances[:k])
        axes = spectrum.coefs(np.eye(k, len(variances)) * spread[:, None])
        leading = np.argmax(np.round(np.abs(axes), 9), axis=1) if k else []
        signs = np.sign(axes[np.arange(k), leading])
        return axes.T * signs, spectrum.score[:k] / spread * signs
