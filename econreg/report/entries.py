"""Any result as one entry of a comparison, for tables and plots alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, counted
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import EstimateTable
from econreg.report import foreign
from econreg.report import format as show
from econreg.report.describe_errors import error_caveats, errors_cell
from econreg.report.description import Described, sample_caveats, term_columns
from econreg.report.entry import ATTRIBUTES, INTERCEPT, Entry, sample_facts, shared_names
from econreg.report.factors import dummies_in
from econreg.report.terms import column_key, matching, pick, read_terms
from econreg.sample.layout import Layout

#: Unless ``terms`` asks for others, a comparison shows this many coefficients at most.
MOST_TERMS = 25

#: The statistics that only mean something for a fit that minimizes its residual, as IV does not.
_OF_THE_RESIDUAL = ("R²", "Within R²", "Adjusted R²", "Log-likelihood", "AIC", "BIC")


def read_panels(results: Any, names: Any) -> tuple[dict[str, list[Entry]], list[str] | None]:
    """The entries of each panel by its title, and the columns' names. A lone panel has no title."""
    parts = list(results.values()) if isinstance(results, Mapping) else []
    if not any(map(_is_several, parts)):
        entries, names = read_entries(results, names)
        return {"": entries}, names
    if not all(map(_is_several, parts)):
        raise EconregError("For panels, give a list or a dict of results under every title.")
    read = {str(title): read_entries(part) for title, part in results.items()}
    if len({len(entries) for entries, _ in read.values()}) > 1:
        sizes = (f"{title!r} has {len(entries)}" for title, (entries, _) in read.items())
        raise EconregError(f"Panels need the same number of columns, but {', '.join(sizes)}.")
    first = next((keys for _, keys in read.values() if keys), None)
    panels = {}
    for title, (entries, keys) in read.items():
        if keys and first and sorted(keys) == sorted(first):
            entries = [entries[keys.index(key)] for key in first]
        elif keys and names is None:
            raise EconregError(
                f"The columns of {title!r} are {keys}, but those above are {first}. Use the same "
                "keys in every panel, or give names= to take the columns in their order."
            )
        panels[title] = entries
    _respell(list(chain(*panels.values())))
    return panels, _read_names(first if names is None else names, len(entries))


def _is_several(results: Any) -> bool:
    if foreign.is_multiple(results):
        return True
    return np.iterable(results) and not isinstance(results, pd.DataFrame | str)


def read_entries(results: Any, names: Any = None) -> tuple[list[Entry], list[str] | None]:
    """One result, a list or a dict of them, and the names that the user gave them, if any."""
    if isinstance(results, Mapping):
        results, names = list(results.values()), list(results) if names is None else names
    elif not _is_several(results) or foreign.is_multiple(results):
        results = [results]
    entries = [_entry(each) for result in results for each in _members(result)]
    if not entries:
        raise EconregError("There is nothing to compare. Give a list or a dict of results.")
    _respell(entries)
    return entries, _read_names(names, len(entries))


def _members(result: Any) -> list[Any]:
    """The fits of several outcomes count as one column each."""
    return list(result.values()) if isinstance(result, Mapping) else foreign.estimations(result)


def _read_names(names: Any, count: int) -> list[str] | None:
    if names is None:
        return None
    names = [str(name) for name in show.as_list(names)]
    if len(names) != count:
        raise EconregError(f"names has {len(names)} entries for {counted(count, 'result')}.")
    return names


def _respell(entries: Sequence[Entry]) -> None:
    """Spell each coefficient as the first entry that has it does, so that they share a row."""
    first: dict[str, str] = {}
    for entry in entries:
        keys = {term: column_key(term) for term in entry.terms}
        # The columns of an array may have both names, and are then different variables.
        count = Counter(keys.values())
        new = {term: first.setdefault(key, term) for term, key in keys.items() if count[key] == 1}
        if any(term != name for term, name in new.items()):
            entry.terms = {new.get(term, term): own for term, own in entry.terms.items()}
            entry.ranked = [new.get(term, term) for term in entry.ranked]


def choose_terms(
    entries: Sequence[Entry], terms: Any, intercept: bool = True
) -> tuple[list[str], int]:
    """The coefficients to show, in order, and how many the default leaves out."""
    every = list(dict.fromkeys(chain.from_iterable(entry.terms for entry in entries)))
    if terms is not None:
        # Each result reads a term in its own way: arm may be C(arm) in one, and a dummy in another.
        chosen = []
        own_names = [{own: term for term, own in entry.terms.items()} for entry in entries]
        for term in read_terms(terms):
            found = [
                shared[own]
                for entry, shared in zip(entries, own_names, strict=True)
                for own in ([term] if term in shared else matching(term, [*shared], entry.groups))
            ]
            chosen += found or pick(term, every)
        return list(dict.fromkeys(chosen)), 0
    # Taking each entry's best in turn keeps a long model from crowding out a short one.
    turns = dict.fromkeys(chain.from_iterable(zip_longest(*(entry.ranked for entry in entries))))
    slopes = [term for term in turns if term not in (None, INTERCEPT)]
    best = set(slopes[:MOST_TERMS])
    last = [INTERCEPT] if intercept and INTERCEPT in turns else []
    return [term for term in every if term in best] + last, len(slopes) - len(best)


def _entry(result: Any) -> Entry:
    if isinstance(result, Described):
        return _own(result)
    if isinstance(result, EstimateTable) and {"params", "bse", "df"} <= set(result.columns):
        if result.index.nlevels == 1:
            return _debiased(result)
    elif entry := foreign.entry(result):
        return entry
    hint = " Call its fit() first." if hasattr(result, "fit") else ""
    raise EconregError(
        "Expected a result of econreg, statsmodels, pyfixest or linearmodels (of one equation), or "
        f"the frame that debiased() returns, not {type(result).__name__}.{hint}"
    )


def at_level(table: EstimateTable, alpha: float) -> pd.DataFrame:
    """The table with its intervals at another level."""
    ends = table.conf_int(alpha)
    return table.assign(lower=ends[0], upper=ends[1])


def _own(result: Described) -> Entry:
    description = result._describe()
    layout = description.layout
    terms = shared_names(description.names, layout.intercept)
    shared = {own: term for term, own in terms.items()}
    first = [layout.names[col] for col in (*layout.treatment, *layout.keep)]
    ranked = dict.fromkeys([*first, *description.ranked])
    clusters = layout.clusters if description.clustered else {}

    def statistic(label: str) -> float:
        if label in ("R²", "Within R²") and label not in description.rows:
            return np.nan
        if label in _OF_THE_RESIDUAL and layout.instruments:
            return np.nan
        return getattr(result, ATTRIBUTES[label], np.nan)

    return Entry(
        estimator=description.short_title,
        terms=terms,
        ranked=[shared[own] for own in ranked if own in shared and own not in description.dropped],
        read=result._coefficient_rows,
        statistic=statistic,
        mean=lambda zero: result._outcome_mean([layout.names.index(name) for name in zero]),
        outcome=layout.endog,
        effects=list(layout.effects),
        groups=term_columns(layout),
        facts=sample_facts(layout.nobs, clusters, layout.weights) | description.rows,
        dummies=dummies_in(layout, description.selected, description.others),
        caveats=[*description.legend, *description.caveats],
        known=list(description.known_names()),
        regressors=layout.names,
        ratio=description.ratio,
        treatments=[layout.names[col] for col in layout.treatment],
    )


def debiased_attrs(
    layout: Layout, kind: CovType, note: str, title: str = "Debiased lasso"
) -> dict[str, Any]:
    """What a frame of estimates carries with it, as plain values that any format can hold."""
    return {
        "title": title,
        "endog": layout.endog, "nobs": layout.nobs, "cov_type": kind.name,
        "effects": dict(layout.effects), "clusters": dict(layout.clusters),
        "clustered": kind.clustered(layout), "errors": kind.describe(), "weights": layout.weights,
        "dummies": dummies_in(layout, None, "Candidates"),
        "caveats": [note, *error_caveats(kind, layout), *sample_caveats(layout)],
    }  # fmt: skip


def _debiased(table: EstimateTable) -> Entry:
    terms, known = shared_names(list(table.index), None), table.attrs
    clusters = known.get("clusters", {}) if known.get("clustered") else {}
    facts = sample_facts(known.get("nobs"), clusters, known.get("weights"))
    facts["Standard errors"] = errors_cell(known.get("errors", ""))

    def mean(zero: Sequence[str]) -> float:
        raise EconregError("A frame of estimates does not hold the rows.")

    return Entry(
        known.get("title", ""), terms, list(terms),
        lambda names, alpha: at_level(table.loc[names], alpha), lambda _: np.nan, mean,
        known.get("endog", ""), known.get("effects"), facts=facts,
        dummies=known.get("dummies", {}), caveats=known.get("caveats", ()), regressors=list(terms),
    )  # fmt: skip
