"""Labels as integer codes, and the sets of labels that partitions pool."""

from __future__ import annotations

import datetime
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.frames.columns import EXACT, NUMERIC, Column
from econreg.parallel import LOOKUP
from econreg.typing import Ints

UNSEEN = -1  # the code of a label that is not among the levels
GAP_LABEL = "(missing)"


@dataclass(frozen=True, eq=False)
class Levels:
    """The distinct labels seen, sorted: numbers, booleans, text, or tuples of them.

    ``order`` is the order that a categorical dtype declares, and ``gap`` says that missing
    values are one more level, the last. ``kind`` is the column's, or "ordered" for such categories.
    """

    values: pd.Index
    kind: str = "text"
    order: pd.Index | None = None
    gap: bool = False

    def __len__(self) -> int:
        return len(self.values) + self.gap

    def __add__(self, other: Levels) -> Levels:
        gap = self.gap or other.gap
        if self.values.empty or other.values.empty:
            full = other if self.values.empty else self
            return Levels(full.values, full.kind, full.order, gap)
        agreed = self.order is not None and self.order.equals(other.order)
        mine, theirs = self.values, other.values
        if {mine.dtype.kind, theirs.dtype.kind} == {"i", "f"}:
            whole = mine if mine.dtype.kind == "i" else theirs
            if max(-int(whole.min()), int(whole.max())) >= EXACT:  # as floats they would merge
                exact = sorted({*whole.tolist(), *mine.tolist(), *theirs.tolist()})
                return Levels(pd.Index(exact, dtype=object), self.kind, None, gap)
        values = mine.append(theirs).unique().sort_values()
        return Levels(values, self.kind, self.order if agreed else None, gap)

    def declared(self) -> Levels:
        """Return the same levels in their declared order."""
        if self.order is None:
            return self
        return Levels(self.order[self.order.isin(self.values)], self.kind, None, self.gap)

    def tolist(self) -> list[Any]:
        """Return the labels as Python values."""
        return [*self.values.tolist(), GAP_LABEL] if self.gap else self.values.tolist()


class Labels(NamedTuple):
    """Each row's place among the levels of its own partition."""

    codes: Ints
    levels: Levels

    def among(self, levels: Levels) -> Ints:
        """Return each row's place among ``levels``, or `UNSEEN`."""
        if levels.values is self.levels.values and levels.gap >= self.levels.gap:
            return self.codes
        known, own = levels.values, self.levels.values
        if (known.dtype == bool) != (own.dtype == bool):
            known, own = (each.astype(int) if each.dtype == bool else each for each in (known, own))
        elif {known.dtype.kind, own.dtype.kind} in ({"i", "f"}, {"u", "f"}):
            known, own = known.astype(object), own.astype(object)  # as floats, long ids would merge
        with LOOKUP:
            places = known.get_indexer(own)
        return np.append(places, len(known) if levels.gap else UNSEEN)[self.codes]


def _plain(labels: Any) -> pd.Index:
    """Return labels as numbers or text, which compare across dtypes and survive JSON."""
    index = pd.Index(labels)
    if index.dtype.kind == "M":
        instants = pd.to_datetime(pd.DatetimeIndex(index), utc=True).tz_localize(None).to_numpy()
        return pd.Index(np.datetime_as_string(instants, unit="auto"), dtype=object)
    if index.dtype.kind == "m":
        seconds = pd.Index(pd.to_timedelta(index.astype(object)).total_seconds())
        if seconds.nunique() < index.nunique():
            raise EconregError(
                "Some durations that serve as labels are too close to tell apart in seconds. Round "
                "them, or make them whole numbers with .astype('int64')."
            )
        return seconds
    if index.dtype.kind in "iub":
        return pd.Index(index.to_numpy())
    if index.dtype.kind == "f":
        return pd.Index(index.to_numpy(dtype=float))
    if index.inferred_type in ("integer", "floating", "mixed-integer-float", "boolean"):
        return pd.Index(index.tolist())
    return pd.Index(index if index.inferred_type == "string" else index.map(str), dtype=object)


def as_labels(values: list[Any], levels: Levels) -> list[Any]:
    """Return values that the user names, such as a date, in the form that ``levels`` have."""
    known = set(levels.values.tolist())

    def spelling(value: Any) -> Any:
        if isinstance(value, str | int | float) and value in known:
            return value
        forms = [*_plain([value]).tolist(), str(value)]
        if isinstance(value, datetime.date) or (isinstance(value, str) and levels.kind == "date"):
            with suppress(ValueError):
                forms += _plain([pd.Timestamp(value)]).tolist()
        return next((form for form in forms if form in known), value)

    return list(map(spelling, values))


def _sorted_codes(values: Any) -> tuple[Ints, Any]:
    """Each value's place among the sorted distinct values, and those.

    Whole numbers that lie close together, as ids and years do, are looked up and not hashed.
    """
    if values.dtype.kind == "i" and len(values):
        low, high = int(values.min()), int(values.max())
        if high - low < 2 * len(values):
            places, seen = np.subtract(values, low, dtype=np.intp), np.zeros(high - low + 1, bool)
            seen[places] = True
            codes = places if seen.all() else (np.cumsum(seen) - 1)[places]
            return codes, np.flatnonzero(seen) + low
    return pd.factorize(values, sort=True)


def factorize(column: Column) -> Labels:
    """Code a column by its sorted labels, leaving no code unused."""
    values = column.values if column.missing is None else column.values[~column.missing]
    order = None
    if column.kind in ("text", "category"):
        codes, used = _sorted_codes(values.codes)
        every = _plain(values.categories)
        labels, order = every[used], every if column.kind == "category" else None
    elif column.kind == "date":
        codes, found = pd.factorize(values)
        labels = _plain(found)
    else:
        widest = {"f": np.float64, "i": np.int64}.get(values.dtype.kind, values.dtype)
        codes, found = _sorted_codes(values.astype(widest, copy=False))
        if found.dtype == np.uint64:  # pandas would pool these with signed integers as floats
            found = found.astype(np.int64 if found.max(initial=0) < 2**63 else object)
        labels = pd.Index(found, dtype=found.dtype, copy=False)
    if column.kind not in NUMERIC and not labels.is_monotonic_increasing:
        ranks = labels.argsort()
        codes, labels = np.argsort(ranks)[codes], labels[ranks]
    if column.missing is not None:
        present, codes = codes, np.full(len(column.missing), len(labels), dtype=np.intp)
        codes[~column.missing] = present
    kind = "ordered" if column.kind == "category" and values.ordered else column.kind
    return Labels(codes, Levels(labels, kind, order, column.missing is not None))


def cross(parts: list[Labels]) -> Labels:
    """Code the combinations of several labels that occur."""
    if len(parts) == 1:
        return parts[0]
    codes = parts[0].codes
    for part in parts[1:]:
        codes, found = _sorted_codes(codes * len(part.levels) + part.codes)
    example = np.empty(len(found), dtype=np.intp)
    example[codes] = np.arange(len(codes))
    index = pd.MultiIndex.from_arrays([part.levels.values[part.codes[example]] for part in parts])
    return Labels(codes, Levels(index))
