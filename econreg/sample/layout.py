"""What the estimators are given: the rows, their description, and how to code new data."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from econreg.errors import EconregError
from econreg.lazy import lazy
from econreg.sample.rows import Rows
from econreg.typing import Floats, Ints


@dataclass(frozen=True)
class Roles:
    """The columns by role, as positions in `Layout.names`. Each column has one.

    ``controls`` and ``instruments`` are penalized; ``keep`` and ``kept_instruments`` are not.
    """

    treatment: Ints
    controls: Ints
    keep: Ints
    instruments: Ints
    kept_instruments: Ints

    @property
    def instrumented(self) -> bool:
        return bool(len(self.instruments) + len(self.kept_instruments))


@dataclass(frozen=True)
class Layout:
    """A description of the sample that holds none of its rows.

    Attributes
    ----------
    endog, names
        The outcome's name, and those of the columns of ``Block.x``.
    nobs, n_given
        The rows used, and the rows supplied.
    intercept, intercept_at, intercept_value
        The intercept's name (``None`` without one, or with absorbed effects), its place among
        the coefficients, and the value of the user's constant column if there was one.
    keep, treatment, instruments
        Positions in ``names``. A column in both ``keep`` and ``instruments`` is an
        unpenalized instrument; a treatment is in neither.
    from_treatment
        Other columns whose terms use a variable that makes them a function of a treatment.
    bases
        The columns for base levels in terms that have all their levels, which are the first to go
        if collinear: those that the formula names and, beside absorbed effects, the others too.
    terms
        The columns of each term that has several, by the term's name.
    effects, clusters
        The number of levels of each, by name, in the order of the block's codes.
    slopes
        The numbers of the effects that are slopes. Each follows its term's intercept.
    weights, time, periods
        The names of the weights and of the time column, and the number of distinct times.
    unit
        The name of the unit that ``panel`` gave.
    offset
        The name of the term that enters a logit's or Poisson's index with a coefficient of 1.
    calendar
        The number of each distinct time's period, from 0; empty if no period is skipped.
    rounding
        For each column, the rounding that it was stored with, as a share of its length; empty if
        no column comes from float32 values.
    filled
        For ``missing="indicator"``, how many gaps were filled in each column that had any.
    margins
        The terms that were added to ``keep`` because a treatment interacts with them.
    notes
        Sentences for the summary: what ``.`` stood for, which columns cost rows, base levels.
    in_memory
        False where the rows are a Dask frame's.
    weights_in_data
        Whether the weights were named as a column, which new rows may have too. Values that were
        passed beside the frame may bear a column's name without being that column.
    time_blocks
        Whether the clusters are a few long blocks of time, which ``time`` alone implied.
    """

    endog: str
    names: tuple[str, ...]
    nobs: int
    n_given: int
    formula: str | None = None
    intercept: str | None = "Intercept"
    intercept_at: int = 0
    intercept_value: float = 1.0
    keep: tuple[int, ...] = ()
    treatment: tuple[int, ...] = ()
    instruments: tuple[int, ...] = ()
    from_treatment: tuple[int, ...] = ()
    bases: tuple[int, ...] = ()
    terms: dict[str, tuple[int, ...]] = field(default_factory=dict)
    effects: dict[str, int] = field(default_factory=dict)
    clusters: dict[str, int] = field(default_factory=dict)
    weights: str | None = None
    time: str | None = None
    periods: int = 0
    calendar: tuple[int, ...] = ()
    rounding: tuple[float, ...] = ()
    filled: dict[str, int] = field(default_factory=dict)
    margins: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    in_memory: bool = True
    weights_in_data: bool = False
    time_blocks: bool = False
    offset: str | None = None
    slopes: tuple[int, ...] = ()
    unit: str | None = None

    @property
    def folds_in_time(self) -> bool:
        """Whether cross-validation trains on the past. A short panel holds out whole clusters."""
        short = self.unit is not None and min(self.clusters.values(), default=0) > self.periods
        return self.periods > 0 and not short

    def slopes_of(self, effect: int) -> tuple[int, ...]:
        """The numbers of the slopes that follow an effect."""
        return (effect + 1, *self.slopes_of(effect + 1)) if effect + 1 in self.slopes else ()

    @lazy
    def roles(self) -> Roles:
        treatment, keep, instruments = (
            np.array(cols, np.intp) for cols in (self.treatment, self.keep, self.instruments)
        )
        named = np.concatenate([treatment, keep, instruments])
        kept = np.isin(instruments, keep)
        return Roles(
            treatment=treatment,
            controls=np.setdiff1d(np.arange(len(self.names)), named),
            keep=keep[~np.isin(keep, instruments)],
            instruments=instruments[~kept],
            kept_instruments=instruments[kept],
        )

    def require_memory(self, what: str, remedy: str = "Call data.compute() first.") -> None:
        """Refuse ``what`` if the rows are a Dask frame's."""
        if not self.in_memory:
            raise EconregError(f"{what} needs the rows in memory. {remedy}")


class Coder(ABC):
    """Codes new data as the fitted data was coded. It holds no rows, and it pickles."""

    @abstractmethod
    def apply(
        self,
        data: Any,
        function: Callable[[Floats, Any], Floats],
        columns: list[str] | None = None,
        unseen: str = "raise",
    ) -> Any:
        """Evaluate ``function(x, dummies)`` on the complete rows of ``data``.

        The answer has a value for every row, NaN where an input is missing, under the index of
        ``data``: a Series, or a frame if ``columns`` names several outputs. ``unseen`` is
        ``"raise"`` or ``"nan"``, for a level of a factor or an effect that the fit never saw.
        """

    @abstractmethod
    def without(self, cols: Ints) -> tuple[Coder, Ints]:
        """A coder that does not read the terms made only of ``cols``, and the columns it gives."""

    @abstractmethod
    def outcome(self, data: Any) -> Any:
        """The outcome's term for the rows of ``data``; ``None`` after arrays, or from a file."""

    @abstractmethod
    def effect_labels(self) -> list[list[Any]]:
        """For each absorbed effect, the labels of its levels in the order of their codes."""


@dataclass(frozen=True)
class Design:
    """A formula and a frame, or arrays, made ready for estimation.

    ``offset_coder`` gives the offset of new rows as its one column, if the offset is a term. Where
    there are several ``outcomes``, ``alike`` has the designs of others that differ only in theirs.
    ``variables`` copies what marginal effects need of the data, for a model that has them.
    """

    rows: Rows
    layout: Layout
    coder: Coder
    offset_coder: Coder | None = None
    outcomes: tuple[str, ...] = ()
    alike: tuple[Design, ...] = ()
    variables: Callable[[], Any] | None = None
