"""One column of any pandas dtype, reduced to a few kinds with its gaps marked."""

from __future__ import annotations

import re
import unicodedata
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
_NUMBER = re.compile(r"\s*[-+−(]?[$€£¥]?\s*[-+]?[.,]?\d[\d.,' \xa0]*([eE][-+]?\d+)?\s*[%$€£)]?\s*")
_DATE = re.compile(
    r"\s*(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]?[A-Za-z]{3}[- ]?\d{2,4})([ T]\d\d?:\d\d.*)?"
)
_FEWEST_NAMES = 10  # so few levels may well be meant as a factor, whatever they look like
_BLANKS = frozenset(["", ".", "..", "-", "--", "?", "na", "n/a", "n.a.", "nan", "null", "none"])


class Column(NamedTuple):
    """Values of one kind: float, integer, boolean, text, category or date.

    The numeric kinds are numpy arrays of any width, or of Python's integers past 64 bits. Text and
    categories are a ``pd.Categorical``, and dates are a pandas array. ``missing`` is ``None`` if
    nothing is.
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


def check_text(name: str, labels: list[Any], rows: int) -> None:
    """Refuse text, used bare, whose distinct ``labels`` are mostly numbers or dates, or names."""
    spread = labels[:: max(1, len(labels) // 1000)]
    sample = [text for text in map(str, spread) if text.strip().lower() not in _BLANKS]
    for pattern, what, cure in (
        (_DATE, "dates", "to_datetime"),
        (_NUMBER, "numbers", "to_numeric"),
    ):
        hits = [text for text in sample if pattern.fullmatch(text)]
        if len(hits) > 0.6 * len(sample):
            odd = first_word(labels)
            beside = f" beside {odd!r}" * (odd != hits[0])
            raise EconregError(
                f"{name!r} holds {what} as text, such as {hits[0]!r}{beside}. Convert it with "
                f"pd.{cure}, or write C({spelled(name)}) for a dummy for each value."
            )
    if len(labels) == rows > _FEWEST_NAMES:
        raise EconregError(
            f"{name!r} has a different value on every row, such as {labels[0]!r}, so it names "
            f"rows. Leave it out (y ~ . - {spelled(name)}), or write C({spelled(name)})."
        )


def check_spelling(name: str, labels: list[Any], *, bare: bool = False) -> None:
    """Refuse two spellings of one label. Case may tell identifiers apart, so ``C()`` allows it."""
    seen: dict[str, str] = {}
    for label in filter(lambda label: isinstance(label, str), labels):
        key = unicodedata.normalize("NFKC" if bare else "NFC", label).strip()
        first = seen.setdefault(key.casefold() if bare else key, label)
        if first != label:
            cure = f".str.lower(), or write C({spelled(name)}) to keep them apart"
            if first.strip() == label.strip():
                cure = ".str.strip()"
            elif first.casefold() != label.casefold():
                cure = ".str.normalize('NFKC').str.strip().str.lower()"
            raise EconregError(
                f"{name!r} has the labels {first!r} and {label!r}, which differ only in spaces, "
                f"case or encoding. Merge them with {cure}."
            )


def first_word(labels: Any) -> Any:
    """Return the label that most likely kept a column from being read as numbers."""
    failed = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").isna()
    return labels[failed.argmax()]


def _are_ranks(labels: list[Any]) -> bool:
    """Whether labels are 1, 2, 3, as for quartiles or a rating, or else the 0 and 1 of a dummy."""
    ranks = len(labels) <= _FEWEST_NAMES and {*labels} == {*range(1, len(labels) + 1)}
    return ranks or {*labels} <= {0, 1}


def check_labelled(name: str, term: str, values: pd.Categorical) -> None:
    """Refuse categories, used bare, in the form that ``read_stata`` gives to numbers with labels.

    It orders the categories, and leaves each value that has no label a number. A variable whose
    only label is on a missing code thus becomes ordered categories that are all numbers. Nothing
    tells those from what ``pd.qcut(x, 4, labels=[1, 2, 3, 4])`` gives, so a few ranks pass: their
    dummies span the number too. ``term`` is the column ``name``, or code such as its lag.
    """
    labels = values.categories
    if labels.dtype.kind not in "iufO" or labels.inferred_type in ("string", "boolean", "interval"):
        return
    numbers = [label for label in labels.tolist() if isinstance(label, Real)]
    words = [label for label in labels if isinstance(label, str)]
    if numbers and (words or (values.ordered and not _are_ranks(numbers))):
        beside = f" beside {words[0]!r}" if words else ""
        raise EconregError(
            f"{name!r} is categories, but holds numbers such as {numbers[0]!r}{beside}, as a Stata "
            "variable with a few value labels does. For a number, read the file with "
            "convert_categoricals=False and set any codes for missing values to NaN. For a dummy "
            f"for each value, write C({term})."
        )


def check_categories(name: str, labels: list[Any]) -> None:
    """Refuse categories, used bare, that are numbers with a few labels, as Stata files give."""
    words = [label for label in labels if isinstance(label, str) and not _NUMBER.fullmatch(label)]
    numbers = sum(bool(re.fullmatch(r"-?\d+(\.\d+)?", str(label))) for label in labels)
    if words and numbers > max(_FEWEST_NAMES, len(words)):
        raise EconregError(
            f"{name!r} is categories, but mostly numbers, beside {words[0]!r}. Read a Stata file "
            "with convert_categoricals=False and set any codes for missing values to NaN, or "
            f"write C({spelled(name)}) for a dummy for each value."
        )


def spelled(name: str) -> str:
    """Return a column's name as a formula would have to spell it."""
    return name if name.isidentifier() else f"Q({name!r})"
