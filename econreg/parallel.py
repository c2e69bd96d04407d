"""Running independent tasks on all cores, with progress where a person is watching."""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

S = TypeVar("S")
T = TypeVar("T")

PROGRESS_DELAY = 3.0
# Held to look labels up in an index that threads may share. pandas 2 hashes numbers on first use,
# with the GIL released, and a second thread would find labels missing or the index not unique.
# `_cores` takes it too, so that a fork has only one lock to wait for.
LOOKUP = threading.Lock()


class _Cores:
    """The cores that BLAS was given, lent to our threads while any of them is at work."""

    def __init__(self) -> None:
        blas = ThreadpoolController().select(user_api="blas")
        self.libraries, self.nothing = blas.lib_controllers, blas.select(user_api=[])
        counts = [library.num_threads for library in self.libraries]
        self.count: int = min(counts, default=os.cpu_count() or 1)
        self.pool = ThreadPoolExecutor(self.count, thread_name_prefix="econreg")
        self.lock = threading.Lock()
        self.users = 0
        self.lent: list[int] = []
        # glibc keeps freed blocks only up to the largest that it has seen freed. Showing it one,
        # never touched, saves every chunk's temporaries a round of page faults.
        np.empty(31 * 2**20, np.uint8)

    def give(self, counts: list[int]) -> None:
        # threadpoolctl 3.8 heeds only the first thread to set a count, until that leaves a limit.
        with self.nothing.limit():
            for library, count in zip(self.libraries, counts, strict=True):
                library.set_num_threads(count)


_only_cores = cache(_Cores)
_thread = threading.local()
_call: ContextVar[object] = ContextVar("call", default=None)


@cache
def _cores() -> _Cores:
    with LOOKUP:  # a second one would count the threads that the first had left to BLAS
        return _only_cores()


if sys.platform != "win32":
    os.register_at_fork(before=LOOKUP.acquire, after_in_parent=LOOKUP.release)
    for _reset in LOOKUP.release, _cores.cache_clear, _only_cores.cache_clear:
        os.register_at_fork(after_in_child=_reset)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its idle threads spin, and would take cores from ours."""
    cores = _cores()
    with cores.lock:
        if not cores.users:
            cores.lent = [library.num_threads for library in cores.libraries]
            cores.give([1] * len(cores.lent))
        cores.users += 1
    outer = _call.set(_call.get() or object())
    try:
        yield
    finally:
        _call.reset(outer)
        with cores.lock:
            cores.users -= 1
            if not cores.users:
                cores.give(cores.lent)


@contextmanager
def threaded_blas(worthwhile: bool) -> Iterator[None]:
    """Give BLAS its threads back for one long call, unless the other cores have their own work."""
    cores, lend = _cores(), worthwhile and workers() > 1
    with serial_blas():
        if lend:
            cores.give(cores.lent)
        try:
            yield
        finally:
            if lend:
                cores.give([1] * len(cores.lent))


def current_call() -> object:
    """What identifies the outermost `serial_blas`, which is a call from the user; else ``None``."""
    return _call.get()


@contextmanager
def alone() -> Iterator[None]:
    """Keep this thread's work to itself, because the other cores have their own."""
    before = getattr(_thread, "alone", False)
    _thread.alone = True
    try:
        with serial_blas():
            yield
    finally:
        _thread.alone = before


def workers() -> int:
    """The number of threads that work started here may use."""
    return 1 if getattr(_thread, "alone", False) else _cores().count


def spans(size: int, grain: int) -> list[slice]:
    """Cut ``range(size)`` into a span for each worker, none much shorter than ``grain``."""
    count = size // max(grain, 1)
    if count < 2:
        return [slice(0, size)]
    count = min(workers(), count)
    return [slice(size * i // count, size * (i + 1) // count) for i in range(count)]


@contextmanager
def progress(label: str | None, total: int | None) -> Iterator[Callable[[], object]]:
    """Yield a function to call after each step. Only slow work that someone sees shows a bar."""
    watched = "ipykernel" in sys.modules or (sys.stderr is not None and sys.stderr.isatty())
    if label is None or not watched or getattr(_thread, "alone", False):
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, delay=PROGRESS_DELAY, leave=False) as bar:
        yield bar.update


def run(
    function: Callable[[S], T], items: Iterable[S], label: str | None = None, threads: bool = True
) -> list[T]:
    """Return ``[function(item) for item in items]``. Nested calls use no further threads."""
    tasks = list(enumerate(items))[::-1]
    if len(tasks) == 1:
        return [function(tasks[0][1])]
    results: list[Any] = [None] * len(tasks)
    others = min(workers(), len(tasks)) - 1 if threads else 0

    def drain() -> None:
        try:
            while task := next(queue, None):
                results[task[0]] = function(task[1])
                step()
        finally:
            tasks.clear()  # after an error or an interrupt, the rest stop too

    def share() -> None:
        with alone():
            drain()

    with progress(label, len(tasks)) as step:
        queue = reversed(tasks)
        if others < 1:
            drain()
            return results
        futures = [_cores().pool.submit(copy_context().run, share) for _ in range(others)]
        try:
            share()
        finally:
            started = [future for future in futures if not future.cancel()]
            wait(started)
        for future in started:
            future.result()
    return results
