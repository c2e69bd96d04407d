"""BLAS and LAPACK, in place. numpy's wrappers always copy, and scipy's stop other threads."""

from __future__ import annotations

import ctypes
from functools import cache
from typing import Any

import numpy as np


@cache
def _routine(library: str, name: str, count: int) -> Any:
    from numba.extending import get_cython_function_address

    address = get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(address)


def call(library: str, name: str, *arguments: bytes | int | float | np.ndarray) -> None:
    """Call a routine of ``"blas"`` or ``"lapack"``. Nothing is checked: arrays go as addresses."""
    # The first half of a 64-bit integer is the same number in 32 bits, so either build reads it.
    held = [np.asarray(each, np.int64 if isinstance(each, int) else None) for each in arguments]
    _routine(library, name, len(held))(*[each.ctypes.data for each in held])
