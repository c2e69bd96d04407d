"""The one table type behind every summary and comparison."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, NoReturn

import pandas as pd

from econreg.errors import UnavailableError, printable
from econreg.report import frame, latex, markup, text
from econreg.report.cells import ColumnGroup, Legend, Panel, clean, column_groups
from econreg.report.plain import Symbols, spelled

__all__ = ["Panel", "Table"]

#: What users of pandas and statsmodels may type, and what to use instead.
_FOREIGN_NAMES = {
    **{f"to_{form}": f"as_{form}()" for form in ("latex", "html", "markdown", "csv")},
    "to_string": "as_text()",
    "add_extra_txt": "er.compare(results, notes=...)",
    "tables": "to_frame() for its cells, or the result's tidy() for the numbers",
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
    >>> from econreg.report.table import Panel, Table
    >>> table = Table([Panel([["educ", "0.065"]], header=["term", "coef"])])
    >>> print(table.as_csv(), end="")
    term,coef
    educ,0.065
    """

    panels: Sequence[Panel]
    title: str = ""
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        """Return plain text of at most 80 columns; columns that do not fit continue below.

        Returns
        -------
        str
            The table, as ``print`` shows it.

        Examples
        --------
        >>> import econreg as er
        >>> table = er.ols("lwage ~ educ", er.datasets.load("wage2")).fit().summary()
        >>> text = table.as_text()
        """
        return text.render(*self._parts(_spelled))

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

        Returns
        -------
        str
            Source for ``\input``, in ASCII.

        Examples
        --------
        >>> import econreg as er
        >>> table = er.ols("lwage ~ educ", er.datasets.load("wage2")).fit().summary()
        >>> source = table.as_latex(label="tab:wages")
        """
        return latex.render(*self._parts(), label, float_env, longtable)

    def as_html(self) -> str:
        """Return an HTML fragment that takes its font and colours from the page.

        Returns
        -------
        str
            One ``div`` element, with its styles inline.

        Examples
        --------
        >>> import econreg as er
        >>> table = er.ols("lwage ~ educ", er.datasets.load("wage2")).fit().summary()
        >>> fragment = table.as_html()
        """
        return markup.render_html(*self._parts())

    def as_markdown(self) -> str:
        """Return Markdown pipe tables.

        Returns
        -------
        str
            The title in bold, the tables, and a paragraph for each note.

        Examples
        --------
        >>> import econreg as er
        >>> table = er.ols("lwage ~ educ", er.datasets.load("wage2")).fit().summary()
        >>> markdown = table.as_markdown()
        """
        return markup.render_markdown(*self._parts(_spelled))

    def as_csv(self) -> str:
        """Return CSV that a spreadsheet reads as it is meant.

        Stars move to a column of their own, so that estimates stay numbers. ``(0.045)``, which
        would be read as negative, becomes ``[0.045]``. Text that would run as a formula gets a
        leading apostrophe.

        Returns
        -------
        str
            Records of equal length, the title and notes among them.

        Examples
        --------
        >>> import econreg as er
        >>> table = er.ols("lwage ~ educ", er.datasets.load("wage2")).fit().summary()
        >>> records = table.as_csv()
        """
        return markup.render_csv(*self._parts(_for_csv))

    def to_frame(self) -> pd.DataFrame:
        """Return the cells as they print, for Word, Excel or a table of your own.

        The title and notes are not in it, nor are the facts around a summary's coefficients. For
        numbers at full precision, use a result's ``tidy()``.

        Returns
        -------
        pandas.DataFrame
            Text, under the rows' labels. With titled panels, the index has the title and the label.

        Examples
        --------
        >>> import econreg as er
        >>> fit = er.ols("lwage ~ educ", er.datasets.load("wage2")).fit()
        >>> er.compare([fit]).to_frame().loc["educ", "(1)"]
        '0.060***'
        """
        return frame.render(self._parts()[1])

    def __repr__(self) -> str:
        return text.render(*self._parts(lambda cell: printable(_spelled(cell))))

    if not TYPE_CHECKING:

        def __getattr__(self, name: str) -> NoReturn:
            if name in _FOREIGN_NAMES:
                raise UnavailableError(f"A table has no {name}. Use {_FOREIGN_NAMES[name]}.")
            return object.__getattribute__(self, name)

    def _repr_html_(self) -> str:
        return self.as_html()

    def _parts(self, write: Callable[[str], str] = str) -> tuple[str, list[ColumnGroup], list[str]]:
        """The title, groups of columns and notes, with ``write`` applied to every piece of text."""
        panels = []
        for panel in self.panels:
            rows, header = [[*map(write, row)] for row in panel.rows], [*map(write, panel.header)]
            panels.append(replace(panel, rows=rows, header=header, title=write(panel.title)))
        title, *notes = (clean(write(line)) for line in (self.title, *self.notes))
        return title, column_groups(panels), notes


def _spelled(cell: str) -> str:
    """Spell out the package's symbols. The user's text is not touched."""
    return spelled(cell) if isinstance(cell, Symbols) else str(cell)


def _for_csv(cell: str) -> str:
    return cell.replace("parentheses", "brackets") if isinstance(cell, Legend) else _spelled(cell)
