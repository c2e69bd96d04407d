"""The caller's values as JSON, and the only code that a saved file is allowed to run."""

from __future__ import annotations

import ast
import math
from typing import Any

import numpy as np

from econreg.formula.expression import quoted
from econreg.formula.functions import FUNCTIONS
from econreg.formula.lags import calls_lag

# How many arguments each takes by position; one more would be ``out``, which is written to.
_NUMPY_FUNCTIONS = {
    **{name: value.nin for name, value in vars(np).items()
       if isinstance(value, np.ufunc) and value.signature is None},
    **{"where": 3, "clip": 3, "round": 2, "around": 2, "isin": 2, "digitize": 3, "nan_to_num": 1},
}  # fmt: skip
_NUMPY_CONSTANTS = ("pi", "e", "inf", "nan")
_TRANSFORMS = {name: function.call for name, function in FUNCTIONS.items()}
_KEYWORDS = ("a_min", "a_max", "min", "max", "decimals", "bins", "right", "nan", "posinf", "neginf")
# Methods of a column that only compute. One that takes a function, or its name, could run anything.
_METHODS = frozenset(
    """abs clip round astype isin between eq ne lt le gt ge where mask fillna isna isnull notna
    notnull groupby shift diff pct_change rolling mean sum min max std cumsum cummax cummin cumcount
    rank ffill bfill""".split()  # noqa: SIM905
)
_OPTIONS = ("lower", "upper", "periods", "fill_value", "window", "min_periods", "pct", "inclusive")
_TYPES = ("str", "int", "float", "bool", "int64", "float64")
_SEQUENCES: dict[str, Any] = {"list": list, "tuple": tuple, "array": np.array}
OPAQUE = object()  # stands for a value that JSON could not hold


def _numpy_name(value: object) -> str | None:
    name = getattr(value, "__name__", None)
    return name if name in _NUMPY_FUNCTIONS and getattr(np, name) is value else None


def encode(value: Any) -> Any:
    """Return a value as JSON. Anything but a literal or one of numpy's functions is left out."""
    if isinstance(value, np.float64):  # unlike Python's float, it widens the float32 that it meets
        return {"float": str(float(value))}
    if isinstance(value, np.generic | np.ndarray) and value.dtype.kind in "biufU":
        if value.ndim:
            return {"array": [encode(item) for item in value.tolist()]}
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple | range):
        return {"tuple" if isinstance(value, tuple) else "list": [encode(item) for item in value]}
    if value is np or _numpy_name(value):
        return {"numpy": _numpy_name(value)}
    for name, function in _TRANSFORMS.items():
        if value is function:
            return {"patsy": name}
    return {"opaque": type(value).__name__}


def decode(saved: Any) -> Any:
    """Return what `encode` was given, or `OPAQUE`."""
    if saved is None or isinstance(saved, bool | int | float | str):
        return saved
    ((kind, content),) = saved.items()
    if kind in _SEQUENCES:
        items = [decode(item) for item in content]
        return OPAQUE if any(item is OPAQUE for item in items) else _SEQUENCES[kind](items)
    if kind == "float":
        return np.float64(float(content))
    if kind == "numpy" and content is None:
        return np
    if kind == "numpy" and content in _NUMPY_FUNCTIONS:
        return getattr(np, content)
    return _TRANSFORMS[content] if kind == "patsy" else OPAQUE


class Inspector:
    """Finds what, in some code, goes beyond columns, literals, operators and known functions."""

    def __init__(self, columns: tuple[str, ...], names: dict[str, Any]) -> None:
        self.columns = columns
        self.scope = {"np": np, **_TRANSFORMS, **names}

    def fault(self, node: ast.AST) -> ast.AST | None:
        """Return the first piece of code that is not allowed."""
        children: list[Any] = []
        match node:
            case ast.Constant():
                allowed = True
            case ast.Name(id=name):
                value = self.scope.get(name, OPAQUE)
                literal = value is not OPAQUE and value is not np and not callable(value)
                allowed = name in self.columns or literal
            case ast.Attribute(attr=name):
                allowed = self._is_numpy(node.value) and name in _NUMPY_CONSTANTS
            case ast.Call() if quoted(node) is not None:
                allowed = quoted(node) in self.columns
            case ast.Call(func=ast.Attribute(value=owner, attr=name)) if name in _METHODS and (
                self._is_column(owner)
            ):
                allowed = all(keyword.arg in _OPTIONS for keyword in node.keywords)
                children = [owner, *node.args, *(keyword.value for keyword in node.keywords)]
                if name == "astype":
                    allowed, children = self._is_type(node), [owner]
            case ast.Call() if calls_lag(node, self.scope):
                allowed, children = True, [*node.args, *(each.value for each in node.keywords)]
            case ast.Call():
                allowed = self._may_call(node)
                children = [*node.args, *(keyword.value for keyword in node.keywords)]
            case ast.BinOp():
                allowed, children = self._is_bounded(node), [node.left, node.right]
            case ast.UnaryOp():
                allowed, children = True, [node.operand]
            case ast.Compare():
                allowed, children = True, [node.left, *node.comparators]
            case ast.List() | ast.Tuple():
                allowed, children = True, node.elts
            case _:
                allowed = False
        return next(filter(None, map(self.fault, children)), None) if allowed else node

    def _is_column(self, node: ast.AST) -> bool:
        """Whether code is a column, or is computed from one."""
        names = (quoted(each) or getattr(each, "id", None) for each in ast.walk(node))
        return not self._is_numpy(node) and any(name in self.columns for name in names)

    def _is_type(self, node: ast.Call) -> bool:
        match node:
            case ast.Call(args=[ast.Name(id=name)], keywords=[]):
                return name in _TYPES and name not in self.scope and name not in self.columns
            case ast.Call(args=[ast.Constant(value=str(text))], keywords=[]):
                return text in _TYPES
        return False

    def _is_numpy(self, node: ast.AST) -> bool:
        if not isinstance(node, ast.Name) or (node.id in self.columns and node.id != "np"):
            return False
        return self.scope.get(node.id) is np

    def _may_call(self, node: ast.Call) -> bool:
        keywords = [keyword.arg for keyword in node.keywords]
        if isinstance(node.func, ast.Attribute) and self._is_numpy(node.func.value):
            name: str | None = node.func.attr
        elif isinstance(node.func, ast.Name):
            function = self.scope.get(node.func.id)
            if any(function is each for each in _TRANSFORMS.values()):
                return None not in keywords
            name = _numpy_name(function)
        else:
            return False
        most = _NUMPY_FUNCTIONS.get(str(name), -1)
        return len(node.args) <= most and all(keyword in _KEYWORDS for keyword in keywords)

    def _is_bounded(self, node: ast.BinOp) -> bool:
        """Python's own integers and lists grow without limit, as in ``9**9**9`` or ``[0] * n``."""
        if not isinstance(node.op, ast.Pow | ast.LShift | ast.Mult | ast.Mod):
            return True
        sides = [self._literals(node.left), self._literals(node.right)]
        if any(isinstance(value, str | bytes | list | tuple) for side in sides for value in side):
            return False
        floats = any(isinstance(value, float) for side in sides for value in side)
        if floats or isinstance(node.op, ast.Mult | ast.Mod) or not all(sides):
            return True
        return len(sides[0]) == len(sides[1]) == 1 and abs(sides[1][0]) <= 64

    def _literals(self, node: ast.expr) -> list[Any]:
        """Return the literals that an operand is made of, or none if it is an array."""
        match node:
            case ast.Constant(value=value):
                return [value]
            case ast.Name(id=name) if name not in self.columns:
                return [self.scope.get(name)]
            case ast.List() | ast.Tuple():
                return [[]]
            case ast.UnaryOp(operand=inner) | ast.Call(func=ast.Name(id="I"), args=[inner]):
                return self._literals(inner)
            case ast.BinOp():
                left, right = self._literals(node.left), self._literals(node.right)
                return left + right if left and right else []
        return []
