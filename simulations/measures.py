"""What is measured on each sample, through the public interface alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

import econreg as er
from simulations.designs import Data, Design, Floats
from simulations.real import Calibrated, Resampled

#: How far the null of a test of power lies from the truth, in each coefficient.
SHIFT = 0.25


AnyDesign = Design | Resampled | Calibrated


class Tally(NamedTuple):
    """Of a sample's ``trials``, how many counted; for intervals, their median length."""

    hits: float
    length: float = np.nan
    trials: int = 1


def _covering(intervals: Floats, truth: Floats | float) -> Tally:
    lower, upper = intervals.T
    if not len(lower) or np.isnan(lower).any():
        return Tally(np.nan)
    hits = np.sum((lower <= truth) & (truth <= upper))
    return Tally(hits, np.median(upper - lower), len(lower))


class Fits:
    """The fits to one sample. Each is made once, for all the measures that read it."""

    def __init__(self, design: AnyDesign, data: Data) -> None:
        self.effect, self.kept, self.data = design.effect, design.kept, data
        self.d, self.x, self.z = (
            [f"{name}{j + 1}" for j in range(values.shape[1])]
            for name, values in (("d", data.d), ("x", data.x), ("z", data.z))
        )

    def _model(self, kind: Any, **roles: Any) -> Any:
        data = self.data
        exog = pd.DataFrame(np.hstack([data.d, data.x, data.z]), columns=self.d + self.x + self.z)
        return kind(data.y, exog, **roles, **data.options)

    @cached_property
    def ols(self) -> Any:
        return self._model(er.OLS).fit()

    @cached_property
    def ridge(self) -> Any:
        """Its tests are of all the columns, whatever the penalty."""
        return self._model(er.Ridge).fit(lam=1.0)

    @cached_property
    def lasso(self) -> Any:
        return self._model(er.Lasso).fit()

    @cached_property
    def post_lasso(self) -> Any:
        return self._model(er.Lasso, keep=self.d).fit().post_lasso()

    @cached_property
    def model(self) -> Any:
        if self.z:
            keep = self.z if self.kept else None
            return self._model(er.IVLasso, treatment=self.d, instruments=self.z, keep=keep)
        return self._model(er.DoubleLasso, treatment=self.d)

    @cached_property
    def default(self) -> Any:
        return self.model.fit()

    def covers(self, intervals: pd.DataFrame) -> Tally:
        """Whether the first treatment's interval holds its effect."""
        first = list(intervals.index).index(self.d[0])
        return _covering(intervals.to_numpy()[first : first + 1], self.effect)

    def covers_all(self, intervals: pd.DataFrame) -> Tally:
        hits, length, trials = _covering(intervals.to_numpy(), self.effect)
        return Tally(np.floor(hits / trials), length)

    def picked(self, named: bool) -> Tally:
        """The intervals of the columns that the lasso selects; ``named`` as if known before."""
        truth = pd.Series([self.effect, *self.data.slopes], self.d + self.x)
        selected = self.lasso.selected
        table = self.lasso.debiased(selected if named and selected else None)
        return _covering(table[["lower", "upper"]].to_numpy(), truth[selected].to_numpy())

    def holds_out(self) -> float:
        """Ridge's R-squared on held-out rows."""
        return er.evaluate([self._model(er.Ridge)], er.CV(folds=5)).rsquared.iloc[0]

    def noise_selected(self) -> float:
        fit = self._model(er.Lasso).fit(lam="cv")
        return len(fit.selected) / (len(self.d) + len(self.x))

    def estimated(self) -> float:
        try:
            return float(np.isfinite(self.default.params).all())
        except er.EconregError:
            return 0.0

    def weak_test(self) -> Any:
        return self.default.t_test(f"{self.d[0]} = {self.effect}")

    def three_slopes(self, shift: float) -> Any:
        truth = [self.effect, *self.data.slopes[:2]]
        names = [self.d[0], *self.x[:2]]
        return self.ols.f_test(
            [f"{a} = {b + shift:.12f}" for a, b in zip(names, truth, strict=True)]
        )

    def all_effects(self) -> Any:
        return self.default.f_test([f"{name} = {self.effect}" for name in self.d])


def rejects(test: Any) -> float:
    return np.nan if np.isnan(test.pvalue) else float(test.pvalue < 0.05)


class Measure(NamedTuple):
    """``outcome`` is a `Tally`, or its hits; NaN without an answer. ``target`` is for its mean."""

    outcome: Callable[[Any], Tally | float]
    target: tuple[float, float] | None = None


COVERAGE, SIZE = (0.93, 0.97), (0.02, 0.08)


def _method(name: str) -> Measure:
    """A method that is not the default has no target."""
    return Measure(lambda f: f.covers(f.model.fit(method=name).conf_int()))


MEASURES = {
    "OLS": Measure(lambda f: f.covers(f.ols.conf_int()), COVERAGE),
    "Joint F": Measure(lambda f: rejects(f.three_slopes(0.0)), SIZE),
    "RESET": Measure(lambda f: rejects(f.ols.reset_test()), SIZE),
    "Quadratic": Measure(lambda f: rejects(f.ols.quadratic_test()), SIZE),
    "RESET, lasso": Measure(lambda f: rejects(f.lasso.reset_test()), SIZE),
    "Quadratic, lasso": Measure(lambda f: rejects(f.lasso.quadratic_test()), SIZE),
    "RESET, ridge": Measure(lambda f: rejects(f.ridge.reset_test()), SIZE),
    "Quadratic, ridge": Measure(lambda f: rejects(f.ridge.quadratic_test()), SIZE),
    "Naive post-lasso": Measure(lambda f: f.covers(f.post_lasso.conf_int())),
    "Debiased": Measure(lambda f: f.covers(f.lasso.debiased(f.d[:1]).conf_int()), COVERAGE),
    "Picked rows": Measure(lambda f: f.picked(named=False), COVERAGE),
    "As if named before": Measure(lambda f: f.picked(named=True)),
    "Default": Measure(lambda f: f.covers(f.default.conf_int()), COVERAGE),
    "Its test": Measure(lambda f: rejects(f.weak_test()), SIZE),
    "Double selection": _method("double_selection"),
    "Partialling out": _method("partialling_out"),
    "Cross-fit": _method("cross_fit"),
    "Selected by CV": Measure(Fits.noise_selected),
    "Held-out R²": Measure(Fits.holds_out),
    "Gives an estimate": Measure(Fits.estimated),
    "Joint intervals": Measure(lambda f: f.covers_all(f.default.conf_int(joint=True)), COVERAGE),
    "F of all effects": Measure(lambda f: rejects(f.all_effects()), SIZE),
    "Sup-score": Measure(lambda f: rejects(f.model.sup_score_test(f.effect)), SIZE),
    "Sup-score power": Measure(lambda f: rejects(f.model.sup_score_test(f.effect - 2 * SHIFT))),
    "Joint F power": Measure(lambda f: rejects(f.three_slopes(SHIFT))),
    "RESET power": Measure(lambda f: rejects(f.ols.reset_test())),
    "Quadratic power": Measure(lambda f: rejects(f.ols.quadratic_test())),
    "Textbook RESET": Measure(lambda f: rejects(f.ols.reset_test(cov_type="nonrobust"))),
}


class Rate(NamedTuple):
    """Of ``draws`` samples, ``answered`` gave intervals or p-values: ``trials`` of them in all."""

    hits: float
    trials: int
    answered: int
    draws: int
    length: float

    @property
    def share(self) -> float:
        return self.hits / self.trials if self.trials else np.nan


def _rate(tallies: Floats) -> Rate:
    hits, lengths, trials = tallies[np.isfinite(tallies[:, 0])].T
    length = float(np.median(lengths)) if len(lengths) else np.nan
    return Rate(float(hits.sum()), int(trials.sum()), len(hits), len(tallies), length)


def simulate(
    design: Any, measures: Sequence[str], draws: int, seed: Sequence[int],
    fitting: Callable[[Any, Data], Any] = Fits, known: dict[str, Measure] = MEASURES,
) -> dict[str, Rate]:  # fmt: skip
    """Each measure's rate. A draw's data depend on the design, the seed and its number alone."""
    tallies = np.full((len(measures), draws, 3), np.nan)
    for draw in range(draws):
        fits = fitting(design, design.draw(np.random.default_rng([*seed, draw])))
        for i, name in enumerate(measures):
            with suppress(er.EconregError):  # a refusal counts as no answer
                outcome = known[name].outcome(fits)
                tallies[i, draw] = outcome if isinstance(outcome, Tally) else Tally(outcome)
    return dict(zip(measures, map(_rate, tallies), strict=True))
