"""Several results side by side, as a paper prints them."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from typing import Any

from econreg.errors import EconregError, check_count, check_number
from econreg.options import names_options
from econreg.parallel import serial_blas
from econreg.report import format as fmt
from econreg.report.beneath import CoefficientStyle, read_show, read_stars
from econreg.report.entries import choose_terms, read_panels
from econreg.report.entry import Entry
from econreg.report.foot import LABELS, Foot
from econreg.report.labels import Labels
from econreg.report.summary import as_ratios, reasons
from econreg.report.table import Panel, Table
from econreg.report.user_rows import read_rows


@serial_blas()
@names_options
def compare(
    results: Any, *, names: Sequence[str] | None = None, terms: Any = None,
    labels: Mapping[str, str] | None = None, stars: bool | Sequence[float] = True,
    show: str | Sequence[str] | None = "se", alpha: float = 0.05,
    stats: str | Sequence[str] | None = None, rows: Mapping[str, Any] | None = None,
    treatment: str | Sequence[str] | None = None, digits: int = 3, decimals: int | None = None,
    title: str | None = None, notes: str | Sequence[str] = (), eform: bool = False,
) -> Table:  # fmt: skip
    """Set results side by side, with their samples and settings beneath.

    Parameters
    ----------
    results
        A list, or a dict by column heading, of results of econreg, statsmodels, pyfixest or
        linearmodels, and of frames from ``debiased()``. For panels, a dict from each panel's title
        to such a list or dict.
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
        What stands beneath a coefficient, one or a list of: ``"se"`` for standard errors, ``"p"``
        for p-values, ``"t"`` for t statistics, ``"ci"`` for intervals of level ``1 - alpha``.
    stats
        The rows beneath the coefficients, in this order: their labels, or short names such as
        ``"N"``, ``"r2"``, ``"r2_a"``, ``"ymean"`` and ``"control_mean"``. ``"effects"`` gives
        a row for each absorbed effect.
    rows
        Rows of your own: a dict from a label to a number, text or ``None`` for each column.
    treatment
        The terms that are all 0 in the control group. It adds the row ``Control mean``. A result
        that has none of these terms uses its own treatments.
    digits, decimals
        Numbers have about ``digits`` decimals: a small one gets more, so that it never prints as
        zero, and a large one fewer. With ``decimals`` they have exactly that many.
    title, notes
        The caption, and paragraphs to follow the table's own notes.
    eform
        Whether to show odds or rate ratios, ``exp(b)``, for econreg's logit and Poisson results.
        The other columns keep their coefficients.

    Returns
    -------
    Table
        It prints as text, renders in a notebook, and has ``as_latex``, ``as_html``,
        ``as_markdown``, ``as_csv`` and ``to_frame``.

    Examples
    --------
    >>> import econreg as er
    >>> wages = er.datasets.load("wage2")
    >>> short = er.ols("lwage ~ educ", wages).fit()
    >>> long = er.double_lasso("lwage ~ IQ + KWW + exper", wages, treatment="educ").fit()
    >>> "Controls selected" in er.compare([short, long], terms="educ").as_text()
    True
    """
    stacked, names = read_panels(results, names)
    entries, label = list(chain(*stacked.values())), Labels(labels)
    if eform:
        _mark_ratios(entries)
    exactly = None if decimals is None else check_count("decimals", decimals)
    precision = fmt.Precision(check_count("digits", digits), exactly)
    alpha = check_number("alpha", alpha, 0, 1)
    style = CoefficientStyle(read_stars(stars), read_show(show), alpha, precision)
    numbers = [f"({number + 1})" for number in range(len(entries) // len(stacked))]
    outcomes = {heading: [entry.outcome for entry in panel] for heading, panel in stacked.items()}
    own_rows = read_rows(rows, outcomes, names or numbers, precision)
    foot = Foot(entries, stats, own_rows[0], treatment, label, precision)
    shown, left_out = choose_terms(entries, terms)

    bodies, feet, tables = {}, {}, []
    caveats: dict[str, dict[str, list[str]]] = {}
    for (heading, panel), own in zip(stacked.items(), own_rows, strict=True):
        present = shown
        if len(stacked) > 1:
            present = [term for term in shown if any(term in entry.terms for entry in panel)]
        columns = [entry.rows(present, alpha) for entry in panel]
        if eform:
            columns = [as_ratios(t) if e.ratio else t for e, t in zip(panel, columns, strict=True)]
        bodies[heading] = list(style.rows(present, columns, label))
        feet[heading] = foot.rows(panel, own, heading)
        tables += columns
        for number, entry, table in zip(numbers, panel, columns, strict=True):
            each = (foot.notes(entry), style.df_notes(table, label), entry.caveats, reasons(table))
            for caveat in dict.fromkeys(chain(*each)):
                caveats.setdefault(caveat, {}).setdefault(heading, []).append(number)
    headings = numbers if names is None else map("\n".join, zip(numbers, names, strict=True))
    panels = _panels(["", *headings], bodies, feet, foot)

    known = chain(LABELS, *(chain(e.terms, e.groups, e.known) for e in entries))
    label.check(known, stacklevel=4)
    legend = [*style.legend(tables), *_placed(caveats, len(stacked))]
    if left_out:
        legend.append(f"{left_out:,} more coefficients are not shown.")
    return Table(panels, title or "", [*legend, *(str(n) for n in fmt.as_list(notes) if n)])


def _mark_ratios(entries: Sequence[Entry]) -> None:
    if not any(entry.ratio for entry in entries):
        raise EconregError("eform=True needs the coefficients of an er.logit or er.poisson result.")
    for entry in entries:
        entry.facts["Estimates"] = entry.ratio and f"{entry.ratio}s"


def _panels(
    header: list[str], bodies: Mapping[str, list[list[str]]],
    feet: Mapping[str, dict[str, list[str]]], foot: Foot,
) -> list[Panel]:  # fmt: skip
    """Each panel's coefficients and its own rows, then the rows that all panels agree on."""
    first, *others = feet.values()
    common = {row: cells for row, cells in first.items() if all(o[row] == cells for o in others)}
    last = Panel(foot.labelled(common), centred=True, foot=True)
    if list(bodies) == [""]:
        return [Panel(bodies[""], header, centred=True), last]
    panels = [Panel([], header, centred=True)]
    for title, body in bodies.items():
        own = {row: cells for row, cells in feet[title].items() if row not in common}
        panels.append(Panel(body, title=title, centred=True))
        panels.append(Panel(foot.labelled(own), centred=True, foot=True, continues=True))
    return [*panels, last]


def _placed(caveats: Mapping[str, dict[str, list[str]]], n_panels: int) -> Iterator[str]:
    """Each caveat once, with the columns that it concerns, and their panels unless all agree."""
    for caveat, by_panel in caveats.items():
        places = {
            title: f"{'columns' if len(numbers) > 1 else 'column'} {fmt.series(numbers)}"
            for title, numbers in by_panel.items()
        }
        if len(places) == n_panels and len(set(places.values())) == 1:
            where = next(iter(places.values())).capitalize()
        else:
            where = "; ".join(f"{title}, {place}" for title, place in places.items())
        yield f"{where}: {caveat}"
