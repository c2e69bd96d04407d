"""Dealing rows into folds."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from econreg.errors import EconregError
from econreg.sample.cluster_sums import Grouping, by_cluster
from econreg.sample.rows import MemoryRows
from econreg.sample.sample import Sample
from econreg.sample.transform import positions
from econreg.solvers.rowwise import hashed_order
from econreg.typing import Bools, Floats, Ints

#: A test on sums by block needs this many blocks. The number is econreg's choice.
FEWEST = 8


class Scheme(NamedTuple):
    """Cells of rows, and for each split which cells train and which are held out."""

    cells: Grouping
    train: Bools
    test: Bools


def deal(nobs: int, blocks: Grouping | None, folds: int, seed: Any) -> Grouping:
    """Even folds of whole blocks, or of rows.

    Blocks are numbered in the order of their labels, so their folds do not depend on the order of
    the rows. Each run of ``folds`` rows is dealt in an order that a hash of its position picks,
    so no partition needs to know of another.
    """
    rng = np.random.default_rng(seed)
    if blocks is not None:
        table, codes = rng.permutation(blocks.size) % folds, blocks.codes
        return Grouping(lambda chunk: table[codes(chunk)], folds)
    orders = rng.permuted(np.tile(np.arange(folds), (min(nobs // folds + 1, 1024), 1)), axis=1)
    salt, direct = rng.integers(2**62, dtype=np.uint64), nobs // folds < 1024

    return Grouping(lambda chunk: hashed_order(chunk.position, orders, salt, direct), folds)


def coarsest(sample: Sample) -> Grouping | None:
    """The clusters; of two, those that are fewer. For blocks of time, the shorter `stretches`."""
    if sample.layout.time_blocks:
        return stretches(sample, 0)
    ways = [by_cluster(sample, way) for way in range(len(sample.layout.clusters))]
    return min(ways, key=lambda way: way.size, default=None)


def stretches(sample: Sample, lags: int | None) -> Grouping | None:
    """Runs of time so long that their sums are nearly independent, or ``None`` if rows are.

    Rows are taken to be serially correlated if a covariance with ``lags`` says so, or if ``time``
    makes them a single series. Of T periods a run has ``1.5 T^(1/3)``, or ``lags + 1`` if that is
    more. The cube root is the usual rate for Bartlett's kernel; the 1.5 is econreg's choice.
    """
    layout = sample.layout
    periods = layout.periods or layout.nobs
    if periods < FEWEST or (lags is None and layout.periods < layout.nobs):
        return None
    count = max(int(periods / max((lags or 0) + 1, 1.5 * periods ** (1 / 3))), FEWEST)
    return Grouping(lambda chunk: chunk.period * count // periods, count)


def random_folds(sample: Sample, folds: int, seed: Any) -> Grouping:
    """Folds that keep clusters whole."""
    blocks = coarsest(sample)
    size, what = (sample.nobs, "rows") if blocks is None else (blocks.size, "clusters")
    if folds > size:
        raise EconregError(
            f"folds={folds} is more than the {size} {what}. "
            + (f"Use at most {size} folds." if size > 1 else "Give the penalty as a number.")
        )
    return deal(sample.layout.nobs, blocks, folds, (seed, sample.depth))


def each_held_out(cells: Grouping) -> list[Scheme]:
    test = np.eye(cells.size, dtype=bool)
    return [Scheme(cells, ~test, test)]


def time_folds(sample: Sample, folds: int, gap: int) -> list[Scheme]:
    """Hold out each of the last ``folds`` stretches of time, training on what came before."""
    periods = sample.periods
    length = periods // (folds + 1)
    starts = periods - length * np.arange(folds, 0, -1)
    if length < 1 or starts[0] - gap < 1:
        raise EconregError(
            f"{periods} periods of {sample.layout.time!r} are too few for {folds} folds in time"
            f"{f' with gap={gap}' if gap else ''}. Use er.CV(folds=) with at most "
            f"{max(periods - 1 - gap, 0)} folds, or a smaller gap."
        )
    edges = np.unique(np.concatenate([[0], starts, starts - gap]))
    cells = Grouping(lambda chunk: np.searchsorted(edges, chunk.period, "right") - 1, len(edges))
    ahead = edges - starts[:, None]
    return [Scheme(cells, ahead < -gap, (ahead >= 0) & (ahead < length))]


def given_folds(sample: Sample, splits: Any, classes: Floats | None = None) -> list[Scheme]:
    """The user's splits, of the frame as it was supplied. A splitter may balance ``classes``."""
    rows, size = sample.rows, sample.layout.n_given
    assert isinstance(rows, MemoryRows)
    used = np.arange(size) if rows.positions is None else rows.positions
    try:
        if hasattr(splits, "split"):
            groups = None
            if "Group" in type(splits).__name__ and rows.block.clusters:
                groups = np.zeros(size, np.intp)
                groups[used] = rows.block.clusters[0]
            labels = None
            if classes is not None:
                labels = np.zeros(size)
                labels[used] = classes
            splits = splits.split(np.empty((size, 1)), labels, groups)
        states = np.array([_state(train, test, size)[used] for train, test in splits], np.int8)
    except (TypeError, ValueError, IndexError) as error:
        raise EconregError(
            "splits= must be a scikit-learn splitter, or pairs (train, test) of distinct positions "
            f"among the {size} rows; a group splitter takes its groups from cluster=. ({error})"
        ) from error
    if not len(states) or not all((states == role).any(axis=1).all() for role in (0, 1)):
        raise EconregError("Each of splits= needs usable rows both to train on and to hold out.")
    if (states >= 0).all() and ((states == 1).sum(axis=0) == 1).all():
        return each_held_out(_listed(states.argmax(axis=0), len(states)))
    first = np.array([[True, False]])
    return [Scheme(_listed(state, 2), first, ~first) for state in states]


def given_partitions(sample: Sample, splits: Any) -> tuple[Ints, ...]:
    """Each row's fold, for each time that the user's splits hold out all the rows in turn."""
    sample.layout.require_memory("splits=", "With Dask use er.CrossFit(folds=).")
    whole, clusters, found = sample.whole(), coarsest(sample), []
    folds, sound = np.full(sample.nobs, -1), True
    layout = sample.layout
    arms = whole.raw(positions([(layout.instruments or layout.treatment)[0]]))[:, 0]
    for scheme in given_folds(sample, splits, arms):
        cells = scheme.cells.codes(whole)
        for test in scheme.test:
            held = test[cells] & (cells >= 0)
            sound = sound and bool((cells >= 0).all() and (folds[held] < 0).all())
            folds[held] = folds.max() + 1
            if (folds >= 0).all():
                found.append(folds)
                folds = np.full(sample.nobs, -1)
    if not sound or (folds >= 0).any():
        raise EconregError(
            "For cross-fitting, splits= must hold out every row once in each repeat, and train on "
            "all the others, as KFold does."
        )
    if clusters is not None and not sample.layout.time_blocks:
        codes = clusters.codes(whole)
        if any(len(np.unique(each * clusters.size + codes)) > clusters.size for each in found):
            raise EconregError(
                "splits= puts rows of one cluster in different folds, so the learners would have "
                "seen the errors that they predict. Keep clusters whole, as GroupKFold does."
            )
    return tuple(found)


def _state(train: Any, test: Any, size: int) -> Ints:
    state = np.full(size, -1, np.int8)
    state[np.asarray(train)] = 0
    if (state[np.asarray(test)] == 0).any():
        raise ValueError("a row is on both sides of a split")
    state[np.asarray(test)] = 1
    return state


def _listed(codes: Ints, size: int) -> Grouping:
    return Grouping(lambda chunk: codes[chunk.rows], size)
