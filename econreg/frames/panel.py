"""Each row's unit and period in a panel."""

from __future__ import annotations

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.frames.frame import Frame, shown
from econreg.frames.labels import factorize


def check_distinct(table: Frame, unit: str, time: str) -> None:
    """Refuse two rows of one unit in one period, whether or not the model would use both."""
    units, times = factorize(table.column(unit)), factorize(table.column(time))
    placed = (units.codes < len(units.levels.values)) & (times.codes < len(times.levels.values))
    cells = pd.Index((units.codes * len(times.levels) + times.codes)[placed])
    if cells.is_unique:
        return
    repeats = cells[cells.duplicated()]
    who, when = divmod(int(repeats.min()), len(times.levels))
    raise EconregError(
        f"A panel has one row for each unit and period, but {shown(unit)} = "
        f"{units.levels.tolist()[who]!r} has {np.sum(cells == repeats.min()):,} rows in "
        f"{shown(time)} = {times.levels.tolist()[when]!r}; {len(repeats):,} in all repeat another. "
        "Drop the repeats from the data, or name a finer unit. For groups that hold several rows a "
        "period, use cluster= and time= instead."
    )
