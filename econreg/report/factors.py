"""How a factor entered a fit that did not absorb it, for a comparison's rows of effects."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence

from econreg.report.format import pieces
from econreg.sample.layout import Layout
from econreg.typing import Floats

# What follows a factor in a column's name: a level, or a polynomial contrast.
_LEVEL = re.compile(r"\[.*\]$|(?<=\))(?:\.Linear|\.Quadratic|\.Cubic|\^\d+)$", re.DOTALL)
_WRAPPED = re.compile(r"""C\(\s*(Q\(.*?\)|[^,()]+)\s*(?:,.*)?\)|C\((.*)\)""", re.DOTALL)
_QUOTED = re.compile(r"""Q\((['"])(.*)\1\)""", re.DOTALL)


def factor_key(term: str) -> str:
    """What the spellings of one effect share: ``a:b``, ``b:a`` and ``C(a, Sum):C(b)``."""

    def bare(piece: str) -> str:
        if wrapped := _WRAPPED.fullmatch(piece):
            piece = (wrapped[1] or wrapped[2]).strip()
        return quoted[2] if (quoted := _QUOTED.fullmatch(piece)) else piece

    return ":".join(sorted(map(bare, pieces(term))))


def without_levels(column: str) -> str:
    """The term that a column is of: ``x:C(g)`` for ``x:C(g)[T.2]``."""
    return ":".join(_LEVEL.sub("", piece) for piece in pieces(column))


def _factors(names: Sequence[str]) -> dict[str, list[int]]:
    """The places of the columns that are dummies, by factor. Slopes by level are not."""
    found: dict[str, list[int]] = {}
    for place, name in enumerate(names):
        if "[" in name or name.startswith("C("):
            parts = [_LEVEL.subn("", piece) for piece in pieces(name)]
            if all(count for _, count in parts):
                key = factor_key(":".join(part for part, _ in parts))
                found.setdefault(key, []).append(place)
    return found


def dummies_in(layout: Layout, selected: Collection[str] | None, others: str) -> dict[str, str]:
    """A word or a count for each factor among the regressors. See `Description` for the rest."""
    excluded = set(layout.instruments)
    unpenalized, found = {*layout.keep, *layout.treatment} - excluded, {}
    chosen = set(selected or ())
    for key, cols in _factors(layout.names).items():
        if unpenalized.issuperset(cols):
            found[key] = "Dummies"
        elif excluded.issuperset(cols):
            found[key] = "Instruments"
        elif selected is None:
            found[key] = others
        else:
            count = sum(col in unpenalized or layout.names[col] in chosen for col in cols)
            found[key] = f"{count:,} of {len(cols):,} selected"
            if count < len(cols):
                found[key] += others
    return found


def foreign_dummies(names: Sequence[str], params: Floats) -> dict[str, str]:
    """The same for a statsmodels fit, where only a penalty makes a coefficient exactly 0."""
    found = {}
    for key, cols in _factors(names).items():
        count = int((params[cols] != 0).sum())
        found[key] = "Dummies" if count == len(cols) else f"{count:,} of {len(cols):,} selected"
    return found
