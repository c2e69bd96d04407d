"""Hypotheses that name a whole term, such as ``C(year)``, for a joint test of its columns."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

from econreg.errors import EconregError, counted, listing
from econreg.inference.estimates import Estimates
from econreg.inference.hypotheses import read_hypotheses
from econreg.report.description import term_columns
from econreg.report.factors import factor_key, without_levels
from econreg.report.format import pieces, unordered
from econreg.report.terms import squeezed
from econreg.sample.layout import Layout
from econreg.typing import Floats


def matching(given: str, terms: list[str]) -> list[str]:
    """The terms that some text may mean: as spelled, or else without ``C()`` and its options."""
    for key in (unordered, factor_key):
        wanted = key(squeezed(given))
        if found := [term for term in terms if key(squeezed(term)) == wanted]:
            return found
    return []


def _terms(layout: Layout) -> dict[str, list[str]]:
    """The columns of each term that is not itself a column, even of a factor with two levels."""
    terms = term_columns(layout)
    listed = {name for names in terms.values() for name in names}
    for name in layout.names:
        if name not in listed and (term := without_levels(name)) != name:
            terms.setdefault(term, []).append(name)
    return terms


def _columns_named(item: str, layout: Layout, terms: dict[str, list[str]]) -> list[str] | None:
    """The columns of the term that one hypothesis names, if that is all that it does."""
    if matching(item, list(layout.effects)) and not matching(item, [*terms, *layout.names]):
        raise EconregError(
            f"{item} is absorbed, so it has no coefficients to test. Write it among the regressors."
        )
    found = matching(item, list(terms))
    if not found or unordered(item) in map(unordered, layout.names):
        return None
    if len(found) > 1:
        raise EconregError(f"{item!r} may mean any of {listing(found)}. Name one in full.")
    return terms[found[0]]


def read_joint_hypotheses(
    given: Any, estimates: Estimates, layout: Layout
) -> tuple[Floats, Floats, tuple[str, ...]]:
    """As `read_hypotheses`, but a term's name says that each of its coefficients is 0.

    A column that was dropped as collinear is no restriction, and is left out of the test.
    """
    names, texts = estimates.names, [given] if isinstance(given, str) else given
    if not isinstance(texts, list | tuple) or not all(isinstance(text, str) for text in texts):
        return read_hypotheses(given, names)
    terms, others, tested, labels = _terms(layout), [], dict[str, None](), []
    for item in (item.strip() for text in texts for item in pieces(text, ",")):
        term = re.sub(r"\s*=\s*0$", "", item)
        if (columns := _columns_named(term, layout, terms)) is None:
            others.append(item)
            continue
        estimated = _estimated(term, columns, estimates)
        tested |= dict.fromkeys(estimated)
        count = counted(len(columns), "column")
        count = count if len(estimated) == len(columns) else f"{len(estimated):,} of its {count}"
        labels.append(f"{term} = 0 ({count})")
    if not labels:
        return read_hypotheses(given, names)
    rows = np.zeros((len(tested), len(names)))
    rows[np.arange(len(tested)), list(map(names.index, tested))] = 1
    if not others:
        return rows, np.zeros(len(rows)), tuple(labels)
    more, values, wording = read_hypotheses(others, names)
    return np.vstack([rows, more]), np.append(np.zeros(len(rows)), values), (*labels, *wording)


def estimated_among(columns: list[str], estimates: Estimates) -> list[str]:
    """Those columns that have a coefficient. A dropped one stands at 0 with no standard error."""
    known = set(estimates.names)
    some = estimates.only([name for name in columns if name in known])
    if not some.names or some.values.all():
        return list(some.names)
    dropped = (some.values == 0) & np.isnan(some.bse)
    return [name for name, gone in zip(some.names, dropped, strict=True) if not gone]


def _estimated(term: str, columns: list[str], estimates: Estimates) -> list[str]:
    if found := estimated_among(columns, estimates):
        return found
    raise EconregError(
        f"{term} has no coefficient in this fit to test: its columns were dropped as collinear, "
        "were not selected, or are controls whose coefficients are not reported."
    )
