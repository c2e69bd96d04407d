"""Which penalized columns form a term, and which terms are margins of an interaction."""

from __future__ import annotations

from collections import defaultdict
from graphlib import CycleError, TopologicalSorter
from itertools import combinations
from typing import NamedTuple

from econreg.design.coding import Recipe, place_of
from econreg.errors import EconregError
from econreg.sample.layout import Layout
from econreg.typing import Bools


class TermColumns(NamedTuple):
    """A term's columns, and the factors that it multiplies: the ``numeric`` ones, and all."""

    cols: tuple[int, ...]
    numeric: frozenset[object]
    factors: frozenset[object]


def _term_columns(recipe: Recipe, layout: Layout) -> list[TermColumns]:
    """Return the terms in the design's order. The recipe must have a product for each of a run."""
    products = [product for product in recipe.products for _ in range(recipe.width(product))]
    several = {col: cols for cols in layout.terms.values() for col in cols}
    terms = []
    each = (several.get(col, (col,)) for col in range(len(layout.names)))
    for cols in {cols[0]: cols for cols in each}.values():
        places = {place_of(key) for col in cols for key in products[col]}
        numeric = frozenset[object](f for f in places if f not in recipe.levels)
        # For text, ``g`` and ``C(g)`` are one factor.
        labelled = {recipe.factors[f].column or f for f in places - numeric}
        terms.append(TermColumns(cols, numeric, numeric | labelled))
    return terms


def _margins(terms: list[TermColumns], centred: bool) -> dict[int, list[int]]:
    """Return, for each term that has any, the terms that its span must be taken net of.

    Recoding a factor changes a term's columns by those of its lower-order terms. If one of these
    is not in the formula, patsy leaves it to an earlier term that shares it: ``a:b`` holds ``a``
    for ``a:c``, and without an intercept the first factor holds the constant. A term comes after
    its own margins, and has theirs too.
    """
    by_factors: dict[frozenset[object], list[int]] = defaultdict(list)
    by_numeric: dict[frozenset[object], list[int]] = defaultdict(list)
    found: dict[int, list[int]] = {}
    for at in sorted(range(len(terms)), key=lambda at: len(terms[at].factors)):
        term = terms[at]
        sizes = range(1, len(term.factors))
        parts = (frozenset(part) for size in sizes for part in combinations(term.factors, size))
        lower = {other for part in parts for other in by_factors.get(part, ())}
        held = {terms[other].factors for other in lower}
        if centred:
            held.add(frozenset())
        for other in by_numeric[term.numeric]:
            shared = terms[other].factors & term.factors
            if not any(shared <= each and term.numeric <= each for each in held):
                lower.add(other)
                held.add(shared)
        if lower:
            found[at] = sorted(lower.union(*(found.get(other, ()) for other in lower)))
        by_factors[term.factors].append(at)
        if term.factors != term.numeric:
            by_numeric[term.numeric].append(at)
    return found


def group_margins(
    recipe: Recipe, layout: Layout, group_of: dict[int, int], whole: Bools
) -> list[tuple[int, int]]:
    """Return the pairs ``(g, h)`` in which a ``whole`` group ``g`` must be taken net of ``h``.

    ``group_of`` has each penalized column's group. The pairs of ``h`` itself come earlier.
    """
    if not recipe.levels and all(len(product) == 1 for product in recipe.products):
        return []
    terms = _term_columns(recipe, layout)
    groups = [{group_of[col] for col in term.cols if col in group_of} for term in terms]
    lower: dict[int, set[int]] = defaultdict(set)
    for term, others in _margins(terms, bool(layout.intercept or layout.effects)).items():
        for g in filter(whole.__getitem__, groups[term]):
            lower[g] |= {h for other in others for h in groups[other]} - {g}
    try:
        order = list(TopologicalSorter(lower).static_order())
    except CycleError:
        raise EconregError(
            "Some groups hold lower-order terms of each other's interactions. Put them in one "
            "group, or list the interactions apart from their lower-order terms."
        ) from None
    for g in order:
        lower[g] = lower[g].union(*(lower[h] for h in lower[g]))
    return [(g, h) for g in order for h in sorted(lower[g])]
