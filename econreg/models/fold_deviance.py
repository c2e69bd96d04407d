"""The held-out deviance of a logit or Poisson model that is fitted and tuned in a training set."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from econreg.estimators.likelihood import SeparationError, Unseparated, maximum_likelihood
from econreg.models.penalized import PenalizedModel
from econreg.procedures.likelihood.fit import fit_likelihood
from econreg.results.recording import Origin
from econreg.results.sparse import SparseResults
from econreg.sample.folds import Scheme
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearIndex, positions, stack
from econreg.tuning.likelihood.design import IndexPath, LikelihoodDesign
from econreg.tuning.likelihood.folds import Split
from econreg.typing import Floats


def _fit(origin: Origin, training: Sample) -> tuple[Unseparated, LinearIndex]:
    model, options, post_lasso = origin
    cols = positions(training.layout.roles.keep, training.layout.roles.controls)
    if isinstance(model, PenalizedModel):
        design, choice = solved = model._solve(training, **options)
        assert isinstance(design, LikelihoodDesign) and isinstance(choice.path, IndexPath)
        if not post_lasso:
            return design.rows, choice.path.fitted
        cols = SparseResults._tested_columns(solved)
    fit = fit_likelihood(training, origin.model._family, cols, options.get("bias_correction", True))
    return fit.rows, fit.index


def fold_deviances(origin: Origin, scheme: Scheme, which: int) -> Floats:
    """The deviance, that of the constant or the effects alone, and the weight scored."""
    sample, family = origin.model._sample, origin.model._family
    split = Split(sample, family, scheme.cells, scheme.train[which], scheme.test[which])
    try:
        null_rows, step = maximum_likelihood(split.training.sample, family, positions([]))
    except SeparationError:
        return np.zeros(3)
    rows, index = _fit(origin, split.training.sample)
    own, null = rows.on_whole(index, np.nan), null_rows.on_whole(step.index, np.nan)
    # Every model is scored on the same rows, so a level that only this one loses keeps a value.
    pairs = zip(own.effects, null.effects, strict=True)
    effects = tuple(np.column_stack([np.where(np.isnan(a), b, a), b]) for a, b in pairs)
    constants: Any = np.array([own.constant, null.constant])
    both = replace(
        own, slopes=stack([own.slopes, null.slopes]), constant=constants, effects=effects
    )
    return np.append(*split.deviance(both))
