"""A Dask frame as the source of blocks. This module is imported only when one is given."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import dask.dataframe as dd
import numpy as np
import pandas as pd
from scipy import sparse

from econreg.design.coding import Recipe
from econreg.design.compress import is_sparse, stored_by
from econreg.design.dask_graph import Shared, total
from econreg.design.learn import DataSummary, Summarize
from econreg.design.matrix import BlockBuilder
from econreg.design.usable_rows import UsableRows
from econreg.errors import EconregError
from econreg.formula.across_rows import reads_other_rows
from econreg.formula.factors import Factor
from econreg.formula.functions import ACROSS_ROWS
from econreg.formula.transforms import BUILT_IN
from econreg.frames.frame import Frame
from econreg.limits import check_size, check_stored, refusing
from econreg.sample.group_counts import MOST_CELLS
from econreg.sample.rows import Block, Rows, add
from econreg.typing import Floats

T = TypeVar("T")

#: The most labels of one factor, effect, cluster or time column. Every worker is sent them all.
MOST_LABELS = 20_000_000
_FLOAT32 = ("float32", "Float32", "float[pyarrow]")


def header(frame: Any) -> Frame:
    """Return a table with a Dask frame's columns and no rows. Of the types it keeps float32."""
    if not isinstance(frame, dd.DataFrame):
        raise EconregError(
            f"Dask data must be a dask.dataframe.DataFrame, not {type(frame).__name__}."
        )
    empty = pd.DataFrame(np.empty((0, len(frame.columns))), columns=frame.columns)
    narrow = (name for name, dtype in frame.dtypes.items() if str(dtype) in _FLOAT32)
    return Frame(empty.astype(dict.fromkeys(narrow, np.float32)))


def _across_rows(factor: Factor) -> EconregError:
    return EconregError(
        f"The term {factor.name} looks across rows, so it cannot be computed partition by "
        "partition. Make it a column with Dask first, or use center() or standardize()."
    )


def _select(frame: Any, recipe: Recipe, terms: list[int], columns: list[str]) -> Any:
    """Return just the columns needed, having refused terms that need all rows at once."""
    for place in terms:
        factor = recipe.factors[place]
        if factor.expression is None:
            continue
        custom = any(step.function not in BUILT_IN for step in factor.expression.steps)
        if custom or factor.expression.reach in ACROSS_ROWS:
            raise _across_rows(factor)
    table = header(frame)
    table.require(columns)
    return frame[[frame.columns[table.positions[name]] for name in columns]]


def _check_tall(columns: int, rows: int) -> None:
    if columns > rows:
        raise EconregError(
            f"The design has more columns ({columns:,}) than rows ({rows:,}), which cannot be "
            "fitted by blocks. Pass a pandas frame: data.compute()."
        )


def _known_length(frame: Any) -> int | None:
    """Return the number of rows if Dask has it without reading any, as from parquet's footers."""
    length = frame.iloc[:, 0].size.simplify().expr
    return int(length.value) if type(length).__name__ == "Literal" else None


def _pool(names: list[str], left: DataSummary, right: DataSummary) -> DataSummary:
    """Add summaries, and stop as soon as a set of labels is too large to hold."""
    found = left + right
    terms = {(place,): levels for place, levels in found.levels.items()}
    for term, levels in (terms | found.groups).items():
        if len(levels) > MOST_LABELS:
            raise EconregError(
                f"{':'.join(names[place] for place in term)} has more than {MOST_LABELS:,} "
                "distinct values, too many to hold in one process. Use a coarser grouping; a "
                "cluster with one row in each can be left out."
            )
    return found


def _check_cells(result: Any) -> None:
    if isinstance(result, tuple):
        for each in result:
            _check_cells(each)
    elif sparse.issparse(result) and result.nnz > MOST_CELLS:
        raise EconregError(
            f"The clusters and the absorbed effects meet in more than {MOST_CELLS:,} pairs "
            "of levels, and a table of them would not fit in one process. Use cov_type='CR1', "
            "which needs no such table."
        )


def _add(left: Any, right: Any) -> Any:
    """Add results. A `CellTable` guards its own size; any other table is one for leverage."""
    _check_cells(both := add(left, right))
    return both


def _summarize(
    builder: BlockBuilder, to_try: list[int], summarize: Summarize, frame: pd.DataFrame
) -> DataSummary:
    """Summarize a partition, having tried out the terms whose code does not show what they read."""
    usable = builder.usable_rows(Frame(frame))
    for factor in (builder.recipe.factors[place] for place in to_try if usable.n):
        assert factor.expression is not None
        if reads_other_rows(factor.expression, usable.table):
            raise _across_rows(factor)
    return summarize(usable)


def _code(
    builder: BlockBuilder, frame: pd.DataFrame, start: int, count: int
) -> tuple[UsableRows, Block]:
    usable = builder.usable_rows(Frame(frame))
    if usable.n != count:
        raise EconregError(
            f"A partition had {count:,} usable rows and now has {usable.n:,}. The Dask frame must "
            "be the same on every pass: write it to parquet and read that."
        )
    return usable, builder.block(usable, start)


def _reduce(builder: BlockBuilder, function: Callable[[Block], T], *where: Any) -> T:
    return function(_code(builder, *where)[1])


def _map(
    builder: BlockBuilder, function: Callable[[Block], Floats], name: str, *where: Any
) -> pd.Series:
    frame, _, count = where
    if not count:
        return pd.Series(np.empty(0), index=frame.index[:0], name=name)
    usable, block = _code(builder, *where)
    return pd.Series(function(block), index=usable.index, name=name, dtype=float)


def _empty(frame: Any, columns: list[str] | None = None, name: str | None = None) -> Any:
    index = dd.utils.make_meta(frame).index
    if columns is None:
        return pd.Series(np.empty(0), index=index, name=name)
    return pd.DataFrame(np.empty((0, len(columns))), index=index, columns=columns)


class DaskRows(Rows):
    """The partitions of a Dask frame, read and coded afresh on each of the ``passes``."""

    in_memory = False

    def __init__(self, frame: Any, builder: BlockBuilder, places: list[int], terms: int) -> None:
        remedy = "Use fewer terms, or a pandas frame, which may have more columns than rows."
        check_size(terms, terms, "With Dask data, the matrix of cross-products", remedy)
        self._frame = _select(frame, builder.recipe, places, builder.reads.columns)
        # With more partitions than terms the rows will be enough, and their footers are many.
        if terms > self._frame.npartitions and (length := _known_length(self._frame)):
            _check_tall(terms, length)
        self._partitions = self._frame.to_delayed()
        self._graph = dict(self._partitions[0].dask)  # that of all the partitions
        self._builder = builder
        expressions = {place: builder.recipe.factors[place].expression for place in places}
        self._to_try = [f for f, code in expressions.items() if code and code.may_reach_further]
        self._where: list[tuple[Any, int, int]] = []  # each partition, its first row and its count
        self.passes = 0

    @property
    def sparse(self) -> bool:
        return bool(self._builder.sparse)

    def _pass(self, function: Any, calls: list[tuple[Any, ...]], plus: Any) -> Any:
        self.passes += 1
        calls = [(partition.key, *others) for partition, *others in calls]
        return total(self._graph, function, calls, plus, f"Pass {self.passes} over the data")

    def summarize(self, summarize: Summarize) -> DataSummary:
        """Add up the summaries of all partitions, in row order."""
        plus = Shared(partial(_pool, [factor.name for factor in self._builder.recipe.factors]))
        calls = [(partition,) for partition in self._partitions]
        with refusing("The Dask frame cannot be read, or its partitions differ in type"):
            to_try = [] if self.passes else self._to_try
            return self._pass(partial(_summarize, self._builder, to_try, summarize), calls, plus)

    def with_counts(self, counts: list[int], width: int) -> Rows:
        """Record how many rows each partition has to give."""
        _check_tall(width, sum(counts))
        remedy = "Make the partitions smaller, with data.repartition()."
        recipe, what = self._builder.recipe, "The design matrix of the largest partition"
        stored = sum(stored_by(recipe, product) for product in recipe.products)
        self._builder = replace(self._builder, sparse=is_sparse(sum(counts), width, stored))
        if self.sparse:
            check_stored(max(counts) * stored, what, remedy)
        else:
            check_size(max(counts), width, what, remedy)
        starts = itertools.accumulate(counts, initial=0)
        self._where = list(zip(self._partitions, starts, counts, strict=False))
        return self

    def reduce(self, function: Callable[[Block], T]) -> T:
        calls = [where for where in self._where if where[2]]
        return self._pass(partial(_reduce, self._builder, function), calls, _add)

    def series(self, function: Callable[[Block], Floats], name: str) -> Any:
        tasks = Shared(partial(_map, self._builder, function, name)).over(self._where)
        # Dask merges small files when it optimizes, which leaves the divisions unknown.
        divisions = self._frame.divisions if len(tasks) == self._frame.npartitions else None
        meta = _empty(self._frame, name=name)
        return dd.from_delayed(tasks, meta=meta, divisions=divisions, verify_meta=False)


def _on_table(evaluate: Callable[[Frame], Any], frame: pd.DataFrame) -> Any:
    return evaluate(Frame(frame))


def map_lazily(
    frame: Any, recipe: Recipe, evaluate: Callable[[Frame], Any], columns: list[str] | None
) -> Any:
    """Evaluate each partition of new data, when it is asked for."""
    terms = recipe.predictors
    frame = _select(frame, recipe, recipe.places(terms), recipe.columns(terms))
    function = Shared(partial(_on_table, evaluate))
    return frame.map_partitions(function, meta=_empty(frame, columns), enforce_metadata=False)
