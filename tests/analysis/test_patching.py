import numpy as np
import pytest
import torch
from torch.nn.functional import scaled_dot_product_attention

from circuitbook.analysis import batches, patching
from circuitbook.interventions import BlockEdge, PatchKeyValue
from circuitbook.papers import digits
from circuitbook.papers.digits import D_ONES, OUTPUTS
from circuitbook.tasks import Digits, Examples
from circuitbook.tasks.digits import queries_in
from helpers import random_model


def held_out(seed, count=None):
    queries = queries_in(Digits().split(seed), "test")[:count]
    return digits.encode(queries), digits.factors(queries)


@pytest.mark.parametrize(("seed", "ordered", "sources"), [(0, 5812, 1696), (1337, 4892, 1552)])
def test_pair_counts_match_the_authors(seed, ordered, sources):
    examples, factors = held_out(seed)
    assert len(patching.all_pairs(examples, factors, "D")) == ordered
    pairs = patching.matched_pairs(examples, factors)
    assert pairs.groupby("differs_in").size().tolist() == [sources] * 3
    differs = factors.to_numpy()[pairs.source] != factors.to_numpy()[pairs.donor]
    assert (differs == (pairs.differs_in.to_numpy()[:, None] == ["N", "B", "D"])).all()


def test_patching_one_layer_mirrors_patching_all_the_others():
    model = random_model(15, n_layers=3, n_positions=11, n_heads=2, init_scale=1, tied=False)
    examples, factors = held_out(0, 300)
    examples = Examples.from_parts(
        examples.prompts.numpy(), model.generate(examples.prompts, 2).numpy()
    )
    pairs = patching.all_pairs(examples, factors, "D")
    one, rest = (
        patching.patch_route(model, examples, pairs, D_ONES, OUTPUTS, layers).mean()
        for layers in ([1], [0, 2])
    )
    assert 0 < one.source_match < 1
    assert (one.source_match, one.donor_match) == (rest.donor_match, rest.source_match)


def test_batched_decoding_matches_plain_greedy_decoding(monkeypatch):
    monkeypatch.setitem(batches.ELEMENTS, "cpu", 5_000)
    model, examples = random_model(15, n_positions=11, init_scale=1), held_out(0, 200)[0]
    patch = PatchKeyValue(D_ONES, OUTPUTS, [0, 1], examples.inputs.flip(0))
    expected = model.generate(examples.prompts, 2, [patch])
    assert torch.equal(batches.decode(model, examples, [patch]), expected)
    assert not torch.equal(batches.predict(model, examples, [patch]), expected)
    with pytest.raises(ValueError, match="200 rows for 50 examples"):
        batches.decode(model, examples[:50], [patch])


def test_an_edit_that_reaches_no_answer_is_an_error():
    with pytest.raises(ValueError, match="no answer"):
        batches.predict(random_model(15), held_out(0, 5)[0], [BlockEdge(0, [D_ONES], [1])])


def test_separated_fields_hide_the_real_n_and_b_from_d_ones_but_not_from_the_outputs():
    model = random_model(15, n_layers=3, n_heads=2, n_positions=11)
    queries, donors = np.array([[255, 16, 1], [917, 3, 1]]), np.array([[40, 7, 0]] * 2)
    tokens, edits = digits.encode(queries).inputs, digits.separate_fields(donors, range(3))
    resid = model.run(tokens, edits, record=["resid_post"])["resid_post", 2]
    torch.testing.assert_close(*resid[:, digits.D_ONES])
    assert not torch.allclose(*resid[:, digits.OUTPUTS[0]])


def test_cumulative_ablation_against_pytorchs_attention_under_a_mask():
    model = random_model(15, n_layers=3, n_positions=11, n_heads=2, init_scale=1, tied=False)
    prompts = held_out(0, 300)[0].prompts
    examples = Examples.from_parts(prompts.numpy(), model.generate(prompts, 2).numpy())

    def exact(blocked):
        x = model.embed(examples.inputs) + model.pos_embed.weight
        for layer, block in enumerate(model.blocks):
            allowed = torch.ones(11, 11, dtype=torch.bool).tril()
            allowed[9:, 8] = layer not in blocked
            z = scaled_dot_product_attention(*block.attn.project(block.ln1(x)), allowed)
            x = x + block.attn.out(z.transpose(1, 2).flatten(2))
            x = x + block.mlp(block.ln2(x))
        written = model.unembed(model.ln_final(x))[:, 9:].argmax(-1)
        return (written == examples.targets).all(1).double().mean().item()

    ours = patching.cumulative_ablation(model, examples, D_ONES, OUTPUTS)
    ours = ours.pivot(index="n_blocked", columns="sweep", values="accuracy")
    assert list(ours.forward) == [exact(each) for each in ([], [0], [0, 1], [0, 1, 2])]
    assert list(ours.reverse) == [exact(each) for each in ([], [2], [1, 2], [0, 1, 2])]
    assert ours.forward[0] == 1 > ours.forward[1] != ours.reverse[1]
