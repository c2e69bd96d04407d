"""The training problem and the held-out error of each fold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from econreg import parallel
from econreg.sample.cluster_sums import Grouping, cell_products
from econreg.sample.column_factor import independent
from econreg.sample.folds import Scheme
from econreg.sample.transform import Chunk, LinearCombination, positions
from econreg.solvers.problem import Columns, Gram, Problem, reciprocal
from econreg.solvers.products import column_squares, product, quadratic
from econreg.solvers.rowwise import scaled_block
from econreg.tuning.fold_effects import CellEffects, split_effects
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Bools, Floats, Ints

T = TypeVar("T")

#: The most numbers that the folds' cross-products may take at once: 240 MB.
MAX_FOLD_NUMBERS = 30_000_000


class TrainingFold(NamedTuple):
    """A training problem; the held-out sum of squares of rows of coefficients; that weight."""

    problem: Problem
    loss: Callable[[Floats], Floats]
    weight: float


class _Free(NamedTuple):
    """The unpenalized terms of a training set, as combinations of the ones and ``Chunk.kept``.

    ``basis`` is orthonormal on the training rows. ``undo`` has a column for each penalized column
    and the target: it puts back what the whole sample's projection took from them, along any kept
    term that the training rows cannot estimate.
    """

    basis: Floats
    undo: Floats

    @classmethod
    def of(cls, projected: StandardizedDesign, train: Floats, total: Floats) -> _Free:
        view, target = projected.sample.view, projected.target
        taken = np.zeros((len(train), len(projected.sample.every)))
        taken[0, -1], taken[1:] = projected.sample.centred, 0 if view.gamma is None else view.gamma
        terms = taken[:, positions([-1], projected.keep)]
        inner = terms.T @ train @ terms
        kept = independent(inner, 1e-12 * quadratic(terms, total))
        basis = terms[:, kept] @ np.linalg.inv(np.linalg.cholesky(inner[np.ix_(kept, kept)])).T
        lost = np.eye(len(train)) - basis @ basis.T @ train
        return cls(
            basis,
            lost
            @ np.column_stack([taken[:, projected.cols], taken[:, target.cols] @ target.coefs]),
        )


def _inverse(
    projected: StandardizedDesign, squares: Floats, total: Floats, weight: float
) -> Floats:
    """The inverse scales of a training set, from its columns' squares after projection."""
    floor = projected.sample.floor[projected.cols]
    rms = np.sqrt(np.where(squares > 1e-12 * total + floor**2, squares, 0.0) / weight)
    return reciprocal(rms) if projected.standardize else np.sign(rms)


class _Split(NamedTuple):
    """The training rows' cross-products; held-out squares of rows of combinations; that weight.

    The columns are the penalized ones, the target, the ones and the kept.
    """

    train: Floats
    squares: Callable[[Floats], Floats]
    weight: float


def _of_cells(cells: Floats, total: Floats, one: int, sides: tuple[Bools, Bools]) -> _Split:
    test = cells[sides[1].argmax()] if sides[1].sum() == 1 else cells[sides[1]].sum(axis=0)
    train = total - test if (sides[0] | sides[1]).all() else cells[sides[0]].sum(axis=0)
    return _Split(train, lambda c: np.einsum("ij,ij->i", product(c, test), c), test[one, one])


def _net_of_effects(
    effects: CellEffects, split: Callable[..., _Split], total: Floats, one: int,
    sides: tuple[Bools, Bools],
) -> _Split:  # fmt: skip
    """A split whose training rows have their own effects removed, and so have means of 0."""
    found, kept = split(total, one, sides), np.arange(len(total)) == one
    train = found.train - effects.explained(sides[0])
    train[one] = train[:, one] = found.train[one] * kept
    return found._replace(train=train)


def _from_products(
    projected: StandardizedDesign,
    split: Callable[..., _Split],
    total: Floats,
    sides: tuple[Bools, Bools],
) -> TrainingFold | None:
    p, target = len(projected.cols), projected.target
    train, held_squares, held_weight = split(total, p + 1, sides)
    weight, own, rest = float(train[p + 1, p + 1]), slice(p + 1), slice(p + 1, None)
    if min(weight, held_weight) <= 1e-13 * total[p + 1, p + 1]:
        return None
    basis, undo = _Free.of(projected, train[rest, rest], total[rest, rest])
    loads = basis.T @ train[rest, own]
    c = train[p, own] - loads[:, p] @ loads
    squares = train.diagonal()[:p] - (loads[:, :p] ** 2).sum(axis=0)
    inverse = _inverse(projected, squares, total.diagonal()[:p], weight)
    noise = 1e-14 * total[p, p] + (projected.sample.floor[target.cols] @ np.abs(target.coefs)) ** 2
    c *= (c[p] > noise) / weight
    g = scaled_block(train, np.arange(p), inverse / np.sqrt(weight), loads[:, :p], reuse=True)
    others = (undo - basis @ loads).T

    def loss(coefs: Floats) -> Floats:
        combos = np.column_stack([-coefs * inverse, np.ones(len(coefs))])
        return np.maximum(held_squares(np.hstack([combos, combos @ others])), 0.0)

    return TrainingFold(Gram.of(g, c[:p] * inverse, c[p], inverse), loss, float(held_weight))


def _from_columns(
    projected: StandardizedDesign, codes: Ints, sides: tuple[Bools, Bools]
) -> TrainingFold | None:
    whole, chunk, n = projected.problem, projected.sample.whole(), projected.sample.nobs
    assert isinstance(whole, Columns)
    train, test = (np.append(side, False)[codes] & (chunk.weights > 0) for side in sides)
    if not train.any() or not test.any():
        return None
    weight, free = float(chunk.weights @ train), np.column_stack([chunk.root, chunk.kept])
    turn, undo = _Free.of(projected, free[train].T @ free[train], free.T @ free)
    basis, stretch = free @ turn * train[:, None], np.sqrt(n / weight) * train
    y, ones = whole.y * stretch, np.ones(len(whole.cols))
    y -= basis @ (y @ basis)
    root = whole.root * stretch
    squares = Columns(whole.x, whole.cols, root, basis, ones, ones, y).squares() * weight
    total = projected.sample.lengths[projected.cols] ** 2
    inverse = _inverse(projected, squares, total, weight) * (total > 0)
    problem = Columns(whole.x, whole.cols, root, basis, inverse, squares * inverse**2 / weight, y)

    def loss(coefs: Floats) -> Floats:
        fitted = whole.fitted(coefs, inverse * reciprocal(whole.inverse))
        resid = (whole.y[:, None] - fitted) * np.sqrt(n)
        others = undo[:, -1:] - undo[:, :-1] * inverse @ coefs.T - turn @ (basis.T @ resid)
        return ((resid[test] + free[test] @ others) ** 2).sum(axis=0)

    return TrainingFold(problem, loss, float(chunk.weights @ test))


def _beside_effects(
    projected: StandardizedDesign,
    cells: Grouping,
    products: Floats | None,
    sides: tuple[Bools, Bools],
) -> TrainingFold | None:
    """A fold that splits some levels of an effect, so that the training rows need their own.

    ``products`` may hold the cross-products of each cell. Held-out rows are scored net of the whole
    sample's effects: what those leave is uncorrelated with what the training rows' own leave.
    """
    base, target, cols = projected.base, projected.target, projected.cols
    train, test = (partial(_inside, cells, np.append(side, False)) for side in sides)
    weights = base.reduce(lambda c: np.array([c.weights @ train(c), c.weights @ test(c)]), 4)
    if not weights.all():
        return None
    training = base.restrict(train, None if products is None else products[sides[0]].sum(axis=0))
    own = StandardizedDesign(
        training, projected.keep, cols, projected.standardize, projected.by_gram, target
    )

    def loss(coefs: Floats) -> Floats:
        used = np.flatnonzero(coefs.any(axis=0))
        outcome = LinearCombination(target.cols, np.outer(target.coefs, np.ones(len(coefs))))
        resid = own.sample.lift(outcome.minus(cols[used], (coefs * own.inverse).T[used]))
        if products is not None:
            held = products[sides[1]].sum(axis=0)[np.ix_(resid.cols, resid.cols)]
            return np.maximum(quadratic(resid.coefs, held), 0.0)
        return base.reduce(
            lambda c: column_squares(c.subset(test(c)).combine(resid)), len(resid.cols) + len(coefs)
        )

    return TrainingFold(own.problem, loss, float(weights[1]))


def _inside(cells: Grouping, side: Bools, chunk: Chunk) -> Bools:
    return side[cells.codes(chunk)]


def _merged(scheme: Scheme, splits: slice) -> Scheme:
    """Some of the splits, with the cells that they do not tell apart made one."""
    roles = np.vstack([scheme.train[splits], scheme.test[splits]])
    distinct, renumber = np.unique(roles, axis=1, return_inverse=True)
    table, codes = np.append(renumber.ravel(), -1), scheme.cells.codes
    cells = Grouping(lambda chunk: table[codes(chunk)], distinct.shape[1])
    return Scheme(cells, *np.split(distinct, 2))


class Folds:
    """The splits of some schemes. One pass gives the cross-products of all a scheme's folds."""

    def __init__(self, projected: StandardizedDesign, schemes: Sequence[Scheme]) -> None:
        self.projected, self.schemes = projected, []
        most = max(2, MAX_FOLD_NUMBERS // (len(projected.cols) + len(projected.keep) + 2) ** 2)
        for scheme in schemes:
            whole = scheme.cells.size <= most or not projected.by_gram
            step = len(scheme.test) if whole else max(1, most // 3)
            parts = (slice(i, i + step) for i in range(0, len(scheme.test), step))
            self.schemes += [scheme] if whole else [_merged(scheme, part) for part in parts]
        self._held = self._maker(self.schemes[0]) if len(self.schemes) == 1 else None

    def _maker(self, scheme: Scheme) -> Callable[[tuple[Bools, Bools]], TrainingFold | None]:
        projected, sample = self.projected, self.projected.sample
        crossing, sizes = split_effects(sample, scheme.cells), list(sample.layout.effects.values())
        # Each cell holds a sum of each column for the split levels, and a weight for every level.
        held = sum(sizes[f] for f in crossing) * len(sample.every) + sum(sizes)
        if crossing and (not projected.by_gram or scheme.cells.size * held > MAX_FOLD_NUMBERS):
            base, each, products = projected.base, sample.every, None
            if projected.by_gram and scheme.cells.size * len(each) ** 2 <= MAX_FOLD_NUMBERS:
                products = cell_products(base, lambda c: c.take(each), len(each), scheme.cells)
            return partial(_beside_effects, projected, scheme.cells, products)
        if not projected.by_gram:
            return partial(_from_columns, projected, scheme.cells.codes(sample.whole()))
        cols, target = positions(projected.cols, [sample.y, sample.one]), projected.target
        plain = not len(projected.keep) and list(target.cols) == [sample.y]

        def values(chunk: Chunk) -> Floats:
            if plain:
                return chunk.take(cols)
            return np.column_stack(
                [chunk.take(cols[:-2]), chunk.combine(target), chunk.root, chunk.kept]
            )

        width = len(cols) + sample.df_unpenalized - sample.df_absorbed
        every = plain and width == len(sample.every)
        cells = cell_products(sample, values, width, scheme.cells)
        split, total = partial(_of_cells, cells), cells.sum(axis=0)
        if crossing:
            effects = CellEffects(sample, scheme.cells, crossing, values, width)
            split = partial(_net_of_effects, effects, split)
        if every and total[-1, -1] > sample.nobs * (1 - 1e-13):
            vars(sample).setdefault("gram", total)  # the whole fit then needs no pass of its own
        return partial(_from_products, projected, split, total)

    def map(self, function: Callable[[TrainingFold], T], label: str | None = None) -> list[T]:
        """``function`` of every fold that has rows on both sides; several at a time."""

        def one(make: Callable[..., TrainingFold | None], sides: tuple[Bools, Bools]) -> list[T]:
            return [] if (fold := make(sides)) is None else [function(fold)]

        # With fewer columns a fold is mostly Python, which threads would only take turns at.
        threads, results = len(self.projected.cols) >= 60, []
        for scheme in self.schemes:
            each = partial(one, self._held or self._maker(scheme))
            results += parallel.run(
                each, zip(scheme.train, scheme.test, strict=True), label, threads
            )
        return [value for result in results for value in result]
