"""A model whose later positions cannot see past one position."""

import pytest
import torch

from circuitbook import load, to_transformer_lens
from circuitbook.analysis import circuits
from circuitbook.interventions import BlockEdge, ForceAttention, PatchKeyValue
from circuitbook.notebook.departures import departures
from circuitbook.training.groups import conditions
from helpers import TINY, random_model, random_tokens

LAYERS = range(3)


@pytest.fixture
def narrow():
    return random_model(n_layers=3, bottleneck=3)


def test_it_is_the_free_model_with_every_edge_across_blocked(narrow):
    free, tokens = random_model(n_layers=3), random_tokens()
    cuts = [BlockEdge(source, [4, 5], LAYERS) for source in range(3)]
    torch.testing.assert_close(narrow(tokens), free(tokens, cuts))
    assert not torch.allclose(narrow(tokens), free(tokens))


def test_patching_its_route_gives_the_donors_logits(narrow):
    tokens, donor = random_tokens(), random_tokens(seed=1)
    donor[:, 4:] = tokens[:, 4:]
    edits = [PatchKeyValue(3, [4, 5], LAYERS, donor)]
    torch.testing.assert_close(narrow(tokens, edits)[:, 4:], narrow(donor)[:, 4:])


def test_the_circuit_search_tries_no_edge_across_it():
    circuit = circuits.search(lambda *_: 1.0, "abcde", n_outputs=2, n_layers=2, bottleneck=2)
    assert set(map("".join, circuits.relations(circuit))) == {"ab", "ac", "bc", "cd", "ce", "de"}


def test_what_cannot_work_is_refused(narrow):
    with pytest.raises(ValueError, match="already cut"):
        narrow(random_tokens(), [BlockEdge(2, [4], [0])])
    with pytest.raises(ValueError, match="cannot read past"):
        narrow(random_tokens(), [ForceAttention(0, [4], torch.full((4, 1), 2))])
    with pytest.raises(ValueError, match="bottleneck"):
        to_transformer_lens(narrow)
    with pytest.raises(ValueError, match="bottleneck must be below"):
        TINY.change(bottleneck=TINY.task.n_positions - 1)


def test_the_shipped_model_attends_to_nothing_before_d_ones():
    model = load("digits/bottleneck", device="cpu")
    trace = model.run(model.task.draw(4).inputs, record=["pattern"])
    for layer in range(model.config.n_layers):
        assert not trace["pattern", layer][:, :, 9:, :8].any()
        assert trace["pattern", layer][:, :, 8, :8].any()


def test_it_is_a_departure_from_the_paper_at_every_scale():
    recipe = conditions("digits/bottleneck", "paper")[0].recipe
    expected = {"orders": ("canonical", "all"), "bottleneck": ("8", "0")}
    assert departures("digits/bottleneck", [recipe]) == expected
