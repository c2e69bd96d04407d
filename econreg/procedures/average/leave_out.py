"""The variance of the default estimate, from residuals that leave out their own row or cluster.

The estimate's error has two parts. One is the noise ``sum a_i e_i``. The other is that the sample's
controls, and so its effects, are not the population's. Estimated, each holds noise of the fit
besides. That is worked out for independent errors of one variance, and removed.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from econreg.procedures.average.scores import Ratio, check_first_stage, covariance, strength_of
from econreg.procedures.average.study import Study
from econreg.sample.cluster_sums import Grouping, by_cluster, by_whole_groups
from econreg.sample.transform import Chunk, LinearCombination, positions
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats, Ints

#: A cluster's own dummy has a leverage of 1, and no part in the estimate. This makes that 0/0 a 0.
JITTER = 1e-10


class TwoArms(NamedTuple):
    """The two regressions, in a basis in which their normal equations are the identity.

    ``arms`` gives a row's regressors as if it were in each arm, and ``slopes`` has a column for y
    and for any d. Errors of variance 1 give independent slopes with the ``variances``. The effect
    is ``contrast @ slopes``, and ``bias`` its expected squared bias under the ridge's prior.
    """

    arms: list[LinearCombination]
    slopes: Floats
    variances: Floats
    contrast: Floats
    bias: float


def _without_own(q: Floats, values: Floats, starts: Ints) -> Floats:
    """``(I - QQ')^-1 values`` within each run of rows. Runs of one size are solved together."""
    if len(starts) == len(q):
        return values / (1 + JITTER - np.einsum("ij,ij->i", q, q))[:, None]
    found, sizes, width = np.empty(values.shape), np.diff(starts, append=len(q)), q.shape[1]
    for size in np.unique(sizes):
        rows = starts[sizes == size][:, None] + np.arange(size)
        own, given = q[rows], values[rows]
        turned, one = own.swapaxes(1, 2), (1 + JITTER) * np.eye(min(size, width))
        if size <= width:
            found[rows] = np.linalg.solve(one - own @ turned, given)
        else:
            found[rows] = given + own @ np.linalg.solve(one - turned @ own, turned @ given)
    return found


def _by_row(study: Study, fit: TwoArms, precision: Floats, share: Floats) -> tuple[Floats, Floats]:
    """For each row: ``a``, its residuals and its fitted effects less their mean. Then four sums.

    Under errors of variance 1, those are the expected squares of the units' noise, of their whole
    scores, and of the noise under the ridge's prior; and last the true one there, but for bias.
    """
    sample, outcomes, count = study.sample, positions(study.outcomes), len(study.outcomes)
    apart = LinearCombination(fit.arms[0].cols, fit.arms[1].coefs - fit.arms[0].coefs)
    width = len(fit.contrast)

    def units(chunk: Chunk, codes: Ints) -> tuple[Ints, Floats, Floats]:
        at, starts = chunk.places, np.flatnonzero(np.diff(codes, prepend=-1))
        k, root, q = precision[at], np.sqrt(precision[at]), np.empty((len(chunk), width))
        for rows, arm in zip((~study.z[at], study.z[at]), fit.arms, strict=True):
            if rows.any():
                q[rows] = chunk.subset(rows).combine(arm, by_row=True)
        q *= (root / chunk.root)[:, None]
        u = q @ fit.contrast
        resid = chunk.centred(outcomes) * root[:, None] - q @ fit.slopes
        left = _without_own(q, np.column_stack([resid, u]), starts)
        v, f = left[:, -1], chunk.combine(apart, by_row=True)
        f *= (share[at] / chunk.root)[:, None]
        f -= np.outer(share[at], fit.contrast)
        values = np.column_stack([u * root, left[:, :-1] / root[:, None], f @ fit.slopes])
        # A unit's noise is v'e - c'Q'e for the weighted errors e, and the other part is f'Q'e.
        c, b = q * v[:, None], q * (k * v)[:, None]
        if len(starts) < len(at):
            c, b, f = (np.add.reduceat(each, starts) for each in (c, b, f))
        f -= c
        noise = k @ v**2 - 2 * np.vdot(c, b) + np.einsum("ij,ij->j", c, c) @ fit.variances
        whole = k @ v**2 + 2 * np.vdot(f, b) + np.einsum("ij,ij->j", f, f) @ fit.variances
        return at, values, np.array([noise, whole, v @ u, u @ u])

    groups = coarsest_units(study)
    every = np.ones(groups.size, bool)
    held = max(width, len(apart.cols))
    places, parts, sums = zip(
        *by_whole_groups(sample, lambda c: c, held, groups, every, units), strict=True
    )
    values = np.empty((sample.nobs, 1 + 2 * count))
    values[np.concatenate(places)] = np.vstack(parts)
    return values, np.sum(sums, axis=0)


def coarsest_units(study: Study) -> Grouping:
    """What is left out: a row, or a cluster of the way that has the fewest."""
    ways = [by_cluster(study.sample, way) for way in range(len(study.layout.clusters))]
    rows = Grouping(lambda chunk: chunk.places, study.sample.nobs)
    return min(ways, key=lambda way: way.size, default=rows)


def _degrees_of_freedom(study: Study, a: Floats) -> float:
    """Welch's, for two arms that each have as many units as their shares of ``a^2`` are worth."""
    groups = coarsest_units(study)
    codes = groups.codes(study.sample.whole())
    parts = [np.bincount(codes, a**2 * arm) for arm in (~study.z, study.z)]
    sizes = np.array([part.sum() for part in parts])
    counts = sizes**2 / [part @ part for part in parts]
    welch = sizes.sum() ** 2 / np.sum(sizes**2 / np.maximum(counts - 1, 1))
    both = parts[0] + parts[1]  # a cluster may hold both arms
    return float(max(min(welch, both.sum() ** 2 / (both @ both) - 1), 1))


def _nonnegative(matrix: Floats, metric: Floats) -> Floats:
    """The matrix without its negative part, in a way that no change of the variables alters."""
    scale = reciprocal(np.sqrt(metric.diagonal()))
    unit = np.outer(scale, scale)
    metric = metric * unit + 1e-12 * np.eye(len(scale))
    values, vectors = linalg.eigh(matrix * unit, metric)
    axes = metric @ vectors * reciprocal(scale)[:, None]
    return axes * np.maximum(values, 0.0) @ axes.T


def leave_out(study: Study, fit: TwoArms, precision: Floats, share: Floats) -> tuple[Ratio, Floats]:
    """The effect with its variance, and the residuals of y. ``share`` is that in the target."""
    values, (noise, whole, prior_noise, squares) = _by_row(study, fit, precision, share)
    a, (resid, effects) = values[:, 0], np.split(values[:, 1:], 2, axis=1)
    means = fit.contrast @ fit.slopes
    first_stage = float(means[1]) if study.instrumented else 1.0
    check_first_stage(study, first_stage)
    effect = float(means[0]) / first_stage
    # From the parts of y and d, to those of y - effect * d and d.
    turn = np.array([[1.0, 0.0], [-effect, 1.0]])[: len(means)] / first_stage
    own, scale = a[:, None] * resid @ turn, (len(a) / study.w)[:, None]
    influence = np.hstack([own, own + effects @ turn]) * scale
    cov, clusters = covariance(study, influence), study.sample.n_clusters
    cov *= 1 - 1 / clusters if clusters else 1  # the scaling below takes that factor's place
    of_noise, of_whole = cov[:2, :2], cov[2:, 2:]
    varying = _nonnegative(of_whole - of_noise * whole / noise, of_whole + of_noise)
    cov = of_noise * max(a @ a / noise, (squares + fit.bias) / prior_noise) + varying
    df = _degrees_of_freedom(study, a)
    return Ratio(effect, first_stage, cov, df, influence[:, 2], strength_of(cov)), resid[:, 0]
