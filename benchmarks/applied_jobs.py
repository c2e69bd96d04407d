"""The jobs beyond the dense linear model: sparse designs, groups, logit, Poisson and inference.

Each takes a contender's name and the design, and returns the function to time, as in `jobs`.
"""

import os
from functools import partial

import numpy as np
from designs import CENSUS_LEVELS, spread
from jobs import frame, scaled, splits, terms

CENSUS = "y ~ C(occ) + C(ind) + C(state)*C(educ) + C(age)*C(educ)"
GROUP_SIZE = 5


def our_model(contender, d, name, kind, **options):
    """A function that builds a model on all the regressors, from a frame or from arrays."""
    import econreg as er

    if contender == "formula":
        return partial(getattr(er, name), 'y ~ cols("x*")', frame(d), **options)
    return partial(getattr(er, kind), d["y"], d["x"], **options)


def columns(d, names):
    import pandas as pd

    return pd.DataFrame({name: d[name] for name in names})


def sparse_lasso(contender, d, search):
    if contender in ("sklearn", "skglm"):
        return sparse_peer(contender, d, search)
    import econreg as er

    if contender == "arrays":
        model = partial(er.Lasso, d["y"], d["x"])
    elif "occ" in d:
        model = partial(er.lasso, CENSUS, columns(d, ["y", *CENSUS_LEVELS]))
    else:
        return None
    if search:
        rule = er.CV(splits=splits(d), lams=d["lams"])
        return lambda: model().fit(lam=rule).params
    return lambda: model().fit_path(d["lams"]).params.to_numpy()[:, 1:]


def sparse_peer(contender, d, search):
    """Columns are scaled and not centred, which would fill them; the peers fit the intercept."""
    from scipy import sparse
    from skglm import Lasso as WorkingSets
    from sklearn.linear_model import Lasso, LassoCV

    cv, alphas = splits(d), d["lams"] / 2

    def fit():
        scale = spread(d["x"])
        z = sparse.csc_matrix(d["x"] @ sparse.diags_array(1 / scale))
        z.indices, z.indptr = z.indices.astype(np.int32), z.indptr.astype(np.int32)
        if search:
            return LassoCV(alphas=alphas, cv=cv, n_jobs=-1).fit(z, d["y"]).coef_ / scale
        model = (Lasso if contender == "sklearn" else WorkingSets)(warm_start=True)
        return [model.set_params(alpha=alpha).fit(z, d["y"]).coef_ / scale for alpha in alphas]

    return fit


def census_double(contender, d):
    import econreg as er

    if contender == "formula":
        data = columns(d, ["y", "d", *CENSUS_LEVELS])
        return lambda: str(er.double_lasso(CENSUS, data, treatment="d").fit().summary())
    return lambda: str(er.DoubleLasso(d["y"], d["x"], treatment=d["d"]).fit().summary())


def cells(contender, d):
    import econreg as er

    if contender == "arrays":
        return None
    data = columns(d, "ydstg")
    return lambda: str(er.ols("y ~ d + C(s):C(t) | g", data).fit(cov_type="HC1").summary())


def group(contender, d):
    """Groups of five neighbours. The peers' penalties are half of ours, as for the lasso."""
    starts = np.arange(0, d["x"].shape[1], GROUP_SIZE)
    weights, lams = np.full(len(starts), np.sqrt(GROUP_SIZE)), d["lams"]

    def by_adelie():
        import adelie

        z, y, scale = scaled(d)
        options = {"early_exit": False, "progress_bar": False, "n_threads": os.cpu_count()}
        gaussian = adelie.glm.gaussian(y)
        fit = adelie.grpnet(z, gaussian, groups=starts, lmda_path=lams / 2, **options)
        return fit.betas.toarray() / scale

    def by_skglm():
        from skglm import GroupLasso

        z, y, scale = scaled(d)
        model = GroupLasso(GROUP_SIZE, weights=weights, fit_intercept=False, warm_start=True)
        return [model.set_params(alpha=lam / 2).fit(z, y).coef_ / scale for lam in lams]

    if contender in ("adelie", "skglm"):
        return by_adelie if contender == "adelie" else by_skglm
    name = "x{}".format if contender == "formula" else int
    groups = [[name(start + j) for j in range(GROUP_SIZE)] for start in starts]
    model = our_model(contender, d, "group_lasso", "GroupLasso", groups=groups)
    return lambda: model().fit_path(lams).params


def logit(contender, d):
    cv = splits(d)
    if contender == "glum":
        from glum import GeneralizedLinearRegressorCV as Search

        options = {"family": "binomial", "l1_ratio": 1, "scale_predictors": True, "n_jobs": -1}
        return lambda: Search(alphas=d["lams"] / 2, cv=cv, **options).fit(d["x"], d["y"]).coef_
    import econreg as er

    model = our_model(contender, d, "lasso", "Lasso", family="logit")
    return lambda: model().fit(lam=er.CV(splits=cv, lams=d["lams"])).params


def poisson(contender, d):
    data, formula = frame(d), f"y ~ {terms(d)} | firm + year"
    if contender == "pyfixest":
        from pyfixest import fepois

        lean = {"lean": True, "copy_data": False, "store_data": False}
        return lambda: fepois(formula, data, vcov={"CRV1": "firm"}, **lean).se()
    import econreg as er

    model = partial(er.Poisson, d["y"], d["x"], absorb=[d["firm"], d["year"]], cluster=d["firm"])
    if contender == "formula":
        model = partial(er.poisson, formula, data, cluster="firm")
    return lambda: model().fit(cov_type="CR1").bse


def ate(contender, d):
    if contender == "doubleml":
        return partial(ate_by_doubleml, d)
    import econreg as er

    model = partial(er.TreatmentEffect, d["y"], d["x"], treatment=d["d"])
    if contender == "formula":
        data = frame(d).assign(d=d["d"])
        model = partial(er.treatment_effect, 'y ~ cols("x*")', data, treatment="d")
    return lambda: model().fit().conf_int()


def ate_by_doubleml(d):
    """Five folds, with the cross-validated lassos of DoubleML's own example on these data."""
    from doubleml import DoubleMLData, DoubleMLIRM
    from sklearn.linear_model import LassoCV, LogisticRegressionCV

    data = DoubleMLData.from_arrays(scaled(d)[0], d["y"], d["d"])
    levels = 0.0001 * np.logspace(0, 4, 10)
    classifier = LogisticRegressionCV(Cs=levels, cv=5, l1_ratios=[1], solver="liblinear")
    return DoubleMLIRM(data, LassoCV(cv=5), classifier).fit(n_jobs_cv=-1).confint()


def bootstrap(contender, d):
    if contender != "wildboottest":
        model = our_model(contender, d, "ols", "OLS", cluster=d["firm"])
        return lambda: model().fit().wild_bootstrap("x1", kind="WCR11").pvalue
    import statsmodels.api as sm
    from wildboottest.wildboottest import wildboottest

    def test():
        model = sm.OLS(d["y"], sm.add_constant(d["x"]))
        return wildboottest(model, 9999, d["firm"], "x1", show=False)

    return test


def outcomes(contender, d):
    import econreg as er

    ys = d["ys"]
    if contender == "loop":
        return lambda: [er.DoubleLasso(y, d["x"], treatment="x1").fit().bse for y in ys.T]
    model = partial(er.DoubleLasso, ys, d["x"])
    if contender == "formula":
        named = {f"y{j}": y for j, y in enumerate(ys.T)}
        formula = f'{" + ".join(named)} ~ cols("x*")'
        model = partial(er.double_lasso, formula, frame(d).assign(**named))
    return lambda: [fit.bse for fit in model(treatment="x1").fit().values()]


JOBS = {
    **dict.fromkeys(["census_path", "sparse_path"], partial(sparse_lasso, search=False)),
    **dict.fromkeys(["census_cv", "sparse_cv"], partial(sparse_lasso, search=True)),
    **{
        job.__name__: job
        for job in (census_double, cells, group, logit, poisson, ate, bootstrap, outcomes)
    },
}
