"""Named estimates with their covariance: what every table of coefficients is made from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from econreg.design.layout import Layout
from econreg.design.view import positions
from econreg.errors import check_number
from econreg.inference.covariance import Covariance, CovType, Sandwich
from econreg.inference.hypotheses import t_critical, t_pvalues, t_statistics
from econreg.inference.regression import Regression
from econreg.lazy import lazy
from econreg.parallel import serial_blas
from econreg.typing import Floats, Ints


class EstimateTable(pd.DataFrame):
    """A frame of ``params``, ``bse``, ``tvalues``, ``pvalues``, ``lower``, ``upper`` and ``df``.

    ``lower`` and ``upper`` bound 95% intervals. Where a row is NaN, ``reason`` says why.
    """

    @property
    def _constructor(self) -> type[EstimateTable]:
        return EstimateTable

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals at another level."""
        params, bse, df = (self[name].to_numpy() for name in ("params", "bse", "df"))
        reach = t_critical(check_number("alpha", alpha, 0, 1), df) * bse
        return pd.DataFrame(np.column_stack([params - reach, params + reach]), self.index.view())


def estimate_table(index: object, rows: Sequence[tuple[float, float, float, str]]) -> EstimateTable:
    """From rows of estimate, standard error, degrees of freedom and reason."""
    params, bse, df = np.array([row[:3] for row in rows], float).reshape(-1, 3).T
    t, reach = t_statistics(params, bse), t_critical(0.05, df) * bse
    columns = {"params": params, "bse": bse, "tvalues": t, "pvalues": t_pvalues(t, df)}
    columns |= {"lower": params - reach, "upper": params + reach, "df": df}
    return EstimateTable({**columns, "reason": [row[3] for row in rows]}, index=index)


@dataclass(frozen=True)
class Estimates:
    """``values`` vary as ``weights`` times the estimates that ``covariance`` describes."""

    names: tuple[str, ...]
    values: Floats
    weights: Floats
    covariance: Covariance

    @lazy
    @serial_blas()
    def bse(self) -> Floats:
        return np.sqrt(self.covariance.variances(self.weights))

    @lazy
    @serial_blas()
    def df(self) -> Floats:
        return self.covariance.df(self.weights)

    @lazy
    @serial_blas()
    def matrix(self) -> Floats:
        return self.covariance.matrix(self.weights)

    def only(self, names: Sequence[str]) -> Estimates:
        place = {name: i for i, name in enumerate(self.names)}
        at = [place[name] for name in names]
        return Estimates(tuple(names), self.values[at], self.weights[at], self.covariance)

    def rows(self) -> list[tuple[float, float, float, str]]:
        """What `estimate_table` takes."""
        lost = zip(self.weights, np.isnan(self.bse), strict=True)
        reasons = [self.covariance.reason(row[None]) if nan else "" for row, nan in lost]
        return list(zip(self.values, self.bse, self.df, reasons, strict=True))


def ordered(layout: Layout, cols: Ints) -> tuple[tuple[str, ...], Ints]:
    """The names of the intercept and some columns in the design's order, and that permutation."""
    names, keys = [layout.names[col] for col in cols], cols * 1.0
    if layout.intercept is not None:
        names, keys = [layout.intercept, *names], np.append(layout.intercept_at - 0.5, keys)
    order = np.argsort(keys, kind="stable")
    return tuple(names[i] for i in order), order


def coefficients(regression: Regression, cols: Ints, kind: CovType) -> Estimates:
    """A regression on the intercept and ``cols``, with the intercept of the uncentred columns."""
    sample, layout = regression.sample, regression.sample.layout
    weights, offset = np.eye(len(regression.params)), np.zeros(len(regression.params))
    if layout.intercept is not None:
        weights[0, 1:] = -sample.view.centre[cols] * regression.estimable[1:]
        weights[0] /= layout.intercept_value
        offset[0] = sample.view.centre[sample.y] / layout.intercept_value
    names, order = ordered(layout, positions(cols))
    values = weights @ regression.params + offset
    if not regression.rss:  # as for the slopes of a perfect fit, rounding must not be significant
        values[np.abs(values) < 1e-13 * (np.abs(weights) @ np.abs(regression.params))] = 0.0
    return Estimates(
        names, values[order], weights[order], Sandwich(regression, kind, weights[order])
    )
