"""Results of double lasso and IV lasso."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, check_count, check_number, listing
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import EstimateTable, Row, estimate_table
from econreg.inference.hypotheses import TestResult
from econreg.inference.multiplier import simultaneous, step_down
from econreg.lazy import lazy
from econreg.procedures.sup_score import ConfidenceSet, SupScore
from econreg.procedures.treatment.effect import Effect, Overlooked, Rest, refused_row
from econreg.procedures.treatment.first_stage import first_stage
from econreg.procedures.treatment.methods import CrossFit, Method, treatment_effect
from econreg.procedures.treatment.selection import Roles, union
from econreg.procedures.treatment.sensitivity import describe_level, describe_method, sensitivity
from econreg.report import format as show
from econreg.report.table import Panel
from econreg.results.base import LiveData, ModelInfo, names_options, uses_data
from econreg.results.penalized import idle_notes
from econreg.results.regression import InferenceResults
from econreg.results.summary import Style, inference_panel, partial_factors, reasons
from econreg.sample.transform import positions
from econreg.tuning.rules import Level
from econreg.tuning.standardized import StandardizedDesign

#: Below this first-stage F, the usual interval may cover too seldom.
WEAK = 30
_STRENGTHS = {"fvalue": "First-stage F", "conditional_fvalue": "Conditional F"}

#: What the last regression has in common with the effects: all but the coefficients reported.
_SHARED = (
    *("_rows", "_coder", "_layout", "nobs", "_resid", "_tested", "_equation", "_kind", "_rank"),
    *("_fit", "_spans_constant", "_df_absorbed", "llf", "_singletons", "_diagnostics"),
    "_islands",
)


class DoubleLassoResults(InferenceResults):
    """The effects of the treatments, which are all that ``params`` holds.

    Attributes
    ----------
    method, rule
        How the effects were estimated, and the rule (or number) for every lasso's penalty.
    """

    title = "Double lasso"
    _overlooked: Overlooked | None = None
    _rest: Rest | None = None
    _by_fold = False

    def __init__(
        self, source: LiveData, effect: Effect, method: Method, rule: Level, standardize: bool,
        kind: CovType,
    ) -> None:  # fmt: skip
        roles, layout = Roles.of(source.sample.layout), source.sample.layout
        given = positions(roles.keep, effect.controls)
        tested = union(given, effect.instruments if roles.instrumented else roles.treatment)
        super().__init__(source, effect.resid, tested, effect.estimates, kind, effect.rank)
        self.method, self.rule = method, rule
        self._standardize, self._last = standardize, effect.last
        self._overlooked, self._rest = effect.overlooked, effect.rest
        self._controls, self._instruments = effect.controls, effect.instruments
        self._steps = {step: [layout.names[c] for c in cols] for step, cols in effect.steps.items()}

    @property
    def selected(self) -> list[str]:
        """The controls that any step selected."""
        roles, chosen = Roles.of(self._layout), {n for names in self._steps.values() for n in names}
        return [name for col in roles.controls if (name := self._layout.names[col]) in chosen]

    @property
    def selected_by(self) -> dict[str, list[str]]:
        """What each lasso selected, under the name of its outcome."""
        return {step: list(names) for step, names in self._steps.items()}

    @lazy
    def refit(self) -> InferenceResults:
        """The last regression, with all its coefficients. Only the treatments' are valid.

        It leaves out those that a ridge shrinks. For partialling out it is the regression of
        residual on residual; for cross-fitting, the last such.
        """
        refit, last = InferenceResults.__new__(InferenceResults), self._last
        vars(refit).update(
            {name: vars(self)[name] for name in _SHARED if name in vars(self)},
            model=ModelInfo(self._layout.endog, list(last.names), self._layout.formula),
            title=f"{self.title}, last regression",
            _estimates=last, _names=last.names, _values=last.values, _parent=self,
        )  # fmt: skip
        if self._rows is not None:
            refit._specification = self._specification
        return refit

    @names_options
    def conf_int(self, alpha: float = 0.05, joint: bool = False, seed: int = 0) -> pd.DataFrame:
        """Confidence intervals. With ``joint`` all hold at once, by the multiplier bootstrap."""
        if not joint:
            return super().conf_int(alpha)
        estimates, alpha = self._estimates, check_number("alpha", alpha, 0, 1)
        return self._interval(
            simultaneous(estimates.matrix, estimates.df, alpha, check_count("seed", seed))
        )

    def adjusted_pvalues(self, seed: int = 0) -> pd.Series:
        """Romano and Wolf's p-values, which allow for testing all the treatments."""
        pvalues = self.pvalues.to_numpy()
        return self._series(step_down(self._estimates.matrix, pvalues, check_count("seed", seed)))

    @uses_data
    def sensitivity(self) -> EstimateTable:
        """The estimates under other methods and penalty rules, and with no and all controls.

        Returns
        -------
        pandas.DataFrame
            A row for each specification and treatment, with the columns of ``debiased()`` and the
            numbers of ``controls`` and any ``instruments`` selected. Kept terms are in every
            specification.
        """
        return sensitivity(self._sample, self.method, self.rule, self._standardize, self._kind)

    @lazy
    def _idle(self) -> list[str]:
        roles = Roles.of(self._layout)
        candidates = union(roles.controls, roles.instruments)
        return idle_notes(
            StandardizedDesign(self._sample, roles.keep, candidates, self._standardize)
        )

    @lazy
    def _classical(self) -> list[Row]:
        """Double selection, which a summary sets beside selection with ridge."""
        if self._rest is None:
            return []
        sample, settings = self._sample, (self.rule, self._standardize, self._kind)
        try:
            effect = treatment_effect(sample, Roles.of(self._layout), "double_selection", *settings)
        except EconregError as error:
            return [refused_row(error)] * len(self._names)
        return effect.estimates.rows()

    def _facts(self) -> list[tuple[str, str]]:
        method = describe_method(self.method)
        if isinstance(self.method, CrossFit):
            method += f", {self.method.folds} folds, {self.method.repeats} repeats"
        count = f"{len(self.selected):,} of {len(Roles.of(self._layout).controls):,}"
        own = [
            ("Method", method),
            ("Penalty rule", describe_level(self.rule)),
            ("Controls selected", count),
        ]
        if self._rest is not None:
            ridged = self._rest.ridged
            own.append(
                ("Controls in ridge", f"{ridged:,}") if ridged else ("Controls fitted", "all")
            )
        return super()._facts() + own

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        panels, notes = super()._body(style)
        if self._classical:
            table = estimate_table(list(self._names), self._classical).loc[style.shown(self._names)]
            title = "Classical double selection, for comparison"
            panels.append(inference_panel(table, style, title))
            notes.append(
                "Classical double selection drops the controls that no lasso selects. Its interval "
                "holds only if those do not matter; a gap between the two estimates suggests that "
                "they do."
            )
            notes += [f"Double selection of {reason}" for reason in reasons(table)]
        steps = [
            (style.label(step), listing(names, 8) or "none") for step, names in self._steps.items()
        ]
        if len(steps) > 6:
            steps = [steps[0], ("Any step", listing(self.selected, 8) or "none")]
        return [*panels, Panel(steps, title="Selected by the lasso of", facts=True)], notes

    def _caveats(self) -> list[str]:
        kept = [self._layout.names[col] for col in self._layout.keep]
        notes = super()._caveats() + [f"Not penalized: {listing(kept)}."] * bool(kept)
        pooled = partial_factors(self._layout, self.selected) if self._rest is None else []
        return notes + self._idle + pooled


class IVLassoResults(DoubleLassoResults):
    """The effects of treatments that are instrumented.

    Its specification tests are of the reduced form, whose regressors are all exogenous.
    """

    title = "IV lasso"

    @property
    def _subject(self) -> str:
        return "the reduced form"

    @property
    def selected_instruments(self) -> list[str]:
        """The instruments in use: those selected, and those not penalized."""
        return [self._layout.names[col] for col in self._instruments]

    @lazy
    def _first_stage(self) -> pd.DataFrame:
        roles = Roles.of(self._layout)
        return first_stage(self._sample, roles, self._controls, self._instruments, self._kind)

    @property
    def first_stage(self) -> pd.DataFrame:
        """For each treatment, the instruments' F test and partial R-squared, given the controls.

        With several treatments, ``conditional_fvalue`` is the F given the other treatments too.
        """
        return self._first_stage.copy()

    @lazy
    def _sup_score(self) -> SupScore:
        roles = Roles.of(self._layout)
        return SupScore(self._sample, roles, self.rule, self._standardize, self._kind.lags)

    @uses_data
    def sup_score_test(self, value: Any = 0.0) -> TestResult:
        """Test that the effects equal ``value``. It stays valid however weak the instruments."""
        return self._sup_score.test(value)

    @uses_data
    def sup_score_set(self, alpha: float = 0.05) -> ConfidenceSet:
        """The effects that `sup_score_test` does not reject, as intervals.

        Weak instruments make it unbounded. If it is empty, the instruments contradict each other.
        """
        return self._sup_score.confidence_set(alpha)

    def _facts(self) -> list[tuple[str, str]]:
        count = f"{len(self._instruments):,} of {len(self._layout.instruments):,}"
        strengths = [
            (label, ", ".join(show.number(value, 2) for value in self._first_stage[column][:6]))
            for column, label in _STRENGTHS.items()
            if column in self._first_stage
        ]
        return [*super()._facts(), ("Instruments in use", count), *strengths]

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        panels, notes = super()._body(style)
        return panels, [*notes, "The diagnostics are of the reduced form."]

    def _caveats(self) -> list[str]:
        notes = super()._caveats()
        if self._overlooked is not None:
            cols, values = self._overlooked
            notes.append(
                "These controls predict the instruments but were not selected: "
                f"{listing([self._layout.names[col] for col in cols])}. With them the estimate "
                f"is {', '.join(map(show.number, values))}; the standard error allows for the gap."
            )
        if self._rest is not None and self._rest.pooled is not None and self._rest.pooled.any():
            notes.append(
                "The first stage is the lasso's fit, plus "
                f"{', '.join(f'{share:.0%}' for share in self._rest.pooled)} of what all the "
                "instruments together add to it."
            )
        if any(self._estimates.inversions):
            notes.append(
                "The p-value and interval invert a test that allows for weak instruments, so they "
                "need not follow from the standard error. An unbounded interval means that the "
                "data cannot place the effect."
            )
        if not np.all(self._first_stage.filter(list(_STRENGTHS)) >= WEAK):
            some, method = ("A", "test") if len(self._names) > 1 else ("The", "set")
            advice = f"report sup_score_{method}(), which allows weak instruments"
            notes.insert(0, f"{some} first-stage F is below {WEAK}: {advice}.")
        return notes
