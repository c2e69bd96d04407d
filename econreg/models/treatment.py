"""Models of treatment effects, with controls and instruments chosen by the lasso."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar, Self, cast

from numpy.typing import ArrayLike

from econreg.errors import EconregError, listing
from econreg.estimators.l1 import LassoPenalty
from econreg.estimators.penalty import SEARCHES
from econreg.inference.cov_types import CovType
from econreg.inference.hypotheses import TestResult
from econreg.models.arguments import (
    Column,
    Data,
    FamilyName,
    Formula,
    Missing,
    Namespace,
    Panel,
    PenaltyLevel,
    Terms,
    passed_on,
)
from econreg.models.base import public
from econreg.models.families import FamilyModel
from econreg.procedures.likelihood.specification import likelihood_errors
from econreg.procedures.sup_score import ConfidenceSet, SupScore
from econreg.procedures.treatment.likelihood import METHODS
from econreg.procedures.treatment.methods import CrossFit, estimate_effect, read_method
from econreg.results.likelihood_effect import DoubleLassoLikelihoodResults
from econreg.results.treatment import DoubleLassoResults, IVLassoResults
from econreg.sample.layout import Layout
from econreg.tuning.likelihood.plugin import resolve_for
from econreg.tuning.plugin import resolve
from econreg.tuning.rules import Level, Plugin, read_level


def check_roles(layout: Layout, *required: str) -> None:
    """Refuse a role without columns, and instruments that are built from a treatment."""
    for role in required:
        if not getattr(layout, role):
            raise EconregError(f"{role}= gives no column. Name at least one that varies.")
    if own := [layout.names[c] for c in layout.from_treatment if c in layout.instruments]:
        raise EconregError(
            f"The instruments {listing(own)} are built from a treatment, so they share its "
            "endogeneity. Remove them or, to use them all the same, name them in keep= too."
        )


class DoubleLasso(FamilyModel):
    """The effects of treatments, with controls selected from the other regressors.

    It estimates ``a`` in ``y = d a + x b + e``, where the controls ``x`` may be many. A control is
    selected if a lasso finds that it predicts either the outcome ``y`` or a treatment ``d``.

    References
    ----------
    Belloni, Chernozhukov and Hansen (2014). Inference on treatment effects after selection among
    high-dimensional controls. The Review of Economic Studies 81, 608-650.

    Examples
    --------
    >>> import econreg as er
    >>> wages = er.datasets.load("wage2")
    >>> fit = er.double_lasso("lwage ~ IQ + KWW + exper + age", wages, treatment="educ").fit()
    >>> list(fit.params.index)
    ['educ']
    """

    _results: ClassVar[type[DoubleLassoResults]] = DoubleLassoResults

    @public
    def __init__(
        self, endog: ArrayLike | Formula, exog: ArrayLike | Data, *, treatment: Terms,
        family: FamilyName = "gaussian", offset: Column | None = None,
        intercept: bool = True, absorb: ArrayLike | None = None, keep: Terms | None = None,
        weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
        panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
        standardize: bool = True,
    ) -> None:  # fmt: skip
        self._build(**passed_on(locals()))
        self._check_roles("treatment")

    @classmethod
    @public
    def from_formula(  # type: ignore[override]
        cls, formula: str, data: Data, *, treatment: Terms,
        family: FamilyName = "gaussian", offset: Column | None = None, keep: Terms | None = None,
        weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
        panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
        standardize: bool = True, eval_env: Namespace = 0,
    ) -> Self:  # fmt: skip
        """Build the model from a formula and a table."""
        return cls._from_formula(**passed_on(locals()))

    def _check_roles(self, *required: str) -> None:
        """Refuse a role without columns, and controls or instruments built from a treatment."""
        layout = self._layout
        check_roles(layout, *required)
        if layout.from_treatment:
            raise EconregError(
                f"The controls {listing([layout.names[col] for col in layout.from_treatment])} are "
                "built from a treatment, so selecting them would change what its coefficient "
                "means. Name them in treatment= to estimate them, in keep= to hold them, or "
                "remove them."
            )

    @property
    def exog_names(self) -> list[str]:
        """The names of the treatments, whose coefficients a fit reports."""
        return [self._layout.names[col] for col in self._layout.treatment]

    def _level(self, lam: PenaltyLevel) -> Level:
        if (family := self._family) is not None:
            who = f"DoubleLasso with family={family.name!r}"
            level = read_level("lam", lam, ("plugin", *SEARCHES), who, self._sample)
            return resolve_for(family, level, self._sample) if isinstance(level, Plugin) else level
        level = read_level("lam", lam, LassoPenalty.rules, type(self).__name__, self._sample)
        return resolve(level, self._sample) if isinstance(level, Plugin) else level

    @public
    def fit(
        self, *, method: str | CrossFit | None = None, lam: PenaltyLevel = "plugin",
        cov_type: str | None = None, cov_kwds: Mapping[str, int] | None = None,
        use_t: bool | None = None, learners: tuple[Any, Any] | None = None,
    ) -> DoubleLassoResults:  # fmt: skip
        """Select, and estimate the effects.

        Stata's pdslasso and ivlasso report ``"double_selection"`` with ``"HC0"`` or ``"CR0"``, and
        ``use_t=False``.

        Parameters
        ----------
        method
            The default, ``"selection_ridge"``, keeps every control, and shrinks those that no lasso
            selects. ``"double_selection"``, ``"partialling_out"``, and ``"cross_fit"`` or a
            `CrossFit` drop those, and so rest on sparsity. Logit and Poisson have the first two.
        lam
            The rule for the penalty of every lasso, as in `Lasso.fit`.

        Returns
        -------
        DoubleLassoResults
            The effects, with standard errors and tests.

        Examples
        --------
        >>> import econreg as er
        >>> wages = er.datasets.load("wage2")
        >>> model = er.DoubleLasso(wages.lwage, wages[["IQ", "KWW"]], treatment=wages.educ)
        >>> model.fit(method="double_selection").selected
        ['IQ', 'KWW']
        """
        source, kind = self._source, CovType.read(self._layout, cov_type, cov_kwds, use_t)
        if learners is not None:
            self._require_least_squares(
                "learners=", "For a binary treatment, use er.treatment_effect."
            )
        method = read_method(self._sample, method, learners)
        if method not in METHODS:
            name = f"method={method!r}" if isinstance(method, str) else "Cross-fitting (cross_fit)"
            self._require_least_squares(name, f"Use {METHODS[0]!r} or {METHODS[1]!r}.")
        if self._family is not None:
            return DoubleLassoLikelihoodResults._estimated(
                source, self._family, str(method), self._level(lam), self.standardize,
                likelihood_errors(kind, use_t),
            )  # fmt: skip
        settings = method, self._level(lam), self.standardize, kind
        return self._results._of(
            source, estimate_effect(self._sample, self._layout.roles, *settings), *settings
        )


class IVLasso(DoubleLasso):
    """Instrumental variables, with controls, instruments or both selected by the lasso.

    It estimates ``a`` in ``y = d a + x b + e``, where the treatments ``d`` are endogenous, and the
    instruments are uncorrelated with ``e`` given the controls ``x``.

    References
    ----------
    Chernozhukov, Hansen and Spindler (2015). Post-selection and post-regularization inference in
    linear models with many controls and instruments. American Economic Review 105, 486-490.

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

    _results = IVLassoResults

    @public
    def __init__(
        self, endog: ArrayLike | Formula, exog: ArrayLike | Data, *, treatment: Terms,
        instruments: Terms, intercept: bool = True, absorb: ArrayLike | None = None,
        keep: Terms | None = None, weights: Column | None = None, cluster: Column | None = None,
        time: Column | None = None, panel: Panel | None = None, subset: ArrayLike | None = None,
        missing: Missing = "drop", standardize: bool = True,
    ) -> None:  # fmt: skip
        self._build(**passed_on(locals()))
        self._check_roles("treatment", "instruments")

    @classmethod
    @public
    def from_formula(  # type: ignore[override]
        cls, formula: str, data: Data, *, treatment: Terms, instruments: Terms,
        keep: Terms | None = None, weights: Column | None = None, cluster: Column | None = None,
        time: Column | None = None, panel: Panel | None = None, subset: ArrayLike | None = None,
        missing: Missing = "drop", standardize: bool = True, eval_env: Namespace = 0,
    ) -> Self:  # fmt: skip
        """Build the model from a formula and a table."""
        return cls._from_formula(**passed_on(locals()))

    @public
    def fit(
        self, *, method: str | CrossFit | None = None, lam: PenaltyLevel = "plugin",
        cov_type: str | None = None, cov_kwds: Mapping[str, int] | None = None,
        use_t: bool | None = None, learners: tuple[Any, Any] | None = None,
    ) -> IVLassoResults:  # fmt: skip
        """Select controls and instruments, and estimate the effects.

        Parameters
        ----------
        method, lam
            As for `DoubleLasso.fit`. Only the default method allows for weak or many instruments.

        Returns
        -------
        IVLassoResults
            The effects, with standard errors, tests and the first stage.

        Examples
        --------
        >>> import econreg as er
        >>> wives = er.datasets.load("mroz")
        >>> model = er.iv_lasso("lwage ~ exper", wives, treatment="educ", instruments="huseduc")
        >>> model.fit().selected_instruments
        ['huseduc']
        """
        return cast(IVLassoResults, DoubleLasso.fit(self, **passed_on(locals())))

    def _sup_score(self, lam: PenaltyLevel) -> SupScore:
        return SupScore(self._source.sample, self._layout.roles, self._level(lam), self.standardize)

    @public
    def sup_score_test(self, value: ArrayLike = 0.0, *, lam: PenaltyLevel = "plugin") -> TestResult:
        """Test that the effects equal ``value``, however weak the instruments are.

        It needs no instrument to be selected, so it works where `fit` refuses.

        Parameters
        ----------
        value
            The effects under the null hypothesis.
        lam
            The rule for the penalty of the lassos that select the controls.

        Returns
        -------
        TestResult
            The largest standardized score among the instruments, and its p-value.

        Examples
        --------
        >>> import econreg as er
        >>> wives = er.datasets.load("mroz")
        >>> model = er.iv_lasso("lwage ~ exper", wives, treatment="educ", instruments="huseduc")
        >>> model.sup_score_test(0.5).pvalue < 0.05
        True
        """
        return self._sup_score(lam).test(value)

    @public
    def sup_score_set(self, alpha: float = 0.05, *, lam: PenaltyLevel = "plugin") -> ConfidenceSet:
        """Find the effects of one treatment that `sup_score_test` does not reject.

        Parameters
        ----------
        alpha
            The level of the test: 0.05 gives a 95% set.
        lam
            The rule for the penalty of the lassos that select the controls.

        Returns
        -------
        ConfidenceSet
            Intervals, which weak instruments can leave unbounded.

        Examples
        --------
        >>> import econreg as er
        >>> wives = er.datasets.load("mroz")
        >>> model = er.iv_lasso("lwage ~ exper", wives, treatment="educ", instruments="huseduc")
        >>> len(model.sup_score_set())
        1
        """
        return self._sup_score(lam).confidence_set(alpha)
