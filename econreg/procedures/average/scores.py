"""Doubly robust scores, and the ratio of their means that each estimand is.

For the arms ``z``, their propensity ``e`` and each arm's fit ``g0``, ``g1`` of a variable ``v``,
the score over all rows is ``g1 - g0 + z (v - g1) / e - (1 - z) (v - g0) / (1 - e)``. Over arm 1 it
is ``(v - g0) (z - (1 - z) e / (1 - e))``. The effect is the mean score of y over that of d.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from econreg.errors import EconregError
from econreg.inference.covariance import influence_covariance
from econreg.inference.estimates import Row
from econreg.inference.inversion import WeakInstruments
from econreg.procedures.average.study import Study
from econreg.typing import Bools, Floats, Ints


class Ratio(NamedTuple):
    """An effect, as the mean score of y over that of the treatment, which is the ``first_stage``.

    ``cov`` is the covariance of two errors, each over the first stage: that of the mean score of
    ``y - effect * d``, and that of the first stage. ``influence`` is each row's part in the former.
    ``strength`` is the first stage's F statistic.
    """

    effect: float
    first_stage: float
    cov: Floats
    df: float
    influence: Floats
    strength: float


class Split(NamedTuple):
    """One fit of the nuisances, and its estimate.

    ``propensity`` is not clipped, and ``inverse`` holds each row's inverse chance of its own arm as
    it was used. ``resid`` gives y less its fit. Where the estimate is a ratio of plain means,
    ``scores`` has those of y and d, and whether the row is in the target.
    ``free`` are the controls that least squares fitted, and ``ridged`` counts the others.
    """

    ratio: Ratio
    propensity: Floats
    inverse: Floats
    resid: Callable[[], Floats]
    scores: Floats | None
    free: Ints
    ridged: int = 0


def covariance(study: Study, influence: Floats) -> Floats:
    """That of means whose errors are the weighted means of the columns of ``influence``.

    Clusters bring the factor ``G / (G - 1)``. Rows bring none, as in DoubleML and hdm.
    """
    sample = study.sample
    cov = influence_covariance(sample, lambda c: influence[c.rows], influence.shape[1]).cov
    return cov if sample.n_clusters else cov * (1 - 1 / sample.nobs)


def inverse_propensity(study: Study, e: Floats, normalize: bool) -> Floats:
    """``1/e`` in arm 1 and ``1/(1 - e)`` in arm 0; if asked, each arm's adding up to the sample."""
    inverse = 1 / np.where(study.z, e, 1 - e)
    if normalize:
        inverse *= (len(e) / np.bincount(study.z, study.w * inverse))[study.z * 1]
    return inverse


def arm_weights(study: Study, inverse: Floats, on_treated: bool) -> Floats:
    """What makes each arm resemble the target. For arm 1 as target, arm 0 has its odds."""
    return np.where(study.z, 1.0, inverse - 1) if on_treated else inverse


def doubly_robust(study: Study, v: Floats, fits: Floats, k: Floats, on_treated: bool) -> Floats:
    """The score of ``v``, given its two ``fits`` as rows and the `arm_weights` ``k``."""
    signed = np.where(study.z, k, -k)
    if on_treated:
        return signed * (v - fits[0])
    return fits[1] - fits[0] + signed * (v - np.where(study.z, fits[1], fits[0]))


def check_first_stage(study: Study, first_stage: float) -> None:
    if abs(first_stage) < 1e-12:
        raise EconregError(
            f"{study.arm_name} does not move the treatment at all, so there are no compliers."
        )


def strength_of(cov: Floats) -> float:
    """The F statistic, given a covariance that ends with the first stage's relative variance."""
    return 1 / float(cov[-1, -1]) if cov[-1, -1] > 1e-20 else np.inf


def solve(study: Study, scores: Floats, rows: Bools | None = None) -> Ratio:
    """The ratio of the mean scores, over some ``rows`` or all."""
    inside = np.ones(len(scores), bool) if rows is None else rows
    top, bottom, target = (study.w * inside) @ scores
    check_first_stage(study, bottom / len(scores))
    first_stage, clusters = bottom / target, study.sample.n_clusters
    # A few clusters' squares would be mostly their mean. Rows are left uncentred, as in DoubleML.
    centred = [0.0, 1.0, -first_stage]
    combos = [[1.0, -top / bottom, 0.0], centred if clusters else [0.0, 1.0, 0.0], centred]
    influence = scores @ np.transpose(combos)
    influence *= (inside * len(scores) / bottom)[:, None]
    cov, whole = covariance(study, influence), study.sample.whole()
    ways = range(len(study.layout.clusters))
    df = min((len(np.unique(whole.cluster(way)[inside])) - 1 for way in ways), default=np.inf)
    return Ratio(top / bottom, first_stage, cov[:2, :2], df, influence[:, 0], strength_of(cov))


def combined(ratios: Sequence[Ratio], instrumented: bool) -> Row:
    """The median of the repeats. Each one's variance counts its distance from that median.

    With an instrument, the test of a value takes the variance of the score at that value.
    """
    effects = np.array([each.effect for each in ratios])
    effect = float(np.median(effects))
    cov = np.array([each.cov for each in ratios])
    cov[:, 0, 0] += (effects - effect) ** 2
    (variance, cross), (_, far_off) = np.median(cov, axis=0)
    test = WeakInstruments.of(variance, cross, far_off) if instrumented and variance else None
    return Row(effect, float(np.sqrt(variance)), min(each.df for each in ratios), "", test)
