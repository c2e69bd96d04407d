"""Text that prints wherever output goes.

Windows writes redirected output in cp1252, which has no Greek letters and few symbols.
"""

from __future__ import annotations

import re
import unicodedata

_WORDS = {
    "‖": "||", "√": "sqrt", "Σ": "sum ", "−": "-", "≥": ">=", "≤": "<=", "≠": "!=", "∞": "inf",
    "‖₁": "||_1", "‖₂": "||_2",
}  # fmt: skip
_SYMBOL = re.compile("|".join(sorted(_WORDS, key=len, reverse=True)))
# A Greek letter that stands alone, with any subscript. One inside a word is part of a user's name.
_GREEK = re.compile(r"(?<![A-Za-zΑ-ω_])([α-ω])([₀-₉]*)(?![\w])")
_JOINED = re.compile(r"(?<=\d)(?=[α-ω])|(?<=[α-ω₀-₉])(?=[‖√])(?!‖[₁₂²])")


class Symbols(str):
    """A cell in the package's own notation, which formats of plain text spell out."""


def spelled(text: str) -> str:
    """Write the package's notation in plain letters, as ``lambda2`` for a subscripted lambda."""

    def name(found: re.Match[str]) -> str:
        letter = unicodedata.name(found[1]).rpartition(" ")[2].lower().replace("lamda", "lambda")
        return letter + unicodedata.normalize("NFKC", found[2])

    text = _GREEK.sub(name, _JOINED.sub(" ", text))
    return _SYMBOL.sub(lambda found: _WORDS[found[0]], text)
