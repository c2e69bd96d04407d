"""Cross-fitting by any learner: deal folds, predict nuisances, solve scores, combine repeats."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from econreg import parallel
from econreg.errors import EconregError, check_count
from econreg.inference.covariance import Median, Sandwich
from econreg.inference.estimates import Estimates
from econreg.inference.regression import Regression, intercept
from econreg.procedures.treatment.learners import Learners
from econreg.procedures.treatment.two_stage import regress_residuals
from econreg.sample.cluster_sums import Grouping, column_products
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.folds import given_partitions, random_folds
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, positions
from econreg.tuning.fold_problems import MAX_FOLD_NUMBERS
from econreg.typing import Bools, Floats, Ints


@dataclass(frozen=True)
class CrossFit:
    """Partialling out with residuals from models that did not see the row.

    Parameters
    ----------
    folds : int, default 5
        The number of folds that the rows, or the clusters, are dealt into.
    repeats : int, default 5
        How often to deal them. The estimate is the median, and its variance counts the spread.
    seed : int, default 0
        The seed that deals the folds, and of any learner whose ``random_state`` is ``None``.
    splits : splitter or iterable, optional
        Folds of your own, in place of ``folds`` and ``repeats``: a scikit-learn splitter, or pairs
        ``(train, test)`` of positions in the data as supplied. They must hold out every row once
        or, for repeats, do so several times over. A stratified splitter balances the treatment, or
        the instrument if there is one.

    References
    ----------
    Chernozhukov, Chetverikov, Demirer, Duflo, Hansen, Newey and Robins (2018), The Econometrics
    Journal 21(1), C1-C68.

    Examples
    --------
    >>> import econreg as er
    >>> model = er.double_lasso("lwage ~ IQ + age", er.datasets.load("wage2"), treatment="educ")
    >>> model.fit(method=er.CrossFit(folds=4, repeats=3)).params.round(2).to_dict()
    {'educ': 0.04}
    """

    folds: int = 5
    repeats: int = 5
    seed: int = 0
    splits: Any = field(default=None, repr=False)

    def __post_init__(self) -> None:
        check_count("folds", self.folds, 2)
        check_count("repeats", self.repeats, 1)
        check_count("seed", self.seed)
        if isinstance(self.splits, Iterator):  # a plan must work more than once
            object.__setattr__(self, "splits", list(self.splits))


@dataclass(frozen=True)
class OwnCrossFit(CrossFit):
    """Cross-fitting of one sample with the user's own folds or learners.

    ``dealt`` has each row's fold in each repeat, if they were ``given``. A saved file holds neither
    those nor the ``learners``, but only that they were given, and the ``learner_names``.
    """

    given: bool = False
    learner_names: tuple[str, ...] = ()
    dealt: tuple[Ints, ...] = field(default=(), repr=False, compare=False)
    learners: Learners | None = field(default=None, repr=False, compare=False)

    def predict(
        self, sample: Sample, cols: Ints, target: Floats, train: Bools, test: Bools, classify: bool
    ) -> Floats:
        if self.learners is None:
            raise EconregError(_NOT_SAVED.format("learners"))
        seed = self.seed % 2**32
        return self.learners.predict(sample, cols, target, train, test, seed, classify)


_NOT_SAVED = "A saved result does not hold the {} that it was given. Fit the model again."


def settled(plan: CrossFit, sample: Sample, learners: Any) -> CrossFit:
    """The plan with the user's folds and learners read and checked, if it has either."""
    if plan.splits is None and learners is None:
        return plan
    own = None if learners is None else Learners.read(learners, sample)
    dealt = () if plan.splits is None else given_partitions(sample, plan.splits)
    size = (int(dealt[0].max()) + 1, len(dealt)) if dealt else (plan.folds, plan.repeats)
    return OwnCrossFit(*size, plan.seed, None, bool(dealt), own.names if own else (), dealt, own)


def learner_names(method: object) -> tuple[str, ...]:
    """The names of a method's regressor and classifier; empty for the lasso."""
    return method.learner_names if isinstance(method, OwnCrossFit) else ()


class Nuisances(NamedTuple):
    """What was learned from one training set.

    ``residuals`` gives unweighted columns for a chunk of held-out rows, the outcome's last, and
    reads ``width`` columns. It must not hold the sample, because Dask sends it to the rows.
    """

    residuals: Callable[[Chunk], Floats]
    n_residuals: int
    width: int


Predictor: TypeAlias = Callable[[Sample], Nuisances]


def deal_folds(sample: Sample, plan: CrossFit, repeat: int) -> Grouping:
    """The folds of one repeat. The large factor keeps apart the repeats of different seeds."""
    if isinstance(plan, OwnCrossFit) and plan.given:
        if not plan.dealt:
            raise EconregError(_NOT_SAVED.format("splits"))
        codes = plan.dealt[repeat]
        return Grouping(lambda chunk: codes[chunk.rows], int(codes.max()) + 1)
    return random_folds(sample, plan.folds, plan.seed * 1_000_003 + repeat)


def _is_training(chunk: Chunk, folds: Grouping, fold: int) -> Bools:
    return folds.codes(chunk) != fold


def _held_out(chunk: Chunk, folds: Grouping, learned: list[Nuisances], keep: Ints) -> Floats:
    codes, values = folds.codes(chunk), np.empty((len(chunk), learned[0].n_residuals))
    for fold, nuisances in enumerate(learned):
        values[codes == fold] = nuisances.residuals(chunk.subset(codes == fold))
    return np.hstack([chunk.within(keep), values])


def predict_nuisances(sample: Sample, folds: Grouping, predictor: Predictor, keep: Ints) -> Sample:
    """A sample of the columns ``keep``, then each row's residuals as learned without its fold."""
    every, by_fold, learned = sample.every, None, []
    if sample.holds_gram and folds.size * len(every) ** 2 <= MAX_FOLD_NUMBERS:
        # One pass then gives the cross-products of every training set.
        by_fold = column_products(sample, every, folds)
    for fold in range(folds.size):
        products = None if by_fold is None else np.delete(by_fold, fold, axis=0).sum(axis=0)
        training = sample.restrict(partial(_is_training, folds=folds, fold=fold), products)
        learned.append(predictor(training))
    values = partial(_held_out, folds=folds, learned=learned, keep=keep)
    names = [""] * (len(keep) + learned[0].n_residuals - 1)
    return sample.derive(values, names, max(nuisances.width for nuisances in learned))


def solve_scores(residuals: Sample, roles: Roles) -> Regression:
    """The partially linear model's estimate, from the sample that `predict_nuisances` gives."""
    space = ColumnFactor(residuals, residuals.every)
    kept, columns = np.split(residuals.every[:-1], [len(roles.keep)])
    partialled = space.selection(positions(intercept(residuals), kept))
    return regress_residuals(space, roles, space.selection(columns), partialled)


def fit_repeats(
    sample: Sample, roles: Roles, plan: CrossFit, predictor: Predictor
) -> list[Regression]:
    """An estimate from each dealing of the folds."""

    def fit(repeat: int) -> Regression:
        folds = deal_folds(sample, plan, repeat)
        return solve_scores(predict_nuisances(sample, folds, predictor, roles.keep), roles)

    return parallel.run(fit, range(plan.repeats), "Cross-fitting", threads=False)


def combine_repeats(names: tuple[str, ...], repeats: Sequence[Sandwich]) -> Estimates:
    """The median ``b`` of the ``b_r``, with the median ``V_r + (b_r - b)^2`` as variance."""
    median = np.median([each.regression.params for each in repeats], axis=0)
    return Estimates(names, median, np.eye(len(names)), Median(repeats, median))
