"""The test of Anderson and Rubin (1949) under any covariance, and the effects that it accepts."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from econreg.errors import EconregError, check_number
from econreg.inference.covariance import Joint
from econreg.inference.hypotheses import TestResult, joint_test
from econreg.lazy import lazy
from econreg.procedures.iv.equation import error_weights
from econreg.procedures.iv.reduced_form import ReducedForm
from econreg.procedures.sup_score import ConfidenceSet, accepted_intervals, read_effects
from econreg.typing import Floats

NAME = "Anderson-Rubin"


class AndersonRubin:
    """The Wald test of the instruments in the regression of ``y - d b`` on them and the controls.

    Their coefficients are linear in ``b`` and their covariance is quadratic, so sums that are taken
    once give the test at every ``b``.
    """

    def __init__(self, form: ReducedForm) -> None:
        equation = form.equation
        self.form, self.equation = form, equation
        self.names = [equation.sample.layout.names[col] for col in equation.treatment]
        self.estimate = equation.two_stage.params[-len(self.names) :]

    @lazy
    def _moments(self) -> tuple[Floats, Floats]:
        """``s`` of each column and their covariances, in the directions that can be tested."""
        testable = self.form.testable
        return testable.T @ self.equation.sums, testable.T @ self.form.covariances @ testable

    @lazy
    def _reference(self) -> Joint:
        """The degrees of freedom. Under two clusters they are those at the estimate of 2SLS."""
        form, testable = self.form, self.form.testable
        if not testable.size:
            return Joint(testable, [], np.nan)
        return form.sandwich(self.equation.residuals[:, -1]).joint(testable.T)

    def _test(self, error: Floats, null: str) -> TestResult:
        """The test of the error that has these weights on the columns."""
        (sums, covariances), reference, name = self._moments, self._reference, f"{NAME} test"
        if reason := self._obstacle():
            count = len(self.equation.instruments)
            return TestResult(name, null, np.nan, np.nan, count, "F", reason=reason)
        covs = list(np.einsum("a,b,abwxy->wxy", error, error, covariances))
        if len(covs) > 1 and not self.form.kind.adjusted and np.linalg.eigvalsh(covs[0])[0] > 0:
            covs = covs[:1]  # the one-way covariances stand in only if the two-way one is unusable
        joint = reference._replace(turn=np.eye(len(sums)), covs=covs)
        test = joint_test(joint, sums @ error, name, null)
        return test if self.form.kind.use_t else replace(test.as_chi2(), name=name)

    def _obstacle(self) -> str | None:
        """Why no value can be tested, if none can."""
        covs = self._reference.covs
        if not self.equation.rss(self.equation.residuals[:, -1]):
            return "the fit is exact"
        if not covs:
            return "each instrument rests on one row or cluster"
        if not np.any(covs):
            return "the clusters or periods are too few for so many instruments"
        return None

    def test(self, value: Any) -> TestResult:
        b, null = read_effects(value, self.names)
        return self._test(error_weights(b - self.estimate) * self.equation.lengths, null)

    def confidence_set(self, alpha: float) -> ConfidenceSet:
        if len(self.names) > 1:
            raise EconregError(
                "The confidence set is for one treatment. Use anderson_rubin_test()."
            )
        alpha = check_number("alpha", alpha, 0, 1)
        centre = self._test(error_weights(np.zeros(1)), "")
        if centre.reason is not None:
            raise EconregError(
                f"There is no {NAME} set, because {centre.reason}. The default conf_int() also "
                "allows for weak instruments."
            )
        sums, covariances = self._moments
        # The statistic g'V^-1 g equals a critical value c where V - gg'/c is singular.
        products = np.einsum("xa,yb->abxy", sums, sums) / self._critical(centre, alpha)
        pencils = [covariances[:, :, way] - products for way in range(covariances.shape[2])]
        if len(pencils) > 1:  # the verdict can also change where the two-way covariance fails
            pencils.append(covariances[:, :, 0])
        cuts = np.unique(np.concatenate([_singular_points(pencil) for pencil in pencils]))

        def accepts(change: float) -> bool:
            return not self._test(error_weights(np.array([change])), "").pvalue < alpha

        unit = float(self.equation.lengths[1] / self.equation.lengths[0])
        pieces = self.estimate[0] + unit * np.reshape(accepted_intervals(cuts, accepts), (-1, 2))
        return ConfidenceSet(map(tuple, pieces.tolist()), self.names[0], alpha, NAME)

    def _critical(self, test: TestResult, alpha: float) -> float:
        """The Wald statistic whose p-value is ``alpha``."""
        if test.df_denom is None:
            return float(special.chdtri(test.df, alpha))
        quantile = special.fdtri(test.df, test.df_denom, 1 - alpha)
        return float(quantile * test.df * self._reference.df / test.df_denom)


def _singular_points(pencil: Floats) -> Floats:
    """The real ``t`` at which ``pencil[1, 1] - 2 t pencil[0, 1] + t^2 pencil[0, 0]`` is singular.

    Their reciprocals are the eigenvalues of a companion matrix of twice the size.
    """
    size = pencil.shape[-1]
    lower = np.hstack([-pencil[0, 0], pencil[0, 1] + pencil[1, 0]])
    lower = np.linalg.lstsq(pencil[1, 1], lower, rcond=None)[0]
    roots = np.linalg.eigvals(np.vstack([np.eye(size, 2 * size, size), lower]))
    return 1 / roots.real[(roots.imag == 0) & (roots.real != 0)]
