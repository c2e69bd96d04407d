"""patsy's stateful transforms, learned from summaries that partitions can add up.

What is learned is a few numbers. For a spline they are the arguments, such as knots and bounds,
that leave patsy's own function nothing to learn, so patsy still computes every basis.
"""

from __future__ import annotations

import inspect
from dataclasses import dataclass
from typing import Any

import numpy as np
import patsy

from econreg import limits
from econreg.errors import EconregError
from econreg.typing import Floats, Ints

State = dict[str, Any]
LINEAR = (patsy.center, patsy.standardize)  # once learned, these are defined on any row
BUILT_IN = (patsy.center, patsy.standardize, patsy.bs, patsy.cr, patsy.cc, patsy.te)


@dataclass(frozen=True)
class Spread:
    """A count, column means, and sums of squares about them."""

    count: int
    mean: Floats
    squares: Floats

    @classmethod
    def of(cls, values: Any) -> Spread:
        x = np.asarray(values, dtype=float)
        mean = x.sum(axis=0) / len(x)
        return cls(len(x), mean, ((x - mean) ** 2).sum(axis=0))

    def __add__(self, other: Spread) -> Spread:
        """Pool two samples: the total sum of squares is that within plus that between."""
        count, step = self.count + other.count, other.mean - self.mean
        between = step**2 * (self.count * other.count / count)
        mean = self.mean + step * (other.count / count)
        return Spread(count, mean, self.squares + other.squares + between)


@dataclass(frozen=True)
class Distinct:
    """A spline's options, with the distinct values of its variable and their counts."""

    options: dict[str, Any]
    values: Floats
    counts: Ints

    def __add__(self, other: Distinct) -> Distinct:
        values, places = np.unique(np.append(self.values, other.values), return_inverse=True)
        if len(values) > limits.MAX_DISTINCT:
            raise EconregError(
                f"A spline's variable has more than {limits.MAX_DISTINCT:,} distinct values, too "
                "many to gather for exact quantiles. Give knots= in place of df=, and with "
                "constraints='center' also lower_bound= and upper_bound=."
            )
        counts = np.bincount(places, np.append(self.counts, other.counts)).astype(np.int64)
        return Distinct(self.options, values, counts)


def is_stateful(function: object) -> bool:
    """Say whether a function follows patsy's protocol for transforms that learn."""
    return hasattr(function, "__patsy_stateful_transform__")


def _options(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Return a transform's arguments after its variable, by name and with their defaults."""
    method = function.__patsy_stateful_transform__.transform
    bound = inspect.signature(method).bind(None, *args, **kwargs)
    bound.apply_defaults()
    return dict(list(bound.arguments.items())[2:])


def _centered(options: dict[str, Any]) -> bool:
    return isinstance(options.get("constraints"), str) and options["constraints"] == "center"


def summarize(function: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Return what one partition tells a transform."""
    if function not in BUILT_IN:
        custom = function.__patsy_stateful_transform__()
        custom.memorize_chunk(*args, **kwargs)
        custom.memorize_finish()
        return custom
    if function is patsy.te:
        return Spread.of(patsy.te(*args)) if _centered(kwargs) else 0
    if function in (patsy.center, patsy.standardize):
        return Spread.of(args[0])
    options = _options(function, args, kwargs)
    x = np.asarray(args[0], dtype=float).reshape(len(args[0]))
    if options["knots"] is not None:
        if not _centered(options):
            return Distinct(options, np.array([x.min(), x.max()]), np.ones(2, dtype=int))
        if None not in (options["lower_bound"], options["upper_bound"]):
            return Spread.of(function(x, **{**options, "df": None, "constraints": None}))
    return Distinct(options, *np.unique(x, return_counts=True))


def finish(function: Any, summary: Any) -> State:
    """Turn the sum of the partitions' summaries into a transform's state."""
    if function not in BUILT_IN:
        return {"custom": summary}
    if isinstance(summary, Distinct):
        return _place_knots(function, summary)
    if not isinstance(summary, Spread):
        return {}
    if function in (patsy.center, patsy.standardize):
        mean, squares = summary.mean.tolist(), summary.squares.tolist()
        return {"count": summary.count, "mean": mean, "squares": squares}
    return {"constraints": summary.mean.tolist()}


def _place_knots(function: Any, seen: Distinct) -> State:
    """Follow patsy: knots at quantiles of all values for bs, and of distinct ones for cr and cc."""
    options, values = seen.options, seen.values
    low = float(values[0] if options["lower_bound"] is None else options["lower_bound"])
    high = float(values[-1] if options["upper_bound"] is None else options["upper_bound"])
    state: State = {"lower_bound": low, "upper_bound": high}
    if options["knots"] is None and options["df"] is not None:
        limits.check_size(int(seen.counts.sum()), options["df"], "A spline", "Lower its df.")
        if function is patsy.bs:
            inner = options["df"] - options["degree"] - bool(options["include_intercept"])
            knots = _quantiles(values, seen.counts, inner)
        else:
            given = options["constraints"]
            bound = 0 if given is None else len(np.atleast_2d(given))
            inner = options["df"] - 2 + bound + (function is patsy.cc)
            inside = values[(low <= values) & (values <= high)]
            knots = _quantiles(inside, np.ones(len(inside), dtype=int), inner)
        state["knots"] = knots.tolist()
    if _centered(options):
        basis = function(values, **{**options, **state, "df": None, "constraints": None})
        state["constraints"] = np.average(basis, axis=0, weights=seen.counts).tolist()
    return state


def _quantiles(values: Floats, counts: Ints, number: int) -> Floats:
    """Return evenly spaced inner quantiles of ``np.repeat(values, counts)``."""
    ends = np.cumsum(counts)
    ranks = np.linspace(0, ends[-1] - 1, max(number, 0) + 2)[1:-1]
    below = values[np.searchsorted(ends, np.floor(ranks), side="right")]
    above = values[np.searchsorted(ends, np.ceil(ranks), side="right")]
    return below + (above - below) * (ranks % 1)


def transform(function: Any, state: State, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """Apply a transform as it was learned."""
    if function not in BUILT_IN:
        return state["custom"].transform(*args, **kwargs)
    if function is patsy.te:
        return patsy.te(*args, **{**kwargs, **state})
    options, x = _options(function, args, kwargs), np.asarray(args[0], dtype=float)
    if function in (patsy.center, patsy.standardize):
        if options.get("center", True):
            x = x - state["mean"]
        if options.get("rescale", False):
            x = x / np.sqrt(np.divide(state["squares"], state["count"] - options["ddof"]))
        return x
    if function is patsy.bs:
        low, high = state["lower_bound"], state["upper_bound"]
        outside = np.count_nonzero((x < low) | (x > high))
        if outside:
            raise EconregError(
                f"bs() is defined from {low:g} to {high:g}, and {outside:,} values lie outside. "
                "Fit with a wider lower_bound= and upper_bound=, or use cr(), which extrapolates."
            )
    return function(x, **{**options, **state})
