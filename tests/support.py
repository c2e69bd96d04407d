"""Seeded data, published values, and the table by which tests find the package's internals."""

import ast
import functools
import importlib
import json
import os
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import econreg

REFERENCE = Path(
    os.environ.get("ECONREG_REFERENCE", Path(__file__).parents[2] / "shared" / "reference")
)


def reference(name):
    """The path of a file of published values. They may not be redistributed, so may be absent."""
    if not REFERENCE.is_dir():
        if os.environ.get("CI"):
            pytest.fail(f"The published reference values are missing from {REFERENCE}.")
        pytest.skip("The published reference values are not here; set ECONREG_REFERENCE.")
    return REFERENCE / name


def reference_cases():
    path = REFERENCE / "cases.json"
    return json.loads(path.read_text()) if path.exists() else [{"id": "absent"}]


def regression(n, p, seed=0, rho=0.5):
    """Correlated regressors in unequal units, four of which matter."""
    rng = np.random.default_rng(seed)
    x = rng.standard_normal((n, p))
    for j in range(1, p):
        x[:, j] = rho * x[:, j - 1] + np.sqrt(1 - rho**2) * x[:, j]
    y = 1 + x[:, :4] @ np.array([2, -1.5, 1, 0.5])[:p] + rng.standard_normal(n)
    return y, x * rng.uniform(0.5, 3, p) + rng.normal(size=p)


def panel(n=240, p=8, seed=0, firms=24, years=5):
    """An unbalanced, weighted panel with a treatment ``d`` and instruments ``z1`` to ``z3``."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(rng.standard_normal((n, p)), columns=[f"x{j + 1}" for j in range(p)])
    firm = np.append(np.tile(np.arange(firms), 2), rng.integers(firms, size=n - 2 * firms))
    year, z, u = rng.integers(years, size=n), rng.standard_normal((n, 3)), rng.standard_normal(n)
    d = frame.x1 + 1.5 * z[:, 0] + 0.3 * u + rng.standard_normal(n)
    y = d + 2 * frame.x1 - 1.5 * frame.x2 + rng.standard_normal(firms)[firm] + 0.2 * year + u
    return frame.assign(
        y=y, d=d, z1=z[:, 0], z2=z[:, 1], z3=z[:, 2], firm=firm, year=year, state=firm // 2,
        w=rng.uniform(0.5, 2, n),
    )  # fmt: skip


def standardized(y, x):
    """Centred y, standardized x, and the scale of each column."""
    scale = x.std(axis=0)
    return y - y.mean(), (x - x.mean(axis=0)) / scale, scale


@functools.cache
def _name_table():
    """For each top-level name in the package: who defines it, and who imports it from whom."""
    definers, importers = defaultdict(list), defaultdict(list)
    package = Path(econreg.__file__).parent
    for path in sorted(package.rglob("*.py")):
        module = ".".join(path.relative_to(package.parent).with_suffix("").parts)
        module = module.removesuffix(".__init__")
        for statement in ast.parse(path.read_text(encoding="utf-8")).body:
            if isinstance(statement, ast.FunctionDef | ast.ClassDef):
                definers[statement.name].append(module)
            elif isinstance(statement, ast.Assign | ast.AnnAssign):
                for node in ast.walk(statement):
                    if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                        definers[node.id].append(module)
            elif isinstance(statement, ast.ImportFrom):
                for alias in statement.names:
                    importers[statement.module, alias.name].append(module)
    return definers, importers


def holders(name, within=""):
    """The one module that defines ``name``, then those that import the name from it.

    ``within`` is part of the module's dotted path, for a name that several modules define.
    """
    definers, importers = _name_table()
    found = [module for module in definers[name] if within in module]
    if len(found) != 1:
        raise LookupError(f"Exactly one module must define {name}, but these do: {found}.")
    return [importlib.import_module(module) for module in found + importers[found[0], name]]
