"""Instrumental variables beside every control, corrected for having fitted the first stage.

Net of the controls, the instruments are made orthonormal, and ``s(t)`` is their product with a
column ``t``. A first stage is a function ``g`` of ``s(d)``, and the estimate would set ``g's(e)``
to 0 for the error ``e = y - d b``. But ``g`` has seen the errors of ``d``, which are correlated
with ``e``. By the lemma of Stein (1981) that moment has the mean ``tr(JC)``, where ``J`` is the
derivative of ``g`` and ``C`` the covariance of ``s(d)`` with ``s(e)``. So the estimate solves
``g's(e) = tr(JC)``, whose variance is ``g' Var s(e) g + tr(JCJC)``.

The lemma needs a ``g`` without jumps, so ``g`` is the lasso's own fit and not its refit. It is 0
where the fit is refused, so both moments also hold among the samples that give an estimate.
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Sandwich
from econreg.inference.inversion import WeakInstruments, weakness
from econreg.inference.polarization import polarize
from econreg.procedures.treatment.controls import Controls
from econreg.procedures.treatment.effect import Effect
from econreg.procedures.treatment.identification import (
    check_identified,
    refuse_spanned,
    refuse_unidentified,
    with_room,
)
from econreg.procedures.treatment.selection import (
    no_instrument,
    refitted_first_stage,
    select_each,
    union,
)
from econreg.procedures.treatment.selection_ridge import (
    all_controls,
    check_all_controls,
    ridge_effect,
)
from econreg.sample.column_factor import ColumnFactor, independent
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares, square
from econreg.tuning.rules import Level
from econreg.typing import Floats, Ints

#: What the lasso leaves of the instruments counts once it is this many standard deviations above
#: what noise would give. Noise passes about as seldom as it passes the plug-in lasso.
NOISE_DEVIATIONS = 3.0

#: Instruments are used together only if their leverage inflates the jackknife by at most this, so
#: that they take at most three quarters of what the controls leave. Past that, too little is left
#: to estimate ``C`` from.
MAX_INFLATION = 4.0


def with_few_kept(roles: Roles) -> Roles:
    """With no more instruments than treatments there is nothing to select."""
    every = union(roles.instruments, roles.kept_instruments)
    if len(every) > len(roles.treatment):
        return roles
    return replace(roles, instruments=every[:0], kept_instruments=every)


class ReducedForm:
    """The treatments and the outcome, regressed on the controls and some instruments.

    Combinations of them have a weight for each treatment, and last for ``y - d pilot``, which
    keeps the outcome's errors from being lost beside its fit.

    Attributes
    ----------
    basis, n_kept
        The orthonormal instruments, of which the first ``n_kept`` span the unpenalized ones.
    sums
        ``s`` of each treatment, and of ``y - d pilot``.
    """

    def __init__(self, controls: Controls, roles: Roles, instruments: Ints) -> None:
        space, others = controls.space, np.setdiff1d(instruments, roles.kept_instruments)
        usable, self.basis = controls.added(positions(roles.kept_instruments, others))
        self.controls, self.n_kept = controls, int(usable[: len(roles.kept_instruments)].sum())
        d, y = space.selection(roles.treatment), space.selection([controls.sample.y])
        loads = space.inner(self.basis, d)
        unit = reciprocal(np.linalg.norm(loads, axis=0))
        pilot = np.linalg.lstsq(loads * unit, space.inner(self.basis, y)[:, 0], rcond=None)[0]
        self.pilot = pilot * unit
        self.columns = np.hstack([d, y - d @ self.pilot[:, None]])
        self.sums = space.inner(self.basis, self.columns)
        self.resid = controls.net(self.columns, self.basis)

    def sandwich(self, resid: Floats, kind: CovType) -> Sandwich:
        size = self.basis.shape[1]
        regression = self.controls.regression(np.zeros(size), self.basis, np.eye(size), resid, kind)
        return Sandwich(with_room(regression), kind, np.empty((0, size)))

    def covariances(self, kind: CovType) -> tuple[Floats, Sandwich]:
        """``Cov(s(a), s(b))`` for each pair of columns, and the first column's own sandwich.

        The first axis holds one estimate or, with two clusters, the two-way one and each way's.
        """
        sandwich = partial(self.sandwich, kind=kind)
        table, first = polarize(
            self.controls.space, self.resid, sandwich, Sandwich.score_covariances
        )
        return np.moveaxis(table, 2, 0), first


class FirstStage(NamedTuple):
    """``g``, its derivative ``J``, and the share that it takes of what the lasso leaves."""

    fit: Floats
    derivative: Floats
    pooled: float = 0.0


def _lasso_stage(form: ReducedForm, roles: Roles, j: int, lasso: LinearCombination) -> FirstStage:
    """Least squares on the unpenalized instruments, plus the lasso's fit on the others."""
    space, kept = form.controls.space, np.arange(len(form.sums)) < form.n_kept
    fit, derivative = form.sums[:, j] * kept, np.diag(kept.astype(float))
    active = np.isin(lasso.cols, roles.instruments)
    if not active.any():
        return FirstStage(fit, derivative)
    loads = space.inner(form.basis, space.selection(lasso.cols[active])) * ~kept[:, None]
    # A lasso's slopes move with d as those of least squares on the columns that it selects.
    given = positions(roles.keep, roles.kept_instruments, lasso.cols[~active])
    own = ColumnFactor(space.sample, positions(given, lasso.cols[active]))
    usable, basis = own.orthonormalize(own.selection(positions(given, lasso.cols[active])))
    slopes = basis[np.searchsorted(own.cols, lasso.cols[active]), usable[: len(given)].sum() :]
    moves = loads @ slopes
    # The covariances count only the real rows of the instruments, and the lasso sees them whole.
    moves /= np.sqrt(space.real_share(form.basis @ moves))
    derivative += square(moves.T)
    return FirstStage(fit + loads @ lasso.coefs[active], derivative)


def _pooled_stage(stage: FirstStage, sums: Floats, cov: Floats, free: Floats) -> FirstStage:
    """Add a James-Stein share of what the lasso leaves, in the directions ``free``.

    For that remainder ``r``, the share is ``1 - least / r'r``. Noise of covariance ``N`` gives
    ``r'r`` the mean ``tr N`` and the variance ``2 tr N^2``, which set ``least``.
    """
    left, noise = free @ (sums - stage.fit), free @ cov @ free
    least = np.trace(noise) + NOISE_DEVIATIONS * np.sqrt(2 * np.sum(noise**2))
    if left @ left <= least + 1e-20 * sums @ sums:
        return stage
    share = 1 - least / (left @ left)
    growth = share * free + 2 * (1 - share) * np.outer(left, left @ free) / (left @ left)
    derivative = stage.derivative + growth - growth @ stage.derivative
    return FirstStage(stage.fit + share * left, derivative, float(share))


class _FirstStages(NamedTuple):
    """The reduced form, its covariances and their kind, and each treatment's first stage."""

    form: ReducedForm
    kind: CovType
    covs: Floats
    stages: list[FirstStage]


def _first_stages(
    controls: Controls, roles: Roles, lassos: list[LinearCombination], used: Ints, every: Ints
) -> _FirstStages:
    """The reduced form on ``every`` instrument if there is room, or else on those ``used``."""
    jackknife, sample = CovType("jackknife"), controls.sample
    attempts = [(every, jackknife)]
    if len(every) > len(used):
        attempts.append((used, jackknife))
    if sample.n_clusters:
        # Dummies for the clusters, such as judges, leave no cluster's sum to estimate C from.
        attempts.append((every, CovType("HC2")))
    attempts.sort(key=lambda attempt: not len(attempt[0]))  # having none is the last resort
    for instruments, kind in attempts:
        form = ReducedForm(controls, roles, instruments)
        if not len(form.sums):
            if len(roles.kept_instruments):
                refuse_unidentified(sample, roles, np.zeros(len(lassos), bool))
            raise no_instrument(sample, roles.treatment[0])
        covs, sandwich = form.covariances(kind)
        # ``pinned`` projects on the instruments that a single row or cluster determines.
        inflation, pinned = sandwich.crowding()
        if inflation <= MAX_INFLATION and 2 * np.trace(pinned) < len(pinned):
            break
    # An instrument for one row or cluster only repeats that unit's own treatment.
    free, stages = np.eye(len(pinned)) - pinned, []
    for j, lasso in enumerate(lassos):
        stage = _lasso_stage(form, roles, j, lasso)
        if instruments is not used and len(roles.instruments):
            stage = _pooled_stage(stage, form.sums[:, j], covs[0, j, j], free)
        if np.linalg.norm(free @ stage.fit) > 1e-3 * np.linalg.norm(stage.fit):
            stage = stage._replace(fit=free @ stage.fit, derivative=free @ stage.derivative)
        stages.append(stage)
    return _FirstStages(form, kind, covs, stages)


def _check_stages(form: ReducedForm, roles: Roles, fits: Floats) -> None:
    sample, space = form.controls.sample, form.controls.space
    for col, fit in zip(roles.treatment, fits.T, strict=True):
        if not fit.any() and not len(roles.kept_instruments):
            raise no_instrument(sample, col)
    whole = column_squares(space.factor @ form.columns[:, :-1])
    least = 1e-13 * column_squares(fits) + 1e-20 * whole
    refuse_unidentified(sample, roles, independent(fits.T @ fits, least))


class _Moments(NamedTuple):
    """The first stages side by side, their derivatives, and `ReducedForm.covariances`."""

    fits: Floats
    derivatives: Floats
    covs: Floats

    def variances(self, weights: Floats, errors: Floats) -> tuple[Floats, Floats]:
        """Both terms of the covariance of a weighted sum of moments, between some errors."""
        fit = self.fits @ weights
        plain = errors @ (self.covs @ fit @ fit) @ errors.T
        crossed = np.einsum("wjaxy,ea->wejxy", self.covs[:, :-1], errors)
        turned = np.einsum("j,wejxy->wexy", weights, self.derivatives @ crossed)
        return plain, np.einsum("wexy,wfyx->wef", turned, turned)


def _inference(
    moments: _Moments, inverse: Floats, change: Floats
) -> tuple[Floats, tuple[WeakInstruments | None, ...]]:
    """For each effect, the factor by which ``tr(JCJC)`` raises its variance, and its test.

    The test takes the moment's variance at the value tested, as Anderson and Rubin (1949) do. At a
    distance ``t`` from the estimate, that variance is a quadratic in ``t``: ``at_estimate`` is its
    constant, and ``far_off`` its leading coefficient.
    """
    error, factors, tests = np.append(-change, 1.0), [], list[WeakInstruments | None]()
    spread = inverse @ moments.fits.T @ np.einsum("abxy,a,b", moments.covs[0], error, error)
    spread = spread @ moments.fits @ inverse.T
    for j, weights in enumerate(inverse):
        # As one effect moves, the others follow as their estimates would.
        path = spread[j] / spread[j, j] if spread[j, j] > 0 else np.eye(len(change))[j]
        plain, extra = moments.variances(weights, np.array([error, np.append(path, 0.0)]))
        both = plain + extra
        at_estimate, far_off = both[:, 0, 0].max(), both[:, 1, 1].max()
        known = plain[:, 0, 0].max() > 0 and at_estimate > 0
        factors.append(max(at_estimate / plain[:, 0, 0].max(), 1.0) if known else 1.0)
        if known and (weight := weakness(far_off)):  # 1 / far_off is the first stage's F
            tests.append(WeakInstruments.of(at_estimate, both[0, 0, 1], far_off).faded(weight))
        else:
            tests.append(None)
    return np.array(factors), tuple(tests)


def _instrument_index(
    sample: Sample, roles: Roles, col: int, lasso: LinearCombination
) -> LinearCombination:
    """The instruments' part of a treatment's refitted first stage."""
    fit = refitted_first_stage(sample, roles, col, lasso.cols)
    own = np.isin(fit.cols, positions(roles.instruments, roles.kept_instruments))
    return LinearCombination(fit.cols[own], fit.coefs[own])


def selection_ridge_iv(
    sample: Sample, roles: Roles, level: Level, standardize: bool, kind: CovType
) -> Effect:
    """The effects of instrumented treatments."""
    check_identified(sample, roles)
    roles = with_few_kept(roles)
    found = select_each(sample, roles, level, standardize)
    selected, used = found.controls(roles), found.instruments(roles)
    pairs = zip(roles.treatment, found.first_lassos, strict=True)
    indexes = (_instrument_index(sample, roles, col, lasso) for col, lasso in pairs)
    targets = [index for index in indexes if len(index.cols)]
    every = union(roles.instruments, roles.kept_instruments)
    most = 1 - 1 / MAX_INFLATION
    if len(every) > most * (sample.nobs - sample.df_absorbed):
        every = used
    controls = all_controls(sample, roles, selected, targets, level, union(roles.treatment, every))
    check_all_controls(controls, roles, used if len(used) >= len(roles.treatment) else used[:0])
    refuse_spanned(sample, roles, controls.unpenalized, controls.added(roles.treatment)[0])
    if len(every) > most * (sample.nobs - sample.df_absorbed - controls.basis.shape[1]):
        every = used
    form, kind_used, covs, stages = _first_stages(controls, roles, found.first_lassos, used, every)
    fits, derivatives, pooled = (np.array(part) for part in zip(*stages, strict=True))
    _check_stages(form, roles, fits.T)
    in_use = every if pooled.any() and len(used) < len(stages) else used
    if form.n_kept:
        # A first stage that is never 0 can be given a length of 1, which no longer depends on the
        # errors. So nothing is corrected where the instruments are just enough.
        frame = np.linalg.qr(fits.T * reciprocal(np.linalg.norm(fits, axis=1)))[0]
        derivatives = derivatives - frame @ (frame.T @ derivatives)
    # g's(t) - tr(JC) for each treatment's g, and each column t of the reduced form.
    moments = fits @ form.sums - np.einsum("jxy,jayx->ja", derivatives, covs[0, :-1])
    inverse = np.linalg.inv(moments[:, :-1])
    change = inverse @ moments[:, -1]
    # With instruments that are dummies for the clusters, C had to be taken over rows.
    nested = kind.clustered(sample.layout) and not kind_used.adjusted
    covs = covs if kind.adjusted or nested else form.covariances(kind)[0]
    factors, tests = _inference(_Moments(fits.T, derivatives, covs), inverse, change)
    error, first, contrast = np.append(-change, 1.0), form.basis, fits.T @ inverse.T
    if nested:  # as in 2SLS: with the residual whole, each cluster's score has all its variance
        frame, contrast = np.linalg.qr(contrast)
        first, resid = first @ frame, controls.net(form.columns @ error)
    else:
        contrast, resid = contrast * np.sqrt(factors), form.resid @ error
    regression = controls.regression(form.pilot + change, first, contrast, resid, kind)
    effect = ridge_effect(controls, roles, regression, kind, selected, in_use, pooled)
    estimates = replace(effect.estimates, inversions=tests)
    own = dict(zip(estimates.names, tests, strict=True))
    last = replace(effect.last, inversions=tuple(map(own.get, effect.last.names)))
    return replace(effect, estimates=estimates, last=last, steps=found.steps(roles, sample.layout))
