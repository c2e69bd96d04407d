"""Version 1 of the saved format: each field's name in the file, its attribute, and its type.

The names in the file are a permanent promise, and the manual lists them. Attributes may be renamed
freely; a field that is added later must be one that files can lack.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from econreg.design.contrasts import count_columns
from econreg.inference.cov_types import COV_TYPES, CovType
from econreg.inference.estimates import Row
from econreg.inference.hypotheses import TestResult
from econreg.inference.inversion import INVERSIONS
from econreg.procedures.specification import Diagnostics, QuadraticTest
from econreg.procedures.treatment.effect import Overlooked, Rest
from econreg.procedures.treatment.methods import WHOLE_SAMPLE, CrossFit
from econreg.procedures.treatment.selection import Roles
from econreg.results.base import Fit, Results
from econreg.results.equation import Equation
from econreg.results.linear import LinearResults, PCRResults, RidgeResults
from econreg.results.penalized import PenalizedResults
from econreg.results.regression import OLSResults
from econreg.results.restore import PENALTIES, saved_estimates
from econreg.results.sparse import METHODS, MOST_SAVED, LavaResults, PostLassoResults, SparseResults
from econreg.results.treatment import DoubleLassoResults, IVLassoResults
from econreg.sample.absorber import Islands
from econreg.sample.layout import Layout
from econreg.saving import design
from econreg.saving.codecs import (
    COLUMNS,
    COUNT,
    FLAG,
    NAMES,
    NUMBER,
    SETTING,
    TABLE,
    TEXT,
    Codec,
    choice,
    converted,
    integers,
    many,
    nullable,
    numbers,
    optional,
    pairs,
    record,
    require,
    tagged,
)
from econreg.tuning.rules import CV, IC, Bound, LeaveOneOut, Plugin, Theory

#: A matrix that a summary does not need is saved up to this many entries.
MOST_ENTRIES = 250_000


class Field(NamedTuple):
    """An attribute of a result. With ``when``, it is null unless that holds of the result."""

    attribute: str
    codec: Codec
    when: Callable[[Any], bool] | None = None


def _per_coefficient(result: Any) -> int:
    return len(result._names)


def _per_penalized(result: Any) -> int:
    return len(Roles.of(result._layout).controls)


def _layout(**fields: Any) -> Layout:
    layout = Layout(**fields)
    roles = layout.keep, layout.treatment, layout.instruments, layout.from_treatment, layout.bases
    last = max((max(cols, default=-1) for cols in (*roles, *layout.terms.values())), default=-1)
    require(last < len(layout.names), "refers to a column that it does not have")
    require(0 < layout.nobs <= layout.n_given, "has an impossible number of rows")
    steps = np.diff(layout.calendar)
    fits = len(layout.calendar) in (0, layout.periods) and (steps > 0).all()
    require(fits, "does not number its periods in order")
    require(len(layout.rounding) in (0, len(layout.names)), "lacks a column's rounding")
    return layout


SAMPLE = record(
    _layout,
    outcome=("endog", TEXT),
    columns=("names", NAMES),
    formula=nullable(TEXT),
    rows_used=("nobs", COUNT),
    rows_given=("n_given", COUNT),
    intercept=nullable(TEXT),
    intercept_position=("intercept_at", COUNT),
    intercept_value=NUMBER,
    keep=many(COUNT),
    treatment=many(COUNT),
    instruments=many(COUNT),
    built_from_treatment=("from_treatment", many(COUNT)),
    bases=optional(many(COUNT), []),
    terms=pairs("columns", many(COUNT)),
    effects=pairs("levels", COUNT),
    clusters=pairs("levels", COUNT),
    weights=nullable(TEXT),
    weights_in_data=optional(FLAG, False),
    time_blocks=optional(FLAG, False),
    time=nullable(TEXT),
    periods=COUNT,
    calendar=optional(many(COUNT), []),
    rounding=optional(many(NUMBER), []),
    filled=optional(pairs("rows", COUNT), []),
    margins=optional(many(TEXT), []),
    notes=many(TEXT),
)


def _read_design(saved: Any, result: Any) -> Any:
    coder: Any = design.DESIGN.read(saved, result)
    recipe, layout = coder.recipe, result._layout
    width = sum(count_columns(product, recipe) for product in recipe.products)
    levels = [len(recipe.groups[term]) for term in recipe.effects]
    fits = width == len(layout.names) and levels == list(layout.effects.values())
    require(fits, "does not give the sample's columns and effects")
    return coder


DESIGN = Codec(design.DESIGN.write, _read_design)

_EQUATION = record(
    Equation,
    constant=NUMBER,
    columns=("cols", COLUMNS),
    slopes=numbers(None),
    effects=many(numbers(None)),
)


def _read_equation(saved: Any, result: Any) -> Equation:
    equation = _EQUATION.read(saved, result)
    require(len(equation.slopes) == len(equation.cols), "does not have a slope for each column")
    levels = list(result._layout.effects.values())
    require(list(map(len, equation.effects)) == levels, "does not have a value for each level")
    return equation


_ISLANDS = record(Islands, effects=many(COUNT, 2), sets=many(integers(), 2))


def _read_islands(saved: Any, result: Any) -> Islands:
    islands, levels = _ISLANDS.read(saved, result), dict(enumerate(result._layout.effects.values()))
    wanted = list(map(levels.get, islands.effects))
    require(list(map(len, islands.sets)) == wanted, "does not have a set for each level")
    return islands


_TEST: dict[str, Any] = {
    "name": TEXT,
    "null": TEXT,
    "statistic": NUMBER,
    "pvalue": NUMBER,
    "df": SETTING,
    "distribution": TEXT,
    "df_denom": nullable(NUMBER),
    "reason": nullable(TEXT),
    "wald": NUMBER,
}
TEST = record(TestResult, **_TEST)
QUADRATIC = record(
    lambda params, bse, **test: QuadraticTest(**test, link=np.array([params, bse])),
    **_TEST,
    coefficients=("params", numbers(3)),
    standard_errors=("bse", numbers(3)),
)
DIAGNOSTICS = record(
    Diagnostics,
    reset=TEST,
    quadratic=QUADRATIC,
    condition_number=NUMBER,
    vif=converted(pairs("value", NUMBER), dict, partial(pd.Series, dtype=float, name="vif")),
    textbook_reset=optional(nullable(TEST), None),
    textbook_quadratic=optional(nullable(TEST), None),
)

# The splits themselves list rows, so only the fact that there were some is saved here.
_SPLITS = converted(FLAG, lambda splits: splits is not None, lambda given: () if given else None)
_RULES: dict[str, tuple[type, Codec]] = {
    "given": (float, converted(
        record(dict, lam=NUMBER), lambda lam: {"lam": lam}, lambda saved: saved["lam"]
    )),
    "theory": (Theory, record(Theory, sigma=nullable(SETTING))),
    "plugin": (Plugin, record(
        Plugin, c=SETTING, gamma=nullable(SETTING), loadings=nullable(TEXT), max_fits=COUNT,
        first_c=nullable(SETTING), x_dependent=FLAG, seed=COUNT,
        within=optional(nullable(FLAG), False),
    )),
    "cv": (CV, record(
        CV, folds=COUNT, rule=TEXT, seed=COUNT, gap=COUNT, given_splits=("splits", _SPLITS),
        lams=nullable(numbers(None)), lams2=nullable(numbers(None)),
    )),
    "leave_one_out": (LeaveOneOut, record(LeaveOneOut, kind=("name", choice("loo", "gcv")))),
    "criterion": (IC, record(IC, kind=TEXT, xi=nullable(SETTING))),
    "bound": (Bound, record(Bound, t=SETTING)),
}  # fmt: skip
LEVEL = tagged("name", _RULES)
RULE = nullable(tagged("name", {name: kind for name, kind in _RULES.items() if name != "given"}))
METHOD = tagged("name", {
    "cross_fit": (CrossFit, record(CrossFit, folds=COUNT, repeats=COUNT, seed=COUNT)),
    "whole_sample": (str, converted(
        record(dict, kind=choice(*WHOLE_SAMPLE)),
        lambda kind: {"kind": kind}, lambda saved: saved["kind"],
    )),
})  # fmt: skip

INVERSION = nullable(tagged("name", {
    name: (kind, record(kind, **dict.fromkeys(kind._fields, NUMBER)))
    for name, kind in INVERSIONS.items()
}))  # fmt: skip
_ROW: dict[str, Any] = {
    "estimate": ("params", NUMBER),
    "standard_error": ("bse", NUMBER),
    "df": NUMBER,
    "reason": TEXT,
    "test": ("inversion", optional(INVERSION, None)),
}
ROWS = many(record(Row, **_ROW), build=list)


def _write_debiased(rows: list[Row], result: Any) -> Any:
    named = zip(result._regressors, ROWS.write(rows, result), strict=False)
    return [{"name": result._layout.names[col], **row} for col, row in named]


def _read_debiased(saved: Any, result: Any) -> list[Row]:
    names = [row["name"] for row in many(record(dict, name=TEXT)).read(saved, result)]
    wanted = [result._layout.names[col] for col in result._regressors[:MOST_SAVED]]
    require(names == wanted, "does not have a row for each kept and selected column")
    return ROWS.read(saved, result)


_REST = record(
    Rest,
    unpenalized=COLUMNS,
    ridged=COUNT,
    penalty=NUMBER,
    pooled=nullable(numbers(_per_coefficient)),
)


def _estimates(last: bool) -> Codec:
    """A regression's estimates: those of ``params``, or with ``last`` those of ``refit``."""
    parts = record(
        SimpleNamespace,
        names=NAMES,
        values=numbers(None),
        standard_errors=("bse", numbers(None)),
        df=numbers(None),
        covariance=("matrix", numbers(None, None)),
        tests=("inversions", optional(many(INVERSION), [])),
    )

    def read(saved: Any, result: Any) -> Any:
        found = parts.read(saved, result)
        sizes = {len(found.values), len(found.bse), len(found.df), *found.matrix.shape}
        sizes.add(len(found.inversions or found.names))
        require(sizes == {len(found.names)}, "does not have one entry for each name")
        require(last or found.names == result._names, "does not name the coefficients")
        return saved_estimates(result, found, last)

    return Codec(parts.write, read)


def _read_first_stage(saved: Any, result: Any) -> pd.DataFrame:
    return TABLE.read(saved, result).set_axis(list(result._names))


_OVERLOOKED = record(Overlooked, columns=("cols", COLUMNS), values=numbers(_per_coefficient))


def _read_curve(saved: Any, result: Any) -> pd.DataFrame:
    curve = TABLE.read(saved, result)
    require("lam" in curve and curve.shape[1] > 1, "lacks the penalties or their scores")
    return curve


_AXES = converted(
    record(
        dict,
        vectors=numbers(_per_penalized, lambda result: result.n_components),
        coefficients=numbers(lambda result: result.n_components),
    ),
    lambda axes: {"vectors": axes[0], "coefficients": axes[1]},
    lambda saved: (saved["vectors"], saved["coefficients"]),
)


def _has(attribute: str) -> Callable[[Any], bool]:
    return lambda result: attribute in vars(result)


def _small(attribute: str, entries: Callable[[Any], int]) -> Callable[[Any], bool]:
    """Whether to save a matrix. A result that was loaded without it cannot compute it."""
    return lambda r: entries(r) <= MOST_ENTRIES and (r._rows is not None or attribute in vars(r))


#: The objects of a file, in the order in which they are read.
SECTIONS: dict[str, dict[str, Field]] = {
    "fit": {
        "title": Field("title", TEXT),
        "names": Field("_names", NAMES),
        "coefficients": Field("_values", numbers(_per_coefficient)),
        "equation": Field("_equation", Codec(_EQUATION.write, _read_equation)),
        "islands": Field("_islands", optional(many(Codec(_ISLANDS.write, _read_islands)), [])),
        "sums_of_squares": Field(
            "_fit", record(Fit, residual=("ssr", NUMBER), total=NUMBER, within=NUMBER)
        ),
        "log_likelihood": Field("llf", NUMBER),
        "df_absorbed": Field("_df_absorbed", COUNT),
        "singletons": Field("_singletons", COUNT),
        "implicit_constant": Field("_spans_constant", FLAG),
        "tested_columns": Field("_tested", COLUMNS),
        "diagnostics": Field("_diagnostics", DIAGNOSTICS),
    },
    "penalty": {
        "estimator": Field("_estimator", choice(*PENALTIES)),
        "standardize": Field("_standardize", FLAG),
        "lam": Field("lam", NUMBER),
        "rule": Field("rule", RULE),
        "lam2": Field("lam2", NUMBER, _has("lam2")),
        "rule2": Field("rule2", RULE, _has("rule2")),
        "power": Field("p", NUMBER, _has("p")),
    },
    "solution": {
        "df_model": Field("df_model", NUMBER),
        "optimality": Field("optimality", NUMBER),
        "standardized_coefficients": Field("_sizes", numbers(_per_penalized)),
        "curve": Field("_curve", nullable(Codec(TABLE.write, _read_curve))),
        "notes": Field("_idle", many(TEXT, build=list)),
    },
    "selection": {
        "selected": Field("_selected", COLUMNS),
        "debiased": Field("_saved_rows", Codec(_write_debiased, _read_debiased)),
        "debiased_by": Field("_debiased_by", optional(choice(*METHODS), "double_selection")),
        "margins": Field(
            "_margins", optional(nullable(numbers(lambda result: len(result._selected), 2)), None)
        ),
        "loadings": Field("_loadings", numbers(_per_penalized)),
    },
    "ridge": {"has_matrix": Field("_has_matrix", FLAG)},
    "lava": {"sparse_coefficients": Field("_sparse", numbers(_per_penalized))},
    "spread": {
        "sigma": Field("sigma", NUMBER),
        "standard_deviations": Field("_bse", numbers(_per_coefficient)),
        "covariance": Field(
            "_covariance",
            numbers(_per_coefficient, _per_coefficient),
            _small("_covariance", lambda result: len(result._names) ** 2),
        ),
    },
    "components": {
        "variances": Field("_variances", numbers(None)),
        "axes": Field("_axes", _AXES, _small("_axes", lambda r: len(r._cols) * r.n_components)),
    },
    "inference": {
        "cov_type": Field(
            "_kind",
            record(
                CovType,
                name=choice(*COV_TYPES),
                maxlags=COUNT,
                use_correction=FLAG,
                use_t=optional(FLAG, True),
            ),
        ),
        "rank": Field("_rank", COUNT),
        "estimates": Field("_estimates", _estimates(last=False)),
    },
    "least_squares": {
        "dropped": Field("_dropped", COLUMNS),
        "f_test": Field("_overall", TEST),
    },
    "treatment": {
        "method": Field("method", METHOD),
        "rule": Field("rule", LEVEL),
        "standardize": Field("_standardize", FLAG),
        "kept_by_fold": Field("_by_fold", optional(FLAG, True)),
        "controls": Field("_controls", COLUMNS),
        "instruments": Field("_instruments", COLUMNS),
        "selected_by": Field("_steps", pairs("columns", many(TEXT, build=list))),
        "rest": Field("_rest", optional(nullable(_REST), None)),
        "double_selection": Field("_classical", optional(ROWS, [])),
        "notes": Field("_idle", many(TEXT, build=list)),
        "last_regression": Field("_last", _estimates(last=True)),
    },
    "instruments": {
        "first_stage": Field("_first_stage", Codec(TABLE.write, _read_first_stage)),
        "overlooked": Field("_overlooked", optional(nullable(_OVERLOOKED), None)),
    },
}

_PENALIZED = ("fit", "penalty", "solution")
#: Each kind of file, with its class and its sections.
KINDS: dict[str, tuple[type[Results], tuple[str, ...]]] = {
    "ols": (OLSResults, ("fit", "inference", "least_squares")),
    "post_lasso": (PostLassoResults, ("fit", "penalty", "selection", "inference", "least_squares")),
    "penalized": (PenalizedResults, _PENALIZED),
    "sparse": (SparseResults, (*_PENALIZED, "selection")),
    "lava": (LavaResults, (*_PENALIZED, "selection", "lava")),
    "linear": (LinearResults, (*_PENALIZED, "spread")),
    "ridge": (RidgeResults, (*_PENALIZED, "spread", "ridge")),
    "pcr": (PCRResults, (*_PENALIZED, "spread", "components")),
    "double_lasso": (DoubleLassoResults, ("fit", "treatment", "inference")),
    "iv_lasso": (IVLassoResults, ("fit", "treatment", "inference", "instruments")),
}
