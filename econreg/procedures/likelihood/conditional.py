"""The conditional logit (Chamberlain 1980), which frees the slopes of the units' effects.

Given how many of a unit's outcomes are 1, their distribution does not depend on its effect. The
slopes solve ``sum(w x (y - p)) = 0``, where ``p`` is a row's probability given that count. They are
consistent even with two rows a unit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from econreg.errors import ConvergenceError
from econreg.estimators.family import LOGIT
from econreg.estimators.newton import MOST_STEPS, TOLERANCE, width_of
from econreg.inference.regression import Regression, least_squares
from econreg.procedures.likelihood.incidental import effect_variance
from econreg.sample.passes import Totals
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearIndex
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats, Ints

#: Weights that are ``exp(d)`` times as large for ones biased conditional slopes by ``d^2 / 7``.
MOST_TILT = 0.2

#: The count of a unit with more ones and more zeros than this is close enough to normal.
MOST_EXACT = 10

#: A count with a variance of `MOST_EXACT` is this far from its mean with a probability under 1e-12.
MOST_FREQUENCIES = 31


def is_binary(sample: Sample) -> bool:
    """Whether every outcome is 0 or 1."""
    return not sample.reduce(lambda chunk: int((LOGIT.side(chunk.outcome) == 0).sum()), 4)


def _unit_sums(sample: Sample, f: int, values: Callable[[Chunk], Floats], width: int) -> Floats:
    size = list(sample.layout.effects.values())[f]
    return sample.reduce(lambda chunk: Totals(chunk.effect(f), values(chunk), size), width)


def _given_counts(
    sample: Sample, f: int, index: LinearIndex, rows: Floats, ones: Floats
) -> Callable[[Chunk], Floats]:
    """Each row's probability, given the ``ones`` of its unit, which its means must roughly match.

    The count's characteristic function is a product over rows, so its logarithm is a sum by unit.
    Inverting it at ``K`` frequencies gives the count's probability, plus those ``K`` away.
    """

    def variance(chunk: Chunk) -> Floats:
        return LOGIT.variance(index(chunk) + chunk.offset)[:, None]

    spread = _unit_sums(sample, f, variance, width_of(index))[:, 0]
    # Nor is a count normal if few rows are in doubt. A blend keeps the probabilities continuous.
    part = np.where(np.minimum(ones, rows - ones) <= MOST_EXACT, 1, np.clip(2 - spread / 2, 0, 1))
    exact = part > 0
    count = int(min(rows[exact].max(initial=1), MOST_FREQUENCIES)) | 1  # odd: no factor is 0
    angles = 2 * np.pi * np.arange(1, count // 2 + 1) / count  # the others are their conjugates
    turns, width = np.exp(1j * angles), width_of(index) + 4 * count

    def parts(chunk: Chunk) -> Floats:
        p = LOGIT.mean(index(chunk) + chunk.offset)[:, None]
        factors, h = 1 + p * (turns - 1), p * (1 - p)
        return np.hstack([h, h * (1 - 2 * p), np.log(np.abs(factors)), np.angle(factors)])

    sums = _unit_sums(sample, f, parts, width)
    lengths, phases = np.split(sums[:, 2:], 2, axis=1)
    terms = np.exp(lengths + 1j * (phases - ones[:, None] * angles))
    chance, share = np.where(exact, 1 + 2 * terms.real.sum(axis=1), 1.0), reciprocal(sums[:, 0])

    def probability(chunk: Chunk) -> Floats:
        p, unit = LOGIT.mean(index(chunk) + chunk.offset), chunk.effect(f)
        others = (terms[unit] * turns / (1 + p[:, None] * (turns - 1))).real.sum(axis=1)
        expanded = p - p * (1 - p) * (1 - 2 * p - (sums[:, 1] * share)[unit]) * share[unit] / 2
        inverted = p * (1 + 2 * others) / chance[unit]
        return np.clip(part[unit] * inverted + (1 - part[unit]) * expanded, 0, 1)

    return probability


def _matched(sample: Sample, f: int, index: LinearIndex, ones: Floats) -> LinearIndex:
    """The index with units' effects under which their means add up to their ``ones``."""
    for _ in range(MOST_STEPS):

        def moments(chunk: Chunk, index: LinearIndex = index) -> Floats:
            p = LOGIT.mean(index(chunk) + chunk.offset)
            return np.column_stack([p, p * (1 - p)])

        means, variances = _unit_sums(sample, f, moments, width_of(index)).T
        if np.abs(ones - means).max() < 1e-9:
            break
        shift = np.clip((ones - means) / (variances + 1e-12), -1, 1)
        effects = (each + shift if k == f else each for k, each in enumerate(index.effects))
        index = replace(index, effects=tuple(effects))
    return index


def _working(sample: Sample, f: int, index: LinearIndex, rows: Floats, ones: Floats) -> Sample:
    """The least-squares problem whose fit is the next change of the index.

    Given their count, a unit's outcomes have nearly the covariance of rows less their mean, under
    the weights ``v / (1 - sum(v^2) / sum(v)^2)`` for ``v = p (1 - p)``; with two rows, exactly.
    """
    probability = _given_counts(sample, f, index, rows, ones)
    others = effect_variance(sample, LOGIT, index, without=f)

    def variances(chunk: Chunk) -> Floats:
        p = probability(chunk)
        return np.column_stack([v := p * (1 - p), v**2])

    first, second = _unit_sums(sample, f, variances, width_of(index) + 64).T
    inflation = 1 / np.maximum(1 - second * reciprocal(first) ** 2, 0.5)

    def both(chunk: Chunk) -> tuple[Floats, Floats]:
        p = probability(chunk)
        # The other effects are estimated, and the last term is their part of the expansion.
        residual = chunk.outcome - p + p * (1 - p) * (1 - 2 * p) * others(chunk) / 2
        weights = p * (1 - p) * inflation[chunk.effect(f)] + 1e-12
        return residual / weights, chunk.weights * weights

    return sample.with_response_and_weights(both)


def _counts(sample: Sample, f: int) -> Floats:
    """Each unit's rows, and its ones."""
    return _unit_sums(sample, f, lambda c: np.column_stack([np.ones(len(c)), c.outcome]), 4).T


def weights_vary(sample: Sample, f: int) -> bool:
    """Whether the rows of a unit have different weights, by more than rounding."""
    if not sample.layout.weights:
        return False
    sums = _unit_sums(sample, f, lambda chunk: chunk.weights[:, None] ** np.arange(3), 4)
    return bool((sums[:, 0] * sums[:, 2] > (1 + 1e-9) * sums[:, 1] ** 2).any())


def weights_follow_outcomes(sample: Sample, f: int, index: LinearIndex) -> bool:
    """Whether weights depend on outcomes within units, given the conditional fit's ``index``.

    Sampling on the outcome weights all the ones alike. Counts of like rows are large for the ones
    where the index is high. Either way, a unit's count of ones misstates its effect.
    """
    rows, ones = _counts(sample, f)
    index, width = _matched(sample, f, index, ones), width_of(index) + 64
    probability = _given_counts(sample, f, index, rows, ones)

    def both(chunk: Chunk) -> Floats:
        return np.column_stack([np.log(chunk.weights), index(chunk)])

    means = _unit_sums(sample, f, both, width) / rows[:, None]

    def sums(chunk: Chunk) -> Floats:
        p, (weight, z) = probability(chunk), (both(chunk) - means[chunk.effect(f)]).T
        tilt, v = (chunk.outcome - p) * weight, p * (1 - p)
        return np.column_stack([tilt, tilt * z, v, v * z**2])

    tilts, variances = np.split(_unit_sums(sample, f, sums, width), 2, axis=1)
    allowed = 3 * np.linalg.norm(tilts, axis=0) + MOST_TILT * variances.sum(axis=0)
    return bool((np.abs(tilts.sum(axis=0)) > allowed).any())


def conditional_fit(
    sample: Sample, f: int, start: LinearIndex, cols: Ints
) -> tuple[LinearIndex, Regression]:
    """The index given the counts of effect ``f``, and a regression that varies as its slopes do."""
    rows, ones = _counts(sample, f)
    index = start.plus(start, -ones.size / sample.nobs)  # the maximum is T / (T - 1) times too far
    share, last = 1.0, np.zeros(len(cols))
    for _ in range(MOST_STEPS):
        index = _matched(sample, f, index, ones)
        working = _working(sample, f, index, rows, ones)
        regression = least_squares(working, cols)
        change, step, cross = (
            working.fitted_index(regression.resid),
            regression.params,
            working.cross(cols),
        )
        if step @ cross @ step <= sample.nobs * TOLERANCE**2:
            return index.plus(change, 1.0), regression
        # Near separation the Hessian is rough. A secant along the last step corrects the length.
        left = float(step @ cross @ last / (last @ cross @ last or 1.0))
        share = (
            float(np.clip(share / (1 - min(left, 0.5)), 0.02, 4.0)) if abs(left) > 0.3 else share
        )
        index, last = index.plus(change, share), step
    raise ConvergenceError(
        f"The conditional logit has not converged after {MOST_STEPS} steps. Look for extreme "
        "values in the regressors, and for other effects whose levels have very few rows."
    )
