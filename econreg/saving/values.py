"""How the values within sections are saved: the sample, rules, tests and estimates."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.inference.cov_types import COV_TYPES, CovType
from econreg.inference.covariance import Stored
from econreg.inference.estimates import Row
from econreg.inference.goodness_of_fit import SumsOfSquares
from econreg.inference.hypotheses import TestResult
from econreg.inference.inversion import INVERSIONS
from econreg.inference.outcome_means import OutcomeMeans
from econreg.procedures.specification import Diagnostics, QuadraticTest
from econreg.procedures.treatment.cross_fit import OwnCrossFit
from econreg.procedures.treatment.effect import OverlookedControls, RidgeUse
from econreg.procedures.treatment.methods import WHOLE_SAMPLE, CrossFit
from econreg.sample.layout import Layout
from econreg.sample.normal_equations import ConnectedSets
from econreg.sample.slopes import OpenDirection
from econreg.saving.allowed_code import OPAQUE, decode, encode
from econreg.saving.codecs import (
    COLUMNS,
    COUNT,
    FLAG,
    NAMES,
    NUMBER,
    PLAIN,
    SETTING,
    TABLE,
    TEXT,
    Codec,
    File,
    checked,
    choice,
    converted,
    integers,
    many,
    mapping,
    nullable,
    numbers,
    optional,
    pairs,
    rare,
    record,
    require,
    tagged,
)
from econreg.saving.equation import Equation
from econreg.saving.replay import SavedEstimates
from econreg.tuning.rules import CV, IC, Bound, LeaveOneOut, Plugin, Theory
from econreg.typing import Floats


def per_coefficient(file: File) -> int:
    return len(file.document["fit"]["names"])


def per_penalized(file: File) -> int:
    return len(file.layout.roles.controls)


def _per_component(file: File) -> int:
    return int(file.document["penalty"]["lam"])


def _levels(file: File) -> list[int]:
    return list(file.layout.effects.values())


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
    slopes=rare(many(COUNT), []),
    clusters=pairs("levels", COUNT),
    weights=nullable(TEXT),
    weights_in_data=optional(FLAG, False),
    time_blocks=optional(FLAG, False),
    unit=rare(nullable(TEXT), None),
    time=nullable(TEXT),
    periods=COUNT,
    calendar=optional(many(COUNT), []),
    rounding=optional(many(NUMBER), []),
    filled=optional(pairs("rows", COUNT), []),
    margins=optional(many(TEXT), []),
    notes=many(TEXT),
    offset=rare(nullable(TEXT), None),
)


COEFFICIENT_NAMES = checked(
    NAMES,
    lambda names, file: {*names} <= {*file.layout.names, file.layout.intercept},
    "has an unknown coefficient",
)
EQUATION = checked(
    record(
        Equation, constant=NUMBER, columns=("cols", COLUMNS), slopes=numbers(None),
        effects=many(numbers(None)),
    ),
    lambda e, file: [len(e.slopes), *map(len, e.effects)] == [len(e.cols), *_levels(file)],
    "does not have a slope for each column and a value for each level",
)  # fmt: skip
_SETS = checked(
    record(ConnectedSets, effects=many(COUNT, 2), sets=many(integers(), 2)),
    lambda pair, file: list(map(len, pair.sets)) == [_levels(file)[f] for f in pair.effects],
    "does not have a set for each level",
)
_OPEN = checked(
    record(OpenDirection, open_direction=("effects", many(numbers(None)))),
    lambda each, file: file.layout.slopes and list(map(len, each.effects)) == _levels(file),
    "does not have a value for each level",
)
ISLANDS = Codec(
    lambda each, file: (_OPEN if isinstance(each, OpenDirection) else _SETS).write(each, file),
    lambda saved, file: (_OPEN if "open_direction" in saved else _SETS).read(saved, file),
)
SUMS_OF_SQUARES = record(SumsOfSquares, residual=NUMBER, total=NUMBER, within=NUMBER)
MEANS = record(OutcomeMeans, overall=NUMBER, control=NUMBER)
COV_TYPE = record(
    CovType, name=choice(*COV_TYPES), maxlags=COUNT, use_correction=FLAG, use_t=optional(FLAG, True)
)


def _write_setting(value: Any) -> Any:
    if decode(saved := encode(value)) is OPAQUE:
        raise EconregError(f"save has no format for the setting {value!r}. Use pickle.")
    return saved


#: The settings of an estimator, by name.
SETTINGS = mapping(converted(PLAIN, _write_setting, decode))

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
        within=optional(nullable(FLAG), False), rare_floor=rare(nullable(FLAG), False),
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


def method_among(*names: str) -> Codec:
    """A kind of cross-fitting, or one of the ``names`` of methods that fit all the rows at once."""
    return tagged("name", {
        "own_cross_fit": (OwnCrossFit, record(
            OwnCrossFit, folds=COUNT, repeats=COUNT, seed=COUNT, given_splits=("given", FLAG),
            learners=("learner_names", many(TEXT)),
        )),
        "cross_fit": (CrossFit, record(CrossFit, folds=COUNT, repeats=COUNT, seed=COUNT)),
        "whole_sample": (str, converted(
            record(dict, kind=choice(*names)),
            lambda kind: {"kind": kind}, lambda saved: saved["kind"],
        )),
    })  # fmt: skip


METHOD = method_among(*WHOLE_SAMPLE)
SPLITS = nullable(numbers(None, per_coefficient))


def _numbers_of(kind: Any) -> Codec:
    """A named tuple of numbers. One that is at its default is left out."""
    defaults = {name: rare(NUMBER, value) for name, value in kind._field_defaults.items()}
    return record(kind, **dict.fromkeys(kind._fields, NUMBER) | defaults)


INVERSION = nullable(
    tagged("name", {name: (kind, _numbers_of(kind)) for name, kind in INVERSIONS.items()})
)
_ROW: dict[str, Any] = {
    "estimate": ("params", NUMBER),
    "standard_error": ("bse", NUMBER),
    "df": NUMBER,
    "reason": TEXT,
    "test": ("inversion", optional(INVERSION, None)),
}
CLASSICAL_ROWS = checked(
    many(record(Row, **_ROW), build=list),
    lambda rows, file: len(rows) in (0, per_coefficient(file)),
    "does not have a row for each treatment",
)
NAMED_ROWS = converted(
    many(record(lambda name, **row: (name, Row(**row)), name=TEXT, **_ROW)),
    lambda rows: [{"name": name, **row._asdict()} for name, row in rows.items()],
    dict,
)
MARGINS = nullable(numbers(lambda file: len(file.document["selection"]["selected"]), 2))

REST = record(
    RidgeUse,
    unpenalized=COLUMNS,
    ridged=COUNT,
    penalty=NUMBER,
    pooled=nullable(numbers(per_coefficient)),
)


def _estimates(bse: Floats, df: Floats, matrix: Floats, **fields: Any) -> SavedEstimates:
    size = len(fields["names"])
    sizes = {len(fields["values"]), len(bse), len(df), *matrix.shape}
    fits = sizes == {size} and len(fields["inversions"]) in (0, size)
    require(fits, "does not have one entry for each name")
    stored = Stored(matrix, df, True)
    return SavedEstimates(
        **fields, weights=np.eye(size), covariance=stored, bse=bse, df=df, matrix=matrix
    )


ESTIMATES = record(
    _estimates,
    names=NAMES,
    values=numbers(None),
    standard_errors=("bse", numbers(None)),
    df=numbers(None),
    covariance=("matrix", numbers(None, None)),
    tests=("inversions", optional(many(INVERSION), [])),
)
REPORTED_ESTIMATES = checked(
    ESTIMATES,
    lambda estimates, file: list(estimates.names) == file.document["fit"]["names"],
    "does not name the coefficients",
)
FIRST_STAGE = checked(
    TABLE._replace(
        read=lambda saved, file: TABLE.read(saved, file).set_axis(file.document["fit"]["names"])
    ),
    lambda table, _: "fvalue" in table,
    "lacks the F statistic",
)
OVERLOOKED = record(OverlookedControls, columns=("cols", COLUMNS), values=numbers(per_coefficient))
CURVE = checked(
    TABLE, lambda table, _: "lam" in table and table.shape[1] > 1, "lacks the penalties or scores"
)
AXES = converted(
    record(
        lambda vectors, coefficients: (vectors, coefficients),
        vectors=numbers(per_penalized, _per_component),
        coefficients=numbers(_per_component),
    ),
    lambda axes: {"vectors": axes[0], "coefficients": axes[1]},
    tuple,
)
