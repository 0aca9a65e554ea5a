"""Stream patches, subspace swaps and erasure, each against a plain version."""

from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.decomposition import PCA
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import KFold, cross_val_score
from sklearn.pipeline import make_pipeline

from circuitbook import load
from circuitbook.analysis import patching
from circuitbook.analysis.statistics import SEED
from circuitbook.interventions import PatchStream
from circuitbook.papers import digits
from circuitbook.papers.digits import erasure, output_streams
from circuitbook.papers.digits import queries as digit_queries
from circuitbook.papers.digits.alignment import Search, projection
from circuitbook.papers.digits.swaps import answer_tokens, swaps
from circuitbook.tasks.digit_prompts import D_ONES, OUTPUTS, domain


@pytest.fixture(scope="module")
def held_out():
    return output_streams.HeldOut(load("digits/companion", device="cpu"), "val")


@given(st.integers(0, 2**32), st.sampled_from(["quotient", "D"]))
def test_swaps_against_plain_arithmetic(seed, variable):
    queries = domain()[::97]
    for pair in swaps(queries, variable, 30, np.random.default_rng(seed)).itertuples():
        (n, b, d), (m, c, e) = queries[[pair.source, pair.donor]].tolist()
        assert pair.answer == (m // c**e % b if variable == "quotient" else n // b**e % b)
        assert pair.answer not in (n // b**d % b, m // c**e % c)
        assert pair.telling == (variable == "D" or pair.answer != m // b**e % b)


def test_stream_patches_at_their_known_ends(held_out):
    table = held_out.patch_streams(40).set_index(["site", "layer"]).donor_match.sort_index()
    assert (table["D_ones", 3] == 0).all()
    assert (table["both outputs", 3] > 0.85).all()  # the donors that the model answers correctly
    accuracy = digits.accuracy(held_out.model, held_out.queries).exact.item()
    assert held_out.early_exit().accuracy.iloc[-1] == pytest.approx(accuracy)


def test_a_subspace_swap_against_greedy_decoding(held_out):
    search = Search(variable="D", layer=1, rank=100)
    basis = search.start(128)
    pairs = swaps(held_out.queries, "D", 300, np.random.default_rng(SEED))
    sources, donors = (held_out.examples[pairs[role].to_list()] for role in ("source", "donor"))
    patch = PatchStream(1, OUTPUTS, donors.inputs, projection=projection(basis))
    written = held_out.model.generate(sources.prompts, 2, [patch])
    expected = (written == answer_tokens(pairs)).all(1).double().mean().item()
    assert 0 < expected == held_out.swap_subspaces({search: basis}, 300).match.item()


@pytest.fixture
def planted():
    rng = np.random.default_rng(0)
    states = rng.normal(size=(200, 6)) @ rng.normal(size=(6, 6))
    states -= states.mean(0)
    return torch.tensor(states), states @ rng.normal(size=6) + rng.normal(size=200)


def test_the_probes_direction_is_scikit_learns(planted):
    states, target = planted
    weights = LinearRegression().fit(states, target).coef_
    expected = np.outer(weights, weights) / (weights @ weights)
    np.testing.assert_allclose(erasure.probe_direction(target)(states), expected, atol=1e-9)


def test_concept_erasure_leaves_a_probe_nothing_and_removes_one_direction(planted):
    states, target = planted
    erased = erasure.every_linear_trace(target)(states)
    left = states - states @ erased
    assert LinearRegression().fit(states, target).score(states, target) > 0.5
    np.testing.assert_allclose(left.numpy().T @ target, 0, atol=1e-8)
    assert erased.trace().item() == pytest.approx(1)


def test_rounding_does_not_move_an_erasure_of_nearly_singular_states():
    """As after a digit model's first layer. Another order of the rows rounds differently."""
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.normal(size=(40, 40))).Q
    states = rng.normal(size=(500, 40)) * np.geomspace(1, 1e-6, 40) @ rotation
    states, classes = (
        torch.tensor(states - states.mean(0) + 1e-12),
        np.eye(4)[rng.integers(4, size=500)],
    )
    first, second = (
        erasure.every_linear_trace(classes[rows])(states[rows])
        for rows in (np.arange(500), rng.permutation(500))
    )
    assert (first - second).norm() < 1e-9 * first.norm()
    assert first.trace().item() == pytest.approx(3, abs=1e-9)


def test_an_eraser_holds_at_every_layer_and_in_batches(held_out):
    model, queries = held_out.model, held_out.queries[::6]
    examples, place = digits.encode(queries), pd.get_dummies(queries[:, 2]).to_numpy(float)
    eraser = erasure.Streams(model, examples.inputs, D_ONES).fit(erasure.every_linear_trace(place))
    trace = model.run(examples.inputs, eraser.edits(len(queries)), record=["resid_post"])
    for layer in range(model.config.n_layers - 1):
        covariance = trace["resid_post", layer][:, D_ONES].numpy().T @ (place - place.mean(0))
        np.testing.assert_allclose(covariance, 0, atol=1e-5)
    batched = patching.answered_correctly(model, examples, eraser.edits(len(queries)))
    assert batched.tolist() == (trace.logits[:, -2:].argmax(-1) == examples.targets).all(1).tolist()


def test_erasure_from_d_ones_against_hooks_and_scikit_learn(held_out, monkeypatch):
    monkeypatch.setattr(output_streams, "N_FITTED", 400)
    monkeypatch.setattr(output_streams, "N_PROBED", 400)
    monkeypatch.setattr(digits, "held_out", lambda *part: digit_queries.held_out(*part)[::7])
    model = deepcopy(held_out.model)
    ours = output_streams.erase_from_d_ones(model).set_index("erased")

    pool, rng = digits.held_out(model, "train"), np.random.default_rng(SEED)
    chosen = rng.choice(len(pool), 400, replace=False)
    train, probed = pool[chosen], rng.choice(np.delete(pool, chosen, 0), 400, replace=False)

    def quotient(rows):
        return rows[:, 0] // rows[:, 1] ** rows[:, 2]

    def states(rows, layer):
        tokens = digits.encode(rows).inputs[:, : D_ONES + 1]
        return model.run(tokens, record=["resid_post"])["resid_post", layer][:, -1].numpy()

    def erase_probed_direction(layer):
        x = states(train, layer)
        weights = np.linalg.lstsq(x - x.mean(0), quotient(train), rcond=1e-5)[0]
        unit, mean = torch.tensor(weights / np.linalg.norm(weights)), torch.tensor(x.mean(0))

        def hook(block, inputs, resid):
            resid[:, D_ONES] -= ((resid[:, D_ONES] - mean) @ unit)[:, None] * unit

        model.blocks[layer].register_forward_hook(hook)

    for layer in range(3):
        erase_probed_direction(layer)
    test, folds = (
        digits.encode(digits.held_out(model, "test")),
        KFold(5, shuffle=True, random_state=SEED),
    )
    exact = (model.generate(test.prompts, 2) == test.targets).all(1).double().mean().item()
    probe = make_pipeline(PCA(127), LinearRegression())  # one direction is gone
    r2 = max(
        cross_val_score(probe, states(probed, layer), quotient(probed), cv=folds).mean()
        for layer in range(3)
    )
    assert list(ours.loc["the probe's direction"]) == pytest.approx([exact, r2], abs=1e-5)
    assert ours.accuracy["D"] < 0.5 < 0.9 < ours.accuracy["a random direction"]
