"""What all models share: arrays or a formula go in, and one sample comes out."""

from __future__ import annotations

import gc
import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import wraps
from typing import TYPE_CHECKING, Any, NoReturn, ParamSpec, Self, TypeVar, cast

import patsy
from numpy.typing import ArrayLike

from econreg.design.build import from_arrays, from_formula
from econreg.errors import EconregError, UnavailableError, UnknownOptionError, check_flag, listing
from econreg.estimators.family import BoundedFamily
from econreg.limits import refusing
from econreg.models.arguments import (
    Column,
    Data,
    Formula,
    Missing,
    Namespace,
    Panel,
    Terms,
    passed_on,
)
from econreg.models.outcomes import SeveralOutcomes, for_each, read_each
from econreg.models.pages import PARAMETERS, formula_page, with_parameters
from econreg.options import check_options
from econreg.parallel import serial_blas
from econreg.results.base import Results
from econreg.results.foreign_names import MODEL_ATTRIBUTES
from econreg.results.recording import LiveData, Origin
from econreg.sample.layout import Design
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination
from econreg.tuning.data_units import coefficient_names

P = ParamSpec("P")
T = TypeVar("T")


def public(function: Callable[P, T]) -> Callable[P, T]:
    """Prepare a model's constructor or method for users.

    Its page gains the shared parameters, and a wrong option is refused with advice. A formula gets
    the names of the caller, and BLAS is held to one thread so that ours have the cores. With
    several outcomes, a constructor or method is called for each.
    """
    parameters = inspect.signature(function).parameters

    @wraps(function)
    def checked(*args: P.args, **options: P.kwargs) -> T:
        _check_call(function.__name__, parameters, args, options)
        if "eval_env" in parameters:
            with refusing("eval_env must be a depth of calls, or a patsy.EvalEnvironment"):
                depth = options.get("eval_env", 0)
                options["eval_env"] = patsy.EvalEnvironment.capture(depth, reference=1)
        if each := args and isinstance(args[0], Model) and args[0]._by_outcome:
            return for_each(each, lambda model: checked(model, *args[1:], **options))  # type: ignore[arg-type, return-value]
        with serial_blas():
            try:
                returned = function(*args, **options)
            except SeveralOutcomes as several:  # `_build` has stopped a constructor
                return cast(Model, args[0])._split(several, args[1:], options)  # type: ignore[func-returns-value, return-value]
        if isinstance(returned, Results):  # so that `evaluate` can repeat the fit in each fold
            returned._origin = Origin(args[0], options)
        return returned

    checked.__doc__ = with_parameters(function.__doc__, function)
    return checked


def _check_call(
    name: str, parameters: Mapping[str, inspect.Parameter], args: tuple[Any, ...],
    options: Mapping[str, Any],
) -> None:  # fmt: skip
    """Refuse an unknown option, one given without its name, or a required one that is missing."""
    if "self" in parameters:
        who = f"{type(args[0]).__name__}.{name}".removesuffix(".__init__")
    else:
        who = args[0].__name__ if "cls" in parameters else name
    names = tuple(passed_on(parameters))
    check_options(who, options, names)
    keywords = [key for key in names if parameters[key].kind is inspect.Parameter.KEYWORD_ONLY]
    if keywords and len(args) > len(parameters) - len(keywords):
        leading = [key for key in names if key not in keywords]
        after = f" after {', '.join(leading)}" if leading else ""
        raise UnknownOptionError(
            f"{who} takes keywords only{after}. They are {', '.join(keywords)}."
        )
    for key in keywords:
        if parameters[key].default is inspect.Parameter.empty and options.get(key) is None:
            meaning = PARAMETERS.get(key, "").replace("``", "").split()[1:]
            raise EconregError(" ".join([f"{who} needs {key}=.", *meaning]))


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Pause Python's cycle collector, which makes a formula of 10,000 columns thrice as slow."""
    if running := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


class Model:
    """A sample and an estimator. ``fit`` returns new results and changes nothing.

    This is the base of every model. A subclass inherits both ways in: arrays and `from_formula`.
    With several outcomes, ``fit`` returns a `ResultsByOutcome`, and ``model["read"]`` is the model
    of one of them.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.OLS(homes.price, homes[["lotsize", "sqrft"]])
    <OLS of price on 2 columns and 88 rows>
    """

    #: The model of each outcome, if there are several. This one then has no sample of its own.
    _by_outcome: Mapping[str, Model] | None = None
    #: The distribution of the outcome; ``None`` for least squares.
    _family: BoundedFamily | None = None

    def __init_subclass__(cls) -> None:
        """Complete the page of the class, which also serves a ``from_formula`` of its own."""
        super().__init_subclass__()
        cls.__doc__ = with_parameters(cls.__doc__, cls.__init__)
        if method := vars(cls).get("from_formula"):
            method.__func__.__doc__ = with_parameters(formula_page(cls), method.__func__)

    @public
    def __init__(
        self, endog: ArrayLike | Formula, exog: ArrayLike | Data, *, intercept: bool = True,
        absorb: ArrayLike | None = None, keep: Terms | None = None, weights: Column | None = None,
        cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
        subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
    ) -> None:  # fmt: skip
        self._build(**passed_on(locals()))

    @classmethod
    @public
    def from_formula(
        cls, formula: str, data: Data, *, keep: Terms | None = None, weights: Column | None = None,
        cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
        subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
        eval_env: Namespace = 0,
    ) -> Self:  # fmt: skip
        """Build the model from a formula and a table.

        Returns
        -------
        Model
            The model. Its ``fit()`` gives the results.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> er.Lasso.from_formula("price ~ lotsize + sqrft", homes, keep="bdrms").nobs
        88
        """
        return cls._from_formula(**passed_on(locals()))

    @classmethod
    def _from_formula(
        cls, formula: str, data: Data, eval_env: patsy.EvalEnvironment, **options: Any
    ) -> Self:
        return cls(Formula(formula, eval_env), data, **options)

    def _build(
        self, endog: ArrayLike | Formula, exog: ArrayLike | Data, intercept: bool,
        absorb: ArrayLike | None, standardize: bool, **options: Any,
    ) -> None:  # fmt: skip
        """Read the data into a sample. The ``options`` are those that `design.build` reads."""
        check_flag("standardize", standardize)

        def read(which: int) -> Design:
            if not isinstance(endog, Formula):
                return from_arrays(
                    endog, exog, intercept=intercept, absorb=absorb, which=which, **options
                )
            with _collector_paused():
                return from_formula(endog.text, exog, endog.env, which=which, **options)

        built = vars(self).pop("_built", None) or read_each(read)
        if len(built) > 1:
            raise SeveralOutcomes(built)
        design: Design = built[0][0]
        self._sample: Sample = built[0][1]
        self._layout, self._coder = design.layout, design.coder
        self._offset_coder = design.offset_coder
        # Marginal effects need a copy of some of the data.
        self._variables = design.variables() if design.variables and self._family else None
        self.formula, self.nobs = design.layout.formula, design.layout.nobs
        self.standardize = standardize

    def _split(self, several: SeveralOutcomes, args: Any, options: Mapping[str, Any]) -> None:
        """Run the constructor for each outcome, on the sample that has been built for it."""

        def construct(built: tuple[Design, Sample]) -> Model:
            model = object.__new__(type(self))
            vars(model)["_built"] = [built]
            type(self).__init__(model, *args, **options)
            return model

        by_name = {built[0].layout.endog: built for built in several.built}
        self._by_outcome = for_each(by_name, construct)

    def __getitem__(self, outcome: str) -> Model:
        return (self._by_outcome or {self.endog_names: self})[outcome]

    __iter__ = None  # or Python would iterate by `__getitem__`

    @property
    def endog_names(self) -> str:
        """The name of the outcome."""
        return self._layout.endog

    @property
    def exog_names(self) -> list[str]:
        """The names of the coefficients that a fit reports."""
        return list(coefficient_names(self._layout))

    @property
    def _source(self) -> LiveData:
        self._sample.check_unchanged()
        return LiveData(self, self._sample, self._coder, self._offset_coder, self._variables)

    def _require_least_squares(self, what: str, remedy: str) -> None:
        if self._family is not None:
            raise EconregError(
                f"{what} is for least squares, and not for family={self._family.name!r}. {remedy}"
            )

    def _residual(self, sample: Sample, **options: Any) -> LinearCombination:
        """The residual of this model's fit to part of its sample, for `evaluate`."""
        raise EconregError(
            f"{type(self).__name__} estimates effects and is not built to predict. Evaluate a "
            "model such as er.lasso instead."
        )

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name in MODEL_ATTRIBUTES:
                raise UnavailableError(f"A model has no {name}. {MODEL_ATTRIBUTES[name]}")
            if self._by_outcome and hasattr(self[first := next(iter(self._by_outcome))], name):
                raise UnavailableError(
                    f"This needs one outcome, and the model has {len(self._by_outcome):,}. Take "
                    f"the model of one, as in model[{first!r}]."
                )
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        if self._by_outcome:
            return f"<{type(self).__name__} of each of {listing(list(self._by_outcome))}>"
        size = f"{len(self._layout.names):,} columns and {self.nobs:,} rows"
        return f"<{type(self).__name__} of {self.endog_names} on {size}>"


Model.__doc__ = with_parameters(Model.__doc__, Model.__init__)
