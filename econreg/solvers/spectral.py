"""The spectral decomposition behind ridge, principal components, lava and minimum norm."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import linalg
from scipy.linalg import lapack

from econreg import parallel
from econreg.errors import ConvergenceError
from econreg.lazy import lazy
from econreg.limits import check_decomposition
from econreg.solvers.problem import Columns, Gram, Problem, reciprocal
from econreg.solvers.products import add_square, column_squares, mirror, product
from econreg.typing import Floats

#: An eigenvalue below this share of the largest, about 100 machine epsilons, is rounding.
ZERO_EIGENVALUE = 2e-14


def eigen(matrix: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of cross-products that are not rounding, largest first, and their vectors."""
    try:
        with parallel.threaded_blas(len(matrix) > 600):
            values, vectors = np.linalg.eigh(-matrix)  # eigh puts the least first
    except np.linalg.LinAlgError as error:
        message = "The columns' principal axes were not found. Rescale the columns."
        raise ConvergenceError(message) from error
    rank = np.count_nonzero(values < ZERO_EIGENVALUE * values.min(initial=0.0))
    return -values[:rank], np.asfortranarray(vectors[:, :rank])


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
    """The spectrum from the singular values of a factor ``F``, where ``F'F = G``.

    Its columns may differ in size by many orders. Sorting them, and a pivoted QR decomposition
    before the SVD, keep the small singular values accurate.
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


def _evenly_scaled(problem: Problem) -> bool:
    """Whether the columns' lengths are within a factor of 100, as standardized ones are."""
    live = problem.diag[problem.diag > 0]
    return not live.size or bool(live.max() < 1e4 * live.min())


def _of_gram(problem: Gram) -> Spectrum:
    even = _evenly_scaled(problem)
    sizes = np.sign(problem.diag) if even else np.sqrt(problem.diag)
    unit = reciprocal(sizes)
    values, vectors = eigen(problem.g if even else problem.g * np.outer(unit, unit))
    # Cross-products square the condition number. Past 1e9, go back to a factor of the rows.
    least = max(1e-9, problem.rounding**2)
    if problem.exact is not None and values.size and values[-1] < least * values[0]:
        f = problem.exact()
        return _graded(f[:, :-1], f[:, -1], _rank(f[:, :-1]))
    basis = vectors * unit[:, None] / np.sqrt(values)
    if even:
        return Spectrum(basis, 1 / values, problem.c @ basis)
    return _graded((vectors * np.sqrt(values)).T * sizes, problem.c @ basis, len(values))


def _of_columns(problem: Columns) -> Spectrum:
    every = np.arange(len(problem.diag))
    check_decomposition(min(len(every), problem.height))
    if len(every) <= problem.height:
        return _of_gram(Gram(problem.cross(every), problem.c, problem.yy))
    if not _evenly_scaled(problem):
        z = problem.take(every)
        return _graded(z, problem.y, _rank(z))
    # ZZ' has the same positive eigenvalues as Z'Z, and is the smaller.
    outer = np.zeros((len(problem.y),) * 2)
    for start in range(0, len(every), 4096):
        add_square(outer, problem.take(every[start : start + 4096]).T)
    mirror(outer)
    values, vectors = eigen(outer)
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
    """Rotate components of equal variance so that those on earlier columns come first.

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
            rotation = np.linalg.eigh(directions[:, tie].T @ (directions[:, tie] * places))[1]
            basis[:, tie], score[tie] = basis[:, tie] @ rotation, score[tie] @ rotation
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
    """The spectrum for a penalty ``|theta|^2``, where ``b = inverse theta + null alpha``.

    This is generalized ridge in standard form: ``alpha`` is unpenalized, so it is partialled out.
    """
    plain = decompose(problem)
    f, target = plain.factor, plain.score
    spread = np.sqrt(problem.diag)

    def residual_spectrum(columns: Floats, partialled: Floats) -> Spectrum:
        loads = f @ columns
        loads -= partialled @ (partialled.T @ loads)
        unit = reciprocal(spread @ np.abs(columns))
        rank = np.count_nonzero(linalg.svdvals(loads * unit) > 1e-9) if loads.size else 0
        return _graded(loads, target, int(rank))

    free = residual_spectrum(null, np.empty((len(f), 0)))
    unpenalized = null @ free.basis
    span = f @ unpenalized
    rest = residual_spectrum(inverse, span)
    penalized = inverse @ rest.basis
    penalized -= unpenalized @ (span.T @ (f @ penalized))
    return Spectrum(
        np.hstack([unpenalized, penalized]),
        np.concatenate([np.zeros(len(free.cost)), rest.cost]),
        np.concatenate([free.score, rest.score]),
    )
