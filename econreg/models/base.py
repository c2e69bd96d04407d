"""What all models share: two ways in, and one sample."""

from __future__ import annotations

import gc
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import TYPE_CHECKING, Any, ClassVar, NoReturn, ParamSpec, Self, TypeVar

import numpy as np
import patsy

from econreg.design.build import from_arrays, from_formula
from econreg.errors import EconregError, UnavailableError, UnknownOptionError
from econreg.limits import refusing
from econreg.parallel import serial_blas
from econreg.results.base import LiveData
from econreg.results.foreign_names import MODEL_ATTRIBUTES, check_options
from econreg.results.penalized import all_names
from econreg.sample.dependence import with_serial_clusters
from econreg.sample.layout import Design
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination

P = ParamSpec("P")
T = TypeVar("T")

_SAMPLING = ("keep", "weights", "cluster", "time", "missing")


def public(method: Callable[P, T]) -> Callable[P, T]:
    """For a model's methods: name a misspelt option, and keep BLAS's threads out of our way."""
    parameters = cache(lambda: inspect.signature(method).parameters)

    @wraps(method)
    def checked(*args: P.args, **options: P.kwargs) -> T:
        who, names = f"{type(args[0]).__name__}.{method.__name__}", tuple(parameters())[1:]
        check_options(who, options, names)
        if len(args) > 1 and parameters()[names[0]].kind is inspect.Parameter.KEYWORD_ONLY:
            raise UnknownOptionError(f"{who} takes keywords only. They are {', '.join(names)}.")
        with serial_blas():
            return method(*args, **options)

    return checked


@contextmanager
def _uncollected() -> Iterator[None]:
    """Pause the cycle collector, which doubles the time to describe thousands of columns."""
    if running := gc.isenabled():
        gc.disable()
    try:
        yield
    finally:
        if running:
            gc.enable()


class Model:
    """A sample and an estimator. `fit` returns new results and changes nothing.

    Parameters
    ----------
    endog, exog
        The outcome and the regressors. A constant column in ``exog`` is the intercept.
    intercept
        Whether to fit one if ``exog`` has no constant column.
    absorb
        Labels of fixed effects to absorb: one array, several, or a frame.
    keep
        Columns that are never penalized, by name or position.
    weights, cluster, time
        Weights; one or two sets of cluster labels; and what orders the rows in time. With ``time``
        and no ``cluster``, the clusters are a panel's absorbed units, or else blocks of time.
    missing
        ``"drop"`` rows with gaps, ``"raise"``, or fill the controls and add an ``"indicator"``.
    standardize
        Whether the penalty acts on coefficients of standardized columns.
    """

    #: This model's own arguments: those that give columns a role, and the others.
    _roles: ClassVar[tuple[str, ...]] = ()
    _own: ClassVar[tuple[str, ...]] = ()

    def __init__(self, endog: Any, exog: Any, **options: Any) -> None:
        self._build(
            lambda given: from_arrays(endog, exog, **given), options, ("intercept", "absorb")
        )

    @classmethod
    def from_formula(cls, formula: str, data: Any, *, eval_env: Any = 0, **options: Any) -> Self:
        """Build the model from a formula and a table.

        Parameters
        ----------
        formula
            A patsy formula, which may also use ``.``, ``cols("x*")``, ``polynomial(a + b, 2)``
            and ``| f1 + f2`` for absorbed effects.
        data
            A pandas, polars, pyarrow or Dask table.
        eval_env
            How many calls above this one the formula looks for names that are not columns.
        **options
            ``keep`` (formula text or a list of terms), ``weights``, ``cluster`` and ``time``
            (column names or arrays), ``missing``, ``standardize``, and the model's own.
        """
        with refusing("eval_env must be a depth of calls, or a patsy.EvalEnvironment"):
            env = patsy.EvalEnvironment.capture(eval_env, reference=1)
        model = cls.__new__(cls)
        model._build(lambda given: from_formula(formula, data, env, **given), options, ())
        return model

    def _build(
        self,
        design: Callable[[dict[str, Any]], Design],
        options: dict[str, Any],
        extra: tuple[str, ...],
    ) -> None:
        passed = (*self._roles, *_SAMPLING, *extra)
        check_options(type(self).__name__, options, (*self._own, *passed, "standardize"))
        for role in self._roles:
            if options.get(role) is None:
                raise EconregError(
                    f"{type(self).__name__} needs {role}=, such as {role}='{role[0]}'."
                )
        self.standardize = options.get("standardize", True)
        if not isinstance(self.standardize, bool | np.bool_):
            raise EconregError(f"standardize must be True or False, not {self.standardize!r}.")
        with serial_blas(), _uncollected():
            built = design({name: value for name, value in options.items() if name in passed})
            built = with_serial_clusters(built)
        self._sample, self._coder = Sample(built.rows, built.layout), built.coder
        self._layout, self.formula, self.nobs = (
            built.layout,
            built.layout.formula,
            built.layout.nobs,
        )
        self._configure(**{name: value for name, value in options.items() if name in self._own})

    def _configure(self) -> None:
        """Check and keep the model's own arguments."""

    @property
    def endog_names(self) -> str:
        return self._layout.endog

    @property
    def exog_names(self) -> list[str]:
        """The names of the coefficients that a fit reports."""
        return list(all_names(self._sample))

    @property
    def _source(self) -> LiveData:
        self._sample.check_unchanged()
        return LiveData(self, self._sample, self._coder)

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
            return object.__getattribute__(self, name)

    def __repr__(self) -> str:
        size = f"{len(self._layout.names):,} columns and {self.nobs:,} rows"
        return f"<{type(self).__name__} of {self.endog_names} on {size}>"
