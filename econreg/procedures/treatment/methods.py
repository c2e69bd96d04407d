"""The choice among methods for treatment effects, and those that rest on sparsity."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from econreg import parallel
from econreg.errors import EconregError, check_choice, check_count, listing
from econreg.inference.covariance import CovType, Median, Sandwich
from econreg.inference.estimates import Estimates, coefficients
from econreg.inference.regression import Regression, estimate, intercept
from econreg.procedures.treatment.effect import (
    Effect,
    Overlooked,
    check_identified,
    refuse_unidentified,
    regress,
    with_room,
)
from econreg.procedures.treatment.selection import (
    Roles,
    Selection,
    plugin_for,
    residual,
    select,
    select_all,
    union,
)
from econreg.procedures.treatment.selection_ridge import selection_ridge
from econreg.procedures.treatment.selection_ridge_iv import selection_ridge_iv
from econreg.sample.cluster_sums import Grouping, cell_products
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.folds import random_folds
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination, positions, stack
from econreg.tuning.fold_problems import Folds
from econreg.tuning.rules import Level
from econreg.typing import Bools, Floats, Ints


@dataclass(frozen=True)
class CrossFit:
    """Partialling out with residuals from models that did not see the row.

    Parameters
    ----------
    folds, repeats, seed
        The rows, or clusters, are dealt into ``folds`` folds, ``repeats`` times. The estimate is
        the median, and its variance counts the spread between the repeats.

    Examples
    --------
    >>> import econreg as er
    >>> er.CrossFit(folds=10).repeats
    5
    """

    folds: int = 5
    repeats: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("folds", self.folds, 2)
        check_count("repeats", self.repeats, 1)
        check_count("seed", self.seed)


Method: TypeAlias = str | CrossFit

#: The methods that fit every row at once; the first is the default.
WHOLE_SAMPLE = ("selection_ridge", "double_selection", "partialling_out")


def read_method(method: Any) -> Method:
    if isinstance(method, CrossFit):
        return method
    check_choice("method", method, (*WHOLE_SAMPLE, "cross_fit"))
    return CrossFit() if method == "cross_fit" else method


def _predicting(sample: Sample, roles: Roles, instruments: Ints, level: Level) -> Ints:
    """The controls that a plug-in lasso of any of the instruments selects."""
    if not len(instruments):
        return instruments
    rule = plugin_for(level)
    return union(
        *select(sample, roles.keep, roles.controls, [*map(LinearCombination.of, instruments)], rule)
    )


def double_selection(
    sample: Sample, roles: Roles, controls: Ints, instruments: Ints, overlooked: Ints,
    kind: CovType,
) -> Effect:  # fmt: skip
    """The regression on what was selected.

    Leaving out the controls ``overlooked`` biases it. So its variance is that of the regression
    with them, plus the square of how far they move the estimates.
    """
    used, count = positions(roles.keep, controls), len(roles.treatment)
    regression = regress(sample, roles, used, instruments)
    last, beside = coefficients(regression, positions(used, roles.treatment), kind), None
    if len(overlooked):
        try:
            fuller = regress(sample, roles, positions(used, overlooked), instruments)
        except EconregError as error:
            names = listing([sample.layout.names[col] for col in overlooked])
            raise EconregError(f"The instruments depend on the controls {names}. {error}") from None
        full = coefficients(fuller, positions(used, overlooked, roles.treatment), kind)
        centre = np.insert(regression.params, -count, np.zeros(len(overlooked)))
        covariance = Median([Sandwich(fuller, kind)], centre)
        last = replace(full.only(last.names), values=last.values, covariance=covariance)
        beside = Overlooked(overlooked, fuller.params[-count:])
    estimates = last.only([sample.layout.names[col] for col in roles.treatment])
    return Effect(
        estimates, last, regression.resid, regression.rank, controls, instruments, overlooked=beside
    )


def _partialled(sample: Sample, roles: Roles, found: Selection) -> tuple[ColumnFactor, Floats]:
    """Post-lasso residuals: those of the treatments, any instruments for them, and that of y."""
    chosen = union(found.outcome, *found.treatments, *found.of_fits, *(f.cols for f in found.fits))
    space = ColumnFactor(
        sample, positions(intercept(sample), roles.keep, chosen, roles.treatment, [sample.y])
    )

    def left(target: Floats, cols: Ints) -> Floats:
        return space.residual(target, space.unit(positions(roles.keep, cols)))

    d, y = space.unit(roles.treatment), left(space.unit([sample.y]), found.outcome)
    if not roles.instrumented:
        return space, np.hstack([*(left(d[:, [j]], s) for j, s in enumerate(found.treatments)), y])
    fits = stack(found.fits).on(space.cols)
    v = np.hstack([left(fits[:, [j]], cols) for j, cols in enumerate(found.of_fits)])
    return space, np.hstack([d - (fits - v), v, y])


def _on_residuals(
    space: ColumnFactor, roles: Roles, residuals: Floats, others: Floats
) -> Regression:
    """Regress residuals on residuals. The leverage also counts ``others``, which were fitted."""
    count = len(roles.treatment)
    x, z = residuals[:, :count], residuals[:, -1 - count : -1]
    refuse_unidentified(space.sample, roles, space.orthonormalize(z)[0])
    span = space.orthonormalize(np.hstack([z, others]))[1]
    return with_room(estimate(space, residuals[:, -1], x, span, np.ones(count, bool)))


def _outside(chunk: Chunk, folds: Grouping, fold: int) -> Bools:
    return folds.codes(chunk) != fold


def _held_out(
    chunk: Chunk, folds: Grouping, residuals: list[tuple[LinearCombination, Floats]], keep: Ints
) -> Floats:
    """The kept columns, then each row's residuals by what was learned without its fold."""
    codes, values = folds.codes(chunk), np.empty((len(chunk), len(residuals[0][1])))
    for fold, (combo, constant) in enumerate(residuals):
        inside = codes == fold
        values[inside] = chunk.subset(inside).within(combo.cols) @ combo.coefs - constant
    return np.hstack([chunk.within(keep), values])


def _one_split(
    sample: Sample, roles: Roles, level: Level, standardize: bool, folds: Grouping
) -> tuple[Regression, list[Selection]]:
    residuals, selections, keep = [], [], roles.keep[:0] if roles.by_fold else roles.keep
    every, cells = sample.every, None
    if sample.holds_gram and folds.size * len(every) ** 2 <= Folds.BUDGET:
        cells = cell_products(sample, lambda chunk: chunk.take(every), len(every), folds)
    for fold in range(folds.size):
        products = None if cells is None else np.delete(cells, fold, axis=0).sum(axis=0)
        training = sample.restrict(partial(_outside, folds=folds, fold=fold), products)
        selections.append(select_all(training, roles, level, standardize, True))
        space, coefs = _partialled(training, roles, selections[-1])
        # Like the effects, kept terms are projected out over all the rows: the other folds know
        # nothing of a held-out cluster's dummy or trend.
        own = ~np.isin(space.cols, keep)
        combo = sample.partial(keep).lift(LinearCombination(space.cols[own], coefs[own]))
        shift = training.view.centre - sample.view.centre
        residuals.append((combo, shift[combo.cols] @ combo.coefs))
    names = [""] * (len(keep) + len(roles.treatment) * (1 + roles.instrumented))
    values = partial(_held_out, folds=folds, residuals=residuals, keep=keep)
    derived = sample.derive(values, names, max(len(combo.cols) for combo, _ in residuals))
    space = ColumnFactor(derived, derived.every)
    kept, columns = np.split(derived.every, [len(keep)])
    fitted = space.unit(positions(intercept(derived), kept))
    return _on_residuals(space, roles, space.unit(columns[:-1]), fitted), selections


def _cross_fit(
    sample: Sample, roles: Roles, method: CrossFit, level: Level, standardize: bool,
    kind: CovType,
) -> Effect:  # fmt: skip
    def split(repeat: int) -> tuple[Regression, list[Selection]]:
        folds = random_folds(sample, method.folds, method.seed * 1_000_003 + repeat)
        return _one_split(sample, roles, level, standardize, folds)

    splits = parallel.run(split, range(method.repeats), "Cross-fitting", threads=False)
    centre = np.median([regression.params for regression, _ in splits], axis=0)
    selections = [found for _, some in splits for found in some]
    steps = [found.steps(roles, sample.layout) for found in selections]
    # One equation has to stand for all the splits: it has the controls that most of them chose.
    cols, votes = np.unique(positions(*(s.controls(roles) for s in selections)), return_counts=True)
    controls = cols[2 * votes >= len(selections)]
    instruments = union(*(found.instruments(roles) for found in selections))
    # Residuals from other folds blur a leverage of 1, such as that of the only treated cluster.
    validity_check = Sandwich(
        regress(sample, roles, positions(roles.keep, controls), instruments), kind
    )
    parts = [Sandwich(regression, kind, validity_check=validity_check) for regression, _ in splits]
    names, same = tuple(sample.layout.names[col] for col in roles.treatment), np.eye(len(centre))
    net = LinearCombination.of(sample.y).minus(roles.treatment, centre)
    return Effect(
        estimates=Estimates(names, centre, same, Median(parts, centre)),
        last=Estimates(names, parts[-1].regression.params, same, parts[-1]),
        resid=residual(sample, net, positions(roles.keep, controls)),
        rank=len(intercept(sample)) + len(roles.keep) + len(controls) + len(centre),
        controls=controls,
        instruments=instruments,
        steps={name: union(*(each[name] for each in steps)) for name in steps[0]},
    )


def treatment_effect(
    sample: Sample, roles: Roles, method: Method, level: Level, standardize: bool,
    kind: CovType,
) -> Effect:  # fmt: skip
    """Estimate the treatments' effects."""
    if method not in ("double_selection", "selection_ridge") or roles.instrumented:
        check_identified(sample, roles, positions([]), positions([]))
    if method == "selection_ridge":
        estimator = selection_ridge_iv if roles.instrumented else selection_ridge
        return estimator(sample, roles, level, standardize, kind)
    if isinstance(method, CrossFit):
        return _cross_fit(sample, roles, method, level, standardize, kind)
    found = select_all(sample, roles, level, standardize, method == "partialling_out")
    controls, instruments = found.controls(roles), found.instruments(roles)
    steps = found.steps(roles, sample.layout)
    if method == "double_selection":
        # The other covariances are there to give Stata's numbers, which make no such allowance.
        wanted = _predicting(sample, roles, instruments, level) if kind.adjusted else controls
        overlooked = np.setdiff1d(wanted, controls)
        effect = double_selection(sample, roles, controls, instruments, overlooked, kind)
        return replace(effect, steps=steps)
    check_identified(sample, roles, controls, instruments)
    space, residuals = _partialled(sample, roles, found)
    fitted = positions(intercept(sample), roles.keep, np.intersect1d(space.cols, roles.controls))
    regression = _on_residuals(space, roles, residuals, space.unit(fitted))
    names = tuple(sample.layout.names[col] for col in roles.treatment)
    last = Estimates(names, regression.params, np.eye(len(names)), Sandwich(regression, kind))
    return Effect(last, last, regression.resid, regression.rank, controls, instruments, steps)
