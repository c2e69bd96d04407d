"""What a term's value on one row depends on, as far as its code shows.

A term's *reach* decides where it is computed, and what `predict` may do with it:

``"row"``
    Only its own row, and a gap in any input is a gap in the term: ``np.log(x)``, ``I(x > 1)``.
    Dropping rows first changes nothing, so it is computed on the rows used.
``"choice"``
    Only its own row, but it may pass over a gap or make one: ``np.where(d, x, 0)``.
``"gaps"``
    Only its own row, and it deals with gaps itself: ``x.fillna(0)``.
``"window"``
    A fixed number of neighbouring rows: ``x.shift(1)``.
``"frame"``
    Any row: ``x.rank()``, ``d.groupby(id).cumsum()``.

Code that does not show its reach, such as the caller's own function, is tried on the data.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import patsy.builtins

from econreg.formula.transforms import is_stateful

REACHES = ("row", "choice", "gaps", "window", "frame")
ACROSS = ("window", "frame")
UNKNOWN = "unknown"
ACCESSORS = ("str", "dt")

_NAMES = {
    "row": """abs clip round around astype isin between digitize isclose to_numpy eq ne lt le gt
        ge add sub mul div truediv floordiv mod pow""",
    "choice": "where mask select map apply to_numeric",
    "gaps": """fillna isna isnull notna notnull isnan isnat isfinite nan_to_num fmax fmin replace
        combine_first""",
    "window": "shift diff pct_change rolling groupby",
    "frame": """mean average std var sum prod min max amin amax median quantile percentile nanmean
        nanstd nanvar nansum nanmin nanmax nanmedian nanquantile nanpercentile mode count nunique
        unique value_counts len rank argsort sort sort_values roll cumsum cumprod cummax cummin
        cumcount ngroup expanding ewm transform ffill bfill interpolate duplicated qcut factorize
        get_dummies zscore rankdata winsorize""",
}
_REACH = {name: reach for reach, names in _NAMES.items() for name in names.split()}
_LIBRARIES = ("numpy", "pandas", "scipy", "builtins")
_LOOK_UPS = ("isin", "digitize", "map", "apply", "replace")  # their later arguments are tables
_STEPS = frozenset(
    """eq ne lt le gt ge between isin equal not_equal less less_equal greater greater_equal round
    around rint floor ceil trunc astype floordiv floor_divide mod remainder fmod sign heaviside
    digitize replace""".split()  # noqa: SIM905
)
_APPLYING = ("apply", "pipe", "transform")
_GROWING = ast.Add | ast.Sub | ast.Mult | ast.Pow | ast.LShift | ast.USub
_GROWING_CALLS = frozenset(
    [
        "add",
        "sub",
        "subtract",
        "mul",
        "multiply",
        "pow",
        "power",
        "square",
        "prod",
        "cumprod",
        "negative",
        "reciprocal",
        "map",
        "apply",
        "transform",
    ]
)


def called(node: ast.Call) -> str:
    """Return the last name of what is called: ``shift`` in ``x.shift(1)``."""
    return str(getattr(node.func, "attr", getattr(node.func, "id", "")))


def tests_itself(node: ast.AST) -> bool:
    """Say whether code is ``x != x`` or ``x == x``, which are tests for NaN."""
    match node:
        case ast.Compare(left=left, ops=[ast.Eq() | ast.NotEq()], comparators=[right]):
            return ast.dump(left) == ast.dump(right)
    return False


def handles_gaps(node: ast.AST) -> bool:
    """Say whether code tests for gaps or fills them."""
    names = (getattr(each, "attr", getattr(each, "id", "")) for each in ast.walk(node))
    return any(_REACH.get(name) == "gaps" for name in names) or tests_itself(node)


def _is_a_librarys(function: Any) -> bool:
    return str(getattr(function, "__module__", "")).partition(".")[0] in _LIBRARIES


def of_function(function: Any) -> str:
    """Return the reach of a function. A name is trusted only if it is a library's."""
    name = getattr(function, "__name__", "")
    if isinstance(function, np.ufunc) and function.signature is None:
        return _REACH.get(name, "row")
    if function is patsy.builtins.I or is_stateful(function):
        return "row"
    return _REACH.get(name, UNKNOWN) if _is_a_librarys(function) else UNKNOWN


def of_method(node: ast.Call) -> str:
    """Return the reach of a method of a column, or of what is made from one."""
    assert isinstance(node.func, ast.Attribute)
    name, owner = node.func.attr, node.func.value
    if isinstance(owner, ast.Attribute) and owner.attr in ACCESSORS:
        return "gaps" if any(each.arg == "na" for each in node.keywords) else "choice"
    if isinstance(owner, ast.Call) and called(owner) == "rolling":
        return "window"
    if isinstance(owner, ast.Call) and called(owner) == "groupby":
        return "window" if _REACH.get(name) == "window" else "frame"
    if name in ("map", "apply") and any(map(handles_gaps, node.args)):
        return "gaps"
    if any(each.arg in ("fill_value", "na_value") for each in node.keywords) and name != "shift":
        return "gaps"
    return _REACH.get(name, UNKNOWN)


def uses_columns(node: ast.AST) -> bool:
    """Say whether code reads a column. `Expression` has named the columns 0, 1 and so on."""
    return any(isinstance(each, ast.Name) and each.id.isdigit() for each in ast.walk(node))


def _reaches(node: ast.AST, resolve: Callable[[ast.expr], Any]) -> Iterator[str]:
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Call(func=function, args=args, keywords=keywords):
            children = [*args, *keywords]
            if isinstance(function, ast.Attribute) and uses_columns(function):
                found, others = of_method(node), children
                children = [function.value, *children]
            else:
                found = "row" if called(node) == "_step" else of_function(resolve(function))
                others = children[1:]
            sideways = found == "frame" and any(each.arg == "axis" for each in keywords)
            if sideways or (called(node) in _LOOK_UPS and any(map(uses_columns, others))):
                found = UNKNOWN
            yield found
        case ast.Attribute(value=owner, attr=name):
            of_accessor = isinstance(owner, ast.Attribute) and owner.attr in ACCESSORS
            plain = of_accessor or name in (*ACCESSORS, "values")
            known = plain if uses_columns(owner) else resolve(owner) is np
            yield "row" if known else UNKNOWN
        case ast.Subscript(value=ast.Attribute(attr="str")):
            yield "choice"
        case ast.Subscript(slice=ast.Tuple(elts=[ast.Slice(lower=None, upper=None, step=None), _])):
            yield "row"  # some columns of a matrix
        case ast.Compare() if tests_itself(node):
            yield "gaps"
        case ast.Lambda():
            children = []
            yield UNKNOWN if uses_columns(node) else "row"
        case ast.MatMult() | ast.In() | ast.NotIn() | ast.Subscript() | ast.comprehension():
            yield UNKNOWN
    for child in children:
        yield from _reaches(child, resolve)


def reach_of(tree: ast.expr, resolve: Callable[[ast.expr], Any]) -> tuple[str, bool]:
    """Return the reach that code shows, and whether it may reach further than that."""
    found = set(_reaches(tree, resolve))
    unsure = UNKNOWN in found
    reach = max(found - {UNKNOWN} | {"choice" if unsure else "row"}, key=REACHES.index)
    return ("frame", False) if unsure and reach in ACROSS else (reach, unsure)


def may_overflow(tree: ast.expr, resolve: Callable[[ast.expr], Any]) -> bool:
    """Say whether code may add or multiply, which on 64-bit integers can wrap around unnoticed."""
    for node in ast.walk(tree):
        if isinstance(node, _GROWING):
            return True
        if isinstance(node, ast.Call) and called(node) != "_step":
            method = isinstance(node.func, ast.Attribute) and uses_columns(node.func)
            found = of_method(node) if method else of_function(resolve(node.func))
            if found == UNKNOWN or called(node) in _GROWING_CALLS:
                return True
    return False


def under_steps(node: ast.AST, resolve: Callable[[ast.expr], Any]) -> set[int]:
    """Return the columns that code compares or rounds, or passes to the caller's own function."""
    match node:
        case ast.Compare() | ast.BinOp(op=ast.FloorDiv() | ast.Mod()):
            steps = not tests_itself(node)
        case ast.Call(func=ast.Attribute() as function, args=args) if uses_columns(function):
            applies = function.attr in _APPLYING and args and not isinstance(args[0], ast.Constant)
            steps = bool(applies) or function.attr in _STEPS
        case ast.Call(func=function) if called(node) != "_step":
            found = resolve(function)
            own = of_function(found) == UNKNOWN and not _is_a_librarys(found)
            steps = own or called(node) in _STEPS
        case _:
            steps = False
    if steps:
        return {int(n.id) for n in ast.walk(node) if isinstance(n, ast.Name) and n.id.isdigit()}
    return set[int]().union(*(under_steps(child, resolve) for child in ast.iter_child_nodes(node)))
