"""A reader's interventions and PyTorch hooks see the plain pass, in every analysis."""

from dataclasses import dataclass
from functools import partial, wraps
from itertools import product
from unittest import mock

import numpy as np
import pandas as pd
import pytest
import torch
from torch import Tensor

import circuitbook
from circuitbook.analysis import (
    ablations,
    batches,
    circuits,
    one_call,
    patching,
    probes,
    removals,
    sweeps,
    weights,
)
from circuitbook.analysis.accuracy import accuracy
from circuitbook.analysis.metrics import logit_lens, metrics
from circuitbook.hooks import ACTIVATIONS
from circuitbook.interventions import (
    BlockEdge,
    Footprint,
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
from circuitbook.model import MLP, Attention, Block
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


class DeclaredAdd(Add):
    def footprint(self, config):
        return Footprint()


@dataclass(frozen=True)
class ScaleEach(Intervention):
    factors: Tensor

    def footprint(self, config):
        return Footprint(per_example="factors")

    def on_mlp_hidden(self, layer, x):
        return x * self.factors[:, None, None]


def plain_accuracy(model, examples, edits=()):
    return examples.accuracy(model(examples.inputs, edits)[:, -examples.n_answers :].argmax(-1))


@pytest.fixture
def small_batches(monkeypatch):
    monkeypatch.setitem(batches.ELEMENTS, "cpu", 1000)


@pytest.mark.parametrize("n", [8, 20])
def test_a_tensor_is_cut_to_a_batch_only_if_the_footprint_says_so(n, small_batches):
    model, noise = random_model(), torch.from_numpy(np.random.default_rng(0).normal(size=n))
    examples, each = own_answers(model, random_tokens(n)), 3 * noise.outer(noise[:8])[:, None]
    for edit in (Add(3 * noise[:8]), DeclaredAdd(3 * noise[:8]), Add(each), ScaleEach(5 * noise)):
        expected = plain_accuracy(model, examples, edit)
        assert accuracy(model, examples, edit).iloc[0].to_dict() == expected
        assert expected["token_accuracy"] < 1
    with pytest.raises(RuntimeError, match="name it in its Footprint's per_example"):
        accuracy(model, examples, DeclaredAdd(each))
    with pytest.raises(ValueError, match=r"ScaleEach\.factors is per_example"):
        accuracy(model, examples, ScaleEach(noise.tolist()))


def test_only_undeclared_code_is_refused_past_a_size(monkeypatch):
    monkeypatch.setattr(one_call, "MAX_BYTES", 10 * 7 * 24 * 8)
    model, vector = random_model(), torch.zeros(8)
    examples = own_answers(model, random_tokens(11))
    assert accuracy(model, examples[:10], Add(vector)).sample_accuracy[0] == 1
    assert accuracy(model, examples, DeclaredAdd(vector)).sample_accuracy[0] == 1
    with pytest.raises(ValueError, match=r"Add has no footprint.* 11 examples.* limit is 10"):
        accuracy(model, examples, Add(vector))
    model.register_forward_hook(lambda *_: None)
    with pytest.raises(ValueError, match="PyTorch hook"):
        accuracy(model, examples)


class MeanOverExamples(Intervention):
    def on_resid_pre(self, layer, x):
        x[:, 2:] = (x[:, 2:] + x[:, 2:].mean(0)) / 2
        return x


def test_a_mean_over_examples_is_over_all_of_them(small_batches):
    model = random_model()
    examples = own_answers(model, random_tokens(40, 3).sort(0).values, 4)
    expected = plain_accuracy(model, examples, MeanOverExamples())
    assert accuracy(model, examples, MeanOverExamples()).iloc[0].to_dict() == expected
    assert plain_accuracy(model, examples[:4], MeanOverExamples()) != expected


class Counting(Intervention):
    calls = []  # noqa: RUF012

    def __init__(self, factors):
        self.factors, self.n, self.total, self.seen = factors, 0, torch.zeros(()), []

    def on_mlp_out(self, layer, x):
        if layer == 0:
            self.n += len(x)
            self.total += len(x)
            self.seen.append(x)
            self.calls.append(len(x))
        return x * self.factors[:, None, None]


def test_a_collector_sees_each_example_once(small_batches):
    model, seen, edit = random_model(), [], Counting(torch.linspace(0, 2, 200))
    examples = own_answers(model, random_tokens(200))

    class Watching(Intervention):
        def on_z(self, layer, z):
            seen.extend(z if layer else [])
            return z

    accuracy(model, examples, edit)
    accuracy(model, examples, Watching())
    assert edit.n == edit.total == sum(map(len, edit.seen)) == sum(edit.calls) == len(seen) == 200
    model.blocks[0].register_forward_hook(lambda _, __, out: seen.extend(out))
    accuracy(model, examples, edit)
    assert len(seen) == 400


def undeclared(hook, change):
    return type("Mine", (Intervention,), {hook: lambda self, layer, x: change(x)})()


def next_row_at_7(x):
    x[:, 7] = x[:, 8]
    return x


class ReadsTheTokens(Intervention):
    def bind(self, context):
        self.later = context.tokens.roll(-1, 1)
        return self

    def on_mlp_out(self, layer, x):
        return x + torch.nn.functional.one_hot(self.later % 8, 8)


@pytest.mark.parametrize(
    "edit",
    [
        undeclared("on_mask", torch.ones_like),
        undeclared("on_mlp_out", lambda x: x - x.mean(1, keepdim=True)),
        undeclared("on_mlp_out", lambda x: x - x.mean((0, 1)) + torch.randn(8)),
        undeclared("on_pattern", lambda x: torch.ones_like(x) / 10),
        undeclared("on_resid_pre", next_row_at_7),
        ReadsTheTokens(),
    ],
)
def test_no_score_comes_from_reading_the_answer(edit):
    model = random_model(init_scale=1, tied=False)
    examples = own_answers(model, random_tokens(20), 5)
    for analysis in (accuracy, metrics, patching.answered_correctly, batches.decode):
        with pytest.raises(ValueError, match=rf"{type(edit).__name__}\(\.*\) lets .* later tokens"):
            analysis(model, examples, edit)
    assert model(examples.inputs, edit).isfinite().all()


@pytest.mark.parametrize(
    "noise", [torch.randn_like, lambda x: torch.from_numpy(np.random.normal(size=x.shape))]
)
def test_noise_is_not_taken_for_reading_the_answer(noise):
    model, edit = random_model(), undeclared("on_mlp_out", lambda x: x + noise(x) / 1000)
    examples = own_answers(model, random_tokens(20), 3)
    assert accuracy(model, examples, edit).token_accuracy[0] > 0.9
    assert examples.accuracy(model.generate(examples.prompts, 3, edit))["token_accuracy"] > 0.9


@dataclass(frozen=True)
class Peek(Intervention):
    row: int

    def on_resid_pre(self, layer, x):
        x[:, self.row] += x[:, self.row + 1]
        return x


GLOBAL_RNG = np.random.default_rng(0)


class UnrepeatableNoise(Intervention):
    def on_resid_pre(self, layer, x):
        return x + 1e-3 * torch.as_tensor(GLOBAL_RNG.normal(size=x.shape))


@pytest.mark.parametrize("n", [1, 3, 40])
@pytest.mark.parametrize("noise", [[], [UnrepeatableNoise()]])
def test_reading_one_later_row_is_refused_on_few_examples_and_under_noise(sorter, n, noise):
    examples = sorter.task.fresh(n)
    assert accuracy(sorter, examples, noise).token_accuracy[0] > 0.9
    for row in (16, 21, 30):
        with pytest.raises(ValueError, match=f"up to {row} read later tokens"):
            accuracy(sorter, examples, [Peek(row), *noise])


def test_a_collector_with_slots_sees_each_example_once(sorter):
    @dataclass(frozen=True, slots=True)
    class Collect(Intervention):
        sizes: list

        def on_mlp_out(self, layer, x):
            self.sizes.append(len(x))
            return 0.9 * x

    accuracy(sorter, sorter.task.fresh(40), [collect := Collect([])])
    assert collect.sizes == [40, 40]  # one for each layer


class NoFirstKey(Intervention):
    def on_scores(self, layer, scores):
        scores[..., 0] = -torch.inf
        return scores


class DeclaredNoFirstKey(NoFirstKey):
    def footprint(self, config):
        return Footprint(layers=0, rowwise=True)


@pytest.mark.parametrize("edit", [NoFirstKey(), DeclaredNoFirstKey()])
def test_no_score_comes_from_nan(edit):
    model = random_model()
    examples = own_answers(model, random_tokens())
    for analysis in (accuracy, metrics, batches.decode):
        with pytest.raises(ValueError, match=r"NoFirstKey\(\) gives logits that are NaN"):
            analysis(model, examples, edit)
    with pytest.raises(ValueError, match=r"NoFirstKey\(\) gives logits that are NaN"):
        model.generate(examples.prompts, 1, edit)


def test_nan_from_a_hook_is_refused_and_a_diverged_model_is_never_right():
    model, tokens = random_model(), random_tokens()
    examples = Examples(tokens, 0 * tokens[:, -2:])
    hook = model.blocks[0].register_forward_hook(lambda _, __, out: out / 0)
    with hook, pytest.raises(ValueError, match="PyTorch hooks"):
        accuracy(model, examples)
    model.blocks[0].mlp.up.bias.data[0] = torch.nan
    assert accuracy(model, examples, RemoveHead(1, 0)).token_accuracy[0] == 0
    assert metrics(model, examples).token_accuracy[0] == 0


def wrapped(kind, change):
    @wraps(kind.forward)
    def forward(self, x, hook=None):
        return change(forward.__wrapped__(self, x, hook))

    return mock.patch.object(kind, "forward", forward)


def raised_bias(model):
    model.blocks[0].attn.out.bias.data += 1e7
    return mock.patch.object(model, "training", False)


CHANGES = {
    "a decorated method": lambda _: wrapped(Attention, torch.zeros_like),
    "a mock": lambda _: mock.patch.object(Attention, "forward", side_effect=lambda x, _: 0 * x),
    "one that counts rows": lambda _: wrapped(
        Attention, lambda x: x * (torch.arange(x.shape[1]) < 4)[:, None]
    ),
    "one that reads earlier rows": lambda _: wrapped(MLP, lambda x: x.cumsum(1)),
    "one that mixes examples": lambda _: wrapped(Block, lambda x: x - x.mean(0) / 2),
    "one of an instance": lambda model: mock.patch.object(
        model.blocks[1].mlp,
        "forward",
        partial(lambda up, x, _: up(x)[..., :8], model.blocks[1].mlp.up),
    ),
    "a bottleneck": lambda model: mock.patch.object(
        model.blocks[1].attn, "config", model.config.replace(bottleneck=4)
    ),
    "another activation": lambda model: mock.patch.dict(
        model.blocks[0].mlp._modules, gelu=torch.nn.Tanh()
    ),
    "a large bias": raised_bias,
}


@pytest.mark.parametrize("change", CHANGES)
def test_an_analysis_follows_any_change_to_the_modules(change, small_batches):
    model = random_model(init_scale=0.7, tied=False)
    examples = own_answers(model, random_tokens(60, 5), 3)
    with CHANGES[change](model):
        for edits in ([], [BlockEdge(1, [5, 6], 1)]):
            expected = model(examples.inputs, edits)[:, -3:].argmax(-1)
            found = batches.predict_each(model, examples, [edits], to_score=False)[1]
            assert found.equal(expected)
            assert expected.equal(examples.targets) == (change == "a large bias" and not edits)


def test_a_module_that_reads_later_rows_is_refused():
    model = random_model()
    examples = own_answers(model, random_tokens(20), 3)
    with (
        wrapped(MLP, lambda x: x - x.mean(1, keepdim=True)),
        pytest.raises(ValueError, match="later"),
    ):
        accuracy(model, examples)


def test_another_activation_keeps_every_shortcut():
    model = random_model()
    model.blocks[0].mlp.gelu = torch.nn.ReLU()
    ((_, batch, _),) = batches.batches(model, own_answers(model, random_tokens()))
    assert batch.is_rounded


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_a_model_in_half_precision_can_be_measured(sorter, dtype):
    model, examples = sorter.to(dtype), sorter.task.fresh(20)
    expected = plain_accuracy(model, examples)["token_accuracy"]
    mean = ablations.mean_ablation(model, examples, attn(1, 0))
    assert accuracy(model, examples).token_accuracy[0] == pytest.approx(expected, abs=0.01)
    assert metrics(model, examples, mean).kl[0] > 0
    assert logit_lens(model, examples).token_accuracy[2] == pytest.approx(expected, abs=0.01)
    assert sweeps.patch_heads(model, examples[:10], examples[10:]).notna().all().all()
    assert weights.qk_table(model, 0).shape == weights.ov_table(model, 1).shape == (97, 97)
    logit = (
        model(examples.inputs)[:, 16:].gather(2, examples.targets[..., None]).float().mean().item()
    )
    assert weights.logit_attribution(model, examples).logit.sum() == pytest.approx(logit, rel=0.02)


def test_two_axes_that_could_be_examples_or_positions_are_refused(small_batches):
    model, value = random_model(), torch.zeros(7, 8)
    examples = own_answers(model, random_tokens(13))  # in batches of 5
    with pytest.raises(ValueError, match="examples or positions"):
        accuracy(model, examples[:7], SetHead(0, 0, value))
    assert accuracy(model, examples, SetStream(0, range(5), value[:5])).token_accuracy[0] < 1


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

    name = rng.choice(ACTIVATIONS)

    def change(self, layer, x):
        if layer == at:
            first = x[..., :1, :] if name in ("scores", "pattern") else x[..., :1, :].flip(-1)
            x[..., row:, :] += first * self.size.view(-1, *[1] * (x.ndim - 1))
        return x

    def louder_head(self, layer, z):
        return RemoveHead.on_z(self, layer, z) * torch.linspace(1, 3, length)[:, None]

    if kind == 0:
        return type("Mine", (RemoveHead,), {"on_z": louder_head})(at, 1)
    if kind == 1:
        return NoSelf()
    edit = type("Mine", (Intervention,), {f"on_{name}": change})()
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
