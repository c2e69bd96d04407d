"""Which coefficients a name stands for, however the user spells it."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from econreg.errors import EconregError, listing, nearest
from econreg.report.factors import factor_key, without_levels
from econreg.report.format import pieces, unordered


def squeezed(name: str) -> str:
    """A name without the spaces and the choice of quotes, which a formula does not keep."""
    return "".join(name.split()).replace('"', "'")


def column_key(name: str) -> str:
    """What the spellings of one column share.

    ``z:x`` is ``x:z``, ``C(g)[T.b]`` is ``g[T.b]``, and statsmodels' ``d[T.True]`` is ``d``.
    """
    return unordered(re.sub(r"\bC\((\w+)\)(?=\[)|\[T\.True\]", r"\1", name))


def matching(term: str, names: Sequence[str], groups: Mapping[str, Sequence[str]]) -> list[str]:
    """The names that one term stands for: itself, its columns, or its factors in another order.

    Failing those, ``arm`` gives the columns of ``C(arm, Sum)``, and ``C(arm)`` those of ``arm``.
    """
    if term in names:
        return [term]
    known = set(names)
    for spelled in (unordered, lambda name: unordered(squeezed(name))):
        key = spelled(term)
        spans = (span for name, span in groups.items() if spelled(name) == key)
        found = [name for span in spans for name in span if name in known]
        if found := found or [name for name in names if spelled(name) == key]:
            return found
    key = factor_key(term)
    terms = {name: without_levels(name) for name in names if pieces(key)[0] in name}
    return [
        name
        for name, own in terms.items()
        if factor_key(own) == key and (own != name or "C(" not in term)  # C(x) is not the slope x
    ]


def read_terms(terms: Any) -> list[str]:
    if not np.iterable(terms):
        raise EconregError(f"terms must be a name or a list of names, not {terms!r}.")
    return [terms] if isinstance(terms, str) else list(map(str, terms))


def pick(
    terms: Any, names: Sequence[str], groups: Mapping[str, Sequence[str]] | None = None
) -> list[str]:
    """The names that ``terms`` asks for, in its order. A term with several columns gives all."""
    known, chosen = set(names), []
    for term in read_terms(terms):
        found = [term] if term in known else matching(term, names, groups or {})
        if not found:
            raise EconregError(
                f"{term!r} is not among the coefficients ({listing(names)}).{nearest(term, names)}"
            )
        chosen += found
    return list(dict.fromkeys(chosen))
