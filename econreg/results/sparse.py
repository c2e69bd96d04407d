"""Results of fits that select columns, and the refits on what they select."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import check_choice
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import EstimateTable, Row, estimate_table
from econreg.lazy import lazy
from econreg.procedures.treatment.debias import debias, margins
from econreg.procedures.treatment.selection import Roles, plugin_for
from econreg.procedures.treatment.sensitivity import describe_method
from econreg.report.table import Panel
from econreg.results.base import LiveData, ModelInfo, Results, uses_data
from econreg.results.penalized import PenalizedResults
from econreg.results.regression import OLSResults
from econreg.results.summary import (
    Style,
    frame_attrs,
    inference_panel,
    partial_factors,
    penalty_facts,
    reasons,
)
from econreg.sample.transform import LinearCombination, positions
from econreg.solvers.problem import refit
from econreg.tuning.choose import Choice
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats, Ints

#: A summary gives selection-robust rows for this many regressors.
MOST_DEBIASED = 20
#: A saved file holds them for this many; each costs three lassos and a regression.
MOST_SAVED = 200

METHODS = ("selection_ridge", "double_selection")


class _Debiasing(Results):
    """For results that have selected columns by a ``rule``."""

    rule: Any
    _selected: Ints
    _margins: Any
    _debiased_by = METHODS[0]

    @property
    def selected(self) -> list[str]:
        """The penalized columns whose coefficients are not zero; for lava, their sparse parts."""
        return [self._layout.names[col] for col in self._selected]

    @lazy
    def _regressors(self) -> Ints:
        return np.sort(positions(self._layout.keep, self._selected))

    def _debias(self, cols: Ints, kind: CovType, method: str) -> list[Row]:
        margins = {} if self._margins is None else zip(self._selected, self._margins, strict=True)
        return debias(self._sample, cols, method, plugin_for(self.rule), kind, dict(margins))

    @property
    def _default_kind(self) -> CovType:
        return CovType("jackknife")

    @lazy
    def _debiased(self) -> list[Row]:
        """The rows of the first regressors, which a summary prints."""
        if "_saved_rows" in vars(self):
            return self._saved_rows[:MOST_DEBIASED]
        return self._debias(self._regressors[:MOST_DEBIASED], self._default_kind, self._debiased_by)

    @lazy
    def _saved_rows(self) -> list[Row]:
        rest = self._regressors[MOST_DEBIASED:MOST_SAVED]
        return self._debiased + self._debias(rest, self._default_kind, self._debiased_by)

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
        """
        kind, layout = self._default_kind, self._layout
        names = [layout.names[col] for col in self._regressors]
        names = names if terms is None else self._pick(terms, layout.names)
        method = check_choice("method", self._debiased_by if method is None else method, METHODS)
        if cov_type is not None or cov_kwds is not None:
            kind = CovType.read(layout, cov_type, cov_kwds, kind.use_t)
        kind = kind.using_t(use_t)
        rows = self._rows_for(names, kind, method, terms is None)
        if terms is not None:
            rows = [row._replace(inversion=None) for row in rows]
        table = estimate_table(names, rows)
        table.attrs |= frame_attrs(layout, kind)
        table.attrs["caveats"].insert(0, _lesson(method, rows))
        return table

    def _rows_for(self, names: list[str], kind: CovType, method: str, first: bool) -> list[Row]:
        """The rows at hand if they are all there. With ``first``, those of a summary are kept."""
        place = {name: col for col, name in enumerate(self._layout.names)}
        cols = positions([place[name] for name in names])
        if kind == self._default_kind and method == self._debiased_by:
            rows = vars(self).get("_saved_rows") or vars(self).get("_debiased", [])
            if first and not rows and np.isin(cols, self._regressors[:MOST_DEBIASED]).all():
                rows = self._debiased
            known = dict(zip(self._regressors, rows, strict=False))
            if known.keys() >= set(cols):
                return [known[col] for col in cols]
        return self._debias(cols, kind, method)


def _lesson(method: str, rows: list[Row]) -> str:
    text = f"Each selection-robust row is a double lasso of its own, by {describe_method(method)}."
    if any(row.inversion for row in rows):
        text += (
            " Where the lasso picked the column, its p-value and interval allow for that, so they "
            "need not follow from the standard error."
        )
    return text


class SparseResults(PenalizedResults, _Debiasing):
    """A fit that sets some coefficients to zero. ``params`` lists every column."""

    _no_inference = (
        "Its coefficients are selected and shrunk, so none would be valid. Use post_lasso() for "
        "the refit's standard errors, or debiased() for selection-robust ones."
    )

    def __init__(self, source: LiveData, projected: StandardizedDesign, choice: Choice) -> None:
        super().__init__(source, projected, choice)
        assert choice.path.sparse is not None
        self._selected = projected.cols[np.flatnonzero(choice.path.sparse[0])]
        self._tested = self._regressors
        loadings = getattr(choice.penalty, "loadings", None)
        self._loadings = np.ones(len(projected.cols)) if loadings is None else loadings

    @lazy
    def _margins(self) -> Floats:
        projected, choice = self._parts
        assert choice.path.sparse is not None
        slopes = (choice.path.sparse[0] * projected.inverse)[np.isin(self._cols, self._selected)]
        keep = positions(self._layout.keep)
        return margins(self._sample, keep, LinearCombination(self._selected, slopes), self._resid)

    @property
    def loadings(self) -> pd.Series:
        """Each penalized column's weight in the penalty, ``lam * sum(loadings * |b|)``."""
        return pd.Series(self._loadings, [self._layout.names[col] for col in self._cols], copy=True)

    @uses_data
    def post_lasso(
        self, cov_type: str | None = None, cov_kwds: Any = None, use_t: bool | None = None
    ) -> PostLassoResults:
        """Least squares on the kept and the selected columns.

        Its standard errors take that selection as given; its summary also prints `debiased`.
        """
        return PostLassoResults(self, CovType.read(self._layout, cov_type, cov_kwds, use_t))

    def _facts(self) -> list[tuple[str, str]]:
        return [*super()._facts(), ("Selected", f"{len(self._selected):,} of {len(self._cols):,}")]

    def _listed(self) -> pd.Series:
        sizes = super()._listed()
        return sizes[sizes != 0]

    def _caveats(self) -> list[str]:
        pooled = self._estimator != "lava"  # whose dense part gives every level a coefficient
        return super()._caveats() + partial_factors(self._layout, self.selected) * pooled

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        panels, notes = super()._body(style)
        return panels, [*notes, "For standard errors, use post_lasso() or debiased()."]


class PostLassoResults(OLSResults, _Debiasing):
    """Least squares on the columns that a sparse fit kept and selected.

    Attributes
    ----------
    lam, rule
        Those of the sparse fit.
    """

    def __init__(self, fit: SparseResults, kind: CovType) -> None:
        cols, layout = positions(fit._layout.keep, fit._selected), fit._layout
        super().__init__(LiveData(None, fit._sample, fit._coder), cols, kind)
        self._selected, self.lam, self.rule = fit._selected, fit.lam, fit.rule
        self._estimator, self._standardize = fit._estimator, fit._standardize
        self._loadings, self._margins = fit._loadings, fit._margins
        vars(self).update(
            {name: getattr(fit, name) for name in ("lam2", "rule2", "p") if hasattr(fit, name)},
            model=ModelInfo(layout.endog, list(self._names), layout.formula),
            title="Post-lasso" if fit._estimator == "lasso" else f"OLS after {fit.title.lower()}",
        )

    @property
    def _candidates(self) -> int:
        return len(Roles.of(self._layout).controls)

    @property
    def _penalty_facts(self) -> list[tuple[str, str]]:
        return penalty_facts(self)

    @property
    def _default_kind(self) -> CovType:
        return self._kind

    def _facts(self) -> list[tuple[str, str]]:
        count = ("Selected", f"{len(self.selected):,} of {self._candidates:,}")
        return [*super()._facts(), *self._penalty_facts, count]

    def _caveats(self) -> list[str]:
        lesson = (
            "The refit's intervals take the selection as given, and fail where a dropped column "
            "is correlated with a regressor. For a true coefficient, use the selection-robust rows "
            "of debiased()."
        )
        return [lesson, *super()._caveats(), *partial_factors(self._layout, self.selected)]

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        (panel,), notes = super()._body(style)
        names = [name for name in style.shown(self._names) if name != self._layout.intercept]
        if not names:
            return [panel], notes
        title = "Selection-robust"
        if style.terms is None:
            names = [self._layout.names[col] for col in self._regressors[:MOST_DEBIASED]]
            title += f" (the first {MOST_DEBIASED})" if len(self._regressors) > len(names) else ""
        rows = self._rows_for(names, self._kind, self._debiased_by, True)
        robust = estimate_table(names, rows)
        panels = [replace(panel, title="Refit"), inference_panel(robust, style, title)]
        return panels, [*notes, _lesson(self._debiased_by, rows), *reasons(robust)]


class LavaResults(SparseResults):
    """A fit whose penalized coefficients are a sparse part plus a dense one."""

    def __init__(self, source: LiveData, projected: StandardizedDesign, choice: Choice) -> None:
        super().__init__(source, projected, choice)
        self._sparse = choice.path.sparse[0] * projected.inverse  # type: ignore[index]
        self._tested = np.sort(positions(projected.keep, projected.cols))

    @property
    def sparse_params(self) -> pd.Series:
        """The sparse part of each penalized coefficient, and the unpenalized coefficients."""
        params = self.params
        params[self.loadings.index] = self._sparse
        return params

    @property
    def dense_params(self) -> pd.Series:
        """The rest of ``params``."""
        return self.params - self.sparse_params

    @uses_data
    def post_lava(self) -> LavaResults:
        """The same dense part, with the sparse part refitted by least squares on its support."""
        projected, choice = self._parts
        assert choice.path.sparse is not None
        dense, used = (
            (choice.path.coefs - choice.path.sparse)[0],
            np.flatnonzero(choice.path.sparse[0]),
        )
        sparse = np.zeros((1, len(dense)))
        sparse[0, used] = refit(projected.problem_for(projected.residual(dense)), used)
        path = choice.path._replace(coefs=sparse + dense, sparse=sparse)
        post = LavaResults(
            LiveData(self.model, self._sample, self._coder), projected, replace(choice, path=path)
        )
        vars(post).update(title="Post-lava", _margins=self._margins)
        return post

    def _frame(self) -> pd.DataFrame:
        return super()._frame().assign(sparse=self.sparse_params, dense=self.dense_params)
