"""Results with standard errors, intervals and tests."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from econreg.errors import EconregError, NoDataError, check_count, check_number, listing
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import Estimates, EstimateTable, coefficients, estimate_table
from econreg.inference.hypotheses import (
    Contrasts,
    TestResult,
    check_independent,
    read_hypotheses,
    t_critical,
    t_statistics,
    wald,
)
from econreg.inference.inversion import WeakInstruments, intervals
from econreg.inference.multiplier import simultaneous, step_down
from econreg.inference.regression import beside_constant, least_squares, to_the_end
from econreg.inference.room import checked_least_squares
from econreg.lazy import computed
from econreg.options import names_options
from econreg.report import format as show
from econreg.report.describe_errors import describe_errors
from econreg.report.description import Description
from econreg.report.entries import at_level
from econreg.report.methods_text import write_least_squares
from econreg.report.summary import Style, covariance_note, inference_panel, reasons, stata_notes
from econreg.report.table import Panel
from econreg.results.base import uses_data
from econreg.results.prediction import Prediction, predict_with_errors
from econreg.results.recording import FittedRows, LiveData, fitted_rows, record_fit
from econreg.results.refitting import LinearFit, RefittingPart, ols_fit
from econreg.results.robustness import RobustnessPart
from econreg.results.term_hypotheses import read_joint_hypotheses
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.saving.record import FitRecord, Later
from econreg.saving.replay import replaying
from econreg.saving.rows import SavedRows
from econreg.saving.sections import Fit, Inference, LeastSquares
from econreg.typing import Floats, Ints


class InferenceResults(RefittingPart):
    """A fit whose coefficients have standard errors.

    Examples
    --------
    >>> import econreg as er
    >>> wages = er.datasets.load("wage2")
    >>> er.ols("lwage ~ educ + exper", wages).fit().bse.round(4).to_dict()
    {'Intercept': 0.1143, 'educ': 0.0067, 'exper': 0.0033}
    """

    #: Whether a summary says how to get the numbers of a Stata command.
    _has_stata_command: ClassVar[bool] = True

    @staticmethod
    def _errors(record: FitRecord) -> CovType:
        return record[Inference].cov_type

    @property
    def _kind(self) -> CovType:
        return self._record[Inference].cov_type

    @property
    def _estimates(self) -> Estimates:
        return self._record[Inference].estimates

    @property
    def cov_type(self) -> str:
        """The kind of standard errors."""
        return self._kind.name

    @property
    def use_t(self) -> bool:
        """Whether tests and intervals use the t distribution, rather than the normal."""
        return self._kind.use_t

    @property
    def df_model(self) -> float:
        """The rank of the regressors, without the constant and absorbed effects."""
        constant = (self._layout.intercept is not None) + self._fit.implicit_constant()
        return self._record[Inference].rank - constant

    @property
    def _df_fitted(self) -> float:
        absorbed = self._fit.df_absorbed() if self._layout.effects else 0
        return self._record[Inference].rank + absorbed

    @property
    def df_resid(self) -> int:
        """The rows less all that was fitted. Tests and intervals use `df_inference`."""
        return int(self.nobs - self._df_fitted)

    @property
    def rsquared_adj(self) -> float:
        """R-squared, with each sum of squares divided by its degrees of freedom."""
        layout = self._layout
        constant = layout.intercept is not None or layout.effects or self._fit.implicit_constant()
        return 1 - (1 - self.rsquared) * (self.nobs - bool(constant)) / self.df_resid

    @property
    def scale(self) -> float:
        """The residual variance."""
        return self.ssr / self.df_resid

    @property
    def bse(self) -> pd.Series:
        """Standard errors; NaN for one that was dropped or rests on a single row or cluster."""
        return self._series(self._estimates.bse)

    @property
    def df_inference(self) -> pd.Series:
        """The degrees of freedom of each coefficient's t distribution; infinite for the normal."""
        return self._series(self._estimates.df)

    @property
    def tvalues(self) -> pd.Series:
        """Each coefficient over its standard error."""
        return self._series(t_statistics(self._estimates.values, self._estimates.bse))

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided p-values for the hypothesis that a coefficient is 0."""
        return self._series(self._estimates.pvalues)

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import econreg as er
        >>> wages = er.datasets.load("wage2")
        >>> er.ols("lwage ~ educ + exper", wages).fit().cov_params().shape
        (3, 3)
        """
        return self._square(self._estimates.matrix)

    def _estimates_of(self, terms: Any) -> Estimates:
        """The estimates of some terms, or all of them for ``None``."""
        estimates = self._estimates
        return estimates if terms is None else estimates.only(self._pick(terms, estimates.names))

    @names_options
    def conf_int(
        self, alpha: float = 0.05, joint: bool = False, seed: int = 0, *, terms: Any = None
    ) -> pd.DataFrame:
        """Confidence intervals.

        Parameters
        ----------
        alpha
            One less their level.
        joint, seed
            Whether they should all hold at once, by the multiplier bootstrap, and its seed.
        terms
            The coefficients, or whole terms such as ``"C(arm)"``. By default, all.

        Returns
        -------
        pandas.DataFrame
            The lower ends in column 0 and the upper in column 1.

        Examples
        --------
        >>> import econreg as er
        >>> wages = er.datasets.load("wage2")
        >>> fit = er.ols("lwage ~ educ + exper", wages).fit()
        >>> fit.conf_int().loc["educ"].round(3).tolist()
        [0.065, 0.091]
        >>> fit.conf_int(joint=True, terms=["educ", "exper"]).loc["educ"].round(3).tolist()
        [0.063, 0.093]
        """
        each, alpha = self._estimates_of(terms), check_number("alpha", alpha, 0, 1)
        if joint:
            critical = simultaneous(each.matrix, each.df, alpha, check_count("seed", seed))
        else:
            critical = t_critical(alpha, each.df)
        ends = intervals(each.values, each.bse, each.df, each.inversions, critical)
        return pd.DataFrame(ends, pd.Index(each.names))

    @names_options
    def adjusted_pvalues(self, seed: int = 0, *, terms: Any = None) -> pd.Series:
        """Romano and Wolf's p-values, which allow for testing several coefficients.

        Parameters
        ----------
        seed
            That of the multiplier bootstrap.
        terms
            The coefficients, or whole terms such as ``"C(arm)"``. By default, all.

        Returns
        -------
        pandas.Series

        Examples
        --------
        >>> import econreg as er
        >>> wages = er.datasets.load("wage2")
        >>> fit = er.double_lasso("lwage ~ IQ + KWW", wages, treatment="sibs + age").fit()
        >>> bool((fit.adjusted_pvalues() >= fit.pvalues).all())
        True
        """
        each = self._estimates_of(terms)
        return pd.Series(
            step_down(each.matrix, each.pvalues, check_count("seed", seed)), each.names
        )

    @uses_data
    def t_test(self, hypotheses: Any) -> Contrasts:
        """Test each of some linear hypotheses.

        Parameters
        ----------
        hypotheses
            Text such as ``"educ = 0.1, exper = tenure"``; or ``R``, or ``(R, q)``, for ``Rb = q``.

        Returns
        -------
        Contrasts

        Examples
        --------
        >>> import econreg as er
        >>> wages = er.datasets.load("wage2")
        >>> fit = er.ols("lwage ~ educ + exper + tenure", wages).fit()
        >>> round(float(fit.t_test("exper = tenure").pvalue), 2)
        0.69
        """
        estimates = self._estimates
        rows, null, labels = read_hypotheses(hypotheses, estimates.names)
        covariance, weights = estimates.covariance, rows @ estimates.weights
        sd, tests = np.sqrt(covariance.variances(weights)), tuple(map(self._own_test, rows))
        return Contrasts(labels, estimates.combined(rows), sd, null, covariance.df(weights), tests)

    def _own_test(self, row: Floats) -> WeakInstruments | None:
        """For a hypothesis on one estimate, the test that its weak instruments call for."""
        tests, (used,) = self._estimates.inversions, row.nonzero()
        test = tests[used[0]] if tests and len(used) == 1 else None
        if not isinstance(test, WeakInstruments):
            return None
        return test.times(row.sum())

    def _joint(self, hypotheses: Any) -> TestResult:
        estimates = self._estimates
        rows, null, labels = read_joint_hypotheses(hypotheses, estimates, self._layout)
        check_independent(rows)
        gaps = estimates.combined(rows) - null
        if len(rows) == 1 and (test := self._own_test(rows[0])):
            gaps = np.array([test.distance(gaps[0])])
        return wald(estimates.covariance, rows @ estimates.weights, gaps, "F test", listing(labels))

    @uses_data
    def f_test(self, hypotheses: Any) -> TestResult:
        """Test linear hypotheses jointly. As in statsmodels, it is an F test whatever `use_t`.

        Parameters
        ----------
        hypotheses
            As for `t_test`, or whole terms such as ``"C(year), x:C(year)"``: each of their columns
            is then 0, except those that were dropped as collinear.

        Returns
        -------
        TestResult

        Examples
        --------
        >>> import econreg as er
        >>> wages = er.datasets.load("wage2")
        >>> fit = er.ols("lwage ~ educ + exper + tenure", wages).fit()
        >>> round(fit.f_test("exper = 0, tenure = 0").statistic, 1)
        33.4
        """
        test = self._joint(hypotheses)
        if test.df_denom == np.inf:  # a file of z statistics does not hold the F's denominator
            raise NoDataError
        return test

    @uses_data
    def wald_test(
        self, hypotheses: Any, use_f: bool | None = None, scalar: bool = True
    ) -> TestResult:
        """Test linear hypotheses jointly, by F or in the large-sample chi-squared form.

        Parameters
        ----------
        hypotheses
            As for `f_test`.
        use_f
            Whether to give `f_test`. By default it is `use_t`.
        scalar
            statsmodels' option. The statistic is a number either way.

        Returns
        -------
        TestResult

        Examples
        --------
        >>> import econreg as er
        >>> wages = er.datasets.load("wage2")
        >>> fit = er.ols("lwage ~ educ + exper + tenure", wages).fit()
        >>> fit.wald_test("exper = 0, tenure = 0", use_f=False).distribution
        'chi2'
        """
        if self.use_t if use_f is None else use_f:
            return self.f_test(hypotheses)
        return self._joint(hypotheses).as_chi2()

    def _table(self, names: list[str]) -> EstimateTable:
        """Rows for some coefficients. Each one's degrees of freedom can cost as much as the fit."""
        estimates = self._estimates
        if len(names) < len(estimates.names) and not computed(estimates, "df"):
            estimates = estimates.only(names)
        table = estimate_table(list(estimates.names), estimates.rows())
        return table if names == list(estimates.names) else table.loc[names]

    def _coefficient_rows(self, names: list[str], alpha: float) -> pd.DataFrame:
        return at_level(self._table(names), alpha)

    def _tidy_columns(self, alpha: float) -> dict[str, Any]:
        low, high = self.conf_int(alpha).to_numpy().T
        values = (self.bse, self.tvalues, self.pvalues, low, high, self.df_inference)
        names = ("std_error", "statistic", "p_value", "conf_low", "conf_high", "df")
        return {name: np.asarray(value) for name, value in zip(names, values, strict=True)}

    def _regression_facts(self) -> list[tuple[str, str]]:
        return [("Df Residuals", f"{self.df_resid:,}")]

    def _describe(self) -> Description:
        description = super()._describe()
        description.facts += self._regression_facts()
        describe_errors(description, self._kind)
        return description

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        names, layout = self._fit.names, self._layout
        table = self._table(style.shown(names))
        note = [covariance_note(self._kind, layout, table, self.df_resid)]
        if self.cov_type == "jackknife" and self._has_stata_command:
            note += stata_notes(layout)
        notes = [" ".join(note), *reasons(table)]
        if style.stars:
            notes.append(show.stars_note())
        return [inference_panel(table, style, self.df_resid)], notes + style.omitted(len(names))


class OLSResults(
    InferenceResults, RobustnessPart, saved_as="ols", sections=(Fit, Inference, LeastSquares)
):
    """Least squares. Of collinear columns the later is dropped: its coefficient is 0.

    Examples
    --------
    >>> import econreg as er
    >>> wages = er.datasets.load("wage2")
    >>> er.ols("lwage ~ educ + I(2 * educ)", wages).fit().dropped
    ['I(2 * educ)']
    """

    @classmethod
    def _of(cls, data: LiveData, cols: Ints, kind: CovType) -> Self:
        rows, sections = record_least_squares(data.sample, cols, kind, "OLS")
        return cls(FitRecord(data.sample.layout, data.coder, sections), rows, data.model)

    @classmethod
    def _loaded(cls, record: FitRecord, data: SavedRows | None) -> Self:
        refit, saved = data and Later(_fit_again, record, data.sample), record[Inference]
        estimates = replaying(
            saved.estimates, saved.cov_type, len(record.layout.clusters) < 2, refit
        )
        return super()._loaded(record.changing(Inference, estimates=estimates), data)

    @property
    def dropped(self) -> list[str]:
        """The columns that are constant, absorbed, or collinear with earlier ones."""
        return self._named(self._record[LeastSquares].dropped)

    def _regressors_in_use(self) -> Ints:
        return np.setdiff1d(self._fit.tested_columns, self._record[LeastSquares].dropped)

    def _linear(self, what: str, whole: bool) -> LinearFit:
        return ols_fit(self._record, whole)

    @property
    def fvalue(self) -> float:
        """The F statistic of the hypothesis that every slope is 0."""
        return self._record[LeastSquares].f_test().statistic

    @property
    def f_pvalue(self) -> float:
        """Its p-value."""
        return self._record[LeastSquares].f_test().pvalue

    @uses_data
    def get_prediction(
        self, data: Any = None, *, weights: Any = None, unseen: str = "raise", exog: Any = None
    ) -> Prediction:
        """Predicted means for the rows of ``data``, with standard errors and intervals.

        Parameters
        ----------
        data, unseen, exog
            As for `predict`.
        weights
            The rows' weights, in the units of those fitted: numbers, or a column's name. The
            interval for an observation takes its error's variance to be inverse to its weight. By
            default fitted rows have their own, and new rows those in the column that ``weights=``
            named in the model. Without that column they have the fitted rows' mean weight.

        Returns
        -------
        Prediction

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.ols("price ~ sqrft", homes).fit()
        >>> fit.get_prediction({"sqrft": [2000]}).conf_int().round().tolist()
        [[278.0, 305.0]]
        """
        if self._layout.effects:
            raise EconregError(
                "Absorbed effects have no standard errors, so neither do predictions. Use "
                "predict(), or write the effects as C() terms."
            )
        data = exog if data is None else data
        return predict_with_errors(self._record, self._sample, self.scale, data, weights, unseen)

    def _table(self, names: list[str]) -> EstimateTable:
        table = super()._table(names)
        if self.dropped:  # a caveat names them all, so they need no reason each
            table.loc[table.index.isin(self.dropped), "reason"] = ""
        return table

    def _regression_facts(self) -> list[tuple[str, str]]:
        own = [("Adj. R-squared", f"{self.rsquared_adj:.3f}"), ("Df Model", f"{self.df_model:,}")]
        return own + super()._regression_facts()

    def _describe(self) -> Description:
        description = super()._describe()
        how = "weighted" if self._layout.weights else "ordinary"
        write_least_squares(description.estimation, self._layout, description.names, how)
        if self.dropped:
            cause = "constant, absorbed or collinear with earlier columns"
            description.caveats.insert(0, f"Dropped as {cause}: {listing(self.dropped)}.")
            description.dropped = frozenset(self.dropped)
        return description


def record_least_squares(
    sample: Sample, cols: Ints, kind: CovType, title: str
) -> tuple[FittedRows, tuple[Fit, Inference, LeastSquares]]:
    """Regress the outcome on ``cols``. Base levels go last, to be dropped first if collinear."""
    cols = to_the_end(cols, positions(sample.layout.bases))
    regression = checked_least_squares(sample, cols)
    estimates = coefficients(regression, cols, kind)
    rows = fitted_rows(sample, regression.resid, np.sort(cols), kind, OLSResults._subject)
    fit = record_fit(rows, title, estimates.names, estimates.values)
    dropped = np.sort(cols[~regression.estimable[len(regression.params) - len(cols) :]])
    slopes = Later(
        all_slopes_test, sample, estimates, np.setdiff1d(cols, dropped), fit.implicit_constant
    )
    return rows, (fit, Inference(kind, regression.rank, estimates), LeastSquares(dropped, slopes))


def all_slopes_test(
    sample: Sample, estimates: Estimates, cols: Ints, implicit_constant: Callable[[], bool]
) -> TestResult:
    if not len(cols):
        return TestResult("F test", "", np.nan, np.nan, 0, "F", reason="there is no regressor")
    some = estimates.only([sample.layout.names[col] for col in cols])
    weights, values = some.weights, some.values
    if implicit_constant():  # the mean is not one of the slopes
        rows = beside_constant(sample, cols)
        weights, values = rows @ weights, rows @ values
    return wald(some.covariance, weights, values, "F test", "every slope is 0")


def _fit_again(record: FitRecord, sample: Sample) -> Estimates:
    """A saved regression, in an order that drops the columns that it dropped."""
    keep = record.layout.roles.keep
    cols = positions(keep, np.setdiff1d(record[Fit].tested_columns, keep))
    cols = to_the_end(cols, record[LeastSquares].dropped)
    return coefficients(least_squares(sample, cols), cols, record[Inference].cov_type)
