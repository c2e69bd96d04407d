"""The group lasso's plug-in penalty: just above the largest score that noise is likely to give.

A group stays out if ``|s_g|`` is at most ``sqrt(n) / 2`` times its penalty, for its score
``s_g = Z_g'e / sqrt(n)``. That score is about normal with a covariance ``V_g``, so ``|s_g|^2`` is a
sum of chi-squared variables weighted by the eigenvalues of ``V_g``. With ``q_g`` its quantile at
``1 - gamma / m`` for ``m`` groups, the penalty is ``2 c sqrt(q_g / n)``. For a group of one column
this is the formula of the lasso's rule.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import special

from econreg.errors import EconregError
from econreg.estimators.group import GroupPenalty
from econreg.sample.cluster_sums import Grouping, clusterings, sum_scores, two_way_sum
from econreg.sample.dependence import variance_left
from econreg.sample.folds import stretches
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.group_basis import by_size, members
from econreg.tuning.choose import Choice, refuse_loadings
from econreg.tuning.plugin import most_correlated, post_lasso_residual, resolve
from econreg.tuning.rare_columns import RareColumns
from econreg.tuning.rules import Plugin
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats, Ints


def squared_length_quantile(covariances: Floats, tail: float) -> Floats:
    """For each of a stack of matrices, what ``|s|^2`` exceeds with the chance ``tail``.

    It is that of a shifted and scaled chi-squared with the same mean, variance and skewness
    (Buckley and Eagleson 1988), and is exact if the eigenvalues that are not 0 are equal.
    """
    values = np.maximum(np.linalg.eigvalsh(covariances), 0.0)
    largest = values[:, -1].copy()
    values[largest == 0, -1] = 1.0  # any shape will do, since it is then scaled by 0
    first, second, third = (((values / values[:, -1:]) ** k).sum(axis=1) for k in (1, 2, 3))
    df = second**3 / third**2
    return largest * (first + (special.chdtri(df, tail) - df) * third / second)


def _groupings(design: StandardizedDesign, rule: Plugin) -> list[Grouping | None]:
    """The sets of rows that are taken to be independent; ``None`` stands for single rows."""
    if rule.loadings == "cluster":
        return clusterings(design.sample)
    return [None, stretches(design.sample, 0)] if rule.loadings == "serial" else [None]


def _score_covariances(
    design: StandardizedDesign, resid: LinearCombination, tables: list[Ints],
    groupings: list[Grouping | None],
) -> list[list[Floats]]:  # fmt: skip
    """For each grouping and each table of groups of one size, the stack of their ``V_g``.

    Sums by cluster are taken about their mean. Otherwise a group's own signal would fill their
    squares, and with few clusters bar it from ever entering.
    """
    cols, unit = design.cols, design.inverse / np.sqrt(design.sample.nobs)

    def scores(chunk: Chunk) -> Floats:
        x = chunk.take(cols)
        x *= chunk.combine(resid)[:, None]
        return x

    def moments(rows: Floats) -> Floats:
        stacks = (rows.T[table] * unit[table][:, :, None] for table in tables)
        squares = (stack @ stack.swapaxes(1, 2) for stack in stacks)
        return np.concatenate([rows.sum(axis=0) * unit, *(each.ravel() for each in squares)])

    def unpacked(sums: Floats, grouping: Grouping | None) -> list[Floats]:
        ends = np.cumsum([len(cols), *(table.size * table.shape[1] for table in tables)])
        totals, *parts = np.split(sums, ends[:-1])
        stacks = []
        for table, part in zip(tables, parts, strict=True):
            stack, total = part.reshape(*table.shape, -1), totals[table]
            if grouping is not None:
                count = grouping.size
                stack = (count * stack - total[:, :, None] * total[:, None]) / (count - 1)
            stacks.append(stack)
        return stacks

    sums = sum_scores(design.sample, scores, len(cols), moments, groupings)
    return list(map(unpacked, sums, groupings))


def _quantiles(
    design: StandardizedDesign, penalty: GroupPenalty, used: Ints, rule: Plugin, tail: float,
    left: Floats, rare: RareColumns | None,
) -> Floats:  # fmt: skip
    """Each group's ``q_g``, from the residuals of least squares on the columns ``used``.

    ``left`` is the share of each column's variance that absorbed effects leave, by grouping. No
    quantile is less than that for homoskedastic errors, as a rare level's own residuals can be 0.
    A column on its own may be among those ``used`` before it has passed, so it has the lasso's
    floor too.
    """
    problem, basis = design.problem, penalty.basis(design.problem)
    resid, sigma = post_lasso_residual(design, design.target, problem, used)
    columns = members(penalty.group, len(penalty.whole), problem.diag > 0)
    numbers, tables = zip(*by_size(columns), strict=True)
    robust = []
    if rule.loadings != "homoskedastic":
        robust = _score_covariances(design, resid, list(tables), _groupings(design, rule))
    spectra = np.zeros(len(problem.diag))
    spectra[basis.slots] = basis.blocks.diag
    quantiles = np.zeros(len(columns))
    for at, (groups, table) in enumerate(zip(numbers, tables, strict=True)):
        shares = left[:, table[:, 0], None, None]
        plain = sigma**2 * spectra[table][:, None] * np.eye(table.shape[1]) / shares[0]
        each = [stacks[at] / share for stacks, share in zip(robust, shares, strict=False)]
        if len(each) == 3:
            each[2] = two_way_sum(*each)
        quantiles[groups] = np.max([squared_length_quantile(v, tail) for v in (plain, *each)], 0)
    # A factor can use up a large share of the rows, so the refit's degrees of freedom count.
    quantiles *= design.df_left / max(design.df_left - len(used), 1)
    if rare is not None and tables[0].shape[1] == 1:
        alone, cols = numbers[0], tables[0][:, 0]
        floors = rare.floors(resid, sigma, -special.ndtri(tail / 2), cols) * design.inverse[cols]
        quantiles[alone] = np.maximum(quantiles[alone], floors**2)
    return quantiles


def plug_in_groups(design: StandardizedDesign, penalty: GroupPenalty, rule: Plugin) -> Choice:
    """Fit at the plug-in penalty. Each whole term's columns must be orthonormal already.

    The first residuals are those of the lasso's rule, but from groups of one column only: a factor
    that was fitted before it had passed would shrink its own penalty, to 0 if it is the clusters.
    """
    if rule.x_dependent:
        raise EconregError("The group lasso has no simulated quantile. Leave x_dependent out.")
    refuse_loadings(penalty)
    sample, problem, rule = design.sample, design.problem, resolve(rule, design.sample)
    basis, group, live = penalty.basis(problem), penalty.group, problem.diag > 0
    if not len(basis.groups):
        return Choice(penalty, penalty.path(problem, np.zeros(1)), rule)
    size = sample.n_clusters if rule.loadings == "cluster" else sample.nobs
    tail = (rule.gamma or 0.1 / np.log(max(size, 2))) / len(basis.groups)
    groupings = _groupings(design, rule)
    left = np.ones((len(groupings), len(group)))
    if rule.within:
        left = np.array([variance_left(sample, design.cols, each, group) for each in groupings])
    rare = None
    if rule.rare_floor and rule.loadings != "homoskedastic":
        rare = RareColumns(design, clustered=rule.loadings == "cluster")
    used = most_correlated(design, problem, np.bincount(group, live)[group] == 1)
    for step in range(rule.max_fits):
        c = rule.first_c if rule.first_c and not step else rule.c
        quantiles = _quantiles(design, penalty, used, rule, tail, left, rare)[basis.groups]
        levels = 2 * c * np.sqrt(quantiles / sample.nobs / basis.sizes)
        lam, loadings = float(levels.mean()), np.ones(len(penalty.whole))
        if lam > 0:
            loadings[basis.groups] = levels / lam
        fitted = replace(penalty, loadings=loadings[group])
        path = fitted.path(problem, np.array([lam]))
        before, used = used, np.flatnonzero(fitted.entered(path)[group] & live)
        if step and np.array_equal(before, used):
            break
    return Choice(fitted, path, rule)
