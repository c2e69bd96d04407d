"""The help pages of the models, in which each shared parameter is described once.

A docstring describes only the parameters that are its own. `with_parameters` adds the others that
its signature has, from the text below.
"""

from __future__ import annotations

import inspect
import re
from collections.abc import Callable
from typing import Any

_SHARED = """
formula
    A patsy formula, which may also use ``.``, ``cols("x*")``, ``polynomial(a + b, 2)`` and
    ``| f1 + f2`` for absorbed effects.
data
    A pandas, polars, pyarrow or Dask table, or a dict of columns.
endog
    The outcome. With several columns, ``fit`` returns a mapping from each to its results.
exog
    The regressors. A constant column is the intercept.
treatment
    The regressors whose effects are wanted, which are never penalized. With a formula, formula
    text or a list of terms; with arrays, names or positions in ``exog``, or values of their own.
instruments
    The candidate instruments for the treatments, given in the same way as ``treatment``. One that
    is also in ``keep`` is not penalized.
M
    A matrix with a column for each penalized column, or a frame that names them. The penalty
    becomes ``lam * |M beta|^2``, in the data's own units. It need not have full rank.
p
    The power of the penalty: a number above 0, or ``np.inf``.
groups
    Lists of columns or terms that enter or leave together; with arrays, names or positions in
    ``exog``. Columns are standardized singly, but a group that names a factor or a spline is
    orthonormalized. Each term that is not listed is a group.
family
    ``"gaussian"`` for least squares, ``"logit"`` or ``"poisson"``; or statsmodels' ``Binomial()``
    or ``Poisson()``. For the last two, ``deviance/n`` takes the place of ``RSS/n``.
intercept
    Whether to fit an intercept if ``exog`` has no constant column.
absorb
    The labels of fixed effects to absorb: one array, several, or a frame.
offset
    What enters the index of a logit or Poisson model with a coefficient of 1: values or, with a
    formula, a term such as ``"np.log(exposure)"``.
keep
    Regressors that are never penalized. With a formula, formula text or a list of terms; with
    arrays, names or positions in ``exog``.
weights
    A weight for each row or, with a formula, the name of a column.
cluster
    One or two sets of cluster labels or, with a formula, the names of their columns. Standard
    errors, the plug-in penalty and the folds of cross-validation all follow them.
time
    What orders the rows in time: values or, with a formula, the name of a column. Without
    ``cluster``, the clusters are then a panel's absorbed units, or else blocks of time.
panel
    The unit and the period, as in ``("state", "year")``: values or, with a formula, the names of
    columns. The period serves as ``time``, and without ``cluster`` the units are the clusters.
subset
    The rows to use: a boolean for each row, or index labels.
missing
    ``"drop"`` rows with gaps, ``"raise"``, or fill the controls and add an ``"indicator"``.
standardize
    Whether the penalty acts on the coefficients of standardized columns, so that the regressors'
    units do not matter.
eval_env
    How many calls above this one the formula looks for names that are not columns, or a
    ``patsy.EvalEnvironment`` that holds them.
lam
    The level of the penalty: a number, a rule such as `CV`, `IC` or `Bound`, or a rule's name.
    The names are ``"cv"``, ``"aic"``, ``"aicc"``, ``"bic"`` and ``"ebic"``; for the lasso and
    square-root lasso also ``"plugin"`` and ``"theory"``; for the group lasso also ``"plugin"``;
    for ridge and shrinkage also ``"loo"`` and ``"gcv"``.
lam2
    The level of the quadratic penalty of the elastic net or lava: a number, a rule or a rule's
    name. By default cross-validation chooses it.
loadings
    For an L1 penalty, a positive weight for each penalized column, in order or by name. The
    penalty becomes ``lam * sum(loadings * |b|)``. The lasso also takes ``"adaptive"``.
lams
    The penalties to use in place of the default grid; for principal components, their numbers.
n_lams
    The length of the default grid, which is otherwise 100.
learners
    A scikit-learn regressor and classifier, to cross-fit in place of the lassos. The classifier
    predicts a treatment or an instrument that is 0 or 1. Each is cloned, seeded, and given the
    weights and an array of the coded controls.
cov_type
    ``"jackknife"`` (the default), ``"nonrobust"``, ``"HC0"`` to ``"HC3"``, ``"CR0"`` to ``"CR3"``,
    or ``"HAC"``.
cov_kwds
    The lags of ``"HAC"``, as in ``{"maxlags": 4}``.
use_t
    ``False`` takes p-values and intervals from the normal distribution, and Wald tests from the
    chi-squared. By default they are from t and F, whatever the ``cov_type``.
"""


def _entries(section: str) -> dict[str, str]:
    """The entries of a Parameters section by name: a heading, and the indented lines under it."""
    return {entry[1]: entry[0] for entry in re.finditer(r"^(\*{0,2}\w+).*(\n+ .*)*", section, re.M)}


PARAMETERS = _entries(_SHARED)
_OF_ARRAYS = ("endog", "exog", "intercept", "absorb")


def _split(docstring: str | None) -> tuple[str, dict[str, str]]:
    """A numpydoc page's opening text, and its sections by title."""
    opening, *rest = re.split(r"\n\n(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring or ""))
    return opening, dict(zip(rest[::2], rest[1::2], strict=True))


def _join(opening: str, sections: dict[str, str]) -> str:
    parts = [f"{title}\n{'-' * len(title)}\n{text}" for title, text in sections.items() if text]
    return "\n\n".join([opening, *parts])


def with_parameters(docstring: str | None, function: Callable[..., Any]) -> str:
    """The page, with an entry for each shared parameter of ``function`` that it does not have."""
    opening, sections = _split(docstring)
    own = _entries(sections.pop("Parameters", ""))
    names = inspect.signature(function).parameters
    in_order = {name: PARAMETERS.get(name, "") for name in names} | own
    return _join(opening, {"Parameters": "\n".join(filter(None, in_order.values())), **sections})


def formula_page(model: type) -> str:
    """The page of a model's class, for the function that builds that model from a formula."""
    opening, sections = _split(model.__doc__)
    entries = _entries(sections.pop("Parameters", ""))
    own = (text for name, text in entries.items() if name not in _OF_ARRAYS)
    returns = f"{model.__name__}\n    The model. Its ``fit()`` gives the results."
    return _join(opening, {"Parameters": "\n".join(own), "Returns": returns, **sections})
