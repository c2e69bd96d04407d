"""What the user asked for: terms and their roles, read from a formula and its arguments."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, listing
from econreg.formula.factors import Registry, Term
from econreg.formula.foreign_syntax import refuse_slopes
from econreg.formula.parser import Parser, split, tokenize, unique
from econreg.formula.row_dependence import ACROSS
from econreg.frames.conversion import from_arrow, keeping_integers
from econreg.frames.frame import is_dask, library, shown
from econreg.limits import refusing

# A term in a role and, if only one of its columns is meant, the pieces of that column's name.
Member = tuple[Term, tuple[str, ...] | None]


@dataclass
class ModelTerms:
    """The model's terms and the role of each. With ``intercept`` factors lose a level."""

    registry: Registry
    outcome: int
    terms: list[Term] = field(default_factory=list)
    intercept: bool = True
    roles: dict[str, list[Member]] = field(default_factory=dict)
    effects: list[Term] = field(default_factory=list)
    clusters: list[Term] = field(default_factory=list)
    weights: int | None = None
    time: int | None = None
    formula: str | None = None
    notes: list[str] = field(default_factory=list)
    interacted: list[Term] = field(default_factory=list)  # treatments, with I(d * g) as d:g
    margins: list[Term] = field(default_factory=list)
    calendar: tuple[int, ...] = ()

    @property
    def groups(self) -> list[Term]:
        """The terms that are used as labels."""
        return [*self.effects, *self.clusters, *([] if self.time is None else [(self.time,)])]

    def reserved(self) -> set[str]:
        """Return the columns with a role other than that of a control."""
        terms = [(self.outcome,), *self.groups, () if self.weights is None else (self.weights,)]
        for role in ("treatment", "instruments"):
            terms += [term for term, _ in self.roles.get(role, [])]
        return {name for term in terms for name in self.registry.variables(term)}


def as_columns(values: Any, what: str) -> list[tuple[str | None, Any]]:
    """Split one array, several, or a frame into columns, with their names if they have any."""
    if is_dask(values):
        raise EconregError(f"{what} is a Dask collection. Make it a column and give its name.")
    with refusing(f"{what} cannot be read as one or more columns"):
        if library(values) in ("polars", "pyarrow"):
            found = as_columns(from_arrow(values), what)
            return [(name or None, column.array) for name, column in found]
        if isinstance(values, dict):
            return [(str(name), as_columns(each, what)[0][1]) for name, each in values.items()]
        if isinstance(values, pd.DataFrame):
            return [(str(name), column) for name, column in values.items()]
        if isinstance(values, pd.Series):
            return [(None if values.name is None else str(values.name), values)]
        if isinstance(values, pd.Index | pd.api.extensions.ExtensionArray):
            return [(getattr(values, "name", None), pd.Series(values).array)]
        if _is_several(values):
            return [column for each in values for column in as_columns(each, what)]
        array = as_array(values)
    if array.ndim not in (1, 2):
        raise EconregError(f"{what} must have a value for each row, but has shape {array.shape}.")
    return [(None, column) for column in (array.T if array.ndim == 2 else [array])]


def _is_several(values: Any) -> bool:
    """Tell a list of columns from a list of rows, which is longer than they are."""
    if not isinstance(values, list | tuple) or not values or np.ndim(values[0]) != 1:
        return False
    return len(values) < len(values[0]) or not isinstance(values[0], list | tuple)


def as_array(values: Any) -> np.ndarray:
    """Convert to an array, with masked entries missing and numbers beside text left numbers."""
    if np.ma.isMaskedArray(values):
        return np.ma.filled(values.astype(float), np.nan)
    array = keeping_integers(values, np.asarray(values))
    return np.asarray(values, dtype=object) if array.dtype.kind in "US" else array


def read_columns(registry: Registry, role: str, given: Any, most: int | None = None) -> list[int]:
    """Return the factors for an argument that is column names or the values themselves."""
    if given is None:
        return []
    table = registry.table
    if isinstance(given, str):
        given = [given] if given in table else [name.strip() for name in given.split("+")]
    items = [given]
    if isinstance(given, list | tuple):
        # A list of text as long as the data is labels, unless all of it names columns.
        named = all(isinstance(item, str) and item in table for item in given)
        short = len(given) != len(table.frame) and any(isinstance(item, str) for item in given)
        items = list(given) if named or short else items
    found = [
        column
        for item in items
        for column in ([(item, None)] if isinstance(item, str) else as_columns(item, role))
    ]
    try:
        table.require(str(name) for name, values in found if values is None)
    except EconregError as error:
        raise EconregError(f"{role}: {error}") from None
    places = []
    for k, (name, values) in enumerate(found, 1):
        name = str(name or (role if len(found) == 1 else f"{role}{k}"))
        beside = values is not None
        places.append(
            registry.beside(f"{role}{k}", name, values) if beside else registry.column(name)
        )
    places = list(dict.fromkeys(places))
    if most is not None and len(places) > most:
        allowed = "one column" if most == 1 else "one or two columns"
        raise EconregError(f"{role} takes {allowed}, not {len(places):,}.")
    return places


def _read_clusters(registry: Registry, given: Any) -> list[Term]:
    """Read the clusters, of which ``a:b`` has one for each pair of values that occurs."""
    table = registry.table
    if isinstance(given, str) and given not in table:
        given = [name.strip() for name in given.split("+")]
    listed = isinstance(given, list | tuple) and len(given) not in (0, len(table.frame))
    if not listed or not all(isinstance(name, str) for name in given):
        return [(place,) for place in read_columns(registry, "cluster", given, 2)]
    crossed = [[name] if name in table else re.split(r"\s*[:^#]\s*", name) for name in given]
    terms = unique(tuple(read_columns(registry, "cluster", names)) for names in crossed)
    if len(terms) > 2:
        raise EconregError(f"cluster takes one or two columns, not {len(terms):,}.")
    return list(terms.values())


def read_sampling(spec: ModelTerms, weights: Any, cluster: Any, time: Any) -> None:
    """Add the weights, clusters and time to a specification."""
    spec.weights = next(iter(read_columns(spec.registry, "weights", weights, 1)), None)
    spec.clusters = _read_clusters(spec.registry, cluster)
    spec.time = next(iter(read_columns(spec.registry, "time", time, 1)), None)


def _sides(formula: object) -> tuple[list[str], list[str], list[str] | None]:
    if not isinstance(formula, str):
        raise EconregError(
            f"formula must be text such as 'y ~ x1 + x2', not {type(formula).__name__}. For "
            "arrays use the model's class, as in Lasso(y, X)."
        )
    sides = split(tokenize(formula), "~")
    if len(sides) != 2 or not sides[0]:
        raise EconregError(
            "A formula needs an outcome, one ~ and then the regressors, as in 'y ~ x1 + x2'. "
            "Instruments go in the instruments argument."
        )
    right, *effects = split(sides[1], "|")
    if len(effects) > 1:
        raise EconregError("A formula takes one |. Join absorbed effects with +: y ~ x | a + b.")
    return sides[0], right, effects[0] if effects else None


def _read_outcome(parser: Parser, tokens: list[str]) -> int:
    left = parser.parse(tokens)
    terms = list(left.terms.values())
    if left.intercept or len(terms) != 1 or len(terms[0]) != 1:
        raise EconregError(
            "The left of ~ must be one outcome. Put arithmetic inside I(), as in I(a + b) ~ x."
        )
    parser.outcome = parser.registry.variables(terms[0])
    return terms[0][0]


def _read_effects(parser: Parser, tokens: list[str]) -> list[Term]:
    registry = parser.registry

    def bare(place: int) -> int:
        factor = registry.factors[place]
        return registry.column(factor.column) if factor.categorical and factor.column else place

    for token in tokens:
        refuse_slopes(token, registry.table)
    terms = parser.parse([":" if token == "^" else token for token in tokens]).terms.values()
    return list(unique(tuple(dict.fromkeys(map(bare, term))) for term in terms).values())


def _read_role(parser: Parser, role: str, given: Any) -> list[Member]:
    if given is None:
        return []
    items = list(given) if isinstance(given, list | tuple | pd.Index | np.ndarray) else [given]
    if not all(isinstance(item, str) for item in items):
        raise EconregError(
            f"With a formula, {role} must be text such as 'a + b', or a list of terms. Make any "
            "values a column of the data and give its name."
        )
    registry = parser.registry
    picks: dict[int, int] = {}
    parser.picks = picks
    members: list[Member] = []
    for item in filter(str.strip, items):
        if item in registry.table:
            terms: Any = [(registry.column(item),)]
        else:
            terms = parser.parse(tokenize(item)).terms.values()
        for term in terms:
            whole = tuple(picks.get(place, place) for place in term)
            pieces = tuple(registry.factors[place].name for place in term)
            members.append((whole, None if whole == term else pieces))
    parser.picks = None
    return members


def _check_outcome(spec: ModelTerms, outcome: set[str]) -> None:
    """Refuse the outcome as a regressor, but not its lag, or its level beside its change."""
    registry = spec.registry

    def across(place: int) -> bool:
        expression = registry.factors[place].expression
        return expression is not None and (expression.unsure or expression.reach in ACROSS)

    suspects = {
        f
        for f, factor in enumerate(registry.factors)
        if (
            factor.column in outcome or (factor.expression and outcome.intersection(factor.columns))
        )
        and (f == spec.outcome or not (across(f) or across(spec.outcome)))
    }
    for term in [*spec.terms, *spec.effects]:
        if not suspects.isdisjoint(term) and outcome <= registry.variables(term):
            raise EconregError(
                f"The outcome {registry.factors[spec.outcome].name} is also on the right-hand "
                f"side, in {registry.name(term)}. Remove it there."
            )


def read_formula(
    formula: str, registry: Registry, roles: dict[str, Any], sampling: tuple[Any, Any, Any]
) -> ModelTerms:
    """Read a formula, the terms in ``roles``, and the weights, cluster and time."""
    left, right, effects = _sides(formula)
    parser = Parser(registry)
    spec = ModelTerms(registry, _read_outcome(parser, left), formula=formula)
    spec.effects = [] if effects is None else _read_effects(parser, effects)
    read_sampling(spec, *sampling)
    for role in ("treatment", "instruments"):
        spec.roles[role] = _read_role(parser, role, roles[role])
    table = registry.table
    passed = {shown(key) for key, values in table.extras.items() if table.holds(shown(key), values)}
    parser.taken = spec.reserved() | passed
    regressors = parser.parse(right)
    spec.roles["keep"] = _read_role(parser, "keep", roles["keep"])
    named = unique(term for members in spec.roles.values() for term, _ in members)
    spec.terms = [term for key, term in named.items() if key not in regressors.terms]
    spec.terms += regressors.terms.values()
    spec.intercept = regressors.intercept is not False or bool(spec.effects)
    _check_outcome(spec, parser.outcome)
    if parser.dot is not None:
        count = f"{len(parser.dot):,} column{'s' * (len(parser.dot) > 1)}"
        spec.notes.append(f"'.' stands for {count}: {listing(parser.dot)}.")
    return spec
