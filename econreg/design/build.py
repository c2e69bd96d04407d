"""The entrance: a formula and a frame, or arrays, become a `Design`."""

from __future__ import annotations

from dataclasses import replace
from operator import attrgetter
from typing import Any

import pandas as pd
import patsy

from econreg.design.arrays import ArrayShape, read_arrays
from econreg.design.coding import Recipe
from econreg.design.learn import Partitions, survey
from econreg.design.lower_order_terms import find_interacted
from econreg.design.name_columns import describe, settle
from econreg.design.new_data import RecipeCoder
from econreg.design.usable_rows import BlockBuilder, MemorySource
from econreg.errors import EconregError, check_choice, listing
from econreg.formula.across_rows import note_float32, settle_terms
from econreg.formula.factors import Registry
from econreg.formula.model_terms import ModelTerms, read_formula
from econreg.frames.conversion import as_frame
from econreg.frames.frame import Frame, is_dask
from econreg.limits import refusing
from econreg.sample.layout import Design


def from_formula(
    formula: str,
    data: Any,
    env: patsy.EvalEnvironment,
    *,
    keep: Any = None,
    treatment: Any = None,
    instruments: Any = None,
    weights: Any = None,
    cluster: Any = None,
    time: Any = None,
    missing: str = "drop",
) -> Design:
    """Build the design of a formula on a pandas, polars, pyarrow or Dask table, or a dict.

    ``env`` holds the caller's names. ``keep``, ``treatment`` and ``instruments`` are formula
    text or lists of terms; ``weights``, ``cluster`` and ``time`` are column names or values.
    """
    roles = {"treatment": treatment, "instruments": instruments, "keep": keep}
    sampling = (weights, cluster, time)
    lazy = data if is_dask(data) else None
    with refusing("The formula and its arguments cannot be read"):
        if lazy is None:
            table = Frame(as_frame(data), indexed=isinstance(data, pd.DataFrame))
        else:
            from econreg.design.dask_rows import header

            table = header(lazy)
            _check_named(weights=weights, cluster=cluster, time=time)
        spec = read_formula(formula, Registry(table, env.namespace), roles, sampling)
    return _build(spec, missing, lazy)


def from_arrays(
    endog: Any,
    exog: Any,
    *,
    intercept: bool = True,
    keep: Any = None,
    treatment: Any = None,
    instruments: Any = None,
    absorb: Any = None,
    weights: Any = None,
    cluster: Any = None,
    time: Any = None,
    missing: str = "drop",
) -> Design:
    """Build the design of an outcome and a matrix, whose constant column is the intercept.

    ``keep``, ``treatment`` and ``instruments`` are names or positions in ``exog``; the last two
    may also be arrays of their own, whose columns then come first.
    """
    roles = {"treatment": treatment, "instruments": instruments, "keep": keep}
    with refusing("The arrays cannot be read"):
        sampling = (weights, cluster, time)
        spec, shape = read_arrays(
            endog, exog, intercept, roles, absorb, sampling, missing == "indicator"
        )
    design = _build(spec, missing, shape=shape)
    if shape.constant is None or spec.effects:
        return design
    place, value = shape.constant
    layout = replace(
        design.layout,
        intercept=shape.names[place],
        intercept_at=len(shape.beside) + place,
        intercept_value=value,
    )
    return replace(design, layout=layout)


def _check_named(**arguments: Any) -> None:
    for role, given in arguments.items():
        names = given if isinstance(given, list | tuple) else [given]
        if given is not None and not all(isinstance(name, str) for name in names):
            raise EconregError(
                f"With Dask data, {role} must name a column, because separate values cannot be "
                "matched to partitions. Add them to the frame with assign()."
            )


def _fillable(spec: ModelTerms, recipe: Recipe) -> frozenset[str]:
    """Return the columns that only penalized controls read, whose gaps can be filled."""
    others = spec.reserved().union(recipe.columns(term for term, _ in spec.roles["keep"]))
    for place in recipe.reads(spec.terms).traced:
        expression = recipe.factors[place].expression
        # A term that reads one row, and says nothing of gaps, is computed from the filled columns.
        if expression and expression.reach == "choice" and not others >= {*expression.columns}:
            expression.reach = "row"
    return frozenset(recipe.reads(spec.terms).direct) - others


def _open(spec: ModelTerms, missing: str, lazy: Any) -> tuple[Recipe, Partitions]:
    """Return an empty recipe, and the partitions to learn it from."""
    recipe, table = Recipe(spec.registry.factors, spec.effects), spec.registry.table
    check_choice("missing", missing, ("drop", "raise", "indicator"))
    find_interacted(spec)
    terms = [*spec.terms, *spec.interacted, (spec.outcome,), *spec.groups]
    terms += [] if spec.weights is None else [(spec.weights,)]
    if any(map(attrgetter("expression"), recipe.factors)):
        places = recipe.places(terms)
        with refusing("The data cannot be read; check the types of its columns"):
            groups = set(recipe.places(spec.groups))
            for place in places:
                if (factor := recipe.factors[place]).expression is not None:
                    note_float32(factor.expression, table, factor.categorical or place in groups)
            if lazy is None:
                settle_terms(recipe.factors, places, table)
    if missing == "indicator":
        recipe.fillable = _fillable(spec, recipe)
    reads = recipe.reads(terms)
    cutter = BlockBuilder(recipe, reads, spec.outcome, spec.weights, spec.clusters, spec.time)
    if lazy is None:
        return recipe, MemorySource(table, cutter)
    from econreg.design.dask_rows import DaskRows

    return recipe, DaskRows(lazy, cutter, recipe.places(terms), len(spec.terms))


def _build(
    spec: ModelTerms, missing: str, lazy: Any = None, shape: ArrayShape | None = None
) -> Design:
    recipe, source = _open(spec, missing, lazy)
    found = survey(spec, recipe, source, missing)
    if shape is not None and (factors := found.about("levels")):
        raise EconregError(
            f"{listing([recipe.factors[place].name for place in factors])}: arrays must hold "
            "numbers, not text or categories. Convert with pd.to_numeric, or use a formula, "
            "which makes dummies."
        )
    counts = found["rows", "used"]
    with refusing("The terms cannot be coded"):
        arranged = settle(spec, recipe, found, sum(counts) if lazy is None else None)
        layout = replace(describe(spec, recipe, found, arranged), in_memory=lazy is None)
    rows = source.rows(counts, len(layout.names))
    effects = {term: recipe.groups[term] for term in spec.effects}
    return Design(rows, layout, RecipeCoder(replace(recipe, groups=effects, times=None), shape))
