"""Refusing an option that a call does not have, with what to write here instead.

Users type the options of statsmodels, scikit-learn, Stata and R from habit.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from functools import cache, wraps
from typing import Any, ParamSpec, TypeVar

from econreg.errors import UnknownOptionError, nearest
from econreg.inference.foreign_names import clustering, covariance_advice

P = ParamSpec("P")
T = TypeVar("T")


def by_word(table: Mapping[str, str]) -> dict[str, str]:
    return {word: text for words, text in table.items() for word in words.split()}


#: Other names for an option. One is offered only by a call that has the option.
_RENAMED = by_word({
    "clusters clustervar cluster_var cluster_by groups cl": "cluster",
    "weight aweight aweights aw pweight pweights pw sample_weight wt": "weights",
    "partial notpen pnotpen unpenalized always I3": "keep",
    "d treat endogenous d_cols": "treatment",
    "z iv instrument z_cols": "instruments",
    "panel_id xtset index": "panel",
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
SCALES = "Other programs scale penalties differently; see the manual's 'Converting the penalty'."
#: Habits that take more than a new name, under the option that a call must have to offer them.
_REWRITTEN = {
    "lam": by_word({
        "alpha lambda lambda_ lamda lmbda s penalty": f"The penalty is lam=. {SCALES}",
        "L1_wt l1_ratio": f"Mix penalties with er.elastic_net's lam= and lam2=. {SCALES}",
        "cv nfolds folds n_folds": "Write lam=er.CV(folds=10), with your number of folds.",
        "seed random_state": "A seed belongs to what draws, as in lam=er.CV(seed=1).",
        "refit post postols": "Call post_lasso() on the result of a lasso.",
    }),
    "alpha": by_word({"level conf_level": "Write alpha=0.05 for a 95% interval."}),
    "cov_kwds": by_word({
        "lag lags maxlags": "Write cov_type='HAC', cov_kwds={'maxlags': 4}, with your lags.",
        "small debiased": "use_t=True gives t and F tests, and use_t=False large-sample ones.",
    }),
    "missing": by_word({
        "fe fixef fixed_effects effects absorb entity_effects time_effects":
            "Absorbed effects follow a bar in the formula, as in 'y ~ x | firm + year'.",
        "intercept fit_intercept hasconst constant noconstant nocons":
            "A formula has an intercept unless it says otherwise, as in 'y ~ 0 + x'.",
        "fweight fweights freq_weights":
            "There are no frequency weights. Repeat the rows: data.loc[data.index.repeat(data.n)].",
    }),
}  # fmt: skip
_ERRORS = ("vce", "vcov", "se", "se_type", "cov", "covtype", "vcov_type", "cov_type", "robust")
_OF_THE_MODEL = (
    "weights", "time", "panel", "subset", "keep", "treatment", "instruments", "missing",
    "standardize",
)  # fmt: skip
NO_ERRORS = (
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
    if "estimand" in valid and name in (*_ERRORS, "use_t", "cov_kwds"):
        return "The standard errors follow from method=, and from the model's cluster=."
    if name in _ERRORS:
        advice = covariance_advice("robust" if name == "robust" else value) or "Use cov_type=."
        if "cov_type" not in valid:
            return f"{NO_ERRORS} {advice}"
        if "'HC1' for" in advice:
            return f"{advice} On a model with clusters, write CR for HC."
        return advice
    if name in ("use_t", "cov_kwds"):
        return NO_ERRORS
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


def names_options(method: Callable[P, T]) -> Callable[P, T]:
    """Apply `check_options` to every call of a method or function."""
    valid = cache(lambda: tuple(n for n in inspect.signature(method).parameters if n != "self"))

    @wraps(method)
    def checked(*args: P.args, **options: P.kwargs) -> T:
        if options:
            check_options(method.__name__, options, valid())
        return method(*args, **options)

    return checked
