"""Coding new data as the fitted data was coded."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from econreg.design.arrays import ArrayShape
from econreg.design.coding import Recipe
from econreg.design.empty_cells import in_empty_cells
from econreg.design.matrix import fill, slope_variables
from econreg.design.pickling import portable
from econreg.design.usable_rows import UsableRows
from econreg.errors import EconregError, check_choice, nearest
from econreg.formula.across_rows import check_same_frame
from econreg.formula.factors import Term, term_name
from econreg.frames.conversion import as_frame
from econreg.frames.frame import Frame, is_dask
from econreg.frames.label_checks import unseen_levels
from econreg.frames.labels import UNSEEN, Labels, Levels
from econreg.lazy import lazy
from econreg.limits import count_not_finite, not_finite, refusing
from econreg.sample.layout import Coder
from econreg.sample.slopes import Dummies, dummies, in_bases
from econreg.typing import Floats, Ints

Function = Callable[[Floats, Dummies], Floats]
_UNLIKE = "The new data cannot be coded; check that its columns are like those fitted"


@dataclass(frozen=True, eq=False)
class RecipeCoder(Coder):
    """A completed recipe and, for a fit on arrays, how they were laid out.

    ``endog`` gives the outcome as its one column.
    """

    learned: Recipe
    shape: ArrayShape | None = None
    endog: RecipeCoder | None = None

    @lazy
    def recipe(self) -> Recipe:
        return self.learned.spelled_out()

    def apply(
        self, data: Any, function: Function, columns: list[str] | None = None, unseen: str = "raise"
    ) -> Any:
        check_choice("unseen", unseen, ("raise", "nan"))
        for factor in self.recipe.factors:
            if factor.expression is not None and factor.expression.refusal is not None:
                raise EconregError(factor.expression.refusal)
        evaluate = partial(_evaluate, self.recipe, function, columns, unseen)
        with refusing(_UNLIKE):
            if self.shape is not None:
                table = self.shape.read(data)
            elif is_dask(data):
                from econreg.design.dask_rows import map_lazily

                return map_lazily(data, self.recipe, evaluate, columns)
            else:
                table = Frame(as_frame(data))
        return evaluate(table)

    def without(self, cols: Ints) -> tuple[Coder, Ints]:
        recipe, unwanted = self.recipe, set(cols.tolist())
        products, given, start = list[Term](), list[int](), 0
        for product in recipe.products:
            span = range(start, start + recipe.width(product))
            start = span.stop
            if not unwanted.issuperset(span):
                products.append(product)
                given += span
        keys, places = {key for each in products for key in each}, set(recipe.places(products))
        narrow = replace(
            recipe,
            products=products,
            codings={key: coding for key, coding in recipe.codings.items() if key in keys},
            empty={term: cells for term, cells in recipe.empty.items() if places >= set(term)},
        )
        return replace(self, learned=narrow.for_prediction()), np.array(given, np.intp)

    def outcome(self, data: Any) -> Any:
        return self.endog and self.endog.apply(data, lambda x, _: x[:, 0])

    def effect_labels(self) -> list[list[Any]]:
        return [self.learned.groups[term].tolist() for term, _ in self.learned.absorbed]

    def __reduce__(self) -> tuple[Any, ...]:
        return RecipeCoder, (portable(self.recipe), self.shape, self.endog)


def _evaluate(
    recipe: Recipe, function: Function, columns: list[str] | None, unseen: str, table: Frame
) -> pd.Series | pd.DataFrame:
    with refusing(_UNLIKE):
        reads = recipe.reads(recipe.predictors)
        for place in reads.traced if len(table.frame) else ():
            check_same_frame(recipe.factors[place], table)
        usable = UsableRows(table, recipe, reads)
        coded = _code(usable, unseen) if usable.n else None
    index = table.frame.index.view()  # pandas 2 would share the object, and so its name
    answer = np.full((len(index),) if columns is None else (len(index), len(columns)), np.nan)
    if coded is not None:
        answer[slice(None) if usable.rows is None else usable.rows] = function(*coded)
    if columns is None:
        return pd.Series(answer, index=index, copy=False)
    return pd.DataFrame(answer, index=index, columns=columns, copy=False)


def _code(usable: UsableRows, unseen: str) -> tuple[Floats, Dummies] | None:
    """Code the rows, first setting aside any with a level that the fit did not see."""
    recipe = usable.recipe
    places = recipe.places([tuple(recipe.codings)])
    wanted: list[tuple[Term, Levels]] = [((place,), recipe.levels[place]) for place in places]
    wanted += [(term, recipe.groups[term]) for term, _ in recipe.absorbed]
    codes = [usable.group(term).among(levels) for term, levels in wanted]
    known = np.ones(usable.n, dtype=bool)
    for (term, levels), each in zip(wanted, codes, strict=True):
        known &= each != UNSEEN
        if unseen == "raise" and not known.all():
            _check_seen(term_name(recipe.factors, term), usable.group(term), levels, each)
    known &= ~in_empty_cells(usable, refuse=unseen == "raise")
    if not known.any():
        return None
    if not known.all():
        usable.restrict(known)
        codes = [each[known] for each in codes]
    effects, variables = codes[len(places) :], slope_variables(usable)
    for f, values in variables.items():
        if count := count_not_finite(values):
            raise not_finite(term_name(recipe.factors, recipe.absorbed[f][1]), count)
    slopes = in_bases(recipe.bases, effects, variables)
    return fill(usable, dict(zip(places, codes, strict=False))), dummies(effects, slopes)


def _check_seen(name: str, labels: Labels, levels: Levels, codes: Ints) -> None:
    """Refuse new labels. A gap, where the fit had none to give a level to, is just missing."""
    places = np.unique(labels.codes[codes == UNSEEN])
    new = labels.levels.values[places[places < len(labels.levels.values)]].tolist()
    if new:
        spellings = [label for label in levels.values[:5000] if isinstance(label, str)]
        if len(levels.values) and isinstance(new[0], str) != isinstance(levels.values[0], str):
            raise EconregError(
                f"{name} had levels such as {levels.tolist()[0]!r} in the fit, but now has "
                f"{new[0]!r}. Give the column the type that it had then."
            )
        raise unseen_levels(name, new, nearest(new[0], spellings))
