"""What a comparison needs of one result, whichever package it comes from."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from econreg.errors import EconregError
from econreg.report import format as show

INTERCEPT = "Intercept"
COLUMNS = ["params", "bse", "pvalues", "lower", "upper", "df"]

#: The rows that are numbers, with the attribute that holds each here and in statsmodels.
ATTRIBUTES = {
    "R²": "rsquared", "Within R²": "rsquared_within", "Adjusted R²": "rsquared_adj",
    "Pseudo R²": "prsquared", "F statistic": "fvalue", "Log-likelihood": "llf", "AIC": "aic",
    "BIC": "bic", "Df Model": "df_model", "Df Residuals": "df_resid",
}  # fmt: skip


@dataclass
class Entry:
    """One column of a table, or one series of a plot.

    Attributes
    ----------
    terms
        The result's own name for each coefficient, under the name that all entries share.
    ranked
        The coefficients that it estimates, from the most to the least worth showing.
    read
        Given its own names and a level, their rows. Inference can cost a fit for each
        coefficient, so it is left until the rows are chosen.
    statistic
        Given a key of `ATTRIBUTES`, its number, or NaN where the result has none.
    mean
        Given its own names of some regressors, the outcome's mean where all of those are 0.
    effects
        The absorbed effects, or ``None`` where they are not known.
    groups
        The columns of each term that has several.
    facts
        The text of the rows that it shows by default, by label.
    dummies
        How each factor among the regressors entered the fit, under its `factor_key`.
    caveats
        The sentences on how to read it.
    known
        The names in its model, whether or not it estimates them.
    regressors, treatments
        The columns that ``mean`` takes, and those of them that the model calls treatments.
    ratio
        What the exponential of a coefficient is called, where it has a meaning.
    """

    estimator: str
    terms: dict[str, str]
    ranked: list[str]
    read: Callable[[list[str], float], pd.DataFrame]
    statistic: Callable[[str], float]
    mean: Callable[[Sequence[str]], float]
    outcome: str = ""
    effects: Sequence[str] | None = ()
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)
    facts: dict[str, str] = field(default_factory=dict)
    dummies: Mapping[str, str] = field(default_factory=dict)
    caveats: Sequence[str] = ()
    known: Sequence[str] = ()
    regressors: Sequence[str] = ()
    treatments: Sequence[str] = ()
    ratio: str = ""

    def rows(self, terms: Sequence[str], alpha: float) -> pd.DataFrame:
        """Estimate, standard error, p-value, interval, df and ``reason``; NaN for what it lacks."""
        estimated = set(self.ranked)
        own = [term for term in terms if term in estimated]
        found = self.read([self.terms[term] for term in own], alpha) if own else pd.DataFrame()
        found = pd.DataFrame(found).set_axis(own)
        reasons = found["reason"].reindex(terms).fillna("") if "reason" in found else ""
        found = found.reindex(index=terms, columns=COLUMNS).astype(float)
        return found.assign(tvalues=found["params"] / found["bse"], reason=reasons)


def shared_names(names: Sequence[str], intercept: str | None) -> dict[str, str]:
    """Each of a result's names, under the one that all entries use for that coefficient."""
    alias = None if INTERCEPT in names else intercept
    terms = {INTERCEPT if name == alias else name: name for name in names}
    if len(terms) < len(names):
        raise EconregError("A result has two coefficients of one name. Rename one of them.")
    return terms


def sample_facts(nobs: float | None, clusters: Mapping[str, int], weights: Any) -> dict[str, str]:
    """``clusters`` are those that the standard errors use."""
    observations = f"{nobs:,.0f}" if nobs else ""
    return {
        "Observations": observations,
        "Clusters": show.with_sizes(clusters),
        "Weights": weights or "",
    }
