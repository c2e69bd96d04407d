"""The methods of results that fit their regression again: by the bootstrap, or in statsmodels."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from econreg.errors import EconregError
from econreg.inference.covariance import Sandwich
from econreg.inference.estimates import Estimates
from econreg.inference.regression import Regression
from econreg.procedures.wild_bootstrap.test import WildBootstrapTest, check_clusters, wild_bootstrap
from econreg.results.base import Results, uses_data
from econreg.results.statsmodels_refit import least_squares_in_statsmodels
from econreg.saving.record import FitRecord
from econreg.saving.replay import with_rows
from econreg.saving.sections import Inference, Treatment


class LinearFit(NamedTuple):
    """Estimates that are linear in the outcome, and the regression that their weights apply to.

    ``notes`` say what they take as given, and ``ridged`` counts the controls under a ridge.
    """

    estimates: Estimates
    regression: Regression
    notes: tuple[str, ...] = ()
    ridged: int = 0


def _linear_fit(estimates: Estimates) -> LinearFit:
    estimates = with_rows(estimates)
    assert isinstance(estimates.covariance, Sandwich)
    return LinearFit(estimates, estimates.covariance.regression)


def _without_dropped(fit: LinearFit) -> LinearFit:
    used = np.count_nonzero(fit.estimates.weights @ fit.regression.contrast.T, axis=1)
    return fit._replace(estimates=fit.estimates.only(list(compress(fit.estimates.names, used))))


def ols_fit(record: FitRecord, whole: bool) -> LinearFit:
    """A least-squares fit. Its ``whole`` regression has no column that was dropped."""
    fit = _linear_fit(record[Inference].estimates)
    return _without_dropped(fit) if whole else fit


def double_lasso_fit(record: FitRecord, what: str, whole: bool) -> LinearFit:
    """A double lasso's effects, or its ``whole`` last regression."""
    treatment, roles = record[Treatment], record.layout.roles
    if treatment.method not in ("double_selection", "selection_ridge"):
        raise EconregError(
            f"{what} needs one regression on the controls, which partialling out and cross-fitting "
            "do not have. Fit with method='double_selection'."
        )
    if whole:
        return _without_dropped(_linear_fit(treatment.last_regression))._replace(
            notes=("After selection, only the treatments' estimates and tests are valid.",),
            ridged=treatment.rest.ridged if treatment.rest else 0,
        )
    fit = _linear_fit(record[Inference].estimates)
    if treatment.rest is None:
        return fit._replace(notes=("Every draw has the controls that were selected.",))
    # Selection with ridge scales its contrasts for the standard errors' sake. The estimates' own
    # are the inverse of Q'd, since each estimate is 1 for its own treatment and 0 for the others.
    regression, count = fit.regression, len(roles.treatment)
    first = regression.columns._replace(coefs=regression.columns.coefs[:, :count])
    loads = regression.sample.reduce(
        lambda chunk: chunk.combine(first).T @ chunk.take(roles.treatment), len(first.cols)
    )
    return fit._replace(regression=replace(regression, contrast=np.linalg.inv(loads).T))


class RefittingPart(Results):
    """For results with inference. Those that are one linear regression define `_linear`."""

    def _linear(self, what: str, whole: bool) -> LinearFit:
        """The estimates that are valid to test; with ``whole``, all those of the regression."""
        raise EconregError(
            f"{what} is for OLS, post-lasso and double lasso, and not for {self.title}. Use this "
            "result's own tests and intervals."
        )

    def _checked_linear(self, what: str, whole: bool) -> LinearFit:
        if self._layout.instruments:
            raise EconregError(
                f"{what} does not take a fit with instruments. Call it on the reduced form, the "
                "OLS fit of the outcome on the instrument, whose coefficient is 0 if the effect is."
            )
        self._layout.require_memory(what)
        self._sample.check_unchanged()
        return self._linear(what, whole)

    @uses_data
    def wild_bootstrap(
        self, term: str, value: float = 0, draws: int = 9999, seed: int = 0, kind: str = "WCR31"
    ) -> WildBootstrapTest:
        """Test a coefficient by the restricted wild cluster bootstrap, and give its interval.

        It uses the model's clusters, weights and absorbed effects. Each cluster's errors are
        multiplied by a random sign or, with under 8 clusters, by one of Webb's six values.

        Parameters
        ----------
        term
            A coefficient, or a combination such as ``"educ - exper"``.
        value
            Its value under the null hypothesis.
        draws, seed
            The number of random draws, and their seed. If there are no more possible draws than
            this, each is made once.
        kind
            ``"WCR31"`` takes each cluster's errors from a fit to the other clusters, which allows
            for its leverage. ``"WCR11"`` is the classic form, which takes the residuals.

        Returns
        -------
        WildBootstrapTest
            With ``pvalue`` and ``conf_int()``.

        References
        ----------
        MacKinnon, Nielsen and Webb (2023). Fast and reliable jackknife and bootstrap methods for
        cluster-robust inference. Journal of Applied Econometrics 38.

        Webb (2023). Reworking wild bootstrap-based inference for clustered errors. Canadian Journal
        of Economics 56, 839-858.

        Examples
        --------
        >>> import econreg as er
        >>> panel = er.datasets.load("wagepan")
        >>> fit = er.ols("lwage ~ union + married | nr + year", panel, cluster="nr").fit()
        >>> round(fit.wild_bootstrap("married").pvalue, 2)
        0.01
        """
        estimates, regression, notes, _ = self._checked_linear("wild_bootstrap", whole=False)
        check_clusters(self._layout)
        return wild_bootstrap(estimates, regression, term, value, draws, seed, kind, notes)

    @uses_data
    def to_statsmodels(self) -> Any:
        """Fit the same regression to the same rows in statsmodels.

        Absorbed effects become dummies, and dropped columns are left out. The covariance is the
        fit's. Where statsmodels lacks it, as it does the default jackknife, it is HC3 or with
        clusters CR1, and a warning and the summary say so.

        Returns
        -------
        statsmodels.regression.linear_model.RegressionResultsWrapper
            Of ``OLS`` or, with weights, ``WLS``.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.ols("price ~ lotsize + sqrft", homes).fit(cov_type="HC1")
        >>> int(fit.to_statsmodels().get_influence().cooks_distance[0].argmax())
        76
        """
        estimates, regression, notes, ridged = self._checked_linear("to_statsmodels", whole=True)
        if ridged:
            raise EconregError(
                f"to_statsmodels needs least squares, but this fit has {ridged:,} controls under a "
                "ridge. Fit with method='double_selection', whose estimates are its own."
            )
        coder, kind = self._record.coder, self._record[Inference].cov_type
        return least_squares_in_statsmodels(estimates, regression, coder, kind, notes)
