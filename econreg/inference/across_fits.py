"""The correlation between the estimates of different fits to one frame.

To first order each estimate's error is a sum over rows of its *influence*. A row that a fit did not
use has none. So two estimates covary as the products of their influences, summed by cluster first.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg

from econreg.inference.cov_types import CovType
from econreg.inference.covariance import with_variances
from econreg.inference.estimates import Estimates
from econreg.inference.multiplier import correlation_root
from econreg.sample.alignment import match_clusters, match_rows
from econreg.sample.passes import Totals
from econreg.sample.sample import Sample
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import square
from econreg.typing import Floats, Ints


class Tested(NamedTuple):
    """The estimates that one fit adds to a family of tests. Each has a standard error."""

    sample: Sample
    kind: CovType
    estimates: Estimates
    influence: Floats | None


def _dependent_rows(fits: Sequence[Tested], places: Sequence[Ints], size: int) -> list[Floats]:
    """Each grouping within which some fit lets errors be correlated; NaN for a row in no group."""
    clustered = [i for i, fit in enumerate(fits) if fit.kind.clustered(fit.sample.layout)]
    ways = match_clusters([fits[i].sample for i in clustered], [places[i] for i in clustered], size)
    for fit, at in zip(fits, places, strict=True):
        if fit.kind.lags is not None:
            # Two periods share a block of lags + 1 with the chance that is Newey and West's weight.
            ways.append(np.full(size, np.nan))
            ways[-1][at] = fit.sample.whole().period // (fit.kind.lags + 1)
    return ways


def _products(influence: Floats, groups: Floats) -> Floats:
    """The cross-products of the sums by group. A row without a group stands alone."""
    alone = np.isnan(groups)
    codes = groups[~alone].astype(np.intp)
    sums = Totals(codes, influence[~alone], codes.max(initial=0) + 1).table()
    return square(sums) + square(influence[alone])


def correlations(fits: Sequence[Tested]) -> Floats:
    """The correlations of all the fits' estimates. Those within a fit are its own."""
    own = [with_variances(f.estimates.matrix, np.ones(len(f.estimates.names))) for f in fits]
    if len(fits) == 1:
        return own[0]
    places = match_rows([fit.sample for fit in fits])
    size = max(at.max() for at in places) + 1
    ends = np.cumsum([len(block) for block in own])
    spans = [slice(end - len(block), end) for end, block in zip(ends, own, strict=True)]
    influence = np.zeros((size, ends[-1]))
    for fit, at, span in zip(fits, places, spans, strict=True):
        # Without influences a fit counts as independent of the others. For two-sided tests that is
        # the cautious case (Sidak 1967).
        if (rows := fit.influence) is not None:
            influence[at, span] = rows * reciprocal(np.abs(rows).max(axis=0))
    # With several ways of clustering their plain sum serves, which unlike the two-way variance is
    # never negative. It counts some products twice, but in variances and covariances alike.
    ways = _dependent_rows(fits, places, size) or [np.full(size, np.nan)]
    products = np.sum([_products(influence, groups) for groups in ways], axis=0)
    unit = reciprocal(np.sqrt(products.diagonal()))
    plain = products * np.outer(unit, unit)
    # Turn each fit's influences so that they have its own correlations, which allow for leverage.
    turn = linalg.block_diag(
        *(
            correlation_root(block) @ linalg.pinvh(correlation_root(plain[span, span]))
            for block, span in zip(own, spans, strict=True)
        )
    )
    found = turn @ plain @ turn.T
    for block, span in zip(own, spans, strict=True):
        found[span, span] = block
    return found
