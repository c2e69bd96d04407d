"""Python code inside a formula: what it refers to, and its value on some rows."""

from __future__ import annotations

import ast
import builtins
import copy
import operator
import re
from collections.abc import Iterator
from contextlib import AbstractContextManager
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.formula import transforms
from econreg.formula.code_analysis import compared_columns, may_overflow, reach_of
from econreg.formula.functions import STANDARD
from econreg.formula.lags import calls_lag, lag_arguments, periods_read
from econreg.limits import refusing

Span = tuple[Any, ...]  # where a piece of code starts and ends
_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow
_LOGICAL = re.compile("bitwise_|negative|positive|invert")  # pandas has its own rules for these


def quoted(node: ast.AST) -> str | None:
    """Return the name in ``Q("name")``."""
    match node:
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))], keywords=[]):
            return name
    return None


def references(node: ast.AST, use: str = "value") -> Iterator[tuple[str, str]]:
    """Yield each name with its use: "value", "function", "option", or "quoted" by ``Q``."""
    if (name := quoted(node)) is not None:
        yield name, "quoted"
    elif isinstance(node, ast.Name):
        yield node.id, use
    elif isinstance(node, ast.Lambda):
        own = _parameters(node)
        yield from references(node.args, use)
        yield from (each for each in references(node.body, use) if each[0] not in own)
    else:
        for child in ast.iter_child_nodes(node):
            if _is_function(node, child):
                yield from references(child, "function")
            else:
                yield from references(child, "option" if isinstance(node, ast.keyword) else use)


def _parameters(node: ast.Lambda) -> set[str]:
    return {each.arg for each in ast.walk(node.args) if isinstance(each, ast.arg)}


def _is_function(parent: ast.AST, child: ast.AST) -> bool:
    """Columns may be named ``C``, ``I`` or ``np`` without hiding what is called."""
    if not isinstance(child, ast.Name):
        return False
    if isinstance(parent, ast.Call):
        return child is parent.func
    return isinstance(parent, ast.Attribute) and child.id == "np"


def _is_arithmetic(node: ast.expr) -> bool:
    """Whether code is only operators and elementwise functions, which need nothing of pandas."""
    match node:
        case ast.BinOp(left=left, op=op, right=right) if isinstance(op, _ARITHMETIC):
            parts = [left, right]
        case ast.Compare(left=left, ops=[op], comparators=[right]):
            parts = [] if isinstance(op, ast.In | ast.NotIn | ast.Is | ast.IsNot) else [left, right]
        case ast.UnaryOp(op=ast.USub(), operand=ast.Name() | ast.Constant() as operand):
            parts = [operand]
        case ast.Call(func=ast.Name(id="I" | "center" | "standardize"), args=parts, keywords=[]):
            pass
        case ast.Call(func=ast.Attribute(value=ast.Name(id="np"), attr=name), keywords=[]):
            function = vars(np).get(name)
            if not isinstance(function, np.ufunc) or function.signature or _LOGICAL.match(name):
                return False
            parts = node.args if (function.nin, function.nout) == (len(node.args), 1) else []
        case ast.Constant(value=value):
            return isinstance(value, int | float)
        case _:
            return isinstance(node, ast.Name) or quoted(node) is not None
    return bool(parts) and all(map(_is_arithmetic, parts))


class Step(NamedTuple):
    """One call of a stateful transform. In ``bs(center(x))``, bs has depth 2 and is learned last.

    ``arguments`` is code that evaluates to what the call is given.
    """

    function: Any
    depth: int
    arguments: CodeType


def span(node: ast.expr) -> Span:
    """Return what identifies a piece of code within the whole."""
    return node.lineno, node.col_offset, node.end_lineno, node.end_col_offset


def without_overflow(function: Any, left: Any, right: Any) -> Any:
    """Multiply, or raise to a power, in a type that has room for the result."""
    result = function(left, right)
    if getattr(getattr(result, "dtype", None), "kind", "") not in ("i", "u"):
        return result
    rough = function(left * 1.0, right * 1.0)
    if np.abs(rough).max() >= 2**62:  # half of the largest int64, since floats are inexact
        return rough
    wide = "int64" if isinstance(result.dtype, np.dtype) else "Int64"
    return function(*(each.astype(wide) if np.ndim(each) else each for each in (left, right)))


def makes_integers(node: ast.BinOp) -> bool:
    """Say whether a product or power may be of integers that the code itself made.

    ``date.dt.year`` has 32 bits, too few for its cube, whatever the type of the columns.
    """
    made = (getattr(each, "attr", "") in ("dt", "str", "astype") for each in ast.walk(node))
    return isinstance(node.op, ast.Mult | ast.Pow) and any(made)


class _OverflowGuard(ast.NodeTransformer):
    """Passes each product or power that `makes_integers` through `without_overflow`."""

    def visit_BinOp(self, node: ast.BinOp) -> ast.expr:
        self.generic_visit(node)
        if not makes_integers(node):
            return node
        function = ast.Name("_mul" if isinstance(node.op, ast.Mult) else "_pow", ast.Load())
        return _call("_widely", [function, node.left, node.right], [])


def compiled(node: ast.expr) -> CodeType:
    """Make a piece of code ready for ``eval``."""
    node = _OverflowGuard().visit(copy.deepcopy(node))
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")


def _call(name: str, args: list[ast.expr], keywords: list[ast.keyword]) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), args, keywords)


def _pack(*args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return args, kwargs


_HELPERS = {"_pack": _pack, "_widely": without_overflow, "_mul": operator.mul, "_pow": operator.pow}


class _Rewriter(ast.NodeTransformer):
    """Names the columns 0, 1 and so on, and replaces stateful transforms by calls of ``_step``."""

    def __init__(self, columns: tuple[str, ...], names: dict[str, Any]) -> None:
        self.columns, self.names = columns, names
        self.steps: list[Step] = []
        self.shadowed: set[str] = set()
        self.lagged = False

    def _column(self, name: str) -> ast.Name:
        return ast.Name(str(self.columns.index(name)), ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.expr:
        column = node.id in self.columns and node.id not in self.shadowed
        return ast.copy_location(self._column(node.id), node) if column else node

    def visit_Lambda(self, node: ast.Lambda) -> ast.expr:
        node.args = self.visit(node.args)
        outer, self.shadowed = self.shadowed, self.shadowed | _parameters(node)
        node.body, self.shadowed = self.visit(node.body), outer
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return node if _is_function(node, node.value) else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if (name := quoted(node)) is not None:
            return self._column(name)
        first = len(self.steps)
        function = self.resolve(node.func)
        if not _is_function(node, node.func):
            node.func = self.visit(node.func)
        node.args = [self.visit(arg) for arg in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        if calls_lag(node, self.names):
            return self._lag(node, self.steps[first:])
        if not transforms.is_stateful(function):
            return node
        depth = 1 + max((step.depth for step in self.steps[first:]), default=0)
        self.steps.append(Step(function, depth, compiled(_call("_pack", node.args, node.keywords))))
        return _call("_step", [ast.Constant(len(self.steps) - 1), *node.args], node.keywords)

    def _lag(self, node: ast.Call, steps_inside: list[Step]) -> ast.Call:
        name = ast.unparse(node.func)
        lag_arguments(node)
        if any(step.function not in transforms.LINEAR for step in steps_inside):
            raise EconregError(
                f"A spline is defined on the rows used, and {name} reads others too. Put {name} "
                f"inside it, as in bs({name}(x), df=4)."
            )
        self.lagged, node.func = True, ast.Name(f"_{name}", ast.Load())
        return node

    def resolve(self, node: ast.expr) -> Any:
        """Return what a name, or a name in a module, stands for."""
        if isinstance(node, ast.Attribute):
            owner = self.resolve(node.value)
            return vars(owner).get(node.attr) if isinstance(owner, ModuleType) else None
        if isinstance(node, ast.Name):
            return self.names.get(node.id, vars(builtins).get(node.id))
        return None


class _Holder(ast.NodeTransformer):
    """Replaces pieces of code by names for their values."""

    def __init__(self, values: dict[Span, Any]) -> None:
        self.values, self.names = values, dict[str, Any]()

    def visit(self, node: ast.AST) -> ast.AST:
        if not isinstance(node, ast.expr) or span(node) not in self.values:
            return self.generic_visit(node)
        name = f"_fitted_{len(self.names)}"
        self.names[name] = self.values[span(node)]
        return ast.Name(name, ast.Load())


class Expression:
    """Code with the columns it reads, the caller's names it uses, and its transforms' states.

    Attributes
    ----------
    label
        The code as the user wrote it, for messages. In ``code``, a statistic such as ``x.mean()``
        may have been replaced by a name for its value in the fit.
    tree
        The code, with the columns named 0, 1 and so on.
    reach, may_reach_further
        The rows that its value depends on (see `functions`), and whether it has unknown calls.
    lagged, periods_read
        Whether it calls ``lag``, ``lead`` or ``diff``; and its columns, with how many periods back.
    fitted_on
        Where it depends on all the rows, a hash of its columns in the fit.
    kinds
        The kind of each of its columns in the fit, unless it is ``arithmetic``.
    compared, float32
        The columns that it compares or rounds, and those of them that were float32 in the fit.
        These stay float32, as in patsy: in float64, a stored 0.7 is less than 0.7.
    arithmetic
        Whether it is plain arithmetic, in which integers and booleans count as floats.
    steps, states
        Its calls of stateful transforms, and what each has learned.
    refusal
        Why it may not run, for code from a saved file.
    """

    def __init__(self, code: str, columns: tuple[str, ...], names: dict[str, Any]) -> None:
        self.code, self.columns, self.names = code, columns, names
        self.label = code
        self.refusal: str | None = None
        self.fitted_on: str | None = None
        self.kinds: tuple[str, ...] = ()
        tree = ast.parse(code, mode="eval").body
        self.arithmetic = not names and _is_arithmetic(tree)
        rewriter = _Rewriter(columns, {**STANDARD, **names})
        self.tree: ast.expr = rewriter.visit(tree)
        self._compiled = compiled(self.tree)
        self.reach, self.may_reach_further = reach_of(self.tree, rewriter.resolve)
        self.may_overflow = may_overflow(self.tree, rewriter.resolve)
        self.compared = compared_columns(self.tree, rewriter.resolve)
        self.float32: tuple[int, ...] = ()
        self.steps, self.lagged = rewriter.steps, rewriter.lagged
        self.states: dict[int, transforms.State] = {}

    @property
    def periods_read(self) -> set[tuple[str, int]]:
        with self.running():
            found = periods_read(self.tree, lambda k: eval(compiled(k), self.scope([])))
        return {(self.columns[place], back) for place, back in found}

    def holding(self, values: dict[Span, Any]) -> Expression:
        """Return the same with some pieces of its code held at given values."""
        holder = _Holder(values)
        tree: Any = holder.visit(ast.parse(self.code, mode="eval").body)
        left = {name for name, _ in references(tree)}
        columns = tuple(name for name in self.columns if name in left)
        names = {name: value for name, value in self.names.items() if name in left}
        if not columns:
            return self
        held = Expression(ast.unparse(tree), columns, names | holder.names)
        held.label = self.label
        return held

    def __reduce__(self) -> tuple[Any, ...]:
        """Compiled code does not pickle, so it is compiled again."""
        learned = ("label", "states", "refusal", "reach", "fitted_on", "kinds", "float32")
        state = {name: getattr(self, name) for name in learned}
        return Expression, (self.code, self.columns, self.names), state

    def scope(self, inputs: list[Any]) -> dict[str, Any]:
        """Return the names that the code sees, given a value for each of its columns."""
        if self.refusal is not None:
            raise EconregError(self.refusal)
        scope = {**STANDARD, **self.names, **_HELPERS, "_step": self.transform}
        scope.update((str(k), values) for k, values in enumerate(inputs))
        return scope

    def running(self) -> AbstractContextManager[None]:
        """Return the guard under which the code runs."""
        return refusing(
            f"The term {self.label} cannot be computed; check its columns and arguments"
        )

    def evaluate(self, inputs: list[Any]) -> Any:
        """Return the value of the code."""
        with self.running():
            return eval(self._compiled, self.scope(inputs))

    def arguments(self, step: int, inputs: list[Any]) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return what the code passes to one of its stateful transforms."""
        with self.running():
            return eval(self.steps[step].arguments, self.scope(inputs))

    def transform(self, step: int, /, *args: Any, **kwargs: Any) -> Any:
        """Apply one of the stateful transforms. As in patsy, a Series stays a Series."""
        try:
            value = transforms.transform(self.steps[step].function, self.states[step], args, kwargs)
        except EconregError as error:
            raise EconregError(f"In the term {self.label}: {error}") from None
        if isinstance(value, np.ndarray) and value.ndim == 1 and isinstance(args[0], pd.Series):
            return pd.Series(value, index=args[0].index, copy=False)
        return value
