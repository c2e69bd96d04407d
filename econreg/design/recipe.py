"""How rows become a design matrix: the learned recipe, and its use on one partition."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from econreg.design.columns import NUMERIC, Column, first_word, read_column, spelled
from econreg.design.expression import Expression
from econreg.design.factors import Factor, Term, bare_factors
from econreg.design.labels import GAP_LABEL, Labels, Levels, cross, factorize
from econreg.design.limits import not_finite
from econreg.design.table import Table, shown
from econreg.errors import EconregError
from econreg.typing import Floats, Ints

# Computed terms past this size are computed again when needed, not held beside the matrix.
_REMEMBERED_BYTES = 2**24


class Coding(NamedTuple):
    """A factor's columns: a contrast matrix, or else dummies for all levels but ``base``."""

    suffixes: list[str]
    base: int | None = None
    matrix: Floats | None = None


@dataclass
class Recipe:
    """All that is needed to code rows, filled in as the data is surveyed.

    Each of ``products`` is a run of columns. It lists factors by their position ``f``, or by
    ``~f`` for a factor coded with all its levels; ``codings`` has the same keys. ``widths``
    holds the numeric factors that have several columns.
    """

    factors: list[Factor]
    effects: list[Term] = field(default_factory=list)
    fillable: frozenset[str] = frozenset()
    means: dict[str, float] = field(default_factory=dict)
    levels: dict[int, Levels] = field(default_factory=dict)
    groups: dict[Term, Levels] = field(default_factory=dict)
    widths: dict[int, int] = field(default_factory=dict)
    codings: dict[int, Coding] = field(default_factory=dict)
    products: list[Term] = field(default_factory=list)

    @staticmethod
    def places(terms: Iterable[Term]) -> list[int]:
        """Return the factors of some terms or products, each once."""
        keys = dict.fromkeys(chain.from_iterable(terms))
        return list(keys if min(keys, default=0) >= 0 else dict.fromkeys(max(k, ~k) for k in keys))

    def columns(self, terms: Iterable[Term]) -> list[str]:
        """Return the columns of the data that some terms or products read."""
        factors = list(map(self.factors.__getitem__, self.places(terms)))
        if any(map(attrgetter("expression"), factors)):
            return list(dict.fromkeys(name for factor in factors for name in factor.columns))
        return list(dict.fromkeys(map(attrgetter("column"), factors)))

    def spelled_out(self) -> Recipe:
        """Return the recipe with a factor for each column of a run, as new data needs."""
        if not any(factor.run for factor in self.factors):
            return self
        factors, products = list(self.factors), list[Term]()
        for product in self.products:
            run = factors[product[0]].run
            products += zip(range(len(factors), len(factors) + len(run))) if run else [product]
            factors += bare_factors(run)
        return replace(self, factors=factors, products=products)

    def width(self, place: int) -> int:
        """Return the number of columns of one factor of a product."""
        coding = self.codings.get(place)
        return self.widths.get(place, 1) if coding is None else len(coding.suffixes)


class Part:
    """The usable rows of one partition, found once, before anything is computed from them."""

    def __init__(
        self, table: Table, recipe: Recipe, columns: list[str], weights: str | None = None
    ) -> None:
        self.table, self.recipe = table, recipe
        self.lost: dict[str, int] = {}
        self.weightless = 0
        table.require(columns)
        table.find_slabs(columns)
        drop = np.zeros(len(table.frame), dtype=bool)
        for name in columns:
            if name in table.slabs:
                continue
            kind, _, missing, _ = table.column(name)
            if missing is not None and (name not in recipe.fillable or kind == "date"):
                self.lost[name] = int(missing.sum())
                drop |= missing
        if weights is not None:
            zero = (_as_numbers(table.column(weights), weights) == 0) & ~drop
            self.weightless = int(zero.sum())
            drop |= zero
        self.rows: Ints | None = None
        self.n = len(drop)
        self._cache: dict[object, Labels] = {}
        self._values: dict[Expression, Column] = {}
        self.restrict(~drop)

    def restrict(self, keep: Any) -> None:
        """Keep only some of the rows that are usable so far."""
        if not keep.all():
            self.rows = np.flatnonzero(keep) if self.rows is None else self.rows[keep]
            self.n = len(self.rows)
            self._cache.clear()
            self._values.clear()

    @property
    def index(self) -> pd.Index:
        """The labels of the usable rows."""
        index = self.table.frame.index
        return index.view() if self.rows is None else index[self.rows]

    def column(self, name: str) -> Column:
        """Return a column's usable rows."""
        return self.table.column(name).take(self.rows)

    def _numbers(self, name: str, column: Column | None = None) -> Floats:
        column = column or self.column(name)
        values = _as_numbers(column, name)
        if column.missing is None:
            return values
        return np.where(column.missing, self.recipe.means.get(name, np.nan), values)

    def read(self, name: str, expression: Expression) -> Any:
        """Return a column as code sees it: in float64 if numeric, and copied if it might change."""
        column = self.column(name)
        values = column.values
        if column.kind in NUMERIC:
            others = (self.table.extras.get(each) for each in expression.columns)
            if expression.arithmetic and all(getattr(each, "ndim", 1) == 1 for each in others):
                return self._numbers(name, column)
            if expression.exact and column.kind != "float" and column.missing is None:
                values = values.astype(np.int64) if column.kind == "integer" else values
            else:
                values = self._numbers(name, column)
        elif column.kind != "date":
            if column.missing is not None:
                values = values.add_categories(GAP_LABEL).fillna(GAP_LABEL)
            values = np.asarray(values, dtype=object) if column.kind == "text" else values
        return pd.Series(values, index=self.index, copy=True) if values.ndim == 1 else values.copy()

    def _evaluate(self, expression: Expression) -> Column:
        if expression not in self._values:
            value = expression.evaluate(self.read)
            if isinstance(value, pd.Categorical):
                value = pd.Series(value)
            value = value if isinstance(value, pd.Series) else np.asarray(value)
            if value.ndim not in (1, 2) or len(value) != self.n or value.size == 0:
                raise EconregError(
                    f"The term {expression.code} must give a value for each of the {self.n:,} "
                    f"rows, but its result has shape {value.shape}."
                )
            if value.ndim == 2:
                value = value[:, 0] if value.shape[1] == 1 else value.astype(float, copy=False)
            if 8 * self.n * len(self._values) > _REMEMBERED_BYTES:
                self._values.popitem()
            self._values[expression] = read_column(value, expression.code)
        return self._values[expression]

    def source(self, factor: Factor) -> Column:
        """Return what a factor is made from; a column may still hold unusable rows."""
        if factor.expression is not None:
            return self._evaluate(factor.expression)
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

    def labels(self, place: int) -> Labels:
        """Return a factor's values as labels."""
        factor = self.recipe.factors[place]
        key = ("labels", factor.expression or factor.column)
        if key not in self._cache:
            if factor.expression is None:
                column = self.column(str(factor.column))
            else:
                column = self._restore_integers(factor.expression, factor.name)
            if column.values.ndim > 1:
                raise EconregError(f"{factor.name} has several columns; labels must be one.")
            if not column.finite and (count := int(np.isinf(column.values).sum())):
                raise not_finite(factor.name, count)
            self._cache[key] = factorize(column)
        return self._cache[key]

    def _restore_integers(self, expression: Expression, name: str) -> Column:
        """Code computes in float64, but ``C(year // 10)`` should have whole numbers as labels."""
        column = self._evaluate(expression)
        if column.missing is not None:
            raise EconregError(
                f"The term {name} gives no label on {column.missing.sum():,} rows. Change the "
                "term so that it covers them, or drop those rows."
            )
        whole = all(self.table.column(each).kind != "float" for each in expression.columns)
        if whole and column.kind == "float" and (column.values % 1 == 0).all():
            return Column("integer", column.values.astype(np.int64))
        return column

    def group(self, term: Term) -> Labels:
        """Return the labels of an effect, a cluster or time, which may cross several factors."""
        if term not in self._cache:
            self._cache[term] = cross([self.labels(place) for place in term])
        return self._cache[term]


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
    held = "text" if column.kind == "text" else "categories"
    example = f", such as {first_word(column.values.categories.tolist())!r}"
    stata = " For Stata's codes, read with convert_categoricals=False." * (held == "categories")
    raise EconregError(
        f"{name!r} must hold numbers, but it holds {held}{example}. Convert it with "
        f"pd.to_numeric, or make a 0/1 column of it.{stata}"
    )
