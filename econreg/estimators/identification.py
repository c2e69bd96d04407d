"""Which coefficients the rows that are left after separation still identify.

Columns that are collinear in all the rows are the user's redundancy, and the later gets a slope of
0, as in OLS. Columns that become collinear only without the separated rows are different: the
likelihood is highest where their coefficients are infinite, or does not depend on them at all.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from econreg.estimators.likelihood import Unseparated
from econreg.inference.regression import Regression, estimate, intercept, least_squares
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.transform import LinearCombination, LinearIndex, positions
from econreg.typing import Bools, Ints

#: A column takes part in a collinearity if its part is this share of the largest; less is rounding.
LEAST_PART = 1e-7


class Identification(NamedTuple):
    """``unidentified`` marks the intercept, if there is one, and the columns in their given order.

    Each of ``directions`` can be added to the index without changing the fit. They are indexes of
    the whole sample, scaled so that a value between -1 and 1 is rounding.
    """

    dropped: Ints
    unidentified: Bools
    directions: tuple[LinearIndex, ...] = ()

    def unknown(self, regressors: Ints) -> Ints:
        """Those of the intercept and the columns, in that order, that have no coefficient."""
        return positions(regressors[self.unidentified], self.dropped)


def identify(rows: Unseparated, cols: Ints, working: Regression) -> Identification:
    """Explain the columns that the ``working`` regression has left out."""
    sample, first = working.sample, len(working.params) - len(cols)
    left_out = ~working.estimable
    if not left_out.any():
        return Identification(cols[:0], left_out, rows.directions)
    redundant = left_out & ~least_squares(rows.whole, cols).estimable
    lost, directions = left_out & ~redundant, list(rows.directions)
    if lost.any():
        regressors = positions(intercept(sample), cols)
        space = ColumnFactor(sample, regressors)
        x = space.selection(regressors)
        kept, basis = space.orthonormalize(x * working.estimable)
        spread = np.maximum(rows.whole.lengths, rows.whole.floor)[regressors] / rows.whole.nobs**0.5
        for j in np.flatnonzero(lost):
            null = np.eye(len(kept))[j] - estimate(space, x[:, j], x, basis, kept).params
            parts = np.abs(null) * spread
            rounding = LEAST_PART * parts.max()
            z = sample.fitted_index(LinearCombination(regressors, null / rounding))
            if first:  # the intercept is that of the columns before they were centred
                parts[0] = abs(null[0] - null[1:] @ sample.transform.centre[cols])
            lost = lost | (parts > rounding)
            directions.append(rows.on_whole(z, 0.0))
    return Identification(np.sort(cols[redundant[first:]]), lost, tuple(directions))
