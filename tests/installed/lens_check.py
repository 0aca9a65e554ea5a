"""Our forward pass against TransformerLens'. `test_installed.py` runs this with the extra."""

import pytest
import torch

import circuitbook
from circuitbook.interventions import BlockEdge, RemoveHead


@pytest.fixture(scope="module", params=["sorting/main", "digits/main"])
def pair(request):
    model = circuitbook.load(request.param, device="cpu")
    return model, circuitbook.to_transformer_lens(model), model.task.fresh(16).inputs


def assert_same(theirs, ours):
    torch.testing.assert_close(theirs.double(), ours, atol=2e-3, rtol=0)


def test_logits(pair):
    model, bridge, tokens = pair
    assert_same(bridge(tokens), model(tokens))


def test_an_edge_ablation(pair):
    model, bridge, tokens = pair

    def block(pattern, hook):
        pattern = pattern.clone()
        pattern[:, :, 9:11, 8] = 0
        return pattern / pattern.sum(-1, keepdim=True)

    ours = model(tokens, [BlockEdge(8, [9, 10], [0, 1])])
    hooks = [(f"blocks.{layer}.attn.hook_pattern", block) for layer in (0, 1)]
    assert (ours - model(tokens)).abs().max() > 0.1
    assert_same(bridge.run_with_hooks(tokens, fwd_hooks=hooks), ours)


def test_a_head_ablation(pair):
    model, bridge, tokens = pair
    head = model.config.n_heads // 2
    hooks = [("blocks.1.attn.hook_z", lambda z, hook: z.index_fill(2, torch.tensor([head]), 0))]
    ours = model(tokens, [RemoveHead(1, head)])
    assert (ours - model(tokens)).abs().max() > 0.1
    assert_same(bridge.run_with_hooks(tokens, fwd_hooks=hooks), ours)
