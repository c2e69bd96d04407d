"""What one fit leaves unexplained: its residuals, and the components that it drops."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from econreg.plot import canvas
from econreg.results.base import Results
from econreg.results.linear import PCRResults
from econreg.typing import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

#: Past this many rows, points would hide each other and bloat a PDF.
_MOST_POINTS = 10_000
#: About this many rows of a Dask frame are gathered.
_MOST_GATHERED = 1_000_000


def residuals(result: Any, ax: Axes | None = None) -> Axes:
    """Plot residuals against fitted values, with their least-squares quadratic.

    A bend suggests a missing nonlinear term, which ``quadratic_test()`` tests; a slope shows
    shrinkage. The curve is unweighted. More than 10,000 rows are drawn as a density.

    Parameters
    ----------
    result
        Any result that has its rows.
    ax
        The axes to draw on. By default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> residuals(er.ols("price ~ lotsize + sqrft", homes).fit()).get_xlabel()
    'Fitted price'
    """
    if not isinstance(result, Results):
        raise canvas.refusal("residuals", "a result of econreg", result)
    fit, resid = (_gathered(values, result.nobs) for values in (result.fittedvalues, result.resid))
    varies = np.ptp(fit) > 1e-12 * np.abs(fit).max()
    if not varies:  # rounding errors would otherwise fill the axis
        fit = np.full(len(fit), fit.mean())

    ax = canvas.axes(ax)
    if len(fit) <= _MOST_POINTS:
        size, opacity = (14, 0.7) if len(fit) <= 1000 else (6, 0.35)
        ax.scatter(fit, resid, s=size, color="0.4", alpha=opacity, linewidths=0)
    else:
        from matplotlib.colors import LinearSegmentedColormap

        greys = LinearSegmentedColormap.from_list("greys", ["0.85", "0.2"])
        cells = ax.hexbin(fit, resid, gridsize=70, bins="log", mincnt=1, cmap=greys, linewidths=0.1)
        ax.figure.colorbar(cells, cax=ax.inset_axes((1.02, 0, 0.025, 1)), label="Rows")
    ax.axhline(0, color="black", linewidth=0.8)
    if varies:
        # With full=True, a fit that takes only two values raises no warning about rank.
        curve, (_, rank, *_) = np.polynomial.Polynomial.fit(fit, resid, 2, full=True)
        if rank < 3:
            curve = np.polynomial.Polynomial.fit(fit, resid, 1)
        (line,) = ax.plot(*curve.linspace(), color=canvas.RED, linewidth=2, path_effects=_halo())
        name = "Quadratic fit, unweighted" if result._layout.weights else "Quadratic fit"
        canvas.legend(ax, [(line, name)])
    ax.set_xlabel(f"Fitted {canvas.fitted(result._layout.endog, 50)}", **canvas.LITERAL)
    ax.set_ylabel("Residual")
    return ax


def _gathered(values: Any, nobs: int) -> Floats:
    if hasattr(values, "compute"):  # one seed draws the same rows from both series
        values = values.sample(frac=min(_MOST_GATHERED / nobs, 1.0), random_state=0).compute()
    return values.to_numpy(float)


def _halo() -> list[Any]:
    """A white edge, which keeps a line visible over dark points when printed in grey."""
    from matplotlib.patheffects import withStroke

    return [withStroke(linewidth=4, foreground="white")]


def scree(result: Any, ax: Axes | None = None) -> Axes:
    """Plot each principal component's share of the regressors' variance, and the running total.

    Parameters
    ----------
    result
        A result of ``er.pcr``.
    ax
        The axes to draw on. By default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> scree(er.pcr("price ~ lotsize + sqrft + bdrms", homes).fit(n_components=2)).get_ylabel()
    "Share of the regressors' variance"
    """
    if not isinstance(result, PCRResults):
        raise canvas.refusal("scree", "a result of er.pcr", result)
    ax = canvas.axes(ax)
    from matplotlib.ticker import PercentFormatter

    shares, used = result.scree.to_numpy(), result.n_components
    numbers = np.arange(1.0, len(shares) + 1)
    circle, square = ("o", "s") if len(shares) <= 40 else ("", "")
    (each,) = ax.plot(numbers, shares, color=canvas.BLUE, marker=circle, markersize=4)
    (total,) = ax.plot(numbers, shares.cumsum(), "-.", color=canvas.RED, marker=square, ms=4)
    mark = ax.axvline(used, **canvas.CHOSEN)
    canvas.penalty_axis(ax, numbers, counts=True)
    ax.set(xlabel="Component", ylabel="Share of the regressors' variance", ylim=(0, 1.04))
    ax.yaxis.set_major_formatter(PercentFormatter(1.0))
    kept = f"Used: {used:,} ({shares[:used].sum():.0%})"
    canvas.legend(ax, [(each, "Each component"), (total, "Cumulative"), (mark, kept)])
    return ax
