"""The ``data`` section of a saved file: the rows that were fitted, as they were coded."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from econreg.errors import EconregError
from econreg.sample.folds import given_folds
from econreg.sample.layout import Layout
from econreg.sample.rows import Block, MemoryRows
from econreg.sample.sample import Sample
from econreg.saving.codecs import (
    COUNT,
    NUMBER,
    TEXT,
    Codec,
    File,
    Size,
    converted,
    integers,
    keyed,
    many,
    nullable,
    numbers,
    rare,
    record,
    require,
)
from econreg.saving.values import per_penalized
from econreg.typing import Floats, Ints, Sparse


class SavedRows(NamedTuple):
    """The rows, and what only makes sense with them: ridge's matrix, and a user's splits."""

    sample: Sample
    penalty_matrix: Floats | None = None
    splits: Any = None


def _per_row(file: File) -> int:
    return file.layout.nobs


def _write_label(label: Any, file: File) -> Any:
    if isinstance(label, float):
        return NUMBER.write(label, file) if label == label else None
    return label if isinstance(label, str | int) else None if pd.isna(label) is True else str(label)


def _read_label(saved: Any, _: Any) -> Any:
    require(not isinstance(saved, list | dict), "holds a label that is neither text nor a number")
    return saved


def _describe_level(level: pd.Index) -> dict[str, Any]:
    """Labels of a type that cannot be rebuilt from their text, such as intervals, stay text."""
    dtype = level.dtype
    typed = dtype.kind in "biufmM" or isinstance(dtype, pd.PeriodDtype | pd.StringDtype)
    return {"name": level.name, "dtype": str(dtype) if typed else None, "labels": level.tolist()}


def _build_level(name: Any, dtype: str | None, labels: list[Any]) -> pd.Index:
    return pd.Index(labels, dtype=dtype, name=name)


_LABEL = Codec(_write_label, _read_label)


def index_codec(size: Size) -> Codec:
    """The labels of some rows."""
    level = record(_build_level, name=_LABEL, dtype=nullable(TEXT), labels=many(_LABEL, size, list))
    return converted(
        many(level),
        lambda index: [_describe_level(index.get_level_values(k)) for k in range(index.nlevels)],
        lambda levels: levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels),
    )


def _build_sparse(indptr: Ints, indices: Ints, data: Floats, shape: Ints) -> Sparse:
    require((np.diff(indptr) >= 0).all(), "has rows that are not in order")
    x = sparse.csr_array((data, indices, indptr), tuple(shape))
    x.check_format()
    require(x.has_canonical_format, "has a row whose columns are not in order")
    return x


INDEX = index_codec(_per_row)
_SPARSE = record(
    _build_sparse, starts=("indptr", integers()), columns=("indices", integers()),
    values=("data", numbers(None)), shape=integers(2),
)  # fmt: skip
_FIELDS = record(
    dict,
    outcome=numbers(_per_row),
    columns=nullable(numbers(lambda file: len(file.layout.names), _per_row)),
    sparse=rare(nullable(_SPARSE), None),
    weights=nullable(numbers(_per_row)),
    offset=rare(nullable(numbers(_per_row)), None),
    effects=many(integers(_per_row)),
    slopes=rare(keyed(COUNT, numbers(_per_row)), []),
    clusters=many(integers(_per_row)),
    periods=nullable(integers(_per_row)),
    index=INDEX,
    positions=nullable(integers(_per_row)),
    penalty_matrix=nullable(numbers(None, per_penalized)),
    splits=nullable(many(record(dict, train=integers(), test=integers()))),
)


def _listed_splits(sample: Sample, rows: MemoryRows, splits: Any) -> list[dict[str, Any]]:
    """A user's splits, or those that a splitter makes, as positions in the frame."""
    used = np.arange(sample.nobs) if rows.positions is None else rows.positions
    listed = []
    for scheme in given_folds(sample, splits):
        cells = scheme.cells.codes(sample.whole())
        for train, test in zip(scheme.train, scheme.test, strict=True):
            listed.append({"train": used[train[cells]], "test": used[test[cells]]})
    return listed


def _write(data: SavedRows, file: File) -> Any:
    sample, rows = data.sample, data.sample.rows
    if not isinstance(rows, MemoryRows):
        raise EconregError(
            "data=True would gather the rows of a Dask frame into one file. Save without the data."
        )
    sample.check_unchanged()
    block = rows.block
    fields = {
        "outcome": block.y,
        "columns": None if block.sparse else block.x.T,
        "sparse": block.x if block.sparse else None,
        "weights": block.weights,
        "offset": block.offset,
        "effects": block.effects,
        "slopes": block.slopes,
        "clusters": block.clusters,
        "periods": block.time,
        "index": rows.index,
        "positions": rows.positions,
        "penalty_matrix": data.penalty_matrix,
        "splits": None if data.splits is None else _listed_splits(sample, rows, data.splits),
    }
    return _FIELDS.write(fields, file)


def _check(block: Block, layout: Layout) -> None:
    """Compiled loops index by the codes without looking, so each must be in its range."""
    times = () if block.time is None else (block.time,)
    found = [list(map(_count_codes, each)) for each in (block.effects, block.clusters, times)]
    periods = [layout.periods] * (layout.time is not None)
    wanted = [list(layout.effects.values()), list(layout.clusters.values()), periods]
    require(found == wanted, "does not have the sample's effects, clusters and periods")
    weights = np.ones(1) if block.weights is None else block.weights
    require((block.weights is None) == (layout.weights is None), "differs from sample.weights")
    require((block.offset is None) == (layout.offset is None), "differs from sample.offset")
    offset = np.zeros(1) if block.offset is None else block.offset
    require(tuple(block.slopes) == layout.slopes, "differs from sample.slopes")
    stored = block.x.data if block.sparse else block.x
    given = stored, block.y, weights, offset, *block.slopes.values()
    finite = all(np.isfinite(values).all() for values in given)
    require(finite and (weights > 0).all(), "has a value that no fit can have used")


def _count_codes(codes: Any) -> int | None:
    seen = np.unique(codes)
    return len(seen) if seen[-1] == len(seen) - 1 else None


def _read(saved: Any, file: File) -> SavedRows:
    data = _FIELDS.read(saved, file)
    x = data["sparse"] if data["columns"] is None else data["columns"].T
    shape = file.layout.nobs, len(file.layout.names)
    require(x is not None and x.shape == shape, "does not have the sample's columns")
    block = Block(
        y=data["outcome"], x=x, weights=data["weights"],
        clusters=data["clusters"], effects=data["effects"], time=data["periods"],
        offset=data["offset"], slopes=data["slopes"],
    )  # fmt: skip
    _check(block, file.layout)
    splits = data["splits"] and [(split["train"], split["test"]) for split in data["splits"]]
    sample = Sample(MemoryRows(block, data["index"], data["positions"]), file.layout)
    return SavedRows(sample, data["penalty_matrix"], splits)


DATA = nullable(Codec(_write, _read))
