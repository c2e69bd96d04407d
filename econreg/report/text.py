"""Tables as plain text of at most 80 columns."""

from __future__ import annotations

import itertools
import re
import unicodedata
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from econreg.report.cells import ColumnGroup, Figure, Row, abreast, header_rows, is_figure

PAGE = 80
_NARROWEST = 48  # below this, notes become a ribbon
_GAP = 2
_HALF = (PAGE - 4) // 2
_LABEL = 12  # what labels may claim before columns move to a further block
_INDENT = 18
_PHRASE = 10  # past this, a phrase breaks between its words
_WORDS = 30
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


def render(title: str, blocks: Sequence[ColumnGroup], notes: Sequence[str]) -> str:
    """Set a table in fixed-width text."""
    parts = [part for block in blocks for part in _fitted(block)]
    page = min(PAGE, max(_NARROWEST, width(title), *map(_natural_width, parts)))
    lines = [" " * ((page - width(line)) // 2) + line for line in wrap(title, page) if line]
    for part in parts:
        lines += ["=" * page, *(_facts(part) if part.facts else _grid(part, page))]
    if parts:
        lines.append("=" * page)
    lines += [line for note in notes for line in wrap(note, page)]
    return "\n".join(line.rstrip() for line in lines)


def _fitted(block: ColumnGroup) -> Iterator[ColumnGroup]:
    if block.facts:
        return iter([block])
    return block.split(_value_widths(block), PAGE - min(_label_width(block), _LABEL))


def _natural_width(block: ColumnGroup) -> int:
    return PAGE if block.facts else _label_width(block) + sum(_value_widths(block))


def _label_width(block: ColumnGroup) -> int:
    return max(map(width, block.column(0) + block.headings(0)), default=0)


def _words_width(cell: str) -> int:
    if is_figure(cell):
        return min(width(cell), _WIDEST)
    return min(width(cell), _WORDS, max(_PHRASE, *map(width, cell.split(" "))))


class _Column(NamedTuple):
    """A value column: the gap before it, its own width, and the room right of its last digit."""

    gap: int
    size: int
    hang: int
    centred: bool

    def lines(self, cell: str) -> list[str]:
        edge = self.gap + self.size - self.hang
        if isinstance(cell, Figure):
            return [cell.body.rjust(edge - cell.pad) + cell.tail]
        if not self.centred:
            return [" " * (edge - width(line)) + line for line in wrap(cell, edge - self.gap)]
        lines = wrap(cell, self.size)
        return [" " * (self.gap + (self.size - width(line)) // 2) + line for line in lines]


def _column(block: ColumnGroup, index: int, gap: int = _GAP) -> _Column:
    hang = block.hang(index)
    figures = hang + max([0, *(len(cell.body) + cell.pad for cell in block.figures(index))])
    words = max([2, *map(_words_width, block.words(index) + block.headings(index))])
    if not block.centred:
        return _Column(gap, max(figures, words + hang), hang, False)
    return _Column(gap, max(figures, words), hang + max(words - figures, 0) // 2, True)


def _value_widths(block: ColumnGroup) -> list[int]:
    """Return each value column's width, with its gap and its hanging stars."""
    return [_GAP + _column(block, index).size for index in range(1, block.size)]


def _facts(block: ColumnGroup) -> Iterator[str]:
    def is_short(pair: Row) -> bool:
        return width(pair[0]) + width(pair[1]) + _GAP <= _HALF

    for number, panel in enumerate(block.panels):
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


def _grid(block: ColumnGroup, page: int) -> Iterator[str]:
    spare = max(page - _natural_width(block), 0)
    gap = _GAP + min(spare // block.size, _SPARE)
    columns = [_column(block, index, gap) for index in range(1, block.size)]
    room = page - sum(column.gap + column.size for column in columns)
    room = min(room, _label_width(block) + 2 * _SPARE)
    for number, panel in enumerate(block.panels):
        if number:
            yield "-" * page
        if panel.title:
            yield from wrap(panel.title, page)
        for row in header_rows(panel):
            yield from _row(row, room, columns, page)
        if panel.header and panel.rows:
            yield "-" * page
        for row in panel.rows:
            yield from _row(row, room, columns, page)


def _row(row: Row, room: int, columns: Sequence[_Column], page: int) -> Iterator[str]:
    label = row[0]
    if width(label) > room:
        # On a line of its own a name stays whole, so that it can be searched for and copied.
        yield from wrap(label, page)
        if not any(row[1:]):
            return
        label = ""
    stacks = [column.lines(cell) for cell, column in zip(row[1:], columns, strict=True)]
    sizes = [room, *(column.gap + column.size for column in columns)]
    for line in itertools.zip_longest([label], *stacks, fillvalue=""):
        yield "".join(map(_left, line, sizes))


def _left(text: str, size: int) -> str:
    return text + " " * (size - width(text))
