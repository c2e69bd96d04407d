"""The terms that a treatment such as ``d:g`` needs beside it.

Without ``g`` in the regression, the coefficient of ``d:g`` picks up the difference in level between
the groups as well as that in the effect of ``d``. So ``g`` is not left to selection.
"""

from __future__ import annotations

import ast
from collections.abc import Iterator
from itertools import combinations

from econreg.design.factors import Term
from econreg.design.recipe import Recipe
from econreg.design.specification import Specification

Key = frozenset[object]


def _key(recipe: Recipe, term: Term) -> Key:
    """What a term spans, so that for text ``g`` and ``C(g)`` are one."""
    factors = ((f, recipe.factors[f]) for f in term)
    return frozenset(
        each.column if f in recipe.levels and each.column else f for f, each in factors
    )


def _written_out(spec: Specification, term: Term) -> Term:
    """Return ``d:g`` for ``I(d * g)``, and any other term as it is."""
    registry = spec.registry
    expression = registry.factors[term[0]].expression
    if len(term) > 1 or expression is None or not expression.arithmetic:
        return term
    match expression.tree:
        case ast.Call(func=ast.Name(id="I"), args=[inner]):
            plain = ast.Name | ast.Load | ast.BinOp | ast.Mult
            names = [node for node in ast.walk(inner) if isinstance(node, ast.Name)]
            once = len(names) == len(expression.columns) > 1
            if once and all(isinstance(node, plain) for node in ast.walk(inner)):
                return tuple(map(registry.column, expression.columns))
    return term


def _parts(term: Term, most: int) -> Iterator[Term]:
    return (part for size in range(1, most + 1) for part in combinations(term, size))


def _margins(spec: Specification, recipe: Recipe, term: Term, written: set[Key]) -> list[Term]:
    """Return the parts of an interacted treatment that are not treatments themselves."""
    variables = spec.registry.variables
    smaller = [variables(each) for each, _ in spec.roles["treatment"]]
    treated = set[str]().union(*(each for each in smaller if each < variables(term)))
    if treated:  # d + d:g
        moderators = tuple(f for f in term if not variables((f,)) <= treated)
        return list(_parts(moderators, min(len(moderators), len(term) - 1)))
    # With d:g alone, nothing says which is which. What the formula has as a control is one.
    parts = list(_parts(term, len(term) - 1))
    found = [part for part in parts if _key(recipe, part) in written]
    if instruments := [each for each, _ in spec.roles["instruments"]]:  # and z:g names g
        shared = set[str]().union(*map(variables, instruments))
        return found + [part for part in parts if variables(part) <= shared]
    # Adding d to d:C(g) would turn an effect for each group into differences from the first.
    factors = {f for f in term if f in recipe.levels}
    if factors:
        return found + [part for part in parts if factors <= {*part}]
    return found or parts


def keep_margins(spec: Specification, recipe: Recipe) -> None:
    """Keep each margin of a treatment that is not yet a treatment, kept or absorbed."""
    treatments = (_written_out(spec, term) for term, _ in spec.roles["treatment"])
    interacted = [term for term in treatments if len(term) > 1]
    if not interacted:
        return
    registry = spec.registry
    written = {_key(recipe, term): term for term in spec.terms}
    settled = {
        _key(recipe, term)
        for role, members in spec.roles.items()
        for term, pieces in members
        if pieces is None or role != "keep"
    }
    bare = [each for each in spec.effects if all(recipe.factors[f].column for f in each)]
    absorbed = list(map(registry.variables, bare))
    for term in interacted:
        for margin in _margins(spec, recipe, term, set(written)):
            key, names = _key(recipe, margin), registry.variables(margin)
            if key in settled or any(names <= each for each in absorbed):
                continue
            settled.add(key)
            if key not in written:
                spec.terms.append(margin)
            spec.margins.append(written.get(key, margin))
            spec.roles["keep"].append((spec.margins[-1], None))
