"""Squared bias and variance along a path, for coefficients and for predictions."""

from __future__ import annotations

import numpy as np
import pandas as pd

from econreg import parallel
from econreg.estimators.penalty import Penalty
from econreg.estimators.spectral import SpectralPenalty
from econreg.solvers.problem import Columns, Gram, from_factor
from econreg.solvers.spectral import decompose
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats, Ints

COLUMNS = ("bias2", "variance", "prediction_bias2", "prediction_variance")


def _exact(
    design: StandardizedDesign, penalty: SpectralPenalty, lams: Floats, b: Floats, noise: float
) -> Floats:
    """The risks of a linear estimator. ``noise`` is the errors' variance over the rows."""
    problem, spectrum = design.problem, penalty.spectrum(design.problem)
    shares, directions = penalty.shares(spectrum, lams), spectrum.directions
    truth = problem.times(np.arange(len(b)), b[None])[0] @ directions
    bias = (shares * truth) @ directions.T - b
    variance = noise * shares**2 @ (directions**2).sum(axis=0)
    fitted = (((shares - 1) * truth) ** 2).sum(axis=1), noise * (shares**2).sum(axis=1)
    return np.column_stack([(bias**2).sum(axis=1), variance, *fitted])


def _simulated(
    design: StandardizedDesign, penalty: Penalty, lams: Floats, b: Floats, noise: float,
    draws: int, seed: int,
) -> Floats:  # fmt: skip
    """The risks by simulation, with no need to draw an error for each row.

    A fit depends on the errors through their part in the span of the columns, which is normal,
    and the squared length of the rest, which is chi-squared.
    """
    f, rng = decompose(design.problem).factor, np.random.default_rng(seed)
    scores = f @ b + np.sqrt(noise) * rng.standard_normal((draws, len(f)))
    rests = 2 * noise * rng.standard_gamma(max(design.df_left - len(f), 0) / 2, draws)
    base = from_factor(f, scores[0], 0.0)

    def moments(some: Ints) -> tuple[Floats, Floats]:
        total, squares = np.zeros((len(lams), len(b))), np.zeros((2, len(lams)))
        for score, rest in zip(scores[some], rests[some], strict=True):
            if isinstance(base, Columns):
                problem: Columns | Gram = base.with_outcome(score, rest)
            else:
                problem = base.with_outcome(score @ f, score @ score + rest)  # type: ignore[attr-defined]
            error = penalty.path(problem, lams).coefs - b
            total += error
            squares += (error**2).sum(axis=1), ((error @ f.T) ** 2).sum(axis=1)
        return total, squares

    parts = np.array_split(np.arange(draws), min(draws, 20))
    totals, squares = zip(*parallel.run(moments, parts, "Simulation", len(b) >= 60), strict=True)
    mean, mse = np.sum(totals, axis=0) / draws, np.sum(squares, axis=0) / draws
    # The mean of the draws is itself noisy, which would otherwise pass for bias.
    apparent = np.array([(mean**2).sum(axis=1), ((mean @ f.T) ** 2).sum(axis=1)])
    bias = np.clip((draws * apparent - mse) / (draws - 1), 0.0, mse)
    return np.column_stack([bias[0], mse[0] - bias[0], bias[1], mse[1] - bias[1]])


def risk(
    design: StandardizedDesign, penalty: Penalty, lams: Floats, b: Floats, sigma: float,
    draws: int, seed: int,
) -> pd.DataFrame:  # fmt: skip
    """The table of risks if the true penalized coefficients, on the penalty's scale, are ``b``."""
    noise = sigma**2 / design.sample.nobs
    if isinstance(penalty, SpectralPenalty):
        values = _exact(design, penalty, lams, b, noise)
    else:
        values = _simulated(design, penalty, lams, b, noise, draws, seed)
    frame = pd.DataFrame(values, index=pd.Index(lams, name="lam"), columns=COLUMNS)
    frame.attrs["estimator"] = penalty.key
    cost = decompose(design.problem).cost
    ols = (noise * cost.sum() if len(cost) == design.live else np.inf, noise * len(cost))
    for prefix, limit in zip(("", "prediction_"), ols, strict=True):
        mse = frame[f"{prefix}bias2"] + frame[f"{prefix}variance"]
        frame.insert(frame.columns.get_loc(f"{prefix}variance") + 1, f"{prefix}mse", mse)
        frame[f"{prefix}beats_ols"] = mse < limit * (1 - 1e-12)
        frame.attrs |= {f"{prefix}ols_mse": float(limit), f"{prefix}best_lam": float(mse.idxmin())}
    return frame
