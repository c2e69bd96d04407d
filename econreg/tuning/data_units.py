"""Between the penalty's scale and the user's own columns and units."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from econreg.errors import EconregError, listing, nearest
from econreg.sample.layout import Layout
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.tuning.choose import Choice
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats, Ints


class Solved(NamedTuple):
    """The standardized columns, and the penalty and solution that were chosen for them."""

    design: StandardizedDesign
    choice: Choice


def coefficient_names(layout: Layout) -> tuple[str, ...]:
    """The columns' names, with the intercept's in its place."""
    if layout.intercept is None:
        return layout.names
    at = layout.intercept_at
    return (*layout.names[:at], layout.intercept, *layout.names[at:])


def with_intercept(sample: Sample, cols: Ints, slopes: Floats, level: Floats | float) -> Floats:
    """Rows of all the coefficients, from slopes on ``cols`` and the fit's ``level`` at the means.

    The intercept is ``level - mean(x)'b``.
    """
    layout = sample.layout
    values = np.zeros((len(slopes), len(coefficient_names(layout))))
    if layout.intercept is not None:
        at = min(layout.intercept_at, sample.y)
        values[:, at] = (level - slopes @ sample.transform.centre[cols]) / layout.intercept_value
        cols = cols + (cols >= at)
    values[:, cols] = slopes
    return values


def in_data_units(design: StandardizedDesign, coefs: Floats, outcome: float = 1.0) -> Floats:
    """All the coefficients, from rows of the penalized ones on the penalty's scale.

    The kept columns' are those of least squares on what the penalized ones leave. With
    ``outcome=0`` the answer is the change in all that follows from a change in the penalized.
    """
    sample, used = design.sample, np.flatnonzero(coefs.any(axis=0))
    transform, cols, slopes = (
        sample.transform,
        design.cols[used],
        coefs[:, used] * design.inverse[used],
    )
    if transform.kept is not None and transform.gamma is not None:
        loads = outcome * transform.gamma[:, sample.y] - slopes @ transform.gamma[:, cols].T
        cols = positions(cols, transform.kept.cols)
        slopes = np.hstack([slopes, loads @ transform.kept.coefs.T])
    return with_intercept(sample, cols, slopes, outcome * transform.centre[sample.y])


def idle_notes(design: StandardizedDesign) -> list[str]:
    """Notes on columns that carry no information of their own."""
    names, kept, notes = design.sample.layout.names, design.sample.transform.kept, []
    dead = list(design.cols[design.rms == 0])
    if kept is not None:
        dead += list(kept.cols[~kept.coefs.any(axis=1)])
    if dead:
        idle = listing([names[col] for col in dead])
        notes.append(f"Constant, absorbed or spanned by kept terms, so 0: {idle}.")
    twins, cols = design.problem.twins, design.cols
    copies = np.flatnonzero(twins != np.arange(len(twins)))
    if copies.size:
        pairs = [f"{names[cols[j]]} (of {names[cols[twins[j]]]})" for j in copies]
        notes.append(f"Duplicate columns: {listing(pairs, 4)}.")
    return notes


def read_by_column(
    name: str, given: Any, design: StandardizedDesign, fill: float | None = None
) -> Floats:
    """Return a value for each penalized column, from the argument called ``name``.

    The user may give them by name, in the order of the penalized columns, or in the order of all
    the coefficients. ``fill`` is the value of a column that is not named; without it, all must be.
    """
    layout, every = design.sample.layout, coefficient_names(design.sample.layout)
    wanted = [layout.names[col] for col in design.cols]
    if isinstance(given, dict) or (
        isinstance(given, pd.Series) and not given.index.equals(pd.RangeIndex(len(given)))
    ):
        given = pd.Series(given)
        for unknown in given.index.difference(every):
            raise EconregError(
                f"{name} names {unknown!r}, which is not a column.{nearest(unknown, every)}"
            )
        if fill is None and len(missing := pd.Index(wanted).difference(given.index)):
            raise EconregError(f"{name} has no value for {listing(list(missing))}.")
        given = given[~given.index.duplicated()].reindex(wanted, fill_value=fill)
    try:
        values = np.array(given, float)
    except (TypeError, ValueError):
        values = np.array(np.nan)
    if values.shape == (len(every),):
        values = values[pd.Index(every).get_indexer(wanted)]
    elif values.shape == (len(layout.names),):
        values = values[design.cols]
    if values.shape != (len(wanted),) or np.isnan(values).any():
        raise EconregError(
            f"{name} must hold a number for each of the {len(wanted):,} penalized columns "
            f"({listing(wanted)}), in that order or by name."
        )
    return values
