"""The group lasso, and how its groups are read."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any, Self, TypeAlias, cast

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from econreg.design.new_data import RecipeCoder
from econreg.design.term_groups import group_margins
from econreg.errors import EconregError, listing, nearest
from econreg.estimators.group import GroupPenalty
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
from econreg.results.group import GroupLassoResults
from econreg.sample.layout import Layout
from econreg.sample.sample import Sample
from econreg.tuning.choose import Choice
from econreg.tuning.choose_groups import choose_groups
from econreg.tuning.standardized import StandardizedDesign

#: Lists of columns, by name or by position in ``exog``.
Groups: TypeAlias = Iterable[Iterable[str | int]] | Mapping[Any, Iterable[str | int]]


def _column_lookup(layout: Layout, coder: RecipeCoder) -> dict[Any, tuple[int, ...]]:
    """The columns that each name or position stands for. The intercept stands for none."""
    lookup: dict[Any, tuple[int, ...]] = {layout.intercept: (), **layout.terms}
    lookup |= {name: (col,) for col, name in enumerate(layout.names)}
    if coder.shape is not None:
        return lookup | {at: lookup.get(name, ()) for at, name in enumerate(coder.shape.names)}
    # A factor with two levels has one column, which is also known by the factor's name.
    for col, name in enumerate(layout.names):
        lookup.setdefault(re.sub(r"\[[TSHD]\.[^]]*\]", "", name), (col,))
    return lookup


def _read_groups(given: Any, layout: Layout, coder: RecipeCoder) -> list[tuple[list[int], bool]]:
    """The columns in each of the user's groups, and whether it names a term that has several."""
    lists = list(given.values()) if isinstance(given, Mapping) else given
    lists = list(lists) if np.iterable(lists) else [lists]
    if not all(np.iterable(each) and not isinstance(each, str) for each in lists):
        raise EconregError(
            "groups must be a list of lists of columns, such as [['age', 'tenure'], ['educ']]."
        )
    lookup, groups = _column_lookup(layout, coder), []
    unspaced = {name.replace(" ", ""): name for name in lookup if isinstance(name, str)}
    for each in map(list, lists):
        for at, name in enumerate(each):
            if isinstance(name, str) and name not in lookup:  # as typed, bs(x,df=4) has no space
                each[at] = name = unspaced.get(name.replace(" ", ""), name)
            if isinstance(name, bool) or not isinstance(name, str | Integral) or name not in lookup:
                names = [*layout.names, *layout.terms]
                raise EconregError(
                    f"groups names {name!r}, which is not among the regressors "
                    f"({listing(names)}).{nearest(str(name), names)}"
                )
        cols = [col for name in each for col in lookup[name]]
        groups.append((cols, any(len(lookup[name]) > 1 for name in each)))
    counts = np.bincount([col for cols, _ in groups for col in cols], minlength=1)
    if repeated := [layout.names[col] for col in np.flatnonzero(counts > 1)]:
        raise EconregError(
            f"groups lists {listing(repeated)} more than once. Groups must not overlap."
        )
    return groups


def _group_penalty(
    given: Groups | None, layout: Layout, coder: RecipeCoder, standardize: bool
) -> GroupPenalty:
    """The user's groups, and then one for what remains of each term. Kept columns are in none."""
    listed = [] if given is None else _read_groups(given, layout, coder)
    p, controls = len(layout.names), layout.roles.controls
    labels, whole = np.arange(p), np.full(p, standardize)
    groups = [*((list(cols), True) for cols in layout.terms.values()), *listed]
    for label, (cols, has_term) in enumerate(groups, p):
        labels[cols], whole[cols] = label, standardize and has_term
    # Groups are numbered in the order of their first columns.
    group = pd.factorize(labels[controls])[0]
    whole = whole[controls[np.unique(group, return_index=True)[1]]]
    pairs = []
    if coder.shape is None:
        group_of = dict(zip(controls.tolist(), group.tolist(), strict=True))
        pairs = group_margins(coder.recipe, layout, group_of, whole)
    return GroupPenalty(group, whole, np.array(pairs, np.intp).reshape(-1, 2))


class GroupLasso(PenalizedModel):
    """The group lasso: minimizes ``RSS/n + lam * sum(sqrt(size) * |b_g|)`` over groups ``g``.

    A group enters or leaves whole. By default each term of the formula is one, and ``|b_g|`` is the
    root mean square of its fitted values, so the fit does not depend on a factor's base level or
    contrasts. An interaction counts net of its lower-order terms, and brings them in with it.

    References
    ----------
    Yuan and Lin (2006). Model selection and estimation in regression with grouped variables.
    Journal of the Royal Statistical Society, Series B 68, 49-67.

    Simon and Tibshirani (2012). Standardization and the group lasso penalty. Statistica Sinica 22,
    983-1001.

    Examples
    --------
    >>> import econreg as er
    >>> wages = er.datasets.load("wage2")
    >>> er.group_lasso("lwage ~ bs(IQ, df=3) + C(sibs)", wages).fit().selected
    ['bs(IQ, df=3)[0]', 'bs(IQ, df=3)[1]', 'bs(IQ, df=3)[2]']
    """

    _shaping = ("loadings",)
    _rules = GroupPenalty.rules

    @public
    def __init__(
        self, endog: ArrayLike | Formula, exog: ArrayLike | Data, groups: Groups | None = None, *,
        intercept: bool = True, absorb: ArrayLike | None = None, keep: Terms | None = None,
        weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
        panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
        standardize: bool = True,
    ) -> None:  # fmt: skip
        self._build(**passed_on(locals(), "groups"))
        coder = cast(RecipeCoder, self._coder)
        self._groups = _group_penalty(groups, self._layout, coder, bool(standardize))

    @classmethod
    @public
    def from_formula(
        cls, formula: str, data: Data, groups: Groups | None = None, *, keep: Terms | None = None,
        weights: Column | None = None, cluster: Column | None = None, time: Column | None = None,
        panel: Panel | None = None, subset: ArrayLike | None = None, missing: Missing = "drop",
        standardize: bool = True, eval_env: Namespace = 0,
    ) -> Self:  # fmt: skip
        """Build the model from a formula and a table."""
        return cls._from_formula(**passed_on(locals()))

    def _penalty(
        self, projected: StandardizedDesign, loadings: ByColumn | None = None
    ) -> GroupPenalty:
        values, group = read_loadings(loadings, projected), self._groups.group
        if values is not None:
            first = values[np.unique(group, return_index=True)[1]]
            if not np.isfinite(values).all() or (values != first[group]).any():
                raise EconregError(
                    "The group lasso's loadings must be finite, and the same for all the columns "
                    "of a group."
                )
        return replace(self._groups, loadings=values)

    def _choose(self, sample: Sample, **options: Any) -> tuple[StandardizedDesign, Choice]:
        level, projected = self._level("lam", options["lam"]), self._project(sample)
        penalty = self._penalty(projected, options["loadings"])
        return projected, choose_groups(projected, penalty, level)

    @public
    def fit(
        self, *, lam: PenaltyLevel = "plugin", loadings: ByColumn | None = None
    ) -> GroupLassoResults:
        """Fit at a penalty, by default the plug-in one.

        Parameters
        ----------
        loadings
            A positive weight for each penalized column, in order or by name, the same within a
            group. It multiplies that group's penalty.

        Returns
        -------
        GroupLassoResults
            The coefficients, the columns ``selected``, and the ``selected_groups``.

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> x = homes[["sqrft", "bdrms", "colonial"]]
        >>> er.GroupLasso(homes.price, x, [["sqrft", "bdrms"]]).fit(lam=50).selected_groups
        [['sqrft', 'bdrms']]
        """
        return GroupLassoResults._of(
            self._source, *self._choose(self._sample, lam=lam, loadings=loadings)
        )
