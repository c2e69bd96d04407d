"""The default specification test: a cross-fitted score test for powers of an index.

One fold of four learns an index ``f = x'b`` by ridge. On the other three, let ``e`` be the residual
of y on the regressors, and ``w`` that of the powers ``f^2, f^3, ...``. No row's error is in the
index that it meets, so ``sum w_i e_i`` has a mean of 0 under any heteroskedasticity, however many
the regressors. The score ``s`` adds these sums over every fold of many splits.

A row's error thus enters twice: in its own term ``a_i``, the sum of its ``w_i e_i``, and through
the indexes that it helps to learn, as ``c_i = e_i ds/dy_i``. With both summed within blocks ``g``
of dependent rows, ``V = sum a_g a_g' + sum a_g c_g'``, and the statistic is ``s' V^-1 s``.

The hypothesis is that of RESET (Ramsey 1969). This form of the test and its constants are ours.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from econreg.procedures.score_test.ridge_index import (
    JITTER,
    ONE,
    RidgeIndexes,
    ScoreDesign,
    Undefined,
    Y,
    learn,
    regressors,
    score_design,
)
from econreg.procedures.score_test.split_effects import RefittedEffect
from econreg.procedures.score_test.splits import FOLDS, blocks_of, crossing, split
from econreg.sample.cluster_sums import (
    Grouping,
    by_effect,
    check_table,
    clusterings,
    column_products,
)
from econreg.sample.column_factor import independent
from econreg.sample.combinations import Columns
from econreg.sample.folds import FEWEST
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares, inner, product
from econreg.solvers.score_test_kernels import (
    add_scores,
    leave_own_fold_out,
    raise_to_powers,
    solve_each,
)
from econreg.typing import Bools, Floats, Ints

NOTHING_ADDED = "the powers of the fitted values add nothing to the regressors"
EXACT = "the fit is exact"

#: A leverage counts as at most this, so that a residual of 0 is not divided by 0.
MAX_LEVERAGE = 0.99

#: A power must add this share of its squares to the regressors. Less could be `JITTER`'s doing.
MIN_NEW_SHARE = 1e-10

#: Up to this many blocks have leverages of their own, from a table with a few numbers for each
#: regressor and block. More have small ones, and their rows' leverages stand in.
MAX_LEVERAGE_BLOCKS = 10_000

#: With wide data the regressors are only partly partialled out, so a linear mean leaves a bias in
#: the score, which averaging would expose. This share of the variance between splits is put back.
#: It is ours, from simulations with skewed regressors.
BETWEEN_SPLITS = 0.03

#: The errors' influence on the indexes may take at most this share off the variance. With no bound,
#: chance makes false rejections; with 0, chance only adds, and RESET rejects as few as 2%. It is
#: ours, from simulations.
MAX_VARIANCE_CUT = 0.1


class _RowValues(NamedTuple):
    """A chunk's ``columns``, and what is made of them.

    The other arrays have a column for each of the chunk's rows. ``powers`` are weighted and net of
    the effects, and ``sizes`` are their sums of squares before that. ``mapped`` holds any other
    combinations that were asked for, and ``outside`` marks the rows that each fold is scored on.
    """

    columns: Columns
    indexes: Floats
    powers: Floats
    sizes: Floats
    mapped: Floats
    outside: Bools


@dataclass(frozen=True)
class _Powers:
    """``count`` powers of each fold's index. ``tables`` holds the absorbed effects on them.

    ``outside`` marks the ``cells`` that lie outside each fold. If an effect is fitted again on
    both ``sides`` of the folds, ``on_powers`` and ``on_cols`` hold its means.
    """

    cols: Ints
    cells: Grouping
    outside: Bools
    indexes: Floats
    count: int
    width: int  # about how many numbers are held for each row
    tables: tuple[Floats, ...] = ()
    sides: RefittedEffect | None = None
    on_powers: Any = None
    on_cols: Any = None

    def _raised(self, chunk: Chunk, indexes: Floats) -> tuple[Floats, Floats]:
        sizes = np.empty(len(indexes) * self.count)
        powers = np.empty((len(sizes), len(chunk)))
        raise_to_powers(indexes, chunk.weights, powers, sizes)
        return powers, sizes

    def unweighted(self, chunk: Chunk) -> Floats:
        """The powers as columns, from which to find ``tables``."""
        indexes = Columns.of(chunk, self.cols).times(self.indexes.T, centred=True)
        return self._raised(chunk, indexes.T)[0].T

    def within(self, chunk: Chunk) -> Floats:
        """The same, less ``tables``."""
        return chunk.demean(self.unweighted(chunk), self.tables)

    def means(self, *maps: Floats) -> list[Floats]:
        """For some combinations of the columns in each fold, their means on its ``sides``."""
        return [self.on_cols @ each.swapaxes(1, 2) for each in maps] if self.sides else []

    def __call__(self, chunk: Chunk, maps: Floats, means: Sequence[Floats]) -> _RowValues:
        """The powers, and the columns times ``maps``; the first of those less ``means``."""
        columns = Columns.of(chunk, self.cols)
        indexes, mapped = columns.times(self.indexes.T, centred=True).T, columns.times(maps).T
        powers, sizes = self._raised(chunk, indexes)
        chunk.weigh(chunk.demean(powers.T, self.tables))
        outside = self.outside.take(self.cells.codes(chunk), axis=1)
        if self.sides:
            self.sides.demean(chunk, powers, self.on_powers, outside)
            for at, table in enumerate(means):
                self.sides.demean(chunk, mapped[at * len(powers) :], table, outside)
        return _RowValues(columns, indexes, powers, sizes, mapped, outside)


class _Score(NamedTuple):
    """The score of each fold and power, and what their variance needs.

    ``adds`` marks, for each fold, the powers that add to the regressors and to the lower powers.
    For each fold and power, ``slopes`` is its fit on the regressors, and ``influences`` gives the
    score's derivative in the outcome of a row of that fold.
    """

    scores: Floats
    adds: Bools
    slopes: Floats
    influences: Floats


def _power_sums(
    chunk: Chunk, powers: _Powers, resids: Floats, means: Sequence[Floats]
) -> tuple[Floats, ...]:
    """Sums over the rows outside each fold.

    They are the powers' products with the columns and with each other, and the next lower powers'
    with residual times column. Last come the powers' squares in all rows, before any projection.
    """
    rows, shape = powers(chunk, resids, means), (resids.shape[1], powers.count, -1)
    lower, squares = np.empty(rows.powers.shape), np.empty((*shape[:2], powers.count))
    leave_own_fold_out(
        rows.indexes, rows.mapped, chunk.root, rows.outside, rows.powers, lower, squares
    )
    both, lower = rows.columns.inner(rows.powers.T), rows.columns.inner(lower.T, centred=True)
    return both.reshape(shape), squares, lower.reshape(shape), rows.sizes.reshape(shape[:2])


def _influences(
    design: ScoreDesign, folds: RidgeIndexes, total: Floats, scores: Floats, lower: Floats
) -> Floats:
    """For each score, the ``v`` such that its derivative in a training row's outcome is ``x'v``.

    The index is ``f = x'b / spread``, so the score of ``f^m`` moves with ``b`` by
    ``m (sum f^(m-1) e x - s X'f / n) / spread``; ``lower`` holds those sums. The ridge's ``b``
    moves with ``y_i`` by ``(X'X + ridge I)^-1 (x_i - mean)``.
    """
    k, orders = len(design.scale), np.arange(2, scores.shape[1] + 2)[:, None]
    stretch = (folds.slopes @ total / design.sample.nobs)[:, None]
    change = (orders * (lower - scores[..., None] * stretch))[..., :k] * design.scale
    influences = np.zeros(lower.shape)
    influences[..., :k] = (
        solve_each(folds.ridge, change / folds.spread[:, None, None]) * design.scale
    )
    influences[..., ONE] = -np.einsum("kqi,ki->kq", influences, folds.mean)
    return influences


def _new_powers(left: Floats, sizes: Floats) -> Bools:
    """Gram-Schmidt in every fold at once, on the products of what the regressors leave."""
    adds = np.zeros(sizes.shape, bool)
    for j in range(sizes.shape[1]):
        adds[:, j] = left[:, j, j] > MIN_NEW_SHARE * sizes[:, j]
        pivot = np.where(adds[:, j], left[:, j, j], np.inf)[:, None, None]
        left = left - left[:, :, j, None] * left[:, None, j] / pivot
    return adds


def _score(design: ScoreDesign, powers: _Powers, folds: RidgeIndexes, total: Floats) -> _Score:
    means = powers.means(folds.resid[:, None])
    sums = partial(_power_sums, powers=powers, resids=folds.resid.T, means=means)
    both, squares, lower, sizes = design.sample.reduce(sums, powers.width)
    slopes = folds.outside.fit(both)
    adds = _new_powers(squares - both @ slopes.swapaxes(1, 2), sizes)
    if not adds.any():
        raise Undefined(NOTHING_ADDED)
    scores = np.einsum("kqi,ki->kq", both, folds.resid) * adds.max(axis=1, keepdims=True)
    return _Score(scores, adds, slopes, _influences(design, folds, total, scores, lower))


def _learn(
    design: ScoreDesign, cells: Grouping, member: Bools, q: int, crossed: int | None
) -> tuple[RidgeIndexes, _Powers, Floats]:
    """Each fold's index, its ``q`` powers, and the cross-products in all the rows.

    The effect numbered ``crossed``, if any, is fitted again on each side of each fold.
    """
    sample, cols, sides = design.sample, design.cols, None
    own = column_products(sample, cols, cells)
    rest = total = own.sum(axis=0)
    own, on_cols, on_powers = np.tensordot(member * 1.0, own, 1), None, None
    if crossed is not None:
        counts, slopes = sample.groups.counts[crossed], sample.layout.slopes_of(crossed)
        sides = RefittedEffect(by_effect(sample, crossed), counts, cells, member, slopes)
        on_cols, explained = sides.of_columns(sample, cols)
        own, rest = own - explained[0], total - explained.sum(axis=0)
        # Outside a fold the effect spans the ones, so rest - own must leave exactly nothing of
        # them: a remnant of rounding would get a slope of its own.
        rest[:, ONE], rest[:, :, ONE] = own[:, ONE], own[:, :, ONE]
    folds = learn(design, own, total, rest)
    width = sample.width(cols) + 2 * len(member) * q
    powers = _Powers(cols, cells, ~member, folds.slopes, q, width)
    if len(sample.layout.effects) > (1 + len(sides.slopes) if sides else 0):
        powers = replace(powers, tables=sample.absorb(powers.unweighted, powers.width))
    if sides:
        on_powers = sides.of_each(sample, powers.within, powers.width)
    return folds, replace(powers, sides=sides, on_powers=on_powers, on_cols=on_cols), total


def _block_sums(
    design: ScoreDesign, powers: _Powers, folds: RidgeIndexes, total: Floats, found: _Score,
    groupings: list[Grouping | None], finish: Callable[[Floats], Any], pooled: bool,
) -> list[Any]:  # fmt: skip
    """For each grouping, ``finish`` of its blocks' terms ``a_g``, and then influences ``c_g``.

    The outcome is taken in units of its own length. As in HC2, a residual is divided by
    sqrt(1 - h) for its leverage h. With ``pooled``, the terms of `_pooled` come next. If leverage
    is counted by block, w'w and |Q'w|^2 come last, for the residual powers w and the orthonormal
    regressors Q.
    """
    sample, q, fixed, wide = design.sample, powers.count, np.flatnonzero(design.fixed), design.wide
    if wide:  # every fold has its own regressors, and each row counts their average leverage
        basis, resids = np.empty((0, len(total))), folds.errors
    else:
        gram = total[np.ix_(fixed, fixed)]
        root = np.linalg.cholesky(gram + JITTER * np.diag(gram.diagonal()))
        basis = linalg.solve_triangular(root, np.eye(len(total))[fixed], lower=True)
        resids = np.eye(len(total))[[Y]] - basis @ total[Y] @ basis
    resids = resids / np.sqrt(total[Y, Y])
    if (np.einsum("ki,ki->k", resids @ total, resids) <= 1e-13).all():
        raise Undefined(EXACT)
    # Leverage is a share of the room that the effects leave: with two periods, half of the rows.
    live = sample.nobs - sample.groups.singletons.rows
    crowding = live / max(sample.nobs - sample.df_absorbed, 1) if sample.layout.effects else 1.0
    average = (len(fixed) + folds.outside.extra.shape[1]) / live if wide else 0.0
    sizes = [grouping.size for grouping in groupings if grouping]
    by_block = 0 < max(sizes, default=0) <= MAX_LEVERAGE_BLOCKS and not wide
    by_row, squares = not by_block or None in groupings, None
    own = [*(m.reshape(-1, len(total)) for m in (found.slopes, found.influences)), resids]
    if by_row and sample.stays_sparse(len(basis)):
        squares = sample.row_squares(LinearCombination(design.cols, basis.T))
    maps = np.vstack([*own, basis] if by_row and squares is None else own).T
    size, adds = found.adds.size, found.adds.any(axis=1)
    means, powers = powers.means(found.slopes, found.influences), replace(powers, on_cols=None)

    def sums(chunk: Chunk) -> tuple[Any, ...]:
        rows, values = powers(chunk, maps, means), np.zeros((2 * q, len(chunk)))
        fits, influences, e, loads = np.split(rows.mapped, [size, 2 * size, 2 * size + len(resids)])
        each = e if wide else np.ones(e.shape)
        add_scores(rows.powers, fits, influences, each, rows.outside, adds, values)
        w, more = values[:q].copy(), []
        fitted = np.einsum("ki,ki->i", loads, loads) if squares is None else squares(chunk)
        if pooled:
            more += [_pairs(w / chunk.root), (e * chunk.root) ** 2, chunk.weights ** [[2], [4]]]
        if by_block:
            more += [(w * w).sum(axis=0)]
        else:
            leverage = crowding * (average + fitted)
            values /= np.sqrt(1 - np.minimum(leverage, MAX_LEVERAGE))
        if wide:  # a row has a residual for each fold that scores it, and c_i takes their mean
            values[q:] *= (e * rows.outside).mean(axis=0) * FOLDS / (FOLDS - 1)
        else:
            values *= e
        terms = np.vstack([values, *more]).T

        def summed(blocks: Grouping | None) -> Any:
            if not by_block:
                return finish(terms) if blocks is None else blocks.totals(chunk, terms)
            if blocks is None:
                return finish(np.column_stack([terms, terms[:, -1] * fitted]))
            codes = blocks.codes(chunk)
            return blocks.totals(chunk, terms), rows.columns.totals(codes, blocks.size, w.T)

        return tuple(map(summed, groupings))

    def finished(table: Any) -> Any:
        if not by_block:
            return finish(table)
        loads = product(table[1].reshape(-1, len(total)), basis.T).reshape(len(table[0]), -1)
        return finish(np.column_stack([table[0], column_squares(loads.T)]))

    check_table(sample, sum(sizes), 2 * q + q * len(total) * by_block)
    pairs = zip(groupings, sample.reduce(sums, powers.width), strict=True)
    return [each if blocks is None else finished(each) for blocks, each in pairs]


def _pairs(rows: Floats) -> Floats:
    """The product of each row with each."""
    return (rows[:, None] * rows).reshape(-1, rows.shape[1])


def _pooled(sums: Floats, q: int, n: int) -> tuple[Floats, float]:
    """The variance if weight times error is alike in all rows, and how far to trust it.

    A large weight seldom meets an extreme index, so most samples understate a weighted variance.
    The trust is 1 over the weights' effective number of rows (Satterthwaite's).
    """
    if not len(sums):
        return np.zeros((q, q)), 0.0
    squares, second, fourth = sums[-3:]
    return sums[:-3].reshape(q, q) * squares / n, fourth / second**2


def _moments(values: Floats, q: int, pooled: bool, kept: float) -> tuple[Any, ...]:
    """Over blocks, the sums of ``a (a', c')``, of ``a``, of its fourth powers, and for `_pooled`.

    A block's leverage is |Q'w|^2 / w'w. Unlike its rows' leverages, that is large if regressors
    are constant within blocks. The absorbed effects leave the share ``kept`` of the variance.
    """
    n_pooled = q * q + 3 if pooled else 0
    values, terms, more = np.split(values, [2 * q, 2 * q + n_pooled], axis=1)
    left = np.array([kept])
    if more.size:
        leverage = more[:, 1] * reciprocal(more[:, 0]) / kept
        left = kept * (1 - np.minimum(leverage, MAX_LEVERAGE))
    values = values / np.sqrt(left)[:, None]
    own = values[:, :q]
    pairs = _pairs(own.T)
    return inner(own, values), own.sum(axis=0), pairs @ pairs.T, terms.sum(axis=0)


def _groupings(sample: Sample, blocks: Grouping | None) -> list[Grouping | None]:
    """The blocks; with two clusters, also the finer of them and the cells."""
    ways = clusterings(sample)
    if len(ways) < 3:
        return [blocks]
    return [blocks, max(filter(None, ways[1::-1]), key=lambda way: way.size), ways[2]]


def _as_chi2(statistic: float, q: int, blocks: int, shares: float) -> float:
    """The value of chi-squared(q) that lies as far out in its tail as the score statistic does.

    If the blocks' signs were random, the statistic would lie in [0, blocks] with a mean of q and a
    variance of 2 (q - shares), where ``shares`` sums the squares of each block's share of the
    variance. The tail is that of the beta with those moments, which tends to chi-squared as blocks
    multiply. Beyond the reach of floating point, the statistic stands as it is.
    """
    size = max(q * (blocks - q) / max(2 * (q - shares), 1e-12) - 1, 1e-3)
    mean = q / blocks
    tail = special.betaincc(size * mean, size * (1 - mean), min(statistic / blocks, 1))
    value = float(special.chdtri(q, max(tail, 1e-300)))
    return value if tail > 1e-300 else max(value, statistic)


class ScoreTest:
    """The sums behind the test of powers 2 to ``power``; the quadratic test is their first.

    The variance of ``score`` is ``own``, the sum of ``a_g a_g'``, plus ``through_index``, that of
    ``a_g c_g'``. A second cluster adds ``second_way``, wide data add ``between_splits``, and
    weights move the variance toward ``pooled`` by the share ``trust``.
    """

    def __init__(
        self, sample: Sample, cols: Ints, keep: Ints, power: int, lags: int | None, seed: int
    ) -> None:
        cols = regressors(sample, cols)
        blocks, q = blocks_of(sample, lags), power - 1
        self.n_blocks = sample.nobs if blocks is None else blocks.size
        if self.n_blocks < FEWEST or sample.nobs < 20:
            raise Undefined(
                "it needs 20 rows and, if clustered, 8 clusters; try cov_type='nonrobust'"
            )
        kept, crossed = crossing(sample, blocks, len(cols))
        groupings, refit = _groupings(sample, blocks), crossed is not None
        sample, cells, member = split(sample, cols, blocks, refit, seed)
        # Of pairs that cross the blocks, 9/16 and not 3/4 lie outside a fold; they keep a half.
        design = score_design(sample, cols, keep, (1 + kept) / 2 if refit else 1.0)
        sample = design.sample
        folds, powers, total = _learn(design, cells, member, q, crossed)
        found = _score(design, powers, folds, total)
        pooled = sample.layout.weights is not None and not design.wide
        moments = partial(_moments, q=q, pooled=pooled, kept=kept)
        by_grouping = _block_sums(design, powers, folds, total, found, groupings, moments, pooled)
        (second, sums, fourth, terms), *others = by_grouping
        each = found.scores.reshape(-1, FOLDS, q).sum(axis=1) / np.sqrt(total[Y, Y])
        self.score, self.usable = each.sum(axis=0), found.adds.max(axis=0)
        gaps = (each - each.mean(axis=0)) * len(each)
        self.between_splits = BETWEEN_SPLITS * design.wide * gaps.T @ gaps / max(len(each) - 1, 1)
        self.pooled, self.trust = _pooled(terms, q, sample.nobs)
        self.own, self.through_index, self.sums = second[:, :q], second[:, q:], sums
        self.fourth = fourth.reshape(q, q, q, q)
        self.second_way = (others[0][0] - others[1][0])[:, :q] if others else np.zeros((q, q))

    def result(self, count: int) -> tuple[float, float, int]:
        """The chi-squared statistic, p-value and degrees of freedom for the first powers."""
        used, blocks = np.flatnonzero(self.usable[:count]), self.n_blocks
        about_mean = self.own - np.outer(self.sums, self.sums) / blocks
        used = used[
            independent(about_mean[np.ix_(used, used)], MIN_NEW_SHARE * self.own.diagonal()[used])
        ]
        q, pick = len(used), np.ix_(used, used)
        if not q:
            raise Undefined(NOTHING_ADDED)
        if q >= blocks - 1:
            raise Undefined(f"{blocks} blocks of rows are too few for so many powers")
        whiten = np.linalg.inv(np.linalg.cholesky(about_mean[pick]))

        def clipped(matrix: Floats, low: float = 0.0, high: float = np.inf) -> Floats:
            """A noisy part of the variance, relative to the blocks' own, within some bounds."""
            values, vectors = np.linalg.eigh(
                whiten @ (matrix[pick] + matrix[pick].T) @ whiten.T / 2
            )
            return vectors * np.clip(values, low, high) @ vectors.T

        # Where the index is all noise, each pair of errors enters twice, which at most doubles the
        # variance. The other parts may not lower it: chance would then make false rejections.
        variance = np.eye(q) + clipped(self.through_index, -MAX_VARIANCE_CUT, 1.0)
        variance += clipped(self.second_way) + clipped(self.between_splits)
        variance += self.trust * clipped(self.pooled - about_mean)
        score, inverse = whiten @ self.score[used], np.linalg.inv(self.own[pick])
        # From the Wald form, whose variance is about the mean, to the score form, about 0. The
        # regression never shrank the mean, so this way it gets no correction for leverage.
        wald = float(score @ np.linalg.solve(variance, score))
        fourth = self.fourth[np.ix_(used, used, used, used)]
        shares = np.einsum("ab,cd,abcd", inverse, inverse, fourth)
        statistic = _as_chi2(wald / (1 + wald / blocks), q, blocks, shares)
        return statistic, float(special.chdtrc(q, statistic)), q
