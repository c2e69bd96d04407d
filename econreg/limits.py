"""How large a design may be, and the guard that turns any failure into a refusal."""

from __future__ import annotations

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from econreg.errors import EconregError, counted

# Limits on time and memory, chosen for an ordinary laptop. None of them changes an estimate.
MAX_TERMS = 250_000
MAX_SPARSE_COLUMNS = 2_000_000  # each has a name, and a coefficient at every penalty
MAX_GIB = 8.0  # for one matrix; the environment variable ECONREG_MAX_GIB overrides it
SHARED_BYTES = 2**23  # a matrix of the user's above this size is used where it lies
MAX_DISTINCT = 5_000_000  # values of one column gathered from partitions to place knots


def check_terms(
    count: int, what: str, remedy: str = "Use a lower degree, or interact fewer variables."
) -> None:
    """Refuse an expansion into ``count`` terms if they are too many."""
    if count > MAX_TERMS:
        size = f"{count:,}" if count < 10**18 else "more than 10**18"
        raise EconregError(
            f"{what} would make {size} terms, and the limit is {MAX_TERMS:,}. {remedy}"
        )


def _check_bytes(count: float, what: str, remedy: str) -> None:
    limit, size = float(os.environ.get("ECONREG_MAX_GIB", MAX_GIB)), count / 2**30
    if size > limit:
        raise EconregError(
            f"{what} and take {size:,.1f} GiB of memory; the limit is {limit:g} GiB. {remedy} "
            "With more memory, raise the limit through the environment variable ECONREG_MAX_GIB."
        )


def check_size(rows: int, columns: int, what: str, remedy: str) -> None:
    """Refuse a float64 matrix of this shape if it is too large."""
    _check_bytes(8 * rows * columns, f"{what} would be {rows:,} by {columns:,}", remedy)


def check_stored(count: float, what: str, remedy: str) -> None:
    """Refuse a sparse matrix that stores too many values. Each takes 12 bytes, with its place."""
    _check_bytes(12 * count, f"{what} would hold {count:,.0f} values other than 0", remedy)


def check_decomposition(size: int) -> None:
    """Refuse the eigenvectors of too large a matrix. Finding them takes room for four such."""
    what = f"Decomposing the cross-products of {size:,} columns or rows would be slow"
    _check_bytes(32 * size**2, what, "Use fewer columns, or the lasso, which needs none.")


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
