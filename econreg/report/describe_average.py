"""How an average treatment effect is described, in its summary, comparisons and citation."""

from __future__ import annotations

from econreg.errors import counted
from econreg.inference.estimates import Estimates
from econreg.procedures.average.study import METHODS, arm_column
from econreg.procedures.treatment.cross_fit import CrossFit, learner_names
from econreg.report import format as show
from econreg.report.describe_cross_fit import describe_learners, describe_splits, folds_phrase
from econreg.report.describe_penalty import rule_phrase
from econreg.report.description import Description, kept_caveats
from econreg.report.methods_text import Paragraph, write_kept
from econreg.report.summary import Style
from econreg.report.table import Panel
from econreg.sample.layout import Layout
from econreg.saving.average import AverageEffect

_TARGETS = {
    "ATE": "the whole sample",
    "ATT": "the treated",
    "LATE": "those whom the instrument moves",
    "LATT": "those whom the instrument has moved into treatment",
}

#: If this share of an arm has propensities that the other arm never reaches, a caveat says so.
MUCH_OUTSIDE = 0.2


def overlap_panel(layout: Layout, own: AverageEffect, style: Style) -> Panel:
    name = style.label(layout.names[arm_column(layout)])
    rows = [
        (
            f"{name} = {row.Index}", f"{row.rows:,}", f"{row.effective_size:,.0f}",
            f"{row.lowest:.3f}", f"{row.highest:.3f}", f"{row.clipped:,}",
            f"{row.largest_weight:,.1f}",
        )
        for row in own.overlap().itertuples()
    ]  # fmt: skip
    header = (
        "",
        "rows",
        "effective size",
        "lowest propensity",
        "highest propensity",
        "clipped",
        "largest weight",
    )
    return Panel(rows, header, "Overlap of the propensities")


def _overlap_caveats(layout: Layout, own: AverageEffect) -> list[str]:
    table, notes, name = own.overlap(), [], layout.names[arm_column(layout)]
    if count := int(table["clipped"].sum()):
        notes.append(
            f"The propensity of {counted(count, 'row')} was clipped to {_range(own)}, which leans "
            "on the model of the outcome there."
        )
    for arm in (1,) if own.settings.on_treated else (0, 1):
        if (share := table["outside"][arm] / table["rows"][arm]) >= MUCH_OUTSIDE:
            notes.append(
                f"Overlap is poor: {share:.0%} of the rows with {name} = {arm} have a propensity "
                "that the other arm never reaches, so their effect is an extrapolation."
            )
    return notes


def _range(own: AverageEffect) -> str:
    return f"[{own.bounds[0]:.3g}, {1 - float(f'{1 - own.bounds[1]:.3g}'):g}]"


def _describe_compliance(description: Description, own: AverageEffect) -> None:
    layout = description.layout
    treatment, instrument = (layout.names[c[0]] for c in (layout.treatment, layout.instruments))
    description.facts += [("Instrument", instrument), ("First stage", f"{own.first_stage:.3f}")]
    description.rows["Instrument"] = instrument
    description.rows["First-stage F"] = f"{own.first_stage_f:,.1f}"
    description.facts.append(("First-stage F", description.rows["First-stage F"]))
    fixed = [(arm, share) for arm, share in enumerate(own.take_up) if share in (0, 1)]
    if len(fixed) == 1:
        ((arm, share),) = fixed
        description.caveats.append(
            f"Noncompliance is one-sided: {treatment} is {share:g} wherever {instrument} is {arm}."
            + " So the LATT is the effect on all the treated." * ((arm, share) == (0, 0))
        )
    description.caveats.append(
        "The p-value and interval invert a test that allows for a weak instrument. An unbounded "
        "interval means that the data cannot place the effect."
    )
    text = description.inference
    text.add(f"The interval inverts a score test, as in {text.work('anderson_rubin')}.")


def _write_method(text: Paragraph, layout: Layout, own: AverageEffect) -> None:
    method, rule = own.settings.method, own.settings.rule
    candidates = counted(len(layout.roles.controls), "candidate control")
    if isinstance(method, CrossFit):
        text.add(f"We cross-fit it {text.aside('cross_fit')}, {folds_phrase(method)}.")
    if names := learner_names(method):
        text.add(f"The learners are {show.series(names)}, on {candidates}.")
        return
    if method == "selection_ridge":
        text.add(
            "The propensity is a logit, and each arm's outcome a linear regression weighted by "
            "its inverse."
        )
        if not own.ridged:
            text.add(f"Both use all {candidates}.")
            return
    level = f"fixed at λ = {rule:g}" if isinstance(rule, float) else rule_phrase(text, rule, layout)
    text.add(
        f"Lassos {text.aside('lasso')} for the arms and their outcomes select "
        f"{len(own.controls):,} of {candidates}, with a penalty that is {level}."
    )
    write_kept(text, layout)
    if own.ridged:
        text.add(
            f"Since dropping faint confounders would bias the estimate {text.aside('faint')}, the "
            f"lasso for the arms has half that penalty, and the other {own.ridged:,} controls stay "
            "in under a ridge. This method and its constants are econreg's own."
        )
    else:
        text.add("Each selection is refitted, by least squares or as a logit.")


def errors_sentence(layout: Layout, own: AverageEffect) -> str:
    ways = list(layout.clusters)
    clusters = f", and are clustered by {show.series(ways)}" if ways else ""
    source = "the estimate's influence function"
    if own.settings.method == "selection_ridge":
        source += f", with each residual from a fit without its {'cluster' if ways else 'row'}"
    return f"Standard errors come from {source}{clusters}."


def describe_average(description: Description, own: AverageEffect, found: Estimates) -> None:
    layout, settings, text = description.layout, own.settings, description.estimation
    method, estimand = settings.method, settings.estimand
    description.short_title = estimand
    description.facts.append(("Estimand", estimand))
    if learner_names(method):
        assert isinstance(method, CrossFit)
        describe_learners(description, method)
    else:
        title = METHODS[method] if isinstance(method, str) else "cross-fit"
        count = f"{len(own.controls):,} of {len(layout.roles.controls):,}"
        description.rows |= {"Method": title, "Controls fitted freely": count}
        description.facts += [("Method", title), ("Controls fitted freely", count)]
        description.facts += [("Controls in ridge", f"{own.ridged:,}")] * bool(own.ridged)
        description.caveats += kept_caveats(layout)
        if own.ridged or method != "selection_ridge":
            description.selected = [layout.names[col] for col in own.controls]
            description.others = ", the rest shrunk" if own.ridged else ""
    describe_splits(description, own.split_estimates, found)
    description.caveats += _overlap_caveats(layout, own)
    by = (
        f", with the instrument {layout.names[layout.instruments[0]]}" if layout.instruments else ""
    )
    text.add(
        f"We estimate the effect of {layout.names[layout.treatment[0]]} on {layout.endog}{by}, "
        f"averaged over {_TARGETS[estimand]} (the {estimand}), by a doubly robust estimator."
    )
    _write_method(text, layout, own)
    clipped = counted(int(own.overlap()["clipped"].sum()), "row")
    text.add(f"Propensities are clipped to {_range(own)}, which affects {clipped}.")
    if layout.effects:
        description.caveats.append(
            f"The effects {show.series(list(layout.effects))} are strata: their dummies enter the "
            "propensity and each arm's regression unpenalized."
        )
    description.inference.sentences[:] = [errors_sentence(layout, own)]
    description.inference.cited.clear()
    if layout.instruments:
        _describe_compliance(description, own)
