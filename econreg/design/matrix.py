"""Coding usable rows: the design matrix, and the block that holds it with the other columns."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache

import numpy as np

from econreg.design import compress
from econreg.design.coding import Coding, Reads, Recipe, place_of
from econreg.design.usable_rows import UNREADABLE, UsableRows
from econreg.errors import EconregError
from econreg.formula.factors import Term
from econreg.frames.frame import Frame, can_share
from econreg.frames.labels import UNSEEN, Levels
from econreg.limits import check_size, count_not_finite, not_finite, refusing
from econreg.sample.rows import Block
from econreg.typing import Floats, Ints, Sparse

_CHUNK = 2**17  # values copied at a time: 1 MiB, which stays in cache while changing order
REMEDY = (
    "Absorb a factor with many levels (y ~ x | id), or use fewer terms; for many rows, use Dask."
)


def combinations(recipe: Recipe, product: Term) -> list[tuple[int, ...]]:
    """Return, for each column of a product, the column of each factor; the first varies fastest."""
    ranges = [range(len(recipe.suffixes(key))) for key in reversed(product)]
    return [choice[::-1] for choice in itertools.product(*ranges)]


def column_names(recipe: Recipe, product: Term) -> list[str]:
    """Return patsy's names for the columns of a product."""
    pieces = [
        [recipe.factors[place_of(key)].name + suffix for suffix in recipe.suffixes(key)]
        for key in reversed(product)
    ]
    return [":".join(choice[::-1]) for choice in itertools.product(*pieces)]


@dataclass
class _Run:
    """Columns ``start`` to ``stop`` of one of the frame's matrices, to be placed from ``at``."""

    at: int
    matrix: Floats | Sparse
    start: int
    stop: int

    def columns(self) -> Floats | Sparse:
        whole = self.stop - self.start == self.matrix.shape[1]
        return self.matrix if whole else self.matrix[:, self.start : self.stop]


def _plan(usable: UsableRows) -> tuple[list[_Run], list[tuple[int, Term]], int]:
    """Return the runs to copy, the other products with their first columns, and the width."""
    recipe, runs, rest, at = usable.recipe, list[_Run](), [], 0
    for product in recipe.products:
        factor = recipe.factors[place_of(product[0])]
        as_it_stands = len(product) == factor.power == 1 and product[0] not in recipe.codings
        if not (as_it_stands and not factor.gaps and factor.column in usable.table.slabs):
            rest.append((at, product))
            at += recipe.width(product)
            continue
        (matrix, start), width = usable.table.slabs[factor.column], len(factor.run) or 1
        last = runs[-1] if runs else None
        if last and last.matrix is matrix and last.stop == start == last.start + at - last.at:
            last.stop += width
        else:
            runs.append(_Run(at, matrix, start, start + width))
        at += width
    return runs, rest, at


def fill(usable: UsableRows, codes: dict[int, Ints], sparse: bool | None = None) -> Floats | Sparse:
    """Return the design matrix, given the codes of its factors. It may be the user's own memory.

    Unless ``sparse`` says otherwise, it is sparse if it is large and mostly zeros.
    """
    recipe, (runs, rest, width) = usable.recipe, _plan(usable)
    sources = [run.columns() for run in runs]
    shared = cache(usable.numbers)  # a factor of one interaction is usually in many

    def factors(product: Term) -> list[np.ndarray]:
        numbers = shared if len(product) > 1 else usable.numbers
        return [codes[place_of(k)] if k in recipe.codings else numbers(k) for k in product]

    if sparse is None and (sparse := compress.is_sparse(usable.n, width, 0)):
        stored = sum(map(compress.stored_in, sources))
        for _, product in rest:
            if stored <= compress.MAX_STORED_SHARE * width:
                stored += _stored(usable, product)
        sparse = compress.is_sparse(usable.n, width, stored)
    if sparse:
        pairs = zip(runs, sources, strict=True)
        parts = {run.at: compress.of_matrix(x, usable.rows, run.at) for run, x in pairs}
        parts |= {
            at: _entries(recipe, each, factors, at) for at, each in rest if recipe.width(each)
        }
        entries = (piece for at in sorted(parts) for piece in parts[at])
        return compress.compress(entries, (usable.n, width), REMEDY)
    if len(runs) == 1 and not rest and usable.rows is None and can_share(sources[0]):
        return sources[0]
    check_size(usable.n, width, "The design matrix", REMEDY)
    x = np.empty((usable.n, width), order="F")
    for run, source in zip(runs, sources, strict=True):
        _copy(source, usable.rows, x[:, run.at : run.at + source.shape[1]])
    for at, product in rest:
        write_product(recipe, product, factors(product), x[:, at:])
    return x


def _stored(usable: UsableRows, product: Term) -> float:
    """About how many values a row of a product stores. Columns of the data may be dummies too."""
    recipe, share = usable.recipe, 1.0
    for factor in (recipe.factors[key] for key in product if key not in recipe.codings):
        if factor.expression is None and not factor.gaps:
            values = usable.table.column(str(factor.column)).values
            share *= compress.stored_in(values) if isinstance(values, np.ndarray) else 1.0
    return share * compress.stored_by(recipe, product)


def _entries(
    recipe: Recipe, product: Term, factors: Callable[[Term], list[np.ndarray]], at: int
) -> Iterator[compress.Entries]:
    for piece in compress.of_product(recipe, product, factors(product), at):
        if count := count_not_finite(piece.values):
            first = piece.cols[~np.isfinite(piece.values)].min()
            raise not_finite(column_names(recipe, product)[first - at], count)
        yield piece


def _copy(source: Floats | Sparse, rows: Ints | None, target: Floats) -> None:
    if not isinstance(source, np.ndarray):
        (source if rows is None else source[rows]).toarray(out=target)
        return
    if source.flags.f_contiguous and rows is not None:
        np.take(source.T, rows, axis=1, out=target.T, mode="clip")  # "raise" would make a copy
        return
    step = max(64, _CHUNK // source.shape[1])
    for start in range(0, len(target), step):
        chunk = slice(start, start + step)
        target[chunk] = source[chunk if rows is None else rows[chunk]]


def _column(values: np.ndarray, coding: Coding | None, k: int) -> np.ndarray:
    """Return column ``k`` of a factor, from its numbers or else from the codes of its levels."""
    if coding is None:
        return values if values.ndim == 1 else values[:, k]
    if coding.matrix is not None:
        return coding.matrix[:, k][values]
    return values == (k if coding.base is None or k < coding.base else k + 1)


def write_product(recipe: Recipe, product: Term, values: list[np.ndarray], target: Floats) -> None:
    """Fill a product's columns from its factors' numbers, or the codes of their levels."""
    codings = [recipe.codings.get(key) for key in product]
    for offset, choice in enumerate(combinations(recipe, product)):
        out = target[:, offset]
        out[:], *others = map(_column, values, codings, choice)
        for other in others:
            out *= other
        if (others or codings[0] is None) and (count := count_not_finite(out)):
            raise not_finite(column_names(recipe, product)[offset], count)


def slope_variables(usable: UsableRows) -> dict[int, Floats]:
    """Return the variable of each absorbed slope, by its number among the effects."""
    terms, ones = enumerate(by for _, by in usable.recipe.absorbed), np.ones(1)
    return {f: math.prod(map(usable.numbers, by), start=ones) for f, by in terms if by}


def _known(usable: UsableRows, term: Term, levels: Levels) -> Ints:
    """Return codes among the levels that were learned, which must include every label."""
    labels = usable.group(term)
    codes = labels.among(levels)
    if codes is not labels.codes and codes.min() == UNSEEN:
        raise EconregError(
            f"{usable.recipe.factors[term[0]].name} differs in type between partitions, or in its "
            "values between passes. Give it one type, write the frame to parquet and read that."
        )
    return codes


@dataclass(frozen=True)
class BlockBuilder:
    """Makes a partition's block. It holds no data, so it can be sent to workers."""

    recipe: Recipe
    reads: Reads
    outcome: int
    weights: int | None
    clusters: list[Term]
    time: int | None
    offset: int | None = None
    #: Whether blocks are sparse. ``None`` leaves that to their values; partitions must all agree.
    sparse: bool | None = None

    def usable_rows(self, table: Frame) -> UsableRows:
        """Find the usable rows of a partition."""
        weights = None if self.weights is None else self.recipe.factors[self.weights].column
        with refusing(UNREADABLE):
            return UsableRows(table, self.recipe, self.reads, weights)

    def block(self, usable: UsableRows, start: int = 0) -> Block:
        """Code the usable rows, once the recipe is complete."""
        recipe = self.recipe
        with refusing("The design matrix cannot be built"):
            codes = {f: _known(usable, (f,), levels) for f, levels in recipe.levels.items()}
            groups = {
                term: _known(usable, term, recipe.groups[term])
                for term in {*self.clusters, *recipe.effects}
            }
            time = None
            if self.time is not None and recipe.times is not None:
                time = _known(usable, (self.time,), recipe.times)
            return Block(
                y=np.array(usable.numbers(self.outcome)),
                x=fill(usable, codes, self.sparse),
                weights=None if self.weights is None else np.array(usable.numbers(self.weights)),
                clusters=tuple(groups[term] for term in self.clusters),
                effects=tuple(groups[term] for term, _ in recipe.absorbed),
                slopes=slope_variables(usable),
                time=time,
                start=start,
                offset=None if self.offset is None else np.array(usable.numbers(self.offset)),
            )
