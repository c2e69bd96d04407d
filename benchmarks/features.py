"""Time every other feature at several sizes, and the start-up. Prints Markdown tables."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from measure import clock

import econreg as er

SHAPES = [(500, 20), (100_000, 20), (1_000_000, 20), (100_000, 200)]

FIRST_FIT = """
import time
start = time.perf_counter()
import econreg as er
wages, times = er.datasets.load("wage2"), []
for _ in range(2):
    er.lasso("lwage ~ (educ + exper + tenure + IQ + age)**2", wages).fit()
    times.append(time.perf_counter() - start)
    start = time.perf_counter()
print(*times)
"""


def features(n, p, formula, folder):
    """For each feature: what to prepare, untimed, and what to time on it."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((n, p))
    x[:, 0] += x[:, 1] + 2 * x[:, -1]
    y, firm = x[:, :5].sum(axis=1) + rng.standard_normal(n), rng.integers(max(n // 100, 20), size=n)
    names = [f"x{j + 1}" for j in range(p)]
    outcomes = {"y": y, "binary": 1.0 * (y > 0), "count": 1.0 * rng.poisson(np.exp(y / 8))}
    treated = 1.0 * (x[:, 1] / 2 + rng.standard_normal(n) > 0)
    data = pd.DataFrame(x, columns=names).assign(d=treated, **outcomes) if formula else x

    def model(name, kind, outcome="y", **options):
        if formula:
            return getattr(er, name)(f'{outcome} ~ cols("x*")', data, **options)
        return getattr(er, kind)(outcomes[outcome], x, **options)

    def ols(**options):
        return model("ols", "OLS", **options)

    def lasso():
        return model("lasso", "Lasso").fit()

    def double():
        return model("double_lasso", "DoubleLasso", treatment="x1")

    def iv():
        return model("iv_lasso", "IVLasso", treatment="x1", instruments=names[-3:])

    def two_stage():
        if formula:
            controls = " + ".join(names[1:-3])
            return er.iv(f"y ~ {controls}", data, treatment="x1", instruments=names[-3:])
        return er.IV(y, x, treatment="x1", instruments=names[-3:])

    def logit():
        return model("logit", "Logit", "binary").fit()

    def average():
        return model("treatment_effect", "TreatmentEffect", treatment="d" if formula else treated)

    def logit_double():
        return model("double_lasso", "DoubleLasso", "binary", treatment="x1", family="logit")

    return {
        "OLS, HC1": (dict, lambda _: ols().fit(cov_type="HC1").bse),
        "OLS, jackknife intervals": (dict, lambda _: ols().fit().conf_int()),
        "the same, clustered": (dict, lambda _: ols(cluster=firm).fit().conf_int()),
        "OLS summary": (lambda: ols().fit(), lambda fit: str(fit.summary())),
        "clustered summary": (lambda: ols(cluster=firm).fit(), lambda fit: str(fit.summary())),
        "both tests": (lambda: ols().fit(), lambda fit: (fit.reset_test(), fit.quadratic_test())),
        "plug-in lasso": (dict, lambda _: lasso()),
        "post-lasso summary": (lambda: lasso().post_lasso(), lambda fit: str(fit.summary())),
        "`debiased`": (lasso, lambda fit: fit.debiased()),
        "`predict`": (lasso, lambda fit: fit.predict(data)),
        "`save`": (lasso, lambda fit: fit.save(Path(folder) / "fit.json")),
        "double lasso": (dict, lambda _: double().fit().conf_int()),
        "IV lasso": (dict, lambda _: iv().fit().conf_int()),
        "2SLS": (dict, lambda _: two_stage().fit().conf_int()),
        "`wild_bootstrap`": (
            lambda: ols(cluster=firm % 50).fit(),
            lambda f: f.wild_bootstrap("x1"),
        ),
        "group lasso": (dict, lambda _: model("group_lasso", "GroupLasso").fit()),
        "logit": (dict, lambda _: logit().conf_int()),
        "Poisson": (dict, lambda _: model("poisson", "Poisson", "count").fit().conf_int()),
        "`get_margeff`": (logit, lambda fit: fit.get_margeff().bse),
        "logit lasso": (dict, lambda _: model("lasso", "Lasso", "binary", family="logit").fit()),
        "logit double lasso": (dict, lambda _: logit_double().fit().conf_int()),
        "average treatment effect": (dict, lambda _: average().fit().conf_int()),
        "`robustness`": (lambda: ols().fit(), lambda fit: fit.robustness("x1", "x3").rv),
        "`sensitivity`": (lambda: double().fit(), lambda fit: fit.sensitivity()),
        "`bias_variance`, ridge": (dict, lambda _: model("ridge", "Ridge").bias_variance()),
        "`bias_variance`, lasso": (dict, lambda _: model("lasso", "Lasso").bias_variance()),
    }


def once(prepare, use):
    """Each run has a fresh object, since results keep what they have computed."""
    subject = prepare()
    return clock(lambda: use(subject))


def median(prepare, use):
    times = []
    while len(times) < 9 and sum(times) < 0.5:
        times.append(once(prepare, use))
    return np.median(times)


def start_up():
    with tempfile.TemporaryDirectory() as cache:
        environment = {**os.environ, "NUMBA_CACHE_DIR": cache}
        runs = [
            subprocess.check_output([sys.executable, "-c", FIRST_FIT], env=environment)
            for _ in range(6)
        ]
    first, *later = (np.array(run.split(), float) for run in runs)
    loaded, warm = np.median(later, axis=0)
    print("\n| From the import to the first fit | Seconds |\n|---|---|")
    print(f"| The first process ever, which compiles | {first[0]:.1f} |")
    print(f"| A later process, beyond a warm fit | {loaded - warm:.1f} |")


def show(title, shapes, table, cell):
    print(f"\n| {title} | " + " | ".join(f"{n:,} × {p}" for n, p in shapes) + " |")
    print("|---" * (1 + len(shapes)) + "|")
    for name, times in table.items():
        print(f"| {name} | " + " | ".join(" / ".join(map(cell, times[s])) for s in shapes) + " |")


def main():
    table = {}
    with tempfile.TemporaryDirectory() as folder:
        for shape in SHAPES:
            ways = [features(*shape, formula, folder) for formula in (False, True)]
            for name in ways[0]:
                times = [1000 * median(*way[name]) for way in ways]
                table.setdefault(name, {})[shape] = times
    show("Milliseconds, arrays / formula", SHAPES, table, lambda t: f"{t:,.{int(t < 10)}f}")
    start_up()


if __name__ == "__main__":
    main()
