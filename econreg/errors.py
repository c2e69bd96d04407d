"""Refusals, and the checks on options that raise them."""

from __future__ import annotations

import difflib
import math
import numbers
import sys
from collections.abc import Iterable, Sequence

import numpy as np


class EconregError(ValueError):
    """The base of every refusal. Its message names the cause and the way out.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> try:
    ...     er.ols("price ~ sqft", homes)
    ... except er.EconregError as error:
    ...     print("sqrft" in str(error))
    True
    """


class ConvergenceError(EconregError):
    """A solver stopped short of its tolerance. No result is returned.

    Examples
    --------
    >>> import econreg as er
    >>> issubclass(er.ConvergenceError, er.EconregError)
    True
    """


class UnavailableError(EconregError, AttributeError):
    """A result has no such quantity, because none would be valid."""


class NoDataError(EconregError):
    """A result that was saved without its rows was asked for something that needs them."""

    def __init__(self, what: str = "This") -> None:
        super().__init__(what)

    def __str__(self) -> str:
        return (
            f"{self.args[0]} needs the data, and this result was saved without it. Fit the model "
            "again, or save it with data=True."
        )


class UnknownOptionError(EconregError, TypeError):
    """An argument that the call does not have."""


def nearest(word: object, valid: Iterable[str]) -> str:
    """Return ``" Did you mean 'x'?"`` for the closest valid spelling, or nothing."""
    spellings = {str(name).lower(): name for name in valid}
    close = difflib.get_close_matches(str(word).lower(), spellings, n=1)
    return f" Did you mean {spellings[close[0]]!r}?" if close else ""


def listing(names: Sequence[object], most: int = 6) -> str:
    """Join names with commas, and count those past the first few."""
    shown = ", ".join(str(name) for name in names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most:,} more"


def counted(count: int, noun: str) -> str:
    """Return ``1 row`` or ``1,200 rows``."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def printable(text: str) -> str:
    """Escape any character of a user's names that ``print`` would fail on, as errors do."""
    encoding = getattr(sys.stdout, "encoding", None) or "utf-8"
    return text if text.isascii() else text.encode(encoding, "backslashreplace").decode(encoding)


def check_choice(name: str, value: object, valid: Sequence[str]) -> str:
    """Return ``value`` if it is one of ``valid``."""
    if isinstance(value, str) and value in valid:
        return value
    options = ", ".join(repr(option) for option in valid)
    raise EconregError(f"{name}={value!r} is not one of {options}.{nearest(value, valid)}")


def check_number(
    name: str, value: object, low: float = 0.0, high: float = math.inf, *, closed: bool = False
) -> float:
    """Return ``value`` as a float above ``low`` (or at it, if ``closed``) and below ``high``."""
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        number = float(value)
        if (low <= number if closed else low < number) and number < high:
            return number
    wanted = f"{'of at least' if closed else 'above'} {low:g}"
    if high < math.inf:
        wanted += f" and below {high:g}"
    raise EconregError(f"{name} must be a finite number {wanted}, not {value!r}.")


def check_count(name: str, value: object, low: int = 0) -> int:
    """Return ``value`` as a whole number of at least ``low``."""
    if isinstance(value, numbers.Integral) and not isinstance(value, bool) and int(value) >= low:
        return int(value)
    raise EconregError(f"{name} must be a whole number of at least {low}, not {value!r}.")


def check_flag(name: str, value: object) -> None:
    """Refuse an option that is neither True nor False."""
    if not isinstance(value, bool | np.bool_):
        raise EconregError(f"{name} must be True or False, not {value!r}.")
