"""Predicted means, with intervals for them and for single observations."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, check_number
from econreg.frames.conversion import as_frame
from econreg.frames.frame import align, is_dask
from econreg.inference.hypotheses import t_critical
from econreg.limits import refusing
from econreg.sample.passes import CHUNK
from econreg.sample.sample import Sample
from econreg.saving.record import FitRecord
from econreg.saving.sections import Fit, Inference, LeastSquares
from econreg.typing import Floats, Ints


@dataclass(frozen=True)
class Prediction:
    """Predicted means with their standard errors.

    Attributes
    ----------
    frame
        Each row's ``mean``, its standard error ``se``, and their ``df``.
    scale, weights
        The residual variance of a row of mean weight, and the predicted rows' weights as
        multiples of that mean.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> fit = er.ols("price ~ sqrft", homes).fit()
    >>> fit.get_prediction({"sqrft": [2000]}).se_mean.round(1).tolist()
    [6.8]
    """

    frame: pd.DataFrame
    scale: float
    weights: Floats | float = 1.0

    @property
    def predicted_mean(self) -> pd.Series:
        """The predictions."""
        return self.frame["mean"]

    @property
    def se_mean(self) -> pd.Series:
        """Their standard errors."""
        return self.frame["se"]

    def conf_int(self, obs: bool = False, alpha: float = 0.05) -> Floats:
        """Intervals for each row's mean, or for its outcome.

        Parameters
        ----------
        obs
            Whether they are for the outcome, whose error has the variance ``scale / weights``.
        alpha
            One less their level.

        Returns
        -------
        numpy.ndarray
            The lower and the upper end for each row.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.ols("price ~ sqrft", homes).fit()
        >>> fit.get_prediction({"sqrft": [2000]}).conf_int(obs=True).round().tolist()
        [[164.0, 419.0]]
        """
        mean, se, df = self.frame.to_numpy().T
        with np.errstate(divide="ignore", invalid="ignore"):  # a weight of 0 bounds nothing
            variance = se**2 + (np.divide(self.scale, self.weights) if obs else 0.0)
        reach = t_critical(check_number("alpha", alpha, 0, 1), df) * np.sqrt(variance)
        return np.column_stack([mean - reach, mean + reach])

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The means, their standard errors and both intervals, under statsmodels' names.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> er.ols("price ~ sqrft", homes).fit().get_prediction().summary_frame().shape
        (88, 6)
        """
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


def predict_with_errors(
    record: FitRecord, sample: Sample, scale: float, data: Any, weights: Any, unseen: str
) -> Prediction:
    """Least squares' predictions ``x'b``, each with the standard error of that contrast."""
    layout, estimates, equation = record.layout, record[Inference].estimates, record[Fit].equation
    if is_dask(data):
        raise EconregError(
            "get_prediction() needs a pandas frame of rows. For a Dask frame use predict(), "
            "which stays lazy."
        )
    dropped = {layout.names[col] for col in record[LeastSquares].dropped}
    place = {name: col for col, name in enumerate(layout.names)}
    at = [i for i, name in enumerate(estimates.names) if name in place and name not in dropped]
    cols, ones = (
        [place[estimates.names[i]] for i in at],
        np.array(estimates.names) == layout.intercept,
    )
    constant = layout.intercept_value * ones @ estimates.weights

    def spread(x: Floats) -> Floats:
        weights = x[:, cols] @ estimates.weights[at] + constant
        covariance = estimates.covariance
        return np.column_stack([np.sqrt(covariance.variances(weights)), covariance.df(weights)])

    def predicted(x: Floats, codes: tuple[Ints, ...]) -> Floats:
        step = max(CHUNK // max(len(cols), 1), 8 * len(cols))
        batches = (x[top : top + step] for top in range(0, x.shape[0], step))
        return np.column_stack([equation(x, codes), np.vstack([*map(spread, batches)])])

    names, unit = ["mean", "se", "df"], sample.transform.weight_scale
    if data is not None:
        frame = record.coder.apply(data, predicted, names, unseen)
        column = layout.weights if layout.weights_in_data else None
        given = weights_of_rows(weights, data, frame.index, column)
    else:
        layout.require_memory(
            "get_prediction() of the fitted rows", "Give it a pandas frame of rows."
        )
        index = sample.rows.series(lambda block: block.y, "y").index
        frame = pd.DataFrame(predicted(sample.whole().block.x, ()), index, names)
        given = (
            sample.whole().block.weights
            if weights is None
            else weights_of_rows(weights, None, index)
        )
    # `scale` is the variance of a row of mean weight, so weights count relative to that mean.
    return Prediction(frame, scale, 1.0 if given is None else given * unit)
