"""The plug-in penalty for logit and Poisson.

It is the linear rule with the score ``x (y - mean)``, as in Breinlich and others (2021). ``x`` is
net of the effects and kept terms under the working weights, and both those and the mean are a
post-lasso's. Belloni, Chernozhukov and Wei (2016) instead bound the logit's variance by 1/4, which
is loose for a rare outcome and ignores clusters.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from econreg.estimators.family import POISSON, BoundedFamily
from econreg.estimators.l1 import LassoPenalty
from econreg.estimators.likelihood import SeparationError
from econreg.estimators.newton import width_of
from econreg.sample.cluster_sums import clusterings
from econreg.sample.dependence import variance_left
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, LinearIndex, stack
from econreg.tuning.likelihood.design import IndexPath, LikelihoodDesign
from econreg.tuning.plugin import (
    largest_score,
    most_correlated,
    on_one_scale,
    resolve,
    score_variances,
)
from econreg.tuning.rules import Plugin
from econreg.typing import Floats, Ints


def resolve_for(family: BoundedFamily | None, rule: Plugin, sample: Sample) -> Plugin:
    """`resolve`, except that Poisson with clusters has the loadings of R's penppml, uncorrected."""
    if family is POISSON and sample.n_clusters:
        rule = replace(rule, within=bool(rule.within), rare_floor=bool(rule.rare_floor))
    return resolve(rule, sample)


def pilot_index(design: LikelihoodDesign, used: Ints, otherwise: LinearIndex) -> LinearIndex:
    """The post-lasso fit on the places ``used`` or, if that separates any row, ``otherwise``."""
    if not len(used):
        return design.null.index
    try:
        rows, step = design.refit(used)
    except SeparationError:
        return otherwise
    return otherwise if rows.count else step.index


def _levels(design: LikelihoodDesign, index: LinearIndex, rule: Plugin) -> Floats:
    """``2 Q psi / sqrt(n)`` for each column, from the residuals of ``index``."""
    family = design.family

    def squares(chunk: Chunk) -> float:
        return float(
            chunk.weights @ (chunk.outcome - family.mean(index(chunk) + chunk.offset)) ** 2
        )

    quadratic, n = design.expansion(index), design.base.nobs
    working, mean_square = quadratic.base, design.base.reduce(squares, width_of(index)) / n
    resid = LinearCombination.of(working.y).minus(*index.slopes)
    groupings = clusterings(working) if rule.loadings == "cluster" else [None]
    left = np.ones((len(groupings), len(design.cols)))
    if rule.within:
        left = np.array([variance_left(quadratic.sample, design.cols, each) for each in groupings])
    nominal = np.sqrt(mean_square / left[0]) * quadratic.rms
    psi = nominal
    if rule.loadings != "homoskedastic" and nominal.any():
        variances = score_variances(quadratic, stack([resid]), rule, left)[0]
        psi = quadratic.root**2 * np.sqrt(variances / n)
        # The rows of a rare dummy often hold no event. Their small residuals then hide the score's
        # variance, and the dummy would be selected by chance.
        psi = np.maximum(psi, nominal * (1.0 if rule.rare_floor else 1e-6))
    size = working.n_clusters if rule.loadings == "cluster" else n
    gamma = rule.gamma or 0.1 / np.log(max(size, 2))
    quantile = -special.ndtri(gamma / (2 * max(len(psi), 1)))
    if rule.x_dependent and psi.any():
        quantile = largest_score(quadratic, psi > 0, resid, rule, gamma)
    return 2 * quantile / np.sqrt(n) * psi * design.inverse


def plug_in_likelihood(design: LikelihoodDesign, rule: Plugin) -> tuple[LassoPenalty, IndexPath]:
    """The lasso's penalty with its loadings, and its fit."""
    rule, live = resolve_for(design.family, rule, design.base), design.rms > 0
    used, index = most_correlated(design, design.problem, live), design.null.index
    if design.family is POISSON and design.base.n_clusters and rule.max_fits > 2:
        used = used[:0]  # penppml's start, which two fits would be too few to recover from
    for step in range(rule.max_fits):
        c = rule.first_c if rule.first_c and not step else rule.c
        levels = c * _levels(design, pilot_index(design, used, index), rule)
        penalty, lam = on_one_scale(LassoPenalty, np.where(levels > 0, levels, np.inf), live)
        path = design.solve(penalty, lam, index)
        before, used, index = used, np.flatnonzero(path.coefs[0]), path.fitted
        if step and np.array_equal(before, used):
            break
    return penalty, path


def plug_in_selection(
    sample: Sample, family: BoundedFamily, keep: Ints, cols: Ints, rule: Plugin
) -> Ints:
    """The columns among ``cols`` that a plug-in lasso of the sample's outcome selects."""
    design = LikelihoodDesign(sample, family, keep, cols)
    return cols[plug_in_likelihood(design, rule)[1].coefs[0] != 0] if design.live else cols[:0]
