"""Coding a design that is mostly zeros as a sparse matrix, straight from its factors' codes."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from econreg.design.coding import Coding, Recipe, place_of
from econreg.formula.factors import Term
from econreg.limits import check_stored
from econreg.typing import Floats, Ints, Sparse

#: By timing, a design is best held sparse from this many columns and this many numbers, if no more
#: than this share of them is other than 0.
MIN_SPARSE_COLUMNS, MIN_SPARSE_NUMBERS, MAX_STORED_SHARE = 80, 1_000_000, 0.1

#: The share is judged from this many rows, which are unevenly spaced because panels repeat.
_PLACES = np.sort(np.arange(1, 33) * 0.6180339887 % 1)


class Entries(NamedTuple):
    """Values that are not 0, with their rows and columns. In each row the columns rise."""

    rows: Ints
    cols: Ints
    values: Floats


def is_sparse(rows: int, width: int, stored: float) -> bool:
    """Whether to hold a design sparse, given how many values a row must store."""
    large = width >= MIN_SPARSE_COLUMNS and rows * width >= MIN_SPARSE_NUMBERS
    return large and stored <= MAX_STORED_SHARE * width


def stored_in(values: np.ndarray | Sparse) -> float:
    """About how many values in a row of a matrix, or of a column, are not 0."""
    if not isinstance(values, np.ndarray):
        return values.nnz / max(values.shape[0], 1)
    return np.count_nonzero(values[(len(values) * _PLACES).astype(np.intp)]) / len(_PLACES)


def stored_by(recipe: Recipe, product: Term) -> int:
    """The most values that a row of a product stores. A factor's dummies store one."""

    def stored(key: int) -> int:
        if place_of(key) not in recipe.levels:
            return recipe.widths.get(key, 1)
        coding = recipe.codings.get(key)
        return 1 if coding is None or coding.matrix is None else len(coding.suffixes)

    return math.prod(map(stored, product))


def of_matrix(matrix: np.ndarray | Sparse, rows: Ints | None, at: int) -> Iterator[Entries]:
    """The entries of some rows of a matrix whose first column is to be column ``at``."""
    if not isinstance(matrix, np.ndarray):
        found = (matrix if rows is None else matrix[rows]).tocoo()
        yield Entries(found.row, found.col + at, found.data)
        return
    step = max(64, 2**20 // matrix.shape[1])
    for top in range(0, len(matrix) if rows is None else len(rows), step):
        some = matrix[top : top + step] if rows is None else matrix[rows[top : top + step]]
        flags = (some != 0).ravel("F" if (by_column := some.strides[0] < some.strides[1]) else "C")
        first, second = np.divmod(np.flatnonzero(flags), some.shape[not by_column])
        own, cols = (second, first) if by_column else (first, second)
        yield Entries((own + top).astype(np.int32), (cols + at).astype(np.int32), some[own, cols])


def _choices(values: np.ndarray, coding: Coding | None) -> list[tuple[Ints | int, np.ndarray]]:
    """For each value that a row of a factor stores: its column, and the value."""
    if coding is None:
        return [(0, values)] if values.ndim == 1 else list(enumerate(values.T))
    if coding.matrix is not None:
        return [(k, column[values]) for k, column in enumerate(coding.matrix.T)]
    if coding.base is None:
        return [(values, np.ones(len(values), bool))]
    return [(values - (values > coding.base), values != coding.base)]


def of_product(
    recipe: Recipe, product: Term, values: list[np.ndarray], at: int
) -> Iterator[Entries]:
    """The entries of a product, from the numbers or the codes of each of its factors."""
    widths = [len(recipe.suffixes(key)) for key in product]
    strides = [math.prod(widths[:k]) for k in range(len(widths))]
    choices = [_choices(v, recipe.codings.get(key)) for v, key in zip(values, product, strict=True)]
    for choice in itertools.product(*reversed(choices)):
        cols, parts = zip(*reversed(choice), strict=True)
        rows = np.flatnonzero(stored := math.prod(parts[1:], start=parts[0]))
        place = at + sum(col * stride for col, stride in zip(cols, strides, strict=True))
        places = np.broadcast_to(place, len(stored))[rows]
        yield Entries(rows.astype(np.int32), places.astype(np.int32), stored[rows])


def compress(pieces: Iterator[Entries], shape: tuple[int, int], remedy: str) -> Sparse:
    """The matrix of some entries, compressed by row."""
    held, count = [Entries(np.empty(0, np.int32), np.empty(0, np.int32), np.empty(0))], 0
    for piece in pieces:
        check_stored(count := count + len(piece.rows), "The design matrix", remedy)
        held.append(piece)
    rows, cols, values = map(np.concatenate, zip(*held, strict=True))
    held.clear()
    return sparse.csr_array((values, (rows, cols)), shape)
