"""The treatments and the outcome regressed on every instrument: the covariances of ``s``."""

from __future__ import annotations

import numpy as np
import pandas as pd

from econreg.inference.cov_types import CovType
from econreg.inference.covariance import MOST_AT_LEVERAGE_ONE, Sandwich
from econreg.inference.hypotheses import wald
from econreg.inference.polarization import polarize
from econreg.lazy import lazy
from econreg.procedures.iv.equation import InstrumentedEquation
from econreg.procedures.treatment.first_stage import first_stage
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats

#: Where a unit of leverage 1 leaves no residual, the next kind of covariance stands in.
_FINER = {"jackknife": CovType("HC2"), "HC2": CovType("nonrobust")}


class ReducedForm:
    """An equation's columns regressed on its controls and instruments, under one covariance."""

    def __init__(self, equation: InstrumentedEquation, kind: CovType) -> None:
        self.equation, self.kind = equation, kind

    def sandwich(self, resid: Floats) -> Sandwich:
        """The covariance of ``s`` of the combination that has this residual."""
        basis = self.equation.basis
        regression = self.equation.regression(basis, basis[:, :0], resid)
        return Sandwich(regression, self.kind, np.empty((0, basis.shape[1])))

    @lazy
    def _polarized(self) -> tuple[Floats, Sandwich]:
        equation = self.equation
        return polarize(
            equation.space, equation.residuals, self.sandwich, Sandwich.score_covariances
        )

    @property
    def covariances(self) -> Floats:
        """``Cov(s(a), s(b))`` for each pair of columns, on the first two axes.

        The third axis holds one estimate or, with two clusters, the two-way one and each way's.
        """
        return self._polarized[0]

    @property
    def design(self) -> Sandwich:
        """A sandwich to ask for what depends on the regressors alone, such as leverage."""
        return self._polarized[1]

    @lazy
    def _pinned(self) -> tuple[Floats, Floats]:
        """The share that units of leverage 1 have in some directions of ``s``, and the directions.

        The dummy of a judge with one case is such a direction, or that of a judge who is a cluster.
        """
        count = len(self.equation.instruments)
        return np.linalg.eigh(
            self.design.crowding()[1] if self.kind.power else np.zeros((count,) * 2)
        )

    @property
    def testable(self) -> Floats:
        """The directions of ``s`` that have a standard error, as orthonormal columns."""
        shares, directions = self._pinned
        return directions[:, shares < MOST_AT_LEVERAGE_ONE]

    @lazy
    def complete_covariances(self) -> Floats:
        """One estimate of `covariances`, with the part that units of leverage 1 hide filled in.

        A cluster's part is taken from its rows, and a row's from errors of one variance.
        """
        (shares, directions), covariances = self._pinned, self.covariances[:, :, 0]
        if shares[-1] < 1e-6 or self.kind.name not in _FINER:
            return covariances
        root = directions * np.sqrt(np.maximum(shares, 0.0)) @ directions.T
        finer = ReducedForm(self.equation, _FINER[self.kind.name])
        return covariances + root @ finer.complete_covariances @ root

    def strength(self) -> pd.DataFrame:
        """`first_stage`, with the effective F of Montiel Olea and Pflueger (2013).

        For orthonormal instruments that is ``s(d)'s(d) / tr Var s(d)``.
        """
        equation = self.equation
        table = first_stage(
            equation.sample, equation.roles, equation.controls, equation.instruments, self.kind
        )
        testable = self.testable.T
        if len(testable) < len(equation.instruments):  # a judge with one case leaves the others' F
            for j, name in enumerate(table.index):
                sums = testable @ equation.sums[:, j]
                test = wald(self.sandwich(equation.residuals[:, j]), testable, sums, "", "")
                found = test.statistic, test.df, test.df_denom or np.nan, test.pvalue
                if test.reason is None:
                    table.loc[name, ["fvalue", "df_num", "df_denom", "pvalue"]] = found
        noise = np.einsum("aaxx->a", self.complete_covariances)[:-1]
        if self.covariances.shape[2] > 1:  # as for a standard error under two clusters
            larger = np.einsum("aawxx->aw", self.covariances)[:-1, 1:].max(axis=1)
            noise = np.where(noise > (larger if self.kind.adjusted else 0), noise, larger)
        # The columns have a length of 1, so less noise is the rounding of scores that cancel.
        known = noise > 1e-16 / equation.sample.nobs
        effective = np.sum(equation.sums[:, :-1] ** 2, axis=0) * reciprocal(noise)
        exact = equation.space.vanishes(equation.residuals[:, :-1])
        table.loc[exact, ["fvalue", "pvalue"]] = np.inf, 0.0
        return table.assign(effective_f=np.select([exact, known], [np.inf, effective], np.nan))
