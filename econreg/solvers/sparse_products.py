"""Cross-products of columns that mostly hold one value each, as dummies do, centred or not."""

from __future__ import annotations

import numpy as np

from econreg.solvers.jit import frozen, kernel
from econreg.typing import Floats, Ints

#: Skipping the usual values pays from `FEWEST` columns, if a row differs in under `SHARE` of them.
FEWEST, SHARE = 80, 0.1

#: Rows are summed in runs no longer than BLAS's, so that no more rounding gathers.
RUN = 512

_PLACES = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19, 23]) % 1  # uneven, since panels repeat


def usual_values(values: Floats) -> Floats | None:
    """Each column's usual value, judged by a few rows; ``None`` if too few values are usual."""
    rows, width = values.shape
    if width < FEWEST or rows < 100 or np.count_nonzero(values[0] != values[-1]) > width / 3:
        return None
    probe = np.sort(values[(rows * _PLACES).astype(np.intp)], axis=0)
    usual = probe == probe[4]
    if np.count_nonzero(usual) < (1 - SHARE) * usual.size:
        return None
    return np.where(usual.sum(axis=0) > 4, probe[4], 0.0)


@kernel
def _add(
    total: Floats, values: Floats, usual: Floats, run: Floats, sums: Floats, gaps: Floats, at: Ints
) -> None:
    width = len(usual)
    for top in range(0, len(values), RUN):
        end = min(top + RUN, len(values))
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
