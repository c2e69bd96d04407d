"""The user's data as named columns, read on demand and never changed."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from econreg.errors import EconregError, listing, nearest
from econreg.frames.columns import Column, read_column
from econreg.limits import SHARED_BYTES
from econreg.parallel import LOOKUP
from econreg.sample.mutation_guard import MutationGuard
from econreg.typing import Bools, Floats, Ints, Sparse

_SHORTEST_RUN = 4  # fewer adjacent columns are read one by one
_HEADER_ROWS, _HEADER_COLUMNS = 10, 200  # where to look for a header that was read as data


def library(data: object) -> str:
    """Name the package that an object comes from, without importing it."""
    return type(data).__module__.partition(".")[0]


def is_dask(data: object) -> bool:
    """Say whether ``data`` is a Dask collection."""
    return library(data) in ("dask", "dask_expr")


def align(values: Any, index: pd.Index, what: str) -> Any:
    """Put a Series or frame in the order of ``index``; check the length of anything else."""
    if isinstance(values, pd.Series | pd.DataFrame) and not values.index.equals(index):
        with LOOKUP:
            unique = values.index.is_unique and index.is_unique
            places = values.index.get_indexer(index) if unique else None
        if places is not None:
            if (places >= 0).all():
                return values.iloc[places]
            cause = f"lacks {(places < 0).sum():,} of the data's {len(index):,} row labels"
        else:
            cause = "differs from the data's and labels repeat, so the match is ambiguous"
        raise EconregError(
            f"The index of {what} {cause}. Give both the same index, or pass .to_numpy() to "
            "match rows by position."
        )
    if len(values) != len(index):
        raise EconregError(f"{what} has {len(values):,} rows, but the data has {len(index):,}.")
    return values


def can_share(matrix: Floats) -> bool:
    """Say whether a matrix is large enough, and so laid out, to be used without a copy."""
    large = isinstance(matrix, np.ndarray) and matrix.nbytes > SHARED_BYTES
    return large and (matrix.flags.c_contiguous or matrix.flags.f_contiguous)


def true_runs(flags: Bools) -> list[list[int]]:
    """Return the start and stop of each run of true values."""
    padded = np.concatenate([[False], flags, [False]])
    return np.flatnonzero(padded[1:] != padded[:-1]).reshape(-1, 2).tolist()


def _omits_zeros(dtype: Any) -> bool:
    """Say whether this is a sparse type of pandas that float64 holds with no rounding to note."""
    if not isinstance(dtype, pd.SparseDtype) or pd.isna(dtype.fill_value):
        return False
    return dtype.fill_value == 0 and (dtype.subtype.kind in "biu" or dtype.subtype == "float64")


def _stacked(frame: pd.DataFrame) -> Sparse:
    """Return such columns as one matrix."""
    arrays = [column.array for _, column in frame.items()]
    rows = np.concatenate([array.sp_index.to_int_index().indices for array in arrays])
    values = np.concatenate([array.sp_values for array in arrays], dtype=float)
    starts = np.cumsum([0, *(array.npoints for array in arrays)])
    return sparse.csc_array((values, rows, starts), frame.shape)


def private(role: str, name: str) -> str:
    """Return a key, which no column has, for values that were passed beside the frame."""
    return f"{role}\0{name}"


def shown(key: str) -> str:
    """Return the name that the user knows a column by."""
    return key.rpartition("\0")[2]


class Frame:
    """A frame's columns by their names as text, and ``extras`` passed beside it.

    Unless it is ``indexed``, the user never gave its rows labels, so nothing is aligned to them.
    With ``floats``, the frame is known to be one float64 matrix. With a ``sparse`` matrix,
    compressed by column, the frame gives only its labels.

    Attributes
    ----------
    slabs
        For finite float64 columns that lie side by side in memory, their matrix and their place in
        it; pandas's sparse columns give a sparse matrix. They are checked together, and the design
        can use that matrix without a copy.
    computed
        The terms that have been computed on every row, by their expression.
    earlier
        For lags: given ``k``, each row's own unit's row ``k`` periods before, or -1.
    subset
        Which rows the user chose, unless they are all.
    widened
        The relative rounding of the columns that came as float32 and were made float64.
    """

    def __init__(
        self, frame: pd.DataFrame, *, indexed: bool = True, floats: bool = False,
        sparse: Sparse | None = None,
    ) -> None:  # fmt: skip
        self.frame, self.indexed, self.floats, self.sparse = frame, indexed, floats, sparse
        self.extras: dict[str, Any] = {}
        self.names = list(map(str, frame.columns.tolist()))
        self.positions = {name: place for place, name in enumerate(self.names)}
        self._repeated: set[str] = set()
        if len(self.positions) < len(self.names):
            self._repeated = {name for name, times in Counter(self.names).items() if times > 1}
        self.slabs: dict[str, tuple[Floats, int]] = {}
        self.computed: dict[object, Column] = {}
        self.widened: dict[str, float] = {}
        self.earlier: Callable[[int], Ints] | None = None
        self.subset: Bools | None = None
        self._columns: dict[str, Column] = {}
        self._guards: list[MutationGuard] = []

    def __contains__(self, name: object) -> bool:
        return name in self.positions or name in self.extras

    def attach(self, key: str, values: Any, what: str) -> None:
        """Add values, one for each row, as an extra column."""
        if not self.indexed and isinstance(values, pd.Series):
            values = values.array
        self.extras[key] = align(values, self.frame.index, what)

    def holds(self, name: str | None, values: Any) -> bool:
        """Say whether ``values``, passed beside the frame, are just its column of that name."""
        if name not in self.positions or not isinstance(values, pd.Series):
            return False
        if self.sparse is not None:
            return np.array_equal(self.column(name).values, values)
        return bool(self.frame.iloc[:, self.positions[name]].equals(values))

    def require(self, names: Iterable[str]) -> None:
        """Refuse names that no column has, or that several have."""
        wanted = [shown(name) for name in names if name not in self.extras]
        absent = [name for name in wanted if name not in self.positions]
        if absent and absent[0] in self.frame.index.names:
            raise EconregError(f"{absent[0]!r} is in the index, not a column. Use reset_index().")
        if absent:
            raise EconregError(
                f"The data has no column {listing([repr(name) for name in absent])}."
                f"{self._hint(absent[0])}"
            )
        repeated = sorted(self._repeated.intersection(wanted))
        if repeated:
            raise EconregError(
                f"The data has more than one column named {listing([repr(n) for n in repeated])}. "
                "Rename or drop the duplicates."
            )

    def require_distinct(self) -> None:
        """Refuse a name that several columns have."""
        self.require(self._repeated)

    def _hint(self, name: str) -> str:
        """Suggest why a column is absent: a file read with the wrong settings, or a slip."""
        for mark in ";\t|,":
            if len(self.names) == 1 and name in self.names[0].split(mark):
                return f" It has one column, {self.names[0]!r}: read the file with sep={mark!r}."
        if name in self.frame.iloc[:_HEADER_ROWS, :_HEADER_COLUMNS].astype(str).to_numpy():
            return " That name is in one of its first rows: give header= when reading the file."
        return nearest(name, self.names) or f" It has {listing(self.names)}."

    def column(self, name: str) -> Column:
        """Read one column."""
        if self.sparse is not None and name not in self.extras:  # too many to keep written out
            values = self.sparse[:, [self.positions[shown(name)]]].toarray()[:, 0]
            return read_column(values, shown(name))
        if name not in self._columns:
            if name in self.slabs:
                matrix, place = self.slabs[name]
                if not isinstance(matrix, np.ndarray):
                    return read_column(self.frame.iloc[:, self.positions[name]], name)
                return Column("float", matrix[:, place])
            data = self.extras.get(name)
            if data is None:
                data = self.frame.iloc[:, self.positions[shown(name)]]
            self._columns[name] = read_column(data, shown(name))
        return self._columns[name]

    def inputs(self, names: Iterable[str]) -> list[Column]:
        """Read the columns of a term."""
        return [self.column(name) for name in names]

    def find_slabs(self, names: Iterable[str]) -> None:
        """Put in `slabs` those of some columns that it can hold."""
        places = [self.positions.get(name, -1) for name in names if name not in self.slabs]
        wanted = np.zeros(len(self.names) + 1, dtype=bool)
        wanted[places] = True
        for start, matrix, finite in self.matrices(wanted[:-1]):
            places = np.flatnonzero(finite).tolist()
            self.slabs.update({self.names[start + place]: (matrix, place) for place in places})

    def matrices(self, wanted: Bools) -> Iterator[tuple[int, Floats, Bools]]:
        """Yield runs of float64 columns: where each starts, its matrix, and its finite columns.

        A column is finite if its sum is. Only a small run is ever copied.
        """
        if self.sparse is not None:
            yield 0, self.sparse, wanted & np.isfinite(self.sparse.sum(axis=0))
            return
        if not self.floats and wanted.any():
            dtypes = self.frame.dtypes.to_numpy()
            for start, stop in true_runs(wanted & np.array([*map(_omits_zeros, dtypes)])):
                stored = _stacked(self.frame.iloc[:, start:stop])
                yield start, stored, np.isfinite(stored.sum(axis=0))
            wanted = wanted & (dtypes == np.dtype(float))
        for start, stop in true_runs(wanted):
            if 8 * len(self.frame) * (stop - start) > SHARED_BYTES:
                start, stop = (start, stop) if self.floats else self._in_one_block(start, stop)
            elif stop - start < _SHORTEST_RUN:
                continue
            if stop <= start:
                continue
            run = self.frame.iloc[:, start:stop] if stop - start < len(self.names) else self.frame
            matrix = run.to_numpy()
            if can_share(matrix):  # the guard's means then serve the estimators too
                self._guards.append(guard := MutationGuard(matrix, run.copy(deep=False)))
                yield start, matrix, np.isfinite(guard.moments.mean)
            else:
                yield start, matrix, np.isfinite(np.ones(len(matrix)) @ matrix)

    def guard(self, x: Floats) -> MutationGuard | None:
        """Return a guard against later changes to ``x``, if it is the user's own memory."""
        if not isinstance(x, np.ndarray):
            return None
        for guard in self._guards:
            if guard.matrix.__array_interface__ == x.__array_interface__:
                guard.matrix = x
                return guard.start()
            if np.may_share_memory(guard.matrix, x):
                return MutationGuard(x, guard.owner).start()
        return None if x.base is None else MutationGuard(x, self.frame.copy(deep=False)).start()

    def _in_one_block(self, start: int, stop: int) -> tuple[int, int]:
        """Trim a run to what pandas holds in one block of memory, or else to nothing."""
        # A column assigned later, such as the outcome, often sits at either end of a block.
        owner = self._owner((start + stop) // 2)
        start += self._owner(start) is not owner
        stop -= self._owner(stop - 1) is not owner
        shared = owner is not None and self._owner(start) is self._owner(stop - 1) is owner
        return start, stop if shared else start

    def _owner(self, place: int) -> object:
        return self.frame.iloc[:, place].to_numpy().base
