"""A short function for each model's ``from_formula``: ``er.lasso`` for ``Lasso.from_formula``.

The signatures are written out so that an editor can complete them. ``locals()`` holds just the
arguments, so each function passes all of them on.
"""

from __future__ import annotations

from collections.abc import Callable

from numpy.typing import ArrayLike

from econreg.models.arguments import Column, Data, FamilyName, Missing, Namespace, Panel, Terms
from econreg.models.average import TreatmentEffect
from econreg.models.base import P, T, public
from econreg.models.group import GroupLasso, Groups
from econreg.models.iv import IV
from econreg.models.likelihood import Logit, Poisson
from econreg.models.linear import OLS, PCR, Ridge, Shrinkage
from econreg.models.pages import formula_page
from econreg.models.sparse import ElasticNet, Lasso, Lava, Lp, SqrtLasso
from econreg.models.treatment import DoubleLasso, IVLasso


def builds(model: type) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a function `public`, with the page of its model's class in place of its one line."""

    def decorate(function: Callable[P, T]) -> Callable[P, T]:
        function.__doc__ = formula_page(model)
        return public(function)

    return decorate


@builds(OLS)
def ols(
    formula: str, data: Data, *, keep: Terms | None = None, weights: Column | None = None,
    cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
    subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
    eval_env: Namespace = 0,
) -> OLS:  # fmt: skip
    """Ordinary least squares, from a formula."""
    return OLS.from_formula(**locals())


@builds(Logit)
def logit(
    formula: str, data: Data, *, offset: Column | None = None, keep: Terms | None = None,
    weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
    panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
    eval_env: Namespace = 0,
) -> Logit:  # fmt: skip
    """Logit regression, from a formula."""
    return Logit.from_formula(**locals())


@builds(Poisson)
def poisson(
    formula: str, data: Data, *, offset: Column | None = None, keep: Terms | None = None,
    weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
    panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
    eval_env: Namespace = 0,
) -> Poisson:  # fmt: skip
    """Poisson regression, from a formula."""
    return Poisson.from_formula(**locals())


@builds(Lasso)
def lasso(
    formula: str, data: Data, *,
    family: FamilyName = "gaussian", offset: Column | None = None, keep: Terms | None = None,
    weights: Column | None = None,
    cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
    subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
    eval_env: Namespace = 0,
) -> Lasso:  # fmt: skip
    """The lasso, from a formula."""
    return Lasso.from_formula(**locals())


@builds(SqrtLasso)
def sqrt_lasso(
    formula: str, data: Data, *, keep: Terms | None = None, weights: Column | None = None,
    cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
    subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
    eval_env: Namespace = 0,
) -> SqrtLasso:  # fmt: skip
    """The square-root lasso, from a formula."""
    return SqrtLasso.from_formula(**locals())


@builds(GroupLasso)
def group_lasso(
    formula: str, data: Data, groups: Groups | None = None, *, keep: Terms | None = None,
    weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
    panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
    standardize: bool = True, eval_env: Namespace = 0,
) -> GroupLasso:  # fmt: skip
    """The group lasso, from a formula."""
    return GroupLasso.from_formula(**locals())


@builds(Ridge)
def ridge(
    formula: str, data: Data, *, M: ArrayLike | None = None,
    family: FamilyName = "gaussian", offset: Column | None = None, keep: Terms | None = None,
    weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
    panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
    standardize: bool = True, eval_env: Namespace = 0,
) -> Ridge:  # fmt: skip
    """Ridge regression, from a formula."""
    return Ridge.from_formula(**locals())


@builds(ElasticNet)
def elastic_net(
    formula: str, data: Data, *,
    family: FamilyName = "gaussian", offset: Column | None = None, keep: Terms | None = None,
    weights: Column | None = None,
    cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
    subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
    eval_env: Namespace = 0,
) -> ElasticNet:  # fmt: skip
    """The elastic net, from a formula."""
    return ElasticNet.from_formula(**locals())


@builds(Lava)
def lava(
    formula: str, data: Data, *, keep: Terms | None = None, weights: Column | None = None,
    cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
    subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
    eval_env: Namespace = 0,
) -> Lava:  # fmt: skip
    """Lava, from a formula."""
    return Lava.from_formula(**locals())


@builds(Lp)
def lp(
    formula: str, data: Data, *, p: float, keep: Terms | None = None, weights: Column | None = None,
    cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
    subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
    eval_env: Namespace = 0,
) -> Lp:  # fmt: skip
    """Regression with an Lp penalty, from a formula."""
    return Lp.from_formula(**locals())


@builds(Shrinkage)
def shrinkage(
    formula: str, data: Data, *, keep: Terms | None = None, weights: Column | None = None,
    cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
    subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
    eval_env: Namespace = 0,
) -> Shrinkage:  # fmt: skip
    """Uniform shrinkage of OLS, from a formula."""
    return Shrinkage.from_formula(**locals())


@builds(PCR)
def pcr(
    formula: str, data: Data, *, keep: Terms | None = None, weights: Column | None = None,
    cluster: Column | None = None, time: Column | None = None, panel: Panel | None = None,
    subset: ArrayLike | None = None, missing: Missing = "drop", standardize: bool = True,
    eval_env: Namespace = 0,
) -> PCR:  # fmt: skip
    """Principal component regression, from a formula."""
    return PCR.from_formula(**locals())


@builds(DoubleLasso)
def double_lasso(
    formula: str, data: Data, *, treatment: Terms,
    family: FamilyName = "gaussian", offset: Column | None = None, keep: Terms | None = None,
    weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
    panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
    standardize: bool = True, eval_env: Namespace = 0,
) -> DoubleLasso:  # fmt: skip
    """The effects of ``treatment``, with selected controls, from a formula."""
    return DoubleLasso.from_formula(**locals())


@builds(IV)
def iv(
    formula: str, data: Data, *, treatment: Terms, instruments: Terms, keep: Terms | None = None,
    weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
    panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
    eval_env: Namespace = 0,
) -> IV:  # fmt: skip
    """Two-stage least squares or LIML, from a formula."""
    return IV.from_formula(**locals())


@builds(IVLasso)
def iv_lasso(
    formula: str, data: Data, *, treatment: Terms, instruments: Terms, keep: Terms | None = None,
    weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
    panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
    standardize: bool = True, eval_env: Namespace = 0,
) -> IVLasso:  # fmt: skip
    """The effects of ``treatment``, with selected ``instruments`` and controls, from a formula."""
    return IVLasso.from_formula(**locals())


@builds(TreatmentEffect)
def treatment_effect(
    formula: str, data: Data, *, treatment: Terms, instrument: Terms | None = None,
    keep: Terms | None = None, weights: Column | None = None, cluster: Column | None = None,
    time: Column | None = None, panel: Panel | None = None, subset: ArrayLike | None = None,
    missing: Missing = "drop", standardize: bool = True, eval_env: Namespace = 0,
) -> TreatmentEffect:  # fmt: skip
    """The average effect of a binary ``treatment``, from a formula."""
    return TreatmentEffect.from_formula(**locals())
