"""Other libraries' tables, lists and arrays as pandas frames and columns, with integers exact.

Left to itself, each conversion makes floats of integers that have gaps, and ids of more than 15
digits then merge.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.frames.columns import EXACT
from econreg.frames.frame import is_dask, library
from econreg.limits import refusing

ARROW = ("polars", "pyarrow")  # the libraries whose tables are in Arrow's format


def _keeping_integers(given: Any, array: np.ndarray) -> np.ndarray:
    """Return the array that was made of a list or, if that rounded integers, the list's items."""
    rounded = isinstance(given, list | tuple) and array.dtype == float
    if rounded and (np.abs(array) >= EXACT).any():
        return np.array(given, dtype=object)
    return array


def _integers(column: Any) -> Any:
    """Return a polars or pyarrow column as a pandas array, if ``to_pandas`` would spoil it."""
    polars = library(column) == "polars"
    kind = str(column.dtype if polars else column.type).lower()
    if kind in ("int128", "uint128"):
        return np.array(column.to_list(), dtype=object)
    if not kind.startswith(("int", "uint")) or not kind[-1].isdigit():
        return None
    if not (column.null_count() if polars else column.null_count):
        return None
    return pd.arrays.IntegerArray(np.array(column.fill_null(0)), np.array(column.is_null()))


def _from_arrow(data: Any) -> Any:
    """Return a polars or pyarrow table as a frame, or one of their columns as a Series."""
    if not hasattr(data, "columns"):
        exact = _integers(data)
        name = getattr(data, "name", None)
        return data.to_pandas() if exact is None else pd.Series(exact, name=name)
    if library(data) == "polars":
        names = [name for name, dtype in data.schema.items() if dtype.is_integer()]
        exact = {name: _integers(data[name]) for name in names}
        wide = [name for name in names if str(data.schema[name]).endswith("128")]
        data = data.with_columns([data[name].is_null() for name in wide])  # Arrow has no such type
    else:
        exact = dict(zip(data.column_names, map(_integers, data.columns), strict=True))
    frame = data.to_pandas()
    for name, dtype in data.schema.items() if library(data) == "polars" else ():
        # Unlike an Enum's, their order is that in which the process happened to meet the labels.
        if str(dtype).startswith("Categorical"):
            frame[name] = frame[name].cat.reorder_categories(sorted(frame[name].cat.categories))
    for name, values in exact.items():
        if values is not None and name in frame.columns:
            frame[name] = values
    return frame


def _from_mapping(data: Mapping[Any, Any]) -> pd.DataFrame:
    columns = {
        name: _from_arrow(values).array if library(values) in ARROW else values
        for name, values in data.items()
    }
    one_row = all(np.ndim(values) == 0 for values in columns.values())
    frame = pd.DataFrame(columns, index=[0] if one_row else None)
    for name, values in columns.items():
        if isinstance(values, list | tuple):
            array = _keeping_integers(values, converted := frame[name].to_numpy())
            if array is not converted:
                frame[name] = array
    return frame


def as_frame(data: Any) -> pd.DataFrame:
    """Return a pandas, polars or pyarrow table, or a dict of columns, as a pandas frame."""
    if isinstance(data, pd.DataFrame):
        return data
    with refusing("data cannot be read as a table of equally long columns"):
        if library(data) in ARROW and hasattr(data, "to_pandas"):
            return pd.DataFrame(_from_arrow(data))
        if isinstance(data, pd.Series) and data.index.inferred_type == "string":
            return pd.DataFrame(data.to_dict(), index=[data.name])  # one row of a frame
        if isinstance(data, Mapping):
            return _from_mapping(data)
        if isinstance(data, np.ndarray) and data.dtype.names:
            return pd.DataFrame(data)
    raise EconregError(
        "data must be a pandas, polars or Dask DataFrame, a pyarrow Table or a dict of columns, "
        f"not {type(data).__name__}. Read a file with pandas, and collect a lazy query, first."
    )


def as_columns(values: Any, what: str) -> list[tuple[str | None, Any]]:
    """Split one array, several, or a frame into columns, with their names if they have any."""
    if is_dask(values):
        raise EconregError(f"{what} is a Dask collection. Make it a column and give its name.")
    with refusing(f"{what} cannot be read as one or more columns"):
        if library(values) in ARROW:
            found = as_columns(_from_arrow(values), what)
            return [(name or None, column.array) for name, column in found]
        if isinstance(values, dict):
            return [(str(name), as_columns(each, what)[0][1]) for name, each in values.items()]
        if isinstance(values, pd.DataFrame):
            return [(str(name), column) for name, column in values.items()]
        if isinstance(values, pd.Series):
            return [(None if values.name is None else str(values.name), values)]
        if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
            return [(getattr(values, "name", None), pd.Series(values).array)]
        if _is_several(values):
            return [column for each in values for column in as_columns(each, what)]
        array = as_array(values.toarray() if library(values) == "scipy" else values)
    if array.ndim not in (1, 2):
        raise EconregError(f"{what} must have a value for each row, but has shape {array.shape}.")
    return [(None, column) for column in (array.T if array.ndim == 2 else [array])]


def _is_several(values: Any) -> bool:
    """Tell a list of columns from a list of rows, which is longer than they are."""
    if not isinstance(values, list | tuple) or not values or np.ndim(values[0]) != 1:
        return False
    return len(values) < len(values[0]) or not isinstance(values[0], list | tuple)


def as_array(values: Any) -> np.ndarray:
    """Convert to an array, with masked entries missing and numbers beside text left numbers."""
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(float), np.nan)
    array = _keeping_integers(values, np.asarray(values))
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array
