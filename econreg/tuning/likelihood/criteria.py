"""Information criteria for a penalized logit or Poisson fit."""

from __future__ import annotations

import numpy as np

from econreg.estimators.l1 import LassoPenalty
from econreg.estimators.penalty import Path, Penalty
from econreg.sample.transform import Chunk, LinearIndex
from econreg.tuning.criteria import Scorer, charge, saturates
from econreg.tuning.likelihood.design import LikelihoodDesign
from econreg.tuning.likelihood.path import follow
from econreg.tuning.likelihood.steps import Coordinates
from econreg.tuning.rules import IC
from econreg.typing import Floats


def degrees_of_freedom(
    design: LikelihoodDesign, penalty: Penalty, lam: float, index: LinearIndex
) -> float:
    """Those of the penalized columns: the linear model's, under the fit's working weights."""
    path = Path(np.array([lam]), design.coefs(index.slopes)[None], np.zeros(1))
    counts = isinstance(penalty, LassoPenalty) and not getattr(penalty, "lam2", 0)
    return float(penalty.df(design.problem if counts else design.expansion(index).problem, path)[0])


def likelihood_criterion(design: LikelihoodDesign, rule: IC) -> Scorer:
    """Minus twice the log-likelihood, under weights with a mean of 1, plus the rule's charge."""
    sample, family = design.base, design.family
    space = Coordinates(sample, design.keep, design.cols)

    def misfit(index: LinearIndex) -> Floats:
        def part(chunk: Chunk) -> Floats:
            y, weights = chunk.outcome, chunk.weights
            deviances = family.deviance(y, index(chunk) + chunk.offset[:, None], weights)
            return deviances - 2 * weights @ family.saturated(y)

        return sample.reduce(part, sum(index.slopes.coefs.shape) + 8)

    def one(penalty: Penalty, lams: Floats) -> Floats:
        misfits, df = [], list[float]()
        for fits in follow(design, penalty, lams, 1e-8):
            misfits.append(misfit(space.index(fits)))
            each = zip(lams[len(df) :], map(space.index, fits), strict=False)
            df += [degrees_of_freedom(design, penalty, *pair) for pair in each]
        used, k = np.array(df), np.array(df) + design.sample.df_unpenalized
        charged = charge(rule.kind, k, used, sample.nobs, len(design.cols), rule.xi)
        # As for least squares, the search stops halfway to a fit of every row.
        too_many = saturates(design) & (used > design.df_left / 2) & (rule.kind != "aicc")
        return np.where(too_many, np.inf, np.concatenate(misfits) + charged)

    return lambda candidates: [(one(*each), np.full(len(each[1]), np.nan)) for each in candidates]
