"""How error varies with the penalty: as estimated, and as it would be for known coefficients."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, check_choice
from econreg.plot import canvas
from econreg.results.penalized import PenalizedResults
from econreg.tuning.rules import IC

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def cv(result: Any, ax: Axes | None = None) -> Axes:
    """Plot the curve by which cross-validation or an information criterion chose the penalty.

    The band reaches one standard error to either side. With two penalties there is a curve for
    each ``lam2``.

    Parameters
    ----------
    result
        A penalized result whose penalty came from a search.
    ax
        The axes to draw on. By default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> cv(er.lasso("price ~ lotsize + sqrft + bdrms", homes).fit(lam="bic")).get_ylabel()
    'BIC'
    """
    if not isinstance(result, PenalizedResults):
        raise canvas.refusal("cv", "a penalized result", result)
    if (table := result.cv) is None:
        raise EconregError(
            "No search chose this penalty, so there is no curve. Fit with a rule such as 'cv' or "
            "'bic'."
        )
    score = next(name for name in table if name not in ("lam", "lam2", "se"))
    table, counts = table[np.isfinite(table[score])], result._penalty.counts_components
    along, symbol, own, others = "lam", "λ", table, []
    if "lam2" in table and table["lam2"].is_unique and len(table) > 1:
        along, symbol = "lam2", "λ₂"  # lam had a rule of its own
    elif "lam2" in table:
        own = table[table["lam2"] == result.lam2]
        others = list(table[table["lam2"] != result.lam2].groupby("lam2"))

    ax = canvas.axes(ax, 4.0 + 0.05 * len(others))
    dots = "o" if len(own) <= 40 else ""
    (curve,) = ax.plot(own[along], own[score], color=canvas.BLUE, lw=2, marker=dots, ms=4, zorder=3)
    items: list[tuple[Any, str]] = []
    if others:
        items.append((curve, canvas.describe_penalty(result.lam2, False, "λ₂") + " (chosen)"))
    for number, (lam2, rows) in enumerate(others, 1):
        (line,) = ax.plot(rows["lam"], rows[score], linewidth=0.9, **canvas.line_style(number))
        items.append((line, canvas.describe_penalty(lam2, False, "λ₂")))
    if "se" in own:
        ends = own[score] - own["se"], own[score] + own["se"]
        band = ax.fill_between(own[along], *ends, color=canvas.BLUE, alpha=0.15, linewidth=0)
        items.append((band, "± 1 standard error"))
    chosen, best = getattr(result, along), own.loc[own[score].idxmin()]
    (least,) = ax.plot(best[along], best[score], "D", color=canvas.RED, zorder=4, clip_on=False)
    mark = ax.axvline(chosen, **canvas.CHOSEN)
    items += [
        (least, "Minimum"),
        (mark, f"Chosen: {canvas.describe_penalty(chosen, counts, symbol)}"),
    ]
    canvas.penalty_axis(ax, table[along].to_numpy(), counts, symbol)
    loss = {"mse": "mean squared error", "deviance": "mean deviance"}.get(score)
    ax.set_ylabel(f"Cross-validated {loss}" if loss else IC(score).describe())
    canvas.legend(ax, items)
    return ax


def bias_variance(table: Any, ax: Axes | None = None, *, kind: str = "coefficients") -> Axes:
    """Plot squared bias, variance and their sum, and shade the penalties that beat OLS.

    Parameters
    ----------
    table
        What a model's ``bias_variance()`` returns.
    ax
        The axes to draw on. By default, new ones.
    kind
        ``"coefficients"`` or ``"prediction"``. The two are best at different penalties.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> table = er.ridge("price ~ lotsize + sqrft + bdrms", homes).bias_variance()
    >>> bias_variance(table, kind="prediction").get_ylabel()
    'Error of the predictions'
    """
    predicts = check_choice("kind", kind, ("coefficients", "prediction")) == "prediction"
    prefix = "prediction_" if predicts else ""
    columns = [prefix + name for name in ("mse", "bias2", "variance", "beats_ols")]
    if not isinstance(table, pd.DataFrame) or table.empty or not set(columns) <= set(table):
        raise canvas.refusal("bias_variance", "the table of a model's bias_variance()", table)
    counts, ols = table.attrs.get("estimator") == "pcr", table.attrs.get(f"{prefix}ols_mse", np.inf)
    table = table.sort_index()
    lams, (mse, bias, variance, beats) = table.index.to_numpy(), (table[name] for name in columns)

    ax = canvas.axes(ax, 4.2)
    items: list[tuple[Any, str]] = [
        (ax.plot(lams, mse, color="black", linewidth=2, zorder=3)[0], "Mean squared error"),
        (ax.plot(lams, bias, color=canvas.RED, linestyle="--")[0], "Squared bias"),
        (ax.plot(lams, variance, color=canvas.BLUE, linestyle="-.")[0], "Variance"),
    ]
    if np.isfinite(ols):
        items.append((ax.axhline(ols, color="0.3", linestyle=":", linewidth=1.2), "OLS"))
    if np.isfinite(ols) and beats.any():
        span: dict[str, Any] = {"transform": ax.get_xaxis_transform(), "color": "0.91", "zorder": 0}
        items.append((ax.fill_between(lams, 0, 1, where=beats, **span), "Beats OLS"))
    (best,) = ax.plot(mse.idxmin(), mse.min(), "D", color=canvas.RED, zorder=4, clip_on=False)
    items.append((best, f"Best: {canvas.describe_penalty(mse.idxmin(), counts)}"))
    canvas.penalty_axis(ax, lams, counts)
    # Bias at the strongest penalties can be a hundred times the errors that matter.
    reference = max(mse.min(), min(ols, 5 * mse.min()))
    if top := min(2.5 * reference, 1.05 * max(mse.max(), reference)):
        ax.set_ylim(0, top)
    ax.set_ylabel(f"Error of the {'predictions' if predicts else 'coefficients'}")
    canvas.legend(ax, items)
    return ax
