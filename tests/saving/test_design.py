"""Coders survive JSON and pickle, and a saved file runs no code of its own."""

import copy
import json
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import patsy
import pytest

from econreg.design.build import from_arrays, from_formula
from econreg.errors import EconregError
from econreg.saving.codecs import Damage, read_field
from econreg.saving.design import DESIGN

N = 60
RNG = np.random.default_rng(0)
DATA = pd.DataFrame(RNG.normal(size=(N, 4)), columns=list("yabc")).assign(
    g=RNG.choice(list("uvw"), N), k=RNG.integers(0, 3, N), gappy=[np.nan, *range(N - 1)]
)
SCOPE = {"cut": np.float64(0.5), "knots": [0.0], "exp": np.exp, "numpy": np, "math": math}
FORMULA = (
    "y ~ bs(a, knots=knots) + cr(b, df=3, constraints='center') + te(cr(a, df=3), cc(c, df=3))"
    " + center(a):C(k, Sum) + standardize(exp(b)) + g + numpy.maximum(c, cut) + I(a > 0)"
    " + polynomial(gappy, 2) + np.where(g == 'u', np.pi * a, 2**3) | g:k + k"
)


def build(formula, **scope):
    env = patsy.EvalEnvironment([{**SCOPE, **scope}])
    return from_formula(formula, DATA, env, missing="indicator", cluster="y")


def total(coder, data=DATA):
    return coder.apply(data, lambda x, codes: x @ np.arange(1, x.shape[1] + 1) + sum(codes))


def to_json(coder):
    return DESIGN.write(coder, None)


def from_json(saved):
    return read_field({"design": saved}, "design", DESIGN, None)


def reload(coder):
    return from_json(json.loads(json.dumps(to_json(coder), allow_nan=False)))


def test_round_trips():
    coder = build(FORMULA).coder
    for other in (reload(coder), pickle.loads(pickle.dumps(coder)), copy.deepcopy(coder)):
        pd.testing.assert_series_equal(total(other, DATA[:7]), total(coder)[:7])
        assert to_json(other) == to_json(coder)


def test_a_new_process_predicts_without_heavy_imports():
    coder = build(FORMULA).coder
    script = (
        "import json, sys\n"
        "from econreg.saving.design import DESIGN\n"
        "assert not {'dask', 'polars', 'statsmodels', 'scipy.stats'} & set(sys.modules)\n"
        "saved, data = json.load(sys.stdin)\n"
        "print(DESIGN.read(saved, None).apply(data, lambda x, _: x.sum(axis=1)).tolist())"
    )
    text = json.dumps([to_json(coder), DATA.to_dict("list")])
    done = subprocess.run(
        [sys.executable, "-c", script], input=text, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    np.testing.assert_allclose(json.loads(done.stdout), coder.apply(DATA, lambda x, _: x.sum(1)))


def test_arrays_round_trip():
    x = np.c_[np.ones(N), DATA[["a", "b"]]]
    coder = from_arrays(DATA.y, x, absorb=DATA.g).coder
    pd.testing.assert_series_equal(total(reload(coder), (x, DATA.g)), total(coder, (x, DATA.g)))


def test_a_coder_holds_no_rows():
    big = pd.DataFrame(np.random.default_rng(1).normal(size=(5000, 2)), columns=["y", "a"])
    formula = "y ~ cr(a, df=3) + bs(a, df=4) + center(a)"
    coder = from_formula(formula, big, patsy.EvalEnvironment([]), cluster="y").coder
    assert len(pickle.dumps(coder.recipe)) < 5000


def test_threads_share_a_coder():
    coder = build(FORMULA).coder
    with ThreadPoolExecutor(4) as pool:
        pieces = list(pool.map(lambda k: total(coder, DATA[k : k + 10]), range(0, N, 10)))
    pd.testing.assert_series_equal(pd.concat(pieces), total(coder))


def test_the_callers_functions_pickle_but_are_not_saved():
    coder = build("y ~ a.map(erf) + I(b * math.pi)", erf=math.erf).coder
    pd.testing.assert_series_equal(total(pickle.loads(pickle.dumps(coder))), total(coder))
    for loaded in (reload(coder), pickle.loads(pickle.dumps(reload(coder)))):
        with pytest.raises(EconregError, match=r"uses a\.map"):
            total(loaded)
    local = build("y ~ double(a)", double=lambda x: 2 * x).coder
    with pytest.raises(EconregError, match="double, which could not be pickled"):
        total(pickle.loads(pickle.dumps(local)))


@pytest.mark.parametrize(
    "code",
    [
        "print(a)",
        "a.__class__",
        "a.pipe(print)",
        "a.groupby(a).transform('plot')",
        "a.astype(print)",
        "a.fillna(0, inplace=True)",
        "np.cumsum(a)",
        "np.linalg.norm(a)",
        "np.exp(a, out=a)",
        "np.exp(a, a)",
        "np.exp(*[a, a])",
        "np.exp(a, **{})",
        "I(np)",
        "I(lambda: a)",
        "I([v for v in a])",
        "I(f'{a}')",
        "a[0]",
        "_step(0)",
        "I(a + 9**9**9)",
        "I([0] * 10)",
    ],
)
def test_loaded_code_outside_the_allowed_set_never_runs(code):
    saved = to_json(build("y ~ np.exp(a)").coder)
    saved["factors"][-1]["expression"]["code"] = code
    coder = from_json(saved)
    with pytest.raises(EconregError, match="a saved file may use only"):
        total(coder)


def places(value, path=()):
    yield path
    items = (
        value.items()
        if isinstance(value, dict)
        else enumerate(value[:3])
        if isinstance(value, list)
        else ()
    )
    for key, item in items:
        yield from places(item, (*path, key))


def test_damage_anywhere_is_refused_or_harmless():
    saved = to_json(build("y ~ center(a):C(k, Sum) + g + I(gappy - cut) | k").coder)
    refused = 0
    for path in list(places(saved))[1:]:
        for junk in (None, "x", -99, [[]]):
            damaged = parent = copy.deepcopy(saved)
            for key in path[:-1]:
                parent = parent[key]
            parent[path[-1]] = junk
            try:
                assert len(total(from_json(damaged), DATA[:3])) == 3
            except (Damage, EconregError):
                refused += 1
    assert refused > 100
    for junk in (None, [], {}, "text"):
        with pytest.raises(Damage, match="design"):
            from_json(junk)
