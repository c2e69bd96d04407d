"""The sup-score statistic's distribution when errors are normal, and partly common to a cluster."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from econreg.inference.multiplier import correlation_root, largest_sums
from econreg.sample.cluster_sums import Grouping, cell_products, sum_scores, two_way_sum
from econreg.sample.dependence import variance_left
from econreg.sample.passes import Totals
from econreg.sample.sample import Sample
from econreg.sample.transform import Chunk, positions
from econreg.solvers.problem import reciprocal
from econreg.solvers.products import column_squares, inner, product, square
from econreg.typing import Floats, Ints

#: Up to this many rows, each draw repeats the partialling and the studentizing on the rows.
ALWAYS_SIMULATED_ROWS = 5000

#: So does a larger sample of few clusters, on up to this many rows, real or standing in.
MAX_SIMULATED_ROWS = 100_000

#: With this many clusters, and ten for each control, a studentized sum is within 2% of normal.
MANY_CLUSTERS = 200

DRAWS = 1999

#: The share of the errors' variance that a cluster has in common; simulations chose it.
COMMON_SHARE = 0.3

#: Without clusters, a variance is at least this share of what errors of one variance would give.
#: With skewed errors, a dummy's few rows often miss the large ones: its sum is then far from 0 and
#: its own variance small. Simulations of judges' dummies chose the share.
MIN_POOLED_SHARE = 0.8

#: A cluster of up to this many rows is squared by its pairs of rows, which one product sums.
SMALL_CLUSTER = 12


def each_way(parts: Sequence[Floats]) -> Floats:
    """The variances, of which the largest counts: with two clusters, each one's and both."""
    return np.array(parts if len(parts) == 1 else [*parts[:2], two_way_sum(*parts)])


class _Rows(NamedTuple):
    """The instruments, the partialled columns, the root weights, and the clusters' codes.

    ``levels`` has each effect's codes, and its weighted dummies' values. ``shown`` is, for each
    instrument, `variance_left` by any effects that are not there.
    """

    z: Floats
    kept: Floats
    root: Floats
    codes: list[Ints]
    levels: list[Any]
    shown: Floats | float = 1.0


def _gather(sample: Sample, cols: Ints, groupings: list[Grouping | None]) -> _Rows:
    """The rows in the order of their residuals, so that draws do not depend on the frame's."""
    effects, y = range(len(sample.layout.effects)), positions([sample.y])

    def rows(chunk: Chunk) -> tuple[list[Any], ...]:
        codes = (chunk.position if each is None else each.codes(chunk) for each in groupings)
        parts = chunk.take(y)[:, 0], chunk.take(cols), chunk.kept, chunk.root, *codes
        values = (chunk.times_dummy(f, chunk.root[:, None]) for f in effects)
        return tuple([part] for part in (*parts, *chunk.effects, *values))

    key, *parts = map(np.concatenate, sample.reduce(rows, len(cols)))
    order = np.argsort(key, kind="stable")
    z, kept, root, *codes = (part[order] for part in parts)
    codes, dummies = codes[: len(groupings)], codes[len(groupings) :]
    return _Rows(z, kept, root, codes, list(zip(dummies, dummies[len(effects) :], strict=False)))


def _stand_ins(sample: Sample, cols: Ints, groupings: list[Grouping], width: int) -> _Rows:
    """For each cell of the clusters, ``width`` rows with the same cross-products.

    Normal errors give the same distribution of sums on these rows as on the real ones.
    """
    cells = groupings[-1]

    def values(chunk: Chunk) -> Floats:
        return np.column_stack([chunk.take(cols) / sample_lengths, chunk.kept, chunk.root / total])

    def owners(chunk: Chunk) -> Totals:
        codes = [each.codes(chunk) for each in groupings]
        return cells.totals(chunk, np.column_stack([*codes, np.ones(len(chunk))]))

    sample_lengths, total = sample.lengths[cols], np.sqrt(sample.nobs)
    squares, axes = np.linalg.eigh(cell_products(sample, values, width, cells))
    roots = axes * np.sqrt(squares * (squares > 1e-13))[:, None] @ axes.swapaxes(1, 2)
    z, kept, root = np.split(roots.reshape(-1, width), [len(cols), width - 1], axis=1)
    *sums, counts = sample.reduce(owners, 4).T
    codes = [np.rint(each / counts).astype(np.intp).repeat(width) for each in sums]
    shown = np.max([variance_left(sample, cols, each) for each in groupings[:2]], axis=0)
    return _Rows(z, kept, root[:, 0] * total, codes, [], shown)


def _partial_out(sample: Sample, rows: _Rows, errors: Floats) -> None:
    """Remove from the errors, in place, all that was removed from the outcome."""
    kept, root = rows.kept, rows.root[:, None]
    if rows.levels:
        sizes = sample.layout.effects.values()
        sums = [
            Totals(at, errors * values, size).table()
            for (at, values), size in zip(rows.levels, sizes, strict=True)
        ]
        for table, (at, values) in zip(sample.absorber.solve(sums), rows.levels, strict=True):
            errors -= values * table[at]
    elif sample.layout.intercept is not None:
        kept = np.hstack([kept, root / np.linalg.norm(root)])
    errors -= kept @ (kept.T @ errors)


def _squared_sums(z: Floats, errors: Floats, codes: Ints) -> Floats:
    """For each instrument and draw, the sum over clusters of their squared sums of scores."""
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    small = order[counts[codes[order]] <= SMALL_CLUSTER]
    total = np.zeros((z.shape[1], errors.shape[1]))
    for apart in range(counts[codes[small]].max(initial=0)):
        pairs = np.array([small[: len(small) - apart], small[apart:]])
        a, b = pairs[:, codes[pairs[0]] == codes[pairs[1]]]
        total += product((z[a] * z[b] * (2 if apart else 1)).T, errors[a] * errors[b])
    for code in np.flatnonzero(counts > SMALL_CLUSTER):
        total += product(z[codes == code].T, errors[codes == code]) ** 2
    return total


def _simulated(sample: Sample, rows: _Rows, clusters: list[Grouping]) -> Floats:
    """Draws of the statistic on some rows, a few at a time."""
    rng, own = np.random.default_rng(0), np.sqrt(1 - COMMON_SHARE * len(clusters))

    def some(count: int) -> Floats:
        errors = rng.standard_normal((len(rows.z), count)) * own
        for way, codes in sorted(zip(clusters, rows.codes, strict=False), key=lambda w: w[0].size):
            common = np.sqrt(COMMON_SHARE) * rng.standard_normal((way.size, count))
            errors += common[codes] * rows.root[:, None]
        _partial_out(sample, rows, errors)
        variances = each_way([_squared_sums(rows.z, errors, at) for at in rows.codes]).max(axis=0)
        if not clusters:
            pooled = np.outer(column_squares(rows.z), column_squares(errors)) / len(errors)
            variances = np.maximum(variances, MIN_POOLED_SHARE * pooled)
        ratios = np.abs(product(rows.z.T, errors)) * reciprocal(np.sqrt(variances))
        return (ratios.T / np.sqrt(rows.shown)).max(axis=1)

    batches = np.array_split(np.arange(DRAWS), 1 + len(rows.z) * DRAWS // 10_000_000)
    return np.concatenate([some(len(batch)) for batch in batches])


def _covariance_of_sums(sample: Sample, cols: Ints, groupings: list[Grouping | None]) -> Floats:
    """The covariance of the instruments' sums under the working model."""
    clusters = [None, *filter(None, groupings[:2])]
    own, *common = sum_scores(sample, lambda chunk: chunk.take(cols), len(cols), square, clusters)
    return (1 - COMMON_SHARE * len(common)) * own + COMMON_SHARE * sum(common)


def _shown_by_residuals(sample: Sample, cols: Ints, groupings: list[Grouping | None]) -> Floats:
    """The share of each sum's variance that its squared scores show, for independent errors.

    The controls leave residuals ``Me``. Those have on average ``tr M'M`` over the rows of the
    variance, while an instrument's sum has ``z'M'Mz``.
    """
    left = np.max([variance_left(sample, cols, each) for each in groupings[:2]], axis=0)
    if sample.transform.kept is None:
        return left
    kept, loads = sample.reduce(
        lambda c: (square(c.kept), inner(c.kept, c.take(cols))),
        len(cols) + len(sample.transform.kept.cols),
    )
    rows = 1 - (2 * np.trace(kept) - np.sum(kept**2)) / (sample.nobs - sample.df_absorbed)
    taken = 2 * column_squares(loads) - np.einsum("ij,ij->j", loads, kept @ loads)
    return left * rows / (1 - taken / sample.lengths[cols] ** 2)


def null_draws(sample: Sample, cols: Ints, groupings: list[Grouping | None]) -> Floats:
    """Draws of the statistic for the instruments ``cols``, in a sample net of its controls."""
    clusters = list(filter(None, groupings[:2]))
    controls = 0 if sample.transform.gamma is None else len(sample.transform.gamma)
    width, coarsest = len(cols) + controls + 1, sorted(clusters, key=lambda way: way.size)[:1]
    few = bool(clusters) and coarsest[0].size < max(MANY_CLUSTERS, 10 * controls)
    stand_ins = (groupings[-1].size if groupings[-1] else sample.nobs) * width
    if sample.nobs <= ALWAYS_SIMULATED_ROWS or (
        few and sample.nobs <= min(stand_ins, MAX_SIMULATED_ROWS)
    ):
        return _simulated(sample, _gather(sample, cols, groupings), clusters)
    # Where two clusters have too many cells, the fewer clusters alone give a cautious answer.
    some = list(filter(None, groupings)) if stand_ins <= MAX_SIMULATED_ROWS else coarsest
    if few and some[-1].size * width <= MAX_SIMULATED_ROWS:
        return _simulated(sample, _stand_ins(sample, cols, some, width), some[:2])
    # Otherwise the studentized sums are jointly normal.
    root = correlation_root(_covariance_of_sums(sample, cols, groupings))
    return largest_sums(root / np.sqrt(_shown_by_residuals(sample, cols, groupings)), 0, 9999)
