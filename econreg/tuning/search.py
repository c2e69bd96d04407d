"""Searching a grid of one or two penalties for the best score."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from econreg.estimators.l1 import TwoLevelPenalty
from econreg.estimators.penalty import Penalty
from econreg.estimators.spectral import PCRPenalty
from econreg.tuning.criteria import Candidate, Scorer
from econreg.typing import Floats

#: A grid is extended at most this often, by 25 levels at a time, and only while its last levels
#: gain this share of a mean squared error, or this much of an information criterion.
EXTENSIONS, MSE_GAIN, CRITERION_GAIN = 4, 1e-5, 0.01


@dataclass
class Curve:
    """A penalty's scores, from its strongest level to its weakest."""

    penalty: Penalty
    lams: Floats
    scores: Floats
    errors: Floats

    @property
    def best(self) -> int:
        """The strongest level whose score ties with the least."""
        least = self.scores.min()
        return int(np.argmax(self.scores <= least + 1e-11 * abs(least))) if least < np.inf else 0

    def within_one_error(self) -> int:
        return int(np.argmax(self.scores <= self.scores[self.best] + self.errors[self.best]))


class Search:
    """Scores candidates. ``relative`` says that the scores are errors, and not criteria."""

    def __init__(self, scorer: Scorer, relative: bool) -> None:
        self.scorer, self.relative = scorer, relative

    def _gains(self, end: float, inside: float) -> bool:
        return end < inside and inside - end > (MSE_GAIN * end if self.relative else CRITERION_GAIN)

    def score(self, candidates: Sequence[Candidate]) -> list[Curve]:
        scored = zip(candidates, self.scorer(candidates), strict=True)
        return [Curve(*candidate, *values) for candidate, values in scored]

    def extend(self, curve: Curve) -> None:
        """Go on past the end of the grid, while the best score is there and still improving."""
        if isinstance(curve.penalty, PCRPenalty) or len(curve.lams) < 20:
            return
        for _ in range(EXTENSIONS):
            weak = curve.best == len(curve.lams) - 1
            if not weak and (curve.best or curve.penalty.reaches_zero):
                return
            end, near, inside = (-1, -2, -11) if weak else (0, 1, 10)
            lams = curve.lams[end] * (curve.lams[end] / curve.lams[near]) ** np.arange(1, 26)
            if not self._gains(*curve.scores[[end, inside]]) or not 1e-290 < lams[-1] < 1e290:
                return
            (more,) = self.score([(curve.penalty, lams if weak else lams[::-1])])
            for name in ("lams", "scores", "errors"):
                parts = getattr(curve, name), getattr(more, name)
                setattr(curve, name, np.concatenate(parts if weak else parts[::-1]))

    def second(
        self, candidate: Callable[[float], Candidate], grid: Floats, extend: bool
    ) -> list[Curve]:
        """A curve for each level of a second penalty, whose grid is extended in the same way."""
        levels, curves = list(grid), self.score([candidate(level) for level in grid])
        for _ in range(EXTENSIONS if extend and len(levels) > 1 else 0):
            least = [curve.scores.min() for curve in curves]
            end, near = (-1, -2) if np.argmin(least) else (0, 1)
            if min(least) < least[end] or not self._gains(least[end], least[near]):
                break
            at, level = len(levels) if end else 0, levels[end] ** 2 / levels[near]
            levels.insert(at, level)
            curves.insert(at, self.score([candidate(level)])[0])
        return curves


def table(curves: Sequence[Curve], score: str) -> pd.DataFrame:
    """The curves as one frame, with a row for each point."""
    columns = {"lam": np.concatenate([curve.lams for curve in curves])}
    if isinstance(curves[0].penalty, TwoLevelPenalty):
        seconds = [np.full(len(c.lams), c.penalty.lam2) for c in curves]  # type: ignore[attr-defined]
        columns["lam2"] = np.concatenate(seconds)
    columns[score] = np.concatenate([curve.scores for curve in curves])
    errors = np.concatenate([curve.errors for curve in curves])
    return pd.DataFrame(columns if np.isnan(errors).all() else {**columns, "se": errors})
