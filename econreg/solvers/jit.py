"""Compiling loops with numba. A compiled function is called a kernel."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numba
import numpy as np


def kernel(function: Callable[..., Any], fastmath: bool | set[str] = False) -> Any:
    """Compile ``function`` at its first call, to run without the GIL, and cache it on disk."""
    njit = partial(numba.njit, nogil=True, error_model="numpy", fastmath=fastmath)
    try:
        return njit(cache=True, no_cfunc_wrapper=True)(function)
    except RuntimeError:  # numba refuses to cache if no directory is writable
        return njit()(function)


#: For sums that may be taken in any order, which lets them use vector instructions.
reordering_kernel = partial(kernel, fastmath={"reassoc", "contract", "nsz"})


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Otherwise numba compiles once for writable arrays and again for others."""
    view = array.view()
    view.flags.writeable = False
    return view
