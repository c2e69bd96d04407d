"""Any result as one entry of a comparison, for tables and plots alike."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import chain, zip_longest
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.inference.estimates import EstimateTable
from econreg.procedures.treatment.selection import Roles
from econreg.procedures.treatment.sensitivity import describe_method
from econreg.report import format as show
from econreg.results.base import Results
from econreg.results.factors import dummies_in, foreign_dummies
from econreg.results.linear import LinearResults
from econreg.results.penalized import PenalizedResults
from econreg.results.regression import InferenceResults
from econreg.results.treatment import DoubleLassoResults, IVLassoResults
from econreg.tuning.rules import CV

INTERCEPT = "Intercept"
#: Unless ``terms`` asks for others, a comparison shows this many coefficients at most.
MOST_TERMS = 25

_COLUMNS = ["params", "bse", "pvalues", "lower", "upper", "df"]
_SHORT_TITLES = {
    "Square-root lasso": "Root-lasso",
    "Principal component regression": "PCR",
    "Uniform shrinkage": "Shrinkage",
    "Minimum-norm least squares": "Min-norm OLS",
    "Lp regression": "Lp",
    "Double lasso, last regression": "Double lasso",
    "IV lasso, last regression": "IV lasso",
}
_SHORT_RULES = {"plugin": "plug-in", "loo": "LOO CV", "gcv": "GCV", "theory": "theory"}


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
        Gives the sentences on how to read it.
    known
        Gives the names in its model, whether or not it estimates them.
    """

    estimator: str
    terms: dict[str, str]
    ranked: list[str]
    read: Callable[[list[str], float], pd.DataFrame]
    outcome: str = ""
    effects: Sequence[str] | None = ()
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    dummies: Callable[[], Mapping[str, str]] = dict
    caveats: Callable[[], Sequence[str]] = list
    known: Callable[[], Iterable[str]] = list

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
    last = [INTERCEPT] * (intercept and INTERCEPT in turns)
    return [term for term in every if term in best] + last, len(slopes) - len(best)


def _entry(result: Any) -> Entry:
    if isinstance(result, Results):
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


def _sample_facts(nobs: float | None, clusters: Mapping[str, int], cov_type: str) -> dict[str, str]:
    """``clusters`` are those that the standard errors use."""
    return {
        "Observations": f"{nobs:,.0f}" if nobs else "",
        "Clusters": ", ".join(f"{name} ({size:,})" for name, size in clusters.items()),
        "Standard errors": "classical" if cov_type == "nonrobust" else cov_type,
    }


def _share(value: float) -> str:
    return f"{value:.3f}" if np.isfinite(value) else ""


def _own(result: Results) -> Entry:
    layout, terms = result._layout, _shared_names(result._names, result._layout.intercept)

    def read(names: list[str], alpha: float) -> pd.DataFrame:
        if isinstance(result, InferenceResults):
            return at_level(result._table(names), alpha)
        spread = {"bse": result.bse} if isinstance(result, LinearResults) else {}
        return pd.DataFrame({"params": result.params, **spread}).loc[names]

    clusters = layout.clusters if result._clustered_errors else {}
    kind = result._kind.describe() if isinstance(result, InferenceResults) else ""
    facts = _sample_facts(result.nobs, clusters, kind)
    facts |= {"Weights": layout.weights or "", **_penalty_facts(result)}
    # An instrumented fit does not minimize the residual, so its R-squared measures nothing.
    if not layout.instruments:
        facts["R²"] = _share(result.rsquared)
        facts["Within R²"] = _share(result.rsquared_within) if layout.effects else ""
    groups = {term: [layout.names[col] for col in cols] for term, cols in layout.terms.items()}
    return Entry(
        _SHORT_TITLES.get(result.title, result.title), terms, _ranked(result, terms), read,
        layout.endog, list(layout.effects), groups, facts, lambda: _dummies(result),
        lambda: [*_legend(result), *result._caveats()], result._known_names,
    )  # fmt: skip


def _ranked(result: Results, terms: Mapping[str, str]) -> list[str]:
    layout = result._layout
    first = [layout.names[col] for col in (*layout.treatment, *layout.keep)]
    others = list(terms)
    if isinstance(result, PenalizedResults):
        sizes = result._listed().abs().sort_values(ascending=False, kind="stable")
        others = [*sizes.index, *[INTERCEPT] * (layout.intercept is not None)]
    dropped = set(getattr(result, "dropped", ()))
    return [term for term in dict.fromkeys(first + others) if term in terms and term not in dropped]


def _dummies(result: Any) -> dict[str, str]:
    result = vars(result).get("_parent", result)  # a last regression follows its double lasso
    if hasattr(result, "selected") and not hasattr(result, "dense_params"):
        rest, others = getattr(result, "_rest", None), ""
        if rest is not None:
            others = ", the rest shrunk" if rest.ridged else ", all fitted"
        return dummies_in(result._layout, result.selected, others)
    shrunk = isinstance(result, PenalizedResults) and result._estimator != "min_norm"
    return dummies_in(result._layout, "Shrunk" if shrunk else "Dummies")


def _legend(result: Results) -> list[str]:
    """Why cells are empty in a comparison, where a summary has no such cells."""
    if isinstance(result, PenalizedResults) and not isinstance(result, LinearResults):
        blank = "; a blank is a term not selected" * hasattr(result, "selected")
        return [f"Coefficients are shrunk and have no standard errors{blank}."]
    return []


def _rule_name(rule: Any) -> str:
    if rule is None or isinstance(rule, float):
        return "given"
    if isinstance(rule, CV):
        return "CV, 1 s.e." if rule.rule == "1se" else "CV"
    return _SHORT_RULES.get(rule.name) or rule.describe()


def _penalty_facts(result: Any) -> dict[str, str]:
    if not hasattr(result, "rule") or getattr(result, "_estimator", "") == "min_norm":
        return {}
    rules = [result.rule, *([result.rule2] if hasattr(result, "rule2") else [])]
    facts = {"Penalty rule": " / ".join(dict.fromkeys(map(_rule_name, rules)))}
    if hasattr(result, "n_components"):
        return facts | {"Components": f"{result.n_components:,}"}
    levels = {"λ": getattr(result, "lam", result.rule), "λ₂": getattr(result, "lam2", None)}
    facts |= {name: show.rounded(lam) for name, lam in levels.items() if isinstance(lam, float)}
    if hasattr(result, "p"):
        facts["Power p"] = f"{result.p:g}"
    if hasattr(result, "selected"):
        count = f"{len(result.selected):,} of {len(Roles.of(result._layout).controls):,}"
        facts["Controls selected" if isinstance(result, DoubleLassoResults) else "Selected"] = count
    if isinstance(result, DoubleLassoResults):
        facts["Method"] = describe_method(result.method)
    if isinstance(result, IVLassoResults):
        used, offered = len(result.selected_instruments), len(result._layout.instruments)
        facts["Instruments"] = f"{used:,} of {offered:,}"
        facts["First-stage F"] = f"{result.first_stage['fvalue'].min():.1f}"
    return facts


def _debiased(table: EstimateTable) -> Entry:
    terms, known = _shared_names(list(table.index), None), table.attrs
    clusters = known.get("clusters", {}) if known.get("clustered") else {}
    facts = _sample_facts(known.get("nobs"), clusters, known.get("errors", ""))
    facts["Weights"] = known.get("weights") or ""
    return Entry(
        "Debiased lasso", terms, list(terms),
        lambda names, alpha: at_level(table.loc[names], alpha),
        known.get("endog", ""), known.get("effects"), facts=facts,
        dummies=lambda: known.get("dummies", {}),
        caveats=lambda: known.get("caveats", ()),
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
    facts = _sample_facts(nobs, {}, getattr(result, "cov_type", ""))
    if getattr(result, "cov_type", "") == "cluster":
        ways = np.atleast_2d(np.asarray(result.cov_kwds["groups"]).T)
        facts["Clusters"] = ", ".join(f"{len(pd.unique(labels)):,}" for labels in ways)
    facts["R²"] = _share(getattr(result, "rsquared", np.nan))
    outcome = str(getattr(model, "endog_names", ""))
    return Entry(
        type(model).__name__, terms, list(terms), read, outcome, (), groups, facts,
        lambda: foreign_dummies(names, np.asarray(params)),
    )  # fmt: skip
