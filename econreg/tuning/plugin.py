"""Penalties from theory: the plug-in rule with its loadings, and the simple rule.

The plug-in rule (Belloni, Chen, Chernozhukov and Hansen 2012) gives column ``j`` the penalty
``2 c Q psi_j / sqrt(n)``. ``Q`` is the normal quantile at ``1 - gamma / 2p``, and the loading
``psi_j`` is the standard deviation of the score ``x_j e``. The residuals ``e`` come first from OLS
on the five columns most correlated with the outcome, as in R's hdm, and then from the post-lasso.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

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
    sum_column_scores,
    sum_scores,
    two_way_sum,
)
from econreg.sample.dependence import variance_left
from econreg.sample.folds import stretches
from econreg.sample.outcomes import OutcomeSample
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, positions, stack
from econreg.solvers.problem import Problem, reciprocal, refit
from econreg.solvers.products import column_squares, square
from econreg.tuning.rare_columns import RareColumns
from econreg.tuning.rules import Plugin, Theory
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Bools, Floats, Ints

#: A perfect fit would leave no penalty at all; its residual counts as this share of the outcome.
LEAST_RESIDUAL = 1e-7

#: Past this many columns, a simulated quantile draws its multipliers by row, so that no
#: correlation matrix is needed. The distribution is the same, but the draws are others.
MAX_CORRELATED = 500


def resolve(rule: Plugin, sample: Sample) -> Plugin:
    """The rule with its kind of loadings stated, and which corrections they have."""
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
    rare_floor = rule.rare_floor
    if rare_floor is None:
        rare_floor = rule.loadings is None and rule.first_c is None
    return replace(rule, loadings=loadings, within=within, rare_floor=rare_floor)


def on_one_scale(
    kind: type[LassoPenalty], levels: Floats, live: Bools
) -> tuple[LassoPenalty, float]:
    """Each column's penalty as a common level times loadings that have a mean of 1."""
    counted = levels[live & np.isfinite(levels)]
    lam = float(counted.mean()) if counted.any() else 0.0
    return kind(np.where(live & (lam > 0), levels / (lam or 1.0), 1.0)), lam


class PluginFit(NamedTuple):
    """A lasso's penalty, with its loadings, and the path of its one solution."""

    penalty: LassoPenalty
    path: Path


def post_lasso_residual(
    design: StandardizedDesign, target: LinearCombination, problem: Problem, used: Ints
) -> tuple[LinearCombination, float]:
    """The residual of least squares on the columns ``used``, and its root mean square."""
    b = np.zeros(len(design.cols))
    b[used] = refit(problem, used)
    sigma = np.sqrt(max(problem.yy - float(b @ problem.c), LEAST_RESIDUAL**2 * problem.yy))
    return design.residual(b, target), float(sigma)


def most_correlated(design: StandardizedDesign, problem: Problem, allowed: Bools) -> Ints:
    """The five ``allowed`` columns that are most correlated with the outcome."""
    strength = np.abs(problem.c) * reciprocal(np.sqrt(problem.diag)) * allowed
    count = min(5, int(np.count_nonzero(strength)), max(design.df_left - 1, 0) // 2)
    return np.sort(np.argpartition(-strength, count - 1)[:count]) if count else np.empty(0, np.intp)


def _squared_group_scores(
    design: StandardizedDesign, residuals: LinearCombination, groupings: list[Grouping | None]
) -> Floats:
    """For each grouping and residual, the sum over groups of each column's squared score."""
    sample, count = design.sample, residuals.coefs.shape[1]

    def some(cols: Ints, outcomes: Ints) -> Floats:
        each = LinearCombination(residuals.cols, residuals.coefs[:, outcomes])
        sums = sum_column_scores(sample, cols, each, column_squares, groupings)
        return np.reshape(sums, (len(sums), len(outcomes), len(cols)))

    # Sums by group are held for all the residuals of a batch, up to 4 million numbers.
    held = sum(g.size for g in groupings if g is not None) * min(len(design.cols), 2000)
    batches = 1 if in_cluster_order(sample, groupings) else 1 + count * held // 4_000_000
    together = np.array_split(np.arange(count), min(count, batches))
    return np.block(
        [[some(cols, outcomes) for cols in sample.batches(design.cols)] for outcomes in together]
    )


def score_variances(
    design: StandardizedDesign, residuals: LinearCombination, rule: Plugin, left: Floats
) -> Floats:
    """For each residual, the variance of each column's score. ``left`` is `variance_left`."""
    sample, cols = design.sample, design.cols
    if rule.loadings == "cluster":
        sums = _squared_group_scores(design, residuals, clusterings(sample)) / left[:, None]
        return sums[0] if len(sums) == 1 else np.max([two_way_sum(*sums), *sums[:2]], axis=0)
    by_row = sample.scored_squares(residuals, cols) / left
    if rule.loadings == "robust":
        return by_row
    # Stretches of time are few. A column's own score would fill their squares and so bar it from
    # ever entering, unless they are taken about their mean.
    blocks = stretches(sample, 0)
    assert blocks is not None
    squares = _squared_group_scores(design, residuals, [blocks])[0]
    totals = sample.inner(residuals, cols)
    spread = (blocks.size * squares - totals**2) / (blocks.size - 1)
    return np.maximum(by_row, spread)


def largest_score(
    design: StandardizedDesign, allowed: Bools, resid: LinearCombination, rule: Plugin, gamma: float
) -> float:
    """The quantile of the largest studentized score, by Gaussian multipliers."""
    sample, cols = design.sample, design.cols[allowed & (design.rms > 0)]
    grouping: Grouping | None = None
    if rule.loadings == "cluster":
        grouping = min(filter(None, clusterings(sample)), key=lambda g: g.size)

    def scores(chunk: Chunk) -> Floats:
        x = chunk.take(cols)
        if rule.loadings != "homoskedastic":
            x *= chunk.combine(resid)[:, None]
        return x

    if len(cols) <= MAX_CORRELATED or design.by_gram:
        root = correlation_root(sum_scores(sample, scores, len(cols), square, [grouping])[0])
    else:
        chunk = sample.whole()
        root = scores(chunk) if grouping is None else grouping.totals(chunk, scores(chunk)).table()
        root *= reciprocal(np.sqrt(column_squares(root)))
        # Sorting makes the draws the same whatever the order of the rows.
        root = root[np.argsort(column_squares(root.T), kind="stable")]
    return float(np.quantile(largest_sums(root, rule.seed, 5000), 1 - gamma))


def _loadings(
    design: StandardizedDesign, residuals: LinearCombination, sigmas: Floats, rule: Plugin,
    left: Floats, root: bool,
) -> Floats:  # fmt: skip
    """The loadings of every column for each residual: over sigma if ``root``, or else doubled."""
    plain = np.outer(sigmas, design.rms)
    loadings = plain / np.sqrt(left[0])
    if rule.loadings != "homoskedastic" and plain.any():
        sums = score_variances(design, residuals, rule, left)
        # A loading of 0 would leave its column unpenalized, and a residual of 0 all of them.
        loadings = np.maximum(np.sqrt(sums / design.sample.nobs), plain * (1 if root else 0.01))
    if root:
        return np.where(plain > 0, loadings * reciprocal(sigmas)[:, None], design.rms)
    return 2 * loadings


def _solve(
    design: StandardizedDesign, problem: Problem, kind: type[LassoPenalty], levels: Floats,
    floors: Callable[[Ints], Floats] | None,
) -> PluginFit:  # fmt: skip
    """The lasso with a level for each column, which for a selected one is at least its floor.

    A higher level changes nothing for a column that stays out, so its floor is never worked out.
    """
    checked = np.zeros(len(levels), bool)
    while True:
        penalty, lam = on_one_scale(kind, levels, design.rms > 0)
        fit = PluginFit(penalty, penalty.path(problem, np.array([lam])))
        entered = np.flatnonzero((fit.path.coefs[0] != 0) & ~checked)
        if floors is None or not entered.size:
            return fit
        least, checked[entered] = floors(entered) * design.inverse[entered], True
        if (least <= levels[entered]).all():
            return fit
        levels[entered] = np.maximum(levels[entered], least)


def plug_in(
    design: StandardizedDesign, targets: Sequence[tuple[LinearCombination, Bools]], rule: Plugin,
    kind: type[LassoPenalty] = LassoPenalty,
) -> list[PluginFit]:  # fmt: skip
    """Fit a lasso for each pair of outcome and allowed columns. They share every pass."""
    if isinstance(design.base, OutcomeSample) and type(design) is StandardizedDesign:
        return [_shared(design.base, design, *target, rule, kind) for target in targets]
    return _iterate(design, targets, rule, kind)


def _shared(
    sample: OutcomeSample, design: StandardizedDesign, target: LinearCombination, allowed: Bools,
    rule: Plugin, kind: type[LassoPenalty],
) -> PluginFit:  # fmt: skip
    """With several outcomes, their lassos are fitted together, and a treatment's only once."""
    joint, reads_y = sample.joint, sample.y in target.cols
    if sample.y in positions(design.keep, design.cols) or (reads_y and len(target.cols) > 1):
        return _iterate(design, [(target, allowed)], rule, kind)[0]
    targets = [sample.in_joint(target)]
    if reads_y:
        targets = [target._replace(cols=positions([y])) for y in range(sample.y, joint.one)]

    def fits() -> list[PluginFit]:
        settings = design.keep, design.cols, design.standardize, design.by_gram
        pairs = [(each, allowed) for each in targets]
        return _iterate(StandardizedDesign(joint, *settings), pairs, rule, kind)

    arrays = positions(design.keep), design.cols, allowed, *target
    key = rule, kind, design.standardize, *(each.tobytes() for each in arrays)
    return sample.once(key, fits)[sample.outcome if reads_y else 0]


def _iterate(
    design: StandardizedDesign, targets: Sequence[tuple[LinearCombination, Bools]], rule: Plugin,
    kind: type[LassoPenalty],
) -> list[PluginFit]:  # fmt: skip
    sample, rule = design.sample, resolve(rule, design.sample)
    n, root, live = sample.nobs, kind is SqrtLassoPenalty, design.rms > 0
    size = sample.n_clusters if rule.loadings == "cluster" else n
    gamma = rule.gamma or 0.1 / np.log(max(size, 2))
    outcomes, allowed = zip(*targets, strict=True)
    problems = [design.problem_for(outcome) for outcome in outcomes]
    used = [most_correlated(design, *pair) for pair in zip(problems, allowed, strict=True)]
    # The homoskedastic root-lasso's penalty needs no residuals, so there is nothing to iterate.
    rounds = 1 if root and rule.loadings == "homoskedastic" else rule.max_fits
    groupings = clusterings(sample) if rule.loadings == "cluster" else [None]
    left = np.ones((len(groupings), len(live)))
    if rule.within:
        left = np.array([variance_left(sample, design.cols, each) for each in groupings])
    rare = None
    if rule.rare_floor and rule.loadings != "homoskedastic":
        rare = RareColumns(design, clustered=rule.loadings == "cluster")
    fits, unsettled = dict[int, PluginFit](), list(range(len(targets)))
    for step in range(rounds):
        refits = (post_lasso_residual(design, outcomes[i], problems[i], used[i]) for i in unsettled)
        residuals, sigmas = zip(*refits, strict=True)
        loadings = _loadings(design, stack(residuals), np.array(sigmas), rule, left, root)
        c = rule.first_c if rule.first_c and not step and rounds == rule.max_fits else rule.c
        before = list(used)
        for i, residual, sigma, psi in zip(unsettled, residuals, sigmas, loadings, strict=True):
            quantile = -special.ndtri(gamma / (2 * max(allowed[i].sum(), 1)))
            if rule.x_dependent and problems[i].yy and (live & allowed[i]).any():
                quantile = largest_score(design, allowed[i], residual, rule, gamma)
            level, floors = c * quantile / np.sqrt(n), None
            if rare is not None and sigma:
                # As in `_loadings`, the lasso's are doubled and the root-lasso's are over sigma.
                floors = partial(rare.floors, residual, sigma, level / sigma if root else 2 * level)
            levels = np.where(allowed[i], level * psi * design.inverse, np.inf)
            fits[i] = _solve(design, problems[i], kind, levels, floors)
            used[i] = np.flatnonzero(fits[i].path.coefs[0])
        unsettled = [i for i in unsettled if not step or not np.array_equal(before[i], used[i])]
        if not unsettled:
            break
    return list(fits.values())


def theory(
    design: StandardizedDesign, penalty: LassoPenalty, rule: Theory
) -> tuple[LassoPenalty, float]:
    """The rate of Bickel, Ritov and Tsybakov (2009), which is stated for standardized columns."""
    problem, n, live = design.problem, design.sample.nobs, design.rms > 0
    base = np.sqrt(2 * np.log(max(len(live), 1) * n) / n)
    levels = base * design.rms * design.inverse * penalty.weights(problem)
    if isinstance(penalty, SqrtLassoPenalty):
        if rule.sigma is not None:
            raise EconregError("The root-lasso's rule needs no sigma. Use er.Theory().")
        return on_one_scale(SqrtLassoPenalty, levels, live)
    sigma = rule.sigma
    if sigma is None:
        pilot, lam = on_one_scale(SqrtLassoPenalty, levels, live)
        used = np.flatnonzero(pilot.path(problem, np.array([lam])).coefs[0])
        if design.df_left <= len(used):
            raise EconregError(
                "No residual is left to estimate sigma from. Give er.Theory(sigma=)."
            )
        spread = post_lasso_residual(design, design.target, problem, used)[1]
        sigma = spread * np.sqrt(n / (design.df_left - len(used)))
    return on_one_scale(LassoPenalty, 2 * sigma * levels, live)
