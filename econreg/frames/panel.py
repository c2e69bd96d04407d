"""Each row's unit and period, and so the row that lies some periods before it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache, partial

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.frames.frame import Frame, shown
from econreg.frames.labels import UNSEEN, Labels, Levels, factorize
from econreg.frames.periods import number_times
from econreg.parallel import LOOKUP
from econreg.typing import Ints

NO_ROW = -1  # as pandas' get_indexer and take have it


class PanelRows:
    """The rows of a frame by unit and time. Without a ``unit`` they are one series.

    Two rows of one unit at one time are refused, whether or not the model would use both. A row
    whose unit or time is missing has no place: it has no lag, and is no other row's.
    """

    def __init__(self, table: Frame, unit: str | None, time: str) -> None:
        self.unit, self.time, self._size = unit, time, len(table.frame)
        times = factorize(table.column(time))
        units = Labels(np.zeros(self._size, np.intp), Levels(pd.Index([0])))
        if unit is not None:
            units = factorize(table.column(unit))
        self.times = Levels(times.levels.values, times.levels.kind, times.levels.order)
        self._placed = np.flatnonzero(
            (units.codes < len(units.levels.values)) & (times.codes < len(self.times))
        )
        self._time_codes = times.codes[self._placed]
        self._cells = pd.Index(units.codes[self._placed] * len(self.times) + self._time_codes)
        if not self._cells.is_unique:
            raise self._repeated(units.levels)

    def _repeated(self, units: Levels) -> EconregError:
        cell = int(self._cells[self._cells.duplicated()].min())
        who, when = divmod(cell, len(self.times))
        count = np.sum(self._cells == cell)
        period = f"{shown(self.time)} = {self.times.tolist()[when]!r}"
        if self.unit is None:
            return EconregError(
                f"lag, lead and diff need one row for each period, but {period} has {count:,}. For "
                f"a panel, name the unit too: panel=(unit, {shown(self.time)!r})."
            )
        return EconregError(
            f"A panel has one row for each unit and period, but {shown(self.unit)} = "
            f"{units.tolist()[who]!r} has {count:,} rows in {period}. Drop the repeats from the "
            "data, or name a finer unit. For groups that hold several rows a period, use cluster= "
            "and time= instead."
        )

    def earlier(self, periods: Ints, k: int) -> Ints:
        """Return each row's own unit's row ``k`` periods before, given the period of each time."""
        time_then = pd.Index(periods).get_indexer(periods - k)[self._time_codes]
        with LOOKUP:
            found = self._cells.get_indexer(self._cells + (time_then - self._time_codes))
        exists = (time_then != NO_ROW) & (found != NO_ROW)
        rows = np.full(self._size, NO_ROW, np.intp)
        rows[self._placed[exists]] = self._placed[found[exists]]
        return rows


@dataclass(frozen=True, eq=False)
class Timeline:
    """How a fit counted periods: its columns, its distinct ``times``, and the period of each.

    New data are counted in the same steps, even if their own times would suggest longer ones.
    """

    unit: str | None
    time: str
    times: Levels
    periods: Ints

    @classmethod
    def of(cls, rows: PanelRows) -> Timeline:
        """Count the periods of the frame to be fitted, which may have gaps but must be regular."""
        name = shown(rows.time)
        periods = number_times(name, rows.times)
        if periods is None:
            raise EconregError(
                f"The times in {name} are not evenly spaced, so lag, lead and diff cannot tell "
                "what one period is. Number them yourself: to count each distinct time as one "
                f"period, use data[{name!r}].rank(method='dense')."
            )
        return cls(rows.unit, rows.time, rows.times, periods)

    def note(self) -> str:
        """A sentence for the summary, which says how long a period is."""
        order = np.argsort(self.periods)
        steps = np.diff(self.periods[order])
        if not len(steps):
            return f"{shown(self.time)} has a single period."
        at = int(steps.argmin())
        first, second = self.times.values[order[at : at + 2]].tolist()
        length = "one period" if steps[at] == 1 else f"{steps[at]:,} periods"
        return f"In lag, lead and diff, {shown(self.time)} {first} to {second} is {length}."

    def periods_of(self, times: Levels) -> Ints:
        """Return the periods of some distinct times, which the fit need not have had."""
        known = Labels(np.arange(len(times)), times).among(self.times)
        if (known != UNSEEN).all():
            return self.periods[known]
        new = times.values[known == UNSEEN]
        periods = None
        if isinstance(new[0], str) == isinstance(self.times.values[0], str):
            pooled = self.times.values.append(new).sort_values()
            declared = times.order is not None and pooled.isin(times.order).all()
            both = Levels(pooled, times.kind, times.order if declared else None)
            periods = number_times(shown(self.time), both)
        if periods is None or np.ptp(periods[pooled.get_indexer(self.times.values)] - self.periods):
            raise EconregError(
                f"The new data's {shown(self.time)}, such as {new.tolist()[0]!r}, does not fall on "
                f"the fit's periods. {self.note()} Give times of the same type and spacing."
            )
        return periods[pooled.get_indexer(times.values)]

    def lay_over(self, table: Frame, rows: PanelRows | None = None) -> None:
        """Let a table's terms look up earlier rows. ``rows`` are its own, if already known."""
        if rows is None:
            try:
                table.require(name for name in (self.unit, self.time) if name is not None)
            except EconregError as error:
                raise EconregError(f"lag, lead and diff must place each row. {error}") from None
            rows = PanelRows(table, self.unit, self.time)
        table.earlier = cache(partial(rows.earlier, self.periods_of(rows.times)))
