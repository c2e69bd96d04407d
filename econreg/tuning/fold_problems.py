"""The training problem and the held-out loss of each fold.

Rows are grouped in cells, and a split names the cells to train on and those to hold out. Centring,
scaling and projection are redone for each training set, by one of three routes to the same numbers:
from the cells' cross-products, from the columns of wide data, or by restricting the sample.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from econreg import parallel
from econreg.sample.cluster_sums import Grouping, cell_products
from econreg.sample.column_factor import independent
from econreg.sample.folds import Scheme
from econreg.sample.transform import Chunk, LinearCombination, positions
from econreg.solvers.problem import Columns, Gram, Problem, reciprocal
from econreg.solvers.products import quadratic
from econreg.solvers.rowwise import scaled_block
from econreg.tuning.fold_effects import CellEffects, split_effects
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Bools, Floats, Ints

T = TypeVar("T")

#: Which cells are trained on, and which are held out.
Split: TypeAlias = tuple[Bools, Bools]

#: The most numbers that the folds' cross-products may take at once: 240 MB.
MAX_FOLD_NUMBERS = 30_000_000


class TrainingFold(NamedTuple):
    """A training problem; the held-out loss of each row of coefficients; the held-out weight."""

    problem: Problem
    loss: Callable[[Floats], Floats]
    weight: float


def _unpenalized(design: StandardizedDesign, train: Floats, total: Floats) -> tuple[Floats, Floats]:
    """A training set's unpenalized terms, from the cross-products of the ones and ``Chunk.kept``.

    Both answers are combinations of those columns. The first is a basis, orthonormal on the
    training rows. The second has a column for each penalized column and the target: it restores
    what the whole sample's projection took along any kept term that those rows cannot estimate.
    """
    transform, target = design.sample.transform, design.target
    loads = np.zeros((len(train), len(design.sample.every)))
    loads[0, -1], loads[1:] = (
        design.sample.centred,
        0 if transform.gamma is None else transform.gamma,
    )
    terms = loads[:, positions([-1], design.keep)]
    products = terms.T @ train @ terms
    kept = independent(products, 1e-12 * quadratic(terms, total))
    basis = terms[:, kept] @ np.linalg.inv(np.linalg.cholesky(products[np.ix_(kept, kept)])).T
    inestimable = np.eye(len(train)) - basis @ basis.T @ train
    taken = np.column_stack([loads[:, design.cols], loads[:, target.cols] @ target.coefs])
    return basis, inestimable @ taken


def _inverse(design: StandardizedDesign, squares: Floats, total: Floats, weight: float) -> Floats:
    """The inverse scales of a training set, from its columns' squares after projection."""
    floor = design.sample.floor[design.cols]
    rms = np.sqrt(np.where(squares > 1e-12 * total + floor**2, squares, 0.0) / weight)
    return reciprocal(rms) if design.standardize else np.sign(rms)


def _from_products(
    design: StandardizedDesign, products: Callable[[Bools], Floats], total: Floats,
    effects: CellEffects | None, split: Split,
) -> TrainingFold | None:  # fmt: skip
    """From some cells' ``products`` of the penalized columns, target, ones and kept terms."""
    p, target, (trained, held) = len(design.cols), design.target, split
    one, own, unpenalized = p + 1, slice(p + 1), slice(p + 1, None)
    test = products(held)
    train = total - test if (trained | held).all() else products(trained)
    weight = float(train[one, one])
    if min(weight, test[one, one]) <= 1e-13 * total[one, one]:
        return None
    if effects is not None:  # net of their own effects, the training rows have means of 0
        train -= effects.explained(trained)
        train[one] = train[:, one] = weight * (np.arange(len(train)) == one)
    basis, restored = _unpenalized(
        design, train[unpenalized, unpenalized], total[unpenalized, unpenalized]
    )
    loads = basis.T @ train[unpenalized, own]
    xy = train[p, own] - loads[:, p] @ loads
    squares = train.diagonal()[:p] - (loads[:, :p] ** 2).sum(axis=0)
    inverse = _inverse(design, squares, total.diagonal()[:p], weight)
    rounding = 1e-14 * total[p, p] + (design.sample.floor[target.cols] @ np.abs(target.coefs)) ** 2
    xy *= (xy[p] > rounding) / weight
    xx = scaled_block(train, np.arange(p), inverse / np.sqrt(weight), loads[:, :p])
    on_unpenalized = (restored - basis @ loads).T

    def loss(coefs: Floats) -> Floats:
        resid = np.column_stack([-coefs * inverse, np.ones(len(coefs))])
        resid = np.hstack([resid, resid @ on_unpenalized])
        return design.family.deviance_from_products(resid, test)

    return TrainingFold(Gram(xx, xy[:p] * inverse, xy[p], inverse), loss, float(test[one, one]))


def _summed(cells: Floats, side: Bools) -> Floats:
    return cells[side.argmax()] if side.sum() == 1 else cells[side].sum(axis=0)


def _sparse_products(design: StandardizedDesign, cells: Grouping, sides: Bools) -> Any:
    """What `_from_products` needs, for the cells of each row of ``sides``, from sparse columns."""
    sample, target, p = design.sample, design.target, len(design.cols)
    plain = not len(design.keep) and list(target.cols) == [sample.y]
    cols = positions(design.cols, [sample.y, sample.one] * plain)

    def products(chunk: Chunk) -> Floats:
        if plain:
            return chunk.square(cols)
        border: Any = 0.0
        for _, piece in chunk.pieces(2):
            others = np.column_stack([piece.combine(target), piece.root, piece.kept])
            border += np.hstack([piece.inner(others, cols), others.T @ others])
        return np.block([[chunk.square(cols), border[:, :p].T], [border]])

    def each(chunk: Chunk) -> tuple[Floats, ...]:
        codes = cells.codes(chunk)
        return tuple(products(chunk.subset(np.append(side, False)[codes])) for side in sides)

    return sample.reduce_squares(each, p)


def _from_columns(design: StandardizedDesign, codes: Ints, split: Split) -> TrainingFold | None:
    """For wide data: the whole sample's columns, with a weight of 0 on the held-out rows."""
    whole, chunk, n = design.problem, design.sample.whole(), design.sample.nobs
    assert isinstance(whole, Columns)
    train, test = (np.append(side, False)[codes] & (chunk.weights > 0) for side in split)
    if not train.any() or not test.any():
        return None
    weight, free = float(chunk.weights @ train), np.column_stack([chunk.root, chunk.kept])
    combos, restored = _unpenalized(design, free[train].T @ free[train], free.T @ free)
    basis, stretch = free @ combos * train[:, None], np.sqrt(n / weight) * train
    y, ones = whole.y * stretch, np.ones(len(whole.cols))
    y -= basis @ (y @ basis)
    root = whole.root * stretch
    squares = Columns(whole.x, whole.cols, root, basis, ones, ones, y).squares() * weight
    total = design.sample.lengths[design.cols] ** 2
    inverse = _inverse(design, squares, total, weight) * (total > 0)
    problem = Columns(whole.x, whole.cols, root, basis, inverse, squares * inverse**2 / weight, y)

    def loss(coefs: Floats) -> Floats:
        y = whole.y * np.sqrt(n)
        fitted = whole.fitted(coefs, inverse * reciprocal(whole.inverse)) * np.sqrt(n)
        slopes = combos @ (basis.T @ (y[:, None] - fitted))
        slopes += restored[:, :-1] * inverse @ coefs.T - restored[:, -1:]
        index = fitted[test] + free[test] @ slopes
        return design.family.deviance(y[test], index, np.ones(len(index)))  # weighted already

    return TrainingFold(problem, loss, float(chunk.weights @ test))


def _from_restricted(
    design: StandardizedDesign, cells: Grouping, products: Floats | None, split: Split
) -> TrainingFold | None:
    """From the sample restricted to the training rows, which fits the absorbed effects again.

    ``products`` may hold the cross-products of each cell. Held-out rows are scored net of the whole
    sample's effects: what those leave is uncorrelated with what the training rows' own leave.
    """
    base, target, cols, family = design.base, design.target, design.cols, design.family
    train, test = (partial(_inside, cells, np.append(side, False)) for side in split)
    weights = base.reduce(lambda c: np.array([c.weights @ train(c), c.weights @ test(c)]), 4)
    if not weights.all():
        return None
    training = base.restrict(train, None if products is None else products[split[0]].sum(axis=0))
    own = StandardizedDesign(
        training, design.keep, cols, design.standardize, design.by_gram, target
    )

    def loss(coefs: Floats) -> Floats:
        used = np.flatnonzero(coefs.any(axis=0))
        outcome = LinearCombination(target.cols, np.outer(target.coefs, np.ones(len(coefs))))
        resid = own.sample.unprojected(outcome.minus(cols[used], (coefs * own.inverse).T[used]))
        shift = (training.transform.centre - base.transform.centre)[resid.cols] @ resid.coefs
        resid = resid.minus(positions([base.one]), shift[None])  # the training rows' intercept
        if products is not None:
            held = products[split[1]].sum(axis=0)[np.ix_(resid.cols, resid.cols)]
            return family.deviance_from_products(resid.coefs.T, held)

        def deviance(chunk: Chunk) -> Floats:
            rows = chunk.subset(test(chunk))
            y = rows.combine(target)
            return family.deviance(y, y[:, None] - rows.combine(resid), np.ones(len(y)))

        return base.reduce(deviance, base.width(resid.cols) + len(coefs))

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

    def __init__(self, design: StandardizedDesign, schemes: Sequence[Scheme]) -> None:
        self.design, self.schemes = design, []
        self._sparse_in_memory = design.sample.rows.sparse and design.sample.rows.in_memory
        most = max(2, MAX_FOLD_NUMBERS // (len(design.cols) + len(design.keep) + 2) ** 2)
        for scheme in schemes:
            if scheme.cells.size <= most or not design.by_gram or self._sparse_in_memory:
                self.schemes.append(scheme)
            else:  # a few splits at a time; each may need three cells of its own
                step = max(1, most // 3)
                starts = range(0, len(scheme.test), step)
                self.schemes += [_merged(scheme, slice(i, i + step)) for i in starts]
        self._only_route = self._route(self.schemes[0]) if len(self.schemes) == 1 else None

    def _route(self, scheme: Scheme) -> Callable[[Split], TrainingFold | None]:
        design, sample = self.design, self.design.sample
        crossing, sizes = split_effects(sample, scheme.cells), list(sample.layout.effects.values())
        # Each cell holds a sum of each column for the split levels, and a weight for every level.
        held = sum(sizes[f] for f in crossing) * len(sample.every) + sum(sizes)
        by_cell = design.by_gram and not sample.rows.sparse
        if crossing and (not by_cell or scheme.cells.size * held > MAX_FOLD_NUMBERS):
            base, each, products = design.base, sample.every, None
            if by_cell and scheme.cells.size * len(each) ** 2 <= MAX_FOLD_NUMBERS:
                products = cell_products(base, lambda c: c.take(each), len(each), scheme.cells)
            return partial(_from_restricted, design, scheme.cells, products)
        if not design.by_gram and sample.rows.sparse:
            return partial(_from_restricted, design, scheme.cells, None)
        if not design.by_gram:
            return partial(_from_columns, design, scheme.cells.codes(sample.whole()))
        if sample.rows.sparse:
            return self._sparse_route(scheme.cells)
        cols, target = positions(design.cols, [sample.y, sample.one]), design.target
        plain = not len(design.keep) and list(target.cols) == [sample.y]

        def values(chunk: Chunk) -> Floats:
            if plain:
                return chunk.take(cols)
            return np.column_stack(
                [chunk.take(cols[:-2]), chunk.combine(target), chunk.root, chunk.kept]
            )

        width = len(cols) + sample.df_unpenalized - sample.df_absorbed
        every = plain and width == len(sample.every)
        cells = cell_products(sample, values, width, scheme.cells)
        total = cells.sum(axis=0)
        effects = CellEffects(sample, scheme.cells, crossing, values, width) if crossing else None
        if every and total[-1, -1] > sample.nobs * (1 - 1e-13) and not sample.has_gram:
            sample.gram = total  # the whole fit then needs no pass of its own
        return partial(_from_products, design, partial(_summed, cells), total, effects)

    def _sparse_route(self, cells: Grouping) -> Callable[[Split], TrainingFold | None]:
        """Sparse rows in memory are so quickly read that no fold's cross-products are kept."""
        design = self.design
        if not self._sparse_in_memory:
            each = np.array(_sparse_products(design, cells, np.eye(cells.size, dtype=bool)))
            return partial(_from_products, design, partial(_summed, each), each.sum(axis=0), None)

        def products(side: Bools) -> Floats:
            return _sparse_products(design, cells, side[None])[0]

        return partial(_from_products, design, products, products(np.ones(cells.size, bool)), None)

    def map(self, function: Callable[[TrainingFold], T], label: str | None = None) -> list[T]:
        """``function`` of every fold that has rows on both split; several at a time."""

        def one(make: Callable[..., TrainingFold | None], split: Split) -> list[T]:
            return [] if (fold := make(split)) is None else [function(fold)]

        # With fewer columns a fold is mostly Python, which threads would only take turns at.
        threads, results = len(self.design.cols) >= 60, []
        for scheme in self.schemes:
            each = partial(one, self._only_route or self._route(scheme))
            results += parallel.run(
                each, zip(scheme.train, scheme.test, strict=True), label, threads
            )
        return [value for result in results for value in result]
