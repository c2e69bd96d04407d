"""Results with standard errors, intervals and tests."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, check_number, listing
from econreg.frames.frame import is_dask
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
from econreg.inference.inversion import WeakInstruments, intervals, pvalues
from econreg.inference.regression import Regression, beside_constant, least_squares, to_the_end
from econreg.lazy import lazy
from econreg.report import format as show
from econreg.report.table import Panel
from econreg.results.base import LiveData, NoDataError, Results, names_options, uses_data
from econreg.results.prediction import Prediction, weights_of_rows
from econreg.results.summary import (
    Style,
    covariance_caveats,
    covariance_note,
    inference_panel,
    reasons,
    stata_notes,
)
from econreg.sample.passes import CHUNK
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.typing import Floats, Ints


class InferenceResults(Results):
    """A fit whose coefficients have standard errors.

    Attributes
    ----------
    df_resid : int
        The rows less all that was fitted. Tests and intervals use `df_inference`.
    """

    def __init__(
        self, source: LiveData, resid: LinearCombination, tested: Ints, estimates: Estimates,
        kind: CovType, rank: int,
    ) -> None:  # fmt: skip
        super().__init__(source, resid, tested)
        self._estimates, self._kind, self._rank = estimates, kind, rank
        self._names, self._values = estimates.names, estimates.values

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
        return self._rank - (self._layout.intercept is not None) - self._spans_constant

    @property
    def _df_fitted(self) -> float:
        return self._rank + self._df_absorbed * bool(self._layout.effects)

    @property
    def df_resid(self) -> int:
        return int(self.nobs - self._df_fitted)

    @property
    def rsquared_adj(self) -> float:
        constant = (
            self._layout.intercept is not None or self._layout.effects or self._spans_constant
        )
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
        return self._series(t_statistics(self._values, self._estimates.bse))

    @property
    def pvalues(self) -> pd.Series:
        estimates = self._estimates
        return self._series(
            pvalues(self._values, estimates.bse, estimates.df, estimates.inversions)
        )

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the coefficients."""
        return pd.DataFrame(
            self._estimates.matrix, self._index.view(), self._index.view(), copy=True
        )

    def _interval(self, critical: Floats) -> pd.DataFrame:
        estimates = self._estimates
        ends = intervals(self._values, estimates.bse, estimates.df, estimates.inversions, critical)
        return pd.DataFrame(ends, self._index.view())

    @names_options
    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence intervals: the lower ends in column 0 and the upper in column 1."""
        return self._interval(t_critical(check_number("alpha", alpha, 0, 1), self._estimates.df))

    @uses_data
    def t_test(self, hypotheses: Any) -> Contrasts:
        """Test each of some linear hypotheses, such as ``"educ = 0.1, exper = tenure"``."""
        rows, null, labels = read_hypotheses(hypotheses, self._names)
        covariance, weights = self._estimates.covariance, rows @ self._estimates.weights
        sd = np.sqrt(covariance.variances(weights))
        tests = tuple(map(self._own_test, rows))
        return Contrasts(labels, rows @ self._values, sd, null, covariance.df(weights), tests)

    def _own_test(self, row: Floats) -> WeakInstruments | None:
        """For a hypothesis on one estimate, the test that its weak instruments call for."""
        tests, (used,) = self._estimates.inversions, row.nonzero()
        test = tests[used[0]] if tests and len(used) == 1 else None
        if not isinstance(test, WeakInstruments):
            return None
        return WeakInstruments(test.slope / row.sum(), test.curve / row.sum() ** 2)

    def _joint(self, hypotheses: Any) -> TestResult:
        rows, null, labels = read_hypotheses(hypotheses, self._names)
        check_independent(rows)
        estimates, gaps = self._estimates, rows @ self._values - null
        if len(rows) == 1 and (test := self._own_test(rows[0])):
            gaps = gaps / np.sqrt(test.ratio(-gaps[0]))
        return wald(estimates.covariance, rows @ estimates.weights, gaps, "F test", listing(labels))

    @uses_data
    def f_test(self, hypotheses: Any) -> TestResult:
        """Test linear hypotheses jointly. As in statsmodels, it is an F test whatever `use_t`."""
        test = self._joint(hypotheses)
        if test.df_denom == np.inf:  # a file of z statistics does not hold the F's denominator
            raise NoDataError
        return test

    @uses_data
    def wald_test(
        self, hypotheses: Any, use_f: bool | None = None, scalar: bool = True
    ) -> TestResult:
        """As `f_test`; with ``use_f=False``, the large-sample chi-squared form.

        By default ``use_f`` is `use_t`. ``scalar`` is statsmodels' option; the statistic is a
        number either way.
        """
        if self.use_t if use_f is None else use_f:
            return self.f_test(hypotheses)
        return self._joint(hypotheses).as_chi2()

    def _table(self, names: list[str] | None = None) -> EstimateTable:
        estimates = self._estimates
        if names is not None and len(names) < len(self._names) and "df" not in vars(estimates):
            estimates = estimates.only(names)
        table = estimate_table(list(estimates.names), estimates.rows())
        return table if names in (None, list(estimates.names)) else table.loc[names]

    @names_options
    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        low, high = self.conf_int(alpha).to_numpy().T
        values = (self.bse, self.tvalues, self.pvalues, low, high, self.df_inference)
        names = ("std_error", "statistic", "p_value", "conf_low", "conf_high", "df")
        return (
            super().tidy().assign(**{n: np.asarray(v) for n, v in zip(names, values, strict=True)})
        )

    def _facts(self) -> list[tuple[str, str]]:
        return [("Df Residuals", f"{self.df_resid:,}"), ("Covariance Type", self.cov_type)]

    @property
    def _clustered_errors(self) -> bool:
        return self._kind.clustered(self._layout)

    def _caveats(self) -> list[str]:
        notes = covariance_caveats(self._kind, self._layout) + super()._caveats()
        if "_parent" in vars(self):  # the last regression of a double lasso
            valid = "After selection, only the treatments' estimates and standard errors are valid."
            return list(dict.fromkeys([valid, *notes, *vars(self)["_parent"]._caveats()]))
        return notes

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        table, layout = self._table(style.shown(self._names)), self._layout
        note = [covariance_note(self._kind, layout, table, self.df_resid)]
        if self.cov_type == "jackknife" and (layout.treatment or type(self) is OLSResults):
            note += stata_notes(layout)
        notes = [" ".join(note), *reasons(table)]
        notes += [show.stars_note()] * style.stars + style.omitted(len(self._names))
        return [inference_panel(table, style)], notes


class OLSResults(InferenceResults):
    """Least squares. Of collinear columns the later is dropped: its coefficient is 0."""

    title = "OLS"

    def __init__(self, source: LiveData, cols: Ints, kind: CovType) -> None:
        cols = to_the_end(cols, positions(source.sample.layout.bases))
        regression = checked_least_squares(source.sample, cols)
        estimates = coefficients(regression, cols, kind)
        super().__init__(source, regression.resid, np.sort(cols), estimates, kind, regression.rank)
        lost = cols[~regression.estimable[len(regression.params) - len(cols) :]]
        self._dropped: Ints = np.sort(lost)

    @property
    def dropped(self) -> list[str]:
        """The columns that are constant, absorbed, or collinear with earlier ones."""
        return [self._layout.names[col] for col in self._dropped]

    @lazy
    def _overall(self) -> TestResult:
        left_out = {self._layout.intercept, *self.dropped}
        names = [name for name in self._names if name not in left_out]
        if not names:
            return TestResult("F test", "", np.nan, np.nan, 0, "F", reason="there is no regressor")
        some = self._estimates.only(names)
        weights, values = some.weights, some.values
        if self._spans_constant:  # the mean is not one of the slopes
            cols = positions(pd.Index(self._layout.names).get_indexer(names))
            rows = beside_constant(self._sample, cols)
            weights, values = rows @ weights, rows @ values
        return wald(some.covariance, weights, values, "F test", "every slope is 0")

    @property
    def fvalue(self) -> float:
        """The F statistic of the hypothesis that every slope is 0."""
        return self._overall.statistic

    @property
    def f_pvalue(self) -> float:
        return self._overall.pvalue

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
        """
        data = exog if data is None else data
        layout, estimates, equation = self._layout, self._estimates, self._equation
        if layout.effects:
            raise EconregError(
                "Absorbed effects have no standard errors, so neither do predictions. Use "
                "predict(), or write the effects as C() terms."
            )
        if is_dask(data):
            raise EconregError(
                "get_prediction() needs a pandas frame of rows. For a Dask frame use predict(), "
                "which stays lazy."
            )
        sample, dropped = self._sample, set(self.dropped)
        place = {name: col for col, name in enumerate(layout.names)}
        at = [i for i, name in enumerate(self._names) if name in place and name not in dropped]
        cols, ones = [place[self._names[i]] for i in at], np.array(self._names) == layout.intercept
        constant = layout.intercept_value * ones @ estimates.weights

        def spread(x: Floats) -> Floats:
            weights = x[:, cols] @ estimates.weights[at] + constant
            covariance = estimates.covariance
            return np.column_stack([np.sqrt(covariance.variances(weights)), covariance.df(weights)])

        def predicted(x: Floats, codes: tuple[Ints, ...]) -> Floats:
            batches = np.array_split(x, 1 + len(x) * len(cols) // max(CHUNK, 8 * len(cols) ** 2))
            return np.column_stack([equation(x, codes), np.vstack([*map(spread, batches)])])

        names, unit = ["mean", "se", "df"], sample.view.unit
        if data is not None:
            frame = self._coder.apply(data, predicted, names, unseen)
            column = layout.weights if layout.weights_in_data else None
            given = weights_of_rows(weights, data, frame.index, column)
        elif not sample.rows.in_memory:
            raise EconregError("With a Dask frame, give get_prediction() a pandas frame of rows.")
        else:
            block = sample.whole().block
            frame = pd.DataFrame(predicted(block.x, ()), self.fittedvalues.index, names)
            given = (
                block.weights if weights is None else weights_of_rows(weights, None, frame.index)
            )
        # `scale` is the variance of a row of mean weight, so weights count relative to that mean.
        return Prediction(frame, self.scale, 1.0 if given is None else given * unit)

    def _facts(self) -> list[tuple[str, str]]:
        own = [("Adj. R-squared", f"{self.rsquared_adj:.3f}"), ("Df Model", f"{self.df_model:,}")]
        return own + super()._facts()

    def _table(self, names: list[str] | None = None) -> EstimateTable:
        table = super()._table(names)
        if self.dropped:
            table.loc[table.index.isin(self.dropped), "reason"] = ""
        return table

    def _caveats(self) -> list[str]:
        cause = "constant, absorbed or collinear with earlier columns"
        dropped = [f"Dropped as {cause}: {listing(self.dropped)}."] * bool(self.dropped)
        return dropped + super()._caveats()


def checked_least_squares(sample: Sample, cols: Ints) -> Regression:
    """Least squares, refused where it would leave no residual."""
    check_room(sample, cols)
    regression = least_squares(sample, cols)
    check_room(sample, cols, regression.df_resid)
    return regression


def check_room(sample: Sample, cols: Ints, df_resid: int = 1) -> None:
    """Refuse least squares without a residual. Very many columns are refused before any work."""
    if df_resid < 1 or len(cols) > max(sample.nobs, 500):
        fitted, levels = _count(len(cols), "regressor"), sum(sample.layout.effects.values())
        remedy = "Use er.lasso or er.ridge with a larger penalty, or method='min_norm' in OLS."
        if levels:
            fitted += f" and {_count(levels, 'absorbed level')}"
        if sample.nobs <= sample.df_absorbed + 1:
            remedy = "Absorb coarser effects." if levels else "Use more rows."
        raise EconregError(
            f"With {fitted} on {_count(sample.nobs, 'row')}, least squares has no residual "
            f"degrees of freedom. {remedy}"
        )


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
