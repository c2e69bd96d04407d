"""A Dask frame gives the same design as the pandas frame it stands for."""

from dataclasses import replace

import cloudpickle
import dask
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from designs import build

from econreg import EconregError

N = 90
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(N, 4)), columns=list("yabc")).assign(
    g=np.repeat(["w", None, "u", "v", "u", "w"], 15),
    k=RNG.integers(0, 4, N),
    firm=np.arange(N)[::-1] // 7,
    w=RNG.integers(0, 5, N),
    unused=0.0,
)
DATA.loc[[3, 50], "a"] = np.nan
NAMES = {"double": lambda x: 2 * x}


@pytest.fixture(autouse=True)
def _synchronous():
    with dask.config.set(scheduler="synchronous"):
        yield


def partitioned(reads=None):
    def read(bounds, columns=None):
        if reads is not None:
            reads.append(columns)
        return DATA.iloc[slice(*bounds)][columns or DATA.columns]

    return dd.from_map(read, [(0, 15), (15, 30), (30, 30), (30, 70), (70, N)], meta=DATA[:0])


def gather(block):
    codes = [*block.effects, *block.clusters, *([] if block.time is None else [block.time])]
    rows = block.start + np.arange(len(block.y))
    return [np.column_stack([rows, block.y, block.x, block.weights, *codes])]


@pytest.mark.parametrize(
    ("formula", "missing", "passes"),
    [
        ("y ~ a * g + C(k, Sum) + double(b) | firm + g:k", "drop", 1),
        ("y ~ bs(a, df=5) + cr(k, df=3, constraints='center') + standardize(b)", "drop", 2),
        ("y ~ te(cr(b, df=3), cc(c, df=3), constraints='center')", "drop", 3),
        ("y ~ center(a) + g + polynomial(b + k, 2)", "indicator", 3),
    ],
)
def test_same_as_pandas(formula, missing, passes):
    options = {"weights": "w", "cluster": ["firm", "k"], "time": "firm", "missing": missing}
    lazy = build(formula, partitioned(), NAMES, **options)
    plain = build(formula, DATA, NAMES, **options)
    assert lazy.layout == replace(plain.layout, in_memory=False)
    assert (lazy.rows.in_memory, lazy.rows.passes) == (False, passes)
    expected = plain.rows.reduce(gather)[0]
    np.testing.assert_allclose(np.vstack(lazy.rows.reduce(gather)), expected, atol=1e-12)
    assert lazy.rows.passes == passes + 1


def test_outputs_are_lazy_and_only_needed_columns_are_read():
    reads = []
    frame = partitioned(reads)
    lazy, plain = (build("y ~ a + g", data, NAMES) for data in (frame, DATA))
    assert {tuple(sorted(columns)) for columns in reads} == {("a", "g", "y")}
    reads.clear()
    outputs = [
        (
            design.rows.series(lambda block: block.y, "y"),
            design.coder.apply(data, lambda x, _: x.sum(axis=1)),
            design.coder.apply(data, lambda x, _: x[:, :2], ["p", "q"]),
        )
        for design, data in ((lazy, frame), (plain, DATA))
    ]
    assert not reads
    for ours, expected in zip(*outputs, strict=True):
        pd.testing.assert_frame_equal(pd.DataFrame(ours.compute()), pd.DataFrame(expected))


def test_tasks_survive_being_sent_to_a_worker():
    def send(graph, keys, **options):
        return dask.get(cloudpickle.loads(cloudpickle.dumps(graph)), keys)

    formula = "y ~ bs(a, df=4) + double(b) + C(g, Treatment('v'))"
    with dask.config.set(scheduler=send):
        total = build(formula, partitioned(), NAMES).rows.reduce(lambda block: block.x.sum(0))
    np.testing.assert_allclose(total, build(formula, DATA, NAMES).rows.block.x.sum(0))


@pytest.mark.parametrize(
    ("formula", "options", "message"),
    [
        ("y ~ a", {"weights": np.ones(N)}, "weights must name a column"),
        ("y ~ a", {"cluster": DATA.k}, "cluster must name a column"),
        ("y ~ I(a - a.mean())", {}, "looks across rows"),
        ("y ~ unusd", {}, "Did you mean 'unused'"),
        ("y ~ (.)**4", {}, "cross-products"),
    ],
)
def test_refused_before_any_pass(monkeypatch, formula, options, message):
    monkeypatch.setenv("ECONREG_MAX_GIB", "0.0001")
    reads = []
    with pytest.raises(EconregError, match=message):
        build(formula, partitioned(reads), NAMES, **options)
    assert not reads


def test_refused_after_counting(thresholds):
    with pytest.raises(EconregError, match=r"more columns .* than rows"):
        build("y ~ C(b) + c + a", partitioned(), NAMES)
    with pytest.raises(EconregError, match=f"on {(DATA.w == 0).sum()} rows"):
        build("y ~ np.log(w)", partitioned(), NAMES)
    thresholds(MAX_DISTINCT=20)
    with pytest.raises(EconregError, match="Give knots="):
        build("y ~ bs(b, df=4)", partitioned(), NAMES)
    assert len(build("y ~ bs(b, knots=[0])", partitioned(), NAMES).layout.names) == 4
