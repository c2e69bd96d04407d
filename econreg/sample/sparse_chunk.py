"""Products of sparse columns, which are prepared without ever being written out.

Centring, effects and kept terms each turn columns ``X`` into ``Z = X - AB``, where ``A`` is ones,
dummies or orthonormal columns. So ``V'Z = V'X - (V'A)B``, and ``Z'Z = X'X - H'B - B'H`` with
``H = A'X - A'AB / 2``. Those differences lose digits where little is left of a column, as of a year
that is centred or a dummy that is absorbed. Such columns are found, and written out after all.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from econreg.lazy import lazy
from econreg.limits import check_size
from econreg.sample.rows import Block
from econreg.sample.transform import (
    Chunk,
    Effects,
    LinearCombination,
    RowTransform,
    indicators,
    positions,
)
from econreg.solvers import sparse_products
from econreg.solvers.products import inner, mirror, product
from econreg.solvers.rowwise import subtract_outer
from econreg.typing import Floats, Ints, Sparse

#: A sum of squares is taken from the rows if the terms that cancel in it are this much larger.
MOST_CANCELLED = 32


def chunk_of(
    transform: RowTransform, block: Block, rows: slice = slice(None),
    memo: dict[Any, Any] | None = None,
) -> Chunk:  # fmt: skip
    """The kind of chunk that suits a block. Those of one pass share a ``memo``."""
    return (SparseChunk if block.sparse else Chunk)(transform, block, rows, memo)


def _split(transform: RowTransform, cols: Ints) -> tuple[Ints, Ints, Ints]:
    """The distinct columns that stay sparse, the others, and the place of each of ``cols``."""
    size = len(transform.centre)
    dense = (cols >= size - 2) | (False if transform.far is None else transform.far[cols])
    distinct, back = np.unique(cols + size * dense, return_inverse=True)
    return distinct[distinct < size], distinct[distinct >= size] - size, back


@dataclass(frozen=True)
class _Folded:
    """Combinations of prepared columns, as ``x'b - constant - effects`` in the columns as given."""

    cols: Ints
    dense: Ints
    coefs: Floats
    constant: Floats
    effects: Effects

    @classmethod
    def of(cls, transform: RowTransform, combo: LinearCombination) -> _Folded:
        given, coefs = transform.unprojected(combo)
        coefs = coefs[:, None] if coefs.ndim == 1 else coefs
        cols, dense, back = _split(transform, given)
        shape = len(cols) + len(dense), len(given)
        merged = sparse.csr_array((np.ones(len(back)), (back, np.arange(len(back)))), shape) @ coefs
        effects = tuple(product(table[:, given], coefs) for table in transform.effects)
        return cls(cols, dense, merged, transform.centre[cols] @ merged[: len(cols)], effects)

    @lazy
    def form(self) -> Floats:
        """The matrix whose quadratic form in ``[x, dense columns, 1]`` is a row's squares."""
        coefs = np.vstack([self.coefs, -self.constant])
        return product(coefs, coefs.T)


def _in_order(back: Ints) -> bool:
    return bool((back == np.arange(len(back))).all())


def in_use(matrix: Sparse) -> tuple[Sparse, Ints]:
    """A matrix without its empty columns, and the numbers of the others."""
    used = np.bincount(matrix.indices, minlength=matrix.shape[1]) > 0
    parts = matrix.data, (np.cumsum(used) - 1)[matrix.indices], matrix.indptr
    return sparse.csr_array(parts, (matrix.shape[0], used.sum())), np.flatnonzero(used)


def _scaled(matrix: Floats | Sparse, factors: Floats) -> Any:
    """Each row times its factor."""
    if isinstance(matrix, np.ndarray):
        return matrix * factors[:, None]
    values = matrix.data * np.repeat(factors, np.diff(matrix.indptr))
    return sparse.csr_array((values, matrix.indices, matrix.indptr), matrix.shape)


class SparseChunk(Chunk):
    """A chunk of a sparse block. Its products take time in proportion to the values stored."""

    @lazy
    def _before(self) -> SparseChunk | None:
        """``X``: these rows before the last step of their preparation, unless that is centring."""
        if self.transform.gamma is not None:
            earlier = replace(self.transform, kept=None, gamma=None)
        elif self.transform.effects:
            earlier = replace(self.transform, effects=())
        else:
            return None
        chunk = SparseChunk(earlier, self.block, self.rows, self.memo)
        vars(chunk).update(weights=self.weights, root=self.root)
        return chunk

    @property
    def only_centred(self) -> SparseChunk:
        """These rows as `centred` gives them: with no weights and no projection."""
        transform = RowTransform(self.transform.centre, far=self.transform.far)
        return SparseChunk(transform, replace(self.block, weights=None), self.rows)

    @lazy
    def _dummies(self) -> tuple[Sparse, tuple[Ints, ...]]:
        """The dummies of the levels that these rows have, and each effect's list of those."""
        sizes = [len(table) for table in self.transform.effects]
        dummies, levels = zip(*map(in_use, self.dummies(sizes)), strict=True)
        return sparse.hstack(dummies, "csr"), levels

    def _last_step(self, cols: Ints) -> tuple[Any, Floats]:
        """``A`` and ``B``."""
        if self.transform.gamma is not None:
            return self.kept, self.transform.gamma[:, cols]
        pairs = zip(self.transform.effects, self._dummies[1], strict=True)
        tables = [table[np.ix_(levels, cols)] for table, levels in pairs]
        return self._dummies[0], np.vstack(tables)

    def _steps(self, cols: Ints) -> list[tuple[Any, Floats]]:
        """``A`` and ``B`` of every step, centring first."""
        if self._before is None:
            return [(self.root[:, None], self.transform.centre[None, cols])]
        return [*self._before._steps(cols), self._last_step(cols)]

    def parts(self, cols: Ints, lengths: Floats, unit: Floats) -> tuple[Sparse, Sparse, Floats]:
        """``S``, ``A`` and ``B`` such that ``S - AB`` is all the rows of ``cols``, times ``unit``.

        ``S`` is compressed by column. ``lengths`` are those of the prepared columns.
        """
        steps, s = self._steps(cols), sparse.csc_array(self.block.x)
        s = s if len(cols) == s.shape[1] and _in_order(cols) else s[:, cols]
        if self.weighted:
            s.data *= self.root[s.indices]
        cancels = (s.power(2).sum(axis=0) > MOST_CANCELLED * lengths**2) & (unit != 0)
        s.data *= np.repeat(unit * ~cancels, np.diff(s.indptr))
        s.eliminate_zeros()
        if len(unsure := np.flatnonzero(cancels)):
            what = "The columns that effects or kept terms almost span, written out,"
            check_size(len(self), len(unsure), what, "Leave those columns out.")
            places = indicators(unsure, len(cols), unit[unsure])
            s = s + sparse.csc_array(sparse.csc_array(self.take(cols[unsure])) @ places)
        a = sparse.hstack([sparse.csc_array(a) for a, _ in steps], "csc")
        return s, a, np.vstack([b for _, b in steps]) * (unit * ~cancels)

    @lazy
    def kept(self) -> Floats:
        if self.transform.kept is None or self._before is None:
            return np.empty((len(self), 0))
        return self._before.combine(self.transform.kept, True)

    def _folded(self, combo: LinearCombination) -> _Folded | None:
        """Folding reads every level, which a few rows repay only if the combination comes again."""
        transform, memo = self.transform, self.memo
        key = id(combo.cols), id(combo.coefs), transform.gamma is None, bool(transform.effects)
        if len(memo) > 32:
            memo.clear()
        seen, folded = memo.get(key, (None, None))
        if folded is None and (seen or len(self) >= sum(map(len, transform.effects))):
            folded = _Folded.of(transform, combo)
        memo[key] = combo, folded  # while the combination is held, no other can have its key
        return folded

    def combine(self, combo: LinearCombination, by_row: bool = False) -> Floats:
        if (folded := self._folded(combo)) is None:
            pieces = self.pieces(len(combo.cols))
            return np.concatenate([Chunk.combine(piece, combo, by_row) for _, piece in pieces])
        slopes, others = np.split(folded.coefs, [len(folded.cols)])
        values = np.dot(self.centred(folded.dense), others)
        values -= folded.constant
        sparse_products.add_times(values, self.block.x, self.places, folded.cols, slopes)
        self.weigh(self.demean(values, folded.effects))
        return values if combo.coefs.ndim == 2 else values[:, 0]

    def factored(self, combo: LinearCombination) -> tuple[Sparse, Floats]:
        """A sparse ``S`` and a small ``T`` whose product is some combinations of the columns."""
        folded = self._folded(combo) or _Folded.of(self.transform, combo)
        dense = np.column_stack([self.centred(folded.dense), np.ones(len(self))])
        parts = self.block.x[self.places][:, folded.cols], sparse.csr_array(dense)
        s = sparse.hstack(parts, "csr")
        s.data *= self.root.repeat(np.diff(s.indptr))
        if dummies := self.dummies([*map(len, folded.effects)]):
            s = sparse.hstack([s, *dummies], "csr")
        t = np.vstack([folded.coefs, -folded.constant, *(-table for table in folded.effects)])
        return sparse.csr_array(s), t

    def row_squares(self, combo: LinearCombination) -> Floats:
        squares, unsure = np.zeros(len(self)), np.arange(len(self))
        if not self.transform.effects and (folded := self._folded(combo)):
            dense = np.column_stack([self.centred(folded.dense), np.ones(len(self))])
            x, form = self.block.x, folded.form
            squares, terms = sparse_products.row_forms(x, self.places, folded.cols, dense, form)
            unsure = np.flatnonzero(terms > 300 * MOST_CANCELLED * squares)
            squares *= self.weights
        for rows, piece in self.subset(unsure).pieces(combo.coefs.shape[1]):
            squares[unsure[rows]] = Chunk.row_squares(piece, combo)
        return squares

    def inner(self, values: Floats | Sparse, cols: Ints) -> Floats:
        if self._before is not None:
            a, b = self._last_step(cols)
            products = self._before.inner(values, cols)
            products -= (values.T @ a) @ b
            return products
        x, (own, dense, back) = self.block.x, _split(self.transform, cols)
        if isinstance(values, np.ndarray):
            weighted = np.asfortranarray(_scaled(values, self.root))  # so that sums are pairwise
            products = sparse_products.inner(weighted, x, self.places, own)
            sums = weighted.sum(axis=0)
        else:
            each, size = values.tocoo(), values.shape[1]
            factors, rows = each.data * self.root[each.row], self.places[each.row]
            products = sparse_products.sum_rows(x, rows, own, each.col, factors, size)
            sums = np.bincount(each.col, factors, size)
        subtract_outer(products, sums, self.transform.centre[own])
        if len(dense):
            products = np.hstack([products, Chunk.inner(self, values, dense)])
        return products if _in_order(back) else products.take(back, axis=1)

    def _halves(self, cols: Ints, weights: Floats) -> tuple[Floats, Floats, Floats]:
        """``H`` and ``B`` when the rows have these further weights; and the squares in ``AB``."""
        loads: Any = 0.0
        own: Any = 0
        whole = self.transform.gamma is None
        for rows, piece in [(slice(None), self)] if whole else self.pieces(0):
            assert piece._before is not None
            a, b = piece._last_step(cols)
            weighted = _scaled(a, weights[rows])
            loads, own = loads + piece._before.inner(weighted, cols), own + a.T @ weighted
        loads -= (own / 2) @ b
        return loads, b, np.einsum("i,ij,ij->j", own.diagonal(), b, b)

    def scored_squares(self, weights: Floats, cols: Ints) -> Floats:
        if not len(self):
            return np.zeros((weights.shape[1], len(cols)))
        if self._before is None:
            x, (own, dense, back) = self.block.x, _split(self.transform, cols)
            weighted, centre = _scaled(weights, self.weights), self.transform.centre[own]
            squares, terms = np.zeros((2, weights.shape[1], len(own) + len(dense)))
            raw = sparse_products.inner(weighted, x, self.places, own, squared=True)
            sums = sparse_products.inner(weighted, x, self.places, own)
            total = np.asfortranarray(weighted).sum(axis=0)[:, None]
            squares[:, : len(own)] = raw - centre * (2 * sums - total * centre)
            terms[:, : len(own)], terms[:, len(own) :] = raw, np.inf
            squares, terms = squares[:, back], terms[:, back]
        else:
            terms = self._before.scored_squares(weights, cols)
            squares = terms.copy()
            for k, each in enumerate(weights.T):
                h, b, removed = self._halves(cols, each)
                squares[k] -= 2 * np.einsum("ij,ij->j", h, b)
                terms[k] += removed
        if len(unsure := np.flatnonzero((terms > MOST_CANCELLED * squares).any(axis=0))):
            squares[:, unsure] = sum(
                Chunk.scored_squares(piece, weights[rows], cols[unsure])
                for rows, piece in self.pieces(len(unsure))
            )
        return squares

    def square(self, cols: Ints, weights: Floats | None = None) -> Floats:
        if not len(self):
            return np.zeros((len(cols),) * 2)
        weights = np.ones(len(self)) if weights is None else weights
        if self._before is not None:
            products = self._before.square(cols, weights)
            h, b, removed = self._halves(cols, weights)
            terms = products.diagonal() + removed
            products -= (taken := product(h.T, b))
            products -= taken.T
            return self._mended(products, cols, weights, terms)
        own, dense, back = _split(self.transform, cols)
        products, centre = np.zeros((len(own) + len(dense),) * 2), self.transform.centre[own]
        weighted = weights * self.weights
        sparse_products.centred_square(self.block.x, self.places, own, weighted, centre, products)
        terms = np.append(weighted.sum() * centre**2, np.full(len(dense), np.inf))
        self._mended(products, positions(own, dense), weights, terms)
        return products if _in_order(back) else products.take(back, axis=0).take(back, axis=1)

    def _mended(self, products: Floats, cols: Ints, weights: Floats, terms: Floats) -> Floats:
        """Complete an upper triangle, with the columns whose ``terms`` cancelled written out."""
        mirror(products)
        if len(unsure := np.flatnonzero(terms > MOST_CANCELLED * products.diagonal())):
            lines, among = np.zeros((len(unsure), len(cols))), np.zeros((len(unsure),) * 2)
            levels = sum(map(len, self.transform.effects))  # each piece reads all that it has
            for rows, piece in self.pieces(len(unsure), max(8 * levels, 2048)):
                values = piece.take(cols[unsure])
                weighted = _scaled(values, weights[rows])
                lines += piece.inner(weighted, cols)
                among += inner(weighted, values)
            mirror(among)
            lines[:, unsure] = among
            products[unsure], products[:, unsure] = lines, lines.T
        return products
