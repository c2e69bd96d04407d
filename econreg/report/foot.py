"""The rows beneath a comparison's coefficients: which there are, their order, and their cells."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from econreg.errors import EconregError, nearest
from econreg.report import format as fmt
from econreg.report.entry import ATTRIBUTES, Entry
from econreg.report.factors import factor_key
from econreg.report.labels import Labels
from econreg.report.means import control_note, outcome_mean, read_treatment, treatment_columns
from econreg.report.plain import Symbols, spelled

#: The default order. Rows that neither group names, and the user's, stand between the two.
_SETTINGS = (
    *("Method", "Penalty rule", "λ", "λ₂", "Power p", "Components", "Selected"),
    *("Learners", "Controls selected", "Controls fitted freely"),
    *("Instrument", "Instruments", "First-stage F"),
)
_SAMPLE = ("Weights", "Standard errors", "Clusters", "Observations", "R²", "Within R²", "Pseudo R²")
_CONTROL_MEAN, _OUTCOME_MEAN = "Control mean", "Outcome mean"
#: Every row that does not depend on the results at hand.
LABELS = ("Outcome", "Estimator", *_SETTINGS, *_SAMPLE, *ATTRIBUTES, _CONTROL_MEAN, _OUTCOME_MEAN)

#: What users of esttab, statsmodels and fixest call our rows, besides the names in `ATTRIBUTES`.
_SHORT_NAMES = {
    "Outcome": "depvar", "Estimator": "cmd", "λ": "lam", "λ₂": "lam2",
    "First-stage F": "widstat ivf", "Standard errors": "vce vcetype vcov cov_type se_type",
    "Clusters": "N_clust n_clusters cluster clustvar", "Observations": "N nobs obs",
    "Within R²": "r2_w r2_within wr2", "Adjusted R²": "r2_a ar2 adj_r2 r2_adj adj_rsquared",
    "Pseudo R²": "r2_p pr2", "F statistic": "F", "Log-likelihood": "ll loglik",
    "Df Model": "df_m", "Df Residuals": "df_r", _OUTCOME_MEAN: "ymean mean depvar_mean",
}  # fmt: skip
_ALL_EFFECTS = ("effects", "fixed effects", "fe", "fixef")


def _plain(name: str) -> str:
    """A name without case, punctuation or symbols, so that ``r2`` finds ``R²``."""
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", spelled(name)).casefold())


class Foot:
    """The rows that one table shows, chosen once for all its panels.

    ``own`` are the labels of the user's rows; one that is a label of ours takes its place.
    """

    def __init__(
        self, entries: Sequence[Entry], stats: Any, own: Collection[str], treatment: Any,
        label: Labels, precision: fmt.Precision,
    ) -> None:  # fmt: skip
        self._label, self._precision, self._own = label, precision, own
        self._treatment = read_treatment(treatment, entries)
        first: dict[str, str] = {}
        for name in (name for entry in entries for name in entry.effects or ()):
            first.setdefault(factor_key(name), name)
        #: The factor behind each row of effects.
        self._effects = {f"{label(name)} effects": name for name in first.values()}
        others = [fact for entry in entries for fact in entry.facts if fact not in _SAMPLE]
        control = [_CONTROL_MEAN] if self._treatment else []
        if stats is None:
            head = ["Outcome", "Estimator", *self._effects, *_SETTINGS, *others]
            order = [*head, *(row for row in own if row not in _SAMPLE), *control, *_SAMPLE]
        else:
            asked = list(self._read_stats(stats, others))
            order = [*(row for row in (*own, *control) if row not in asked), *asked]
        self.order = list(dict.fromkeys(order))
        self._computes_control = _CONTROL_MEAN in self.order and _CONTROL_MEAN not in own
        if self._computes_control and not (control or any(e.treatments for e in entries)):
            raise EconregError(
                "A control mean needs to know the treatments, and none of these results names "
                "any. Say which terms they are, as in compare(results, treatment='offer')."
            )

    def _read_stats(self, stats: Any, others: Sequence[str]) -> Iterator[str]:
        rows = list(dict.fromkeys([*LABELS, *others, *self._effects, *self._own]))
        # Where two rows answer to a name, the later in this list has it.
        names = [
            *((short, row) for row, shorts in _SHORT_NAMES.items() for short in shorts.split()),
            *((attribute, row) for row, attribute in ATTRIBUTES.items()),
            *((f"{name} effects", row) for row, name in self._effects.items()),
            *((self._label.given[row], row) for row in rows if row in self._label.given),
            *((row, row) for row in rows),
        ]
        exact, plain = dict(names), {_plain(name): row for name, row in names}
        for name in map(str, fmt.as_list(stats)):
            if row := exact.get(name) or plain.get(_plain(name)):
                yield row
            elif _plain(name) in map(_plain, _ALL_EFFECTS):
                yield from self._effects
            else:
                raise EconregError(
                    f"stats has {name!r}, which is no row of a comparison."
                    f"{nearest(name, [*exact, *_ALL_EFFECTS])} The rows are effects, "
                    f"{spelled(', '.join(rows))}. Rows of your own go in rows=."
                )

    def rows(
        self, entries: Sequence[Entry], own: Mapping[str, list[str]], title: str
    ) -> dict[str, list[str]]:
        """The cells of one panel, by the row's name."""
        places = [f"column ({number})" for number in range(1, len(entries) + 1)]
        if title:
            places = [f"{place} of {title!r}" for place in places]
        pairs = list(zip(entries, places, strict=True))
        return {
            row: own[row] if row in own else [self._cell(row, *pair) for pair in pairs]
            for row in self.order
        }

    def labelled(self, rows: Mapping[str, list[str]]) -> list[list[str]]:
        """The rows as they print. One of ours that no column can fill is left out."""
        printed = []
        for row, cells in rows.items():
            if any(cells) or row in self._own:
                has_user_text = row in self._own or row in self._effects
                printed.append([self._label(row if has_user_text else Symbols(row)), *cells])
        return printed

    def notes(self, entry: Entry) -> list[str]:
        zero = treatment_columns(entry, self._treatment) if self._computes_control else []
        return [control_note([self._label(name) for name in zero])] if zero else []

    def _cell(self, row: str, entry: Entry, place: str) -> str:
        if row == "Outcome":
            return self._label(entry.outcome)
        if row == "Estimator":
            return entry.estimator
        if row in self._effects:
            return _how_it_entered(entry, factor_key(self._effects[row]))
        if row == _OUTCOME_MEAN:
            return self._precision.number(outcome_mean(entry, [], row, place))
        if row == _CONTROL_MEAN:
            zero = treatment_columns(entry, self._treatment)
            return self._precision.number(outcome_mean(entry, zero, row, place)) if zero else ""
        if row in ATTRIBUTES and np.isfinite(value := entry.statistic(row)):
            if row.endswith("R²"):
                return self._precision.share(value)
            if row.startswith("Df") and float(value).is_integer():
                return f"{value:,.0f}"
            return self._precision.number(value)
        return entry.facts.get(row, "")


def _how_it_entered(entry: Entry, key: str) -> str:
    """A plain "No" would mislead where the factor is among the regressors."""
    if entry.effects is None:
        return ""
    return "Yes" if key in map(factor_key, entry.effects) else entry.dummies.get(key, "No")
