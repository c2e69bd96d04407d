"""What the tests of formulas, frames and designs share, and their only way to a `Design`."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import patsy
import pytest

import econreg as er
from econreg.design.build import from_arrays, from_formula

N = 96


def build(formula, data, names=None, **options):
    """The design of a formula, which may use the caller's ``names``."""
    return from_formula(formula, data, patsy.EvalEnvironment([names or {}]), **options)


def build_arrays(endog, exog, **options):
    """The design of an outcome and a matrix."""
    return from_arrays(endog, exog, **options)


def coded(design, data, **options):
    """The design matrix of new data."""
    return design.coder.apply(data, lambda x, _: x, list(design.layout.names), **options)


def refused(message):
    return pytest.raises(er.EconregError, match=message)


def reloaded(fit, **options):
    """A fit, saved and loaded again."""
    with tempfile.TemporaryDirectory() as folder:
        fit.save(Path(folder, "fit.json"), **options)
        return er.load(Path(folder, "fit.json"))


def small_panel():
    """Twelve units in eight years, with a factor ``g`` and a dummy ``d``."""
    rng, rows = np.random.default_rng(0), np.arange(N)
    frame = pd.DataFrame(rng.normal(size=(N, 3)), columns=list("xzy")).assign(
        id=rows // 8, year=1985 + rows % 8, g=np.array(list("pqr"))[rng.integers(0, 3, N)]
    )
    return frame.assign(y=frame.y + frame.x + frame.id / 3, d=rng.integers(0, 2, N))


def with_holes(data):
    """The small panel with gaps in ``y`` and ``x``."""
    rows = np.arange(N)
    return data.assign(y=data.y.mask(rows % 7 == 3), x=data.x.mask(rows % 11 == 5))
