"""How rows become a design matrix: the learned recipe, and its use on one partition."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.formula.expression import Expression
from econreg.formula.factors import Factor, Term, bare_factors
from econreg.formula.missing_values import Arguments
from econreg.formula.term_values import Whole, arguments_on_rows, on_frame, on_rows
from econreg.frames.columns import NUMERIC, Column, first_word, spelled
from econreg.frames.frame import Frame, shown
from econreg.frames.labels import GAP_LABEL, Labels, Levels, check_exact, cross, factorize
from econreg.limits import not_finite
from econreg.typing import Floats, Ints

# Computed terms past this size are computed again when needed, not held beside the matrix.
_REMEMBERED_BYTES = 2**24


class Coding(NamedTuple):
    """A factor's columns: a contrast matrix, or else dummies for all levels but ``base``."""

    suffixes: list[str]
    base: int | None = None
    matrix: Floats | None = None


class Reads(NamedTuple):
    """What some terms need of the data, and so what can cost a row.

    A gap in one of ``direct`` does. The other ``columns`` are read only by the ``traced`` terms,
    which are computed on the whole frame; there it is a gap in the term that counts.
    """

    columns: list[str]
    direct: list[str]
    traced: list[int]


@dataclass
class Recipe:
    """All that is needed to code rows, filled in as the data is surveyed.

    Each of ``products`` is a run of columns. It lists factors by their position ``f``, or by
    ``~f`` for a factor coded with all its levels; ``codings`` has the same keys. ``widths``
    holds the numeric factors that have several columns. ``empty`` lists, for factors that are
    interacted, the combinations of their labels that no fitted row had.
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
    empty: dict[Term, list[tuple[Any, ...]]] = field(default_factory=dict)
    times: Levels | None = None  # in the order of time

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

    def reads(self, terms: list[Term]) -> Reads:
        """Return what some terms or products need of the data."""
        columns = self.columns(terms)
        if not any(map(attrgetter("expression"), self.factors)):
            return Reads(columns, columns, [])
        places = self.places(terms)
        direct = self.columns((f,) for f in places if not self.factors[f].traced)
        return Reads(columns, direct, [f for f in places if self.factors[f].traced])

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

    def for_prediction(self) -> Recipe:
        """Return the recipe without the outcome, clusters and time. Their factors have no name."""
        used = self.places([*self.products, *self.effects])
        factors = [Factor("")] * len(self.factors)
        for place in used:
            factors[place] = self.factors[place]
        fillable = self.fillable.intersection(self.columns((place,) for place in used))
        return replace(
            self,
            factors=factors,
            fillable=fillable,
            means={name: mean for name, mean in self.means.items() if name in fillable},
            levels={place: self.levels[place] for place in used if place in self.levels},
            groups={term: self.groups[term] for term in self.effects},
            times=None,
        )

    def width(self, place: int) -> int:
        """Return the number of columns of one factor of a product."""
        coding = self.codings.get(place)
        return self.widths.get(place, 1) if coding is None else len(coding.suffixes)


class Part:
    """The usable rows of one partition, and the factors' values on them.

    The order of the steps is patsy's: terms see the whole frame, and rows are dropped afterwards.
    Only a term for which the order cannot matter waits, and is computed on the usable rows.
    """

    def __init__(
        self, table: Frame, recipe: Recipe, reads: Reads, weights: str | None = None
    ) -> None:
        self.table, self.recipe, self.traced = table, recipe, reads.traced
        self.lost: dict[str, int] = {}
        self.weightless = 0
        table.require(reads.columns)
        table.find_slabs(reads.direct)
        drop = np.zeros(len(table.frame), dtype=bool)
        for name in reads.direct:
            if name in table.slabs:
                continue
            kind, _, missing, _ = table.column(name)
            if missing is not None and (name not in recipe.fillable or kind == "date"):
                self.lost[name] = int(missing.sum())
                drop |= missing
        for factor in (recipe.factors[place] for place in reads.traced if len(drop)):
            assert factor.expression is not None
            if factor.expression not in table.computed:
                table.computed[factor.expression] = self._on_frame(factor.expression).column
            if (missing := table.computed[factor.expression].missing) is not None:
                self.lost[factor.name] = int(missing.sum())
                drop |= missing
        if weights is not None:
            zero = (_as_numbers(table.column(weights), weights) == 0) & ~drop
            self.weightless = int(zero.sum())
            drop |= zero
        self.rows: Ints | None = None
        self.n = len(drop)
        self._cache: dict[object, Labels] = {}
        self._values: dict[tuple[Expression, bool], Column] = {}
        self._index: pd.Index | None = None
        self.restrict(~drop)

    def restrict(self, keep: Any) -> None:
        """Keep only some of the rows that are usable so far."""
        if not keep.all():
            self.rows = np.flatnonzero(keep) if self.rows is None else self.rows[keep]
            self.n = len(self.rows)
            self._cache.clear()
            self._values.clear()
            self._index = None

    @property
    def index(self) -> pd.Index:
        """The labels of the usable rows."""
        if self._index is None:
            index = self.table.frame.index
            self._index = index.view() if self.rows is None else index[self.rows]
        return self._index

    def column(self, name: str) -> Column:
        """Return a column's usable rows."""
        return self.table.column(name).take(self.rows)

    def _numbers(self, name: str, column: Column | None = None) -> Floats:
        column = column or self.column(name)
        values = _as_numbers(column, name)
        if column.missing is None:
            return values
        return np.where(column.missing, self.recipe.means.get(name, np.nan), values)

    def _filled(self, name: str) -> Column:
        """Return a column's usable rows, with the gaps of a control filled."""
        column = self.column(name)
        if column.missing is None:
            return column
        if column.kind in NUMERIC:
            return Column("float", self._numbers(name, column), None, column.finite)
        return Column(column.kind, column.values.add_categories(GAP_LABEL).fillna(GAP_LABEL))

    def _on_frame(
        self, expression: Expression, columns: list[Column] | None = None, sample: bool = False
    ) -> Whole:
        index, used = self.table.frame.index, None
        if sample and self.rows is not None:
            used = np.zeros(len(index), dtype=bool)
            used[self.rows] = True
        return on_frame(expression, columns or self.table.inputs(expression.columns), index, used)

    def arguments(self, expression: Expression, step: int) -> Arguments:
        """Return what a term passes to one of its transforms, on the usable rows."""
        if expression.reach != "row":
            return self._on_frame(expression, sample=True).arguments[step]
        columns = [self._filled(name) for name in expression.columns]
        return arguments_on_rows(expression, step, columns, lambda: self.index)

    def compute(
        self, expression: Expression, labels: bool = False,
        change: Callable[[str, Column], Column] = lambda _, column: column,
    ) -> Column:  # fmt: skip
        """Compute a term's usable rows, from columns to which ``change`` may do something."""
        read = self._filled if expression.reach == "row" else self.table.column
        columns = [change(name, read(name)) for name in expression.columns]
        if expression.reach == "row":
            return on_rows(expression, columns, lambda: self.index, labels)
        return self._on_frame(expression, columns, sample=True).column.take(self.rows)

    def _evaluate(self, expression: Expression, labels: bool = False) -> Column:
        if expression.reach != "row" and not expression.steps:
            return self.table.computed[expression].take(self.rows)
        numbers = self._values.get((expression, False))
        if numbers is not None and numbers.kind == "boolean":
            return numbers
        key = expression, labels and expression.arithmetic  # or else it is computed in floats
        if key not in self._values:
            column = self.compute(*key)
            if 8 * self.n * len(self._values) > _REMEMBERED_BYTES:
                self._values.popitem()
            self._values[key] = column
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

    def labels(self, place: int) -> Labels:
        """Return a factor's values as labels."""
        factor = self.recipe.factors[place]
        key = ("labels", factor.expression or factor.column)
        if key not in self._cache:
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
            self._cache[key] = factorize(column)
        return self._cache[key]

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
