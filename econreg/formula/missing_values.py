"""Running a term's code on the whole frame, and following its gaps through it.

Arithmetic passes a gap on as NaN, but a condition hides it: ``NaN > 1`` is false, and the row would
count as one with a low value. So the code is run one operation at a time. The values are those that
patsy gets, and beside them goes a note of the rows whose value rests on a gap.
"""

from __future__ import annotations

import ast
import operator
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from econreg.formula import code_analysis
from econreg.formula.expression import (
    Expression,
    Span,
    compiled,
    makes_integers,
    span,
    without_overflow,
)
from econreg.formula.functions import function_reach
from econreg.formula.lags import RENAMED, apply_lag, lag_arguments, which_lag
from econreg.formula.transforms import LINEAR
from econreg.frames.columns import EXACT
from econreg.typing import Bools, Ints

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Pow: operator.pow,
    ast.Div: operator.truediv, ast.FloorDiv: operator.floordiv, ast.Mod: operator.mod,
    ast.BitAnd: operator.and_, ast.BitOr: operator.or_, ast.Invert: operator.invert,
    ast.USub: operator.neg, ast.UAdd: operator.pos, ast.Eq: operator.eq, ast.NotEq: operator.ne,
    ast.Lt: operator.lt, ast.LtE: operator.le, ast.Gt: operator.gt, ast.GtE: operator.ge,
}  # fmt: skip
_ARRAYS = (pd.Series, pd.DataFrame, np.ndarray, pd.api.extensions.ExtensionArray)
_NULLABLE = (pd.arrays.IntegerArray, pd.arrays.FloatingArray, pd.arrays.BooleanArray)
_QUANTILES = ("quantile", "percentile", "nanquantile", "nanpercentile")
Arguments = tuple[tuple[Any, ...], dict[str, Any]]


class Traced(NamedTuple):
    """A value, and the rows on which it rests on a gap without showing it.

    ``items`` are those of a list. ``twin`` is the same ``groupby`` or ``rolling`` of a column that
    does show those gaps, from which to learn where the next method moves them.
    """

    value: Any
    hidden: Bools | None = None
    items: tuple[Traced, ...] = ()
    twin: Any = None


def _union(masks: Iterable[Bools | None]) -> Bools | None:
    found = [mask for mask in masks if mask is not None]
    return reduce(operator.or_, found) if found else None


def _for_numpy(value: Any) -> Any:
    """numpy knows NaN but not ``pd.NA``. Integers too long for a float become Python's own."""
    if not isinstance(value, pd.Series) or not isinstance(value.array, _NULLABLE):
        return value
    if not value.hasnans:
        return value.astype(value.dtype.numpy_dtype)
    floats = value.astype(float)
    long = value.dtype.kind in "iu" and floats.abs().max() >= EXACT
    return value.astype(object).where(value.notna(), np.nan) if long else floats


def _true(condition: Any) -> Bools:
    return np.where(pd.isna(condition), False, np.asarray(condition)).astype(bool)


class Tracer:
    """One run of an expression on ``inputs``, a value for each of its columns.

    ``used`` marks the rows of the sample, once they are known. A transform that is not yet learned
    gives a stand-in with the gaps of its variable or, when ``probing``, that variable itself.
    ``earlier`` is the frame's, for lags.

    Attributes
    ----------
    statistics
        What the code computed from whole columns, such as ``x.mean()``, by its place in the code.
    arguments
        What each transform that is not yet learned was given, on the rows used.
    """

    def __init__(
        self, expression: Expression, inputs: list[Any], index: pd.Index, used: Bools | None,
        probing: bool = False, earlier: Callable[[int], Ints] | None = None,
    ) -> None:  # fmt: skip
        self.expression, self.scope = expression, expression.scope(inputs)
        self.index, self.used, self.probing = index, used, probing
        if earlier is not None:
            self.scope |= {
                key: partial(apply_lag, name, earlier, index) for key, name in RENAMED.items()
            }
        self.statistics: dict[Span, Any] = {}
        self.arguments: dict[int, Arguments] = {}
        self._steps = 0  # transforms met so far; what depends on one is not held as a statistic
        self.value, self.hidden, *_ = self._visit(expression.tree)

    def _by_row(self, value: Any) -> bool:
        return isinstance(value, _ARRAYS) and value.shape[:1] == self.index.shape

    def _gaps(self, traced: Traced) -> Bools | None:
        """The rows that rest on a gap, whether or not they show it as NaN."""
        if not self._by_row(traced.value):
            return _union([traced.hidden, *map(self._gaps, traced.items)])
        shown: Any = np.asarray(pd.isna(traced.value))
        shown = shown if shown.ndim == 1 else shown.any(axis=1)
        return _union([traced.hidden, shown if shown.any() else None])

    def _visit(self, node: ast.expr) -> Traced:
        if isinstance(node, ast.Name) and node.id in self.scope:
            return Traced(self.scope[node.id])
        if not code_analysis.columns_in(node):
            return Traced(eval(compiled(node), self.scope))
        steps, traced = self._steps, self._operate(node)
        if steps == self._steps and self._is_statistic(node, traced.value):
            self.statistics[span(node)] = traced.value
            return Traced(traced.value)
        if traced.hidden is not None and (shown := self._gaps(Traced(traced.value))) is not None:
            hidden = traced.hidden & ~shown  # what shows as NaN can still be filled
            return traced._replace(hidden=hidden if hidden.any() else None)
        return traced

    def _is_statistic(self, node: ast.expr, value: Any) -> bool:
        """Whether a value sums up a column. ``len(x)`` does not count: it follows the frame."""
        if isinstance(node, ast.Call) and code_analysis.called(node) in _QUANTILES:
            return not self._by_row(value)
        counts = isinstance(value, int) and value == len(self.index)
        return pd.api.types.is_scalar(value) and not counts

    def _operate(self, node: ast.expr) -> Traced:
        match node:
            case ast.Compare(left=left, ops=[op]) if code_analysis.tests_itself(node):
                inner = self._visit(left)
                gaps = pd.isna(inner.value)
                return Traced(gaps if isinstance(op, ast.NotEq) else ~gaps, inner.hidden)
            case (
                ast.BinOp(left=left, op=op, right=right)
                | ast.Compare(left=left, ops=[op], comparators=[right])
            ) if type(op) in _OPERATORS:
                guarded = isinstance(node, ast.BinOp) and makes_integers(node)
                return self._combine(op, (left, right), guarded)
            case ast.UnaryOp(op=sign, operand=operand) if type(sign) in _OPERATORS:
                inner = self._visit(operand)
                return Traced(_OPERATORS[type(sign)](inner.value), self._gaps(inner))
            case ast.Attribute(value=owner, attr=name):
                inner = self._visit(owner)
                return Traced(getattr(inner.value, name), self._gaps(inner))
            case ast.Subscript(value=owner, slice=key) if not code_analysis.columns_in(key):
                inner = self._visit(owner)
                item = ast.Subscript(ast.Name("_", ast.Load()), key, ast.Load())
                return Traced(eval(compiled(item), {**self.scope, "_": inner.value}), inner.hidden)
            case ast.List(elts=parts) | ast.Tuple(elts=parts) if _no_stars(parts):
                items = tuple(map(self._visit, parts))
                values = [item.value for item in items]
                hidden = _union(item.hidden for item in items)
                return Traced(
                    values if isinstance(node, ast.List) else tuple(values), hidden, items
                )
            case ast.Call() if name_of_lag := which_lag(node):
                return self._lag(name_of_lag, node)
            case ast.Call() if _no_stars(node.args) and all(k.arg for k in node.keywords):
                return self._call(node)
        self._steps += 1  # it may hold a transform
        return Traced(eval(compiled(node), self.scope))

    def _combine(self, op: ast.AST, nodes: tuple[ast.expr, ast.expr], guarded: bool) -> Traced:
        sides = [self._visit(node) for node in nodes]
        hidden = _union(map(self._gaps, sides))
        if hidden is not None and isinstance(op, ast.BitAnd | ast.BitOr | ast.Mult):
            # In x.notna() & (x > 1) and in x.isna() | (x > 1), the test for gaps settles the row.
            for node, side in zip(nodes, sides, strict=True):
                tests = self._by_row(side.value) and np.asarray(side.value).dtype == bool
                if tests and code_analysis.handles_gaps(node):
                    undecided = np.asarray(side.value) != isinstance(op, ast.BitOr)
                    hidden = hidden & (
                        undecided if side.hidden is None else undecided | side.hidden
                    )
        function, values = _OPERATORS[type(op)], [side.value for side in sides]
        return Traced(without_overflow(function, *values) if guarded else function(*values), hidden)

    def _lag(self, name: str, node: ast.Call) -> Traced:
        """Lag a value, and with it the gaps that it does not show."""
        function, (x, k) = self.scope[f"_{name}"], map(self._visit, lag_arguments(node))
        value = function(x.value, k.value)
        if x.hidden is None:
            return Traced(value)
        return Traced(value, self._gaps(Traced(function(self._stand_in(x.hidden), k.value))))

    def _call(self, node: ast.Call) -> Traced:
        method = code_analysis.is_method(node)
        owner = self._visit(node.func.value if method else node.func)  # type: ignore[attr-defined]
        args = [self._visit(arg) for arg in node.args]
        keywords = {str(each.arg): self._visit(each.value) for each in node.keywords}
        name, given = code_analysis.called(node), [*args, *keywords.values()]
        plain = (lambda value: value) if method or name == "I" else _for_numpy
        values = [plain(arg.value) for arg in args]
        options = {key: plain(each.value) for key, each in keywords.items()}
        if name == "_step":
            return self._step(values[0], values[1:], options, _union(map(self._gaps, given)))
        function = getattr(owner.value, name) if method else owner.value
        reach = code_analysis.method_reach(node) if method else function_reach(function)
        value, hidden = function(*values, **options), _union(each.hidden for each in given)
        if reach == "choice" and name in ("where", "mask", "select") and args:
            return Traced(value, self._choose(name, owner if method else None, given))
        if name in ("map", "apply") and args and not isinstance(node.args[0], ast.Lambda):
            reach = "gaps" if reach == "choice" else reach  # whatever it gives for NaN is meant
        if reach in ("row", "choice"):
            return Traced(value, _union(map(self._gaps, [owner, *given])))
        if not method or (owner.hidden is None and owner.twin is None):
            return Traced(value, hidden)
        if not self._by_row(owner.value):
            if owner.twin is None:  # an accessor, as in g.str.contains("a", na=False)
                return Traced(value, hidden)
            hidden = _union([hidden, owner.hidden])
        # Do the same to a column that shows the gaps, and see where they end up.
        twin = self._stand_in(owner.hidden) if owner.twin is None else owner.twin
        with suppress(TypeError, ValueError, AttributeError):
            twin = getattr(twin, name)(*values, **options)
        if self._by_row(value) and self._by_row(twin):
            return Traced(value, self._gaps(Traced(twin, hidden)))
        return Traced(value, hidden, twin=twin)

    def _choose(self, name: str, owner: Traced | None, given: list[Traced]) -> Bools | None:
        """A choice rests on its conditions and on the value chosen, not on those passed over."""
        conditions, choices, otherwise = given[:1], given[1:2], given[2:3]
        if name == "select":
            conditions, choices = list(given[0].items), list(given[1].items)
        elif owner is not None:
            choices, otherwise = ([owner], choices) if name == "where" else (choices, [owner])
        hidden, left = np.zeros(len(self.index), bool), np.ones(len(self.index), bool)
        for k, condition in enumerate([*conditions, Traced(True)]):
            if not self._by_row(condition.value) and condition.value is not True:
                return _union(map(self._gaps, given))
            if (gaps := self._gaps(condition)) is not None:
                hidden |= left & gaps
            chosen = left & _true(condition.value)
            for choice in choices[k : k + 1] if k < len(conditions) else otherwise:
                if (gaps := self._gaps(choice)) is not None:
                    hidden |= chosen & gaps
            left &= ~chosen
        return hidden if hidden.any() else None

    def _stand_in(self, gaps: Bools | None) -> pd.Series:
        """Distinct numbers near 1, of which few functions are undefined, with these gaps."""
        values = np.linspace(1.0, 1.001, len(self.index))
        return pd.Series(values if gaps is None else np.where(gaps, np.nan, values), self.index)

    def _step(
        self, step: int, args: list[Any], options: dict[str, Any], gaps: Bools | None
    ) -> Traced:
        """Apply a stateful transform to the rows without gaps, or note what it must learn from."""
        self._steps += 1
        expression, rows = self.expression, np.ones(len(self.index), bool)
        rows = rows if gaps is None else ~gaps
        learned = step in expression.states
        # A lag of center(x) needs it on every row, while a spline may be undefined off the sample.
        linear = expression.steps[step].function in LINEAR
        if self.used is not None and not (learned and linear):
            rows = rows & self.used
        some = tuple(arg[rows] if self._by_row(arg) else arg for arg in args)
        if not learned or not rows.any():
            self.arguments[step] = some, options
            return Traced(args[0] if self.probing else self._stand_in(gaps), gaps)
        found = np.asarray(expression.transform(step, *some, **options), dtype=float)
        value = np.full((len(rows), *found.shape[1:]), np.nan)
        value[rows] = found
        return Traced(pd.Series(value, self.index) if value.ndim == 1 else value)


def _no_stars(nodes: list[ast.expr]) -> bool:
    return not any(isinstance(node, ast.Starred) for node in nodes)
