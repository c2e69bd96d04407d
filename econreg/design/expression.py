"""Python code inside a formula: what it refers to, and its value on some rows."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable, Iterator
from types import CodeType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import patsy.builtins

from econreg.design import transforms
from econreg.design.limits import refusing
from econreg.errors import EconregError

STANDARD: dict[str, Any] = {
    "np": np,
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
}
# Gives a column by name, in the form that an expression wants it.
Reader = Callable[[str, "Expression"], Any]
_ARITHMETIC = ast.Add | ast.Sub | ast.Mult | ast.Div | ast.Pow
_LOGICAL = re.compile("bitwise_|negative|positive|invert")  # pandas has its own rules for these


def quoted(node: ast.AST) -> str | None:
    """Return the name in ``Q("name")``."""
    match node:
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))], keywords=[]):
            return name
    return None


def references(node: ast.AST, place: str = "value") -> Iterator[tuple[str, str]]:
    """Yield each name and its place: a value, a function, an option, or quoted by ``Q``."""
    if (name := quoted(node)) is not None:
        yield name, "quoted"
    elif isinstance(node, ast.Name):
        yield node.id, place
    else:
        for child in ast.iter_child_nodes(node):
            if _is_function(node, child):
                yield from references(child, "function")
            else:
                yield from references(child, "option" if isinstance(node, ast.keyword) else place)


def _is_function(parent: ast.AST, child: ast.AST) -> bool:
    """Columns may be named ``C``, ``I`` or ``np`` without hiding what is called."""
    if not isinstance(child, ast.Name):
        return False
    if isinstance(parent, ast.Call):
        return child is parent.func
    return isinstance(parent, ast.Attribute) and child.id == "np"


def _is_arithmetic(node: ast.expr) -> bool:
    """Whether code with only standard names treats arrays as it does Series, and changes none."""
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
    """A call of a stateful transform, which can be learned once those of lower depth are."""

    function: Any
    depth: int
    arguments: CodeType


def _compile(node: ast.expr) -> CodeType:
    return compile(ast.fix_missing_locations(ast.Expression(node)), "<formula>", "eval")


def _call(name: str, args: list[ast.expr], keywords: list[ast.keyword]) -> ast.Call:
    return ast.Call(ast.Name(name, ast.Load()), args, keywords)


def _pack(*args: Any, **kwargs: Any) -> tuple[tuple[Any, ...], dict[str, Any]]:
    return args, kwargs


class _Rewriter(ast.NodeTransformer):
    """Names columns by their places, and replaces stateful transforms by calls of ``_step``."""

    def __init__(self, columns: tuple[str, ...], names: dict[str, Any]) -> None:
        self.columns, self.names = columns, names
        self.steps: list[Step] = []

    def _column(self, name: str) -> ast.Name:
        return ast.Name(str(self.columns.index(name)), ast.Load())

    def visit_Name(self, node: ast.Name) -> ast.expr:
        return self._column(node.id) if node.id in self.columns else node

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        return node if _is_function(node, node.value) else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.expr:
        if (name := quoted(node)) is not None:
            return self._column(name)
        first = len(self.steps)
        function = self._resolve(node.func)
        if not _is_function(node, node.func):
            node.func = self.visit(node.func)
        node.args = [self.visit(arg) for arg in node.args]
        node.keywords = [self.visit(keyword) for keyword in node.keywords]
        if not transforms.is_stateful(function):
            return node
        depth = 1 + max((step.depth for step in self.steps[first:]), default=0)
        self.steps.append(Step(function, depth, _compile(_call("_pack", node.args, node.keywords))))
        return _call("_step", [ast.Constant(len(self.steps) - 1), *node.args], node.keywords)

    def _resolve(self, node: ast.expr) -> Any:
        if isinstance(node, ast.Attribute):
            owner = self._resolve(node.value)
            return vars(owner).get(node.attr) if isinstance(owner, ModuleType) else None
        return self.names.get(node.id) if isinstance(node, ast.Name) else None


class Expression:
    """Code with the columns it reads, the caller's names it uses, and its transforms' states.

    ``refusal`` is set on code from a saved file that may not run. ``exact`` code needs integers
    and booleans as they are. ``arithmetic`` can do without Series, which are slow to make.
    """

    def __init__(self, code: str, columns: tuple[str, ...], names: dict[str, Any]) -> None:
        self.code, self.columns, self.names = code, columns, names
        self.refusal: str | None = None
        tree = ast.parse(code, mode="eval").body
        bitwise = ast.BitAnd | ast.BitOr | ast.Invert
        self.exact = any(isinstance(node, bitwise) for node in ast.walk(tree))
        self.arithmetic = not names and _is_arithmetic(tree)
        rewriter = _Rewriter(columns, {**STANDARD, **names})
        self._compiled = _compile(rewriter.visit(tree))
        self.steps = rewriter.steps
        self.states: dict[int, transforms.State] = {}

    def on(self, code: str, columns: tuple[str, ...]) -> Expression:
        """Return the same on other columns, where it is spelled ``code``, with nothing learned."""
        other = object.__new__(Expression)
        vars(other).update(vars(self), code=code, columns=columns, states={})
        return other

    def __reduce__(self) -> tuple[Any, ...]:
        learned = {"states": self.states, "refusal": self.refusal}
        return Expression, (self.code, self.columns, self.names), learned

    def evaluate(self, read: Reader) -> Any:
        """Return the value of the code."""
        return self._run(self._compiled, read)

    def arguments(self, step: int, read: Reader) -> tuple[tuple[Any, ...], dict[str, Any]]:
        """Return what the code passes to one of its stateful transforms."""
        return self._run(self.steps[step].arguments, read)

    def _run(self, compiled: CodeType, read: Reader) -> Any:
        if self.refusal is not None:
            raise EconregError(self.refusal)
        scope = {**STANDARD, **self.names, "_pack": _pack, "_step": self._step}
        with refusing(f"The term {self.code} cannot be computed; check its columns and arguments"):
            for place, name in enumerate(self.columns):
                scope[str(place)] = read(name, self)
            return eval(compiled, scope)

    def _step(self, step: int, /, *args: Any, **kwargs: Any) -> Any:
        try:
            return transforms.transform(self.steps[step].function, self.states[step], args, kwargs)
        except EconregError as error:
            raise EconregError(f"In the term {self.code}: {error}") from None
