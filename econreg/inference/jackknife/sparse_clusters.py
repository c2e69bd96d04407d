"""Few rows that stand for a large cluster, found without writing out its sparse columns.

With ``A = Q_g'Q_g``, all that the corrections need of a cluster is some functions of ``A`` times
the contrasts. Where those are few, Lanczos's method finds a small space that holds the products,
and ``A``'s eigenvectors within that space serve as the cluster's rotated rows.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from typing import cast

import numpy as np

from econreg import parallel
from econreg.inference.jackknife.absorbed import LEVERAGE_ONE
from econreg.inference.jackknife.rotation import Units, equivalent_rows, inflation, principal_rows
from econreg.inference.regression import Regression
from econreg.sample.cluster_sums import Grouping, by_whole_groups, group_chunks
from econreg.sample.combinations import combined_square
from econreg.sample.passes import CHUNK
from econreg.sample.sparse_chunk import SparseChunk
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import product
from econreg.typing import Bools, Floats, Ints

#: The error that is left in the equations ``(I - A) x = c``, relative to the length of ``x``.
TOLERANCE = 1e-11

#: Up to about so many clusters are iterated together, and share the products with ``T``.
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
    length = np.linalg.norm(image, keepdims=True)
    return image * reciprocal(length * (length > TOLERANCE / 1e3))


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


def iterated_units(
    regression: Regression, q: LinearCombination, chunk: Chunk, codes: Ints
) -> list[Units]:
    """The units of the clusters whose rows, sorted by their ``codes``, are in a chunk.

    They are right only as far as the estimates' columns of ``Q`` can tell.
    """
    (rows, turn), resid = cast(SparseChunk, chunk).factored(q), chunk.combine(regression.resid)
    numbers, starts = np.unique(codes, return_index=True)
    spans = [slice(*ends) for ends in pairwise([*starts, len(codes)])]
    clusters, parts = [rows[span] for span in spans], []
    sums = [own.T @ resid[span] for own, span in zip(clusters, spans, strict=True)]
    scores = product(np.array(sums), turn)

    def times(which: Sequence[int], vectors: Floats) -> Floats:
        pairs = zip(which, product(vectors, turn.T), strict=True)
        return product(np.array([clusters[g].T @ (clusters[g] @ v) for g, v in pairs]), turn)

    count, width = len(regression.contrast), turn.shape[1]
    for g, basis, images in _lanczos(times, len(clusters), count, width):
        own, h, _ = principal_rows(basis @ np.vstack([images, scores[g]]).T)
        values = np.column_stack([own[:, :-1] @ basis, own[:, -1]])
        parts.append(Units(values, h, np.full(len(h), numbers[g])))
    return parts


def sparse_units(
    regression: Regression, clusters: Grouping, iterated: Bools, others: Ints,
    rotate: Callable[[Floats, Ints], list[Units]],
) -> list[list[Units]]:  # fmt: skip
    """The units of the ``iterated`` clusters, and by all their eigenvectors those of ``others``."""
    sample, (cols, coefs) = regression.sample, regression.columns
    q, whole = LinearCombination(cols, coefs[:, :-1]), sample.whole()

    def one(pair: tuple[int, Chunk]) -> list[Units]:
        rows = equivalent_sparse_rows(regression, pair[1])
        return rotate(rows, np.full(len(rows), pair[0]))

    found = parallel.run(one, zip(others, group_chunks(whole, clusters, others), strict=True))
    if iterated.any():
        width = CHUNK // (TOGETHER * sample.nobs // clusters.size)  # sizes the batches
        some = partial(iterated_units, regression, q)
        found += by_whole_groups(sample, lambda chunk: chunk, width, clusters, iterated, some)
    return found
