"""A fitted equation, as a function of coded rows."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from econreg.errors import EconregError
from econreg.sample.normal_equations import ConnectedSets
from econreg.sample.sample import Sample
from econreg.sample.slopes import Dummies, OpenDirection, add_effects
from econreg.sample.transform import LinearCombination, LinearIndex
from econreg.typing import Floats, Ints

#: What marks new rows whose effects are not identified.
Islands = tuple[ConnectedSets | OpenDirection, ...]


@dataclass(frozen=True)
class Equation:
    """A prediction: the constant, slopes on some columns, and a value for each absorbed level."""

    constant: float
    cols: Ints
    slopes: Floats
    effects: tuple[Floats, ...]

    @classmethod
    def of(cls, sample: Sample, resid: LinearCombination) -> Equation:
        """From the residual, as a combination of the sample's prepared columns."""
        cols = np.unique(resid.cols)
        coefs = resid.on(cols)
        constant = coefs @ sample.transform.centre[cols] - coefs[cols == sample.one].sum()
        effects = tuple(table[:, cols] @ coefs for table in sample.transform.effects)
        used = (cols < sample.y) & (coefs != 0)
        return cls(float(constant), cols[used], -coefs[used], effects)

    @classmethod
    def of_index(cls, sample: Sample, index: LinearIndex) -> Equation:
        """From an index in the sample's columns, of which one may be the column of ones."""
        slopes = index.slopes.on(sample.every)
        cols = np.flatnonzero(slopes[: sample.y])
        return cls(float(index.constant + slopes[sample.one]), cols, slopes[cols], index.effects)

    def index(self) -> LinearIndex:
        """The inverse of `of_index`."""
        return LinearIndex(LinearCombination(self.cols, self.slopes), self.constant, self.effects)

    def residual(self, sample: Sample) -> LinearCombination:
        """The inverse of `of`. The sample's centring takes out the constant and the effects."""
        return LinearCombination.of(sample.y).minus(self.cols, self.slopes)

    def spread(self, width: int) -> Floats:
        """A slope for every column."""
        return LinearCombination(self.cols, self.slopes).on(np.arange(width))

    def __call__(self, x: Floats, codes: Dummies) -> Floats:
        few = 8 * len(self.cols) < x.shape[1]
        fit = x[:, self.cols] @ self.slopes if few else x @ self.spread(x.shape[1])
        return self.constant + add_effects(fit, self.effects, codes)


def identified(
    equation: Equation, islands: Islands, names: list[str], unseen: str,
    x: Floats, codes: Dummies,
) -> Floats:  # fmt: skip
    """Predictions, except where they would rest on how the effects happen to be normalized."""
    values = equation(x, codes)
    for each in islands:
        apart = each.apart(codes)
        if apart.any() and unseen == "raise":
            cause = "the fitted rows do not determine a slope that is needed"
            if isinstance(each, ConnectedSets):
                a, b = (names[f] for f in each.effects)
                cause = f"the levels of {a} and {b} are not connected by any chain of fitted rows"
            raise EconregError(
                f"In {apart.sum():,} of the rows, {cause}, so the sum of their effects is not "
                "identified. Drop those rows, or pass unseen='nan' to get NaN for them."
            )
        values[apart] = np.nan
    return values
