"""The process is left as it was found, and its limits on threads are followed."""

import ctypes
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest
from threadpoolctl import ThreadpoolController, threadpool_info, threadpool_limits

import econreg as er
from econreg import parallel


class Library:
    """A BLAS with four threads, whose limit is the process's or each thread's own."""

    internal_api = "fake"

    def __init__(self, per_thread):
        self.state = threading.local() if per_thread else SimpleNamespace()

    @property
    def num_threads(self):
        return getattr(self.state, "count", 4)

    def set_num_threads(self, count):
        self.state.count = count


@pytest.fixture
def install(intercept):
    """Put these libraries in the place of the BLAS that is installed."""

    def replace(*libraries):
        found = [parallel._Blas(each) for each in libraries]
        intercept("_libraries", lambda _: found)

    return replace


class Caller:
    """A user's thread, which can be stopped in the middle of a call."""

    def __init__(self):
        self.pool = ThreadPoolExecutor(1)

    def do(self, function, *args):
        return self.pool.submit(function, *args).result()

    def enter(self):
        self.call = parallel.serial_blas()
        self.do(self.call.__enter__)

    def leave(self):
        self.do(self.call.__exit__, None, None, None)


@pytest.fixture
def callers():
    both = Caller(), Caller()
    yield both
    for caller in both:
        caller.pool.shutdown()


def counts():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


@pytest.mark.parametrize("first_to_leave", [0, 1])
@pytest.mark.parametrize("scope", ["process", "thread", "installed"])
def test_overlapping_calls_leave_each_thread_its_limit(install, callers, scope, first_to_leave):
    read = counts
    if scope != "installed":
        install(library := Library(scope == "thread"))
        read = lambda: [library.num_threads]  # noqa: E731
    before, allowed = read(), parallel.workers()
    for caller in callers:
        caller.enter()
    assert [caller.do(parallel.workers) for caller in callers] == [allowed] * 2
    callers[first_to_leave].leave()
    assert callers[1 - first_to_leave].do(read) == [1] * len(before)
    callers[1 - first_to_leave].leave()
    assert [read(), *(caller.do(read) for caller in callers)] == [before] * 3


def test_a_threads_own_limit_holds_while_another_is_at_work(install, callers):
    install(library := Library(per_thread=True))
    busy, limited = callers
    busy.enter()
    limited.do(library.set_num_threads, 1)
    limited.enter()
    assert [caller.do(parallel.workers) for caller in callers] == [4, 1]
    busy.leave()
    limited.leave()
    assert [caller.do(lambda: library.num_threads) for caller in callers] == [4, 1]


@pytest.mark.parametrize("per_thread", [False, True])
def test_helpers_hold_blas_to_one_thread_and_a_long_call_gets_all(install, per_thread):
    install(library := Library(per_thread))
    together = threading.Barrier(4, timeout=30)

    def look(_):
        together.wait()
        return library.num_threads

    assert parallel.run(look, range(4)) == [1] * 4
    with parallel.serial_blas():
        with parallel.threaded_blas(True):
            assert library.num_threads == 4
        assert library.num_threads == 1
    assert library.num_threads == 4


def test_a_limit_is_followed_whenever_it_is_set(firms):
    er.ols("y ~ d", firms).fit()
    before, allowed = counts(), parallel.workers()
    if not before:
        pytest.skip("threadpoolctl cannot limit this BLAS.")
    with threadpool_limits(1):
        er.ols("y ~ d", firms).fit()
        assert parallel.workers() == 1 and counts() == [1] * len(before)
        used = parallel.run(lambda _: threading.get_ident(), range(200))
        assert set(used) == {threading.get_ident()}
    assert (counts(), parallel.workers()) == (before, allowed)


@pytest.mark.parametrize(
    ("path", "ours"),
    [
        ("/env/lib/python3.11/site-packages/numpy.libs/libopenblas64.so", True),
        (r"C:\env\Lib\site-packages\scipy.libs\libscipy_openblas.dll", True),
        ("/env/lib/libmkl_rt.so", True),
        ("/numpy/lib/python3.11/site-packages/scs.libs/libopenblas.so", False),
    ],
)
def test_a_blas_that_another_package_bundles_sets_no_limit(path, ours):
    assert parallel._is_ours(path) == ours


def test_mkl_still_follows_its_setting_for_the_process(callers, firms):
    found = ThreadpoolController().select(internal_api="mkl").lib_controllers
    if not found:
        pytest.skip("numpy is not built with MKL.")
    mkl, before = ctypes.CDLL(found[0].filepath), callers[0].do(counts)
    callers[0].do(lambda: er.ols("y ~ d", firms).fit())
    mkl.MKL_Set_Num_Threads(1)
    try:
        assert callers[0].do(mkl.MKL_Get_Max_Threads) == 1
    finally:
        mkl.MKL_Set_Num_Threads(before[0])


@pytest.mark.parametrize("variable", ["OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"])
@pytest.mark.parametrize("setting", ["1", " 1,4", "", "0", "many", "9999"])
def test_without_a_known_blas_the_environment_limits_threads(
    monkeypatch, install, variable, setting
):
    install()
    for name in parallel._VARIABLES:
        monkeypatch.delenv(name, raising=False)
    cores = parallel.workers()
    monkeypatch.setenv(variable, setting)
    assert parallel.workers() == (1 if "1" in setting else cores)


AFTER_THE_END = """
import atexit, os, sys, threading
import numpy as np, econreg as er
from threadpoolctl import threadpool_info
from econreg import parallel

x = np.random.default_rng(0).normal(size=(20_000, 30))
counts = lambda: [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]

def fit():
    print(round(er.OLS(2 * x[:, 0] + x[:, 1], x[:, 1:] + x[:, :1]).fit().rsquared), flush=True)

def late():
    with parallel.serial_blas():
        held.set()
        threading.main_thread().join()
    fit()

before, held = counts(), threading.Event()
atexit.register(fit)
threading.Thread(target=late).start()
held.wait()
if sys.platform == "linux":
    if not os.fork():
        os._exit(counts() != before)
    assert os.wait()[1] == 0, "The child has BLAS at one thread."
"""


def test_a_fork_during_a_fit_and_fits_after_the_main_thread_has_ended():
    done = subprocess.run(
        [sys.executable, "-c", AFTER_THE_END], cwd=Path(er.__file__).parents[1],
        capture_output=True, text=True, timeout=300,
    )  # fmt: skip
    assert (done.returncode, done.stdout.split()) == (0, ["1", "1"]), done.stderr
