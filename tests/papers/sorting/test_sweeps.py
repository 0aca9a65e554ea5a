"""The analyses behind the sweeps and the other tasks."""

from copy import deepcopy
from math import isnan, log

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from circuitbook import load, load_all
from circuitbook.analysis import removals
from circuitbook.analysis.seeds import NOT_LEARNED
from circuitbook.papers.sorting import minima, minimum_cases
from circuitbook.papers.sorting.lengths import longer_lists
from circuitbook.papers.sorting.solution_types import TWO_STAGE, TypedPopulation
from circuitbook.tasks import Coins, Minimum, Sorting
from helpers import tiny_model


def silenced(model, layer, columns=slice(None)):
    """A copy in which part of an attention layer writes nothing, so that it must be removable."""
    model = deepcopy(model)
    model.blocks[layer].attn.out.weight.data[:, columns] = 0
    return model


def test_shares_count_every_seed_and_leave_failures_out_of_the_share():
    sorters = load_all("sorting/main", "0-3", device="cpu")
    population = TypedPopulation([*sorters, tiny_model(steps=1)], n=100)
    failed, learned = population.shares("vocab").to_dict("records")
    assert failed[NOT_LEARNED] == 1
    assert isnan(failed["two-stage share"].value)
    assert learned["two-stage share"].value == len(population.of_type(TWO_STAGE)) / 4
    assert population.shares("n_layers")["two-stage share"].item() == learned["two-stage share"]


def test_the_needed_layers_can_skip_an_idle_one():
    two_stage = TypedPopulation(load_all("sorting/main", "0-3", device="cpu"), 100).example(
        TWO_STAGE
    )
    idle = deepcopy(two_stage.blocks[0])
    for weight in idle.parameters():
        weight.data.zero_()
    two_stage.blocks.insert(1, idle)
    two_stage.config = two_stage.config.replace(n_layers=3)
    subsets = removals.by_layers_kept(two_stage, two_stage.task.fresh(100))
    assert len(subsets) == 8
    assert list(subsets.kept[subsets.enough]) == [(0, 2), (0, 1, 2)]
    assert subsets.kept[subsets.needed].item() == (0, 2)


def test_the_cheapest_head_is_the_one_that_writes_nothing():
    model = load("sorting/heads-1-8", device="cpu")
    examples = model.task.fresh(200)
    cheapest = removals.cheapest_head(model, examples).iloc[0]
    own = slice(6 * cheapest["head"], 6 * cheapest["head"] + 6)
    without = silenced(model, 0, own)
    right = (without.generate(examples.prompts, examples.n_answers) == examples.targets).all(1)
    assert cheapest.sample_accuracy == right.double().mean()
    assert removals.cheapest_head(without, examples).removable.item()
    assert not removals.cheapest_head(
        load("sorting/heads-1-1", device="cpu"), examples
    ).removable.item()


@given(st.integers(2, 12), st.integers(0, 300), st.data())
def test_rivals_against_pythons_sorted(length, room, data):
    task = Minimum(vocab=length + 2 + room, length=length)
    count = data.draw(st.integers(1, length - 1))
    for case, build in minima.RIVALS.items():
        examples = build(task, 10, count)
        for row, target in zip(examples.inputs.tolist(), examples.targets.tolist(), strict=True):
            lowest, *others = sorted(row[:-1])
            rivals, rest = others[:count], others[count:]
            assert [lowest] == target
            crowd = list(range(lowest + 1, lowest + count + 1))
            assert rivals == (crowd if case == "crowded" else [rivals[0]] * count)
            assert lowest < rivals[0]
            assert all(rivals[-1] < value < task.vocab for value in rest)


@pytest.mark.parametrize(("vocab", "count"), [(50, 0), (50, 8), (8, 7)])
def test_rivals_that_cannot_fit_are_refused(vocab, count):
    with pytest.raises(ValueError, match="room"):
        minimum_cases.crowded(Minimum(vocab=vocab, length=8), 5, count)


def test_a_margin_above_log_n_is_more_attention_than_all_the_copies():
    model = load("minimum/search-4096-16-0.006", device="cpu")
    examples, margins = (
        minimum_cases.closely_duplicated(model.task, 50, 4),
        minima.margins(model, [4], 50),
    )
    trace, values = model.run(examples.inputs, record=["pattern"]), examples.inputs[:, :-1]
    lowest, second = values.sort().values[:, :2].T[..., None]
    for layer in (0, 1):
        weights = trace["pattern", layer][:, 0, -1, :-1]
        odds = (weights * (values == lowest)).sum(1) / (weights * (values == second)).sum(1)
        own = margins[margins.layer == layer]
        np.testing.assert_allclose(own.margin - log(4), torch.log(odds), atol=1e-6)
        assert list(own.correct) == (trace.logits[:, -1].argmax(-1) == lowest[:, 0]).tolist()


def test_longer_lists_fit_each_task():
    tasks = Sorting(vocab=64, length=8), Coins(vocab=64, length=8), Minimum(vocab=64, length=8)
    assert [longer_lists(task)[-1] for task in tasks] == [32, 48, 256]
    with pytest.raises(ValueError, match="too few coins"):
        longer_lists(tasks[1], [64])
