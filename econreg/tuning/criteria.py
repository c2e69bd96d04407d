"""What a search minimizes: cross-validated error, its closed forms, and information criteria.

Each scorer takes candidates, a penalty with some levels each, and returns for each an array of
scores and one of their standard errors.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TypeAlias

import numpy as np

from econreg.errors import EconregError
from econreg.estimators.penalty import Penalty
from econreg.estimators.spectral import ShrinkagePenalty, SpectralPenalty
from econreg.inference.jackknife.absorbed import RowLeverage
from econreg.inference.jackknife.leverage import LARGE
from econreg.sample.folds import (
    Scheme,
    each_held_out,
    given_folds,
    random_folds,
    time_folds,
)
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import times
from econreg.tuning.fold_problems import Folds, TrainingFold
from econreg.tuning.rules import CV, IC, LeaveOneOut
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats

Candidate: TypeAlias = tuple[Penalty, Floats]
Scorer: TypeAlias = Callable[[Sequence[Candidate]], list[tuple[Floats, Floats]]]


def schemes(sample: Sample, rule: CV) -> list[Scheme]:
    """The splits that a rule asks for."""
    if rule.splits is not None:
        return given_folds(sample, rule.splits)
    if sample.periods:
        folds = (
            min(rule.folds, max(sample.periods - 1 - rule.gap, 1)) if sample.depth else rule.folds
        )
        return time_folds(sample, folds, rule.gap)
    return each_held_out(random_folds(sample, rule.folds, rule.seed))


def pool(losses: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean squared error over all held-out rows, and its standard error between folds."""
    if not len(weights):
        raise EconregError("No fold has rows both to train on and to hold out. Use fewer folds.")
    mean, shares = losses.sum(axis=0) / weights.sum(), weights / weights.sum()
    spread = shares @ (losses / weights[:, None] - mean) ** 2
    return mean, np.sqrt(spread / max(len(weights) - 1, 1))


def cross_validation(projected: StandardizedDesign, rule: CV) -> Scorer:
    folds = Folds(projected, schemes(projected.sample, rule))

    def score(candidates: Sequence[Candidate]) -> list[tuple[Floats, Floats]]:
        def losses(fold: TrainingFold) -> Floats:
            paths = (penalty.path(fold.problem, lams) for penalty, lams in candidates)
            return np.concatenate([*(fold.loss(path.coefs) for path in paths), [fold.weight]])

        ends = np.cumsum([len(lams) for _, lams in candidates])
        table = np.reshape(folds.map(losses, "Cross-validation"), (-1, ends[-1] + 1))
        mean, error = pool(table[:, :-1], table[:, -1])
        return list(zip(np.split(mean, ends[:-1]), np.split(error, ends[:-1]), strict=True))

    return score


def _leave_one_out(projected: StandardizedDesign, penalty: SpectralPenalty, lams: Floats) -> Floats:
    """Each row's error when the others are fitted, with the scaling and the ridge held fixed."""
    sample, spectrum = projected.sample, penalty.spectrum(projected.problem)
    n, centred, target = sample.nobs, sample.layout.intercept is not None, projected.target
    cols, unit = projected.cols, projected.inverse / np.sqrt(n)
    basis, cost, wide = spectrum.basis, spectrum.cost, spectrum.wide is not None
    uniform = isinstance(penalty, ShrinkagePenalty)
    # Shrinkage scales OLS, whose rows come and go with the data's: it mixes two exact answers.
    shares = penalty.shares(spectrum, np.zeros(1) if uniform else lams)
    shares = np.vstack([shares, np.zeros(shares.shape)]) if uniform else shares
    fits, mix = shares * spectrum.score * np.sqrt(n), np.array([1 / (1 + lams), lams / (1 + lams)])

    def components(chunk: Chunk) -> Floats:
        if wide:  # the basis is over the rows already
            return basis[chunk.rows] / cost
        z = chunk.take(cols)
        z *= unit
        return times(z, basis)

    effects = sample.effects
    largest = effects.largest if effects.mass else 0
    several = RowLeverage(effects, n >= LARGE) if len(effects.mass) > 1 else None
    inverse_mass = reciprocal(effects.mass[largest]) if effects.mass else None

    def absorbed(chunk: Chunk) -> Floats:
        """Each row's leverage from the effects."""
        if inverse_mass is None:
            return np.zeros(len(chunk))
        own = chunk.weights * inverse_mass[chunk.effect(largest)]
        return own if several is None else several(chunk, own, np.zeros(len(chunk)))

    def squares(chunk: Chunk) -> Floats:
        u = components(chunk).T
        resid = fits @ u
        resid -= chunk.combine(target)
        u *= u
        left = -shares @ u
        within = 1 - absorbed(chunk)
        free = within - (chunk.kept**2).sum(axis=1) - chunk.weights * centred / n
        left += free
        counts = free > 1e-9  # a row that is fitted exactly anyway says nothing of the penalty
        resid /= np.maximum(left, 1e-12, out=left)
        if inverse_mass is not None:  # as in cross-validation, net of the whole sample's effects
            resid *= within
        exact = (left <= 1e-12)[:, counts].any(axis=1)
        resid = mix.T @ resid[:, counts] if uniform else resid if counts.all() else resid[:, counts]
        return np.einsum("ij,ij->i", resid, resid) + (0 if uniform else np.where(exact, np.inf, 0))

    return sample.reduce(squares, 2 * (len(basis) + min(len(lams), 200))) / n


def criterion(
    projected: StandardizedDesign, kind: str, mse: Floats, df: Floats, xi: float | None = None
) -> Floats:
    """An information criterion or GCV, from the penalized columns' degrees of freedom."""
    sample, n, p = projected.sample, projected.sample.nobs, max(len(projected.cols), 2)
    k = df + sample.df_unpenalized
    if kind == "gcv":
        return np.divide(mse, (1 - k / n) ** 2, out=np.full(len(k), np.inf), where=k < n - 1e-6)
    # Absorbed levels use up rows: counting those would overstate the evidence for every column.
    if absorbed := min(sample.df_absorbed, n) - 1 if sample.layout.effects else 0:
        mse, n, k = mse * n / (n - absorbed), n - absorbed, k - absorbed
    fit = n * (np.log(2 * np.pi * np.maximum(mse, 1e-15 * projected.problem.yy + 1e-300)) + 1)
    if kind == "aicc":
        return fit + np.divide(2 * k * n, n - k - 1, out=np.full(len(k), np.inf), where=k < n - 1)
    xi = max(1 - np.log(n) / (2 * np.log(p)), 0.0) if xi is None else xi
    return (
        fit + k * (2 if kind == "aic" else np.log(n)) + (kind == "ebic") * 2 * xi * df * np.log(p)
    )


def saturates(projected: StandardizedDesign) -> bool:
    """Whether the columns can fit the rows exactly, which sends AIC and BIC to minus infinity."""
    return projected.live >= projected.df_left


def closed_form(projected: StandardizedDesign, rule: LeaveOneOut | IC) -> Scorer:
    def one(penalty: Penalty, lams: Floats) -> Floats:
        if rule.name == "loo":
            assert isinstance(penalty, SpectralPenalty)
            return _leave_one_out(projected, penalty, lams)
        problem, path = projected.problem, penalty.path(projected.problem, lams)
        df = penalty.df(problem, path)
        values = criterion(
            projected, rule.name, problem.mse(path.coefs), df, getattr(rule, "xi", None)
        )
        if rule.name in ("aic", "bic", "ebic") and saturates(projected):
            values[df > projected.df_left / 2] = np.inf
        return values

    return lambda candidates: [(one(*each), np.full(len(each[1]), np.nan)) for each in candidates]
