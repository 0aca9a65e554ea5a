"""Examples that a model never saw, for a task that holds none out."""

from functools import lru_cache

import numpy as np

from circuitbook.models.recipe import Recipe, Training
from circuitbook.tasks.base import CHUNK, Array, Examples, Feed, Task
from circuitbook.tasks.fingerprint import is_built_in

NEGLIGIBLE = 1e-6
"""A chance of any repeat below which the training data are not drawn again."""
MOST_TRAINED, SPARE = 100_000_000, 20_000


def _hashes(examples: Examples) -> Array:
    inputs: Array = examples.inputs.numpy()
    return inputs @ np.random.default_rng(0).integers(2**63, size=inputs.shape[1])


@lru_cache(maxsize=2)
def _trained_on(task: Task, plan: Training) -> Array:
    feed = task.feed({}, plan.batch_size, plan.data_seed)
    if type(feed).observe is not Feed.observe or plan.steps * plan.batch_size > MOST_TRAINED:
        raise ValueError(
            f"{type(task).__name__} has no split, and its training data adapt to the model, or are "
            f"over {MOST_TRAINED:,} examples. Use task.fresh(n), which may repeat some of them."
        )
    chunks = (
        feed.draw(step, min(CHUNK, plan.steps - step)) for step in range(0, plan.steps, CHUNK)
    )
    return np.sort(np.concatenate([np.unique(_hashes(chunk)) for chunk in chunks]))


def unseen(recipe: Recipe, n: int) -> Examples:
    task, plan = recipe.task, recipe.training
    pairs = n * plan.steps * plan.batch_size
    if is_built_in(task) and pairs / NEGLIGIBLE < getattr(task, "fewest_inputs", 0):
        return task.test({}, n)
    seen = _trained_on(task, plan)
    for examples in (task.test({}, count) for count in (n, 4 * n + SPARE)):
        own = _hashes(examples)
        new = np.flatnonzero(seen[seen.searchsorted(own).clip(max=len(seen) - 1)] != own)
        if len(new) >= n:
            break
    if not len(new):
        raise ValueError(
            f"Training covered nearly all of {task!r}, so nothing is held out. Make it larger, or "
            "a FiniteTask. For examples that may have been in training, use task.fresh(n)."
        )
    return examples[new[:n]]
