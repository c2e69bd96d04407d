"""How wide a table's columns are, and where they continue below, for plain text and LaTeX."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

from econreg.report.cells import ColumnGroup, is_figure


class Column(NamedTuple):
    """A value column's width, and how much of that lies right of its figures' last digit."""

    size: float
    hang: float


@dataclass(frozen=True)
class Ruler:
    """A format's measures, in its own unit of length."""

    width: Callable[[str], float]
    figure_width: Callable[[str], float]
    digit: float
    star: float
    gap: float  # between columns
    label: float  # what labels may claim before columns move to a further group
    phrase: float  # past this, a phrase breaks between its words
    word: float  # past this, a word breaks too
    narrowest: float = 0  # of the words in a column

    def _claim(self, cell: str) -> float:
        """The room that a cell claims. A phrase may claim less than its width, and then wraps."""
        if is_figure(cell):
            return self.figure_width(cell)
        return min(self.width(cell), self.word, max(self.phrase, *map(self.width, cell.split(" "))))

    def column(self, group: ColumnGroup, index: int) -> Column:
        hang = self.star * group.hang(index)
        digits = (self._claim(cell.body) + self.digit * cell.pad for cell in group.figures(index))
        figures = hang + max(digits, default=0)
        words = max([self.narrowest, *map(self._claim, group.words(index) + group.headings(index))])
        if group.centred:
            return Column(max(figures, words), hang + max(words - figures, 0) / 2)
        return Column(max(figures, words + hang), hang)

    def value_widths(self, group: ColumnGroup) -> list[float]:
        """Each value column's width, with the gap before it."""
        return [self.gap + self.column(group, index).size for index in range(1, group.size)]

    def label_width(self, group: ColumnGroup) -> float:
        return max(map(self.width, group.column(0) + group.headings(0)), default=0)

    def natural_width(self, group: ColumnGroup) -> float:
        return self.label_width(group) + sum(self.value_widths(group))

    def split(self, group: ColumnGroup, page: float) -> list[ColumnGroup]:
        """Deal the value columns, evenly, into the fewest groups that each fit on the page."""
        if group.facts or group.size == 1:
            return [group]
        widths, room = self.value_widths(group), page - min(self.label_width(group), self.label)
        for parts in range(1, group.size):
            step = math.ceil(len(widths) / parts)
            starts = range(0, len(widths), step)
            if all(sum(widths[start : start + step]) <= room for start in starts):
                break
        return [_columns_of(group, slice(start + 1, start + step + 1)) for start in starts]


def _columns_of(group: ColumnGroup, kept: slice) -> ColumnGroup:
    """The labels and the ``kept`` value columns."""
    panels = []
    for panel in group.panels:
        # A row whose values all went to other groups would be a bare label here.
        rows = [[row[0], *row[kept]] for row in panel.rows if any(row[kept]) or not any(row[1:])]
        panels.append(replace(panel, rows=rows, header=[*panel.header[:1], *panel.header[kept]]))
    return ColumnGroup(panels, 1 + len(range(group.size)[kept]), group.facts)
