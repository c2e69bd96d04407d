"""The `Units` of clusters whose leverage includes absorbed effects that cross them.

A cluster's block of the hat matrix is ``H_gg = Q_g Q_g' + P_gg``. There are two ways to the same
units: the eigenvectors of ``H_gg`` if the cluster has few `Cells`, and otherwise conjugate
gradients, which give the inverse of ``I - H_gg`` but not the root that CR2 needs.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import Any

import numpy as np
from scipy import sparse

from econreg.errors import EconregError
from econreg.inference.jackknife.absorbed import LEVERAGE_ONE, Projection
from econreg.inference.jackknife.cluster_cells import CellReader, Cells
from econreg.inference.jackknife.rotation import Units, inflation, principal_rows
from econreg.inference.jackknife.strategy import Strategy
from econreg.inference.regression import Regression
from econreg.solvers.elimination import used_columns
from econreg.solvers.products import column_squares
from econreg.typing import Bools, Floats

#: Some clusters' units, and their cells with ``(I - H_gg)^-power Q`` as the values.
Part = tuple[Units, Cells]


class CrossedClusters:
    """Corrects the clusters of one ``way``, for a ``power`` of the inverse of ``I - H_gg``."""

    def __init__(self, regression: Regression, way: int, power: float, strategy: Strategy) -> None:
        self.strategy, self.power, self.count = strategy, power, len(regression.contrast)
        self.width = regression.columns.coefs.shape[1]
        self.projection = Projection(regression.sample.absorber.equations)
        _ = self.projection.factor.inverse  # once, and not on each thread
        # A sketch's noise widens intervals by up to 1% for each `PROBES` cells of a cluster.
        self.few = strategy.few_cells + self.width
        self.reader = CellReader(regression.sample, regression.columns, way, self.projection)

    def parts(self, wanted: Bools) -> list[Part]:
        """The ``wanted`` clusters."""
        return list(chain(*self.reader.each(wanted, self._correct)))

    def _correct(self, cells: Cells) -> list[Part]:
        if not len(cells.group):
            return []
        loads = cells.dummies @ self.projection.net
        starts = np.flatnonzero(np.diff(cells.group, prepend=-1))
        sizes, influential = np.diff(starts, append=len(cells.group)), np.zeros(len(starts), bool)
        if not self.projection.exact:
            traces = np.add.reduceat(column_squares(cells.values[:, :-1].T), starts)
            for g in np.flatnonzero(traces > self.strategy.influential):
                q = cells.values[starts[g] : starts[g] + sizes[g], :-1]
                influential[g] = np.linalg.norm(q, 2) ** 2 > self.strategy.influential
        few, parts = (sizes <= self.few) & ~influential, []
        for size in np.unique(sizes[few]):
            rows = (starts[few & (sizes == size), None] + np.arange(size)).ravel()
            parts.append(self._rotated(cells.at(rows), self.projection.blocks(loads[rows], size)))
        large: Callable[..., Part] = self._iterated if self.power == 1 else self._root
        for g in np.flatnonzero(~few):
            span = slice(starts[g], starts[g] + sizes[g])
            parts.append(large(cells.at(span), loads[span], influential[g]))
        return parts

    def _rotated(self, cells: Cells, blocks: Floats, frame: Floats | None = None) -> Part:
        """By the eigenvectors of each ``H_gg``, given the ``blocks`` of ``P``.

        One cluster may come in the coordinates of an orthonormal ``frame``.
        """
        values = cells.values if frame is None else frame.T @ cells.values
        values = values.reshape(*blocks.shape[:2], self.width)
        h, axes = np.linalg.eigh(blocks + values[..., :-1] @ values[..., :-1].swapaxes(1, 2))
        turned = axes.swapaxes(1, 2) @ values
        corrected = axes * inflation(h, self.power)[:, None] @ turned[..., : self.count]
        corrected = corrected.reshape(h.size, -1) if frame is None else frame @ corrected[0]
        units = Units(turned.reshape(h.size, -1), h.ravel(), cells.group[: h.size])
        return units, cells._replace(values=corrected)

    def _root(self, cells: Cells, loads: Any, influential: bool) -> Part:
        """One large cluster for CR2, in the space of its cells or, if fewer, of its columns."""
        size, (dummies, _) = len(cells.group), used_columns(loads)
        order = min(size, dummies.shape[1] + self.width)
        # Beside a core that is not inverted, each row costs a solution of the effects.
        most = self.strategy.most_root_cells
        if order > (most if self.projection.exact else self.few) or size * order > 10 * most**2:
            raise EconregError(
                "cov_type='CR2' needs a matrix root for each cluster, and one cluster meets the "
                f"absorbed effects in {size:,} cells, which is too many. Use the default, "
                "cov_type='jackknife', which also corrects for leverage and has no such limit."
            )
        if order == size:
            return self._rotated(cells, self.projection.products(loads)[None])
        frame = np.linalg.qr(np.hstack([dummies.toarray(), cells.values[:, :-1]]))[0]
        blocks = self.projection.products(sparse.csr_array(frame.T) @ loads)[None]
        return self._rotated(cells, blocks, frame)

    def _iterated(
        self, cells: Cells, loads: Any, influential: bool, shortest: bool = False
    ) -> Part:
        """With ``Y = (I - P_gg)^-1 Q_g``, Woodbury's identity gives ``u = Y (I - Q_g'Y)^-1 c``.

        So the cluster acts as one without effects whose cross-products are ``Y'[Q_g, e_g]``.
        """
        inflate = partial(
            self.projection.inflated, loads, influential=influential, shortest=shortest
        )
        q = np.ascontiguousarray(cells.values[:, :-1])
        inflated = inflate(q)
        rows, h, axes = principal_rows(inflated.T @ cells.values)
        inverse = axes * inflation(h, 1) @ axes.T
        corrected = inflated @ inverse
        if (h >= LEVERAGE_ONE).any() and self.projection.exact and not shortest:
            return self._iterated(cells, loads, influential, shortest=True)
        if (h >= LEVERAGE_ONE).any() and shortest:
            # I - H_gg is singular. Moore and Penrose's inverse, which small clusters get, needs
            # its null space projected out of both sides. Any other inverse gives the same for the
            # estimates that are identified without the cluster.
            null = np.linalg.qr(inflated @ axes[:, h >= LEVERAGE_ONE])[0]
            lost = null.T @ cells.values
            rest = inflated - inflate(null) @ lost[:, :-1]
            corrected = rest + corrected @ (q.T @ rest)
            corrected -= null @ (null.T @ corrected)
            rows = np.vstack([principal_rows(corrected.T @ cells.values)[0], lost])
            h = np.append(np.zeros(len(h)), np.ones(len(lost)))
        # Nothing is known of the effects' own leverage, except that it is below 1.
        units = Units(rows, h, cells.group[:1].repeat(len(h)), h_bound=LEVERAGE_ONE)
        return units, cells._replace(values=corrected[:, : self.count])
