"""Stopping a run, looking into it, and continuing from it."""

import numpy as np
import pytest
import torch

import circuitbook
from circuitbook import Recipe, read_model, write_model
from circuitbook.analysis.accuracy import accuracy
from circuitbook.analysis.seeds import Population
from circuitbook.models.start import Start
from circuitbook.models.store import Store
from circuitbook.tasks import Digits, Examples, FiniteTask
from circuitbook.training import loop
from circuitbook.training.loop import Run
from circuitbook.training.sweep import job_seconds
from circuitbook.training.worker import Job, train_cohort
from helpers import CPU, TINY, finish, same_weights, tiny_model

ADAPTIVE = Recipe(task=Digits(batches="weighted_packs", orders="canonical")).change(
    d_model=8, n_heads=2, n_positions=13, tied=False, dropout=0.1, steps=45, warmup_steps=5,
    batch_size=4, optimizer="muon", keep="best", curve_points=1, curve_ablations=False,
)  # fmt: skip


class Sum(FiniteTask):
    key = "sum"
    backwards: bool = False
    n_tokens = property(lambda self: 9)

    def domain(self):
        pairs = np.array([(a, b) for a in range(9) for b in range(9)])
        pairs = pairs[::-1] if self.backwards else pairs
        return Examples.from_parts(pairs, pairs.sum(1) % 9)


def continued(recipe, parent, seed=0):
    start = Start.of(parent)
    return Run(recipe.replace(start=start.digest), seed, CPU, start=start)


def rows(examples):
    return set(map(tuple, examples.inputs.tolist()))


@pytest.mark.parametrize("recipe", [TINY, ADAPTIVE], ids=["sorter", "digits"])
def test_a_snapshot_is_the_run_that_stops_there_and_changes_nothing(recipe):
    steps = [0, 1, 20, 33, recipe.training.steps]
    watched = finish(Run(recipe.change(snapshots=steps), 0, CPU))
    plain = finish(Run(recipe, 0, CPU))
    assert same_weights(watched, plain)
    assert watched.card.kept_step == plain.card.kept_step
    for step in steps:
        snapshot = watched.at(step)
        stopped = finish(Run(recipe.change(stop_at=step), 0, CPU))
        assert same_weights(snapshot, stopped)
        assert snapshot.card.curve["loss"][-1] == stopped.card.curve["loss"][-1]
        assert snapshot.card.kept_step == snapshot.card.training.stop_at == step
    assert not same_weights(watched.at(0), watched.at(1))


def test_stopping_keeps_the_whole_runs_schedule():
    assert not same_weights(tiny_model(stop_at=40), tiny_model(steps=40))


def test_a_step_that_was_not_kept_lists_those_that_were():
    with pytest.raises(ValueError, match=r"Step 30 was not kept.*steps 10, 20, 60\."):
        tiny_model(snapshots="20, 10").at(30)


def test_a_snapshot_is_written_and_read_like_any_model(tmp_path):
    model = tiny_model(snapshots="10, 20, 30")
    write_model(model.at(np.int64(20)), tmp_path / "early")
    early = read_model(tmp_path / "early")
    assert (early.kept_steps, early.card.edited) == ([10, 20], False)
    assert same_weights(early.at(10), model.at(10))
    model.at(10).embed.weight.zero_()
    assert model.at(10).embed.weight.any()


def test_a_changed_model_is_not_mixed_with_its_unchanged_snapshots():
    model = tiny_model(snapshots=10)
    model.at(60).embed.weight.zero_()
    assert model.float().at(10).dtype == torch.float32
    model.embed.weight.zero_()
    with pytest.raises(ValueError, match="weights were changed"):
        model.at(10)
    model.blocks[0].mlp.gelu = torch.nn.ReLU()
    with pytest.raises(ValueError, match="gelu was replaced"):
        model.at(10)


def test_a_damaged_snapshot_or_checkpoint_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    recipe, checkpoint, path = TINY.change(snapshots=5), tmp_path / "checkpoint", tmp_path / "model"
    write_model(finish(Run(recipe, 0, CPU, checkpoint)), path)
    for file in (checkpoint, path):
        file.write_bytes(file.read_bytes()[:-64] + bytes(64))
    with pytest.raises(ValueError, match="damaged"):
        read_model(path)
    with pytest.raises(ValueError, match="damaged"):
        Run(recipe, 0, CPU, checkpoint)


def test_a_population_is_measured_at_each_snapshot():
    models = [tiny_model(seed, snapshots="0, 30") for seed in (3, 4)]
    examples = TINY.task.draw(50)
    table = Population(models, 10).measure_snapshots(accuracy, examples)
    assert table[["seed", "snapshot"]].values.tolist() == [
        [seed, step] for seed in (3, 4) for step in (0, 30, 60)
    ]
    stopped = accuracy(tiny_model(4, stop_at=30), examples)
    assert table.token_accuracy[4] == stopped.token_accuracy.item()


def test_another_start_is_another_run_and_each_seed_has_its_own_batches(monkeypatch):
    jobs = []
    monkeypatch.setattr("circuitbook.training.library._models_of", lambda j, *_: jobs.extend(j))
    parent, edited = tiny_model(snapshots=20), tiny_model(snapshots=20)
    edited.embed.weight[0, 0] += 1e-6
    for start in (None, parent, parent.at(20), edited, TINY, tiny_model()):
        circuitbook.train(TINY, start=start)
    keys = [job.recipe.key for job in jobs]
    assert len(set(keys)) == 5
    assert keys[-1] == keys[1]  # the same weights

    runs = [Run(TINY, 0, CPU), continued(TINY, parent, 0), continued(TINY, parent, 1)]
    assert len({str(run.feed.draw(0, 1).inputs) for run in runs}) == 3
    child = finish(runs[2])
    assert same_weights(parent, tiny_model())
    assert same_weights(child.untrained(), parent.untrained())
    with pytest.raises(ValueError, match="Pass that as start="):
        Job(child.card.recipe, 1).runs_left(Store())


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"d_model": 16}, "d_model = 8"), ({"n_heads": 2}, "n_heads = 1"), ({"vocab": 9}, "n_tokens")],
)
def test_a_start_that_does_not_fit_is_refused(change, cause):
    for start in (tiny_model(steps=1), TINY):
        with pytest.raises(ValueError, match=f"does not fit: it has {cause}"):
            circuitbook.train(TINY.change(**change), start=start)


def test_each_seed_continues_from_the_same_seed_of_another_recipe():
    first, store = TINY.change(stop_at=25), Store()
    recipe = TINY.change(snapshots=0, batch_size=4).replace(start=first)
    jobs = [Job(recipe, seed) for seed in (0, 1)]
    both, alone = (job_seconds(Job(r, 0), store, CPU) for r in (recipe, first))
    assert both > alone > 0
    train_cohort(jobs, store, CPU)
    for seed in (0, 1):
        child = store.read(recipe, seed)
        assert same_weights(child.at(0), tiny_model(seed, stop_at=25))
        assert (child.card.parent.recipe, child.card.parent.seed) == (first, seed)
        assert child.card.parent.digest == store.read(first, seed).card.digest


def test_a_continued_run_resumes(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_SECONDS", 0)
    start = Start.of(tiny_model())
    recipe = TINY.replace(start=start.digest)
    chunks = Run(recipe, 0, CPU, tmp_path / "checkpoint", start=start).chunks()
    next(chunks), next(chunks)
    resumed = Run(recipe, 0, CPU, tmp_path / "checkpoint", start=start)
    assert resumed.step == 20
    assert same_weights(finish(resumed), finish(Run(recipe, 0, CPU, start=start)))


@pytest.mark.parametrize(
    ("before", "after"),
    [
        (TINY.change(vocab=10, steps=40), TINY.change(vocab=10, steps=20)),
        (TINY.replace(task=Sum()), TINY.replace(task=Sum())),
        (TINY.replace(task=Sum()).change(steps=10), TINY.replace(task=Sum(backwards=True))),
        (TINY.replace(task=Sum()).change(steps=10), TINY.replace(task=Sum(held_out=0.6))),
    ],
    ids=["no split", "the same task", "another domain", "another split"],
)
def test_nothing_that_a_parent_trained_on_is_held_out(before, after, monkeypatch):
    trained, step = set(), loop.Stepper.run
    monkeypatch.setattr(
        loop.Stepper,
        "run",
        lambda self, data, at: trained.update(rows(data)) or step(self, data, at),
    )
    child = finish(continued(after, finish(Run(before, 5, CPU)), seed=1))
    grandchild = finish(continued(after, child, seed=2))
    assert trained & rows(after.task.test(after.task.split(2), 100))
    held_out = rows(grandchild.held_out(100))
    assert held_out
    assert held_out.isdisjoint(trained)


def test_a_model_in_another_precision_is_a_start_too():
    parent = tiny_model()
    assert Start.of(tiny_model().float()).digest == Start.of(parent).digest
    parent.embed.weight[0] = torch.nan
    with pytest.raises(ValueError, match="not finite"):
        Start.of(parent)
