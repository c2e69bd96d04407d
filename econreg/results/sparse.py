"""Results of fits that select columns, and the refits on what they select."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from econreg.design.projected import Projected
from econreg.design.view import positions
from econreg.inference.estimates import Estimates, EstimateTable
from econreg.inference.kinds import CovType
from econreg.lazy import lazy
from econreg.procedures.debias import debias
from econreg.procedures.selection import Roles, plugin_for
from econreg.report.table import Panel
from econreg.results.base import ModelInfo, Results, Source, uses_data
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
from econreg.solvers.problem import refit
from econreg.tuning.choose import Choice
from econreg.typing import Ints

#: A summary gives selection-robust rows for this many regressors.
MOST_DEBIASED = 20
#: A saved file holds them for this many; each costs two lassos and a regression.
MOST_SAVED = 200


class _Debiasing(Results):
    """For results that have selected columns by a ``rule``."""

    rule: Any
    _selected: Ints

    @property
    def selected(self) -> list[str]:
        """The penalized columns whose coefficients are not zero; for lava, their sparse parts."""
        return [self._layout.names[col] for col in self._selected]

    @lazy
    def _regressors(self) -> Ints:
        return np.sort(positions(self._layout.keep, self._selected))

    def _debias(self, names: list[str], kind: CovType) -> EstimateTable:
        place = {name: col for col, name in enumerate(self._layout.names)}
        cols, rule = positions([place[name] for name in names]), plugin_for(self.rule)
        return debias(self._sample, cols, rule, kind, self._refit(kind))

    def _refit(self, kind: CovType) -> Estimates | None:
        """The estimates of least squares on `_regressors`, if they are at hand."""
        return None

    @property
    def _default_kind(self) -> CovType:
        return CovType("jackknife")

    @lazy
    def _debiased(self) -> EstimateTable:
        if "_saved_rows" in vars(self):
            return self._saved_rows.iloc[:MOST_DEBIASED]
        names = [self._layout.names[col] for col in self._regressors[:MOST_DEBIASED]]
        return self._debias(names, self._default_kind)

    @lazy
    def _saved_rows(self) -> EstimateTable:
        rest = [self._layout.names[col] for col in self._regressors[MOST_DEBIASED:MOST_SAVED]]
        if not rest:
            return self._debiased
        return pd.concat([self._debiased, self._debias(rest, self._default_kind)])

    @uses_data
    def debiased(
        self, terms: Any = None, *, cov_type: str | None = None, cov_kwds: Any = None,
        use_t: bool | None = None,
    ) -> EstimateTable:  # fmt: skip
        """Estimates and intervals that stay valid although the regressors were selected.

        Each is double selection with that column as the treatment, by this fit's plug-in rule or
        else the default one.

        Parameters
        ----------
        terms
            Any columns, selected or not. By default, the kept and the selected.
        cov_type, cov_kwds, use_t
            As for `OLS.fit`. A post-lasso's own are its defaults.

        Returns
        -------
        pandas.DataFrame
            ``params``, ``bse``, ``tvalues``, ``pvalues``, the 95% interval from ``lower`` to
            ``upper``, ``df``, and for a row of NaN the ``reason``.
        """
        every = self._layout.names
        names = (
            [every[col] for col in self._regressors] if terms is None else self._pick(terms, every)
        )
        kind, layout = self._default_kind, self._layout
        if cov_type is not None or cov_kwds is not None:
            kind = CovType.read(layout, cov_type, cov_kwds, kind.use_t)
        kind = kind.using_t(use_t)
        table = self._rows_for(names, kind, terms is None)
        table.attrs = frame_attrs(layout, kind)
        return table

    def _rows_for(self, names: list[str], kind: CovType, default: bool) -> EstimateTable:
        """A new table, from the rows at hand if they are all there."""
        if kind == self._default_kind:
            if default and len(names) <= MOST_DEBIASED:
                return self._debiased.loc[names]
            for known in (vars(self).get("_saved_rows"), vars(self).get("_debiased")):
                if known is not None and set(names) <= set(known.index):
                    return known.loc[names]
        return self._debias(names, kind)


class SparseResults(PenalizedResults, _Debiasing):
    """A fit that sets some coefficients to zero. ``params`` lists every column."""

    _no_inference = (
        "Its coefficients are selected and shrunk, so none would be valid. Use post_lasso() for "
        "the refit's standard errors, or debiased() for selection-robust ones."
    )

    def __init__(self, source: Source, projected: Projected, choice: Choice) -> None:
        super().__init__(source, projected, choice)
        assert choice.path.sparse is not None
        self._selected = projected.cols[np.flatnonzero(choice.path.sparse[0])]
        self._tested = self._regressors
        loadings = getattr(choice.penalty, "loadings", None)
        self._loadings = np.ones(len(projected.cols)) if loadings is None else loadings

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
        super().__init__(Source(None, fit._sample, fit._coder), cols, kind)
        self._selected, self.lam, self.rule = fit._selected, fit.lam, fit.rule
        self._estimator, self._standardize = fit._estimator, fit._standardize
        self._loadings = fit._loadings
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

    def _refit(self, kind: CovType) -> Estimates | None:
        return self._estimates if kind == self._kind and not self.dropped else None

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
        robust = self._debiased if style.terms is None else self.debiased(names)
        title = "Selection-robust: double selection for each regressor"
        if style.terms is None and len(self._regressors) > MOST_DEBIASED:
            title += f" (the first {MOST_DEBIASED})"
        panels = [replace(panel, title="Refit"), inference_panel(robust, style, title)]
        return panels, [*notes, *reasons(robust)]


class LavaResults(SparseResults):
    """A fit whose penalized coefficients are a sparse part plus a dense one."""

    def __init__(self, source: Source, projected: Projected, choice: Choice) -> None:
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
        sparse[0, used] = refit(projected.toward(projected.residual(dense)), used)
        path = choice.path._replace(coefs=sparse + dense, sparse=sparse)
        post = LavaResults(
            Source(self.model, self._sample, self._coder), projected, replace(choice, path=path)
        )
        vars(post)["title"] = "Post-lava"
        return post

    def _frame(self) -> pd.DataFrame:
        return super()._frame().assign(sparse=self.sparse_params, dense=self.dense_params)
