"""How much rounding each column of the design inherits from values stored as float32.

Such a value has seven digits. If age = year - birth is stored so, then person and year effects
leave of it not zero but its rounding, and least squares would fit a coefficient to that. `Sample`
takes a combination of columns that is no longer than their rounding to be zero.
"""

from __future__ import annotations

import ast
import math
from collections import Counter
from functools import reduce
from operator import or_

import numpy as np

from econreg.design.coding import Recipe, place_of
from econreg.design.usable_rows import UsableRows
from econreg.formula.factors import Factor
from econreg.formula.transforms import Spread
from econreg.frames.columns import Column
from econreg.typing import Floats, Sparse

_SPARE_BITS = 0b111  # if no value uses its last three binary digits, none was rounded
# These three are margins of judgment, not derived.
_FAR = 0.2  # a column is far from 0 if its standard deviation is under this share of its size
_MARGIN = 10  # by how much a power must clear its rounding, to be sure of being kept
_JUMP = 1e-3  # a larger change, relative to a term's size, is a step in the term and not rounding


def _bits(values: np.ndarray) -> np.ndarray:
    return values.view(f"u{values.itemsize}")


def precision(values: np.ndarray) -> Floats:
    """Return the most by which each column's values were rounded, relative to their size.

    That is half of the last binary digit, or 0 for columns such as years, dummies and 1990.25,
    which fit into the digits that there are.
    """
    half = float(np.finfo(values.dtype).eps) / 2
    # The first rows settle it for most columns, so that only the others are read to the end.
    rounded = _is_rounded(values[:100], half)
    if len(values) > 100 and not rounded.all():
        rounded[~rounded] = _is_rounded(values[:, ~rounded], half)
    return half * rounded


def sparse_precision(matrix: Sparse, stored_as: np.dtype) -> Floats:
    """The same for a matrix that is compressed by column, and whose values had that type."""
    half = float(np.finfo(stored_as).eps) / 2
    before = np.append(0, np.cumsum(_is_rounded(matrix.data.astype(stored_as)[None], half)))
    return half * (np.diff(before[matrix.indptr]) > 0)


def _is_rounded(values: np.ndarray, half: float) -> np.ndarray:
    fraction = (values != np.rint(values)) & (_bits(values) & _SPARE_BITS != 0)
    return ((fraction | (np.abs(values) > 1 / half)) & np.isfinite(values)).any(axis=0)


def _column_precision(column: Column) -> float:
    if column.kind != "float" or column.values.itemsize >= 8:
        return 0.0
    return float(precision(column.values.reshape(len(column.values), -1)).max())


def _degrees(node: ast.AST) -> Counter[int]:
    """Return the highest power of each of its columns that a term's code takes."""
    match node:
        case ast.Name(id=name) if name.isdigit():
            return Counter([int(name)])
        case ast.BinOp(left=left, op=ast.Mult(), right=right):
            return _degrees(left) + _degrees(right)
        case (
            ast.BinOp(left=base, op=ast.Pow(), right=ast.Constant(value=int(power)))
            | ast.Call(
                func=ast.Attribute(attr="power"), args=[base, ast.Constant(value=int(power))]
            )
            | ast.Call(func=ast.Attribute(value=base, attr="pow"), args=[ast.Constant(int(power))])
        ):
            return Counter({place: count * power for place, count in _degrees(base).items()})
    return reduce(or_, map(_degrees, ast.iter_child_nodes(node)), Counter[int]())


def _powers(factor: Factor) -> Counter[str]:
    own = {0: 1} if factor.expression is None else _degrees(factor.expression.tree)
    return Counter({factor.columns[place]: count * factor.power for place, count in own.items()})


def _far_from_zero(recipe: Recipe, spreads: dict[str, Spread]) -> set[str]:
    """Return the columns that lie so far from 0 that their own powers would look collinear.

    What the cube of 1990.083 adds to its square is less than the rounding of either. But all the
    powers are of the same stored value, so their rounding cancels, and the cube can be estimated.
    """
    varying = {
        name: math.sqrt(each.squares / (each.squares + each.count * each.mean**2 or 1.0))
        for name, each in spreads.items()
    }
    far = {name for name, share in varying.items() if share < _FAR}
    found: set[str] = set()
    for product in recipe.products if far else ():
        powers = sum((_powers(recipe.factors[f]) for f in product if f >= 0), Counter[str]())
        degree = min(sum(powers[name] for name in powers.keys() & far), 20)
        added = math.prod(varying[name] ** powers[name] for name in powers.keys() & far)
        # Rounding is 2**-24 a factor, and taking out the lower powers can grow it by 2**degree.
        if degree > 1 and added < _MARGIN * degree * 2**degree * 2**-24:
            found |= powers.keys() & far
    return found


def measure_spread(column: Column) -> Spread | None:
    """Return the mean and the spread of a column, if it is float32."""
    if column.kind != "float" or column.values.itemsize >= 8:
        return None
    values = column.values.ravel()
    values = values if column.plain and column.missing is None else values[np.isfinite(values)]
    return Spread.of(values) if len(values) else None


def measure_rounding(usable: UsableRows, place: int) -> tuple[float, float] | None:
    """Return the sums of squares of a numeric factor's rounding and of its values.

    A term's rounding is half of what it moves by when the last digit of its inputs is changed.
    """
    factor = usable.recipe.factors[place]
    stored = {name: _column_precision(usable.table.column(name)) for name in factor.columns}
    if not any(stored.values()):
        return None
    if factor.expression is None:
        return max(stored.values()) ** 2, 1.0

    def nudged(name: str, column: Column) -> Column:
        if not stored[name]:
            return column
        values = column.values.astype(usable.table.column(name).values.dtype, copy=False)
        other = (_bits(values) ^ 1).view(values.dtype)
        return column._replace(values=np.where(np.isfinite(values) & (values != 0), other, values))

    column = usable.source(factor)
    values = column.values.astype(float, copy=False)
    squares = float(np.sum(values**2))
    try:
        moved = np.abs(usable.compute(factor.expression, change=nudged).values - values) / 2
    except (ValueError, TypeError):  # as where a value has moved past the end of a spline
        return max(stored.values()) ** 2 * squares, squares
    small = moved[moved <= _JUMP * math.sqrt(squares / values.size)]
    # A term that is computed in float32 is rounded once more.
    return float(np.sum(small**2)) + _column_precision(column) ** 2 * squares, squares


def column_rounding(
    recipe: Recipe, measured: dict[int, tuple[float, float]], spreads: dict[str, Spread],
    widened: dict[str, float],
) -> tuple[float, ...]:  # fmt: skip
    """Return each column's rounding as a share of its length. In a product the shares add up."""
    if not measured and not widened:
        return ()
    exempt = _far_from_zero(recipe, spreads)
    own = {
        f: math.sqrt(error / total)
        for f, (error, total) in measured.items()
        if total and exempt.isdisjoint(recipe.factors[f].columns)
    }
    shares: list[float] = []
    for product in recipe.products:
        first = recipe.factors[place_of(product[0])]
        if first.run or (first.column in widened and not first.gaps):
            shares += [widened.get(name, 0.0) for name in first.run or first.columns]
            continue
        share = sum(own.get(f, 0.0) * recipe.factors[f].power for f in product if f >= 0)
        shares += [share] * recipe.width(product)
    return tuple(shares) if any(shares) else ()
