"""Few rows that stand for a large cluster, found without writing out its sparse columns.

With ``A = Q_g'Q_g``, all that the corrections need of a cluster is some functions of ``A`` times
the contrasts. Where those are few, Lanczos's method finds a small space that holds the products,
and ``A``'s eigenvectors within that space serve as the cluster's rotated rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import chain, pairwise
from typing import cast

import numpy as np
from scipy import sparse

from econreg.inference.jackknife.absorbed import LEVERAGE_ONE, Projection
from econreg.inference.jackknife.cluster_cells import Cells
from econreg.inference.jackknife.crossing import Part
from econreg.inference.jackknife.rotation import Units, equivalent_rows, inflation, principal_rows
from econreg.inference.regression import Regression
from econreg.sample.cluster_sums import Grouping, by_whole_groups
from econreg.sample.combinations import combined_square
from econreg.sample.passes import CHUNK
from econreg.sample.sparse_chunk import SparseChunk
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.products import product
from econreg.typing import Bools, Floats, Ints, Sparse

#: The error that is left in the equations ``(I - A) x = c``, relative to the length of ``x``.
TOLERANCE = 1e-11

#: Up to about so many clusters are iterated together, to share their dense products.
TOGETHER = 64


def equivalent_sparse_rows(regression: Regression, cluster: Chunk) -> Floats:
    """The `equivalent_rows` of one cluster."""
    sizes = np.append(np.ones(regression.columns.coefs.shape[1] - 1), regression.rss)
    products = combined_square(cluster, regression.columns, least=sizes)
    try:
        return equivalent_rows(products[None].copy())
    except np.linalg.LinAlgError:  # rounding has left the products a little indefinite
        return principal_rows(products[:-1])[0]


def _converged(basis: Floats, images: Floats, count: int) -> bool:
    """Whether the rows of ``basis`` span the corrected contrasts, and their parts of leverage 1."""
    h, axes = np.linalg.eigh(small := basis @ images.T)
    factors = inflation(h, 1), h >= LEVERAGE_ONE
    found = np.vstack([axes[:count] * factor @ axes.T for factor in factors])
    errors = np.linalg.norm(found @ images - found @ small @ basis, axis=1)
    return bool((errors < TOLERANCE * np.maximum(np.linalg.norm(found, axis=1), 1.0)).all())


def _next_vector(basis: Floats, image: Floats) -> Floats:
    """What an image adds to the basis, with a length of 1; or 0 if it adds only rounding."""
    for _ in range(2):
        image = image - basis @ image @ basis
    length = np.linalg.norm(image)
    return image / length if length > TOLERANCE / 1e3 else 0.0 * image


def _lanczos(
    times: Callable[[Sequence[int], Floats], Floats], size: int, count: int, width: int
) -> Iterator[tuple[int, Floats, Floats]]:
    """For each of ``size`` clusters: its number, orthonormal rows ``V``, and ``VA``.

    ``V`` starts with the first ``count`` axes. ``times`` multiplies a row by each cluster's ``A``.
    """
    active, step = list(range(size)), 0
    bases, images = [np.eye(count, width)] * size, [np.empty((0, width))] * size
    while active:
        found = times(active, np.array([bases[g][step] for g in active]))
        step += 1
        # Each check takes eigenvectors, so they grow rarer as the space grows.
        check = step % (count * (1 + step // (16 * count))) == 0
        for g, image in zip(active.copy(), found, strict=True):
            images[g] = np.vstack([images[g], image])
            bases[g] = np.vstack([bases[g], _next_vector(bases[g], image)])
            spanned = not bases[g][step:].any()
            if spanned or (check and _converged(bases[g][:step], images[g], count)):
                active.remove(g)
                yield g, bases[g][:step], images[g]


def _effects_root(projection: Projection) -> Sparse:
    """``R`` such that ``DR`` is an orthonormal basis of the effects, whose core is inverted."""
    root, core = sparse.csr_array(projection.net @ projection.basis), projection.core
    if not core or projection.factor.inverse is None:
        return root
    values, axes = np.linalg.eigh(projection.factor.inverse)
    turned = root[:, :core] @ (axes * np.sqrt(np.maximum(values, 0.0)))
    return sparse.csr_array(sparse.hstack([sparse.csr_array(turned), root[:, core:]]))


class IteratedClusters:
    """Units that are right as far as the estimates' columns of ``Q`` can tell.

    With the ``projection`` of effects that cross the clusters, a basis of those joins ``Q``.
    """

    def __init__(
        self, regression: Regression, power: float, projection: Projection | None = None
    ) -> None:
        self.regression, self.power, self.projection = regression, power, projection
        self.q = LinearCombination(regression.columns.cols, regression.columns.coefs[:, :-1])
        self.root = sparse.csr_array((0, 0)) if projection is None else _effects_root(projection)

    def parts(self, clusters: Grouping, wanted: Bools) -> list[Part]:
        """The ``wanted`` clusters. Their `Cells` have a row for each of the estimates' columns."""
        sample = self.regression.sample
        width = CHUNK // (TOGETHER * sample.nobs // clusters.size)  # this sizes the batches
        found = by_whole_groups(sample, lambda chunk: chunk, width, clusters, wanted, self._batch)
        return list(chain(*found))

    def _batch(self, chunk: Chunk, codes: Ints) -> list[Part]:
        (rows, turn), root = cast(SparseChunk, chunk).factored(self.q), self.root
        if self.projection is not None:
            rows = sparse.csr_array(sparse.hstack([rows, self.projection.dummies_of(chunk)], "csr"))
        (held, width), count = turn.shape, len(self.regression.contrast)
        numbers, starts = np.unique(codes, return_index=True)
        spans = [slice(*ends) for ends in pairwise([*starts, len(codes)])]
        each, resid, parts = [rows[at] for at in spans], chunk.combine(self.regression.resid), []

        def slopes(vectors: Floats) -> Floats:
            """From rows of weights on the basis, to those on the sparse columns."""
            return np.hstack([product(vectors[:, :width], turn.T), vectors[:, width:] @ root.T])

        def on_basis(sums: list[Floats]) -> Floats:
            own, levels = np.split(np.array(sums), [held], axis=1)
            return np.hstack([product(own, turn), levels @ root])

        def times(which: Sequence[int], vectors: Floats) -> Floats:
            pairs = zip(which, slopes(vectors), strict=True)
            return on_basis([each[g].T @ (each[g] @ v) for g, v in pairs])

        scores = on_basis([own.T @ resid[at] for own, at in zip(each, spans, strict=True)])
        for g, basis, images in _lanczos(times, len(each), count, scores.shape[1]):
            own, h, axes = principal_rows(basis @ np.vstack([images, scores[g]]).T)
            values = np.column_stack([own[:, :-1] @ basis[:, :width], own[:, -1]])
            units, sums = Units(values, h, np.full(len(h), numbers[g])), np.empty((count, 0))
            if self.projection is not None:  # the links between clusters need only D'u
                u = each[g] @ slopes(axes[:count] * inflation(h, self.power) @ axes.T @ basis).T
                units, sums = units._replace(h_bound=LEVERAGE_ONE), (each[g].T @ u)[held:].T
            cells = Cells(np.eye(count), np.full(count, numbers[g]), sparse.csr_array(sums))
            parts.append((units, cells))
        return parts
