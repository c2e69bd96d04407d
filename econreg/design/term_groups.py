"""Which penalized columns form a term, and which terms are margins of an interaction."""

from __future__ import annotations

from collections import defaultdict
from itertools import combinations
from typing import NamedTuple

from econreg.design.coding import Recipe, place_of
from econreg.sample.layout import Layout


class TermColumns(NamedTuple):
    """A term's columns, and the factors that it multiplies: the ``numeric`` ones, and all."""

    cols: tuple[int, ...]
    numeric: frozenset[object]
    factors: frozenset[object]


def term_columns(recipe: Recipe, layout: Layout) -> list[TermColumns]:
    """Return the terms in the design's order. The recipe must have a product for each of a run."""
    products = [product for product in recipe.products for _ in range(recipe.width(product))]
    several = {col: cols for cols in layout.terms.values() for col in cols}
    terms = []
    for cols in dict.fromkeys(several.get(col, (col,)) for col in range(len(layout.names))):
        places = {place_of(key) for col in cols for key in products[col]}
        numeric = frozenset[object](f for f in places if f not in recipe.levels)
        # For text, ``g`` and ``C(g)`` are one factor.
        labelled = {recipe.factors[f].column or f for f in places - numeric}
        terms.append(TermColumns(cols, numeric, numeric | labelled))
    return terms


def margins(terms: list[TermColumns], centred: bool) -> dict[int, list[int]]:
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
        held = {terms[other].factors for other in lower} | ({frozenset()} if centred else set())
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
