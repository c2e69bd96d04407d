"""The functions that a formula can call, and what is known of numpy's and pandas' by name.

A new function of columns is an entry in `FUNCTIONS`, which a saved file may then call too. A new
shorthand for several terms, such as ``cols()``, belongs in `parser`. A new role for a column, such
as weights, or a new notation left of ``~`` or right of ``|``, belongs in `model_terms`.

A function's *reach* is the rows on which its value for one row depends. A term has the widest reach
of its functions, which decides where it is computed and what `predict` may do with it:

``"row"``
    Only its own row, and a gap in any input is a gap in the term: ``np.log(x)``, ``I(x > 1)``.
    Dropping rows first changes nothing, so it is computed on the rows used.
``"choice"``
    Only its own row, but it may pass over a gap or make one: ``np.where(d, x, 0)``.
``"gaps"``
    Only its own row, and it deals with gaps itself: ``x.fillna(0)``.
``"window"``
    A fixed number of neighbouring rows: ``x.shift(1)``, or ``lag(x)`` of `lags`.
``"frame"``
    Any row: ``x.rank()``, ``d.groupby(id).cumsum()``.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import patsy.builtins

from econreg.formula.transforms import is_stateful

REACHES = ("row", "choice", "gaps", "window", "frame")  # from the narrowest to the widest
ACROSS_ROWS = ("window", "frame")
UNKNOWN = "unknown"


class Function(NamedTuple):
    """A function that a term can call without importing it."""

    call: Callable[..., Any]
    reach: str


FUNCTIONS = {
    "I": Function(patsy.builtins.I, "row"),
    # These first learn a few numbers from the rows used: see `transforms`.
    "center": Function(patsy.center, "row"),
    "standardize": Function(patsy.standardize, "row"),
    "scale": Function(patsy.scale, "row"),
    "bs": Function(patsy.bs, "row"),
    "cr": Function(patsy.cr, "row"),
    "cc": Function(patsy.cc, "row"),
    "te": Function(patsy.te, "row"),
}
#: Every name that a term sees. patsy's others are ``C``, ``Q`` and the contrasts: see `factors`.
STANDARD: dict[str, Any] = {
    "np": np,
    **{name: getattr(patsy.builtins, name) for name in patsy.builtins.__all__},
    **{name: function.call for name, function in FUNCTIONS.items()},
}

_LIBRARIES = ("numpy", "pandas", "scipy", "builtins")
_NAMES_BY_REACH = {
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
#: The reach of those libraries' functions and methods.
LIBRARY_REACH = {name: reach for reach, names in _NAMES_BY_REACH.items() for name in names.split()}
#: Those that compare or round, so that their value can jump with an input's last digit.
DISCONTINUOUS = frozenset(
    """eq ne lt le gt ge between isin equal not_equal less less_equal greater greater_equal round
    around rint floor ceil trunc astype floordiv floor_divide mod remainder fmod sign heaviside
    digitize replace""".split()  # noqa: SIM905
)
#: Those whose value may not fit the integer type of their inputs.
OVERFLOWING = frozenset(
    """add sub subtract mul multiply pow power square prod cumprod negative reciprocal map apply
    transform""".split()  # noqa: SIM905
)


def is_from_library(function: Any) -> bool:
    """Say whether a function's name can be trusted. The user's own ``abs`` may do anything."""
    return str(getattr(function, "__module__", "")).partition(".")[0] in _LIBRARIES


def function_reach(function: Any) -> str:
    """Return the reach of a function, or `UNKNOWN`."""
    for known in FUNCTIONS.values():
        if function is known.call:
            return known.reach
    name = getattr(function, "__name__", "")
    if isinstance(function, np.ufunc) and function.signature is None:
        return LIBRARY_REACH.get(name, "row")
    if is_stateful(function):
        return "row"
    return LIBRARY_REACH.get(name, UNKNOWN) if is_from_library(function) else UNKNOWN
