"""Writing a record to a JSON file, and reading it back."""

from __future__ import annotations

import json
import os
import uuid
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from econreg.design.contrasts import count_columns
from econreg.errors import EconregError
from econreg.saving.codecs import (
    Damage,
    File,
    Unknown,
    checked,
    choice,
    read_field,
    registered,
    require,
)
from econreg.saving.design import DESIGN, needs_version_2
from econreg.saving.record import FitRecord, Section
from econreg.saving.rows import DATA, SavedRows
from econreg.saving.values import SAMPLE
from econreg.version import __version__

FORMAT, VERSION = "econreg", 2


class Contents(NamedTuple):
    """What a file holds. ``part`` is ``"refit"`` for the last regression of a double lasso."""

    kind: str
    record: FitRecord
    rows: SavedRows | None = None
    part: str = "fit"


def _document(contents: Contents) -> dict[str, Any]:
    record, layout = contents.record, contents.record.layout
    file = File(layout, {})
    rows = DATA.write(contents.rows, file)  # first, because it may refuse
    design = DESIGN.write(record.coder, file)
    # A file says version 2 only if a reader of version 1 would misread it.
    newer_rows = rows and (layout.calendar or layout.rounding or "sparse" in rows)
    newer = needs_version_2(design) or newer_rows
    return {
        "format": FORMAT,
        "version": 2 if newer else 1,
        "written_by": __version__,
        "kind": contents.kind,
        "part": contents.part,
        "sample": SAMPLE.write(layout, file),
        **{section.key: section.codec().write(section, file) for section in record.sections},
        "design": design,
        "data": rows,
    }


def _read_path(path: Any) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise EconregError(f"path must be a file's name, such as 'fit.json', not {path!r}.")
    return Path(path).expanduser()


def _write_atomically(path: Path, text: str) -> None:
    path = path.resolve()  # a link keeps pointing at the file
    draft = path.parent / f".econreg-{uuid.uuid4().hex}.tmp"
    try:
        with draft.open("x", encoding="ascii") as file:
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        if path.is_file():
            draft.chmod(path.stat().st_mode)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def write(path: str | os.PathLike[str], contents: Contents) -> None:
    """Write the file. One that exists is replaced only once the new one is complete."""
    target, document = _read_path(path), _document(contents)
    try:
        _write_atomically(target, json.dumps(document, allow_nan=False, separators=(",", ":")))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise EconregError(f"The result cannot be saved as {str(target)!r}: {cause}.") from error


def _codes_the_sample(coder: Any, file: File) -> bool:
    recipe, layout = coder.recipe, file.layout
    width = sum(count_columns(product, recipe) for product in recipe.products)
    levels = [len(recipe.groups[term]) for term, _ in recipe.absorbed]
    wanted = len(layout.names), list(layout.effects.values()), layout.slopes
    return (width, levels, tuple(recipe.bases)) == wanted


def _contents(document: dict[str, Any], kinds: Mapping[str, Sequence[type[Section]]]) -> Contents:
    kind = read_field(document, "kind", registered(kinds), None)
    parts = ("fit", "refit") if "treatment" in document else ("fit",)
    part = read_field(document, "part", choice(*parts), None)
    file = File(read_field(document, "sample", SAMPLE, None), document)
    design = checked(DESIGN, _codes_the_sample, "does not give the sample's columns and effects")
    coder = read_field(document, "design", design, file)
    sections = tuple(read_field(document, each.key, each.codec(), file) for each in kinds[kind])
    rows = read_field(document, "data", DATA, file)
    return Contents(kind, FitRecord(file.layout, coder, sections), rows, part)


def _not_strict(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


def read(path: str | os.PathLike[str], kinds: Mapping[str, Sequence[type[Section]]]) -> Contents:
    """Read a file of one of ``kinds``, which lists each kind's sections. Every field is checked."""
    source = _read_path(path)
    name, remedy = repr(str(source)), "Restore it from a copy, or fit and save again."
    try:
        document = json.loads(source.read_bytes(), parse_constant=_not_strict)
    except OSError as error:
        raise EconregError(f"{name} cannot be opened: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise EconregError(
            f"{name} is damaged, or is not a saved result: it is not JSON ({error}). {remedy}"
        ) from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise EconregError(f"{name} is not a saved result. load opens what a result's save wrote.")
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise EconregError(
            f"{name} is in format version {version}, which is newer than the version {VERSION} "
            "that this econreg reads. Upgrade econreg."
        )
    try:
        require(type(version) is int and version >= 1, "has no valid format version")
        return _contents(document, kinds)
    except Unknown as unknown:
        raise EconregError(
            f"{name} is of an estimator that is not defined here: its {unknown}. Import the "
            "module that defines it, or upgrade econreg."
        ) from None
    except Damage as damage:
        raise EconregError(f"{name} is damaged: {damage}. {remedy}") from None
