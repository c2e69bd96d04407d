"""The recipe: what a fit learns of its data in order to code rows, then and in `predict`."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, NamedTuple

from econreg.formula.factors import Factor, Term
from econreg.frames.labels import Levels
from econreg.frames.panel import Timeline
from econreg.sample.slopes import SlopeBasis
from econreg.typing import Floats


def place_of(key: int) -> int:
    """Return the factor that an entry of a product stands for, whichever way it is coded."""
    return key if key >= 0 else ~key


class Coding(NamedTuple):
    """A factor's columns: a contrast matrix, or else dummies for all levels but ``base``."""

    suffixes: list[str]
    base: int | None = None
    matrix: Floats | None = None


class Reads(NamedTuple):
    """What some terms need of the data, and so what can cost a row.

    A gap in one of ``direct`` does. The other ``columns`` are read only by the ``traced`` terms,
    which are computed on the whole frame; there it is a gap in the term that counts.
    """

    columns: list[str]
    direct: list[str]
    traced: list[int]


@dataclass
class Recipe:
    """All that is needed to code rows. `learn` and `name_columns` fill it in.

    A term gives one or more ``products``, each a block of adjacent columns. A product lists its
    factors by their place ``f``, or by ``~f`` for one that is coded with all its levels;
    ``codings`` has the same keys. ``widths`` holds the numeric factors with several columns, such
    as splines. ``groups`` has the labels of effects, clusters and time. Gaps in the ``fillable``
    columns take their ``means``. ``empty`` lists the cells of interactions that no fitted row had.
    Some ``effects`` have ``slopes`` on terms, which their ``bases`` make orthogonal in each level.
    """

    factors: list[Factor]
    effects: list[Term] = field(default_factory=list)
    fillable: frozenset[str] = frozenset()
    means: dict[str, float] = field(default_factory=dict)
    levels: dict[int, Levels] = field(default_factory=dict)
    groups: dict[Term, Levels] = field(default_factory=dict)
    widths: dict[int, int] = field(default_factory=dict)
    codings: dict[int, Coding] = field(default_factory=dict)
    products: list[Term] = field(default_factory=list)
    empty: dict[Term, list[tuple[Any, ...]]] = field(default_factory=dict)
    times: Levels | None = None  # in the order of time
    timeline: Timeline | None = None  # if a term has a lag
    slopes: dict[Term, list[Term]] = field(default_factory=dict)
    bases: dict[int, SlopeBasis] = field(default_factory=dict)

    @property
    def absorbed(self) -> list[tuple[Term, Term]]:
        """The effects as the sample numbers them, each with its slope's term or else ``()``."""
        return [(each, by) for each in self.effects for by in [(), *self.slopes.get(each, [])]]

    @property
    def predictors(self) -> list[Term]:
        """The products and terms that a prediction needs."""
        return [*self.products, *self.effects, *(by for _, by in self.absorbed if by)]

    @staticmethod
    def places(terms: Iterable[Term]) -> list[int]:
        """Return the factors of some terms or products, each once."""
        return list(dict.fromkeys(map(place_of, chain.from_iterable(terms))))

    def columns(self, terms: Iterable[Term]) -> list[str]:
        """Return the columns of the data that some terms or products read."""
        return self._read_by(self.places(terms))

    def _read_by(self, places: Iterable[int]) -> list[str]:
        return list(dict.fromkeys([name for f in places for name in self.factors[f].columns]))

    def lagged(self, places: Iterable[int]) -> list[Factor]:
        """Return those of some factors that call ``lag``, ``lead`` or ``diff``."""
        factors = (self.factors[place] for place in places)
        return [each for each in factors if each.expression and each.expression.lagged]

    def reads(self, terms: list[Term]) -> Reads:
        """Return what some terms or products need of the data."""
        places = self.places(terms)
        every, traced = self._read_by(places), [f for f in places if self.factors[f].traced]
        direct = self._read_by(f for f in places if not self.factors[f].traced) if traced else every
        return Reads(every, list(direct), traced)

    def spelled_out(self) -> Recipe:
        """Return the recipe with a factor for each column of a run, as new data needs."""
        factors, products = list(self.factors), list[Term]()
        for product in self.products:
            run = factors[place_of(product[0])].run
            products += zip(range(len(factors), len(factors) + len(run))) if run else [product]
            factors += [Factor(name, name) for name in run]
        return replace(self, factors=factors, products=products)

    def for_prediction(self) -> Recipe:
        """Return the recipe without the outcome, clusters and time. Their factors have no name."""
        used = self.places(self.predictors)
        factors = [Factor("")] * len(self.factors)
        for place in used:
            factors[place] = self.factors[place]
        fillable = self.fillable.intersection(self._read_by(used))
        return replace(
            self,
            factors=factors,
            fillable=fillable,
            means={name: mean for name, mean in self.means.items() if name in fillable},
            levels={place: self.levels[place] for place in used if place in self.levels},
            groups={term: self.groups[term] for term in self.effects},
            times=None,
            timeline=self.timeline if self.lagged(used) else None,
        )

    def width(self, product: Term) -> int:
        """Return the number of columns of a product."""
        return math.prod(len(self.suffixes(key)) for key in product)

    def suffixes(self, key: int) -> list[str]:
        """Return what each column of one factor of a product adds to the factor's name."""
        if key in self.codings:
            return self.codings[key].suffixes
        return [f"[{k}]" for k in range(self.widths[key])] if key in self.widths else [""]
