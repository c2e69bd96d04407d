"""Choosing controls and instruments by several lassos."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from econreg.errors import EconregError
from econreg.estimators.l1 import LassoPenalty
from econreg.estimators.penalty import Path
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.layout import Layout, Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.tuning.choose import choose
from econreg.tuning.plugin import plug_in
from econreg.tuning.rules import Level, Plugin
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Bools, Ints


class NoInstrumentError(EconregError):
    """The lasso kept no instrument for a treatment."""


def plugin_for(level: Level | None) -> Plugin:
    """The rule for the lassos behind a fit's inference: its own plug-in rule, or the default."""
    return level if isinstance(level, Plugin) else Plugin()


def lassos(
    sample: Sample, keep: Ints, cols: Ints, targets: Sequence[LinearCombination], level: Level,
    standardize: bool = True, allowed: Sequence[Bools] | None = None,
) -> list[LinearCombination]:  # fmt: skip
    """A lasso of each target on the columns that it is ``allowed``: its slopes that are not 0."""
    if not len(cols) or not targets:
        return [LinearCombination(cols[:0], np.empty(0))] * len(targets)
    allowed = allowed or [np.ones(len(cols), bool)] * len(targets)
    pairs = list(zip(targets, allowed, strict=True))

    def slopes(design: StandardizedDesign, path: Path) -> LinearCombination:
        used = np.flatnonzero(path.coefs[0])
        return LinearCombination(design.cols[used], path.coefs[0, used] * design.inverse[used])

    if isinstance(level, Plugin):
        # With a lasso for every hundred columns, forming all the cross-products pays.
        design = StandardizedDesign(sample, keep, cols, dense=len(targets) * 100 > len(cols))
        return [slopes(design, fit.path) for fit in plug_in(design, pairs, level)]

    def alone(target: LinearCombination, some: Ints) -> LinearCombination:
        design = StandardizedDesign(sample, keep, some, standardize, True, target)
        return slopes(design, choose(design, LassoPenalty(), level).path)

    return [alone(target, cols[mask]) for target, mask in pairs]


def select(
    sample: Sample, keep: Ints, cols: Ints, targets: Sequence[LinearCombination], level: Level,
    standardize: bool = True, allowed: Sequence[Bools] | None = None,
) -> list[Ints]:  # fmt: skip
    """The columns that each of those `lassos` selects."""
    return [fit.cols for fit in lassos(sample, keep, cols, targets, level, standardize, allowed)]


def union(*selections: Ints) -> Ints:
    return np.unique(positions([], *selections))


def residual(sample: Sample, target: LinearCombination, on: Ints) -> LinearCombination:
    """What least squares on some columns leaves of a target."""
    space = ColumnFactor(sample, positions(target.cols, on))
    left = space.residual(target.on(space.cols)[:, None], space.selection(on))
    return LinearCombination(space.cols, left[:, 0])


def refitted_first_stage(sample: Sample, roles: Roles, col: int, chosen: Ints) -> LinearCombination:
    """The OLS prediction of a treatment, from the unpenalized columns and those ``chosen``."""
    given = positions(roles.keep, roles.kept_instruments, chosen)
    cols, coefs = residual(sample, LinearCombination.of(col), given)
    return LinearCombination(cols[cols != col], -coefs[cols != col])


@dataclass
class Selection:
    """What each lasso chose. The lists have an entry for each treatment, or each kept instrument.

    ``first_lassos`` hold the slopes of the controls and instruments that predict a treatment,
    ``fits`` the predictions once refitted, and ``of_fits`` the controls that predict those.
    """

    outcome: Ints
    treatments: list[Ints]
    first_lassos: list[LinearCombination] = field(default_factory=list)
    fits: list[LinearCombination] = field(default_factory=list)
    of_fits: list[Ints] = field(default_factory=list)
    of_instruments: list[Ints] = field(default_factory=list)

    @property
    def first(self) -> list[Ints]:
        return [fit.cols for fit in self.first_lassos]

    def controls(self, roles: Roles) -> Ints:
        chosen = union(self.outcome, *self.treatments, *self.first, *self.of_instruments)
        return chosen[~np.isin(chosen, roles.instruments)]

    def instruments(self, roles: Roles) -> Ints:
        return union(roles.kept_instruments, np.intersect1d(union(*self.first), roles.instruments))

    def steps(self, roles: Roles, layout: Layout) -> dict[str, Ints]:
        """Each lasso's selection, under the name of its outcome."""
        names = [layout.names[col] for col in roles.treatment]
        labelled = [
            (names, self.treatments),
            ([f"{name} (first stage)" for name in names], self.first),
            ([f"{name} (fitted)" for name in names], self.of_fits),
            ([layout.names[col] for col in roles.kept_instruments], self.of_instruments),
        ]
        steps = {layout.endog: self.outcome}
        for labels, selections in labelled:
            if selections:
                steps.update(zip(labels, selections, strict=True))
        return steps


def select_each(sample: Sample, roles: Roles, level: Level, standardize: bool) -> Selection:
    """The lassos of double selection; with instruments, those of the first stage too.

    Where no instrument is penalized, each has a lasso of its own.
    """
    predicted = positions([sample.y], roles.treatment)
    if not len(roles.instruments):
        predicted = positions(predicted, roles.kept_instruments)
    targets = [LinearCombination.of(col) for col in predicted]
    treatments = targets[1 : 1 + len(roles.treatment)]
    outcome, *others = select(sample, roles.keep, roles.controls, targets, level, standardize)
    found = Selection(outcome, others[: len(treatments)], of_instruments=others[len(treatments) :])
    if roles.instrumented:
        given = positions(roles.keep, roles.kept_instruments)
        both = union(roles.controls, roles.instruments)
        found.first_lassos = lassos(sample, given, both, treatments, level, standardize)
    return found


def no_instrument(sample: Sample, treatment: int) -> NoInstrumentError:
    where = " in one of the folds" if sample.depth else ""
    return NoInstrumentError(
        f"No instrument was selected for {sample.layout.names[treatment]!r}{where}, so the "
        "instruments are too weak for an estimate. The model's sup_score_test() and "
        "sup_score_set() stay valid; or name an instrument in keep= to leave it unpenalized."
    )


def select_all(
    sample: Sample, roles: Roles, level: Level, standardize: bool, partialling: bool
) -> Selection:
    """`select_each`, refused where a treatment is left without an instrument.

    ``partialling`` adds the lassos of the first stage's predictions.
    """
    found = select_each(sample, roles, level, standardize)
    for col, chosen in zip(roles.treatment, found.first, strict=False):
        if not len(roles.kept_instruments) and not np.isin(chosen, roles.instruments).any():
            raise no_instrument(sample, col)
        if partialling:
            found.fits.append(refitted_first_stage(sample, roles, col, chosen))
    found.of_fits = select(sample, roles.keep, roles.controls, found.fits, level, standardize)
    return found
