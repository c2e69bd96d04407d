"""Results for the average effect of a binary treatment."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
import pandas as pd

from econreg.errors import EconregError, check_number
from econreg.inference.cov_types import CovType
from econreg.inference.hypotheses import t_critical
from econreg.inference.inversion import WeakInstruments
from econreg.lazy import lazy
from econreg.options import names_options
from econreg.procedures.average import confounding, overlap
from econreg.procedures.average.estimate import Average, as_estimates
from econreg.procedures.average.study import Study, arm_column
from econreg.procedures.confounding import Confounding
from econreg.procedures.iv.anderson_rubin import NAME
from econreg.procedures.sup_score import ConfidenceSet
from econreg.procedures.treatment.cross_fit import CrossFit
from econreg.procedures.treatment.methods import Method
from econreg.procedures.treatment.selection import residual, union
from econreg.report.describe_average import describe_average, errors_sentence, overlap_panel
from econreg.report.description import Description
from econreg.report.entries import debiased_attrs
from econreg.report.format import stars_note
from econreg.report.summary import Style, inference_panel
from econreg.report.table import Panel
from econreg.results.base import uses_data
from econreg.results.by_group import GroupEffects, read_groups
from econreg.results.recording import LiveData, fitted_rows, record_fit
from econreg.results.regression import InferenceResults
from econreg.results.robustness import RobustnessPart
from econreg.sample.transform import LinearCombination, positions
from econreg.saving.average import AverageEffect
from econreg.saving.record import FitRecord, Later
from econreg.saving.rows import SavedRows
from econreg.saving.sections import Fit, Inference
from econreg.typing import Floats, Ints


class TreatmentEffectResults(
    InferenceResults, RobustnessPart, saved_as="treatment_effect",
    sections=(Fit, AverageEffect, Inference),
):  # fmt: skip
    """An average effect, which is all that ``params`` holds.

    Predictions, residuals, R-squared and the specification tests are of one linear equation, with
    that effect for every row and the controls that were fitted freely.

    Examples
    --------
    >>> import econreg as er
    >>> savers = er.datasets.load("401ksubs")
    >>> fit = er.treatment_effect("nettfa ~ inc + age", savers, treatment="e401k").fit()
    >>> fit.estimand, list(fit.params.index)
    ('ATE', ['e401k'])
    """

    _shows_diagnostics = False

    @classmethod
    def _of(cls, data: LiveData, average: Average) -> Self:
        sample, study, settings = data.sample, average.study, average.settings
        layout, roles, splits = sample.layout, sample.layout.roles, average.splits
        name = "jackknife" if settings.method == "selection_ridge" else "HC0"
        kind = CovType("CR1" if layout.clusters and name == "HC0" else name)
        estimates, controls = average.estimates, union(*(each.free for each in splits))
        given = positions(roles.keep, controls)
        untreated = LinearCombination.of(sample.y).minus(roles.treatment, estimates.values)
        tested = union(given, positions([arm_column(layout)]))
        rows = fitted_rows(sample, residual(sample, untreated, given), tested, kind, cls._subject)
        each_split = np.array([[each.ratio.effect] for each in splits])
        own = AverageEffect(
            settings=settings,
            controls=controls,
            ridged=splits[0].ridged,
            bounds=overlap.bounds(study, settings),
            take_up=tuple(float(study.d[arm].mean()) for arm in (~study.z, study.z)),
            first_stage=float(np.median([each.ratio.first_stage for each in splits])),
            first_stage_f=float(np.median([each.ratio.strength for each in splits])),
            split_estimates=each_split if isinstance(settings.method, CrossFit) else None,
            overlap=Later(overlap.overlap, study, average.propensity, settings),
            balance=Later(overlap.balance, study, average.propensity, settings, sample.y),
            confounding=Later(confounding.confounding, average),
        )
        fit = record_fit(rows, "Treatment effect", estimates.names, estimates.values)
        inference = Inference(kind, min(len(given) + 2, sample.nobs - 1), estimates)
        result = cls(FitRecord(layout, data.coder, (fit, own, inference)), rows, data.model)
        result._average = average
        return result

    @classmethod
    def _loaded(cls, record: FitRecord, data: SavedRows | None) -> Self:
        saved = record[Inference].estimates
        estimates = as_estimates(saved.names, saved.rows(), np.eye(1))
        return super()._loaded(record.changing(Inference, estimates=estimates), data)

    @property
    def _own(self) -> AverageEffect:
        return self._record[AverageEffect]

    @lazy
    def _average(self) -> Average:
        """The fits behind the estimate, which a loaded result makes again from its rows."""
        again, saved = Average.of(Study.of(self._sample), self._own.settings), self._estimates
        if abs(again.row.params - saved.values[0]) > 1e-6 * (abs(saved.values[0]) + saved.bse[0]):
            raise EconregError("The saved rows no longer give the saved estimate. Fit again.")
        return again

    @property
    def estimand(self) -> str:
        """``"ATE"``, ``"ATT"``, ``"LATE"`` or ``"LATT"``."""
        return self._own.settings.estimand

    @property
    def method(self) -> Method:
        """How the effect was estimated."""
        return self._own.settings.method

    @property
    def selected(self) -> list[str]:
        """The candidate controls that were fitted without a penalty, in any arm or fold."""
        return self._named(self._own.controls)

    @property
    def split_params(self) -> pd.DataFrame | None:
        """The estimate of each repeat of cross-fitting; ``None`` for the other methods."""
        each = self._own.split_estimates
        return None if each is None else pd.DataFrame(each, columns=self._index.view(), copy=True)

    @property
    @uses_data
    def propensity(self) -> pd.Series:
        """Each row's chance of treatment, or of the instrument's being 1, after clipping.

        With repeated cross-fitting it is the median of the repeats.
        """
        low, high = self._own.bounds
        e = np.clip(self._average.propensity, low, high)
        return self._sample.rows.series(lambda _: e, "propensity")

    @uses_data
    def overlap(self) -> pd.DataFrame:
        """How far the arms overlap. With an instrument, its two values are the arms.

        Returns
        -------
        pandas.DataFrame
            For each arm: its ``rows``; how many of their propensities were ``clipped``, and how
            many are ``outside`` the other arm's range; the ``lowest`` and ``highest`` before
            clipping; the ``largest_weight``, an inverse propensity or for an effect on the treated
            an odds; and the ``effective_size`` under those weights times any sampling weights.

        Examples
        --------
        >>> import econreg as er
        >>> savers = er.datasets.load("401ksubs")
        >>> fit = er.treatment_effect("nettfa ~ inc + age", savers, treatment="e401k").fit()
        >>> fit.overlap()["rows"].tolist()
        [5638, 3637]
        """
        return self._own.overlap().rename_axis(self._layout.names[arm_column(self._layout)]).copy()

    @uses_data
    def balance(self) -> pd.DataFrame:
        """How far each control differs between the arms, before and after weighting.

        Returns
        -------
        pandas.DataFrame
            Each control's mean in the two arms, ``mean_0`` and ``mean_1``, and their difference
            ``before`` and ``after`` weighting by the propensity. Both differences are over the root
            of the mean of the arms' variances before weighting.

        Examples
        --------
        >>> import econreg as er
        >>> savers = er.datasets.load("401ksubs")
        >>> fit = er.treatment_effect("nettfa ~ inc + age", savers, treatment="e401k").fit()
        >>> round(float(fit.balance().loc["inc", "before"]), 2)
        0.56
        """
        roles = self._layout.roles
        return self._own.balance().set_axis(self._named(union(roles.keep, roles.controls))).copy()

    @uses_data
    def by(self, column: Any) -> GroupEffects:
        """The effect in each group, with joint intervals and a test that they are equal.

        The default method fits each group afresh. The others average their scores within it.

        Parameters
        ----------
        column
            The name of a column of the data, or a label for each row that was supplied; a Series
            is matched by its index. It must not depend on the treatment. A gap is in no group.

        Returns
        -------
        GroupEffects

        Examples
        --------
        >>> import econreg as er
        >>> savers = er.datasets.load("401ksubs")
        >>> fit = er.treatment_effect("nettfa ~ inc + age", savers, treatment="e401k").fit()
        >>> list(fit.by("marr").params.index)
        [0, 1]
        """
        codes, labels = read_groups(column, self._sample, self._model and self._model._frame)
        names = [f"{labels.name} = {label}" for label in labels]
        estimates = self._average.by(names, codes)
        sizes, layout = np.bincount(codes[codes >= 0]), self._layout
        note = f"Each row is the {self.estimand} of {self._fit.names[0]} in one group."
        about = debiased_attrs(layout, self._record[Inference].cov_type, note, self.estimand)
        return GroupEffects(labels, estimates, sizes, about | {"nobs": int(sizes.sum())})

    @names_options
    def anderson_rubin_set(self, alpha: float = 0.05) -> ConfidenceSet:
        """The local effects that the score test does not reject, however weak the instrument.

        `conf_int` is the least interval that holds them.

        Parameters
        ----------
        alpha
            The test's level.

        Returns
        -------
        ConfidenceSet
            One interval or, with a weak instrument, two rays or the whole line.

        Examples
        --------
        >>> import econreg as er
        >>> savers = er.datasets.load("401ksubs")
        >>> roles = {"treatment": "p401k", "instrument": "e401k"}
        >>> len(er.treatment_effect("nettfa ~ inc", savers, **roles).fit().anderson_rubin_set())
        1
        """
        if not self._layout.instruments:
            raise EconregError("anderson_rubin_set needs a model with instrument=. Use conf_int().")
        (row,), pieces = self._estimates.rows(), [tuple(self.conf_int(alpha).iloc[0].tolist())]
        if isinstance(test := row.inversion, WeakInstruments) and np.isinf(pieces[0][0]):
            reach = (t_critical(check_number("alpha", alpha), self._estimates.df)[0] * row.bse) ** 2
            ends = np.sort(np.roots([1 - reach * test.curve, 2 * reach * test.slope, -reach]))
            if len(ends) == 2 and np.isreal(ends).all():
                low, high = (row.params + ends.real).tolist()
                pieces = [(-np.inf, low), (high, np.inf)]
        return ConfidenceSet(pieces, self._fit.names[0], alpha, NAME)

    def _regressors_in_use(self) -> Ints:
        return union(self._layout.roles.keep, self._layout.roles.controls)

    def _confounded(self, term: str) -> str:
        return self._layout.names[arm_column(self._layout)]

    def _confounding(self, term: str) -> Confounding:
        if not (found := self._own.confounding()).scale > 0:
            raise EconregError(f"The fit is exact, so the robustness of {term} is unknown.")
        return found

    def _benchmark(
        self, name: str, control: Ints, treatment: int, k: Floats
    ) -> tuple[Floats, Floats]:
        return confounding.benchmark(self._average, name, control, k)

    def _regression_facts(self) -> list[tuple[str, str]]:
        return []

    def _describe_fit(self, description: Description) -> None:
        """The fit of one linear equation says little of the estimate."""

    def _describe(self) -> Description:
        description = super()._describe()
        describe_average(description, self._own, self._estimates)
        return description

    def _body(self, style: Style) -> tuple[list[Panel], list[str]]:
        effect = inference_panel(self._table(style.shown(self._fit.names)), style, self.df_resid)
        notes = [errors_sentence(self._layout, self._own), *[stars_note()] * style.stars]
        return [effect, overlap_panel(self._layout, self._own, style)], notes
