"""The terms that a treatment such as ``d:g`` needs beside it.

Without ``g`` in the regression, the coefficient of ``d:g`` picks up the difference in level between
the groups as well as that in the effect of ``d``. So ``g`` is not left to selection. Such
a lower-order term is called a *margin* of the interaction.
"""

from __future__ import annotations

import ast
from itertools import combinations

from econreg.design.coding import Recipe
from econreg.formula.expression import Expression, references
from econreg.formula.factors import Registry, Term
from econreg.formula.model_terms import ModelTerms

Key = frozenset[object]


def _key(recipe: Recipe, term: Term) -> Key:
    """What a term spans, so that for text ``g`` and ``C(g)`` are one."""
    factors = ((f, recipe.factors[f]) for f in term)
    return frozenset(
        each.column if f in recipe.levels and each.column else f for f, each in factors
    )


def _multiplied(node: ast.expr) -> list[ast.expr]:
    """Return what code multiplies together. A divisor, as in a ratio, is not among them."""
    match node:
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            return _multiplied(left) + _multiplied(right)
        case ast.BinOp(left=left, op=ast.Div()):
            return _multiplied(left)
    return [node]


def _is_variable(node: ast.AST, expression: Expression) -> bool:
    """Say whether a piece of some code has a value for each row, as ``w.mean()`` has not."""
    if isinstance(node, ast.BinOp | ast.Compare | ast.UnaryOp):
        return any(_is_variable(child, expression) for child in ast.iter_child_nodes(node))
    if not isinstance(node, ast.expr) or not any(
        n in expression.columns for n, _ in references(node)
    ):
        return False
    piece = Expression(ast.unparse(node), expression.columns, expression.names)
    return piece.reach != "frame" and not piece.may_reach_further


def _written_out(registry: Registry, term: Term) -> Term:
    """Return ``d:np.log(g)`` for ``I(d * np.log(g))``, and any other term as it is."""
    expression = registry.factors[term[0]].expression
    if len(term) > 1 or expression is None:
        return term
    match ast.parse(expression.code, mode="eval").body:
        case ast.Call(func=ast.Name(id="I"), args=[inner]):
            pieces = [node for node in _multiplied(inner) if _is_variable(node, expression)]
            names = [{n for n, _ in references(node)} & {*expression.columns} for node in pieces]
            if len(pieces) > 1 and sum(map(len, names)) == len(set[str]().union(*names)):
                forms = ("{}" if isinstance(p, ast.Name | ast.Call) else "I({})" for p in pieces)
                return tuple(map(registry.code, map(str.format, forms, map(ast.unparse, pieces))))
    return term


def find_interacted(model: ModelTerms) -> None:
    """Note the treatments that are products, so that `learn` looks at what they multiply."""
    treatments = (_written_out(model.registry, term) for term, _ in model.roles["treatment"])
    model.interacted = [term for term in treatments if len(term) > 1]


def _subterms(term: Term, most: int) -> list[Term]:
    return [subterm for size in range(1, most + 1) for subterm in combinations(term, size)]


def _margins(model: ModelTerms, recipe: Recipe, term: Term, written: set[Key]) -> list[Term]:
    """Return the margins of an interacted treatment that are not treatments themselves."""
    variables = model.registry.dated_variables
    smaller = [variables(each) for each, _ in model.roles["treatment"]]
    treated = set[tuple[str, int]]().union(*(each for each in smaller if each < variables(term)))
    if treated:  # d + d:g
        moderators = tuple(f for f in term if not variables((f,)) <= treated)
        return _subterms(moderators, len(term) - 1)
    # With d:g alone, nothing says which is which. What the formula has as a control is one.
    subterms = _subterms(term, len(term) - 1)
    found = [subterm for subterm in subterms if _key(recipe, subterm) in written]
    if instruments := [each for each, _ in model.roles["instruments"]]:  # and z:g names g
        shared = set[tuple[str, int]]().union(*map(variables, instruments))
        return found + [subterm for subterm in subterms if variables(subterm) <= shared]
    # Adding d to d:C(g) would turn an effect for each group into differences from the first.
    factors = {f for f in term if f in recipe.levels}
    if factors:
        return found + [subterm for subterm in subterms if factors <= {*subterm}]
    return found or subterms


def keep_margins(model: ModelTerms, recipe: Recipe) -> None:
    """Keep each margin of a treatment that is not yet a treatment, kept or absorbed."""
    if not model.interacted:
        return
    registry = model.registry
    written = {_key(recipe, term): term for term in model.terms}
    covered = {
        _key(recipe, term)
        for role, members in model.roles.items()
        for term, pieces in members
        if pieces is None or role != "keep"
    }
    bare = [each for each in model.effects if all(recipe.factors[f].column for f in each)]
    absorbed = list(map(registry.dated_variables, bare))
    for term in model.interacted:
        for margin in _margins(model, recipe, term, set(written)):
            key, names = _key(recipe, margin), registry.dated_variables(margin)
            if key in covered or any(names <= each for each in absorbed):
                continue
            covered.add(key)
            if key not in written:
                model.terms.append(margin)
            model.margins.append(written.get(key, margin))
            model.roles["keep"].append((model.margins[-1], None))
