"""The normal equations of absorbed effects, ``D'WD a = D'Wx``, for dummies ``D`` and weights ``W``.

They need from the rows only the weight in each level, and in each cell of each pair of effects. The
largest effect is eliminated exactly. Conjugate gradients solve for the others: as they are if their
levels are well linked, and otherwise with an approximate factor as the preconditioner. Where that
too is slow, and for ranks and leverages, their equations are factored exactly.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from econreg import parallel
from econreg.lazy import lazy
from econreg.sample.rows import add
from econreg.solvers.conjugate import conjugate_gradients
from econreg.solvers.elimination import PATIENCE, Factor, Products, quickest, scaled_rows
from econreg.solvers.laplacian import ApproximateFactor
from econreg.solvers.links import connected, net_product
from econreg.solvers.problem import reciprocal
from econreg.typing import Bools, Floats, Ints

#: An effect with no more levels than this adds at most as many steps to conjugate gradients.
FEW_LEVELS = 30


def cross_tabulate(first: Ints, second: Ints, shape: Sequence[int], weights: Floats | None) -> Any:
    """The weight, or the number of rows, in each cell of two groupings, as a sparse table."""
    height, width = shape
    if height * width <= min(8 * len(first), 2**22):
        table = np.bincount(first * width + second, weights, height * width)
        return sparse.csr_array(table.reshape(height, width), dtype=float)
    values = np.ones(len(first)) if weights is None else weights
    found = sparse.csr_array((values, (first, second)), shape=(height, width))
    found.sum_duplicates()  # scipy 1.13.0 would do it later, in place, while threads share it
    return found


class ConnectedSets(NamedTuple):
    """Two effects, and for each level of each the number of its connected set.

    The sum of two levels' effects is identified only if they are in the same set.
    """

    effects: tuple[int, int]
    sets: tuple[Ints, Ints]

    def apart(self, codes: Sequence[Any]) -> Bools:
        (a, b), (first, second) = self
        return first[codes[a]] != second[codes[b]]


@dataclass(frozen=True)
class NormalEquations:
    """``D'WD``: the ``mass``, or weight, of each effect's levels, and a table for each pair.

    For the effects that are ``slopes``, each row's weight is multiplied by its dummies' values.
    """

    mass: tuple[Floats, ...]
    pairs: tuple[Any, ...]
    slopes: tuple[int, ...] = ()

    @classmethod
    def of(
        cls, codes: Sequence[Ints], sizes: Sequence[int], weights: Floats | None,
        slopes: Mapping[int, Floats],
    ) -> NormalEquations:  # fmt: skip
        """The equations of some rows, from their level of each effect and their ``slopes``."""

        def weight(*pair: int) -> Floats | None:
            factors = [each for each in (weights, *map(slopes.get, pair)) if each is not None]
            return reduce(np.multiply, factors) if factors else None

        mass = (np.bincount(c, weight(f, f), sizes[f]).astype(float) for f, c in enumerate(codes))
        pairs = (
            cross_tabulate(codes[a], codes[b], (sizes[a], sizes[b]), weight(a, b))
            for a, b in combinations(range(len(sizes)), 2)
        )
        return cls(tuple(mass), tuple(pairs), tuple(slopes))

    def __add__(self, other: NormalEquations) -> NormalEquations:
        return NormalEquations(
            add(self.mass, other.mass), add(self.pairs, other.pairs), self.slopes
        )

    def block(self, a: int, b: int) -> Any:
        """The weight in each cell of two effects."""
        if a == b:
            return sparse.diags_array(self.mass[a], format="csr")
        at = list(combinations(range(len(self.mass)), 2)).index((min(a, b), max(a, b)))
        return self.pairs[at] if a < b else self.pairs[at].T

    def blocks(self, rows: Sequence[int], cols: Sequence[int]) -> Any:
        if len(rows) == len(cols) == 1:
            return self.block(rows[0], cols[0])
        parts = [[sparse.csr_array(self.block(a, b)) for b in cols] for a in rows]
        return sparse.block_array(parts, format="csr")  # which is quick only if all are CSR

    def only(self, which: Sequence[int]) -> NormalEquations:
        """The equations for some of the effects."""
        if list(which) == list(range(len(self.mass))):
            return self
        pairs = tuple(self.block(a, b) for a, b in combinations(which, 2))
        slopes = tuple(at for at, f in enumerate(which) if f in self.slopes)
        return NormalEquations(tuple(self.mass[a] for a in which), pairs, slopes)

    @lazy
    def largest(self) -> int:
        """The effect with most levels. It is no slope, since a term's intercept comes first."""
        return int(np.argmax([len(mass) for mass in self.mass]))

    @lazy
    def cells(self) -> Any:
        """The largest effect's cells with all the `others`, as one CSR table."""
        return sparse.csr_array(self.blocks([self.largest], self.others))

    @lazy
    def _inner(self) -> Any:
        return sparse.csr_array(self.blocks(self.others, self.others))

    @lazy
    def _reduced(self) -> tuple[Any, Callable[[Floats], Floats], Floats]:
        """The largest effect's cells with the others; the `complement`; 1 over its diagonal."""
        link, inner, share = self.cells, self._inner, reciprocal(self.mass[self.largest])
        mass = inner.diagonal()
        left = mass - link.power(2).T @ share
        left[left <= 1e-13 * mass] = 0.0  # the largest effect spans these levels
        link = quickest(link)
        return link, net_product(inner, link, share), reciprocal(left)

    @lazy
    def _approximate(self) -> list[ApproximateFactor | None]:
        """For each of the `others` that has many levels, its own block of the `complement`."""
        many = (f not in self.slopes and len(self.mass[f]) > FEW_LEVELS for f in self.others)
        cells = (sparse.csr_array(self.block(self.largest, f)) for f in self.others)
        return [ApproximateFactor(t) if used else None for t, used in zip(cells, many, strict=True)]

    @lazy
    def _written_out(self) -> Products | None:
        """The `complement` as one matrix, if each level of the largest effect has few links."""
        links = (self._reduced[0] != 0).sum(axis=1).astype(float)
        few = links @ links <= 10 * links.sum()
        return Products.of(self.complement().written_out()) if few else None

    def _split(self, values: Floats) -> list[Floats]:
        """Values for the levels of the `others`, by effect."""
        return np.split(values, np.cumsum([len(self.mass[a]) for a in self.others])[:-1])

    def _precondition(self, resid: Floats) -> Floats:
        scales = self._split(self._reduced[2][:, None])
        each = zip(self._approximate, self._split(resid), scales, strict=True)
        return np.vstack([solve(part) if solve else part * scale for solve, part, scale in each])

    def _solve_others(self, right: Floats, enough: Floats, mass: Floats) -> Floats:
        """Solve the `complement`'s equations by the cheapest method that succeeds."""
        link, apply, scale = self._reduced
        spans = parallel.spans(len(enough), 1 + 200_000 // max(link.size, 1))

        def attempt(product: Any, steps: int, precondition: Any = None) -> Floats | None:
            def some(cols: slice) -> Floats | None:
                given = right[:, cols], enough[cols], steps, scale, mass, precondition
                return conjugate_gradients(product, *given, hasty=precondition is None)

            parts = [part for part in parallel.run(some, spans) if part is not None]
            return np.hstack(parts) if len(parts) == len(spans) else None

        slow_before = any(vars(self).get("_approximate", ()))
        rest = None if slow_before else attempt(apply, PATIENCE // 2)
        if rest is None and any(self._approximate):
            rest = attempt(self._written_out or apply, PATIENCE, self._precondition)
        if rest is not None:
            return rest
        rest = self.factor.solve(right, enough)  # a second round removes the factor's rounding
        return rest + self.factor.solve(right - apply(rest), enough)

    @property
    def others(self) -> list[int]:
        """All the effects but the largest."""
        return [a for a in range(len(self.mass)) if a != self.largest]

    def complement(self) -> Products:
        """The Schur complement: cross-products of the `others`' dummies, net of the largest."""
        if len(self.mass) == 1:
            return Products.of(sparse.csr_array((0, 0)))
        unit = np.sqrt(reciprocal(self.mass[self.largest]))
        return Products(self._inner, sparse.csr_array(scaled_rows(self.cells, unit).T))

    @lazy
    def factor(self) -> Factor:
        """A generalized inverse of the `complement`."""
        return Factor(self.complement())

    def solve(self, sums: Sequence[Floats]) -> tuple[Floats, ...]:
        """Each level's effect on each column, from the columns' weighted sums by level."""
        big, share = self.largest, reciprocal(self.mass[self.largest])[:, None]
        if len(self.mass) == 1:
            return (sums[0] * share,)
        link = self._reduced[0]
        given, mass = (np.concatenate([each[a] for a in self.others]) for each in (sums, self.mass))
        size = reciprocal(mass) @ given**2 + share[:, 0] @ sums[big] ** 2
        right, enough = given - link.T @ (sums[big] * share), 1e-27 * size
        rest, cols = np.zeros(right.shape), np.flatnonzero(reciprocal(mass) @ right**2 > enough)
        if len(cols):
            rest[:, cols] = self._solve_others(right[:, cols], enough[cols], mass)
        tables = self._split(rest)
        return (*tables[:big], (sums[big] - link @ rest) * share, *tables[big:])

    @lazy
    def rank(self) -> int:
        """How many of the dummies are independent. Two effects lose one for each connected set."""
        if len(self.mass) < 2:
            return sum(int(np.count_nonzero(mass)) for mass in self.mass)
        if len(self.mass) == 2 and not self.slopes:
            last = max((max(map(np.max, each.sets)) for each in self.connected_sets), default=0)
            return sum(map(len, self.mass)) - int(last + 1)
        largest = int(np.count_nonzero(self.mass[self.largest]))
        return largest + self.factor.rank(self._redundancies())

    def null_vector(self) -> tuple[Floats, ...]:
        """Random effects that add up to 0 in every row: any, less those that fit their sum."""
        rng, each = np.random.default_rng(0), range(len(self.mass))
        given = [rng.standard_normal((len(mass), 1)) for mass in self.mass]
        for _ in range(2):  # the second round removes the error of the first
            sums = [np.sum([self.block(a, b) @ given[b] for b in each], axis=0) for a in each]
            given = list(map(np.subtract, given, self.solve(sums)))
        return tuple(table[:, 0] for table in given)

    def _plain_pairs(self) -> list[tuple[int, int]]:
        return list(combinations((f for f in range(len(self.mass)) if f not in self.slopes), 2))

    def _redundancies(self) -> Any:
        """Combinations of dummies that are 0, as columns, with a row for each level of `others`.

        Within a connected set of two effects, the dummies of each add up to the same column.
        """
        found = {each.effects: each.sets for each in self.connected_sets}
        columns = [sparse.csr_array((sum(len(self.mass[f]) for f in self.others), 1))]
        for pair in self._plain_pairs():
            sets = found.get(pair) or tuple(np.zeros(len(self.mass[f]), int) for f in pair)
            count, blocks = max(map(np.max, sets)) + 1, []
            for f in self.others:
                size, sign = len(self.mass[f]), (f == pair[0]) - (f == pair[1])
                at = (np.arange(size), sets[f == pair[1]] if sign else np.zeros(size, int))
                blocks.append(sparse.csr_array((np.full(size, 1.0 * sign), at), (size, count)))
            columns.append(sparse.vstack(blocks))
        return sparse.csr_array(sparse.hstack(columns))

    @lazy
    def connected_sets(self) -> tuple[ConnectedSets, ...]:
        """The pairs of effects whose levels are not all connected by rows."""
        found = []
        for a, b in self._plain_pairs():
            sets, height = connected(sparse.csr_array(self.block(a, b))), len(self.mass[a])
            if sets.any():
                found.append(ConnectedSets((a, b), (sets[:height], sets[height:])))
        return tuple(found)
