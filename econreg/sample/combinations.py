"""Products of many combinations of columns, for less than rows times columns squared if sparse."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import cast

import numpy as np

from econreg.lazy import lazy
from econreg.sample.passes import CHUNK, Totals, group_sums, total
from econreg.sample.sparse_chunk import SparseChunk
from econreg.sample.square_factor import MAX_INFLATION
from econreg.sample.transform import Chunk, LinearCombination, indicators
from econreg.solvers.elimination import quickest
from econreg.solvers.products import inner, mirror, product, square, times
from econreg.typing import Floats, Ints, Sparse

#: Up to this many combinations of sparse columns are as quickly written out.
FEW_COMBINATIONS = 24


def _transformed(
    plain: Floats | Sparse, coefs: Floats, least: Floats | float,
    written_out: Callable[[Floats], Iterable[tuple[Floats, Floats]]],
) -> Floats:  # fmt: skip
    """``C'Z'ZC``, from the cross-products ``plain`` of ``Z``.

    That loses digits for a combination whose terms cancel, so those few are ``written_out`` after
    all: piece by piece, their products with ``Z`` and with each other. A sum of squares below
    ``least`` needs no more digits than one of that size.
    """
    half = product(plain, coefs) if isinstance(plain, np.ndarray) else plain @ coefs
    products = product(coefs.T, half)
    terms = np.einsum("i,ij,ij->j", plain.diagonal(), coefs, coefs)
    unsure = np.flatnonzero(terms > MAX_INFLATION * np.maximum(products.diagonal(), least))
    if len(unsure):
        lines, among = total(written_out(coefs[:, unsure]))
        lines = product(lines, coefs)
        lines[:, unsure] = among
        products[unsure], products[:, unsure] = lines, lines.T
    mirror(products)
    return products


def combined_square(
    chunk: Chunk, combos: LinearCombination, weights: Floats | None = None,
    least: Floats | float = 0.0,
) -> Floats:  # fmt: skip
    """The cross-products of some combinations of a chunk's columns, under further weights."""
    cols = combos.cols

    def written_out(coefs: Floats) -> Iterator[tuple[Floats, Floats]]:
        some = LinearCombination(cols, coefs)
        for rows, piece in chunk.pieces(coefs.shape[1]):
            values = piece.combine(some)
            weighted = values if weights is None else values * weights[rows, None]
            yield piece.inner(weighted, cols), inner(weighted, values)

    return _transformed(chunk.square(cols, weights), combos.coefs, least, written_out)


def summed_square(chunk: Chunk, combos: LinearCombination, dummies: Sparse) -> Floats:
    """The cross-products of ``dummies'ZC``, for groups so small that their sums are sparse."""
    rows, turn = cast(SparseChunk, chunk).factored(combos)
    sums = dummies.T.tocsr() @ rows

    def written_out(coefs: Floats) -> Iterator[tuple[Floats, Floats]]:
        step = max(CHUNK // coefs.shape[1], len(coefs))
        for top in range(0, sums.shape[0], step):
            values = (some := sums[top : top + step]) @ coefs
            yield (some.T @ values).T, square(values)

    return _transformed(quickest(sums.T.tocsr() @ sums), turn, 0.0, written_out)


@dataclass(frozen=True)
class RowSquares:
    """`Chunk.row_squares` as a function of chunks. It may be ``known`` for all the rows."""

    combos: LinearCombination
    known: Floats | None = None

    def __call__(self, chunk: Chunk) -> Floats:
        return chunk.row_squares(self.combos) if self.known is None else self.known[chunk.position]


class Columns:
    """Some columns of a chunk, to be multiplied several times. Dense ones are written out once.

    They are the prepared columns or, where a method says so, those that are only centred.
    """

    def __init__(self, chunk: Chunk, cols: Ints) -> None:
        self.chunk, self.cols = chunk, cols

    @staticmethod
    def of(chunk: Chunk, cols: Ints) -> Columns:
        return (_SparseColumns if chunk.block.sparse else Columns)(chunk, cols)

    @lazy
    def _centred(self) -> Floats:
        return self.chunk.centred(self.cols)

    @lazy
    def _prepared(self) -> Floats:
        chunk = self.chunk
        if chunk.transform.effects or chunk.weighted or chunk.transform.gamma is not None:
            return chunk.prepare(self._centred.copy(order="K"), self.cols)
        return self._centred

    def times(self, coefs: Floats, centred: bool = False) -> Floats:
        """``Z coefs``. A pass is quicker if it gives the very same array for each chunk."""
        return times(self._centred if centred else self._prepared, coefs)

    def inner(self, values: Floats, centred: bool = False) -> Floats:
        """``values'Z``."""
        return inner(values, self._centred if centred else self._prepared)

    def totals(self, codes: Ints, size: int, factors: Floats) -> Totals:
        """The sums by code of ``Z`` times each column of ``factors``, side by side."""
        return Totals(codes, self._prepared, size, factors)


class _SparseColumns(Columns):
    @lazy
    def _only_centred(self) -> Chunk:
        return cast(SparseChunk, self.chunk).only_centred

    def times(self, coefs: Floats, centred: bool = False) -> Floats:
        chunk = self._only_centred if centred else self.chunk
        return np.asfortranarray(chunk.combine(LinearCombination(self.cols, coefs)))

    def inner(self, values: Floats, centred: bool = False) -> Floats:
        return (self._only_centred if centred else self.chunk).inner(values, self.cols)

    def totals(self, codes: Ints, size: int, factors: Floats) -> Totals:
        sums = [group_sums(self.chunk, indicators(codes, size, f), self.cols) for f in factors.T]
        return Totals(sums[0].codes, np.hstack([part.values for part in sums]), size)
