"""The section of a saved file for instrumental variables without selection."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import pandas as pd

from econreg.inference.hypotheses import TestResult
from econreg.procedures.iv.equation import METHODS
from econreg.saving.codecs import COLUMNS, NUMBER, TABLE, checked, choice, many, nullable
from econreg.saving.record import Later, Section, later
from econreg.saving.values import TEST
from econreg.typing import Ints

Pieces = tuple[tuple[float, float], ...]

_FIRST_STAGE = checked(
    TABLE,
    lambda table, file: (
        {"fvalue", "partial_rsquared", "effective_f"} <= set(table)
        and len(table) == len(file.layout.treatment)
    ),
    "does not have the F statistics of each treatment",
)


@dataclass(frozen=True)
class Instrumented(Section):
    """The estimator, the columns dropped as collinear, and the tests that a summary prints.

    ``anderson_rubin`` tests that every effect is 0. ``anderson_rubin_set`` is at 95%, and ``None``
    with several treatments or where that test is undefined. An exactly identified fit has no
    ``overidentification``.
    """

    key = "iv"
    method: Annotated[str, choice(*METHODS)]
    kappa: Annotated[float, NUMBER]
    dropped: Annotated[Ints, COLUMNS]
    first_stage: Annotated[Later[pd.DataFrame], later(_FIRST_STAGE)]
    anderson_rubin: Annotated[Later[TestResult], later(TEST)]
    anderson_rubin_set: Annotated[Later[Pieces | None], later(nullable(many(many(NUMBER, 2))))]
    overidentification: Annotated[Later[TestResult] | None, nullable(later(TEST))]
    wu_hausman: Annotated[Later[TestResult], later(TEST)]
