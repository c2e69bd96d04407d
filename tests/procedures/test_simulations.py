"""The manual's simulations with few draws: enough to catch a method that is plainly off."""

import sys
from pathlib import Path

import pytest
from scipy import stats

# The simulations stand beside the package, and are not installed with it.
sys.path.append(str(Path(__file__).parents[2]))

from simulations import iv, run, wild_bootstrap
from simulations.cells import TABLES
from simulations.measures import MEASURES, simulate

#: The chance of failing that is allowed to a rate which lies at the edge of its target.
RISK = 0.001


def rates(table, label, draws, *measures):
    cell = next(cell for cell in TABLES[table] if cell.label == label)
    return run.run(cell._replace(measures=measures or cell.measures), draws)


@pytest.mark.parametrize(
    ("table", "label", "draws", "measures"),
    [
        ("Least squares", "One strong dummy, variance by it", 200, ()),
        ("Least squares", "20 unequal clusters, weights", 150, ()),
        ("Least squares", "Two effects, 5 periods, hard errors", 100, ("OLS", "RESET")),
        (
            "Specification tests with more columns than rows",
            "One strong dummy, variance by it",
            80,
            (),
        ),
        ("Fewer controls than rows", "20 unequal clusters", 100, ("Default",)),
        ("Fewer controls than rows", "A factor whose base is the odd level", 60, ("Default",)),
        ("More controls than rows", "Five faint", 60, ("Default",)),
        ("Instruments", "The same, dense", 40, ("Default", "Sup-score")),
        ("Five treatments", "Hard errors", 80, ()),
        ("Instruments", "Strong, hard errors, weights", 80, ("Default",)),
        ("The sup-score test", "Weak, hard errors", 50, ()),
    ],
)
def test_coverage_and_size(table, label, draws, measures):
    for name, rate in rates(table, label, draws, *measures).items():
        low, high = MEASURES[name].target
        assert rate.answered == draws, name
        assert stats.binom.ppf(RISK, draws, low) <= rate.hits, name
        assert rate.hits <= stats.binom.isf(RISK, draws, high), name


@pytest.mark.parametrize(
    ("script", "label", "measure"),
    [
        (iv, "Concentration 100, hard errors", "Its test"),
        (iv, "Concentration 2", "Anderson–Rubin"),
        (wild_bootstrap, "12 unequal clusters, 6 treated", "WCR31"),
    ],
)
def test_size_of_plain_iv_and_the_bootstrap(script, label, measure):
    draws = 60
    found = simulate(script.CELLS[label], [measure], draws, [0], script.Fits, script.MEASURES)
    assert found[measure].answered == draws
    assert found[measure].hits <= stats.binom.isf(RISK, draws, 0.08)


def test_debiasing_covers_where_the_post_lasso_does_not():
    cell, draws = "Belloni, Chernozhukov and Hansen", 80
    found = rates("After one lasso", cell, draws, "Debiased", "Naive post-lasso")
    least = stats.binom.ppf(RISK, draws, 0.93)
    assert found["Naive post-lasso"].hits < least <= found["Debiased"].hits


def test_cross_fitting_covers_beside_short_effects():
    cell, draws = "Unit effects, 2 periods, unclustered", 15
    rate = rates("Fewer controls than rows", cell, draws, "Cross-fit")["Cross-fit"]
    assert rate.hits >= stats.binom.ppf(RISK, draws, 0.93)


def test_the_tests_have_power():
    draws = 60
    for name, rate in rates("Power", "Curvature 0.25", draws).items():
        assert rate.hits > stats.binom.isf(RISK, draws, 0.08), name


def test_the_command_prints_the_rows_asked_for(capsys):
    run.main(["--draws", "2", "--table", "least", "--design", "normal", "--skip", "Joint F"])
    title, _, header, _, row = capsys.readouterr().out.strip().splitlines()
    assert title == "### Least squares"
    assert header == "| Design | n | p | OLS | RESET | Quadratic |"
    assert row.startswith("| Normal errors | 50 | 3 | ")
