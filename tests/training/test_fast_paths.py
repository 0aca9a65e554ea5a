import pytest
import torch
from torch.nn import functional as F

import circuitbook
from circuitbook.bench import benchmarks
from circuitbook.bench.baseline import plain_loss, plain_trainer, sorting_batch
from circuitbook.model import MLP, Transformer
from circuitbook.models.recipe import Training
from circuitbook.tasks import IGNORE, Coins, Digits, Examples, Minimum, Sorting
from circuitbook.tasks.base import Layout
from circuitbook.tasks.digit_feeds import BRANCHES, PREFIX
from circuitbook.training.fast import pieces
from circuitbook.training.fast.folded import can_fold, folded_gradients
from circuitbook.training.fast.scored_rows import scored_loss
from circuitbook.training.groups import conditions
from circuitbook.training.loop import Run
from circuitbook.training.muon import Muon
from circuitbook.training.step import Stepper
from helpers import CPU, random_model


def gradients(model):
    found = {name: weight.grad.clone() for name, weight in model.named_parameters()}
    model.zero_grad()
    return found


def plain(model, examples):
    logits = model(examples.inputs)[:, -examples.n_answers :].mT
    F.cross_entropy(logits, examples.targets).backward()
    return F.cross_entropy(logits, examples.targets, reduction="none").detach(), gradients(model)


def fast(model, examples, layout):
    grads, losses = Stepper(model, Training(), layout).gradients(examples.inputs, examples.targets)
    return losses, {name: grads[weight] for name, weight in model.named_parameters()}


@pytest.mark.parametrize(
    "task", [Sorting(vocab=9, length=4), Minimum(vocab=9, length=5), Coins(vocab=9, length=3)]
)
@pytest.mark.parametrize(
    ("config", "folds"),
    [
        ({}, True),
        ({"n_layers": 1, "activation": "gelu"}, True),
        ({"n_layers": 4, "tied": False, "d_model": 6}, True),
        ({"bottleneck": 3}, True),
        ({"n_heads": 2}, False),
        ({"n_heads": 2, "bottleneck": 3}, False),
        ({"n_layers": 3, "n_positions": 16, "tied": False}, False),
    ],
)
def test_loss_and_gradients_match_the_plain_forward_pass(task, config, folds):
    model, examples = random_model(task.n_tokens, **config), task.fresh(7)
    assert can_fold(model.config, model.n_tokens) == folds
    ours = fast(model, examples, Layout.causal(task.n_positions))
    torch.testing.assert_close(ours, plain(model, examples), atol=1e-10, rtol=1e-9)


@pytest.mark.parametrize("change", ["module", "method"])
def test_training_follows_an_mlp_with_another_activation(change, monkeypatch):
    task = Sorting(vocab=9, length=4)
    model, examples = random_model(task.n_tokens), task.fresh(7)
    if change == "module":
        model.blocks[1].mlp.gelu = torch.nn.ReLU()
    else:
        monkeypatch.setattr(MLP, "forward", lambda self, x, _=None: self.down(F.silu(self.up(x))))
    ours = fast(model, examples, Layout.causal(task.n_positions))
    torch.testing.assert_close(ours, plain(model, examples), atol=1e-10, rtol=1e-9)


@pytest.mark.parametrize("group", ["sorting/main", "sorting/mechanism", "coins/main"])
def test_the_books_recipes_take_the_folded_step_from_new_weights_and_from_trained_ones(group):
    trained = circuitbook.load(group)
    layout = Layout.causal(trained.task.n_positions)
    for model in (trained.untrained(), trained):
        step = Stepper(model.float().requires_grad_(), Training(), layout).gradients.args[0]
        assert step.func is folded_gradients


def test_the_float32_step_has_float32s_precision():
    task = Sorting(vocab=40, length=8)
    model, examples = random_model(task.n_tokens, d_model=32, init_scale=0.1), task.fresh(64)
    exact = plain(model, examples)
    ours = fast(model.float(), examples, Layout.causal(task.n_positions))
    torch.testing.assert_close(ours, exact, atol=1e-6, rtol=1e-5, check_dtype=False)


@pytest.mark.parametrize("n_heads", [1, 2])
def test_a_batch_in_uneven_pieces_has_the_whole_batchs_gradient(n_heads, monkeypatch):
    task = Sorting(vocab=9, length=4)
    model, examples = random_model(task.n_tokens, n_heads=n_heads), task.fresh(11)
    examples.targets[3:6], examples.targets[7, :3] = IGNORE, IGNORE  # one piece scores nothing
    monkeypatch.setattr(pieces, "STREAM_VALUES", 3 * 8 * model.config.d_model)
    sizes, gradients = [], Stepper(model, Training(), Layout.causal(8)).gradients.args[0]
    grads, losses = pieces.in_pieces(
        lambda *piece: sizes.append(len(piece[0])) or gradients(*piece),
        model.config.d_model,
        examples.inputs,
        examples.targets,
    )
    ours = losses, {name: grads[weight] for name, weight in model.named_parameters()}
    torch.testing.assert_close(ours, plain(model, examples), atol=1e-10, rtol=1e-9)
    assert sizes == [3, 3, 2]


@pytest.mark.parametrize("bottleneck", [0, 8])
def test_a_pack_trains_like_its_examples_alone(bottleneck):
    task = Digits(batches="packs")
    feed = task.feed(task.split(0), batch_size=12, data_seed=0)
    packs = feed.draw(0, 1)
    tails = packs.inputs[:, PREFIX:].view(-1, 3, BRANCHES).mT
    prefixes = packs.inputs[:, None, :PREFIX].expand(-1, BRANCHES, -1)
    targets = packs.targets.view(-1, 2, BRANCHES).mT
    used = targets[..., 0] != IGNORE
    alone = Examples(torch.cat([prefixes, tails], -1)[used], targets[used])
    assert len(packs) < len(alone) < BRANCHES * len(packs)

    model = random_model(
        task.n_tokens, n_layers=3, n_heads=2, n_positions=13, bottleneck=bottleneck
    )
    losses, found = fast(model, packs, feed.layout)
    ours = losses.view(-1, 2, BRANCHES).mT[used], found
    torch.testing.assert_close(ours, plain(model, alone), atol=1e-10, rtol=1e-9)


@pytest.mark.parametrize("n", [8, 7])
def test_the_gpus_form_of_the_step_matches_the_plain_forward_pass(n):
    task = Digits()
    model, examples = random_model(task.n_tokens, n_heads=2, n_positions=13), task.draw(n)
    loss, losses = scored_loss(model, examples.inputs, examples.targets, Layout.causal(11), True)
    loss.backward()
    ours = losses, gradients(model)
    torch.testing.assert_close(ours, plain(model, examples), atol=1e-10, rtol=1e-9)


@pytest.mark.parametrize("group", ["digits/main", "sorting/main"])
def test_the_bfloat16_step_follows_the_float32_one(group):
    recipe = conditions(group, "smoke")[0].recipe  # small, since most processors emulate it
    runs = [Run(recipe, 0, CPU, bfloat16=flag) for flag in (False, True)]
    batch = runs[0].feed.draw(0, 1)
    exact, rounded = (
        torch.cat([grads[weight].flatten() for weight in run.model.parameters()])
        for run in runs
        for grads in run.stepper.gradients(batch.inputs, batch.targets)[:1]
    )
    assert 1e-4 < (rounded - exact).norm() / exact.norm() < 0.05


def test_muon_follows_pytorchs_own():
    generator = torch.Generator().manual_seed(0)
    start = [torch.randn(shape, generator=generator) for shape in [(24, 8), (24, 8), (8, 32)]]
    ours, theirs = ([w.clone().requires_grad_() for w in start] for _ in range(2))
    optimizers = [
        Muon(ours, torch.tensor(0.01), weight_decay=0.5),
        torch.optim.Muon(theirs, 0.01, weight_decay=0.5, adjust_lr_fn="match_rms_adamw"),
    ]
    for _ in range(4):
        for a, b in zip(ours, theirs, strict=True):
            a.grad = torch.randn(a.shape, generator=generator)
            b.grad = a.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for a, b, first in zip(ours, theirs, start, strict=True):
        assert (a - b).norm() < 0.02 * (b - first).norm()  # theirs rounds to bfloat16


def test_the_benchmarks_baseline_computes_the_same_loss():
    model, (inputs, targets) = random_model(10), sorting_batch(7, 9, 4, CPU)
    examples = Sorting(vocab=9, length=4).encode(inputs[:, :4].numpy())
    torch.testing.assert_close(plain_loss(model, inputs, targets), plain(model, examples)[0].mean())


def test_a_benchmarks_two_sides_take_the_same_steps():
    """Otherwise its ratio would compare different work."""
    recipe = conditions("sorting/main", "smoke")[0].recipe
    run, size = Run(recipe, 0, CPU), recipe.training.batch_size
    batches = run.feed.draw(0, 10)
    padded = F.pad(batches.targets, (recipe.task.length, 0), value=IGNORE)
    plain = Transformer(recipe.model, recipe.task.n_tokens)
    draws = zip(batches.inputs.split(size), padded.split(size), strict=True)
    step, start = plain_trainer(plain, recipe.training, draws.__next__), plain(batches.inputs)
    for _ in range(10):
        step()
    run.stepper.run(batches, 0)
    ours, theirs = run.model(batches.inputs), plain(batches.inputs)
    assert (ours - theirs).norm() < 0.001 * (theirs - start).norm()


def test_the_benchmark_of_a_papers_recipe_times_real_steps(monkeypatch):
    taken, run = [], Stepper.run
    monkeypatch.setattr(benchmarks, "SECONDS_EACH", 0)
    monkeypatch.setattr(
        Stepper, "run", lambda self, *args: taken.append(args[1]) or run(self, *args)
    )
    benchmarks.papers_step(CPU, "sorting/main", "smoke")
    assert taken == [0, 20, 40, 60]
