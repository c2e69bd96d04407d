"""Selection-robust estimates of a sparse fit's coefficients."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain

import numpy as np

from econreg import parallel
from econreg.design.sample import Sample
from econreg.design.view import Combo, positions
from econreg.errors import EconregError
from econreg.inference.covariance import CovType
from econreg.inference.estimates import Estimates, EstimateTable, coefficients, estimate_table
from econreg.procedures.selection import Roles, select, union
from econreg.procedures.treatment import refused_row, regress
from econreg.tuning.rules import Plugin
from econreg.typing import Ints


def _controls(sample: Sample, roles: Roles, cols: Ints, rule: Plugin) -> dict[int, Ints]:
    """For each column as the treatment, all the columns of its double-selection regression."""
    y, penalized = Combo.of(sample.y), cols[~np.isin(cols, roles.keep)]
    chosen: dict[int, list[Ints]] = {}
    if len(penalized):
        targets = [target for col in penalized for target in (y, Combo.of(col))]
        allowed = [roles.controls != col for col in np.repeat(penalized, 2)]
        found = select(sample, roles.keep, roles.controls, targets, rule, allowed=allowed)
        chosen = {col: found[2 * i : 2 * i + 2] for i, col in enumerate(penalized)}
    for col in np.intersect1d(cols, roles.keep):
        others = roles.keep[roles.keep != col]
        chosen[col] = select(sample, others, roles.controls, [y, Combo.of(col)], rule)
    return {col: union(roles.keep, *found, positions([col])) for col, found in chosen.items()}


def _rows(
    sample: Sample, roles: Roles, used: Ints, treated: list[int], kind: CovType
) -> list[tuple[float, float, float, str]]:
    """The estimates of the columns ``treated``, in one regression on ``used``."""
    others = np.setdiff1d(used, treated)
    try:
        regression = regress(
            sample, replace(roles, treatment=positions(treated)), others, others[:0]
        )
    except EconregError as error:
        if len(treated) == 1:
            return [refused_row(error)]
        # One column's fault must not cost the others their estimates.
        return [row for col in treated for row in _rows(sample, roles, used, [col], kind)]
    found = coefficients(regression, positions(others, treated), kind)
    return found.only([sample.layout.names[col] for col in treated]).rows()


def debias(
    sample: Sample, cols: Ints, rule: Plugin, kind: CovType, refit: Estimates | None = None
) -> EstimateTable:
    """Double selection with each of ``cols`` as the treatment in turn.

    ``refit`` is a regression at hand, which serves wherever just its columns are selected.
    """
    roles, names = Roles.of(sample.layout), sample.layout.names
    sharing: dict[tuple[int, ...], list[int]] = {}
    for col, used in _controls(sample, roles, np.unique(cols), rule).items():
        sharing.setdefault(tuple(used), []).append(col)

    def estimate(used: tuple[int, ...]) -> list[tuple[float, float, float, str]]:
        if refit and {*refit.names} - {sample.layout.intercept} == {names[col] for col in used}:
            return refit.only([names[col] for col in sharing[used]]).rows()
        return _rows(sample, roles, positions(used), sharing[used], kind)

    found = parallel.run(estimate, list(sharing), "Debiasing", threads=False)
    rows = dict(zip(chain(*sharing.values()), chain(*found), strict=True))
    return estimate_table([names[col] for col in cols], [rows[col] for col in cols])
