"""The Gaussian multiplier bootstrap for the largest of many studentized sums."""

from __future__ import annotations

import numpy as np
from scipy import special

from econreg.inference.hypotheses import t_critical
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import product
from econreg.typing import Floats

#: A p-value near 0.05 then has a simulation error of sqrt(0.05 * 0.95 / 10,000) = 0.002.
DRAWS = 10_000

#: Ours, checked by the familywise errors of simulations/trials.py with 6 to 40 clusters.
DISCOUNT = 8


def correlation_root(cov: Floats) -> Floats:
    """The symmetric root of the correlations, which depends on no ordering or sign of axes."""
    unit = reciprocal(np.sqrt(np.maximum(cov.diagonal(), 0.0)))
    values, vectors = np.linalg.eigh(cov * np.outer(unit, unit))
    return vectors * np.sqrt(np.where(values > 1e-12, values, 0.0)) @ vectors.T


def largest_sums(scores: Floats, seed: int, draws: int = DRAWS) -> Floats:
    """Draws of ``max_j |sum_g m_g scores_gj|``, with standard normal multipliers ``m``."""
    rng, step = np.random.default_rng(seed), max(1, 2_000_000 // max(scores.shape))
    sizes = [min(step, draws - start) for start in range(0, draws, step)]
    sums = (product(rng.standard_normal((size, len(scores))), scores) for size in sizes)
    return np.concatenate([np.abs(each).max(axis=1) for each in sums])


def simultaneous(cov: Floats, df: Floats, alpha: float, seed: int) -> Floats:
    """Critical values for intervals that all hold at once.

    The bootstrap gives the level at which to hold each; each then takes its own t quantile.
    """
    valid = np.isfinite(cov.diagonal())
    if valid.sum() > 1:
        draws = largest_sums(correlation_root(cov[np.ix_(valid, valid)]), seed)
        each = 2 * special.ndtr(-np.quantile(draws, 1 - alpha))
        alpha = float(np.clip(each, alpha / valid.sum(), alpha))
    return t_critical(alpha, df)


def discounted(correlations: Floats, df: Floats) -> Floats:
    """Correlations drawn towards 0 where they rest on few degrees of freedom.

    Chance makes those look large, and t statistics with different denominators reach their tails
    together less often than normal ones. Each is raised to the power ``1 + DISCOUNT / df``, so that
    copies of one test still count once.
    """
    return correlations * np.abs(correlations) ** (DISCOUNT / np.minimum.outer(df, df))


def step_down(cov: Floats, pvalues: Floats, seed: int) -> Floats:
    """Romano and Wolf's p-values, which hold the chance of any false rejection."""
    order = np.argsort(pvalues)[: np.isfinite(pvalues).sum()]
    root = correlation_root(cov[np.ix_(order, order)])
    draws = np.abs(np.random.default_rng(seed).standard_normal((DRAWS, len(order))) @ root)
    remaining = np.maximum.accumulate(draws[:, ::-1], axis=1)[:, ::-1]
    own = pvalues[order]
    simulated = (1 + (remaining >= -special.ndtri(own / 2)).sum(axis=0)) / (1 + DRAWS)
    holm = own * np.arange(len(order), 0, -1)  # these bounds are exact where the draws are few
    adjusted = np.full(len(pvalues), np.nan)
    adjusted[order] = np.maximum.accumulate(np.clip(simulated, own, holm))
    return adjusted
