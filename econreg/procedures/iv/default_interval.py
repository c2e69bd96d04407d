"""The test behind each coefficient's default p-value and interval.

2SLS sets ``s(d)'s(e)`` to 0. But the first stage has seen the errors of ``d``, so at the true error
``e`` that moment has the mean ``tr(NC)`` (Stein 1981). ``C`` is the covariance of ``s(d)`` with
``s(e)``, and ``N`` projects on the directions that the first stages do not take, of which an
exactly identified model has none. The test takes off that mean, adds ``tr(NCNC)`` to the moment's
variance, and evaluates both at the value tested, as Anderson and Rubin (1949) do. This is IV
lasso's test with every instrument kept.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from econreg.inference.covariance import Sandwich
from econreg.inference.estimates import Estimates
from econreg.inference.inversion import WeakInstruments, weakness
from econreg.inference.polarization import polarize
from econreg.lazy import lazy
from econreg.parallel import serial_blas
from econreg.procedures.iv.equation import complement, error_weights
from econreg.procedures.iv.reduced_form import ReducedForm
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares
from econreg.typing import Floats

#: A bias of this many standard errors adds 0.1 points to the size of a 5% t test. Below it, strong
#: instruments get the t test; from twice as much, the whole correction.
SLIGHT_BIAS = 0.1


def _overfit(form: ReducedForm) -> tuple[Floats, Floats]:
    """``tr(NC)`` for each treatment and column, and ``tr(NCNC)`` for each two such pairs."""
    equation = form.equation
    count = len(equation.treatment)
    if not equation.surplus:
        return np.zeros((count, count + 1)), np.zeros((count, count + 1) * 2)
    others = complement(equation.sums[:, :-1])
    covariances = others.T @ form.complete_covariances[:-1] @ others
    squares = np.tensordot(covariances, covariances, axes=([2, 3], [3, 2]))
    return np.einsum("jaxx->ja", covariances), squares


def default_tests(form: ReducedForm, estimates: Estimates) -> list[WeakInstruments | None]:
    """For each coefficient, its test; ``None`` where that is the t test.

    The controls' coefficients have tests too, since they inherit the error of the effects.
    """
    equation, weights = form.equation, estimates.weights
    if not equation.two_stage.rss:
        return [None] * len(weights)
    bias, squares = _overfit(form)
    change, inverse = equation.solve(bias)
    spread = inverse @ equation.loads.T
    corrected = equation.moved(change, spread)
    assert isinstance(estimates.covariance, Sandwich)
    shifts = weights @ (corrected.params - estimates.covariance.regression.params)

    def sandwich(resid: Floats) -> Sandwich:
        return Sandwich(equation.with_residual(corrected, resid), form.kind, weights)

    # Each coefficient's variance, as a quadratic form in the error's weights on the columns.
    residuals = np.column_stack([equation.residuals[:, :-1], equation.columns[:, -1]])
    forms = polarize(equation.space, residuals, sandwich, lambda each: each.variances(weights))[0]
    moments = weights @ equation.slopes @ inverse
    forms = np.moveaxis(forms, 2, 0) + np.einsum("ij,jakb,ik->iab", moments, squares, moments)
    # As one coefficient moves, the effects follow as their estimates would.
    contrasts = corrected.contrast @ weights.T
    paths = (spread @ contrasts[-len(change) :] * reciprocal(column_squares(contrasts))).T
    error = error_weights(change) * equation.lengths[-1]
    each = zip(forms, np.pad(paths, [(0, 0), (0, 1)]), shifts, estimates.bse, strict=True)
    return [_test(variance, error, path, shift, bse) for variance, path, shift, bse in each]


def _test(
    variance: Floats, error: Floats, path: Floats, shift: float, bse: float
) -> WeakInstruments | None:
    """The test whose error at a distance ``gap`` from its centre is ``error - gap path``."""
    at_centre, far_off = float(error @ variance @ error), float(path @ variance @ path)
    if not (bse > 0 and at_centre > 0):
        return None
    biased = np.clip(abs(shift) / bse / SLIGHT_BIAS - 1, 0.0, 1.0)
    weight = max(weakness(far_off), float(biased))  # 1 / far_off is the first stage's F
    test = WeakInstruments.of(at_centre, float(error @ variance @ path), far_off)
    test = test._replace(shift=float(shift), scale=float(np.sqrt(at_centre) / bse))
    return test.faded(weight) if weight else None


class DefaultTests(Sequence[WeakInstruments | None]):
    """`default_tests`, which cost several times the fit and so wait until one is asked for."""

    def __init__(self, form: ReducedForm, estimates: Estimates) -> None:
        self.form, self.estimates = form, estimates

    @lazy
    @serial_blas()
    def _tests(self) -> list[WeakInstruments | None]:
        return default_tests(self.form, self.estimates)

    def __len__(self) -> int:
        return len(self.estimates.names)

    def __getitem__(self, place: Any) -> Any:
        return self._tests[place]
