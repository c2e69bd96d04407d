"""Results of penalized fits, which have no p-values of their own."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np
import pandas as pd

from econreg.errors import NoDataError, UnavailableError
from econreg.estimators.penalty import Path, Penalty
from econreg.report.describe_penalty import describe_penalty
from econreg.report.description import Description, kept_caveats
from econreg.report.summary import Style, largest_first, plain_panel
from econreg.report.table import Panel
from econreg.results.base import Results
from econreg.results.recording import DEFAULT_ERRORS, FittedRows, LiveData, fitted_rows, record_fit
from econreg.sample.transform import positions
from econreg.saving.record import FitRecord, Later, Section
from econreg.saving.rows import SavedRows
from econreg.saving.sections import Fit, PenaltyChoice, Solution
from econreg.solvers.problem import reciprocal
from econreg.tuning.choose import Choice
from econreg.tuning.criteria import saturates
from econreg.tuning.data_units import Solved, coefficient_names, idle_notes, in_data_units
from econreg.tuning.rules import IC, LeaveOneOut, Rule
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
#: The sections that every penalized fit has.
PENALIZED = (Fit, PenaltyChoice, Solution)


class PenaltyPart(Results):
    """For results that have a penalty, or follow a fit that had one."""

    @property
    def _choice(self) -> PenaltyChoice:
        return self._record[PenaltyChoice]

    def _given(self, name: str, value: float | None) -> float:
        if value is None:
            raise AttributeError(f"{self.title} has no {name}.")
        return value

    def __dir__(self) -> list[str]:
        """The attributes, without the levels that this estimator does not have."""
        optional = ("lam2", "rule2", "p")
        return [name for name in super().__dir__() if name not in optional or hasattr(self, name)]

    @property
    def lam(self) -> float:
        """The penalty level; with two penalties, that of the L1 term."""
        return self._choice.lam

    @property
    def rule(self) -> Rule | None:
        """The rule that chose `lam`, or ``None`` if it was given."""
        return self._choice.rule

    @property
    def lam2(self) -> float:
        """For the elastic net and lava, the level of the quadratic penalty."""
        return self._given("lam2", self._choice.lam2)

    @property
    def rule2(self) -> Rule | None:
        """The rule that chose `lam2`, or ``None`` if it was given."""
        self._given("rule2", self._choice.lam2)
        return self._choice.rule2

    @property
    def p(self) -> float:
        """For an Lp fit, the power."""
        return self._given("p", self._choice.power)


class PenalizedResults(PenaltyPart, saved_as="penalized", sections=PENALIZED):
    """A penalized fit.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> fit = er.lp("price ~ lotsize + sqrft", homes, p=1.5).fit(lam=2)
    >>> fit.lam, fit.optimality < 1e-6
    (2.0, True)
    """

    _no_inference = (
        "It is biased towards zero, so none would be valid. Use er.double_lasso for inference."
    )

    @classmethod
    def _of(cls, data: LiveData, design: StandardizedDesign, choice: Choice) -> Self:
        """Record a solution."""
        solved, b, layout = Solved(design, choice), choice.path.coefs[0], data.sample.layout
        resid, tested = design.base_residual(b), cls._tested_columns(solved)
        rows = fitted_rows(data.sample, resid, tested, DEFAULT_ERRORS, cls._subject)
        rows = rows._replace(solved=solved)
        values = in_data_units(design, choice.path.coefs)[0]
        fit = record_fit(rows, choice.penalty.title, coefficient_names(layout), values)
        solution = Solution(
            df_model=Later(_df_model, solved),
            optimality=float(choice.path.optimality[0]),
            standardized_coefficients=b * design.inverse * design.rms,
            curve=choice.curve,
            notes=Later(search_notes, solved),
        )
        sections = (
            fit,
            record_penalty(design, choice),
            solution,
            *cls._own_sections(rows, solved, fit),
        )
        return cls(FitRecord(layout, data.coder, sections), rows, data.model)

    @staticmethod
    def _tested_columns(solved: Solved) -> Ints:
        return np.sort(positions(solved.design.keep, solved.design.cols))

    @classmethod
    def _own_sections(cls, rows: FittedRows, solved: Solved, fit: Fit) -> tuple[Section, ...]:
        """The sections that a subclass has beyond `PENALIZED`."""
        return ()

    @classmethod
    def _restored_rows(cls, record: FitRecord, data: SavedRows) -> FittedRows:
        saved, solution, roles = record[PenaltyChoice], record[Solution], record.layout.roles
        design = StandardizedDesign(data.sample, roles.keep, roles.controls, saved.standardize)
        slopes = record[Fit].equation.spread(data.sample.y)[roles.controls]
        coefs, sparse = np.array([slopes, cls._sparse_slopes(record, slopes)])[:, None]
        scale = reciprocal(design.inverse)
        path = Path(
            np.array([saved.lam]), coefs * scale, np.array([solution.optimality]), sparse * scale
        )
        matrix = {} if data.penalty_matrix is None else {"matrix": data.penalty_matrix}
        choice = Choice(saved.penalty(**matrix), path, saved.rule, saved.rule2, solution.curve)
        return super()._restored_rows(record, data)._replace(solved=Solved(design, choice))

    @staticmethod
    def _sparse_slopes(record: FitRecord, slopes: Floats) -> Floats:
        """The part of the slopes that an L1 penalty acted on."""
        return slopes

    @property
    def _solved(self) -> Solved:
        if self._rows.solved is None:
            raise NoDataError
        return self._rows.solved

    @property
    def _penalty(self) -> Penalty:
        return self._choice.penalty()

    @property
    def _has_matrix(self) -> bool:
        return False

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name in _INFERENCE:
                raise UnavailableError(f"{self.title} has no {name}. {self._no_inference}")
            return super().__getattr__(name)

    @property
    def optimality(self) -> float:
        """The largest breach of the optimality conditions, as a share of the penalty."""
        return self._record[Solution].optimality

    @property
    def cv(self) -> pd.DataFrame | None:
        """The search's curve, if one was run: ``lam``, any ``lam2``, and the score.

        The score is ``mse`` or the mean ``deviance``, with ``se`` for K-fold cross-validation; or
        else an information criterion.
        """
        curve = self._record[Solution].curve
        return None if curve is None else curve.copy()

    @property
    def df_model(self) -> float:
        """The effective degrees of freedom of the penalized columns, plus the kept ones."""
        return self._record[Solution].df_model()

    def _by_penalized(self, values: Any) -> pd.Series:
        return pd.Series(values, self._named(self._layout.roles.controls), copy=True)

    def _listed(self) -> pd.Series:
        """The penalized columns that a table may list, with their standardized sizes."""
        return self._by_penalized(self._record[Solution].standardized_coefficients)

    def _describe(self) -> Description:
        description, layout, penalty = super()._describe(), self._layout, self._penalty
        description.short_title = penalty.short_title or self.title
        description.facts.append(("Df Model", f"{round(self.df_model, 2):,g}"))
        describe_penalty(description, self._choice, self._has_matrix, self._family)
        sizes = self._listed().abs().sort_values(ascending=False, kind="stable")
        description.ranked = [*sizes.index, *filter(None, [layout.intercept])]
        description.others = "Shrunk" if penalty.shrinks else "Dummies"
        description.legend = ["Coefficients are shrunk and have no standard errors."]
        description.caveats[:0] = [*kept_caveats(layout), *self._record[Solution].notes()]
        description.caveats += penalty.caveats
        if layout.clusters and isinstance(self.rule, IC | LeaveOneOut):
            description.caveats.append(
                f"{self.rule.describe()} treats rows as independent; lam='cv' keeps clusters whole."
            )
        return description

    def _columns(self) -> dict[str, pd.Series]:
        """The summary's columns, for every coefficient."""
        return {"coef": self.params}

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        sizes = self._listed()
        first = [*self._named(self._layout.keep), self._layout.intercept or ""]
        listed = self._index[self._index.isin([*sizes.index, *first])]
        names = largest_first(sizes.reindex(listed), first) if style.terms is None else style.terms
        frame = pd.DataFrame(self._columns()).loc[list(names)]
        return [plain_panel(frame, style)], style.omitted(len(listed))


def record_penalty(design: StandardizedDesign, choice: Choice) -> PenaltyChoice:
    settings = choice.penalty.settings
    return PenaltyChoice(
        estimator=choice.penalty.key,
        standardize=design.standardize,
        lam=choice.lam,
        rule=choice.rule,
        lam2=settings.pop("lam2", None),
        rule2=choice.rule2,
        power=settings.pop("p", None),
        settings=settings,
    )


def _df_model(solved: Solved) -> float:
    design, choice = solved
    kept = design.sample.df_unpenalized - design.sample.df_absorbed
    return float(choice.penalty.df(design.problem, choice.path)[0]) + kept


def search_notes(solved: Solved) -> list[str]:
    notes, rule = idle_notes(solved.design), solved.choice.rule
    if isinstance(rule, IC) and rule.kind != "aicc" and saturates(solved.design):
        notes.append(
            "The columns can fit every row, so the search stopped at n/2 degrees of freedom."
        )
    return notes
