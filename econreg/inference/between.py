"""The part of ``tr W^2`` that lies between units, for pairs of contrasts."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from econreg.design.chunks import CHUNK, Totals, total
from econreg.design.view import Chunk
from econreg.inference.leverage import Leverage
from econreg.inference.rotation import Units
from econreg.solvers.products import column_squares, inner
from econreg.solvers.whiten import scale_rows
from econreg.typing import Floats, Ints

#: Each unit's part in each of some contrasts.
Influence = Callable[[Units, Floats], Floats]


def _dots(a: Floats, b: Floats) -> Floats:
    return np.einsum("...i,...i", a, b)


def _between(a: Floats, b: Floats) -> Floats:
    """From each contrast's and cluster's influence on each fitted direction, for two contrasts."""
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
    number, read = np.cumsum(~leverage.light) - 1, leverage.read
    size, width, implicit = number[-1] + 1, leverage.width, read.deletions or read.largest
    known = number[read.deletions.clusters] if read.deletions else slice(None)

    def sums(some: Floats) -> Floats:
        each = (Totals(number[p.group], p.values, size, influence(p, some)) for p in leverage.heavy)
        return total(each).reshape(size, -1, width)[..., :-1].swapaxes(0, 1)

    def with_effects(tables: Floats, which: Ints) -> Floats:
        """For the ``known`` clusters, with the effects' directions too."""
        assert implicit is not None
        padded = np.pad(contrasts[:, which].T, [(0, 0), (0, width - 1 - len(contrasts))])
        levels = [implicit.between(each) for each in tables[:, known] + padded[:, None]]
        return np.concatenate([tables[:, known], levels], axis=2)

    def between(some: Ints) -> Floats:
        a, same = sums(contrasts[:, some[:, 0]]), (some[:, 0] == some[:, 1]).all()
        b = a if same else sums(contrasts[:, some[:, 1]])
        found = _between(a, b)
        if implicit is not None:
            fuller = with_effects(a, some[:, 0])
            found += _between(fuller, fuller if same else with_effects(b, some[:, 1]))
            found -= _between(a[:, known], b[:, known])
        return found

    held = size * (width + (len(read.largest.cells.by_level) if read.largest else 0))
    held += read.deletions.reach[:, 0].size if read.deletions else 0
    batches = min(len(pairs), 1 + len(pairs) * held // CHUNK)
    return np.concatenate([between(some) for some in np.array_split(pairs, batches)])


def between_rows(
    leverage: Leverage, influence: Influence, contrasts: Floats, pairs: Ints
) -> Floats:
    """Sums over all pairs of rows come from cross-products; each row with itself is taken off."""
    read, levels = leverage.read, len(leverage.read.inverse_mass)

    def sums(chunk: Chunk) -> tuple[Any, ...]:
        units = read(chunk)
        u, parts = influence(units, contrasts), []
        h = column_squares(units.q.T) + (0.0 if units.own is None else units.own**2)
        for s, t in pairs:
            weight = u[:, s] * u[:, t]
            scale_rows(units.values, weight, weighted := np.empty(units.q.shape))
            by_level: Any = np.zeros((1, 1))
            if units.own is not None and units.level is not None:
                values = np.column_stack([np.sqrt(2) * weighted, units.own * weight])
                by_level = Totals(units.level, values * units.own[:, None], levels)
            parts.append((inner(weighted, units.q), by_level, np.sum((weight * h) ** 2)))
        return tuple(parts)

    parts = leverage.sample.reduce(sums, leverage.width)
    return 2 * np.array([np.sum(a**2) + np.sum(b**2) - own for a, b, own in parts])
