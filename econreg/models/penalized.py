"""What all penalized models share."""

from __future__ import annotations

import inspect
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from econreg.errors import UnknownOptionError, check_count, check_number
from econreg.estimators.l1 import LassoPenalty
from econreg.estimators.penalty import Path, Penalty
from econreg.models.arguments import ByColumn, PenaltyLevel
from econreg.models.base import Model, public
from econreg.options import check_options
from econreg.results.path import PathResults
from econreg.results.penalized import PenalizedResults
from econreg.results.penalized_likelihood import record_penalized
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination
from econreg.solvers.problem import reciprocal, refit
from econreg.solvers.spectral import decompose
from econreg.tuning.choose import Choice, choose
from econreg.tuning.data_units import Solved, coefficient_names, in_data_units, read_by_column
from econreg.tuning.likelihood.design import LikelihoodDesign
from econreg.tuning.risk import risk
from econreg.tuning.rules import Level, Plugin, Theory, read_grid, read_level
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats


class PenalizedModel(Model):
    """A model that minimizes the mean squared residual plus ``lam`` times a penalty.

    The intercept, absorbed effects and ``keep`` are partialled out first, and carry no penalty. A
    new estimator defines ``_penalty`` and ``fit``, and inherits the rest.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> er.lasso("price ~ lotsize + sqrft + bdrms", homes).fit_path().params.shape
    (100, 4)
    """

    #: The options of `fit` that shape the penalty but are not its level.
    _shaping: ClassVar[tuple[str, ...]] = ()
    #: The rules that the model can use.
    _rules: ClassVar[tuple[str, ...]] = Penalty.rules

    def _penalty(self, *args: Any, **shaping: Any) -> Penalty:
        """The estimator, from the `StandardizedDesign` columns and the options in `_shaping`."""
        raise NotImplementedError

    def _project(self, sample: Sample, dense: bool = True) -> StandardizedDesign:
        """The penalized columns, with the others partialled out, on the penalty's scale."""
        self._sample.check_unchanged()
        roles = self._layout.roles
        return StandardizedDesign(sample, roles.keep, roles.controls, self.standardize, dense)

    def _level(self, argument: str, given: Any) -> Level:
        return read_level(argument, given, self._rules, type(self).__name__, self._sample)

    def _choose(self, sample: Sample, **shaping: Any) -> tuple[StandardizedDesign, Choice]:
        """Project, choose the penalty and solve, given the options of `fit`."""
        level = self._level("lam", shaping.pop("lam"))
        # A lasso at a single penalty needs only the cross-products of the columns that it selects.
        sparse = "plugin" in self._rules and isinstance(level, float | Plugin | Theory)
        projected = self._project(sample, dense=not sparse)
        return projected, choose(projected, self._penalty(projected, **shaping), level)

    def _results(self, kind: type[PenalizedResults], **options: Any) -> Any:
        """What ``fit`` returns, given its options and the class of results for least squares."""
        source, (design, choice) = self._source, self._choose(self._sample, **options)
        if isinstance(design, LikelihoodDesign):
            return record_penalized(source, design, choice)
        return kind._of(source, design, choice)

    def _solve(self, sample: Sample, **options: Any) -> Solved:
        """What ``fit`` would find on part of the sample."""
        defaults = {p.name: p.default for p in inspect.signature(self.fit).parameters.values()}  # type: ignore[attr-defined]
        check_options(f"{type(self).__name__}.fit", options, tuple(defaults))
        return Solved(*self._choose(sample, **(defaults | options)))

    def _residual(self, sample: Sample, **options: Any) -> LinearCombination:
        projected, choice = self._solve(sample, **options)
        return projected.base_residual(choice.path.coefs[0])

    def _grid(
        self, projected: StandardizedDesign, penalty: Penalty, lams: ArrayLike | None,
        n_lams: int | None, min_ratio: float | None,
    ) -> Floats:  # fmt: skip
        if lams is not None:
            return read_grid("lams", lams)
        count = None if n_lams is None else check_count("n_lams", n_lams, 1)
        ratio = None if min_ratio is None else check_number("min_ratio", min_ratio, 0, 1)
        return penalty.grid(projected.problem, count, ratio)

    def _path_penalty(self, method: str, **shaping: Any) -> tuple[StandardizedDesign, Penalty]:
        """The columns and the penalty for a path, refusing options that this penalty lacks."""
        given = {name: value for name, value in shaping.items() if value is not None}
        for name in given.keys() - self._shaping:
            raise UnknownOptionError(
                f"{type(self).__name__}.{method} has no option {name!r}, which belongs to other "
                "penalties. Leave it out."
            )
        projected = self._project(self._sample)
        return projected, self._penalty(projected, **given)

    def _path(
        self, projected: StandardizedDesign, penalty: Penalty, lams: Floats
    ) -> tuple[Path, Floats]:
        """The solutions, and all their coefficients in the data's units."""
        path = penalty.path(projected.problem, lams)
        return path, in_data_units(projected, path.coefs)

    @public
    def fit_path(
        self, lams: ArrayLike | None = None, n_lams: int | None = None,
        min_ratio: float | None = None, *, lam2: PenaltyLevel | None = None,
        loadings: ByColumn | None = None,
    ) -> PathResults:  # fmt: skip
        """Fit at each of many penalties, by default from strong to weak.

        Parameters
        ----------
        min_ratio
            The weakest penalty of the default grid, as a share of its strongest.

        Returns
        -------
        PathResults
            Its ``params`` has a row of coefficients for each penalty.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> path = er.lasso("price ~ lotsize + sqrft + bdrms", homes).fit_path([150, 5])
        >>> path.params["sqrft"].round(2).to_dict()
        {150.0: 0.01, 5.0: 0.12}
        """
        projected, penalty = self._path_penalty("fit_path", lam2=lam2, loadings=loadings)
        grid = self._grid(projected, penalty, lams, n_lams, min_ratio)
        path, values = self._path(projected, penalty, grid)
        columns, rows = pd.Index(coefficient_names(self._layout)), pd.Index(path.lams, name="lam")
        params = pd.DataFrame(values, rows, columns, copy=False)
        penalized = tuple(map(self._layout.names.__getitem__, projected.cols.tolist()))
        spreads = pd.Series(projected.rms, pd.Index(penalized))
        return PathResults(
            penalty.title, path.lams, params, path.optimality, spreads, penalty.counts_components
        )

    @public
    def bias_variance(
        self, beta: ByColumn | None = None, sigma: float | None = None, *,
        lams: ArrayLike | None = None, n_lams: int | None = None, draws: int = 200, seed: int = 0,
        lam2: PenaltyLevel | None = None, loadings: ByColumn | None = None,
    ) -> pd.DataFrame:  # fmt: skip
        """Squared bias, variance and mean squared error along the path, for these regressors.

        Parameters
        ----------
        beta
            The true coefficients, in order or by name. By default they are those of OLS or, where
            that has no residual, of the plug-in post-lasso.
        sigma
            The errors' standard deviation, by default from the same fit.
        draws
            The number of simulated outcomes, for estimators that are not linear in y.
        seed
            The seed of those draws.

        Returns
        -------
        pandas.DataFrame
            For each penalty, ``bias2``, ``variance``, ``mse`` and ``beats_ols``, summed over the
            penalized coefficients on the penalty's scale; and the same after ``prediction_``,
            averaged over the rows. ``attrs`` holds ``ols_mse`` and ``best_lam`` for both.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> model = er.ridge("price ~ lotsize + sqrft + bdrms", homes)
        >>> model.bias_variance(lams=[1, 0.01])["beats_ols"].to_dict()
        {1.0: False, 0.01: True}
        """
        self._require_least_squares("bias_variance", "Compare penalties with fit(lam='cv').cv.")
        projected, penalty = self._path_penalty("bias_variance", lam2=lam2, loadings=loadings)
        b, error_sd = _pilot(projected) if beta is None or sigma is None else (None, 0.0)
        if beta is not None:
            b = read_by_column("beta", beta, projected, 0.0) * reciprocal(projected.inverse)
        if sigma is not None:
            error_sd = check_number("sigma", sigma)
        grid = self._grid(projected, penalty, lams, n_lams, None)
        draws, seed = check_count("draws", draws, 2), check_count("seed", seed)
        return risk(projected, penalty, grid, b, error_sd, draws, seed)  # type: ignore[arg-type]


def _pilot(projected: StandardizedDesign) -> tuple[Floats, float]:
    """Coefficients and a standard deviation to stand in for the true ones."""
    problem, spectrum = projected.problem, decompose(projected.problem)
    b, df = spectrum.coefs(spectrum.score[None])[0], projected.df_left - len(spectrum.cost)
    if df < 1:  # OLS leaves no residual, so use the post-lasso
        used = np.flatnonzero(choose(projected, LassoPenalty(), Plugin()).path.coefs[0])
        b, df = np.zeros(len(b)), max(projected.df_left - len(used), 1)
        b[used] = refit(problem, used)
    return b, float(np.sqrt(problem.mse(b[None])[0] * projected.sample.nobs / df))
