"""Attributes that users of other programs type, each with what to write here."""

from __future__ import annotations

from typing import Any

from econreg.options import NO_ERRORS, SCALES, by_word

#: Other names for what a result has. One is offered only by a result that has it.
_ATTRIBUTES = by_word({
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
    "margins margeff avg_slopes": "get_margeff()",
    "pseudo_rsquared pseudo_r2": "prsquared",
    "llr": "fvalue",
    "llr_pvalue": "f_pvalue",
    "lincom": "t_test()",
    "ovtest": "reset_test()",
    "linktest": "quadratic_test()",
    "vif condition_number": "diagnostics()",
    "df_resid_inference": "df_inference",
    "remove_data": "save()",
})  # fmt: skip
_CLUSTERS = "For clusters, build the model with cluster= and use cov_type='CR1'."

MODEL_ATTRIBUTES = by_word({
    "fit_regularized": f"Use er.lasso, er.ridge or er.elastic_net, with fit(lam=...). {SCALES}",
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
        return NO_ERRORS
    if kind == name:
        return f"Fit again, as in {call}(cov_type='HC1'). {_CLUSTERS}"
    return f"Use {call}(cov_type={kind!r}).{'bse' if name.endswith('_se') else 'cov_params()'}."
