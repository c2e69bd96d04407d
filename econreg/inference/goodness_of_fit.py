"""Sums of squares, and what R-squared and the likelihood are measured against."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from econreg.sample.column_factor import ColumnFactor
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, positions
from econreg.typing import Floats, Ints

#: With more columns than this, the search for an implicit constant would cost more than the fit.
MOST_SEARCHED = 1000


class SumsOfSquares(NamedTuple):
    """Of the residual, of the outcome about its mean (or 0), and of what the effects leave."""

    residual: float
    total: float
    within: float


def sums_of_squares(
    sample: Sample, resid: LinearCombination, implicit_constant: Callable[[], bool]
) -> SumsOfSquares:
    y = positions([sample.y])

    def squares(chunk: Chunk) -> Floats:
        return np.array([np.sum(chunk.combine(resid) ** 2), np.sum(chunk.take(y) ** 2)])

    ssr = within = noise = 0.0
    if sample.holds_gram:
        gram, (cols, coefs) = sample.gram, resid
        ssr, within = float(coefs @ sample.cross(cols) @ coefs), gram[sample.y, sample.y]
        noise = 1e-4 * (np.abs(coefs) @ np.sqrt(gram[cols, cols])) ** 2
    if ssr <= noise:  # c'X'Xc would lose over four digits to cancellation, so read the rows
        ssr, within = sample.reduce(squares, len(resid.cols))
    if within <= sample.floor[sample.y] ** 2:  # nothing but rounding is left of the outcome
        within = 0.0
    total = sample.total_squares if sample.layout.effects or implicit_constant() else within
    return SumsOfSquares(float(ssr), float(total), float(within))


def spans_constant(sample: Sample, cols: Ints) -> bool:
    """Whether a model without an intercept has one in all but name, as ``0 + C(g)`` does."""
    if sample.centred or len(cols) >= min(sample.nobs, MOST_SEARCHED):
        return False
    factor = ColumnFactor(sample, positions(cols, [sample.one]))
    return not factor.orthonormalize(factor.selection(factor.cols))[0][-1]


def log_weights(sample: Sample) -> float:
    """``sum(ln w) / 2``, which the weights add to a Gaussian log-likelihood."""
    if not sample.layout.weights:
        return 0.0
    return float(sample.reduce(lambda chunk: np.log(chunk.weights).sum(), 1)) / 2
