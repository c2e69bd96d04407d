"""Intervals that invert a test, for estimates whose t ratio does not have a t distribution."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import special

from econreg.typing import Floats


def t_below(df: Floats | float, t: Floats | float) -> Floats:
    """The chance of falling below ``t``. Everywhere, infinite ``df`` stands for the normal."""
    return np.where(np.isinf(df), special.ndtr(t), special.stdtr(df, t))


def t_pvalues(statistics: Floats, df: Floats) -> Floats:
    return 2 * t_below(df, -np.abs(statistics))


#: From a first-stage F of about 100 the usual t test holds its size (Lee, McCrary, Moreira and
#: Porter 2022). The test fades into it between these two. A sudden switch would add the errors that
#: each makes on its own side; this one adds under a point to the size.
WEAK, STRONG = 30, 200


def weakness(inverse_f: float) -> float:
    """How much `WeakInstruments` counts against the t test, given one over the first stage's F."""
    if STRONG * inverse_f <= 1:
        return 0.0
    return float(min((STRONG - 1 / inverse_f) / (STRONG - WEAK), 1.0))


class WeakInstruments(NamedTuple):
    """A test of ``b`` whose variance is taken at ``b``, as in Anderson and Rubin's.

    The test is centred at ``estimate + shift``, which corrects a biased estimate. At a distance
    ``gap = b - centre``, the variance is ``(scale bse)^2 (1 - 2 slope gap + curve gap^2)``.
    """

    slope: float
    curve: float
    shift: float = 0.0
    scale: float = 1.0

    @classmethod
    def of(cls, at_centre: float, cross: float, far_off: float) -> WeakInstruments:
        """From the variance ``at_centre - 2 cross gap + far_off gap^2``, made nonnegative."""
        curve = max(far_off, 0.0) / at_centre
        return cls(float(np.clip(cross / at_centre, -np.sqrt(curve), np.sqrt(curve))), float(curve))

    def ratio(self, gap: float) -> float:
        return max(1 - 2 * self.slope * gap + self.curve * gap**2, 1e-300)

    def times(self, factor: float) -> WeakInstruments:
        """The same test, for a multiple of the estimate."""
        return self._replace(
            slope=self.slope / factor, curve=self.curve / factor**2, shift=self.shift * factor
        )

    def faded(self, weight: float) -> WeakInstruments:
        """A test between this one, for a weight of 1, and the t test, for a weight of 0."""
        return WeakInstruments(
            weight * self.slope, weight**2 * self.curve, weight * self.shift, self.scale**weight
        )

    def distance(self, excess: float) -> float:
        """The test's statistic times ``bse``, where the estimate exceeds the null by ``excess``."""
        gap = -(excess + self.shift)
        return float(-gap / self.scale / np.sqrt(self.ratio(gap)))

    def pvalue(self, estimate: float, bse: float, df: float, null: float = 0.0) -> float:
        return float(2 * t_below(df, -abs(self.distance(estimate - null)) / bse))

    def interval(self, estimate: float, bse: float, df: float, critical: float) -> Floats:
        """The least interval that holds every value not rejected. It may be the whole line."""
        reach = (critical * bse * self.scale) ** 2
        a, half = 1 - reach * self.curve, reach * self.slope  # a gap^2 + 2 half gap <= reach
        if a <= 0:
            return np.array([-np.inf, np.inf])
        gaps = (np.array([-1, 1]) * np.sqrt(half**2 + a * reach) - half) / a
        return estimate + self.shift + gaps


class Selected(NamedTuple):
    """An estimate that is reported only because it did not fall from ``low`` to ``high``.

    Its distribution is then a t with that interval cut out. A p-value is the chance, under that
    distribution, of lying as far from the null (Weinstein, Fithian and Benjamini 2013).
    """

    low: float
    high: float

    def _pvalues(self, estimate: float, bse: float, df: float, null: Floats) -> Floats:
        # Cutting out over 16 standard errors could only matter to a selection of chance 1e-15.
        if estimate > self.low / 2 + self.high / 2:
            ends = max(self.low, self.high - 16 * bse), self.high
        else:
            ends = self.low, min(self.high, self.low + 16 * bse)
        low, high = ((end - null) / bse for end in ends)
        far = np.abs(estimate - null) / bse

        def below(t: Floats, low: Floats, high: Floats) -> Floats:
            """The chance of falling below ``t``, and outside the interval cut out."""
            beyond = np.maximum(t_below(df, t) - t_below(df, high), 0.0)
            return t_below(df, np.minimum(t, low)) + beyond

        tails = np.add(below(-far, low, high), below(-far, -high, -low))
        # Having been selected never counts in an estimate's favour.
        return np.clip(tails / (t_below(df, low) + t_below(df, -high)), 2 * t_below(df, -far), 1.0)

    def pvalue(self, estimate: float, bse: float, df: float, null: float = 0.0) -> float:
        return float(self._pvalues(estimate, bse, df, np.array(null)))

    def interval(self, estimate: float, bse: float, df: float, critical: float) -> Floats:
        """The least interval that holds every value not rejected."""
        alpha, ends = 2 * t_below(df, -critical), []
        for side in (-1, 1):
            near, far = estimate, estimate + side * (20 + 3 * critical) * bse
            for _ in range(6):  # each round narrows the end down to a sixty-fourth
                values = np.linspace(near, far, 65)
                last = np.flatnonzero(self._pvalues(estimate, bse, df, values[:-1]) >= alpha)[-1]
                near, far = values[last : last + 2]
            ends.append(near)
        return np.array(ends)


Inversion: TypeAlias = WeakInstruments | Selected

#: Each kind under its name, in a table's ``attrs`` and in a saved file.
INVERSIONS: dict[str, type[Inversion]] = {"weak_instruments": WeakInstruments, "picked": Selected}


def _inverted(inversions: Sequence[Inversion | None], bse: Floats) -> list[tuple[int, Inversion]]:
    return [(i, each) for i, each in enumerate(inversions) if each is not None and bse[i] > 0]


def pvalues(
    values: Floats, bse: Floats, df: Floats, inversions: Sequence[Inversion | None],
    null: Floats | float = 0.0,
) -> Floats:  # fmt: skip
    """Two-sided p-values: of the t ratio, unless an estimate has a test of its own."""
    with np.errstate(divide="ignore", invalid="ignore"):
        found = t_pvalues((values - null) / bse, df)
    for i, test in _inverted(inversions, bse):
        found[i] = test.pvalue(values[i], bse[i], df[i], np.broadcast_to(null, len(values))[i])
    return found


def intervals(
    values: Floats, bse: Floats, df: Floats, inversions: Sequence[Inversion | None],
    critical: Floats,
) -> Floats:  # fmt: skip
    """The lower and upper ends of what those tests accept, at some critical values of t."""
    ends = np.column_stack([values - critical * bse, values + critical * bse])
    for i, test in _inverted(inversions, bse):
        ends[i] = test.interval(values[i], bse[i], df[i], critical[i])
    return ends
