"""The sup-score test and confidence set, which hold however weak the instruments are."""

from __future__ import annotations

import textwrap
from collections.abc import Callable, Iterable, Mapping
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, check_number
from econreg.inference.hypotheses import TestResult
from econreg.procedures.treatment.selection import select, union
from econreg.procedures.treatment.selection_ridge import all_controls
from econreg.procedures.treatment.sup_score_null import MIN_POOLED_SHARE, each_way, null_draws
from econreg.sample.cluster_sums import clusterings, sum_scores
from econreg.sample.folds import stretches
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.solvers.problem import reciprocal
from econreg.tuning.rules import Level
from econreg.typing import Floats

#: Up to this many instruments, the controls that predict each of them are partialled out too.
MAX_INSTRUMENT_LASSOS = 50


class ConfidenceSet(list[tuple[float, float]]):
    """The values that a test for weak instruments does not reject: a list of intervals.

    Weak instruments make it unbounded. If it is empty, the instruments contradict each other.

    Parameters
    ----------
    pieces : iterable of tuple
        The lower and upper end of each interval.
    name : str
        The treatment.
    alpha : float, default 0.05
        The level of the test.
    test : str, default "sup-score"
        The name of the test.

    References
    ----------
    Belloni, Chen, Chernozhukov and Hansen (2012), Econometrica 80(6), 2369-2429.

    Examples
    --------
    >>> import econreg as er
    >>> wives = er.datasets.load("mroz")
    >>> model = er.iv_lasso("lwage ~ exper", wives, treatment="educ", instruments="huseduc")
    >>> [(round(low, 2), round(high, 2)) for low, high in model.sup_score_set()]
    [(0.04, 0.14)]
    """

    def __init__(
        self, pieces: Iterable[tuple[float, float]] = (), name: str = "", alpha: float = 0.05,
        test: str = "sup-score",
    ) -> None:  # fmt: skip
        super().__init__(pieces)
        self.name, self.alpha, self.test = name, alpha, test

    def __repr__(self) -> str:
        found = " and ".join(f"[{low:.4g}, {high:.4g}]" for low, high in self)
        if not self:
            found = "empty. Every value is rejected, so the instruments contradict each other"
        elif not np.isfinite(self).all():
            found += ". It is unbounded, because the instruments are weak"
        level = f"{100 * (1 - self.alpha):g}%"
        return textwrap.fill(f"{level} {self.test} set for {self.name}: {found}.", 80)


def read_effects(value: Any, names: list[str]) -> tuple[Floats, str]:
    """The treatments' effects under a null hypothesis, and its wording."""
    try:
        if isinstance(value, Mapping | pd.Series):
            value = [value[name] for name in names]
        b = np.broadcast_to(np.asarray(value, float), len(names))
    except (TypeError, ValueError, KeyError):
        b = np.array([np.nan])
    if not np.isfinite(b).all():
        raise EconregError(f"value must be a number for each of {', '.join(names)}.")
    return b, ", ".join(f"{name} = {x:g}" for name, x in zip(names, b, strict=True))


class SupScore:
    """The largest studentized covariance between an instrument and ``y - d b``, given controls.

    Each covariance is linear in ``b`` and its variance is quadratic, so the sums taken once give
    the test at every ``b``, and the confidence set exactly. ``lags`` are those of a HAC fit.
    """

    def __init__(
        self, sample: Sample, roles: Roles, level: Level, standardize: bool, lags: int | None = None
    ) -> None:
        every = union(roles.instruments, roles.kept_instruments)
        outcomes = positions([sample.y], roles.treatment)
        predicted = positions(outcomes, every) if len(every) <= MAX_INSTRUMENT_LASSOS else outcomes
        targets = [LinearCombination.of(col) for col in predicted]
        chosen = select(sample, roles.keep, roles.controls, targets, level, standardize)
        self.names = [sample.layout.names[col] for col in roles.treatment]
        instruments = targets[len(outcomes) :]
        controls = all_controls(sample, roles, union(*chosen), instruments, level, every[:0])
        partialled = controls.net_sample()
        cols = every[partialled.lengths[every] > 0]
        groupings = clusterings(sample)
        if sample.layout.time_blocks or not sample.n_clusters:
            groupings = [stretches(sample, lags or (0 if sample.layout.time_blocks else None))]
        if not len(cols):
            raise EconregError("The controls and effects span every instrument. Add instruments.")

        def moments(values: Floats) -> tuple[Floats, Floats]:
            values = values.reshape(len(values), len(outcomes), len(cols))
            return values.sum(axis=0).T, np.einsum("gaj,gbj->jab", values, values)

        each = LinearCombination(outcomes, np.eye(len(outcomes)))
        found = sum_scores(partialled, lambda c: c.take(cols), len(cols), moments, groupings, each)
        sums, squares = zip(*found, strict=True)
        self.sums, self.squares = sums[0], each_way(squares)
        if groupings[0] is None:
            errors = (
                partialled.products(lambda chunk: chunk.take(outcomes), len(outcomes))
                / partialled.nobs
            )
            pooled = MIN_POOLED_SHARE * partialled.lengths[cols, None, None] ** 2 * errors
            self.squares = np.concatenate([self.squares, pooled[None]])
        self.null = np.sort(null_draws(partialled, cols, groupings))

    def test(self, value: Any) -> TestResult:
        b, null = read_effects(value, self.names)
        mix = np.append(1.0, -b)
        variances = np.max(self.squares @ mix @ mix, axis=0, initial=0.0)
        statistic = float(np.max(np.abs(self.sums @ mix) * reciprocal(np.sqrt(variances))))
        pvalue = (1 + int(np.sum(self.null >= statistic))) / (1 + len(self.null))
        return TestResult("Sup-score test", null, statistic, pvalue, len(self.sums), "max|t|")

    def confidence_set(self, alpha: float) -> ConfidenceSet:
        if len(self.names) > 1:
            raise EconregError("The confidence set is for one treatment. Use sup_score_test().")
        alpha = check_number("alpha", alpha, 0.001, 1, closed=True)
        critical = self.null[-int(alpha * (1 + len(self.null)) + 1e-9)]
        # Instrument j accepts b if sum^2 - critical^2 variance <= 0, a quadratic form in (1, -b).
        forms = self.sums[:, :, None] * self.sums[:, None] - critical**2 * self.squares
        forms /= np.abs(forms).max(axis=(2, 3), keepdims=True, initial=np.finfo(float).tiny)
        pieces = _where_nonpositive(forms[..., 1, 1], forms[..., 0, 1], forms[..., 0, 0])
        return ConfidenceSet(pieces, self.names[0], alpha)


def _where_nonpositive(a: Floats, half: Floats, c: Floats) -> list[tuple[float, float]]:
    """The intervals of ``b`` in which every column has an ``a b^2 - 2 half b + c`` of at most 0."""
    real = (half**2 >= a * c) & (a != 0)
    reach = np.sqrt((half**2 - a * c)[real])
    cuts = np.unique((half[real] + np.outer([-1, 1], reach)) / a[real])
    return accepted_intervals(cuts, lambda b: (a * b * b - 2 * half * b + c <= 0).any(axis=0).all())


def accepted_intervals(cuts: Floats, accepts: Callable[[float], Any]) -> list[tuple[float, float]]:
    """The intervals that a test ``accepts``, if its verdict changes only at the sorted ``cuts``."""
    # One point decides for each stretch between neighbouring cuts.
    far = 2 * np.abs(cuts).max(initial=0.0) or 1.0
    points = [-far, *(cuts[:-1] + cuts[1:]) / 2, far][: len(cuts) + 1]
    pieces: list[tuple[float, float]] = []
    for (low, high), b in zip(pairwise([-np.inf, *cuts.tolist(), np.inf]), points, strict=True):
        if accepts(b):
            pieces.append((pieces.pop()[0] if pieces and pieces[-1][1] == low else low, high))
    return pieces
