"""The section of a saved file for an average treatment effect."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated

import pandas as pd

from econreg.procedures.average.confounding import AverageConfounding
from econreg.procedures.average.overlap import BALANCE, OVERLAP
from econreg.procedures.average.study import ESTIMANDS, METHODS, Settings
from econreg.saving import values as saved
from econreg.saving.codecs import (
    COLUMNS,
    COUNT,
    FLAG,
    NUMBER,
    TABLE,
    checked,
    choice,
    many,
    nullable,
    numbers,
    record,
)
from econreg.saving.record import Later, Section, later
from econreg.typing import Floats, Ints

_SETTINGS = checked(
    record(
        Settings, estimand=choice(*ESTIMANDS[0], *ESTIMANDS[1]),
        method=saved.method_among(*METHODS), rule=saved.LEVEL, standardize=FLAG,
        clip=nullable(NUMBER), normalize=FLAG,
    ),
    lambda settings, file: len(file.layout.treatment) == 1
    and settings.estimand in ESTIMANDS[bool(file.layout.instruments)],
    "does not suit the sample's treatment and instrument",
)  # fmt: skip
_OVERLAP = checked(
    TABLE, lambda table, _: (*table, len(table)) == (*OVERLAP, 2), "does not describe both arms"
)
_BALANCE = checked(
    TABLE,
    lambda table, file: (
        (*table, len(table))
        == (*BALANCE, len(file.layout.roles.controls) + len(file.layout.roles.keep))
    ),
    "does not describe each control",
)
_CONFOUNDING = record(
    AverageConfounding, estimate=NUMBER, scale=NUMBER, covariance=("cov", numbers(2, 2)), df=NUMBER
)


@dataclass(frozen=True)
class AverageEffect(Section):
    """How the effect was estimated, and what is known of overlap, compliance and confounding.

    ``controls`` were fitted freely, and ``ridged`` counts the others in use. ``bounds`` are those
    of the clipping. ``take_up`` is the share treated in each arm.
    """

    key = "average_effect"
    settings: Annotated[Settings, _SETTINGS]
    controls: Annotated[Ints, COLUMNS]
    ridged: Annotated[int, COUNT]
    bounds: Annotated[tuple[float, ...], many(NUMBER, 2)]
    take_up: Annotated[tuple[float, ...], many(NUMBER, 2)]
    first_stage: Annotated[float, NUMBER]
    first_stage_f: Annotated[float, NUMBER]
    split_estimates: Annotated[Floats | None, saved.SPLITS]
    overlap: Annotated[Later[pd.DataFrame], later(_OVERLAP)]
    balance: Annotated[Later[pd.DataFrame], later(_BALANCE)]
    confounding: Annotated[Later[AverageConfounding], later(_CONFOUNDING)]
