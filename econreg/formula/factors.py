"""The variables of a design, and how text in a formula is resolved to them."""

from __future__ import annotations

import ast
import builtins
import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import count, repeat
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from patsy import EvalFactor

from econreg.errors import EconregError, nearest
from econreg.formula.expression import STANDARD, Expression, quoted, references
from econreg.formula.foreign_syntax import for_function, refuse_stata
from econreg.formula.templates import Template
from econreg.frames.frame import Frame, private, shown
from econreg.limits import refusing

Term = tuple[int, ...]  # positions among the factors
_POWER = re.compile(r"I\( *([^\W\d]\w*) *\*\* *([2-9]) *\)")  # common enough to skip parsing


class Factor(NamedTuple):
    """A column or an expression, perhaps raised to a power or wrapped in ``C()``.

    With ``gaps`` it is the dummy for its column's missing values. With ``run`` it stands for those
    columns, which are finite floats that lie side by side, so that they need no work one by one.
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
        """Whether it is computed on the whole frame, and so has gaps of its own."""
        return self.expression is not None and self.expression.reach != "row"

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that it reads."""
        return self.expression.columns if self.expression else (str(self.column),)


def bare_factors(keys: Sequence[str]) -> Iterator[Factor]:
    """``Factor(key, key)`` for each key, several times as fast."""
    fields = zip(keys, keys, *map(repeat, Factor("")[2:]), strict=False)
    return map(tuple.__new__, repeat(Factor), fields)


class Registry:
    """Numbers each distinct factor, binding its names to columns or to the caller's values."""

    def __init__(self, table: Frame, scope: Mapping[str, Any]) -> None:
        self.table, self.scope = table, scope
        self.factors: list[Factor] = []
        self.options: dict[int, tuple[Any, Any]] = {}  # the contrast and levels given to C()
        self.bases: dict[int, int] = {}  # for the powers that only polynomial() asked for
        self._columns: dict[str, int] = {}
        self._codes: dict[str, int] = {}
        # By template: a factor, and the templates of its name and of its code.
        self._alike: dict[str, tuple[Factor, str, str]] = {}

    def add(self, factor: Factor) -> int:
        """Number a new factor."""
        self.factors.append(factor)
        return len(self.factors) - 1

    def column(self, key: str, name: str | None = None) -> int:
        """Return the factor that is a column as it stands."""
        if key not in self._columns:
            self._columns[key] = self.add(Factor(key if name is None else name, key))
        return self._columns[key]

    def columns(self, keys: list[str]) -> list[int]:
        """`column` for each of many distinct keys at once."""
        new = [key for key in keys if key not in self._columns]
        self._columns.update(zip(new, count(len(self.factors)), strict=False))
        self.factors += bare_factors(new)
        return list(map(self._columns.__getitem__, keys))

    def power(self, base: int, power: int) -> int:
        """Return a power of a factor, to be left out if that is a dummy or has levels."""
        factor = self.factors[base]
        name = f"I({factor.name} ** {power})"
        if name not in self._codes:
            self._codes[name] = self.add(factor._replace(name=name, power=factor.power * power))
            self.bases[self._codes[name]] = base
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
            template = Template.of(text, self.table.positions)
            if like := self._alike.get(template.text) if template.columns else None:
                self._codes[text] = self._imitate(like, template.columns)
            else:
                self._codes[text] = self._parse(text, template)
        self.bases.pop(self._codes[text], None)
        return self._codes[text]

    def _parse(self, text: str, template: Template) -> int:
        refuse_stata(text, self.table, self.scope)
        with refusing(f"{text!r} is not a valid term; write an odd column name as Q('name')"):
            tree = ast.parse(text, mode="eval").body
            name = EvalFactor(text).name()
        if name not in self._codes:
            place = self._codes[name] = self._bind(name, tree)
            factor = self.factors[place]
            code = factor.expression.code if factor.expression else name
            forms = [Template.of(each, self.table.positions) for each in (name, code)]
            # A use that no field marks, as in a.mean(), would go on to follow the marked ones.
            uses = sum(each in factor.columns for each, _ in references(tree))
            if place not in self.options and all(
                each[1:] == (factor.columns, uses) for each in (template, *forms)
            ):
                self._alike[template.text] = factor, forms[0].text, forms[1].text
        return self._codes[name]

    def _imitate(self, like: tuple[Factor, str, str], columns: tuple[str, ...]) -> int:
        """Return the factor that `_parse` would, from one that differs only in its columns."""
        factor, name = like[0], like[1].format(*columns)
        if name not in self._codes:
            self.table.require(columns)
            if factor.expression is not None:
                expression = factor.expression.on(like[2].format(*columns), columns)
                self._codes[name] = self.add(Factor(name, None, expression, factor.categorical))
            elif factor.categorical:
                self._codes[name] = self.add(Factor(name, columns[0], categorical=True))
            else:
                self._codes[name] = self.column(columns[0], name)
        return self._codes[name]

    def variables(self, term: Term) -> set[str]:
        """Return the columns that a term reads."""
        return {name for place in term for name in self.factors[place].columns}

    def name(self, term: Term) -> str:
        """Return a term's name."""
        return ":".join([self.factors[place].name for place in term])

    def _bind(self, name: str, tree: ast.expr) -> int:
        if any(isinstance(node, ast.BitXor) for node in ast.walk(tree)):
            raise EconregError(f"In {name}, ^ is not a power. Write ** instead, as in I(x**2).")
        if (column := self._as_column(tree)) is not None:
            return self.column(column, name)
        match tree:
            case ast.Call(func=ast.Name(id="C"), args=[data, *args], keywords=keywords):
                column = self._as_column(data)
                expression = self._expression(data, name) if column is None else None
                place = self.add(Factor(name, column, expression, categorical=True))
                if args or keywords:
                    call = ast.Call(ast.Name("C"), [ast.Constant(None), *args], keywords)
                    box = self._expression(call, name, rows=False).evaluate([])
                    self.options[place] = (box.contrast, box.levels)
                return place
        return self.add(Factor(name, expression=self._expression(tree, name)))

    def _as_column(self, node: ast.expr) -> str | None:
        name = node.id if isinstance(node, ast.Name) else quoted(node)
        if name is not None and not self._is_column(name, "value"):
            self.table.require([name])
        return name

    def _is_column(self, name: str, place: str) -> bool:
        """A value of the caller's with an entry for each row counts as one more column."""
        if place == "function":
            return False
        if name not in self.table and place != "option":
            value, index = self.scope.get(name), self.table.frame.index
            if isinstance(value, list | np.ndarray) and np.shape(value)[:1] == (len(index),):
                self.table.attach(name, np.asarray(value), name)
            elif isinstance(value, pd.Series) and len(value) >= len(index) > 0:
                self.table.attach(name, value, name)
        return name in self.table

    def _expression(self, tree: ast.expr, term: str, *, rows: bool = True) -> Expression:
        local = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Name) and isinstance(getattr(node, "ctx", None), ast.Store):
                local.add(node.id)
        columns: dict[str, None] = {}
        names: dict[str, Any] = {}
        for name, place in references(tree):
            if name in local:
                continue
            if place == "quoted" or (rows and self._is_column(name, place)):
                columns[name] = None
            else:
                names.update(self._look_up(name, place, term))
        self.table.require(columns)
        if rows and not columns:
            raise EconregError(
                f"The term {term} uses no column of the data. Name one in it, without the frame: "
                "x for df.x, and x.groupby(id) for df.groupby('id').x."
            )
        return Expression(ast.unparse(tree), tuple(columns), names)

    def _look_up(self, name: str, place: str, term: str) -> dict[str, Any]:
        """Return the caller's value of a name as it is now, unless it is a standard one."""
        standard = name in STANDARD or hasattr(builtins, name)
        if name in self.scope:
            value = self.scope[name]
            hidden = standard and place == "function" and not callable(value)
            if hidden or (name in STANDARD and value is STANDARD[name]):
                return {}
            mutable = isinstance(value, list | dict | set | np.ndarray | pd.Series)
            return {name: copy.copy(value) if mutable else value}
        if standard:
            return {}
        if name in ("cols", "polynomial"):
            raise EconregError(f"In {term}, {name}() is inside a call. Use it as a term by itself.")
        if place == "function" and (habit := for_function(name, term)):
            hint = habit
        elif place == "function" and callable(getattr(np, name, None)):
            hint = f" Did you mean np.{name}?"
        else:
            hint = nearest(
                name, [*STANDARD, "polynomial"] if place == "function" else self.table.names
            )
        raise EconregError(f"In {term}, {name!r} is neither a column nor a defined name.{hint}")

    def beside(self, role: str, name: str, values: Any) -> int:
        """Return a factor for values that were passed beside the frame."""
        key = private(role, name)
        self.table.attach(key, values, role.rstrip("0123456789"))
        return self.column(key, shown(key))
