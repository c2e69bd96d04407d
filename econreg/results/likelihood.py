"""The results of a logit or Poisson regression without a penalty."""

from __future__ import annotations

from typing import Any, Self, cast

import numpy as np

from econreg.design.new_data import RecipeCoder
from econreg.design.variables import Variables
from econreg.errors import NoDataError, check_choice, counted, listing
from econreg.estimators.family import FAMILIES, LOGIT, BoundedFamily
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import Estimates, EstimateTable
from econreg.inference.hypotheses import TestResult
from econreg.procedures.likelihood.conditional import is_binary
from econreg.procedures.likelihood.fit import LikelihoodFit, fit_likelihood
from econreg.procedures.likelihood.specification import IndexTests
from econreg.report.description import Description
from econreg.results.base import uses_data
from econreg.results.family import FamilyResults, record_likelihood
from econreg.results.marginal import MarginalEffects, marginal_effects
from econreg.results.recording import FittedRows, LiveData
from econreg.results.regression import InferenceResults, all_slopes_test
from econreg.results.statsmodels_glm import glm_in_statsmodels
from econreg.sample.transform import positions
from econreg.saving.likelihood import Likelihood, MaximumLikelihood
from econreg.saving.record import FitRecord, Later
from econreg.saving.replay import replaying
from econreg.saving.rows import SavedRows
from econreg.saving.sections import Fit, Inference
from econreg.typing import Ints

UNIDENTIFIED = "it has no finite estimate, because only separated rows would identify it"


class LikelihoodResults(
    FamilyResults, InferenceResults, saved_as="likelihood",
    sections=(Fit, Likelihood, Inference, MaximumLikelihood),
):  # fmt: skip
    """A logit or Poisson regression.

    A coefficient that only separated rows would identify is NaN. Of columns that are collinear in
    all the rows, the later is dropped: its coefficient is 0.

    Examples
    --------
    >>> import econreg as er
    >>> fit = er.logit("inlf ~ educ + C(kidslt6)", er.datasets.load("mroz")).fit()
    >>> len(fit.separated), float(fit.params["C(kidslt6)[T.3]"])
    (3, nan)
    """

    _has_stata_command = False

    def __init__(
        self, record: FitRecord, found: LikelihoodFit | None, model: Any = None,
        variables: Variables | None = None,
    ) -> None:  # fmt: skip
        rows = None if found is None else _rows_of(found, record[Inference].cov_type)
        super().__init__(record, rows, model)
        self._found, self._variables = found, variables

    @property
    def _maximum(self) -> LikelihoodFit:
        if self._found is None:
            raise NoDataError
        return self._found

    @classmethod
    def _of(
        cls, data: LiveData, family: BoundedFamily, cols: Ints, kind: CovType,
        bias_correction: bool = True, title: str = "",
    ) -> Self:  # fmt: skip
        found = fit_likelihood(data.sample, family, cols, bias_correction)
        sections = record_maximum_likelihood(found, kind, title or family.title, data)
        record = FitRecord(data.sample.layout, data.coder, sections)
        return cls(record, found, data.model, data.variables)

    @classmethod
    def _loaded(cls, record: FitRecord, data: SavedRows | None) -> Self:
        saved, own, found = record[Inference], record[MaximumLikelihood], None
        if data is not None:
            keep, family = record.layout.roles.keep, FAMILIES[record[Likelihood].family]
            cols = positions(keep, np.setdiff1d(record[Fit].tested_columns, keep))
            found = fit_likelihood(data.sample, family, cols, bool(own.correction))
        refit = None if found is None else Later(found.estimates, saved.cov_type)
        simple = len(record.layout.clusters) < 2
        estimates = replaying(saved.estimates, saved.cov_type, simple, refit)
        return cls(record.changing(Inference, estimates=estimates), found)

    def _saved_rows(self) -> SavedRows:
        return SavedRows(self._maximum.rows.whole)

    @property
    def dropped(self) -> list[str]:
        """The columns that are constant, absorbed, or collinear with earlier ones."""
        return self._named(self._record[MaximumLikelihood].dropped)

    @property
    def bias_corrected(self) -> bool:
        """Whether the slopes are corrected for the bias that absorbed effects cause."""
        return bool(self._record[MaximumLikelihood].correction)

    @property
    def fvalue(self) -> float:
        """The Wald statistic, as an F, of the hypothesis that every identified slope is 0."""
        return self._record[MaximumLikelihood].slopes_test().statistic

    @property
    def f_pvalue(self) -> float:
        """Its p-value."""
        return self._record[MaximumLikelihood].slopes_test().pvalue

    @uses_data
    def get_margeff(
        self, terms: Any = None, *, dummy: bool = True, at: str = "overall", method: str = "dydx"
    ) -> MarginalEffects:
        """The average marginal effect of each variable, through all the terms that it enters.

        Parameters
        ----------
        terms
            The variables. By default, all. A factor gives the change from its base to each level.
        dummy
            Whether a variable of zeros and ones gets the change from 0 to 1, not a derivative.
        at, method
            statsmodels' options, of which only these values are offered.

        Returns
        -------
        MarginalEffects
            With ``params``, ``bse``, ``conf_int()`` and ``summary()``.

        Examples
        --------
        >>> import econreg as er
        >>> fit = er.logit("inlf ~ educ + exper + I(exper**2)", er.datasets.load("mroz")).fit()
        >>> fit.get_margeff().params.round(3).to_dict()
        {'educ': 0.033, 'exper': 0.027}
        """
        check_choice("at", at, ("overall",))
        check_choice("method", method, ("dydx",))
        variables = self._variables or Variables(cast(RecipeCoder, self._record.coder))
        return marginal_effects(self, self._maximum, variables, self._kind, terms, bool(dummy))

    @uses_data
    def to_statsmodels(self) -> Any:
        """Fit the same model to the same rows in statsmodels.

        Absorbed effects become dummies. Separated rows, and columns that are dropped, are left out.
        Where statsmodels lacks the fit's covariance, as it does the default jackknife, it is HC0
        or with clusters CR1, and a warning and the summary say so.

        Returns
        -------
        statsmodels.genmod.generalized_linear_model.GLMResultsWrapper

        Examples
        --------
        >>> import econreg as er
        >>> fit = er.logit("inlf ~ educ + age", er.datasets.load("mroz")).fit(cov_type="HC0")
        >>> round(float(fit.to_statsmodels().pearson_chi2))
        753
        """
        notes = self._describe().caveats
        return glm_in_statsmodels(self._maximum, self._record.coder, self._kind, notes)

    def _table(self, names: list[str]) -> EstimateTable:
        table = super()._table(names)
        table.loc[table.index.isin(self.dropped), "reason"] = ""
        table.loc[table["params"].isna(), "reason"] = UNIDENTIFIED
        return table

    def _regression_facts(self) -> list[tuple[str, str]]:
        return [("Df Model", f"{self.df_model:,}"), *super()._regression_facts()]

    def _describe(self) -> Description:
        description, layout = super()._describe(), self._layout
        text = description.estimation
        regressors = counted(len(self._fit.tested_columns), "regressor")
        offset = f", with the offset {layout.offset}" if layout.offset else ""
        how = (
            f"a logit model by {'quasi-' * self._record[MaximumLikelihood].fractions()}maximum "
            "likelihood"
            if self.family == "logit"
            else f"Poisson pseudo-maximum likelihood {text.aside('pseudo_likelihood')}"
        )
        text.add(f"We regress {layout.endog} on {regressors}{offset}, using {how}.")
        if self._record[MaximumLikelihood].correction == "conditional":
            unit, others = max(layout.effects, key=layout.effects.__getitem__), ""
            text.add(
                "To remove the bias that estimated fixed effects cause, we condition on the number "
                f"of ones in each level of {unit} {text.aside('conditional_logit')}."
            )
            if len(layout.effects) > 1:
                others = ", and the other effects' is corrected analytically"
                text.add(
                    "The bias from the other effects is corrected analytically, after "
                    f"{text.work('incidental_parameters')}."
                )
            description.caveats.append(
                f"The bias of the {unit} effects is removed by the conditional logit{others}. The "
                "log-likelihood is not the conditional one."
            )
        elif self.bias_corrected:
            text.add(
                "The coefficients are corrected for the bias that estimated fixed effects cause, "
                f"after {text.work('incidental_parameters')}."
            )
            description.caveats.append("The coefficients are corrected for the effects' bias.")
        elif self.family == "logit" and layout.effects:
            description.caveats.append("The coefficients are not corrected for the effects' bias.")
        if self.dropped:
            cause = "constant, absorbed or collinear with earlier columns"
            description.caveats.insert(0, f"Dropped as {cause}: {listing(self.dropped)}.")
            description.dropped = frozenset(self.dropped)
        return description


def _rows_of(found: LikelihoodFit, kind: CovType) -> FittedRows:
    cols, corrected = np.sort(found.cols), bool(found.correction)
    tests = IndexTests(found.sample, found.family, cols, found.index, kind, corrected, found.errors)
    return FittedRows(found.sample, tests.resid, tests)


def _has_fractions(found: LikelihoodFit) -> bool:
    return found.family is LOGIT and not is_binary(found.sample.unabsorbed)


def record_maximum_likelihood(
    found: LikelihoodFit, kind: CovType, title: str, data: LiveData
) -> tuple[Fit, Likelihood, Inference, MaximumLikelihood]:
    """The sections of an unpenalized fit, in a record of the whole sample."""
    estimates: Estimates = found.estimates(kind)
    dropped, lost, directions = found.identification
    fit, likelihood = record_likelihood(
        _rows_of(found, kind), found.rows, found.family, found.index, title, estimates.names,
        estimates.values, data.offset_coder, directions,
    )  # fmt: skip
    tested = np.setdiff1d(found.cols[~lost[len(lost) - len(found.cols) :]], dropped)
    slopes: Later[TestResult] = Later(
        all_slopes_test, found.sample, estimates, tested, fit.implicit_constant
    )
    inference = Inference(kind, found.regression.rank, estimates)
    own = MaximumLikelihood(found.correction, dropped, slopes, Later(_has_fractions, found))
    return fit, likelihood, inference, own
