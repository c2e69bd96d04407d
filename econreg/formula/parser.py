"""Formula text to lists of terms.

The operators mean what they do in patsy, and the tests hold the two equal. patsy's own parser
is recursive and quadratic in the number of terms, and knows nothing of ``.``, ``cols()``,
``polynomial()`` or ``|``.
"""

from __future__ import annotations

import ast
import fnmatch
import itertools
import math
import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from econreg.errors import EconregError, listing, nearest
from econreg.formula.factors import Factor, Registry, Term
from econreg.formula.foreign_syntax import advice_for_caret, refusal_of_hash
from econreg.limits import check_terms, refusing

_TOKEN = re.compile(
    r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'|\d+\.?\d*[eE][-+]\d+|[\w.]+|\*\*|//|\S""", re.DOTALL
)
_OPERATORS = frozenset(["~", "|", "+", "-", "*", "/", ":", "**", "^", ",", ")"])
_NUMBER = re.compile(r"(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?")
_PICK = re.compile(r"(.+?)(\[[^\[\]]*\]|\[T\..*\])", re.DOTALL)  # one column, as in C(g)[T.2]
_CALL = re.compile(r"(cols|polynomial)\s*\((.*)\)", re.DOTALL)
_DEEPEST = 50  # parentheses within parentheses; well inside Python's limit on recursion

Terms = dict[frozenset[int], Term]  # by the set of factors, since a:b and b:a are one term


def tokenize(text: str) -> list[str]:
    """Split text into the formula's operators and the pieces of Python between them."""
    text = re.sub(r"[\r\n]", " ", text)
    tokens: list[str] = []
    start, stop, depth = -1, -1, 0
    for match in _TOKEN.finditer(text):
        token = match[0]
        if depth == 0 and (token in _OPERATORS or (token == "(" and start < 0)):
            if start >= 0:
                tokens.append(text[start:stop])
            tokens.append(token)
            start = -1
            continue
        if token == "#":
            raise refusal_of_hash(text)
        start, stop = match.start() if start < 0 else start, match.end()
        depth += (token in ("(", "[", "{")) - (token in (")", "]", "}"))
    if depth:
        raise EconregError(f"The brackets in {text[start:stop][:60]!r} do not match.")
    return [*tokens, text[start:stop]] if start >= 0 else tokens


def split(tokens: list[str], separator: str) -> list[list[str]]:
    """Split tokens at a separator, outside parentheses."""
    pieces: list[list[str]] = [[]]
    depth = 0
    for token in tokens:
        depth += (token == "(") - (token == ")")
        if token == separator and depth == 0:
            pieces.append([])
        else:
            pieces[-1].append(token)
    return pieces


def unique(terms: Iterable[Term]) -> Terms:
    """Keep the first spelling of each term."""
    found: Terms = {}
    for term in terms:
        found.setdefault(frozenset(term), term)
    return found


@dataclass
class Sum:
    """Terms; whether an intercept was added or removed; and the text, if it is a bare number."""

    terms: Terms = field(default_factory=dict)
    intercept: bool | None = None
    number: str | None = None

    def extend(self, terms: Terms) -> None:
        """Add the terms that are new."""
        for key, term in terms.items():
            self.terms.setdefault(key, term)
        check_terms(len(self.terms), "The formula")


def _interact(left: Sum, right: Sum) -> Terms:
    if left.intercept or right.intercept:
        raise EconregError("The intercept, 1, cannot be part of an interaction. Remove it there.")
    check_terms(len(left.terms) * len(right.terms), "An interaction")
    pairs = itertools.product(left.terms.values(), right.terms.values())
    return unique(tuple(dict.fromkeys(one + other)) for one, other in pairs)


class Parser:
    """Reads the parts of one formula, and the roles that go with it, by recursive descent.

    From the loosest to the tightest, the operators are ``+ -``, ``* /``, ``:`` and ``**``.
    """

    def __init__(self, registry: Registry) -> None:
        self.registry = registry
        self.outcome: set[str] = set()  # columns that no wildcard matches
        self.taken: set[str] | None = None  # columns that "." leaves out, once it may be used
        self.dot: list[str] | None = None
        self.picks: dict[int, int] | None = None  # in a role: one column of a factor -> the factor
        self._all_tokens: list[str] = []
        self._tokens: list[str] = []  # those not yet read, last first
        self._depth = 0
        self._expanded = False  # the last variable came from a shorthand, which may match just one

    def parse(self, tokens: list[str]) -> Sum:
        """Return the terms that the tokens stand for."""
        outer = self._tokens, self._all_tokens
        self._tokens, self._all_tokens = tokens[::-1], tokens
        result = self._sum()
        if self._tokens:
            raise self._unexpected(self._tokens[-1])
        self._tokens, self._all_tokens = outer
        return result

    def _accept(self, *operators: str) -> str | None:
        return self._tokens.pop() if self._tokens and self._tokens[-1] in operators else None

    def _unexpected(self, token: str) -> EconregError:
        read = self._all_tokens[: len(self._all_tokens) - len(self._tokens)]
        advice = {
            "^": advice_for_caret(read, self._tokens[-2:-1]),
            "|": "Absorbed effects come last, outside parentheses: y ~ x | firm + year.",
            ",": "Join terms with +.",
            ")": "Check the parentheses, and that no term is missing before it.",
        }.get(token, "A term or an operator is missing before it.")
        return EconregError(f"The formula has an unexpected {token!r}. {advice}")

    def _sum(self) -> Sum:
        total = self._product()
        while operator := self._accept("+", "-"):
            total, right = self._checked(total), self._checked(self._product())
            total.number = None
            if right.number == "0" or right.intercept:
                total.intercept = (operator == "+") == bool(right.intercept)
            if operator == "+":
                total.extend(right.terms)
            elif right.terms:
                self._remove(total, right.terms)
        return self._checked(total) if self._depth == 0 else total

    def _checked(self, operand: Sum) -> Sum:
        """Refuse a number as an operand, except the 0 and 1 that stand for the intercept."""
        if operand.number not in (None, "0", "1"):
            raise EconregError(
                f"The number {operand.number} cannot be a term. Put arithmetic inside I(), as in "
                "I(2 * x), and write a column with such a name as Q('name')."
            )
        return operand

    def _remove(self, total: Sum, terms: Terms) -> None:
        names = [self.registry.name(term) for term in terms.values()]
        removed = [total.terms.pop(key, None) for key in terms]
        # Subtracting from "." a column that its role already keeps out is harmless.
        spared = (self.taken or set()) if self.dot is not None else self.outcome
        if not any(removed) and not all(
            self.registry.variables(t) & spared for t in terms.values()
        ):
            present = [self.registry.name(term) for term in list(total.terms.values())[:5000]]
            raise EconregError(
                f"'- {listing(names)}' removes nothing: no such term comes before it."
                f"{nearest(names[0], present)} For a difference write I(a - b)."
            )

    def _product(self) -> Sum:
        left = self._interaction()
        while operator := self._accept("*", "/"):
            left, right = self._checked(left), self._checked(self._interaction())
            result = Sum(dict(left.terms))
            if operator == "*":
                result.extend(right.terms)
            else:
                joint = tuple(dict.fromkeys(itertools.chain(*left.terms.values())))
                left = Sum(unique([joint]), left.intercept)  # (a + b)/c is a + b + a:b:c
            result.extend(_interact(left, right))
            left = result
        return left

    def _interaction(self) -> Sum:
        left = self._power()
        while self._accept(":"):
            left = Sum(_interact(self._checked(left), self._checked(self._power())))
        return left

    def _power(self) -> Sum:
        base = self._atom()
        while self._accept("**"):
            base = self._raise(self._checked(base), _degree(self._atom().number, "**"))
        return base

    def _raise(self, base: Sum, degree: int) -> Sum:
        terms = list(base.terms.values())
        _interact(base, Sum())  # refuses an intercept
        if len(terms) == 1 and degree > 1 and (len(terms[0]) > 1 or not self._expanded):
            name = self.registry.name(terms[0])
            raise EconregError(
                f"In a formula {name}**{degree} means just {name}. For the power write "
                f"I({name.replace(':', ' * ')}**{degree}), or polynomial({name}, {degree})."
            )
        sizes = range(1, min(degree, len(terms)) + 1)
        if all(len(term) == 1 for term in terms):
            count = sum(math.comb(len(terms), size) for size in sizes[:64])  # 64 passes any limit
            check_terms(count, f"**{degree} on {len(terms):,} variables")
            places = [term[0] for term in terms]
            return Sum(unique(t for size in sizes for t in itertools.combinations(places, size)))
        result, highest = Sum(dict(base.terms)), base
        for _ in sizes[1:]:
            highest = Sum(_interact(base, highest))
            result.extend(highest.terms)
        return result

    def _atom(self) -> Sum:
        if not self._tokens:
            raise EconregError("The formula ends where a term is expected. Add or remove one.")
        token = self._tokens.pop()
        if token in ("(", "+", "-") or _CALL.fullmatch(token):
            self._depth += 1
            if self._depth > _DEEPEST:
                raise EconregError(f"The formula nests more than {_DEEPEST} deep. Flatten it.")
            result = self._nested(token)
            self._depth -= 1
            return result
        if token in _OPERATORS:
            raise self._unexpected(token)
        if _NUMBER.fullmatch(token):
            return Sum({}, {"0": False, "1": True}.get(token), token)
        self._expanded = token == "."
        return self._dot() if token == "." else Sum(unique([(self.factor(token),)]))

    def _nested(self, token: str) -> Sum:
        if call := _CALL.fullmatch(token):
            result = self._cols(call[2]) if call[1] == "cols" else self._polynomial(call[2])
            self._expanded = True
            return result
        if token == "(":
            inner = self._sum()
            if self._accept(")"):
                return inner
            if self._tokens:
                raise self._unexpected(self._tokens[-1])
            raise EconregError("The formula has a '(' that is never closed. Add the ')'.")
        operand = self._checked(self._product())
        if token == "+":
            return Sum(operand.terms, operand.intercept)
        if operand.number is None:
            raise EconregError("A leading minus removes nothing. For a negative write I(-x).")
        return Sum({}, operand.number == "0")

    def factor(self, text: str) -> int:
        """Return the factor for a piece of Python or, in a role, for one column of a factor."""
        registry = self.registry
        pick = _PICK.fullmatch(text) if self.picks is not None else None
        if pick and self.picks is not None and (pick[1] in registry.table or pick[1][-1] == ")"):
            base = registry.code(pick[1])
            place = registry.add(Factor(registry.factors[base].name + pick[2]))
            self.picks[place] = base
            return place
        return registry.code(text)

    def _columns(self, names: list[str]) -> Sum:
        check_terms(len(names), "The columns")
        return Sum(unique((self.registry.column(name),) for name in names))

    def _dot(self) -> Sum:
        if self.taken is None:
            raise EconregError(
                "'.' stands for the columns with no other role, so it can only be used among the "
                "regressors and in keep. Name the columns, or use cols('x*')."
            )
        self.dot = [name for name in self.registry.table.names if name not in self.taken]
        if not self.dot:
            raise EconregError("'.' stands for no column: each has another role. Write 1 instead.")
        return self._columns(self.dot)

    def _cols(self, text: str) -> Sum:
        with refusing(f"cols({text}) needs patterns in quotes, as in cols('x*')"):
            patterns = ast.literal_eval(f"[{text}]")
            matchers = [re.compile(fnmatch.translate(pattern)).match for pattern in patterns]
        if not patterns:
            raise EconregError("cols() needs a pattern in quotes, as in cols('x*').")
        names = [name for name in self.registry.table.names if name not in self.outcome]
        found: list[str] = []
        for pattern, matches in zip(patterns, matchers, strict=True):
            # Brackets are a set of characters to fnmatch, but may also be part of a name.
            literal = re.compile(fnmatch.translate(pattern.replace("[", "[[]"))).match
            hits = list(filter(literal, names)) or list(filter(matches, names))
            if not hits:
                hint = nearest(pattern.replace("*", ""), names) or f" There are {listing(names)}."
                raise EconregError(f"cols({pattern!r}) matches no column to regress on.{hint}")
            found += hits
        return self._columns(found)

    def _polynomial(self, text: str) -> Sum:
        *inner, last = split(tokenize(text), ",")
        degree = _degree(re.sub(r"^degree\s*=\s*", "", "".join(last)), "polynomial(a + b, 2)")
        terms = self.parse(inner[0]).terms.values() if len(inner) == 1 else ()
        places = [term[0] for term in terms if len(term) == 1]
        if not places or len(places) < len(terms):
            raise EconregError(
                f"polynomial({text}) needs a sum of variables and a degree: polynomial(a + b, 2)."
            )
        count = math.comb(len(places) + degree, min(len(places), degree, 64)) - 1
        check_terms(max(count, degree**2), f"polynomial() of degree {degree}")
        products = (
            Counter(product).items()
            for size in range(1, degree + 1)
            for product in itertools.combinations_with_replacement(places, size)
        )
        power = self.registry.power
        return Sum(unique(tuple(f if k == 1 else power(f, k) for f, k in p) for p in products))


def _degree(text: str | None, where: str) -> int:
    if text is None or not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise EconregError(
            f"The degree in {where} must be a positive whole number. For another power write "
            "I(x**0.5)."
        )
    return int(text)
