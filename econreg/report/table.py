"""The one table type behind every summary and comparison."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NoReturn

from econreg.errors import UnavailableError, printable
from econreg.report import latex, markup, text
from econreg.report.cells import ColumnGroup, Panel, blocks, clean
from econreg.report.plain import Symbols, spelled

__all__ = ["Panel", "Table"]

_HABITS = {
    **{f"to_{form}": f"as_{form}()" for form in ("latex", "html", "markdown", "csv")},
    "to_string": "as_text()",
    "add_extra_txt": "er.compare(results, notes=...)",
    **dict.fromkeys(("tables", "to_frame"), "the result's tidy() for the numbers as a frame"),
}


@dataclass(frozen=True, repr=False)
class Table:
    """Panels of formatted cells that print as text, LaTeX, HTML, Markdown or CSV.

    Parameters
    ----------
    panels
        Consecutive panels with the same number of columns share those columns.
    title
        The caption.
    notes
        Paragraphs set beneath the table.

    Examples
    --------
    >>> table = Table([Panel([["educ", "0.065"]], header=["term", "coef"])])
    >>> print(table.as_csv(), end="")
    term,coef
    educ,0.065
    """

    panels: Sequence[Panel]
    title: str = ""
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        """Return plain text of at most 80 columns; columns that do not fit continue below."""
        return text.render(*self._plain()._parts())

    def as_latex(
        self, label: str | None = None, float_env: bool = True, longtable: bool = False
    ) -> str:
        r"""Return LaTeX for a document that has ``\usepackage{booktabs}``.

        A character that pdflatex cannot set is printed as its code point, such as ``[U+5E74]``.

        Parameters
        ----------
        label
            The key by which ``\ref`` finds the table.
        float_env
            Whether to make a numbered ``table`` float, rather than set the table in place.
        longtable
            Whether to set the table in place and let it run over pages, with its heading on each.
            It needs ``\usepackage{longtable}``, and is numbered unless ``float_env`` is false.
        """
        return latex.render(*self._parts(), label, float_env, longtable)

    def as_html(self) -> str:
        """Return an HTML fragment that takes its font and colours from the page."""
        return markup.render_html(*self._parts())

    def as_markdown(self) -> str:
        """Return Markdown pipe tables."""
        return markup.render_markdown(*self._plain()._parts())

    def as_csv(self) -> str:
        """Return CSV that a spreadsheet reads as it is meant.

        Stars move to a column of their own, so that estimates stay numbers. ``(0.045)``, which
        would be read as negative, becomes ``[0.045]``. Text that would run as a formula gets a
        leading apostrophe.
        """
        return markup.render_csv(*self._plain()._parts())

    def __repr__(self) -> str:
        return text.render(*self._plain(printable)._parts())

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name in _HABITS:
                raise UnavailableError(f"A table has no {name}. Use {_HABITS[name]}.")
            return object.__getattribute__(self, name)

    def _repr_html_(self) -> str:
        return self.as_html()

    def _plain(self, then: Callable[[str], str] = str) -> Table:
        """The table with the package's symbols spelled out. The user's text is not touched."""

        def each(cells: Sequence[str]) -> list[str]:
            return [then(spelled(c) if isinstance(c, Symbols) else str(c)) for c in cells]

        panels = [
            replace(
                p, rows=list(map(each, p.rows)), header=each(p.header), title=each([p.title])[0]
            )
            for p in self.panels
        ]
        return Table(panels, each([self.title])[0], each(self.notes))

    def _parts(self) -> tuple[str, list[ColumnGroup], list[str]]:
        return clean(self.title), blocks(self.panels), [clean(note) for note in self.notes]
