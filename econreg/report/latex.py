"""Tables as LaTeX that an author can edit: a booktabs tabular, with one row to a line.

Only a table that would be too wide for the page gets more: closer columns, boxes in which long
cells wrap, smaller type, and at last columns that continue below.
"""

from __future__ import annotations

import itertools
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from econreg.errors import EconregError
from econreg.report.cells import (
    ColumnGroup,
    Panel,
    Row,
    abreast,
    header_rows,
    is_figure,
    split_tail,
)
from econreg.report.latex_escape import escape
from econreg.report.layout import Ruler

# Lengths are in em. The standard classes leave at least these for a line, in each size of type.
_SIZES = {"small": 35.0, "footnotesize": 38.5, "scriptsize": 42.0}
_WORD = 12.0  # past this, a word may break
# The room for a fact's label and its value: where two facts share a line, and where one has it.
_SHORT_FACT, _LONG_FACT = (9.0, 5.9), (11.5, 20.5)
_EXPONENT = re.compile(r"(?<=[\d.])[eE](?:\+|(-))?0*(\d+)")
_LEGEND = re.compile(r"(?:^\{\*\}|(?<![^\s(])\*)(\**) ?p ?\\textless\{\} ?(\d*\.\d+(?![\de]))")


def _width(text: str) -> float:
    """Estimate, from above, the width of ``text`` in Computer Modern or Times."""
    total = 0.0
    for char in text:
        if not char.isascii():
            total += 4.9 if "U+" in escape(char) else 0.8
        elif char in " .,:;'!|ijlft()[]r":
            total += 0.39 if char in "ft()r" else 0.34
        elif char in "mwMW%@#&":
            total += 1.05 if char.isupper() else 0.85
        else:
            total += 0.79 if char.isupper() or char in "-+=<>" else 0.53
    return total


def _figure_width(cell: str) -> float:
    return _width(cell) + 0.3 * len(_EXPONENT.findall(cell))  # an exponent becomes "× 10"


#: The measures of a tabular with LaTeX's own gaps, in which nothing wraps; and of a crowded one.
_ROOMY = Ruler(
    _width, _figure_width, digit=0.5, star=0.45, gap=1.3, label=math.inf, phrase=math.inf,
    word=math.inf,
)  # fmt: skip
_TIGHT = replace(_ROOMY, gap=0.8, label=7.5, phrase=4.6, word=_WORD)


class _Tabular(NamedTuple):
    """The column types, the lines that head it, and the rest; and whether a rule opens it."""

    columns: str
    head: list[str]
    rows: list[str]
    ruled: bool = True


def render(
    title: str, groups: Sequence[ColumnGroup], notes: Sequence[str], label: str | None,
    float_env: bool, longtable: bool,
) -> str:  # fmt: skip
    """Set a table between its caption and its notes."""
    ruler, size = _fit([group for group in groups if not group.facts])
    page = _SIZES[size] - ruler.gap  # half a gap stands outside each outer column
    parts = [part for group in groups for part in ruler.split(group, page)]
    tabulars: list[_Tabular] = []
    for part in parts:
        tabulars += _facts(part, page) if part.facts else [_grid(part, ruler, page)]
    caption = _caption(_prose(title), label, float_env)

    floats = float_env and not longtable
    lines = [r"\begin{table}[htbp]", r"\centering"] if floats else [r"\begin{center}"]
    if floats and caption:
        lines += [caption, r"\smallskip"]
    if title and not float_env:
        lines.append(_prose(title) + r"\par\medskip")
    lines.append(rf"\{size}")
    if ruler is _TIGHT:
        lines.append(rf"\setlength{{\tabcolsep}}{{{ruler.gap / 2:g}em}}")
    lines += _long(tabulars, caption) if longtable else _boxed(tabulars)
    share = ruler.natural_width(parts[0]) / page if len(tabulars) == 1 else 1
    lines += _notes(notes, share, "footnotesize" if size == "small" else size)
    return "\n".join([*lines, r"\end{table}" if floats else r"\end{center}"]) + "\n"


def _fit(grids: Sequence[ColumnGroup]) -> tuple[Ruler, str]:
    """The measures and the size of type. Smaller type is used only if it spares every split."""
    if all(_ROOMY.natural_width(grid) + _ROOMY.gap <= _SIZES["small"] for grid in grids):
        return _ROOMY, "small"
    for size, line in _SIZES.items():
        if all(len(_TIGHT.split(grid, line - _TIGHT.gap)) == 1 for grid in grids):
            return _TIGHT, size
    return _TIGHT, "small"


def _caption(heading: str, label: str | None, float_env: bool) -> str:
    if label is not None and not (isinstance(label, str) and re.fullmatch(r"[\w:./+-]+", label)):
        raise EconregError(f"label={label!r} may hold only letters, digits and _ : . / + -.")
    if label and not float_env:
        raise EconregError("A label needs a numbered table: drop label, or set float_env=True.")
    if not float_env or not (heading or label):
        return ""
    return rf"\caption{{{heading}}}" + (rf"\label{{{label}}}" if label else "")


def _opening(number: int, tabular: _Tabular) -> list[str]:
    if not number:
        return [r"\toprule", *tabular.head]
    return [r"\midrule", *tabular.head] if tabular.ruled else tabular.head


def _boxed(tabulars: Sequence[_Tabular]) -> Iterator[str]:
    """One tabular has its natural width. Several fill the line, so that their rules agree."""
    name, stretch = "tabular", "{"
    if len(tabulars) > 1:
        name, stretch = "tabular*", r"{\linewidth}{@{\extracolsep{\fill}}"
    for number, tabular in enumerate(tabulars):
        yield rf"\begin{{{name}}}{stretch}{tabular.columns}}}"
        yield from (*_opening(number, tabular), *tabular.rows)
        if number == len(tabulars) - 1:
            yield r"\bottomrule"
        yield from (rf"\end{{{name}}}", "")


def _long(tabulars: Sequence[_Tabular], caption: str) -> Iterator[str]:
    yield r"\setlength{\LTpre}{0pt}\setlength{\LTpost}{0pt}"
    stretch = ""
    if len(tabulars) > 1:
        stretch = r"@{\extracolsep{\fill}}"
        yield r"\setlength{\LTleft}{0pt}\setlength{\LTright}{0pt}"
    for number, tabular in enumerate(tabulars):
        captioned = bool(caption) and not number
        yield rf"\begin{{longtable}}{{{stretch}{tabular.columns}}}"
        if captioned:
            yield caption + r" \\"
        if opening := _opening(number, tabular):
            yield from (*opening, r"\endfirsthead", r"\toprule", *tabular.head, r"\endhead")
        for row, following in itertools.pairwise([*tabular.rows, ""]):
            # No page ends between an estimate and the unlabelled row of its standard error.
            yield row + "*" if row.endswith(r"\\") and following.startswith(" &") else row
        if number == len(tabulars) - 1:
            yield r"\bottomrule"
        # Every longtable takes a number, with a caption or without.
        yield r"\end{longtable}" + ("" if captioned else r"\addtocounter{table}{-1}")


def _notes(notes: Sequence[str], share: float, size: str) -> list[str]:
    """A paragraph for each note, about as wide as the table: ``share`` of the line."""
    if not notes:
        return []
    fraction = "" if share > 0.9 else f"{max(share, 0.5):.1f}"
    # The legend's stars should look like the table's.
    paragraphs = (_LEGEND.sub(r"$^{*\1}p<\2$", _prose(note)) + r"\par" for note in notes)
    opening = [r"\smallskip", rf"\begin{{minipage}}{{{fraction}\linewidth}}"]
    return [*opening, rf"\{size}\raggedright", *paragraphs, r"\end{minipage}"]


def _prose(text: str) -> str:
    return escape(text, breakable=_width(max(text.split(" "), key=len)) > _WORD)


def _text(text: str, room: float, style: str = r"\raggedright", align: str = "t") -> str:
    """Text as it is, or in a box where it wraps if it is wider than ``room``."""
    if _width(text) <= room + 1e-9:
        return escape(text)
    breakable = _width(max(text.split(" "), key=_width)) > room + 1e-9
    content = escape(text, breakable=breakable)
    return rf"\parbox[{align}]{{{room:.2f}em}}{{{style}\strut {content}\strut}}"


def _cell(cell: str, room: float, style: str) -> str:
    if not is_figure(cell):
        return _text(cell, room, style)
    body, tail = split_tail(cell)
    body = escape(body.replace("{-", "{−")).replace("{[}", "[").replace("inf", r"$\infty$")
    body = _EXPONENT.sub(r"${\\times}10^{\1\2}$", body)
    bracket, stars = escape(tail.rstrip("*")), "*" * tail.count("*")
    return body + bracket + (f"$^{{{stars}}}$" if stars else "")


def _line(cells: Sequence[str]) -> str:
    return " & ".join(cells) + r" \\"


def _title(panel: Panel, size: int, page: float) -> list[str]:
    if not panel.title:
        return []
    return [rf"\multicolumn{{{size}}}{{l}}{{\textit{{{_text(panel.title, page - 1)}}}}} \\"]


def _facts(group: ColumnGroup, page: float) -> Iterator[_Tabular]:
    def is_short(pair: Row) -> bool:
        return all(_width(text) <= room for text, room in zip(pair, _SHORT_FACT, strict=True))

    def cells(pair: Row) -> list[str]:
        return [_text(pair[0], _LONG_FACT[0]), _cell(pair[1], _LONG_FACT[1], r"\raggedleft")]

    for panel in group.panels:
        lines, alone = abreast(panel, is_short)
        if lines:
            rows = [_line([cell for pair in line for cell in cells(pair)]) for line in lines]
            yield _Tabular("lrlr", [], rows)
        if alone or not lines:
            rows = [*_title(panel, 2, page), *(_line(cells(pair)) for pair in alone)]
            yield _Tabular("lr", [], rows, ruled=not lines)


def _grid(group: ColumnGroup, ruler: Ruler, page: float) -> _Tabular:
    sizes = [ruler.column(group, index).size for index in range(1, group.size)]
    room = max(page - sum(ruler.value_widths(group)), _TIGHT.label)
    style = r"\centering" if group.centred else r"\raggedleft"

    def line(row: Row) -> str:
        # Aligned at its last line, a long label stays next to both estimate and standard error.
        values = (_cell(cell, size, style) for cell, size in zip(row[1:], sizes, strict=True))
        return _line([_text(row[0], room, align="b"), *values])

    head: list[str] = []
    rows: list[str] = []
    for number, panel in enumerate(group.panels):
        if rows:
            rows.append(r"\addlinespace" if panel.continues else r"\midrule")
        rows += [*_title(panel, group.size, page), *map(line, header_rows(panel))]
        if panel.header and (panel.rows or number < len(group.panels) - 1):
            rows.append(r"\midrule")
            # The heading repeats on later pages only if it is the group's only one.
            if not number and not any(later.header for later in group.panels[1:]):
                head, rows = rows, []
        rows += map(line, panel.rows)
    return _Tabular("l" + ("c" if group.centred else "r") * len(sizes), head, rows)
