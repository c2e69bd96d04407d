"""The losses of fitted models on rows that none of them was fitted to."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from econreg.errors import EconregError, listing
from econreg.estimators.family import BoundedFamily, Family
from econreg.frames.conversion import as_frame
from econreg.frames.frame import align, is_dask
from econreg.limits import refusing
from econreg.models.linear import OLS
from econreg.results.base import Results
from econreg.results.prediction import weights_of_rows
from econreg.sample.layout import Layout
from econreg.typing import Floats


class Scores(NamedTuple):
    """For each model: its mean loss, with a standard error; that of the training mean; and the
    standard error of its gap from the best model. ``nobs`` counts the rows scored.
    """

    loss: Floats
    se: Floats
    baseline: Floats | float
    gap_se: Floats
    nobs: int | None = None


def _read_test(test: Any) -> tuple[Any, Any]:
    """The outcome, if it is given apart, and what ``predict`` takes."""
    if is_dask(test):
        raise EconregError("test= needs its rows in memory. Call test.compute() first.")
    if not isinstance(test, tuple | list):
        return None, test
    if len(test) not in (2, 3):
        raise EconregError("test= is a frame, or (endog, exog), or (endog, exog, absorb).")
    endog, exog, *absorb = test
    if np.ndim(endog) == 2 and np.ndim(exog) == 1:  # scikit-learn's order
        endog, exog = exog, endog
    return endog, (exog, *absorb) if absorb else exog


def _columns(data: Any) -> pd.DataFrame:
    """The named columns of the hold-out. A bare array has none."""
    try:
        return as_frame(data).rename(columns=str)
    except EconregError:
        return pd.DataFrame()


def _outcome(fit: Results, endog: Any, data: Any, index: pd.Index) -> Floats:
    """The hold-out's outcome, transformed as the fit's was."""
    name = fit._layout.endog
    if endog is None:
        endog = fit._record.coder.outcome(data)
    if endog is None:
        endog = _columns(data).get(name)
    if endog is None:
        raise EconregError(
            f"The hold-out has no column {name!r}, the outcome. Add one of that name, or pass "
            "test=(endog, exog)."
        )
    with refusing("The hold-out's outcome must be a number for each of its rows"):
        values = align(endog.squeeze(1) if np.ndim(endog) == 2 else endog, index, "endog")
        outcome = pd.Series(values).to_numpy(float, na_value=np.nan)
    if np.isinf(outcome).any():
        raise EconregError(f"The hold-out's {name} is infinite in some rows. Set those to NaN.")
    return outcome


def _weights(layouts: list[Layout], given: Any, data: Any, index: pd.Index) -> Floats:
    """The weights given, or else the column that weights every model."""
    names = {(layout.weights, layout.weights_in_data) for layout in layouts}
    (name, is_column), *others = names
    column = name if is_column and not others else None
    weights = weights_of_rows(given, data, index, column)
    if weights is None and (name or others):
        cause = "differ in their weights" if others else "have weights that the hold-out lacks"
        raise EconregError(
            f"The models {cause}. Give the hold-out's as weights=, or weights=1 for equal ones."
        )
    return np.ones(len(index)) if weights is None else weights


def _dependence(layout: Layout, cluster: Any, data: Any, index: pd.Index) -> dict[str, Any] | None:
    """The hold-out's ``cluster=`` or ``time=``; ``None`` if it lacks the model's."""
    columns = _columns(data)
    if cluster is None and layout.time_blocks:
        return {"time": columns[layout.time].to_numpy()} if layout.time in columns else None
    names = list(layout.clusters) if cluster is None else cluster
    names = [names] if isinstance(names, str) else names
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        return {"cluster": np.asarray(align(cluster, index, "cluster"))}
    parts = [[name] if name in columns else name.split(":") for name in names]
    if absent := [part for each in parts for part in each if part not in columns]:
        if cluster is not None:
            raise EconregError(f"cluster= names {listing(absent)}, which the hold-out lacks.")
        return None
    codes = [columns.groupby(each, observed=True).ngroup().to_numpy(float) for each in parts]
    return {"cluster": np.column_stack(codes)} if codes else {}


def _standard_error(values: Floats, weights: Floats, dependence: dict[str, Any] | None) -> float:
    """That of a weighted mean, by HC1 or CR1. It is NaN with one row or cluster."""
    if dependence is None:
        return np.nan
    try:
        model = OLS(values, np.ones(len(values)), weights=weights, **dependence)
        return float(model.fit(cov_type="CR1" if model._layout.clusters else "HC1").bse.iloc[0])
    except EconregError:
        return np.nan


def _training_mean(fits: list[Results]) -> float:
    """The outcome's mean in the first fit that has its rows."""
    samples = (fit._sample for fit in fits if fit._fitted_rows is not None)
    return next((float(sample.means[sample.y]) for sample in samples), np.nan)


def hold_out_scores(
    fits: Mapping[Any, Results], family: Family, test: Any, weights: Any, cluster: Any
) -> Scores:
    """Score every fit on the rows of ``test`` that have an outcome and that all can predict."""
    (endog, data), labels, each = _read_test(test), list(fits), list(fits.values())
    predictions = [fit.predict(data, unseen="nan") for fit in each]
    index, means = predictions[0].index, np.column_stack(predictions)
    outcomes = np.column_stack([_outcome(fit, endog, data, index) for fit in each])
    weights = _weights([fit._layout for fit in each], weights, data, index)
    rows = ~np.isnan(means + outcomes).any(axis=1) & (weights > 0)
    if not rows.any():
        for fit in each:
            fit.predict(data)  # which names any level that it has not seen
        raise EconregError("No row of the hold-out has the outcome and every model's columns.")
    y, names = outcomes[rows, 0], [fit._layout.endog for fit in each]
    for label, name, other in zip(labels, names, outcomes[rows].T, strict=True):
        # An outcome that is given apart is the same for all, so only their names can tell.
        renamed = endog is not None and name != names[0] and "y" not in (name, names[0])
        if renamed or not np.allclose(other, y, rtol=1e-9, atol=0):
            raise EconregError(
                f"{label} predicts {name} and {labels[0]} predicts {names[0]}. Their values in the "
                "hold-out differ, so their errors cannot be compared."
            )
    baseline = np.full(len(y), _training_mean(each))
    indexes = family.link(np.column_stack([means[rows], baseline]))
    if isinstance(family, BoundedFamily):
        if ((y < 0) | (y > family.largest)).any():
            raise EconregError(
                f"The hold-out's {names[0]} runs from {y.min():g} to {y.max():g}, which a "
                f"{family.phrase} model cannot predict. Code it as in the rows that were fitted."
            )
        # A mean that rounds to its bound has lost its index.
        linear = [fit.predict(data, which="linear", unseen="nan") for fit in each]  # type: ignore[call-arg]
        indexes[:, :-1] = np.column_stack(linear)[rows]
    # With the identity matrix for its weights, the deviance is given row by row.
    losses, weights = family.deviance(y, indexes, sparse.eye_array(len(y))), weights[rows]
    *mean, baseline_loss = np.average(losses, axis=0, weights=weights)
    clustered = max((fit._layout for fit in each), key=lambda layout: len(layout.clusters))
    dependence = _dependence(clustered, cluster, data, index)
    dependence = dependence and {name: values[rows] for name, values in dependence.items()}
    gaps = losses - losses[:, [np.argmin(mean)]]
    se, gap_se = (
        np.array([_standard_error(column, weights, dependence) for column in table.T[:-1]])
        for table in (losses, gaps)
    )
    return Scores(np.array(mean), se, baseline_loss, gap_se, len(y))
