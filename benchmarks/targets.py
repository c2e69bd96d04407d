"""Which contenders run each job on which designs, and the ratio that is aimed at."""

from functools import partial
from typing import NamedTuple

import applied_jobs
import jobs

PEERS = "sklearn skglm adelie hdmpy pyfixest statsmodels cvxpy"
LINEAR = {
    "arrays": partial(jobs.ours, formula=False),
    "formula": partial(jobs.ours, formula=True),
    # The cores go either to BLAS or to the folds, and which is faster depends on the shape.
    "sklearn-jobs": partial(jobs.sklearn, jobs=-1),
    **{peer: getattr(jobs, peer) for peer in PEERS.split()},
}


def prepare(contender, job, design):
    """The function to time."""
    if job in applied_jobs.JOBS:
        return applied_jobs.JOBS[job](contender, design)
    return LINEAR[contender](job, design)


class Job(NamedTuple):
    """``targets`` has the ratio for each design, which is taken of our contender ``judged``."""

    title: str
    peers: list[str]
    targets: dict[str, float | None]
    judged: str = "arrays"


FOUR = ("cps", "tall", "mid", "wide")
#: Designs that show where the lead ends. They have no target.
EDGES = dict.fromkeys(["square", "tiny"])
JOBS = {
    "plugin": Job("Plug-in lasso and refit", ["hdmpy"], {"cps": 30, "mid": 30}),
    "double": Job("Double lasso, 16 treatments", ["hdmpy"], {"cps": 100}),
    "cv": Job(
        "10-fold CV lasso", ["sklearn", "sklearn-jobs", "glmnet"],
        {"cps": 20, "tall": 20, "mid": 2, "wide": 2, "small": 2, "dummies": 2, "factor": 2},
    ),
    "path": Job(
        "100-point lasso path", ["sklearn", "glmnet", "adelie"],
        dict.fromkeys([*FOUR, "small", "dummies", "factor"], 2) | EDGES,
    ),
    "single": Job(
        "One lasso", ["sklearn", "skglm", "glmnet", "adelie"],
        dict.fromkeys([*FOUR, "dummies"], 2) | EDGES,
    ),
    "root": Job("One square-root lasso", ["skglm"], dict.fromkeys(FOUR, 2)),
    "loo": Job("Ridge, leave-one-out", ["sklearn"], dict.fromkeys(FOUR[:3], 20)),
    "pcr": Job("PCR with CV", ["sklearn", "sklearn-jobs"], {"cps": 10}),
    "net": Job("Elastic net with CV", ["sklearn", "sklearn-jobs"], {"cps": 2, "mid": 2}),
    "lava": Job("Lava", ["cvxpy"], {"small": 20, "cps": 20}),
    "lp": Job("Lp, p = 1.5", ["cvxpy"], {"small": 20, "cps": 20}),
    "linf": Job("Lp, p = ∞", ["cvxpy"], {"small": 20, "cps": 20}),
    "group": Job("Group lasso path", ["adelie", "skglm"], {"tall": 2, "mid": 2, "wide": 2}),
    "census_path": Job("100-point lasso path", ["glmnet"], {"census": 2}, "formula"),
    "census_cv": Job("10-fold CV lasso", ["glmnet"], {"census": 10}, "formula"),
    "census_double": Job("Double lasso with its summary", [], {"census": None}, "formula"),
    "sparse_path": Job("100-point lasso path", ["glmnet", "sklearn", "skglm"], {"sparse": 2}),
    "sparse_cv": Job("10-fold CV lasso", ["glmnet", "sklearn"], {"sparse": 2}),
    "ols_effects": Job(
        "OLS, two effects, CR1", ["pyfixest", "fixest"],
        {"panel": 4, "linked": 4, "movers": 2, "nearby": 2},
    ),
    "ols_factor": Job("OLS with a factor, HC1", ["statsmodels"], {"panel": 5}, "formula"),
    "cells": Job("OLS, 1,000 dummies, with its summary", ["fixest"], {"cells": 2}, "formula"),
    "logit": Job("10-fold CV logit lasso", ["glmnet", "glum"], {"binary": 4, "binary-wide": 2}),
    "poisson": Job("Poisson, two effects, CR1", ["fixest", "pyfixest"], {"counts": 2}),
    "ate": Job("Average treatment effect", ["doubleml"], {"pension": 20}),
    "bootstrap": Job(
        "Wild bootstrap, 9,999 draws", ["wildboottest"], {"50-clusters": 3, "500-clusters": 3}
    ),
    "outcomes": Job("Double lasso, 20 outcomes", ["loop"], {"outcomes": 4}),
}  # fmt: skip
