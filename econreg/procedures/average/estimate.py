"""An average effect by any method, over all the rows or within groups of them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from econreg.errors import EconregError
from econreg.inference.covariance import Stored, with_variances
from econreg.inference.estimates import Estimates, Row
from econreg.lazy import lazy
from econreg.procedures.average.nuisances import plain_scores
from econreg.procedures.average.overlap import check_controls
from econreg.procedures.average.scores import Ratio, Split, combined, covariance, solve
from econreg.procedures.average.selection_ridge import selection_ridge
from econreg.procedures.average.study import Settings, Study
from econreg.typing import Bools, Floats, Ints


class _WithInfluence(Stored):
    """A covariance that can be related to those of other fits to the same rows."""

    by_row: Floats | None = None

    def influence(self, weights: Floats) -> Floats | None:
        return None if self.by_row is None else self.by_row @ weights.T


def as_estimates(
    names: Sequence[str], rows: Sequence[Row], cov: Floats, influence: Floats | None = None
) -> Estimates:
    """Estimates with their own standard errors, and the correlations of ``cov``."""
    values, bse, df = np.array([row[:3] for row in rows]).T
    stored = _WithInfluence(with_variances(cov, bse**2), df, own_df=False)
    stored.by_row = influence
    tests = tuple(row.inversion for row in rows)
    return Estimates(tuple(names), values, np.eye(len(rows)), stored, tests if any(tests) else ())


@dataclass(frozen=True)
class Average:
    """A study's nuisances and estimates: one `Split`, or one for each repeat."""

    study: Study
    settings: Settings
    splits: list[Split]

    @classmethod
    def of(cls, study: Study, settings: Settings) -> Average:
        check_controls(study)
        if settings.method == "selection_ridge":
            return cls(study, settings, [selection_ridge(study, settings)])
        return cls(study, settings, plain_scores(study, settings))

    @lazy
    def row(self) -> Row:
        return combined([each.ratio for each in self.splits], self.study.instrumented)

    @property
    def estimates(self) -> Estimates:
        layout = self.study.layout
        name = layout.names[layout.treatment[0]]
        return as_estimates([name], [self.row], np.eye(1), self.influence[:, None] / layout.nobs)

    @lazy
    def propensity(self) -> Floats:
        """Before clipping; of several repeats, the median."""
        return np.median([each.propensity for each in self.splits], axis=0)

    @property
    def influence(self) -> Floats:
        """Each row's part in the estimate's error, times the number of rows."""
        return self.study.w * np.mean([each.ratio.influence for each in self.splits], axis=0)

    def of_arms(self) -> Average:
        """The effect of the arms themselves: with an instrument, the reduced form."""
        if not self.study.instrumented:
            return self
        study = replace(self.study, instrumented=False)
        splits = [
            each._replace(ratio=solve(study, each.scores[:, [0, 2, 2]]))
            for each in self.splits
            if each.scores is not None
        ]
        return Average(study, self.settings, splits) if splits else Average.of(study, self.settings)

    def _within(self, rows: Bools) -> list[Ratio]:
        """The effect among some rows, with an influence for every row."""
        study, part = self.study, self.study.only(rows)  # which also checks the group's arms
        if self.splits[0].scores is not None:
            return [solve(study, each.scores, rows) for each in self.splits]  # type: ignore[arg-type]
        ratio, influence = Average.of(part, self.settings).splits[0].ratio, np.zeros(len(rows))
        influence[rows] = ratio.influence * len(rows) / (study.w @ rows)
        return [ratio._replace(influence=influence)]

    def by(self, names: Sequence[str], codes: Ints) -> Estimates:
        """The effect in each group. The default method fits each afresh; others average scores."""
        rows, influence = [], []
        for code, name in enumerate(names):
            try:
                ratios = self._within(codes == code)
            except EconregError as error:
                raise EconregError(f"In the group {name}: {error}") from None
            rows.append(combined(ratios, self.study.instrumented))
            influence.append(np.mean([each.influence for each in ratios], axis=0))
        return as_estimates(names, rows, covariance(self.study, np.column_stack(influence)))
