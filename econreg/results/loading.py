"""Opening a saved result."""

from __future__ import annotations

import os
from typing import Any

from econreg.parallel import serial_blas
from econreg.results.base import KINDS
from econreg.saving import files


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
    >>> homes = er.datasets.load("hprice1")
    >>> fit = er.lasso("price ~ lotsize + sqrft + bdrms", homes).fit()
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fit.save(f"{folder}/fit.json")
    ...     er.load(f"{folder}/fit.json").params.equals(fit.params)
    True
    """
    contents = files.read(path, {name: kind._sections for name, kind in KINDS.items()})
    result = KINDS[contents.kind]._loaded(contents.record, contents.rows)
    return result if contents.part == "fit" else result.refit  # type: ignore[attr-defined]
