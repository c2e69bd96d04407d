"""Coefficients along a grid of penalties."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from econreg.typing import Floats


@dataclass(frozen=True, repr=False)
class PathResults:
    """Coefficients at each of many penalties.

    Attributes
    ----------
    title, lams
        The estimator and the penalties.
    params
        A row of coefficients for each penalty, in the data's units.
    optimality
        Each row's largest breach of the optimality conditions.
    spreads
        The root mean square of each penalized column, by which coefficients are standardized.
    counts_components
        Whether ``lams`` are numbers of principal components.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lasso("price ~ lotsize + sqrft", homes).fit_path(n_lams=20).params.shape
    (20, 3)
    """

    title: str
    lams: Floats
    params: pd.DataFrame
    optimality: Floats
    spreads: pd.Series
    counts_components: bool = False

    def plot(
        self, ax: Any = None, lam: float | None = None, *, terms: Any = None,
        labels: Mapping[str, str] | None = None, standardized: bool = True,
    ) -> Any:  # fmt: skip
        """Plot the penalized coefficients against the penalty.

        Parameters
        ----------
        ax, lam, terms, labels, standardized
            As for `econreg.plot.path`.

        Returns
        -------
        matplotlib.axes.Axes

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> er.lasso("price ~ lotsize + sqrft", homes).fit_path().plot().get_xscale()
        'log'
        """
        from econreg import plot

        return plot.path(self, ax, lam, terms=terms, labels=labels, standardized=standardized)

    def __repr__(self) -> str:
        penalties, coefficients = self.params.shape
        return f"<{self.title} path: {penalties} penalties, {coefficients:,} coefficients>"
