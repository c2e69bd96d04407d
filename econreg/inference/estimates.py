"""Named estimates with their covariance: what every table of coefficients is made from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from typing import NamedTuple

import numpy as np
import pandas as pd

from econreg.errors import check_number, printable
from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Covariance, Sandwich
from econreg.inference.hypotheses import t_critical, t_statistics
from econreg.inference.inversion import INVERSIONS, Inversion, intervals, pvalues
from econreg.inference.regression import Regression
from econreg.lazy import lazy
from econreg.parallel import serial_blas
from econreg.sample.layout import Layout
from econreg.sample.transform import positions
from econreg.typing import Floats, Ints


class Row(NamedTuple):
    """An estimate, with the ``reason`` for any NaN, and its test if that is not the t test."""

    params: float
    bse: float
    df: float
    reason: str = ""
    inversion: Inversion | None = None


class EstimateTable(pd.DataFrame):
    """A frame of ``params``, ``bse``, ``tvalues``, ``pvalues``, ``lower``, ``upper`` and ``df``.

    ``lower`` and ``upper`` bound 95% intervals. Where a row is NaN, ``reason`` says why.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> table = er.lasso("price ~ sqrft + bdrms + lotsize", homes).fit().debiased(["sqrft"])
    >>> list(table.index)
    ['sqrft']
    """

    @property
    def _constructor(self) -> type[EstimateTable]:
        return EstimateTable

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Give the intervals at another level.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        pandas.DataFrame
            The lower ends in column 0, and the upper ends in column 1.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> table = er.lasso("price ~ sqrft + bdrms + lotsize", homes).fit().debiased(["sqrft"])
        >>> table.conf_int(alpha=0.1).shape
        (1, 2)
        """
        params, bse, df = (self[name].to_numpy() for name in ("params", "bse", "df"))
        critical = t_critical(check_number("alpha", alpha, 0, 1), df)
        # A row is known by its numbers, which outlast any slicing and renaming.
        listed = self.attrs.get("inversions", ())
        known = {(value, se): INVERSIONS[name](*rest) for value, se, name, *rest in listed}
        tests = [known.get(key) for key in zip(params, bse, strict=True)]
        return pd.DataFrame(intervals(params, bse, df, tests, critical), self.index.view())

    def __repr__(self) -> str:
        """Every column, with the reasons beneath; pandas would leave out the middle ones."""
        numbers = pd.DataFrame(self).drop(columns="reason", errors="ignore")
        text = numbers.to_string(max_rows=60)
        reasons = self["reason"].items() if "reason" in self else ()
        lines = [text, *(f"{label}: {reason}." for label, reason in reasons if reason)]
        return printable("\n".join(lines))


def estimate_table(index: object, rows: Sequence[Row]) -> EstimateTable:
    params, bse, df = np.array([row[:3] for row in rows], float).reshape(-1, 3).T
    tests, names = [row.inversion for row in rows], {v: k for k, v in INVERSIONS.items()}
    lower, upper = intervals(params, bse, df, tests, t_critical(0.05, df)).T
    columns = {"params": params, "bse": bse, "tvalues": t_statistics(params, bse)}
    columns |= {"pvalues": pvalues(params, bse, df, tests), "lower": lower, "upper": upper}
    table = EstimateTable({**columns, "df": df, "reason": [r.reason for r in rows]}, index=index)
    table.attrs["inversions"] = [
        [float(row.params), float(row.bse), names[type(test)], *test]
        for row in rows
        if (test := row.inversion)
    ]
    return table


@dataclass(frozen=True)
class Estimates:
    """``values`` vary as ``weights`` times the estimates that ``covariance`` describes.

    ``inversions`` is empty, or has for each its own test or ``None``.
    """

    names: tuple[str, ...]
    values: Floats
    weights: Floats
    covariance: Covariance
    inversions: Sequence[Inversion | None] = ()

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

    @property
    def pvalues(self) -> Floats:
        return pvalues(self.values, self.bse, self.df, self.inversions)

    def combined(self, rows: Floats) -> Floats:
        """Combinations of the values. One that is NaN spoils only those that it enters."""
        return np.where(rows != 0, rows * self.values, 0.0).sum(axis=1)

    def only(self, names: Sequence[str]) -> Estimates:
        place = {name: i for i, name in enumerate(self.names)}
        at = [place[name] for name in names]
        tests = tuple(self.inversions[i] for i in at if self.inversions)
        return Estimates(tuple(names), self.values[at], self.weights[at], self.covariance, tests)

    def rows(self) -> list[Row]:
        """What `estimate_table` takes."""
        lost = zip(self.weights, np.isnan(self.bse), strict=True)
        reasons = [self.covariance.reason(row[None]) if nan else "" for row, nan in lost]
        each = zip_longest(self.values, self.bse, self.df, reasons, self.inversions)
        return [Row(*row) for row in each]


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
        weights[0, 1:] = -sample.transform.centre[cols] * regression.estimable[1:]
        weights[0] /= layout.intercept_value
        offset[0] = sample.transform.centre[sample.y] / layout.intercept_value
    names, order = ordered(layout, positions(cols))
    values = weights @ regression.params + offset
    if not regression.rss:  # as for the slopes of a perfect fit, rounding must not be significant
        values[np.abs(values) < 1e-13 * (np.abs(weights) @ np.abs(regression.params))] = 0.0
    return Estimates(
        names, values[order], weights[order], Sandwich(regression, kind, weights[order])
    )
