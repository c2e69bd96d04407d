"""From the summary of the data to the design's columns: their coding, names, roles and notes."""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from econreg.design.coding import Recipe, place_of
from econreg.design.compress import is_sparse, stored_by
from econreg.design.contrasts import arrange, base_level, code_factor, count_columns, order_levels
from econreg.design.empty_cells import empty_cells
from econreg.design.float32_rounding import column_rounding
from econreg.design.learn import DataSummary, tally
from econreg.design.lower_order_terms import keep_margins
from econreg.design.matrix import REMEDY, column_names, combinations
from econreg.errors import EconregError, counted, listing, nearest
from econreg.formula.factors import Factor, Term
from econreg.formula.model_terms import ModelTerms
from econreg.frames.frame import shown
from econreg.frames.label_checks import check_spelling
from econreg.frames.periods import read_times
from econreg.limits import check_size, check_stored, check_terms
from econreg.sample.layout import Layout

Spans = dict[frozenset[int], range]  # the columns of each term
Arranged = list[tuple[Term, list[Term]]]  # the terms in order, each with its products


def _final_terms(model: ModelTerms, recipe: Recipe, found: DataSummary) -> list[Term]:
    """Leave out the powers of dummies and factors, and add the dummies for gaps."""
    keep_margins(model, recipe)
    registry, factors = model.registry, recipe.factors
    idle = {f for f, base in registry.power_of.items() if base not in found.have_powers}
    terms = [term for term in model.terms if idle.isdisjoint(term)]
    # A column of labels needs no dummy for its gaps, which are one more level.
    numeric = (f for f in recipe.places(terms) if f not in recipe.levels or factors[f].expression)
    for name in recipe.columns((f,) for f in numeric if not factors[f].traced):
        if name in found.filled:
            terms.append((registry.add(Factor(f"missing({name})", name, gaps=True)),))
    return terms


def _least_stored(recipe: Recipe, arranged: Arranged) -> int:
    """The values in a row that factors and splines store. Other numbers may be mostly zeros."""
    coded = {*recipe.levels, *recipe.widths}
    products = (each for _, products in arranged for each in products)
    return sum(stored_by(recipe, each) for each in products if coded >= {*map(place_of, each)})


def _check_width(model: ModelTerms, recipe: Recipe, arranged: Arranged, rows: int | None) -> None:
    """Refuse a design that its factors or splines make too large, naming the widest term."""
    if not recipe.levels and not recipe.widths:
        return
    sizes = [sum(count_columns(each, recipe) for each in products) for _, products in arranged]
    width = sum(sizes)
    widest = model.registry.name(arranged[sizes.index(max(sizes))][0]) if sizes else ""
    what = f"With {max(sizes, default=0):,} columns for {widest}, the design matrix"
    if rows is None:
        check_size(width, width, f"{what}'s cross-products", REMEDY)
    elif not is_sparse(rows, width, stored := _least_stored(recipe, arranged)):
        check_size(rows, width, what, REMEDY)
    else:
        check_stored(rows * stored, what, REMEDY)
    check_terms(width, what, REMEDY)


def complete_recipe(
    model: ModelTerms, recipe: Recipe, found: DataSummary, rows: int | None
) -> Arranged:
    """Choose the columns and their coding. ``rows`` is the count, unless the data is Dask's."""
    for place, seen in found.levels.items():
        factor, given = recipe.factors[place], model.registry.levels.get(place)
        # A partition where a column is wholly missing cannot tell that it is a factor.
        seen = replace(seen, gap=factor.column in found.filled)
        recipe.levels[place] = order_levels(factor, seen, given, found.nobs)
    recipe.widths = {place: widths[0] for place, widths in found.widths.items()}
    recipe.groups = found.groups
    _check_other_columns(model, recipe, found)
    arranged = arrange(_final_terms(model, recipe, found), model.intercept, recipe)
    _check_width(model, recipe, arranged, rows)
    recipe.products = [product for _, products in arranged for product in products]
    for key in dict.fromkeys(itertools.chain.from_iterable(recipe.products)):
        if (place := place_of(key)) in recipe.levels:
            name, contrast = recipe.factors[place].name, model.registry.contrasts.get(place)
            recipe.codings[key] = code_factor(name, recipe.levels[place], contrast, key < 0)
    recipe.empty = empty_cells(recipe, found.cells, found.not_dummies)
    return arranged


def _check_other_columns(model: ModelTerms, recipe: Recipe, found: DataSummary) -> None:
    """Check the outcome, weights, effects and clusters, and put the times in order."""
    name = model.registry.name
    slopes = (("variable of the slope on", place) for place in recipe.places(model.sloped))
    for role, place in (("outcome", model.outcome), ("offset", model.offset), *slopes):
        if place is not None and (place in recipe.widths or recipe.factors[place].categorical):
            raise EconregError(f"The {role} {name((place,))} must be one column of numbers.")
    if model.weights is not None and (negative := found.n_negative_weight):
        raise EconregError(
            f"The weights {name((model.weights,))!r} are negative on {negative:,} rows. Weights "
            "must be positive, or zero to drop a row."
        )
    for term, levels in recipe.groups.items():
        if levels.kind == "text" and len(term) == 1:
            check_spelling(name(term), levels.values.tolist())
    for term in model.clusters:
        if len(recipe.groups[term]) < 2:
            raise EconregError(
                f"The cluster variable {name(term)!r} has a single value in the rows used, and one "
                "cluster gives no standard errors. Cluster at a finer level, or leave cluster out."
            )
    if model.time is not None:
        times, every = recipe.groups[model.time,], found.all_times[model.time]
        recipe.times, model.calendar, note = read_times(name((model.time,)), times, every)
        model.notes += [note] if note else []


def _name_columns(recipe: Recipe, arranged: Arranged) -> tuple[list[str], Spans]:
    names: list[str] = []
    spans: Spans = {}
    for term, products in arranged:
        start = len(names)
        if run := recipe.factors[term[0]].run:
            names += run
        else:
            names += [name for product in products for name in column_names(recipe, product)]
            spans[frozenset(term)] = range(start, len(names))
    return names, spans


def _role_columns(model: ModelTerms, role: str, names: list[str], spans: Spans) -> set[int]:
    columns: set[int] = set()
    for term, pieces in model.roles[role]:
        span: Any = spans.get(frozenset(term), ())
        if pieces is not None:  # one column of the term, with its factors in any order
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
                f"The treatment {model.registry.name(term)} has a single level in the rows used."
            )
        columns.update(span)
    return columns


def _from_treatment(model: ModelTerms, spans: Spans) -> set[int]:
    """Return the columns of the other terms that use every variable of some treatment."""
    own = {frozenset(term) for term, _ in model.roles["treatment"]}
    treatments = [model.registry.dated_variables(tuple(term)) for term in own]
    columns: set[int] = set()
    for term, span in spans.items() if own else ():
        variables = model.registry.dated_variables(tuple(term))
        if term not in own and any(treatment <= variables for treatment in treatments):
            columns.update(span)
    return columns


def _bases(model: ModelTerms, recipe: Recipe) -> Iterator[int]:
    """The columns that hold a base level of a factor which is coded with all its levels.

    patsy codes ``treated:C(year)`` so unless ``treated`` is a term. If effects absorb that, or
    other dummies span it, one column is redundant after all, and it should be the base's.
    """
    bases, at = {}, 0
    for key in recipe.codings:
        if key < 0:
            contrast = model.registry.contrasts.get(~key)
            if model.effects or getattr(contrast, "reference", None) is not None:
                bases[key] = base_level(recipe.factors[~key].name, recipe.levels[~key], contrast)
    for product in recipe.products if bases else ():
        for choice in combinations(recipe, product):
            if any(bases.get(key) == level for key, level in zip(product, choice, strict=True)):
                yield at
            at += 1


def row_notes(recipe: Recipe, found: DataSummary) -> list[str]:
    """Say which rows were dropped, and which levels are the bases."""
    notes = []
    if found.n_outside:
        notes.append(f"Left out {counted(found.n_outside, 'row')} outside the subset.")
    if found.lost:
        dropped = counted(found.n_given - found.n_outside - found.nobs - found.n_zero_weight, "row")
        notes.append(f"Dropped {dropped} with missing values in {tally(found.lost)}.")
    if found.n_zero_weight:
        notes.append(f"Dropped {counted(found.n_zero_weight, 'row')} with zero weight.")
    for place, count in found.passed.items():
        notes.append(
            f"Kept {counted(count, 'row')} on which {recipe.factors[place].name} gives a value "
            "although a column that it reads is missing."
        )
    bases = [
        f"{recipe.factors[place].name} = {recipe.levels[place].tolist()[coding.base]}"
        for place, coding in recipe.codings.items()
        if coding.base is not None
    ]
    if bases:
        notes.append(f"Base {'levels' if len(bases) > 1 else 'level'}: {listing(bases, 12)}.")
    return notes


def _count_levels(
    model: ModelTerms, recipe: Recipe, terms: list[tuple[Term, Term]]
) -> dict[str, int]:
    """The levels of some terms, each given with its slope's term or else ``()``."""
    name = model.registry.name
    counts = {name(t) + (f"[{name(by)}]" if by else ""): len(recipe.groups[t]) for t, by in terms}
    if len(counts) < len(terms):
        raise EconregError(
            f"Two clusters or effects share a name among {listing(list(counts))}. Rename one."
        )
    return counts


def make_layout(
    model: ModelTerms, recipe: Recipe, found: DataSummary, arranged: Arranged
) -> Layout:
    """Return the layout of a completed recipe."""
    name = model.registry.name
    names, spans = _name_columns(recipe, arranged)
    intercept = "Intercept" if model.intercept and not model.effects else None
    if len({*names, intercept}) <= len(names):
        repeated = [each for each, count in Counter([*names, intercept]).items() if count > 1]
        raise EconregError(f"Two coefficients would be named {listing(repeated)}. Rename a column.")
    keep, treatment, instruments = (
        _role_columns(model, role, names, spans) for role in ("keep", "treatment", "instruments")
    )
    if both := sorted(treatment & instruments):
        raise EconregError(
            f"{listing([names[j] for j in both])} is both a treatment and an instrument. Give it "
            "one role; an exogenous regressor goes in keep."
        )
    columns = ((term, spans.get(frozenset(term), ())) for term, _ in arranged)
    return Layout(
        endog=name((model.outcome,)),
        names=tuple(names),
        nobs=found.nobs,
        n_given=found.n_given,
        formula=model.formula_for(model.outcome),
        intercept=intercept,
        keep=tuple(sorted(keep - treatment)),
        treatment=tuple(sorted(treatment)),
        instruments=tuple(sorted(instruments)),
        from_treatment=tuple(sorted(_from_treatment(model, spans) - keep)),
        bases=tuple(_bases(model, recipe)),
        terms={name(term): tuple(span) for term, span in columns if len(span) > 1},
        effects=_count_levels(model, recipe, recipe.absorbed),
        slopes=tuple(f for f, (_, by) in enumerate(recipe.absorbed) if by),
        clusters=_count_levels(model, recipe, [(term, ()) for term in model.clusters]),
        weights=None if model.weights is None else name((model.weights,)),
        weights_in_data=model.weights is not None
        and model.registry.factors[model.weights].column == name((model.weights,)),
        offset=None if model.offset is None else name((model.offset,)),
        time=None if model.time is None else name((model.time,)),
        unit=None if model.unit is None else name((model.unit,)),
        periods=0 if model.time is None else len(recipe.groups[model.time,]),
        calendar=model.calendar,
        rounding=column_rounding(
            recipe, found.rounding, found.spreads, model.registry.table.widened
        ),
        filled={shown(key): count for key, count in sorted(found.filled.items())},
        margins=tuple(map(name, model.margins)),
        notes=(*model.notes, *row_notes(recipe, found)),
    )
