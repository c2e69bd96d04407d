"""All that a result knows without its rows.

A fit fills a `FitRecord`, a file stores it, and results read their numbers from it. So a loaded
result and a fresh one are the same class, built by the same constructor.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, fields, replace
from functools import cache
from typing import Any, ClassVar, Generic, TypeVar, get_type_hints

from econreg.sample.layout import Coder, Layout
from econreg.saving.codecs import Codec, converted, record

T = TypeVar("T")
S = TypeVar("S", bound="Section")


class Later(Generic[T]):
    """A costly value: ``compute(*arguments)``, run when it is first called for and then kept."""

    def __init__(self, compute: Callable[..., T], *arguments: Any) -> None:
        self._compute, self._arguments = compute, arguments
        self._found: tuple[T] | None = None

    @staticmethod
    def known(value: T) -> Later[T]:
        """A value that is at hand already, as those from a file are."""
        later: Later[T] = Later(NotImplementedError)  # type: ignore[arg-type]
        later._found = (value,)
        return later

    @property
    def done(self) -> bool:
        return self._found is not None

    def __call__(self) -> T:
        if self._found is None:
            self._found = (self._compute(*self._arguments),)
        return self._found[0]


def later(codec: Codec) -> Codec:
    """The codec of a `Later` value, which saving computes."""
    return converted(codec, Later.__call__, Later.known)


class Section:
    """One object of a saved file, under the name ``key``.

    A subclass is a frozen dataclass whose fields are annotated with their type and their `Codec`.
    Their names are those in the file, and so a permanent promise that the manual lists. A field
    that is added later must be `optional`.
    """

    key: ClassVar[str]

    @classmethod
    @cache
    def codec(cls) -> Codec:
        hints = get_type_hints(cls, include_extras=True)
        return record(cls, **{f.name: hints[f.name].__metadata__[0] for f in fields(cls)})  # type: ignore[arg-type]


@dataclass(frozen=True)
class FitRecord:
    """The sample's description, the way to code new rows, and the sections of one kind of fit."""

    layout: Layout
    coder: Coder
    sections: tuple[Section, ...]

    def __getitem__(self, kind: type[S]) -> S:
        return next(section for section in self.sections if isinstance(section, kind))

    def changing(self, kind: type[Section], **values: Any) -> FitRecord:
        """A record with other values in some fields of one section."""
        changed = (replace(s, **values) if isinstance(s, kind) else s for s in self.sections)  # type: ignore[type-var]
        return replace(self, sections=tuple(changed))
