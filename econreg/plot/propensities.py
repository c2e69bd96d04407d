"""The propensities of the two arms of a study."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from econreg.plot import canvas
from econreg.results.average import TreatmentEffectResults

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def overlap(result: Any, ax: Axes | None = None) -> Axes:
    """Plot each arm's distribution of propensities, before clipping.

    Where only one arm has rows, the effect rests on the model of the outcome.

    Parameters
    ----------
    result
        The result of `econreg.treatment_effect`.
    ax
        The axes to draw on. By default, new ones.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import econreg as er
    >>> savers = er.datasets.load("401ksubs")
    >>> fit = er.treatment_effect("nettfa ~ inc + age", savers, treatment="e401k").fit()
    >>> er.plot.overlap(fit).get_xlabel()
    'Propensity of e401k'
    """
    if not isinstance(result, TreatmentEffectResults):
        raise canvas.refusal("overlap", "the result of er.treatment_effect", result)
    used, study, e = result.propensity, result._average.study, result._average.propensity
    ax, edges, items = canvas.axes(ax), np.histogram_bin_edges(e, 40), []
    for arm, rows in enumerate((~study.z, study.z)):
        shares = np.histogram(e[rows], edges, weights=study.w[rows] / study.w[rows].sum())[0]
        style = canvas.line_style(arm)
        ax.stairs(shares, edges, fill=True, color=style["color"], alpha=0.15)
        items.append(
            (ax.stairs(shares, edges, linewidth=1.5, **style), f"{study.arm_name} = {arm}")
        )
    lines = [ax.axvline(bound, **canvas.CHOSEN) for bound in np.unique(used[used != e])]
    ax.set_xlabel(f"Propensity of {canvas.fitted(study.arm_name, 48)}", **canvas.LITERAL)
    ax.set_ylabel("Share of the arm")
    canvas.legend(ax, items + [(line, "Clipped at") for line in lines[:1]])
    return ax
