"""Terms whose value on a row depends on the other rows, and what `predict` can do with them.

A statistic of whole columns, such as the mean in ``I(x - x.mean())``, is held at its value in the
fit. A lag is taken within the new frame. Anything else, such as a rank, has no meaning apart from
the fitted frame, so it is computed again only from the very same columns.
"""

from __future__ import annotations

import hashlib

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.formula.expression import Expression
from econreg.formula.factors import Factor
from econreg.formula.term_values import on_frame, on_table, rows_seen
from econreg.frames.columns import NUMERIC, Column
from econreg.frames.frame import Frame

_PROBED = 101  # about how many rows a term is computed on again; any modest number would do


def _agree(one: Column, other: Column, coarse: bool) -> bool:
    """Whether two columns are equal but for rounding: that of float32, if ``coarse``."""
    gaps = [np.zeros(len(c.values), bool) if c.missing is None else c.missing for c in (one, other)]
    if not np.array_equal(gaps[0], gaps[1]):
        return False
    left, right = (np.asarray(column.values)[~gaps[0]] for column in (one, other))
    if not len(left) or left.shape != right.shape:
        return not len(left)
    if one.kind in NUMERIC and other.kind in NUMERIC:
        left, right = left.astype(float), right.astype(float)
        size = np.abs(left[np.isfinite(left)]).max(initial=0)
        return bool(np.allclose(left, right, rtol=0, atol=(1e-5 if coarse else 1e-12) * size))
    return bool((left == right).all())


def reads_other_rows(expression: Expression, table: Frame, full: Column | None = None) -> bool:
    """Say whether a term changes when it is computed on a few rows of the table alone."""
    columns, index = table.inputs(expression.columns), table.frame.index
    if full is None or expression.steps:
        full = on_table(expression, table, probing=True).column
    present = np.arange(len(index)) if full.missing is None else np.flatnonzero(~full.missing)
    if len(index) < 2 or not len(present):
        return False
    # Rows from all over in reverse, two that are far apart, and single rows: among those the most
    # extreme, which are the ones that trimming changes, and one with a gap, which may be filled.
    spread = present[:: max(2, len(present) // _PROBED)][::-1]
    trials, singles = [spread, spread[[0, -1]]], {present[0], present[-1]}
    for column in [*columns, full]:
        if column.kind != "date" and column.values.ndim == 1:
            values = column.values if column.kind in NUMERIC else column.values.codes
            values = np.nan_to_num(values[present].astype(float))
            singles |= {present[values.argmin()], present[values.argmax()]}
        if column.missing is not None:
            gaps = column.missing if table.subset is None else column.missing & table.subset
            singles.update(np.flatnonzero(gaps)[:1])
    for rows in [*trials, *(np.array([row]) for row in sorted(singles))]:
        some = [column.take(rows) for column in columns]
        try:
            alone = on_frame(expression, some, index[rows], probing=True).column
        except EconregError:
            return True
        if not _agree(full.take(rows), alone, bool(expression.float32)):
            return True
    return False


def fingerprint(expression: Expression, table: Frame) -> str:
    """Return a hash of the columns that a term reads, whatever their dtypes."""
    digest = hashlib.sha256()
    rows = rows_seen(expression, table)
    for column in table.inputs(expression.columns):
        kind, values, missing, _ = column.take(rows)
        present = values if missing is None else values[~missing]
        if kind in NUMERIC:
            digest.update(present.astype(float).tobytes())
        else:
            hashes = pd.util.hash_pandas_object(pd.Series(present), index=False)
            digest.update(hashes.to_numpy().tobytes())
        digest.update(b"|" if missing is None else np.packbits(missing).tobytes())
    return digest.hexdigest()


def note_float32(expression: Expression, table: Frame, labels: bool = False) -> None:
    """Note which of the columns that a term compares, rounds or makes labels of are float32."""
    places = range(len(expression.columns)) if labels else sorted(expression.compared)
    columns = ((k, table.column(expression.columns[k])) for k in places)
    expression.float32 = tuple(k for k, each in columns if each.values.dtype == np.float32)


def _widen_if_smooth(expression: Expression, table: Frame) -> None:
    """Give the user's function the digits of float64, unless that moves rows across a cutoff."""
    narrow, stored = on_table(expression, table, probing=True).column, expression.float32
    expression.float32 = ()
    if not _agree(on_table(expression, table, probing=True).column, narrow, coarse=True):
        expression.float32 = stored


def _fitted(expression: Expression, table: Frame) -> Expression:
    """Run a term on the frame; return it with its statistics held and its reach known."""
    if expression.float32 and expression.may_reach_further:
        _widen_if_smooth(expression, table)
    full = on_table(expression, table)
    if any(np.any(pd.isna(value)) for value in full.statistics.values()):
        raise EconregError(
            f"The term {expression.label} takes a statistic that comes out as NaN, as numpy's do "
            "of a column with gaps. Use the column's own method, such as x.quantile(0.5)."
        )
    if full.statistics:
        narrow, expression = expression.float32, expression.holding(full.statistics)
        if narrow:
            note_float32(expression, table)
    if expression.may_reach_further and reads_other_rows(expression, table, full.column):
        expression.reach = "frame"
        full = on_table(expression, table)
    if expression.reach == "frame":
        expression.fitted_on = fingerprint(expression, table)
    if expression.reach != "row":
        table.computed[expression] = full.column
    return expression


def fit_terms(factors: list[Factor], places: list[int], table: Frame) -> None:
    """Hold the statistics in some factors at their values here, and find how far each reaches."""
    done: dict[Expression, Expression] = {}  # a power shares the expression of its base
    for place in places if len(table.frame) else ():
        expression = factors[place].expression
        if expression is not None and (expression.reach != "row" or not expression.arithmetic):
            if expression not in done:
                new = expression if expression.reach == "row" else _fitted(expression, table)
                new.kinds = tuple(column.kind for column in table.inputs(new.columns))
                done[expression] = new
            factors[place] = factors[place]._replace(expression=done[expression])


def check_same_frame(factor: Factor, table: Frame) -> None:
    """Refuse to compute a term such as a rank among rows other than those fitted."""
    expression = factor.expression
    if expression is None or expression.reach != "frame":
        return
    table.require(expression.columns)
    if fingerprint(expression, table) != expression.fitted_on:
        raise EconregError(
            f"The term {factor.name} depends on the other rows of the fitted data, so on new rows "
            "it would mean something else. Make it a column of both frames and fit again, or use "
            "center() or standardize(), which remember the fit's values."
        )
