"""The hat matrix cluster by cluster: its blocks ``H_gg``, and the links between clusters."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from econreg.errors import ConvergenceError, EconregError
from econreg.inference.jackknife.absorbed import Projection
from econreg.sample.sample import Sample
from econreg.sample.sparse_chunk import SparseChunk
from econreg.sample.transform import LinearCombination
from econreg.solvers.conjugate import conjugate_gradients
from econreg.solvers.elimination import quickest
from econreg.solvers.products import column_squares, product
from econreg.typing import Floats, Ints

#: The most numbers in a table with a row for each cluster. 9,999 draws then take about a minute.
MOST_LINKS = 25_000_000

#: Residuals are solved for to nine digits, which is as far as several absorbed effects are.
_TOLERANCE = 1e-9
_MOST_STEPS = 10_000


def check_table(clusters: int, width: int) -> None:
    if clusters * width > MOST_LINKS:
        raise EconregError(
            f"The wild bootstrap needs a table of {clusters:,} clusters by {width:,} columns and "
            f"levels that cross them, and the limit is {MOST_LINKS:,} numbers. With so many "
            "clusters the fit's own jackknife interval is reliable."
        )


class _Cells(NamedTuple):
    """A matrix ``F`` whose columns are split by cluster, so that ``split' x`` holds ``F_g'x_g``.

    ``keys`` has ``cluster * width + column`` for each column of ``split``.
    """

    split: Any
    keys: Ints
    width: int

    @classmethod
    def of(cls, rows: Any, codes: Ints, size: int, every: bool) -> _Cells:
        """With ``every``, empty cells have columns too, so that the sums fill a table."""
        width = rows.shape[1]
        places = (codes * width).repeat(np.diff(rows.indptr)) + rows.indices
        if every:
            keys = np.arange(size * width)
        else:
            keys, places = np.unique(places, return_inverse=True)
        split = sparse.csr_array((rows.data, places, rows.indptr), shape=(len(codes), len(keys)))
        return cls(split, keys, width)

    def table(self, sums: Floats, size: int) -> Any:
        return sparse.csc_array((sums, np.divmod(self.keys, self.width)), (size, self.width))


class _Regressors:
    """``Q`` cluster by cluster. Sparse columns stay sparse, as ``Q = ST`` for a small ``T``."""

    def __init__(self, sample: Sample, basis: LinearCombination) -> None:
        whole, width = sample.whole(), basis.coefs.shape[1]
        self.size, self.turn = sample.n_clusters, None
        if isinstance(whole, SparseChunk) and sample.stays_sparse(width):
            rows, self.turn = whole.factored(basis)
        else:
            values = sample.mapping(lambda c: c.combine(basis, True), len(basis.cols))(whole.block)
            places = np.tile(np.arange(width), len(whole)), np.arange(len(whole) + 1) * width
            rows = sparse.csr_array((values.ravel(), *places))
        self.cells = _Cells.of(rows, whole.cluster(0), self.size, every=self.turn is None)

    def sums(self, values: Floats) -> Floats:
        """A row ``Q_g'values_g`` for each cluster."""
        sums = self.cells.split.T @ values
        if self.turn is None:
            return sums.reshape(self.size, -1)
        return quickest(self.cells.table(sums, self.size)) @ self.turn

    def fitted(self, slopes: Floats) -> Floats:
        """``Q_g`` times each cluster's own row of ``slopes``."""
        if self.turn is None:
            return self.cells.split @ slopes.ravel()
        return self.cells.split @ product(slopes, self.turn.T).ravel()[self.cells.keys]


class HatMatrix:
    """``H = QQ' + F K F'``, for the regressors' ``basis`` ``Q`` and the effects' `Projection`.

    Effects that are all nested in the clusters are left out. Every vector here is orthogonal to
    them within each cluster, and stays so whatever multiplies that cluster.
    """

    def __init__(self, sample: Sample, basis: LinearCombination) -> None:
        whole = sample.whole()
        self.codes, self.size = whole.cluster(0), sample.n_clusters
        check_table(self.size, basis.coefs.shape[1])
        self._regressors = _Regressors(sample, basis)
        self._effects: list[tuple[_Cells, Callable[[Floats], Floats]]] = []
        effects = range(len(sample.layout.effects))
        if len(sample.groups.nested(0)) == len(effects):
            return
        self._projection = projection = Projection(sample.absorber.equations)
        check_table(self.size, projection.core)
        dummies = projection.dummies_of(whole)
        rows, core = dummies @ projection.net @ projection.basis, projection.core
        # K is the identity, except among the core's levels.
        self._effects.append((_Cells.of(rows[:, core:], self.codes, self.size, False), np.asarray))
        if core:
            cells = _Cells.of(rows[:, :core], self.codes, self.size, every=True)
            self._effects.append((cells, self._through_core))

    def _through_core(self, sums: Floats) -> Floats:
        right = sums.reshape(self.size, -1).T
        enough = (_TOLERANCE / 100) ** 2 * (column_squares(right) + 1e-4 * np.sum(right**2))
        return self._projection.factor.solve_core(right, enough).T.ravel()

    def sums(self, values: Floats) -> Floats:
        """Each cluster's sum."""
        return np.bincount(self.codes, values, self.size).astype(float, copy=False)

    def left_out(self, resid: Floats, direction: Floats) -> Floats:
        """Each cluster's errors under the restricted fit to the other clusters.

        That is ``(M_gg + q_g q_g')^-1 resid_g``, where ``q = Q direction``. A block is singular if
        the cluster has a coefficient of its own. Any solution then serves, as a refit absorbs the
        difference.
        """
        regressors, length = self._regressors, np.linalg.norm(resid)

        def restricted_residual(column: Floats) -> Floats:
            x = column[:, 0]
            slopes = regressors.sums(x)
            slopes -= np.outer(slopes @ direction, direction)
            left = x - regressors.fitted(slopes)
            for cells, inverse in self._effects:
                left -= cells.split @ inverse(cells.split.T @ x)
            return left[:, None]

        right, enough = resid[:, None] / length, np.array([_TOLERANCE**2])
        solution = conjugate_gradients(restricted_residual, right, enough, _MOST_STEPS)
        if solution is None:
            raise ConvergenceError(
                "The wild bootstrap could not refit without each cluster, because some regressors "
                "are then nearly collinear. Drop those that vary almost only in one cluster."
            )
        return solution[:, 0] * length

    def links(self, q: Floats, errors: list[Floats]) -> tuple[Floats, list[Floats]]:
        """Tables ``A`` and ``B`` with ``q_h' H_hg u_g = A_h'B_g``; one ``B`` for each ``u``."""
        size = self.size

        def table(values: Floats, solved: bool) -> Any:
            sums = [(c, inverse, c.split.T @ values) for c, inverse in self._effects]
            parts = (c.table(inverse(each) if solved else each, size) for c, inverse, each in sums)
            return sparse.hstack([sparse.csc_array(self._regressors.sums(values)), *parts], "csc")

        left = table(q, True)
        used = np.flatnonzero(left.power(2).sum(axis=0) > _TOLERANCE**2)  # not a nested level's
        check_table(size, min(size, len(used)))
        left = left[:, used]
        rights = [table(u, False)[:, used] for u in errors]
        if len(used) <= size:
            return left.toarray(), [right.toarray() for right in rights]
        # There are more columns than clusters, so the product itself is the smaller table.
        products = (quickest(right) @ quickest(left.T) for right in rights)
        return np.eye(size), [x.toarray() if sparse.issparse(x) else x for x in products]
