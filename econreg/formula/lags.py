"""``lag``, ``lead`` and ``diff`` in a formula.

They go by period and not by row: a `Timeline` gives the frame, for each row, the row of the same
unit ``k`` periods earlier. Where there is none, the value is missing.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from numbers import Integral, Real
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.typing import Ints

LAGS = ("lag", "lead", "diff")
#: Their names in code that has been made ready to run, where no name of the user's can hide them.
RENAMED = {f"_{name}": name for name in LAGS}


def calls_lag(node: ast.AST, names: Mapping[str, Any]) -> bool:
    """Say whether code as written calls one of ours, given the user's ``names`` that it uses.

    The user's own function of that name comes first. A number does not, as in ``lag(x, lag)``.
    """
    match node:
        case ast.Call(func=ast.Name(id=name)) if name in LAGS:
            return name not in names or isinstance(names[name], Real)
    return False


def which_lag(node: ast.AST) -> str | None:
    """Return which of the three a piece of code that is ready to run calls, if any."""
    match node:
        case ast.Call(func=ast.Name(id=name)):
            return RENAMED.get(name)
    return None


def periods_back(name: str, k: Any) -> int:
    """Return how many periods back a call with this ``k`` looks."""
    if isinstance(k, bool) or not isinstance(k, Integral):
        raise EconregError(
            f"{name}(x, k) takes one whole number of periods, not {k!r}. For several, write a term "
            f"for each: {name}(x, 1) + {name}(x, 2)."
        )
    return -int(k) if name == "lead" else int(k)


def _moved(values: Any, rows: Ints) -> Any:
    """Return the values in some rows, missing for a row of -1. Integers stay exact."""
    if np.ndim(values) == 2:
        return np.where((rows < 0)[:, None], np.nan, np.asarray(values, dtype=float)[rows])
    series = pd.Series(values, copy=False)
    array = series.array
    if isinstance(series.dtype, np.dtype) and series.dtype.kind in "iub":
        array = pd.array(series.to_numpy())  # a type that can hold a gap
    taken = array.take(rows, allow_fill=True)
    if isinstance(taken, pd.arrays.NumpyExtensionArray):
        taken = taken.to_numpy()
    return pd.Series(taken, series.index, dtype=taken.dtype, copy=False)


def apply_lag(
    name: str, earlier: Callable[[int], Ints], index: pd.Index, /, x: Any, k: Any = 1
) -> Any:
    """Return ``x`` as it was ``k`` periods before or after, or its change over ``k`` periods."""
    rows = earlier(periods_back(name, k))
    if np.shape(x)[:1] != rows.shape:
        raise EconregError(f"{name}() takes a column, or a term with a value for each row.")
    if np.ndim(x) == 1:
        x = x if isinstance(x, pd.Series) else pd.Series(x, index)
        if name == "diff" and x.dtype.kind == "b":
            x = x.astype("Int64")
    return x - _moved(x, rows) if name == "diff" else _moved(x, rows)


def lag_arguments(node: ast.Call) -> tuple[ast.expr, ast.expr]:
    """Return the code for ``x`` and for ``k`` in a call."""
    given = dict(zip("xk", node.args, strict=False))
    given |= {str(each.arg): each.value for each in node.keywords}
    count = len(node.args) + len(node.keywords)
    if len(given) != count or not {"x"} <= set(given) <= {"x", "k"}:
        name = ast.unparse(node.func).lstrip("_")
        raise EconregError(
            f"{name} takes a term and a number of periods, as in {name}(x, 2) or {name}(x, k=2). "
            "The unit and the period go in panel=."
        )
    return given["x"], given.get("k", ast.Constant(1))


def periods_read(node: ast.AST, evaluate: Callable[[ast.expr], Any]) -> set[tuple[int, int]]:
    """Return each column that code reads, with how many periods back: 0 and 1 for ``diff(x)``."""
    if isinstance(node, ast.Name):
        return {(int(node.id), 0)} if node.id.isdigit() else set()
    if not (isinstance(node, ast.Call) and (name := which_lag(node))):
        parts = (periods_read(child, evaluate) for child in ast.iter_child_nodes(node))
        return set[tuple[int, int]]().union(*parts)
    x, k = lag_arguments(node)
    now, back = periods_read(x, evaluate), periods_back(name, evaluate(k))
    then = {(column, periods + back) for column, periods in now}
    return then | now if name == "diff" else then


def factor_outermost(node: ast.expr, names: Mapping[str, Any]) -> ast.expr:
    """Return ``C(lag(g), ...)`` for ``lag(C(g, ...))``, since only a whole term can be a factor."""
    if isinstance(node, ast.Call) and calls_lag(node, names) and node.args:
        match factor_outermost(node.args[0], names):
            case ast.Call(func=ast.Name(id="C"), args=[data, *options]) as factor:
                if ast.unparse(node.func) == "diff":
                    raise EconregError("A factor has no diff. For its changes, write C(diff(x)).")
                lagged = ast.Call(node.func, [data, *node.args[1:]], node.keywords)
                return ast.Call(factor.func, [lagged, *options], factor.keywords)
    return node
