"""The text that a user wants in place of names, and the keys of it that look misspelt."""

from __future__ import annotations

import difflib
import re
import unicodedata
import warnings
from collections.abc import Iterable, Mapping

from econreg.errors import EconregError
from econreg.report.plain import Symbols, spelled
from econreg.report.terms import column_key


class Labels:
    """A function from a name to its text, which remembers the names that it had no text for."""

    def __init__(self, given: Mapping[str, str] | None) -> None:
        if given is not None and not isinstance(given, Mapping):
            raise EconregError("labels must be a dict from names to the text to print.")
        self.given = {str(key): str(text) for key, text in (given or {}).items()}
        self._keys = {column_key(key): key for key in self.given}
        self._used: set[str] = set()
        self._unlabelled: dict[str, None] = {}

    def __call__(self, name: str) -> str:
        spellings = [name, self._keys.get(column_key(name), name)]
        if isinstance(name, Symbols):  # as plain text prints it, and as a keyboard types it
            spellings += [spelled(name), unicodedata.normalize("NFKC", name)]
        for key in spellings:
            if key in self.given:
                self._used.add(key)
                return self.given[key]
        self._unlabelled[name] = None
        return name

    def check(self, known: Iterable[str], stacklevel: int) -> None:
        """Warn of each unused key that is a typo for a name which went without its label.

        One dict often serves every table of a paper, so a key that is merely absent from this one
        is no fault. Nor is one of the ``known`` names, which the results have but do not show.
        """
        unused = [key for key in self.given if key not in self._used]
        if not unused:
            return
        known = set(known)
        for key in (key for key in unused if key not in known):
            alike = [name for name in self._unlabelled if _digits(name) == _digits(key)]
            meant = [name for name in alike if _is_typo(key, name)]
            if not meant and not self._used:
                meant = difflib.get_close_matches(key, alike, n=1)
            if meant:
                warnings.warn(
                    f"labels has the key {key!r}, which names nothing here. Did you mean "
                    f"{str(meant[0])!r}?",
                    stacklevel=stacklevel + 1,
                )


def _digits(name: str) -> list[str]:
    """Names with other numbers in them, as ``x1`` and ``x2``, are other variables."""
    return re.findall(r"\d+", unicodedata.normalize("NFKC", name))


def _is_typo(key: str, name: str) -> bool:
    """Whether they differ only in case and punctuation, or in one letter or one swap of two."""
    a, b = (re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", s).casefold()) for s in (key, name))
    if a == b or a == re.sub(r"[\W_]", "", name.replace("[T.", "[").casefold()):
        return True
    at = next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), None)
    at = min(len(a), len(b)) if at is None else at
    if a[at : at + 2] == b[at : at + 2][::-1] and a[at + 2 :] == b[at + 2 :]:
        return len(a) > 2
    # A first letter tells lwage from wage and feduc from meduc, and short names are all alike.
    if (not at and len(b) < 8) or max(len(a), len(b)) < 4:
        return False
    return a[at + 1 :] in (b[at:], b[at + 1 :]) or a[at:] == b[at + 1 :]
