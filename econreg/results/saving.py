"""Saving results as JSON, and loading them."""

from __future__ import annotations

import json
import os
import uuid
from importlib import import_module
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from econreg.errors import EconregError
from econreg.parallel import serial_blas
from econreg.results.base import ModelInfo, NoDataError, Results
from econreg.results.saved_rows import DATA
from econreg.results.schema import DESIGN, KINDS, SAMPLE, SECTIONS, Field
from econreg.results.treatment import DoubleLassoResults
from econreg.saving.codecs import Codec, Damage, choice, nullable, read_field, require
from econreg.saving.design import needs_version_2

FORMAT, VERSION = "econreg", 2


def _section(fields: dict[str, Field]) -> Codec:
    """Attributes of the result itself. Each is set as it is read, for the next to depend on."""

    def write(result: Any, _: Any) -> dict[str, Any]:
        return {
            key: codec.write(getattr(result, name), result) if not when or when(result) else None
            for key, (name, codec, when) in fields.items()
        }

    def read(saved: Any, result: Any) -> None:
        for key, (name, codec, when) in fields.items():
            value = read_field(saved, key, nullable(codec) if when else codec, result)
            if value is not None or not when:
                vars(result)[name] = value

    return Codec(write, read)


def _document(result: Results, data: bool) -> dict[str, Any]:
    whole = vars(result).get("_parent", result)  # a last regression is saved with its effects
    kind = next((name for name, (cls, _) in KINDS.items() if type(whole) is cls), None)
    if kind is None:
        raise EconregError(f"save has no format for a {type(whole).__name__}. Use pickle.")
    rows = DATA.write(whole, whole) if data else None  # first, because it may refuse
    design, layout = DESIGN.write(whole._coder, whole), whole._layout
    # A file says version 2 only if a reader of version 1 would compute wrong numbers from it.
    newer = needs_version_2(design) or (data and (layout.calendar or layout.rounding))
    return {
        "format": FORMAT,
        "version": 2 if newer else 1,
        "written_by": import_module("econreg").__version__,
        "kind": kind,
        "part": "fit" if whole is result else "refit",
        "sample": SAMPLE.write(whole._layout, whole),
        **{name: _section(SECTIONS[name]).write(whole, whole) for name in KINDS[kind][1]},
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


@serial_blas()
def save(result: Results, path: str | os.PathLike[str], data: bool = False) -> None:
    """The work of `Results.save`."""
    target = _read_path(path)
    if not isinstance(data, bool | np.bool_):
        raise EconregError("data must be True or False: whether to save the rows that were fitted.")
    if data and result._rows is None:
        raise NoDataError("save(data=True)")
    document = _document(result, data)
    try:
        _write_atomically(target, json.dumps(document, allow_nan=False, separators=(",", ":")))
    except (OSError, ValueError) as error:
        cause = getattr(error, "strerror", error)
        raise EconregError(f"The result cannot be saved as {str(target)!r}: {cause}.") from error


def _build(document: dict[str, Any]) -> Results:
    cls, sections = KINDS[read_field(document, "kind", choice(*KINDS), None)]
    parts = ("fit", "refit") if issubclass(cls, DoubleLassoResults) else ("fit",)
    part = read_field(document, "part", choice(*parts), None)
    result: Any = cls.__new__(cls)
    layout = read_field(document, "sample", SAMPLE, None)
    vars(result).update(_layout=layout, nobs=layout.nobs, _rows=None, _held=None)
    result._coder = read_field(document, "design", DESIGN, result)
    for name in sections:
        read_field(document, name, _section(SECTIONS[name]), result)
    require({*result._names} <= {*layout.names, layout.intercept}, "has an unknown coefficient")
    if hasattr(result, "lam2"):
        vars(result).setdefault("rule2", None)
    result.model = ModelInfo(layout.endog, list(result._names), layout.formula)
    read_field(document, "data", nullable(DATA), result)
    result.summary()  # fields that are each valid may still contradict each other
    return result if part == "fit" else result.refit


def _not_strict(word: str) -> NoReturn:
    raise ValueError(f"{word} is not JSON")


@serial_blas()
def load(path: str | os.PathLike[str]) -> Any:
    """Open a result that `Results.save` wrote. Nothing in the file is run as code of its own.

    Parameters
    ----------
    path
        The file.

    Returns
    -------
    Results
        Of the class that was saved. Unless it was saved with ``data=True``, what needs the rows
        raises an `EconregError`.

    Examples
    --------
    >>> import tempfile
    >>> import econreg as er
    >>> fit = er.lasso("price ~ lotsize + sqrft + bdrms", er.datasets.load("hprice1")).fit()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/fit.json")
    ...     er.load(f"{folder}/fit.json").params.equals(fit.params)
    True
    """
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
        return _build(document)
    except Damage as damage:
        raise EconregError(f"{name} is damaged: {damage}. {remedy}") from None
    except (ValueError, TypeError, LookupError, ArithmeticError, AttributeError) as error:
        raise EconregError(
            f"{name} is damaged: its fields contradict each other. {remedy}"
        ) from error
