"""Models whose estimates are linear in y: OLS, ridge, shrinkage and principal components."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from econreg.errors import EconregError, check_choice, listing
from econreg.estimators.penalty import Penalty
from econreg.estimators.spectral import (
    MinimumNormPenalty,
    PCRPenalty,
    RidgePenalty,
    ShrinkagePenalty,
    SpectralPenalty,
)
from econreg.inference.covariance import CovType
from econreg.models.base import Model, public
from econreg.models.penalized import PenalizedModel
from econreg.procedures.treatment.selection import Roles
from econreg.results.foreign_names import check_options
from econreg.results.linear import LinearResults, PCRResults, RidgeResults
from econreg.results.regression import OLSResults, check_room, checked_least_squares
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.solvers.spectral import decompose
from econreg.tuning.choose import Choice, choose
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats


class OLS(Model):
    """Ordinary least squares.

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
        roles = Roles.of(self._layout)
        return positions(roles.keep, roles.controls)

    def _min_norm(self, sample: Sample) -> tuple[StandardizedDesign, Choice]:
        roles = Roles.of(self._layout)
        projected = StandardizedDesign(sample, roles.keep, roles.controls, self.standardize, True)
        return projected, choose(projected, MinimumNormPenalty(), 0.0)

    @public
    def fit(
        self, *, cov_type: str | None = None, method: str = "qr", cov_kwds: Any = None,
        use_t: bool | None = None,
    ) -> Any:  # fmt: skip
        """Fit by least squares.

        Parameters
        ----------
        cov_type
            ``"jackknife"`` (the default), ``"nonrobust"``, ``"HC0"`` to ``"HC3"``, ``"CR0"`` to
            ``"CR3"``, or ``"HAC"`` with ``cov_kwds={"maxlags": 4}``.
        method
            ``"qr"`` drops the later of collinear columns. ``"min_norm"`` takes the solution of
            least length instead, also with more columns than rows; where that is not the only
            solution, it has no p-values.
        use_t
            ``False`` takes p-values and intervals from the normal distribution, and `wald_test`
            from the chi-squared. By default they are from t and F, whatever the ``cov_type``.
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
                return LinearResults(self._source, projected, choice)
        return OLSResults(self._source, self._cols, kind)

    def _residual(self, sample: Sample, **options: Any) -> LinearCombination:
        check_options("OLS.fit", options, ("cov_type", "method", "cov_kwds", "use_t"))
        if check_choice("method", options.get("method", "qr"), ("qr", "min_norm")) == "min_norm":
            projected, choice = self._min_norm(sample)
            return projected.base_residual(choice.path.coefs[0])
        return checked_least_squares(sample, self._cols).resid


class Ridge(PenalizedModel):
    """Ridge: minimizes ``RSS/n + lam * sum(b^2)``.

    Parameters
    ----------
    M
        A matrix with a column for each penalized column, or a frame that names them. The penalty
        becomes ``lam * |M beta|^2``, in the data's own units. It need not have full rank.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> round(er.ridge("price ~ lotsize + sqrft + bdrms", homes).fit(lam=1).df_model, 2)
    1.41
    """

    _own = ("M",)
    _rules = SpectralPenalty.rules

    def _configure(self, M: Any = None) -> None:
        self.M = None if M is None else self._read_matrix(M)

    def _read_matrix(self, given: Any) -> Floats:
        names = [self._layout.names[col] for col in Roles.of(self._layout).controls]
        if isinstance(given, pd.DataFrame) and set(given.columns) <= set(names):
            given = given.reindex(columns=names, fill_value=0.0)
        elif isinstance(given, pd.DataFrame) and any(isinstance(c, str) for c in given.columns):
            unknown = [column for column in given.columns if column not in names]
            raise EconregError(
                f"M names {listing(unknown)}; the penalized columns are {listing(names)}."
            )
        try:
            matrix = np.array(given.toarray() if sparse.issparse(given) else given, float)
        except (TypeError, ValueError):
            matrix = np.array(np.nan)
        if (
            matrix.ndim != 2
            or matrix.shape[1] != len(names)
            or not matrix.size
            or not np.isfinite(matrix).all()
        ):
            raise EconregError(
                f"M must be a finite matrix with {len(names):,} columns, one for each penalized "
                f"column ({listing(names)}); its shape is {matrix.shape}."
            )
        return matrix

    def _penalty(self, projected: StandardizedDesign) -> Penalty:
        return RidgePenalty(self.M)

    @public
    def fit(self, *, lam: Any = "cv") -> RidgeResults:
        """Fit at a penalty that is a number, a rule or a rule's name."""
        return RidgeResults(self._source, *self._choose(self._sample, lam=lam))


class Shrinkage(PenalizedModel):
    """Uniform shrinkage: the OLS coefficients of the penalized columns, over ``1 + lam``.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> round(float(er.shrinkage("price ~ sqrft", homes).fit(lam=1).params["sqrft"]), 4)
    0.0701
    """

    _rules = SpectralPenalty.rules

    def _penalty(self, projected: StandardizedDesign) -> Penalty:
        check_room(projected.sample, projected.cols)
        check_room(
            projected.sample,
            projected.cols,
            projected.df_left - len(decompose(projected.problem).cost),
        )
        return ShrinkagePenalty()

    @public
    def fit(self, *, lam: Any = "cv") -> LinearResults:
        """Fit at a penalty that is a number, a rule or a rule's name."""
        return LinearResults(self._source, *self._choose(self._sample, lam=lam))


class PCR(PenalizedModel):
    """Principal component regression: OLS on the first components of the scaled regressors.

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

    def _check_counts(self, projected: StandardizedDesign, counts: Any) -> None:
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
        level, projected = (
            self._level("n_components", options["n_components"]),
            self._project(sample),
        )
        self._check_counts(
            projected, [level] if isinstance(level, float) else getattr(level, "lams", None) or ()
        )
        return projected, choose(projected, PCRPenalty(), level)

    @public
    def fit(self, *, n_components: Any = "cv") -> PCRResults:
        """Fit with a number of components, or with the number that a rule chooses."""
        return PCRResults(self._source, *self._choose(self._sample, n_components=n_components))
