"""Regularized regression for applied economists."""

from econreg import datasets, plot
from econreg.errors import ConvergenceError, EconregError
from econreg.models.evaluate import evaluate
from econreg.models.linear import OLS, PCR, Ridge, Shrinkage
from econreg.models.sparse import ElasticNet, Lasso, Lava, Lp, SqrtLasso
from econreg.models.treatment import DoubleLasso, IVLasso
from econreg.procedures.treatment.cross_fit import CrossFit
from econreg.results.compare import compare
from econreg.results.saving import load
from econreg.tuning.rules import CV, IC, Bound, Plugin, Theory

__version__ = "0.3.0"

ols = OLS.from_formula
lasso = Lasso.from_formula
sqrt_lasso = SqrtLasso.from_formula
ridge = Ridge.from_formula
elastic_net = ElasticNet.from_formula
lava = Lava.from_formula
lp = Lp.from_formula
shrinkage = Shrinkage.from_formula
pcr = PCR.from_formula
double_lasso = DoubleLasso.from_formula
iv_lasso = IVLasso.from_formula

__all__ = [
    "CV",
    "IC",
    "OLS",
    "PCR",
    "Bound",
    "ConvergenceError",
    "CrossFit",
    "DoubleLasso",
    "EconregError",
    "ElasticNet",
    "IVLasso",
    "Lasso",
    "Lava",
    "Lp",
    "Plugin",
    "Ridge",
    "Shrinkage",
    "SqrtLasso",
    "Theory",
    "compare",
    "datasets",
    "double_lasso",
    "elastic_net",
    "evaluate",
    "iv_lasso",
    "lasso",
    "lava",
    "load",
    "lp",
    "ols",
    "pcr",
    "plot",
    "ridge",
    "shrinkage",
    "sqrt_lasso",
]
