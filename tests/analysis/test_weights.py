"""The weight tools against forward passes. `test_interventions.py` has the hand-solved model."""

import pytest
import torch

from circuitbook import ModelConfig, Transformer
from circuitbook.analysis import batches
from circuitbook.analysis.ablations import mean_ablation
from circuitbook.analysis.weights import logit_attribution, ov_table, qk_table
from circuitbook.interventions import attn
from circuitbook.tasks import IGNORE, Examples
from helpers import random_model, random_tokens


@pytest.mark.parametrize("seed", range(6))
def test_the_parts_sum_to_the_logit(seed, monkeypatch):
    monkeypatch.setitem(batches.ELEMENTS, "cpu", 1000)
    model = random_model(seed=seed, n_heads=2, n_positions=6 * (seed % 2), tied=seed % 3 > 0)
    tokens, targets, rivals = (random_tokens(20, n, seed=seed + i) for i, n in enumerate((6, 2, 2)))
    logits = model(tokens)[:, -2:].gather(-1, torch.stack([targets, rivals], -1)).flatten(0, 1)[1:]
    targets[0, 0] = IGNORE
    own, theirs = logits.mean(0).tolist()
    assert logit_attribution(model, Examples(tokens, targets)).logit.sum() == pytest.approx(own)
    difference = logit_attribution(model, Examples(tokens, targets), rivals).logit.sum()
    assert difference == pytest.approx(own - theirs)


def test_the_first_layers_table_holds_its_scores():
    model, tokens = random_model(n_heads=2), random_tokens(1)
    scores = model.run(tokens, record="scores")["scores", 0][0, 1]
    table = torch.tensor(qk_table(model, 0, 1, tokens[0], tokens[0]).to_numpy())
    torch.testing.assert_close(table.tril(), scores.tril())


def test_a_lone_tokens_row_of_the_ov_table_is_the_heads_part_of_the_logit():
    model, token = random_model(n_heads=2, tied=False), torch.tensor([[3]])
    final = model.run(token, record="resid_post")["resid_post", 1]
    spread = (final.var(correction=0) + 1e-5).sqrt().item()
    part = logit_attribution(model, Examples(token, [[5]])).query("layer == 0 and head == 1")
    assert ov_table(model, 0, 1).loc[3, 5] / spread == pytest.approx(part.logit.item())


def test_a_head_is_ablated_alike_by_either_name():
    model, tokens = random_model(n_heads=2), random_tokens()
    examples = Examples(tokens, tokens)
    named = mean_ablation(model, examples, attn(0, 1)), mean_ablation(model, examples, attn(0), 1)
    torch.testing.assert_close(*(model(tokens, edit) for edit in named))


def test_a_changed_module_is_refused_unless_the_closed_form_still_holds(monkeypatch):
    model, examples = random_model(), Examples([[1, 2]], [[3]])
    model.blocks[0].mlp.gelu = torch.nn.ReLU()
    logit = model(examples.inputs)[0, -1, 3].item()
    assert logit_attribution(model, examples).logit.sum() == pytest.approx(logit)
    attention, plain = model.blocks[1].attn, model.blocks[1].attn.forward
    for forward in (lambda x, hook: 0 * x, lambda x, hook: 2 * plain(x, hook)):
        monkeypatch.setattr(attention, "forward", forward)
        with pytest.raises(ValueError, match="cannot follow"):
            ov_table(model, 1)


def test_what_cannot_be_read_is_refused():
    with pytest.raises(ValueError, match="name the tokens"):
        qk_table(Transformer(ModelConfig(d_model=2), 50_000), 0)
    model = random_model()
    with pytest.raises(ValueError, match=r"no attn\(0, head=1\)"):
        ov_table(model, 0, 1)
    with pytest.raises(ValueError, match="from 0 to 8"):
        qk_table(model, 0, keys=[-1])
    model.blocks[0].register_forward_hook(lambda _, __, out: 2 * out)
    with pytest.raises(ValueError, match="cannot follow hooks"):
        logit_attribution(model, Examples([[1]], [[1]]))
