"""Results of estimators that are linear in y: their spread and bias have closed forms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from econreg.errors import EconregError, check_number, listing, nearest
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import coefficients
from econreg.inference.regression import least_squares
from econreg.lazy import lazy
from econreg.results.base import LiveData, names_options, uses_data
from econreg.results.penalized import PenalizedResults, all_names, in_data_units
from econreg.sample.transform import positions
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares
from econreg.solvers.spectral import Spectrum, decompose
from econreg.tuning.choose import Choice
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats

#: The most coefficients for which a square matrix is formed.
MOST_SQUARE = 10_000


def read_by_column(
    name: str, given: Any, projected: StandardizedDesign, fill: float | None = None
) -> Floats:
    """Values for the penalized columns: by name, for just those, or for every coefficient."""
    layout, every = projected.sample.layout, all_names(projected.sample)
    wanted = [layout.names[col] for col in projected.cols]
    if isinstance(given, dict) or (
        isinstance(given, pd.Series) and not given.index.equals(pd.RangeIndex(len(given)))
    ):
        given = pd.Series(given)
        for unknown in given.index.difference(every):
            raise EconregError(
                f"{name} names {unknown!r}, which is not a column.{nearest(unknown, every)}"
            )
        if fill is None and len(missing := pd.Index(wanted).difference(given.index)):
            raise EconregError(f"{name} has no value for {listing(list(missing))}.")
        given = given[~given.index.duplicated()].reindex(wanted, fill_value=fill)
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.shape == (len(every),):
        values = values[pd.Index(every).get_indexer(wanted)]
    elif values.shape == (len(layout.names),):
        values = values[projected.cols]
    if values.shape != (len(wanted),) or np.isnan(values).any():
        raise EconregError(
            f"{name} must hold a number for each of the {len(wanted):,} penalized columns "
            f"({listing(wanted)}), in that order or by name."
        )
    return values


@dataclass(frozen=True)
class Posterior:
    """A normal posterior: ``mean``, ``cov``, and the ``sigma`` that it is conditional on."""

    mean: pd.Series
    cov: pd.DataFrame
    sigma: float

    @property
    def sd(self) -> pd.Series:
        return pd.Series(np.sqrt(np.diag(self.cov)), self.mean.index)

    params = property(lambda self: self.mean)
    bse = sd

    def cov_params(self) -> pd.DataFrame:
        return self.cov

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Credible intervals."""
        reach = -special.ndtri(check_number("alpha", alpha, 0, 1) / 2) * self.sd
        return pd.DataFrame({0: self.mean - reach, 1: self.mean + reach})

    def __repr__(self) -> str:
        ends = self.conf_int().set_axis(["2.5%", "97.5%"], axis=1)
        return repr(pd.concat([self.mean.rename("mean"), self.sd.rename("sd"), ends], axis=1))


class LinearResults(PenalizedResults):
    """Ridge, shrinkage, principal components, or minimum-norm least squares.

    ``bse`` and ``cov_params()`` give the sampling spread around a biased centre, for a fixed
    penalty. They assume errors of one variance, or with clusters use the jackknife of OLS.
    """

    _no_inference = (
        "Its bse is a spread around a biased centre; see bias(). Use er.double_lasso for inference."
    )

    @lazy
    def _filter(self) -> tuple[Spectrum, Floats]:
        projected, choice = self._parts
        spectrum = choice.penalty.spectrum(projected.problem)  # type: ignore[attr-defined]
        return spectrum, choice.penalty.shares(spectrum, choice.path.lams)[0]  # type: ignore[attr-defined]

    @lazy
    def sigma(self) -> float:
        """The errors' standard deviation: that of OLS if it has 5 degrees of freedom or more."""
        projected, (spectrum, shares) = self._parts[0], self._filter
        df, ssr = float(projected.df_left - len(shares)), self.ssr
        if df >= 5:
            ssr = max(ssr - self.nobs * np.sum(((1 - shares) * spectrum.score) ** 2), 0.0)
        else:
            df += float(np.sum((1 - shares) ** 2))
        return float(np.sqrt(ssr / df)) if df > 1e-6 else np.nan

    def _unpenalized_factor(self) -> Floats:
        """Rows whose cross-products are the unit covariance of OLS on the unpenalized terms."""
        sample, layout = self._parts[0].sample, self._layout
        kept = sample.view.kept
        rows = np.zeros((1 + (0 if kept is None else kept.coefs.shape[1]), sample.y))
        if kept is not None:
            rows[1:, kept.cols] = kept.coefs.T
        if layout.intercept is None:
            return rows
        constant = -rows @ sample.view.centre[: sample.y] + np.eye(len(rows))[0] / np.sqrt(
            self.nobs
        )
        return np.insert(rows, layout.intercept_at, constant / layout.intercept_value, axis=1)

    def _shrink(self, b: Floats) -> Floats:
        """The expected penalized coefficients, for rows of true ones."""
        projected, (spectrum, shares) = self._parts[0], self._filter
        loads = projected.problem.times(np.arange(b.shape[1]), b) @ spectrum.directions
        return spectrum.coefs(loads * shares)

    @lazy
    def _factor(self) -> Floats:
        """Rows whose cross-products are the covariance of ``params``."""
        projected, (spectrum, shares) = self._parts[0], self._filter
        used = shares > 0
        rows = (spectrum.directions[:, used] * shares[used]).T / np.sqrt(self.nobs)
        return self.sigma * np.vstack(
            [in_data_units(projected, rows, 0.0)[1], self._unpenalized_factor()]
        )

    @lazy
    def _clustered(self) -> Floats:
        """The estimates are a fixed linear function of OLS's, so its covariance carries over."""
        projected, size = self._parts[0], len(self._names)
        if len(self._filter[1]) >= projected.df_left:
            return np.full((size, size), np.nan)
        cols = positions(projected.keep, projected.cols)
        regression = least_squares(self._sample, cols)
        ols = coefficients(regression, cols, CovType("jackknife"))
        unit = np.diag(reciprocal(projected.inverse))
        change = in_data_units(projected, self._shrink(unit) - unit, 0.0)[1]
        at = self._index.get_indexer([self._layout.names[col] for col in projected.cols])
        return ols.covariance.matrix(
            (ols.weights + change.T @ ols.weights[at]) * regression.estimable
        )

    @lazy
    def _bse(self) -> Floats:
        if self._layout.clusters and len(self._names) > self.nobs:
            return np.full(len(self._names), np.nan)
        if self._layout.clusters:
            return np.sqrt(self._clustered.diagonal())
        return np.sqrt(column_squares(self._factor))

    @property
    def bse(self) -> pd.Series:
        """Standard deviations of the coefficients; NaN where the errors' cannot be estimated."""
        return self._series(self._bse)

    def _square(self, matrix: Floats) -> pd.DataFrame:
        return pd.DataFrame(matrix, self._index.view(), self._index.view(), copy=True)

    def _check_square(self) -> None:
        if len(self._names) > MOST_SQUARE:
            raise EconregError(
                f"A covariance of {len(self._names):,} coefficients is too large (the limit is "
                f"{MOST_SQUARE:,}). bse gives its diagonal."
            )

    @lazy
    def _covariance(self) -> Floats:
        return self._clustered if self._layout.clusters else self._factor.T @ self._factor

    @uses_data
    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients."""
        self._check_square()
        return self._square(self._covariance)

    @uses_data
    def bias(self, beta: Any) -> pd.Series:
        """The bias of each coefficient, if the true ones are ``beta``.

        ``beta`` is in the data's units: by name, or in the order of ``params`` or of the penalized
        columns. The bias does not depend on the unpenalized coefficients.
        """
        projected = self._parts[0]
        b = read_by_column("beta", beta, projected)[None] * reciprocal(projected.inverse)
        return self._series(in_data_units(projected, self._shrink(b) - b, 0.0)[1][0])

    @names_options
    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        return super().tidy().assign(std_error=self._bse)

    def _frame(self) -> pd.DataFrame:
        return super()._frame().assign(**{"std dev": self.bse})

    @property
    def _clustered_errors(self) -> bool | None:
        return None if np.isnan(self._bse).all() else bool(self._layout.clusters)

    def _caveats(self) -> list[str]:
        kind = "by the cluster jackknife" if self._layout.clusters else "for errors of one variance"
        note = (
            f"A coefficient's std dev is its sampling spread around a biased centre, {kind}; it "
            "gives no test or interval."
        )
        if np.isnan(self._bse).all():
            note = "A coefficient's std dev is unknown: no residual is left to estimate it from."
        return [note, *super()._caveats()]


class RidgeResults(LinearResults):
    """A ridge fit."""

    @lazy
    def _has_matrix(self) -> bool:
        return getattr(self._parts[1].penalty, "matrix", None) is not None

    @uses_data
    def posterior(self, sigma: float | None = None) -> Posterior:
        """The posterior under the prior whose mode is ridge: ``b ~ N(0, sigma^2 / (n lam))``.

        The unpenalized terms have flat priors. ``sigma`` is by default that of this result.
        """
        self._check_square()
        projected, choice = self._parts
        sigma = self.sigma if sigma is None else check_number("sigma", sigma)
        live, matrix = np.flatnonzero(projected.rms), choice.penalty.matrix  # type: ignore[attr-defined]
        root = np.eye(len(live)) if matrix is None else matrix[:, live] * projected.inverse[live]
        precision = self.nobs * (projected.problem.cross(live) + self.lam * root.T @ root)
        unit = precision.diagonal() ** -0.5
        values, vectors = np.linalg.eigh(precision * np.outer(unit, unit))
        if values.min(initial=1.0) < 1e-13:
            raise EconregError(
                "The posterior is improper: neither the data nor the prior bounds some "
                "combination of coefficients. Use a larger penalty, or an M of full rank."
            )
        rows = np.zeros((len(live), len(projected.cols)))
        rows[:, live] = (vectors / np.sqrt(values)).T * unit
        factor = np.vstack([in_data_units(projected, rows, 0.0)[1], self._unpenalized_factor()])
        return Posterior(self.params, self._square(sigma**2 * factor.T @ factor), sigma)


class PCRResults(LinearResults):
    """Least squares on the first ``n_components`` principal components."""

    def __init__(self, source: LiveData, projected: StandardizedDesign, choice: Choice) -> None:
        super().__init__(source, projected, choice)
        self._variances = 1 / decompose(projected.problem).cost

    @property
    def n_components(self) -> int:
        """The number of components used."""
        return int(self.lam)

    def _by_component(self, values: Floats) -> pd.Series:
        return pd.Series(values, [f"PC{k + 1}" for k in range(len(values))], copy=True)

    @lazy
    def _axes(self) -> tuple[Floats, Floats]:
        """The components, each signed to make its largest loading positive, and their slopes."""
        spectrum, k = self._filter[0], self.n_components
        spread = np.sqrt(self._variances[:k])
        axes = spectrum.coefs(np.eye(k, len(self._variances)) * spread[:, None])
        leading = np.argmax(np.round(np.abs(axes), 9), axis=1) if k else []
        signs = np.sign(axes[np.arange(k), leading])
        return axes.T * signs, spectrum.score[:k] / spread * signs

    @property
    @uses_data
    def components(self) -> pd.DataFrame:
        """The unit vector of each component used, in a column, over the scaled regressors."""
        names = [self._layout.names[col] for col in self._cols]
        return pd.DataFrame(self._axes[0], names, self.rotated_params.index, copy=True)

    @property
    def explained_variance(self) -> pd.Series:
        """The variance of each component used."""
        return self._by_component(self._variances[: self.n_components])

    @property
    def explained_variance_ratio(self) -> pd.Series:
        """The same, as shares of the regressors' total variance."""
        return self.explained_variance / self._variances.sum()

    @property
    def scree(self) -> pd.Series:
        """The share of every component, used or not."""
        return self._by_component(self._variances / self._variances.sum())

    @property
    @uses_data
    def rotated_params(self) -> pd.Series:
        """The coefficients on the components."""
        return self._by_component(self._axes[1])

    @property
    def rotated_variances(self) -> pd.Series:
        """Their variances, if the errors have one variance; they are then uncorrelated."""
        return self.sigma**2 / self.nobs / self.explained_variance

    def _levels(self) -> list[tuple[str, str]]:
        return [
            super()._levels()[0],
            ("Components", f"{self.n_components:,} of {len(self._variances):,}"),
            ("Variance explained", f"{self.explained_variance_ratio.sum():.1%}"),
        ]
