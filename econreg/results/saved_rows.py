"""The ``data`` section of a saved file: the rows that were fitted, as they were coded."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.results.restore import attach
from econreg.results.treatment import DoubleLassoResults
from econreg.sample.folds import given_folds
from econreg.sample.rows import Block, MemoryRows
from econreg.sample.sample import Sample
from econreg.saving.codecs import (
    NUMBER,
    TEXT,
    Codec,
    converted,
    integers,
    many,
    nullable,
    numbers,
    record,
    require,
)


def _per_row(result: Any) -> int:
    return result.nobs


def _write_label(label: Any, result: Any) -> Any:
    if isinstance(label, float):
        return NUMBER.write(label, result) if label == label else None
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
INDEX = converted(
    many(
        record(_build_level, name=_LABEL, dtype=nullable(TEXT), labels=many(_LABEL, _per_row, list))
    ),
    lambda index: [_describe_level(index.get_level_values(k)) for k in range(index.nlevels)],
    lambda levels: levels[0] if len(levels) == 1 else pd.MultiIndex.from_arrays(levels),
)


_FIELDS = record(
    dict,
    outcome=numbers(_per_row),
    columns=numbers(lambda result: len(result._layout.names), _per_row),
    weights=nullable(numbers(_per_row)),
    effects=many(integers(_per_row)),
    clusters=many(integers(_per_row)),
    periods=nullable(integers(_per_row)),
    index=INDEX,
    positions=nullable(integers(_per_row)),
    penalty_matrix=nullable(numbers(None, lambda result: len(getattr(result, "_cols", ())))),
    splits=nullable(many(record(dict, train=integers(), test=integers()))),
)


def _splits(result: Any, rows: MemoryRows) -> list[dict[str, Any]] | None:
    """A user's splits, for the results that run their rule again. A splitter's are listed."""
    if not isinstance(result, DoubleLassoResults) or getattr(result.rule, "splits", None) is None:
        return None
    used = np.arange(result.nobs) if rows.positions is None else rows.positions
    listed = []
    for scheme in given_folds(result._sample, result.rule.splits):  # type: ignore[union-attr]
        cells = scheme.cells.codes(result._sample.whole())
        for train, test in zip(scheme.train, scheme.test, strict=True):
            listed.append({"train": used[train[cells]], "test": used[test[cells]]})
    return listed


def _write(result: Any, _: Any) -> Any:
    rows = result._sample.rows
    if not isinstance(rows, MemoryRows):
        raise EconregError(
            "data=True would gather the rows of a Dask frame into one file. Save without the data."
        )
    result._sample.check_unchanged()
    block, held = rows.block, getattr(result, "_held", None)
    fields = {
        "outcome": block.y,
        "columns": block.x.T,
        "weights": block.weights,
        "effects": block.effects,
        "clusters": block.clusters,
        "periods": block.time,
        "index": rows.index,
        "positions": rows.positions,
        "penalty_matrix": held and getattr(held[1].penalty, "matrix", None),
        "splits": _splits(result, rows),
    }
    return _FIELDS.write(fields, result)


def _check(block: Block, layout: Any) -> None:
    """Compiled loops index by the codes without looking, so each must be in its range."""
    times = () if block.time is None else (block.time,)
    found = [list(map(_count_codes, each)) for each in (block.effects, block.clusters, times)]
    periods = [layout.periods] * (layout.time is not None)
    wanted = [list(layout.effects.values()), list(layout.clusters.values()), periods]
    require(found == wanted, "does not have the sample's effects, clusters and periods")
    weights = np.ones(1) if block.weights is None else block.weights
    require((block.weights is None) == (layout.weights is None), "differs from sample.weights")
    finite = all(np.isfinite(values).all() for values in (block.x, block.y, weights))
    require(finite and (weights > 0).all(), "has a value that no fit can have used")


def _count_codes(codes: Any) -> int | None:
    seen = np.unique(codes)
    return len(seen) if seen[-1] == len(seen) - 1 else None


def _read(saved: Any, result: Any) -> None:
    data = _FIELDS.read(saved, result)
    block = Block(
        y=data["outcome"], x=data["columns"].T, weights=data["weights"],
        clusters=data["clusters"], effects=data["effects"], time=data["periods"],
    )  # fmt: skip
    _check(block, result._layout)
    if data["splits"] is not None:
        splits = [(split["train"], split["test"]) for split in data["splits"]]
        vars(result)["rule"] = replace(result.rule, splits=splits)
    sample = Sample(MemoryRows(block, data["index"], data["positions"]), result._layout)
    attach(result, sample, data["penalty_matrix"])


#: Writes the rows of a result, and on reading attaches them to it.
DATA = Codec(_write, _read)
