"""Any text as ASCII that pdflatex sets with no package, in either font encoding."""

from __future__ import annotations

import re
import unicodedata

_GREEK = (
    "α alpha β beta γ gamma δ delta ε varepsilon ϵ epsilon ζ zeta η eta θ theta ι iota κ kappa "
    "λ lambda μ mu ν nu ξ xi π pi ρ rho σ sigma ς varsigma τ tau υ upsilon φ varphi ϕ phi χ chi "
    "ψ psi ω omega Γ Gamma Δ Delta Θ Theta Λ Lambda Ξ Xi Π Pi Σ Sigma Υ Upsilon Φ Phi Ψ Psi Ω Omega"
)
_OPERATORS = (
    "≥ geq ≤ leq ≠ neq ≈ approx ± pm × times ÷ div · cdot ∞ infty √ surd ‖ Vert → rightarrow "
    "← leftarrow ∈ in ∑ Sigma ∂ partial ℓ ell † dagger ‡ ddagger • bullet ~ sim"
)
_LETTERS = (
    "\\ textbackslash ^ textasciicircum < textless > textgreater | textbar "
    "` textasciigrave ' textquotesingle ß ss æ ae Æ AE œ oe Œ OE ø o Ø O ł l Ł L ı i § S ¶ P "
    "£ pounds € texteuro ¥ textyen ° textdegree © copyright … dots ¿ textquestiondown "
    "¡ textexclamdown – textendash — textemdash ‘ textquoteleft ’ textquoteright "
    "“ textquotedblleft ” textquotedblright"
)


def _commands(pairs: str, form: str) -> dict[str, str]:
    words = pairs.split()
    return {char: form % name for char, name in zip(words[::2], words[1::2], strict=True)}


_SYMBOLS = {
    **_commands(f"{_GREEK} {_OPERATORS}", r"$\%s$"),
    **_commands(_LETTERS, r"\%s{}"),
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο⁄", "ABEZHIKMNOPTXo/", strict=True)),
    **{char: "\\" + char for char in "&%$#_{}"},
    '"': r"\texttt{\char34}",  # the default text font has no straight double quote
    "−": "$-$",
}
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308", "`'^~=u.\"", strict=True)
) | dict(zip("\u030a\u030b\u030c\u0323\u0327", "rHvdc", strict=True))
_MATH_ACCENTS = {"\u0302": "hat", "\u0303": "tilde", "\u0304": "bar"}
_SCRIPTS = {"<super>": "textsuperscript", "<sub>": "textsubscript"}
_MINUS = re.compile(r"(?<![^\s(\[=,])-(?=\.?\d|inf\b)")
_APOSTROPHE = re.compile(r"(?<=[^\W\d])'(?=[^\W\d])")
_GLYPH = re.compile(r".[\u0300-\u036f]*")
_RUN = 12  # the longest run of letters that is never broken


def escape(text: str, *, breakable: bool = False) -> str:
    """Return LaTeX that prints ``text``; if ``breakable``, long names may break across lines."""
    text = _APOSTROPHE.sub("’", _MINUS.sub("−", unicodedata.normalize("NFC", text)))
    words = (_word(word, breakable) for word in text.split(" "))
    # After \\ or a rule, LaTeX would read an opening bracket or star as that command's option.
    source = re.sub(r"^( *)([\[*])", r"\1{\2}", " ".join(words))
    # Keep hyphens from fusing into dashes, and apostrophes readable in the source.
    return re.sub("-(?=-)", "-{}", source).replace(_SYMBOLS["’"], "'")


def _word(word: str, breakable: bool) -> str:
    if not breakable or (len(word) <= _RUN and word.isascii()):
        return "".join(map(_glyph, _GLYPH.findall(word)))
    # A break after punctuation is free; one between letters is a last resort.
    return r"\linebreak[0]".join(map(_run, re.findall(r"[^_:,)=/]*[_:,)=/]|[^_:,)=/]+", word)))


def _run(run: str) -> str:
    pieces = [_glyph(glyph) for glyph in _GLYPH.findall(run)]
    is_wide = len(pieces) > _RUN or any("U+" in piece for piece in pieces)
    return (r"\penalty500{}" if is_wide else "").join(pieces)


def _glyph(glyph: str) -> str:
    """Set one character with its combining marks."""
    if glyph in _SYMBOLS:
        return _SYMBOLS[glyph]
    if glyph.isascii():
        return glyph
    base, *marks = list(unicodedata.normalize("NFD", glyph))
    if marks:
        return _accented(_glyph(base), marks)
    plain = unicodedata.normalize("NFKC", base)
    if plain != base:
        script = _SCRIPTS.get(unicodedata.decomposition(base).partition(" ")[0])
        inner = "".join(map(_glyph, plain))
        return rf"\{script}{{{inner}}}" if script else inner
    # The code point keeps two names distinct where a question mark would not.
    return "" if unicodedata.category(base) == "Cf" else f"{{[U+{ord(base):04X}]}}"


def _accented(base: str, marks: list[str]) -> str:
    mark = marks[0]
    if base.startswith("$") and mark in _MATH_ACCENTS:
        return rf"$\{_MATH_ACCENTS[mark]}{{{base.strip('$')}}}$"
    if base.isalpha() and mark in _ACCENTS:
        return rf"\{_ACCENTS[mark]}{{{base}}}"
    return base
