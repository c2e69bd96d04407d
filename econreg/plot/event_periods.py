"""Which of a fit's coefficients make an event study, and the period of each."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from econreg.design.coding import Recipe, place_of
from econreg.design.matrix import column_names, combinations
from econreg.design.new_data import RecipeCoder
from econreg.errors import EconregError, listing
from econreg.frames.labels import Levels
from econreg.frames.periods import number_times
from econreg.report.factors import factor_key, without_levels
from econreg.report.terms import pick
from econreg.results.regression import InferenceResults
from econreg.results.term_hypotheses import estimated_among, matching
from econreg.typing import Floats

_BINNED = re.compile(r"[<>=≤≥ ]*([-+]?\d+)\+?")  # an event time or an end bin: -3, <=-4, 5+


class Series(NamedTuple):
    """A coefficient for each period of a factor, with the rest of its term held fixed.

    ``columns`` has ``None`` for a base level that has no column. ``places`` are the periods along
    the axis, or ``None`` if their ``labels`` do not look like times. With ``first_of_several``, the
    term has such a series for each level of another factor, and this is the first level's.
    """

    name: str
    axis: str
    labels: list[Any]
    places: Floats | None
    columns: list[str | None]
    first_of_several: bool = False

    def is_likely(self, others: list[Series]) -> bool:
        """Whether it is more than a set of period or unit effects."""
        in_event_time = any(str(label).lstrip("<=≤ ").startswith("-") for label in self.labels)
        if in_event_time or factor_key(self.name) != self.axis:
            return True
        # A chosen base is a sign too, but not in the main effect of treated*C(year, Treatment(k)).
        return "Treatment(" in self.name and sum(each.axis == self.axis for each in others) == 1


def _places(labels: list[Any]) -> Floats | None:
    if all(isinstance(label, Real) and not isinstance(label, bool) for label in labels):
        return np.array(labels, dtype=float)
    if not all(isinstance(label, str) for label in labels):
        return None
    numbers = [float(match[1]) for label in labels if (match := _BINNED.fullmatch(label))]
    if len(set(numbers)) == len(labels) and min(numbers) < 0:
        return np.array(numbers)
    in_order = pd.Index(labels, dtype=object).sort_values()
    with suppress(EconregError):
        if (periods := number_times("", Levels(in_order))) is not None:
            return periods[in_order.get_indexer(labels)].astype(float)
        return np.arange(len(labels), dtype=float)  # dates, unevenly spaced
    declared = labels != in_order.tolist()
    return np.arange(len(labels), dtype=float) if declared else None


def _all_series(recipe: Recipe) -> Iterator[Series]:
    for product in recipe.products:
        for at, key in enumerate(product):
            coding, factor = recipe.codings.get(key), recipe.factors[place_of(key)]
            if coding is None or coding.matrix is not None:
                continue
            labels = recipe.levels[place_of(key)].tolist()
            held: dict[tuple[int, ...], list[str | None]] = {}
            names = column_names(recipe, product)
            for choice, column in zip(combinations(recipe, product), names, strict=True):
                held.setdefault((*choice[:at], -1, *choice[at + 1 :]), []).append(column)
            places = _places(labels)
            for choice, columns in held.items():
                name = ":".join(
                    recipe.factors[place_of(each)].name
                    + (recipe.suffixes(each)[k] if k >= 0 else "")
                    for each, k in zip(product, choice, strict=True)
                )
                if coding.base is not None:
                    columns.insert(coding.base, None)
                first = len(held) > 1 and max(choice) == 0
                yield Series(name, factor_key(factor.name), labels, places, columns, first)


def _from_dummies(periods: Mapping[str, Any], names: tuple[str, ...]) -> Series:
    """The user's own dummies. The base is the one whole period that they skip, if there is one."""
    periods = {name: period for term, period in periods.items() for name in pick([term], names)}
    labels, columns = list(periods.values()), list[str | None](periods)
    if not all(isinstance(each, Real) for each in labels) or len(set(labels)) < max(len(labels), 1):
        raise EconregError("terms must give each coefficient its own period, as a number.")
    ordered = np.sort(labels)
    if sorted(steps := np.diff(ordered)) == [*[1] * (len(steps) - 1), 2]:
        labels.append(ordered[steps.argmax()] + 1)
        columns.append(None)
    return Series("", "Period", labels, np.array(labels, dtype=float), columns)


def find_series(fit: InferenceResults, terms: Any) -> Series:
    """The series that ``terms`` names or, without it, the only one that can be meant."""
    estimates, coder = fit._estimates, fit._record.coder
    if isinstance(terms, Mapping):
        return _from_dummies(terms, estimates.names)
    assert isinstance(coder, RecipeCoder)
    found = [
        each
        for each in _all_series(coder.recipe)
        if estimated_among(list(filter(None, each.columns)), estimates)
    ]
    found = [each for each in found if len(each.labels) > 2] or found
    if terms is None:
        chosen = [each for each in found if each.places is not None]
        chosen = [each for each in chosen if each.is_likely(found)] or chosen
    else:
        given = _one_name(terms)
        names = matching(given, [each.name for each in found])
        whole = matching(given, [without_levels(each.name) for each in found])
        chosen = [each for each in found if each.name in names] or [
            each for each in found if without_levels(each.name) in whole
        ]
        if len(chosen) == 1 and names:
            return chosen[0]
    # Where C(year):C(treated) leaves only the untreated group's series, that is the event study
    # with its signs reversed. So it is drawn only if it is named.
    if len(chosen) == 1 and not chosen[0].first_of_several:
        return chosen[0]
    if not found:
        raise EconregError(
            "The fit has no coefficients by period. Write a term such as C(rel, Treatment(-1)) or "
            "treated:C(year), or give your own dummies' periods: terms={'pre2': -2, 'post0': 0}."
        )
    raise EconregError(
        "Say which term holds the event study with terms=. The fit has "
        f"{listing([repr(each.name) for each in chosen or found])}."
    )


def _one_name(terms: Any) -> str:
    names = list(terms) if isinstance(terms, list | tuple) else [terms]
    if len(names) != 1 or not isinstance(names[0], str):
        raise EconregError(
            "terms takes one term, such as 'treated:C(year)', or the period of each of your own "
            "dummies, as in {'pre2': -2, 'post0': 0}."
        )
    return names[0]
