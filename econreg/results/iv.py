"""Results of two-stage least squares and LIML."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, Self

import numpy as np
import pandas as pd

from econreg.errors import EconregError, UnavailableError, counted
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import Estimates, EstimateTable, coefficients
from econreg.inference.hypotheses import TestResult
from econreg.lazy import lazy
from econreg.parallel import serial_blas
from econreg.procedures.iv.anderson_rubin import NAME, AndersonRubin
from econreg.procedures.iv.default_interval import DefaultTests
from econreg.procedures.iv.equation import InstrumentedEquation
from econreg.procedures.iv.reduced_form import ReducedForm
from econreg.procedures.iv.validity import overid_test, wu_hausman_test
from econreg.procedures.sup_score import ConfidenceSet, read_effects
from econreg.report.describe_iv import TITLES, describe_iv, instruments_in_use, instruments_panel
from econreg.report.description import Description
from econreg.report.summary import Style
from econreg.report.table import Panel
from econreg.results.base import uses_data
from econreg.results.iv_stages import stage_fit
from econreg.results.recording import LiveData, fitted_rows, record_fit
from econreg.results.regression import InferenceResults, OLSResults
from econreg.sample.layout import Coder
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.saving.equation import Equation
from econreg.saving.iv import Instrumented, Pieces
from econreg.saving.record import FitRecord, Later
from econreg.saving.replay import replaying
from econreg.saving.rows import SavedRows
from econreg.saving.sections import Fit, Inference

#: The level of the Anderson-Rubin set that a summary prints and a file holds.
SAVED_ALPHA = 0.05


class IVResults(InferenceResults, saved_as="iv", sections=(Fit, Inference, Instrumented)):
    """Instrumental variables. ``params`` has the treatments' and the controls' coefficients.

    ``predict`` and ``resid`` are structural: they use the treatments, not their first-stage fits.
    The specification tests are of the reduced form, whose regressors are all exogenous.

    Examples
    --------
    >>> import econreg as er
    >>> wives = er.datasets.load("mroz")
    >>> fit = er.iv("lwage ~ exper", wives, treatment="educ", instruments="huseduc").fit()
    >>> fit.params.round(3).to_dict()
    {'Intercept': -0.18, 'educ': 0.092, 'exper': 0.016}
    """

    _subject = "the reduced form"
    _has_stata_command = False

    @classmethod
    def _of(cls, data: LiveData, method: str, kind: CovType) -> Self:
        sample, equation = data.sample, InstrumentedEquation(data.sample)
        regression = equation.estimate(method, kind.name == "nonrobust")
        estimates = coefficients(regression, positions(equation.controls, equation.treatment), kind)
        form = ReducedForm(equation, kind)
        if kind.adjusted:  # the other covariances are there to give the textbook's numbers
            estimates = replace(estimates, inversions=DefaultTests(form, estimates))
        exogenous = np.union1d(equation.controls, equation.instruments)
        rows = fitted_rows(sample, regression.resid, exogenous, kind, cls._subject)
        anderson_rubin = AndersonRubin(form)
        own = Instrumented(
            method=method,
            kappa=equation.kappa if method == "liml" else 1.0,
            dropped=np.sort(equation.dropped),
            first_stage=Later(form.strength),
            anderson_rubin=Later(anderson_rubin.test, 0.0),
            anderson_rubin_set=Later(_usual_set, anderson_rubin),
            overidentification=Later(overid_test, form, regression) if equation.surplus else None,
            wu_hausman=Later(wu_hausman_test, equation, kind),
        )
        fit = record_fit(rows, TITLES[method], estimates.names, estimates.values)
        sections = fit, Inference(kind, regression.rank, estimates), own
        return cls(FitRecord(sample.layout, data.coder, sections), rows, data.model)

    @classmethod
    def _loaded(cls, record: FitRecord, data: SavedRows | None) -> Self:
        refit, saved = data and Later(_fit_again, record, data.sample), record[Inference]
        simple = len(record.layout.clusters) < 2
        estimates = replaying(saved.estimates, saved.cov_type, simple, refit)
        return super()._loaded(record.changing(Inference, estimates=estimates), data)

    @property
    def _own(self) -> Instrumented:
        return self._record[Instrumented]

    @property
    def method(self) -> str:
        """``"2sls"`` or ``"liml"``."""
        return self._own.method

    @property
    def kappa(self) -> float:
        """The k of the k-class estimator: 1 for 2SLS, and at least 1 for LIML."""
        return self._own.kappa

    @property
    def dropped(self) -> list[str]:
        """Controls and instruments that are constant, absorbed, or collinear with earlier ones."""
        return self._named(self._own.dropped)

    @property
    @serial_blas()
    def first_stage(self) -> pd.DataFrame:
        """For each treatment, the instruments' F test, partial R-squared and ``effective_f``.

        With several treatments, ``conditional_fvalue`` is the F given the other treatments too.
        """
        return self._own.first_stage().set_axis(self._named(self._layout.treatment)).copy()

    @property
    def effective_f(self) -> float:
        """The effective F of Montiel Olea and Pflueger (2013), under the fit's covariance."""
        if len(self._layout.treatment) > 1:
            raise UnavailableError(
                "The effective F is for one treatment. See conditional_fvalue in first_stage."
            )
        return float(self.first_stage["effective_f"].iloc[0])

    def _stage(self, outcome: int) -> OLSResults:
        layout = self._layout
        controls = np.union1d(layout.roles.keep, layout.roles.controls)
        regressors = positions(controls, instruments_in_use(self._record))
        return stage_fit(self._sample, self._record.coder, outcome, regressors, self._kind)

    @property
    @uses_data
    def first_stage_fits(self) -> dict[str, OLSResults]:
        """Under each treatment's name, OLS of it on the controls and instruments.

        These have the fit's rows, weights, effects and covariance.
        """
        return {self._layout.names[col]: self._stage(col) for col in self._layout.treatment}

    @property
    @uses_data
    def reduced_form(self) -> OLSResults:
        """OLS of the outcome on the controls and instruments, like `first_stage_fits`."""
        return self._stage(self._sample.y)

    @uses_data
    def overid_test(self) -> TestResult:
        """Test that the instruments agree, where there are more of them than treatments.

        ``cov_type="nonrobust"`` gives Sargan's test, and types 0 and 1 and HAC give the J of
        two-step GMM. The default and types 2 and 3 give a J that is corrected for few clusters and
        many instruments. Instruments that are valid but find different effects also disagree.

        Returns
        -------
        TestResult

        Examples
        --------
        >>> import econreg as er
        >>> wives = er.datasets.load("mroz")
        >>> parents = "motheduc + fatheduc"
        >>> model = er.iv("lwage ~ exper", wives, treatment="educ", instruments=parents)
        >>> model.fit(cov_type="nonrobust").overid_test().verdict
        'chi2(1) = 0.384, p = 0.536'
        """
        if self._own.overidentification is None:
            count = len(self._layout.treatment)
            raise EconregError(
                f"The model is exactly identified, with {counted(count, 'usable instrument')} for "
                f"{counted(count, 'treatment')}, so no overidentifying restriction is left to "
                "test. That takes more instruments than treatments."
            )
        return self._own.overidentification()

    @uses_data
    def wu_hausman_test(self) -> TestResult:
        """Test that the treatments are exogenous, so that OLS would do, under the fit's covariance.

        Returns
        -------
        TestResult
            The F test of the first stages' residuals, when they are added to OLS.

        Examples
        --------
        >>> import econreg as er
        >>> wives = er.datasets.load("mroz")
        >>> fit = er.iv("lwage ~ exper", wives, treatment="educ", instruments="huseduc").fit()
        >>> round(fit.wu_hausman_test().pvalue, 2)
        0.33
        """
        return self._own.wu_hausman()

    @lazy
    def _anderson_rubin(self) -> AndersonRubin:
        return AndersonRubin(ReducedForm(InstrumentedEquation(self._sample), self._kind))

    @uses_data
    def anderson_rubin_test(self, value: Any = 0.0) -> TestResult:
        """Test the effects in a way that stays valid however weak the instruments.

        It is the test of the instruments in the regression of ``y - d value`` on them and the
        controls, under the fit's ``cov_type`` and ``use_t``.

        Parameters
        ----------
        value
            The effects under the null: a number, or one for each treatment, in the order of
            ``params`` or by name.

        Returns
        -------
        TestResult

        Examples
        --------
        >>> import econreg as er
        >>> wives = er.datasets.load("mroz")
        >>> fit = er.iv("lwage ~ exper", wives, treatment="educ", instruments="huseduc").fit()
        >>> fit.anderson_rubin_test(0.1).verdict
        'F(1, 166.7) = 0.113, p = 0.737'
        """
        if not read_effects(value, self._named(self._layout.treatment))[0].any():
            return self._own.anderson_rubin()
        return self._anderson_rubin.test(value)

    @uses_data
    def anderson_rubin_set(self, alpha: float = 0.05) -> ConfidenceSet:
        """The effects of one treatment that `anderson_rubin_test` does not reject.

        Parameters
        ----------
        alpha
            The test's level.

        Returns
        -------
        ConfidenceSet
            Intervals, whose ends are exact. Weak instruments make them unbounded. If there are
            none, the instruments contradict each other.

        Examples
        --------
        >>> import econreg as er
        >>> wives = er.datasets.load("mroz")
        >>> fit = er.iv("lwage ~ exper", wives, treatment="educ", instruments="huseduc").fit()
        >>> fit.anderson_rubin_set()
        95% Anderson-Rubin set for educ: [0.04487, 0.1383].
        """
        if alpha == SAVED_ALPHA and (pieces := self._own.anderson_rubin_set()) is not None:
            return ConfidenceSet(pieces, self._named(self._layout.treatment)[0], alpha, NAME)
        return self._anderson_rubin.confidence_set(alpha)

    @property
    def _predictor(self) -> tuple[Coder, Equation]:
        """New rows need no instruments."""
        coder, cols = self._record.coder.without(positions(self._layout.instruments))
        equation = self._fit.equation
        return coder, replace(equation, cols=np.searchsorted(cols, equation.cols))

    def _table(self, names: list[str]) -> EstimateTable:
        table = super()._table(names)
        table.loc[table.index.isin(self.dropped), "reason"] = ""  # a caveat names them all
        return table

    def _describe(self) -> Description:
        description = super()._describe()
        describe_iv(description, self._record)
        return description

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        (panels, notes), layout = super()._body(style), self._layout
        if self._kind.adjusted and not layout.effects and len(layout.clusters) < 2:
            kind, option = ("CR", "cluster") if layout.clusters else ("HC", "robust")
            notes.append(
                f"cov_type='{kind}0' and use_t=False follow Stata's ivregress, vce({option})."
            )
        notes.append("The diagnostics are of the reduced form.")
        return [*panels, instruments_panel(self._record)], notes


def _usual_set(anderson_rubin: AndersonRubin) -> Pieces | None:
    if len(anderson_rubin.names) > 1 or anderson_rubin.test(anderson_rubin.estimate).reason:
        return None
    return tuple(anderson_rubin.confidence_set(SAVED_ALPHA))


def _fit_again(record: FitRecord, sample: Sample) -> Estimates:
    data = LiveData(None, sample, record.coder)
    return IVResults._of(data, record[Instrumented].method, record[Inference].cov_type)._estimates
