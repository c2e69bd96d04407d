"""How a fit by instrumental variables is described: its facts, caveats, tests and methods."""

from __future__ import annotations

import numpy as np
import pandas as pd

from econreg.errors import listing
from econreg.inference.inversion import STRONG, WEAK, WeakInstruments
from econreg.report import format as show
from econreg.report.description import Description
from econreg.report.methods_text import Paragraph, column_names
from econreg.report.table import Panel
from econreg.sample.layout import Layout
from econreg.saving.iv import Instrumented, Pieces
from econreg.saving.record import FitRecord
from econreg.saving.sections import Inference

TITLES = {"2sls": "2SLS", "liml": "LIML"}

_STRENGTHS = {
    "fvalue": "First-stage F",
    "effective_f": "Effective F",
    "conditional_fvalue": "Conditional F",
}


def instruments_in_use(record: FitRecord) -> list[int]:
    return [col for col in record.layout.instruments if col not in record[Instrumented].dropped]


def _figures(values: pd.Series, digits: int) -> str:
    return listing(["n/a" if np.isnan(value) else f"{value:.{digits}f}" for value in values])


def _intervals(pieces: Pieces) -> str:
    ends = (f"[{show.number(low)}, {show.number(high)}]" for low, high in pieces)
    return " and ".join(ends) or "empty"


def describe_iv(description: Description, record: FitRecord) -> None:
    """Add the instruments and their strength to a description."""
    own, layout, count = record[Instrumented], record.layout, len(instruments_in_use(record))
    strength = own.first_stage()
    if own.method == "liml":
        description.facts.append(("Kappa", f"{own.kappa:.6f}"))
    description.rows["Instruments"] = f"{count:,}"
    for column in strength.columns.intersection(list(_STRENGTHS)):
        if column != "effective_f" or count > 1:  # with one instrument it is the first-stage F
            description.rows[_STRENGTHS[column]] = _figures(strength[column], 1)
    if own.overidentification and (test := own.overidentification()).reason is None:
        description.rows["Overidentification p"] = f"{test.pvalue:.3f}"
    description.dropped = frozenset(layout.names[col] for col in own.dropped)
    description.caveats[:0] = [*_dropped_caveats(layout, own), *_interval_caveats(record)]
    _write_methods(description.estimation, record)


def _dropped_caveats(layout: Layout, own: Instrumented) -> list[str]:
    cause, notes = "constant, absorbed or collinear with earlier columns", []
    instruments = np.isin(own.dropped, layout.instruments)
    for what, cols in (("", ~instruments), (" from the instruments", instruments)):
        if names := [layout.names[col] for col in own.dropped[cols]]:
            notes.append(f"Dropped{what} as {cause}: {listing(names)}.")
    return notes


def _interval_caveats(record: FitRecord) -> list[str]:
    estimates, own = record[Inference].estimates, record[Instrumented]
    if not record[Inference].cov_type.adjusted:
        if np.all(own.first_stage().filter(["effective_f", "conditional_fvalue"]) >= WEAK):
            return []
        return [
            f"An F of the first stage is below {WEAK} or unknown, so these intervals may cover too "
            "seldom. Those of the default cov_type allow for weak instruments."
        ]
    notes = []
    if any(estimates.inversions):
        notes.append(
            "P-values and intervals invert a test that allows for weak or many instruments, so "
            "they need not follow from the standard errors. An unbounded interval means that the "
            "data cannot place the coefficient."
        )
    treatments = estimates.only([record.layout.names[col] for col in record.layout.treatment])
    for name, (value, bse, _, _, test) in zip(treatments.names, treatments.rows(), strict=True):
        # A bias of half a standard error takes a t interval's coverage below 93%.
        if isinstance(test, WeakInstruments) and abs(test.shift) > bse / 2:
            notes.append(
                f"Corrected for the bias from many instruments, the effect of {name} is "
                f"{show.number(value + test.shift)}, and its interval is built around that."
            )
    return notes


def _write_methods(text: Paragraph, record: FitRecord) -> None:
    own, layout, used = record[Instrumented], record.layout, instruments_in_use(record)
    how = "two-stage least squares"
    if own.method == "liml":
        how = f"limited-information maximum likelihood {text.aside('anderson_rubin')}"
    effect = "effect" if len(layout.treatment) == 1 else "effects"
    text.add(
        f"We estimate the {effect} of {column_names(layout, layout.treatment)} on {layout.endog} "
        f"by {how}, with {column_names(layout, used)} as the excluded "
        f"{'instrument' if len(used) == 1 else 'instruments'}."
    )
    text.add(f"Strength is measured by the effective F of {text.work('effective_f')}.")
    kind = record[Inference].cov_type
    if own.overidentification:
        source = text.work("sargan" if kind.name == "nonrobust" else "hansen_j")
        form = ", in econreg's form for small samples" if kind.power else ""
        text.add(f"The test of overidentification is that of {source}{form}.")
    if any(record[Inference].estimates.inversions):
        text.add(
            "Intervals invert a test whose variance is taken under the null, as in "
            f"{text.work('anderson_rubin')}; it fades into the t test as the first-stage F rises "
            f"from {WEAK} to {STRONG}, which are econreg's constants."
        )
        if own.overidentification:
            text.add(
                "That test is corrected for having fitted the first stage, by the lemma of "
                f"{text.work('stein')}."
            )


def instruments_panel(record: FitRecord) -> Panel:
    """The roles, the first stages and the tests, for a summary."""
    own, layout, strength = record[Instrumented], record.layout, record[Instrumented].first_stage()
    rows = [
        ("Instrumented", listing([layout.names[col] for col in layout.treatment])),
        (
            "Excluded instruments",
            listing([layout.names[col] for col in instruments_in_use(record)]),
        ),
    ]
    for column in strength.columns.intersection(list(_STRENGTHS)):
        rows.append((_STRENGTHS[column], _figures(strength[column], 2)))
    rows.append(("Partial R-squared", _figures(strength["partial_rsquared"], 4)))
    rows.append(("Anderson-Rubin test of 0", own.anderson_rubin().verdict))
    if (pieces := own.anderson_rubin_set()) is not None:
        rows.append(("Anderson-Rubin 95% set", _intervals(pieces)))
    for test in filter(None, (own.overidentification, own.wu_hausman)):
        rows.append((test().name, test().verdict))
    return Panel(rows, title="Instruments", facts=True)
