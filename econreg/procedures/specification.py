"""Whether a linear specification fits: RESET, the quadratic test, and collinearity."""

from __future__ import annotations

import textwrap
from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, check_count
from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Sandwich
from econreg.inference.hypotheses import TestResult, wald
from econreg.inference.regression import Regression, intercept, least_squares
from econreg.lazy import Cache, lazy
from econreg.parallel import serial_blas
from econreg.procedures.score_test.ridge_index import Undefined
from econreg.procedures.score_test.test import EXACT, NOTHING_ADDED, ScoreTest
from econreg.procedures.textbook import centred_fit, spread_of, textbook_tests
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.combinations import Columns
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, positions
from econreg.typing import Floats, Ints

LINK_TERMS = ("constant", "fitted", "fitted squared")

#: With more columns than this and than rows, OLS is not tried; fewer might still be of low rank.
MAX_OLS_COLUMNS = 500

#: Collinearity needs every eigenvalue, so it is not computed for more columns than this.
MAX_COLLINEARITY_COLUMNS = 2000

NAMES = ("RESET", "the quadratic test")
ONLY_TEXTBOOK = (
    "Only the textbook form of {} rejects at 5%. Unequal variances or correlated errors can cause "
    "that, but so can curvature that the more cautious default misses."
)
ONLY_DEFAULT = (
    "Only the default form of {} rejects at 5%. Take that as evidence of curvature: the textbook "
    "F assumes independent errors of one variance, and loses power with many regressors."
)


@dataclass(frozen=True, repr=False)
class QuadraticTest(TestResult):
    """The test that the square of the fitted values adds nothing, with the link regression.

    It is also a `TestResult`, with ``statistic``, ``pvalue``, ``df`` and ``reason``.

    Attributes
    ----------
    params, bse : pandas.Series
        The estimates and standard errors of y on a constant, its fit and that squared.

    References
    ----------
    Pregibon (1980), Journal of the Royal Statistical Society, Series C 29(1).

    Examples
    --------
    >>> import econreg as er
    >>> fit = er.ols("price ~ lotsize + sqrft + bdrms", er.datasets.load("hprice1")).fit()
    >>> fit.quadratic_test(cov_type="nonrobust").verdict
    'F(1, 85) = 9.531, p = 0.003'
    """

    link: Any = field(default=None, compare=False)

    @lazy
    @serial_blas()
    def _link(self) -> Floats:
        return self.link() if callable(self.link) else self.link

    @property
    def params(self) -> pd.Series:
        return pd.Series(self._link[0], LINK_TERMS, copy=True)

    @property
    def bse(self) -> pd.Series:
        return pd.Series(self._link[1], LINK_TERMS, copy=True)


@dataclass(frozen=True, repr=False)
class Diagnostics:
    """Both specification tests, and the collinearity of the regressors.

    Attributes
    ----------
    reset, quadratic : TestResult
        The default tests, which allow for unequal variances, clusters and many regressors.
    condition_number : float
        That of the regressors, once centred and scaled to one length.
    vif : pandas.Series
        The five largest variance inflation factors.
    textbook_reset, textbook_quadratic : TestResult or None
        The F tests of ``cov_type="nonrobust"``, or ``None`` where they are undefined.

    References
    ----------
    Ramsey (1969), Journal of the Royal Statistical Society, Series B 31(2), 350-371.

    Examples
    --------
    >>> import econreg as er
    >>> fit = er.ols("price ~ lotsize + sqrft + bdrms", er.datasets.load("hprice1")).fit()
    >>> fit.diagnostics().textbook_reset.verdict
    'F(2, 82) = 4.668, p = 0.012'
    """

    reset: TestResult
    quadratic: QuadraticTest
    condition_number: float
    vif: pd.Series
    textbook_reset: TestResult | None
    textbook_quadratic: TestResult | None

    @property
    def _pairs(self) -> list[tuple[TestResult, TestResult | None]]:
        return [(self.reset, self.textbook_reset), (self.quadratic, self.textbook_quadratic)]

    def lines(self) -> list[tuple[str, str]]:
        """List the findings, as a summary prints them.

        Returns
        -------
        list of tuple
            A label and a finding for each test, and for collinearity.

        Examples
        --------
        >>> import econreg as er
        >>> er.ols("price ~ sqrft", er.datasets.load("hprice1")).fit().diagnostics().lines()[-1]
        ('Collinearity', 'condition number 1; largest VIF 1 (sqrft)')
        """
        collinearity = f"condition number {self.condition_number:.3g}"
        if len(self.vif):
            collinearity += f"; largest VIF {self.vif.iloc[0]:.3g} ({self.vif.index[0]})"
        if np.isnan(self.condition_number):
            collinearity = f"not computed (no regressors, or over {MAX_COLLINEARITY_COLUMNS:,})"
        tests = []
        for test, textbook in self._pairs:
            tests.append((test.name, test.verdict))
            if textbook is not None:
                tests.append((f"{test.name}, textbook", textbook.verdict))
        return [*tests, ("Collinearity", collinearity)]

    def notes(self) -> list[str]:
        """Say what it means if a default test and its textbook form disagree at 5%.

        Returns
        -------
        list of str
            The notes; none if the forms agree.

        Examples
        --------
        >>> import econreg as er
        >>> er.ols("lwage ~ IQ", er.datasets.load("wage2")).fit().diagnostics().notes()
        []
        """
        notes = []
        for rejects, meaning in ((False, ONLY_TEXTBOOK), (True, ONLY_DEFAULT)):
            names = [
                name
                for name, (test, textbook) in zip(NAMES, self._pairs, strict=True)
                if textbook is not None
                and test.reason is None
                and (test.pvalue < 0.05) == rejects != (textbook.pvalue < 0.05)
            ]
            if names:
                notes.append(meaning.format(" and ".join(names)))
        return notes

    def __repr__(self) -> str:
        lines = [f"{label}: {text}" for label, text in self.lines()] + self.notes()
        return "\n".join(textwrap.fill(line, 80) for line in lines)


class SpecificationTests:
    """The regression of y on ``cols``, to be tested.

    ``resid`` is the model's own residual, whose fit stands in where OLS on ``cols`` has none, and
    ``kind`` is its own covariance.
    """

    def __init__(
        self, sample: Sample, cols: Ints, keep: Ints, resid: LinearCombination, subject: str,
        kind: CovType,
    ) -> None:  # fmt: skip
        self.sample, self.cols, self.keep, self.resid, self.kind = sample, cols, keep, resid, kind
        self.null = f"{subject} is linear in its regressors"
        self._scores: dict[tuple[int, int], ScoreTest | str] = Cache()

    def _default(self, name: str, power: int, seed: int) -> TestResult:
        """The score test. RESET's sums also give the quadratic test, so they are kept."""
        key = most, _ = max(power, 3), seed
        if key not in self._scores:
            try:
                self._scores[key] = ScoreTest(
                    self.sample, self.cols, self.keep, most, self.kind.lags, seed
                )
            except Undefined as reason:
                self._scores[key] = str(reason)
        try:
            if isinstance(test := self._scores[key], str):
                raise Undefined(test)
            return TestResult(name, self.null, *test.result(power - 1))
        except Undefined as reason:
            return TestResult(name, self.null, np.nan, np.nan, 0, reason=str(reason))

    @lazy
    def _ols(self) -> Regression | None:
        if len(self.cols) > max(self.sample.nobs, MAX_OLS_COLUMNS):
            return None
        regression = least_squares(self.sample, self.cols)
        return regression if regression.df_resid > 0 else None

    def _added(self, power: int, beside: Ints) -> tuple[Regression, float]:
        """OLS on some columns and on powers of the standardized fit; and that fit's spread."""
        sample, y = self.sample, positions([self.sample.y])
        fit = centred_fit(sample, self.resid if self._ols is None else self._ols.resid)
        squares = sample.reduce(lambda chunk: np.sum(chunk.combine(fit) ** 2), len(fit.cols))
        spread = spread_of(sample, squares)

        def columns(chunk: Chunk) -> Floats:
            index = Columns.of(chunk, fit.cols).times(fit.coefs, centred=True) / spread
            powers = np.vander(index, power + 1, increasing=True)[:, 1:]
            return np.hstack([powers, chunk.centred(y)])

        names, width = [""] * (len(beside) + power), sample.width(self.cols) + power
        derived = sample.derive(columns, names, width, beside)
        floor = np.append(sample.floor[beside], np.full(power, 1e-8 * np.sqrt(sample.nobs)))
        derived.floor[:-1] += np.append(floor, sample.floor[sample.y])
        return least_squares(derived, np.arange(derived.y)), spread

    def _covariance(self, name: str | None) -> CovType:
        return self.kind if name == self.kind.name else CovType.read(self.sample.layout, name)

    def _textbook(self, name: str, power: int, link: bool, cov_type: str) -> TestResult:
        """The F or Wald test of adding powers of the fit: to the fit if ``link``, or else to x."""
        kind = self._covariance(cov_type)
        if self._ols is None:
            raise EconregError(
                f"With cov_type={cov_type!r} the test needs residual degrees of freedom, and there "
                "are too many regressors. Use the default test, cov_type=None."
            )
        if kind.name == "nonrobust" and kind.use_t:
            reset, quadratic = textbook_tests(self._ols, self.null, power)
            return quadratic if link else reset
        regression = self._added(power, self.cols[:0] if link else self.cols)[0]
        weights = np.eye(len(regression.params))[1 - power :][regression.estimable[1 - power :]]
        if not len(weights) or regression.df_resid < 1 or not self._ols.rss:
            reason = EXACT if len(weights) else NOTHING_ADDED
            return TestResult(name, self.null, np.nan, np.nan, len(weights), "F", reason=reason)
        return wald(
            Sandwich(regression, kind), weights, weights @ regression.params, name, self.null
        )

    def reset(self, power: int = 3, cov_type: str | None = None, seed: int = 0) -> TestResult:
        seed = check_count("seed", seed)
        if check_count("power", power, 2) > 8:
            raise EconregError(f"power={power} is too high to test reliably. Use 2 to 8.")
        if cov_type is None:
            return self._default("RESET", power, seed)
        return self._textbook("RESET", power, link=False, cov_type=cov_type)

    def quadratic(self, cov_type: str | None = None, seed: int = 0) -> QuadraticTest:
        seed = check_count("seed", seed)
        if cov_type is None:
            test = self._default("Quadratic test", 2, seed)
        else:
            test = self._textbook("Quadratic test", 2, link=True, cov_type=cov_type)
        return QuadraticTest(**asdict(test), link=partial(self._link, cov_type))

    def _link(self, cov_type: str | None) -> Floats:
        """The estimates and standard errors of y on a constant, its fit and that squared."""
        regression, spread = self._added(2, self.cols[:0])
        mean = self.sample.transform.centre[self.sample.y]
        derived, n_const = regression.sample, len(intercept(regression.sample))
        # From powers of the standardized fit back to powers of the fit itself.
        back = np.array([[1, -mean, mean**2], [0, 1, -2 * mean], [0, 0, 1]])
        back /= [1, spread, spread**2]
        back[:, 1:] -= np.outer(back[:, 0], derived.transform.centre[:2])
        weights = back[:, 1 - n_const :] * regression.estimable
        constant = mean + derived.transform.centre[derived.y]
        params = weights @ regression.params + back[:, 0] * constant
        bse = np.full(3, np.nan)
        if regression.df_resid > 0:
            covariance = Sandwich(regression, self._covariance(cov_type))
            bse = np.sqrt(covariance.variances(weights))
        return np.array([params, np.where([n_const, 1, 1], bse, np.nan)])

    def collinearity(self) -> tuple[float, pd.Series]:
        """The condition number, and the five largest variance inflation factors."""
        sample, none = self.sample, pd.Series(dtype=float, name="vif")
        if len(self.cols) > max(sample.nobs, MAX_OLS_COLUMNS):
            return np.inf, none
        if not 0 < len(self.cols) <= MAX_COLLINEARITY_COLUMNS:
            return np.nan, none
        space = ColumnFactor(sample, self.cols)
        lengths = np.linalg.norm(space.factor, axis=0)
        live = np.flatnonzero(lengths)
        if not live.size:
            return np.nan, none
        scaled = space.factor[:, live] / lengths[live]
        if space.well_conditioned:
            squares, axes = np.linalg.eigh(scaled.T @ scaled)
        else:
            _, values, axes = np.linalg.svd(scaled, full_matrices=False)
            squares, axes = values**2, axes.T
        noise = max(1e-13, float(np.max(space.floor[live] / lengths[live])))
        real = squares > (3 * noise) ** 2
        spanned = (axes[:, ~real] ** 2).sum(axis=1) > 1e-10
        vif = np.where(spanned, np.inf, axes[:, real] ** 2 @ (1 / squares[real]))
        top = np.argsort(-np.round(np.log(vif), 9), kind="stable")[:5]
        names = [sample.layout.names[col] for col in space.cols[live[top]]]
        condition = np.sqrt(squares.max() / squares.min()) if real.all() else np.inf
        return float(condition), pd.Series(vif[top], names, name="vif")

    def diagnostics(self) -> Diagnostics:
        tests = (None, None) if self._ols is None else textbook_tests(self._ols, self.null)
        textbook = [test if test and test.reason is None else None for test in tests]
        return Diagnostics(self.reset(), self.quadratic(), *self.collinearity(), *textbook)
