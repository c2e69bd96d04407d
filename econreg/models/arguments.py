"""What the models' arguments may be, and how those with a value for each column are read."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
import pandas as pd
import patsy
from numpy.typing import ArrayLike
from scipy import sparse

from econreg.errors import EconregError, listing
from econreg.tuning.data_units import read_by_column
from econreg.tuning.rules import Rule
from econreg.tuning.standardized import StandardizedDesign
from econreg.typing import Floats


class HasColumns(Protocol):
    """A pandas, polars, pyarrow or Dask table."""

    @property
    def columns(self) -> Any: ...


Data: TypeAlias = HasColumns | Mapping[str, ArrayLike]
#: Regressors: formula text, a list of terms, names or positions in ``exog``, or values.
Terms: TypeAlias = str | Sequence[str | int] | ArrayLike
#: Something that each row has: the names of columns of the table, or the values themselves.
Column: TypeAlias = str | Sequence[str] | ArrayLike
#: The unit and the period: two names, two sets of values, or a frame of two columns.
Panel: TypeAlias = Sequence[str | ArrayLike] | ArrayLike
Missing: TypeAlias = Literal["drop", "raise", "indicator"]
#: Where a formula looks for names: a number of calls above the user's, or patsy's record of them.
Namespace: TypeAlias = int | patsy.EvalEnvironment
#: A number for each penalized column, in their order or by name.
ByColumn: TypeAlias = ArrayLike | Mapping[str, float]
#: A family's name, or one of statsmodels' families.
FamilyName: TypeAlias = str | object
#: A number, a rule that chooses one, or a rule's name.
PenaltyLevel: TypeAlias = float | Rule | str


class Formula(NamedTuple):
    """What ``from_formula`` gives a constructor as ``endog``, with the table as ``exog``."""

    text: str
    env: patsy.EvalEnvironment


def passed_on(arguments: Mapping[str, Any], *own: str) -> dict[str, Any]:
    """Return a method's arguments, from its ``locals()``, less those that it uses itself.

    Passing them on together means that an argument added to a signature cannot be lost on the way.
    """
    return {name: value for name, value in arguments.items() if name not in ("self", "cls", *own)}


def read_loadings(given: Any, projected: StandardizedDesign) -> Floats | None:
    """Return the weight of each column in an L1 penalty, if any are given."""
    if isinstance(given, str) and given == "adaptive":
        raise EconregError("loadings='adaptive' is for er.lasso alone. Here it takes numbers.")
    if isinstance(given, str):
        raise EconregError(
            "loadings= takes numbers or, for the lasso, 'adaptive'. For a kind of plug-in "
            f"loadings, write lam=er.Plugin(loadings={given!r})."
        )
    loadings = None if given is None else read_by_column("loadings", given, projected)
    if loadings is not None and not (loadings > 0).all():
        raise EconregError(
            "loadings must be above 0. To leave a column unpenalized, name it in keep=."
        )
    return loadings


def read_penalty_matrix(given: Any, names: list[str]) -> Floats:
    """Return ridge's ``M``, with its columns in the order of the penalized columns ``names``."""
    if isinstance(given, pd.DataFrame) and set(given.columns) <= set(names):
        given = given.reindex(columns=names, fill_value=0.0)
    elif isinstance(given, pd.DataFrame) and any(isinstance(c, str) for c in given.columns):
        unknown = [column for column in given.columns if column not in names]
        raise EconregError(
            f"M names {listing(unknown)}; the penalized columns are {listing(names)}."
        )
    try:
        matrix = np.array(given.toarray() if sparse.issparse(given) else given, float)
    except (TypeError, ValueError):
        matrix = np.array(np.nan)
    if (
        matrix.ndim != 2
        or matrix.shape[1] != len(names)
        or not matrix.size
        or not np.isfinite(matrix).all()
    ):
        raise EconregError(
            f"M must be a finite matrix with {len(names):,} columns, one for each penalized "
            f"column ({listing(names)}); its shape is {matrix.shape}."
        )
    return matrix
