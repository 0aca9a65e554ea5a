import tracemalloc
from math import isnan

import numpy as np
import pandas as pd
import pytest
from scipy import stats as scipy_stats

from circuitbook.analysis import statistics as stats


def bounds(estimate):
    return [estimate.value, estimate.low, estimate.high]


def outcomes(successes, total):
    return np.arange(total) < successes


def test_the_bootstrap_gives_the_digits_papers_interval():
    assert bounds(stats.mean([0.995, 1, 1])) == pytest.approx([0.9983, 0.995, 1], abs=1e-4)


def test_shares_match_newcombes_published_example():
    assert bounds(stats.share(outcomes(81, 263))) == pytest.approx(
        [0.308, 0.2553, 0.3662], abs=1e-4
    )


def test_differences_match_scipy():
    rng = np.random.default_rng(0)
    a = rng.normal(size=20)
    b = a + rng.normal(size=20)
    theirs = scipy_stats.bootstrap(
        (a, b[:9]), lambda x, y, axis: x.mean(axis) - y.mean(axis), method="percentile", rng=0
    )
    assert bounds(stats.difference(a, b[:9]))[1:] == pytest.approx(
        theirs.confidence_interval, abs=0.04
    )


@pytest.mark.parametrize(
    ("first", "second", "published"),
    [((56, 70), (48, 80), [0.2, 0.0524, 0.3339]), ((10, 10), (0, 10), [1, 0.6075, 1])],
)
def test_differences_of_shares_match_newcombes_published_examples(first, second, published):
    shares = (stats.share(outcomes(*counts)) for counts in (first, second))
    assert bounds(stats.share_difference(*shares)) == pytest.approx(published, abs=1e-4)


@pytest.mark.parametrize(
    ("ranks", "theirs"), [(False, scipy_stats.pearsonr), (True, scipy_stats.spearmanr)]
)
def test_correlations_match_scipy_and_resample_in_pairs(ranks, theirs):
    x, noise = np.random.default_rng(0).normal(size=(2, 20))
    y = np.exp(x + 0.3 * noise).round(1)
    ours = stats.correlation([*x, np.nan], [*y, 0], ranks)
    assert ours.value == pytest.approx(theirs(x, y).statistic)
    assert 0.5 < ours.low < ours.value < ours.high <= 1


def test_a_turn_is_measured_from_the_nearer_of_its_two_sides():
    depth, p_value = stats.turning_depth(outcomes(k, 20) for k in (4, 18, 10, 6))
    assert depth == pytest.approx(0.6)
    assert p_value < 0.01
    assert stats.turning_depth(outcomes(k, 20) for k in (0, 5, 5, 20)) == (0, 1)
    # Of the 15 ways to place two successes among six seeds, only this one is as deep.
    assert stats.turning_depth([[0, 0], [1, 1], [0, 0]])[1] == pytest.approx(1 / 15, abs=0.01)


def test_too_little_data_is_missing_and_never_clear():
    for estimate in (
        stats.mean([]),
        stats.share([]),
        stats.difference([1, 2], []),
        stats.extreme([], max),
        stats.correlation([1, 2], [1, 2]),
        stats.correlation([1, 2, 3], [5, 5, 5]),
        stats.share_difference(stats.share([1]), stats.share([])),
    ):
        assert isnan(estimate.value)
    assert stats.mean([3, np.nan]).value == 3
    assert not stats.difference([5], [1, 2]).low > 0


def test_slopes_skip_missing_values_and_call_noise_flat():
    frame = pd.DataFrame(
        {"model": [0, 0, 0, 1, 1], "x": [1, 2, 3, 1, 2], "y": [5, np.nan, 1, 0.3, 0.1 + 0.2]}
    )
    assert stats.slopes(frame, "x", "y").to_dict() == {0: -2, 1: 0}


def test_many_values_take_bounded_memory_and_give_the_same_answer(monkeypatch):
    values = np.random.default_rng(0).normal(size=300)
    groups = np.split(values, 3)
    monkeypatch.setattr(stats, "RESAMPLES", 10_000)
    expected = stats.mean(values), stats.turning_depth(groups, 1000)
    monkeypatch.setattr(stats, "MOST_DRAWN", 10_000)
    monkeypatch.setattr(stats, "MOST_HELD", 1000)
    tracemalloc.start()
    found = stats.mean(values), stats.turning_depth(groups, 1000)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found == expected
    assert peak < 1000 * values.nbytes / 2  # half of what a tenth of the resamples would take
