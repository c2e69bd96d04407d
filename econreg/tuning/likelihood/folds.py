"""Cross-validation by deviance. Each training set is a sample of its own, fitted from nothing.

So its scaling, separated rows and effects owe nothing to the held-out rows. Those are predicted
with the training set's effects, and a row is not scored if one of them is unknown or infinite. The
exception is an effect of which no held-out level is in training, as when a panel's units are held
out whole. Its levels are fitted to the held-out rows given the rest of the index, so that the
slopes are judged by the variation within levels, from which they are estimated.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from econreg import parallel
from econreg.errors import EconregError
from econreg.estimators.family import BoundedFamily
from econreg.estimators.likelihood import SeparationError, Unseparated
from econreg.sample.cluster_sums import Grouping
from econreg.sample.passes import Totals
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, LinearIndex
from econreg.solvers.problem import reciprocal
from econreg.tuning.criteria import Candidate, Scorer, pool, schemes
from econreg.tuning.likelihood.design import LikelihoodDesign
from econreg.tuning.likelihood.path import MOST_NUMBERS, follow
from econreg.tuning.likelihood.steps import Coordinates
from econreg.tuning.rules import CV
from econreg.typing import Bools, Floats


def _outside(cells: Grouping, side: Bools, chunk: Chunk) -> Bools:
    return ~np.append(side, False)[cells.codes(chunk)]


def _shift(family: BoundedFamily, sums: Floats, sloped: bool) -> Floats:
    """A step for each level's effect: NaN if its outcomes are all at a bound, or it has no rows.

    A slope takes Newton's step, from its score and Hessian. Any other effect matches the level's
    mean to its outcomes', which for one effect of a Poisson model is exact.
    """
    if sloped:
        score, hessian = np.hsplit(sums, 2)
        return np.clip(score * reciprocal(hessian), -0.5, 0.5)
    with np.errstate(divide="ignore", invalid="ignore"):
        links = family.link(np.clip(sums[:, 1:] / sums[:, :1], 0, family.largest))
        return np.where(
            np.isfinite(links[:, :1]), np.clip(links[:, :1] - links[:, 1:], -50, 50), np.nan
        )


class Split:
    """The ``training`` rows of a sample, and the deviance of fits on its held-out rows."""

    def __init__(
        self, sample: Sample, family: BoundedFamily, cells: Grouping, train: Bools, test: Bools
    ) -> None:
        self.sample, self.family, self._outside = sample, family, partial(_outside, cells, test)
        self.training = Unseparated(sample, *sample.dropping(partial(_outside, cells, train)))
        sizes, outside = list(sample.layout.effects.values()), self._outside

        def counts(chunk: Chunk) -> tuple[Totals, ...]:
            held = (~outside(chunk))[:, None].astype(float)
            return tuple(Totals(chunk.effect(f), held, size) for f, size in enumerate(sizes))

        pairs = zip(sample.reduce(counts, 4) if sizes else (), self.training.levels, strict=True)
        self.unseen = [f for f, (held, trained) in enumerate(pairs) if not held[trained].any()]

    def deviance(self, index: LinearIndex) -> tuple[Floats, float]:
        """The deviance of fits to ``training.sample``, side by side, and the weight scored.

        Their effects are NaN for separated levels.
        """
        sample, family, count = self.sample, self.family, index.slopes.coefs.shape[1]
        effects, outside = list(self.training.on_whole(index, np.nan).effects), self._outside
        for f in self.unseen:
            effects[f] = np.zeros(effects[f].shape)
        index, width = replace(index, effects=tuple(effects)), len(index.slopes.cols) // 4 + count

        def rows(chunk: Chunk) -> tuple[Chunk, Floats]:
            chunk = chunk.subset(~outside(chunk))
            values = index(chunk) + chunk.offset[:, None]
            known = ~np.isnan(values[:, 0])
            return chunk.subset(known), values[known]

        def totals(f: int, chunk: Chunk) -> Totals:
            chunk, values = rows(chunk)
            y = chunk.outcome[:, None]
            if f in chunk.slopes:
                resid, variance = family.residual_and_variance(y, values)
                parts = [
                    chunk.times_dummy(f, each) for each in (resid, chunk.times_dummy(f, variance))
                ]
            else:
                parts = [np.ones(y.shape), y, family.mean(values)]
            return Totals(
                chunk.effect(f), np.hstack(parts) * chunk.weights[:, None], len(effects[f])
            )

        for _ in range(200 if self.unseen else 0):
            largest = 0.0
            for f in self.unseen:
                shift = _shift(
                    family, sample.reduce(partial(totals, f), width), f in sample.layout.slopes
                )
                effects[f] += shift
                largest = np.fmax.reduce(np.abs(shift), None, initial=largest)
            if largest < 1e-4:  # the deviance is off by the square of this
                break

        def losses(chunk: Chunk) -> Floats:
            chunk, values = rows(chunk)
            units = np.minimum(family.unit_deviance(chunk.outcome[:, None], values), 1e100)
            return np.append(chunk.weights @ units, chunk.weights.sum())

        sums = sample.reduce(losses, width)
        return sums[:-1], float(sums[-1])


def splits(sample: Sample, rule: CV) -> list[tuple[Grouping, Bools, Bools]]:
    """The cells of each split that has rows on both sides, and which train and are held out."""
    found = []
    for cells, trains, tests in schemes(sample, rule):
        counts = sample.reduce(partial(_cell_counts, cells), 4)
        sides = zip(trains, tests, strict=True)
        found += [(cells, *each) for each in sides if all(counts[side].any() for side in each)]
    return found


def _cell_counts(cells: Grouping, chunk: Chunk) -> Floats:
    return np.bincount(cells.codes(chunk) + 1, minlength=cells.size + 1)[1:].astype(float)


def held_out_deviance(design: LikelihoodDesign, rule: CV) -> Scorer:
    """The mean held-out deviance, and its standard error between folds."""
    sample, family = design.rows.whole, design.family
    each = splits(sample, rule)

    def losses(candidates: Sequence[Candidate], sides: tuple[Grouping, Bools, Bools]) -> Floats:
        split, found = Split(sample, family, *sides), []
        try:
            own = LikelihoodDesign(
                split.training.sample, family, design.keep, design.cols, design.standardize
            )
        except SeparationError:  # no training row says anything of the slopes
            return np.zeros(sum(len(lams) for _, lams in candidates) + 1)
        space = Coordinates(own.base, own.keep, own.cols)
        for penalty, lams in candidates:
            blocks = follow(own, penalty, lams)
            # A pass for each block would be slow, and the effects of all of them large.
            few = sum(own.base.absorber.sizes) * len(lams) < MOST_NUMBERS
            for fits in [np.vstack(list(blocks))] if few else blocks:
                deviances, weight = split.deviance(own.rows.on_whole(space.index(fits), np.nan))
                found.append(deviances)
        return np.append(np.concatenate(found), weight)

    def score(candidates: Sequence[Candidate]) -> list[tuple[Floats, Floats]]:
        threads = sample.rows.in_memory and sample.nobs * len(design.cols) > 200_000
        table = np.array(
            parallel.run(partial(losses, candidates), each, "Cross-validation", threads)
        )
        if not len(table) or not table[:, -1].any():
            raise EconregError(
                "No fold has rows both to train on and to predict. Use fewer folds, or give lam "
                "another rule or a number."
            )
        table, ends = table[table[:, -1] > 0], np.cumsum([len(lams) for _, lams in candidates])
        mean, error = pool(table[:, :-1], table[:, -1])
        return list(zip(np.split(mean, ends[:-1]), np.split(error, ends[:-1]), strict=True))

    return score
