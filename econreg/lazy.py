"""Attributes that are computed when first asked for."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Generic, TypeVar

T = TypeVar("T")


class Cache(dict[Any, Any]):
    """A dict that one thread may add to while another pickles it."""

    def __reduce__(self) -> tuple[Any, ...]:
        return Cache, (), None, None, iter(self.copy().items())


class lazy(Generic[T]):
    """`functools.cached_property` without its lock.

    Python 3.11 shares that lock between all instances, so folds that run side by side would
    wait for each other. Two threads may both compute a value; they get equal ones. One may
    also pickle the instance meanwhile, so that works on a copy of its attributes.
    """

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __set_name__(self, owner: Any, name: str) -> None:
        if owner.__getstate__ is object.__getstate__:
            owner.__getstate__ = lambda instance: vars(instance).copy()

    def __get__(self, instance: Any, owner: Any = None) -> T:
        if instance is None:
            return self  # type: ignore[return-value]
        value: T = instance.__dict__.setdefault(self.compute.__name__, self.compute(instance))
        return value


def computed(instance: Any, name: str) -> bool:
    """Whether a `lazy` attribute has its value yet."""
    return name in vars(instance)
