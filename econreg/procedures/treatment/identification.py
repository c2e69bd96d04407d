"""The refusals where a treatment's effect is not identified."""

from __future__ import annotations

import numpy as np

from econreg.errors import EconregError, listing
from econreg.inference.regression import Regression
from econreg.sample.column_factor import ColumnFactor, independent
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.typing import Bools, Floats, Ints

_NONE = positions([])


def _involved(space: ColumnFactor, spanned: Floats, spanning: Floats) -> Ints:
    """The columns that take part, beyond rounding, in writing some combinations by others."""
    sizes = np.abs(space.residual(spanned, spanning)).T * np.linalg.norm(space.factor, axis=0)
    return space.cols[(sizes > 1e-8 * sizes.max(axis=1, keepdims=True, initial=0.0)).any(axis=0)]


def collinear(sample: Sample, cols: Ints) -> Ints:
    """The columns that the others span."""
    space = ColumnFactor(sample, cols)
    x = space.selection(space.cols)
    kept = space.orthonormalize(x)[0]
    return _involved(space, x[:, ~kept], x[:, kept])


def refuse_spanned(sample: Sample, roles: Roles, controls: Ints, usable: Bools) -> None:
    """Refuse the first treatment that is not ``usable``, naming the columns that span it."""
    if usable.all():
        return
    layout, at = sample.layout, int(np.argmin(usable))
    col, before = roles.treatment[at], positions(controls, roles.treatment[:at])
    space = ColumnFactor(sample, positions(before, [col]))
    involved = np.intersect1d(
        before, _involved(space, space.selection([col]), space.selection(before))
    )
    parts = ["the absorbed effects"] if layout.effects else []
    for role, among in (("controls", controls), ("other treatments", roles.treatment)):
        if names := [layout.names[each] for each in np.intersect1d(involved, among)]:
            parts.append(f"the {role} ({listing(names)})")
    remedy = "Remove what duplicates it."
    if np.isin(layout.bases, roles.treatment).any():
        remedy = (
            "A term such as treated:C(year) has a column for every year unless treated is in the "
            "model: name that in keep=, and the base level is left out."
        )
    raise EconregError(
        f"The treatment {layout.names[col]!r} is spanned by (collinear with) "
        f"{' and '.join(parts) or 'the constant'}, so its effect is not identified. {remedy}"
    )


def identified(space: ColumnFactor, roles: Roles, controls: Ints, instruments: Ints) -> Floats:
    """What the instruments predict of the treatments beyond the controls, if that is enough.

    Without instruments there is only the check that nothing spans a treatment.
    """
    sample, given, d = space.sample, space.selection(controls), space.selection(roles.treatment)
    usable = space.orthonormalize(np.hstack([given, d]))[0][len(controls) :]
    refuse_spanned(sample, roles, controls, usable)
    if not len(instruments):
        return d
    kept, basis = space.orthonormalize(np.hstack([given, space.selection(instruments)]))
    added = basis[:, kept[: len(controls)].sum() :]
    loads = space.inner(added, d)
    least = 1e-13 * (loads**2).sum(axis=0) + 1e-20 * space.inner(d, d).diagonal()
    refuse_unidentified(sample, roles, independent(loads.T @ loads, least))
    return added @ loads


def check_identified(
    sample: Sample, roles: Roles, selected: Ints = _NONE, instruments: Ints = _NONE
) -> None:
    """Refuse effects that the kept and ``selected`` controls, or the instruments, leave open."""
    controls = positions(roles.keep, selected)
    space = ColumnFactor(sample, positions(controls, instruments, roles.treatment))
    identified(space, roles, controls, instruments)


def refuse_unidentified(sample: Sample, roles: Roles, usable: Bools) -> None:
    """Refuse the first treatment that is not ``usable``, as failing the rank condition."""
    if not usable.all():
        name = sample.layout.names[roles.treatment[np.argmin(usable)]]
        which, remedy = "instruments", "Add instruments"
        if len(roles.instruments):
            which, remedy = "selected instruments", "Add instruments, or name some in keep="
        raise EconregError(
            f"The {which} do not identify {name!r}: beyond the controls, they must move each "
            f"treatment separately. {remedy}."
        )


def check_room(sample: Sample, rank: int) -> None:
    """Refuse a regression on so many independent columns if it leaves no residual."""
    absorbed = sample.df_absorbed if sample.layout.effects else 0
    if sample.nobs <= rank + absorbed:
        levels = f" and {absorbed:,} absorbed levels" if absorbed else ""
        raise EconregError(
            f"The {rank:,} regressors{levels} leave no residual degrees of freedom in "
            f"{sample.nobs:,} rows. Use a larger penalty, such as lam='plugin', or fewer kept "
            "terms or effects."
        )


def with_room(regression: Regression) -> Regression:
    check_room(regression.sample, regression.rank)
    return regression
