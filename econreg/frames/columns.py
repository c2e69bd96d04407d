"""One column of any pandas dtype, reduced to a few kinds with its gaps marked."""

from __future__ import annotations

from decimal import Decimal
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.typing import Bools, Ints

NUMERIC = ("float", "integer", "boolean")
_NUMPY_KINDS = {"f": "float", "i": "integer", "u": "integer", "b": "boolean"}
EXACT = 2**53  # from here on, float64 cannot tell neighbouring integers apart


def is_binary(values: np.ndarray) -> bool:
    return bool(((values == 0) | (values == 1)).all())


class Column(NamedTuple):
    """Values of one kind: float, integer, boolean, text, category or date.

    The numeric kinds are numpy arrays of any width, or of Python's integers past 64 bits. Text and
    categories are a ``pd.Categorical``, and dates are a pandas array. ``missing`` marks the *gaps*,
    as missing values are called here, and is ``None`` if there are none. ``finite`` is false if a
    value is infinite.
    """

    kind: str
    values: Any
    missing: Bools | None = None
    finite: bool = True

    @property
    def plain(self) -> bool:
        """Whether this is one column of numbers with none infinite."""
        return self.kind in NUMERIC and self.finite and self.values.ndim == 1

    def take(self, rows: Ints | None) -> Column:
        """Return the given rows, or all of them."""
        if rows is None:
            return self
        missing = None if self.missing is None else _any(self.missing[rows])
        return Column(self.kind, self.values[rows], missing, self.finite)


def _any(mask: Any) -> Bools | None:
    return np.asarray(mask) if mask.any() else None


def is_long(column: Column) -> bool:
    """Say whether a column holds integers that floats would merge."""
    values = column.values
    if column.kind != "integer" or values.itemsize < 8 or not values.size:
        return False
    return bool(values.max() >= EXACT or values.min() <= -EXACT)


def read_column(data: Any, name: str) -> Column:
    """Classify a column, without copying it if it is a plain numpy one."""
    dtype = data.dtype
    if isinstance(dtype, np.dtype) and dtype.kind in _NUMPY_KINDS:
        return _read_numpy(data.to_numpy() if isinstance(data, pd.Series) else data)
    series = data if isinstance(data, pd.Series) else pd.Series(data)
    if isinstance(dtype, pd.CategoricalDtype):
        return Column("category", series.array, _any(series.isna()))
    if dtype.kind == "f":
        own = getattr(dtype, "numpy_dtype", getattr(dtype, "subtype", float))
        return _read_numpy(series.to_numpy(dtype=own, na_value=np.nan))
    if dtype.kind in _NUMPY_KINDS:
        zero = False if dtype.kind == "b" else 0
        values = series.to_numpy(bool if dtype.kind == "b" else f"{dtype.kind}8", na_value=zero)
        return Column(_NUMPY_KINDS[dtype.kind], values, _any(series.isna()))
    if dtype.kind in "mM" or isinstance(dtype, pd.PeriodDtype):
        return Column("date", series.array, _any(series.isna()))
    if isinstance(dtype, pd.StringDtype):
        return _read_text(series)
    return _read_objects(series.astype(object), name)


def _read_numpy(values: np.ndarray) -> Column:
    kind = _NUMPY_KINDS[values.dtype.kind]
    if kind != "float" or np.isfinite(values.sum(dtype=float)):
        return Column(kind, values)
    gaps = np.isnan(values)
    missing = _any(gaps if gaps.ndim == 1 else gaps.any(axis=1))
    return Column(kind, values, missing, not np.isinf(values).any())


def _read_text(series: pd.Series) -> Column:
    codes, labels = pd.factorize(series, sort=True)
    while len(labels) and not labels[0].strip():  # Stata's missing text, or a blank cell
        codes, labels = np.maximum(codes - 1, -1), labels[1:]
    values = pd.Categorical.from_codes(codes, pd.Index(labels, dtype=object), validate=False)
    return Column("text", values, _any(codes < 0))


def _read_integers(whole: list[int], present: Bools) -> Column:
    fits = min(whole) >= -(2**63) and max(whole) < 2**63
    values = np.zeros(len(present), dtype=np.int64 if fits else object)
    values[present] = np.array(whole, dtype=values.dtype)
    return Column("integer", values, _any(~present))


def _is_whole(value: Any) -> bool:
    """Whether a value is an integer for certain, which a float past `EXACT` is not."""
    if isinstance(value, Decimal):
        return value.is_finite() and value == value.to_integral_value()
    return isinstance(value, Integral) or (abs(value) < EXACT and value % 1 == 0)


def _read_objects(series: pd.Series, name: str) -> Column:
    present = series.notna().to_numpy()
    held = series.to_numpy()[present]
    found = pd.api.types.infer_dtype(held)
    mixed = found.startswith("mixed") and _all_numbers(series)
    if found == "integer" or (
        (mixed or found == "decimal") and all(map(_is_whole, held)) and max(map(abs, held)) >= EXACT
    ):
        return _read_integers(list(map(int, held)), present)
    if mixed or found in ("floating", "decimal", "empty"):
        values = np.full(len(series), np.nan)
        values[present] = held
        return _read_numpy(values)
    if found == "boolean":
        return read_column(series.where(present, None).astype("boolean"), name)
    if found in ("date", "datetime", "datetime64"):
        return read_column(pd.to_datetime(series, utc=True).dt.tz_localize(None), name)
    if found == "complex":
        raise EconregError(f"{name!r} holds complex numbers. Use its real and imaginary parts.")
    if found == "string":
        return _read_text(series)
    if any(isinstance(value, list | dict | set | np.ndarray) for value in series):
        raise EconregError(f"{name!r} holds lists or other containers. Give one value a row.")
    return _read_text(series.map(str).where(present, None))


def _all_numbers(series: pd.Series) -> bool:
    return all(isinstance(value, Real | Decimal) for value in series.dropna())


def spelled(name: str) -> str:
    """Return a column's name as a formula would have to spell it."""
    return name if name.isidentifier() else f"Q({name!r})"
