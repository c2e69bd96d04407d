"""Instrumental variables with given controls and instruments."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Self

from numpy.typing import ArrayLike

from econreg.errors import EconregError, check_choice, listing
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
from econreg.models.treatment import check_roles
from econreg.procedures.iv.equation import METHODS
from econreg.results.iv import IVResults


class IV(Model):
    """Instrumental variables, by two-stage least squares or LIML.

    It estimates ``a`` and ``b`` in ``y = d a + x b + e``. The treatments ``d`` are endogenous. The
    controls ``x``, which are the other regressors, and the instruments are uncorrelated with ``e``.

    Parameters
    ----------
    treatment
        The endogenous regressors. With a formula, formula text or a list of terms; with arrays,
        names or positions in ``exog``, or values of their own.
    instruments
        The excluded instruments, given in the same way. Do not list the controls. In ``z * x``,
        an ``x`` that the formula has stays a control.
    keep
        Controls or instruments to use although they are built from a treatment.

    References
    ----------
    Anderson and Rubin (1949). Estimation of the parameters of a single equation in a complete
    system of stochastic equations. The Annals of Mathematical Statistics 20, 46-63.

    Examples
    --------
    >>> import econreg as er
    >>> wives = er.datasets.load("mroz")
    >>> model = er.iv(
    ...     "lwage ~ exper + expersq", wives, treatment="educ", instruments="motheduc + fatheduc"
    ... )
    >>> round(float(model.fit().params["educ"]), 4)
    0.0614
    """

    @public
    def __init__(
        self, endog: ArrayLike | Formula, exog: ArrayLike | Data, *, treatment: Terms,
        instruments: Terms, intercept: bool = True, absorb: ArrayLike | None = None,
        keep: Terms | None = None, weights: Column | None = None, cluster: Column | None = None,
        time: Column | None = None, panel: Panel | None = None, subset: ArrayLike | None = None,
        missing: Missing = "drop",
    ) -> None:  # fmt: skip
        self._build(**passed_on(locals()), standardize=True)
        check_roles(self._layout, "treatment", "instruments")
        if built := [self._layout.names[col] for col in self._layout.from_treatment]:
            raise EconregError(
                f"The controls {listing(built)} are built from a treatment, so they share its "
                "endogeneity. Name them in treatment=, with more instruments, or in keep= to treat "
                "them as exogenous all the same."
            )

    @classmethod
    @public
    def from_formula(  # type: ignore[override]
        cls, formula: str, data: Data, *, treatment: Terms, instruments: Terms,
        keep: Terms | None = None, weights: Column | None = None, cluster: Column | None = None,
        time: Column | None = None, panel: Panel | None = None, subset: ArrayLike | None = None,
        missing: Missing = "drop", eval_env: Namespace = 0,
    ) -> Self:  # fmt: skip
        """Build the model from a formula and a table."""
        return cls._from_formula(**passed_on(locals()))

    @property
    def exog_names(self) -> list[str]:
        """The names of the coefficients that a fit reports, which the instruments do not have."""
        excluded = {self._layout.names[col] for col in self._layout.instruments}
        return [name for name in super().exog_names if name not in excluded]

    @public
    def fit(
        self, *, method: str = "2sls", cov_type: str | None = None,
        cov_kwds: Mapping[str, int] | None = None, use_t: bool | None = None,
    ) -> IVResults:  # fmt: skip
        """Estimate the coefficients.

        Under the default ``cov_type``, p-values and intervals allow for weak and for many
        instruments. Every other gives the textbook's, which need strong ones.

        Parameters
        ----------
        method
            ``"2sls"`` for two-stage least squares, or ``"liml"`` for limited-information maximum
            likelihood, which many instruments bias less.

        Returns
        -------
        IVResults
            The coefficients, with the first stages and the tests of the instruments.

        Examples
        --------
        >>> import econreg as er
        >>> wives = er.datasets.load("mroz")
        >>> parents = wives[["motheduc", "fatheduc"]]
        >>> model = er.IV(wives.lwage, wives[["exper"]], treatment=wives.educ, instruments=parents)
        >>> round(model.fit(method="liml").kappa, 4)
        1.0009
        """
        kind = CovType.read(self._layout, cov_type, cov_kwds, use_t)
        return IVResults._of(self._source, check_choice("method", method, METHODS), kind)
