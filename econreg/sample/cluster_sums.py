"""Sums of scores by cluster, for standard errors, penalty loadings and score tests."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from operator import methodcaller
from typing import Any, NamedTuple, TypeVar

import numpy as np

from econreg import parallel
from econreg.errors import EconregError
from econreg.sample.combinations import Columns
from econreg.sample.group_counts import MOST_CELLS
from econreg.sample.passes import (
    CHUNK,
    LARGEST_TABLE,
    Totals,
    check_sums,
    chunk_rows,
    total,
)
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.products import add_squares
from econreg.solvers.rowwise import sort_codes
from econreg.typing import Bools, Floats, Ints

T = TypeVar("T")


class Grouping(NamedTuple):
    """A code below ``size`` for each row of a chunk; ``way`` says which cluster it is, if any."""

    codes: Callable[[Chunk], Ints]
    size: int
    way: int | None = None

    def totals(self, chunk: Chunk, values: Floats, factors: Floats | None = None) -> Totals:
        return Totals(self.codes(chunk), values, self.size, factors)


def by_cluster(sample: Sample, which: int) -> Grouping:
    size = list(sample.layout.clusters.values())[which]
    return Grouping(methodcaller("cluster", which), size, which)


def by_effect(sample: Sample, which: int) -> Grouping:
    return Grouping(methodcaller("effect", which), list(sample.layout.effects.values())[which])


def by_cell(sample: Sample) -> Grouping | None:
    """The cells of two clusters; ``None`` if each is one row."""
    cells, size = sample.groups.cells, sample.groups.sizes[-1]
    if len(cells) == sample.layout.nobs:
        return None
    return Grouping(
        lambda c: np.searchsorted(cells, c.cluster(0) * size + c.cluster(1)), len(cells)
    )


def clusterings(sample: Sample) -> list[Grouping | None]:
    """The rows (``None``), or the clusters, or two clusters and their cells."""
    ways: list[Grouping | None] = [by_cluster(sample, way) for way in sample.groups.ways]
    return [*ways, by_cell(sample)] if len(ways) == 2 else ways or [None]


def two_way_sum(first: Floats, second: Floats, cells: Floats) -> Floats:
    """The two-way variance, from those by each of `clusterings` (Cameron, Gelbach and Miller 2011).

    Pairs of rows that share both clusters are in each one-way sum, so the cells' is taken off. The
    result can be negative.
    """
    return first + second - cells


def check_cells(sample: Sample, cells: int, width: int) -> None:
    """With Dask, refuse to bring back so many cells of clusters and effects."""
    if not sample.rows.in_memory and (cells > MOST_CELLS or cells * width > LARGEST_TABLE):
        raise EconregError(
            f"The clusters and the absorbed effects meet in at least {cells:,} cells, and a table "
            "of them would not fit in one process. Use cov_type='CR1', which needs no such table."
        )


def check_table(sample: Sample, size: int, width: int) -> None:
    """Refuse a table of sums that would be as large as data that does not fit in memory."""
    if not sample.rows.in_memory:
        check_sums(size, width)


def _written_out(values: Floats, factors: Floats | None) -> Floats:
    if factors is None:
        return values
    return (factors[:, :, None] * values[:, None]).reshape(len(values), -1)


def in_cluster_order(sample: Sample, groupings: Sequence[Grouping | None]) -> bool:
    """Whether `sum_scores`, given factors, can finish a few groups at a time without a table."""
    only = groupings[0] if len(groupings) == 1 else None
    return only is not None and only.size > 1000 and sample.rows.in_memory


def sum_scores(
    sample: Sample, scores: Callable[[Chunk], Floats], width: int,
    finish: Callable[[Floats], Any], groupings: Sequence[Grouping | None],
    factors: LinearCombination | None = None,
) -> list[Any]:  # fmt: skip
    """For each grouping, ``finish`` of the scores summed within its groups.

    ``finish`` must add up over groups, as sums of squares and cross-products do; the rows
    (``None``) are then finished a chunk at a time. With ``factors``, the scores are ``scores``
    times each of those combinations, side by side.
    """
    count = 1 if factors is None else factors.coefs.shape[1]

    def read(chunk: Chunk) -> tuple[Floats, Floats | None]:
        return scores(chunk), None if factors is None else chunk.combine(factors, by_row=True)

    def function(chunk: Chunk) -> tuple[Any, ...]:
        values, each = read(chunk)
        return tuple(
            finish(_written_out(values, each)) if g is None else g.totals(chunk, values, each)
            for g in groupings
        )

    def in_order(parts: tuple[Floats, Floats | None], codes: Ints) -> Any:
        runs = codes - codes[0]
        return finish(Totals(runs, parts[0], runs[-1] + 1, parts[1]).table())

    size = sum(g.size for g in groupings if g is not None)
    table, only = size * width * count, groupings[0]
    # Adding rows into a table that outgrows the cache is slow, so sort them by group instead.
    large = table > CHUNK and (count > 2 or 4 * size * count > sample.layout.nobs)
    if only and large and factors is not None and in_cluster_order(sample, groupings):
        held = width + count + table // sample.layout.nobs
        return [total(by_whole_groups(sample, read, held, only, np.ones(size, bool), in_order))]
    check_table(sample, size, width * count)
    sums = sample.reduce(function, width * count if None in groupings else width + count)
    return [s if g is None else finish(s) for g, s in zip(groupings, sums, strict=True)]


def sum_column_scores(
    sample: Sample, cols: Ints, factors: LinearCombination, finish: Callable[[Floats], Any],
    groupings: Sequence[Grouping | None],
) -> list[Any]:  # fmt: skip
    """`sum_scores` of some columns times each of ``factors``. Sparse columns stay sparse."""
    if not sample.rows.sparse or None in groupings:
        return sum_scores(sample, lambda c: c.take(cols), len(cols), finish, groupings, factors)
    count = factors.coefs.shape[1]

    def totals(chunk: Chunk, groups: Grouping) -> Totals:
        each = chunk.combine(factors)
        return Columns.of(chunk, cols).totals(groups.codes(chunk), groups.size, each)

    def by(groups: Grouping) -> Any:
        if not sample.rows.in_memory or groups.size * count * len(cols) <= 10 * CHUNK:
            check_table(sample, groups.size, count * len(cols))
            return finish(sample.reduce(lambda c: totals(c, groups), sample.width(cols) + count))
        # A few groups at a time: so many that their sums, or else their rows, fill a chunk.
        width = max(sample.width(cols), groups.size * len(cols) // sample.layout.nobs) * count
        whole, every = sample.whole(), np.ones(groups.size, bool)
        order, starts = sort_codes(groups.codes(whole), every)
        batches = (order[span] for span in _whole_groups(starts, chunk_rows(width)))
        return total(finish(totals(whole.subset(rows), groups).values) for rows in batches)

    return [by(groups) for groups in groupings if groups is not None]


def _whole_groups(starts: Ints, step: int) -> list[slice]:
    """Spans of about ``step`` sorted rows, which end only where a group does."""
    cuts = starts[np.searchsorted(starts, np.arange(0, starts[-1], step))]
    return [slice(*ends) for ends in pairwise(np.unique(np.append(cuts, starts[-1])))]


def by_whole_groups(
    sample: Sample, values: Callable[[Chunk], Any], width: int, groups: Grouping, wanted: Bools,
    function: Callable[[Any, Ints], T],
) -> list[T]:  # fmt: skip
    """``function`` of the values and codes of the ``wanted`` groups' rows, a few groups at a time.

    The rows come sorted by group. Data in memory is read as it is needed, and other data at once.
    """
    if sample.rows.in_memory:
        whole = sample.whole()
        codes, read = groups.codes(whole), lambda rows: values(whole.subset(rows))
    else:

        def fetch(chunk: Chunk) -> tuple[list[Floats], list[Ints]]:
            some = chunk.subset(wanted[groups.codes(chunk)])
            return [values(some)], [groups.codes(some)]

        fetched, codes = map(np.concatenate, sample.reduce(fetch, width))
        read = fetched.__getitem__
    order, starts = sort_codes(codes, wanted)
    batches = (order[span] for span in _whole_groups(starts, chunk_rows(width)))
    return parallel.run(lambda rows: function(read(rows), codes[rows]), batches)


def _cell_by_cell(
    whole: Chunk, values: Callable[[Chunk], Floats], width: int, cells: Grouping
) -> Floats:
    """Share the cells among the threads, rather than the rows, so none needs a table of its own."""
    order, starts = sort_codes(cells.codes(whole), np.ones(cells.size, bool))
    products, step = np.zeros((cells.size, width, width)), max(chunk_rows(width), 2 * width)

    def fill(rows: slice) -> None:
        for top in range(rows.start, rows.stop, step):
            some = whole.subset(order[top : min(top + step, rows.stop)])
            add_squares(products, values(some), starts - top)

    parallel.run(fill, _whole_groups(starts, step // 2))
    return products


def group_chunks(whole: Chunk, groups: Grouping, numbers: Ints) -> Iterator[Chunk]:
    """The rows of each of some groups."""
    order, starts = sort_codes(groups.codes(whole), np.ones(groups.size, bool))
    return (whole.subset(order[starts[g] : starts[g + 1]]) for g in numbers)


def column_products(sample: Sample, cols: Ints, cells: Grouping) -> Floats:
    """`cell_products` of the prepared columns. Sparse ones stay sparse."""
    if not sample.stays_sparse(len(cols)):
        return cell_products(sample, lambda chunk: chunk.take(cols), len(cols), cells)

    def squares(chunk: Chunk) -> Floats:
        products = np.empty((cells.size, len(cols), len(cols)))
        each = enumerate(group_chunks(chunk, cells, np.arange(cells.size)))
        parallel.run(lambda pair: np.copyto(products[pair[0]], pair[1].square(cols)), list(each))
        return products

    if sample.rows.in_memory:
        return squares(sample.whole())
    return sample.reduce(squares, 0, rows=sample.layout.nobs)


def cell_products(
    sample: Sample, values: Callable[[Chunk], Floats], width: int, cells: Grouping
) -> Floats:
    """The cross-products of some columns within each cell. Rows with a code of -1 are left out."""

    def function(chunk: Chunk) -> Floats:
        order, starts = sort_codes(cells.codes(chunk), np.ones(cells.size, bool))
        products = np.zeros((cells.size, width, width))
        return (
            add_squares(products, values(chunk.subset(order)), starts) if len(order) else products
        )

    if sample.rows.in_memory:
        whole = sample.whole()
        # Reading one cell of data that is laid out by column fetches the other cells' rows too.
        by_column = not whole.block.sparse and whole.block.x.flags.f_contiguous
        room = max(4 * CHUNK, sample.nobs * width / 10 if by_column else 0)
        if cells.size > 100 or cells.size * width**2 > room:
            return _cell_by_cell(whole, values, width, cells)
    wanted = cells.size * max(4 * width, 200)
    return sample.reduce(function, width, rows=min(wanted, 4_000_000 // width))
