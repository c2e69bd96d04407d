"""The ``family=`` of the penalized models: least squares, logit or Poisson."""

from __future__ import annotations

from typing import Any, Self

from numpy.typing import ArrayLike

from econreg.errors import EconregError, check_choice
from econreg.estimators.family import FAMILIES, BoundedFamily
from econreg.estimators.likelihood import check_outcome
from econreg.models.arguments import (
    Column,
    Data,
    FamilyName,
    Formula,
    Missing,
    Namespace,
    Panel,
    Terms,
    passed_on,
)
from econreg.models.base import Model, public

#: statsmodels' families, with the one link that each may have here.
_STATSMODELS = {
    ("Gaussian", "Identity"): "gaussian",
    ("Binomial", "Logit"): "logit",
    ("Poisson", "Log"): "poisson",
}


def read_family(given: Any) -> BoundedFamily | None:
    """The family that a name or an object of statsmodels stands for; ``None`` for least squares."""
    given = given() if isinstance(given, type) and hasattr(given, "links") else given
    if hasattr(given, "link"):
        kind, link = type(given).__name__, type(given.link).__name__
        if (given := _STATSMODELS.get((kind, link.capitalize()))) is None:
            raise EconregError(
                f"family= cannot be {kind} with the {link} link. Use 'logit' or 'poisson': their "
                "robust errors need only the mean to be right."
            )
    name = "gaussian" if given is None else "logit" if given == "binomial" else given
    return FAMILIES.get(check_choice("family", name, ("gaussian", *FAMILIES)))


class FamilyModel(Model):
    """A model that takes ``family=`` and ``offset=``.

    Examples
    --------
    >>> import econreg as er
    >>> er.Lasso.from_formula("inlf ~ educ", er.datasets.load("mroz"), family="logit").nobs
    753
    """

    @public
    def __init__(
        self, endog: ArrayLike | Formula, exog: ArrayLike | Data, *,
        family: FamilyName = "gaussian", offset: Column | None = None, intercept: bool = True,
        absorb: ArrayLike | None = None, keep: Terms | None = None, weights: Column | None = None,
        cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
        subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
    ) -> None:  # fmt: skip
        self._build(**passed_on(locals()))

    @classmethod
    @public
    def from_formula(
        cls, formula: str, data: Data, *, family: FamilyName = "gaussian",
        offset: Column | None = None, keep: Terms | None = None, weights: Column | None = None,
        cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
        subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
        eval_env: Namespace = 0,
    ) -> Self:  # fmt: skip
        """Build the model from a formula and a table."""
        return cls._from_formula(**passed_on(locals()))

    def _build(self, *args: Any, family: FamilyName = "gaussian", **options: Any) -> None:
        self._family = read_family(family)
        if self._family is None and options.get("offset") is not None:
            raise EconregError(
                "offset= is for family='logit' or 'poisson'. In a linear model, subtract it from "
                "the outcome."
            )
        super()._build(*args, **options)
        if self._family is not None:
            check_outcome(self._sample, self._family)
