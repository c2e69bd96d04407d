"""The passes over the data that count rows and learn fills, transforms and levels.

Each pass adds up what every partition reports; a pandas frame is a single partition. A formula
with no stateful transform and nothing to fill takes one pass.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, fields
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from econreg.design.coding import Recipe
from econreg.design.empty_cells import Cell, find_cells
from econreg.design.float32_rounding import measure_rounding, measure_spread
from econreg.design.usable_rows import UNREADABLE, UsableRows
from econreg.errors import EconregError, listing
from econreg.formula import transforms
from econreg.formula.expression import Expression
from econreg.formula.factors import Factor, Term
from econreg.formula.model_terms import ModelTerms
from econreg.formula.term_values import complete_rows
from econreg.frames.columns import NUMERIC, Column, spelled
from econreg.frames.frame import shown
from econreg.frames.label_checks import check_labelled
from econreg.frames.labels import Levels, factorize
from econreg.limits import count_not_finite, not_finite, refusing
from econreg.sample.rows import add

_UNLEARNED = "The term {} cannot be learned; check its arguments"


@dataclass
class DataSummary:
    """What the partitions report. Text keys are columns, and integers are places of factors."""

    n_given: int = 0
    n_outside: int = 0  # of the subset
    n_zero_weight: int = 0
    n_negative_weight: int = 0
    counts: list[int] = field(default_factory=list)  # the usable rows of each partition
    lost: dict[str, int] = field(default_factory=dict)  # gaps that cost rows
    filled: dict[str, int] = field(default_factory=dict)  # gaps that are filled instead
    totals: dict[str, tuple[float, int]] = field(default_factory=dict)  # for the means to fill with
    passed: dict[int, int] = field(default_factory=dict)  # gaps that unknown code gave a value
    not_finite: dict[int, int] = field(default_factory=dict)
    steps: dict[tuple[int, int], Any] = field(default_factory=dict)  # what transforms learn from
    levels: dict[int, Levels] = field(default_factory=dict)
    groups: dict[Term, Levels] = field(default_factory=dict)  # of effects, clusters and time
    all_times: dict[int, Levels] = field(default_factory=dict)  # with those of dropped rows
    widths: dict[int, list[int]] = field(default_factory=dict)
    rounding: dict[int, tuple[float, float]] = field(default_factory=dict)  # of float32 values
    spreads: dict[str, transforms.Spread] = field(default_factory=dict)  # the same
    cells: dict[Term, set[Cell]] = field(default_factory=dict)
    not_dummies: set[int] = field(default_factory=set)  # among the numbers in interactions
    have_powers: set[int] = field(default_factory=set)  # in polynomial(), and not just 0 and 1

    @property
    def nobs(self) -> int:
        """The number of usable rows."""
        return sum(self.counts)

    def __add__(self, other: DataSummary) -> DataSummary:
        return DataSummary(
            *(_add(getattr(self, f.name), getattr(other, f.name)) for f in fields(self))
        )


Summarize = Callable[[UsableRows], DataSummary]


def _add(left: Any, right: Any) -> Any:
    if isinstance(left, dict):
        return left | {key: _add(left[key], v) if key in left else v for key, v in right.items()}
    return left | right if isinstance(left, set) else add(left, right)


class _Variables(NamedTuple):
    """The factors that the last pass looks at. Unlike `ModelTerms` it holds no data."""

    regressors: list[int]
    outcome: int
    weights: int | None
    groups: list[Term]
    powered: list[int]  # those of which polynomial() takes powers
    interactions: list[Term]
    numbers: list[int]  # the offset, and the variables of absorbed slopes


def _count_rows(time: int | None, usable: UsableRows) -> DataSummary:
    found = DataSummary(
        len(usable.table.frame), usable.n_outside, usable.n_zero_weight, counts=[usable.n],
        lost=usable.lost,
    )  # fmt: skip
    if time is not None and found.n_given:  # a dropped row's period is still a period
        column = usable.source(usable.recipe.factors[time])
        found.all_times[time] = (
            usable.labels(time) if usable.rows is None else factorize(column)
        ).levels
    return found


def _summarize_fills(usable: UsableRows) -> DataSummary:
    found = DataSummary()
    for name in usable.recipe.fillable:
        column = usable.column(name)
        present = column.values
        if column.missing is not None:
            found.filled[name] = int(column.missing.sum())
            present = present[~column.missing]
        if column.kind in NUMERIC and len(present):
            present = present if column.finite else present[np.isfinite(present)]
            found.totals[name] = (float(present.sum(dtype=float)), len(present))
    return found


def _stateful(model: ModelTerms, recipe: Recipe) -> dict[int, Expression]:
    """Return each expression with stateful transforms once, under a factor that uses it."""
    terms = [(model.outcome,), *model.terms, *model.interacted, *model.effects, *model.offsets]
    places = recipe.places([*terms, *model.sloped])
    users = {recipe.factors[place].expression: place for place in reversed(places)}
    return {place: each for each, place in users.items() if each is not None and each.steps}


def _summarize_steps(
    expressions: dict[int, Expression], depth: int, usable: UsableRows
) -> DataSummary:
    found = DataSummary()
    for place, expression in expressions.items():
        for k, step in enumerate(expression.steps):
            if step.depth != depth:
                continue
            args, kwargs = usable.arguments(expression, k)
            with refusing(_UNLEARNED.format(expression.label)):
                built_in = step.function in transforms.BUILT_IN
                if count := built_in and count_not_finite(np.asarray(args[0], dtype=float)):
                    found.not_finite[place] = count
                else:
                    found.steps[place, k] = transforms.summarize(step.function, args, kwargs)
    return found


def _inspect_numbers(usable: UsableRows, place: int, found: DataSummary) -> np.ndarray:
    values = usable.numbers(place)
    if count := count_not_finite(values):
        found.not_finite[place] = count
    if values.ndim == 2:
        found.widths[place] = [values.shape[1]]
    return values


def _has_levels(factor: Factor, column: Column) -> bool:
    """A boolean column is a number, but a condition such as ``I(x > 0)`` is a factor to patsy."""
    condition = factor.expression is not None and column.kind == "boolean"
    labelled = condition or column.kind in ("text", "category")
    return factor.categorical or (labelled and factor.power == 1)


def _inspect_regressor(usable: UsableRows, place: int, found: DataSummary) -> None:
    factor = usable.recipe.factors[place]
    if factor.column in usable.table.slabs and not factor.categorical:
        return  # known to be finite float64
    column = usable.source(factor)
    if _has_levels(factor, column):
        # Categories that came with the data may be numbers. Those that a term makes are meant.
        for name in factor.columns if column.kind == "category" and not factor.categorical else ():
            if usable.table.column(name).kind == "category":
                term = factor.name if factor.expression else spelled(shown(name))
                check_labelled(shown(name), term, column.values)
        found.levels[place] = usable.labels(place).levels
        return
    if factor.expression is not None or not column.plain:
        _inspect_numbers(usable, place, found)
    if rounding := measure_rounding(usable, place):
        found.rounding[place] = rounding


def _summarize_factors(variables: _Variables, usable: UsableRows) -> DataSummary:
    found, factors = DataSummary(), usable.recipe.factors
    for place in variables.regressors:
        _inspect_regressor(usable, place, found)
    # Only a float32 column in a power or a product needs its spread.
    crossed = {*usable.recipe.places(variables.interactions), *variables.powered}
    curved = (
        f for f in found.rounding if f in crossed or factors[f].expression or factors[f].power > 1
    )
    for name in usable.recipe.columns(zip(curved)):
        if spread := measure_spread(usable.table.column(name)):
            found.spreads[name] = spread
    found.cells, found.not_dummies = find_cells(usable, variables.interactions, found.levels)
    for place in usable.traced:
        code = factors[place].expression
        if code is not None and code.reach == "choice" and code.may_reach_further:
            complete = complete_rows([usable.column(name) for name in code.columns])
            if complete is not None:
                found.passed[place] = usable.n - len(complete)
    for place in variables.powered:
        if place not in found.levels and place not in found.widths and not usable.is_dummy(place):
            found.have_powers.add(place)
    _inspect_numbers(usable, variables.outcome, found)
    for place in variables.numbers:
        _inspect_numbers(usable, place, found)
    if variables.weights is not None:
        found.n_negative_weight = int(
            (_inspect_numbers(usable, variables.weights, found) < 0).sum()
        )
    found.groups = {term: usable.group(term).levels for term in variables.groups}
    return found


def _report(summarize: Summarize, first: bool, time: int | None, usable: UsableRows) -> DataSummary:
    """Summarize one partition. The ``first`` pass also counts its rows."""
    with refusing(UNREADABLE):
        found = summarize(usable) if usable.n else DataSummary()
        return found + _count_rows(time, usable) if first else found


def _check_rows(found: DataSummary, missing: str, recipe: Recipe) -> None:
    if found.lost and missing == "raise":
        raise EconregError(
            f"There are missing values in {tally(found.lost)}, and missing='raise'. Fill them, or "
            "use missing='drop' or missing='indicator'."
        )
    if not found.n_given:
        raise EconregError("The data has no rows.")
    if not found.nobs:
        causes = [f"values are missing in {tally(found.lost)}"] if found.lost else []
        causes += [f"{found.n_zero_weight:,} weights are zero"] if found.n_zero_weight else []
        causes += [f"{found.n_outside:,} are outside the subset"] if found.n_outside else []
        periods = "" if recipe.timeline is None else f" {recipe.timeline.note()}"
        raise EconregError(
            f"No rows are left of {found.n_given:,}: {' and '.join(causes)}.{periods} Leave "
            "out the columns at fault, or use missing='indicator' for gaps in controls."
        )
    for name, count in found.filled.items():
        if count == found.nobs:
            raise EconregError(f"{name!r} is missing on every row used. Leave it out.")


def tally(counts: dict[str, int]) -> str:
    """List columns with their counts, the largest first."""
    ranked = sorted(counts.items(), key=lambda item: (-item[1], shown(item[0])))
    return listing([f"{shown(name)} ({count:,})" for name, count in ranked])


def learn(
    model: ModelTerms, recipe: Recipe, run_pass: Callable[[Summarize], DataSummary], missing: str
) -> DataSummary:
    """Give the recipe its fills and its transforms' states, and return all that was reported.

    ``run_pass`` applies a function to the usable rows of each partition, and adds the results.
    """
    power_of = model.registry.power_of
    used = recipe.places([*model.terms, *model.interacted])
    regressors = list(dict.fromkeys(power_of.get(place, place) for place in used))
    powered = sorted({*power_of.values()}.intersection(regressors))
    interactions = [term for term in model.terms if len(term) > 1]
    numbers = recipe.places([*model.offsets, *model.sloped])
    variables = _Variables(
        regressors, model.outcome, model.weights, model.groups, powered, interactions, numbers
    )
    expressions = _stateful(model, recipe)
    depths = {step.depth for each in expressions.values() for step in each.steps}
    passes: list[Summarize] = [_summarize_fills] if recipe.fillable else []
    passes += [partial(_summarize_steps, expressions, depth) for depth in sorted(depths)]
    passes.append(partial(_summarize_factors, variables))
    summary = DataSummary()
    for number, summarize in enumerate(passes):
        found = run_pass(partial(_report, summarize, number == 0, model.time))
        summary += found
        _check_rows(summary, missing, recipe)
        for place, count in found.not_finite.items():
            raise not_finite(recipe.factors[place].name, count)
        for name, (total, count) in found.totals.items():
            recipe.means[name] = total / max(count, 1)
        for (place, k), seen in found.steps.items():
            expression = expressions[place]
            with refusing(_UNLEARNED.format(expression.label)):
                expression.states[k] = transforms.finish(expression.steps[k].function, seen)
    return summary
