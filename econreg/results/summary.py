"""The pieces that summaries are put together from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import listing
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import EstimateTable
from econreg.inference.hypotheses import statistic_letter, t_critical
from econreg.inference.inversion import t_pvalues
from econreg.report import format as show
from econreg.report.labels import Labels
from econreg.report.table import Panel
from econreg.results.factors import dummies_in
from econreg.sample.layout import Layout

#: A summary lists this many coefficients at most, unless ``terms`` asks for others.
MOST_ROWS = 50


@dataclass(frozen=True)
class Style:
    """What the user asked of a summary. ``terms`` are checked names, or ``None``.

    ``df_resid`` is the degrees of freedom that the summary states at its head.
    """

    alpha: float
    terms: Sequence[str] | None
    label: Labels
    stars: bool
    df_resid: float = np.inf

    def shown(self, names: Sequence[str]) -> list[str]:
        if self.terms is None:
            return list(names[:MOST_ROWS])
        return [name for name in self.terms if name in names]

    def omitted(self, count: int) -> list[str]:
        if self.terms is not None or count <= MOST_ROWS:
            return []
        return [
            f"{count - MOST_ROWS:,} more coefficients are in params; terms= chooses those shown."
        ]


def _blanked(*cells: str) -> list[str]:
    """What is unknown is left empty; a note says why."""
    return ["" if cell == "nan" else cell for cell in cells]


def df_matters(table: pd.DataFrame, assumed: float) -> np.ndarray:
    """For each row, whether a reader who assumed other degrees of freedom would be misled.

    That is so if the 5% critical value is off by over 1%, or the stars would be different.
    """
    df, p, params, bse = (
        table[name].to_numpy(float) for name in ("df", "pvalues", "params", "bse")
    )
    other = np.full(len(df), assumed)
    with np.errstate(divide="ignore", invalid="ignore"):
        own, guess = t_pvalues(params / bse, df), t_pvalues(params / bse, other)
    far = np.abs(t_critical(0.05, df) / t_critical(0.05, other) - 1) > 0.01
    crossed = np.any([(own < level) != (guess < level) for level in show.STARS], axis=0)
    return np.isfinite(df) & ~np.isnan(p) & (far | crossed)


def df_text(df: float) -> str:
    return f"{df:,.0f}" if df >= 100 else f"{round(df, 1):g}"


def inference_panel(table: EstimateTable, style: Style, title: str = "") -> Panel:
    """Estimates with their standard errors, tests, intervals and, where they matter, their df."""
    ends = table.conf_int(style.alpha).to_numpy()
    rows: list[tuple[str, ...]] = []
    columns = (table[name] for name in ("params", "bse", "tvalues", "pvalues"))
    for name, value, bse, t, p, (low, high) in zip(table.index, *columns, ends, strict=True):
        mark = show.stars(p) if style.stars else ""
        cells = (
            show.number(bse),
            f"{t:.3f}" if abs(t) < 1e4 else f"{t:.3g}",
            show.pvalue(p),
            *map(show.number, (low, high)),
        )
        rows.append((style.label(name), *_blanked(show.number(value) + mark, *cells)))
    tails, t = (f"[{style.alpha / 2:g}", f"{1 - style.alpha / 2:g}]"), statistic_letter(table["df"])
    header: tuple[str, ...] = ("", "coef", "std err", t, f"P>|{t}|", *tails)
    if df_matters(table, style.df_resid).any():
        each = np.where(table["bse"].isna(), np.nan, table["df"])
        rows = [(*row, *_blanked(df_text(df))) for row, df in zip(rows, each, strict=True)]
        header += ("df",)
    return Panel(rows, header, title)


def plain_panel(frame: pd.DataFrame, style: Style) -> Panel:
    """Columns of numbers under the frame's own headings."""
    rows = [
        (style.label(name), *_blanked(*map(show.number, values)))
        for name, *values in frame.itertuples()
    ]
    return Panel(rows, ("", *frame.columns))


def reasons(table: EstimateTable) -> list[str]:
    """Why rows are NaN, each reason once."""
    lost: dict[str, list[str]] = {}
    for name, reason in table["reason"].items():
        if reason:
            lost.setdefault(reason, []).append(name)
    return [f"{listing(names)}: {reason}." for reason, names in lost.items()]


def sample_facts(layout: Layout, singletons: int, clustered: bool) -> list[tuple[str, str]]:
    facts = [("No. Observations", f"{layout.nobs:,}")]
    if layout.n_given > layout.nobs:
        facts.append(("Rows dropped", f"{layout.n_given - layout.nobs:,}"))
    facts += [("Weights", layout.weights)] if layout.weights else []
    facts += [("Time", f"{layout.time} ({layout.periods:,})")] if layout.time else []
    clusters = layout.clusters if clustered else {}
    for label, sizes in (("Absorbed effects", layout.effects), ("Clusters", clusters)):
        if sizes:
            facts.append((label, ", ".join(f"{name} ({size:,})" for name, size in sizes.items())))
    return facts + [("Singletons", f"{singletons:,}")] * bool(layout.effects)


def penalty_facts(fit: Any) -> list[tuple[str, str]]:
    """The rules and levels of a penalized fit, or of the one that a refit follows."""
    rule = "given" if fit.rule is None else fit.rule.describe()
    facts = [("Penalty rule", rule), ("lambda", show.number(fit.lam, 5))]
    if hasattr(fit, "lam2"):
        second = "given" if fit.rule2 is None else fit.rule2.describe()
        facts += [("Rule for lambda2", second)] * (second != rule)
        facts.append(("lambda2", show.number(fit.lam2, 5)))
    return [*facts, ("Power p", f"{fit.p:g}")] if hasattr(fit, "p") else facts


def covariance_note(kind: CovType, layout: Layout, table: EstimateTable, df_resid: int) -> str:
    """The kind of standard errors, and the distribution that the rows of ``table`` refer to."""
    text = {"nonrobust": "classical", "jackknife": "adjusted jackknife"}.get(kind.name, kind.name)
    if kind.clustered(layout):
        text += f"{', clustered' * (kind.name != 'jackknife')} by {' and '.join(layout.clusters)}"
    if kind.name == "HAC":
        panel = 0 < layout.periods < layout.nobs
        text += f" ({'Driscoll-Kraay' if panel else 'Newey-West'}, {kind.maxlags} lags)"
    df = table["df"][table["bse"].notna()].dropna()
    if kind.use_t and kind.own_df:
        text += ", with degrees of freedom for each coefficient"
        text += f" ({df_range(df)})" if len(df) else ""
    elif kind.use_t and (df != df_resid).any():
        text += f", with {df_range(df)} degrees of freedom"
    return f"Standard errors: {text}."


def df_range(df: pd.Series) -> str:
    return " to ".join(dict.fromkeys([df_text(df.min()), df_text(df.max())]))


def covariance_caveats(kind: CovType, layout: Layout) -> list[str]:
    """What a reader could not tell from the name of the standard errors."""
    notes = ["Tests and intervals use the normal distribution."] * (not kind.use_t)
    if layout.clusters and not kind.clustered(layout):
        notes.append(f"The standard errors ignore the clusters ({' and '.join(layout.clusters)}).")
    advice = " In a panel, name the unit in cluster=." if layout.periods < layout.nobs else ""
    if kind.adjusted and layout.time_blocks:
        notes.append(f"The errors are taken to be independent between blocks of time.{advice}")
    elif kind.adjusted and layout.periods > 1 and not layout.clusters:
        notes.append(f"The errors are taken to be independent over time.{advice}")
    return notes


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


def frame_attrs(layout: Layout, kind: CovType) -> dict[str, Any]:
    """What a frame of ``debiased()`` carries with it, so that `compare` can describe it."""
    return {
        "endog": layout.endog, "nobs": layout.nobs, "cov_type": kind.name,
        "effects": dict(layout.effects), "clusters": dict(layout.clusters),
        "clustered": kind.clustered(layout), "errors": kind.describe(), "weights": layout.weights,
        "dummies": dummies_in(layout, "Candidates"),
        "caveats": [*covariance_caveats(kind, layout), *sample_caveats(layout)],
    }  # fmt: skip


def stata_notes(layout: Layout) -> list[str]:
    """How to get what Stata reports, where one command is known to correspond.

    With absorbed effects or two clusters, Stata's commands differ among themselves.
    """
    if layout.effects or len(layout.clusters) > 1:
        return []
    kind = "CR" if layout.clusters else "HC"
    if layout.treatment:
        return [
            f"method='double_selection', cov_type='{kind}0' and use_t=False follow Stata's "
            f"{'ivlasso' if layout.instruments else 'pdslasso'}."
        ]
    option = "vce(cluster)" if layout.clusters else "vce(robust)"
    return [f"cov_type='{kind}1' gives Stata's numbers for regress, {option}."]


def partial_factors(layout: Layout, selected: Sequence[str]) -> list[str]:
    """A note on terms of which only some columns were selected."""
    chosen, parts = set(selected), []
    for term, cols in layout.terms.items():
        count = sum(layout.names[col] in chosen for col in cols)
        if 0 < count < len(cols):
            parts.append(f"{term} ({count} of {len(cols)})")
    if not parts:
        return []
    return [
        f"Only some columns were selected of {listing(parts, 4)}: the other levels are pooled with "
        "the base level."
    ]


def largest_first(sizes: pd.Series, first: Sequence[str]) -> list[str]:
    """The names to show: ``first`` and the largest others, all in the order of ``sizes``."""
    rank = sizes.abs().to_numpy(float, copy=True)
    rank[sizes.index.isin(first)] = np.inf
    return list(sizes.index[np.sort(np.argsort(-rank, kind="stable")[:MOST_ROWS])])
