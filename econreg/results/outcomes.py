"""The results of a model with several outcomes."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from econreg.errors import listing
from econreg.report.compare import compare
from econreg.report.table import Table
from econreg.results.base import Results


class ResultsByOutcome(Mapping[str, Any]):
    """A mapping from each outcome's name to its results. It prints as a table.

    Examples
    --------
    >>> import econreg as er
    >>> fits = er.ols("wage + hours ~ educ", er.datasets.load("wage2")).fit()
    >>> fits.params.round(1)
                wage  hours
    Intercept  147.0   39.9
    educ        60.2    0.3
    """

    def __init__(self, results: Mapping[str, Any]) -> None:
        self._results = dict(results)

    def __getitem__(self, outcome: str) -> Any:
        if outcome not in self._results:
            raise KeyError(f"{outcome!r} is not among the outcomes {listing(list(self))}.")
        return self._results[outcome]

    def __iter__(self) -> Iterator[str]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    @property
    def params(self) -> pd.DataFrame:
        """The coefficients, with a column for each outcome."""
        return pd.concat({outcome: fit.params for outcome, fit in self.items()}, axis=1)

    def summary(self, **options: Any) -> Table:
        """Set the results side by side.

        Parameters
        ----------
        **options
            Those of `compare`.

        Returns
        -------
        Table

        Examples
        --------
        >>> import econreg as er
        >>> fits = er.ols("wage + hours ~ educ", er.datasets.load("wage2")).fit()
        >>> "hours" in fits.summary(terms="educ").as_text()
        True
        """
        return compare(self, **options)

    def __getattr__(self, name: str) -> Any:
        if name[0] == "_" or not hasattr(type(self[first := next(iter(self))]), name):
            return object.__getattribute__(self, name)
        raise AttributeError(f"Each outcome has its own {name}, as in fits[{first!r}].{name}.")

    def __repr__(self) -> str:
        if all(isinstance(fit, Results) for fit in self.values()):
            return self.summary().as_text()
        return repr(self._results)
