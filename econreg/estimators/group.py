"""The group lasso's penalty."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from econreg.estimators.penalty import Path, Penalty, falling_span
from econreg.solvers.group import degrees_of_freedom, solve
from econreg.solvers.group_basis import Basis, find_basis
from econreg.solvers.problem import Problem
from econreg.typing import Bools, Floats, Ints


@dataclass(frozen=True, eq=False)
class GroupPenalty(Penalty):
    """``sum(loading * sqrt(size) * |b_g|)``. A path's ``sparse`` holds the coordinates ``b_g``.

    Attributes
    ----------
    group
        The number of each penalized column's group.
    whole
        For each group, whether ``|b_g|`` is the root mean square of its fitted values, and its
        size their rank. Neither depends on how a term is coded.
    margins
        Rows ``(g, h)``: the fitted values of ``g`` count only net of the lower-order term ``h``.
    loadings
        For each column, its group's weight.
    """

    group: Ints
    whole: Bools
    margins: Ints
    loadings: Floats | None = None
    key = "group_lasso"
    title = "Group lasso"
    phrase = "the group lasso"
    objective = "RSS/n + λ Σ √(k) ‖b‖ over groups of k coefficients b"
    reference = "group_lasso"
    rules = ("plugin", *Penalty.rules)

    def __post_init__(self) -> None:
        for name, kind in (("group", np.intp), ("whole", bool), ("margins", np.intp)):
            object.__setattr__(self, name, np.asarray(getattr(self, name), kind))

    @property
    def recodes(self) -> bool:
        """Whether some term's coordinates are not just its standardized columns."""
        several = np.bincount(self.group, minlength=len(self.whole)) > 1
        return bool(self.margins.size or (self.whole & several).any())

    @property
    def definition(self) -> str:
        text = f"minimizes {self.objective}"
        if self.recodes:
            text += ", where the columns of each term are orthonormalized"
        if self.margins.size:
            text += " net of its lower-order terms"
        return text

    def basis(self, problem: Problem) -> Basis:
        """The problem in this penalty's coordinates."""
        known = problem.shared.get("groups")
        if known is None or known[0] is not problem.c or known[1] is not self.group:
            basis = find_basis(problem, self.group, self.whole, self.margins, self._live(problem))
            known = problem.shared["groups"] = problem.c, self.group, basis
        return known[2]

    def _live(self, problem: Problem) -> Bools:
        """The columns that vary. Of copies that are each a term, the first stands for all."""
        alone = self.whole & (np.bincount(self.group, minlength=len(self.whole)) == 1)
        alone[self.margins.ravel()] = False
        alone, twins = alone[self.group], problem.twins
        return (problem.diag > 0) & ~(alone & alone[twins] & (twins != np.arange(len(twins))))

    def weights(self, basis: Basis) -> Floats:
        """What multiplies the length of each of the basis's groups."""
        loadings = np.ones(len(self.whole))
        if self.loadings is not None:
            loadings[self.group] = self.loadings
        return np.sqrt(basis.sizes) * loadings[basis.groups]

    def span(self, problem: Problem) -> tuple[float, float]:
        basis = self.basis(problem)
        return falling_span(problem, basis.blocks.top(self.weights(basis)))

    def path(self, problem: Problem, lams: Floats) -> Path:
        basis = self.basis(problem)
        coordinates, optimality = solve(basis.blocks, lams, self.weights(basis))
        placed = np.zeros((len(lams), len(self.group)))
        placed[:, basis.slots] = coordinates
        return Path(lams, (basis.matrix @ coordinates.T).T, optimality, placed)

    def df(self, problem: Problem, path: Path) -> Floats:
        basis = self.basis(problem)
        points = zip(path.sparse, np.outer(path.lams / 2, self.weights(basis)), strict=True)  # type: ignore[arg-type]
        return np.array([degrees_of_freedom(basis.blocks, b[basis.slots], t) for b, t in points])

    def size(self, problem: Problem, path: Path) -> Floats:
        basis = self.basis(problem)
        return basis.blocks.lengths(path.sparse[:, basis.slots]) @ self.weights(basis)  # type: ignore[index]

    def entered(self, path: Path) -> Bools:
        """Which groups' own coordinates are not 0, at the first point of a path."""
        return np.bincount(self.group, path.sparse[0] != 0, len(self.whole)) > 0  # type: ignore[index]

    def brought_in(self, entered: Bools) -> Bools:
        """Which groups are in the fit as lower-order terms of those that have ``entered``."""
        pairs = self.margins.reshape(-1, 2)
        return np.isin(np.arange(len(entered)), pairs[entered[pairs[:, 0]], 1])
