"""Estimates that come from a file, and how they answer hypotheses that the file does not hold."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from econreg.errors import EconregError, NoDataError
from econreg.inference.cov_types import CovType
from econreg.inference.covariance import CANCELS, RESTS, Covariance, Joint, Stored
from econreg.inference.estimates import Estimates
from econreg.lazy import lazy
from econreg.typing import Floats

_MOVED = (
    "The saved rows and settings no longer give the saved estimates, so a new test would not be a "
    "test of them. Fit the model again."
)


@dataclass(frozen=True, kw_only=True)
class SavedEstimates(Estimates):
    """Estimates whose standard errors are those in a file, and are never computed again."""

    bse: Floats
    df: Floats
    matrix: Floats

    def only(self, names: Sequence[str]) -> SavedEstimates:
        some, at = super().only(names), [self.names.index(name) for name in names]
        return SavedEstimates(
            some.names, some.values, some.weights, some.covariance, some.inversions,
            bse=self.bse[at], df=self.df[at], matrix=self.matrix[np.ix_(at, at)],
        )  # fmt: skip


def replaying(
    saved: Estimates, kind: CovType, simple: bool, refit: Callable[[], Estimates] | None
) -> Estimates:
    """The saved estimates, able to test new hypotheses.

    ``simple`` says that the covariance is one sandwich, not a sum of two ways or a median of
    splits. ``refit`` estimates them again, if the file has the rows.
    """
    # Without a correction for leverage, the matrix and one df settle every hypothesis.
    settled = simple and not kind.power and len(set(saved.df)) == 1
    stored = Stored(saved.matrix, saved.df, not settled)
    return replace(saved, covariance=_Replayed(saved, stored, kind, refit))


def with_rows(estimates: Estimates) -> Estimates:
    """The same estimates with the covariance of their rows, which a loaded result fits again."""
    covariance = estimates.covariance
    if not isinstance(covariance, _Replayed):
        return estimates
    if covariance.refit is None:
        raise NoDataError
    if covariance.refitted is None:
        raise EconregError(_MOVED)
    return covariance.refitted


class _Replayed(Covariance):
    """A covariance from the saved rows if there are any, and otherwise from the saved matrix."""

    def __init__(
        self, saved: Estimates, stored: Stored, kind: CovType, refit: Callable[[], Estimates] | None
    ) -> None:
        self.saved, self.stored, self.kind, self.refit = saved, stored, kind, refit

    @lazy
    def refitted(self) -> Estimates | None:
        """The fit made again, if today's methods still give the saved estimates."""
        if self.refit is None:
            return None
        saved, again = self.saved, self.refit()
        slack = 1e-6 * (np.abs(saved.values) + saved.bse)
        moved = again.names != saved.names or (np.abs(again.values - saved.values) > slack).any()
        return None if moved else again

    def _ask(self, question: str, weights: Floats) -> Any:
        # A test of one estimate must agree with its saved row, which another version may have made.
        as_saved = question in ("variances", "matrix", "df") and np.count_nonzero(weights) == 1
        if not as_saved and (again := self.refitted) is not None:
            return getattr(again.covariance, question)(weights @ again.weights)
        try:
            return getattr(self.stored, question)(weights)
        except EconregError:
            if self.refit is None:
                raise NoDataError from None
            raise EconregError(_MOVED) from None

    def matrix(self, weights: Floats) -> Floats:
        return self._ask("matrix", weights)

    def variances(self, weights: Floats) -> Floats:
        return self._ask("variances", weights)

    def df(self, weights: Floats) -> Floats:
        return self._ask("df", weights)

    def joint(self, weights: Floats) -> Joint:
        return self._ask("joint", weights)

    def residual_ratios(self, weights: Floats) -> Floats:
        return self._ask("residual_ratios", weights)

    def reason(self, weights: Floats) -> str:
        return RESTS if self.kind.power else CANCELS
