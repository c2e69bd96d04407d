"""Tables as LaTeX that needs only booktabs, and longtable if they run over pages."""

from __future__ import annotations

import itertools
import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from econreg.errors import EconregError
from econreg.report.cells import (
    ColumnGroup,
    Figure,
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
_PAGE = _SIZES["small"]
_NARROW = 24.0  # a table that fits in this is not stretched to the full line
_GAP = 0.8
_SPARE = 4.0  # the most that a gap grows to fill the page
_WORD = 12.0  # past this, a word may break
_EXPONENT = re.compile(r"(?<=[\d.])[eE](?:\+|(-))?0*(\d+)")


def render(
    title: str, groups: Sequence[ColumnGroup], notes: Sequence[str], label: str | None,
    float_env: bool, longtable: bool,
) -> str:  # fmt: skip
    """Set a table as one environment for each group, between its caption and its notes."""
    # Smaller type is better than columns that continue below, but only if it spares them all.
    whole = (s for s in _SIZES if all(len(_RULER.split(g, _SIZES[s])) == 1 for g in groups))
    size = next(whole, "small")
    parts = [part for group in groups for part in _RULER.split(group, _SIZES[size])]
    narrow = all(not part.facts and _RULER.natural_width(part) <= _NARROW for part in parts)
    page = f"{_NARROW:g}em" if narrow else r"\linewidth"
    heading = _prose(title)
    caption = _caption(heading, label, float_env)
    bodies = [_facts(part) if part.facts else _grid(part, page, _SIZES[size]) for part in parts]
    smaller = "footnotesize" if size == "small" else size
    foot = [rf"\smallskip\parbox{{{page}}}{{\{smaller}\raggedright"]
    foot = [*foot, *(_note(note) + r"\par" for note in notes), "}"] if notes else []
    floats = float_env and not longtable
    lines = [r"\begin{table}[htbp]", r"\centering"] if floats else [r"\begin{center}"]
    if floats and caption:
        lines.append(caption + r"\smallskip")
    if title and not float_env:
        lines.append(heading + r"\par\medskip")
    lines.append(rf"\{size}\setlength{{\tabcolsep}}{{0.4em}}")
    lines += _long(bodies, page, caption) if longtable else _boxed(bodies, page)
    return "\n".join([*lines, *foot, r"\end{table}" if floats else r"\end{center}"]) + "\n"


def _caption(heading: str, label: str | None, float_env: bool) -> str:
    if label is not None and not (isinstance(label, str) and re.fullmatch(r"[\w:./+-]+", label)):
        raise EconregError(f"label={label!r} may hold only letters, digits and _ : . / + -.")
    if label and not float_env:
        raise EconregError("A label needs a numbered table: drop label, or set float_env=True.")
    if not float_env or not (heading or label):
        return ""
    return rf"\caption{{{heading}}}" + (rf"\label{{{label}}}" if label else "")


class _Body(NamedTuple):
    """A group's column types, the lines that head it, and the rest."""

    columns: str
    head: list[str]
    rows: list[str]


def _boxed(bodies: Sequence[_Body], page: str) -> Iterator[str]:
    for number, (columns, head, rows) in enumerate(bodies, 1):
        yield rf"\begin{{tabular*}}{{{page}}}{{@{{\extracolsep{{\fill}}}}{columns}}}"
        yield from (r"\midrule" if number > 1 else r"\toprule", *head, *rows)
        if number == len(bodies):
            yield r"\bottomrule"
        yield r"\end{tabular*}\par"


def _long(bodies: Sequence[_Body], page: str, caption: str) -> Iterator[str]:
    yield rf"\setlength{{\LTleft}}{{\dimexpr(\linewidth-{page})/2\relax}}"
    yield r"\setlength{\LTright}{\LTleft}\setlength{\LTpre}{0pt}\setlength{\LTpost}{0pt}"
    for number, (columns, head, rows) in enumerate(bodies, 1):
        captioned = bool(caption) and number == 1
        yield rf"\begin{{longtable}}{{@{{\extracolsep{{\fill}}}}{columns}}}"
        if captioned:
            yield caption + r" \\"
        yield from (r"\midrule" if number > 1 else r"\toprule", *head, r"\endfirsthead")
        yield from (r"\toprule", *head, r"\endhead")
        for row, following in itertools.pairwise([*rows, ""]):
            # No page ends between an estimate and the unlabelled row of its standard error.
            yield row + "*" if row.endswith(r"\\") and following.startswith(" &") else row
        if number == len(bodies):
            yield r"\bottomrule"
        # Every longtable takes a number, with a caption or without.
        yield r"\end{longtable}" + ("" if captioned else r"\addtocounter{table}{-1}")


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


_RULER = Ruler(
    _width, _figure_width, digit=0.5, star=0.45, gap=_GAP, label=7.5, phrase=4.6, word=_WORD
)


def _box(text: str, size: str, style: str = r"\raggedright", align: str = "t") -> str:
    return rf"\parbox[{align}]{{{size}}}{{{style}\strut {escape(text, breakable=True)}\strut}}"


def _number(cell: str) -> tuple[str, str]:
    """Set a figure, and apart from it the bracket and stars that follow."""
    if not is_figure(cell):
        return escape(cell), ""
    body, tail = split_tail(cell)
    body = _EXPONENT.sub(r"${\\times}10^{\1\2}$", escape(body)).replace("inf", r"$\infty$")
    bracket, stars = tail.rstrip("*"), "*" * tail.count("*")
    return body, bracket + (f"$^{{{stars}}}$" if stars else "")


def _cell(cell: str, size: float, hang: float, centred: bool) -> str:
    body, tail = _number(cell)
    if isinstance(cell, Figure):
        pad = rf"\hphantom{{{'0' * cell.pad}}}" if cell.pad else ""
        return body + (rf"\rlap{{{tail}}}" if tail else "") + pad
    room, text = size if centred else size - hang, body + tail
    if not is_figure(cell) and _width(cell) > room + 1e-9:
        text = _box(cell, f"{room:.2f}em", r"\centering" if centred else r"\raggedleft")
    if centred and cell:
        return rf"\makebox[{size:.2f}em]{{{text}}}\kern-{hang:.2f}em"
    return text


def _prose(text: str) -> str:
    return escape(text, breakable=_width(max(text.split(" "), key=len)) > _WORD)


def _note(note: str) -> str:
    # The legend's stars should look like the table's.
    legend = r"(?<![^\s(])(?:\{\*\})+(?= ?p\b)"
    return re.sub(legend, lambda stars: f"$^{{{'*' * stars[0].count('*')}}}$", _prose(note))


def _panel_opening(number: int, title: str, size: int, page: str) -> Iterator[str]:
    if number:
        yield r"\midrule"
    if title:
        yield _across(_box(title, page, r"\raggedright\itshape"), size)


def _across(box: str, size: int) -> str:
    # With no width of its own, the box cannot stretch the last column.
    return rf"\multicolumn{{{size}}}{{@{{}}l@{{}}}}{{\rlap{{{box}}}}} \\"


def _facts(group: ColumnGroup) -> _Body:
    def is_short(pair: Row) -> bool:
        return _width(pair[0]) + _width(pair[1]) + _GAP <= _PAGE / 2 - 1

    rows: list[str] = []
    for number, panel in enumerate(group.panels):
        rows += _panel_opening(number, panel.title, 1, r"\linewidth")
        lines, alone = abreast(panel, is_short)
        for line in lines:
            boxes = [
                rf"\makebox[0.475\linewidth]{{{escape(label)}\hfill {''.join(_number(value))}}}"
                for label, value in line
            ]
            rows.append(r"\hspace{0.05\linewidth}".join(boxes) + r" \\")
        for label, value in alone:
            boxes = [_box(label, r"0.25\linewidth"), _box(value, r"0.73\linewidth")]
            rows.append(r"\hspace{0.02\linewidth}".join(boxes) + r" \\")
    return _Body("l@{}", [], rows)


def _grid(group: ColumnGroup, page: str, room: float) -> _Body:
    columns = [_RULER.column(group, index) for index in range(1, group.size)]
    taken = sum(_RULER.value_widths(group))

    def line(row: Row) -> str:
        cells = [escape(row[0])]
        if _width(row[0]) > 2 * (room - taken):
            # Squeezed into three lines or more, a label reads better above its figures.
            cells = [_across(_box(row[0], page), group.size) + "*\n"]
        elif _width(row[0]) + taken > room:
            # Aligned at its last line, a label stays next to both estimate and standard error.
            size = rf"\dimexpr{page}-{taken + 0.05:.2f}em\relax"
            cells = [_box(row[0], size, r"\raggedright\hangindent=1em", "b")]
        for cell, column in zip(row[1:], columns, strict=True):
            cells.append(_cell(cell, *column, group.centred))
        return " & ".join(cells) + r" \\"

    head: list[str] = []
    rows: list[str] = []
    for number, panel in enumerate(group.panels):
        rows += _panel_opening(number, panel.title, group.size, page)
        rows += [line(row) for row in header_rows(panel)]
        if panel.header and panel.rows:
            rows.append(r"\midrule")
            # The heading repeats on later pages only if it is the group's only one.
            if not number and not any(later.header for later in group.panels[1:]):
                head, rows = rows, []
        rows += [line(row) for row in panel.rows]
    hangs = [0.0, *(hang for _, hang in columns)]
    gaps = [f"{hang + _GAP:.2f}em" for hang in hangs[:-1]] + [f"{hangs[-1]:.2f}em"]
    reach = _RULER.natural_width(group) + _SPARE * group.size
    if page == r"\linewidth" and reach < _NARROW + _SPARE:
        gaps[-1] = rf"\dimexpr\linewidth-{reach:.2f}em\relax"
    return _Body("l" + "r".join(rf"@{{\hspace{{{gap}}}}}" for gap in gaps), head, rows)
