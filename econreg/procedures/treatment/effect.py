"""What every method for a treatment effect returns."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from econreg.errors import EconregError
from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Sandwich
from econreg.inference.estimates import Estimates, Row
from econreg.inference.regression import Regression
from econreg.sample.transform import LinearCombination
from econreg.typing import Floats, Ints


class OverlookedControls(NamedTuple):
    """Controls that predict the instruments but were not selected, and the effects given them."""

    cols: Ints
    values: Floats


class RidgeUse(NamedTuple):
    """How selection with ridge used the candidates.

    Least squares fits the controls ``unpenalized``; the ``ridged`` others have the ``penalty``.
    ``pooled`` is each first stage's James-Stein share of what the lasso left of the instruments.
    """

    unpenalized: Ints
    ridged: int
    penalty: float
    pooled: Floats | None = None


@dataclass(frozen=True)
class Effect:
    """The treatments' estimates, and the ``last`` regression with all its coefficients.

    ``controls`` and ``instruments`` are those selected, and ``steps`` has each lasso's choice.
    After cross-fitting, ``splits`` has a row of estimates for each repeat.
    """

    estimates: Estimates
    last: Estimates
    resid: LinearCombination
    rank: int
    controls: Ints
    instruments: Ints
    steps: dict[str, Ints] = field(default_factory=dict)
    overlooked: OverlookedControls | None = None
    rest: RidgeUse | None = None
    splits: Floats | None = None


def effect_estimates(regression: Regression, treatment: Ints, kind: CovType) -> Estimates:
    """The estimates of a regression that has just the treatments' contrasts."""
    names = tuple(regression.sample.layout.names[col] for col in treatment)
    return Estimates(names, regression.params, np.eye(len(names)), Sandwich(regression, kind))


def refused_row(error: EconregError) -> Row:
    """A row for a table of estimates, whose reason is the first sentence of a refusal."""
    return Row(np.nan, np.nan, np.nan, str(error).split(". ")[0])
