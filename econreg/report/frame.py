"""A table's cells as a pandas frame."""

from __future__ import annotations

from collections.abc import Sequence

import pandas as pd

from econreg.report.cells import ColumnGroup


def render(groups: Sequence[ColumnGroup]) -> pd.DataFrame:
    """Stack the panels, matching columns by heading. Facts count only where there is no grid."""
    parts: list[pd.DataFrame] = []
    titles: list[str] = []
    for group in [group for group in groups if not group.facts] or groups:
        columns: Sequence[object] = range(group.size - 1)
        title = ""
        for panel in group.panels:
            if panel.header:
                columns = [" ".join(heading.split()) for heading in panel.header[1:]]
            if not panel.continues:
                title = panel.title
            if panel.rows or not parts:
                cells = [[str(cell) for cell in row[1:]] for row in panel.rows]
                parts.append(pd.DataFrame(cells, [row[0] for row in panel.rows], columns))
                titles += [title] * len(cells)
    frame = pd.concat(parts).fillna("") if parts else pd.DataFrame()
    return (
        frame.set_axis(pd.MultiIndex.from_arrays([titles, frame.index])) if any(titles) else frame
    )
