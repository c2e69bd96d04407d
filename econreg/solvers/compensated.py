"""Sums of products with more digits than a float holds, on any processor.

Each number is cut into a head of few binary digits and the tail that is left. Products of heads,
and their sums, are then short enough to be exact. Only the terms with a tail are rounded, and
those are about a million times smaller.
"""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from econreg.typing import Floats


def _ceiling(values: Floats) -> Floats:
    """The power of two above each column's largest value. Dividing by it rounds nothing."""
    return np.ldexp(1.0, np.frexp(np.abs(values).max(axis=0, initial=0.0))[1])


def _head(values: Floats, step: float | Floats) -> Floats:
    return np.rint(values / step) * step


def residual_products(values: Floats, centre: Floats, coefs: Floats, weights: Floats) -> np.ndarray:
    """``X' W X coefs`` for ``X = values - centre``, although its terms almost cancel.

    Returns
    -------
    numpy.ndarray
        Exact fractions, so that the sums of several pieces of the rows add up without rounding.
    """
    x = values - centre
    taken = x - values
    lost = (values - (x - taken)) - (centre + taken)  # Knuth's two-sum: the rounding error
    units = _ceiling(x)
    # Two heads, and a sum over the rows or the columns, must fit in a float's 53 binary digits.
    step = 2.0 ** -((53 - max(x.shape).bit_length()) // 2)
    x /= units
    head = _head(x, step)
    tail = (x - head) + lost / units

    def times(heads: Floats, tails: Floats, vector: Floats) -> tuple[Floats, Floats]:
        short = _head(vector, step * _ceiling(vector))
        return heads @ short, heads @ (vector - short) + tails @ vector

    resid = np.add(*times(head, tail, coefs * units)) * weights
    exact, rest = (part * units for part in times(head.T, tail.T, resid))
    return np.array([Fraction(a) + Fraction(b) for a, b in zip(exact, rest, strict=True)], object)
