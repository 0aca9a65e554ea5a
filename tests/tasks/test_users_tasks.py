"""A task from outside the package."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import circuitbook
from circuitbook.models.store import Store
from circuitbook.tasks import Examples, Sorting, Task
from circuitbook.tasks.base import Feed
from circuitbook.training.groups import conditions
from circuitbook.training.loop import Run
from circuitbook.training.worker import Job, pack, unpack
from helpers import CPU, TINY, finish, same_weights, tiny_model

MODULE = """
from circuitbook.tasks import Examples, Task
import circuitbook

class First(Task):
    key = "first"
    length: int = 3
    n_tokens = property(lambda self: 5)

    def sample(self, n, rng):
        values = rng.integers(5, size=(n, self.length))
        return Examples.from_parts(values, values[:, 0])

recipe = circuitbook.Recipe(task=First()).change(d_model=8, batch_size=8, length="4")
recipe = recipe.change(steps=20, warmup_steps=2)
"""


def recipe_for(draw, name="mine"):
    class Mine(Task):
        key = name
        n_tokens = property(lambda self: 5)

        def sample(self, n, rng):
            return draw(n, rng)

    return circuitbook.Recipe(task=Mine()).change(d_model=8, steps=20, warmup_steps=2, batch_size=8)


def copying(column, top=5):
    def draw(n, rng):
        values = rng.integers(top, size=(n, 3))
        return Examples.from_parts(values, values[:, column])

    return draw


@pytest.mark.slow
def test_a_script_trains_its_task_and_another_process_loads_the_model(tmp_path):
    def run(code):
        script = tmp_path / "my script.py"
        script.write_text(code)
        return subprocess.run([sys.executable, script], capture_output=True, text=True)

    code = MODULE + "print(circuitbook.train(recipe)[0].embed.weight.sum().item())"
    first, second = run(code), run(code)
    assert "Models to train: 1" in first.stderr
    assert (second.stdout, second.stderr) == (first.stdout, "")
    (path,) = Store().root.glob("first/*/seed-0.safetensors")
    with pytest.raises(ValueError, match="import or define its class first"):
        circuitbook.read_model(path)


def test_changed_code_never_gets_an_old_model():
    store, first = Store(), recipe_for(copying(0))
    circuitbook.write_model(finish(Run(first, 0, CPU)), store.path(first, 0))
    assert Store().find(recipe_for(copying(0)), 0)
    assert store.find(recipe_for(copying(1)), 0) is None


def test_a_folder_with_no_digest_is_not_trusted_and_still_opens():
    store, recipe = Store(), recipe_for(copying(0))
    path = store.path(recipe, 0)
    circuitbook.write_model(finish(Run(recipe, 0, CPU)), path)
    old = Path(shutil.move(path.parent, path.parent.with_name(recipe.key)))
    assert store.find(recipe, 0) is None
    assert circuitbook.read_model(old / path.name).task.key == "mine"


def test_a_model_keeps_its_own_task_when_the_class_is_defined_again():
    first = recipe_for(copying(0))
    circuitbook.write_model(finish(Run(first, 0, CPU)), Store().path(first, 0))
    recipe_for(copying(1))
    examples = Store().read(first, 0).task.draw(20)
    assert examples.targets.equal(examples.inputs[:, :1])


@pytest.mark.parametrize("taken", ["sorting", "mine"])
def test_a_second_class_cannot_take_a_key(taken):
    recipe_for(copying(0))
    with pytest.raises(ValueError, match="Other needs another key"):

        class Other(Task):
            key = taken


def test_held_out_examples_were_never_in_training(monkeypatch):
    recipe, seen = TINY.change(vocab=10, steps=50), set()
    run = Run(recipe, 0, CPU)
    step = run.stepper.run
    monkeypatch.setattr(
        run.stepper,
        "run",
        lambda examples, at: (
            seen.update(map(tuple, examples.inputs.tolist())) or step(examples, at)
        ),
    )
    model = finish(run)
    assert seen & set(map(tuple, model.task.fresh(100).inputs.tolist()))
    assert len(model.held_out(100)) == 100
    assert not seen & set(map(tuple, model.held_out(100).inputs.tolist()))
    with pytest.raises(ValueError, match="nothing is held out"):
        tiny_model(vocab=4).held_out()


def test_a_subclass_does_not_get_its_parents_models():
    class Backwards(Sorting):
        def sample(self, n, rng):
            examples = super().sample(n, rng)
            return Examples.from_parts(
                examples.prompts.numpy(), examples.targets.numpy()[:, ::-1].copy()
            )

    circuitbook.write_model(tiny_model(), Store().path(TINY, 0))
    for parent in (TINY, conditions("sorting/main")[0].recipe):
        assert Store().find(parent, 0)
        with pytest.raises(ValueError, match="Backwards needs a key of its own"):
            circuitbook.train(parent.replace(task=Backwards(**dict(parent.task))))


@pytest.mark.parametrize(
    ("draw", "key", "cause"),
    [
        (copying(0, top=6), "mine", "tokens from 0 to 4"),
        (lambda n, rng: np.zeros((n, 3)), "mine", "must return Examples, not ndarray"),
        (
            lambda n, rng: copying(0)(n, np.random.default_rng()),
            "mine",
            "must draw only from `rng`",
        ),
        (copying(0), "../up", "needs a key"),
    ],
)
def test_a_faulty_task_is_named_before_anything_trains(draw, key, cause):
    with pytest.raises(ValueError, match=cause):
        circuitbook.train(recipe_for(draw, key))
    assert not Store().root.exists()


@pytest.fixture
def imported(tmp_path, monkeypatch):
    """Writes a module and imports it, as a reader's own file."""
    monkeypatch.syspath_prepend(tmp_path)

    def imported(name, code):
        (tmp_path / f"{name}.py").write_text(code)
        importlib.invalidate_caches()
        monkeypatch.delitem(sys.modules, name, raising=False)
        return importlib.import_module(name)

    return imported


def test_a_worker_trains_the_task_that_the_caller_holds(imported):
    code = MODULE.replace('"first"', '"held"')
    module = imported("held_task", code)
    Path(module.__file__).write_text(code.replace("values[:, 0]", "values[:, 1] * 1"))
    (model,) = circuitbook.train(module.recipe)
    assert same_weights(model, finish(Run(module.recipe, 0, CPU)))


def test_a_helper_module_that_changed_on_disk_is_refused(imported):
    helper = imported("held_helper", "def pick(values): return values[:, 0]")
    code = MODULE.replace('"first"', '"helped"').replace("values[:, 0]", "pick(values)")
    module = imported("helped_task", "from held_helper import pick\n" + code)
    Path(helper.__file__).write_text("def pick(values): return values[:, -1]")
    with pytest.raises(ValueError, match="changed since it was imported"):
        unpack_elsewhere(pack([Job(module.recipe, 0)], Store()), "held_helper")


def unpack_elsewhere(packed, fresh_module):
    del sys.modules[fresh_module]
    return unpack(packed)


def test_a_task_that_holds_an_open_file_can_still_be_sent(imported):
    code = MODULE.replace('"first"', '"locked"').replace("return Ex", "LOCK.locked(); return Ex")
    module = imported("locked_task", "import threading\nLOCK = threading.Lock()\n" + code)
    (job,), _ = unpack(pack([Job(module.recipe, 0)], Store()))
    assert job.recipe == module.recipe


def with_curriculum(switch, patience=0.0):
    class Curriculum(Feed):
        hard = False

        def draw(self, step, n_steps):
            column = int(step >= switch or self.hard)
            return copying(column)(n_steps * self.batch_size, np.random.default_rng(step))

        def observe(self, losses):
            self.hard = losses.mean() < patience

    recipe = recipe_for(copying(0), "taught").change(steps=10_000)
    type(recipe.task).feed = lambda task, split, *args: Curriculum(task, *args)
    return recipe


def test_a_feed_that_changes_at_any_step_or_loss_never_gets_an_old_model():
    feeds = [(9_999, 0), (20, 0), (9_000, 0), (9_999, 0.1), (9_999, 0.01), (9_999, 0)]
    paths = [Store().path(with_curriculum(*feed), 0) for feed in feeds]
    assert len(set(paths)) == 5
    assert paths[0] == paths[-1]


def test_a_feed_that_counts_examples_never_gets_an_old_model():
    def path(switch):
        class Counting(Feed):
            def draw(self, step, n_steps):
                column = int(step * self.batch_size >= switch)
                return copying(column)(n_steps * self.batch_size, np.random.default_rng(step))

        recipe = recipe_for(copying(0), "counted").change(steps=100, batch_size=256)
        type(recipe.task).feed = lambda task, split, *args: Counting(task, *args)
        return Store().path(recipe, 0)

    assert path(10**6) == path(10**7) != path(5_000)


def test_held_out_follows_a_global_that_the_task_reads():
    size = {}

    def draw(n, rng):
        values = rng.integers(5, size=(n, size["length"]))
        return Examples.from_parts(values, values[:, 0])

    recipe = None
    for size["length"] in (5, 4):
        recipe = recipe or recipe_for(draw, "sized")
        run = Run(recipe, 0, CPU)
        trained = set(map(tuple, run.feed.draw(0, 20).inputs.tolist()))
        held_out = finish(run).held_out(200).inputs
        assert held_out.shape == (200, size["length"])
        assert trained.isdisjoint(map(tuple, held_out.tolist()))


def test_one_index_gives_a_batch_of_one():
    examples = TINY.task.draw(3)
    for index in (0, -1, np.int64(1)):
        assert examples[index].inputs.equal(examples.inputs[index][None])
    assert len(list(examples)) == 3
