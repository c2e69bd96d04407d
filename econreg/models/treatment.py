"""Models of treatment effects, with controls and instruments chosen by the lasso."""

from __future__ import annotations

from typing import Any, ClassVar

from econreg.errors import EconregError, listing
from econreg.estimators.l1 import LassoPenalty
from econreg.inference.covariance import CovType
from econreg.inference.hypotheses import TestResult
from econreg.models.base import Model, public
from econreg.procedures.sup_score import ConfidenceSet, SupScore
from econreg.procedures.treatment.methods import read_method, treatment_effect
from econreg.procedures.treatment.selection import Roles
from econreg.results.treatment import DoubleLassoResults, IVLassoResults
from econreg.tuning.plugin import resolve
from econreg.tuning.rules import Level, Plugin, read_level


class DoubleLasso(Model):
    """The effects of treatments, with controls selected from the other regressors.

    Parameters
    ----------
    treatment
        Formula text or a list of terms; with arrays, columns of ``exog`` or an array of its own.

    Examples
    --------
    >>> import econreg as er
    >>> wages = er.datasets.load("wage2")
    >>> fit = er.double_lasso("lwage ~ IQ + KWW + exper + age", wages, treatment="educ").fit()
    >>> list(fit.params.index)
    ['educ']
    """

    _roles: ClassVar[tuple[str, ...]] = ("treatment",)
    _results: ClassVar[type[DoubleLassoResults]] = DoubleLassoResults

    def _configure(self) -> None:
        layout = self._layout
        for role in self._roles:
            if not getattr(layout, role):
                raise EconregError(f"{role}= gives no column. Name at least one that varies.")
        if own := [layout.names[c] for c in layout.from_treatment if c in layout.instruments]:
            raise EconregError(
                f"The instruments {listing(own)} are built from a treatment, so they share its "
                "endogeneity. Remove them or, to use them all the same, name them in keep= too."
            )
        if layout.from_treatment:
            raise EconregError(
                f"The controls {listing([layout.names[col] for col in layout.from_treatment])} are "
                "built from a treatment, so selecting them would change what its coefficient "
                "means. Name them in treatment= to estimate them, in keep= to hold them, or "
                "remove them."
            )

    @property
    def exog_names(self) -> list[str]:
        return [self._layout.names[col] for col in self._layout.treatment]

    def _level(self, lam: Any) -> Level:
        level = read_level("lam", lam, LassoPenalty.rules, type(self).__name__, self._sample)
        return resolve(level, self._sample) if isinstance(level, Plugin) else level

    @public
    def fit(
        self, *, method: Any = "selection_ridge", lam: Any = "plugin", cov_type: str | None = None,
        cov_kwds: Any = None, use_t: bool | None = None,
    ) -> Any:  # fmt: skip
        """Select, and estimate the effects.

        Parameters
        ----------
        method
            ``"selection_ridge"`` keeps every control, and shrinks those that no lasso selects.
            ``"double_selection"``, ``"partialling_out"``, and ``"cross_fit"`` or a `CrossFit` drop
            those, and so rest on sparsity.
        lam
            The rule for the penalty of every lasso.
        cov_type, cov_kwds, use_t
            As for `OLS.fit`. Stata's pdslasso and ivlasso report ``"double_selection"`` with
            ``"HC0"`` or ``"CR0"``, and ``use_t=False``.
        """
        source, kind = self._source, CovType.read(self._layout, cov_type, cov_kwds, use_t)
        settings = read_method(method), self._level(lam), self.standardize, kind
        return self._results(
            source, treatment_effect(self._sample, Roles.of(self._layout), *settings), *settings
        )


class IVLasso(DoubleLasso):
    """Instrumental variables, with controls, instruments or both selected.

    Parameters
    ----------
    treatment, instruments
        The endogenous regressors and the candidate instruments. An instrument that is also in
        ``keep`` is not penalized.

    Examples
    --------
    >>> import econreg as er
    >>> wives = er.datasets.load("mroz")
    >>> model = er.iv_lasso(
    ...     "lwage ~ exper + expersq + age", wives, treatment="educ",
    ...     instruments="motheduc + fatheduc + huseduc",
    ... )
    >>> "huseduc" in model.fit().selected_instruments
    True
    """

    _roles = ("treatment", "instruments")
    _results = IVLassoResults

    def _sup_score(self, lam: Any) -> SupScore:
        return SupScore(
            self._source.sample, Roles.of(self._layout), self._level(lam), self.standardize
        )

    @public
    def sup_score_test(self, value: Any = 0.0, *, lam: Any = "plugin") -> TestResult:
        """Test that the effects equal ``value``. It needs no instrument to be selected."""
        return self._sup_score(lam).test(value)

    @public
    def sup_score_set(self, alpha: float = 0.05, *, lam: Any = "plugin") -> ConfidenceSet:
        """The effects that `sup_score_test` does not reject, as intervals that may be unbounded."""
        return self._sup_score(lam).confidence_set(alpha)
