"""One estimate under other reasonable choices of method and penalty."""

from __future__ import annotations

from dataclasses import replace
from itertools import chain

import numpy as np
import pandas as pd

from econreg import parallel
from econreg.errors import EconregError
from econreg.estimators.family import BoundedFamily
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import EstimateTable, Row, estimate_table
from econreg.procedures.treatment.effect import refused_row
from econreg.procedures.treatment.likelihood import METHODS, likelihood_effect
from econreg.procedures.treatment.methods import (
    WHOLE_SAMPLE,
    CrossFit,
    Method,
    describe_method,
    estimate_effect,
)
from econreg.procedures.treatment.selection import union
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.tuning.likelihood.plugin import resolve_for
from econreg.tuning.plugin import resolve
from econreg.tuning.rules import IC, Level, Plugin, default_cv


def describe_level(level: Level) -> str:
    return f"lam = {level:g}" if isinstance(level, float) else level.describe()


def _variants(
    sample: Sample, method: Method, level: Level, family: BoundedFamily | None
) -> dict[str, tuple[Method, Level]]:
    """The fit's own method and rule, then each changed in turn."""
    rules: dict[str, Level] = {
        "plug-in": resolve_for(family, Plugin(), sample),
        **({} if family else {"plug-in as in hdm": resolve(Plugin.hdm(), sample)}),
        "BIC": IC("bic"),
        "CV": default_cv(sample),
    }
    own = next((name for name, rule in rules.items() if rule == level), None)
    if own is None:
        own = describe_level(level)
        if own in rules:
            own += " (as fitted)"
    variants: dict[str, tuple[Method, Level]] = {}
    others: tuple[Method, ...] = METHODS if family else (*WHOLE_SAMPLE, CrossFit())
    for each in (method, *others):
        variants.setdefault(f"{describe_method(each)}, {own}", (each, level))
    for name, rule in rules.items():
        variants.setdefault(f"double selection, {name}", ("double_selection", rule))
    return variants


def sensitivity(
    sample: Sample,
    method: Method,
    level: Level,
    standardize: bool,
    kind: CovType,
    family: BoundedFamily | None = None,
) -> EstimateTable:
    """The fit's variants, between no controls and all.

    Instruments are selected in every row but the last, which is 2SLS with all of them.
    """
    roles, names = sample.layout.roles, sample.layout.names
    none = replace(roles, controls=positions([]))
    every = replace(none, keep=positions(roles.keep, roles.controls))
    variants = _variants(sample, method, level, family)
    specifications: dict[str, tuple[Roles, Method, Level]] = {
        "no controls": (none, "double_selection", level),
        **{name: (roles, *variant) for name, variant in variants.items()},
    }
    if len(roles.instruments):
        specifications["all controls, instruments selected"] = every, "double_selection", level
        instruments = union(roles.instruments, roles.kept_instruments)
        every = replace(every, instruments=positions([]), kept_instruments=instruments)
    specifications["all controls"] = every, "double_selection", level

    def rows(name: str) -> list[tuple[Row, float, float]]:
        """For each treatment, its estimate and the numbers of controls and of instruments."""
        own = specifications[name][0]
        forced = len(own.keep) - len(roles.keep)
        try:
            if forced + len(own.kept_instruments) >= sample.nobs:
                raise EconregError("There are more candidates than rows")
            settings = *specifications[name], standardize, kind
            if family is None:
                effect = estimate_effect(sample, *settings)
            else:
                effect = likelihood_effect(sample, family, *settings).effect
        except EconregError as error:
            return [(refused_row(error), np.nan, np.nan)] * len(roles.treatment)
        counts = forced + len(effect.controls), len(effect.instruments)
        return [(row, *counts) for row in effect.estimates.rows()]

    each = parallel.run(rows, list(specifications), "Sensitivity", threads=False)
    found, n_controls, n_instruments = zip(*chain(*each), strict=True)
    levels = [list(specifications), [names[col] for col in roles.treatment]]
    index = pd.MultiIndex.from_product(levels, names=["specification", "treatment"])
    table = estimate_table(index, found)
    table.insert(len(table.columns) - 1, "controls", pd.array(n_controls, "Int64"))
    if roles.instrumented:
        table.insert(len(table.columns) - 1, "instruments", pd.array(n_instruments, "Int64"))
    return table
