"""Writes a file of each model, and what it must always give when it is loaded.

Files that exist are left alone: they stand for those that users have, so they are never rewritten.
For a new model, add a case and run ``python tests/results/saved/write.py``.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd

import econreg as er

HERE = Path(__file__).parent
PLAIN = "y ~ d + x1 + x2 + x3"
RICH = "y ~ d + x1 + bs(x2, df=3) + np.log(w) + C(kind) + center(x3)"
BINARY, COUNT = "I(y > 1) ~ d + x2 + x3", "np.abs(y) ~ d + x2 + x3"
COLUMNS = ["d", "x1", "x2", "x3"]


def frame(n=60):
    rng = np.random.default_rng(0)
    x1, x2, x3, z1, z2, u, v = rng.standard_normal((7, n))
    firm, kind = np.arange(n) % 10, np.array(["a", "b", "c"])[rng.integers(3, size=n)]
    d = x1 + 2 * z1 + 0.3 * u + v
    y = 1 + d + 3 * x1 - 2 * x2 + (kind == "b") + 0.2 * firm + u
    columns = {"y": y, "d": d, "x1": x1, "x2": x2, "x3": x3, "z1": z1, "z2": z2}
    data = pd.DataFrame(columns).assign(w=rng.uniform(0.5, 2, n)).round(3)
    return data.assign(firm=firm, kind=kind, year=np.arange(n) // 10)


def _double(data, method="double_selection", **options):
    model = er.double_lasso(f"{PLAIN} | year", data, treatment="d + z2", cluster="firm")
    return model.fit(method=method, **options)


def _iv(data, method="double_selection"):
    return er.iv_lasso(PLAIN, data, treatment="d", instruments="z1 + z2").fit(method=method)


def _overlooking(data):
    """The instrument holds much of ``x3``, which the treatment hides in its noise."""
    z = data.z1 + 0.9 * data.x3
    d = 1.2 * z - 0.8 * data.x3 + data.z2
    data = data.assign(z1=z, d=d.where(data.index >= 4, data.d))  # the rows that are predicted stay
    return er.iv_lasso(PLAIN, data, treatment="d", instruments="z1").fit(method="double_selection")


CASES = {
    "ols": lambda data: er.ols(RICH, data).fit(),
    "ols_panel": lambda data: er.ols(
        f"{PLAIN} + I(2 * x1) | firm + year", data, weights="w", cluster="firm"
    ).fit(cov_type="CR1"),
    "ols_hac": lambda data: er.ols(PLAIN, data, time="year").fit(
        cov_type="HAC", cov_kwds={"maxlags": 1}
    ),
    "min_norm": lambda data: er.ols(f"{PLAIN} + I(2 * x1)", data).fit(method="min_norm"),
    "lasso": lambda data: er.lasso(f"{RICH} | firm", data, keep="d").fit(),
    "post_lasso": lambda data: er.lasso(RICH, data, keep="x3").fit(lam="bic").post_lasso(),
    "sqrt_lasso": lambda data: er.sqrt_lasso(PLAIN, data).fit(lam="theory"),
    "ridge": lambda data: er.ridge(PLAIN, data, M=np.diff(np.eye(3), axis=0), keep="d").fit(
        lam=er.CV(folds=3, lams=[1, 0.1, 0.01])
    ),
    "elastic_net": lambda data: er.elastic_net(PLAIN, data).fit(lam=er.Bound(5), lam2=0.1),
    "lava": lambda data: er.lava(PLAIN, data).fit(lam=1, lam2=1),
    "post_lava": lambda data: er.lava(PLAIN, data).fit(lam=1, lam2=1).post_lava(),
    "lp_sparse": lambda data: er.lp(PLAIN, data, p=0.5).fit(lam=1),
    "lp_maximum": lambda data: er.lp(PLAIN, data, p=np.inf).fit(lam=1),
    "shrinkage": lambda data: er.shrinkage(PLAIN, data, cluster="firm").fit(lam=0.2),
    "pcr": lambda data: er.pcr(PLAIN, data).fit(n_components="loo"),
    "double_selection": _double,
    "partialling_out": lambda data: _double(data, method="partialling_out", lam=0.5),
    "cross_fit": lambda data: _double(data, method=er.CrossFit(folds=2, repeats=3)),
    "cross_fit_keep": lambda data: er.double_lasso(PLAIN, data, treatment="d", keep="x2").fit(
        method=er.CrossFit(folds=2, repeats=3)
    ),
    "refit": lambda data: _double(data).refit,
    "iv_lasso": _iv,
    "iv_overlooked": _overlooking,
    "selection_ridge": lambda data: _double(data, method="selection_ridge"),
    "iv_selection_ridge": lambda data: _iv(data, method="selection_ridge"),
    "iv": lambda data: er.iv(PLAIN, data, treatment="d", instruments="z1 + z2").fit(method="liml"),
    "picked": lambda data: er.lasso(f"{PLAIN} | firm", data, time="year").fit().post_lasso(),
    "islands": lambda data: er.ols("y ~ d + x1:C(kind) | firm + I(firm // 5)", data).fit(),
    "slopes": lambda data: er.ols(f"{PLAIN} | firm[year]", data, panel=("firm", "year")).fit(),
    "adaptive": lambda data: er.lasso(PLAIN, data).fit(lam="bic", loadings="adaptive"),
    "group_lasso": lambda data: er.group_lasso(RICH, data).fit(lam="bic"),
    "logit": lambda data: er.logit(BINARY, data, weights="w").fit(),
    "poisson": lambda data: er.poisson(f"{COUNT} | year", data, offset="np.log(w)").fit(),
    "logit_ridge": lambda data: er.ridge(BINARY, data, family="logit").fit(lam=0.1),
    "poisson_lasso": lambda data: er.lasso(COUNT, data, family="poisson").fit(lam="bic"),
    "poisson_post_lasso": lambda data: CASES["poisson_lasso"](data).post_lasso(),
    "logit_double": lambda data: er.double_lasso(BINARY, data, treatment="d", family="logit").fit(),
    "ate": lambda data: er.treatment_effect("y ~ x1 + x2", data, treatment="I(z1 > 0)").fit(),
    "arrays": lambda data: er.Lasso(data.y, data[COLUMNS].assign(const=2.0), keep=["d"]).fit(),
}
#: These are also kept with their rows.
WITH_DATA = ("ols_panel", "ridge", "lava", "iv_lasso", "iv_overlooked", "cross_fit_keep")
WITH_DATA += ("selection_ridge", "iv_selection_ridge", "iv")


def main():
    record = HERE / "expected.json"
    data = frame().assign(const=2.0)
    new = {"rows": data.iloc[:4].to_dict("list"), "files": {}}
    expected = json.loads(record.read_text()) if record.exists() else new
    for name, rows in [*((name, False) for name in CASES), *((name, True) for name in WITH_DATA)]:
        path = HERE / f"{name}{'_with_data' * rows}.json"
        if not path.exists():
            fit = CASES[name](data)
            fit.save(path, data=rows)
            expected["files"][path.name] = {
                "class": type(fit).__name__,
                "version": json.loads(path.read_text())["version"],
                "params": fit.params.to_dict(),
                "predictions": fit.predict(pd.DataFrame(expected["rows"])).tolist(),
                "aic": fit.aic,
            }
    record.write_text(json.dumps(expected, indent=1) + "\n")


if __name__ == "__main__":
    main()
