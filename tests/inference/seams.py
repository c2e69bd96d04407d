"""How tests give the jackknife a strategy other than the one that a sample's size would choose."""

from dataclasses import replace

import numpy as np

from econreg.inference.cov_types import CovType
from econreg.inference.covariance import Sandwich
from econreg.inference.estimates import coefficients, estimate_table
from econreg.inference.hypotheses import wald
from econreg.inference.jackknife.strategy import Strategy
from econreg.inference.regression import least_squares

EXACT = Strategy()


def estimates(model, cov_type=None, strategy=EXACT):
    """The coefficients of an OLS model, with their covariance under ``strategy``."""
    sample = model._sample
    cols, kind = np.arange(sample.y), CovType.read(sample.layout, cov_type)
    regression = least_squares(sample, cols)
    found = coefficients(regression, cols, kind)
    return replace(found, covariance=Sandwich(regression, kind, found.weights, strategy=strategy))


def table(found):
    return estimate_table(found.names, found.rows())


def joint_test(found, names):
    some = found.only(names)
    return wald(some.covariance, some.weights, some.values, "", "")
