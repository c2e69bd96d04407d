"""The rows of one partition that can be used, and the factors' values on them."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np
import pandas as pd

from econreg.design.coding import Reads, Recipe
from econreg.errors import EconregError
from econreg.formula.expression import Expression
from econreg.formula.factors import Factor, Term
from econreg.formula.missing_values import Arguments
from econreg.formula.term_values import FrameValues, arguments_on_rows, on_rows, on_table
from econreg.frames.columns import NUMERIC, Column, is_binary, spelled
from econreg.frames.frame import Frame, shown
from econreg.frames.label_checks import check_exact, first_word
from econreg.frames.labels import GAP_LABEL, Labels, cross, factorize
from econreg.limits import not_finite
from econreg.typing import Bools, Floats, Ints

UNREADABLE = "The data cannot be read; check the types of its columns"


class UsableRows:
    """A partition less its rows with gaps, with zero weight or outside the subset.

    A pandas frame is one partition. The order of the steps is patsy's: terms see the whole frame,
    and rows are dropped afterwards. Only a term for which the order cannot matter waits, and is
    computed on the usable rows.

    ``rows`` are the positions of the ``n`` usable rows, or ``None`` for all, and ``index`` their
    labels. ``lost`` counts the gaps that cost rows, by column or term.
    """

    def __init__(
        self, table: Frame, recipe: Recipe, reads: Reads, weights: str | None = None
    ) -> None:
        self.table, self.recipe, self.traced = table, recipe, reads.traced
        self.lost: dict[str, int] = {}
        self.n_zero_weight = 0
        table.require(reads.columns)
        if recipe.timeline is not None and table.earlier is None:  # new data
            recipe.timeline.lay_over(table)
        table.find_slabs(reads.direct)
        drop = np.zeros(len(table.frame), dtype=bool) if table.subset is None else ~table.subset
        self.n_outside = int(drop.sum())
        for name in reads.direct:
            if name in table.slabs:
                continue
            kind, _, missing, _ = table.column(name)
            if missing is not None and (name not in recipe.fillable or kind == "date"):
                self._count_lost(name, missing)
                drop |= missing
        for factor in (recipe.factors[place] for place in reads.traced if len(drop)):
            assert factor.expression is not None
            if factor.expression not in table.computed:
                table.computed[factor.expression] = self._on_frame(factor.expression).column
            if (missing := table.computed[factor.expression].missing) is not None:
                self._count_lost(factor.name, missing)
                drop |= missing
        if weights is not None:
            zero = (_as_numbers(table.column(weights), weights) == 0) & ~drop
            self.n_zero_weight = int(zero.sum())
            drop |= zero
        self.rows: Ints | None = None
        self.n = len(drop)
        self._labels: dict[object, Labels] = {}
        self._values: dict[tuple[Expression, bool], Column] = {}
        self.index: pd.Index = table.frame.index.view()
        self.restrict(~drop)

    def _count_lost(self, name: str, missing: Bools) -> None:
        subset = self.table.subset
        if count := int(missing.sum() if subset is None else missing[subset].sum()):
            self.lost[name] = count

    def restrict(self, keep: Bools) -> None:
        """Keep only some of the rows that are usable so far."""
        if not keep.all():
            self.rows = np.flatnonzero(keep) if self.rows is None else self.rows[keep]
            self.n, self.index = len(self.rows), self.index[keep]
            self._labels.clear()
            self._values.clear()

    def column(self, name: str) -> Column:
        """Return a column's usable rows."""
        return self.table.column(name).take(self.rows)

    def _numbers(self, name: str) -> Floats:
        column = self.column(name)
        values = _as_numbers(column, name)
        if column.missing is None:
            return values
        return np.where(column.missing, self.recipe.means.get(name, np.nan), values)

    def filled(self, name: str) -> Column:
        """Return a column's usable rows, with the gaps of a control filled."""
        column = self.column(name)
        if column.missing is None:
            return column
        if column.kind in NUMERIC:
            return Column("float", self._numbers(name), None, column.finite)
        return Column(column.kind, column.values.add_categories(GAP_LABEL).fillna(GAP_LABEL))

    def _on_frame(
        self, expression: Expression, columns: list[Column] | None = None, sample: bool = False
    ) -> FrameValues:
        used = None
        if sample and self.rows is not None:
            used = np.zeros(len(self.table.frame), dtype=bool)
            used[self.rows] = True
        return on_table(expression, self.table, columns, used)

    def arguments(self, expression: Expression, step: int) -> Arguments:
        """Return what a term passes to one of its transforms, on the usable rows."""
        if expression.reach != "row":
            return self._on_frame(expression, sample=True).arguments[step]
        columns = [self.filled(name) for name in expression.columns]
        return arguments_on_rows(expression, step, columns, self.index)

    def compute(
        self, expression: Expression, labels: bool = False,
        change: Callable[[str, Column], Column] = lambda _, column: column,
    ) -> Column:  # fmt: skip
        """Compute a term's usable rows, from columns to which ``change`` may do something."""
        read = self.filled if expression.reach == "row" else self.table.column
        columns = [change(name, read(name)) for name in expression.columns]
        if expression.reach == "row":
            return on_rows(expression, columns, self.index, labels)
        return self._on_frame(expression, columns, sample=True).column.take(self.rows)

    def _evaluate(self, expression: Expression, labels: bool = False) -> Column:
        """Return a term's usable rows, which are computed only once."""
        if expression.reach != "row" and not expression.steps:
            return self.table.computed[expression].take(self.rows)
        numbers = self._values.get((expression, False))
        if numbers is not None and numbers.kind == "boolean":
            return numbers
        key = expression, labels and expression.arithmetic  # only then do labels and numbers differ
        if key not in self._values:
            self._values[key] = self.compute(*key)
        return self._values[key]

    def source(self, factor: Factor) -> Column:
        """Return what a factor is made from; a column may still hold unusable rows."""
        if factor.expression is not None:
            return self._evaluate(factor.expression, factor.categorical)
        return self.table.column(str(factor.column))

    def numbers(self, place: int) -> Floats:
        """Return a numeric factor's values, which may be a view of the user's data."""
        factor = self.recipe.factors[place]
        if factor.expression is not None:
            values = _as_numbers(self._evaluate(factor.expression), factor.name)
        elif factor.gaps:
            missing = self.column(str(factor.column)).missing
            return np.zeros(self.n) if missing is None else missing.astype(float)
        else:
            values = self._numbers(str(factor.column))
        return values if factor.power == 1 else values**factor.power

    def is_dummy(self, place: int) -> bool:
        """Say whether a numeric factor is one column of zeros and ones."""
        values = self.numbers(place)
        return values.ndim == 1 and is_binary(values)

    def labels(self, place: int) -> Labels:
        """Return a factor's values as labels."""
        factor = self.recipe.factors[place]
        key = ("labels", factor.expression or factor.column)
        if key not in self._labels:
            if factor.expression is None:
                column = self.column(str(factor.column))
            else:
                column = self._evaluate(factor.expression, labels=True)
                if column.missing is not None:
                    raise EconregError(
                        f"The term {factor.name} gives no label on {column.missing.sum():,} rows. "
                        "Change the term so that it covers them, or drop those rows."
                    )
            if column.values.ndim > 1:
                raise EconregError(f"{factor.name} has several columns; labels must be one.")
            if not column.finite and (count := int(np.isinf(column.values).sum())):
                raise not_finite(factor.name, count)
            check_exact(factor.name, column)
            self._labels[key] = factorize(column)
        return self._labels[key]

    def group(self, term: Term) -> Labels:
        """Return the labels of an effect, a cluster or time, which may cross several factors."""
        if term not in self._labels:
            self._labels[term] = cross([self.labels(place) for place in term])
        return self._labels[term]


def _as_numbers(column: Column, key: str) -> Floats:
    if column.kind in NUMERIC:
        return column.values.astype(float, copy=False)
    if column.missing is not None and column.missing.all():
        return np.full(len(column.missing), np.nan)
    name = shown(key)
    if column.kind == "date":
        raise EconregError(
            f"{name!r} holds dates or durations, not numbers. Make a number of it, such as a "
            f"year or a count of days, or write C({spelled(name)}) for a dummy for each."
        )
    example = first_word(column.values.categories.tolist())
    held, stata = "text", ""
    if column.kind == "category":
        held, stata = "categories", " For Stata's codes, read with convert_categoricals=False."
    raise EconregError(
        f"{name!r} must hold numbers, but it holds {held}, such as {example!r}. Convert it with "
        f"pd.to_numeric, or make a 0/1 column of it.{stata}"
    )
