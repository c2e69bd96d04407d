"""Options and attributes that users of other programs type, each with what to write here."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from econreg.errors import UnknownOptionError, nearest
from econreg.inference.foreign_names import clustering, covariance_advice


def _by_word(table: Mapping[str, str]) -> dict[str, str]:
    return {word: text for words, text in table.items() for word in words.split()}


#: Other names for an option. One is offered only by a call that has the option.
_RENAMED = _by_word({
    "clusters clustervar cluster_var cluster_by groups cl": "cluster",
    "weight aweight aweights aw pweight pweights pw sample_weight wt": "weights",
    "partial notpen pnotpen unpenalized always I3": "keep",
    "d treat endogenous d_cols": "treatment",
    "z iv instrument z_cols": "instruments",
    "na_action na_rm dropna": "missing",
    "normalize scale std": "standardize",
    "fit_intercept hasconst constant": "intercept",
    "fe fixef fixed_effects effects": "absorb",
    "ncomp k": "n_components",
    "newdata new_data newx X": "data",
    "r_matrix formula": "hypotheses",
    "xname yname coef_map varlabels covariate_labels": "labels",
    "model_names mtitles column_labels": "names",
    "keep regressor_order order": "terms",
    "float_format fmt": "digits",
    "caption": "title",
    "alphas lambdas": "lams",
    "n_alphas nlambda": "n_lams",
    "penalty_factor ploadings": "loadings",
})  # fmt: skip
_SCALES = "Other programs scale penalties differently; see the manual's 'Converting the penalty'."
#: Habits that take more than a new name, under the option that a call must have to offer them.
_REWRITTEN = {
    "lam": _by_word({
        "alpha lambda lambda_ lamda lmbda s penalty": f"The penalty is lam=. {_SCALES}",
        "L1_wt l1_ratio": f"Mix penalties with er.elastic_net's lam= and lam2=. {_SCALES}",
        "cv nfolds folds n_folds": "Write lam=er.CV(folds=10), with your number of folds.",
        "seed random_state": "A seed belongs to what draws, as in lam=er.CV(seed=1).",
        "refit post postols": "Call post_lasso() on the result of a lasso.",
    }),
    "alpha": _by_word({"level conf_level": "Write alpha=0.05 for a 95% interval."}),
    "cov_kwds": _by_word({
        "lag lags maxlags": "Write cov_type='HAC', cov_kwds={'maxlags': 4}, with your lags.",
        "small debiased": "use_t=True gives t and F tests, and use_t=False large-sample ones.",
    }),
    "missing": _by_word({
        "fe fixef fixed_effects effects absorb entity_effects time_effects":
            "Absorbed effects follow a bar in the formula, as in 'y ~ x | firm + year'.",
        "intercept fit_intercept hasconst constant noconstant nocons":
            "A formula has an intercept unless it says otherwise, as in 'y ~ 0 + x'.",
        "subset": "Choose the rows beforehand, as in data.query('age > 30').",
        "fweight fweights freq_weights":
            "There are no frequency weights. Repeat the rows: data.loc[data.index.repeat(data.n)].",
    }),
}  # fmt: skip
_ERRORS = ("vce", "vcov", "se", "se_type", "cov", "covtype", "vcov_type", "cov_type", "robust")
_OF_THE_MODEL = ("weights", "time", "keep", "treatment", "instruments", "missing", "standardize")
_NO_ERRORS = (
    "Standard errors are chosen in the fit() of er.ols, er.double_lasso and er.iv_lasso, and in a "
    "lasso's post_lasso() and debiased()."
)


def option_advice(name: str, value: Any, valid: tuple[str, ...]) -> str:
    """What to write for an option that is not one of ``valid``; nothing if it is no habit."""
    own = _RENAMED.get(name, name)
    if own in valid:
        return f"Did you mean {own!r}?"
    own = name if name in _OF_THE_MODEL else own
    for needed, habits in _REWRITTEN.items():
        if needed in valid and name in habits:
            return habits[name]
    if name in _ERRORS:
        advice = covariance_advice("robust" if name == "robust" else value) or "Use cov_type=."
        if "cov_type" not in valid:
            return f"{_NO_ERRORS} {advice}"
        return advice + " On a model with clusters, write CR for HC." * ("'HC1' for" in advice)
    if name in ("use_t", "cov_kwds"):
        return _NO_ERRORS
    if own == "cluster" and "cov_type" in valid:
        return clustering(value)
    if own in ("cluster", *_OF_THE_MODEL) and {"cov_type", "lam", "n_components"} & set(valid):
        return f"Give {own}= when the model is built, beside the data."
    if name in _REWRITTEN["lam"] and "missing" in valid:
        return f"That is an option of fit(). {_REWRITTEN['lam'][name]}"
    return f"Give {name}= to fit()." if name in ("lam", "lam2") and "missing" in valid else ""


def check_options(who: str, given: Mapping[str, Any], valid: tuple[str, ...]) -> None:
    """Refuse the first option that the call does not have."""
    for name, value in given.items():
        if name not in valid:
            advice = option_advice(name, value, valid)
            hint = f" {advice}" if advice else nearest(name, valid)
            options = f"Its options are {', '.join(valid)}." if valid else "It takes none."
            raise UnknownOptionError(f"{who} has no option {name!r}. {options}{hint}")


#: Other names for what a result has. One is offered only by a result that has it.
_ATTRIBUTES = _by_word({
    "summary2 summarize etable": "summary()",
    "coef coef_ coefs coefficients beta b intercept_": "params",
    "se std_errors std_err stderr": "bse",
    "tstat tstats zvalues": "tvalues",
    "pvalue pvals p_values": "pvalues",
    "confint ci": "conf_int()",
    "vcov cov": "cov_params()",
    "residuals resids": "resid",
    "fitted fitted_values": "fittedvalues",
    "r2 r_squared score": "rsquared",
    "adj_r2 r2_adj": "rsquared_adj",
    "mse_resid": "scale",
    "n N n_obs": "nobs",
    "loglik logLik": "llf",
    "alpha_ lambda_": "lam",
    "summary_frame to_frame coeftable": "tidy()",
    "test testparm linear_hypothesis linearHypothesis wald_test_terms compare_f_test": "f_test()",
    "lincom": "t_test()",
    "ovtest": "reset_test()",
    "linktest": "quadratic_test()",
    "vif condition_number": "diagnostics()",
    "df_resid_inference": "df_inference",
    "remove_data": "save()",
})  # fmt: skip
_CLUSTERS = "For clusters, build the model with cluster= and use cov_type='CR1'."

MODEL_ATTRIBUTES = _by_word({
    "fit_regularized": f"Use er.lasso, er.ridge or er.elastic_net, with fit(lam=...). {_SCALES}",
    "summary params predict bse coef_": "That belongs to its result: call fit() first.",
})  # fmt: skip


def attribute_advice(result: Any, name: str) -> str:
    """What to write for an attribute that results do not have; nothing if it is no habit."""
    if name in _ATTRIBUTES:
        own = _ATTRIBUTES[name]
        try:
            getattr(type(result), own.rstrip("()"), None) or getattr(result, own.rstrip("()"))
        except AttributeError as error:  # for a lasso's se, the reason why it has no bse
            return str(error) if isinstance(error, ValueError) else ""
        return f"Use {own}."
    kind = name.removeprefix("cov_").removesuffix("_se")
    if name != "get_robustcov_results" and kind not in ("HC0", "HC1", "HC2", "HC3"):
        return ""
    if hasattr(result, "debiased"):
        call = "the lasso's post_lasso"
    elif hasattr(result, "cov_type"):
        call = "model.fit"
    else:
        return _NO_ERRORS
    if kind == name:
        return f"Fit again, as in {call}(cov_type='HC1'). {_CLUSTERS}"
    return f"Use {call}(cov_type={kind!r}).{'bse' if name.endswith('_se') else 'cov_params()'}."
