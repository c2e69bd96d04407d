"""Each model, by formula and by arrays, behind one interface."""

from typing import NamedTuple

import numpy as np
from numpy.testing import assert_allclose

import econreg as er

# These rules use no random folds and do not depend on units, so fits can be compared.
MODELS = {
    er.OLS: ({}, {}),
    er.Lasso: ({}, {}),
    er.SqrtLasso: ({}, {}),
    er.GroupLasso: ({}, {}),
    er.Ridge: ({}, {"lam": "bic"}),
    er.ElasticNet: ({}, {"lam": "bic", "lam2": 0.1}),
    er.Lava: ({}, {"lam": "bic", "lam2": 2.0}),
    er.Lp: ({"p": 1.5}, {"lam": "bic"}),
    er.Shrinkage: ({}, {"lam": "bic"}),
    er.PCR: ({}, {"n_components": "bic"}),
    er.DoubleLasso: ({"treatment": "d"}, {}),
    er.IV: ({"treatment": "d", "instruments": ["z1", "z2"]}, {}),
    er.IVLasso: ({"treatment": "d", "instruments": ["z1", "z2"]}, {}),
}
# These need a treatment of 0 or 1, so the contract test runs them on a frame that has one.
BINARY = {er.TreatmentEffect: ({"treatment": "d"}, {})}
OPTIONS = MODELS | BINARY
COLUMNS = ("d", "x1", "x2", "x3", "x4")


class Case(NamedTuple):
    """A model and a way in, for frames like those of ``support.panel``."""

    kind: type
    arrays: bool = False

    def __str__(self):
        return f"{self.kind.__name__}-{'arrays' if self.arrays else 'formula'}"

    @property
    def treated(self):
        return issubclass(self.kind, er.DoubleLasso | er.IV | er.TreatmentEffect)

    def exog(self, frame, columns=COLUMNS):
        own = OPTIONS[self.kind][0]
        wanted = [*["d"] * self.treated, *columns, *own.get("instruments", ())]
        return frame[list(dict.fromkeys(wanted))]

    def model(self, frame, columns=COLUMNS, absorb=(), **options):
        options = OPTIONS[self.kind][0] | options
        if not self.arrays:
            effects = f" | {' + '.join(absorb)}" if absorb else ""
            formula = f"y ~ {' + '.join(columns) or 1}{effects}"
            return self.kind.from_formula(formula, frame, **options)
        for role in ("weights", "cluster", "time"):
            if isinstance(options.get(role), str):
                options[role] = frame[options[role]]
        labels = frame[list(absorb)] if absorb else None
        return self.kind(frame["y"], self.exog(frame, columns), absorb=labels, **options)

    def solve(self, model):
        return model.fit(**OPTIONS[self.kind][1])

    def fit(self, *args, **options):
        return self.solve(self.model(*args, **options))


FORMULA_CASES = [Case(kind) for kind in MODELS]
CASES = [Case(kind, arrays) for kind in MODELS for arrays in (False, True)]


def coefficients(result):
    """All the coefficients of the fitted equation, those of selected controls too."""
    return getattr(result, "refit", result).params


def prose(result):
    """The summary, on one line."""
    return " ".join(str(result.summary()).split())


def assert_same(got, expected, scale=1.0, shift=0.0, tests=False, tolerance=1e-6):
    """The same rows, selection, fit and p-values, where ``got`` has y times scale plus shift."""
    assert got.nobs == expected.nobs
    assert set(getattr(got, "selected", ())) == set(getattr(expected, "selected", ()))
    fit = (got.fittedvalues.sort_index(kind="stable") - shift) / scale
    wanted = expected.fittedvalues.sort_index(kind="stable")
    assert_allclose(fit, wanted, rtol=0, atol=tolerance * np.abs(wanted).max())
    if hasattr(expected, "pvalues"):
        wanted = expected.pvalues.drop("Intercept", errors="ignore")
        assert_allclose(got.pvalues[wanted.index], wanted, rtol=0, atol=tolerance)
    for test in ("reset_test", "quadratic_test") if tests else ():
        p, wanted = (getattr(result, test)().pvalue for result in (got, expected))
        assert_allclose(p, wanted, rtol=0, atol=tolerance, err_msg=test)
