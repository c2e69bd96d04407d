"""The same calls on a Dask frame give what they give on a pandas frame."""

import io
import os
import sys
import weakref
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from inference.seams import EXACT, estimates, table
from support import panel

import econreg as er
from econreg.sample.folds import random_folds
from econreg.sample.group_counts import GroupCounts
from econreg.sample.passes import Pass, Totals, filled
from econreg.sample.rows import Rows
from econreg.sample.sample import Sample

dd = pytest.importorskip("dask.dataframe")

import cloudpickle  # noqa: E402
import dask  # noqa: E402
from dask.callbacks import Callback  # noqa: E402

FORMULA = 'y ~ d + cols("x*")'
SETTINGS = {
    "plain": ("", {}),
    "weights and clusters": ("", {"weights": "w", "cluster": "firm"}),
    "two effects": (" | firm + year", {"weights": "w", "cluster": "state"}),
    "two-way clusters": (" | year", {"cluster": ["firm", "t"]}),
    "an effect and no clusters": (" | firm", {"weights": "w"}),
}


def make_frame(n=360):
    frame = panel(n, 6, firms=30).assign(t=np.arange(n) // 12)
    frame["g"] = np.array(["a", "b", "c"])[np.arange(n) % (2 + (np.arange(n) > n // 2))]
    frame.loc[[3, 40, 41, 200], "x3"] = np.nan
    return frame


FRAME = make_frame()


def cut(frame, ends=(0, 40, 42, 170)):
    """An empty partition, one with no usable row, and one that lacks a level of ``g``."""
    pieces = [frame.iloc[a:b] for a, b in zip([0, *ends], [*ends, len(frame)], strict=True)]
    return dd.from_map(lambda i: pieces[i], range(len(pieces)), meta=frame.iloc[:0])


def build(model, data, setting="plain", **options):
    effects, shared = SETTINGS[setting]
    return model(FORMULA + effects, data, **shared, **options)


def passes(model):
    return model._sample.rows.passes


def assert_same(left, right):
    if isinstance(right, list | tuple):
        for a, b in zip(left, right, strict=True):
            assert_same(a, b)
    elif isinstance(right, pd.DataFrame):
        pd.testing.assert_frame_equal(left, right, rtol=1e-8, atol=1e-12)
    elif isinstance(right, pd.Series):
        pd.testing.assert_series_equal(left, right, rtol=1e-8, atol=1e-12)
    elif isinstance(right, str):
        assert left == right
    else:
        assert np.isfinite(right).all() or np.isinf(right).any()
        np.testing.assert_allclose(left, right, rtol=1e-8, atol=1e-12)


def agree(job, frame=FRAME):
    assert_same(job(cut(frame)), job(frame))


def verdict(test):
    return test.statistic, test.pvalue, test.df


class Inspector(cloudpickle.Pickler):
    def persistent_id(self, value):
        assert not isinstance(value, Sample | Rows | GroupCounts), "a graph is sent inside a graph"


def size_of(value):
    Inspector(file := io.BytesIO()).dump(value)
    return file.tell()


@pytest.fixture(autouse=True)
def traffic(intercept):
    """Check all that is sent to workers, and record the bytes that each pass brings back."""
    sizes = []

    def checked_total(total, source, function, *others):
        size_of(function)
        sizes.append(size_of(result := total(source, function, *others)))
        return result

    def checked_series(series, self, function, name):
        size_of(function)
        return series(self, function, name)

    intercept("total", checked_total, within="dask")
    intercept("DaskRows.series", checked_series)
    with dask.config.set(scheduler="synchronous"):
        yield sizes


@pytest.mark.parametrize("setting", SETTINGS)
class TestEverySetting:
    def test_ols(self, setting):
        kinds = [None, "nonrobust", "HC0", "HC1", "HC2", "HC3"]
        kinds += ["CR0", "CR1", "CR2", "CR3"] * ("cluster" in SETTINGS[setting][1])

        def job(data):
            model = build(er.ols, data, setting, time="t")
            fits = [model.fit(cov_type=kind) for kind in kinds]
            fits.append(model.fit(cov_type="HAC", cov_kwds={"maxlags": 2}))
            fit = fits[0]
            return (
                [each.tidy() for each in fits],
                (fit.rsquared, fit.aic, fit.df_resid, model.fit(method="min_norm").params),
                verdict(fit.f_test("x1 = 2, x4 = 0")),
            )

        agree(job)

    def test_lasso_and_what_follows(self, setting):
        def job(data):
            fit = build(er.lasso, data, setting, keep="d").fit()
            post = fit.post_lasso()
            tests = [
                verdict(test(cov_type=kind))
                for test in (post.reset_test, post.quadratic_test)
                for kind in (None, "HC1")
            ]
            link = post.quadratic_test()
            text = str(post.summary())
            return fit.params, fit.lam, post.tidy(), fit.debiased(["x1"]), tests, link.bse, text

        agree(job)

    def test_cross_validation(self, setting):
        def job(data):
            fit = build(er.lasso, data, setting, keep="d").fit(lam=er.CV(folds=4, rule="1se"))
            return fit.params, fit.cv

        agree(job)

    def test_double_lasso(self, setting):
        def job(data):
            model = build(er.double_lasso, data, setting, treatment="d")
            methods = "double_selection", "partialling_out", er.CrossFit(folds=2, repeats=2)
            fits = [model.fit(method=method) for method in methods]
            return [(fit.tidy(), list(fit.selected)) for fit in fits]

        agree(job)

    def test_iv(self, setting):
        def job(data):
            model = build(er.iv_lasso, data, setting, treatment="d", instruments="z1 + z2 + z3")
            fit, other = model.fit(), model.fit(method="partialling_out")
            weak = verdict(model.sup_score_test(1.0)), model.sup_score_set()
            return fit.tidy(), fit.first_stage, other.tidy(), weak

        agree(job)


@pytest.mark.parametrize(
    ("model", "options", "rules"),
    [
        (er.lasso, {}, [0.1, "theory", "aic", "ebic", er.Bound(1.0), er.Plugin(x_dependent=True)]),
        (er.lasso, {"time": "t"}, [er.CV(folds=3, gap=1), er.Plugin.hdm()]),
        (er.sqrt_lasso, {}, ["plugin", "theory", er.CV(folds=3)]),
        (er.ridge, {"keep": "d"}, ["cv", "loo", "gcv", "aicc"]),
        (er.shrinkage, {}, ["cv", "loo"]),
        (er.pcr, {}, ["cv", "loo", "bic"]),
        (er.elastic_net, {}, [er.CV(folds=3)]),
        (er.lava, {}, [er.CV(folds=3)]),
        (er.lp, {"p": 1.5}, ["bic"]),
    ],
)
def test_penalties_and_rules(model, options, rules):
    def job(data):
        built = model(FORMULA, data, weights="w", **options)
        level = "n_components" if model == er.pcr else "lam"
        fits = [built.fit(**{level: rule}) for rule in rules]
        return [(fit.params, fit.bic) for fit in fits], built.fit_path(n_lams=5).params

    agree(job)


@pytest.mark.parametrize("options", [{"weights": "w"}, {"cluster": "firm"}, {"time": "t"}])
def test_evaluate(options):
    def job(data):
        models = [model(FORMULA, data, **options) for model in (er.ols, er.lasso, er.ridge)]
        return er.evaluate(models, er.CV(folds=2))

    agree(job)


@pytest.mark.parametrize("missing", ["drop", "indicator"])
def test_terms_are_learned_over_all_partitions(missing):
    formula = "y ~ g * center(x1) + bs(x2, df=5) + standardize(x3) | year"
    agree(lambda data: er.ols(formula, data, missing=missing).fit(cov_type="HC1").tidy())


def test_singletons_are_found_across_partitions():
    frame = FRAME.assign(firm=FRAME.firm.mask(FRAME.index % 60 == 7, 100 + FRAME.index.to_numpy()))
    agree(lambda data: build(er.ols, data, "two effects").fit(cov_type="CR1").tidy(), frame)


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_folds_do_not_depend_on_the_partitions(cluster):
    def folds(data):
        sample = er.ols(FORMULA, data, cluster=cluster)._sample
        codes = random_folds(sample, 5, 0).codes
        return np.concatenate(sample.reduce(lambda chunk: [codes(chunk)], 1))

    expected = folds(FRAME)
    assert set(expected) == set(range(5))
    for data in cut(FRAME), cut(FRAME, ()), dd.from_pandas(FRAME, npartitions=17):
        np.testing.assert_array_equal(folds(data), expected)


def test_values_by_row_stay_lazy():
    data, tasks = cut(FRAME), []
    fit, expected = (build(er.lasso, each, "two effects").fit() for each in (data, FRAME))
    with Callback(pretask=lambda key, *_: tasks.append(key)):
        found = [fit.fittedvalues, fit.resid, fit.predict(data), expected.predict(data)]
    assert not tasks
    assert all(isinstance(each, dd.Series) for each in found)
    wanted = [expected.fittedvalues, expected.resid, *[expected.predict(FRAME)] * 2]
    assert_same(dask.compute(*found), wanted)
    assert_same(fit.predict(FRAME), wanted[-1])


def test_what_reaches_the_client_does_not_grow_with_the_rows(traffic):
    def job(data):
        model = er.iv_lasso(
            FORMULA + " | firm", data, treatment="d", instruments="z1 + z2", cluster="state"
        )
        two_way = er.ols(FORMULA, data, cluster=["firm", "year"]).fit(cov_type="CR1")
        fit = model.fit()
        return fit.tidy(), fit.reset_test().pvalue, two_way.bse, model.sup_score_set()

    largest = []
    for n, count in (18_000, 2), (45_000, 5):
        traffic.clear()
        frame = make_frame(n)
        assert_same(job(dd.from_pandas(frame, npartitions=count)), job(frame))
        largest.append(max(traffic))
    assert largest[1] < 1.05 * largest[0] < 8 * 18_000  # less than one column


def test_many_small_clusters_in_a_large_sample(traffic):
    frame = make_frame(60_000).assign(person=np.arange(60_000) // 15)
    lazy, eager = (
        er.double_lasso("y ~ x1 + x2", data, treatment="d", cluster="person")
        for data in (cut(frame), frame)
    )
    assert_same(lazy.fit().tidy(), eager.fit().tidy())
    assert passes(lazy) <= 7
    assert max(traffic) < 8 * 60_000


@pytest.mark.parametrize("cluster", [None, "firm", "t"])
def test_leverage_of_large_effects(cluster):
    frame = make_frame(12_000).assign(place=np.arange(12_000) * 7 % 1100)
    agree(lambda data: er.ols("y ~ d | t + place", data, cluster=cluster).fit().tidy(), frame)


def test_large_clusters_are_inverted_by_iteration():
    def job(data):
        model = er.ols("y ~ d + x3 | firm + year", data, cluster="g", weights="w")
        return table(estimates(model, strategy=replace(EXACT, few_cells=0)))

    agree(job)


def test_people_within_large_clusters_stay_on_the_workers(traffic):
    frame = make_frame(24_000).assign(person=np.arange(24_000) // 4)
    frame = frame.assign(state=frame.person % 7)
    agree(lambda d: er.ols("y ~ d + x1 | person + year", d, cluster="state").fit().tidy(), frame)
    assert traffic[-1] < 8 * 6000


@pytest.mark.parametrize("cluster", [None, "firm"])
def test_a_core_that_is_not_inverted(cluster, thresholds):
    thresholds(LARGEST_CORE=5)
    agree(lambda data: er.ols("y ~ d | firm + t", data, cluster=cluster, weights="w").fit().tidy())


def test_partial_results_are_released():
    class Counted:
        def __init__(self):
            alive.add(self)
            counts.append(len(alive))

        def __add__(self, other):
            return Counted()

    alive, counts = weakref.WeakSet(), []
    rows = er.ols("y ~ d", dd.from_pandas(FRAME, npartitions=60))._sample.rows
    rows._pass(lambda *_: Counted(), rows._where, lambda a, b: a + b)
    assert len(counts) == 119
    assert max(counts) <= 2 * np.log2(60)


def test_a_partition_sends_sums_for_its_own_groups_only():
    sample = er.ols("y ~ d", FRAME)._sample
    totals = Pass(
        sample.transform, lambda c: Totals(c.position % 3, c.root[:, None], 10**6), 100, False
    )(sample.rows.block)
    assert size_of(totals) < 1000
    table = filled(totals + totals)
    assert table.shape == (10**6, 1)
    assert table[:4, 0].tolist() == [240, 240, 240, 0]


@pytest.mark.parametrize(
    ("model", "options", "job", "expected"),
    [
        (er.ols, {}, lambda m: m.fit().params, (3, 4)),
        (er.ols, {}, lambda m: m.fit(cov_type="HC1").conf_int(), (4, 5)),
        (er.lasso, {}, lambda m: m.fit(lam="cv").params, (3, 7)),
        (er.lasso, {}, lambda m: m.fit().params, (8, 10)),
        (er.ridge, {}, lambda m: m.fit(lam="loo").params, (4, 5)),
        (er.double_lasso, {"treatment": "d"}, lambda m: m.fit(cov_type="CR1").conf_int(), (11, 13)),
    ],
)
@pytest.mark.parametrize("effects", ["", " | firm + year"])
def test_passes(model, options, job, expected, effects):
    built = model(FORMULA + effects, cut(FRAME), cluster="state", **options)
    assert passes(built) == 1
    job(built)
    assert passes(built) == expected[bool(effects)]


class TestRefusals:
    def test_more_columns_than_known_rows_before_any_pass(self, traffic, tmp_path):
        FRAME.head(5).to_parquet(tmp_path / "few.parquet")
        for data in dd.from_pandas(FRAME.head(5), 2), dd.read_parquet(tmp_path / "few.parquet"):
            with pytest.raises(er.EconregError, match=r"more columns \(7\).*data.compute"):
                er.lasso(FORMULA, data)
        assert not traffic

    def test_too_many_terms_before_any_pass(self, traffic, monkeypatch):
        monkeypatch.setenv("ECONREG_MAX_GIB", "1e-7")
        with pytest.raises(er.EconregError, match=r"cross-products.*pandas frame"):
            er.lasso(FORMULA, cut(FRAME))
        assert not traffic

    def test_more_columns_than_rows_once_they_are_counted(self, traffic):
        with pytest.raises(er.EconregError, match=r"more columns.*data.compute"):
            er.lasso("y ~ C(firm) * C(t)", cut(FRAME))
        assert len(traffic) == 1

    @pytest.mark.parametrize(
        ("model", "options", "message"),
        [
            (er.ols, {"cov_type": "HAC"}, "time="),
            (er.lasso, {"lam": er.CV(splits=[([0, 1], [2])])}, r"splits=.*folds="),
        ],
    )
    def test_options_that_need_the_rows(self, model, options, message):
        built = model(FORMULA, cut(FRAME), keep="d")
        with pytest.raises(er.EconregError, match=message):
            built.fit(**options)
        assert passes(built) == 1

    def test_large_tables(self, traffic, thresholds):
        thresholds(LARGEST_TABLE=100)
        with pytest.raises(er.EconregError, match=r"Absorbing.*firm.*coarser"):
            er.ols(FORMULA + " | firm", cut(FRAME))
        assert len(traffic) == 1
        model = er.lasso(FORMULA, cut(FRAME), cluster="firm")
        with pytest.raises(er.EconregError, match=r"30 groups.*coarser"):
            model.fit()
        assert passes(model) == 1

    @pytest.mark.parametrize(
        ("effects", "cluster", "message"),
        [
            (" | firm + year", None, r"keep='C\(year\)'"),
            ("", ["firm", "t"], "Cluster on one"),
        ],
    )
    def test_too_many_cells(self, effects, cluster, message, thresholds):
        thresholds("group_counts", MOST_CELLS=120)
        with pytest.raises(er.EconregError, match=message):
            er.ols(FORMULA + effects, cut(FRAME), cluster=cluster).fit().conf_int()

    def test_too_many_cells_for_the_leverage(self, thresholds):
        thresholds("group_counts", MOST_CELLS=5000)
        frame = make_frame(12_000)
        lazy, eager = (er.ols("y ~ d | t", data, cluster="firm") for data in (cut(frame), frame))
        with pytest.raises(er.EconregError, match="cov_type='CR1'"):
            lazy.fit().conf_int()
        assert_same(lazy.fit(cov_type="CR1").tidy(), eager.fit(cov_type="CR1").tidy())

    def test_too_many_labels(self, thresholds):
        thresholds(MOST_LABELS=20)
        with pytest.raises(er.EconregError, match=r"firm has more than 20.*coarser"):
            er.ols(FORMULA, cut(FRAME), cluster="firm")

    def test_intervals_for_each_row_of_a_dask_frame(self):
        with pytest.raises(er.EconregError, match="pandas frame"):
            er.ols(FORMULA, cut(FRAME)).fit().get_prediction(cut(FRAME))


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize(
    ("stream", "delay", "shown"),
    [(Terminal, 0, True), (Terminal, 60, False), (io.StringIO, 0, False)],
)
def test_progress_is_for_slow_work_in_a_terminal(stream, delay, shown, thresholds, monkeypatch):
    thresholds(PROGRESS_DELAY=delay)
    monkeypatch.setattr(sys, "stderr", stream())
    monkeypatch.delitem(sys.modules, "ipykernel", raising=False)
    er.ols(FORMULA, cut(FRAME)).fit()
    text = sys.stderr.getvalue()
    assert "Pass 3 over the data" in text if shown else not text


def analysis(data):
    fit = build(er.double_lasso, data, "two effects", treatment="d").fit()
    return fit.tidy(), fit.reset_test().pvalue, dask.compute(fit.resid)


def test_threaded_scheduler():
    with dask.config.set(scheduler="threads"):
        agree(analysis)


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("distributed")
    with (
        distributed.LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):  # fmt: skip
        yield client


class TestCluster:
    @pytest.fixture(autouse=True)
    def use_the_cluster(self, client, traffic):
        with dask.config.set(scheduler=client):
            yield

    def test_parquet_files(self, client, tmp_path):
        cut(FRAME).to_parquet(tmp_path)
        assert_same(analysis(dd.read_parquet(tmp_path)), analysis(FRAME))
        assert os.getpid() not in client.run(os.getpid).values()

    def test_a_persisted_frame(self, client):
        data = client.persist(dd.from_pandas(FRAME, npartitions=3))
        assert_same(er.ols(FORMULA, data).fit().tidy(), er.ols(FORMULA, FRAME).fit().tidy())

    def test_a_refusal_in_a_worker_reaches_the_user(self):
        frame = FRAME.assign(x1=FRAME.x1.mask(FRAME.index == 300, np.inf))
        with pytest.raises(er.EconregError, match="infinite"):
            er.ols("y ~ C(x1)", cut(frame))

    def test_losing_a_worker_changes_no_result(self, client, tmp_path):
        armed, client_pid = tmp_path / "armed", os.getpid()

        def end_a_worker_once(frame):
            if 200 in frame.index and os.getpid() != client_pid:
                try:
                    armed.unlink()
                except FileNotFoundError:
                    return frame
                os._exit(1)
            return frame

        data = dd.from_pandas(FRAME, npartitions=6).map_partitions(end_a_worker_once)
        model = build(er.double_lasso, data, "two effects", treatment="d")
        before = set(client.run(os.getpid).values())
        armed.touch()
        fit = model.fit().tidy()
        assert not armed.exists()
        assert len(before & set(client.run(os.getpid, on_error="ignore").values())) == 1
        assert_same(fit, build(er.double_lasso, FRAME, "two effects", treatment="d").fit().tidy())
