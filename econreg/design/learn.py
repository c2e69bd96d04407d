"""The passes over the data that count rows and learn fills, transforms and levels.

Each pass adds up what every partition reports; a pandas frame is a single partition. A formula
with no stateful transform and nothing to fill takes one pass.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

import numpy as np

from econreg.design.coding import Part, Recipe
from econreg.design.empty_cells import find_cells
from econreg.design.float32_rounding import measure_rounding, measure_spread
from econreg.errors import EconregError, listing
from econreg.formula import transforms
from econreg.formula.expression import Expression
from econreg.formula.factors import Factor, Term
from econreg.formula.model_terms import ModelTerms
from econreg.formula.term_values import complete_rows
from econreg.frames.columns import NUMERIC, Column, check_labelled, spelled
from econreg.frames.frame import shown
from econreg.frames.labels import factorize
from econreg.limits import not_finite, refusing
from econreg.sample.rows import Rows, add


class Findings(dict[tuple[str, Any], Any]):
    """What partitions report, by topic and subject. Findings add up key by key."""

    def __add__(self, other: Findings) -> Findings:
        total = Findings(self)
        for key, value in other.items():
            total[key] = add(total[key], value) if key in total else value
        return total

    def about(self, topic: str) -> dict[Any, Any]:
        """Return the findings on one topic, by subject."""
        return {subject: value for (kind, subject), value in self.items() if kind == topic}


class Partitions(Protocol):
    """Partitions that can be asked a question."""

    def ask(self, question: Callable[[Part], Findings]) -> Findings:
        """Add up the answers of all partitions, in row order."""

    def rows(self, counts: list[int], width: int) -> Rows:
        """Return the coded rows, given the usable rows of each partition and the columns."""


@dataclass(frozen=True)
class Needs:
    """The factors to look at: those in terms, those that must be numbers, and the labels."""

    regressors: list[int]
    outcome: int
    weights: int | None
    groups: list[Term]
    bases: list[int]
    interactions: list[Term]


def _count_rows(time: int | None, part: Part) -> Findings:
    found = Findings({("lost", name): count for name, count in part.lost.items()})
    found["rows", "given"] = len(part.table.frame)
    found["rows", "used"] = [part.n]
    found["rows", "weightless"] = part.weightless
    if time is not None and len(part.table.frame):  # a dropped row's period is still a period
        column = part.source(part.recipe.factors[time])
        found["times", time] = (
            part.labels(time) if part.rows is None else factorize(column)
        ).levels
    return found


def _find_gaps(part: Part) -> Findings:
    found = Findings()
    for name in part.recipe.fillable:
        column = part.column(name)
        present = column.values
        if column.missing is not None:
            found["gaps", name] = int(column.missing.sum())
            present = present[~column.missing]
        if column.kind in NUMERIC and len(present):
            present = present if column.finite else present[np.isfinite(present)]
            found["total", name] = (float(present.sum(dtype=float)), len(present))
    return found


def _expressions(spec: ModelTerms, recipe: Recipe) -> dict[int, Expression]:
    """Return each expression with stateful transforms once, under a factor that uses it."""
    places = recipe.places([(spec.outcome,), *spec.terms, *spec.interacted, *spec.effects])
    users = {recipe.factors[place].expression: place for place in reversed(places)}
    return {place: each for each, place in users.items() if each is not None and each.steps}


def _watch_transforms(expressions: dict[int, Expression], depth: int, part: Part) -> Findings:
    found = Findings()
    for place, expression in expressions.items():
        for k, step in enumerate(expression.steps):
            if step.depth != depth:
                continue
            args, kwargs = part.arguments(expression, k)
            with refusing(f"The term {expression.code} cannot be learned; check its arguments"):
                built_in = step.function in transforms.BUILT_IN
                if bad := built_in and _count_bad(np.asarray(args[0], dtype=float)):
                    found["bad", place] = bad
                else:
                    found["step", (place, k)] = transforms.summarize(step.function, args, kwargs)
    return found


def _count_bad(values: np.ndarray) -> int:
    if np.isfinite(values.sum()):
        return 0
    return int((~np.isfinite(values)).reshape(len(values), -1).any(axis=1).sum())


def _inspect_numbers(part: Part, place: int, found: Findings) -> np.ndarray:
    values = part.numbers(place)
    if bad := _count_bad(values):
        found["bad", place] = bad
    if values.ndim == 2:
        found["width", place] = [values.shape[1]]
    return values


def _has_levels(factor: Factor, column: Column) -> bool:
    """A boolean column is a number, but a condition such as ``I(x > 0)`` is a factor to patsy."""
    condition = factor.expression is not None and column.kind == "boolean"
    labelled = condition or column.kind in ("text", "category")
    return factor.categorical or (labelled and factor.power == 1)


def _check_meant(part: Part, factor: Factor, column: Column) -> None:
    """Check categories that came with the data. Those that a term makes of numbers are meant."""
    for name in factor.columns:
        if part.table.column(name).kind == "category":
            term = factor.name if factor.expression else spelled(shown(name))
            check_labelled(shown(name), term, column.values)


def _passed_gaps(part: Part) -> Iterator[tuple[int, int]]:
    """Count the usable rows on which code that cannot be looked into made a value of a gap."""
    for place in part.traced:
        expression = part.recipe.factors[place].expression
        if expression is not None and expression.reach == "choice" and expression.unsure:
            complete = complete_rows([part.column(name) for name in expression.columns])
            if complete is not None:
                yield place, part.n - len(complete)


def _inspect_factors(needs: Needs, part: Part) -> Findings:
    found = Findings()
    factors, slabs = part.recipe.factors, part.table.slabs
    for place in needs.regressors:
        factor = factors[place]
        if factor.column in slabs and not factor.categorical:
            continue
        column = part.source(factor)
        if _has_levels(factor, column):
            if column.kind == "category" and not factor.categorical:
                _check_meant(part, factor, column)
            found["levels", place] = part.labels(place).levels
            continue
        if factor.expression is not None or not column.plain:
            _inspect_numbers(part, place, found)
        if rounding := measure_rounding(part, place):
            found["rounding", place] = rounding
    # Only a column in a power or a product needs its spread.
    rounded = found.about("rounding")
    crossed = {*part.recipe.places(needs.interactions), *needs.bases} if rounded else set()
    curved = (f for f in rounded if f in crossed or factors[f].expression or factors[f].power > 1)
    for name in part.recipe.columns(zip(curved)):
        if spread := measure_spread(part.table.column(name)):
            found["spread", name] = spread
    cells, numbers = find_cells(part, needs.interactions, found.about("levels"))
    found.update({("cells", term): seen for term, seen in cells.items()})
    found.update({("number", place): 1 for place in numbers})
    found.update({("passed", place): count for place, count in _passed_gaps(part)})
    for place in needs.bases:
        if ("levels", place) not in found and ("width", place) not in found:
            values = part.numbers(place)
            found["varied", place] = int(((values != 0) & (values != 1)).any())
    _inspect_numbers(part, needs.outcome, found)
    if needs.weights is not None:
        found["rows", "negative"] = int((_inspect_numbers(part, needs.weights, found) < 0).sum())
    found.update({("group", term): part.group(term).levels for term in needs.groups})
    return found


def _answer(
    question: Callable[[Part], Findings], first: bool, time: int | None, part: Part
) -> Findings:
    with refusing("The data cannot be read; check the types of its columns"):
        found = question(part) if part.n else Findings()
        return found + _count_rows(time, part) if first else found


def _check_rows(found: Findings, missing: str) -> None:
    rows, lost = found.about("rows"), found.about("lost")
    if lost and missing == "raise":
        raise EconregError(
            f"There are missing values in {tally(lost)}, and missing='raise'. Fill them, or use "
            "missing='drop' or missing='indicator'."
        )
    if not rows["given"]:
        raise EconregError("The data has no rows.")
    if not sum(rows["used"]):
        causes = [f"values are missing in {tally(lost)}"] if lost else []
        causes += [f"{rows['weightless']:,} weights are zero"] if rows["weightless"] else []
        raise EconregError(
            f"No rows are left of {rows['given']:,}: {' and '.join(causes)}. Leave out the "
            "columns at fault, or use missing='indicator' for gaps in controls."
        )


def tally(counts: dict[str, int]) -> str:
    """List columns with their counts, the largest first."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], shown(item[0])))
    return listing([f"{shown(name)} ({count:,})" for name, count in ranked])


def _learn(recipe: Recipe, expressions: dict[int, Expression], found: Findings) -> None:
    for place, count in found.about("bad").items():
        raise not_finite(recipe.factors[place].name, count)
    for name, (total, count) in found.about("total").items():
        recipe.means[name] = total / max(count, 1)
    for (place, k), summary in found.about("step").items():
        expression = expressions[place]
        with refusing(f"The term {expression.code} cannot be learned; check its arguments"):
            expression.states[k] = transforms.finish(expression.steps[k].function, summary)


def survey(spec: ModelTerms, recipe: Recipe, source: Partitions, missing: str) -> Findings:
    """Teach the recipe its fills and transforms, and return all that was found."""
    bases, used = spec.registry.bases, recipe.places([*spec.terms, *spec.interacted])
    places = dict.fromkeys(map(bases.get, used, used) if bases else used)
    powered = sorted({*bases.values()} & {*places})
    interactions = [term for term in spec.terms if len(term) > 1]
    needs = Needs(list(places), spec.outcome, spec.weights, spec.groups, powered, interactions)
    expressions = _expressions(spec, recipe)
    depths = {step.depth for each in expressions.values() for step in each.steps}
    questions: list[Callable[[Part], Findings]] = [_find_gaps] if recipe.fillable else []
    questions += [partial(_watch_transforms, expressions, depth) for depth in sorted(depths)]
    questions.append(partial(_inspect_factors, needs))
    everything = Findings()
    for question in questions:
        first = question is questions[0]
        found = source.ask(partial(_answer, question, first, spec.time))
        everything.update(found)
        if first:
            _check_rows(found, missing)
        for name, count in found.about("gaps").items():
            if count == sum(found["rows", "used"]):
                raise EconregError(f"{name!r} is missing on every row used. Leave it out.")
        _learn(recipe, expressions, found)
    return everything
