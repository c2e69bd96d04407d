"""The spectral decomposition behind ridge, principal components, lava and minimum norm."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from econreg import parallel
from econreg.errors import ConvergenceError
from econreg.lazy import lazy
from econreg.solvers import fortran
from econreg.solvers.problem import Columns, Gram, Problem, reciprocal
from econreg.solvers.products import column_squares, product
from econreg.typing import Floats

#: Eigenvalues of cross-products below this share of the largest are rounding.
NULL = 2e-14


def eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues that are not rounding, largest first, and their vectors.

    The vectors take the memory of ``matrix``.
    """
    matrix, size = np.require(matrix, float, ["C", "W"]), len(matrix)
    matrix *= -1  # LAPACK puts the least first
    values, work = np.empty(size), np.empty(2 * size**2 + 70 * size + 1)
    counts, failed = np.empty(5 * size + 3, np.int64), np.zeros(1, np.int64)
    with parallel.threaded_blas(size > 600):
        fortran.call(
            "lapack", "dsyevd", b"V", b"L", size, matrix, max(size, 1), values, work, len(work),
            counts, len(counts), failed,
        )  # fmt: skip
    if failed.any():
        raise ConvergenceError("The columns' principal axes were not found. Rescale the columns.")
    rank = np.count_nonzero(values < NULL * values.min(initial=0.0))
    return -values[:rank], matrix[:rank].T


@dataclass(frozen=True)
class Spectrum:
    """Directions in which the fit and a quadratic penalty are both diagonal.

    With ``b = V a``, the loss is ``|score - a|^2`` plus a constant and the penalty is
    ``sum(cost a^2)``. Every linear estimator multiplies ``score`` by a filter. ``V`` is
    ``basis``; for wide data it is ``Z' basis``, which is formed only if asked for.
    """

    basis: Floats
    cost: Floats
    score: Floats
    wide: Columns | None = None

    def coefs(self, coordinates: Floats) -> Floats:
        """``V a`` for each row ``a``."""
        spread = product(self.basis, coordinates.T).T
        return spread if self.wide is None else self.wide.back(spread)

    @property
    def directions(self) -> Floats:
        """``V``, with a column for each direction."""
        return self.basis if self.wide is None else self.wide.back(self.basis.T).T

    @lazy
    def factor(self) -> Floats:
        """``F`` with ``F'F = G`` and ``F' score = c``, when the penalty is ``|b|^2``."""
        return np.ascontiguousarray((self.directions / self.cost).T)


def _graded(f: Floats, target: Floats, rank: int) -> Spectrum:
    """From a factor whose columns may differ in size by many orders.

    Sorting them and a QR first keep the small singular values accurate.
    """
    if not rank:
        return Spectrum(np.empty((f.shape[1], 0)), np.empty(0), np.empty(0))
    order = np.argsort(-column_squares(f), kind="stable")
    q, r, pivots = linalg.qr(f[:, order].T, mode="economic", pivoting=True)
    u, values, vt = linalg.svd(r[:rank], full_matrices=False, lapack_driver="gesvd")
    basis = np.empty((f.shape[1], rank))
    basis[order] = q[:, :rank] @ u / values
    return Spectrum(basis, values**-2.0, vt @ target[pivots])


def _rank(f: Floats) -> int:
    values = linalg.svdvals(f * reciprocal(np.linalg.norm(f, axis=0))) if f.size else np.empty(0)
    return int(np.count_nonzero(values > 1e-10 * values.max(initial=0.0)))


def _even(problem: Problem) -> bool:
    live = problem.diag[problem.diag > 0]
    return not live.size or bool(live.max() < 1e4 * live.min())


def _of_gram(problem: Gram) -> Spectrum:
    even = _even(problem)
    sizes = np.sqrt(problem.diag) if not even else (problem.diag > 0).astype(float)
    unit = reciprocal(sizes)
    values, vectors = eigen(problem.fresh() if even else problem.g * np.outer(unit, unit))
    least = max(1e-9, problem.rounding**2)
    if problem.exact is not None and values.size and values[-1] < least * values[0]:
        f = problem.exact()
        return _graded(f[:, :-1], f[:, -1], _rank(f[:, :-1]))
    basis = vectors if even else vectors.copy()
    basis *= unit[:, None]
    basis /= np.sqrt(values)
    if even:
        return Spectrum(basis, 1 / values, problem.c @ basis)
    return _graded((vectors * np.sqrt(values)).T * sizes, problem.c @ basis, len(values))


def _of_columns(problem: Columns) -> Spectrum:
    every = np.arange(len(problem.diag))
    if len(every) <= problem.height:
        return _of_gram(Gram.of(problem.cross(every), problem.c, problem.yy))
    if not _even(problem):
        z = problem.take(every)
        return _graded(z, problem.y, _rank(z))

    def outer(part: slice) -> Floats:
        total = np.zeros((len(problem.y),) * 2)
        for start in range(part.start, part.stop, 1024):
            z = problem.take(every[start : min(start + 1024, part.stop)])
            total += z @ z.T
        return total

    values, vectors = eigen(np.sum(parallel.run(outer, parallel.spans(len(every), 512)), axis=0))
    return Spectrum(vectors / values, 1 / values, problem.y @ vectors, problem)


def decompose(problem: Problem) -> Spectrum:
    """Principal components, largest first: the spectrum for the penalty ``|b|^2``."""
    known = problem.shared.get("spectrum")
    if known is None:
        spectrum = _of_gram(problem) if isinstance(problem, Gram) else _of_columns(problem)  # type: ignore[arg-type]
        known = problem.shared["spectrum"] = problem.c, spectrum
    c, spectrum = known
    return spectrum if c is problem.c else replace(spectrum, score=problem.c @ spectrum.directions)


def untied(spectrum: Spectrum) -> Spectrum:
    """Turn components of equal variance so that those on earlier columns come first.

    Balanced dummies have such ties, and rounding would otherwise decide which of them are kept.
    """
    cost = spectrum.cost
    starts = np.flatnonzero(np.diff(cost, prepend=-np.inf) > 1e-9 * cost)
    if len(starts) == len(cost):
        return spectrum
    basis, score, directions = spectrum.basis.copy(), spectrum.score.copy(), spectrum.directions
    places = np.sqrt(np.arange(1.0, len(directions) + 1))[:, None]
    for tie in map(slice, starts, [*starts[1:], len(cost)]):
        if tie.stop > tie.start + 1:
            turn = np.linalg.eigh(directions[:, tie].T @ (directions[:, tie] * places))[1]
            basis[:, tie], score[tie] = basis[:, tie] @ turn, score[tie] @ turn
    return replace(spectrum, basis=basis, score=score)


def square_root(problem: Problem) -> tuple[Floats, Floats]:
    """``F`` of full row rank and ``score``, with ``F'F = G`` and ``F' score = c``.

    Cholesky's factor costs a tenth as much as the spectrum, and serves for distinct columns.
    """
    if isinstance(problem, Gram) and "spectrum" not in problem.shared and problem.g.size:
        root, failed = lapack.dpotrf(problem.g)
        if not failed and (root.diagonal() ** 2 > 1e-4 * problem.diag).all():
            return root, lapack.dtrtrs(root, problem.c, trans=1)[0]
    spectrum = decompose(problem)
    return spectrum.factor, spectrum.score


def generalize(problem: Problem, inverse: Floats, null: Floats) -> Spectrum:
    """The spectrum for a penalty ``|theta|^2``, where ``b = inverse theta + null alpha``."""
    plain = decompose(problem)
    f, target = plain.factor, plain.score
    spread = np.sqrt(problem.diag)

    def shrunk(columns: Floats, off: Floats) -> Spectrum:
        loads = f @ columns
        loads -= off @ (off.T @ loads)
        unit = reciprocal(spread @ np.abs(columns))
        rank = np.count_nonzero(linalg.svdvals(loads * unit) > 1e-9) if loads.size else 0
        return _graded(loads, target, int(rank))

    free = shrunk(null, np.empty((len(f), 0)))
    unpenalized = null @ free.basis
    span = f @ unpenalized
    rest = shrunk(inverse, span)
    penalized = inverse @ rest.basis
    penalized -= unpenalized @ (span.T @ (f @ penalized))
    return Spectrum(
        np.hstack([unpenalized, penalized]),
        np.concatenate([np.zeros(len(free.cost)), rest.cost]),
        np.concatenate([free.score, rest.score]),
    )
