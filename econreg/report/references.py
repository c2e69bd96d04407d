"""The works to cite for the package and for each of its methods."""

from __future__ import annotations

import re
import tomllib
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import resources

from econreg.version import __version__


@dataclass(frozen=True)
class Reference:
    """One work. Two methods may share one, so remove duplicates before printing a list.

    Attributes
    ----------
    key
        The BibTeX key, such as ``"tibshirani1996regression"``.
    short
        The citation in running text, such as ``"Tibshirani (1996)"``.
    bibtex
        The BibTeX entry.
    """

    key: str
    short: str
    bibtex: str


_ACCENTS = str.maketrans({"ü": r"{\"u}", "á": r"{\'a}", "ã": r"{\~a}"})


def _entry(kind: str, key: str, fields: Mapping[str, object]) -> str:
    lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
    return f"@{kind}{{{key},\n{lines}}}".replace("&", r"\&")


def _article(authors: str, year: int, title: str, *place: str | int) -> Reference:
    """Describe a paper whose ``place`` is its journal, volume, number, pages and DOI."""
    people = authors.split("; ")
    *others, last = surnames = [person.partition(",")[0] for person in people]
    names = f"{', '.join(others)} and {last}" if others else last
    if len(people) > 4:
        names = f"{surnames[0]} et al."
    key = f"{surnames[0]}{year}{re.findall(r'[A-Za-z]{3,}', title)[0]}"
    key = re.sub("[^a-z0-9]", "", unicodedata.normalize("NFD", key.lower()))
    fields = {"author": " and ".join(people).translate(_ACCENTS), "title": title, "year": year}
    fields |= dict(zip(("journal", "volume", "number", "pages", "doi"), place, strict=True))
    return Reference(key, f"{names} ({year})", _entry("article", key, fields))


def _package() -> Reference:
    author, year = "The econreg developers", 2027
    fields = {
        "author": f"{{{author}}}",
        "title": "{econreg}: Regularized regression for applied economists",
        "year": year,
        "note": f"Python package, version {__version__}",
    }
    return Reference("econreg", f"{author} ({year})", _entry("misc", "econreg", fields))


_FILE = resources.files("econreg.report") / "references.toml"
_ARTICLES = tomllib.loads(_FILE.read_text(encoding="utf-8"))
REFERENCES = {"econreg": _package()} | {name: _article(*row) for name, row in _ARTICLES.items()}
REFERENCES["iv"] = REFERENCES["partialling_out"]
