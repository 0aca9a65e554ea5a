"""Every shortcut, against the plain pass."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations

import numpy as np
import pytest
import torch
from torch.nn import functional as F

from circuitbook import arithmetic
from circuitbook.analysis import batch, batches, circuits, removals, shortcuts
from circuitbook.analysis.cache import Cache
from circuitbook.bench.baseline import plain_drops
from circuitbook.hooks import ACTIVATIONS
from circuitbook.interventions import (
    EMBED,
    READOUT,
    BlockEdge,
    Drop,
    Footprint,
    ForceAttention,
    Freeze,
    Intervention,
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
from circuitbook.model import MLP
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
        PatchKeyValue(source, targets, range(layer, 3), donor, heads=heads),
        ForceAttention(layer, targets, keys, heads=heads),
        SetStream(layer - 1, targets, normal(n, 1, 8)),
        PatchStream(layer, targets, donor, projection=normal(8, 8)),
        Drop(part, readers),
        Replace(part, readers, value=normal(n, length, 8)),
        Freeze(part, readers),
    ]
    return choices[rng.integers(len(choices))]


@dataclass(frozen=True)
class Readers(Intervention):
    """Changes every row and layer that it is shown, and leaves the rest to its footprint."""

    hooks: tuple
    size: torch.Tensor
    where: Footprint

    def footprint(self, config):
        return self.where

    def bind(self, context):
        seen = []  # what one hook carries to the next

        def change(_, layer, x, written=None):
            if x.dtype == torch.bool:
                return x & ~torch.ones(x.shape[-1] - 1, dtype=bool).diag(-1)
            if written is not None:
                return x - sum(written.values()) / 3
            assert x.dtype == torch.float64 and x.shape[-2] == context.tokens.shape[1]
            seen.append(layer)
            by_place = torch.linspace(0.5, 1.5, x.shape[-2])[:, None] * len(seen)
            read = x if self.where.rowwise else x + (x.cumsum(-2) > 1) * x[..., :1, :]
            return read * by_place * self.size.view(-1, *[1] * (x.ndim - 1))

        return type("Bound", (Intervention,), {f"on_{name}": change for name in self.hooks})()


def readers(rng, tokens):
    """A reader's intervention, whose footprint is true."""
    (n, length), rowwise = tokens.shape, bool(rng.integers(2))
    first, last = np.sort(rng.integers(length, size=2)).tolist()
    where = Footprint(
        layers=[None, *[rng.choice(3, count, replace=False) for count in (1, 1, 2)]][
            rng.integers(4)
        ],
        first_position=first,
        last_position=[None, last][rng.integers(2)],
        rowwise=rowwise,
        per_example="size",
    )
    hooks = rng.choice([*ACTIVATIONS, "resid_post", "mask", "read"], rng.integers(1, 3), False)
    return Readers(tuple(hooks), torch.from_numpy(rng.uniform(0.5, 1.5, n)), where)


def any_model(seed, **more):
    shape = {"n_positions": 7 * (seed % 2), "tied": seed % 3 > 0, "bottleneck": int(seed % 4 == 0)}
    activation = ["gelu", "gelu_tanh"][seed % 5 > 1]
    return random_model(seed=seed, n_layers=3, n_heads=2, activation=activation, **shape, **more)


@pytest.mark.parametrize("seed", range(24))
@torch.no_grad()
def test_any_series_of_passes_gives_what_plain_passes_do(seed):
    rng, tokens, model = np.random.default_rng(seed), branching(seed), any_model(seed)
    start, stop = np.sort(rng.choice(8, 2, replace=False)).tolist()
    cache = Cache(model, torch.float64, tokens, range(start, stop), len(tokens))
    edits, compared = [], 0
    for _ in range(50):
        edits = edits[: rng.integers(3)]  # some come again, so that passes share layers
        edits += [rng.choice([built_in, readers])(rng, tokens) for _ in range(rng.integers(2))]
        record = rng.choice(ACTIVATIONS, 2).tolist() if rng.random() < 0.3 else []
        own = cache
        if rng.random() < 0.15:
            changed, order = tokens.clone(), torch.from_numpy(rng.permutation(len(tokens)))
            changed[0, rng.integers(7)] = rng.integers(9)
            own = cache.varied(order, changed[order])
        try:
            plain = model.run(own.tokens, edits, record)
        except ValueError as error:
            if "every key" not in str(error):  # which the cache sees only in rows that matter
                with pytest.raises(ValueError):
                    own.run(edits, record)
            edits = []
            continue
        found = own.run(edits, record)
        torch.testing.assert_close(found.logits, plain.logits[:, start:stop])
        assert found.activations.keys() == plain.activations.keys()
        for key, x in plain.activations.items():
            torch.testing.assert_close(found[key], x if key[0] in "kv" else x[..., start:stop, :])
        compared += 1
    assert compared > 35


@pytest.mark.parametrize("seed", range(12))
@torch.no_grad()
def test_batched_predictions_under_any_footprints_are_the_plain_ones(seed, monkeypatch):
    monkeypatch.setitem(batches.ELEMENTS, "cpu", 2000)
    rng, model = np.random.default_rng(seed), any_model(seed, init_scale=0.7)
    examples, variants = own_answers(model, branching(seed, 5), 3), []
    while len(variants) < 6:
        edits = [rng.choice([built_in, readers])(rng, examples.inputs) for _ in range(2)]
        try:
            written = model.generate(examples.prompts, 3, edits)
        except ValueError:
            continue
        assert batches.decode(model, examples, edits).equal(written)
        variants += [edits, edits[:1] * (type(edits[0]) is not Freeze)]
    found = batches.predict_each(model, examples, variants, to_score=False)
    for edits, own in zip([[], *variants], found, strict=True):
        assert own.equal(model(examples.inputs, edits)[:, -3:].argmax(-1))


@pytest.fixture
def rows_computed(monkeypatch):
    counts, plain = [], MLP.forward

    def counting(self, x, hook):
        counts.append(x.shape[1])
        return plain(self, x, hook)

    monkeypatch.setattr(MLP, "forward", counting)
    monkeypatch.setattr(batch, "CLOSE_CALL", 0)
    return counts


def test_a_walk_along_an_edge_computes_only_what_can_change(rows_computed):
    tokens = random_tokens(length=5)
    drops = circuits.edge_drops(random_model(n_layers=3), Examples(tokens, tokens[:, -1:]))
    assert rows_computed[-3:] == [5, 5, 1]  # in the last block, only the answer
    rows_computed.clear()
    drops(0, 2, 0), drops(0, 2, 1)
    assert rows_computed == [3, 3, 1, 3, 1]


@dataclass(frozen=True)
class Halve(Intervention):
    where: Footprint

    def footprint(self, config):
        return self.where

    def on_attn_out(self, layer, x):
        return x / 2


def test_a_readers_footprint_spares_the_same_work(rows_computed):
    tokens, where = random_tokens(), Footprint(layers=1, first_position=4, rowwise=True)
    variants = [[Halve(where)], [Halve(replace(where, rowwise=False))]]
    batches.predict_each(random_model(n_layers=3), Examples(tokens, tokens[:, -1:]), variants)
    assert rows_computed[-7:] == [6, 6, 1, 2, 1, 6, 1]


class QueriesAsKeys(Intervention):
    def footprint(self, config):
        return Footprint(rowwise=True)

    def on_q(self, layer, q):
        self.q = q
        return q

    def on_k(self, layer, k):
        return self.q


def test_a_rowwise_edit_may_carry_a_row_from_one_hook_to_the_next():
    model, tokens = random_model(), random_tokens()
    found = Cache(model, torch.float64, tokens, range(5, 6), 4).run([QueriesAsKeys()]).logits
    torch.testing.assert_close(found, model(tokens, QueriesAsKeys())[:, 5:])


def test_gradients_reach_a_value_through_the_model_and_through_the_cache():
    model, tokens = random_model(n_layers=3).requires_grad_(False), random_tokens()
    value = torch.randn(4, 1, 8, dtype=torch.float64, requires_grad=True)
    assert torch.autograd.gradcheck(lambda x: model(tokens, SetStream(0, 4, x))[:, -1], value)
    (plain,) = torch.autograd.grad(model(tokens, SetStream(0, 4, value))[:, -1].sum(), value)
    ((_, whole, _),) = batches.batches(model, Examples(tokens, tokens[:, -1:]))
    whole.run()
    (found,) = torch.autograd.grad(whole.run([SetStream(0, 4, value)]).logits.sum(), value)
    torch.testing.assert_close(found, plain, atol=1e-4, rtol=0)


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


class Shift(Intervention):
    """Changes no softmax, in exact arithmetic."""

    def footprint(self, config):
        return Footprint(rowwise=True)

    def on_scores(self, layer, scores):
        return scores + 1e9


@pytest.mark.parametrize("edit", [SetStream(0, 5, 1e9 + torch.randn(50, 1, 8).double()), Shift()])
def test_a_value_too_large_for_float32_is_handled_in_float64(edit):
    model, tokens = random_model(), random_tokens(50)
    expected = model(tokens, edit)[:, -1:].argmax(-1)
    assert torch.equal(batches.predict(model, Examples(tokens, expected), edit), expected)


@pytest.mark.parametrize("how", ["tf32", "autocast"])
def test_reduced_precision_never_decides_a_prediction(how, monkeypatch, request):
    model, linear = random_model(init_scale=3, tied=False), F.linear
    examples = own_answers(model, random_tokens(500))

    def rounding(x, weight, bias=None):
        return linear(x.bfloat16().float() if x.dtype == torch.float32 else x, weight, bias)

    monkeypatch.setattr(arithmetic, "ONEDNN_PAYS", False)
    if how == "tf32":
        monkeypatch.setattr(F, "linear", rounding)
        monkeypatch.setattr(shortcuts, "_passes_trial", lambda *_: True)  # as it may, by luck
        assert not batches.predict(model, examples).equal(examples.targets)  # so the test can fail
        request.addfinalizer(partial(setattr, MATMUL, "fp32_precision", MATMUL.fp32_precision))
        MATMUL.fp32_precision = "tf32"
    with torch.autocast("cpu", enabled=how == "autocast"):
        assert batches.predict(model, examples).equal(examples.targets)


@pytest.mark.skipif(not torch.backends.mkldnn.is_available(), reason="needs oneDNN")
def test_onednn_gives_the_same_logits(monkeypatch):
    monkeypatch.setattr(arithmetic, "ONEDNN_PAYS", True)
    model, tokens = random_model().requires_grad_(False), branching(0)
    runner = shortcuts.runner_for(model, tokens, exact=False)
    assert type(runner.blocks[0].mlp.up) is not type(model.blocks[0].mlp.up) is torch.nn.Linear
    torch.testing.assert_close(runner(tokens), model(tokens).float(), atol=1e-4, rtol=0)
