"""Results of penalized fits, which have no p-values of their own."""

from __future__ import annotations

from typing import TYPE_CHECKING, NoReturn

import numpy as np
import pandas as pd

from econreg.errors import UnavailableError, listing
from econreg.estimators.l1 import TwoLevelPenalty
from econreg.estimators.power import PowerPenalty
from econreg.lazy import lazy
from econreg.procedures.treatment.selection import Roles
from econreg.report.table import Panel
from econreg.results.base import LiveData, NoDataError, Results
from econreg.results.summary import Style, largest_first, penalty_facts, plain_panel
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.tuning.choose import Choice
from econreg.tuning.criteria import saturates
from econreg.tuning.rules import IC, LeaveOneOut
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats, Ints

_INFERENCE = (
    "bse",
    "tvalues",
    "pvalues",
    "conf_int",
    "cov_params",
    "t_test",
    "f_test",
    "wald_test",
)


def in_data_units(
    projected: StandardizedDesign, coefs: Floats, target: float = 1.0
) -> tuple[tuple[str, ...], Floats]:
    """Names and all coefficients, from rows of the penalized ones on the penalty's scale.

    With ``target=0`` they are the changes that follow from changes in the penalized ones.
    """
    sample, layout = projected.sample, projected.sample.layout
    view, names, used = sample.view, all_names(sample), np.flatnonzero(coefs.any(axis=0))
    cols, slopes = projected.cols[used], coefs[:, used] * projected.inverse[used]
    if view.kept is not None and view.gamma is not None:
        loads = target * view.gamma[:, sample.y] - slopes @ view.gamma[:, cols].T
        cols = positions(cols, view.kept.cols)
        slopes = np.hstack([slopes, loads @ view.kept.coefs.T])
    values = np.zeros((len(coefs), len(names)))
    if layout.intercept is not None:
        at = min(layout.intercept_at, sample.y)
        values[:, at] = target * view.centre[sample.y] - slopes @ view.centre[cols]
        values[:, at] /= layout.intercept_value
        cols = cols + (cols >= at)
    values[:, cols] = slopes
    return names, values


def all_names(sample: Sample) -> tuple[str, ...]:
    layout, at = sample.layout, sample.layout.intercept_at
    if layout.intercept is None:
        return layout.names
    return (*layout.names[:at], layout.intercept, *layout.names[at:])


def idle_notes(projected: StandardizedDesign) -> list[str]:
    """Notes on columns that carry no information of their own."""
    names = projected.sample.layout.names
    kept, notes = projected.sample.view.kept, []
    dead = list(projected.cols[projected.rms == 0])
    dead += [] if kept is None else list(kept.cols[~kept.coefs.any(axis=1)])
    if dead:
        idle = listing([names[col] for col in dead])
        notes.append(f"Constant, absorbed or spanned by kept terms, so 0: {idle}.")
    twins, cols = projected.problem.twins, projected.cols
    copies = np.flatnonzero(twins != np.arange(len(twins)))
    if copies.size:
        pairs = [f"{names[cols[j]]} (of {names[cols[twins[j]]]})" for j in copies]
        notes.append(f"Duplicate columns: {listing(pairs, 4)}.")
    return notes


class PenalizedResults(Results):
    """A penalized fit.

    Attributes
    ----------
    lam : float
        The penalty level; with two penalties, ``lam2`` is that of the quadratic one.
    rule
        The rule that chose it, or ``None`` if it was given.
    optimality : float
        The largest breach of the optimality conditions, as a share of the penalty.
    """

    _no_inference = (
        "It is biased towards zero, so none would be valid. Use er.double_lasso for inference."
    )

    def __init__(self, source: LiveData, projected: StandardizedDesign, choice: Choice) -> None:
        b = choice.path.coefs[0]
        resid = projected.base_residual(b)
        super().__init__(source, resid, np.sort(positions(projected.keep, projected.cols)))
        self._held: tuple[StandardizedDesign, Choice] | None = projected, choice
        self._names, (self._values,) = in_data_units(projected, choice.path.coefs)
        self.title, self.lam, self.rule = choice.penalty.title, choice.lam, choice.rule
        self.optimality, self._curve = float(choice.path.optimality[0]), choice.curve
        self._estimator, self._standardize = choice.penalty.key, projected.standardize
        self._sizes = b * projected.inverse * projected.rms
        if isinstance(choice.penalty, TwoLevelPenalty):
            self.lam2, self.rule2 = choice.penalty.lam2, choice.rule2
        if isinstance(choice.penalty, PowerPenalty):
            self.p = choice.penalty.p

    @lazy
    def _cols(self) -> Ints:
        """The penalized columns."""
        return Roles.of(self._layout).controls

    @property
    def _parts(self) -> tuple[StandardizedDesign, Choice]:
        if self._held is None:
            raise NoDataError
        return self._held

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name in _INFERENCE:
                raise UnavailableError(f"{self.title} has no {name}. {self._no_inference}")
            return super().__getattr__(name)

    @property
    def cv(self) -> pd.DataFrame | None:
        """The search's curve, if one was run: ``lam``, any ``lam2``, and the score.

        The score is ``mse``, with ``se`` for K-fold cross-validation, or an information criterion.
        """
        return None if self._curve is None else self._curve.copy()

    @lazy
    def df_model(self) -> float:
        """The effective degrees of freedom of the penalized columns, plus the kept ones."""
        projected, choice = self._parts
        kept = projected.sample.df_unpenalized - projected.sample.df_absorbed
        return float(choice.penalty.df(projected.problem, choice.path)[0]) + kept

    @lazy
    def _idle(self) -> list[str]:
        projected = self._parts[0]
        notes = idle_notes(projected)
        if getattr(self.rule, "name", "") in ("aic", "bic", "ebic") and saturates(projected):
            notes.append(
                "The columns can fit every row, so the search stopped at n/2 degrees of freedom."
            )
        return notes

    def _levels(self) -> list[tuple[str, str]]:
        return penalty_facts(self)

    def _facts(self) -> list[tuple[str, str]]:
        return [("Df Model", f"{round(self.df_model, 2):,g}"), *self._levels()]

    def _frame(self) -> pd.DataFrame:
        """The summary's columns, for every coefficient."""
        return pd.DataFrame({"coef": self.params})

    def _listed(self) -> pd.Series:
        """The penalized columns that a summary may list, with their standardized sizes."""
        return pd.Series(self._sizes, [self._layout.names[col] for col in self._cols])

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        layout, sizes = self._layout, self._listed()
        first = [layout.names[col] for col in layout.keep] + [layout.intercept or ""]
        listed = self._index[self._index.isin([*sizes.index, *first])]
        names = largest_first(sizes.reindex(listed), first) if style.terms is None else style.terms
        return [plain_panel(self._frame().loc[list(names)], style)], style.omitted(len(listed))

    def _caveats(self) -> list[str]:
        layout = self._layout
        kept = [layout.names[col] for col in layout.keep]
        notes = [f"Not penalized: {listing(kept)}."] * bool(kept) + self._idle + super()._caveats()
        if getattr(self, "p", 1) < 1:
            notes.append(
                "Below p = 1 the problem is not convex: no single coefficient can improve this "
                "fit, but it may not be the global minimum."
            )
        if layout.clusters and isinstance(self.rule, IC | LeaveOneOut):
            notes.append(
                f"{self.rule.describe()} treats rows as independent; lam='cv' keeps clusters whole."
            )
        return notes
