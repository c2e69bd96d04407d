"""The rules that choose a penalty, as the user states them."""

from __future__ import annotations

import numbers
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from econreg.errors import EconregError, check_choice, check_count, check_number, nearest
from econreg.sample.sample import Sample
from econreg.typing import Floats


def read_grid(name: str, values: Any) -> Floats:
    """A user's list of penalties."""
    try:
        grid = np.array(values, float, ndmin=1)
    except (TypeError, ValueError):
        grid = np.empty(0)
    if grid.ndim != 1 or not grid.size or not (np.isfinite(grid) & (grid >= 0)).all():
        raise EconregError(f"{name} must be a list of finite numbers, none of them negative.")
    return grid


@dataclass(frozen=True)
class Theory:
    """The penalty ``2 sigma sqrt(2 ln(pn) / n)``; for the root-lasso, ``sqrt(2 ln(pn) / n)``.

    Parameters
    ----------
    sigma
        The errors' standard deviation. By default it is estimated from least squares on the
        columns that the root-lasso selects.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lasso("price ~ lotsize + sqrft + bdrms", homes).fit(lam=er.Theory()).selected
    ['lotsize', 'sqrft']
    """

    sigma: float | None = None
    name = "theory"

    def __post_init__(self) -> None:
        if self.sigma is not None:
            check_number("sigma", self.sigma)

    def describe(self) -> str:
        return "theory" if self.sigma is None else f"theory, sigma = {self.sigma:g}"


@dataclass(frozen=True)
class Plugin:
    """The plug-in penalty of Belloni, Chen, Chernozhukov and Hansen (2012).

    Parameters
    ----------
    c, gamma
        The slack, and the chance allowed of a noise column entering. ``gamma`` is by default
        ``0.1 / ln n``, with the number of clusters for ``n`` if there are any.
    loadings
        ``"homoskedastic"``, ``"robust"``, ``"cluster"`` or ``"serial"``. The default is
        ``"cluster"`` if the model has clusters, ``"serial"`` for a time series, and otherwise
        ``"robust"``.
    max_fits, first_c
        The most times to fit and update the loadings, and a slack for the first fit alone.
    x_dependent, seed
        Simulate the quantile of the largest score, which is lower for correlated columns.
    within
        Whether the loadings allow for the variance that absorbed effects take from the residuals.
        By default they do, unless ``loadings`` names a kind, which then gives Stata's numbers.

    Examples
    --------
    >>> import econreg as er
    >>> er.Plugin.hdm().max_fits
    15
    """

    c: float = 1.1
    gamma: float | None = None
    loadings: str | None = None
    max_fits: int = 2
    first_c: float | None = None
    x_dependent: bool = False
    seed: int = 0
    within: bool | None = None
    name = "plugin"

    def __post_init__(self) -> None:
        check_number("c", self.c)
        check_count("max_fits", self.max_fits, 1)
        check_count("seed", self.seed)
        if self.gamma is not None:
            check_number("gamma", self.gamma, 0, 1)
        if self.first_c is not None:
            check_number("first_c", self.first_c)
        if self.loadings is not None:
            check_choice(
                "loadings", self.loadings, ("homoskedastic", "robust", "cluster", "serial")
            )
        if self.within not in (None, True, False):
            raise EconregError(f"within must be True or False, not {self.within!r}.")

    @classmethod
    def hdm(cls, **changes: Any) -> Plugin:
        """The recipe of R's hdm: half the slack in the first fit, and up to 15 fits."""
        return cls(**{"first_c": 0.55, "max_fits": 15, **changes})

    def describe(self) -> str:
        parts = ["plug-in", f"{self.loadings} loadings" if self.loadings else ""]
        parts += ["within effects"] if self.within else []
        parts += [f"c = {self.c:g}" * (self.c != 1.1), f"gamma = {self.gamma}" * bool(self.gamma)]
        parts += [f"first c = {self.first_c}" * bool(self.first_c), "simulated" * self.x_dependent]
        return ", ".join(
            filter(None, [*parts, f"up to {self.max_fits} fits" * (self.max_fits != 2)])
        )


@dataclass(frozen=True)
class CV:
    """Cross-validation. Folds keep clusters whole; with ``time`` they train on the past only.

    Parameters
    ----------
    folds, seed
        The number of folds, and the seed that deals them.
    rule
        ``"min"`` for the least error, or ``"1se"`` for the strongest penalty whose error is
        within one standard error of that.
    gap
        With ``time``, the periods to leave out between training and held-out rows.
    splits
        A scikit-learn splitter, or pairs ``(train, test)`` of positions in the data as supplied.
    lams, lams2
        Grids to search instead of the default ones. They are never extended.

    Examples
    --------
    >>> import econreg as er
    >>> er.CV(folds=5, rule="1se").describe()
    '5-fold CV, one-standard-error rule'
    """

    folds: int = 10
    rule: str = "min"
    seed: int = 0
    gap: int = 0
    splits: Any = None
    lams: Sequence[float] | None = None
    lams2: Sequence[float] | None = None
    name = "cv"

    def __post_init__(self) -> None:
        check_count("folds", self.folds, 2)
        check_choice("rule", self.rule, ("min", "1se"))
        check_count("seed", self.seed)
        check_count("gap", self.gap)
        if isinstance(self.splits, Iterator):  # a rule must work more than once
            object.__setattr__(self, "splits", list(self.splits))
        for name in ("lams", "lams2"):
            if getattr(self, name) is not None:
                object.__setattr__(self, name, tuple(read_grid(name, getattr(self, name)).tolist()))

    def check(self, sample: Sample) -> None:
        """Refuse settings that do not suit this sample."""
        if self.splits is not None and not sample.rows.in_memory:
            raise EconregError("splits= needs the rows in memory. With Dask use er.CV(folds=).")
        if self.gap and (self.splits is not None or not sample.periods):
            raise EconregError(
                "gap= is for folds in time. Build the model with time=, without splits=."
            )

    def describe(self) -> str:
        folds = f"{self.folds}-fold CV" if self.splits is None else "CV on given splits"
        return folds + ", one-standard-error rule" * (self.rule == "1se")


@dataclass(frozen=True)
class LeaveOneOut:
    """Leave-one-out (``"loo"``) or generalized (``"gcv"``) cross-validation, in closed form."""

    name: str = "loo"

    def describe(self) -> str:
        return "leave-one-out CV" if self.name == "loo" else "generalized CV"


@dataclass(frozen=True)
class IC:
    """An information criterion: ``"aic"``, ``"aicc"``, ``"bic"`` or ``"ebic"``.

    Parameters
    ----------
    xi
        EBIC adds ``2 xi df ln p`` to BIC. The default is ``1 - ln n / (2 ln p)``, or 0 if that
        is negative.

    Examples
    --------
    >>> import econreg as er
    >>> er.IC("bic").describe()
    'BIC'
    """

    kind: str
    xi: float | None = None

    def __post_init__(self) -> None:
        check_choice("kind", self.kind, ("aic", "aicc", "bic", "ebic"))
        if self.xi is not None:
            check_number("xi", self.xi, closed=True)

    @property
    def name(self) -> str:
        return self.kind

    def describe(self) -> str:
        return "AICc" if self.kind == "aicc" else self.kind.upper()


@dataclass(frozen=True)
class Bound:
    """The constraint form: the weakest penalty at which the penalty's value is at most ``t``.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lasso("price ~ lotsize + sqrft + bdrms", homes).fit(lam=er.Bound(20)).selected
    ['sqrft']
    """

    t: float
    name = "bound"

    def __post_init__(self) -> None:
        check_number("t", self.t, closed=True)

    def describe(self) -> str:
        return f"bound, t = {self.t:g}"


Rule: TypeAlias = Theory | Plugin | CV | LeaveOneOut | IC | Bound
Level: TypeAlias = float | Rule


def default_cv(sample: Sample) -> CV:
    """Ten folds, or as many as the periods, clusters or rows allow."""
    most = sample.periods - 1 if sample.periods else sample.n_clusters or sample.nobs
    return CV(folds=max(min(10, most), 2))


def read_level(
    argument: str, given: Any, usable: Sequence[str], model: str, sample: Sample
) -> Level:
    """A number, a rule or a rule's name, checked against the rules that a model can use."""
    if isinstance(given, numbers.Real):
        return check_number(argument, given, closed=True)
    name = given.name if isinstance(given, Rule) else given
    if not isinstance(name, str) or name not in usable or (name == "bound" and name is given):
        names = [rule for rule in usable if rule != "bound"]
        options = ", ".join([*map(repr, names), *["er.Bound(t)"] * ("bound" in usable)])
        hint = nearest(name, names) if isinstance(name, str) and name is given else ""
        raise EconregError(
            f"{model} cannot use {argument}={given!r}. It can use a number, or {options}.{hint}"
        )
    if isinstance(given, CV):
        given.check(sample)
    if isinstance(given, Rule):
        return given
    if name in ("loo", "gcv"):
        return LeaveOneOut(name)
    named: dict[str, Rule] = {"theory": Theory(), "plugin": Plugin(), "cv": default_cv(sample)}
    return named.get(name) or IC(name)
