"""How a penalty and the rule that chose it are described."""

from __future__ import annotations

from numbers import Real

from econreg.errors import counted
from econreg.estimators.family import BoundedFamily
from econreg.estimators.group import GroupPenalty
from econreg.estimators.l1 import SqrtLassoPenalty
from econreg.estimators.penalty import Penalty
from econreg.report import format as show
from econreg.report.description import Description
from econreg.report.methods_text import Paragraph, write_kept, write_least_squares
from econreg.sample.layout import Layout
from econreg.saving.sections import PenaltyChoice
from econreg.tuning.rules import CV, IC, Bound, LeaveOneOut, Level, Plugin, Theory

_SHORT_RULES = {"plugin": "plug-in", "loo": "LOO CV", "gcv": "GCV", "theory": "theory"}
_LOADINGS = {
    "robust": "heteroskedasticity-robust",
    "cluster": "cluster-robust",
    "serial": "autocorrelation-robust",
}


def describe_penalty(
    description: Description,
    choice: PenaltyChoice,
    matrix: bool,
    family: BoundedFamily | None = None,
) -> None:
    """Add the estimator, its levels and their rules. ``matrix`` is whether ridge had an ``M``."""
    penalty, layout, text = choice.penalty(), description.layout, Paragraph()
    description.facts += _facts(choice, penalty)
    description.estimation = text
    if not penalty.shrinks:
        write_least_squares(text, layout, description.names, penalty.phrase)
        return
    description.rows |= _rows(choice, penalty)
    definition = "minimizes RSS/n + λ‖Mb‖² for a given matrix M" if matrix else penalty.definition
    scaled = "standardized" if choice.standardize and not matrix else "unstandardized"
    by = penalty.phrase or penalty.title
    if penalty.reference:
        by += f" {text.aside(penalty.reference)}"
    if family is not None:
        by = f"{family.phrase} regression with {by.replace(' regression', '')}"
        definition = definition.replace("RSS", "deviance")
    if definition:
        by += f", which {definition}"
    regressors = counted(len(layout.roles.controls), f"{scaled} regressor")
    text.add(f"We regress {layout.endog} on {regressors} by {by}.")
    write_kept(text, layout)
    _write_levels(text, choice, penalty, layout)
    if family is not None and isinstance(choice.rule, Plugin):
        text.add(
            f"The loadings are those of the likelihood's scores {text.aside('score_loadings')}."
        )


def _settings(choice: PenaltyChoice) -> list[tuple[str, str]]:
    """The estimator's settings that are single numbers or words."""
    given = {"Power p": choice.power, **choice.settings}
    return [
        (name, value if isinstance(value, str) else f"{value:g}")
        for name, value in given.items()
        if isinstance(value, Real | str)
    ]


def _facts(choice: PenaltyChoice, penalty: Penalty) -> list[tuple[str, str]]:
    rule, second = (each.describe() if each else "given" for each in (choice.rule, choice.rule2))
    facts = [("Penalty rule", rule)]
    if not penalty.counts_components:
        facts.append(("lambda", show.number(choice.lam, 5)))
    if choice.lam2 is not None:
        if second != rule:
            facts.append(("Rule for lambda2", second))
        facts.append(("lambda2", show.number(choice.lam2, 5)))
    return facts + _settings(choice)


def _rows(choice: PenaltyChoice, penalty: Penalty) -> dict[str, str]:
    rules = [choice.rule] if choice.lam2 is None else [choice.rule, choice.rule2]
    rows = {"Penalty rule": " / ".join(dict.fromkeys(map(rule_cell, rules)))}
    if penalty.counts_components:
        rows["Components"] = f"{choice.lam:,.0f}"
    else:
        rows["λ"] = show.rounded(choice.lam)
    if choice.lam2 is not None:
        rows["λ₂"] = show.rounded(choice.lam2)
    return rows | dict(_settings(choice))


def rule_cell(rule: Level | None) -> str:
    """A rule's name, short enough for a column of a table."""
    if rule is None or isinstance(rule, float):
        return "given"
    if isinstance(rule, CV):
        return "CV, 1 s.e." if rule.rule == "1se" else "CV"
    return _SHORT_RULES.get(rule.name) or rule.describe()


def _write_levels(text: Paragraph, choice: PenaltyChoice, penalty: Penalty, layout: Layout) -> None:
    how = rule_phrase(text, choice.rule, layout, isinstance(penalty, SqrtLassoPenalty))
    if isinstance(penalty, GroupPenalty) and isinstance(choice.rule, Plugin):
        how += ", as econreg extends it to the length of a group's scores"
    first = f"λ = {choice.lam:.4g}"
    if penalty.counts_components:
        text.add(f"The number of components, {choice.lam:,.0f}, is {how}.")
    elif choice.lam2 is not None and choice.rule2 == choice.rule:
        text.add(f"The penalties, {first} and λ₂ = {choice.lam2:.4g}, are {how}.")
    else:
        text.add(f"The penalty, {first}, is {how}.")
        if choice.lam2 is not None:
            how = rule_phrase(text, choice.rule2, layout)
            text.add(f"The second, λ₂ = {choice.lam2:.4g}, is {how}.")


def rule_phrase(text: Paragraph, rule: Level | None, layout: Layout, root: bool = False) -> str:
    """How a penalty came about, as what follows "is". ``root`` is for the square-root lasso."""
    match rule:
        case Plugin():
            return _plugin(text, rule)
        case CV():
            return _cross_validation(text, rule, layout)
        case Theory() if root:
            return f"set to √(2 ln(pn)/n), following the theory of {text.work('sqrt_lasso')}"
        case Theory(sigma=sigma):
            given = f"= {sigma:g}" if sigma else "estimated from a square-root lasso's refit"
            level = f"2σ√(2 ln(pn)/n), with σ {given}"
            return f"set to {level}, following the theory of {text.work('theory')}"
        case LeaveOneOut(name=name):
            kind, key = ("leave-one-out", "cv") if name == "loo" else ("generalized", "gcv")
            return f"chosen by {kind} cross-validation {text.aside(key)}"
        case IC(kind=kind):
            xi = f" with ξ = {rule.xi:g}" if kind == "ebic" and rule.xi is not None else ""
            return f"chosen to minimize {rule.describe()} {text.aside(kind)}{xi}"
        case Bound(t=t):
            return f"set by the constraint that the penalty term be at most t = {t:g}"
    return "fixed in advance"


def _plugin(text: Paragraph, rule: Plugin) -> str:
    source, clustered = text.work("plugin"), rule.loadings == "cluster"
    default_gamma = "0.1/ln(G) for G clusters" if clustered else "0.1/ln(n)"
    loadings = f"{_LOADINGS.get(rule.loadings or 'robust', rule.loadings)} loadings"
    settings = [
        f"c = {rule.c:g}" + (f" ({rule.first_c:g} in the first fit)" if rule.first_c else ""),
        f"γ = {rule.gamma:g}" if rule.gamma else f"γ = {default_gamma}",
        loadings + (f" {text.aside('cluster_loadings')}" if clustered else ""),
    ]
    if rule.within:
        settings.append("a correction for the absorbed effects")
    if rule.rare_floor and rule.loadings != "homoskedastic":
        settings.append("a floor under those of rare columns")
    if rule.x_dependent:
        settings.append(f"a simulated quantile of the largest score (seed {rule.seed})")
    settings.append(f"at most {counted(rule.max_fits, 'fit')}")
    return f"set by the plug-in rule of {source}, with {show.series(settings)}"


def _cross_validation(text: Paragraph, rule: CV, layout: Layout) -> str:
    name = f"cross-validation {text.aside('cv')}"
    if rule.splits is not None:
        how = f"{name} on splits that we supply"
    elif rule.gap or layout.folds_in_time:
        how = f"{rule.folds}-fold {name} with training on earlier periods only"
        if rule.gap:
            how += f" and a gap of {counted(rule.gap, 'period')}"
    else:
        how = f"{rule.folds}-fold {name} with seed {rule.seed}"
        if layout.clusters:
            how += " and clusters kept whole"
    if rule.rule == "1se":
        how += ", under the one-standard-error rule"
    return f"chosen by {how}"
