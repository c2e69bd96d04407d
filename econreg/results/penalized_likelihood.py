"""Results of a penalized logit or Poisson fit, and of the refit on what it selects."""

from __future__ import annotations

from dataclasses import replace
from typing import TYPE_CHECKING, Any, NoReturn, Self

import numpy as np

from econreg.design.variables import Variables
from econreg.errors import NoDataError, UnavailableError
from econreg.estimators.family import FAMILIES
from econreg.estimators.l1 import LassoPenalty
from econreg.estimators.newton import working_sample
from econreg.inference.cov_types import CovType
from econreg.procedures.likelihood.fit import fit_likelihood
from econreg.procedures.likelihood.specification import IndexTests, likelihood_errors
from econreg.procedures.treatment.debias import margins
from econreg.report.description import Description
from econreg.results.base import uses_data
from econreg.results.family import FamilyResults, record_likelihood
from econreg.results.likelihood import LikelihoodResults, record_maximum_likelihood
from econreg.results.penalized import PENALIZED, PenalizedResults, record_penalty, search_notes
from econreg.results.recording import DEFAULT_ERRORS, FittedRows, LiveData
from econreg.results.selection import Debiaser, record_selection
from econreg.results.sparse import RefitPart, SparseResults
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, LinearIndex, positions
from econreg.saving.likelihood import Likelihood, MaximumLikelihood
from econreg.saving.record import FitRecord, Later, Section
from econreg.saving.rows import SavedRows
from econreg.saving.sections import Fit, Inference, PenaltyChoice, Selection, Solution
from econreg.tuning.choose import Choice
from econreg.tuning.criteria import price
from econreg.tuning.data_units import Solved, coefficient_names
from econreg.tuning.likelihood.criteria import degrees_of_freedom
from econreg.tuning.likelihood.design import IndexPath, LikelihoodDesign
from econreg.tuning.rules import IC
from econreg.typing import Floats, Ints


class PenalizedLikelihoodResults(
    FamilyResults, PenalizedResults, saved_as="penalized_likelihood",
    sections=(*PENALIZED, Likelihood),
):  # fmt: skip
    """A penalized logit or Poisson fit.

    The rows that the effects and kept terms separate are dropped, and a kept coefficient that only
    those rows would identify is NaN.

    Examples
    --------
    >>> import econreg as er
    >>> fit = er.ridge("inlf ~ educ + age", er.datasets.load("mroz"), family="logit").fit(lam=0.1)
    >>> fit.predict({"educ": [12], "age": [40]}).round(2).tolist()
    [0.57]
    """

    _whole: Sample | None = None
    _variables: Variables | None = None

    @classmethod
    def _loaded(cls, record: FitRecord, data: SavedRows | None) -> Self:
        if data is None:
            return cls(record, None)
        roles, family = record.layout.roles, FAMILIES[record[Likelihood].family]
        design, result = (
            LikelihoodDesign(data.sample, family, roles.keep, roles.controls),
            cls(record, None),
        )
        result._fitted_rows = _rows_of(design, record[Fit].tested_columns, result._fitted_index)
        result._whole = data.sample
        return result

    def _saved_rows(self) -> SavedRows:
        if self._whole is None:
            raise NoDataError
        return SavedRows(self._whole)

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name == "get_margeff":
                raise UnavailableError(
                    f"{self.title} has no get_margeff, as its coefficients are shrunk. Call it on "
                    "a lasso's post_lasso(), or use er.double_lasso."
                )
            return super().__getattr__(name)

    def _describe(self) -> Description:
        description = super()._describe()
        description.short_title = self.title
        if self.family == "logit" and self._layout.effects:
            description.caveats.append("The coefficients are not corrected for the effects' bias.")
        if self.family == "poisson" and isinstance(self.rule, IC):
            description.caveats.append(
                f"{self.rule.describe()} takes the outcome's variance to equal its mean, and "
                "selects too much if it is larger; lam='cv' does not."
            )
        if (lost := self.params.index[self.params.isna()]).size:
            description.caveats.append(f"Only separated rows would identify {', '.join(lost)}.")
        return description


class SparseLikelihoodResults(
    PenalizedLikelihoodResults, SparseResults, saved_as="sparse_likelihood",
    sections=(*PENALIZED, Likelihood, Selection),
):  # fmt: skip
    """A logit or Poisson fit that sets some coefficients to zero.

    Examples
    --------
    >>> import econreg as er
    >>> model = er.lasso("inlf ~ educ + exper + city", er.datasets.load("mroz"), family="logit")
    >>> model.fit().selected
    ['educ', 'exper']
    """

    @uses_data
    def post_lasso(  # type: ignore[override]
        self, cov_type: str | None = None, cov_kwds: Any = None, use_t: bool | None = None
    ) -> PostLassoLikelihoodResults:
        """Maximum likelihood on the kept and the selected columns.

        Without a penalty those may separate more rows, which are dropped. The standard errors take
        the selection as given; the summary also prints `debiased`.

        Parameters
        ----------
        cov_type, cov_kwds, use_t
            As for `Logit.fit`.

        Returns
        -------
        PostLassoLikelihoodResults

        Examples
        --------
        >>> import econreg as er
        >>> model = er.lasso("inlf ~ educ + exper + city", er.datasets.load("mroz"), family="logit")
        >>> list(model.fit().post_lasso().bse.index)
        ['Intercept', 'educ', 'exper']
        """
        kind = likelihood_errors(CovType.read(self._layout, cov_type, cov_kwds), use_t)
        own, debiaser, name = self._selection, self._debiaser, self._family.title
        found = fit_likelihood(
            debiaser.sample, self._family, positions(self._layout.keep, own.selected)
        )
        title = f"Post-lasso {self._family.phrase}"
        if self._choice.estimator != "lasso":
            title = f"{name} after {self._penalty.title.lower()}"
        data = LiveData(None, debiaser.sample, self._record.coder, self._likelihood.offset)
        sections = (
            *record_maximum_likelihood(found, kind, title, data),
            self._choice,
            record_selection(debiaser, own.loadings, kind),
        )
        post = PostLassoLikelihoodResults(
            replace(self._record, sections=sections), found, None, self._variables
        )
        post._origin = self._origin and self._origin._replace(post_lasso=True)
        return post


class PostLassoLikelihoodResults(
    RefitPart, LikelihoodResults, saved_as="post_lasso_likelihood",
    sections=(Fit, Likelihood, Inference, MaximumLikelihood, PenaltyChoice, Selection),
):  # fmt: skip
    """Logit or Poisson regression on the columns that a sparse fit kept and selected.

    Examples
    --------
    >>> import econreg as er
    >>> model = er.lasso("inlf ~ educ + exper + city", er.datasets.load("mroz"), family="logit")
    >>> model.fit().post_lasso().selected
    ['educ', 'exper']
    """


def _rows_of(design: LikelihoodDesign, tested: Ints, index: LinearIndex) -> FittedRows:
    tests = IndexTests(design.base, design.family, tested, index, DEFAULT_ERRORS)
    return FittedRows(design.base, tests.resid, tests)


def _df_model(design: LikelihoodDesign, choice: Choice, index: LinearIndex) -> float:
    kept = design.sample.df_unpenalized - design.sample.df_absorbed
    return degrees_of_freedom(design, choice.penalty, choice.lam, index) + kept


def _margins(
    design: LikelihoodDesign, choice: Choice, index: LinearIndex, selected: Ints
) -> Floats:
    """The fit is the lasso of its own working regression, so it has that lasso's margins."""
    working = working_sample(design.base, design.family, index)
    slopes = LinearCombination(selected, index.slopes.on(working.every)[selected])
    resid = LinearCombination.of(working.y).minus(*index.slopes)
    share = price(choice.rule, working.nobs - working.df_absorbed, len(design.cols))
    return margins(working, design.keep, slopes, resid, share)


def record_penalized(
    data: LiveData, design: LikelihoodDesign, choice: Choice
) -> PenalizedLikelihoodResults:
    """The results of a solution, of the class that suits its penalty."""
    penalty, path, layout = choice.penalty, choice.path, data.sample.layout
    assert isinstance(path, IndexPath)
    b, index, sparse = path.coefs[0], path.fitted, isinstance(penalty, LassoPenalty)
    used = design.cols[b != 0] if sparse else design.cols
    rows = _rows_of(design, np.sort(positions(design.keep, used)), index)
    fit, likelihood = record_likelihood(
        rows, design.rows, design.family, index, f"{design.family.title} {penalty.title.lower()}",
        coefficient_names(layout), design.coefficients(index)[0], data.offset_coder,
        design.identification.directions,
    )  # fmt: skip
    solution = Solution(
        df_model=Later(_df_model, design, choice, index),
        optimality=float(path.optimality[0]),
        standardized_coefficients=b * design.inverse * design.rms,
        curve=choice.curve,
        notes=Later(search_notes, Solved(design, choice)),
    )
    sections: tuple[Section, ...] = (fit, record_penalty(design, choice), solution, likelihood)
    kind = PenalizedLikelihoodResults
    if isinstance(penalty, LassoPenalty):
        debiaser = Debiaser(
            data.sample,
            choice.rule,
            used,
            Later(_margins, design, choice, index, used),
            design.family,
        )
        selection = record_selection(debiaser, penalty.weights(design.problem), DEFAULT_ERRORS)
        kind, sections = SparseLikelihoodResults, (*sections, selection)
    result = kind(FitRecord(layout, data.coder, sections), rows, data.model)
    result._whole, result._variables = data.sample, data.variables
    return result
