"""What other programs call their standard errors, and how to ask for the same ones here.

These words are refused rather than translated, because their meaning depends on the program:
"robust" is HC1 in Stata's regress and HC0 in its pdslasso.
"""

from __future__ import annotations

import difflib
import re
from collections.abc import Mapping
from typing import Any

_ROBUST = (
    "Use cov_type='{kind}1' for the robust errors of Stata's regress, or cov_type='{kind}0' for "
    "those of pdslasso and ivlasso. The default, 'jackknife', is robust too."
)
_HAC = (
    "Use cov_type='HAC' with cov_kwds={'maxlags': 4}, or your own number of lags, and build the "
    "model with time=. That is Newey-West for one series and Driscoll-Kraay for a panel."
)
_ADVICE = {
    "robust hetero heteroskedastic heteroscedastic white huber huberwhite sandwich hc vcovhc "
    "stata r": _ROBUST,
    "iid classical classic conventional unadjusted homoskedastic homoscedastic const ols "
    "standard oim": "Use cov_type='nonrobust'.",
    "newey neweywest nw kernel bartlett dk dkraay driscollkraay hacgroupsum nwgroupsum "
    "vcovhac": _HAC,
    "bootstrap boot jack jknife": "Use cov_type='jackknife', the default; there is no bootstrap.",
}
_BY_WORD = {word: advice for words, advice in _ADVICE.items() for word in words.split()}
_CLUSTERED = ("cluster", "clustered", "clusters", "cl", "vcovcl", "twoway", "crv1", "crv3")
_PANEL = ("hacpanel", "nwpanel")


def clustering(column: Any = None, kind: str = "CR1", built: bool = False) -> str:
    """How to cluster by a column, which may be given as its name or as a Series."""
    if isinstance(column, list | tuple) and 0 < len(column) <= 2:
        column = " + ".join(map(str, column))
    name = column if isinstance(column, str) else getattr(column, "name", None)
    by = f"cluster={name.strip('~ ')!r}" if isinstance(name, str) and name else "cluster="
    fit = f"fit with cov_type={kind!r}"
    how = (
        f"The model has its clusters, so {fit}"
        if built
        else f"Build the model with {by}, and {fit}"
    )
    return f"{how}. For the p-values of statsmodels add use_t=False; pdslasso uses that and 'CR0'."


def covariance_advice(given: Any, options: Any = None, clustered: bool = False) -> str:
    """The replacement for a kind of standard errors, or nothing if it is not a known habit."""
    column = options.get("groups") if isinstance(options, Mapping) else None
    if isinstance(given, Mapping) and len(given) == 1:  # pyfixest's {"CRV1": "firm"}
        ((given, column),) = given.items()
    if not isinstance(given, str):
        return ""
    text = re.sub(r"^\s*vce\s*\((.*)\)\s*$", r"\1", given).strip()
    first, rest = re.match(r"([\w-]*)[\s(]*(.*?)\)?$", text, re.DOTALL).groups()  # type: ignore[union-attr]
    word = re.sub(r"[-_]", "", first.lower())
    if re.fullmatch(r"hc[0-3]|hac|nonrobust|jackknife", word):
        return _HAC if word == "hac" else f"Use cov_type={word.replace('hc', 'HC')!r}."
    known = [*_BY_WORD, *_CLUSTERED, *_PANEL, "nonrobust", "jackknife"]
    word = next(iter(difflib.get_close_matches(word, known, n=1, cutoff=0.82)), word)
    if text.startswith("~") or word in (*_CLUSTERED, *_PANEL) or re.fullmatch("cr[0-3]", word):
        column = " + ".join(re.findall(r"[\w.]+", rest)) or column
        kind = f"CR{word[-1]}" if word[-1:].isdigit() else "CR1"
        how = clustering(column, kind, clustered and column is None)
        if word in _PANEL:
            return f"There is no HAC within units, but clusters allow any correlation there. {how}"
        return how
    advice = _BY_WORD.get(word, "")
    return advice.format(kind="CR" if clustered else "HC") if advice is _ROBUST else advice
