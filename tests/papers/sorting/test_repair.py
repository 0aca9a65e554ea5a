"""Wrong hints and loudness, against the blocks written out for one list at a time."""

import numpy as np
import pytest
import torch

import circuitbook
from circuitbook.papers.sorting.pathways import loudness
from circuitbook.papers.sorting.repair import wrong_hints


@pytest.fixture(scope="module")
def model():
    return circuitbook.load("sorting/paper-size-unsteered", seed=0, device="cpu")


def attention(block, x, last_looks_at=None):
    q, k, v = block.attn.qkv(block.ln1(x)).chunk(3, -1)
    future = torch.ones(len(x), len(x), dtype=torch.bool).triu(1)
    pattern = (q @ k.T / q.shape[1] ** 0.5).masked_fill(future, -torch.inf).softmax(-1)
    if last_looks_at is not None:
        pattern[-1] = torch.eye(len(x))[last_looks_at]
    return pattern, block.attn.out(pattern @ v)


def hinted_step(model, values, written, hint):
    """What the model writes next, and the input to which attention 2 attends most."""
    x = model.embed(torch.tensor([*values, model.task.vocab, *written]))
    for block, forced in zip(model.blocks, (values.index(hint), None), strict=True):
        pattern, out = attention(block, x, forced)
        x = x + out + block.mlp(block.ln2(x + out))
    logits = model.ln_final(x[-1]) @ model.embed.weight.T
    return logits.argmax().item(), values[pattern[-1, : len(values)].argmax()]


def test_wrong_hints_against_one_list_at_a_time(model):
    found = wrong_hints(model, [-1, 0, 1, 3], n=40).set_index("too_far")
    for too_far, row in found.iterrows():
        events = []
        for values in model.held_out(40).inputs[:, :16].tolist():
            in_order = sorted(values)
            successor, hint = in_order[8], in_order[8 + too_far]
            writes, finds = hinted_step(model, values, in_order[:8], hint)
            events.append([writes == successor, writes == hint, finds == successor])
        assert list(row) == pytest.approx(np.mean(events, 0))
    assert found.writes_successor.nunique() > 2


def test_a_hint_must_lie_in_the_list(model):
    with pytest.raises(ValueError, match="-8 to 7 values too far"):
        wrong_hints(model, [8])


def test_loudness_against_one_list_at_a_time(model):
    first, norms = model.blocks[0], []
    for tokens in model.held_out(10).inputs:
        rest = model.embed(tokens) + attention(first, model.embed(tokens))[1]
        parts = first.mlp(first.ln2(rest)), rest
        norms.append([part[16:].std(-1).mean().item() for part in parts])
    loud, quiet = np.mean(norms, 0)
    assert loudness(model, 10).loudness.item() == pytest.approx(loud / quiet)


def test_both_follow_a_readers_hook(model):
    hooked = circuitbook.load("sorting/paper-size-unsteered", seed=0, device="cpu")
    hooked.blocks[0].mlp.register_forward_hook(lambda module, inputs, out: out / 100)
    scaled = circuitbook.load("sorting/paper-size-unsteered", seed=0, device="cpu")
    for weight in scaled.blocks[0].mlp.down.parameters():
        weight /= 100
    found = wrong_hints(hooked, [0, 1], n=40)
    assert found.equals(wrong_hints(scaled, [0, 1], n=40))
    assert not found.equals(wrong_hints(model, [0, 1], n=40))
    quieter = loudness(model, 10).loudness.item() / 100
    assert loudness(hooked, 10).loudness.item() == pytest.approx(quieter)
