"""Results of fits that select columns, and the refits on what they select."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.estimators.adaptive import AdaptiveLassoPenalty
from econreg.estimators.l1 import LassoPenalty
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import estimate_table
from econreg.procedures.treatment.debias import margins
from econreg.report.describe_penalty import describe_penalty
from econreg.report.describe_selection import write_post_lasso
from econreg.report.description import Description, partial_factors
from econreg.report.summary import Style, inference_panel, reasons
from econreg.report.table import Panel
from econreg.results.base import uses_data
from econreg.results.penalized import PENALIZED, PenalizedResults
from econreg.results.recording import DEFAULT_ERRORS, FittedRows, LiveData
from econreg.results.refitting import LinearFit
from econreg.results.regression import InferenceResults, OLSResults, record_least_squares
from econreg.results.selection import (
    MOST_DEBIASED,
    Debiaser,
    SelectionPart,
    debiasing_note,
    record_selection,
)
from econreg.sample.transform import LinearCombination, positions
from econreg.saving.record import FitRecord, Later, Section
from econreg.saving.sections import (
    Fit,
    Inference,
    LeastSquares,
    PenaltyChoice,
    Selection,
    SparsePart,
)
from econreg.solvers.problem import refit
from econreg.tuning.criteria import price
from econreg.tuning.data_units import Solved
from econreg.typing import Floats, Ints

#: The saved format tells post-lava from lava by this title alone.
POST_LAVA = "Post-lava"


def _sparse_part(solved: Solved) -> Floats:
    """The coefficients that the L1 penalty acts on, on the penalty's scale."""
    path = solved.choice.path
    return (path.coefs if path.sparse is None else path.sparse)[0]


def _margins(rows: FittedRows, solved: Solved) -> Floats | None:
    design, sparse = solved.design, _sparse_part(solved)
    fit = LinearCombination(design.cols[sparse != 0], (sparse * design.inverse)[sparse != 0])
    share = price(solved.choice.rule, design.df_left, len(design.cols))
    adaptive = isinstance(solved.choice.penalty, AdaptiveLassoPenalty)
    return margins(rows.sample, positions(design.keep), fit, rows.resid, share, adaptive)


class SparseResults(
    PenalizedResults, SelectionPart, saved_as="sparse", sections=(*PENALIZED, Selection)
):
    """A fit that sets some coefficients to zero. ``params`` lists every column.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lasso("price ~ lotsize + sqrft + bdrms", homes).fit().selected
    ['sqrft', 'bdrms']
    """

    _no_inference = (
        "Its coefficients are selected and shrunk, so none would be valid. Use post_lasso() for "
        "the refit's standard errors, or debiased() for selection-robust ones."
    )
    #: Whether a column that is not selected has a coefficient of 0.
    _drops_columns = True

    @staticmethod
    def _tested_columns(solved: Solved) -> Ints:
        return np.sort(positions(solved.design.keep, solved.design.cols[_sparse_part(solved) != 0]))

    @classmethod
    def _own_sections(cls, rows: FittedRows, solved: Solved, fit: Fit) -> tuple[Section, ...]:
        design, choice = solved
        selected, loadings = design.cols[_sparse_part(solved) != 0], np.ones(len(design.cols))
        if isinstance(choice.penalty, LassoPenalty):
            loadings = choice.penalty.weights(design.problem)
        later = Later(_margins, rows, solved)
        adaptive = isinstance(choice.penalty, AdaptiveLassoPenalty)
        debiaser = Debiaser(rows.sample, choice.rule, selected, later, adaptive=adaptive)
        return (record_selection(debiaser, loadings, DEFAULT_ERRORS),)

    @property
    def loadings(self) -> pd.Series:
        """Each penalized column's weight in the penalty, ``lam * sum(loadings * |b|)``."""
        return self._by_penalized(self._selection.loadings)

    @uses_data
    def post_lasso(
        self, cov_type: str | None = None, cov_kwds: Any = None, use_t: bool | None = None
    ) -> PostLassoResults:
        """Least squares on the kept and the selected columns.

        Its standard errors take that selection as given; its summary also prints `debiased`.

        Parameters
        ----------
        cov_type, cov_kwds, use_t
            As for `OLS.fit`.

        Returns
        -------
        PostLassoResults

        References
        ----------
        Belloni and Chernozhukov (2013), "Least squares after model selection in high-dimensional
        sparse models", *Bernoulli* 19.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.lasso("price ~ lotsize + sqrft + bdrms", homes).fit()
        >>> list(fit.post_lasso().bse.index)
        ['Intercept', 'sqrft', 'bdrms']
        """
        kind, own = CovType.read(self._layout, cov_type, cov_kwds, use_t), self._selection
        title = (
            "Post-lasso" if self._choice.estimator == "lasso" else f"OLS after {self.title.lower()}"
        )
        cols = positions(self._layout.keep, own.selected)
        rows, (fit, *regression) = record_least_squares(self._sample, cols, kind, title)
        selection = record_selection(self._debiaser, own.loadings, kind)
        sections = (fit, self._choice, selection, *regression)
        post = PostLassoResults(replace(self._record, sections=sections), rows)
        post._origin = self._origin and self._origin._replace(post_lasso=True)
        return post

    def _listed(self) -> pd.Series:
        sizes = super()._listed()
        return sizes[sizes != 0]

    def _describe(self) -> Description:
        description = super()._describe()
        self._describe_selection(description)
        description.legend = [
            "Coefficients are shrunk and have no standard errors; a blank is a term not selected."
        ]
        if self._drops_columns:
            description.selected, description.others = self.selected, ""
            description.caveats += partial_factors(self._layout, self.selected)
        return description

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        panels, notes = super()._body(style)
        return panels, [*notes, "For standard errors, use post_lasso() or debiased()."]


class RefitPart(InferenceResults, SelectionPart):
    """For a refit on the columns that a sparse fit kept and selected."""

    def _describe(self) -> Description:
        description = super()._describe()
        describe_penalty(description, self._choice, False, self._family)
        self._describe_selection(description)
        write_post_lasso(description.estimation, self._selection, self.rule, self._family)
        description.selected, description.others = self.selected, ""
        description.caveats = [
            "The refit's intervals take the selection as given, and fail where a dropped column "
            "is correlated with a regressor. For a true coefficient, use the selection-robust rows "
            "of debiased().",
            *description.caveats,
            *partial_factors(self._layout, self.selected),
        ]
        return description

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        (panel,), notes = super()._body(style)
        names = [name for name in style.shown(self._fit.names) if name != self._layout.intercept]
        if not names:
            return [panel], notes
        title, method = "Selection-robust", self._selection.debiased_by
        if style.terms is None:
            names = self._regressors[:MOST_DEBIASED]
            title += f" (the first {MOST_DEBIASED})" if len(self._regressors) > len(names) else ""
        rows = self._robust_rows(names, self._kind, method, True)
        robust = estimate_table(names, rows)
        panels = [
            replace(panel, title="Refit"),
            inference_panel(robust, style, self.df_resid, title),
        ]
        return panels, [*notes, debiasing_note(method, rows), *reasons(robust)]


class PostLassoResults(
    RefitPart,
    OLSResults,
    saved_as="post_lasso",
    sections=(Fit, PenaltyChoice, Selection, Inference, LeastSquares),
):
    """Least squares on the columns that a sparse fit kept and selected.

    Its ``lam`` and ``rule`` are those of the sparse fit.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lasso("price ~ lotsize + sqrft + bdrms", homes).fit().post_lasso().selected
    ['sqrft', 'bdrms']
    """

    _has_stata_command = False

    def _regressors_in_use(self) -> Ints:
        raise EconregError(
            "A post-lasso may have dropped confounders that are in the data. For robustness(), fit "
            "er.double_lasso with that regressor as the treatment."
        )

    def _linear(self, what: str, whole: bool) -> LinearFit:
        note = "This takes the selected columns as given; debiased() allows for their selection."
        return super()._linear(what, whole)._replace(notes=(note,))


class LavaResults(SparseResults, saved_as="lava", sections=(*PENALIZED, Selection, SparsePart)):
    """A fit whose penalized coefficients are a sparse part plus a dense one.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> fit = er.lava("price ~ lotsize + sqrft + bdrms", homes).fit(lam=50, lam2=1)
    >>> float(fit.sparse_params["bdrms"]), round(float(fit.dense_params["bdrms"]), 1)
    (0.0, 15.3)
    """

    _drops_columns = False

    @staticmethod
    def _tested_columns(solved: Solved) -> Ints:
        return PenalizedResults._tested_columns(solved)

    @classmethod
    def _own_sections(cls, rows: FittedRows, solved: Solved, fit: Fit) -> tuple[Section, ...]:
        sparse = SparsePart(_sparse_part(solved) * solved.design.inverse)
        return (*super()._own_sections(rows, solved, fit), sparse)

    @staticmethod
    def _sparse_slopes(record: FitRecord, slopes: Floats) -> Floats:
        return record[SparsePart].sparse_coefficients

    @property
    def sparse_params(self) -> pd.Series:
        """The sparse part of each penalized coefficient, and the unpenalized coefficients."""
        params = self.params
        params[self.loadings.index] = self._record[SparsePart].sparse_coefficients
        return params

    @property
    def dense_params(self) -> pd.Series:
        """The rest of ``params``."""
        return self.params - self.sparse_params

    @uses_data
    def post_lava(self) -> LavaResults:
        """The same dense part, with the sparse part refitted by least squares on its support.

        Returns
        -------
        LavaResults

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.lava("price ~ lotsize + sqrft + bdrms", homes).fit(lam=50, lam2=1)
        >>> fit.post_lava().ssr < fit.ssr
        True
        """
        (design, choice), shrunk = self._solved, _sparse_part(self._solved)
        dense, used = choice.path.coefs[0] - shrunk, np.flatnonzero(shrunk)
        sparse = np.zeros((1, len(dense)))
        sparse[0, used] = refit(design.problem_for(design.residual(dense)), used)
        choice = replace(choice, path=choice.path._replace(coefs=sparse + dense, sparse=sparse))
        post = LavaResults._of(
            LiveData(self._model, self._sample, self._record.coder), design, choice
        )
        # How narrowly a column was selected is a fact of this fit, and not of its refit.
        sections = (
            self._selection if isinstance(s, Selection) else s for s in post._record.sections
        )
        record = replace(post._record, sections=tuple(sections)).changing(Fit, title=POST_LAVA)
        return LavaResults(record, post._rows, self._model)

    def _describe(self) -> Description:
        description = super()._describe()
        if self.title == POST_LAVA:
            description.estimation.add(
                "The sparse part is then refitted by least squares (post-lava)."
            )
        return description

    def _columns(self) -> dict[str, pd.Series]:
        return super()._columns() | {"sparse": self.sparse_params, "dense": self.dense_params}
