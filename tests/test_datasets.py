"""The shipped data are whole, documented, and give the textbook's figures."""

import configparser
from pathlib import Path

import numpy as np  # noqa: F401 (a formula uses it)
import pytest
import statsmodels.formula.api as smf

from econreg import datasets
from econreg.errors import EconregError

SHAPES = {
    "401ksubs": (9275, 11),
    "card": (3010, 34),
    "ezunem": (198, 4),
    "hprice1": (88, 10),
    "jtrain2": (445, 19),
    "mlb1": (353, 47),
    "mroz": (753, 22),
    "wage2": (935, 17),
    "wagepan": (4360, 44),
}
REGIONS = " + ".join(f"reg66{number}" for number in range(2, 10))


def test_names():
    assert datasets.names() == list(SHAPES)


@pytest.mark.parametrize("name", SHAPES)
def test_each_set_is_whole_and_described(name):
    frame, description = datasets.load(name), datasets.describe(name)
    assert frame.select_dtypes("number").shape == frame.shape == SHAPES[name]
    heading, variables = description.split("Variables:\n")
    assert all(field in heading for field in ("Source:", "Credit:", "Licence:"))
    listed = [line.split()[0] for line in variables.splitlines() if not line.startswith("    ")]
    assert listed == list(frame.columns)
    assert max(map(len, description.splitlines())) <= 80


@pytest.mark.parametrize(
    ("name", "formula", "term", "expected"),
    [
        (
            "card",
            f"lwage ~ educ + exper + expersq + black + smsa + south + smsa66 + {REGIONS}",
            "educ",
            0.075,
        ),
        ("401ksubs", "nettfa ~ C(fsize == 1) / (age + inc)", "C(fsize == 1)[True]:inc", 0.799),
        ("ezunem", "np.log(uclms) ~ ez + C(city) + C(year)", "ez", -0.104),
        ("hprice1", "price ~ lotsize + sqrft + bdrms", "sqrft", 0.123),
        ("mlb1", "lsalary ~ years + gamesyr + bavg + hrunsyr + rbisyr", "years", 0.069),
        ("mroz", "lwage ~ educ", "educ", 0.109),
        ("wage2", "lwage ~ educ + exper + tenure + married + south + urban + black", "educ", 0.065),
        (
            "wagepan",
            "lwage ~ educ + black + hisp + exper + expersq + married + union + C(year)",
            "union",
            0.182,
        ),
    ],
)
def test_textbook_regressions(name, formula, term, expected):
    fit = smf.ols(formula, datasets.load(name)).fit()
    assert fit.params[term] == pytest.approx(expected, abs=5e-4)


def test_changing_a_frame_does_not_change_the_next():
    frame = datasets.load("hprice1")
    frame["price"] = 0
    assert datasets.load("hprice1")["price"].iloc[0] == 300


@pytest.mark.parametrize("function", [datasets.load, datasets.describe])
def test_unknown_names_are_refused(function):
    with pytest.raises(EconregError, match="Did you mean 'hprice1'"):
        function("hprice")
    with pytest.raises(EconregError, match="not one of '401ksubs'"):
        function(None)


def test_every_subpackage_is_listed_for_the_wheel():
    # Mapping the data folder into the package rules out automatic discovery.
    root = Path(__file__).parents[1]
    config = configparser.ConfigParser()
    config.read(root / "setup.cfg", encoding="utf-8")
    found = {".".join(f.parent.relative_to(root).parts) for f in root.glob("econreg/**/*.py")}
    assert set(config["options"]["packages"].split()) == found | {"econreg._data"}
