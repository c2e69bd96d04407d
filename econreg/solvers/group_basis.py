"""The coordinates in which the group lasso's penalty is each group's plain length."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import sparse

from econreg.solvers.group import Blocks
from econreg.solvers.problem import Columns, Gram, Problem
from econreg.typing import Bools, Floats, Ints

#: A direction of a term with less than this share of a column's variance is collinear. Rounding
#: leaves about 1e-16 times the number of columns, and scaling a direction up magnifies that.
COLLINEAR = 1e-10


class Basis(NamedTuple):
    """``matrix`` turns coordinates into coefficients, and ``blocks`` is the problem in them.

    ``groups`` are those that have any coordinates, and ``sizes`` what their penalties count. Each
    coordinate has one of its group's columns as its place in ``slots``.
    """

    matrix: sparse.csc_array
    blocks: Blocks
    groups: Ints
    sizes: Ints
    slots: Ints


class _Axes(NamedTuple):
    """A group's directions, as weights on the columns ``cols``, and their squared lengths."""

    cols: Ints
    vectors: Floats
    diag: Floats


def members(group: Ints, count: int, live: Bools) -> list[Ints]:
    """The ``live`` columns of each of ``count`` groups."""
    cols = np.flatnonzero(live)
    cols = cols[np.argsort(group[cols], kind="stable")]
    ends = np.cumsum(np.bincount(group[cols], minlength=count)).tolist()
    return [cols[start:end] for start, end in zip([0, *ends], ends, strict=False)]


def by_size(columns: list[Ints]) -> Iterator[tuple[Ints, Ints]]:
    """Groups of one size, and a row of columns for each, so that numpy can treat them at once."""
    sizes = np.array([len(cols) for cols in columns])
    for size in np.unique(sizes[sizes > 0]):
        groups = np.flatnonzero(sizes == size)
        yield groups, np.array([columns[g] for g in groups])


def _products(rows: Floats, by_gram: bool, cols: Ints) -> Floats:
    """The cross-products of the columns that the last axis of ``cols`` lists."""
    if by_gram:
        return rows[cols[..., :, None], cols[..., None, :]]
    z = rows[cols]
    return z @ z.swapaxes(-1, -2)


def _orthonormal(values: Floats, vectors: Floats, units: Floats, least: float) -> Floats:
    """Directions of length 1, from the eigenvalues and eigenvectors of a term's cross-products.

    Where columns are collinear, they are those with the least coefficients in the data's units.
    """
    if values[0] > least:
        return vectors / np.sqrt(values)
    kept, null = vectors[:, values > least], vectors[:, values <= least]
    kept = (
        kept - null @ np.linalg.lstsq(null * units[:, None], kept * units[:, None], rcond=None)[0]
    )
    return kept / np.sqrt(values[values > least])


def _net_of(
    rows: Floats, by_gram: bool, own: Ints, margins: list[_Axes], units: Floats, least: float
) -> _Axes:
    """The directions of what the columns ``own`` add to their ``margins``."""
    others = np.unique(np.concatenate([axes.cols for axes in margins]))
    cols, k = np.append(others, own), len(others)
    lower = np.zeros((k, sum(len(axes.diag) for axes in margins)))
    at = 0
    for axes in margins:
        lower[np.searchsorted(others, axes.cols), at : at + len(axes.diag)] = axes.vectors
        at += len(axes.diag)
    gram = _products(rows, by_gram, cols)
    values, vectors = np.linalg.eigh(lower.T @ gram[:k, :k] @ lower)
    lower = lower @ (vectors[:, values > least] / np.sqrt(values[values > least]))
    loads = lower.T @ gram[:k, k:]
    values, vectors = np.linalg.eigh(gram[k:, k:] - loads.T @ loads)
    directions = _orthonormal(values, vectors, units[own], least)
    vectors = np.vstack([-lower @ loads @ directions, directions])
    return _Axes(cols, vectors, np.ones(directions.shape[1]))


def find_basis(problem: Problem, group: Ints, whole: Bools, margins: Ints, live: Bools) -> Basis:
    """Rotate each group so that its columns are orthogonal, which changes no length.

    A group that is penalized as a ``whole`` is also scaled, so that its length is that of its
    fitted values. A row ``(g, h)`` of ``margins`` says that ``g`` is first made orthogonal to
    ``h``; the rows of ``h`` itself come earlier. Only the ``live`` columns take part.
    """
    by_gram, p = isinstance(problem, Gram), len(group)
    assert isinstance(problem, Gram | Columns)
    rows = problem.g if isinstance(problem, Gram) else problem.take(np.arange(p)).T
    columns, least = members(group, len(whole), live), max(COLLINEAR, problem.rounding**2)
    lower: dict[int, list[int]] = {}
    for g, h in margins.tolist():
        lower.setdefault(g, []).append(h)
    axes: dict[int, _Axes] = {}
    for groups, table in by_size(columns):
        values, vectors = np.linalg.eigh(_products(rows, by_gram, table))
        lengths = np.maximum(values, 1e-15 * values[:, -1:])  # the solver divides by them
        for i, g in enumerate(groups.tolist()):
            if whole[g]:
                directions = _orthonormal(values[i], vectors[i], problem.inverse[table[i]], least)
                axes[g] = _Axes(table[i], directions, np.ones(directions.shape[1]))
            else:
                axes[g] = _Axes(table[i], vectors[i], lengths[i])
    for g, others in lower.items():
        if g in axes and (present := [axes[h] for h in others if h in axes]):
            axes[g] = _net_of(rows, by_gram, columns[g], present, problem.inverse, least)
    groups = np.array([g for g in sorted(axes) if len(axes[g].diag)], np.intp)
    parts = [axes[g] for g in groups]
    ranks, none = np.array([len(part.diag) for part in parts], np.intp), np.empty(0, np.intp)
    entries = np.concatenate([[], *(part.vectors.T.ravel() for part in parts)])
    places = np.concatenate([none, *(part.cols for part in parts for _ in part.diag)])
    heights = np.repeat(np.array([len(part.cols) for part in parts], np.intp), ranks)
    matrix = sparse.csc_array((entries, places, np.append(0, heights.cumsum())), (p, len(heights)))
    rows = matrix.T @ rows
    if isinstance(problem, Gram):
        rows, at_zero = matrix.T @ rows.T, matrix.T @ problem.c
    else:
        at_zero = problem.y
    diag, starts = (
        np.concatenate([[], *(part.diag for part in parts)]),
        np.append(0, ranks.cumsum()),
    )
    blocks = Blocks(np.ascontiguousarray(rows), by_gram, at_zero, problem.yy, diag, starts)
    sizes = np.where(whole[groups], ranks, np.bincount(group, minlength=len(whole))[groups])
    slots = np.concatenate(
        [none, *(columns[g][:rank] for g, rank in zip(groups, ranks, strict=True))]
    )
    return Basis(matrix, blocks, groups, sizes, slots)
