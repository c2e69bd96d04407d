"""The types that a saved file is made of: how each is written, and checked when it is read.

Both directions are given the `File`. That is how a field knows its length, and how columns are
written by name.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from econreg.sample.layout import Layout
from econreg.sample.transform import positions

_SPECIAL = ("NaN", "Infinity", "-Infinity")


class File(NamedTuple):
    """What a field may depend on: the sample and, in reading, the JSON of the fields before it."""

    layout: Layout
    document: dict[str, Any]


Size = int | Callable[[File], int] | None


class Codec(NamedTuple):
    """``write(value, file)`` gives plain JSON values, and ``read(saved, file)`` the value.

    ``absent`` is what a field that files may lack reads as, in JSON values. With ``omit`` the field
    is not written when it has that value.
    """

    write: Callable[[Any, Any], Any]
    read: Callable[[Any, Any], Any]
    absent: Any = ...
    omit: bool = False


class Damage(Exception):
    """A fault in a file, with the ``keys`` that lead to it."""

    def __init__(self, fault: str, keys: tuple[str, ...] = ()) -> None:
        super().__init__(f"{'.'.join(keys) or 'it'} {fault}")
        self.fault, self.keys = fault, keys


class Unknown(Damage):
    """A sound file that names an estimator which this process does not have."""


def require(condition: object, fault: str) -> None:
    if not condition:
        raise Damage(fault)


def read_field(saved: Any, key: str, codec: Codec, file: Any) -> Any:
    """One field of a JSON object."""
    require(isinstance(saved, dict), "is not an object")
    try:
        require((value := saved.get(key, codec.absent)) is not ..., "is missing")
        return codec.read(value, file)
    except Damage as damage:
        raise type(damage)(damage.fault, (key, *damage.keys)) from None
    except (ValueError, TypeError, LookupError, OverflowError) as error:  # a constructor refused
        raise Damage(f"is not valid ({str(error).rstrip('.')})", (key,)) from None


def _scalar(write: Callable[[Any], Any], valid: Callable[[Any], bool], wanted: str) -> Codec:
    def read(saved: Any, _: Any) -> Any:
        require(valid(saved), f"is not {wanted}")
        return saved

    return Codec(lambda value, _: write(value), read)


def choice(*names: str) -> Codec:
    return _scalar(str, names.__contains__, f"one of {', '.join(names)}")


def registered(names: Mapping[str, Any]) -> Codec:
    """A key of a registry, which users' own classes may add to."""

    def read(saved: Any, file: File) -> str:
        if TEXT.read(saved, file) not in names:
            raise Unknown(f"is {saved!r}")
        return saved

    return TEXT._replace(read=read)


TEXT = _scalar(str, lambda saved: type(saved) is str, "text")
FLAG = _scalar(bool, lambda saved: type(saved) is bool, "true or false")
COUNT = _scalar(int, lambda saved: type(saved) is int and saved >= 0, "a count")
INTEGER = _scalar(int, lambda saved: type(saved) is int, "a whole number")
#: Any JSON value, as it is.
PLAIN = Codec(lambda value, _: value, lambda saved, _: saved)
#: A finite number that stays whole if it was given so, because summaries print it as given.
SETTING = _scalar(
    lambda value: np.asarray(value).item(), lambda saved: type(saved) in (int, float), "a number"
)


def converted(codec: Codec, write: Callable[[Any], Any], read: Callable[[Any], Any]) -> Codec:
    """A value that is saved as another."""
    return Codec(
        lambda value, file: codec.write(write(value), file),
        lambda saved, file: read(codec.read(saved, file)),
    )


def nullable(codec: Codec) -> Codec:
    return Codec(
        lambda value, file: None if value is None else codec.write(value, file),
        lambda saved, file: None if saved is None else codec.read(saved, file),
    )


def optional(codec: Codec, absent: Any) -> Codec:
    return codec._replace(absent=absent)


def rare(codec: Codec, absent: Any) -> Codec:
    """A field that few files have, and that the others leave out."""
    return codec._replace(absent=absent, omit=True)


def checked(codec: Codec, holds: Callable[[Any, File], Any], fault: str) -> Codec:
    """A value that must agree with itself, or with the rest of the file."""

    def read(saved: Any, file: File) -> Any:
        value = codec.read(saved, file)
        require(holds(value, file), fault)
        return value

    return codec._replace(read=read)


def _size(size: Size, file: File) -> int | None:
    return size(file) if callable(size) else size


def many(codec: Codec, size: Size = None, build: Callable[[Any], Any] = tuple) -> Codec:
    """A list of one type."""

    def read(saved: Any, file: File) -> Any:
        require(isinstance(saved, list), "is not a list")
        wanted = _size(size, file)
        require(wanted in (None, len(saved)), f"has {len(saved):,} items, not {wanted}")
        return build([codec.read(item, file) for item in saved])

    return Codec(lambda values, file: [codec.write(value, file) for value in values], read)


def listed(*codecs: Codec) -> Codec:
    """A tuple with a type for each place."""

    def read(saved: Any, file: File) -> tuple[Any, ...]:
        items = zip(codecs, many(PLAIN, len(codecs)).read(saved, file), strict=True)
        return tuple(codec.read(item, file) for codec, item in items)

    return Codec(
        lambda values, file: [c.write(v, file) for c, v in zip(codecs, values, strict=True)],
        read,
    )


def keyed(key: Codec, value: Codec) -> Codec:
    """A dict whose keys are not text, as a list of pairs."""
    return converted(many(listed(key, value)), dict.items, dict)


def mapping(codec: Codec) -> Codec:
    """A dict as an object, whatever its keys."""
    return Codec(
        lambda values, file: {key: codec.write(value, file) for key, value in values.items()},
        lambda saved, file: {key: read_field(saved, key, codec, file) for key in {**saved}},
    )


def integers(size: Size = None) -> Codec:
    codec = many(COUNT, size, lambda items: np.array(items, np.intp))
    return codec._replace(write=lambda values, _: np.asarray(values).tolist())


def _write_numbers(values: Any, _: Any) -> Any:
    array = np.asarray(values, float)
    if np.isfinite(array).all():
        return array.tolist()
    items = array.astype(object)
    for word in _SPECIAL:
        items[np.isclose(array, float(word), equal_nan=True)] = word
    return items.tolist()


def numbers(*sizes: Size) -> Codec:
    """An array of floats, as nested lists. A size of ``None`` is free."""

    def read(saved: Any, file: File) -> Any:
        items, shape = np.array(saved, object), [_size(size, file) for size in sizes]
        if items.shape == (0,) and shape and not shape[0]:
            return np.empty([size or 0 for size in shape])
        odd = [item for item in items.flat if type(item) not in (float, int)]
        fits = items.ndim == len(shape) and all(
            size in (None, found) for size, found in zip(shape, items.shape, strict=True)
        )
        wanted = " by ".join("some" if size is None else f"{size:,}" for size in shape)
        require(
            fits and all(type(item) is str and item in _SPECIAL for item in odd),
            f"is not {wanted} numbers" if shape else "is not a number",
        )
        return items.astype(float)

    return Codec(_write_numbers, read)


NUMBER = converted(numbers(), float, float)


def record(build: Callable[..., Any], **fields: Codec | tuple[str, Codec]) -> Codec:
    """An object. A field is ``key=codec``, or ``key=(attribute, codec)`` where the two differ."""
    named = {
        key: (key, field) if isinstance(field, Codec) else field for key, field in fields.items()
    }

    def write(value: Any, file: File) -> dict[str, Any]:
        get = value.__getitem__ if isinstance(value, dict) else value.__getattribute__
        each = ((key, codec, codec.write(get(name), file)) for key, (name, codec) in named.items())
        return {key: saved for key, codec, saved in each if not codec.omit or saved != codec.absent}

    def read(saved: Any, file: File) -> Any:
        each = named.items()
        return build(**{name: read_field(saved, key, codec, file) for key, (name, codec) in each})

    return Codec(write, read)


def pairs(key: str, codec: Codec) -> Codec:
    """A dict as a list of objects, because JSON's objects have no order."""
    item = record(dict, name=TEXT, **{key: codec})
    return converted(
        many(item),
        lambda values: [{"name": name, key: value} for name, value in values.items()],
        lambda items: {item["name"]: item[key] for item in items},
    )


def tagged(tag: str, kinds: Mapping[str, tuple[type, Codec]]) -> Codec:
    """One of several kinds of object, whose field ``tag`` says which."""

    def write(value: Any, file: File) -> dict[str, Any]:
        name = next(name for name, (kind, _) in kinds.items() if isinstance(value, kind))
        return {tag: name, **kinds[name][1].write(value, file)}

    def read(saved: Any, file: File) -> Any:
        return kinds[read_field(saved, tag, choice(*kinds), file)][1].read(saved, file)

    return Codec(write, read)


NAMES = checked(many(TEXT), lambda names, _: len(set(names)) == len(names), "repeats a name")


def _read_columns(saved: Any, file: File) -> Any:
    place = {name: col for col, name in enumerate(file.layout.names)}
    names = NAMES.read(saved, file)
    require(place.keys() >= set(names), "names a column that the sample does not have")
    return positions([place[name] for name in names])


#: Positions among the sample's columns, saved as their names.
COLUMNS = Codec(lambda cols, file: [file.layout.names[col] for col in cols], _read_columns)


def _write_column(values: pd.Series, file: File) -> Any:
    return values.tolist() if values.dtype.kind in "iu" else _write_numbers(values, file)


def _read_column(saved: Any, file: File) -> Any:
    values = numbers(None).read(saved, file)
    return values.astype(np.int64) if all(type(item) is int for item in saved) else values


#: A frame of numbers under a default index.
TABLE = converted(pairs("values", Codec(_write_column, _read_column)), dict, pd.DataFrame)
