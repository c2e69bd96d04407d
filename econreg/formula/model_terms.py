"""What the user asked for: terms and their roles, read from a formula and its arguments."""

from __future__ import annotations

import re
from collections.abc import Container
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from econreg.errors import EconregError, counted, listing
from econreg.formula.factors import Registry, Term
from econreg.formula.functions import ACROSS_ROWS
from econreg.formula.parser import Parser, Terms, split, tokenize, unique
from econreg.frames.columns import spelled
from econreg.frames.conversion import as_columns
from econreg.frames.frame import shown
from econreg.frames.panel import PanelRows
from econreg.frames.subset import read_subset

# A term in a role and, if only one of its columns is meant, the pieces of that column's name.
Member = tuple[Term, tuple[str, ...] | None]

# Among the effects, fixest's state[year]. In (a + b)[year] the brackets are a token of their own.
_SLOPES = re.compile(r"(\w*|[CQ]\(.*?\))\s*\[(.*)\]", re.DOTALL)


@dataclass
class ModelTerms:
    """The model's terms and the role of each. With ``intercept`` factors lose a level.

    ``terms`` are all the regressors, and ``roles`` those that are a treatment, an instrument or
    kept. ``interacted`` are the treatments that are products, with ``I(d * g)`` as ``d:g``, and
    ``margins`` the lower-order terms that are kept for their sake. Where there are several
    ``outcomes``, the model is that of one ``outcome`` among them.
    ``slopes`` has, for some of the ``effects``, the terms on which each level has a slope.
    """

    registry: Registry
    outcome: int
    terms: list[Term] = field(default_factory=list)
    intercept: bool = True
    roles: dict[str, list[Member]] = field(default_factory=dict)
    effects: list[Term] = field(default_factory=list)
    slopes: dict[Term, list[Term]] = field(default_factory=dict)
    clusters: list[Term] = field(default_factory=list)
    weights: int | None = None
    offset: int | None = None
    time: int | None = None
    unit: int | None = None
    panel: PanelRows | None = None
    formula: str | None = None
    notes: list[str] = field(default_factory=list)
    interacted: list[Term] = field(default_factory=list)
    margins: list[Term] = field(default_factory=list)
    calendar: tuple[int, ...] = ()
    outcomes: list[int] = field(default_factory=list)

    def formula_for(self, outcome: int) -> str | None:
        """The formula with one of the outcomes on its left."""
        if self.formula is None or len(self.outcomes) < 2:
            return self.formula
        factor, left = self.registry.factors[outcome], _sides(self.formula)[0]
        right = self.formula.split("~", 1 + "".join(left).count("~"))[-1]
        return f"{factor.name if factor.expression else spelled(str(factor.column))} ~{right}"

    @property
    def groups(self) -> list[Term]:
        """The terms that are used as labels."""
        named = [(place,) for place in (self.unit, self.time) if place is not None]
        return [*self.effects, *self.clusters, *named]

    @property
    def offsets(self) -> list[Term]:
        """The offset as a term, if there is one."""
        return [] if self.offset is None else [(self.offset,)]

    @property
    def sloped(self) -> list[Term]:
        """The terms on which the levels of some effect have slopes."""
        return [term for terms in self.slopes.values() for term in terms]

    def reserved(self) -> set[str]:
        """Return the columns with a role other than that of a control."""
        terms = [(self.outcome,), *self.groups, () if self.weights is None else (self.weights,)]
        terms += [*self.offsets, *self.sloped]
        for role in ("treatment", "instruments"):
            terms += [term for term, _ in self.roles.get(role, [])]
        return {name for term in terms for name in self.registry.variables(term)}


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
        if values is None:
            places.append(registry.column(name))
        else:
            places.append(registry.beside(f"{role}{k}", name, values))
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


class Sampling(NamedTuple):
    """The arguments that describe the rows, as the user gave them."""

    weights: Any = None
    cluster: Any = None
    time: Any = None
    panel: Any = None
    subset: Any = None
    offset: Any = None


def _read_panel(model: ModelTerms, given: Any) -> None:
    registry = model.registry
    places = read_columns(registry, "panel", given)
    if len(places) != 2:
        raise EconregError(
            "panel takes the unit and the period, as in panel=('state', 'year'). For one series "
            "use time=."
        )
    if model.time not in (None, places[1]):
        raise EconregError("Beside panel=, time= can only be the name of the panel's period.")
    model.unit, model.time = places
    unit, time = (str(registry.factors[place].column) for place in places)
    model.panel = PanelRows(registry.table, unit, time)


def _read_offset(registry: Registry, given: Any) -> int | None:
    """Read the offset: a column, one term such as ``np.log(exposure)``, or values."""
    if not isinstance(given, str) or given in registry.table:
        return next(iter(read_columns(registry, "offset", given, 1)), None)
    parsed = Parser(registry).parse(tokenize(given))
    terms = list(parsed.terms.values())
    if len(terms) != 1 or len(terms[0]) != 1 or len(split(tokenize(given), "-")) > 1:
        raise EconregError(
            f"offset={given!r} must be one term. Put arithmetic inside I(), as in "
            "offset='I(np.log(a) + np.log(b))'."
        )
    return terms[0][0]


def read_sampling(model: ModelTerms, sampling: Sampling) -> None:
    """Add the weights, clusters, time, panel, subset and offset to a model."""
    weights, cluster, time, panel, subset, offset = sampling
    model.registry.table.subset = read_subset(model.registry.table, subset)
    model.weights = next(iter(read_columns(model.registry, "weights", weights, 1)), None)
    model.clusters = _read_clusters(model.registry, cluster)
    model.time = next(iter(read_columns(model.registry, "time", time, 1)), None)
    if panel is not None:
        _read_panel(model, panel)
    model.offset = _read_offset(model.registry, offset)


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


def _read_outcomes(parser: Parser, tokens: list[str]) -> list[int]:
    left = parser.parse(tokens)
    terms = list(left.terms.values())
    if left.intercept or not terms or any(len(term) != 1 for term in terms):
        raise EconregError(
            "The left of ~ must be one outcome, or several joined by +. Put arithmetic inside "
            "I(), as in I(a * b) ~ x."
        )
    parser.outcome = {name for term in terms for name in parser.registry.variables(term)}
    return [place for (place,) in terms]


def _read_slopes(parser: Parser, token: str, inside: str) -> list[Term]:
    """Read what stands between the brackets of ``state[year, z]``."""
    if inside.startswith("["):
        raise EconregError(
            f"{token} asks for slopes without intercepts, which would depend on where the "
            "variable's zero lies. Use single brackets, which give each level both."
        )
    parts = [parser.parse(each) if each else None for each in split(tokenize(inside), ",")]
    if not all(part and part.terms for part in parts):
        raise EconregError(f"{token} needs variables between its brackets, as in state[year].")
    return [term for part in parts if part for term in part.terms.values()]


def _read_effects(parser: Parser, tokens: list[str]) -> tuple[list[Term], dict[Term, list[Term]]]:
    """Read the effects, and their slopes."""
    registry = parser.registry

    def bare(place: int) -> int:
        factor = registry.factors[place]
        return registry.column(factor.column) if factor.categorical and factor.column else place

    def read(some: list[str]) -> Terms:
        terms = parser.parse([":" if token == "^" else token for token in some]).terms.values()
        return unique(tuple(dict.fromkeys(map(bare, term))) for term in terms)

    plain, slopes = list[str](), dict[frozenset[int], list[Term]]()
    for piece in split(tokens, "+"):
        for at, token in enumerate(piece):
            if token in registry.table or not (match := _SLOPES.fullmatch(token)):
                continue
            if at + 1 < len(piece) or "-" in piece:
                raise EconregError(
                    f"The slopes in {token} must end a term of a sum, as in "
                    "y ~ x | state:sector[year] + year."
                )
            piece[at:] = [match[1]] if match[1] else []
            for key in read(piece):
                slopes.setdefault(key, []).extend(_read_slopes(parser, token, match[2]))
        plain += [*piece, "+"]
    effects = read(plain[:-1])
    sloped = (key for key in effects if key in slopes)
    return list(effects.values()), {effects[k]: list(unique(slopes[k]).values()) for k in sloped}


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
            full_term = tuple(picks.get(place, place) for place in term)
            pieces = tuple(registry.factors[place].name for place in term)
            members.append((full_term, None if full_term == term else pieces))
    parser.picks = None
    return members


def _check_outcome(model: ModelTerms, outcome: set[str]) -> None:
    """Refuse the outcome as a regressor, but not its lag, or its level beside its change."""
    registry = model.registry

    def is_own_row(place: int) -> bool:
        code = registry.factors[place].expression
        return code is None or not (code.may_reach_further or code.reach in ACROSS_ROWS)

    def repeats_outcome(place: int) -> bool:
        reads_it = not outcome.isdisjoint(registry.factors[place].columns)
        return place == model.outcome or (
            reads_it and is_own_row(place) and is_own_row(model.outcome)
        )

    for term in [*model.terms, *model.effects, *model.sloped]:
        if any(map(repeats_outcome, term)) and outcome <= registry.variables(term):
            raise EconregError(
                f"The outcome {registry.factors[model.outcome].name} is also on the right-hand "
                f"side, in {registry.name(term)}. Remove it there."
            )


def separate_instruments(model: ModelTerms, written: Container[frozenset[int]]) -> None:
    """Settle the role of instruments that are also among the ``written`` regressors.

    If all are, the regressors are simply every column. Otherwise, one that another instrument
    multiplies is a control, as ``x`` is in ``z * x``, and any other could be meant either way.
    """
    members, name = model.roles["instruments"], model.registry.name
    shared = [term for term, pieces in members if pieces is None and frozenset(term) in written]
    if len(shared) in (0, len(members)):
        return
    if unclear := [term for term in shared if not any({*term} < {*each} for each, _ in members)]:
        raise EconregError(
            f"Both the regressors and the instruments have {listing(list(map(name, unclear)))}. "
            "List a control only among the regressors, and an excluded instrument only in "
            "instruments=."
        )
    model.roles["instruments"] = [member for member in members if member[0] not in shared]
    model.notes.append(
        f"In the formula, and so not among the instruments: {listing(list(map(name, shared)))}."
    )


def read_formula(
    formula: str, registry: Registry, roles: dict[str, Any], sampling: Sampling, which: int = 0
) -> ModelTerms:
    """Read a formula, the terms in ``roles``, and the arguments about the rows."""
    left, right, effects = _sides(formula)
    parser = Parser(registry)
    outcomes = _read_outcomes(parser, left)
    model = ModelTerms(registry, outcomes[which], formula=formula, outcomes=outcomes)
    if effects is not None:
        model.effects, model.slopes = _read_effects(parser, effects)
    read_sampling(model, sampling)
    for role in ("treatment", "instruments"):
        model.roles[role] = _read_role(parser, role, roles[role])
    table = registry.table
    passed = {shown(key) for key, values in table.extras.items() if table.holds(shown(key), values)}
    parser.taken = model.reserved() | passed | parser.outcome
    regressors = parser.parse(right)
    separate_instruments(model, regressors.terms)
    model.roles["keep"] = _read_role(parser, "keep", roles["keep"])
    named = unique(term for members in model.roles.values() for term, _ in members)
    model.terms = [term for key, term in named.items() if key not in regressors.terms]
    model.terms += regressors.terms.values()
    model.intercept = regressors.intercept is not False or bool(model.effects)
    _check_outcome(model, registry.variables((model.outcome,)))
    if parser.dot is not None:
        count = counted(len(parser.dot), "column")
        model.notes.append(f"'.' stands for {count}: {listing(parser.dot)}.")
    return model
