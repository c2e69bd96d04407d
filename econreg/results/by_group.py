"""An average effect within each group of rows."""

from __future__ import annotations

from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, check_count, check_number, nearest, printable
from econreg.frames.frame import Frame, align
from econreg.inference.covariance import Stored
from econreg.inference.estimates import Estimates, EstimateTable, estimate_table
from econreg.inference.hypotheses import TestResult, t_critical, wald
from econreg.inference.inversion import intervals
from econreg.inference.multiplier import simultaneous
from econreg.limits import refusing
from econreg.report import format as show
from econreg.sample.rows import MemoryRows
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.typing import Ints

#: More groups than this are refused, as a sign that the column is a number and not a label.
MOST_GROUPS = 100


def possible_groups(data: pd.DataFrame, sample: Sample) -> pd.DataFrame:
    """The columns that `read_groups` could take: those with few values in the rows used."""
    used, found = _places(sample), []
    for place in range(data.shape[1]):
        values = data.iloc[used, place]
        with suppress(TypeError):  # values such as lists are no labels
            if all(each.nunique() <= MOST_GROUPS for each in (values.iloc[:1000], values)):
                found.append(place)
    return data.iloc[:, found]


def _places(sample: Sample) -> Ints:
    rows = sample.rows
    assert isinstance(rows, MemoryRows)
    return np.arange(sample.nobs) if rows.positions is None else rows.positions


def _given_groups(column: Any, sample: Sample, from_frame: bool) -> pd.Series:
    """A Series is matched to rows that have labels by those, and anything else by position."""
    assert isinstance(sample.rows, MemoryRows)
    labels, size, used = sample.rows.index, sample.layout.n_given, _places(sample)
    if isinstance(column, pd.Series):
        # Even where labels repeat, the very index that was supplied says which row is which.
        if len(column) != size or not column.index[used].equals(labels):
            if from_frame or not labels.equals(pd.Index(used)):
                return align(column, labels, "column")
            if labels.isin(column.index).all():
                raise EconregError(
                    "The index of column is in another order than the fitted rows, which may have "
                    "had no labels. Pass .to_numpy() to match by position, or .sort_index()."
                )
        column = column.array
    return pd.Series(align(column, pd.RangeIndex(size), "column")).iloc[used]


def read_groups(column: Any, sample: Sample, data: pd.DataFrame | None) -> tuple[Ints, pd.Index]:
    """Each used row's group, or -1 for a gap, and the groups' labels in order."""
    layout, table = sample.layout, Frame(pd.DataFrame() if data is None else data)
    with refusing("The groups cannot be read"):
        if not isinstance(column, str):
            name = getattr(column, "name", None) or "group"
            values = _given_groups(column, sample, data is not None)
        elif data is not None and (column in table or column in data.index.names):
            table.require([column])
            name, values = column, data.iloc[_places(sample), table.positions[column]]
        elif column in layout.names:
            name, col = column, positions([layout.names.index(column)])
            values = pd.Series(sample.whole().raw(col)[:, 0])
        else:
            raise EconregError(
                f"This result holds no column {column!r}.{nearest(column, table.names)} For "
                "one that was made since the model, or after er.load, give the values themselves."
            )
        codes, labels = pd.factorize(values, sort=True)
    if not 2 <= len(labels) <= MOST_GROUPS:
        raise EconregError(
            f"by() takes from 2 to {MOST_GROUPS} groups, but {name} has {len(labels):,} in the "
            "rows used. Cut a number into a few ranges first, as pandas.qcut does."
        )
    return codes, pd.Index(labels.tolist(), name=name, tupleize_cols=False)


class GroupEffects:
    """The effect in each group. It prints as a table, with a test that the effects are equal.

    Parameters
    ----------
    labels
        The groups.
    estimates
        Their effects.
    sizes
        Their numbers of rows.
    about
        What a comparison says of the fit.

    Attributes
    ----------
    table : pandas.DataFrame
        Each group's ``params``, ``bse``, ``pvalues``, 95% interval from ``lower`` to ``upper``, and
        ``nobs``. `econreg.compare` and `econreg.plot.coefficients` take it.
    params : pandas.Series
        The effects, under the groups' own labels. ``bse`` and ``pvalues`` are labelled alike.
    equality_test : TestResult
        The Wald test that every group has the same effect.

    Examples
    --------
    >>> import econreg as er
    >>> savers = er.datasets.load("401ksubs")
    >>> fit = er.treatment_effect("nettfa ~ inc + age", savers, treatment="e401k").fit()
    >>> fit.by("marr").equality_test.df
    1
    """

    def __init__(
        self, labels: pd.Index, estimates: Estimates, sizes: Ints, about: dict[str, Any]
    ) -> None:
        self._estimates, self._labels = estimates, labels
        self.table: EstimateTable = estimate_table(list(estimates.names), estimates.rows())
        self.table.insert(len(self.table.columns) - 1, "nobs", sizes)
        self.table.attrs |= about
        self.params, self.bse, self.pvalues = (
            self.table[name].set_axis(labels) for name in ("params", "bse", "pvalues")
        )
        gaps = np.diff(np.eye(len(labels)), axis=0)
        cautious = Stored(estimates.matrix, np.full(len(labels), estimates.df.min()), False)
        null = f"every group of {labels.name} has the same effect"
        self.equality_test: TestResult = wald(
            cautious, gaps, gaps @ estimates.values, "F test", null
        )

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the effects, which clusters that span groups make correlated.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import econreg as er
        >>> savers = er.datasets.load("401ksubs")
        >>> fit = er.treatment_effect("nettfa ~ inc + age", savers, treatment="e401k").fit()
        >>> fit.by("marr").cov_params().shape
        (2, 2)
        """
        return pd.DataFrame(self._estimates.matrix, self._labels, self._labels, copy=True)

    def conf_int(self, alpha: float = 0.05, joint: bool = False, seed: int = 0) -> pd.DataFrame:
        """Confidence intervals.

        Parameters
        ----------
        alpha
            One less their level.
        joint, seed
            Whether they should all hold at once, by the multiplier bootstrap, and its seed.

        Returns
        -------
        pandas.DataFrame
            The lower ends in column 0 and the upper in column 1.

        Examples
        --------
        >>> import econreg as er
        >>> savers = er.datasets.load("401ksubs")
        >>> fit = er.treatment_effect("nettfa ~ inc + age", savers, treatment="e401k").fit()
        >>> fit.by("marr").conf_int(joint=True).shape
        (2, 2)
        """
        each, alpha = self._estimates, check_number("alpha", alpha, 0, 1)
        critical = t_critical(alpha, each.df)
        if joint:
            critical = simultaneous(each.matrix, each.df, alpha, check_count("seed", seed))
        ends = intervals(each.values, each.bse, each.df, each.inversions, critical)
        return pd.DataFrame(ends, self._labels)

    def __repr__(self) -> str:
        shown = pd.DataFrame(self.table[["nobs", "params", "bse", "pvalues", "lower", "upper"]])
        shown[["joint_lower", "joint_upper"]] = self.conf_int(joint=True).to_numpy()
        text = shown.to_string(float_format=show.number, formatters={"pvalues": show.pvalue})
        text += f"\n\nEqual effects: {self.equality_test.verdict}"
        if any(self._estimates.inversions):
            text += "\nUnlike the intervals, that test needs a strong instrument in every group."
        return printable(text)
