"""Average marginal effects, as a result that prints and compares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from econreg.design.variables import Variables
from econreg.errors import EconregError, check_number, listing
from econreg.frames.columns import is_binary
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import Estimates, EstimateTable, estimate_table
from econreg.lazy import lazy
from econreg.procedures.likelihood.fit import LikelihoodFit
from econreg.procedures.likelihood.marginal import average_marginal_effects
from econreg.procedures.likelihood.stepped import SteppedFit
from econreg.report.description import Described, Description
from econreg.report.entries import at_level
from econreg.report.labels import Labels
from econreg.report.summary import Style, inference_panel, reasons
from econreg.report.table import Panel, Table
from econreg.report.terms import pick
from econreg.results.base import Results
from econreg.sample.sample import Sample
from econreg.sample.transform import positions

_LOST = "it is absorbed, or moves a column that is dropped or has no finite estimate"


@dataclass(frozen=True, repr=False)
class MarginalEffects(Described):
    """The average change of the outcome's mean with each variable. `compare` takes it.

    Attributes
    ----------
    discrete
        The effects that are changes from 0 to 1, or from a base level. The rest are derivatives.
    nobs
        The rows that the averages are over.

    Examples
    --------
    >>> import econreg as er
    >>> fit = er.logit("inlf ~ educ + age + I(age**2) + city", er.datasets.load("mroz")).fit()
    >>> effects = fit.get_margeff()
    >>> list(effects.params.index), effects.discrete
    (['educ', 'age', 'city'], ('city',))
    """

    _fit: Results
    _estimates: Estimates
    discrete: tuple[str, ...]
    nobs: int

    @lazy
    def _table(self) -> EstimateTable:
        table = estimate_table(list(self._estimates.names), self._estimates.rows())
        table.loc[table["params"].isna(), "reason"] = _LOST
        return table

    def _column(self, name: str) -> pd.Series:
        return pd.Series(self._table[name].to_numpy(), self._table.index.view(), copy=True)

    params = property(partial(_column, name="params"), doc="The average marginal effects.")
    bse = property(partial(_column, name="bse"), doc="Their standard errors.")
    tvalues = property(partial(_column, name="tvalues"), doc="Each over its standard error.")
    pvalues = property(partial(_column, name="pvalues"), doc="Their two-sided p-values.")
    margeff, margeff_se = params, bse  # statsmodels' names

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the effects.

        Returns
        -------
        pandas.DataFrame

        Examples
        --------
        >>> import econreg as er
        >>> fit = er.logit("inlf ~ educ + age", er.datasets.load("mroz")).fit()
        >>> fit.get_margeff().cov_params().shape
        (2, 2)
        """
        names = list(self._estimates.names)
        return pd.DataFrame(self._estimates.matrix, names, names, copy=True)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Confidence intervals.

        Parameters
        ----------
        alpha
            One less their level.

        Returns
        -------
        pandas.DataFrame
            The lower ends in column 0 and the upper in column 1.

        Examples
        --------
        >>> import econreg as er
        >>> fit = er.logit("inlf ~ educ + age", er.datasets.load("mroz")).fit()
        >>> fit.get_margeff().conf_int().loc["educ"].round(2).tolist()
        [0.02, 0.05]
        """
        return self._table.conf_int(alpha)

    def summary_frame(self, alpha: float = 0.05) -> pd.DataFrame:
        """The effects with their errors, tests and intervals.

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
        >>> fit = er.logit("inlf ~ educ + age", er.datasets.load("mroz")).fit()
        >>> list(fit.get_margeff().summary_frame().columns[:2])
        ['params', 'bse']
        """
        return pd.DataFrame(at_level(self._table, alpha))

    def summary(self, alpha: float = 0.05) -> Table:
        """The effects, as a table.

        Parameters
        ----------
        alpha
            One less the level of the intervals.

        Returns
        -------
        Table

        Examples
        --------
        >>> import econreg as er
        >>> fit = er.logit("inlf ~ educ + age", er.datasets.load("mroz")).fit()
        >>> "dy/dx" in fit.get_margeff().summary().as_text()
        True
        """
        style, about = (
            Style(check_number("alpha", alpha, 0, 1), None, Labels(None), False),
            self._describe(),
        )
        facts = [("Dep. Variable", about.layout.endog), ("Rows averaged", f"{self.nobs:,}")]
        facts += [fact for fact in about.facts if fact[0] == "Covariance Type"]
        panel = inference_panel(self._table, style, np.inf, heading="dy/dx")
        notes = [*about.caveats, *reasons(self._table)]
        return Table([Panel(facts, facts=True), panel], about.title, notes)

    def _describe(self) -> Description:
        about, names = self._fit._describe(), self._estimates.names
        notes = ["These are average marginal effects."]
        if self.discrete:
            notes += [
                f"For {listing(list(self.discrete))}, the change is from 0 or the base level."
            ]
        if about.layout.offset:
            notes += ["The offset is held fixed."]
        if self.nobs > self._fit.nobs:
            notes += ["Rows whose absorbed effect is separated count in the averages, as zeros."]
        return replace(
            about, title=f"{about.title} marginal effects", short_title=f"{about.short_title} AME",
            names=names, ranked=names, dropped=frozenset(), ratio="",
            caveats=[" ".join(notes), *about.caveats],
        )  # fmt: skip

    def _coefficient_rows(self, names: list[str], alpha: float) -> pd.DataFrame:
        return at_level(self._table.loc[names], alpha)

    def _outcome_mean(self, zero: Sequence[int]) -> float:
        return self._fit._outcome_mean(zero)

    def __repr__(self) -> str:
        return str(self.summary())


def _is_dummy(sample: Sample, col: int) -> bool:
    return not sample.reduce(lambda c: int(not is_binary(c.raw(positions([col])))), 4)


def marginal_effects(
    results: Results, fit: LikelihoodFit | SteppedFit, variables: Variables, kind: CovType,
    terms: Any, dummy: bool,
) -> MarginalEffects:  # fmt: skip
    """The effects of the variables ``terms``, or of all that enter a column of the fit."""
    known = variables.names(fit.cols)
    groups = {key: [name] for name, key in known.items() if isinstance(key, str) and key != name}
    names = list(known) if terms is None else pick(terms, list(known), groups)
    is_dummy = partial(_is_dummy, fit.rows.whole.unabsorbed) if dummy else None
    changes = [each for name in names for each in variables.changes(name, known[name], is_dummy)]
    if not changes:
        raise EconregError("The model has no regressor, and so no marginal effect.")
    estimates, count = average_marginal_effects(fit, changes, kind)
    return MarginalEffects(results, estimates, tuple(c.name for c in changes if c.discrete), count)
