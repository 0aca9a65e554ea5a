"""Measuring a null control, and keeping an answer off a weak pass."""

from itertools import permutations

import numpy as np
import pandas as pd
import pytest
import torch

import circuitbook
from circuitbook import notebook as nb
from circuitbook.analysis.seeds import Population
from circuitbook.papers.sorting import hints

PASS, MISS, HALF = {"a": 1, "b": 1}, {"a": 0, "b": 0}, {"a": 1, "b": 0}


@pytest.fixture(scope="module")
def sorters():
    return circuitbook.load_all("sorting/main", "0-2")


@pytest.fixture
def score(sorters):
    def score(id, measured, min_models=1, **nulls):
        values = {"a": ["first", "> 0"], "b": ["second", "> 0"]}
        own = nb.Claim(id=id, statement="So.", source="me", values=values, min_models=min_models)
        nb.score(own, sorters, **measured, nulls=nulls)

    nb.start({})
    return score


def answer(verdict, capsys):
    nb.answer(verdict, "Yes.", "No.")
    return capsys.readouterr().out.splitlines()[-1].strip("*")


def test_no_answer_rests_on_a_weak_pass(score, capsys):
    score("unsettled", PASS, min_models=8)
    score("weak", PASS, untrained=PASS)
    score("strong", PASS, untrained=MISS)
    score("missed", MISS, untrained=PASS)
    assert answer(nb.holds("strong"), capsys) == "Yes."
    assert answer(nb.holds("strong", "weak"), capsys) == (
        "Inconclusive: the models pass the test, but so does its null control (untrained)."
    )
    assert answer(nb.holds("weak", "missed"), capsys) == "No."
    assert answer(nb.holds("unsettled"), capsys).startswith("This run cannot say: too few seeds")


@pytest.mark.parametrize("ours", [PASS, HALF])
def test_no_answer_rests_on_a_condition_that_a_null_meets(ours, score, capsys):
    score("R1", ours, untrained=MISS, shuffled=HALF)
    assert nb.holds("R1") is nb.meets("R1", "b") is (ours == PASS)
    assert answer(nb.meets("R1", "a"), capsys).endswith("its null control (shuffled).")


def test_a_part_of_a_population_keeps_its_seeds_and_labels_before_training(sorters):
    whole = Population(sorters, n=20)
    part = whole.where(whole.table.seed > 0)
    found = part.untrained().measure(lambda model: pd.DataFrame({"step": [model.card.kept_step]}))
    assert found[["seed", "type", "step"]].to_numpy().tolist() == [
        [1, "learned", 0],
        [2, "learned", 0],
    ]
    first = circuitbook.Transformer(sorters[1].config, sorters[1].n_tokens, 1)
    assert torch.equal(part.untrained().models[0].embed.weight, first.embed.weight.double())
    assert whole.models == sorters


def test_an_untrained_sorter_has_no_right_answers(sorters):
    assert "get 0.0% of whole answers right" in nb.no_answers(sorters)
    assert "%" not in nb.no_answers([])


def test_shuffled_hints_give_the_mean_over_every_pairing_of_hint_and_key(sorters, monkeypatch):
    x, keys = np.arange(11, 19), np.array([11, 11, 12, 13, 13, 15, 9, 18])
    monkeypatch.setattr(hints, "best_keys", lambda *_: pd.DataFrame({"x": x, "best_key": keys}))
    monkeypatch.setattr(hints, "N_SHUFFLES", 20_000)
    every = np.array(list(permutations(keys)))
    found = hints.shuffled_hints(sorters[0]).iloc[0]
    assert found.in_window == pytest.approx(((every > 10) & (every <= x)).mean(), abs=0.005)
    assert found.near_slope == pytest.approx(0, abs=0.1)


def test_a_sample_of_y_is_some_rows_of_the_whole_table(sorters):
    scores = hints.Scores(sorters[0])
    pd.testing.assert_frame_equal(scores.over_y(step=7), scores.over_y()[::7])
