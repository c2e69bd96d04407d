"""Matching the rows and clusters of several samples that come from one frame."""

from __future__ import annotations

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.sample.rows import MemoryRows
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.typing import Floats, Ints

#: A column of the frame, or a dummy for one of its levels. Other terms, such as ``center(x)``, may
#: have different values in two fits of the same row.
_AS_GIVEN = re.compile(r"([^():\[]+)(\[[^:]*\])?|C\(([^(),]+)\)\[[^:]*\]")

_REMEDY = "Fit them all on one frame, with subset= for a subgroup, or use method='holm'."


def _rows(sample: Sample) -> MemoryRows:
    assert isinstance(sample.rows, MemoryRows)
    return sample.rows


def _labels(rows: Sequence[MemoryRows]) -> Ints:
    """The index labels of all the samples' rows, end to end, as numbers."""
    first, *others = (each.index.to_flat_index() for each in rows)
    if all(first.equals(other) for other in others):
        return np.tile(pd.factorize(first, use_na_sentinel=False)[0], len(rows))
    return pd.factorize(first.append(others), use_na_sentinel=False)[0]


def _fill(table: np.ndarray, places: Ints, values: np.ndarray) -> bool:
    """Write values in a table whose gaps are NaN, unless it has other values in those places."""
    known = table[places]
    if ((known != values) & ~np.isnan(known)).any():
        return False
    table[places] = values
    return True


def _number_rows(samples: Sequence[Sample]) -> list[Ints]:
    """By position if the frames have the same length and labels, and otherwise by label."""
    rows = [_rows(sample) for sample in samples]
    labels = np.split(_labels(rows), np.cumsum([len(each.index) for each in rows])[:-1])
    if len({sample.layout.n_given for sample in samples}) == 1:
        places = [np.arange(len(r.index)) if r.positions is None else r.positions for r in rows]
        table = np.full(samples[0].layout.n_given, np.nan)
        if all(_fill(table, *pair) for pair in zip(places, labels, strict=True)):
            return places
    if any(np.bincount(each).max() > 1 for each in labels):
        raise EconregError(
            "Romano-Wolf needs fits of one frame. These are of different frames, whose rows cannot "
            f"be matched because index labels repeat. {_REMEDY}"
        )
    return labels


def _given_columns(sample: Sample) -> dict[str, int]:
    """The columns that hold the frame's own values, by name."""
    layout, found = sample.layout, {}
    # With arrays, every outcome that has no name is called y.
    outcome = [layout.endog] if layout.formula or layout.endog != "y" else []
    for col, name in enumerate([*layout.names, *outcome]):
        match = _AS_GIVEN.fullmatch(name)
        if match and (match[1] or match[3]) not in layout.filled:
            found[name] = col
    return found


def match_rows(samples: Sequence[Sample]) -> list[Ints]:
    """Number each sample's rows so that a row of the frame has the same number in all.

    An index does not identify a frame, so columns of the same name must also agree on every row.
    """
    places = _number_rows(samples)
    size = max(each.max() for each in places) + 1
    readers: dict[str, list[tuple[Sample, Ints, int]]] = {}
    for sample, at in zip(samples, places, strict=True):
        for name, col in _given_columns(sample).items():
            readers.setdefault(name, []).append((sample, at, col))
    for name, fits in readers.items():
        table: Floats = np.full(size, np.nan)
        for sample, at, col in fits if len(fits) > 1 else ():
            if not _fill(table, at, sample.whole().raw(positions([col]))[:, 0]):
                raise EconregError(
                    f"Romano-Wolf needs fits of one frame. These are of different frames: {name!r} "
                    f"has other values in one than in another. {_REMEDY}"
                )
    return places


def match_clusters(samples: Sequence[Sample], places: Sequence[Ints], size: int) -> list[Floats]:
    """For each way of clustering in any sample, the cluster of each of ``size`` rows, or NaN.

    Samples number their clusters differently, so two of the same name are one if they share a row.
    """
    ways: list[tuple[str, Floats]] = []
    for sample, at in zip(samples, places, strict=True):
        for name, codes in zip(sample.layout.clusters, _rows(sample).block.clusters, strict=True):
            if not any(name == other and _extend(table, at, codes) for other, table in ways):
                ways.append((name, np.full(size, np.nan)))
                ways[-1][1][at] = codes
    return [table for _, table in ways]


def _extend(table: Floats, at: Ints, codes: Ints) -> bool:
    """Add a sample's clusters to a table of them, unless the two group some rows differently."""
    known = ~np.isnan(table[at])
    numbers = np.nanmax(table) + 1 + np.arange(codes.max() + 1)
    numbers[codes[known]] = table[at[known]]
    return len(np.unique(numbers)) == len(numbers) and _fill(table, at, numbers[codes])
