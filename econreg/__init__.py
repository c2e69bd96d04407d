"""Regularized regression for applied economists."""

from econreg import datasets, plot
from econreg.errors import ConvergenceError, EconregError
from econreg.models.average import TreatmentEffect
from econreg.models.constructors import (
    double_lasso,
    elastic_net,
    group_lasso,
    iv,
    iv_lasso,
    lasso,
    lava,
    logit,
    lp,
    ols,
    pcr,
    poisson,
    ridge,
    shrinkage,
    sqrt_lasso,
    treatment_effect,
)
from econreg.models.evaluate import evaluate
from econreg.models.group import GroupLasso
from econreg.models.iv import IV
from econreg.models.likelihood import Logit, Poisson
from econreg.models.linear import OLS, PCR, Ridge, Shrinkage
from econreg.models.sparse import ElasticNet, Lasso, Lava, Lp, SqrtLasso
from econreg.models.treatment import DoubleLasso, IVLasso
from econreg.procedures.treatment.cross_fit import CrossFit
from econreg.report.compare import compare
from econreg.results.adjust import adjust
from econreg.results.loading import load
from econreg.tuning.rules import CV, IC, Bound, Plugin, Theory
from econreg.version import __version__ as __version__

__all__ = [
    "CV",
    "IC",
    "IV",
    "OLS",
    "PCR",
    "Bound",
    "ConvergenceError",
    "CrossFit",
    "DoubleLasso",
    "EconregError",
    "ElasticNet",
    "GroupLasso",
    "IVLasso",
    "Lasso",
    "Lava",
    "Logit",
    "Lp",
    "Plugin",
    "Poisson",
    "Ridge",
    "Shrinkage",
    "SqrtLasso",
    "Theory",
    "TreatmentEffect",
    "adjust",
    "compare",
    "datasets",
    "double_lasso",
    "elastic_net",
    "evaluate",
    "group_lasso",
    "iv",
    "iv_lasso",
    "lasso",
    "lava",
    "load",
    "logit",
    "lp",
    "ols",
    "pcr",
    "plot",
    "poisson",
    "ridge",
    "shrinkage",
    "sqrt_lasso",
    "treatment_effect",
]
