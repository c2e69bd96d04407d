"""Logit and Poisson regression, without a penalty."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Self

from numpy.typing import ArrayLike

from econreg.errors import check_flag
from econreg.estimators.family import LOGIT, POISSON, BoundedFamily
from econreg.estimators.likelihood import check_outcome
from econreg.inference.cov_types import CovType
from econreg.models.arguments import (
    Column,
    Data,
    Formula,
    Missing,
    Namespace,
    Panel,
    Terms,
    passed_on,
)
from econreg.models.base import Model, public
from econreg.procedures.likelihood.specification import likelihood_errors
from econreg.results.likelihood import LikelihoodResults
from econreg.sample.transform import positions


class LikelihoodModel(Model):
    """What `Logit` and `Poisson` share.

    Examples
    --------
    >>> import econreg as er
    >>> er.Logit.from_formula("inlf ~ educ", er.datasets.load("mroz")).nobs
    753
    """

    _family: BoundedFamily

    @public
    def __init__(
        self, endog: ArrayLike | Formula, exog: ArrayLike | Data, *, intercept: bool = True,
        absorb: ArrayLike | None = None, offset: Column | None = None, keep: Terms | None = None,
        weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
        panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
    ) -> None:  # fmt: skip
        self._build(**passed_on(locals()), standardize=True)
        check_outcome(self._sample, self._family)

    @classmethod
    @public
    def from_formula(  # type: ignore[override]
        cls, formula: str, data: Data, *, offset: Column | None = None, keep: Terms | None = None,
        weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
        panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
        eval_env: Namespace = 0,
    ) -> Self:  # fmt: skip
        """Build the model from a formula and a table."""
        return cls._from_formula(**passed_on(locals()))

    def _fit(
        self, cov_type: str | None, cov_kwds: Mapping[str, int] | None, use_t: bool | None,
        bias_correction: bool = False,
    ) -> LikelihoodResults:  # fmt: skip
        kind = likelihood_errors(CovType.read(self._layout, cov_type, cov_kwds), use_t)
        cols = positions(self._layout.roles.keep, self._layout.roles.controls)
        return LikelihoodResults._of(self._source, self._family, cols, kind, bias_correction)


class Logit(LikelihoodModel):
    """Logit: the outcome's mean is ``1 / (1 + exp(-x'b))``. It may be 0 and 1, or a fraction.

    Rows that the model predicts perfectly are dropped, and named in the result's ``separated``.

    References
    ----------
    Chamberlain (1980). Analysis of covariance with qualitative data. Review of Economic Studies 47,
    225-238.

    Fernández-Val and Weidner (2016). Individual and time effects in nonlinear panel models with
    large N, T. Journal of Econometrics 192, 291-312.

    Examples
    --------
    >>> import econreg as er
    >>> fit = er.logit("inlf ~ educ + age + kidslt6", er.datasets.load("mroz")).fit()
    >>> round(float(fit.params["kidslt6"]), 2)
    -1.43
    """

    _family = LOGIT

    @public
    def fit(
        self, *, cov_type: str | None = None, bias_correction: bool = True,
        cov_kwds: Mapping[str, int] | None = None, use_t: bool | None = None,
    ) -> LikelihoodResults:  # fmt: skip
        """Fit by maximum likelihood.

        Parameters
        ----------
        bias_correction
            Whether to remove the bias that absorbed effects with few rows give the coefficients.
            It is the conditional logit where that applies, and otherwise the analytical
            correction. Both take the regressors to be strictly exogenous.
        use_t
            Whether tests and intervals use t and F, or the normal and the chi-squared. By default
            only the jackknife, ``"HC2"`` and ``"CR2"`` use t.

        Returns
        -------
        LikelihoodResults

        Examples
        --------
        >>> import econreg as er
        >>> model = er.logit("union ~ lwage | nr + year", er.datasets.load("wagepan"), cluster="nr")
        >>> model.fit().nobs
        1968
        """
        check_flag("bias_correction", bias_correction)
        return self._fit(cov_type, cov_kwds, use_t, bool(bias_correction))


class Poisson(LikelihoodModel):
    """Poisson: the outcome's mean is ``exp(x'b)``. It may be a count, or any number of 0 or more.

    Only the mean need be right, because the standard errors are robust. Rows that the model
    predicts perfectly are dropped, and named in the result's ``separated``.

    References
    ----------
    Gourieroux, Monfort and Trognon (1984). Pseudo maximum likelihood methods: Applications to
    Poisson models. Econometrica 52, 701-720.

    Examples
    --------
    >>> import econreg as er
    >>> fit = er.poisson("hours ~ educ + kidslt6", er.datasets.load("mroz")).fit()
    >>> round(float(fit.params["kidslt6"]), 2)
    -0.79
    """

    _family = POISSON

    @public
    def fit(
        self, *, cov_type: str | None = None, cov_kwds: Mapping[str, int] | None = None,
        use_t: bool | None = None,
    ) -> LikelihoodResults:  # fmt: skip
        """Fit by pseudo-maximum likelihood.

        Parameters
        ----------
        use_t
            Whether tests and intervals use t and F, or the normal and the chi-squared. By default
            only the jackknife, ``"HC2"`` and ``"CR2"`` use t.

        Returns
        -------
        LikelihoodResults

        Examples
        --------
        >>> import econreg as er
        >>> er.poisson("hours ~ educ", er.datasets.load("mroz")).fit(cov_type="HC0").use_t
        False
        """
        return self._fit(cov_type, cov_kwds, use_t)
