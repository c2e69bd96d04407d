"""The rows that ``subset=`` chooses, by a boolean mask or index labels as ``.loc`` reads them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, listing
from econreg.frames.columns import read_column
from econreg.frames.conversion import as_columns
from econreg.frames.frame import Frame, align
from econreg.parallel import LOOKUP
from econreg.typing import Bools

_FORMS = "subset takes a boolean for each row, or the index labels of the rows to use"


def read_subset(table: Frame, given: Any) -> Bools | None:
    """Mark the rows of a subset. A row for which the mask is missing is outside it."""
    if given is None:
        return None
    chosen = _chosen(table, given)
    if not chosen.any():
        raise EconregError(f"subset chooses none of the {len(chosen):,} rows.")
    return None if chosen.all() else chosen


def _chosen(table: Frame, given: Any) -> Bools:
    index = table.frame.index
    if isinstance(given, str):
        instead = f"data[{given!r}] == 1" if given in table else f"data.eval({given!r})"
        raise EconregError(f"{_FORMS}, not text. Write subset={instead}.")
    if isinstance(given, slice):
        return _by_labels(index, index[index.slice_indexer(given.start, given.stop, given.step)])
    if not pd.api.types.is_list_like(given):
        raise EconregError(f"{_FORMS}, not {type(given).__name__}.")
    if isinstance(index, pd.MultiIndex) and isinstance(next(iter(given), None), tuple):
        return _by_labels(index, pd.MultiIndex.from_tuples(list(given)))
    columns = as_columns(list(given) if isinstance(given, set) else given, "subset")
    if len(columns) != 1:
        raise EconregError(f"{_FORMS}, not {len(columns):,} columns.")
    values = columns[0][1]
    if read_column(values, "subset").kind != "boolean":
        return _by_labels(index, pd.Index(values))
    if not table.indexed and isinstance(values, pd.Series):
        values = values.array
    _, mask, missing, _ = read_column(align(values, index, "subset"), "subset")
    return np.array(mask) if missing is None else mask & ~missing


def _by_labels(index: pd.Index, labels: pd.Index) -> Bools:
    if len(labels) == len(index) > 2 and labels.dropna().isin([0, 1]).all():
        raise EconregError(
            "subset holds zeros and ones, which would be read as index labels. For a mask, "
            "compare them with 1, as in subset=data.female == 1."
        )
    with LOOKUP:
        if isinstance(index, pd.MultiIndex) and not isinstance(labels, pd.MultiIndex):
            index = index.get_level_values(0)
        known = index.unique()
        places, repeats = known.get_indexer(labels), not labels.is_unique and index.is_unique
        chosen = np.isin(known.get_indexer(index), places)
    if (places < 0).any():
        absent = [repr(label) for label in labels[places < 0].tolist()]
        raise EconregError(f"{_FORMS}. The data's index does not have {listing(absent)}.")
    if repeats:
        raise EconregError(
            f"subset names the row {labels[labels.duplicated()].tolist()[0]!r} more than once. To "
            "repeat rows, pass data.loc[labels] as the data."
        )
    if not index.is_unique and chosen.sum() > len(labels) > labels.nunique():
        raise EconregError(
            "The data's index labels repeat, so subset's labels match more rows than they are "
            "meant to. Give subset as a boolean for each row."
        )
    return chosen
