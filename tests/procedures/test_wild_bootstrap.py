"""The wild cluster bootstrap, against refits of every sample and against wildboottest's numbers."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from support import panel, reference

import econreg as er

WEBB = np.outer([-1, 1], np.sqrt([0.5, 1, 1.5])).ravel()


def refitted(y, d, others, groups, value, kind, values=(-1, 1), pseudo=None):
    """The t ratios of the sample and of every draw. ``pseudo`` holds a ridge's extra rows."""
    pseudo = np.zeros((0, others.shape[1])) if pseudo is None else pseudo
    codes = pd.factorize(groups)[0]
    member = (codes == np.arange(codes.max() + 1)[:, None]) * 1.0

    def solver(x, extra):
        return np.linalg.pinv(np.vstack([x, extra]), rcond=1e-10)[:, : len(x)]

    x = np.column_stack([d, others])
    solve = solver(x, np.pad(pseudo, [(0, 0), (1, 0)]))

    def ratio(outcomes):
        scores = member @ (solve[0][:, None] * (outcomes - x @ solve @ outcomes))
        return solve[0] @ outcomes / np.linalg.norm(scores, axis=0)

    net = y - value * d
    errors = np.empty(len(y))
    for rows in member > 0:
        used = ~rows if kind == "WCR31" else np.ones(len(y), bool)
        errors[rows] = net[rows] - others[rows] @ solver(others[used], pseudo) @ net[used]
    draws = np.array(list(itertools.product(values, repeat=len(member)))).T
    return ratio(net[:, None])[0], ratio(draws[codes] * errors[:, None])


def share_beyond(t, draws):
    return np.mean(np.abs(draws) >= abs(t) * (1 - 1e-8))


def sizes_of(test):
    """The test's own draws of |t|, sorted."""
    t, ((n0, n1), (v0, v1, v2), *_) = (test.estimate - test.value) / test._se, test._draws
    return np.sort(np.abs(n0 + n1 * t) / np.sqrt(v0 + v1 * t + v2 * t**2))


@pytest.mark.parametrize("kind", ["WCR11", "WCR31"])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize(
    "effects",
    [(), ("firm",), ("year",), ("firm", "year"), ("job", "year"), ("firm", "job", "year")],
)
def test_equals_refits_of_every_sample(effects, weights, kind):
    data = panel(200, firms=18).assign(job=np.random.default_rng(1).integers(25, size=200))
    formula = "y ~ d + x1 + x2" + (f" | {' + '.join(effects)}" if effects else "")
    test = er.ols(formula, data, cluster="state", weights=weights).fit()
    test = test.wild_bootstrap("d", 1.0, kind=kind)
    root = np.sqrt(data[weights].to_numpy()) if weights else np.ones(len(data))
    dummies = [pd.get_dummies(data[name]) for name in effects]
    others = np.column_stack([np.ones(len(data)), data.x1, data.x2, *dummies]) * root[:, None]
    given = data.y.to_numpy() * root, data.d.to_numpy() * root, others, data.state
    t, draws = refitted(*given, 1.0, kind)
    np.testing.assert_allclose(sizes_of(test), np.sort(np.abs(draws)), atol=1e-6)
    assert (test.pvalue, test.draws, test.enumerated) == (share_beyond(t, draws), 512, True)
    for end, outward in zip(test.conf_int(0.1), (-1e-5, 1e-5), strict=True):
        assert share_beyond(*refitted(*given, end - outward, kind)) > 0.1
        assert share_beyond(*refitted(*given, end + outward, kind)) <= 0.1


@pytest.mark.parametrize("kind", ["WCR11", "WCR31"])
def test_webb_weights_are_enumerated(kind):
    data = panel(60, firms=4)
    test = er.ols("y ~ d + x1", data, cluster="firm").fit().wild_bootstrap("d", 0.9, kind=kind)
    others = np.column_stack([np.ones(60), data.x1])
    t, draws = refitted(data.y.to_numpy(), data.d.to_numpy(), others, data.firm, 0.9, kind, WEBB)
    assert (test.weights, test.draws, test.pvalue) == ("Webb", 6**4, share_beyond(t, draws))


@pytest.mark.parametrize(
    ("clusters", "asked", "expected"),
    [
        (7, 999, ("Webb", 999, False)),
        (8, 256, ("Rademacher", 256, True)),
        (8, 255, ("Rademacher", 255, False)),
    ],
)
def test_choice_of_draws(clusters, asked, expected):
    fit = er.ols("y ~ d", panel(firms=clusters), cluster="firm").fit()
    test = fit.wild_bootstrap("d", draws=asked)
    assert (test.weights, test.draws, test.enumerated) == expected


def test_random_draws_approach_all_of_them():
    fit = er.ols("y ~ d + x1 + x2", panel(firms=15), cluster="firm").fit()
    exact = fit.wild_bootstrap("d", 1.05, draws=2**15).pvalue
    drawn = [fit.wild_bootstrap("d", 1.05, seed=seed).pvalue for seed in range(2)]
    assert drawn[0] != drawn[1]
    np.testing.assert_allclose(drawn, exact, atol=4 * np.sqrt(exact * (1 - exact) / 9999))
    assert fit.wild_bootstrap("d", -50, draws=99).pvalue == 0.01


def test_card_against_wildboottest():
    cases = json.loads(reference("more_cases.json").read_text())
    case = next(case for case in cases if case["id"] == "card_wild_bootstrap")
    data, expected = er.datasets.load("card"), case["expected"]
    data["region"] = data.filter(regex="^reg66[1-9]$").to_numpy().argmax(axis=1)
    fit = er.ols(case["formula"], data, **case["arguments"]).fit(cov_type="CR1")
    for kind in ("WCR11", "WCR31"):
        test, wanted = fit.wild_bootstrap("nearc4", kind=kind), expected[kind]
        assert test.statistic == pytest.approx(expected["statistic"], rel=case["tolerance"])
        assert test.pvalue == (wanted["exceed"] + wanted["ties"]) / expected["draws"]
        to_cr1 = test.statistic * test._se / test.estimate
        assert sizes_of(test).mean() * to_cr1 == pytest.approx(wanted["mean_abs_t"], rel=1e-7)


@pytest.mark.parametrize("kind", ["WCR11", "WCR31"])
@pytest.mark.parametrize("binary", [False, True])
def test_same_in_any_order_units_labels_and_with_dummies(kind, binary):
    rng = np.random.default_rng(2)
    data = pd.DataFrame(itertools.product(range(30), range(6)), columns=["state", "year"])
    data["d"] = (data.year >= data.state % 8) * 1.0
    data["y"] = rng.standard_normal(180) + 0.3 * data.d
    data["y"] = (data.y > 0) * 1.0 if binary else data.y

    def run(formula, frame, scale=1.0):
        test = er.ols(formula, frame, cluster="state").fit().wild_bootstrap("d", kind=kind)
        return test.pvalue, *np.sort(test.conf_int() / scale)

    first = run("y ~ d | state + year", data)
    other = data.sample(frac=1, random_state=0)
    other = other.assign(
        y=7 - 1e6 * other.y, d=other.d / 1e3, state=(other.state * 7 % 30).map(str)
    )
    np.testing.assert_allclose(run("y ~ d | state + year", other, -1e9), first, rtol=1e-6)
    np.testing.assert_allclose(run("y ~ d + C(state) + C(year)", data), first, rtol=1e-6)


@pytest.mark.parametrize("effects", ["firm[x2]", "year[x2]", "firm[x2] + year"])
def test_slopes_equal_their_dummies(effects):
    data, factor = panel(), effects[:4]
    dummies = f"C({factor}) + C({factor}):x2" + " + C(year)" * ("+" in effects)
    first, second = (
        er.ols(formula, data, cluster="state", weights="w").fit().wild_bootstrap("d", 1)
        for formula in (f"y ~ d + x1 | {effects}", f"y ~ d + x1 + {dummies}")
    )
    np.testing.assert_allclose(sizes_of(first), sizes_of(second), atol=1e-6)
    assert first.pvalue == second.pvalue


def test_combinations_intercepts_and_singletons():
    data = panel()
    fit = er.ols("y ~ d + x1", data, cluster="state").fit(cov_type="CR1")
    turned = er.ols("y ~ d + I(d + x1)", data, cluster="state").fit()
    assert fit.wild_bootstrap("d - x1", -1).pvalue == turned.wild_bootstrap("d", -1).pvalue
    ones = er.ols("y ~ 0 + one + d + x1", data.assign(one=1.0), cluster="state").fit()
    assert fit.wild_bootstrap("Intercept").pvalue == ones.wild_bootstrap("one").pvalue
    assert fit.wild_bootstrap("Intercept").statistic == pytest.approx(fit.tvalues["Intercept"])
    more = pd.concat([data, data[:3].assign(firm=[90, 91, 92], state=[90, 91, 92])])
    tests = [
        er.ols("y ~ d + x1 | firm + year", frame, cluster="state").fit().wild_bootstrap("d", 1)
        for frame in (data, more)
    ]
    assert len({(test.pvalue, test.draws, test.clusters) for test in tests}) == 1


def test_unbounded_where_no_pvalue_is_small_enough():
    fit = er.ols("y ~ d + x1 | year", panel(firms=8), cluster="firm").fit()
    test = fit.wild_bootstrap("d", 1e4, kind="WCR11")
    assert test.pvalue == 2 / 256  # the sample and its mirror image tie
    assert test.conf_int(0.005).tolist() == [-np.inf, np.inf]
    assert np.isfinite(test.conf_int(0.01)).all()


@pytest.mark.parametrize("kind", ["WCR11", "WCR31"])
def test_selection_with_ridge_equals_ridge_refits(kind):
    data, names = panel(120, p=30, firms=9), [f"x{j}" for j in range(1, 31)]
    fit = er.double_lasso(f"y ~ {' + '.join(names)}", data, treatment="d", cluster="firm").fit()
    rest = fit._treatment.rest
    x = (data[names] - data[names].mean()) / data[names].std(ddof=0)
    ridged = ~np.isin(["Intercept", *names], fit.refit.params.index)
    assert ridged.sum() == rest.ridged > 0
    others, pseudo = np.column_stack([np.ones(120), x]), np.diag(ridged * np.sqrt(rest.penalty))
    given = data.y.to_numpy(), data.d.to_numpy(), others, data.firm
    t, draws = refitted(*given, 1.0, kind, pseudo=pseudo)
    test = fit.wild_bootstrap("d", 1.0, kind=kind)
    np.testing.assert_allclose(sizes_of(test), np.sort(np.abs(draws)), atol=1e-6)
    assert test.pvalue == share_beyond(t, draws)


def test_refits_and_loaded_results(tmp_path):
    data, options = panel(), {"cluster": "state", "weights": "w"}
    formula = "y ~ x1 + x2 + x3 + x4 + x5 + x6 | year"
    double = er.double_lasso(formula, data, treatment="d", **options)
    selection = double.fit(method="double_selection")
    post = er.lasso(formula, data, keep="d", **options).fit().post_lasso()
    for fit in (selection, post):
        plain = er.ols(f"y ~ {' + '.join(['d', *fit.selected])} | year", data, **options).fit()
        assert fit.wild_bootstrap("d", 1).pvalue == plain.wild_bootstrap("d", 1).pvalue
        assert "selected" in repr(fit.wild_bootstrap("d"))
    for fit in (selection, selection.refit, post, plain, double.fit()):
        fit.save(tmp_path / "fit.json", data=True)
        for again in (er.load(tmp_path / "fit.json"), pickle.loads(pickle.dumps(fit))):
            assert repr(again.wild_bootstrap("d", 1)) == repr(fit.wild_bootstrap("d", 1))
    fit.save(tmp_path / "fit.json")
    with pytest.raises(er.EconregError, match=r"wild_bootstrap.* needs the data"):
        er.load(tmp_path / "fit.json").wild_bootstrap("d")


def test_refusals():
    data = panel().assign(
        one=lambda f: (f.state == 0) * (f.year > 2) * 1.0, twice=lambda f: 2 * f.d
    )
    double = er.double_lasso("y ~ x1 + x2", data, treatment="d", cluster="state")
    iv = er.iv_lasso("y ~ x1", data, treatment="d", instruments="z1", cluster="state")
    fit = er.ols("y ~ d + twice + one | firm + year", data, cluster="state").fit(cov_type="CR1")
    for refused, arguments, words in [
        (er.ols("y ~ d", data).fit(), ["d"], "needs clusters"),
        (er.ols("y ~ d", data, cluster=["firm", "year"]).fit(), ["d"], "two-way"),
        (er.ols("twice ~ d", data, cluster="firm").fit(), ["d"], "perfect fit"),
        (double.fit(method="cross_fit"), ["d"], "cross-fitting"),
        (double.fit(method="partialling_out"), ["d"], "partialling out"),
        (double.fit().refit, ["x1"], "not a coefficient"),
        (iv.fit(), ["d"], "instruments"),
        (er.poisson("w ~ d", data, cluster="state").fit(), ["d"], "Poisson"),
        (fit, ["one"], "one cluster"),
        (fit, ["twice"], "dropped"),
        (fit, ["d = 1"], "value="),
        (fit, [["d", "one"]], "one coefficient"),
        (fit, ["d", np.nan], "value"),
        (fit, ["d", 0, 0], "draws"),
        (fit, ["d", 0, 10**9], "draws"),
        (fit, ["d", 0, 99, 0, "WCU11"], "kind"),
    ]:
        with pytest.raises(er.EconregError, match=words):
            refused.wild_bootstrap(*arguments)
