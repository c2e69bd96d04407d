"""Several outcomes: reading them from arrays, and finding those that share a design."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from econreg.design.learn import DataSummary
from econreg.errors import EconregError
from econreg.formula.factors import Registry, Term
from econreg.formula.model_terms import ModelTerms
from econreg.frames.columns import Column
from econreg.frames.conversion import as_columns


def read_outcomes(registry: Registry, endog: Any, exog: Any) -> list[int]:
    """Return a factor for each column of ``endog``."""
    columns = as_columns(endog, "endog")
    count = len(columns)
    if not count or (count > 1 and len(registry.table.names) == 1 and np.ndim(exog) == 1):
        raise EconregError(
            f"endog must be one column, not {count:,}. It comes before exog. For several outcomes "
            "on one regressor, give exog as a frame or a matrix of one column."
        )
    names = [name or ("y" if count == 1 else f"y{k}") for k, (name, _) in enumerate(columns, 1)]
    for name, column in zip(names, columns, strict=True):
        if registry.table.holds(*column):
            raise EconregError(f"The outcome {name} is also a column of exog. Drop it there.")
        if names.count(name) > 1:
            raise EconregError(f"Two outcomes are named {name!r}. Rename one.")
    return [registry.beside("endog", name, y) for name, (_, y) in zip(names, columns, strict=True)]


def on_same_rows(
    model: ModelTerms, terms: list[Term], found: DataSummary
) -> Iterator[tuple[int, Column, DataSummary]]:
    """Each other outcome that is sure to give the same design, with its column and its summary.

    Both outcomes must be columns of numbers, with the same gaps, that no other term reads.
    """
    factors, table = model.registry.factors, model.registry.table
    if len(model.outcomes) < 2:
        return
    rest = [term for term in terms if term != (model.outcome,)]
    read = {name for term in rest for name in model.registry.variables(term)}

    def plain(place: int) -> Column | None:
        factor = factors[place]
        if factor.expression or factor.categorical or factor.power != 1 or factor.column in read:
            return None
        table.require([str(factor.column)])
        column = table.column(str(factor.column))
        return column if column.plain else None

    if (own := plain(model.outcome)) is None or terms.count((model.outcome,)) > 1:
        return
    for place in model.outcomes:
        other = None if place == model.outcome else plain(place)
        if other and np.array_equal(own.missing, other.missing):  # type: ignore[arg-type]
            renamed = {factors[model.outcome].column: str(factors[place].column)}
            lost = {renamed.get(name, name): count for name, count in found.lost.items()}
            yield place, other, replace(found, lost=lost)
