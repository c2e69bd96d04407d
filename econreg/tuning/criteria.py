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
from econreg.inference.jackknife.absorbed import effect_leverage
from econreg.sample.folds import Scheme, each_held_out, given_folds, random_folds, time_folds
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearCombination
from econreg.solvers.products import column_squares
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
    if rule.gap or sample.layout.folds_in_time:
        folds = rule.folds
        if sample.depth:  # a training set has fewer periods than the rule was meant for
            folds = min(folds, max(sample.periods - 1 - rule.gap, 1))
        return time_folds(sample, folds, rule.gap)
    return each_held_out(random_folds(sample, rule.folds, rule.seed))


def pool(losses: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The mean squared error over all held-out rows, and its standard error between folds."""
    if not len(weights):
        raise EconregError("No fold has rows both to train on and to hold out. Use fewer folds.")
    mean, shares = losses.sum(axis=0) / weights.sum(), weights / weights.sum()
    spread = shares @ (losses / weights[:, None] - mean) ** 2
    return mean, np.sqrt(spread / max(len(weights) - 1, 1))


def cross_validation(design: StandardizedDesign, rule: CV) -> Scorer:
    folds = Folds(design, schemes(design.sample, rule))

    def score(candidates: Sequence[Candidate]) -> list[tuple[Floats, Floats]]:
        def losses(fold: TrainingFold) -> Floats:
            paths = (penalty.path(fold.problem, lams) for penalty, lams in candidates)
            return np.concatenate([*(fold.loss(path.coefs) for path in paths), [fold.weight]])

        ends = np.cumsum([len(lams) for _, lams in candidates])
        table = np.reshape(folds.map(losses, "Cross-validation"), (-1, ends[-1] + 1))
        mean, error = pool(table[:, :-1], table[:, -1])
        return list(zip(np.split(mean, ends[:-1]), np.split(error, ends[:-1]), strict=True))

    return score


def _leave_one_out(design: StandardizedDesign, penalty: SpectralPenalty, lams: Floats) -> Floats:
    """The mean of ``(e_i / (1 - h_i))^2``, with the scaling and the penalty held fixed.

    On the principal components ``u``, of which the penalty keeps the ``shares`` ``s``, the leverage
    ``h_i`` is ``sum_k s_k u_ik^2`` plus that of the unpenalized terms.
    """
    sample, spectrum = design.sample, penalty.spectrum(design.problem)
    n, centred, target = sample.nobs, sample.layout.intercept is not None, design.target
    cols, unit = design.cols, design.inverse / np.sqrt(n)
    basis, cost, wide = spectrum.basis, spectrum.cost, spectrum.wide is not None
    # Shrinkage is (OLS + lam * the unpenalized fit) / (1 + lam), so it mixes those two's errors.
    shrinkage = isinstance(penalty, ShrinkagePenalty)
    shares = penalty.shares(spectrum, np.zeros(1) if shrinkage else lams)
    if shrinkage:
        shares = np.vstack([shares, np.zeros(shares.shape)])
    fits, mix = shares * spectrum.score * np.sqrt(n), np.array([1 / (1 + lams), lams / (1 + lams)])
    directions = LinearCombination(cols, basis if wide else basis * unit[:, None])

    def components(chunk: Chunk) -> Floats:
        if wide:  # the basis is over the rows already
            return basis[chunk.rows] / cost
        return chunk.combine(directions)

    absorbed = effect_leverage(sample)

    def squares(chunk: Chunk) -> Floats:
        u = components(chunk).T
        resid = fits @ u
        resid -= chunk.combine(target)
        u *= u
        within = 1 - absorbed(chunk)
        free = within - (chunk.kept**2).sum(axis=1) - chunk.weights * centred / n
        one_minus_h = -shares @ u
        one_minus_h += free
        resid /= np.maximum(one_minus_h, 1e-12, out=one_minus_h)
        resid *= within  # as in cross-validation, net of the whole sample's effects
        informative = free > 1e-9  # a row that is fitted exactly anyway says nothing of the penalty
        if not informative.all():
            resid, one_minus_h = resid[:, informative], one_minus_h[:, informative]
        if shrinkage:
            return column_squares(resid.T @ mix)
        interpolates = (one_minus_h <= 1e-12).any(axis=1)
        return np.where(interpolates, np.inf, np.einsum("ij,ij->i", resid, resid))

    return sample.reduce(squares, 2 * (len(basis) + min(len(lams), 200))) / n


def criterion(
    design: StandardizedDesign, kind: str, mse: Floats, df: Floats, xi: float | None = None
) -> Floats:
    """An information criterion or GCV, from the penalized columns' degrees of freedom ``df``.

    GCV is ``mse / (1 - k/n)^2`` for ``k`` parameters in all. The others are listed in `IC`.
    """
    sample, n = design.sample, design.sample.nobs
    k = df + sample.df_unpenalized
    if kind == "gcv":
        return np.divide(mse, (1 - k / n) ** 2, out=np.full(len(k), np.inf), where=k < n - 1e-6)
    # Absorbed levels use up rows: counting those would overstate the evidence for every column.
    if sample.layout.effects:
        absorbed = min(sample.df_absorbed, n) - 1
        mse, n, k = mse * n / (n - absorbed), n - absorbed, k - absorbed
    rounding = 1e-15 * design.problem.yy + 1e-300
    fit = -2 * design.family.log_likelihood(n * np.maximum(mse, rounding), n)
    return fit + charge(kind, k, df, n, len(design.cols), xi)


def charge(kind: str, k: Floats, df: Floats, n: int, p: int, xi: float | None) -> Floats:
    """What a criterion adds for ``k`` parameters, of which ``df`` come from ``p`` candidates."""
    p = max(p, 2)
    if kind == "aic":
        return 2 * k
    if kind == "aicc":
        return np.divide(2 * k * n, n - k - 1, out=np.full(len(k), np.inf), where=k < n - 1)
    if kind == "bic":
        return k * np.log(n)
    xi = max(1 - np.log(n) / (2 * np.log(p)), 0.0) if xi is None else xi
    return k * np.log(n) + 2 * xi * df * np.log(p)


def price(rule: object, rows: int, p: int) -> float:
    """The share of the RSS that a search asks one more parameter to save; 0 without a search.

    Cross-validation charges about what AIC does (Stone 1977).
    """
    rows, one = max(rows, 2), np.ones(1)
    if isinstance(rule, IC) and rule.kind in ("bic", "ebic"):
        return float(charge(rule.kind, one, one, rows, p, rule.xi)[0] / rows)
    return 2 / rows if isinstance(rule, CV | LeaveOneOut | IC) else 0.0


def saturates(design: StandardizedDesign) -> bool:
    """Whether the columns can fit the rows exactly, which sends AIC and BIC to minus infinity."""
    return design.live >= design.df_left


def closed_form(design: StandardizedDesign, rule: LeaveOneOut | IC) -> Scorer:
    """The scorer of a rule that needs no refitting, and so has no standard errors."""
    xi = rule.xi if isinstance(rule, IC) else None

    def one(penalty: Penalty, lams: Floats) -> Floats:
        if rule.name == "loo":
            assert isinstance(penalty, SpectralPenalty)
            return _leave_one_out(design, penalty, lams)
        problem, path = design.problem, penalty.path(design.problem, lams)
        df = penalty.df(problem, path)
        values = criterion(design, rule.name, problem.mse(path.coefs), df, xi)
        if rule.name in ("aic", "bic", "ebic") and saturates(design):
            values[df > design.df_left / 2] = np.inf  # stop halfway to that exact fit
        return values

    return lambda candidates: [(one(*each), np.full(len(each[1]), np.nan)) for each in candidates]
