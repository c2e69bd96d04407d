"""The mean of the outcome, over all of a fit's rows and over those of the control group."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, positions
from econreg.typing import Floats


class OutcomeMeans(NamedTuple):
    """Over all rows, and over those where each of the model's own treatments is 0."""

    overall: float
    control: float


def outcome_means(sample: Sample) -> OutcomeMeans:
    treatment = sample.layout.treatment
    control = mean_where_zero(sample, treatment) if treatment else np.nan
    return OutcomeMeans(mean_where_zero(sample, ()), control)


def mean_where_zero(sample: Sample, columns: Sequence[int]) -> float:
    """The outcome's weighted mean where all of ``columns`` are 0; NaN if there is no such row."""
    if not columns:
        return float(sample.means[sample.y])
    cols = positions(columns)

    def sums(chunk: Chunk) -> Floats:
        weights = chunk.weights * ~chunk.raw(cols).any(axis=1)
        return np.array([weights @ chunk.outcome, weights.sum()])

    total, weight = sample.reduce(sums, len(cols))
    return float(total / weight) if weight else np.nan
