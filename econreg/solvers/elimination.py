"""Gaussian elimination for the sparse, singular normal equations of dummies.

Levels with few links are eliminated first, as long as that adds few links among the rest. What
remains is the *core*. If links are local, as along a chain, the core is small and is inverted
outright. If it is large, each of its levels has many links, and there conjugate gradients are fast.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.linalg import lapack

from econreg.errors import ConvergenceError
from econreg.lazy import lazy
from econreg.solvers.kernels import reordering_kernel
from econreg.solvers.problem import reciprocal
from econreg.typing import Bools, Floats, Ints

#: A core of `SMALL_CORE` levels is inverted in 0.05 s, which no further elimination would beat.
#: One of `LARGEST_CORE` takes 2 s and 128 MB; a larger one is not inverted.
SMALL_CORE, LARGEST_CORE = 1000, 4000

#: A combination of dummies is 0 if its sum of squares is below this share of that of its terms.
#: Adding up a million weights leaves rounding of about 1e-13.
NULL = 1e-12

#: Taking two levels with this cosine as orthogonal misstates a leverage by about its square.
CLOSE = 0.1


def conjugate_gradients(
    apply: Callable[[Floats], Floats], right: Floats, enough: Floats, steps: int,
    scale: Any = 1.0, mass: Any = 1.0,
) -> Floats | None:  # fmt: skip
    """Solve ``apply(x) = right`` for each column, or give ``None`` after so many ``steps``.

    The equations may be singular. ``scale`` is the inverse of their diagonal, and a column is
    solved when its squared residuals, divided by ``mass``, add up to less than ``enough``.
    """
    live, unit = np.asarray(scale) > 0, reciprocal(np.atleast_1d(mass))
    solution, resid = np.zeros_like(right), right * live
    direction, before = np.zeros_like(right), np.zeros(right.shape[1])
    for _ in range(steps):
        open_ = np.einsum("ij,ij->j", resid, resid * unit) > enough
        if not open_.any():
            return solution
        scaled = resid * scale
        now = np.einsum("ij,ij->j", resid, scaled) * open_
        direction = scaled + direction * (now * reciprocal(before))
        image = apply(direction)
        curve = np.einsum("ij,ij->j", direction, image)
        # A direction that the equations do not see is only rounding: that column is done.
        seen = curve > 1e-13 * np.einsum("ij,ij->j", direction, direction * mass)
        step = now * reciprocal(curve * seen)
        solution += step * direction
        resid = (resid - step * image) * seen * live
        before = now
    return None


def iterate(apply: Callable[[Floats], Floats], right: Floats, enough: Floats) -> Floats:
    """`conjugate_gradients` to the end, for equations whose diagonal is about 1."""
    solution = conjugate_gradients(apply, right, enough, 1000 + 20 * len(right))
    if solution is None:
        raise ConvergenceError(
            "The absorbed effects could not be solved for: their levels are barely connected. "
            "Absorb fewer effects, or keep the largest connected set of levels."
        )
    return solution


def _unlinked(matrix: Any) -> Bools:
    """Levels with fewer links than all their neighbours, and so with none to each other."""
    links = np.diff(matrix.indptr)
    # Multiples of the golden ratio break ties evenly along a chain.
    key = links + np.arange(len(links)) * 0.6180339887498949 % 1
    least = np.minimum.reduceat(key[matrix.indices], matrix.indptr[:-1])
    return (key <= least) & (links <= 2 * np.median(links))


def _invert(matrix: Floats) -> tuple[Floats, int]:
    """A generalized inverse of a semidefinite matrix whose diagonal is at most 1, and its rank.

    Cholesky's method takes the pivots that are plainly positive. A small pivot can be the rounding
    of many large terms, so the rest are judged against the length of their combinations.
    """
    size = len(matrix)
    root, order, rank, _ = lapack.dpstrf(matrix, tol=1e-4) if size else (matrix, np.ones(0), 0, 0)
    rank *= bool(size) and matrix.diagonal().max() > 1e-4  # LAPACK never tests the first pivot
    first, rest = np.split(order.astype(np.intp) - 1, [rank])
    inverse, combos = np.zeros((size, size)), np.zeros((size, size - rank))
    combos[rest, np.arange(size - rank)] = 1.0
    if rank:
        combos[first] = -linalg.solve_triangular(root[:rank, :rank], root[:rank, rank:])
        upper = np.triu(lapack.dpotri(root[:rank, :rank])[0])
        inverse[np.ix_(first, first)] = upper + np.triu(upper, 1).T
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
    ``mass`` is each dummy's sum of squares before anything was projected out of it.
    """

    def __init__(self, matrix: Any, mass: Floats) -> None:
        self.size, self.rounds = len(mass), list[_Round]()
        matrix, kept = sparse.csr_array(matrix), np.arange(len(mass))
        given = matrix.nnz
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
            slopes = sparse.csr_array(sparse.diags_array(inverse) @ links)
            matrix = sparse.csr_array(matrix[left][:, left] - links.T @ slopes)
            # A level that is left inherits the rounding of those that it stands for.
            squares = slopes.power(2)
            spread = mass[chosen] * reciprocal(np.minimum(squares @ np.ones(len(left)), 1.0))
            mass = mass[left] + squares.T @ spread
            parts = (slopes.data, kept[left][slopes.indices], slopes.indptr)
            slopes = sparse.csr_array(parts, shape=(len(inverse), self.size))
            self.rounds.append(_Round(kept[chosen], slopes, np.sqrt(inverse)))
            kept = kept[left]
        self.kept, self.unit = kept, matrix.diagonal() ** -0.5
        self.core = matrix.copy()
        self.core.data *= np.repeat(self.unit, np.diff(matrix.indptr)) * self.unit[matrix.indices]
        #: The rank of the levels outside the core, and of the core too if it is inverted.
        self.rank = sum(int(np.count_nonzero(each.unit)) for each in self.rounds)
        self.inverse: Floats | None = None
        if len(kept) <= LARGEST_CORE:
            share = np.sqrt(matrix.diagonal() / mass)
            inverse, rank = _invert(self.core.toarray() * share * share[:, None])
            self.inverse, self.rank = inverse * share * share[:, None], self.rank + rank

    def solve_core(self, right: Floats, enough: Floats) -> Floats:
        """``K right``; if by iteration, until the squared residuals add up to ``enough``."""
        if self.inverse is not None:
            return self.inverse @ right
        return iterate(self.core.__matmul__, right, enough)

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
    def apart(self) -> Any:
        """A sparse ``R`` with ``K`` close to ``R R'``, for a core that is not inverted.

        Levels with many links are nearly orthogonal, unless one heavy link dominates. So of two
        levels that are each other's closest, one is replaced by its residual on the other.
        """
        cosines, turn = self.core, sparse.eye_array(len(self.kept), format="csr")
        for _ in range(12):  # each round can halve a group of close levels
            entries = cosines.tocoo()
            size = np.round(np.abs(entries.data), 9)  # rounding must not break ties
            close = np.flatnonzero((entries.row != entries.col) & (size > CLOSE) & (size < 1))
            if not close.size:
                break
            close = close[np.lexsort((entries.col[close], -size[close], entries.row[close]))]
            close = close[np.diff(entries.row[close], prepend=-1) > 0]
            row, col, cosine = entries.row[close], entries.col[close], entries.data[close]
            closest, unit = np.full(len(self.kept), -1), np.ones(len(self.kept))
            closest[row] = col
            row, col, cosine = (
                each[(closest[col] == row) & (row < col)] for each in (row, col, cosine)
            )
            unit[col] = (1 - cosine**2) ** -0.5
            slopes = sparse.csr_array((cosine * unit[col], (row, col)), shape=cosines.shape)
            step = sparse.csr_array(sparse.diags_array(unit) - slopes)
            cosines, turn = step.T @ cosines @ step, turn @ step
        return turn


@reordering_kernel
def _diagonal_blocks(
    starts: Ints, cols: Ints, values: Floats, inverse: Floats, width: int, out: Floats
) -> None:
    core, size = len(inverse), out.shape[1]
    image, met, seen = np.zeros(width), np.empty(core, np.intp), np.full(core, -1)
    for block in range(len(out)):
        top, count = block * size, 0
        for col in cols[starts[top] : starts[top + size]]:
            if col < core and seen[col] != block:
                seen[col], met[count] = block, col
                count += 1
        for i in range(size):
            for at in range(starts[top + i], starts[top + i + 1]):
                if cols[at] >= core:
                    image[cols[at]] = values[at]
                else:
                    row, value = inverse[cols[at]], values[at]
                    for k in range(count):
                        image[met[k]] += value * row[met[k]]
            for j in range(i + 1):
                total = 0.0
                for at in range(starts[top + j], starts[top + j + 1]):
                    total += values[at] * image[cols[at]]
                out[block, i, j] = out[block, j, i] = total
            for at in range(starts[top + i], starts[top + i + 1]):
                image[cols[at]] = 0.0
            for k in range(count):
                image[met[k]] = 0.0


def diagonal_blocks(rows: Any, inverse: Floats, size: int) -> Floats:
    """``F K F'`` for each run of ``size`` sparse ``rows``; ``K`` is ``inverse``, and then I."""
    out = np.empty((rows.shape[0] // size, size, size))
    starts, cols = rows.indptr.astype(np.intp), rows.indices.astype(np.intp)
    _diagonal_blocks(starts, cols, rows.data, np.ascontiguousarray(inverse), rows.shape[1], out)
    return out
