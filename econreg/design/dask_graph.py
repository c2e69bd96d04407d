"""One pass over the partitions of a Dask frame, as a graph for whichever scheduler is in use."""

from __future__ import annotations

import uuid
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import dask
from dask.base import get_scheduler
from dask.callbacks import Callback
from dask.dataframe import DataFrame

from econreg import parallel

#: The most branches of the tree whose ends are reported to the progress bar.
MARKS = 32


class Shared:
    """A function that enters a graph once, under a name that Dask need not hash it to find."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, f"econreg-{uuid.uuid4().hex}"

    def __call__(self, *args: Any) -> Any:
        return self.function(*args)

    def __dask_tokenize__(self) -> str:
        return self.name

    def over(self, calls: list[tuple[Any, ...]]) -> list[Any]:
        """Return a delayed call for each tuple of arguments."""
        shared = dask.delayed(self, name=self.name, traverse=False)
        return [dask.delayed(_call)(shared, *args) for args in calls]


def _call(function: Callable[..., Any], *args: Any) -> Any:
    return function(*args)


def _forget(result: Any) -> None:
    """Stand for a result, so that a client can watch for it without keeping it alive."""


def total(
    source: Mapping[Any, Any], function: Callable[..., Any], calls: Sequence[tuple[Any, ...]],
    plus: Callable[[Any, Any], Any], label: str,
) -> Any:  # fmt: skip
    """Combine ``function(*call)`` over calls, whose arguments may be keys of the graph ``source``.

    Neighbours are combined pairwise, so the result does not depend on the scheduler, and only
    the last sum leaves the workers. The graph is a plain dict: as layers, one for each task, it
    would take Dask a time to prepare that is quadratic in the partitions.
    """
    shared, token = Shared(function), uuid.uuid4().hex
    graph = {**source, shared.name: shared}
    keys: list[Any] = [(f"econreg-block-{token}", i) for i in range(len(calls))]
    graph.update({key: (_call, shared.name, *call) for key, call in zip(keys, calls, strict=True)})
    # Dask runs first what leads to an output. So whole branches are watched: scattered partitions
    # would run early, and their results would wait in memory for their neighbours'.
    watched = keys
    while len(keys) > 1:
        sums = [(f"econreg-add-{token}", len(keys), i) for i in range(len(keys) // 2)]
        graph.update({key: (plus, *keys[2 * i : 2 * i + 2]) for i, key in enumerate(sums)})
        keys = sums + keys[2 * len(sums) :]
        watched = keys if len(watched) > MARKS else watched
    get = get_scheduler(cls=DataFrame)
    run = _on_cluster if hasattr(getattr(get, "__self__", None), "gather") else _locally
    with parallel.progress(label, len(watched)) as step:
        return run(get, graph, keys[0], watched, step)


def _locally(
    get: Any, graph: dict[Any, Any], last: Hashable, watched: list[Any], step: Callable[[], object]
) -> Any:
    counted = set(watched)

    def after(key: Hashable, *_: Any) -> None:
        if key in counted:
            step()

    return get(graph, last, callbacks=[*Callback.active, (None, None, None, after, None)])


def _on_cluster(
    get: Any, graph: dict[Any, Any], last: Hashable, watched: list[Any], step: Callable[[], object]
) -> Any:
    from distributed import as_completed

    marks = {(f"mark-{key[0]}", *key[1:]): (_forget, key) for key in watched}
    futures = get(graph | marks, [last, *marks], sync=False)
    try:
        for future in as_completed(futures, loop=futures[0].client.loop):
            if future.key == last or future.status != "finished":
                break
            future.release()  # or losing its worker would have its partition read again
            step()
        return futures[0].result()
    finally:
        for future in futures:
            future.release()
