"""Gaussian elimination for the sparse, singular normal equations of dummies.

Two levels are *linked* if their cross-product is not 0, as firms are by a worker who moves. Levels
with few links are eliminated first (minimum-degree ordering), while that adds few links among the
rest. Their Schur complement is the *core*. If links are local, as along a chain, the core is small
and is inverted. If it is large, its levels have many links, and conjugate gradients are fast.
A level's ``mass`` is its dummy's sum of squares before any projection, the yardstick for rounding.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from econreg import parallel
from econreg.lazy import lazy
from econreg.solvers.conjugate import conjugate_gradients, iterate
from econreg.solvers.links import net_product, subtract_squares
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import mirror
from econreg.typing import Bools, Floats, Ints

#: A core of `SMALL_CORE` levels is inverted in 0.05 s, which no further elimination would beat.
#: One of `LARGEST_CORE` takes 2 s and 128 MB; a larger one is not inverted.
SMALL_CORE, LARGEST_CORE = 1000, 4000

#: Conjugate gradients take 5 to 50 steps if the effects are well linked or the preconditioner is
#: good. Where they would need more than this, the next more costly method takes over.
PATIENCE = 200

#: Eliminating a level with this many links would add some 20,000 among the rest.
MANY_LINKS = 200

#: A combination of dummies is 0 if its sum of squares is below this share of that of its terms.
#: Adding up a million weights leaves rounding of about 1e-13.
NULL = 1e-12

#: Taking two levels with this cosine as orthogonal misstates a leverage by about its square.
CLOSE_COSINE = 0.1

#: Random vectors in a `Factor.sketch`. They leave an error of about 2% in a row's leverage, with a
#: mean of 0 over the rows.
SKETCH_PROBES = 128

#: A sketch's noise grows as one over the root of the least eigenvalue of the cosines, which are
#: near 1 as a rule. This ridge bounds it, and takes 1% off the leverage of an eigenvalue of 0.5.
SKETCH_RIDGE = 0.01


def used_columns(matrix: Any) -> tuple[Any, Ints]:
    """A sparse matrix without its empty columns, and the numbers of the others."""
    if matrix.nnz < matrix.shape[1] // 8:
        cols, places = np.unique(matrix.indices, return_inverse=True)
    else:
        seen = np.bincount(matrix.indices, minlength=matrix.shape[1]) > 0
        cols, places = np.flatnonzero(seen), (np.cumsum(seen) - 1)[matrix.indices]
    parts = (matrix.data, places, matrix.indptr)
    return sparse.csr_array(parts, shape=(matrix.shape[0], len(cols))), cols


def scaled_rows(matrix: Any, unit: Floats) -> Any:
    """``diag(unit) @ matrix`` as a new CSR matrix, without a sparse product's cost."""
    scaled = sparse.csr_array(matrix, copy=True)
    scaled.data *= unit.repeat(np.diff(scaled.indptr))
    return scaled


def quickest(matrix: Any) -> Any:
    """A sparse matrix, made dense if a tenth full: dense products are ten times as fast."""
    return matrix.toarray() if matrix.nnz > 0.1 * matrix.shape[0] * matrix.shape[1] else matrix


@dataclass(frozen=True)
class Products:
    """The cross-products ``gross - links links'`` of dummies, net of some orthonormal others.

    Both parts are sparse, though their difference may not be.
    """

    gross: Any
    links: Any

    @classmethod
    def of(cls, matrix: Any) -> Products:
        return cls(sparse.csr_array(matrix), sparse.csr_array((matrix.shape[0], 0)))

    @lazy
    def _product(self) -> Callable[[Floats], Floats]:
        gross, across = sparse.csr_array(self.gross), sparse.csr_array(self.links.T)
        return net_product(gross, quickest(across), np.ones(across.shape[0]))

    def __call__(self, values: Floats) -> Floats:
        return self._product(values)

    def _most(self, levels: Ints) -> bool:
        """Whether a product with all the levels is quicker than cutting these out."""
        return 4 * len(levels) > self.gross.shape[0]

    def product_among(self, levels: Ints) -> Callable[[Floats], Floats]:
        """Multiplication by the cross-products of some ``levels``."""
        if self._most(levels):
            return lambda values: self.image(levels, values)[levels]
        return self.among(levels)

    def image(self, levels: Ints, values: Floats) -> Floats:
        """The product with columns that hold ``values`` at some ``levels``, and 0 elsewhere."""
        if self._most(levels):
            padded = np.zeros((self.gross.shape[0], values.shape[1]))
            padded[levels] = values
            return self(padded)
        return self.gross[levels].T @ values - self.links @ (self.links[levels].T @ values)

    def diagonal(self) -> Floats:
        return self.gross.diagonal() - self.links.power(2) @ np.ones(self.links.shape[1])

    def among(self, levels: Ints) -> Products:
        return Products(self.gross[levels][:, levels], used_columns(self.links[levels])[0])

    def scaled(self, unit: Floats) -> Products:
        gross = scaled_rows(self.gross, unit)
        gross.data *= unit[gross.indices]
        return Products(gross, scaled_rows(self.links, unit))

    def written_out(self) -> Any:
        links = quickest(self.links)
        return sparse.csr_array(self.gross - sparse.csr_array(links @ links.T))

    def dense(self) -> Floats:
        return subtract_squares(self.gross.toarray(), quickest(self.links))

    def crowded(self) -> bool:
        """Whether nearly all levels have `MANY_LINKS`, or their links are too many to hold."""
        size = self.gross.shape[0]
        if size <= SMALL_CORE:
            return False
        some = np.arange(200) * size // 200
        links = np.diff((self.gross[some] - self.links[some] @ self.links.T).tocsr().indptr)
        if size <= LARGEST_CORE or (links > MANY_LINKS).mean() > 0.98:
            return bool((links > MANY_LINKS).mean() > 0.98)
        # Rows are drawn in proportion to a bound on their entries, since a few may have them all.
        pattern = self.links != 0
        bounds = np.minimum(pattern @ (pattern.T @ np.ones(size)), size) + 1
        rows = np.searchsorted(bounds.cumsum(), (np.arange(200) + 0.5) / 200 * bounds.sum())
        rows, times = np.unique(rows, return_counts=True)
        found = np.diff(sparse.csr_array(self.links[rows] @ self.links.T).indptr)
        entries = np.average(found / bounds[rows], weights=times) * bounds.sum()
        return entries > LARGEST_CORE**2 + 5 * self.links.nnz


def _unlinked(matrix: Any) -> Bools:
    """Levels with fewer links than all their neighbours, and so with none to each other."""
    links = np.diff(matrix.indptr)
    # Multiples of the golden ratio break ties evenly along a chain.
    key = links + np.arange(len(links)) * 0.6180339887498949 % 1
    least = np.minimum.reduceat(key[matrix.indices], matrix.indptr[:-1])
    return (key <= least) & (links <= 2 * np.median(links))


def _closest(cosines: Products) -> tuple[Ints, Ints, Floats]:
    """The pairs of levels that are `CLOSE_COSINE`, and each other's closest, with their cosines."""
    heavy = cosines.links.copy()
    heavy.data *= np.abs(heavy.data) > 2 * CLOSE_COSINE  # the heavy links suffice to find the pairs
    heavy.eliminate_zeros()
    entries = Products(cosines.gross, heavy).written_out().tocoo()
    size = np.round(np.abs(entries.data), 9)  # rounding must not break ties
    at = np.flatnonzero((entries.row != entries.col) & (size > CLOSE_COSINE))
    at = at[np.lexsort((entries.col[at], -size[at], entries.row[at]))]
    at = at[np.diff(entries.row[at], prepend=-1) > 0]
    closest = np.full(entries.shape[0], -1)
    closest[entries.row[at]] = entries.col[at]
    at = at[(closest[entries.col[at]] == entries.row[at]) & (entries.row[at] < entries.col[at])]
    row, col = entries.row[at].astype(np.intp), entries.col[at].astype(np.intp)
    shared = cosines.links[row].multiply(cosines.links[col]) - heavy[row].multiply(heavy[col])
    cosine = entries.data[at] - shared @ np.ones(shared.shape[1])
    wanted = (np.abs(cosine) > CLOSE_COSINE / 2) & (np.abs(cosine) < 1 - 1e-9)
    return row[wanted], col[wanted], cosine[wanted]


def _invert(matrix: Floats) -> tuple[Floats, int]:
    """A generalized inverse of a semidefinite matrix whose diagonal is at most 1, and its rank.

    Pivoted Cholesky takes the pivots that are plainly positive. A small pivot can be the rounding
    of many large terms, so the rest are judged against the length of their combinations.
    """
    size = len(matrix)
    root, order, rank, _ = lapack.dpstrf(matrix, tol=1e-4) if size else (matrix, np.ones(0), 0, 0)
    if matrix.diagonal().max(initial=0.0) <= 1e-4:  # LAPACK never tests the first pivot
        rank = 0
    first, rest = np.split(order.astype(np.intp) - 1, [rank])
    inverse, combos = np.zeros((size, size)), np.zeros((size, size - rank))
    combos[rest, np.arange(size - rank)] = 1.0
    if rank:
        combos[first] = -linalg.solve_triangular(root[:rank, :rank], root[:rank, rank:])
        inverse[:rank, :rank] = lapack.dpotri(root[:rank, :rank])[0]
        mirror(inverse)
        back = np.argsort(order)
        inverse = inverse[back].take(back, axis=1)
    if rank < size:
        values, vectors = linalg.eigh(combos.T @ (matrix @ combos), combos.T @ combos)
        weak = combos @ (vectors[:, values > NULL] / np.sqrt(values[values > NULL]))
        if weak.size:
            inverse += weak @ weak.T
        rank += weak.shape[1]
    return inverse, int(rank)


class _Round(NamedTuple):
    """Levels eliminated together: their slopes on the levels left, and ``pivot^-1/2`` or 0."""

    levels: Ints
    slopes: Any
    unit: Floats


class Factor:
    """A generalized inverse ``T K T'`` of a sparse matrix of the cross-products of dummies.

    ``T`` is the sparse `basis`. ``K`` is the identity, but for its first block: that inverts
    ``core``, the equations of the levels ``kept``, scaled by ``unit`` to a diagonal of 1.
    """

    def __init__(self, products: Products) -> None:
        mass = products.gross.diagonal()
        self.size, self.rounds = len(mass), list[_Round]()
        if products.crowded():  # every level has many links already
            null = products.diagonal() <= NULL * mass
            self.kept, none = np.flatnonzero(~null), sparse.csr_array((null.sum(), self.size))
            self.rounds.append(_Round(np.flatnonzero(null), none, np.zeros(null.sum())))
            products, mass = products.among(self.kept), mass[self.kept]
        else:
            self.kept, matrix, mass = self._eliminate(products.written_out(), mass)
            products = Products.of(matrix)
        self.unit = products.diagonal() ** -0.5
        self.core = products.scaled(self.unit)
        self._length = np.sqrt(mass) * self.unit  # of the scaled dummies, before any projection
        self.invertible = len(self.kept) <= LARGEST_CORE
        self.rank_outside_core = sum(int(np.count_nonzero(each.unit)) for each in self.rounds)

    @lazy
    def _inverted(self) -> tuple[Floats, int]:
        inverse, rank = _invert(self.core.scaled(1 / self._length).dense())
        inverse /= self._length
        inverse /= self._length[:, None]
        return inverse, rank

    @property
    def inverse(self) -> Floats | None:
        """The core's block of ``K``, if it is `invertible`."""
        return self._inverted[0] if self.invertible else None

    def rank(self, redundant: Any) -> int:
        """The matrix's rank. The sparse columns ``redundant`` are known to be in its null space.

        As a rule they span it. Any more of it is in what solving for a random vector fails to give
        back, and a few more vectors than its dimension find it all, without the core's inverse.
        """
        size, known = len(self.kept), redundant[self.kept]
        if size <= min(SMALL_CORE, LARGEST_CORE):
            return self.rank_outside_core + self._inverted[1]
        spanned = Factor(Products.of(known.T @ known))
        if not spanned.invertible:  # their own rank is unknown, so the vectors must find them
            known, spanned = known[:, :0], Factor(Products.of(sparse.csr_array((0, 0))))
        rng, lost = np.random.default_rng(0), np.empty((size, 0))
        while True:
            probes = rng.standard_normal((size, int(np.clip(lost.shape[1], 4, 128))))
            right, enough = self.core(probes), np.full(probes.shape[1], 1e-26 * size)
            back = None
            if not self.invertible:
                back = iterate(self.core, right, enough)
            elif not lost.size:
                back = conjugate_gradients(self.core, right, enough, PATIENCE)
            if back is None:  # inverting is quicker than more steps or more vectors
                return self.rank_outside_core + self._inverted[1]
            probes -= back
            probes *= (self.unit / np.median(self.unit))[:, None]
            lost = np.hstack([lost, probes - known @ spanned.solve(known.T @ probes, enough)])
            # A true direction has a length of about 1, and the solver's error is under 1e-6.
            more = int((np.linalg.svd(lost, compute_uv=False) > 1e-5).sum())
            if more <= lost.shape[1] - 3:
                nullity = more + spanned.rank_outside_core + spanned._inverted[1]
                return self.rank_outside_core + size - nullity

    def _eliminate(self, matrix: Any, mass: Floats) -> tuple[Ints, Any, Floats]:
        """Fill in ``rounds``. Returns the core's levels, its equations and its ``mass``."""
        kept, given = np.arange(len(mass)), matrix.nnz
        while len(kept):
            pivots = matrix.diagonal()
            chosen = null = pivots <= NULL * mass
            if not null.any():
                if len(kept) <= SMALL_CORE:
                    break
                chosen = _unlinked(matrix)
                # Go further where that may spare the core from being too large to invert.
                filled = matrix.nnz > given * (2 if len(kept) <= LARGEST_CORE else 5)
                if filled or 200 * chosen.sum() < len(kept):
                    break
            inverse = reciprocal(pivots * ~null)[chosen]
            links = matrix[np.flatnonzero(chosen)][:, left := np.flatnonzero(~chosen)]
            slopes = scaled_rows(links, inverse)
            slopes.eliminate_zeros()
            matrix = sparse.csr_array(matrix[left][:, left] - links.T.tocsr() @ slopes)
            # A level that is left inherits the rounding of those that it stands for.
            squares = slopes.power(2)
            spread = mass[chosen] * reciprocal(np.minimum(squares @ np.ones(len(left)), 1.0))
            mass = mass[left] + squares.T @ spread
            parts = (slopes.data, kept[left][slopes.indices], slopes.indptr)
            slopes = sparse.csr_array(parts, shape=(len(inverse), self.size))
            self.rounds.append(_Round(kept[chosen], slopes, np.sqrt(inverse)))
            kept = kept[left]
        return kept, matrix, mass

    def solve_core(self, right: Floats, enough: Floats) -> Floats:
        """``K right``; if by iteration, until the squared residuals add up to ``enough``."""
        if self.inverse is not None:
            return self.inverse @ right
        return iterate(self.core, right, enough)

    def solve(self, right: Floats, enough: Floats) -> Floats:
        """``T K T' right``, by substitution forward and back."""
        right, solution = right.copy(), np.zeros(right.shape)
        for levels, slopes, _ in self.rounds:
            right -= slopes.T @ right[levels]
        scale = self.unit[:, None]
        solution[self.kept] = self.solve_core(right[self.kept] * scale, enough) * scale
        for levels, slopes, unit in reversed(self.rounds):
            solution[levels] = right[levels] * unit[:, None] ** 2 - slopes @ solution
        return solution

    @lazy
    def basis(self) -> Any:
        """``T``, with a row for each level. Its first columns are the core's."""

        def diagonal(values: Floats, start: int) -> Any:
            at = np.arange(len(values))
            return sparse.csr_array((values, (at, at + start)), shape=(len(at), self.size))

        basis, order = diagonal(self.unit, 0), self.kept
        for levels, slopes, unit in reversed(self.rounds):
            rows = diagonal(unit, len(order)) - slopes[:, order] @ basis
            basis, order = sparse.vstack([basis, rows], format="csr"), np.append(order, levels)
        return sparse.csr_array(basis)[np.argsort(order)]

    @lazy
    def sketch(self) -> tuple[Any, Any]:
        """A sparse ``R`` and a slim ``[Z, Y]`` with ``K`` close to ``R (I + Z Y') R'``.

        This serves a core that is not inverted. Levels with many links are nearly orthogonal,
        unless one heavy link dominates. So of two levels that are each other's closest, ``R``
        replaces one by its residual on the other. With the cosines ``C`` that remain, and random
        signs ``Z``, ``Z Z'(C^-1 - I)`` is Hutchinson's estimate of what is still missing.
        """
        cosines, turn = self.core, sparse.eye_array(len(self.kept), format="csr")
        for _ in range(12):  # each round can halve a group of close levels
            row, col, cosine = _closest(cosines)
            if not row.size:
                break
            unit = np.ones(len(self.kept))
            unit[col] = (1 - cosine**2) ** -0.5
            slopes = sparse.csr_array((cosine * unit[col], (col, row)), shape=turn.shape)
            step = sparse.csr_array(sparse.diags_array(unit) - slopes)
            cosines = Products(step @ cosines.gross @ step.T, step @ cosines.links)
            turn = turn @ step.T
        shape = len(self.kept), SKETCH_PROBES
        signs = np.random.default_rng(0).choice([-1.0, 1.0], shape) / SKETCH_PROBES**0.5
        enough = np.full(SKETCH_PROBES, 1e-6 * len(signs) / SKETCH_PROBES)  # three digits

        def apply(values: Floats) -> Floats:
            return (cosines(values) + SKETCH_RIDGE * values) / (1 + SKETCH_RIDGE)

        def some(cols: Ints) -> Floats:  # a few columns at a time stay in the cache
            return iterate(apply, signs[:, cols], enough[cols]) - signs[:, cols]

        missing = parallel.run(some, np.array_split(np.arange(SKETCH_PROBES), 4))
        return turn, np.ascontiguousarray(np.hstack([signs, *missing], dtype=np.float32))
