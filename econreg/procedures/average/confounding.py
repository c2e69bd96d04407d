"""What an omitted confounder could do to an average effect.

After Chernozhukov, Cinelli, Newey, Sharma and Syrgkanis, the bias is at most
``S sqrt(a b / (1 - a))``. ``S^2`` is the outcome's mean squared residual times the mean square of
the weights that give the effect. The confounder would explain the share ``b`` of the former, and
account for the share ``a`` of what the latter would become.

A local effect is 0 just where the instrument's own effect is, so it is the latter that is bounded.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import optimize

from econreg.errors import EconregError
from econreg.inference.hypotheses import t_critical
from econreg.procedures.average.estimate import Average
from econreg.procedures.average.scores import Split, arm_weights, covariance
from econreg.procedures.confounding import Adjusted, Confounding, equal_strength
from econreg.typing import Floats, Ints


@dataclass(frozen=True)
class AverageConfounding(Confounding):
    """An estimate and its ``scale`` S, with the covariance ``cov`` of the two."""

    estimate: float
    scale: float
    cov: Floats
    df: float

    def adjusted(self, a: Floats, b: Floats, alpha: float) -> Adjusted:
        shift = -np.copysign(np.sqrt(a * b / (1 - a)), self.estimate)
        effect = self.estimate + shift * self.scale
        se = np.sqrt(self.cov[0, 0] + 2 * shift * self.cov[0, 1] + shift**2 * self.cov[1, 1])
        reach = t_critical(alpha, np.array([self.df])) * se
        return Adjusted(effect, se, effect - reach, effect + reach)

    def robustness_value(self, alpha: float | None = None) -> float:
        to_zero = equal_strength(abs(self.estimate) / self.scale)
        if alpha is None:
            return to_zero

        def margin(strength: float) -> float:
            found = self.adjusted(np.array([strength]), np.array([strength]), alpha)
            return float(found.lower[0] if self.estimate > 0 else -found.upper[0])

        return optimize.brentq(margin, 0, to_zero, xtol=1e-14) if margin(0) > 0 else 0.0


def _mean_squares(average: Average, split: Split) -> Floats:
    """For each row, the terms whose means are the two factors of ``S^2``."""
    study, on_treated = average.study, average.settings.on_treated
    share = np.mean(study.w * study.z) if on_treated else 1.0
    squares = (arm_weights(study, split.inverse, on_treated) / share) ** 2
    e = np.where(study.z, 1 / split.inverse, 1 - 1 / split.inverse)
    # This form has the same mean as the squares, but an error in e moves it less.
    robust = 2 * (study.z / share**2 if on_treated else 1 / e) / (1 - e) - squares
    return np.column_stack([split.resid() ** 2, robust if study.w @ robust > 0 else squares])


def _factors(average: Average) -> Floats:
    each = [average.study.w @ _mean_squares(average, split) for split in average.splits]
    return np.median(each, axis=0) / len(average.study.w)


def confounding(average: Average) -> AverageConfounding:
    """Of several repeats, it takes the median scale and the mean covariance."""
    average = average.of_arms()
    study, row, cov = average.study, average.row, np.zeros((2, 2))
    scales = []
    for split in average.splits:
        terms = _mean_squares(average, split)
        residual, weights = means = study.w @ terms / len(terms)
        scales.append(np.sqrt(residual * weights))
        of_scale = (terms - means) @ [weights, residual] / (2 * scales[-1] or 1)
        cov += covariance(study, np.column_stack([split.ratio.influence, of_scale]))
    cov /= len(average.splits)
    own = np.array([row.bse / np.sqrt(cov[0, 0] or 1), 1.0])  # the fit's own standard error
    scale = float(np.median(scales))
    return AverageConfounding(row.params, scale, cov * np.outer(own, own), row.df)


def benchmark(average: Average, name: str, control: Ints, k: Floats) -> tuple[Floats, Floats]:
    """``k`` times what a control adds to the weights and the outcome, from a fit without it."""
    average = average.of_arms()
    study = average.study
    keep, controls = (
        np.setdiff1d(cols, control) for cols in (study.roles.keep, study.roles.controls)
    )
    shorter = replace(study, roles=replace(study.roles, keep=keep, controls=controls))
    long, short = _factors(average), _factors(Average.of(shorter, average.settings))
    a, b = max(long[1] / short[1] - 1, 0.0), max(short[0] / long[0] - 1, 0.0)
    if (k * a >= 1).any():
        raise EconregError(
            f"{name} explains so much of the treatment that no confounder can be {k.max():g} times "
            f"as strong. Use a k below {1 / a:.3g}."
        )
    return k * a, np.minimum(k * b, 1.0)
