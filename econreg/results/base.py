"""What every result has, whether or not it supports inference."""

from __future__ import annotations

import os
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial, wraps
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, ParamSpec, Self, TypeVar

import numpy as np
import pandas as pd

from econreg.errors import (
    EconregError,
    NoDataError,
    UnavailableError,
    check_choice,
    check_number,
    printable,
)
from econreg.estimators.family import BoundedFamily
from econreg.inference.cov_types import CovType
from econreg.inference.hypotheses import TestResult
from econreg.inference.outcome_means import mean_where_zero
from econreg.lazy import lazy
from econreg.options import names_options
from econreg.parallel import serial_blas
from econreg.procedures.specification import Diagnostics, QuadraticTest
from econreg.report import format as show
from econreg.report.description import Described, Description, sample_caveats, term_columns
from econreg.report.labels import Labels
from econreg.report.methods_text import methods, write_specification_tests
from econreg.report.summary import Style, ratio_of, summary_table
from econreg.report.table import Panel, Table
from econreg.report.terms import pick
from econreg.results.citation import Citation
from econreg.results.foreign_names import attribute_advice
from econreg.results.recording import DEFAULT_ERRORS, FittedRows, Origin, fitted_rows
from econreg.sample.layout import Coder, Layout
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk
from econreg.saving import files
from econreg.saving.equation import Equation, identified
from econreg.saving.record import FitRecord, Section
from econreg.saving.rows import SavedRows
from econreg.saving.sections import Fit
from econreg.typing import Floats

P = ParamSpec("P")
T = TypeVar("T")

#: Every class of results that can be saved, under its ``kind`` in files.
KINDS: dict[str, type[Results]] = {}


def uses_data(method: Callable[P, T]) -> Callable[P, T]:
    """For what may read the rows: name it if they are gone, and keep BLAS's threads in check."""
    method = names_options(method)

    @wraps(method)
    def named(*args: P.args, **options: P.kwargs) -> T:
        try:
            with serial_blas():
                return method(*args, **options)
        except NoDataError:
            given = " with these arguments" if args[1:] or options else ""
            raise NoDataError(method.__name__ + given) from None

    return named


@dataclass(frozen=True)
class ModelInfo:
    """Stands in for ``model`` where a result has none of its own: a refit, or a loaded file."""

    endog_names: str
    exog_names: list[str]
    formula: str | None


class Results(Described):
    """A fitted equation.

    Results come from a model's ``fit`` or from `econreg.load`, and never change.

    Parameters
    ----------
    record
        All that is known of the fit without its rows.
    rows
        The rows, unless the fit was saved without them.
    model
        The model that was fitted.

    Attributes
    ----------
    model
        The model, or for a refit an object with its ``endog_names`` and ``exog_names``.

    Examples
    --------
    >>> import econreg as er
    >>> er.lasso("price ~ lotsize + sqrft", er.datasets.load("hprice1")).fit().nobs
    88
    """

    #: The name of this class in saved files, and the sections of its record.
    _saved_as: ClassVar[str]
    _sections: ClassVar[tuple[type[Section], ...]]
    #: What the specification tests test.
    _subject: ClassVar[str] = "the mean of the outcome"
    #: Whether a summary prints them.
    _shows_diagnostics: ClassVar[bool] = True
    #: The call that made it. A loaded result has none.
    _origin: Origin | None = None
    #: The distribution of the outcome; ``None`` for least squares.
    _family: BoundedFamily | None = None

    def __init_subclass__(
        cls, saved_as: str = "", sections: tuple[type[Section], ...] = ()
    ) -> None:
        cls._saved_as, cls._sections = saved_as, sections
        if saved_as:
            KINDS[saved_as] = cls

    def __init__(self, record: FitRecord, rows: FittedRows | None, model: Any = None) -> None:
        self._record, self._fit, self._fitted_rows = record, record[Fit], rows
        self._layout: Layout = record.layout
        self._model = model

    @classmethod
    def _loaded(cls, record: FitRecord, data: SavedRows | None) -> Self:
        """The result that a file holds."""
        return cls(record, data and cls._restored_rows(record, data))

    @classmethod
    def _restored_rows(cls, record: FitRecord, data: SavedRows) -> FittedRows:
        fit, sample = record[Fit], data.sample
        resid, kind = fit.equation.residual(sample), cls._errors(record)
        return fitted_rows(sample, resid, fit.tested_columns, kind, cls._subject)

    @staticmethod
    def _errors(record: FitRecord) -> CovType:
        """The covariance that further tests and refits use, unless they are given another."""
        return DEFAULT_ERRORS

    @property
    def _rows(self) -> FittedRows:
        if self._fitted_rows is None:
            raise NoDataError
        return self._fitted_rows

    @property
    def _sample(self) -> Sample:
        return self._rows.sample

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None:
            if name[0] != "_" and hasattr(type(self), name):
                raise AttributeError(f"Results do not change, so {name} cannot be set. Fit again.")
            object.__setattr__(self, name, value)

        def __getattr__(self, name: str) -> NoReturn:
            if not hasattr(type(self), name) and (advice := attribute_advice(self, name)):
                raise UnavailableError(f"{self.title} results have no {name}. {advice}")
            return object.__getattribute__(self, name)

    @property
    def model(self) -> Any:
        """The model. A refit or a loaded result has only its names and its formula."""
        layout = self._layout
        return self._model or ModelInfo(layout.endog, list(self._fit.names), layout.formula)

    @property
    def title(self) -> str:
        """The estimator's name."""
        return self._fit.title

    @property
    def nobs(self) -> int:
        """The rows used."""
        return self._layout.nobs

    @property
    def params(self) -> pd.Series:
        """The coefficients, in the data's own units."""
        return self._series(self._fit.coefficients)

    @lazy
    def _index(self) -> pd.Index:
        return pd.Index(self._fit.names)

    def _series(self, values: Floats) -> pd.Series:
        return pd.Series(values, self._index.view(), copy=True)

    def _square(self, matrix: Floats) -> pd.DataFrame:
        return pd.DataFrame(matrix, self._index.view(), self._index.view(), copy=True)

    def _named(self, cols: Any) -> list[str]:
        return [self._layout.names[col] for col in cols]

    @property
    @abstractmethod
    def df_model(self) -> float:
        """The degrees of freedom of the fit, without the intercept and absorbed effects."""

    def _by_row(self, name: str) -> Any:
        # The residual is formed from centred columns. The equation's own x'b would lose the digits
        # that a large mean, such as a timestamp's, shares with the intercept.
        sample, (cols, coefs) = self._sample, self._rows.resid

        def values(chunk: Chunk) -> Floats:
            resid = chunk.within(cols) @ coefs
            return resid if name == "resid" else chunk.block.y[chunk.rows] - resid

        sample.check_unchanged()
        return sample.rows.series(sample.mapping(values, len(cols)), name)

    @property
    @uses_data
    def fittedvalues(self) -> pd.Series:
        """The fit of each row used, absorbed effects included; lazy for a Dask frame."""
        return self._by_row("fittedvalues")

    @property
    @uses_data
    def resid(self) -> pd.Series:
        """The outcome less `fittedvalues`."""
        return self._by_row("resid")

    @property
    def ssr(self) -> float:
        """The sum of squared residuals, under weights that have a mean of 1."""
        return self._fit.sums_of_squares().residual

    @property
    def rsquared(self) -> float:
        """R-squared, with absorbed effects counted as fit; NaN for a constant outcome."""
        total = self._fit.sums_of_squares().total
        return 1 - self.ssr / total if total else np.nan

    @property
    def rsquared_within(self) -> float:
        """R-squared of what the absorbed effects leave."""
        within = self._fit.sums_of_squares().within
        return 1 - self.ssr / within if within else np.nan

    @property
    def llf(self) -> float:
        """The log-likelihood, as statsmodels defines it."""
        return self._fit.log_likelihood()

    @property
    def _df_fitted(self) -> float:
        return self.df_model + self._fit.df_absorbed()

    @property
    def aic(self) -> float:
        """Akaike's criterion, with the estimator's own degrees of freedom."""
        return -2 * self.llf + 2 * self._df_fitted

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the estimator's own degrees of freedom."""
        return float(-2 * self.llf + np.log(self.nobs) * self._df_fitted)

    @property
    def _predictor(self) -> tuple[Coder, Equation]:
        """How new rows are coded, and the equation in the columns that they then have."""
        return self._record.coder, self._fit.equation

    @names_options
    def predict(self, data: Any = None, *, unseen: str = "raise", exog: Any = None) -> pd.Series:
        """Predict a value for each row of ``data``.

        Parameters
        ----------
        data
            A frame with the formula's columns, or an array like ``exog``. By default, the rows
            that were fitted.
        unseen
            ``"raise"`` or ``"nan"``, for a level of a factor or effect that the fit never saw, or
            levels of two effects that its rows do not connect.
        exog
            statsmodels' name for ``data``.

        Returns
        -------
        pandas.Series
            Under the index of ``data``, with NaN where an input is missing.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.lasso("price ~ lotsize + sqrft", homes).fit()
        >>> fit.predict({"lotsize": [9000], "sqrft": [2000]}).round().tolist()
        [292.0]
        """
        data = exog if data is None else data
        check_choice("unseen", unseen, ("raise", "nan"))
        if data is not None:
            (coder, equation), names = self._predictor, list(self._layout.effects)
            function = partial(identified, equation, self._fit.islands(), names, unseen)
            return coder.apply(data, function, None, unseen)
        if self._fitted_rows is None:
            raise NoDataError("predict() without new rows")
        return self.fittedvalues

    @uses_data
    def reset_test(self, power: int = 3, cov_type: str | None = None, seed: int = 0) -> TestResult:
        """Ramsey's RESET: whether powers of the fit add to the regression.

        Parameters
        ----------
        power
            The highest power.
        cov_type
            By default it is a cross-fitted score test. ``"nonrobust"`` gives the textbook F test,
            and any other covariance its Wald test.
        seed
            Draws the random splits that the default test averages over.

        Returns
        -------
        TestResult

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.ols("price ~ lotsize + sqrft + bdrms", homes).fit()
        >>> round(fit.reset_test(cov_type="nonrobust").statistic, 3)
        4.668
        """
        if (power, cov_type, seed) == (3, None, 0) and self._fit.diagnostics.done:
            return self._fit.diagnostics().reset
        return self._rows.tests.reset(power, cov_type, seed)

    @uses_data
    def quadratic_test(self, cov_type: str | None = None, seed: int = 0) -> QuadraticTest:
        """The link test: whether the squared fit adds to the fit.

        Parameters
        ----------
        cov_type, seed
            As for `reset_test`.

        Returns
        -------
        QuadraticTest

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.ols("price ~ lotsize + sqrft + bdrms", homes).fit()
        >>> round(fit.quadratic_test(cov_type="nonrobust").pvalue, 3)
        0.003
        """
        if (cov_type, seed) == (None, 0) and self._fit.diagnostics.done:
            return self._fit.diagnostics().quadratic
        return self._rows.tests.quadratic(cov_type, seed)

    @uses_data
    def diagnostics(self) -> Diagnostics:
        """Both specification tests, the condition number and the largest inflation factors.

        Returns
        -------
        Diagnostics

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.ols("price ~ lotsize + sqrft + bdrms", homes).fit()
        >>> fit.diagnostics().vif.round(1).to_dict()
        {'sqrft': 1.4, 'bdrms': 1.4, 'lotsize': 1.0}
        """
        found = self._fit.diagnostics()
        return replace(found, vif=found.vif.copy())

    @names_options
    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """The coefficients as a frame, in the style of R's broom.

        Parameters
        ----------
        alpha
            One less the level of the intervals, for a fit that has them.

        Returns
        -------
        pandas.DataFrame
            ``term`` and ``estimate``; and where they are valid, ``std_error``, ``statistic``,
            ``p_value``, ``conf_low``, ``conf_high`` and ``df``.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> er.lasso("price ~ lotsize + sqrft", homes).fit().tidy().shape
        (3, 2)
        """
        columns = {"term": self._fit.names, "estimate": self._fit.coefficients}
        return pd.DataFrame(columns | self._tidy_columns(alpha))

    def _tidy_columns(self, alpha: float) -> dict[str, Any]:
        return {}

    def _describe(self) -> Description:
        layout, fit = self._layout, self._fit
        description = Description(fit.title, fit.title, layout, fit.names, fit.names)
        description.caveats += sample_caveats(layout)
        self._describe_fit(description)
        return description

    def _describe_fit(self, description: Description) -> None:
        """Add how well the equation fits, and how that is tested."""
        layout, fit = self._layout, self._fit
        description.facts.append(("R-squared", f"{self.rsquared:.3f}"))
        # An instrumented fit does not minimize the residual, so its R-squared compares with none.
        if not layout.instruments:
            description.rows["R²"] = show.share(self.rsquared)
        if layout.effects:
            description.singletons = fit.singletons()
            description.facts.append(("Within R-squared", f"{self.rsquared_within:.3f}"))
        if layout.effects and not layout.instruments:
            description.rows["Within R²"] = show.share(self.rsquared_within)
        subject = " of the reduced form" if layout.instruments else ""
        write_specification_tests(description.inference, subject)

    def _coefficient_rows(self, names: list[str], alpha: float) -> pd.DataFrame:
        return pd.DataFrame({"params": self.params[names]})

    def _outcome_mean(self, zero: Sequence[int]) -> float:
        if set(zero) in (set(), set(self._layout.treatment)) and (means := self._fit.means()):
            return means.control if zero else means.overall
        return mean_where_zero(self._sample, zero)

    @abstractmethod
    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        """The summary's coefficients, and the notes that belong to the summary alone."""

    def _pick(self, terms: Any, names: tuple[str, ...]) -> list[str]:
        return pick(terms, names, term_columns(self._layout))

    @uses_data
    def summary(
        self, *, alpha: float = 0.05, terms: Any = None, labels: Mapping[str, str] | None = None,
        stars: bool = False, title: str | None = None, eform: bool = False,
    ) -> Table:  # fmt: skip
        """The sample, the settings, the coefficients and the diagnostics, as a table.

        Parameters
        ----------
        alpha
            One less the level of the intervals.
        terms
            The coefficients to show, in this order. By default, up to 50.
        labels
            Text to print in place of the names of coefficients and of the outcome.
        stars, title
            Whether to mark significance, and a heading.
        eform
            For a logit or Poisson model, whether to show odds or rate ratios, ``exp(b)``.

        Returns
        -------
        Table
            It prints as text, and has ``as_latex``, ``as_html``, ``as_markdown`` and ``as_csv``.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.lasso("price ~ lotsize + sqrft", homes).fit()
        >>> "Floor area" in fit.summary(labels={"sqrft": "Floor area"}).as_text()
        True
        """
        chosen = None if terms is None else self._pick(terms, self._fit.names)
        style = Style(check_number("alpha", alpha, 0, 1), chosen, Labels(labels), bool(stars))
        if eform:
            style = replace(style, ratio=ratio_of(self._describe()))
        panels, notes = self._body(style)
        description = self._describe()
        diagnostics = self._fit.diagnostics() if self._shows_diagnostics else None
        table = summary_table(description, panels, notes, diagnostics, style, title)
        style.label.check(description.known_names(), stacklevel=4)
        return table

    def _saved_rows(self) -> SavedRows:
        return SavedRows(self._sample)

    def _contents(self, data: bool) -> files.Contents:
        if not self._saved_as:
            raise EconregError(f"save has no format for a {type(self).__name__}. Use pickle.")
        return files.Contents(self._saved_as, self._record, self._saved_rows() if data else None)

    @serial_blas()
    def save(self, path: str | os.PathLike[str], data: bool = False) -> None:
        """Write this result to a JSON file, which `econreg.load` opens.

        Parameters
        ----------
        path
            The file. One that exists is replaced, and only once the new one is complete.
        data
            Whether to include the rows. Without them the loaded result still prints and predicts,
            but has no residuals and can run no new test or refit.

        Examples
        --------
        >>> import tempfile
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.lasso("price ~ lotsize + sqrft", homes).fit()
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     fit.save(f"{folder}/fit.json", data=True)
        """
        if not isinstance(data, bool | np.bool_):
            raise EconregError("data must be True or False: whether to save the rows too.")
        if data and self._fitted_rows is None:
            raise NoDataError("save(data=True)")
        files.write(path, self._contents(data))

    @serial_blas()
    def cite(self) -> Citation:
        """A methods paragraph, and BibTeX for the package and the methods that this fit used.

        Returns
        -------
        Citation

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> "tibshirani1996" in er.lasso("price ~ sqrft", homes).fit().cite().bibtex
        True
        """
        description = self._describe()
        if not description.estimation.sentences:
            raise EconregError(f"{type(self).__name__} does not say how it was estimated.")
        return Citation(*methods(description.estimation, self._layout, description.inference))

    def __repr__(self) -> str:
        outcome = printable(self._layout.endog)
        return f"<{self.title} of {outcome} on {self.nobs:,} rows; print summary()>"
