"""Cross-products of columns that mostly hold one value each, as dummies do, centred or not."""

from __future__ import annotations

import numpy as np

from econreg.solvers.jit import frozen, kernel
from econreg.typing import Floats, Ints

#: By timing, skipping the usual values pays from this many columns, if under this share is unusual.
MIN_SPARSE_COLUMNS, MAX_UNUSUAL_SHARE = 80, 0.1

#: Rows are summed in runs no longer than BLAS's, so that no more rounding gathers.
SPARSE_RUN = 512

#: Where in the rows to look for usual values: unevenly spaced, since panels repeat.
_PLACES = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23]) % 1


def usual_values(values: Floats) -> Floats | None:
    """Each column's usual value, judged by a few rows; ``None`` if too few values are usual."""
    rows, width = values.shape
    if width < MIN_SPARSE_COLUMNS or rows < 100:
        return None
    probe = np.sort(values[(rows * _PLACES).astype(np.intp)], axis=0)
    usual = probe == probe[4]  # the median of the nine
    if np.count_nonzero(usual) < (1 - MAX_UNUSUAL_SHARE) * usual.size:
        return None
    return np.where(usual.sum(axis=0) > 4, probe[4], 0.0)


@kernel
def _add(
    total: Floats, values: Floats, usual: Floats, run: Floats, sums: Floats, gaps: Floats, at: Ints
) -> None:
    """With ``x = usual + gap``, add ``gap'gap`` and the terms that hold ``usual``, run by run."""
    width = len(usual)
    for top in range(0, len(values), SPARSE_RUN):
        end = min(top + SPARSE_RUN, len(values))
        for i in range(top, end):
            count = 0
            for j in range(width):
                if values[i, j] != usual[j]:
                    at[count], gaps[count] = j, values[i, j] - usual[j]
                    count += 1
            for a in range(count):
                row, gap = run[at[a]], gaps[a]
                sums[at[a]] += gap
                for b in range(a, count):
                    row[np.uintp(at[b])] += gap * gaps[b]
        for j in range(width):
            out, row, others, theirs = total[j][j:], run[j][j:], usual[j:], sums[j:]
            own, whole = usual[j], sums[j] + (end - top) * usual[j]
            for k in range(len(out)):
                out[k] += row[k] + (whole * others[k] + own * theirs[k])
                row[k] = 0.0
            sums[j] = 0.0


def add_unusual(total: Floats, values: Floats, usual: Floats) -> None:
    """Add ``values'values`` to the upper triangle of ``total``, multiplying only unusual values."""
    width = len(usual)
    run, (sums, gaps) = np.zeros(total.shape), np.zeros((2, width))
    _add(total, frozen(values), usual, run, sums, gaps, np.empty(width, np.intp))
