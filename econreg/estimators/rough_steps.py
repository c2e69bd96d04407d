"""Cheap steps towards the maximum of a likelihood, which leave Newton's method little to do.

A Newton step must absorb the effects again. These steps treat the effects as uncorrelated with each
other, which is exact for one effect and close for most panels, so each is one light pass over the
rows. They only give a start: Newton's method still decides whether the fit has converged.
"""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from econreg.estimators.family import BoundedFamily
from econreg.estimators.newton import TOLERANCE
from econreg.sample.passes import Totals
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, LinearIndex
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats, Ints

#: After a step shorter than this the weights hardly change, so the Hessian is kept.
SHORT = 0.05

#: A fit that needs more long steps than this is left to Newton's method from the beginning.
MOST_LONG_STEPS = 10

#: With more columns than this, their products and not the effects are what a Newton step costs.
MOST_COLUMNS = 100


def _sums(
    family: BoundedFamily, index: LinearIndex, hessian: bool, chunk: Chunk
) -> tuple[Any, ...]:
    """The score and, if asked, the deviance and the Hessian. The index is of centred columns."""
    x, linear = chunk.centred(index.slopes.cols), chunk.offset + index.constant
    linear += x @ index.slopes.coefs
    for table, codes in zip(index.effects, chunk.effects, strict=True):
        linear += table.take(codes)
    residual, variance = family.residual_and_variance(chunk.outcome, linear)
    if chunk.weighted:
        residual, variance = residual * chunk.weights, variance * chunk.weights
    by_level = residual[:, None]
    rest: tuple[Any, ...] = (residual.sum(), residual @ x)
    if hessian:
        by_level = np.empty((len(chunk), x.shape[1] + 2))
        by_level[:, 0], by_level[:, 1] = residual, variance
        weighted = np.multiply(x, variance[:, None], out=by_level[:, 2:])
        deviance = chunk.weights @ family.unit_deviance(chunk.outcome, linear)
        rest += (deviance, variance.sum(), variance @ x, x.T @ weighted)
    pairs = zip(chunk.effects, index.effects, strict=True)
    return tuple(Totals(codes, by_level, len(table)) for codes, table in pairs), *rest


class _Hessian:
    """The Hessian, as if each effect's dummies were uncorrelated with those of the others."""

    def __init__(
        self, tables: tuple[Floats, ...], weight: float, sums: Floats, products: Floats,
        centred: bool,
    ) -> None:  # fmt: skip
        self.per_weight = centred / weight
        self.means = sums * self.per_weight
        products = products - np.outer(sums, self.means)
        self.spreads = np.sqrt(np.abs(products.diagonal()) / weight)
        self.per_level = [reciprocal(table[:, 1]) for table in tables]
        each = list(zip(tables, self.per_level, strict=True))
        self.level_means = [table[:, 2:] * share[:, None] - self.means for table, share in each]
        within = products + np.diag(1e-9 * products.diagonal() + 1e-300)  # for collinear columns
        for table, means in zip(tables, self.level_means, strict=True):
            within -= means.T * table[:, 1] @ means
        found: tuple[Floats, int] = lapack.dpotrf(within) if len(sums) else (within, 0)
        self.root, self.failed = found

    def step(
        self, tables: tuple[Floats, ...], total: float, score: Floats, cols: Ints
    ) -> tuple[LinearIndex, float]:
        """The change of the index, and about the most that it moves a row."""
        score, shift = score - total * self.means, total * self.per_weight
        each = list(zip(tables, self.per_level, self.level_means, strict=True))
        score = score - sum(table[:, 0] @ means for table, _, means in each)
        slopes = lapack.dpotrs(self.root, score)[0] if len(cols) else score
        # Far from its maximum, a level's own Newton step overshoots.
        effects = tuple(
            np.clip(table[:, 0] * share - shift - means @ slopes, -2, 2)
            for table, share, means in each
        )
        size = abs(shift) + np.abs(slopes) @ self.spreads + sum(np.abs(e).max() for e in effects)
        constant = float(shift - self.means @ slopes)
        return LinearIndex(LinearCombination(cols, slopes), constant, effects), size


def rough_maximum(
    sample: Sample, family: BoundedFamily, cols: Ints, levels: LinearIndex
) -> LinearIndex | None:
    """An index close to the maximum, from one without slopes; or nothing, if none is reached."""
    if len(cols) > MOST_COLUMNS or sample.layout.slopes:
        return None
    cols = np.sort(cols)
    cols = cols[sample.lengths[cols] > 0] if not sample.layout.effects else cols
    index = levels.plus(LinearIndex(LinearCombination(cols, cols * 0.0), 0.0, levels.effects), 0.0)
    before, least, size, long_steps = index, np.inf, np.inf, 0
    while size > TOLERANCE / 4:
        long, last = size > SHORT, size
        with np.errstate(all="ignore"):
            sums = partial(_sums, family, index, long)
            tables, total, score, *rest = sample.reduce(sums, 3 * len(cols) + 16)
            if long:
                if (long_steps := long_steps + 1) > MOST_LONG_STEPS:
                    return None
                if not rest[0] <= least:
                    index = before.towards(index, 0.5)
                    continue
                least, hessian = rest[0], _Hessian(tables, *rest[1:], sample.centred)  # type: ignore[call-arg]
            change, size = hessian.step(tables, total, score, cols)
        if hessian.failed or not np.isfinite(size):
            return None
        if last <= SHORT and size > last / 2:  # the effects are too far from uncorrelated
            break
        before, index = index, index.plus(change, 1.0)
    constant = index.constant - sample.transform.centre[cols] @ index.slopes.coefs
    return LinearIndex(index.slopes, float(constant), index.effects)
