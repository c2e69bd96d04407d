"""Coefficients along a path of penalties."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from econreg.errors import EconregError, check_number
from econreg.plot import canvas
from econreg.report.labels import Labels
from econreg.report.terms import pick
from econreg.results.path import PathResults
from econreg.results.penalized import PenalizedResults
from econreg.typing import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_NAMED = 10
#: More grey lines than this add to the size of a file and to nothing else.
_MOST_LINES = 1000


def path(
    source: Any, ax: Axes | None = None, lam: float | None = None, *, terms: Any = None,
    labels: Mapping[str, str] | None = None, standardized: bool = True,
) -> Axes:  # fmt: skip
    """Plot the penalized coefficients against the penalty.

    Parameters
    ----------
    source
        What ``fit_path`` returns, or a penalized result, which gives its model's path at its own
        loadings and ``lam2``.
    ax
        The axes to draw on. By default, new ones.
    lam
        The penalty to mark. By default, a result's own.
    terms, labels
        The coefficients to name, and text for them. By default the ten that are largest at the
        marked penalty are named, and up to 1,000 others are grey.
    standardized
        Whether to multiply each coefficient by its regressor's standard deviation.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> path(er.lasso("price ~ lotsize + sqrft + bdrms", homes).fit()).get_xscale()
    'log'
    """
    label = Labels(labels)
    lam = None if lam is None else check_number("lam", lam, closed=True)
    if isinstance(source, PenalizedResults) and source._penalty.shrinks:
        lam = source.lam if lam is None else lam
        source = _path_of(source, lam)
    if not isinstance(source, PathResults):
        raise canvas.refusal("path", "a penalized result or what fit_path() returns", source)
    counts, names = source.counts_components, source.spreads.index
    order = np.argsort(source.lams * (1 if counts else -1))
    lams, raw = source.lams[order], source.params[names].to_numpy()[order]
    scaled = raw * source.spreads.to_numpy()
    at = -1 if lam is None else np.argmin(np.abs(lams - lam))
    ranked = np.lexsort([-np.abs(scaled).max(axis=0), -np.abs(scaled[at])])
    ranked = ranked[scaled.any(axis=0)[ranked]]
    named = ranked[:_NAMED] if terms is None else names.get_indexer(pick(terms, list(names)))
    values = scaled if standardized else raw

    ax = canvas.axes(ax, max(4.0, 0.2 * len(named) + 1.5))
    ax.axhline(0, **canvas.GUIDE)
    if len(others := ranked[~np.isin(ranked, named)][:_MOST_LINES]):
        ax.plot(lams, values[:, others], color="0.78", linewidth=0.6, zorder=0.5)
    lines = [
        ax.plot(lams, values[:, col], linewidth=1.4, **canvas.line_style(number))[0]
        for number, col in enumerate(named)
    ]
    if lam is not None:
        mark = ax.axvline(lam, **canvas.CHOSEN)
        canvas.legend(ax, [(mark, f"Chosen: {canvas.describe_penalty(lam, counts)}")])
    canvas.penalty_axis(ax, lams if lam is None else np.append(lams, lam), counts)
    ax.margins(x=0)
    ax.set_ylabel("Standardized coefficient" if standardized else "Coefficient")
    _name_ends(ax, lines, [label(name) for name in names[named]])
    label.check(source.params.columns, stacklevel=2)
    return ax


def _path_of(result: PenalizedResults, lam: float) -> PathResults:
    model = result.model
    if not hasattr(model, "fit_path"):
        raise EconregError(
            "A path needs the model and its data, and this result was loaded without them. Fit "
            "the model again."
        )
    shaping = {name: getattr(result, name) for name in model._shaping}
    found: PathResults = model.fit_path(**shaping)
    low, high = found.lams.min(), found.lams.max()
    if low <= lam <= high or found.counts_components:
        return found
    # A search may have gone past the end of the default grid.
    grid = np.geomspace(max(high, 2 * lam), min(low, lam / 2), 100) if lam else [*found.lams, 0]
    return model.fit_path(grid, **shaping)


def _name_ends(ax: Axes, lines: Sequence[Any], names: Sequence[str]) -> None:
    """Name each line in the right margin, with a leader where its name had to move."""
    low, high = ax.get_ylim()
    ends = np.array([line.get_ydata()[-1] for line in lines])
    # The layout is not final yet, so allow for the axes to shrink.
    points = 0.8 * ax.bbox.height * 72 / ax.figure.dpi
    places = _apart((ends - low) / (high - low), min(12 / points, 1 / max(len(lines), 1)))
    for line, name, end, place in zip(lines, names, ends, places, strict=True):
        leader = {"arrowstyle": "-", "color": line.get_color(), "linewidth": 0.6}
        ax.annotate(
            canvas.fitted(name, 26), (line.get_xdata()[-1], end), (1.05, place),
            textcoords="axes fraction", va="center", fontsize="small", annotation_clip=False,
            arrowprops={**leader, "relpos": (0, 0.5), "patchA": None, "shrinkB": 0},
            **canvas.LITERAL,
        )  # fmt: skip


def _apart(places: Floats, gap: float) -> Floats:
    """The nearest places within 0 and 1, in the same order, that are ``gap`` apart."""
    from scipy.optimize import isotonic_regression

    if not len(places):
        return places
    order, steps = np.argsort(places, kind="stable"), gap * np.arange(len(places))
    spread = np.empty(len(places))
    spread[order] = isotonic_regression(places[order] - steps).x.clip(0, 1 - steps[-1]) + steps
    return spread
