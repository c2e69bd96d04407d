"""What an omitted confounder could do to a regression coefficient (Cinelli and Hazlett 2020).

A confounder's strength is two partial R-squareds: ``a`` with the treatment, given the controls, and
``b`` with the outcome, given the controls and the treatment. The bias that it causes is exactly
``sqrt(a b / (1 - a))`` times the ratio of the outcome's residual length to the treatment's.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from econreg.errors import EconregError
from econreg.inference.hypotheses import t_critical
from econreg.inference.room import checked_least_squares
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.typing import Floats, Ints


class Adjusted(NamedTuple):
    """The estimate with a confounder that works against it, its standard error and interval."""

    effect: Floats
    se: Floats
    lower: Floats
    upper: Floats


def equal_strength(f: float) -> float:
    """The ``a = b`` at which ``sqrt(a b / (1 - a))`` is f: ``(sqrt(f^4 + 4 f^2) - f^2) / 2``."""
    return 2 / (1 + np.sqrt(1 + 4 / f**2)) if f > 0 else 0.0  # this form does not cancel


class Confounding(ABC):
    """How one estimate moves with the strength of a confounder."""

    estimate: float

    @abstractmethod
    def adjusted(self, a: Floats, b: Floats, alpha: float) -> Adjusted:
        """The estimate and its interval of level ``1 - alpha``, for each pair of strengths."""

    @abstractmethod
    def robustness_value(self, alpha: float | None = None) -> float:
        """The least ``max(a, b)`` that makes the estimate 0 or, with ``alpha``, insignificant."""


@dataclass(frozen=True)
class LinearConfounding(Confounding):
    """A coefficient with the fit's own ``se`` and ``df``, and its ``residual_ratio``.

    The bias does not depend on the kind of standard error. A confounder multiplies the classical
    one by ``sqrt((1 - b) / (1 - a) * v / (v - 1))``, for ``v = df_resid``. A robust one is taken
    to change by the same factor, which holds if the confounder leaves the form of the errors'
    heteroskedasticity and dependence as it is.
    """

    estimate: float
    se: float
    df: float
    residual_ratio: float
    df_resid: int

    def adjusted(self, a: Floats, b: Floats, alpha: float) -> Adjusted:
        bias = self.residual_ratio * np.sqrt(a * b / (1 - a))
        effect = self.estimate - np.copysign(bias, self.estimate)
        se = self.se * np.sqrt((1 - b) / (1 - a) * self.df_resid / (self.df_resid - 1))
        reach = t_critical(alpha, np.array([self.df])) * se
        return Adjusted(effect, se, effect - reach, effect + reach)

    def robustness_value(self, alpha: float | None = None) -> float:
        f = abs(self.estimate) / self.residual_ratio  # Cohen's f of the treatment
        if alpha is None:
            return equal_strength(f)
        v = self.df_resid
        df = v - 1 if self.df == v else self.df  # the confounder would take one
        half_width = float(t_critical(alpha, np.array([df]))[0]) * self.se * np.sqrt(v / (v - 1))
        critical = half_width / self.residual_ratio
        if f <= critical:
            return 0.0
        if f * critical > 1:
            # A smaller b does more harm than b = a, by leaving the standard error larger.
            return (f**2 - critical**2) / (1 + f**2)
        return equal_strength(f - critical)


def control_strength(
    sample: Sample, regressors: Ints, treatment: int, control: Ints
) -> tuple[float, float]:
    """The partial R-squareds of a control's columns with the treatment, and with the outcome.

    Both come from the regression of y on the control and the other ``regressors``. With ``V`` its
    ``(X'X)^-1``, they are ``V_dj V_jj^-1 V_jd / V_dd``, and ``q / (q + RSS)`` for the sum of
    squares ``q = b_j' V_jj^-1 b_j`` that the control explains.
    """
    others = np.setdiff1d(regressors, positions(control, [treatment]))
    regression = checked_least_squares(sample, positions(others, [treatment], control))
    own = len(regression.params) - len(control) + np.arange(len(control))
    own, d = own[regression.estimable[own]], regression.contrast[:, own[0] - 1]
    if not len(own):
        raise EconregError(
            f"The benchmark {sample.layout.names[control[0]]} adds nothing to the other regressors "
            "and effects, so it has no strength to compare with. Name another control."
        )
    basis, root = np.linalg.qr(regression.contrast[:, own])  # V_jj is root' root
    explained = np.sum(np.linalg.solve(root.T, regression.params[own]) ** 2)
    return float(np.sum((d @ basis) ** 2) / (d @ d)), float(
        explained / (explained + regression.rss)
    )


def times_as_strong(name: str, a: float, b: float, k: Floats) -> tuple[Floats, Floats]:
    """The most strength of a confounder that explains ``k`` times what a control does.

    The control has the partial R-squareds ``a`` and ``b``. The confounder's exceed ``k`` times
    these, because the control was measured beside the treatment, which both help to cause.
    """
    if (k * a >= 1 - a).any():
        raise EconregError(
            f"{name} explains so much of the treatment that no confounder can be {k.max():g} times "
            f"as strong. Use a k below {(1 - a) / a:.3g}."
        )
    shared = k * a**2 / ((1 - k * a) * (1 - a))
    outcome = (np.sqrt(k) + np.sqrt(shared)) ** 2 / (1 - shared) * b / (1 - b)
    return k * a / (1 - a), np.minimum(outcome, 1.0)
