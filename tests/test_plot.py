"""Plots draw the results' own numbers, and their labels can be read."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
from support import panel, regression

import econreg as er

pytest.importorskip("matplotlib").use("Agg")
pyplot = pytest.importorskip("matplotlib.pyplot")

DATA, F = panel(), "y ~ x1 + x2 + x3 + x4"
AWKWARD = ["_hidden", r"$\broken$", "years_of_schooling_" * 6 + "end", "a & b"]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_importing_the_package_leaves_matplotlib_alone():
    code = "import sys, econreg; econreg.plot.path; print('matplotlib' in sys.modules)"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert run.stdout.strip() == "False", run.stderr


def test_without_matplotlib_the_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.axes", None)
    with pytest.raises(er.EconregError, match=r"econreg\[plot\]"):
        er.plot.residuals(er.ols(F, DATA).fit())


@pytest.mark.parametrize(
    "make",
    [
        lambda: er.lasso(F, DATA).fit(),
        lambda: er.lasso(F, DATA).fit(lam=1e-7),
        lambda: er.elastic_net(F, DATA).fit(lam=0.5, lam2=0.7, loadings=[3, 1, 1, 1]),
        lambda: er.pcr(F, DATA).fit(n_components=2),
    ],
)
def test_a_results_path_passes_through_its_fit(make):
    fit = make()
    _, line, mark = er.plot.path(fit, terms="x1", standardized=False).lines[-3:]
    lams, values = line.get_xydata()[np.argsort(line.get_xdata())].T
    assert lams[0] <= mark.get_xdata()[0] == fit.lam <= lams[-1]
    assert np.interp(fit.lam, lams, values) == pytest.approx(fit.params["x1"], rel=1e-3)


def test_a_path_is_standardized_and_may_reach_zero():
    path, given = er.lasso(F, DATA).fit_path([0, 0.1, 1]), pyplot.subplots()[1]
    assert path.plot(given, terms="x2") is given
    expected = path.params["x2"].to_numpy()[::-1] * DATA.x2.std(ddof=0)
    np.testing.assert_allclose(given.lines[-1].get_ydata(), expected)
    assert given.get_xscale() == "symlog"


def test_names_on_a_crowded_path_stay_apart_and_in_the_figure():
    y, x = regression(50, 200)
    labels = dict(zip(["x1", "x2", "x3", "x4"], AWKWARD, strict=True))
    ax = er.plot.path(er.Lasso(y, x).fit_path(n_lams=20, min_ratio=0.05), labels=labels)
    ax.figure.canvas.draw()
    boxes = [pyplot.Text.get_window_extent(text) for text in ax.texts]
    assert len(boxes) == 10
    assert not any(a.overlaps(b) for a, b in itertools.combinations(boxes, 2))
    assert max(box.x1 for box in boxes) <= ax.figure.bbox.x1


def test_cv_marks_the_minimum_and_the_choice():
    fit = er.lasso(F, DATA).fit(lam=er.CV(rule="1se"))
    curve, least, mark = er.plot.cv(fit).lines
    np.testing.assert_array_equal(curve.get_xydata(), fit.cv[["lam", "mse"]])
    assert least.get_ydata()[0] == fit.cv["mse"].min()
    assert least.get_xdata()[0] < mark.get_xdata()[0] == fit.lam


def test_cv_of_two_penalties_and_of_components():
    model = er.elastic_net(F, DATA)
    both = model.fit(lam="bic", lam2="bic")
    names = legend(er.plot.cv(both))
    assert sum(name.startswith("λ₂") for name in names) == both.cv["lam2"].nunique()
    assert er.plot.cv(model.fit(lam=0.1, lam2="bic")).get_xlabel() == "Penalty λ₂"
    assert er.plot.cv(er.pcr(F, DATA).fit()).get_xlabel() == "Number of components"


def test_coefficients_draw_the_intervals_and_keep_names_as_text():
    ols, lasso = er.ols(F, DATA).fit(), er.lasso(F, DATA).fit()
    labels = dict(zip(ols.params.index[1:], AWKWARD, strict=True))
    ax = er.plot.coefficients([ols, lasso], names=AWKWARD[:2], labels=labels, alpha=0.1)
    ax.figure.canvas.draw()
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, ols.conf_int(0.1)[1:])
    assert not any(
        np.isfinite(line).all() and len(line) for line in ax.collections[1].get_segments()
    )
    ticks = [tick.get_text() for tick in ax.get_yticklabels()]
    assert ticks[:2] == legend(ax) == AWKWARD[:2]
    assert ticks[2].endswith("end") and len(ticks[2]) < 80


def test_residuals_draw_the_quadratic():
    fit = er.ols("I(y ** 2) ~ x1 + x2", DATA).fit()
    x, curve = er.plot.residuals(fit).lines[-1].get_data()
    np.testing.assert_allclose(curve, np.polyval(np.polyfit(fit.fittedvalues, fit.resid, 2), x))


def test_many_residuals_become_a_density():
    (cells,) = er.plot.residuals(er.OLS(*regression(20_000, 2)).fit()).collections
    assert cells.get_array().sum() == 20_000 > 4 * len(cells.get_array())


def test_fits_with_one_or_two_values():
    empty = er.lasso(F, DATA).fit(lam=100)
    assert er.plot.residuals(empty).get_legend() is None
    assert len(er.plot.path(empty).texts) == 4
    line = er.plot.residuals(er.ols("y ~ I(d > 0)", DATA).fit()).lines[-1]
    np.testing.assert_allclose(line.get_ydata(), 0, atol=1e-10)


def test_scree():
    fit = er.pcr(F, DATA).fit(n_components=2)
    each, total, mark = er.plot.scree(fit).lines
    np.testing.assert_array_equal(each.get_ydata(), fit.scree)
    assert (total.get_ydata()[-1], mark.get_xdata()[0]) == pytest.approx((1, 2))


@pytest.mark.parametrize(("kind", "prefix"), [("coefficients", ""), ("prediction", "prediction_")])
def test_bias_variance_shades_what_beats_ols(kind, prefix):
    table = er.ridge(F, DATA).bias_variance(sigma=10)
    ax = er.plot.bias_variance(table, kind=kind)
    shaded, better = ax.collections[0].get_paths()[0].vertices[:, 0], table[f"{prefix}beats_ols"]
    assert set(shaded) == set(table.index[better])
    assert ax.lines[-1].get_xdata()[0] == table.attrs[f"{prefix}best_lam"]


def test_bias_variance_counts_components():
    ax = er.plot.bias_variance(er.pcr(F, DATA).bias_variance())
    assert ax.get_xlabel() == "Number of components"


def test_sensitivity_has_a_row_for_each_specification():
    fit = er.double_lasso("y ~ x1 + x2", DATA, treatment="d + z1").fit()
    table = fit.sensitivity()
    ax = er.plot.sensitivity(table, terms="d")
    ends = np.array(ax.collections[0].get_segments())[:, :, 0]
    np.testing.assert_allclose(ends, table.xs("d", level=1)[["lower", "upper"]])
    assert ax.get_xlabel() == "Effect of d, with 95% interval"
    assert legend(er.plot.sensitivity(table)) == ["d", "z1"]


@pytest.mark.parametrize("name", er.plot.__all__)
@pytest.mark.parametrize("given", [DATA, er.lasso(F, DATA), None], ids=["frame", "model", "none"])
def test_the_wrong_input_is_refused_before_any_figure(name, given):
    with pytest.raises(er.EconregError, match=f"not {type(given).__name__}"):
        getattr(er.plot, name)(given)
    assert not pyplot.get_fignums()


def test_other_refusals(tmp_path):
    fit = er.lasso(F, DATA).fit()
    with pytest.raises(er.EconregError, match="No search"):
        er.plot.cv(fit)
    with pytest.raises(er.EconregError, match="one matplotlib Axes"):
        er.plot.residuals(fit, pyplot.subplots(2)[1])
    fit.save(tmp_path / "fit.json")
    for plot in (er.plot.path, er.plot.residuals):
        with pytest.raises(er.EconregError, match="data"):
            plot(er.load(tmp_path / "fit.json"))


@pytest.mark.parametrize("plot", [er.plot.coefficients, er.plot.path])
def test_a_misspelt_label_draws_a_warning(plot):
    fit = er.lasso("lwage ~ educ + IQ", er.datasets.load("wage2")).fit()
    with pytest.warns(UserWarning, match="Did you mean 'educ'") as caught:
        plot(fit, labels={"edcu": "Schooling"})
    assert caught[0].filename == __file__
