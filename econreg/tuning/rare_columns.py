"""A floor under the plug-in loadings of columns that vary in few rows or clusters.

A robust loading estimates the variance of ``x'e`` from the residuals where ``x`` varies. For a
dummy of three rows, that is three residuals, from a fit that includes the dummy. They are all 0
when three tosses of a coin agree, so a quarter of the time the dummy has no penalty. Such a column
therefore borrows the variance of all the residuals. A rare predictor that stands out from that
variance is still selected.

A column's *effective count* is ``(sum m)^2 / sum m^2``, where ``m`` is its sum of squares in each
row or cluster. It is about the number of ones for a rare dummy, and ``n / 3`` for normal values.
"""

from __future__ import annotations

import numpy as np

from econreg.sample.cluster_sums import Grouping, clusterings, sum_scores
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares
from econreg.solvers.rowwise import sort_codes
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats, Ints

#: The floor is whole up to an effective count of this share of the rows or clusters, held between
#: `FEWEST` and `MOST`, and fades to nothing at twice that. So it spares normal columns from 60 rows
#: on. The numbers are ours, chosen by the placebos of simulations/trials.py.
RARE_SHARE, FEWEST, MOST = 1 / 8, 10, 60

#: A prime, so that no period of a panel falls in step with it. It affects only the speed.
POOLS = 251

#: By timing, pooling pays from this many numbers; it costs more with each absorbed effect.
WORTH_POOLING = 10_000_000


class RareColumns:
    """The floors for a design. Columns are measured when first asked for, since few are."""

    def __init__(self, design: StandardizedDesign, clustered: bool) -> None:
        self.design, self.sample = design, design.sample
        self.ways = clusterings(self.sample)[:2] if clustered else [None]
        shape = len(self.ways), len(design.cols)
        self.measured = np.zeros(len(design.cols), bool)
        #: For each way and column: how much of the floor applies, and the variance of ``x'e`` if
        #: the errors have variance 1 and are independent, or are the same throughout a cluster.
        self.shares, self.independent, self.common = np.zeros((3, *shape))

    def _written_out(self, cols: Ints, way: Grouping | None) -> Floats:
        """For columns of length 1: ``sum m^2``, and the two variances of ``x'e``."""
        inverse, count = reciprocal(self.sample.lengths[cols]), len(cols)

        def parts(chunk: Chunk) -> Floats:
            x = chunk.take(cols) * inverse
            root = chunk.root[:, None]
            return np.hstack([x * x, x * root, x * x * root**2])

        def finish(sums: Floats) -> Floats:
            return np.append(column_squares(sums[:, : 2 * count]), sums[:, 2 * count :].sum(axis=0))

        return sum_scores(self.sample, parts, 3 * count, finish, [way])[0].reshape(3, count)

    def _pooled(self, cols: Ints, way: Grouping | None) -> Floats:
        """The same for sparse columns, with the rows or clusters dealt into `POOLS`.

        Pooling can only make a column look rarer, so only those that do are written out.
        """

        def by_pool(chunk: Chunk) -> Floats:
            pools = (chunk.position if way is None else way.codes(chunk)) % POOLS
            order, starts = sort_codes(pools, np.ones(POOLS, bool))
            sums = np.zeros((POOLS, 3, len(cols)))
            for pool in np.flatnonzero(np.diff(starts)):
                rows = chunk.subset(order[starts[pool] : starts[pool + 1]])
                weights = np.column_stack([np.ones(len(rows)), rows.weights])
                sums[pool, ::2] = rows.scored_squares(weights, cols)
                sums[pool, 1] = rows.inner(rows.root[:, None], cols)[0]
            return sums

        sample, inverse = self.sample, reciprocal(self.sample.lengths[cols])
        squares, sums, weighted = (
            np.moveaxis(sample.reduce(by_pool, 0, 2000 * POOLS), 1, 0) * inverse
        )
        found = np.array(
            [column_squares(squares * inverse), column_squares(sums), weighted.sum(0) * inverse]
        )
        if (way is None or way.size > POOLS) and (rare := found[0] > 1 / (2 * MOST)).any():
            found[:, rare] = self._written_out(cols[rare], way)
        return found

    def _measure(self, places: Ints) -> None:
        sample, cols = self.sample, self.design.cols[places]
        many = sample.nobs * len(cols) > WORTH_POOLING * (1 + 4 * len(sample.layout.effects))
        measure = self._pooled if sample.rows.sparse and many else self._written_out
        for i, way in enumerate(self.ways):
            concentration, common, weighted = measure(cols, way)
            units = sample.nobs if way is None else way.size
            limit = np.clip(RARE_SHARE * units, FEWEST, MOST)
            self.shares[i, places] = np.clip(2 - reciprocal(concentration) / limit, 0, 1)
            # Weights may be for sampling or for precision. The larger variance counts.
            self.independent[i, places] = np.maximum(weighted, 1) * sample.lengths[cols] ** 2
            self.common[i, places] = common * sample.lengths[cols] ** 2
        self.measured[places] = True

    def _correlation(self, resid: LinearCombination, variance: float, way: Grouping) -> float:
        """The correlation of two errors in a cluster, from the products of their residuals."""

        def sums(chunk: Chunk) -> tuple[object, Floats]:
            values = np.column_stack([chunk.combine(resid) * chunk.root, chunk.weights])
            return way.totals(chunk, values), column_squares(values)

        by_cluster, by_row = self.sample.reduce(sums, self.sample.width(resid.cols))
        products, pairs = column_squares(by_cluster) - by_row
        return float(np.clip(products / pairs / variance, 0, 1)) if pairs > 0 else 0.0

    def floors(self, resid: LinearCombination, sigma: float, scale: float, places: Ints) -> Floats:
        """``scale`` times the least loadings of some columns, for a residual of that size."""
        sample = self.sample
        if not self.measured[places].all():
            # With Dask, passes are what costs, so one measures every column.
            wanted = places if sample.rows.in_memory else np.arange(len(self.measured))
            self._measure(wanted[~self.measured[wanted]])
        variance, least = (
            sigma**2 * sample.nobs / max(self.design.df_left, 1),
            np.zeros(len(places)),
        )
        for i, way in enumerate(self.ways):
            if variance and self.shares[i, places].any():
                pooled = self.independent[i, places]
                if way is not None:
                    # Each fitted column may take a degree of freedom from the clusters' means.
                    unbiased = way.size / max(way.size - len(resid.cols), way.size / 2)
                    rho = self._correlation(resid, sigma**2, way)
                    pooled = (1 - rho) * pooled + rho * unbiased * self.common[i, places]
                least = np.maximum(least, self.shares[i, places] * variance * pooled)
        return scale * np.sqrt(least / sample.nobs)
