"""Models whose estimates are linear in y: OLS, ridge, shrinkage and principal components."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from econreg.errors import EconregError, check_choice
from econreg.estimators.penalty import Penalty
from econreg.estimators.spectral import (
    MinimumNormPenalty,
    PCRPenalty,
    RidgePenalty,
    ShrinkagePenalty,
    SpectralPenalty,
)
from econreg.inference.cov_types import CovType
from econreg.inference.room import check_room, checked_least_squares
from econreg.models.arguments import (
    Column,
    Data,
    FamilyName,
    Formula,
    Missing,
    Namespace,
    Panel,
    PenaltyLevel,
    Terms,
    passed_on,
    read_penalty_matrix,
)
from econreg.models.base import Model, public
from econreg.models.penalized import PenalizedModel
from econreg.models.penalized_likelihood import PenalizedFamilyModel
from econreg.options import check_options
from econreg.results.linear import LinearResults, PCRResults, RidgeResults
from econreg.results.regression import OLSResults
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.solvers.spectral import decompose
from econreg.tuning.choose import Choice, choose
from econreg.tuning.rules import CV
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats


class OLS(Model):
    """Ordinary least squares: minimizes the sum of squared residuals, RSS.

    The standard errors are by default the jackknife's, which leaves out each row or cluster.

    References
    ----------
    Hansen (2025). Standard errors for difference-in-difference regression. Journal of Applied
    Econometrics 40, 291-309.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> fit = er.ols("price ~ lotsize + sqrft + bdrms", homes).fit()
    >>> round(fit.reset_test(cov_type="nonrobust").statistic, 3)
    4.668
    """

    @property
    def _cols(self) -> np.ndarray:
        roles = self._layout.roles
        return positions(roles.keep, roles.controls)

    def _min_norm(self, sample: Sample) -> tuple[StandardizedDesign, Choice]:
        roles = self._layout.roles
        projected = StandardizedDesign(sample, roles.keep, roles.controls, self.standardize, True)
        return projected, choose(projected, MinimumNormPenalty(), 0.0)

    @public
    def fit(
        self, *, cov_type: str | None = None, method: str = "qr",
        cov_kwds: Mapping[str, int] | None = None, use_t: bool | None = None,
    ) -> OLSResults | LinearResults:  # fmt: skip
        """Fit by least squares.

        Parameters
        ----------
        method
            ``"qr"`` drops the later of collinear columns. ``"min_norm"`` takes the solution of
            least length instead, also with more columns than rows.

        Returns
        -------
        OLSResults
            Or `LinearResults`, without p-values, if ``"min_norm"`` is one solution of many.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> fit = er.ols("price ~ sqrft", homes).fit(cov_type="HC1")
        >>> round(float(fit.params["sqrft"]), 2)
        0.14
        """
        kind = CovType.read(self._layout, cov_type, cov_kwds, use_t)
        if method == "pinv":
            raise EconregError(
                "method='pinv' is statsmodels' name. Leave it out or, to share a coefficient among "
                "collinear columns, use method='min_norm' with standardize=False."
            )
        if check_choice("method", method, ("qr", "min_norm")) == "min_norm":
            projected, choice = self._min_norm(self._sample)
            rank = len(decompose(projected.problem).cost)
            if rank < projected.live or rank >= projected.df_left:
                if cov_type is not None or use_t is not None:
                    raise EconregError(
                        "The columns are collinear, so the minimum-norm fit takes no cov_type or "
                        "use_t."
                    )
                return LinearResults._of(self._source, projected, choice)
        return OLSResults._of(self._source, self._cols, kind)

    def _residual(self, sample: Sample, **options: Any) -> LinearCombination:
        check_options("OLS.fit", options, ("cov_type", "method", "cov_kwds", "use_t"))
        if check_choice("method", options.get("method", "qr"), ("qr", "min_norm")) == "min_norm":
            projected, choice = self._min_norm(sample)
            return projected.base_residual(choice.path.coefs[0])
        return checked_least_squares(sample, self._cols).resid


class Ridge(PenalizedFamilyModel):
    """Ridge: minimizes ``RSS/n + lam * sum(b^2)``, which shrinks and keeps every column.

    ``b`` holds the standardized coefficients of the penalized columns.

    References
    ----------
    Hoerl and Kennard (1970). Ridge regression: Biased estimation for nonorthogonal problems.
    Technometrics 12, 55-67.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> round(er.ridge("price ~ lotsize + sqrft + bdrms", homes).fit(lam=1).df_model, 2)
    1.41
    """

    _rules = SpectralPenalty.rules

    @public
    def __init__(
        self, endog: ArrayLike | Formula, exog: ArrayLike | Data, *, M: ArrayLike | None = None,
        family: FamilyName = "gaussian", offset: Column | None = None,
        intercept: bool = True, absorb: ArrayLike | None = None, keep: Terms | None = None,
        weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
        panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
        standardize: bool = True,
    ) -> None:  # fmt: skip
        self._build(**passed_on(locals(), "M"))
        if M is not None:
            self._require_least_squares("M=", "Leave it out, or transform the columns instead.")
        penalized = [self._layout.names[col] for col in self._layout.roles.controls]
        self.M = None if M is None else read_penalty_matrix(M, penalized)

    @classmethod
    @public
    def from_formula(
        cls, formula: str, data: Data, *, M: ArrayLike | None = None,
        family: FamilyName = "gaussian", offset: Column | None = None, keep: Terms | None = None,
        weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
        panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
        standardize: bool = True, eval_env: Namespace = 0,
    ) -> Self:  # fmt: skip
        """Build the model from a formula and a table."""
        return cls._from_formula(**passed_on(locals()))

    def _penalty(self, projected: StandardizedDesign) -> Penalty:
        return RidgePenalty(self.M)

    @public
    def fit(self, *, lam: PenaltyLevel = "cv") -> RidgeResults:
        """Fit at a penalty.

        Returns
        -------
        RidgeResults
            The coefficients, with their spread, bias and posterior.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> round(er.Ridge(homes.price, homes.sqrft).fit(lam=3).df_model, 2)
        0.25
        """
        return self._results(RidgeResults, lam=lam)


class Shrinkage(PenalizedModel):
    """Uniform shrinkage: the OLS coefficients of the penalized columns, over ``1 + lam``.

    They minimize ``RSS/n + lam * |Zb|^2/n``, where ``Zb`` is those columns' part of the fit.

    References
    ----------
    Copas (1983). Regression, prediction and shrinkage. Journal of the Royal Statistical Society,
    Series B 45, 311-354.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> round(float(er.shrinkage("price ~ sqrft", homes).fit(lam=1).params["sqrft"]), 4)
    0.0701
    """

    _rules = SpectralPenalty.rules

    def _penalty(self, projected: StandardizedDesign) -> Penalty:
        # OLS must exist. The count of columns can rule that out before the costlier rank does.
        check_room(projected.sample, projected.cols)
        rank = len(decompose(projected.problem).cost)
        check_room(projected.sample, projected.cols, projected.df_left - rank)
        return ShrinkagePenalty()

    @public
    def fit(self, *, lam: PenaltyLevel = "cv") -> LinearResults:
        """Fit at a penalty.

        Returns
        -------
        LinearResults
            The coefficients, with their spread and bias.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> round(er.Shrinkage(homes.price, homes[["sqrft", "bdrms"]]).fit(lam=3).df_model, 2)
        0.5
        """
        return LinearResults._of(self._source, *self._choose(self._sample, lam=lam))


class PCR(PenalizedModel):
    """Principal component regression: OLS on the first components of the scaled regressors.

    References
    ----------
    Massy (1965). Principal components regression in exploratory statistical research. Journal of
    the American Statistical Association 60, 234-256.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.pcr("price ~ lotsize + sqrft + bdrms", homes).fit(n_components=2).components.shape
    (3, 2)
    """

    _rules = PCRPenalty.rules

    def _penalty(self, projected: StandardizedDesign) -> Penalty:
        return PCRPenalty()

    def _check_counts(self, projected: StandardizedDesign, counts: Iterable[float]) -> None:
        rank = len(decompose(projected.problem).cost)
        for count in counts:
            if not 1 <= count <= rank or count % 1:
                raise EconregError(
                    f"n_components must be a whole number from 1 to {rank:,}, the rank of the "
                    f"penalized columns, not {count:g}."
                )

    def _grid(
        self, projected: StandardizedDesign, penalty: Penalty, lams: Any, *rest: Any
    ) -> Floats:
        grid = super()._grid(projected, penalty, lams, *rest)
        self._check_counts(projected, () if lams is None else grid)
        return grid

    def _choose(self, sample: Sample, **options: Any) -> tuple[StandardizedDesign, Choice]:
        level = self._level("n_components", options["n_components"])
        projected = self._project(sample)
        if isinstance(level, float):
            self._check_counts(projected, [level])
        elif isinstance(level, CV) and level.lams:
            self._check_counts(projected, level.lams)
        return projected, choose(projected, PCRPenalty(), level)

    @public
    def fit(self, *, n_components: PenaltyLevel = "cv") -> PCRResults:
        """Fit on the components of largest variance.

        Parameters
        ----------
        n_components
            How many: a number, a rule such as `CV` or `IC`, or one of ``"cv"``, ``"loo"``,
            ``"gcv"``, ``"aic"``, ``"aicc"``, ``"bic"`` and ``"ebic"``.

        Returns
        -------
        PCRResults
            The coefficients of the original regressors, and the ``components``.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> er.PCR(homes.price, homes[["sqrft", "bdrms"]]).fit(n_components="loo").n_components
        2
        """
        return PCRResults._of(self._source, *self._choose(self._sample, n_components=n_components))
