"""The methods paragraph on inference after selection: post-lasso, double lasso and IV lasso."""

from __future__ import annotations

from econreg.errors import counted
from econreg.estimators.family import BoundedFamily
from econreg.inference.inversion import STRONG, WEAK
from econreg.procedures.treatment.controls import AMPLE_ROWS, MOST_BIAS, RIDGE
from econreg.procedures.treatment.effect import RidgeUse
from econreg.procedures.treatment.methods import CrossFit, Method
from econreg.procedures.treatment.selection_ridge_iv import with_few_kept
from econreg.report.describe_cross_fit import folds_phrase
from econreg.report.describe_penalty import rule_phrase
from econreg.report.methods_text import Paragraph, column_names, write_kept
from econreg.sample.layout import Layout
from econreg.saving.record import FitRecord
from econreg.saving.sections import Inference, Instruments, Selection, Treatment
from econreg.tuning.rules import Plugin, Rule

_SHRUNK = (
    f"keeps the other controls, scaled to a mean square of 1, under a ridge penalty of {RIDGE:g} "
    "times the number of candidates, or less where"
)
_RIDGE = f"{_SHRUNK} its bias could pass {MOST_BIAS:g} standard errors"
_RIDGE_OF_INDEX = f"{_SHRUNK} that would leave them too little of the index's variance"
_OURS = "These constants are econreg's own, chosen by simulation."


def _method(text: Paragraph, method: Method) -> str:
    if isinstance(method, CrossFit):
        return f"cross-fitted partialling out {text.aside('cross_fit')}, {folds_phrase(method)}"
    if method == "selection_ridge":
        return f"double selection {text.aside('double_selection')} and ridge {text.aside('ridge')}"
    return f"{method.replace('_', ' ')} {text.aside(method)}"


def write_post_lasso(
    text: Paragraph, selection: Selection, rule: Rule | None, family: BoundedFamily | None = None
) -> None:
    """The refit, and its selection-robust rows."""
    own, fitted = isinstance(rule, Plugin), "maximum likelihood" if family else "least squares"
    penalty = "the same rule" if own else f"the plug-in rule of {text.work('plugin')}"
    text.add(
        f"We then refit the selected model by {fitted} {text.aside('post_lasso')}, whose "
        "standard errors take the selection as given. Selection-robust estimates are by "
        f"{_method(text, selection.debiased_by)} with {penalty}, taking each regressor in turn as "
        "the treatment."
    )
    if family is not None:
        text.add(f"That is econreg's method, after {text.work('likelihood_selection')}.")
    elif selection.debiased_by == "selection_ridge":
        text.add(
            "That is econreg's method: it adds what a lasso of the treatment selects at half the "
            f"penalty, and {_RIDGE}; with {AMPLE_ROWS} or more rows for each control it is least "
            f"squares on all of them. {_OURS}"
        )
    if selection.margins() is not None:
        text.add(
            "The intervals of selected regressors are conditional on their selection "
            f"{text.aside('picked')}."
        )


def write_double_lasso(
    text: Paragraph,
    layout: Layout,
    fit: Treatment,
    selected: int,
    family: BoundedFamily | None = None,
) -> None:
    """The method, what its lassos selected, and their penalty."""
    roles, how = layout.roles, ""
    if roles.instrumented:
        how = f"instrumental variables {text.aside('plugin', 'iv')}, using "
    if family is not None:
        how = f"{family.phrase} regression with "
        if fit.rest is None or fit.rest.ridged:
            ridge = "" if fit.rest is None else f" and ridge {text.aside('ridge')}"
            how += f"double selection {text.aside('likelihood_selection')}{ridge}"
        else:
            how += "every control"
    elif fit.rest is None or fit.rest.ridged:
        how += _method(text, fit.method)
    else:
        how += "every control" if roles.instrumented else "least squares with every control"
    effect = "effect" if len(roles.treatment) == 1 else "effects"
    treatments = column_names(layout, roles.treatment)
    text.add(f"We estimate the {effect} of {treatments} on {layout.endog} by {how}.")

    counts = f"{selected:,} of {counted(len(roles.controls), 'candidate control')}"
    if len((roles if fit.rest is None else with_few_kept(roles)).instruments):
        steps = {name for names in fit.selected_by.values() for name in names}
        chosen = sum(layout.names[col] in steps for col in roles.instruments)
        counts += f" and {chosen:,} of {counted(len(roles.instruments), 'candidate instrument')}"
    if isinstance(fit.method, CrossFit):
        counts += " in some fold"
    text.add(f"The lasso {text.aside('lasso')} selects {counts}.")
    write_kept(text, layout)

    level = fit.rule
    rule = (
        f"fixed at λ = {level:g}" if isinstance(level, float) else rule_phrase(text, level, layout)
    )
    # The plug-in loadings undo any scaling of the columns, so with them it does not matter.
    scale = "" if fit.standardize or isinstance(level, Plugin) else ", on unstandardized columns,"
    text.add(f"Each lasso's penalty{scale} is {rule}.")
    if fit.rest is not None and roles.controls.size:
        target = "fitted instrument" if roles.instrumented else "treatment"
        _write_ridge(text, fit.rest, target, _RIDGE_OF_INDEX if family else _RIDGE)


def _write_ridge(text: Paragraph, rest: RidgeUse, target: str, ridge: str) -> None:
    """What selection with ridge did beyond double selection."""
    if rest.ridged:
        text.add(
            f"Since faint confounders bias double selection {text.aside('faint')}, econreg's "
            f"method adds what a lasso of each {target} selects at half the plug-in penalty, fits "
            f"these {counted(len(rest.unpenalized), 'control')} freely, and {ridge} (here "
            f"{rest.penalty:.3g}). {_OURS}"
        )
    else:
        text.add(
            "Every control is fitted without a penalty, selected or not, since dropping faint "
            f"confounders would bias the estimate {text.aside('faint')}."
        )


def write_first_stage(text: Paragraph, record: FitRecord) -> None:
    """How IV lasso formed its instrument, and allowed for having done so."""
    roles, fit = record.layout.roles, record[Treatment]
    fitted = len(fit.instruments) > len(roles.treatment) or with_few_kept(roles).instruments.size
    if fit.rest is not None and fitted:
        pooled = fit.rest.pooled is not None and fit.rest.pooled.any()
        more = ", plus a James-Stein share of what all the instruments add" if pooled else ""
        text.add(
            f"The first stage is the lasso's own fit{more}, and econreg corrects the estimate "
            f"and its variance for having fitted it by the lemma of {text.work('stein')}."
        )
    if any(record[Inference].estimates.inversions):
        text.add(
            "Intervals invert a test whose variance is taken under the null, as in "
            f"{text.work('anderson_rubin')}; it fades into the t test as the first-stage F "
            f"rises from {WEAK} to {STRONG}, which are econreg's constants."
        )
    if (overlooked := record[Instruments].overlooked) is not None:
        text.add(
            "The variance is that of a regression which adds "
            f"{counted(len(overlooked.cols), 'control')} that a lasso of some instrument selects, "
            "plus the squared difference between the two estimates."
        )
