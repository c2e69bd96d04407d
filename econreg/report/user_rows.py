"""The rows that a user adds to a comparison."""

from __future__ import annotations

import numbers
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, counted, listing, nearest
from econreg.report import format as fmt


def read_rows(
    rows: Any, outcomes: Mapping[str, Sequence[str]], headings: Sequence[str],
    precision: fmt.Precision,
) -> list[dict[str, list[str]]]:  # fmt: skip
    """For each panel, the cells of the user's rows.

    ``outcomes`` has those of each panel's columns, by its title. A lone panel's title is empty.
    """
    titles = list(outcomes)
    if rows is not None and not isinstance(rows, Mapping):
        raise EconregError("rows must be a dict from each row's label to a list of its values.")
    panels: list[dict[str, list[str]]] = [{} for _ in titles]
    for name, values in (rows or {}).items():
        where = f"rows[{name!r}]"
        each = [values] * len(titles)
        if isinstance(values, Mapping) and set(map(str, values)) & set(titles):
            each = _by_key(where, values, titles, "panels", [None] * len(headings))
        for title, panel, own in zip(titles, panels, each, strict=True):
            cells = _by_column(where, own, headings, outcomes[title])
            panel[str(name)] = [_cell(where, value, precision) for value in cells]
    return panels


def _by_key(where: str, values: Any, keys: Sequence[str], what: str, absent: Any) -> list[Any]:
    given = {str(key): value for key, value in values.items()}
    for key in given:
        if key not in keys:
            raise EconregError(
                f"{where} has the key {key!r}, which is not among the {what} ({listing(keys)})."
                f"{nearest(key, keys)}"
            )
    return [given.get(key, absent) for key in keys]


def _by_column(
    where: str, values: Any, headings: Sequence[str], outcomes: Sequence[str]
) -> list[Any]:
    if isinstance(values, Mapping | pd.Series):
        given = [str(key) for key, _ in values.items()]
        for keys in (headings, outcomes):
            if set(given) & set(keys):
                if len(set(given)) == len(given):
                    return _by_key(where, values, keys, "columns", None)
                if given != list(keys):
                    raise EconregError(f"{where} has two values under one key. Give a list.")
        if isinstance(values, Mapping):
            return _by_key(where, values, headings, "columns", None)
    if isinstance(values, Set):
        raise EconregError(f"{where} is a set, which has no order. Give a list.")
    values = fmt.as_list(values)
    if len(values) != len(headings):
        raise EconregError(
            f"{where} has {counted(len(values), 'value')} for {counted(len(headings), 'column')}. "
            "Give one for each, with None for an empty cell."
        )
    return values


def _cell(where: str, value: Any, precision: fmt.Precision) -> str:
    if isinstance(value, np.ndarray) and value.size == 1:  # as the p-values of tests often are
        value = value.item()
    if not pd.api.types.is_scalar(value):
        raise EconregError(f"{where} holds a {type(value).__name__}. Give numbers, text or None.")
    if pd.isna(value):
        return ""
    if isinstance(value, bool | np.bool_):
        return "Yes" if value else "No"
    if isinstance(value, numbers.Integral):
        return f"{value:,}"
    return precision.number(float(value)) if isinstance(value, numbers.Real) else str(value)
