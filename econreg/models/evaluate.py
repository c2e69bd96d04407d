"""Which of several models predicts best out of sample."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from econreg import parallel
from econreg.errors import EconregError
from econreg.estimators.family import GAUSSIAN
from econreg.inference.room import checked_least_squares
from econreg.models.arguments import Column
from econreg.models.base import Model
from econreg.models.contenders import Contender, Entry, read_contenders
from econreg.models.fold_deviance import fold_deviances
from econreg.models.hold_out import Scores, hold_out_scores
from econreg.results.recording import Origin
from econreg.results.sparse import SparseResults
from econreg.sample.folds import Scheme
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination
from econreg.tuning.criteria import pool, schemes
from econreg.tuning.rules import CV, check_cv
from econreg.typing import Floats


def _fingerprint(model: Model) -> tuple[Any, ...]:
    """What must agree for errors to be comparable: the rows, outcome, weights and groups."""
    layout = model._layout

    def sums(chunk: Chunk) -> Floats:
        block, rows = chunk.block, chunk.rows
        columns = [
            block.y[rows],
            chunk.weights,
            chunk.period,
            *(c[rows] for c in (*block.clusters, *block.effects)),
        ]
        # Each row counts by an arbitrary positive function of its position, so order matters too.
        return np.array([np.abs(column) @ (1.5 + np.sin(chunk.position)) for column in columns])

    return layout.nobs, len(layout.clusters), len(layout.effects), *model._sample.reduce(sums, 4)


def _residual(origin: Origin, training: Sample) -> LinearCombination:
    model, options, post_lasso = origin
    if not post_lasso:
        return model._residual(training, **options)
    selected = SparseResults._tested_columns(model._solve(training, **options))
    return checked_least_squares(training, selected).resid


def _losses(origin: Origin, scheme: Scheme, split: int) -> Floats:
    """The held-out squared error, that of the training mean, and the held-out weight."""
    codes, sample = scheme.cells.codes, origin.model._sample
    train, test = (np.append(side[split], False) for side in (scheme.train, scheme.test))
    training = sample.restrict(lambda chunk: train[codes(chunk)])
    resid, y = _residual(origin, training), LinearCombination.of(sample.y)
    mean = 0.0  # of the outcome in training, unless an intercept or effects already take it out
    if not sample.centred:
        mean = training.reduce(lambda chunk: chunk.root @ chunk.combine(y), 1) / training.nobs

    def sums(chunk: Chunk) -> Floats:
        errors = chunk.combine(resid), chunk.combine(y) - mean * chunk.root, chunk.root
        return np.array([error @ error for error in errors])

    # Absorbed effects are estimated on all the rows, as a held-out unit has none in training. This
    # leaks nothing: a held-out row's deviation from its effects is uncorrelated with the training
    # rows' deviations from the effects estimated on them alone.
    centring = sample if sample.layout.effects else training
    held_out = centring.held_out(lambda chunk: test[codes(chunk)], sample.transform.weight_scale)
    return held_out.reduce(sums, len(resid.cols))


def _origin(label: Any, contender: Contender) -> Origin:
    if contender.origin is None:
        raise EconregError(
            f"{label} has no model of its own, as a loaded result has none, so it cannot be fitted "
            "again in each fold. Pass the model, or score this fit on a hold-out with test=."
        )
    if contender.origin.post_lasso:
        contender.fitted()  # which refuses a model that selects nothing
    return contender.origin


def _fold_scores(contenders: Mapping[Any, Contender], cv: CV) -> Scores:
    """Fit and tune every model in each of the same folds, and pool the held-out errors."""
    if not isinstance(cv, CV):
        raise EconregError(
            f"cv must be an er.CV, such as er.CV(folds=5), not a {type(cv).__name__}. Give a "
            "hold-out as test=."
        )
    origins = {label: _origin(label, each) for label, each in contenders.items()}
    if len({origin.model._family for origin in origins.values()}) > 1:
        raise EconregError(
            "The models differ in their family, and so in the loss that folds would score. Give a "
            "hold-out as test=, on which their predicted means are compared by squared error."
        )
    for origin in origins.values():
        check_cv(cv, origin.model._sample)
    marks = {label: _fingerprint(origin.model) for label, origin in origins.items()}
    first, mark = next(iter(marks.items()))
    for label, other in marks.items():
        if len(other) != len(mark) or not np.allclose(other, mark, rtol=1e-12, atol=0):
            raise EconregError(
                f"{label} and {first} differ in their rows, outcome, weights, clusters, time or "
                "effects, so their errors cannot be compared. Drop rows with gaps beforehand."
            )
    sample = origins[first].model._sample
    splits = [(s, i) for s in schemes(sample, cv) for i in range(len(s.test))]
    tasks = [(origin, *split) for origin in origins.values() for split in splits]
    losses = fold_deviances if origins[first].model._family else _losses
    found = parallel.run(lambda task: losses(*task), tasks, "Evaluation", threads=False)
    table = np.reshape(found, (len(origins), len(splits), 3)).T
    errors, baselines, weights = table[:, table[2, :, 0] > 0]
    (mse, se), baseline = pool(errors, weights[:, 0]), pool(baselines, weights[:, 0])[0]
    return Scores(mse, se, baseline, pool(errors - errors[:, [np.argmin(mse)]], weights[:, 0])[1])


@parallel.serial_blas()
def evaluate(
    models: Iterable[Entry] | Mapping[str, Entry], cv: CV | None = None, *, test: Any = None,
    weights: Column | None = None, cluster: Column | None = None,
) -> pd.DataFrame:  # fmt: skip
    """Compare models by their errors on a hold-out, or on common folds with tuning inside each.

    Parameters
    ----------
    models
        A list or dict of models of the same outcome. An entry may also be a pair of a model and
        options for its ``fit``, or results, such as ``model.fit().post_lasso()``. Without ``test``
        all must have the same rows, and results are fitted and selected again in every fold.
    cv
        The outer folds. By default, ``er.CV()``.
    test
        A hold-out, in place of folds: a frame, or ``(endog, exog)``, or ``(endog, exog, absorb)``.
        Each model is fitted to its own rows, and all are scored on the rows that all can predict.
    weights, cluster
        Those of the hold-out. By default, its columns that have the names of the models' own.

    Returns
    -------
    pandas.DataFrame
        For each model: ``mse``, its standard error ``se``, ``rmse``, and ``rsquared`` against the
        training mean (with folds, within absorbed effects); ``se_vs_best``, the standard error of
        its difference from the best model; and for a hold-out ``nobs``, the rows scored. Models
        that are all logit or all Poisson have the mean ``deviance`` in place of ``mse`` and
        ``rmse``, and ``rsquared`` is the share of it explained.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> formula = "lprice ~ llotsize + lsqrft + bdrms + colonial"
    >>> list(er.evaluate([er.ols(formula, homes), er.ridge(formula, homes)]).index)
    ['OLS', 'Ridge']
    >>> post = er.lasso(formula, homes[:60]).fit().post_lasso()
    >>> er.evaluate([post], test=homes[60:])["nobs"].to_dict()
    {'Post-lasso': 28}
    """
    contenders = read_contenders(models)
    families = {each.family for each in contenders.values()}
    family = families.pop() if len(families) == 1 else None
    if test is not None:
        if cv is not None:
            raise EconregError("evaluate takes folds in cv= or a hold-out in test=, not both.")
        fits = {label: each.fitted() for label, each in contenders.items()}
        scores = hold_out_scores(fits, family or GAUSSIAN, test, weights, cluster)
    elif weights is None and cluster is None:
        scores = _fold_scores(contenders, CV() if cv is None else cv)
    else:
        raise EconregError(
            "weights= and cluster= describe a hold-out in test=. Folds use the models' own."
        )
    mse, se, baseline, gaps, nobs = scores
    rsquared = 1 - np.divide(mse, baseline, out=np.full(len(mse), np.nan), where=baseline > 0)
    columns = {"mse": mse, "se": se, "rmse": np.sqrt(mse), "rsquared": rsquared, "se_vs_best": gaps}
    if family is not None:
        columns = {"deviance": mse, "se": se, "rsquared": rsquared, "se_vs_best": gaps}
    table = pd.DataFrame(columns, pd.Index(list(contenders), name="model"))
    return table if nobs is None else table.assign(nobs=nobs)
