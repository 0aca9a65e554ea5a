"""A task that lists its domain is never scored on what it was trained on."""

from itertools import product

import numpy as np
import pytest

import circuitbook
from circuitbook.analysis.seeds import Population
from circuitbook.cli import main
from circuitbook.models.store import Store
from circuitbook.papers import digits
from circuitbook.tasks import Examples, FiniteTask, Task, base
from circuitbook.training.loop import Run
from helpers import CPU, finish


class Noise(FiniteTask):
    """Random answers, which can only be memorised."""

    key = "noise"
    n_tokens = property(lambda self: 10)

    def domain(self):
        prompts = np.array(list(product(range(10), repeat=2)))
        return Examples.from_parts(prompts, np.random.default_rng(0).integers(10, size=100))


RECIPE = circuitbook.Recipe(task=Noise(held_out=0.6)).change(
    n_layers=1,
    d_model=32,
    n_positions=2,
    init_scale=0.1,
    steps=300,
    batch_size=64,
    warmup_steps=10,
    learning_rate=0.01,
)


def prompts(examples):
    return set(map(tuple, examples.prompts.tolist()))


@pytest.mark.parametrize("seed", range(3))
def test_the_three_parts_are_apart_and_cover_the_domain(seed):
    task, split = RECIPE.task, RECIPE.task.split(seed)
    parts = task.feed(split, 100, 0).draw(0, 20), task.validation(split), task.test(split, 1000)
    assert [len(prompts(part)) for part in parts] == [40, 30, 30]
    assert set.union(*map(prompts, parts)) == prompts(task.domain())


def test_a_model_that_memorised_is_not_said_to_have_learned_and_is_listed(monkeypatch, capsys):
    model = finish(Run(RECIPE, 0, CPU))
    assert model.card.curve["training_sample_accuracy"][-1] > 0.95
    assert Population([model]).table.own_accuracy.item() < 0.3
    with pytest.raises(ValueError, match="held_out"):
        model.task.fresh(5)

    circuitbook.write_model(model, Store().path(RECIPE, 0))
    monkeypatch.delitem(base._REGISTRY, "noise")  # as in the command's own process
    assert main(["models"]) == 0
    assert "noise held_out=0.6" in capsys.readouterr().out


def test_a_digit_model_is_scored_on_its_test_split():
    model = circuitbook.load("digits/companion")
    assert prompts(model.held_out()) < prompts(digits.encode(digits.held_out(model, "test")))


def test_a_domain_that_repeats_a_prompt_is_refused():
    class Twice(Noise):
        def domain(self):
            return Examples.join([super().domain()] * 2)

    with pytest.raises(ValueError, match="repeats a prompt"):
        Twice().split(0)


def test_any_change_to_the_domain_or_to_one_seeds_split_gets_a_new_place():
    def place(changed=None, swapped=None):
        class Sums(FiniteTask):
            key, n_tokens = "sums", property(lambda self: 113)

            def domain(self):
                terms = np.array(list(product(range(113), repeat=2)))
                return Examples.from_parts(
                    terms, (terms.sum(1) + (range(113**2) == np.array(changed))) % 113
                )

            def split(self, seed):
                return super().split(seed + (seed == swapped))

        return Store().path(RECIPE.replace(task=Sums()), 5)

    assert place() == place() == place(swapped=4)
    assert len({place(), place(swapped=5), *map(place, range(0, 113**2, 1500))}) == 11


def test_a_split_may_count_from_the_end():
    task, split = RECIPE.task, {"val": [-1], "test": range(-10, -1)}
    trained = prompts(task.feed(split, 100, 0).draw(0, 20))
    assert trained == prompts(task.domain()[:90])


def test_a_split_that_training_does_not_respect_is_refused():
    class Repeating(Noise):
        key = "repeating"

        def domain(self):
            return Examples.join([super().domain()] * 2)

        def split(self, seed):
            return {"val": [0, 1], "test": [2, 3]}

    class Ignoring(Task):
        key, n_tokens = "ignoring", Noise.n_tokens

        def sample(self, n, rng):
            return Noise().sample(n, rng)

        def split(self, seed):
            return {"test": [2, 3]}

    for task in (Repeating(), Ignoring()):
        with pytest.raises(ValueError, match="trains on some of its test examples"):
            circuitbook.train(RECIPE.replace(task=task))


def test_a_file_holds_nothing_out_once_its_domain_has_changed(tmp_path, monkeypatch):
    path, domain = tmp_path / "kept.safetensors", RECIPE.task.domain()
    circuitbook.write_model(finish(Run(RECIPE.change(steps=20), 0, CPU)), path)
    assert len(circuitbook.read_model(path).held_out()) == 30
    monkeypatch.setattr(Noise, "domain", lambda self: domain[np.arange(100)[::-1]])
    with pytest.raises(ValueError, match="has changed since"):
        circuitbook.read_model(path).held_out()
