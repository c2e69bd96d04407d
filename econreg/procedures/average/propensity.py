"""The logit for the chance of being in arm 1."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import linalg

from econreg.estimators.family import LOGIT
from econreg.estimators.first_index import level_index
from econreg.estimators.newton import InnerSolver, newton
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.solvers.products import product
from econreg.typing import Floats, Ints

#: The penalty on the deviance for each unit of variance that the free controls give the index. It
#: keeps the fit finite where a level of a factor holds only one arm, and otherwise moves a slope by
#: about 1/n of itself. It does not depend on how those controls are coded.
FREE = 0.1

#: That for the square of another control's standardized slope is this times their number: the prior
#: that together they give the index a variance of 1/4. A lighter one fits noise, which spreads the
#: weights. Both constants are ours.
SHRUNK = 4.0


def products_of(sample: Sample, combos: LinearCombination, direct: bool) -> Floats:
    """The cross-products of combinations. ``direct`` suits many or ill-conditioned columns."""
    if direct:
        return sample.combined_products(combos)
    return product(combos.coefs.T, product(sample.cross(combos.cols), combos.coefs))


@dataclass(frozen=True)
class _Ridge(InnerSolver):
    """A ridge on the combinations ``basis``, of length 1. The penalty is ``|root @ slopes|^2``."""

    basis: LinearCombination
    levels: Floats
    root: Floats
    direct: bool

    def solve(self, working: Sample, scale: float) -> LinearCombination:
        cols, coefs = self.basis
        both = LinearCombination(positions(cols, [working.y]), linalg.block_diag(coefs, 1.0))
        products = products_of(working, both, self.direct)[:-1]
        factor = linalg.cho_factor(products[:, :-1] + np.diag(scale * self.levels))
        slopes = coefs @ linalg.cho_solve(factor, products[:, -1])
        return LinearCombination.of(working.y).minus(cols, slopes)

    def penalty(self, slopes: LinearCombination) -> float:
        order = np.argsort(self.basis.cols)
        return float(np.sum((self.root[:, order] @ slopes.on(self.basis.cols[order])) ** 2))


def _solver(sample: Sample, free: Ints, shrunk: Ints) -> _Ridge:
    space = ColumnFactor(sample, positions(free, [sample.one]))
    lengths, n = sample.lengths, sample.nobs
    basis = space.orthonormalize(space.selection(free))[1][:-1]
    coefs = linalg.block_diag(basis, np.diag(1 / lengths[shrunk]))
    costs = np.array([FREE, SHRUNK * len(shrunk)]) / n
    root = linalg.block_diag(
        space.factor[:, :-1] * np.sqrt(costs[0] / n),
        np.diag(lengths[shrunk] * np.sqrt(costs[1] / n)),
    )
    combos = LinearCombination(positions(space.cols[:-1], shrunk), coefs)
    levels = np.repeat(costs, [basis.shape[1], len(shrunk)])
    return _Ridge(combos, levels, root, not space.well_conditioned)


def logit_means(sample: Sample, free: Ints, shrunk: Ints) -> Floats:
    """Each row's fitted chance that the outcome is 1, also outside a training set."""
    free, index = free[sample.lengths[free] > 0], level_index(sample, LOGIT)
    if count := len(free) + len(shrunk):
        solver = _solver(sample, free, shrunk)
        index = newton(sample, LOGIT, solver, index, 1e-4).index  # the error left is its square
    return LOGIT.mean(sample.mapping(index, count + 8)(sample.whole().block))
