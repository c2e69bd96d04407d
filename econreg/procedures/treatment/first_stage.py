"""How strong instruments are."""

from __future__ import annotations

import numpy as np
import pandas as pd

from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Sandwich
from econreg.inference.hypotheses import wald
from econreg.inference.regression import estimate, intercept
from econreg.sample.column_factor import ColumnFactor
from econreg.sample.layout import Roles
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.typing import Floats, Ints


def first_stage(
    sample: Sample, roles: Roles, controls: Ints, instruments: Ints, kind: CovType
) -> pd.DataFrame:
    """For each treatment, the F test of the instruments and their partial R-squared.

    Several treatments also get the F of Sanderson and Windmeijer (2016), which is of what the
    instruments explain of each beyond what they explain of the others.
    """
    given = positions(intercept(sample), roles.keep, controls)
    space = ColumnFactor(sample, positions(given, instruments, roles.treatment))
    x, d = space.selection(positions(given, instruments)), space.selection(roles.treatment)
    kept, basis = space.orthonormalize(x)
    tested = np.eye(len(kept))[len(given) :][kept[len(given) :]]
    added = basis[:, basis.shape[1] - len(tested) :]

    def strength(target: Floats) -> tuple[float, ...]:
        regression = estimate(space, target, x, basis, kept)
        if regression.df_resid < 1 or not len(tested):
            return np.nan, len(tested), np.nan, np.nan, np.nan
        test = wald(Sandwich(regression, kind), tested, tested @ regression.params, "", "")
        explained = np.sum(space.inner(added, target) ** 2)
        share = explained / (explained + regression.rss)
        return test.statistic, test.df, test.df_denom or np.nan, test.pvalue, share

    def conditional(j: int) -> float:
        loads, others = space.inner(added, d), np.arange(d.shape[1]) != j
        unit = 1 / np.linalg.norm(loads[:, others], axis=0)
        slopes = np.linalg.lstsq(loads[:, others] * unit, loads[:, j], rcond=None)[0] * unit
        fvalue = strength(d[:, j] - d[:, others] @ slopes)[0]
        return fvalue * len(tested) / (len(tested) - others.sum())

    names = [sample.layout.names[col] for col in roles.treatment]
    columns = ["fvalue", "df_num", "df_denom", "pvalue", "partial_rsquared"]
    table = pd.DataFrame(list(map(strength, d.T)), names, columns)
    if len(names) > 1:
        table["conditional_fvalue"] = list(map(conditional, range(len(names))))
    return table
