"""The event-study figure."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from econreg.parallel import serial_blas
from econreg.plot import canvas
from econreg.plot.event_periods import Series, find_series
from econreg.results.regression import InferenceResults
from econreg.results.term_hypotheses import estimated_among

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_TICK_ROOM = 64  # characters of tick labels that fit along an axis 6.5 inches wide


@serial_blas()
def event_study(
    results: Any, ax: Axes | None = None, *, terms: Any = None, alpha: float = 0.05, seed: int = 0
) -> Axes:
    """Plot a coefficient for each period, with pointwise and joint intervals.

    The base period is a hollow circle at zero. Any other period that the fit holds at zero, because
    its column was collinear or was not selected, is a cross: it is part of the base.

    Parameters
    ----------
    results
        A fit with standard errors, and a term such as ``C(rel, Treatment(-1))`` or
        ``treated:C(year)``.
    ax
        The axes to draw on. By default, new ones.
    terms
        That term, if several could be meant; or the period of each of your own dummies, as in
        ``{"pre2": -2, "post0": 0, "post1": 1}``.
    alpha
        One less the level of the intervals.
    seed
        That of the joint intervals, which hold for all the periods drawn at once.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import econreg as er
    >>> men = er.datasets.load("wagepan")
    >>> fit = er.ols("lwage ~ black:C(year) | nr + year", men, panel=("nr", "year")).fit()
    >>> event_study(fit).get_xlabel()
    'year'
    """
    if not isinstance(results, InferenceResults):
        wanted = "a fit with standard errors, such as OLS, a post-lasso or a double lasso"
        raise canvas.refusal("event_study", wanted, results)
    series = find_series(results, terms)
    periods = _periods(results, series)
    drawn = periods[periods["role"] == "estimate"]
    names, places = drawn["column"].tolist(), drawn["place"].to_numpy()
    pointwise = results.conf_int(alpha, terms=names).to_numpy()
    joint = results.conf_int(alpha, joint=True, seed=seed, terms=names).to_numpy()

    ax = canvas.axes(ax)
    ax.axhline(0, **canvas.GUIDE)
    level = f"{100 * (1 - alpha):g}%"
    blue: dict[str, Any] = {"color": canvas.BLUE}
    width = min(7.0, 200 / len(periods))  # in points, so that neighbours do not touch
    wide = ax.vlines(places, *joint.T, linewidth=width, alpha=0.25, **blue)
    narrow = ax.vlines(places, *pointwise.T, linewidth=1.3, **blue)
    for place in places[np.isinf(pointwise).any(axis=1)]:  # an unbounded interval
        ax.axvline(place, linewidth=1.3, linestyle=":", **blue)
    (points,) = ax.plot(places, results.params[names].to_numpy(), "o", markersize=4.5, **blue)
    items = [(points, "Estimate"), (narrow, f"{level} pointwise"), (wide, f"{level} joint")]
    for role, marker in [("Base", "o"), ("Held at zero", "x")]:
        if len(at := periods["place"][periods["role"] == role].to_numpy()):
            (zeros,) = ax.plot(at, np.zeros(len(at)), marker, markerfacecolor="white", **blue)
            items.append((zeros, role))
    _label_periods(ax, periods)
    ax.set_xlabel(canvas.fitted(series.axis, 60), **canvas.LITERAL)
    ax.set_ylabel(canvas.fitted(results._layout.endog, 36), **canvas.LITERAL)
    canvas.legend(ax, items)
    return ax


def _periods(results: InferenceResults, series: Series) -> pd.DataFrame:
    """A row for each period to draw, in order: its label, place, column and role."""
    estimates, layout = results._estimates, results._layout
    estimated = set(estimated_among(list(filter(None, series.columns)), estimates))
    # Where the term has a column for every period, the one that was dropped is the base.
    at_zero = [column for column in series.columns if column not in estimated]
    bases = at_zero if len(at_zero) == 1 else [None, *(layout.names[col] for col in layout.bases)]
    places = np.arange(len(series.labels)) if series.places is None else series.places
    rows = []
    for label, place, column in zip(series.labels, places, series.columns, strict=True):
        role = "estimate" if column in estimated else "Base" if column in bases else "Held at zero"
        # Beside treatments, a column with no coefficient is a control, and is not held at zero.
        if role != "Held at zero" or column in estimates.names or not layout.treatment:
            rows.append((label, place, column, role))
    table = pd.DataFrame(rows, columns=["label", "place", "column", "role"]).sort_values("place")
    # Units that are never treated often have an event time such as -1000, which their own effects
    # absorb. That is no period: it lies further from the others than those lie from each other.
    own = table["place"][table["role"] != "Held at zero"]
    span = max(own.max() - own.min(), 1)
    return table[table["place"].between(own.min() - span, own.max() + span)]


def _label_periods(ax: Axes, periods: pd.DataFrame) -> None:
    """Label every period or, where that is too many, every few counting from the base."""
    texts = [f"{each:.10g}" if isinstance(each, float) else str(each) for each in periods["label"]]
    texts = [canvas.fitted(text, 20) for text in texts]
    step = -(-len(texts) * (max(map(len, texts)) + 1) // _TICK_ROOM)
    shown = slice(int(np.argmax(periods["role"] == "Base")) % step, None, step)
    ax.set_xticks(periods["place"].to_numpy()[shown], texts[shown], **canvas.LITERAL)
