"""Any result as one entry of a comparison, for tables and plots alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import EstimateTable
from econreg.report import format as show
from econreg.report.describe_errors import error_caveats, errors_cell
from econreg.report.description import Described, sample_caveats, term_columns
from econreg.report.factors import dummies_in, foreign_dummies
from econreg.sample.layout import Layout

INTERCEPT = "Intercept"
#: Unless ``terms`` asks for others, a comparison shows this many coefficients at most.
MOST_TERMS = 25

_COLUMNS = ["params", "bse", "pvalues", "lower", "upper", "df"]


@dataclass
class Entry:
    """What a comparison needs of one result.

    Attributes
    ----------
    terms
        The result's own name for each coefficient, under the name that all entries share.
    ranked
        The coefficients that it estimates, from the most to the least worth showing.
    read
        Given its own names and a level, their rows. Inference can cost a fit for each
        coefficient, so it is left until the rows are chosen.
    effects
        The absorbed effects, or ``None`` where they are not known.
    dummies
        How each factor among the regressors entered the fit, under its `factor_key`.
    caveats
        The sentences on how to read it.
    known
        The names in its model, whether or not it estimates them.
    """

    estimator: str
    terms: dict[str, str]
    ranked: list[str]
    read: Callable[[list[str], float], pd.DataFrame]
    outcome: str = ""
    effects: Sequence[str] | None = ()
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    dummies: Mapping[str, str] = field(default_factory=dict)
    caveats: Sequence[str] = ()
    known: Sequence[str] = ()

    def rows(self, terms: Sequence[str], alpha: float) -> pd.DataFrame:
        """Estimate, standard error, p-value, interval, df and ``reason``; NaN for what it lacks."""
        estimated = set(self.ranked)
        own = [term for term in terms if term in estimated]
        found = self.read([self.terms[term] for term in own], alpha) if own else pd.DataFrame()
        found = pd.DataFrame(found).set_axis(own)
        reasons = found["reason"].reindex(terms).fillna("") if "reason" in found else ""
        return found.reindex(index=terms, columns=_COLUMNS).astype(float).assign(reason=reasons)


def read_entries(results: Any, names: Any = None) -> tuple[list[Entry], list[str] | None]:
    """One result, a list or a dict of them, and the names that the user gave them, if any."""
    if isinstance(results, Mapping):
        results, names = list(results.values()), list(results) if names is None else names
    elif isinstance(results, pd.DataFrame | str) or not np.iterable(results):
        results = [results]
    entries = [_entry(result) for result in results]
    if not entries:
        raise EconregError("There is nothing to compare. Give a list or a dict of results.")
    _respell(entries)
    if names is None:
        return entries, None
    names = list(names) if np.iterable(names) and not isinstance(names, str) else [names]
    if len(names) != len(entries):
        raise EconregError(f"names has {len(names)} entries for {len(entries)} results.")
    return entries, [str(name) for name in names]


def _respell(entries: Sequence[Entry]) -> None:
    """Give ``z:x`` the name ``x:z`` if an earlier entry has that, so that they share a row."""
    first: dict[str, str] = {}
    for entry in entries:
        keys = {term: show.unordered(term) for term in entry.terms if ":" in term}
        # The columns of an array may have both names, and are then different variables.
        count = Counter(keys.values())
        new = {term: first.setdefault(key, term) for term, key in keys.items() if count[key] == 1}
        if any(term != name for term, name in new.items()):
            entry.terms = {new.get(term, term): own for term, own in entry.terms.items()}
            entry.ranked = [new.get(term, term) for term in entry.ranked]
            entry.groups = {g: [new.get(n, n) for n in span] for g, span in entry.groups.items()}


def choose_terms(
    entries: Sequence[Entry], terms: Any, intercept: bool = True
) -> tuple[list[str], int]:
    """The coefficients to show, in order, and how many the default leaves out."""
    every = list(dict.fromkeys(chain.from_iterable(entry.terms for entry in entries)))
    if terms is not None:
        groups = {own: [term] for e in entries for term, own in e.terms.items() if own != term}
        for term, columns in chain.from_iterable(entry.groups.items() for entry in entries):
            groups.setdefault(term, []).extend(columns)
        return show.pick(terms, every, groups), 0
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
    elif hasattr(getattr(result, "model", None), "exog_names") and hasattr(result, "params"):
        return _foreign(result)
    hint = " Call its fit() first." if hasattr(result, "fit") else ""
    raise EconregError(
        "Expected a result of econreg or statsmodels, or the frame that debiased() returns, not "
        f"{type(result).__name__}.{hint}"
    )


def _shared_names(names: Sequence[str], intercept: str | None) -> dict[str, str]:
    alias = None if INTERCEPT in names else intercept
    terms = {INTERCEPT if name == alias else name: name for name in names}
    if len(terms) < len(names):
        raise EconregError("A result has two coefficients of one name. Rename one of them.")
    return terms


def at_level(table: EstimateTable, alpha: float) -> pd.DataFrame:
    """The table with its intervals at another level."""
    ends = table.conf_int(alpha)
    return table.assign(lower=ends[0], upper=ends[1])


def _sample_facts(nobs: float | None, clusters: Mapping[str, int], weights: Any) -> dict[str, str]:
    """``clusters`` are those that the standard errors use."""
    observations = f"{nobs:,.0f}" if nobs else ""
    return {
        "Observations": observations,
        "Clusters": show.with_sizes(clusters),
        "Weights": weights or "",
    }


def _own(result: Described) -> Entry:
    description = result._describe()
    layout = description.layout
    terms = _shared_names(description.names, layout.intercept)
    shared = {own: term for term, own in terms.items()}
    first = [layout.names[col] for col in (*layout.treatment, *layout.keep)]
    ranked = dict.fromkeys([*first, *description.ranked])
    clusters = layout.clusters if description.clustered else {}
    return Entry(
        estimator=description.short_title,
        terms=terms,
        ranked=[shared[own] for own in ranked if own in shared and own not in description.dropped],
        read=result._coefficient_rows,
        outcome=layout.endog,
        effects=list(layout.effects),
        groups=term_columns(layout),
        facts=_sample_facts(layout.nobs, clusters, layout.weights) | description.rows,
        dummies=dummies_in(layout, description.selected, description.others),
        caveats=[*description.legend, *description.caveats],
        known=list(description.known_names()),
    )


def debiased_attrs(layout: Layout, kind: CovType, note: str) -> dict[str, Any]:
    """What a frame of ``debiased()`` carries with it, as plain values that any format can hold."""
    return {
        "endog": layout.endog, "nobs": layout.nobs, "cov_type": kind.name,
        "effects": dict(layout.effects), "clusters": dict(layout.clusters),
        "clustered": kind.clustered(layout), "errors": kind.describe(), "weights": layout.weights,
        "dummies": dummies_in(layout, None, "Candidates"),
        "caveats": [note, *error_caveats(kind, layout), *sample_caveats(layout)],
    }  # fmt: skip


def _debiased(table: EstimateTable) -> Entry:
    terms, known = _shared_names(list(table.index), None), table.attrs
    clusters = known.get("clusters", {}) if known.get("clustered") else {}
    facts = _sample_facts(known.get("nobs"), clusters, known.get("weights"))
    facts["Standard errors"] = errors_cell(known.get("errors", ""))
    return Entry(
        "Debiased lasso", terms, list(terms),
        lambda names, alpha: at_level(table.loc[names], alpha),
        known.get("endog", ""), known.get("effects"), facts=facts,
        dummies=known.get("dummies", {}), caveats=known.get("caveats", ()),
    )  # fmt: skip


def _foreign(result: Any) -> Entry:
    """A statsmodels result. Array fits keep their names on the model."""
    model, params = result.model, result.params
    names = [str(name) for name in getattr(params, "index", model.exog_names)]
    if np.shape(params) != (len(names),):
        raise EconregError(f"A {type(model).__name__} result has no single column of coefficients.")

    def read(chosen: list[str], alpha: float) -> pd.DataFrame:
        columns = [params]
        if hasattr(result, "bse"):  # fit_regularized gives none
            columns += [result.bse, result.pvalues, *np.asarray(result.conf_int(alpha)).T]
            df = getattr(result, "df_resid_inference", getattr(result, "df_resid", np.nan))
            columns.append(np.full(len(names), df if getattr(result, "use_t", False) else np.inf))
        return pd.DataFrame(np.column_stack(columns), names, _COLUMNS[: len(columns)]).loc[chosen]

    terms, groups = _shared_names(names, "const"), dict[str, list[str]]()
    for name in names:
        if name.endswith("]") and ":" not in name:
            groups.setdefault(name.rpartition("[")[0], []).append(name)
    nobs = getattr(result, "nobs", getattr(model, "nobs", None))
    facts = _sample_facts(nobs, {}, None)
    facts["Standard errors"] = errors_cell(getattr(result, "cov_type", ""))
    if getattr(result, "cov_type", "") == "cluster":
        ways = np.atleast_2d(np.asarray(result.cov_kwds["groups"]).T)
        facts["Clusters"] = ", ".join(f"{len(pd.unique(labels)):,}" for labels in ways)
    facts["R²"] = show.share(getattr(result, "rsquared", np.nan))
    outcome = str(getattr(model, "endog_names", ""))
    return Entry(
        type(model).__name__, terms, list(terms), read, outcome, (), groups, facts,
        foreign_dummies(names, np.asarray(params)),
    )  # fmt: skip
