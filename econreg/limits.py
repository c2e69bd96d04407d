"""How large a design may be, and the guard that turns any failure into a refusal."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from econreg.errors import EconregError

MAX_TERMS = 250_000
MAX_GIB = 8.0  # for one matrix; the environment variable ECONREG_MAX_GIB overrides it
SHARED_BYTES = 2**23  # a matrix of the user's above this size is used where it lies
MAX_DISTINCT = 5_000_000  # values of one column gathered from partitions to place knots


def check_terms(count: int, what: str) -> None:
    """Refuse an expansion into ``count`` terms if they are too many."""
    if count > MAX_TERMS:
        size = f"{count:,}" if count < 10**18 else "more than 10**18"
        raise EconregError(
            f"{what} would make {size} terms, and the limit is {MAX_TERMS:,}. "
            "Use a lower degree, or interact fewer variables."
        )


def check_size(rows: int, columns: int, what: str, remedy: str) -> None:
    """Refuse a float64 matrix of this shape if it is too large."""
    limit = float(os.environ.get("ECONREG_MAX_GIB", MAX_GIB))
    size = rows * columns * 8 / 2**30
    if size > limit:
        raise EconregError(
            f"{what} would be {rows:,} by {columns:,} and take {size:,.1f} GiB of memory; the "
            f"limit is {limit:g} GiB. {remedy} With more memory, raise the limit through the "
            "environment variable ECONREG_MAX_GIB."
        )


class refusing:
    """Run code on the user's input, where any exception is that input's fault.

    Floating-point warnings are off because the values that cause them are counted afterwards.
    """

    def __init__(self, what: str) -> None:
        self.what, self.quiet = what, np.errstate(all="ignore")

    def __enter__(self) -> None:
        self.quiet.__enter__()

    def __exit__(self, kind: Any, error: BaseException | None, trace: Any) -> None:
        self.quiet.__exit__(kind, error, trace)
        if isinstance(error, MemoryError):
            cause = ": out of memory. Use fewer terms or fewer rows."
            raise EconregError(self.what + cause) from error
        if isinstance(error, Exception) and not isinstance(error, EconregError):
            raise EconregError(f"{self.what} ({type(error).__name__}: {error}).") from error


def not_finite(name: str, count: int) -> EconregError:
    """Return the refusal of a term with infinite or undefined values."""
    return EconregError(
        f"{name} is infinite or undefined (inf or NaN) on {count:,} "
        f"{'row' if count == 1 else 'rows'}. Change the term, or drop those rows or set their "
        "values to missing."
    )
