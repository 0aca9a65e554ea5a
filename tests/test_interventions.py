"""Every intervention against a micro model that is solved on paper.

The model has width 4, two heads of width 2, and two tokens, e₀ = (1, -1, 1, -1) and e₁ = -e₀.
LayerNorm leaves such a vector alone, so a position is described by one number: its sign s, +1 for
token 0 and -1 for token 1. In both layers every query is (√2·ln 3 / 2, 0), and keys and values
copy the normalised input. So a key with s = +1 has three times the weight of one with s = -1, and
attention writes e₀·(the weighted mean of s) + BIAS·e₀. MLP 0 writes MLP_BIAS·e₀, and MLP 1
nothing. For the signs (+, -, -), attention 0's means are 1, (3-1)/4 and (3-2)/5.
"""

import math
from dataclasses import dataclass
from itertools import permutations

import numpy as np
import pytest
import torch

from circuitbook import ModelConfig, Transformer
from circuitbook.analysis.weights import logit_attribution, ov_table, qk_table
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
    SetStream,
    attn,
    mlp,
)
from circuitbook.tasks import Examples
from helpers import random_model, random_tokens

E0 = torch.tensor([1.0, -1.0, 1.0, -1.0], dtype=torch.float64)
BIAS, MLP_BIAS = 0.125, 0.5
TOKENS = torch.tensor([[0, 1, 1]])
CLEAN = [1, 1 / 2, 1 / 5]


@pytest.fixture
def micro():
    model = (
        Transformer(ModelConfig(d_model=4, n_heads=2), n_tokens=2).double().requires_grad_(False)
    )
    model.embed.weight.copy_(torch.stack([E0, -E0]))
    for block in model.blocks:
        for weight in (*block.attn.parameters(), *block.mlp.parameters()):
            weight.zero_()
        block.ln1.eps = 1e-30
        block.attn.qkv.weight[4:] = torch.eye(4).repeat(2, 1)
        block.attn.qkv.bias[[0, 2]] = math.sqrt(2) * math.log(3) / 2
        block.attn.out.weight.copy_(torch.eye(4))
        block.attn.out.bias.copy_(BIAS * E0)
    model.blocks[0].mlp.down.bias.copy_(MLP_BIAS * E0)
    model.ln_final = torch.nn.Identity()  # then the logit of token 0 is four times the residual
    return model


def means(model, edits, layer=0, column=0):
    out = model.run(TOKENS, edits, record=["attn_out"])["attn_out", layer]
    return pytest.approx((out[0, :, column] - BIAS).tolist())


def readout(model, edits):
    return pytest.approx((model(TOKENS, edits)[0, :, 0] / 4).tolist())


def test_the_clean_pass(micro):
    # After layer 0 the residuals are 2.625, 0.125 and -0.175, so layer 1 sees (+, +, -).
    assert means(micro, []) == CLEAN
    assert means(micro, [], layer=1) == [1, 1, 5 / 7]
    assert readout(micro, []) == [3.75, 1.25, -0.05 + 5 / 7]


def test_removing_an_attention_removes_its_bias_and_keeps_its_mlp(micro):
    assert readout(micro, [RemoveAttention(1)]) == [2.625, 0.125, -0.175]
    assert readout(micro, [RemoveAttention(0), RemoveAttention(1)]) == [1.5, -0.5, -0.5]


def test_removing_a_head_keeps_the_other_head_and_the_bias(micro):
    assert means(micro, [RemoveHead(0, 1)], column=0) == CLEAN
    assert means(micro, [RemoveHead(0, 1)], column=2) == [0, 0, 0]


def test_blocking_an_edge_renormalises_only_its_rows_and_layers(micro):
    assert means(micro, [BlockEdge(1, [2], [0])]) == [1, 1 / 2, 1 / 2]
    assert means(micro, [BlockEdge(0, [1, 2], [0])]) == [1, -1, -1]
    assert means(micro, [BlockEdge(0, [2], [1])]) == CLEAN
    assert means(micro, [BlockEdge(0, [2], [1])], layer=1) == [1, 1, 1 / 2]


def test_a_patch_gives_the_donors_key_and_value_to_its_rows_alone(micro):
    # Row 2 sees (+, +, -): (3 + 3 - 1) / 7. With the value alone it would be 3/5.
    patch = PatchKeyValue(1, [2], [0], donor=torch.tensor([[1, 0]]))
    assert means(micro, [patch]) == [1, 1 / 2, 5 / 7]


def test_forcing_a_row(micro):
    assert means(micro, [ForceAttention(0, [2], torch.tensor([[1]]))]) == [1, 1 / 2, -1]
    assert means(micro, [ForceAttention(0, [1, 2], torch.tensor([[-1, 0]]))]) == [1, 1 / 2, 1]
    split = ForceAttention(0, [2], torch.tensor([[[0, 1, 2]]]))
    assert means(micro, [split]) == [1, 1 / 2, -1 / 3]


def test_dropping_a_component_affects_only_its_readers(micro):
    assert readout(micro, [Drop(mlp(0), READOUT)]) == [3.25, 0.75, -0.55 + 5 / 7]
    # Without MLP 0, attention 1 sees (+, -, -), while the readout still gets MLP 0.
    assert readout(micro, [Drop(mlp(0), attn(1))]) == [3.75, 0.75, 0.15]
    assert readout(micro, [Drop(mlp(0))]) == [3.25, 0.25, -0.35]


def test_replacing_a_component(micro):
    edit = Replace(mlp(0), READOUT, value=2 * E0.expand(1, 3, 4))
    assert readout(micro, [edit]) == [5.25, 2.75, 1.45 + 5 / 7]


def test_freezing_closes_the_indirect_path(micro):
    force = ForceAttention(0, [2], torch.tensor([[0]]))  # makes the last residual 0.625
    assert readout(micro, [force]) == [3.75, 1.25, 1.75]
    assert readout(micro, [force, Freeze(attn(1))]) == [3.75, 1.25, 0.75 + 5 / 7]


MIXED = [
    BlockEdge(1, [4, 5], [0, 2]),
    PatchKeyValue(2, [4, 5], [0, 1], random_tokens(seed=1)),
    ForceAttention(1, [3, 4], torch.tensor([[0, 2], [1, -1], [-1, 2], [3, 4]])),
    RemoveHead(1, 0),
    Freeze(mlp(1), READOUT),
]


def test_order_does_not_matter_and_the_model_is_unchanged():
    model, tokens = random_model(n_layers=3, n_heads=2), random_tokens()
    clean, expected = model(tokens), model(tokens, MIXED)
    for order in permutations(MIXED):
        torch.testing.assert_close(model(tokens, order), expected)
    for index in range(len(MIXED)):
        assert not torch.allclose(model(tokens, MIXED[:index] + MIXED[index + 1 :]), expected)
    assert torch.equal(model(tokens), clean)


def test_a_patch_from_the_example_itself_changes_nothing():
    model, tokens = random_model(n_heads=2), random_tokens()
    patch = PatchKeyValue(2, [3, 5], range(2), tokens)
    torch.testing.assert_close(model(tokens, [patch]), model(tokens))


KEY = torch.tensor([[0]])


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ([RemoveAttention(2)], "no layer 2"),
        ([RemoveAttention(-1)], "no layer -1"),
        ([ForceAttention(1, [2], KEY), Freeze(attn(1))], "beside"),
        ([RemoveHead(1, 0), Drop(attn(1))], "beside"),
        ([RemoveHead(0, 2)], "no head 2"),
        ([BlockEdge(2, [1], [0])], "future"),
        ([BlockEdge(0, [3], [0])], "no position 3"),
        ([BlockEdge(0, [0], [0])], "every key"),
        ([BlockEdge(0, [1], [1]), BlockEdge(1, [1], [1])], "every key"),
        ([PatchKeyValue(1, [2], [0], KEY)], "reaches position 1"),
        ([ForceAttention(0, [1], torch.tensor([[2]]))], "future"),
        ([ForceAttention(0, [1, 2], KEY)], "each query"),
        ([Drop(mlp(1), attn(1))], "readers of"),
        ([Drop(attn(5))], "components are"),
        ([Replace(EMBED, value=torch.zeros(3))], "shape"),
        ([Freeze(attn(1))], "no effect"),
        ([Freeze(mlp(0)), RemoveAttention(1)], "no effect"),
        ([RemoveAttention(0), RemoveAttention(0)], "beside"),
        ([RemoveAttention(0), RemoveHead(0, 1)], "beside"),
        ([RemoveAttention(1), BlockEdge(0, [1], [1])], "beside"),
        ([RemoveAttention(1), Drop(attn(1))], "beside"),
        ([RemoveAttention(1), Drop(EMBED, attn(1))], "beside"),
        ([ForceAttention(0, [2], KEY), BlockEdge(1, [2], [0])], "beside"),
        ([BlockEdge(0, [2], [0]), PatchKeyValue(0, [2], [0], TOKENS)], "beside"),
        ([Drop(EMBED), Drop(EMBED, READOUT)], "beside"),
    ],
)
def test_an_intervention_that_cannot_take_effect_is_an_error(micro, edits, cause):
    with pytest.raises(ValueError, match=cause):
        micro(TOKENS, edits)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: RemoveAttention(range(2)), "takes one layer"),
        (lambda: BlockEdge(0, [1], []), "at least one layer"),
        (lambda: BlockEdge(0, [1, 1], 0), "none twice"),
        (lambda: ForceAttention(0, [1], torch.tensor([[-1]])), "not all -1"),
        (lambda: type("Mine", (Drop,), {"on_read": print}), "never be called"),
        (lambda: type("Mine", (Intervention,), {"footprint": Footprint()}), "needs a method"),
    ],
)
def test_what_no_model_could_take_is_refused_at_once(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()


@dataclass(frozen=True)
class Negate(Intervention):
    where: Footprint
    notes: object = None

    def footprint(self, config):
        return self.where

    def on_attn_out(self, layer, x):
        return 2 * BIAS * E0 - x


def test_a_footprint_confines_a_hook_to_its_layers_and_rows(micro):
    assert means(micro, [Negate(Footprint(layers=0, first_position=1))]) == [1, -1 / 2, -1 / 5]
    assert means(micro, [Negate(Footprint(last_position=1))]) == [-1, -1 / 2, 1 / 5]
    assert means(micro, [Negate(Footprint(layers=1))]) == CLEAN


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ([Negate(Footprint(layers=2))], "layers from 0 to 1"),
        ([Negate(Footprint(first_position=3))], "positions in order"),
        ([Negate(Footprint(reads=attn(0))), RemoveAttention(0)], "beside"),
        ([Negate(Footprint(overrides=attn(0))), RemoveHead(0, 0)], "beside"),
        ([Negate(Footprint(layers=1)), Freeze(attn(0))], "no effect"),
        ([Negate(Footprint(layers=1, last_position=1))], "only prompt rows"),
    ],
)
def test_a_readers_footprint_gives_the_same_refusals(micro, edits, cause):
    with pytest.raises(ValueError, match=cause):
        micro.generate(TOKENS, 1, edits)


def test_a_subclass_makes_its_own_promises(micro):
    assert type("Mine", (RemoveAttention,), {})(0).footprint(micro.config) is None


@pytest.mark.parametrize(
    "make",
    [
        lambda x: ForceAttention(0, range(4), x[:, :4]),
        lambda x: ForceAttention(0, 5, x[:1, :1]),
        lambda x: PatchKeyValue(0, 1, 0, x),
        lambda x: PatchStream(0, 1, TOKENS, projection=x.double()),
        lambda x: Replace(EMBED, value=x.bfloat16()),
        lambda x: Negate(Footprint(), x),
        lambda x: Negate(Footprint(), {"in": [np.array(x.tolist())]}),
    ],
)
def test_interventions_compare_hash_and_print_as_values(make):
    one, same, other = (make(random_tokens(seed=seed)) for seed in (0, 0, 1))
    assert one == same != other
    assert len({one, same, other}) == 2
    assert repr(one) == repr(same) != repr(other)


def test_setting_a_stream_changes_what_later_layers_read(micro):
    # Layer 1 then sees (+, -, -), so its means are those of the clean layer 0.
    edit = SetStream(0, 1, -2 * E0.view(1, 1, 4))
    assert readout(micro, [edit]) == [3.75, -2 + 1 / 2 + BIAS, -0.175 + 1 / 5 + BIAS]
    assert readout(micro, [SetStream(1, 1, 7 * E0.view(1, 1, 4))]) == [3.75, 7, -0.05 + 5 / 7]


def test_a_projection_limits_the_change_to_its_subspace(micro):
    first_two = torch.diag(torch.tensor([1.0, 1, 0, 0]))
    edit = SetStream(0, [0, 2], torch.zeros(1, 2, 4), projection=first_two)
    stream = micro.run(TOKENS, [edit], record=["resid_post"])["resid_post", 0][0]
    assert stream[:, 0].tolist() == pytest.approx([0, 0.125, 0])
    assert stream[:, 2].tolist() == pytest.approx([2.625, 0.125, -0.175])


def test_a_stream_patch_combines_with_paths_on_either_side_of_it(micro):
    patch = PatchStream(0, 2, torch.zeros_like(TOKENS))
    assert readout(micro, [patch, Freeze(attn(1))]) == [3.75, 1.25, 2.625 + 5 / 7 + BIAS]
    assert readout(micro, [patch, Drop(attn(0), mlp(0))]) == [3.75, 1.25, 3.75]


def test_patching_a_stream_takes_the_donors(micro):
    # The donor (+, +, +) holds 2.625 everywhere after layer 0, so layer 1 sees (+, +, +).
    edit = PatchStream(0, 2, torch.zeros_like(TOKENS))
    assert readout(micro, [edit]) == [3.75, 1.25, 3.75]


@pytest.mark.parametrize(
    ("edits", "cause"),
    [
        ([SetStream(2, 0, torch.zeros(1, 1, 4))], "no layer 2"),
        ([SetStream(0, [0, 1], torch.zeros(1, 3, 4))], "value of shape"),
        ([SetStream(0, 0, torch.zeros(1, 1, 4), projection=torch.eye(3))], "projection of shape"),
        ([PatchStream(0, 2, TOKENS[:, :2])], "donor for each example"),
        ([PatchStream(0, 2, TOKENS), Drop(attn(0))], "beside"),
    ],
)
def test_a_stream_edit_that_cannot_work_is_refused(micro, edits, cause):
    with pytest.raises(ValueError, match=cause):
        micro(TOKENS, edits)


def test_a_path_from_one_head(micro):
    """Each head writes two of the four columns, and so half of what its attention's means add."""
    head, clean = attn(0, head=1), torch.tensor([3.75, 1.25, -0.05 + 5 / 7]).double()
    without = clean - torch.tensor(CLEAN).double() / 2
    assert readout(micro, [Drop(head, READOUT)]) == without.tolist()
    assert readout(micro, [Replace(head, READOUT, value=2 * E0)]) == (without + 2).tolist()
    forced = [
        ForceAttention(0, [2], torch.tensor([[0]])),
        RemoveAttention(1),
    ]  # a mean of 1, not 1/5
    assert readout(micro, forced) == [2.625, 0.125, 0.625]
    assert readout(micro, [*forced, Freeze(head, READOUT)]) == [2.625, 0.125, 0.225]


def test_dropping_a_head_from_every_reader_is_removing_it():
    model, tokens = random_model(n_heads=2), random_tokens()
    torch.testing.assert_close(model(tokens, Drop(attn(0, 1))), model(tokens, RemoveHead(0, 1)))


@pytest.mark.parametrize(
    "edits",
    [
        [Drop(attn(0, head=2))],
        [Drop(EMBED, attn(1, head=0))],
        [Drop(attn(0, head=0)), RemoveHead(0, 0)],
        [Drop(attn(0, head=0)), RemoveAttention(0)],
        [Drop(attn(0, head=0), READOUT), Drop(attn(0), READOUT)],
    ],
)
def test_a_path_from_a_head_that_is_not_there_is_refused(micro, edits):
    with pytest.raises(ValueError, match="head"):
        micro(TOKENS, edits)


def test_the_tables_and_the_attribution_of_the_micro_model(micro):
    micro.ln_final = torch.nn.LayerNorm(4, eps=1e-30).double()
    half = math.log(3) / 2
    assert qk_table(micro, 1, 1).to_numpy().flatten() == pytest.approx([half, -half, half, -half])
    assert ov_table(micro, 0, 1).to_numpy().flatten() == pytest.approx([2, -2, -2, 2])
    # At position 1 the stream is -1 + 1/2 + MLP_BIAS + 1 + 2 BIAS = 1.25, and the logit is 4.
    parts = logit_attribution(micro, Examples(TOKENS[:, :2], [[0]])).set_index("component").logit
    expected = {"EMBED": -1, "attn(0, head=0)": 1 / 4, "attn(0, head=1)": 1 / 4}
    expected |= {"attn(1, head=0)": 1 / 2, "attn(1, head=1)": 1 / 2, "mlp(0)": MLP_BIAS}
    assert (parts * 1.25 / 4).to_dict() == pytest.approx(
        expected | {"mlp(1)": 0, "biases": 2 * BIAS}
    )


def test_a_subclass_cannot_drop_the_footprint_that_its_parents_hooks_rely_on():
    class Halve(Intervention):
        def footprint(self, config):
            return Footprint(layers=[1])

        def on_mlp_out(self, layer, x):
            return x / 2

    with pytest.raises(ValueError, match=r"Child needs its own method footprint"):
        type("Child", (Halve,), {})
