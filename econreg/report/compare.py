"""Several results side by side, as a paper prints them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import check_choice, check_count, check_number
from econreg.options import names_options
from econreg.parallel import serial_blas
from econreg.report import format as fmt
from econreg.report.entries import Entry, choose_terms, read_entries
from econreg.report.factors import factor_key
from econreg.report.labels import Labels
from econreg.report.plain import Symbols
from econreg.report.summary import df_matters, df_range, df_text, reasons
from econreg.report.table import Panel, Table

#: The order of the rows beneath the coefficients. Any others stand between these two groups.
_SETTINGS = (
    *("Method", "Penalty rule", "λ", "λ₂", "Power p", "Components", "Selected"),
    *("Controls selected", "Instruments", "First-stage F"),
)
_SAMPLE = ("Weights", "Standard errors", "Clusters", "Observations", "R²", "Within R²")


@serial_blas()
@names_options
def compare(
    results: Any, *, names: Sequence[str] | None = None, terms: Any = None,
    labels: Mapping[str, str] | None = None, stars: bool | Sequence[float] = True,
    show: str = "se", alpha: float = 0.05, digits: int = 3, title: str | None = None,
    notes: str | Sequence[str] = (),
) -> Table:  # fmt: skip
    """Set results side by side, with their samples and settings beneath.

    Parameters
    ----------
    results
        A list, or a dict by column heading, of results of econreg or statsmodels, and of frames
        from ``debiased()``.
    names
        The columns' headings, which stand beneath their numbers.
    terms
        The coefficients to show, in this order; a factor's name gives all its columns. By default
        up to 25 and the intercept, with treatments and kept terms preferred.
    labels
        Text to print in place of the names of coefficients, outcomes, effects and the table's
        own rows, such as ``"Observations"``. One dict may serve many tables; only a key that
        looks like a misspelling of a name in this one draws a warning.
    stars
        Whether to mark p-values below 0.1, 0.05 and 0.01, or other thresholds.
    show, alpha
        ``"se"`` for standard errors, or ``"ci"`` for intervals of level ``1 - alpha``.
    digits
        The decimals. A small number gets more, so that it never prints as zero.
    title, notes
        The caption, and paragraphs to follow the table's own notes.

    Returns
    -------
    Table
        It prints as text, renders in a notebook, and has ``as_latex``, ``as_html``,
        ``as_markdown`` and ``as_csv``.

    Examples
    --------
    >>> import econreg as er
    >>> wages = er.datasets.load("wage2")
    >>> short = er.ols("lwage ~ educ", wages).fit()
    >>> long = er.double_lasso("lwage ~ IQ + KWW + exper", wages, treatment="educ").fit()
    >>> "Controls selected" in er.compare([short, long], terms="educ").as_text()
    True
    """
    entries, names = read_entries(results, names)
    label, levels = Labels(labels), _read_stars(stars)
    show, alpha = check_choice("show", show, ("se", "ci")), check_number("alpha", alpha, 0, 1)
    digits = check_count("digits", digits)
    shown, left_out = choose_terms(entries, terms)
    tables = [entry.rows(shown, alpha) for entry in entries]

    rows: list[list[str]] = []
    columns = [_cells(table, levels, show, digits) for table in tables]
    for term, *cells in zip(shown, *columns, strict=True):
        estimates, beneath = zip(*cells, strict=True)
        rows.append([label(term), *estimates])
        if any(beneath):
            rows.append(["", *beneath])
    below = [""] * len(entries) if names is None else [f"\n{name}" for name in names]
    header = ["", *(f"({number}){name}" for number, name in enumerate(below, 1))]
    panels = [Panel(rows, header, centred=True), Panel(list(_facts(entries, label)), centred=True)]

    known = chain(_SETTINGS, _SAMPLE, *(chain(e.terms, e.groups, e.known) for e in entries))
    label.check(known, stacklevel=4)
    tested = bool(levels) or show == "ci"
    legend = [*_legend(tables, levels, show, alpha), *_caveats(entries, tables, label, tested)]
    if left_out:
        legend.append(f"{left_out:,} more coefficients are not shown.")
    own = list(notes) if np.iterable(notes) and not isinstance(notes, str) else [notes]
    return Table(panels, title or "", [str(note) for note in (*legend, *own) if note])


def _read_stars(stars: Any) -> Sequence[float]:
    if stars is None or isinstance(stars, bool | np.bool_):
        return fmt.STARS if stars else ()
    given = stars if np.iterable(stars) and not isinstance(stars, str) else [stars]
    return sorted({check_number("Each threshold in stars", level, 0, 1) for level in given})


def _cells(
    table: pd.DataFrame, levels: Sequence[float], show: str, digits: int
) -> Iterator[tuple[str, str]]:
    """Each row's estimate, and what stands beneath it."""
    for value, bse, p, low, high, _, reason in table.itertuples(index=False):
        estimate = "" if np.isnan(value) else fmt.number(value, digits) + fmt.stars(p, levels)
        if show == "se" and not np.isnan(bse):
            yield estimate, f"({fmt.number(bse, digits)})"
        elif show == "ci" and not np.isnan(low):
            yield estimate, f"[{fmt.number(low, digits)}, {fmt.number(high, digits)}]"
        else:
            yield estimate, "n/a" if reason else ""


def _facts(entries: Sequence[Entry], label: Labels) -> Iterator[list[str]]:
    rows = {
        "Outcome": [label(entry.outcome) for entry in entries],
        "Estimator": [entry.estimator for entry in entries],
    }
    effects: dict[str, str] = {}
    for name in (name for entry in entries for name in entry.effects or ()):
        effects.setdefault(factor_key(name), name)
    known = [_factors(entry) for entry in entries] if effects else []
    for key, name in effects.items():
        rows[f"{label(name)} effects"] = ["" if k is None else k.get(key, "No") for k in known]
    others = [fact for entry in entries for fact in entry.facts if fact not in _SAMPLE]
    for fact in (*_SETTINGS, *others, *_SAMPLE):
        rows[Symbols(fact)] = [entry.facts.get(fact, "") for entry in entries]
    return ([label(name), *cells] for name, cells in rows.items() if any(cells))


def _factors(entry: Entry) -> dict[str, str] | None:
    """How each factor entered. A plain "No" would mislead where it is among the regressors."""
    if entry.effects is None:
        return None
    return {**entry.dummies, **dict.fromkeys(map(factor_key, entry.effects), "Yes")}


def _legend(
    tables: Sequence[pd.DataFrame], levels: Sequence[float], show: str, alpha: float
) -> Iterator[str]:
    def has(column: str) -> bool:
        return any(table[column].notna().any() for table in tables)

    if has("bse" if show == "se" else "lower"):
        what = "Standard errors" if show == "se" else f"{100 * (1 - alpha):g}% confidence intervals"
        yield f"{what} are beneath the coefficients."
    if levels and has("pvalues"):
        yield fmt.stars_note(levels)


def _df_notes(table: pd.DataFrame, label: Labels) -> list[str]:
    """The degrees of freedom behind a column's stars or intervals, if the normal would mislead."""
    matter = table["df"][df_matters(table, np.inf)]
    if matter.empty:
        return []
    every = table["df"][table["bse"].notna()].dropna()
    if every.nunique() == 1 or len(matter) > 4:
        return [f"Tests and intervals have {df_range(every)} degrees of freedom."]
    each = [f"{df_text(df)} for {label(term)}" for term, df in matter.items()]
    return [f"The degrees of freedom are {fmt.series(each)}."]


def _caveats(
    entries: Sequence[Entry], tables: Sequence[pd.DataFrame], label: Labels, tested: bool
) -> list[str]:
    """Each caveat once, with the columns that it concerns."""
    columns: dict[str, list[str]] = {}
    for number, (entry, table) in enumerate(zip(entries, tables, strict=True), 1):
        df = _df_notes(table, label) if tested else []
        for caveat in dict.fromkeys([*df, *entry.caveats, *reasons(table)]):
            columns.setdefault(caveat, []).append(f"({number})")
    return [
        f"{'Columns' if len(numbers) > 1 else 'Column'} {fmt.series(numbers)}: {caveat}"
        for caveat, numbers in columns.items()
    ]
