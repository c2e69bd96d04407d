"""Running independent tasks on all cores, with progress where a person is watching.

During a fit BLAS is held to one thread, and our threads use the cores. `threadpool_limits` alone
cannot do that: where a user's threads overlap, the last to leave would restore the other's 1.
"""

from __future__ import annotations

import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from contextvars import ContextVar, copy_context
from functools import cache
from typing import Any, TypeVar

import numpy as np
import scipy.linalg  # noqa: F401  (its BLAS must be loaded before the controller looks)
from threadpoolctl import ThreadpoolController

S = TypeVar("S")
T = TypeVar("T")

PROGRESS_DELAY = 3.0  # seconds before a progress bar appears
# Held to look labels up in an index that threads may share. pandas 2 hashes numbers on first use,
# with the GIL released, and a second thread would find labels missing or the index not unique.
LOOKUP = threading.Lock()
# Held to read or change a limit on BLAS's threads.
_LIMITS = threading.Lock()
#: What limits a BLAS that cannot be asked, such as Apple's Accelerate.
_VARIABLES = ("OMP_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class _SavedLimit:
    """The threads that one BLAS library had, while it is held to one and ours use the cores."""

    def __init__(self, count: int) -> None:
        self.count, self.holders = count, 0
        #: The setting that undoes ours, or ``None`` if we changed nothing.
        self.undo: int | None = None


class _Blas:
    """One BLAS library. Its limit may be the whole process's, or each thread may have its own.

    Which it is depends on the library, on how it was built and on threadpoolctl's version, so it
    is observed when the limit is first lowered. A limit of the process is lowered by the first
    thread to arrive and put back by the last to leave. Any other is each thread's own business.
    """

    def __init__(self, library: Any) -> None:
        self.library, self.set = library, library.set_num_threads
        self.shared: bool | None = None
        self.for_process: _SavedLimit | None = None

    def _seen_elsewhere(self) -> list[int]:
        """The limit that a new thread has; nothing, if Python will start no more threads."""
        seen: list[int] = []
        reader = threading.Thread(target=lambda: seen.append(self.library.num_threads))
        with suppress(RuntimeError):
            reader.start()
            reader.join()
        return seen

    def hold(self) -> _SavedLimit:
        saved = self.for_process or _SavedLimit(self.library.num_threads)
        if not saved.holders and saved.count > 1:
            before = self._seen_elsewhere() if self.shared is None else []
            replaced = self.set(1)
            if self.library.num_threads == 1:  # it is not, inside another thread's limit
                if before and (after := self._seen_elsewhere()):
                    self.shared = after != before
                # MKL tells a thread's own setting, which is 0 while it follows the process's.
                own = self.shared is False and self.library.internal_api == "mkl"
                saved.undo = replaced if own else saved.count
                self.for_process = saved if self.shared else None
        saved.holders += 1
        return saved

    def release(self, saved: _SavedLimit) -> None:
        saved.holders -= 1
        if not saved.holders and saved.undo is not None:
            if saved is self.for_process:
                self.for_process = None
            if self.library.num_threads == 1:  # or else the user has set another limit since
                self.set(saved.undo)


@cache
def _controllers() -> tuple[ThreadpoolController, ThreadpoolController]:
    """One for BLAS, and one for no library at all."""
    # glibc keeps freed blocks only up to the largest that it has seen freed. Showing it one,
    # never touched, saves every chunk's temporaries a round of page faults.
    np.empty(31 * 2**20, np.uint8)
    blas = ThreadpoolController().select(user_api="blas")
    return blas, blas.select(user_api=[])


def _is_ours(path: str) -> bool:
    """Not if another package bundles it: the BLAS of cvxpy's solver SCS always has one thread."""
    _, bundled, package = path.rpartition("-packages")
    return not bundled or package[1:].startswith(("numpy", "scipy"))


@cache
def _libraries() -> list[_Blas]:
    found = _controllers()[0].lib_controllers
    return [_Blas(each) for each in found if each.num_threads and _is_ours(each.filepath)]


def _allow_changes() -> Any:
    """threadpoolctl 3.8 heeds only the first thread to set a count, until that leaves a limit."""
    return _controllers()[1].limit()


def _allowed() -> int:
    """The cores that the process may run on, or fewer if its environment says so."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    # OpenMP takes a list, of which the first number is for the outermost level.
    settings = (os.environ.get(name, "").partition(",")[0].strip() for name in _VARIABLES)
    return min([cores, *(int(text) for text in settings if text.isdecimal() and int(text))])


@cache
def _pool(size: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(size, thread_name_prefix="econreg")


class _Thread(threading.local):
    """What one thread holds. ``count``, the threads that it may use, is 0 outside our calls."""

    held: tuple[tuple[_Blas, _SavedLimit], ...] = ()
    count = 0
    alone = False


_thread = _Thread()
_call: ContextVar[object] = ContextVar("call", default=None)


def _start_child() -> None:
    """Only the thread that forked lives on, so the limits that others held are released."""
    _pool.cache_clear()
    for blas in _libraries() if _libraries.cache_info().currsize else ():
        if (saved := blas.for_process) is not None:
            saved.holders = 1 + ((blas, saved) in _thread.held)
            with _allow_changes():
                blas.release(saved)


if sys.platform != "win32":
    for _lock in LOOKUP, _LIMITS:
        os.register_at_fork(
            before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
        )
    os.register_at_fork(after_in_child=_start_child)


@contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread: its idle threads spin, and would take cores from ours.

    The limit that BLAS has at that moment is the user's, and is how many threads we may use.
    """
    if _thread.count:
        yield
        return
    outer = _call.set(_call.get() or object())
    try:
        with _LIMITS, _allow_changes():
            for blas in _libraries():
                _thread.held += ((blas, blas.hold()),)
        _thread.count = min([saved.count for _, saved in _thread.held] or [_allowed()])
        yield
    finally:
        held, _thread.held, _thread.count = _thread.held, (), 0
        with _LIMITS, _allow_changes():
            for blas, saved in reversed(held):
                blas.release(saved)
        _call.reset(outer)


@contextmanager
def threaded_blas(worthwhile: bool) -> Iterator[None]:
    """Give BLAS its threads back for one long call, unless the other cores have their own work."""
    with serial_blas():
        held = _thread.held if worthwhile and workers() > 1 else ()
        raised = [(blas, saved) for blas, saved in held if saved.undo is not None]
        try:
            for blas, saved in raised:
                with _LIMITS, _allow_changes():
                    blas.set(saved.count)
            yield
        finally:
            for blas, _ in raised:
                with _LIMITS, _allow_changes():
                    blas.set(1)


def current_call() -> object:
    """What identifies the outermost `serial_blas`, which is a call from the user; else ``None``."""
    return _call.get()


@contextmanager
def alone() -> Iterator[None]:
    """Keep this thread's work to itself, because the other cores have their own."""
    before = _thread.alone
    _thread.alone = True
    try:
        with serial_blas():
            yield
    finally:
        _thread.alone = before


def workers() -> int:
    """The number of threads that work started here may use."""
    if _thread.count:
        return 1 if _thread.alone else _thread.count
    with serial_blas():
        return _thread.count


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
    if label is None or not watched or _thread.alone:
        yield lambda: None
        return
    from tqdm import tqdm

    with tqdm(desc=label, total=total, delay=PROGRESS_DELAY, leave=False) as bar:
        yield bar.update


def _submit(work: Callable[[], None], helpers: int) -> Future[None]:
    """Ask another thread to do ``work``. If none comes, the future can be cancelled."""
    future: Future[None] = Future()
    context = copy_context()

    def attempt() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(context.run(work))
            except BaseException as error:
                future.set_exception(error)

    with suppress(RuntimeError):  # once the main thread has ended, pools take no more work
        _pool(helpers).submit(attempt)
    return future


def run(
    function: Callable[[S], T], items: Iterable[S], label: str | None = None, threads: bool = True
) -> list[T]:
    """Return ``[function(item) for item in items]``. Nested calls use no further threads."""
    tasks = list(enumerate(items))[::-1]
    if len(tasks) == 1:
        return [function(tasks[0][1])]
    results: list[Any] = [None] * len(tasks)
    helpers = workers() - 1 if threads else 0
    others = min(helpers, len(tasks) - 1)

    def take_tasks() -> None:
        try:
            while task := next(queue, None):
                results[task[0]] = function(task[1])
                step()
        finally:
            tasks.clear()  # after an error or an interrupt, the rest stop too

    def take_tasks_alone() -> None:
        with alone():
            take_tasks()

    with progress(label, len(tasks)) as step:
        queue = reversed(tasks)
        if others < 1:
            take_tasks()
            return results
        futures = [_submit(take_tasks_alone, helpers) for _ in range(others)]
        try:
            take_tasks_alone()
        finally:
            started = [future for future in futures if not future.cancel()]
            wait(started)
        for future in started:
            future.result()
    return results
