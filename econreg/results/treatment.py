"""Results of double lasso and IV lasso."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from econreg.errors import EconregError, listing
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import Estimates, EstimateTable, Row, estimate_table
from econreg.inference.hypotheses import TestResult
from econreg.lazy import lazy
from econreg.procedures.sup_score import ConfidenceSet, SupScore
from econreg.procedures.treatment.cross_fit import learner_names
from econreg.procedures.treatment.double_selection import refit_selected
from econreg.procedures.treatment.effect import Effect, refused_row
from econreg.procedures.treatment.first_stage import first_stage
from econreg.procedures.treatment.methods import (
    CrossFit,
    Method,
    estimate_effect,
)
from econreg.procedures.treatment.selection import union
from econreg.procedures.treatment.sensitivity import describe_level, describe_method, sensitivity
from econreg.report import format as show
from econreg.report.describe_cross_fit import describe_learned, describe_splits
from econreg.report.describe_penalty import rule_cell
from econreg.report.describe_selection import write_double_lasso, write_first_stage
from econreg.report.description import Description, kept_caveats, partial_factors
from econreg.report.summary import Style, inference_panel, reasons
from econreg.report.table import Panel
from econreg.results.base import uses_data
from econreg.results.recording import LiveData, fitted_rows, record_fit
from econreg.results.refitting import LinearFit, double_lasso_fit
from econreg.results.regression import InferenceResults
from econreg.results.robustness import RobustnessPart
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.saving.files import Contents
from econreg.saving.record import FitRecord, Later, Section
from econreg.saving.replay import replaying
from econreg.saving.rows import SavedRows
from econreg.saving.sections import Fit, Inference, Instruments, Treatment
from econreg.tuning.data_units import idle_notes
from econreg.tuning.rules import CV, Level
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Ints

#: Below this first-stage F, the usual interval covered too seldom in the manual's simulations.
WEAK = 30
_STRENGTHS = {"fvalue": "First-stage F", "conditional_fvalue": "Conditional F"}


class DoubleLassoResults(
    InferenceResults, RobustnessPart, saved_as="double_lasso", sections=(Fit, Treatment, Inference)
):
    """The effects of the treatments, which are all that ``params`` holds.

    Examples
    --------
    >>> import econreg as er
    >>> wages = er.datasets.load("wage2")
    >>> fit = er.double_lasso("lwage ~ IQ + KWW + exper", wages, treatment="educ").fit()
    >>> fit.params.round(3).to_dict(), fit.selected
    ({'educ': 0.048}, ['IQ', 'KWW', 'exper'])
    """

    _title: ClassVar[str] = "Double lasso"

    @classmethod
    def _of(
        cls, data: LiveData, effect: Effect, method: Method, rule: Level, standardize: bool,
        kind: CovType,
    ) -> Self:  # fmt: skip
        sample, layout, estimates = data.sample, data.sample.layout, effect.estimates
        roles = layout.roles
        exogenous = effect.instruments if roles.instrumented else roles.treatment
        tested = union(roles.keep, effect.controls, exogenous)
        rows = fitted_rows(sample, effect.resid, tested, kind, cls._subject)
        classical = Later(_double_selection, sample, rule, standardize, kind)
        treatment = record_treatment(sample, effect, method, rule, standardize, classical)
        fit = record_fit(rows, cls._title, estimates.names, estimates.values)
        inference = Inference(kind, effect.rank, estimates)
        sections = (fit, treatment, inference, *cls._own_sections(sample, effect, kind))
        return cls(FitRecord(layout, data.coder, sections), rows, data.model)

    @staticmethod
    def _own_sections(sample: Sample, effect: Effect, kind: CovType) -> tuple[Section, ...]:
        return ()

    @classmethod
    def _loaded(cls, record: FitRecord, data: SavedRows | None) -> Self:
        saved, kind = record[Treatment], record[Inference].cov_type
        if data and data.splits is not None and isinstance(saved.rule, CV):
            record = record.changing(Treatment, rule=replace(saved.rule, splits=data.splits))
        simple = len(record.layout.clusters) < 2 and not isinstance(saved.method, CrossFit)

        def replayed(estimates: Estimates, last: bool) -> Estimates:
            refit = data and Later(_estimate_again, record, data.sample, last)
            return replaying(estimates, kind, simple, refit)

        effects = replayed(record[Inference].estimates, False)
        last = replayed(saved.last_regression, True)
        record = record.changing(Inference, estimates=effects)
        return super()._loaded(record.changing(Treatment, last_regression=last), data)

    def _saved_rows(self) -> SavedRows:
        return SavedRows(
            self._sample, splits=self.rule.splits if isinstance(self.rule, CV) else None
        )

    @property
    def _treatment(self) -> Treatment:
        return self._record[Treatment]

    @property
    def method(self) -> Method:
        """How the effects were estimated."""
        return self._treatment.method

    @property
    def rule(self) -> Level:
        """The rule, or the number, for every lasso's penalty."""
        return self._treatment.rule

    @property
    def selected(self) -> list[str]:
        """The controls that any step selected."""
        chosen = set().union(*self._treatment.selected_by.values())
        return [name for name in self._named(self._layout.roles.controls) if name in chosen]

    @property
    def selected_by(self) -> dict[str, list[str]]:
        """What each lasso selected, under the name of its outcome."""
        return {step: list(names) for step, names in self._treatment.selected_by.items()}

    @property
    def split_params(self) -> pd.DataFrame | None:
        """The estimates of each repeat of cross-fitting; ``None`` for the other methods."""
        each = self._treatment.split_estimates
        return None if each is None else pd.DataFrame(each, columns=self._index.view(), copy=True)

    def _regressors_in_use(self) -> Ints:
        roles, own = self._layout.roles, self._treatment
        if roles.instrumented:
            raise EconregError(
                "With instruments, the estimate rests on their validity and not on the controls. "
                "Call robustness() on the reduced form, the OLS fit of y on the instrument."
            )
        controls = own.controls if own.rest is None else own.rest.unpenalized
        return union(roles.keep, roles.treatment, controls)

    def _linear(self, what: str, whole: bool) -> LinearFit:
        return double_lasso_fit(self._record, what, whole)

    @property
    def refit(self) -> InferenceResults:
        """The last regression, with all its coefficients. Only the treatments' are valid.

        It leaves out those that a ridge shrinks. For partialling out it is the regression of
        residual on residual; for cross-fitting, the last such.
        """
        return LastRegression.of(self)

    @uses_data
    def sensitivity(self) -> EstimateTable:
        """The estimates under other methods and penalty rules, and with no and all controls.

        Returns
        -------
        pandas.DataFrame
            A row for each specification and treatment, with the columns of ``debiased()`` and the
            numbers of ``controls`` and any ``instruments`` selected. Kept terms are in every
            specification.

        Examples
        --------
        >>> import econreg as er
        >>> wages = er.datasets.load("wage2")
        >>> fit = er.double_lasso("lwage ~ IQ + KWW + exper", wages, treatment="educ").fit()
        >>> fit.sensitivity().index[0]
        ('no controls', 'educ')
        """
        standardize = self._treatment.standardize
        sample = self._sample if self._family is None else self._saved_rows().sample
        return sensitivity(sample, self.method, self.rule, standardize, self._kind, self._family)

    def _describe(self) -> Description:
        description, layout, own = super()._describe(), self._layout, self._treatment
        if learner_names(self.method):
            describe_learned(description, own, self._estimates)
            return description
        selected, method = self.selected, describe_method(self.method)
        count = f"{len(selected):,} of {len(layout.roles.controls):,}"
        description.rows |= {"Method": method, "Penalty rule": rule_cell(self.rule)}
        description.rows["Controls selected"] = count
        if isinstance(self.rule, float):
            description.rows["λ"] = show.rounded(self.rule)
        if isinstance(self.method, CrossFit):
            method += f", {self.method.folds} folds, {self.method.repeats} repeats"
        description.facts += [("Method", method), ("Penalty rule", describe_level(self.rule))]
        description.facts.append(("Controls selected", count))
        describe_splits(description, own.split_estimates, self._estimates)
        description.caveats += [*kept_caveats(layout), *own.notes()]
        description.selected = selected
        if own.rest is None:
            description.caveats += partial_factors(layout, selected)
            description.others = ""
        elif own.rest.ridged:
            description.facts.append(("Controls in ridge", f"{own.rest.ridged:,}"))
            description.others = ", the rest shrunk"
        else:
            description.facts.append(("Controls fitted", "all"))
            description.others = ", all fitted"
        write_double_lasso(description.estimation, layout, own, len(selected), self._family)
        return description

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        (panels, notes), names = super()._body(style), self._fit.names
        if classical := self._treatment.double_selection():
            table = estimate_table(list(names), classical).loc[style.shown(names)]
            title = "Classical double selection, for comparison"
            panels.append(inference_panel(table, style, self.df_resid, title))
            notes.append(
                "Classical double selection drops the controls that no lasso selects. Its interval "
                "holds only if those do not matter; a gap between the two estimates suggests that "
                "they do."
            )
            notes += [f"Double selection of {reason}" for reason in reasons(table)]
        steps = [
            (style.label(step), listing(chosen, 8) or "none")
            for step, chosen in self._treatment.selected_by.items()
        ]
        if not steps:
            return panels, [*notes, "R-squared and the diagnostics are of a linear equation."]
        if len(steps) > 6:
            steps = [steps[0], ("Any step", listing(self.selected, 8) or "none")]
        return [*panels, Panel(steps, title="Selected by the lasso of", facts=True)], notes


class LastRegression(InferenceResults):
    """A double lasso's last regression, which differs from it in the coefficients reported."""

    _effects: DoubleLassoResults

    @classmethod
    def of(cls, effects: DoubleLassoResults) -> Self:
        last, title = effects._treatment.last_regression, f"{effects.title}, last regression"
        record = effects._record.changing(
            Fit, title=title, names=last.names, coefficients=last.values
        )
        result = cls(record.changing(Inference, estimates=last), effects._fitted_rows)
        result._effects = effects
        return result

    def _linear(self, what: str, whole: bool) -> LinearFit:
        return self._effects._linear(what, whole)

    def _contents(self, data: bool) -> Contents:
        return self._effects._contents(data)._replace(part="refit")

    def _describe(self) -> Description:
        own, whole = super()._describe(), self._effects._describe()
        valid = "After selection, only the treatments' estimates and standard errors are valid."
        caveats = list(dict.fromkeys([valid, *own.caveats, *whole.caveats]))
        return replace(
            own, short_title=whole.short_title, caveats=caveats, estimation=whole.estimation,
            selected=whole.selected, others=whole.others,
        )  # fmt: skip


class IVLassoResults(
    DoubleLassoResults, saved_as="iv_lasso", sections=(Fit, Treatment, Inference, Instruments)
):
    """The effects of treatments that are instrumented.

    Its specification tests are of the reduced form, whose regressors are all exogenous.

    Examples
    --------
    >>> import econreg as er
    >>> wives = er.datasets.load("mroz")
    >>> fit = er.iv_lasso("lwage ~ exper", wives, treatment="educ", instruments="huseduc").fit()
    >>> fit.first_stage["fvalue"].round().to_dict()
    {'educ': 186.0}
    """

    _title = "IV lasso"
    _subject = "the reduced form"

    @staticmethod
    def _own_sections(sample: Sample, effect: Effect, kind: CovType) -> tuple[Section, ...]:
        chosen = effect.controls, effect.instruments
        strength = Later(first_stage, sample, sample.layout.roles, *chosen, kind)
        return (Instruments(strength, effect.overlooked),)

    @property
    def selected_instruments(self) -> list[str]:
        """The instruments in use: those selected, and those not penalized."""
        return self._named(self._treatment.instruments)

    @property
    def first_stage(self) -> pd.DataFrame:
        """For each treatment, the instruments' F test and partial R-squared, given the controls.

        With several treatments, ``conditional_fvalue`` is the F given the other treatments too.
        """
        return self._record[Instruments].first_stage().copy()

    @lazy
    def _sup_score(self) -> SupScore:
        standardize = self._treatment.standardize
        return SupScore(self._sample, self._layout.roles, self.rule, standardize, self._kind.lags)

    @uses_data
    def sup_score_test(self, value: Any = 0.0) -> TestResult:
        """Test the effects in a way that stays valid however weak the instruments.

        Parameters
        ----------
        value
            The effects under the null: a number, or one for each treatment.

        Returns
        -------
        TestResult

        Examples
        --------
        >>> import econreg as er
        >>> wives = er.datasets.load("mroz")
        >>> fit = er.iv_lasso("lwage ~ exper", wives, treatment="educ", instruments="huseduc").fit()
        >>> fit.sup_score_test(0.5).pvalue < 0.05
        True
        """
        return self._sup_score.test(value)

    @uses_data
    def sup_score_set(self, alpha: float = 0.05) -> ConfidenceSet:
        """The effects that `sup_score_test` does not reject.

        Parameters
        ----------
        alpha
            The test's level.

        Returns
        -------
        ConfidenceSet
            Intervals. Weak instruments make them unbounded. If there are none, the instruments
            contradict each other.

        Examples
        --------
        >>> import econreg as er
        >>> wives = er.datasets.load("mroz")
        >>> fit = er.iv_lasso("lwage ~ exper", wives, treatment="educ", instruments="huseduc").fit()
        >>> len(fit.sup_score_set())
        1
        """
        return self._sup_score.confidence_set(alpha)

    def _describe(self) -> Description:
        description, strength, rest = super()._describe(), self.first_stage, self._treatment.rest
        count = f"{len(self._treatment.instruments):,} of {len(self._layout.instruments):,}"
        description.rows |= {
            "Instruments": count,
            "First-stage F": f"{strength['fvalue'].min():.1f}",
        }
        description.facts.append(("Instruments in use", count))
        for column, values in strength.filter(list(_STRENGTHS)).items():
            text = ", ".join(show.number(value, 2) for value in values[:6])
            description.facts.append((_STRENGTHS[column], text))
        write_first_stage(description.estimation, self._record)

        caveats = description.caveats
        if (overlooked := self._record[Instruments].overlooked) is not None:
            caveats.append(
                "These controls predict the instruments but were not selected: "
                f"{listing(self._named(overlooked.cols))}. With them the estimate is "
                f"{', '.join(map(show.number, overlooked.values))}; the standard error allows for "
                "the gap."
            )
        if rest is not None and rest.pooled is not None and rest.pooled.any():
            caveats.append(
                "The first stage is the lasso's fit, plus "
                f"{', '.join(f'{share:.0%}' for share in rest.pooled)} of what all the "
                "instruments together add to it."
            )
        if any(self._estimates.inversions):
            caveats.append(
                "The p-value and interval invert a test that allows for weak instruments, so they "
                "need not follow from the standard error. An unbounded interval means that the "
                "data cannot place the effect."
            )
        if not np.all(strength.filter(list(_STRENGTHS)) >= WEAK):
            some, method = ("A", "test") if len(strength) > 1 else ("The", "set")
            advice = f"report sup_score_{method}(), which allows weak instruments"
            caveats.insert(0, f"{some} first-stage F is below {WEAK}: {advice}.")
        return description

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        panels, notes = super()._body(style)
        return panels, [*notes, "The diagnostics are of the reduced form."]


def record_treatment(
    sample: Sample, effect: Effect, method: Method, rule: Level, standardize: bool,
    classical: Later[list[Row]],
) -> Treatment:  # fmt: skip
    """``classical`` gives the rows of double selection, to set beside selection with ridge."""
    layout = sample.layout
    return Treatment(
        method=method,
        rule=rule,
        standardize=standardize,
        kept_by_fold=False,
        controls=effect.controls,
        instruments=effect.instruments,
        selected_by={s: tuple(layout.names[c] for c in cols) for s, cols in effect.steps.items()},
        rest=effect.rest,
        double_selection=Later.known([]) if effect.rest is None else classical,
        notes=Later(_notes, sample, standardize),
        last_regression=effect.last,
        split_estimates=effect.splits,
    )


def _notes(sample: Sample, standardize: bool) -> list[str]:
    roles = sample.layout.roles
    candidates = union(roles.controls, roles.instruments)
    return idle_notes(StandardizedDesign(sample, roles.keep, candidates, standardize))


def _double_selection(sample: Sample, rule: Level, standardize: bool, kind: CovType) -> list[Row]:
    """The classical estimates, which a summary sets beside those of selection with ridge."""
    roles = sample.layout.roles
    try:
        effect = estimate_effect(sample, roles, "double_selection", rule, standardize, kind)
    except EconregError as error:
        return [refused_row(error)] * len(roles.treatment)
    return effect.estimates.rows()


def _estimate_again(record: FitRecord, sample: Sample, last: bool) -> Estimates:
    """A saved fit's effects, or its last regression. Double selection keeps the saved choice."""
    saved, roles, kind = record[Treatment], record.layout.roles, record[Inference].cov_type
    if saved.method == "double_selection":
        overlooked = record[Instruments].overlooked if roles.instrumented else None
        added = positions(overlooked.cols if overlooked else [])
        effect = refit_selected(sample, roles, saved.controls, saved.instruments, added, kind)
    else:
        effect = estimate_effect(sample, roles, saved.method, saved.rule, saved.standardize, kind)
    return effect.last if last else effect.estimates
