"""Every shortcut that shares work between examples or passes, against plain passes."""

from itertools import combinations, product

import numpy as np
import pytest
import torch

from circuitbook.analysis import batches, circuits, removals
from circuitbook.analysis.prefixes import run_sharing
from circuitbook.bench.baseline import plain_drops
from circuitbook.hooks import ACTIVATIONS
from circuitbook.interventions import (
    BlockEdge,
    PatchKeyValue,
    RemoveAttention,
    RemoveHead,
    SetStream,
)
from circuitbook.model import MLP
from circuitbook.tasks import Examples
from helpers import random_model, random_tokens

BY_ROW = [name for name in ACTIVATIONS if name not in ("scores", "pattern")]


def branching(seed, length=7, most=5):
    """Sorted sequences that branch at positions 0, 2 and 4, with up to `most` endings each."""
    rng, rows = np.random.default_rng(seed), []
    for start in rng.integers(9, size=(3, 2)):
        for middle in rng.integers(9, size=(3, 2)):
            endings = rng.integers(9, size=(rng.integers(2, most + 1), length - 4))
            rows += [[*start, *middle, *ending] for ending in endings]
    return torch.tensor(sorted(rows))


def own_answers(model, prompts, n=2):
    """Examples that the model gets right, so that any change shows."""
    return Examples.from_parts(prompts.numpy(), model.generate(prompts, n).numpy())


@pytest.fixture
def rows_computed(monkeypatch):
    counts, forward = [], MLP.forward

    def counting(self, x, *others):
        counts.append(x.shape[0] * x.shape[1])
        return forward(self, x, *others)

    monkeypatch.setattr(MLP, "forward", counting)
    return counts


@pytest.mark.parametrize(("seed", "last"), list(enumerate([None, 1, 2, 3, 4, 6])))
@pytest.mark.parametrize("record", [[], BY_ROW, ["pattern"]], ids=["logits", "rows", "pattern"])
def test_sharing_prefixes_changes_no_activation(seed, last, record):
    model = random_model(seed=seed, n_layers=3, n_heads=2, n_positions=7, bottleneck=seed % 2)
    tokens = branching(seed)
    values = torch.randn(len(tokens), 1, 8, generator=torch.Generator().manual_seed(seed))
    for edits in (
        [],
        [BlockEdge(1, [3, 6], [0, 1])],
        [SetStream(0, 2, values)],
        [PatchKeyValue(2, [5, 6], [1], tokens.flip(0))],
        [RemoveAttention(2)],
    ):
        shared = run_sharing(model, tokens, edits, record, last)
        plain = model.run(tokens, edits, record=record, last=last)
        torch.testing.assert_close(shared.logits, plain.logits)
        torch.testing.assert_close(shared.activations, plain.activations)


def test_a_shared_prefix_is_computed_once(rows_computed):
    tokens = torch.tensor(
        [[1, 2, 3, 4, first, second] for first, second in product([5, 6], [7, 8])]
    )
    run_sharing(random_model(n_layers=1), tokens)
    assert sum(rows_computed) == 4 + 2 * 4


def test_a_pytorch_hook_sees_every_example_and_row():
    model, tokens, shapes = random_model(), branching(0), []
    model.blocks[0].mlp.register_forward_hook(lambda _, __, out: shapes.append(out.shape[:2]))
    batches.predict(model, Examples(tokens, tokens[:, -1:]))
    assert shapes[0] == tokens.shape


@pytest.mark.parametrize(
    ("seed", "most", "bottleneck"),
    [(0, 5, 0), (1, 30, 0), (2, 5, 4)],
    ids=["few", "many", "narrow"],
)
def test_every_drop_in_packs_is_that_of_greedy_decoding(seed, most, bottleneck, monkeypatch):
    monkeypatch.setitem(circuits.BATCH_TOKENS, "cpu", 60)
    shape = {"n_layers": 3, "n_heads": 2, "n_positions": 7, "init_scale": 1, "tied": False}
    model = random_model(seed=seed, bottleneck=bottleneck, **shape).float()
    examples = own_answers(model, branching(seed, 6, most))
    edges = [(s, d) for s, d in combinations(range(7), 2) if not s < bottleneck < d]
    walked = [(*edge, through) for edge in edges for through in range(3)]
    plain = plain_drops(model, examples)
    expected = {step: plain(*step) for step in walked}
    assert sum(drop > 0 for drop in expected.values()) > len(walked) / 2
    for order in (walked, walked[::-1]):  # only the first can resume from the pass before
        fast = circuits.edge_drops(model, examples)
        assert {step: fast(*step) for step in order} == pytest.approx(expected)


def test_a_walk_along_an_edge_computes_only_what_can_change(rows_computed):
    tokens = torch.tensor([[1, 2, 3, 4, end] for end in range(5)])
    drops = circuits.edge_drops(random_model(n_layers=3), Examples(tokens, tokens[:, -1:]))
    rows_computed.clear()
    drops(0, 2, 0), drops(0, 2, 1)
    assert rows_computed == [1, 2 + 5, 5, 1, 5]  # the destination; the rows from it on; the answers


@pytest.mark.parametrize(("edge", "cause"), [((3, 2), "future"), ((0, 9), "position")])
def test_an_impossible_edge_is_refused(edge, cause):
    tokens = branching(0)
    with pytest.raises(ValueError, match=cause):
        circuits.edge_drops(random_model(), Examples(tokens, tokens[:, -1:]))(*edge, 0)


def accuracy(model, examples, edits):
    return examples.accuracy(model(examples.inputs, edits)[:, -examples.n_answers :].argmax(-1))


@pytest.mark.parametrize("hooked", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_removed_layers_and_heads_against_one_pass_for_each(seed, hooked, monkeypatch):
    monkeypatch.setitem(batches.ELEMENTS, "cpu", 10_000)
    model = random_model(seed=seed, n_layers=3, n_heads=2, init_scale=0.6, tied=False)
    if hooked:  # which a head's output cannot be subtracted from
        model.blocks[1].attn.register_forward_hook(lambda _, __, out: 3 * out)
    examples = own_answers(model, random_tokens(200, 4, seed=seed), 3)

    subsets = removals.by_layers_kept(model, examples)
    assert subsets.token_accuracy.nunique() > 5
    for row in subsets.itertuples():
        removed = [RemoveAttention(layer) for layer in range(3) if layer not in row.kept]
        assert row.token_accuracy == accuracy(model, examples, removed)["token_accuracy"]

    for row in removals.cheapest_head(model, examples).itertuples():
        each = [accuracy(model, examples, [RemoveHead(row.layer, head)]) for head in range(2)]
        assert row.token_accuracy == each[row.head]["token_accuracy"] < 1
        assert row.sample_accuracy == max(own["sample_accuracy"] for own in each)


def test_keeping_a_layer_that_is_not_there_is_refused():
    tokens = random_tokens()
    with pytest.raises(ValueError, match="no layer 2 to keep, only 0 to 1"):
        removals.accuracy_keeping(random_model(), Examples(tokens, tokens[:, -1:]), [[0], [1, 2]])


def test_a_lead_that_float32_cannot_see_is_settled_in_float64():
    model = random_model(n_tokens=2, tied=False)
    with torch.no_grad():
        model.unembed.weight[1] = model.unembed.weight[0] * (1 + 1e-12)
    examples = own_answers(model, random_tokens(100, n_tokens=2), 1)
    assert examples.targets.any()  # where float32 sees a tie, and would write 0
    assert torch.equal(batches.predict(model, examples), examples.targets)
    assert removals.accuracy_keeping(model, examples, [[0, 1]])[0]["token_accuracy"] == 1
