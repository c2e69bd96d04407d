"""The logit for the chance of being in arm 1."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from econreg.estimators.family import LOGIT
from econreg.estimators.first_index import level_index
from econreg.estimators.newton import InnerSolver, newton
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats, Ints

#: The penalty on the deviance for a squared standardized slope that is meant to be free. It is a
#: normal prior with a standard deviation of 3, which keeps the fit finite where a level of a
#: factor holds only one arm, and otherwise moves a slope by about 1/n of itself.
FREE = 0.1

#: That of the other controls is this times their number: the prior that together they give the
#: index a variance of 1/4. A lighter one fits noise, which spreads the weights. Both are ours.
SHRUNK = 4.0


@dataclass(frozen=True)
class _Ridge(InnerSolver):
    """``rms`` standardizes the columns ``cols``, whose squared slopes then cost ``levels``."""

    cols: Ints
    rms: Floats
    levels: Floats

    def solve(self, working: Sample, scale: float) -> LinearCombination:
        products = working.cross(positions(self.cols, [working.y]))[:-1] / working.nobs
        inverse = reciprocal(self.rms)
        gram = products[:, :-1] * np.outer(inverse, inverse) + np.diag(scale * self.levels)
        slopes = linalg.cho_solve(linalg.cho_factor(gram), products[:, -1] * inverse) * inverse
        return LinearCombination.of(working.y).minus(self.cols, slopes)

    def penalty(self, slopes: LinearCombination) -> float:
        return float(self.levels @ (slopes.on(self.cols) * self.rms) ** 2)


def logit_means(sample: Sample, free: Ints, shrunk: Ints) -> Floats:
    """Each row's fitted chance that the outcome is 1, also where its weight is 0."""
    cols, index = np.union1d(free, shrunk), level_index(sample, LOGIT)
    if len(cols):
        levels = np.where(np.isin(cols, free), FREE, SHRUNK * len(shrunk)) / sample.nobs
        solver = _Ridge(cols, sample.lengths[cols] / np.sqrt(sample.nobs), levels)
        index = newton(sample, LOGIT, solver, index, 1e-4).index  # the error left is its square
    return LOGIT.mean(sample.mapping(index, len(cols) + 8)(sample.whole().block))
