"""Random formulas on random frames give the rows, columns and fit that statsmodels gives."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import econreg as er

# pandas 2 warns of its own default in x.groupby(category), as it does under patsy.
pytestmark = pytest.mark.filterwarnings("ignore:The default of observed")
N = 120
DTYPES = {
    "float": ["float64", "float32", "Float64", "Float32", "double[pyarrow]", object],
    "integer": ["int16", "int64", "uint16", "Int32", "UInt64", "int64[pyarrow]", object],
    "text": [object, "string", "string[pyarrow]", "category"],
    "boolean": [bool, "boolean", "bool[pyarrow]", object],
}
KINDS = {
    **dict.fromkeys(["y", "a", "b", "c"], "float"),
    **dict.fromkeys(["year", "k", "unit"], "integer"),
    "g": "text",
    "flag": "boolean",
}
# Each term, with what must not be missing beyond what patsy asks: a condition on a gap is a gap.
ONE_ROW = {
    "{x}": None,
    "np.exp({x} / 3)": None,
    "I({x} * {z} + k)": None,
    "{x}.abs()": None,
    "{x}.clip(-1, 1).round(1)": None,
    "g": None,
    "C(k)": None,
    "C(year // 2)": None,
    "year.astype(str)": None,
    "I(year % 3 * {x})": None,
    "I(flag * {x})": None,
    "I({x} > 0)": "{x}",
    "I(({x} > 0) & ({z} < 1))": "{x} + {z}",
    "{x}.between(-1, 0.5)": "{x}",
    "I(g == 'p')": "g",
    "g.isin(['p', 'r'])": "g",
    "g.str.upper()": None,
    "np.where({x} > 0, {z}, 1)": "{x}",
    "np.select([{x} > 1, {x} > 0], [{z}, 2], 0)": "{x}",
    "{x}.where({z} > -1)": None,
    "{x}.fillna(0)": None,
    "{x}.fillna({z})": None,
    "{x}.isna()": None,
    "np.nan_to_num({x})": None,
    "I({x}.fillna(0) > 0.2)": None,
    "I({x}.notna() & ({x} > -0.3))": None,
    "np.where({x}.isna(), 5, {x} > 0)": None,
    "zeroed({x})": None,
}
STATISTICS = {
    "I({x} - {x}.mean())": None,
    "I({x} / np.std({z}))": None,
    "I({x} > {x}.quantile(0.37))": "{x}",
    "np.minimum({x}, np.nanpercentile({x}, 80))": None,
}
ACROSS_ROWS = {
    "{x}.shift(1)": None,
    "{x}.shift(-2).fillna(0)": None,
    "{x}.diff()": None,
    "y.shift(1)": None,
    "{x}.rolling(3).mean()": None,
    "{x}.groupby(unit).shift(1)": None,
    "{x}.groupby(unit).cumsum()": None,
    "I({x} - {x}.groupby(g).transform('mean'))": None,
    "{x}.rank()": None,
    "{x}.ffill()": None,
    "I({x}.shift(1) > 0)": "{x}.shift(1)",
    "I(({x} > 0).astype(float).shift(1))": "{x}.shift(1)",
    "lagged({x})": None,
}


def zeroed(values):
    return values.fillna(0) ** 2


def lagged(values):
    return values.shift(2)


def fitted(model):
    """Least squares on statsmodels' matrices, whose columns may be collinear."""
    values = model.exog @ np.linalg.lstsq(model.exog, model.endog, rcond=1e-10)[0]
    return pd.Series(values, model.data.row_labels)


def draw_frames(rng):
    """A frame in the dtypes that patsy knows, and the same in any others."""
    plain = pd.DataFrame(
        rng.normal(size=(N, 4)).astype("float32").astype(float), columns=list("yabc")
    ).assign(
        year=1990 + np.arange(N) % 6,
        k=rng.integers(0, 3, N),
        unit=np.arange(N) // 12,
        g=pd.Series(rng.choice(list("pqr"), N), dtype=object),
        flag=rng.random(N) < 0.5,
    )
    for name in ("y", "a", "b", "c", "g"):
        plain[name] = plain[name].mask(rng.random(N) < rng.choice([0, 0.05]))
    plain.index = rng.permutation(N) * 2
    dtypes = {name: DTYPES[kind][rng.integers(len(DTYPES[kind]))] for name, kind in KINDS.items()}
    return plain, plain.astype(dtypes)


def draw_formula(rng, pool):
    pieces, needed = [], []
    for form in rng.choice(list(pool), rng.integers(1, 5), replace=False):
        x, z = rng.choice(list("abc"), 2, replace=False)
        pieces += [form.format(x=x, z=z), rng.choice(["+", ":", "*"], p=[0.7, 0.2, 0.1])]
        needed += [pool[form].format(x=x, z=z)] if pool[form] else []
    return f"y ~ {' '.join(pieces[:-1])}", needed


def by_statsmodels(formula, needed, plain):
    """Rows are left out through a missing term, so that the other terms still see all of them."""
    usable = pd.Series(0.0, plain.index)
    for code in needed:
        usable = usable.mask(eval(code, dict(plain)).isna())
    return smf.ols(formula.replace("y ~", "I(y + usable) ~", 1), plain.assign(usable=usable))


@pytest.mark.parametrize("seed", range(90))
def test_the_same_design_fit_and_predictions(seed):
    rng = np.random.default_rng(seed)
    plain, typed = draw_frames(rng)
    formula, needed = draw_formula(rng, ONE_ROW | STATISTICS | ACROSS_ROWS)
    theirs = by_statsmodels(formula, needed, plain)
    rows = plain.index.get_indexer(theirs.data.row_labels)
    convert = [pd.DataFrame, pl.from_pandas, lambda frame: pa.table(frame.reset_index(drop=True))]
    data = convert[seed % 3](typed)
    model = er.ols(formula, data)
    assert model.nobs == len(rows), formula
    # patsy gives columns to levels that no usable row has, and takes its base among them.
    if np.linalg.matrix_rank(theirs.exog) == theirs.exog.shape[1]:
        assert model.exog_names == theirs.exog_names
        assert_allclose(model._sample.rows.block.x, theirs.exog[:, 1:], atol=1e-12, err_msg=formula)
    fit, expected = model.fit(cov_type="nonrobust"), fitted(theirs)
    assert_allclose(fit.fittedvalues, expected, atol=1e-8, err_msg=formula)
    assert_allclose(fit.predict(data, unseen="nan").iloc[rows], expected, atol=1e-8)


@pytest.mark.parametrize("seed", range(30))
def test_a_prediction_does_not_depend_on_the_other_new_rows(seed):
    rng = np.random.default_rng(seed)
    plain, typed = draw_frames(rng)
    formula, _ = draw_formula(rng, ONE_ROW | STATISTICS)
    fit = er.ols(formula, typed).fit(cov_type="nonrobust")
    for size in (1, 7):
        some = fit.fittedvalues.sample(size, random_state=seed)
        assert_allclose(fit.predict(plain.loc[some.index]), some, atol=1e-8, err_msg=formula)


@pytest.mark.parametrize("seed", range(8))
def test_the_same_fit_in_partitions(seed):
    rng = np.random.default_rng(seed)
    plain, _ = draw_frames(rng)
    plain = plain.reset_index(drop=True)
    formula, needed = draw_formula(rng, ONE_ROW)
    lazy = dd.from_pandas(plain, npartitions=3)
    fit = er.ols(formula, lazy).fit(cov_type="nonrobust")
    expected = fitted(by_statsmodels(formula, needed, plain))
    predicted = fit.predict(lazy, unseen="nan").compute()
    assert fit.nobs == len(expected)
    assert_allclose(predicted[expected.index], expected, atol=1e-8, err_msg=formula)
