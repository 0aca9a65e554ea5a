"""Every shortcut, against the plain pass."""

from functools import partial
from itertools import combinations

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from circuitbook.analysis import batches, circuits, kernels, removals, replay
from circuitbook.analysis.kernels import Weights
from circuitbook.analysis.replay import Replay
from circuitbook.bench.baseline import plain_drops
from circuitbook.hooks import ACTIVATIONS
from circuitbook.interventions import (
    EMBED,
    READOUT,
    BlockEdge,
    Drop,
    ForceAttention,
    Freeze,
    PatchKeyValue,
    PatchStream,
    RemoveAttention,
    RemoveHead,
    Replace,
    SetHead,
    SetStream,
    attn,
    mlp,
)
from circuitbook.tasks import Examples
from helpers import own_answers, random_model, random_tokens

MATMUL = torch.backends.mkldnn.matmul


def branching(seed, length=7, most=5):
    """Shuffled sequences that branch at positions 0, 2 and 4, with up to `most` endings each."""
    rng, rows = np.random.default_rng(seed), []
    for start in rng.integers(9, size=(3, 2)):
        for middle in rng.integers(9, size=(3, 2)):
            endings = rng.integers(9, size=(rng.integers(2, most + 1), length - 4))
            rows += [[*start, *middle, *ending] for ending in endings]
    return torch.tensor(rng.permutation(rows))


def built_in(rng, tokens):
    """One of our interventions, drawn at random for three layers of two heads."""
    (n, length), layer, head = tokens.shape, int(rng.integers(3)), int(rng.integers(2))
    source, *targets = np.sort(rng.choice(length, rng.integers(2, 4), replace=False)).tolist()
    heads, donor = [None, head][rng.integers(2)], tokens[rng.permutation(n)]
    part = [EMBED, attn(layer), mlp(layer), attn(layer, head)][rng.integers(4)]
    readers = [None, READOUT, mlp(2), attn(2)][rng.integers(4)]

    def normal(*shape):
        return torch.from_numpy(rng.normal(size=shape))

    keys = torch.from_numpy(rng.integers(-1, targets[0], (n, len(targets), 2)))
    choices = [
        RemoveAttention(layer),
        RemoveHead(layer, head),
        SetHead(layer, head, normal(n, length, 4)),
        BlockEdge(source, targets, range(layer + 1), heads=heads),
        BlockEdge(0, [4], range(layer + 1)),  # which comes again, so that passes share layers
        PatchKeyValue(source, targets, range(layer, 3), donor, heads=heads),
        ForceAttention(layer, targets, keys, heads=heads),
        SetStream(layer - 1, targets, normal(n, 1, 8)),
        PatchStream(layer, targets, donor, projection=normal(8, 8)),
        Drop(part, readers),
        Replace(part, readers, value=normal(n, length, 8)),
        Freeze(part, readers),
    ]
    return choices[rng.integers(len(choices))]


@pytest.mark.parametrize("seed", range(24))
def test_any_series_of_passes_gives_what_plain_passes_do(seed):
    rng, tokens, compared = np.random.default_rng(seed), branching(seed), 0
    shape = {"n_positions": 7 * (seed % 2), "tied": seed % 3 > 0, "bottleneck": int(seed % 4 == 0)}
    activation = ["gelu", "gelu_tanh"][seed % 5 > 1]
    model = random_model(seed=seed, n_layers=3, n_heads=2, activation=activation, **shape)
    start, stop = np.sort(rng.choice(8, 2, replace=False)).tolist()
    quick = Replay(Weights(model, exact=True), Examples(tokens, tokens), range(start, stop))
    for _ in range(40):
        edits = [built_in(rng, tokens) for _ in range(rng.integers(3))]
        record = rng.choice(ACTIVATIONS, 2).tolist() if rng.random() < 0.3 else []
        own = quick
        if rng.random() < 0.15:
            changed, order = tokens.clone(), torch.from_numpy(rng.permutation(len(tokens)))
            changed[0, rng.integers(7)] = rng.integers(9)
            own = quick.varied(order, Examples(changed[order], tokens))
        with torch.no_grad():
            try:
                plain = model.run(own.tokens, edits, record)
            except ValueError:
                with pytest.raises(ValueError):
                    own.run(edits, record)
                continue
            found = own.run(edits, record)
        torch.testing.assert_close(found.logits, plain.logits[:, start:stop])
        for key, x in plain.activations.items():
            torch.testing.assert_close(found[key], x if key[0] in "kv" else x[..., start:stop, :])
        compared += 1
    assert compared > 20


@pytest.fixture
def rows_computed(monkeypatch):
    counts, plain = [], Weights.mlp

    def counting(self, block, x):
        counts.append(x[..., 0].numel())
        return plain(self, block, x)

    monkeypatch.setattr(Weights, "mlp", counting)
    monkeypatch.setattr(replay, "CLOSE_CALL", 1e-9)
    return counts


def test_a_walk_along_an_edge_computes_only_what_can_change(rows_computed):
    tokens = torch.tensor([[1, 2, 3, 4, end] for end in range(5)])
    drops = circuits.edge_drops(random_model(n_layers=3), Examples(tokens, tokens[:, -1:]))
    assert rows_computed == [4 + 5, 4 + 5, 5]  # the prefix once, and in the last block the answers
    rows_computed.clear()
    drops(0, 2, 0), drops(0, 2, 1)
    assert rows_computed == [2 + 5, 2 + 5, 5, 2 + 5, 5]


@pytest.mark.parametrize(("seed", "most", "bottleneck"), [(0, 5, 0), (1, 30, 0), (2, 5, 4)])
def test_every_drop_is_that_of_greedy_decoding(seed, most, bottleneck, monkeypatch):
    monkeypatch.setitem(batches.ELEMENTS, "cpu", 10_000)
    shape = {"n_layers": 3, "n_heads": 2, "n_positions": 7, "init_scale": 1, "tied": False}
    model = random_model(seed=seed, bottleneck=bottleneck, **shape)
    examples = own_answers(model, branching(seed, 6, most))
    edges = [(s, d) for s, d in combinations(range(7), 2) if not s < bottleneck < d]
    walked = [(*edge, through) for edge in edges for through in range(3)]
    plain = plain_drops(model, examples)
    expected = {step: plain(*step) for step in walked}
    assert sum(drop > 0 for drop in expected.values()) > len(walked) / 2
    for order in (walked, walked[::-1]):
        fast = circuits.edge_drops(model, examples)
        assert {step: fast(*step) for step in order} == pytest.approx(expected)


@pytest.mark.parametrize(("edge", "cause"), [((3, 2), "future"), ((0, 9), "position")])
def test_an_impossible_edge_is_refused(edge, cause):
    tokens = branching(0)
    with pytest.raises(ValueError, match=cause):
        circuits.edge_drops(random_model(), Examples(tokens, tokens[:, -1:]))(*edge, 0)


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


def test_a_value_too_large_for_float32_is_handled_in_float64():
    model, tokens = random_model(), random_tokens(50)
    edit = SetStream(0, 5, 1e9 + torch.randn(50, 1, 8, dtype=torch.float64))
    expected = model(tokens, edit)[:, -1:].argmax(-1)
    assert torch.equal(batches.predict(model, Examples(tokens, expected), edit), expected)


@pytest.mark.parametrize("how", ["tf32", "autocast"])
def test_reduced_precision_never_decides_a_prediction(how, monkeypatch, request):
    model, linear = random_model(init_scale=3, tied=False), F.linear
    examples = own_answers(model, random_tokens(500))

    def rounding(x, weight, bias=None):
        return linear(x.bfloat16().float() if x.dtype == torch.float32 else x, weight, bias)

    monkeypatch.setattr(kernels, "ONEDNN_PAYS", False)
    if how == "tf32":
        monkeypatch.setattr(F, "linear", rounding)
        assert not batches.predict(model, examples).equal(examples.targets)  # so the test can fail
        request.addfinalizer(partial(setattr, MATMUL, "fp32_precision", MATMUL.fp32_precision))
        MATMUL.fp32_precision = "tf32"
    with torch.autocast("cpu", enabled=how == "autocast"):
        assert batches.predict(model, examples).equal(examples.targets)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_onednn_gives_the_same_logits(monkeypatch):
    monkeypatch.setattr(kernels, "ONEDNN_PAYS", True)
    model, tokens = random_model().requires_grad_(False), branching(0)
    found = Replay(Weights(model), Examples(tokens, tokens)).run().logits
    torch.testing.assert_close(found, model(tokens).float(), atol=1e-4, rtol=0)
