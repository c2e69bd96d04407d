"""Which correction frees a logit's slopes of its effects' bias, and when none does.

The conditional logit is right for any number of rows, so it is used wherever it applies. The limits
on an `Expansion`'s share come from simulations with a slope of 1.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from econreg.errors import EconregError
from econreg.estimators.family import LOGIT
from econreg.estimators.newton import newton
from econreg.inference.regression import Regression, least_squares
from econreg.procedures.likelihood.conditional import (
    conditional_fit,
    is_binary,
    weights_follow_outcomes,
    weights_vary,
)
from econreg.procedures.likelihood.incidental import GivenSlopes, corrected_errors, expansion
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearIndex
from econreg.typing import Ints

#: With one effect, the analytical correction was off by 5% at this share, 17% at 0.32 and 100% at
#: 0.5. Two effects bear a third more: it was off by 3% at 0.26.
MOST_SHARE = 0.2

#: Beside the conditional logit, other effects left 4% at a share of 0.06, and 9% to 35% at 0.12.
MOST_OTHER_SHARE = 0.07

#: A unit with fewer rows than this, and two more for each of its absorbed slopes, is short.
FEW_ROWS = 8

#: With slopes in short units the share understates the error, which was 18% at 0.12 and 2% at 0.01.
MOST_SHORT_SHARE = 0.05


def corrected(
    sample: Sample, maximum: LinearIndex, working: Regression, cols: Ints
) -> tuple[str, LinearIndex, Regression, Regression]:
    """The correction's name, its index, the working regression there, and that for the errors."""
    layout, sizes = sample.layout, list(sample.layout.effects.values())
    unit = int(np.argmax(sizes))
    name = list(layout.effects)[unit]

    def refitted(index: LinearIndex) -> tuple[LinearIndex, Regression]:
        step = newton(sample, LOGIT, GivenSlopes(index.slopes), index)
        return step.index, least_squares(step.working, cols)

    if layout.slopes:
        obstacle = "allows no absorbed slopes"
    elif not is_binary(sample):
        obstacle = f"needs {layout.endog} to be 0 or 1 in every row"
    elif len(sizes) > 1 and expansion(sample, maximum, working, cols, unit).over(MOST_OTHER_SHARE):
        obstacle = "removes only one effect, and another has few rows too"
    elif (varied := weights_vary(sample, unit)) and (
        expansion(sample, maximum, working, cols).share.max() <= 1 / FEW_ROWS
    ):
        obstacle = "is not needed"  # and a count of ones is blind to such weights
    else:
        index, errors = conditional_fit(sample, unit, maximum, cols)
        if varied and weights_follow_outcomes(sample, unit, index):
            raise EconregError(
                f"Within levels of {name}, the weights depend on the outcome, and there are too "
                "few rows to correct this logit's bias under such weights. If they count like "
                "rows, give the share of ones as the outcome and the trials as weights. If they "
                "undo sampling on the outcome alone, leave them out: the slopes do not need them. "
                "For the biased fit, pass bias_correction=False."
            )
        return "conditional", *refitted(index), errors

    found = expansion(sample, maximum, working, cols)
    few = FEW_ROWS + 2 * len(layout.slopes_of(unit))
    short = layout.slopes and sample.nobs < few * sizes[unit]
    most = MOST_SHARE * (4 / 3 if len(sizes) > 1 and not layout.slopes else 1)
    if found.share.max() > MOST_SHORT_SHARE if short else found.over(most):
        raise EconregError(
            f"The levels of {name} have too few rows whose outcome is in doubt to correct this "
            f"logit's bias analytically, and the conditional logit {obstacle}. Use er.ols for a "
            "linear probability model, or for the biased fit pass bias_correction=False."
        )
    index, working = refitted(replace(maximum, slopes=maximum.slopes.minus(cols, found.bias)))
    return "analytical", index, working, corrected_errors(sample, LOGIT, index, cols)
