"""The model files that the first release stored open whole, with the logits that it gave."""

import json
from pathlib import Path

import pytest

from circuitbook import read_model
from circuitbook.models.store import Store
from circuitbook.tasks import Examples, Task

STORE = Path(__file__).with_name("store")
EXPECTED = json.loads(STORE.with_name("expected.json").read_bytes())


class Second(Task):
    key = "second"
    length: int = 3
    n_tokens = property(lambda self: 5)

    def sample(self, n, rng):
        values = rng.integers(5, size=(n, self.length))
        return Examples.from_parts(values, values[:, 1])


@pytest.mark.parametrize("task", EXPECTED)
def test_a_stored_model_opens_and_gives_the_same_logits(task):
    (path,) = STORE.glob(f"{task}/*/seed-3.safetensors")
    model = read_model(path)
    logits = model(model.task.draw(1).inputs)[0, -1]
    assert logits.tolist() == pytest.approx(EXPECTED[task]["logits"], rel=1e-6)
    assert model.card.curve["loss"] == EXPECTED[task]["curve"]
    if task == "sorting":  # an older digest says too little about a user's task to be trusted
        assert Store(STORE).find(model.card.recipe, 3) == path.resolve()
