"""The part of a result that knows which columns were selected, and allows for that."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from econreg.errors import NoDataError, check_choice, counted
from econreg.estimators.family import BoundedFamily
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import EstimateTable, Row, estimate_table
from econreg.lazy import lazy
from econreg.procedures.treatment.debias import debias
from econreg.procedures.treatment.methods import describe_method
from econreg.procedures.treatment.selection import plugin_for
from econreg.report.description import Description
from econreg.report.entries import debiased_attrs
from econreg.results.base import uses_data
from econreg.results.penalized import PenaltyPart
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.saving.record import Later
from econreg.saving.sections import DEBIASING, Selection
from econreg.tuning.rules import Plugin, Rule, Theory
from econreg.typing import Floats, Ints

#: A summary gives selection-robust rows for this many regressors.
MOST_DEBIASED = 20
#: A saved file holds them for this many; each costs three lassos and a regression.
MOST_SAVED = 200


class Debiaser(NamedTuple):
    """Selection-robust rows for the columns of one sparse fit."""

    sample: Sample
    rule: Rule | None
    selected: Ints
    margins: Later[Floats | None]
    family: BoundedFamily | None = None
    adaptive: bool = False

    def rows(self, cols: Ints, kind: CovType, method: str) -> dict[str, Row]:
        margins = self.margins()
        by_column = {} if margins is None else dict(zip(self.selected, margins, strict=True))
        rule = plugin_for(self.rule)
        rows = debias(self.sample, cols, method, rule, kind, by_column, self.family, self.adaptive)
        return {self.sample.layout.names[col]: row for col, row in zip(cols, rows, strict=True)}

    def for_file(self, kind: CovType) -> dict[str, Row]:
        cols = np.sort(positions(self.sample.layout.keep, self.selected))
        most = MOST_DEBIASED if self.family else MOST_SAVED  # a likelihood's cost many fits each
        shown, more = cols[:MOST_DEBIASED], cols[MOST_DEBIASED:most]
        return self.rows(shown, kind, DEBIASING[0]) | self.rows(more, kind, DEBIASING[0])


def record_selection(debiaser: Debiaser, loadings: Floats, kind: CovType) -> Selection:
    debiased = Later(debiaser.for_file, kind)
    return Selection(debiaser.selected, debiased, DEBIASING[0], debiaser.margins, loadings)


def debiasing_note(method: str, rows: list[Row]) -> str:
    text = f"Each selection-robust row is a double lasso of its own, by {describe_method(method)}."
    if any(row.inversion for row in rows):
        text += (
            " Where the lasso picked the column, its p-value and interval allow for that, so they "
            "need not follow from the standard error."
        )
    return text


class SelectionPart(PenaltyPart):
    """For results whose penalty selected columns."""

    @property
    def _selection(self) -> Selection:
        return self._record[Selection]

    @property
    def selected(self) -> list[str]:
        """The penalized columns whose coefficients are not zero; for lava, their sparse parts."""
        return self._named(self._selection.selected)

    @property
    def _regressors(self) -> list[str]:
        """The kept and the selected columns, in the design's order."""
        return self._named(np.sort(positions(self._layout.keep, self._selection.selected)))

    @property
    def _debiaser(self) -> Debiaser:
        if self._fitted_rows is None:
            raise NoDataError
        own, sample = self._selection, self._saved_rows().sample  # with any separated rows
        adaptive = self._choice.estimator == "adaptive_lasso"
        return Debiaser(sample, self.rule, own.selected, own.margins, self._family, adaptive)

    def _debias(self, names: list[str], kind: CovType, method: str) -> dict[str, Row]:
        place = {name: c for c, name in enumerate(self._layout.names)}
        return self._debiaser.rows(positions([place[name] for name in names]), kind, method)

    @lazy
    def _leading_rows(self) -> dict[str, Row]:
        """The rows that a summary prints, without the many more that a file would hold."""
        selection, names = self._selection, self._regressors
        if selection.debiased.done or len(names) <= MOST_DEBIASED:
            return selection.debiased()
        return self._debias(
            names[:MOST_DEBIASED], self._errors(self._record), selection.debiased_by
        )

    def _robust_rows(self, names: list[str], kind: CovType, method: str, usual: bool) -> list[Row]:
        """The rows at hand if they are all there. The ``usual`` ones are kept once computed."""
        selection, rows = self._selection, {}
        if kind == self._errors(self._record) and method == selection.debiased_by:
            if selection.debiased.done:
                rows = selection.debiased()
            elif usual and set(names) <= set(self._regressors[:MOST_DEBIASED]):
                rows = self._leading_rows
        if not rows.keys() >= set(names):
            rows = self._debias(names, kind, method)
        return [rows[name] for name in names]

    @uses_data
    def debiased(
        self, terms: Any = None, *, method: str | None = None, cov_type: str | None = None,
        cov_kwds: Any = None, use_t: bool | None = None,
    ) -> EstimateTable:  # fmt: skip
        """Estimates and intervals that stay valid although the regressors were selected.

        Each is a double lasso with that column as the treatment, by this fit's plug-in rule or
        else the default one.

        Parameters
        ----------
        terms
            Any columns, selected or not, that were of interest before the fit. By default, the
            kept and the selected. The p-values and intervals of the selected then allow for their
            having been picked for their size.
        method
            ``"selection_ridge"``, the default, or ``"double_selection"``.
        cov_type, cov_kwds, use_t
            As for `OLS.fit`. A post-lasso's own are its defaults.

        Returns
        -------
        pandas.DataFrame
            ``params``, ``bse``, ``tvalues``, ``pvalues``, the 95% interval from ``lower`` to
            ``upper``, ``df``, and for a row of NaN the ``reason``.

        Examples
        --------
        >>> import econreg as er
        >>> wages = er.datasets.load("wage2")
        >>> fit = er.lasso("lwage ~ educ + IQ + KWW + exper", wages).fit()
        >>> fit.debiased("educ")["params"].round(3).tolist()
        [0.048]
        """
        kind, layout = self._errors(self._record), self._layout
        names = self._regressors if terms is None else self._pick(terms, layout.names)
        method = self._selection.debiased_by if method is None else method
        check_choice("method", method, DEBIASING)
        if cov_type is not None or cov_kwds is not None:
            kind = CovType.read(layout, cov_type, cov_kwds, kind.use_t)
        kind = kind.using_t(use_t)
        rows = self._robust_rows(names, kind, method, terms is None)
        if terms is not None:
            rows = [row._replace(inversion=None) for row in rows]
        table = estimate_table(names, rows)
        table.attrs |= debiased_attrs(layout, kind, debiasing_note(method, rows))
        return table

    def _describe_selection(self, description: Description) -> None:
        selection, text = self._selection, description.estimation
        count = f"{len(selection.selected):,} of {len(selection.loadings):,}"
        description.facts.append(("Selected", count))
        description.rows["Selected"] = count
        found = isinstance(self.rule, Plugin | Theory) or self._choice.estimator == "adaptive_lasso"
        if not found and (selection.loadings != 1).any():
            text.add("Each regressor's penalty is weighted by a loading that we supply.")
        who = "The sparse part holds" if self._choice.estimator == "lava" else "The fit selects"
        text.add(f"{who} {counted(len(selection.selected), 'regressor')}.")
