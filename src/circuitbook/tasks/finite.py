"""A task with few enough examples to list, on which a model could simply memorise its data."""

from abc import abstractmethod

import numpy as np
import torch
from pydantic import Field

from circuitbook.parsing import Float
from circuitbook.tasks.base import TEST, TRAINING, Examples, Feed, Split, Task, stream

MAX_DOMAIN = 200_000
"""The split is stored in each model's file."""
CURVE_EXAMPLES = 256


class _FromPool(Feed):
    def __init__(self, task: Task, batch_size: int, data_seed: int, pool: Examples) -> None:
        super().__init__(task, batch_size, data_seed)
        self.pool = pool

    def draw(self, step: int, n_steps: int) -> Examples:
        rng = stream(TRAINING, self.data_seed, step)
        return self.pool[rng.integers(len(self.pool), size=n_steps * self.batch_size)]


class FiniteTask(Task):
    """A subclass sets `key`, and defines `n_tokens` and `domain`.

    Each seed holds out the share `held_out` of the domain: half to validate, and half to test.
    """

    held_out: Float = Field(default=0.2, gt=0, lt=1)

    @abstractmethod
    def domain(self) -> Examples:
        """Every example, once, and always in the same order."""

    def sample(self, n: int, rng: np.random.Generator) -> Examples:
        """Draw from the whole domain, held out or not."""
        domain = self.domain()
        return domain[rng.integers(len(domain), size=n)]

    def split(self, seed: int) -> Split:
        domain, name = self.domain(), type(self).__name__
        size, half = len(domain), round(len(domain) * self.held_out / 2)
        if size > MAX_DOMAIN:
            raise ValueError(f"{name} has {size:,} examples, past the limit of {MAX_DOMAIN:,}")
        if len(torch.unique(domain.prompts, dim=0)) < size:
            raise ValueError(f"{name}.domain repeats a prompt, which could then not be held out")
        if not 0 < 2 * half < size:
            raise ValueError(f"held_out = {self.held_out} leaves a part of {size} examples empty")
        order = stream(TEST, seed).permutation(size).tolist()
        return {"val": order[:half], "test": order[half : 2 * half]}

    def _training(self, split: Split) -> Examples:
        domain = self.domain()
        return domain[np.delete(np.arange(len(domain)), [*split["val"], *split["test"]])]

    def feed(self, split: Split, batch_size: int, data_seed: int) -> Feed:
        return _FromPool(self, batch_size, data_seed, self._training(split))

    def validation(self, split: Split) -> Examples:
        return self.domain()[np.array(split["val"][:CURVE_EXAMPLES])]

    def test(self, split: Split, n: int) -> Examples:
        return self.domain()[np.array(split["test"][:n])]

    def seen(self, split: Split) -> Examples:
        pool = self._training(split)
        return pool[stream(TEST).permutation(len(pool))[:CURVE_EXAMPLES]]
