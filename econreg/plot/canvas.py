"""The look that all plots share."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from econreg.errors import EconregError, counted
from econreg.report.cells import clean
from econreg.report.format import rounded
from econreg.report.text import wrap
from econreg.typing import Floats

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, without the yellow. Dashes and markers tell series apart in grey.
BLUE, RED = "#0072B2", "#D55E00"
_COLOURS = (BLUE, RED, "#009E73", "#000000", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", "--", "-.", (0, (1, 1)))
_MARKERS = "osD^vPX*"
GUIDE: dict[str, Any] = {"color": "0.45", "linewidth": 0.8, "zorder": 1}
CHOSEN: dict[str, Any] = {"color": "black", "linewidth": 1.0, "ls": (0, (4, 3)), "clip_on": False}
#: Keeps matplotlib from reading a name's dollar signs as a formula.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}


def line_style(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "linestyle": _DASHES[number % len(_DASHES)]}


def point_style(number: int) -> dict[str, Any]:
    return {"color": _COLOURS[number % len(_COLOURS)], "marker": _MARKERS[number % len(_MARKERS)]}


def refusal(plot: str, wanted: str, given: object) -> EconregError:
    hint = " Call its fit() first." if hasattr(given, "fit") else ""
    title = getattr(given, "title", None)
    what = f"this {title} result" if isinstance(title, str) else type(given).__name__
    return EconregError(f"plot.{plot} takes {wanted}, not {what}.{hint}")


def axes(ax: Axes | None, height: float = 4.0) -> Axes:
    """The user's axes as they are, or new ones as wide as a page's text."""
    try:
        from matplotlib.axes import Axes
    except ImportError as error:
        raise EconregError('Plots need matplotlib: pip install "econreg[plot]".') from error
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(6.5, height), layout="constrained")[1]
        ax.spines[["top", "right"]].set_visible(False)
    if not isinstance(ax, Axes):
        raise EconregError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return ax


def fitted(name: str, room: int, lines: int = 1) -> str:
    """A name in ``lines`` lines. It loses its middle, since the end often tells two apart."""
    name = clean(name)
    if len(parts := wrap(name, room)) <= lines:
        return "\n".join(parts)
    if len(name) > (most := room * lines):
        name = f"{name[: most // 2 - 1]}…{name[-(most // 2) :]}"
    return "\n".join(name[start : start + room] for start in range(0, len(name), room))


def legend(ax: Axes, items: Sequence[tuple[Any, str]]) -> None:
    """Set a legend under the axis label, where it hides neither data nor a title."""
    handles, names = zip(*items, strict=True)
    names = tuple(fitted(name, 36) for name in names)
    columns = min(len(names), 4, max(76 // (max(map(len, names)) + 7), 1))
    # The names go in afterwards, since matplotlib skips any that starts with an underscore.
    box = ax.legend(
        handles, [" "] * len(names), loc="upper center", bbox_to_anchor=(0.5, 0), ncols=columns,
        borderaxespad=4.2, frameon=False, fontsize="small",
    )  # fmt: skip
    for text, name in zip(box.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)


def penalty_axis(ax: Axes, lams: Floats, counts: bool, symbol: str = "λ") -> None:
    """Label the horizontal axis so that models always grow from left to right."""
    from matplotlib.ticker import MaxNLocator, NullFormatter

    if counts:
        ax.set_xlabel("Number of components")
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        return
    positive = lams[lams > 0]
    if len(positive) == len(lams):
        ax.set_xscale("log")
        if np.ptp(np.log10(lams)) > 1:
            ax.xaxis.set_minor_formatter(NullFormatter())
    elif len(positive):
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(positive.min())))
    ax.margins(x=0)
    ax.xaxis.set_inverted(True)
    ax.set_xlabel(f"Penalty {symbol}")


def describe_penalty(lam: float, counts: bool, symbol: str = "λ") -> str:
    return counted(int(lam), "component") if counts else f"{symbol} = {rounded(lam)}"
