"""The cells of an interaction of factors that no fitted row had.

The fit says nothing of such a cell. Its column is all zeros or is dropped as collinear, so a
prediction for it would depend on which level happens to be the base.
"""

from __future__ import annotations

import itertools
from collections.abc import Container
from operator import itemgetter
from typing import Any

import numpy as np
import pandas as pd

from econreg.design.coding import Recipe
from econreg.design.usable_rows import UsableRows
from econreg.formula.factors import Term, term_name
from econreg.frames.label_checks import unseen_levels
from econreg.typing import Bools, Ints

Cell = tuple[Any, ...]  # a label for each factor of an interaction


def _code(usable: UsableRows, place: int, with_levels: Container[int]) -> tuple[Ints, list[Any]]:
    """Return a factor's codes and labels. A number that is neither 0 nor 1 has the label None."""
    if place in with_levels:
        codes, levels = usable.labels(place)
        return codes, levels.tolist()
    values = usable.numbers(place)
    return np.where(values == 0, 0, np.where(values == 1, 1, 2)).astype(np.int8), [0, 1, None]


def _cross(coded: list[tuple[Ints, list[Any]]]) -> tuple[Ints, list[Cell]]:
    """Return each row's place among the cells that occur, and those cells."""
    places, cells = coded[0][0].astype(np.intp), [(label,) for label in coded[0][1]]
    for codes, labels in coded[1:]:
        places, found = pd.factorize(places * len(labels) + codes, sort=True)
        cells = [(*cells[k // len(labels)], labels[k % len(labels)]) for k in found.tolist()]
    return places, cells


def find_cells(
    usable: UsableRows, terms: list[Term], with_levels: Container[int]
) -> tuple[dict[Term, set[Cell]], set[int]]:
    """Return the cells that occur in each term, and the terms' numbers that are not dummies.

    A term has cells if it holds a factor or, as patsy takes one to be a factor, a boolean column.
    Its 0/1 columns then count as factors too.
    """
    factors = usable.recipe.factors
    places = Recipe.places(terms)
    plain = (f for f in places if f not in with_levels and factors[f].column)
    booleans = {f for f in plain if usable.source(factors[f]).kind == "boolean"}
    terms = [term for term in terms if any(f in with_levels or f in booleans for f in term)]
    numeric = (f for f in Recipe.places(terms) if f not in with_levels)
    numbers = {f for f in numeric if factors[f].power > 1 or not usable.is_dummy(f)}
    keys = dict.fromkeys(tuple(sorted({*term} - numbers)) for term in terms)
    crossed = [key for key in keys if len(key) > 1]
    coded = {f: _code(usable, f, with_levels) for f in Recipe.places(crossed)}
    return {term: set(_cross([coded[f] for f in term])[1]) for term in crossed}, numbers


def empty_cells(
    recipe: Recipe, seen: dict[Term, set[Cell]], numbers: Container[int]
) -> dict[Term, list[Cell]]:
    """Return the cells that do not occur."""
    used = set(recipe.places(recipe.products))
    pooled: dict[Term, set[Cell]] = {}
    for term, cells in seen.items():
        # A column that is 0/1 in one partition need not be so in the next.
        some = [k for k, f in enumerate(term) if f in recipe.levels or f not in numbers]
        if len(some) > 1 and used.issuperset(term):
            pick = itemgetter(*some)
            pooled.setdefault(pick(term), set()).update(map(pick, cells))
    empty = {}
    for term, found in pooled.items():
        labels = [recipe.levels[f].tolist() if f in recipe.levels else [0, 1] for f in term]
        if absent := [cell for cell in itertools.product(*labels) if cell not in found]:
            empty[term] = absent
    return empty


def in_empty_cells(usable: UsableRows, refuse: bool) -> Bools:
    """Mark the new rows that lie in an empty cell, or refuse them."""
    recipe, marked = usable.recipe, np.zeros(usable.n, dtype=bool)
    for term, empty in recipe.empty.items():
        places, cells = _cross([_code(usable, place, recipe.levels) for place in term])
        absent = set(empty)
        if refuse and (new := [cell for cell in cells if cell in absent]):
            raise unseen_levels(term_name(recipe.factors, term), new)
        marked |= np.array([cell in absent for cell in cells])[places]
    return marked
