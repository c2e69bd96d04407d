"""Refusals of labels that were probably meant as something else, or that may have merged.

A column is *bare* if the formula does not wrap it in ``C()``, which says that dummies are meant.
"""

from __future__ import annotations

import re
import unicodedata
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, listing
from econreg.frames.columns import Column, spelled

_NUMBER = re.compile(r"\s*[-+−(]?[$€£¥]?\s*[-+]?[.,]?\d[\d.,' \xa0]*([eE][-+]?\d+)?\s*[%$€£)]?\s*")
_DATE = re.compile(
    r"\s*(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[- ]?[A-Za-z]{3}[- ]?\d{2,4})([ T]\d\d?:\d\d.*)?"
)
_BLANKS = frozenset(["", ".", "..", "-", "--", "?", "na", "n/a", "n.a.", "nan", "null", "none"])
# Both are matters of judgment, and decide only whether a bare column is refused.
_FEW_LEVELS = 10  # so few may well be meant as a factor, whatever they look like
_MOSTLY = 0.6  # the share of labels that must look like numbers or dates


def check_text(name: str, labels: list[Any], rows: int) -> None:
    """Refuse text, used bare, whose distinct ``labels`` are mostly numbers or dates, or names."""
    spread = labels[:: max(1, len(labels) // 1000)]
    sample = [text for text in map(str, spread) if text.strip().lower() not in _BLANKS]
    for pattern, what, cure in (
        (_DATE, "dates", "to_datetime"),
        (_NUMBER, "numbers", "to_numeric"),
    ):
        hits = [text for text in sample if pattern.fullmatch(text)]
        if len(hits) > _MOSTLY * len(sample):
            odd = first_word(labels)
            beside = f" beside {odd!r}" if odd != hits[0] else ""
            raise EconregError(
                f"{name!r} holds {what} as text, such as {hits[0]!r}{beside}. Convert it with "
                f"pd.{cure}, or write C({spelled(name)}) for a dummy for each value."
            )
    if len(labels) == rows > _FEW_LEVELS:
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
    ranks = len(labels) <= _FEW_LEVELS and {*labels} == {*range(1, len(labels) + 1)}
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
    if words and numbers > max(_FEW_LEVELS, len(words)):
        raise EconregError(
            f"{name!r} is categories, but mostly numbers, beside {words[0]!r}. Read a Stata file "
            "with convert_categoricals=False and set any codes for missing values to NaN, or "
            f"write C({spelled(name)}) for a dummy for each value."
        )


def check_exact(name: str, column: Column) -> None:
    """Refuse floats as labels where they are too large to tell neighbouring ids apart."""
    values = column.values.categories.to_numpy() if column.kind == "category" else column.values
    if column.kind not in ("float", "category") or values.dtype.kind != "f" or not values.size:
        return
    limit = 2.0 ** (np.finfo(values.dtype).nmant + 1)
    if np.fmax.reduce(values) >= limit or np.fmin.reduce(values) <= -limit:
        raise EconregError(
            f"{name} holds labels as {values.dtype}, which is exact only below {limit:,.0f}, so "
            "different ids may have become one. Read them from the source as integers or text, "
            "as with dtype='Int64' or dtype=str. If they are right, convert them with .map(str)."
        )


def unseen_levels(name: str, new: list[Any], hint: str = "") -> EconregError:
    """Return the refusal to predict for levels, or cells of an interaction, that no fit had."""
    return EconregError(
        f"{name} has {'a level' if len(new) == 1 else 'levels'} that the fit never saw: "
        f"{listing([repr(label) for label in new])}.{hint} Drop those rows, or pass unseen='nan' "
        "to get NaN for them."
    )
