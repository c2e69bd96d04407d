"""The cluster jackknife's scale, where part of the errors is common to a cluster.

The scale ``a'a / tr W`` makes the jackknife unbiased for independent errors. With many controls and
a treatment that is the same within a cluster, it takes off too much: the controls' leverage lies
mostly within the clusters, while the estimate's error lies between them. So the scale is worked out
again for errors with the covariance ``I + r CC'``, where ``C`` holds the clusters' dummies. Then

    the estimate's variance is   a'a + r |C'a|^2,
    and the mean of V is         tr W + r sum_g |C'M u_g|^2.

The entry of ``C'M u_g`` for the cluster ``g`` itself is that of ``C'a``, and the others are those
of ``-C'H u_g``. So the mean is never below the variance, and the scale never exceeds CR3's of 1.
"""

from __future__ import annotations

from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from econreg import parallel
from econreg.inference.jackknife.cluster_cells import Cells
from econreg.inference.jackknife.leverage import Leverage
from econreg.inference.jackknife.rotation import Units, inflation
from econreg.inference.regression import Regression
from econreg.lazy import lazy
from econreg.sample.cluster_sums import check_table
from econreg.sample.combinations import Columns
from econreg.sample.passes import Totals, total
from econreg.sample.transform import Chunk
from econreg.solvers.elimination import SKETCH_PROBES
from econreg.solvers.products import column_squares, inner, square
from econreg.typing import Floats, Ints

#: A cap on ``r``, which keeps it finite where the errors' own variance is estimated at 0 or less.
MOST_COMMON = 100


class CommonShocks(NamedTuple):
    """What the shocks add to a contrast's ``variance``, and to the ``mean`` of its ``V``.

    Both are quadratic forms, in units of the variance of the independent part of the errors.
    """

    variance: Floats
    mean: Floats


class _ClusterFit(NamedTuple):
    """The regression of the clusters' dummies on ``Q`` and the effects' dummies ``D``.

    The coefficients ``on_q`` and ``on_effects`` have their columns rotated to be few, which keeps
    ``|C'H u| = |on_q' Q'u + on_effects' D'u|``. ``diagonal`` and ``squares`` are the diagonal of
    ``C'HC``, and the sum of the squares of all its entries.
    """

    on_q: Floats
    on_effects: Floats
    diagonal: Floats
    squares: float


def _cluster_sums(leverage: Leverage) -> tuple[Floats, Floats, Any]:
    """``C'[Q, e]``, the diagonal of ``C'C`` and, if the effects' leverage counts, ``C'D``."""
    sample, clusters, (cols, coefs) = (
        leverage.sample,
        leverage.clusters,
        leverage.regression.columns,
    )
    projection = leverage.projection
    assert clusters is not None

    def sums(chunk: Chunk) -> tuple[Any, ...]:
        codes, root = clusters.codes(chunk), chunk.root[:, None]
        columns = Columns.of(chunk, cols).totals(codes, clusters.size, root)
        found = columns, Totals(codes, root, clusters.size, root)
        if projection is None:
            return *found, 0
        members = (chunk.root, (codes, np.arange(len(chunk))))
        dummies = projection.dummies_of(chunk)
        return *found, sparse.csr_array(members, shape=(clusters.size, len(chunk))) @ dummies

    check_table(sample, clusters.size, len(cols))
    leverage.check_held(clusters.size)
    columns, mass, links = sample.reduce(sums, sample.width(cols))
    return columns @ coefs, mass[:, 0], links


def _fit_clusters(leverage: Leverage, sums: Floats, links: Any) -> _ClusterFit:
    """From ``sums = C'Q`` and ``links = C'D``.

    If clusters and levels are both many, random signs ``Z`` stand in for the identity, and the
    effects are solved for on ``CZ`` (Hutchinson's estimator).
    """
    projection, (size, width) = leverage.projection, sums.shape
    if projection is None:
        on_q = np.asarray(np.linalg.qr(sums, mode="r")).T
        return _ClusterFit(on_q, on_q[:0], column_squares(sums.T), np.sum(square(on_q) ** 2))
    if size <= SKETCH_PROBES or size * projection.size <= leverage.strategy.most_shock_entries:
        on_effects = projection.solve(links.T.toarray())
        coefs = np.vstack([sums.T, on_effects])
        diagonal = np.einsum("gi,ig->g", links.toarray(), on_effects)
    else:
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (size, SKETCH_PROBES))
        # The regressors' directions stay exact, and so do the clusters in which they weigh most.
        leading = np.argsort(-column_squares(sums.T))[: SKETCH_PROBES // 4]
        axes = np.linalg.qr(np.hstack([sums, np.arange(size)[:, None] == leading]))[0]
        signs = np.hstack([axes, (signs - axes @ (axes.T @ signs)) / np.sqrt(SKETCH_PROBES)])
        on_effects = projection.solve(links.T @ signs)
        coefs = np.vstack([sums.T @ signs, on_effects])
        diagonal = np.einsum("gj,gj->g", links @ on_effects, signs)
    if len(coefs) < coefs.shape[1]:
        coefs = np.asarray(np.linalg.qr(coefs.T, mode="r")).T
    on_q, on_effects = coefs[:width], coefs[width:]
    squares = np.sum((sums @ on_q + links @ on_effects) ** 2)
    return _ClusterFit(on_q, on_effects, diagonal + column_squares(sums.T), squares)


def _common_ratio(regression: Regression, fit: _ClusterFit, resid: Floats, mass: Floats) -> float:
    """``r``, from the residuals' squares and those of ``resid``, their sums by cluster.

    With the variances ``own`` and ``common``, the first has the mean ``own df + common tr C'MC``,
    and the second ``own tr C'MC + common |C'MC|^2``. These are solved, up to a shared factor.
    """
    trace = np.sum(mass - fit.diagonal)
    squares = mass @ mass - 2 * mass @ fit.diagonal + fit.squares
    between = resid @ resid
    own = squares * regression.rss - trace * between
    common = regression.df_resid * between - trace * regression.rss
    # The clusters' dummies may be regressors. Clusters of one row leave both equations the same.
    if trace <= 1e-8 * mass.sum() or common <= 1e-8 * trace * regression.rss:
        return 0.0
    return float(common / max(own, common / MOST_COMMON))


def _squared_sums(left: Floats, right: Floats, group: Ints) -> Floats:
    """``sum_g right_g' left_g left_g' right_g``, over the groups of rows."""
    order, counts = np.argsort(group, kind="stable"), np.unique(group, return_counts=True)[1]
    ends, found = np.cumsum(counts), np.zeros((right.shape[1],) * 2)
    for size in np.unique(counts):
        rows = order[ends[counts == size, None] - np.arange(size, 0, -1)]
        a, b = left[rows], right[rows]
        if size < left.shape[1]:
            found += inner(right[rows.ravel()], (a @ a.swapaxes(1, 2) @ b).reshape(rows.size, -1))
        else:
            found += square((a.swapaxes(1, 2) @ b).reshape(-1, right.shape[1]))
    return found


def _through_other_clusters(leverage: Leverage, fit: _ClusterFit, sums: Floats) -> Floats:
    """``sum_g |C'H u_g|^2`` without each cluster's own entry. Light clusters add next to none."""
    count, projection = len(leverage.regression.contrast), leverage.projection

    def part(units: Units, cells: Cells | None) -> Floats:
        assert units.group is not None
        u, group = units.q[:, :count] * inflation(units.h, 1)[:, None], units.group
        fitted = units.q @ fit.on_q
        if cells is None or projection is None:
            own = np.einsum("ij,ij->i", units.q, sums[group])[:, None]
            return _squared_sums(fitted, u, group) - _squared_sums(own, u, group)
        # The own entry of C'H u_g is that of C'u_g less that of C'a.
        clusters, codes = np.unique(cells.group, return_inverse=True)
        root = projection.roots(cells.dummies)[:, None]
        own = Totals(codes, cells.values, len(clusters), root).table() - sums[clusters, :count]
        fitted = np.vstack([fitted, cells.dummies @ fit.on_effects])
        u, group = np.vstack([u, cells.values]), np.append(group, cells.group)
        return _squared_sums(fitted, u, group) - square(own)

    # The clusters that have cells are the last of the heavy ones.
    pairs = list(zip_longest(leverage.heavy[::-1], leverage.cells[::-1]))
    spans = parallel.spans(len(pairs), 2)
    return total(parallel.run(lambda span: total(part(*pair) for pair in pairs[span]), spans))


class ShockForms:
    """All of `CommonShocks` but their size, which alone depends on the residuals."""

    def __init__(self, leverage: Leverage) -> None:
        self.leverage = leverage
        table, self.mass, links = _cluster_sums(leverage)
        self.sums, self.resid = table[:, :-1], table[:, -1]
        self.fit = _fit_clusters(leverage, self.sums, links)

    @lazy
    def _forms(self) -> tuple[Floats, Floats]:
        variance = square(self.sums[:, : len(self.leverage.regression.contrast)])
        return variance, variance + _through_other_clusters(self.leverage, self.fit, self.sums)

    def of(self, regression: Regression, resid: Floats) -> CommonShocks | None:
        """For a regression on these columns, whose residuals have the sums ``resid`` by cluster."""
        ratio = _common_ratio(regression, self.fit, resid, self.mass)
        return CommonShocks(*(ratio * form for form in self._forms)) if ratio else None


def shock_forms(leverage: Leverage) -> ShockForms | None:
    """For the clusters of a jackknife; ``None`` if such shocks would not change its scale."""
    regression, way = leverage.regression, leverage.way
    # A nested effect absorbs the shocks. If all clusters are light, the scale is about 1 anyway.
    if way is None or not regression.rss or leverage.sample.groups.nested(way):
        return None
    if not leverage.heavy or not len(regression.contrast):
        return None
    return ShockForms(leverage)
