"""Pickling the code of a formula's terms, which may use the caller's modules and functions."""

from __future__ import annotations

import importlib
import pickle
from dataclasses import replace
from types import ModuleType
from typing import Any

from econreg.design.coding import Recipe
from econreg.errors import listing
from econreg.formula.expression import Expression


class _ByName:
    """Pickles as the module of that name. Modules themselves cannot be pickled."""

    def __init__(self, module: ModuleType) -> None:
        self.name = module.__name__

    def __reduce__(self) -> tuple[Any, ...]:
        return importlib.import_module, (self.name,)


def _pickles(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except (pickle.PicklingError, AttributeError, TypeError):
        return False
    return True


class _Portable:
    """Pickles as an expression. If its functions cannot go along, it refuses to predict."""

    def __init__(self, expression: Expression) -> None:
        self.expression = expression

    def __reduce__(self) -> tuple[Any, ...]:
        build, (code, columns, given), learned = self.expression.__reduce__()
        names = {n: _ByName(v) if isinstance(v, ModuleType) else v for n, v in given.items()}
        if not _pickles((names, learned)):
            local = [name for name, value in names.items() if not _pickles(value)]
            refusal = (
                f"The term {self.expression.label} uses {listing(local)}, which could not be "
                "pickled. To predict, define it at the top level of a module, or make the term a "
                "column."
            )
            names = dict.fromkeys(names)
            learned = learned | {"states": {}, "refusal": refusal}
        return build, (code, columns, names), learned


def portable(recipe: Recipe) -> Recipe:
    """A stand-in that unpickles as what prediction needs of ``recipe``."""
    needed = recipe.for_prediction()
    factors = [
        factor._replace(expression=factor.expression and _Portable(factor.expression))  # type: ignore[arg-type]
        for factor in needed.factors
    ]
    return replace(needed, factors=factors)
