import pytest
import torch
from torch import nn

from circuitbook import ModelConfig, Transformer
from circuitbook.hooks import ACTIVATIONS
from circuitbook.interventions import BlockEdge
from helpers import random_model, random_tokens, same_weights

RENAMED = {
    "ln1.": "norm1.",
    "ln2.": "norm2.",
    "attn.qkv.": "self_attn.in_proj_",
    "attn.out.": "self_attn.out_proj.",
    "mlp.up.": "linear1.",
    "mlp.down.": "linear2.",
}


@pytest.mark.parametrize(
    "config",
    [{}, {"n_layers": 3, "n_heads": 4, "n_positions": 7, "tied": False, "activation": "gelu"}],
)
def test_logits_match_pytorchs_own_transformer_layers(config):
    model, tokens = random_model(**config), random_tokens()
    shape, weights = model.config, model.state_dict()
    approximate = "tanh" if shape.activation == "gelu_tanh" else "none"
    x = weights["embed.weight"][tokens] + (
        weights["pos_embed.weight"][:6] if shape.n_positions else 0
    )
    for index in range(shape.n_layers):
        layer = nn.TransformerEncoderLayer(
            8,
            shape.n_heads,
            shape.d_mlp,
            0.0,
            nn.GELU(approximate),
            batch_first=True,
            norm_first=True,
        ).double()
        layer.load_state_dict(
            {
                theirs + kind: weights[f"blocks.{index}.{ours}{kind}"]
                for ours, theirs in RENAMED.items()
                for kind in ("weight", "bias")
            }
        )
        x = layer(x, torch.ones(6, 6, dtype=torch.bool).triu(1))
    expected = model.ln_final(x) @ weights["embed.weight" if shape.tied else "unembed.weight"].T
    torch.testing.assert_close(model(tokens), expected)
    assert shape.n_parameters(9) == sum(weight.numel() for weight in model.parameters())


def test_recorded_activations_add_up():
    model = random_model(n_heads=2)
    trace = model.run(random_tokens(), record=ACTIVATIONS)
    assert len(trace.activations) == 2 * len(ACTIVATIONS)
    total = trace["resid_pre", 1] + trace["attn_out", 1] + trace["mlp_out", 1]
    torch.testing.assert_close(trace["resid_post", 1], total)
    torch.testing.assert_close(trace["pattern", 0] @ trace["v", 0], trace["z", 0])


def test_only_known_and_requested_activations_are_given():
    model, tokens = random_model(), random_tokens()
    with pytest.raises(ValueError, match="Did you mean 'pattern'"):
        model.run(tokens, record=["patern"])
    with pytest.raises(KeyError, match="not recorded"):
        model.run(tokens, record=["k"])["v", 0]


@pytest.mark.parametrize("key", [("resid_post", -1), ("resid_post", 2), "resid_post"])
def test_a_wrong_layer_of_a_trace_is_told_what_to_write(key):
    trace = random_model().run(random_tokens(), record="resid_post")
    with pytest.raises(KeyError, match=r"the last is trace\['resid_post', 1\]"):
        trace[key]


def test_one_sequence_may_be_a_vector_or_is_told_what_to_write():
    model, tokens = random_model(), random_tokens()
    assert model.generate(tokens[0], 3).equal(model.generate(tokens, 3)[0])
    with pytest.raises(ValueError, match=r"not \(6,\). For one sequence, write tokens\[None\]"):
        model.run(tokens[0])
    with pytest.raises(ValueError, match=r"torch\.tensor"):
        model.generate([[1, 2]], 1)


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_gradients_reach_every_recorded_activation(name):
    trace = random_model().run(random_tokens(), BlockEdge(1, [4], [0]), record=name)
    assert torch.autograd.grad(trace.logits.square().sum(), trace[name, 0])[0].any()


def test_greedy_decoding_matches_a_token_by_token_loop():
    model, tokens = random_model(n_positions=9, tied=False), random_tokens(batch=20)
    grown = tokens
    for length in range(6, 10):
        edits = [BlockEdge(5, range(7, length), [0, 1])] if length > 7 else []
        grown = torch.cat([grown, model(grown, edits)[:, -1:].argmax(-1)], 1)
    assert torch.equal(model.generate(tokens, 4, [BlockEdge(5, [7, 8], [0, 1])]), grown[:, 6:])


def test_each_layer_starts_at_its_own_scale_from_the_seed_alone():
    config = ModelConfig(init_scale=0.01, layer_scales=(0.1, 0.5))
    before = torch.random.get_rng_state()
    model = Transformer(config, 100, seed=3)
    assert torch.equal(before, torch.random.get_rng_state())
    matrices = model.embed, model.blocks[0].attn.out, model.blocks[1].mlp.up
    assert [m.weight.std().item() for m in matrices] == pytest.approx([0.01, 0.1, 0.5], rel=0.05)
    assert same_weights(model, Transformer(config, 100, seed=3))
    assert not same_weights(model, Transformer(config, 100, seed=4))


def test_dropout_acts_only_in_training():
    model, tokens = random_model(dropout=0.5), random_tokens()
    assert torch.equal(model(tokens), random_model()(tokens))
    assert not torch.equal(model.train()(tokens), random_model()(tokens))


@pytest.mark.parametrize(
    ("tokens", "cause"),
    [
        ([1, 2], "shape"),
        ([[9]], "between 0 and 8"),
        ([[-1]], "between"),
        ([[0] * 5], "4 positions"),
    ],
)
def test_bad_tokens_are_refused(tokens, cause):
    with pytest.raises(ValueError, match=cause):
        random_model(n_positions=4)(torch.tensor(tokens))


@pytest.mark.parametrize("part", ["blocks.0", "blocks.1", "blocks.0.mlp.gelu", "blocks.1.attn"])
@pytest.mark.parametrize("activation", ["gelu", "gelu_tanh"])
def test_pytorchs_hooks_read_and_change_each_module(part, activation):
    model, tokens, seen = (
        random_model(activation=activation).requires_grad_(False),
        random_tokens(),
        [],
    )
    clean = model.run(tokens, record=ACTIVATIONS)
    name = {"gelu": "mlp_hidden", "attn": "attn_out"}.get(part.split(".")[-1], "resid_post")
    model.get_submodule(part).register_forward_hook(lambda _, __, out: seen.append(out) or out * 0)
    assert not torch.allclose(model(tokens), clean.logits)
    assert torch.equal(seen[0], clean[name, int(part.split(".")[1])])


def test_the_blocks_run_one_after_another_like_any_module():
    model, tokens = random_model(n_layers=3), random_tokens()
    resid = nn.Sequential(model.embed, *model.blocks, model.ln_final)(tokens)
    torch.testing.assert_close(resid @ model.unembedding.T, model(tokens))
