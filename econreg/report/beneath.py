"""A comparison's coefficients: each estimate, what stands beneath it, and the legend for those."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from econreg.errors import EconregError, check_choice, check_number
from econreg.report import format as fmt
from econreg.report.cells import Legend
from econreg.report.labels import Labels
from econreg.report.summary import df_matters, df_range, df_text

#: What may stand beneath a coefficient, and the column that a result needs to show it. A ridge has
#: a spread but no test, so a t statistic goes with the p-value.
_NEEDS = {"se": "bse", "ci": "lower", "p": "pvalues", "t": "pvalues"}
_BRACKETS = {"()": "parentheses", "[]": "brackets", "{}": "braces"}


def read_stars(stars: Any) -> Sequence[float]:
    if stars is None or isinstance(stars, bool | np.bool_):
        return fmt.STARS if stars else ()
    return sorted({check_number("Each threshold in stars", p, 0, 1) for p in fmt.as_list(stars)})


def read_show(show: Any) -> dict[str, str]:
    """What goes beneath a coefficient, in order, each with the brackets that tell it apart."""
    given = [] if show is None else fmt.as_list(show)
    kinds = [check_choice("show", kind, tuple(_NEEDS)) for kind in given]
    if len(set(kinds)) < len(kinds):
        raise EconregError(f"show={show!r} names something twice.")
    free = iter(["()", "{}", "[]"] if "ci" in kinds else _BRACKETS)
    return {kind: "[]" if kind == "ci" else next(free) for kind in kinds}


@dataclass(frozen=True)
class CoefficientStyle:
    """The thresholds of the stars, what `read_show` gave, and the level of the intervals."""

    levels: Sequence[float]
    show: dict[str, str]
    alpha: float
    precision: fmt.Precision

    def rows(
        self, terms: Sequence[str], tables: Sequence[pd.DataFrame], label: Labels
    ) -> Iterator[list[str]]:
        """A row of estimates for each term, and beneath it those that some column can fill."""
        columns = [map(self._cells, table.itertuples()) for table in tables]
        for term, *cells in zip(terms, *columns, strict=True):
            estimates, *beneath = zip(*cells, strict=True)
            yield [label(term), *estimates]
            yield from (["", *row] for row in beneath if any(row))

    def _cells(self, row: Any) -> list[str]:
        number = self.precision.number
        cells = [""]
        if not np.isnan(row.params):
            cells = [number(row.params) + fmt.stars(row.pvalues, self.levels)]
        for kind, brackets in self.show.items():
            if np.isnan(getattr(row, _NEEDS[kind])):
                cells.append("n/a" if row.reason and len(cells) == 1 else "")
            else:
                cells.append(brackets[0] + self._figure(kind, row) + brackets[1])
        return cells

    def _figure(self, kind: str, row: Any) -> str:
        number = self.precision.number
        if kind == "se":
            return number(row.bse)
        if kind == "ci":
            return f"{number(row.lower)}, {number(row.upper)}"
        if kind == "p":
            return self.precision.share(row.pvalues)
        return number(row.tvalues)

    def legend(self, tables: Sequence[pd.DataFrame]) -> Iterator[str]:
        every = pd.concat(tables)
        normal = np.isinf(every["df"][every["pvalues"].notna()]).all()
        names = {
            "se": "standard errors",
            "ci": f"{100 * (1 - self.alpha):g}% confidence intervals",
            "p": "p-values",
            "t": "z statistics" if normal else "t statistics",
        }
        shown = [kind for kind in self.show if every[_NEEDS[kind]].notna().any()]
        if len(shown) > 1:
            each = (f"{names[kind]} in {_BRACKETS[self.show[kind]]}" for kind in shown)
            yield Legend(f"Beneath the coefficients are {', then '.join(each)}.")
        elif shown == ["se"]:
            yield "Standard errors are beneath the coefficients."
        elif shown:
            yield f"{names[shown[0]]} are beneath the coefficients."
        if self.levels and every["pvalues"].notna().any():
            yield fmt.stars_note(self.levels)

    def df_notes(self, table: pd.DataFrame, label: Labels) -> list[str]:
        """The degrees of freedom behind a column's tests or intervals, if the normal misleads."""
        matter = table["df"][df_matters(table, np.inf)]
        if matter.empty or not (self.levels or set(self.show) - {"se"}):
            return []
        every = table["df"][table["bse"].notna()].dropna()
        if every.nunique() == 1 or len(matter) > 4:
            return [f"Tests and intervals have {df_range(every)} degrees of freedom."]
        each = [f"{df_text(df)} for {label(term)}" for term, df in matter.items()]
        return [f"The degrees of freedom are {fmt.series(each)}."]
