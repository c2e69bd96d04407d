"""Random splits of the sample for the specification tests, the same in any order of the rows.

Blocks are the sets of rows whose errors may be correlated. They are dealt into cells, and each
split deals the cells into four folds, so one pass for the cells' cross-products serves every split.
A block draws its cell by the numbers that it holds, never by its position or its label.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np

from econreg.sample.cluster_sums import Grouping, by_effect
from econreg.sample.combinations import Columns
from econreg.sample.duplicates import copy_numbers
from econreg.sample.folds import FEWEST, coarsest, stretches
from econreg.sample.normal_equations import cross_tabulate
from econreg.sample.rows import Block, mapped
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, RowTransform, positions
from econreg.solvers.row_hashes import stir
from econreg.typing import Bools, Floats, Ints

FOLDS = 4

#: About half a second. Larger data average fewer splits, down to one.
MAX_SPLIT_WORK = 1e8

#: An effect that takes L degrees of freedom across the blocks biases the score in proportion to
#: L p / n^1.5. Up to this bound, which is ours, simulated biases are about 0.1 standard errors.
MAX_CROSSING_BIAS = 0.05


class Splits(NamedTuple):
    """``member`` has a row for each fold of each split, which marks the ``cells`` in that fold.

    ``sample`` is the one to read ``cells`` from, and to test.
    """

    sample: Sample
    cells: Grouping
    member: Bools


def _grouping(sample: Sample) -> int | None:
    """Which of `Sample.groups` the blocks are: the fewer clusters, or else the largest effect.

    Demeaning gives the m rows of a level a correlation of -1/(m - 1), so short levels must stay
    whole. Long ones are blocks only if there are 20, since fewer would cost too much power.
    """
    layout, groups = sample.layout, sample.groups
    if layout.time_blocks:  # these are too few; `_stretches` are shorter
        return None
    if sample.n_clusters:
        return groups.sizes.index(sample.n_clusters, groups.n_effects)
    enough = max(layout.effects.values(), default=0) >= np.clip(layout.nobs / 5, FEWEST, 20)
    return sample.absorber.equations.largest if enough and layout.periods < layout.nobs else None


def blocks_of(sample: Sample, lags: int | None) -> Grouping | None:
    """The clusters, or else the levels of the largest effect, stretches of time, or the rows."""
    at = _grouping(sample)
    if at is None:
        return _stretches(sample, lags)
    return coarsest(sample) if sample.n_clusters else by_effect(sample, at)


def _stretches(sample: Sample, lags: int | None) -> Grouping | None:
    """For one series, or a fit with HAC ``lags``: runs of at least 1.5 sqrt(T) of the T periods.

    Neighbouring runs share errors near their ends, and the variance misses that part. The length is
    ours: with shorter runs, 200 periods of AR(1) data at 0.8 are rejected too often.
    """
    layout = sample.layout
    if lags is None and layout.periods < layout.nobs and not layout.time_blocks:
        return None
    return stretches(sample, max(lags or 0, int(1.5 * np.sqrt(layout.periods or layout.nobs))))


def crossing(sample: Sample, blocks: Grouping | None, p: int) -> tuple[float, int | None]:
    """The share of the blocks' variance that the effects leave; and any effect to refit by fold.

    With M the residual maker of the effects, the share is sum tr(M_gg^2) / tr(M) over the blocks g.
    That is 1 for effects nested in the blocks. A level that is spread over blocks in the shares s
    takes 1 - sum(s^2) from the numerator. This is exact for one effect; several are added up.
    By Cauchy-Schwarz it is at least tr(M) over the rank of the M_gg, which a nested effect lowers.
    """
    groups, sizes, n = sample.groups, list(sample.layout.effects.values()), sample.nobs
    lost = np.zeros(len(sizes))  # the degrees of freedom that each effect takes across blocks
    for f, size in enumerate(sizes):
        if blocks is None:
            lost[f] = size - np.sum(1 / groups.counts[f])
        elif (at := _grouping(sample)) is None or not groups.inside(f, at):
            count = partial(
                _rows_by_block, transform=sample.transform, f=f, size=size, blocks=blocks
            )
            squares = sample.rows.reduce(count).power(2).sum(axis=1)
            lost[f] = size - np.sum(squares / groups.counts[f] ** 2.0)
    df = max(n - sample.df_absorbed, 1)
    leaks = lost.max(initial=0) * min(p, n / 2) / n**1.5 > MAX_CROSSING_BIAS
    nested = max((size for size, each in zip(sizes, lost, strict=True) if not each), default=0)
    kept = max(1 - lost.sum() / df, df / max(n - nested, df))
    return float(kept), int(lost.argmax()) if leaks else None


def _rows_by_block(
    block: Block, transform: RowTransform, f: int, size: int, blocks: Grouping
) -> Any:
    """The table of rows by level of the effect ``f`` and by block."""
    chunk = Chunk(transform, block)
    return cross_tabulate(chunk.effect(f), blocks.codes(chunk), (size, blocks.size), None)


def _number_of_splits(sample: Sample, p: int, refit: bool) -> int:
    """How many splits to average. The part of the score that the seed moves falls as its root.

    It is ``400 / p``, from 8 to 64, or as many as `MAX_SPLIT_WORK` allows. Work counts the passes
    over the rows and the factorizations. Every absorbed effect must be taken out of every fold's
    powers, and one that is ``refit`` on each side of the folds needs a table for each.
    """
    n, p = sample.nobs, min(p, sample.nobs)
    work = n * (p + 20) * (1 + len(sample.layout.effects)) ** 2 + p**3 / 10
    return int(np.clip(MAX_SPLIT_WORK / work / (1 + 7 * refit), 1, np.clip(400 / p, 8, 64)))


@dataclass(frozen=True)
class _RowKey:
    """One number for each row, which tells different rows apart whatever the columns' units.

    It adds the standardized outcome to the standardized regressors, each of those times the sine
    of ten times its correlation with the outcome. Nothing rests on the sine but that it is odd,
    so that a regressor's sign cancels, and has no round values, so that unlike rows do not tie.
    """

    cols: Ints
    coefs: Floats
    y: Ints
    unit: float
    scale: Floats

    @classmethod
    def of(cls, sample: Sample, cols: Ints) -> _RowKey:
        y, root, lengths = positions([sample.y]), np.sqrt(sample.nobs), sample.lengths
        if sample.holds_gram:
            products = sample.gram[sample.y, cols]
        else:
            products = sample.inner(LinearCombination(y, np.ones((1, 1))), cols)[0]
        correlations = products / lengths[cols] / lengths[sample.y]
        coefs = np.sin(10 * correlations) * root / lengths[cols]
        return cls(cols, coefs, y, root / lengths[sample.y], root / lengths[cols])

    def __call__(self, chunk: Chunk) -> Floats:
        index = Columns.of(chunk, self.cols).times(self.coefs, centred=True)
        return index + chunk.within(self.y)[:, 0] * self.unit

    def fingerprints(self, chunk: Chunk) -> Any:
        """64 bits for each row, which only its exact copies share."""
        effects = [chunk.effect(f) for f in range(len(chunk.block.effects))]
        prints = np.zeros(len(chunk), np.uint64)
        if chunk.block.sparse:  # two sums with arbitrary factors stand for the row
            factors = np.random.default_rng(0).uniform(1, 2, (2, len(self.cols))) * self.scale
            sums = (chunk.raw_times(LinearCombination(self.cols, each)) for each in factors)
            values = np.column_stack([*sums, chunk.outcome])
        else:
            values = chunk.centred(positions(self.cols, self.y))
        for part in (values.T, np.array([chunk.weights, *effects])):
            stir(prints, np.add(part, 0.0, order="C").view(np.uint64))  # -0.0 becomes 0.0
        return prints


def _capped(sample: Sample, blocks: Grouping, mass: Floats) -> Sample:
    """The sample, reweighted so that no block has over 1/20 of the weight or twice an even share.

    A block that dominates the regression puts its own error into every other block's residual, and
    the test would count that one draw many times. Under the null any weights that are fixed given
    the regressors are valid. The two bounds are ours, from simulations.
    """
    share, heaviest = max(1 / 20, 2 / blocks.size), np.sort(mass)[::-1]
    # With the k heaviest at the cap c, c = share * (k c + the rest). The least such c is the cap.
    k = np.arange(int(np.ceil(1 / share - 1e-9)))
    cap = np.min(share * np.cumsum(heaviest[::-1])[::-1][k] / (1 - share * k))
    if cap >= heaviest[0]:
        return sample
    factors, transform = np.minimum(cap / mass, 1.0), sample.transform

    def change(block: Block) -> Block:
        chunk = Chunk(transform, block)
        return replace(block, weights=chunk.weights * factors[blocks.codes(chunk)])

    return Sample(mapped(sample.rows, change), sample.layout)


def _deal_blocks(
    sample: Sample, key: _RowKey, blocks: Grouping, size: int, rng: np.random.Generator
) -> tuple[Sample, Grouping]:
    """Sort the blocks by a sum over their rows, shuffle them, and deal them out evenly."""

    def sums(chunk: Chunk) -> Any:
        angle = 10 * key(chunk)
        waves = np.column_stack([np.ones(len(chunk)), np.cos(angle), np.sin(angle)])
        return blocks.totals(chunk, waves * chunk.weights[:, None])

    mass, even, odd = sample.reduce(sums, sample.width(key.cols) + 4).T
    # A product of two odd sums does not depend on the outcome's sign.
    order = np.argsort(np.round(even + odd * odd.mean(), 9), kind="stable")
    table = np.empty(blocks.size, np.intp)
    table[order] = rng.permutation(blocks.size) % size
    cells = Grouping(lambda chunk: table[blocks.codes(chunk)], size)
    return _capped(sample, blocks, mass), cells


def _deal_rows(
    sample: Sample, key: _RowKey, size: int, rng: np.random.Generator
) -> tuple[Sample, Grouping]:
    """Each row draws its cell by a hash of its key and of its number among its exact copies.

    Copies must draw apart, or a discrete outcome would decide the folds. Which copy has which
    number makes no difference. The key is cut to a hundredth of 1/n, far above its rounding and
    below the gaps between rows; the odd offset keeps round keys away from the cuts.
    """
    salt, grid = rng.integers(2**63, dtype=np.uint64), 100.0 * sample.nobs
    width = sample.width(key.cols) + 4
    copies = copy_numbers(sample.rows, sample.mapping(key.fingerprints, width))
    keys = sample.mapping(lambda chunk: np.abs(key(chunk)) + chunk.root, width)

    def change(block: Block) -> Block:
        numbers = copies(block)
        lots = np.full(len(numbers), salt)
        stir(lots, np.array([np.floor(keys(block) * grid + 1 / np.pi), numbers]).view(np.uint64))
        return replace(block, clusters=(*block.clusters, (lots % np.uint64(size)).astype(np.intp)))

    return sample.with_codes(change), Grouping(methodcaller("cluster", -1), size)


def split(sample: Sample, cols: Ints, blocks: Grouping | None, refit: bool, seed: int) -> Splits:
    """The splits for a regression on ``cols``. ``refit`` says that an effect is fitted by fold."""
    rng, count = np.random.default_rng(seed), _number_of_splits(sample, len(cols), refit)
    # Blocks of one cell are never parted. With this many, that adds 3/8 to the seed's variance.
    key, size = _RowKey.of(sample, cols), 2 * FOLDS * count
    if blocks is None:
        sample, cells = _deal_rows(sample, key, size, rng)
    else:
        sample, cells = _deal_blocks(sample, key, blocks, min(size, blocks.size), rng)
    folds = rng.permuted(np.tile(np.arange(cells.size) % FOLDS, (count, 1)), axis=1)
    member = folds[:, None] == np.arange(FOLDS)[:, None]
    return Splits(sample, cells, member.reshape(-1, cells.size))
