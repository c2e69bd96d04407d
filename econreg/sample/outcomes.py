"""Samples that differ only in their outcome, and the work that they share."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
from scipy import sparse

from econreg.lazy import Cache, lazy
from econreg.sample.absorber import Absorber
from econreg.sample.layout import Design, Layout
from econreg.sample.rows import MemoryRows, Rows
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, RowTransform
from econreg.solvers.moments import Moments
from econreg.typing import Floats, Ints, Sparse

T = TypeVar("T")


class OutcomeSample(Sample):
    """One outcome's sample, which reads its means, effects and cross-products from ``joint``.

    That has the regressors and then every outcome, so one pass over it serves all. ``places`` gives
    the number in it of each of this sample's columns.
    """

    def __init__(
        self, rows: Rows, layout: Layout, joint: Sample, outcome: int, memory: dict[Hashable, Any]
    ) -> None:
        super().__init__(rows, layout, joint.groups)
        self.joint, self._memory = joint, memory
        self.places = np.append(np.arange(self.y), [self.y + outcome, joint.one])

    @property
    def outcome(self) -> int:
        """Which of the outcomes this sample has, from 0."""
        return int(self.places[self.y]) - self.y

    def in_joint(self, combo: LinearCombination) -> LinearCombination:
        """The same combination, in the columns of the joint sample."""
        return LinearCombination(self.places[combo.cols], combo.coefs)

    def once(self, key: Hashable, compute: Callable[[], T]) -> T:
        """What ``compute`` gave the first of the outcomes that asked for this ``key``."""
        if key not in self._memory:
            self._memory[key] = compute()
        return self._memory[key]

    @property
    def _moments(self) -> Moments:
        joint, own = self.joint._moments, self.places[:-1]
        return Moments(joint.weight, joint.mean[own], joint.squares[own])

    @lazy
    def absorber(self) -> Absorber:
        return self.joint.absorber

    @lazy
    def transform(self) -> RowTransform:
        joint, own = self.joint.transform, self.places
        effects = tuple(table.take(own, axis=1) for table in joint.effects)
        gamma = None if joint.gamma is None else joint.gamma.take(own, axis=1)
        far = None if joint.far is None else joint.far[own]
        return replace(joint, centre=joint.centre[own], effects=effects, gamma=gamma, far=far)

    @lazy
    def floor(self) -> Floats:
        return self.joint.floor[self.places]

    @lazy
    def lengths(self) -> Floats:
        return self.joint.lengths[self.places]

    def _cross(self, cols: Ints) -> Floats:
        if self.joint.holds_gram or 2 * len(cols) > self.y:
            return self.joint.gram[np.ix_(self.places[cols], self.places[cols])]
        return super()._cross(cols)

    def partial(self, keep: Sequence[int] | Ints) -> Sample:
        key = tuple(int(col) for col in keep)
        if not key or max(key) >= self.y:
            return super().partial(keep)
        if key not in self._partials:
            joint, memory = self.joint.partial(key), self.once(("partial", key), Cache)
            self._partials[key] = OutcomeSample(self.rows, self.layout, joint, self.outcome, memory)
        return self._partials[key]


def _beside(x: Floats | Sparse, outcomes: Floats) -> Floats | Sparse:
    """The columns of both, stored as ``x`` is."""
    if not isinstance(x, np.ndarray):
        return sparse.hstack([x, sparse.csr_array(outcomes)], format="csr")
    both = np.empty_like(x, shape=(len(x), x.shape[1] + outcomes.shape[1]))
    return np.concatenate([x, outcomes], axis=1, out=both)


def samples_of(designs: Sequence[Design]) -> list[Sample]:
    """The samples of designs that have the same rows and regressors."""
    rows, layout = designs[0].rows, designs[0].layout
    if len(designs) == 1 or not isinstance(rows, MemoryRows):
        return [Sample(design.rows, design.layout) for design in designs]
    *others, last = (design.rows.reduce(lambda block: block.y) for design in designs)
    x = _beside(rows.block.x, np.array(others).T)
    *names, endog = (design.layout.endog for design in designs)
    rounding = layout.rounding and layout.rounding + (0.0,) * len(names)
    joint = Sample(
        replace(rows, block=replace(rows.block, x=x, y=last), guard=None),
        replace(layout, names=(*layout.names, *names), endog=endog, rounding=rounding),
    )
    memory: dict[Hashable, Any] = Cache()
    return [OutcomeSample(d.rows, d.layout, joint, i, memory) for i, d in enumerate(designs)]
