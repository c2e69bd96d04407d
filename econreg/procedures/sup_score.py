"""The sup-score test and confidence set, which hold however weak the instruments are."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from econreg.design.chunks import Totals
from econreg.design.folds import stretches
from econreg.design.sample import Sample
from econreg.design.scores import Grouping, clusterings, sum_scores
from econreg.design.view import Chunk, Combo, positions
from econreg.errors import EconregError, check_number
from econreg.inference.bootstrap import correlation_root, largest_sums
from econreg.inference.hypotheses import TestResult
from econreg.procedures.selection import Roles, select, union
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import product, square
from econreg.tuning.rules import Level
from econreg.typing import Floats, Ints

#: Up to this many rows, the null distribution repeats the partialling and the studentizing.
SMALL, DRAWS = 5000, 1999

#: The working model's share of the errors' variance that a cluster has in common.
COMMON = 0.3

#: Up to this many instruments, the controls that predict each of them are partialled out too.
FEW_INSTRUMENTS = 50

#: A cluster of up to this many rows is squared by its pairs of rows, which one product sums.
FEW_ROWS = 12


def _ways(parts: Sequence[Floats]) -> Floats:
    """The variances, of which the largest counts: with two clusters, each one's and both."""
    return np.array(parts if len(parts) == 1 else [*parts[:2], parts[0] + parts[1] - parts[2]])


class SupScore:
    """The largest studentized covariance between an instrument and ``y - d b``, given controls.

    Each covariance is linear in ``b`` and its variance is quadratic, so the sums taken once give
    the test at every ``b``, and the confidence set exactly. ``lags`` are those of a HAC fit.
    """

    def __init__(
        self, sample: Sample, roles: Roles, level: Level, standardize: bool, lags: int | None = None
    ) -> None:
        every = union(roles.instruments, roles.sure)
        outcomes = positions([sample.y], roles.treatment)
        predicted = positions(outcomes, every) if len(every) <= FEW_INSTRUMENTS else outcomes
        targets = [Combo.of(col) for col in predicted]
        chosen = select(sample, roles.keep, roles.controls, targets, level, standardize)
        self.names = [sample.layout.names[col] for col in roles.treatment]
        left = sample.partial(positions(roles.keep, union(*chosen)))
        cols = every[left.lengths[every] > 0]
        groupings = clusterings(sample) if sample.n_clusters else [stretches(sample, lags)]
        if not len(cols):
            raise EconregError("The controls and effects span every instrument. Add instruments.")

        def moments(values: Floats) -> tuple[Floats, Floats]:
            values = values.reshape(len(values), len(outcomes), len(cols))
            return values.sum(axis=0).T, np.einsum("gaj,gbj->jab", values, values)

        each = Combo(outcomes, np.eye(len(outcomes)))
        found = sum_scores(left, lambda c: c.take(cols), len(cols), moments, groupings, each)
        sums, squares = zip(*found, strict=True)
        self.sums, self.squares = sums[0], _ways(squares)
        if sample.nobs <= SMALL:
            self.null = np.sort(_working_model(left, cols, groupings))
        else:
            root = correlation_root(_spread(left, cols, groupings))
            self.null = np.sort(largest_sums(root, 0, 9999))

    def test(self, value: Any) -> TestResult:
        try:
            b = np.broadcast_to(np.asarray(value, float), len(self.names))
        except (TypeError, ValueError):
            b = np.array([np.nan])
        if not np.isfinite(b).all():
            raise EconregError(f"value must be a number for each of {', '.join(self.names)}.")
        mix = np.append(1.0, -b)
        variances = np.max(self.squares @ mix @ mix, axis=0, initial=0.0)
        statistic = float(np.max(np.abs(self.sums @ mix) * reciprocal(np.sqrt(variances))))
        pvalue = (1 + np.count_nonzero(self.null >= statistic)) / (1 + len(self.null))
        null = ", ".join(f"{name} = {x:g}" for name, x in zip(self.names, b, strict=True))
        return TestResult("Sup-score test", null, statistic, pvalue, len(self.sums), "max|t|")

    def confidence_set(self, alpha: float) -> list[tuple[float, float]]:
        if len(self.names) > 1:
            raise EconregError("The confidence set is for one treatment. Use sup_score_test().")
        alpha = check_number("alpha", alpha, 0.001, 1, closed=True)
        critical = self.null[-int(alpha * (1 + len(self.null)) + 1e-9)]
        forms = self.sums[:, :, None] * self.sums[:, None] - critical**2 * self.squares
        forms /= np.abs(forms).max(axis=(2, 3), keepdims=True, initial=np.finfo(float).tiny)
        return _where_nonpositive(forms[..., 1, 1], forms[..., 0, 1], forms[..., 0, 0])


def _where_nonpositive(a: Floats, half: Floats, c: Floats) -> list[tuple[float, float]]:
    """The intervals of ``b`` in which every column has an ``a b^2 - 2 half b + c`` of at most 0."""
    real = (half**2 >= a * c) & (a != 0)
    reach = np.sqrt((half**2 - a * c)[real])
    cuts = np.unique((half[real] + np.outer([-1, 1], reach)) / a[real])
    # No sign changes between neighbouring roots, so one point decides for each stretch.
    far = 2 * np.abs(cuts).max(initial=0.0) or 1.0
    points = [-far, *(cuts[:-1] + cuts[1:]) / 2, far][: len(cuts) + 1]
    pieces: list[tuple[float, float]] = []
    for (low, high), b in zip(pairwise([-np.inf, *cuts.tolist(), np.inf]), points, strict=True):
        if (a * b * b - 2 * half * b + c <= 0).any(axis=0).all():
            pieces.append((pieces.pop()[0] if pieces and pieces[-1][1] == low else low, high))
    return pieces


def _spread(sample: Sample, cols: Ints, groupings: list[Grouping | None]) -> Floats:
    """The covariance of the instruments' sums under the working model."""
    ways = [None, *filter(None, groupings[:2])]
    own, *common = sum_scores(sample, lambda chunk: chunk.take(cols), len(cols), square, ways)
    return (1 - COMMON * len(common)) * own + COMMON * sum(common)


class _Rows(NamedTuple):
    """A small sample's instruments, partialled columns, root weights, clusters and effects."""

    z: Floats
    kept: Floats
    root: Floats
    codes: list[Ints]
    levels: list[Ints]


def _gather(sample: Sample, cols: Ints, groupings: list[Grouping | None]) -> _Rows:
    """The rows in the order of their residuals, so that draws do not depend on the frame's."""
    effects, y = range(len(sample.layout.effects)), positions([sample.y])

    def rows(chunk: Chunk) -> tuple[list[Any], ...]:
        codes = (chunk.position if each is None else each.codes(chunk) for each in groupings)
        parts = chunk.take(y)[:, 0], chunk.take(cols), chunk.kept, chunk.root, *codes
        return tuple([part] for part in (*parts, *map(chunk.effect, effects)))

    key, *parts = map(np.concatenate, sample.reduce(rows, len(cols)))
    order = np.argsort(key, kind="stable")
    z, kept, root, *codes = (part[order] for part in parts)
    return _Rows(z, kept, root, codes[: len(groupings)], codes[len(groupings) :])


def _partial_out(sample: Sample, rows: _Rows, errors: Floats) -> None:
    """Remove from the errors, in place, all that was removed from the outcome."""
    kept, root = rows.kept, rows.root[:, None]
    if rows.levels:
        sizes = sample.layout.effects.values()
        sums = [
            Totals(at, errors * root, size).table()
            for at, size in zip(rows.levels, sizes, strict=True)
        ]
        for table, at in zip(sample.effects.solve(sums), rows.levels, strict=True):
            errors -= root * table[at]
    elif sample.centred:
        kept = np.hstack([kept, root / np.sqrt(len(root))])
    errors -= kept @ (kept.T @ errors)


def _squared_sums(z: Floats, errors: Floats, codes: Ints) -> Floats:
    """For each instrument and draw, the sum over clusters of their squared sums of scores."""
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    small = order[counts[codes[order]] <= FEW_ROWS]
    total = np.zeros((z.shape[1], errors.shape[1]))
    for apart in range(counts[codes[small]].max(initial=0)):
        pairs = np.array([small[: len(small) - apart], small[apart:]])
        a, b = pairs[:, codes[pairs[0]] == codes[pairs[1]]]
        total += product((z[a] * z[b] * (2 if apart else 1)).T, errors[a] * errors[b])
    for code in np.flatnonzero(counts > FEW_ROWS):
        total += product(z[codes == code].T, errors[codes == code]) ** 2
    return total


def _working_model(sample: Sample, cols: Ints, groupings: list[Grouping | None]) -> Floats:
    """Draws of the statistic when the errors are normal and partly common to a cluster."""
    rng, rows = np.random.default_rng(0), _gather(sample, cols, groupings)
    ways = list(filter(None, groupings[:2]))
    errors = rng.standard_normal((len(rows.z), DRAWS)) * np.sqrt(1 - COMMON * len(ways))
    for way, codes in sorted(zip(ways, rows.codes, strict=False), key=lambda pair: pair[0].size):
        errors += np.sqrt(COMMON) * rng.standard_normal((way.size, DRAWS))[codes]
    _partial_out(sample, rows, errors)
    variances = _ways([_squared_sums(rows.z, errors, codes) for codes in rows.codes]).max(axis=0)
    return (np.abs(product(rows.z.T, errors)) * reciprocal(np.sqrt(variances))).max(axis=0)
