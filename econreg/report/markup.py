"""Tables as HTML, Markdown and CSV, where the reader's program does the layout."""

from __future__ import annotations

import csv
import html
import io
import re
from collections.abc import Iterator, Sequence

from econreg.report.cells import (
    NUMBER,
    ColumnGroup,
    Figure,
    Panel,
    Row,
    abreast,
    header_rows,
    is_figure,
)

# Inline styles survive the sanitizers that strip <style>, and outrank a notebook's zebra
# stripes. Naming no colour lets the table follow a light or a dark theme.
_FRAME = "display:inline-block;max-width:100%;overflow-x:auto;font-variant-numeric:tabular-nums"
_TABLE = (
    "width:100%;margin:0;border:0;border-collapse:collapse;table-layout:auto;"
    "color:inherit;font-size:inherit"
)
_PROSE = "width:0;min-width:100%;overflow-wrap:anywhere"  # wraps to the table, never widens it
_CELL = "padding:.15em .6em;border:0;font-weight:normal;"
_LABEL = "text-align:left;max-width:24em;overflow-wrap:break-word"
_WORDS = "text-align:right;max-width:16em;overflow-wrap:break-word"
_FIGURE = "text-align:right;white-space:nowrap"
_RULE = "border-top:1px solid"
_SHORT_FACT = 40
_NARROW = 3  # a grid of so few columns is not stretched to the width of the facts above it


def render_html(title: str, groups: Sequence[ColumnGroup], notes: Sequence[str]) -> str:
    """Set a table as an HTML fragment."""
    # The classes stop MathJax from reading a pair of dollar signs as a formula.
    lines = [f'<div class="econreg tex2jax_ignore mathjax_ignore" style="{_FRAME}">']
    if title:
        lines.append(_tag("div", f"{_PROSE};text-align:center;font-weight:bold", title))
    lines.append('<div style="min-width:24em;margin:.4em 0;border-block:2px solid">')
    for number, group in enumerate(groups):
        lines.append(f'<table style="{_TABLE}">')
        padded = group.size <= _NARROW and any(other.facts for other in groups)
        lines += _html_group(group, ruled=number > 0, padded=padded)
        lines.append("</table>")
    lines.append("</div>")
    lines += [_tag("div", f"{_PROSE};text-align:left;font-size:.88em", note) for note in notes]
    return "\n".join([*lines, "</div>"])


def _tag(name: str, style: str, text: str, attributes: str = "") -> str:
    return f'<{name}{attributes} style="{style}">{html.escape(text)}</{name}>'


def _html_group(group: ColumnGroup, ruled: bool, padded: bool) -> Iterator[str]:
    columns = [
        (max([0, *(len(cell.body) + cell.pad for cell in group.figures(index))]), group.hang(index))
        for index in range(1, group.size)
    ]
    filler = f'<td style="{_CELL}width:{70 - 10 * group.size}%"></td>' if padded else ""
    span = f' colspan="{4 if group.facts else group.size + padded}"'

    def line(row: Row, name: str) -> str:
        each = zip(row[1:], columns, strict=True)
        cells = (_html_cell(cell, name, *column, group.centred) for cell, column in each)
        return _html_label(row[0], "bottom") + "".join(cells) + filler

    for number, panel in enumerate(group.panels):
        top = []
        if panel.title:
            top.append(_tag("th", f"{_CELL}{_LABEL};font-style:italic", panel.title, span))
        top += [line(row, "th") for row in header_rows(panel)]
        body = list(_html_facts(panel)) if group.facts else [line(row, "td") for row in panel.rows]
        for place, rows in enumerate([top, body] if panel.header else [top + body]):
            has_rule = (ruled or number or place) and not panel.continues
            yield f'<tbody style="{_RULE if has_rule else "border:0"}">'
            yield from (f'<tr style="background:none;border:0">{row}</tr>' for row in rows)
            yield "</tbody>"


def _html_label(label: str, align: str = "top") -> str:
    return _tag("th", f"{_CELL}{_LABEL};vertical-align:{align}", label, ' scope="row"')


def _html_facts(panel: Panel) -> Iterator[str]:
    lines, alone = abreast(panel, lambda pair: len(pair[0]) + len(pair[1]) <= _SHORT_FACT)
    style = f"{_CELL}{_FIGURE};padding-right:1.5em;vertical-align:top"
    for line in lines:
        yield "".join(_html_label(label) + _tag("td", style, value) for label, value in line)
    for label, value in alone:
        yield _html_label(label) + _tag("td", f"{_CELL}{_LABEL}", value, ' colspan="3"')


def _html_cell(cell: str, name: str, digits: int, hang: int, centred: bool) -> str:
    figure, box = is_figure(cell), "display:inline-block;text-align:"
    text = cell.replace("-", "−") if figure else cell
    if isinstance(cell, Figure):
        # Boxes of one width in every row keep the points in line, however the cell is aligned.
        body, tail = cell.body.replace("-", "−"), cell.tail
        content = _tag("span", f"{box}right;width:{digits - cell.pad + 0.5}ch", body)
        content += _tag("span", f"{box}left;width:{cell.pad + hang}ch", tail)
    else:
        margin = _tag("span", f"{box}left;width:{hang}ch", "") if hang and not centred else ""
        content = html.escape(text) + margin
    style = _FIGURE if figure else _WORDS
    style = style.replace("right", "center") if centred else style
    return f'<{name} style="{_CELL}{style};vertical-align:bottom">{content}</{name}>'


def render_markdown(title: str, groups: Sequence[ColumnGroup], notes: Sequence[str]) -> str:
    """Set a table as one pipe table for each group."""
    paragraphs = [_bold(title)] if title else []
    for group in groups:
        first = group.panels[0]
        if first.title:
            paragraphs.append(_bold(first.title))
        rows = [[*map(_markdown, first.header or [""] * group.size)]]
        rows.append([":--", *["--:"] * (group.size - 1)])
        for number, panel in enumerate(group.panels):
            if number and panel.title:
                rows.append([_bold(panel.title), *[""] * (group.size - 1)])
            if number and panel.header:
                rows.append([*map(_bold, panel.header)])
            rows += [[*map(_markdown, row)] for row in panel.rows]
        paragraphs.append("\n".join(f"| {' | '.join(row)} |" for row in rows))
    # At the start of a paragraph, "- " and "1. " would open a list.
    paragraphs += [re.sub(r"^(\d*)([-+.)])", r"\1\\\2", _markdown(note)) for note in notes]
    return "\n\n".join(paragraphs) + "\n"


def _markdown(text: str) -> str:
    marked = re.sub(r"[\\`*_|\[\]$~#^]", r"\\\g<0>", text.replace("\n", " ").strip())
    return html.escape(marked, quote=False)


def _bold(text: str) -> str:
    return f"**{_markdown(text)}**" if text.strip() else ""


def render_csv(title: str, groups: Sequence[ColumnGroup], notes: Sequence[str]) -> str:
    """Write a table's lines as CSV records."""
    rows: list[Row] = [[title]] if title else []
    for group in groups:
        starred = [any(map(_stars, group.column(index))) for index in range(1, group.size)]
        for panel in group.panels:
            if panel.title:
                rows.append([panel.title])
            rows += [_record(row, starred) for row in (*header_rows(panel), *panel.rows)]
    rows += [[note] for note in notes]
    # Records of one length, since pandas.read_csv refuses any longer than the first.
    size = max(map(len, rows), default=0)
    output = io.StringIO()
    writer = csv.writer(output, lineterminator="\n")
    writer.writerows([*map(_inert, row), *[""] * (size - len(row))] for row in rows)
    return output.getvalue()


def _stars(cell: str) -> str:
    return "*" * cell.count("*") if is_figure(cell) else ""


def _record(row: Row, starred: Sequence[bool]) -> list[str]:
    cells = [row[0]]
    for cell, has_stars in zip(row[1:], starred, strict=True):
        stars = _stars(cell) if has_stars else ""
        cell = cell.removesuffix(stars)
        if re.fullmatch(NUMBER, cell):
            cell = cell.replace(",", "")  # in many locales a comma is the decimal point
        elif re.fullmatch(rf"\({NUMBER}\)", cell):
            cell = f"[{cell[1:-1]}]"  # to a spreadsheet, parentheses mean a negative amount
        cells += [cell, stars] if has_stars else [cell]
    return cells


def _inert(cell: str) -> str:
    """Keep a spreadsheet from running a cell as a formula."""
    is_formula = cell.lstrip().startswith(("=", "+", "-", "@")) and not re.fullmatch(NUMBER, cell)
    return "'" + cell if is_formula else cell
