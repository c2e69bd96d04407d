"""What defines a penalized estimator, and the registry of all that are defined."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import fields, is_dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from econreg.solvers.problem import Problem
from econreg.typing import Floats

SEARCHES = ("cv", "aic", "aicc", "bic", "ebic")


class Path(NamedTuple):
    """A row of coefficients for each penalty. ``sparse`` is the part that an L1 penalty acts on."""

    lams: Floats
    coefs: Floats
    optimality: Floats
    sparse: Floats | None = None

    def at(self, index: int) -> Path:
        """The path of one of its points."""
        return Path(*(None if part is None else part[[index]] for part in self))  # type: ignore[arg-type]


#: Every estimator, under its `Penalty.key`. Defining a subclass with a key adds it.
PENALTIES: dict[str, type[Penalty]] = {}


class Penalty(ABC):
    """A penalized estimator, with all but one penalty level fixed.

    A subclass gives the four abstract methods, and the words below. Summaries, comparisons,
    citations and saved files take all that they know of the estimator from here. One with
    settings is a dataclass of numbers, text and arrays, which are saved with its results.
    """

    #: Its name in saved files, which must never change.
    key: ClassVar[str]
    #: Its name at the head of a summary and, if that is long, above a column of a table.
    title: ClassVar[str]
    short_title: ClassVar[str] = ""
    #: Its name within a sentence, what it minimizes, and the work to cite: a key of
    #: ``report/references.toml``, or a `Reference`.
    phrase: ClassVar[str] = ""
    objective: ClassVar[str] = ""
    reference: ClassVar[Any] = None
    #: The rules that can choose its level.
    rules: ClassVar[tuple[str, ...]] = (*SEARCHES, "bound")
    #: Whether the level counts components, so that a small one is strong.
    counts_components: ClassVar[bool] = False
    #: False for an estimator that has no level to choose or report.
    shrinks: ClassVar[bool] = True

    def __init_subclass__(cls) -> None:
        inherited = getattr(super(cls, cls), "key", None)
        if getattr(cls, "key", None) != inherited:
            PENALTIES[cls.key] = cls

    @property
    def settings(self) -> dict[str, Any]:
        """The arguments that rebuild it. Loadings and ridge's matrix are saved elsewhere."""
        if not is_dataclass(self):
            return {}
        names = [field.name for field in fields(self) if field.repr]
        return {name: getattr(self, name) for name in names if name not in ("loadings", "matrix")}

    @property
    def definition(self) -> str:
        """What the estimator does, as a clause of a methods paragraph."""
        return f"minimizes {self.objective}" if self.objective else ""

    @property
    def caveats(self) -> list[str]:
        """Sentences that any table of its estimates must carry."""
        return []

    @abstractmethod
    def span(self, problem: Problem) -> tuple[float, float]:
        """The strongest and the weakest penalty of the default grid."""

    @abstractmethod
    def path(self, problem: Problem, lams: Floats) -> Path:
        """The solutions, in the order of ``lams``."""

    @abstractmethod
    def df(self, problem: Problem, path: Path) -> Floats:
        """The degrees of freedom of each solution."""

    @abstractmethod
    def size(self, problem: Problem, path: Path) -> Floats:
        """The value of the penalty at each solution, without its level."""

    @property
    def reaches_zero(self) -> bool:
        """Whether nothing changes past the strong end of the grid."""
        return True

    def grid(
        self, problem: Problem, count: int | None = None, ratio: float | None = None
    ) -> Floats:
        """Penalties from strong to weak."""
        high, low = self.span(problem)
        if not high:  # there is nothing to fit, so any penalty will do
            high, low = 1.0, 1e-4
        return np.geomspace(high, high * ratio if ratio else low, count or 100)


def falling_span(problem: Problem, top: float) -> tuple[float, float]:
    """From just above ``top``, down by glmnet's ratios: 0.01 for wide data and 0.0001 for tall."""
    top *= 1 + 1e-12
    return top, top * (1e-2 if len(problem.c) > problem.height else 1e-4)
