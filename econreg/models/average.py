"""The average effect of a binary treatment."""

from __future__ import annotations

from typing import Any, Self

import pandas as pd
from numpy.typing import ArrayLike

from econreg.errors import EconregError, check_choice, check_flag, check_number, listing
from econreg.estimators.l1 import LassoPenalty
from econreg.frames.conversion import as_frame
from econreg.frames.frame import is_dask
from econreg.models.arguments import (
    Column,
    Data,
    Formula,
    Missing,
    Namespace,
    Panel,
    PenaltyLevel,
    Terms,
    passed_on,
)
from econreg.models.base import Model, public
from econreg.models.treatment import check_roles
from econreg.procedures.average.estimate import Average
from econreg.procedures.average.overlap import CLIP
from econreg.procedures.average.study import ESTIMANDS, METHODS, Settings, Study
from econreg.procedures.treatment.cross_fit import CrossFit
from econreg.procedures.treatment.methods import read_method
from econreg.results.average import TreatmentEffectResults
from econreg.results.by_group import possible_groups
from econreg.tuning.plugin import resolve
from econreg.tuning.rules import Plugin, read_level


class _Default(float):
    """A number in a signature, which can be told from the same number typed by the user."""


_CLIP = _Default(CLIP)


class TreatmentEffect(Model):
    """The average effect of a binary treatment, where effects may differ between rows.

    The estimate is doubly robust: it needs a good model either of who is treated or of the outcome
    in each arm. With a binary instrument it is the effect on those whom the instrument moves. Kept
    terms, and absorbed effects as dummies, are strata that no lasso may drop.

    Parameters
    ----------
    treatment
        One variable that is 0 or 1, boolean, or a factor of two levels. With a formula, a term;
        with arrays, a name or position in ``exog``, or values of its own.
    instrument
        One such variable that moves the treatment, and is as good as random given the controls.

    References
    ----------
    Chernozhukov, Chetverikov, Demirer, Duflo, Hansen, Newey and Robins (2018), The Econometrics
    Journal 21(1), C1-C68.

    Examples
    --------
    >>> import econreg as er
    >>> savers = er.datasets.load("401ksubs")
    >>> model = er.treatment_effect("nettfa ~ inc + incsq + age + fsize", savers, treatment="e401k")
    >>> model.fit().params.round().to_dict()
    {'e401k': 8.0}
    """

    @public
    def __init__(
        self, endog: ArrayLike | Formula, exog: ArrayLike | Data, *, treatment: Terms,
        instrument: Terms | None = None, intercept: bool = True, absorb: ArrayLike | None = None,
        keep: Terms | None = None, weights: Column | None = None, cluster: Column | None = None,
        time: Column | None = None, panel: Panel | None = None, subset: ArrayLike | None = None,
        missing: Missing = "drop", standardize: bool = True,
    ) -> None:  # fmt: skip
        options = passed_on(locals(), "instrument")
        if is_dask(exog):
            raise EconregError(
                "treatment_effect needs the rows in memory, to hold each one's propensity. Call "
                "data.compute() first, or use er.double_lasso."
            )
        self._frame = None  # for by(), whose column need not be in the model
        if isinstance(endog, Formula) or isinstance(exog, pd.DataFrame):
            self._frame = as_frame(exog).copy(deep=False)
        self._build(**options, instruments=instrument)
        layout = self._layout
        check_roles(layout, "treatment")
        if instrument is not None and not layout.instruments:
            raise EconregError("instrument= gives no column. Name one that varies.")
        if layout.from_treatment:
            raise EconregError(
                f"The controls {listing([layout.names[col] for col in layout.from_treatment])} are "
                "built from a treatment. Remove them: each arm already has slopes of its own."
            )
        self._study = Study.of(self._sample)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves out the unused columns that cannot be groups, such as names."""
        frame = None if self._frame is None else possible_groups(self._frame, self._sample)
        return {**vars(self), "_frame": frame}

    @classmethod
    @public
    def from_formula(  # type: ignore[override]
        cls, formula: str, data: Data, *, treatment: Terms, instrument: Terms | None = None,
        keep: Terms | None = None, weights: Column | None = None, cluster: Column | None = None,
        time: Column | None = None, panel: Panel | None = None, subset: ArrayLike | None = None,
        missing: Missing = "drop", standardize: bool = True, eval_env: Namespace = 0,
    ) -> Self:  # fmt: skip
        """Build the model from a formula and a table."""
        return cls._from_formula(**passed_on(locals()))

    @property
    def exog_names(self) -> list[str]:
        """The name of the treatment, whose effect a fit reports."""
        return [self._layout.names[col] for col in self._layout.treatment]

    def _estimand(self, estimand: str | None) -> str:
        instrumented = bool(self._layout.instruments)
        valid, others = ESTIMANDS[instrumented], ESTIMANDS[not instrumented]
        if isinstance(estimand, str) and estimand in others:
            raise EconregError(
                f"The {estimand} is for a model {'without' if instrumented else 'with'} "
                f"instrument=. This one estimates the {' or the '.join(valid)}."
            )
        return valid[0] if estimand is None else check_choice("estimand", estimand, valid)

    @public
    def fit(
        self, *, estimand: str | None = None, learners: tuple[Any, Any] | None = None,
        method: str | CrossFit | None = None, clip: float = _CLIP, normalize: bool = True,
        lam: PenaltyLevel = "plugin",
    ) -> TreatmentEffectResults:  # fmt: skip
        """Estimate the effect.

        Parameters
        ----------
        estimand
            ``"ATE"``, the default, or ``"ATT"`` for the effect on the treated. With an instrument,
            ``"LATE"``, the default, or ``"LATT"`` for the effect on treated compliers.
        method
            The default, ``"selection_ridge"``, keeps every control, and shrinks those that no
            lasso selects. ``"post_lasso"``, the textbook's method, and ``"cross_fit"`` or a
            `CrossFit` drop those, and so rest on sparsity. Learners are always cross-fitted.
        clip
            Propensities are held between this and one less this. If it is not given, the default
            method scales it down for an arm that has under 3% of the rows.
        normalize
            Whether each arm's inverse propensities are scaled to add up to the sample. The
            default method does not depend on their scale.
        lam
            The rule for the penalty of the lassos, as in `Lasso.fit`. A lasso for the arms always
            has a plug-in rule.

        Returns
        -------
        TreatmentEffectResults
            The effect, with its interval and the measures of overlap.

        Examples
        --------
        >>> import econreg as er
        >>> savers = er.datasets.load("401ksubs")
        >>> model = er.TreatmentEffect(savers.nettfa, savers[["inc"]], treatment=savers.e401k)
        >>> model.fit(estimand="ATT").estimand
        'ATT'
        """
        source, sample = self._source, self._study.sample
        check_flag("normalize", normalize)
        rule = read_level("lam", lam, LassoPenalty.rules, type(self).__name__, sample)
        if getattr(rule, "splits", None) is not None:
            raise EconregError("Each arm has its own lasso, so lam=er.CV() cannot take splits=.")
        settings = Settings(
            estimand=self._estimand(estimand),
            method=read_method(sample, method, learners, tuple(METHODS)),
            rule=resolve(rule, sample) if isinstance(rule, Plugin) else rule,
            standardize=self.standardize,
            clip=None if clip is _CLIP else check_number("clip", clip, 0, 0.5, closed=True),
            normalize=bool(normalize),
        )
        return TreatmentEffectResults._of(source, Average.of(self._study, settings))
