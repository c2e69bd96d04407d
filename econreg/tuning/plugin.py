"""Penalties from theory: the plug-in rule with its loadings, and the simple rule."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from econreg.errors import EconregError
from econreg.estimators.l1 import LassoPenalty, SqrtLassoPenalty
from econreg.estimators.penalty import Path
from econreg.inference.multiplier import correlation_root, largest_sums
from econreg.sample.cluster_sums import (
    Grouping,
    check_table,
    clusterings,
    in_cluster_order,
    sum_scores,
)
from econreg.sample.dependence import variance_left
from econreg.sample.folds import stretches
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, stack
from econreg.solvers.problem import Problem, reciprocal, refit
from econreg.solvers.products import column_squares, inner, square
from econreg.tuning.rules import Plugin, Theory
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Bools, Floats, Ints

#: A perfect fit would leave no penalty at all; its residual counts as this share of the outcome.
LEAST_RESIDUAL = 1e-7


def resolve(rule: Plugin, sample: Sample) -> Plugin:
    """The rule with its kind of loadings stated, and whether they allow for absorbed effects."""
    layout = sample.layout
    if rule.loadings == "cluster" and not sample.n_clusters:
        raise EconregError("loadings='cluster' needs clusters. Build the model with cluster=.")
    if rule.loadings == "serial" and stretches(sample, 0) is None:
        raise EconregError("loadings='serial' needs at least 8 periods.")
    usual = "serial" if layout.time_blocks else "cluster" if sample.n_clusters else "robust"
    loadings, within = rule.loadings or usual, rule.within
    if loadings == "cluster":
        check_table(sample, sum(layout.clusters.values()), sample.y)
    if within is None:
        within = rule.loadings is None and bool(layout.effects)
    return replace(rule, loadings=loadings, within=within)


def _on_one_scale(
    kind: type[LassoPenalty], levels: Floats, live: Bools
) -> tuple[LassoPenalty, float]:
    """Each column's penalty as a common level times loadings that have a mean of 1."""
    counted = levels[live & np.isfinite(levels)]
    lam = float(counted.mean()) if counted.any() else 0.0
    return kind(np.where(live & (lam > 0), levels / (lam or 1.0), 1.0)), lam


@dataclass
class Job:
    """One lasso on the way: its outcome, the columns it may use, and its latest fit."""

    target: LinearCombination
    allowed: Bools
    problem: Problem
    used: Ints
    penalty: LassoPenalty | None = None
    path: Path | None = None

    def residual(self, projected: StandardizedDesign) -> tuple[LinearCombination, float]:
        """The residual of least squares on the columns in use, and its root mean square."""
        b, problem = np.zeros(len(self.allowed)), self.problem
        b[self.used] = refit(problem, self.used)
        sigma = np.sqrt(max(problem.yy - float(b @ problem.c), LEAST_RESIDUAL**2 * problem.yy))
        return projected.residual(b, self.target), float(sigma)


def _start(projected: StandardizedDesign, target: LinearCombination, allowed: Bools) -> Job:
    problem = projected.problem_for(target)
    strength = np.abs(problem.c) * reciprocal(np.sqrt(problem.diag)) * allowed
    count = min(5, int(np.count_nonzero(strength)), max(projected.df_left - 1, 0) // 2)
    best = np.argpartition(-strength, count - 1)[:count] if count else np.empty(0, np.intp)
    return Job(target, allowed, problem, np.sort(best))


def _by_group(
    projected: StandardizedDesign, residuals: LinearCombination, groupings: list[Grouping | None]
) -> Floats:
    """For each grouping and residual, the sum over groups of each column's squared score."""
    sample, count = projected.sample, residuals.coefs.shape[1]

    def some(cols: Ints, jobs: Ints) -> Floats:
        each = LinearCombination(residuals.cols, residuals.coefs[:, jobs])
        sums = sum_scores(
            sample, lambda c: c.take(cols), len(cols), column_squares, groupings, each
        )
        return np.reshape(sums, (len(sums), len(jobs), len(cols)))

    table = sum(g.size for g in groupings if g is not None) * min(len(projected.cols), 2000)
    table *= not in_cluster_order(sample, groupings)
    together = np.array_split(np.arange(count), min(count, 1 + count * table // 4_000_000))
    return np.block(
        [[some(cols, jobs) for cols in sample.batches(projected.cols)] for jobs in together]
    )


def _score_variances(
    projected: StandardizedDesign, residuals: LinearCombination, rule: Plugin, left: Floats
) -> Floats:
    """For each residual, the variance of each column's score. ``left`` is `variance_left`."""
    sample, cols = projected.sample, projected.cols
    if rule.loadings == "cluster":
        sums = _by_group(projected, residuals, clusterings(sample)) / left[:, None]
        return sums[0] if len(sums) == 1 else np.max([sums[0] + sums[1] - sums[2], *sums[:2]], 0)
    by_row = sample.scored_squares(residuals, cols) / left
    if rule.loadings == "robust":
        return by_row
    # Stretches of time are few. A column's own score would fill their squares and so bar it from
    # ever entering, unless they are taken about their mean.
    blocks = stretches(sample, 0)
    assert blocks is not None
    squares = _by_group(projected, residuals, [blocks])[0]
    totals = sample.sweep(lambda chunk, x: inner(chunk.combine(residuals), x), cols)
    spread = (blocks.size * squares - totals**2) / (blocks.size - 1)
    return np.maximum(by_row, spread)


def _simulated(
    projected: StandardizedDesign, job: Job, residual: LinearCombination, rule: Plugin, gamma: float
) -> float:
    """The quantile of the largest studentized score, by Gaussian multipliers."""
    sample, cols = projected.sample, projected.cols[job.allowed & (projected.rms > 0)]
    grouping: Grouping | None = None
    if rule.loadings == "cluster":
        grouping = min(filter(None, clusterings(sample)), key=lambda g: g.size)

    def scores(chunk: Chunk) -> Floats:
        x = chunk.take(cols)
        if rule.loadings != "homoskedastic":
            x *= chunk.combine(residual)[:, None]
        return x

    if len(cols) <= 500 or projected.by_gram:
        root = correlation_root(sum_scores(sample, scores, len(cols), square, [grouping])[0])
    else:
        chunk = sample.whole()
        root = scores(chunk) if grouping is None else grouping.totals(chunk, scores(chunk)).table()
        root *= reciprocal(np.sqrt(column_squares(root)))
        # Sorting makes the draws the same whatever the order of the rows.
        root = root[np.argsort(column_squares(root.T), kind="stable")]
    return float(np.quantile(largest_sums(root, rule.seed, 5000), 1 - gamma))


def _spreads(
    projected: StandardizedDesign,
    residuals: LinearCombination,
    sigmas: Floats,
    rule: Plugin,
    left: Floats,
    root: bool,
) -> Floats:
    """The loadings of every column for each residual; for a lasso, times 2."""
    plain = np.outer(sigmas, projected.rms)
    spreads = plain / np.sqrt(left[0])
    if rule.loadings != "homoskedastic" and plain.any():
        sums = _score_variances(projected, residuals, rule, left)
        # A loading of 0 would leave its column unpenalized, and a residual of 0 all of them.
        spreads = np.maximum(np.sqrt(sums / projected.sample.nobs), plain * (1 if root else 0.01))
    if root:
        return np.where(plain > 0, spreads * reciprocal(sigmas)[:, None], projected.rms)
    return 2 * spreads


def plug_in(
    projected: StandardizedDesign, targets: Sequence[tuple[LinearCombination, Bools]], rule: Plugin,
    kind: type[LassoPenalty] = LassoPenalty,
) -> list[Job]:  # fmt: skip
    """Fit a lasso for each pair of outcome and allowed columns. They share every pass."""
    sample, rule = projected.sample, resolve(rule, projected.sample)
    n, root, live = sample.nobs, kind is SqrtLassoPenalty, projected.rms > 0
    size = sample.n_clusters if rule.loadings == "cluster" else n
    gamma = rule.gamma or 0.1 / np.log(max(size, 2))
    jobs = going = [_start(projected, *target) for target in targets]
    fits = 1 if root and rule.loadings == "homoskedastic" else rule.max_fits
    groupings = clusterings(sample) if rule.loadings == "cluster" else [None]
    left = np.ones((len(groupings), len(live)))
    if rule.within:
        left = np.array([variance_left(sample, projected.cols, each) for each in groupings])
    for fit in range(fits):
        residuals, sigmas = zip(*(job.residual(projected) for job in going), strict=True)
        spreads = _spreads(projected, stack(residuals), np.array(sigmas), rule, left, root)
        c = rule.first_c if rule.first_c and not fit and fits == rule.max_fits else rule.c
        moved = []
        for job, residual, spread in zip(going, residuals, spreads, strict=True):
            quantile = -special.ndtri(gamma / (2 * max(job.allowed.sum(), 1)))
            if rule.x_dependent and job.problem.yy and (live & job.allowed).any():
                quantile = _simulated(projected, job, residual, rule, gamma)
            levels = c * quantile / np.sqrt(n) * spread * projected.inverse
            job.penalty, lam = _on_one_scale(kind, np.where(job.allowed, levels, np.inf), live)
            job.path = job.penalty.path(job.problem, np.array([lam]))
            before, job.used = job.used, np.flatnonzero(job.path.coefs[0])
            if not fit or not np.array_equal(before, job.used):
                moved.append(job)
        if not (going := moved):
            break
    return jobs


def theory(
    projected: StandardizedDesign, penalty: LassoPenalty, rule: Theory
) -> tuple[LassoPenalty, float]:
    """The simple rule, which is stated for standardized columns."""
    problem, n, live = projected.problem, projected.sample.nobs, projected.rms > 0
    base = np.sqrt(2 * np.log(max(len(live), 1) * n) / n)
    levels = base * projected.rms * projected.inverse * penalty.weights(problem)
    if isinstance(penalty, SqrtLassoPenalty):
        if rule.sigma is not None:
            raise EconregError("The root-lasso's rule needs no sigma. Use er.Theory().")
        return _on_one_scale(SqrtLassoPenalty, levels, live)
    sigma = rule.sigma
    if sigma is None:
        pilot, lam = _on_one_scale(SqrtLassoPenalty, levels, live)
        used = np.flatnonzero(pilot.path(problem, np.array([lam])).coefs[0])
        if projected.df_left <= len(used):
            raise EconregError(
                "No residual is left to estimate sigma from. Give er.Theory(sigma=)."
            )
        spread = Job(projected.target, live, problem, used).residual(projected)[1]
        sigma = spread * np.sqrt(n / (projected.df_left - len(used)))
    return _on_one_scale(LassoPenalty, 2 * sigma * levels, live)
