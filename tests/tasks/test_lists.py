from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from circuitbook.tasks import IGNORE, Coins, Minimum, Sorting
from circuitbook.tasks.lists import distinct

sizes = st.integers(2, 40).flatmap(lambda n: st.tuples(st.just(n), st.integers(1, n)))
seeds = st.integers(0, 1000)


def rows(examples):
    return zip(examples.inputs.tolist(), examples.targets.tolist(), strict=True)


@given(sizes, seeds)
def test_sorting_against_pythons_sorted(size, seed):
    vocab, length = size
    for inputs, targets in rows(Sorting(vocab=vocab, length=length).fresh(5, seed)):
        values = inputs[:length]
        assert len(set(values) & set(range(vocab))) == length
        assert targets == sorted(values)
        assert inputs[length:] == [vocab, *targets[:-1]]


@given(sizes, seeds)
def test_minimum_against_pythons_min(size, seed):
    vocab, length = size
    for inputs, targets in rows(Minimum(vocab=vocab, length=2 * length).fresh(5, seed)):
        assert inputs[-1] == vocab
        assert targets == [min(inputs[:-1])]


@given(sizes, st.integers(1, 9), seeds)
def test_coins_against_a_plain_greedy_loop(size, cap, seed):
    vocab, length = size[0] + 1, size[1]
    for inputs, targets in rows(Coins(vocab=vocab, length=length, max_coins=cap).fresh(5, seed)):
        coins, (separator, left) = inputs[:length], inputs[length : length + 2]
        assert len(set(coins) & set(range(1, vocab))) == length
        assert separator == vocab
        assert 1 in coins
        assert 0 < left < vocab
        expected = []
        while left and len(expected) < cap:
            left -= max(coin for coin in coins if coin <= left)
            expected.append(left)
        assert targets == expected + [IGNORE] * (cap - len(expected))
        assert inputs[length + 2 :][: len(expected) - 1] == expected[:-1]


def test_an_amount_that_the_coins_cannot_pay_has_no_right_answer():
    task, coins = Coins(vocab=64, length=3, max_coins=3), np.array([[5, 20, 50]])
    assert task.encode(coins, np.array([55])).targets.tolist() == [[5, 0, IGNORE]]
    with pytest.raises(ValueError, match="remainder 3"):
        task.encode(coins, np.array([58]))


def test_every_ordered_draw_is_equally_likely():
    counts = Counter(map(tuple, distinct(30_000, 3, 5, np.random.default_rng(0))))
    assert len(counts) == 5 * 4 * 3
    assert chisquare(list(counts.values())).pvalue > 0.01


def test_gaps_have_the_predicted_mean():
    task = Sorting(vocab=64, length=12)
    gaps = task.fresh(4000).targets.diff().double()
    assert gaps.mean().item() == pytest.approx(task.mean_gap, rel=0.01)


@pytest.mark.parametrize(
    ("values", "cause"),
    [([1, 1], "distinct"), ([0, 8], "between"), ([0.5], "whole"), ([], "at least")],
)
def test_a_list_that_cannot_be_sorted_is_refused(values, cause):
    with pytest.raises(ValueError, match=cause):
        Sorting(vocab=8, length=2).encode(values)
