"""What every result has, whether or not it supports inference."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial, wraps
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, ParamSpec, TypeVar

import numpy as np
import pandas as pd

from econreg.errors import EconregError, UnavailableError, check_choice, check_number, printable
from econreg.inference.cov_types import CovType
from econreg.inference.hypotheses import TestResult
from econreg.lazy import lazy
from econreg.parallel import serial_blas
from econreg.procedures.specification import Diagnostics, QuadraticTest, SpecificationTests
from econreg.report import format as show
from econreg.report.labels import Labels
from econreg.report.table import Panel, Table
from econreg.results.citation import Citation, cite
from econreg.results.equation import Equation, identified
from econreg.results.foreign_names import attribute_advice, check_options
from econreg.results.summary import Style, sample_caveats, sample_facts
from econreg.sample.absorber import Islands
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.layout import Coder, Layout
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.typing import Floats, Ints

P = ParamSpec("P")
T = TypeVar("T")


_indexed = lru_cache(maxsize=8)(lambda names: pd.Index(names))


def index_of(names: tuple[str, ...]) -> pd.Index:
    """pandas is slow to index text, and a specification is often fitted again."""
    return _indexed(names).copy(deep=True)


class NoDataError(EconregError):
    """A result that was saved without its rows was asked for something that needs them."""

    def __init__(self, what: str = "This") -> None:
        super().__init__(what)

    def __str__(self) -> str:
        return (
            f"{self.args[0]} needs the data, and this result was saved without it. Fit the model "
            "again, or save it with data=True."
        )


def names_options(method: Callable[P, T]) -> Callable[P, T]:
    """Refuse an option that a method or function does not have, with what to write instead."""
    valid = cache(lambda: tuple(n for n in inspect.signature(method).parameters if n != "self"))

    @wraps(method)
    def checked(*args: P.args, **options: P.kwargs) -> T:
        if options:
            check_options(method.__name__, options, valid())
        return method(*args, **options)

    return checked


def uses_data(method: Callable[P, T]) -> Callable[P, T]:
    """For what may read the rows: name it if they are gone, and keep BLAS's threads in check."""
    method = names_options(method)

    @wraps(method)
    def named(*args: P.args, **options: P.kwargs) -> T:
        try:
            with serial_blas():
                return method(*args, **options)
        except NoDataError:
            given = " with these arguments" * bool(args[1:] or options)
            raise NoDataError(method.__name__ + given) from None

    return named


@dataclass(frozen=True)
class ModelInfo:
    """Stands in for ``model`` where a result has none of its own: a refit, or a loaded file."""

    endog_names: str
    exog_names: list[str]
    formula: str | None


class LiveData(NamedTuple):
    """What a result is of."""

    model: Any
    sample: Sample
    coder: Coder


class Fit(NamedTuple):
    """Sums of squares: of the residual, about the mean (or 0), and within the effects."""

    ssr: float
    total: float
    within: float


class Results:
    """A fitted equation.

    Attributes
    ----------
    model
        The model, or for a refit an object with its ``endog_names`` and ``exog_names``.
    nobs : int
        The rows used.
    """

    title: str
    _names: tuple[str, ...]
    _values: Floats
    _kind = CovType("jackknife")

    def __init__(self, source: LiveData, resid: LinearCombination, tested: Ints) -> None:
        self.model, self._coder = source.model, source.coder
        self._rows: Sample | None = source.sample
        self._layout: Layout = source.sample.layout
        self.nobs: int = source.sample.nobs
        self._resid, self._tested = resid, tested
        self._equation = Equation.of(source.sample, resid)

    @property
    def _sample(self) -> Sample:
        if self._rows is None:
            raise NoDataError
        return self._rows

    if not TYPE_CHECKING:

        def __setattr__(self, name: str, value: Any) -> None:
            if name[0] != "_" and (name in vars(self) or hasattr(type(self), name)):
                raise AttributeError(f"Results do not change, so {name} cannot be set. Fit again.")
            object.__setattr__(self, name, value)

        def __getattr__(self, name: str) -> NoReturn:
            if not hasattr(type(self), name) and (advice := attribute_advice(self, name)):
                raise UnavailableError(f"{self.title} results have no {name}. {advice}")
            return object.__getattribute__(self, name)

    @property
    def params(self) -> pd.Series:
        """The coefficients, in the data's own units."""
        return self._series(self._values)

    @lazy
    def _index(self) -> pd.Index:
        return index_of(self._names)

    def _series(self, values: Floats) -> pd.Series:
        return pd.Series(values, self._index.view(), copy=True)

    @property
    def df_model(self) -> float:
        """The degrees of freedom of the fit, without the intercept and absorbed effects."""
        raise NotImplementedError

    def _by_row(self, name: str) -> Any:
        sample, (cols, coefs) = self._sample, self._resid

        def values(chunk: Any) -> Floats:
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

    @lazy
    def _fit(self) -> Fit:
        sample, resid = self._sample, self._resid
        y = positions([sample.y])

        def squares(chunk: Any) -> Floats:
            return np.array([np.sum(chunk.combine(resid) ** 2), np.sum(chunk.take(y) ** 2)])

        ssr = within = noise = 0.0
        if sample.holds_gram:
            gram, (cols, coefs) = sample.gram, resid
            ssr, within = float(coefs @ sample.cross(cols) @ coefs), gram[sample.y, sample.y]
            noise = 1e-4 * (np.abs(coefs) @ np.sqrt(gram[cols, cols])) ** 2
        if ssr <= noise:  # cancellation among the cross-products would cost digits
            ssr, within = sample.reduce(squares, len(resid.cols))
        within *= within > sample.floor[sample.y] ** 2
        total = sample.total_squares if self._layout.effects or self._spans_constant else within
        return Fit(float(ssr), float(total), float(within))

    @lazy
    def _spans_constant(self) -> bool:
        """Whether a model without an intercept has one in all but name, as ``0 + C(g)`` does."""
        sample, cols = self._sample, self._tested
        if sample.centred or len(cols) >= min(sample.nobs, 1000):
            return False
        space = ColumnFactor(sample, positions(cols, [sample.one]))
        return not space.orthonormalize(space.unit(space.cols))[0][-1]

    @property
    def ssr(self) -> float:
        """The sum of squared residuals, under weights that have a mean of 1."""
        return self._fit.ssr

    @property
    def rsquared(self) -> float:
        """R-squared, with absorbed effects counted as fit; NaN for a constant outcome."""
        return 1 - self.ssr / self._fit.total if self._fit.total else np.nan

    @property
    def rsquared_within(self) -> float:
        """R-squared of what the absorbed effects leave."""
        return 1 - self.ssr / self._fit.within if self._fit.within else np.nan

    @lazy
    def _df_absorbed(self) -> int:
        return self._sample.df_absorbed

    @lazy
    def llf(self) -> float:
        """The Gaussian log-likelihood, as statsmodels defines it."""
        logs = (
            self._sample.reduce(lambda c: np.log(c.weights).sum(), 1) if self._layout.weights else 0
        )
        if not self.ssr:
            return np.inf
        return float(logs - self.nobs * (np.log(2 * np.pi * self.ssr / self.nobs) + 1)) / 2

    @property
    def _df_fitted(self) -> float:
        return self.df_model + self._df_absorbed

    @property
    def aic(self) -> float:
        """Akaike's criterion, with the estimator's own degrees of freedom."""
        return -2 * self.llf + 2 * self._df_fitted

    @property
    def bic(self) -> float:
        """Schwarz's criterion, with the estimator's own degrees of freedom."""
        return float(-2 * self.llf + np.log(self.nobs) * self._df_fitted)

    @names_options
    def predict(self, data: Any = None, *, unseen: str = "raise", exog: Any = None) -> pd.Series:
        """Predict a value for each row of ``data``; NaN where an input is missing.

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
        """
        data = exog if data is None else data
        check_choice("unseen", unseen, ("raise", "nan"))
        if data is not None:
            names = list(self._layout.effects)
            function = partial(identified, self._equation, self._islands, names, unseen)
            return self._coder.apply(data, function, None, unseen)
        if self._rows is None:
            raise NoDataError("predict() without new rows")
        return self.fittedvalues

    @lazy
    def _islands(self) -> tuple[Islands, ...]:
        return self._sample.effects.islands

    @lazy
    def _specification(self) -> SpecificationTests:
        keep = positions(self._layout.keep, self._layout.treatment)
        return SpecificationTests(
            self._sample, self._tested, keep, self._resid, self._subject, self._kind
        )

    @property
    def _subject(self) -> str:
        return "the mean of the outcome"

    @uses_data
    def reset_test(self, power: int = 3, cov_type: str | None = None, seed: int = 0) -> TestResult:
        """Ramsey's RESET: whether powers 2 to ``power`` of the fit add to the regression.

        The default is a cross-fitted score test, averaged over random splits that ``seed`` draws.
        ``cov_type="nonrobust"`` gives the textbook F test, and any other covariance its Wald test.
        """
        if (power, cov_type, seed) == (3, None, 0) and "_diagnostics" in self.__dict__:
            return self._diagnostics.reset
        return self._specification.reset(power, cov_type, seed)

    @uses_data
    def quadratic_test(self, cov_type: str | None = None, seed: int = 0) -> QuadraticTest:
        """The link test: whether the squared fit adds to the fit. The options are RESET's."""
        if (cov_type, seed) == (None, 0) and "_diagnostics" in self.__dict__:
            return self._diagnostics.quadratic
        return self._specification.quadratic(cov_type, seed)

    @lazy
    def _diagnostics(self) -> Diagnostics:
        return self._specification.diagnostics()

    @uses_data
    def diagnostics(self) -> Diagnostics:
        """Both specification tests, the condition number and the largest inflation factors."""
        return replace(self._diagnostics, vif=self._diagnostics.vif.copy())

    @lazy
    def _singletons(self) -> int:
        return self._sample.groups.singletons.rows

    @names_options
    def tidy(self, alpha: float = 0.05) -> pd.DataFrame:
        """A row for each coefficient: ``term``, ``estimate`` and what else is known of it."""
        return pd.DataFrame({"term": self._names, "estimate": self._values})

    def _facts(self) -> list[tuple[str, str]]:
        """What the summary says of this kind of fit."""
        return []

    def _caveats(self) -> list[str]:
        """Sentences that whoever reads the estimates needs, in any table.

        The summary and `compare` both print them, so they must not refer to the layout of either.
        """
        return sample_caveats(self._layout)

    @property
    def _clustered_errors(self) -> bool | None:
        """Whether the standard errors use the clusters; ``None`` if there are no such errors."""
        return None

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        """The summary's coefficients, and the notes that belong to the summary alone."""
        raise NotImplementedError

    def _pick(self, terms: Any, names: tuple[str, ...]) -> list[str]:
        layout = self._layout
        groups = {term: [layout.names[c] for c in cols] for term, cols in layout.terms.items()}
        return show.pick(terms, names, groups)

    @uses_data
    def summary(
        self, *, alpha: float = 0.05, terms: Any = None, labels: Mapping[str, str] | None = None,
        stars: bool = False, title: str | None = None,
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
        """
        chosen, label = None if terms is None else self._pick(terms, self._names), Labels(labels)
        df = getattr(self, "df_resid", np.inf)
        style = Style(check_number("alpha", alpha, 0, 1), chosen, label, bool(stars), df)
        facts = [("Dep. Variable", style.label(self._layout.endog))]
        facts += [
            *sample_facts(self._layout, self._singletons, self._clustered_errors is not False),
            ("R-squared", f"{self.rsquared:.3f}"),
        ]
        if self._layout.effects:
            facts.append(("Within R-squared", f"{self.rsquared_within:.3f}"))
        panels, notes = self._body(style)
        tests = Panel(self._diagnostics.lines(), title="Diagnostics", facts=True)
        panels = [Panel(facts + self._facts(), facts=True), *panels, tests]
        label.check(self._known_names(), stacklevel=4)
        notes = [*self._caveats(), *notes, *self._diagnostics.notes(), *self._layout.notes]
        return Table(panels, title or f"{self.title} results", list(dict.fromkeys(notes)))

    def _known_names(self) -> Iterator[str]:
        """Every name in the model, shown or not."""
        layout = self._layout
        yield from (*layout.names, *layout.terms, *layout.effects, *layout.clusters)

    def save(self, path: str | os.PathLike[str], data: bool = False) -> None:
        """Write this result to a JSON file, which `econreg.load` opens.

        Parameters
        ----------
        path
            The file. One that exists is replaced, and only once the new one is complete.
        data
            Whether to include the rows. Without them the loaded result still prints and predicts,
            but has no residuals and can run no new test or refit.
        """
        from econreg.results.saving import save

        save(self, path, data)

    def cite(self) -> Citation:
        """BibTeX for the package and the methods that this fit used, and a methods paragraph."""
        return cite(self)

    def __repr__(self) -> str:
        outcome = printable(self._layout.endog)
        return f"<{self.title} of {outcome} on {self.nobs:,} rows; print summary()>"
