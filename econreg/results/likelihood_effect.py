"""Results of double lasso for a logit or Poisson outcome."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, NoReturn, Self, cast

from econreg.design.new_data import RecipeCoder
from econreg.design.variables import Variables
from econreg.errors import EconregError, NoDataError
from econreg.estimators.family import FAMILIES, BoundedFamily
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import Estimates, Row
from econreg.procedures.likelihood.specification import IndexTests
from econreg.procedures.likelihood.stepped import SteppedFit
from econreg.procedures.treatment.effect import refused_row
from econreg.procedures.treatment.likelihood import LikelihoodEffect, likelihood_effect
from econreg.procedures.treatment.selection import union
from econreg.report.description import Description
from econreg.results.base import uses_data
from econreg.results.family import FamilyResults, record_likelihood
from econreg.results.marginal import MarginalEffects, marginal_effects
from econreg.results.recording import FittedRows, LiveData
from econreg.results.regression import InferenceResults
from econreg.results.statsmodels_glm import glm_in_statsmodels
from econreg.results.treatment import DoubleLassoResults, LastRegression, record_treatment
from econreg.sample.sample import Sample
from econreg.saving.likelihood import Likelihood, Stepped
from econreg.saving.record import FitRecord, Later
from econreg.saving.replay import replaying
from econreg.saving.rows import SavedRows
from econreg.saving.sections import Fit, Inference, Treatment
from econreg.tuning.rules import CV, Level


class DoubleLassoLikelihoodResults(
    FamilyResults, DoubleLassoResults, saved_as="double_lasso_likelihood",
    sections=(Fit, Likelihood, Treatment, Inference, Stepped),
):  # fmt: skip
    """The treatments' coefficients in a logit or Poisson model, given all the controls.

    Examples
    --------
    >>> import econreg as er
    >>> wives = er.datasets.load("mroz")
    >>> model = er.double_lasso("inlf ~ age + exper", wives, treatment="educ", family="logit")
    >>> model.fit().params.round(2).to_dict()
    {'educ': 0.15}
    """

    _has_stata_command = False
    _variables: Variables | None = None

    def __init__(
        self, record: FitRecord, found: LikelihoodEffect | None, model: Any = None
    ) -> None:
        family, kind = FAMILIES[record[Likelihood].family], record[Inference].cov_type
        super().__init__(record, found and _rows_of(found, family, kind), model)
        self._found = found

    @classmethod
    def _estimated(
        cls, data: LiveData, family: BoundedFamily, method: str, rule: Level, standardize: bool,
        kind: CovType,
    ) -> Self:  # fmt: skip
        sample, settings = data.sample, (rule, standardize, kind)
        found = likelihood_effect(sample, family, sample.layout.roles, method, *settings)
        effect, estimates = found.effect, found.effect.estimates
        fit, likelihood = record_likelihood(
            _rows_of(found, family, kind), found.rows, family, found.fitted,
            f"Double-lasso {family.phrase}", estimates.names, estimates.values, data.offset_coder,
            found.identification.directions,
        )  # fmt: skip
        classical = Later(_double_selection, sample, family, *settings)
        treatment = record_treatment(sample, effect, method, rule, standardize, classical)
        sections = (
            fit,
            likelihood,
            treatment,
            Inference(kind, effect.rank, estimates),
            Stepped(isinstance(found.fit, SteppedFit)),
        )
        result = cls(FitRecord(sample.layout, data.coder, sections), found, data.model)
        result._variables = data.variables
        return result

    @classmethod
    def _loaded(cls, record: FitRecord, data: SavedRows | None) -> Self:
        saved, kind, found = record[Treatment], record[Inference].cov_type, None
        if data is not None:
            if data.splits is not None and isinstance(saved.rule, CV):
                saved = replace(saved, rule=replace(saved.rule, splits=data.splits))
            family, settings = FAMILIES[record[Likelihood].family], (saved.rule, saved.standardize)
            found = likelihood_effect(
                data.sample, family, record.layout.roles, saved.method, *settings, kind
            )

        def replayed(estimates: Estimates, name: str) -> Estimates:
            refit = found and Later(getattr, found.effect, name)
            return replaying(estimates, kind, len(record.layout.clusters) < 2, refit)

        record = record.changing(
            Inference, estimates=replayed(record[Inference].estimates, "estimates")
        )
        last = replayed(saved.last_regression, "last")
        return cls(record.changing(Treatment, rule=saved.rule, last_regression=last), found)

    def _saved_rows(self) -> SavedRows:
        if self._found is None:
            raise NoDataError
        return super()._saved_rows()._replace(sample=self._found.rows.whole)

    @property
    def refit(self) -> InferenceResults:
        """The last regression, less what a ridge shrinks. Only the treatments' rows are valid."""
        return _LastRegression.of(self)

    @uses_data
    def get_margeff(self, *, dummy: bool = True) -> MarginalEffects:
        """The average marginal effect of each treatment, through all the terms that it enters.

        Parameters
        ----------
        dummy
            Whether a variable of zeros and ones gets the change from 0 to 1, not a derivative.

        Returns
        -------
        MarginalEffects

        Examples
        --------
        >>> import econreg as er
        >>> wives = er.datasets.load("mroz")
        >>> model = er.double_lasso("inlf ~ age + exper", wives, treatment="educ", family="logit")
        >>> model.fit().get_margeff().params.round(3).to_dict()
        {'educ': 0.03}
        """
        if self._found is None:
            raise NoDataError
        variables = self._variables or Variables(cast(RecipeCoder, self._record.coder))
        # A control that multiplies a treatment has an effect of its own, which is not estimated.
        roles = self._layout.roles
        controls = variables.names(union(roles.keep, roles.controls))
        each = [variables.names(col) for col in roles.treatment[:, None]]
        terms = [
            name for names in each for name in names if len(names) == 1 or name not in controls
        ]
        if not (terms := list(dict.fromkeys(terms))):
            raise EconregError(
                "The treatment is a product of controls, whose own effects are not estimated. For "
                "its marginal effect, make it a column of the data and name that as the treatment."
            )
        return marginal_effects(self, self._found.fit, variables, self._kind, terms, bool(dummy))

    @uses_data
    def to_statsmodels(self) -> Any:
        """Fit the last regression in statsmodels, if it is one of maximum likelihood.

        That of double selection always is. Only the treatments' estimates and errors are valid.

        Returns
        -------
        statsmodels.genmod.generalized_linear_model.GLMResultsWrapper

        Examples
        --------
        >>> import econreg as er
        >>> wives = er.datasets.load("mroz")
        >>> model = er.double_lasso("inlf ~ age + exper", wives, treatment="educ", family="logit")
        >>> fit = model.fit(method="double_selection", cov_type="HC0")
        >>> round(float(fit.to_statsmodels().params["educ"]), 2)
        0.15
        """
        if self._found is None:
            raise NoDataError
        if isinstance(self._found.fit, SteppedFit):
            raise EconregError(
                "statsmodels cannot shrink the controls as this fit does, so its estimates would "
                "not be these. Fit with method='double_selection'."
            )
        notes = self.refit._describe().caveats
        return glm_in_statsmodels(self._found.fit, self._record.coder, self._kind, notes)

    def _linear_only(self, what: str, remedy: str) -> NoReturn:
        raise EconregError(f"{what} is for least squares, and not for {self.title}. {remedy}")

    def _linear(self, what: str, whole: bool) -> NoReturn:
        self._linear_only(what, "Use this result's own tests and intervals.")

    def _regressors_in_use(self) -> NoReturn:
        self._linear_only("robustness()", "Call it on the double lasso without family=.")

    def _describe(self) -> Description:
        description = super()._describe()
        description.short_title, text = self.title, description.estimation
        if self.method == "selection_ridge" and self._treatment.rest is None:
            description.caveats.append(
                "The units are too short for a ridge, and the controls too many to fit. Those that "
                "no lasso selects, even of a treatment at half the penalty, are dropped."
            )
        if self._record[Stepped].one_step:
            text.add(
                "The estimate is one Newton step from a fit that shrinks the controls more, less "
                f"that step's second-order bias {text.aside('second_order_bias')}. Errors other "
                "than HC3 and CR3 are widened for that correction's noise."
            )
        elif self.family == "logit" and self._layout.effects:
            text.add(
                "The estimate is freed of the bias that estimated fixed effects cause "
                f"{text.aside('incidental_parameters', 'conditional_logit')}."
            )
        return description


class _LastRegression(FamilyResults, LastRegression):
    """The same, with the statistics and predictions of a likelihood."""

    def to_statsmodels(self) -> Any:
        """As `DoubleLassoLikelihoodResults.to_statsmodels`."""
        return self._effects.to_statsmodels()


def _rows_of(found: LikelihoodEffect, family: BoundedFamily, kind: CovType) -> FittedRows:
    sample = found.rows.sample
    roles = sample.layout.roles
    tested = union(roles.keep, roles.treatment, found.effect.controls)
    tests = IndexTests(sample, family, tested, found.fitted, kind)
    return FittedRows(sample, tests.resid, tests)


def _double_selection(sample: Sample, family: BoundedFamily, *settings: Any) -> list[Row]:
    roles = sample.layout.roles
    try:
        found = likelihood_effect(sample, family, roles, "double_selection", *settings)
    except EconregError as error:
        return [refused_row(error)] * len(roles.treatment)
    return found.effect.estimates.rows()
