"""Filling the design matrix, with no temporary of its size and no copy that can be avoided."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from dataclasses import dataclass

import numpy as np

from econreg.design.coding import Part, Recipe
from econreg.formula.factors import Term
from econreg.frames.frame import can_share
from econreg.limits import check_size, not_finite
from econreg.typing import Floats, Ints

_CHUNK = 2**17  # values copied at a time, to stay in cache while changing order
REMEDY = (
    "Absorb a factor with many levels (y ~ x | id), or use fewer terms; for many rows, use Dask."
)


def combinations(recipe: Recipe, product: Term) -> list[tuple[int, ...]]:
    """Return, for each column of a product, the column of each factor; the first varies fastest."""
    ranges = [range(recipe.width(place)) for place in reversed(product)]
    return [choice[::-1] for choice in itertools.product(*ranges)]


def column_names(recipe: Recipe, product: Term) -> list[str]:
    """Return patsy's names for the columns of a product."""
    pieces = []
    for place in reversed(product):
        name = recipe.factors[place if place >= 0 else ~place].name
        if place in recipe.codings:
            pieces.append([name + suffix for suffix in recipe.codings[place].suffixes])
        elif place in recipe.widths:
            pieces.append([f"{name}[{k}]" for k in range(recipe.widths[place])])
        else:
            pieces.append([name])
    return [":".join(choice[::-1]) for choice in itertools.product(*pieces)]


@dataclass
class _Run:
    """Columns ``start`` to ``stop`` of one of the frame's matrices, to be placed from ``at``."""

    at: int
    matrix: Floats
    start: int
    stop: int


def _plan(part: Part) -> tuple[list[_Run], list[tuple[int, Term]], int]:
    """Sort the columns into runs to copy whole and the rest, and count them."""
    recipe, slabs = part.recipe, part.table.slabs
    runs: list[_Run] = []
    rest = []
    at, follows = 0, False
    bare: dict[Term, tuple[Floats, int] | None] = {
        (f,): slabs.get(column)
        for f, (_, column, expression, _, power, gaps, _) in enumerate(recipe.factors)
        if column and expression is None and power == 1 and not gaps and f not in recipe.codings
    }
    for product in recipe.products:
        if slab := bare.get(product):
            (matrix, place), width = slab, len(recipe.factors[product[0]].run) or 1
            if follows and runs[-1].matrix is matrix and runs[-1].stop == place:
                runs[-1].stop += width
            else:
                runs.append(_Run(at, matrix, place, place + width))
            at, follows = at + width, True
        else:
            rest.append((at, product))
            at, follows = at + math.prod(map(recipe.width, product)), False
    return runs, rest, at


def fill(part: Part, codes: dict[int, Ints]) -> Floats:
    """Return the design matrix of a part, given the codes of its categorical factors."""
    runs, rest, width = _plan(part)
    sources = [run.matrix[:, run.start : run.stop] for run in runs]
    if len(runs) == 1 and not rest and part.rows is None and can_share(sources[0]):
        return sources[0]
    check_size(part.n, width, "The design matrix", REMEDY)
    x = np.empty((part.n, width), order="F")
    for run, source in zip(runs, sources, strict=True):
        _copy(source, part.rows, x[:, run.at : run.at + source.shape[1]])
    filler = _Filler(part, codes, [product for _, product in rest])
    for at, product in rest:
        filler.write(product, x, at)
    return x


def _copy(source: Floats, rows: Ints | None, target: Floats) -> None:
    if source.flags.f_contiguous:
        if rows is None:
            target[...] = source
        else:
            # The default mode would buffer the whole of the output.
            np.take(source.T, rows, axis=1, out=target.T, mode="clip")
        return
    step = max(64, _CHUNK // source.shape[1])
    for start in range(0, len(target), step):
        chunk = slice(start, start + step)
        target[chunk] = source[chunk if rows is None else rows[chunk]]


class _Filler:
    """Writes products of factors, holding a factor's values only while they are still needed."""

    def __init__(self, part: Part, codes: dict[int, Ints], products: list[Term]) -> None:
        self.part, self.recipe, self.codes = part, part.recipe, codes
        self.uses = Counter(itertools.chain.from_iterable(products))
        self.values: dict[int, Floats] = {}

    def write(self, product: Term, x: Floats, at: int) -> None:
        for offset, choice in enumerate(combinations(self.recipe, product)):
            out = x[:, at + offset]
            first, *others = map(self._column, product, choice)
            if others:
                np.multiply(first, others[0], out=out)
            else:
                out[:] = first
            for other in others[1:]:
                out *= other
            if others or product[0] not in self.recipe.codings:
                self._check(out, product, offset)
        for place in product:
            self.uses[place] -= 1
            if not self.uses[place]:
                self.values.pop(place, None)

    def _check(self, values: Floats, product: Term, offset: int) -> None:
        if not math.isfinite(values.sum()) and (count := int((~np.isfinite(values)).sum())):
            raise not_finite(column_names(self.recipe, product)[offset], count)

    def _column(self, place: int, k: int) -> np.ndarray:
        coding = self.recipe.codings.get(place)
        if coding is not None:
            codes = self.codes[place if place >= 0 else ~place]
            if coding.matrix is not None:
                return coding.matrix[:, k][codes]
            return codes == k + (coding.base is not None and k >= coding.base)
        if place not in self.values:
            self.values[place] = self.part.numbers(place)
        values = self.values[place]
        return values if values.ndim == 1 else values[:, k]
