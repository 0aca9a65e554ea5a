from math import isnan

import numpy as np
import pytest
from scipy import stats as scipy_stats

from circuitbook.analysis import statistics as stats


def bounds(estimate):
    return [estimate.value, estimate.low, estimate.high]


def outcomes(successes, total):
    return np.arange(total) < successes


def test_the_bootstrap_gives_the_digits_papers_interval():
    assert bounds(stats.mean([0.995, 1, 1])) == pytest.approx([0.9983, 0.995, 1], abs=1e-4)


def test_shares_match_newcombes_published_examples():
    assert bounds(stats.share(outcomes(81, 263))) == pytest.approx(
        [0.308, 0.2553, 0.3662], abs=1e-4
    )
    difference = stats.share_difference(outcomes(56, 70), outcomes(48, 80))
    assert bounds(difference) == pytest.approx([0.2, 0.0524, 0.3339], abs=1e-4)


def test_differences_and_correlations_match_scipy():
    rng = np.random.default_rng(0)
    a = rng.normal(size=20)
    b = a + rng.normal(size=20)
    theirs = scipy_stats.bootstrap(
        (a, b[:9]), lambda x, y, axis: x.mean(axis) - y.mean(axis), method="percentile", rng=0
    )
    assert bounds(stats.difference(a, b[:9]))[1:] == pytest.approx(
        theirs.confidence_interval, abs=0.04
    )
    pearson = stats.correlation(a, b)
    assert pearson.value == pytest.approx(scipy_stats.pearsonr(a, b).statistic)
    assert 0 < pearson.low < pearson.value < pearson.high
    assert stats.correlation(a, b, ranks=True).value == pytest.approx(
        scipy_stats.spearmanr(a, b).statistic
    )


def test_too_little_data_is_missing_and_never_clear():
    for estimate in (
        stats.mean([]),
        stats.share([]),
        stats.difference([1, 2], []),
        stats.extreme([], max),
    ):
        assert isnan(estimate.value)
    assert stats.mean([3, np.nan]).value == 3
    assert not stats.difference([5], [1, 2]).low > 0
    assert isnan(stats.correlation([1, 1, 1], [1, 2, 3]).value)


def test_turning_depth_finds_peaks_and_dips_but_not_trends():
    def depth(*successes):
        return stats.turning_depth([outcomes(count, 20) for count in successes])

    assert depth(2, 18, 6) == pytest.approx((0.6, 0), abs=0.005)
    assert depth(20, 10, 2, 12)[0] == pytest.approx(0.5)
    assert depth(0, 5, 15, 20) == (0, 1)
    assert depth(10, 11, 10)[1] > 0.3
