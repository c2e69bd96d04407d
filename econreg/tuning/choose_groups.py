"""From a number or a rule to one fit of the group lasso."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from econreg.estimators.group import GroupPenalty
from econreg.sample.transform import Chunk
from econreg.tuning.choose import Choice, choose
from econreg.tuning.group_plugin import plug_in_groups
from econreg.tuning.rules import CV, Level, Plugin
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats


def _recoded(design: StandardizedDesign, penalty: GroupPenalty) -> StandardizedDesign:
    """The same model, with each whole term's columns replaced by its orthonormal coordinates."""
    base, basis = design.base, penalty.basis(design.problem)
    cols, every = design.cols, base.every[: base.one]
    replaced = cols[penalty.whole[penalty.group]]
    own = np.flatnonzero(penalty.whole[penalty.group[basis.slots]])
    weights, places = (
        basis.matrix[:, own].T.multiply(design.inverse).tocsr(),
        cols[basis.slots[own]],
    )

    def columns(chunk: Chunk) -> Floats:
        x = chunk.centred(every)
        coordinates = weights @ x.T[cols]
        x[:, replaced] = 0.0
        x[:, places] = coordinates.T
        return x

    sample = base.derive(columns, base.layout.names, len(every))
    if base.transform.mask is not None:
        sample = sample.restrict(base.transform.mask)
    return StandardizedDesign(sample, design.keep, cols, design.standardize, dense=True)


def choose_groups(design: StandardizedDesign, penalty: GroupPenalty, level: Level) -> Choice:
    """Fit at a given level, or at the one that a rule chooses.

    The rules that read rows do so in coordinates that do not depend on a factor's coding. In the
    user's own, a fold would predict a level that it has not seen as whichever level is the base.
    """
    recoded = design
    if penalty.recodes and isinstance(level, CV | Plugin):
        recoded = _recoded(design, penalty)
    if isinstance(level, Plugin):
        choice = plug_in_groups(recoded, penalty, level)
    else:
        choice = choose(recoded, penalty, level)
    if recoded is design:
        return choice
    return replace(choice, path=choice.penalty.path(design.problem, choice.path.lams))
