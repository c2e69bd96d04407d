"""Results of estimators that are linear in y: their spread and bias have closed forms."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import special

from econreg.errors import EconregError, check_number
from econreg.estimators.spectral import RidgePenalty
from econreg.procedures.spread import LinearEstimator
from econreg.report.description import Description
from econreg.results.base import uses_data
from econreg.results.penalized import PENALIZED, PenalizedResults
from econreg.results.recording import FittedRows
from econreg.saving.record import Later, Section
from econreg.saving.rows import SavedRows
from econreg.saving.sections import Components, Fit, RidgeMatrix, Spread
from econreg.solvers.problem import reciprocal
from econreg.solvers.spectral import decompose
from econreg.tuning.data_units import Solved, read_by_column
from econreg.typing import Floats

#: The most coefficients for which a square matrix is formed: it then takes 800 MB.
MOST_SQUARE = 10_000
#: A matrix that a summary does not need is saved up to this many entries, about 5 MB of JSON.
MOST_SAVED = 250_000


@dataclass(frozen=True)
class Posterior:
    """A normal posterior. Like results, it has ``params``, ``bse`` and ``cov_params()``.

    Attributes
    ----------
    mean, cov
        Its mean and covariance.
    sigma
        The errors' standard deviation, on which it is conditional.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> fit = er.ridge("price ~ sqrft", homes).fit(lam=1)
    >>> fit.posterior().conf_int().loc["sqrft"].round(3).tolist()
    [0.054, 0.086]
    """

    mean: pd.Series
    cov: pd.DataFrame
    sigma: float

    @property
    def sd(self) -> pd.Series:
        """The standard deviations."""
        return pd.Series(np.sqrt(np.diag(self.cov)), self.mean.index)

    params = property(lambda self: self.mean, doc="The mean.")
    bse = sd

    def cov_params(self) -> pd.DataFrame:
        """The covariance.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> er.ridge("price ~ sqrft", homes).fit(lam=1).posterior().cov_params().shape
        (2, 2)
        """
        return self.cov

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Credible intervals.

        Parameters
        ----------
        alpha
            One less their level.

        Returns
        -------
        pandas.DataFrame
            The lower ends in column 0 and the upper in column 1.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> er.ridge("price ~ sqrft", homes).fit(lam=1).posterior().conf_int(0.1).shape
        (2, 2)
        """
        reach = -special.ndtri(check_number("alpha", alpha, 0, 1) / 2) * self.sd
        return pd.DataFrame({0: self.mean - reach, 1: self.mean + reach})

    def __repr__(self) -> str:
        ends = self.conf_int().set_axis(["2.5%", "97.5%"], axis=1)
        return repr(pd.concat([self.mean.rename("mean"), self.sd.rename("sd"), ends], axis=1))


class LinearResults(PenalizedResults, saved_as="linear", sections=(*PENALIZED, Spread)):
    """Ridge, shrinkage, principal components, or minimum-norm least squares.

    ``bse`` and ``cov_params()`` give the sampling spread around a biased centre, for a fixed
    penalty. They assume errors of one variance, or with clusters use the jackknife of OLS.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.shrinkage("price ~ sqrft", homes).fit(lam=1).bse.round(4).to_dict()
    {'Intercept': 13.6946, 'sqrft': 0.0059}
    """

    _no_inference = (
        "Its bse is a spread around a biased centre; see bias(). Use er.double_lasso for inference."
    )

    @classmethod
    def _own_sections(cls, rows: FittedRows, solved: Solved, fit: Fit) -> tuple[Section, ...]:
        estimator = LinearEstimator(rows.sample, solved, fit.sums_of_squares)
        covariance = Later(estimator.covariance) if len(fit.names) ** 2 <= MOST_SAVED else None
        return (Spread(Later(estimator.sigma), Later(estimator.standard_deviations), covariance),)

    @property
    def _estimator(self) -> LinearEstimator:
        return LinearEstimator(self._sample, self._solved, self._fit.sums_of_squares)

    @property
    def sigma(self) -> float:
        """The errors' standard deviation: that of OLS if it has 5 degrees of freedom or more."""
        return self._record[Spread].sigma()

    @property
    def bse(self) -> pd.Series:
        """Standard deviations of the coefficients; NaN where the errors' cannot be estimated."""
        return self._series(self._record[Spread].standard_deviations())

    def _check_square(self) -> None:
        if len(self._fit.names) > MOST_SQUARE:
            raise EconregError(
                f"A covariance of {len(self._fit.names):,} coefficients is too large (the limit is "
                f"{MOST_SQUARE:,}). bse gives its diagonal."
            )

    @uses_data
    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients, around their biased centre.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> er.ridge("price ~ lotsize + sqrft", homes).fit(lam=1).cov_params().shape
        (3, 3)
        """
        self._check_square()
        return self._square((self._record[Spread].covariance or self._estimator.covariance)())

    @uses_data
    def bias(self, beta: Any) -> pd.Series:
        """The bias of each coefficient, if the true ones are ``beta``.

        Parameters
        ----------
        beta
            In the data's units: by name, or in the order of ``params`` or of the penalized
            columns. The bias does not depend on the unpenalized coefficients.

        Returns
        -------
        pandas.Series

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.shrinkage("price ~ sqrft", homes).fit(lam=1)
        >>> round(float(fit.bias({"sqrft": 0.14})["sqrft"]), 3)
        -0.07
        """
        design = self._solved.design
        b = read_by_column("beta", beta, design)[None] * reciprocal(design.inverse)
        return self._series(self._estimator.bias(b)[0])

    def _tidy_columns(self, alpha: float) -> dict[str, Any]:
        return {"std_error": self.bse.to_numpy()}

    def _columns(self) -> dict[str, pd.Series]:
        return super()._columns() | {"std dev": self.bse}

    def _coefficient_rows(self, names: list[str], alpha: float) -> pd.DataFrame:
        return super()._coefficient_rows(names, alpha).assign(bse=self.bse[names])

    def _describe(self) -> Description:
        description, clustered = super()._describe(), bool(self._layout.clusters)
        description.legend = []
        if self.bse.isna().all():
            note = "A coefficient's std dev is unknown: no residual is left to estimate it from."
        else:
            description.clustered = clustered
            kind = "by the cluster jackknife" if clustered else "for errors of one variance"
            note = (
                f"A coefficient's std dev is its sampling spread around a biased centre, {kind}; "
                "it gives no test or interval."
            )
        description.caveats.insert(0, note)
        return description


def _matrix(solved: Solved) -> Floats | None:
    penalty = solved.choice.penalty
    return penalty.matrix if isinstance(penalty, RidgePenalty) else None


class RidgeResults(LinearResults, saved_as="ridge", sections=(*PENALIZED, Spread, RidgeMatrix)):
    """A ridge fit.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> round(er.ridge("price ~ lotsize + sqrft", homes).fit(lam=1).df_model, 2)
    0.99
    """

    @classmethod
    def _own_sections(cls, rows: FittedRows, solved: Solved, fit: Fit) -> tuple[Section, ...]:
        return (*super()._own_sections(rows, solved, fit), RidgeMatrix(_matrix(solved) is not None))

    @property
    def _has_matrix(self) -> bool:
        return self._record[RidgeMatrix].has_matrix

    def _saved_rows(self) -> SavedRows:
        return SavedRows(self._sample, penalty_matrix=_matrix(self._solved))

    @uses_data
    def posterior(self, sigma: float | None = None) -> Posterior:
        """The posterior under the prior whose mode is ridge: ``b ~ N(0, sigma^2 / (n lam))``.

        The unpenalized terms have flat priors.

        Parameters
        ----------
        sigma
            The errors' standard deviation. By default, that of this result.

        Returns
        -------
        Posterior

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.ridge("price ~ sqrft", homes).fit(lam=1)
        >>> fit.posterior().mean.equals(fit.params)
        True
        """
        self._check_square()
        sigma = self.sigma if sigma is None else check_number("sigma", sigma)
        covariance = self._estimator.posterior_covariance(_matrix(self._solved))
        return Posterior(self.params, self._square(sigma**2 * covariance), sigma)


class PCRResults(LinearResults, saved_as="pcr", sections=(*PENALIZED, Spread, Components)):
    """Least squares on the first ``n_components`` principal components.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> fit = er.pcr("price ~ lotsize + sqrft + bdrms", homes).fit(n_components=2)
    >>> fit.explained_variance_ratio.round(2).to_dict()
    {'PC1': 0.54, 'PC2': 0.31}
    """

    @classmethod
    def _own_sections(cls, rows: FittedRows, solved: Solved, fit: Fit) -> tuple[Section, ...]:
        variances = 1 / decompose(solved.design.problem).cost
        estimator = LinearEstimator(rows.sample, solved, fit.sums_of_squares)
        small = len(solved.design.cols) * solved.choice.lam <= MOST_SAVED
        axes = Later(estimator.principal_axes, variances) if small else None
        return (*super()._own_sections(rows, solved, fit), Components(variances, axes))

    @property
    def n_components(self) -> int:
        """The number of components used."""
        return int(self.lam)

    @property
    def _variances(self) -> Floats:
        return self._record[Components].variances

    def _axes(self) -> tuple[Floats, Floats]:
        axes = self._record[Components].axes
        return axes() if axes else self._estimator.principal_axes(self._variances)

    def _by_component(self, values: Floats) -> pd.Series:
        return pd.Series(values, [f"PC{k + 1}" for k in range(len(values))], copy=True)

    @property
    @uses_data
    def components(self) -> pd.DataFrame:
        """The unit vector of each component used, in a column, over the scaled regressors."""
        names = self._named(self._layout.roles.controls)
        return pd.DataFrame(self._axes()[0], names, self.explained_variance.index, copy=True)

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
        return self._by_component(self._axes()[1])

    @property
    def rotated_variances(self) -> pd.Series:
        """Their variances, if the errors have one variance; they are then uncorrelated."""
        return self.sigma**2 / self.nobs / self.explained_variance

    def _describe(self) -> Description:
        description = super()._describe()
        description.facts += [
            ("Components", f"{self.n_components:,} of {len(self._variances):,}"),
            ("Variance explained", f"{self.explained_variance_ratio.sum():.1%}"),
        ]
        return description
