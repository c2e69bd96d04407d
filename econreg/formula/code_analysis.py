"""What a term's code shows without being run: its reach, and the types of number it needs.

`functions` defines the reach. Code that does not show it, such as the user's own function, is tried
on the data by `across_rows`. In the trees read here, the columns are named 0, 1 and so on.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from econreg.formula.functions import (
    ACROSS_ROWS,
    DISCONTINUOUS,
    LIBRARY_REACH,
    OVERFLOWING,
    REACHES,
    UNKNOWN,
    function_reach,
    is_from_library,
)
from econreg.formula.lags import which_lag

Resolver = Callable[[ast.expr], Any]  # from a name such as np.log to what it stands for
_ACCESSORS = ("str", "dt")
_LOOK_UPS = ("isin", "digitize", "map", "apply", "replace")  # their later arguments are tables
_APPLYING = ("apply", "pipe", "transform")  # methods that take a function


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
    return any(LIBRARY_REACH.get(name) == "gaps" for name in names) or tests_itself(node)


def method_reach(node: ast.Call) -> str:
    """Return the reach of a call that `is_method`."""
    assert isinstance(node.func, ast.Attribute)
    name, owner = node.func.attr, node.func.value
    if isinstance(owner, ast.Attribute) and owner.attr in _ACCESSORS:
        return "gaps" if any(each.arg == "na" for each in node.keywords) else "choice"
    if isinstance(owner, ast.Call) and called(owner) == "rolling":
        return "window"
    if isinstance(owner, ast.Call) and called(owner) == "groupby":
        return "window" if LIBRARY_REACH.get(name) == "window" else "frame"
    if name in ("map", "apply") and any(map(handles_gaps, node.args)):
        return "gaps"
    if any(each.arg in ("fill_value", "na_value") for each in node.keywords) and name != "shift":
        return "gaps"
    return LIBRARY_REACH.get(name, UNKNOWN)


def columns_in(node: ast.AST) -> set[int]:
    """Return the columns that code reads."""
    return {int(n.id) for n in ast.walk(node) if isinstance(n, ast.Name) and n.id.isdigit()}


def is_method(node: ast.Call) -> bool:
    """Say whether what is called belongs to a column, or to what is made from one."""
    return isinstance(node.func, ast.Attribute) and bool(columns_in(node.func))


def _call_reach(node: ast.Call, resolve: Resolver) -> str:
    if is_method(node):
        return method_reach(node)
    if which_lag(node):
        return "window"
    return "row" if called(node) == "_step" else function_reach(resolve(node.func))


def _reaches(node: ast.AST, resolve: Resolver) -> Iterator[str]:
    """Yield the reach of each operation in some code."""
    children = list(ast.iter_child_nodes(node))
    match node:
        case ast.Call(func=function, args=args, keywords=keywords):
            reach, children = _call_reach(node, resolve), [*args, *keywords]
            if isinstance(function, ast.Attribute) and is_method(node):
                children.insert(0, function.value)
            along_axis = reach == "frame" and any(each.arg == "axis" for each in keywords)
            in_column = called(node) in _LOOK_UPS and any(map(columns_in, children[1:]))
            yield UNKNOWN if along_axis or in_column else reach
        case ast.Attribute(value=owner, attr=name):
            of_accessor = isinstance(owner, ast.Attribute) and owner.attr in _ACCESSORS
            plain = of_accessor or name in (*_ACCESSORS, "values")
            known = plain if columns_in(owner) else resolve(owner) is np
            yield "row" if known else UNKNOWN
        case ast.Subscript(value=ast.Attribute(attr="str")):
            yield "choice"
        case ast.Subscript(slice=ast.Tuple(elts=[ast.Slice(lower=None, upper=None, step=None), _])):
            yield "row"  # some columns of a matrix
        case ast.Compare() if tests_itself(node):
            yield "gaps"
        case ast.Lambda():
            children = []
            yield UNKNOWN if columns_in(node) else "row"
        case ast.MatMult() | ast.In() | ast.NotIn() | ast.Subscript() | ast.comprehension():
            yield UNKNOWN
    for child in children:
        yield from _reaches(child, resolve)


def reach_of(tree: ast.expr, resolve: Resolver) -> tuple[str, bool]:
    """Return the reach that code shows, and whether it may reach further than that."""
    found = set(_reaches(tree, resolve))
    unknown = UNKNOWN in found
    reach = max(found - {UNKNOWN} | {"choice" if unknown else "row"}, key=REACHES.index)
    return ("frame", False) if unknown and reach in ACROSS_ROWS else (reach, unknown)


def may_overflow(tree: ast.expr, resolve: Resolver) -> bool:
    """Say whether code may add or multiply, which on 64-bit integers can wrap around unnoticed."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Add | ast.Sub | ast.Mult | ast.Pow | ast.LShift | ast.USub):
            return True
        if isinstance(node, ast.Call) and (
            called(node) in OVERFLOWING or _call_reach(node, resolve) == UNKNOWN
        ):
            return True
    return False


def compared_columns(node: ast.AST, resolve: Resolver) -> set[int]:
    """Return the columns that code compares or rounds, or passes to the user's own function."""
    match node:
        case ast.Compare() | ast.BinOp(op=ast.FloorDiv() | ast.Mod()):
            jumps = not tests_itself(node)
        case ast.Call(func=ast.Attribute() as function, args=args) if columns_in(function):
            applies = function.attr in _APPLYING and args and not isinstance(args[0], ast.Constant)
            jumps = bool(applies) or function.attr in DISCONTINUOUS
        case ast.Call(func=function) if called(node) != "_step" and not which_lag(node):
            found = resolve(function)
            own = function_reach(found) == UNKNOWN and not is_from_library(found)
            jumps = own or called(node) in DISCONTINUOUS
        case _:
            jumps = False
    if jumps:
        return columns_in(node)
    return set[int]().union(
        *(compared_columns(child, resolve) for child in ast.iter_child_nodes(node))
    )
