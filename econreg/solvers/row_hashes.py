"""Hashes of rows' values, so that random splits do not depend on the order of the rows."""

from __future__ import annotations

from typing import Any

import numpy as np

from econreg.solvers.jit import kernel
from econreg.typing import Ints


@kernel
def _mix(state: Any, value: Any) -> Any:
    """Stir 64 bits into 64 others, by the steps and constants of the SplitMix64 generator."""
    z = (state ^ value) + np.uint64(0x9E3779B97F4A7C15)
    z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return z ^ (z >> np.uint64(31))


@kernel
def stir(states: Any, columns: Any) -> None:
    """Hash each of ``columns`` into ``states``, in place. Both hold unsigned 64-bit integers."""
    for column in columns:
        for i in range(len(states)):
            states[i] = _mix(_mix(states[i], np.uint64(0)), column[i])


@kernel
def count_off(kinds: Ints, seen: Ints) -> Ints:
    """Number the rows of each kind in turn, going on from ``seen``, which is brought up to date."""
    numbers = np.empty(len(kinds), np.intp)
    for i in range(len(kinds)):
        numbers[i] = seen[kinds[i]]
        seen[kinds[i]] += 1
    return numbers
