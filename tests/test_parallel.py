"""Sharing work among the cores, and showing its progress."""

import io
import time
from concurrent.futures import ThreadPoolExecutor
from threading import Event, current_thread, main_thread

import pytest
from threadpoolctl import threadpool_info

from econreg import parallel


def test_results_keep_their_order_when_calls_nest_and_blas_is_given_back():
    before = [library["num_threads"] for library in threadpool_info()]
    sums = parallel.run(lambda i: sum(parallel.run(lambda j: i * j, range(4))), range(50))
    assert sums == [6 * i for i in range(50)]
    assert [library["num_threads"] for library in threadpool_info()] == before


def test_blas_is_given_back_by_another_thread_than_took_it():
    before = [library["num_threads"] for library in threadpool_info()]
    with ThreadPoolExecutor(1) as pool:
        with parallel.serial_blas():
            pool.submit((later := parallel.serial_blas()).__enter__).result()
        pool.submit(later.__exit__, None, None, None).result()
        assert [library["num_threads"] for library in threadpool_info()] == before


def test_an_error_in_a_helper_reaches_the_caller():
    def fail_elsewhere(_):
        if current_thread() is not main_thread():
            failed.set()
            raise KeyError
        assert failed.wait(30)

    failed = Event()
    if parallel.workers() < 2:
        pytest.skip("There is one core.")
    with pytest.raises(KeyError):
        parallel.run(fail_elsewhere, range(2))


def test_an_error_reaches_the_caller():
    with pytest.raises(ZeroDivisionError):
        parallel.run(lambda i: 1 / (i - 30), range(50))


@pytest.mark.parametrize(
    ("terminal", "delay", "shown"), [(True, 0.01, True), (False, 0.01, False), (True, 600, False)]
)
def test_progress_shows_only_for_slow_work_that_is_watched(
    monkeypatch, thresholds, terminal, delay, shown
):
    stream = io.StringIO()
    stream.isatty = lambda: terminal
    monkeypatch.setattr("sys.stderr", stream)
    thresholds(PROGRESS_DELAY=delay)
    parallel.run(time.sleep, [0.12] * 3, "Working")
    assert ("Working" in stream.getvalue()) == shown
