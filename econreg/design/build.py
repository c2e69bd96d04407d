"""A formula and a frame, or arrays, become a `Design`.

`read_formula` or `read_arrays` gives the terms; `learn` passes over the data; `complete_recipe` and
`make_layout` choose the columns and name them; and a `BlockBuilder` codes the rows.
"""

from __future__ import annotations

from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
import patsy

from econreg.design.arrays import ArrayShape, read_arrays
from econreg.design.coding import Recipe
from econreg.design.learn import learn
from econreg.design.lower_order_terms import find_interacted
from econreg.design.matrix import BlockBuilder
from econreg.design.name_columns import complete_recipe, make_layout, row_notes
from econreg.design.new_data import RecipeCoder
from econreg.design.outcomes import on_same_rows
from econreg.design.panel_clusters import cluster_by_unit
from econreg.design.usable_rows import UNREADABLE
from econreg.design.variables import Variables
from econreg.errors import EconregError, check_choice, listing
from econreg.formula.across_rows import fit_terms, note_float32
from econreg.formula.factors import Registry, Term
from econreg.formula.model_terms import ModelTerms, Sampling, read_formula
from econreg.frames.conversion import as_frame
from econreg.frames.frame import Frame, is_dask
from econreg.frames.panel import PanelRows, Timeline
from econreg.limits import refusing
from econreg.sample.layout import Design
from econreg.sample.rows import MemoryRows, Rows
from econreg.sample.slopes import orthogonal_slopes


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
    panel: Any = None,
    subset: Any = None,
    offset: Any = None,
    missing: str = "drop",
    which: int = 0,
) -> Design:
    """Build the design of a formula on a pandas, polars, pyarrow or Dask table, or a dict.

    ``env`` holds the caller's names. ``keep``, ``treatment`` and ``instruments`` are formula
    text or lists of terms; ``weights``, ``cluster`` and ``time`` are column names or values.
    Of several outcomes, the design is that of number ``which``.
    """
    roles = {"treatment": treatment, "instruments": instruments, "keep": keep}
    sampling = Sampling(weights, cluster, time, panel, subset, offset)
    dask_frame = data if is_dask(data) else None
    with refusing("The formula and its arguments cannot be read"):
        if dask_frame is None:
            table = Frame(as_frame(data), indexed=isinstance(data, pd.DataFrame))
        else:
            from econreg.design.dask_rows import header

            table = header(dask_frame)
            _refuse_for_dask(panel, subset)
            _check_named(weights=weights, cluster=cluster, time=time, offset=offset)
        model = read_formula(formula, Registry(table, env.namespace), roles, sampling, which)
    return _build(model, missing, dask_frame)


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
    panel: Any = None,
    subset: Any = None,
    offset: Any = None,
    missing: str = "drop",
    which: int = 0,
) -> Design:
    """Build the design of an outcome and a matrix, whose constant column is the intercept.

    ``keep``, ``treatment`` and ``instruments`` are names or positions in ``exog``; the last two
    may also be arrays of their own, whose columns then come first.
    """
    roles = {"treatment": treatment, "instruments": instruments, "keep": keep}
    with refusing("The arrays cannot be read"):
        sampling = Sampling(weights, cluster, time, panel, subset, offset)
        model, shape = read_arrays(
            endog, exog, intercept, roles, absorb, sampling, missing == "indicator", which
        )
    design = _build(model, missing, shape=shape)
    if shape.constant is None or model.effects:
        return design
    place, value = shape.constant
    name, at = shape.names[place], len(shape.beside) + place

    def with_constant(each: Design) -> Design:
        layout = replace(each.layout, intercept=name, intercept_at=at, intercept_value=value)
        return replace(each, layout=layout, alike=tuple(map(with_constant, each.alike)))

    return with_constant(design)


def _refuse_for_dask(panel: Any, subset: Any) -> None:
    if panel is not None:
        raise EconregError(
            "panel= needs the rows in memory, to match each with its unit's other periods. With "
            "Dask data, name the unit in cluster= and the period in time=."
        )
    if subset is not None:
        raise EconregError(
            "subset= needs the rows in memory. Filter a Dask frame itself, as in "
            "data[data.age > 30]."
        )


def _check_named(**arguments: Any) -> None:
    for role, given in arguments.items():
        names = given if isinstance(given, list | tuple) else [given]
        if given is not None and not all(isinstance(name, str) for name in names):
            raise EconregError(
                f"With Dask data, {role} must name a column, because separate values cannot be "
                "matched to partitions. Add them to the frame with assign()."
            )


def _fillable(model: ModelTerms, recipe: Recipe) -> frozenset[str]:
    """Return the columns that only penalized controls read, whose gaps can be filled."""
    others = model.reserved().union(recipe.columns(term for term, _ in model.roles["keep"]))
    for place in recipe.reads(model.terms).traced:
        expression = recipe.factors[place].expression
        # A term that reads one row, and says nothing of gaps, is computed from the filled columns.
        if expression and expression.reach == "choice" and not others >= {*expression.columns}:
            expression.reach = "row"
    return frozenset(recipe.reads(model.terms).direct) - others


def _read_timeline(model: ModelTerms, term: str, in_memory: bool) -> Timeline:
    """Count the periods for a lagged ``term``, and let the frame look up earlier rows."""
    if not in_memory:
        raise EconregError(
            f"The term {term} needs the rows in memory, since another period may be in another "
            "partition. Make it a column with Dask first, or call data.compute()."
        )
    if model.time is None:
        raise EconregError(
            f"The term {term} needs to know the periods. Give panel=(unit, period), as in "
            "panel=('state', 'year'), or time= for one series."
        )
    table, time = model.registry.table, str(model.registry.factors[model.time].column)
    rows = model.panel or PanelRows(table, None, time)
    timeline = Timeline.of(rows)
    timeline.lay_over(table, rows)
    model.notes.append(timeline.note())
    return timeline


def _start_recipe(model: ModelTerms, terms: list[Term], missing: str, in_memory: bool) -> Recipe:
    """Return a recipe with what is known before any row is dropped."""
    recipe = Recipe(model.registry.factors, model.effects, slopes=model.slopes)
    table = model.registry.table
    places, groups = recipe.places(terms), recipe.places(model.groups)
    with refusing(UNREADABLE):
        if lagged := recipe.lagged(places):
            recipe.timeline = _read_timeline(model, lagged[0].name, in_memory)
        for place in places:
            if (factor := recipe.factors[place]).expression is not None:
                note_float32(factor.expression, table, factor.categorical or place in groups)
        fit_terms(recipe.factors, places, table)
    if missing == "indicator":
        recipe.fillable = _fillable(model, recipe)
    return recipe


def _build(
    model: ModelTerms, missing: str, dask_frame: Any = None, shape: ArrayShape | None = None
) -> Design:
    check_choice("missing", missing, ("drop", "raise", "indicator"))
    find_interacted(model)
    terms = [*model.terms, *model.interacted, (model.outcome,), *model.groups, *model.offsets]
    terms += model.sloped + ([] if model.weights is None else [(model.weights,)])
    recipe = _start_recipe(model, terms, missing, dask_frame is None)
    reads = recipe.reads(terms)
    builder = BlockBuilder(
        recipe, reads, model.outcome, model.weights, model.clusters, model.time, model.offset
    )
    if dask_frame is None:
        usable = builder.usable_rows(model.registry.table)
        found = learn(model, recipe, lambda summarize: summarize(usable), missing)
        cluster_by_unit(model, usable)
        builder = replace(builder, clusters=model.clusters)
    else:
        from econreg.design.dask_rows import DaskRows

        partitions = DaskRows(dask_frame, builder, recipe.places(terms), len(model.terms))
        found = learn(model, recipe, partitions.summarize, missing)
    arms = [term for role in ("treatment", "instruments") for term, _ in model.roles.get(role, [])]
    text = [at for at, levels in found.levels.items() if len(levels) != 2 or (at,) not in arms]
    if shape is not None and text:
        raise EconregError(
            f"{listing([recipe.factors[place].name for place in text])}: arrays must hold "
            "numbers, not text or categories. Convert with pd.to_numeric, or use a formula, "
            "which makes dummies."
        )
    with refusing("The terms cannot be coded"):
        arranged = complete_recipe(model, recipe, found, found.nobs if dask_frame is None else None)
        layout = replace(make_layout(model, recipe, found, arranged), in_memory=dask_frame is None)
    if dask_frame is None:
        block = builder.block(usable)
        rows: Rows = MemoryRows(block, usable.index, usable.rows, usable.table.guard(block.x))
    else:
        rows = partitions.with_counts(found.counts, len(layout.names))
    endog, offset = (_term_coder(model, recipe, shape, f) for f in (model.outcome, model.offset))
    rows, bases = orthogonal_slopes(rows, layout)
    coding, alike = replace(recipe.for_prediction(), bases=bases), []
    variables = None
    if isinstance(rows, MemoryRows):
        variables = cache(partial(Variables.of, RecipeCoder(coding, shape), usable))
        for place, column, summary in on_same_rows(model, terms, found):
            y = np.array(column.take(rows.positions).values, float)
            own = replace(
                layout, endog=recipe.factors[place].name, formula=model.formula_for(place),
                notes=(*model.notes, *row_notes(recipe, summary)),
            )  # fmt: skip
            coder = RecipeCoder(coding, shape, _term_coder(model, recipe, shape, place))
            block = replace(rows.block, y=y)
            alike.append(
                Design(replace(rows, block=block), own, coder, offset, variables=variables)
            )
    outcomes = tuple(recipe.factors[place].name for place in model.outcomes)
    coder = RecipeCoder(coding, shape, endog)
    return Design(rows, layout, coder, offset, outcomes, tuple(alike), variables)


def _term_coder(
    model: ModelTerms, recipe: Recipe, shape: ArrayShape | None, place: int | None
) -> RecipeCoder | None:
    """What computes one factor for new rows; nothing if its values were passed beside the data."""
    if place is None or recipe.factors[place].column in model.registry.table.extras:
        return None
    alone = replace(recipe, products=[(place,)], effects=[], codings={}, empty={})
    return RecipeCoder(alone.for_prediction(), shape)
