"""A task from outside the package."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import circuitbook
from circuitbook.models.store import Store
from circuitbook.tasks import Examples, Sorting, Task
from circuitbook.training.groups import conditions
from circuitbook.training.loop import Run
from helpers import CPU, TINY, finish, tiny_model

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

recipe = circuitbook.Recipe(task=First()).change(d_model=8, steps=20, batch_size=8, length="4")
"""


def recipe_for(draw, name="mine"):
    class Mine(Task):
        key = name
        n_tokens = property(lambda self: 5)

        def sample(self, n, rng):
            return draw(n, rng)

    return circuitbook.Recipe(task=Mine()).change(d_model=8, steps=20, batch_size=8)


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
