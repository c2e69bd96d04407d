"""The rows of a study: two arms, which the instrument makes or else the treatment itself."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy import sparse

from econreg.errors import EconregError, counted, listing
from econreg.frames.columns import is_binary
from econreg.limits import check_size
from econreg.procedures.treatment.methods import Method
from econreg.sample.layout import Layout, Roles
from econreg.sample.rows import mapped
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.tuning.rules import Level
from econreg.typing import Bools, Floats

#: The estimands without an instrument and with one. The first of each pair is the default.
ESTIMANDS = ("ATE", "ATT"), ("LATE", "LATT")

#: The methods that fit all the rows at once, the default first, and their titles.
METHODS = {"selection_ridge": "selection with ridge", "post_lasso": "post-lasso"}


class Settings(NamedTuple):
    """The checked options of a fit."""

    estimand: str
    method: Method
    rule: Level
    standardize: bool
    clip: float | None  # None if the user gave none
    normalize: bool

    @property
    def on_treated(self) -> bool:
        """Whether the effects are averaged over arm 1, and not over all the rows."""
        return self.estimand.endswith("TT")


def arm_column(layout: Layout) -> int:
    """The column that makes the arms."""
    return (layout.instruments or layout.treatment)[0]


def _with_strata(sample: Sample) -> Sample:
    """The sample with an intercept, and with kept dummies in place of absorbed effects."""
    layout = sample.layout
    if layout.intercept is not None:
        return sample
    whole, dummies, names = sample.whole(), [], list(layout.names)
    remedy = "For a panel with unit effects, use er.double_lasso."
    if layout.slopes:
        raise EconregError(f"Absorbed slopes cannot be strata. Write them as terms. {remedy}")
    for (name, size), codes in zip(layout.effects.items(), whole.effects, strict=True):
        check_size(8 * size, 8 * size, f"The cross-products of the strata {name}", remedy)
        z = np.bincount(codes, whole.raw(positions([arm_column(layout)]))[:, 0])
        one_sided = (z == 0) | (z == np.bincount(codes))
        if one_sided[codes].mean() > 0.5:
            raise EconregError(
                f"The strata {name} determine {layout.names[arm_column(layout)]} in most rows: "
                f"{one_sided.sum():,} of their {size:,} levels hold only one of its values. Use "
                f"coarser strata, or the levels that hold both. {remedy}"
            )
        dummies.append(sparse.csr_array(sparse.eye_array(size))[codes][:, 1:])
        names += [name] * (size - 1)
    added = range(len(layout.names), len(names))
    layout = replace(
        layout, names=tuple(names), intercept="Intercept", effects={}, keep=(*layout.keep, *added),
        rounding=layout.rounding and (*layout.rounding, *[0.0] * len(added)),
    )  # fmt: skip
    if not dummies:
        return Sample(sample.rows, layout)
    x = sparse.hstack([sparse.csr_array(whole.block.x), *dummies], format="csr")
    if x.nnz > x.shape[0] * x.shape[1] / 8:  # too full for sparse products to be the quicker
        x = x.toarray()
    return Sample(mapped(sample.rows, lambda old: replace(old, x=x, effects=())), layout)


@dataclass(frozen=True)
class Study:
    """A sample in memory, with its treatment ``d``, arms ``z`` and weights ``w`` of mean 1.

    ``roles`` has the arms' column as its treatment, and no instruments. If ``instrumented`` is
    false in a sample with an instrument, the study is of the instrument's own effect.
    """

    sample: Sample
    roles: Roles
    y: Floats
    d: Floats
    z: Bools
    w: Floats
    instrumented: bool

    @classmethod
    def of(cls, sample: Sample) -> Study:
        """Refuse a treatment or an instrument that does not make two arms."""
        layout, whole = sample.layout, sample.whole()
        for role, cols in (("treatment", layout.treatment), ("instrument", layout.instruments)):
            _check_binary(sample, role, cols)
        d, z = whole.raw(positions(layout.treatment, [arm_column(layout)])).T
        sample, none, arms = _with_strata(sample), positions([]), positions([arm_column(layout)])
        roles = replace(
            sample.layout.roles, treatment=arms, instruments=none, kept_instruments=none
        )
        study = cls(
            sample, roles, whole.outcome, d, z == 1, whole.weights, bool(layout.instruments)
        )
        study._check_arms()
        return study

    @property
    def layout(self) -> Layout:
        return self.sample.layout

    @property
    def arm_name(self) -> str:
        return self.layout.names[arm_column(self.layout)]

    @property
    def outcomes(self) -> list[int]:
        """The columns that are fitted within each arm."""
        return [self.sample.y, *self.layout.treatment[: self.instrumented]]

    def values(self, col: int) -> Floats:
        return self.sample.whole().raw(positions([col]))[:, 0]

    def only(self, rows: Bools) -> Study:
        """Some of the rows, as a study of their own."""
        return Study.of(self.sample.dropping(lambda chunk: ~rows[chunk.rows])[0])

    def _check_arms(self) -> None:
        whole, ways = self.sample.whole(), range(len(self.layout.clusters))
        for arm, rows in enumerate((~self.z, self.z)):
            counts = [len(np.unique(whole.cluster(way)[rows])) for way in ways] or [rows.sum()]
            if min(counts) < 2:
                raise EconregError(
                    f"{self.arm_name} is {arm} in only {counted(1, 'cluster' if ways else 'row')}, "
                    "so no standard error is valid. Each arm needs at least two."
                )


def _check_binary(sample: Sample, role: str, cols: tuple[int, ...]) -> None:
    names = [sample.layout.names[col] for col in cols]
    other = "er.iv_lasso" if sample.layout.instruments else "er.double_lasso"
    if len(cols) > 1:
        raise EconregError(
            f"The {role} must be one binary variable, but it has the columns {listing(names)}. "
            f"Compare two levels at a time with subset=, or use {other}."
        )
    for name, values in zip(names, sample.whole().raw(positions(cols)).T, strict=True):
        if values.min() == values.max():
            raise EconregError(f"The {role} {name} is {values[0]:g} in every row used.")
        if not is_binary(values):
            raise EconregError(
                f"The {role} {name} must be binary, 0 or 1, but it has {len(np.unique(values)):,} "
                f"values from {values.min():g} to {values.max():g}. Recode it, as in "
                f"'I({name} > {values.min():g})', or use {other}."
            )
