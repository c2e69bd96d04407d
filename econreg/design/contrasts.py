"""The order of the terms and the coding of their factors, as patsy chooses them."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import patsy
from patsy.contrasts import code_contrast_matrix
from patsy.redundancy import pick_contrasts_for_term

from econreg.design.coding import Coding, Recipe, place_of
from econreg.errors import EconregError, listing, nearest
from econreg.formula.factors import Factor, Term
from econreg.frames.label_checks import check_categories, check_spelling, check_text
from econreg.frames.labels import Levels, as_labels
from econreg.limits import check_size, refusing

_MOST_FACTORS = 8  # patsy's search for a full-rank coding is exponential in their number


def order_levels(factor: Factor, seen: Levels, given: Any, rows: int) -> Levels:
    """Put the levels seen in the order given to ``C()``, or else declared by the dtype."""
    bare, labels = factor.column is not None and not factor.categorical, seen.values.tolist()
    if seen.kind == "text":
        if bare:
            check_text(str(factor.column), labels, rows)
        check_spelling(factor.name, labels, bare=bare)
    elif bare:
        check_categories(str(factor.column), labels)
    if given is None:
        return seen.declared()
    order = pd.Index(as_labels(list(given), seen)).unique()
    stray = seen.values[~seen.values.isin(order)].tolist()
    if stray:
        raise EconregError(f"The levels in {factor.name} leave out {listing(stray)}. Add them.")
    return Levels(seen.values, seen.kind, order, seen.gap).declared()


def arrange(terms: list[Term], intercept: bool, recipe: Recipe) -> list[tuple[Term, list[Term]]]:
    """Return the terms in patsy's order, each with the products that give it full rank."""
    levels = recipe.levels
    # As in patsy, terms with the same numeric factors go together, those of lower order first.
    buckets: dict[frozenset[int], list[Term]] = {frozenset(): [()] if intercept else []}
    for term in terms:
        buckets.setdefault(frozenset(f for f in term if f not in levels), []).append(term)
    arranged = []
    for numeric, members in buckets.items():
        if len(members) == 1 and len(members[0]) == len(numeric):  # nothing to code
            arranged.append((members[0], members))
            continue
        used: set[Any] = set()
        for term in sorted(members, key=len):
            if len(term) - len(numeric) > _MOST_FACTORS:
                raise EconregError(
                    f"A term interacts more than {_MOST_FACTORS} categorical variables. Absorb "
                    "it (y ~ x | a:b:c), or interact fewer."
                )
            products = [
                tuple(~f if full.get(f) else f for f in term if f in numeric or f in full)
                for full in pick_contrasts_for_term(patsy.Term(term), numeric, used)
            ]
            arranged.append((term, products))
    return [(term, products) for term, products in arranged if term]


def count_columns(product: Term, recipe: Recipe) -> int:
    """Count a product's columns before any contrast is built."""
    count = 1
    for key in product:
        if (levels := recipe.levels.get(place_of(key))) is not None:
            count *= len(levels) if key < 0 else len(levels) - 1
        else:
            count *= recipe.widths.get(key, 1)
    return count


def _dummies(contrast: Any) -> bool:
    return contrast is None or contrast is patsy.Treatment or type(contrast) is patsy.Treatment


def base_level(name: str, levels: Levels, contrast: Any) -> int | None:
    """The level that dummies would leave out; ``None`` for another contrast."""
    reference = getattr(contrast, "reference", None)
    return _find_base(name, levels, reference) if _dummies(contrast) else None


def code_factor(name: str, levels: Levels, contrast: Any, full: bool) -> Coding:
    """Code a factor; dummies, the usual case, without patsy's square matrix of the levels."""
    labels = levels.tolist()
    if _dummies(contrast):
        base = base_level(name, levels, contrast)
        if full:
            return Coding([f"[{label}]" for label in labels])
        return Coding([f"[T.{label}]" for k, label in enumerate(labels) if k != base], base)
    if type(contrast) is patsy.Sum and contrast.omit is not None:
        contrast = patsy.Sum(labels[_find_base(name, levels, contrast.omit)])
    check_size(len(labels), len(labels), f"The contrast of {name}", "Use the default contrast.")
    with refusing(f"The contrast in {name} cannot code the levels {listing(labels)}"):
        coded = code_contrast_matrix(full, labels, contrast)
    matrix = np.array(coded.matrix, dtype=float)
    if len(matrix) != len(labels) or not np.isfinite(matrix).all():
        raise EconregError(
            f"The contrast in {name} needs a row of finite numbers for each of the {len(labels)} "
            f"levels in the rows used ({listing(labels)}), and it has {len(matrix)} rows."
        )
    return Coding(list(coded.column_suffixes), matrix=matrix)


def _find_base(name: str, levels: Levels, reference: Any) -> int:
    if reference is None:
        return 0
    labels, (label,) = levels.tolist(), as_labels([reference], levels)
    if label in labels:
        return labels.index(label)
    # patsy reads a whole number that is no level as a position. Among levels that are numbers, it
    # is far more likely to be a level that has no rows, such as the event time -1.
    numbers = pd.to_numeric(pd.Series(labels, dtype=object), errors="coerce").notna().any()
    if isinstance(reference, int) and -len(labels) <= reference < len(labels) and not numbers:
        return reference % len(labels)
    alike = [f" Write {each!r}, without quotes." for each in labels if str(each) == reference]
    hint = alike[0] if alike else nearest(reference, map(str, labels)) or " Name one of those."
    raise EconregError(
        f"In {name}, the base level {reference!r} is not in the rows used, which have "
        f"{listing(labels)}.{hint}"
    )
