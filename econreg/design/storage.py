"""A recipe as plain JSON values, and back."""

from __future__ import annotations

import ast
import importlib
import pickle
from dataclasses import asdict
from types import ModuleType
from typing import Any

import numpy as np
import pandas as pd

from econreg.design.arrays import ArrayShape
from econreg.design.coding import Coding, Recipe
from econreg.design.literals import OPAQUE, Inspector, decode, encode
from econreg.errors import EconregError, listing
from econreg.formula.expression import FOUND, Expression
from econreg.formula.factors import Factor
from econreg.formula.row_dependence import REACHES
from econreg.frames.columns import EXACT
from econreg.frames.labels import Levels

_STATE_KEYS = {"count", "mean", "squares", "knots", "lower_bound", "upper_bound", "constraints"}


def _write_factor(factor: Factor) -> Any:
    if factor == Factor(factor.name, factor.name):
        return factor.name
    saved = factor._asdict()
    del saved["run"]  # what is saved has been spelled out
    if (expression := factor.expression) is not None:
        states = [expression.states.get(k, {}) for k in range(len(expression.steps))]
        saved["expression"] = {
            "code": expression.code,
            "columns": list(expression.columns),
            "kinds": list(expression.kinds),
            "names": {name: encode(value) for name, value in expression.names.items()},
            "states": [{} if "custom" in state else state for state in states],
        }
        if expression.float32:
            saved["expression"]["float32"] = list(expression.float32)
        if factor.traced:
            saved["expression"].update(reach=expression.reach, fitted_on=expression.fitted_on)
    return saved


def _write_levels(levels: Levels) -> dict[str, Any]:
    parts = [levels.values.get_level_values(k).tolist() for k in range(levels.values.nlevels)]
    return {"labels": parts, "gap": levels.gap}


def write(recipe: Recipe, shape: ArrayShape | None) -> dict[str, Any]:
    """Return what prediction needs of a recipe."""
    used = recipe.places([*recipe.products, *recipe.effects])
    needed = set(recipe.columns((place,) for place in used))
    factors: list[Any] = [None] * len(recipe.factors)
    for place in used:
        factors[place] = _write_factor(recipe.factors[place])
    return {
        "factors": factors,
        "products": [list(product) for product in recipe.products],
        "widths": [[place, width] for place, width in recipe.widths.items()],
        "levels": [[f, _write_levels(recipe.levels[f])] for f in used if f in recipe.levels],
        "codings": [
            [key, list(suffixes), base, None if matrix is None else matrix.tolist()]
            for key, (suffixes, base, matrix) in recipe.codings.items()
        ],
        "effects": [[list(term), _write_levels(recipe.groups[term])] for term in recipe.effects],
        "fills": {name: recipe.means.get(name) for name in sorted(recipe.fillable & needed)},
        "empty_cells": [[list(term), list(map(list, each))] for term, each in recipe.empty.items()],
        "arrays": shape
        and {
            key: list(value) if isinstance(value, tuple) else value
            for key, value in asdict(shape).items()
        },
    }


def needs_version_2(saved: dict[str, Any]) -> bool:
    """Say whether a reader of format version 1 would code new rows wrongly from this design."""
    expressions = [each["expression"] for each in saved["factors"] if isinstance(each, dict)]
    newer = any({"reach", "float32"}.intersection(each or ()) for each in expressions)
    return newer or bool(saved["empty_cells"])


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise EconregError(f"The saved design is damaged: {fault}. Fit and save it again.")


def _texts(saved: Any) -> tuple[str, ...]:
    valid = isinstance(saved, list) and all(isinstance(item, str) for item in saved)
    _require(valid, "a name is not text")
    return tuple(saved)


def _read_expression(saved: dict[str, Any]) -> Expression:
    code, columns = saved["code"], _texts(saved["columns"])
    names = {name: decode(value) for name, value in saved["names"].items()}
    expression = Expression(code, columns, names)
    expression.reach, expression.fitted_on = saved.get("reach", "row"), saved.get("fitted_on")
    expression.kinds = _texts(saved.get("kinds", []))
    expression.float32 = tuple(map(int, saved.get("float32", [])))
    _require(expression.reach in REACHES, f"{code} has an unknown reach")
    fault = Inspector(columns, names).fault(ast.parse(code, mode="eval").body)
    if fault is not None:
        expression.refusal = (
            f"The term {code} uses {ast.unparse(getattr(fault, 'func', fault))}, and a saved file "
            "may use only columns, literals, operators, patsy's transforms, numpy's "
            "elementwise functions and a few methods of columns. To predict, make the term a "
            "column and fit again, or use pickle."
        )
    for k, state in enumerate(saved["states"]):
        _require(set(state) <= _STATE_KEYS, f"{code} has an unknown state")
        numbers = {key: np.array(value, dtype=float).tolist() for key, value in state.items()}
        expression.states[k] = numbers
    _require(len(expression.states) >= len(expression.steps), f"{code} lacks a state")
    return expression


def _read_factor(saved: Any) -> Factor:
    if saved is None or isinstance(saved, str):
        return Factor(saved or "", saved)
    factor = Factor(**saved, run=())
    _texts([factor.name, "" if factor.expression else factor.column])
    _require(
        isinstance(factor.power, int) and factor.power > 0, f"{factor.name} has no valid power"
    )
    if factor.expression is None:
        return factor
    return factor._replace(expression=_read_expression(saved["expression"]))


def _has_long(labels: list[Any]) -> bool:
    return any(isinstance(label, int) and abs(label) >= EXACT for label in labels)


def _read_levels(saved: dict[str, Any]) -> Levels:
    parts = saved["labels"]
    scalar = all(isinstance(label, str | int | float) for part in parts for label in part)
    _require(scalar and isinstance(saved["gap"], bool), "a level is neither text nor a number")
    parts = [pd.Index(part, dtype=object if _has_long(part) else None) for part in parts]
    values = parts[0] if len(parts) == 1 else pd.MultiIndex.from_arrays(parts)
    _require(values.is_unique, "a level is repeated")
    return Levels(values, gap=saved["gap"])


def _read_coding(recipe: Recipe, key: int, suffixes: Any, base: Any, matrix: Any) -> Coding:
    count, names = len(recipe.levels[key if key >= 0 else ~key]), list(_texts(suffixes))
    if matrix is not None:
        return Coding(names, matrix=np.array(matrix, dtype=float).reshape(count, len(names)))
    fits = len(names) == count - (base is not None) and base in (None, *range(count))
    _require(fits, "a factor's dummies do not match its levels")
    return Coding(names, base)


def read(saved: dict[str, Any]) -> tuple[Recipe, ArrayShape | None]:
    """Rebuild what `write` was given. Code that is not allowed is kept, but will not run."""
    recipe = Recipe([_read_factor(factor) for factor in saved["factors"]])
    recipe.products = [tuple(product) for product in saved["products"]]
    recipe.widths = {int(place): int(width) for place, width in saved["widths"]}
    recipe.levels = {place: _read_levels(levels) for place, levels in saved["levels"]}
    recipe.codings = {key: _read_coding(recipe, key, *rest) for key, *rest in saved["codings"]}
    recipe.groups = {tuple(term): _read_levels(levels) for term, levels in saved["effects"]}
    recipe.effects = list(recipe.groups)
    recipe.fillable = frozenset(saved["fills"])
    recipe.means = {name: float(mean) for name, mean in saved["fills"].items() if mean is not None}
    terms = [*recipe.products, *recipe.effects]
    known = all(saved["factors"][place] is not None for place in recipe.places(terms))
    _require(known and all(terms), "a term has no variable")
    for term, cells in saved.get("empty_cells", []):
        fits = {*term} <= {*recipe.places(terms)} and all(len(cell) == len(term) for cell in cells)
        _require(fits, "an empty cell is not one of an interaction")
        recipe.empty[tuple(term)] = list(map(tuple, cells))
    keys = {key for product in recipe.products for key in product}
    coded = {key for key in keys if key < 0 or key in recipe.levels}
    _require(coded == set(recipe.codings), "a factor has no coding")
    arrays = saved["arrays"]
    if arrays is None:
        return recipe, None
    names, beside, absorbed = (_texts(arrays[key]) for key in ("names", "beside", "absorbed"))
    constant = arrays.get("constant")
    if constant is not None:
        constant = int(constant[0]), float(constant[1])
        _require(0 <= constant[0] < len(names), "the constant column does not exist")
    return recipe, ArrayShape(names, beside, absorbed, bool(arrays["named"]), constant)


def pack_code(recipe: Recipe) -> dict[int, bytes]:
    """Pickle what JSON leaves out of each expression: the caller's functions and modules."""
    packed = {}
    for place in recipe.places([*recipe.products, *recipe.effects]):
        if (expression := recipe.factors[place].expression) is None:
            continue
        names = expression.names
        modules = {n: value.__name__ for n, value in names.items() if isinstance(value, ModuleType)}
        opaque = [n for n in names if n not in modules and decode(encode(names[n])) is OPAQUE]
        content = (modules, {n: names[n] for n in opaque}, expression.states, expression.refusal)
        if expression.refusal is not None:
            content = ({}, {}, {}, expression.refusal)
        try:
            packed[place] = pickle.dumps(content)
        except (pickle.PicklingError, AttributeError, TypeError):
            refusal = (
                f"The term {expression.code} uses {listing(opaque)}, which could not be pickled. "
                "To predict, define it at the top level of a module, or make the term a column."
            )
            packed[place] = pickle.dumps(({}, {}, {}, refusal))
    return packed


def unpack_code(recipe: Recipe, packed: dict[int, bytes]) -> None:
    """Put back what `pack_code` kept. A pickle is trusted, so its code may run."""
    for place, content in packed.items():
        modules, values, states, refusal = pickle.loads(content)
        factor = recipe.factors[place]
        assert factor.expression is not None
        names = {**factor.expression.names, **values}
        names.update({name: importlib.import_module(path) for name, path in modules.items()})
        expression = Expression(factor.expression.code, factor.expression.columns, names)
        expression.states, expression.refusal = states, refusal
        vars(expression).update({name: vars(factor.expression)[name] for name in FOUND})
        recipe.factors[place] = factor._replace(expression=expression)
