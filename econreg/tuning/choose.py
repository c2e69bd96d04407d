"""From a number or a rule to one fit."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from econreg.errors import EconregError
from econreg.estimators.group import GroupPenalty
from econreg.estimators.l1 import LassoPenalty, TwoLevelPenalty
from econreg.estimators.penalty import Path, Penalty
from econreg.estimators.spectral import PCRPenalty
from econreg.tuning.criteria import Candidate, closed_form, cross_validation
from econreg.tuning.likelihood.criteria import likelihood_criterion
from econreg.tuning.likelihood.design import LikelihoodDesign
from econreg.tuning.likelihood.folds import held_out_deviance
from econreg.tuning.likelihood.plugin import plug_in_likelihood, resolve_for
from econreg.tuning.plugin import plug_in, resolve, theory
from econreg.tuning.rules import CV, IC, Bound, LeaveOneOut, Level, Plugin, Rule, Theory
from econreg.tuning.search import Curve, Search, table
from econreg.tuning.standardized import StandardizedDesign

Searching = CV | LeaveOneOut | IC


@dataclass(frozen=True)
class Choice:
    """A penalty, the path of its one solution, the rules that chose it, and their scores."""

    penalty: Penalty
    path: Path
    rule: Rule | None = None
    rule2: Rule | None = None
    curve: pd.DataFrame | None = None

    @property
    def lam(self) -> float:
        return float(self.path.lams[0])


def _fit(design: StandardizedDesign, penalty: Penalty, lam: float) -> Path:
    if isinstance(design, LikelihoodDesign):
        return design.solve(penalty, lam)
    return penalty.path(design.problem, np.array([lam], float))


def _weakest(size: Callable[[float], float], t: float, start: float, most: float) -> float:
    """The least level, up to ``most``, at which a falling ``size`` is at most ``t``."""
    from scipy.optimize import brentq

    high = low = start
    while size(high) > t:
        low, high = high, min(high * 100, most)
        if low == most:
            raise EconregError(f"No finite penalty makes the penalty's value as small as t={t:g}.")
    while size(low) <= t * (1 + 1e-12):
        # Near 0 solutions are slow and inexact, so 0 is tried only when the bound seems slack.
        if low <= 1e-6 * start and (low < 1e-40 * start or size(0.0) <= t * (1 + 1e-12)):
            return 0.0
        high, low = low, low / 10
    if t == 0:
        return high
    feasible = [high]

    def excess(log: float) -> float:
        if (over := size(lam := float(np.exp(log))) / t - 1) <= 1e-12:
            feasible.append(lam)
        return over

    brentq(excess, np.log(low) - 1e-12, np.log(high) + 1e-12, xtol=1e-13, disp=False)
    return min(feasible)  # a penalty that is not convex jumps; this is the side within the bound


def _bounded(design: StandardizedDesign, penalty: Penalty, bound: Bound) -> float:
    top = penalty.grid(design.problem, 2)[0]

    def size(lam: float) -> float:
        return float(penalty.size(design.problem, _fit(design, penalty, lam))[0])

    return _weakest(size, bound.t, top, min(top * 1e60, 1e300) if bound.t else top)


def _search(design: StandardizedDesign, rule: Searching) -> Search:
    if isinstance(design, LikelihoodDesign):
        if isinstance(rule, CV):
            return Search(held_out_deviance(design, rule), True)
        assert isinstance(rule, IC)
        return Search(likelihood_criterion(design, rule), False)
    if isinstance(rule, CV):
        return Search(cross_validation(design, rule), True)
    return Search(closed_form(design, rule), isinstance(rule, LeaveOneOut))


def _grid(design: StandardizedDesign, penalty: Penalty, rule: Searching) -> np.ndarray:
    if isinstance(rule, CV) and rule.lams is not None:
        rising = np.unique(rule.lams)  # the strongest goes first: for PCR, the fewest components
        return rising if isinstance(penalty, PCRPenalty) else rising[::-1].copy()
    return penalty.grid(design.problem)


def _pick(
    design: StandardizedDesign, search: Search, curves: list[Curve], rule: Searching
) -> Choice:
    """Fit at the best point of the best curve, after extending a default grid if need be."""
    cv = rule if isinstance(rule, CV) else CV()
    curve = min(curves, key=lambda curve: curve.scores.min())
    if cv.lams is None:
        search.extend(curve)
    at = curve.within_one_error() if cv.rule == "1se" else curve.best
    loss = "deviance" if isinstance(design, LikelihoodDesign) else "mse"
    scores = table(curves, rule.name if isinstance(rule, IC) else loss)
    path = _fit(design, curve.penalty, curve.lams[at])
    return Choice(curve.penalty, path, rule, curve=scores)


def refuse_loadings(penalty: LassoPenalty | GroupPenalty) -> None:
    if penalty.loadings is not None:
        raise EconregError(
            "The plug-in rule computes its own loadings. With loadings=, give lam a number or "
            "another rule, such as 'cv'."
        )


def choose(design: StandardizedDesign, penalty: Penalty, level: Level) -> Choice:
    """Fit at a given level, or at the one that a rule chooses."""
    if isinstance(level, Searching):
        search = _search(design, level)
        curves = search.score([(penalty, _grid(design, penalty, level))])
        return _pick(design, search, curves, level)
    if isinstance(level, Plugin):
        assert isinstance(penalty, LassoPenalty)
        refuse_loadings(penalty)
        if isinstance(design, LikelihoodDesign):
            level = resolve_for(design.family, level, design.base)
            return Choice(*plug_in_likelihood(design, level), level)
        every = np.ones(len(design.cols), bool)
        (fit,) = plug_in(design, [(design.target, every)], level, type(penalty))
        return Choice(fit.penalty, fit.path, resolve(level, design.sample))
    if isinstance(level, Theory):
        assert isinstance(penalty, LassoPenalty)
        penalty, lam = theory(design, penalty, level)
    else:
        lam = _bounded(design, penalty, level) if isinstance(level, Bound) else level
    return Choice(penalty, _fit(design, penalty, lam), _rule(level))


def _rule(level: Level) -> Rule | None:
    return None if isinstance(level, float) else level


def choose_two(
    design: StandardizedDesign, penalty: TwoLevelPenalty, first: Level, second: Level
) -> Choice:
    """Choose ``lam`` and ``lam2``: together by one rule, or else ``lam`` for each ``lam2``."""
    together = first is second or first == second
    if isinstance(first, CV) and isinstance(second, CV) and not together:
        raise EconregError("One er.CV governs both penalties. Give it for lam alone.")

    def given(lam2: float) -> Choice:
        return choose(design, replace(penalty, lam2=float(lam2)), first)

    if isinstance(second, float):
        return given(second)
    if isinstance(second, Bound):
        if isinstance(first, Searching):
            raise EconregError("With lam2=er.Bound(t), give lam a number or a Bound of its own.")
        start = float(penalty.second_grid(design.problem)[0])
        lam2 = _weakest(
            lambda x: penalty.second_size(given(x).path)[0], second.t, start, start * 1e30
        )
        return replace(given(lam2), rule2=second)
    assert isinstance(second, Searching)
    search = _search(design, second)

    def candidate(lam2: float) -> Candidate:
        each = replace(penalty, lam2=float(lam2))
        if together:
            return each, _grid(design, each, second)
        return each, np.array([first if isinstance(first, float) else given(lam2).lam])

    fixed = second.lams2 if isinstance(second, CV) else None
    grid = penalty.second_grid(design.problem) if fixed is None else np.unique(fixed)[::-1]
    if not together and fixed is None and isinstance(first, float):
        grid = np.geomspace(grid[0], grid[-1], 4 * len(grid) - 3)  # one fit each, so be finer
    curves = search.second(candidate, grid, fixed is None)
    choice = _pick(design, search, curves, second)
    if not together and isinstance(second, CV) and second.rule == "1se":
        best = min(curves, key=lambda curve: curve.scores[0])
        curve = next(c for c in curves if c.scores[0] <= best.scores[0] + best.errors[0])
        path = _fit(design, curve.penalty, curve.lams[0])
        choice = replace(choice, penalty=curve.penalty, path=path)
    return replace(choice, rule=second if together else _rule(first), rule2=second)
