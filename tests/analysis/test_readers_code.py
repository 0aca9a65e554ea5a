"""A reader's interventions and PyTorch hooks see the plain pass, in every analysis."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
import pandas as pd
import pytest
import torch
from torch import Tensor

import circuitbook
from circuitbook.analysis import ablations, batches, circuits, patching, probes, removals, sweeps
from circuitbook.analysis.accuracy import accuracy
from circuitbook.analysis.metrics import logit_lens, metrics
from circuitbook.hooks import ACTIVATIONS
from circuitbook.interventions import (
    PER_EXAMPLE,
    SHARED,
    BlockEdge,
    ForceAttention,
    Intervention,
    PatchKeyValue,
    PatchStream,
    RemoveAttention,
    RemoveHead,
    SetHead,
    SetStream,
    attn,
    mlp,
)
from circuitbook.tasks import Examples
from helpers import own_answers, random_model, random_tokens


@pytest.fixture
def sorter():
    return circuitbook.load("sorting/main", seed=0, device="cpu")


def measured(model, edits=(), n=2000):
    return accuracy(model, model.task.fresh(n), edits).sample_accuracy[0]


class ZeroRows(Intervention):
    def __init__(self, rows=slice(0), layer=1):
        self.rows, self.layer = rows, layer

    def on_attn_out(self, layer, x):
        if layer == self.layer:
            x[:, self.rows] = 0
        return x


class NoSelf(Intervention):
    def on_mask(self, layer, allowed):
        blind = allowed & ~torch.eye(len(allowed), dtype=torch.bool)
        blind[0, 0] = True
        return blind


@dataclass(frozen=True)
class Soften(RemoveAttention):
    def on_attn_out(self, layer, x):
        return 0.9 * x if layer == self.layer else x


@pytest.mark.parametrize(
    ("edit", "expected"),
    [(ZeroRows(slice(16, None)), 0.016), (ZeroRows(3), 0.9995), (Soften(1), 0.9995)],
)
def test_a_shipped_sorter_under_a_readers_edit(sorter, edit, expected):
    examples = sorter.task.fresh(2000)
    assert measured(sorter, edit) == metrics(sorter, examples, edit).sample_accuracy[0] == expected
    written = sorter.generate(examples.prompts[:100], 16, edit)
    assert examples[:100].accuracy(written)["sample_accuracy"] == pytest.approx(expected, abs=0.01)


def test_a_shipped_sorter_under_a_forward_hook(sorter):
    examples, rows = sorter.task.fresh(2000), []
    plain = examples.accuracy(sorter(examples.inputs, NoSelf())[:, 16:].argmax(-1))
    assert measured(sorter, NoSelf()) == plain["sample_accuracy"]
    sorter.register_forward_hook(lambda _, __, logits: rows.append(len(logits)))
    sorter.blocks[1].attn.register_forward_hook(
        lambda _, __, x: x * (torch.arange(32) < 16)[:, None]
    )
    assert measured(sorter) == 0.016
    assert sum(rows) == 2000


@dataclass(frozen=True)
class Add(Intervention):
    vector: Tensor

    def on_mlp_out(self, layer, x):
        return x + self.vector


@dataclass(frozen=True)
class AddShared(Add):
    vector: Tensor = field(metadata=SHARED)


@dataclass(frozen=True)
class ScaleEach(Intervention):
    factors: Tensor = field(metadata=PER_EXAMPLE)

    def on_mlp_hidden(self, layer, x):
        return x * self.factors[:, None, None]


def plain_accuracy(model, examples, edits=()):
    return examples.accuracy(model(examples.inputs, edits)[:, -examples.n_answers :].argmax(-1))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setitem(batches.ELEMENTS, "cpu", 1000)


@pytest.mark.parametrize("n", [8, 20])
def test_a_field_is_shared_or_one_for_each_or_refused(n, small_batches):
    model, noise = random_model(), torch.from_numpy(np.random.default_rng(0).normal(size=n))
    examples = own_answers(model, random_tokens(n))
    for edit in (AddShared(3 * noise[:8]), ScaleEach(5 * noise)):
        expected = plain_accuracy(model, examples, edit)
        assert accuracy(model, examples, edit).iloc[0].to_dict() == expected
        assert expected["token_accuracy"] < 1
    if n == model.config.d_model:
        with pytest.raises(ValueError, match=r"Add\.vector.*PER_EXAMPLE.*SHARED"):
            accuracy(model, examples, Add(noise))
    else:
        assert accuracy(model, examples, Add(noise[:8])).equals(
            accuracy(model, examples, AddShared(noise[:8]))
        )


@pytest.mark.parametrize(
    "hold", [Tensor.tolist, list, lambda x: pd.Series(x[:, 0]), lambda x: {0: x}, lambda x: (x, x)]
)
def test_data_for_each_example_in_another_container_is_refused(hold, small_batches):
    model = random_model()
    with pytest.raises(ValueError, match="PER_EXAMPLE"):
        accuracy(model, own_answers(model, random_tokens(20)), Add(hold(torch.zeros(20, 2))))


def test_a_position_for_each_example_or_a_mask_is_refused():
    with pytest.raises(ValueError, match="same for every example"):
        PatchStream(0, torch.tensor([[2], [3], [4]]), random_tokens(3))
    with pytest.raises(ValueError, match="same for every example"):
        SetStream(0, torch.tensor([2, 3, 4]), torch.zeros(3, 1, 8))
    for mask in ([False, True], np.array([False, True]), torch.tensor([False, True])):
        with pytest.raises(ValueError, match="not a mask"):
            BlockEdge(0, [2], [0], heads=mask)


def test_the_logit_lens_sees_a_hook_that_replaces_a_blocks_output():
    model = random_model()
    examples = own_answers(model, random_tokens(20))
    model.blocks[-1].register_forward_hook(lambda module, inputs, output: 0 * output)
    expected = plain_accuracy(model, examples)["token_accuracy"]
    assert logit_lens(model, examples).token_accuracy.iloc[-1] == expected < 1


def test_one_batch_may_force_nothing(small_batches):
    model, keys = random_model(), torch.tensor([[-1]] * 19 + [[0]])
    examples, edit = own_answers(model, random_tokens(20)), ForceAttention(0, 5, keys)
    assert accuracy(model, examples, edit).iloc[0].to_dict() == plain_accuracy(
        model, examples, edit
    )


def test_generating_under_an_edit_that_reaches_no_answer_is_refused():
    with pytest.raises(ValueError, match="only prompt rows"):
        random_model().generate(random_tokens(), 2, PatchStream(1, 2, random_tokens(seed=1)))


def test_examples_are_checked_and_may_be_reversed_views():
    values = np.arange(6).reshape(3, 2)
    with pytest.raises(ValueError, match="a row of each"):
        Examples(values, values[:1])
    assert Examples.from_parts(values, values[:, ::-1]).targets.tolist()[0] == [1, 0]


def test_padding_that_a_language_model_would_read_is_refused():
    model = random_model()
    model.pad_tokens = [8]
    with pytest.raises(ValueError, match="Measure each length apart"):
        metrics(model, Examples([[1, 2, 3], [1, 2, 8]], [[4], [4]]))


def readers_edit(rng, n, length):
    """An edit that depends on where a row is, and on the other rows of its sequence."""
    at, kind, row = int(rng.integers(2)), rng.integers(5), int(rng.integers(length))

    def change(self, layer, x):
        if layer == at:
            x[..., row:, :] += x[..., :1, :].flip(-1) * self.size.view(-1, *[1] * (x.ndim - 1))
        return x

    def louder_head(self, layer, z):
        return RemoveHead.on_z(self, layer, z) * torch.linspace(1, 3, length)[:, None]

    if kind == 0:
        return type("Mine", (RemoveHead,), {"on_z": louder_head})(at, 1)
    if kind == 1:
        return NoSelf()
    edit = type("Mine", (Intervention,), {f"on_{rng.choice(ACTIVATIONS)}": change})()
    edit.size = torch.from_numpy(rng.normal(size=n))
    return edit


def add_hook(rng, model, request):
    """On any module, the model included, before or after it, or on every module."""
    modules = [m for m in model.modules() if not isinstance(m, torch.nn.ModuleList)]
    chosen, kind = modules[rng.integers(len(modules))], rng.integers(3)

    def mix(x):
        return x + x.cumsum(-2).flip(-1) / 2 if x.is_floating_point() else x

    if kind == 0:
        chosen.register_forward_hook(lambda _, __, out: mix(out))
    elif kind == 1:
        chosen.register_forward_pre_hook(lambda _, args: (mix(args[0]), *args[1:]))
    else:
        register = torch.nn.modules.module.register_module_forward_hook
        request.addfinalizer(register(lambda m, _, out: mix(out) if m is chosen else out).remove)


def setting(seed, n=14):
    model = random_model(seed=seed, n_heads=2, n_positions=6 * (seed % 2), tied=seed % 3 > 0)
    prompts = random_tokens(n, 5, seed=seed)
    prompts[:, :2] = 1  # a prefix that a shortcut would share
    return np.random.default_rng(seed), model, own_answers(model, prompts)


@pytest.mark.parametrize("seed", range(40))
def test_analyses_under_any_edits_agree_with_plain_passes(seed, small_batches, request):
    rng, model, examples = setting(seed)
    edits = [readers_edit(rng, 14, 6), *[BlockEdge(1, [3, 4], 0)] * (seed % 2)]
    if seed % 4 == 0:
        edits = edits[1:]
        add_hook(rng, model, request)
    logits, clean = (model(examples.inputs, own)[:, -2:].log_softmax(-1) for own in (edits, ()))
    expected = examples.accuracy(logits.argmax(-1))
    assert accuracy(model, examples, edits).iloc[0].to_dict() == expected
    right = patching.answered_correctly(model, examples, edits)
    assert right.tolist() == examples.exact(logits.argmax(-1)).tolist()
    assert batches.decode(model, examples, edits).equal(model.generate(examples.prompts, 2, edits))
    found = metrics(model, examples, edits).iloc[0]
    assert found.token_accuracy == expected["token_accuracy"]
    assert found.kl == pytest.approx((clean.exp() * (clean - logits)).sum(-1).mean().item())


@pytest.mark.parametrize("seed", range(16))
@torch.no_grad()
def test_analyses_that_take_no_edits_agree_with_plain_passes(seed, small_batches, request):
    rng, model, examples = setting(seed)
    if seed > 1:  # the first two take the shortcuts
        add_hook(rng, model, request)
    donors, layers = examples[np.roll(np.arange(14), 1)], range(2)
    trace = model.run(examples.inputs, record=["resid_post", "mlp_out"])

    def exact(*edits):
        return plain_accuracy(model, examples, edits)["sample_accuracy"]

    def written(edit, wanted):
        return wanted.exact(model.generate(examples.prompts, 2, edit))

    for row in removals.by_layers_kept(model, examples).itertuples():
        assert row.sample_accuracy == exact(*(RemoveAttention(i) for i in {0, 1} - {*row.kept}))
    best = [max(exact(RemoveHead(layer, head)) for head in range(2)) for layer in layers]
    assert list(removals.cheapest_head(model, examples).sample_accuracy) == best
    forward = patching.cumulative_ablation(model, examples, 2, [4, 5]).query("sweep == 'forward'")
    assert forward.accuracy.iloc[1] == exact(BlockEdge(2, [4, 5], 0))
    drop = circuits.edge_drops(model, examples)
    for source, through in product(range(3), layers):
        cut = BlockEdge(source, 3, range(through + 1))
        assert drop(source, 3, through) == pytest.approx(exact() - exact(cut))

    pairs = pd.DataFrame({"source": range(14), "donor": np.roll(np.arange(14), 1)})
    routes = patching.patch_route(model, examples, pairs, 3, [4, 5], layers)
    patch = PatchKeyValue(3, [4, 5], layers, donors.inputs)
    assert routes.source_match.tolist() == written(patch, examples).tolist()
    assert routes.donor_match.tolist() == written(patch, donors).tolist()

    z = model.run(donors.inputs, record="z")
    streams = sweeps.patch_positions(model, examples, donors).query("layer < 1").itertuples()
    heads = sweeps.patch_heads(model, examples, donors).itertuples()
    cells = [(row, PatchStream(row.layer, row.position, donors.inputs)) for row in streams]
    cells += [(r, SetHead(r.layer, r.head, z["z", r.layer][:, r.head])) for r in heads]
    for row, edit in cells:
        logits = model(examples.inputs, edit)[:, -2:]
        theirs, own = (logits.gather(-1, each.targets[..., None]) for each in (donors, examples))
        assert row.logit_difference == pytest.approx((theirs - own).mean().item(), abs=1e-4)
        assert row.donor_match == written(edit, donors).sum().item() / 14

    mean = ablations.mean_ablation(model, examples, mlp(1)).value
    torch.testing.assert_close(mean, trace["mlp_out", 1].mean(0, keepdim=True))
    lens = model.unembedded(trace["resid_post", 0])[:, -2:].argmax(-1)
    assert (
        logit_lens(model, examples).token_accuracy[1] == examples.accuracy(lens)["token_accuracy"]
    )


@pytest.mark.parametrize("seed", range(4))
@torch.no_grad()
def test_probes_and_resampling_read_what_a_hooked_model_computes(seed, small_batches, request):
    rng, model, examples = setting(seed, 60)
    add_hook(rng, model, request)
    fed = examples.with_answers(model.generate(examples.prompts, 2)).inputs
    state = model.run(fed, record="resid_post")["resid_post", 1][:, 5]
    targets = pd.DataFrame({"y": examples.inputs[:, 3].numpy() + rng.normal(size=60)})
    found = probes.probe_streams(model, examples, list("abcdef"), targets)
    assert found.r2.iloc[-1] == pytest.approx(probes.probe_features(state.numpy(), targets).r2[0])
    drawn = ablations.resample_ablation(model, examples, attn(1)).value
    plain = model.run(examples.inputs, record="attn_out")["attn_out", 1]
    torch.testing.assert_close(drawn.sort(0).values, plain.sort(0).values)
