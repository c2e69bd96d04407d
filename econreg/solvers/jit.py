"""How loops are compiled."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from econreg.lazy import lazy


class kernel:
    """A function that numba compiles when it is first called, and keeps for later processes.

    Numba itself is imported only then, which takes a fifth off the time to import the package.
    """

    def __init__(self, function: Callable[..., Any], **options: Any) -> None:
        self.function, self.options = function, options

    @lazy
    def compiled(self) -> Any:
        from numba import njit

        compiler = partial(njit, nogil=True, error_model="numpy", no_cfunc_wrapper=True)
        try:
            return compiler(cache=True, **self.options)(self.function)
        except RuntimeError:  # a read-only install and no home: nowhere to keep it
            return compiler(**self.options)(self.function)

    @property
    def _numba_type_(self) -> Any:
        """Lets one kernel call another."""
        return self.compiled._numba_type_

    def __call__(self, *arguments: Any) -> Any:
        return self.compiled(*arguments)


#: For sums that may be taken in any order, which lets them use vector instructions.
reordering_kernel = partial(kernel, fastmath={"reassoc", "contract", "nsz"})


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. Numba compiles once for writable arrays and again for others."""
    view = array.view()
    view.flags.writeable = False
    return view
