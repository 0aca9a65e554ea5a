"""The analyses of our own studies."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score

from circuitbook import load, load_all
from circuitbook.analysis.statistics import SEED
from circuitbook.papers.sorting import cases, components, forecast, screening
from circuitbook.papers.sorting.solution_types import TWO_STAGE, TypedPopulation
from circuitbook.tasks import IGNORE, Sorting


def test_a_rule_takes_the_signal_that_divides_and_prefers_an_accuracy():
    signals = pd.DataFrame({"noise": [1, 4, 2, 3], "norm": [0, 0, 9, 9], "accuracy": [9, 7, 5, 0]})
    types = [False, False, True, True]
    assert forecast.fit_rule(signals, types) == screening.Rule("accuracy", 6, below=True)
    assert forecast.fit_rule(signals[["noise", "norm"]], types) == screening.Rule(
        "norm", 4.5, False
    )
    assert forecast.fit_rule(signals, [True] * 4) is None


def test_the_training_options_rule_is_the_one_that_the_earlier_seeds_choose():
    population = TypedPopulation(load_all("sorting/main", "0-23", device="cpu"), n=100)
    step = screening.judged_step(population.models[0].card.recipe.training)
    curves = pd.concat(map(forecast.learning_curve, population.models))
    rule = forecast.fit_rule(curves[curves.step == step], population.table.type == TWO_STAGE)
    assert str(rule) == str(screening.RULE)


def test_savings_against_a_count_on_paper():
    # Four full runs give two models: 2 runs each. With a miss, 2.2 runs give one.
    assert forecast.saving([1, 0, 1, 0], [1, 1, 0, 0], 0.1).value == pytest.approx(1 - 2.2 / 2)
    assert forecast.saving([1, 1, 0, 0], [1, 1, 0, 0], 0.1).value == pytest.approx(1 - 1.1 / 2)


@given(st.integers(3, 10), st.integers(1, 40))
def test_a_moved_successor_changes_one_value_and_no_earlier_step(length, room):
    source, donor = cases.moved_successor(Sorting(vocab=length + room, length=length), 20)
    scored = source.targets != IGNORE
    assert torch.equal(scored, donor.targets != IGNORE)
    assert (source.prompts != donor.prompts).sum(1).tolist() == scored.sum(1).tolist() == [1] * 20
    for row, step in scored.nonzero().tolist():
        own, theirs = (sorted(each.inputs[row, :length].tolist()) for each in (source, donor))
        assert step > 0
        assert own[:step] == theirs[:step]
        assert source.targets[row, step] == own[step] != theirs[step] == donor.targets[row, step]


def test_component_probes_against_scikit_learn():
    model = load("sorting/main", device="cpu")
    examples, steps = model.task.fresh(40), model.task.length - 1
    features = model.run(examples.inputs, record=["mlp_out"])["mlp_out", 0][:, -steps:]
    gaps = examples.targets.diff(dim=1).flatten()
    folds = KFold(5, shuffle=True, random_state=SEED)
    theirs = cross_val_score(LinearRegression(), features.flatten(0, 1), gaps, cv=folds).mean()
    ours = components.probe_components(model, examples).set_index(["component", "target"]).r2
    assert ours["mlp(0)", "gap"] == pytest.approx(theirs, abs=1e-6)


def test_a_direct_swap_against_adding_up_the_stream():
    model = load("sorting/main", device="cpu")
    pair = cases.moved_successor(model.task, 50)
    scored, length = pair[0].targets != IGNORE, model.task.length
    own, theirs = (model.run(each.inputs, record=["resid_post", "mlp_out"]) for each in pair)
    stream = own["resid_post", 1] - own["mlp_out", 1] + theirs["mlp_out", 1]
    answers = (model.ln_final(stream) @ model.unembedding.T).argmax(-1)[:, length:][scored]
    expected = np.mean((answers == pair[1].targets[scored]).numpy())
    swaps = components.swap_components(model, *pair).set_index(["component", "path"])
    assert 0 < expected == swaps.donors["mlp(1)", "direct"] == swaps.donors["mlp(1)", "all"]
