"""Our forward pass against TransformerLens'. `test_installed.py` runs this with the extra."""

import pytest
import torch
from transformers import GPT2Config, GPT2LMHeadModel

import circuitbook
from circuitbook.analysis import sweeps, weights
from circuitbook.bench.lens import lens_sweep
from circuitbook.interventions import READOUT, BlockEdge, Drop, Intervention, RemoveHead, attn


@pytest.fixture(scope="module", params=["sorting/main", "digits/main"])
def pair(request):
    model = circuitbook.load(request.param, device="cpu")
    return model, circuitbook.to_transformer_lens(model), model.held_out(16).inputs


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


def test_a_patch_of_the_middle_of_a_block_replaces_the_whole_stream(pair):
    model, bridge, tokens = pair
    donor = model.run(tokens.flip(0), record="resid_mid")
    hooks = [("blocks.1.hook_resid_mid", lambda resid, hook: donor["resid_mid", 1].float())]
    assert_same(bridge.run_with_hooks(tokens, fwd_hooks=hooks), donor.logits)
    assert_same(bridge(tokens), model(tokens))


def test_cached_scores_are_the_scores(pair):
    model, bridge, tokens = pair
    cached = bridge.run_with_cache(tokens)[1]["blocks.1.attn.hook_attn_scores"]
    ours = model.run(tokens, record="scores")["scores", 1]
    torch.testing.assert_close(cached.double(), ours, atol=2e-2, rtol=1e-4)


def test_scores_under_an_attention_mask_give_the_pattern(pair):
    _, bridge, tokens = pair
    mask = torch.ones_like(tokens).index_fill(1, torch.tensor([1, 2]), 0)
    cache = bridge.run_with_cache(tokens, attention_mask=mask)[1]
    pattern = cache["blocks.1.attn.hook_attn_scores"].softmax(-1)
    assert not pattern[..., 1:3].any()
    torch.testing.assert_close(pattern, cache["blocks.1.attn.hook_pattern"])


def test_scores_can_be_edited_and_have_the_models_gradient(pair):
    model, bridge, tokens = pair
    name, ours, theirs = "blocks.1.attn.hook_attn_scores", [], []

    class Scale(Intervention):
        def __init__(self, factor):
            self.factor = factor

        def on_scores(self, layer, scores):
            if layer == 1:
                ours.append((scores * self.factor).requires_grad_())
            return ours[-1] if layer == 1 else scores

    with bridge.hooks(fwd_hooks=[(name, lambda scores, hook: scores / 2)]):
        assert_same(bridge(tokens), model(tokens, Scale(0.5)))
    (expected,) = torch.autograd.grad(model(tokens, Scale(1))[:, -1, 0].sum(), ours[-1])
    with bridge.hooks(bwd_hooks=[(name, lambda grad, hook: theirs.append(grad))]):
        bridge(tokens)[:, -1, 0].sum().backward()
    assert expected.abs().max() > 0.02
    assert_same(theirs[0], expected)


@pytest.mark.parametrize("site", ["position", "head"])
def test_a_patching_sweep(pair, site):
    model, bridge, _ = pair
    pool = model.held_out(16)
    examples, donors = pool[:8], pool[8:]
    ours = getattr(sweeps, f"patch_{site}s")(model, examples, donors).query("layer >= 0")
    theirs = lens_sweep(bridge, examples, donors, site)
    assert theirs.max() - theirs.min() > 0.5
    assert list(ours.logit_difference) == pytest.approx(theirs.flatten().tolist(), abs=5e-3)


def their_heads(bridge, cache, layer):
    return torch.einsum("bphd,hdm->bphm", cache[f"blocks.{layer}.attn.hook_z"], bridge.W_O[layer])


def test_the_tables_are_what_their_heads_do_with_bare_tokens(pair):
    model, bridge, _ = pair
    tokens, head = torch.arange(13)[None], model.config.n_heads // 2
    bare = [("blocks.1.hook_resid_pre", lambda resid, hook: bridge.W_E[tokens])]
    alone = [("blocks.1.attn.hook_pattern", lambda own, hook: torch.eye(13).expand_as(own))]
    with bridge.hooks(fwd_hooks=bare + alone):
        cache = bridge.run_with_cache(tokens)[1]
    qk, ov = (
        table(model, 1, head, range(13), range(13))
        for table in (weights.qk_table, weights.ov_table)
    )
    scores = cache["blocks.1.attn.hook_attn_scores"][0, head].tril().double()
    torch.testing.assert_close(scores, torch.tensor(qk.to_numpy()).tril(), atol=2e-2, rtol=1e-4)
    written = their_heads(bridge, cache, 1)[0, :, head]
    logits = ((written - written.mean(-1, keepdim=True)) * bridge.ln_final.weight) @ bridge.W_U[
        :, :13
    ]
    torch.testing.assert_close(logits.double(), torch.tensor(ov.to_numpy()), atol=2e-2, rtol=1e-4)


def test_a_heads_attribution_and_its_path_to_the_readout(pair):
    model, bridge, tokens = pair
    examples, head = model.held_out(16), model.config.n_heads // 2
    cache = bridge.run_with_cache(tokens)[1]
    written, last = their_heads(bridge, cache, 1)[:, :, head], model.config.n_layers - 1
    hooks = [(f"blocks.{last}.hook_resid_post", lambda resid, hook: resid - written)]
    ours = model(tokens, Drop(attn(1, head), READOUT))
    assert (ours - model(tokens)).abs().max() > 0.02
    assert_same(bridge.run_with_hooks(tokens, fwd_hooks=hooks), ours)

    spread = (
        cache[f"blocks.{last}.hook_resid_post"].var(-1, correction=0, keepdim=True) + 1e-5
    ).sqrt()
    logits = (
        (written - written.mean(-1, keepdim=True)) / spread * bridge.ln_final.weight
    ) @ bridge.W_U
    theirs = logits[:, -examples.n_answers :].gather(-1, examples.targets[..., None]).mean()
    parts = weights.logit_attribution(model, examples).set_index("component").logit
    assert parts[str(attn(1, head))] == pytest.approx(theirs.item(), abs=2e-3)


def test_a_gpt2_folder_gives_the_librarys_logits(tmp_path):
    torch.manual_seed(0)
    shape = {"n_layer": 2, "n_embd": 16, "n_head": 4, "vocab_size": 50, "n_positions": 12}
    theirs, tokens = GPT2LMHeadModel(GPT2Config(**shape)).eval(), torch.randint(50, (3, 9))
    for weight in theirs.parameters():
        weight.data += 0.3 * torch.randn_like(weight)
    theirs.save_pretrained(tmp_path / "my gpt")
    ours = circuitbook.import_model(tmp_path / "my gpt")
    torch.testing.assert_close(ours(tokens), theirs(tokens).logits, atol=1e-4, rtol=0)


def test_a_model_that_its_config_does_not_describe_is_refused():
    model = circuitbook.load("sorting/main", seed=0, device="cpu")
    model.blocks[0].mlp.gelu = torch.nn.ReLU()
    with pytest.raises(ValueError, match="other logits"):
        circuitbook.to_transformer_lens(model)
