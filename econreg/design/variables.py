"""The variables behind a design's columns, and how the columns change when one of them does.

``age`` is one variable of ``age + I(age**2) + age:C(region)``. A term that has no derivative in its
columns is a variable of its own: a lag, a dummy for gaps, or a step such as ``I(age > 40)``.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from copy import deepcopy
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from econreg.design.coding import Recipe, place_of
from econreg.design.matrix import write_product
from econreg.design.new_data import RecipeCoder
from econreg.design.usable_rows import UsableRows
from econreg.errors import EconregError
from econreg.formula.term_values import on_rows
from econreg.frames.columns import NUMERIC, Column, is_binary
from econreg.frames.frame import shown
from econreg.frames.labels import factorize
from econreg.lazy import lazy
from econreg.limits import refusing
from econreg.typing import Floats, Ints

#: The step of a central difference, as a share of the variable's scale: about eps ** (1/3).
STEP = 1e-5

#: A column of the data by its name, or a factor that is a variable of its own by its place.
Key = str | int


class Change(NamedTuple):
    """A change of one variable. ``at`` gives, for rows by position, the ``cols`` before and after.

    Unless it is ``discrete``, their difference is the derivative. ``own`` gives the columns that
    the variable would have as a term by itself, unless it is only that. Absorbed effects must not
    span them, nor have slopes on it (``in_slopes``), or they hide a part of its effect.
    """

    name: str
    cols: Ints
    discrete: bool
    at: Callable[[Ints], tuple[Floats, Floats]]
    own: Callable[[Ints], Floats] | None = None
    in_slopes: bool = False


def _indicators(codes: Ints, levels: list[int], rows: Ints) -> Floats:
    return (codes[rows, None] == levels) * 1.0


def _is_dummy(column: Column) -> bool:
    return column.kind in NUMERIC and column.values.ndim == 1 and is_binary(column.values)


@dataclass(frozen=True)
class Variables:
    """A coder, with copies of the ``columns`` and ``factors`` that interact or are transformed.

    A variable that only has a term of its own needs none, so that serves for Dask too.
    """

    coder: RecipeCoder
    columns: dict[str, Column] = field(default_factory=dict)
    factors: dict[int, np.ndarray] = field(default_factory=dict)

    @classmethod
    def of(cls, coder: RecipeCoder, usable: UsableRows) -> Variables:
        """Copy what `changes` will need of the usable rows."""
        recipe, bare = coder.recipe, cls(coder)
        tangled = {
            f for key, places in bare._places.items() if not bare._alone(key) for f in places
        }
        expressions = (f for f in recipe.places(recipe.products) if recipe.factors[f].expression)
        tangled.update(expressions)
        places = recipe.places(p for p in recipe.products if tangled & {*map(place_of, p)})
        columns = {name: usable.filled(name) for name in recipe.columns((f,) for f in places)}
        factors = {
            f: usable.labels(f).among(recipe.levels[f]) if f in recipe.levels else usable.numbers(f)
            for f in places
        }
        return cls(coder, deepcopy(columns), deepcopy(factors))

    @property
    def _recipe(self) -> Recipe:
        return self.coder.recipe

    @lazy
    def _places(self) -> dict[Key, list[int]]:
        """The factors that each variable enters."""
        recipe, found = self._recipe, defaultdict[Key, list[int]](list)
        places = recipe.places(recipe.products)
        labels = {recipe.factors[f].column for f in places if f in recipe.levels}

        def is_discrete(name: str) -> bool:
            return name in labels or name not in self.columns or _is_dummy(self.columns[name])

        for f in places:
            factor, own = recipe.factors[f], recipe.factors[f].gaps
            if factor.expression is not None:
                values = self.factors.get(f)
                step = f in recipe.levels or (
                    values is not None and _is_dummy(Column("float", values))
                )
                known = [self.columns[name] for name in factor.columns if name in self.columns]
                own = (
                    factor.expression.reach not in ("row", "choice")
                    or any(column.missing is not None for column in known)
                    or (step and not all(map(is_discrete, factor.columns)))
                )
            for key in [f] if own or not factor.columns else factor.columns:
                found[key].append(f)
        return dict(found)

    @lazy
    def _products(self) -> dict[int, list[int]]:
        """For each factor, the numbers of the products that it enters."""
        found = defaultdict[int, list[int]](list)
        for number, product in enumerate(self._recipe.products):
            for key in product:
                found[place_of(key)].append(number)
        return found

    @lazy
    def _starts(self) -> list[int]:
        return list(accumulate(map(self._recipe.width, self._recipe.products), initial=0))

    def _entered(self, key: Key) -> list[int]:
        return sorted({number for f in self._places[key] for number in self._products[f]})

    def _alone(self, key: Key) -> bool:
        """Whether a variable is as it stands the one factor of one product."""
        (number, *others), factor = self._entered(key), self._recipe.factors[self._places[key][0]]
        direct = isinstance(key, int) or (factor.expression is None and factor.power == 1)
        return direct and not others and len(self._recipe.products[number]) == 1

    def _direct(self, key: Key) -> int | None:
        """The factor that is the variable itself; if there are two, the one with levels."""
        factors, places = self._recipe.factors, self._places[key]
        direct = [
            f for f in places if f == key or (not factors[f].expression and factors[f].power == 1)
        ]
        return max(direct, key=self._recipe.levels.__contains__, default=None)

    def _cols(self, key: Key) -> Ints:
        return np.concatenate([np.arange(*self._starts[k : k + 2]) for k in self._entered(key)])

    def names(self, cols: Ints) -> dict[str, Key]:
        """The variables of some columns, each under its coefficient's name if it has one."""
        factors, wanted = self._recipe.factors, set(cols.tolist())
        keys = (key for key in self._places if wanted.intersection(self._cols(key).tolist()))
        direct = {key: self._direct(key) for key in keys}
        return {shown(str(key)) if f is None else factors[f].name: key for key, f in direct.items()}

    def changes(
        self, name: str, key: Key, is_dummy: Callable[[int], bool] | None
    ) -> Iterator[Change]:
        """A variable's derivative, or the change from its base to each other level.

        ``is_dummy`` tests a column of the design; without it, dummies get derivatives.
        """
        recipe, f, alone = self._recipe, self._direct(key), self._alone(key)
        cols = self._cols(key)
        own: Callable[[Ints], Floats] | None
        if not alone and not self.factors:
            raise EconregError(
                f"The marginal effect of {name} runs through an interaction or a transform, which "
                "needs the model's own data in memory, not a Dask frame or a saved file. Fit a "
                "pandas frame, or ask for other variables with terms=."
            )
        if f is not None and f in recipe.levels:
            labels, coding = recipe.levels[f].tolist(), recipe.codings.get(f) or recipe.codings[~f]
            base = coding.base or 0
            for level in (level for level in range(len(labels)) if level != base):
                at = self._between(key, base, level)
                own = None if alone else partial(_indicators, self.factors[f], [base, level])
                yield Change(f"{name}[T.{labels[level]}]", cols, True, at, own)
            return
        column = None if alone else self._column(key)
        if f in recipe.widths or (column is not None and column.kind not in NUMERIC):
            raise EconregError(
                f"{name} is not one number for each row, so it has no marginal effect. Ask for "
                "other variables with terms=."
            )
        discrete = is_dummy is not None and (_is_dummy(column) if column else is_dummy(cols[0]))
        if discrete or column is None:  # a column alone changes by 1 from 0 to 1
            at = self._between(key, 0, 1)
        else:
            at = self._derivative(name, key, column)
        own = None if column is None else partial(np.take, column.values[:, None] * 1.0, axis=0)
        in_slopes = key in recipe.columns(by for _, by in recipe.absorbed)
        yield Change(name, cols, discrete, at, own, in_slopes)

    def _column(self, key: Key) -> Column:
        return self.columns[key] if isinstance(key, str) else Column("float", self.factors[key])

    def _between(self, key: Key, *levels: int) -> Callable[[Ints], tuple[Floats, Floats]]:
        """The columns at two levels of a factor, given by number, or at two values of a dummy."""
        f, ends = self._direct(key), [Column("integer", np.array([level])) for level in levels]
        if isinstance(key, str) and not self._alone(key):  # copy rows that have those levels
            values = self.factors[f] if f in self._recipe.levels else self.columns[key].values
            ends = [self.columns[key].take(np.argmax(values == k, keepdims=True)) for k in levels]

        def at(rows: Ints) -> tuple[Floats, Floats]:
            each = np.zeros(len(rows), np.intp)
            low, high = (
                self._coded(key, end.take(each), rows, {} if f is None else {f: each + level})
                for end, level in zip(ends, levels, strict=True)
            )
            return low, high

        return at

    def _derivative(
        self, name: str, key: Key, column: Column
    ) -> Callable[[Ints], tuple[Floats, Floats]]:
        values = column.values.astype(float)
        ends, spread = (values.min(), values.max()), values.std()
        # A positive variable may be under a logarithm, so its steps shrink with it.
        least = 0.0 if ends[0] > 0 else min(spread, 1.0) / 100

        def at(rows: Ints, share: float = STEP) -> tuple[Floats, Floats]:
            step = share * np.minimum(np.maximum(np.abs(values[rows]), least), spread)
            step = np.maximum(step, 4 * np.spacing(np.abs(values[rows])))
            low, high = (np.clip(values[rows] + way * step, *ends) for way in (-1, 1))
            before, after = (self._coded(key, Column("float", v), rows, {}) for v in (low, high))
            slopes = (after - before) / np.maximum(high - low, 1e-300)[:, None]
            return np.zeros(slopes.shape), slopes

        some = np.arange(0, len(values), 1 + len(values) // 20_000)
        fine, coarse = (np.abs(at(some, share)[1]).sum(axis=0) for share in (STEP, 4 * STEP))
        if not np.allclose(fine, coarse, rtol=1e-2, atol=1e-6 * coarse.max()):
            raise EconregError(
                f"A term jumps or is vertical at some values of {name}, so it has no derivative. "
                "Make that term a column of its own, or ask for other variables with terms=."
            )
        return at

    def _coded(self, key: Key, value: Column, rows: Ints, known: dict[int, Any]) -> Floats:
        """The columns that a variable enters, if it had these values, and some factors those."""
        recipe, blocks, others = self._recipe, [], {*self._places[key]} - {*known}
        with refusing("The terms cannot be computed at other values of their variables"):
            changed = known | {f: self._factor(f, key, value, rows) for f in others}
        for product in (recipe.products[number] for number in self._entered(key)):
            places = map(place_of, product)
            values: list[Any] = [
                changed[f] if f in changed else self.factors[f][rows] for f in places
            ]
            blocks.append(np.empty((len(rows), recipe.width(product)), order="F"))
            write_product(recipe, product, values, blocks[-1])
        return np.hstack(blocks)

    def _factor(self, f: int, key: Key, value: Column, rows: Ints) -> np.ndarray:
        """A factor's numbers, or the codes of its levels."""
        factor, levels = self._recipe.factors[f], self._recipe.levels.get(f)
        if isinstance(key, int):
            return value.values
        if factor.expression is not None:
            read = [value if c == key else self.columns[c].take(rows) for c in factor.columns]
            value = on_rows(factor.expression, read, pd.RangeIndex(len(rows)), levels is not None)
        if levels is None:
            return value.values.astype(float) ** factor.power
        codes = factorize(value).among(levels)
        if (codes < 0).any():
            raise EconregError(
                f"Changing {shown(key)} gives {factor.name} a level that no row has."
            )
        return codes
