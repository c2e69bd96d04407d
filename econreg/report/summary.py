"""The summary of one fit, and the panels and notes that it is put together from."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from econreg.errors import EconregError, listing
from econreg.inference.cov_types import CovType
from econreg.inference.estimates import EstimateTable
from econreg.inference.hypotheses import statistic_letter, t_critical
from econreg.inference.inversion import t_pvalues
from econreg.procedures.specification import Diagnostics
from econreg.report import format as show
from econreg.report.description import Description
from econreg.report.labels import Labels
from econreg.report.table import Panel, Table
from econreg.sample.layout import Layout

#: A summary lists this many coefficients at most, unless ``terms`` asks for others.
MOST_ROWS = 50


@dataclass(frozen=True)
class Style:
    """What the user asked of a summary. ``terms`` are checked names, or ``None``."""

    alpha: float
    terms: Sequence[str] | None
    label: Labels
    stars: bool
    #: What ``exp(b)`` is called, if that is to be shown.
    ratio: str = ""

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
    df, p, t = (table[name].to_numpy(float) for name in ("df", "pvalues", "tvalues"))
    other = np.full(len(df), assumed)
    own, guess = t_pvalues(t, df), t_pvalues(t, other)
    far = np.abs(t_critical(0.05, df) / t_critical(0.05, other) - 1) > 0.01
    crossed = np.any([(own < level) != (guess < level) for level in show.STARS], axis=0)
    return np.isfinite(df) & ~np.isnan(p) & (far | crossed)


def df_text(df: float) -> str:
    return f"{df:,.0f}" if df >= 100 else f"{round(df, 1):g}"


def as_ratios(table: pd.DataFrame) -> pd.DataFrame:
    """Exponentials of estimates and of their intervals, with errors by the delta method."""
    with np.errstate(over="ignore"):
        ratios = {
            name: np.exp(table[name]) for name in ("params", "lower", "upper") if name in table
        }
    if "bse" in table:
        ratios["bse"] = table["bse"] * ratios["params"]
    return table.assign(**ratios)


def ratio_of(description: Description) -> str:
    """What ``eform`` shows for a result, which must have such ratios."""
    if not description.ratio:
        raise EconregError(
            f"eform=True gives the odds or rate ratios of a logit or Poisson model's coefficients, "
            f"which {description.title} results do not have."
        )
    return description.ratio


def inference_panel(
    table: EstimateTable, style: Style, df_resid: float, title: str = "", heading: str = "coef"
) -> Panel:
    """Estimates, tests and intervals; and their df, where ``df_resid`` would mislead."""
    ends = table.conf_int(style.alpha).to_numpy()
    shown = table
    if style.ratio:
        shown, ends, heading = as_ratios(table), np.exp(ends), style.ratio
    rows: list[tuple[str, ...]] = []
    columns = (shown[name] for name in ("params", "bse", "tvalues", "pvalues"))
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
    header: tuple[str, ...] = ("", heading, "std err", t, f"P>|{t}|", *tails)
    if df_matters(table, df_resid).any():
        each = np.where(table["bse"].isna(), np.nan, table["df"])
        rows = [(*row, *_blanked(df_text(df))) for row, df in zip(rows, each, strict=True)]
        header += ("df",)
    return Panel(rows, header, title)


def plain_panel(frame: pd.DataFrame, style: Style) -> Panel:
    """Columns of numbers under the frame's own headings."""
    if style.ratio:
        frame = frame.assign(**{style.ratio: np.exp(frame.iloc[:, 0])})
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


def _sample_facts(description: Description) -> list[tuple[str, str]]:
    layout = description.layout
    facts = [("No. Observations", f"{layout.nobs:,}")]
    if layout.n_given > layout.nobs:
        facts.append(("Rows dropped", f"{layout.n_given - layout.nobs:,}"))
    if layout.weights:
        facts.append(("Weights", layout.weights))
    if layout.time:
        facts.append(("Time", f"{layout.time} ({layout.periods:,})"))
    if layout.effects:
        facts.append(("Absorbed effects", show.with_sizes(layout.effects)))
    if layout.clusters and description.clustered is not False:
        facts.append(("Clusters", show.with_sizes(layout.clusters)))
    if layout.effects:
        facts.append(("Singletons", f"{description.singletons:,}"))
    return facts


def summary_table(
    description: Description, panels: list[Panel], notes: list[str],
    diagnostics: Diagnostics | None, style: Style, title: str | None,
) -> Table:  # fmt: skip
    """The facts, then the result's own ``panels``, the diagnostics, and every note once."""
    layout = description.layout
    facts = [("Dep. Variable", style.label(layout.endog)), *_sample_facts(description)]
    head = Panel(facts + description.facts, facts=True)
    if diagnostics is not None:
        panels = [*panels, Panel(diagnostics.lines(), title="Diagnostics", facts=True)]
        notes = [*notes, *diagnostics.notes()]
    notes = [*description.caveats, *notes, *layout.notes]
    title = title or f"{description.title} results"
    return Table([head, *panels], title, list(dict.fromkeys(notes)))


def covariance_note(kind: CovType, layout: Layout, table: EstimateTable, df_resid: int) -> str:
    """The kind of standard errors, and the distribution that the rows of ``table`` refer to."""
    text = {"nonrobust": "classical", "jackknife": "adjusted jackknife"}.get(kind.name, kind.name)
    if kind.clustered(layout):
        by = " by" if kind.name == "jackknife" else ", clustered by"
        text += f"{by} {' and '.join(layout.clusters)}"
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


def largest_first(sizes: pd.Series, first: Sequence[str]) -> list[str]:
    """The names to show: ``first`` and the largest others, all in the order of ``sizes``."""
    rank = sizes.abs().to_numpy(float, copy=True)
    rank[sizes.index.isin(first)] = np.inf
    return list(sizes.index[np.sort(np.argsort(-rank, kind="stable")[:MOST_ROWS])])
