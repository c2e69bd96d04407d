"""Choosing controls and instruments by several lassos."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from econreg.design.layout import Layout
from econreg.design.projected import Projected
from econreg.design.sample import Sample
from econreg.design.space import Space
from econreg.design.view import Combo, positions
from econreg.errors import EconregError
from econreg.tuning.choose import choose
from econreg.tuning.penalties import Lasso
from econreg.tuning.plugin import plug_in
from econreg.tuning.rules import Level, Plugin
from econreg.typing import Bools, Ints


class NoInstrumentError(EconregError):
    """The lasso kept no instrument for a treatment."""


@dataclass(frozen=True)
class Roles:
    """The columns by role. ``keep`` holds unpenalized controls, and ``sure`` such instruments.

    ``by_fold`` has cross-fitting learn the kept terms in each fold, as some saved results did.
    """

    treatment: Ints
    controls: Ints
    keep: Ints
    instruments: Ints
    sure: Ints
    by_fold: bool = False

    @classmethod
    def of(cls, layout: Layout) -> Roles:
        treatment, keep, instruments = (
            positions(x) for x in (layout.treatment, layout.keep, layout.instruments)
        )
        kept, outside, treated = np.zeros((3, len(layout.names)), bool)
        kept[keep] = outside[instruments] = treated[treatment] = True
        sure = kept[instruments]
        return cls(treatment, np.flatnonzero(~(kept | outside | treated)), keep[~outside[keep]],
                   instruments[~sure], instruments[sure])  # fmt: skip

    @property
    def instrumented(self) -> bool:
        return bool(len(self.instruments) + len(self.sure))


def plugin_for(level: Level | None) -> Plugin:
    """The rule for the lassos behind a fit's inference: its own plug-in rule, or the default."""
    return level if isinstance(level, Plugin) else Plugin()


def select(
    sample: Sample, keep: Ints, cols: Ints, targets: Sequence[Combo], level: Level,
    standardize: bool = True, allowed: Sequence[Bools] | None = None,
) -> list[Ints]:  # fmt: skip
    """The columns that a lasso of each target selects, from those that it is ``allowed``."""
    if not len(cols):
        return [cols] * len(targets)
    allowed = allowed or [np.ones(len(cols), bool)] * len(targets)
    pairs = list(zip(targets, allowed, strict=True))
    if isinstance(level, Plugin):
        projected = Projected(sample, keep, cols, dense=len(targets) * 100 > len(cols))
        return [cols[job.used] for job in plug_in(projected, pairs, level)]

    def alone(target: Combo, some: Ints) -> Ints:
        projected = Projected(sample, keep, some, standardize, True, target)
        return some[np.flatnonzero(choose(projected, Lasso(), level).path.coefs[0])]

    return [alone(target, cols[mask]) for target, mask in pairs]


def union(*selections: Ints) -> Ints:
    return np.unique(positions([], *selections))


def residual(sample: Sample, target: Combo, on: Ints) -> Combo:
    """What least squares on some columns leaves of a target."""
    space = Space(sample, positions(target.cols, on))
    left = space.residual(target.on(space.cols)[:, None], space.unit(on))
    return Combo(space.cols, left[:, 0])


def fit_of(resid: Combo, col: int) -> Combo:
    """The prediction of a column, from its residual."""
    others = resid.cols != col
    return Combo(resid.cols[others], -resid.coefs[others])


@dataclass
class Selection:
    """What each lasso chose. The lists have an entry for each treatment.

    ``first`` are the controls and instruments that predict a treatment, ``fits`` those
    predictions, and ``of_fits`` the controls that predict them in turn.
    """

    outcome: Ints
    treatments: list[Ints]
    first: list[Ints] = field(default_factory=list)
    fits: list[Combo] = field(default_factory=list)
    of_fits: list[Ints] = field(default_factory=list)
    of_instruments: list[Ints] = field(default_factory=list)

    def controls(self, roles: Roles) -> Ints:
        chosen = union(self.outcome, *self.treatments, *self.first, *self.of_instruments)
        return chosen[~np.isin(chosen, roles.instruments)]

    def instruments(self, roles: Roles) -> Ints:
        return union(roles.sure, np.intersect1d(union(*self.first), roles.instruments))

    def steps(self, roles: Roles, layout: Layout) -> dict[str, Ints]:
        """Each lasso's selection, under the name of its outcome."""
        names = [layout.names[col] for col in roles.treatment]
        labelled = [
            (names, self.treatments),
            ([f"{name} (first stage)" for name in names], self.first),
            ([f"{name} (fitted)" for name in names], self.of_fits),
            ([layout.names[col] for col in roles.sure], self.of_instruments),
        ]
        steps = {layout.endog: self.outcome}
        for labels, selections in labelled:
            if selections:
                steps.update(zip(labels, selections, strict=True))
        return steps


def select_all(
    sample: Sample, roles: Roles, level: Level, standardize: bool, partialling: bool
) -> Selection:
    """The lassos of double selection; with instruments, those of the first stage too.

    Where no instrument is penalized, each has a lasso of its own. ``partialling`` adds the lassos
    of the first stage's predictions.
    """
    treatments = [Combo.of(col) for col in roles.treatment]
    sure = [] if len(roles.instruments) else [Combo.of(col) for col in roles.sure]
    targets = [Combo.of(sample.y), *treatments, *sure]
    outcome, *others = select(sample, roles.keep, roles.controls, targets, level, standardize)
    found = Selection(outcome, others[: len(treatments)], of_instruments=others[len(treatments) :])
    if not roles.instrumented:
        return found
    given, both = positions(roles.keep, roles.sure), union(roles.controls, roles.instruments)
    found.first = select(sample, given, both, treatments, level, standardize)
    for col, treatment, chosen in zip(roles.treatment, treatments, found.first, strict=True):
        if not len(roles.sure) and not np.isin(chosen, roles.instruments).any():
            raise NoInstrumentError(
                f"No instrument was selected for {sample.layout.names[col]!r}"
                f"{' in one of the folds' * bool(sample.depth)}, so the instruments are too weak "
                "for an estimate. The model's sup_score_test() and sup_score_set() stay valid; or "
                "name an instrument in keep= to leave it unpenalized."
            )
        if partialling:
            left = residual(sample, treatment, positions(given, chosen))
            found.fits.append(fit_of(left, col))
    if partialling:
        found.of_fits = select(sample, roles.keep, roles.controls, found.fits, level, standardize)
    return found
