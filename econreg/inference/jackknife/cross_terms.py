"""The part of ``tr W^2`` that lies between units: the sum of ``(u_g'H_gh u_h)^2`` over g != h.

The regressors' part of ``H_gh`` is ``Q_g Q_h'``, so its sum over all pairs comes from the small
matrix ``sum_g Q_g'u_g u_g'Q_g``. The effects' part has no such form, and is found pair by pair.
A joint test needs the same sums for each pair of its contrasts.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from econreg.inference.jackknife.cluster_cells import Cells
from econreg.inference.jackknife.leverage import Leverage
from econreg.inference.jackknife.rotation import Units, inflation
from econreg.sample.combinations import Columns
from econreg.sample.passes import CHUNK, Totals, total
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.products import column_squares, inner, product
from econreg.typing import Floats, Ints

#: Gives ``u`` for some units and some contrasts.
Influence = Callable[[Units, Floats], Floats]

#: The relative error of a link through the effects, where it is found by iteration.
TOLERANCE = 1e-5


def _dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("...i,...i", a, b)


def _between(a: Floats, b: Floats) -> Floats:
    """``a[j, g]`` and ``b[j, g]`` are ``Q_g'u_g`` for the two contrasts of pair ``j``."""
    own = _dots(_dots(a, a), _dots(b, b)) + (_dots(a, b) ** 2).sum(axis=1)
    at, bt = a.swapaxes(1, 2), b.swapaxes(1, 2)
    if a.shape[1] < a.shape[2]:
        both = a @ bt
        squares = both * both if a is b else (a @ at) * (b @ bt)
        return _dots(both, both.swapaxes(1, 2)).sum(axis=1) + squares.sum(axis=(1, 2)) - own
    both = at @ b
    return _dots(both, both + both.swapaxes(1, 2)).sum(axis=1) - own


def between_clusters(
    leverage: Leverage, influence: Influence, contrasts: Floats, pairs: Ints
) -> Floats:
    """Light clusters are left out: their part is at most their leverage."""
    if not leverage.heavy:
        return np.zeros(len(pairs))
    number = np.cumsum(~leverage.light) - 1
    size, width = number[-1] + 1, leverage.width

    def sums(some: Floats) -> Floats:
        each = (Totals(number[p.group], p.values, size, influence(p, some)) for p in leverage.heavy)
        return total(each).reshape(size, -1, width)[..., :-1].swapaxes(0, 1)

    def between(some: Ints) -> Floats:
        a, same = sums(contrasts[:, some[:, 0]]), (some[:, 0] == some[:, 1]).all()
        return _between(a, a if same else sums(contrasts[:, some[:, 1]]))

    batches = min(len(pairs), 1 + len(pairs) * size * width // CHUNK)
    return np.concatenate([between(some) for some in np.array_split(pairs, batches)])


def between_rows(
    leverage: Leverage, influence: Influence, contrasts: Floats, pairs: Ints
) -> Floats:
    """Sums over all pairs of rows come from cross-products; each row with itself is taken off."""
    read, levels = leverage.read, len(leverage.read.inverse_mass)
    if leverage.sparse:
        return np.array([_between_sparse_rows(leverage, contrasts[:, pair]) for pair in pairs])

    def sums(chunk: Chunk) -> tuple[Any, ...]:
        units = read(chunk)
        u, parts = influence(units, contrasts), []
        h = column_squares(units.q.T) + (0.0 if units.own is None else units.own**2)
        for s, t in pairs:
            weight = u[:, s] * u[:, t]
            weighted = units.q * weight[:, None]
            by_level: Any = np.zeros((1, 1))
            if units.own is not None and units.level is not None:
                values = np.column_stack([np.sqrt(2) * weighted, units.own * weight])
                by_level = Totals(units.level, values * units.own[:, None], levels)
            parts.append((inner(weighted, units.q), by_level, np.sum((weight * h) ** 2)))
        return tuple(parts)

    parts = leverage.sample.reduce(sums, leverage.width)
    return 2 * np.array([np.sum(a**2) + np.sum(b**2) - own for a, b, own in parts])


def _between_sparse_rows(leverage: Leverage, pair: Floats) -> float:
    """`between_rows` for one pair of contrasts, from weighted products of the columns."""
    sample, (cols, coefs), power = leverage.sample, leverage.regression.columns, leverage.power
    read, q = leverage.reading(coefs[:, : len(pair)] @ pair), LinearCombination(cols, coefs[:, :-1])
    fitted, levels = leverage.fitted, len(read.inverse_mass)

    def weights(units: Units) -> Floats:
        return units.values.prod(axis=1) * inflation(units.h, power) ** 2

    def part(sign: int) -> Floats:
        return sample.combined_products(q, lambda c: np.maximum(sign * weights(read(c)), 0) ** 0.5)

    def sums(chunk: Chunk) -> tuple[Any, ...]:
        weight, (_, _, _, own, level, _) = weights(units := read(chunk)), units
        if own is None or level is None:
            return (np.sum((weight * fitted(chunk)) ** 2),)
        factor = (own * weight)[:, None]
        return (
            np.sum((weight * (fitted(chunk) + own**2)) ** 2),
            Columns.of(chunk, cols).totals(level, levels, factor),
            Totals(level, own[:, None], levels, factor),
        )

    itself, *by_level = sample.reduce(sums, sample.width(cols), rows=4 * levels)
    squares = np.sum((part(1) if (pair[:, 0] == pair[:, 1]).all() else part(1) - part(-1)) ** 2)
    if by_level:
        squares += 2 * np.sum(product(by_level[0], q.coefs) ** 2) + np.sum(by_level[1] ** 2)
    return float(2 * (squares - itself))


def _pairs(products: Floats, count: int) -> float:
    """The variance between units, from ``u_g'H_gh u_h`` for each of ``count`` contrasts in turn."""
    size = len(products) // count
    w = products.reshape(count, size, count, size)
    each = np.einsum("sgth,tgsh->gh", w, w) + np.einsum("sgsh->gh", w) ** 2
    np.fill_diagonal(each, 0.0)
    return float(each.sum())


def _sums(group: Ints, size: int, factors: Floats) -> Any:
    """The sparse matrix that sums rows by group, times each column of ``factors`` in turn."""
    rows, count = factors.shape
    at = (group[:, None] + size * np.arange(count)).ravel()
    parts = (factors.ravel(), at, np.arange(rows + 1) * count)
    return sparse.csr_array(sparse.csc_array(parts, shape=(size * count, rows)))


def _among_rows(leverage: Leverage, contrasts: Floats, tests: Ints, least: float) -> Floats:
    read, power, projection = leverage.read, leverage.power, leverage.projection
    assert projection is not None
    found = np.zeros(len(tests))

    def fetch(chunk: Chunk) -> tuple[list[Any], ...]:
        units = read(chunk)
        u = units.q[:, : len(contrasts)] @ contrasts * inflation(units.h, power)[:, None]
        chosen = (u**2 * (1 - units.h)[:, None])[:, tests].mean(axis=2) > least
        at = chosen.any(axis=1)
        assert units.own is not None and units.level is not None
        some = ([each[at]] for each in (chosen, u, units.q, units.own, units.level))
        return [projection.dummies_of(chunk.subset(at))], *some

    parts, *fetched = leverage.sample.reduce(fetch, leverage.width + contrasts.shape[1])
    chosen, u, q, own, levels = map(np.concatenate, fetched)
    dummies, before = sparse.csr_array(sparse.vstack(parts)), None
    for j in np.flatnonzero(chosen.sum(axis=0) > 1):
        rows = np.flatnonzero(chosen[:, j])
        if before is None or not np.array_equal(rows, before):
            level, fitted, before = levels[rows], q[rows] @ q[rows].T, rows
            assumed = fitted + np.outer(own[rows], own[rows]) * (level[:, None] == level)
            loads = dummies[rows] @ projection.net
            change = (fitted + projection.products(loads, TOLERANCE)) ** 2 - assumed**2
            np.fill_diagonal(change, 0.0)
        some = u[np.ix_(rows, tests[j])]
        found[j] = 2 * np.sum((some @ some.T) ** 2 * change)
    return found


def _among_clusters(leverage: Leverage, contrasts: Floats, tests: Ints, least: float) -> Floats:
    projection, size, power = leverage.projection, leverage.size, leverage.power
    assert projection is not None
    units = leverage.heavy
    u = [p.q[:, : len(contrasts)] @ contrasts * inflation(p.h, power)[:, None] for p in units]
    group, h = (np.concatenate([getattr(p, name) for p in units]) for name in ("group", "h"))
    q, influence = np.concatenate([p.q for p in units]), np.concatenate(u)
    shares = Totals(group, influence**2 * (1 - h)[:, None], size).table()
    cells = [each._replace(values=each.values @ contrasts) for each in leverage.cells]
    values, owner, dummies = Cells.join(cells)
    crossed, found = np.bincount(owner, minlength=size) > 0, np.zeros(len(tests))
    for j, test in enumerate(tests):
        chosen = crossed & (shares[:, test].mean(axis=1) > least)
        number, count = np.cumsum(chosen) - 1, int(chosen.sum())
        if count < 2:
            continue
        at = np.flatnonzero(chosen[group])
        fitted = _sums(number[group[at]], count, influence[np.ix_(at, test)]) @ q[at]
        fitted = fitted @ fitted.T
        at = np.flatnonzero(chosen[owner])
        sums = _sums(number[owner[at]], count, values[np.ix_(at, test)])
        absorbed = projection.products(sums @ dummies[at] @ projection.net, TOLERANCE)
        found[j] = _pairs(fitted + absorbed, len(test)) - _pairs(fitted, len(test))
    return found


def through_effects(leverage: Leverage, contrasts: Floats, jointly: bool) -> Floats:
    """What the effects add to `between_rows` or `between_clusters`, for each contrast or for all.

    The contrasts have ``tr W = 1``. Pairs count if both units hold enough of that, or if the units
    are few. The others each hold so little that their degrees of freedom are in the hundreds.
    """
    tests = np.arange(contrasts.shape[1]).reshape((1, -1) if jointly else (-1, 1))
    if leverage.projection is None or (leverage.size and not leverage.cells):
        return np.zeros(len(tests))
    most = leverage.strategy.most_paired
    if not leverage.projection.exact:  # each unit then costs an iteration
        most //= 5
    if leverage.size:  # a joint test pairs each contrast of each cluster
        most = min(most, 3 * most // tests.shape[1])
    # The half keeps equal units from lying on the threshold.
    least = 1 / (most + 0.5) if (leverage.size or leverage.sample.nobs) > most else 0.0
    return (_among_clusters if leverage.size else _among_rows)(leverage, contrasts, tests, least)
