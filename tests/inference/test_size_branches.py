"""Both sides of the branches on size that no strategy governs, and the choice of strategy."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from inference.seams import EXACT, estimates
from numpy.testing import assert_allclose
from support import panel

import econreg as er
from econreg.inference.jackknife.strategy import choose_strategy
from econreg.sample.dependence import count_blocks
from econreg.sample.folds import random_folds, stretches


def test_the_strategy_changes_at_fifty_thousand_rows():
    large = choose_strategy(50_000)
    assert choose_strategy(49_999) == EXACT
    assert large.light_clusters_by_row and large.skip_slight_effects and large.bound_cheap_df


@pytest.mark.parametrize(("cov_type", "expected"), [("jackknife", EXACT), ("HC1", None)])
def test_a_covariance_tells_its_strategy(cov_type, expected):
    found = estimates(er.ols("y ~ d", panel()), cov_type, strategy=None)
    assert found.covariance.strategy == expected


def test_effects_too_large_to_bound_are_exact(thresholds):
    model = er.ols("y ~ d | firm + year", panel(4000, firms=400))
    skipping, exact = replace(EXACT, skip_slight_effects=True), estimates(model).bse
    bounded = estimates(model, strategy=skipping).bse
    assert_allclose(bounded, exact, rtol=0.005)
    assert not np.allclose(bounded, exact, rtol=1e-9, atol=0)
    thresholds(MOST_BOUNDED=4)
    assert_allclose(estimates(model, strategy=skipping).bse, exact, rtol=1e-12)


def test_refinement_changes_only_spoiled_digits(thresholds):
    x = np.linspace(1, 3, 200)
    frame = pd.DataFrame(np.vander(x, 8)[:, :-1]).add_prefix("x").assign(y=np.sin(40 * x))
    refined = er.ols("y ~ .", frame).fit().params
    thresholds(MOST_REFINED=0)
    plain = er.ols("y ~ .", frame).fit().params
    assert_allclose(plain, refined, rtol=1e-7)
    assert not plain.equals(refined)


@pytest.mark.parametrize(("periods", "count"), [(19, 0), (20, 4), (40, 8), (323, 8), (324, 9)])
def test_the_number_of_time_blocks(periods, count):
    assert count_blocks(periods) == count


@pytest.mark.parametrize(("periods", "count"), [(7, None), (8, 8), (1000, 66)])
def test_the_number_of_stretches(periods, count):
    frame = panel(1000).assign(t=np.arange(1000) % periods)
    found = stretches(er.ols("y ~ d", frame, time="t")._sample, 0)
    assert (found and found.size) == count


@pytest.mark.parametrize("n", [2046, 2048, 6000])
def test_folds_are_even_whether_their_orders_are_drawn_or_hashed(n):
    sample = er.ols("y ~ d", panel(n))._sample
    runs = random_folds(sample, 2, 0).codes(sample.whole()).reshape(-1, 2)
    assert (runs.sum(axis=1) == 1).all() and 0.4 < runs[:, 0].mean() < 0.6
