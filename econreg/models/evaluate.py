"""Which of several models predicts best out of sample."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from econreg import parallel
from econreg.errors import EconregError
from econreg.models.base import Model
from econreg.sample.folds import Scheme
from econreg.sample.transform import Chunk, LinearCombination
from econreg.tuning.criteria import pool, schemes
from econreg.tuning.rules import CV, check_cv
from econreg.typing import Floats

#: A model, alone or with the options of its ``fit``.
Entry: TypeAlias = Model | tuple[Model, Mapping[str, Any]]


def _entries(models: Any) -> dict[Any, tuple[Model, Mapping[str, Any]]]:
    """Each model and its options, under the label of its row in the table."""
    named = isinstance(models, Mapping)
    given = list(models.values()) if named else list(models) if np.iterable(models) else [models]
    pairs: list[Any] = [
        entry if isinstance(entry, tuple) and len(entry) == 2 else (entry, {}) for entry in given
    ]
    if not pairs or not all(isinstance(m, Model) and isinstance(o, Mapping) for m, o in pairs):
        raise EconregError(
            "evaluate takes a list or dict of models that are not yet fitted, such as "
            "er.lasso(formula, data), or of pairs (model, {'lam': 'cv'}) with the options of fit."
        )
    kinds = [type(model).__name__ for model, _ in pairs]
    labels = [
        kind if kinds.count(kind) == 1 else f"{kind} ({i + 1})" for i, kind in enumerate(kinds)
    ]
    return dict(zip(models if named else labels, pairs, strict=True))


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


def _losses(model: Model, options: Mapping[str, Any], scheme: Scheme, split: int) -> Floats:
    """The held-out squared error, that of the training mean, and the held-out weight."""
    codes, sample = scheme.cells.codes, model._sample
    train, test = (np.append(side[split], False) for side in (scheme.train, scheme.test))
    training = sample.restrict(lambda chunk: train[codes(chunk)])
    resid, y = model._residual(training, **options), LinearCombination.of(sample.y)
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


@parallel.serial_blas()
def evaluate(models: Iterable[Entry] | Mapping[str, Entry], cv: CV = CV()) -> pd.DataFrame:  # noqa: B008
    """Compare models by their errors on common held-out folds, tuning each inside every fold.

    Parameters
    ----------
    models
        A list or dict of models of the same outcome on the same rows. An entry may be a pair of a
        model and options for its ``fit``.
    cv
        The outer folds.

    Returns
    -------
    pandas.DataFrame
        For each model: ``mse``, its standard error ``se``, ``rmse``, and ``rsquared`` against the
        training mean (within absorbed effects); and ``se_vs_best``, the standard error of its
        difference from the best model.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> formula = "lprice ~ llotsize + lsqrft + bdrms + colonial"
    >>> list(er.evaluate([er.ols(formula, homes), er.ridge(formula, homes)]).index)
    ['OLS', 'Ridge']
    """
    if not isinstance(cv, CV):
        raise EconregError(f"cv must be an er.CV, such as er.CV(folds=5), not {cv!r}.")
    entries = _entries(models)
    for model, _ in entries.values():
        check_cv(cv, model._sample)
    marks = {label: _fingerprint(model) for label, (model, _) in entries.items()}
    first, mark = next(iter(marks.items()))
    for label, other in marks.items():
        if len(other) != len(mark) or not np.allclose(other, mark, rtol=1e-12, atol=0):
            raise EconregError(
                f"{label} and {first} differ in their rows, outcome, weights, clusters, time or "
                "effects, so their errors cannot be compared. Drop rows with gaps beforehand."
            )
    splits = [(s, i) for s in schemes(entries[first][0]._sample, cv) for i in range(len(s.test))]
    tasks = [(*entry, *split) for entry in entries.values() for split in splits]
    found = parallel.run(lambda task: _losses(*task), tasks, "Evaluation", threads=False)
    errors, baselines, weights = np.reshape(found, (len(entries), len(splits), 3)).T
    (mse, se), baseline = pool(errors, weights[:, 0]), pool(baselines, weights[:, 0])[0]
    gaps = pool(errors - errors[:, [np.argmin(mse)]], weights[:, 0])[1]
    rsquared = 1 - np.divide(mse, baseline, out=np.full(len(mse), np.nan), where=baseline > 0)
    columns = {"mse": mse, "se": se, "rmse": np.sqrt(mse), "rsquared": rsquared, "se_vs_best": gaps}
    return pd.DataFrame(columns, pd.Index(list(entries), name="model"))
