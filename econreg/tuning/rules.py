"""The rules that choose a penalty, as the user states them."""

from __future__ import annotations

import numbers
from abc import ABC, abstractmethod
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


class _Rule(ABC):
    @abstractmethod
    def _words(self) -> str: ...

    def describe(self) -> str:
        """Put the rule in words.

        Returns
        -------
        str
            The text that summaries print.

        Examples
        --------
        >>> import econreg as er
        >>> er.CV(folds=5, rule="1se").describe()
        '5-fold CV, one-standard-error rule'
        """
        return self._words()


@dataclass(frozen=True)
class Theory(_Rule):
    """The penalty ``2 sigma sqrt(2 ln(pn) / n)``; for the root-lasso, ``sqrt(2 ln(pn) / n)``.

    Parameters
    ----------
    sigma : float, optional
        The errors' standard deviation. By default it is estimated from least squares on the
        columns that the root-lasso selects.

    References
    ----------
    Bickel, Ritov and Tsybakov (2009), The Annals of Statistics 37(4), 1705-1732.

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

    def _words(self) -> str:
        return "theory" if self.sigma is None else f"theory, sigma = {self.sigma:g}"


@dataclass(frozen=True)
class Plugin(_Rule):
    """The plug-in penalty, just above the largest score that noise is likely to give.

    Parameters
    ----------
    c : float, default 1.1
        The slack by which the penalty exceeds that score.
    gamma : float, optional
        The chance allowed of a noise column entering. By default it is ``0.1 / ln n``, with the
        number of clusters for ``n`` if there are any.
    loadings : {"homoskedastic", "robust", "cluster", "serial"}, optional
        By default ``"cluster"`` with clusters, ``"serial"`` for a time series, else ``"robust"``.
    max_fits : int, default 2
        The most times to fit and update the loadings.
    first_c : float, optional
        A slack for the first fit alone.
    x_dependent : bool, default False
        Simulate the quantile of the largest score, which is lower for correlated columns.
    seed : int, default 0
        The seed of that simulation.
    within : bool, optional
        Whether the loadings allow for the variance that absorbed effects take from the residuals.
        By default they do, unless ``loadings`` names a kind, which then gives Stata's numbers.
    rare_floor : bool, optional
        Whether a column that varies in few rows or clusters, such as a rare dummy, has at least the
        loading that all the residuals together give it. By default it has, unless ``loadings``
        or ``first_c`` is given, as they are for the numbers of Stata and hdm.

    References
    ----------
    Belloni, Chen, Chernozhukov and Hansen (2012), Econometrica 80(6), 2369-2429.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lasso("price ~ lotsize + sqrft + bdrms", homes).fit(lam=er.Plugin(c=1.2)).selected
    ['sqrft', 'bdrms']
    """

    c: float = 1.1
    gamma: float | None = None
    loadings: str | None = None
    max_fits: int = 2
    first_c: float | None = None
    x_dependent: bool = False
    seed: int = 0
    within: bool | None = None
    rare_floor: bool | None = None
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
        for name, value in (("within", self.within), ("rare_floor", self.rare_floor)):
            if value not in (None, True, False):
                raise EconregError(f"{name} must be True or False, not {value!r}.")

    @classmethod
    def hdm(cls, **changes: Any) -> Plugin:
        """The recipe of R's hdm: half the slack in the first fit, and up to 15 fits.

        Parameters
        ----------
        **changes
            Any arguments of `Plugin`.

        Returns
        -------
        Plugin
            The rule.

        Examples
        --------
        >>> import econreg as er
        >>> er.Plugin.hdm().max_fits
        15
        """
        return cls(**{"first_c": 0.55, "max_fits": 15, **changes})

    def _words(self) -> str:
        settings = [
            (self.loadings, f"{self.loadings} loadings"),
            (self.within, "within effects"),
            (self.c != 1.1, f"c = {self.c:g}"),
            (self.gamma, f"gamma = {self.gamma}"),
            (self.first_c, f"first c = {self.first_c}"),
            (self.x_dependent, "simulated"),
            (self.max_fits != 2, f"up to {self.max_fits} fits"),
        ]
        return ", ".join(["plug-in", *(text for shown, text in settings if shown)])


@dataclass(frozen=True)
class CV(_Rule):
    """Cross-validation. Folds keep clusters whole; with ``time`` they train on the past only.

    Parameters
    ----------
    folds : int, default 10
        The number of folds.
    rule : {"min", "1se"}, default "min"
        The least error, or the strongest penalty whose error is within one standard error of that.
    seed : int, default 0
        The seed that deals the folds.
    gap : int, default 0
        With ``time``, the periods to leave out between training and held-out rows.
    splits : splitter or iterable, optional
        A scikit-learn splitter, or pairs ``(train, test)`` of positions in the data as supplied.
    lams, lams2 : sequence of float, optional
        Grids to search instead of the default ones. They are never extended.

    References
    ----------
    Stone (1974), Journal of the Royal Statistical Society, Series B 36(2), 111-133.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lasso("price ~ sqrft + bdrms", homes).fit(lam=er.CV(folds=5, rule="1se")).selected
    ['sqrft']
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

    def _words(self) -> str:
        folds = f"{self.folds}-fold CV" if self.splits is None else "CV on given splits"
        return f"{folds}, one-standard-error rule" if self.rule == "1se" else folds


@dataclass(frozen=True)
class LeaveOneOut(_Rule):
    """Leave-one-out (``"loo"``) or generalized (``"gcv"``) cross-validation, in closed form."""

    name: str = "loo"

    def _words(self) -> str:
        return "leave-one-out CV" if self.name == "loo" else "generalized CV"


@dataclass(frozen=True)
class IC(_Rule):
    """An information criterion: minus twice the log-likelihood, plus a charge for k parameters.

    Parameters
    ----------
    kind : {"aic", "aicc", "bic", "ebic"}
        The charge is ``2k``, ``2kn / (n - k - 1)``, ``k ln n`` or ``k ln n + 2 xi df ln p``.
    xi : float, optional
        By default ``1 - ln n / (2 ln p)``, or 0 if that is negative.

    References
    ----------
    Akaike (1974), IEEE Transactions on Automatic Control 19(6); Hurvich and Tsai (1989), Biometrika
    76(2); Schwarz (1978), The Annals of Statistics 6(2); Chen and Chen (2008), Biometrika 95(3).

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lasso("price ~ lotsize + sqrft", homes).fit(lam=er.IC("ebic", xi=1.0)).selected
    ['lotsize', 'sqrft']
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

    def _words(self) -> str:
        return "AICc" if self.kind == "aicc" else self.kind.upper()


@dataclass(frozen=True)
class Bound(_Rule):
    """The constraint form: the weakest penalty at which the penalty's value is at most ``t``.

    Parameters
    ----------
    t : float
        The bound; for the lasso, on the sum of the standardized coefficients' absolute values.

    References
    ----------
    Tibshirani (1996), Journal of the Royal Statistical Society, Series B 58(1), 267-288.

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

    def _words(self) -> str:
        return f"bound, t = {self.t:g}"


Rule: TypeAlias = Theory | Plugin | CV | LeaveOneOut | IC | Bound
Level: TypeAlias = float | Rule


def default_cv(sample: Sample) -> CV:
    """Ten folds, or as many as the periods, clusters or rows allow."""
    most = sample.periods - 1 if sample.layout.folds_in_time else sample.n_clusters or sample.nobs
    return CV(folds=max(min(10, most), 2))


def check_cv(rule: CV, sample: Sample) -> None:
    """Refuse settings that do not suit this sample."""
    if rule.splits is not None:
        sample.layout.require_memory("splits=", "With Dask use er.CV(folds=).")
    if rule.gap and (rule.splits is not None or not sample.periods):
        raise EconregError(
            "gap= is for folds in time. Build the model with time=, without splits=."
        )


def read_level(
    argument: str, given: Any, usable: Sequence[str], model: str, sample: Sample
) -> Level:
    """A number, a rule or a rule's name, checked against the rules that a model can use."""
    if isinstance(given, numbers.Real):
        return check_number(argument, given, closed=True)
    name = given.name if isinstance(given, Rule) else given
    if not isinstance(name, str) or name not in usable or (name == "bound" and name is given):
        names = [rule for rule in usable if rule != "bound"]
        options = ", ".join(map(repr, names)) + (", er.Bound(t)" if "bound" in usable else "")
        hint = nearest(name, names) if isinstance(name, str) and name is given else ""
        raise EconregError(
            f"{model} cannot use {argument}={given!r}. It can use a number, or {options}.{hint}"
        )
    if isinstance(given, CV):
        check_cv(given, sample)
    if isinstance(given, Rule):
        return given
    if name in ("loo", "gcv"):
        return LeaveOneOut(name)
    named: dict[str, Rule] = {"theory": Theory(), "plugin": Plugin(), "cv": default_cv(sample)}
    return named.get(name) or IC(name)
