"""Models with an L1 penalty, and with other powers."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from econreg.errors import EconregError, check_number
from econreg.estimators.l1 import (
    ElasticNetPenalty,
    LassoPenalty,
    LavaPenalty,
    SqrtLassoPenalty,
    TwoLevelPenalty,
)
from econreg.estimators.penalty import Penalty
from econreg.estimators.power import PowerPenalty
from econreg.models.base import public
from econreg.models.penalized import PenalizedModel
from econreg.results.linear import read_by_column
from econreg.results.penalized import PenalizedResults
from econreg.results.sparse import LavaResults, SparseResults
from econreg.sample.sample import Sample
from econreg.tuning.choose import Choice, choose_two
from econreg.tuning.rules import CV
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats


def _read_loadings(given: Any, projected: StandardizedDesign) -> Floats | None:
    if isinstance(given, str):
        raise EconregError(f"loadings= takes numbers. Write lam=er.Plugin(loadings={given!r}).")
    loadings = None if given is None else read_by_column("loadings", given, projected)
    if loadings is not None and not (loadings > 0).all():
        raise EconregError(
            "loadings must be above 0. To leave a column unpenalized, name it in keep=."
        )
    return loadings


class Lasso(PenalizedModel):
    """The lasso: minimizes ``RSS/n + lam * sum|b|``.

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

    def _penalty(self, projected: StandardizedDesign, loadings: Any = None) -> Penalty:
        return self._kind(_read_loadings(loadings, projected))

    @public
    def fit(self, *, lam: Any = "plugin", loadings: Any = None) -> SparseResults:
        """Fit at a penalty that is a number, a rule or a rule's name.

        ``loadings`` weigh the penalized columns: the penalty is ``lam * sum(loadings * |b|)``.
        """
        return SparseResults(self._source, *self._choose(self._sample, lam=lam, loadings=loadings))


class SqrtLasso(Lasso):
    """The square-root lasso: minimizes ``sqrt(RSS/n) + lam * sum|b|``.

    Its penalty does not depend on the errors' variance.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> round(er.sqrt_lasso("price ~ lotsize + sqrft + bdrms", homes).fit(lam="theory").lam, 3)
    0.356
    """

    _kind = SqrtLassoPenalty


class _TwoPenalties(PenalizedModel):
    _kind: ClassVar[type[TwoLevelPenalty]]
    _shaping = ("lam2", "loadings")

    def _penalty(
        self, projected: StandardizedDesign, lam2: Any = "cv", loadings: Any = None
    ) -> Penalty:
        penalty, level = self._kind(_read_loadings(loadings, projected)), self._level("lam2", lam2)
        if isinstance(level, float):
            return self._kind(penalty.loadings, level)
        return choose_two(projected, penalty, level, level).penalty

    def _choose(self, sample: Sample, **options: Any) -> tuple[StandardizedDesign, Choice]:
        lam, lam2, loadings = options["lam"], options["lam2"], options["loadings"]
        first, second, projected = (
            self._level("lam", lam),
            self._level("lam2", lam2),
            self._project(sample),
        )
        if isinstance(first, CV) and isinstance(second, CV):  # a stated CV also stands for "cv"
            first, second = second if lam == "cv" else first, first if lam2 == "cv" else second
        return projected, choose_two(
            projected, self._kind(_read_loadings(loadings, projected)), first, second
        )


class ElasticNet(_TwoPenalties):
    """The elastic net: minimizes ``RSS/n + lam * sum|b| + lam2 * sum(b^2)``.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.elastic_net("price ~ lotsize + sqrft + bdrms", homes).fit(lam=5, lam2=0.1).selected
    ['lotsize', 'sqrft', 'bdrms']
    """

    _kind = ElasticNetPenalty

    @public
    def fit(self, *, lam: Any = "cv", lam2: Any = "cv", loadings: Any = None) -> SparseResults:
        """Fit at two penalties, each a number, a rule or a rule's name.

        One rule for both searches their grid. Two different ones choose ``lam`` for each ``lam2``,
        and then among those pairs.
        """
        return SparseResults(
            self._source, *self._choose(self._sample, lam=lam, lam2=lam2, loadings=loadings)
        )


class Lava(_TwoPenalties):
    """Lava: ``b = d + r``, minimizing ``RSS/n + lam * sum|d| + lam2 * sum(r^2)``.

    It suits a few large effects among many small ones.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lava("price ~ lotsize + sqrft + bdrms", homes).fit(lam=50, lam2=1).selected
    ['sqrft']
    """

    _kind = LavaPenalty

    @public
    def fit(self, *, lam: Any = "cv", lam2: Any = "cv", loadings: Any = None) -> LavaResults:
        """Fit at two penalties, as `ElasticNet.fit` does."""
        return LavaResults(
            self._source, *self._choose(self._sample, lam=lam, lam2=lam2, loadings=loadings)
        )


class Lp(PenalizedModel):
    """Minimizes ``RSS/n + lam * sum|b|^p``; for ``p=np.inf`` the penalty is ``lam * max|b|``.

    Below ``p=1`` the problem is not convex, and the fit is a point that no single coefficient can
    improve.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lp("price ~ lotsize + sqrft + bdrms", homes, p=0.5).fit(lam=300).selected
    ['sqrft']
    """

    _own = ("p",)

    def _configure(self, p: Any = None) -> None:
        self.p = np.inf if isinstance(p, float) and p == np.inf else check_number("p", p)

    def _penalty(self, projected: StandardizedDesign) -> Penalty:
        return PowerPenalty(self.p)

    @public
    def fit(self, *, lam: Any = "cv") -> PenalizedResults:
        """Fit at a penalty. With ``p`` up to 1 the result is sparse, as a lasso's is."""
        results = SparseResults if self.p <= 1 else PenalizedResults
        return results(self._source, *self._choose(self._sample, lam=lam))
