"""Other packages' results as entries of a comparison. None of those packages is imported."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.report import format as show
from econreg.report.describe_errors import errors_cell
from econreg.report.entry import ATTRIBUTES, COLUMNS, Entry, sample_facts, shared_names
from econreg.report.factors import foreign_dummies


def from_statsmodels(result: Any) -> Entry:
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
        return pd.DataFrame(np.column_stack(columns), names, COLUMNS[: len(columns)]).loc[chosen]

    def statistic(label: str) -> float:
        return getattr(result, ATTRIBUTES[label], np.nan)

    def mean(zero: Sequence[str]) -> float:
        raise EconregError("It is not a result of econreg.")

    terms, groups = shared_names(names, "const"), dict[str, list[str]]()
    for name in names:
        if name.endswith("]") and ":" not in name:
            groups.setdefault(name.rpartition("[")[0], []).append(name)
    nobs = getattr(result, "nobs", getattr(model, "nobs", None))
    facts = sample_facts(nobs, {}, None)
    facts["Standard errors"] = errors_cell(getattr(result, "cov_type", ""))
    if getattr(result, "cov_type", "") == "cluster":
        ways = np.atleast_2d(np.asarray(result.cov_kwds["groups"]).T)
        facts["Clusters"] = ", ".join(f"{len(pd.unique(labels)):,}" for labels in ways)
    facts["R²"] = show.share(getattr(result, "rsquared", np.nan))
    outcome = str(getattr(model, "endog_names", ""))
    return Entry(
        type(model).__name__, terms, list(terms), read, statistic, mean, outcome, (), groups, facts,
        foreign_dummies(names, np.asarray(params)), regressors=names,
    )  # fmt: skip
