"""A term's values: from columns in the form that code expects, and with integers kept exact."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from numbers import Real
from typing import Any, NamedTuple, TypeVar

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.formula.expression import Expression, Span
from econreg.formula.lags import which_lag
from econreg.formula.missing_values import Arguments, Tracer
from econreg.frames.columns import EXACT, NUMERIC, Column, is_long, read_column
from econreg.frames.frame import Frame
from econreg.typing import Bools, Ints

T = TypeVar("T")
_HIGHEST_POWER = 64  # that is taken in Python's own integers, whose time grows with their size


def _as_series(column: Column, index: pd.Index, integer_type: type, float32: bool) -> Any:
    """Return a copy of a column, with its integers and booleans as ``integer_type``.

    That is `int` for 64 bits, `float`, or `object` for Python's integers.
    """
    kind, values, missing, _ = column
    if kind == "text":
        values = np.asarray(values, dtype=object)
    elif kind == "float":
        values = values.astype(np.float32 if float32 else float, copy=False)
    elif kind in NUMERIC:
        if is_long(column) and (integer_type is float or values.dtype != np.int64):
            integer_type = object
        if integer_type is int:
            values = values.astype(bool if kind == "boolean" else np.int64)
            nullable = pd.arrays.BooleanArray if kind == "boolean" else pd.arrays.IntegerArray
            values = values if missing is None else nullable(values, missing)
        else:
            values = values.astype(integer_type)
            values = values if missing is None else np.where(missing, np.nan, values)
    if values.ndim > 1:
        return values.copy()
    return pd.Series(values, index=index, dtype=values.dtype, copy=True)


def _as_fitted(column: Column, kind: str) -> Column:
    """One gap turns pandas' integers into floats, but 1985 and 1985.0 are not the same text."""
    if {column.kind, kind} != {"integer", "float"} or not column.plain or is_long(column):
        return column
    values, missing = column.values, column.missing
    if kind == "float":
        values = values.astype(float) if missing is None else np.where(missing, np.nan, values)
        return Column(kind, values, missing)
    values = np.nan_to_num(values)
    whole = ((values == np.rint(values)) & (np.abs(values) < EXACT)).all()
    return Column(kind, values.astype(np.int64), missing) if whole else column


def _numbers(value: Any) -> np.ndarray | None:
    """Return a result in floats, if it is numbers."""
    try:
        if np.ndim(value) == 1:
            kind, value, missing, _ = read_column(pd.Series(value), "")
            if kind not in NUMERIC:
                return None
            value = value if missing is None else np.where(missing, np.nan, value)
        return np.asarray(value, dtype=float)
    except (TypeError, ValueError, OverflowError):
        return None


def _has_small_powers(expression: Expression) -> bool:
    degree = 1
    for node in ast.walk(expression.tree):
        if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Pow | ast.LShift):
            power = getattr(node.right, "value", None)
            degree *= max(power, 1) if isinstance(power, int) else _HIGHEST_POWER + 1
    return degree <= _HIGHEST_POWER


def _with_advice(
    error: EconregError, expression: Expression, columns: list[Column]
) -> EconregError:
    """pandas does no arithmetic on categories, which is what Stata's labelled numbers become."""
    for name, column in zip(expression.columns, columns, strict=True):
        if column.kind == "category" and "categor" in str(error).lower():
            numbers = any(isinstance(label, Real) for label in column.values.categories)
            cure = (
                "For a number, convert it with pd.to_numeric, or read a Stata file with "
                "convert_categoricals=False."
                if numbers
                else "For text, convert it with .astype(object)."
            )
            return EconregError(f"{error} {name!r} holds categories. {cure}")
    return error


def _exactly(
    expression: Expression, columns: list[Column], index: pd.Index,
    run: Callable[[list[Any]], T], result: Callable[[T], Any],
) -> T:  # fmt: skip
    """Run code on integers as they are, and make sure that they did not overflow.

    ``year // 10`` and ``id.astype(str)`` need integers, but ``year**6`` wraps around in 64 bits and
    gives no sign of it. So code that may do so is run in floats too. Where the two disagree,
    Python's unlimited integers, which are slow, settle it.
    """
    columns = list(map(_as_fitted, columns, expression.kinds)) or columns

    def attempt(integer_type: type) -> T | EconregError:
        try:
            with expression.running():
                return run([
                    _as_series(column, index, integer_type, k in expression.float32)
                    for k, column in enumerate(columns)
                ])  # fmt: skip
        except EconregError as error:
            return error

    first = attempt(int)
    integers = any(column.kind in ("integer", "boolean") for column in columns)
    if isinstance(first, EconregError):
        if not integers or isinstance(second := attempt(float), EconregError):
            raise _with_advice(first, expression, columns)
        return second
    if not (integers and expression.may_overflow) or (exact := _numbers(result(first))) is None:
        return first
    if isinstance(second := attempt(float), EconregError):
        return first
    rough = _numbers(result(second))
    if rough is None or rough.shape != exact.shape:
        return first
    if np.allclose(exact, rough, rtol=1e-12, atol=0, equal_nan=True):
        return first
    third = attempt(object) if _has_small_powers(expression) else second
    return second if isinstance(third, EconregError) else third


def _as_column(expression: Expression, value: Any, index: pd.Index) -> Column:
    if isinstance(value, pd.api.extensions.ExtensionArray):
        value = pd.Series(value)
    value = value if isinstance(value, pd.Series) else np.asarray(value)
    if value.ndim not in (1, 2) or len(value) != len(index) or value.size == 0:
        raise EconregError(
            f"The term {expression.label} must give a value for each of the {len(index):,} "
            f"rows, but its result has shape {value.shape}."
        )
    if isinstance(value, pd.Series) and not value.index.equals(index):
        fresh = isinstance(value.index, pd.RangeIndex) and value.index.step == 1
        if not fresh:
            raise EconregError(
                f"The term {expression.label} gives its rows in another order, or under other "
                "labels. Within groups use .groupby(...).transform(...), or make it a column."
            )
    if value.ndim == 2:
        value = value[:, 0] if value.shape[1] == 1 else value.astype(float, copy=False)
    return read_column(value, expression.label)


def _in_floats(expression: Expression, columns: list[Column]) -> list[Any] | None:
    """Return the columns as floats, for plain arithmetic on numbers that floats hold exactly."""
    if not expression.arithmetic or expression.float32:
        return None
    if any(c.kind not in NUMERIC or c.values.ndim > 1 or is_long(c) for c in columns):
        return None
    return [column.values.astype(float, copy=False) for column in columns]


def on_rows(expression: Expression, columns: list[Column], index: pd.Index, labels: bool) -> Column:
    """Compute a term on rows without gaps. As ``labels``, whole numbers must stay whole."""
    exact = labels and any(column.kind != "float" for column in columns)
    if not exact and (arrays := _in_floats(expression, columns)):
        value = expression.evaluate(arrays)
    else:
        value = _exactly(expression, columns, index, expression.evaluate, lambda value: value)
    return _as_column(expression, value, index)


def arguments_on_rows(
    expression: Expression, step: int, columns: list[Column], index: pd.Index
) -> Arguments:
    """Return what a term passes to one of its transforms, on rows without gaps."""
    if arrays := _in_floats(expression, columns):
        return expression.arguments(step, arrays)
    run = partial(expression.arguments, step)
    return _exactly(expression, columns, index, run, lambda found: next(iter(found[0]), None))


class FrameValues(NamedTuple):
    """A term on every row of a frame, with what `Tracer` found on the way."""

    column: Column
    statistics: dict[Span, Any]
    arguments: dict[int, Arguments]


def _trace(
    expression: Expression, columns: list[Column], index: pd.Index, used: Bools | None,
    probing: bool, earlier: Callable[[int], Ints] | None = None,
) -> FrameValues:  # fmt: skip
    def result(tracer: Tracer) -> Any:
        """What to check for overflow: the term, or the input of a transform still to be learned."""
        waiting = [args[0] for args, _ in tracer.arguments.values() if args]
        return waiting[0] if waiting and not probing else tracer.value

    run = partial(Tracer, expression, index=index, used=used, probing=probing, earlier=earlier)
    tracer = _exactly(expression, columns, index, run, result)
    column = _as_column(expression, tracer.value, index)
    if column.kind == "boolean" and which_lag(expression.tree):  # 0/1, as the column itself is
        column = column._replace(kind="integer", values=column.values.astype(np.int64))
    if (hidden := tracer.hidden) is not None and hidden.any():
        column = column._replace(
            missing=hidden if column.missing is None else hidden | column.missing
        )
    return FrameValues(column, tracer.statistics, tracer.arguments)


def complete_rows(columns: list[Column]) -> Ints | None:
    """Return the rows on which no column has a gap, unless those are all the rows."""
    masks = [column.missing for column in columns if column.missing is not None]
    return np.flatnonzero(~np.logical_or.reduce(masks)) if masks else None


def on_frame(
    expression: Expression, columns: list[Column], index: pd.Index, used: Bools | None = None,
    probing: bool = False,
) -> FrameValues:  # fmt: skip
    """Compute a term on every row. Its column is missing wherever its value rests on a gap."""
    try:
        return _trace(expression, columns, index, used, probing)
    except EconregError:
        # Code such as x.apply(int) fails on a gap. If it reads one row at a time, it can skip them.
        rows = complete_rows(columns)
        if rows is None or expression.reach not in ("row", "choice"):
            raise
    return _on_some(expression, columns, index, used, probing, rows)


def _on_some(
    expression: Expression, columns: list[Column], index: pd.Index, used: Bools | None,
    probing: bool, rows: Ints,
) -> FrameValues:  # fmt: skip
    """Compute a term as if the frame had only some rows. On the others it is missing."""
    missing = np.ones(len(index), dtype=bool)
    if not len(rows):
        return FrameValues(Column("float", np.full(len(index), np.nan), missing), {}, {})
    some = [column.take(rows) for column in columns]
    found = on_frame(expression, some, index[rows], None if used is None else used[rows], probing)
    places = np.zeros(len(index), dtype=np.intp)
    places[rows] = np.arange(len(rows))
    missing[rows] = False if found.column.missing is None else found.column.missing
    return found._replace(column=found.column.take(places)._replace(missing=missing))


def rows_seen(expression: Expression, table: Frame) -> Ints | None:
    """Return the rows that a term sees, unless it sees all.

    As in statsmodels, ``x.mean()`` is that of the subset. As in Stata, a lag may reach outside it.
    """
    return None if table.subset is None or expression.lagged else np.flatnonzero(table.subset)


def on_table(
    expression: Expression, table: Frame, columns: list[Column] | None = None,
    used: Bools | None = None, probing: bool = False,
) -> FrameValues:  # fmt: skip
    """Compute a term on the rows of a table that it sees, from its own ``columns`` or others."""
    columns, index = columns or table.inputs(expression.columns), table.frame.index
    if expression.lagged:
        return _trace(expression, columns, index, used, probing, table.earlier)
    if (rows := rows_seen(expression, table)) is not None:
        return _on_some(expression, columns, index, used, probing, rows)
    return on_frame(expression, columns, index, used, probing)
