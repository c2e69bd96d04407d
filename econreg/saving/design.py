"""The ``design`` section of a saved file: how new rows are coded."""

from __future__ import annotations

import ast
from typing import Any

import numpy as np
import pandas as pd

from econreg.design.arrays import ArrayShape
from econreg.design.coding import Coding, Recipe
from econreg.design.new_data import RecipeCoder
from econreg.formula.expression import Expression
from econreg.formula.factors import Factor
from econreg.formula.functions import REACHES
from econreg.frames.columns import EXACT
from econreg.frames.labels import Levels
from econreg.frames.panel import Timeline
from econreg.limits import refusing
from econreg.sample.slopes import SlopeBasis
from econreg.saving.allowed_code import Inspector, decode, encode
from econreg.saving.codecs import (
    COUNT,
    FLAG,
    INTEGER,
    NUMBER,
    PLAIN,
    TEXT,
    Codec,
    checked,
    choice,
    converted,
    integers,
    keyed,
    listed,
    many,
    mapping,
    nullable,
    numbers,
    optional,
    rare,
    record,
    require,
)

#: What patsy's stateful transforms learn of the fitted rows.
_STATE_KEYS = {"count", "mean", "squares", "knots", "lower_bound", "upper_bound", "constraints"}


def _write_expression(expression: Expression, _: Any) -> dict[str, Any]:
    states = [expression.states.get(k, {}) for k in range(len(expression.steps))]
    saved: dict[str, Any] = {
        "code": expression.code,
        "columns": list(expression.columns),
        "kinds": list(expression.kinds),
        "names": {name: encode(value) for name, value in expression.names.items()},
        "states": [{} if "custom" in state else state for state in states],
    }
    if expression.float32:
        saved["float32"] = list(expression.float32)
    if expression.reach != "row":
        saved.update(reach=expression.reach, fitted_on=expression.fitted_on)
    return saved


def _expression(
    code: str, columns: tuple[str, ...], names: dict[str, Any], states: tuple[dict[str, Any], ...],
    kinds: tuple[str, ...], float32: tuple[int, ...], reach: str, fitted_on: str | None,
) -> Expression:  # fmt: skip
    expression = Expression(code, columns, {name: decode(value) for name, value in names.items()})
    expression.kinds, expression.float32 = kinds, float32
    expression.reach, expression.fitted_on = reach, fitted_on
    require(len(states) >= len(expression.steps), "lacks a transform's state")
    for k, state in enumerate(states):
        require(set(state) <= _STATE_KEYS, "has an unknown state")
        expression.states[k] = {key: np.array(v, float).tolist() for key, v in state.items()}
    return expression


_EXPRESSION = record(
    _expression,
    code=TEXT,
    columns=many(TEXT),
    names=mapping(PLAIN),
    states=many(mapping(PLAIN)),
    kinds=optional(many(TEXT), []),
    float32=optional(many(COUNT), []),
    reach=optional(choice(*REACHES), "row"),
    fitted_on=optional(nullable(TEXT), None),
)._replace(write=_write_expression)

_FULL_FACTOR = record(
    Factor, name=TEXT, column=nullable(TEXT), expression=nullable(_EXPRESSION), categorical=FLAG,
    power=COUNT, gaps=FLAG,
)  # fmt: skip


def _write_factor(factor: Factor, file: Any) -> Any:
    plain_column = factor == Factor(factor.name, factor.name)
    return factor.name if plain_column else _FULL_FACTOR.write(factor, file)


def _check_code(expression: Expression) -> None:
    """Code that is not allowed is kept, but refuses to run."""
    tree = ast.parse(expression.code, mode="eval").body
    if (fault := Inspector(expression.columns, expression.names).fault(tree)) is not None:
        expression.refusal = (
            f"The term {expression.label} uses {ast.unparse(getattr(fault, 'func', fault))}, and a "
            "saved file may use only columns, literals, operators, patsy's transforms, numpy's "
            "elementwise functions and a few methods of columns. To predict, make the term a "
            "column and fit again, or use pickle."
        )


def _read_factor(saved: Any, file: Any) -> Factor:
    factor = Factor(saved, saved) if isinstance(saved, str) else _FULL_FACTOR.read(saved, file)
    require(factor.power and (factor.expression or factor.column is not None), "is not a variable")
    if factor.expression is not None:
        factor.expression.label = factor.name  # its saved code may name a held statistic
        _check_code(factor.expression)
    return factor


def _levels(labels: tuple[list[Any], ...], gap: bool) -> Levels:
    """From a list of labels for each of the columns that the levels cross."""
    scalar = all(isinstance(label, str | int | float) for part in labels for label in part)
    require(scalar, "has a level that is neither text nor a number")
    parts = []
    for part in labels:
        too_long = any(isinstance(label, int) and abs(label) >= EXACT for label in part)
        parts.append(pd.Index(part, dtype=object if too_long else None))  # floats would round it
    values = parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)
    require(values.is_unique, "repeats a level")
    return Levels(values, gap=gap)


def _labels(levels: Levels) -> dict[str, Any]:
    parts = [levels.values.get_level_values(k).tolist() for k in range(levels.values.nlevels)]
    return {"labels": parts, "gap": levels.gap}


_LEVELS = converted(
    record(_levels, labels=many(many(PLAIN, build=list)), gap=FLAG), _labels, lambda levels: levels
)
_TERM = many(INTEGER)
_CODING = listed(INTEGER, many(TEXT, build=list), nullable(COUNT), nullable(numbers(None, None)))
_ARRAYS = record(
    ArrayShape, names=many(TEXT), beside=many(TEXT), absorbed=many(TEXT), named=FLAG,
    constant=optional(nullable(listed(COUNT, NUMBER)), None),
)  # fmt: skip
_BASIS = record(
    SlopeBasis, origin=numbers(None), coefs=numbers(None, None), unit=numbers(None),
    floor=numbers(None),
)  # fmt: skip
_TIMELINE = checked(
    record(Timeline, unit=nullable(TEXT), time=TEXT, times=_LEVELS, periods=integers()),
    lambda line, _: len(line.times) == len(line.periods) == len(set(line.periods)) > 0,
    "does not have a period for each time",
)


def _fields(coder: RecipeCoder) -> dict[str, Any]:
    recipe = coder.recipe.for_prediction()
    return {
        "factors": [factor if factor.name else None for factor in recipe.factors],
        "products": recipe.products,
        "widths": recipe.widths,
        "levels": recipe.levels,
        "codings": [(key, *coding) for key, coding in recipe.codings.items()],
        "effects": recipe.groups,
        "fills": {name: recipe.means.get(name) for name in sorted(recipe.fillable)},
        "empty_cells": recipe.empty,
        "arrays": coder.shape,
        "timeline": recipe.timeline,
        "slopes": recipe.slopes,
        "slope_bases": recipe.bases,
    }


def _coder(saved: dict[str, Any]) -> RecipeCoder:
    recipe = Recipe(
        [factor or Factor("") for factor in saved["factors"]],
        effects=list(saved["effects"]),
        fillable=frozenset(saved["fills"]),
        means={name: mean for name, mean in saved["fills"].items() if mean is not None},
        levels=saved["levels"],
        groups=saved["effects"],
        widths=saved["widths"],
        codings={key: Coding(*coding) for key, *coding in saved["codings"]},
        products=list(saved["products"]),
        empty=saved["empty_cells"],
        timeline=saved["timeline"],
        slopes=saved["slopes"],
        bases=saved["slope_bases"],
    )
    terms, shape = recipe.predictors, saved["arrays"]
    used = set(recipe.places(terms))
    require(all(terms) and all(saved["factors"][f] for f in used), "has a term with no variable")
    require(recipe.timeline or not recipe.lagged(used), "has a lag but no periods")
    for term, cells in recipe.empty.items():
        fits = used >= set(term) and all(len(cell) == len(term) for cell in cells)
        require(fits, "has an empty cell that is not one of an interaction")
    coded = {key for term in recipe.products for key in term if key < 0 or key in recipe.levels}
    require(coded == set(recipe.codings), "has a factor with no coding")
    for key, (suffixes, base, matrix) in recipe.codings.items():
        count = len(recipe.levels[max(key, ~key)])
        if matrix is None:
            fits = len(suffixes) == count - (base is not None) and (base or 0) < count
        else:
            fits = matrix.shape == (count, len(suffixes))
        require(fits, "has a factor whose columns do not match its levels")
    shapes = {
        f: [(len(recipe.groups[term]), 1 + recipe.slopes[term].index(by))] * 4
        for f, (term, by) in enumerate(recipe.absorbed) if by
    }  # fmt: skip
    found = {f: [(len(a), b.coefs.shape[1]) for a in b] for f, b in recipe.bases.items()}
    require(found == shapes, "does not have a basis for each slope and level")
    if shape and shape.constant:
        require(shape.constant[0] < len(shape.names), "has a constant column that does not exist")
    return RecipeCoder(recipe, shape)


_DESIGN = converted(
    record(
        dict,
        factors=many(nullable(Codec(_write_factor, _read_factor))),
        products=many(_TERM),
        widths=keyed(COUNT, COUNT),
        levels=keyed(COUNT, _LEVELS),
        codings=many(_CODING),
        effects=keyed(_TERM, _LEVELS),
        fills=mapping(nullable(NUMBER)),
        empty_cells=optional(keyed(_TERM, many(many(PLAIN), build=list)), []),
        arrays=nullable(_ARRAYS),
        timeline=rare(nullable(_TIMELINE), None),
        slopes=rare(keyed(_TERM, many(_TERM, build=list)), []),
        slope_bases=rare(keyed(COUNT, _BASIS), []),
    ),
    _fields,
    _coder,
)


def _read_design(saved: Any, file: Any) -> RecipeCoder:
    with refusing("its terms are damaged"):  # parsing a term's code can fail in many ways
        return _DESIGN.read(saved, file)


DESIGN = Codec(_DESIGN.write, _read_design)


def needs_version_2(saved: dict[str, Any]) -> bool:
    """Say whether a reader of format version 1 would code new rows wrongly from this design."""
    expressions = [each["expression"] for each in saved["factors"] if isinstance(each, dict)]
    newer = any({"reach", "float32"}.intersection(each or ()) for each in expressions)
    return newer or "slopes" in saved or bool(saved["empty_cells"])
