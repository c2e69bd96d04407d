"""Each job of the linear model on dense data, as econreg and its peers do it.

A job runs from raw data to coefficients in the data's units.
A contender takes the design and returns a function to time, which for a lasso returns its slopes.
Imports and the building of frames are outside the timing. Peers that do not standardize have it
done for them, inside the timing.
"""

import numpy as np

RIDGES = np.geomspace(1e2, 1e-6, 100)
COMPONENTS = [1, 2, 5, 10, 20, 30, 40, 60, 80, 100]
#: Where "one lasso" is on the grid: a tenth of the way down for wide data, and a thirtieth else.
SINGLE = {True: 49, False: 37}


def single(d):
    return d["lams"][[SINGLE[d["x"].shape[1] > len(d["y"])]]]


def root_level(d):
    return np.sqrt(2 * np.log(d["x"].shape[1]) / len(d["y"]))


def splits(d):
    return [(np.flatnonzero(d["fold"] != k), np.flatnonzero(d["fold"] == k)) for k in range(10)]


def scaled(d):
    z = np.asfortranarray(d["x"]) - d["x"].mean(axis=0)
    scale = np.sqrt(np.einsum("ij,ij->j", z, z) / len(z))
    z /= scale
    return z, d["y"] - d["y"].mean(), scale


def frame(d):
    import pandas as pd

    data = pd.DataFrame(d["x"], columns=[f"x{j}" for j in range(d["x"].shape[1])])
    return data.assign(**{name: d[name] for name in ("y", "firm", "year", "region") if name in d})


def terms(d):
    return " + ".join(f"x{j}" for j in range(d["x"].shape[1]))


def ours(job, d, formula):
    import econreg as er

    data, cv = frame(d) if formula or job.startswith("ols") else None, splits(d)

    def model(name, kind, **options):
        if formula:
            return getattr(er, name)('y ~ cols("x*")', data, **options)
        return getattr(er, kind)(d["y"], d["x"], **options)

    def lasso():
        return model("lasso", "Lasso")

    def effects():
        if formula:
            return er.ols(f"y ~ {terms(d)} | firm + year", data, cluster="firm")
        return er.OLS(d["y"], d["x"], absorb=[d["firm"], d["year"]], cluster=d["firm"])

    treated = [f"x{j}" for j in range(16)] if formula else list(range(16))
    return {
        "plugin": lambda: lasso().fit().post_lasso().params,
        "double": lambda: (
            model("double_lasso", "DoubleLasso", treatment=treated).fit(cov_type="HC1").bse
        ),
        "cv": lambda: lasso().fit(lam=er.CV(splits=cv, lams=d["lams"])).params,
        "path": lambda: lasso().fit_path(d["lams"]).params.to_numpy()[:, 1:],
        "single": lambda: lasso().fit(lam=single(d)[0]).params.to_numpy()[None, 1:],
        "root": lambda: model("sqrt_lasso", "SqrtLasso").fit(lam=root_level(d)).params,
        "loo": lambda: model("ridge", "Ridge").fit(lam="loo").params,
        "ols_effects": lambda: effects().fit(cov_type="CR1").bse,
        "ols_factor": lambda: er.ols(f"y ~ {terms(d)} + C(region)", data).fit(cov_type="HC1").bse,
        "pcr": lambda: (
            model("pcr", "PCR").fit(n_components=er.CV(splits=cv, lams=COMPONENTS)).params
        ),
        "net": lambda: (
            model("elastic_net", "ElasticNet")
            .fit(lam=er.CV(splits=cv, lams2=[1, 0.1, 0.01]))
            .params
        ),
        "lava": lambda: model("lava", "Lava").fit(lam=single(d)[0], lam2=1).params,
        "lp": lambda: model("lp", "Lp", p=1.5).fit(lam=0.1).params,
        "linf": lambda: model("lp", "Lp", p=np.inf).fit(lam=10 * single(d)[0]).params,
    }[job]


def sklearn(job, d, jobs=None):
    from sklearn import linear_model as lm
    from sklearn.decomposition import PCA
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    cv, tall = splits(d), len(d["y"]) > d["x"].shape[1]

    def fit(estimator):
        z, y, scale = scaled(d)
        return estimator.fit(z, y).coef_[None] / scale

    def path():
        z, y, scale = scaled(d)
        return lm.lasso_path(z, y, alphas=d["lams"] / 2, copy_X=False)[1].T / scale

    def pcr():
        pipeline = make_pipeline(StandardScaler(), PCA(), lm.LinearRegression())
        search = GridSearchCV(pipeline, {"pca__n_components": COMPONENTS}, cv=cv, n_jobs=jobs)
        return search.fit(d["x"], d["y"])

    ratio = 1e-4 if tall else 1e-2
    return {
        "cv": lambda: fit(lm.LassoCV(alphas=d["lams"] / 2, cv=cv, n_jobs=jobs, copy_X=False)),
        "path": path,
        "single": lambda: fit(lm.Lasso(single(d)[0] / 2, fit_intercept=False, copy_X=False)),
        "loo": lambda: fit(lm.RidgeCV(alphas=RIDGES * len(d["y"]))),
        "pcr": pcr,
        "net": lambda: fit(
            lm.ElasticNetCV(l1_ratio=[0.1, 0.5, 0.9], eps=ratio, cv=cv, n_jobs=jobs)
        ),
    }[job]


def skglm(job, d):
    from skglm import Lasso
    from skglm.experimental import SqrtLasso

    def fit():
        z, y, scale = scaled(d)
        if job == "root":
            return (
                SqrtLasso(root_level(d) * np.sqrt(len(y)), fit_intercept=False).fit(z, y).coef_
                / scale
            )
        return Lasso(single(d)[0] / 2, fit_intercept=False).fit(z, y).coef_[None] / scale

    return fit


def adelie(job, d):
    import os

    import adelie

    def path():
        z, y, scale = scaled(d)
        options = {"early_exit": False, "progress_bar": False, "n_threads": os.cpu_count()}
        lams = (d["lams"] if job == "path" else single(d)) / 2
        fit = adelie.grpnet(z, adelie.glm.gaussian(y), lmda_path=lams, **options)
        return fit.betas.toarray() / scale

    return path


def hdmpy(job, d):
    import hdmpy

    x, y = d["x"], d["y"]
    if job == "plugin":
        return lambda: hdmpy.rlasso(x, y)
    return lambda: [hdmpy.rlassoEffect(np.delete(x, j, axis=1), y, x[:, j]) for j in range(16)]


def pyfixest(job, d):
    import pyfixest

    data, lean = frame(d), {"lean": True, "copy_data": False, "store_data": False}
    formula = f"y ~ {terms(d)} | firm + year"
    return lambda: pyfixest.feols(formula, data, vcov={"CRV1": "firm"}, **lean).se()


def statsmodels(job, d):
    from statsmodels.formula.api import ols

    data = frame(d)
    return lambda: ols(f"y ~ {terms(d)} + C(region)", data).fit(cov_type="HC1").bse


def cvxpy(job, d):
    import cvxpy as cp

    def solve():
        z, y, scale = scaled(d)
        b = total = cp.Variable(len(scale))
        if job == "lava":
            total = b + (dense := cp.Variable(len(scale)))
            penalty = single(d)[0] * cp.norm1(b) + cp.sum_squares(dense)
        elif job == "lp":
            penalty = 0.1 * cp.sum(cp.abs(b) ** 1.5)
        else:
            penalty = 10 * single(d)[0] * cp.norm(b, "inf")
        cp.Problem(cp.Minimize(cp.sum_squares(y - z @ total) / len(y) + penalty)).solve()
        return total.value / scale

    return solve
