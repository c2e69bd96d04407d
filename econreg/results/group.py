"""Results of the group lasso."""

from __future__ import annotations

from typing import cast

import numpy as np

from econreg.estimators.group import GroupPenalty
from econreg.report.description import Description
from econreg.results.penalized import PENALIZED
from econreg.results.recording import DEFAULT_ERRORS, FittedRows
from econreg.results.selection import Debiaser, record_selection
from econreg.results.sparse import SparseResults
from econreg.sample.transform import positions
from econreg.saving.record import Later, Section
from econreg.saving.sections import Fit, Selection
from econreg.solvers.group_basis import members
from econreg.tuning.criteria import price
from econreg.tuning.data_units import Solved
from econreg.typing import Floats, Ints


def _selected(solved: Solved) -> Ints:
    """The columns of the groups that entered and of their margins, among the penalized ones."""
    penalty = cast(GroupPenalty, solved.choice.penalty)
    entered = penalty.entered(solved.choice.path)
    in_fit = entered | penalty.brought_in(entered)
    return np.flatnonzero(in_fit[penalty.group] & (solved.design.rms > 0))


def _margins(solved: Solved) -> Floats | None:
    """For each selected column, the change in its score ``x'y`` that would leave its group out.

    As for the lasso, the columns are the distance to that stretch and half its width. The group's
    score ``u`` at ``b_g = 0``, with the other groups in the fit refitted, moves along a line
    ``u - t v`` as the column's does, and the group is out where ``|u - t v|`` is below its level.
    The width is 0 if the line misses, or if an interaction holds the column in the fit anyway.
    """
    design, choice = solved
    penalty, selected = cast(GroupPenalty, choice.penalty), _selected(solved)
    basis, entered = penalty.basis(design.problem), penalty.entered(choice.path)
    blocks, levels = basis.blocks, choice.lam / 2 * penalty.weights(basis)
    b, owner = choice.path.sparse[0, basis.slots], blocks.spread(basis.groups)  # type: ignore[index]
    active, margins = entered[owner], np.zeros((len(penalty.group), 2))
    score, inverse = blocks.score(b), np.linalg.pinv(blocks.cross(active), 1e-10, hermitian=True)
    droppable, matrix = entered & ~penalty.brought_in(entered), basis.matrix.tocsr()
    each = price(choice.rule, design.df_left, len(design.cols))
    each *= max(design.problem.mse(choice.path.coefs)[0], 0.0)
    for g, level in zip(
        basis.groups[droppable[basis.groups]], levels[droppable[basis.groups]], strict=True
    ):
        own, cols = owner == g, selected[penalty.group[selected] == g]
        net = np.linalg.pinv(inverse[np.ix_(own[active], own[active])], 1e-10, hermitian=True)
        u = score[own] + net @ b[own]
        # A search also wants the group's fall in RSS to be worth its degrees of freedom.
        length, gain = np.linalg.norm(u), u @ inverse[np.ix_(own[active], own[active])] @ u
        df = 1 + (len(u) - 1) * max(1 - level / length, 0.0)
        level = max(level, length * np.sqrt(min(each * df / gain, 1.0)))
        v = matrix[cols].toarray()[:, own] * design.inverse[cols, None] / design.sample.nobs
        squares = np.maximum((v * v).sum(axis=1), np.finfo(float).tiny)
        middle = v @ u / squares
        half = np.sqrt(np.maximum(level**2 - u @ u + middle**2 * squares, 0.0) / squares)
        margins[cols] = np.column_stack([middle - np.copysign(half, middle), half])
    return margins[selected]


class GroupLassoResults(SparseResults, saved_as="group_lasso", sections=(*PENALIZED, Selection)):
    """A fit that sets whole groups of coefficients to zero. ``selected`` lists their columns.

    Examples
    --------
    >>> import econreg as er
    >>> wages = er.datasets.load("wage2")
    >>> fit = er.group_lasso("lwage ~ bs(IQ, df=3) + C(sibs)", wages).fit()
    >>> len(fit.groups), len(fit.selected_groups), len(fit.selected)
    (2, 1, 3)
    """

    @staticmethod
    def _tested_columns(solved: Solved) -> Ints:
        return np.sort(positions(solved.design.keep, solved.design.cols[_selected(solved)]))

    @classmethod
    def _own_sections(cls, rows: FittedRows, solved: Solved, fit: Fit) -> tuple[Section, ...]:
        design, choice = solved
        loadings = cast(GroupPenalty, choice.penalty).loadings
        if loadings is None:
            loadings = np.ones(len(design.cols))
        selected, margins = design.cols[_selected(solved)], Later(_margins, solved)
        return (
            record_selection(
                Debiaser(rows.sample, choice.rule, selected, margins), loadings, DEFAULT_ERRORS
            ),
        )

    @property
    def groups(self) -> list[list[str]]:
        """The penalized columns, group by group."""
        penalty, cols = cast(GroupPenalty, self._penalty), self._layout.roles.controls
        groups = members(penalty.group, len(penalty.whole), np.ones(len(cols), bool))
        return [self._named(cols[each]) for each in groups]

    @property
    def selected_groups(self) -> list[list[str]]:
        """The groups that are in the fit. An interaction brings in its lower-order terms."""
        selected = set(self.selected)
        return [group for group in self.groups if not selected.isdisjoint(group)]

    def _describe(self) -> Description:
        description = super()._describe()
        count = f"{len(self.selected_groups):,} of {len(self.groups):,}"
        description.facts.append(("Groups selected", count))
        description.rows["Groups selected"] = count
        return description
