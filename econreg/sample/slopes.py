"""Absorbed slopes, as in ``y ~ x | state[year]``.

A slope is one more absorbed effect, with the codes of its term, whose dummies hold a variable in
place of 1. It follows that term's intercept and earlier slopes. The variable is not the year as
given, but its residual on those within each level, scaled to a mean square of 1. That spans the
same columns, and leaves nothing that depends on the year's origin or unit.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from econreg.errors import EconregError
from econreg.sample.layout import Layout
from econreg.sample.rows import Block, Rows, mapped
from econreg.solvers.problem import reciprocal
from econreg.solvers.rowwise import add_groups
from econreg.typing import Floats, Ints

#: A variable does not vary in a level if its residual is under this share of its own length.
ROUNDING = 1e-14


class Sloped(NamedTuple):
    """Some rows' levels, and the values that their dummies hold."""

    codes: Ints
    values: Floats


#: The effects' dummies in some rows: each effect's levels, with values if it is a slope.
Dummies = tuple[Ints | Sloped, ...]


def dummies(codes: Sequence[Ints], slopes: Mapping[int, Floats]) -> Dummies:
    """Put the values of the effects that are ``slopes`` beside their codes."""
    return tuple(Sloped(at, slopes[f]) if f in slopes else at for f, at in enumerate(codes))


def add_effects(start: Floats, effects: Sequence[Floats], rows: Dummies) -> Floats:
    """``start + D effects``, for one value a level, or a column of them for each of some fits."""
    for table, at in zip(effects, rows, strict=True):
        start = start + ((table[at.codes].T * at.values).T if isinstance(at, Sloped) else table[at])
    return start


def earlier(slopes: Mapping[int, Floats], f: int) -> list[Floats]:
    """The values of the slopes that come before the effect ``f`` in its term."""
    return [*earlier(slopes, f - 1), slopes[f - 1]] if f - 1 in slopes else []


class SlopeBasis(NamedTuple):
    """For each level, how a variable becomes the values of a slope's dummies.

    Its residual is ``variable - origin - [1, earlier slopes] coefs``, which ``unit`` scales. Where
    that is only rounding, up to ``floor``, the level has no slope and ``unit`` is 0.
    """

    origin: Floats
    coefs: Floats
    unit: Floats
    floor: Floats

    def residual(self, codes: Ints, variable: Floats, before: list[Floats]) -> Floats:
        resid = variable - self.origin[codes] - self.coefs[codes, 0]
        for j, values in enumerate(before, 1):
            resid -= self.coefs[codes, j] * values
        return resid

    def __call__(self, codes: Ints, variable: Floats, before: list[Floats]) -> Floats:
        """In a level without a slope the fitted rows get 0, and new rows unlike them 1."""
        resid, unit = self.residual(codes, variable, before), self.unit[codes]
        return np.where(unit > 0, resid * unit, np.abs(resid) > 2 * self.floor[codes])


def in_bases(
    bases: Mapping[int, SlopeBasis], codes: Sequence[Ints], slopes: Mapping[int, Floats]
) -> dict[int, Floats]:
    """The variables as the dummies hold them, for those that have their ``bases``."""
    slopes = dict(slopes)
    for f, basis in bases.items():
        slopes[f] = basis(codes[f], slopes[f], earlier(slopes, f))
    return slopes


def _changed(bases: Mapping[int, SlopeBasis], block: Block) -> Block:
    return replace(block, slopes=in_bases(bases, block.effects, block.slopes))


def _sums(f: int, basis: SlopeBasis, block: Block) -> Floats:
    """By level: the rows, and the residual's products with itself, 1 and the earlier slopes."""
    codes, before = block.effects[f], earlier(block.slopes, f)
    resid = basis.residual(codes, block.slopes[f], before)
    with np.errstate(over="ignore"):
        values = [np.ones(len(resid)), resid**2, resid, *(resid * each for each in before)]
    return add_groups(np.zeros((len(basis.unit), len(values))), codes, np.column_stack(values))


def orthogonal_slopes(rows: Rows, layout: Layout) -> tuple[Rows, dict[int, SlopeBasis]]:
    """Gram-Schmidt within each level. Doing it twice removes the first round's rounding."""
    bases, first = dict[int, SlopeBasis](), 0
    for f in layout.slopes:
        first = first if f - 1 in bases else f
        name, size = list(layout.effects.items())[f]
        zero = np.zeros(size)
        basis = SlopeBasis(zero, np.zeros((size, 1 + f - first)), zero, zero)
        sums = rows.reduce(partial(_sums, f, basis))
        if not np.isfinite(sums).all():
            raise EconregError(f"The variable of {name} is too large to square. Rescale it.")
        count, floor = sums[:, :1], ROUNDING * np.sqrt(sums[:, 1])
        basis.coefs[:, 1:] = sums[:, 3:] / count
        basis = basis._replace(origin=sums[:, 2] / count[:, 0])
        sums = rows.reduce(partial(_sums, f, basis))
        more = sums[:, 2:] / count
        coefs, squares = basis.coefs + more, sums[:, 1] - (more * sums[:, 2:]).sum(axis=1)
        for j, g in enumerate(range(first, f), 1):
            floor += np.abs(coefs[:, j]) * bases[g].floor * bases[g].unit
        unit = np.sqrt(count[:, 0] * reciprocal(squares * (squares > floor**2)))
        bases[f] = SlopeBasis(basis.origin, coefs, unit, floor)
        rows = mapped(rows, partial(_changed, {f: bases[f]}))
    return rows, bases


class OpenDirection(NamedTuple):
    """Random ``effects`` that add up to 0 in every fitted row.

    Any multiple of them could be added to the estimates. So a new row's prediction is identified
    only if they add up to 0 there too.
    """

    effects: tuple[Floats, ...]

    def apart(self, rows: Dummies) -> np.ndarray:
        values = [np.abs(each.values) for each in rows if isinstance(each, Sloped)]
        return np.abs(add_effects(np.zeros(1), self.effects, rows)) > 1e-6 * (1 + sum(values))
