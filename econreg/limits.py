"""How large a design may be, and the guard that turns any failure into a refusal."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from econreg.errors import EconregError, counted

# Limits on time and memory, chosen for an ordinary laptop. None of them changes an estimate.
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


@contextmanager
def refusing(what: str) -> Iterator[None]:
    """Run code on the user's input, where any exception is that input's fault.

    Floating-point warnings are off because the values that cause them are counted afterwards.
    """
    try:
        with np.errstate(all="ignore"):
            yield
    except EconregError:
        raise
    except MemoryError as error:
        raise EconregError(f"{what}: out of memory. Use fewer terms or fewer rows.") from error
    except Exception as error:
        raise EconregError(f"{what} ({type(error).__name__}: {error}).") from error


def count_not_finite(values: np.ndarray) -> int:
    """Count the rows with an infinite or undefined value. There are none if the sum is finite."""
    if np.isfinite(values.sum()):
        return 0
    return int((~np.isfinite(values)).reshape(len(values), -1).any(axis=1).sum())


def not_finite(name: str, count: int) -> EconregError:
    """Return the refusal of a term with infinite or undefined values."""
    return EconregError(
        f"{name} is infinite or undefined (inf or NaN) on {counted(count, 'row')}. Change the "
        "term, or drop those rows or set their values to missing."
    )
