"""Terms that are the same code on other columns, which is then parsed and compiled only once."""

from __future__ import annotations

import keyword
import re
from collections.abc import Container
from typing import NamedTuple

# A name that is not an attribute, is not called, has no attribute taken and names no argument.
_NAME = re.compile(r"""(?<![\w.])([A-Za-z_]\w*+)(?! *(?:[(.]|=[^=]))""")
_QUOTED = re.compile(r"""(?<=\bQ\(["'])([^"'\\{}]+)(?=["']\))""")


class Template(NamedTuple):
    """Text, with a field for each of ``columns`` where it is recognized; ``fields`` in all."""

    text: str
    columns: tuple[str, ...]
    fields: int = 0

    @classmethod
    def of(cls, text: str, known: Container[str]) -> Template:
        """Take out the ``known`` names: those in ``Q("name")``, or else the bare ones."""
        plain = text.isascii() and "'" not in text and '"' not in text
        if not plain and text.count("'") + text.count('"') != 2 * len(_QUOTED.findall(text)):
            return cls(text, ())  # a name may stand inside other text
        pieces = (_NAME if plain else _QUOTED).split(text.replace("{", "{{").replace("}", "}}"))
        columns, fields = dict[str, str](), 0
        for at in range(1, len(pieces), 2):
            if (name := pieces[at]) in known and name.isprintable() and not keyword.iskeyword(name):
                pieces[at] = columns.setdefault(name, f"{{{len(columns)}}}")
                fields += 1
        return cls("".join(pieces), tuple(columns), fields)
