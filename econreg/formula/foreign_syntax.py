"""The notation of Stata, R and fixest, recognized so that its refusal can say what to write."""

from __future__ import annotations

import ast
import re
from collections.abc import Container, Mapping

import pandas as pd

from econreg.errors import EconregError

# Stata's i.state and L2.x; and its a#b and a##b.
_PREFIXED = re.compile(r"(c|i|i?bn|i?b\d+|[LFDlfd]\d*)\.([^\W\d]\w*)")
_HASHED = re.compile(r"[\w.]+(?:\s*##?\s*[\w.]+)+")
#: Functions of R and Stata, with the same call here. The fields are their arguments.
_FUNCTIONS = {
    "poly": "polynomial({0}, {1})",
    "factor": "C({0})",
    "ordered": "C({0})",
    "relevel": "C({0}, Treatment({1}))",
    "i": "C({0})",
    "interaction": "C({0}):C({1})",
    "ns": "cr({0}, df={1}, constraints='center')",
    "ln": "np.log({0})",
    "ifelse": "np.where({0}, {1}, {2})",
    "cond": "np.where({0}, {1}, {2})",
    "pmax": "np.maximum({0}, {1})",
    "pmin": "np.minimum({0}, {1})",
    **dict.fromkeys(("l", "L"), "lag({0}, {1})"),
    **dict.fromkeys(("f", "F"), "lead({0}, {1})"),
    **dict.fromkeys(("d", "D"), "diff({0}, {1})"),
}
_DOTTED = {"as.factor": "C({})", "as.numeric": "{}.astype(float)", "is.na": "{}.isna()"}
_PANEL = " Give the model panel=(unit, period), or time= for one series."


def _unprefixed(word: str, factor: bool = False) -> str:
    """Translate a variable of Stata's. In an interaction, one with no prefix is a ``factor``."""
    if not (match := _PREFIXED.fullmatch(word)):
        return f"C({word})" if factor else word
    prefix, name = match.groups()
    if prefix == "c":
        return name
    if prefix[0] in "ib":
        base = prefix.lstrip("ibn")
        return f"C({name}, Treatment({base}))" if base else f"C({name})"
    steps = int(prefix[1:] or 1)
    if prefix[0] in "Dd":
        return "diff(" * min(steps, 9) + name + ")" * min(steps, 9)
    return f"{'lag' if prefix[0] in 'Ll' else 'lead'}({name}, {steps})"


def _interaction(text: str) -> str:
    words = [_unprefixed(word, factor=True) for word in re.split(r"\s*#+\s*", text)]
    if len(set(words)) == 1 and not words[0].startswith("C("):
        if "##" in text:
            return f"polynomial({words[0]}, {len(words)})"
        return f"I({words[0]}**{len(words)})"
    signs = ["*" if sign == "##" else ":" for sign in re.findall("#+", text)]
    return "".join(word + sign for word, sign in zip(words, [*signs, ""], strict=True))


def refusal_of_hash(formula: str) -> EconregError:
    """Return the refusal of a formula with ``#`` in it."""
    name = "Write a name with # as Q('name')."
    if match := _HASHED.search(formula):
        return EconregError(
            f"A formula cannot hold # or a comment. For Stata's {match[0]} write "
            f"{_interaction(match[0])}. {name}"
        )
    return EconregError(
        f"A formula cannot hold # or a comment. For Stata's a#b write a:b, and for a##b a*b. {name}"
    )


def refuse_stata(text: str, columns: Container[str], names: Mapping[str, object]) -> None:
    """Refuse a term in another language's notation, which Python would misread or not read."""
    instead, advice = None, ""
    if (match := _PREFIXED.fullmatch(text)) and match[2] in columns:
        if isinstance(names.get(match[1]), pd.DataFrame) and match[1] not in columns:
            instead = match[2]
        elif match[1] not in columns or not hasattr(pd.Series, match[2]):  # d.values is Python
            instead, advice = _unprefixed(text), _PANEL if text[0] in "LFDlfd" else ""
    elif (match := re.fullmatch(r"([a-z]+\.[a-z]+)\((.+)\)", text)) and match[1] in _DOTTED:
        instead = _DOTTED[match[1]].format(match[2])
    elif match := re.fullmatch(r"(\w+)\s*%in%\s*(\w+)", text):
        instead = f"{match[1]}:{match[2]}"
    elif len(words := text.split()) > 1 and all(
        (match[2] if (match := _PREFIXED.fullmatch(word)) else word) in columns for word in words
    ):
        instead = " + ".join(map(_unprefixed, words))
    if instead is not None:
        raise EconregError(f"{text!r} is not a valid term. Write {instead} instead.{advice}")


def advice_for_function(name: str, term: str) -> str:
    """Return the advice for a function of R's or Stata's that is called in a term, if any."""
    for node in ast.walk(ast.parse(term, mode="eval")) if name in _FUNCTIONS else ():
        if isinstance(node, ast.Call) and getattr(node.func, "id", "") == name:
            given = [*node.args, *(each.value for each in node.keywords if each.arg != "raw")]
            args, form = list(map(ast.unparse, given)), _FUNCTIONS[name]
            if name == "i" and len(args) > 1:  # fixest's i(year, treated, ref=2000)
                form = "C({0}, Treatment({1}))" if node.keywords else "C({0}):{1}"
                form = "C({0}, Treatment({2})):{1}" if len(args) > 2 else form
            if name == "poly" and len(args) > 2:
                args = [" + ".join(args[:-1]), args[-1]]
            if name == "relevel" and args:
                args[0] = re.sub(r"^factor\((.*)\)$", r"\1", args[0])
            if args:
                instead = form.format(*args, "1", "1")
                return f" Write {instead} instead.{_PANEL if name in 'LFDlfd' else ''}"
    return ""


def advice_for_caret(before: list[str], after: list[str]) -> str:
    """Return the advice for ``^``, given the tokens before it and the one after it."""
    if not before or not after or not re.fullmatch(r"[\d.]+", after[0]):
        return "It is not a power: write I(x**2) for a square, or (a + b)**2 for interactions."
    if before[-1] == ")":
        return f"It is not a power: write **{after[0]} for all interactions up to that order."
    return (
        f"It is not a power: write I(x**2) for a square, and so here I({before[-1]}**{after[0]})."
    )
