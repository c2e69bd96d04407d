"""Threads, worker processes, and processes that are short of memory or cannot write."""

import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from threading import Barrier, Event

import joblib
import numpy as np
import pandas as pd
import pytest
from every_model import FORMULA_CASES, MODELS
from support import regression

import econreg as er
from econreg import parallel

ROOT = Path(er.__file__).parents[1]


def report(result, frame):
    return str(result.summary()), result.params.tolist(), result.predict(frame).tolist()


def at_once(work, threads=4):
    """What some threads return, if they start together and take turns as often as they can."""
    start, usual = Barrier(threads), sys.getswitchinterval()

    def begin(k):
        start.wait()
        return work(k)

    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(threads) as pool:
            return list(pool.map(begin, range(threads)))
    finally:
        sys.setswitchinterval(usual)


def test_threads_share_a_model_and_a_result(each_model, firms):
    options = {"columns": ("d", "center(x1)", "x2", "C(year)"), "absorb": ("firm",)}
    expected = report(each_model.fit(firms, cluster="firm", **options), firms)
    model, shared = (
        make(firms, cluster="firm", **options) for make in (each_model.model, each_model.fit)
    )
    reports = at_once(lambda k: report(shared if k % 2 else each_model.solve(model), firms))
    assert reports == [expected] * 4


@pytest.fixture
def pairs():
    """So many labels that one thread is still hashing them when the next arrives."""
    rng, n = np.random.default_rng(0), 400_000
    frame = pd.DataFrame(rng.normal(size=(n, 2)), rng.permutation(n), ["y", "x"])
    return frame.assign(pair=np.arange(n) // 2, side=np.arange(n) // 2 % 3)


@pytest.mark.parametrize("effect", ["pair", "pair:side"])
def test_threads_look_up_the_levels_of_one_result(pairs, effect):
    result, new = er.ols(f"y ~ x | {effect}", pairs).fit(), pairs.tail()
    for predicted in at_once(lambda _: result.predict(new, unseen="nan")):
        assert predicted.tolist() == pytest.approx(result.fittedvalues.tail().tolist())


def test_threads_align_the_same_weights(pairs):
    weights = (pairs.side + 1.0).sample(frac=1, random_state=0)
    expected = er.ols("y ~ x", pairs, weights=pairs.side.to_numpy() + 1.0).fit().params
    for params in at_once(lambda _: er.ols("y ~ x", pairs, weights=weights).fit().params):
        assert params.tolist() == pytest.approx(expected.tolist())


def test_threads_share_the_cells_of_two_large_effects():
    rng, n = np.random.default_rng(0), 60_000
    x, levels = rng.normal(size=n), [rng.integers(3000, size=n), rng.integers(1200, size=n)]
    y = x + levels[1] + rng.normal(size=n)
    expected = er.OLS(y, x, absorb=levels).fit().params.tolist()
    for model in (er.OLS(y, x, absorb=levels) for _ in range(10)):
        for params in at_once(lambda _, model=model: model.fit().params):
            assert params.tolist() == pytest.approx(expected)


def test_simulated_draws_share_a_working_set():
    """On wide data a root-lasso interpolates, and then reads what other draws are writing."""
    model, beta = er.SqrtLasso(*regression(40, 400)), 1.0 * (np.arange(400) < 4)

    def risk(_):
        return model.bias_variance(beta, 1.0, draws=100, lams=[0.5, 0.01])["mse"].tolist()

    with parallel.alone():
        expected = risk(0)
    for _ in range(4):
        assert at_once(risk, threads=1) == [pytest.approx(expected)]


def test_changed_data_is_noticed_while_another_thread_is_at_work():
    y, x = regression(200_000, 8)
    with ThreadPoolExecutor(1) as pool:
        pool.submit((busy := parallel.serial_blas()).__enter__).result()
        try:
            result = er.OLS(y, x).fit()
            assert result.resid.std() < y.std()
            x[:, 0] *= 5
            with pytest.raises(er.EconregError, match="changed in place"):
                result.resid  # noqa: B018
        finally:
            pool.submit(busy.__exit__, None, None, None).result()


def test_a_result_is_pickled_while_its_summary_is_computed(each_model, firms):
    result, done = each_model.fit(firms, cluster="firm", absorb=("firm",)), Event()

    def work(k):
        try:
            while k and not done.is_set():
                pickle.dumps(result)
            return str((pickle.loads(pickle.dumps(result)) if k else result).summary())
        finally:
            done.set()

    first, second = at_once(work, threads=2)
    assert first == second


def test_models_and_results_travel_to_joblib_workers(firms):
    models = [case.model(firms, ("d", "bs(x1, 4)", "x2", "C(year)")) for case in FORMULA_CASES]
    # With no threshold, joblib hands every array to its workers as a read-only map.
    with joblib.Parallel(2, max_nbytes=0) as pool:
        results = pool(joblib.delayed(model.fit)(**MODELS[type(model)][1]) for model in models)
        predictions = pool(joblib.delayed(result.predict)(firms) for result in results)
    for model, result, predicted in zip(models, results, predictions, strict=True):
        expected = model.fit(**MODELS[type(model)][1])
        assert result.params.tolist() == pytest.approx(expected.params.tolist())
        assert predicted.tolist() == pytest.approx(expected.fittedvalues.tolist())
        assert result.reset_test().pvalue == pytest.approx(expected.reset_test().pvalue)


def run(code):
    done = subprocess.run(
        [sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, timeout=300
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()


TOO_LARGE = """
import resource
import numpy as np, pandas as pd, scipy.sparse, econreg as er

wide = pd.DataFrame(np.random.default_rng(0).random((20, 5001))).add_prefix("x")
tall = pd.DataFrame({"y": np.arange(1e6), "id": np.arange(10**6), "g": np.arange(10**6) % 200})
empty = scipy.sparse.csr_matrix((10**6, 10**5))
held = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (held + 2**30,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (60, 60))
for build in [
    lambda: er.lasso("x0 ~ (.)**3", wide),
    lambda: er.lasso("x0 ~ polynomial(., 3)", wide),
    lambda: er.lasso("x0 ~ (.):(.)", wide),
    lambda: er.lasso("y ~ C(id)", tall),
    lambda: er.lasso("y ~ C(id, Sum)", tall),
    lambda: er.ols("y ~ C(g):C(id % 199)", tall).fit(),
    lambda: er.lasso("y ~ bs(id, df=5000)", tall),
    lambda: er.OLS(tall.y, empty).fit(),
]:
    try:
        print(build())
    except er.EconregError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a cap on memory.")
def test_what_cannot_fit_is_refused_before_it_is_built():
    messages = run(TOO_LARGE)
    assert len(messages) == 8
    assert [message for message in messages if "the limit is" not in message] == []


FIRST_USE = """
import os, signal, threading, time
from concurrent.futures import ThreadPoolExecutor
from threadpoolctl import threadpool_info
import econreg as er
from econreg import parallel

def counts():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

def hold():
    with parallel.LOOKUP:
        held.set()
        time.sleep(0.2)

before, homes, held = counts(), er.datasets.load("hprice1"), threading.Event()
with ThreadPoolExecutor(8) as pool:
    models = list(pool.map(lambda _: er.ols("price ~ sqrft | colonial", homes), range(8)))
print(counts() == before and parallel.workers() == min(before))
result = models[0].fit()
result.predict(homes)
threading.Thread(target=hold).start()
held.wait()
if not os.fork():
    signal.alarm(60)
    os._exit(int(result.predict(homes).isna().any()))
print(os.wait()[1])
"""


@pytest.mark.skipif(sys.platform != "linux", reason="It forks.")
def test_first_use_in_threads_keeps_the_cores_and_a_forked_child_gets_no_held_lock():
    assert run(FIRST_USE) == ["True", "0"]


NOWHERE_TO_WRITE = """
import tempfile

def refuse(*args, **options):
    raise PermissionError("Read-only file system")

tempfile.TemporaryFile = refuse  # how numba tries each directory for its cache
import econreg as er
print(er.lasso("price ~ sqrft", er.datasets.load("hprice1")).nobs)
"""


def test_no_directory_needs_to_be_writable():
    assert run(NOWHERE_TO_WRITE) == ["88"]
