"""Saved results: what they keep, what they refuse, and the files of version 1."""

import copy
import dataclasses
import functools
import json
import os
import pickle
import runpy
import subprocess
import sys
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import KFold
from support import panel, regression

import econreg as er
from econreg.results.base import KINDS
from econreg.saving import values

SAVED = Path(__file__).parent / "saved"
SCRIPT = runpy.run_path(str(SAVED / "write.py"))
CASES, PLAIN = SCRIPT["CASES"], SCRIPT["PLAIN"]
DATA = SCRIPT["frame"]().assign(const=2.0)
EXPECTED = json.loads((SAVED / "expected.json").read_text())

#: What a file holds, as attributes and as calls.
KEPT = """params nobs df_model rsquared rsquared_within rsquared_adj ssr llf aic bic title lam lam2
    p rule rule2 optimality cv selected loadings bse tvalues pvalues df_resid df_inference cov_type
    scale fvalue f_pvalue dropped sigma n_components components explained_variance scree
    rotated_params rotated_variances sparse_params dense_params method selected_by first_stage
    selected_instruments model.endog_names model.exog_names model.formula conf_int(0.1)
    cov_params() tidy() debiased() adjusted_pvalues() reset_test().pvalue quadratic_test().pvalue
    quadratic_test().params quadratic_test().bse diagnostics().vif diagnostics().lines()
    summary().as_text() summary(alpha=0.1,stars=True).as_latex() refit.summary().as_text()
    refit.cov_params() cite().__str__() predict(DATA)""".split()  # noqa: SIM905
#: What needs the rows, under the name that its refusal must give.
NEEDS_ROWS = {
    "resid": "resid",
    "fittedvalues": "fittedvalues",
    "predict": "predict()",
    "reset_test": "reset_test(2).pvalue",
    "quadratic_test": "quadratic_test('HC1').pvalue",
    "post_lasso": "post_lasso().bse",
    "post_lava": "post_lava().params",
    "debiased": "debiased(cov_type='HC1').bse",
    "bias": "bias(np.arange(len(fit.params)))",
    "posterior": "posterior().cov",
    "get_prediction": "get_prediction(DATA).se_mean",
    "sup_score_test": "sup_score_test(1.0).statistic",
    "sup_score_set": "sup_score_set()",
}
ABSENT = object()


@functools.cache
def fitted(name):
    return CASES[name](DATA)


def ask(fit, question):
    if not hasattr(fit, question.split("(")[0].split(".")[0]):
        return ABSENT
    return eval(f"fit.{question}", globals(), {"fit": fit})


def assert_same(found, wanted, question=""):
    if isinstance(wanted, pd.DataFrame):
        pd.testing.assert_frame_equal(found, wanted, check_exact=True, obj=question)
    elif isinstance(wanted, pd.Series):
        pd.testing.assert_series_equal(found, wanted, check_exact=True, obj=question)
    else:
        np.testing.assert_equal(found, wanted, question)


def rows_needed(fit):
    for method, question in NEEDS_ROWS.items():
        if method == "get_prediction" and (fit._layout.effects or not hasattr(fit, method)):
            continue
        if hasattr(type(fit), method):
            yield method, question


@pytest.fixture
def path(tmp_path):
    return tmp_path / "fit.json"


def reloaded(fit, path, data=False):
    fit.save(path, data=data)
    return er.load(path)


@pytest.mark.parametrize("name", CASES)
def test_a_loaded_result_gives_exactly_what_was_saved(name, path):
    fit = fitted(name)
    loaded, text = reloaded(fit, path), path.read_text()
    assert type(loaded) is type(fit)
    for question in KEPT:
        assert_same(ask(loaded, question), ask(fit, question), question)
    assert er.compare([loaded]).as_text() == er.compare([fit]).as_text()
    pickle.loads(pickle.dumps(loaded)).save(path)
    assert json.loads(path.read_text()) == json.loads(text)


@pytest.mark.parametrize("name", CASES)
def test_without_its_rows_a_result_refuses_by_name(name, path):
    loaded = reloaded(fitted(name), path)
    for method, question in rows_needed(loaded):
        with pytest.raises(er.EconregError, match=rf"^{method}.*data=True"):
            ask(loaded, question)
    with pytest.raises(er.EconregError, match=r"save\(data=True\) needs the data"):
        loaded.save(path, data=True)


@pytest.mark.parametrize("name", CASES)
def test_with_its_rows_everything_works(name, path):
    fit = fitted(name)
    loaded = reloaded(fit, path, data=True)
    assert str(loaded.summary()) == str(fit.summary())
    questions = [question for _, question in rows_needed(fit)]
    if hasattr(fit, "t_test"):
        questions += [
            "t_test(fit.bse.notna() * 1.0).pvalue",
            "f_test(np.eye(len(fit.bse))[:2]).pvalue",
        ]
    for question in questions:
        assert_allclose(ask(loaded, question), ask(fit, question), 1e-8, 1e-11, err_msg=question)
    assert str(pickle.loads(pickle.dumps(loaded)).summary()) == str(fit.summary())


@pytest.mark.parametrize("name", CASES)
def test_results_pickle_with_their_caches_full(name):
    fit = fitted(name)
    text = str(fit.summary())
    answers = {question: ask(fit, question) for _, question in rows_needed(fit)}
    again = pickle.loads(pickle.dumps(fit))
    assert str(again.summary()) == text
    assert_same(again.quadratic_test().params, fit.quadratic_test().params)
    for question, answer in answers.items():
        assert_allclose(ask(again, question), answer, 1e-10, 1e-12, err_msg=question)


@pytest.mark.parametrize("name", EXPECTED["files"])
def test_files_that_were_saved_still_open(name):
    loaded, expected = er.load(SAVED / name), EXPECTED["files"][name]
    assert json.loads((SAVED / name).read_text())["version"] == expected.get("version", 1)
    assert type(loaded).__name__.replace("LastRegression", "InferenceResults") == expected["class"]
    assert list(loaded.params.items()) == list(expected["params"].items())
    assert_allclose(loaded.aic, expected["aic"], 1e-13)
    assert_allclose(loaded.predict(pd.DataFrame(EXPECTED["rows"])), expected["predictions"], 1e-12)
    if "with_data" in name:
        assert_allclose(loaded.fittedvalues[:4], expected["predictions"], 1e-9)
    if "with_data" in name and hasattr(loaded, "t_test"):  # a new test agrees with the saved errors
        assert_allclose(loaded.t_test("d").sd, loaded.bse["d"], 1e-9)


def test_every_kind_has_a_file():
    kinds = {json.loads((SAVED / name).read_text())["kind"] for name in EXPECTED["files"]}
    assert kinds == set(KINDS)


def test_the_manual_names_every_field():
    manual = (Path(__file__).parents[2] / "docs" / "saving.md").read_text()

    def keys(value):
        if isinstance(value, dict):
            return set(value).union(*map(keys, value.values()))
        return set().union(*map(keys, value)) if isinstance(value, list) else set()

    documents = [json.loads((SAVED / name).read_text()) for name in EXPECTED["files"]]
    for document in documents:  # the inside of a design is described in words
        document["design"] = dict.fromkeys(document["design"])
        document.get("likelihood", {})["offset"] = None
    used = keys(documents)
    assert [key for key in used if f"`{key}`" not in manual] == []


def test_every_setting_is_in_the_format():
    layout = dataclasses.replace(fitted("ols")._layout, slopes=(0,), unit="firm", offset="w")
    # Where the rows were is not saved: a loaded result has them in memory or not at all.
    lasting = {field.name for field in dataclasses.fields(layout)} - {"in_memory"}
    assert len(values.SAMPLE.write(layout, None)) == len(lasting)
    for rule in (er.Theory(), er.Plugin(), er.CV(), er.IC("bic"), er.Bound(1)):
        assert len(values.RULE.write(rule, None)) == 1 + len(dataclasses.fields(rule))
    # With given splits, a result holds a plan of another kind, which says so.
    settings = {field.name for field in dataclasses.fields(er.CrossFit)} - {"splits"}
    assert set(values.METHOD.write(er.CrossFit(), None)) == {"name", *settings}


def test_a_new_process_predicts_and_imports_little(path, tmp_path):
    fit = fitted("lasso")
    fit.save(path)
    DATA.to_csv(tmp_path / "rows.csv", index=False)
    script = (
        "import sys, json, pandas as pd, econreg as er\n"
        "fit = er.load(sys.argv[1])\n"
        "heavy = {'matplotlib', 'sklearn', 'statsmodels', 'scipy.stats', 'dask'} & {*sys.modules}\n"
        "values = fit.predict(pd.read_csv(sys.argv[2])).tolist()\n"
        "print(json.dumps([sorted(heavy), str(fit.summary()), values]))"
    )
    command = [sys.executable, "-c", script, path, tmp_path / "rows.csv"]
    heavy, text, values = json.loads(
        subprocess.run(command, capture_output=True, check=True).stdout
    )
    assert heavy == []
    assert text == str(fit.summary())
    assert_allclose(values, fit.fittedvalues, 1e-10)


def test_results_go_to_and_come_from_a_worker():
    fit = fitted("lasso")
    jobs = [joblib.delayed(type(fit).post_lasso)(fit)]
    (post,) = joblib.Parallel(2, backend="loky")(jobs)
    assert str(post.summary()) == str(fit.post_lasso().summary())


def test_a_file_holds_no_rows_unless_asked(path):
    sizes = []
    for n in (100, 2000):
        data = panel(n).assign(state=lambda rows: "secret" + rows.state.astype(str))
        splits = list(KFold(3).split(data))
        rule = er.CV(splits=splits, lams=[1, 0.1])
        loaded = reloaded(er.lasso("y ~ x1 + x2", data, cluster="state").fit(lam=rule), path)
        assert "secret" not in path.read_text()
        assert loaded.rule.describe() == rule.describe()
        sizes.append(path.stat().st_size)
    assert sizes[1] < 1.1 * sizes[0]


@pytest.mark.parametrize(("model", "lam"), [(er.Lasso, 1.5), (er.Ridge, 1.0)])
def test_a_wide_fit_takes_a_few_numbers_a_column(model, lam, path):
    y, x = regression(40, 3000)
    fit = model(y, x).fit(lam=lam)
    loaded = reloaded(fit, path)
    assert path.stat().st_size < 250 * 3000
    assert_array_equal(loaded.predict(x), fit.predict(x))
    if model is er.Ridge:
        assert_same(loaded.bse, fit.bse)
        with pytest.raises(er.EconregError, match=r"^cov_params needs the data"):
            loaded.cov_params()


def test_debiased_rows_beyond_the_summary_are_saved(path):
    fit = er.Lasso(*regression(120, 24)).fit(lam=1e-4)
    loaded = reloaded(fit, path)
    assert len(loaded.debiased()) == len(fit.selected) > 20
    assert_same(loaded.debiased("x24"), fit.debiased("x24"))


def test_hypotheses_that_the_matrix_settles_need_no_rows(path):
    model = er.ols(PLAIN, DATA)
    plain, jackknife = model.fit(cov_type="HC1"), model.fit()
    joint = "d = 1, x1 + x2 = 1"
    assert_allclose(reloaded(plain, path).f_test(joint).pvalue, plain.f_test(joint).pvalue, 1e-9)
    loaded = reloaded(jackknife, path)
    assert_allclose(loaded.t_test("d = 1").pvalue, jackknife.t_test("d = 1").pvalue, 1e-9)
    for method in ("t_test", "f_test", "wald_test"):
        with pytest.raises(er.EconregError, match=rf"^{method} with these arguments needs"):
            getattr(loaded, method)(joint)


def test_a_splitter_is_saved_with_the_rows_as_its_splits(path):
    data = DATA.assign(x3=DATA.x3.where(DATA.index % 7 > 0))
    rule = er.CV(splits=KFold(3, shuffle=True, random_state=0))
    fit = er.double_lasso(PLAIN, data, treatment="d + z2").fit(lam=rule)
    loaded = reloaded(fit, path, data=True)
    assert_allclose(loaded.f_test("d = 1, z2 = 0").pvalue, fit.f_test("d = 1, z2 = 0").pvalue)
    with pytest.raises(er.EconregError, match=r"^sensitivity needs the data"):
        reloaded(fit, path).sensitivity()


@pytest.mark.parametrize(
    "index",
    [
        pd.Index([f"row {k % 9}" for k in range(60)], name="id"),
        pd.Index(np.where(np.arange(60) == 3, np.nan, np.arange(60) / 4)),
        pd.date_range("2020-03-01", periods=61, tz="Europe/Paris").delete(5),
        pd.period_range("2020Q1", periods=60, freq="Q"),
        pd.MultiIndex.from_product([range(10), pd.date_range("2020", periods=6)], names=["i", "t"]),
    ],
)
def test_the_index_is_saved_with_the_rows(index, path):
    fit = er.ols(PLAIN, DATA.set_axis(index)).fit()
    pd.testing.assert_index_equal(reloaded(fit, path, data=True).resid.index, index)


@pytest.mark.parametrize("formula", ["y ~ 1", "const ~ x1", "twice ~ x1", "y ~ 0 + C(kind)"])
@pytest.mark.parametrize("model", [er.ols, er.lasso, er.ridge])
def test_degenerate_fits_are_saved_as_strict_json(model, formula, path):
    fit = model(formula, DATA.assign(twice=2 * DATA.x1)).fit()
    loaded = reloaded(fit, path, data=True)
    json.loads(path.read_text(), parse_constant=pytest.fail)
    assert str(loaded.summary()) == str(fit.summary())
    assert_allclose(loaded.resid, fit.resid, atol=1e-12)


def test_a_term_with_the_callers_function_prints_but_does_not_predict(path):
    def twice(values):
        return 2 * values

    fit = er.ols("y ~ twice(x1)", DATA).fit()
    loaded = reloaded(fit, path)
    assert str(loaded.summary()) == str(fit.summary())
    with pytest.raises(er.EconregError, match="uses twice"):
        loaded.predict(DATA)


def test_code_written_into_a_file_does_not_run(path, tmp_path):
    er.ols("y ~ np.log(w)", DATA).fit().save(path)
    document, evidence = json.loads(path.read_text()), tmp_path / "evidence"
    (factor,) = filter(None, document["design"]["factors"])
    factor["expression"]["code"] = f"w + open({str(evidence)!r}, 'w').write('')"
    path.write_text(json.dumps(document))
    with pytest.raises(er.EconregError, match="may use only columns"):
        er.load(path).predict(DATA)
    assert not evidence.exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda text: text[: len(text) // 2], "not JSON"),
        (lambda text: "", "not JSON"),
        (lambda text: "[" * 100_000, "not JSON"),
        (lambda text: text.replace('"NaN"', "NaN"), "not JSON"),
        (lambda text: "[1]", "not a saved result"),
        (lambda text: '{"version": 1}', "not a saved result"),
        (lambda text: text.replace('"version":1', '"version":3'), "version 3, which is newer"),
        (lambda text: text.replace('"version":1', '"version":true'), "no valid format version"),
        (lambda text: text.replace('"coefficients":[', '"coefficients":[1,'), "fit.coefficients"),
        (lambda text: text.replace('"slopes":[', '"slopes":[1,'), "fit.equation"),
        (lambda text: text.replace('"effects":[[', '"effects":[[1,', 1), "fit.equation"),
        (lambda text: text.replace('"keep":[', '"keep":[99,'), "sample refers to a column"),
        (lambda text: text.replace('"c":1.1', '"c":-1'), "penalty.rule is not valid"),
        (lambda text: text.replace('"products":[', '"products":[[1],'), "design"),
    ],
)
def test_a_file_that_cannot_be_read_is_refused_by_name(change, message, path):
    path.write_text(change((SAVED / "lasso.json").read_text()))
    with pytest.raises(er.EconregError, match=rf"fit\.json.*{message}"):
        er.load(path)


def fields(value, keys=()):
    for key, item in value.items():
        yield (*keys, key)
        if isinstance(item, dict) and key != "design":
            yield from fields(item, (*keys, key))


@pytest.mark.parametrize("name", ["lava_with_data", "pcr", "iv_lasso"])
def test_any_field_that_is_missing_or_of_another_type_is_refused(name, path):
    document = json.loads((SAVED / f"{name}.json").read_text())
    del document["written_by"]  # it only informs
    for *keys, last in fields(document):
        damaged = copy.deepcopy(document)
        holder = functools.reduce(dict.get, keys, damaged)
        for change in (lambda of, key: of.update({key: [[{}]]}), dict.pop):
            change(holder, last)
            path.write_text(json.dumps(damaged))
            with pytest.raises(er.EconregError, match=r"fit\.json"):
                er.load(path)


def test_codes_out_of_range_are_refused(path):
    document = json.loads((SAVED / "ols_panel_with_data.json").read_text())
    document["data"]["effects"][0][0] = 10**6
    path.write_text(json.dumps(document))
    with pytest.raises(er.EconregError, match="data does not have the sample's effects"):
        er.load(path)


def test_a_failed_save_leaves_the_old_file(path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path.write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(er.EconregError, match="No space left"):
        fitted("ols").save(path)
    assert [(file.name, file.read_text()) for file in path.parent.iterdir()] == [
        ("fit.json", "old")
    ]


def test_bad_arguments_are_refused(path):
    fit = fitted("ols")
    for call, message in [
        (lambda: er.load(path), "cannot be opened"),
        (lambda: er.load(3), "path must be"),
        (lambda: fit.save(path / "deeper.json"), "cannot be saved"),
        (lambda: fit.save(path, data=DATA), "data must be True or False"),
    ]:
        with pytest.raises(er.EconregError, match=message):
            call()
