"""The cells of each table: a design, and what is measured on it."""

from __future__ import annotations

from typing import Any, NamedTuple

from simulations.designs import Design
from simulations.measures import AnyDesign
from simulations.real import Calibrated, Resampled


class Cell(NamedTuple):
    label: str
    design: AnyDesign
    measures: tuple[str, ...]


def _cells(measures: tuple[str, ...], **common: Any) -> Any:
    def cell(label: str, n: int, p: int, *more: str, **options: Any) -> Cell:
        return Cell(label, Design(n, p, **common | options), measures + more)

    return cell


HARD: dict[str, Any] = {"errors": "hard"}
DUMMY: dict[str, Any] = {"signal": "none", "treatment": "dummy", "effect": 3.0}
CONFOUNDED: dict[str, Any] = {"explained": (0.2, 0.8)}

FAINT: dict[str, Any] = {"signal": "five", "explained": (0.2, 0.2)}
DENSE: dict[str, Any] = {"signal": "random", "explained": (0.2, 0.2)}
PAIRS: dict[str, Any] = {"periods": 2, "effects": 1, "clustered": False}
TIMED: dict[str, Any] = {"periods": 10, "effects": 2, "clustered": False, "persistence": 0.8}
NOISE: dict[str, Any] = {"signal": "none", "effect": 0.0}
JUDGES: dict[str, Any] = {"judges": True, "instruments": 29, "dependence": 0.0}

BOTH = ("Default", "Double selection")
OTHERS = ("Partialling out", "Cross-fit")

ols = _cells(("OLS", "Joint F", "RESET", "Quadratic"))
series = _cells(("OLS", "Default", "RESET", "Quadratic"), serial=True)
wide = _cells(("RESET, ridge", "Quadratic, ridge"))
double = _cells(BOTH)
after = _cells(("Picked rows", "As if named before"))
many = _cells(("Joint intervals", "F of all effects"), treatments=5)
iv = _cells(("Default", "Its test", "Double selection"), instruments=30, strength=200)
confounded = _cells(
    ("Default", "Its test", "Double selection", "Sup-score"),
    **FAINT, instruments=5, relevant=1, dependence=0.0, confounded=True,
)  # fmt: skip
modest = _cells(
    ("Default", "Its test", "Double selection"), instruments=50, dependence=0.0, endogeneity=0.8
)
weak = _cells(("Sup-score",), instruments=30, strength=5)
pairs = _cells((), **PAIRS, **NOISE)
hard = _cells(("OLS", "Default"))
power = _cells(("Joint F power", "RESET power", "Quadratic power", "Textbook RESET"))

AFTER_LASSO = ("Debiased", "Naive post-lasso", "RESET, lasso", "Quadratic, lasso")

TABLES: dict[str, list[Cell]] = {
    "Least squares": [
        ols("Normal errors", 50, 3),
        ols("Hard errors", 100, 5, **HARD),
        ols("Hard errors, many regressors", 100, 40, **HARD),
        ols("Skewed regressors, hard errors", 200, 10, skewed=True, treatment="skewed", **HARD),
        ols("Rare treatment, variance by it", 200, 10, treatment="rare", errors="dummy"),
        ols("One strong dummy", 200, 10, **DUMMY),
        ols("One strong dummy, variance by it", 200, 10, errors="dummy", **DUMMY),
        ols("No signal, hard errors", 200, 10, signal="none", effect=0.0, **HARD),
        ols("Weights, hard errors", 200, 10, weights=True, **HARD),
        ols("10 clusters", 200, 5, clusters=10),
        ols("20 unequal clusters, weights", 300, 10, clusters=20, unequal=True, weights=True),
        ols("100 clusters, hard errors", 500, 10, clusters=100, **HARD),
        ols("30 clusters, one with half the rows", 600, 10, clusters=30, huge=True),
        ols(
            "The same, treated by cluster",
            600,
            10,
            clusters=30,
            huge=True,
            treatment="cluster trial",
        ),
        ols("A trial of 30 clusters", 300, 60, treatment="cluster trial", clusters=30),
        ols("20 clusters, many regressors", 200, 80, clusters=20),
        ols("20 unequal clusters, many regressors", 300, 100, clusters=20, unequal=True),
        ols("One strong dummy, variance by it", 400, 150, errors="dummy", **DUMMY),
        ols("25 × 20 two-way clusters", 500, 5, clusters=25, second=20),
        ols("30 clusters, a crossed effect", 240, 10, clusters=30, crossed=40, **HARD),
        ols("Unit effects, 2 periods, unclustered", 200, 10, periods=2, effects=1, clustered=False),
        ols("Unit effects, 2 periods, many regressors", 200, 80, periods=2, effects=1),
        ols("Two effects, 5 periods, hard errors", 250, 10, periods=5, effects=2, **HARD),
    ],
    "Given time, and no cluster": [
        series("One series", 40, 3),
        series("One series", 100, 3),
        series("One series", 200, 10),
        series("One series, AR(1) at 0.8", 200, 10, persistence=0.8),
        series("One series, hard errors", 400, 10, **HARD),
        series("One series, AR(1) at 0.8", 1000, 10, persistence=0.8),
        series("50 units, two effects, AR(1) at 0.8", 500, 5, **TIMED),
    ],
    "Specification tests with more columns than rows": [
        wide("Hard errors", 100, 150, **HARD),
        wide("One strong dummy, variance by it", 100, 150, errors="dummy", **DUMMY),
        wide("Skewed regressors", 100, 150, skewed=True),
        wide("Skewed regressors, dense signal", 100, 150, skewed=True, signal="dense"),
    ],
    "Fewer controls than rows": [
        Cell("401(k) data", Resampled("401(k)", 200), BOTH),
        Cell("401(k) data", Resampled("401(k)", 500), BOTH),
        Cell("401(k) data", Resampled("401(k)", 2000), BOTH),
        Cell("CPS data", Resampled("CPS", 300), BOTH),
        Cell("CPS data, weights", Resampled("CPS", 1000, weighted=True), BOTH),
        Cell("CPS data, a trial", Resampled("CPS", 300, trial=True), BOTH),
        Cell("Wage data", Resampled("wages", 200), BOTH),
        Cell("Wage data", Resampled("wages", 500), BOTH),
        Cell("Growth data, calibrated", Calibrated("growth"), BOTH),
        Cell("Abortion and crime, calibrated", Calibrated("abortion"), BOTH),
        double("A factor whose base is the odd level", 400, 39, controls="odd base"),
        double("The same with another base", 400, 39, controls="even base"),
        double("Five faint", 200, 50, **FAINT),
        double("Five faint", 200, 190, **FAINT),
        double("Five faint, hard errors, weights", 200, 50, weights=True, **FAINT, **HARD),
        double("Five faint, 20 clusters", 300, 60, clusters=20, **FAINT),
        double("Five faint, two effects", 250, 50, periods=5, effects=2, **FAINT),
        double("Twenty faint", 1000, 80, signal="twenty", explained=(0.15, 0.15)),
        double("Two dozen faint, of one sign", 500, 100, signal="two dozen", explained=(0.3, 0.3)),
        double("Dense", 200, 100, **DENSE),
        double("Dense and strong", 200, 100, signal="random", explained=(0.9, 0.9)),
        double("Latent factors", 200, 100, controls="latent"),
        double("Sparse", 200, 50, *OTHERS),
        double("Belloni, Chernozhukov and Hansen", 500, 200, "Partialling out", **CONFOUNDED),
        double("Hard errors", 200, 50, "Partialling out", **HARD),
        double("Skewed regressors, hard errors", 200, 50, skewed=True, treatment="skewed", **HARD),
        double("Rare treatment, variance by it", 300, 50, treatment="rare", errors="dummy"),
        double("One strong dummy, variance by it", 200, 50, errors="dummy", **DUMMY),
        double("A trial", 200, 50, treatment="trial"),
        double("A trial", 200, 150, treatment="trial"),
        double("A trial of 30 clusters", 300, 60, treatment="cluster trial", clusters=30),
        double("10 clusters", 200, 50, "Partialling out", clusters=10),
        double("10 clusters, strong confounding", 200, 50, clusters=10, **CONFOUNDED),
        double("20 unequal clusters", 300, 50, clusters=20, unequal=True),
        double("100 clusters, hard errors", 500, 50, clusters=100, **HARD),
        double("25 × 20 two-way clusters", 500, 50, "Partialling out", clusters=25, second=20),
        double("Unit effects, 2 periods, unclustered", 200, 50, *OTHERS, **PAIRS),
    ],
    "More controls than rows": [
        Cell("CPS data", Resampled("CPS", 100), BOTH),
        Cell("Wage data", Resampled("wages", 60), BOTH),
        double("Belloni, Chernozhukov and Hansen", 100, 200, *OTHERS, **CONFOUNDED),
        double("No signal", 100, 200, **NOISE),
        double("Five faint", 200, 300, **FAINT),
        double("Five faint", 200, 1000, **FAINT),
        double("Five faint, 40 clusters", 200, 400, clusters=40, **FAINT),
        double("Twenty faint", 150, 600, signal="twenty", explained=(0.3, 0.3)),
        double("Slow decay", 150, 200, signal="slow"),
        double("Latent factors", 100, 300, controls="latent"),
        double("Dense", 150, 300, **DENSE),
        double("Dense", 100, 1000, **DENSE),
        double("A trial", 100, 300, treatment="trial"),
    ],
    "After one lasso": [
        after("Belloni, Chernozhukov and Hansen", 100, 200, *AFTER_LASSO, **CONFOUNDED),
        after("Sparse", 200, 50, *AFTER_LASSO),
        after("Five faint", 200, 50, "Debiased", "Naive post-lasso", **FAINT),
        after("Five faint, and no effect", 400, 50, effect=0.0, **FAINT),
        after("Twenty faint", 1000, 80, signal="twenty", explained=(0.15, 0.15), effect=0.0),
        after("Five faint, 40 clusters", 400, 50, clusters=40, effect=0.0, **FAINT),
    ],
    "Five treatments": [
        many("Hard errors", 200, 50, **HARD),
        many("40 clusters", 400, 50, clusters=40),
    ],
    "Instruments": [
        iv("Strong", 150, 30, "Partialling out"),
        iv("Strong, irrelevant controls", 150, 30, signal="none"),
        iv("Strong, more columns than rows", 150, 100, instruments=100),
        iv("Strong, hard errors, weights", 250, 50, weights=True, strength=400, **HARD),
        iv("Strong, two effects", 300, 50, periods=5, effects=2, strength=600),
        iv("Strong, 40 clusters", 400, 50, "Partialling out", clusters=40, strength=600),
        iv("Strong, 25 × 20 two-way clusters", 500, 50, clusters=25, second=20, strength=2000),
        iv("Moderate", 250, 50, strength=40),
        confounded("Faint controls move an instrument", 200, 50, strength=200),
        confounded("The same, dense", 400, 100, strength=400, **DENSE),
        confounded("The same, faint", 200, 300, strength=200),
        modest("20 of 50, concentration 5 each", 400, 10, "Sup-score", relevant=20, strength=100),
        modest("20 of 50, concentration 10 each", 400, 10, relevant=20, strength=200),
        modest("The same, 40 clusters", 400, 10, relevant=20, strength=400, clusters=40),
        modest("30 judges", 900, 3, relevant=15, strength=200, **JUDGES),
        modest("1 of 50, concentration 10", 400, 10, "Sup-score", relevant=1, strength=10),
        modest("1 of 50, concentration 20", 400, 10, relevant=1, strength=20),
        modest("1 of 50, concentration 60", 400, 10, relevant=1, strength=60),
        modest("The only one, concentration 10", 400, 10, instruments=1, strength=10),
        modest(
            "20 kept, concentration 10 each",
            400,
            10,
            instruments=20,
            relevant=20,
            strength=200,
            kept=True,
        ),
    ],
    "The sup-score test": [
        weak("Strong", 150, 30, "Sup-score power", strength=200),
        weak("Weak, hard errors", 150, 50, **HARD),
        weak("Weak, more columns than rows", 100, 100, instruments=100),
        weak("Weak, 20 clusters", 200, 50, clusters=20),
        weak("Weak, 20 clusters", 5200, 10, clusters=20, instruments=10),
        weak("Weak, 25 × 20 two-way clusters", 500, 50, clusters=25, second=20),
        weak("Weak, by unit and period", 400, 20, periods=10, effects=2, by_period=True),
        weak("Weak, 30 judges, skewed errors", 900, 3, errors="skewed", **JUDGES),
        weak("Weak, a time series", 200, 50, serial=True),
        weak("Weak, unit effects, 2 periods, unclustered", 5200, 5, instruments=10, **PAIRS),
    ],
    "Noise beside unit effects, in two periods and unclustered": [
        pairs("Controls", 400, 99, "Selected by CV", "Held-out R²"),
        pairs("100 instruments", 400, 1, "Gives an estimate", instruments=100),
    ],
    "Where no method holds": [
        hard("Skewed errors, a rare treatment", 300, 10, errors="skewed", treatment="rare trial"),
        hard("Weights that depend on the errors", 400, 10, tilt=0.5),
        hard("The same, more strongly", 400, 10, tilt=1.0),
    ],
    "Power": [
        power("Curvature 0.25", 100, 5, curvature=0.25),
        power("Curvature 0.25, 20 clusters", 200, 10, clusters=20, curvature=0.25),
        power("Curvature 0.4, many regressors", 200, 70, curvature=0.4),
        power("Curvature 0.4, 20 clusters", 200, 80, clusters=20, curvature=0.4),
        power("Curvature 0.4, 2 periods", 200, 80, periods=2, effects=1, curvature=0.4),
    ],
}
