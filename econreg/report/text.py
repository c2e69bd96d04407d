"""Tables as plain text of at most 80 columns."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence

from econreg.report.cells import ColumnGroup, Figure, Row, abreast, header_rows
from econreg.report.layout import Ruler

PAGE = 80
_NARROWEST = 48  # below this, notes become a ribbon
_GAP = 2
_HALF = (PAGE - 4) // 2  # the room for each of two facts on a line
_INDENT = 18  # of a long fact's value
_SPARE = 6  # the most that a gap grows to fill the page; the eye loses a row across more
_WIDEST = PAGE - _INDENT - 2 * _GAP
# Break between words if possible, then after punctuation, then anywhere.
_BREAKS = (r" *[^ ]+", r"[^_:,)]*[_:,)]|[^_:,)]+", r".")


def width(text: str) -> int:
    """Count the terminal columns that ``text`` takes."""
    if text.isascii():
        return len(text)
    return sum(
        2 if unicodedata.east_asian_width(char) in "WF" else 1
        for char in text
        if unicodedata.category(char) not in ("Mn", "Me", "Cf")
    )


_RULER = Ruler(
    width, figure_width=lambda cell: min(width(cell), _WIDEST), digit=1, star=1, gap=_GAP,
    label=12, phrase=10, word=30, narrowest=2,
)  # fmt: skip


def wrap(text: str, room: int) -> list[str]:
    """Break ``text`` into lines of ``room`` columns; textwrap counts characters instead."""
    if width(text) <= room:
        return [text]
    lines = [""]
    for piece in _pieces(text, room, _BREAKS):
        if width(lines[-1] + piece) <= room:
            lines[-1] += piece
        else:
            lines.append(piece.lstrip(" "))
    return [line.rstrip(" ") for line in lines if line]


def _pieces(text: str, room: int, patterns: Sequence[str]) -> Iterator[str]:
    for piece in re.findall(patterns[0], text):
        if width(piece.lstrip(" ")) <= room:
            yield piece
        else:
            yield from _pieces(piece, room, patterns[1:])


def render(title: str, groups: Sequence[ColumnGroup], notes: Sequence[str]) -> str:
    """Set a table in fixed-width text."""
    parts = [part for group in groups for part in _RULER.split(group, PAGE)]
    page = min(PAGE, max(_NARROWEST, width(title), *map(_natural_width, parts)))
    lines = [" " * ((page - width(line)) // 2) + line for line in wrap(title, page) if line]
    for part in parts:
        lines += ["=" * page, *(_facts(part) if part.facts else _grid(part, page))]
    if parts:
        lines.append("=" * page)
    lines += [line for note in notes for line in wrap(note, page)]
    return "\n".join(line.rstrip() for line in lines)


def _natural_width(group: ColumnGroup) -> int:
    return PAGE if group.facts else int(_RULER.natural_width(group))


def _cell_lines(cell: str, size: int, hang: int, centred: bool) -> list[str]:
    """Set a cell in a column whose figures end ``hang`` places short of its right edge."""
    edge = size - hang
    if isinstance(cell, Figure):
        return [cell.body.rjust(edge - cell.pad) + cell.tail]
    if centred:
        return [" " * ((size - width(line)) // 2) + line for line in wrap(cell, size)]
    return [" " * (edge - width(line)) + line for line in wrap(cell, edge)]


def _facts(group: ColumnGroup) -> Iterator[str]:
    def is_short(pair: Row) -> bool:
        return width(pair[0]) + width(pair[1]) + _GAP <= _HALF

    for number, panel in enumerate(group.panels):
        if number:
            yield "-" * PAGE
        if panel.title:
            yield from wrap(panel.title, PAGE)
        lines, alone = abreast(panel, is_short)
        for line in lines:
            halves = (_left(label, _HALF - width(value)) + value for label, value in line)
            yield (" " * (PAGE - 2 * _HALF)).join(halves)
        reaches = (width(label) + _GAP for label, _ in alone)
        indent = max([_INDENT, *(reach for reach in reaches if reach <= _HALF)])
        for label, value in alone:
            yield from _long_fact(label, value, indent)


def _long_fact(label: str, value: str, indent: int) -> Iterator[str]:
    if width(label) + _GAP > indent:
        yield from wrap(label, PAGE)
        label = ""
    for line in wrap(value, PAGE - indent):
        yield _left(label, indent) + line
        label = ""


def _grid(group: ColumnGroup, page: int) -> Iterator[str]:
    spare = max(page - _natural_width(group), 0)
    gap = _GAP + min(spare // group.size, _SPARE)
    measured = (_RULER.column(group, index) for index in range(1, group.size))
    columns = [(int(size), int(hang)) for size, hang in measured]
    room = page - sum(gap + size for size, _ in columns)
    room = min(room, int(_RULER.label_width(group)) + 2 * _SPARE)
    sizes = [room, *(size for size, _ in columns)]

    def lines(row: Row) -> Iterator[str]:
        label = row[0]
        if width(label) > room:
            # On a line of its own a name stays whole, so that it can be searched for and copied.
            yield from wrap(label, page)
            if not any(row[1:]):
                return
            label = ""
        cells = zip(row[1:], columns, strict=True)
        stacks = [_cell_lines(cell, *column, group.centred) for cell, column in cells]
        for line in itertools.zip_longest([label], *stacks, fillvalue=""):
            yield (" " * gap).join(map(_left, line, sizes))

    for number, panel in enumerate(group.panels):
        if number:
            yield "" if panel.continues else "-" * page
        if panel.title:
            yield from wrap(panel.title, page)
        for row in header_rows(panel):
            yield from lines(row)
        if panel.header and panel.rows:
            yield "-" * page
        for row in panel.rows:
            yield from lines(row)


def _left(text: str, size: int) -> str:
    return text + " " * (size - width(text))
