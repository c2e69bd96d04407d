"""Least squares among a few columns of a sample, without further passes over its rows."""

from __future__ import annotations

import numpy as np
from scipy.linalg import lapack

from econreg.sample.sample import Sample
from econreg.sample.square_factor import SquareFactor
from econreg.typing import Bools, Floats, Ints


class ColumnFactor(SquareFactor):
    """The `SquareFactor` of some of a sample's columns."""

    def __init__(self, sample: Sample, cols: Ints) -> None:
        self.sample, cols = sample, np.unique(cols)
        super().__init__(cols, sample.cross(cols), sample.floor[cols], sample.combined_products)


def independent(products: Floats, least: Floats) -> Bools:
    """Which columns, taken in order, add more than ``least`` to the squares of those before."""
    factor, failed = lapack.dpotrf(products) if products.size else (products, 0)
    if not failed and (factor.diagonal() ** 2 > least).all():
        return np.ones(len(least), bool)
    kept, factor = np.zeros(len(least), bool), np.zeros(products.shape)
    for j in range(len(least)):
        row = products[j, j:] - factor[:j, j] @ factor[:j, j:]
        if row[0] > least[j]:
            kept[j], factor[j, j:] = True, row / np.sqrt(row[0])
    return kept
