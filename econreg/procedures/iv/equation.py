"""An equation with instrumented treatments, and its estimates by 2SLS and LIML.

Notation, for the whole folder. Net of the controls, the instruments are made orthonormal, and
``s(t)`` is their product with a column ``t``. The *columns* are the treatments ``d`` and, last, the
residual of 2SLS; each is net of the controls and has a length of 1. Every candidate for the error
is a combination of them, with the weights ``(-change, 1)``. ``change`` is thus how far the effects
are from those of 2SLS, in units that do not depend on the data's.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import linalg

from econreg.errors import EconregError, counted, listing
from econreg.inference.regression import Regression, intercept, to_the_end
from econreg.inference.room import MOST_TRIED
from econreg.lazy import lazy
from econreg.procedures.treatment.identification import check_identified
from econreg.procedures.treatment.two_stage import two_stage
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import LinearCombination, positions
from econreg.solvers.problem import reciprocal
from econreg.typing import Floats

METHODS = ("2sls", "liml")


def error_weights(change: Floats) -> Floats:
    """The error as a combination of the columns, where the effects differ from 2SLS by this."""
    return np.append(-change, 1.0)


def complement(directions: Floats) -> Floats:
    """Orthonormal columns that are orthogonal to some independent ones."""
    return np.linalg.qr(directions, mode="complete")[0][:, directions.shape[1] :]


def _refuse_crowded(sample: Sample) -> None:
    layout = sample.layout
    levels = f" and {counted(sum(layout.effects.values()), 'absorbed level')}"
    raise EconregError(
        f"With {counted(len(layout.names) - len(layout.treatment), 'control or instrument column')}"
        f"{levels if layout.effects else ''} on {counted(sample.nobs, 'row')}, the first stage has "
        "no residual degrees of freedom. Use fewer of them, or er.iv_lasso."
    )


class InstrumentedEquation:
    """The regression of the outcome on the controls and treatments of a sample.

    Attributes
    ----------
    controls, instruments, dropped
        The controls; the instruments in use; and the columns of either kind that earlier ones span.
    given, basis
        Orthonormal combinations that span the intercept and controls, and what the instruments add.
    columns, lengths, sums
        The columns, their lengths before they were scaled, and ``s`` of each.
    """

    def __init__(self, sample: Sample) -> None:
        layout, bases = sample.layout, positions(sample.layout.bases)
        if len(layout.names) > max(sample.nobs, MOST_TRIED):
            _refuse_crowded(sample)
        self.sample, self.treatment = sample, layout.roles.treatment
        self.controls = to_the_end(np.union1d(layout.roles.keep, layout.roles.controls), bases)
        offered, none = to_the_end(positions(layout.instruments), bases), positions([])
        self.roles = Roles(self.treatment, self.controls, none, none, offered)
        sample.gram  # noqa: B018  (every column is used, so one pass serves all that follows)
        exogenous, every = positions(self.controls, offered), np.arange(sample.y + 1)
        space = self.space = ColumnFactor(sample, positions(intercept(sample), every))
        kept, basis = space.orthonormalize(space.selection(positions(intercept(sample), exogenous)))
        kept = kept[len(intercept(sample)) :]
        self.instruments, self.dropped = offered[kept[len(self.controls) :]], exogenous[~kept]
        self.given, self.basis = np.hsplit(basis, [basis.shape[1] - len(self.instruments)])
        if sample.nobs <= basis.shape[1] + (sample.df_absorbed if layout.effects else 0):
            _refuse_crowded(sample)
        self._check_order_condition()
        self.two_stage = two_stage(sample, self.roles, self.controls, offered)
        resid = self.two_stage.resid.coefs * bool(self.two_stage.rss)
        columns = np.column_stack([space.selection(self.treatment), resid])
        columns -= self.given @ space.inner(self.given, columns)
        self.lengths = np.linalg.norm(space.factor @ columns, axis=0)
        self.columns = columns * reciprocal(self.lengths)
        self.sums = space.inner(self.basis, self.columns)

    def _check_order_condition(self) -> None:
        if len(self.instruments) >= len(self.treatment):
            return
        check_identified(self.sample, self.roles, self.controls)  # a constant treatment comes first
        names, cause = self.sample.layout.names, ""
        if lost := [names[col] for col in self.dropped if col not in self.controls]:
            cause = (
                f" The instruments {listing(lost)} are constant, absorbed, or collinear with the "
                "controls or with other instruments."
            )
        raise EconregError(
            f"The model is under-identified: it has {counted(len(self.treatment), 'treatment')} "
            f"({listing([names[col] for col in self.treatment])}) and "
            f"{counted(len(self.instruments), 'usable instrument')}.{cause} Give at least one "
            "instrument for each treatment."
        )

    @property
    def surplus(self) -> int:
        """The number of overidentifying restrictions: instruments less treatments."""
        return len(self.instruments) - len(self.treatment)

    @lazy
    def residuals(self) -> Floats:
        """What the instruments leave of each column."""
        return self.columns - self.basis @ self.sums

    @lazy
    def fitted(self) -> Floats:
        """Orthonormal combinations that span the treatments' first-stage fits."""
        return self.two_stage.columns.coefs[:, self.given.shape[1] : -1]

    @lazy
    def loads(self) -> Floats:
        """The products of `fitted` with the treatments' columns."""
        return self.space.inner(self.fitted, self.columns[:, :-1])

    @lazy
    def slopes(self) -> Floats:
        """How far each coefficient moves when the error loses one of a treatment's column."""
        return self.two_stage.contrast[self.given.shape[1] :].T @ self.loads

    def regression(self, tested: Floats, others: Floats, resid: Floats) -> Regression:
        """A regression on the controls and two orthonormal sets, for the sake of its covariance.

        Its estimates are the coefficients of ``tested``, whose values the caller keeps.
        """
        count, basis = tested.shape[1], np.hstack([tested, others, self.given])
        columns = LinearCombination(self.space.cols, np.column_stack([basis, resid]))
        return Regression(
            self.sample, np.zeros(count), columns, np.eye(count), self.rss(resid), basis.shape[1]
        )

    def rss(self, resid: Floats) -> float:
        """A combination's sum of squares; exactly 0 if it is only rounding."""
        if self.space.vanishes(resid[:, None])[0]:
            return 0.0
        return float(np.sum((self.space.factor @ resid) ** 2))

    def with_residual(self, regression: Regression, resid: Floats) -> Regression:
        """The same estimates and regressors, with another residual for their covariance."""
        coefs = np.column_stack([regression.columns.coefs[:, :-1], resid])
        columns = LinearCombination(self.space.cols, coefs)
        return replace(regression, columns=columns, rss=self.rss(resid))

    def solve(self, bias: Floats) -> tuple[Floats, Floats]:
        """The ``change`` at which ``s(d)'s(error) = bias @ (-change, 1)``; 0 for no ``bias``.

        The inverse of that system's matrix is returned too.
        """
        inverse = np.linalg.inv(self.loads.T @ self.loads - bias[:, :-1]).astype(float)
        return -inverse @ bias[:, -1], inverse

    def moved(self, change: Floats, spread: Floats) -> Regression:
        """The estimates at a ``change`` whose own error is ``spread @ fitted' errors``."""
        params = self.two_stage.params + self.slopes @ change * self.lengths[-1]
        contrast = np.vstack([self.two_stage.contrast[: -len(change)], (self.slopes @ spread).T])
        resid = self.two_stage.resid.coefs - self.columns[:, :-1] @ change * self.lengths[-1]
        return self.with_residual(replace(self.two_stage, params=params, contrast=contrast), resid)

    @lazy
    def kappa(self) -> float:
        """LIML's: the least ratio of an error's squares net of the controls and net of all."""
        if not self.surplus or not self.two_stage.rss:
            return 1.0
        whole = self.space.inner(self.columns, self.columns)
        explained = linalg.eigh(self.sums.T @ self.sums, whole, eigvals_only=True)[0]
        if explained > 1 - 1e-12:
            raise EconregError(
                "The instruments and controls fit the outcome and the treatments exactly, so no "
                "error is left to estimate. Remove the instruments that are built from them."
            )
        return float(1 / (1 - max(explained, 0.0)))

    def liml_system(self) -> tuple[Floats, Floats]:
        """`solve` for LIML, which is the k-class estimator at `kappa`."""
        unexplained = self.space.inner(self.residuals[:, :-1], self.residuals)
        return self.solve((self.kappa - 1) * unexplained)

    def estimate(self, method: str, classical: bool) -> Regression:
        """2SLS or LIML, with the textbook's covariance.

        With ``A = X'(I - kappa M)X``, the ``classical`` covariance of LIML is ``s^2 A^-1``, and the
        others are sandwiches of the first stage's fits between ``A^-1`` and ``A^-1``.
        """
        if method == "2sls" or self.kappa == 1:
            return self.two_stage
        change, inverse = self.liml_system()
        spread = linalg.cholesky(inverse, lower=True) if classical else inverse @ self.loads.T
        return self.moved(change, spread)
