"""From the survey's findings to the columns of the design, their roles, and the notes."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from typing import Any

from econreg.design.coding import Recipe
from econreg.design.contrasts import arrange, base_level, code_factor, count_columns, order_levels
from econreg.design.empty_cells import empty_cells
from econreg.design.float32_rounding import column_rounding
from econreg.design.learn import Findings, tally
from econreg.design.lower_order_terms import keep_margins
from econreg.design.matrix import REMEDY, column_names, combinations
from econreg.errors import EconregError, listing, nearest
from econreg.formula.factors import Factor, Term
from econreg.formula.model_terms import Member, ModelTerms
from econreg.frames.columns import check_spelling
from econreg.frames.frame import shown
from econreg.frames.labels import Levels
from econreg.frames.periods import read_times
from econreg.limits import check_size, check_terms
from econreg.sample.layout import Layout

Spans = dict[frozenset[int], range]
Arranged = list[tuple[Term, list[Term]]]


def _final_terms(spec: ModelTerms, recipe: Recipe, found: Findings) -> list[Term]:
    """Leave out the powers of dummies and factors, and add the dummies for gaps."""
    keep_margins(spec, recipe)
    registry, terms = spec.registry, spec.terms
    idle = {f for f, base in registry.bases.items() if not found.get(("varied", base))}
    terms = [term for term in terms if idle.isdisjoint(term)] if idle else list(terms)
    gaps = found.about("gaps")
    if gaps:
        filled = recipe.columns(
            [
                (f,)
                for term in terms
                for f in term
                if (f not in recipe.levels or recipe.factors[f].expression)
                and not recipe.factors[f].traced
            ]
        )
        for name in filter(gaps.__contains__, filled):
            terms.append((registry.add(Factor(f"missing({name})", name, gaps=True)),))
    return terms


def _check_width(spec: ModelTerms, recipe: Recipe, arranged: Arranged, rows: int | None) -> None:
    if not recipe.levels and not recipe.widths:
        return
    sizes = [sum(count_columns(each, recipe) for each in products) for _, products in arranged]
    width = sum(sizes)
    widest = spec.registry.name(arranged[sizes.index(max(sizes))][0]) if sizes else ""
    what = f"With {max(sizes, default=0):,} columns for {widest}, the design matrix"
    if rows is None:
        check_size(width, width, f"{what}'s cross-products", REMEDY)
    else:
        check_size(rows, width, what, REMEDY)
    check_terms(width, what)


def settle(spec: ModelTerms, recipe: Recipe, found: Findings, rows: int | None) -> Arranged:
    """Complete the recipe. ``rows`` is how many are held at once, if they all are."""
    options = spec.registry.options
    for place, seen in found.about("levels").items():
        given = options.get(place, (None, None))[1]
        factor = recipe.factors[place]
        # A partition where a column is wholly missing cannot tell that it is a factor.
        seen = Levels(seen.values, seen.kind, seen.order, ("gaps", factor.column) in found)
        recipe.levels[place] = order_levels(factor, seen, given, sum(found["rows", "used"]))
    recipe.widths = {place: widths[0] for place, widths in found.about("width").items()}
    recipe.groups = found.about("group")
    _check_special(spec, recipe, found)
    arranged = arrange(_final_terms(spec, recipe, found), spec.intercept, recipe)
    _check_width(spec, recipe, arranged, rows)
    recipe.products = [product for _, products in arranged for product in products]
    for key in dict.fromkeys(itertools.chain.from_iterable(recipe.products)):
        place = key if key >= 0 else ~key
        if place in recipe.levels:
            name, contrast = recipe.factors[place].name, options.get(place, (None, None))[0]
            recipe.codings[key] = code_factor(name, recipe.levels[place], contrast, key < 0)
    recipe.empty = empty_cells(recipe, found.about("cells"), found.about("number"))
    return arranged


def _check_special(spec: ModelTerms, recipe: Recipe, found: Findings) -> None:
    name = spec.registry.name
    if spec.outcome in recipe.widths or recipe.factors[spec.outcome].categorical:
        raise EconregError(f"The outcome {name((spec.outcome,))} must be one column of numbers.")
    if spec.weights is not None and (negative := found["rows", "negative"]):
        raise EconregError(
            f"The weights {name((spec.weights,))!r} are negative on {negative:,} rows. Weights "
            "must be positive, or zero to drop a row."
        )
    for term, levels in recipe.groups.items():
        if levels.kind == "text" and len(term) == 1:
            check_spelling(name(term), levels.values.tolist())
    for term in spec.clusters:
        if len(recipe.groups[term]) < 2:
            raise EconregError(
                f"The cluster variable {name(term)!r} has a single value in the rows used, and one "
                "cluster gives no standard errors. Cluster at a finer level, or leave cluster out."
            )
    if spec.time is not None:
        times, every = recipe.groups[spec.time,], found["times", spec.time]
        recipe.times, spec.calendar, note = read_times(name((spec.time,)), times, every)
        spec.notes += [note] if note else []


def _name_columns(recipe: Recipe, arranged: Arranged, roles: bool) -> tuple[list[str], Spans]:
    names: list[str] = []
    spans: Spans = {}
    own, simple = [f.name for f in recipe.factors], not recipe.levels and not recipe.widths
    for term, products in arranged:
        start = len(names)
        if run := recipe.factors[term[0]].run:
            names += run
        elif simple:
            names.append(own[term[0]] if len(term) == 1 else ":".join([own[f] for f in term]))
        else:
            names += [name for product in products for name in column_names(recipe, product)]
        if roles or not simple:  # nothing else asks where a term is
            spans[frozenset(term)] = range(start, len(names))
    return names, spans


def _role_columns(spec: ModelTerms, role: str, names: list[str], spans: Spans) -> set[int]:
    columns: set[int] = set()
    for term, pieces in spec.roles[role]:
        span: Any = spans.get(frozenset(term), ())
        if pieces is not None:
            spellings = {":".join(order) for order in itertools.permutations(pieces[:6])}
            own = [names[j] for j in span]
            span = [j for j in span if names[j] in spellings]
            if not span:
                raise EconregError(
                    f"{role} names {':'.join(pieces)}, but that term's columns are "
                    f"{listing(own)}.{nearest(':'.join(pieces), own)}"
                )
        elif not span and role == "treatment" and frozenset(term) in spans:
            raise EconregError(
                f"The treatment {spec.registry.name(term)} has a single level in the rows used."
            )
        columns.update(span)
    return columns


def _from_treatment(spec: ModelTerms, spans: Spans) -> set[int]:
    """Return the columns of the other terms that use every variable of some treatment."""
    members: list[Member] = spec.roles["treatment"]
    if not members:
        return set()
    registry = spec.registry
    own = {frozenset(term) for term, _ in members}
    treatments = {frozenset(registry.variables(term)) for term, _ in members}
    involved = frozenset().union(*treatments)
    suspects = {f for f, each in enumerate(registry.factors) if involved.intersection(each.columns)}
    columns: set[int] = set()
    for key, span in spans.items():
        if key not in own and not suspects.isdisjoint(key):
            variables = registry.variables(tuple(key))
            if any(treatment <= variables for treatment in treatments):
                columns.update(span)
    return columns


def _bases(spec: ModelTerms, recipe: Recipe) -> Iterator[int]:
    """The columns that hold a base level of a factor which is coded with all its levels.

    patsy codes ``treated:C(year)`` so unless ``treated`` is a term. If effects absorb that, or
    other dummies span it, one column is redundant after all, and it should be the base's.
    """
    bases, at = {}, 0
    for key in recipe.codings:
        if key < 0:
            contrast = spec.registry.options.get(~key, (None, None))[0]
            if spec.effects or getattr(contrast, "reference", None) is not None:
                bases[key] = base_level(recipe.factors[~key].name, recipe.levels[~key], contrast)
    for product in recipe.products if bases else ():
        for choice in combinations(recipe, product):
            if any(bases.get(key) == level for key, level in zip(product, choice, strict=True)):
                yield at
            at += 1


def _notes(recipe: Recipe, found: Findings) -> list[str]:
    rows, lost = found.about("rows"), found.about("lost")
    notes = []
    if lost:
        dropped = rows["given"] - sum(rows["used"]) - rows["weightless"]
        notes.append(f"Dropped {_rows(dropped)} with missing values in {tally(lost)}.")
    if rows["weightless"]:
        notes.append(f"Dropped {_rows(rows['weightless'])} with zero weight.")
    for place, count in found.about("passed").items():
        notes.append(
            f"Kept {_rows(count)} on which {recipe.factors[place].name} gives a value although "
            "a column that it reads is missing."
        )
    bases = [
        f"{recipe.factors[place].name} = {recipe.levels[place].tolist()[coding.base]}"
        for place, coding in recipe.codings.items()
        if coding.base is not None
    ]
    if bases:
        notes.append(f"Base level{'s' * (len(bases) > 1)}: {listing(bases, 12)}.")
    return notes


def _rows(count: int) -> str:
    return f"{count:,} row{'s' * (count != 1)}"


def _count_levels(spec: ModelTerms, recipe: Recipe, terms: list[Term]) -> dict[str, int]:
    counts = {spec.registry.name(term): len(recipe.groups[term]) for term in terms}
    if len(counts) < len(terms):
        raise EconregError(
            f"Two clusters or effects share a name among {listing(list(counts))}. Rename one."
        )
    return counts


def describe(spec: ModelTerms, recipe: Recipe, found: Findings, arranged: Arranged) -> Layout:
    """Return the layout of a completed recipe."""
    name = spec.registry.name
    names, spans = _name_columns(recipe, arranged, any(spec.roles.values()))
    intercept = "Intercept" if spec.intercept and not spec.effects else None
    if len({*names, intercept}) <= len(names):
        repeated = [each for each, count in Counter([*names, intercept]).items() if count > 1]
        raise EconregError(f"Two coefficients would be named {listing(repeated)}. Rename a column.")
    keep, treatment, instruments = (
        _role_columns(spec, role, names, spans) for role in ("keep", "treatment", "instruments")
    )
    if both := sorted(treatment & instruments):
        raise EconregError(
            f"{listing([names[j] for j in both])} is both a treatment and an instrument. Give it "
            "one role; an exogenous regressor goes in keep."
        )
    coded = arranged if recipe.levels or recipe.widths else []
    several = ((term, spans[frozenset(term)]) for term, _ in coded)
    return Layout(
        endog=name((spec.outcome,)),
        names=tuple(names),
        nobs=sum(found["rows", "used"]),
        n_given=found["rows", "given"],
        formula=spec.formula,
        intercept=intercept,
        keep=tuple(sorted(keep - treatment)),
        treatment=tuple(sorted(treatment)),
        instruments=tuple(sorted(instruments)),
        from_treatment=tuple(sorted(_from_treatment(spec, spans) - keep)),
        bases=tuple(_bases(spec, recipe)),
        terms={name(term): tuple(span) for term, span in several if len(span) > 1},
        effects=_count_levels(spec, recipe, spec.effects),
        clusters=_count_levels(spec, recipe, spec.clusters),
        weights=None if spec.weights is None else name((spec.weights,)),
        weights_in_data=spec.weights is not None
        and spec.registry.factors[spec.weights].column == name((spec.weights,)),
        time=None if spec.time is None else name((spec.time,)),
        periods=0 if spec.time is None else len(recipe.groups[spec.time,]),
        calendar=spec.calendar,
        rounding=column_rounding(
            recipe, found.about("rounding"), found.about("spread"), spec.registry.table.widened
        ),
        filled={shown(key): count for key, count in sorted(found.about("gaps").items())},
        margins=tuple(map(name, spec.margins)),
        notes=(*spec.notes, *_notes(recipe, found)),
    )
