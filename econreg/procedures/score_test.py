"""The default specification test: a cross-fitted score test for powers of an index.

Each of four folds learns an index by ridge, and the other three score its powers against their
own residuals. A row's error thus enters twice, in its own score and through its fold's index, and
the variance counts both.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, special

from econreg import parallel
from econreg.design.folds import FEWEST, coarsest, deal, stretches
from econreg.design.sample import Sample
from econreg.design.scores import (
    Grouping,
    by_effect,
    cell_products,
    clusterings,
    sum_scores,
)
from econreg.design.space import independent
from econreg.design.view import Chunk
from econreg.procedures.indexes import (
    FOLDS,
    ONE,
    Fold,
    Setup,
    Undefined,
    Y,
    learn,
    regress_outcome,
    set_up,
)
from econreg.solvers.kernels import frozen
from econreg.solvers.powers import (
    add_scores,
    inflate,
    leave_own_fold_out,
    raise_to_powers,
    sum_moments,
)
from econreg.solvers.products import inner, times
from econreg.typing import Bools, Floats, Ints

NOTHING_ADDED = "the powers of the fitted values add nothing to the regressors"
EXACT = "the fit is exact"

#: Leverages, and a block's share of the weight, count as at most this.
MOST_LEVERAGE = 0.99


def _blocks(sample: Sample, lags: int | None) -> tuple[Grouping | None, int]:
    """What is dealt into folds, and the degrees of freedom of the effects nested in it."""
    sizes, groups = list(sample.layout.effects.values()), sample.groups
    if sample.n_clusters:
        blocks, at = coarsest(sample), groups.sizes.index(sample.n_clusters, len(sizes))
    elif max(sizes, default=0) >= 20:
        blocks, at = by_effect(sample, sample.effects.largest), sample.effects.largest
    else:
        return stretches(sample, lags), 0
    nested = [f for f in range(len(sizes)) if groups.inside(f, at)]
    return blocks, sample.effects.only(nested).rank


def _fold_products(sample: Sample, cols: Ints, folds: Grouping) -> Floats:
    """If the cross-products of all the rows are at hand, the first fold has what the rest leave."""
    known = int(sample.has_gram)
    others = Grouping(lambda chunk: folds.codes(chunk) - known, FOLDS - known)
    products = cell_products(sample, lambda chunk: chunk.take(cols), len(cols), others)
    if known:
        return np.concatenate([[sample.cross(cols) - products.sum(axis=0)], products])
    return products


class _Rows(NamedTuple):
    """A chunk's columns, and with a column for each of its rows, what is made of them."""

    centred: Floats
    prepared: Floats
    indexes: Floats
    #: Weighted and less the effects. ``sizes`` are their sums of squares with the effects.
    powers: Floats
    sizes: Floats
    mapped: Floats


@dataclass(frozen=True)
class _Powers:
    """``count`` powers of each fold's index. ``tables`` holds the absorbed effects on them."""

    cols: Ints
    folds: Grouping
    indexes: Floats
    count: int
    tables: tuple[Floats, ...] = ()

    def _raised(self, chunk: Chunk, indexes: Floats) -> tuple[Floats, Floats]:
        powers, sizes = np.empty((FOLDS * self.count, len(chunk))), np.empty(FOLDS * self.count)
        raise_to_powers(indexes, chunk.weights, powers, sizes)
        return powers, sizes

    def unweighted(self, chunk: Chunk) -> Floats:
        """The powers as columns, from which to find ``tables``."""
        return self._raised(chunk, times(chunk.centred(self.cols), self.indexes.T).T)[0].T

    def __call__(self, chunk: Chunk, maps: Floats) -> _Rows:
        """The powers, and the combinations ``maps`` of the prepared columns."""
        centred = prepared = chunk.centred(self.cols)
        if self.tables or chunk.weighted:
            prepared = chunk.prepare(centred.copy(order="K"), self.cols)
            indexes, mapped = times(centred, self.indexes.T).T, times(prepared, maps.T).T
        else:
            both = times(centred, np.vstack([self.indexes, maps]).T).T
            indexes, mapped = both[:FOLDS], both[FOLDS:]
        powers, sizes = self._raised(chunk, indexes)
        chunk.weigh(chunk.demean(powers.T, self.tables))
        return _Rows(centred, prepared, indexes, powers, sizes, mapped)


class _Score(NamedTuple):
    """The score of each power, and what its variance needs.

    ``usable`` marks the powers that add to the regressors in some fold, and ``adds`` the folds in
    which some power does. For each fold and power, ``slopes`` is its fit on the regressors, and
    ``pulls`` gives the score's derivative in the outcome of a row of that fold.
    """

    score: Floats
    usable: Bools
    adds: Bools
    slopes: Floats
    pulls: Floats


def _power_sums(chunk: Chunk, powers: _Powers, resids: Floats) -> tuple[Floats, ...]:
    """Sums over the rows outside each fold.

    They are the powers' products with the columns and with each other, and the next lower powers'
    with residual times column. Last come the powers' squares in all rows, before any projection.
    """
    rows, squares = powers(chunk, resids), np.empty((FOLDS, powers.count, powers.count))
    lower, shape = np.empty(rows.powers.shape), (FOLDS, powers.count, -1)
    codes = frozen(powers.folds.codes(chunk))
    leave_own_fold_out(rows.indexes, rows.mapped, chunk.root, codes, rows.powers, lower, squares)
    both, lower = inner(rows.powers.T, rows.prepared), inner(lower.T, rows.centred)
    return both.reshape(shape), squares, lower.reshape(shape), rows.sizes.reshape(FOLDS, -1)


def _pull(setup: Setup, fold: Fold, total: Floats, score: Floats, lower: Floats) -> Floats:
    """The chain rule: from the score to the index, through its scaling, to the ridge's outcome."""
    orders = np.arange(2, len(score) + 2)[:, None]
    change = orders * (lower - np.outer(score, total @ fold.slopes) / setup.sample.nobs)
    change = change[:, setup.learn] * setup.scale / fold.spread
    pull = np.zeros(lower.shape)
    pull[:, setup.learn] = linalg.cho_solve(fold.ridge, change.T).T * setup.scale
    pull[:, ONE] = -pull @ fold.mean
    return pull


def _score(setup: Setup, powers: _Powers, folds: list[Fold], total: Floats) -> _Score:
    sums = partial(_power_sums, powers=powers, resids=np.array([fold.resid for fold in folds]))
    both, squares, lower, sizes = setup.sample.reduce(sums, len(total) + 8 * powers.count)
    scores, adds = np.zeros(sizes.shape), np.zeros(sizes.shape, bool)
    slopes, pulls = np.zeros((2, *both.shape))
    for k, fold in enumerate(folds):
        loads = both[k] @ fold.basis
        adds[k] = independent(squares[k] - loads @ loads.T, 1e-10 * sizes[k])
        if adds[k].any():
            scores[k], slopes[k] = both[k] @ fold.resid, loads @ fold.basis.T
            pulls[k] = _pull(setup, fold, total, scores[k], lower[k])
    if not adds.any():
        raise Undefined(NOTHING_ADDED)
    return _Score(scores.sum(axis=0), adds.sum(axis=0) > 0, adds.sum(axis=1) > 0, slopes, pulls)


def _row_scores(
    setup: Setup, powers: _Powers, folds: list[Fold], total: Floats, found: _Score, nested: int
) -> tuple[Callable[[Chunk], Floats], float]:
    """For each row: its own scores, its influence through its fold's index, and its weight.

    The outcome is taken in units of its own length. The rows' mean leverage comes second.
    """
    sample, n, q, wide = setup.sample, setup.sample.nobs, powers.count, setup.wide
    basis, resid = regress_outcome(total, np.eye(len(total))[:, setup.fixed], total)
    resids = np.array([fold.resid for fold in folds] if wide else [resid]) / np.sqrt(total[Y, Y])
    if (np.einsum("ki,ki->k", resids @ total, resids) <= 1e-13).all():
        raise Undefined(EXACT)
    crossed = (sample.df_absorbed - nested) / n if sample.layout.effects else 0.0
    # Wide data count no leverage row by row: the index and its two linear parts add an average one.
    given, loads = ((basis.shape[1] + 3) / n, basis[:, :0]) if wide else (0.0, basis)
    maps = np.vstack([*found.slopes, *found.pulls, resids, np.zeros(len(total)), loads.T])
    ends = np.cumsum([FOLDS * q, FOLDS * q, len(resids)])

    def scores(chunk: Chunk) -> Floats:
        rows, codes = powers(chunk, maps), frozen(powers.folds.codes(chunk))
        fits, pulls, e, loads = np.split(rows.mapped, ends)
        inflate(e, loads, given + crossed, 1 - nested / n, MOST_LEVERAGE)
        own = e[0]
        if wide:
            own = found.adds @ (e * (codes != np.arange(FOLDS)[:, None])) / (FOLDS - 1)
        values = np.zeros((2 * q + 1, len(chunk)))
        add_scores(rows.powers, fits, pulls, e, own, codes, found.adds, values)
        np.divide(chunk.weights, n, out=values[-1])
        return values.T

    return scores, min((basis.shape[1] / n + crossed) / (1 - nested / n), MOST_LEVERAGE)


def _moments(values: Floats) -> tuple[Any, ...]:
    """Of blocks' sums: scores by scores and influences, fourth moments, and two plain squares."""
    q = values.shape[1] // 2
    sums = np.empty((q, 2 * q)), np.empty((q * q, q * q)), np.empty((q, q))
    return *sums, sum_moments(np.ascontiguousarray(values.T), MOST_LEVERAGE, *sums)


def _groupings(sample: Sample, blocks: Grouping | None) -> list[Grouping | None]:
    """The blocks; with two clusters, also the finer of them and the cells."""
    ways = clusterings(sample)
    if len(ways) < 3:
        return [blocks]
    return [blocks, max(filter(None, ways[1::-1]), key=lambda way: way.size), ways[2]]


def _tail(statistic: float, q: int, blocks: int, shares: float) -> float:
    """The p-value, given the sum of the squares of each block's share of the variance.

    If the blocks' signs were random, the statistic would lie in [0, blocks] with a mean of q and a
    variance of 2 (q - shares). The beta with those moments tends to chi-squared as blocks multiply.
    """
    size = max(q * (blocks - q) / max(2 * (q - shares), 1e-12) - 1, 1e-3)
    mean = q / blocks
    return float(special.betaincc(size * mean, size * (1 - mean), min(statistic / blocks, 1)))


class ScoreTest:
    """The sums behind the test of powers 2 to ``power``; the quadratic test is their first.

    The variance of ``score`` has three parts: ``own``, from each block's scores; ``between``, their
    covariance with the block's influence on other folds; and ``extra``, from a second cluster.
    ``share`` is the average row's block's share of the weight, and ``left`` what leverage leaves.
    """

    def __init__(
        self, sample: Sample, cols: Ints, keep: Ints, power: int, lags: int | None
    ) -> None:
        blocks, nested = _blocks(sample, lags)
        self.n_blocks = sample.nobs if blocks is None else blocks.size
        setup = set_up(sample, cols, keep)
        if self.n_blocks < FEWEST or sample.nobs < 20:
            raise Undefined(
                "it needs 20 rows and, if clustered, 8 clusters; try cov_type='nonrobust'"
            )
        sample, cols, q = setup.sample, setup.cols, power - 1
        dealt = deal(sample.nobs, blocks, FOLDS, 0)
        products = _fold_products(sample, cols, dealt)
        total = products.sum(axis=0)
        setup = setup.distinct(total)
        folds = parallel.run(partial(learn, setup, total=total), products, threads=len(cols) > 100)
        powers = _Powers(cols, dealt, np.array([fold.slopes for fold in folds]), q)
        powers = replace(powers, tables=sample.absorb(powers.unweighted, len(cols)))
        found = _score(setup, powers, folds, total)
        scores, leverage = _row_scores(setup, powers, folds, total, found, nested)
        (second, fourth, _, share), *others = sum_scores(
            sample, scores, len(cols) + 16 * q, _moments, _groupings(sample, blocks)
        )
        self.score, self.usable = found.score / np.sqrt(total[Y, Y]), found.usable
        self.own, self.between = second[:, :q], second[:, q:]
        self.share, self.left = float(share), (1 - leverage) * (1 - min(share, MOST_LEVERAGE))
        self.fourth = fourth.reshape(q, q, q, q)
        self.extra = others[0][2] - others[1][2] if others else np.zeros((q, q))

    def result(self, count: int) -> tuple[float, float, int]:
        """The statistic, p-value and degrees of freedom for the first ``count`` powers."""
        used = np.flatnonzero(self.usable[:count])
        used = used[independent(self.own[np.ix_(used, used)], 1e-10 * self.own.diagonal()[used])]
        q, pick = len(used), np.ix_(used, used)
        if not q:
            raise Undefined(NOTHING_ADDED)
        if q >= self.n_blocks - 1:
            raise Undefined(f"{self.n_blocks} blocks of rows are too few for so many powers")
        turn = np.linalg.inv(np.linalg.cholesky(self.own[pick]))

        def clipped(matrix: Floats, low: float, high: float) -> Floats:
            """A noisy part of the variance, relative to ``own`` and held within bounds."""
            values, vectors = np.linalg.eigh(turn @ (matrix[pick] + matrix[pick].T) @ turn.T / 2)
            return vectors * np.clip(values, low, high) @ vectors.T

        variance = np.eye(q) + clipped(self.between, -0.25, 1.0) + clipped(self.extra, 0.0, np.inf)
        score, inverse = turn @ self.score[used], turn.T @ turn
        statistic = float(score @ np.linalg.solve(variance, score))
        # Each block's score holds a share of their sum, which the regression never shrank. So the
        # correction for leverage is taken off that part of the variance.
        statistic /= max(1 - (1 / self.left - 1) * statistic * self.share, self.left)
        fourth = self.fourth[np.ix_(used, used, used, used)]
        shares = np.einsum("ab,cd,abcd", inverse, inverse, fourth)
        return statistic, _tail(statistic, q, self.n_blocks, shares), q
