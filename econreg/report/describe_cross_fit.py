"""How cross-fitting, its repeats and the user's learners are described."""

from __future__ import annotations

import numpy as np

from econreg.errors import counted
from econreg.inference.estimates import Estimates
from econreg.procedures.treatment.cross_fit import CrossFit, OwnCrossFit, learner_names
from econreg.report import format as show
from econreg.report.description import Description
from econreg.report.methods_text import column_names
from econreg.saving.sections import Treatment
from econreg.typing import Floats

#: Repeats whose standard deviation is this share of the standard error get a caveat. Their median
#: then moves with the seed by about a quarter of a standard error. The share is econreg's choice.
UNSETTLED = 0.5


def folds_phrase(plan: CrossFit) -> str:
    splits = f"the median over {plan.repeats} splits" if plan.repeats > 1 else "one split"
    given = isinstance(plan, OwnCrossFit) and plan.given
    return f"using {plan.folds} folds and {splits} ({'given' if given else f'seed {plan.seed}'})"


def describe_splits(description: Description, each: Floats | None, estimates: Estimates) -> None:
    """How far the repeats disagree, as a share of the standard error; of several, the largest."""
    if each is None or len(each) < 2 or not (estimates.bse > 0).all():
        return
    share = float(np.max(each.std(axis=0, ddof=1) / estimates.bse))
    description.facts.append(("Spread of repeats", f"{share:.2f} std err"))
    if share > UNSETTLED:
        description.caveats.append(
            f"The repeats of cross-fitting disagree by {share:.2f} standard errors, so the "
            "estimate depends on the seed. Use more repeats or folds."
        )


def describe_learners(description: Description, plan: CrossFit) -> None:
    """The method and the learners, for a summary and a comparison."""
    regressor, classifier = learner_names(plan)
    description.rows |= {"Method": "cross-fit", "Learners": f"{regressor}, {classifier}"}
    description.facts += [
        ("Method", f"cross-fit, {plan.folds} folds, {counted(plan.repeats, 'repeat')}"),
        ("Regressor", regressor),
        ("Classifier", classifier),
    ]
    description.rows.pop("R²", None)  # it is not the learners'


def describe_learned(description: Description, fit: Treatment, estimates: Estimates) -> None:
    """The partially linear model with the user's learners."""
    layout, text, plan = description.layout, description.estimation, fit.method
    assert isinstance(plan, CrossFit)
    describe_learners(description, plan)
    describe_splits(description, fit.split_estimates, estimates)
    controls = counted(len(layout.names) - len(layout.treatment), "control")
    text.add(
        f"We estimate a partially linear model of {layout.endog} in "
        f"{column_names(layout, layout.treatment)} by double machine learning "
        f"{text.aside('cross_fit')}, {folds_phrase(plan)}. The learners are "
        f"{show.series(learner_names(plan))}, the second for any binary treatment, on {controls}."
    )
