"""Panels of cells, and what every output format needs to know about them."""

from __future__ import annotations

import itertools
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

Row = Sequence[str]

NUMBER = r"[-+]?(?:\d+(?:,\d{3})*(?:\.\d*)?|\.\d+)(?:[eE][-+]?\d+)?"
_VALUE = rf"(?:{NUMBER}|-?inf|nan)"
_FIGURE = re.compile(rf"([(\[{{]?{_VALUE}(?:, {_VALUE})?)([)\]}}]?\**)")
_DECIMALS = re.compile(r"\.(\d*)$")
_LONGEST = 18  # no formatted number is longer
# Line breaks, terminal escapes, direction overrides and lone surrogates.
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]+")


@dataclass(frozen=True)
class Panel:
    """Rows of text that belong together in a table.

    Parameters
    ----------
    rows
        Each row is a label, set flush left, and then formatted values, set flush right.
    header
        Column headings, the label column's first. A newline starts a second line.
    title
        A heading above the panel.
    facts
        Whether the rows are ``(label, value)`` pairs, to be set two abreast; under a title they
        are listed one to a line.
    centred
        Whether words and headings are centred in their columns, as in a table of regressions.
    foot
        Whether the rows are the counts and settings beneath coefficients. Their numbers are
        centred like the words among them.
    continues
        Whether the rows still fall under the title of the panel above.

    Examples
    --------
    >>> from econreg.report.table import Panel
    >>> panel = Panel([["educ", "0.065"]], header=["term", "coef"])
    """

    rows: Sequence[Sequence[str]]
    header: Sequence[str] = ()
    title: str = ""
    facts: bool = False
    centred: bool = False
    foot: bool = False
    continues: bool = False


class Legend(str):
    """A note that names the brackets around figures, which CSV changes."""


class Figure(str):
    """A number that lines up with those above and below it.

    Its ``body`` is set flush right, less ``pad`` digits that bring the decimal points into line.
    Its ``tail``, such as the ``***`` of ``0.065***``, hangs to the right of the body.
    """

    body: str
    tail: str
    pad: int


@dataclass(frozen=True)
class ColumnGroup:
    """Consecutive panels that share columns: every row and header has ``size`` cells."""

    panels: Sequence[Panel]
    size: int
    facts: bool

    def column(self, index: int) -> list[str]:
        """Return one column's cells, without its headings."""
        return [row[index] for panel in self.panels for row in panel.rows]

    def headings(self, index: int) -> list[str]:
        """Return the lines of one column's headings."""
        return [row[index] for panel in self.panels for row in header_rows(panel)]

    @property
    def centred(self) -> bool:
        return any(panel.centred for panel in self.panels)

    def figures(self, index: int) -> list[Figure]:
        """Return one column's aligned numbers."""
        return [cell for cell in self.column(index) if isinstance(cell, Figure)]

    def words(self, index: int) -> list[str]:
        """Return its other cells."""
        return [cell for cell in self.column(index) if not isinstance(cell, Figure)]

    def hang(self, index: int) -> int:
        """Count the stars or brackets that hang right of a column's last digit."""
        return max([0, *(len(cell.tail) - cell.pad for cell in self.figures(index))])


def clean(text: str) -> str:
    """Return ``text`` as one line of printable characters."""
    return _UNPRINTABLE.sub(" ", str(text)).rstrip()


def split_tail(cell: str) -> tuple[str, str]:
    """Separate a figure from its closing bracket and stars, so that digits can be aligned."""
    figure = _FIGURE.fullmatch(cell)
    return (figure[1], figure[2]) if figure else (cell, "")


def is_figure(cell: str) -> bool:
    """Tell a number, standard error or interval from words."""
    return _FIGURE.fullmatch(cell) is not None


def header_rows(panel: Panel) -> Sequence[Row]:
    """Return a header as rows of single lines, with short headings on the bottom row."""
    upwards = (reversed(cell.split("\n")) for cell in panel.header)
    return list(itertools.zip_longest(*upwards, fillvalue=""))[::-1]


def abreast(panel: Panel, is_short: Callable[[Row], bool]) -> tuple[list[Sequence[Row]], list[Row]]:
    """Sort facts into lines that hold two short ones, and long ones that take a line each.

    The long ones come last, so that none leaves a hole among the short ones.
    """
    short = [] if panel.title else [pair for pair in panel.rows if is_short(pair)]
    alone = [pair for pair in panel.rows if panel.title or not is_short(pair)]
    return [short[start : start + 2] for start in range(0, len(short), 2)], alone


def column_groups(panels: Sequence[Panel]) -> list[ColumnGroup]:
    """Clean the cells, fill short rows, and group the panels that share columns."""
    filled = (panel for panel in panels if panel.rows or panel.header or panel.title)
    return [
        ColumnGroup(_aligned([_cleaned(panel, size) for panel in group], size), size, facts)
        for (size, facts), group in itertools.groupby(filled, _shape)
    ]


def _shape(panel: Panel) -> tuple[int, bool]:
    size = max(1, len(panel.header), *map(len, panel.rows))
    # Anything but bare pairs needs real columns, or cells would be lost.
    return size, panel.facts and size == 2 and not panel.header


def _cleaned(panel: Panel, size: int) -> Panel:
    rows = [[*map(clean, row), *[""] * (size - len(row))] for row in panel.rows]
    header = ["\n".join(map(clean, str(cell).split("\n"))) for cell in panel.header]
    if header:
        header += [""] * (size - len(header))
    return replace(panel, rows=rows, header=header, title=clean(panel.title))


def _aligned(panels: list[Panel], size: int) -> list[Panel]:
    """Turn the numbers of each column into figures that know their place."""
    lined = [panel for panel in panels if not panel.foot]
    rows = [row for panel in lined for row in panel.rows if isinstance(row, list)]
    for index in range(1, size):
        figures = []
        for row in rows:
            if is_figure(cell := row[index]) and ", " not in cell and len(cell) <= _LONGEST:
                row[index] = figure = Figure(cell)
                figure.body, figure.tail = split_tail(cell)
                figures.append((figure, _DECIMALS.search(figure.body)))
        most = max((len(found[1]) for _, found in figures if found), default=0)
        for figure, found in figures:
            figure.pad = most - len(found[1]) if found else 0
    return panels
