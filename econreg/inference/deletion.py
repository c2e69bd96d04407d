"""The exact leverage of some clusters beside large effects, by fitting the effects without each.

With ``D`` the dummies and ``V = [Q, e]``, let ``S`` be the slopes of ``V`` on ``D`` over the rows
outside a cluster. Then ``V_g'(I - H_D)_gg^-1 V_g = V_g'V_g + S'D_out'V_out``, which is all that the
inverse of ``I - H`` needs.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from scipy.linalg import lapack

from econreg.design.chunks import Totals
from econreg.design.effects import Effects, tabulate
from econreg.design.rows import Block
from econreg.design.sample import Sample
from econreg.design.view import Chunk
from econreg.inference.absorbed import WHOLE
from econreg.inference.rotation import Units
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import inner, square
from econreg.typing import Floats, Ints


def _tabulate(block: Block, way: int, cluster: int, sizes: list[int], unit: float) -> tuple:
    weights = (block.clusters[way] != cluster) * (1.0 if block.weights is None else block.weights)
    return tabulate(replace(block, weights=weights), sizes, unit)


def _without(
    sample: Sample, values: Callable[[Chunk], Floats], width: int, way: int, cluster: int
) -> tuple[Floats, Floats, Ints]:
    """The cluster's products, the slopes ``S`` by level, and the levels that it has rows in."""
    sizes = list(sample.layout.effects.values())

    def sums(chunk: Chunk) -> tuple[Any, ...]:
        each, inside = values(chunk), chunk.cluster(way) == cluster
        own = square(each[inside])
        each[inside] = 0.0
        chunk.weigh(each)
        return own, *(Totals(chunk.effect(f), each, size) for f, size in enumerate(sizes))

    count = partial(_tabulate, way=way, cluster=cluster, sizes=sizes, unit=sample.view.unit)
    rest = Effects(*sample.rows.reduce(count))
    own, *outside = sample.reduce(sums, width)
    slopes = rest.solve(outside)
    left = np.concatenate(rest.mass) / np.concatenate(sample.effects.mass)
    products = own + sum(map(inner, slopes, outside))
    return products, np.concatenate(slopes)[:, :-1], np.flatnonzero(left < 1 - 1e-12)


@dataclass(frozen=True)
class Deletions:
    """``units`` stand in for the rows of some ``clusters``.

    ``reach`` has each one's slopes, in coordinates in which the dummies are orthonormal.
    """

    clusters: Ints
    units: Units
    reach: Floats

    @classmethod
    def of(
        cls, sample: Sample, values: Callable[[Chunk], Floats], width: int, way: int,
        clusters: Ints,
    ) -> Deletions:  # fmt: skip
        size, m, every = len(clusters), width - 1, range(len(sample.layout.effects))
        normal, images = sample.effects.blocks(every, every), []
        rows, h, gram = np.empty((size, m, width)), np.empty((size, m)), np.zeros((size, m) * 2)
        for g, cluster in enumerate(clusters):
            products, slopes, levels = _without(sample, values, width, way, cluster)
            shares, axes = np.linalg.eigh(products[:-1, :-1])
            h[g] = shares * (shares > 1e-14)
            rows[g] = axes.T @ products[:-1] * reciprocal(np.sqrt(h[g]))[:, None]
            if (pinned := axes[:, shares >= WHOLE]).size:
                slopes -= slopes @ pinned @ pinned.T
            # This is 0 but for the cluster's own levels, so all of them together stay small.
            images.append((levels, normal[levels] @ slopes))
            for other, (at, image) in enumerate(images):
                gram[other, :, g] = inner(image, slopes[at])
            gram[g, :, g] = np.triu(gram[g, :, g])
        root, order, rank, _ = lapack.dpstrf(gram.reshape(size * m, -1).T, lower=1, overwrite_a=1)
        reach = root[np.argsort(order), :rank].reshape(size, m, rank)
        return cls(clusters, Units(rows.reshape(-1, width), h.ravel(), clusters.repeat(m)), reach)

    def between(self, weights: Floats) -> Floats:
        """As `Stretch.between`."""
        return np.einsum("gi,gij->gj", weights, self.reach)
