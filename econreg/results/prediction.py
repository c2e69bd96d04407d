"""Predicted means, with intervals for them and for single observations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, check_number
from econreg.frames.conversion import as_frame
from econreg.frames.frame import align
from econreg.inference.hypotheses import t_critical
from econreg.limits import refusing
from econreg.typing import Floats


@dataclass(frozen=True)
class Prediction:
    """Predicted means with their standard errors.

    ``scale`` is the residual variance of a row of mean weight, and ``weights`` are those of the
    predicted rows, as multiples of that mean.
    """

    frame: pd.DataFrame
    scale: float
    weights: Floats | float = 1.0

    @property
    def predicted_mean(self) -> pd.Series:
        return self.frame["mean"]

    @property
    def se_mean(self) -> pd.Series:
        return self.frame["se"]

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        """Intervals for the mean or, with ``obs``, for a row of variance ``scale / weights``."""
        mean, se, df = self.frame.to_numpy().T
        with np.errstate(divide="ignore", invalid="ignore"):  # a weight of 0 bounds nothing
            variance = se**2 + (np.divide(self.scale, self.weights) if obs else 0.0)
        reach = t_critical(check_number("alpha", alpha, 0, 1), df) * np.sqrt(variance)
        return np.column_stack([mean - reach, mean + reach])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        ends = np.hstack([self.conf_int(False, alpha), self.conf_int(True, alpha)]).T
        names = ("mean_ci_lower", "mean_ci_upper", "obs_ci_lower", "obs_ci_upper")
        columns = {"mean": self.predicted_mean.to_numpy(), "mean_se": self.se_mean.to_numpy()}
        return pd.DataFrame(columns | dict(zip(names, ends, strict=True)), self.frame.index)


def weights_of_rows(
    given: Any, data: Any, index: pd.Index, column: str | None = None
) -> Floats | None:
    """The weights ``given`` for the rows of ``data``, or else those in its ``column``, if any."""
    name = column if given is None else given
    if isinstance(name, str):
        try:
            frame = as_frame(data).rename(columns=str)
        except EconregError:  # a bare array, whose columns have no names
            frame = pd.DataFrame()
        if name not in frame and given is not None:
            raise EconregError(f"weights={name!r} is not a column of the rows to predict.")
        given = frame.get(name)
    if given is None:
        return None
    with refusing("weights must be a number for each row to predict"):
        values = align(given, index, "weights") if np.ndim(given) else [given] * len(index)
        weights = pd.Series(values).to_numpy(float, na_value=np.nan, copy=True)
    if (weights < 0).any() or np.isinf(weights).any():
        raise EconregError("The weights of the rows to predict must be finite and not negative.")
    return weights
