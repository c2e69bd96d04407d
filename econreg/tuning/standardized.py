"""The penalized columns of a sample, projected and scaled, as problems for the solvers."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np

from econreg.estimators.family import GAUSSIAN
from econreg.lazy import lazy
from econreg.limits import check_size
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.sample import Sample
from econreg.sample.sparse_chunk import SparseChunk
from econreg.sample.transform import LinearCombination, positions
from econreg.solvers.problem import Columns, Gram, Problem, reciprocal
from econreg.solvers.rowwise import scaled_block
from econreg.solvers.sparse_columns import SparseColumns
from econreg.typing import Floats, Ints


def _factor(sample: Sample, cols: Ints, inverse: Floats, target: LinearCombination) -> Floats:
    """A square root of the cross-products of the scaled columns and target, with no digits lost."""
    space = ColumnFactor(sample, positions(cols, target.cols))
    combos = np.column_stack([space.selection(cols) * inverse, target.on(space.cols)])
    if sample.layout.rounding:  # a column that others span but for its rounding loses that
        kept, basis = space.orthonormalize(combos[:, :-1])
        spanned = np.flatnonzero(~kept)
        combos[:, spanned] = basis @ space.inner(basis, combos[:, spanned])
    return space.factor @ combos / np.sqrt(sample.nobs)


class StandardizedDesign:
    """The columns ``cols`` with ``keep`` projected out and, if asked, a mean square of 1.

    ``dense`` says that the solver will need most cross-products, as a path does, so that forming
    them all at once is the cheaper way whenever they are no larger than the data. ``by_gram`` holds
    that decision. ``sample`` is ``base`` after the projection, and ``target`` is by default y.
    """

    family = GAUSSIAN

    def __init__(
        self, base: Sample, keep: Sequence[int] | Ints, cols: Ints, standardize: bool = True,
        dense: bool = False, target: LinearCombination | None = None,
    ) -> None:  # fmt: skip
        self.base, self.keep, self.cols, self.standardize = base, keep, cols, standardize
        self.sample, self.target = base.partial(keep), target or LinearCombination.of(base.y)
        # Sparse columns are smaller than any cross-products that the sample would not hold.
        tall = len(cols) <= base.nobs and not base.rows.sparse
        self.by_gram = self.sample.holds_gram or (dense and tall)

    @lazy
    def rms(self) -> Floats:
        """Each column's root mean square; 0 for one that is constant or absorbed."""
        if self.by_gram:
            self.sample.gram  # noqa: B018  (the lengths then need no pass of their own)
        return self.sample.lengths[self.cols] / np.sqrt(self.sample.nobs)

    @lazy
    def inverse(self) -> Floats:
        """What turns a solver's coefficients into the data's units."""
        return reciprocal(self.rms) if self.standardize else np.sign(self.rms)

    @property
    def live(self) -> int:
        """How many columns vary."""
        return int(np.count_nonzero(self.rms))

    @property
    def df_left(self) -> int:
        """The rows, less what the unpenalized terms use."""
        return self.sample.nobs - self.sample.df_unpenalized

    @lazy
    def problem(self) -> Problem:
        """The problem whose outcome is the target, which by default is y."""
        problem = self.problem_for(self.target)
        if self.sample.layout.rounding:
            shares = self.sample.floor[self.cols] * reciprocal(self.sample.lengths[self.cols])
            problem.rounding = float(shares.max(initial=0.0))
        if isinstance(problem, Gram) or problem.rounding:
            # A method would make a cycle, which keeps a fit's matrices until the collector runs.
            problem.exact = partial(_factor, self.sample, self.cols, self.inverse, self.target)
        return problem

    def problem_for(self, target: LinearCombination) -> Problem:
        """The problem whose outcome is any combination of the columns."""
        sample, n, regressors = self.sample, self.sample.nobs, self._regressors
        target = LinearCombination(target.cols, target.coefs * (sample.lengths[target.cols] > 0))
        if isinstance(regressors, Columns):
            return regressors.with_outcome(sample.whole().combine(target) / np.sqrt(n))
        assert isinstance(regressors, Gram)
        products = target.coefs @ sample.gram[target.cols] / n
        yy = max(float(products[target.cols] @ target.coefs), 0.0)
        return regressors.with_outcome(products[self.cols] * self.inverse, yy)

    @lazy
    def _regressors(self) -> Problem:
        """The problem with an outcome of 0, whose columns all targets share."""
        sample, n, p = self.sample, self.sample.nobs, len(self.cols)
        if self.by_gram:
            g = scaled_block(sample.gram, self.cols, self.inverse / np.sqrt(n))
            return Gram(g, np.zeros(p), 0.0, self.inverse, n)
        chunk, diag = sample.whole(), (self.rms * self.inverse) ** 2
        if isinstance(chunk, SparseChunk):
            parts = chunk.parts(self.cols, self.rms * np.sqrt(n), self.inverse / np.sqrt(n))
            return SparseColumns(*parts, self.inverse, diag, n)
        if self._needs_no_copy:
            basis = np.column_stack([chunk.kept, chunk.root / np.sqrt(n)][: 1 + sample.centred])
            x, cols, root = chunk.block.x, self.cols, chunk.root
        else:
            check_size(len(chunk), p, "The prepared columns", "Use fewer columns.")
            x, cols = chunk.take(self.cols), np.arange(p)
            root, basis = np.ones(len(x)), np.empty((len(x), 0))
        return Columns(x, cols, root / np.sqrt(n), basis, self.inverse, diag, 0 * root)

    @lazy
    def _needs_no_copy(self) -> bool:
        """Whether solvers can work on the user's array, projecting as they go.

        That loses digits if a column's mean is far from 0, or if projection leaves little of it.
        """
        live = self.rms > 0
        floor = self.sample.floor[self.cols][live] / self.sample.lengths[self.cols][live]
        level = np.abs(self.sample.transform.centre[self.cols][live]) / self.rms[live]
        return not self.sample.transform.effects and bool(
            (floor < 1e-8).all() and (level < 300).all()
        )

    def residual(self, b: Floats, target: LinearCombination | None = None) -> LinearCombination:
        """The target less the fit of these coefficients, in projected columns."""
        used = np.flatnonzero(b)
        return (target or self.target).minus(self.cols[used], b[used] * self.inverse[used])

    def base_residual(self, b: Floats) -> LinearCombination:
        """The same in the columns before projection, so with the kept terms' slopes."""
        return self.sample.unprojected(self.residual(b))
