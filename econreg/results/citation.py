"""What to cite for one fit, and a paragraph that states its settings."""

from __future__ import annotations

import textwrap
from dataclasses import dataclass

from econreg.errors import printable
from econreg.report.latex_escape import escape
from econreg.report.plain import spelled
from econreg.report.references import Reference


@dataclass(frozen=True, repr=False)
class Citation:
    """A methods paragraph and the works that it cites. Printing it shows both.

    Attributes
    ----------
    methods
        One paragraph with the fit's settings and author-year citations.
    references
        The package, and then the works in the order that the paragraph cites them.

    Examples
    --------
    >>> import econreg as er
    >>> homes = er.datasets.load("hprice1")
    >>> citation = er.ridge("price ~ lotsize + sqrft", homes).fit(lam=1).cite()
    >>> citation.references[1].short
    'Hoerl and Kennard (1970)'
    """

    methods: str
    references: tuple[Reference, ...]

    @property
    def bibtex(self) -> str:
        """The references, as the text of a ``.bib`` file."""
        return "\n\n".join(reference.bibtex for reference in self.references) + "\n"

    def as_latex(self) -> str:
        """The paragraph, with its symbols and names escaped for LaTeX.

        Returns
        -------
        str

        Examples
        --------
        >>> import econreg as er
        >>> homes = er.datasets.load("hprice1")
        >>> "lambda" in er.ridge("price ~ sqrft", homes).fit(lam=1).cite().as_latex()
        True
        """
        return escape(self.methods) + "\n"

    def __repr__(self) -> str:
        methods = printable(spelled(self.methods))
        return f"{textwrap.fill(methods, 80, break_on_hyphens=False)}\n\n{self.bibtex}"
