"""One description of a fit, from which its summary, comparisons and citation are all made.

Each class of results adds its own part in ``_describe``. A fact is thus worded for every output in
one place, and the code that lays out tables needs to know no estimator.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

import pandas as pd

from econreg.errors import listing
from econreg.report.methods_text import Paragraph
from econreg.sample.layout import Layout


@dataclass
class Description:
    """Plain data on one fit.

    Attributes
    ----------
    title, short_title
        The estimator, at the head of a summary and in a column of a comparison.
    facts
        Labels and values for the head of a summary, after those on the sample.
    rows
        The same for the foot of a comparison, by the row's label.
    caveats
        Sentences that whoever reads the estimates needs. Summaries and comparisons both print
        them, so they must not refer to the layout of either.
    legend
        Sentences for comparisons alone, which say why cells are empty.
    estimation, inference
        The methods paragraph: what precedes its sentences on the sample, and what follows them.
    clustered
        Whether the standard errors use the clusters; ``None`` if there are no standard errors.
    names, ranked, dropped
        The coefficients; those that the fit estimates, from the most to the least worth showing;
        and those that it dropped as collinear.
    selected, others
        For saying how a factor entered. ``selected`` is the columns that a lasso chose, or ``None``
        without selection. ``others`` says what became of those that are neither kept nor selected.
    ratio
        What the exponential of a coefficient is called, where it has a meaning.
    """

    title: str
    short_title: str
    layout: Layout
    names: tuple[str, ...]
    ranked: Sequence[str]
    dropped: frozenset[str] = frozenset()
    singletons: int = 0
    facts: list[tuple[str, str]] = field(default_factory=list)
    rows: dict[str, str] = field(default_factory=dict)
    caveats: list[str] = field(default_factory=list)
    legend: list[str] = field(default_factory=list)
    estimation: Paragraph = field(default_factory=Paragraph)
    inference: Paragraph = field(default_factory=Paragraph)
    clustered: bool | None = None
    selected: Sequence[str] | None = None
    others: str = "Dummies"
    ratio: str = ""

    def known_names(self) -> Iterator[str]:
        """Every name in the model, shown or not."""
        layout = self.layout
        yield from (*layout.names, *layout.terms, *layout.effects, *layout.clusters)


class Described(ABC):
    """What a result must offer to be compared and plotted."""

    @abstractmethod
    def _describe(self) -> Description:
        """A new description, which the caller may add to."""

    @abstractmethod
    def _coefficient_rows(self, names: list[str], alpha: float) -> pd.DataFrame:
        """``params``, and what is known of ``bse``, ``pvalues``, ``lower``, ``upper``, ``df``."""

    @abstractmethod
    def _outcome_mean(self, zero: Sequence[int]) -> float:
        """The outcome's mean over the rows where the columns ``zero`` are all 0."""


def term_columns(layout: Layout) -> dict[str, list[str]]:
    """The columns of each term that has several."""
    return {term: [layout.names[col] for col in cols] for term, cols in layout.terms.items()}


def sample_caveats(layout: Layout) -> list[str]:
    """What was done to the data or the model that changes how a coefficient reads."""
    notes = []
    if layout.filled:
        counts = listing([f"{name} ({count:,})" for name, count in layout.filled.items()])
        notes.append(
            f"Filled missing values in {counts} with the mean and a dummy, or for a factor with a "
            "level of their own."
        )
    if layout.margins:
        notes.append(
            f"Kept {listing(list(layout.margins))} unpenalized, as part of an interacted treatment."
        )
    return notes


def kept_caveats(layout: Layout) -> list[str]:
    kept = [layout.names[col] for col in layout.keep]
    return [f"Not penalized: {listing(kept)}."] if kept else []


def partial_factors(layout: Layout, selected: Sequence[str]) -> list[str]:
    """A caveat on terms of which only some columns were selected."""
    chosen, parts = set(selected), []
    for term, names in term_columns(layout).items():
        if 0 < (count := len(chosen.intersection(names))) < len(names):
            parts.append(f"{term} ({count} of {len(names)})")
    if not parts:
        return []
    return [
        f"Only some columns were selected of {listing(parts, 4)}: the other levels are pooled with "
        "the base level."
    ]
