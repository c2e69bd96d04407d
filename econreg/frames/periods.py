"""The order of the distinct times, and how many periods lie between them.

Lags and HAC go by the distance in periods, so each time gets the number of its period. Where the
times show no regular spacing, HAC numbers them one after another. The tolerances below are not
statistical: they allow for the lengths of months, holidays, summer time and rounded decimals.
"""

from __future__ import annotations

import re
from contextlib import suppress

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.frames.labels import Levels
from econreg.typing import Floats, Ints

_MONTHS = "jan feb mar apr may jun jul aug sep oct nov dec".split()  # noqa: SIM905
_MONTH = 365.2425 / 12  # in days, on average in the Gregorian calendar
_WEEKENDS = ({5, 6}, {4, 5}, {6})  # Monday is 0
_AFTER_YEAR = {3: "%j", 4: "%m%d", 6: "%m%d%H", 8: "%m%d%H%M", 10: "%m%d%H%M%S"}  # by digits
_PER_YEAR = {"h": 2, "s": 2, "q": 4, "m": 12, "w": 52}
_YEAR, _JOIN = r"(?P<year>[12]\d{3})", r"[-_ /:.]?"
_PART = r"(?:(?P<unit>[hsqmw])(?P<part>\d\d?)|(?P<month>" + "|".join(_MONTHS) + r")[a-z]*)"
#: 1990Q1, 1990m12 and 1990-Jan; Q11990 and Jan 1990; 1Q1990; 01/1990 and 01.1990.
_WITH_YEAR = [
    re.compile(pattern)
    for pattern in (
        _YEAR + _JOIN + _PART,
        _PART + _JOIN + _YEAR,
        r"(?P<part>\d)(?P<unit>[hq])" + _JOIN + _YEAR,
        r"(?P<part>\d\d?)[-/.]" + _YEAR,
    )
]
_ISO = re.compile(r"\d{4}([-/.])\d\d?\1\d\d?([ T]\d\d.*)?")
_COUNTER = re.compile(r"(\D*?)(-?\d+(?:\.\d+)?)(\D*)")


def _are_years(ordered: np.ndarray) -> bool:
    return bool(1500 <= ordered[0] <= ordered[-1] <= 2200)


def _from_steps(steps: Ints) -> Ints:
    """Number times from the whole steps between them, in units of the steps' common divisor."""
    return np.append(0, np.cumsum(steps if steps.min() == 1 else steps // np.gcd.reduce(steps)))


def _nearly_regular(spacing: Floats, slack: float) -> Ints | None:
    """Number times spaced by multiples of the usual shortest step, give or take ``slack``."""
    steps = spacing / spacing[spacing < 1.5 * spacing.min()].mean()
    whole = np.rint(steps)
    if (np.abs(steps - whole) > slack).any() or whole.max() > 1e12:
        return None
    return _from_steps(whole.astype(np.int64))


def _parts_of_year(last: int, digits: int = 2) -> int:
    """Tell halves, quarters, months and weeks apart by the last that occurs."""
    return 2 if last == 2 else 4 if digits == 1 or last <= 4 else 12 if last <= 12 else 52


def _within_years(years: Ints, parts: Ints, per_year: int) -> Ints | None:
    """Number the quarters, months or weeks of some years. Some years have a 53rd week."""
    long = np.unique(years[parts == 53]) if per_year == 52 else years[:0]
    if parts.min() < 1 or parts.max() > per_year + (per_year == 52):
        return None
    return years * per_year + parts + np.searchsorted(long, years)


def _from_dates(dates: pd.DatetimeIndex) -> Ints | None:
    """Number sorted dates by months, weeks, days, working days or a shorter regular step."""
    days = ((dates - dates[0]) / pd.Timedelta(days=1)).to_numpy()
    spacing = np.diff(days)
    if spacing.min() <= 0:
        return None
    months = np.rint(days / _MONTH)
    # The same day of each month, its last day or its last business day: all lie within a week.
    if spacing.min() > 24 and np.ptp(days - months * _MONTH) < 7 and (np.diff(months) > 0).all():
        return _from_steps(np.diff(months).astype(np.int64))
    whole = np.rint(days).astype(np.int64)
    # Summer time moves a local midnight by an hour.
    if spacing.min() < 0.9 or np.abs(days - whole).max() > 0.05:
        return _nearly_regular(spacing, 0.01)
    if spacing.min() > 1.5:  # weeks, of which a holiday may move one by a day or two
        weeks = np.rint(whole / 7).astype(np.int64)
        if np.ptp(whole - 7 * weeks) <= 2 and (np.diff(weeks) > 0).all():
            return _from_steps(np.diff(weeks))
        return _nearly_regular(np.diff(whole).astype(float), 0.2)
    # A weekend on which no time falls is no gap. Times are in UTC, where a local midnight may be
    # on the day before.
    weekdays = (whole + dates[0].weekday()) % 7
    worked = np.bincount(weekdays, minlength=7) > 0
    shifts = (0,) if dates[0] == dates[0].normalize() else (0, 1)
    if not any({*(np.flatnonzero(~worked) + shift) % 7} in _WEEKENDS for shift in shifts):
        return whole
    return (whole + dates[0].weekday()) // 7 * worked.sum() + np.cumsum(worked)[weekdays]


def _from_codes(codes: Ints) -> Ints | None:
    """Number integers that spell a date: 19901 for a quarter, 199001 for a month, or 19900131."""
    digits = len(str(codes[0])) - 4
    if digits not in (1, 2, *_AFTER_YEAR) or codes[0] < 0:
        return None
    years, parts = np.divmod(codes, 10**digits)
    if not _are_years(years):
        return None
    if digits > 2:
        dates = pd.to_datetime(
            codes.astype(str), format="%Y" + _AFTER_YEAR[digits], errors="coerce"
        )
        return None if dates.hasnans else _from_dates(dates)
    numbers = _within_years(years, parts, _parts_of_year(parts.max(), digits))
    return None if numbers is None else _from_steps(np.diff(numbers))


def _from_numbers(values: np.ndarray) -> Ints | None:
    """Number sorted integers by their common step, and floats such as 1990.25 by theirs."""
    if values.dtype.kind not in "iu":
        values = values.astype(float)
        if not np.abs(values).max() < 1e15:
            return None
        for scale in (1, 10, 100):  # 1990.1 to 1990.4 are quarters, and 1990.01 to 1990.12 months
            codes = np.rint(values * scale).astype(np.int64)
            if np.abs(values * scale - codes).max() < 0.01 and (np.diff(codes) > 0).all():
                if scale == 1:
                    return _from_numbers(codes)
                if _are_years(values[:1]) and (numbers := _from_codes(codes)) is not None:
                    return numbers
        return _nearly_regular(np.diff(values), 0.2)
    spacing = np.diff(values := values.astype(np.int64))
    if (numbers := _from_codes(values)) is not None:
        return numbers
    # Months that are counted in days have a common step of one day, which is never seen.
    numbers = _from_steps(spacing)
    return numbers if np.diff(numbers).min() <= 5 else _nearly_regular(spacing, 0.2)


def _read_calendar(labels: list[str]) -> Ints | pd.DatetimeIndex | None:
    """Read text that names the year and a part of it, as numbers of periods or as dates."""
    if all(_ISO.match(label) for label in labels):
        with suppress(ValueError):  # a week is written as its first and last days
            starts = [re.sub(r"/\d{4}-\d\d-\d\d$", "", label) for label in labels]
            return pd.to_datetime(starts, format="ISO8601", utc=True)
    for pattern in _WITH_YEAR:
        if pattern.fullmatch(labels[0].lower()):
            found = [m.groupdict() for text in labels if (m := pattern.fullmatch(text.lower()))]
            units = {each.get("unit") or ("m" if "month" in each else "") for each in found}
            if len(found) == len(labels) and len(units) == 1:
                years = np.array([int(each["year"]) for each in found])
                parts = [int(each["part"] or _MONTHS.index(each["month"]) + 1) for each in found]
                per_year = _PER_YEAR.get(units.pop()) or _parts_of_year(max(parts))
                return _within_years(years, np.array(parts), per_year)
    return None


def _read_numbers(labels: list[str]) -> np.ndarray | None:
    """Read text that is one number, as in ``wave 12``, or a year and a number, as in 1990-01."""
    pairs = [m for text in labels if (m := re.fullmatch(r"(\D*)([12]\d{3})[-/_ ](\d+)", text))]
    if len(pairs) == len(labels) and len({m[1] for m in pairs}) == 1:
        years, parts = np.array([[int(m[2]), int(m[3])] for m in pairs]).T
        if (parts % 100 == (years + 1) % 100).all():  # 1990/91
            return years
        return years * 100 + parts if parts.max() <= 53 else None
    found = [m for text in labels if (m := _COUNTER.fullmatch(text))]
    if len(found) < len(labels) or len({(m[1], m[3]) for m in found}) > 1:
        return None
    prefix, digits = found[0][1].strip().lower(), max(len(m[2].split(".")[0]) for m in found)
    values = pd.to_numeric(pd.Series([m[2] for m in found])).to_numpy()
    values = np.abs(values) if prefix and (values <= 0).all() else values  # wave-1, wave-2
    # Q190 and 011990 put the year last. Longer numbers are certain if they count up or are dates.
    if prefix in _PER_YEAR and digits > 2 and np.ptp(values) >= 2 * len(values):
        return None
    if digits > 4 and values.dtype.kind == "i" and np.ptp(values) >= 2 * len(values):
        return values if _from_codes(np.unique(values)) is not None else None
    return values if prefix or found[0][3] or not _may_be_codes(labels, values) else None


def _may_be_codes(labels: list[str], values: np.ndarray) -> bool:
    """Say whether numbers may be dates with a short year, such as 0198, 9801 or 1.98.

    Read as numbers, those leave most periods empty. So may years, but their order is certain.
    """
    distinct = np.unique(values)
    if len(distinct) < 2 or max(map(len, labels)) < 3 or _are_years(distinct):
        return False
    numbers = _from_numbers(distinct)
    dates = distinct.dtype.kind == "i" and _from_codes(distinct) is not None
    return not dates and (numbers is None or numbers[-1] >= 2 * len(distinct))


def _arrange(times: Levels) -> tuple[pd.Index, Ints | None] | None:
    """Return the labels in the order of time and their periods; ``None`` if the order is unsure."""
    labels = times.values
    text = isinstance(labels[0], str)
    keys = _read_calendar(labels.tolist()) if text else None
    if keys is not None and not isinstance(keys, pd.DatetimeIndex):
        order = np.argsort(keys)
        return (
            (labels[order], _from_steps(np.diff(keys[order])))
            if len({*keys}) == len(keys)
            else None
        )
    if keys is None:
        keys = _read_numbers(labels.tolist()) if text else labels.to_numpy()
        if times.order is not None and not times.order.is_monotonic_increasing:
            declared = times.order.isin(labels)
            if keys is None or not labels[np.argsort(keys)].equals(times.order[declared]):
                # Unordered categories may just be in the order in which they first appear.
                meant = keys is None or times.kind == "ordered"
                return (times.order[declared], np.flatnonzero(declared)) if meant else None
    if keys is None or (text and not pd.Index(keys).is_unique):
        return (labels, None) if times.kind == "date" else None
    if text:  # numbers are sorted already
        order = np.argsort(keys)
        labels, keys = labels[order], keys[order]
    return labels, _from_dates(keys) if isinstance(keys, pd.Index) else _from_numbers(keys)


def _unsorted(name: str, times: Levels) -> EconregError:
    return EconregError(
        f"time {name!r} is text or categories, such as {times.values.tolist()[0]!r}, which does "
        "not sort by date. Convert it with pd.to_datetime and its format= or with pd.to_numeric, "
        "or list the categories in order with ordered=True."
    )


def number_times(name: str, times: Levels) -> Ints | None:
    """Return the period of each of some distinct times; ``None`` if their spacing is irregular."""
    if len(times) < 2:
        return np.zeros(len(times), np.int64)
    if (found := _arrange(times)) is None:
        raise _unsorted(name, times)
    labels, numbers = found
    return None if numbers is None else numbers[labels.get_indexer(times.values)]


def read_times(
    name: str, used: Levels, every: Levels
) -> tuple[Levels, tuple[int, ...], str | None]:
    """Return the times ``used`` in their order, their periods if any are skipped, and a note.

    ``every`` also has the times of the rows that were dropped, which show the spacing too.
    """
    if len(used) < 2:
        return used, (), None
    found = _arrange(every) if len(every.values) > len(used) else None
    labels, numbers = found or _arrange(used) or (None, None)
    if labels is None:
        raise _unsorted(name, used)
    note = None
    if numbers is None:
        numbers = np.arange(len(labels))
        note = f"The times in {name} are not evenly spaced, so each counts as one period."
    if len(labels) > len(used):
        wanted = labels.isin(used.values)
        labels, numbers = labels[wanted], numbers[wanted]
    numbers = numbers - numbers[0]
    skipped = int(numbers[-1]) + 1 - len(numbers)
    if skipped and note is None:
        note = f"No row is in {skipped:,} of the {numbers[-1] + 1:,} periods that {name} spans."
    times = used if labels.equals(used.values) else Levels(labels, used.kind)
    return times, tuple(numbers.tolist()) if skipped else (), note
