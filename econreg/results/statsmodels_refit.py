"""The same regression on the same rows, fitted by statsmodels."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, listing
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import Estimates
from econreg.inference.regression import Regression
from econreg.inference.sandwich import count_clusters, stata_factor
from econreg.sample.column_factor import independent
from econreg.sample.layout import Coder
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.typing import Floats

#: statsmodels needs a dense column for each absorbed level, and keeps four copies of the matrix.
#: At these limits it takes about a minute and 2 GB.
MOST_LEVELS, MOST_DUMMY_VALUES = 2000, 50_000_000


def _dummies(sample: Sample, effect_labels: list[list[Any]]) -> pd.DataFrame:
    """An intercept and the absorbed effects' dummies, less those that the others span."""
    effects, whole = sample.layout.effects, sample.whole()
    levels = sum(effects.values())
    if levels > MOST_LEVELS or levels * sample.nobs > MOST_DUMMY_VALUES:
        raise EconregError(
            f"to_statsmodels would need dummies for {levels:,} levels of {listing(list(effects))} "
            f"on {sample.nobs:,} rows. The limits are {MOST_LEVELS:,} levels and "
            f"{MOST_DUMMY_VALUES:,} values. Fit a subset of the rows, or use the fit's own tests."
        )
    names, columns = ["Intercept"], [np.ones((sample.nobs, 1))]
    for f, (effect, labels) in enumerate(zip(effects, effect_labels, strict=True)):
        if f in whole.slopes:  # on the variable as it is standardized within each level
            names += [f"{effect}[{label}]" for label in labels]
            columns.append(whole.times_dummy(f, np.eye(len(labels))[whole.effect(f)]))
            continue
        factor = effect if effect.startswith("C(") else f"C({effect})"
        names += [f"{factor}[T.{label}]" for label in labels[1:]]
        columns.append(whole.effect(f)[:, None] == np.arange(1, len(labels)))
    values = np.hstack(columns)
    products = values.T @ values
    kept = independent(products, 1e-9 * products.diagonal())
    return pd.DataFrame(values, columns=names, copy=False).loc[:, kept]


def statsmodels_data(
    sample: Sample, effect_labels: list[list[Any]], names: Sequence[str]
) -> tuple[pd.Series, pd.DataFrame]:
    """The outcome, and a matrix of full rank: the coefficients ``names``, then any effects."""
    layout, whole = sample.layout, sample.whole()
    place = {name: col for col, name in enumerate(layout.names)}
    values = whole.raw(positions([place.get(name, sample.one) for name in names]))
    values[:, [name == layout.intercept for name in names]] = layout.intercept_value
    exog = pd.DataFrame(values, columns=list(names), copy=False)
    if layout.effects:
        exog = pd.concat([exog, _dummies(sample, effect_labels)], axis=1)
    endog = sample.rows.series(lambda block: block.y.copy(), layout.endog)
    return endog, exog.set_axis(endog.index)


def covariance_options(sample: Sample, kind: CovType) -> dict[str, Any]:
    """The options of statsmodels' ``fit`` for this covariance, or else for the nearest."""
    whole, layout = sample.whole(), sample.layout
    name, options = kind.name, {}
    if kind.clustered(layout):
        groups = np.column_stack([whole.cluster(way) for way in sample.groups.ways]).squeeze()
        name, options = "cluster", {"groups": groups, "use_correction": kind.name != "CR0"}
    elif name == "jackknife":
        name = "HC3"
    elif name == "HAC":
        options = {"maxlags": kind.maxlags, "use_correction": kind.use_correction}
        period = np.array(layout.calendar)[whole.period] if layout.calendar else whole.period
        if not np.array_equal(period, whole.position):  # its HAC takes each row for the next period
            name, options["time"] = "hac-groupsum", period
            options["use_correction"] = "hac" if kind.use_correction else False
    return {"cov_type": name, "cov_kwds": options, "use_t": kind.use_t}


def _count_as_ours(results: Any, regression: Regression, kind: CovType) -> None:
    """Leave singletons, and effects nested in the clusters, out of the small-sample factors.

    statsmodels sees only dummies, and would count them all.
    """
    sample = regression.sample
    if kind.clustered(sample.layout):
        results.df_resid_inference = count_clusters(sample) - 1
        if kind.name != "CR0":
            groups = results.cov_kwds["groups"]
            plain = results.get_robustcov_results("cluster", groups=groups, use_correction=False)
            results.cov_params_default = plain.cov_params() * stata_factor(regression, True)
    elif kind.name == "HC1":
        results.cov_params_default = results.cov_HC0 * stata_factor(regression, False)
    elif kind.name == "HAC":
        one_series = sample.periods in (0, sample.nobs)
        results.df_resid_inference = regression.df_resid if one_series else sample.periods - 1


def note_differences(results: Any, ours: Estimates, kind: CovType, notes: Sequence[str]) -> None:
    """Warn if the standard errors or their distribution are not ours; add all to its summary."""
    with np.errstate(invalid="ignore"):  # two-way clusters can give a dummy a negative variance
        bse, differences = np.asarray(results.bse)[: len(ours.names)], []
    if kind.name in ("jackknife", "CR2") or not np.allclose(bse, ours.bse, rtol=1e-5, atol=0):
        differences.append(
            f"These are statsmodels' {results.cov_type!r} standard errors, and they differ from "
            f"the fit's {kind.name!r} ones, as do the p-values and intervals. Report the fit's, or "
            "fit with cov_type='HC1' or 'CR1', on which both agree wherever both are defined."
        )
    elif kind.own_df and kind.use_t:
        differences.append(
            "statsmodels' p-values and intervals use the residual degrees of freedom, and not each "
            "coefficient's own as the fit's do."
        )
    for difference in differences:
        warnings.warn(difference, stacklevel=6)
    described = [results.cov_kwds["description"].rstrip(".") + ".", *differences, *notes]
    results.cov_kwds["description"] = "\n".join(described)


def _check_estimates(results: Any, ours: Estimates, regression: Regression) -> None:
    """statsmodels' pseudo-inverse silently drops a direction whose scale is far from the rest's."""
    count = len(ours.names)
    spread: Floats = np.linalg.norm(ours.weights @ regression.contrast.T, axis=1)
    slack = 1e-6 * np.abs(ours.values) + 1e-4 * spread * np.sqrt(regression.rss / results.nobs)
    gaps = np.abs(np.asarray(results.params)[:count] - ours.values)
    if results.df_resid != regression.df_resid or (regression.rss and (gaps > slack).any()):
        raise EconregError(
            "statsmodels does not reproduce these estimates, because the columns are too close to "
            "collinear in their own units. Centre or rescale the very large ones, such as "
            "timestamps and powers, and fit again."
        )


def _weighted_influence(model: Any) -> Any:
    """statsmodels' WLS has no influence measures. They are those of OLS on the weighted rows."""
    from statsmodels.regression.linear_model import OLS

    endog, exog = model.data.orig_endog, model.data.orig_exog
    root = np.sqrt(model.weights)
    return OLS(endog * root, exog.mul(root, axis=0)).fit().get_influence()


def least_squares_in_statsmodels(
    estimates: Estimates, regression: Regression, coder: Coder, kind: CovType, notes: Sequence[str]
) -> Any:
    """statsmodels' OLS or WLS of the regression that has these coefficients."""
    from statsmodels.regression.linear_model import OLS, WLS

    sample = regression.sample
    endog, exog = statsmodels_data(sample, coder.effect_labels(), estimates.names)
    weights = sample.whole().block.weights
    model = OLS(endog, exog) if weights is None else WLS(endog, exog, weights=weights.copy())
    wrapper = model.fit(**covariance_options(sample, kind))
    results = wrapper._results  # the wrapper adds names to what it reads, but passes no value on
    _check_estimates(results, estimates, regression)
    if weights is not None:
        results.get_influence = partial(_weighted_influence, model)
    _count_as_ours(results, regression, kind)
    note_differences(results, estimates, kind, notes)
    return wrapper
