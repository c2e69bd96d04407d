"""The absorbed effects' part of the hat matrix: ``P = D (D'D)^- D'``, for weighted dummies ``D``.

Let ``B`` hold the other effects' dummies net of the largest effect, and then that effect's own
dummies, scaled to length 1. With the `Factor` of their cross-products, ``P = F K F'`` for the
sparse ``F = B T``, so any few entries of ``P`` are cheap. They are exact unless the factor's core
is too large to invert. Each level of such a core has many links, so that they are nearly
orthogonal: its `Factor.sketch` then serves, except for influential units.

The *core* is the levels that remain once those with few links have been eliminated.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from econreg.inference.jackknife.strategy import Strategy, choose_strategy
from econreg.lazy import lazy
from econreg.sample.normal_equations import NormalEquations, cross_tabulate
from econreg.sample.rows import Block
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk
from econreg.solvers.conjugate import conjugate_gradients, iterate
from econreg.solvers.elimination import NULL, quickest, scaled_rows, used_columns
from econreg.solvers.hat_blocks import diagonal_blocks, plain_blocks, sketched_blocks
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares
from econreg.typing import Bools, Floats, Ints

#: A leverage above this is 1 but for rounding.
LEVERAGE_ONE = 1 - 1e-8

#: In a large sample, effects are left out of a unit's leverage if they surely take less than this
#: share of what the rest leaves. That moves a standard error by at most half as much.
SLIGHT = 0.02

#: That bound takes the eigenvalues of all the effects but the largest: 0.3 s at this many levels.
MOST_BOUNDED = 1500

#: The sketch may give a unit at most this share of what the exact part leaves of ``I - P_gg``. More
#: would mean that the levels are not nearly orthogonal, and inverting would magnify the error.
MOST_SKETCHED = 0.9

#: Levels are held fixed if freeing them would raise a large cluster's leverage by under this share.
HELD = 0.01


def effects_matter(bound: Floats, fitted: Floats | float, left: Floats | float) -> Bools:
    """Whether a leverage of up to ``bound`` from the effects is more than `SLIGHT`.

    The regressors give the unit a leverage of ``fitted``, and ``left`` is 1 less all its other
    leverage. An estimate that depends on it can have as few as ``1 / fitted`` degrees of freedom,
    and with one or two an interval is about five times as sensitive as its standard error. The 50
    is a margin for that.
    """
    return bound * (1 + 50 * fitted) > SLIGHT * left


class Projection:
    """Parts of ``P``, for rows that are given by their ``loads``: their rows of ``B``.

    ``B = dummies @ net``, and ``basis`` is ``T``.
    The levels of the other effects are numbered first, and those of the largest, ``main``, last.
    ``means`` has the means of the other effects' dummies in each of its levels.
    """

    def __init__(self, effects: NormalEquations) -> None:
        self.main, self.others, self.factor = effects.largest, effects.others, effects.factor
        self.equations, order = effects, [*self.others, self.main]
        *starts, self.size = np.cumsum([0, *(len(effects.mass[f]) for f in order)])
        self.starts = dict(zip(order, starts, strict=True))
        self.core, self.exact = len(self.factor.kept), self.factor.invertible
        inverse_mass = reciprocal(effects.mass[self.main])
        self.basis = sparse.diags_array(np.sqrt(inverse_mass), format="csr")
        self.net = sparse.eye_array(self.size, format="csr")
        if self.others:
            self.basis = sparse.csr_array(sparse.block_diag([self.factor.basis, self.basis]))
            self.means = means = scaled_rows(effects.cells, inverse_mass)
            means.data[abs(means.data - 1) < 1e-14] = 1.0  # so one who never moves leaves no entry
            rows = np.append(np.zeros(starts[-1], int), means.indptr)
            self.net -= sparse.csr_array((means.data, means.indices, rows), shape=self.net.shape)

    def dummies(self, levels: dict[int, Ints], root: Floats, slopes: dict[int, Floats]) -> Any:
        """Rows of ``D``, from their levels, the roots of their weights, and `Chunk.slopes`."""
        values = np.column_stack([root * slopes.get(f, 1.0) for f in levels])
        cols = np.column_stack([at + self.starts[f] for f, at in levels.items()])
        parts = (values.ravel(), cols.ravel(), np.arange(len(root) + 1) * len(levels))
        return sparse.csr_array(parts, shape=(len(root), self.size))

    def dummies_of(self, chunk: Chunk) -> Any:
        """A chunk's rows of ``D``."""
        return self.dummies(dict(enumerate(chunk.effects)), chunk.root, chunk.slopes)

    def roots(self, dummies: Any) -> Floats:
        """The roots of the weights of some rows of ``D``: one effect's dummies, added up."""
        one_effect = np.zeros(self.size)
        one_effect[self.starts[self.main] :][: len(self.equations.mass[self.main])] = 1.0
        return dummies @ one_effect

    def solve(self, sums: Floats) -> Floats:
        """``(D'D)^- sums``, with the levels in this order."""
        by_effect = dict(zip(self.starts, np.split(sums, [*self.starts.values()][1:]), strict=True))
        tables = self.equations.solve([by_effect[f] for f in sorted(by_effect)])
        return np.vstack([tables[f] for f in self.starts])

    @lazy
    def _turned(self) -> Any:
        """The ``basis``, with the core's columns turned as its sketch asks."""
        if self.exact:
            return self.basis
        turns = [self.factor.sketch[0], sparse.eye_array(self.size - self.core)]
        return self.basis @ sparse.csr_array(sparse.block_diag(turns))

    def blocks(self, loads: Any, size: int) -> Floats:
        """The block of ``P`` for each run of ``size`` rows."""
        step = size * max(20_000 // size, 1)  # a row of F can have hundreds of entries
        each = (loads[top : top + step] @ self._turned for top in range(0, loads.shape[0], step))
        return np.concatenate([self._blocks(rows, size) for rows in each])

    def _blocks(self, rows: Any, size: int) -> Floats:
        if self.factor.inverse is not None:
            return diagonal_blocks(rows, self.factor.inverse, size)
        guess, known = plain_blocks(rows, self.core, size)
        guess += sketched_blocks(rows, self.factor.sketch[1], size)
        if size == 1:
            return known + np.minimum(guess, MOST_SKETCHED * (1 - known)) * (known < LEVERAGE_ONE)
        # Cap the guess at `MOST_SKETCHED`, in the coordinates that make I - known the identity.
        h, axes = np.linalg.eigh(known)
        root = np.sqrt((1 - h) * (h < LEVERAGE_ONE))[:, None]
        inward = axes * reciprocal(root)
        shares, turn = np.linalg.eigh(inward.swapaxes(1, 2) @ guess @ inward)
        outward = axes * root @ turn
        return known + outward * np.minimum(shares, MOST_SKETCHED)[:, None] @ outward.swapaxes(1, 2)

    def products(self, loads: Any, tolerance: float = 1e-10) -> Floats:
        """All of ``F K F'`` for a few rows; exact to ``tolerance`` however large the core."""
        rows, cols = used_columns(loads @ self.basis)
        count = int(np.searchsorted(cols, self.core))
        rest, products = rows[:, count:], np.zeros((rows.shape[0],) * 2)
        step = max(4_000_000 // len(products), 1)
        for left in range(0, rest.shape[1], step):
            some = quickest(rest[:, left : left + step])
            products += some @ some.T if isinstance(some, np.ndarray) else (some @ some.T).toarray()
        core, cols = quickest(rows[:, :count]), cols[:count]
        if self.factor.inverse is not None:
            return products + core @ (core @ self.factor.inverse[np.ix_(cols, cols)]).T
        for left in range(0, len(products) if count else 0, 32):
            some = rows[left : left + 32][:, :count].toarray().T
            right = np.zeros((self.core, some.shape[1]))
            right[cols] = some
            enough = tolerance**2 * (column_squares(some) + 1e-4)  # a row may be only rounding
            products[:, left : left + 32] += core @ self.factor.solve_core(right, enough)[cols]
        return products

    def inflated(self, loads: Any, values: Floats, influential: bool, shortest: bool) -> Floats:
        """``(I - P_gg)^-1 values`` for one cluster's rows, by conjugate gradients.

        Where ``I - P_gg`` is singular this is any solution, unless the ``shortest`` is asked for,
        which needs an inverted core. Of another core, the levels that matter little to the cluster
        are held fixed, unless it is ``influential``.
        """
        # Nine digits, of columns no longer than 1. One that is only rounding here needs none.
        enough = 1e-18 * (column_squares(values) + 1e-4)
        given, (used, levels) = loads, used_columns(loads)
        basis, cols = used_columns(self.basis[levels])
        loads, count = quickest(used), int(np.searchsorted(cols, self.core))
        back, basis_back, cols = loads.T, basis.T, cols[:count]
        if self.factor.inverse is not None:
            inverse = self.factor.inverse[np.ix_(cols, cols)]

            def left(some: Floats) -> Floats:
                sums = basis_back @ (back @ some)
                sums[:count] = inverse @ sums[:count]
                return some - loads @ (basis @ sums)

            if shortest:
                return iterate(left, values, enough)
            if (found := conjugate_gradients(left, values, enough, 12)) is not None:
                return found
            # The effects take much of some rows, so dividing by what they leave is worth its cost.
            room = np.maximum(1 - self.blocks(given, 1)[:, 0], 1e-4)
            return iterate(left, values, enough, 1 / room)
        # By Woodbury's identity, the answer is values + F (K^-1 - F'F)^-1 F' values. The matrix
        # in brackets is that of the normal equations without the cluster.
        enough *= 1 if influential else 1e8  # five digits are plenty beside `HELD`
        size, right, own = basis.shape[1], basis_back @ (back @ values), used @ basis
        room = np.maximum(1 - np.bincount(own.indices, own.data**2, size), 1e-4)[:, None]

        def among(levels: Ints) -> tuple[Floats, Floats]:
            core, more = self.factor.core.product_among(levels), len(levels) - count
            at = np.append(np.arange(count), size + np.arange(more))

            def without(some: Floats) -> Floats:
                image = some.copy()
                image[at] = core(some[at])
                image[:size] -= basis_back @ (back @ (loads @ (basis @ some[:size])))
                return image

            scale = np.vstack([1 / room, np.ones((more, 1))])
            slopes = iterate(without, np.pad(right, [(0, more), (0, 0)]), enough, scale)
            return values + loads @ (basis @ slopes[:size]), slopes[at]

        if influential:
            return among(np.append(cols, np.setdiff1d(np.arange(self.core), cols)))[0]
        while True:
            found, slopes = among(cols)
            # Freeing a level adds about its squared imbalance to the product of `values` and this.
            gains = self.factor.core.image(cols, slopes) ** 2
            gains[cols] = 0.0
            gains /= np.einsum("ij,ij->j", values, found) + 1e-6
            if gains.sum(axis=0).max() <= HELD:
                return found
            order = np.argsort(largest := gains.max(axis=1))
            cols = np.append(cols, order[np.cumsum(largest[order]) > HELD / 4])


def _magnification(effects: NormalEquations) -> float:
    """How many times its value for orthogonal levels a leverage can be; inf if that is unknown.

    It is the inverse of the least positive eigenvalue of the cosines between the other effects'
    dummies, net of the largest effect.
    """
    if effects.slopes or sum(len(effects.mass[f]) for f in effects.others) > MOST_BOUNDED:
        return np.inf
    products = effects.complement()
    unit = np.sqrt(reciprocal(products.gross.diagonal()))
    values = np.linalg.eigvalsh(products.dense() * unit * unit[:, None])
    return float(1 / values[values > NULL].min(initial=1.0))


class RowLeverage:
    """Each row's leverage from two or more effects, beside one regression.

    For rows in memory it is ``known`` after the first pass, and NaN until then.
    """

    def __init__(self, sample: Sample, strategy: Strategy) -> None:
        effects, self.influential = sample.absorber.equations, strategy.influential
        self.known = np.full(sample.layout.nobs, np.nan) if sample.rows.in_memory else None
        self.projection, self.main = Projection(effects), effects.largest
        self.count, self.bounds = len(effects.mass), list[Floats]()
        # This is computed once, and not on each thread or on each of Dask's workers.
        _ = effects.factor.inverse if self.projection.exact else effects.factor.sketch
        if strategy.skip_slight_effects and (most := _magnification(effects)) < np.inf:
            # A row of B is its dummies less their means in its level of the largest effect, and
            # its squared length is at most the sum of theirs.
            self.bounds = [most * reciprocal(mass) for mass in effects.mass]
            others = np.concatenate([self.bounds[f] for f in effects.others])
            self.bounds[self.main] = self.projection.means.power(2) @ others

    def __call__(self, chunk: Chunk, own: Floats, fitted: Floats) -> Floats:
        """From the leverages of the largest effect, ``own``, and of the regressors, ``fitted``."""
        if self.known is None:
            return self._computed(chunk, own, fitted)
        if np.isnan(h := self.known[chunk.places]).any():
            self.known[chunk.places] = h = self._computed(chunk, own, fitted)
        return h

    def _computed(self, chunk: Chunk, own: Floats, fitted: Floats) -> Floats:
        projection, h, wanted = self.projection, own.copy(), np.arange(len(own))
        levels = [chunk.effect(f) for f in range(self.count)]
        if self.bounds:
            bound = chunk.weights * sum(b[at] for b, at in zip(self.bounds, levels, strict=True))
            wanted = np.flatnonzero(
                effects_matter(bound, fitted, 1 - own - fitted) & (own < LEVERAGE_ONE)
            )
        if not wanted.size:
            return h
        wanted = wanted[np.argsort(levels[self.main][wanted], kind="stable")]  # they share work
        loads = projection.dummies_of(chunk.subset(wanted)) @ projection.net
        h[wanted] = projection.blocks(loads, 1).ravel()
        if not projection.exact:
            influential = np.flatnonzero(
                (fitted > self.influential * np.maximum(1 - h, 1e-8))[wanted]
            )
            for top in range(0, len(influential), 32):
                some = influential[top : top + 32]
                h[wanted[some]] = projection.products(loads[some]).diagonal()
        return h


def effect_leverage(sample: Sample) -> Callable[[Chunk], Floats]:
    """A function that gives the diagonal of ``P``: each row's leverage from the effects alone."""
    effects = sample.absorber.equations
    if not effects.mass:
        return lambda chunk: np.zeros(len(chunk))
    main, inverse_mass = effects.largest, reciprocal(effects.mass[effects.largest])
    several = RowLeverage(sample, choose_strategy(sample.nobs)) if effects.others else None

    def leverage(chunk: Chunk) -> Floats:
        own = chunk.weights * inverse_mass[chunk.effect(main)]
        return own if several is None else several(chunk, own, np.zeros(len(chunk)))

    return leverage


def _cluster_tables(block: Block, way: int, shapes: dict[int, list[int]]) -> tuple[Any, ...]:
    clusters, weights = block.clusters[way], block.weights
    return tuple(cross_tabulate(clusters, block.effects[f], shapes[f], weights) for f in shapes)


def cluster_bounds(sample: Sample, way: int, crossing: list[int], fewest: int) -> Floats:
    """For each cluster, a bound on the leverage that the ``crossing`` effects give it.

    One effect alone gives the largest share ``s`` of a level that the cluster holds. Net of the
    largest effect, whose share is ``s0``, the ``k`` others add at most `_magnification` times
    ``(sqrt(sum s) + sqrt(k s0))^2``. The bound is 1 if there are not ``fewest`` cells to spare.
    """
    effects, size = sample.absorber.equations, list(sample.layout.clusters.values())[way]
    sizes = {f: [size, len(effects.mass[f])] for f in crossing}
    if size * sum(levels for _, levels in sizes.values()) < fewest:
        return np.ones(size)
    if (most := _magnification(effects)) == np.inf:
        return np.ones(size)
    tables = sample.rows.reduce(partial(_cluster_tables, way=way, shapes=sizes))
    if sum(table.nnz for table in tables) < fewest:
        return np.ones(size)
    shares = np.zeros((len(effects.mass), size))
    for f, table in zip(crossing, tables, strict=True):
        clusters = np.arange(size).repeat(np.diff(table.indptr))
        scale = sample.transform.weight_scale * reciprocal(effects.mass[f])
        np.maximum.at(shares[f], clusters, table.data * scale[table.indices])
    own, others = shares[effects.largest], shares[effects.others]
    return own + most * (np.sqrt(others.sum(axis=0)) + np.sqrt(len(others) * own)) ** 2
