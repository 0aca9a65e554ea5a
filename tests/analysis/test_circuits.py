import weakref

import pytest

from circuitbook.analysis import circuits
from circuitbook.bench.baseline import plain_drops
from circuitbook.interventions import BlockEdge
from circuitbook.papers.digits import PAPER_RELATIONS, STREAMS
from circuitbook.tasks import Digits, Examples
from helpers import random_model


@pytest.mark.parametrize(
    ("drops", "kept"),
    [
        ([0, 0.0153, 0.0983, 0.1365, 0.1475, 0.1666, 0.1726, 0.1726, 0.1726, 0.1726], 5),
        ([0, 0, 0, 0, 0, -0.0005, 0.0022, 0.0153, 0.0421, 0.0475], 8),
        ([0.0004, 0.1197, 0.2587, 0.3114, 0.3159, 0.3280, 0.3296, 0.33, 0.33, 0.4154], 3),
        ([0, 0.0687, 0.0978, 0.1104, 0.1291, 0.1703, 0.2044, 0.2341, 0.2593, 0.272], 8),
        ([0, 0.019, 0.01], None),
    ],
)
def test_the_rule_on_the_authors_curves(drops, kept):
    assert circuits.kept_through(drops, 0.02, 0.2) == kept


def planted(source, destination, through):
    """The paper's relations matter: at layer 2 into an output, and otherwise at layer 0."""
    matters = (STREAMS[source], STREAMS[destination]) in PAPER_RELATIONS
    return 0.5 * (matters and through >= (2 if destination >= 9 else 0))


def test_the_search_finds_a_planted_circuit_and_counts_it_as_the_paper_does():
    circuit = circuits.search(planted, STREAMS, n_outputs=2, n_layers=10)
    assert set(circuits.relations(circuit)) == PAPER_RELATIONS
    assert circuits.sparsity(circuit)["relations_kept"] == 22 / 79  # the paper's seed 0


def test_kept_only_blocks_the_rest_as_deep_as_it_was_searched():
    blocks = circuits.keep_only(circuits.search(planted, STREAMS, 2, 10), STREAMS)
    assert BlockEdge(8, [9], range(3, 10)) in blocks  # kept through layer 2
    assert BlockEdge(0, [9], range(10)) in blocks  # not kept
    assert BlockEdge(3, [8], range(3)) in blocks  # D_ones is needed through layer 2
    assert BlockEdge(0, [7], [0]) in blocks  # D_tag through layer 0
    assert not any(block.source in block.targets for block in blocks)


def test_fast_drops_equal_those_of_full_greedy_decoding():
    model = random_model(
        15, n_layers=3, n_positions=11, n_heads=2, init_scale=1, tied=False
    ).float()
    prompts = Digits().draw(200).prompts
    examples = Examples.from_parts(prompts.numpy(), model.generate(prompts, 2).numpy())
    fast, plain = circuits.edge_drops(model, examples), plain_drops(model, examples)
    edges = [(0, 1, 0), (2, 6, 1), (3, 8, 2), (8, 9, 0), (1, 9, 2), (9, 10, 1), (4, 10, 2)]
    edges += [(*edge, through) for edge in [(5, 8), (6, 9)] for through in range(3)]  # these resume
    assert [fast(*edge) for edge in edges] == pytest.approx([plain(*edge) for edge in edges])
    assert sum(fast(*edge) > 0 for edge in edges) >= 5


def test_a_search_frees_its_keys_and_values_without_the_garbage_collector():
    model = random_model(15, n_layers=2, n_positions=11)
    drops = circuits.edge_drops(model, Digits().draw(4))
    drops(0, 1, 1)
    alive = weakref.ref(drops)
    del drops
    assert alive() is None
