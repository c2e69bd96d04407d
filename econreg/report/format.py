"""Numbers and names, as they stand in tables."""

from __future__ import annotations

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

#: The p-values below which a coefficient gets one, two and three stars.
STARS = (0.1, 0.05, 0.01)


def number(value: float, digits: int = 4) -> str:
    """About ``digits`` decimals, and more for a small number; an exponent for an extreme one."""
    size = abs(value)
    if not np.isfinite(value) or size == 0:
        return f"{value + 0.0:g}"
    if not 1e-4 <= size < 1e7:
        return f"{value:.{max(digits - 2, 1)}e}"
    order = int(np.floor(np.log10(size)))
    return f"{value:.{max(min(digits, digits + 2 - order), digits - 2 - order, 0)}f}"


@dataclass(frozen=True)
class Precision:
    """How a comparison writes numbers: with about ``digits`` decimals, or exactly ``decimals``."""

    digits: int
    decimals: int | None = None

    def number(self, value: float) -> str:
        return number(value, self.digits) if self.decimals is None else self.share(value)

    def share(self, value: float) -> str:
        """A p-value or an R-squared, which may round to zero."""
        decimals = max(self.digits, 3) if self.decimals is None else self.decimals
        return f"{value + 0.0:.{decimals}f}"


def as_list(given: Any) -> list[Any]:
    """The items of an option that takes one item or several."""
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]


def rounded(value: float) -> str:
    """Three significant digits, without an exponent where one is not needed."""
    return f"{float(f'{value:.3g}'):g}"


def share(value: float) -> str:
    """An R-squared, or nothing where it is undefined."""
    return f"{value:.3f}" if np.isfinite(value) else ""


def with_sizes(sizes: Mapping[str, int]) -> str:
    """``firm (24), year (5)``."""
    return ", ".join(f"{name} ({size:,})" for name, size in sizes.items())


def pvalue(value: float) -> str:
    return f"{value:.3f}"


def stars(value: float, levels: Sequence[float] = STARS) -> str:
    return "*" * sum(bool(value < level) for level in levels)


def stars_note(levels: Sequence[float] = STARS) -> str:
    ordered = sorted(levels, reverse=True)
    return ", ".join(f"{'*' * i} p < {level:g}" for i, level in enumerate(ordered, 1)) + "."


def series(words: Sequence[str]) -> str:
    """Join words as prose does: ``a, b and c``."""
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def pieces(name: str, separator: str = ":") -> list[str]:
    """The factors of an interaction. A colon in brackets, as in a level's name, is kept."""
    found, depth = [""], 0
    for token in re.split(r"([][():,])", name):
        depth += (token in ("(", "[")) - (token in (")", "]"))
        if token == separator and depth <= 0:
            found.append("")
        else:
            found[-1] += token
    return found


def unordered(name: str) -> str:
    """A name with its factors sorted, so that ``x:z`` and ``z:x`` match."""
    return ":".join(sorted(pieces(name))) if ":" in name else name
