"""The same logit or Poisson regression on the same rows, fitted by statsmodels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from econreg.errors import EconregError
from econreg.estimators.family import LOGIT
from econreg.inference.cov_types import CovType
from econreg.inference.sandwich import stata_factor
from econreg.procedures.likelihood.fit import LikelihoodFit
from econreg.results.statsmodels_refit import covariance_options, note_differences, statsmodels_data
from econreg.sample.layout import Coder


def glm_in_statsmodels(
    fit: LikelihoodFit, coder: Coder, kind: CovType, notes: Sequence[str]
) -> Any:
    """statsmodels' GLM on the rows that are not separated, and the columns that they identify."""
    from statsmodels.genmod import families
    from statsmodels.genmod.generalized_linear_model import GLM

    sample, ours, regression = fit.sample, fit.estimates(kind), fit.regression
    sample.layout.require_memory("to_statsmodels")
    if fit.correction:
        raise EconregError(
            "statsmodels cannot correct a logit for the bias of its effects, so its estimates "
            "would not be these. Fit with bias_correction=False."
        )
    first = len(regression.params) - len(fit.cols)
    left_out = {sample.layout.names[col] for col in fit.cols[~regression.estimable[first:]]}
    ours = ours.only([name for name in ours.names if name not in left_out])
    if np.isnan(ours.values).any():
        raise EconregError(
            "statsmodels would give numbers for coefficients that have no finite estimate. Choose "
            "a base level that is not separated, or remove one of those terms."
        )
    labels = zip(coder.effect_labels(), fit.rows.levels, strict=True)
    endog, exog = statsmodels_data(
        sample, [[each[k] for k in left] for each, left in labels], ours.names
    )
    whole, options = sample.whole(), covariance_options(sample, kind)
    weights = None if whole.block.weights is None else whole.block.weights.copy()
    family = families.Binomial() if fit.family is LOGIT else families.Poisson()
    offset = whole.offset.copy() if sample.layout.offset else None
    # From our maximum, its Newton steps only confirm it. Their Hessian is that of the solution.
    start = np.linalg.lstsq(exog.to_numpy(), fit.index(whole), rcond=None)[0]
    model = GLM(endog, exog, family, offset=offset, var_weights=weights)
    clustered = kind.clustered(sample.layout)
    if clustered:
        options["cov_kwds"]["use_correction"] = False
    elif options["cov_type"].startswith("HC"):
        options["cov_type"] = "HC0"  # its GLM computes this under any of the four names
    wrapper = model.fit(start_params=start, tol=1e-12, rtol=1e-12, **options)
    results = wrapper._results
    if not np.allclose(results.mu, fit.family.mean(fit.index(whole) + whole.offset), rtol=1e-5):
        raise EconregError(
            "statsmodels does not reproduce this fit, because the columns are too close to "
            "collinear in their own units. Centre or rescale the very large ones, and fit again."
        )
    if kind.name == "HC1" or (clustered and kind.name != "CR0"):
        results.cov_params_default = results.cov_params_default * stata_factor(
            regression, clustered
        )
    note_differences(results, ours, kind, notes)
    return wrapper
