"""Metrics, ablations, sweeps and `heads=`, each against a plain version."""

from copy import deepcopy
from itertools import product

import pytest
import torch
from torch.nn import functional as F

from circuitbook.analysis import batches, circuits, sweeps
from circuitbook.analysis.ablations import mean_ablation, resample_ablation
from circuitbook.analysis.accuracy import accuracy
from circuitbook.analysis.metrics import logit_lens, metrics
from circuitbook.analysis.seeds import Population
from circuitbook.interventions import (
    BlockEdge,
    ForceAttention,
    PatchKeyValue,
    PatchStream,
    RemoveAttention,
    RemoveHead,
    Replace,
    SetHead,
    attn,
    mlp,
)
from circuitbook.notebook import model_plots
from circuitbook.notebook.diagrams import circuit_diagram
from circuitbook.papers.sorting.lengths import by_length
from circuitbook.tasks import Examples
from helpers import random_model, random_tokens, tiny_model

MODEL = random_model(n_heads=2).requires_grad_(False)
EXAMPLES, DONORS = (
    Examples(random_tokens(10, seed=s), random_tokens(10, 2, seed=s + 5)) for s in (0, 1)
)
TOKENS = EXAMPLES.inputs


@pytest.fixture(autouse=True)
def several_batches(monkeypatch):
    monkeypatch.setitem(batches.ELEMENTS, "cpu", 600)


def lead(logits, targets, rivals):
    return (
        (logits.gather(2, targets[..., None]) - logits.gather(2, rivals[..., None])).mean().item()
    )


def test_logit_difference_and_kl():
    edit = RemoveHead(0, 1)
    clean, changed = (MODEL(TOKENS, edits)[:, -2:] for edits in ([], [edit]))
    row = metrics(MODEL, EXAMPLES, edit, rivals=DONORS.targets).iloc[0]
    assert row.logit_difference == pytest.approx(lead(changed, EXAMPLES.targets, DONORS.targets))
    assert row.kl == pytest.approx(
        F.kl_div(changed.log_softmax(2), clean.softmax(2), reduction="sum") / 20
    )
    first, second = clean.topk(2).indices.unbind(2)
    assert metrics(MODEL, Examples(TOKENS, first)).logit_difference.item() == pytest.approx(
        lead(clean, first, second)
    )


def test_the_logit_lens_is_the_model_cut_short():
    short = random_model(n_heads=2, n_layers=1).requires_grad_(False)
    short.load_state_dict(MODEL.state_dict(), strict=False)
    lens = logit_lens(MODEL, EXAMPLES).set_index("layer")
    for layer, model in enumerate((short, MODEL)):
        chance = model(TOKENS)[:, -2:].softmax(2).gather(2, EXAMPLES.targets[..., None]).mean()
        assert lens.probability[layer] == pytest.approx(chance)
    assert lens.kl[0] > lens.kl[1] == pytest.approx(0)


def test_the_sweeps_match_one_whole_pass_for_each_site():
    z = MODEL.run(DONORS.inputs, record="z")
    cases = {
        sweeps.patch_positions: [
            PatchStream(i, p, DONORS.inputs) for i, p in product((-1, 0, 1), range(6))
        ],
        sweeps.patch_heads: [SetHead(i, h, z["z", i][:, h]) for i, h in product((0, 1), repeat=2)],
    }
    for sweep, edits in cases.items():
        plain = [
            lead(MODEL(TOKENS, edit)[:, -2:], DONORS.targets, EXAMPLES.targets) for edit in edits
        ]
        assert list(sweep(MODEL, EXAMPLES, DONORS).logit_difference) == pytest.approx(
            plain, abs=1e-5
        )


def test_patching_the_embeddings_is_changing_the_token():
    swapped = TOKENS.clone()
    swapped[:, 2] = DONORS.inputs[:, 2]
    torch.testing.assert_close(MODEL(TOKENS, PatchStream(-1, 2, DONORS.inputs)), MODEL(swapped))


def test_mean_and_resample_ablation_against_a_forward_hook():
    hooked = deepcopy(MODEL)
    hooked.blocks[0].mlp.register_forward_hook(lambda _, __, out: out.mean(0).expand_as(out))
    edit = mean_ablation(MODEL, EXAMPLES, mlp(0))
    assert batches.predict(MODEL, EXAMPLES, edit).equal(hooked(TOKENS)[:, -2:].argmax(2))
    torch.testing.assert_close(MODEL(TOKENS, edit), hooked(TOKENS))

    own = MODEL.run(TOKENS, record="z")["z", 1][:, 0].flatten(1)
    drawn = resample_ablation(MODEL, EXAMPLES, attn(1), head=0).value.flatten(1)
    origin = torch.cdist(drawn, own).argmin(1).tolist()
    assert sorted(origin) == list(range(10))
    assert all(row != source for row, source in enumerate(origin))


@pytest.mark.parametrize("shape", [(8,), (1, 1, 8), (6, 8), (1, 6, 8)])
def test_one_value_stands_for_every_example(shape):
    zero = Replace(attn(1), value=torch.zeros(shape))
    assert batches.predict(MODEL, EXAMPLES, zero).equal(
        batches.predict(MODEL, EXAMPLES, RemoveAttention(1))
    )


@pytest.mark.parametrize(
    "make",
    [
        lambda **heads: BlockEdge(1, [4, 5], [0], **heads),
        lambda **heads: PatchKeyValue(1, [4, 5], [0], DONORS.inputs, **heads),
        lambda **heads: ForceAttention(0, [4], torch.full((10, 1), 2), **heads),
    ],
)
def test_an_intervention_in_one_head_leaves_the_other_alone(make):
    def z(*edits):
        return MODEL.run(TOKENS, edits, record="z")["z", 0]

    clean, every, one = z(), z(make()), z(make(heads=1))
    assert not every[:, 0].allclose(clean[:, 0])
    torch.testing.assert_close(one, torch.stack([clean[:, 0], every[:, 1]], 1))
    torch.testing.assert_close(z(make(heads=[0]), make(heads=[1])), every)
    with pytest.raises(ValueError, match="cannot take effect"):
        z(make(), make(heads=0))
    with pytest.raises(ValueError, match="no head 2"):
        z(make(heads=2))


def test_forcing_the_first_position_is_an_error_however_the_model_is_run():
    edit = ForceAttention(0, [0], torch.zeros(10, 1, dtype=torch.long))
    for run in (
        lambda: MODEL(TOKENS, edit),
        lambda: MODEL.generate(TOKENS, 1, edit),
        lambda: accuracy(MODEL, EXAMPLES, edit),
    ):
        with pytest.raises(ValueError, match="no effect"):
            run()


def test_an_iterator_reaches_every_model_and_one_length_is_a_list_of_one():
    population = Population([tiny_model(seed) for seed in range(2)], 20)
    examples = population.task.fresh(50)
    lazy, plain = (
        population.measure(metrics, examples, edits)
        for edits in (map(RemoveAttention, [0]), [RemoveAttention(0)])
    )
    assert lazy.equals(plain)
    assert population.measure(by_length, 4).equals(population.measure(by_length, [4]))


def test_a_circuit_that_explains_little_says_so():
    own = Examples(TOKENS, MODEL(TOKENS)[:, -1:].argmax(2))
    with pytest.warns(UserWarning, match="does not explain the model"):
        circuit = circuits.find(MODEL, own, list("abcdef"), threshold=2)  # which keeps nothing
    alone = MODEL(TOKENS[:, -1:]).argmax(2) == own.targets
    assert set(circuit.kept_only_accuracy) == {alone.double().mean().item()}


def test_drawings_use_the_tasks_own_names_and_outputs():
    (ax,) = circuit_diagram([{("b", "="): 0}], ["a", "b", "="], ()).axes
    assert [
        text.get_text()
        for text in ax.texts
        if text.get_position()[0] > 0 and "0" not in text.get_text() and text.get_text()
    ] == ["="]
    figure = model_plots.attention(
        MODEL.run(TOKENS, record="pattern")["pattern", 0][0], [*"abcde", "$x^$"]
    )
    figure.draw_without_rendering()  # a token is text, and never maths
    assert figure.axes[1].get_xticklabels()[-1].get_text() == "$x^$"
