"""Arrays in place of a formula: their names, their constant column, and their roles."""

from __future__ import annotations

from dataclasses import dataclass
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from econreg.design.float32_rounding import precision, sparse_precision
from econreg.design.outcomes import read_outcomes
from econreg.errors import EconregError, check_flag
from econreg.formula.factors import Factor, Registry
from econreg.formula.model_terms import (
    Member,
    ModelTerms,
    Sampling,
    read_columns,
    read_sampling,
    separate_instruments,
)
from econreg.frames.columns import read_column
from econreg.frames.conversion import ARROW, as_array, as_columns, as_frame
from econreg.frames.frame import Frame, is_dask, library, shown, true_runs
from econreg.limits import MAX_SPARSE_COLUMNS, check_size, refusing
from econreg.typing import Floats, Sparse

_SAMPLED = 20_000  # values in which to look for a constant column, before reading any in full


class NamedSparse(NamedTuple):
    """A sparse ``exog`` with a name for each column."""

    matrix: Sparse
    names: list[str]


def _as_matrix(exog: Any, one_row_of: int = 0) -> tuple[pd.DataFrame, bool]:
    """Return regressors as a frame, without copying, and whether its columns have names.

    A vector is one column, unless it has ``one_row_of`` values.
    """
    if is_dask(exog):
        raise EconregError("Dask data needs a formula, as in lasso('y ~ .', frame).")
    if library(exog) in ARROW or (isinstance(exog, dict) and not sparse.issparse(exog)):
        exog = as_frame(exog)
    if isinstance(exog, pd.Series):
        exog = exog.to_frame()
    if isinstance(exog, pd.DataFrame):
        return exog, not exog.columns.equals(pd.RangeIndex(exog.shape[1]))
    if library(exog) == "scipy" and exog.ndim == 2:  # a frame of labels; `_sparse` has the values
        if exog.shape[1] > MAX_SPARSE_COLUMNS:
            raise EconregError(
                f"The sparse exog has {exog.shape[1]:,} columns, and the limit is "
                f"{MAX_SPARSE_COLUMNS:,}. Leave out those that are empty or rarest."
            )
        return pd.DataFrame(np.broadcast_to(np.nan, exog.shape), copy=False), False
    if library(exog) == "scipy":
        exog = exog.toarray()
    with refusing("exog cannot be read as a matrix; its rows must be equally long"):
        array = as_array(exog)
    if array.dtype.names:
        return pd.DataFrame(array), True
    if array.ndim == 1:
        array = array[None, :] if len(array) == one_row_of > 1 else array[:, None]
    if array.ndim != 2:
        raise EconregError(
            f"exog must be a matrix with a row for each observation, not of shape {array.shape}."
        )
    if array.dtype.kind in "biuf" and array.dtype != float:
        check_size(array.shape[0], array.shape[1], "exog in float64", "Use fewer columns.")
        array = array.astype(float)
    return pd.DataFrame(array, copy=False), False


def _sparse(exog: Any) -> Sparse | None:
    """Return a copy of a sparse matrix, compressed by column; ``None`` for anything else."""
    if library(exog) != "scipy" or exog.ndim != 2:
        return None
    if exog.dtype.kind == "c":
        raise EconregError("exog holds complex numbers. Use its real and imaginary parts.")
    matrix = sparse.csc_array(exog, copy=exog.format == "csc")
    matrix.sum_duplicates()  # in their own type, in which True twice is True
    return matrix.astype(float, copy=False)


def _relabel(frame: pd.DataFrame, names: Any = None, index: pd.Index | None = None) -> pd.DataFrame:
    frame = frame.copy(deep=False)
    if names is not None:
        frame.columns = pd.Index(names, dtype=object)
    if index is not None:
        frame.index = index
    return frame


@dataclass(frozen=True)
class ArrayShape:
    """The columns of ``exog``, the keys of arrays given beside it, and whether it had names.

    ``constant`` is the place and value of the column that is the intercept.
    """

    names: tuple[str, ...]
    beside: tuple[str, ...]
    absorbed: tuple[str, ...]
    named: bool
    constant: tuple[int, float] | None = None

    def read(self, data: Any) -> Frame:
        """Read new data laid out as the fitted data was."""
        absorb = None
        if self.absorbed and isinstance(data, tuple) and len(data) == 2:
            data, absorb = data
        names = [*map(shown, self.beside), *self.names]
        if isinstance(data, pd.Series) and len(names) > 1:
            data = data.to_frame().T
        frame, named = _as_matrix(data, len(names))
        if not named or not (self.named or {*names} & {*map(str, frame.columns)}):
            if frame.shape[1] != len(names):
                order = ", counting first those given beside exog" if self.beside else ""
                raise EconregError(
                    f"The new data has {frame.shape[1]:,} columns, but the fit had {len(names):,}"
                    f"{order}."
                )
            frame = _relabel(frame, names)
        indexed = isinstance(data, pd.DataFrame | pd.Series)
        table = Frame(frame, indexed=indexed, sparse=_sparse(data))
        self._check_constant(table)
        labels = [] if absorb is None else as_columns(absorb, "absorb")
        if len(labels) == len(self.absorbed):
            by_name = dict(labels)
            for key, (_, values) in zip(self.absorbed, labels, strict=True):
                table.attach(key, by_name.get(shown(key), values), "absorb")
        elif labels or not all(shown(key) in table for key in self.absorbed):
            raise EconregError(
                f"The fit absorbed {len(self.absorbed)} effects, so new data needs their labels: "
                "pass the pair (exog, absorb)."
            )
        return table

    def _check_constant(self, table: Frame) -> None:
        """The intercept is added whatever its column holds, so a misplaced one would go unseen."""
        if self.constant is None or self.names[self.constant[0]] not in table:
            return
        place, value = self.constant
        _, values, missing, _ = table.column(self.names[place])
        if ((values if missing is None else values[~missing]) != value).any():
            raise EconregError(
                f"Column {place} of exog, {self.names[place]!r}, was the constant {value:g} in the "
                "fit, but not in the new data. Give the columns in the same order."
            )


def _default_names(width: int, constant: int | None) -> pd.Index:
    names = [f"x{j}" for j in range(1, width + 1 if constant is None else width)]
    if constant is not None:
        names.insert(constant, "Intercept")
    return pd.Index(names, dtype=object)


def _find_constant(frame: pd.DataFrame, matrix: Floats | None) -> tuple[int, float] | None:
    """Return the place and value of the first constant, nonzero column."""
    if len(frame) < 2:
        return None
    rows = min(max(16, _SAMPLED // max(frame.shape[1], 1)), 500)
    step = max(1, len(frame) // rows)
    head = frame.iloc[::step].to_numpy() if matrix is None else matrix[::step]
    if head.dtype == object:
        head = np.where(pd.isna(head), np.nan, head)
    for place in np.flatnonzero((head == head[0]).all(axis=0) & (head[0] != 0)).tolist():
        column = read_column(frame.iloc[:, place], str(frame.columns[place]))
        values = column.values
        if column.plain and column.missing is None and values[0] and (values == values[0]).all():
            return place, float(values[0])
    return None


def _sparse_constant(matrix: Sparse) -> tuple[int, float] | None:
    """The same for a sparse matrix, in which such a column stores a value for every row."""
    for place in np.flatnonzero(np.diff(matrix.indptr) == max(matrix.shape[0], 2)).tolist():
        values = matrix.data[matrix.indptr[place] : matrix.indptr[place + 1]]
        if values[0] and np.isfinite(values[0]) and (values == values[0]).all():
            return place, float(values[0])
    return None


def _are_references(items: Any, rows: int | None) -> bool:
    """Tell names and positions from data: as many whole numbers as there are rows are data."""
    if not isinstance(items, list | tuple | range | pd.Index | np.ndarray):
        return False
    if all(isinstance(item, str) for item in items):
        return True
    whole = (isinstance(item, str | Integral) and not isinstance(item, bool) for item in items)
    return len(items) != rows and all(whole)


def _read_role(registry: Registry, role: str, given: Any) -> list[Member]:
    """Read names, positions in ``exog``, or arrays of their own."""
    if given is None:
        return []
    table = registry.table
    items = [given] if isinstance(given, str | Integral) else given
    if _are_references(items, None if role == "keep" else len(table.frame)):
        names = [str(i) if isinstance(i, str) else _name_at(table, role, i) for i in items]
        own = {shown(key): key for key in table.extras if key.startswith("instruments")}
        names = [name if name in table else own.get(name, name) for name in names]
        table.require(names)
        return [((registry.column(name),), None) for name in names]
    if role == "keep":
        raise EconregError("With arrays, keep takes names or positions of columns of exog.")
    columns, letter = as_columns(given, role), "d" if role == "treatment" else "z"
    members: list[Member] = []
    for k, (name, values) in enumerate(columns, 1):
        name = name or (letter if len(columns) == 1 else f"{letter}{k}")
        if table.holds(name, values):
            members.append(((registry.column(name),), None))
        else:
            members.append(((registry.beside(f"{role}{k}", name, values),), None))
    return members


def _name_at(table: Frame, role: str, position: Any) -> str:
    width = len(table.names)
    if not -width <= position < width:
        raise EconregError(
            f"{role} has position {position}, but exog has {width:,} columns, counted from 0."
        )
    return table.names[position]


def _read_table(endog: Any, exog: Any) -> tuple[Frame, bool, tuple[int, float] | None]:
    exog, names = exog if isinstance(exog, NamedSparse) else (exog, None)
    frame, named = _as_matrix(exog)
    if names is not None:
        frame, named = _relabel(frame, names), True
    indexed = isinstance(exog, pd.Series | pd.DataFrame)
    if not indexed and isinstance(endog, pd.Series | pd.DataFrame) and len(endog) == len(frame):
        frame, indexed = _relabel(frame, index=endog.index), True
    plain = type(exog) is np.ndarray and exog.dtype == float
    matrix = frame.to_numpy() if plain else None
    stored = _sparse(exog)
    constant = _find_constant(frame, matrix) if stored is None else _sparse_constant(stored)
    if not named:
        frame = frame if plain else frame.copy(deep=False)
        frame.columns = _default_names(frame.shape[1], constant[0] if constant else None)
    table = Frame(frame, indexed=indexed, floats=plain, sparse=stored)
    given = getattr(exog, "dtype", None)
    if isinstance(given, np.dtype) and given.kind == "f" and given.itemsize < 8:
        if stored is not None:
            sizes = sparse_precision(stored, given).tolist()
        else:
            narrow = exog if type(exog) is np.ndarray else frame.to_numpy(dtype=given)
            sizes = precision(narrow.reshape(frame.shape)).tolist()
        table.widened = {name: size for name, size in zip(table.names, sizes, strict=True) if size}
    return table, named, constant


def _regressors(registry: Registry, skipped: set[str], filling: bool) -> list[int]:
    """Return the factors for the columns of ``exog``, with one for each run that has no role.

    For ``filling`` gaps in new data, each column must have its mean learned, so there are no runs.
    """
    table, places, done = registry.table, [], 0
    wanted, alone = np.full(len(table.names), not filling), np.zeros(len(table.names), bool)
    wanted[[table.positions[name] for name in skipped if name in table.positions]] = False
    with_role = [f.column for f in registry.factors if f.column in table.positions]
    alone[[table.positions[name] for name in with_role]] = True

    def singly(stop: int | None) -> list[int]:
        return [registry.column(name) for name in table.names[done:stop] if name not in skipped]

    for at, matrix, finite in sorted(table.matrices(wanted), key=lambda run: run[0]):
        own = alone[at : at + len(finite)]
        for place in np.flatnonzero(own & finite).tolist():
            table.slabs[table.names[at + place]] = matrix, place
        for start, stop in true_runs(finite & ~own):
            run = tuple(table.names[at + start : at + stop])
            places += [*singly(at + start), registry.add(Factor(run[0], run[0], run=run))]
            table.slabs[run[0]], done = (matrix, start), at + stop
    return places + singly(None)


def read_arrays(
    endog: Any,
    exog: Any,
    intercept: bool,
    roles: dict[str, Any],
    absorb: Any,
    sampling: Sampling,
    filling: bool,
    which: int = 0,
) -> tuple[ModelTerms, ArrayShape]:
    """Return the terms, and how the arrays are laid out."""
    if isinstance(endog, str):
        raise EconregError(
            "endog must be values. For a formula use from_formula, or lasso(), ols()."
        )
    check_flag("intercept", intercept)
    table, named, constant = _read_table(endog, exog)
    registry = Registry(table, {})
    outcomes = read_outcomes(registry, endog, exog)
    model = ModelTerms(registry, outcomes[which], outcomes=outcomes)
    model.intercept = bool(intercept) or constant is not None
    model.effects = [(place,) for place in read_columns(registry, "absorb", absorb)]
    read_sampling(model, sampling)
    model.roles = {role: _read_role(registry, role, given) for role, given in roles.items()}
    beside = {
        str(registry.factors[term[0]].column): term
        for members in model.roles.values()
        for term, _ in members
        if registry.factors[term[0]].column in table.extras
    }
    in_exog = {term for term, _ in model.roles["instruments"]} - {*beside.values()}
    separate_instruments(model, set(map(frozenset, in_exog)))
    absorbed = tuple(str(registry.factors[place].column) for (place,) in model.effects)
    skipped = {*absorbed, *([] if constant is None else [table.names[constant[0]]])}
    treated = {registry.name(term) for term, _ in model.roles["treatment"]}
    if idle := sorted(skipped & treated):
        raise EconregError(f"The treatment {idle[0]!r} is constant or absorbed. Choose another.")
    table.require_distinct()
    model.terms = [*beside.values(), *zip(_regressors(registry, skipped, filling))]
    return model, ArrayShape(tuple(table.names), tuple(beside), absorbed, named, constant)
