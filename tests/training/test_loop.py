from types import SimpleNamespace

import pytest
import torch
from torch.nn import functional as F

from circuitbook import Transformer, read_model, write_model
from circuitbook.analysis.seeds import DIVERGED
from circuitbook.models.recipe import Recipe
from circuitbook.papers.sorting.solution_types import classify
from circuitbook.tasks import Digits
from circuitbook.training import loop
from circuitbook.training.groups import conditions
from circuitbook.training.loop import Run
from circuitbook.training.step import Stepper
from helpers import CPU, TINY, finish, same_weights

DIGITS = Recipe(task=Digits(batches="weighted_packs", orders="canonical")).change(
    d_model=8, n_heads=2, n_positions=13, tied=False, dropout=0.1, steps=60, batch_size=4,
    optimizer="muon", weight_decay=0.1, clip_norm=1, keep="best", curve_points=1,
    curve_ablations=False,
)  # fmt: skip


def test_training_follows_a_plain_adamw_loop():
    recipe = TINY.change(steps=20, weight_decay=0.1, clip_norm=0.5, init_scale=0.1)
    run, plain = Run(recipe, 0, CPU), Transformer(recipe.model, 9, seed=0)
    finish(run)
    groups = [
        {"params": [w for w in plain.parameters() if w.ndim == ndim], "weight_decay": decay}
        for ndim, decay in ((1, 0), (2, 0.1))
    ]
    optimizer, data = torch.optim.AdamW(groups, betas=(0.9, 0.95)), run.feed.draw(0, 20)
    for step in range(20):
        batch = data[8 * step : 8 * step + 8]
        for group in optimizer.param_groups:
            group["lr"] = recipe.training.rate(step)
        optimizer.zero_grad()
        F.cross_entropy(plain(batch.inputs)[:, 3:].mT, batch.targets).backward()
        torch.nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimizer.step()
    torch.testing.assert_close(run.model(data.inputs), plain(data.inputs), atol=2e-3, rtol=0)


@pytest.mark.parametrize("recipe", [TINY, DIGITS], ids=["sorter", "digits"])
def test_a_resumed_run_ends_with_the_same_weights(recipe, tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    chunks = Run(recipe, 0, CPU, tmp_path / "checkpoint").chunks()
    next(chunks), next(chunks)
    resumed, unbroken = Run(recipe, 0, CPU, tmp_path / "checkpoint"), Run(recipe, 0, CPU)
    assert resumed.step == 20
    first, second = finish(resumed), finish(unbroken)
    assert same_weights(resumed.model, unbroken.model)
    assert same_weights(first, second)
    assert first.card.curve == second.card.curve


def test_drawing_ahead_keeps_the_batches_and_their_order(monkeypatch):
    recipe, seen = TINY.change(steps=50), []
    run = Run(recipe, 0, CPU)
    step = run.stepper.run
    monkeypatch.setattr(
        run.stepper, "run", lambda data, at: seen.append(data.inputs) or step(data, at)
    )
    finish(run)
    drawn = [run.feed.draw(first, n).inputs for first, n in ((0, 20), (20, 20), (40, 10))]
    assert torch.cat(seen).equal(torch.cat(drawn))


def test_a_slow_checkpoint_is_written_less_often(tmp_path, monkeypatch):
    clock, saves = [0.0], []
    run = Run(TINY.change(steps=400), 0, CPU, tmp_path / "checkpoint")

    def save(path):  # which takes two seconds
        saves.append(clock[0])
        clock[0] += 2

    monkeypatch.setattr(loop, "time", SimpleNamespace(monotonic=lambda: clock[0]))
    monkeypatch.setattr(run, "_save", save)
    for _ in run.chunks():
        clock[0] += 10
    assert saves == [20, 122]


def test_the_two_seeds_are_separate():
    base, other_seed, other_data = (
        Run(TINY.change(data_seed=data), seed, CPU) for seed, data in ((0, 5), (1, 5), (0, 6))
    )
    assert torch.equal(base.feed.draw(0, 1).inputs, other_seed.feed.draw(0, 1).inputs)
    assert not torch.equal(base.feed.draw(0, 1).inputs, other_data.feed.draw(0, 1).inputs)
    assert not torch.equal(base.feed.draw(0, 1).inputs, base.feed.draw(20, 1).inputs)
    assert same_weights(base.model, other_data.model)
    assert not same_weights(base.model, other_seed.model)


def test_the_curve_is_dense_at_the_start_and_shows_learning():
    curve = finish(Run(TINY.change(steps=410, batch_size=32), 0, CPU)).card.curve
    assert curve["step"] == [0, 20, 40, 60, 80, 140, 280, 410]
    assert curve["sample_accuracy"][0] < 0.1 < 0.9 < curve["sample_accuracy"][-1]
    assert {"loss", "sample_accuracy_without_attn_1", "attn_0_norm", "mlp_1_norm"} < curve.keys()


def test_keep_best_keeps_the_best_validation_point(monkeypatch):
    accuracies = iter([0.1, 0.9, 0.5, 0.4])
    monkeypatch.setattr(loop, "signals", lambda *_: {"loss": 1, "token_accuracy": next(accuracies)})
    run = Run(TINY.change(keep="best"), 0, CPU)
    model = finish(run)
    assert model.card.kept_step == 20
    assert not torch.allclose(model.embed.weight.float(), run.model.embed.weight, atol=1e-3)


def test_a_diverged_run_is_recorded(tmp_path):
    write_model(finish(Run(TINY.change(learning_rate=1e30), 0, CPU)), tmp_path / "model")
    model = read_model(tmp_path / "model")
    assert model.card.diverged_at == 20
    assert classify(model)["type"] == DIVERGED


@pytest.mark.parametrize(
    "recipe", [DIGITS, conditions("sorting/main", "paper")[0].recipe], ids=["digits", "sorter"]
)
def test_a_step_leaves_no_tensor_on_the_cpu(recipe):
    task, plan = recipe.task, recipe.training
    model = Transformer(recipe.model, task.n_tokens).to("meta")
    feed = task.feed(task.split(0), plan.batch_size, 0)
    stepper = Stepper(model, plan, feed.layout)
    assert stepper.run(feed.draw(0, 2), 0).is_meta
    assert all(v.is_meta for name, v in stepper.state().items() if not name.endswith("step"))
    assert model.generate(task.draw(2).prompts, 2).is_meta
