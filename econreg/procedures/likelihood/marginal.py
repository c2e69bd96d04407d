"""Average marginal effects: how the outcome's mean changes with a variable, over the sample.

Without absorbed effects, the errors are the delta method's at the sample's regressors, as in Stata
and statsmodels. With them they also cover the variation of the effects, and of their estimates,
between rows or clusters (Fernández-Val and Weidner 2016).
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from econreg.design.variables import Change
from econreg.estimators.family import BoundedFamily
from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Sandwich, Stored, influence_covariance
from econreg.inference.estimates import Estimates
from econreg.inference.regression import intercept
from econreg.procedures.likelihood.fit import LikelihoodFit
from econreg.procedures.likelihood.incidental import effect_variance
from econreg.procedures.likelihood.stepped import SteppedFit
from econreg.sample.absorber import level_sums
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, LinearIndex, positions
from econreg.typing import Floats, Ints


@dataclass(frozen=True)
class _Margins:
    """Each row's marginal effects. ``slopes`` has one for every column."""

    family: BoundedFamily
    changes: Sequence[Change]
    slopes: Floats

    def __call__(self, chunk: Chunk, linear: Floats, rows: Ints) -> tuple[Floats, Floats]:
        """The effects with their two derivatives by the index; and their weighted sums' gradients.

        A gradient holds the index constant, and has a row for every column.
        """
        family, gradients = self.family, np.zeros((len(self.slopes), len(self.changes)))
        found = np.empty((3, len(chunk), len(self.changes)))
        h, skew = family.variance(linear), family.skewness(linear)
        for k, change in enumerate(self.changes):
            (low, high), b = change.at(rows), self.slopes[change.cols]
            if not change.discrete:
                bend = skew**2 - 2 * h * (family.largest == 1)  # h'' / h
                found[:, :, k] = np.array([h, h * skew, h * bend]) * ((high - low) @ b)
                gradients[change.cols, k] = (chunk.weights * h) @ (high - low)
                continue
            found[:, :, k], actual = 0.0, chunk.raw(change.cols)
            for sign, moved in (-1, low - actual), (1, high - actual):
                there = linear + moved @ b
                slope = family.variance(there)
                parts = [family.mean(there), slope, slope * family.skewness(there)]
                found[:, :, k] += sign * np.array(parts)
                gradients[change.cols, k] += sign * (chunk.weights * slope) @ moved
        return found, gradients


def _after_step(
    fit: SteppedFit, at: Callable[[Chunk], tuple[Floats, Floats]]
) -> tuple[Floats, float]:
    """How far the step moves the weighted sums of the effects, and by what factor their errors.

    An effect ``m`` of the pilot's index gains ``m' step + m'' curvature``. The step has a bias of
    its own, which is the skewness times that curvature.
    """
    family, working, curvature = fit.family, fit.regression.sample, fit.curvature()

    def sums(chunk: Chunk) -> tuple[Floats, Floats]:
        linear, step, bend = fit.index(chunk) + chunk.offset, fit.step(chunk), curvature(chunk)
        h, skew = np.maximum(family.variance(linear), 1e-250), family.skewness(linear)
        weights, (_, first, second) = chunk.weights / h, at(chunk)[0]
        shift = (weights * (step - skew * bend)) @ first + (weights * bend) @ second
        change = skew * step - 2 * h * bend * (family.largest == 1)  # the same for h, over h
        return shift, chunk.weights @ np.c_[np.ones(len(h)), change]

    shift, (plain, added) = working.reduce(sums, 2 * len(fit.cols))
    return shift / working.transform.weight_scale, 1 + added / plain


def _is_absorbed(sample: Sample, change: Change) -> bool:
    """Whether the effects take a part of the variable's own, as in ``treated:post | firm``."""
    if (own := change.own) is None or not sample.layout.effects:
        return change.in_slopes
    columns = sample.derive(lambda chunk: own(chunk.position)[:, [0, -1]], [""], 4)
    return change.in_slopes or not columns.lengths[:2].all()


def average_marginal_effects(
    fit: LikelihoodFit | SteppedFit, changes: Sequence[Change], kind: CovType
) -> tuple[Estimates, int]:
    """The effects, with NaN for one that is not identified; and the rows averaged over.

    The rows of a level that is separated have effects of 0, and count. Other separated rows do not.
    """
    rows, family, index, working = fit.rows, fit.family, fit.index, fit.regression.sample
    sample, whole = rows.sample.unabsorbed, rows.whole.unabsorbed
    slopes = fit.slopes if isinstance(fit, SteppedFit) else index.slopes.on(sample.every)
    margins = _Margins(family, changes, slopes)
    regressors, sizes = positions(intercept(sample), fit.cols), list(sample.layout.effects.values())
    separated, in_lost_level = rows.separated(), rows.in_lost_level()
    width, centre = len(regressors) + 4 * len(changes), working.transform.centre[regressors]
    left = (
        np.flatnonzero(~separated(whole.whole())) if rows.count and whole.rows.in_memory else None
    )

    def at(chunk: Chunk) -> tuple[Floats, Floats]:
        place = chunk.position if left is None else left[chunk.position]
        return margins(chunk, index(chunk) + chunk.offset, place)

    def sums(chunk: Chunk) -> tuple[Any, ...]:
        (effects, slopes, _), direct = at(chunk)
        through_index = (chunk.raw(regressors) - centre).T @ (slopes * chunk.weights[:, None])
        by_level = level_sums(chunk, slopes, sizes)
        return chunk.weights @ effects, direct, through_index, by_level

    total, direct, gradient, by_level = sample.reduce(sums, width)
    gradient += direct[regressors]
    for effects, table in zip(working.transform.effects, by_level, strict=True):
        gradient -= effects[:, regressors].T @ table  # the effects move against the slopes

    def counted(chunk: Chunk) -> Floats:
        return np.array([np.ones(len(chunk)), chunk.weights]) @ (
            ~separated(chunk) | in_lost_level(chunk)
        )

    count, weight = whole.reduce(counted, width)
    share = sample.transform.weight_scale / whole.transform.weight_scale * weight
    names, values = tuple(change.name for change in changes), total / share
    if isinstance(fit, SteppedFit):
        regression, unknown, (shift, growth) = (
            fit.whole_regression(),
            fit.unknown,
            _after_step(fit, at),
        )
        values, gradient = values + shift / share, gradient * growth
    else:
        regression, unknown = fit.regression, fit.identification.unknown(regressors)
    lost = (np.abs(direct[unknown]) > 1e-9 * np.abs(direct).max(axis=0)).any(axis=0)
    lost |= [_is_absorbed(rows.whole, change) for change in changes]
    weights = gradient.T * regression.estimable / share * ~lost[:, None]
    covariance = (
        Sandwich(regression, kind, weights) if isinstance(fit, SteppedFit) else fit.covariance(kind)
    )
    estimates = Estimates(names, np.where(lost, np.nan, values), weights, covariance)
    if not sizes:
        return estimates, int(count)

    # How far each average moves with a row's residual, through the estimates of its effects.
    tables = working.absorber.solve([t * working.transform.weight_scale for t in by_level])
    none = LinearCombination(np.empty(0, np.intp), np.empty(0))
    each = [LinearIndex(none, 0.0, tuple(t[:, k] for t in tables)) for k in range(len(changes))]
    growth = 1.0
    if isinstance(fit, LikelihoodFit) and fit.correction:
        variance = effect_variance(sample, family, index)

        def bias(chunk: Chunk) -> tuple[Floats, Floats]:
            """From the effects' variance. Dividing it by 1 - leverage serves the shortest units."""
            linear, loads = index(chunk) + chunk.offset, np.array([e(chunk) for e in each]).T
            h, spread = family.variance(linear), variance(chunk)
            spread /= 1 - np.minimum(h * spread, 0.5)
            bend = at(chunk)[0][2] - loads * (h * family.skewness(linear))[:, None]
            return (chunk.weights * spread) @ bend / 2, chunk.weights @ np.c_[h, h * h * spread]

        shift, (plain, added) = sample.reduce(bias, width)
        values, growth = values - shift / share, 1 + added / plain  # its errors grow with it
    on_whole, loads = rows.on_whole(index, 0.0), [rows.on_whole(e, 0.0) for e in each]
    mean, per_row = total / share, whole.nobs / weight

    def influence(chunk: Chunk) -> Floats:
        live = ~separated(chunk)
        linear = np.where(live, on_whole(chunk) + chunk.offset, 0.0)
        resid = np.array([e(chunk) for e in loads]) * (chunk.outcome - family.mean(linear))
        own = (margins(chunk, linear, chunk.position)[0][0] + resid.T) * live[:, None]
        return (own - np.outer(live | in_lost_level(chunk), mean)) * per_row

    cov = growth**2 * (estimates.matrix + influence_covariance(whole, influence, len(each)).cov)
    stored = Stored(cov, estimates.df, own_df=False)
    return Estimates(names, np.where(lost, np.nan, values), np.eye(len(cov)), stored), int(count)
