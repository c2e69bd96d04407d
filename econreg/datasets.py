"""Real data sets for examples and teaching."""

from __future__ import annotations

import functools
import textwrap
import tomllib
from importlib import resources
from importlib.resources.abc import Traversable
from pathlib import Path
from typing import Any

import pandas as pd

from econreg.errors import check_choice

__all__ = ["describe", "load", "names"]


def _folder() -> Traversable:
    """The wheel carries the data inside the package; a source tree has it beside the package."""
    installed = resources.files("econreg") / "_data"
    return installed if installed.is_dir() else Path(__file__).parents[1] / "datasets"


def names() -> list[str]:
    """Return the names that `load` and `describe` take.

    Returns
    -------
    list of str
        In alphabetical order.

    Examples
    --------
    >>> "wagepan" in names()
    True
    """
    return sorted(_catalog())


def load(name: str) -> pd.DataFrame:
    """Return a new copy of a data set.

    Parameters
    ----------
    name
        One of `names`.

    Returns
    -------
    pandas.DataFrame
        A row for each observation. `describe` explains the columns.

    Examples
    --------
    >>> load("hprice1").shape
    (88, 10)
    """
    check_choice("name", name, names())
    with _folder().joinpath(f"{name}.csv").open("rb") as file:
        return pd.read_csv(file)


def describe(name: str) -> str:
    """Return a data set's subject, source, credit, licence and variables, as text to print.

    Parameters
    ----------
    name
        One of `names`.

    Returns
    -------
    str
        Lines of at most 80 characters.

    Examples
    --------
    >>> describe("hprice1").splitlines()[0]
    'hprice1: Prices and features of 88 houses sold around Boston in 1990.'
    """
    entry = _catalog()[check_choice("name", name, names())]
    lines = [f"{name}: {entry['title']}", ""]
    lines += [f"{key.title()}: {entry[key]}" for key in ("source", "credit", "licence")]
    lines += ["", "Variables:"]
    lines += [f"  {column:<9} {meaning}" for column, meaning in entry["variables"].items()]
    return "\n".join(textwrap.fill(line, 80, subsequent_indent=" " * 4) for line in lines)


@functools.cache
def _catalog() -> dict[str, dict[str, Any]]:
    catalog = tomllib.loads(_folder().joinpath("catalog.toml").read_text("utf-8"))
    return {name: catalog["shared"] | entry for name, entry in catalog["sets"].items()}
