"""The predictive models as scikit-learn estimators. It needs ``econreg[sklearn]``."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse, special

try:
    from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
    from sklearn.utils.multiclass import check_classification_targets
    from sklearn.utils.validation import check_is_fitted, validate_data
except ImportError as error:
    raise ImportError(
        "econreg.sklearn needs scikit-learn 1.6 or later: pip install 'econreg[sklearn]'."
    ) from error

from econreg.design.arrays import NamedSparse
from econreg.errors import EconregError, check_choice
from econreg.estimators.likelihood import SeparationError
from econreg.models.arguments import PenaltyLevel, Terms
from econreg.models.linear import OLS, PCR, Ridge, Shrinkage
from econreg.models.sparse import ElasticNet, Lasso, Lava, Lp, SqrtLasso
from econreg.typing import Floats, Sparse

__all__ = ["Classifier", "Regressor", "WeightedClassifier", "WeightedRegressor"]

_MODELS: dict[str, Any] = {
    "ols": OLS,
    "lasso": Lasso,
    "sqrt_lasso": SqrtLasso,
    "ridge": Ridge,
    "elastic_net": ElasticNet,
    "lava": Lava,
    "lp": Lp,
    "shrinkage": Shrinkage,
    "pcr": PCR,
}


class _Adapter(BaseEstimator):
    """What the regressor and the classifier share."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def _validate(self, *data: Any, **options: Any) -> Any:
        return validate_data(self, *data, accept_sparse=("csc", "csr"), dtype=float, **options)

    def _given(self, *names: str) -> dict[str, Any]:
        return {name: value for name in names if (value := getattr(self, name, None)) is not None}

    def _refit(self, results: Any) -> Any:
        refit = getattr(results, "post_lava", None) or getattr(results, "post_lasso", None)
        if refit is None:
            raise EconregError(
                f"post=True refits the selected columns, and model={self.model!r} selects none. "
                "Leave post out, or use a model such as 'lasso'."
            )
        return refit()

    def _fit_model(
        self, kind: Any, X: Floats | Sparse, y: Floats, sample_weight: Any, **options: Any
    ) -> tuple[Floats, float]:
        """Set ``results_``, and return the slopes and the intercept."""
        given = list(getattr(self, "feature_names_in_", (f"x{j + 1}" for j in range(X.shape[1]))))
        names = [_unused(given) if name == "Intercept" else name for name in given]
        exog = _named(X, names, self.fit_intercept)
        options = self._given("keep", "p", "M") | options
        if sample_weight is not None:
            weights = np.asarray(sample_weight, float)
            options["weights"] = np.full(len(y), weights) if weights.ndim == 0 else weights
        if self.keep is not None:
            options["keep"] = [_name(key, names) for key in np.array(self.keep, object, ndmin=1)]
        model = kind(y, exog, intercept=self.fit_intercept, standardize=self.standardize, **options)
        settings = self._given("lam", "lam2")
        if kind is PCR:
            settings |= self._given("n_components")
        if kind is OLS:  # as in scikit-learn, so that any shape of X has an answer
            settings["method"] = "min_norm"
        results = model.fit(**settings)
        self.results_ = self._refit(results) if self.post else results
        params = self.results_.params
        if params.isna().any():
            raise EconregError(
                "Columns without a penalty separate the classes, so their coefficients are not "
                "finite. Leave out keep= or post=."
            )
        slopes = params.reindex(names, fill_value=0.0).to_numpy(copy=True)
        return slopes, float(params[~params.index.isin(names)].sum())


class Regressor(RegressorMixin, _Adapter):
    """Any predictive model, for pipelines, searches and DoubleML.

    Parameters
    ----------
    model
        ``"lasso"``, ``"sqrt_lasso"``, ``"ridge"``, ``"elastic_net"``, ``"lava"``, ``"lp"``,
        ``"shrinkage"``, ``"pcr"`` or ``"ols"``.
    lam, lam2, n_components
        As for that model's ``fit``: a number, a rule or a rule's name. ``None`` is its default.
        Only ``"pcr"`` reads ``n_components``.
    post
        Whether to refit what was selected: by ``post_lasso()``, or for lava ``post_lava()``.
    p, M
        The power of ``"lp"``, and the penalty matrix of ``"ridge"``.
    keep
        Columns that are never penalized, by position or, with a data frame, by name.
    fit_intercept, standardize
        Whether to fit an intercept, and whether the penalty acts on standardized columns.

    Attributes
    ----------
    coef_, intercept_
        In the data's own units. A constant column has 0, or without ``fit_intercept`` is not
        penalized and takes the intercept's place.
    results_
        The result of the fit, with its ``summary()``.

    Examples
    --------
    >>> import econreg as er
    >>> from econreg.sklearn import Regressor
    >>> homes = er.datasets.load("hprice1")
    >>> Regressor("lasso", lam="theory").fit(homes[["sqrft", "bdrms"]], homes.price).coef_ != 0
    array([ True, False])
    """

    def __init__(
        self, model: str = "lasso", *, lam: PenaltyLevel | None = None,
        lam2: PenaltyLevel | None = None, n_components: PenaltyLevel | None = None,
        post: bool = False, p: float | None = None, M: ArrayLike | None = None,
        keep: Terms | None = None, fit_intercept: bool = True, standardize: bool = True,
    ) -> None:  # fmt: skip
        self.model, self.post, self.p, self.M, self.keep = model, post, p, M, keep
        self.lam, self.lam2, self.n_components = lam, lam2, n_components
        self.fit_intercept, self.standardize = fit_intercept, standardize

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, y
            The regressors and the outcome, as finite numbers.

        Returns
        -------
        Regressor
            This regressor, fitted.

        Examples
        --------
        >>> Regressor("ols").fit([[0], [1], [2]], [1, 3, 5]).coef_.round(2)
        array([2.])
        """
        return self._fit(X, y, None)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        kind = _MODELS[check_choice("model", self.model, tuple(_MODELS))]
        X, y = self._validate(X, y, y_numeric=True, ensure_min_samples=2)
        self.coef_, self.intercept_ = self._fit_model(kind, X, y, sample_weight)
        return self

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the outcome.

        Parameters
        ----------
        X
            Regressors, with the columns of the fit.

        Returns
        -------
        numpy.ndarray
            A prediction for each row.

        Examples
        --------
        >>> Regressor("ols").fit([[0], [1], [2]], [1, 3, 5]).predict([[3]]).round(2)
        array([7.])
        """
        check_is_fitted(self)
        return self._validate(X, reset=False) @ self.coef_ + self.intercept_


class WeightedRegressor(Regressor):
    """A `Regressor` that takes ``sample_weight``.

    scikit-learn expects a weight of 2 to equal a repeated row. That holds at a given penalty, but
    a rule counts each row once, as it should for sampling weights. Hence the separate class.

    Parameters
    ----------
    model, lam, lam2, n_components, post, p, M, keep, fit_intercept, standardize
        As for `Regressor`.

    Examples
    --------
    >>> from sklearn.utils.validation import has_fit_parameter
    >>> has_fit_parameter(WeightedRegressor("ridge"), "sample_weight")
    True
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model with weights.

        Parameters
        ----------
        X, y
            The regressors and the outcome, as finite numbers.
        sample_weight
            Weights on any scale. A weight of 0 drops its row.

        Returns
        -------
        WeightedRegressor
            This regressor, fitted.

        Examples
        --------
        >>> X, y = [[0], [1], [2], [3]], [1, 3, 5, 0]
        >>> WeightedRegressor("ols").fit(X, y, sample_weight=[1, 1, 1, 0]).coef_.round(2)
        array([2.])
        """
        return self._fit(X, y, sample_weight)


class Classifier(ClassifierMixin, _Adapter):
    """A penalized logit for two classes, for pipelines, searches and DoubleML.

    Parameters
    ----------
    model
        ``"lasso"``, ``"ridge"`` or ``"elastic_net"``.
    lam, lam2, post, keep, fit_intercept, standardize
        As for `Regressor`.

    Attributes
    ----------
    classes_
        The two labels, in sorted order. The logit is that of the second.
    coef_, intercept_
        In the data's own units, with the shapes of scikit-learn's ``LogisticRegression``.
    results_
        The result of the fit, with its ``summary()``.

    Examples
    --------
    >>> import econreg as er
    >>> from econreg.sklearn import Classifier
    >>> wives = er.datasets.load("mroz")
    >>> Classifier().fit(wives[["exper", "city"]], wives.inlf).coef_ != 0
    array([[ True, False]])
    """

    def __init__(
        self, model: str = "lasso", *, lam: PenaltyLevel | None = None,
        lam2: PenaltyLevel | None = None, post: bool = False, keep: Terms | None = None,
        fit_intercept: bool = True, standardize: bool = True,
    ) -> None:  # fmt: skip
        self.model, self.lam, self.lam2, self.post, self.keep = model, lam, lam2, post, keep
        self.fit_intercept, self.standardize = fit_intercept, standardize

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_class = False
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Fit the model.

        Parameters
        ----------
        X, y
            The regressors, as finite numbers, and labels of two kinds.

        Returns
        -------
        Classifier
            This classifier, fitted.

        Examples
        --------
        >>> Classifier(lam=0.1).fit([[0], [1], [2], [3]], ["no", "no", "yes", "yes"]).classes_.size
        2
        """
        return self._fit(X, y, None)

    def _fit(self, X: Any, y: Any, sample_weight: Any) -> Self:
        kind = _MODELS[check_choice("model", self.model, ("lasso", "ridge", "elastic_net"))]
        X, y = self._validate(X, y, ensure_min_samples=2)
        check_classification_targets(y)
        self.classes_, codes = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise EconregError(
                f"Only binary classification is supported. y has {len(self.classes_):,} class(es); "
                "for more than two, wrap this in scikit-learn's OneVsRestClassifier."
            )
        try:
            slopes, constant = self._fit_model(
                kind, X, codes.astype(float), sample_weight, family="logit"
            )
        except SeparationError as error:
            raise SeparationError(f"The classes cannot be fitted. {error}") from None
        self.coef_, self.intercept_ = slopes[None], np.array([constant])
        return self

    def decision_function(self, X: ArrayLike) -> Floats:
        """Give the log odds of the second class.

        Parameters
        ----------
        X
            Regressors, with the columns of the fit.

        Returns
        -------
        numpy.ndarray
            A value for each row.

        Examples
        --------
        >>> Classifier(lam=9).fit([[0], [1], [2]], [0, 1, 1]).decision_function([[1]]).round(2)
        array([0.69])
        """
        check_is_fitted(self)
        return self._validate(X, reset=False) @ self.coef_[0] + self.intercept_

    def predict_proba(self, X: ArrayLike) -> Floats:
        """Give the probability of each class.

        Parameters
        ----------
        X
            Regressors, with the columns of the fit.

        Returns
        -------
        numpy.ndarray
            A column for each of ``classes_``.

        Examples
        --------
        >>> Classifier(lam=9).fit([[0], [1], [2]], [0, 1, 1]).predict_proba([[1]]).round(2)
        array([[0.33, 0.67]])
        """
        return special.expit(np.outer(self.decision_function(X), [-1, 1]))

    def predict(self, X: ArrayLike) -> np.ndarray:
        """Give the likelier class.

        Parameters
        ----------
        X
            Regressors, with the columns of the fit.

        Returns
        -------
        numpy.ndarray
            A label for each row.

        Examples
        --------
        >>> Classifier(lam=0.1).fit([[0], [1], [2], [3]], [0, 0, 1, 1]).predict([[0], [3]])
        array([0, 1])
        """
        second = self.decision_function(X) > 0
        return self.classes_[second.astype(np.intp)]


class WeightedClassifier(Classifier):
    """A `Classifier` that takes ``sample_weight``, as `WeightedRegressor` does.

    Parameters
    ----------
    model, lam, lam2, post, keep, fit_intercept, standardize
        As for `Classifier`.

    Examples
    --------
    >>> from sklearn.utils.validation import has_fit_parameter
    >>> has_fit_parameter(WeightedClassifier("ridge"), "sample_weight")
    True
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model with weights.

        Parameters
        ----------
        X, y
            The regressors, as finite numbers, and labels of two kinds.
        sample_weight
            Weights on any scale. A weight of 0 drops its row.

        Returns
        -------
        WeightedClassifier
            This classifier, fitted.

        Examples
        --------
        >>> fit = WeightedClassifier(lam=9).fit([[0], [1]], [0, 1], sample_weight=[1, 3])
        >>> fit.predict_proba([[0]]).round(2)
        array([[0.25, 0.75]])
        """
        return self._fit(X, y, sample_weight)


def _named(X: Floats | Sparse, names: list[str], intercept: bool) -> pd.DataFrame | NamedSparse:
    """The regressors under their names.

    A model takes the first constant column as its intercept. A dummy that is constant in one fold
    must keep its role instead, or keep= and M would not mean the same in each. So ones come first.
    """
    if not isinstance(X, np.ndarray):
        ones = sparse.csc_array(np.ones((X.shape[0], int(intercept))))
        return NamedSparse(sparse.hstack([ones, X], "csc"), ["Intercept"] * ones.shape[1] + names)
    exog = pd.DataFrame(X, columns=names, copy=False)
    if intercept and not np.ptp(X, axis=0).all():
        return pd.concat([pd.Series(1.0, exog.index, name="Intercept"), exog], axis=1)
    return exog


def _unused(names: list[str]) -> str:
    """Another name for a column called Intercept, which is the name of ``intercept_``."""
    name = "Intercept"
    while name in names:
        name += "_"
    return name


def _name(key: Any, names: list[str]) -> Any:
    if isinstance(key, str):
        return key
    if not -len(names) <= key < len(names):
        raise EconregError(f"keep has position {key}, but X has {len(names):,} columns.")
    return names[key]
