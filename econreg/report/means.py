"""A comparison's rows for the mean of the outcome, overall and in the control group."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

import numpy as np

from econreg.errors import EconregError, listing, nearest
from econreg.report import format as fmt
from econreg.report.entry import Entry
from econreg.report.terms import matching


def read_treatment(treatment: Any, entries: Sequence[Entry]) -> list[str]:
    """The terms that the user calls treatments, each of which some result must have."""
    terms = []
    for given in [] if treatment is None else map(str, fmt.as_list(treatment)):
        whole = any(_columns(entry, given) for entry in entries)
        terms += [given] if whole else [term.strip() for term in given.split("+")]
    for term in terms:
        if not any(_columns(entry, term) for entry in entries):
            names = list(dict.fromkeys(chain(*(chain(e.groups, e.regressors) for e in entries))))
            raise EconregError(
                f"treatment={term!r} is not among the regressors ({listing(names)})."
                f"{nearest(term, names)}"
            )
    return terms


def _columns(entry: Entry, term: str) -> list[str]:
    return matching(term, entry.regressors, entry.groups)


def treatment_columns(entry: Entry, terms: Sequence[str]) -> list[str]:
    """The columns of those of the user's terms that the result has, or else its own treatments."""
    named = [name for term in terms for name in _columns(entry, term)]
    return list(dict.fromkeys(named or entry.treatments))


def outcome_mean(entry: Entry, zero: Sequence[str], row: str, column: str) -> float:
    """The mean where the columns ``zero`` are 0. ``row`` and ``column`` name it in a refusal."""
    try:
        mean = entry.mean(zero)
        if np.isnan(mean):
            raise EconregError(f"None of its rows has 0 in {fmt.series(_first(zero))}.")
    except EconregError as error:
        raise EconregError(
            f"There is no {row.lower()} for {column}. {error} Numbers of your own go in "
            f"rows={{{row!r}: [...]}}."
        ) from None
    return mean


def control_note(zero: Sequence[str]) -> str:
    verb = "is" if len(zero) == 1 else "are"
    return f"The control mean is that of the outcome where {fmt.series(_first(zero))} {verb} 0."


def _first(names: Sequence[str]) -> list[str]:
    return list(names) if len(names) <= 4 else [*names[:2], f"{len(names) - 2:,} more"]
