"""What an omitted confounder could do to an estimate."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from econreg.plot import canvas
from econreg.report.format import rounded
from econreg.results.robustness import Robustness, RobustnessPart

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def robustness(source: Any, ax: Axes | None = None) -> Axes:
    """Plot the contours of an estimate over the strengths of a confounder that works against it.

    One line shows where the estimate reaches 0, and another where its interval does.

    Parameters
    ----------
    source
        What ``robustness()`` returns, or a result with one treatment.
    ax
        The axes to draw on. By default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import econreg as er
    >>> fit = er.ols("lwage ~ educ + IQ + exper", er.datasets.load("wage2")).fit()
    >>> er.plot.robustness(fit.robustness("educ", "exper")).get_ylabel()
    "Confounder's partial R² with lwage"
    """
    found = source.robustness() if isinstance(source, RobustnessPart) else source
    if not isinstance(found, Robustness):
        raise canvas.refusal("robustness", "what a result's robustness() returns", source)
    bounds, confounding = found.bounds, found._confounding
    right, top = (
        min(1.25 * max([1.6 * found.rv, 0.02, *bounds[column]]), 0.999)
        for column in ("r2_treatment", "r2_outcome")
    )
    # The contours bend most near the axes, so the grid is finest there.
    a, b = np.meshgrid(right * np.linspace(0, 1, 120) ** 2, top * np.linspace(0, 1, 120) ** 2)
    adjusted = confounding.adjusted(a, b, found.alpha)

    ax = canvas.axes(ax, 5.0)
    grey = ax.contour(a, b, adjusted.effect, 8, colors="0.6", linewidths=0.7, linestyles="solid")
    ax.clabel(
        grey,
        [level for level in grey.levels if level],
        fmt=rounded,
        fontsize="x-small",
        colors="0.3",
    )
    nearer_end = adjusted.lower if confounding.estimate > 0 else adjusted.upper
    lines = [("Estimate reaches 0", adjusted.effect, canvas.RED, "-")]
    if found.rv_alpha:
        lines.append(
            (f"{100 * (1 - found.alpha):g}% interval reaches 0", nearer_end, canvas.BLUE, "--")
        )
    items: list[tuple[Any, str]] = []
    for name, values, colour, dashes in lines:
        ax.contour(a, b, values, [0.0], colors=colour, linewidths=1.8, linestyles=dashes)
        items.append((ax.plot([], [], color=colour, linewidth=1.8, linestyle=dashes)[0], name))
    for number, (name, rows) in enumerate(bounds.groupby("benchmark", sort=False)):
        marker = canvas.point_style(number)["marker"]
        (points,) = ax.plot(
            rows["r2_treatment"], rows["r2_outcome"], marker, color="black", ms=5, clip_on=False
        )
        items.append((points, f"k times {name}"))
        for row in rows.itertuples():
            ax.annotate(
                f"{row.k:g}×", (row.r2_treatment, row.r2_outcome), (6, 3),
                textcoords="offset points", fontsize="small", annotation_clip=False,
            )  # fmt: skip
    ax.set(xlim=(0, right), ylim=(0, top))
    ax.set_xlabel(f"Confounder's partial R² with {canvas.fitted(found.term, 36)}", **canvas.LITERAL)
    ax.set_ylabel(
        f"Confounder's partial R² with {canvas.fitted(found.outcome, 24)}", **canvas.LITERAL
    )
    canvas.legend(ax, items)
    return ax
