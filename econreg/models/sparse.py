"""Models with an L1 penalty, and with other powers."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from econreg.errors import check_number
from econreg.estimators.adaptive import AdaptiveLassoPenalty
from econreg.estimators.l1 import (
    ElasticNetPenalty,
    LassoPenalty,
    LavaPenalty,
    SqrtLassoPenalty,
    TwoLevelPenalty,
)
from econreg.estimators.penalty import Penalty
from econreg.estimators.power import PowerPenalty
from econreg.models.arguments import (
    ByColumn,
    Column,
    Data,
    Formula,
    Missing,
    Namespace,
    Panel,
    PenaltyLevel,
    Terms,
    passed_on,
    read_loadings,
)
from econreg.models.base import public
from econreg.models.penalized import PenalizedModel
from econreg.models.penalized_likelihood import PenalizedFamilyModel
from econreg.results.penalized import PenalizedResults
from econreg.results.sparse import LavaResults, SparseResults
from econreg.sample.sample import Sample
from econreg.tuning.choose import Choice, choose, choose_two
from econreg.tuning.rules import CV, read_level
from econreg.tuning.standardized import StandardizedDesign


class Lasso(PenalizedFamilyModel):
    """The lasso: minimizes ``RSS/n + lam * sum|b|``, which sets some coefficients to zero.

    ``b`` holds the standardized coefficients of the penalized columns.

    References
    ----------
    Tibshirani (1996). Regression shrinkage and selection via the lasso. Journal of the Royal
    Statistical Society, Series B 58, 267-288.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> fit = er.lasso("price ~ lotsize + sqrft + bdrms", homes).fit()
    >>> "sqrft" in fit.selected
    True
    """

    _kind: ClassVar[type[LassoPenalty]] = LassoPenalty
    _shaping = ("loadings",)
    _rules = LassoPenalty.rules

    def _penalty(self, projected: StandardizedDesign, loadings: ByColumn | None = None) -> Penalty:
        if self._adapts(loadings):
            return AdaptiveLassoPenalty.suited_to(projected.problem, projected.df_left)
        return self._kind(read_loadings(loadings, projected))

    def _adapts(self, loadings: ByColumn | None) -> bool:
        adapts = self._kind is LassoPenalty and isinstance(loadings, str) and loadings == "adaptive"
        if adapts:
            self._require_least_squares("loadings='adaptive'", "Give the loadings as numbers.")
        return adapts

    def _choose(self, sample: Sample, **options: Any) -> tuple[StandardizedDesign, Choice]:
        lam, loadings = options["lam"], options["loadings"]
        if not self._adapts(loadings):
            return super()._choose(sample, lam="plugin" if lam is None else lam, loadings=loadings)
        # The plug-in and theory levels are those for loadings that do not depend on the estimates.
        lam, rules = "cv" if lam is None else lam, AdaptiveLassoPenalty.rules
        level = read_level("lam", lam, rules, "The adaptive lasso", self._sample)
        projected = self._project(sample)
        return projected, choose(projected, self._penalty(projected, loadings), level)

    @public
    def fit(
        self, *, lam: PenaltyLevel | None = None, loadings: ByColumn | None = None
    ) -> SparseResults:
        """Fit at a penalty: by default the plug-in one, or cross-validation's if it is adaptive.

        ``loadings="adaptive"`` gives the adaptive lasso (Zou 2006), whose loadings are ``1 / |b|``
        from OLS, or from a ridge where OLS is not well determined. Each fold finds its own.

        Returns
        -------
        SparseResults
            The coefficients, and the columns ``selected``.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> er.Lasso(homes.price, homes[["sqrft", "bdrms"]]).fit(lam=50).selected
        ['sqrft']
        """
        return self._results(SparseResults, lam=lam, loadings=loadings)


class SqrtLasso(Lasso):
    """The square-root lasso: minimizes ``sqrt(RSS/n) + lam * sum|b|``.

    It has the lasso's path, but its penalty does not depend on the errors' variance.

    References
    ----------
    Belloni, Chernozhukov and Wang (2011). Square-root lasso: Pivotal recovery of sparse signals via
    conic programming. Biometrika 98, 791-806.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> round(er.sqrt_lasso("price ~ lotsize + sqrft + bdrms", homes).fit(lam="theory").lam, 3)
    0.356
    """

    _kind = SqrtLassoPenalty

    @public
    def __init__(
        self, endog: ArrayLike | Formula, exog: ArrayLike | Data, *, intercept: bool = True,
        absorb: ArrayLike | None = None, keep: Terms | None = None, weights: Column | None = None,
        cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
        subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
    ) -> None:  # fmt: skip
        self._build(**passed_on(locals()))

    @classmethod
    @public
    def from_formula(  # type: ignore[override]
        cls, formula: str, data: Data, *, keep: Terms | None = None, weights: Column | None = None,
        cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
        subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
        eval_env: Namespace = 0,
    ) -> Self:  # fmt: skip
        """Build the model from a formula and a table."""
        return cls._from_formula(**passed_on(locals()))


class _TwoPenalties(PenalizedModel):
    """A model with an L1 penalty at the level ``lam`` and a quadratic one at ``lam2``."""

    _kind: ClassVar[type[TwoLevelPenalty]]
    _shaping = ("lam2", "loadings")

    def _penalty(
        self,
        projected: StandardizedDesign,
        lam2: PenaltyLevel = "cv",
        loadings: ByColumn | None = None,
    ) -> Penalty:
        penalty, level = self._kind(read_loadings(loadings, projected)), self._level("lam2", lam2)
        if isinstance(level, float):
            return self._kind(penalty.loadings, level)
        return choose_two(projected, penalty, level, level).penalty

    def _choose(self, sample: Sample, **options: Any) -> tuple[StandardizedDesign, Choice]:
        lam, lam2, loadings = options["lam"], options["lam2"], options["loadings"]
        first, second = self._level("lam", lam), self._level("lam2", lam2)
        projected = self._project(sample)
        # Beside an er.CV with settings, a plain "cv" means those same folds, and so one search.
        if isinstance(first, CV) and isinstance(second, CV):
            if lam == "cv":
                first = second
            elif lam2 == "cv":
                second = first
        return projected, choose_two(
            projected, self._kind(read_loadings(loadings, projected)), first, second
        )


class ElasticNet(PenalizedFamilyModel, _TwoPenalties):
    """The elastic net: minimizes ``RSS/n + lam * sum|b| + lam2 * sum(b^2)``.

    It selects as the lasso does, but spreads a coefficient over correlated columns.

    References
    ----------
    Zou and Hastie (2005). Regularization and variable selection via the elastic net. Journal of the
    Royal Statistical Society, Series B 67, 301-320.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.elastic_net("price ~ lotsize + sqrft + bdrms", homes).fit(lam=5, lam2=0.1).selected
    ['lotsize', 'sqrft', 'bdrms']
    """

    _kind = ElasticNetPenalty

    @public
    def fit(
        self,
        *,
        lam: PenaltyLevel = "cv",
        lam2: PenaltyLevel = "cv",
        loadings: ByColumn | None = None,
    ) -> SparseResults:
        """Fit at two

        One rule for both searches their grid. Two different ones choose ``lam`` for each ``lam2``,
        and then among those pairs.

        Returns
        -------
        SparseResults
            The coefficients, and the columns ``selected``.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> er.ElasticNet(homes.price, homes[["sqrft", "bdrms"]]).fit(lam2=1).selected
        ['sqrft', 'bdrms']
        """
        return self._results(SparseResults, lam=lam, lam2=lam2, loadings=loadings)


class Lava(_TwoPenalties):
    """Lava: ``b = d + r``, minimizing ``RSS/n + lam * sum|d| + lam2 * sum(r^2)``.

    It suits a few large effects in ``d`` among many small ones in ``r``.

    References
    ----------
    Chernozhukov, Hansen and Liao (2017). A lava attack on the recovery of sums of dense and sparse
    signals. The Annals of Statistics 45, 39-76.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lava("price ~ lotsize + sqrft + bdrms", homes).fit(lam=50, lam2=1).selected
    ['sqrft']
    """

    _kind = LavaPenalty

    @public
    def fit(
        self,
        *,
        lam: PenaltyLevel = "cv",
        lam2: PenaltyLevel = "cv",
        loadings: ByColumn | None = None,
    ) -> LavaResults:
        """Fit at two penalties, chosen as in `ElasticNet.fit`.

        Returns
        -------
        LavaResults
            The coefficients, and their parts ``sparse_params`` and ``dense_params``.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> er.Lava(homes.price, homes[["sqrft", "bdrms"]]).fit(lam=50, lam2=1).selected
        ['sqrft']
        """
        return LavaResults._of(
            self._source, *self._choose(self._sample, lam=lam, lam2=lam2, loadings=loadings)
        )


class Lp(PenalizedModel):
    """The bridge: minimizes ``RSS/n + lam * sum|b|^p``, for a power ``p`` above 0.

    For ``p=np.inf`` the penalty is ``lam * max|b|``. Below ``p=1`` the problem is not convex, and
    the fit is a point that no single coefficient can improve.

    References
    ----------
    Frank and Friedman (1993). A statistical view of some chemometrics regression tools.
    Technometrics 35, 109-135.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lp("price ~ lotsize + sqrft + bdrms", homes, p=0.5).fit(lam=300).selected
    ['sqrft']
    """

    @public
    def __init__(
        self, endog: ArrayLike | Formula, exog: ArrayLike | Data, *, p: float,
        intercept: bool = True, absorb: ArrayLike | None = None, keep: Terms | None = None,
        weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
        panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
        standardize: bool = True,
    ) -> None:  # fmt: skip
        self._build(**passed_on(locals(), "p"))
        self.p = np.inf if isinstance(p, float) and p == np.inf else check_number("p", p)

    @classmethod
    @public
    def from_formula(  # type: ignore[override]
        cls, formula: str, data: Data, *, p: float, keep: Terms | None = None,
        weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
        panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
        standardize: bool = True, eval_env: Namespace = 0,
    ) -> Self:  # fmt: skip
        """Build the model from a formula and a table."""
        return cls._from_formula(**passed_on(locals()))

    def _penalty(self, projected: StandardizedDesign) -> Penalty:
        return PowerPenalty(self.p)

    @public
    def fit(self, *, lam: PenaltyLevel = "cv") -> PenalizedResults:
        """Fit at a penalty.

        Returns
        -------
        PenalizedResults
            With ``p`` up to 1 they are `SparseResults`, as a lasso's are.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> er.Lp(homes.price, homes[["sqrft", "bdrms"]], p=1).fit(lam=50).selected
        ['sqrft']
        """
        results = SparseResults if self.p <= 1 else PenalizedResults
        return results._of(self._source, *self._choose(self._sample, lam=lam))
