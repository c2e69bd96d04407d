"""The cells of an interaction of factors that no fitted row had.

The fit says nothing of such a cell. Its column is all zeros or is dropped as collinear, so a
prediction for it would depend on which level happens to be the base.
"""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterator
from operator import itemgetter
from typing import Any

import numpy as np

from econreg.design.coding import Part, Recipe
from econreg.errors import EconregError, listing
from econreg.formula.factors import Term
from econreg.frames.columns import NUMERIC
from econreg.frames.labels import count_integers
from econreg.typing import Bools, Ints

Cell = tuple[Any, ...]
_GLANCE = 64  # rows that show most columns of numbers not to be dummies
_FEW_LABELS = 4


class Cells(frozenset[Cell]):
    """Combinations of labels. Those of several partitions add up."""

    def __add__(self, other: Cells) -> Cells:
        return Cells(self | other)


def _code(part: Part, place: int, levelled: Container[int]) -> tuple[Ints, list[Any]]:
    """Return a factor's codes and labels. A number that is neither 0 nor 1 has the label None."""
    if place in levelled:
        codes, levels = part.labels(place)
        return codes, levels.tolist()
    values = part.numbers(place)
    return np.where(values == 0, 0, np.where(values == 1, 1, 2)).astype(np.int8), [0, 1, None]


def _cross(coded: list[tuple[Ints, list[Any]]]) -> tuple[Ints, list[Cell]]:
    """Return each row's place among the cells that occur, and those cells."""
    places, cells = coded[0][0].astype(np.intp), [(label,) for label in coded[0][1]]
    for codes, labels in coded[1:]:
        places, found = count_integers(places * len(labels) + codes)
        cells = [(*cells[k // len(labels)], labels[k % len(labels)]) for k in found.tolist()]
    return places, cells


def _row_sets(codes: Ints, labels: list[Any]) -> list[tuple[Any, int]]:
    """Return each label that occurs with its rows, as the binary digits of one long integer."""
    rows = (int.from_bytes(np.packbits(codes == k).tobytes()) for k in range(len(labels)))
    return [(label, some) for label, some in zip(labels, rows, strict=True) if some]


def _occurring(coded: dict[int, tuple[Ints, list[Any]]], terms: list[Term]) -> Iterator[Cells]:
    """Yield each term's cells. For a pair of dummies, sets of rows are many times as fast."""
    sets = {f: _row_sets(*each) for f, each in coded.items() if len(each[1]) <= _FEW_LABELS}
    for term in terms:
        if len(term) == 2 and term[0] in sets and term[1] in sets:
            left, right = sets[term[0]], sets[term[1]]
            yield Cells([(a, b) for a, rows in left for b, others in right if rows & others])
        else:
            yield Cells(_cross([coded[f] for f in term])[1])


def _is_dummy(part: Part, place: int) -> bool:
    factor = part.recipe.factors[place]
    if factor.power > 1:
        return False
    kind, values, _, _ = part.source(factor)
    if kind not in NUMERIC or values.ndim > 1:
        return False
    rows = None if factor.expression else part.rows  # a term has only the usable rows
    first = values[slice(_GLANCE) if rows is None else rows[:_GLANCE]]
    return not ((first > 1) | (first < 0)).any() and bool(
        np.isin(part.numbers(place), (0, 1)).all()
    )


def find_cells(
    part: Part, terms: list[Term], levelled: Container[int]
) -> tuple[dict[Term, Cells], set[int]]:
    """Return the cells that occur in each term, and the terms' numbers that are not dummies.

    A term has cells if it holds a factor or, as patsy takes one to be a factor, a boolean column.
    Its 0/1 columns then count as factors too.
    """
    factors = part.recipe.factors
    bare = (f for f in Recipe.places(terms) if f not in levelled and factors[f].column)
    labelled = {f for f in Recipe.places(terms) if f in levelled}
    labelled.update(f for f in bare if part.source(factors[f]).kind == "boolean")
    terms = [term for term in terms if not labelled.isdisjoint(term)] if labelled else []
    numbers = {f for f in Recipe.places(terms) if f not in levelled and not _is_dummy(part, f)}
    keys = dict.fromkeys(tuple(sorted({*term} - numbers)) for term in terms)
    crossed = [key for key in keys if len(key) > 1]
    coded = {f: _code(part, f, levelled) for f in Recipe.places(crossed)}
    return dict(zip(crossed, _occurring(coded, crossed), strict=True)), numbers


def empty_cells(
    recipe: Recipe, seen: dict[Term, Cells], numbers: Container[int]
) -> dict[Term, list[Cell]]:
    """Return the cells that do not occur."""
    used = set(recipe.places(recipe.products)) if seen else set()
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


def in_empty_cells(part: Part, refuse: bool) -> Bools:
    """Mark the new rows that lie in an empty cell, or refuse them."""
    recipe, marked = part.recipe, np.zeros(part.n, dtype=bool)
    for term, empty in recipe.empty.items():
        places, cells = _cross([_code(part, place, recipe.levels) for place in term])
        absent = set(empty)
        if refuse and (new := [cell for cell in cells if cell in absent]):
            name = ":".join(recipe.factors[place].name for place in term)
            raise EconregError(
                f"{name} has {'a level' if len(new) == 1 else 'levels'} that the fit never saw: "
                f"{listing([repr(cell) for cell in new])}. Drop those rows, or pass unseen='nan' "
                "to get NaN for them."
            )
        marked |= np.array([cell in absent for cell in cells])[places]
    return marked
