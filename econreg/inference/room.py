"""Refusing a regression that would leave no residual."""

from __future__ import annotations

from econreg.errors import EconregError, counted
from econreg.inference.regression import Regression, least_squares
from econreg.sample.sample import Sample
from econreg.typing import Ints

#: Past this many columns, and more than there are rows, a model is refused before any work. Fewer
#: might still be of low rank.
MOST_TRIED = 500


def checked_least_squares(sample: Sample, cols: Ints) -> Regression:
    """Least squares, refused where it would leave no residual."""
    check_room(sample, cols)
    regression = least_squares(sample, cols)
    if sample.nobs <= len(cols) + 1 + sum(sample.layout.effects.values()):  # a rank can be costly
        check_room(sample, cols, regression.df_resid)
    return regression


def check_room(sample: Sample, cols: Ints, df_resid: int = 1) -> None:
    """Refuse least squares without a residual. Very many columns are refused before any work."""
    if df_resid < 1 or len(cols) > max(sample.nobs, MOST_TRIED):
        fitted, levels = counted(len(cols), "regressor"), sum(sample.layout.effects.values())
        remedy = "Use er.lasso or er.ridge with a larger penalty, or method='min_norm' in OLS."
        if levels:
            fitted += f" and {counted(levels, 'absorbed level')}"
        if sample.nobs <= sample.df_absorbed + 1:
            remedy = "Absorb coarser effects." if levels else "Use more rows."
        raise EconregError(
            f"With {fitted} on {counted(sample.nobs, 'row')}, least squares has no residual "
            f"degrees of freedom. {remedy}"
        )
