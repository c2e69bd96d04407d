"""Rotating a cluster's rows so that its block of the hat matrix is diagonal.

If ``H_gg = R diag(h) R'``, the rows of ``R'[Q_g, e_g]`` have the same cross-products as the
cluster's own, and ``M_gg^-power`` multiplies each by ``(1 - h)^-power``.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from econreg.inference.jackknife.absorbed import LEVERAGE_ONE
from econreg.solvers.jackknife_kernels import whiten
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import times
from econreg.typing import Floats, Ints


class Units(NamedTuple):
    """Rows ``[Q, e]``, rotated if they are clusters', with their leverages ``h`` and ``group``.

    Beside absorbed effects, a row's scaled dummy for the largest effect has the value ``own``, in
    the column ``level``. Rows that are already corrected have an ``h`` of 0, and ``h_bound`` bounds
    the leverage that they had.
    """

    values: Floats
    h: Floats
    group: Ints | None = None
    own: Floats | None = None
    level: Ints | None = None
    h_bound: float = 0.0

    @property
    def q(self) -> Floats:
        return self.values[:, :-1]

    def along(self, contrasts: Floats) -> Units:
        """With ``Q contrasts`` as their values."""
        return self._replace(values=times(self.values[:, : len(contrasts)], contrasts, by_row=True))

    def without(self, clusters: Ints) -> Units:
        assert self.group is not None
        rest = ~np.isin(self.group, clusters)
        return self._replace(values=self.values[rest], h=self.h[rest], group=self.group[rest])


def inflation(h: Floats, power: float) -> Floats:
    """``(1 - h)^-power``, by the pseudo-inverse where the leverage is 1."""
    factor = (h < LEVERAGE_ONE) / (1 - np.minimum(h, LEVERAGE_ONE))
    return factor if power == 1 else factor**power


def equivalent_rows(products: Floats) -> Floats:
    """For each cluster, as many rows as ``Q`` has columns, with the cross-products of ``[Q, e]``.

    The products are overwritten.
    """
    size = products.shape[1] - 1
    diagonal = np.einsum("gii->gi", products)
    # These keep each matrix definite. The residual's square is never used.
    diagonal[:, :-1] += 1e-13 * diagonal[:, :-1].sum(axis=1, keepdims=True) + 1e-150
    diagonal[:, -1] += diagonal[:, -1] + 1e-150
    roots = np.asarray(np.linalg.cholesky(products), float)
    return roots.transpose(0, 2, 1)[:, :size].reshape(-1, size + 1)


def principal_rows(products: Floats) -> tuple[Floats, Floats, Floats]:
    """Orthogonal rows whose ``Q'[Q, e]`` is ``products``, their squared lengths, and their axes.

    Unlike `equivalent_rows` it allows for products that rounding has left a little indefinite.
    """
    squares, axes = np.linalg.eigh(products[..., :-1])
    squares *= squares > 1e-15
    rows = axes.swapaxes(-1, -2) @ products * reciprocal(np.sqrt(squares))[..., None]
    return rows, squares, axes


def rotate(values: Floats, group: Ints, most: float) -> list[Units]:
    """The units of rows ``[Q, e]`` that are sorted by ``group``.

    A cluster whose leverages are surely below ``most`` is corrected for the power 1 directly, by a
    Cholesky factor of ``M_gg``, which takes a tenth of the time of its eigenvectors.
    """
    values = np.ascontiguousarray(values)
    ends = np.flatnonzero(np.diff(group, append=-1)) + 1
    sizes, done, parts = np.diff(ends, prepend=0), np.zeros(len(ends), bool), []
    if most:
        corrected, bounds = np.empty(values.shape), np.empty(len(ends))
        whiten(values, ends, most, corrected, bounds)
        if (done := bounds <= most).any():
            rows = slice(None) if done.all() else np.repeat(done, sizes)
            some, h_bound = corrected[rows], float(bounds[done].max())
            parts.append(Units(some, np.zeros(len(some)), group[rows], h_bound=h_bound))
    for size in np.unique(sizes[~done]):
        places = ends[~done & (sizes == size), None] - np.arange(size, 0, -1)
        block = values[places]
        h, axes = np.linalg.eigh(block[..., :-1] @ block[..., :-1].transpose(0, 2, 1))
        turned = (axes.transpose(0, 2, 1) @ block).reshape(places.size, -1)
        parts.append(Units(turned, h.ravel(), group[places.ravel()]))
    return parts
