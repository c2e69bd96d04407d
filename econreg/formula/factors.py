"""The variables of a design, and how text in a formula is resolved to them.

As in patsy, a *factor* is any one variable, numeric or not, and a *term* is a product of factors:
``np.log(x):C(g)`` has two. A factor is known by its *place* in the list of all factors.
"""

from __future__ import annotations

import ast
import builtins
import copy
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from patsy import EvalFactor

from econreg.errors import EconregError, nearest
from econreg.formula.expression import Expression, quoted, references
from econreg.formula.foreign_syntax import advice_for_function, refuse_stata
from econreg.formula.functions import STANDARD
from econreg.formula.lags import LAGS, factor_outermost
from econreg.frames.frame import Frame, private, shown
from econreg.limits import refusing

Term = tuple[int, ...]  # the places of its factors
_POWER = re.compile(r"I\( *([^\W\d]\w*) *\*\* *([2-9]) *\)")  # the same as polynomial() makes


class Factor(NamedTuple):
    """A column or an expression, perhaps raised to a power or wrapped in ``C()``.

    With ``gaps`` it is the dummy for its column's missing values. With ``run`` it stands for all
    those columns of ``exog``, finite floats that lie side by side and so need no work one by one.
    """

    name: str
    column: str | None = None
    expression: Expression | None = None
    categorical: bool = False
    power: int = 1
    gaps: bool = False
    run: tuple[str, ...] = ()

    @property
    def traced(self) -> bool:
        """Whether it is computed before rows are dropped, with its gaps traced through its code."""
        return self.expression is not None and self.expression.reach != "row"

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return self.expression.columns if self.expression else (str(self.column),)


def term_name(factors: list[Factor], term: Term) -> str:
    """Return a term's name, such as ``x:C(g)``."""
    return ":".join(factors[place].name for place in term)


class Registry:
    """Numbers each distinct factor, binding its names to columns or to the caller's values."""

    def __init__(self, table: Frame, scope: Mapping[str, Any]) -> None:
        self.table, self.scope = table, scope
        self.factors: list[Factor] = []
        self.contrasts: dict[int, Any] = {}  # as given to C()
        self.levels: dict[int, Any] = {}  # the same
        self.power_of: dict[int, int] = {}  # a power that only polynomial() asked for -> its base
        self._columns: dict[str, int] = {}
        self._codes: dict[str, int] = {}

    def add(self, factor: Factor) -> int:
        """Number a new factor."""
        self.factors.append(factor)
        return len(self.factors) - 1

    def column(self, key: str, name: str | None = None) -> int:
        """Return the factor that is a column as it stands."""
        if key not in self._columns:
            self._columns[key] = self.add(Factor(key if name is None else name, key))
        return self._columns[key]

    def power(self, base: int, power: int) -> int:
        """Return a power of a factor, to be left out if that is a dummy or has levels."""
        factor = self.factors[base]
        name = f"I({factor.name} ** {power})"
        if name not in self._codes:
            self._codes[name] = self.add(factor._replace(name=name, power=factor.power * power))
            self.power_of[self._codes[name]] = base
        return self._codes[name]

    def code(self, text: str) -> int:
        """Return the factor that typed text stands for."""
        if text in self.table and "(" not in text:
            return self.column(text)
        if (power := _POWER.fullmatch(text)) and power[1] in self.table:
            text = f"I({power[1]} ** {power[2]})"
            if text not in self._codes:
                self._codes[text] = self.add(Factor(text, power[1], power=int(power[2])))
        elif text not in self._codes:
            self._codes[text] = self._parse(text)
        self.power_of.pop(self._codes[text], None)
        return self._codes[text]

    def _parse(self, text: str) -> int:
        refuse_stata(text, self.table, self.scope)
        with refusing(f"{text!r} is not a valid term; write an odd column name as Q('name')"):
            tree = ast.parse(text, mode="eval").body
            name = EvalFactor(text).name()
        if name not in self._codes:
            self._codes[name] = self._bind(name, tree)
        return self._codes[name]

    def variables(self, term: Term) -> set[str]:
        """Return the columns that a term reads."""
        return {name for place in term for name in self.factors[place].columns}

    def dated_variables(self, term: Term) -> set[tuple[str, int]]:
        """Return those columns with how many periods back each is read: ``lag(d)`` is not ``d``."""
        found: set[tuple[str, int]] = set()
        for factor in (self.factors[place] for place in term):
            if factor.expression is not None and factor.expression.lagged:
                found |= factor.expression.periods_read
            else:
                found.update((name, 0) for name in factor.columns)
        return found

    def name(self, term: Term) -> str:
        """Return a term's name."""
        return term_name(self.factors, term)

    def _bind(self, name: str, tree: ast.expr) -> int:
        """Make the factor for some code: a column, ``C()`` of something, or an expression."""
        if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
            raise EconregError(f"In {name}, ^ is not a power. Write ** instead, as in I(x**2).")
        if (column := self._as_column(tree)) is not None:
            return self.column(column, name)
        own = {key: self.scope[key] for key in LAGS if callable(self.scope.get(key))}
        match factor_outermost(tree, own):
            case ast.Call(func=ast.Name(id="C"), args=[data, *args], keywords=keywords):
                column = self._as_column(data)
                expression = self._expression(data, name) if column is None else None
                place = self.add(Factor(name, column, expression, categorical=True))
                if args or keywords:
                    call = ast.Call(
                        ast.Name("C", ast.Load()), [ast.Constant(None), *args], keywords
                    )
                    box = self._expression(call, name, rows=False).evaluate([])
                    self.contrasts[place], self.levels[place] = box.contrast, box.levels
                return place
        return self.add(Factor(name, expression=self._expression(tree, name)))

    def _as_column(self, node: ast.expr) -> str | None:
        name = node.id if isinstance(node, ast.Name) else quoted(node)
        if name is not None and not self._is_column(name, "value"):
            self.table.require([name])
        return name

    def _is_column(self, name: str, use: str) -> bool:
        """A value of the caller's with an entry for each row counts as one more column."""
        if use == "function":
            return False
        if name not in self.table and use != "option":
            value, index = self.scope.get(name), self.table.frame.index
            if isinstance(value, list | np.ndarray) and np.shape(value)[:1] == (len(index),):
                self.table.attach(name, np.asarray(value), name)
            elif isinstance(value, pd.Series) and len(value) >= len(index) > 0:
                self.table.attach(name, value, name)
        return name in self.table

    def _expression(self, tree: ast.expr, term: str, *, rows: bool = True) -> Expression:
        """Bind the names in some code. Without ``rows`` it is the options of ``C()``."""
        used = (node for node in ast.walk(tree) if isinstance(node, ast.Name))
        local = {node.id for node in used if isinstance(node.ctx, ast.Store)}
        columns: dict[str, None] = {}
        names: dict[str, Any] = {}
        for name, use in references(tree):
            if name in local:
                continue
            if use == "quoted" or (rows and self._is_column(name, use)):
                columns[name] = None
            else:
                names.update(self._look_up(name, use, term))
        self.table.require(columns)
        if rows and not columns:
            raise EconregError(
                f"The term {term} uses no column of the data. Name one in it, without the frame: "
                "x for df.x, and x.groupby(id) for df.groupby('id').x."
            )
        return Expression(ast.unparse(tree), tuple(columns), names)

    def _look_up(self, name: str, use: str, term: str) -> dict[str, Any]:
        """Return the caller's value of a name as it is now, unless it is a standard one."""
        standard = name in STANDARD or hasattr(builtins, name)
        standard = standard or (name in LAGS and use == "function")
        if name in self.scope:
            value = self.scope[name]
            hidden = standard and use == "function" and not callable(value)
            if hidden or (name in STANDARD and value is STANDARD[name]):
                return {}
            mutable = isinstance(value, list | dict | set | np.ndarray | pd.Series)
            return {name: copy.copy(value) if mutable else value}
        if standard:
            return {}
        if name in ("cols", "polynomial"):
            raise EconregError(f"In {term}, {name}() is inside a call. Use it as a term by itself.")
        if use != "function":
            hint = nearest(name, self.table.names)
        elif advice := advice_for_function(name, term):
            hint = advice
        elif callable(getattr(np, name, None)):
            hint = f" Did you mean np.{name}?"
        else:
            hint = nearest(name, [*STANDARD, "polynomial"])
        raise EconregError(f"In {term}, {name!r} is neither a column nor a defined name.{hint}")

    def beside(self, role: str, name: str, values: Any) -> int:
        """Return a factor for values that were passed beside the frame."""
        key = private(role, name)
        self.table.attach(key, values, role.rstrip("0123456789"))
        return self.column(key, shown(key))
