"""Whether the arms are alike enough to compare: clipping, effective sizes and balance."""

from __future__ import annotations

from typing import NoReturn

import numpy as np
import pandas as pd

from econreg.errors import EconregError, listing
from econreg.procedures.average.scores import arm_weights, inverse_propensity
from econreg.procedures.average.study import Settings, Study
from econreg.procedures.treatment.selection import union
from econreg.sample.sample import Sample
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats, Ints

#: The controls count as determining the arms if the propensity explains this share of their
#: variance, and ranks this share of all pairs rightly. For a normal logit index the latter takes a
#: standard deviation of 9, which clips over 60% of the rows. Both shares are econreg's choice.
EXPLAINED, RANKED = 0.75, 0.99

#: The default bound, DoubleML's, would undo the weighting of an arm that holds 0.5% of the rows. So
#: the default method moves it towards 0, in proportion, once an arm's share is below `RARE`.
CLIP, RARE = 0.01, 0.03

OVERLAP = ("rows", "clipped", "outside", "lowest", "highest", "largest_weight", "effective_size")
BALANCE = ("mean_0", "mean_1", "before", "after")


def bounds(study: Study, settings: Settings) -> tuple[float, float]:
    """The least and the greatest propensity that a fit uses."""
    if settings.clip is not None:
        return settings.clip, 1 - settings.clip
    share = float(np.mean(study.w * study.z))
    if settings.method != "selection_ridge":
        share = 0.5
    return CLIP * min(share / RARE, 1), 1 - CLIP * min((1 - share) / RARE, 1)


def clipped(study: Study, propensity: Floats, settings: Settings) -> Floats:
    e = np.clip(propensity, *bounds(study, settings))
    if e.min() <= 0 or e.max() >= 1:
        raise EconregError(f"Some propensities of {study.arm_name} are 0 or 1. Use a clip above 0.")
    return e


def effective_size(weights: Floats) -> float:
    """The number of equally weighted rows whose mean would be as precise."""
    return float(weights.sum() ** 2 / (weights @ weights))


def _refuse(study: Study, cols: Ints) -> NoReturn:
    names = listing(list(dict.fromkeys(study.layout.names[col] for col in cols)), 3)
    raise EconregError(
        f"The controls determine {study.arm_name}{f', chiefly {names}' if names else ''}: the arms "
        "do not overlap, so no row has a counterpart to compare with. Remove any control that is "
        f"built from {study.arm_name} or follows from it, or use the rows where both arms occur."
    )


def check_controls(study: Study) -> None:
    """Refuse a control that is 0 in one arm and never in the other, such as ``d * x``."""
    whole, cols = study.sample.whole(), union(study.roles.keep, study.roles.controls)
    for arm in (study.z, ~study.z):
        found = cols
        for rows in (slice(200), slice(None)):  # a few rows rule out nearly every column
            inside, outside = (np.flatnonzero(each)[rows] for each in (arm, ~arm))
            found = found[whole.subset(inside).raw(found).all(axis=0)]
            found = found[~whole.subset(outside).raw(found).any(axis=0)]
        if len(found):
            _refuse(study, found)


def check_overlap(study: Study, e: Floats) -> None:
    """Refuse arms that the propensity tells apart, naming the controls that differ most."""
    z, w = study.z, study.w
    share = np.mean(w * z)
    if np.mean(w * (z - e) ** 2) > (1 - EXPLAINED) * share * (1 - share):
        return
    if np.searchsorted(np.sort(e[~z]), e[z]).mean() >= RANKED * np.sum(~z):
        cols, table = _balance(study, np.ones(len(z)))
        gaps = np.abs(table[:, 2])
        order = np.argsort(-gaps, kind="stable")
        _refuse(study, cols[order[gaps[order] > gaps.max(initial=0) / 2]])


def weights_of(study: Study, propensity: Floats, settings: Settings) -> Floats:
    """Each row's inverse propensity or odds, after clipping."""
    inverse = inverse_propensity(study, clipped(study, propensity, settings), False)
    return arm_weights(study, inverse, settings.on_treated)


def overlap(study: Study, propensity: Floats, settings: Settings) -> pd.DataFrame:
    """The columns `OVERLAP`, for each arm."""
    e, k, rows = clipped(study, propensity, settings), weights_of(study, propensity, settings), []
    for arm in (~study.z, study.z):
        own, other = propensity[arm], propensity[~arm]
        outside = np.sum((own < other.min()) | (own > other.max()))
        counts = arm.sum(), np.sum(own != e[arm]), outside
        sizes = k[arm].max(), effective_size((study.w * k)[arm])
        rows.append((*counts, own.min(), own.max(), *sizes))
    return pd.DataFrame(rows, columns=list(OVERLAP))


def reweighted(sample: Sample, y: Floats, weights: Floats) -> Sample:
    """The sample under another outcome and other weights, which may be 0."""
    return sample.with_response(lambda chunk: y[chunk.rows], lambda chunk: weights[chunk.rows])


def _balance(study: Study, k: Floats) -> tuple[Ints, Floats]:
    cols, sample = union(study.roles.keep, study.roles.controls), study.sample
    plain, weighted = (
        [reweighted(sample, study.y, study.w * each * arm) for arm in (~study.z, study.z)]
        for each in (1.0, k)
    )
    spread = np.sqrt(sum(arm.lengths[cols] ** 2 for arm in plain) / (2 * sample.nobs))
    gaps = [
        (arms[1].means - arms[0].means)[cols] * reciprocal(spread) for arms in (plain, weighted)
    ]
    return cols, np.column_stack([plain[0].means[cols], plain[1].means[cols], *gaps])


def balance(study: Study, propensity: Floats, settings: Settings, width: int) -> pd.DataFrame:
    """The columns `BALANCE` for each control among the first ``width``, so not for strata."""
    cols, table = _balance(study, weights_of(study, propensity, settings))
    return pd.DataFrame(table[cols < width], columns=list(BALANCE))
