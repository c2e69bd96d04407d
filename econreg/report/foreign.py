"""Other packages' results as entries of a comparison. None of those packages is imported."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, listing
from econreg.report import format as show
from econreg.report.describe_errors import errors_cell
from econreg.report.entry import ATTRIBUTES, COLUMNS, Entry, sample_facts, shared_names
from econreg.report.factors import factor_key, foreign_dummies

#: A fit's outcome, those of its regressors that it still holds, and its weights.
Rows = tuple[Any, pd.DataFrame, Any]

_PYFIXEST_METHODS = {
    "feols": "OLS", "fepois": "Poisson", "feglm-logit": "Logit", "feglm-probit": "Probit",
    "feglm-gaussian": "Gaussian GLM",
}  # fmt: skip
_PYFIXEST_ERRORS = {"iid": "classical", "hetero": "HC1", "NW": "Newey-West", "DK": "Driscoll-Kraay"}
_LINEARMODELS = {
    "PanelOLS": "OLS", "PooledOLS": "OLS", "AbsorbingLS": "OLS", "BetweenOLS": "Between",
    "RandomEffects": "Random effects", "FirstDifferenceOLS": "First differences",
    "FamaMacBeth": "Fama-MacBeth", "IV2SLS": "2SLS", "IVLIML": "LIML", "IVGMM": "GMM",
    "IVGMMCUE": "CUE",
}  # fmt: skip
_LINEARMODELS_ERRORS = {"unadjusted": "classical", "clustered": "cluster", "robust": "robust"}
#: What becomes of the units' effects in the panel models that do not absorb them.
_UNIT_EFFECTS = {"RandomEffects": "Random", "FirstDifferenceOLS": "Differenced"}


def _is(value: Any, package: str, *classes: str) -> bool:
    """``isinstance``, for classes that are known only by name."""
    bases = type(value).__mro__
    return any(c.__name__ in classes and c.__module__.startswith(f"{package}.") for c in bases)


def is_multiple(result: Any) -> bool:
    """Whether it is one of pyfixest's multiple estimations."""
    return _is(result, "pyfixest", "FixestMulti")


def estimations(result: Any) -> list[Any]:
    return result.to_list() if is_multiple(result) else [result]


def entry(result: Any) -> Entry | None:
    """The entry of another package's result, or ``None`` if it is not one that we can read."""
    if _is(result, "pyfixest", "Feols"):
        return _from_pyfixest(result)
    if _is(result, "linearmodels", "PanelResults"):
        return _from_panel_model(result)
    if _is(result, "linearmodels", "OLSResults", "AbsorbingLSResults", "_LSModelResultsBase"):
        return _from_iv_model(result)
    if hasattr(getattr(result, "model", None), "exog_names") and hasattr(result, "params"):
        return _from_statsmodels(result)
    return None


def _entry(
    estimator: str, outcome: str, params: pd.Series, columns: Callable[[float], list[Any]],
    statistic: Callable[[str], float], rows: Callable[[], Rows], facts: dict[str, str],
    effects: Sequence[str] = (),
) -> Entry:  # fmt: skip
    """``columns(alpha)`` gives the `COLUMNS` that follow ``params``, as far as they are known."""
    names = [str(name) for name in params.index]

    def read(chosen: list[str], alpha: float) -> pd.DataFrame:
        values = np.column_stack(np.broadcast_arrays(params, *columns(alpha)))
        return pd.DataFrame(values, names, COLUMNS[: values.shape[1]]).loc[chosen]

    terms, groups = shared_names(names, "const"), dict[str, list[str]]()
    for name in names:
        if name.endswith("]") and ":" not in name:
            groups.setdefault(name.rpartition("[")[0], []).append(name)
        elif name.count(":") == 2 and "::" in name:  # pyfixest's i(arm)
            groups.setdefault(name.partition("::")[0], []).append(name)
    facts |= {label: show.share(statistic(label)) for label in ("R²", "Within R²")}
    return Entry(
        estimator, terms, list(terms), read, statistic, partial(_mean, rows), outcome, effects,
        groups, facts, foreign_dummies(names, params.to_numpy()), regressors=names,
    )  # fmt: skip


def _mean(rows: Callable[[], Rows], zero: Sequence[str]) -> float:
    outcome, regressors, weights = rows()
    if absent := [name for name in zero if name not in regressors]:
        raise EconregError(f"The result does not hold the values of {listing(absent)}.")
    weights = np.ravel(weights) * ~regressors[list(zero)].to_numpy(float).any(axis=1)
    return float(np.average(np.ravel(outcome), weights=weights)) if weights.any() else np.nan


def _lookup(numbers: Mapping[str, float | None]) -> Callable[[str], float]:
    return lambda label: np.nan if (value := numbers.get(label)) is None else float(value)


def _cluster_counts(labels: Any) -> str:
    """The number of clusters in each way, for packages that do not keep their names."""
    return ", ".join(f"{len(pd.unique(way)):,}" for way in np.atleast_2d(np.asarray(labels).T))


def _from_statsmodels(result: Any) -> Entry:
    """Array fits keep their names on the model."""
    model, params = result.model, result.params
    names = [str(name) for name in getattr(params, "index", model.exog_names)]
    if np.shape(params) != (len(names),):
        raise EconregError(f"A {type(model).__name__} result has no single column of coefficients.")

    def columns(alpha: float) -> list[Any]:
        if not hasattr(result, "bse"):  # fit_regularized gives none
            return []
        df = getattr(result, "df_resid_inference", getattr(result, "df_resid", np.nan))
        ends = np.asarray(result.conf_int(alpha)).T
        return [
            result.bse,
            result.pvalues,
            *ends,
            df if getattr(result, "use_t", False) else np.inf,
        ]

    def statistic(label: str) -> float:
        # A GLM's own bic may rest on the deviance, and then compares with no other.
        is_glm_bic = label == "BIC" and _is(model, "statsmodels", "GLM")
        try:
            return float(getattr(result, "bic_llf" if is_glm_bic else ATTRIBUTES[label], np.nan))
        except NotImplementedError:
            return np.nan

    def rows() -> Rows:
        if model.exog is None or np.ndim(model.endog) != 1:
            raise EconregError("The result does not hold its rows.")
        # Other models keep the working weights of their last iteration under the name weights.
        weights = 1.0
        if _is(model, "statsmodels", "WLS", "GEE") and model.weights is not None:
            weights = model.weights
        elif _is(model, "statsmodels", "GLM"):
            weights = model.freq_weights * model.var_weights * model.n_trials
        regressors = dict(zip(model.exog_names, model.exog.T, strict=False))
        return model.endog, pd.DataFrame(regressors), weights

    facts = sample_facts(getattr(result, "nobs", getattr(model, "nobs", None)), {}, None)
    facts["Standard errors"] = errors_cell(getattr(result, "cov_type", ""))
    if getattr(result, "cov_type", "") == "cluster":
        facts["Clusters"] = _cluster_counts(result.cov_kwds["groups"])
    outcome, params = str(getattr(model, "endog_names", "")), pd.Series(np.asarray(params), names)
    return _entry(type(model).__name__, outcome, params, columns, statistic, rows, facts)


def _from_pyfixest(fit: Any) -> Entry:
    """pyfixest publishes only the coefficients; its own tables read the rest as is done here."""
    estimator = "2SLS" if fit._is_iv else _PYFIXEST_METHODS.get(fit._method, fit._method)
    is_likelihood = fit._method.startswith(("fepois", "feglm"))

    def columns(alpha: float) -> list[Any]:
        _, bse, _, p, low, high = fit.tidy(alpha).iloc[:, :6].to_numpy(float).T
        return [bse, p, low, high, np.inf if is_likelihood else getattr(fit, "_df_t", np.nan)]

    def rows() -> Rows:
        data, outcome = getattr(fit, "_data", None), getattr(fit, "_Y_untransformed", None)
        if data is None or outcome is None or len(data) != fit._N_rows:
            raise EconregError("The result does not hold its rows.")
        outcome = data[fit._depvar] if fit._depvar in data else outcome.loc[data.index]
        return outcome, data, data[fit._weights_name] if fit._weights_name else 1.0

    numbers = {}
    if estimator in ("OLS", "twfe"):
        numbers = {"R²": fit._r2, "Within R²": fit._r2_within, "Adjusted R²": fit._adj_r2}
    elif fit._method == "fepois":
        numbers = {"Log-likelihood": fit._loglik, "Pseudo R²": fit._pseudo_r2}
    facts = sample_facts(fit._N, {}, fit._weights_name)
    facts["Standard errors"] = _PYFIXEST_ERRORS.get(fit._vcov_type_detail, fit._vcov_type_detail)
    if fit._is_clustered:
        facts["Clusters"] = _pyfixest_clusters(fit)
    if fit._sample_split_var is not None:
        facts["Sample"] = f"{fit._sample_split_var}: {fit._sample_split_value}"
    effects = fit._fixef.replace("^", ":").split("+") if fit._has_fixef else []
    found = _entry(
        estimator, fit._depvar, fit.coef(), columns, _lookup(numbers), rows, facts,
        [effect.strip() for effect in effects],
    )  # fmt: skip
    if fit._is_iv:
        found.treatments = [name for name in found.regressors if name not in fit._coefnames_z]
    if dropped := getattr(fit, "_collin_vars", None):
        found.caveats = [f"Dropped as collinear: {listing(dropped)}."]
    return found


def _pyfixest_clusters(fit: Any) -> str:
    """With two ways ``_G`` repeats the smaller count, so a lean fit can give only their names."""
    names, labels = fit._clustervar, getattr(fit, "_cluster_df", None)
    if len(names) == 1:
        return show.with_sizes({names[0]: int(fit._G[0])})
    if labels is None:
        return ", ".join(names)
    return show.with_sizes({name: labels[name].nunique() for name in names})


def _from_linearmodels(
    result: Any, estimator: str, numbers: dict[str, float], effects: Sequence[str], rows: Rows,
    cov_type: str, clusters: Any,
) -> Entry:  # fmt: skip
    outcome, _, weights = rows

    def columns(alpha: float) -> list[Any]:
        ends = result.conf_int(1 - alpha).to_numpy().T
        df = result.df_resid if result._debiased else np.inf
        return [result.std_errors, result.pvalues, *ends, df]

    def own_rows() -> Rows:
        if len(outcome) != result.nobs:
            raise EconregError("Its rows are means or differences of the data's.")
        return rows

    facts = sample_facts(result.nobs, {}, "Yes" if np.ptp(np.ravel(weights)) else None)
    facts["Standard errors"] = _LINEARMODELS_ERRORS.get(cov_type.lower(), cov_type)
    if cov_type.lower() == "clustered" and clusters is not None:
        facts["Clusters"] = _cluster_counts(clusters)
    statistic = _lookup(numbers | {"Df Residuals": result.df_resid})
    name = str(outcome.columns[0])
    return _entry(estimator, name, result.params, columns, statistic, own_rows, facts, effects)


def _from_panel_model(result: Any) -> Entry:
    model = result.model
    kind, outcome = type(model).__name__, model.dependent.dataframe
    unit, period = (str(name) for name in outcome.index.names)
    effects, numbers = [], {"R²": result.rsquared, "Log-likelihood": result.loglik}
    if kind == "PanelOLS":
        effects = [
            n for n, on in ((unit, model.entity_effects), (period, model.time_effects)) if on
        ]
        if model.other_effects:
            effects += map(str, model._other_effect_cats.vars)
    if effects:  # its rsquared is of what the effects leave, and rsquared_within ignores periods
        numbers |= {"R²": result.rsquared_inclusive, "Within R²": result.rsquared}
    # The covariance estimator, which alone keeps the clusters, is held through one of its methods.
    clusters = getattr(result._deferred_cov.__self__, "_clusters", None)
    rows = (outcome, model.exog.dataframe, model.weights.values2d)
    estimator, cov_type = _LINEARMODELS.get(kind, kind), result._cov_type.partition(" ")[0]
    found = _from_linearmodels(result, estimator, numbers, effects, rows, cov_type, clusters)
    if kind in _UNIT_EFFECTS:
        found.dummies = {**found.dummies, factor_key(unit): _UNIT_EFFECTS[kind]}
    return found


def _from_iv_model(result: Any) -> Entry:
    """IV, OLS as IV without instruments, and least squares with absorbed effects."""
    model, kind = result.model, type(result.model).__name__
    estimator, regressors = _LINEARMODELS.get(kind, kind), model.exog.pandas
    effects, endogenous, caveats, numbers = [], [], [], {"R²": result.rsquared}
    if kind == "AbsorbingLS":
        absorbed = pd.DataFrame(model._absorb)
        effects = [str(name) for name in absorbed.select_dtypes("category")]
        numbers["Within R²"] = result.absorbed_rsquared
        if len(effects) < absorbed.shape[1] or model._interaction_list:
            caveats = ["Continuous variables or interactions are absorbed too."]
    elif endogenous := [str(name) for name in model.endog.cols]:
        numbers, regressors = {}, pd.concat([regressors, model.endog.pandas], axis=1)
    else:
        estimator, numbers["Adjusted R²"] = "OLS", result.rsquared_adj
    rows = (model.dependent.pandas, regressors, model.weights.ndarray)
    clusters = result.cov_config.get("clusters")
    found = _from_linearmodels(result, estimator, numbers, effects, rows, result.cov_type, clusters)
    found.caveats, found.treatments = caveats, endogenous
    return found
