"""Estimates with their intervals."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, check_number
from econreg.inference.estimates import EstimateTable
from econreg.parallel import serial_blas
from econreg.plot import canvas
from econreg.report.entries import at_level, choose_terms, read_entries
from econreg.report.labels import Labels
from econreg.report.terms import pick
from econreg.results.treatment import DoubleLassoResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@serial_blas()
def coefficients(
    results: Any, ax: Axes | None = None, *, names: Sequence[str] | None = None,
    terms: Any = None, labels: Mapping[str, str] | None = None, alpha: float = 0.05,
) -> Axes:  # fmt: skip
    """Plot coefficients with their confidence intervals. One that has none is a hollow marker.

    Parameters
    ----------
    results, names, terms, labels
        As for `econreg.compare`, but one result will do, and by default the intercept is left out.
    ax
        The axes to draw on. By default, new ones.
    alpha
        One less the level of the intervals.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> ax = coefficients(er.ols("lprice ~ llotsize + lsqrft", homes).fit())
    >>> [tick.get_text() for tick in ax.get_yticklabels()]
    ['llotsize', 'lsqrft']
    """
    (entries, names), label = read_entries(results, names), Labels(labels)
    alpha = check_number("alpha", alpha, 0, 1)
    shown, left_out = choose_terms(entries, terms, intercept=False)
    if not shown:
        raise EconregError("There is no coefficient to plot. terms= may name the intercept.")
    tables = [entry.rows(shown, alpha) for entry in entries]
    if names is None and len(entries) > 1:
        names = [f"({number}) {entry.estimator}" for number, entry in enumerate(entries, 1)]
    ax = _whiskers(ax, [label(term) for term in shown], tables, names, alpha)
    label.check((name for e in entries for name in (*e.terms, *e.groups, *e.known)), stacklevel=3)
    if left_out:
        ax.set_ylabel(f"{len(shown):,} of {len(shown) + left_out:,} coefficients")
    return ax


def sensitivity(
    source: Any, ax: Axes | None = None, *, terms: Any = None,
    labels: Mapping[str, str] | None = None, alpha: float = 0.05,
) -> Axes:  # fmt: skip
    """Plot a treatment's estimate and interval under each method and penalty rule.

    Parameters
    ----------
    source
        A double-lasso or IV result, or the table from its ``sensitivity()``.
    ax
        The axes to draw on. By default, new ones.
    terms, labels
        The treatments to show, by default all, and text for treatments and specifications.
    alpha
        One less the level of the intervals.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import econreg as er
    >>> wages = er.datasets.load("wage2")
    >>> fit = er.double_lasso("lwage ~ IQ + KWW + exper", wages, treatment="educ").fit()
    >>> sensitivity(fit).get_yticklabels()[0].get_text()
    'no controls'
    """
    label, alpha = Labels(labels), check_number("alpha", alpha, 0, 1)
    table = source.sensitivity() if isinstance(source, DoubleLassoResults) else source
    if not (
        isinstance(table, EstimateTable)
        and table.index.names == ["specification", "treatment"]
        and {"params", "bse", "df"} <= set(table)
        and len(table)
    ):
        wanted = "a double-lasso or IV result, or the table of its sensitivity()"
        raise canvas.refusal("sensitivity", wanted, source)
    rows, treatments = (list(table.index.unique(level)) for level in table.index.names)
    treatments = treatments if terms is None else pick(terms, treatments)
    tables = [at_level(table.xs(name, level=1).reindex(rows), alpha) for name in treatments]
    names = [label(name) for name in treatments]
    ax = _whiskers(ax, list(map(label, rows)), tables, names if len(names) > 1 else None, alpha)
    label.check(table.index.unique("treatment"), stacklevel=2)
    if len(names) == 1:
        effect = f"Effect of {canvas.fitted(names[0], 24)}"
        ax.set_xlabel(ax.get_xlabel().replace("Estimate", effect), **canvas.LITERAL)
    for place in np.flatnonzero(np.all([each["params"].isna() for each in tables], axis=0)):
        ax.text(
            0.5, int(place), "not estimable", transform=ax.get_yaxis_transform(), ha="center",
            va="center", color="0.35", style="italic", fontsize="small", backgroundcolor="white",
        )  # fmt: skip
    return ax


def _whiskers(
    ax: Axes | None, rows: Sequence[str], tables: Sequence[pd.DataFrame],
    names: Sequence[str] | None, alpha: float,
) -> Axes:  # fmt: skip
    """A band for each row, and within it a point and an interval for each table."""
    rows = [canvas.fitted(row, 36, 2) for row in rows]
    pitch = max(0.36 if any("\n" in row for row in rows) else 0.26, 0.11 * len(tables) + 0.08)
    ax = canvas.axes(ax, max(0.9 + 0.15 * len(names or ()) + pitch * len(rows), 1.8))
    ax.axvline(0, **canvas.GUIDE)
    handles = []
    for number, table in enumerate(tables):
        style = canvas.point_style(number)
        places = np.arange(len(rows)) + 0.8 * ((number + 0.5) / len(tables) - 0.5)
        values, bounded = table["params"].to_numpy(), table["lower"].notna().to_numpy()
        ax.hlines(places, table["lower"], table["upper"], color=style["color"], linewidth=1.3)
        for place in places[np.isinf(table["lower"].to_numpy())]:  # an unbounded interval
            ax.axhline(place, color=style["color"], linewidth=1.3, linestyle=":")
        points = {"linestyle": "", "markersize": 4.5, **style}
        (full,) = ax.plot(values[bounded], places[bounded], **points)
        (hollow,) = ax.plot(values[~bounded], places[~bounded], markerfacecolor="white", **points)
        handles.append(full if bounded.any() else hollow)
    if len(tables) > 1:
        for place in range(0, len(rows), 2):
            ax.axhspan(place - 0.5, place + 0.5, color="0.95", linewidth=0, zorder=0)
    ax.set_yticks(range(len(rows)), rows, fontsize="small", **canvas.LITERAL)
    ax.set_ylim(len(rows) - 0.5, -0.5)
    ax.tick_params(axis="y", length=0)
    ax.locator_params(axis="x", nbins=5)
    intervals = any(table["lower"].notna().any() for table in tables)
    ax.set_xlabel(f"Estimate, with {100 * (1 - alpha):g}% interval" if intervals else "Estimate")
    if names:
        canvas.legend(ax, list(zip(handles, names, strict=True)))
    return ax
